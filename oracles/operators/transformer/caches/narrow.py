"""Caches of 8 and 4 bits, with their scales."""

from itertools import permutations
from math import prod
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import modelled, need, stated
from aclnn_cts.cases.model.case import Tensor
from aclnn_cts.cases.model.convert import convert, float_limits
from aclnn_cts.cases.model.dtypes import NUMPY, Array
from aclnn_cts.oracles.operators.answers import AnyOf, Between, confirm
from aclnn_cts.oracles.operators.definition import LeftOpen
from aclnn_cts.oracles.operators.quantised.parts.groups import uneven_rows
from aclnn_cts.oracles.operators.quantised.parts.in_torch import torch_mx, torch_symmetric
from aclnn_cts.oracles.operators.quantised.parts.inexact import Inexact, exactly
from aclnn_cts.oracles.operators.quantised.parts.rounding import GRIDS, rounded
from aclnn_cts.oracles.operators.quantised_products.parts.forms import Call, blocks
from aclnn_cts.oracles.operators.transformer.caches.slots import by_head, put, torch_put
from aclnn_cts.oracles.operators.transformer.roles.axes import Axes
from aclnn_cts.oracles.operators.transformer.roles.data import distinct, some_skipped
from aclnn_cts.oracles.operators.transformer.roles.family import ByRole, Draft, Drafts, alike, goes
from aclnn_cts.oracles.operators.transformer.roles.steps import reshaped
from aclnn_cts.oracles.operators.transformer.roles.versions import Answers, Chosen, versions, within

_SCALED = Axes(key="T N D", value="T N D", key_cache="C N L D", value_cache="C N L D", slots="T", scale="T N")
_SCALED |= {"scale_cache": "C N L 1"}
_INDEXER = Axes(cache="C L 1 W", scale_cache="C L 1 S", x="T D", slots="T")
_MX8, _BY_ROW, _HIFLOAT, _MX4 = range(4)
_MX_BLOCK, _GROUP, _ROPE, _WIDEST = 32, 64, 64, 8192
_FP8 = ("FLOAT8_E4M3FN", "FLOAT8_E5M2")
_SLOTS = {"slots": some_skipped(lambda c: prod(c.cache.shape[:2])), "x": uneven_rows}
_CACHES = {"key_cache": "key", "value_cache": "value", "scale_cache": "scale"}


def _check_scaled(c: Call) -> Answers:
    alike(c.key, c.value, c.key_cache, c.value_cache)
    e = _SCALED.read(c)
    stated(c.layout in (None, "BNBD") and e.T <= e.C * e.L)
    return {}


def _scaled_drafts(c: Call) -> Drafts:
    def draft(*extents: int) -> Draft:
        found = _SCALED.shapes(" ".join(_SCALED), **dict(zip("TNDCL", extents, strict=True)))
        return found | {"layout": "BNBD" if extents[0] % 2 else None}

    usual = [draft(5, 2, 32, 3, 4), draft(6, 3, 18, 2, 3), draft(1, 4, 128, 2, 16), draft(7, 1, 1, 9, 1)]
    return Drafts(usual, [draft(131, 2, 64, 3, 128)], [draft(4099, 4, 128, 65, 128)])


def _scattered(v: Call, c: Call) -> Answers:
    slots, caches = within(v.slots, v.key_cache.size, "a slot"), _CACHES.items()
    return {role: put(getattr(v, role), slots, exactly(getattr(v, rows)), by_head).values for role, rows in caches}


def _torch_scattered(t: Any, v: Call, c: Call) -> Answers:
    return {
        role: torch_put(t, getattr(v, role), v.slots, getattr(v, rows).double(), 2) for role, rows in _CACHES.items()
    }


