"""The exact operators, and integer arithmetic, against Python's own integers and fractions."""

import math
import operator
from fractions import Fraction
from functools import cache
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aclnn_cts.cases.model.case import Scalar, Tensor
from aclnn_cts.cases.model.convert import to_numbers
from aclnn_cts.cases.specs.spec import Limit
from aclnn_cts.oracles.operators import operator_for
from aclnn_cts.oracles.operators.definition import LeftOpen
from aclnn_cts.oracles.reference.expectation import oracle_for
from tests.operators import exact
from tests.operators.calls import case_of, data_of, reference, spec_of, tensor

NAN, INF = math.nan, math.inf

BASELINE = {
    "Abs": abs,
    "BitwiseNot": lambda x: not x if isinstance(x, bool) else -x - 1,
    "ClampMax": lambda x, bound: NAN if x != x or bound != bound else min(x, bound),
    "Threshold": lambda x, threshold, value: x if x > threshold else value,
    "GtTensor": operator.gt,
}
ENTRY_POINTS = (*BASELINE, "InplaceClampMax", "InplaceThreshold", "InplaceGtTensor")


def baseline_case(name, dtypes, inputs):
    params = spec_of(name, "baseline").params
    args = [
        Tensor(dtype, (3,))
        if values is None
        else Scalar(dtype, values[0])
        if p.kind == "scalar"
        else tensor(dtype, values)
        for p, dtype, values in zip(params, dtypes, [*inputs, None][: len(params)], strict=True)
    ]
    return case_of(name, *args, docs="baseline")


def baseline_oracle(name):
    return oracle_for(spec_of(name, "baseline"), operator_for(f"aclnn{name}"), "a2")


@cache
def valid_dtypes(name):
    spec = spec_of(name, "baseline")
    lists = [[dtype for dtype in param.dtypes_on("a2") if dtype in exact.REAL] for param in spec.params]
    ones = [[1, 1, 1]] * len(spec.inputs)
    oracle = baseline_oracle(name)
    return [each for each in product(*lists) if oracle.expect(baseline_case(name, each, ones)).form == "success"]


@pytest.mark.parametrize("name", ENTRY_POINTS)
@settings(max_examples=150)
@given(data=st.data())
def test_baseline_operators_in_every_documented_dtype_combination(name, data):
    spec = spec_of(name, "baseline")
    dtypes = data.draw(st.sampled_from(valid_dtypes(name)))
    inputs = [
        [data.draw(exact.numbers(dtype))] * 3
        if param.kind == "scalar"
        else data.draw(st.lists(exact.numbers(dtype), min_size=3, max_size=3))
        for param, dtype in zip(spec.inputs, dtypes, strict=False)
    ]
    if len(inputs) > 1 and (tie := exact.cast(inputs[1][0], dtypes[0])) is not None:
        inputs[0][0] = tie
    case = baseline_case(name, dtypes, inputs)
    expectation = baseline_oracle(name).expect(case, data_of(case, docs="baseline"))
    compute, output = expectation.compute, dtypes[0 if "Inplace" in name else -1]
    scalars = [values[0] for param, values in zip(spec.inputs, inputs, strict=True) if param.kind == "scalar"]
    if compute in exact.INTS and any(exact.cast(value, compute) != value for value in scalars):
        assert expectation.form == "unspecified"
        return
    (expected,) = expectation.outputs.values()
    for index, got in enumerate(to_numbers(expected.values)):
        operands = [exact.cast(values[index], compute) for values in inputs]
        result = BASELINE[name.removeprefix("Inplace")](*operands)
        wanted = exact.cast(result if "Gt" in name else exact.cast(result, compute), output)
        if expected.open_sign is not None and expected.open_sign[index]:
            assert operands == [0, 0]
            assert got == 0
        elif expected.open is not None and expected.open[index]:
            assert wanted is None or compute == "INT32"  # Threshold's stated range
        else:
            assert exact.same(got, wanted), (operands, got, wanted)


