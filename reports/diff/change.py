"""How one case changed between two runs."""

from typing import NamedTuple

from aclnn_cts.oracles.judging.result import DIGITS_LOST, FAILING, NOTHING_COMPARED, Result
from aclnn_cts.reports.text import Words

SPEED_CATEGORIES = {
    "slower": Words("slower", "变慢"),
    "slower-on-host": Words("slower on the host", "主机侧变慢"),
    "larger-workspace": Words("asking for a far larger workspace", "workspace 大幅增加"),
    "not-comparable": Words("not comparable in speed", "速度不可比"),
    "slower-card": Words("slower only as the card is", "仅随卡变慢"),
    "faster": Words("faster", "变快"),
}
CATEGORIES = {
    "newly-failing": Words("newly failing", "新增失败"),
    "no-longer-run": Words("no longer run", "不再运行"),
    "failing-differently": Words("failing differently", "失败方式改变"),
    "newly-known": Words("newly matching a known deviation", "新出现的已知偏差"),
    "new-warning": Words("losing digits anew", "新出现有效位丢失"),
    **SPEED_CATEGORIES,
    "fixed": Words("fixed", "已修复"),
    "status-changed": Words("status changed", "返回码改变"),
    "accuracy-drift": Words("accuracy drifted, within the tolerance", "精度漂移（仍在容差内）"),
    "reading-changed": Words("changed to another reading of the documents", "改为文档的另一种解读"),
    "output-changed": Words("output changed, still allowed", "输出改变（仍在允许范围）"),
    "expectation-changed": Words("expectation changed with the documents", "期望随文档改变"),
    "rejudged": Words("same outputs, judged by another suite or standard", "输出未变，判定所用的套件或标准改变"),
    "relabelled": Words("same behaviour, known deviations changed", "行为未变，已知偏差改变"),
    "new": Words("new", "新增用例"),
}
SPEED_HOLDS = ("slower", "slower-on-host", "larger-workspace", "not-comparable")
# The categories that can hold a release.
HOLDS = {
    "newly-failing": Words("newly failing", "新增失败"),
    "no-longer-run": Words("no longer run", "不再运行"),
    "failing-differently": Words("failing worse than before", "失败比之前更严重"),
    "newly-known": Words("newly harmful, as a known deviation predicts", "新出现已知偏差所述的严重问题"),
    "new-warning": Words("with a new warning of lost digits", "新出现有效位丢失警告"),
    "accuracy-drift": Words("far less accurate", "精度大幅下降"),
    "new": Words("new and failing", "为新增且失败"),
    **{name: CATEGORIES[name] for name in SPEED_HOLDS},
}
# Drift is an error that grows by both of these.
DRIFT_ULP, DRIFT_FACTOR = 0.5, 1.25
# It holds a release from this factor on, with an error below one ULP counting as one.
LARGE_DRIFT = 16
_WRONG_VALUES = ("wrong-values", "inaccurate", "gross-error", "zero-sign", "subnormal-flushed")
_HARM = ("crash", "timeout", "missing")


class Change(NamedTuple):
    category: str
    regression: bool = False


class ChangedCase(NamedTuple):
    """One changed case."""

    id: str
    api: str
    product: str
    dtype: str
    backend: str
    category: str
    regression: bool
    old: str
    new: str
    old_status: int | None
    new_status: int | None
    old_ulp: float | None
    new_ulp: float | None
    waiver: str = ""  # the file and line of the one without which it would hold


def ran(result: Result | None) -> bool:
    return result is not None and result.outcome not in ("not-run", "unsupported")


def _harmful(result: Result) -> bool:
    # Among known results, only crashes, hangs and missing symbols have no kind.
    known_harm = result.outcome == "known" and result.kind in ("", "device-error", "documented-limit")
    return result.outcome in _HARM or result.kind == "stray-write" or known_harm


def _answer(result: Result) -> object:
    """The status, or from a backend without statuses whether it raised."""
    return result.status if result.status is not None else result.kind == "rejected" or result.reading == "raised"


def _mishap(result: Result) -> object:
    # A crash that a deviation predicts has the outcome `known`, and still its signal.
    signal = result.detail.signal if result.detail else ""
    return signal or (result.outcome if result.outcome in (*_HARM, "flaky") else result.kind == "stray-write")


def _drifted(old: Result, new: Result) -> bool:
    before, after = old.ulp or 0.0, new.ulp or 0.0
    return after >= before + DRIFT_ULP and after >= before * DRIFT_FACTOR


