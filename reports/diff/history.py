"""Many runs in a row: trends, the first bad night of each failure, and the flaky cases."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from aclnn_cts.cases.plumbing.errors import InputError
from aclnn_cts.cases.plumbing.output import real_path
from aclnn_cts.oracles.judging.result import FAILING, JUDGED, WITHOUT_OUTPUTS, Result
from aclnn_cts.reports.analysis.summary import Summary, abridged
from aclnn_cts.reports.analysis.timing import THRESHOLD
from aclnn_cts.reports.diff.breakdowns import breakdowns
from aclnn_cts.reports.diff.slow_nights import slowdowns
from aclnn_cts.reports.html.index import run_commands
from aclnn_cts.reports.html.page import report_address, write_page
from aclnn_cts.reports.run.records import RUN_FILES, Item
from aclnn_cts.reports.run.scope import entry_point_of
from aclnn_cts.reports.run.settings import Difference, differences, settings
from aclnn_cts.reports.run.store import Run, mildness
from aclnn_cts.reports.run.tally import Sorted, Tally, sort_batch
from aclnn_cts.reports.text import Words, counted, indented, some, verbatim

USUAL_NIGHTS = 30
_LOOK_BACK = 90  # older runs that are searched for the start of a failure
_LISTED_CASES, _LISTED_COURSES = 20, 2000
# A case's course has a letter for each night: failed, flaky, known, passed, or not run.
_LETTERS = dict.fromkeys(FAILING - {"not-run"}, "F") | {"flaky": "~", "known": "K", "pass": "P", "observed": "P"}
_UNRUN = "-"
_Case = tuple[Item, str]


class Night(NamedTuple):
    name: str
    started: str
    passed: bool
    reasons: list[Words]
    evidence: tuple[bool, Words]
    counts: Counter[str]
    worst_ulp: float | None
    changes: list[Difference]  # since the night before
    scope: Words = Words("", "")


class Onset(NamedTuple):
    """The start of a failure, by the runs' names. It may lie before the nights that are shown."""

    first_bad: str
    last_good: str = ""
    changes: tuple[Difference, ...] = ()  # between the two
    or_earlier: bool = False  # still older runs were not searched


class Course(NamedTuple):
    """The cases of one backend that fared alike on every night."""

    backend: str
    letters: str
    state: str  # failing, flaky, accepted or fixed
    first_bad: int  # of the latest spell of failures; for flaky cases, of the first
    last_good: int | None  # before that
    apis: list[str]
    size: int
    cases: list[tuple[str, str]]  # product and id
    onset: Onset = Onset("")


def _changes(old: Run, new: Run) -> list[Difference]:
    return differences(settings(old.manifest), settings(new.manifest))


def _letter(result: Result) -> str:
    """A call that gave no outputs to compare is no recovery."""
    unseen = result.outcome == "observed" and result.reading == WITHOUT_OUTPUTS
    return _UNRUN if unseen else _LETTERS.get(result.outcome, _UNRUN)


def _letters_in(run: Run, cases: dict[Item, set[str]]) -> Iterator[tuple[_Case, str]]:
    """Two turns of --explore may draw one case: its worst result counts."""
    found: defaultdict[_Case, list[Result]] = defaultdict(list)
    for batch in run.finished_batches(lambda item: item._replace(case="") in cases):
        item = batch.item._replace(case="")
        for result in batch.results:
            if result.id in cases[item]:
                found[item, result.id].append(result)
    return ((case, _letter(min(results, key=mildness))) for case, results in found.items())


def summary_of(run: Run, also: Callable[[Sorted], None] | None = None) -> Summary:
    """The gate of a run, without its failure groups."""
    tally = Tally()
    for batch in map(sort_batch, run.batches()):
        tally.add(batch)
        if also:
            also(batch)
    return Summary(run, tally, [])


