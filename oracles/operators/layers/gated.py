"""Gated activations, in which one half of an axis scales the other, and an activation with a slope for each channel."""

from collections.abc import Callable
from typing import Any

import numpy as np

from aclnn_cts.cases.families.axes import LENGTHS, RANK_8
from aclnn_cts.cases.families.described import Calls, Described, axis_of, need, stated, with_extent
from aclnn_cts.cases.families.traits import Input
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import NUMPY, Array
from aclnn_cts.cases.specs.promotion import broadcast
from aclnn_cts.oracles.operators.answers import Sum, summed
from aclnn_cts.oracles.operators.definition import (
    LeftOpen,
    Operator,
    Partial,
    arithmetic,
    coefficient,
    composed,
    torch_gradients,
)
from aclnn_cts.oracles.operators.large import token_by_token
from aclnn_cts.oracles.operators.pointwise.activation import gelu, sigmoid
from aclnn_cts.oracles.operators.pointwise.gradients import gelu_slope

_X, _APPROXIMATIONS = Input(), coefficient(0, 1)
_STEPS = 8  # roundings in one element's formula
_LONGEST_FUSED_ROW, _MOST_FUSED_ROWS, _ALIGNMENT = 1024, 200_000, 64


def _product(gate: Array, other: Array, *inputs: Array) -> Partial:
    """At an infinite input the formula gives NaN, and its limit a number."""
    return Partial(gate * other, ~np.isfinite(sum(inputs)))


def _swiglu(x: Array, dim: int) -> Partial:
    a, b = np.split(x, 2, dim)
    return _product(a * sigmoid(a), b, a)


def _glu(x: Array, dim: int) -> Array:
    a, b = np.split(x, 2, dim)
    return np.asarray(a * sigmoid(b))


def _geglu(x: Array, dim: int, approximate: int, left: bool = False) -> tuple[Partial, None]:
    """The page does not say what outGelu holds."""
    if approximate not in (0, 1):
        raise LeftOpen("approximate has no meaning")
    gate, other = np.split(x, 2, dim)[:: 1 if left else -1]
    return _product(gelu(gate, approximate), other, gate), None


def _gelu_mul(x: Array, approximate: str | None) -> Partial:
    return _geglu(x, -1, {None: 0, "none": 0, "tanh": 1}.get(approximate, -1), left=True)[0]


def _fatrelu_mul(x: Array, threshold: Array) -> Partial:
    if not np.isfinite(threshold).all():
        raise LeftOpen("the threshold is not finite")
    a, b = np.split(x, 2, -1)
    return _product(np.where(a < threshold.item(), 0, a), b, a, b)


def _halves_gradient(dim: int, values: tuple[Array, ...], sizes: tuple[Array, ...]) -> Sum:
    size = np.abs(np.concatenate(sizes, dim))
    return Sum(np.concatenate(values, dim), size, _STEPS, open=~np.isfinite(size))


def _swiglu_gradient(grad: Array, x: Array, dim: int) -> Sum:
    a, b = np.split(x, 2, dim)
    gate, by_b = sigmoid(a), grad * sigmoid(a) * a
    return _halves_gradient(
        dim, (grad * gate * (1 + sigmoid(-a) * a) * b, by_b), (grad * gate * (1 + abs(a)) * b, by_b)
    )


def _glu_gradient(grad: Array, x: Array, dim: int) -> Sum:
    a, b = np.split(x, 2, dim)
    by_a = grad * sigmoid(b)
    return _halves_gradient(dim, (by_a, by_a * a * sigmoid(-b)), (by_a, by_a * a))


def _geglu_gradient(grad: Array, x: Array, activated: Array, dim: int, approximate: int, left: bool = False) -> Sum:
    """The formula takes the activated half as it is given."""
    order = slice(None, None, 1 if left else -1)
    gate, other = np.split(x, 2, dim)[order]
    by_gate, by_other = grad * other * gelu_slope(gate, "tanh" if approximate else "none"), grad * activated
    halves, sizes = [by_gate, by_other], [grad * other * (1 + abs(gate)), by_other]
    return _halves_gradient(dim, tuple(halves[order]), tuple(sizes[order]))


def _torch_halves(t: Any, x: Any, dim: int) -> Any:
    if x.shape[dim] % 2:
        raise ValueError("the axis is odd")
    return x.to(t.promote_types(x.dtype, t.float32)).tensor_split(2, dim)


@composed
def _torch_swiglu(t: Any, x: Any, dim: int) -> Any:
    a, b = _torch_halves(t, x, dim)
    return t.nn.functional.silu(a) * b


