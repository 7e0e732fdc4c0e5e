"""Embedding tables: bags of rows, rows that are scaled back, and the permutation of a jagged batch."""

from functools import partial
from math import inf
from typing import Any

import numpy as np

from aclnn_cts.cases.data.noise import unit
from aclnn_cts.cases.families.axes import LENGTHS
from aclnn_cts.cases.families.described import Calls, Described, need, stated
from aclnn_cts.cases.families.described_outputs import WithCounts
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.families.traits import Input
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import AnyOf, Sum, with_narrow_steps
from aclnn_cts.oracles.operators.definition import (
    Dtypes,
    Hazard,
    LeftOpen,
    Operator,
    Partial,
    arithmetic,
    coefficient,
    composed,
)
from aclnn_cts.oracles.operators.measures.stretches import stretch_sums
from aclnn_cts.oracles.operators.moving.places import INDEX, any_indices, within

_ANY, _OFF = Input(), coefficient(False)
_SUM, _MEAN, _MAX = range(3)


def _bag_shapes(table: Tensor, index: Tensor, offsets: Tensor, *rest: Any) -> tuple[Shape, ...]:
    scaled, mode, sparse, weights, closed, _ = rest
    need(not scaled and not sparse, "sparse or scaleGradByFreq is true")
    need(weights is None or (mode == _SUM and weights.size == index.size), "perSampleWeights does not fit")
    (count,), (bags,) = index.shape, offsets.shape
    stated(count and bags > closed and table.size)
    rows = bags - closed, table.shape[1]
    return rows, (count,), rows[:1], rows[:1] if mode in (_SUM, _MEAN) else rows


def _bag_shapes_on_950(table: Tensor, index: Tensor, offsets: Tensor, *rest: Any) -> tuple[Shape, ...]:
    rows, owners, _, winners = _bag_shapes(table, index, offsets, *rest)
    return rows, owners, offsets.shape, winners if winners == rows else (0,)


def _greatest(table: Array, index: Array, ends: Array, counted: Array) -> tuple[Partial, AnyOf]:
    index, owners = index[counted], np.searchsorted(ends, np.flatnonzero(counted), "right")
    rows, values = table[index], np.full((len(ends), table.shape[1]), -inf)
    np.maximum.at(values, owners, rows)
    unsettled = np.isnan(values) | (np.bincount(owners, minlength=len(ends)) == 0)[:, None]
    members, columns = np.nonzero(rows == values[owners])
    winners = np.zeros(values.shape, np.int64)
    winners[owners[members], columns] = index[members]

    def allows(given: Array) -> Array:
        right, named = np.zeros(values.shape, bool), given[owners[members], columns] == index[members]
        right[owners[members][named], columns[named]] = True
        return right

    return Partial(values, unsettled, values == 0, exact=True), AnyOf(winners, allows, unsettled)


def _bags(table: Array, index: Array, offsets: Array, *rest: Any, dtypes: Dtypes) -> tuple[Any, ...]:
    """The page leaves open what offset2bag holds, and whether the size of a bag counts its padding."""
    _, mode, _, weights, closed, padding = rest
    bounds = offsets if closed else np.append(offsets, len(index))
    if bounds[0] or bounds[-1] != len(index) or (np.diff(bounds) < 0).any():
        raise Hazard("the offsets do not divide the indices")
    counted, index, ends = index != padding, within(index, len(table)), bounds[1:]
    counts = np.diff(np.append(0, counted.cumsum())[bounds])
    # With a closing offset, bagSize has one more element on some products.
    sizes = None if closed else Partial(counts, counts != np.diff(bounds))
    if mode not in (_SUM, _MEAN):
        values, winners = _greatest(table, index, ends, counted)
        return values, None, sizes, winners
    terms = table[index] if weights is None else table[index] * weights.reshape(-1, 1)
    total = stretch_sums(np.where(counted[:, None], terms, 0), ends)
    total = with_narrow_steps(total, counts[:, None] + 1, total.size, dtypes.compute)
    if mode == _MEAN:
        total = total._replace(
            then=lambda each: each / counts[:, None], open=~np.isfinite(total.size / counts[:, None])
        )
    return total, None, sizes, None


def _bags_without_sizes(*inputs: Any, dtypes: Dtypes) -> tuple[Any, ...]:
    values, owners, sizes, winners = _bags(*inputs, dtypes=dtypes)
    return values, owners, np.zeros_like(sizes.values) if sizes and inputs[4] == _SUM else sizes, winners


def _torch_bags(t: Any, table: Any, index: Any, offsets: Any, *rest: Any) -> Any:
    scaled, mode, sparse, weights, closed, padding = rest
    index, offsets, mode = index.long(), offsets.long(), mode if mode in (_SUM, _MEAN) else _MAX
    if index.dim() != 1 or len(offsets) <= closed or table.dim() != 2 or (offsets.diff() < 0).any():
        raise ValueError("torch would read beyond its inputs")
    embed = partial(t.ops.aten._embedding_bag, table.float(), index.contiguous(), offsets.contiguous(), scaled)
    bags = embed(mode, sparse, None if weights is None else weights.float(), closed, padding)
    sizes = None if closed else embed(_MEAN, sparse, None, closed, padding)[2]  # for a sum torch counts nothing
    return bags[0], None, sizes, bags[3] if mode == _MAX else None


def _offsets(filling: Filling, table: Tensor, index: Tensor, *rest: Any) -> Array:
    starts = np.sort(np.floor(filling.chance * index.size))
    starts[0] = 0
    if rest[-2]:
        starts[-1] = index.size
    return starts


