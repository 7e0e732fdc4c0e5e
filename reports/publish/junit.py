"""JUnit XML: a test case for each item, and one for the gate, so that no CI shows green where the gate is red."""

import shutil
from collections import Counter
from functools import lru_cache
from html import escape
from typing import IO

from aclnn_cts.oracles.judging.result import FAILING, JUDGED, Result
from aclnn_cts.reports.analysis.summary import Summary, outcome_counts
from aclnn_cts.reports.run.command_line import rerun_command
from aclnn_cts.reports.run.records import Plan
from aclnn_cts.reports.run.tally import Sorted
from aclnn_cts.reports.text import counted, one_line, printable

_LISTED = 3


@lru_cache(maxsize=4096)
def _text(text: str) -> str:
    return escape(printable(text))


def _failure_line(result: Result) -> str:
    said = [result.detail.message, one_line(result.detail.error_text)] if result.detail else []
    return "\n  ".join(filter(None, [f"{result.outcome}: {result.id}", *said]))


@lru_cache(maxsize=4096)
def _skipped(*counts: tuple[str, int]) -> str:
    return _element("skipped", outcome_counts(dict(counts)))


def _element(tag: str, message: str, body: str = "") -> str:
    return f'<{tag} message="{_text(one_line(message))}">{_text(body)}</{tag}>'


class JUnit:
    """The totals come first in the file, so the test cases wait in `spool`."""

    def __init__(self, plan: Plan, spool: IO[str]) -> None:
        self._plan, self._spool = plan, spool
        self._totals: Counter[str] = Counter()

    def _case(self, group: str, name: str, tag: str = "", inner: str = "") -> None:
        self._totals[tag] += 1
        self._spool.write(f'<testcase classname="{_text(group)}" name="{_text(name)}">{inner}</testcase>\n')

    def add(self, batch: Sorted) -> None:
        item = batch.item
        names = f"{item.backend}.{item.api}", f"{item.product}-{item.case or item.dtype}"
        counts: dict[str, int] = {}
        for variant, count in zip(batch.variants, batch.counts, strict=True):
            counts[variant.outcome] = counts.get(variant.outcome, 0) + count
        if batch.failing:
            lines = [_failure_line(result) for result in batch.failing[:_LISTED]]
            if len(batch.failing) > _LISTED:
                lines.append(f"and {counted(len(batch.failing) - _LISTED, 'more case')}")
            if batch.failing[0].id != item.case or not self._plan.explore:  # a turn that never ran drew no case
                lines.append(rerun_command(self._plan, item, batch.failing[0].id))
            tag = "error" if counts.keys() & FAILING == {"not-run"} else "failure"
            self._case(*names, tag, _element(tag, outcome_counts(counts), "\n".join(lines)))
        elif JUDGED.isdisjoint(counts):
            self._case(*names, "skipped", _skipped(*counts.items()))
        else:
            self._case(*names)

    def write(self, summary: Summary, file: IO[str]) -> None:
        reasons = "; ".join(reason.en for reason in summary.reasons)
        failure = () if summary.passed else ("failure", _element("failure", reasons, "\n".join(summary.lines())))
        self._case("aclnn-cts", "gate", *failure)
        totals, manifest = self._totals, summary.run.manifest
        file.write(
            f'<?xml version="1.0" encoding="UTF-8"?>\n<testsuites>\n<testsuite name="aclnn-cts" '
            f'tests="{totals.total()}" failures="{totals["failure"]}" errors="{totals["error"]}" '
            f'skipped="{totals["skipped"]}" timestamp="{_text(manifest.started[:19])}">\n<properties>\n'
        )
        facts = {name: environment.version for name, environment in manifest.environments.items()}
        facts |= {"docs": manifest.plan.docs, "evidence": summary.evidence[1].en, "scope": summary.scope.en}
        facts |= {f"depth.{depth}": str(count) for depth, count in summary.tally.scope.counts(manifest).items()}
        for name, value in facts.items():
            file.write(f'<property name="{_text(name)}" value="{_text(value)}"/>\n')
        file.write("</properties>\n")
        self._spool.seek(0)
        shutil.copyfileobj(self._spool, file)
        file.write("</testsuite>\n</testsuites>\n")
