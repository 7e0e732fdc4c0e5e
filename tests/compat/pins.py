"""Digests of the case ids, inputs and expected outputs that the first release yields, one for each entry point.

`pins.json` was written by commit 6a0ce69, with `python -m tests.compat.pins`. It must never be written again.
This module uses that release's import paths, so that it runs there too.
"""

import json
from hashlib import blake2b
from pathlib import Path

import numpy as np

from aclnn_cts.cases.convert import computable
from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.products import PRODUCTS
from aclnn_cts.loop import prepare
from aclnn_cts.oracles.expectation import oracle_for
from aclnn_cts.oracles.mismatch import digest
from aclnn_cts.oracles.operators import operator_for
from aclnn_cts.reports.records import Plan
from aclnn_cts.reports.workload import Workload

FILE = Path(__file__).with_name("pins.json")
# Documents, products, level, and whether the data is built too.
SCOPES = {
    "baseline": ("baseline", PRODUCTS, "standard", True),
    "8.5.0": ("8.5.0", ("310p",), "smoke", True),
    "9.0.0": ("9.0.0", ("950",), "smoke", True),
    "9.1.0 smoke": ("9.1.0", ("910", "310b"), "smoke", True),
    "9.1.0 standard": ("9.1.0", ("a2",), "standard", True),
    "9.1.0 nightly ids": ("9.1.0", ("950",), "nightly", False),
}


def _without_last_bits(values):
    """Hosts' libm differ in the last place, so arithmetic is pinned to 13 bits."""
    values = computable(values)
    parts = np.stack((values.real, values.imag)) if values.dtype.kind == "c" else values
    with np.errstate(all="ignore"):
        fraction, exponent = np.frexp(parts.astype(np.float64))
        return np.asarray(np.ldexp(np.rint(fraction * 2**13), exponent - 13))


def _settled(output):
    values = _without_last_bits(output.values) if output.accuracy else output.values
    return values if output.open is None else np.where(output.open, np.zeros((), values.dtype), values)


def _content(oracle, case):
    _, _, inputs, expectation = prepare(oracle, case, 0)
    outputs = {name: _settled(output) for name, output in (expectation.outputs or {}).items()}
    return f"{digest(inputs)} {expectation.form} {expectation.status} {digest(outputs)}"


def digests(docs, products, level, with_data, apis=()):
    documents = load_documents(docs)
    workload = Workload(Plan(("numpy",), products, docs, level, ops=tuple(apis)), documents, ())
    hashes = {}
    for item in workload.items():
        oracle = oracle_for(documents.specs[item.api], operator_for(item.api), item.product)
        hashed = hashes.setdefault(item.api, blake2b(digest_size=5))
        for case in workload.cases(item):
            hashed.update(f"{item.product} {case.id} {_content(oracle, case) if with_data else ''}".encode())
    return {api: hashed.hexdigest() for api, hashed in hashes.items()}


if __name__ == "__main__":
    FILE.write_text(json.dumps({name: digests(*scope) for name, scope in SCOPES.items()}, indent=0) + "\n")
