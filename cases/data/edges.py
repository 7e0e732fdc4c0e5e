"""The values that find bugs.

Every dtype's list has the same length and order, so equal positions in two operands hold equal or nearly equal
numbers, and neighbouring positions hold neighbours.
"""

from functools import lru_cache
from math import inf, isfinite, nan

import numpy as np

from aclnn_cts.cases.model.convert import convert, float_limits
from aclnn_cts.cases.model.dtypes import INT_RANGE, KIND, REAL_PART, SMALL_FLOATS, Array

_FIRST = (nan, -0.0, 0.0, inf, -inf, -1, 1)
_COMMON = (
    *(0.9999, 0.5, -0.5, 0.1, 1.5, 2, 2.5, -2.5, -2, 3, -3, 7, -7, 100, 127, 128, -128, -129, 255, 256, 257, 300),
    # Halfway between two FLOAT16 or two BFLOAT16 values, and just beside: narrowing must round once, to even.
    *(1 + 2**-11, 1 + 3 * 2**-11, 1 + 2**-11 + 2**-23, 1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-8 + 2**-23, -1 - 2**-11),
    *(2048, 2049, 32767, 32768, 65504, 65519, 65520, 1e-30, 1e30),
    *(sign * (2**bits + extra) for bits in (24, 53) for sign in (1, -1) for extra in (0, 1)),
    *(2**30, 2**31, -(2**31) - 1, 2**32 + 5),
)


def _integers(dtype: str, anchors: tuple[float, ...]) -> Array:
    low, high = INT_RANGE[dtype]

    def whole(number: float) -> int:
        return int(number) if isfinite(number) else high if number > 0 else low if number < 0 else 0

    near = [whole(anchor) + step for anchor in anchors for step in (-1, 0, 1)]
    limits = (low, low + 1, low + 2, low // 2, high // 2, high // 2 + 1, high - 2, high - 1, high, -1)
    numbers = (*map(whole, _FIRST), *near, *limits, *map(whole, _COMMON))
    return convert(np.array([number % (1 << 64) for number in numbers], np.uint64), dtype)


def _floats(dtype: str, anchors: tuple[float, ...]) -> Array:
    least, normal, step, largest = float_limits(dtype)
    limits = (-largest, -normal, -least, least, normal - least, normal, 1 - step / 2, 1 + step, largest / 2, largest)
    numbers = (*_FIRST, *(anchor for anchor in anchors for _ in range(3)), *limits, *_COMMON)
    values = convert(np.array(numbers, np.float64), dtype).copy()
    if dtype in SMALL_FLOATS:  # whose codes are not all in order
        return values
    bits = values.view(f"u{values.itemsize}")
    for index in range(len(_FIRST) + 1, len(_FIRST) + 3 * len(anchors), 3):
        held = float(values[index])
        if held == 0:
            values[index - 1 : index + 2 : 2] = convert(np.array([-least, least]), dtype)
        elif isfinite(held):
            bits[index - 1], bits[index + 1] = int(bits[index]) - 1, int(bits[index]) + 1
    return values


@lru_cache(maxsize=2048)
def edge_values(dtype: str, anchors: tuple[float, ...] = ()) -> Array:
    """Specials, each anchor with one step either side, the dtype's limits, and numbers that narrowing spoils."""
    kind = KIND[dtype]
    if kind == "int":
        values = _integers(dtype, anchors)
    elif kind == "float":
        values = _floats(dtype, anchors)
    elif kind == "bool":
        values = (_integers("UINT8", anchors) & 1).astype(bool)
    else:
        parts = convert(_floats(REAL_PART[dtype], anchors), "DOUBLE")
        pairs = np.empty(parts.shape, np.complex128)
        pairs.real, pairs.imag = parts, np.roll(parts, 1)
        pairs.imag[::3] = 0
        # Both parts huge, or both tiny: squaring them overflows or vanishes.
        alike = (np.abs(parts) > 1e29) | (np.abs(parts) < 1e-29)
        pairs.imag[alike] = parts[alike]
        values = convert(pairs, dtype)
    values.flags.writeable = False
    return values
