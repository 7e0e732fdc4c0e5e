"""All that comes before latent attention: the query from two projections, and the key into two caches."""

from collections.abc import Callable
from functools import partial, reduce
from math import prod
from operator import mul
from typing import Any

import numpy as np

from aclnn_cts.cases.data import noise
from aclnn_cts.cases.families.described import modelled, need, stated
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.cases.model.layouts import laid
from aclnn_cts.oracles.operators.definition import Partial
from aclnn_cts.oracles.operators.quantised.parts.in_torch import torch_rounded, torch_symmetric
from aclnn_cts.oracles.operators.quantised.parts.inexact import Inexact, exactly
from aclnn_cts.oracles.operators.quantised.parts.scales import symmetric
from aclnn_cts.oracles.operators.quantised_products.parts.forms import Call, blocks
from aclnn_cts.oracles.operators.transformer.caches.slots import put, torch_put
from aclnn_cts.oracles.operators.transformer.roles.axes import Axes
from aclnn_cts.oracles.operators.transformer.roles.data import between, distinct, over_range
from aclnn_cts.oracles.operators.transformer.roles.family import (
    EVERYWHERE,
    Draft,
    Drafts,
    Fill,
    Unused,
    Unwidened,
    alike,
    goes,
)
from aclnn_cts.oracles.operators.transformer.roles.steps import part, reshaped, rms_normed, times, torch_rms_normed
from aclnn_cts.oracles.operators.transformer.roles.versions import Answers, versions, within
from aclnn_cts.oracles.operators.transformer.rotary.turns import (
    HALF,
    INTERLEAVE,
    INTERLEAVE_HALF,
    rotated,
    torch_rotated,
)

_AXES = Axes(
    x="*T He", dq="He Q", uq="Q U", uk="N D 512", dkv="He 576", q_gamma="Q", kv_gamma="512", sin="*T 64", cos="*T 64"
)
_AXES |= {
    "x_scale": "R 1",
    "dq_scale": "1 Q",
    "uq_scale": "1 U",
    "dkv_scale": "1 576",
    "kr_scale": "1 64",
    "smooth": "1 Q",
}
_LATENT, _ROPE, _TERMS = 512, 64, 6
_HIDDEN = (*range(1024, 8193, 1024), 7680)
_PAGED, _BY_BLOCK, _WHOLE = ("PA_BSND", "PA_NZ"), ("PA_BLK_BSND", "PA_BLK_NZ"), ("TND", "BSND")
_PLAIN, _BY_TENSOR, _BY_CHANNEL, _BY_TILE = range(4)


def _version(c: Call) -> int:
    return 1 if c.api == "MlaProlog" else int(c.api.removeprefix("MlaPrologV")[0])


def _modes(c: Call) -> tuple[int, int]:
    """How the weights and the cache are quantised, by their dtypes."""
    weights = (c.uq.dtype == "INT8") + (c.x.dtype == "INT8")
    return weights, _PLAIN if c.kv_cache.dtype == "BFLOAT16" else _BY_TENSOR if weights == 2 else _BY_CHANNEL


def _check_modes(c: Call) -> None:
    modelled(c.x.dtype in ("BFLOAT16", "INT8"), "weights in floats of 8 bits")
    modelled(c.cache_mode != _BY_TILE, "caches that hold their scales")
    (weights, cache), version = _modes(c), _version(c)
    alike(c.x, c.dq, c.dkv)
    goes(c.uq.dtype in (c.x.dtype, "INT8") and c.kv_cache.dtype in ("BFLOAT16", "INT8")[: 1 + bool(weights)])
    goes(c.kr_cache.dtype == ("INT8" if cache == _BY_CHANNEL else "BFLOAT16"))
    due = dict.fromkeys(("x_scale", "dq_scale", "dkv_scale"), weights == 2) | {"uq_scale": weights > 0, "clip": False}
    due |= {"kv_scale": cache != _PLAIN, "kr_scale": cache == _BY_CHANNEL}
    need(all(getattr(c, role) for role in due if due[role]), "a scale is missing")
    stated(not any(getattr(c, role) for role in due if not due[role]) and (weights or not c.smooth))
    goes(all(getattr(c, role).dtype == "FLOAT" for role in due if due[role]))
    need(
        not c.kv_scale or c.kv_scale.shape == ((1,) if cache == _BY_TENSOR and version > 2 else (1, _LATENT)),
        "no such scale",
    )
    if version > 2:
        settings = c.weights_mode, c.cache_mode, c.query_mode, c.joined, c.with_scales
        need(settings == (weights, cache, cache == _BY_TENSOR, 0, 0), "the modes do not suit the tensors")


