"""The gated delta rule: a state that decays, and that learns from each token what it did not predict."""

from collections.abc import Iterator
from itertools import pairwise
from math import sqrt
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import need, stated
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.definition import Hazard, LeftOpen
from aclnn_cts.oracles.operators.quantised.parts.inexact import Inexact
from aclnn_cts.oracles.operators.quantised_products.parts.forms import Call, blocks
from aclnn_cts.oracles.operators.transformer.caches.slots import put
from aclnn_cts.oracles.operators.transformer.roles.axes import Axes
from aclnn_cts.oracles.operators.transformer.roles.data import distinct, scaled, uneven_lengths
from aclnn_cts.oracles.operators.transformer.roles.family import ByRole, Draft, Drafts, Fill, goes
from aclnn_cts.oracles.operators.transformer.roles.steps import end_to_end
from aclnn_cts.oracles.operators.transformer.roles.versions import Answers, versions, within

_AXES = Axes(q="T Nk Dk", k="T Nk Dk", v="T Nv Dv", beta="T Nv", state="C Nv Dv Dk", lengths="B", slots="T")
_AXES |= {"g": "T Nv", "gk": "T Nv Dk", "accepted": "B"}
_MOST_STEPS = 8  # of one sequence, where each has a state of its own
_STEP = 2.0**-8  # what a step may lose of the state and of its update: two roundings to BFLOAT16


def _check(c: Call) -> Answers:
    e, stepwise = _AXES.read(c), c.slots is not None
    heads, width = (256, 512) if stepwise else (64, 128)
    need(e.Nv % e.Nk == 0 and e.Nv <= heads and max(e.Dk, e.Dv) <= width, "the heads do not fit, or are too large")
    need(e.T <= e.C if stepwise else e.B == e.C, "there are not enough states")
    stated(e.B <= e.T and (not stepwise or e.T <= _MOST_STEPS * e.B))
    goes(stepwise or c.state.dtype != "FLOAT" or c.product == "950")
    stated(stepwise or c.final is None or c.final.dtype == c.state.dtype)
    stated(not c.state.strided or c.state.strides[2:] == (e.Dk, 1))
    return {"out": c.v.shape, "final": Tensor(c.state.dtype, c.state.shape)}


def _drafts(c: Call) -> Drafts:
    def draft(tokens: int, batch: int, heads: Shape, widths: Shape, given: str = "g", state: str = "BFLOAT16") -> Draft:
        stepwise, (keys, values), (key, value) = c.api.startswith("Recurrent"), heads, widths
        roles = f"q k v beta state lengths {given}" + " slots accepted" * stepwise
        found = _AXES.shapes(
            roles, T=tokens, B=batch, C=tokens + 2 if stepwise else batch, Nk=keys, Nv=values, Dk=key, Dv=value
        )
        return found | {"state": Tensor(state, found["state"]), "scale": 1 / sqrt(key)}

    usual = [
        draft(5, 2, (2, 4), (16, 8)),
        draft(8, 1, (1, 2), (7, 5), "", "FLOAT"),
        draft(4, 3, (2, 2), (32, 16), "g gk"),
    ]
    usual += [draft(71, 2, (1, 2), (16, 16)), draft(3, 3, (1, 1), (128, 128)), draft(9, 2, (3, 6), (8, 3), "")]
    usual += [draft(2, 1, (1, 1), (512, 17), "gk"), draft(3, 1, (2, 3), (8, 8)), draft(2, 1, (1, 1), (8, 513))]
    large = [draft(199, 2, (1, 2), (32, 32)), draft(67, 33, (1, 2), (16, 16))]
    return Drafts(usual, large, [draft(515, 3, (2, 4), (128, 128)), draft(32, 16, (4, 8), (128, 128))])


def unit_rows(filling: Filling, c: Call) -> Array:
    rows = 2 * filling.chance - 1
    return np.asarray(rows / np.sqrt(np.square(rows).sum(-1, keepdims=True)))


def decays(filling: Filling, c: Call) -> Array:
    """Mostly slight, so that a state still counts some tokens later."""
    return np.asarray(-0.01 - 0.9 * np.square(np.square(filling.chance)))


def _lengths(filling: Filling, c: Call) -> Array:
    tokens, batch = c.q.shape[0], c.lengths.size
    return uneven_lengths(tokens, batch, _MOST_STEPS if c.slots else max(tokens - 3 * batch, blocks(tokens, batch)))


def _accepted(filling: Filling, c: Call) -> Array:
    return _lengths(filling, c) if filling.recipe == "whole" else np.ones(filling.chance.shape)


