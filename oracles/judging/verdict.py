"""The verdict: a pure function of what was expected and what was observed."""

from collections.abc import Iterable
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from aclnn_cts.cases.model.call import Maker, Observation, is_unwritten
from aclnn_cts.cases.model.case import Case
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.judging.compare import Comparison, Policy
from aclnn_cts.oracles.judging.large import compare_part
from aclnn_cts.oracles.judging.mismatch import digest_for, first_mismatches
from aclnn_cts.oracles.judging.remembered import compare_once
from aclnn_cts.oracles.judging.result import (
    DIGITS_LOST,
    FAILING,
    NOTHING_COMPARED,
    WITHOUT_OUTPUTS,
    Detail,
    Outcome,
    Result,
    Seen,
)
from aclnn_cts.oracles.known.deviant import deviant_outputs
from aclnn_cts.oracles.known.deviations import KnownDeviations
from aclnn_cts.oracles.known.prediction import DEVICE_ERRORS, Prediction
from aclnn_cts.oracles.operators.answers import Refuted
from aclnn_cts.oracles.operators.definition import LeftOpen
from aclnn_cts.oracles.reference.expectation import Expectation, Oracle
from aclnn_cts.oracles.reference.expected import Expected
from aclnn_cts.oracles.reference.joint import due

LATER_SYMBOL = "no library exports it, and its page is later than this release"
_ERROR_TEXT_LIMIT = 2000
_LOST = "have lost their digits, as the page's formula does step by step"
_Bearing: TypeAlias = Literal["yes", "no", "undecided"]


class BuiltCase(NamedTuple):
    """A case with its data and what must happen to it."""

    oracle: Oracle
    case: Case
    inputs: dict[str, Array]
    expectation: Expectation

    @property
    def maker(self) -> Maker | None:
        """Its refusal would hide what becomes of a call that is not valid."""
        return self.oracle.rules.family.maker if self.expectation.form == "success" else None


def unjudged(case: Case, expectation: Expectation, outcome: Outcome) -> Result:
    claims = tuple([check.key for check in expectation.broken])
    why, compute = expectation.why, expectation.compute or ""
    return Result(case.id, outcome, expectation.form, expectation.status, None, why, claims, compute)


def judge(built: BuiltCase, observation: Observation, policy: Policy, known: KnownDeviations) -> Result:
    result = unjudged(built.case, built.expectation, "pass")
    result.status = observation.status
    if observation.outputs:
        result.digest = digest_for(built.case, observation.outputs)
    _against_documents(result, built, observation, policy)
    if result.outcome == "not-run":
        return result
    if known.entries and (result.outcome in FAILING or (known.tracks_fixes and result.outcome in ("pass", "observed"))):
        _against_known(result, built, observation, policy, known)
    if result.outcome in FAILING and result.detail:
        stray = "; ".join(observation.stray)
        seen = Seen(built.case.id, observation.state, observation.status, observation.signal, stray, result.digest)
        result.detail.seen = (seen,)
    return result


def _against_known(result: Result, built: BuiltCase, seen: Observation, policy: Policy, known: KnownDeviations) -> None:
    predictions = known.predictions(built.oracle, built.case, built.expectation, built.inputs)
    if seen.status is None and seen.state in ("returned", "raised"):  # a backend without statuses
        predictions = tuple(each for each in predictions if not each.status)
    undecided = None
    for each in predictions:
        bearing = _bears_out(each, built, seen, policy)
        if bearing == "yes":
            if result.outcome in FAILING:
                result.outcome, result.known = "known", each.ids
            return
        undecided = undecided or (each if bearing == "undecided" else None)
    if undecided is None:
        result.unmet = tuple(dict.fromkeys(name for each in predictions for name in each.ids))
    elif result.outcome in FAILING:
        result.outcome, result.kind, result.ulp, result.reading = "observed", "", None, NOTHING_COMPARED
        result.detail = Detail(f"the known deviation {', '.join(undecided.ids)} leaves these values undefined")


