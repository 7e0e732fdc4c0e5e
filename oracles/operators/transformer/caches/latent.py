"""A latent key, normalised in one part and rotated in another, and written into two caches."""

from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import modelled, need, stated
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import BITS, Array
from aclnn_cts.oracles.operators.definition import LeftOpen
from aclnn_cts.oracles.operators.quantised.parts.in_torch import torch_rounded
from aclnn_cts.oracles.operators.quantised.parts.inexact import exactly
from aclnn_cts.oracles.operators.quantised.parts.rounding import rounded
from aclnn_cts.oracles.operators.quantised_products.parts.forms import Call, blocks
from aclnn_cts.oracles.operators.transformer.caches.slots import by_head, by_token, in_tiles, put, torch_put
from aclnn_cts.oracles.operators.transformer.roles.axes import Axes
from aclnn_cts.oracles.operators.transformer.roles.data import some_skipped
from aclnn_cts.oracles.operators.transformer.roles.family import ByRole, Draft, Drafts, Unused, alike, goes
from aclnn_cts.oracles.operators.transformer.roles.steps import end_to_end, part, rms_normed, torch_rms_normed
from aclnn_cts.oracles.operators.transformer.roles.versions import Answers, versions, within
from aclnn_cts.oracles.operators.transformer.rotary.turns import INTERLEAVE_HALF, rotated, torch_rotated

_AXES = Axes(x="B N S D", value="B N S V", gamma="G", cos="B C P R", sin="B C P R")
_PLAIN = (None, "Norm")
_BY_TOKEN, _BY_BLOCK = ("PA", "PA_BNSD", "PA_NZ"), ("PA_BLK_BNSD", "PA_BLK_NZ")
_PARTS = ("key", "latent")  # each has a cache, a scale, an offset and an output


def _of(c: Call, name: str) -> list[Any]:
    return [getattr(c, f"{name}_{each}") for each in ("cache", "scale", "offset")]


def _is_shown(c: Call) -> bool:
    quantised = c.key_scale is not None or c.latent_scale is not None
    return bool(c.shown and (c.layout not in _PLAIN or (c.value is not None and quantised)))


def _check_cache(c: Call, e: Call, name: str, width: int) -> None:
    (cache, scale, offset), older = _of(c, name), c.product != "950"
    goes(cache.dtype == c.x.dtype if scale is None else BITS[cache.dtype] == 8 and (cache.dtype == "INT8" or not older))
    modelled(scale is None or cache.dtype == "INT8", "caches of 8-bit floats")
    stated(scale or not offset)
    shapes = [(e.N, width), *([] if c.value else [(width,), (1,)])]
    need(all(each.shape in shapes for each in (scale, offset) if each), "a scale or offset does not fit")
    stated(len({len(each.shape) for own in _PARTS for each in _of(c, own)[1:] if each}) <= 1)
    if older and scale:
        stated(e.P == e.S and (c.value or not (offset or c.layout in _PLAIN or scale.shape == (1,))))
    (first, second, third, _), tile = c.key_cache.shape, 256 // BITS[cache.dtype]
    if c.layout in _PLAIN:
        need(cache.shape == (first, e.N, third, width), "a cache does not fit")
        stated(first == e.B and third >= e.S)
        return
    need(cache.shape == (first, second, e.N, width) and second % tile == 0, "a cache or its blocks do not fit")
    need("NZ" not in c.layout or width % tile == 0, "a row does not fill whole tiles")
    stated(first >= e.B * blocks(e.S, second) and ("NZ" not in c.layout or e.N == 1))


