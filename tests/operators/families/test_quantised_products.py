"""Quantised products: examples worked by hand, plain loops, and what CANN is known to do otherwise."""

import struct
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from aclnn_cts.cases.model.case import Tensor
from aclnn_cts.cases.model.layouts import lay_out
from aclnn_cts.cases.model.storage import packed, to_packed_scales
from aclnn_cts.oracles.known.deviant import deviant_outputs
from tests.operators.families.calls import accepts, built, filled, numbers, outputs
from tests.oracle.agreement import cann_book

X1, X2 = filled("INT8", [[1, 2], [3, -4]]), filled("INT8", [[5, 6], [7, 8]])  # the product is 19, 22, -13, -14


def v5(x1, x2, scale1, scale2, out, bias=None, groups=0, product="a2"):
    unused = [None] * 4
    return built("QuantMatmulV5", x1, x2, scale1, scale2, *unused, bias, False, False, groups, out, product=product)


def only(call):
    (expected,) = call.expectation.outputs.values()
    return expected


@pytest.mark.parametrize(("dtype", "due"), [("INT32", [20, 48, -6, -12]), ("FLOAT", [20, 46, -5.5, -12])])
def test_only_a_bias_of_integers_is_scaled(dtype, due):
    scales = filled("FLOAT", [2, 1]), filled("FLOAT", [0.5, 1])
    assert numbers(only(v5(X1, X2, *scales, Tensor("FLOAT16", (2, 2)), filled(dtype, [1, 2])))) == due


def test_an_int8_result_is_rounded_and_saturates():
    scale = filled("UINT64", to_packed_scales(np.array([0.25, 8])).tolist())
    expected = only(v5(X1, X2, None, scale, Tensor("INT8", (2, 2))))
    assert accepts(expected, [5, 127, -3, -112])
    assert not any(accepts(expected, wrong) for wrong in ([4, 127, -3, -112], [5, -80, -3, -112]))


@given(st.integers(1, 130))
def test_mx_scales_by_plain_loops(k):
    pairs = -(-k // 64)
    x1, x2 = (np.arange(2 * k).reshape(shape) % 5 - 2 for shape in ((2, k), (k, 2)))
    s1, s2 = (2.0 ** (np.arange(4 * pairs).reshape(shape) % 3) for shape in ((2, pairs, 2), (pairs, 2, 2)))
    tensors = [filled("FLOAT8_E4M3FN", x.tolist()) for x in (x1, x2)] + [
        filled("FLOAT8_E8M0", s.tolist()) for s in (s1, s2)
    ]
    call = v5(*tensors, Tensor("FLOAT", (2, 2)), groups=1 << 32 | 1 << 16 | 32, product="950")
    assert numbers(only(call)) == [
        sum(x1[m, at] * s1[m, at // 64, at // 32 % 2] * x2[at, n] * s2[at // 64, n, at // 32 % 2] for at in range(k))
        for m, n in product(range(2), repeat=2)
    ]


def test_two_single_scales_lose_digits_only_by_a_deviation():
    one, scale = filled("FLOAT8_E4M3FN", [[1]]), filled("FLOAT", [1 + 2**-11])
    call = v5(one, one, scale, filled("FLOAT", [1]), Tensor("FLOAT", (1, 1)), product="950")
    assert numbers(only(call)) == [1 + 2**-11]
    (prediction,) = cann_book("9.1.0").predictions(call.oracle, call.case, call.expectation)
    assert numbers(next(deviant_outputs(call.oracle, call.case, call.inputs, prediction.values))["out"]) == [1]


def test_a_word_holds_eight_floats_of_4_bits():
    (word,) = struct.unpack("f", struct.pack("I", 0x97654321))
    x, weight = filled("FLOAT16", [[1] + [0] * 31]), filled("FLOAT", [[word]] * 32)
    rest = filled("FLOAT8_E8M0", [[2] * 8]), None, None, None, None, 32, Tensor("FLOAT16", (1, 8))
    (y,) = outputs("WeightQuantBatchMatmulV2", x, weight, *rest, product="950")
    assert numbers(y) == [1, 2, 3, 4, 6, 8, 12, -1]


@pytest.mark.parametrize("product", ["a2", "950"])
def test_a_long_product_with_quantised_weights_loses_no_term(product):
    x, weight = filled("FLOAT16", [[1, -1] * 1024]), filled("INT8", [[3]] * 2048)
    rest = filled("FLOAT16", [1]), None, None, None, None, 0, Tensor("FLOAT16", (1, 1))
    (y,) = outputs("WeightQuantBatchMatmulV2", x, weight, *rest, product=product)
    assert (accepts(y, [0]), accepts(y, [3])) == (True, False)


def test_a_filter_in_tiles_goes_by_depth_block_height_and_width():
    values = (np.arange(17 * 33 * 12).reshape(17, 33, 2, 2, 3) % 127 + 1).astype(np.int8)
    tensor = lay_out("INT8", values.shape, "z3d")
    tiles = np.pad(values, [(0, 15), (0, 31), (0, 0), (0, 0), (0, 0)]).reshape(32, 2, 32, 2, 2, 3)
    assert tensor.storage_shape == (24, 2, 16, 32)
    assert packed(tensor, values).tolist() == tiles.transpose(3, 1, 4, 5, 0, 2).ravel().tolist()


def test_compressed_weights_are_launched_only_if_the_call_gives_them():
    def expectation(weight):
        rest = None, filled("INT8", [1, 2]), Tensor("FLOAT16", (2, 4))
        return built("MatmulCompress", Tensor("FLOAT16", (2, 3)), weight, *rest, product="310p").expectation

    weight = filled("FLOAT16", [1, 2, 3])
    given, made_up = expectation(weight), expectation(replace(weight, values=None))
    assert (given.form, given.hazardous) == ("success", False)
    assert (made_up.form, made_up.hazardous) == ("unspecified", True)