def _mark(result: Result, observation: Observation, outcome: Outcome, kind: str, message: str) -> Detail:
    result.outcome, result.kind = outcome, kind
    text = observation.message[:_ERROR_TEXT_LIMIT]
    result.detail = Detail(message, text, phase=observation.phase, signal=observation.signal, log=observation.log)
    return result.detail


def _mishap(built: BuiltCase, seen: Observation) -> tuple[Outcome, str, str] | None:
    """What decides the outcome whatever the documents expect."""
    match seen.state:
        case "unsupported":
            return "unsupported", "backend", "the backend does not offer this call"
        case "no-memory":
            return "not-run", "no-memory", "the device ran out of memory, which says nothing about the operator"
        case "missing" if built.oracle.spec.later:
            return "unsupported", "later", LATER_SYMBOL
        case "missing" if built.oracle.spec.products.get(built.oracle.product):
            return "missing", "", "no library exports this documented entry point"
        case "missing":
            return "unsupported", "product", "no library exports it, and the page does not promise it here"
        case "no-executor":
            return "fail", "no-executor", "the first phase returned 0 without setting the executor"
        case "crash":
            return "crash", "", f"the process died ({seen.signal or 'no signal'})"
        case "timeout":
            warning = next((limit for limit in built.expectation.limits if limit.kind == "timeout"), None)
            if warning:
                return "timeout", "documented-limit", f"a documented limit: {warning.says}"
            return "timeout", "", "the call did not finish"
    if seen.status is not None and seen.status in DEVICE_ERRORS:
        return "crash", "device-error", f"the device faulted with {seen.status}"
    return ("fail", "stray-write", "; ".join(seen.stray)) if seen.stray else None


def _against_documents(result: Result, built: BuiltCase, seen: Observation, policy: Policy) -> None:
    expectation = built.expectation
    refused = seen.state == "raised" or bool(seen.status)
    if mishap := _mishap(built, seen):
        _mark(result, seen, *mishap)
    elif expectation.form == "unspecified" or (expectation.form == "error" and seen.status is None):
        result.outcome = "observed"
        if seen.status is None:
            result.reading = "raised" if refused else "accepted"
    elif seen.status in expectation.also_allowed:
        result.reading = f"status {seen.status}"
    elif expectation.form == "error":
        if seen.status != expectation.status:
            message = f"returned {seen.status} where {expectation.status} is due"
            _mark(result, seen, "fail", "wrong-status" if refused else "accepted", message)
    elif refused:
        _mark(result, seen, "fail", "rejected", f"refused a valid call{f' with {seen.status}' if seen.status else ''}")
    elif seen.outputs is None:
        result.outcome, result.reading = "observed", WITHOUT_OUTPUTS
    elif reason := _incomparable(expectation.outputs or {}, policy):
        result.outcome, result.reading = "observed", reason
    else:
        _against_values(result, built, seen, policy)


def _incomparable(expected: dict[str, Expected], policy: Policy) -> str:
    if policy.saturating and any(output.needs_inf_nan for output in expected.values()):
        return "the device saturates Inf and NaN"
    return "" if expected else "no output is stated"


class _Finding(NamedTuple):
    name: str
    comparison: Comparison
    output: Expected | None = None  # what it was compared with
    flaw: str = ""  # or why it was not


def _worst(expected: dict[str, Expected], built: BuiltCase, seen: Observation, policy: Policy) -> _Finding:
    """The output that disagrees, or else the one that is furthest off."""
    try:
        expected = due(expected, seen.outputs or {})
    except Refuted as flaw:
        return _Finding("", Comparison("wrong-values"), flaw=str(flaw))
    findings = []
    for name, output in expected.items():
        actual = (seen.outputs or {}).get(name)
        if actual is None or actual.shape != output.values.shape or actual.dtype != output.values.dtype:
            return _Finding(name, Comparison("wrong-values"), flaw=f"{name} is missing, or has another shape or dtype")
        inputs = built.inputs if output.shown is None else output.shown
        if output.part:
            findings.append(_Finding(name, *compare_part(output.part, actual, policy)))
        else:
            plot = built.case.recipe in ("sweep", "patterns")
            findings.append(_Finding(name, compare_once(output, actual, inputs, policy, plot), output))
        if len(expected) == 1 or not _acceptable(findings[-1].comparison, policy):
            return findings[-1]
    worst = max(findings, key=lambda finding: _gravity(finding.comparison))
    filled = [finding.comparison.telling for finding in findings if expected[finding.name].values.size]
    return worst if all(filled) else worst._replace(comparison=worst.comparison._replace(telling=any(filled)))


