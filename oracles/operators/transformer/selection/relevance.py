"""How much each key matters to each query: the weighted sum, over the indexer's heads, of the positive products."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from aclnn_cts.cases.families.described import need, stated
from aclnn_cts.cases.model.case import Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.transformer.attention.core import in_torch
from aclnn_cts.oracles.operators.transformer.attention.core.data import spread
from aclnn_cts.oracles.operators.transformer.attention.core.formula import FLOAT_ROUNDING, rounding_of
from aclnn_cts.oracles.operators.transformer.attention.core.scores import hidden_keys
from aclnn_cts.oracles.operators.transformer.attention.parts.call import Call
from aclnn_cts.oracles.operators.transformer.attention.parts.geometry import Geometry
from aclnn_cts.oracles.operators.transformer.attention.parts.sequences import Sequence, gather, query_rows

WIDTH = 128
_MOST_PRODUCTS = 1 << 21  # at a time


class Relevance(NamedTuple):
    """Of some rows of one sequence."""

    sequence: Sequence
    rows: Array
    queries: Array  # [N, rows, D]
    keys: Array  # [keys, D]
    weights: Array  # [N, rows, 1]
    products: Array  # [N, rows, keys]
    product_error: Array  # [N, rows, 1]
    scores: Array  # [rows, keys], and -inf where hidden
    error: Array  # [rows, 1]

    @property
    def place(self) -> tuple[int, Array]:
        return self.sequence.queries.slot, self.sequence.queries.start + self.rows


def check_indexer(c: Call, g: Geometry) -> None:
    need(c.weights.shape == c.query.shape[:-1], "the weights lack one number for each query and head")
    need(c.key.dtype == c.query.dtype, "the query and the key differ in their dtype")
    need(c.weights.dtype in ("FLOAT", c.query.dtype) or c.has("key_dequant_scale"), "the weights have a third dtype")
    stated(g.key.heads == 1 and g.key.width == WIDTH and len(c.key.shape) == 3 + (not g.keys_packed))


def small_weights(tensor: Tensor, seed: int) -> Array:
    """So that a softmax of the scores is neither flat nor one-hot."""
    return spread(tensor, seed).astype(np.float32) / 16


def relevance_of(c: Call, v: Call, g: Geometry, sequence: Sequence, rows: Array) -> Relevance:
    columns, head = np.arange(sequence.key_count), np.zeros(1, np.int64)
    queries, keys = query_rows(g, v.query, sequence, rows), gather(v, g, v.key, sequence, columns, head)
    if v.key_dequant_scale is not None:
        queries = queries * query_rows(g, v.query_dequant_scale[..., None], sequence, rows)
        keys = keys * gather(v, g, v.key_dequant_scale[..., None], sequence, columns, head)
    weights, products = query_rows(g, v.weights[..., None], sequence, rows), queries @ keys.T
    hidden, positive = hidden_keys(v, g, sequence, rows, columns)[0], np.maximum(products, 0)
    norms = np.linalg.norm(queries, axis=-1, keepdims=True) * np.linalg.norm(keys, axis=-1).max()
    product_error = norms * WIDTH * FLOAT_ROUNDING
    # A kernel may round the products and the weights to 16 bits, to sum over the heads by a second product.
    rounding = rounding_of(c.weights.dtype if c.weights.dtype != "FLOAT" else c.query.dtype)
    size = np.where(hidden, 0, np.einsum("nr,nrk->rk", np.abs(weights[..., 0]), positive)).max(-1, keepdims=True)
    error = 2 * rounding * size + (np.abs(weights) * product_error).sum(0)
    scores = np.where(hidden, -np.inf, np.einsum("nr,nrk->rk", weights[..., 0], positive))
    return Relevance(sequence, rows, queries, keys, weights, products, product_error, scores, error)


def relevances(
    c: Call, v: Call, g: Geometry, sequences: list[Sequence], chosen: list[Array] | None = None
) -> Iterator[Relevance]:
    for sequence in sequences:
        wanted = np.arange(sequence.queries.length) if chosen is None else chosen[sequence.number]
        if wanted.size and sequence.key_count:
            step = max(_MOST_PRODUCTS // (g.query.heads * sequence.key_count), 1)
            for rows in np.split(wanted, range(step, wanted.size, step)):
                yield relevance_of(c, v, g, sequence, rows)


def relevances_in_torch(t: Any, v: Call, g: Geometry) -> Iterator[tuple[tuple[int, slice], Any]]:
    """For each sequence, the place of its queries and their scores."""
    for at in range(g.batch):
        place = in_torch.query_span(v, g, at)
        query, weights = (in_torch.by_token(x, g.layout, 0)[place].float() for x in (v.query, v.weights[..., None]))
        key = in_torch.own_keys(v, g, v.key, at)[0]
        scores = t.zeros(len(query), len(key))
        for head in range(g.query.heads):
            products = query[:, head] @ key.T
            if v.key_dequant_scale is not None:
                own = in_torch.by_token(v.query_dequant_scale[..., None], g.layout, 0)[place][:, head].float()
                products = products * (own @ in_torch.own_keys(v, g, v.key_dequant_scale[..., None], at)[0].T)
            scores = scores + weights[:, head] * products.relu()
        seen = in_torch.visible(t, v, g, at, slice(0, len(query)), len(query), len(key))[0]
        yield place, scores.masked_fill(~seen, -t.inf)
