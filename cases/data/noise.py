"""Seeded pseudo-random numbers from integer arithmetic alone: numpy's generators and libm vary between hosts."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import as_strided

from aclnn_cts.cases.model.case import Shape
from aclnn_cts.cases.model.dtypes import Array

_STEP = 0x9E3779B97F4A7C15
_ROUNDS = ((np.uint64(30), np.uint64(0xBF58476D1CE4E5B9)), (np.uint64(27), np.uint64(0x94D049BB133111EB)))
_PIECE = 1 << 14  # so that no temporary leaves the processor's cache
_FIRST_STATES = np.arange(1, _PIECE + 1, dtype=np.uint64) * np.uint64(_STEP)


def _pieces(count: int, seed: int) -> Iterator[Array]:
    for start in range(0, count or 1, _PIECE):
        state = _FIRST_STATES[: count - start] + np.uint64((seed + start * _STEP) % (1 << 64))
        for shift, factor in _ROUNDS:
            state = (state ^ (state >> shift)) * factor
        yield state ^ (state >> np.uint64(31))


def random_bits(count: int, seed: int) -> Array:
    """The first `count` outputs of SplitMix64."""
    return np.concatenate([*_pieces(count, seed)])


def unit(count: int, seed: int) -> Array:
    """Uniform on [0, 1)."""
    numbers = np.empty(count)
    for start, bits in zip(range(0, count, _PIECE), _pieces(count, seed), strict=False):
        np.multiply((bits >> np.uint64(11)).view(np.int64), 2.0**-53, out=numbers[start : start + _PIECE])
    return numbers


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
