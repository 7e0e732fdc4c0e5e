"""Replay two releases' recorded rows as a call file, through the public backend protocol, and compare the runs.

ACLNN_CTS_REFERENCE=... python -m tests.oracle.replay NEW_FOLDER [OPTION OF RUN]...
"""

import json
import os
import subprocess
import sys
from collections import Counter
from functools import cache
from pathlib import Path

from aclnn_cts import Environment, Observation
from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.files.calls import to_call
from tests.oracle.recorded import core_rows, to_case

OLD, NEW = "9.0.0", "9.1.0"
ROOT = Path(__file__).parents[2]


class Replay:
    """Answers each call with its recorded status, and no outputs."""

    def __init__(self, options):
        self.path = Path(os.environ["REPLAYED_STATUSES"])

    def environment(self):
        return Environment("replay", self.path.stem, has_statuses=True)

    def run(self, calls):
        for call in calls:
            yield Observation(status=_statuses(self.path)[call.product][call.case.id])

    def close(self):
        pass


@cache
def _statuses(path):
    return json.loads(path.read_text())


def run_command(*arguments, **variables):
    environment = {**os.environ, "PYTHONPATH": str(ROOT), **variables}
    command = [sys.executable, "-m", "aclnn_cts", *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


def changed_rows(reference):
    """{(product, row): (old status, new status)}, straight from the recordings."""
    old, new = (core_rows(reference)[release] for release in (OLD, NEW))
    return {
        (product, row): (old[api, product][row].status, answer.status)
        for (api, product), rows in new.items()
        for row, answer in rows.items()
        if old[api, product][row].status != answer.status
    }


def replay(reference, folder, keep=lambda row: True, *more_options):
    """The exit statuses of both runs, the output of `diff --json`, and each replayed row's case id."""
    tables, specs = core_rows(reference), load_documents("baseline").specs
    rows = dict.fromkeys(row for rows in tables[NEW].values() for row in rows if keep(row))
    ids = {row: f"{row.api}/{row.scenario.partition(':')[0]}/{number}" for number, row in enumerate(rows)}
    calls = (to_call(to_case(row, specs[row.api])) | {"id": case_id} for row, case_id in ids.items())
    (folder / "calls.jsonl").write_text("".join(json.dumps(call) + "\n" for call in calls))
    exits = []
    for release in (OLD, NEW):
        statuses = {}
        for (_, product), answers in tables[release].items():
            statuses.setdefault(product, {}).update({ids[row]: answers[row].status for row in answers if row in ids})
        (path := folder / f"{release}.json").write_text(json.dumps(statuses))
        options = (f"--cases={folder / 'calls.jsonl'}", "--include-unsupported", f"--out={folder / release}")
        done = run_command(
            "run", "--backend=tests.oracle.replay:Replay", *options, *more_options, REPLAYED_STATUSES=str(path)
        )
        exits.append((done.returncode, (done.stdout + done.stderr)[-1500:]))
    return exits, json.loads(run_command("diff", folder / OLD, folder / NEW, "--json").stdout), ids


if __name__ == "__main__":
    (folder := Path(sys.argv[1]).resolve()).mkdir(parents=True)
    exits, diff, _ = replay(Path(os.environ["ACLNN_CTS_REFERENCE"]), folder, lambda row: True, *sys.argv[2:])
    print("runs exited with", [status for status, _ in exits], "and diff says", diff["verdict"], *diff["reasons"])
    kinds = (
        (each["product"], each["api"], each["category"], f"{each['old_status']} to {each['new_status']}")
        for each in diff["changes"]
    )
    for kind, count in sorted(Counter(kinds).items()):
        print(f"{count:7,}", *kind)
