"""Rows written into the slots of a cache, of which all else must stay as it is. A slot of -1 is passed over."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from aclnn_cts.cases.model.dtypes import BITS, Array
from aclnn_cts.oracles.operators.answers import Between
from aclnn_cts.oracles.operators.quantised.parts.inexact import Inexact
from aclnn_cts.oracles.operators.transformer.roles.versions import within


def by_token(cache: Array) -> Array:
    """Each of these views has the axes (blocks, tokens, ...)."""
    return cache


def by_head(cache: Array) -> Array:
    """Of (blocks, heads or tiles, tokens, ...)."""
    return cache.swapaxes(1, 2)


def in_tiles(dtype: str) -> Callable[[Array], Array]:
    """Of a cache that has the shape of `by_token`, but is stored in tiles of 32 bytes."""
    return lambda cache: by_head(cache.reshape(len(cache), -1, cache.shape[1], 256 // BITS[dtype]))


def put(cache: Array, slots: Array, rows: Inexact | Between, view: Callable[[Array], Array] = by_token) -> Any:
    places = view(np.arange(cache.size).reshape(cache.shape))
    slots = within(slots.ravel(), prod(places.shape[:2]), "a slot", -1)
    at = places[np.divmod(within(slots[slots >= 0], places.size, "a slot", distinct=True), places.shape[1])].ravel()

    def placed(own: Array, others: Array) -> Array:
        whole = others.copy()
        whole.reshape(-1)[at] = np.broadcast_to(own, rows.values.shape).reshape(len(slots), -1)[slots >= 0].ravel()
        return whole

    before = np.ascontiguousarray(cache, np.float64)
    if isinstance(rows, Inexact):
        return Inexact(placed(rows.values, before), placed(rows.error, np.zeros(cache.shape))).answer()
    values, low, high = (placed(each, before) for each in rows[:3])
    return Between(values, low, high, placed(rows.open, np.zeros(cache.shape, bool)))


def torch_put(t: Any, cache: Any, slots: Any, rows: Any, token_axis: int = 1, tile: int = 0) -> Any:
    """With a `tile`, that many elements of each token of a block lie side by side, whatever the cache's shape."""
    size, result = cache.shape[token_axis], cache.double().clone(memory_format=t.contiguous_format)
    view = result.view(len(cache), -1, size, tile).transpose(1, 2) if tile else result.transpose(1, token_axis)
    for slot, row in zip(slots.flatten().tolist(), rows.reshape(slots.numel(), *view.shape[2:]), strict=True):
        if slot != -1:
            view[slot // size, slot % size] = row
    return result
