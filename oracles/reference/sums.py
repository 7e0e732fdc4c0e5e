"""How far a sum may be off. docs/accuracy.md gives the reasoning."""

from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from aclnn_cts.cases.model.convert import beyond_range, computable, convert, float_limits
from aclnn_cts.cases.model.dtypes import INT_RANGE, KIND, REAL_PART, SMALL_FLOATS, Array
from aclnn_cts.oracles.operators.answers import Sum
from aclnn_cts.oracles.operators.definition import either
from aclnn_cts.oracles.reference.expected import Expected

# An exact sum that is then divided or rooted. A kernel may scale each term first, so its error still follows `size`.
ROUNDINGS_AFTER_EXACT_SUM = 32


def accumulator(compute: str) -> str:
    return "DOUBLE" if REAL_PART.get(compute, compute) == "DOUBLE" else "FLOAT"


def _by_part(function: Callable[..., Array], *arrays: Array) -> Array:
    """On the real and the imaginary parts apart."""
    if arrays[0].dtype.kind != "c":
        return np.asarray(function(*arrays))
    pairs = np.empty(arrays[0].shape, arrays[0].dtype)
    pairs.real, pairs.imag = (function(*map(part, arrays)) for part in (np.real, np.imag))
    return pairs


def _of_integers(answer: Sum, result: str, output: str) -> Expected:
    """No page says whether a sum wraps or saturates, nor how a mean becomes whole."""
    unsettled = either(answer.open, answer.size > INT_RANGE[result][1] if result in INT_RANGE else None)
    if answer.then is None:
        return Expected(convert(convert(answer.values, result), output), output, unsettled)
    true = answer.then(answer.values)
    values, low, high = (convert(convert(whole(true), result), output) for whole in (np.trunc, np.floor, np.ceil))
    return Expected(values, output, either(unsettled, ~(np.abs(true) < 2.0**24)), between=(low, high))


def _rounding(compute: str) -> float:
    own = REAL_PART.get(compute, compute)
    return float_limits(own)[2] / 2 if KIND[own] == "float" else 0


def slack_without_terms(values: Array, compute: str) -> Array:
    """The largest result stands in for the terms that may have cancelled."""
    largest = np.max(np.abs(values), where=np.isfinite(values), initial=0)
    return np.full(values.size, ROUNDINGS_AFTER_EXACT_SUM * _rounding(compute) * largest)


def _slack(answer: Sum, compute: str) -> Array:
    error = np.minimum(answer.length + 1, ROUNDINGS_AFTER_EXACT_SUM) * _rounding(compute) * answer.size
    then = answer.then or np.asarray
    gaps = (np.abs(then(answer.values + sign * error) - then(answer.values)) for sign in (1, -1))
    return np.ravel(np.nan_to_num(np.maximum(*gaps), nan=np.inf))


def expected_sum(answer: Sum, compute: str, result: str, output: str, accuracy: str) -> Expected:
    """In the shape of the answer. `result` is the dtype that the values have before they are cast to `output`."""
    if KIND[result] in ("int", "bool"):
        return _of_integers(answer, result, output)
    _, _, step, largest = float_limits(accumulator(compute))
    rounding, finite = step / 2, np.isfinite(answer.values)
    size = np.where(finite, answer.size, 0)
    whole = answer.whole and bool((size <= 1 / rounding).all())
    roundings = (ROUNDINGS_AFTER_EXACT_SUM if answer.then else 0) if whole else answer.length + 1
    error = roundings * rounding * size * (1 + 1j if answer.values.dtype.kind == "c" else 1)
    then = answer.then or np.asarray
    true, ends = then(answer.values), [then(answer.values - error), then(answer.values + error)]
    # Where a partial sum can overflow, or the sum may leave the domain of what follows, the order decides.
    overflows = np.where(finite, size, answer.reach) > largest
    unsettled = either(answer.open, overflows | (np.isnan(ends[0]) != np.isnan(ends[1])))
    for end in ends if output in SMALL_FLOATS else ():
        unsettled = either(unsettled, beyond_range(end, output))
    if answer.values.dtype.kind == "c":
        unsettled = either(unsettled, ~finite)
    if whole and answer.then:
        ends = [end * (1 + sign * roundings * rounding) for end in ends for sign in (1, -1)]
    # A wider output may get the accumulator's digits, or only the result's.
    stored = [computable(convert(convert(end, through), output)) for end in ends for through in {result, output}]
    low, high = (
        convert(_by_part(lambda *each, f=f: reduce(f, each), *stored), output) for f in (np.minimum, np.maximum)
    )
    values = convert(convert(true, result), output)
    accuracy, slack = "" if whole else accuracy, partial(_slack, answer, compute)
    return Expected(values, output, unsettled, accuracy=accuracy, between=(low, high), slack=slack)
