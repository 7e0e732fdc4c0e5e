"""Real runs, and edited copies of them."""

import subprocess
import sys
from pathlib import Path

from msgspec.structs import replace

from aclnn_cts.oracles.judging.result import Detail
from aclnn_cts.reports.publish.files import publish
from aclnn_cts.reports.run.records import Batch
from aclnn_cts.reports.run.store import Run, RunWriter, pack

CHECKOUT = Path(__file__).parents[2]
SMALL = ("--product", "310p,a2", "--level", "smoke", "--docs=baseline")


def command_line(*arguments):
    command = [sys.executable, "-m", "aclnn_cts", *map(str, arguments)]
    return subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True, check=False)


def real_run(folder, *options, status=0):
    done = command_line("run", f"--out={folder}", "-p", "no:cacheprovider", *options)
    assert done.returncode == status, done.stdout + done.stderr
    return Run(folder)


def derive(run, folder, edit=None, keep=None, documents=None, plan=None, **manifest):
    """A copy with the items that `keep` chooses. `edit(item, result)` gives new fields, or False to drop a result."""
    writer = RunWriter(folder)
    manifest = replace(run.manifest, plan=replace(run.manifest.plan, **plan or {}), **manifest)
    writer.start(manifest, documents or run.documents, run.calls)
    writer.write_items(list(filter(keep, run.items)))
    for batch in run.finished_batches(keep):
        edits = [(result, edit(batch.item, result) if edit else None) for result in batch.results]
        results = [replace(result, **fields or {}) for result, fields in edits if fields is not False]
        writer.append(pack(Batch(batch.item, results, batch.library)))
    return Run(folder)


def failing(chosen, **fields):
    """An edit that spoils the valid, passing cases for which `chosen(item, result)` holds."""
    fields = {"outcome": "fail", "kind": "wrong-values", "digest": "spoilt", "detail": Detail("wrong")} | fields

    def edit(item, result):
        return fields if result.outcome == "pass" and result.expect == "success" and chosen(item, result) else None

    return edit


def report(run):
    publish(run)
    return run.folder / "report.html"


def results_of(run, *outcomes):
    pairs = [(batch.item, result) for batch in run.batches() for result in batch.results]
    return [(item, result) for item, result in pairs if not outcomes or result.outcome in outcomes]