def _gravity(comparison: Comparison) -> tuple[bool, bool, float, bool]:
    return comparison.kind == DIGITS_LOST, bool(comparison.kind), comparison.ulp or 0, comparison.ulp is not None


def _acceptable(comparison: Comparison, policy: Policy) -> bool:
    return policy.accepts(comparison.kind)


def _standing(comparison: Comparison, policy: Policy) -> tuple[bool, bool, bool]:
    """Greater is better."""
    acceptable = _acceptable(comparison, policy)
    return acceptable, acceptable and comparison.telling, acceptable and comparison.kind != DIGITS_LOST


def _against_values(result: Result, built: BuiltCase, seen: Observation, policy: Policy) -> None:
    expected, (reading, *other_readings) = built.expectation.outputs, built.expectation.readings
    assert expected is not None
    name, comparison, output, flaw = _worst(expected, built, seen, policy)
    for other in other_readings:
        if all(_standing(comparison, policy)):
            break
        try:
            outputs = built.oracle.outputs(built.case, built.inputs, other)
        except LeftOpen:
            continue
        second = _worst(outputs, built, seen, policy)
        if _standing(second.comparison, policy) > _standing(comparison, policy):
            reading, (name, comparison, output, flaw) = other, second
    result.kind, result.ulp, result.curve = comparison.kind, comparison.ulp, comparison.curve
    if _acceptable(comparison, policy):
        result.outcome, result.reading = (
            ("pass", reading.name) if comparison.telling else ("observed", NOTHING_COMPARED)
        )
        if comparison.kind != DIGITS_LOST:
            return
    if comparison.wrong is None or output is None or seen.outputs is None:
        _mark(result, seen, "fail", comparison.kind, flaw)
        return
    actual, count = seen.outputs[name], int(np.count_nonzero(comparison.wrong))
    outcome, verb = (result.outcome, _LOST) if comparison.kind == DIGITS_LOST else ("fail", "are wrong")
    detail = _mark(result, seen, outcome, comparison.kind, f"{count} of {actual.size} elements of {name} {verb}")
    inputs = built.inputs if output.shown is None else output.shown
    detail.wrong, detail.mismatches = count, first_mismatches(name, output.values, actual, comparison.wrong, inputs)


def _meets_any(
    readings: Iterable[dict[str, Expected]], built: BuiltCase, seen: Observation, policy: Policy
) -> _Bearing:
    bearing: _Bearing = "no"
    for expected in readings:
        acceptable, telling, _ = _standing(_worst(expected, built, seen, policy).comparison, policy)
        if telling:
            return "yes"
        bearing = "undecided" if acceptable else bearing
    return bearing


def _bears_out(prediction: Prediction, built: BuiltCase, seen: Observation, policy: Policy) -> _Bearing:
    """Whether the whole observation is the predicted one. Undecided where that leaves all the values undefined."""
    if seen.state != prediction.state or "; ".join(seen.stray) != prediction.stray:
        return "no"
    if seen.state != "returned":
        return "yes" if prediction.signal in ("", seen.signal) else "no"
    if (seen.status or 0) != (prediction.status or 0):
        return "no"
    if prediction.digest:
        return "yes" if prediction.digest == digest_for(built.case, seen.outputs or {}) else "no"
    if seen.status or seen.outputs is None or built.expectation.form == "unspecified":
        return "yes"
    if prediction.values is None:
        return _meets_any([built.expectation.outputs], built, seen, policy) if built.expectation.outputs else "yes"
    try:
        return _meets_any(
            deviant_outputs(built.oracle, built.case, built.inputs, prediction.values), built, seen, policy
        )
    except LeftOpen:
        return "no" if any(map(is_unwritten, seen.outputs.values())) else "undecided"
    except TypeError:
        return "no"  # a user's deviation names a dtype in which the formula has no meaning
