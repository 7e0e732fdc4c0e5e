"""Scales that follow from the data: one for each token or the like, or a power of two for each MX block."""

from typing import NamedTuple

import numpy as np

from aclnn_cts.cases.model.case import Shape
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import AnyOf, Between, Sum
from aclnn_cts.oracles.operators.quantised.parts.inexact import Inexact
from aclnn_cts.oracles.operators.quantised.parts.rounding import GRIDS, Mode, binade, element_dtype, quantised, rounded

MX_BLOCK = 32
_LEAST_POWER = -127  # of FLOAT8_E8M0. Its bits are all 0, which is also the padding


class Dynamic(NamedTuple):
    y: Between | AnyOf
    scale: Sum  # with the axes kept at extent 1
    offset: Sum | None = None


def symmetric(x: Inexact, output: str, axes: tuple[int, ...] = (-1,), largest: float = 0) -> Dynamic:
    """scale = max |x| / largest, by default the dtype's, and y = x / scale. In a row of zeros y is open."""
    scale = x.peak(axes) / (largest or GRIDS[element_dtype(output)].largest)
    return Dynamic(quantised(x / scale, output), scale.answer())


def asymmetric(x: Inexact, output: str, axes: tuple[int, ...] = (-1,), largest: float = 0) -> Dynamic:
    """The least x goes to the lowest number and the greatest to the largest."""
    low, high = (-largest, largest) if largest else GRIDS[element_dtype(output)][:2]
    greatest = x.greatest(axes)
    scale = (greatest + (-x).greatest(axes)) / (high - low)
    offset = -(greatest / scale) + high
    return Dynamic(quantised(x / scale + offset, output), scale.answer(), offset.answer())


def in_blocks(values: Array, axis: int, block: int) -> Array:
    """An axis, counted from 0, becomes two: the blocks and their elements. Zeros fill the last block."""
    count = -(-values.shape[axis] // block)
    padding = [(0, (count * block - extent) * (each == axis)) for each, extent in enumerate(values.shape)]
    return np.pad(values, padding).reshape(*values.shape[:axis], count, block, *values.shape[axis + 1 :])


def per_element(by_block: Array, axis: int, block: int, extent: int) -> Array:
    return by_block.take(np.arange(extent) // block, axis)


def block_peaks(x: Inexact, axis: int, block: int) -> Inexact:
    """max |x|, with the blocks along `axis` in the place of its elements."""
    return (
        x.moved(lambda each: in_blocks(each, axis, block)).peak((axis + 1,)).moved(lambda each: each.squeeze(axis + 1))
    )


def mx_scale_shape(shape: Shape, axis: int = -1, block: int = MX_BLOCK) -> Shape:
    axis %= len(shape)
    return (*shape[:axis], -(-shape[axis] // (2 * block)), *shape[axis + 1 :], 2)


def _power(peak: Array, dtype: str, fit_into: float) -> Array:
    if not fit_into:
        return np.asarray(binade(peak) - binade(np.array(GRIDS[dtype].largest)))
    below = binade(peak / fit_into)
    return np.asarray(below + (np.ldexp(float(fit_into), below) < peak))


def mx_scales(peak: Inexact, dtype: str, fit_into: float = 0) -> Between:
    """2 ** (floor(log2 peak) - emax), or with `fit_into` the least power of two that brings the peak down to it.

    No page gives the scale of zeros, of NaN or Inf, or one that FLOAT8_E8M0 cannot hold.
    """
    ends = [peak.values + sign * peak.error for sign in (0, -1, 1)]
    powers = [_power(end, dtype, fit_into) for end in ends]
    unsettled = ~((ends[1] > 0) & np.isfinite(ends[2])) | (powers[1] < _LEAST_POWER) | (powers[2] > -_LEAST_POWER)
    values, low, high = (np.ldexp(1.0, np.where(unsettled, _LEAST_POWER, power)) for power in powers)
    return Between(values, low, high, unsettled)


def mx_elements(x: Inexact, scales: Between, dtype: str, mode: Mode) -> Between:
    """`scales` has one for each element. Where two scales are right, so is all that lies between their results."""
    plain, *ends = (
        rounded(Inexact(x.values / scale, x.error / scale), dtype, mode, saturates=True)
        for scale in (scales[:3] if (scales.low != scales.high).any() else scales[:1])
    )
    low, high = np.min([end.low for end in ends or [plain]], 0), np.max([end.high for end in ends or [plain]], 0)
    return Between(plain.values, low, high, plain.open | scales.open)


def in_pairs(scales: Between, axis: int) -> Between:
    """The scales of two neighbouring blocks along `axis` lie side by side on a new last axis."""
    paired = scales.moved(lambda each: np.moveaxis(in_blocks(each, axis, 2), axis + 1, -1))
    values, low, high = (np.maximum(each, 2.0**_LEAST_POWER) for each in paired[:3])
    return Between(values, low, high, paired.open)


def mx(
    x: Inexact, dtype: str, axis: int = -1, mode: Mode = "even", fit_into: float = 0, block: int = MX_BLOCK
) -> tuple[Between, Between]:
    """The elements, and the scales in the shape of `mx_scale_shape`."""
    axis %= x.values.ndim
    scales = mx_scales(block_peaks(x, axis, block), dtype, fit_into)
    spread = scales.moved(lambda each: per_element(each, axis, block, x.values.shape[axis]))
    return mx_elements(x, spread, dtype, mode), in_pairs(scales, axis)
