"""Indices that suit an argument."""

from collections.abc import Callable

import numpy as np

from aclnn_cts.cases.data import noise
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.model.case import Tensor
from aclnn_cts.cases.model.convert import convert
from aclnn_cts.cases.model.dtypes import BITS, Array
from aclnn_cts.oracles.operators.quantised_products.parts.forms import Call
from aclnn_cts.oracles.operators.transformer.roles.family import Fill

_PERIOD = 65521


def below(count: Callable[[Call], int]) -> Fill:
    """The last one is the greatest that is allowed."""

    def fill(filling: Filling, c: Call) -> Array:
        indices = (filling.chance * count(c)).astype(np.int64)
        indices.reshape(-1)[-1:] = count(c) - 1
        return indices

    return fill


def spread_over(chance: Array, count: int) -> Array:
    """Distinct numbers below `count` along the last axis, in no order. They reach the last one."""
    length = chance.shape[-1]
    gaps = (np.sort(chance * 4096 % 1, -1) * (count - length + 1)).astype(np.int64)
    gaps.reshape(-1)[-1:] = count - length
    return np.take_along_axis(gaps + np.arange(length), np.argsort(chance, -1, kind="stable"), -1)


def distinct(count: Callable[[Call], int]) -> Fill:
    return lambda filling, c: spread_over(filling.chance.ravel(), count(c)).reshape(filling.chance.shape)


def shuffled(filling: Filling, c: Call) -> Array:
    return np.argsort(filling.chance, None, kind="stable").reshape(filling.chance.shape)


def between(low: float, high: float) -> Fill:
    """On whole numbers, 1 or 2."""

    def fill(filling: Filling, c: Call) -> Array:
        return np.floor(1 + 2 * filling.chance) if filling.recipe == "whole" else low + (high - low) * filling.chance

    return fill


def scaled(size: Callable[[Call], float]) -> Fill:
    """Evenly from -size to size."""
    return lambda filling, c: (2 * filling.chance - 1) * size(c)


def over_range(filling: Filling, c: Call) -> Array:
    """Of INT8."""
    return np.asarray(np.floor(filling.chance * 256) - 128)


def some_skipped(count: Callable[[Call], int]) -> Fill:
    """Distinct along the last axis. The second of three or more is -1."""

    def fill(filling: Filling, c: Call) -> Array:
        slots = spread_over(filling.chance, count(c))
        slots.reshape(-1)[1 : 2 * (slots.size > 2)] = -1
        return slots

    return fill


def uneven_lengths(total: int, count: int, longest: int) -> Array:
    """The first is the longest that it can be, and none is 0."""
    first = min(longest, total - count + 1)
    return np.array([first, *((total - first + np.arange(count - 1)) // max(count - 1, 1))], np.int64)


def repeating(tensor: Tensor, seed: int) -> Array:
    """Whole numbers of 8 bits at most, with a prime period. It costs a fraction of drawing each element."""
    few = noise.random_bits(_PERIOD, seed).astype(np.int8) >> max(8 - BITS[tensor.dtype], 0)
    return np.resize(convert(few, tensor.dtype), tensor.shape)
