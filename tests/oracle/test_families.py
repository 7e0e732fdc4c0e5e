"""Expectations and known deviations beyond pointwise calls, against what the vendor's own code returned."""

from collections import Counter

import pytest

from aclnn_cts import Observation
from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.families.described import Described
from aclnn_cts.cases.model.case import Scalar, Tensor
from aclnn_cts.cases.model.convert import from_numbers
from aclnn_cts.oracles.judging.compare import Policy
from aclnn_cts.oracles.judging.verdict import judge
from aclnn_cts.oracles.known.deviations import bundled
from aclnn_cts.oracles.operators import traits_of
from tests.operators.families.calls import built, filled
from tests.oracle.agreement import claimed_as_executed
from tests.oracle.calls import book
from tests.oracle.recorded_families import measure

F = "FLOAT"


def is_described(api):
    """Not one of the general families: its shapes and modes are written out beside its operators."""
    family = traits_of(api).family
    return isinstance(family, Described) or type(family).__module__.startswith("aclnn_cts.oracles")


@pytest.fixture(scope="module")
def tally(reference):
    return measure(reference)


@pytest.mark.slow
def test_every_row_is_explained_but_a_success_without_an_executor(tally):
    assert tally.count() > 120_000 > 50 * tally.unreadable
    faults = {(case_id.partition("/")[0], answer.status) for _, _, case_id, answer, _ in tally.faults}
    assert {fault for fault in faults if not is_described(fault[0])} == {("aclnnCumprod", "no-executor")}
    assert tally.share("unspecified") < 0.05


@pytest.mark.slow
def test_the_rows_of_the_described_families_are_predicted(tally):
    findings = Counter()
    for (api, _, finding), rows in tally.counts.items():
        findings[finding] += rows * is_described(api)
    assert findings.total() > 70_000
    assert findings["documented"] + findings["known"] >= 0.95 * findings.total()
    assert findings["unexplained"] <= 0.01 * findings.total()
    assert findings["contradicted"] == 0


@pytest.mark.slow
def test_every_executed_rule_rests_on_rows_of_each_of_its_entry_points(tally):
    files = (file for file in bundled("cann") if file.name.startswith("cann-family-"))
    without_rows = claimed_as_executed(files, load_documents("9.1.0").specs) - tally.used.keys()
    # Where the page is silent these only let others apply, and are not named themselves.
    assert {name for name, _ in without_rows} == {"rank-0-has-an-axis", "whole-reduction-out-rank"}


def outcome(call, known, **outputs):
    arrays = {name: from_numbers(values, call.expectation.outputs[name].dtype) for name, values in outputs.items()}
    return judge(call, Observation(status=0, outputs=arrays), Policy(), known).outcome


def mine(behaviour):
    return book(f'[[deviation]]\nid = "mine"\nreason = "Seen."\n{behaviour}')


def test_a_success_without_an_executor_stays_a_failure():
    call = built("Cumprod", Tensor(F, (3,)), Scalar("INT32", 0), "DOUBLE", F)
    result = judge(call, Observation("no-executor", status=0), Policy(), book(version="9.1.0"))
    assert (result.outcome, result.kind) == ("fail", "no-executor")


def test_a_deviation_gives_the_values_of_every_output():
    call = built("Topk", filled(F, [1.0001, 0.5]), 1, 0, True, True, F, "INT64", product="910")
    cann = book(version="9.1.0")
    assert outcome(call, cann, valuesOut=[1.0001], indicesOut=[0]) == "pass"
    assert outcome(call, cann, valuesOut=[1], indicesOut=[0]) == "known"
    assert outcome(call, cann, valuesOut=[1], indicesOut=[1]) == "fail"


def test_a_deviation_casts_each_scalar_of_a_list():
    x = (filled("INT32", [1]),) * 2
    call = built("ForeachAddScalarList", x, (Scalar("INT64", 1), Scalar("INT64", 300)), "INT32")
    known = mine('when = "x.dtypes == written.dtypes and out_shape == due"\ncompute = "INT8"')
    assert outcome(call, known, **{"out[0]": [2], "out[1]": [45]}) == "known"
    assert outcome(call, known, **{"out[0]": [2], "out[1]": [44]}) == "fail"


def test_a_scalar_that_is_an_order_is_not_cast():
    call = built("Norm", filled(F, [3.0001, 0]), Scalar(F, 1.0001), (0,), True, F)
    known = mine('scalars = "host-cast"')
    assert known.predictions(call.oracle, call.case, call.expectation) == ()


def test_a_null_member_is_named():
    call = built("Cat", (Tensor(F, (2,)), None), 0, Tensor(F, (2,)))
    known = mine("""when = 'nulls == ("tensors[1]",)'\nstate = "crash\"""")
    assert judge(call, Observation("crash"), Policy(), known).outcome == "known"


@pytest.mark.parametrize(
    ("name", "args", "documented", "deviant"),
    [
        ("Std", (filled(F, [1, float("nan")]), (0,), 2, True, F), float("nan"), float("inf")),
        ("ReduceLogSum", (Tensor(F, (0,)), (0,), True, False, F), -float("inf"), 0),
    ],
)
def test_results_that_the_host_fills_in(name, args, documented, deviant):
    call = built(name, *args)
    (output,) = call.expectation.outputs
    found = [outcome(call, book(version="9.1.0"), **{output: [value]}) for value in (documented, deviant, 1)]
    assert found == ["pass", "known", "fail"]
