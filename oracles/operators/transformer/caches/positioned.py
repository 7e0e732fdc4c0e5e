"""Query and key normalised and rotated by their positions, on up to three axes, and key and value cached."""

from math import prod
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import need, stated
from aclnn_cts.cases.families.family import Filling, Misfit
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.convert import computable
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.definition import Hazard
from aclnn_cts.oracles.operators.quantised.parts.in_torch import torch_rounded, torch_symmetric
from aclnn_cts.oracles.operators.quantised.parts.inexact import Inexact, exactly
from aclnn_cts.oracles.operators.quantised.parts.rounding import GRIDS, rounded
from aclnn_cts.oracles.operators.quantised.parts.scales import symmetric
from aclnn_cts.oracles.operators.quantised_products.parts.forms import Call, blocks
from aclnn_cts.oracles.operators.transformer.caches.slots import by_head, put, torch_put
from aclnn_cts.oracles.operators.transformer.roles.axes import Axes
from aclnn_cts.oracles.operators.transformer.roles.data import below, between, distinct, uneven_lengths
from aclnn_cts.oracles.operators.transformer.roles.family import ByRole, Draft, Drafts, goes
from aclnn_cts.oracles.operators.transformer.roles.steps import rms_normed, times, torch_rms_normed
from aclnn_cts.oracles.operators.transformer.roles.versions import Answers, versions, within
from aclnn_cts.oracles.operators.transformer.rotary.turns import HALF, rotated, torch_rotated

_HEAD, _PAIRS, _MOST_LANES = 128, 64, 21
_TWO_SOURCES = Axes(x="U N 128", other="G N 128", table="P 128", k_cache="C L K 128", v_cache="C L K 128")
_TWO_SOURCES |= {"slots": "T", "positions": "3 T", "sources": "T"}
_TWO_SOURCES |= dict.fromkeys(("q_gamma", "k_gamma", "other_q_gamma", "other_k_gamma"), "128")
_SCALING = Axes(q_gamma="128", k_gamma="128", table="P 128", slots="T", k_cache="C K L 128", v_cache="C K L 128")
_SCALING |= {"scale_cache": "C K L 1", "lengths": "B", "mixing": "128 128", "positions": "T 3"}


