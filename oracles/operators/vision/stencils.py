"""Samples between pixels: the weight of each pixel, and how far a kernel's own arithmetic may move that weight."""

from collections.abc import Callable, Sequence
from importlib import import_module
from math import ceil
from typing import Any, NamedTuple

import numpy as np

from aclnn_cts.cases.model.convert import float_limits
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import AnyOf, Sum, count, with_narrow_steps

_MOST_DENSE = 1 << 13  # elements of a matrix


def roundoff(dtype: str) -> float:
    return float_limits(dtype)[2] / 2


def working_roundoff(compute: str) -> float:
    return roundoff("DOUBLE" if compute == "DOUBLE" else "FLOAT")


def has_few_bits(coordinates: Array, reach: Array) -> Array:
    """Where FLOAT holds each step from a coordinate to a place among the pixels, none being larger than `reach`."""
    return np.asarray((coordinates * 2048 % 1 == 0) & (reach < 2048))


class Stencil(NamedTuple):
    """Two matrices, dense or sparse, with a row for each sample and a column for each pixel."""

    weights: Any
    play: Any

    @property
    def transposed(self) -> "Stencil":
        return Stencil(self.weights.T, self.play.T)


class Taps(NamedTuple):
    """Along the last axis, the pixels that a sample may read. One below 0 is no pixel."""

    pixels: Array
    weights: Array
    play: Array  # bounds the error of a weight

    def within(self, extent: Array | int) -> "Taps":
        return self._replace(pixels=np.where(self.pixels < extent, self.pixels, -1))

    def crossed(self, inner: "Taps", extent: Array | int) -> "Taps":
        """With the next axis, of that extent. The pixels of both are numbered row by row."""
        (row, a, a_play), (column, b, b_play) = (x[..., :, None] for x in self), (x[..., None, :] for x in inner)
        pixels = np.where((row < 0) | (column < 0), -1, row * np.asarray(extent)[..., None] + column)
        parts = np.broadcast_arrays(pixels, a * b, np.abs(a) * b_play + a_play * (np.abs(b) + b_play))
        return Taps(*(part.reshape(*part.shape[:-2], count(part, (-2, -1))) for part in parts))

    def stencil(self, extent: int) -> Stencil:
        """The samples are numbered row by row."""
        samples = count(self.pixels, tuple(range(self.pixels.ndim - 1)))
        read = np.flatnonzero((self.pixels >= 0) & ((self.weights != 0) | (self.play > 0)))
        rows, columns, shape = read // max(self.pixels.shape[-1], 1), self.pixels.take(read), (samples, extent)
        entries = (self.weights.take(read), self.play.take(read))
        if samples * extent <= _MOST_DENSE:
            return Stencil(*(np.bincount(rows * extent + columns, x, samples * extent).reshape(shape) for x in entries))
        return Stencil(*(import_module("scipy.sparse").csr_array((x, (rows, columns)), shape) for x in entries))


def chosen(pixels: Array) -> Taps:
    """Each sample is one pixel."""
    return Taps(pixels[..., None], np.ones((*pixels.shape, 1)), np.zeros((*pixels.shape, 1)))


def one_of_two(usual: Array, low: Array, high: Array) -> Taps:
    """Each sample is one pixel, which may be either where `low` and `high` differ."""
    pixels = np.stack([usual, low + high - usual], -1).astype(np.int64)
    return Taps(pixels, np.broadcast_to([1.0, 0.0], pixels.shape), np.stack([low != high] * 2, -1).astype(float))


def any_among(candidates: Sequence[Array]) -> AnyOf:
    """Element by element. The first is the usual one."""

    def allows(given: Array) -> Array:
        given = given.astype(np.float64)
        return np.asarray(np.any([(given == each) | (np.isnan(given) & np.isnan(each)) for each in candidates], 0))

    return AnyOf(candidates[0], allows)


class Filter(NamedTuple):
    """Its functions take a pixel's place less the sample's."""

    weight: Callable[[Array], Array]
    rate: Callable[[Array], Array]  # at which the weight grows as the sample moves on
    radius: int
    steepest: float  # bounds `rate`
    curvature: float  # bounds the rate of `rate`, kinks aside
    roundings: int  # of working out either, at the size of 1

    def _around(self, places: Array, error: Array, stretch: float) -> tuple[Array, Array, Array]:
        reach = ceil(self.radius * stretch)
        pixels = np.rint(places).astype(np.int64)[..., None] + np.arange(-reach, reach + 1)
        gaps = pixels - places[..., None]
        return pixels, gaps / stretch, np.abs(gaps) <= self.radius * stretch + error[..., None]

    def taps(self, places: Array, error: Array, unit: float, stretch: float = 1) -> Taps:
        """For places that may be off by `error`, less than half a pixel. The image's borders are not looked at."""
        pixels, gaps, met = self._around(places, error, stretch)
        return Taps(
            pixels, self.weight(gaps), met * (self.steepest * error / stretch + self.roundings * unit)[..., None]
        )

    def slopes(self, places: Array, error: Array, unit: float, factor: Array) -> Taps:
        """Those that give a sample's derivative by its place, times `factor`."""
        pixels, gaps, met = self._around(places, error, 1)
        play = (self.curvature * error + self.roundings * unit) * (np.abs(factor) + unit)
        return Taps(pixels, self.rate(gaps) * factor[..., None], met * play[..., None])


