"""The operators that move, index or slide: the pages' own examples, and plain loops over exact numbers."""

from fractions import Fraction
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.enumeration.assembler import Assembler
from aclnn_cts.cases.families.described import Described
from aclnn_cts.cases.model.case import Scalar, Tensor
from aclnn_cts.oracles.operators import traits_of
from tests.operators.families.calls import accepts, built, filled, numbers, outputs

F = "FLOAT"
NINE = filled(F, [[1, 2, 3], [4, 5, 6], [7, 8, 9]])


def index(values):
    return filled("INT64", values)


@pytest.mark.parametrize(
    ("name", "inputs", "shown"),
    [
        ("Roll", (filled(F, [[1, 2], [3, 4], [5, 6], [7, 8]]), (1,), (0,)), [7, 8, 1, 2, 3, 4, 5, 6]),
        ("ReflectionPad1d", (filled(F, [[0, 1, 2]]), (2, 2)), [2, 1, 0, 1, 2, 1, 0]),
        ("ReplicationPad1d", (filled(F, [[0, 1, 2]]), (2, 2)), [0, 0, 0, 1, 2, 2, 2]),
        ("ReflectionPad1dBackward", (filled(F, [[1] * 5]), filled(F, [[0, 1, 2]]), (1, 1)), [1, 3, 1]),
        ("ReplicationPad1dBackward", (filled(F, [[1] * 5]), filled(F, [[0, 1, 2]]), (1, 1)), [2, 1, 2]),
        ("CircularPad2dBackward", (filled(F, [[[1] * 7]]), Tensor(F, (1, 1, 5)), (1, 1, 0, 0)), [2, 1, 1, 1, 2]),
        ("GatherV2", (NINE, 1, index([1, 0])), [2, 1, 5, 4, 8, 7]),
        ("IndexFill", (NINE, 1, index([0, 2]), Scalar(F, 0)), [0, 2, 0, 0, 5, 0, 0, 8, 0]),
        ("RepeatInterleave", (filled(F, [[1, 2], [3, 4]]), index([1, 2, 2, 1]), 6), [1, 2, 2, 3, 3, 4]),
        ("Mv", (filled(F, [[1, 2, 3], [4, 5, 6]]), filled(F, [1, 1, 1])), [6, 15]),
    ],
)
def test_the_examples_of_the_pages(name, inputs, shown):
    assert numbers(outputs(name, *inputs, F, *[0] * (name == "Mv"))[0]) == shown


@given(st.integers(1, 3), st.integers(0, 3), st.integers(0, 3), st.integers(1, 2), st.sampled_from([1, 2]))
def test_a_convolution_against_its_formula(stride, left, right, gap, groups):
    x, weight = Tensor(F, (1, 4, 9), format="NCL"), Tensor(F, (2, 4 // groups, 3), format="NCL")
    length = (9 + left + right - 2 * gap - 1) // stride + 1
    rest = (stride,), (left, right), (gap,), False, (0,), groups, Tensor(F, (1, 2, length), format="NCL"), 0
    call = built("Convolution", x, weight, Tensor(F, (2,)), *rest, recipe="whole")
    x, weight, bias = (call.inputs[name].astype(int).tolist() for name in ("input", "weight", "bias"))
    due = [
        bias[out]
        + sum(
            weight[out][channel][tap] * x[0][out * groups // 2 * (4 // groups) + channel][at]
            for channel, tap in product(range(4 // groups), range(3))
            if 0 <= (at := place * stride + tap * gap - left) < 9
        )
        for out, place in product(range(2), range(length))
    ]
    (expected,) = call.expectation.outputs.values()
    assert numbers(expected) == due
    assert not accepts(expected, [due[0] + 2**-10, *due[1:]])


@given(st.integers(1, 9), st.integers(1, 12))
def test_adaptive_windows_against_fractions(width, count):
    call = built(
        "AdaptiveAvgPool2d", Tensor(F, (1, 1, width), format="NCL"), (1, count), Tensor(F, (1, 1, count), format="NCL")
    )
    row = [Fraction(float(value)) for value in call.inputs["self"].flat]
    windows = [row[at * width // count : -(-(at + 1) * width // count)] for at in range(count)]
    assert numbers(call.expectation.outputs["out"]) == pytest.approx(
        [sum(each) / len(each) for each in windows], 1e-6, 1e-6
    )


def test_any_value_that_goes_to_a_repeated_place_may_stay():
    (expected,) = outputs("Scatter", filled(F, [1, 2]), 0, index([0, 0]), filled(F, [5, 6]), 0, F)
    assert [accepts(expected, values) for values in ([5, 2], [6, 2], [1, 2], [11, 2], [5, 5])] == [1, 1, 0, 0, 0]


def test_a_sum_into_the_output_may_round_each_step_but_lose_no_term():
    def total(values):
        return outputs("ScatterAdd", filled("FLOAT16", [0]), 0, index([0] * 3), filled("FLOAT16", values), "FLOAT16")[0]

    assert accepts(total([1024, 0.25, -1024]), [0])
    assert not accepts(total([1000, 1, -1000]), [0])


def test_an_index_out_of_range_is_hazardous_and_not_judged():
    expectation = built("Embedding", NINE, index([3]), F).expectation
    assert (expectation.form, expectation.hazardous) == ("unspecified", True)


def test_a_vast_stride_or_padding_costs_the_reference_no_memory():
    def pooled(kernel, stride, pads):
        return built("MaxPool", x, (kernel,), (stride,), 0, (pads,), (), 1, Tensor(F, (1, 1, 1)))

    x = filled(F, [[[-4, -3], [-1, -2]]])
    assert numbers(pooled(2, 2**40, 0).expectation.outputs["out"]) == [-1]
    assert numbers(pooled(2**40, 2**40, 2**39).expectation.outputs["out"]) == [-1]


def test_a_misfit_names_its_requirement():
    expectation = built("Permute", NINE, (0, 0), Tensor(F, (3, 3))).expectation
    assert expectation.status == 161002
    assert "dims is no order of the axes" in expectation.why


def described(release):
    return [
        spec for spec in load_documents(release).specs.values() if isinstance(traits_of(spec.api).family, Described)
    ]


def wasted(spec):
    """The samples that no product takes in any dtype, if they are more than a quarter."""
    left = None
    for on in sorted(spec.supported or ["a2"], key=lambda each: (each != "a2", each != "950")):
        calls = Assembler(spec, traits_of(spec.api), on)
        left = calls.samples if left is None else left
        for typing in filter(None, map(calls.typing, dict.fromkeys((F, *calls.listed[calls.lead.name])))):
            settings = calls.settings(typing)[:4]
            left = [
                each
                for each in left
                if all(calls.rules.check(calls.args(typing, {**way, **each.args})).broken for way in settings)
            ]
            if len(left) <= len(calls.samples) / 4:
                return []
    return left


def test_nearly_all_samples_are_valid_calls():
    """One that the page does not allow would judge no value."""
    assert {spec.api: len(left) for spec in described("9.1.0") if (left := wasted(spec))} == {}
