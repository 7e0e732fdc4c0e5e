"""Where only a formula's last branch speaks of NaN, both answers pass and the result says which was seen."""

from math import nan

import pytest

from aclnn_cts.cases.model.call import Observation
from aclnn_cts.cases.model.convert import from_numbers
from aclnn_cts.oracles.judging.compare import Policy
from aclnn_cts.oracles.judging.verdict import judge
from tests.oracle.calls import Scalar, book, tensor, trial

X, G, OUT = tensor("FLOAT", nan, nan), tensor("FLOAT", 3, 3), tensor("FLOAT", 0, 0)
ZERO, ONE = Scalar("FLOAT", 0.0), Scalar("FLOAT", 1.0)


@pytest.mark.parametrize(
    ("name", "inputs", "last_branch", "other", "reading"),
    [
        ("Softshrink", (X, ONE), 0, nan, "nan-kept"),
        ("Hardshrink", (X, ONE), 0, nan, "nan-kept"),
        ("Threshold", (X, ZERO, ONE), 1, nan, "nan-kept"),
        ("ThresholdBackward", (G, X, ZERO), 0, 3, "nan-passes"),
        ("SoftshrinkBackward", (G, X, ONE), 0, 3, "nan-passes"),
        ("HardshrinkBackward", (G, X, ONE), 0, 3, "nan-passes"),
        ("HardtanhBackward", (G, X, ZERO, ONE), 3, 0, "nan-stops"),
    ],
)
def test_either_reading_passes_but_no_mixture(name, inputs, last_branch, other, reading):
    call = trial(name, *inputs, OUT, docs="9.1.0")
    (output,) = call.expectation.outputs

    def verdict(*values):
        seen = Observation(status=0, outputs={output: from_numbers(list(values), "FLOAT")})
        result = judge(call, seen, Policy(), book(version="9.1.0"))
        return result.outcome, result.reading

    assert verdict(last_branch, last_branch) == ("pass", "")
    assert verdict(other, other) == ("pass", f"formula {reading}")
    assert verdict(other, last_branch)[0] == verdict(7, 7)[0] == "fail"


@pytest.mark.parametrize("variant", ["nan-kept", "nan-passes", "nan-kept-in-own-dtype", "rounded-twice"])
def test_a_stored_file_may_name_a_variant_that_no_built_in_entry_needs(variant):
    assert book(f'[[deviation]]\nid = "mine"\nreason = "seen"\nvariant = "{variant}"').entries
