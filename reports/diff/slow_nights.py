"""The night on which each call that is still slow became so."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from aclnn_cts.cases.plumbing.errors import InputError
from aclnn_cts.oracles.judging.result import Timing
from aclnn_cts.reports.analysis.timing import Comparison, Pair
from aclnn_cts.reports.diff.change import CATEGORIES
from aclnn_cts.reports.diff.speed import chip_of, percent
from aclnn_cts.reports.run.records import Item
from aclnn_cts.reports.run.settings import Difference, differences, settings
from aclnn_cts.reports.run.store import Run
from aclnn_cts.reports.text import Words, counted

_Case = tuple[Item, str, str]  # with its id and chip


class Slowdown(NamedTuple):
    """The cases of one entry point that became slow on one night."""

    api: str
    backend: str
    manner: Words
    first_slow: str
    last_good: str
    changes: list[Difference]  # between the two
    cases: list[tuple[str, str]]  # product and id

    @property
    def line(self) -> str:
        what = f"{counted(len(self.cases), 'case')} {self.manner.en}"
        return f"{self.api} on {self.backend}: {what}, first slow in {self.first_slow}"


class _Course:
    """A case is held against its first night, or a faster one since, so that small steps add up."""

    def __init__(self, timing: Timing, run: Run) -> None:
        self.reference, self.last_good = timing, run
        self.first_slow: Run | None = None
        self.category, self.shift = "", 0.0

    def follow(self, run: Run, pair: Pair, category: str, shift: float, comparisons: int) -> None:
        on_host, workspace = bool(pair.slower_phases(comparisons)), pair.workspace_grew
        if worse := "slower" * (category == "slower") or "slower-on-host" * on_host or "larger-workspace" * workspace:
            self.first_slow, self.category, self.shift = self.first_slow or run, worse, shift
        elif category == "not-comparable":
            self.reference = min(pair, key=lambda timing: timing.device.spread)
        else:
            self.first_slow, self.last_good = None, run
            self.reference = pair.new if category == "faster" else self.reference


def _timings(run: Run) -> dict[_Case, Timing]:
    with suppress(InputError):  # its night says so
        return {
            (batch.item._replace(case=""), result.id, chip_of(run.manifest, batch.item.backend)): result.timing
            for batch in run.finished_batches()
            for result in batch.results
            if result.timing
        }
    return {}


def _courses(runs: Sequence[Run], threshold: float) -> dict[_Case, _Course]:
    courses: dict[_Case, _Course] = {}
    for run in runs:
        lanes: defaultdict[tuple[str, str], dict[_Case, Pair]] = defaultdict(dict)
        for case, timing in (timings := _timings(run)).items():
            if case in courses:
                lanes[case[0].backend, case[0].product][case] = Pair(courses[case].reference, timing)
            else:
                courses[case] = _Course(timing, run)
        for pairs in lanes.values():
            findings = Comparison(list(pairs.values()), threshold, len(timings)).findings
            for (case, pair), (category, shift) in zip(pairs.items(), findings, strict=True):
                courses[case].follow(run, pair, category, shift.size, len(timings))
    return courses


def slowdowns(runs: Sequence[Run], threshold: float) -> list[Slowdown]:
    """`runs` are the timed ones, oldest first. The latest slowdowns lead."""
    alike: defaultdict[tuple[Run, Run, str, str, str], list[tuple[float, str, str]]] = defaultdict(list)
    for (item, case_id, _), course in _courses(runs, threshold).items():
        if course.first_slow:
            key = course.first_slow, course.last_good, item.api, item.backend, course.category
            alike[key].append((course.shift, item.product, case_id))
    found = []
    for key in sorted(alike, key=lambda key: (runs.index(key[0]), max(alike[key])), reverse=True):
        (slow, good, api, backend, category), cases = key, sorted(alike[key], reverse=True)
        size = f" ({percent(cases[0][0])})" * (category == "slower")
        manner = Words(*(text + size for text in CATEGORIES[category]))
        changes = differences(settings(good.manifest), settings(slow.manifest))
        found.append(Slowdown(api, backend, manner, slow.name, good.name, changes, [case[1:] for case in cases]))
    return found
