"""The mean of each window, and its gradient."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import Calls, Described, need, stated
from aclnn_cts.cases.families.matmul import OnCubes
from aclnn_cts.cases.families.traits import Input
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import Sum, is_whole, reach_of, with_narrow_steps
from aclnn_cts.oracles.operators.definition import Dtypes, Operator, arithmetic, coefficient, either, torch_gradients
from aclnn_cts.oracles.operators.layers.products import bilinear
from aclnn_cts.oracles.operators.layers.windows import Window
from aclnn_cts.oracles.operators.pools.samples import ADAPTIVE, SLIDING, VOLUME, adaptive_gradients, sliding_gradients
from aclnn_cts.oracles.operators.pools.spans import (
    CHANNELS_LAST,
    Spans,
    adaptive,
    adaptive_gradient_shape,
    adaptive_shape,
    multiplied,
    need_half_padding,
    positions_in,
    sizes,
    sliding,
    window_of,
    window_sums,
)

_X, _DIVISORS, _CUBE_MODES = Input(), coefficient(0, 3), coefficient(0, 1, 2, 3)
# On the cube unit each term is scaled first, by a factor in the input's dtype. Adaptive pools do so for each axis.
_SLIDING_STEPS, _ADAPTIVE_STEPS = 1, 3


def _means(x: Array, spans: Spans, divisors: Array, narrow_steps: int, compute: str) -> Sum:
    add = partial(window_sums, spans=spans)
    # Only powers of two keep whole numbers exact when each term is scaled.
    whole = compute == "FLOAT" and is_whole(x, np.log2(np.abs(divisors)))
    total = Sum(add(x), add(np.abs(x)), sizes(spans) + 4, whole, reach=reach_of(x, add))
    return with_narrow_steps(total, narrow_steps, total.size, compute).followed_by(lambda each: each / divisors)


def _shared_out(grad: Array, shape: Shape, spans: Spans, divisors: Array, compute: str, cube_mode: int = 0) -> Sum:
    holders = {axis: span.transposed(shape[axis]) for axis, span in spans.items()}
    terms = int(sizes(holders).max(initial=0))
    total = bilinear(lambda a, b: window_sums(a * b, holders), grad, 1 / divisors, terms + 4, cube_mode, compute)
    return with_narrow_steps(total._replace(open=~np.isfinite(total.size)), _ADAPTIVE_STEPS, total.size, compute)


def _divisors(window: Window, shape: Shape, spans: Spans, with_padding: bool, divisor: int) -> Array:
    """What a last window has beyond the padding never counts."""
    if divisor or not with_padding:
        return np.array(float(divisor)) if divisor else sizes(spans)
    axes = zip(spans.items(), window.kernel, window.stride, window.before, strict=True)
    return multiplied(
        spans,
        (
            np.minimum(shape[axis] + 2 * side - np.arange(span.held.size) * stride, size)
            for (axis, span), size, stride, side in axes
        ),
    )


def _sliding_mean(
    x: Array, kernel: Shape, stride: Shape, padding: Shape, *flags: Any, count: int, dtypes: Dtypes
) -> Sum:
    window = window_of(count, kernel, stride, padding)
    spans = sliding(window, x.shape, flags[0])
    return _means(x, spans, _divisors(window, x.shape, spans, *flags[1:3]), _SLIDING_STEPS, dtypes.compute)


def _sliding_gradient(grad: Array, x: Array, *rest: Any, count: int, dtypes: Dtypes) -> Sum:
    window, (ceil, with_padding, divisor, *cube_mode) = window_of(count, *rest[:3]), rest[3:]
    spans = sliding(window, x.shape, ceil)
    divisors = _divisors(window, x.shape, spans, with_padding, divisor)
    return _shared_out(grad, x.shape, spans, divisors, dtypes.compute, *cube_mode)


def _sliding_shape(count: int, x: Tensor, kernel: Shape, stride: Shape, padding: Shape, ceil: bool, *_: Any) -> Shape:
    window = window_of(count, kernel, stride, padding)
    need_half_padding(window)
    positions = positions_in(x, count, window, ceil)
    stated(all(x.shape[-count - 1 :]) and x.format not in CHANNELS_LAST)
    return x.shape[:-count] + positions


def _image_shape(x: Tensor, *rest: Any) -> Shape:
    stated(max(map(len, rest[:3])) < 3)
    return _sliding_shape(2, x, *rest)


def _volume_shape(x: Tensor, kernel: Shape, *rest: Any) -> Shape:
    sides = zip(window_of(3, kernel, (), ()).kernel, x.shape[-3:], strict=False)
    need(all(size <= extent for size, extent in sides), "the kernel is longer than self")
    return _sliding_shape(3, x, kernel, *rest)


def _sliding_gradient_shape(count: int, check: Callable[[bool], None], grad: Tensor, x: Tensor, *rest: Any) -> Shape:
    check(grad.shape == _sliding_shape(count, x, *rest))
    return x.shape


def _torch_sliding(count: int, t: Any, x: Any, *rest: Any) -> Any:
    *window, divisor = rest[:6]
    return getattr(t.nn.functional, f"avg_pool{count}d")(x.float(), *window, divisor or None)


def _sliding(name: str, count: int, family: Described) -> Operator:
    return Operator(
        (name,),
        lambda *inputs, dtypes: _sliding_mean(*inputs, count=count, dtypes=dtypes),
        lambda t, *inputs: _torch_sliding(count, t, *inputs),
        arithmetic(*[_X] * 6, _DIVISORS, _CUBE_MODES),
        family=family,
    )


def _sliding_backward(
    name: str, count: int, kind: type[Described], check: Callable[[bool], None], calls: Calls
) -> Operator:
    return Operator(
        (name,),
        lambda *inputs, dtypes: _sliding_gradient(*inputs, count=count, dtypes=dtypes),
        lambda t, grad, x, *rest: torch_gradients(t, lambda x: _torch_sliding(count, t, x, *rest), grad, x)[0],
        arithmetic(*[_X] * 7, _DIVISORS, _CUBE_MODES),
        family=kind("pool", partial(_sliding_gradient_shape, count, check), sliding_gradients(count, calls)),
    )


def _adaptive_mean(x: Array, counts: Shape, *, dtypes: Dtypes) -> Sum:
    spans = adaptive(counts, x.shape)
    total = _means(x, spans, sizes(spans), _ADAPTIVE_STEPS, dtypes.compute)
    return total._replace(open=either(total.open, ~np.isfinite(total.size)))


def _channels_first(shapes: Callable[..., Shape], count: int) -> Callable[..., Shape]:
    """These pages list no other order, and do not say what one would mean."""

    def checked(x: Tensor, other: Any) -> Shape:
        stated(x.format not in CHANNELS_LAST)
        return shapes(count, x, other)

    return checked


def _adaptive(count: int) -> tuple[Operator, Operator]:
    def torch(t: Any, x: Any, counts: Shape) -> Any:
        return getattr(t.nn.functional, f"adaptive_avg_pool{count}d")(x.float(), counts)

    def gradient(grad: Array, x: Array, *, dtypes: Dtypes) -> Sum:
        spans = adaptive(grad.shape[-count:], x.shape)
        return _shared_out(grad, x.shape, spans, sizes(spans), dtypes.compute)

    forward = Described("pool", _channels_first(adaptive_shape, count), ADAPTIVE[count])
    backward = Described("pool", _channels_first(adaptive_gradient_shape, count), adaptive_gradients(count))
    return (
        Operator((f"AdaptiveAvgPool{count}d",), _adaptive_mean, torch, arithmetic(), family=forward),
        Operator(
            (f"AdaptiveAvgPool{count}dBackward",),
            gradient,
            lambda t, grad, x: torch_gradients(t, lambda x: torch(t, x, grad.shape[-count:]), grad, x)[0],
            arithmetic(),
            family=backward,
        ),
    )


_LONG_KERNEL = (VOLUME, (6, 2, 2), (1,), (1,))
OPERATORS = (
    _sliding("AvgPool2d", 2, OnCubes("pool", _image_shape, SLIDING[2])),
    _sliding(
        "AvgPool3d", 3, Described("pool", _volume_shape, SLIDING[3]._replace(wrong=[*SLIDING[3].wrong, _LONG_KERNEL]))
    ),
    _sliding_backward("AvgPool2dBackward", 2, OnCubes, stated, SLIDING[2]),
    _sliding_backward(
        "AvgPool3dBackward",
        3,
        Described,
        partial(need, otherwise="gradOutput lacks the shape of the pooled self"),
        SLIDING[3],
    ),
    *_adaptive(2),
    *_adaptive(3),
)
