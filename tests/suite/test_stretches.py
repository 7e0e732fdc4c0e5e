"""Small items run together where there is no device. Each still has its own results, outcome and errors."""

import re

import pytest

from aclnn_cts import Observation, Run, run_suite
from aclnn_cts.backends.torch import shared as on_torch
from aclnn_cts.engine import runner, shared
from aclnn_cts.oracles.judging.first_values import CASES_PER_ITEM
from tests.suite.command import cts, results
from tests.suite.test_options import planned

SMOKE = ("--docs=9.1.0", "--level=smoke", "--op=Abs,Addcmul,CtcLoss,Sin,Sort,Mul")
MARKER = """
import pytest
def pytest_collection_modifyitems(items):
    for item in items:
        if "Sin-a2-INT8" in item.name:
            item.add_marker(pytest.mark.skip)
"""
COUNTER = """
from aclnn_cts.pytest_plugin.items import Conformance
def setup(item):
    with open("setups", "a") as file:
        print(item.name, file=file)
Conformance.setup = setup
"""


@pytest.fixture
def stretches(monkeypatch, tmp_path):
    """The items of each."""
    found, stretch_of = [], runner.stretch_of

    def watched(*given):
        stretch = stretch_of(*given)
        found.append([item for works in stretch.values() for item in works])
        return stretch

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(runner, "stretch_of", watched)
    return found


def outcomes_told(capsys):
    return re.findall(r"test_conforms\[(\S+)\] (PASSED|SKIPPED|FAILED)", capsys.readouterr().out)


def test_items_give_together_what_they_give_alone(stretches, capsys):
    pytest.importorskip("torch")
    options = [*SMOKE, "--backend=numpy,torch", "--product=310p,a2", "-v"]
    assert run_suite([*options, "--out=alone", "--durations=1"]) == 0
    told = outcomes_told(capsys)
    assert not any(stretches)
    assert run_suite([*options, "--out=together"]) == 0
    assert max(map(len, stretches)) > 20
    assert list(Run("together").batches()) == list(Run("alone").batches())
    assert outcomes_told(capsys) == told
    assert {outcome for _, outcome in told} == {"PASSED", "SKIPPED"}


def test_an_item_of_a_stretch_keeps_no_more_values_than_another():
    pytest.importorskip("torch")
    briefing = planned("--backend=torch", "--op=Abs", "--level=standard")
    first, *others = (
        item for item in briefing.items if item.backend == "torch" and item.dtype in ("FLOAT", "INT8", "INT16")
    )
    both = runner.Runner(briefing)
    small = [case for case in both.schedule.cases(first) if case.storage_bytes < 1000][: 3 * CASES_PER_ITEM]
    both.schedule.cases = lambda item: small
    batch = both.run(first, None, others)
    assert both.has_passed(others[0])
    assert sum(bool(result.values) for result in batch.results) == CASES_PER_ITEM


def test_a_failure_in_a_stretch_fails_its_own_item_and_is_run_again(stretches, monkeypatch, capsys):
    pytest.importorskip("torch")
    wrong, observe = "aclnnSin/self:INT8:3x5/out:FLOAT:3x5/random", on_torch.observe
    monkeypatch.setattr(
        on_torch, "observe", lambda call: Observation("raised") if call.case.id == wrong else observe(call)
    )
    assert run_suite([*SMOKE, "--backend=torch", "--product=a2", "--out=run", "-v", "-x"]) == 1
    assert any(item[:3] == ("aclnnSin", "a2", "INT8") for stretch in stretches for item in stretch[1:])
    assert outcomes_told(capsys)[-1] == ("aclnnSin-a2-INT8-torch", "FAILED")
    assert results("run")[wrong, "a2", "torch"].detail.rerun == "reproducible"


def test_what_goes_wrong_in_a_stretch_is_laid_to_its_own_item(stretches, monkeypatch, capsys):
    def prepare(oracle, case, *rest, sound=shared.prepare):
        if case.id.startswith("aclnnSin/self:INT8"):
            raise ZeroDivisionError
        return sound(oracle, case, *rest)

    monkeypatch.setattr(shared, "prepare", prepare)
    assert run_suite([*SMOKE, "--backend=numpy", "--product=a2", "--out=run", "-v"]) == 3
    assert any(item[:3] == ("aclnnSin", "a2", "INT8") for stretch in stretches for item in stretch[1:])
    assert [name for name, outcome in outcomes_told(capsys) if outcome == "FAILED"] == ["aclnnSin-a2-INT8-numpy"]


def test_an_item_that_is_marked_to_be_skipped_joins_no_stretch(stretches, tmp_path, monkeypatch):
    (tmp_path / "marking.py").write_text(MARKER)
    monkeypatch.syspath_prepend(tmp_path)
    run_suite([*SMOKE, "--backend=numpy", "--product=a2", "--out=run", "-q", "-p", "marking"])
    assert {item.dtype for stretch in stretches for item in stretch if item.api == "aclnnSin"} & {"INT8", "INT16"} == {
        "INT16"
    }


@pytest.mark.parametrize(("options", "set_up"), [((), False), (("--junitxml=own.xml",), True)])
def test_a_worker_sets_items_up_only_where_that_is_of_use(tmp_path, options, set_up):
    (tmp_path / "counter.py").write_text(COUNTER)
    options = (*SMOKE, "--backend=numpy", "--product=a2", "-n1", "-p", "counter", *options)
    assert " passed" in cts("run", *options, cwd=tmp_path, env={"PYTHONPATH": str(tmp_path)})
    assert (tmp_path / "setups").exists() == set_up
