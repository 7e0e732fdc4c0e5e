"""Scales and shifts that broadcast, and a clipped gate."""

from math import prod, sqrt
from typing import Any

import numpy as np

from aclnn_cts.cases.families.axes import LENGTHS, RANK_8
from aclnn_cts.cases.families.described import Calls, Described, axis_of, need, stated, with_extent
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.families.traits import Input
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import Sum, is_whole, summed, with_narrow_steps
from aclnn_cts.oracles.operators.definition import (
    Dtypes,
    Hazard,
    LeftOpen,
    Operator,
    arithmetic,
    coefficient,
    composed,
    torch_gradients,
)
from aclnn_cts.oracles.operators.moving.places import INDEX, in_domain
from aclnn_cts.oracles.operators.pointwise.activation import sigmoid

_ANY, _X, _DEEP = Input(), (3, 5, 7), (2, 3, 4, 19)
_STEPS = 8  # roundings in one element's formula
_MOST_GROUPS = 1024


def _sum_of(compute: str, *terms: Array) -> Sum:
    """Each term may be rounded to the compute dtype first."""
    values, size = np.asarray(sum(terms)), np.asarray(sum(map(np.abs, terms)))
    answer = Sum(values, size, _STEPS, is_whole(*terms), open=~np.isfinite(size))
    return with_narrow_steps(answer, len(terms), size, compute)


def _scaled_shape(x: Tensor, scale: Tensor, bias: Tensor | None, dim: int, count: int, counted: bool) -> Shape:
    axis = axis_of(dim, len(x.shape))
    need(axis + count <= len(x.shape), "numAxes reaches beyond x")
    due = x.shape[axis:][: (None if count < 0 else count) if counted else len(scale.shape)]
    # The page also says that scale broadcasts.
    stated((scale.shape or counted) and (scale.shape == (due or (1,)) or 1 not in scale.shape))
    need(scale.shape == (due or (1,)), "scale does not have the extents of its axes")
    return x.shape


def _scaled(x: Array, scale: Array, bias: Array | None, dim: int, *_: int, dtypes: Dtypes) -> Sum:
    shape = scale.shape + (1,) * (x.ndim - dim % x.ndim - scale.ndim)
    return _sum_of(dtypes.compute, x * scale.reshape(shape), *([] if bias is None else [bias.reshape(shape)]))


@composed
def _torch_scaled(t: Any, x: Any, scale: Any, bias: Any, dim: int, *_: int) -> Any:
    first = range(x.dim())[dim]
    own, last = [*range(first, first + scale.dim())], [*range(-scale.dim(), 0)]
    product = x.float().movedim(own, last) * scale
    return (product if bias is None else product + bias).movedim(last, own)


# The tensor, the first axis, how many axes, whether that number is used, and whether there is a bias.
_SCALES = Calls(
    [(_X, 1, 1, True, True), ((3, 67), -1, -1, True, False), (_DEEP, 1, 2, False, True)],
    [
        *(((2, 3, length), 1, 1, True, True) for length in LENGTHS),
        *(((3, length), 1, 1, False, True) for length in LENGTHS[::2]),
        *((_X, 0, 0, True, True), (_X, 0, -1, True, True), (_X, 0, 1, False, False), (RANK_8, 5, 2, True, True)),
        ((0, 3), 1, 1, True, True),
    ],
    [((4099, 17), 0, 1, True, True), ((2, 3, 16385), 1, 2, True, True)],
    [((8, 64, 56, 56), 1, 1, True, True)],
    [(_X, 3, 1, True, True), (_X, 2, 2, True, True)],
)


def _scale_call(x: Shape, dim: int, count: int, counted: bool, biased: bool) -> tuple[Any, ...]:
    scale = x[dim:][: None if count < 0 else count] or (1,)
    return x, scale, scale if biased else None, dim, count if counted else 1, counted


def _modulated_shape(x: Tensor, *factors: Tensor | None) -> Shape:
    need(len(x.shape) == 3, "the tensor does not have three axes")
    fitting = x.shape[::2], with_extent(x.shape, 1, 1)
    need(all(each is None or each.shape in fitting for each in factors), "scale or shift does not fit")
    return x.shape


