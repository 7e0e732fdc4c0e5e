"""Tokens written into the blocks of a paged cache, and read from them."""

from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import modelled, need, stated
from aclnn_cts.cases.families.family import Filling, InFormat
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.convert import computable
from aclnn_cts.cases.model.dtypes import BITS, Array
from aclnn_cts.cases.model.workload import Kernel
from aclnn_cts.oracles.operators.answers import InRows
from aclnn_cts.oracles.operators.definition import Hazard, LeftOpen
from aclnn_cts.oracles.operators.quantised_products.parts.forms import Call
from aclnn_cts.oracles.operators.transformer.roles.data import below, distinct
from aclnn_cts.oracles.operators.transformer.roles.family import ByRole, Draft, Drafts, alike, by_slot
from aclnn_cts.oracles.operators.transformer.roles.versions import Answers, versions, within

_PAIRS = (("key", "key_cache"), ("value", "value_cache"))
_MOST_BY_HEAD_BYTES, _MOST_TOKEN_BYTES = 196608, 148 << 10


def _is_tiled(c: Call) -> bool:
    """The cache is (blocks, tiles, tokens, 32 bytes). The mode of ScatterPaCache has no effect."""
    return bool(c.layout == "PA_NZ" and c.value is not None)


def _token_axis(c: Call) -> int:
    return -2 if _is_tiled(c) or c.mode == "NHSD" else 1


def _slots(c: Call) -> int:
    return int(c.key_cache.shape[0] * c.key_cache.shape[_token_axis(c)])


