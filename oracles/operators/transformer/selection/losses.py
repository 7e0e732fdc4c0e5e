"""Training an indexer: how far the softmax of its scores is from the attention's weights, with the gradients."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import Calls, need, stated
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import Sum
from aclnn_cts.oracles.operators.definition import LeftOpen, Operator, arithmetic, composed
from aclnn_cts.oracles.operators.transformer.attention.core import data, formula, in_torch
from aclnn_cts.oracles.operators.transformer.attention.core.family import ByRole, Fill, Sparing, check_dtypes
from aclnn_cts.oracles.operators.transformer.attention.core.gradients import check_saved
from aclnn_cts.oracles.operators.transformer.attention.core.passes import check_indices, check_statistics, saved_tensors
from aclnn_cts.oracles.operators.transformer.attention.core.scores import pieces
from aclnn_cts.oracles.operators.transformer.attention.parts import geometry as modes
from aclnn_cts.oracles.operators.transformer.attention.parts.call import Call
from aclnn_cts.oracles.operators.transformer.attention.parts.geometry import Geometry, check_rope, geometry_of
from aclnn_cts.oracles.operators.transformer.attention.parts.scenes import Scene, Scenes
from aclnn_cts.oracles.operators.transformer.attention.parts.sequences import sequences_of, statistic_places
from aclnn_cts.oracles.operators.transformer.selection.indexers import INDEXER_USUAL, check_training
from aclnn_cts.oracles.operators.transformer.selection.relevance import (
    WIDTH,
    relevance_of,
    relevances,
    relevances_in_torch,
    small_weights,
)

_INDEX_STATISTICS = ("softmax_max_index", "softmax_sum_index")
_GRADIENTS = {"d_query_index": "query_index", "d_key_index": "key_index", "d_weights": "weights"}
_SAVED_TOLERANCE = 2.0**-5
_LEAST_ERROR = 2.0**-20  # of a probability, which a kernel keeps away from 0 to take its logarithm


def _of_indexer(call: Call) -> Call:
    """The indexer's own tensors in the roles of the query and the key."""
    return call.but(query=call.query_index, key=call.key_index)


def _limits(c: Call, g: Geometry) -> None:
    check_dtypes(c, "key query_index key_index query_rope key_rope")
    own = _of_indexer(c)
    indexer = geometry_of(own)
    check_training(own, indexer)
    need((indexer.query[:2], indexer.key[:2]) == (g.query[:2], g.key[:2]), "the indexer has other tokens")
    stated(check_rope(c, g) == 64 and g.query.heads in (32, 64, 128))
    check_statistics(c, g)
    if c.has("indices"):
        check_indices(c, g)
        stated(g.key[2:] == (1, formula.LATENT_WIDTH) and c.indices.shape[-1] in range(1024, 8193, 1024))
    else:
        stated(g.key[2:] == (g.query.heads, WIDTH))
        due = (*[g.batch] * (not g.packed), 1, g.query.length)
        need(all(getattr(c, role).shape == due for role in _INDEX_STATISTICS), "the indexer's statistics do not fit")


@dataclass(frozen=True, eq=False)
class _Divergence(ByRole):
    name: str = "indexer"

    def inputs_of(self, c: Call, scene: Scene, dtype: str) -> dict[str, Any]:
        given: dict[str, Any] = {**super().inputs_of(c, scene, dtype), "value": None}
        queries, keys, heads = given["query"].shape[:-2], given["key"].shape[:-2], scene.heads[0] // 4
        statistic = Tensor("FLOAT", (*queries[:-1], 1, queries[-1]))
        return (
            given
            | saved_tensors(c, given, dtype)
            | dict.fromkeys(filter(c.has, _INDEX_STATISTICS), statistic)
            | {
                "query_index": Tensor(dtype, (*queries, heads, WIDTH)),
                "key_index": Tensor(dtype, (*keys, 1, WIDTH)),
                "weights": Tensor("FLOAT" if "wide" in scene.extras else dtype, (*queries, heads)),
            }
        )

    def shapes(self, c: Call, g: Geometry) -> dict[str, Shape]:
        stated(
            all(
                getattr(c, role) is None or getattr(c, role).dtype == getattr(c, of).dtype
                for role, of in _GRADIENTS.items()
            )
        )
        return {role: getattr(c, of).shape for role, of in _GRADIENTS.items()} | {"loss": (1,)}

    def output_dtypes(self, c: Call) -> dict[str, str]:
        return {"d_weights": c.weights.dtype}

    def make_values(self, c: Call, v: Call, g: Geometry, fill: Fill) -> None:
        sequences = data.fill_forward(c, v, g, fill)
        data.fill_saved(c, v, g, fill, sequences)
        fill("query_index", data.spread)
        fill("key_index", data.near_one)
        fill("weights", small_weights)
        if c.has("indices"):
            return
        peak, total = np.ones((2, *g.query[:2]))
        for part in relevances(_of_indexer(c), _of_indexer(v), geometry_of(_of_indexer(c)), sequences):
            peak[part.place] = part.scores.max(-1)
            total[part.place] = data.portable_exp(part.scores - peak[part.place][:, None]).sum(-1)
        fill("softmax_max_index", lambda tensor, seed: peak)
        fill("softmax_sum_index", lambda tensor, seed: total)


