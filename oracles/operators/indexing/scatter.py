"""Operators that replace, add to or multiply the elements at given places."""

from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np

from aclnn_cts.cases.families.axes import LENGTHS, RANK_8
from aclnn_cts.cases.families.described import Calls, Described, axis_of, need, stated, with_extent
from aclnn_cts.cases.families.family import Filling, Sample
from aclnn_cts.cases.families.traits import Input, Traits
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array, Number
from aclnn_cts.cases.specs.promotion import broadcast
from aclnn_cts.cases.specs.spec import Spec
from aclnn_cts.oracles.operators.answers import AnyOf, Sum
from aclnn_cts.oracles.operators.definition import (
    Dtypes,
    Hazard,
    Operator,
    Partial,
    arithmetic,
    coefficient,
    composed,
)
from aclnn_cts.oracles.operators.indexing import lookup
from aclnn_cts.oracles.operators.moving.places import (
    INDEX,
    added,
    any_indices,
    distinct_indices,
    filler,
    multiplied,
    numbered,
    replaced,
    within,
)

_X, _DEEP, _ANY = (3, 5, 7), (2, 3, 4, 19), Input()
_REPLACE, _ADD, _MULTIPLY = range(3)
_MODES, _VALUE = coefficient(_REPLACE, _ADD, _MULTIPLY), coefficient(2, -3, 0.5, 0)


def _written(x: Array, places: Array, values: Array, mode: int, compute: str) -> Partial | AnyOf | Sum:
    values = values.astype(x.dtype)
    if mode == _REPLACE:
        return replaced(x, places, values)
    return (multiplied if mode == _MULTIPLY else added)(x, places, values, compute)


def _scattered_shape(x: Tensor, dim: int, index: Tensor, source: object, mode: int = _ADD) -> Shape:
    axis = axis_of(dim, len(x.shape))
    need(mode in (_REPLACE, _ADD, _MULTIPLY), "reduce is not listed")
    limits = [with_extent(x.shape, axis, index.size), *([source.shape] if isinstance(source, Tensor) else [])]
    need(all(len(limit) == len(index.shape) for limit in limits), "the ranks differ")
    reaches = any(own > most for limit in limits for own, most in zip(index.shape, limit, strict=True))
    need(not (reaches and index.size), "index reaches beyond self on another axis, or beyond src")
    stated(not reaches and (x.shape[axis] or not index.size))
    return x.shape


def _scatter(x: Array, dim: int, index: Array, source: Any, mode: int = _ADD, *, dtypes: Dtypes) -> Any:
    reach = [slice(extent) for extent in index.shape]
    values = source[tuple(reach)] if isinstance(source, np.ndarray) else filler(source, dtypes.compute)
    reach[dim] = slice(None)
    places = np.take_along_axis(numbered(x)[tuple(reach)], within(index, x.shape[dim]), dim)
    return _written(x, places, values, mode, dtypes.compute)


def _torch_scatter(t: Any, x: Any, dim: int, index: Any, source: Any, mode: int = _ADD) -> Any:
    index = index.long().contiguous()
    source = source if t.is_tensor(source) else t.full(index.shape, source, dtype=x.dtype)
    if mode:
        return t.scatter_reduce(x, dim, index, source, "sum" if mode == _ADD else "prod")
    return t.scatter(x, dim, index, source)


def _along_an_axis(filling: Filling, x: Tensor, dim: int, *_: object) -> Array:
    """Ordinary data has no place twice, so that one answer is right. The other recipes repeat places."""
    if filling.recipe == "random":
        return distinct_indices(filling, x.shape[dim], dim if filling.chance.ndim > 1 else None)
    return any_indices(filling, x.shape[dim])