def _steps(v: Call, state: Array, tokens: range) -> Iterator[tuple[Inexact, Inexact]]:
    """Each token's output and state.

    A step shrinks no row's error by less than its decay, so the errors are bounded row by row, in the Euclidean norm.
    Those of different steps are independent, and add in squares.
    """
    state, square = state.astype(np.float64), np.zeros((*state.shape[:2], 1))
    for at in tokens:
        q, k = (np.repeat(each[at], len(state) // len(each[at]), 0)[:, None] for each in (v.q, v.k))
        decay = np.exp(
            np.zeros((1, 1, 1))
            + (0 if v.g is None else v.g[at, :, None, None])
            + (0 if v.gk is None else v.gk[at, :, None])
        )
        beta, value, length = v.beta[at, :, None, None], v.v[at, :, :, None], np.linalg.norm(k, axis=-1, keepdims=True)
        state = decay * state
        size = np.linalg.norm(state, axis=-1, keepdims=True) + np.abs(beta * value) * length
        growth = decay.max(-1, keepdims=True) * np.maximum(np.abs(1 - beta * length**2), 1)
        state, square = (
            state + beta * (value - (state * k).sum(-1, keepdims=True)) * k,
            growth**2 * square + (_STEP * size) ** 2,
        )
        reach = np.sqrt(square) * np.linalg.norm(q, axis=-1, keepdims=True)
        yield (
            Inexact((state * q).sum(-1)[None], reach[None, ..., 0]) * v.scale,
            Inexact(state[None], np.sqrt(square)[None]),
        )


def _ruled(v: Call, c: Call) -> Answers:
    if v.lengths.min() < 1 or v.lengths.sum() != len(v.q) or (v.slots is not None and v.lengths.max() > _MOST_STEPS):
        raise Hazard("the lengths do not divide up the tokens")
    if v.accepted is not None and (within(v.accepted - 1, _MOST_STEPS, "a count of tokens") > 0).any():
        raise LeftOpen("the page does not say what accepted tokens do")
    spans = [range(*span) for span in pairwise([0, *np.cumsum(v.lengths)])]
    firsts = (
        range(len(spans)) if v.slots is None else within(v.slots, len(v.state), "a state")[[span[0] for span in spans]]
    )
    outs, states = [], []
    for first, span in zip(firsts, spans, strict=True):
        for at, (out, state) in zip(span, _steps(v, v.state[first], span), strict=True):
            outs.append(out)
            states += [state] * (v.slots is not None or at == span[-1])
    answer = end_to_end(outs).answer()
    if v.slots is None:
        return {"out": answer, "final": end_to_end(states).answer()}
    return {"out": answer, "state": put(v.state, v.slots, end_to_end(states), lambda each: each[:, None])}


def _torch_ruled(t: Any, v: Call, c: Call) -> Answers:
    q, k = (each.float().repeat_interleave(v.v.shape[1] // v.q.shape[1], 1)[..., None] for each in (v.q, v.k))
    states, outs, finals = v.state.float().clone(), [], []
    for sequence, tokens in enumerate(t.arange(len(q)).split(v.lengths.tolist())):
        state = v.state[sequence if v.slots is None else v.slots[tokens[0]]].float()
        for at in tokens.tolist():
            beta, forget = v.beta[at].float()[:, None, None], t.eye(q.shape[2])
            state = state if v.g is None else state * v.g[at].exp()[:, None, None]
            state = state if v.gk is None else state @ v.gk[at].exp().diag_embed()
            state = state @ (forget - beta * k[at] @ k[at].mT) + beta * v.v[at].float()[..., None] @ k[at].mT
            outs.append((state @ q[at])[..., 0] * v.scale)
            if v.slots is not None:
                states[v.slots[at]] = state
        finals.append(state)
    return {"out": t.stack(outs), "state": states, "final": t.stack(finals)}


_FILLS: dict[str, Fill] = {
    "q": unit_rows,
    "k": unit_rows,
    "g": decays,
    "gk": decays,
    "lengths": _lengths,
    "accepted": _accepted,
    "beta": lambda filling, c: 0.1 + 0.85 * filling.chance,
    "state": scaled(lambda c: 4 / sqrt(c.q.shape[-1])),
    "slots": distinct(lambda c: c.state.shape[0]),
}
OPERATORS = versions(
    ByRole("layer", _check, _drafts, _FILLS, lead="q"),
    _ruled,
    _torch_ruled,
    {
        "RecurrentGatedDeltaRule": "q k v beta state lengths slots g gk accepted scale out",
        "ChunkGatedDeltaRule": "q k v beta state lengths g scale out final",
    },
)
