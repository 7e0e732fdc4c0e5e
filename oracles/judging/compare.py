"""Hold one output against its expected values."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from aclnn_cts.cases.model.convert import computable, convert, float_limits, to_numbers
from aclnn_cts.cases.model.dtypes import KIND, Array
from aclnn_cts.oracles.judging.accuracy import ALLOWANCE, RUN, STANDARDS
from aclnn_cts.oracles.judging.grading import Grade, Grader
from aclnn_cts.oracles.judging.result import DIGITS_LOST
from aclnn_cts.oracles.reference.blocks import BLOCK, Index, blocks, spread
from aclnn_cts.oracles.reference.expected import Expected

PRECISIONS = {name: standard.description for name, standard in STANDARDS.items()}
CURVE_POINTS = 48

_FIRST_LOOK = 8
_MOST_PLOTTED = 1 << 20
_LARGEST_SMALLEST_NORMAL = float_limits("FLOAT16")[1]
_KINDS = {
    Grade.WRONG: "wrong-values",
    Grade.INACCURATE: "inaccurate",
    Grade.GROSS: "gross-error",
    Grade.NARROW_MISS: "inaccurate",
    Grade.FLUSHED: "subnormal-flushed",
    Grade.ZERO_SIGN: "zero-sign",
    Grade.DIGITS_LOST: DIGITS_LOST,
}


class Policy(NamedTuple):
    precision: str = "vendor"
    saturating: bool = False  # the device turns Inf into a finite value and NaN into 0
    allowed: frozenset[str] = frozenset()  # kinds of mismatch that the product's profile allows

    def accepts(self, kind: str) -> bool:
        return not kind or kind == DIGITS_LOST or kind in self.allowed


class Comparison(NamedTuple):
    kind: str = ""  # empty when they agree
    wrong: Array | None = None  # where they do not
    ulp: float | None = None  # the worst finite error, for arithmetic
    curve: tuple[tuple[float, float], ...] = ()
    telling: bool = True  # some element is right, and not merely open or excused


AGREE = Comparison()
_NO_ERROR = Comparison(ulp=0.0)


def describe_precision(name: str) -> str:
    """The standard and its numbers, in one paragraph."""
    return PRECISIONS[name]


def _grader(expected: Expected, policy: Policy) -> Grader:
    method = expected.source and expected.source.method
    return Grader(expected.dtype, expected.accuracy, method, STANDARDS[policy.precision], policy.saturating)


def _all_arguments(expected: Expected) -> list[Any]:
    arguments, shape = expected.source.arguments if expected.source else [], expected.values.shape or (1,)
    return [spread(arg, shape) if np.size(arg) != 1 else arg for arg in arguments]


def allowed_error(expected: Expected, policy: Policy) -> Array | None:
    """The absolute error that each element may have, in the output's shape; None where it is judged exactly."""
    if expected.between:
        gaps = (np.abs(convert(end, "COMPLEX128") - convert(expected.values, "COMPLEX128")) for end in expected.between)
        tolerance = allowed_error(expected._replace(between=None), policy)
        with np.errstate(all="ignore"):
            return np.asarray(np.nan_to_num(np.fmax(*gaps)) + (0 if tolerance is None else tolerance))
    if not expected.accuracy:
        return None
    shape = expected.values.shape or (1,)
    with np.errstate(all="ignore"):
        errors = _grader(expected, policy).widest_error(spread(expected.values, shape), _all_arguments(expected))
    return errors.reshape(expected.values.shape)


def _differing(want: Array, got: Array) -> Array:
    if got.itemsize > 8:
        return np.asarray(_differing(want.real, got.real) | _differing(want.imag, got.imag))
    bits = f"u{got.itemsize}"
    return np.asarray(want.view(bits) != got.view(bits))


def _arguments_at(expected: Expected, shape: tuple[int, ...], block: Index, chosen: Array, some: Array) -> list[Any]:
    assert expected.source is not None
    return [
        arg
        if not isinstance(arg, np.ndarray)
        else arg.reshape(1)
        if arg.size == 1
        else spread(arg, shape)[block][chosen][some]
        for arg in expected.source.arguments
    ]


