"""Attention and its gradients, each with how far a sound kernel may be off.

Such a kernel multiplies in FLOAT, but rounds the softmax to the query's dtype before it meets the values. Its fast
modes round the scores too.
"""

from typing import Any, NamedTuple

import numpy as np

from aclnn_cts.cases.model.convert import float_limits
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import Sum
from aclnn_cts.oracles.operators.definition import LeftOpen
from aclnn_cts.oracles.operators.transformer.attention.core.scores import Piece, by_row, grouped, pieces, product
from aclnn_cts.oracles.operators.transformer.attention.parts.call import Call, members
from aclnn_cts.oracles.operators.transformer.attention.parts.geometry import Geometry, statistic_shape
from aclnn_cts.oracles.operators.transformer.attention.parts.layouts import laid
from aclnn_cts.oracles.operators.transformer.attention.parts.sequences import (
    Sequence,
    check_table,
    query_rows,
    sequences_of,
    statistic_places,
)

FLOAT_ROUNDING = 2.0**-24
LATENT_WIDTH = 512
_STEPS = 32
_SAVED_TOLERANCE = 2.0**-4  # beyond which a forward pass's outputs are those of another call


def rounding_of(dtype: str) -> float:
    return float_limits(dtype)[2] / 2


def within(values: Array, error: Array, dtype: str) -> Sum:
    """Where the error is NaN, anything is right. `dtype` is the compute dtype."""
    rounding, unsettled = rounding_of(dtype), np.isnan(error)
    values, error = (np.where(unsettled, 0, each) for each in (values, error))
    return Sum(values, error / (_STEPS * rounding), _STEPS * rounding / FLOAT_ROUNDING, open=unsettled)


class Softmax(NamedTuple):
    """For each row of a piece. All is NaN where a row sees no key, of which no page says what becomes."""

    weights: Array
    peak: Array
    total: Array
    score_error: Array
    drift: Array  # the relative error of a weight, before it is rounded


def _norms(vectors: Array) -> Array:
    return np.asarray(np.sqrt(np.einsum("...d,...d", vectors, vectors)))


def sinks_of(v: Call, g: Geometry) -> Array:
    return np.array(-np.inf) if v.sink is None else v.sink.astype(np.float64).reshape(g.key.heads, g.group, 1, 1)


def softmax_of(c: Call, v: Call, g: Geometry, piece: Piece) -> Softmax:
    scores, sinks, rounding = piece.scores, sinks_of(v, g), rounding_of(c.query.dtype)
    highest = scores.max(-1, keepdims=True)
    peak = np.where(np.isfinite(highest), np.maximum(highest, sinks), np.nan)
    weights = np.exp(scores - peak)
    total = weights.sum(-1, keepdims=True) + np.exp(sinks - peak)
    weights /= total
    # No sum of products of a query and a key has terms that add up to more.
    terms = _norms(piece.queries)[..., None] * _norms(piece.keys).max(-1)[..., None, None] * abs(v.scale)
    score_error = terms * (piece.keys.shape[-1] + _STEPS) * FLOAT_ROUNDING
    if members(c.key)[0].dtype != c.query.dtype:
        score_error += terms * rounding
    summing = (scores.shape[-1] + _STEPS) * FLOAT_ROUNDING
    if v.rounds_scores or (v.inner_precise in v.fast_modes.get(c.query.dtype, ())):
        # Those far below the peak weigh nothing, however they are rounded.
        score_error += 2 * rounding * (np.abs(peak) + 2)
        summing += 4 * rounding
    return Softmax(weights, peak, total, score_error, 2 * score_error + summing)


def is_latent(c: Call, g: Geometry) -> bool:
    """The keys are the values too."""
    return g.key.width == LATENT_WIDTH and c.gives("key_rope indices")


def checked_sequences(v: Call, g: Geometry) -> list[Sequence]:
    sequences = sequences_of(v, g)
    check_table(v, g, sequences)
    if is_latent(v, g) and v.value is not None and not np.array_equal(members(v.key)[0], members(v.value)[0]):
        raise LeftOpen("latent attention has values that are not its keys")
    return sequences