def _modulated(x: Array, scale: Array | None, shift: Array | None, *, dtypes: Dtypes) -> Sum:
    factor, term = (np.zeros(()) if each is None else each.reshape(len(x), 1, x.shape[2]) for each in (scale, shift))
    return _sum_of(dtypes.compute, x, x * factor, term)


@composed
def _torch_modulated(t: Any, x: Any, scale: Any, shift: Any) -> Any:
    rows = x.float().transpose(0, 1)
    rows = rows if scale is None else rows * (1 + scale.float().flatten(1))
    return (rows if shift is None else rows + shift.flatten(1)).transpose(0, 1)


def _modulation_gradient_shapes(grad: Tensor, x: Tensor, scale: Tensor, shift: Tensor) -> tuple[Shape, ...]:
    need(grad.shape == _modulated_shape(x), "grad_output lacks the shape of input")
    need(all(each is None or each.shape == x.shape[::2] for each in (scale, shift)), "scale or shift does not fit")
    stated(scale and shift)  # the page does not say what becomes of the gradient of one that is null
    return x.shape, scale.shape, shift.shape


def _modulation_gradients(grad: Array, x: Array, scale: Array, shift: Array, *, dtypes: Dtypes) -> tuple[Any, ...]:
    """The formula multiplies by scale, where Modulate multiplies by one more."""
    by_scale = summed(grad * x, (1,))
    return grad * scale[:, None], with_narrow_steps(by_scale, 1, by_scale.size, dtypes.compute), summed(grad, (1,))


@composed
def _torch_modulation_gradients(t: Any, grad: Any, *inputs: Any) -> Any:
    if any(each is None for each in inputs):
        raise ValueError("a gradient has no tensor")
    return torch_gradients(t, lambda x, scale, shift: x * scale[:, None] + shift[:, None], grad, *inputs)


_SEQUENCES = Calls(
    [((2, 3, 5),), ((3, 17, 67),), ((1, 33, 16),)],
    [*(((2, 3, length),) for length in (1, *LENGTHS)), ((49, 2, 8),), ((2, 1, 9),), ((1, 257, 3),)],
    [((2, 3, 16385),), ((2, 4099, 8),), ((1031, 2, 3),)],
    [((2, 1025, 1152),)],
).each(lambda x: (x, x[::2], x[::2]))
_SEQUENCES = _SEQUENCES._replace(wrong=[(_X, (3, 5), (3, 7)), (_X, (3, 7), (1, 7))])
_MODULATIONS = _SEQUENCES._replace(
    standard=[*_SEQUENCES.standard, (_X, (3, 1, 7), (3, 1, 7)), (_X, None, (3, 7)), (_X, (3, 7), None)]
)


