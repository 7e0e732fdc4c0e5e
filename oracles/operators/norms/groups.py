"""Norms over groups of channels, alone or with an activation, and their gradients."""

from math import prod
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import Calls, Described, need, stated
from aclnn_cts.cases.families.traits import Input
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.along_axes import normalise
from aclnn_cts.oracles.operators.along_axes.normalise import STEPS, as_masked, layer_norm, norm_gradients
from aclnn_cts.oracles.operators.answers import Sum
from aclnn_cts.oracles.operators.definition import Operator, arithmetic, coefficient, composed, either, torch_gradients
from aclnn_cts.oracles.operators.norms.batch import normalised
from aclnn_cts.oracles.operators.norms.parts import (
    EPSILON,
    MASKS,
    MOSTLY,
    POSITIVE,
    Normalising,
    X,
    along,
    floats,
    masked,
    need_vectors,
    reshaped,
)
from aclnn_cts.oracles.operators.pointwise.transcendental import special

# Bounds on the slope of x * sigmoid(x), and on the slope of that.
_expit = special("expit")
_STEEPEST, _MOST_CURVED = 1.1, 0.5
_LAYOUT, _SWISH_SCALE = Input(texts=("NCHW",)), coefficient(1.0, 1.702)


def after_the_batch(rank: int) -> Shape:
    return tuple(range(1, rank))


def group_shapes(x: Tensor, gamma: Tensor | None, beta: Tensor | None, groups: int, *_: Any) -> tuple[Shape, ...]:
    need(len(x.shape) >= 2, "the input has no axis of channels")
    need(groups > 0 and x.shape[1] % groups == 0, "group does not divide C")
    need_vectors(x.shape[1], gamma, beta)
    stated(prod(x.shape[1:]))
    return x.shape, (x.shape[0], groups), (x.shape[0], groups)


def _counted_shapes(x: Tensor, gamma: Tensor | None, beta: Tensor | None, *counts: Any) -> tuple[Shape, ...]:
    need((*x.shape[:2], prod(x.shape[2:])) == counts[:3], "N, C and HxW are not those of self")
    return group_shapes(x, gamma, beta, counts[3])


