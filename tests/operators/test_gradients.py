"""The gradients against their pages' formulas in mpmath, and against the derivatives of the forward functions."""

from math import inf, isfinite, nan

import pytest
from mpmath import mp, mpf

from aclnn_cts.cases.model.case import Scalar, Tensor
from aclnn_cts.cases.model.convert import to_numbers
from aclnn_cts.oracles.operators import operator_for
from aclnn_cts.oracles.operators.pointwise import gradients
from aclnn_cts.oracles.reference.expectation import oracle_for
from tests.operators import exact
from tests.operators.calls import case_of, kind_of, reference, spec_of
from tests.operators.test_arithmetic_references import (
    DOUBLE_ULP,
    SELU,
    TENSOR,
    UNARY,
    as_fraction,
    elu,
    gelu_tanh,
    generated,
)

ALPHA, SCALE = map(float, SELU)
# Clear of every knee and bound below, and on both sides of each.
POINTS = (-7.5, -3.25, -2.75, -1.28125, -0.25, 0.0625, 0.25, 0.75, 0.9375, 1.75, 2.25, 2.75, 3.25, 9.0)


@pytest.fixture(autouse=True)
def _high_precision():
    with mp.workprec(200):
        yield


def sigmoid(x):
    return 1 / (1 + mp.exp(-x))


def swish_slope(x, beta):
    swish = x * sigmoid(beta * x)
    return beta * swish + sigmoid(beta * x) * (1 - beta * swish)


def fast_gelu_slope(x):
    z = mpf("1.702") * x
    return ((sigmoid(z) - 1) * -z + 1) * sigmoid(z)


def gelu_slope(x):
    return (1 + mp.erf(x / mp.sqrt(2))) / 2 + x / mp.sqrt(2 * mp.pi) * mp.exp(-x * x / 2)


def forward(*key):
    return lambda x: UNARY[key](x, *key[1:])


def slope_of(function):
    return lambda x: mp.diff(function, x)


def selu_slope(y):
    """The page's, which is in x, with the scale that it lacks."""
    return SCALE * (ALPHA * mp.exp(mp.log1p(y / SCALE / ALPHA)).real if y < 0 else 1)


# The entry point and its arguments after the gradient; the page's slope at the first of these tensors; the forward
# function. Where the page has no formula, the slope is the forward function's.
OF_INPUT = {
    ("LogSigmoidBackward", TENSOR, TENSOR): (lambda x: 1 / (1 + mp.exp(x)), forward("LogSigmoid")),
    ("SiluBackward", TENSOR): (lambda x: sigmoid(x) * (1 + x - x * sigmoid(x)), forward("Silu")),
    ("SwishBackward", TENSOR, 1.5): (lambda x: swish_slope(x, 1.5), forward("Swish", 1.5)),
    ("SwishBackward", TENSOR, None): (lambda x: swish_slope(x, 1), forward("Silu")),
    ("FastGeluBackward", TENSOR): (fast_gelu_slope, forward("FastGelu")),
    ("MishBackward", TENSOR): (slope_of(forward("Mish")), forward("Mish")),
    ("GeluBackward", TENSOR): (gelu_slope, forward("GeluV2", 0)),
    ("GeluBackwardV2", TENSOR, "none"): (gelu_slope, forward("GeluV2", 0)),
    ("GeluBackwardV2", TENSOR, "tanh"): (slope_of(gelu_tanh), gelu_tanh),
    ("SoftplusBackward", TENSOR, 2.0, 4.0): (lambda x: sigmoid(2 * x) if x <= 2 else 1, forward("Softplus", 2.0, 4.0)),
    ("EluBackward", 1.5, 2.0, 0.5, False, TENSOR): (
        lambda x: 2 if x > 0 else 0.5 * 1.5 * 2 * mp.exp(x * 0.5),
        forward("Elu", 1.5, 2.0, 0.5),
    ),
    ("LeakyReluBackward", TENSOR, 0.375, False): (lambda x: 1 if x > 0 else 0.375, forward("LeakyRelu", 0.375)),
    ("HardsigmoidBackward", TENSOR): (lambda x: mpf(-3 < x < 3) / 6, forward("Hardsigmoid")),
    ("HardswishBackward", TENSOR): (lambda x: 0 if x < -3 else 1 if x > 3 else x / 3 + 0.5, forward("Hardswish")),
    ("HardswishBackwardV2", TENSOR): (lambda x: 0 if x <= -3 else 1 if x >= 3 else x / 3 + 0.5, forward("Hardswish")),
    ("HardtanhBackward", TENSOR, -2.5, 2.0): (lambda x: int(-2.5 <= x <= 2), lambda x: min(max(x, -2.5), 2)),
    ("ThresholdBackward", TENSOR, 0.5): (lambda x: int(x > 0.5), lambda x: x if x > 0.5 else 20),
    ("HardshrinkBackward", TENSOR, 0.5): (lambda x: int(x > 0.5 or x < -0.5), lambda x: x * (abs(x) > 0.5)),
    ("SoftshrinkBackward", TENSOR, 0.5): (lambda x: int(x > 0.5 or x < -0.5), forward("Softshrink", 0.5)),
    ("LogitGrad", TENSOR, 0.125): (lambda x: 1 / (x * (1 - x)) if 0.125 <= x <= 0.875 else 0, forward("Logit", 0.125)),
}
# These are given the forward function's result.
OF_RESULT = {
    ("SigmoidBackward", TENSOR): (lambda y: y * (1 - y), sigmoid),
    ("TanhBackward", TENSOR): (lambda y: 1 - y**2, mp.tanh),
    ("EluBackward", 1.5, 2.0, 0.5, True, TENSOR): (
        lambda y: 2 if y > 0 else 0.5 * (y + 1.5 * 2),
        lambda x: elu(x, 1.5, 2, 0.5),
    ),
    ("SeluBackward", TENSOR): (selu_slope, forward("Selu")),
    ("LeakyReluBackward", TENSOR, 0.375, True): (lambda y: 1 if y > 0 else 0.375, forward("LeakyRelu", 0.375)),
}
GRADIENTS = OF_INPUT | OF_RESULT
each_gradient = pytest.mark.parametrize("key", GRADIENTS, ids=lambda key: key[0])


