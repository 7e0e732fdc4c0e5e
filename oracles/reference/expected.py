"""What one output must hold."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from aclnn_cts.cases.model.convert import computable, convert, without_small
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import AnyOf, Positions
from aclnn_cts.oracles.reference.method import Method
from aclnn_cts.oracles.reference.part import Part


class Source(NamedTuple):
    """Lets the comparison ask the formula about single elements."""

    method: Method
    arguments: list[Any]


class Expected(NamedTuple):
    """One output. The masks broadcast to its shape."""

    values: Array  # in the output's dtype and shape
    dtype: str
    open: Array | None = None  # elements that may hold anything
    open_sign: Array | None = None  # zeros that may have either sign
    accuracy: str = ""  # the float dtype whose tolerance applies; empty for bit for bit
    source: Source | None = None
    between: tuple[Array, Array] | None = None  # for a sum: its least and greatest right value, before the tolerance
    others: Positions | AnyOf | None = None  # where many answers are right
    shown: dict[str, Array] | None = None  # the inputs whose elements match the output's; None for all
    needs_inf_nan: bool = False  # they pass through the computation, so a device that saturates cannot be predicted
    # Without a source: the error of each element, flat, that rounding its steps to the compute dtype can explain.
    slack: Callable[[], Array] | None = None
    part: Part | None = None  # of a large output, whose `values` then give only its shape

    def in_full(self) -> "Expected":
        """With the values of every row, however long they take."""
        if self.part is None:
            return self
        own, shape = self.part.expected(np.arange(self.part.answer.height)), self.values.shape
        unsettled = None if own.open is None else own.open.reshape(shape)
        return Expected(own.values.reshape(shape), self.dtype, unsettled, accuracy=own.accuracy, shown={})

    def nearest_to(self, actual: Array) -> "Expected":
        """With the right answer that is closest to `actual` as its values."""
        if self.others is not None:
            right = self.others.allows(without_small(actual).reshape(self.others.values.shape))
            return self._replace(values=np.where(np.reshape(right, actual.shape), actual, self.values))
        if self.between is None:
            return self
        got, want, low, high = (computable(each) for each in (actual, self.values, *self.between))
        if got.dtype.kind != "c":
            return self._replace(values=convert(_clipped(got, want, low, high), self.dtype))
        pairs = np.empty(got.shape, got.dtype)
        pairs.real, pairs.imag = (
            _clipped(*(part(each) for each in (got, want, low, high))) for part in (np.real, np.imag)
        )
        return self._replace(values=convert(pairs, self.dtype))


def _clipped(got: Array, want: Array, low: Array, high: Array) -> Array:
    return np.where(got < low, low, np.where(got > high, high, np.where((got == got) & (low <= high), got, want)))