def truncated(a, b):
    return math.trunc(Fraction(a, b))


ON_INTEGERS = {
    ("Add", 3): lambda a, b: a + 3 * b,
    ("Sub", 3): lambda a, b: a - 3 * b,
    ("Rsub", 3): lambda a, b: b - 3 * a,
    ("Mul",): operator.mul,
    ("DivMod", 1): truncated,
    ("DivMod", 2): operator.floordiv,
    ("FloorDivide",): operator.floordiv,
    ("FmodTensor",): lambda a, b: a - truncated(a, b) * b,
    ("RemainderTensorTensor",): operator.mod,
    ("Gcd",): math.gcd,
    ("BitwiseAndTensor",): operator.and_,
    ("BitwiseOrTensor",): operator.or_,
    ("BitwiseXorTensor",): operator.xor,
    ("Maximum",): max,
    ("Minimum",): min,
    ("EqTensor",): operator.eq,
    ("NeTensor",): operator.ne,
    ("GeTensor",): operator.ge,
    ("LeTensor",): operator.le,
    ("LtTensor",): operator.lt,
    ("IsClose", 0.0, 2.0, False): lambda a, b: abs(a - b) <= 2,
}


@pytest.mark.parametrize("dtype", exact.INTS)
@settings(max_examples=25)
@given(data=st.data())
def test_integer_operators_wrap_as_python_integers_do(dtype, data):
    low = exact.int_range(dtype)[0]
    pair = st.tuples(exact.numbers(dtype), exact.numbers(dtype)).filter(
        lambda p: p[1] and p not in ((low, -1), (low, low), (0, low))
    )
    a, b = map(list, zip(*data.draw(st.lists(pair, min_size=2, max_size=5)), strict=True))
    for (name, *rest), model in ON_INTEGERS.items():
        expected = reference(name, dtype, a, b, *rest)
        assert (expected.open, expected.accuracy) == (None, "")
        assert to_numbers(expected.values) == [
            exact.cast(int(model(*each)), dtype) for each in zip(a, b, strict=True)
        ], name
    counts = [number % exact.INTS[dtype][0] for number in b]
    for name, model in (("LeftShift", operator.lshift), ("RightShift", operator.rshift), ("PowTensorTensor", pow)):
        wanted = [exact.cast(model(*each), dtype) for each in zip(a, counts, strict=True)]
        assert to_numbers(reference(name, dtype, a, counts).values) == wanted, name


ROUNDINGS = {"Ceil": math.ceil, "Floor": math.floor, "Trunc": math.trunc, "Round": round, "Frac": lambda x: x - int(x)}


@pytest.mark.parametrize("dtype", exact.FLOATS)
@settings(max_examples=50)
@given(data=st.data())
def test_rounding_and_whole_quotients_match_fractions(dtype, data):
    a, b = (data.draw(exact.numbers(dtype).filter(lambda x: x and math.isfinite(x))) for _ in range(2))
    for name, model in ROUNDINGS.items():
        assert to_numbers(reference(name, dtype, [a]).values) == [model(Fraction(a))], name
    # A product rounds, so that the quotient falls just beside a whole number.
    for dividend in (a, exact.nearest(Fraction(b) * 7, dtype)):
        if math.isfinite(dividend) and abs(quotient := Fraction(dividend) / Fraction(b)) < 2**50:
            for mode, whole in ((1, math.trunc), (2, math.floor)):
                got = to_numbers(reference("DivMod", dtype, [dividend], [b], mode).values)
                assert got == [exact.nearest(whole(quotient), dtype)], (dividend, b, mode)


