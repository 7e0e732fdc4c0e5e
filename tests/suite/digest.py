"""Print a digest of every baseline case's id, inputs, expected status and expected outputs, and one of the inputs of
all families' smoke cases.

Each must be the same on every host, Python and numpy.
"""

import platform
from hashlib import sha256

import numpy as np

from aclnn_cts.cases.data.inputs import input_values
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


def inputs_digest():
    documents = load_documents("9.1.0")
    schedule = Schedule(Plan(("numpy",), ("a2", "950"), "9.1.0", "smoke"), documents, ())
    hashed = sha256()
    for item in schedule.items():
        for case in schedule.cases(item):
            inputs = input_values(documents.specs[item.api], operator_for(item.api).traits, case)
            hashed.update(f"{case.id} {digest(inputs)}".encode())
    return hashed.hexdigest()


if __name__ == "__main__":
    print(f"Python {platform.python_version()}, numpy {np.__version__}: {suite_digest()} {inputs_digest()}")
