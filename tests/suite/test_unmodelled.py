"""A mode that the page settles and the suite does not model is listed as not judged, and is never called."""

import pytest

from aclnn_cts import Observation, Operator
from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.families.described import Calls, Described, modelled
from aclnn_cts.cases.model.case import Tensor
from aclnn_cts.cases.model.ids import make_case
from aclnn_cts.engine.loop import Loop, Task
from aclnn_cts.oracles.judging.compare import Policy
from aclnn_cts.oracles.reference.expectation import Oracle
from tests.oracle.calls import book


def shape(x):
    modelled(len(x.shape) < 3, "three axes")
    return x.shape


def reference(x):
    modelled(x.ndim < 2, "matrices")
    return abs(x)


class Counting:
    calls = 0

    def run(self, calls):
        for call in calls:
            self.calls += 1
            yield Observation(status=161002 * (call.case.args["self"].dtype == "UINT64"), outputs=None)


def result_of(tensor):
    operator = Operator(("Abs",), reference, family=Described("mine", shape, Calls([((2,),)])))
    oracle, backend = Oracle(load_documents("baseline").specs["aclnnAbs"], operator, "a2"), Counting()
    case = make_case("aclnnAbs", {"self": tensor, "out": tensor})
    (result,) = Loop(backend, Policy(), book(), 0, spare_the_card=False).results([Task(oracle, case)])
    return result, backend.calls


@pytest.mark.parametrize(("extents", "mode"), [((2, 2), "matrices"), ((2, 2, 2), "three axes")])
def test_it_is_named_and_has_no_expectation(extents, mode):
    result, calls = result_of(Tensor("FLOAT", extents))
    assert (result.outcome, result.kind, result.expect, calls) == ("unsupported", "unmodelled", None, 0)
    assert result.detail.message == f"not judged, as the suite does not model {mode}"


def test_an_error_that_the_page_lists_is_still_due():
    result, calls = result_of(Tensor("UINT64", (2, 2, 2)))
    assert (result.outcome, result.expected_status, calls) == ("pass", 161002, 1)
