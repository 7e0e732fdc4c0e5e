"""Each token copied once for each of its experts, sorted by expert, and perhaps quantised."""

from collections.abc import Callable, Iterator
from functools import partial
from math import prod
from typing import Any, TypeAlias

import numpy as np

from aclnn_cts.cases.families.described import modelled, need, stated
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.model.case import Tensor
from aclnn_cts.cases.model.dtypes import BITS, KIND, SMALL_FLOATS, Array
from aclnn_cts.cases.model.workload import Kernel
from aclnn_cts.oracles.operators.answers import Between
from aclnn_cts.oracles.operators.definition import Hazard, LeftOpen, Partial
from aclnn_cts.oracles.operators.quantised.parts.groups import uneven_rows
from aclnn_cts.oracles.operators.quantised.parts.in_torch import torch_rounded, torch_symmetric
from aclnn_cts.oracles.operators.quantised.parts.inexact import exactly
from aclnn_cts.oracles.operators.quantised.parts.rounding import GRIDS, rounded
from aclnn_cts.oracles.operators.quantised_products.parts.forms import Call
from aclnn_cts.oracles.operators.transformer.experts.order import Order, inverse, torch_rows
from aclnn_cts.oracles.operators.transformer.roles.data import between, spread_over
from aclnn_cts.oracles.operators.transformer.roles.family import ByRole, Draft, Drafts, Unused, by_slot, goes, one_of
from aclnn_cts.oracles.operators.transformer.roles.versions import Answers, Chosen, changed, in_rows, versions, within

Move: TypeAlias = Callable[[Call, Call, Order, Array, Array], Answers]
_PLAIN, _STATIC, _DYNAMIC, _INT4 = -1, 0, 1, 13
_FLOAT_MODES = (*range(2, 10), 11, 12, *range(14, 18))
_TOTALS, _COUNTS, _PAIRS = range(3)
_USUAL_EXPERTS, _ANY_EXPERT = 16, 1 << 24  # where a call does not say how many there are


def _is_ranged(c: Call) -> bool:
    """From V3 on."""
    return c.scattering is not None


def _span(c: Call) -> tuple[int, int]:
    first, end = c.span or (0, c.count if _is_ranged(c) or c.padded or c.totals else _ANY_EXPERT)
    return first, end


def _tally(c: Call) -> int | None:
    """What the output `counts` holds."""
    return (c.tally if c.tallied else None) if _is_ranged(c) else None if c.padded or not c.totals else c.totals - 1


def _check_settings(c: Call) -> None:
    tokens, slots = c.x.shape[0], c.experts.size
    need(c.padded in (0, 1) and min(c.most, c.count) >= 0, "a mode or a number is out of range")
    need(
        not c.padded or (0 < c.capacity <= tokens and c.count), "the capacity or the number of experts is out of range"
    )
    if not _is_ranged(c):
        need(
            c.totals in range(3) and c.capacity >= 0 and (c.count or not c.totals), "a flag or a number is out of range"
        )
        need(c.product != "310p" or (not c.padded and c.x.shape[1] % 32 == 0), "the product lacks this call")
        return
    need(c.tally in range(3) and c.scattering in (0, 1), "a mode is out of range")
    need(c.count <= (5120 if c.tally == _PAIRS else 10240), "there are too many experts")
    stated(c.span != () and c.count)
    need(c.span is None or (len(c.span) == 2 and 0 <= c.span[0] <= c.span[1] <= c.count), "the range does not fit")
    stated(_span(c)[0] < _span(c)[1])
    need(not c.padded or _span(c) == (0, c.count), "padding needs all experts")
    simple = not c.scattering and (c.tally == _COUNTS or not c.tallied)
    if c.product == "950":
        whole = c.api.endswith("V4") or (c.most == slots and c.tallied)
        need(whole, "activeNum is not the number of slots, or the counts are not asked for")
        need(not c.padded or (simple and c.quant == _PLAIN), "the product does not pad in this mode")
    stated(not c.padded or (simple and (c.capacity < tokens or c.product == "950")))