def gradient_first(name, arguments):
    """Swaps the two tensors of the one prototype that has the gradient second."""
    return (arguments[1], arguments[0], *arguments[2:]) if name == "LogitGrad" else arguments


def test_no_gradient_lacks_a_formula_here():
    assert {name for name, *_ in GRADIENTS} == {name for operator in gradients.OPERATORS for name in operator.names}


@each_gradient
def test_references_are_the_pages_formulas_on_the_suites_own_data(key):
    slope, _ = GRADIENTS[key]
    for dtype in exact.FLOATS:
        checked = 0
        for recipe in ("random", "sweep", "edges"):
            rows, expected = generated(key, dtype, recipe, 200 if recipe == "edges" else 60)
            for at, (row, got) in enumerate(zip(rows, to_numbers(expected.values), strict=True)):
                arguments = gradient_first(key[0], row)
                g, x = arguments[0], arguments[key.index(TENSOR)]
                unsettled = expected.open is not None and expected.open[at]
                assert not unsettled or x != x or (key[0] == "SeluBackward" and x < -1.75), row
                if unsettled or not (abs(g) < 1e4 and abs(x) < 100):
                    continue
                true = as_fraction(g * mpf(slope(mpf(x))))
                wanted = exact.nearest(true, dtype)
                # Slopes cancel beside their roots, so DOUBLE's own error is measured at the gradient's size.
                limit = DOUBLE_ULP * exact.ulp(max(abs(g), float(abs(true))), "DOUBLE")
                limit += (dtype != "DOUBLE") * exact.ulp(float(abs(true)), dtype) / 2
                assert got == wanted or (isfinite(got) and abs(as_fraction(got) - true) <= limit), (row, got, wanted)
                checked += 1
        assert checked >= 100


@each_gradient
def test_references_are_the_derivatives_of_the_forward_functions(key):
    name, *rest = key
    _, function = GRADIENTS[key]
    given = [float(function(mpf(x))) for x in POINTS] if key in OF_RESULT else list(POINTS)
    inputs = gradient_first(name, [[-1.5] * len(POINTS), *(given if each is TENSOR else each for each in rest)])
    got = to_numbers(reference(name, "DOUBLE", *inputs).values)
    assert got == pytest.approx([float(-1.5 * mp.diff(function, x)) for x in POINTS], rel=1e-8, abs=1e-30)


def test_the_second_readings():
    def second(name, variant, given):
        assert operator_for(f"aclnn{name}").readings == (variant,)
        return to_numbers(reference(name, "DOUBLE", [1] * len(given), given, variant=variant).values)

    assert second("GeluBackward", "tanh", list(POINTS)) == pytest.approx([mp.diff(gelu_tanh, x) for x in POINTS])
    results = [float(forward("Selu")(mpf(x))) for x in POINTS]
    as_written = [ALPHA * mp.exp(x) if x < 0 else 1 for x in POINTS]
    assert second("SeluBackward", "unscaled", results) == pytest.approx(as_written)


def test_the_complex_sigmoid_gradient_is_not_conjugated():
    expected = reference("SigmoidBackward", "COMPLEX64", [2j], [0.5 + 1j])
    assert to_numbers(expected.values) == [2j * (0.5 + 1j) * (0.5 - 1j)]


