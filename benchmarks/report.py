"""The report of a million results: seconds to build, bytes, and seconds until it is usable in Chromium.

The cases and expectations are the real ones of the 9.1.0 pages on two backends, product after product. No backend
runs: the results are made up, with an error for every valid case, a curve for every sweep and some failures.
"""

import random
import shutil
import tempfile
import time
from pathlib import Path

from msgspec.structs import replace

from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.model.case import Case
from aclnn_cts.cases.model.environment import Environment
from aclnn_cts.engine.schedule import Schedule
from aclnn_cts.oracles.judging.result import Detail, Mismatch, Result
from aclnn_cts.oracles.judging.verdict import unjudged
from aclnn_cts.oracles.operators import operator_for
from aclnn_cts.oracles.reference.expectation import Expectation, oracle_for
from aclnn_cts.reports.publish.files import REPORT, publish
from aclnn_cts.reports.run.records import FORMAT_VERSION, Batch, Item, Manifest, Plan
from aclnn_cts.reports.run.store import Run, RunWriter, pack

_PLAN = Plan(("first", "second"), ("a2", "950", "310p", "910", "a3", "310b"), "9.1.0")
_FAULTY_BACKEND = "second"
_CLICK_WHEN_DRAWN = "target => { const found = document.querySelector(target); found?.click(); return !!found; }"
_NOW = "2026-01-01T00:00:00+00:00"


def _made_up(item: Item, case: Case, expectation: Expectation, exact: bool, noise: random.Random) -> Result:
    result = unjudged(case, expectation, "observed" if expectation.form == "unspecified" else "pass")
    result.status = expectation.status or 0
    if expectation.form != "success":
        return result
    result.digest = noise.randbytes(8).hex()
    if not exact:
        result.ulp = noise.random()
        if case.recipe == "sweep":
            result.curve = tuple((2.0**power, noise.random()) for power in range(-24, 24))
    if item.backend == _FAULTY_BACKEND and item.dtype == "FLOAT16" and ":transposed" in case.id:
        numbers = [noise.randbytes(2).hex() for _ in range(5)]
        mismatches = tuple(Mismatch("out", (at,), "1.5", "2.5", bits, bits[::-1]) for at, bits in enumerate(numbers))
        result.outcome, result.kind = "fail", "wrong-values"
        result.detail = Detail("5 of 15 elements of out are wrong", wrong=5, mismatches=mismatches)
    return result


def write_run(folder: Path, size: int) -> int:
    """Returns how many results it holds: `size` and the rest of the last item."""
    documents, noise = load_documents(_PLAN.docs), random.Random(0)
    schedule, writer = Schedule(_PLAN, documents, ()), RunWriter(folder)
    environments = {backend: Environment(backend) for backend in _PLAN.backends}
    manifest = Manifest(FORMAT_VERSION, "benchmark", _NOW, _PLAN, environments, finished=_NOW)
    writer.start(manifest, documents, ())
    items, written = [], 0
    for item in schedule.items():
        operator = operator_for(item.api)
        assert operator is not None
        oracle, exact = oracle_for(documents.specs[item.api], operator, item.product), operator.traits.exact
        results = [_made_up(item, case, oracle.expect(case), exact, noise) for case in schedule.cases(item)]
        writer.append(pack(Batch(item, results)))
        items.append(item)
        written += len(results)
        if written >= size:
            break
    writer.write_items(items)
    products = tuple(dict.fromkeys(item.product for item in items))
    writer.write_manifest(replace(manifest, plan=replace(_PLAN, products=products)))
    return written


def seconds_until_usable(path: Path) -> float:
    """From opening the file, through the first page and an entry point, to the cases of one cell."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(
            offline=True, bypass_csp=True
        )
        start = time.perf_counter()
        page.goto(path.resolve().as_uri())
        # Locators poll at growing intervals, which would be measured too.
        for target in ("a.tile", ".matrix a", ".cases"):
            page.wait_for_function(_CLICK_WHEN_DRAWN, arg=target)
        return time.perf_counter() - start


def measure(size: int = 1_000_000) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        results = write_run(folder, size)
        start, cpu_start = time.perf_counter(), time.process_time()
        summary = publish(Run(folder))
        return {
            "results": results,
            "failures": summary.totals["fail"],
            "build_seconds": time.perf_counter() - start,
            "build_cpu_seconds": time.process_time() - cpu_start,
            "bytes": (folder / REPORT).stat().st_size,
            "usable_seconds": seconds_until_usable(folder / REPORT),
        }


if __name__ == "__main__":
    for name, figure in measure().items():
        print(f"{name}: {figure:,.2f}")
