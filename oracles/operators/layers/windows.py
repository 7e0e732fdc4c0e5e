"""A window that slides over the last axes of a tensor: what convolution and pooling share."""

from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from aclnn_cts.cases.families.described import need, stated
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import CHANNELS_FIRST, Array


class Window(NamedTuple):
    """Each field has an entry for each spatial axis."""

    kernel: Shape
    stride: Shape
    before: Shape  # padding
    after: Shape
    dilation: Shape

    @property
    def reach(self) -> Shape:
        return tuple(gap * (size - 1) + 1 for size, gap in zip(self.kernel, self.dilation, strict=True))

    def check(self, axes: int) -> None:
        need(all(len(field) == axes for field in self), "an array has the wrong length")
        need(min(*self.stride, *self.dilation) > 0, "a stride or a dilation is not positive")
        need(min(*self.before, *self.after) >= 0, "a padding is negative")

    def positions(self, extents: Shape, ceil: bool = False) -> Shape:
        """How many fit. With `ceil` the last may reach past the padding, but must start before it."""
        counts = []
        for extent, reach, step, low, high in zip(
            extents, self.reach, self.stride, self.before, self.after, strict=True
        ):
            count = (extent + low + high - reach + (step - 1) * ceil) // step + 1
            counts.append(count - (ceil and (count - 1) * step >= extent + low))
        return tuple(counts)

    def taps(self, positions: Shape) -> Iterator[tuple[tuple[Any, ...], tuple[Any, ...]]]:
        """For each element of the kernel: its index, and that of the padded elements which it meets."""
        for tap in product(*map(range, self.kernel)):
            axes = zip(tap, self.dilation, self.stride, positions, strict=True)
            yield (..., *tap), (..., *(slice(at * gap, at * gap + count * step, step) for at, gap, step, count in axes))

    @property
    def overhang(self) -> Shape:
        """The most by which a last position can reach past the padding."""
        return tuple(map(min, self.stride, self.reach))

    def padded(self, x: Array, filler: Any = 0) -> Array:
        sides = [(low, high + more) for low, high, more in zip(self.before, self.after, self.overhang, strict=True)]
        return np.pad(x, [(0, 0)] * (x.ndim - len(sides)) + sides, constant_values=filler)

    def unpadded(self, padded: Array, extents: Shape) -> Array:
        inner: Any = (..., *(slice(low, low + extent) for low, extent in zip(self.before, extents, strict=True)))
        return np.asarray(padded[inner])

    def contents(self, padded: Array, positions: Shape) -> Array:
        """What each element of the kernel meets, along a new first axis."""
        return np.stack([padded[met] for _, met in self.taps(positions)])


def for_each_axis(values: Shape, axes: int = 2) -> Shape:
    """One value stands for all."""
    return values * axes if len(values) == 1 else values


def channels_first(x: Tensor) -> None:
    """The pages' formulas are written for that order."""
    stated(x.format in ("ND", CHANNELS_FIRST.get(len(x.shape))))