def _cache_shapes(c: Call, tokens: Tensor, blocks: int, size: int) -> list[Shape]:
    (_, heads, width), tile = tokens.shape, 256 // BITS[tokens.dtype]
    if _is_tiled(c):
        need(width % tile == 0, "a head does not fill whole tiles")
        return [(blocks, heads * width // tile, size, tile), (blocks, heads, width // tile, size, tile)]
    return [(blocks, heads, size, width) if c.mode == "NHSD" else (blocks, size, heads, width)]


def _check_scatter(c: Call) -> Answers:
    alike(c.key, c.key_cache)
    alike(c.value, c.value_cache)
    alike(c.slots, c.compressed, c.starts, c.lengths)
    if _is_tiled(c):
        stated(c.key.dtype == c.value.dtype)  # allowed in the constraints, and refused in the error list
    alike(c.key, c.value)
    need(c.value is None or c.layout in (None, "Norm", "PA_NZ"), "no cache mode has this name")
    need(c.mode in (None, "None", "Nct", "Alibi", "Rope", "Omni", "NHSD"), "no scatter mode has this name")
    modelled(len(c.key.shape) != 4 and c.mode not in ("Alibi", "Rope", "Omni"), "compressed caches")
    modelled(c.mode != "Nct", "keys whose strides are given as attributes")
    stated(c.compressed is c.starts is c.lengths is None and not (_is_tiled(c) and c.mode == "NHSD"))
    stated(_is_tiled(c) or "FRACTAL_NZ" not in [each.format for each in (c.key_cache, c.value_cache) if each])
    keys_only = c.value is not None and c.value.shape == c.value_cache.shape == ()
    need(c.product != "950" or not (keys_only or c.mode == "NHSD"), "the product lacks this mode")
    stated(not keys_only or _token_axis(c) == 1)
    need(len(c.key.shape) == 3 and len(c.key_cache.shape) > 3, "key or its cache has too few axes")
    need(c.slots.shape == c.key.shape[:1], "slotMapping does not have one slot for each token")
    blocks, size = c.key_cache.shape[0], c.key_cache.shape[_token_axis(c)]
    for tokens, cache in ((c.key, c.key_cache), (c.value, c.value_cache))[: 1 if keys_only or not c.value else 2]:
        need(len(tokens.shape) == 3 and tokens.shape[:2] == c.key.shape[:2], "key and value differ in tokens or heads")
        need(cache.shape in _cache_shapes(c, tokens, blocks, size), "a cache does not fit its tokens")
        need(tokens.shape[2] * BITS[tokens.dtype] % (256 if c.mode == "NHSD" else 8) == 0, "a head is not aligned")
    if c.mode == "NHSD":
        row = (prod(c.key.shape[1:]) + prod(c.value.shape[1:])) * BITS[c.key.dtype] // 8
        need(c.key.shape[1] < 4095 and row < _MOST_BY_HEAD_BYTES, "a token is too large")
    need(not _is_tiled(c) or size < 65535, "a block is too long")
    stated(0 < c.key.shape[0] <= blocks * size and c.key.size)
    return {}


def _scatter_drafts(c: Call) -> Drafts:
    def draft(tokens: int, heads: int, widths: Shape, blocks: Shape, layout: str | None = "Norm", **more: Any) -> Draft:
        shaped = Call(layout=layout, mode=more.get("mode"), value=True)
        found: Draft = {"slots": (tokens,), "layout": layout, **more}
        for (role, cache), width in zip(_PAIRS[: 1 if c.api == "ScatterPaCache" else 2], widths, strict=False):
            found[role] = (tokens, heads, width) if width else ()
            shapes = _cache_shapes(shaped, Tensor(c.dtype, (tokens, heads, width)), *blocks)
            found[cache] = shapes[tokens % len(shapes)] if width else ()
        return found

    usual = [
        draft(5, 2, (32, 32), (3, 4)),
        draft(6, 2, (64, 128), (3, 16), "PA_NZ"),
        draft(7, 3, (18, 10), (5, 3), "Norm" if c.api == "ScatterPaCache" else None),
        draft(5, 3, (64, 64), (2, 16), "PA_NZ"),
        draft(5, 3, (64, 32), (3, 4), mode="NHSD"),
        draft(4, 1, (72, 0), (3, 4), mode="None"),
        draft(12, 2, (16, 16), (3, 4), mode="None"),
        draft(1, 4, (128, 128), (2, 16)),
        draft(3, 1, (512, 64), (2, 8), slots=Tensor("INT64", (3,))),
        draft(5, 2, (1, 1), (3, 4)),
        draft(5, 2, (32, 32), (3, 4), mode="Nct", strides=(64, 64), offsets=(0, 0)),
        draft(5, 2, (32, 32), (3, 4), mode="Alibi", slots=(4,), compressed=(4,), lengths=(2,)),
        draft(5, 2, (32, 32), (3, 4), mode="Other"),
        draft(5, 2, (32, 32), (3, 4), slots=(4,)),
    ]
    large = [draft(131, 2, (64, 64), (3, 128)), draft(1025, 1, (16, 16), (67, 16))]
    return Drafts(usual, large, [draft(4099, 4, (128, 128), (65, 128)), draft(514, 8, (128, 128), (9, 128), "PA_NZ")])


def _by_slot(cache: Array, c: Call) -> Array:
    """A view: (blocks, tokens, ...)."""
    return np.moveaxis(cache, _token_axis(c), 1)


def _scattered(v: Call, c: Call) -> Answers:
    slots, found = within(v.slots, _slots(c), "a slot", distinct=True), {}
    for tokens, role in _PAIRS[: 1 if c.value is None else 2]:
        cache = found[role] = getattr(v, role).copy()
        if cache.ndim:
            view = _by_slot(cache, c)
            view[np.divmod(slots, view.shape[1])] = getattr(v, tokens).reshape(-1, *view.shape[2:])
    return found


def _scattered_widely(v: Call, c: Call) -> Answers:
    """Block by block: those that get a token, and those that are no longer as they were."""
    slots = within(v.slots, _slots(c), "a slot", distinct=True)
    blocks, places = np.divmod(slots, c.key_cache.shape[_token_axis(c)])

    def one(tokens: Array, cache: Array) -> InRows:
        def answer(rows: Array) -> Array:
            own, found = np.isin(blocks, rows), cache[rows]
            view = _by_slot(found, c)
            view[np.searchsorted(rows, blocks[own]), places[own]] = tokens[own].reshape(-1, *view.shape[2:])
            return computable(found)

        def suspects(output: Array) -> Array:
            others = [at for at, block in enumerate(output) if block.tobytes() != cache[at].tobytes()]
            return np.union1d(blocks, np.array(others, np.int64))

        return InRows(len(cache), answer, suspects, identity="its bytes")

    used = _PAIRS[: 1 if c.value is None or not c.value.shape else 2]
    return {role: one(getattr(v, tokens), getattr(v, role)) for tokens, role in used}


def _few(role: str, c: Call) -> range:
    return range(1, 120) if role.endswith("cache") else range(0)


def _scatter_kernels(kernel: Kernel, c: Call) -> Iterator[Draft]:
    given = vars(by_slot(kernel.inputs, "key key_cache slots value value_cache"))
    return (given | {"layout": layout} for layout in ("Norm", "PA_NZ"))


def _torch_scattered(t: Any, v: Call, c: Call) -> Answers:
    def one(tokens: Any, cache: Any) -> Any:
        if cache is None or not cache.dim():
            return cache
        # torch cannot index its wider unsigned integers.
        signed = {2: t.int16, 4: t.int32}.get(cache.element_size(), t.int8)
        rows, result = tokens.view(signed), cache.clone().view(signed)
        if v.mode == "NHSD" or (v.layout == "PA_NZ" and v.value is not None):
            blocks, places = v.slots.long() // cache.shape[-2], v.slots.long() % cache.shape[-2]
            result[blocks, ..., places, :] = rows.reshape(len(rows), *cache.shape[1:-2], -1)
            return result.view(cache.dtype)
        return result.flatten(0, 1).index_copy_(0, v.slots.long(), rows).reshape(cache.shape).view(cache.dtype)

    return {"key_cache": one(v.key, v.key_cache), "value_cache": one(v.value, v.value_cache)}


def _check_gather(c: Call) -> Answers:
    alike(c.key, c.key_cache)
    alike(c.value, c.value_cache)
    alike(c.table, c.lengths, c.starts)
    mixed = c.product == "950" and c.key.dtype == "FLOAT8_E4M3FN" and c.value.dtype in ("FLOAT16", "BFLOAT16")
    stated(mixed or c.key.dtype == c.value.dtype)
    need(c.layout in ("Norm", "PA_NZ"), "no cache mode has this name")
    (batch, _), (blocks, size) = c.table.shape, (c.key_cache.shape[0], c.key_cache.shape[_token_axis(c)])
    need(c.table.size and c.lengths.shape == (batch + c.running,), "seqLens does not fit the block table")
    need(c.starts is None or c.starts.shape == (batch,), "seqOffset does not fit the block table")
    for tokens, cache in ((c.key, c.key_cache), (c.value, c.value_cache)):
        need(cache.format == ("FRACTAL_NZ" if _is_tiled(c) else "ND"), "a cache lacks the format of its mode")
        need(len(tokens.shape) == 3 - _is_tiled(c) and tokens.shape[0] == c.key.shape[0], "an output does not fit")
        heads = Tensor(tokens.dtype, (1, 1, tokens.shape[1])) if _is_tiled(c) else tokens
        need(cache.shape == _cache_shapes(c, heads, blocks, size)[0], "a cache does not fit its output")
        stated(tokens.size and cache.size and prod(tokens.shape[1:]) * BITS[tokens.dtype] <= 8 * _MOST_TOKEN_BYTES)
    stated(_is_tiled(c) or c.key.shape[1] == c.value.shape[1])
    stated(c.key.shape[0] <= batch * _longest(c))
    return {}


def _longest(c: Call) -> int:
    """Of a sequence in the suite's data, which may start one block into its row of the table."""
    return int((c.table.shape[1] - (c.starts is not None)) * c.key_cache.shape[_token_axis(c)])


def _lengths(filling: Filling, c: Call) -> Array:
    """As unequal as they can be while they add up to the outputs' tokens."""
    batch, total = c.table.shape[0], c.key.shape[0]
    lengths = (total + np.arange(batch)) // batch
    room = np.minimum(lengths[: batch // 2] - 1, _longest(c) - lengths[::-1][: batch // 2]).clip(0)
    moved = (filling.chance[: batch // 2] * (room + 1)).astype(np.int64)
    lengths[: batch // 2] -= moved
    lengths[::-1][: batch // 2] += moved
    return np.cumsum([0, *lengths]) if c.running else lengths


def _starts(filling: Filling, c: Call) -> Array:
    return np.asarray((np.arange(filling.chance.size) + 1) % 2 * c.key_cache.shape[_token_axis(c)])


def _gather_drafts(c: Call) -> Drafts:
    def draft(
        tokens: int, heads: int, widths: Shape, blocks: Shape, table: Shape, mode: str = "", **more: Any
    ) -> Draft:
        tiled, running = "tiled" in mode, "running" in mode
        found = {
            "table": table,
            "lengths": (table[0] + running,),
            "running": running,
            "layout": "PA_NZ" if tiled else "Norm",
        }
        for (role, cache), width in zip(_PAIRS, widths, strict=True):
            shape = _cache_shapes(Call(**found, value=True), Tensor(c.dtype, (tokens, heads, width)), *blocks)[0]
            found[role] = (tokens, heads * width) if tiled else (tokens, heads, width)
            found[cache] = InFormat(shape, "FRACTAL_NZ") if tiled else shape
        return found | {"starts": table[:1] if "starts" in mode else None} | more

    usual = [
        draft(17, 2, (32, 16), (19, 4), (3, 3)),
        draft(21, 2, (32, 32), (23, 16), (2, 3), "tiled running"),
        draft(13, 1, (18, 10), (14, 4), (3, 3), "starts"),
        draft(21, 1, (64, 32), (23, 16), (2, 2), "tiled starts"),
        draft(24, 2, (16, 16), (25, 4), (2, 4), "running starts"),
        draft(1, 1, (512, 64), (2, 16), (1, 1)),
        draft(17, 2, (32, 16), (19, 4), (3, 3), layout="Other"),
    ]
    large = [draft(523, 1, (16, 16), (67, 16), (49, 3), "running")]
    return Drafts(usual, large, [draft(8931, 2, (144, 128), (128, 128), (16, 12), "starts")])


def _gathered(v: Call, c: Call) -> Answers:
    lengths = np.diff(v.lengths) if v.running else v.lengths
    if (lengths < 0).any() or lengths.sum() != len(v.key) or (v.running and v.lengths[0]):
        raise Hazard("the lengths do not add up to the outputs' tokens")
    size, sequence = v.key_cache.shape[_token_axis(c)], np.repeat(np.arange(len(lengths)), lengths)
    columns, places = np.divmod(np.arange(len(v.key)) - (np.cumsum(lengths) - lengths)[sequence], size)
    if v.starts is not None:
        if (v.starts % size).any():
            raise LeftOpen("an offset is no whole number of blocks")
        columns += v.starts[sequence] // size
    blocks = within(v.table[sequence, within(columns, v.table.shape[1], "a length")], len(v.key_cache), "a block")
    return {
        role: _by_slot(getattr(v, cache), c)[blocks, places].reshape(getattr(c, role).shape) for role, cache in _PAIRS
    }


def _torch_gathered(t: Any, v: Call, c: Call) -> Answers:
    lengths = (v.lengths.diff() if v.running else v.lengths).tolist()

    def one(cache: Any) -> Any:
        cache = cache.transpose(1, 2).flatten(2) if v.layout == "PA_NZ" else cache
        skipped = [0] * len(lengths) if v.starts is None else (v.starts // cache.shape[1]).tolist()
        rows = zip(v.table.tolist(), skipped, lengths, strict=True)
        return t.cat([t.cat([cache[block] for block in row[first:]])[:length] for row, first, length in rows])

    return {"key": one(v.key_cache), "value": one(v.value_cache)}


OPERATORS = (
    *versions(
        ByRole(
            "cache",
            _check_scatter,
            _scatter_drafts,
            {"slots": distinct(_slots)},
            lead="key",
            kernels=_scatter_kernels,
            few=_few,
        ),
        _scattered,
        _torch_scattered,
        {
            "ScatterPaKvCache": (
                "key key_cache slots value value_cache compressed starts lengths layout mode strides offsets"
            ),
            "ScatterPaCache": "key key_cache slots compressed starts lengths layout",
        },
        exact=True,
        large=_scattered_widely,
    ),
    *versions(
        ByRole(
            "cache",
            _check_gather,
            _gather_drafts,
            {"table": below(lambda c: c.key_cache.shape[0]), "lengths": _lengths, "starts": _starts},
            lead="key_cache",
        ),
        _gathered,
        _torch_gathered,
        {"GatherPaKvCache": "key_cache value_cache table lengths key value starts layout running"},
        exact=True,
    ),
)
