"""The suite's items under pytest: markers, the phases that other plugins rely on, and cases built once."""

from collections import Counter

import pytest
from msgspec.structs import replace

from aclnn_cts import Call, Observation, Run, run_suite
from aclnn_cts.backends.torch import shared as on_torch
from aclnn_cts.cases.model.ids import parse_id
from aclnn_cts.engine import shared
from tests.suite.command import cts, results

SMALL = ("--docs=9.1.0", "--level=smoke", "--op=Abs,Sort", "--backend=numpy")
WATCHER = """
import pytest
def pytest_runtest_logreport(report):
    with open("phases", "a") as file:
        print(report.when, file=file)
"""


def collected(tmp_path, *options):
    output = cts("run", *SMALL, "--product=a2,950", "--collect-only", "-q", *options, cwd=tmp_path)
    names = (line.partition("[")[2][:-1].split("-") for line in output.splitlines() if "::test_conforms[" in line)
    return {(api, product) for api, product, *_ in names}


def test_markers_select_by_family_product_and_backend(tmp_path):
    assert collected(tmp_path, "--strict-markers", "-m", "sort and 950 and numpy") == {("aclnnSort", "950")}


def test_a_keyword_does_not_match_a_marker(tmp_path):
    assert collected(tmp_path, "-k", "pointwise or Sort-a2") == {("aclnnSort", "a2")}


@pytest.mark.parametrize("workers", ["0", "1"])
def test_another_plugin_sees_every_phase(tmp_path, workers):
    (tmp_path / "watcher.py").write_text(WATCHER)
    options = ("--product=a2", "-k", "Abs-a2-INT8", "-p", "watcher", "-n", workers)
    cts("run", *SMALL, *options, cwd=tmp_path, env={"PYTHONPATH": str(tmp_path)})
    assert set((tmp_path / "phases").read_text().split()) == {"setup", "call", "teardown"}


def test_backends_share_a_built_case(tmp_path, monkeypatch):
    built, prepare = Counter(), shared.prepare
    monkeypatch.setattr(shared, "prepare", lambda *given: built.update([given[1].id]) or prepare(*given))
    monkeypatch.chdir(tmp_path)
    backends = "--backend=numpy,tests.suite.fakes:Honest"
    assert run_suite([backends, "--product=a2", "--op=BitwiseNot", "--level=smoke", "-kINT8", "--out=run", "-q"]) == 0
    results = Counter(result.id for batch in Run("run").batches() for result in batch.results)
    assert set(results.values()) == {2}
    assert built == dict.fromkeys(results, 1)


def test_products_share_data_and_references_only_where_their_pages_agree(tmp_path, monkeypatch):
    built, prepare = Counter(), shared.prepare
    monkeypatch.setattr(shared, "prepare", lambda *given: built.update([given[1].id]) or prepare(*given))
    monkeypatch.chdir(tmp_path)
    options = ["--backend=numpy", "--docs=9.1.0", "--level=smoke", "--op=BatchNorm,CtcLoss,ForeachNorm,Abs", "-q"]
    run_suite([*options, "--product=310p,a2,950", "--out=together"])
    assert set(built.values()) == {1}
    apart = {}
    for product in ("310p", "a2", "950"):
        run_suite([*options, f"--product={product}", f"--out={product}"])
        apart |= results(product)
    assert results("together") == apart
    digests = [{result.digest for (each, *_), result in apart.items() if each == case_id} - {""} for case_id in built]
    assert max(map(len, digests)) > 1


def test_products_share_a_call_of_torch_unless_its_formula_is_told_the_product(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    made, observe = Counter(), on_torch.observe
    monkeypatch.setattr(on_torch, "observe", lambda call: made.update([call.case.id]) or observe(call))
    monkeypatch.chdir(tmp_path)
    options = ["--backend=torch", "--docs=9.1.0", "--level=smoke", "--op=BatchNorm,Abs", "-q"]
    run_suite([*options, "--product=a2,a3", "--out=together"])
    assert {(case_id.partition("/")[0], count) for case_id, count in made.items() if "+" not in case_id} == {
        ("aclnnAbs", 1),
        ("aclnnBatchNorm", 2),
    }
    for product in ("a2", "a3"):
        run_suite([*options, f"--product={product}", f"--out={product}"])
    assert results("together") == results("a2") | results("a3")


def test_a_rerun_is_a_call_of_its_own(monkeypatch):
    made = []
    monkeypatch.setattr(on_torch, "observe", lambda call: made.append(call.product) or Observation())
    observations, call = (
        on_torch.SharedObservations(),
        Call(parse_id("aclnnAbs/self:INT8:3/out:INT8:3/random"), "", (), {}),
    )
    for product in ("a2", "950", "950"):
        observations.observe(replace(call, product=product))
    assert made == ["a2", "950"]


def test_a_shared_reference_is_held_against_each_backends_own_bits(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    backends = ["tests.suite.fakes:Honest", "tests.suite.fakes:WrongOnInt16", "tests.suite.fakes:Borrowing"]
    options = ["--product=910,a2", "--case=aclnnBitwiseNot/self:INT16:3x5/out:INT16:3x5/random", "--out=run", "-q"]
    assert run_suite([f"--backend={','.join(backends)}", *options]) == 1
    found = {(backend, result.outcome) for (_, _, backend), result in results("run").items()}
    assert found == set(zip(backends, ("pass", "fail", "pass"), strict=True))