def _slack_at(expected: Expected, shape: tuple[int, ...], block: Index, chosen: Array, some: Array) -> Array:
    assert expected.slack is not None
    return np.asarray(expected.slack().reshape(shape)[block][chosen][some])


def _is_telling(expected: Expected, actual: Array) -> bool:
    """Of an output that is accepted: whether some element is within half its size of a right answer."""
    shape = actual.shape or (1,)
    settled = np.ones(shape, bool) if expected.open is None else ~spread(expected.open, shape)
    if not actual.size or expected.others or (expected.between and KIND[expected.dtype] in ("int", "bool")):
        return not actual.size or bool(settled.any())
    if actual.size <= BLOCK and np.count_nonzero(settled & ~_differing(expected.values, actual)):
        return True
    normal = float_limits(expected.accuracy)[1] if expected.accuracy else 0

    def near(right: Array, most: int | None) -> bool:
        at = np.flatnonzero(settled)[:most]
        want, got = (convert(spread(each, shape).flat[at], "COMPLEX128") for each in (right, actual))
        alike = (want == got) | (np.isnan(want) & np.isnan(got))
        return bool((alike | (np.abs(want - got) < np.nan_to_num(np.abs(want), posinf=0) / 2 + normal)).any())

    if near(expected.values, _FIRST_LOOK) or near(expected.values, None):
        return True
    others = expected.source.method.leeway(_all_arguments(expected)).also if expected.source else ()
    return any(near(other, None) for other in others)


def _covered_by_allowance(misses: Array, judged: int, size: int) -> bool:
    """`misses` holds ascending flat positions."""
    run = (misses[RUN - 1 :] - misses[: max(misses.size - RUN + 1, 0)] == RUN - 1).any()
    return bool(misses.size <= ALLOWANCE * judged and not run and misses[-1] != size - 1)


def _curve(inputs: dict[str, Array], ulps: Array) -> tuple[tuple[float, float], ...]:
    """The worst error, and where it lies, in stretches of the sorted input that hold equally many elements."""
    axis = next((array for array in inputs.values() if array.shape == ulps.shape), None)
    if axis is None:
        return ()
    x = computable(axis).real.astype(np.float64).reshape(-1)
    order = np.argsort(x, kind="stable")
    order, errors = order[np.isfinite(x[order])], ulps.reshape(-1)
    worst = [part[errors[part].argmax()] for part in np.array_split(order, CURVE_POINTS) if part.size]
    return tuple((float(f"{x[at]:.6g}"), float(f"{errors[at]:.4g}")) for at in worst)


def _kind(grades: Array, seen: set[int], judged: int, allowed: frozenset[str]) -> tuple[str, Array | None]:
    """The gravest kind that the profile does not allow, or else the gravest."""
    if max(seen, default=0) == Grade.NARROW_MISS:
        misses = np.flatnonzero(grades == Grade.NARROW_MISS)
        seen = seen - {Grade.NARROW_MISS} if _covered_by_allowance(misses, judged, grades.size) else seen
    found = [grade for grade in _KINDS if grade in seen]
    if not found:
        return "", None
    warned = [Grade.DIGITS_LOST] * (Grade.DIGITS_LOST in seen)
    grade = next((grade for grade in found if _KINDS[grade] not in allowed), [*warned, *found][0])
    return _KINDS[grade], grades > Grade.FLUSHED if grade > Grade.FLUSHED else grades == grade


def _is_tiny(values: Array) -> bool:
    """Whether some number here is subnormal in some float dtype."""
    if values.dtype.kind in "iub":
        return False
    return any(0 < abs(part) < _LARGEST_SMALLEST_NORMAL for n in to_numbers(values) for part in (n.real, n.imag))


def _plainly_wrong(expected: Expected, actual: Array) -> Array | None:
    """The usual verdict on an exact output, quickly: where it is wrong. None where grading must say in what way."""
    if expected.source is None or expected.source.method.has_leeway or KIND[expected.dtype] == "complex":
        return None
    want, differing = expected.values, _differing(expected.values, actual)
    if expected.open is not None:
        differing &= ~expected.open
    if KIND[expected.dtype] == "float":
        want, got = computable(want), computable(actual)
        differing &= (want == want) | (got == got)
        if np.count_nonzero(differing & (want == got)):
            return None
    involved = [want, *(arg for arg in expected.source.arguments if isinstance(arg, np.ndarray))]
    at = (array if array.size == 1 else spread(array, actual.shape)[differing] for array in involved)
    return None if np.count_nonzero(differing) and any(map(_is_tiny, at)) else differing


