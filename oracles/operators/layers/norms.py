"""Norms over groups of channels, norms of a sum, and the gradient of the RMS norm."""

from math import prod
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import Calls, Described, need, stated
from aclnn_cts.cases.families.norm import TRAILING_AXES, Norm
from aclnn_cts.cases.families.traits import Input
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.along_axes.normalise import EPSILON, STEPS, layer_norm, rms_norm, torch_rms_norm
from aclnn_cts.oracles.operators.answers import Sum, count, summed
from aclnn_cts.oracles.operators.definition import Dtypes, Operator, arithmetic, composed, rounding

_X = Input()
_ROWS = Calls(*([(leading + trailing, trailing) for leading, trailing in pairs] for pairs in TRAILING_AXES))


def _leading(x: Tensor, weight: Tensor) -> Shape:
    need(weight.shape and x.shape[-len(weight.shape) :] == weight.shape, "gamma is not shaped like the end of x")
    stated(weight.size)
    return x.shape[: -len(weight.shape)]


def _rms_gradient_shapes(grad: Tensor, x: Tensor, rstd: Tensor, gamma: Tensor) -> tuple[Shape, Shape]:
    leading = _leading(x, gamma)
    need(rstd.size == prod(leading), "rstd does not have a value for each row")
    stated(rstd.shape == leading)
    return x.shape, gamma.shape


def _rms_gradients(grad: Array, x: Array, rstd: Array, gamma: Array) -> tuple[Sum, ...]:
    axes, rstd = tuple(range(rstd.ndim, x.ndim)), rstd.reshape(*rstd.shape, *(1,) * gamma.ndim)
    normal, scaled = x * rstd, grad * gamma
    crossed = summed(scaled * normal, axes)
    values = rstd * (scaled - normal * crossed.values / count(x, axes))
    size = np.abs(rstd) * (np.abs(scaled) + np.abs(normal) * crossed.size / count(x, axes))
    by_gamma = summed(grad * normal, tuple(range(axes[0])))
    answers = Sum(values, size, crossed.length + STEPS), by_gamma._replace(length=by_gamma.length + STEPS)
    return tuple(answer._replace(open=~np.isfinite(answer.size)) for answer in answers)


@composed
def _torch_rms_gradients(t: Any, grad: Any, x: Any, rstd: Any, gamma: Any) -> Any:
    """By autograd, with the epsilon for each row that gives it this rstd."""
    x, gamma = (each.double().detach().requires_grad_() for each in (x, gamma))
    squares = x.square().mean(tuple(range(-gamma.dim(), 0)), keepdim=True)
    epsilon = rstd.double().reshape(squares.shape) ** -2 - squares.detach()
    (by_x,) = t.autograd.grad(x * t.rsqrt(squares + epsilon) * gamma, x, grad.double())
    return by_x, t.autograd.grad(x * rstd.reshape(squares.shape) * gamma, gamma, grad.double())[0]


def _added_shapes(
    a: Tensor, b: Tensor, gamma: Tensor, beta: Tensor, bias: Tensor | None, *_: object
) -> tuple[Shape, ...]:
    statistic = _leading(a, gamma) + (1,) * len(gamma.shape)
    need(beta.shape == gamma.shape, "beta and gamma differ in shape")
    need(bias is None or bias.shape in (gamma.shape, a.shape), "the bias is shaped like neither gamma nor x1")
    return a.shape, statistic, statistic, a.shape


def _added_norm(*inputs: Any, rounds: bool = False, dtypes: Dtypes) -> tuple[Any, ...]:
    a, b, gamma, beta, bias, epsilon, wants_sum = inputs
    x = a + b + (0 if bias is None else bias)
    terms = np.abs(a) + np.abs(b) + (0 if bias is None else np.abs(bias))
    seen = rounding(dtypes.compute)(x) if rounds else x
    y, mean, rstd = layer_norm(tuple(range(x.ndim - gamma.ndim, x.ndim)), seen, gamma, beta, epsilon)
    return y, mean, rstd, Sum(x, terms, 2) if wants_sum else None


@composed
def _torch_added_norm(t: Any, a: Any, b: Any, gamma: Any, beta: Any, bias: Any, epsilon: float, _: bool) -> Any:
    x = a.float() + b.float() + (0 if bias is None else bias.float())
    return *t.native_layer_norm(x, gamma.shape, gamma.float(), beta.float(), epsilon), x


