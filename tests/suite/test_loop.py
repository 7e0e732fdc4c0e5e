import pytest
from msgspec.structs import replace

from aclnn_cts import Observation
from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.model.ids import parse_id
from aclnn_cts.cases.plumbing.errors import EnvironmentProblem
from aclnn_cts.engine.loop import Loop, Task
from aclnn_cts.engine.rerun import label_failures
from aclnn_cts.oracles.judging.compare import Policy
from aclnn_cts.oracles.known.deviations import deviations_for
from aclnn_cts.oracles.operators import operator_for
from aclnn_cts.oracles.reference.expectation import oracle_for
from tests.oracle.calls import book
from tests.suite.fakes import Honest, WrongOnInt16

SPECS = load_documents("baseline").specs


def task(dtype="INT8", shape="3x5", out="", data="random", spec=SPECS["aclnnBitwiseNot"]):
    case = parse_id(f"{spec.api}/self:{dtype}:{shape}/out:{dtype}:{shape}{out}/{data}")
    return Task(oracle_for(spec, operator_for(spec.api), "a2"), case)


def judged(backend, *tasks, spare_the_card=False):
    loop = Loop(backend, Policy(), deviations_for(backend.environment(), {}), 0, spare_the_card)
    results = list(loop.results(tasks))
    label_failures(loop, [], tasks, results)
    assert [result.id for result in results] == [each.case.id for each in tasks]
    return results


def labels(results):
    return [(result.outcome, result.detail.rerun if result.detail else "") for result in results]


def test_a_call_that_should_be_rejected_is_not_launched():
    backend = Honest()
    judged(backend, task("FLOAT"), task("INT8"))
    assert [call.launch for call in backend.calls] == [False, True]


def test_failures_that_come_back_alone_are_reproducible():
    wrong = [task("INT16", str(size)) for size in range(1, 6)]
    assert labels(judged(WrongOnInt16(), task(), *wrong)) == [("pass", ""), *[("fail", "reproducible")] * 5]


def test_a_failure_that_needs_its_predecessor_is_order_dependent():
    class Leaky(Honest):
        def answer(self, call, right):
            return right + 1 if any(each.case.lead_dtype == "UINT8" for each in self.since_close[-2:-1]) else right

    results = judged(Leaky(), task("UINT8"), task("INT8"), task("INT32"))
    assert labels(results) == [("pass", ""), ("fail", "order-dependent"), ("pass", "")]
    assert results[0].id in results[1].detail.message


def test_a_failure_that_never_returns_is_flaky_and_still_fails():
    class Once(Honest):
        def answer(self, call, right):
            return right + (len(self.calls) == 2)

    assert labels(judged(Once(), task("UINT8"), task("INT8"))) == [("pass", ""), ("flaky", "flaky")]


def test_a_stale_cache_shows_in_the_second_call_of_a_sequence():
    class Stale(Honest):
        def answer(self, call, right):
            return ~self.since_close[0].values["self"]

    (result,) = judged(Stale(), task(data="then-data+random"))
    assert result.outcome == "fail"
    assert result.detail.message.startswith("call 2 of 3")


@pytest.mark.parametrize(("promised", "outcome"), [(True, "fail"), (None, "pass")])
def test_repeats_must_agree_in_their_bits_where_the_page_promises_it(promised, outcome):
    class Wobbly(Honest):
        def run(self, calls):
            for call in calls:
                self.calls.append(call)
                factor = 1 + 2**-20 * (len(self.calls) % 2)
                yield Observation(outputs={"out": (2.718281828459045 ** call.values["self"] * factor).astype("f4")})

    spec = replace(load_documents("9.1.0").specs["aclnnExp"], deterministic=promised)
    (result,) = judged(Wobbly(), task("FLOAT", data="repeated+random", spec=spec))
    assert (result.outcome, result.kind) == (outcome, "nondeterministic" if promised else "")


def test_a_shared_card_is_spared_what_may_fault_it_or_is_huge():
    risky = [task(out=":overlapping"), task(shape="2x5:stride-2g"), task(shape="1048576x3x5", spec=SPECS["aclnnAbs"])]
    backend = Honest()
    results = judged(backend, risky[0], task(), *risky[1:], spare_the_card=True)
    assert [result.kind or result.outcome for result in results] == ["hazardous", "pass", "hazardous", "hazardous"]
    assert len(backend.calls) == 1


@pytest.mark.parametrize(
    ("gamma", "spare_the_card", "sent"), [("2x3x19", True, False), ("2x3x19", False, True), ("18", True, True)]
)
def test_a_shared_card_is_spared_a_call_that_is_known_to_hang(gamma, spare_the_card, sent):
    spec, backend = load_documents("9.1.0").specs["aclnnAddRmsNorm"], Honest()
    inputs = f"x1:FLOAT:3x19/x2:FLOAT:3x19/gamma:FLOAT:{gamma}/epsilon:1e-05"
    case = parse_id(f"{spec.api}/{inputs}/yOut:FLOAT:3x19/rstdOut:FLOAT:3x1/xOut:FLOAT:3x19/random")
    loop = Loop(backend, Policy(), book(version="9.1.0"), 0, spare_the_card)
    (result,) = loop.results([Task(oracle_for(spec, operator_for(spec.api), "a2"), case)])
    assert (bool(backend.calls), result.kind == "hazardous") == (sent, not sent)


@pytest.mark.parametrize(("count", "complaint"), [(1, "fewer"), (3, "more")])
def test_a_backend_that_loses_count_is_not_believed(count, complaint):
    class Careless(Honest):
        def run(self, calls):
            list(calls)
            return iter([Observation("raised")] * count)

    with pytest.raises(EnvironmentProblem, match=complaint):
        judged(Careless(), task(), task("INT16"))


def test_failures_that_end_their_process_are_rerun_only_while_the_budget_lasts():
    class Crashing(Honest):
        def run(self, calls):
            return (self.calls.append(call) or Observation("crash") for call in calls)

    backend = Crashing()
    reruns = [label for _, label in labels(judged(backend, *(task(shape=str(size)) for size in range(1, 41))))]
    assert 42 <= len(backend.calls) <= 48
    assert reruns == ["reproducible"] * (len(backend.calls) - 40) + ["over-budget"] * (80 - len(backend.calls))
