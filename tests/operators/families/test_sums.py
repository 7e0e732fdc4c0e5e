"""Sums against exact arithmetic: every order of adding passes, and a lost term does not."""

from fractions import Fraction
from functools import reduce
from itertools import accumulate
from math import prod

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mpmath import mp, mpf

from aclnn_cts.cases.model.case import Scalar, Tensor
from tests.operators import exact
from tests.operators.families.calls import accepts, built, filled, numbers, outputs

F = "FLOAT"
terms = st.lists(
    st.floats(-(2.0**20), 2.0**20, width=32).filter(lambda x: not 0 < abs(x) < 1e-6), min_size=1, max_size=40
)
rows = st.lists(st.integers(-256, 256).map(lambda n: n / 64), min_size=3, max_size=12, unique=True)


def add(a, b):
    return exact.nearest(Fraction(a) + Fraction(b), F)


def in_any_order(values, random):
    """Adds any two partial sums, until one is left."""
    values = list(values)
    while len(values) > 1:
        random.shuffle(values)
        values.append(add(values.pop(), values.pop()))
    return values[0]


@given(terms, st.randoms(use_true_random=False))
def test_a_sum_passes_in_any_order(values, random):
    (total,) = outputs("ReduceSum", filled(F, values), (0,), False, F, F)
    assert accepts(total, [in_any_order(values, random)])
    assert accepts(total, [reduce(add, sorted(values, key=abs, reverse=True))])
    assert not accepts(total, [float(sum(map(Fraction, values))) + sum(map(abs, values)) / 100 + 1])


@given(terms)
def test_a_running_sum_passes_when_each_step_is_rounded(values):
    (totals,) = outputs("Cumsum", filled(F, values), 0, F, F)
    assert accepts(totals, accumulate(values, add))


@given(terms, st.randoms(use_true_random=False))
def test_a_product_of_vectors_passes_in_any_order(values, random):
    (total,) = outputs("Matmul", filled(F, values), filled(F, values[::-1]), F, 0)
    products = [exact.nearest(Fraction(a) * Fraction(b), F) for a, b in zip(values, values[::-1], strict=True)]
    assert accepts(total, [in_any_order(products, random)])


def test_the_spread_of_equal_elements_may_be_the_rounding_of_their_mean():
    row = [exact.nearest(0.1, F)] * 1000
    error = abs(exact.nearest(Fraction(reduce(add, row)) / len(row), F) - row[0])
    (spread,) = outputs("Std", filled(F, row), (0,), 0, False, F)
    assert error > 0
    assert (accepts(spread, [error]), accepts(spread, [0.001])) == (True, False)


LONG = Tensor(F, (16385,))


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("ReduceSum", (LONG, (0,), False, F, F)),
        ("ReduceNansum", (LONG, (0,), False, F, F)),
        ("Cumsum", (LONG, 0, F, F)),
        ("Norm", (LONG, Scalar(F, 1), (0,), False, F)),
        ("Matmul", (LONG, LONG, F, 0)),
        ("AddN", ((Tensor(F, (33,)),) * 300, F)),
    ],
)
def test_the_smallest_term_of_a_long_sum_of_whole_numbers_cannot_be_lost(name, args):
    expected, *_ = outputs(name, *args, recipe="whole")
    *others, last = numbers(expected)
    assert accepts(expected, [*others, last])
    assert not accepts(expected, [*others, last - 1])


def test_whole_numbers_catch_what_the_bound_of_a_long_sum_hides():
    call = built("ReduceSum", LONG, (0,), False, F, F, recipe="whole")
    (exactly,), (bounded,) = call.expectation.outputs.values(), outputs("ReduceSum", LONG, (0,), False, F, F)
    assert numbers(exactly) == [sum(map(int, call.inputs["self"]))]
    assert accepts(bounded, [numbers(bounded)[0] - 1])


def mean(xs):
    return mp.fsum(xs) / len(xs)


def variance(xs, correction):
    return mp.fsum((x - mean(xs)) ** 2 for x in xs) / (len(xs) - correction)


def softmax(xs):
    return [mp.exp(x) / mp.fsum(map(mp.exp, xs)) for x in xs]


def log_softmax(xs):
    return [mp.log(p) for p in softmax(xs)]


def rms_norm(xs):
    rstd = 1 / mp.sqrt(mean([x * x for x in xs]) + 0.25)
    return [x * rstd * gamma for x, gamma in zip(xs, xs[::-1], strict=True)], [rstd]


def layer_norm(xs, weights, biases):
    rstd = 1 / mp.sqrt(variance(xs, 0) + 0.25)
    return [(x - mean(xs)) * rstd * w + b for x, w, b in zip(xs, weights, biases, strict=True)], [mean(xs)], [rstd]


