"""Computed values against exact Python arithmetic, numpy's views and mpmath."""

import itertools
import math
from fractions import Fraction

import ml_dtypes
import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.standin.child import in_child
from tests.standin.driver import BF16, COMPLEX32, Device, Tensor, blank, dense, junk, scalar, strided

HALVES = [np.dtype("f2"), BF16]
INTEGERS = [np.dtype(name) for name in ("i1", "u1", "i2", "i4", "i8")]
EXAMPLES = settings(max_examples=150, deadline=None, derandomize=True, database=None)


def rounded(value, dtype):
    """The nearest value of a float dtype, ties to even, by exact arithmetic."""
    if value != value or value in (0, math.inf, -math.inf):
        return float(value)
    info, exact = ml_dtypes.finfo(dtype), Fraction(value)
    exponent = exact.numerator.bit_length() - exact.denominator.bit_length()
    exponent -= abs(exact) < Fraction(2) ** exponent
    step = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    nearest = abs(round(exact / step) * step)
    return (math.inf if nearest > float(info.max) else float(nearest)) * (1 if exact > 0 else -1)


def wrapped(value, dtype):
    info = np.iinfo(dtype)
    return (value - info.min) % 2**info.bits + info.min


def doubles(array):
    with np.errstate(invalid="ignore"):
        return array.astype("f4").astype("f8") if array.dtype == BF16 else array.astype("f8")


def assert_same(actual, expected):
    actual, expected = doubles(actual), np.asarray(expected, "f8")
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(np.signbit(actual)[actual == 0], np.signbit(expected)[actual == 0])


def cast(device, values, dtype):
    """ClampMax with a bound that never bites."""
    bound = np.iinfo(values.dtype).max if values.dtype in INTEGERS else math.inf
    return device.call("aclnnClampMax", dense(values), scalar(bound, values.dtype), blank(values.shape, dtype)).out


@pytest.mark.parametrize("dtype", HALVES, ids=str)
@in_child()
def test_every_16_bit_pattern_and_every_tie(dtype):
    device, patterns = Device(), np.arange(2**16, dtype="u2").view(dtype)
    assert_same(cast(device, patterns, "f8"), doubles(patterns))
    assert_same(device.call("aclnnAbs", dense(patterns), blank([2**16], dtype)).out, np.abs(doubles(patterns)))
    steps = doubles(patterns[: np.flatnonzero(np.isinf(doubles(patterns)))[0] + 1])
    below, above = steps[:-1], steps[1:]
    ties = (below + np.minimum(above, 2.0 ** ml_dtypes.finfo(dtype).maxexp)) / 2
    even = np.where(np.arange(ties.size) % 2, above, below)
    for sign in (1, -1):
        assert_same(cast(device, sign * ties, dtype), sign * even)
        assert_same(cast(device, sign * np.nextafter(ties, 0), dtype), sign * below)
        assert_same(cast(device, sign * np.nextafter(ties, math.inf), dtype), sign * above)


@in_child()
def test_casts_round_once_or_wrap():
    device = Device()
    near_ties = [2**60 + 2 ** (60 - bits) + extra for bits in (8, 24, 53) for extra in (-1, 0, 1)]

    @EXAMPLES
    @given(st.lists(st.integers(-(2**63), 2**63 - 1), max_size=8), st.lists(st.floats(), min_size=1, max_size=8))
    def check(integers, floats):
        integers = [*integers, *near_ties, -(2**63)]
        for dtype in (*HALVES, "f4", "f8"):
            assert_same(cast(device, np.array(integers, "i8"), dtype), [rounded(value, dtype) for value in integers])
            assert_same(cast(device, np.array(floats), dtype), [rounded(value, dtype) for value in floats])
        for dtype in INTEGERS:
            assert cast(device, np.array(integers, "i8"), dtype).tolist() == [wrapped(n, dtype) for n in integers]

    check()


