"""Norms over the trailing axes of a sum, their gradients, and that of the RMS norm."""

from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import Calls, Described, need, stated
from aclnn_cts.cases.families.norm import TRAILING_AXES, Norm
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.cases.model.parameters import Param
from aclnn_cts.oracles.operators.along_axes.normalise import (
    EPSILON,
    STEPS,
    added_rms_norm,
    layer_norm,
    norm_gradients,
    rms_norm,
    torch_masked_gradients,
    torch_rms_norm,
)
from aclnn_cts.oracles.operators.answers import Sum, count, summed
from aclnn_cts.oracles.operators.definition import Dtypes, Operator, arithmetic, coefficient, composed, rounding
from aclnn_cts.oracles.operators.large import token_by_token
from aclnn_cts.oracles.operators.norms.parts import POSITIVE, Normalising, X, affine, floats, last_axis

_ROWS = Calls(*([(leading + trailing, trailing) for leading, trailing in pairs] for pairs in TRAILING_AXES))
# Fewer of them, for operators with many tensors.
ROWS = Calls(
    [((3, 35), (35,)), ((2, 3, 4, 32), (4, 32)), ((5, 64), (64,))],
    [
        *(((3, width), (width,)) for width in (1, 17, 128, 257)),
        *(((33,), (33,)), ((49, 40), (40,)), ((0, 35), (35,)), ((2, 1, 2, 1, 1, 2, 3, 34), (34,))),
    ],
    [((2, 4104), (4104,)), ((131, 65), (65,))],
    [((257, 5120), (5120,)), ((2, 65537), (65537,)), ((70001, 32), (32,))],
    [((3, 35), (34,))],
)
_ALPHA = coefficient(0.3, 1.0, -2.5)


def leading_axes(x: Tensor, weight: Tensor) -> Shape:
    need(weight.shape and x.shape[-len(weight.shape) :] == weight.shape, "gamma is not shaped like the end of x")
    stated(weight.size)
    return x.shape[: -len(weight.shape)]


def trailing_axes(x: Array, weight: Array) -> Shape:
    return tuple(range(x.ndim - weight.ndim, x.ndim))


def rms_gradient_shapes(grad: Tensor, x: Tensor, rstd: Tensor, gamma: Tensor) -> tuple[Shape, Shape]:
    leading = leading_axes(x, gamma)
    need(rstd.size == prod(leading), "rstd does not have a value for each row")
    # The page calls it the forward call's result, which keeps the axes of gamma as ones.
    stated(rstd.shape in (leading, leading + (1,) * len(gamma.shape)))
    return x.shape, gamma.shape


def rms_gradients(grad: Array, x: Array, rstd: Array, gamma: Array) -> tuple[Sum, ...]:
    first = x.ndim - gamma.ndim
    axes, rstd = tuple(range(first, x.ndim)), rstd.reshape(*x.shape[:first], *(1,) * gamma.ndim)
    normal, scaled = x * rstd, grad * gamma
    crossed = summed(scaled * normal, axes)
    values = rstd * (scaled - normal * crossed.values / count(x, axes))
    size = np.abs(rstd) * (np.abs(scaled) + np.abs(normal) * crossed.size / count(x, axes))
    by_gamma = summed(grad * normal, tuple(range(axes[0])))
    answers = Sum(values, size, crossed.length + STEPS), by_gamma._replace(length=by_gamma.length + STEPS)
    return tuple(answer._replace(open=~np.isfinite(answer.size)) for answer in answers)


@composed
def torch_rms_gradients(t: Any, grad: Any, x: Any, rstd: Any, gamma: Any) -> Any:
    """By autograd, with the epsilon for each row that gives it this rstd."""
    x, gamma = (each.double().detach().requires_grad_() for each in (x, gamma))
    squares = x.square().mean(tuple(range(-gamma.dim(), 0)), keepdim=True)
    epsilon = rstd.double().reshape(squares.shape) ** -2 - squares.detach()
    (by_x,) = t.autograd.grad(x * t.rsqrt(squares + epsilon) * gamma, x, grad.double())
    return by_x, t.autograd.grad(x * rstd.reshape(squares.shape) * gamma, gamma, grad.double())[0]


