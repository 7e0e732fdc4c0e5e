"""A gradient that goes to the greatest element of each window."""

from collections.abc import Callable
from functools import partial
from math import inf, prod
from typing import Any

import numpy as np

from aclnn_cts.cases.data import noise
from aclnn_cts.cases.families.described import Calls, Costly, need, stated
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.families.traits import Input
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import Sum
from aclnn_cts.oracles.operators.definition import Dtypes, LeftOpen, Operator, arithmetic
from aclnn_cts.oracles.operators.moving.places import INDEX, added, within
from aclnn_cts.oracles.operators.pools.maxima import pooled_shape
from aclnn_cts.oracles.operators.pools.samples import adaptive_gradients, dilated, sliding_gradients, undilated
from aclnn_cts.oracles.operators.pools.spans import (
    CHANNELS_LAST,
    InEitherOrder,
    Spans,
    adaptive,
    adaptive_gradient_shape,
    first_maxima,
    located,
    sliding,
    window_of,
)

_SpansOf = Callable[..., Spans]  # from the shapes of gradOutput and self, the attributes, and the order of the axes


class _ToMaxima(Costly, InEitherOrder):
    """The forward pool is worked out for each case."""


def _forward_input(x: Tensor) -> Array:
    """It follows from the shape alone, so that self and the indices, which are filled apart, belong together."""
    return noise.between(-5, 5, noise.unit(x.size, x.size)).reshape(x.shape)


def _fitting(values: Array, filling: Filling) -> Array:
    """An expanded axis holds one value."""
    return values[tuple(map(slice, filling.ordinary.shape))]


def _operator(
    name: str,
    count: int,
    spans_of: _SpansOf,
    shapes: Callable[..., Shape],
    calls: Calls,
    torch: str,
    finite: bool = False,
) -> Operator:
    def reference(grad: Array, x: Array, places: Array, *rest: Any, dtypes: Dtypes) -> Sum:
        spans = spans_of(grad.shape, x.shape, *rest)
        index, inside = located(within(places, prod(x.shape[axis] for axis in spans)), x.shape, spans)
        if not inside.all():
            raise LeftOpen("an index lies outside its window, as none from the forward call does")
        if finite and not all((each > -inf).all() for each in (grad, x)):
            raise LeftOpen("an input holds NaN or -Inf")
        return added(np.zeros(x.shape), np.ravel_multi_index(index, x.shape), grad, dtypes.compute)

    def places(filling: Filling, grad: Tensor, x: Tensor, own: Tensor, *rest: Any) -> Array:
        stated(own.shape == grad.shape and shapes(grad, x, own, *rest))
        spans = spans_of(grad.shape, x.shape, *rest, x.format in CHANNELS_LAST)
        return _fitting(first_maxima(_forward_input(x), spans), filling)

    def second_opinion(t: Any, grad: Any, x: Any, places: Any, *rest: Any) -> Any:
        # torch's kernels check neither, and would write foreign memory.
        if (
            places.shape != grad.shape
            or x.shape[:-count] != grad.shape[:-count]
            or ((places < 0) | (places >= prod(x.shape[-count:]))).any()
        ):
            raise IndexError("the indices do not fit")
        return getattr(t.ops.aten, torch)(
            grad.float().contiguous(), x.float().contiguous(), *rest, places.long().contiguous()
        )

    fills = {1: lambda filling, _, x, *rest: _fitting(_forward_input(x), filling), 2: places}
    return Operator(
        (name,),
        reference,
        second_opinion,
        arithmetic(Input(), Input(), INDEX),
        family=_ToMaxima("pool", shapes, calls.each(lambda grad, x, *rest: (grad, x, grad, *rest)), fills=fills),
    )


def sliding_gradient_shape(count: int, grad: Tensor, x: Tensor, _: Tensor, *rest: Any) -> Shape:
    if count == 2:
        window = window_of(count, *rest[:4])
        window.check(count)
        sides = [*zip(window.before, window.kernel, strict=True)]
        need(all(side <= size > 0 for side, size in sides), "the kernel is shorter than its padding, or than 1")
        stated(all(2 * side <= size for side, size in sides))  # beyond that, no forward call is valid
    need(grad.shape == pooled_shape(count, x, *rest), "gradOutput lacks the shape of the pooled self")
    return x.shape


def _sliding(name: str, count: int, calls: Calls) -> Operator:
    return _operator(
        name,
        count,
        lambda _, shape, *rest: sliding(window_of(count, *rest[:4]), shape, *rest[4:]),
        partial(sliding_gradient_shape, count),
        sliding_gradients(count, calls),
        f"max_pool{count}d_with_indices_backward",
        finite=count == 2,
    )


def _adaptive(count: int) -> Operator:
    return _operator(
        f"AdaptiveMaxPool{count}dBackward",
        count,
        lambda pooled, shape, _: adaptive(pooled[-count:], shape),
        lambda grad, x, _: adaptive_gradient_shape(count, grad, x),
        adaptive_gradients(count),
        f"adaptive_max_pool{count}d_backward",
    )


OPERATORS = (
    _sliding("MaxPool2dWithIndicesBackward", 2, dilated(2)),
    _sliding("MaxPool3dWithArgmaxBackward", 3, undilated(3)),
    _adaptive(2),
    _adaptive(3),
)
