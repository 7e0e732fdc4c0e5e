"""A tensor in the call-file form, both ways."""

from math import prod
from typing import Any

import numpy as np
from msgspec.structs import replace

from aclnn_cts.cases.files.fields import (
    check_keys,
    json_number,
    read_dtype,
    read_format,
    read_number,
    read_real,
    shown,
)
from aclnn_cts.cases.model.case import Draw, Shape, Tensor
from aclnn_cts.cases.model.convert import float_limits, from_numbers
from aclnn_cts.cases.model.dtypes import FLOATS, INT_RANGE, Number
from aclnn_cts.cases.model.layouts import LAYOUTS, TILED, lay_out
from aclnn_cts.cases.plumbing.errors import InputError, did_you_mean

MAX_RANK = 32  # the most that numpy 1.24 takes
MAX_ELEMENTS = 1 << 48
MAX_VALUES = 1 << 20
_KEYS = ("dtype", "shape", "values", "strides", "offset", "storage_shape", "format", "layout", "draw")
_USUAL: dict[str, tuple[type[float] | None, tuple[float, float]]] = {
    **{dtype: (int, bounds) for dtype, bounds in INT_RANGE.items()},
    **{dtype: (float, (-float_limits(dtype)[3], float_limits(dtype)[3])) for dtype in FLOATS},
}


def tensor_json(tensor: Tensor) -> dict[str, Any]:
    form: dict[str, Any] = {"dtype": tensor.dtype, "shape": list(tensor.shape)}
    if tensor.strides is not None:
        form["strides"] = list(tensor.strides)
    if tensor.offset:
        form["offset"] = tensor.offset
    if tensor.storage_shape is not None:
        form["storage_shape"] = list(tensor.storage_shape)
    if tensor.format != "ND":
        form["format"] = tensor.format
    if tensor.layout != "dense":
        form["layout"] = tensor.layout
    if tensor.values is not None:
        form["values"] = [json_number(number) for number in tensor.values]
    if draw := tensor.draw:
        form["draw"] = {"kind": draw.kind, "a": json_number(draw.a), "b": json_number(draw.b)}
        if draw.extras:
            form["draw"]["extras"] = [json_number(number) for number in draw.extras]
    return form


def _read_count(given: object, what: str) -> int:
    if isinstance(given, bool) or not isinstance(given, int | float) or given % 1 != 0:
        raise InputError(f"{what}: {shown(given)} is not a whole number")
    if given < 0:
        raise InputError(f"{what}: {shown(given)} is negative")
    if given > MAX_ELEMENTS:
        raise InputError(f"{what}: {shown(given)} is above the limit of 2^48 elements")
    return int(given)


def _read_axes(given: object, what: str) -> Shape:
    if not isinstance(given, list | tuple):
        raise InputError(f"{what} is a list of whole numbers, not {shown(given)}")
    if len(given) > MAX_RANK:
        raise InputError(f"{what} has {len(given)} axes, above the limit of {MAX_RANK}")
    return tuple([n if type(n) is int and 0 <= n <= MAX_ELEMENTS else _read_count(n, what) for n in given])


def read_shape(given: object, what: str = "shape") -> Shape:
    shape = _read_axes(given, what)
    if prod(filter(None, shape)) > MAX_ELEMENTS:
        raise InputError(f"{what} {shown(given)} is above the limit of 2^48 elements")
    return shape


def _read_values(given: object, dtype: str, what: str) -> tuple[Number, ...]:
    if not isinstance(given, list):
        raise InputError(f"{what} is a flat list, not {shown(given)}")
    if len(given) > MAX_VALUES:
        raise InputError(f"{what} has {len(given)} entries, above the limit of {MAX_VALUES}")
    # The usual number needs no conversion.
    usual, (low, high) = _USUAL.get(dtype, (None, (0, 0)))
    try:
        return tuple([n if type(n) is usual and low <= n <= high else read_number(n, dtype) for n in given])
    except InputError as error:
        nested = isinstance(given[0], list) and not dtype.startswith("COMPLEX")
        raise InputError(f"{what}: {'write one flat list, in row-major order' if nested else error}") from None


