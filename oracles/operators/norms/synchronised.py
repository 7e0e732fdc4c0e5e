"""The steps of a batch norm whose statistics are gathered from several devices."""

from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import Calls, need, stated
from aclnn_cts.cases.families.traits import Input
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.along_axes.normalise import STEPS, as_masked
from aclnn_cts.oracles.operators.answers import Sum, summed
from aclnn_cts.oracles.operators.definition import Operator, arithmetic, composed
from aclnn_cts.oracles.operators.norms.batch import (
    BATCHES,
    FORMATTED_BATCHES,
    IMAGES,
    MOMENTUM,
    across_channels,
    alike,
    channels_of,
    normalised,
    running,
    standardised,
    vector_for,
)
from aclnn_cts.oracles.operators.norms.parts import (
    EPSILON,
    MOSTLY,
    POSITIVE,
    Normalising,
    X,
    affine,
    along,
    floats,
    need_vectors,
    whole_numbers,
)

_COUNTS = Input(domain=(2, 7))


def _some_channels(x: Tensor, *vectors: Tensor | None) -> Shape:
    vector = channels_of(x, *vectors)
    need(vector[0], "the input has no channels")
    return vector


def _by_channel(x: Any) -> Any:
    """For torch: a row for each channel."""
    return x.float().transpose(0, 1).flatten(1)


def _statistics(x: Array, epsilon: float) -> tuple[Sum | None, ...]:
    return standardised(across_channels(x.ndim), x, epsilon)[1:] if x.size else (None, None)


def _torch_statistics(t: Any, x: Any, epsilon: float) -> Any:
    if not x.numel():
        return None, None
    return t.native_batch_norm(*floats(x), None, None, None, None, True, 0, epsilon)[1:]


def _apply_shape(x: Tensor, *rest: Any) -> Shape:
    _some_channels(x, *rest[:4])
    return alike(x)


def _apply(x: Array, *rest: Any) -> Sum:
    weight, bias, mean, rstd = along(1, x.ndim, *rest[:4])
    return normalised(x, mean, rstd, weight, bias)


def _torch_apply(t: Any, x: Any, weight: Any, bias: Any, mean: Any, rstd: Any, epsilon: float) -> Any:
    return t.nn.functional.batch_norm(*floats(x, mean, rstd.float() ** -2 - epsilon, weight, bias), eps=epsilon)


def _reduced_gradient_shapes(grad: Tensor, x: Tensor, *rest: Any) -> tuple[Shape, ...]:
    need(grad.shape == x.shape, "gradOut and input differ in shape")
    return (_some_channels(x, *rest[:3]),) * 4


def _reduced_gradients(grad: Array, x: Array, mean: Array, rstd: Array, *rest: Any) -> tuple[Sum | None, ...]:
    """The page promises empty outputs for an empty input, which their shape rules out."""
    (_, for_x, *others), axes = rest, across_channels(x.ndim)
    mean, rstd = along(1, x.ndim, mean, rstd)
    crossed = summed(grad * (x - mean), axes)._replace(size=summed(grad * (np.abs(x) + np.abs(mean)), axes).size)
    crossed = crossed._replace(length=crossed.length + 2, open=~np.isfinite(crossed.size))
    answers = summed(grad, axes), crossed, affine(crossed, rstd), summed(grad, axes)
    return as_masked(answers, (for_x, for_x, *others) if x.size else (False,) * 4)


@composed
def _torch_reduced_gradients(t: Any, grad: Any, x: Any, mean: Any, rstd: Any, *_: Any) -> Any:
    grad, centred = _by_channel(grad), _by_channel(x) - mean[:, None]
    crossed = t.einsum("cn,cn->c", grad, centred)
    return grad.sum(1), crossed, crossed * rstd, grad.sum(1)


def _input_gradient_shape(grad: Tensor, x: Tensor, *rest: Any) -> Shape:
    need(grad.shape == x.shape, "gradOut and input differ in shape")
    _some_channels(x, *rest[:5])
    stated(rest[5].size or not x.size)
    return x.shape


