"""The report of a million results: seconds to build, bytes, and seconds until its pages show in Chromium.

The cases and expectations are the real ones of every entry point, on three backends, product after product. The smoke
level has the most items, and the standard level the most different arguments; every sixth of its cases is taken, so
that all entry points fit. No backend runs: the results are made up, with values and an error for every valid case, and
some failures.
"""

import random
import shutil
import tempfile
import time
from pathlib import Path

from msgspec.structs import replace

from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.model.case import Case, Level
from aclnn_cts.cases.model.environment import Environment
from aclnn_cts.engine.schedule import Schedule
from aclnn_cts.oracles.judging.result import Detail, Elements, FirstValues, Mismatch, Result
from aclnn_cts.oracles.judging.verdict import unjudged
from aclnn_cts.oracles.operators import operator_for
from aclnn_cts.oracles.reference.expectation import Expectation, oracle_for
from aclnn_cts.reports.publish.files import REPORT, publish
from aclnn_cts.reports.run.records import FORMAT_VERSION, Batch, EntryPoint, Item, Manifest, Plan
from aclnn_cts.reports.run.store import Run, RunWriter, pack

_PLAN = Plan(("first", "second", "third"), ("a2", "950", "a3", "310p", "910", "310b"), "9.1.0", "smoke")
_STRIDES: dict[Level, int] = {"standard": 6, "smoke": 1}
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
    if item.backend == _FAULTY_BACKEND and item.dtype == "FLOAT16" and ":transposed" in case.id:
        numbers = [noise.randbytes(2).hex() for _ in range(5)]
        mismatches = tuple(Mismatch("out", (at,), "1.5", "2.5", bits, bits[::-1]) for at, bits in enumerate(numbers))
        result.outcome, result.kind = "fail", "wrong-values"
        result.detail = Detail("5 of 15 elements of out are wrong", wrong=5, mismatches=mismatches)
    else:
        first, second, output = (
            Elements(leaf, "FLOAT", noise.randbytes(16).hex()) for leaf in ("self", "other", "out")
        )
        result.values = FirstValues((first, second), output, output.digits)
    return result


def write_run(folder: Path, size: int, level: Level = "smoke") -> int:
    """Returns how many results it holds: `size` and the rest of the last item."""
    documents, noise = load_documents(_PLAN.docs), random.Random(0)
    plan, stride = replace(_PLAN, level=level), _STRIDES[level]
    schedule, writer = Schedule(plan, documents, ()), RunWriter(folder)
    environments = {backend: Environment(backend) for backend in _PLAN.backends}
    manifest = Manifest(FORMAT_VERSION, "benchmark", _NOW, plan, environments, finished=_NOW)
    writer.start(manifest, documents, ())
    items, written, entry_points = [], 0, {}
    for item in schedule.items():
        operator = operator_for(item.api)
        assert operator is not None
        entry_points[item.api] = EntryPoint(operator.depth, operator.traits.family.name)
        if item.backend == _PLAN.backends[0]:
            oracle = oracle_for(documents.specs[item.api], operator, item.product)
            expected = [(case, oracle.expect(case)) for case in schedule.cases(item)[::stride]]
        results = [_made_up(item, *pair, operator.traits.exact, noise) for pair in expected]
        writer.append(pack(Batch(item, results)))
        items.append(item)
        written += len(results)
        if written >= size:
            break
    writer.write_items(items)
    products = tuple(dict.fromkeys(item.product for item in items))
    writer.write_manifest(replace(manifest, plan=replace(plan, products=products), entry_points=entry_points))
    return written


def seconds_in_chromium(path: Path) -> dict[str, float]:
    """From opening the file to its first page, and on through a family and an entry point to the cases of one cell."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        # Starting an imitation of a graphics card would be measured too.
        without_gpu = ["--disable-gpu", "--disable-software-rasterizer"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=without_gpu)
        page, seconds = browser.new_page(offline=True, bypass_csp=True), []
        start = time.perf_counter()
        page.goto(path.resolve().as_uri())
        # Locators poll at growing intervals, which would be measured too.
        for target in (".families summary", "a.tile", ".matrix a", ".cases"):
            page.wait_for_function(_CLICK_WHEN_DRAWN, arg=target)
            seconds.append(time.perf_counter() - start)
        return {"first_page_seconds": seconds[0], "usable_seconds": seconds[-1]}


def _at_level(size: int, level: Level) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        results = write_run(folder, size, level)
        start, cpu_start = time.perf_counter(), time.process_time()
        summary = publish(Run(folder))
        return {
            "results": results,
            "entry_points": len(summary.run.entry_points),
            "failures": summary.totals["fail"],
            "build_seconds": time.perf_counter() - start,
            "build_cpu_seconds": time.process_time() - cpu_start,
            "bytes": (folder / REPORT).stat().st_size,
            **seconds_in_chromium(folder / REPORT),
        }


def measure(size: int = 1_000_000) -> dict[str, float]:
    return {f"{level}: {name}": figure for level in _STRIDES for name, figure in _at_level(size, level).items()}


if __name__ == "__main__":
    for name, figure in measure().items():
        print(f"{name}: {figure:,.2f}")
