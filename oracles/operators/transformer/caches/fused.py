"""One tensor split into query, key and value, which are rotated by given tables, quantised and cached."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate, pairwise
from math import prod
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import need, stated
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import BITS, Array
from aclnn_cts.oracles.operators.quantised.parts.in_torch import torch_rounded
from aclnn_cts.oracles.operators.quantised.parts.inexact import Inexact, exactly
from aclnn_cts.oracles.operators.quantised.parts.rounding import rounded
from aclnn_cts.oracles.operators.quantised_products.parts.forms import Call, blocks
from aclnn_cts.oracles.operators.transformer.caches.slots import by_head, put, torch_put
from aclnn_cts.oracles.operators.transformer.roles.axes import Axes
from aclnn_cts.oracles.operators.transformer.roles.data import below, between, distinct, some_skipped
from aclnn_cts.oracles.operators.transformer.roles.family import ByRole, Draft, Drafts, alike, goes
from aclnn_cts.oracles.operators.transformer.roles.steps import part, reshaped, rms_normed, torch_rms_normed
from aclnn_cts.oracles.operators.transformer.roles.versions import Answers, versions, within
from aclnn_cts.oracles.operators.transformer.rotary.turns import HALF, rotated, torch_rotated

_NORMING = Axes(x="T W", q_gamma="128", k_gamma="128", cos="T 128", sin="T 128", slots="T", q_out="T Q")
_NORMING |= dict.fromkeys(("k_scale", "v_scale", "k_offset", "v_offset"), "N 128")
_DEQUANTISING = Axes(x="*T H", k_cache="C L N D", v_cache="C L N D", w_scale="H", bias="H")
_DEQUANTISING |= dict.fromkeys(("k_scale", "v_scale", "k_offset", "v_offset"), "N D")
_HEAD = 128


def _of(c: Call, name: str) -> list[Any]:
    return [getattr(c, f"{name}_{each}") for each in ("cache", "scale", "offset")]


def _heads(x: Inexact, counts: Sequence[int], width: int) -> list[Inexact]:
    heads = reshaped(x, -1, sum(counts), width)
    return [part(heads, slice(None), slice(*span)) for span in pairwise([0, *accumulate(counts)])]


def _check_norming(c: Call) -> Answers:
    alike(c.x, c.q_gamma, c.k_gamma, c.cos, c.sin, c.q_out)
    need(len(c.sizes) == 4 and len(c.heads) == 3 and min(c.sizes) > 0, "qkvSize or headNums has the wrong length")
    (b, s, n, d), (queries, keys, values) = c.sizes, c.heads
    need(d == _HEAD and n == sum(c.heads) and keys == values, "the heads do not fit")
    stated(min(c.heads) > 0 and c.layout == "PA_NZ")
    _NORMING.read(c, T=b * s, W=n * d, Q=queries * d, N=keys)
    count, _, size, _ = c.k_cache.shape
    for cache, scale, offset in (_of(c, name) for name in "kv"):
        goes(cache.dtype in (c.x.dtype, "INT8"))
        need(scale or cache.dtype != "INT8", "a quantised cache lacks its scale")
        stated(cache.dtype == "INT8" or not (scale or offset))
        tile = 256 // BITS[cache.dtype]
        need(cache.shape == (count, keys * d // tile, size, tile) and size % tile == 0, "a cache does not fit")
    need(count >= b * blocks(s, size), "there are too few blocks")
    return {}


def _norming_drafts(c: Call) -> Drafts:
    def draft(b: int, s: int, queries: int, keys: int, quantised: str = "", offset: bool = False) -> Draft:
        n, size, roles = queries + 2 * keys, 32 if quantised else 16, "x q_gamma k_gamma cos sin slots q_out"
        roles += "".join(f" {name}_scale" + f" {name}_offset" * offset for name in quantised)
        found: Draft = _NORMING.shapes(roles, T=b * s, W=n * _HEAD, Q=queries * _HEAD, N=keys)
        for name in "kv":
            dtype, tile = ("INT8", 32) if name in quantised else (c.dtype, 16)
            found[f"{name}_cache"] = Tensor(dtype, (b * blocks(s, size) + 1, keys * _HEAD // tile, size, tile))
        settings = {"sizes": (b, s, n, _HEAD), "heads": (queries, keys, keys), "eps": 1e-6 if s % 2 else 0.5}
        return found | settings | {"layout": "PA_NZ"}

    usual = [draft(1, 3, 2, 1), draft(2, 2, 4, 2, "kv", True), draft(1, 1, 3, 1, "k"), draft(1, 17, 1, 1, "v", True)]
    usual += [draft(3, 2, 16, 2), draft(1, 3, 2, 1) | {"heads": (1, 1, 2)}]
    return Drafts(usual, [draft(2, 67, 4, 1)], [draft(4, 257, 16, 2, "kv")])


def _normed(v: Call, c: Call) -> Answers:
    q, k, value = _heads(exactly(v.x), v.heads, _HEAD)
    cos, sin, dtype = v.cos[:, None], v.sin[:, None], c.x.dtype
    q, k = (
        rotated(rms_normed(*each, v.eps, dtype), cos, sin, HALF, dtype) for each in ((q, v.q_gamma), (k, v.k_gamma))
    )
    found = {"q_out": reshaped(q, len(v.x), -1).answer()}
    for name, rows in (("k", k.perhaps_in(dtype)), ("v", value)):
        cache, scale, offset = _of(v, name)
        found[f"{name}_cache"] = put(
            cache, v.slots, rows if scale is None else rounded(rows / scale + offset, "INT8"), by_head
        )
    return found


def _torch_normed(t: Any, v: Call, c: Call) -> Answers:
    q, k, value = v.x.unflatten(1, (-1, 128)).split(v.heads, 1)
    normed = (torch_rms_normed(t, x, gamma, v.eps) for x, gamma in ((q, v.q_gamma), (k, v.k_gamma)))
    q, k = (torch_rotated(t, each, v.cos[:, None], v.sin[:, None], HALF) for each in normed)
    found = {"q_out": q.flatten(1)}
    for name, rows in (("k", k), ("v", value)):
        cache, scale, offset = _of(v, name)
        rows = rows if scale is None else torch_rounded(t, rows / scale + (0 if offset is None else offset), "INT8")
        found[f"{name}_cache"] = torch_put(t, cache, v.slots, rows, 2)
    return found


def _check_dequantising(c: Call) -> Answers:
    alike(None if c.x.dtype == "INT32" else c.x, c.cos, c.sin, c.q_out, c.k_out, c.v_out)
    e, paged = _DEQUANTISING.read(c), c.layout == "page"
    need(c.w_scale or c.x.dtype != "INT32", "INT32 comes without its scale")
    need(len(e.T) <= 2 and e.H <= 4096 and e.H % 64 == 0, "x has too many axes, or its last does not fit")
    need(c.cos.shape == c.sin.shape == (*e.T, *[1] * (len(e.T) - 1), e.D), "cos and sin do not fit")
    need(c.splits == (e.H - 2 * e.N * e.D, e.N * e.D, e.N * e.D) and e.H % e.D == 0, "sizeSplits does not fit")
    need(c.slots.shape == ((prod(e.T),) if paged else e.T[:1]), "indices does not fit")
    need(c.x_scale is None or c.x_scale.shape == (prod(e.T),), "the scales of x do not fit")
    need((c.quantising, c.order) == ("static", "BSND") and c.layout in ("page", "contiguous", None), "no such mode")
    stated(
        c.splits[0] > 0
        and e.D % 2 == 0
        and (prod(e.T) <= e.C * e.L if paged else e.T[0] < e.C and prod(e.T[1:]) <= e.L)
    )
    keys = Tensor(c.cos.dtype, (*e.T, e.N, e.D) if c.shown else (0,))
    return {"q_out": Tensor(c.cos.dtype, (*e.T, c.splits[0] // e.D, e.D)), "k_out": keys, "v_out": keys}


def _dequantising_drafts(c: Call) -> Drafts:
    def draft(
        tokens: Shape, queries: int, keys: int, width: int, layout: str, given: str = "", bias: str = ""
    ) -> Draft:
        splits, wide = (queries * width, keys * width, keys * width), c.dtype == "INT32"
        roles = f"x k_cache v_cache k_scale v_scale {given}" + " w_scale" * wide
        found = _DEQUANTISING.shapes(
            roles, T=tokens, H=sum(splits), C=tokens[0] + 1, L=prod(tokens[1:]) + 3, N=keys, D=width
        )
        table = Tensor(
            ("FLOAT16", "BFLOAT16")[queries % 2] if wide else c.dtype, (*tokens, *[1] * (len(tokens) - 1), width)
        )
        found |= {"bias": Tensor(bias, (sum(splits),)), "x_scale": (prod(tokens),)} if wide and bias else {}
        slots = (prod(tokens),) if layout == "page" else tokens[:1]
        modes = {"quantising": "static", "order": "BSND", "layout": layout, "shown": queries > 1}
        return found | modes | {"cos": table, "sin": table, "slots": slots, "splits": splits}

    offsets = "k_offset v_offset"
    usual = [draft((2, 3), 2, 1, 128, "contiguous", offsets, "INT32"), draft((3, 2), 3, 2, 64, "page", "", "FLOAT")]
    usual += [draft((5,), 1, 1, 128, "contiguous"), draft((4,), 8, 2, 128, "page", offsets, "BFLOAT16")]
    usual += [draft((1, 1), 24, 4, 128, "page"), draft((1, 1), 25, 4, 128, "page"), draft((2, 3), 2, 1, 128, "other")]
    return Drafts(usual, [draft((67, 2), 2, 1, 64, "page")], [draft((16, 65), 8, 2, 128, "contiguous", offsets)])


def _places(filling: Filling, c: Call) -> Array:
    count, length = c.k_cache.shape[:2]
    fill = (
        distinct(lambda c: count * length)
        if c.layout == "page"
        else below(lambda c: length - prod(c.x.shape[1:-1]) + 1)
    )
    return fill(filling, c)


def _dequantised(v: Call, c: Call, dividing: bool = False) -> Answers:
    x, dtype, (_, length, keys, width) = exactly(v.x.reshape(-1, v.x.shape[-1])), c.cos.dtype, v.k_cache.shape
    if c.x.dtype == "INT32":
        early, late = (v.bias, None) if c.bias and c.bias.dtype == "INT32" else (None, v.bias)
        x = ((x + early) * v.w_scale * (None if v.x_scale is None else v.x_scale[:, None]) + late).perhaps_in(dtype)
    q, k, value = _heads(x, (v.splits[0] // width, keys, keys), width)
    q, k = (rotated(each, v.cos.reshape(-1, 1, width), v.sin.reshape(-1, 1, width), HALF, dtype) for each in (q, k))
    slots, steps = within(v.slots, v.k_cache.size, "an index"), np.arange(prod(v.x.shape[1:-1]))
    if v.layout != "page":
        slots = within(slots[:, None] + steps, length, "an index") + length * np.arange(len(slots))[:, None]
    found: dict[str, Any] = {"q_out": reshaped(q, *c.q_out.shape).answer()}
    for name, rows in (("k", k), ("v", value)):
        (cache, scale, offset), stored = _of(v, name), rows.perhaps_in(dtype)
        found[f"{name}_cache"] = put(
            cache, slots, rounded((stored / scale if dividing else stored * scale) + offset, "INT8")
        )
        found[f"{name}_out"] = reshaped(rows, *c.k_out.shape).answer() if v.shown else None
    return found


def _torch_dequantised(t: Any, v: Call, c: Call) -> Answers:
    x, (_, length, _, width) = v.x.flatten(0, -2), v.k_cache.shape
    if x.dtype == t.int32:
        whole = v.bias is not None and v.bias.dtype == t.int32
        x = (x + v.bias if whole else x) * v.w_scale * (1 if v.x_scale is None else v.x_scale[:, None])
        x = x if whole or v.bias is None else x + v.bias
    q, k, value = (each.unflatten(1, (-1, width)) for each in x.split(v.splits, 1))
    q, k = (torch_rotated(t, each, v.cos.reshape(-1, 1, width), v.sin.reshape(-1, 1, width), HALF) for each in (q, k))
    slots = v.slots
    if v.layout != "page":
        slots = t.cat([b * length + first + t.arange(len(x) // len(slots)) for b, first in enumerate(slots.tolist())])
    found = {"q_out": q.reshape(c.q_out.shape)}
    for name, rows in (("k", k), ("v", value)):
        cache, scale, offset = _of(v, name)
        stored = torch_rounded(t, rows * scale + (0 if offset is None else offset), "INT8")
        found[f"{name}_cache"] = torch_put(t, cache, slots, stored)
        found[f"{name}_out"] = rows.reshape(c.k_out.shape) if v.shown else t.empty(0)
    return found


def _sums(filling: Filling, c: Call) -> Array:
    return np.rint(2000 * filling.chance - 1000) if filling.ordinary.dtype == np.int32 else filling.ordinary


_SCALES = "k_scale v_scale k_offset v_offset"
OPERATORS = (
    *versions(
        ByRole(
            "cache",
            _check_norming,
            _norming_drafts,
            {
                "slots": some_skipped(lambda c: c.k_cache.shape[0] * c.k_cache.shape[2]),
                **dict.fromkeys(("k_scale", "v_scale"), between(0.2, 0.5)),
            },
            exact_sums=False,
        ),
        _normed,
        _torch_normed,
        {
            "QkvRmsNormRopeCache": (
                f"x q_gamma k_gamma cos sin slots q_out k_cache v_cache {_SCALES} sizes heads eps layout "
                "q_before k_before v_before"
            )
        },
    ),
    *versions(
        ByRole(
            "cache",
            _check_dequantising,
            _dequantising_drafts,
            {
                "x": _sums,
                "bias": _sums,
                "slots": _places,
                "w_scale": between(0.002, 0.006),
                "x_scale": between(0.5, 2),
                **dict.fromkeys(("k_scale", "v_scale"), between(2, 5)),
            },
            exact_sums=False,
        ),
        _dequantised,
        _torch_dequantised,
        {
            "DequantRopeQuantKvcache": (
                f"x cos sin k_cache v_cache slots {_SCALES} w_scale x_scale bias splits quantising order shown layout "
                "q_out k_out v_out"
            )
        },
        readings={"divided": partial(_dequantised, dividing=True)},  # the page does not define its Quant
    ),
)
