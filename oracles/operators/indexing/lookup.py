"""Operators that read whole slices, or single elements, at the places that another tensor gives."""

from math import prod
from typing import Any

import numpy as np

from aclnn_cts.cases.families.axes import LENGTHS, RANK_8
from aclnn_cts.cases.families.described import Calls, Described, axis_of, need, stated, with_extent
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.families.traits import Input, Traits
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.definition import LeftOpen, Operator, coefficient, composed
from aclnn_cts.oracles.operators.moving.places import INDEX, any_indices, within

_X, _DEEP = (3, 5, 7), (2, 3, 4, 19)
_INDEXED = Traits((Input(), INDEX))


def _slices_shape(x: Tensor, dim: int, index: Tensor) -> Shape:
    axis = axis_of(dim, len(x.shape))
    need(x.shape[axis] or not index.size, "an index points into an empty axis")
    return with_extent(x.shape, axis, *index.shape)


def _gathered_shape(x: Tensor, dim: int, index: Tensor) -> Shape:
    """The page takes an index of rank 0 as one of one element."""
    return _slices_shape(x, dim, Tensor(index.dtype, index.shape or (1,)))


SLICES = Calls(
    [((5, 3), 0, (4,)), ((17, 67), 0, (3, 5)), (_DEEP, -1, (7,))],
    [
        *((_X, axis, index) for axis in (0, 1, 2) for index in ((1,), (67,), (2, 1, 3), (0,))),
        *(((5, length), 0, (7,)) for length in LENGTHS),
        *(((1, 1), 0, (33,)), ((3, 0), 0, (2,)), (RANK_8, 7, (5,))),
    ],
    [((70001, 2), 0, (67,)), ((5, 3), 0, (4099,)), ((131, 1031), 0, (2, 33))],
    [((151936, 16), 0, (4, 1024)), ((67, 5120), 0, (257,))],
    [(_X, 3, (2,)), (_X, -4, (2,))],
)


def _batches_shape(x: Tensor, dim: int, index: Tensor, batches: int, mode: int) -> Shape:
    axis = axis_of(dim, len(x.shape))
    need(0 <= batches <= min(axis, len(index.shape)), "batchDims is out of range")
    need(index.shape[:batches] == x.shape[:batches], "index does not have the batches of self")
    stated(mode == 1)  # the page describes three modes, and then supports this one alone
    return _slices_shape(x, dim, Tensor(index.dtype, index.shape[batches:]))


def _gather_in_batches(x: Array, dim: int, index: Array, batches: int, mode: int) -> Array:
    axis, index = dim % x.ndim, within(index, x.shape[dim])
    own = index.shape[batches:]
    index = index.reshape(*x.shape[:batches], *(1,) * (axis - batches), prod(own), *(1,) * (x.ndim - axis - 1))
    return np.take_along_axis(x, index, axis).reshape(with_extent(x.shape, axis, *own))


@composed
def _torch_gather_in_batches(t: Any, x: Any, dim: int, index: Any, batches: int, mode: int = 1) -> Any:
    axis = range(x.dim())[dim]
    if batches > 0:
        pairs = zip(x, index, strict=True)
        return t.stack([_torch_gather_in_batches(t, part, axis - 1, own, batches - 1) for part, own in pairs])
    return t.index_select(x, axis, index.flatten()).reshape(x.shape[:axis] + index.shape + x.shape[axis + 1 :])


_BATCHES = SLICES.each(lambda *call: (*call, 0))
_BATCHES = _BATCHES._replace(
    smoke=[*_BATCHES.smoke, (_DEEP, 2, (2, 5), 1)],
    standard=[*_BATCHES.standard, (_X, 1, (3, 4), 1), (_X, 2, (3, 2, 33), 1), (_DEEP, -1, (2, 3, 17), 2)],
    large=[*_BATCHES.large, ((49, 131, 17), 1, (49, 67), 1)],
    wrong=[*_BATCHES.wrong, (_X, 0, (3, 4), 1), (_X, 1, (2, 4), 1), (_X, 1, (3, 4), -1)],
)


def _elements_shape(x: Tensor, index: Tensor) -> Shape:
    need(x.size or not index.size, "an index points into an empty tensor")
    return index.shape


def coordinates_shape(x: Tensor, index: Tensor, *_: object) -> Shape:
    """Of the slices that the last axis of `index` points at."""
    need(index.shape and index.shape[-1] <= len(x.shape), "indices has more coordinates than the tensor has axes")
    stated(index.shape[-1] and (all(x.shape[: index.shape[-1]]) or not index.size))
    return index.shape[:-1] + x.shape[index.shape[-1] :]


def at_coordinates(x: Array, index: Array, negative: bool = False) -> Array:
    return np.asarray(x[tuple(np.moveaxis(within(index, np.array(x.shape[: index.shape[-1]]), negative), -1, 0))])


def any_coordinates(filling: Filling, x: Tensor, index: Tensor, negative: object = False) -> Array:
    return any_indices(filling, np.array(x.shape[: filling.chance.shape[-1]]), negative is True)


COORDINATES = Calls(
    [((5, 3), (4, 1)), ((17, 67), (33, 2)), (_DEEP, (2, 2, 2))],
    [
        *((_X, (count, depth)) for count in (1, 67, 0) for depth in (1, 2, 3)),
        *(((5, length), (3, 1)) for length in LENGTHS),
        (RANK_8, (3, 7)),
    ],
    [((70001, 2), (67, 1)), ((131, 67), (4099, 2)), ((67, 8, 128), (33, 1))],
    [((4096, 8, 64), (1025, 1))],
    [(_X, (2, 4))],
)