# The tensor, the axis, and how many places along it.
_COUNTS = Calls(
    [((5, 3), 0, 4), ((3, 67), -1, 33), (_DEEP, 2, 3)],
    [
        *((_X, axis, count) for axis in (0, 1, 2) for count in (1, 19, 0)),
        *(((5, length), 0, 3) for length in LENGTHS),
        *(((1,), 0, 67), ((3, 0), 0, 2), (RANK_8, 7, 5)),
    ],
    [((70001,), 0, 4099), ((131, 259), 0, 67), ((67, 3), 0, 4099)],
    [((4, 151936), 1, 1025)],
    [((5, 3, 1), 3, 1)],
)


def _with_count(x: Shape, dim: int, count: int) -> Shape:
    return with_extent(x, dim % len(x), count)


_ELEMENTS = _COUNTS.each(lambda x, dim, count: (x, dim, *[_with_count(x, dim, count)] * 2))
_ELEMENTS = _ELEMENTS._replace(
    standard=[*_ELEMENTS.standard, (_X, 1, (2, 4, 3), _X), (_X, 0, (2, 5, 7), (4, 6, 9))],
    wrong=[*_ELEMENTS.wrong, (_X, 0, (2, 6, 7), (2, 6, 7)), (_X, 0, _X, (2, 5, 7)), (_X, 0, _X, _X, 3)],
)
_ONE_VALUE = _ELEMENTS.each(lambda x, dim, index, source, *mode: (x, dim, index, ..., *mode))
_SLICES = _COUNTS.each(lambda x, dim, count: (x, dim, (count,), _with_count(x, dim, count)))


def _sliced_shape(x: Tensor, dim: int, index: Tensor, source: Tensor, *_: object) -> Shape:
    axis = axis_of(dim, len(x.shape))
    need(source.shape == with_extent(x.shape, axis, index.size), "source does not have a slice for each index")
    stated(x.shape[axis] or not index.size)
    return x.shape


def _slices(x: Array, dim: int, index: Array, negative: bool = False) -> Array:
    return numbered(x).take(within(np.ravel(index), x.shape[dim], negative), dim)


def _index_add(x: Array, dim: int, index: Array, source: Array, alpha: Number, *, dtypes: Dtypes) -> Sum:
    return added(x, _slices(x, dim, index), source * filler(alpha, dtypes.compute).astype(x.dtype), dtypes.compute)


def _index_add_in_mode(*inputs: Any, dtypes: Dtypes) -> Sum:
    """The fast mode leaves alpha out, unless the context asks for deterministic results."""
    x, dim, index, source, alpha, mode = inputs
    return _index_add(x, dim, index, source, alpha if mode else 1, dtypes=dtypes)


def _filled_shape(x: Tensor, dim: int, index: Tensor | Shape, value: object) -> Shape:
    extent = x.shape[axis_of(dim, len(x.shape))]
    if isinstance(index, tuple):
        need(max(index, default=-1) < extent, "an index is beyond the axis")
        stated(min(index, default=0) >= 0)
    else:
        stated(len(index.shape) < 2)
    return x.shape


def _index_fill(x: Array, dim: int, index: Any, value: Number, *, dtypes: Dtypes) -> Array:
    """The page lets an index count from the end, and skips one that is out of range."""
    index, result = np.array(index, np.int64).ravel(), x.copy()
    inside = index[(index >= -x.shape[dim]) & (index < x.shape[dim])]
    result.flat[_slices(x, dim, inside, negative=True)] = filler(value, dtypes.compute)
    return result


def _torch_index_fill(t: Any, x: Any, dim: int, index: Any, value: Any) -> Any:
    index = t.as_tensor(index, dtype=t.int64).flatten()
    return x.index_fill(dim, index[(index >= -x.shape[dim]) & (index < x.shape[dim])], value)


def _updated_shape(x: Tensor, index: Tensor, updates: Tensor) -> Shape:
    need(updates.shape == lookup.coordinates_shape(x, index), "updates does not have a slice for each index")
    return x.shape


def _updated_in_place_shape(x: Tensor, index: Tensor, updates: Tensor) -> Shape:
    need(len(index.shape) > 1 and 0 < index.shape[-1] < 8, "indices is no list of 1 to 7 coordinates")
    return _updated_shape(x, index, updates)


