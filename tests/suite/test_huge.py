"""Cases past 2^31 and 2^32 elements, at their real size, with no device."""

import json
import tracemalloc

import numpy as np
import pytest

from aclnn_cts import Observation
from aclnn_cts.cases.enumeration.huge import huge_cases
from aclnn_cts.cases.enumeration.pairwise.factors import factors_for
from aclnn_cts.cases.enumeration.size import excess
from aclnn_cts.cases.model.case import tensors_in
from aclnn_cts.cases.model.ids import parse_id
from aclnn_cts.cases.model.sampling import SAMPLED, sampling_of, tall_tensors
from aclnn_cts.engine.loop import Loop, Task, prepare
from aclnn_cts.oracles.judging.compare import Policy
from aclnn_cts.oracles.known.deviations import deviations_for
from aclnn_cts.scoring import modelled
from aclnn_cts.scoring.defects.wraps import wrapped_reads
from tests.suite.command import cts, results
from tests.suite.fakes import Honest

TALL = "4206660x1021"
NOT = f"aclnnBitwiseNot/self:INT8:{TALL}/out:INT8:{TALL}/sampled"
OF_EACH_FAMILY = ("Maximum", "ForeachSin", "Sum", "Amax", "Softmax", "Cumsum", "Topk", "RmsNorm", "Cat", "Gather")


class OnSamples(Honest):
    takes_samples = True

    def run(self, calls):
        for call in calls:
            yield Observation(outputs={"out": ~self.read(call.values["self"], np.array(call.sampling.chosen))})

    def read(self, period, rows):
        return period[rows % len(period)]


class Wrapping(OnSamples):
    def read(self, period, rows):
        return period.take((rows[:, None] * 1021 + np.arange(1021)).astype(np.uint32) % period.size)


def judged(backend, huge=True):
    loop = Loop(backend, Policy(), deviations_for(backend.environment(), {}), 0, False, huge)
    (result,) = loop.results([Task(modelled.oracle_of("aclnnBitwiseNot", "a2"), parse_id(NOT))])
    return result


def huge_cases_of(oracle):
    factors = factors_for(oracle.spec, oracle.operator.traits, oracle.product)
    return [case for dtype in factors.valid_dtypes for case in huge_cases(factors, dtype)]


def test_the_nightly_level_has_the_narrowest_dtype_dense_and_broadcast_past_both_marks():
    cases = modelled.cases_of(modelled.oracle_of("aclnnMaximum", "a2"), "nightly")
    found = {(c.lead_dtype, c.args["out"].size >> 31, c.args["other"].size) for c in cases if c.recipe == SAMPLED}
    rows = {1: 2103346, 2: 4206660}
    integers = {("INT8", past, size) for past, n in rows.items() for size in (n * 1021, n, 1021)}
    assert found == integers | {("FLOAT16", past, n * 1021) for past, n in rows.items()}


@pytest.mark.parametrize("name", OF_EACH_FAMILY)
def test_rows_are_independent_and_a_wrap_changes_a_sample(name):
    oracle = modelled.oracle_of(f"aclnn{name}", "a2")
    case = max(huge_cases_of(oracle), key=lambda each: each.storage_bytes)
    assert max(tensor.size for tensor in tensors_in(case.args).values()) > 1 << 32
    assert not excess(parse_id(case.id), oracle.spec, oracle.operator.traits)
    built, tall = prepare(oracle, case, 0), tall_tensors(case.args)
    some = {leaf: values[::-3] if leaf in tall else values for leaf, values in built.inputs.items()}
    for leaf, alone in oracle.outputs(case, some, built.expectation.readings[0]).items():
        among_all = built.expectation.outputs[leaf].values
        assert alone.values.tobytes() == (among_all[::-3] if leaf in tall else among_all).tobytes()
    for bits, in_bytes in ((31, False), (32, False), (31, True), (32, True)):
        ((wrapped, sound),) = modelled.results(wrapped_reads(case.api, bits, in_bytes), [case], oracle)
        assert (wrapped.outcome, sound().outcome) == ("fail", "pass")


def test_the_samples_hold_the_ends_and_the_marks_in_elements_and_bytes_and_follow_the_seed():
    case = parse_id(NOT.replace("INT8", "INT32"))
    one, other = (set(sampling_of(case, seed).chosen) for seed in (0, 1))
    assert one != other
    assert one & other >= {0, 4206659} | {
        (1 << bits) // 1021 + step for bits in (29, 30, 31, 32) for step in (-1, 0, 1)
    }


def test_eight_gibibytes_are_judged_in_a_few_mebibytes():
    judged(OnSamples())  # loads the documents
    tracemalloc.start()
    try:
        result, (_, peak) = judged(OnSamples()), tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert result.outcome == "pass"
    assert "judged on samples" in result.why
    assert peak < 16 << 20


def test_a_wrap_is_reported_where_it_begins():
    result = judged(Wrapping())
    assert (result.outcome, result.detail.mismatches[0].index) == ("fail", divmod(1 << 32, 1021))


def test_no_backend_is_given_a_huge_case_unasked():
    released = Honest()
    assert (judged(released).kind, released.calls) == ("huge", [])
    assert judged(OnSamples(), huge=False).kind == "hazardous"


@pytest.mark.parametrize(
    "case_id",
    [
        f"aclnnSoftmax/self:FLOAT:{TALL}/dim:0/out:FLOAT:{TALL}/sampled",
        f"aclnnAbs/self:INT8:{TALL}:transposed/out:INT8:{TALL}/sampled",
        f"aclnnAbs/self:INT8:{TALL}/out:INT8:{TALL}/repeated+sampled",
        f"aclnnAbs/self:null/out:INT8:{TALL}/sampled",
        "aclnnAbs/self:INT8:0d/out:INT8:0d/sampled",
        f"aclnnMatmul/self:FLOAT:{TALL}/mat2:FLOAT:1021x1021/out:FLOAT:{TALL}/cubeMathType:0/sampled",
    ],
)
def test_a_call_whose_rows_cannot_be_sampled_is_refused(case_id):
    case = parse_id(case_id)
    oracle = modelled.oracle_of(case.api, "a2")
    assert "nightly level's huge calls" in excess(case, oracle.spec, oracle.operator.traits)


def test_the_commands_cope(tmp_path):
    backends = "--backend=tests.suite.test_huge:Wrapping,numpy"
    cts("run", backends, "--product=a2", f"--case={NOT}", "--hazardous", "--out=run", cwd=tmp_path, status=1)
    found = {backend: result for (_, _, backend), result in results(tmp_path / "run").items()}
    assert found["numpy"].digest == judged(OnSamples()).digest
    assert "no C++" in cts("repro", "run", NOT, "--out=repro", cwd=tmp_path)
    assert "--hazardous" in (tmp_path / "repro/ticket.md").read_text()
    answer = json.loads(cts("explain", "--json", NOT, cwd=tmp_path))
    assert len(answer["outputs"]["out"]) == 1021 * len(answer["rows"])