def _check_caches(c: Call, tokens: Shape) -> None:
    layout, (*slots, _, _) = c.layout, c.kv_cache.shape
    stated(layout)
    need(layout in (*_PAGED, *(_BY_BLOCK + _WHOLE) * (_version(c) > 2)), "no cache mode has this name")
    need((c.kv_cache.shape, c.kr_cache.shape) == ((*slots, 1, _LATENT), (*slots, 1, _ROPE)), "the caches do not fit")
    stated(c.kv_cache.size)
    modelled(layout not in _BY_BLOCK or len(tokens) == 2, "packed sequences whose indices name blocks")
    stated(not c.lengths)
    if layout in _WHOLE:
        need(
            tuple(slots) == tokens and len(tokens) == len(layout) - 2 and not c.slots,
            "the caches do not fit the tokens",
        )
        return
    need(len(slots) == 2 and 16 <= slots[1] <= 1024 and slots[1] % 16 == 0, "the blocks have no size that is taken")
    due = (tokens[0], blocks(tokens[1], slots[1])) if layout in _BY_BLOCK else tokens
    need(c.slots and c.slots.shape == due, "cacheIndex does not fit")
    stated(prod(due) <= (slots[0] if layout in _BY_BLOCK else prod(slots)))


def _check(c: Call) -> Answers:
    _check_modes(c)
    e, version, (weights, cache) = _AXES.read(c, R=prod(c.x.shape[:-1])), _version(c), _modes(c)
    need(len(e.T) <= 2 and e.He in _HIDDEN and e.U == e.N * (e.D + _ROPE), "tokenX or weightUqQr does not fit")
    need(e.Q in (1536, 2048)[: 1 + (version > 2)] and e.D in (128, 192)[: 1 + (version > 2)], "Hcq or D is not taken")
    need(e.N <= 128 and (version > 3 or e.N.bit_count() == 1), "this number of heads is not taken")
    need(bool(c.sin) == bool(c.cos) == c.turning, "sin and cos do not suit doRope")
    stated(all(each.tiled for each in (c.dq, c.uq, c.dkv)))
    _check_caches(c, e.T)
    shown = version > 2 and (c.out is None or c.normed is not None)
    return {
        "out": Tensor("INT8" if cache == _BY_TENSOR else "BFLOAT16", (*e.T, e.N, _LATENT)),
        "rope_out": (*e.T, e.N, _ROPE),
        "out_scale": (e.R, e.N, 1) if cache == _BY_TENSOR else Unused((1,)) if version == 2 else None,
        "normed": Tensor("INT8" if weights else "BFLOAT16", (*e.T, e.Q)) if shown else None,
        "normed_scale": Tensor("FLOAT", (e.R, 1)) if shown and weights else None,
    }


def _drafts(c: Call) -> Drafts:
    def draft(
        tokens: Shape, heads: int, layout: str, weights: int = 0, cached: bool = False, hidden: int = 1024, **more: Any
    ) -> Draft:
        weights = 2 if c.dtype == "INT8" else weights
        cache = (_BY_TENSOR if weights == 2 else _BY_CHANNEL) if cached and weights else _PLAIN
        roles = "x dq uq uk dkv q_gamma kv_gamma" + " sin cos" * more.get("turning", True) + " uq_scale" * bool(weights)
        roles += (
            " x_scale dq_scale dkv_scale" * (weights == 2)
            + " kr_scale" * (cache == _BY_CHANNEL)
            + " smooth" * bool(cache)
        )
        found = _AXES.shapes(roles, T=tokens, He=hidden, Q=1536, U=192 * heads, N=heads, D=128, R=prod(tokens))
        for role in ("dq", "uq", "dkv"):
            found[role] = Tensor("INT8" if role == "uq" and weights else c.dtype, laid("nz", *found[role]))
        each = blocks(tokens[-1], 16)
        slots = tokens if layout in _WHOLE else (prod(tokens[:-1]) * each + 1, 16)
        found["kv_cache"] = Tensor("INT8" if cache else "BFLOAT16", (*slots, 1, _LATENT))
        found["kr_cache"] = Tensor("INT8" if cache == _BY_CHANNEL else "BFLOAT16", (*slots, 1, _ROPE))
        found["slots"] = None if layout in _WHOLE else (tokens[0], each) if layout in _BY_BLOCK else tokens
        found["kv_scale"] = None if not cache else (1,) if cache == _BY_TENSOR and _version(c) > 2 else (1, _LATENT)
        modes = {
            "weights_mode": weights,
            "cache_mode": cache,
            "query_mode": int(cache == _BY_TENSOR),
            "joined": 0,
            "with_scales": 0,
        }
        return (
            found
            | ({**modes, "tile": 128} if _version(c) > 2 else {})
            | {"q_eps": 1e-5, "kv_eps": 0.5, "layout": layout}
            | more
        )

    usual = [draft((3,), 1, "PA_BSND"), draft((2, 2), 2, "PA_NZ", 1), draft((5,), 1, "PA_BSND", 1, True)]
    usual += [
        draft((2, 3), 1, "BSND", q_factor=0.5, kv_factor=3.0),
        draft((1, 17), 1, "PA_BLK_BSND"),
        draft((2,), 3, "TND", turning=False),
    ]
    return Drafts(usual, [], [draft((16, 2), 32, "PA_BSND", hidden=7168), draft((131,), 8, "PA_NZ", 1, hidden=2048)])


