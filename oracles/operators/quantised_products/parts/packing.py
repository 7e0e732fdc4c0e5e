"""A scale and an offset in 64 bits, as TransQuantParam leaves them for the cube unit; 4-bit floats in a FLOAT."""

from typing import Any

import numpy as np

from aclnn_cts.cases.families.family import Unmodelled
from aclnn_cts.cases.model.dtypes import NUMPY, Array
from aclnn_cts.cases.model.storage import from_words
from aclnn_cts.oracles.operators.definition import LeftOpen

DROPPED_BITS = 13  # of the scale's fraction
_SCALE_MASK, _MARK = 0xFFFFE000, 1 << 46
_OFFSET_SHIFT, _OFFSET_BITS = 37, 9
_OFFSET_SIGN = 1 << _OFFSET_BITS - 1


def bits_of(scale: Array) -> Array:
    return scale.astype(np.float32).view(np.uint32).astype(np.int64)


def floats_in(words: Array) -> Array:
    """The eight FLOAT4_E2M1 in each."""
    if np.isnan(words).any():
        raise Unmodelled("a word of 4-bit floats that is a NaN, and so may change when it is converted")
    codes = from_words(words.astype(np.float32).view(np.int32)) & 15
    return codes.view(NUMPY["FLOAT4_E2M1"]).astype(np.float64)


def packed(scale_bits: Array, offset: Array | None = None) -> Array:
    """`offset` holds whole numbers."""
    whole = np.clip(0 if offset is None else offset, -_OFFSET_SIGN, _OFFSET_SIGN - 1).astype(np.int64)
    return np.asarray(scale_bits & _SCALE_MASK | _MARK | (whole & 2 * _OFFSET_SIGN - 1) << _OFFSET_SHIFT)


def scale_of(values: Array | None) -> Any:
    """Floats are their own scales, and None stays None."""
    if values is None or values.dtype.kind == "f":
        return values
    low = values.astype(np.uint32)
    if (low & ~np.uint32(_SCALE_MASK)).any():
        raise LeftOpen("a packed scale has bits that no packing leaves")
    return low.view(np.float32).astype(np.float64)


def offset_of(scale: Array | None, offset: Array | None, output: str) -> Array | None:
    """What is added to a result: the `offset` that is passed, or that which is packed with its scale."""
    if scale is None or scale.dtype.kind == "f":
        return offset
    own = ((scale.astype(np.int64) >> _OFFSET_SHIFT & 2 * _OFFSET_SIGN - 1) ^ _OFFSET_SIGN) - _OFFSET_SIGN
    if not own.any():
        return offset
    if output != "INT8" or (offset is not None and (np.abs(own - offset) > 0.5).any()):
        raise LeftOpen("a scale is packed with an offset that the call does not have")
    return np.asarray(own, np.float64)