X, REVERSED, SQUARES, SHAPE = "x", "reversed x", "squares of x", "shape of x"
# The arguments, and the outputs by the page's formula.
FORMULAS = {
    "Mean": ((X, (0,), False, F, F), lambda xs: [[mean(xs)]]),
    "MeanV2": ((X, (), False, False, F), lambda xs: [[mean(xs)]]),
    "ProdDim": ((X, 0, True, F, F), lambda xs: [[prod(xs)]]),
    "VarCorrection": ((X, (0,), 2, False, F), lambda xs: [[variance(xs, 2)]]),
    "StdMeanCorrection": ((X, (0,), 1, False, F, F), lambda xs: [[mp.sqrt(variance(xs, 1))], [mean(xs)]]),
    "LinalgVectorNorm": ((X, Scalar(F, 2), (0,), False, F, F), lambda xs: [[mp.norm(xs)]]),
    "ReduceLogSum": ((SQUARES, (0,), False, False, F), lambda xs: [[mp.log(mp.fdot(xs, xs))]]),
    "Prod": ((X, F, F), lambda xs: [[prod(xs)]]),
    "Var": ((X, (0,), True, False, F), lambda xs: [[variance(xs, 1)]]),
    "VarMean": ((X, None, 2, False, F, F), lambda xs: [[variance(xs, 2)], [mean(xs)]]),
    "Std": ((X, (), 0, True, F), lambda xs: [[mp.sqrt(variance(xs, 0))]]),
    "Norm": ((X, Scalar(F, 3), (0,), False, F), lambda xs: [[mp.cbrt(mp.fsum(abs(x) ** 3 for x in xs))]]),
    "LogSumExp": ((X, (0,), False, F), lambda xs: [[mp.log(mp.fsum(map(mp.exp, xs)))]]),
    "CumsumV2": ((X, 0, True, True, F), lambda xs: [[mp.fsum(xs[at + 1 :]) for at in range(len(xs))]]),
    "Cumprod": ((X, Scalar("INT32", 0), F, F), lambda xs: [[prod(xs[: at + 1]) for at in range(len(xs))]]),
    "Softmax": ((X, 0, F), lambda xs: [softmax(xs)]),
    "LogSoftmax": ((X, -1, F), lambda xs: [log_softmax(xs)]),
    "RmsNorm": ((X, REVERSED, 0.25, F, F), rms_norm),
    "AddRmsNorm": (
        (X, X, REVERSED, 0.25, F, F, F),
        lambda xs: [
            [y / 2 for y in rms_norm([2 * x for x in xs])[0]],
            rms_norm([2 * x for x in xs])[1],
            [2 * x for x in xs],
        ],
    ),
    "LayerNorm": ((X, SHAPE, REVERSED, X, 0.25, F, F, F), lambda xs: layer_norm(xs, xs[::-1], xs)),
}


def close(expected, true):
    return numbers(expected) == pytest.approx([float(each) for each in true], rel=1e-6, abs=1e-12)


@pytest.mark.parametrize("name", FORMULAS)
@settings(max_examples=15)
@given(rows)
def test_references_are_the_pages_formulas(name, row):
    args, formula = FORMULAS[name]
    standing = {
        X: filled(F, row),
        REVERSED: filled(F, row[::-1]),
        SQUARES: filled(F, [x * x for x in row]),
        SHAPE: (len(row),),
    }
    found = outputs(name, *(standing.get(arg, arg) for arg in args))
    with mp.workprec(100):
        for expected, true in zip(found, formula([mpf(x) for x in row]), strict=True):
            assert close(expected, true)
            assert not accepts(expected, [float(each + (abs(each) + 1) / 100) for each in true])


def test_the_in_place_fused_norm_gives_the_same_outputs_in_its_own_order():
    inputs = filled(F, ROW), filled(F, GRADIENT), filled(F, WEIGHTS), 0.25
    norm, rstd, total = map(numbers, outputs("AddRmsNorm", *inputs, F, F, F))
    assert list(map(numbers, outputs("InplaceAddRmsNorm", *inputs, F))) == [norm, total, rstd]


ROW, GRADIENT, WEIGHTS = [0.5, -1.25, 2.0, 0.125], [1.0, -2.0, 0.5, 3.0], [1.5, 0.25, -1.0, 2.0]


def gradient(function, at):
    """Of the function's outputs, weighted by the incoming gradient."""
    with mp.workprec(100):
        orders = np.eye(len(at), dtype=int).tolist()
        return [float(mp.diff(lambda *xs: mp.fdot(function(xs), GRADIENT), at, order)) for order in orders]


@pytest.mark.parametrize(("name", "forward"), [("SoftmaxBackward", softmax), ("LogSoftmaxBackward", log_softmax)])
def test_softmax_gradients_are_derivatives(name, forward):
    result = [exact.nearest(float(y), F) for y in forward(ROW)]
    (found,) = outputs(name, filled(F, GRADIENT), filled(F, result), 0, F)
    assert numbers(found) == pytest.approx(gradient(forward, ROW), abs=1e-6)


def test_layer_norm_gradients_are_derivatives():
    _, *statistics = layer_norm(ROW, WEIGHTS, ROW)
    centre, rstd = (filled(F, [[exact.nearest(float(value), F)]]) for (value,) in statistics)
    inputs = filled(F, [GRADIENT]), filled(F, [ROW]), (4,), centre, rstd, filled(F, WEIGHTS), filled(F, ROW)
    found = outputs("LayerNormBackward", *inputs, (True, True, True), F, F, F)
    true = [
        gradient(lambda xs: layer_norm(xs, WEIGHTS, ROW)[0], ROW),
        gradient(lambda weights: layer_norm(ROW, weights, ROW)[0], WEIGHTS),
        gradient(lambda biases: layer_norm(ROW, WEIGHTS, biases)[0], ROW),
    ]
    assert [numbers(each) for each in found] == [pytest.approx(each, abs=1e-6) for each in true]


BIG, INF = 1.5e308, np.inf


@pytest.mark.parametrize(
    ("row", "is_open"),
    [
        ([BIG, BIG, -BIG, -BIG], True),
        ([-BIG, -BIG, INF], True),
        ([BIG, BIG, INF], False),
        ([BIG, BIG, np.nan], False),
        ([1, INF, -INF], False),
    ],
)
def test_a_sum_is_open_just_where_an_overflow_on_the_way_could_change_it(row, is_open):
    x = filled("DOUBLE", row)
    for name, *rest in (("Mean", (0,), False), ("ReduceSum", (0,), False), ("Cumsum", 0)):
        (total,) = outputs(name, x, *rest, "DOUBLE", "DOUBLE")
        assert (total.open is not None and bool(total.open.flat[-1])) == is_open
