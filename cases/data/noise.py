"""Seeded pseudo-random numbers from integer arithmetic alone: numpy's generators and libm vary between hosts."""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from aclnn_cts.cases.model.case import Shape
from aclnn_cts.cases.model.dtypes import Array


def random_bits(count: int, seed: int) -> Array:
    """The first `count` outputs of SplitMix64."""
    state = np.arange(1, count + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(seed % (1 << 64))
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state = (state ^ (state >> np.uint64(shift))) * np.uint64(factor)
    return np.asarray(state ^ (state >> np.uint64(31)))


def unit(count: int, seed: int) -> Array:
    """Uniform on [0, 1)."""
    return (random_bits(count, seed) >> np.uint64(11)).astype(np.float64) * 2.0**-53


def unit_view(shape: Shape, seed: int) -> Array:
    """Like `unit`, for a shape too large to draw: the rows are overlapping windows on one short run of numbers."""
    steps = [1 + 14 * back for back in range(len(shape))][::-1]
    run = unit(1 + sum(step * max(extent - 1, 0) for step, extent in zip(steps, shape, strict=True)), seed)
    return as_strided(run, shape, [step * run.itemsize for step in steps], writeable=False)


def between(low: float, high: float, fraction: Array) -> Array:
    """Safe where `high - low` would overflow."""
    return np.asarray(np.clip(low * (1 - fraction) + high * fraction, low, high))


def normal(count: int, seed: int) -> Array:
    """Close to the standard normal: the centred sum of twelve uniform draws."""
    total = np.full(count, -6.0)
    for column in unit(12 * count, seed).reshape(12, count):
        total += column
    return total
