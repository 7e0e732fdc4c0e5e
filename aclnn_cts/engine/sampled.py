"""What the loop does differently for a case that is judged on samples."""

from msgspec.structs import replace

from aclnn_cts.cases.data.inputs import period_values
from aclnn_cts.cases.model.call import Call
from aclnn_cts.cases.model.case import Case
from aclnn_cts.cases.model.sampling import sampling_of, tall_tensors
from aclnn_cts.oracles.judging.result import Detail, Result
from aclnn_cts.oracles.reference.expectation import Oracle


def sampled_call(call: Call, oracle: Oracle, seed: int) -> Call:
    values = period_values(oracle.spec, oracle.operator.traits, call.case, seed)
    return replace(call, values=values, sampling=sampling_of(call.case, seed))


def beyond_the_backend(result: Result) -> Result:
    result.kind, result.detail = "huge", Detail("the backend does not declare `takes_samples`, which this case needs")
    return result


def on_samples(result: Result, case: Case, seed: int) -> Result:
    """Says which rows were looked at, and numbers wrong elements as the whole tensor does."""
    if result.kind == "no-memory":
        result.outcome = "unsupported"  # many a sound card is too small; the verdict lists it as unchecked
    if result.outcome == "unsupported":
        return result
    sampling, tall = sampling_of(case, seed), tall_tensors(case.resolved())
    result.why += f"; {sampling}"
    if (detail := result.detail) and detail.mismatches:
        detail.message += f", in {len(sampling.chosen)} sampled rows"
        detail.mismatches = tuple(
            replace(each, index=(sampling.chosen[each.index[0]], *each.index[1:])) if each.output in tall else each
            for each in detail.mismatches
        )
    return result