def _check_scales(c: Call) -> str:
    """Gives the output's dtype."""
    (tokens, width), (first, end) = c.x.shape, _span(c)
    later = (_INT4, *_FLOAT_MODES) if c.product == "950" else ()
    need(
        c.quant in ((_PLAIN, _STATIC, _DYNAMIC, *later) if _is_ranged(c) else (_STATIC, _DYNAMIC, None)), "no such mode"
    )
    modelled(c.quant not in _FLOAT_MODES, "tokens that are quantised to floats of 8 or 4 bits")
    scale, offset = (each and each.shape for each in (c.scale, c.offset))
    if c.quant in (None, _PLAIN):
        modelled(not scale or c.scale.dtype == "FLOAT", "MX scales that move with their tokens")
        goes(not scale or not c.x.dtype.startswith(("FLOAT8", "FLOAT4")))
        need(scale in (None, (tokens,)) and offset is None, "the scale or offset does not fit")
        stated(width * BITS[c.x.dtype] % 8 == 0 and not (c.padded and c.x.dtype.startswith(("FLOAT8", "FLOAT4"))))
        stated(c.product == "950" or c.x.dtype not in SMALL_FLOATS)  # the other products have no such dtypes
        return str(c.x.dtype)
    stated(KIND[c.x.dtype] == "float" and BITS[c.x.dtype] > 8)
    if c.quant == _STATIC:
        need(scale == offset == (1,), "static quantisation needs one scale and one offset")
        return "INT8"
    nibbles = c.quant == _INT4 or (not _is_ranged(c) and c.out is not None and c.out.dtype == "INT4")
    smooth = [(1, width)] if nibbles else [(end - first, width)] if _is_ranged(c) else [(1, width), (c.count, width)]
    goes(not nibbles or _is_ranged(c) or c.product != "950")
    need(scale in (None, *smooth), "the scale does not fit")
    stated(offset is None)
    need(not nibbles or (width % 2 == 0 and not c.padded), "INT4 needs an even width and no padding")
    need(c.quant != _INT4 or c.x.dtype != "FLOAT16", "FLOAT16 is not quantised to INT4")
    return "INT4" if nibbles else "INT8"


def _check(c: Call) -> Answers:
    flat = c.product == "950" and c.quant is None
    need(len(c.x.shape) == 2 and len(c.experts.shape) in (2, 2 - flat), "x or expertIdx lacks its rank")
    need(c.x.shape[0] == c.experts.shape[0], "x and expertIdx differ in their rows")
    _check_settings(c)
    dtype, slots, (first, end) = _check_scales(c), c.experts.size, _span(c)
    stated(c.x.shape[1] and 0 not in c.experts.shape[1:] and (c.scale is None or c.scale.dtype == "FLOAT"))
    rows = (c.count, c.capacity) if c.padded else (min(c.most or slots, slots),)
    need(c.limit is None or c.limit.shape in ((), (1,)), "activeNum is not one number")
    need(c.shares is None or c.shares.shape == c.experts.shape, "topkWeight does not fit expertIdx")
    if c.limit and c.out and not c.padded:  # the value on the device decides
        rows = (min(c.out.shape[0], slots),)
        stated(rows[0])
    flat_rows = (prod(rows),)
    counts = (c.count, 2) if c.tally == _PAIRS else (end - first if _is_ranged(c) else c.count,)
    counts = (0,) if c.api.endswith("V4") and not c.tallied else counts
    scales: Any = Unused(flat_rows) if _is_ranged(c) else None
    if c.quant in (_DYNAMIC, _INT4) or (c.quant == _PLAIN and c.scale):
        scales = Tensor("FLOAT", one_of(c.scales, flat_rows, *[(*flat_rows, 1)] * (c.quant == _PLAIN)))
    return {
        "out": Tensor(dtype, (*rows, c.x.shape[1])),
        "places": (slots,),
        "counts": counts if _tally(c) is not None else Unused(counts),
        "before": counts if c.padded and c.uncut else Unused(counts),
        "scales": scales,
        "moved_shares": c.shares and (*flat_rows, 1),
    }