def as_statistic(v: Call, g: Geometry, sequences: list[Sequence], by_token: Array) -> Array:
    """From [B, S, N, 1]."""
    shape, flat = statistic_shape(v, g), np.empty(by_token.size)
    flat[statistic_places(v, g, sequences)] = by_token[..., 0]
    return flat.repeat(np.prod(shape) // flat.size).reshape(shape)


def attended(c: Call, v: Call, g: Geometry, piece: Piece) -> dict[str, tuple[Array, Array]]:
    """By role, the values and their errors as [K, G, rows, D or 1]."""
    weights, peak, total, score_error, drift = softmax_of(c, v, g, piece)
    size = product(weights, np.abs(piece.values))
    return {
        "out": (product(weights, piece.values), size * (drift + 2 * rounding_of(c.query.dtype))),
        "peak": (peak, score_error + 0 * peak),
        "total": (total, total * drift),
        # The inference pages do not say whether it counts a sink.
        "lse": (peak + np.log(total), drift + (0 * peak if v.sink is None else np.nan)),
    }


def attention(c: Call, v: Call, g: Geometry) -> Any:
    sequences = checked_sequences(v, g)
    found = {
        role: np.full((2, *g.query[:3], g.value_width if role == "out" else 1), np.nan) for role in c.judged_outputs()
    }
    for piece in pieces(v, g, sequences, v.chosen_rows):
        for role, pair in attended(c, v, g, piece).items():
            for whole, part in zip(found.get(role, ()), pair, strict=False):
                whole[piece.place] = by_row(part)
    answers = {}
    for role, both in found.items():
        values, error = (laid(x, g.out_layout) if role == "out" else as_statistic(v, g, sequences, x) for x in both)
        answers[role] = within(
            values.reshape(getattr(c, role).shape), error.reshape(getattr(c, role).shape), c.query.dtype
        )
    return c.in_order(answers)


def saved_statistic(g: Geometry, array: Array, places: Array, piece: Piece) -> Array:
    """As [K, G, rows, lanes]."""
    return grouped(g, array.reshape(places.size, -1)[places[piece.place].T].astype(np.float64))


def check_saved(v: Call, g: Geometry, places: Array, piece: Piece, softmax: Softmax) -> None:
    if np.isnan(softmax.peak).any():
        raise LeftOpen("a query sees no key")
    if v.lse is None:
        peak, total = (saved_statistic(g, each, places, piece) for each in (v.peak, v.total))
        saved = peak + np.log(total)
    else:
        saved = saved_statistic(g, v.lse, places, piece)
    if not (np.abs(saved - softmax.peak - np.log(softmax.total)) < _SAVED_TOLERANCE**3).all():
        raise LeftOpen("the saved statistics are not those of the forward pass")


def _transposed_product(left: Array, right: Array) -> Array:
    """[K, G, rows, n] and [K, G, rows, m] give [n, K, m], summed over the rows and the group."""
    left, right = (each.reshape(len(each), -1, each.shape[-1]) for each in (left, right))
    return np.asarray(left.swapaxes(1, 2) @ right).swapaxes(0, 1)


class Gradients(NamedTuple):
    """Each has the values and their errors on its first axis."""

    query: Array  # [rows, N, D], with the rotary part
    key: Array  # [columns, K, D]
    value: Array
    sink: Array


def gradients_of(c: Call, v: Call, g: Geometry, places: Array, piece: Piece) -> Gradients:
    softmax, rounding = softmax_of(c, v, g, piece), rounding_of(c.query.dtype)
    check_saved(v, g, places, piece, softmax)
    weights, drift, scale = softmax.weights, softmax.drift + 2 * rounding, abs(v.scale)
    dy, saved = (grouped(g, query_rows(g, each, piece.sequence, piece.rows)) for each in (v.dy, v.out))
    out = product(weights, piece.values)
    if not np.allclose(saved, out, _SAVED_TOLERANCE, _SAVED_TOLERANCE):
        raise LeftOpen("the saved output is not that of the forward pass")
    # A kernel takes this mean from the saved output, which has been rounded.
    mean = (dy * out).sum(-1, keepdims=True)
    terms = _norms(dy)[..., None] * _norms(piece.values).max(-1)[..., None, None]
    mean_error = np.abs((dy * (saved - out)).sum(-1, keepdims=True)) + 2 * terms * g.value_width * FLOAT_ROUNDING
    d_scores = weights * (product(dy, piece.values.swapaxes(2, 3)) - mean)
    error = drift * np.abs(d_scores) + weights * mean_error
    sunk = np.exp(sinks_of(v, g) - softmax.peak) / softmax.total
    return Gradients(
        np.stack((by_row(product(d_scores, piece.keys)) * v.scale, by_row(product(error, np.abs(piece.keys))) * scale)),
        np.stack(
            (
                _transposed_product(d_scores, piece.queries) * v.scale,
                _transposed_product(error, np.abs(piece.queries)) * scale,
            )
        ),
        np.stack((_transposed_product(weights, dy), _transposed_product(drift * weights, np.abs(dy)))),
        np.stack((-sunk * mean, sunk * (mean_error + drift * np.abs(mean)))).sum((3, 4)).reshape(2, -1),
    )


def attention_gradients(c: Call, v: Call, g: Geometry) -> Any:
    sequences = checked_sequences(v, g)
    places, width = statistic_places(v, g, sequences), g.key.width
    joined = width + (0 if v.key_rope is None else v.key_rope.size * width // v.key.size)
    query, sink = np.full((2, *g.query[:3], joined), np.nan), np.zeros((2, g.query.heads))
    key, value = (np.full((2, *g.key[:3], each), np.nan) for each in (joined, g.value_width))
    for slot, start, length in (each.keys for each in sequences):
        key[:, slot, start : start + length] = value[:, slot, start : start + length] = 0
    for piece in pieces(v, g, sequences):
        own, (slot, start, _) = gradients_of(c, v, g, places, piece), piece.sequence.keys
        columns = slice(start + piece.columns[0], start + piece.columns[-1] + 1)
        query[:, piece.place[0]][:, piece.place[1]] = own.query
        key[:, slot, columns] += own.key
        value[:, slot, columns] += own.value
        sink += own.sink
    found = {"d_query": query[..., :width], "d_key": key[..., :width] + value if v.value is None else key[..., :width]}
    found |= {"d_query_rope": query[..., width:], "d_key_rope": key[..., width:]} if joined > width else {}
    found |= {} if v.value is None else {"d_value": value}
    answers = {role: within(laid(a, g.layout), laid(b, g.layout), c.query.dtype) for role, (a, b) in found.items()}
    return c.in_order(answers | ({} if v.sink is None else {"d_sink": within(sink[0], sink[1], c.query.dtype)}))