def _input_gradient(grad: Array, x: Array, *rest: Any) -> Sum:
    """`counter` holds each device's share of the number of elements."""
    (mean, rstd, weight, plain, crossed), total = along(1, x.ndim, *rest[:5]), rest[5].sum()
    slope = rstd * rstd * crossed / total
    size = np.abs(grad) + np.abs(plain / total) + (np.abs(x) + np.abs(mean)) * np.abs(slope)
    answer = affine(affine(Sum(grad - plain / total - (x - mean) * slope, size, STEPS), rstd), weight)
    return answer._replace(open=~np.isfinite(answer.size))


@composed
def _torch_input_gradient(t: Any, grad: Any, x: Any, *rest: Any) -> Any:
    mean, rstd, weight, plain, crossed, counts = floats(*rest)
    grad, normal = grad.movedim(1, -1).float(), (x.movedim(1, -1) - mean) * rstd
    by_normal = grad - t.addcmul(plain, normal, crossed * rstd) / counts.sum()
    return (by_normal * (rstd if weight is None else rstd * weight)).movedim(-1, 1)


def _gathered_shapes(x: Tensor, means: Tensor, rstds: Tensor, *rest: Any) -> tuple[Shape, ...]:
    vector, counts = channels_of(x, *rest[:2]), rest[-1]
    need(means.shape == rstds.shape == counts.shape + vector, "mean or invstd lacks a row of channels for each count")
    return (vector,) * 4


def _gathered(x: Array, means: Array, rstds: Array, *rest: Any, biased: bool = False) -> tuple[Sum | None, ...]:
    old_mean, old_variance, momentum, epsilon, counts = rest
    total, counts = counts.sum(), counts[:, None]
    sums = summed(counts * means, (0,))
    sums = sums._replace(length=sums.length + STEPS, whole=False)
    terms = counts * (rstds**-2 + (means - sums.values / total) ** 2)
    squares = Sum(terms.sum(0) - total * epsilon, terms.sum(0) + total * epsilon, sums.length)
    squares = squares._replace(open=~np.isfinite(squares.size))
    return (
        running(old_mean, sums, total, momentum),
        running(old_variance, squares, total - (not biased), momentum),
        sums.followed_by(lambda each: each / total),
        squares.followed_by(lambda each: 1 / np.sqrt(each / total + epsilon)),
    )


@composed
def _torch_gathered(t: Any, x: Any, *rest: Any) -> Any:
    """Through the mean of the squares."""
    *tensors, momentum, epsilon, counts = rest
    doubles: list[Any] = [None if each is None else each.double() for each in tensors]
    means, rstds, *old = doubles
    total = counts.double().sum()
    mean = (counts[:, None] / total.reshape(1, 1) * means).sum(0)
    variance = (counts[:, None] / total.reshape(1, 1) * (rstds**-2 - epsilon + means**2)).sum(0) - mean**2
    news = mean, variance * total / (total - 1)
    kept = (None if one is None else one + (new - one) * momentum for one, new in zip(old, news, strict=True))
    return *kept, mean, (variance + epsilon).rsqrt()


def _summed_shapes(sums: Tensor, squares: Tensor, counts: Tensor, *rest: Any) -> tuple[Shape, ...]:
    need(len(sums.shape) == 2 and sums.shape[0], "totalSum is no matrix with a row")
    need(squares.shape == sums.shape and counts.shape == sums.shape[:1], "the sums and the counts do not match")
    need_vectors(sums.shape[1], *rest[:2])
    return (sums.shape[1:],) * 4


def _from_sums(sums: Array, squares: Array, counts: Array, *rest: Any) -> tuple[Sum | None, ...]:
    (old_mean, old_variance, momentum, epsilon), total = rest, counts.sum()
    plain, squared = summed(sums, (0,)), summed(squares, (0,))
    size = squared.size + 2 * plain.size**2 / total
    deviations = Sum(squared.values - plain.values**2 / total, size, plain.length + STEPS)
    return (
        running(old_mean, plain, total, momentum),
        running(old_variance, deviations, total - 1, momentum),
        plain.followed_by(lambda each: each / total),
        deviations.followed_by(lambda each: 1 / np.sqrt(each / total + epsilon)),
    )


