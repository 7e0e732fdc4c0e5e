"""Every arithmetic reference against the page's formula in mpmath."""

import math
from fractions import Fraction
from itertools import compress

import mpmath
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mpmath import mp, mpf

from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.families.pointwise import Pointwise
from aclnn_cts.cases.model.case import Scalar, Tensor
from aclnn_cts.cases.model.convert import to_numbers
from aclnn_cts.oracles.operators import operator_for
from aclnn_cts.oracles.operators.pointwise import gradients
from aclnn_cts.oracles.reference.outputs import Reading, permitted_readings
from tests.operators import exact
from tests.operators.calls import case_of, data_of, expected_of, reference, spec_of

TENSOR = object()
# DOUBLE has nothing wider to be computed in: this is how far its references may be from the truth.
DOUBLE_ULP = 8


def softplus(x):
    return mp.log1p(mp.exp(x))


def gelu_tanh(x):
    return x / (1 + mp.exp(-2 * mp.sqrt(2 / mp.pi) * (x + mpf("0.044715") * x**3)))


def elu(x, alpha, scale, input_scale):
    return scale * x if x > 0 else alpha * scale * mp.expm1(x * input_scale)


def logit(x, eps):
    z = min(max(x, eps), 1 - eps)
    return mp.log(z / (1 - z))


SELU = ("1.6732632423543772848170429916717", "1.0507009873554804934193349852946")
SAME_NAME = (
    "Sqrt Exp Expm1 Log Log10 Log1p Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh Erf Erfc Digamma"
)
# The entry point and its arguments, then the formula.
UNARY = {
    **{(name,): getattr(mp, name.lower()) for name in [*SAME_NAME.split(), "Erfinv"]},
    ("Rsqrt",): lambda x: 1 / mp.sqrt(x),
    ("Reciprocal",): lambda x: 1 / x,
    ("Square",): lambda x: x * x,
    ("Exp2",): lambda x: 2**x,
    ("Log2",): lambda x: mp.log(x, 2),
    ("Sinc",): mp.sincpi,
    ("Lgamma",): lambda x: mp.loggamma(x).real,
    ("AngleV2",): mp.arg,
    ("Logit", 0.125): logit,
    ("Sigmoid",): lambda x: 1 / (1 + mp.exp(-x)),
    ("LogSigmoid",): lambda x: -softplus(-x),
    ("Silu",): lambda x: x / (1 + mp.exp(-x)),
    ("Swish", 1.5): lambda x, beta: x / (1 + mp.exp(-beta * x)),
    ("FastGelu",): lambda x: x / (1 + mp.exp(-mpf("1.702") * x)),
    ("SquaredRelu",): lambda x: max(0, x) ** 2,
    ("Mish",): lambda x: x * mp.tanh(softplus(x)),
    ("Gelu",): gelu_tanh,
    ("GeluV2", 0): lambda x, mode: x * mp.ncdf(x),
    ("GeluV2", 1): lambda x, mode: gelu_tanh(x),
    ("Elu", 1.5, 2.0, 0.5): elu,
    ("Selu",): lambda x: elu(x, *map(mpf, SELU), 1),
    ("Celu", 2.0): lambda x, alpha: max(0, x) + min(0, alpha * mp.expm1(x / alpha)),
    ("LeakyRelu", 0.375): lambda x, slope: max(0, x) + slope * min(0, x),
    ("Softplus", 2.0, 4.0): lambda x, beta, limit: x if beta * x > limit else softplus(beta * x) / beta,
    ("Softshrink", 0.5): lambda x, limit: x - limit if x > limit else x + limit if x < -limit else 0,
    ("Shrink", 0.5, 1.5): lambda x, limit, bias: x - bias if x > limit else x + bias if x < -limit else 0,
    ("Hardsigmoid",): lambda x: 1 if x > 3 else 0 if x <= -3 else x / 6 + 0.5,
    ("Hardswish",): lambda x: x if x >= 3 else 0 if x <= -3 else x * (x + 3) / 6,
    ("RoundDecimals", 1): lambda x, decimals: mp.nint(x * 10) / 10,
    ("RoundDecimals", -1): lambda x, decimals: mp.nint(x / 10) * 10,
}
SEVERAL = {
    ("Add", TENSOR, 2.5): lambda a, b, alpha: a + alpha * b,
    ("AddRelu", TENSOR, 2.5): lambda a, b, alpha: max(0, a + alpha * b),
    ("MaskedScale", TENSOR, 1.25): lambda x, mask, scale: x * mask * scale,
    ("Sub", TENSOR, 2.5): lambda a, b, alpha: a - alpha * b,
    ("Rsub", TENSOR, 2.5): lambda a, b, alpha: b - alpha * a,
    ("Mul", TENSOR): lambda a, b: a * b,
    ("Div", TENSOR): lambda a, b: a / b,
    ("DivMod", TENSOR, 0): lambda a, b, mode: a / b,
    ("FloorDivide", TENSOR): lambda a, b: mp.floor(a / b),
    ("FmodTensor", TENSOR): lambda a, b: a - int(a / b) * b,
    ("RemainderTensorTensor", TENSOR): lambda a, b: a - mp.floor(a / b) * b,
    ("PowTensorTensor", TENSOR): mp.power,
    ("Addcmul", TENSOR, TENSOR, 2.5): lambda x, a, b, value: x + value * a * b,
    ("Addcdiv", TENSOR, TENSOR, 2.5): lambda x, a, b, value: x + value * a / b,
    ("Lerp", TENSOR, TENSOR): lambda a, b, weight: a + weight * (b - a),
    ("Lerps", TENSOR, 0.75): lambda a, b, weight: a + weight * (b - a),
    ("Atan2", TENSOR): mp.atan2,
    ("LogAddExp", TENSOR): lambda a, b: mp.log(mp.exp(a) + mp.exp(b)),
    ("LogAddExp2", TENSOR): lambda a, b: mp.log(2**a + 2**b, 2),
    ("XLogYTensor", TENSOR): lambda x, y: x * mp.log(y),
    ("Xlog1py", TENSOR): lambda x, y: x * mp.log1p(y),
}
FORMULAS = UNARY | SEVERAL
# Their results cancel or magnify a rounded argument, so in DOUBLE the error is bounded at the scale of the inputs.
ILL_CONDITIONED = (
    "Add AddRelu Sub Rsub Addcmul Addcdiv Lerp Lerps LogAddExp LogAddExp2 Lgamma Digamma Gelu GeluV2 Erfc "
    "Swish FastGelu"
)
COMPLEX = (
    "Sqrt Rsqrt Exp Expm1 Log Log2 Log10 Log1p Sin Cos Tan Sinc Asin Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh "
    "Reciprocal Square Sigmoid Add Sub Mul Div PowTensorTensor"
)


