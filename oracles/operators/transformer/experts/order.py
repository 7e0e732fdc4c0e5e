"""Tokens sorted by expert. A slot is one choice of one token; no page says in what order an expert's slots come."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import Sum, confirm, is_whole

DROPPED = -1
_STEPS = 3  # roundings within one term of a sum


class Order(NamedTuple):
    experts: Array  # of each slot, counted from the first that is active
    width: int  # how many experts are active
    capacity: int = 0  # the rows that each has, if that is fixed

    @property
    def active(self) -> Array:
        return np.asarray((self.experts >= 0) & (self.experts < self.width))

    def counts(self) -> Array:
        return np.bincount(self.experts[self.active], minlength=self.width)

    def usual(self) -> Array:
        """The row of each slot, by a stable sort."""
        slots = np.flatnonzero(self.active)
        slots = slots[np.argsort(self.experts[slots], kind="stable")]
        experts, rows, places = self.experts[slots], np.arange(len(slots)), np.full(len(self.experts), DROPPED)
        if self.capacity:
            own = rows - np.searchsorted(experts, experts)
            rows = np.where(own < self.capacity, experts * self.capacity + own, DROPPED)
        places[slots] = rows
        return places

    def permitted(self, places: Array) -> Array:
        """Each expert has the rows that the stable sort gives it."""
        places, usual = places.astype(np.int64), self.usual()
        given, due = (each[np.lexsort((each, self.experts))] for each in (places, usual))
        confirm(given == due, "the row indices do not sort the slots by expert")
        return places


def inverse(places: Array, count: int) -> Array:
    """For each of `count` rows, the slot that it holds."""
    slots, found = np.flatnonzero((places >= 0) & (places < count)), np.full(count, DROPPED)
    found[places[slots]] = slots
    return found


def added_up(terms: Iterable[Array]) -> Sum:
    """One at a time, so that they need not all be in memory. Each may be a product of three factors."""
    total, size, count, whole = np.zeros(()), np.zeros(()), _STEPS, True
    for term in terms:
        total, size, count, whole = total + term, size + np.abs(term), count + 1, whole and is_whole(term)
    return Sum(total, size, count, whole)


def torch_rows(t: Any, x: Any, places: Any) -> Any:
    """Those that are dropped read as zeros."""
    return t.cat((x, x.new_zeros(1, *x.shape[1:])))[places.long()]