def _read_draw(given: object, dtype: str) -> Draw:
    kind = str(given.get("kind")).strip().lower() if isinstance(given, dict) else ""
    if not isinstance(given, dict) or kind not in ("uniform", "normal") or not {"a", "b"} <= set(given):
        raise InputError('draw needs "kind" ("uniform" or "normal"), "a" and "b"')
    check_keys(given, ("kind", "a", "b", "extras"))
    a, b = read_real(given["a"]), read_real(given["b"])
    for end in (a, b):
        read_number(end, "DOUBLE")
    if kind == "normal" and not (abs(a) < np.inf and 0 <= b < np.inf):
        raise InputError("a normal draw needs a finite mean a and a finite deviation b of at least 0")
    if kind == "uniform" and not (a <= b or (a != a and b != b)):
        raise InputError(f"a uniform draw needs a <= b, not {shown([a, b])}")
    return Draw(
        "normal" if kind == "normal" else "uniform", a, b, _read_values(given.get("extras", []), dtype, "extras")
    )


def _placed(dtype: str, shape: Shape, format: str, given: dict[str, Any]) -> Tensor:
    strides = _read_axes(given["strides"], "strides") if "strides" in given else None
    if strides is not None and len(strides) != len(shape):
        raise InputError(f"{len(strides)} strides for a shape of {len(shape)} axes")
    offset = _read_count(given.get("offset", 0), "offset")
    storage = read_shape(given["storage_shape"], "storage_shape") if "storage_shape" in given else None
    view, layout = (strides, offset, storage), str(given.get("layout", "dense")).strip().lower()
    unplaced = view == (None, 0, None)
    if layout not in (*LAYOUTS, *TILED, "custom"):
        raise InputError(f"unknown layout {shown(layout)}.{did_you_mean(str(layout), (*LAYOUTS, *TILED))}")
    if layout != "custom":
        try:
            named = lay_out(dtype, shape, layout, format)
        except IndexError:
            named = None
        if named and len(named.view_strides) == len(shape):
            if unplaced or view == (named.strides, named.offset, named.storage_shape):
                return named
        elif unplaced:
            raise InputError(f"the layout {layout} needs at least {'two axes' if layout in TILED else 'one axis'}")
    return Tensor(dtype, shape, strides, offset, storage, format, "custom")


def _check_shared_addresses(tensor: Tensor, values: tuple[Number, ...]) -> None:
    address = np.zeros(1, np.int64)
    for extent, step in zip(tensor.shape, tensor.view_strides, strict=True):
        address = (address[:, None] + np.arange(extent, dtype=np.int64) * step).reshape(-1)
    _, first, group = np.unique(address, return_index=True, return_inverse=True)
    bits = from_numbers(values, tensor.dtype).view(np.uint8).reshape(len(values), -1)
    for index in np.flatnonzero((bits != bits[first[group]]).any(axis=1))[:1]:
        raise InputError(f"values {first[group[index]]} and {index} differ, but the strides put them at one address")


def read_tensor(given: dict[str, Any]) -> Tensor:
    check_keys(given, _KEYS)
    if None in given.values():
        given = {key: value for key, value in given.items() if value is not None}
    if "dtype" not in given or "shape" not in given:
        raise InputError('a tensor needs "dtype" and "shape"')
    shape, dtype = read_shape(given["shape"]), read_dtype(given["dtype"])
    if len(given) == 2 + ("values" in given):
        tensor = Tensor(dtype, shape)
    else:
        tensor = _placed(dtype, shape, read_format(given.get("format", "ND")), given)
        if tensor.span > MAX_ELEMENTS:
            raise InputError("the view reaches past the limit of 2^48 elements")
    if "draw" in given:
        if "values" in given:
            raise InputError('give "values" or "draw", not both')
        return replace(tensor, draw=_read_draw(given["draw"], dtype))
    if "values" not in given:
        return tensor
    values = _read_values(given["values"], dtype, "values")
    if len(values) != tensor.size:
        raise InputError(f"{len(values)} values for shape {shown(shape)}, which holds {tensor.size}")
    if tensor.overlaps:
        _check_shared_addresses(tensor, values)
    return replace(tensor, values=values)
