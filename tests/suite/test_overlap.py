"""While a device runs one item, the host builds the next."""

import pytest

from aclnn_cts import BackendOptions, run_suite
from aclnn_cts.backends.device.meanwhile import meanwhile, work_until
from aclnn_cts.backends.standin.backend import StandinBackend
from aclnn_cts.engine import shared
from aclnn_cts.engine.runner import Runner
from tests.suite.command import results
from tests.suite.fakes import Honest
from tests.suite.test_options import planned

SMOKE = ("--product=a2", "--op=BitwiseNot", "--level=smoke")
SLOW = "--backend=tests.suite.test_overlap:Slow"


class Slow(Honest):
    """Answers only when the host has nothing left to do."""

    waiting = False

    def run(self, calls):
        for observation in super().run(calls):
            Slow.waiting = True
            work_until(lambda: False)
            Slow.waiting = False
            yield observation


def test_all_but_the_first_item_are_built_during_a_wait_and_judged_as_ever(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run_suite(["--backend=tests.suite.fakes:Honest", *SMOKE, "--out=plain", "-q"]) == 0
    built, prepare = [], shared.prepare
    monkeypatch.setattr(shared, "prepare", lambda *given: built.append((given[1].id, Slow.waiting)) or prepare(*given))
    assert run_suite([SLOW, *SMOKE, "--out=overlapped", "-q"]) == 0
    assert list(results("overlapped").values()) == list(results("plain").values())
    assert len(built) == len(results("overlapped"))
    in_turn = [case_id for case_id, ahead in built if not ahead]
    assert 0 < len(in_turn) < len(built) / 4
    assert in_turn == [case_id for case_id, _ in built[: len(in_turn)]]


def test_a_case_that_cannot_be_built_is_laid_to_its_own_item(monkeypatch):
    def prepare(oracle, case, *rest, sound=shared.prepare):
        if case.lead_dtype == "INT16":
            raise ZeroDivisionError
        return sound(oracle, case, *rest)

    monkeypatch.setattr(shared, "prepare", prepare)
    briefing = planned(SLOW, *SMOKE)
    runner, items = Runner(briefing), {item.dtype: item for item in briefing.items}
    assert "pass" in {result.outcome for result in runner.run(items["INT8"], items["INT16"]).results}
    with pytest.raises(ZeroDivisionError):
        runner.run(items["INT16"])


def test_the_host_works_until_the_child_answers_and_no_longer():
    taken = []

    def endless():
        while True:
            yield taken.append(None)

    backend = StandinBackend(BackendOptions("a2"))
    with meanwhile(endless()):
        assert backend.symbols(["aclnnAbs"])["aclnnAbs"]
    count = len(taken)
    backend.close()
    assert len(taken) == count > 0
