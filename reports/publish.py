"""Write a run's report.html and junit.xml."""

from html import escape
from tempfile import TemporaryFile

from aclnn_cts.reports.gate import Summary
from aclnn_cts.reports.junit import JUnit
from aclnn_cts.reports.store import Run
from aclnn_cts.reports.tally import Tally, sort_batch


def publish(run: Run) -> Summary:
    with TemporaryFile("w+", encoding="utf-8") as spool:
        tally, junit = Tally(), JUnit(run.manifest.plan, spool)
        for batch in map(sort_batch, run.batches()):
            tally.add(batch)
            junit.add(batch)
        summary = Summary(run, tally, [])
        with (run.folder / "junit.xml").open("w", encoding="utf-8") as file:
            junit.write(summary, file)
    (run.folder / "report.html").write_text(f"<pre>{escape(chr(10).join(summary.lines()))}</pre>", encoding="utf-8")
    return summary
