"""The scores of some queries of one sequence against the keys that they may see."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.definition import Hazard, LeftOpen
from aclnn_cts.oracles.operators.transformer.attention.parts import geometry as modes
from aclnn_cts.oracles.operators.transformer.attention.parts.call import Call
from aclnn_cts.oracles.operators.transformer.attention.parts.geometry import Geometry, mask_extents
from aclnn_cts.oracles.operators.transformer.attention.parts.layouts import tokens
from aclnn_cts.oracles.operators.transformer.attention.parts.sequences import Sequence, band, gather, query_rows

_MOST_SCORES = 1 << 21  # at a time
_MOST_ROWS = 256
NO_INDEX = -1
DEFAULT_BLOCKS = (128, 128)


class Piece(NamedTuple):
    """With K for the key's heads and G for the query's heads of each."""

    sequence: Sequence
    rows: Array
    columns: Array
    queries: Array  # [K, G, rows, D], with the rotary part
    keys: Array  # [K, 1, columns, D]
    values: Array
    scores: Array  # [K, G, rows, columns], and -inf where hidden

    @property
    def place(self) -> tuple[int, Array]:
        """Of its rows in [B, S]."""
        return self.sequence.queries.slot, self.sequence.queries.start + self.rows


def by_row(array: Array) -> Array:
    """From [K, G, rows, D] to [rows, N, D]."""
    return array.reshape(-1, *array.shape[2:]).swapaxes(0, 1)


@cache
def fixed_mask(shape: tuple[int, int]) -> Array:
    """A triangle, and for prefixes a rectangle below it that hides the right half."""
    rows, columns = np.indices(shape, sparse=True)
    return np.asarray(columns >= np.where(rows < shape[1], rows + 1, shape[1] // 2))


def _dequantised(v: Call, g: Geometry, role: str, sequence: Sequence, positions: Array, heads: Array) -> Array | int:
    own, by_token = getattr(v, f"{role}_antiquant_scale"), getattr(v, f"{role}_antiquant_mode")
    if own is None:
        if v.antiquant_scale is None:
            return 1
        own, by_token = v.antiquant_scale[int(role == "value")], v.antiquant_mode
    scales = np.asarray(own, np.float64)
    if by_token:
        return np.asarray(scales.reshape(g.batch, -1)[sequence.number].take(positions, mode="clip")[..., None])
    return scales.reshape(1) if scales.size == 1 else np.asarray(scales.reshape(g.key.heads, -1)[heads])


def keys_at(v: Call, g: Geometry, role: str, sequence: Sequence, positions: Array, heads: Array) -> Array:
    """The keys, with their rotary part, or the values. Positions count from the start of a shared prefix."""
    stored = v.key if getattr(v, role) is None else getattr(v, role)
    found = gather(v, g, stored, sequence, positions - sequence.shared, heads)
    if sequence.shared:
        prefix = tokens(getattr(v, f"{role}_shared_prefix"), g.key_layout, g.key.heads)
        shared = prefix[0, np.clip(positions, 0, sequence.shared - 1), heads].astype(np.float64)
        found = np.where((positions < sequence.shared)[..., None], shared, found)
    if role == "key" and v.key_rope is not None:
        return np.concatenate((found, gather(v, g, v.key_rope, sequence, positions, heads)), -1)
    return np.asarray(found * _dequantised(v, g, role, sequence, positions, heads))


def _cut(array: Array, sequence: Sequence, rows: Array, columns: Array) -> Array:
    """From [B, N, query, key], any of whose first three axes may have extent 1."""
    own = array[sequence.number % len(array)]
    return np.asarray(own[:, rows % own.shape[1]].take(columns, -1))


def index_rows(v: Call, g: Geometry, sequence: Sequence, rows: Array) -> Array:
    """The selected blocks, as [K, rows, count]."""
    by_token = v.indices.reshape(*g.query[:2], g.key.heads, -1)
    return np.asarray(by_token[sequence.queries.slot, sequence.queries.start + rows].swapaxes(0, 1), np.int64)


def _selected(v: Call, g: Geometry, sequence: Sequence, rows: Array, columns: Array) -> Array:
    indices, blocks = index_rows(v, g, sequence, rows), -(-sequence.key_count // v.span)
    if ((indices < (NO_INDEX if v.pads_indices else 0)) | (indices >= blocks)).any():
        raise Hazard("an index selects keys that the sequence lacks")
    chosen, valid = np.zeros((*indices.shape[:2], blocks + 1), bool), indices != NO_INDEX
    np.put_along_axis(chosen, indices, True, -1)
    if chosen[..., :-1].sum() != valid.sum() or (valid[..., 1:] > valid[..., :-1]).any():
        raise LeftOpen("an index repeats in its row, or follows an invalid one")
    return np.asarray(chosen[..., columns // v.span].repeat(g.group, 0))


def hidden_keys(v: Call, g: Geometry, sequence: Sequence, rows: Array, columns: Array) -> Array:
    """As [N or 1, rows, columns]."""
    first, end = band(v, g, sequence, rows)
    hidden = ((columns < first[:, None]) | (columns >= end[:, None]))[None]
    if g.mode in modes.FULL_MASKS:
        hidden = _cut(v.mask.reshape(mask_extents(v.mask.shape, g)), sequence, rows, columns) != 0
    if v.block_sparse_mask is not None:
        height, width = (v.block_shape or DEFAULT_BLOCKS)[:2]
        hidden = hidden | (v.block_sparse_mask[sequence.number][:, rows // height][..., columns // width] == 0)
    return hidden if v.indices is None else hidden | ~_selected(v, g, sequence, rows, columns)


def check_mask(v: Call, g: Geometry, sequences: list[Sequence]) -> None:
    if v.mask is None or g.mode == modes.UNMASKED:
        return
    stored = v.mask.view(np.uint8)
    if g.mode not in modes.FULL_MASKS:
        due = fixed_mask(stored.shape[-2:])
        if not np.array_equal(stored.reshape(due.shape), due.view(np.uint8)):
            raise LeftOpen("the mask is not the triangle that the sparse mode asks for")
        return
    stored = stored.reshape(mask_extents(stored.shape, g))
    for sequence in sequences:
        own = stored[sequence.number % len(stored), :, : sequence.queries.length, : sequence.key_count]
        (first, end), columns = band(v, g, sequence, np.arange(own.shape[1])), np.arange(own.shape[2])
        if (own > 1).any() or (((columns < first[:, None]) | (columns >= end[:, None])) & (own == 0)).any():
            raise LeftOpen("the mask shows keys that the attributes hide, or holds more than 0 and 1")


def grouped(g: Geometry, array: Array) -> Array:
    """From [N or 1, ...] to [K, G, ...]."""
    return array[None] if len(array) == 1 else array.reshape(g.key.heads, g.group, *array.shape[1:])


def _pieces_of(v: Call, g: Geometry, sequence: Sequence, wanted: Array, columns: Array) -> Iterator[Piece]:
    heads = np.arange(g.key.heads)[:, None]
    keys, values = (keys_at(v, g, role, sequence, columns, heads)[:, None] for role in ("key", "value"))
    step = min(max(_MOST_SCORES // (g.query.heads * columns.size), 1), _MOST_ROWS)
    for rows in np.split(wanted, range(step, wanted.size, step)):
        parts = [query_rows(g, each, sequence, rows) for each in (v.query, v.query_rope) if each is not None]
        queries = grouped(g, np.concatenate(parts, -1))
        scores = product(queries, keys.swapaxes(2, 3))
        scores *= v.scale
        if v.bias is not None:
            bias = grouped(g, _cut(v.bias, sequence, rows, columns).astype(np.float64))
            scores += bias * (v.scale if v.pse_type == 1 else 1)
        np.copyto(scores, -np.inf, where=grouped(g, hidden_keys(v, g, sequence, rows, columns)))
        yield Piece(sequence, rows, columns, queries, keys, values, scores)


def pieces(v: Call, g: Geometry, sequences: list[Sequence], chosen: list[Array] | None = None) -> Iterator[Piece]:
    """For the `chosen` rows of each sequence, or all. Rows without any key may be left out."""
    for at, sequence in enumerate(sequences):
        wanted = np.arange(sequence.queries.length) if chosen is None else chosen[at]
        first, end = band(v, g, sequence, wanted)
        if (columns := np.arange(first.min(initial=sequence.key_count), end.max(initial=0))).size:
            yield from _pieces_of(v, g, sequence, wanted, columns)


def column_pieces(v: Call, g: Geometry, sequences: list[Sequence], chosen: list[Array]) -> Iterator[Piece]:
    """For all rows, but only the `chosen` keys of each sequence."""
    for sequence, columns in zip(sequences, chosen, strict=True):
        if columns.size and sequence.queries.length:
            yield from _pieces_of(v, g, sequence, np.arange(sequence.queries.length), columns)


def product(by_group: Array, shared: Array) -> Array:
    """[K, G, rows, n] by [K, 1, n, m], with one product for all the heads of a group."""
    return np.asarray(by_group.reshape(len(by_group), -1, by_group.shape[-1]) @ shared[:, 0]).reshape(
        *by_group.shape[:-1], -1
    )