def _run_folders(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise InputError(f"{folder}: there is no such folder")
    children = dict.fromkeys(map(real_path, sorted(folder.iterdir())))
    return [child for child in children if any((child / name).exists() for name in RUN_FILES)]


def stored_runs(folder: Path) -> tuple[list[Run], list[str]]:
    """Oldest first, and a message for each that cannot be opened."""
    runs, unreadable = [], []
    for child in _run_folders(folder):
        try:
            runs.append(Run(child))
        except InputError as error:
            unreadable.append(str(error))
    return sorted(runs, key=lambda run: run.manifest.started), unreadable


def _written(folder: Path) -> float:
    return max(path.stat().st_mtime for name in RUN_FILES if (path := folder / name).exists())


class History:
    def __init__(self, folder: Path, last: int = USUAL_NIGHTS, threshold: float = THRESHOLD) -> None:
        runs, self.unreadable = stored_runs(folder)
        broken = breakdowns(folder)
        if not runs and not broken:
            raise InputError("; ".join([f"{folder}: none of its subfolders is a readable run", *self.unreadable[:3]]))
        self.left_out = max(len(runs) - last, 0)
        self._older, self._runs = runs[: self.left_out], runs[self.left_out :]
        since = self._older[-1].manifest.started if self._older else ""
        self.broken = [each for each in broken if each.started > since][-last:]
        self._states: dict[str, str] = {}
        self._failed: defaultdict[Item, set[str]] = defaultdict(set)
        self.nights = [
            self._night(run, before) for run, before in zip(self._runs, [None, *runs][self.left_out :], strict=False)
        ]
        self.courses = self._courses()
        self._timed = [run for run in (*self._older[-_LOOK_BACK:], *self._runs) if run.manifest.plan.time]
        self.slowdowns = slowdowns(self._timed, threshold)
        # A run that does not open is dated by its files. If it is the latest, an earlier pass must not head the page.
        closed = set(_run_folders(folder)) - {run.folder for run in runs}
        self._later = sorted(each.name for each in closed if not runs or _written(each) > _written(runs[-1].folder))

    def _note_failures(self, batch: Sorted) -> None:
        if failed := [result.id for result in batch.failing if result.outcome in JUDGED]:
            self._failed[batch.item._replace(case="")].update(failed)

    def _night(self, run: Run, before: Run | None) -> Night:
        started, changes = run.manifest.started, _changes(before, run) if before else []
        try:
            summary = summary_of(run, self._note_failures)
        except InputError as error:
            evidence = False, Words("The run cannot be read.", "无法读取该运行。")
            return Night(run.name, started, False, [verbatim(str(error))], evidence, Counter(), None, changes)
        ulp = max((cell.ulp for cell in summary.tally.cells.values() if cell.ulp is not None), default=None)
        verdict = summary.passed, summary.reasons, summary.evidence
        return Night(run.name, started, *verdict, summary.totals, ulp, changes, summary.scope)

    def _letters(self) -> dict[_Case, str]:
        blank = _UNRUN.encode() * len(self._runs)
        letters = {(item, case): bytearray(blank) for item, cases in self._failed.items() for case in cases}
        for night, run in enumerate(self._runs if letters else ()):
            with suppress(InputError):  # its night says so
                for case, letter in _letters_in(run, self._failed):
                    letters[case][night] = ord(letter)
        return {case: course.decode() for case, course in letters.items()}

    def _wavers(self, letters: str) -> bool:
        """Found flaky on a rerun, or passing again or failing anew when nothing had changed."""
        turns = re.compile("(?=(F-*P|P-*F))").finditer(letters, max(letters.find("F"), 0))
        ends = [(self._runs[turn.start(1)], self._runs[turn.end(1) - 1]) for turn in turns]
        return "~" in letters or not all(_changes(*pair) for pair in ends)

    def _state(self, letters: str) -> str:
        if letters not in self._states:
            latest = {"K": "accepted", "F": "failing"}.get(letters.rstrip(_UNRUN)[-1:], "fixed")
            self._states[letters] = "flaky" if latest != "accepted" and self._wavers(letters) else latest
        return self._states[letters]

    def _span(self, letters: str) -> tuple[int, int | None]:
        """The first bad night and the last good one."""
        spells = [spell.start() for spell in re.finditer("[F~][-F~]*", letters)]
        first_bad = (min if self._state(letters) == "flaky" else max)(spells, default=0)
        before = letters[:first_bad].rstrip(_UNRUN)
        return first_bad, len(before) - 1 if before else None

    def _trace_back(self, ends: dict[_Case, tuple[Run, Run | None]]) -> None:
        """Look among the older runs for the first bad and last good of cases that have no good night yet."""
        for run in reversed(self._older[-_LOOK_BACK:]):
            unsettled: defaultdict[Item, set[str]] = defaultdict(set)
            for (item, case_id), (_, good) in ends.items():
                if good is None:
                    unsettled[item].add(case_id)
            if not unsettled:
                return
            with suppress(InputError):
                for case, letter in _letters_in(run, unsettled):
                    if letter != _UNRUN:
                        ends[case] = (run, None) if letter in "F~" else (ends[case][0], run)

    def _onset(self, bad: Run, good: Run | None) -> Onset:
        if good is None:
            return Onset(bad.name, or_earlier=len(self._older) > _LOOK_BACK)
        return Onset(bad.name, good.name, tuple(_changes(good, bad)))

    def _courses(self) -> list[Course]:
        fared = self._letters()
        spans = {letters: self._span(letters) for letters in set(fared.values())}
        ends = {}
        for case, letters in fared.items():
            bad, good = spans[letters]
            ends[case] = self._runs[bad], None if good is None else self._runs[good]
        self._trace_back(ends)
        alike: defaultdict[tuple[str, str, tuple[Run, Run | None]], list[_Case]] = defaultdict(list)
        for case, letters in fared.items():
            alike[case[0].backend, letters, ends[case]].append(case)
        courses = []
        for (backend, letters, runs), members in alike.items():
            members.sort(key=lambda member: (len(member[1]), member))
            apis = sorted({entry_point_of(*member) for member in members})
            cases = [(item.product, case_id) for item, case_id in members[:_LISTED_CASES]]
            standing = self._state(letters), *spans[letters]
            courses.append(Course(backend, letters, *standing, apis, len(members), cases, self._onset(*runs)))
        return sorted(courses, key=lambda course: (-course.first_bad, -course.size, course.backend, course.cases))

    @property
    def _doubts(self) -> list[Words]:
        """Why the latest run that opens does not speak for the latest night."""
        latest = self.nights[-1].started if self.nights else ""
        later = [each.words for each in reversed(self.broken) if each.started >= latest]
        return later + [
            Words(f"{name} is later and cannot be read", f"{name} 更晚，但无法读取") for name in self._later
        ]

    def lines(self) -> list[str]:
        failed = sum(not night.passed for night in self.nights)
        latest = [f"the latest, {each.name}, {'passed' if each.passed else 'failed'}" for each in self.nights[-1:]]
        broken = f", {counted(len(self.broken), 'broken night')}" * bool(self.broken)
        verdict, *_ = *(doubt.en for doubt in self._doubts), *latest
        lines = [f"{counted(len(self.nights), 'run')}, {failed} failed{broken}; {verdict}"]
        lines += abridged([f"Left out: {message}" for message in self.unreadable])
        for state in ("failing", "flaky", "accepted"):
            rows = [
                f"  {some(course.apis, 3).en} on {course.backend}: {counted(course.size, 'case')}, "
                f"first bad in {course.onset.first_bad}{' or earlier' * course.onset.or_earlier}"
                for course in self.courses
                if course.state == state
            ]
            lines += [f"{state.capitalize()}:", *abridged(rows)] if rows else []
        if self.slowdowns:
            lines += ["Slower:", *abridged([f"  {each.line}" for each in self.slowdowns])]
        return indented(lines)

    def write_html(self, path: Path, published: Mapping[str, str] | None = None) -> None:
        """A page that is `published` can reach only the reports that this gives, by the names of their runs."""

        def commands(run: Run) -> dict[str, object]:
            report = report_address(run.folder, path) if published is None else published.get(run.name, "")
            return run_commands(run) | {"report": report}

        index = {
            "published": published is not None,
            "nights": [night._asdict() | commands(run) for night, run in zip(self.nights, self._runs, strict=True)],
            "broken": self.broken,
            "lastTimed": [commands(run) for run in self._timed[-1:]],
            "courses": [course._asdict() for course in self.courses[:_LISTED_COURSES]],
            "slowdowns": self.slowdowns,
            "timed": len(self._timed),
            "omitted": (self.left_out, max(len(self.courses) - _LISTED_COURSES, 0)),
            "doubts": self._doubts,
            "unreadable": self.unreadable,
        }
        write_page(path, self.lines(), index, ("history",))