def _updated(x: Array, index: Array, updates: Array) -> Partial | AnyOf:
    return replaced(x, lookup.at_coordinates(numbered(x), index), updates)


@composed
def _torch_updated(t: Any, x: Any, index: Any, updates: Any) -> Any:
    return x.index_put(index.long().unbind(-1), updates)


_UPDATES = lookup.COORDINATES.each(lambda x, index: (x, index, index[:-1] + x[index[-1] :]))


class _AlsoFromTheEnd(Described):
    """The pages are silent on negative indices, so such a call only has to leave the card and other memory alone."""

    def samples(self, spec: Spec) -> Iterator[Sample]:
        yield from super().samples(spec)
        for sample in self._samples(spec, self.calls.smoke[:2], "standard"):
            yield sample._replace(recipes=("lowest",))


def _coordinates(filling: Filling, x: Tensor, index: Tensor, updates: Tensor) -> Array:
    """With the recipe `lowest` the first is negative, and so are all others where there is one for each slice."""
    places = lookup.any_coordinates(filling, x, index)
    if filling.recipe != "lowest":
        return places
    return np.where((numbered(places) == 0) | (places.shape[-1] == 1), -1 - places, places)


def _put_shape(x: Tensor, index: Tensor, source: Tensor, accumulate: bool) -> Shape:
    need(index.size == source.size, "index and source differ in size")
    return x.shape


def _put(x: Array, index: Array, source: Array, accumulate: bool, *, dtypes: Dtypes) -> Any:
    return _written(x, within(index.ravel(), x.size), source.ravel(), accumulate, dtypes.compute)


def _masked_shape(x: Tensor, mask: Tensor, source: Tensor) -> Shape:
    need(broadcast((x.shape, mask.shape)) == x.shape, "mask does not broadcast to selfRef")
    return x.shape


def _masked_scatter(x: Array, mask: Array, source: Array) -> Array:
    chosen, result = np.broadcast_to(lookup.as_mask(mask), x.shape), x.copy()
    if chosen.sum() > source.size:
        raise Hazard("source has too few elements")
    result[chosen] = source.ravel()[: chosen.sum()]
    return result


def _table_shape(grad: Tensor, index: Tensor, rows: int, *_: object) -> Shape:
    need(prod(grad.shape[:-1]) == index.size, "grad does not have a row for each index")
    stated(rows or not index.size)
    return rows, grad.shape[-1]


def _table_gradient(grad: Array, index: Array, rows: int, skipped: int, scaled: bool, *, dtypes: Dtypes) -> Sum:
    table, index = np.zeros((rows, grad.shape[-1])), within(index.ravel(), rows)
    terms = np.where((index == skipped)[:, None], 0, grad.reshape(index.size, grad.shape[-1]))
    terms = terms / np.bincount(index, minlength=1)[index, None] if scaled else terms
    return added(table, numbered(table)[index], terms, dtypes.compute)


def _torch_table_gradient(t: Any, grad: Any, index: Any, rows: int, skipped: int, scaled: bool) -> Any:
    index = index.long()
    if index.numel() != grad.shape[:-1].numel() or (index.numel() and not 0 <= index.min() <= index.max() < rows):
        raise ValueError("torch would write beyond the table")
    return t.ops.aten.embedding_dense_backward(grad.float(), index, rows, skipped, scaled)


_TABLES = lookup.SLICES.each(lambda x, dim, index: ((*index, x[-1]), index, x[0]))
_FILLS = _COUNTS.each(lambda x, dim, count: (x, dim, (count,)))
_LISTED_FILLS = _COUNTS.each(
    lambda x, dim, count: (x, dim, tuple((-1 - 7 * at) % x[dim % len(x)] for at in range(min(count, 33))))
)


def _scattering(shapes: Any, calls: Calls, position: int, indices: Any) -> Described:
    return Described("scatter", shapes, calls, fills={position: indices})


