"""A real model's sizes: a 4096 x 4096 x 14336 product, attention over 8,192 tokens, and a profile of a million rows."""

import csv
import os
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.files.profiles.derived import DERIVED, derived_table
from aclnn_cts.cases.model.call import Observation
from aclnn_cts.cases.model.case import Case
from aclnn_cts.cases.model.ids import LARGE, parse_id
from aclnn_cts.engine.loop import prepare
from aclnn_cts.oracles.judging.compare import Policy
from aclnn_cts.oracles.judging.verdict import judge
from aclnn_cts.oracles.known.deviations import KnownDeviations
from aclnn_cts.oracles.operators import operator_for
from aclnn_cts.oracles.operators.transformer.attention.core.family import ByRole
from aclnn_cts.oracles.operators.transformer.attention.parts.geometry import BOTTOM_RIGHT
from aclnn_cts.oracles.operators.transformer.attention.parts.scenes import Scene
from aclnn_cts.oracles.reference.expectation import oracle_for

_PRODUCT = "aclnnMatmul/self:{0}:4096x4096/mat2:{0}:4096x14336/out:{0}:4096x14336/cubeMathType:0/large"
_ATTENTION = "aclnnFusedInferAttentionScoreV4"
_ROWS, _COUNTERS = 1_000_000, 26
_TENSORS = [f"{side} {part}" for side in ("Input", "Output") for part in ("Shapes", "Data Types", "Formats")]


def _judging_over_computing(dtype: str) -> float:
    """Making the data counts as judging. One element is wrong, and must be found."""
    operator = operator_for("aclnnMatmul")
    assert operator is not None
    oracle = oracle_for(load_documents("9.1.0").specs["aclnnMatmul"], operator, "a2")
    started = time.perf_counter()
    built = prepare(oracle, parse_id(_PRODUCT.format(dtype)), 0)
    making = time.perf_counter() - started
    a, b = (each.astype(np.float64) for each in built.inputs.values())
    started = time.perf_counter()
    product = a @ b
    computing = time.perf_counter() - started
    product[2500, 9001] += 1
    seen = Observation(status=0, outputs={"out": product.astype(built.inputs["self"].dtype)})
    started = time.perf_counter()
    result = judge(built, seen, Policy(), KnownDeviations([]))
    judging = time.perf_counter() - started
    if not result.detail or [each.index for each in result.detail.mismatches] != [(2500, 9001)]:
        raise SystemExit("the wrong element was not found")
    return (making + judging) / computing


def _attention_memory() -> dict[str, float]:
    """Llama 3 8B's heads, causal. The peak holds the inputs and a wrong output, which costs more than a right one."""
    operator, spec = operator_for(_ATTENTION), load_documents("9.1.0").specs[_ATTENTION]
    assert operator is not None
    assert isinstance(operator.family, ByRole)
    scene = Scene("TND", (8192,), (8192,), (32, 8), 128, mode=BOTTOM_RIGHT)
    given = operator.family.inputs_of(operator.family.call(spec.api, spec.params, {}), scene, "BFLOAT16")
    case = Case(_ATTENTION, _ATTENTION, operator.family.on("a2").completed(spec, given), LARGE)
    tracemalloc.start()
    built = prepare(oracle_for(spec, operator, "a2"), case, 0)
    seen = Observation(status=0, outputs={"attentionOut": np.ones_like(built.inputs["query"])})
    if judge(built, seen, Policy(), KnownDeviations([])).outcome != "fail":
        raise SystemExit("the wrong attention was not found")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {
        "attention over 8,192 tokens: memory for judging over that of its tensors": peak / case.storage_bytes,
        "attention over 8,192 tokens: MB": peak / 2**20,
    }


def _write_profile(path: Path) -> None:
    """The derived workloads over and over, with as many columns as the profiler writes."""
    kinds = [table.kinds[at] for table in map(derived_table, DERIVED) for at in table.rows]
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["Name", "Type", "Start Time(us)", "Duration(us)", *_TENSORS, *range(_COUNTERS)])
        for number in range(_ROWS):
            kind, start = kinds[number % len(kinds)], f"{1.79e15 + 9 * number:.3f}\t"
            writer.writerow([kind.name, kind.type, start, number % 997 / 8, *kind.tensors, *["0.125"] * _COUNTERS])


def _reading() -> dict[str, float]:
    with TemporaryDirectory() as folder:
        _write_profile(path := Path(folder, "kernel_details.csv"))
        started = time.perf_counter()
        with path.open(newline="") as file:
            sum(map(len, csv.reader(file)))
        parsing, started = time.perf_counter() - started, time.perf_counter()
        process = subprocess.Popen([sys.executable, "-m", "aclnn_cts", "workload", path], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, megabytes = time.perf_counter() - started, usage.ru_maxrss / 1024
        if status:
            raise SystemExit("the profile was not read")
        return {
            "a million rows: `workload` over bare csv.reader": seconds / parsing,
            "a million rows: its memory over the file's size": megabytes * 2**20 / path.stat().st_size,
            "a million rows: seconds": seconds,
            "a million rows: MB": megabytes,
        }


def measure() -> dict[str, float]:
    figures = _reading()  # first, since a child's peak memory starts from this process's
    for dtype in ("FLOAT16", "BFLOAT16"):
        figures[f"{dtype} product: judging over computing in float64"] = _judging_over_computing(dtype)
    return figures | _attention_memory()
