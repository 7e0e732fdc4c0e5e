"""Print one digest of every baseline case's id, inputs, expected status and expected outputs.

It must be the same on every host, Python and numpy.
"""

import platform
from hashlib import sha256

import numpy as np

from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.products import PRODUCTS
from aclnn_cts.loop import prepare
from aclnn_cts.oracles.expectation import oracle_for
from aclnn_cts.oracles.mismatch import digest
from aclnn_cts.oracles.operators import operator_for
from aclnn_cts.reports.records import Plan
from aclnn_cts.reports.workload import Workload


def suite_digest(products=PRODUCTS, level="standard"):
    documents = load_documents("baseline")
    workload = Workload(Plan(("numpy",), products, "baseline", level), documents, ())
    hashed = sha256()
    for item in workload.items():
        oracle = oracle_for(documents.specs[item.api], operator_for(item.api), item.product)
        for case in workload.cases(item):
            _, _, inputs, expectation = prepare(oracle, case, 0)
            outputs = {name: output.values for name, output in (expectation.outputs or {}).items()}
            hashed.update(f"{case.id} {digest(inputs)} {expectation.status} {digest(outputs)}".encode())
    return hashed.hexdigest()


if __name__ == "__main__":
    print(f"Python {platform.python_version()}, numpy {np.__version__}: {suite_digest()}")