def _turned(v: Call, x: Inexact, gamma: Array, positions: Array) -> Inexact:
    """`positions` has a row for time, height and width. All is computed in FLOAT."""
    lanes, (_, height, width) = np.arange(_PAIRS), v.sections or (0, 0, 0)
    axes = np.where(lanes // 3 < np.array([0, height, width])[lanes % 3], lanes % 3, 0)
    rows = within(positions, len(v.table), "a position")[axes].T
    cos, sin = (np.tile(v.table[rows, lanes + start], 2)[:, None] for start in (0, _PAIRS))
    return rotated(rms_normed(x, gamma, v.eps, "FLOAT"), cos, sin, HALF, "FLOAT")


def _torch_turned(t: Any, v: Call, x: Any, gamma: Any, positions: Any) -> Any:
    tables = v.table[positions.long()].unflatten(-1, (2, -1))
    merged = tables[0].clone()
    for axis in (1, 2) if v.sections else ():
        merged[..., axis : 3 * v.sections[axis] : 3] = tables[axis, ..., axis : 3 * v.sections[axis] : 3]
    cos, sin = merged.repeat(1, 1, 2)[:, None].unbind(2)
    return torch_rotated(t, torch_rms_normed(t, x, gamma, v.eps), cos, sin, HALF)


def _split(x: Array, queries: int) -> list[Inexact]:
    return [*map(exactly, np.split(x, [queries, (x.shape[1] + queries) // 2], 1))]


def _sections_fit(sections: Shape) -> bool:
    return len(sections) == 3 and min(sections) >= 0 and sum(sections) <= _PAIRS


def _check_two_sources(c: Call) -> Answers:
    # Whatever else is wrong fails only in the second phase, with a status that the page does not name.
    heads = c.queries, c.keys, c.values
    try:
        e = _TWO_SOURCES.read(c, N=sum(heads), K=c.keys)
    except Misfit as misfit:
        raise ValueError from misfit
    stated(c.other and c.sources and heads in ((8, 1, 1), (16, 2, 2)) and c.eps > 0)
    stated(c.other_q_gamma and c.other_k_gamma and e.T == e.U + e.G <= e.C * e.L)
    stated((not c.sections or _sections_fit(c.sections)) and (not c.out or c.out.shape == (e.T, c.queries, _HEAD)))
    return {"out": (e.T, c.queries, _HEAD)}


def _two_sources_drafts(c: Call) -> Drafts:
    def draft(first: int, second: int, keys: int, size: int, sections: Shape | None) -> Draft:
        count, tokens = blocks(first + second, size) + 1, first + second
        found = _TWO_SOURCES.shapes(
            " ".join(_TWO_SOURCES), U=first, G=second, N=10 * keys, P=37, C=count, L=size, K=keys, T=tokens
        )
        return found | {
            "queries": 8 * keys,
            "keys": keys,
            "values": keys,
            "eps": 1e-6 if first % 2 else 0.5,
            "sections": sections,
        }

    usual = [
        draft(3, 2, 1, 16, (24, 20, 20)),
        draft(2, 1, 2, 5, None),
        draft(1, 4, 1, 16, (0, 7, 30)),
        draft(1, 1, 1, 100, ()),
    ]
    return Drafts(usual, [draft(67, 31, 1, 64, (16, 16, 16))], [draft(515, 256, 2, 128, (24, 20, 20))])


def _from_two_sources(v: Call, c: Call) -> Answers:
    sources = within(v.sources, len(v.sources), "a source")
    q, k, value = _split(np.concatenate([v.x, v.other])[sources], v.queries)
    first, slots = (sources < len(v.x))[:, None, None], within(v.slots, v.k_cache.size, "a slot")
    q = _turned(v, q, np.where(first, v.q_gamma, v.other_q_gamma), v.positions)
    k = _turned(v, k, np.where(first, v.k_gamma, v.other_k_gamma), v.positions)
    return {"out": q.answer(), "k_cache": put(v.k_cache, slots, k), "v_cache": put(v.v_cache, slots, value)}


def _torch_from_two_sources(t: Any, v: Call, c: Call) -> Answers:
    def gammas(first: Any, second: Any) -> Any:
        return t.cat((first.expand(len(v.x), 1, -1), second.expand(len(v.other), 1, -1)))[v.sources.long()]

    q, k, value = t.cat((v.x, v.other))[v.sources.long()].split((v.queries, v.keys, v.values), 1)
    k = _torch_turned(t, v, k, gammas(v.k_gamma, v.other_k_gamma), v.positions)
    return {
        "out": _torch_turned(t, v, q, gammas(v.q_gamma, v.other_q_gamma), v.positions),
        "k_cache": torch_put(t, v.k_cache, v.slots, k),
        "v_cache": torch_put(t, v.v_cache, v.slots, value),
    }


def _orders(c: Call) -> tuple[str, str]:
    return c.order or "TND", c.out_order or "NTD"


def _check_scaling(c: Call) -> Answers:
    need(len(c.heads) == 3 and 0 < c.heads[0] == 8 * c.heads[1] == 8 * c.heads[2] <= 64, "headNums does not fit")
    e, on_axes, (order, out_order) = _SCALING.read(c, K=c.heads[1]), bool(c.sections), _orders(c)
    stated(c.mixing and c.v_scale and (on_axes or (c.starts and c.lengths)))  # these are null pointers
    need(on_axes == bool(c.positions) != bool(c.starts) == bool(c.lengths), "not just one kind of position is given")
    need(
        (order, out_order) in (("TND", "TND"), ("TND", "NTD"), ("NTD", "NTD"))[: 1 if on_axes else 3], "no such layouts"
    )
    need(c.x.shape == (*(e.T, sum(c.heads))[:: 1 if order == "TND" else -1], _HEAD), "qkv does not fit")
    need(c.v_scale.shape == (e.K, _HEAD)[: 1 + on_axes], "the scales of the values do not fit")
    need(
        (c.quantising or "PerTokenPerHead") == ("NoQuant" if on_axes else "PerTokenPerHead"), "qQuantMode does not fit"
    )
    goes(c.k_cache.dtype == ("INT8" if on_axes else "FLOAT8_E4M3FN"))
    if on_axes:
        need(_sections_fit(c.sections) and max(c.sections[1:]) <= _MOST_LANES, "the sections are out of range")
    else:
        need(c.starts.shape == (e.B + 1,), "the starts do not fit the lengths")
    stated(min(e.C * e.L, e.P) >= e.T and (on_axes or e.B <= e.T))
    stated(not any(each.strided for each in (c.k_cache, c.v_cache, c.scale_cache)))  # some strides are allowed
    rows = (e.T, c.heads[0])[:: 1 if out_order == "TND" else -1]
    return {
        "out": Tensor("BFLOAT16" if on_axes else "FLOAT8_E4M3FN", (*rows, _HEAD)),
        "out_scale": None if on_axes else rows,
    }


def _scaling_drafts(c: Call) -> Drafts:
    def draft(tokens: int, keys: int, batch: int, orders: str = "TND TND", sections: Shape | None = None) -> Draft:
        roles = "q_gamma k_gamma table slots k_cache v_cache scale_cache mixing " + (
            "positions" if sections else "lengths"
        )
        found = _SCALING.shapes(roles, P=tokens + 19, T=tokens, C=blocks(tokens, 8) + 1, K=keys, L=8, B=batch)
        order, out_order = orders.split()
        return found | {
            "x": (*(tokens, 10 * keys)[:: 1 if order == "TND" else -1], _HEAD),
            "k_cache": Tensor("INT8" if sections else "FLOAT8_E4M3FN", found["k_cache"]),
            "starts": None if sections else (batch + 1,),
            "v_scale": (keys, _HEAD)[: 1 + bool(sections)],
            "heads": (8 * keys, keys, keys),
            "order": order,
            "out_order": out_order,
            "sections": sections,
            "eps": 1e-6 if tokens % 2 else 0.5,
            "quantising": "NoQuant" if sections else "PerTokenPerHead",
        }

    usual = [
        draft(3, 1, 2, "TND NTD"),
        draft(3, 2, 0, sections=(24, 20, 20)),
        draft(4, 2, 3, "NTD NTD"),
        draft(1, 8, 1),
    ]
    usual += [draft(2, 1, 0, sections=each) for each in ((0, 21, 5), (20, 22, 20))] + [draft(3, 1, 2, "NTD TND")]
    return Drafts(usual, [draft(67, 1, 5)], [draft(515, 2, 9, "TND NTD")])


def _counts(c: Call) -> Array:
    return uneven_lengths(c.slots.size, c.lengths.size, c.slots.size // 2 + 1)


def _mixing(filling: Filling, c: Call) -> Array:
    """Few terms in each sum, so that the roundings before it leave a narrow bound."""
    return np.where(np.argsort(filling.chance, 0, kind="stable") < 3, computable(filling.ordinary), 0)


def _scaled(v: Call, c: Call) -> Answers:
    order, out_order = _orders(v)
    q, k, value = _split(v.x if order == "TND" else v.x.swapaxes(0, 1), v.heads[0])
    if v.sections:
        positions = v.positions.T
    else:
        counts = np.diff(v.starts)
        if v.starts[0] or counts.sum() != len(v.slots) or (counts < 0).any() or (v.lengths < counts).any():
            raise Hazard("the starts do not fit the tokens or the lengths")
        positions = np.tile(np.arange(len(v.slots)) + np.repeat(v.lengths - v.starts[1:], counts), (3, 1))
    turned = (_turned(v, x, gamma, positions) for x, gamma in ((q, v.q_gamma), (k, v.k_gamma)))
    q, k = (times(each.perhaps_in("BFLOAT16"), v.mixing) for each in turned)
    q, slots = (
        q if out_order == "TND" else q.moved(lambda each: each.swapaxes(0, 1)),
        within(v.slots, v.k_cache.size, "a slot"),
    )
    scale = k.peak((-1,)) / GRIDS[c.k_cache.dtype].largest
    values = rounded(value * v.v_scale.reshape(len(v.v_scale), -1), "FLOAT8_E4M3FN")
    out, out_scale = (q.answer(), None) if v.sections else symmetric(q, c.out.dtype)[:2]
    return {
        "k_cache": put(v.k_cache, slots, rounded(k / scale, c.k_cache.dtype, saturates=True), by_head),
        "v_cache": put(v.v_cache, slots, values, by_head),
        "scale_cache": put(v.scale_cache, slots, scale, by_head),
        "out": out,
        "out_scale": out_scale,
    }


def _torch_scaled(t: Any, v: Call, c: Call) -> Answers:
    q, k, value = (v.x.transpose(0, 1) if v.order == "NTD" else v.x).split(v.heads, 1)
    if v.sections:
        positions = v.positions.t()
    else:
        spans = zip(v.lengths.tolist(), v.starts.diff().tolist(), strict=True)
        positions = t.cat([t.arange(length - count, length) for length, count in spans])[None]
    turned = (_torch_turned(t, v, x, gamma, positions) for x, gamma in ((q, v.q_gamma), (k, v.k_gamma)))
    q, k = (each.bfloat16().float() @ v.mixing.float() for each in turned)
    q = q if v.out_order == "TND" else q.transpose(0, 1)
    (k, scale), (out, out_scale) = torch_symmetric(t, k, c.k_cache.dtype), torch_symmetric(t, q, "FLOAT8_E4M3FN")
    value = torch_rounded(t, value * v.v_scale.reshape(len(v.v_scale), -1), "FLOAT8_E4M3FN")
    caches = {"k_cache": k, "v_cache": value, "scale_cache": scale}
    found = {role: torch_put(t, getattr(v, role), v.slots, rows, 2) for role, rows in caches.items()}
    return found | {"out": q if v.sections else out, "out_scale": out_scale[..., 0]}


_POSITIONS = below(lambda c: c.table.shape[0])
OPERATORS = (
    *versions(
        ByRole(
            "cache",
            _check_two_sources,
            _two_sources_drafts,
            {
                "slots": distinct(lambda c: prod(c.k_cache.shape[:2])),
                "sources": distinct(lambda c: c.sources.size),
                "positions": _POSITIONS,
            },
            exact_sums=False,
        ),
        _from_two_sources,
        _torch_from_two_sources,
        {
            "UndGenQkvRmsNormRopeCache": (
                "x q_gamma k_gamma table k_cache v_cache slots positions other other_q_gamma other_k_gamma sources "
                "queries keys values eps sections out"
            )
        },
    ),
    *versions(
        ByRole(
            "cache",
            _check_scaling,
            _scaling_drafts,
            {
                "slots": distinct(lambda c: c.k_cache.shape[0] * c.k_cache.shape[2]),
                "positions": _POSITIONS,
                "starts": lambda filling, c: np.cumsum([0, *_counts(c)]),
                "lengths": lambda filling, c: np.floor(_counts(c) + filling.chance * (c.table.shape[0] - _counts(c))),
                "mixing": _mixing,
                "v_scale": between(2, 9),
            },
            exact_sums=False,
        ),
        _scaled,
        _torch_scaled,
        {
            "QkvRmsNormRopeCacheWithKScale": (
                "x q_gamma k_gamma table slots k_cache v_cache scale_cache starts lengths mixing v_scale positions "
                "heads order out_order eps sections quantising out out_scale"
            )
        },
    ),
)
