"""The comparison against planted errors."""

import math
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.enumeration.pointwise.builder import builder_for
from aclnn_cts.cases.model.call import new_storage
from aclnn_cts.cases.model.case import Tensor
from aclnn_cts.cases.model.convert import computable, convert
from aclnn_cts.engine.loop import prepare
from aclnn_cts.oracles.judging.compare import (
    CURVE_POINTS,
    PRECISIONS,
    Policy,
    allowed_error,
    compare,
    describe_precision,
)
from aclnn_cts.oracles.operators import operator_for
from aclnn_cts.oracles.reference.blocks import BLOCK, blocks
from aclnn_cts.oracles.reference.expectation import oracle_for
from aclnn_cts.oracles.reference.outputs import Reading
from tests.operators.calls import case_of, data_of, expected_of, kind_of, reference

NAN, INF, LARGEST = math.nan, math.inf, float(np.finfo(np.float32).max)
FLOATS = ("FLOAT16", "BFLOAT16", "FLOAT", "DOUBLE")
SIZE = 3 * BLOCK + 7
vendors_kind = partial(kind_of, precision="vendor-alone")


def unary(name, dtype, shape=(SIZE,), recipe="random"):
    case = case_of(name, Tensor(dtype, shape), Tensor(dtype, shape), recipe=recipe)
    return expected_of(case, Reading(dtype)), data_of(case)


def shifted(expected, where, tolerances):
    """Wrong by this many times the vendor's tolerance."""
    wide = computable(expected.values).astype(np.float64)
    wide[where] += tolerances * allowed_error(expected, Policy("vendor-alone"))[where]
    return convert(wide, expected.dtype)


@pytest.mark.parametrize("dtype", FLOATS)
def test_the_allowance_covers_scattered_narrow_misses_and_nothing_else(dtype):
    expected, _ = unary("Sigmoid", dtype)
    assert vendors_kind(expected, shifted(expected, slice(None), 0.6)) == ""
    assert vendors_kind(expected, shifted(expected, slice(5, -1, 101), 2)) == ""
    too_many, tail, block = slice(5, -1, 99), slice(-1, None), slice(BLOCK - 2, BLOCK + 2)
    for where in (too_many, tail, block):
        assert vendors_kind(expected, shifted(expected, where, 2)) == "inaccurate"
    assert vendors_kind(expected, shifted(expected, slice(500, 501), 5)) == "inaccurate"


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("where", [slice(-7, None), slice(4096, 4112)], ids=["tail", "block"])
def test_a_zeroed_stretch_fails_though_it_is_below_the_vendors_cap(precision, where):
    expected, inputs = unary("Sigmoid", "BFLOAT16")
    actual = expected.values.copy()
    actual[where] = 0
    comparison = compare(expected, actual, inputs, Policy(precision))
    assert comparison.kind == "inaccurate"
    assert set(np.flatnonzero(comparison.wrong)) <= set(range(SIZE)[where])


def test_float_through_float16_fails_an_exact_operator_and_the_stricter_standards():
    def kinds(name):
        expected, _ = unary(name, "FLOAT")
        actual = convert(convert(expected.values, "FLOAT16"), "FLOAT")
        return {precision: kind_of(expected, actual, precision=precision) for precision in PRECISIONS}

    assert set(kinds("Abs").values()) == {"wrong-values"}
    assert kinds("Sqrt") == {
        "vendor": "",
        "vendor-alone": "",
        "mere": "inaccurate",
        "torch": "inaccurate",
        "ulp": "inaccurate",
    }


def test_a_local_error_of_2e_5_shows_in_the_curve_and_fails_the_ulp_standard():
    expected, inputs = unary("Log1p", "FLOAT", (4099,), "sweep")
    (x,) = inputs.values()
    actual = np.where((x > 1e-3) & (x < 2e-3), expected.values * np.float32(1 + 2e-5), expected.values)
    comparison = compare(expected, actual, inputs, Policy(), plot=True)
    assert comparison.kind == ""
    assert 2e-5 * 2**23 <= comparison.ulp <= 2e-5 * 2**24 + 1
    assert len(comparison.curve) == CURVE_POINTS
    assert all((1e-3 < at < 2e-3) == (error > 0) for at, error in comparison.curve if error)
    assert max(error for _, error in comparison.curve) == comparison.ulp
    assert kind_of(expected, actual, precision="ulp") == "inaccurate"


