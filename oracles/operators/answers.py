"""What a reference may give for an output instead of plain values: a sum with its terms, or one answer of many."""

from collections.abc import Callable
from math import prod
from typing import NamedTuple

import numpy as np

from aclnn_cts.cases.model.convert import float_limits
from aclnn_cts.cases.model.dtypes import REAL_PART, Array
from aclnn_cts.oracles.operators.definition import either


class Sum(NamedTuple):
    """Values that a kernel accumulates in an order of its own. They may be off by `length` roundings of `size`."""

    values: Array
    size: Array  # the sum of the terms' magnitudes
    length: Array | float  # how many terms there are
    whole: bool = False  # all terms are whole numbers, so that the sum is exact while the accumulator holds `size`
    then: Callable[[Array], Array] | None = None  # a monotonic function that turns the sum into the output
    open: Array | None = None  # elements that may hold anything
    reach: Array | float = 0  # where a value is not finite: the size of the terms whose overflow could change it

    def followed_by(self, function: Callable[[Array], Array]) -> "Sum":
        return self._replace(then=function)


def is_whole(*arrays: Array) -> bool:
    return all(array.dtype.kind in "iub" or bool((np.rint(array) == array).all()) for array in arrays)


def count(terms: Array, axes: tuple[int, ...]) -> int:
    return prod(terms.shape[axis] for axis in axes)


def magnitudes(terms: Array) -> Array:
    return np.asarray(np.abs(terms if terms.dtype.kind in "fc" else terms.astype(np.float64)))


def reach_of(terms: Array, add: Callable[[Array], Array], overflowed: Array | bool = False) -> Array | float:
    """An infinite term settles a sum, unless the others overflow against it or it has `overflowed` itself."""
    if terms.dtype.kind != "f" or np.isfinite(add(terms)).all():
        return 0
    ordinary = np.isfinite(terms) | overflowed
    up, down = (add(np.where(ordinary, np.maximum(sign * terms, 0), 0)) for sign in (1, -1))
    rest = add(np.where(ordinary, 0, terms))
    return np.select([rest == 0, rest > 0, rest < 0], [up + down, down, up])


def summed(terms: Array, axes: tuple[int, ...], overflowed: Array | bool = False) -> Sum:
    """The sum over `axes`, which are kept at extent 1."""
    total, size = (np.asarray(each.sum(axes, keepdims=True)) for each in (terms, magnitudes(terms)))
    reach = reach_of(terms, lambda each: each.sum(axes, keepdims=True), overflowed)
    return Sum(total, size, count(terms, axes), is_whole(terms), reach=reach)


def with_narrow_steps(answer: Sum, count: Array | float, peak: Array, compute: str) -> Sum:
    """For a formula in which `count` values, of at most `peak`, may be rounded to a 16-bit compute dtype."""
    own = REAL_PART.get(compute, compute)
    if own not in ("FLOAT16", "BFLOAT16"):
        return answer
    _, _, step, largest = float_limits(own)
    roundings = count * np.where(answer.size > 0, peak / answer.size, 0) * step / float_limits("FLOAT")[2]
    return answer._replace(
        length=answer.length + np.nan_to_num(roundings),
        whole=answer.whole and bool((peak <= 2 / step).all()),
        open=either(answer.open, (count > 0) & (peak > largest) & np.isfinite(peak)),
    )


class Positions(NamedTuple):
    """Indices along an axis of `keys`. Any others that point at equal keys are as right."""

    values: Array  # with the rank of `keys`
    keys: Array
    axis: int
    running: bool = False  # each lies at or before its own place, and they may repeat; otherwise none repeats in a row

    def allows(self, given: Array) -> Array:
        given = given.astype(np.int64)
        inside = (given >= 0) & (given < self.keys.shape[self.axis])
        wanted, found = (
            np.take_along_axis(self.keys, at, self.axis) for at in (self.values, np.where(inside, given, 0))
        )
        right = inside & ((wanted == found) | ((wanted != wanted) & (found != found)))
        if self.running:
            return np.asarray(right & (given <= np.indices(given.shape, sparse=True)[self.axis]))
        order = np.argsort(given, self.axis, kind="stable")
        steps = np.diff(np.take_along_axis(given, order, self.axis), axis=self.axis, prepend=-1, append=-1)
        before, after = (np.delete(steps, end, self.axis) != 0 for end in (-1, 0))
        alone = np.empty(given.shape, bool)
        np.put_along_axis(alone, order, before & after, self.axis)
        return np.asarray(right & alone)


class AnyOf(NamedTuple):
    """One right answer, and the property that tells the others."""

    values: Array
    allows: Callable[[Array], Array]  # from an output in the shape of `values`: which of its elements are right
    open: Array | None = None  # elements that may hold anything


class Between(NamedTuple):
    """Values that are rounded to a coarse dtype, with the least and the greatest that are as right. No tolerance."""

    values: Array
    low: Array
    high: Array
    open: Array = np.zeros((), bool)  # elements that may hold anything

    def moved(self, move: Callable[[Array], Array]) -> "Between":
        return Between(*map(move, self))


class InRows(NamedTuple):
    """A large output, seen as a matrix of `count` rows, of which only some are computed.

    These are the rows that `suspects` finds in a backend's output, by an identity that covers every element. Without
    it they are `rows`, or else the first, the last, those around the edges of tiles and some at random.
    """

    height: int  # the number of rows
    answer: Callable[[Array], object]  # from ascending row numbers: any other kind of answer, for those rows alone
    suspects: Callable[[Array], Array] | None = None
    rows: Array | None = None
    identity: str = "a randomised identity"  # what `suspects` goes by, for the result


class Together(NamedTuple):
    """In place of a reference's tuple: outputs that are judged as a whole, or against each other.

    `given` gets a backend's outputs in the prototype's order, and raises `Refuted` where they lack a property. It may
    then return a tuple with the answers that follow from them; an output without one stands as it is.
    """

    values: tuple[Array | None, ...]  # one right answer. An output with None is not judged, and reaches `given` as None
    given: Callable[..., tuple[object, ...] | None]
    varies: bool = False  # another seed or offset gives other outputs, but for a negligible chance


class Refuted(Exception):
    """The message says which property the outputs lack."""


def confirm(holds: object, otherwise: str) -> None:
    if not np.asarray(holds).all():
        raise Refuted(otherwise)