def _draft(c: Call, tokens: int, k: int, width: int, count: int, tally: int | None = _COUNTS, **more: Any) -> Draft:
    usual = {"most": tokens * k, "count": count, "capacity": 0, "padded": int("capacity" in more)}
    if c.api[-2:] in ("V3", "V4"):
        usual |= {"quant": _PLAIN, "scattering": 0, "tally": tally or 0, "tallied": tally is not None}
    else:
        usual |= {"totals": 0 if tally is None else tally + 1, "uncut": "capacity" in more}
    quantised = {"quant": _DYNAMIC} if "Quant" in c.api else {}
    draft = {"x": (tokens, width), "experts": (tokens, k), **usual, **quantised, **more}
    if not c.api.endswith("V4"):
        return draft
    most = draft.pop("most")
    limited = {"limit": (1,), "out": (most, width)} if 0 < most < tokens * k else {}
    return draft | limited | {"shares": (tokens, k) if tokens % 2 else None}


def _kernels(kernel: Kernel, c: Call) -> Iterator[Draft]:
    """The counts show only this card's experts, so all tokens are taken to go to those."""
    given, made = by_slot(kernel.inputs, "x experts scale offset"), by_slot(kernel.outputs, "out places counts")
    (tokens, width), k, more = given.x.shape, given.experts.shape[-1], dict(vars(given))
    count = made.counts.shape[0] if made.counts else max(k, _USUAL_EXPERTS)
    if made.out.dtype != given.x.dtype:
        more["quant"] = _STATIC if given.offset else _DYNAMIC
    if len(made.out.shape) == 3:
        count, more["capacity"] = made.out.shape[:2]
    else:
        more["most"] = made.out.shape[0]
    tally = None if not made.counts else _PAIRS if len(made.counts.shape) == 2 else _COUNTS
    yield _draft(c, tokens, k, width, count, tally, **more)


def _drafts(c: Call) -> Drafts:
    ranged, quantising, draft = c.api[-2:] in ("V3", "V4"), "Quant" in c.api, partial(_draft, c)
    mx: Draft = {
        "out": Tensor("FLOAT8_E4M3FN", (10, 64)),
        "scales": Tensor("FLOAT8_E8M0", (10, 2)),
        "places": (10,),
        "counts": (4,),
    }
    static: Draft = {"quant": _STATIC, "scale": Tensor("FLOAT", (1,)), "offset": (1,)}
    usual = [
        draft(7, 3, 32, 8),
        draft(9, 2, 64, 5, capacity=3),
        draft(5, 4, 35, 9, quant=_DYNAMIC, scale=Tensor("FLOAT", (9, 35))),
        *(draft(6, 2, 96, 16, tally) for tally in (_TOTALS, _PAIRS, None)),
        *(draft(7, 3, 64, 8, most=most) for most in (0, 10, 100, -1)),
        *(draft(9, 3, 17, 12, tally, span=(3, 8), scattering=kind) for tally in range(3) for kind in (0, 1)),
        draft(9, 3, 17, 12, span=(0, 12), scattering=1, scale=Tensor("FLOAT", (9,))),
        draft(9, 3, 32, 12, span=(4, 8), quant=_DYNAMIC, scale=Tensor("FLOAT", (4, 32))),
        draft(9, 3, 32, 12, span=(4, 13)),
        draft(5, 2, 33, 4, **static),
        draft(6, 2, 32, 4, capacity=4, **static),
        draft(6, 2, 32, 4, capacity=2, quant=_DYNAMIC),
        *(draft(5, 2, 66, 4, quant=quant) for quant in (_DYNAMIC, _INT4, 10)),
        draft(5, 2, 64, 4, quant=3, **mx),
        *(draft(5, 2, 64, 4, quant=quant, scale=Tensor("FLOAT", (1, 64))) for quant in (_DYNAMIC, _INT4)),
        *([draft(5, 2, 66, 4, out=Tensor("INT4", (10, 66)))] if quantising else ()),
        *(draft(tokens, k, width, 8) for tokens, k, width in ((1, 8, 256), (33, 1, 1), (3, 2, 257), (0, 2, 32))),
        draft(5, 2, 32, 4, capacity=6),
    ]
    large = [draft(1025, 2, 32, 64), draft(3, 8, 7168, 256, _PAIRS if ranged else _TOTALS, quant=_DYNAMIC)]
    return Drafts(usual, large, [draft(4099, 8, 256, 256), draft(16385, 4, 32, 60, capacity=1000)])


