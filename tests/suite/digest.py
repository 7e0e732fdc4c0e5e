"""Print one digest of every baseline case's id, inputs, expected status and expected outputs.

It must be the same on every host, Python and numpy.
"""

import platform
from hashlib import sha256

import numpy as np

from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.model.products import PRODUCTS
from aclnn_cts.engine.loop import prepare
from aclnn_cts.engine.schedule import Schedule
from aclnn_cts.oracles.judging.mismatch import digest
from aclnn_cts.oracles.operators import operator_for
from aclnn_cts.oracles.reference.expectation import oracle_for
from aclnn_cts.reports.run.records import Plan


def suite_digest(products=PRODUCTS, level="standard"):
    documents = load_documents("baseline")
    schedule = Schedule(Plan(("numpy",), products, "baseline", level), documents, ())
    hashed = sha256()
    for item in schedule.items():
        oracle = oracle_for(documents.specs[item.api], operator_for(item.api), item.product)
        for case in schedule.cases(item):
            _, _, inputs, expectation = prepare(oracle, case, 0)
            outputs = {name: output.values for name, output in (expectation.outputs or {}).items()}
            hashed.update(f"{case.id} {digest(inputs)} {expectation.status} {digest(outputs)}".encode())
    return hashed.hexdigest()


if __name__ == "__main__":
    print(f"Python {platform.python_version()}, numpy {np.__version__}: {suite_digest()}")