def half_true(filling: Filling, *_: object) -> Array:
    return np.asarray(filling.chance < 0.5)


def as_mask(mask: Array) -> Array:
    if (mask > 1).any():
        raise LeftOpen("a mask holds more than 0 and 1")
    return mask.astype(bool)


def _selected_shape(x: Tensor, mask: Tensor) -> Shape:
    return (int(np.prod(np.broadcast_shapes(x.shape, mask.shape))),)


def _selected(x: Array, mask: Array) -> Array:
    x, mask = np.broadcast_arrays(x, as_mask(mask))
    return np.asarray(x[mask])


MASKS = Calls(
    [((3, 5), (3, 5)), ((3, 67), (67,)), (_DEEP, _DEEP)],
    [*(((length,), (length,)) for length in LENGTHS), (_X, (5, 1)), (_X, ()), ((1,), (1,)), (RANK_8, RANK_8)],
    [((70001,), (70001,)), ((257, 259), (257, 259))],
    [((1025, 2049), (1025, 2049))],
    [(_X, (5,))],
)


def _one_hot_shape(labels: Tensor, classes: int, on: Tensor, off: Tensor, axis: int) -> Shape:
    need(-1 <= axis <= len(labels.shape), "axis is out of range")
    stated(classes >= 0 and on.size and off.size)
    at = axis % (len(labels.shape) + 1)
    return (*labels.shape[:at], classes, *labels.shape[at:])


def _one_hot(labels: Array, classes: int, on: Array, off: Array, axis: int) -> Array:
    hot = np.moveaxis(labels[..., None] == np.arange(classes), -1, axis)
    return np.asarray(np.where(hot, on.flat[0], off.flat[0]))


@composed
def _torch_one_hot(t: Any, labels: Any, classes: int, on: Any, off: Any, axis: int) -> Any:
    """torch's own refuses a label that is no class."""
    hot = t.eye(classes + 1, dtype=t.bool)[labels.long().clamp(0, classes), :classes] & (labels >= 0).unsqueeze(-1)
    return t.where(hot, on.flatten()[0], off.flatten()[0]).movedim(-1, axis)


_LABELS = Calls(
    [((5,), 4, -1), ((3, 17), 33, 1), ((2, 3, 4), 7, 0)],
    [*(((3,), length, -1) for length in LENGTHS), *((_X, 3, axis) for axis in range(4)), ((3,), 1, 1), ((3,), 0, -1)],
    [((4099,), 17, -1), ((67,), 1031, 0)],
    wrong=[((5,), 4, 2), ((5,), 4, -2), ((5,), -1, 0)],
).each(lambda labels, classes, axis: (labels, classes, (1,), (1,), axis))

OPERATORS = (
    Operator(
        ("GatherV2",),
        lambda x, dim, index: x.take(within(index, x.shape[dim]), dim),
        lambda t, x, dim, index: t.index_select(x, dim, index.flatten()).unflatten(dim, index.shape or (1,)),
        Traits((Input(), Input(), INDEX)),
        family=Described(
            "gather", _gathered_shape, SLICES, fills={2: lambda to, x, dim, _: any_indices(to, x.shape[dim])}
        ),
    ),
    Operator(
        ("Embedding",),
        lambda table, index: table[within(index, len(table))],
        "embedding",
        _INDEXED,
        family=Described(
            "gather",
            lambda table, index: _slices_shape(table, 0, index),
            SLICES.each(lambda x, dim, index: ((x[dim], x[dim - 1]), index) if -len(x) <= dim < len(x) else None),
            fills={1: lambda to, table, _: any_indices(to, table.shape[0])},
        ),
    ),
    Operator(
        ("Take",),
        lambda x, index: x.take(within(index, x.size)),
        lambda t, x, index: t.take(x, index.long()),
        _INDEXED,
        family=Described(
            "gather",
            _elements_shape,
            SLICES.each(lambda x, dim, index: (x, index)),
            fills={1: lambda to, x, _: any_indices(to, x.size)},
        ),
    ),
    Operator(
        ("GatherNd",),
        at_coordinates,
        composed(lambda t, x, index, negative: x[index.long().unbind(-1)]),
        _INDEXED,
        family=Described("gather", coordinates_shape, COORDINATES, fills={1: any_coordinates}),
    ),
    Operator(
        ("GatherV3",),
        _gather_in_batches,
        _torch_gather_in_batches,
        Traits((Input(), Input(), INDEX, Input(), coefficient(1))),
        family=Described(
            "gather", _batches_shape, _BATCHES, fills={2: lambda to, x, dim, *_: any_indices(to, x.shape[dim])}
        ),
    ),
    Operator(
        ("MaskedSelect",),
        _selected,
        lambda t, x, mask: t.masked_select(x, mask.bool()),
        Traits((Input(), Input("mask"))),
        family=Described("search", _selected_shape, MASKS, fills={1: half_true}, data_decides_shape=True),
    ),
    Operator(
        ("OneHot",),
        _one_hot,
        _torch_one_hot,
        Traits((INDEX,)),
        family=Described(
            "gather", _one_hot_shape, _LABELS, (2,), {0: lambda to, _, classes, *rest: any_indices(to, classes + 2)}
        ),
    ),
)
