"""A run on disk.

run.json          the manifest: format version, plan, environments
specs.json        the specs that were used
items.json        the planned items, once they are collected
calls.jsonl.gz    the cases whose ids do not spell them out, as a call file
results.jsonl.gz  a line for each finished item, each its own gzip member, so that a torn end loses only that item
"""

from aclnn_cts.reports.run.store.reader import BatchIndex, Run, planned_ids
from aclnn_cts.reports.run.store.results import RESULTS, NeedsTwoPasses, mildness
from aclnn_cts.reports.run.store.writer import RunWriter, claim_folder, locked, new_folder, pack, replacing, utc_stamp

__all__ = [
    "RESULTS",
    "BatchIndex",
    "NeedsTwoPasses",
    "Run",
    "RunWriter",
    "claim_folder",
    "locked",
    "mildness",
    "new_folder",
    "pack",
    "planned_ids",
    "replacing",
    "utc_stamp",
]
