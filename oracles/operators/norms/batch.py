"""BatchNorm with its gradient, and InstanceNorm."""

from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import Calls, need
from aclnn_cts.cases.families.family import InFormat
from aclnn_cts.cases.model.call import Call
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import CHANNELS_FIRST, Array
from aclnn_cts.cases.model.products import holds_on
from aclnn_cts.oracles.operators.along_axes.normalise import STEPS, as_masked, layer_norm, norm_gradients
from aclnn_cts.oracles.operators.answers import Between, Sum, count
from aclnn_cts.oracles.operators.definition import (
    Dtypes,
    Formula,
    LeftOpen,
    Operator,
    arithmetic,
    coefficient,
)
from aclnn_cts.oracles.operators.norms.parts import (
    EPSILON,
    MASKS,
    MOSTLY,
    POSITIVE,
    Normalising,
    X,
    affine,
    along,
    floats,
    masked,
    need_vectors,
)
from aclnn_cts.oracles.operators.quantised.parts.inexact import FLOAT_UNIT

MOMENTUM = coefficient(0.1, 0.75)
_CHANNELS_LAST = ("NHWC", "NDHWC")
_BEFORE_950 = "910 310p a2 a3"


def channel_axis(rank: int, format: str | None = None) -> int:
    return rank - 1 if format in _CHANNELS_LAST else 1


def across_channels(rank: int, format: str | None = None) -> Shape:
    return tuple(axis for axis in range(rank) if axis != channel_axis(rank, format))


def channels_of(x: Tensor, *vectors: Tensor | None) -> Shape:
    need(len(x.shape) >= 2, "the input has no axis of channels")
    channels = x.shape[channel_axis(len(x.shape), x.format)]
    need_vectors(channels, *vectors)
    return (channels,)


def alike(x: Tensor) -> Shape:
    return InFormat(x.shape, x.format)


def normalised(x: Array, mean: Array, rstd: Array, weight: Array | None, bias: Array | None) -> Sum:
    """With given statistics. A kernel may multiply out x - mean."""
    return affine(Sum((x - mean) * rstd, (np.abs(x) + np.abs(mean)) * np.abs(rstd), STEPS), weight, bias)


def standardised(axes: Shape, x: Array, epsilon: float) -> tuple[Sum, Sum, Sum]:
    """The rounding of the mean adds its square to the variance, which shows where a channel is constant."""
    y, mean, rstd = layer_norm(axes, x, None, None, epsilon)
    return y, mean, rstd._replace(size=rstd.size + 2 * FLOAT_UNIT * mean.size**2)


def running(old: Array | None, total: Sum, divisor: float, momentum: float) -> Sum | None:
    """A running statistic, after it has taken in `total / divisor`."""
    if old is None or not divisor:
        return None
    return affine(total._replace(then=None), momentum / divisor, (1 - momentum) * old.reshape(total.values.shape))


def _shapes(x: Tensor, *rest: Any) -> tuple[Shape, ...]:
    vector = channels_of(x, *rest[:4])
    return vector, vector, alike(x), vector, vector


def _batch_norm(biased: bool, saves_variance: bool) -> Formula:
    def formula(x: Array, *rest: Any, dtypes: Dtypes) -> tuple[Any, ...]:
        *vectors, training, momentum, epsilon = rest
        weight, bias, old_mean, old_variance = along(channel_axis(x.ndim, dtypes.formats[0]), x.ndim, *vectors)
        if not training:
            if old_mean is None or old_variance is None:
                raise LeftOpen("inference lacks a running statistic")
            y = normalised(x, old_mean, 1 / np.sqrt(old_variance + epsilon), weight, bias)
            return *(Between(kept, kept, kept) for kept in (old_mean, old_variance)), y, None, None
        if not x.size:
            return None, None, x, None, None
        axes = across_channels(x.ndim, dtypes.formats[0])
        (y, mean, rstd), length = standardised(axes, x, epsilon), count(x, axes)
        return (
            running(old_mean, mean, length, momentum),
            running(old_variance, rstd, length - (not biased), momentum),
            affine(y, weight, bias),
            mean,
            rstd.followed_by(lambda total: total / length) if saves_variance else rstd,
        )

    return formula


def _format_of(call: Call) -> str | None:
    return getattr(call.case.args["input"], "format", None)


def _torch_channels_first(x: Any, format: str | None) -> Any:
    return (x.movedim(-1, 1) if format in _CHANNELS_LAST else x).float().contiguous()


def _torch_channels_back(x: Any, format: str | None) -> Any:
    return x.movedim(1, -1) if format in _CHANNELS_LAST else x


def _torch_vectors(x: Any, *vectors: Any) -> list[Any]:
    """Copies. torch would read beyond one that is too short, so that raises."""
    return [None if each is None else each.reshape(x.shape[1]).clone() for each in floats(*vectors)]