def _added_shapes(
    a: Tensor, b: Tensor, gamma: Tensor, beta: Tensor, bias: Tensor | None, *_: object
) -> tuple[Shape, ...]:
    statistic = leading_axes(a, gamma) + (1,) * len(gamma.shape)
    need(beta.shape == gamma.shape, "beta and gamma differ in shape")
    need(bias is None or bias.shape in (gamma.shape, a.shape), "the bias is shaped like neither gamma nor x1")
    return a.shape, statistic, statistic, a.shape


def _added_norm(*inputs: Any, rounds: bool = False, dtypes: Dtypes) -> tuple[Any, ...]:
    a, b, gamma, beta, bias, epsilon, wants_sum = inputs
    x = a + b + (0 if bias is None else bias)
    terms = np.abs(a) + np.abs(b) + (0 if bias is None else np.abs(bias))
    seen = rounding(dtypes.compute)(x) if rounds else x
    y, mean, rstd = layer_norm(trailing_axes(x, gamma), seen, gamma, beta, epsilon)
    return y, mean, rstd, Sum(x, terms, 2) if wants_sum else None


@composed
def _torch_added_norm(t: Any, a: Any, b: Any, gamma: Any, beta: Any, bias: Any, epsilon: float, _: bool) -> Any:
    x = a.float() + b.float() + (0 if bias is None else bias.float())
    return *t.native_layer_norm(x, gamma.shape, gamma.float(), beta.float(), epsilon), x


_ADDED = _ROWS.each(lambda x, weight: (x, x, weight, weight, (weight, None, x)[(sum(x) + 2) % 3]))


def _statistic(x: Shape, weight: Shape) -> Shape:
    return x[: -len(weight)] + (1,) * len(weight)


def _layer_gradient_shapes(x: Tensor, gamma: Tensor, *statistics: Tensor) -> tuple[Shape, Shape, Shape]:
    rows = leading_axes(x, gamma)
    need(all(each.shape[: len(rows)] == rows for each in statistics), "mean or rstd lacks a value for each row")
    stated(all(each.shape == _statistic(x.shape, gamma.shape) for each in statistics))
    return x.shape, gamma.shape, gamma.shape


def _layer_gradients(grad: Array, x: Array, mean: Array, rstd: Array, gamma: Array) -> tuple[Sum, ...]:
    return norm_gradients(trailing_axes(x, gamma), tuple(range(x.ndim - gamma.ndim)), grad, x, mean, rstd, gamma)


def torch_layer_norm_gradients(t: Any, grad: Any, x: Any, mean: Any, rstd: Any, gamma: Any) -> Any:
    return torch_masked_gradients(t, grad, x, gamma.shape, mean, rstd, gamma, None, [True] * 3)


def _added_gradients(*inputs: Any, rounds: bool = False, dtypes: Dtypes) -> tuple[Sum, ...]:
    """The page's formula for dgamma has a derivative in the place of the normalised x, and is not followed."""
    grad, a, b, rstd, mean, gamma, by_sum = inputs
    by_x, *others = _layer_gradients(grad, rounding(dtypes.compute)(a + b) if rounds else a + b, mean, rstd, gamma)
    return affine(by_x, None, by_sum), *others


@composed
def _torch_added_gradients(t: Any, grad: Any, a: Any, b: Any, rstd: Any, mean: Any, gamma: Any, by_sum: Any) -> Any:
    by_x, *others = torch_layer_norm_gradients(t, grad, a.float() + b, mean, rstd, gamma)
    return by_x if by_sum is None else by_x + by_sum, *others


def _deep_shapes(x: Tensor, other: Tensor, beta: Tensor, gamma: Tensor, *_: float) -> tuple[Shape, ...]:
    need(other.shape == x.shape, "x and gx differ in shape")
    return _added_shapes(x, other, gamma, beta, None)[1:]


def _deep_norm(x: Array, other: Array, beta: Array, gamma: Array, alpha: float, epsilon: float) -> tuple[Sum, ...]:
    y, mean, rstd = layer_norm(trailing_axes(x, gamma), alpha * x + other, gamma, beta, epsilon)
    size = summed(np.abs(alpha * x) + np.abs(other), trailing_axes(x, gamma)).size
    return mean._replace(size=size, length=mean.length + 2), rstd, y