def _divergence(c: Call, v: Call, g: Geometry) -> Any:
    sequences, rounding = sequences_of(v, g), formula.rounding_of(c.query.dtype)
    places, indexer = statistic_places(v, g, sequences), (_of_indexer(c), _of_indexer(v), geometry_of(_of_indexer(c)))
    # Each holds the values and their errors.
    loss, d_query = np.zeros((2, 1)), np.full((2, *indexer[2].query), np.nan)
    d_key, d_weights = np.full((2, *g.key[:2], WIDTH), np.nan), np.full((2, *indexer[2].query[:3]), np.nan)
    for slot, start, length in (each.keys for each in sequences):
        d_key[:, slot, start : start + length] = 0
    for piece in pieces(v, g, sequences):
        softmax, own = formula.softmax_of(c, v, g, piece), relevance_of(*indexer, piece.sequence, piece.rows)
        check_saved(v, g, places, piece, softmax)
        target, seen = softmax.weights.mean((0, 1)), np.isfinite(own.scores)
        lse = np.logaddexp.reduce(own.scores, -1, keepdims=True)
        if v.softmax_max_index is not None:
            peak, total = (getattr(v, role).reshape(*g.query[:2], 1)[piece.place] for role in _INDEX_STATISTICS)
            if not np.allclose(peak + np.log(total), lse, 0, _SAVED_TOLERANCE):
                raise LeftOpen("the indexer's saved statistics are not those of its scores")
        guess, drift = np.exp(own.scores - lse), softmax.drift.max((0, 1)) + 2 * rounding
        ratios = np.where(target > 0, np.log(target) - own.scores + lse, 0)
        loss[0] += (target * ratios).sum()
        loss[1] += (target * (drift * (np.abs(ratios) + 1) + 2 * own.error) + seen * _LEAST_ERROR).sum()
        d_scores = guess - target
        error = 2 * own.error * guess + drift * target + 2 * rounding * np.abs(d_scores)
        positive, doubtful = np.maximum(own.products, 0), np.abs(own.products) <= own.product_error
        d_products = d_scores * own.weights * (positive > 0)
        product_error = np.abs(own.weights) * (error * (positive > 0) + np.abs(d_scores) * doubtful)
        (slot, start, length), rows = piece.sequence.keys, piece.place[1]
        exact = d_scores, d_products, own.queries, own.keys
        errors = error, product_error, np.abs(own.queries), np.abs(own.keys)
        for at, (scores, products, queries, keys) in enumerate((exact, errors)):
            d_weights[at, slot, rows] = (scores * positive).sum(-1).T
            d_query[at, slot, rows] = (products @ keys).swapaxes(0, 1)
            d_key[at, slot, start : start + length] += np.tensordot(products, queries, ((0, 1), (0, 1)))
    found = {"d_query_index": d_query, "d_key_index": d_key, "d_weights": d_weights, "loss": loss}
    shaped = {role: both.reshape(2, *getattr(c, role).shape) for role, both in found.items()}
    return c.in_order({role: formula.within(both[0], both[1], c.query.dtype) for role, both in shaped.items()})


def _divergence_in_torch(t: Any, c: Call, v: Call, g: Geometry) -> dict[str, Any]:
    leaves = {of: getattr(v, of).float().detach().requires_grad_() for of in _GRADIENTS.values()}
    indexer, loss = _of_indexer(v.but(**leaves)), t.zeros(1)
    targets = t.zeros(*g.query[:2], g.room)
    for part in in_torch.parts(t, v, g):
        weights = t.nn.functional.normalize(part.scores(v.scale).softmax(-1).sum(0), 1, -1)
        targets[part.place][:, : weights.shape[1]] = weights
    for place, scores in relevances_in_torch(t, indexer, geometry_of(_of_indexer(c))):
        seen, target = scores.isfinite(), targets[place][:, : scores.shape[1]]
        loss = loss + t.nn.functional.kl_div(scores.log_softmax(-1)[seen], target[seen], reduction="sum")
    loss.sum().backward()
    return {role: leaves[of].grad for role, of in _GRADIENTS.items()} | {"loss": loss.detach()}


