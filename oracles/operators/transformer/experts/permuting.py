"""Tokens sorted by expert, with none dropped or padded: the first routing operators, and the permutations."""

from functools import partial
from math import prod
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import modelled, need, stated
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.model.case import Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.definition import Hazard, Partial
from aclnn_cts.oracles.operators.quantised_products.parts.forms import Call
from aclnn_cts.oracles.operators.transformer.experts.order import Order, inverse
from aclnn_cts.oracles.operators.transformer.experts.routing import (
    Move,
    experts_of_tokens,
    many_moved_tokens,
    moved_tokens,
    torch_quantised_tokens,
)
from aclnn_cts.oracles.operators.transformer.roles.family import ByRole, Draft, Drafts, Unused, alike
from aclnn_cts.oracles.operators.transformer.roles.versions import Answers, Chosen, changed, versions, within

_MOST_INDEX = (1 << 24) - 1


def _sorted(v: Call, c: Call, experts: Array, tokens: Array, move: Move) -> Chosen:
    """`experts` and `tokens` are those of each slot."""
    order = Order(experts, _MOST_INDEX)

    def answers(places: Array) -> Answers:
        slots = inverse(places - (v.span[0] if v.span else 0), c.out.shape[0])
        shares = Partial(v.shares.ravel()[slots], exact=True) if v.span and v.shares is not None else None
        indices = {"places": places, "sorted": np.sort(experts)}
        return {**move(v, c, order, slots, tokens[slots]), **indices, "moved_shares": shares}

    return Chosen(order.usual(), answers, lambda seen: order.permitted(seen.places))


def _check_routing(c: Call) -> Answers:
    need(
        len(c.x.shape) == len(c.experts.shape) == 2 and c.slots.shape == c.experts.shape, "a rank or shape does not fit"
    )
    (tokens, k), width = c.experts.shape, c.x.shape[1]
    need(c.x.shape[0] == tokens and c.most >= 0, "x and expertIdx differ in their rows, or activeNum is negative")
    stated(c.most and c.x.size and k and c.scale != 0)
    out = Tensor(c.x.dtype if c.quant is None else "INT8", (min(tokens, c.most) * k, width))
    return {"out": out, "places": (tokens * k,), "sorted": (tokens * k,)}


def _routing_drafts(c: Call) -> Drafts:
    def draft(tokens: int, k: int, width: int, most: int = 0) -> Draft:
        quantised = {"scale": 12.5 + tokens, "offset": 0.75 * k} if "Quant" in c.api else {}
        return {"x": (tokens, width), "slots": (tokens, k), "experts": (tokens, k), "most": most or tokens, **quantised}

    usual = [draft(7, 3, 32), draft(9, 2, 35, 4), draft(1, 8, 257), draft(33, 1, 1), draft(5, 2, 64, 9)]
    return Drafts([*usual, draft(5, 2, 64, -1)], [draft(1025, 2, 16), draft(3, 2, 7168)], [draft(4099, 8, 256)])


def _by_column(filling: Filling, c: Call) -> Array:
    """As MoeGatingTopKSoftmax numbers the slots."""
    return np.arange(filling.chance.size).reshape(filling.chance.shape, order="F")


def _routed(v: Call, c: Call, move: Move = moved_tokens) -> Chosen:
    slots = within(v.slots.ravel(), v.slots.size, "a row index", distinct=True)
    experts = within(v.experts.ravel(), _MOST_INDEX, "an expert")[np.argsort(slots)]
    return _sorted(v, c, experts, np.arange(len(slots)) % len(v.x), move)


def _torch_routed(t: Any, v: Call, c: Call) -> Answers:
    experts, order = v.experts.flatten().sort(stable=True)
    slots = v.slots.flatten()[order].long()
    x = v.x[slots % len(v.x)][: v.most * v.experts.shape[1]]
    x = x if v.quant is None else torch_quantised_tokens(t, x, None, v, "INT8")[0]
    return {"out": x, "places": slots.argsort(), "sorted": experts}


def _check_permute(c: Call) -> Answers:
    alike(c.x, None if c.product == "950" and c.mx not in (None, -1) else c.out)
    need(len(c.x.shape) >= 2 and len(c.experts.shape) in (1, 2), "tokens or indices lacks its rank")
    need(not c.padded and c.experts.shape[0] == c.x.shape[0], "paddedMode is set, or the indices do not fit the tokens")
    need(c.experts.size < _MOST_INDEX, "there are too many indices")
    rows, rest = len(range(c.experts.size)[: c.most or None]), c.x.shape[1:]
    stated(c.most >= -c.experts.size)
    need(c.api == "MoeTokenPermute" or len(rest) == 1, "tokens is no matrix")
    if c.span is not None:
        need(len(c.span) == 2 and (c.shares or c.experts).shape == c.experts.shape, "the range or probs does not fit")
        stated(0 <= c.span[0] < c.span[1] <= c.experts.size and c.most in (0, c.experts.size))
        stated(not c.shares or c.shares.dtype == c.x.dtype)
        rows = c.span[1] - c.span[0]
    if c.mx not in (None, -1):
        need(c.mx in (2, 3, 9), "no such quantMode")
        modelled(c.product != "950", "tokens that are quantised to floats of 8 or 4 bits")
    if c.out is not None and len(c.out.shape) >= 2 and prod(c.out.shape[1:]) == prod(rest):
        rest = c.out.shape[1:]
    shares = (rows,) if c.span and c.shares else Unused((rows,))
    return {"out": (rows, *rest), "places": (c.experts.size,), "moved_shares": shares, "scales": Tensor("FLOAT", (0,))}


