"""Parts for `Operator.large`: calls of a real model's size, judged without computing them whole."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache
from math import prod
from typing import Any

import numpy as np

from aclnn_cts.cases.data import noise
from aclnn_cts.cases.model.convert import computable
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import InRows, Sum
from aclnn_cts.oracles.operators.definition import Dtypes, Operator, bound

_BLOCK = 1 << 18  # elements, which stay in the processor's cache as FLOAT
_WIDE = {"f": np.float64, "c": np.complex128, "i": np.int64, "u": np.uint64, "b": np.int64}
# Each of four probes has 64 values, so a row with several wrong elements escapes at most once in 64^4.
_PROBES, _PROBE_VALUES = 4, np.array([*range(-32, 0), *range(1, 33)], np.float32)
_TILES = (16, 128, 256, 512, 1024, 2048, 4096, 8192, 65536)
_AT_RANDOM = 16
_MOST_JUDGED_WHOLE = 1 << 26  # elements of the tokens


def chosen_rows(count: int) -> Array:
    """Ascending: the first, the last, those beside the first and the last edge of each tile, and some at random."""
    edges = {edge for tile in _TILES for edge in (tile, (count - 1) // tile * tile)} | {0, count}
    drawn = (noise.unit(_AT_RANDOM, count) * count).astype(np.int64).tolist()
    rows = {*drawn, *(edge - back for edge in edges for back in (0, 1))}
    return np.array(sorted(row for row in rows if 0 <= row < count), np.int64)


def widened(values: Array) -> Array:
    """As `Operator.reference` gets an array."""
    values = computable(values)
    return values.astype(_WIDE[values.dtype.kind])


def _as_float(block: Array) -> Array:
    if block.dtype != np.float16:
        return computable(block).astype(np.float32, copy=False)
    # Several times as fast as numpy's cast. Inf and NaN become numbers above FLOAT16's range, which no sum here equals.
    bits = block.view(np.int16).astype(np.int32)
    bits <<= 13
    bits &= ~0x70000000
    numbers = bits.view(np.float32)
    numbers *= np.float32(2.0**112)
    return numbers


def _row_blocks(matrix: Array) -> Iterator[tuple[slice, Array]]:
    step = max(_BLOCK // max(matrix.shape[1], 1), 1)
    for start in range(0, len(matrix), step):
        yield slice(start, start + step), _as_float(matrix[start : start + step])


def _times(matrix: Array, columns: Array) -> Array:
    product = np.empty((len(matrix), columns.shape[1]), np.float32)
    for rows, block in _row_blocks(matrix):
        np.matmul(block, columns, out=product[rows])
    return product


def whole_product(a: Array, b: Array) -> Array:
    """A few rows times a large matrix, both of small whole numbers, so that FLOAT adds them up exactly."""
    left, total = _as_float(a), np.zeros((len(a), b.shape[1]), np.float32)
    for rows, block in _row_blocks(b):
        total += left[:, rows] @ block
    return total.astype(np.float64)


def wrong_rows(a: Array, b: Array, product: Array, addend: Array | None = None) -> Array:
    """Freivalds' check on matrices of small whole numbers: which rows of `product` may differ from `a @ b + addend`.

    A right row that was rounded is among them.
    """
    at = noise.unit(b.shape[1] * _PROBES, a.size + b.size) * _PROBE_VALUES.size
    probes = _PROBE_VALUES[at.astype(np.int64)].reshape(-1, _PROBES)
    due, wrong = _times(a, _times(b, probes)), np.empty(len(a), bool)
    if addend is not None:
        due += _times(np.broadcast_to(addend, product.shape), probes)
    for rows, block in _row_blocks(product):
        # An error that is no whole number could be lost in the rounding of the sums.
        wrong[rows] = (block @ probes != due[rows]).any(1) | (np.rint(block) != block).any(1)
    return wrong


def checked_product(a: Array, b: Array, addend: Array | None = None) -> Any:
    """`a @ b + addend` on the values of `signs_for`, with batches that broadcast."""
    if min(a.ndim, b.ndim) < 2 or not a.size or not b.size or "c" in (a.dtype.kind, b.dtype.kind):
        return NotImplemented
    if b.ndim == 2 and (addend is None or addend.ndim < 2):
        a = a.reshape(-1, a.shape[-1])
    batch, height, width = np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1]
    lefts, rights = (np.broadcast_to(each, (*batch, *each.shape[-2:])) for each in (a, b))
    added = None if addend is None else np.broadcast_to(addend, (*batch, height, width))
    places = list(np.ndindex(batch))

    def suspects(output: Array) -> Array:
        each = zip(places, output.reshape(-1, height, width), strict=True)
        found = [wrong_rows(lefts[at], rights[at], own, None if added is None else added[at]) for at, own in each]
        return np.flatnonzero(np.concatenate(found))

    def answer(rows: Array) -> Sum:
        parts = []
        for number in np.unique(rows // height):
            at, own = places[number], rows[rows // height == number] % height
            parts.append(whole_product(lefts[at][own], rights[at]) + (0 if added is None else widened(added[at][own])))
        values, terms = np.concatenate(parts), a.shape[-1] + 1
        return Sum(values, np.full(values.shape, float(terms)), terms, whole=True)

    return InRows(len(places) * height, answer, suspects)


def remembered(answer: InRows) -> InRows:
    """Its rows are computed now, so that a `LeftOpen` comes with the expectation."""
    rows = chosen_rows(answer.height) if answer.rows is None else answer.rows
    known = answer.answer(rows)
    return answer._replace(answer=lambda asked: known if np.array_equal(asked, rows) else answer.answer(asked))


def token_by_token(operator: Operator, *tall: int, when: Callable[..., object] = lambda *_: True) -> Operator:
    """For an operator that works along the last axis: each row of every output follows from that row of the inputs at
    the positions `tall`, and from vectors. `when` gets the reference's inputs, and rules out the other modes.
    """

    def large(*inputs: Any, dtypes: Dtypes) -> Any:
        x, arrays = inputs[tall[0]], {at: each for at, each in enumerate(inputs) if isinstance(each, np.ndarray)}
        leading, count = x.shape[:-1], prod(x.shape[:-1])
        by_token = {at: each.shape[: len(leading)] == leading for at, each in arrays.items() if at in tall}
        vectors = (prod(each.shape[:-1]) == 1 for at, each in arrays.items() if at not in tall)
        if count < 2 or not (all(by_token.values()) and all(vectors) and when(*inputs)):
            return NotImplemented

        @lru_cache(maxsize=1)
        def answers(rows: tuple[int, ...]) -> tuple[Any, ...]:
            # The rank stays, so that axes keep their numbers.
            places = np.unravel_index(np.reshape(rows, (-1, *[1] * (len(leading) - 1))), leading)
            cut = {at: widened(each[places] if at in tall else each) for at, each in arrays.items()}
            given = bound(operator.reference, dtypes)(*(cut.get(at, each) for at, each in enumerate(inputs)))
            return given if type(given) is tuple else (given,)

        def output(at: int) -> InRows:
            every = np.arange(count) if x.size <= _MOST_JUDGED_WHOLE else None
            return InRows(count, lambda rows: answers(tuple(rows.tolist()))[at], rows=every)

        return tuple(None if each is None else output(at) for at, each in enumerate(answers((0,))))

    return replace(operator, large=large)
