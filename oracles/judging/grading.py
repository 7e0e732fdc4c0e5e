"""Grade the elements of an output whose bits differ from the reference. Every array here is flat."""

from collections.abc import Callable
from enum import IntEnum
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from aclnn_cts.cases.model.convert import computable, convert, float_limits
from aclnn_cts.cases.model.dtypes import FLOATS, KIND, REAL_PART, Array
from aclnn_cts.oracles.judging.accuracy import Standard, spacing
from aclnn_cts.oracles.operators.definition import Leeway, LeftOpen
from aclnn_cts.oracles.reference.method import Method

# Far beyond any tolerance, and still a finite number in a stored run.
_MOST_ULP = 1e30


class Grade(IntEnum):
    RIGHT = 0
    ZERO_SIGN = 1
    FLUSHED = 2
    NARROW_MISS = 3
    INACCURATE = 4
    WRONG = 5


class Marks(NamedTuple):
    grades: Array
    ulps: Array  # 0 where an error has no size, as between NaN and a number
    averaged: Array  # see `Standard.averaged`


def _parts(values: Array) -> Array:
    """One row of float64 for real numbers, two for complex ones."""
    values = computable(values)
    return (np.stack((values.real, values.imag)) if values.dtype.kind == "c" else values[None]).astype(np.float64)


def _better(a: Marks, b: Marks) -> Marks:
    first = (a.grades < b.grades) | ((a.grades == b.grades) & (a.ulps <= b.ulps))
    return Marks(*(np.where(first, x, y) for x, y in zip(a, b, strict=True)))


def _changed(values: Array, dtype: str, change: Callable[[Array, str], Array]) -> Array:
    """Applies `change` to the real numbers, or to both parts of the complex ones."""
    if KIND[dtype] != "complex":
        return convert(change(convert(values, "DOUBLE"), dtype), dtype) if dtype in FLOATS else values
    pairs = convert(values, "COMPLEX128").copy()
    pairs.real, pairs.imag = (change(part, REAL_PART[dtype]) for part in (pairs.real, pairs.imag))
    return convert(pairs, dtype)


def _flush(values: Array, dtype: str) -> Array:
    return np.where(np.abs(values) < float_limits(dtype)[1], np.copysign(0, values), values)


def _saturate(values: Array, dtype: str) -> Array:
    largest = float_limits(dtype)[3]
    return np.asarray(np.nan_to_num(values, nan=0.0, posinf=largest, neginf=-largest))


def _sizes(parts: Array) -> Array:
    return np.asarray(np.where(np.isfinite(parts), np.abs(parts), 0).max(axis=0))


def _carried(term: Array, sizes: Array, dtype: str) -> Array:
    """A rounded term carries its own last place into a sum, however far the sum then cancels."""
    return np.asarray(np.where(np.isfinite(term), spacing(term, dtype), 0) * (term > sizes))


def widest_error(want: Array, accuracy: str, standard: Standard, leeway: Leeway) -> Array:
    """The largest finite error that each element may have without drawing on the allowance."""
    parts = _parts(want)
    sizes = _sizes(parts)
    gaps = [np.nan_to_num(np.abs(_parts(other) - parts), nan=0.0, posinf=0.0).max(axis=0) for other in leeway.also]
    carried = sum(2 * _carried(term, sizes, accuracy) for term in leeway.steps)
    return np.asarray(standard.tolerance(sizes, accuracy)[0] + carried + reduce(np.maximum, gaps, np.zeros(1)))