@pytest.mark.parametrize(
    ("name", "dtype", "inputs", "wanted"),
    [
        ("Clamp", "FLOAT", ([-9, 0, 9], 3, 1), [3, 3, 3]),
        ("Clamp", "INT8", ([-9, 0, 9], None, 1), [-9, 0, 1]),
        ("Clamp", "INT8", ([-9, 0, 9], 1, None), [1, 1, 9]),
        ("Hardtanh", "FLOAT", ([-9, NAN, 9], -1, 1), [-1, NAN, 1]),
        ("Hardshrink", "FLOAT", ([-0.75, -0.5, 0.5, 0.75, NAN], 0.5), [-0.75, 0, 0, 0.75, 0]),
        ("Heaviside", "FLOAT", ([-1, -0.0, 2], [7, 7, 7]), [0, 7, 1]),
        ("NanToNum", "FLOAT16", ([NAN, INF, -INF, 2], 1.0, 1e30, -7.0), [1, INF, -7, 2]),
        ("RemainderTensorTensor", "INT32", ([5, -5], [0, 0]), [5, -5]),
        ("RightShift", "INT8", ([-8, 8], [-1, -100]), [-8, 8]),
        ("PowTensorTensor", "INT32", ([1, -1, -1], [-5, -5, -4]), [1, -1, 1]),
        ("Add", "BOOL", ([True, False], [True, False], True), [True, False]),
        ("SWhere", "INT8", (tensor("UINT8", [0, 2]), [1, 2], [3, 4]), [3, 2]),
        ("InplaceMaskedFillScalar", "INT8", ([1, 2], tensor("BOOL", [True, False]), Scalar("DOUBLE", -2.9)), [-2, 2]),
        (
            "LogicalXor",
            "BOOL",
            (tensor("FLOAT", [1e-40, NAN, -0.0]), tensor("INT16", [0, 256, 0])),
            [True, False, False],
        ),
        ("IsInTensorScalar", "INT8", ([1, 2], 2, False, True), [1, 0]),
    ],
)
def test_what_a_page_settles_is_judged(name, dtype, inputs, wanted):
    expected = reference(name, dtype, *inputs)
    assert expected.open is None
    assert all(exact.same(a, type(a)(b)) for a, b in zip(to_numbers(expected.values), wanted, strict=True))


def test_a_cast_gives_zero_for_nan_and_leaves_only_the_unrepresentable_open():
    expected = reference("Cast", "FLOAT", [NAN, -128.9, 127.9, 128, INF], "INT8", out="INT8")
    assert to_numbers(expected.values)[:3] == [0, -128, 127]
    assert expected.open.tolist() == [False, False, False, True, True]


def test_the_first_generation_saturates_a_power():
    expected = reference("PowTensorTensor", "INT8", [2, -2, -2, 2], [7, 7, 9, 6], variant="saturated")
    assert to_numbers(expected.values) == [127, -128, -128, 64]


@pytest.mark.parametrize(
    ("name", "dtype", "inputs"),
    [
        ("FloorDivide", "INT8", ([1, 2], [1, 0])),
        ("FmodTensor", "INT64", ([-(2**63)], [-1])),
        ("DivMod", "FLOAT", ([1], [1], 3)),
        ("ClampMax", "INT8", ([1], Scalar("INT64", 300))),
        ("BitwiseNot", "FLOAT", ([1],)),
        ("Floor", "COMPLEX64", ([1j],)),
    ],
)
def test_calls_that_no_page_settles_are_left_open(name, dtype, inputs):
    with pytest.raises(LeftOpen):
        reference(name, dtype, *inputs)


def test_only_elements_beyond_a_stated_range_are_open():
    ranged = Limit(kind="accuracy", says="", low=-10, high=10)
    assert reference("Sin", "FLOAT", [-11, -10, NAN, 10.5], limits=[ranged]).open.tolist() == [True, False, False, True]
    vague = Limit(kind="accuracy", says="")
    assert reference("Muls", "INT32", [3, 2**23, 2**23 + 1], 2, limits=[vague]).open.tolist() == [False, False, True]
    assert reference("FloorDivide", "FLOAT16", [3], [2], limits=[vague]).open is None
    assert reference("LeftShift", "INT8", [1, 1, 1], [7, 8, -1]).open.tolist() == [False, True, True]
