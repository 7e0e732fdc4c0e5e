"""Where a pool's windows lie in its input. Padding is left out of them, so that it costs no memory."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from aclnn_cts.cases.families.described import Described, modelled, need, stated
from aclnn_cts.cases.families.family import Args, InFormat
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.cases.specs.spec import Spec
from aclnn_cts.oracles.operators.layers.windows import Window, for_each_axis

CHANNELS_LAST = ("NHWC", "NDHWC")
_MOST_MET, _FARTHEST = 1 << 28, 1 << 61


class Span(NamedTuple):
    """Along one axis: the first element of each window, and how many it holds."""

    first: Array
    held: Array
    step: int = 1

    def taps(self) -> Array:
        """A column of places for each window. A short one repeats its last."""
        taps = np.minimum(np.arange(self.held.max(initial=1))[:, None], self.held - 1)
        return np.where(self.held > 0, self.first + taps * self.step, 0)

    def transposed(self, extent: int) -> "Span":
        """The windows that hold each element, if the step is 1."""
        first, last = (
            np.searchsorted(ends, np.arange(extent), "right") for ends in (self.first + self.held, self.first)
        )
        return Span(first, last - first)


Spans: TypeAlias = dict[int, Span]  # by axis, counted from the end


def spatial_axes(count: int, channels_last: bool = False) -> range:
    return range(-count - channels_last, -channels_last)


def extents_of(x: Tensor, count: int) -> Shape:
    need(len(x.shape) in (count + 1, count + 2), f"self does not have {count + 1} or {count + 2} axes")
    return tuple(x.shape[axis] for axis in spatial_axes(count, x.format in CHANNELS_LAST))


def with_extents(x: Tensor, extents: Shape) -> Shape:
    if x.format in CHANNELS_LAST:
        return InFormat((*x.shape[: -len(extents) - 1], *extents, x.shape[-1]), x.format)
    return x.shape[: -len(extents)] + extents


def window_of(count: int, kernel: Shape, stride: Shape, padding: Shape, dilation: Shape = (1,)) -> Window:
    """Without a stride, windows lie side by side."""
    kernel, stride, padding, dilation = (
        for_each_axis(each, count) for each in (kernel, stride or kernel, padding, dilation)
    )
    return Window(kernel, stride, padding, padding, dilation)


def positions_in(x: Tensor, count: int, window: Window, ceil: bool = False) -> Shape:
    """How many windows fit on each of the `count` spatial axes."""
    extents = extents_of(x, count)
    window.check(count)
    need(min(window.kernel) > 0, "a size of the kernel is not positive")
    positions = window.positions(extents, ceil)
    need(min(positions) >= 0, "the kernel is far longer than the padded input")
    modelled(max(*window.reach, *window.stride, *window.before, *window.after) < _FARTHEST, "a window beyond 2^61")
    overlap = max(
        many * min(size, extent) // max(extent, 1)
        for many, size, extent in zip(positions, window.kernel, extents, strict=True)
    )
    modelled(overlap < 4 or overlap * x.size <= _MOST_MET, "windows that hold over 2^28 elements along one axis")
    return positions


def need_half_padding(window: Window) -> None:
    sides = zip(window.before, window.kernel, strict=False)
    need(all(2 * side <= size for side, size in sides), "padding is over half the kernel")


def sliding(window: Window, shape: Shape, ceil: bool, channels_last: bool = False) -> Spans:
    axes, spans = spatial_axes(len(window.kernel), channels_last), {}
    positions = window.positions(tuple(shape[axis] for axis in axes), ceil)
    for axis, many, (size, stride, before, _, gap) in zip(axes, positions, zip(*window, strict=True), strict=True):
        starts = np.arange(many) * stride - before
        skipped, end = np.maximum(-(starts // gap), 0), np.minimum(-((starts - shape[axis]) // gap), size)
        spans[axis] = Span(starts + skipped * gap, np.maximum(end - skipped, 0), gap)
    return spans


def adaptive(counts: Shape, shape: Shape, channels_last: bool = False) -> Spans:
    spans = {}
    for axis, many in zip(spatial_axes(len(counts), channels_last), counts, strict=True):
        bounds = np.arange(many + 1) * shape[axis]
        spans[axis] = Span(bounds[:-1] // many, -(-bounds[1:] // many) - bounds[:-1] // many)
    return spans


def adaptive_shape(count: int, x: Tensor, counts: Shape) -> Shape:
    need(len(counts) == count and min(counts) > 0, f"outputSize is not {count} positive numbers")
    extents_of(x, count)
    need(all(x.shape[1:]), "self is empty on an axis other than the first")
    return with_extents(x, counts)


def adaptive_gradient_shape(count: int, grad: Tensor, x: Tensor) -> Shape:
    counts = extents_of(grad, count)
    need(grad.shape == with_extents(x, counts), "gradOutput and self differ in batch or channels")
    stated(all(grad.shape[1:] + x.shape[1:]))
    return x.shape


def along(axis: int, values: Array) -> Array:
    """So that their last axis broadcasts as this one."""
    return values.reshape(values.shape + (1,) * (-1 - axis))


def multiplied(axes: Iterable[int], factors: Iterable[Array]) -> Array:
    return np.asarray(prod(map(along, axes, factors), start=1.0))


def sizes(spans: Spans) -> Array:
    """How many elements each window holds."""
    return multiplied(spans, (span.held for span in spans.values()))


def window_sums(x: Array, spans: Spans) -> Array:
    for axis, span in spans.items():
        taps = span.taps()
        x = np.take(x, taps, axis).sum(axis - 1, where=along(axis, np.arange(len(taps))[:, None] < span.held))
    return x


def window_maxima(x: Array, spans: Spans) -> Array:
    for axis, span in spans.items():
        x = np.take(x, span.taps(), axis).max(axis - 1)
    return x


def first_maxima(x: Array, spans: Spans) -> Array:
    """For each window, a place among the spatial elements of its channel."""
    extents = [x.shape[axis] for axis in spans]
    places = np.broadcast_to(along(max(spans), np.arange(prod(extents)).reshape(extents)), x.shape)
    for axis, span in reversed(spans.items()):
        x, places = (np.take(each, span.taps(), axis) for each in (x, places))
        best = np.expand_dims(x.argmax(axis - 1), axis - 1)
        x, places = (np.take_along_axis(each, best, axis - 1).squeeze(axis - 1) for each in (x, places))
    return places


def located(places: Array, shape: Shape, spans: Spans) -> tuple[tuple[Array, ...], Array]:
    """The index in the input that each place means, and whether it lies in its own window."""
    extents = [shape[axis] for axis in spans]
    index: list[Array] = list(np.indices(places.shape, sparse=True))
    inside = (places >= 0) & (places < prod(extents))
    coordinates = np.unravel_index(np.where(inside, places, 0).ravel(), extents)
    for (axis, span), flat in zip(spans.items(), coordinates, strict=True):
        index[axis] = flat.reshape(places.shape)
        tap, between = np.divmod(index[axis] - along(axis, span.first), span.step)
        inside &= (between == 0) & (tap >= 0) & (tap < along(axis, span.held))
    return tuple(index), inside


@dataclass(frozen=True, eq=False)
class InEitherOrder(Described):
    """The reference gets one more argument: whether the channels come last."""

    def arguments(self, spec: Spec, args: Args, inputs: Args) -> Sequence[Any]:
        return [*inputs.values(), args["self"].format in CHANNELS_LAST]