@given(st.sampled_from(FLOATS), st.floats(2**-4, 2**10), st.integers(0, 3))
def test_the_worst_error_counts_representable_numbers(dtype, x, steps):
    expected = reference("Sqrt", dtype, [x])
    bits = expected.values.view(f"u{expected.values.itemsize}")
    actual = (bits + bits.dtype.type(steps)).view(expected.values.dtype)
    # Steps beyond a power of two are twice as long.
    assert steps <= compare(expected, actual, {}, Policy()).ulp <= max(2 * steps - 1, 0)


def test_a_large_result_is_held_to_32_ulp():
    expected = reference("Exp", "FLOAT", [50.0])
    beside = [(expected.values.view(np.uint32) + np.uint32(steps)).view(np.float32) for steps in (32, 33)]
    assert [kind_of(expected, actual) for actual in beside] == ["", "inaccurate"]


@pytest.mark.parametrize("name", ["Abs", "Sqrt"])
@pytest.mark.parametrize(
    ("x", "got"), [(NAN, 0), (NAN, INF), (INF, NAN), (INF, -INF), (INF, LARGEST), (1, NAN), (1, INF)]
)
def test_nan_and_inf_pair_only_with_themselves(name, x, got):
    expected = reference(name, "FLOAT", [x, NAN])
    assert kind_of(expected, [x, -NAN]) == ""
    comparison = compare(expected, np.array([got, NAN], np.float32), {}, Policy())
    assert (comparison.kind, comparison.wrong.tolist()) == ("wrong-values", [True, False])
    assert comparison.ulp in (None, 0)


def test_a_bool_must_be_0_or_1():
    expected = reference("BitwiseNot", "BOOL", [False, True])
    assert kind_of(expected, np.array([0xFF, 0], np.uint8).view(bool)) == "wrong-values"


def test_the_sign_of_zero_is_a_kind_of_its_own_where_the_formula_settles_it():
    assert kind_of(reference("Abs", "FLOAT", [-0.0]), [-0.0]) == "zero-sign"
    assert kind_of(reference("Abs", "FLOAT", [-0.0, 1]), [-0.0, 2]) == "wrong-values"
    tied = reference("ClampMax", "FLOAT", [0.0], -0.0)
    assert kind_of(tied, [0.0]) == kind_of(tied, [-0.0]) == ""


def test_flushed_results_and_flushed_inputs_are_named():
    assert kind_of(reference("Abs", "FLOAT", [1e-40]), [0]) == "subnormal-flushed"
    assert kind_of(reference("Abs", "FLOAT16", [1e-6], out="FLOAT"), [0]) == "subnormal-flushed"
    assert kind_of(reference("GtTensor", "FLOAT", [1e-40], [0], out="BOOL"), [False]) == "subnormal-flushed"
    assert kind_of(reference("Log", "FLOAT", [1e-40]), [-INF]) == "subnormal-flushed"
    assert kind_of(reference("Abs", "FLOAT", [2e-38]), [0]) == "wrong-values"
    assert kind_of(reference("Log", "FLOAT", [1e-40]), [INF]) == "wrong-values"


def test_an_allowed_kind_does_not_hide_another():
    expected = reference("Abs", "FLOAT", [1e-40, -0.0])
    assert kind_of(expected, [0, -0.0], allowed=frozenset({"subnormal-flushed"})) == "zero-sign"


def test_a_saturating_device_is_excused_only_for_what_saturation_does():
    expected = reference("Abs", "FLOAT", [-INF, NAN, 2])
    assert kind_of(expected, [LARGEST, 0, 2], saturating=True) == ""
    for wrong in ([-LARGEST, 0, 2], [5, 0, 2], [LARGEST, 1, 2], [LARGEST, 0, LARGEST]):
        assert kind_of(expected, wrong, saturating=True) == "wrong-values"
    assert kind_of(reference("Exp", "FLOAT", [NAN, 100]), [1, LARGEST], saturating=True) == ""
    assert kind_of(reference("ClampMax", "FLOAT", [2], INF), [3], saturating=True) == "wrong-values"