def _check(c: Call) -> Answers:
    alike(c.x, c.gamma, c.cos, c.sin, c.value, c.key_out, c.latent_out)
    e = _AXES.read(c)
    stated(c.layout in (*_PLAIN, *_BY_TOKEN, *_BY_BLOCK) and c.layout and c.sin)
    need(e.C == e.N and e.P in (1, e.S) and e.R % 2 == 0, "cos and sin do not fit")
    need(e.N in ((1, 2, 4, 8) if c.value else (1,)) and e.D - e.R * (not c.value) == e.G, "kv does not fit")
    if c.value:
        stated(c.product != "950" and (e.D, e.V, e.R) == (192, 128, 64))
    stated(c.value or not c.api.endswith("V2") or (e.G, e.R) == (512, 64))
    stated(c.product == "950" or e.P == e.S or c.layout in ("Norm", "PA"))
    widths = dict(zip(_PARTS, (e.D, e.V) if c.value else (e.R, e.G), strict=True))
    for name, width in widths.items():
        _check_cache(c, e, name, width)
    stated(not (c.key_scale and c.latent_scale) or c.key_cache.dtype == c.latent_cache.dtype)
    each = blocks(e.S, c.key_cache.shape[1]) if c.layout in _BY_BLOCK else e.S
    need(c.slots.shape == ((e.B, e.S) if c.layout in _PLAIN else (e.B * each,)), "index does not fit")
    shapes = {f"{name}_out": (e.B, e.N, e.S, width) for name, width in widths.items()}
    return shapes if _is_shown(c) else {role: Unused(shape) for role, shape in shapes.items()}


def _drafts(c: Call) -> Drafts:
    def draft(
        b: int, s: int, layout: str, quantised: str = "", heads: int = 0, widths: Shape = (64, 512), **more: Any
    ) -> Draft:
        n, size, tables = heads or 1, 32 if quantised else 16, more.pop("tables", s)
        key, latent = (192, 128) if heads else widths
        rope, x = (64, key) if heads else (key, key + latent)
        found: Draft = _AXES.shapes(
            "x gamma cos sin", B=b, N=n, S=s, D=x, G=key if heads else latent, C=n, P=tables, R=rope
        )
        for name, width in zip(_PARTS, (key, latent), strict=True):
            shape = (b, n, s + 2, width) if layout == "Norm" else (b * blocks(s, size) + 1, size, n, width)
            found[f"{name}_cache"] = Tensor("INT8" if name in quantised else c.dtype, shape)
            found[f"{name}_scale"] = (n, width) if name in quantised else None
            found[f"{name}_offset"] = (n, width) if name in quantised and "offset" in quantised else None
        slots = (b, s) if layout == "Norm" else (b * (blocks(s, size) if layout in _BY_BLOCK else s),)
        value = (b, n, s, latent) if heads else None
        return (
            found
            | {"value": value, "slots": slots, "eps": 1e-5 if s % 2 else 0.5, "layout": layout, "shown": b > 1}
            | more
        )

    usual = [
        draft(2, 2, "Norm"),
        draft(1, 3, "PA_NZ"),
        draft(2, 2, "PA", "key latent"),
        draft(2, 2, "PA_BNSD", heads=2),
    ]
    usual += [draft(1, 19, "PA_BLK_BNSD"), draft(2, 3, "PA_BLK_NZ", "latent"), draft(2, 3, "PA", tables=1)]
    usual += [draft(2, 2, "Norm", "key latent offset", 2), draft(1, 3, "PA_NZ", "key offset"), draft(3, 1, "PA_BNSD")]
    usual += [
        draft(2, 3, "PA_BNSD", widths=(18, 35)),
        draft(2, 3, "PA_NZ", widths=(18, 35)),
        draft(1, 3, "PA_NZ", heads=1),
    ]
    return Drafts(usual, [draft(2, 67, "PA_BLK_NZ")], [draft(4, 515, "PA_BNSD")])


def _slots(filling: Filling, c: Call) -> Array:
    count, size, length, _ = c.key_cache.shape
    if c.layout in _BY_BLOCK:
        return np.asarray(np.maximum(some_skipped(lambda c: count)(filling, c) * size, -1))
    return some_skipped(lambda c: length if c.layout in _PLAIN else count * size)(filling, c)