# The table, how many indices and offsets, and whether there are weights.
_BAGS = Calls(
    [((5, 3), 9, 3, False), ((17, 67), 33, 5, True), ((33, 16), 67, 7, False)],
    [*(((7, length), 9, 3, False) for length in LENGTHS), ((5, 3), 1, 2, False), ((9, 8), 131, 49, True)],
    [((131, 8), 4099, 3, False), ((70001, 2), 4099, 1031, False), ((67, 1031), 33, 5, True)],
    [((151936, 64), 8193, 257, False)],
).each(lambda x, n, bags, weighted: (x, (n,), (bags,), ..., _SUM if weighted else ..., ..., (n,) if weighted else None))
_BAGS = _BAGS._replace(
    smoke=[*_BAGS.smoke, *(((17, 19), (33,), (5,), ..., mode, ..., None) for mode in (_MEAN, _MAX))],
    wrong=[((5, 3), (9,), (3,), ..., _MEAN, ..., (9,)), ((5, 3), (9,), (3,), ..., _SUM, ..., (8,))],
)


def _renormed(table: Array, index: Array, most: float, order: float, *, dtypes: Dtypes) -> Sum:
    if not (0 < order < inf and most >= 0):
        raise LeftOpen("normType is not positive and finite, or maxNorm is negative")
    chosen = np.isin(np.arange(len(table)), within(index, len(table)))[:, None]
    norms = (np.abs(table) ** order).sum(1, keepdims=True) ** (1 / order)
    values = table * np.where(chosen & (norms > most), most / (norms + 1e-7), 1)
    size = np.abs(np.where(chosen, values, 0))
    answer = Sum(values, size, (table.shape[1] + 8) / min(order, 1), open=chosen & ~np.isfinite(norms))
    return with_narrow_steps(answer, 2, size, dtypes.compute)


def _table_shape(table: Tensor, index: Tensor, *_: float) -> Shape:
    need(len(table.shape) == 2, "selfRef is no matrix")
    stated(table.shape[0] or not index.size)
    return table.shape


_TABLES = Calls(
    [((5, 3), (4,)), ((17, 67), (3, 5)), ((33, 16), (1,))],
    [*(((5, length), (3,)) for length in (1, *LENGTHS)), ((5, 3), ()), ((5, 3), (0,)), ((5, 3), (67,))],
    [((70001, 2), (67,)), ((131, 17), (4099,)), ((9, 4099), (5,))],
)


def _jagged_shape(order: Tensor, starts: Tensor, places: Tensor, size: int) -> Shape:
    need(starts.shape == places.shape == (order.size + 1,), "the offsets do not have one element more than permute")
    stated(0 < order.size <= size)
    return (size,)


def _jagged(order: Array, starts: Array, places: Array, size: int) -> Array:
    if any(each[0] or each[-1] != size or (np.diff(each) <= 0).any() for each in (starts, places)):
        raise Hazard("the offsets do not rise from 0 to outputSize")
    return np.asarray(np.arange(size) + np.repeat(starts[within(order, len(order))] - places[:-1], np.diff(places)))


@composed
def _torch_jagged(t: Any, order: Any, starts: Any, places: Any, size: int) -> Any:
    parts = zip(starts[order.long()].tolist(), places.diff().tolist(), strict=True)
    return t.cat([t.arange(start, start + length) for start, length in parts])


def _jagged_batch(position: int) -> Any:
    """The three inputs belong together, so they follow from the sizes alone."""

    def fill(filling: Filling, tables: Tensor, starts: Tensor, places: Tensor, size: int) -> Array:
        order = np.argsort(unit(tables.size, size), kind="stable")
        cuts = np.sort(np.floor(unit(tables.size - 1, size + 1) * (size - tables.size + 1)))
        lengths = np.diff(cuts, prepend=0, append=size - tables.size) + 1
        inputs = order, np.append(0, lengths.cumsum()), np.append(0, lengths[order].cumsum())
        return np.resize(inputs[position], filling.chance.shape)

    return fill


_JAGGED = Calls(
    [(3, 11), (17, 259), (5, 5)],
    [*((3, length) for length in LENGTHS), *((length, 1031) for length in (1, 31, 49, 257))],
    [(3, 70001), (4099, 16385)],
).each(lambda tables, size: ((tables,), (tables + 1,), (tables + 1,), size))

OPERATORS = (
    Operator(
        ("EmbeddingBag",),
        _bags,
        _torch_bags,
        arithmetic(_ANY, INDEX, INDEX, _OFF, coefficient(_SUM, _MEAN, _MAX), _OFF, _ANY, _ANY, coefficient(-1, 0)),
        {"no-sizes-of-sums": _bags_without_sizes},
        family=WithCounts(
            "gather",
            _bag_shapes,
            _BAGS,
            fills={1: lambda to, table, *_: any_indices(to, table.shape[0]), 2: _offsets},
            shapes_on={"950": _bag_shapes_on_950},
        ),
    ),
    Operator(
        ("EmbeddingRenorm",),
        _renormed,
        lambda t, table, index, most, order: t.embedding_renorm_(table.double().contiguous(), index, most, order),
        arithmetic(_ANY, INDEX, coefficient(4.5, 0.5, 40), coefficient(2, 1, 3, 0.5)),
        family=Described(
            "scatter", _table_shape, _TABLES, fills={1: lambda to, table, *_: any_indices(to, table.shape[0])}
        ),
    ),
    Operator(
        ("ExpandIntoJaggedPermute",),
        _jagged,
        _torch_jagged,
        family=Described(
            "gather",
            _jagged_shape,
            _JAGGED._replace(wrong=[((3,), (3,), (3,), 11)]),
            fills={position: _jagged_batch(position) for position in range(3)},
        ),
    ),
)
