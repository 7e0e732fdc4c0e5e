"""Operators around attention of which only the contract is judged."""

from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import Calls, modelled, need, stated
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.families.traits import Traits
from aclnn_cts.cases.model.case import Shape
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.definition import Operator, unsettled
from aclnn_cts.oracles.operators.transformer.attention.core.family import Sparing
from aclnn_cts.oracles.operators.transformer.attention.parts.call import ENDLESS
from aclnn_cts.oracles.operators.transformer.attention.parts.geometry import BOTTOM_RIGHT
from aclnn_cts.oracles.operators.transformer.selection.relevance import WIDTH

_SELECTED = 2048


def _gradient_shapes(*inputs: Any) -> tuple[Shape, Shape, Shape]:
    """The table gives dy the query's shape, and the formula one number for each index. With 16 heads both fit."""
    query, key, dy, indices, weights, *lengths, head_count, layout, mode, before, after, _ = inputs
    need(layout in ("BSND", "TND"), "the layout is not listed")
    modelled(layout == "BSND", "packed sequences")
    (batch, queries, heads, width), keys = query.shape, key.shape[1]
    stated(heads * width == _SELECTED and (heads, width) == (head_count, WIDTH) and query.size and batch <= 1024)
    due = (batch, keys, 1, width), query.shape, (batch, queries, _SELECTED), query.shape[:-1]
    stated((key.shape, dy.shape, indices.shape, weights.shape) == due and lengths == [None, None])
    stated(mode in (0, BOTTOM_RIGHT) and before == after == ENDLESS and keys >= _SELECTED + queries - 1)
    stated(key.dtype == dy.dtype == weights.dtype == query.dtype)
    return query.shape, key.shape, weights.shape


def _gradient_call(batch: int, queries: int, keys: int, mode: int) -> tuple[Any, ...]:
    query, key, indices = (batch, queries, 16, WIDTH), (batch, keys, 1, WIDTH), (batch, queries, _SELECTED)
    return query, key, query, indices, query[:-1], None, None, 16, "BSND", mode, ENDLESS, ENDLESS, False


def _first_keys(filling: Filling, *inputs: Any) -> Array:
    return np.argsort(filling.chance, kind="stable")


def _window_shape(*inputs: Any) -> Shape:
    query, key, value, *scales, bias, reserved, turns_query, turns_key, turns_value, axis = inputs
    _, channels, length, width = query.shape
    stated(key.shape == value.shape == query.shape and query.size and length <= 1024 and width in (32, 64))
    stated([each.shape for each in scales] == [(1, length), (1, length), (1, width)] * 2)
    stated(bias.shape == (1, channels, length, length) and reserved is None)
    stated(not (turns_query or turns_key or turns_value) and axis == -1)
    return tuple(query.shape)


def _window_call(batch: int, channels: int, length: int, width: int) -> tuple[Any, ...]:
    scales = [(1, length), (1, length), (1, width)] * 2
    return *[(batch, channels, length, width)] * 3, *scales, (1, channels, length, length), None, *[False] * 3, -1


def _packed_scale(filling: Filling, *inputs: Any) -> Array:
    """The bits of a FLOAT, as the quantised products have it."""
    return np.full(filling.chance.shape, 2.0**-7, np.float32).view(np.uint32).astype(np.uint64)


_GRADIENTS = Calls(
    [_gradient_call(1, 2, 2049, 0)],
    [_gradient_call(1, 5, 2100, BOTTOM_RIGHT)],
    nightly=[_gradient_call(2, 130, 4099, BOTTOM_RIGHT)],
)
_WINDOWS = Calls([_window_call(2, 3, 49, 32)], [_window_call(1, 2, 144, 64)], nightly=[_window_call(4, 4, 1024, 32)])

OPERATORS = tuple(
    Operator((name,), unsettled, None, Traits(result="converted", exact=False), family=family)
    for name, family in (
        ("LightningIndexerGrad", Sparing("indexer", _gradient_shapes, _GRADIENTS, fills={3: _first_keys})),
        (
            "SwinAttentionScoreQuant",
            Sparing("attention", _window_shape, _WINDOWS, (3,), dict.fromkeys((4, 5), _packed_scale)),
        ),
    )
)
