"""The lightning indexers, which give each query its most relevant keys, and the statistics of their scores."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import need, stated
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import AnyOf, Sum, Together, confirm
from aclnn_cts.oracles.operators.definition import Operator, arithmetic, composed
from aclnn_cts.oracles.operators.transformer.attention.core import data
from aclnn_cts.oracles.operators.transformer.attention.core.family import ByRole, Fill
from aclnn_cts.oracles.operators.transformer.attention.core.formula import FLOAT_ROUNDING, checked_sequences, within
from aclnn_cts.oracles.operators.transformer.attention.core.in_torch import opinion
from aclnn_cts.oracles.operators.transformer.attention.core.scores import NO_INDEX
from aclnn_cts.oracles.operators.transformer.attention.parts import geometry as modes
from aclnn_cts.oracles.operators.transformer.attention.parts.call import ENDLESS, Call
from aclnn_cts.oracles.operators.transformer.attention.parts.geometry import Geometry
from aclnn_cts.oracles.operators.transformer.attention.parts.scenes import Scene, Scenes
from aclnn_cts.oracles.operators.transformer.attention.parts.sequences import sequences_of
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

    def inputs_of(self, c: Call, scene: Scene, dtype: str) -> dict[str, Any]:
        given = super().inputs_of(c, scene, dtype) | {"value": None}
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


def _top_keys(c: Call, v: Call, g: Geometry) -> Any:
    """In any order. The pages do not say what follows where a query sees fewer keys than are asked for."""
    shape = (*g.query[:2], c.count)
    best, parts = np.full(shape, NO_INDEX, np.int32), []
    for part in relevances(c, v, g, checked_sequences(v, g), v.chosen_rows):
        order = np.argsort(-part.scores, kind="stable")[:, : c.count]
        top = np.take_along_axis(part.scores, order, -1)
        best[(*part.place, slice(order.shape[1]))] = np.where(np.isfinite(top), order, NO_INDEX)
        parts.append((part.place, part.scores, part.error, top))

    def scores_at(given: Array, place: tuple[int, Array], scores: Array, top: Array) -> tuple[Array, Array]:
        """-inf for an index that is wrong or beyond those that count."""
        own = given.reshape(shape)[place][:, : top.shape[1]].astype(np.int64)
        counts = np.isfinite(top) & (own >= 0) & (own < scores.shape[1])
        own = np.where(counts, own, NO_INDEX)
        return own, np.where(counts, np.take_along_axis(scores, own, -1), -np.inf)

    def allows(given: Array) -> Array:
        right = np.ones(shape, bool)
        for place, scores, error, top in parts:
            own, found = scores_at(given, place, scores, top)
            ordered = np.sort(own)
            repeats = (ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] != NO_INDEX)
            right[place] = ((-np.sort(-found) >= top - 2 * error).all(-1) & ~repeats.any(-1))[:, None]
        return right.reshape(given.shape)

    def due_scores(given: Array) -> Sum:
        values, errors = np.full((2, *shape), np.nan)
        for place, scores, error, top in parts:
            found, columns = scores_at(given, place, scores, top)[1], slice(top.shape[1])
            values[(*place, columns)], errors[(*place, columns)] = found, np.where(np.isfinite(found), error, np.nan)
        return within(values.reshape(c.chosen.shape), errors.reshape(c.chosen.shape), c.query.dtype)

    def with_scores(given: Array, scores: Array) -> tuple[None, Sum]:
        confirm(allows(given), "the indices are not those of the most relevant keys")
        return None, due_scores(given)

    chosen = best.reshape(c.chosen.shape)
    if v.return_values:
        return Together((chosen, due_scores(chosen).values), with_scores)
    return c.in_order({"chosen": AnyOf(chosen, allows, chosen == NO_INDEX)})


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
    for part in relevances(c, v, g, sequences_of(v, g), v.chosen_rows):
        peak[part.place], error[part.place] = part.scores.max(-1, keepdims=True), part.error
        total[part.place] = np.exp(part.scores - peak[part.place]).sum(-1, keepdims=True)
    pairs = (peak, error), (total, total * (2 * error + (g.room + 32) * FLOAT_ROUNDING))
    return tuple(within(*(each.reshape(c.peak.shape) for each in pair), c.query.dtype) for pair in pairs)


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
    return Operator((name,), reference, composed(opinion(family, in_torch)), arithmetic(), family=family)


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