def test_a_term_may_be_rounded_before_the_sum_cancels():
    b = float(np.float32(1e9 + 64))
    a = -float(np.float32(3) * np.float32(b))
    expected = reference("Add", "FLOAT", [a], [b], 3)
    assert expected.values[0] != 0
    assert (kind_of(expected, [0]), kind_of(expected, [4096])) == ("", "inaccurate")
    assert allowed_error(expected, Policy())[0] >= abs(expected.values[0])
    assert kind_of(reference("Add", "FLOAT", [-b], [b], 1), [1]) == "inaccurate"


def test_a_term_may_overflow_but_a_blend_of_branches_may_not():
    expected = reference("Add", "FLOAT", [-LARGEST], [LARGEST], 2)
    assert [kind_of(expected, [got]) for got in (LARGEST, INF, 0)] == ["", "", "inaccurate"]
    assert kind_of(reference("LeakyRelu", "FLOAT", [INF], 0.5), [NAN]) == "wrong-values"


def test_a_quotient_may_be_rounded_before_it_is_floored():
    expected = reference("FloorDivide", "FLOAT", [1, 6], [0.1, 3])
    assert [kind_of(expected, got) for got in ([9, 2], [10, 2], [8, 2], [9, 1])] == ["", "", *["wrong-values"] * 2]


def test_a_narrow_compute_dtype_keeps_its_tolerance_in_a_wide_output():
    assert reference("Exp", "FLOAT16", [1], out="FLOAT").accuracy == "FLOAT16"
    assert reference("Exp", "FLOAT", [1], out="BFLOAT16").accuracy == "BFLOAT16"
    assert allowed_error(reference("Abs", "FLOAT", [1]), Policy()) is None


@given(
    st.lists(st.sampled_from([1, 2, 3, 190, BLOCK + 1]), min_size=1, max_size=3).filter(lambda s: math.prod(s) < 3e5)
)
def test_blocks_cover_each_element_once(shape):
    visits = np.zeros(shape, np.int8)
    for block in blocks(tuple(shape)):
        assert visits[block].size <= BLOCK
        visits[block] += 1
    assert (visits == 1).all()


def test_a_large_broadcast_call_is_computed_and_masked_in_blocks():
    args = (Tensor("INT8", (300, 1)), Tensor("INT8", (1, 400)), Tensor("INT8", (300, 400)))
    case = case_of("LeftShift", *args, recipe="edges")
    x, count = data_of(case).values()
    expected = expected_of(case, Reading("INT8"))
    assert (expected.open == ((count < 0) | (count > 7))).all()
    actual = (x.astype(np.int64) << np.clip(count, 0, 7)).astype(np.int8)
    assert kind_of(expected, actual) == ""
    actual[-1, 1] += 1
    assert np.argwhere(compare(expected, actual, {}, Policy()).wrong).tolist() == [[299, 1]]


def test_no_leeway_or_open_mask_lets_an_unwritten_output_pass():
    """On ordinary data every element counts; the edge values of shifts and complex powers leave many open."""
    specs = {operator_for(api): spec for api, spec in reversed(load_documents("9.1.0").specs.items())}
    for operator, spec in specs.items():
        if operator.traits.family.name != "pointwise":
            continue
        product = next(filter(spec.products.get, ("950", "a2")))
        builder = builder_for(spec, operator.traits, product)
        for dtype in set(builder.valid_dtypes) & {"FLOAT16", "DOUBLE", "INT64", "COMPLEX64"}:
            for recipe, share in (("random", 1), ("edges", 1 / 3)):
                case = builder.case(builder.args(builder.typing(dtype), (3, 127)), recipe)
                trial = prepare(oracle_for(spec, operator, product), case, 0)
                (expected,) = trial.expectation.outputs.values()
                junk = new_storage(Tensor(expected.dtype, (3, 127)), None).reshape(3, 127)
                wrong = compare(expected, junk, trial.inputs, Policy()).wrong
                assert wrong.mean() >= share, case.id


def test_each_standard_is_described_with_its_numbers():
    assert "FLOAT rtol 0.000977, atol 1.53e-05, cap 0.01" in describe_precision("vendor")
    assert "FLOAT 16 ULP" in describe_precision("ulp")
