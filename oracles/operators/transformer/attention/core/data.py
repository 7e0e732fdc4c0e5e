"""Data on which a wrong mask, length, block or head changes the output grossly.

Keys are nearly orthogonal, and each query is the sum of two of them, which then take almost all of its weight. One is
visible: the last, the first or any. The other is often the nearest hidden key, which must not count at all.

Every number lies on a coarse grid, so that sums of products are exact in any order, and the same on every host.
"""

from collections.abc import Iterator
from functools import cache, partial
from math import prod

import numpy as np

from aclnn_cts.cases.data import noise
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.convert import convert
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.transformer.attention.core.family import Fill
from aclnn_cts.oracles.operators.transformer.attention.core.formula import as_statistic, is_latent, sinks_of
from aclnn_cts.oracles.operators.transformer.attention.core.scores import (
    DEFAULT_BLOCKS,
    NO_INDEX,
    by_row,
    fixed_mask,
    index_rows,
    keys_at,
    pieces,
    product,
)
from aclnn_cts.oracles.operators.transformer.attention.parts import geometry as modes
from aclnn_cts.oracles.operators.transformer.attention.parts.call import Call, members
from aclnn_cts.oracles.operators.transformer.attention.parts.geometry import Geometry, mask_extents
from aclnn_cts.oracles.operators.transformer.attention.parts.layouts import laid
from aclnn_cts.oracles.operators.transformer.attention.parts.sequences import (
    Sequence,
    band,
    blocks_needed,
    invented_lengths,
    sequences_of,
)

_POOL = 65521  # prime, so that no two rows of a tensor start at the same place in it
_PRIME_STEP = 1_000_003
_ROWS_AT_ONCE = 512
_INT8_UNIT = 60
_HIDDEN_SHARE = 0.3
_EXP_REACH, _EXP_STEPS = 21, 512  # where 28 bits end, and the entries of the table for each unit


def _on_grid(values: Array, bits: int) -> Array:
    return np.asarray(np.rint(values * 2.0**bits) / 2.0**bits)


def chance(shape: Shape, seed: int) -> Array:
    return noise.unit(prod(shape), seed).reshape(shape)


@cache
def _pool(dtype: str, signs: bool) -> Array:
    values = noise.between(-2, 2, noise.unit(_POOL, 1))
    values = np.sign(values) * noise.between(0.75, 1.25, noise.unit(_POOL, 2)) if signs else values
    return convert(np.rint(values * _INT8_UNIT) if dtype == "INT8" else _on_grid(values, 8), dtype)


def spread(tensor: Tensor, seed: int, signs: bool = False) -> Array:
    """From -2 to 2, or close to -1 and 1."""
    start = int(noise.random_bits(1, seed)[0]) % _POOL
    return np.resize(np.roll(_pool(tensor.dtype, signs), start), tensor.shape)


near_one = partial(spread, signs=True)


def positive(tensor: Tensor, seed: int, unit: float = 1) -> Array:
    return _on_grid(noise.between(0.5, 1.5, chance(tensor.shape, seed)), 5) * unit


def _table(g: Geometry, sequences: list[Sequence], tensor: Tensor, seed: int) -> Array:
    """Shuffled, and no block twice. The entries that are not needed name blocks too."""
    turns = np.argsort(np.argsort(~blocks_needed(g, sequences).ravel(), kind="stable"))
    return np.argsort(noise.random_bits(g.key.batch, seed))[turns % g.key.batch]


def _mask(v: Call, g: Geometry, sequences: list[Sequence], tensor: Tensor, seed: int) -> Array:
    if g.mode not in modes.FULL_MASKS:
        return fixed_mask((tensor.shape[-2], tensor.shape[-1]))
    shape = mask_extents(tensor.shape, g)
    rows, columns, mask = np.arange(shape[2]), np.arange(shape[3]), np.empty(shape, bool)
    for slot, own in enumerate(mask):
        whole = sequences[slot] if g.mode == modes.PREFIX else Sequence.of_all(*shape[2:])
        first, end = band(v, g, whole, rows)
        own[...] = (columns < first[:, None]) | (columns >= end[:, None])
    if not mask.any():
        mask = np.resize(chance((min(tensor.size, _POOL),), seed) < _HIDDEN_SHARE, shape)
        mask[..., rows, rows % max(min(each.key_count for each in sequences), 1)] = False
    return mask