def _torch_batch_norm(t: Any, x: Any, *rest: Any, call: Call) -> Any:
    (*vectors, training, momentum, epsilon), format = rest, _format_of(call)
    if not x.numel():
        return *vectors[2:], x, None, None
    x = _torch_channels_first(x, format)
    weight, bias, *kept = _torch_vectors(x, *vectors)
    kept = [t.ones(x.shape[1]) if each is None else each for each in kept]
    y, *saved = t.native_batch_norm(x, weight, bias, *kept, training, momentum, epsilon)
    if training and holds_on(_BEFORE_950, call.product):
        saved[1] = x.transpose(0, 1).flatten(1).var(1, unbiased=False)
    return *kept, _torch_channels_back(y, format), *(saved if training else (None, None))


def _gradient_shapes(grad: Tensor, x: Tensor, *rest: Any) -> tuple[Shape, ...]:
    saved = [each for each in rest[3:5] if rest[5] or each is None or each.shape != (0,)]
    vector = channels_of(x, *rest[:3], *saved)
    need(grad.shape == x.shape, "gradOut and input differ in shape")
    return alike(x), vector, vector


def _gradients(takes_variance: bool) -> Formula:
    def formula(grad: Array, x: Array, *rest: Any, dtypes: Dtypes) -> tuple[Any, ...]:
        training, epsilon, mask = rest[5:8]
        axes, statistics = across_channels(x.ndim, dtypes.formats[0]), rest[3:5] if training else rest[1:3]
        weight, mean, spread = along(channel_axis(x.ndim, dtypes.formats[0]), x.ndim, rest[0], *statistics)
        if mean is None or spread is None:
            raise LeftOpen("a statistic that the formula needs is left out")
        rstd = spread if training and not takes_variance else 1 / np.sqrt(spread + epsilon)
        by_x, *others = norm_gradients(axes, axes, grad, x, mean, rstd, weight)
        if not training:
            by_x = affine(Sum(grad * rstd, np.abs(grad * rstd), STEPS), weight)
        return as_masked((by_x, *others), mask)

    return formula


def _torch_gradients(t: Any, grad: Any, x: Any, *rest: Any, call: Call) -> Any:
    (training, epsilon), format = rest[5:7], _format_of(call)
    grad, x = (_torch_channels_first(each, format) for each in (grad.reshape(x.shape), x))
    if not x.numel():
        return _torch_channels_back(x, format), t.zeros(x.shape[1]), t.zeros(x.shape[1])
    vectors = _torch_vectors(x, *rest[:3], *(rest[3:5] if training else (None, None)))
    vectors = [t.ones(x.shape[1]) if each is None else each for each in vectors]
    by_x, *others = t.ops.aten.native_batch_norm_backward(grad, x, *vectors, training, epsilon, [True] * 3)
    return _torch_channels_back(by_x, format), *others


# From 64 channels on, and for long reductions, host code picks other kernels.
BATCHES = Calls(
    [((2, 6, 5),), ((3, 67, 2, 3),), ((19, 17),)],
    [((2, 3, 17),), ((1, 2, 257),), ((1, 16, 1, 1),), ((129, 1, 1),), ((0, 4, 5),), ((2, 4, 3, 2, 1, 2, 1, 3),)],
    [((1, 2, 8193),), ((8, 512, 4),)],
    [((8, 64, 56, 56),), ((70001, 3),), ((2, 70001),)],
    [((6,),)],
)
IMAGES = BATCHES.each(lambda x: ((*x, 1, 1)[:4],) if 1 < len(x) < 5 else None)
_NAMED = [(InFormat((3, 4, 7), "NCL"),), (InFormat((2, 64, 3, 5), "NCHW"),), (InFormat((2, 3, 2, 3, 5), "NCDHW"),)]
_LAST = [(InFormat((2, 3, 5, 17), "NHWC"),), (InFormat((2, 3, 2, 3, 65), "NDHWC"),)]
FORMATTED_BATCHES = BATCHES._replace(standard=[*BATCHES.standard, *_NAMED])
# These pages give ND only to six axes and more.
_BY_RANK = BATCHES.each(lambda x: (InFormat(x, CHANNELS_FIRST.get(len(x), "ND")),))
# CANN takes it for fewer too, but for five, and then runs another kernel.
_UNNAMED = [(InFormat(x, "ND"),) for (x,) in (*BATCHES.smoke, *BATCHES.standard) if len(x) in (3, 4)]
_ANY_FORMAT = _BY_RANK._replace(standard=[*_BY_RANK.standard, *_NAMED, *_LAST, *_UNNAMED])


def vector_for(x: Shape) -> Shape:
    return x[channel_axis(len(x), getattr(x, "format", None)) :][:1]


