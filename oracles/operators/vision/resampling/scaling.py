"""An image at another size: where the new pixels lie among the old, and what they hold."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import AnyOf, Sum, is_whole
from aclnn_cts.oracles.operators.definition import LeftOpen
from aclnn_cts.oracles.operators.vision.stencils import Filter, Stencil, Taps, any_among, one_of_two, roundoff, weighed

_REMEMBERED = 64  # axes: the cases of a sample differ only in data, dtype and layout


class Stretch(NamedTuple):
    """What becomes of one axis."""

    source: int
    target: int
    scale: float = 0  # as given; it counts only if it is positive
    corners: bool = False  # the outermost pixels' centres are aligned, and not their edges

    @property
    def step(self) -> float:
        """From one new pixel to the next, in old pixels."""
        if self.corners:
            return (self.source - 1) / (self.target - 1) if self.target > 1 else 0
        return 1 / self.scale if self.scale > 0 else self.source / self.target


class Nearest(NamedTuple):
    offset: float  # of the point within a new pixel that chooses the old one

    def _as_computed(self, stretch: Stretch, back: bool) -> Iterator[Array]:
        """Each way of writing the pages' formulas, in FLOAT, in DOUBLE, and in DOUBLE with a result in FLOAT."""
        source, target, given, _ = stretch
        real: Any
        for real in (np.float32, np.float64):
            places = np.arange(target, dtype=real) + real(self.offset)
            scale = real(given) if given > 0 else real(target) / real(source)
            for place in (places * real(stretch.step), places * (real(1) / scale), places / scale):
                yield from map(np.floor, (place, place.astype(np.float32)))
            if back:
                firsts = np.ceil(np.arange(source, dtype=real) * scale - real(self.offset))
                yield np.searchsorted(firsts, np.arange(target), "right") - 1

    @lru_cache(_REMEMBERED)  # noqa: B019 (the instances are constants)
    def pixels(self, stretch: Stretch, back: bool = False) -> tuple[Array, Array, Array]:
        """The old pixel of each new one; then the least and the greatest that rounding can make of it."""
        places = np.arange(stretch.target) + self.offset
        exact = np.floor(places / stretch.scale if stretch.scale > 0 else places * stretch.source / stretch.target)
        found = np.minimum([exact, *self._as_computed(stretch, back)], stretch.source - 1).astype(np.int64)
        return found[0], found.min(0), found.max(0)

    def forward(self, x: Array, stretches: Mapping[int, Stretch], compute: str) -> Array | AnyOf:
        choices = []
        for usual, low, high in map(self.pixels, stretches.values()):
            choices.append([usual, low + high - usual] if (low != high).any() else [usual])
        candidates = []
        for choice in product(*choices):
            picked = x
            for axis, pixels in zip(stretches, choice, strict=True):
                picked = picked.take(pixels, axis)
            candidates.append(picked)
        return any_among(candidates) if len(candidates) > 1 else candidates[0]

    @lru_cache(_REMEMBERED)  # noqa: B019
    def _gathering(self, stretch: Stretch) -> Stencil:
        return one_of_two(*self.pixels(stretch, back=True)).stencil(stretch.source).transposed

    def backward(self, grad: Array, stretches: Mapping[int, Stretch], compute: str) -> Sum:
        stencils = {axis: self._gathering(stretch) for axis, stretch in stretches.items()}
        total = weighed(grad, stencils, adds_only=True)
        return total.as_sum(compute, 0, is_whole(grad) and not total.error.any())


class Blend(NamedTuple):
    filter: Filter
    antialias: bool = False  # the filter widens as the image shrinks, and the weights within the image add up to 1
    from_edge: bool = False  # aligned corners change the step, and not where the first pixel lies

    @lru_cache(_REMEMBERED)  # noqa: B019
    def _stencil(self, stretch: Stretch) -> Stencil:
        new, step, unit = np.arange(stretch.target), stretch.step, roundoff("FLOAT")
        places = new * step if stretch.corners and not self.from_edge else (new + 0.5) * step - 0.5
        error = 4 * unit * (np.abs(places) + 1)  # two roundings of the step, the product and the difference
        if error.max() >= 0.5:
            raise LeftOpen("an axis is too long for coordinates in FLOAT")
        if not self.antialias:
            taps = self.filter.taps(np.maximum(places, 0) if self.filter.radius == 1 else places, error, unit)
            return taps._replace(pixels=np.clip(taps.pixels, 0, stretch.source - 1)).stencil(stretch.source)
        pixels, weights, play = self.filter.taps(places, error, unit, max(step, 1)).within(stretch.source)
        weights, play = (each * (pixels >= 0) for each in (weights, play))
        total = weights.sum(-1, keepdims=True)
        total_play = (play + unit * np.abs(weights)).sum(-1, keepdims=True)
        shares = weights / total
        return Taps(pixels, shares, (play + np.abs(shares) * total_play) / total).stencil(stretch.source)

    def forward(self, x: Array, stretches: Mapping[int, Stretch], compute: str) -> Sum:
        """Along each axis a kernel may round the weights, and the result, to 16 bits."""
        stencils = {axis: self._stencil(stretch) for axis, stretch in stretches.items()}
        return weighed(x, stencils).as_sum(compute, 2 * len(stencils))

    def backward(self, grad: Array, stretches: Mapping[int, Stretch], compute: str) -> Sum:
        stencils = {axis: self._stencil(stretch).transposed for axis, stretch in stretches.items()}
        return weighed(grad, stencils).as_sum(compute, 2 * len(stencils))