def identical(expected: Expected) -> Comparison:
    """For an output that has the reference's very bits, none of them open."""
    return _NO_ERROR if expected.accuracy else AGREE


def compare(
    expected: Expected, actual: Array, inputs: dict[str, Array], policy: Policy, plot: bool = False
) -> Comparison:
    """`plot` asks for the curve of error against the first input that has the output's shape."""
    plot = plot and bool(expected.accuracy) and actual.size <= _MOST_PLOTTED
    if not plot and expected.open is None and actual.size <= BLOCK and expected.values.tobytes() == actual.tobytes():
        return identical(expected)
    with np.errstate(all="ignore"):
        plain = not expected.accuracy and not policy.saturating and actual.ndim and actual.size <= BLOCK
        if plain and (wrong := _plainly_wrong(expected, actual)) is not None:
            comparison = Comparison("wrong-values", wrong) if np.count_nonzero(wrong) else AGREE
        else:
            comparison = _graded(expected.nearest_to(actual), actual, inputs, policy, plot)
        close = expected.open is None and not expected.between and not comparison.kind and _is_plain(expected, policy)
        if close or not policy.accepts(comparison.kind) or _is_telling(expected, actual):
            return comparison
        return comparison._replace(telling=False)


def _is_plain(expected: Expected, policy: Policy) -> bool:
    """Nothing excuses an element that is far off."""
    lenient = policy.saturating or (expected.source is not None and expected.source.method.has_leeway)
    return not lenient and (not expected.accuracy or STANDARDS[policy.precision].guarded)


def _graded(expected: Expected, actual: Array, inputs: dict[str, Array], policy: Policy, plot: bool) -> Comparison:
    shape = actual.shape or (1,)
    want, got = spread(expected.values, shape), spread(actual, shape)
    grader = _grader(expected, policy)
    grades, ulps = np.zeros(shape, np.int8), np.zeros(shape if plot else 0, np.float32)
    seen: set[int] = set()
    worst = total = 0.0
    for block in blocks(shape):
        chosen = _differing(want[block], got[block])
        if expected.open is not None:
            chosen &= ~spread(expected.open, shape)[block]
        (positions,) = chosen.reshape(-1).nonzero()
        if not positions.size:
            continue
        wanted, gotten = want[block].take(positions), got[block].take(positions)
        arguments_at = partial(_arguments_at, expected, shape, block, chosen)
        if not plot and (error := grader.plainly_right(wanted, gotten, arguments_at)) is not None:
            worst = max(worst, error)
            continue
        slack_at = partial(_slack_at, expected, shape, block, chosen) if expected.slack else None
        marks = grader.marks(wanted, gotten, arguments_at, slack_at)
        if np.count_nonzero(marks.grades):
            if expected.open_sign is not None:
                unsigned = spread(expected.open_sign, shape)[block][chosen]
                marks.grades[unsigned & (marks.grades == Grade.ZERO_SIGN)] = Grade.RIGHT
            grades[block][chosen] = marks.grades
            seen.update(np.flatnonzero(np.bincount(marks.grades)).tolist())
        if expected.accuracy:
            worst, total = max(worst, float(marks.ulps.max())), total + float(marks.averaged.sum())
        if plot:
            ulps[block][chosen] = marks.ulps
    judged = actual.size - (0 if expected.open is None else int(np.count_nonzero(spread(expected.open, shape))))
    kind, wrong = _kind(grades, seen, judged, policy.allowed) if seen else ("", None)
    if total > judged and kind != "wrong-values":
        kind, wrong = (
            "inaccurate",
            _differing(want, got) if expected.open is None else _differing(want, got) & ~expected.open,
        )
    return Comparison(
        kind,
        None if wrong is None else wrong.reshape(actual.shape),
        float(f"{worst:.4g}") if expected.accuracy else None,
        _curve(inputs, ulps) if plot else (),
    )
