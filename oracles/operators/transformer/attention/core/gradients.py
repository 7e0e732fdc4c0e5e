"""The gradients of attention, each with how far a sound kernel may be off."""

from typing import Any, NamedTuple

import numpy as np

from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.definition import LeftOpen
from aclnn_cts.oracles.operators.transformer.attention.core.formula import (
    FLOAT_ROUNDING,
    Softmax,
    checked_sequences,
    norms,
    place_among,
    rounding_of,
    sinks_of,
    softmax_from,
    softmax_of,
    within,
)
from aclnn_cts.oracles.operators.transformer.attention.core.scores import (
    Piece,
    by_row,
    column_pieces,
    grouped,
    pieces,
    product,
)
from aclnn_cts.oracles.operators.transformer.attention.parts.call import Call
from aclnn_cts.oracles.operators.transformer.attention.parts.geometry import Geometry
from aclnn_cts.oracles.operators.transformer.attention.parts.layouts import laid
from aclnn_cts.oracles.operators.transformer.attention.parts.sequences import (
    Sequence,
    among,
    query_rows,
    rows_among,
    statistic_places,
)

# Beyond these, a forward pass's outputs are those of another call.
_OUT_TOLERANCE, _LSE_TOLERANCE = 2.0**-4, 2.0**-12


def _saved_lse(v: Call, g: Geometry, places: Array, piece: Piece) -> Array:
    """As [K, G, rows, lanes]."""

    def own(array: Array) -> Array:
        return grouped(g, array.reshape(places.size, -1)[places[piece.place].T].astype(np.float64))

    return own(v.peak) + np.log(own(v.total)) if v.lse is None else own(v.lse)


def check_saved(v: Call, g: Geometry, places: Array, piece: Piece, softmax: Softmax) -> None:
    if np.isnan(softmax.peak).any():
        raise LeftOpen("a query sees no key")
    if not (np.abs(_saved_lse(v, g, places, piece) - softmax.peak - np.log(softmax.total)) < _LSE_TOLERANCE).all():
        raise LeftOpen("the saved statistics are not those of the forward pass")


def _transposed_product(left: Array, right: Array) -> Array:
    """[K, G, rows, n] and [K, G, rows, m] give [n, K, m], summed over the rows and the group."""
    left, right = (each.reshape(len(each), -1, each.shape[-1]) for each in (left, right))
    return np.asarray(left.swapaxes(1, 2) @ right).swapaxes(0, 1)


class _Back(NamedTuple):
    """A piece, as far back as its scores. Each gradient has the values and their errors on its first axis."""

    piece: Piece
    softmax: Softmax
    drift: Array
    dy: Array
    mean: Array  # of the weights' gradients, under the weights
    mean_error: Array
    d_scores: Array  # times the scale
    error: Array

    def query(self) -> Array:
        """[rows, N, D], with the rotary part."""
        keys = self.piece.keys
        return np.stack((by_row(product(self.d_scores, keys)), by_row(product(self.error, np.abs(keys)))))

    def key(self) -> Array:
        """[columns, K, D], with the rotary part."""
        queries = self.piece.queries
        return np.stack((_transposed_product(self.d_scores, queries), _transposed_product(self.error, np.abs(queries))))

    def value(self) -> Array:
        weights, dy = self.softmax.weights, self.dy
        return np.stack((_transposed_product(weights, dy), _transposed_product(self.drift * weights, np.abs(dy))))

    def sink(self, sinks: Array) -> Array:
        sunk = np.exp(sinks - self.softmax.peak) / self.softmax.total
        both = np.stack((-sunk * self.mean, sunk * (self.mean_error + self.drift * np.abs(self.mean))))
        return np.asarray(both.sum((3, 4)).reshape(2, -1))


def _back(c: Call, v: Call, g: Geometry, places: Array, piece: Piece, all_keys: bool = True) -> _Back:
    """Without all keys, the saved tensors are trusted."""
    dy, saved = (grouped(g, query_rows(g, each, piece.sequence, piece.rows)) for each in (v.dy, v.out))
    rounding = rounding_of(c.query.dtype)
    # A kernel takes the mean from the saved output, which has been rounded.
    if all_keys:
        softmax = softmax_of(c, v, g, piece)
        check_saved(v, g, places, piece, softmax)
        out = product(softmax.weights, piece.values)
        if not np.allclose(saved, out, _OUT_TOLERANCE, _OUT_TOLERANCE):
            raise LeftOpen("the saved output is not that of the forward pass")
        mean_error = np.abs((dy * (saved - out)).sum(-1, keepdims=True))
    else:
        softmax, out = softmax_from(_saved_lse(v, g, places, piece)[..., :1], c, v, g, piece), saved
        mean_error = np.abs(dy * saved).sum(-1, keepdims=True) * rounding
    terms = norms(dy)[..., None] * norms(piece.values).max(-1)[..., None, None]
    mean, drift = (dy * out).sum(-1, keepdims=True), softmax.drift + 2 * rounding
    mean_error += 2 * terms * g.value_width * FLOAT_ROUNDING
    d_scores = softmax.weights * ((product(dy, piece.values.swapaxes(2, 3)) - mean) * v.scale)
    error = drift * np.abs(d_scores) + softmax.weights * (mean_error * abs(v.scale))
    return _Back(piece, softmax, drift, dy, mean, mean_error, d_scores, error)


