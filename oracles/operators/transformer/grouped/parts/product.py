"""The product of one group with all of its scales, and the same in torch."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from aclnn_cts.cases.model.convert import float_limits
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.cases.model.storage import from_words
from aclnn_cts.oracles.operators.quantised.parts.inexact import FLOAT_UNIT, Inexact
from aclnn_cts.oracles.operators.quantised_products.parts.forms import Call
from aclnn_cts.oracles.operators.quantised_products.parts.in_torch import torch_elements, torch_scale
from aclnn_cts.oracles.operators.quantised_products.parts.packing import scale_of
from aclnn_cts.oracles.operators.quantised_products.parts.scaled import is_exact
from aclnn_cts.oracles.operators.transformer.grouped.parts.data import is_split
from aclnn_cts.oracles.operators.transformer.grouped.parts.groups import Group
from aclnn_cts.oracles.operators.transformer.grouped.parts.shapes import BLOCK
from aclnn_cts.oracles.operators.transformer.roles.family import members

_BY_EXPERT = ("weight", "bias", "scale", "w_scale", "w_offset")
_MX_BLOCK, _FLOAT16_STEP = 32, 2.0**-10


class Product(NamedTuple):
    total: Inexact
    exact: bool  # no step rounds in FLOAT


def dtype_of(arg: Any) -> str:
    return next((each.dtype for each in members(arg)), "")


def of_group(v: Call, x: Any, group: Group) -> Call:
    """The operands of one group, as arrays or as torch's tensors. `x` is already its own."""
    stacked = members(v.weight)[0].ndim == 3
    own = {role: members(getattr(v, role)) for role in _BY_EXPERT}
    picked = {role: (each[0] if stacked else each)[group.expert] for role, each in own.items() if each}
    for x_scale in members(v.x_scale):
        by_token = len(x_scale) == len(members(v.x)[0]) and (x_scale.ndim != 2 or picked["scale"].ndim == 2)
        picked["x_scale"] = x_scale[group.rows] if by_token else x_scale[group.expert].reshape(1)
    return Call(x=x, **picked)


def _numbers(values: Array | None, dtype: str = "") -> Any:
    if values is None:
        return None
    return (from_words(values) if dtype == "INT32" else values).astype(np.float64)