@in_child(pages="9.1.0")
def test_integer_formulas():
    device = Device()
    for dtype in INTEGERS:
        info = np.iinfo(dtype)
        edges = [info.min, info.min + 1, 0, 1, 7, info.max // 2 + 2, info.max - 1, info.max]
        xs, ys = zip(*itertools.product(edges, edges), strict=True)
        x, y, three, seven = dense(xs, dtype), dense(ys, dtype), scalar(3, dtype), scalar(7, dtype)
        for api, arguments, formula in [
            ("aclnnAbs", [], lambda a, b: abs(a)),
            ("aclnnBitwiseNot", [], lambda a, b: ~a),
            ("aclnnClampMax", [seven], lambda a, b: min(a, 7)),
            ("aclnnThreshold", [seven, three], lambda a, b: a if a > 7 else 3),
            ("aclnnGtTensor", [y], lambda a, b: a > b),
            ("aclnnAdd", [y, three], lambda a, b: a + 3 * b),
            ("aclnnAdds", [seven, three], lambda a, b: a + 21),
            ("aclnnMul", [y], lambda a, b: a * b),
            ("aclnnMuls", [seven], lambda a, b: a * 7),
        ]:
            expected = [wrapped(formula(a, b), dtype) for a, b in zip(xs, ys, strict=True)]
            assert device.call(api, x, *arguments, blank(x.shape, dtype)).out.tolist() == expected, (api, dtype)
            if arguments:
                assert device.call(api.replace("aclnn", "aclnnInplace"), x, *arguments).out.tolist() == expected


@in_child(pages="9.1.0")
def test_float_formulas_round_once():
    device = Device()
    mpmath.mp.prec = 200

    def exact(number):
        sign, mantissa, exponent, _ = number._mpf_
        return (-1) ** sign * int(mantissa) * Fraction(2) ** exponent

    @EXAMPLES
    @given(st.sampled_from([*HALVES, np.dtype("f4")]), st.floats(-0.99, 80), st.floats(-1e4, 1e4))
    def check(dtype, a, b):
        a, b = rounded(a, dtype), rounded(b, dtype)
        x, y = dense([a], dtype), dense([b], dtype)
        for api, arguments, expected in [
            ("aclnnInplaceAdd", [y, scalar(3, "i1")], Fraction(a) + 3 * Fraction(b)),
            ("aclnnInplaceMul", [y], Fraction(a) * Fraction(b)),
            ("aclnnInplaceExp", [], exact(mpmath.exp(a))),
            ("aclnnInplaceLog1p", [], exact(mpmath.log1p(a))),
            ("aclnnInplaceLeakyRelu", [scalar(0.375, "f4")], Fraction(a) * (1 if a > 0 else Fraction(3, 8))),
        ]:
            assert doubles(device.call(api, x, *arguments).out)[0] == rounded(expected, dtype), api

    check()


@in_child(pages="9.1.0")
def test_promotion_nan_bool_and_complex():
    device, nan, inf = Device(), math.nan, math.inf
    tiny, huge = 2.0**-100, 2.0**100
    for api, arguments, expected in [
        ("aclnnGtTensor", [dense([2049], "i8"), dense([2048], "f2"), blank([1], "c8")], [0]),
        ("aclnnInplaceGtTensor", [dense([-1, 1], "i1"), dense(255, "u1")], [0, 0]),
        ("aclnnInplaceGtTensor", [dense([2**63, 0], "u8"), dense(1, "u8")], [1, 0]),
        ("aclnnInplaceGtTensor", [dense([nan, 1, inf], "f4"), dense([0, nan, inf], "f4")], [0, 0, 0]),
        ("aclnnInplaceClampMax", [dense([100, 1], "i1"), scalar(300, "i4")], [44, 1]),
        ("aclnnInplaceClampMax", [dense([nan, -inf, inf], "f4"), scalar(1, "f4")], [nan, -inf, 1]),
        ("aclnnInplaceClampMax", [dense([1], "f4"), scalar(nan, "f4")], [nan]),
        ("aclnnInplaceThreshold", [dense([nan, 1, 2], "f2"), scalar(1, "f2"), scalar(5, "f2")], [5, 5, 2]),
        ("aclnnInplaceThreshold", [dense([1], "f2"), scalar(0.9999, "f4"), scalar(5, "f2")], [1]),
        ("aclnnBitwiseNot", [dense([0, 1], "?"), blank([2], "?")], [True, False]),
        ("aclnnInplaceAdd", [dense([0, 0, 1], "?"), dense([0, 1, 1], "?"), scalar(1, "?")], [False, True, True]),
        ("aclnnAbs", [dense([(3 + 4j) * tiny, (3 - 4j) * huge], "c8"), blank([2], "f4")], [5 * tiny, 5 * huge]),
        ("aclnnAbs", [dense([(3e4, -4e4)], COMPLEX32), blank([1], "f2")], np.array([5e4], "f2")),
        ("aclnnInplaceMul", [dense([1 + 2j], "c8"), dense([3 - 1j], "c16")], [5 + 5j]),
        ("aclnnInplaceAdd", [dense([1 + 2j], "c8"), dense([3], "i1"), scalar(1j, "c16")], [1 + 5j]),
        ("aclnnInplaceExp", [dense([1j], "c8")], np.array([math.cos(1) + math.sin(1) * 1j], "c8")),
    ]:
        np.testing.assert_array_equal(device.call(api, *arguments).out, expected, api)


@st.composite
def views(draw, shape, dtype):
    """Random values behind permuted, stepped and shifted axes."""
    strides, step = [0] * len(shape), 1
    for axis in draw(st.permutations(range(len(shape)))):
        strides[axis] = step * draw(st.sampled_from([1, 1, 1, 2]))
        step = strides[axis] * shape[axis]
    values = np.random.default_rng(draw(st.integers(0, 99))).integers(-9, 9, shape)
    return strided(values, strides, dtype, offset=draw(st.integers(0, 3)))


@in_child()
def test_any_layout_and_broadcast_touches_only_the_output():
    device = Device()

    @EXAMPLES
    @given(st.data(), st.lists(st.sampled_from([1, 2, 3, 5, 23]), max_size=8).filter(lambda s: math.prod(s) < 4000))
    def check(data, shape):
        def operand():
            own = [data.draw(st.sampled_from([dim, dim, 1])) for dim in shape[data.draw(st.integers(0, 1)) :]]
            return data.draw(views(own, data.draw(st.sampled_from(["i1", "f2", "f4", "i8"]))))

        self, other = operand(), operand()
        expected = np.asarray(self.view() > other.view())
        out = data.draw(views(expected.shape, data.draw(st.sampled_from(["u1", "f8"]))))
        result = device.call("aclnnGtTensor", self, other, out)
        out.view()[...] = expected
        assert result.guards_intact
        assert [after.tobytes() for after in result.storages] == [t.storage.tobytes() for t in (self, other, out)]

    check()


@in_child()
def test_operands_that_share_memory_are_read_before_they_are_written():
    device, storage = Device(), junk(1600, "f4")
    storage[:] = np.random.default_rng(0).normal(size=1600)
    self = Tensor(storage, (40, 40))
    for other in (self, Tensor(storage, (40, 40), (1, 40)), Tensor(storage, (40,)), Tensor(storage, (40, 40), (0, 1))):
        assert_same(device.call("aclnnInplaceGtTensor", self, other).out, self.view() > other.view())