@pytest.fixture(autouse=True)
def _high_precision():
    with mp.workprec(200):
        yield


def truth(formula, arguments):
    """None outside the real domain and at poles."""
    try:
        value = mpmath.mpmathify(formula(*map(mpmath.mpmathify, arguments)))
    except (ZeroDivisionError, ValueError):
        return None
    return value if mp.isfinite(value) else None


def as_fraction(value):
    """Far outside every dtype's range, a stand-in that rounds the same way."""
    if not value or mp.mag(value) < -1200:
        return Fraction(0)
    sign, digits, exponent, _ = mpf(value)._mpf_
    return (-1) ** sign * digits * Fraction(2) ** min(exponent, 1200)


def generated(key, dtype, recipe, count, out=None):
    """The arguments of each element of a call with the suite's own data, and its reference."""
    name, *rest = key
    spec = spec_of(name)
    args = [
        Tensor(dtype, (count,))
        if value is TENSOR
        else Scalar(dtype, value)
        if param.kind == "scalar" and value is not None
        else value
        for param, value in zip(spec.inputs, (TENSOR, *rest), strict=True)
    ]
    case = case_of(name, *args, Tensor(out or dtype, (count,)), recipe=recipe)
    data = data_of(case)
    columns = [
        to_numbers(data[param.name]) if value is TENSOR else [value] * count
        for param, value in zip(spec.inputs, (TENSOR, *rest), strict=True)
    ]
    return list(zip(*columns, strict=True)), expected_of(case, Reading(dtype))


def check(key, dtype, arguments, got):
    true = truth(FORMULAS[key], arguments)
    if true is None:
        return False
    if true.imag:
        assert math.isnan(got), arguments
        return False
    wanted = exact.nearest(as_fraction(true.real), dtype)
    if got != wanted:
        assert math.isfinite(got), (arguments, got, wanted)
        scale = max([abs(wanted), *(abs(x) for x in (*arguments, 1) if key[0] in ILL_CONDITIONED.split())])
        # A narrower dtype misses the nearest number only where the double that it is rounded from was a tie.
        limit = DOUBLE_ULP * exact.ulp(scale, "DOUBLE") + (dtype != "DOUBLE") * exact.ulp(abs(wanted), dtype) / 2
        assert abs(Fraction(got) - as_fraction(true.real)) <= limit, (arguments, got, wanted)
    return True


