"""Nothing passes for being small, open or vaguely excused."""

import numpy as np
import pytest

from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.model.call import Observation, new_storage, view_of
from aclnn_cts.cases.model.convert import convert, from_numbers
from aclnn_cts.cases.model.ids import parse_id
from aclnn_cts.engine.loop import prepare
from aclnn_cts.oracles.judging.compare import Policy, allowed_error
from aclnn_cts.oracles.judging.verdict import judge
from aclnn_cts.oracles.operators import operator_for
from aclnn_cts.oracles.reference.expectation import oracle_for
from tests.oracle.calls import Scalar, book, tensor, trial

ONE, TWENTY = Scalar("FLOAT", 1.0), Scalar("FLOAT", 20.0)
F = np.float32


def call(name, x, *rest, dtype="FLOAT"):
    """Beside `x` stands an everyday element, which the backend gets right."""
    return trial(name, tensor(dtype, x, 0.75), *rest, tensor(dtype, shape=(2,)), docs="9.1.0")


def verdict(built, first, precision="vendor"):
    ((name, expected),) = built.expectation.outputs.items()
    actual = expected.values.copy()
    actual[0] = from_numbers([first(float(actual[0])) if callable(first) else first], expected.dtype)[0]
    result = judge(built, Observation(status=0, outputs={name: actual}), Policy(precision), book())
    return result.outcome, result.kind


SOFTPLUS, ELU = call("Softplus", -30.0, ONE, TWENTY), call("Elu", -1e-9, ONE, ONE, ONE)
GROSS, WARNED, PASSES = ("fail", "gross-error"), ("pass", "digits-lost"), ("pass", "")


@pytest.mark.parametrize(
    ("built", "first", "outcome"),
    [
        (SOFTPLUS, lambda right: 2 * right, GROSS),
        (SOFTPLUS, lambda right: right / 2, GROSS),
        (SOFTPLUS, lambda right: -right, GROSS),
        (SOFTPLUS, lambda right: 1.01 * right, PASSES),
        (SOFTPLUS, float(np.log(F(1) + np.exp(F(-30)))), WARNED),
        (call("Softplus", -16.0, ONE, TWENTY), float(np.log(F(1) + np.exp(F(-16)))), PASSES),
        (call("Softplus", -16.5, ONE, TWENTY), float(np.log(F(1) + np.exp(F(-16.5)))), WARNED),
        (call("Softplus", -200.0, ONE, TWENTY), 1e-6, GROSS),
        (ELU, lambda right: 2 * right, GROSS),
        (ELU, 0.0, WARNED),
        (call("Sin", 1e-9), 0.0, GROSS),
        (call("Sigmoid", -8.0, dtype="FLOAT16"), 0.0, GROSS),
        (call("Sigmoid", -12.0, dtype="FLOAT16"), 0.0, PASSES),  # a subnormal
        (call("Erf", 0.3, dtype="DOUBLE"), lambda right: float(F(right)), GROSS),
        (call("Erf", 0.3, dtype="DOUBLE"), lambda right: right * (1 + 1e-13), PASSES),
        (call("Log1p", 1e-12, dtype="DOUBLE"), float(np.log(1e-12 + 1)), WARNED),
    ],
)
def test_a_small_result_of_the_wrong_size_fails_unless_the_formula_gives_it(built, first, outcome):
    assert verdict(built, first) == outcome
    assert verdict(built, first, "vendor-alone") == PASSES


def next_up(right):
    return float(np.nextafter(F(right), F(np.inf)))


@pytest.mark.parametrize(
    ("name", "exact", "rounded"),
    [
        ("PowTensorScalar", [1.0], [3.0]),
        ("Muls", [1.0], [3.0]),
        ("Divs", [-1.0], [3.0]),
        ("Adds", [0.0, 2.0], [3.0, 2.0]),
    ],
)
def test_what_no_sane_kernel_rounds_is_exact(name, exact, rounded):
    identity, other = (call(name, 1.7, *(Scalar("FLOAT", each) for each in scalars)) for scalars in (exact, rounded))
    assert verdict(identity, next_up) == ("fail", "inaccurate")
    assert verdict(other, next_up) == PASSES
    assert allowed_error(identity.expectation.outputs["out"], Policy())[0] == 0


@pytest.mark.parametrize("name", ["RemainderTensorScalar", "FmodScalar"])
def test_the_rest_of_a_huge_quotient_is_not_just_any_number(name):
    built = call(name, 1e12, Scalar("FLOAT", 7.0))
    assert [verdict(built, rest)[0] for rest in (0.0, -21.0, 3.0, 1000.0)] == ["pass", "fail", "fail", "fail"]
    a, b = F(3e12), F(7)
    assert verdict(call(name, 3e12, Scalar("FLOAT", 7.0)), float(a - np.floor(a / b) * b)) == PASSES


def test_a_term_is_rounded_to_the_compute_dtype_and_not_to_a_coarser_output():
    built = trial(
        "Add",
        tensor("FLOAT", 3000.5, 1.0),
        tensor("FLOAT", -1000.0, 1.0),
        Scalar("FLOAT", 3.0),
        tensor("FLOAT16", shape=(2,)),
        docs="9.1.0",
    )
    assert verdict(built, 0.5) == PASSES
    assert verdict(built, 2.0)[0] == "fail"


def enumerated(case_id):
    case = parse_id(case_id)
    return prepare(oracle_for(load_documents("9.1.0").specs[case.api], operator_for(case.api), "a2"), case, 0)


def outcome_of(built, make):
    outputs = {name: make(built.case.args[name]) for name in built.expectation.outputs}
    return judge(built, Observation(status=0, outputs=outputs), Policy(), book(version="9.1.0")).outcome


def unwritten(out):
    return view_of(out, new_storage(out, None))


def zeros(out):
    return convert(np.zeros(out.shape), out.dtype)


def test_a_case_whose_elements_are_all_open_is_only_observed():
    assert (
        outcome_of(enumerated("aclnnLeftShifts/self:INT8:127/shiftBits:15:INT8/out:INT8:127/edges"), unwritten)
        == "observed"
    )


def test_values_that_a_deviation_leaves_undefined_are_not_known_and_must_be_written():
    built = enumerated("aclnnThreshold/self:INT8:127/threshold:100000.0:FLOAT/value:20:INT8/out:FLOAT:127/edges")
    assert (outcome_of(built, unwritten), outcome_of(built, zeros)) == ("fail", "observed")


def test_a_long_softmax_in_16_bits_is_not_met_by_zeros():
    assert outcome_of(enumerated("aclnnSoftmax/self:FLOAT16:3x16385/dim:1/out:FLOAT16:3x16385/random"), zeros) == "fail"
