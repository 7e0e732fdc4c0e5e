"""Where the tokens of each sequence lie, and which keys each query sees."""

from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from aclnn_cts.cases.model.case import Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.definition import Hazard, LeftOpen
from aclnn_cts.oracles.operators.transformer.attention.parts import geometry as modes
from aclnn_cts.oracles.operators.transformer.attention.parts.call import UNBOUNDED, Call, members
from aclnn_cts.oracles.operators.transformer.attention.parts.geometry import Geometry
from aclnn_cts.oracles.operators.transformer.attention.parts.layouts import extents_of, shape_in, tokens

_MOST_EARLIER_KEYS = 1 << 15  # of all sequences together: a server's cache is mostly unused


class Stretch(NamedTuple):
    slot: int  # on the batch axis
    start: int
    length: int


class Sequence(NamedTuple):
    number: int
    queries: Stretch
    keys: Stretch
    shared: int = 0  # keys of a prefix that all sequences have before their own

    @staticmethod
    def of_all(queries: int, keys: int) -> "Sequence":
        return Sequence(0, Stretch(0, 0, queries), Stretch(0, 0, keys))

    @property
    def key_count(self) -> int:
        return self.shared + self.keys.length


def _stretches(lengths: Any, batch: int, room: int, packed: bool, running: bool, padding: Any) -> list[Stretch]:
    own = [room] if lengths is None else [int(each) for each in lengths]
    if packed:
        ends = own if running else list(accumulate(own))
        found = [Stretch(0, start, end - start) for start, end in pairwise([0, *ends])]
    else:
        end = None if padding is None or lengths is None else room - max(int(padding.flat[0]), 0)
        found = [Stretch(at, 0 if end is None else end - n, n) for at, n in enumerate((own * batch)[:batch])]
    if any(min(each) < 0 or each.start + each.length > room for each in found):
        raise Hazard("a length is negative or reaches beyond its tensor")
    return found


def sequences_of(v: Call, g: Geometry) -> list[Sequence]:
    """`v` holds values."""
    lengths = None if g.decodes else v.query_lengths
    queries = _stretches(lengths, g.batch, g.query.length, g.packed, v.running_totals, v.query_padding_size)
    keys = _stretches(v.key_lengths, g.batch, g.room, g.keys_packed, v.running_totals, v.kv_padding_size)
    if len(members(v.key)) > 1:
        rooms = [extents_of(each.shape, g.key_layout, g.key.heads).length for each in v.key]
        if v.key_lengths is not None and any(own.length > room for own, room in zip(keys, rooms, strict=True)):
            raise Hazard("a length reaches beyond its member of the list")
        keys = [own._replace(length=min(own.length, room)) for own, room in zip(keys, rooms, strict=True)]
    shared = 0
    if v.key_shared_prefix is not None:
        room = extents_of(v.key_shared_prefix.shape, g.key_layout, g.key.heads).length
        shared = _stretches(v.actual_shared_prefix_len, 1, room, False, False, None)[0].length
    return [Sequence(at, *pair, shared) for at, pair in enumerate(zip(queries, keys, strict=True))]


