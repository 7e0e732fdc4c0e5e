"""How a tensor, a plain argument, an array and a text look to the C side."""

import struct
from contextlib import suppress
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from aclnn_cts.backends.npu.wire import FRONT_GUARD, Span, guarded
from aclnn_cts.cases.model.case import Arg, Members, Shape, Tensor
from aclnn_cts.cases.model.dtypes import ALL_DTYPES, FORMATS
from aclnn_cts.cases.model.storage import is_packed

# A storage this large that its view hardly uses is filled and checked only near the view's elements.
_SPARSE_BYTES = 64 << 20
_BYTE = np.dtype(np.uint8)
_MARGIN = 4096
_MOST_RUNS = 4096
_INT_BITS = {"int": 32, "int8_t": 8, "int32_t": 32, "int64_t": 64, "aclDataType": 32}
_INT_RANGES = {"uint32_t": range(1 << 32), "uint64_t": range(1 << 64)} | {
    ctype: range(-(1 << bits - 1), 1 << bits - 1) for ctype, bits in _INT_BITS.items()
}


class Unpassable(Exception):
    """The prototype cannot carry this argument."""


class Footprint(NamedTuple):
    size: int  # of the storage, in bytes
    extent: int  # with guards
    description: tuple[Any, ...]  # aclCreateTensor's arguments but the address
    shape: Shape
    dtype: np.dtype[Any]
    offset: int  # in bytes, as are the strides
    strides: Shape | None
    has_gaps: bool  # the storage holds more than the view
    sparse: tuple[Span, ...]  # the parts of `extent` that are filled and checked; empty for all of it
    work: int  # bytes
    packed: Tensor | None = None  # one that no numpy view describes; the fields above then speak of its bytes


def _packed(numbers: Shape) -> bytes:
    return struct.pack(f"{len(numbers)}q", *numbers)


def _near_elements(tensor: Tensor, width: int, extent: int) -> tuple[Span, ...]:
    """Both ends of the buffer, and each run of elements with a margin."""
    run, far = width, []
    for step, count in sorted(zip(tensor.view_strides, tensor.shape, strict=True)):
        if step * width > run + 2 * _MARGIN:
            far.append((step * width, count))
        else:
            run += step * width * max(count - 1, 0)
    if prod(count for _, count in far) > _MOST_RUNS:
        return ()
    starts = [FRONT_GUARD + tensor.offset * width]
    for step, count in far:
        starts = [start + index * step for start in starts for index in range(count)]
    runs = [(max(start - _MARGIN, 0), min(start + run + _MARGIN, extent)) for start in starts]
    merged = [(0, _MARGIN)]
    for start, end in sorted([*runs, (extent - _MARGIN, extent)]):
        if start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return tuple(merged)


@lru_cache(maxsize=4096)
def _cached(tensor: Tensor) -> Footprint:
    code, _, dtype = ALL_DTYPES[tensor.dtype]
    width, size, shape, dims = dtype.itemsize, tensor.storage_bytes, tensor.shape, tensor.storage_dims
    extent, used = guarded(size), tensor.size * width
    view = (_packed(shape), len(shape), code, _packed(tensor.view_strides), tensor.offset, FORMATS[tensor.format])
    if is_packed(tensor):
        return Footprint(
            size, extent, (*view, _packed(dims), len(dims)), (size,), _BYTE, 0, None, False, (), size, tensor
        )
    sparse = _near_elements(tensor, width, extent) if size > max(_SPARSE_BYTES, 16 * used) else ()
    return Footprint(
        size,
        extent,
        (*view, _packed(dims), len(dims)),
        shape,
        dtype,
        tensor.offset * width,
        tuple(step * width for step in tensor.strides) if tensor.strides and used else None,
        size != used or tensor.overlaps,
        sparse,
        used if sparse else max(size, used),
    )


def footprint(tensor: Tensor) -> Footprint:
    # A tensor with listed values would keep them alive as a key.
    return _cached(tensor) if tensor.values is None else _cached.__wrapped__(tensor)


def plain_value(name: str, ctype: str, arg: Arg) -> bool | int | float:
    """ctypes would wrap a number that is out of range, and so make another call than the case describes."""
    if ctype == "aclDataType" and isinstance(arg, str) and arg in ALL_DTYPES:
        return ALL_DTYPES[arg].code
    if isinstance(arg, int | float):
        if ctype in ("float", "double"):
            if isinstance(arg, float) or arg.bit_length() < 1024:
                return float(arg)
        elif ctype == "bool":
            if arg in (0, 1):
                return bool(arg)
        elif (isinstance(arg, int) or arg.is_integer()) and int(arg) in _INT_RANGES[ctype]:
            return int(arg)
    raise Unpassable(f"{name} is a C {ctype}, which cannot hold {'null' if arg is None else repr(arg)[:60]}")


def array_values(name: str, element: str, arg: Members) -> list[bool | int | float]:
    return [plain_value(f"an element of {name}", element, each) for each in arg]


def text_value(name: str, arg: str) -> bytes:
    """C would stop reading at a NUL."""
    with suppress(UnicodeEncodeError):
        if "\0" not in arg:
            return arg.encode()
    raise Unpassable(f"{name} is a C string, which cannot hold {ascii(arg)[:60]}")
