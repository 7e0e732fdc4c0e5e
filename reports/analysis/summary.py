"""Whether a run passes, and the few lines that say so."""

import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from aclnn_cts.oracles.judging.result import FAILING, OUTCOMES
from aclnn_cts.reports.analysis.routes import Route, routes
from aclnn_cts.reports.analysis.triage import Group
from aclnn_cts.reports.run.gate import defects, evidence
from aclnn_cts.reports.run.records import SYMBOLS, Plan
from aclnn_cts.reports.run.store import Run
from aclnn_cts.reports.run.tally import UNCHECKED, Tally
from aclnn_cts.reports.run.workload import gap_lines
from aclnn_cts.reports.text import Uncut, Words, counted, indented, joined, some

_MOST_LINES = 5


def outcome_counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{counts[outcome]:,} {outcome}" for outcome in OUTCOMES if counts.get(outcome)) or "nothing"


def abridged(lines: Sequence[str], most: int = _MOST_LINES) -> list[str]:
    return [*lines[:most], *([f"  and {len(lines) - most:,} more"] if len(lines) > most else [])]


def repro_line(group: Group, plan: Plan) -> list[str]:
    """What follows `aclnn-cts repro RUN`. A missing symbol has no call."""
    words = [group.smallest.id]
    words += ["--backend", group.item.backend] * (len(plan.backends) > 1)
    words += ["--product", group.item.product] * (len(plan.products) > 1)
    return [] if group.item.dtype == SYMBOLS else [Uncut(f"     {shlex.join(words)}")]


def numbered(groups: Sequence[Group], plan: Plan, most: int | None = None) -> list[str]:
    """`accept --group` takes these numbers, and `repro` the line under each."""
    lines = []
    for number, group in enumerate(groups[:most], 1):
        lines += [f"  {number}. {group.line}", *repro_line(group, plan)]
    return [*lines, f"  and {len(groups) - most:,} more"] if most and len(groups) > most else lines


@dataclass
class Summary:
    run: Run
    tally: Tally
    groups: list[Group]

    @cached_property
    def totals(self) -> Counter[str]:
        return sum(self.tally.outcomes.values(), Counter())

    @cached_property
    def defects(self) -> list[Words]:
        return list(defects(self.run, self.tally.judged))

    @cached_property
    def reasons(self) -> list[Words]:
        """Why the gate fails; empty when it passes."""
        reasons = []
        if failed := sum(self.totals[outcome] for outcome in FAILING - {"not-run"}):
            reasons.append(Words(f"{counted(failed, 'case')} failed", f"{failed:,} 个用例失败"))
        if unrun := self.totals["not-run"]:
            reasons.append(Words(f"{counted(unrun, 'case')} did not run", f"{unrun:,} 个用例未运行"))
        return reasons + self.defects

    @property
    def passed(self) -> bool:
        return not self.reasons

    @cached_property
    def scope(self) -> Words:
        return self.tally.scope.headline(self.run.manifest)

    @cached_property
    def depths(self) -> list[Words]:
        return [*self.tally.scope.sentences(self.run.manifest), *self.tally.workload.sentences()]

    @cached_property
    def routes(self) -> list[Route]:
        return routes(self.run, self.tally)

    @property
    def evidence(self) -> tuple[bool, Words]:
        """With what went unchecked, which bounds it."""
        hardware, sentence = evidence(self.run.manifest, self.tally.judged)
        gaps = (
            Words(
                f"{name}: {counted(count, 'case')} {UNCHECKED[why].en}.",
                f"{name}：{count:,} 个用例{UNCHECKED[why].zh}。",
            )
            for name, reasons in self.tally.unchecked.items()
            for why, count in reasons.items()
        )
        return hardware, joined([sentence, *gaps], " ", "")

    def _warning_lines(self) -> Iterator[str]:
        if warnings := self.tally.warnings:
            apis = some(list(dict.fromkeys(api for (api, _), _ in warnings.most_common())), 3).en
            cases = counted(warnings.total(), "case")
            yield f"Warning: small results lose their digits, as the page's formula does, in {cases}: {apis}"

    def _deviation_lines(self) -> Iterator[str]:
        seen = self.tally.deviations
        for standing, label in (("fixed", "fixed"), ("different", "failing differently")):
            if names := [f"{name} ({counts[standing]:,})" for name, counts in seen.items() if counts[standing]]:
                yield f"Known deviations {label}: {some(names).en}"
        # Bundled rules idle in any narrow run; only the user's own want tidying.
        if idle := [each.id for each in self.run.manifest.deviations if each.origin == "user" and each.id not in seen]:
            yield f"Known deviations matching nothing: {some(idle).en}"

    def lines(self) -> list[str]:
        reasons = [f"  {reason.en}" for reason in self.reasons]
        lines = [f"{'PASS' if self.passed else 'FAIL'}: {self.scope.en}", *abridged(reasons)]
        for backend in self.run.manifest.plan.backends:
            lines.append(f"{backend}: {outcome_counts(self.tally.outcomes.get(backend, {}))}")
        lines += [self.evidence[1].en, *(sentence.en for sentence in self.depths)]
        for backend, found in self.tally.workload.gaps().items():
            if found and (workload := self.run.manifest.workload):
                lines += [f"Not judged on {backend}, by device time:", *gap_lines(workload, found, _MOST_LINES)]
        if self.groups:
            lines += ["Failures by likely cause, each with a case for `aclnn-cts repro RUN`:"]
            lines += numbered(self.groups, self.run.manifest.plan, _MOST_LINES)
        lines += [route.words.en for route in self.routes]
        lines += [*self._warning_lines(), *self._deviation_lines()]
        return indented(lines)