def invented_lengths(g: Geometry, running: bool = True) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Of the queries and the keys, as a call gives them: uneven, and with no more queries than keys if that can be."""
    order = np.arange(g.batch)

    def shares(total: int) -> Array:
        weights = np.cumsum(2 + order % 3)
        return np.asarray(np.diff(weights * total // weights[-1], prepend=0))

    if g.packed:
        least = int(g.query.length >= g.batch)
        queries = least + shares(g.query.length - least * g.batch)
    else:
        queries = g.query.length - order % 3 * (g.query.length // 4)
    if g.keys_packed:
        keys = queries + shares(g.room - g.query.length) if g.room >= g.query.length else shares(g.room)
    else:
        blocks = -(-queries // g.key.length)
        most = (blocks + (g.key.batch - blocks.sum()) // g.batch) * g.key.length if g.paged else g.room
        room = np.minimum(np.minimum(most, g.room), queries + _MOST_EARLIER_KEYS // g.batch)
        keys = np.minimum(np.maximum(room - (order * 37 + 3) % (room // 2 + 1), queries), room)
    given = ((queries, g.packed), (keys, g.keys_packed))
    first, second = (tuple((np.cumsum(own) if packed and running else own).tolist()) for own, packed in given)
    return first, second


def among(tokens: Array, stretch: Stretch, room: int) -> Array:
    """Of ascending places in a flat [B, `room`], those of one stretch, counted from its start."""
    start = stretch.slot * room + stretch.start
    return tokens[slice(*np.searchsorted(tokens, (start, start + stretch.length)))] - start


def rows_among(tokens: Array, g: Geometry, sequences: list[Sequence]) -> list[Array]:
    return [among(tokens, each.queries, g.query.length) for each in sequences]


def blocks_needed(g: Geometry, sequences: list[Sequence]) -> Array:
    """Which entries of the block table are read."""
    lengths = np.array([each.keys.length for each in sequences])
    return np.asarray(np.arange(0, g.room, g.key.length) < lengths[:, None])


def check_table(v: Call, g: Geometry, sequences: list[Sequence]) -> None:
    if g.paged:
        read = v.table[blocks_needed(g, sequences)]
        if ((read < 0) | (read >= g.key.batch)).any():
            raise Hazard("the block table points outside the cache")
        if read.size > g.key.batch:
            raise LeftOpen("the sequences need more blocks than the cache has")


def gather(v: Call, g: Geometry, arg: Any, sequence: Sequence, positions: Array, heads: Array) -> Array:
    """From a tensor that is laid out as the key, for positions and heads that broadcast, in float64.

    A position outside the sequence gives what a kernel would find there, or the nearest that is stored.
    """
    stored = members(arg)
    slot: Array | int = 0 if len(stored) > 1 else sequence.keys.slot
    view = tokens(stored[sequence.number if len(stored) > 1 else 0], g.key_layout, g.key.heads)
    at = np.clip(positions + sequence.keys.start, 0, (g.room if g.paged else view.shape[1]) - 1)
    if g.paged:
        slot, at = v.table[sequence.number, at // g.key.length] % g.key.batch, at % g.key.length
    found = view[slot, at, heads]
    return np.asarray(found.reshape(*np.broadcast(positions, heads).shape, -1), np.float64)


def query_rows(g: Geometry, array: Array, sequence: Sequence, rows: Array) -> Array:
    """From a tensor that is laid out as the query: [N, rows, D] in float64."""
    own = tokens(array, g.layout, g.query.heads)[sequence.queries.slot, sequence.queries.start + rows]
    return np.asarray(own.swapaxes(0, 1), np.float64)


def band(v: Call, g: Geometry, sequence: Sequence, rows: Array) -> tuple[Array, Array]:
    """For each row, the first key that the sparse mode shows and the one after the last."""
    count = sequence.key_count
    diagonal = rows + (count - sequence.queries.length) * (g.mode >= modes.BOTTOM_RIGHT)
    before = after = UNBOUNDED
    if g.mode in (modes.WINDOW, modes.BAND):
        before, after = min(v.pre_tokens, UNBOUNDED), min(v.next_tokens, UNBOUNDED)
    elif g.mode >= modes.TOP_LEFT:
        after = 0
    ends = np.maximum(diagonal + after + 1, v.prefix[sequence.number] if g.mode >= modes.PREFIX else 0)
    return np.clip(diagonal - before, 0, count), np.minimum(ends, count)


def visible_pairs(c: Call, g: Geometry) -> int:
    """How many keys the queries see in all, by the attributes alone."""
    invented = zip(("query_lengths", "key_lengths"), invented_lengths(g, c.running_totals), strict=True)
    lengths = {role: own for role, own in invented if isinstance(getattr(c, role), Tensor)}
    v, pairs = c.but(**lengths, query_padding_size=None, kv_padding_size=None, key=None), 0
    for sequence in sequences_of(v, g):
        first, end = band(v, g, sequence, np.arange(sequence.queries.length))
        pairs += int(np.clip(end - first, 0, c.indices and c.indices.shape[-1] * c.span).sum())
    return pairs


def statistic_places(v: Call, g: Geometry, sequences: list[Sequence]) -> Array:
    """As [B, S, N]: the place of each query and head among the statistics, lanes aside."""
    batch, length, heads, _ = g.query
    places = np.arange(batch * length * heads)
    if v.statistics == "grouped":
        return places.reshape(batch, g.key.heads, length, g.group).swapaxes(1, 2).reshape(batch, length, heads)
    layout = g.layout if v.statistics == "as query" else "TND" if g.packed else "BNSD"
    places = tokens(places.reshape(shape_in(layout, g.query._replace(width=1))), layout, heads)[..., 0]
    if g.packed and v.statistics == "by sequence" and v.statistics_layout != "same_as_input":
        for _, (_, start, count), *_ in sequences:
            places[0, start : start + count] = start * heads + np.arange(heads * count).reshape(heads, count).T
    return places