def experts_of_tokens(filling: Filling, c: Call) -> Array:
    """A token's experts differ, as they do after a top-k."""
    chance = filling.chance.reshape(len(filling.chance), -1)
    count = c.count or max(_USUAL_EXPERTS, chance.shape[1])
    experts = spread_over(chance, count) if chance.shape[1] <= count else (chance * count).astype(np.int64)
    return experts.reshape(filling.chance.shape)


def _quantised(x: Array, experts: Array, v: Call, c: Call) -> tuple[Between, Any]:
    if v.quant == _STATIC:
        # The pages name no dtype for these two steps, and the vector unit reaches INT8 from FLOAT16.
        return rounded(exactly(x, "FLOAT16").perhaps_in("FLOAT16") * v.scale + v.offset, "INT8"), None
    smooth = exactly(x) * (None if v.scale is None else v.scale.take(experts, 0, mode="clip"))
    scale = smooth.peak((-1,)) / GRIDS[c.out.dtype].largest
    return rounded(smooth / scale, c.out.dtype), scale


def moved_tokens(v: Call, c: Call, order: Order, slots: Array, tokens: Array) -> Answers:
    """`slots` and `tokens` say what each row holds. A row without any is padding, or is not written."""
    empty = slots[:, None] < 0
    x = np.where(empty, 0, v.x.reshape(len(v.x), prod(v.x.shape[1:]))[tokens])
    unwritten = np.broadcast_to(empty & (not order.capacity), x.shape)
    if v.quant in (None, _PLAIN):
        out = Partial(x.reshape(c.out.shape), unwritten.reshape(c.out.shape), exact=True)
        return {"out": out, "scales": None if v.scale is None else Partial(v.scale[tokens], slots < 0, exact=True)}
    if not np.isfinite(v.x).all():
        raise LeftOpen("a token is not finite")
    y, scale = _quantised(x, order.experts[slots], v, c)
    y = y.moved(lambda each: np.where(empty, False, each))
    y = y._replace(open=y.open | unwritten).moved(lambda each: each.reshape(c.out.shape))
    return {"out": y, "scales": scale and scale.open_where(empty).answer()}


