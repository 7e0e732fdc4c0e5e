"""Operators that repeat each element or slice in its place."""

from typing import Any

import numpy as np

from aclnn_cts.cases.families.axes import LENGTHS, RANK_8
from aclnn_cts.cases.families.described import Calls, Described, axis_of, need, stated, with_extent
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.families.traits import Input, Traits
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.definition import Hazard, Operator
from aclnn_cts.oracles.operators.moving.places import INDEX

_BY_TENSOR = Traits((Input(), INDEX))


def _total(extent: int, counts: Tensor | int, total: int) -> int:
    if isinstance(counts, int):
        need(counts >= 0, "repeats is negative")
        need(total == extent * counts, "outputSize is not the repeated extent")
    else:
        need(len(counts.shape) < 2 and counts.size in (1, extent), "repeats has neither one count nor one for each")
        stated(total >= 0 and (total % extent == 0 if extent and counts.size == 1 else extent or not total))
    return total


def _flat_shape(x: Tensor, counts: Tensor | int, total: int) -> Shape:
    return (_total(x.size, counts, total),)


def _shape(x: Tensor, counts: Tensor | int, dim: int, total: int) -> Shape:
    axis = axis_of(dim, len(x.shape))
    return with_extent(x.shape, axis, _total(x.shape[axis], counts, total))


def _counts(filling: Filling, extent: int, total: int) -> Array:
    """They add up to the total, and some are 0."""
    if filling.chance.size < 2:
        return np.full(filling.chance.shape, total // max(extent, 1))
    ends = np.floor(np.sort(filling.chance[1:]) * (total + 1))
    return np.asarray(np.diff(ends, prepend=0, append=total))


def _repeated(x: Array, counts: Array | int, axis: int, total: int) -> Array:
    each = np.broadcast_to(np.asarray(counts, np.int64), x.shape[axis])
    if each.sum() != total or (each < 0).any():
        raise Hazard("the counts are negative, or do not add up to outputSize")
    return np.repeat(x, each, axis)


def _torch_flat(t: Any, x: Any, counts: Any, total: int) -> Any:
    return t.repeat_interleave(x.flatten(), counts)


def _torch_along(t: Any, x: Any, counts: Any, dim: int, total: int) -> Any:
    return t.repeat_interleave(x, counts, dim)


# A shape, an axis and how often each slice is repeated.
_CALLS = Calls(
    [((3, 5), 0, 2), ((3, 67), -1, 3), ((2, 3, 4, 19), 1, 4)],
    [
        *(((3, 5, 7), axis, count) for axis in (0, 1, 2) for count in (0, 1, 17)),
        *(((3, length), axis, 2) for length in LENGTHS for axis in (0, 1)),
        *(((1,), 0, 67), ((0, 3), 1, 2), (RANK_8, 7, 2)),
    ],
    [((3,), 0, 23333), ((4099, 3), 0, 5), ((2, 8, 67, 64), 1, 4)],
    [((1025, 513), 1, 4)],
    [((3, 5), 0, -1)],
)
_FLAT = _CALLS.each(lambda x, axis, count: (x, count, count * int(np.prod(x))))
_ALONG = _CALLS.each(lambda x, axis, count: (x, count, axis, count * x[axis]))
_FLAT_BY_TENSOR = _FLAT.each(lambda x, count, total: (x, (int(np.prod(x)),) if count % 4 else (), total))
_ALONG_BY_TENSOR = _ALONG.each(lambda x, count, axis, total: (x, (x[axis],) if count % 4 else (1,), axis, total))

OPERATORS = (
    Operator(
        ("RepeatInterleaveInt",),
        lambda x, count, total: np.repeat(x, count),
        _torch_flat,
        family=Described("rearrange", _flat_shape, _FLAT),
    ),
    Operator(("RepeatInterleaveIntWithDim",), _repeated, _torch_along, family=Described("rearrange", _shape, _ALONG)),
    Operator(
        ("RepeatInterleave",),
        lambda x, counts, total: _repeated(x.ravel(), counts, 0, total),
        _torch_flat,
        _BY_TENSOR,
        family=Described(
            "rearrange", _flat_shape, _FLAT_BY_TENSOR, fills={1: lambda to, x, _, total: _counts(to, x.size, total)}
        ),
    ),
    Operator(
        ("RepeatInterleaveWithDim",),
        _repeated,
        _torch_along,
        _BY_TENSOR,
        family=Described(
            "rearrange",
            _shape,
            _ALONG_BY_TENSOR,
            fills={1: lambda to, x, _, dim, total: _counts(to, x.shape[dim], total)},
        ),
    ),
    Operator(
        ("RepeatInterleaveTensor",),
        lambda counts, total: _repeated(np.arange(counts.size), counts, 0, total),
        lambda t, counts, total: t.repeat_interleave(counts),
        family=Described(
            "rearrange",
            lambda counts, total: (_total(counts.size, counts, total),),
            _CALLS.each(lambda x, axis, count: ((x[axis],), count * x[axis])),
            fills={0: lambda to, counts, total: _counts(to, counts.size, total)},
        ),
    ),
)