def _joined_width(v: Call, g: Geometry) -> int:
    return g.key.width + (0 if v.key_rope is None else int(v.key_rope.size * g.key.width // v.key.size))


def _of_queries(g: Geometry, query: Array) -> dict[str, Array]:
    own, rope = np.split(query, [g.key.width], -1)
    return {"d_query": own} | ({"d_query_rope": rope} if rope.shape[-1] else {})


def _of_keys(v: Call, g: Geometry, key: Array, value: Array) -> dict[str, Array]:
    own, rope = np.split(key, [g.key.width], -1)
    found = {"d_key": own + value} if v.value is None else {"d_key": own, "d_value": value}
    return found | ({"d_key_rope": rope} if rope.shape[-1] else {})


def _blank_keys(v: Call, g: Geometry, sequences: list[Sequence], tokens: Array) -> tuple[Array, Array]:
    """0 for the keys and the values of a sequence, and NaN for the padding."""
    key, value = (np.full((2, tokens.size, g.key.heads, each), np.nan) for each in (_joined_width(v, g), g.value_width))
    for stretch in (each.keys for each in sequences):
        at = place_among(tokens, g.key.length, stretch, among(tokens, stretch, g.key.length))
        key[:, at] = value[:, at] = 0
    return key, value


def query_gradients(c: Call, v: Call, g: Geometry, sequences: list[Sequence], tokens: Array) -> dict[str, Array]:
    """For some tokens, as `attended_tokens`."""
    places, query = (
        statistic_places(v, g, sequences),
        np.full((2, tokens.size, g.query.heads, _joined_width(v, g)), np.nan),
    )
    for piece in pieces(v, g, sequences, rows_among(tokens, g, sequences)):
        at = place_among(tokens, g.query.length, piece.sequence.queries, piece.rows)
        query[:, at] = _back(c, v, g, places, piece).query()
    return _of_queries(g, query)


def key_gradients(c: Call, v: Call, g: Geometry, sequences: list[Sequence], tokens: Array) -> dict[str, Array]:
    """Likewise, for some of the keys' tokens."""
    places, (key, value) = statistic_places(v, g, sequences), _blank_keys(v, g, sequences, tokens)
    for piece in column_pieces(v, g, sequences, [among(tokens, each.keys, g.key.length) for each in sequences]):
        own, at = (
            _back(c, v, g, places, piece, False),
            place_among(tokens, g.key.length, piece.sequence.keys, piece.columns),
        )
        key[:, at] += own.key()
        value[:, at] += own.value()
    return _of_keys(v, g, key, value)


def attention_gradients(c: Call, v: Call, g: Geometry) -> Any:
    sequences = checked_sequences(v, g)
    places, sink = statistic_places(v, g, sequences), np.zeros((2, g.query.heads))
    query = np.full((2, *g.query[:3], _joined_width(v, g)), np.nan)
    blank = _blank_keys(v, g, sequences, np.arange(g.key.batch * g.key.length))
    key, value = (each.reshape(2, *g.key[:3], -1) for each in blank)
    for piece in pieces(v, g, sequences):
        own, (slot, start, _) = _back(c, v, g, places, piece), piece.sequence.keys
        columns = slice(start + piece.columns[0], start + piece.columns[-1] + 1)
        query[:, piece.place[0]][:, piece.place[1]] = own.query()
        key[:, slot, columns] += own.key()
        value[:, slot, columns] += own.value()
        sink += own.sink(sinks_of(v, g))
    found = _of_queries(g, query) | _of_keys(v, g, key, value)
    answers = {role: within(laid(a, g.layout), laid(b, g.layout), c.query.dtype) for role, (a, b) in found.items()}
    return c.in_order(answers | ({} if v.sink is None else {"d_sink": within(sink[0], sink[1], c.query.dtype)}))
