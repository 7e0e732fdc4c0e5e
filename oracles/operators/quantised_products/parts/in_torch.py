"""Quantised products in torch, for second opinions. They go by the arguments alone, and know of no table."""

from collections.abc import Callable
from typing import Any

from aclnn_cts.oracles.operators.definition import Formula, composed
from aclnn_cts.oracles.operators.quantised.parts.in_torch import torch_rounded
from aclnn_cts.oracles.operators.quantised_products.parts.forms import Call


def by_role(roles: str, formula: Callable[[Any, Call, Call], Any]) -> Formula:
    """`formula` gets torch, the arguments and their dtypes. Its result is rounded here if the output is narrow."""

    @composed
    def opinion(t: Any, *inputs: Any, dtypes: tuple[str | None, ...]) -> Any:
        values, names = (Call(**dict(zip(roles.split(), each, strict=False))) for each in (inputs, dtypes))
        result = formula(t, values, names)
        return torch_rounded(t, result, names.out) if names.out in ("INT8", "HIFLOAT8", "FLOAT8_E4M3FN") else result

    return opinion


def torch_float4s(t: Any, words: Any) -> Any:
    nibbles = torch_elements(t, words.contiguous().view(t.int32))
    exponent, half = nibbles.remainder(8).div(2).floor(), nibbles.remainder(2) / 2
    return t.where(exponent > 0, (1 + half) * 2 ** (exponent - 1), half).copysign(nibbles)


def torch_elements(t: Any, operand: Any, transposed: object = False) -> Any:
    if operand.dtype == t.int32:
        pairs = operand.clone(memory_format=t.contiguous_format).view(t.int8)
        operand = t.stack((pairs << 4 >> 4, pairs >> 4), -1).flatten(-2)
    return operand.double().mT if transposed else operand.double()


def torch_scale(t: Any, scale: Any) -> Any:
    if scale is None:
        return t.ones((), dtype=t.float64)
    return (scale if scale.is_floating_point() else scale.view(t.int64).int().view(t.float32)).double()


def torch_or_0(addend: Any) -> Any:
    return 0 if addend is None else addend.double()


def _by_block(t: Any, scale: Any, dtype: str, k_first: object, rows: int) -> Any:
    """With a row for each row of the operand, and a column for each group along k."""
    if dtype == "FLOAT8_E8M0":
        scale = (scale.movedim(-3, -2) if k_first else scale).flatten(-2)
    elif k_first:
        scale = scale.mT
    return torch_scale(t, scale).index_select(-2, t.arange(rows) // (1 if scale.shape[-2] == rows else 128))


def _torch_in_groups(t: Any, a: Any, b: Any, v: Call, dtypes: Call) -> Any:
    """Group by group, as the pages' sum goes."""
    size = 32 if dtypes.scale2 != "FLOAT" and v.scale2.is_floating_point() else 128
    size = 256 if v.y_offset is not None or v.offset2 is not None else size
    right = _by_block(t, v.scale2, dtypes.scale2, size == 256 or not v.transpose2, b.shape[-1])
    left = t.ones(1, 1) if v.scale1 is None else _by_block(t, v.scale1, dtypes.scale1, v.transpose1, a.shape[-2])
    left, total = left.expand(*left.shape[:-1], right.shape[-1]), 0
    for at, (rows, columns) in enumerate(zip(a.split(size, -1), b.split(size, -2), strict=True)):
        part = rows @ columns - (0 if v.offset2 is None else rows.sum(-1, keepdim=True) * v.offset2[at])
        total = total + part * left[..., at, None] * right[..., None, :, at]
    return (total + torch_or_0(v.y_offset) * left[..., :1]) * torch_scale(t, v.y_scale) + torch_or_0(v.bias)


def torch_matmul(t: Any, v: Call, dtypes: Call) -> Any:
    a, b = torch_elements(t, v.x1, v.transpose1), torch_elements(t, v.x2, v.transpose2)
    if v.scale2 is not None and v.scale2.dim() > 1:
        return _torch_in_groups(t, a, b, v, dtypes)
    if dtypes.out == "INT32":
        return a @ b + torch_or_0(v.bias)
    scale = t.outer(*(t.atleast_1d(torch_scale(t, each)).flatten() for each in (v.scale1, v.scale2)))
    bias = torch_or_0(v.bias) * (scale if dtypes.bias == "INT32" or dtypes.scale2 in ("UINT64", "INT64") else 1)
    return a @ b * scale + bias + torch_or_0(v.offset2) + torch_or_0(v.y_offset) * torch_scale(t, v.scale1)[..., None]
