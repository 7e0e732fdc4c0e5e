"""Hold the 9.1.0 specs and the known deviations against the recorded calls with arrays, lists and several outputs.

ACLNN_CTS_REFERENCE=... python -m tests.oracle.recorded_families [--held-out]
"""

import gzip
import json
import os
from pathlib import Path
from zlib import crc32

import click

from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.files.calls import from_call
from aclnn_cts.cases.plumbing.errors import InputError
from tests.oracle.agreement import Tally, cann_book, oracle_of
from tests.oracle.measure import RELEASE, print_summary
from tests.oracle.recorded import Answer


def held_out(call):
    """A tenth of the calls, each on all products."""
    return crc32(json.dumps([call["api"], call["args"]], sort_keys=True).encode()) % 10 == 0


def trusted_rows(reference, apis):
    with gzip.open(reference / "recorded" / f"{RELEASE}-families.jsonl.gz", "rt") as file:
        # Most lines are of other entry points, and parsing them all would take most of the time.
        rows = (json.loads(line) for line in file if line.split('"', 6)[5] in apis)
        yield from (row for row in rows if row["trusted"])


def answer_of(row):
    """A success that logged an error and reached no launch has set no executor."""
    without_executor = row["status"] == 0 and row["decided_by"] not in ("no_launch", "launch_stubbed")
    return Answer("no-executor" if without_executor else row["status"], "")


def measure(reference, keep=lambda call: True):
    documents, book, tally = load_documents(RELEASE), cann_book(RELEASE), Tally()
    for row in trusted_rows(reference, documents.specs):
        call = row["call"]
        if (oracle := oracle_of(documents, call["api"], call["product"])) and keep(call):
            try:
                case = from_call(call, oracle.spec)
            except InputError:
                tally.unreadable += 1
            else:
                tally.add(oracle, book, case, answer_of(row))
    return tally


@click.command()
@click.option("--held-out", "only_held_out", is_flag=True)
def main(only_held_out):
    print_summary(measure(Path(os.environ["ACLNN_CTS_REFERENCE"]), held_out if only_held_out else lambda call: True))


if __name__ == "__main__":
    main()