def _loss_shape(target: Tensor, guess: Tensor, eps: float, weighting: str) -> Shape:
    need(target.shape == guess.shape, "the two distributions differ in their shape")
    need(eps > 0 and weighting in ("logits", "probs"), "eps or the weighting is not supported")
    stated(target.size and target.shape[-1] <= 8192 and target.dtype == guess.dtype)
    stated(len(target.shape) == 2 or (len(target.shape) == 3 and target.shape[0] <= 512))
    return (1,)


def _loss(target: Array, guess: Array, eps: float, weighting: str) -> Sum:
    """The page's log_P has a letter that it does not define, which is read as P."""
    if min(target.min(), guess.min()) < 0:
        raise LeftOpen("a score or a probability is negative")
    shares = target / (target.sum(-1, keepdims=True) + eps)
    logs, weights = (np.log(np.maximum(shares, eps)), np.log(guess + eps)), target if weighting == "logits" else shares
    value, size = (logs[0] - logs[1]) * weights, (np.abs(logs[0]) + np.abs(logs[1]) + 1) * weights
    return Sum(value.sum().reshape(1), size.sum().reshape(1), target.size + target.shape[-1] + 32)


def _loss_in_torch(t: Any, target: Any, guess: Any, eps: float, weighting: str) -> Any:
    if target.shape != guess.shape:
        raise ValueError("the two distributions differ in their shape")
    totals = target.float().sum(-1, keepdim=True) + eps
    terms = t.nn.functional.kl_div((guess.float() + eps).log(), target / totals, reduction="none")
    return (terms * totals if weighting == "logits" else terms).sum().reshape(1)


def _scores(filling: Filling, target: Tensor, *rest: Any) -> Array:
    """Rows sum to about 2, and a fifth of the scores are 0."""
    return np.asarray(np.maximum(filling.chance - 0.2, 0) * 6 / target.shape[-1])


_LOSSES = Calls(
    [((3, 7), (3, 7), 1e-9, "logits"), ((2, 3, 33), (2, 3, 33), 1e-9, "probs")],
    [
        (shape, shape, 1e-9, weighting)
        for shape in ((5, 1), (17, 129), (2, 1, 2048))
        for weighting in ("logits", "probs")
    ],
    nightly=[((3, 5, 8192), (3, 5, 8192), 1e-9, "probs")],
    wrong=[((3, 7), (3, 7), 0.0, "logits"), ((3, 7), (3, 7), 1e-9, "other")],
)


def _dense(layout: str, queries: Shape, keys: Shape, heads: int = 32, extras: str = "") -> Scene:
    return Scene(layout, queries, keys, (heads, heads), WIDTH, mode=modes.BOTTOM_RIGHT, extras=f"rope {extras}")


def _sparse(*given: Any) -> Scene:
    scene = _dense(*given)
    return scene._replace(heads=(scene.heads[0], 1), width=formula.LATENT_WIDTH, selects=(1024, 1))


_USUAL = INDEXER_USUAL | {"statistics": "grouped", "pads_indices": True, "span": 1}
_CALLS = (("BSND", (2,), (5,)), ("TND", (3, 1), (3, 6)), ("BSND", (2, 2), (4, 4), 32, "wide"), ("TND", (9,), (17,), 64))
_WITH_GRADIENTS = tuple(
    Operator(
        (name,), _divergence, composed(in_torch.opinion(family, _divergence_in_torch)), arithmetic(), family=family
    )
    for name, family in (
        (
            "DenseLightningIndexerGradKLLoss",
            _Divergence(
                Scenes(tuple(_dense(*call) for call in _CALLS), nightly=(_dense("TND", (130, 33), (130, 520)),)),
                _limits,
                _USUAL,
            ),
        ),
        (
            "SparseLightningIndexerGradKLLoss",
            _Divergence(
                Scenes(
                    tuple(_sparse(*call) for call in _CALLS),
                    (_sparse("BSND", (2,), (1100,)),),
                    (_sparse("TND", (70, 33), (2100, 1030), 128),),
                ),
                _limits,
                _USUAL,
            ),
        ),
    )
)
OPERATORS = (
    *_WITH_GRADIENTS,
    Operator(
        ("LightningIndexerKLLoss",),
        _loss,
        composed(_loss_in_torch),
        arithmetic(),
        family=Sparing("indexer", _loss_shape, _LOSSES, fills={0: _scores, 1: _scores}),
    ),
)