@composed
def _torch_geglu(t: Any, x: Any, dim: int, approximate: int, left: bool = False) -> Any:
    gate, other = _torch_halves(t, x, dim)[:: 1 if left else -1]
    activated = t.nn.functional.gelu(gate, approximate="tanh" if approximate else "none")
    return activated * other, activated


@composed
def _torch_geglu_gradient(t: Any, grad: Any, x: Any, activated: Any, dim: int, approximate: int, *left: bool) -> Any:
    gate, other = _torch_halves(t, x, dim)[:: 1 if any(left) else -1]
    by_gate = t.ops.aten.gelu_backward(grad * other, gate, approximate="tanh" if approximate else "none")
    return t.cat([by_gate, grad.float() * activated][:: 1 if any(left) else -1], dim)


@composed
def _torch_fatrelu_mul(t: Any, x: Any, threshold: Any) -> Any:
    a, b = _torch_halves(t, x, -1)
    return a.masked_fill(a < threshold.reshape(()), 0) * b


def _halved(x: Tensor, dim: int, *_: object) -> Shape:
    axis = axis_of(dim, len(x.shape))
    need(x.shape[axis] % 2 == 0, "the axis is odd")
    return with_extent(x.shape, axis, x.shape[axis] // 2)


def _fused_shape(x: Tensor, other: object) -> Shape:
    need(not isinstance(other, Tensor) or other.size == 1, "threshold is not one number")
    need(x.shape[-1] <= _LONGEST_FUSED_ROW and x.size <= _MOST_FUSED_ROWS * x.shape[-1], "the input is too large")
    return _halved(x, -1)


def _gradient_shape(grad: Tensor, x: Tensor, dim: int) -> Shape:
    need(grad.shape == _halved(x, dim), "the gradient does not have half of the axis")
    return x.shape


def _aligned_gradient_shape(grad: Tensor, x: Tensor, dim: int) -> Shape:
    shape = _gradient_shape(grad, x, dim)
    stated(grad.shape[-1] * NUMPY[x.dtype].itemsize % _ALIGNMENT == 0)  # the page does not say of which axis
    return shape


def _calls(lengths: Shape, unit: int) -> Calls:
    """Given by one half. `unit` is the last axis where another is halved."""
    return Calls(
        [((3, 32), -1), ((5, 2, unit), 1), ((2, 3, 4, lengths[-1]), 3)],
        [
            *(((3, length), 1) for length in lengths),
            *(((3, 5, unit), axis) for axis in (0, -3, -2)),
            *(((rows, unit), -1) for rows in (1, 41, 49, 73, 0)),
            *(((unit,), 0), ((*RANK_8[:7], unit), 7)),
        ],
        [((3, 14336), -1), ((4099, unit), -1), ((131, 512), -1), ((259, 2, unit), 0)],
        [((257, 11008), -1)],
        [((3, 32), 2), ((3, 32), -3)],
    ).each(lambda half, dim: (half, with_extent(half, dim % len(half), 2 * half[dim % len(half)]), dim))


_ANY, _ALIGNED = _calls((1, *LENGTHS), 19), _calls((32, 64, 96, 288), 32)
_HALVES = _ANY.each(lambda half, x, dim: (x, dim))._replace(wrong=[((3, 5), 1), ((3, 32), 2), ((3, 32), -3)])
_ROWS = _ANY.each(lambda half, x, dim: (x,) if x[-1] != half[-1] and len(x) > 1 else None)._replace(wrong=[((3, 5),)])


def _gated(shapes: Callable[..., Any], calls: Calls) -> Described:
    return Described("gated", shapes, calls)


def _slopes(x: Array, weight: Array) -> Array:
    return weight.reshape(-1, *(1,) * (x.ndim - 2)) if x.ndim > 1 else weight.reshape(())


def _prelu_shape(x: Tensor, weight: Tensor) -> Shape:
    need(weight.size in (1, *x.shape[1:2]), "weight has neither one slope nor one for each channel")
    stated(weight.size and weight.shape in ((), (weight.size,), (1, weight.size, *(1,) * (len(x.shape) - 2))))
    return x.shape


def _prelu(x: Array, weight: Array) -> Partial:
    """The formula multiplies the slope with 0 where the text leaves the element alone."""
    slopes = _slopes(x, weight)
    return Partial(np.where(x > 0, x, slopes * x), (x > 0) & ~np.isfinite(slopes))


def _prelu_gradients(grad: Array, x: Array, weight: Array) -> tuple[Partial, Sum]:
    axes = tuple(axis for axis in range(x.ndim) if axis != 1 or weight.size == 1)
    by_weight = summed(np.where(x > 0, 0, grad * x), axes)
    special = ~np.isfinite(grad * x).all(axes, keepdims=True)
    return Partial(grad * np.where(x > 0, 1, _slopes(x, weight)), np.isnan(x)), by_weight._replace(open=special)


def _prelu_gradient_shapes(grad: Tensor, x: Tensor, weight: Tensor) -> tuple[Shape, Shape]:
    need(broadcast((grad.shape, x.shape)) == x.shape, "gradOutput does not broadcast to self")
    return _prelu_shape(x, weight), weight.shape


def _torch_prelu(t: Any, x: Any, weight: Any) -> Any:
    return t.prelu(x.float(), weight.float().flatten())


_CHANNELS = Calls(
    [((2, 3, 5), (3,)), ((3, 67), (1,)), ((2, 17, 4, 5), (17,))],
    [
        *(((2, 3, length), (3,)) for length in LENGTHS),
        *(((3, length), (length,)) for length in LENGTHS),
        *(((33,), (1,)), ((2, 3, 4, 5), (1, 3, 1, 1)), ((0, 3), (3,)), (RANK_8, RANK_8[1:2])),
    ],
    [((4099, 17), (17,)), ((2, 3, 16385), (3,)), ((70001,), (1,))],
    [((8, 64, 56, 56), (64,))],
    [((2, 3, 5), (2,)), ((2, 3, 5), (5,))],
)

OPERATORS = (
    token_by_token(
        Operator(("SwiGlu",), _swiglu, _torch_swiglu, arithmetic(), family=_gated(_halved, _HALVES)),
        0,
        when=lambda x, dim: dim in (-1, x.ndim - 1),
    ),
    Operator(
        ("SwiGluGrad",),
        _swiglu_gradient,
        composed(lambda t, grad, x, dim: torch_gradients(t, lambda x: _torch_swiglu(t, x, dim), grad, x)[0]),
        arithmetic(),
        family=_gated(_aligned_gradient_shape, _ALIGNED),
    ),
    Operator(
        ("Glu",), _glu, lambda t, x, dim: t.nn.functional.glu(x, dim), arithmetic(), family=_gated(_halved, _HALVES)
    ),
    Operator(
        ("GluBackward",),
        _glu_gradient,
        lambda t, grad, x, dim: torch_gradients(t, lambda x: t.nn.functional.glu(x, dim), grad, x)[0],
        arithmetic(),
        family=_gated(_gradient_shape, _ANY),
    ),
    Operator(
        ("GeGlu", "GeGluV3"),
        _geglu,
        _torch_geglu,
        arithmetic(_X, _X, _APPROXIMATIONS),
        family=_gated(lambda *inputs: (_halved(*inputs),) * 2, _HALVES),
    ),
    Operator(
        ("GeGluBackward", "GeGluV3Backward"),
        _geglu_gradient,
        _torch_geglu_gradient,
        arithmetic(_X, _X, _X, _X, coefficient(1, 0, 2)),
        family=_gated(
            lambda grad, x, _, dim, *rest: _gradient_shape(grad, x, dim),
            _ANY.each(lambda half, x, dim: (half, x, half, dim)),
        ),
    ),
    Operator(
        ("GeluMul",),
        _gelu_mul,
        composed(lambda t, x, approximate: _torch_geglu(t, x, -1, approximate == "tanh", left=True)[0]),
        arithmetic(_X, Input(texts=("none", "tanh"))),
        family=_gated(_fused_shape, _ROWS),
    ),
    Operator(
        ("FatreluMul",),
        _fatrelu_mul,
        _torch_fatrelu_mul,
        arithmetic(_X, Input(domain=(-2, 2))),
        family=_gated(_fused_shape, _ROWS.each(lambda x: (x, (1,)))),
    ),
    Operator(
        ("Prelu",), _prelu, _torch_prelu, arithmetic(), family=Described("gated", _prelu_shape, _CHANNELS, (0, 1))
    ),
    Operator(
        ("PreluBackward",),
        _prelu_gradients,
        lambda t, grad, x, weight: torch_gradients(
            t, lambda *each: _torch_prelu(t, *each), grad.expand_as(x), x, weight
        ),
        arithmetic(),
        family=_gated(_prelu_gradient_shapes, _CHANNELS.each(lambda x, weight: (x, x, weight))),
    ),
)
