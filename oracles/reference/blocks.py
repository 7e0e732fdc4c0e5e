"""Walk a large array in pieces that fit the processor's cache, so that no temporary is as large as the array."""

from collections.abc import Iterator
from math import prod
from typing import Any, TypeAlias

import numpy as np

from aclnn_cts.cases.model.case import Shape
from aclnn_cts.cases.model.dtypes import Array

BLOCK = 1 << 15

Index: TypeAlias = tuple[Any, ...]


def blocks(shape: Shape) -> Iterator[Index]:
    """Indices that cover `shape`, of rank 1 or more, in row-major order. Each keeps every axis."""
    if prod(shape) <= BLOCK:
        yield (slice(None),)
        return
    axis = next(axis for axis in range(len(shape)) if prod(shape[axis + 1 :]) <= BLOCK)
    rows = BLOCK // prod(shape[axis + 1 :])
    for outer in np.ndindex(shape[:axis]):
        for start in range(0, shape[axis], rows):
            yield (*(slice(i, i + 1) for i in outer), slice(start, start + rows))


def spread(array: Array, shape: Shape) -> Array:
    return array if array.shape == shape else np.broadcast_to(array, shape)