def _heads_shapes(x: Tensor, bias: Tensor, heads: int) -> tuple[Shape, ...]:
    batch, tokens, width = x.shape
    need(
        bias.shape == (width,) and heads > 0 and width % (3 * heads) == 0, "the last axis is not three times the heads"
    )
    return ((batch, heads, tokens, width // (3 * heads)),) * 3


def _heads(x: Array, bias: Array, heads: int) -> tuple[Array, ...]:
    query, key, value = (x + bias).reshape(*x.shape[:2], 3, heads, len(bias) // (3 * heads)).transpose(2, 0, 3, 1, 4)
    return query / sqrt(query.shape[-1]), key, value


def _torch_heads(t: Any, x: Any, bias: Any, heads: int) -> Any:
    if x.dim() != 3 or bias.shape != x.shape[2:] or heads <= 0 or not x.numel():
        raise ValueError("torch would read beyond its inputs")
    return t._transform_bias_rescale_qkv(x.float().contiguous(), bias.float().contiguous(), heads)


_HEADS = Calls(
    [(2, 3, 2, 5), (1, 17, 3, 16), (3, 2, 1, 67)],
    [*((2, 2, 2, length) for length in (1, *LENGTHS)), (1, 49, 2, 8), (1, 1, 41, 4)],
    [(2, 259, 4, 16), (1, 3, 2, 4099)],
    [(4, 257, 16, 64)],
).each(lambda batch, tokens, heads, size: ((batch, tokens, 3 * heads * size), (3 * heads * size,), heads))


def _gate_shape(x: Tensor, groups: Tensor | None, dim: int, *_: float) -> Shape:
    axis = axis_of(dim, len(x.shape))
    need(x.shape[axis] % 2 == 0, "the axis is odd")
    need(groups is None or groups.size <= _MOST_GROUPS, "there are too many groups")
    return with_extent(x.shape, axis, x.shape[axis] // 2)


def _clipped_gate(x: Array, groups: Array | None, dim: int, *rest: Any) -> Sum:
    """The axes from `dim` on count as one. The page does not say what becomes of the rows after the groups."""
    (alpha, limit, bias, interleaved), axis = rest, dim % x.ndim
    rows, shape = x.reshape(prod(x.shape[:axis]), -1), with_extent(x.shape, axis, x.shape[axis] // 2)
    if groups is not None and ((groups < 0).any() or groups.sum() > len(rows)):
        raise Hazard("the groups do not lie within x")
    if not np.isfinite(x).all():
        raise LeftOpen("an element is not finite")
    a, b = (rows[:, ::2], rows[:, 1::2]) if interleaved else np.split(rows, 2, 1)
    a, b = np.minimum(a, limit).reshape(shape), np.clip(b, -limit, limit).reshape(shape)
    gate = a * sigmoid(alpha * a)
    beyond = np.arange(len(rows)).repeat(a.size // len(rows)) >= (len(rows) if groups is None else groups.sum())
    return Sum(gate * (b + bias), np.abs(gate) * (np.abs(b) + abs(bias)), _STEPS, open=beyond.reshape(shape))


@composed
def _torch_clipped_gate(t: Any, x: Any, groups: Any, dim: int, *rest: Any) -> Any:
    alpha, limit, bias, interleaved = rest
    rows = x.double().flatten(dim)
    a, b = rows.unflatten(-1, (-1, 2)).unbind(-1) if interleaved else rows.chunk(2, -1)
    gate = t.nn.functional.silu(alpha * a.clamp(max=limit)) / alpha
    return (gate * (b.clamp(-limit, limit) + bias)).reshape(x.chunk(2, dim)[0].shape)


def _group_sizes(filling: Filling, x: Tensor, groups: Tensor, dim: int, *_: float) -> Array:
    """Some groups may be empty, and up to a quarter of the rows belong to none."""
    ends = np.sort(filling.chance)
    ends[-1] = max(ends[-1], 0.75)
    return np.asarray(np.diff(np.ceil(ends * prod(x.shape[: dim % len(x.shape)])), prepend=0))


_GATES = Calls(
    [((3, 32), None, -1), ((9, 134), (3,), 1), ((2, 6, 5), None, 1)],
    [
        *(((3, 2 * length), None, -1) for length in (1, *LENGTHS)),
        *(((2, 3, 4, 10), (2,), 3), ((49, 16), (67,), -1), ((66,), None, 0), ((4, 3, 7), None, 0), (RANK_8, None, 6)),
    ],
    [((3, 28672), None, -1), ((4099, 16), (_MOST_GROUPS,), -1)],
    [((257, 5760), (32,), -1)],
    [((3, 5), None, -1), ((3, 32), None, 2), ((3, 32), (_MOST_GROUPS + 1,), -1)],
)

OPERATORS = (
    Operator(
        ("Scale",),
        _scaled,
        _torch_scaled,
        arithmetic(),
        family=Described("affine", _scaled_shape, _SCALES.each(_scale_call)),
    ),
    Operator(
        ("Modulate",),
        _modulated,
        _torch_modulated,
        arithmetic(),
        family=Described("affine", _modulated_shape, _MODULATIONS),
    ),
    Operator(
        ("ModulateBackward",),
        _modulation_gradients,
        _torch_modulation_gradients,
        arithmetic(),
        family=Described("affine", _modulation_gradient_shapes, _SEQUENCES.each(lambda x, *rest: (x, x, *rest))),
    ),
    Operator(
        ("TransformBiasRescaleQkv",),
        _heads,
        _torch_heads,
        arithmetic(),
        family=Described("affine", _heads_shapes, _HEADS._replace(wrong=[((2, 3, 30), (30,), 4)])),
    ),
    Operator(
        ("ClippedSwiglu",),
        _clipped_gate,
        _torch_clipped_gate,
        arithmetic(
            Input(domain=(-9, 9)), INDEX, _ANY, coefficient(1.702, 1), coefficient(7, 2.5), coefficient(1, -0.3)
        ),
        family=Described("gated", _gate_shape, _GATES, fills={0: in_domain, 1: _group_sizes}),
    ),
)
