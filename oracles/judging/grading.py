"""Grade the elements of an output whose bits differ from the reference. Every array here is flat."""

from collections.abc import Callable, Iterable
from enum import IntEnum
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from aclnn_cts.cases.model.convert import computable, convert, float_limits
from aclnn_cts.cases.model.dtypes import FLOATS, KIND, REAL_PART, Array
from aclnn_cts.oracles.judging.accuracy import GROSS, Standard, spacing
from aclnn_cts.oracles.operators.definition import Leeway, LeftOpen, Partial
from aclnn_cts.oracles.reference.method import Method

# Far beyond any tolerance, and still a finite number in a stored run.
_MOST_ULP = 1e30
_ROOM_BELOW = 2


class Grade(IntEnum):
    RIGHT = 0
    DIGITS_LOST = 1  # gross, but what the formula gives step by step
    ZERO_SIGN = 2
    FLUSHED = 3
    NARROW_MISS = 4
    GROSS = 5  # although the tolerance is met, or nearly
    INACCURATE = 6
    WRONG = 7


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


def _worst_part(rows: Array) -> Array:
    return np.asarray(rows[0] if len(rows) == 1 else np.maximum(*rows))


def _sizes(parts: Array) -> Array:
    return _worst_part(np.where(np.isfinite(parts), np.abs(parts), 0))


def _carried(term: Array, sizes: Array, dtype: str) -> Array:
    """A rounded term carries its own last place into a sum, however far the sum then cancels."""
    return np.asarray(np.where(np.isfinite(term), spacing(term, dtype), 0) * (term > sizes))


def _is_gross(errors: Array, sizes: Array, gotten: Array, accuracy: str, normal: float) -> Array:
    """Where the value or the result lies in the normal range, and not so low in it that a step may underflow."""
    inside = np.maximum(sizes, gotten) >= _ROOM_BELOW * normal
    return np.asarray(inside & (errors > GROSS[accuracy] * np.maximum(sizes, normal)))


def widest_error(
    want: Array, accuracy: str, standard: Standard, leeway: Leeway, term_dtype: str = "", normal: float = 0.0
) -> Array:
    """The largest finite error that each element may have without drawing on the allowance."""
    parts, normal = _parts(want), normal or float_limits(accuracy)[1]
    sizes = _sizes(parts)
    allowed = standard.tolerance(sizes, accuracy)[0]
    if standard.guarded:
        gross = np.maximum(GROSS[accuracy] * np.maximum(sizes, normal), _ROOM_BELOW * normal - sizes)
        allowed = np.minimum(allowed, gross)
    others = (_parts(np.broadcast_to(other, want.shape)) for other in leeway.also)
    gaps = [np.nan_to_num(np.abs(other - parts), nan=0.0, posinf=0.0).max(axis=0) for other in others]
    carried = sum(2 * _carried(term, sizes, term_dtype or accuracy) for term in leeway.steps)
    return np.asarray(allowed + carried + reduce(np.maximum, gaps, np.zeros(1)))


