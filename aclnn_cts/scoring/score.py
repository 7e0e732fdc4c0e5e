"""How one fault was caught."""

from typing import NamedTuple

from aclnn_cts.cases.model.case import Level
from aclnn_cts.oracles.judging.result import FAILING, Result
from aclnn_cts.reports.diff.change import CATEGORIES, classify


class Score(NamedTuple):
    fault: str
    caught: bool
    level: Level | None = None
    case: str | None = None
    outcome: str | None = None
    how: str | None = None
    docs: str | None = None
    precision: str | None = None
    by: str | None = None  # "gate", or "diff" against a sound run


def by_gate(fault: str, level: Level, docs: str, result: Result) -> Score | None:
    if result.outcome not in FAILING:
        return None
    how = result.detail.message if result.detail else result.kind
    return Score(fault, True, level, result.id, result.outcome, how, docs, "vendor", "gate")


def by_diff(fault: str, level: Level, docs: str, sound: Result, result: Result, shown_as: str = "") -> Score | None:
    """`diff` must hold the release, or list the case in the category `shown_as`."""
    change = classify(sound, result)
    if change is None or not (change.regression or change.category == shown_as):
        return None
    return Score(fault, True, level, result.id, result.outcome, CATEGORIES[change.category].en, docs, "vendor", "diff")