def _by_group(groups: int, *vectors: Any) -> list[Any]:
    return [None if each is None else each.reshape(groups, each.size // groups, 1) for each in vectors]


def group_norm(x: Array, gamma: Array | None, beta: Array | None, groups: int, epsilon: float) -> tuple[Sum, Sum, Sum]:
    grouped = x.reshape(x.shape[0], groups, x.shape[1] // groups, prod(x.shape[2:]))
    gamma, beta = _by_group(groups, gamma, beta)
    y, mean, rstd = layer_norm((2, 3), grouped, gamma, beta, epsilon)
    return reshaped(y, x.shape), mean, rstd


def swished(y: Sum, scale: float = 1) -> Sum:
    """At an infinity the formula gives NaN, where the function has a limit."""
    values = y.values * _expit(scale * y.values)
    size = _STEEPEST * (y.size + np.abs(y.values))
    return Sum(values, size, y.length + STEPS, open=either(y.open, np.isinf(y.values)))


def _activated(x: Array, *rest: Any, active: bool, scale: float = 1) -> tuple[Sum, Sum, Sum]:
    y, mean, rstd = group_norm(x, *rest)
    return swished(y, scale) if active else y, mean, rstd


def torch_group_norm(t: Any, x: Any, gamma: Any, beta: Any, groups: int, epsilon: float) -> Any:
    """torch would fold gamma into the statistics, which makes NaN of an infinite one."""
    y, mean, rstd = t.native_group_norm(*floats(x), None, None, *x.shape[:2], x.shape[2:].numel(), groups, epsilon)
    gamma, beta = along(1, x.dim(), gamma, beta)
    return y * (1 if gamma is None else gamma) + (0 if beta is None else beta), mean, rstd


@composed
def _torch_silu(t: Any, x: Any, gamma: Any, beta: Any, groups: int, epsilon: float, active: bool = True) -> Any:
    y, mean, rstd = torch_group_norm(t, x, gamma, beta, groups, epsilon)
    return t.nn.functional.silu(y) if active else y, mean, rstd


def _swish(x: Array, gamma: Array, beta: Array, groups: int, layout: str | None, *rest: Any) -> tuple[Sum, Sum, Sum]:
    epsilon, active, scale = rest
    return _activated(x, gamma, beta, groups, epsilon, active=active, scale=scale)


def _swish_shapes(x: Tensor, gamma: Tensor, beta: Tensor, groups: int, layout: str | None, *_: Any) -> Any:
    shapes = group_shapes(x, gamma, beta, groups)
    stated(layout in ("NCHW", None))
    return shapes


@composed
def _torch_swish(t: Any, x: Any, gamma: Any, beta: Any, groups: int, layout: str | None, *rest: Any) -> Any:
    epsilon, active, scale = rest
    y, mean, rstd = torch_group_norm(t, x, gamma, beta, groups, epsilon)
    return t.nn.functional.silu(y * scale) / scale if active else y, mean, rstd


def _gradient_shapes(grad: Tensor, x: Tensor, mean: Tensor, rstd: Tensor, gamma: Tensor | None, *counts: Any) -> Any:
    batch, channels, places, groups, _ = counts
    need(groups > 0 and channels % groups == 0, "group does not divide C")
    need(grad.size == x.size == batch * channels * places, "gradOut or input lacks N * C * HxW elements")
    need(mean.size == rstd.size == batch * groups, "mean or rstd lacks N * group elements")
    need(gamma is None or gamma.size == channels, "gamma lacks C elements")
    stated(min(batch, channels, places) >= 0)
    return x.shape, *[(channels,) if gamma is None else gamma.shape] * 2


def _gradients(grad: Array, x: Array, mean: Array, rstd: Array, gamma: Array | None, *counts: int) -> tuple[Sum, ...]:
    """The gradient of the norm. The page's formula for gradInput is that of a batch norm, and is not followed."""
    batch, channels, places, groups = counts
    grouped, statistic = (batch, groups, channels // groups, places), (batch, groups, 1, 1)
    tensors = grad.reshape(grouped), x.reshape(grouped), mean.reshape(statistic), rstd.reshape(statistic)
    by_x, *others = norm_gradients((2, 3), (0, 3), *tensors, *_by_group(groups, gamma))
    return reshaped(by_x, x.shape), *(reshaped(each, (channels,) if gamma is None else gamma.shape) for each in others)


def _torch_gradients(t: Any, grad: Any, x: Any, mean: Any, rstd: Any, gamma: Any, *counts: Any) -> Any:
    batch, channels, places, groups = counts[:4]
    gamma = t.ones(channels) if gamma is None else gamma
    if not x.numel():
        return x, t.zeros(gamma.shape), t.zeros(gamma.shape)
    # torch would read beyond tensors of other sizes.
    shapes = [(batch, channels, places)] * 2 + [(batch, groups)] * 2 + [(groups * (channels // groups),)]
    tensors = (each.reshape(shape) for each, shape in zip(floats(grad, x, mean, rstd, gamma), shapes, strict=True))
    by_x, by_gamma, by_beta = t.ops.aten.native_group_norm_backward(*tensors, *counts[:4], [True] * 3)
    return by_x.reshape(x.shape), by_gamma.reshape(gamma.shape), by_beta.reshape(gamma.shape)


def _swish_gradient_shapes(grad: Tensor, mean: Tensor, rstd: Tensor, x: Tensor, *rest: Any) -> tuple[Shape, ...]:
    _, statistic, _ = _swish_shapes(x, *rest)
    need(mean.shape == rstd.shape == statistic, "mean or rstd is not of N by group")
    stated(grad.shape == x.shape)  # the later pages require it
    return x.shape, x.shape[1:2], x.shape[1:2]


def _swish_gradients(grad: Array, mean: Array, rstd: Array, x: Array, *rest: Any) -> tuple[Sum | None, ...]:
    """The page's formula for dx leaves out the division by the size of a group, and is not followed in that."""
    gamma, beta, groups, _, scale, *wanted = rest
    counts = *x.shape[:2], prod(x.shape[2:]), groups
    by_group = x.reshape(len(x), groups, counts[1] // groups, counts[2]), mean[..., None, None], rstd[..., None, None]
    y = reshaped(normalised(*by_group, *_by_group(groups, gamma, beta)), x.shape)
    gate = _expit(scale * y.values)
    inner = grad * gate * (1 + scale * y.values * (1 - gate))
    # The page's form of the slope cancels at the size of scale * y.
    reach = np.abs(grad) * (_STEEPEST + (1 + _MOST_CURVED) * np.abs(scale) * y.size)
    answers, bounds = (_gradients(each, x, mean, rstd, gamma, *counts) for each in (inner, reach))
    sums = (
        Sum(each.values, bound.size, each.length + y.length, open=bound.open)
        for each, bound in zip(answers, bounds, strict=True)
    )
    return as_masked(tuple(sums), (True, *wanted))


@composed
def _torch_swish_gradients(t: Any, grad: Any, mean: Any, rstd: Any, x: Any, *rest: Any) -> Any:
    gamma, beta, groups, _, scale, *_ = rest
    rows = x.float().reshape(*mean.shape, x.shape[1:].numel() // groups)
    normal = ((rows - mean[..., None]) * rstd[..., None]).reshape(x.shape)
    weight, bias = along(1, x.dim(), gamma, beta)
    (inner,) = torch_gradients(t, lambda y: y * t.sigmoid(scale * y), grad, normal * weight + bias)
    return _torch_gradients(t, inner, x, mean, rstd, gamma, *x.shape[:2], x.shape[2:].numel(), groups)


_MANY_GROUPS = Calls(
    [((2, 6, 5), 3), ((3, 4, 67), 1), ((2, 32, 4, 5), 8)],
    [
        *(((2, 4, places), 2) for places in (1, 15, 16, 17, 63, 64, 65, 257)),
        *(((2, 12, 5), groups) for groups in (1, 4, 12)),
        *(((3, 34), 2), ((49, 2, 9), 2), ((0, 4, 5), 2), ((2, 4, 3, 2, 1, 2, 1, 3), 2)),
    ],
    [((1, 64, 33, 33), 32), ((2, 2, 16385), 1), ((131, 16, 17), 4)],
    [((2, 320, 64, 64), 32)],
    [((2, 6, 5), 4), ((2, 6, 5), 0)],
)
# Fewer of them, for operators with more tensors or attributes.
GROUPS = _MANY_GROUPS._replace(
    standard=[((2, 4, 16), 2), ((2, 2, 257), 2), ((2, 12, 1), 12), *_MANY_GROUPS.standard[-4:]],
    large=[((1, 64, 15, 17), 32), ((1, 2, 8193), 1)],
    nightly=[*_MANY_GROUPS.large, *_MANY_GROUPS.nightly],
)
_WEIGHTED = GROUPS.each(lambda x, groups: (x, x[1:2], x[1:2], groups))
_MAYBE_WEIGHTED = _WEIGHTED._replace(standard=[*_WEIGHTED.standard, ((2, 6, 5), None, None, 3)])

OPERATORS = (
    Operator(
        ("GroupNorm",),
        lambda x, gamma, beta, *counts: group_norm(x, gamma, beta, *counts[3:]),
        lambda t, x, gamma, beta, *counts: torch_group_norm(t, x, gamma, beta, *counts[3:]),
        arithmetic(*[X] * 7, normalise.EPSILON),
        family=Described(
            "norm",
            _counted_shapes,
            _MANY_GROUPS.each(lambda x, groups: (x, x[1:2], x[1:2], *x[:2], prod(x[2:]), groups)),
        ),
    ),
    Operator(
        ("GroupNormSilu", "GroupNormSiluV2"),
        lambda *inputs: _activated(*inputs[:5], active=all(inputs[5:])),
        _torch_silu,
        arithmetic(X, X, X, X, EPSILON, MOSTLY),
        family=Normalising("norm", group_shapes, _MAYBE_WEIGHTED, over=after_the_batch),
    ),
    Operator(
        ("GroupNormSwish",),
        _swish,
        _torch_swish,
        arithmetic(X, X, X, X, _LAYOUT, EPSILON, MOSTLY, _SWISH_SCALE),
        family=Normalising("norm", _swish_shapes, _WEIGHTED, over=after_the_batch),
    ),
    Operator(
        ("GroupNormBackward",),
        lambda *inputs: as_masked(_gradients(*inputs[:-1]), inputs[-1]),
        _torch_gradients,
        arithmetic(X, X, X, POSITIVE, *[X] * 5, MASKS),
        family=Normalising(
            "norm",
            _gradient_shapes,
            GROUPS.each(lambda x, groups: (x, x, *[(x[0], groups)] * 2, x[1:2], *x[:2], prod(x[2:]), groups)),
            written_if=masked("gradInput", "gradGammaOut", "gradBetaOut"),
        ),
    ),
    Operator(
        ("GroupNormSwishGrad",),
        _swish_gradients,
        _torch_swish_gradients,
        arithmetic(X, X, POSITIVE, X, X, X, X, _LAYOUT, _SWISH_SCALE, MOSTLY, MOSTLY),
        family=Normalising(
            "norm",
            _swish_gradient_shapes,
            GROUPS.each(lambda x, groups: (x, *[(x[0], groups)] * 2, x, x[1:2], x[1:2], groups)),
        ),
    ),
)
