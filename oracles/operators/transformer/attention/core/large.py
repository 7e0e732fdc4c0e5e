"""Attention of a real model's size, judged on chosen tokens with all of their heads."""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any, TypeAlias

import numpy as np

from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import InRows, Sum
from aclnn_cts.oracles.operators.large import chosen_rows
from aclnn_cts.oracles.operators.transformer.attention.core.formula import attended_tokens, checked_sequences, within
from aclnn_cts.oracles.operators.transformer.attention.core.gradients import key_gradients, query_gradients
from aclnn_cts.oracles.operators.transformer.attention.parts.call import Call
from aclnn_cts.oracles.operators.transformer.attention.parts.geometry import Geometry
from aclnn_cts.oracles.operators.transformer.attention.parts.layouts import Extents, shape_in, tokens
from aclnn_cts.oracles.operators.transformer.attention.parts.sequences import Stretch, statistic_places

# From ascending places in a flat [B, S]: by role, the values and their errors as [2, tokens, N, D or 1].
_ForTokens: TypeAlias = Callable[[Array], dict[str, Array]]


def chosen_tokens(extents: Extents, stretches: list[Stretch]) -> Array:
    """With the first and the last of each sequence."""
    ends = [slot * extents.length + start + at for slot, start, length in stretches if length for at in (0, length - 1)]
    return np.union1d(chosen_rows(extents.batch * extents.length), np.array(ends, np.int64))


def _places(layout: str, extents: Extents) -> Array:
    """As [B, S, N]: the row of each token and head."""
    return tokens(
        np.arange(prod(extents[:3])).reshape(shape_in(layout, extents._replace(width=1))), layout, extents.heads
    )[..., 0]


def _in_rows(c: Call, compute: _ForTokens, chosen: Array, places_of: Callable[[str], Array]) -> dict[str, InRows]:
    """The chosen tokens are computed at once, so that a call which is left open shows as such."""
    known = compute(chosen)

    def of(role: str) -> InRows:
        places = places_of(role)
        owners, heads = np.argsort(places, axis=None), places.shape[2]

        def answer(rows: Array) -> Sum:
            token, head = np.divmod(owners[rows], heads)
            own, found = (chosen, known) if np.isin(token, chosen).all() else (more := np.unique(token), compute(more))
            both = found[role][:, np.searchsorted(own, token), head]
            values, error = np.broadcast_to(both, (2, rows.size, getattr(c, role).size // places.size))
            return within(values, error, c.query.dtype)

        return InRows(places.size, answer, rows=np.sort(places.reshape(-1, heads)[chosen], axis=None))

    return {role: of(role) for role in known}


def _is_users(c: Call, roles: str) -> bool:
    """Any row of such a tensor may leave the call open."""
    given = (getattr(c, role) for role in roles.split())
    return any(each and (each.values is not None or each.draw is not None) for each in given)


def attention(c: Call, v: Call, g: Geometry) -> Any:
    if _is_users(c, "indices"):
        return NotImplemented
    sequences = checked_sequences(v, g)

    def places_of(role: str) -> Array:
        return _places(g.out_layout, g.query) if role == "out" else statistic_places(v, g, sequences)

    chosen = chosen_tokens(g.query, [each.queries for each in sequences])
    return c.in_order(_in_rows(c, partial(attended_tokens, c, v, g, sequences), chosen, places_of))


def attention_gradients(c: Call, v: Call, g: Geometry) -> Any:
    if v.sink is not None or _is_users(c, "indices block_sparse_mask mask out peak total lse"):
        return NotImplemented
    sequences = checked_sequences(v, g)

    def side(compute: Callable[..., dict[str, Array]], extents: Extents, stretches: list[Stretch]) -> dict[str, InRows]:
        chosen = chosen_tokens(extents, stretches)
        return _in_rows(c, partial(compute, c, v, g, sequences), chosen, lambda role: _places(g.layout, extents))

    queries, keys = [each.queries for each in sequences], [each.keys for each in sequences]
    return c.in_order(side(query_gradients, g.query, queries) | side(key_gradients, g.key, keys))