class Grader:
    """For one output of one call."""

    def __init__(self, dtype: str, accuracy: str, method: Method | None, standard: Standard, saturating: bool) -> None:
        self.dtype, self.accuracy, self.method = dtype, accuracy, method
        self.standard, self.saturating = standard, saturating
        own = REAL_PART.get(dtype, dtype)
        self.floats = method.floats if method else (own,) if own in FLOATS else ()

    def _exactly(self, want: Array, got: Array) -> Array:
        same = (want == got) | (np.isnan(want) & np.isnan(got))
        signs = (want == 0) & (np.signbit(want) != np.signbit(got))
        return np.where(same, signs * np.int8(Grade.ZERO_SIGN), np.int8(Grade.WRONG))

    def _within(self, want: Array, got: Array, terms: list[Array]) -> tuple[Array, Array, Array]:
        finite = np.isfinite(want) & np.isfinite(got)
        sizes = _sizes(want)
        errors, unit = np.where(finite, np.abs(got - want), 0), spacing(sizes, self.accuracy)
        unexplained = errors
        for term in terms:
            carried = _carried(term, sizes, self.accuracy)
            unit, unexplained = np.maximum(unit, carried), np.maximum(unexplained - 2 * carried, 0)
        allowed, narrow = self.standard.tolerance(sizes, self.accuracy)
        grades = (unexplained > allowed) * np.int8(Grade.INACCURATE)
        if narrow is not None:
            grades[(unexplained > allowed) & (unexplained <= narrow)] = Grade.NARROW_MISS
        grades[~(finite | (want == got) | (np.isnan(want) & np.isnan(got)))] = Grade.WRONG
        averaged = self.standard.averaged and self.standard.averaged(unexplained.max(axis=0), sizes, self.accuracy)
        ulps = np.minimum((errors / unit).max(axis=0), _MOST_ULP)
        return grades, ulps, np.zeros(sizes.shape) if averaged is None else averaged

    def against(self, want: Array, got: Array, terms: list[Array]) -> Marks:
        """`want` and `got` have the output's dtype."""
        zeros = np.zeros(got.shape)
        if KIND[self.dtype] in ("int", "bool"):
            # As bytes, because a BOOL must be 0 or 1.
            bits = f"u{got.itemsize}"
            return Marks((want.view(bits) != got.view(bits)) * np.int8(Grade.WRONG), zeros, zeros)
        wanted, gotten = _parts(np.broadcast_to(want, got.shape) if want.size < got.size else want), _parts(got)
        grades, ulps, averaged = (
            self._within(wanted, gotten, terms) if self.accuracy else (self._exactly(wanted, gotten), zeros, zeros)
        )
        if grades.max() > Grade.ZERO_SIGN:
            normal = max(float_limits(dtype)[1] for dtype in self.floats)
            grades[(grades > Grade.FLUSHED) & (gotten == 0) & (np.abs(wanted) < normal)] = Grade.FLUSHED
            if self.saturating:
                huge = min(float_limits(dtype)[3] for dtype in self.floats) / 2
                grades[np.isnan(wanted) & (gotten == 0)] = Grade.RIGHT
                grades[np.isinf(wanted) & (gotten * np.sign(wanted) >= huge)] = Grade.RIGHT
        return Marks(grades.max(axis=0), ulps, averaged)

    def _with_leeway(self, want: Array, got: Array, arguments: list[Any]) -> Marks:
        """Against the nearest result that the formula permits."""
        if self.method is None or not self.method.has_leeway:
            return self.against(want, got, [])
        also, steps, passing = self.method.leeway(arguments)
        marks = self.against(want, got, list(steps))
        for other in also:
            marks = _better(marks, self.against(other, got, list(steps)))
        compute = REAL_PART.get(self.method.dtypes.compute, self.method.dtypes.compute)
        for size in (*steps, *passing) if compute in FLOATS else ():
            # A step that overflows spoils the result. In DOUBLE it has spoiled the reference as well.
            spoiled = ~np.isfinite(computable(got)) | self.saturating | (compute == "DOUBLE")
            overflowed = (size > float_limits(compute)[3]) & spoiled
            marks.grades[overflowed], marks.ulps[overflowed], marks.averaged[overflowed] = Grade.RIGHT, 0, 0
        return marks

    def _retold(self, got: Array, arguments: list[Any], change: Callable[[Array, str], Array]) -> Array:
        """The grades if the device read its inputs through `change`; WRONG where that alters no input."""
        assert self.method is not None
        dtypes, altered = self.method.dtypes, np.zeros(got.shape, bool)
        retold = list(arguments)
        for position, dtype in enumerate(dtypes.inputs):
            if dtype is not None and KIND[dtype] in ("float", "complex"):
                retold[position] = _changed(arguments[position], dtype, change)
                if KIND[dtypes.compute] == KIND[dtype] and dtypes.compute != dtype:
                    narrowed = convert(retold[position], dtypes.compute)
                    retold[position] = convert(_changed(narrowed, dtypes.compute, change), dtype)
                altered |= computable(retold[position]) != computable(arguments[position])
        try:
            answer = self.method.evaluate(retold) if altered.any() else None
        except LeftOpen:
            answer = None
        if answer is None:
            return np.full(got.shape, Grade.WRONG, np.int8)
        grades = self._with_leeway(answer.values, got, retold).grades
        return np.where(altered, grades, np.int8(Grade.WRONG))

    def plainly_right(self, want: Array, got: Array) -> float | None:
        """The usual case, quickly: the worst error if all are so small that nothing else need be asked."""
        limit = self.standard.surely_met.get(self.accuracy)
        if limit is None or self.dtype not in FLOATS:
            return None
        wanted = want.astype(np.float64)
        ulps = np.abs(got.astype(np.float64) - wanted) / spacing(np.abs(wanted), self.accuracy)
        worst = float(ulps.max())
        if worst != worst:
            worst = float(np.where(np.isnan(wanted) & np.isnan(got), 0, ulps).max())
        return worst if worst <= (1 if self.method and self.method.has_leeway else limit) else None

    def marks(self, want: Array, got: Array, arguments_at: Callable[[Array], list[Any]]) -> Marks:
        """`arguments_at` gives the call's arguments at some of these elements."""
        marks = self.against(want, got, [])
        if self.method is None:
            return marks
        if self.method.has_leeway and (doubtful := np.flatnonzero((marks.grades > 0) | (marks.ulps > 1))).size:
            second = self._with_leeway(want[doubtful], got[doubtful], arguments_at(doubtful))
            for column, better in zip(marks, second, strict=True):
                column[doubtful] = better
        excuses = [(_saturate, Grade.RIGHT)] * self.saturating + [(_flush, Grade.FLUSHED)]
        for change, grade in excuses:
            if (failing := np.flatnonzero(marks.grades > Grade.FLUSHED)).size:
                retold = self._retold(got[failing], arguments_at(failing), change)
                explained = failing[retold <= Grade.FLUSHED]
                marks.grades[explained] = np.where(
                    retold[retold <= Grade.FLUSHED] == Grade.FLUSHED, Grade.FLUSHED, grade
                )
        excused = marks.grades == Grade.FLUSHED
        marks.ulps[excused], marks.averaged[excused] = 0, 0
        return marks