class Grader:
    """For one output of one call."""

    def __init__(self, dtype: str, accuracy: str, method: Method | None, standard: Standard, saturating: bool) -> None:
        self.dtype, self.accuracy, self.method = dtype, accuracy, method
        self.standard, self.saturating = standard, saturating
        own = REAL_PART.get(dtype, dtype)
        self.floats = method.floats if method else tuple(each for each in (accuracy, own) if each in FLOATS)
        self.normal = max((float_limits(dtype)[1] for dtype in self.floats), default=0.0)
        self.wants_exact = standard.guarded and method is not None and method.has_exact_elements
        # A formula's terms are rounded to the compute dtype, however coarse the output's is.
        compute = method and REAL_PART.get(method.dtypes.compute, method.dtypes.compute)
        self._term_dtype = compute if compute in FLOATS else accuracy

    def widest_error(self, want: Array, arguments: list[Any]) -> Array:
        leeway = self.method.leeway(arguments) if self.method else Leeway()
        allowed = widest_error(want, self.accuracy, self.standard, leeway, self._term_dtype, self.normal)
        if self.method and self.wants_exact:
            allowed = np.where(
                self.method.exact_elements(arguments) & (_sizes(_parts(want)) >= self.normal), 0, allowed
            )
        return np.asarray(allowed)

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
            carried = _carried(term, sizes, self._term_dtype)
            unit, unexplained = np.maximum(unit, carried), np.maximum(unexplained - 2 * carried, 0)
        allowed, narrow = self.standard.tolerance(sizes, self.accuracy)
        grades = (unexplained > allowed) * np.int8(Grade.INACCURATE)
        if narrow is not None:
            grades[(unexplained > allowed) & (unexplained <= narrow)] = Grade.NARROW_MISS
        if self.standard.guarded:
            gross = _is_gross(unexplained, sizes, _sizes(got), self.accuracy, self.normal)
            grades[gross & (grades < Grade.GROSS)] = Grade.GROSS
        grades[~(finite | (want == got) | (np.isnan(want) & np.isnan(got)))] = Grade.WRONG
        averaged = self.standard.averaged and self.standard.averaged(unexplained.max(axis=0), sizes, self.accuracy)
        ulps = np.minimum(_worst_part(errors / unit), _MOST_ULP)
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
            grades[(grades > Grade.FLUSHED) & (gotten == 0) & (np.abs(wanted) < self.normal)] = Grade.FLUSHED
            if self.saturating:
                huge = min(float_limits(dtype)[3] for dtype in self.floats or (self.dtype,)) / 2
                grades[np.isnan(wanted) & (gotten == 0)] = Grade.RIGHT
                grades[np.isinf(wanted) & (gotten * np.sign(wanted) >= huge)] = Grade.RIGHT
        return Marks(_worst_part(grades), ulps, averaged)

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

    def plainly_right(
        self, want: Array, got: Array, arguments_at: Callable[[Array], list[Any]] | None = None
    ) -> float | None:
        """The usual case, quickly: the worst error if all are so small that nothing else need be asked."""
        limit = self.standard.surely_met.get(self.accuracy)
        if limit is None or self.dtype not in FLOATS:
            return None
        wanted = want.astype(np.float64)
        ulps = np.abs(got.astype(np.float64) - wanted) / spacing(np.abs(wanted), self.accuracy)
        worst = float(ulps.max())
        if worst != worst:
            worst = float(np.where(np.isnan(wanted) & np.isnan(got), 0, ulps).max())
        if not worst <= (1 if self.method and self.method.has_leeway else limit):
            return None
        inexact = (
            self.wants_exact and arguments_at and self._inexact(want, got, arguments_at(np.arange(got.size))).any()
        )
        return None if inexact else worst

    def _is_among(self, got: Array, others: Iterable[Partial]) -> Array:
        gotten, among = _parts(got), np.zeros(got.shape, bool)
        for values, unsettled, *_ in others:
            other = _parts(np.broadcast_to(values, got.shape))
            among |= False if unsettled is None else unsettled
            errors = _worst_part(np.nan_to_num(np.abs(gotten - other), nan=np.inf))
            among |= ~_is_gross(errors, _sizes(other), _sizes(gotten), self.accuracy, self.normal) & (errors < np.inf)
            if among.all():
                break
        return among

    def _inexact(self, want: Array, got: Array, arguments: list[Any]) -> Array:
        """Where a result that no sane kernel rounds is off, in the normal range."""
        assert self.method is not None
        wanted, gotten = _parts(want), _parts(got)
        off = (np.abs(wanted - gotten) > 0).any(axis=0) & (np.maximum(_sizes(wanted), _sizes(gotten)) >= self.normal)
        return np.asarray(off & np.isfinite(wanted).all(axis=0) & self.method.exact_elements(arguments))

    def marks(
        self,
        want: Array,
        got: Array,
        arguments_at: Callable[[Array], list[Any]],
        slack_at: Callable[[Array], Array] | None = None,
    ) -> Marks:
        """The two functions give the call's arguments, and `Expected.slack`, at some of these elements.

        With neither a method nor slack, nothing says that the formula keeps its digits.
        """
        marks = self.against(want, got, [])
        if self.method is None:
            if (gross := np.flatnonzero(marks.grades == Grade.GROSS)).size:
                errors = np.abs(_parts(got[gross]) - _parts(want[gross])).max(axis=0)
                marks.grades[gross[errors <= (slack_at(gross) if slack_at else np.inf)]] = Grade.DIGITS_LOST
            return marks
        if self.method.has_leeway and (doubtful := np.flatnonzero((marks.grades > 0) | (marks.ulps > 1))).size:
            second = self._with_leeway(want[doubtful], got[doubtful], arguments_at(doubtful))
            for column, better in zip(marks, second, strict=True):
                column[doubtful] = better
        if (gross := np.flatnonzero(marks.grades == Grade.GROSS)).size:
            written = self._is_among(got[gross], self.method.stepwise(arguments_at(gross)))
            marks.grades[gross[written]] = Grade.DIGITS_LOST
        if self.wants_exact:
            inexact = self._inexact(want, got, arguments_at(np.arange(got.size)))
            marks.grades[inexact] = np.maximum(marks.grades[inexact], Grade.INACCURATE)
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
