"""Operators that update whole slices of a variable or a cache in place."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from aclnn_cts.cases.families.axes import LENGTHS, RANK_8
from aclnn_cts.cases.families.described import Calls, Described, axis_of, need, stated, with_extent
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.families.traits import Input, Traits
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import Sum
from aclnn_cts.oracles.operators.definition import Dtypes, Hazard, LeftOpen, Operator, Partial, arithmetic, composed
from aclnn_cts.oracles.operators.indexing import lookup
from aclnn_cts.oracles.operators.moving.places import (
    INDEX,
    added,
    any_indices,
    distinct_indices,
    multiplied,
    numbered,
    within,
)

_ANY = Input()


def _rows_shape(x: Tensor, index: Tensor, updates: Tensor, *_: bool) -> Shape:
    need(updates.shape == index.shape + x.shape[1:], "updates does not have a slice for each index")
    stated(x.shape[0] or not index.size)
    return x.shape


def _rows(x: Array, index: Array) -> Array:
    return np.asarray(numbered(x)[within(index, len(x))])


def _row_indices(filling: Filling, x: Tensor, *_: object) -> Array:
    return any_indices(filling, x.shape[0])


def _touched(x: Array, places: Array, marks: Array) -> Array:
    """The elements to which a marked update goes."""
    return np.bincount(places[marks], minlength=x.size).reshape(x.shape) > 0


def _extreme(choose: np.ufunc) -> Callable[..., Partial]:
    def reference(x: Array, index: Array, updates: Array, locking: bool) -> Partial:
        places, result = _rows(x, index), x.copy()
        choose.at(result.reshape(-1), places, updates)
        met = _touched(x, places, np.ones(places.shape, bool))
        return Partial(result, met & (result != result), met & (result == 0))

    return reference


def _divided(x: Array, index: Array, updates: Array, locking: bool, *, dtypes: Dtypes) -> Partial | Sum:
    places = _rows(x, index)
    if x.dtype.kind == "f":
        return multiplied(x, places, 1 / updates, dtypes.compute)
    if not updates.all():
        raise LeftOpen("an integer is divided by zero")
    divisors = np.ones(x.shape)
    np.multiply.at(divisors.reshape(-1), places, updates)
    quotients = x / divisors
    # The page does not say which way a negative quotient is rounded.
    signed = (x < 0) | _touched(x, places, updates < 0)
    return Partial(np.trunc(quotients), signed & (quotients * (x % divisors) != 0) | np.isinf(divisors))


def _dividends(filling: Filling, *_: object) -> Array:
    """Multiples of 12 leave something after a few divisions."""
    return filling.ordinary * 12 if filling.ordinary.dtype.kind in "iu" else filling.ordinary


def _torch_rows(reduce: str) -> Callable[..., Any]:
    def second_opinion(t: Any, x: Any, index: Any, updates: Any, locking: bool) -> Any:
        updates = updates.reshape(index.numel(), *x.shape[1:])
        places = index.long().reshape(-1, *[1] * (x.dim() - 1)).expand_as(updates)
        return x.scatter_reduce(0, places, updates, reduce)

    return second_opinion


@composed
def _torch_divided(t: Any, x: Any, index: Any, updates: Any, locking: bool) -> Any:
    divisors = _torch_rows("prod")(t, t.ones_like(x, dtype=t.float64), index, updates.double(), locking)
    return (x / divisors).to(x.dtype)


def _by_rows(x: Shape, index: Shape, updates: Shape) -> bool:
    return updates == index + x[1:]


def _either_shape(x: Tensor, index: Tensor, updates: Tensor) -> Shape:
    need(x.size or not index.size, "varRef is empty and indices is not")
    if not _by_rows(x.shape, index.shape, updates.shape):
        need(updates.shape == lookup.coordinates_shape(x, index), "updates does not have a slice for each index")
    return x.shape


def _add_either_way(x: Array, index: Array, updates: Array, *, dtypes: Dtypes) -> Sum:
    by_rows = _by_rows(x.shape, index.shape, updates.shape)
    places = _rows(x, index) if by_rows else lookup.at_coordinates(numbered(x), index)
    return added(x, places, updates, dtypes.compute)


def _either_indices(filling: Filling, x: Tensor, index: Tensor, updates: Tensor) -> Array:
    by_rows = _by_rows(x.shape, index.shape, updates.shape)
    return _row_indices(filling, x) if by_rows else lookup.any_coordinates(filling, x, index)


def _torch_add_either_way(t: Any, x: Any, index: Any, updates: Any) -> Any:
    places = [index.long()] if updates.shape[index.dim() :] == x.shape[1:] and updates.dim() >= index.dim() else None
    return x.index_put(places or index.long().unbind(-1), updates, accumulate=True)


_ROWS = Calls(
    [((5, 3), (4,)), ((17, 67), (3, 5)), ((33,), (19,))],
    [*(((5, length), (3,)) for length in LENGTHS), ((3, 5, 7), (1,)), ((1, 9), (3,)), ((5, 3), (0,)), (RANK_8, (3,))],
    [((70001, 2), (67,)), ((2053, 3), (4099,)), ((131, 1031), (33,))],
    [((151936, 16), (4096,))],
).each(lambda x, index: (x, index, index + x[1:]))
_ROWS = _ROWS._replace(wrong=[((5, 3), (4,), (3, 3)), ((5, 3), (4,), (4,))])
_COORDINATES = lookup.COORDINATES.each(lambda x, index: (x, index, index[:-1] + x[index[-1] :]))
_EITHER = Calls(*([*rows, *coordinates[1::2]] for rows, coordinates in zip(_ROWS, _COORDINATES, strict=True)))


def _cache_shape(data: Tensor, index: Tensor, updates: Tensor, dim: int) -> Shape:
    need(0 < abs(dim) < len(data.shape), "axis is 0 or out of range")
    axis = dim % len(data.shape)
    need(index.shape[1:] in ((), (2,)), "indices has neither one nor two numbers for each batch")
    need((index.shape or (1,))[0] == updates.shape[0] <= data.shape[0], "the batches do not agree")
    need(with_extent(updates.shape, axis)[1:] == with_extent(data.shape, axis)[1:], "updates differs on another axis")
    need(updates.shape[axis] <= data.shape[axis], "updates is longer than data")
    return data.shape


def _laid_in(cache: Array, start: int, update: Array, axis: int) -> Array:
    if not 0 <= start <= cache.shape[axis] - update.shape[axis]:
        raise Hazard("an update reaches beyond its axis")
    result = cache.copy()
    np.moveaxis(result, axis, 0)[start : start + update.shape[axis]] = np.moveaxis(update, axis, 0)
    return result


def _update_cache(data: Array, index: Array, updates: Array, dim: int) -> Array:
    if index.ndim > 1:
        raise Hazard("indices has two axes, whose meaning is not given")
    result = data.copy()
    for batch, (start, update) in enumerate(zip(index.flat, updates, strict=True)):
        result[batch] = _laid_in(data[batch], int(start), update, dim % data.ndim - 1)
    return result


@composed
def _torch_update_cache(t: Any, data: Any, index: Any, updates: Any, dim: int) -> Any:
    axis = range(data.dim())[dim]
    steps = t.arange(updates.shape[axis]).reshape(-1, *[1] * (data.dim() - axis - 1))
    places = index.reshape(-1, *[1] * (data.dim() - 1)) + steps
    return data.scatter(axis, places.expand_as(updates), updates)


# The cache, how many of its batches are updated, the axis, and how far along it.
_CACHES = Calls(
    [((2, 3, 9, 32), 2, -2, 1), ((3, 2, 17, 5), 3, 2, 4), ((4, 2, 3, 67), 3, -1, 1)],
    [
        *(((2, 2, 5, length), 2, -2, 2) for length in LENGTHS),
        *(((3, 67), 3, 1, 33), ((3, 9, 7), 2, 1, 3), ((2, 3, 5, 7), 2, 1, 1), ((2, 3, 5, 7), 2, 3, 7)),
        *(((1, 2, 5, 16), 1, -2, 1), ((49, 1, 5, 16), 49, -2, 1), (RANK_8, 2, 6, 1)),
    ],
    [((2, 8, 131, 128), 2, -2, 67), ((1031, 2, 5, 8), 1031, 2, 1)],
    [((4, 8, 1025, 128), 4, -2, 1)],
    [((2, 3, 9, 4), 3, -2, 1), ((2, 3, 9, 4), 2, 0, 1), ((2, 3, 9, 4), 2, -4, 1)],
).each(lambda x, batches, dim, count: (x, (batches,), (batches, *with_extent(x, dim % len(x), count)[1:]), dim))


def _list_shapes(members: tuple[Tensor, ...], index: Tensor, updates: Tensor, *rest: Any) -> list[Shape]:
    """Of all that the page's few words could mean, only one update and one index for each member is known to work."""
    mask, reduce, dim = rest
    need(reduce in (None, "update"), "reduce is not update")
    shapes = [member.shape for member in members]
    stated(len(set(shapes)) == 1 and len(shapes[0]) > 1 and prod(shapes[0]) and -len(shapes[0]) <= dim < 0)
    axis = axis_of(dim, len(shapes[0]))
    stated(index.shape == updates.shape[:1] == (len(members),) and mask is None)
    stated(updates.shape[1:] == with_extent(shapes[0], axis, 1))
    return shapes