def _with_optional(calls: Calls, *nulls: tuple[int, ...]) -> Calls:
    """Adds the everyday call without the inputs at some positions."""
    without = [tuple(None if at in gone else each for at, each in enumerate(calls.smoke[0])) for gone in nulls]
    return calls._replace(standard=[*calls.standard, *without])


def _backward(name: str, calls: Calls) -> Operator:
    """The formula names a saved variance, which BatchNorm gives before 950; the table names its reciprocal root."""
    return Operator(
        (name,),
        _gradients(False),
        _torch_gradients,
        arithmetic(X, X, X, X, POSITIVE, X, POSITIVE, MOSTLY, EPSILON, MASKS, coefficient(0, 1)),
        {
            "as-named": _gradients(False),
            "variance-saved": _gradients(False),
            "as-named+variance-saved": _gradients(True),
        },
        readings=("variance-saved",),
        stated={_BEFORE_950: "as-named"},
        family=Normalising(
            "norm",
            _gradient_shapes,
            _with_optional(calls.each(lambda x: (x, x, *[vector_for(x)] * 5)), (2,)),
            written_if=masked("gradInput"),
        ),
    )


def _instance_shapes(x: Tensor, gamma: Tensor, beta: Tensor, layout: str, epsilon: float) -> tuple[Shape, ...]:
    need(len(x.shape) == 4 and layout in ("NCHW", "NHWC"), "x is neither NCHW nor NHWC")
    axis = channel_axis(4, layout)
    need_vectors(x.shape[axis], gamma, beta)
    statistic = tuple(extent if at in (0, axis) else 1 for at, extent in enumerate(x.shape))
    return x.shape, statistic, statistic


def _instance_norm(x: Array, gamma: Array, beta: Array, layout: str, epsilon: float) -> tuple[Sum, ...]:
    axes = across_channels(4, layout)[1:]
    y, mean, rstd = standardised(axes, x, epsilon)
    variance = rstd.followed_by(lambda total: total / count(x, axes))
    return affine(y, *along(channel_axis(4, layout), 4, gamma, beta)), mean, variance


def _torch_instance_norm(t: Any, x: Any, gamma: Any, beta: Any, layout: str, epsilon: float) -> Any:
    x = _torch_channels_first(x, layout)
    if not x.numel():  # torch warns of an empty variance
        return _torch_channels_back(x, layout), x.mean((2, 3)), x.mean((2, 3))
    y = t.nn.functional.instance_norm(x, None, None, *_torch_vectors(x, gamma, beta), eps=epsilon)
    return _torch_channels_back(y, layout), x.mean((2, 3)), x.var((2, 3), unbiased=False)


_INSTANCES = Calls(
    [((2, 16, 4, 5), "NCHW"), ((2, 3, 7, 19), "NHWC")],
    [((1, 17, 1, 16), "NCHW"), ((3, 33, 5, 13), "NCHW"), ((1, 16, 17, 64), "NHWC"), ((0, 16, 4, 4), "NCHW")],
    [((1, 16, 65, 67), "NCHW"), ((2, 5, 7, 257), "NHWC")],
    [((2, 64, 128, 128), "NCHW")],
    [((2, 16, 4, 5), "NCL"), ((2, 3, 4, 5), "NCHW"), ((2, 16, 1, 3), "NCHW")],
).each(lambda x, layout: (x, *[vector_for(InFormat(x, layout))] * 2, layout))

OPERATORS = (
    Operator(
        ("BatchNorm",),
        _batch_norm(False, False),
        _torch_batch_norm,
        arithmetic(X, X, X, X, POSITIVE, MOSTLY, MOMENTUM, EPSILON),
        {
            # The page does not say whether the running variance takes in the batch's own, or the unbiased one.
            "biased": _batch_norm(True, False),
            "variance-saved": _batch_norm(False, True),
            "variance-saved+biased": _batch_norm(True, True),
        },
        readings=("biased",),
        stated={_BEFORE_950: "variance-saved"},
        family=Normalising(
            "norm",
            _shapes,
            _with_optional(_ANY_FORMAT.each(lambda x: (x, *[vector_for(x)] * 4)), (1, 2), (3, 4)),
            over=across_channels,
            written_if=dict.fromkeys(("saveMean", "saveInvstd"), "training"),
        ),
    ),
    _backward("BatchNormBackward", _ANY_FORMAT),
    _backward("FastBatchNormBackward", FORMATTED_BATCHES),
    Operator(
        ("InstanceNorm",),
        _instance_norm,
        _torch_instance_norm,
        arithmetic(X, X, X, X, EPSILON),
        family=Normalising("norm", _instance_shapes, _INSTANCES, over=lambda rank: (2, 3)),
    ),
)