OPERATORS = (
    Operator(
        ("Scatter", "ScatterAdd"),
        _scatter,
        _torch_scatter,
        arithmetic(_ANY, _ANY, INDEX, _ANY, _MODES),
        family=_scattering(_scattered_shape, _ELEMENTS, 2, _along_an_axis),
    ),
    Operator(
        ("ScatterValue",),
        _scatter,
        _torch_scatter,
        arithmetic(_ANY, _ANY, INDEX, _VALUE, _MODES),
        family=_scattering(_scattered_shape, _ONE_VALUE, 2, _along_an_axis),
    ),
    Operator(
        ("IndexAdd",),
        _index_add,
        lambda t, x, dim, index, source, alpha: x.index_add(dim, index, source, alpha=alpha),
        arithmetic(_ANY, _ANY, INDEX, _ANY, _VALUE),
        family=_scattering(_sliced_shape, _SLICES, 2, _along_an_axis),
    ),
    Operator(
        ("IndexAddV2",),
        _index_add_in_mode,
        lambda t, x, dim, index, source, alpha, mode: x.index_add(dim, index, source, alpha=alpha if mode else 1),
        arithmetic(_ANY, _ANY, INDEX, _ANY, _VALUE, coefficient(1, 0)),
        {"deterministic": lambda *inputs, dtypes: _index_add(*inputs[:5], dtypes=dtypes)},
        readings=("deterministic",),
        family=_scattering(_sliced_shape, _SLICES, 2, _along_an_axis),
    ),
    Operator(
        ("IndexCopy",),
        lambda x, dim, index, source: replaced(x, _slices(x, dim, index), source),
        lambda t, x, dim, index, source: x.index_copy(dim, index.long(), source),
        Traits((_ANY, _ANY, INDEX)),
        family=_scattering(_sliced_shape, _SLICES, 2, _along_an_axis),
    ),
    Operator(
        ("IndexFill",),
        _index_fill,
        _torch_index_fill,
        Traits((_ANY, _ANY, INDEX, coefficient(7))),
        family=Described(
            "scatter",
            _filled_shape,
            _FILLS,
            fills={2: lambda to, x, dim, *_: any_indices(to, x.shape[dim] + 1, True)},
            row_calls=lambda rows, width: [((rows, width), 1, (67,))],
        ),
    ),
    Operator(
        ("IndexFillTensor",),
        _index_fill,
        _torch_index_fill,
        Traits((_ANY, _ANY, _ANY, coefficient(7))),
        family=Described("scatter", _filled_shape, _LISTED_FILLS._replace(wrong=[(_X, 0, (3,)), (_X, 3, (0,))])),
    ),
    *(
        Operator(
            (name,),
            _updated,
            _torch_updated,
            Traits((_ANY, INDEX)),
            family=_AlsoFromTheEnd("scatter", shapes, _UPDATES, fills={1: _coordinates}),
        )
        for name, shapes in (("ScatterNd", _updated_shape), ("ScatterNdUpdate", _updated_in_place_shape))
    ),
    Operator(
        ("InplacePut",),
        _put,
        lambda t, x, index, source, accumulate: x.put(index.long(), source, accumulate),
        arithmetic(_ANY, INDEX),
        family=_scattering(
            _put_shape,
            lookup.SLICES.each(lambda x, dim, index: (x, index, index[::-1])),
            1,
            lambda to, x, *_: any_indices(to, x.size),
        ),
    ),
    Operator(
        ("InplaceMaskedScatter",),
        _masked_scatter,
        lambda t, x, mask, source: x.masked_scatter(mask.bool(), source),
        Traits((_ANY, Input("mask"))),
        family=_scattering(_masked_shape, lookup.MASKS.each(lambda x, mask: (x, mask, x[::-1])), 1, lookup.half_true),
    ),
    Operator(
        ("EmbeddingDenseBackward",),
        _table_gradient,
        _torch_table_gradient,
        arithmetic(_ANY, INDEX, _ANY, coefficient(0, 2, 2**31)),
        family=_scattering(_table_shape, _TABLES, 1, lambda to, grad, index, rows, *_: any_indices(to, rows)),
    ),
)