def _update_members(members: list[Array], index: Array, updates: Array, *rest: Any) -> list[Array]:
    """By the text, in which an index is a place along the axis."""
    return [_laid_in(*each, rest[-1]) for each in zip(members, index.tolist(), updates, strict=True)]


def _replace_members(members: list[Array], index: Array, updates: Array, *rest: Any) -> list[Array]:
    """By the formula, in which an index names a member. It has one answer where each is named once."""
    if sorted(index.tolist()) != list(range(len(members))):
        return _update_members(members, index, updates, *rest)
    return [np.broadcast_to(update, members[0].shape) for update in updates[np.argsort(index)]]


@composed
def _torch_update_members(t: Any, members: Any, index: Any, updates: Any, mask: Any, reduce: Any, dim: int) -> Any:
    results = [member.clone() for member in members]
    for result, start, update in zip(results, index.tolist(), updates, strict=True):
        result.narrow(dim, start, 1).copy_(update)
    return results


_MEMBERS = Calls(
    [(2, (3, 5, 32)), (5, (2, 9, 16))],
    [*((2, (2, 3, length)) for length in LENGTHS), (1, (3, 4, 7)), (41, (1, 43, 8))],
    [(3, (8, 67, 128))],
).each(lambda count, x: ([x] * count, (count,), (count, x[0], 1, x[2]), None, "update", -2))