def _make_weights(c: Call, seed: int, keep: Callable[[str, Array], Array]) -> None:
    """Few terms in each sum, so that the roundings between four products still leave a narrow bound."""
    for at, role in enumerate(("dq", "uq", "uk", "dkv")):
        weight = getattr(c, role)
        (*stack, k, n), whole = weight.shape, weight.dtype == "INT8"
        chance = noise.unit(2 * _TERMS * weight.size // k, seed + at).reshape(2, *stack, _TERMS, n)
        values = np.zeros(weight.shape, np.int8 if whole else np.float32)
        np.put_along_axis(values, (chance[0] * k).astype(np.int64), (2 * chance[1] - 1) * (127 if whole else 0.7), -2)
        keep(role, values)


def _slots(filling: Filling, c: Call) -> Array:
    return distinct(lambda c: prod(c.kv_cache.shape[: 1 if c.layout in _BY_BLOCK else 2]))(filling, c)


def _slot_of_tokens(v: Call) -> Array:
    if v.layout in _WHOLE:
        return np.arange(prod(v.x.shape[:-1]))
    slots, size = within(v.slots, v.kv_cache.size, "a cache index"), v.kv_cache.shape[1]
    steps = np.arange(v.x.shape[-2])
    return slots[:, steps // size] * size + steps % size if v.layout in _BY_BLOCK else slots


def _cached(v: Call, cache: Array, rows: Inexact, dtype: str) -> Any:
    """The pages say neither how a cache is quantised, nor how a block in tiles is arranged. All else must stay."""
    slots = _slot_of_tokens(v).ravel()
    found = put(cache, slots, rows, lambda each: each[:, None] if v.layout == "TND" else each)
    if dtype != "INT8" and not v.layout.endswith("NZ"):
        return found
    touched = np.isin(np.arange(prod(cache.shape[:-2])), slots).reshape(*cache.shape[:-2], 1, 1)
    return Partial(cache, np.asarray(touched.any(1, keepdims=True)) if v.layout.endswith("NZ") else touched, exact=True)


def _prologue(v: Call, c: Call, pairing: int = INTERLEAVE_HALF) -> Answers:
    def projected(x: Inexact, weight: Array, *scales: Any) -> Inexact:
        return reduce(mul, scales, times(x, weight)).perhaps_in("BFLOAT16")

    def turned(x: Inexact) -> Inexact:
        return (
            rotated(x, v.cos.reshape(-1, 1, _ROPE), v.sin.reshape(-1, 1, _ROPE), pairing, "FLOAT") if v.turning else x
        )

    x, (heads, width, _), found = exactly(v.x.reshape(-1, v.x.shape[-1])), v.uk.shape, dict[str, Any]()
    normed = rms_normed(projected(x, v.dq, v.x_scale, v.dq_scale), v.q_gamma, v.q_eps, "FLOAT") * v.q_factor
    if v.uq_scale is None:
        found["normed"], normed = reshaped(normed, *v.x.shape[:-1], -1).answer(), normed.perhaps_in("BFLOAT16")
    else:
        normed = normed.perhaps_in("BFLOAT16") * v.smooth
        found["normed"] = symmetric(reshaped(normed, *v.x.shape[:-1], -1), "INT8").y
        found["normed_scale"] = (step := normed.peak((-1,)) / 127).answer()
        normed = Inexact(normed.values, normed.error + 0.57 * (step.values + step.error))  # it may pass through FLOAT16
    both = reshaped(projected(normed, v.uq, v.uq_scale), len(x.values), heads, -1)
    plain = part(both, ..., slice(width)).moved(lambda each: each.swapaxes(0, 1))
    query = times(plain, v.uk).moved(lambda each: each.swapaxes(0, 1).reshape(c.out.shape))
    if c.out.dtype == "INT8":
        query = query.perhaps_in("BFLOAT16")
        found |= {"out": symmetric(query, "INT8").y, "out_scale": reshaped(query.peak((-1,)) / 127, -1, heads).answer()}
    key = projected(x, v.dkv, v.x_scale, v.dkv_scale)
    latent = rms_normed(part(key, ..., slice(_LATENT)), v.kv_gamma, v.kv_eps, "FLOAT") * v.kv_factor
    return {
        "out": query.answer(),
        "rope_out": reshaped(turned(part(both, ..., slice(width, None))), *c.rope_out.shape).answer(),
        "kv_cache": _cached(v, v.kv_cache, latent, c.kv_cache.dtype),
        "kr_cache": _cached(
            v, v.kr_cache, turned(part(key, slice(None), None, slice(_LATENT, None))), c.kr_cache.dtype
        ),
    } | found


def _torch_prologue(t: Any, v: Call, c: Call) -> Answers:
    def projected(x: Any, weight: Any, *scales: Any) -> Any:
        return prod((each for each in scales if each is not None), start=x.float() @ weight.float()).bfloat16()

    def turned(x: Any) -> Any:
        return (
            torch_rotated(t, x, v.cos.reshape(-1, 1, 64), v.sin.reshape(-1, 1, 64), INTERLEAVE_HALF) if v.turning else x
        )

    x, scale = v.x.flatten(0, -2), None
    normed = v.q_factor * torch_rms_normed(t, projected(x, v.dq, v.x_scale, v.dq_scale), v.q_gamma, v.q_eps)
    if v.uq_scale is not None:
        normed, scale = torch_symmetric(t, normed * (1 if v.smooth is None else v.smooth), "INT8")
    both = projected(normed if scale is not None else normed.bfloat16(), v.uq, scale, v.uq_scale)
    plain, rope = both.unflatten(1, (len(v.uk), -1)).split((v.uk.shape[1], 64), -1)
    out = t.einsum("tnd,ndh->tnh", plain.float(), v.uk.float())
    out, out_scale = torch_symmetric(t, out, "INT8") if c.out.dtype == "INT8" else (out, None)
    latent, key = projected(x, v.dkv, v.x_scale, v.dkv_scale).split((512, 64), -1)
    rows = {"kv": v.kv_factor * torch_rms_normed(t, latent, v.kv_gamma, v.kv_eps), "kr": turned(key[:, None])}
    slots, found = t.arange(len(x)) if v.slots is None else v.slots, {}
    if "BLK" in v.layout:
        slots = (slots[..., None] * v.kv_cache.shape[1] + t.arange(v.kv_cache.shape[1])).flatten(1)[:, : v.x.shape[1]]
    for name, own in rows.items():
        cache, factor = getattr(v, f"{name}_cache"), getattr(v, f"{name}_scale")
        own = own if factor is None else torch_rounded(t, own * factor, "INT8")
        found[f"{name}_cache"] = torch_put(t, cache[:, None] if cache.dim() == 3 else cache, slots, own).reshape(
            cache.shape
        )
    outs = {"out": out, "rope_out": turned(rope), "out_scale": out_scale, "normed": normed, "normed_scale": scale}
    return found | {
        role: each.reshape(getattr(c, role).shape)
        for role, each in outs.items()
        if getattr(c, role) and each is not None
    }


_FILLS: dict[str, Fill] = {
    "x": lambda filling, c: over_range(filling, c) if c.x.dtype == "INT8" else filling.ordinary,
    "slots": _slots,
    **dict.fromkeys(("x_scale", "dq_scale", "uq_scale", "dkv_scale"), between(0.005, 0.02)),
    **dict.fromkeys(("q_gamma", "kv_gamma", "smooth"), between(0.5, 1.5)),
    **dict.fromkeys(("kv_scale", "kr_scale"), between(4, 12)),
}
_WEIGHTS, _SCALES = (
    "x dq uq uk dkv q_gamma kv_gamma sin cos",
    "x_scale dq_scale uq_scale dkv_scale kv_scale kr_scale smooth",
)
_EARLY = f"{_WEIGHTS} slots kv_cache kr_cache {_SCALES} q_eps kv_eps layout out rope_out"
_LATER = (
    f"{_WEIGHTS} kv_cache kr_cache slots {_SCALES} lengths clip q_eps kv_eps layout "
    "weights_mode cache_mode query_mode joined with_scales tile q_factor kv_factor"
)
_OUTPUTS = "out rope_out out_scale normed normed_scale"
OPERATORS = versions(
    Unwidened(
        "layer",
        _check,
        _drafts,
        _FILLS,
        {"q_factor": 1.0, "kv_factor": 1.0, "turning": True},
        made=_make_weights,
        heavy_on=EVERYWHERE,
        exact_sums=False,
    ),
    _prologue,
    _torch_prologue,
    {
        "MlaProlog": _EARLY,
        "MlaPrologV2WeightNz": f"{_EARLY} out_scale",
        "MlaPrologV3WeightNz": f"{_LATER} {_OUTPUTS}",
        "MlaPrologV4WeightNz": f"{_LATER} turning {_OUTPUTS}",
    },
    # The pages do not say which elements their ROPE pairs.
    readings={"half": partial(_prologue, pairing=HALF), "interleave": partial(_prologue, pairing=INTERLEAVE)},
)
