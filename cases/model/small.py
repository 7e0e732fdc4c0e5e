"""The floats of 8 and 4 bits. Each has so few values that a table of them converts both ways."""

from collections.abc import Callable
from functools import cache
from math import inf, nan
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from aclnn_cts.cases.model.dtypes import BITS, NUMPY, Array

# "rint" sends a tie to the even code, and "round" away from zero.
Mode: TypeAlias = Literal["rint", "round", "floor", "ceil", "trunc"]

# HIFLOAT8 after its sign: a prefix, which says how many bits the exponent has, the exponent, and the fraction.
_HIFLOAT8_PREFIXES = {"11": 4, "10": 3, "01": 2, "001": 1, "0001": 0}
_HIFLOAT8_NAN, _HIFLOAT8_INF = 0x80, 0x6F
_HIFLOAT8_TINY_BIAS = 23


def _hifloat8(code: int) -> float:
    if code == _HIFLOAT8_NAN:
        return nan
    sign, bits = -1 if code >> 7 else 1, f"{code & 0x7F:07b}"
    if code & 0x7F == _HIFLOAT8_INF:
        return sign * inf
    for prefix, width in _HIFLOAT8_PREFIXES.items():
        if bits.startswith(prefix):
            exponent, fraction = bits[len(prefix) :][:width], bits[len(prefix) + width :]
            # The exponent's sign stands in the place of its leading 1.
            power = (-1 if exponent[0] == "1" else 1) * int("1" + exponent[1:], 2) if width else 0
            return sign * int("1" + fraction, 2) * 2.0 ** (power - len(fraction))
    return sign * 2.0 ** (int(bits, 2) - _HIFLOAT8_TINY_BIAS) if code else 0.0


def _e1m2(code: int) -> float:
    return (-0.25 if code >> 3 else 0.25) * (code & 7)


_LACKING_IN_ML_DTYPES: dict[str, Callable[[int], float]] = {"HIFLOAT8": _hifloat8, "FLOAT4_E1M2": _e1m2}
# The vendor's own conversion to HIFLOAT8 sends ties away from zero, and a power of two has no even neighbour.
_OWN_MODE: dict[str, Mode] = {"HIFLOAT8": "round", "FLOAT8_E8M0": "round"}


class _Table(NamedTuple):
    values: Array  # by code
    sizes: Array  # the finite magnitudes, ascending
    codes: Array  # of those


@cache
def _table(dtype: str) -> _Table:
    codes = np.arange(1 << BITS[dtype], dtype=np.uint8)
    if dtype in _LACKING_IN_ML_DTYPES:
        values = np.array([*map(_LACKING_IN_ML_DTYPES[dtype], codes.tolist())], np.float32)
    else:
        values = codes.view(NUMPY[dtype]).astype(np.float32)
    ascending = codes[np.argsort(values, kind="stable")]
    ascending = ascending[np.isfinite(values[ascending]) & ~np.signbit(values[ascending])]
    return _Table(values, values[ascending].astype(np.float64), ascending)


def limits(dtype: str) -> tuple[float, float, float, float]:
    """As `float_limits`. Where a dtype has no subnormal numbers, the first two are equal."""
    sizes = _table(dtype).sizes
    least = float(sizes[sizes > 0][0])
    normal = {"FLOAT8_E5M2": 2.0**-14, "FLOAT8_E4M3FN": 2.0**-6, "HIFLOAT8": 2.0**-15, "FLOAT8_E8M0": least}
    return least, normal.get(dtype, 1.0), float(sizes[sizes > 1][0] - 1), float(sizes[-1])


def decoded(values: Array, dtype: str) -> Array:
    """As float32, which holds them all."""
    return np.asarray(_table(dtype).values[values.view(np.uint8) & np.uint8((1 << BITS[dtype]) - 1)])


def _nearby(values: Array, dtype: str, mode: Mode | None) -> Array:
    """The place in `_Table.sizes` of each value's magnitude, once it is rounded."""
    _, sizes, codes = _table(dtype)
    size = np.clip(np.nan_to_num(np.abs(values)), sizes[0], sizes[-1])
    above = np.searchsorted(sizes, size)
    below = above - (sizes[above] != size)
    middle = (sizes[below] + sizes[above]) / 2
    match mode or _OWN_MODE.get(dtype, "rint"):
        case "rint":
            outward = (size > middle) | ((size == middle) & (codes[above] % 2 == 0))
        case "round":
            outward = size >= middle
        case "floor":
            outward = values < 0
        case "ceil":
            outward = values > 0
        case "trunc":
            outward = False
    return np.asarray(np.where(outward, above, below))


def rounded(values: Array, dtype: str, mode: Mode | None = None) -> Array:
    """Numbers of a small float dtype, as float64. What lies beyond its range saturates, and NaN stays."""
    values = np.asarray(values, np.float64)
    return np.where(np.isnan(values), nan, np.copysign(_table(dtype).sizes[_nearby(values, dtype, mode)], values))


def encoded(values: Array, dtype: str) -> Array:
    """Rounded to nearest. Where `has_no_code`, it is the nearest finite number, or 0 for NaN."""
    (table, _, codes), values = _table(dtype), np.asarray(values, np.float64)
    found = codes[_nearby(values, dtype, None)]
    for code in np.flatnonzero(table == inf):
        found = np.where(np.isinf(values), code, found)
    if (table < 0).any():
        # HIFLOAT8 has its NaN in the place of a negative zero.
        negative = np.signbit(values) & ~np.isnan(values) & ((found != 0) | (dtype != "HIFLOAT8"))
        found = found | negative * np.uint8(1 << BITS[dtype] - 1)
    for code in np.flatnonzero(np.isnan(table))[:1]:
        found = np.where(np.isnan(values), code, found)
    return np.asarray(found, np.uint8).view(NUMPY[dtype])


def has_no_code(values: Array, dtype: str) -> Array:
    """Where a value lies outside the dtype's range. Casts differ there: they saturate, or give Inf or NaN."""
    table = _table(dtype).values
    finite = table[np.isfinite(table)]
    special = np.where(np.isnan(values), np.isnan(table).any(), np.isinf(values) & np.isinf(table).any())
    return np.asarray(~(special | ((values >= finite.min()) & (values <= finite.max()))))
