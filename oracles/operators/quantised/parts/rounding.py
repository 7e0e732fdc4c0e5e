"""Which narrow numbers a value may be rounded to."""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from aclnn_cts.cases.model import small
from aclnn_cts.cases.model.dtypes import INT_RANGE, Array
from aclnn_cts.cases.model.storage import from_words, to_words
from aclnn_cts.oracles.operators.answers import AnyOf, Between
from aclnn_cts.oracles.operators.quantised.parts.inexact import Inexact

# "nearest" is for a page that does not say where a tie goes.
Mode: TypeAlias = Literal["nearest", "even", "away", "floor", "ceil", "trunc", "hybrid"]
MODES: dict[str | None, Mode] = {  # by a page's `roundMode`
    None: "even",
    "rint": "even",
    "round": "away",
    "floor": "floor",
    "ceil": "ceil",
    "trunc": "trunc",
    "hybrid": "hybrid",
}
NIBBLES = 8  # of INT4 in an INT32
_NARROW_INTEGERS = ("INT4", "INT8", "UINT8")
_NEAR_LARGEST = 1 + 2.0**-6  # what rounds to the largest number in every narrow float


class Grid(NamedTuple):
    lowest: float
    largest: float


GRIDS = {
    **{dtype: Grid(*INT_RANGE[dtype]) for dtype in (*_NARROW_INTEGERS, "INT32")},
    "FLOAT8_E4M3FN": Grid(-448, 448),
    "FLOAT8_E5M2": Grid(-57344, 57344),
    "HIFLOAT8": Grid(-32768, 32768),
    "FLOAT4_E2M1": Grid(-6, 6),
    "FLOAT4_E1M2": Grid(-1.75, 1.75),
}
# How the least right result is rounded, the one that is shown, and the greatest.
_ROUNDINGS: dict[Mode, tuple[small.Mode, ...]] = {
    "nearest": ("rint",) * 3,
    "even": ("rint",) * 3,
    "away": ("round",) * 3,
    "floor": ("floor",) * 3,
    "ceil": ("ceil",) * 3,
    "trunc": ("trunc",) * 3,
    "hybrid": ("floor", "round", "ceil"),  # the pages name it, but do not say which neighbour it takes
}


def _on_grid(values: Array, dtype: str, mode: small.Mode) -> Array:
    if dtype not in INT_RANGE:
        return small.rounded(values, dtype, mode)
    whole = np.trunc(values + np.copysign(0.5, values)) if mode == "round" else getattr(np, mode)(values)
    return np.asarray(np.clip(whole, *GRIDS[dtype]))


def rounded(x: Inexact, dtype: str, mode: Mode = "nearest", saturates: bool = False) -> Between:
    """Integers always saturate. A float beyond the largest is open unless it `saturates`. NaN and Inf are open."""
    unsettled = ~np.isfinite(x.values + x.error)
    values = np.where(unsettled, 0, x.values)
    error = np.where(unsettled, 0, x.error)
    low, high = values - error, values + error
    if dtype in _NARROW_INTEGERS:
        # The vector unit reaches these from FLOAT16 alone, so a kernel may round to that first.
        low, high = np.minimum(low, low.astype(np.float16)), np.maximum(high, high.astype(np.float16))
    elif dtype not in INT_RANGE and not saturates:
        unsettled = unsettled | (np.maximum(-low, high) > GRIDS[dtype].largest * _NEAR_LARGEST)
    if mode == "nearest":
        low, high = np.nextafter(low, -np.inf), np.nextafter(high, np.inf)
    ends = zip((low, values, high), _ROUNDINGS[mode], strict=True)
    low, values, high = (_on_grid(end, dtype, rounding) for end, rounding in ends)
    return Between(values, low, high, unsettled)


def element_dtype(output: str) -> str:
    return "INT4" if output == "INT32" else output


def stored(answer: Between, output: str) -> Between | AnyOf:
    """An INT32 output holds eight INT4 in each element."""
    if output != "INT32":
        return answer
    grouped = (*answer.values.shape[:-1], answer.values.shape[-1] // NIBBLES, NIBBLES)

    def allows(words: Array) -> Array:
        given = from_words(words)
        return np.asarray((answer.open | ((answer.low <= given) & (given <= answer.high))).reshape(grouped).all(-1))

    return AnyOf(to_words(answer.values), allows, np.asarray(answer.open.reshape(grouped).all(-1)))


def quantised(x: Inexact, output: str, mode: Mode = "nearest", saturates: bool = False) -> Between | AnyOf:
    return stored(rounded(x, element_dtype(output), mode, saturates), output)
