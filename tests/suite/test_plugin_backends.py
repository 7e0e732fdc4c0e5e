"""What another package's backend gets wrong is named, and is never judged or stored as it came."""

import ctypes
import sys
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

from aclnn_cts import Environment, Observation
from aclnn_cts.cases.plumbing.errors import EnvironmentProblem
from aclnn_cts.engine.runner import Runner
from aclnn_cts.reports.run.store import pack
from tests.suite.command import cts
from tests.suite.fakes import Honest
from tests.suite.test_options import planned

NAME = "tests.suite.test_plugin_backends:Slipping"
CASE = "aclnnBitwiseNot/self:INT16:3x5/out:{}/random"


class Slipping(Honest):
    slip = staticmethod(lambda call, seen: seen)

    def run(self, calls):
        for call in calls:
            yield self.slip(call, *super().run([call]))


class Unclosable(Honest):
    def close(self):
        if self.calls:
            raise RuntimeError("busy")


@pytest.fixture
def judged(monkeypatch):
    def run(slip, out="INT16:3x5"):
        monkeypatch.setattr(Slipping, "slip", staticmethod(slip))
        briefing = planned("--backend", NAME, "--case", CASE.format(out), "--no-rerun")
        batch = Runner(briefing).run(briefing.items[-1])
        assert pack(batch)
        return batch.results[0]

    return run


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        (lambda call, seen: None, "a NoneType in place of an Observation"),
        (lambda call, seen: replace(seen, state="error"), "the state 'error'"),
        (lambda call, seen: replace(seen, status="0"), "the status '0'"),
        (lambda call, seen: replace(seen, status=0.0), "the status 0.0"),
        (lambda call, seen: replace(seen, origin="card 0"), "an origin"),
        (lambda call, seen: replace(seen, outputs=[*seen.outputs.values()]), "outputs that are no dict"),
        (lambda call, seen: replace(seen, outputs={"out": [1]}), "an output out that is no numpy array"),
        (lambda call, seen: replace(seen, outputs={"out": np.array([None])}), "an output out that is no numpy array"),
    ],
)
def test_what_is_no_observation_is_named_with_its_case(judged, slip, message):
    with pytest.raises(EnvironmentProblem, match=f"backend {NAME} gave {message}.*for aclnnBitwiseNot/"):
        judged(slip)


def test_a_librarys_own_types_are_stored_as_text(judged):
    crash = Observation("crash", np.int32(1), message=ValueError("\udcff"), signal=11, library=Path("lib"))
    result = judged(lambda call, seen: crash)
    assert (result.outcome, result.detail.signal, result.detail.error_text) == ("crash", "11", "\\udcff")


def test_a_write_to_an_input_fails_unless_it_is_the_output_and_reaches_no_later_case(judged):
    def overwrite(call, seen):
        ctypes.memset(call.values["self"].ctypes.data, 1, 2)
        return seen

    before = judged(lambda call, seen: seen)
    result = judged(overwrite)
    assert (result.outcome, result.kind, result.detail.message) == ("fail", "stray-write", "the input self was changed")
    assert judged(overwrite, "same_as:self").outcome != "fail"
    assert (before.outcome, judged(lambda call, seen: seen)) == ("pass", before)


@pytest.mark.parametrize(
    ("environment", "message"),
    [
        (lambda self: None, "no sound Environment"),
        (lambda self: Environment("x", devices=(0,)), "no sound Environment"),
        (lambda self: Environment("x", product="a9"), "names an unknown product 'a9'"),
        (lambda self: sys.exit(0), "does not start"),
    ],
)
def test_what_is_no_environment_is_named(monkeypatch, environment, message):
    monkeypatch.setattr(Slipping, "environment", environment)
    with pytest.raises(EnvironmentProblem, match=message):
        planned("--backend", NAME)


def test_its_product_may_be_in_any_letter_case(monkeypatch):
    monkeypatch.setattr(Slipping, "environment", lambda self: Environment("x", product="A2"))
    assert planned("--backend", NAME, "--op=Abs").manifest.plan.products == ("a2",)


def test_one_that_cannot_be_closed_costs_no_verdict(tmp_path):
    backend = "--backend=tests.suite.test_plugin_backends:Unclosable"
    output = cts("run", backend, "--product=a2", "--case", CASE.format("INT16:3x5"), cwd=tmp_path)
    assert "cannot be closed: RuntimeError('busy')" in output
    assert "PASS: 1 of 1" in output


def test_an_operator_whose_plugin_is_gone_is_named():
    with pytest.raises(EnvironmentProblem, match="no operator is installed for aclnnCube"):
        Runner(planned("--op=Abs")).oracle("aclnnCube", "a2")