@composed
def _torch_from_sums(t: Any, *inputs: Any) -> Any:
    (sums, squares, counts, old_mean, old_variance), (momentum, epsilon) = floats(*inputs[:5]), inputs[5:]
    total = counts.sum()
    mean = (sums / total).sum(0)
    variance = (squares / total).sum(0) - mean.square()
    kept = old_mean.lerp(mean, momentum), old_variance.lerp(variance * total / (total - 1), momentum)
    return *kept, mean, (variance + epsilon).rsqrt()


# Devices and channels.
_DEVICES = Calls(
    [(3, 19), (8, 64), (1, 5)],
    [(2, 1), (2, 16), (5, 129), (17, 33), (2, 257)],
    [(4, 4099), (257, 17)],
    [(8, 70001)],
)
_GATHERED = _DEVICES.each(
    lambda devices, channels: (
        (2, channels, *[3] * (devices % 3)),
        *[(devices, channels)] * 2,
        *[None if devices == 5 else (channels,)] * 2,
        ...,
        ...,
        (devices,),
    )
)

OPERATORS = (
    Operator(
        ("BatchNormReduce",),
        lambda x: (summed(x, (0, 2, 3)), summed(x * x, (0, 2, 3))),
        composed(lambda t, x: (_by_channel(x).sum(1), _by_channel(x).square().sum(1))),
        arithmetic(),
        family=Normalising("norm", lambda x: (channels_of(x),) * 2, IMAGES),
    ),
    Operator(
        ("BatchNormStats",),
        _statistics,
        _torch_statistics,
        arithmetic(X, EPSILON),
        family=Normalising("norm", lambda x, _: (_some_channels(x),) * 2, BATCHES, over=across_channels),
    ),
    Operator(
        ("BatchNormElemt",),
        _apply,
        _torch_apply,
        arithmetic(X, X, X, X, POSITIVE, EPSILON),
        family=Normalising("norm", _apply_shape, FORMATTED_BATCHES.each(lambda x: (x, *[vector_for(x)] * 4))),
    ),
    Operator(
        ("BatchNormReduceBackward",),
        _reduced_gradients,
        _torch_reduced_gradients,
        arithmetic(X, X, X, POSITIVE, X, MOSTLY, MOSTLY, MOSTLY),
        family=Normalising(
            "norm",
            _reduced_gradient_shapes,
            BATCHES.each(lambda x: (x, x, *[x[1:2]] * 3)),
            written_if={"sumDy": "inputG", "sumDyXmu": "inputG", "gradWeight": "weightG", "gradBias": "biasG"},
        ),
    ),
    Operator(
        ("BatchNormElemtBackward",),
        _input_gradient,
        _torch_input_gradient,
        arithmetic(X, X, X, POSITIVE, X, X, X, _COUNTS),
        family=Normalising(
            "norm",
            _input_gradient_shape,
            BATCHES.each(lambda x: (x, x, *[x[1:2]] * 5, (1 if len(x) % 2 else 8,))),
            fills={7: whole_numbers},
        ),
    ),
    Operator(
        ("BatchNormGatherStatsWithCounts",),
        _gathered,
        _torch_gathered,
        arithmetic(X, X, Input(domain=(0.25, 1.5)), POSITIVE, POSITIVE, MOMENTUM, EPSILON, _COUNTS),
        # The formula does not say whether the running variance takes in the batch's own, or the unbiased one.
        {"biased": lambda *inputs: _gathered(*inputs, biased=True)},
        readings=("biased",),
        family=Normalising("norm", _gathered_shapes, _GATHERED, fills={7: whole_numbers}),
    ),
    Operator(
        ("SyncBatchNormGatherStats",),
        _from_sums,
        _torch_from_sums,
        # No variance is negative with sums in these ranges.
        arithmetic(Input(domain=(-5, 5)), Input(domain=(15, 20)), _COUNTS, X, POSITIVE, MOMENTUM, EPSILON),
        family=Normalising(
            "norm",
            _summed_shapes,
            _DEVICES.each(lambda *both: (both, both, both[:1], both[1:], both[1:])),
            fills={2: whole_numbers},
        ),
    ),
)