_ADDED = _ROWS.each(lambda x, weight: (x, x, weight, weight, (weight, None, x)[(sum(x) + 2) % 3]))


def _group_shapes(x: Tensor, gamma: Tensor | None, beta: Tensor | None, *counts: Any) -> tuple[Shape, ...]:
    batch, channels, places, groups, _ = counts
    need((*x.shape[:2], prod(x.shape[2:])) == (batch, channels, places), "N, C and HxW are not those of self")
    need(groups > 0 and channels % groups == 0, "group does not divide C")
    need(all(each is None or each.shape == (channels,) for each in (gamma, beta)), "gamma or beta is not of C")
    stated(channels and places)
    return x.shape, (batch, groups), (batch, groups)


def _group_norm(x: Array, gamma: Array, beta: Array, *counts: Any) -> tuple[Sum, Sum, Sum]:
    batch, channels, places, groups, epsilon = counts
    grouped, by_channel = (batch, groups, channels // groups, places), (groups, channels // groups, 1)
    y, mean, rstd = layer_norm((2, 3), x.reshape(grouped), gamma.reshape(by_channel), beta.reshape(by_channel), epsilon)
    unsettled = np.broadcast_to(y.open, grouped).reshape(x.shape) if y.open is not None else None
    return y._replace(values=y.values.reshape(x.shape), size=y.size.reshape(x.shape), open=unsettled), mean, rstd


def _torch_group_norm(t: Any, x: Any, gamma: Any, beta: Any, *counts: Any) -> Any:
    """torch would fold gamma into the statistics, which makes NaN of an infinite one."""
    y, mean, rstd = t.native_group_norm(x.float().contiguous(), None, None, *counts)
    gamma, beta = (each.reshape(x.shape[1], *(1,) * (x.dim() - 2)) for each in (gamma, beta))
    return y * gamma + beta, mean, rstd


_GROUPS = Calls(
    [((2, 6, 5), 3), ((3, 4, 67), 1), ((2, 32, 4, 5), 8)],
    [
        *(((2, 4, places), 2) for places in (1, 15, 16, 17, 63, 64, 65, 257)),
        *(((2, 12, 5), groups) for groups in (1, 4, 12)),
        *(((3, 34), 2), ((49, 2, 9), 2), ((0, 4, 5), 2), ((2, 4, 3, 2, 1, 2, 1, 3), 2)),
    ],
    [((1, 64, 33, 33), 32), ((2, 2, 16385), 1), ((131, 16, 17), 4)],
    [((2, 320, 64, 64), 32)],
    [((2, 6, 5), 4), ((2, 6, 5), 0)],
).each(lambda x, groups: (x, x[1:2], x[1:2], *x[:2], prod(x[2:]), groups))

OPERATORS = (
    Operator(
        ("GemmaRmsNorm",),
        lambda axes, x, gamma, epsilon: rms_norm(axes, x, 1 + gamma, epsilon),
        lambda t, x, gamma, epsilon: torch_rms_norm(t, x, 1 + gamma.float(), epsilon),
        arithmetic(_X, _X, EPSILON),
        family=Norm(),
    ),
    Operator(
        ("RmsNormGrad",),
        _rms_gradients,
        _torch_rms_gradients,
        arithmetic(_X, _X, Input(domain=(0.25, 2))),
        family=Described("norm", _rms_gradient_shapes, _ROWS.each(lambda x, gamma: (x, x, x[: -len(gamma)], gamma))),
    ),
    Operator(
        ("AddLayerNorm",),
        _added_norm,
        _torch_added_norm,
        arithmetic(*[_X] * 5, EPSILON),
        # The formula does not say whether the norm sees the sum as it is stored.
        {"sum-rounded": lambda *inputs, dtypes: _added_norm(*inputs, rounds=True, dtypes=dtypes)},
        readings=("sum-rounded",),
        family=Described("norm", _added_shapes, _ADDED, (0, 1)),
    ),
    Operator(
        ("GroupNorm",),
        _group_norm,
        _torch_group_norm,
        arithmetic(*[_X] * 7, EPSILON),
        family=Described("norm", _group_shapes, _GROUPS),
    ),
)