LINEAR = Filter(
    lambda gap: np.maximum(1 - np.abs(gap), 0),
    lambda gap: np.select([gap > 1, gap > 0, gap > -1], [0, 1.0, -1]),
    1,
    1,
    0,
    4,
)


def cubic(a: float) -> Filter:
    """For `a` from -0.75 to -0.5. Its terms reach 12 and cancel, hence the many roundings."""

    def weight(gap: Array) -> Array:
        d = np.abs(gap)
        near, far = ((a + 2) * d - (a + 3)) * d * d + 1, a * (((d - 5) * d + 8) * d - 4)
        return np.asarray(np.select([d <= 1, d < 2], [near, far]))

    def rate(gap: Array) -> Array:
        d = np.abs(gap)
        inner, outer = (3 * (a + 2) * d - 2 * (a + 3)) * d, a * ((3 * d - 10) * d + 8)
        return np.asarray(-np.sign(gap) * np.select([d <= 1, d < 2], [inner, outer]))

    return Filter(weight, rate, 2, 1.5, 5, 48)


class Weighed(NamedTuple):
    """Sums of pixels times weights."""

    values: Array
    size: Array  # the sum of the terms' magnitudes
    error: Array  # what the play of the weights adds
    terms: Array
    open: Array

    def moved(self, move: Callable[[Array], Array]) -> "Weighed":
        return Weighed(*(move(np.broadcast_to(part, self.values.shape)) for part in self))

    def dot(self, factor: Array, axes: tuple[int, ...]) -> "Weighed":
        finite = np.isfinite(factor)
        factor = np.where(finite, factor, 0)
        return Weighed(
            (self.values * factor).sum(axes),
            (self.size * np.abs(factor)).sum(axes),
            (self.error * np.abs(factor)).sum(axes),
            self.terms.max(axes, initial=0) + count(self.values, axes),
            np.asarray((self.open | ~finite).any(axes)),
        )

    def as_sum(self, compute: str, narrow_steps: Array | int, whole: bool = False) -> Sum:
        """`narrow_steps` counts the roundings of a 16-bit dtype, each at the size of the whole sum."""
        size = self.size + self.error
        length = self.terms + 4 + np.nan_to_num(self.error / size) / working_roundoff(compute)
        total = Sum(self.values, size, length, whole, open=self.open)
        return with_narrow_steps(total, narrow_steps, size, compute) if np.any(narrow_steps) else total


def _through(values: Array, matrices: dict[int, Any]) -> Array:
    # Axes that shrink go first, which keeps the steps small.
    for axis, matrix in sorted(matrices.items(), key=lambda each: each[1].shape[0] / max(each[1].shape[1], 1)):
        moved = values.swapaxes(0, axis)
        flat = moved.reshape(len(moved), count(moved, tuple(range(1, moved.ndim)))).astype(np.float64, copy=False)
        values = (matrix @ flat).reshape(matrix.shape[0], *moved.shape[1:]).swapaxes(0, axis)
    return values


def weighed(x: Array, stencils: dict[int, Stencil], adds_only: bool = False) -> Weighed:
    """With a stencil along each of some axes.

    A NaN with a weight gives NaN. An infinity gives itself or NaN, as the formula is arranged, unless that only adds.
    """

    def through(values: Array, matrix_of: Callable[[Any, Any], Any]) -> Array:
        return _through(values, {axis: matrix_of(*stencil) for axis, stencil in stencils.items()})

    def read(marked: Array) -> Array:
        return through(marked, lambda weights, play: (abs(weights) + play) > 0)

    def surely_read(marked: Array) -> Array:
        return through(marked, lambda weights, play: abs(weights) > play)

    finite = np.isfinite(x)
    plain = np.where(finite, x, 0)
    values, size = through(plain, lambda weights, _: weights), through(np.abs(plain), lambda weights, _: abs(weights))
    error = np.maximum(through(np.abs(plain), lambda weights, play: abs(weights) + play) - size, 0)
    terms = read(np.ones([extent if axis in stencils else 1 for axis, extent in enumerate(x.shape)]))
    if finite.all():
        return Weighed(values, size, error, terms, np.zeros((), bool))
    values = np.where(surely_read(np.isnan(x)) > 0, np.nan, values)
    unsettled = read(~finite)
    for infinity in (np.inf, -np.inf) if adds_only else ():
        met = surely_read(x == infinity)
        values, unsettled = values + np.where(met > 0, infinity, 0), unsettled - met
    return Weighed(values, size, error, terms, (unsettled > 0) & ~np.isnan(values))