def _lost_digits(result: Result) -> int:
    """In how many elements."""
    return 0 if result.kind != DIGITS_LOST else result.detail.wrong if result.detail else 1


def _while_allowed(old: Result, new: Result, same_data: bool, same_judge: bool, other_output: bool) -> Change | None:
    """Neither departs from the documents, and the status is the same."""
    # The data or the judge may leave nothing to compare. Where both are as before, the library did.
    unavoidable = new.reading == NOTHING_COMPARED and not (same_judge and other_output)
    if old.outcome == "pass" and new.outcome == "observed" and not unavoidable:
        return Change("no-longer-run", True)
    if old.digest and old.digest == new.digest:
        return None  # whatever a later release of the suite says of the same output
    if _lost_digits(new) > _lost_digits(old) and (same_data or not _lost_digits(old)):
        return Change("new-warning", True)
    if same_data and _drifted(old, new):
        return Change("accuracy-drift", (new.ulp or 0) >= LARGE_DRIFT * max(old.ulp or 0, 1))
    if other_output and old.outcome == new.outcome == "pass" and old.reading != new.reading:
        return Change("reading-changed")
    return Change("output-changed") if other_output else None


def classify(old: Result | None, new: Result | None, same_data: bool = True, same_judge: bool = True) -> Change | None:
    """Without `same_data`, outputs and their errors say nothing. Without `same_judge`, verdicts on them may differ."""
    if new is None or not ran(new):
        return Change("no-longer-run", True) if ran(old) else None
    if old is None or not ran(old):
        return Change("new", new.outcome in FAILING)
    other_answer = _answer(old) != _answer(new)
    other_output = same_data and bool(old.digest and new.digest) and old.digest != new.digest
    behaves_alike = not other_answer and not other_output and _mishap(old) == _mishap(new)
    if (old.expect, old.expected_status, old.compute) != (new.expect, new.expected_status, new.compute):
        # A failure counts as the documents' doing only where the backend is seen to do what it did before.
        seen_alike = new.outcome not in FAILING or not new.digest or old.digest == new.digest or old.outcome in FAILING
        if behaves_alike and seen_alike:
            return Change("expectation-changed")
    old_departs, new_departs = (result.outcome in FAILING or result.outcome == "known" for result in (old, new))
    same_output = same_data and bool(new.digest) and old.digest == new.digest
    values_fail_in_one = old_departs != new_departs and (new if new_departs else old).kind in _WRONG_VALUES
    if values_fail_in_one and behaves_alike and same_output and not same_judge:
        return Change("rejudged")
    if old_departs and new_departs:
        if behaves_alike and old.kind == new.kind:
            return None if old.outcome == new.outcome else Change("relabelled")
        if old.outcome == "known" and new.outcome in FAILING:
            return Change("newly-failing", True)
        return Change("failing-differently", _harmful(new) and not _harmful(old))
    if new_departs:
        return Change("newly-known", _harmful(new)) if new.outcome == "known" else Change("newly-failing", True)
    if old.outcome == "known" and new.reading == NOTHING_COMPARED and behaves_alike:
        return Change("relabelled")
    if old_departs and old.kind in _WRONG_VALUES and new.outcome == "observed" and new.expect == "success":
        return Change("no-longer-run", True)  # values that are no longer compared are not thereby right
    if old_departs:
        return Change("fixed")
    if other_answer:
        return Change("status-changed")
    return _while_allowed(old, new, same_data, same_judge, other_output)


def rounding_explains(change: Change, old: Result, new: Result) -> bool:
    """Whether two runs of one library may differ so, where its page promises no determinism."""
    if change.category == "failing-differently":
        before, after = ((each.outcome, each.kind, each.known, _answer(each), _mishap(each)) for each in (old, new))
        return before == after
    if change.category == "new-warning":
        return bool(_lost_digits(old))
    return change in (Change("output-changed"), Change("accuracy-drift"))


def state_text(result: Result | None) -> str:
    """Such as `fail (wrong-status) 561103`."""
    if result is None:
        return "absent"
    signal = result.detail.signal if result.detail else ""
    notes = ", ".join(filter(None, (*result.known, result.kind, result.reading, signal)))
    words = [result.outcome, f"({notes})" * bool(notes), str(result.status or "")]
    return " ".join(filter(None, words))


def expectation_text(result: Result | None) -> str:
    if result is None or result.expect is None:
        return "not enumerated"
    return (
        f"success in {result.compute}" if result.expect == "success" else str(result.expected_status or result.expect)
    )