def _permute_drafts(c: Call) -> Drafts:
    def draft(x: tuple[int, ...], k: int, most: int = 0, padded: bool = False) -> Draft:
        tensors = {"x": x, "experts": (x[0], k) if k else x[:1]}
        own: Draft = {"mx": -1} if c.api.endswith("V2") else {}
        if c.api.endswith("Ep") and not most:
            slots = prod(tensors["experts"])
            own = {"span": (slots // 3, slots - slots // 4), "shares": tensors["experts"] if k else None}
        return {**tensors, "most": most, "padded": padded, **own}

    usual = [
        *(draft((7, 32), 3), draft((9, 35), 2, 11), draft((6, 17), 0), draft((5, 64), 4, -3), draft((5, 3, 7), 2, 10)),
        *(draft((1, 257), 8, 100), draft((33, 1), 1), draft((0, 32), 2), draft((5, 32), 2, padded=True)),
    ]
    usual += [draft((5, 64), 2) | {"mx": mode} for mode in (3, 4)]
    return Drafts(usual, [draft((1025, 16), 2), draft((3, 7168), 8)], [draft((4099, 256), 8)])


def _permuted(v: Call, c: Call, move: Move = moved_tokens) -> Chosen:
    experts = within(v.experts.ravel(), 10240 if c.x.dtype == "INT8" or c.mx is not None else _MOST_INDEX, "an expert")
    return _sorted(v, c, experts, np.arange(len(experts)) // max(prod(v.experts.shape[1:]), 1), move)


def _torch_permuted(t: Any, v: Call, c: Call) -> Answers:
    first = v.experts.flatten().argsort(stable=True)
    kept = first[slice(*(v.span or (v.most or None,)))]
    out = v.x.index_select(0, kept // v.experts.shape[1:].numel()).reshape(c.out.shape)
    shares = None if v.shares is None else v.shares.flatten()[kept]
    return {"out": out, "places": first.argsort(), "moved_shares": shares, "scales": t.empty(0)}


def _check_ends(c: Call) -> Answers:
    need(0 < c.count <= 2048 and len(c.experts.shape) == 1, "numExperts is out of range, or the experts are no row")
    stated(0 < c.experts.size <= _MOST_INDEX)
    return {"out": (c.count,)}


def _ends_drafts(c: Call) -> Drafts:
    def drafts(*calls: tuple[int, int]) -> list[Draft]:
        return [{"experts": (length,), "count": count} for length, count in calls]

    usual = drafts((21, 8), (5, 33), (67, 1), (1, 4), (257, 256), (100, 2048), (9, 0), (9, 2049))
    return Drafts(usual, drafts((16385, 64)), drafts((1 << 20, 2048)))


def _ends(v: Call, c: Call) -> Answers:
    if (np.diff(within(v.experts, v.count, "an expert")) < 0).any():
        raise Hazard("the experts are not sorted")
    return {"out": np.cumsum(np.bincount(v.experts, minlength=v.count))}


_ROUTING_FILLS = {"experts": experts_of_tokens, "slots": _by_column}
OPERATORS = (
    *versions(
        ByRole("experts", _check_routing, _routing_drafts, _ROUTING_FILLS),
        _routed,
        _torch_routed,
        {"MoeInitRouting": "x slots experts most out places sorted"},
        large=partial(_routed, move=many_moved_tokens),
    ),
    *versions(
        ByRole("experts", _check_routing, _routing_drafts, _ROUTING_FILLS, {"quant": 0}),
        _routed,
        _torch_routed,
        {"MoeInitRoutingQuant": "x slots experts most scale offset out places sorted"},
        # The page gives no formula. Its typical scale is a divisor, while that of its successors is a factor.
        readings={"divided": lambda v, c: _routed(changed(v, scale=1 / v.scale), c)},
    ),
    *versions(
        ByRole("experts", _check_permute, _permute_drafts, {"experts": experts_of_tokens}),
        _permuted,
        _torch_permuted,
        {
            "MoeTokenPermute": "x experts most padded out places",
            "MoeTokenPermuteV2": "x experts most padded mx out places scales",
            "MoeTokenPermuteWithEp": "x experts shares span most padded out places moved_shares",
        },
        large=partial(_permuted, move=many_moved_tokens),
    ),
    *versions(
        ByRole(
            "experts",
            _check_ends,
            _ends_drafts,
            {"experts": lambda filling, c: np.sort(filling.chance * c.count).astype(np.int64)},
            lead="experts",
        ),
        _ends,
        lambda t, v, c: {"out": t.searchsorted(v.experts.contiguous(), t.arange(v.count), right=True)},
        {"MoeComputeExpertTokens": "experts count out"},
        exact=True,
    ),
)