@pytest.mark.parametrize("key", FORMULAS, ids=lambda key: key[0])
def test_references_are_correctly_rounded_on_the_suites_own_data(key):
    for dtype in exact.FLOATS:
        checked = 0
        for recipe in ("random", "sweep", "edges") if key in UNARY else ("random",):
            rows, expected = generated(key, dtype, recipe, 24 if key[0] == "Erfinv" else 100)
            unsettled = () if expected.open is None else compress(rows, expected.open)
            assert all(key[0] == "Shrink" and math.isnan(row[0]) for row in unsettled)
            for arguments, got in zip(rows, to_numbers(expected.values), strict=True):
                # mpmath has no signed zero, and takes minutes over the exponential of 1e300.
                if all(math.isfinite(x) and abs(x) < 1e6 for x in arguments) and arguments[0] != 0:
                    checked += check(key, dtype, arguments, got)
        assert checked >= 20


@pytest.mark.parametrize("key", SEVERAL, ids=lambda key: key[0])
@settings(max_examples=25)
@given(data=st.data())
def test_references_of_several_operands_on_any_floats(key, data):
    number = st.floats(2**-10, 2**10, width=32).flatmap(lambda x: st.sampled_from([x, -x]))
    arguments = [data.draw(number) if value is TENSOR else value for value in (TENSOR, *key[1:])]
    inputs = [[x] if value is TENSOR else x for x, value in zip(arguments, (TENSOR, *key[1:]), strict=True)]
    check(key, "FLOAT", arguments, to_numbers(reference(key[0], "FLOAT", *inputs).values)[0])


@pytest.mark.parametrize("key", [key for key in FORMULAS if key[0] in COMPLEX.split()], ids=lambda key: key[0])
def test_complex_references(key):
    rows, expected = generated(key, "COMPLEX64", "random", 40)
    assert (expected.open, expected.accuracy) == (None, "FLOAT")
    for arguments, got in zip(rows, to_numbers(expected.values), strict=True):
        true = truth(FORMULAS[key], arguments)
        assert abs(got - true) <= 2**-23 * abs(true), arguments


def test_references_between_real_and_complex():
    for key, dtype, out, formula in (
        (("Abs",), "COMPLEX64", "FLOAT", abs),
        (("AngleV2",), "COMPLEX64", "FLOAT", mp.arg),
        (("Sign",), "COMPLEX64", "COMPLEX64", mp.sign),
        (("Polar", TENSOR), "FLOAT", "COMPLEX64", lambda size, angle: size * mp.expj(angle)),
    ):
        rows, expected = generated(key, dtype, "random", 40, out)
        assert expected.accuracy == "FLOAT"
        for arguments, got in zip(rows, to_numbers(expected.values), strict=True):
            assert abs(got - truth(formula, arguments)) <= 2**-23 * abs(got)
    extreme = reference("Abs", "COMPLEX64", [3 * 2.0**100 + 4j * 2.0**100, 3 * 2.0**-100 + 4j * 2.0**-100], out="FLOAT")
    assert (to_numbers(extreme.values), extreme.open) == ([5 * 2.0**100, 5 * 2.0**-100], None)


def test_no_pointwise_arithmetic_lacks_a_formula_here():
    elsewhere = [operator.names for operator in gradients.OPERATORS]  # in test_gradients.py
    tested = {operator_for(f"aclnn{name}") for name, *_ in (*FORMULAS, ["Polar"], *elsewhere)}
    operators = {operator_for(api) for api in load_documents("9.1.0").specs}
    pointwise = {operator for operator in operators if isinstance(operator.traits.family, Pointwise)}
    assert [operator.names for operator in pointwise - tested if not operator.traits.exact] == []


def test_both_formulas_of_an_ambiguous_page():
    for name, variant, formula in (
        ("Gelu", "erf", lambda x: x * mp.ncdf(x)),
        ("Lgamma", "of-size", lambda x: mp.loggamma(abs(x))),
        ("Digamma", "of-size", lambda x: mp.diff(lambda t: mp.loggamma(abs(t)), x)),
    ):
        assert variant in operator_for(f"aclnn{name}").readings
        got = to_numbers(reference(name, "FLOAT", [-2.5, 0.75], variant=variant).values)
        assert got == [exact.nearest(as_fraction(formula(mpf(x))), "FLOAT") for x in (-2.5, 0.75)]


def test_a_scalar_may_be_rounded_or_kept_wide_only_where_no_table_decides():
    def readings(name, scalar):
        case = case_of(name, Tensor("FLOAT16", (1,)), Scalar("DOUBLE", scalar), Tensor("FLOAT16", (1,)))
        found = permitted_readings(operator_for(case.api), spec_of(name).params, case.args, "a2", "FLOAT16")
        return [reading.wide_scalars for reading in found]

    assert (readings("Muls", 1e5), readings("Muls", 0.5), readings("GtScalar", 0.1)) == (
        [False, True],
        [False],
        [False],
    )
    results = [reference("Muls", "FLOAT16", [0.25], Scalar("DOUBLE", 1e5), wide=wide) for wide in (False, True)]
    assert [to_numbers(each.values) for each in results] == [[math.inf], [24992]]