def _by_slices(name: str, reference: Callable[..., Any], torch: Callable[..., Any], traits: Traits) -> Operator:
    fills: dict[int, Callable[..., Array]] = {1: _row_indices, **({0: _dividends} if reference is _divided else {})}
    return Operator((name,), reference, torch, traits, family=Described("scatter", _rows_shape, _ROWS, fills=fills))


OPERATORS = (
    _by_slices("ScatterMax", _extreme(np.maximum), _torch_rows("amax"), Traits((_ANY, INDEX))),
    _by_slices("ScatterMin", _extreme(np.minimum), _torch_rows("amin"), Traits((_ANY, INDEX))),
    _by_slices(
        "ScatterMul",
        lambda x, index, updates, _, *, dtypes: multiplied(x, _rows(x, index), updates, dtypes.compute),
        _torch_rows("prod"),
        arithmetic(_ANY, INDEX),
    ),
    _by_slices("ScatterDiv", _divided, _torch_divided, arithmetic(_ANY, INDEX, Input(integers="divisor"))),
    Operator(
        ("TfScatterAdd",),
        _add_either_way,
        _torch_add_either_way,
        arithmetic(_ANY, INDEX),
        family=Described("scatter", _either_shape, _EITHER, fills={1: _either_indices}),
    ),
    Operator(
        ("InplaceScatterUpdate",),
        _update_cache,
        _torch_update_cache,
        Traits((_ANY, INDEX)),
        family=Described(
            "scatter",
            _cache_shape,
            _CACHES,
            fills={1: lambda to, data, _, updates, dim: any_indices(to, data.shape[dim] - updates.shape[dim] + 1)},
        ),
    ),
    Operator(
        ("ScatterList",),
        _update_members,
        _torch_update_members,
        Traits((_ANY, INDEX, _ANY, Input("mask"))),
        {"index-names-a-member": _replace_members},
        readings=("index-names-a-member",),
        family=Described(
            "scatter", _list_shapes, _MEMBERS, fills={1: lambda to, members, *_: distinct_indices(to, len(members))}
        ),
    ),
)