def _check_indexer(c: Call) -> Answers:
    e, by_block = _INDEXER.read(c), c.mode in (_MX8, _MX4)
    need(c.mode in range(4) and e.D % _MX_BLOCK == 0 and e.D <= _WIDEST, "quantMode or the last axis is out of range")
    goes(c.scale_cache.dtype == ("FLOAT8_E8M0" if by_block else "FLOAT"))
    goes(c.cache.dtype == "UINT8" or c.cache.dtype.startswith("FLOAT4" if c.mode == _MX4 else "FLOAT8"))
    need(e.W >= e.D and (e.D // _MX_BLOCK if by_block else 1) <= e.S, "a cache is too narrow")
    need(c.mode != _MX4 or e.W % 2 == 0, "a cache of 4 bits has an odd width")
    modelled(c.mode != _HIFLOAT and c.cache.dtype != "UINT8", "caches whose bytes hold another dtype")
    stated(e.T <= e.C * e.L and (c.rounding or c.mode != _MX8))
    return {}


def _indexer_drafts(c: Call) -> Drafts:
    def draft(tokens: int, width: int, mode: int, dtype: str, spare: int = 0) -> Draft:
        scales = width // _MX_BLOCK if mode in (_MX8, _MX4) else 1
        found = _INDEXER.shapes(
            "cache scale_cache x slots", C=tokens // 4 + 2, L=4, W=width + spare, S=scales + spare, T=tokens, D=width
        )
        cache = Tensor(dtype, found["cache"])
        scale_cache = Tensor("FLOAT8_E8M0" if mode in (_MX8, _MX4) else "FLOAT", found["scale_cache"])
        return found | {"cache": cache, "scale_cache": scale_cache, "mode": mode, "rounding": True, "factor": 1.0}

    usual = [draft(5, 128, _BY_ROW, _FP8[0]), draft(3, 64, _MX8, _FP8[1], 2), draft(4, 96, _MX4, "FLOAT4_E2M1")]
    usual += [draft(3, 32, _BY_ROW, _FP8[1], 3), draft(1, 8192, _MX8, _FP8[0]), draft(3, 64, _MX4, "FLOAT4_E1M2", 2)]
    usual += [draft(3, 64, _HIFLOAT, "UINT8"), draft(3, 48, _BY_ROW, _FP8[0]), draft(3, 64, 4, _FP8[0])]
    return Drafts(usual, [draft(131, 128, _BY_ROW, _FP8[0])], [draft(4099, 128, _MX8, _FP8[0])])


def _padded(rows: Between, cache: Array) -> Between:
    """No page says what becomes of the rest of a slot."""
    rest = (0, 0), (0, cache.shape[-1] - rows.values[0].size)
    flat = rows.moved(lambda each: np.broadcast_to(each, rows.values.shape).reshape(len(rows.values), -1))
    values, low, high = (np.pad(each, rest, constant_values=1) for each in flat[:3])
    return Between(values, low, high, np.pad(flat.open, rest, constant_values=True))


def _indexed(v: Call, c: Call) -> Answers | Chosen:
    x = reshaped(exactly(v.x), len(v.x), -1, v.x.shape[1] if v.mode == _BY_ROW else _MX_BLOCK)
    scale = x.peak((-1,)) / GRIDS[c.cache.dtype].largest
    if not (np.isfinite(scale.values) & (scale.values > 0)).all():
        raise LeftOpen("a group is all zeros, or not finite")

    def elements(divisor: Inexact | Array) -> Any:
        return put(v.cache, v.slots, _padded(rounded(x / divisor, c.cache.dtype, saturates=True), v.cache))

    if v.mode == _BY_ROW:
        scales = reshaped(scale, -1, 1).open_where(np.arange(v.scale_cache.shape[-1]) > 0)
        wide = Inexact(np.broadcast_to(scales.values, scales.error.shape), scales.error)
        return {"cache": elements(scale), "scale_cache": put(v.scale_cache, v.slots, wide)}
    # The page does not say which way a scale is rounded to a power of two.
    above = np.ldexp(1.0, np.frexp(scale.values)[1])

    def answers(powers: Array) -> Answers:
        shown = _padded(Between(powers, powers, powers), v.scale_cache)
        return {"cache": elements(powers), "scale_cache": put(v.scale_cache, v.slots, shown)}

    def read(seen: Call) -> Array:
        stored = seen.scale_cache.reshape(-1, v.scale_cache.shape[-1])[v.slots, : above.shape[1], None]
        powers = np.where(v.slots[:, None, None] < 0, above, stored)
        confirm((powers == above) | (powers == above / 2), "a scale is no neighbouring power of two")
        return powers

    return Chosen(above, answers, read)


def _torch_indexed(t: Any, v: Call, c: Call) -> Answers:
    if v.mode == _BY_ROW:
        y, scale = torch_symmetric(t, v.x, c.cache.dtype)
    else:
        y, pairs = torch_mx(t, v.x, c.cache.dtype)
        scale = pairs.flatten(1)[:, : v.x.shape[1] // 32]
    caches = {"cache": (v.cache, y), "scale_cache": (v.scale_cache, scale)}
    widened = {
        role: t.nn.functional.pad(rows, (0, cache.shape[-1] - rows.shape[1]), value=1)
        for role, (cache, rows) in caches.items()
    }
    return {role: torch_put(t, caches[role][0], v.slots, rows) for role, rows in widened.items()}


def _fields(width: int, mode: int) -> dict[str, int]:
    """The bytes of each part of a packed token."""
    return {"rope": 2 * _ROPE, "numbers": width - _ROPE, "scales": (width - _ROPE) // _GROUP * (2 - mode)}


def _check_packed(c: Call) -> Answers:
    e = _INDEXER.read(c)
    need(
        c.mode in range(3) and e.D % _GROUP == 0 and _ROPE < e.D <= _WIDEST,
        "quantMode or the last axis is out of range",
    )
    modelled(c.mode != 2, "tokens that are packed in 4 bits")
    length = sum(_fields(e.D, c.mode).values())
    need((length if c.mode else 32 * blocks(length, 32)) <= e.W, "the cache is too narrow")
    stated(e.T <= e.C * e.L and c.group == _GROUP and (c.rounding or not c.mode))
    return {}


def _packed_drafts(c: Call) -> Drafts:
    def draft(tokens: int, width: int, room: int, mode: int, rounding: bool = True) -> Draft:
        found = _INDEXER.shapes("cache x slots", C=tokens // 4 + 2, L=4, W=room, T=tokens, D=width)
        return found | {"group": _GROUP, "mode": mode, "rounding": rounding, "factor": 1.0}

    usual = [draft(5, 256, 384, 1), draft(3, 128, 224, 0, False), draft(4, 512, 583, 1), draft(1, 512, 608, 0)]
    usual += [draft(3, 256, 256, 2), draft(3, 256, 322, 1), draft(3, 64, 384, 1), draft(3, 256, 384, 3)]
    return Drafts(usual, [draft(131, 256, 323, 1)], [draft(2051, 512, 640, 1)])


def _holds(fields: dict[str, Array], x: Array, mode: int, dtype: str) -> bool:
    """The rotated part as it was, and the rest to half a step, under scales that bring each group near the top."""
    rope, scales = (np.ascontiguousarray(fields[name]) for name in ("rope", "scales"))
    factors = scales.view(NUMPY["FLOAT8_E8M0" if mode else "BFLOAT16"]).astype(np.float64)[..., None]
    groups = x[:, :-_ROPE].reshape(*factors.shape[:2], -1)
    numbers = np.ascontiguousarray(fields["numbers"]).view(NUMPY[dtype]).astype(np.float64).reshape(groups.shape)
    (least, _, step, largest), peaks = float_limits(dtype), np.abs(groups).max(-1, keepdims=True)
    close = np.abs(numbers * factors - groups) <= (step / 2 + 2.0**-7) * np.abs(groups) + least * factors
    fitting = (peaks == 0) | (np.abs(np.log2(factors * largest / peaks) - 0.5) < 0.52)
    return bool((rope.view(NUMPY["BFLOAT16"]).astype(np.float64) == x[:, -_ROPE:]).all() and (close & fitting).all())


def _packed(v: Call, c: Call) -> Answers:
    """The page names neither the order of a token's parts nor its float of 8 bits. All tokens must share them."""
    if not np.isfinite(v.x).all():
        raise LeftOpen("a token is not finite")
    sizes, x, kept = _fields(v.x.shape[1], v.mode), v.x.astype(np.float64), v.slots >= 0
    groups = x[:, :-_ROPE].reshape(len(x), -1, _GROUP)
    scales = np.maximum(np.abs(groups).max(-1, keepdims=True), 2.0**-100) / GRIDS[_FP8[0]].largest
    scales = np.ldexp(1.0, np.frexp(scales)[1]) if v.rounding else scales
    numbers = rounded(exactly(groups / scales), _FP8[0], saturates=True).values
    typed = (x[:, -_ROPE:], "BFLOAT16"), (numbers, _FP8[0]), (scales, "FLOAT8_E8M0" if v.mode else "BFLOAT16")
    raw = np.concatenate([convert(each, dtype).reshape(len(x), -1).view(np.uint8) for each, dtype in typed], 1)
    usual = put(v.cache, v.slots, _padded(Between(raw, raw, raw), v.cache))

    def allows(given: Array) -> Array:
        rows = given.reshape(-1, given.shape[-1])[v.slots[kept]].astype(np.uint8)
        cuts = ((order, np.split(rows, np.cumsum([*map(sizes.get, order)]), 1)) for order in permutations(sizes))
        ways = (dict(zip(order, parts, strict=False)) for order, parts in cuts)
        with np.errstate(all="ignore"):
            right = not kept.any() or any(_holds(way, x[kept], v.mode, dtype) for way in ways for dtype in _FP8)
        written = np.isin(np.arange(prod(given.shape[:2])), v.slots).reshape(*given.shape[:3], 1)
        return np.where(written, right, given == v.cache)

    return {"cache": AnyOf(usual.values, allows)}


def _torch_packed(t: Any, v: Call, c: Call) -> Answers:
    groups = v.x[:, :-64].float().unflatten(1, (-1, 64))
    scales = groups.abs().amax(-1, keepdim=True).clamp(min=1e-30) / 448
    scales = scales.log2().ceil().exp2() if v.rounding else scales
    stored = (scales.log2() + 127).to(t.uint8) if v.mode else scales.bfloat16()
    fields = (groups / scales).clamp(-448, 448).to(t.float8_e4m3fn), v.x[:, -64:], stored
    rows = t.cat([each.flatten(1).clone(memory_format=t.contiguous_format).view(t.uint8) for each in fields], 1)
    return {"cache": torch_put(t, v.cache, v.slots, t.nn.functional.pad(rows, (0, v.cache.shape[-1] - rows.shape[1])))}


OPERATORS = (
    *versions(
        ByRole(
            "cache",
            _check_scaled,
            _scaled_drafts,
            {"slots": distinct(lambda c: c.scale_cache.size // c.key.shape[1])},
            lead="key",
        ),
        _scattered,
        _torch_scattered,
        {"ScatterPaKvCacheWithKScale": "key value key_cache value_cache slots scale scale_cache layout"},
        exact=True,
    ),
    *versions(
        ByRole("cache", _check_indexer, _indexer_drafts, _SLOTS, exact_sums=False),
        _indexed,
        _torch_indexed,
        {"IndexerQuantCache": "cache scale_cache x slots mode rounding factor"},
    ),
    *versions(
        ByRole("cache", _check_packed, _packed_drafts, _SLOTS, exact_sums=False),
        _packed,
        _torch_packed,
        {"KvCompressEpilog": "cache x slots group mode rounding factor"},
        depth="properties",
    ),
)