def many_moved_tokens(v: Call, c: Call, order: Order, slots: Array, tokens: Array) -> Answers:
    def moved(own: Call, c: Call) -> Answers:
        out = Tensor(c.out.dtype, (len(own.slots), c.out.size // len(slots)))
        return moved_tokens(own, changed(c, out=out), order, own.slots, np.arange(len(own.slots)))

    def cut(rows: Array) -> Call:
        scale = v.scale[tokens[rows]] if v.quant == _PLAIN and v.scale is not None else v.scale
        return changed(v, x=v.x[tokens[rows]], experts=None, slots=slots[rows], scale=scale)

    scaled = v.quant in (_DYNAMIC, _INT4) or (v.quant == _PLAIN and v.scale is not None)
    return {role: in_rows(moved, c, role, len(slots), cut) for role in ("out", "scales")[: 1 + scaled]}


def _tallied(counts: Array, tally: int | None, c: Call) -> Array | Partial | None:
    if tally != _PAIRS:
        return None if tally is None else counts if tally == _COUNTS else np.cumsum(counts)
    used = np.flatnonzero(counts)
    pairs = np.zeros(c.counts.shape, np.int64)
    pairs[: len(used)] = np.stack([used + _span(c)[0], counts[used]], 1)
    return Partial(pairs, np.arange(len(pairs))[:, None] >= len(used))


def _routed(v: Call, c: Call, move: Move = moved_tokens) -> Chosen:
    first, end = _span(c)
    experts = within(v.experts.ravel(), v.count if _is_ranged(c) else end, "an expert")
    order, k = Order(experts - first, end - first, v.capacity * v.padded), prod(v.experts.shape[1:])
    active, counts = int(order.active.sum()), order.counts() if end < _ANY_EXPERT else np.zeros(0)
    fixed = {"counts": _tallied(counts, _tally(c), c), "before": counts if v.padded and v.uncut else None}

    if v.limit is not None and not v.padded and min(v.limit.item() or len(experts), len(experts)) != c.out.shape[0]:
        raise Hazard("activeNum does not give the output's rows")

    def answers(places: Array) -> Answers:
        slots = inverse(places, prod(c.out.shape[:-1]))
        if v.shares is not None:
            fixed["moved_shares"] = Partial(np.append(v.shares, 0)[slots], (slots < 0) & (not v.padded), exact=True)
        shown = Partial(inverse(places, len(places)), np.arange(len(places)) >= active) if v.scattering else places
        return {**move(v, c, order, slots, slots // k), **fixed, "places": shown}

    def read(seen: Call) -> Array:
        return order.permitted(inverse(seen.places[:active], len(experts)) if v.scattering else seen.places)

    return Chosen(order.usual(), answers, read)


def torch_quantised_tokens(t: Any, x: Any, experts: Any, v: Call, dtype: str) -> tuple[Any, Any]:
    if v.quant == _STATIC:
        return torch_rounded(t, x.float() * v.scale + v.offset, "INT8"), None
    smooth = 1 if v.scale is None else v.scale[experts] if len(v.scale) > 1 else v.scale
    y, scale = torch_symmetric(t, x.float() * smooth, dtype)
    return y, scale.flatten()


def _torch_routed(t: Any, v: Call, c: Call) -> Answers:
    experts, k = v.experts.flatten().long(), v.experts.shape[1:].numel()
    first, end = v.span or (0, max([v.count, *(experts + 1).tolist()]))
    by_expert = [t.nonzero(experts == each).flatten() for each in range(first, end)]
    counts, slots = t.tensor([*map(len, by_expert)]), t.cat(by_expert)
    x, scales = v.x[slots // k], None if v.scale is None or v.quant != _PLAIN else v.scale[slots // k]
    if v.quant not in (None, _PLAIN):
        x, scales = torch_quantised_tokens(t, x, experts[slots] - first, v, c.out.dtype)
    # For each row of the output, its place in the sorted order.
    runs = t.arange(len(slots)).split(counts.tolist()) if v.padded else [t.arange(len(slots))]
    length = v.capacity if v.padded else len(experts)
    rows = t.cat([t.nn.functional.pad(run, (0, length - len(run)), value=-1) for run in runs])
    places = t.full((len(experts),), -1).index_put((slots[rows[rows >= 0]],), t.nonzero(rows >= 0).flatten())
    kept = rows[: None if v.padded else (v.most if v.limit is None else int(v.limit)) or None]
    pairs = t.stack((t.arange(first, end), counts), 1)[counts > 0]
    tallies = counts.cumsum(0), counts, t.nn.functional.pad(pairs, (0, 0, 0, max(v.count - len(pairs), 0)))
    return {
        "out": torch_rows(t, x, kept).reshape(c.out.shape),
        "places": torch_rows(t, slots, rows) if v.scattering else places,
        "counts": tallies[v.tally] if v.tallied else tallies[v.totals - 1] if v.totals else None,
        "before": counts if v.uncut else None,
        "moved_shares": None if v.shares is None else torch_rows(t, v.shares.flatten()[slots], kept)[:, None],
        "scales": None if scales is None else torch_rows(t, scales, kept),
    }


def _scale(filling: Filling, c: Call) -> Array:
    return np.asarray(between(0.5, 2)(filling, c) * (12 if c.quant == _STATIC else 1))


def _limit(filling: Filling, c: Call) -> Array:
    return np.full(filling.chance.shape, c.out.shape[0])


def _tokens(filling: Filling, c: Call) -> Array:
    return uneven_rows(filling) if c.quant in (_DYNAMIC, _INT4) else filling.ordinary


_NUMBERS = "most capacity count padded"
_QUANTISING = f"x experts scale offset {_NUMBERS}"
OPERATORS = versions(
    ByRole(
        "experts",
        _check,
        _drafts,
        {"x": _tokens, "experts": experts_of_tokens, "scale": _scale, "limit": _limit},
        {"most": 0},
        kernels=_kernels,
    ),
    _routed,
    _torch_routed,
    {
        "MoeInitRoutingV2": f"x experts {_NUMBERS} totals uncut out places counts before",
        "MoeInitRoutingQuantV2": f"{_QUANTISING} totals uncut quant out places counts before scales",
        "MoeInitRoutingV3": f"{_QUANTISING} tally tallied quant span scattering out places counts scales",
        "MoeInitRoutingV4": (
            "x experts scale offset limit shares capacity count padded tally tallied quant span scattering "
            "out places counts scales moved_shares"
        ),
    },
    large=partial(_routed, move=many_moved_tokens),
)
