"""Many runs in a row: trends, the first bad night of each failure, and the flaky cases."""

import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

from aclnn_cts.cases.plumbing.errors import InputError
from aclnn_cts.oracles.judging.result import FAILING, JUDGED
from aclnn_cts.reports.analysis.summary import Summary, abridged
from aclnn_cts.reports.html.page import write_page
from aclnn_cts.reports.run.records import Item
from aclnn_cts.reports.run.settings import Difference, differences, settings
from aclnn_cts.reports.run.store import Run
from aclnn_cts.reports.run.tally import Tally, sort_batch
from aclnn_cts.reports.text import Words, counted, indented, some

USUAL_NIGHTS = 30
_LISTED_CASES, _LISTED_COURSES = 20, 2000
# A case's course has a letter for each night: failed, flaky, known, passed, or not run.
_LETTERS = dict.fromkeys(FAILING - {"not-run"}, "F") | {"flaky": "~", "known": "K", "pass": "P", "observed": "P"}
_UNRUN = "-"


class Night(NamedTuple):
    name: str
    started: str
    passed: bool
    reasons: list[Words]
    evidence: tuple[bool, Words]
    counts: Counter[str]
    worst_ulp: float | None
    changes: list[Difference]  # since the night before


class Course(NamedTuple):
    """The cases of one backend that fared alike on every night."""

    backend: str
    letters: str
    state: str  # failing, flaky or fixed
    first_bad: int  # of the latest spell of failures; for flaky cases, of the first
    last_good: int | None  # before that
    apis: list[str]
    size: int
    cases: list[tuple[str, str]]  # product and id


def stored_runs(folder: Path) -> tuple[list[Run], list[str]]:
    """Oldest first, and a message for each that cannot be opened."""
    if not folder.is_dir():
        raise InputError(f"{folder}: there is no such folder")
    runs, unreadable = [], []
    for child in dict.fromkeys(child.resolve() for child in sorted(folder.iterdir())):
        try:
            if any((child / name).exists() for name in ("run.json", "specs.json")):
                runs.append(Run(child))
        except InputError as error:
            unreadable.append(str(error))
    return sorted(runs, key=lambda run: run.manifest.started), unreadable


class History:
    def __init__(self, folder: Path, last: int = USUAL_NIGHTS) -> None:
        runs, self.unreadable = stored_runs(folder)
        self.left_out = max(len(runs) - last, 0)
        self.nights: list[Night] = []
        self._runs: list[Run] = []
        self._failed: defaultdict[Item, set[str]] = defaultdict(set)
        for run in runs[self.left_out :]:
            try:
                self._add(run)
            except InputError as error:
                self.unreadable.append(str(error))
        if not self.nights:
            raise InputError("; ".join([f"{folder}: none of its subfolders is a readable run", *self.unreadable[:3]]))
        self.courses = self._courses()

    def _add(self, run: Run) -> None:
        tally = Tally()
        for batch in map(sort_batch, run.batches()):
            tally.add(batch)
            if failed := [result.id for result in batch.failing if result.outcome in JUDGED]:
                self._failed[batch.item._replace(case="")].update(failed)
        summary = Summary(run, tally, [])
        ulp = max((cell.ulp for cell in tally.cells.values() if cell.ulp is not None), default=None)
        changes = differences(settings(self._runs[-1].manifest), settings(run.manifest)) if self._runs else []
        verdict = summary.passed, summary.reasons, summary.evidence
        self.nights.append(Night(run.name, run.manifest.started, *verdict, summary.totals, ulp, changes))
        self._runs.append(run)

    def _letters(self) -> dict[tuple[Item, str], bytearray]:
        blank = _UNRUN.encode() * len(self._runs)
        letters = {(item, case): bytearray(blank) for item, cases in self._failed.items() for case in cases}
        for night, run in enumerate(self._runs):
            for batch in run.finished_batches(lambda item: item._replace(case="") in self._failed):
                item = batch.item._replace(case="")
                for result in batch.results:
                    if course := letters.get((item, result.id)):
                        course[night] = ord(_LETTERS.get(result.outcome, _UNRUN))
        return letters

    def _state(self, letters: str) -> str:
        """Flaky: found so on a rerun, failing in two spells, or passing again when nothing had changed."""
        recoveries = [range(match.start() + 1, match.end()) for match in re.finditer("F-*P", letters)]
        unexplained = any(not any(self.nights[night].changes for night in nights) for nights in recoveries)
        if "~" in letters or re.search("F.*P.*F", letters) or unexplained:
            return "flaky"
        return "failing" if letters.rstrip(_UNRUN).endswith("F") else "fixed"

    def _courses(self) -> list[Course]:
        alike: defaultdict[tuple[str, str], list[tuple[Item, str]]] = defaultdict(list)
        for (item, case_id), course in self._letters().items():
            alike[item.backend, course.decode()].append((item, case_id))
        courses = []
        for (backend, letters), members in alike.items():
            state, spells = self._state(letters), [spell.start() for spell in re.finditer("[F~][-F~]*", letters)]
            first_bad = (min if state == "flaky" else max)(spells, default=0)
            before = letters[:first_bad].rstrip(_UNRUN)
            members.sort(key=lambda member: (len(member[1]), member))
            apis, cases = sorted({item.api for item, _ in members}), [(item.product, id_) for item, id_ in members]
            span = first_bad, len(before) - 1 if before else None
            courses.append(Course(backend, letters, state, *span, apis, len(cases), cases[:_LISTED_CASES]))
        return sorted(courses, key=lambda course: (-course.first_bad, -course.size, course))

    def lines(self) -> list[str]:
        latest, failed = self.nights[-1], sum(not night.passed for night in self.nights)
        verdict = "passed" if latest.passed else "failed"
        lines = [f"{counted(len(self.nights), 'run')}, {failed} failed; the latest, {latest.name}, {verdict}"]
        lines += abridged([f"Left out: {message}" for message in self.unreadable])
        for state in ("failing", "flaky"):
            rows = [
                f"  {some(course.apis, 3).en} on {course.backend}: {counted(course.size, 'case')}, "
                f"first bad in {self.nights[course.first_bad].name}"
                for course in self.courses
                if course.state == state
            ]
            lines += [f"{state.capitalize()}:", *abridged(rows)] if rows else []
        return indented(lines)

    def write_html(self, path: Path) -> None:
        index = {
            "nights": [night._asdict() for night in self.nights],
            "courses": [course._asdict() for course in self.courses[:_LISTED_COURSES]],
            "omitted": (self.left_out, max(len(self.courses) - _LISTED_COURSES, 0)),
            "unreadable": self.unreadable,
        }
        write_page(path, self.lines(), index, ("plot", "history"))
