"""Write report.html and junit.xml from a stored run."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import TypeAlias

from aclnn_cts.cases.plumbing.garbage import without_collecting
from aclnn_cts.reports.analysis.coverage import Coverage
from aclnn_cts.reports.analysis.summary import Summary
from aclnn_cts.reports.analysis.triage import Triage
from aclnn_cts.reports.html.chunks import Chunks
from aclnn_cts.reports.html.index import report_index, run_index
from aclnn_cts.reports.html.page import REPORT, write_page
from aclnn_cts.reports.publish.junit import JUnit
from aclnn_cts.reports.run.records import Batch
from aclnn_cts.reports.run.store import NeedsTwoPasses, Run, replacing
from aclnn_cts.reports.run.tally import Sorted, Tally, sort_batch

__all__ = ["JUNIT", "REPORT", "publish", "write_report"]

JUNIT = "junit.xml"
_STRETCH_RESULTS = 500
_Also: TypeAlias = Callable[[Sorted], None] | None


def _stretches(batches: Iterable[Batch]) -> Iterator[list[Sorted]]:
    """Most batches are small, and each step is quicker when it is taken many times in a row."""
    stretch, size = [], 0
    for batch in batches:
        stretch.append(batch)
        if (size := size + len(batch.results)) >= _STRETCH_RESULTS:
            yield list(map(sort_batch, stretch))
            stretch, size = [], 0
    yield list(map(sort_batch, stretch))


def _read(run: Run, batches: Iterable[Batch], chunks: Chunks, also: _Also) -> tuple[Summary, dict[str, object]]:
    tally, coverage, triage = Tally(run.manifest.workload), Coverage(run), Triage(run)
    for stretch in _stretches(batches):
        for add in filter(None, (tally.add, coverage.add, also)):
            for batch in stretch:
                add(batch)
        for batch in stretch:
            chunks.add(batch, len(triage))
            triage.add(batch.item, batch.failing, len(batch.results))
    chunks.flush()
    summary = Summary(run, tally, triage.groups())
    return summary, run_index(summary, chunks, coverage, triage.membership())


def write_report(
    runs: Sequence[Run], path: Path, also: _Also = None, batches_of: Callable[[Run], Iterable[Batch]] = Run.batches
) -> list[Summary]:
    """One pass over each run, which `also` may share. Only entry points that failed are read again, for triage."""
    with without_collecting(), TemporaryFile("w+", encoding="ascii") as blocks:
        share = 1 / len(runs)
        read = [_read(run, batches_of(run), Chunks(run, blocks, at, share), also) for at, run in enumerate(runs)]
        summaries, indexes = [summary for summary, _ in read], [index for _, index in read]
        worst_first = sorted(summaries, key=lambda summary: summary.passed)
        lines = [line for summary in worst_first for line in summary.lines()]
        write_page(path, lines, report_index(indexes), ("report",), blocks)
    return summaries


def _publish(run: Run, batches_of: Callable[[Run], Iterable[Batch]]) -> Summary:
    with TemporaryFile("w+", encoding="utf-8") as spool:
        junit = JUnit(run.manifest.plan, spool)
        [summary] = write_report([run], run.folder / REPORT, junit.add, batches_of)
        with replacing(run.folder / JUNIT) as file:
            junit.write(summary, file)
    return summary


def publish(run: Run) -> Summary:
    """Both files go into the run's folder."""
    for path in (run.folder / REPORT, run.folder / JUNIT):
        if path.is_symlink():  # in a run from elsewhere it could lead to any file
            path.unlink()
    with suppress(NeedsTwoPasses):
        return _publish(run, Run.batches_in_one_pass)
    return _publish(run, Run.batches)
