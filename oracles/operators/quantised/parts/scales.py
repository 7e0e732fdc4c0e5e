"""Scales that follow from the data: one for each token or the like, or a power of two for each MX block."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from aclnn_cts.cases.model.case import Shape
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import AnyOf, Between, Sum
from aclnn_cts.oracles.operators.quantised.parts.inexact import Inexact
from aclnn_cts.oracles.operators.quantised.parts.rounding import GRIDS, Mode, element_dtype, quantised, rounded

MX_BLOCK = 32
_LEAST_POWER = -127  # of FLOAT8_E8M0. Its bits are all 0, which is also the padding


class Dynamic(NamedTuple):
    y: Between | AnyOf
    scale: Sum  # with the axes kept at extent 1
    offset: Sum | None = None


def symmetric(
    x: Inexact, output: str, axes: tuple[int, ...] = (-1,), largest: float = 0, mode: Mode = "nearest"
) -> Dynamic:
    """scale = max |x| / largest, by default the dtype's, and y = x / scale. In a row of zeros y is open."""
    scale = x.peak(axes) / (largest or GRIDS[element_dtype(output)].largest)
    return Dynamic(quantised(x / scale, output, mode, saturates=True), scale.answer())


def asymmetric(x: Inexact, output: str, axes: tuple[int, ...] = (-1,), largest: float = 0) -> Dynamic:
    """The least x goes to the lowest number and the greatest to the largest."""
    low, high = (-largest, largest) if largest else GRIDS[element_dtype(output)][:2]
    greatest = x.greatest(axes)
    scale = (greatest + (-x).greatest(axes)) / (high - low)
    offset = -(greatest / scale) + high
    return Dynamic(quantised(x / scale + offset, output), scale.answer(), offset.answer())


class Blocks(NamedTuple):
    """How the elements along an axis share scales."""

    axis: int
    places: Array  # ascending: for each element, where its block's scale lies
    scales: int  # how many there is room for

    def peaks(self, x: Inexact) -> Inexact:
        """max |x| of each block. The places that no block has are open."""
        used, starts = np.unique(self.places, return_index=True)

        def greatest(sizes: Array) -> Array:
            along = np.moveaxis(sizes, self.axis, 0)
            found = np.full((self.scales, *along.shape[1:]), np.nan)
            found[used] = np.maximum.reduceat(along, starts, 0)
            return np.moveaxis(found, 0, self.axis)

        values = greatest(np.abs(x.values))
        return Inexact(values, greatest(np.abs(x.values) + x.error) - values, x.unit)

    def spread(self, by_block: Array) -> Array:
        return by_block.take(self.places, self.axis)


def even_blocks(shape: Shape, axis: int, size: int) -> Blocks:
    return Blocks(axis % len(shape), np.arange(shape[axis]) // size, -(-shape[axis] // size))


def mx_scale_shape(shape: Shape, axis: int = -1, block: int = MX_BLOCK) -> Shape:
    axis %= len(shape)
    return (*shape[:axis], -(-shape[axis] // (2 * block)), *shape[axis + 1 :], 2)


def _binade(values: Array) -> Array:
    """floor(log2 |value|), without a logarithm's rounding."""
    return np.asarray(np.frexp(values)[1] - 1)


def powers_of_two(least: Inexact) -> Between:
    """The least that are at least this great, where FLOAT8_E8M0 holds them."""
    return _powers(least, lambda end: _binade(end) + (np.frexp(end)[0] > 0.5))


def _powers(x: Inexact, power_of: Callable[[Array], Array]) -> Between:
    ends = [x.values + sign * x.error for sign in (0, -1, 1)]
    powers = [power_of(end) for end in ends]
    unsettled = ~((ends[1] > 0) & np.isfinite(ends[2])) | (powers[1] < _LEAST_POWER) | (powers[2] > -_LEAST_POWER)
    values, low, high = (np.ldexp(1.0, np.where(unsettled, _LEAST_POWER, power)) for power in powers)
    return Between(values, low, high, unsettled)


def mx_scales(peak: Inexact, dtype: str, fit_into: float = 0) -> Between:
    """2 ** (floor(log2 peak) - emax), or with `fit_into` the least power of two that brings the peak down to it.

    No page gives the scale of zeros, of NaN or Inf, or one that FLOAT8_E8M0 cannot hold.
    """
    if fit_into:
        return powers_of_two(peak / fit_into)
    return _powers(peak, lambda end: _binade(end) - _binade(np.array(GRIDS[dtype].largest)))


def mx_elements(x: Inexact, scales: Between, dtype: str, mode: Mode) -> Between:
    """`scales` has one for each element. Where two scales are right, so is all that lies between their results."""
    plain = rounded(Inexact(x.values / scales.values, x.error / scales.values), dtype, mode, saturates=True)
    if (doubt := scales.low != scales.high).any():
        few = x.moved(lambda each: each[doubt])
        for scale in (scales.low[doubt], scales.high[doubt]):
            other = rounded(Inexact(few.values / scale, few.error / scale), dtype, mode, saturates=True)
            plain.low[doubt] = np.minimum(plain.low[doubt], other.low)
            plain.high[doubt] = np.maximum(plain.high[doubt], other.high)
    return plain._replace(open=plain.open | scales.open)


def in_pairs(scales: Between, axis: int) -> Between:
    """The scales of two neighbouring blocks along `axis`, counted from 0, lie side by side on a new last axis."""
    shape = scales.values.shape
    padding = [(0, extent % 2 * (each == axis)) for each, extent in enumerate(shape)]
    split = (*shape[:axis], (shape[axis] + 1) // 2, 2, *shape[axis + 1 :])
    paired = scales.moved(lambda each: np.moveaxis(np.pad(each, padding).reshape(split), axis + 1, -1))
    values, low, high = (np.maximum(each, 2.0**_LEAST_POWER) for each in paired[:3])
    return Between(values, low, high, paired.open)


def mx_in(blocks: Blocks, x: Inexact, dtype: str, mode: Mode, fit_into: float) -> tuple[Between, Between]:
    scales = mx_scales(blocks.peaks(x), dtype, fit_into)
    return mx_elements(x, scales.moved(blocks.spread), dtype, mode), in_pairs(scales, blocks.axis)


def mx(
    x: Inexact, dtype: str, axis: int = -1, mode: Mode = "even", fit_into: float = 0, block: int = MX_BLOCK
) -> tuple[Between, Between]:
    """The elements, and the scales in the shape of `mx_scale_shape`."""
    return mx_in(even_blocks(x.values.shape, axis, block), x, dtype, mode, fit_into)


def range_of(algorithm: int, dtype: str, largest: float = 0) -> float:
    """`fit_into` for a page's scaleAlg and dstTypeMax."""
    return (largest if algorithm == 2 and largest else GRIDS[dtype].largest) if algorithm else 0