@composed
def _torch_deep_norm(t: Any, x: Any, other: Any, beta: Any, gamma: Any, alpha: float, epsilon: float) -> Any:
    y, mean, rstd = t.native_layer_norm(
        t.add(*floats(other, x), alpha=alpha), gamma.shape, *floats(gamma, beta), epsilon
    )
    return mean, rstd, y


def _deep_gradients(grad: Array, x: Array, other: Array, gamma: Array, *rest: Any) -> tuple[Sum, ...]:
    mean, rstd, alpha = rest
    by_sum, by_gamma, by_beta = _layer_gradients(grad, alpha * x + other, mean, rstd, gamma)
    return affine(by_sum, alpha), by_sum, by_beta, by_gamma


@composed
def _torch_deep_gradients(t: Any, grad: Any, x: Any, other: Any, gamma: Any, mean: Any, rstd: Any, alpha: float) -> Any:
    by_sum, by_gamma, by_beta = torch_layer_norm_gradients(
        t, grad, t.add(*floats(other, x), alpha=alpha), mean, rstd, gamma
    )
    return by_sum * alpha, by_sum, by_beta, by_gamma


@dataclass(frozen=True)
class _Widening(Norm):
    """The first output is FLOAT, but is cast from the second and has only its digits."""

    def output_dtype(self, param: Param, result: str) -> str:
        return result if param.name == "y1Out" else super().output_dtype(param, result)


_CAST = _Widening(("x", "x", "weight"), ("x", "x", "statistic", "x"))

OPERATORS = (
    token_by_token(
        Operator(
            ("GemmaRmsNorm",),
            lambda axes, x, gamma, epsilon: rms_norm(axes, x, 1 + gamma, epsilon),
            lambda t, x, gamma, epsilon: torch_rms_norm(t, x, 1 + gamma.float(), epsilon),
            arithmetic(X, X, EPSILON),
            family=Norm(),
        ),
        1,
    ),
    Operator(
        ("RmsNormGrad",),
        rms_gradients,
        torch_rms_gradients,
        arithmetic(X, X, POSITIVE),
        family=Described("norm", rms_gradient_shapes, _ROWS.each(lambda x, gamma: (x, x, x[: -len(gamma)], gamma))),
    ),
    Operator(
        ("AddLayerNorm",),
        _added_norm,
        _torch_added_norm,
        arithmetic(*[X] * 5, EPSILON),
        # The formula does not say whether the norm sees the sum as it is stored.
        {"sum-rounded": lambda *inputs, dtypes: _added_norm(*inputs, rounds=True, dtypes=dtypes)},
        readings=("sum-rounded",),
        family=Described("norm", _added_shapes, _ADDED, (0, 1)),
    ),
    Operator(
        ("AddLayerNormGrad",),
        _added_gradients,
        _torch_added_gradients,
        arithmetic(X, X, X, POSITIVE),
        {"sum-rounded": lambda *inputs, dtypes: _added_gradients(*inputs, rounds=True, dtypes=dtypes)},
        readings=("sum-rounded",),
        family=Normalising(
            "norm",
            lambda grad, a, b, rstd, mean, gamma, _: _layer_gradient_shapes(grad, gamma, mean, rstd),
            ROWS.each(lambda x, gamma: (x, x, x, *[_statistic(x, gamma)] * 2, gamma, x if x[-1] % 2 else None)),
        ),
    ),
    replace(added_rms_norm(("AddRmsNormCast",), (0, 0, 1, 2), _CAST.outputs), family=_CAST),
    Operator(
        ("DeepNorm",),
        _deep_norm,
        _torch_deep_norm,
        arithmetic(X, X, X, X, _ALPHA, EPSILON),
        family=Normalising("norm", _deep_shapes, ROWS.each(lambda x, g: (x, x, g, g)), (0, 1), over=last_axis),
    ),
    Operator(
        ("DeepNormGrad",),
        _deep_gradients,
        _torch_deep_gradients,
        arithmetic(X, X, X, X, X, POSITIVE, _ALPHA),
        family=Normalising(
            "norm",
            lambda grad, x, other, gamma, mean, rstd, _: (x.shape, *_layer_gradient_shapes(x, gamma, mean, rstd)),
            ROWS.each(lambda x, gamma: (x, x, x, gamma, *[_statistic(x, gamma)] * 2)),
        ),
    ),
)
