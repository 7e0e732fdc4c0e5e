"""Attention, with how far a sound kernel may be off.

Such a kernel multiplies in FLOAT, but rounds the softmax to the query's dtype before it meets the values. Its fast
modes round the scores too.
"""

from typing import Any, NamedTuple

import numpy as np

from aclnn_cts.cases.model.convert import float_limits
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import Sum
from aclnn_cts.oracles.operators.definition import LeftOpen
from aclnn_cts.oracles.operators.transformer.attention.core.scores import Piece, by_row, check_mask, pieces, product
from aclnn_cts.oracles.operators.transformer.attention.parts.call import Call, members
from aclnn_cts.oracles.operators.transformer.attention.parts.geometry import Geometry, statistic_shape
from aclnn_cts.oracles.operators.transformer.attention.parts.layouts import laid
from aclnn_cts.oracles.operators.transformer.attention.parts.sequences import (
    Sequence,
    Stretch,
    check_table,
    rows_among,
    sequences_of,
    statistic_places,
)

FLOAT_ROUNDING = 2.0**-24
LATENT_WIDTH = 512
_STEPS = 32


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


def norms(vectors: Array) -> Array:
    return np.asarray(np.sqrt(np.einsum("...d,...d", vectors, vectors)))


def sinks_of(v: Call, g: Geometry) -> Array:
    return np.array(-np.inf) if v.sink is None else v.sink.astype(np.float64).reshape(g.key.heads, g.group, 1, 1)


def _errors(c: Call, v: Call, g: Geometry, piece: Piece, peak: Array, count: int) -> tuple[Array, Array]:
    """Of a score and of a weight, in rows of `count` keys."""
    rounding = rounding_of(c.query.dtype)
    # No sum of products of a query and a key has terms that add up to more.
    terms = norms(piece.queries)[..., None] * norms(piece.keys).max(-1)[..., None, None] * abs(v.scale)
    score_error = terms * (piece.keys.shape[-1] + _STEPS) * FLOAT_ROUNDING
    if members(c.key)[0].dtype != c.query.dtype:
        score_error += terms * rounding
    summing = (count + _STEPS) * FLOAT_ROUNDING
    if v.inner_precise in v.fast_modes.get(c.query.dtype, ()):
        # Those far below the peak weigh nothing, however they are rounded.
        score_error += 2 * rounding * (np.abs(peak) + 2)
        summing += 4 * rounding
    return score_error, 2 * score_error + summing


def softmax_of(c: Call, v: Call, g: Geometry, piece: Piece) -> Softmax:
    highest, sinks = piece.scores.max(-1, keepdims=True), sinks_of(v, g)
    peak = np.where(np.isfinite(highest), np.maximum(highest, sinks), np.nan)
    weights = np.exp(piece.scores - peak)
    total = weights.sum(-1, keepdims=True) + np.exp(sinks - peak)
    weights /= total
    return Softmax(weights, peak, total, *_errors(c, v, g, piece, peak, piece.columns.size))


def softmax_from(lse: Array, c: Call, v: Call, g: Geometry, piece: Piece) -> Softmax:
    """Of a piece that lacks some keys, by the logarithm of the sum over all of them."""
    return Softmax(
        np.exp(piece.scores - lse), lse, np.ones(()), *_errors(c, v, g, piece, lse, piece.sequence.key_count)
    )


def is_latent(c: Call, g: Geometry) -> bool:
    """The keys are the values too."""
    return g.key.width == LATENT_WIDTH and c.gives("key_rope indices")


def checked_sequences(v: Call, g: Geometry) -> list[Sequence]:
    sequences = sequences_of(v, g)
    check_table(v, g, sequences)
    check_mask(v, g, sequences)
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


def place_among(tokens: Array, room: int, stretch: Stretch, own: Array) -> Array:
    return np.searchsorted(tokens, stretch.slot * room + stretch.start + own)


def attended_tokens(c: Call, v: Call, g: Geometry, sequences: list[Sequence], tokens: Array) -> dict[str, Array]:
    """For ascending places in a flat [B, S]: by role, the values and their errors as [2, tokens, N, D or 1]."""
    widths = {role: g.value_width if role == "out" else 1 for role in c.judged_outputs()}
    found = {role: np.full((2, tokens.size, g.query.heads, width), np.nan) for role, width in widths.items()}
    for piece in pieces(v, g, sequences, rows_among(tokens, g, sequences)):
        at, own = place_among(tokens, g.query.length, piece.sequence.queries, piece.rows), attended(c, v, g, piece)
        for role, both in found.items():
            both[0, at], both[1, at] = map(by_row, own[role])
    return found


def attention(c: Call, v: Call, g: Geometry) -> Any:
    sequences, answers = checked_sequences(v, g), {}
    for role, both in attended_tokens(c, v, g, sequences, np.arange(g.query.batch * g.query.length)).items():
        by_token = both.reshape(2, *g.query[:3], -1)
        stored = (laid(x, g.out_layout) if role == "out" else as_statistic(v, g, sequences, x) for x in by_token)
        values, error = (each.reshape(getattr(c, role).shape) for each in stored)
        answers[role] = within(values, error, c.query.dtype)
    return c.in_order(answers)
