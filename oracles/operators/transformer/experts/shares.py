"""Combining, and its gradients, where only a share of the sorted rows is at hand: one card's, or the first few."""

from math import prod
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import need, stated
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.model.case import Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.definition import Partial
from aclnn_cts.oracles.operators.quantised_products.parts.forms import Call
from aclnn_cts.oracles.operators.transformer.experts.combining import (
    combined,
    gradients,
    torch_combined,
    torch_combining_gradients,
)
from aclnn_cts.oracles.operators.transformer.experts.order import DROPPED, torch_rows
from aclnn_cts.oracles.operators.transformer.roles.axes import Axes
from aclnn_cts.oracles.operators.transformer.roles.data import below, shuffled, spread_over
from aclnn_cts.oracles.operators.transformer.roles.family import ByRole, Draft, Drafts, Unused, alike
from aclnn_cts.oracles.operators.transformer.roles.versions import Answers, changed, versions, within

_BY_ROW_WITH_DROPS, _MOST_CHOICES = 3, 512
_AXES = Axes(grad="T H", places="R", weights="T K", experts="T K", bias="E H")


def _span(c: Call, slots: int) -> tuple[int, int]:
    first, end = c.span or (0, (not c.dropping and c.most) or slots)
    return first, end


def _local(v: Call, rows: int) -> Call:
    """As a call in which the rows that are not at hand were dropped."""
    if v.dropping:
        return changed(v, mode=_BY_ROW_WITH_DROPS)
    places, (first, end) = within(v.places, len(v.places), "a row index"), _span(v, len(v.places))
    own = (first <= places) & (places < min(end, first + rows))
    return changed(v, mode=_BY_ROW_WITH_DROPS, places=np.where(own, places - first, DROPPED))


def _torch_local(t: Any, v: Call) -> Call:
    first, end = v.span or (0, v.most if v.most and not v.dropping else 1 << 30)
    return changed(v, mode=3, places=(v.places - first).masked_fill((v.places < first) | (v.places >= end), -1))