def _along_k(scale: Array, shape: tuple[int, ...], in_blocks: bool) -> Array:
    """One for each element of a matrix whose first axis is k."""
    if scale.ndim == 3:
        return np.repeat(scale.swapaxes(1, 2).reshape(-1, shape[1]), _MX_BLOCK, 0)[: shape[0]]
    if scale.ndim == 2:
        scale = np.repeat(scale, BLOCK if in_blocks else shape[0] // len(scale), 0)[: shape[0]]
    return scale if scale.shape[-1] == shape[1] else np.repeat(scale, BLOCK, 1)[:, : shape[1]]


def group_product(g: Call, c: Call) -> Product:
    """All formulas of GroupedMatmulV5, before an activation and before the result is rounded."""
    x_dtype, bias_dtype = dtype_of(c.x), dtype_of(c.bias)
    a, b = _numbers(g.x, x_dtype), _numbers(g.weight, dtype_of(c.weight))
    scale, x_scale, bias, w_scale = map(_numbers, (scale_of(g.scale), g.x_scale, g.bias, g.w_scale))
    if dtype_of(c.out) == "INT32":
        scale = None
    roundings = 0.0 if "INT" in x_dtype else a.shape[-1] + 3
    if w_scale is not None:
        b = b if g.w_offset is None else b + _along_k(g.w_offset, b.shape, False)
        roundings += float_limits(x_dtype)[2] / FLOAT_UNIT  # both steps may be rounded to the dtype of x
    exact = not is_split(c) and (
        not (a.size and b.size) or is_exact(a.shape[-1], (a, b), (scale, x_scale, w_scale), bias)
    )
    b = b if w_scale is None else b * _along_k(w_scale, b.shape, False)
    in_blocks = x_scale is not None and x_scale.ndim == 2
    if scale is not None and scale.ndim > 1:
        b, scale, roundings = b * _along_k(scale, b.shape, in_blocks), None, a.shape[-1] + 3
    if x_scale is not None and x_scale.ndim > 1:
        a, x_scale = a * _along_k(x_scale.swapaxes(0, 1), a.shape[::-1], in_blocks).T, None
    sizes = np.abs(a)
    if is_split(c):
        a, sizes = a - 8, sizes + 16  # of its high and its low half
    if "INT" in x_dtype and dtype_of(c.weight) != "INT8":
        roundings += 2 * _FLOAT16_STEP / FLOAT_UNIT  # the cube unit applies a packed scale as it writes FLOAT16
    total = Inexact(a @ b, roundings * FLOAT_UNIT * (sizes @ np.abs(b)) if roundings and not exact else np.zeros(()))
    total = (total + (bias if bias_dtype == "INT32" else None)) * scale + (bias if is_split(c) else None)
    total = total * (None if x_scale is None else x_scale[:, None])
    return Product(total + (None if bias_dtype == "INT32" or is_split(c) else bias), exact)


def in_rows(parts: Iterable[tuple[slice, Product]], shape: tuple[int, ...]) -> Product:
    """Rows that are in no group stay open."""
    values, error, exact = np.zeros(shape), np.full(shape, np.nan), True
    for rows, part in parts:
        values[rows], error[rows], exact = part.total.values, part.total.error, exact and part.exact
    return Product(Inexact(values, error), exact)


def by_rows(v: Call, c: Call, groups: list[Group], width: int) -> Product:
    """Of one x, whose rows the groups divide."""
    x, used = members(v.x)[0], (group for group in groups if group.rows.start < group.rows.stop)
    return in_rows(((each.rows, group_product(of_group(v, x[each.rows], each), c)) for each in used), (len(x), width))


def torch_product(t: Any, g: Call, c: Call) -> Any:
    """Block by block along k, as the pages' sums go."""
    x = g.x.clone(memory_format=t.contiguous_format)  # an empty group counts as contiguous whatever its strides
    a, b, bias = torch_elements(t, x), torch_elements(t, g.weight), 0 if g.bias is None else g.bias.double()
    scale, x_scale = torch_scale(t, None if dtype_of(c.out) == "INT32" else g.scale), torch_scale(t, g.x_scale)
    if g.w_scale is not None:
        b = b.unflatten(0, (len(t.atleast_2d(g.w_scale)), -1))
        b = b if g.w_offset is None else b + t.atleast_2d(g.w_offset)[:, None]
        return a @ (b * t.atleast_2d(g.w_scale)[:, None]).flatten(0, 1) + bias
    if x_scale.dim() > 1:
        size = 32 if scale.dim() == 3 else 128
        right = scale.movedim(1, 2).flatten(0, 1) if size == 32 else scale.repeat_interleave(128, 1)[:, : b.shape[1]]
        pieces = zip(a.split(size, 1), b.split(size), x_scale.flatten(1).T, right, strict=False)
        return (
            sum(rows @ columns * t.outer(of_rows, of_columns) for rows, columns, of_rows, of_columns in pieces) + bias
        )
    split, x_scale = dtype_of(c.x) == "INT8" != dtype_of(c.weight), x_scale.reshape(-1, 1)
    if dtype_of(c.bias) == "INT32":
        return (a @ b + bias) * scale * x_scale
    scale = t.atleast_2d(scale)
    groups = zip((a - 8 * split).tensor_split(len(scale), -1), b.tensor_split(len(scale)), scale, strict=True)
    total = sum(rows @ columns * own for rows, columns, own in groups)
    return (total + bias) * x_scale if split else total * x_scale + bias


def torch_by_rows(t: Any, v: Call, c: Call, groups: list[tuple[int, int]]) -> list[Any]:
    """The product of each group, and zeros for the rows that are left."""
    x, start, parts = members(v.x)[0], 0, []
    for expert, size in groups:
        rows, start = slice(start, start + size), start + size
        parts.append(torch_product(t, of_group(v, x[rows], Group(expert, rows)), c))
    return [*parts, parts[0].new_zeros(len(x) - start, parts[0].shape[1])]