@pytest.mark.parametrize(
    ("name", "dtype", "inputs", "right", "wrong"),
    [
        ("HardswishBackward", "FLOAT", ([2], [3]), [3], [2]),
        ("HardswishBackward", "FLOAT", ([2], [-3]), [-1], [0]),
        ("HardswishBackwardV2", "FLOAT", ([2], [3]), [2], [3]),
        ("HardswishBackwardV2", "FLOAT", ([2], [-3]), [0], [-1]),
        ("HardswishBackwardV2", "FLOAT", ([inf], [-4]), [nan], [0]),
        ("HardsigmoidBackward", "FLOAT", ([6], [3]), [0, 1], [0.5]),
        ("HardsigmoidBackward", "FLOAT", ([inf], [4]), [0, nan], [inf]),
        ("HardtanhBackward", "FLOAT", ([5], [2], -2, 2), [5], [0]),
        ("HardtanhBackward", "FLOAT", ([5], [nan], -2, 2), [5], [0, nan]),
        ("HardtanhBackward", "FLOAT", ([-5], [3], -2, 2), [0.0, -0.0], [-5]),
        ("HardshrinkBackward", "FLOAT", ([5], [0], -1), [0], [5]),
        ("ThresholdBackward", "FLOAT", ([5], [nan], 0), [0], [5, nan]),
        ("ThresholdBackward", "INT64", ([2**53 + 1], [2**53 + 1], 2**53), [2**53 + 1], [0, 2**53]),
        ("LeakyReluBackward", "FLOAT", ([4], [0], 0.5, False), [2], [4]),
        ("EluBackward", "FLOAT", ([4], 3, 1, 1, False, [0]), [12], [4]),
        ("SoftplusBackward", "FLOAT", ([1], [1], 1, 1), [0.7310586], [1]),
        ("SeluBackward", "FLOAT", ([1], [0]), [SCALE], [SCALE * ALPHA]),
        ("SeluBackward", "INT8", ([100], [-1]), [75, 76], [74, 77]),
        ("SiluBackward", "FLOAT", ([2], [inf]), [nan, 2], [0, inf]),
        ("SiluBackward", "FLOAT", ([2], [1e30]), [2], [0, nan]),
        ("MishBackward", "FLOAT", ([2], [-inf]), [nan, 0], [2]),
        ("GeluBackwardV2", "FLOAT16", ([2], [300], "tanh"), [2], [nan, inf]),
        ("LogitGrad", "FLOAT", ([2], [1], -1.0), [nan], [0]),
        ("LogitGrad", "FLOAT", ([2], [1], 0.0), [0], [nan]),
        ("LogitGrad", "FLOAT", ([0], [1], 0.125), [0, inf], [nan]),
        ("LogitGrad", "FLOAT", ([0.5], [1], 2.0), [0, nan], [4]),
        ("LogitGrad", "FLOAT", ([0.5], [1], inf), [0], [nan]),
        ("LogitGrad", "FLOAT", ([0.5], [1], nan), [nan], [0, 4]),
        ("AddRelu", "FLOAT", ([nan], [1], 2), [nan, 0], [2]),
        ("AddRelu", "INT8", ([100], [50], 1), [0], [127]),
        ("SquaredRelu", "FLOAT", ([nan],), [nan], [0]),
        ("SquaredRelu", "FLOAT", ([-inf],), [0], [nan, inf]),
        ("Swish", "FLOAT", ([inf], -1), [nan, 0], [inf]),
        ("Swish", "FLOAT", ([1], None), [0.7310586], [0.5]),
    ],
)
def test_what_passes_and_what_fails_at_knees_and_special_values(name, dtype, inputs, right, wrong):
    expected = reference(name, dtype, *inputs)
    assert [value for value in (*right, *wrong) if kind_of(expected, [value])] == wrong


@each_gradient
def test_no_leeway_hides_an_error_of_one_percent(key):
    _, expected = generated(key, "FLOAT", "random", 50)
    assert kind_of(expected, expected.values * expected.values.dtype.type(1.01))


def floats(*shapes):
    return [Tensor("FLOAT", shape) for shape in shapes]


THREE = floats((2,), (2,), (2,))


@pytest.mark.parametrize(
    ("name", "product", "args", "form"),
    [
        ("TanhBackward", "a2", floats((3, 2), (2,), (3, 2)), "unspecified"),
        ("TanhBackward", "a2", floats((3, 2), (3,), (3, 2)), "error"),
        ("ThresholdBackward", "950", (*THREE[:2], Scalar("FLOAT", 0.0), THREE[2]), "success"),
        ("ThresholdBackward", "950", (*THREE[:2], Scalar("FLOAT", 1.0), THREE[2]), "unspecified"),
        ("ThresholdBackward", "a2", (*THREE[:2], Scalar("FLOAT", 1.0), THREE[2]), "success"),
        ("SoftshrinkBackward", "a2", (*THREE[:2], Scalar("FLOAT", -1.0), THREE[2]), "error"),
        ("GeluBackwardV2", "a2", (*THREE[:2], "erf", THREE[2]), "error"),
    ],
)
def test_a_page_that_denies_its_own_rule_leaves_only_those_calls_open(name, product, args, form):
    case = case_of(name, *args)
    assert oracle_for(spec_of(name), operator_for(case.api), product).expect(case).form == form
