"""Which rows of a large output are computed and compared."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from aclnn_cts.cases.model.call import JUNK
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import InRows
from aclnn_cts.oracles.operators.large import chosen_rows

_MOST_UNWRITTEN = 16
_AT_ONCE = 128
_LEAST_TELLING_BYTES = 8


def _unwritten_rows(matrix: Array) -> Array:
    """Those that begin or end with what the output was filled with."""
    raw = np.ascontiguousarray(matrix).view(np.uint8)
    ends = (raw[:, :_LEAST_TELLING_BYTES], raw[:, -_LEAST_TELLING_BYTES:])
    return np.flatnonzero(np.logical_or(*((end == JUNK).all(1) for end in ends)))


class Part(NamedTuple):
    answer: InRows
    expected: Callable[[Array], Any]  # from row numbers: the `Expected` of those rows, as a matrix

    @property
    def rows(self) -> Array:
        return chosen_rows(self.answer.height) if self.answer.rows is None else self.answer.rows

    @property
    def method(self) -> str:
        if self.answer.suspects:
            return f"on every element, by {self.answer.identity}"
        if len(self.rows) == self.answer.height:
            return "on every element"
        return f"on {len(self.rows)} chosen rows of {self.answer.height}"

    def batches(self, matrix: Array) -> Iterator[Array]:
        """The rows of a backend's output that are to be compared, some at a time."""
        if self.answer.suspects:
            rows = self.answer.suspects(matrix)
        else:
            rows = np.union1d(self.rows, _unwritten_rows(matrix)[:_MOST_UNWRITTEN])
        return (rows[start : start + _AT_ONCE] for start in range(0, len(rows), _AT_ONCE))
