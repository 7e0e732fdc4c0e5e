"""Which narrow numbers a value may be rounded to."""

from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import AnyOf, Between
from aclnn_cts.oracles.operators.quantised.parts.inexact import Inexact

# "nearest" is for a page that does not say where a tie goes.
Mode: TypeAlias = Literal["nearest", "even", "away", "floor", "ceil", "trunc", "hybrid"]
NIBBLES = 8  # of INT4 in an INT32, the first in the lowest bits
_SHIFTS = 4 * np.arange(NIBBLES)


class Grid(NamedTuple):
    lowest: float
    largest: float
    step: Callable[[Array], Array] | None = None  # from floor(log2 |value|): log2 of the spacing. None for integers


def _tapered(exponent: Array) -> Array:
    digits = np.select([np.abs(exponent) <= most for most in (3, 7, 15)], [3, 2, 1])
    return np.asarray(np.maximum(exponent - digits, -22))


def _floats(largest: float, digits: int, least_exponent: int) -> Grid:
    return Grid(-largest, largest, lambda exponent: np.maximum(exponent, least_exponent) - digits)


GRIDS = {
    "INT4": Grid(-8, 7),
    "INT8": Grid(-128, 127),
    "UINT8": Grid(0, 255),
    "INT32": Grid(-(2**31), 2**31 - 1),
    "FLOAT8_E4M3FN": _floats(448, 3, -6),
    "FLOAT8_E5M2": _floats(57344, 2, -14),
    "FLOAT4_E2M1": _floats(6, 1, 0),
    "FLOAT4_E1M2": _floats(1.75, 2, 0),
    "HIFLOAT8": Grid(-32768, 32768, _tapered),
}


def _half_away(steps: Array) -> Array:
    return np.asarray(np.trunc(steps + np.copysign(0.5, steps)))


# For each mode: the least right result, the one that is shown, and the greatest.
_WHOLE: dict[Mode, tuple[Callable[[Array], Array], ...]] = {
    "nearest": (lambda steps: np.ceil(steps - 0.5), np.rint, lambda steps: np.floor(steps + 0.5)),
    "even": (np.rint,) * 3,
    "away": (_half_away,) * 3,
    "floor": (np.floor,) * 3,
    "ceil": (np.ceil,) * 3,
    "trunc": (np.trunc,) * 3,
    "hybrid": (np.floor, _half_away, np.ceil),  # the pages name it, but do not say which neighbour it takes
}


def binade(values: Array) -> Array:
    """floor(log2 |value|), without a logarithm's rounding."""
    return np.asarray(np.frexp(values)[1] - 1)


def _on_grid(values: Array, grid: Grid, whole: Callable[[Array], Array]) -> Array:
    if grid.step is None:
        return whole(values)
    step = grid.step(binade(values))
    return np.asarray(np.ldexp(whole(np.ldexp(values, -step)), step))


def rounded(x: Inexact, dtype: str, mode: Mode = "nearest", saturates: bool = False) -> Between:
    """Integers always saturate. A float beyond the largest is open unless it `saturates`, and so is NaN in any dtype."""
    grid, unsettled = GRIDS[dtype], ~np.isfinite(x.values + x.error)
    values, low, high = (np.where(unsettled, 0, x.values + sign * x.error) for sign in (0, -1, 1))
    if grid.step is None and dtype != "INT32":
        # The vector unit reaches these from FLOAT16 alone, so a kernel may round to that first.
        low, high = np.minimum(low, low.astype(np.float16)), np.maximum(high, high.astype(np.float16))
    low, values, high = (
        _on_grid(each, grid, whole) for each, whole in zip((low, values, high), _WHOLE[mode], strict=True)
    )
    if grid.step is not None and not saturates:
        unsettled = unsettled | (low < grid.lowest) | (high > grid.largest)
    values, low, high = (np.clip(each, grid.lowest, grid.largest) for each in (values, low, high))
    return Between(values, low, high, unsettled)


def unpacked(words: Array) -> Array:
    nibbles = (words.astype(np.int64)[..., None] >> _SHIFTS) & 15
    return np.asarray((nibbles ^ 8) - 8).reshape(*words.shape[:-1], words.shape[-1] * NIBBLES)


def element_dtype(output: str) -> str:
    return "INT4" if output == "INT32" else output


def stored(answer: Between, output: str) -> Between | AnyOf:
    """An INT32 output holds eight INT4 in each element."""
    if output != "INT32":
        return answer
    grouped = (*answer.values.shape[:-1], answer.values.shape[-1] // NIBBLES, NIBBLES)

    def allows(words: Array) -> Array:
        given = unpacked(words)
        return np.asarray((answer.open | ((answer.low <= given) & (given <= answer.high))).reshape(grouped).all(-1))

    words = ((answer.values.astype(np.int64).reshape(grouped) & 15) << _SHIFTS).sum(-1).astype(np.int32)
    return AnyOf(words, allows, answer.open.reshape(grouped).all(-1))


def quantised(x: Inexact, output: str, mode: Mode = "nearest", saturates: bool = False) -> Between | AnyOf:
    return stored(rounded(x, element_dtype(output), mode, saturates), output)
