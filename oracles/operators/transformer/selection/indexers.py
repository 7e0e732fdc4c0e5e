"""The lightning indexers, which give each query its most relevant keys, and the statistics of their scores."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import need, stated
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import AnyOf, InRows, Sum, Together, confirm
from aclnn_cts.oracles.operators.definition import Operator, arithmetic, composed
from aclnn_cts.oracles.operators.transformer.attention.core import data
from aclnn_cts.oracles.operators.transformer.attention.core.family import ByRole, Fill
from aclnn_cts.oracles.operators.transformer.attention.core.formula import (
    FLOAT_ROUNDING,
    checked_sequences,
    place_among,
    within,
)
from aclnn_cts.oracles.operators.transformer.attention.core.in_torch import opinion
from aclnn_cts.oracles.operators.transformer.attention.core.large import chosen_tokens
from aclnn_cts.oracles.operators.transformer.attention.core.scores import NO_INDEX
from aclnn_cts.oracles.operators.transformer.attention.parts import geometry as modes
from aclnn_cts.oracles.operators.transformer.attention.parts.call import ENDLESS, Call
from aclnn_cts.oracles.operators.transformer.attention.parts.geometry import Geometry
from aclnn_cts.oracles.operators.transformer.attention.parts.scenes import Scene, Scenes
from aclnn_cts.oracles.operators.transformer.attention.parts.sequences import Sequence, rows_among, sequences_of
from aclnn_cts.oracles.operators.transformer.selection.relevance import (
    WIDTH,
    check_indexer,
    relevances,
    relevances_in_torch,
    small_weights,
)

_SCALES = {"query_dequant_scale": "query", "key_dequant_scale": "key"}


@dataclass(frozen=True, eq=False)
class _Indexer(ByRole):
    name: str = "indexer"
    products = 1

    def inputs_of(self, c: Call, scene: Scene, dtype: str) -> dict[str, Any]:
        given: dict[str, Any] = {**super().inputs_of(c, scene, dtype), "value": None}
        weights, scales = (dtype, "") if not c.has("key_dequant_scale") else _quantised_dtypes(dtype)
        given["weights"] = Tensor("FLOAT" if "wide" in scene.extras else weights, given["query"].shape[:-1])
        return given | {role: Tensor(scales, given[of].shape[:-1]) for role, of in _SCALES.items() if scales}

    def shapes(self, c: Call, g: Geometry) -> dict[str, Shape]:
        if c.has("peak"):
            return dict.fromkeys(("peak", "total"), (*[g.batch] * (not g.packed), 1, g.query.length))
        return dict.fromkeys(("chosen", "scores"), (*g.query[g.packed : 2], 1, c.count))

    def make_values(self, c: Call, v: Call, g: Geometry, fill: Fill) -> None:
        data.fill_sequences(c, v, g, fill)
        fill("query", data.spread)
        fill("weights", small_weights)
        for role in _SCALES:
            fill(role, partial(data.positive, unit=2.0**-6 if c.query.dtype == "INT8" else 1))


class _QuantisedIndexer(_Indexer):
    small_dtypes = True
    lead_dtypes = ("INT8", "FLOAT8_E4M3FN", "HIFLOAT8")


def _quantised_dtypes(dtype: str) -> tuple[str, str]:
    """Of the weights and of the scales."""
    return ("FLOAT16", "FLOAT16") if dtype == "INT8" else ("BFLOAT16", "FLOAT")


def _selecting(c: Call, g: Geometry) -> None:
    check_indexer(c, g)
    stated(c.sparse_mode in (0, modes.BOTTOM_RIGHT) and c.pre_tokens == c.next_tokens == ENDLESS)
    stated(g.query.heads in ((8, 16, 24, 32, 64) if c.product == "950" else range(65)))
    stated(not g.paged or (g.key.length in range(16, 1025, 16) and not c.return_values))
    stated(0 < c.count <= 2048 or (c.count in range(3072, 8193, 1024) and not c.has("key_dequant_scale")))
    if c.has("key_dequant_scale"):
        fitting = all(getattr(c, role).shape == getattr(c, of).shape[:-1] for role, of in _SCALES.items())
        need(fitting, "a scale lacks one number for each token and head")
        rows = {_quantised_dtypes(c.query.dtype), *[_quantised_dtypes("INT8")] * (c.query.dtype == "FLOAT8_E4M3FN")}
        stated(all((c.weights.dtype, getattr(c, role).dtype) in rows for role in _SCALES))
        stated(not (c.query_quant_mode or c.key_quant_mode))


class _Ranking:
    """Of the keys for some tokens. The pages do not say what follows where a query sees fewer than are asked for."""

    def __init__(self, c: Call, v: Call, g: Geometry, sequences: list[Sequence], tokens: Array) -> None:
        self.best, self._dtype, self._parts = np.full((tokens.size, c.count), NO_INDEX, np.int32), c.query.dtype, []
        for part in relevances(c, v, g, sequences, rows_among(tokens, g, sequences)):
            at = place_among(tokens, g.query.length, part.sequence.queries, part.rows)
            order = np.argsort(-part.scores, kind="stable")[:, : c.count]
            top = np.take_along_axis(part.scores, order, -1)
            self.best[at, : order.shape[1]] = np.where(np.isfinite(top), order, NO_INDEX)
            self._parts.append((at, part.scores, part.error, top))

    def _scores_at(self, given: Array, at: Array, scores: Array, top: Array) -> tuple[Array, Array]:
        """-inf for an index that is wrong or beyond those that count."""
        own = given.reshape(self.best.shape)[at, : top.shape[1]].astype(np.int64)
        counts = np.isfinite(top) & (own >= 0) & (own < scores.shape[1])
        own = np.where(counts, own, NO_INDEX)
        return own, np.where(counts, np.take_along_axis(scores, own, -1), -np.inf)

    def allows(self, given: Array) -> Array:
        """In any order."""
        right = np.ones(self.best.shape, bool)
        for at, scores, error, top in self._parts:
            own, found = self._scores_at(given, at, scores, top)
            ordered = np.sort(own)
            repeats = (ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] != NO_INDEX)
            right[at] = ((-np.sort(-found) >= top - 2 * error).all(-1) & ~repeats.any(-1))[:, None]
        return right.reshape(given.shape)

    def indices(self, shape: Shape) -> AnyOf:
        return AnyOf(self.best.reshape(shape), self.allows, self.best.reshape(shape) == NO_INDEX)

    def scores(self, given: Array) -> Sum:
        values, errors = np.full((2, *self.best.shape), np.nan)
        for at, scores, error, top in self._parts:
            found, columns = self._scores_at(given, at, scores, top)[1], slice(top.shape[1])
            values[at, columns], errors[at, columns] = found, np.where(np.isfinite(found), error, np.nan)
        return within(values.reshape(given.shape), errors.reshape(given.shape), self._dtype)


def _top_keys(c: Call, v: Call, g: Geometry) -> Any:
    ranking = _Ranking(c, v, g, checked_sequences(v, g), np.arange(g.query.batch * g.query.length))
    indices = ranking.indices(c.chosen.shape)

    def with_scores(given: Array, scores: Array) -> tuple[None, Sum]:
        confirm(ranking.allows(given), "the indices are not those of the most relevant keys")
        return None, ranking.scores(given)

    if v.return_values:
        return Together((indices.values, ranking.scores(indices.values).values), with_scores)
    return c.in_order({"chosen": indices})


def _top_keys_of_some(c: Call, v: Call, g: Geometry) -> Any:
    if v.return_values:
        return NotImplemented
    sequences = checked_sequences(v, g)

    def answer(tokens: Array) -> AnyOf:
        return _Ranking(c, v, g, sequences, tokens).indices((tokens.size, c.count))

    chosen = chosen_tokens(g.query, [each.queries for each in sequences])
    return c.in_order({"chosen": InRows(g.query.batch * g.query.length, answer, rows=chosen)})


def _top_keys_in_torch(t: Any, c: Call, v: Call, g: Geometry) -> dict[str, Any]:
    scores, chosen = t.zeros(*g.query[:2], c.count), t.full((*g.query[:2], c.count), NO_INDEX)
    for place, own in relevances_in_torch(t, v, g):
        count = min(c.count, own.shape[1])
        scores[place][:, :count], chosen[place][:, :count] = own.topk(count)
    return {
        "chosen": chosen.reshape(c.chosen.shape),
        "scores": scores.reshape(c.chosen.shape) if v.return_values else None,
    }


def check_training(c: Call, g: Geometry) -> None:
    """What the operators that train an indexer have in common."""
    check_indexer(c, g)
    stated(c.sparse_mode == modes.BOTTOM_RIGHT and c.pre_tokens == c.next_tokens == ENDLESS and g.batch <= 256)
    stated(g.query.heads in (8, 16, 32, 64) and (g.packed or not c.gives("query_lengths key_lengths")))
    stated(g.query.length <= g.room)
    queries, keys = (np.diff(each or (0,), prepend=0) for each in (c.query_lengths, c.key_lengths))
    stated((queries <= keys).all())


def _statistics(c: Call, v: Call, g: Geometry) -> tuple[Sum, ...]:
    peak, total, error = np.full((3, *g.query[:2], 1), np.nan)
    for part in relevances(c, v, g, sequences_of(v, g)):
        peak[part.place], error[part.place] = part.scores.max(-1, keepdims=True), part.error
        total[part.place] = np.exp(part.scores - peak[part.place]).sum(-1, keepdims=True)
    pairs = (peak, error), (total, total * (2 * error + (g.room + 32) * FLOAT_ROUNDING))
    return tuple(within(a.reshape(c.peak.shape), b.reshape(c.peak.shape), c.query.dtype) for a, b in pairs)


def _statistics_in_torch(t: Any, c: Call, v: Call, g: Geometry) -> dict[str, Any]:
    peak, lse = t.zeros(2, *g.query[:2])
    for place, scores in relevances_in_torch(t, v, g):
        peak[place], lse[place] = scores.amax(-1), scores.logsumexp(-1)
    return {"peak": peak.reshape(c.peak.shape), "total": (lse - peak).exp().reshape(c.peak.shape)}


def _scene(layout: str, queries: Shape, keys: Shape, heads: int, **rest: Any) -> Scene:
    return Scene(layout, queries, keys, (heads, 1), WIDTH, **{"mode": modes.BOTTOM_RIGHT, **rest})


_SELECTING = Scenes(
    (
        _scene("BSND", (5, 5), (30, 30), 8, mode=0).given(count=8),
        _scene("TND", (1, 9, 4), (70, 40, 9), 8, cache="BSND", block=16).given(count=16),
        _scene("TND", (20, 7), (20, 50), 16).given(count=12, return_values=True),
        _scene("TND", (20, 7), (20, 50), 16).given(count=12),
        _scene("BSND", (9, 6), (40, 31), 24, spare=2).given(count=20),
        _scene("BSND", (1, 1), (300, 129), 64, mode=0, cache="BSND").given(count=128),
        _scene("BSND", (7,), (65,), 32, mode=0).given(count=1, return_values=True),
        _scene("BSND", (3,), (50,), 5, extras="wide").given(count=2048),
    ),
    (_scene("TND", (2, 1), (2500, 2100), 8, cache="BSND").given(count=2048),),
    (_scene("TND", (300, 1), (2300, 17000), 64, cache="BSND").given(count=2048),),
)
_STATISTICS = Scenes(
    (
        _scene("BSND", (5, 5), (12, 12), 8),
        _scene("TND", (20, 1, 7), (20, 9, 50), 16),
        _scene("BSND", (17,), (129,), 32, extras="wide"),
        _scene("TND", (3,), (70,), 64),
    ),
    (_scene("BSND", (3,), (2100,), 8),),
    (_scene("TND", (1100, 300), (1100, 4099), 32),),
)
INDEXER_USUAL = {"layouts": "BSND TND", "pre_tokens": ENDLESS, "next_tokens": ENDLESS}
_ON_DEVICE = INDEXER_USUAL | {"lengths_on_device": True}
_RENAMED = (
    ("sparseIndicesOut", "chosen"),
    ("out", "chosen"),
    ("sparseValuesOut", "scores"),
    ("queryIndex", "query"),
    ("keyIndex", "key"),
)


def _operator(name: str, family: ByRole, reference: Any, in_torch: Any) -> Operator:
    large = _top_keys_of_some if reference is _top_keys else None
    return Operator((name,), reference, composed(opinion(family, in_torch)), arithmetic(), family=family, large=large)


OPERATORS = (
    _operator(
        "LightningIndexer", _Indexer(_SELECTING, _selecting, _ON_DEVICE, _RENAMED), _top_keys, _top_keys_in_torch
    ),
    _operator(
        "QuantLightningIndexer",
        _QuantisedIndexer(_SELECTING, _selecting, _ON_DEVICE, _RENAMED),
        _top_keys,
        _top_keys_in_torch,
    ),
    _operator(
        "DenseLightningIndexerSoftmaxLse",
        _Indexer(_STATISTICS, check_training, INDEXER_USUAL, _RENAMED),
        _statistics,
        _statistics_in_torch,
    ),
)
