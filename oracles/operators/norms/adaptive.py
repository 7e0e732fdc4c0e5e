"""Norms whose scale adapts: to each batch in AdaLayerNorm, and to a limit in Renorm."""

from math import inf
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import Calls, Described, axis_of, need
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.convert import computable
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.along_axes.normalise import STEPS, layer_norm, norm_gradients
from aclnn_cts.oracles.operators.answers import Sum, count, summed
from aclnn_cts.oracles.operators.definition import (
    LeftOpen,
    Operator,
    arithmetic,
    coefficient,
    composed,
    torch_gradients,
)
from aclnn_cts.oracles.operators.norms.batch import normalised
from aclnn_cts.oracles.operators.norms.parts import (
    EPSILON,
    POSITIVE,
    Normalising,
    X,
    affine,
    floats,
    last_axis,
    need_vectors,
)
from aclnn_cts.oracles.operators.norms.rows import torch_layer_norm_gradients


def adaptive_shapes(x: Tensor, scale: Tensor, shift: Tensor, *vectors: Tensor | None) -> tuple[Shape, Shape, Shape]:
    need(len(x.shape) >= 2, "x has no rows")
    *batch, _, width = x.shape
    by_batch = (*batch, width), (*batch, 1, width)
    need(scale.shape in by_batch and shift.shape in by_batch, "scale or shift lacks a row for each batch")
    need_vectors(width, *vectors)
    return x.shape, (*x.shape[:-1], 1), (*x.shape[:-1], 1)


def by_batch(x: Any, *tensors: Any) -> list[Any]:
    return [each.reshape(*x.shape[:-2], 1, x.shape[-1]) for each in tensors]


def adaptive_norm(x: Array, scale: Array, shift: Array, weight: Any, bias: Any, epsilon: float) -> tuple[Sum, Sum, Sum]:
    y, mean, rstd = layer_norm(last_axis(x.ndim), x, None, None, epsilon)
    scale, shift = by_batch(x, scale, shift)
    return affine(affine(y, weight, bias), 1 + scale, shift), mean, rstd


@composed
def torch_adaptive_norm(t: Any, x: Any, *rest: Any) -> Any:
    scale, shift, weight, bias = floats(*rest[:4])
    y, mean, rstd = t.native_layer_norm(x.float(), x.shape[-1:], weight, bias, rest[4])
    rows = y.movedim(-2, 0)
    return t.addcmul(shift.reshape(rows.shape[1:]), rows, 1 + scale.reshape(rows.shape[1:])).movedim(0, -2), mean, rstd


def _gradient_shapes(grad: Tensor, x: Tensor, trailing: Shape, rstd: Tensor, mean: Tensor, *rest: Any) -> Any:
    _, statistic, _ = adaptive_shapes(x, *rest)
    need(tuple(trailing) == x.shape[-1:], "normalizedShape is not the last axis of input")
    need(mean.shape == rstd.shape == statistic, "mean or rstd lacks an element for each row")
    return x.shape, rest[0].shape, rest[1].shape, x.shape[-1:], x.shape[-1:]


def _gradients(grad: Array, x: Array, _: Shape, rstd: Array, mean: Array, *rest: Any) -> tuple[Sum, ...]:
    (scale,), (weight, bias), rows = by_batch(x, rest[0]), rest[2:], (x.ndim - 2,)
    by_x, by_weight, by_bias = norm_gradients(
        last_axis(x.ndim), tuple(range(x.ndim - 1)), grad * (1 + scale), x, mean, rstd, weight
    )
    y = normalised(x, mean, rstd, weight, bias)
    size = summed(grad * y.size, rows).size
    by_scale = Sum(summed(grad * y.values, rows).values, size, count(x, rows) + y.length, open=~np.isfinite(size))
    return by_x, by_scale, summed(grad, rows), by_weight, by_bias._replace(length=by_bias.length + 2)


@composed
def _torch_gradients(t: Any, grad: Any, x: Any, _: Shape, rstd: Any, mean: Any, *rest: Any) -> Any:
    scale, shift, weight, bias = floats(*rest)
    weight, bias = (t.full(x.shape[-1:], fill) if each is None else each for each, fill in ((weight, 1.0), (bias, 0.0)))
    y = (x.float() - mean) * rstd * weight + bias
    by_y, *adaptive = torch_gradients(t, lambda y, a, b: y * (1 + a) + b, grad, y, *by_batch(x, scale, shift))
    by_x, *others = torch_layer_norm_gradients(t, by_y, x, mean, rstd, weight)
    return by_x, *adaptive, *others


