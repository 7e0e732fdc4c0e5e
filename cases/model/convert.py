"""Conversions between dtypes that round once and give the same bits on every host and numpy version."""

from collections.abc import Sequence
from functools import cache

import ml_dtypes
import numpy as np

from aclnn_cts.cases.model import small
from aclnn_cts.cases.model.dtypes import DTYPES, INT_RANGE, KIND, NUMPY, SMALL_DTYPES, SMALL_FLOATS, Array, Number
from aclnn_cts.cases.model.parameters import base_type

_BFLOAT16 = NUMPY["BFLOAT16"]
_COMPLEX32 = NUMPY["COMPLEX32"]
_NATIVE = frozenset(NUMPY[name] for name in DTYPES) - {_BFLOAT16, _COMPLEX32}
_SMALL = {dtype.numpy: name for name, dtype in SMALL_DTYPES.items()}
_EXACT_IN_FLOAT32 = frozenset(NUMPY[name] for name in ("FLOAT", "FLOAT16", "INT8", "UINT8", "INT16", "UINT16", "BOOL"))
# numpy's own cast is right for these, and cannot warn.
_PLAIN_CASTS = frozenset(
    (NUMPY[source], target)
    for source in DTYPES
    for target in DTYPES
    if (KIND[source] == "int" and (KIND[target] == "int" or target in ("FLOAT", "DOUBLE", "COMPLEX64", "COMPLEX128")))
    or (source == "BOOL" and target != "COMPLEX32")
)


@cache
def float_limits(dtype: str) -> tuple[float, float, float, float]:
    """The smallest subnormal, the smallest normal, the step above 1 and the largest finite value."""
    if dtype in SMALL_FLOATS:
        return small.limits(dtype)
    info = ml_dtypes.finfo(NUMPY[dtype])
    return float(info.smallest_subnormal), float(info.smallest_normal), float(info.eps), float(info.max)


def computable(values: Array) -> Array:
    """The same numbers in a dtype that numpy computes in."""
    if values.dtype in _NATIVE:
        return values
    if values.dtype == _BFLOAT16:
        return values.astype(np.float32)
    if values.dtype == _COMPLEX32:
        pairs = np.empty(values.shape, np.complex64)
        pairs.real, pairs.imag = values["real"], values["imag"]
        return pairs
    return without_small(values)


def without_small(values: Array) -> Array:
    """INT4 as int8, and the small floats as float32."""
    dtype = _SMALL.get(values.dtype)
    if dtype is None:
        return values
    return values.astype(np.int8) if dtype == "INT4" else small.decoded(values, dtype)


def convert(values: Array, dtype: str) -> Array:
    """Cast: floats round to nearest even, integers wrap, floats truncate to integers, complex drops its imaginary part.

    A float that no integer of the dtype holds becomes 0, because hosts disagree on it: see `has_no_integer`.
    """
    target = NUMPY[dtype]
    if values.dtype == target:
        return values
    if (values.dtype, dtype) in _PLAIN_CASTS:
        return values.astype(target)
    values, kind = computable(values), KIND[dtype]
    if kind == "bool":
        return np.asarray(values != 0)
    if values.dtype.kind == "c" and kind != "complex":
        values = values.real
    with np.errstate(all="ignore"):
        if dtype in SMALL_FLOATS:
            return small.encoded(values, dtype)
        if target == _BFLOAT16:
            return _to_float32_odd(values).astype(target)
        if target == _COMPLEX32:
            pairs = np.empty(values.shape, target)
            pairs["real"], pairs["imag"] = values.real, values.imag
            return pairs
        if kind == "int" and values.dtype.kind == "f":
            values = np.where(has_no_integer(values, dtype), 0, values)
        if dtype == "INT4":
            return np.asarray(values.astype(np.int8).view(np.uint8) & np.uint8(15)).view(target)
        return values.astype(target)


def has_no_integer(values: Array, dtype: str) -> Array:
    """Where truncating these floats leaves the range of an integer dtype."""
    low, high = INT_RANGE[dtype]
    with np.errstate(invalid="ignore"):
        whole = np.trunc(computable(values).real.astype(np.float64))
        return np.asarray(~((whole >= float(low)) & (whole < float(high + 1))))


def beyond_range(values: Array, dtype: str) -> Array | None:
    """Where no document says what becomes of these values in `dtype`; None if that is nowhere, whatever they are."""
    if KIND[dtype] == "int" and computable(values).dtype.kind not in "iub":
        return has_no_integer(values, dtype)
    return small.has_no_code(computable(values).real.astype(np.float64), dtype) if dtype in SMALL_FLOATS else None


def _to_float32_odd(values: Array) -> Array:
    """Round to odd: unlike a plain float32, the result rounds on to bfloat16 as the original would."""
    if values.dtype in _EXACT_IN_FLOAT32:
        return values.astype(np.float32)
    shape, values = values.shape, values.reshape(-1)
    if values.dtype.kind in "iu" and values.dtype.itemsize == 8:
        # Fold the bits that float64 would round away into one sticky bit.
        low = values & values.dtype.type(0x7FF)
        sticky = (values - low) | ((low != 0).astype(values.dtype) << values.dtype.type(11))
        values = np.where(np.abs(values.astype(np.float64)) >= 2.0**53, sticky, values)
    exact = values.astype(np.float64, copy=False)
    nearest = exact.astype(np.float32)
    bits = nearest.view(np.uint32)
    inexact = (nearest != exact) & (exact == exact)
    bits -= np.abs(nearest) > np.abs(exact)
    bits |= inexact
    return nearest.reshape(shape)


def from_numbers(numbers: Sequence[Number], dtype: str) -> Array:
    """Python numbers as a flat array. For an integer dtype they must be whole and in range."""
    kind = KIND[dtype]
    if kind in ("int", "bool") and dtype in DTYPES:
        return np.array(numbers, NUMPY[dtype])
    return convert(np.array(numbers, np.complex128 if kind == "complex" else np.float64), dtype)


def to_numbers(values: Array) -> list[Number]:
    """Flat, in logical row-major order."""
    numbers: list[Number] = computable(values).reshape(-1).tolist()
    return numbers


def as_passed(plain: object, ctype: str) -> object:
    """A plain argument as the operator receives it: a C `float` is rounded on the way."""
    if isinstance(plain, int | float) and base_type(ctype) == "float":
        return to_numbers(from_numbers([plain], "FLOAT"))[0]
    return plain
