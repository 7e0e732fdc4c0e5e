"""Write report.html and junit.xml from a stored run."""

from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryFile

from aclnn_cts.cases.plumbing.garbage import without_collecting
from aclnn_cts.reports.analysis.coverage import Coverage
from aclnn_cts.reports.analysis.summary import Summary
from aclnn_cts.reports.analysis.triage import Triage
from aclnn_cts.reports.html.chunks import Chunks
from aclnn_cts.reports.html.index import report_index, run_index
from aclnn_cts.reports.html.page import REPORT, write_page
from aclnn_cts.reports.publish.junit import JUnit
from aclnn_cts.reports.run.store import Run, replacing
from aclnn_cts.reports.run.tally import Sorted, Tally, sort_batch

__all__ = ["JUNIT", "REPORT", "publish", "write_report"]

JUNIT = "junit.xml"


def _read(run: Run, chunks: Chunks, also: Callable[[Sorted], None] | None) -> tuple[Summary, dict[str, object]]:
    tally, coverage, triage = Tally(run.manifest.workload), Coverage(run), Triage(run)
    for batch in map(sort_batch, run.batches()):
        tally.add(batch)
        coverage.add(batch)
        chunks.add(batch, len(triage))
        triage.add(batch.item, batch.failing, len(batch.results))
        if also:
            also(batch)
    chunks.flush()
    summary = Summary(run, tally, triage.groups())
    return summary, run_index(summary, chunks, coverage, triage.membership())


def write_report(runs: Sequence[Run], path: Path, also: Callable[[Sorted], None] | None = None) -> list[Summary]:
    """One pass over each run, which `also` may share. Only entry points that failed are read again, for triage."""
    with without_collecting(), TemporaryFile("w+", encoding="ascii") as blocks:
        read = [_read(run, Chunks(run, blocks, number, 1 / len(runs)), also) for number, run in enumerate(runs)]
        summaries, indexes = [summary for summary, _ in read], [index for _, index in read]
        worst_first = sorted(summaries, key=lambda summary: summary.passed)
        lines = [line for summary in worst_first for line in summary.lines()]
        write_page(path, lines, report_index(indexes), ("report",), blocks)
    return summaries


def publish(run: Run) -> Summary:
    """Both files go into the run's folder."""
    for path in (run.folder / REPORT, run.folder / JUNIT):
        if path.is_symlink():  # in a run from elsewhere it could lead to any file
            path.unlink()
    with TemporaryFile("w+", encoding="utf-8") as spool:
        junit = JUnit(run.manifest.plan, spool)
        [summary] = write_report([run], run.folder / REPORT, junit.add)
        with replacing(run.folder / JUNIT) as file:
            junit.write(summary, file)
    return summary