# The shape of x, whether the scale keeps the axis of the rows, and how many of the weight and the bias there are.
_SEQUENCES = Calls(
    [((2, 3, 19), False, 2), ((2, 2, 5, 64), True, 2), ((5, 67), True, 2)],
    [
        *(((2, 3, width), width % 2, 2) for width in (1, 16, 129)),
        *(((3, 1, 33), False, 1), ((2, 49, 17), False, 0), ((5, 33), False, 2), ((2, 1, 2, 1, 1, 2, 3, 17), True, 2)),
    ],
    [((2, 1, 4099), False, 2), ((2, 131, 33), True, 2)],
    [((2, 257, 3072), True, 2), ((1, 2, 65537), False, 2)],
)
SEQUENCES = _SEQUENCES.each(
    lambda x, kept, weights: (x, *[(*x[:-2], *[1] * kept, x[-1])] * 2, *[x[-1:]] * weights, *[None] * (2 - weights))
)


def _renorm_shape(x: Tensor, power: object, dim: int, limit: object) -> Shape:
    axis_of(dim, len(x.shape))
    return x.shape


def _renorm(x: Array, power: float, dim: int, limit: float) -> Sum:
    if not power:
        raise LeftOpen("p is 0, whose root the formula takes")
    axes, sizes = tuple(axis for axis in range(x.ndim) if axis != dim % x.ndim), np.abs(x)
    if power == inf:
        norm = sizes.max(axes, keepdims=True, initial=0)
    else:
        norm = (sizes**power).sum(axes, keepdims=True) ** (1 / power)
    values = np.where(norm > limit, x / norm * limit, x)
    return Sum(values, np.abs(values), (count(x, axes) + STEPS) / power + STEPS, open=~np.isfinite(norm))


def _straddling(filling: Filling, x: Tensor, power: object, dim: int, limit: object) -> Array:
    """Slices take turns in size, so that the norms of some lie above the limit and of others below."""
    turns = np.indices(filling.ordinary.shape, sparse=True)[dim] % 4
    return np.asarray(computable(filling.ordinary) * 0.125**turns)


_SLICES = Calls(
    [((5, 19), 0), ((3, 6, 17), 1), ((67, 4), -1)],
    [
        *(((4, length), 0) for length in (1, 16, 129, 257)),
        *(((1, 33), 0), ((3, 129), 1), ((0, 4), 1), ((4, 2, 3, 5), -4), ((2, 1, 2, 1, 3, 4, 1, 3), 5)),
    ],
    [((4, 4099), 0), ((33, 131, 5), 1)],
    [((2, 70001), 0), ((70001, 3), 0)],
    [((5, 19), 2), ((5, 19), -3)],
).each(lambda x, dim: (x, ..., dim))

OPERATORS = (
    Operator(
        ("AdaLayerNorm",),
        lambda *inputs: adaptive_norm(*inputs)[0],
        composed(lambda t, *inputs: torch_adaptive_norm(t, *inputs)[0]),
        arithmetic(*[X] * 5, EPSILON),
        family=Normalising("norm", lambda *inputs: adaptive_shapes(*inputs[:5])[0], SEQUENCES, over=last_axis),
    ),
    Operator(
        ("AdaLayerNormV2",),
        adaptive_norm,
        torch_adaptive_norm,
        arithmetic(*[X] * 5, EPSILON),
        family=Normalising("norm", lambda *inputs: adaptive_shapes(*inputs[:5]), SEQUENCES, over=last_axis),
    ),
    Operator(
        ("AdaLayerNormBackward",),
        _gradients,
        _torch_gradients,
        arithmetic(X, X, X, POSITIVE),
        family=Normalising(
            "norm", _gradient_shapes, SEQUENCES.each(lambda x, *rest: (x, x, x[-1:], *[(*x[:-1], 1)] * 2, *rest))
        ),
    ),
    Operator(
        ("Renorm",),
        _renorm,
        lambda t, x, power, dim, limit: t.renorm(x.float(), power, dim, limit),
        arithmetic(X, coefficient(2, 1, 3, inf, 0.5, 0, -1), X, coefficient(2.5, 0.125, 40, 0, -1)),
        family=Described("norm", _renorm_shape, _SLICES, fills={0: _straddling}),
    ),
)