def _places(filling: Filling, c: Call) -> Array:
    if not c.dropping:
        return shuffled(filling, c)
    rows = prod((c.x or c.grad_x).shape[:-1])
    places = spread_over(filling.chance, max(rows + filling.chance.size // 4, filling.chance.size))
    return np.where(places < rows, places, DROPPED)


def _check_range(c: Call, k: int) -> int:
    """Gives the number of tokens."""
    need(not c.padded and c.restored is None, "paddedMode or restoreShape is given")
    need(0 < k <= _MOST_CHOICES and c.places.size % k == 0, "the number of choices does not fit")
    need(c.span is None or (len(c.span) == 2 and c.span[0] <= c.span[1]), "the range is none")
    first, end = _span(c, c.places.size)
    stated(0 <= first < end <= c.places.size)
    return int(c.places.size // k)


def _check_sum(c: Call) -> Answers:
    alike(c.x, c.out)
    e, (rows, width) = _AXES.read(c), c.x.shape
    k = c.k if c.span or c.api.endswith("Grad") else e.K or 1
    tokens, (first, end) = _check_range(c, k), _span(c, e.R)
    need(c.weights is None or c.weights.shape == (tokens, k), "probs does not fit the indices")
    # The tables ask for k times the rows that the permutation gives.
    stated(width and rows == ((end - first) * k if c.span else e.R))
    need(c.shares is None or c.shares.shape == (rows,), "the gradient of probs does not fit")
    alike(c.shares, c.grad_shares if c.shares else None)
    shares = Tensor(c.shares.dtype, (tokens, k)) if c.shares and c.span else Unused((tokens, k))
    return {"out": (tokens, width), "grad_shares": shares}


def _sum_drafts(c: Call) -> Drafts:
    def draft(
        tokens: int, k: int, width: int, span: tuple[int, int] | None, weighted: bool = True, **more: Any
    ) -> Draft:
        rows = (span[1] - span[0] if span else tokens) * k
        own = {"shares": (rows,)} if c.api.endswith("Grad") else {"weights": (tokens, k)}
        tensors = {"x": (rows, width), "places": (tokens * k,), **(own if weighted else {})}
        return {**tensors, "k": k, "span": span, "padded": False, **more}

    usual = [draft(5, 3, 32, (4, 11)), draft(7, 1, 35, (2, 6), False), draft(4, 2, 17, None), draft(1, 8, 257, (0, 8))]
    usual += [draft(33, 2, 1, (60, 66)), draft(6, 4, 64, (0, 5), False), draft(5, 2, 32, (1, 4), padded=True)]
    return Drafts(usual, [draft(513, 2, 32, (100, 700))], [draft(2051, 4, 256, (1000, 3000))])


def _summed(v: Call, c: Call) -> Answers:
    local = _local(v, prod(v.x.shape[:-1]))
    k = len(v.places) // c.out.shape[0]
    shares = None if v.shares is None or not v.span else np.append(v.shares, 0)[local.places].reshape(-1, k)
    return {**combined(local, changed(c, k=k)), "grad_shares": None if shares is None else Partial(shares, exact=True)}


def _torch_summed(t: Any, v: Call, c: Call) -> Answers:
    local = changed(_torch_local(t, v), k=len(v.places) // c.out.shape[0])
    shares = None if v.shares is None else torch_rows(t, v.shares, local.places).reshape(-1, local.k)
    return {**torch_combined(t, local, c), "grad_shares": shares}


def _check_routing_gradient(c: Call) -> Answers:
    alike(c.x, c.out)
    need(c.dropping in (0, 1) and c.k > 0 and c.most >= 0, "an attribute is out of range")
    need(len(c.places.shape) == 1 and c.places.size % c.k == 0, "topK does not divide the indices")
    need(len(c.x.shape) == 3 if c.dropping else c.x.shape[0] == (c.most or c.places.size), "the gradient does not fit")
    stated(len(c.x.shape) == 2 + c.dropping and c.x.size and c.most <= c.places.size > 0)
    return {"out": (c.places.size // c.k, c.x.shape[-1])}


def _routing_drafts(c: Call) -> Drafts:
    def draft(
        tokens: int, k: int, width: int, most: int = 0, pad: tuple[int, ...] = (), given: str = "weights"
    ) -> Draft:
        x = (*(pad or (most or tokens * k,)), width)
        common = {"places": (tokens * k,), "most": most, "dropping": int(bool(pad))}
        if c.api.startswith("MoeInit"):
            return {**common, "x": x, "k": k}
        tensors = _AXES.shapes(f"grad {given}", T=tokens, H=width, K=k, E=pad[0] if pad else 9)
        return {**common, **tensors, "x": x if given else None, "count": sum(pad[:1]), "capacity": sum(pad[1:])}

    full = "weights experts bias"
    usual = [draft(5, 3, 32, given=full), draft(9, 2, 35, pad=(4, 3)), draft(7, 2, 64, 9), draft(6, 1, 17, given="")]
    usual += [draft(1, 8, 257), draft(33, 1, 1, given=full), draft(9, 2, 32, pad=(5, 4), given=full)]
    usual += [draft(5, 2, 32) | change for change in ({"dropping": 2}, {"dropping": 1})]
    return Drafts(usual, [draft(513, 2, 32), draft(2, 4, 7168)], [draft(4099, 8, 256)])


def _check_gradients(c: Call) -> Answers:
    alike(c.grad, c.x, c.bias, c.grad_x)
    alike(c.weights, c.grad_weights if c.weights else None)
    e = _AXES.read(c)
    k = e.K or 1
    need(e.T * k == e.R, "the indices do not fit the gradient")
    need((c.x or not c.weights) and (c.experts or not c.bias), "an input comes without the one that it needs")
    if c.api.endswith("EpGrad"):
        _check_range(c, k)
        stated(c.k == k)
        rows: tuple[int, ...] = (e.R,)
    else:
        alike(c.grad, None if c.product == "950" else c.weights)
        need(c.dropping in (0, 1), "dropPadMode is neither 0 nor 1")
        need(not c.dropping or (min(c.count, c.capacity) > 0 and e.E in (None, c.count)), "the experts do not fit")
        stated(c.most >= 0)
        rows = (c.count, c.capacity) if c.dropping else (min(c.most or e.R, e.R),)
    need(c.x is None or c.x.shape == (*rows, e.H), "the rows that were combined do not fit")
    return {"grad_x": (*rows, e.H), "grad_weights": c.weights or Unused((e.T, 1))}


def _range_drafts(c: Call) -> Drafts:
    def draft(tokens: int, k: int, width: int, span: tuple[int, int] | None, given: str = "weights") -> Draft:
        tensors = _AXES.shapes(f"grad places {given}", T=tokens, H=width, K=k, R=tokens * k)
        return {**tensors, "x": (tokens * k, width) if given else None, "k": k, "span": span, "padded": False}

    usual = [draft(5, 3, 32, (4, 11)), draft(7, 1, 35, (2, 6), ""), draft(4, 2, 17, None), draft(1, 8, 257, (0, 5))]
    usual += [draft(33, 2, 1, (0, 66)), draft(5, 2, 32, (4, 2)), draft(1, 513, 3, (0, 5))]
    return Drafts(usual, [draft(513, 2, 32, (100, 700))], [draft(2051, 4, 256, (1000, 3000))])


def _gradients(v: Call, c: Call) -> Answers:
    local = _local(v, prod(c.grad_x.shape[:-1]))
    found = dict(gradients(local, c))
    if "grad_weights" in found and not c.api.endswith("EpGrad"):  # only that page says what a missing row gives
        found["grad_weights"] = found["grad_weights"]._replace(open=(local.places < 0).reshape(*v.weights.shape, 1, 1))
    return found


def _unshifted_gradients(v: Call, c: Call) -> Answers:
    """With probs, the formula does not count the rows that it writes from the start of the range."""
    found = dict(_gradients(v, c))
    if v.span and v.weights is not None:
        found["grad_x"] = Partial(*(np.roll(each, v.span[0], 0) for each in found["grad_x"][:2]))
    return found


def _torch_gradients(t: Any, v: Call, c: Call) -> Answers:
    return torch_combining_gradients(t, _torch_local(t, v), c)


_GRADIENTS = "grad_x grad_weights"
_FILLS = {"places": _places, "experts": below(lambda c: c.bias.shape[0] if c.bias else c.count or 9)}
OPERATORS = (
    *versions(
        ByRole("experts", _check_sum, _sum_drafts, _FILLS),
        _summed,
        _torch_summed,
        {
            "MoeTokenUnpermuteWithEp": "x places weights k span padded restored out",
            "MoeTokenPermuteWithEpGrad": "x places shares k span padded out grad_shares",
        },
    ),
    *versions(
        ByRole("experts", _check_routing_gradient, _routing_drafts, _FILLS),
        _summed,
        _torch_summed,
        {"MoeInitRoutingV2Grad": "x places k dropping most out"},
    ),
    *versions(
        ByRole("experts", _check_gradients, _routing_drafts, _FILLS, lead="grad"),
        _gradients,
        _torch_gradients,
        {"MoeFinalizeRoutingV2Grad": f"grad places x weights experts bias dropping most count capacity {_GRADIENTS}"},
    ),
    *versions(
        ByRole("experts", _check_gradients, _range_drafts, _FILLS, lead="grad"),
        _gradients,
        _torch_gradients,
        {"MoeTokenUnpermuteWithEpGrad": f"grad places x weights padded restored span k {_GRADIENTS}"},
        readings={"unshifted": _unshifted_gradients},
    ),
)