def _slot_of_tokens(v: Call) -> Array:
    (b, _, s, _), (_, size, length, _) = v.x.shape, v.key_cache.shape
    if v.layout in _PLAIN:
        return np.where(within(v.slots, length, "an index", -1) < 0, -1, v.slots + length * np.arange(b)[:, None])
    if v.layout not in _BY_BLOCK:
        return np.asarray(v.slots.reshape(b, s))
    if (v.slots[v.slots >= 0] % size).any():
        raise LeftOpen("an index is not the start of a block")
    starts = v.slots.reshape(b, -1)[:, np.arange(s) // size]
    return np.where(starts < 0, -1, starts + np.arange(s) % size)


def _cached(v: Call, c: Call) -> Answers:
    x, width, dtype, slots = exactly(v.x), len(v.gamma), c.x.dtype, _slot_of_tokens(v)
    normed = rms_normed(part(x, ..., slice(width)), v.gamma, v.eps, dtype)
    if v.value is None:
        rows = rotated(part(x, ..., slice(width, None)), v.cos, v.sin, INTERLEAVE_HALF, dtype), normed
    else:
        turned = rotated(part(normed, ..., slice(v.cos.shape[-1])), v.cos, v.sin, INTERLEAVE_HALF, dtype)
        rows = end_to_end([turned, part(normed, ..., slice(v.cos.shape[-1], None))], -1), exactly(v.value)
    found = {}
    for name, own in zip(_PARTS, rows, strict=True):
        (cache, scale, offset), tokens = _of(v, name), own.moved(lambda each: each.swapaxes(1, 2))
        stored = tokens if scale is None else rounded(tokens.perhaps_in(dtype) * scale + offset, "INT8")
        view = by_head if v.layout in _PLAIN else in_tiles(_of(c, name)[0].dtype) if "NZ" in v.layout else by_token
        found[f"{name}_cache"] = put(cache, slots, stored, view)
        found[f"{name}_out"] = own.open_where(slots[:, None, :, None] < 0).answer() if _is_shown(c) else None
    return found


def _torch_cached(t: Any, v: Call, c: Call) -> Answers:
    first, rest = v.x.tensor_split([len(v.gamma)], -1)
    latent = torch_rms_normed(t, first, v.gamma, v.eps)
    if v.value is None:
        key = torch_rotated(t, rest, v.cos, v.sin, INTERLEAVE_HALF)
    else:
        key, latent = (
            t.cat((torch_rotated(t, latent[..., :64], v.cos, v.sin, INTERLEAVE_HALF), latent[..., 64:]), -1),
            v.value,
        )
    (b, _, s, _), (_, size, length, _), slots = v.x.shape, v.key_cache.shape, v.slots
    if v.layout == "Norm":
        slots = (slots + t.arange(b)[:, None] * length).masked_fill(slots == -1, -1)
    elif "BLK" in v.layout:
        slots = (slots[:, None] + t.arange(size)).masked_fill(slots[:, None] == -1, -1).reshape(b, -1)[:, :s]
    found = {"key_out": key, "latent_out": latent}
    for name in _PARTS:
        (cache, scale, offset), rows = _of(v, name), found[f"{name}_out"].transpose(1, 2)
        rows = rows if scale is None else torch_rounded(t, rows * scale + (0 if offset is None else offset), "INT8")
        tile = 32 // cache.element_size() * ("NZ" in v.layout)
        found[f"{name}_cache"] = torch_put(t, cache, slots, rows, 1 + (v.layout == "Norm"), tile)
    return found


_TENSORS = "x gamma cos sin slots key_cache latent_cache key_scale latent_scale key_offset latent_offset"
OPERATORS = versions(
    ByRole(
        "cache",
        _check,
        _drafts,
        {"slots": _slots, **dict.fromkeys(("key_scale", "latent_scale"), lambda filling, c: 2 + 4 * filling.chance)},
        exact_sums=False,
    ),
    _cached,
    _torch_cached,
    {
        "KvRmsNormRopeCache": f"{_TENSORS} eps layout shown key_out latent_out",
        "KvRmsNormRopeCacheV2": f"{_TENSORS} value eps layout shown key_out latent_out",
    },
)