def block_mask(v: Call, sequences: list[Sequence], tensor: Tensor, seed: int) -> Array:
    shown, (heads, rows) = chance(tensor.shape, seed) < 0.5, np.indices(tensor.shape[1:3])
    for own, sequence in zip(shown, sequences, strict=True):
        own[heads, rows, (heads + rows) % max(-(-sequence.key_count // (v.block_shape or DEFAULT_BLOCKS)[1]), 1)] = True
    return shown


def _indices(v: Call, g: Geometry, sequences: list[Sequence], tensor: Tensor, seed: int) -> Array:
    """Distinct blocks that a row sees at least in part, and no index once they run out."""
    indices = np.full((*g.query[:2], g.key.heads, tensor.shape[-1]), NO_INDEX, np.int32)
    turns = np.arange(tensor.shape[-1])
    for sequence in sequences:
        slot, start, length = sequence.queries
        blocks = -(-band(v, g, sequence, np.arange(length))[1] // v.span)[:, None, None]
        first = (chance((length, g.key.heads, 1), seed + sequence.number) * blocks).astype(np.int64)
        chosen = (first + turns * _PRIME_STEP) % np.maximum(blocks, 1)
        indices[slot, start : start + length] = np.where(turns < blocks, chosen, NO_INDEX)
    return indices


def _aims(v: Call, g: Geometry, sequence: Sequence, rows: Array, seed: int) -> Array:
    """Two positions for each row and head."""
    first, end = (each[:, None] for each in band(v, g, sequence, rows))
    heads = np.arange(g.query.heads)
    turn, draws = rows[:, None] + heads + sequence.number, chance((2, rows.size, heads.size), seed)
    anywhere, last = (first + draws * (end - first)).astype(np.int64), end - 1
    if v.indices is not None:
        indices = index_rows(v, g, sequence, rows)
        count = (indices != NO_INDEX).sum(-1)[heads // g.group].T
        at = np.stack(((draws[0] * count).astype(np.int64), count - 1))
        starts = indices[heads // g.group, np.arange(rows.size)[:, None], at] * v.span
        anywhere[0], last = np.minimum(starts + (draws[1] * v.span).astype(np.int64), last)
    visible = np.choose(turn % 3, (last, anywhere[0], np.where(turn % 2, first, anywhere[0])))
    return np.stack((visible, np.choose(turn % 4, (end, anywhere[1], first - 1, anywhere[1]))))


def _some_rows(sequence: Sequence) -> Iterator[Array]:
    length = sequence.queries.length
    return (np.arange(at, min(at + _ROWS_AT_ONCE, length)) for at in range(0, length, _ROWS_AT_ONCE))


def aimed_queries(v: Call, g: Geometry, sequences: list[Sequence], dtype: str, seed: int) -> Array:
    """As [B, S, N, D], with the rotary part."""
    heads = np.arange(g.query.heads) // g.group
    width = keys_at(v, g, "key", sequences[0], heads * 0, heads).shape[-1]
    queries = spread(Tensor(dtype, (*g.query[:3], width)), seed)
    for sequence in sequences:
        slot, start, _ = sequence.queries
        # Enough for two keys to outweigh all the others.
        score = 3 + 0.7 * sequence.key_count.bit_length()
        for rows in _some_rows(sequence):
            aims = _aims(v, g, sequence, rows, seed + start + slot + int(rows[0]))
            aimed = keys_at(v, g, "key", sequence, aims, heads).sum(0)
            queries[slot, start + rows] = convert(_on_grid(aimed * score / (width * (v.scale or 1)), 12), dtype)
    return queries


def fill_sequences(c: Call, v: Call, g: Geometry, fill: Fill) -> list[Sequence]:
    """The keys, and all that says where they lie."""
    for role in ("key", "key_rope", "key_shared_prefix"):
        fill(role, near_one)
    for at, role in enumerate(("query_lengths", "key_lengths")):
        fill(role, lambda tensor, seed, at=at: np.array(invented_lengths(g)[at]))  # type: ignore[misc]
    fill("query_padding_size", lambda tensor, seed: np.array([(g.query.length - max(v.query_lengths or [0])) // 2]))
    fill("kv_padding_size", lambda tensor, seed: np.array([(g.room - max(v.key_lengths or [0])) // 2]))
    sequences = sequences_of(v, g)
    fill("table", partial(_table, g, sequences))
    fill("indices", partial(_indices, v, g, sequences))
    return sequences


def fill_forward(c: Call, v: Call, g: Geometry, fill: Fill) -> list[Sequence]:
    sequences = fill_sequences(c, v, g, fill)
    fill("value", (lambda tensor, seed: members(v.key)[0]) if is_latent(c, g) else spread)
    fill("value_shared_prefix", spread)
    for role in ("antiquant_scale", "key_antiquant_scale", "value_antiquant_scale"):
        fill(role, partial(positive, unit=2.0**-6))
    fill("mask", partial(_mask, v, g, sequences))
    fill("block_sparse_mask", partial(block_mask, v, sequences))
    # A bias that is added first is scaled down with the products.
    fill("bias", lambda tensor, seed: spread(tensor, seed).astype(np.float32) * (8 if v.pse_type == 1 else 1))
    fill("sink", partial(positive, unit=8))
    queries = aimed_queries(v, g, sequences, c.query.dtype, v.seed_of_data)
    fill("query", lambda tensor, seed: laid(queries[..., : g.query.width], g.layout))
    fill("query_rope", lambda tensor, seed: laid(queries[..., g.query.width :], g.layout))
    return sequences


@cache
def _exp_table() -> Array:
    y = np.arange(_EXP_REACH * _EXP_STEPS + 1) / -_EXP_STEPS / 1024
    power = 1 + y * (1 + y * (1 / 2 + y * (1 / 6 + y / 24)))
    for _ in range(10):
        power *= power
    return np.asarray(power * 2.0**28)


def portable_exp(x: Array) -> Array:
    """For x up to 0, to 28 bits. numpy's own differs between hosts."""
    rest = np.fmax(x, -_EXP_REACH)
    rest *= -_EXP_STEPS
    whole = rest.astype(np.int64)
    rest -= whole
    power = rest * (0.5 / _EXP_STEPS**2)
    power -= 1 / _EXP_STEPS
    power *= rest
    power += 1
    power *= _exp_table().take(whole, mode="clip")
    return np.asarray(np.rint(power, out=power) * 2.0**-28)


def _portable_log(x: Array) -> Array:
    fraction, exponent = np.frexp(x)
    z = (fraction - 1) / (fraction + 1)
    series = np.polynomial.polynomial.polyval(z * z, 2 / np.arange(1, 24, 2))
    return np.asarray(z * series + exponent * 0.6931471805599453)


def fill_saved(c: Call, v: Call, g: Geometry, fill: Fill, sequences: list[Sequence]) -> None:
    """What the forward pass hands to its gradient."""
    out, peak, total = np.zeros(g.out, np.float32), np.zeros((*g.query[:3], 1)), np.ones((*g.query[:3], 1))
    # A few rows at a time, which spares the keys that are hidden from all of them.
    stretches = ((each, rows) for each in sequences for rows in _some_rows(each))
    for piece in (piece for each, rows in stretches for piece in pieces(v, g, [each], [rows])):
        highest = np.maximum(piece.scores.max(-1, keepdims=True), sinks_of(v, g))
        weights = portable_exp(piece.scores - highest)
        sums = weights.sum(-1, keepdims=True) + portable_exp(sinks_of(v, g) - highest)
        for whole, part in ((out, product(weights, piece.values) / sums), (peak, highest), (total, sums)):
            whole[piece.place] = by_row(part)
    fill("out", lambda tensor, seed: laid(out, g.layout))
    fill("peak", lambda tensor, seed: as_statistic(v, g, sequences, peak))
    fill("total", lambda tensor, seed: as_statistic(v, g, sequences, total))
    fill("lse", lambda tensor, seed: as_statistic(v, g, sequences, peak + _portable_log(total)))
