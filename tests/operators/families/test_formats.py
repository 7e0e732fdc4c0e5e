"""Weights in tiles, permuted products and the calls that prepare weights."""

import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aclnn_cts.cases.model.case import Tensor
from aclnn_cts.cases.model.layouts import lay_out
from aclnn_cts.cases.model.storage import from_packed_scales, to_packed_scales
from tests.operators.families.calls import accepts, built, filled, numbers, outputs

KEPT, ROWS_FIRST = (0, 1, 2), (1, 0, 2)


@given(st.floats(width=32, allow_nan=False), st.integers(-300, 300))
def test_a_packed_scale_is_the_pages_bit_field(scale, offset):
    (bits,), held = struct.unpack("I", struct.pack("f", scale)), max(min(offset, 255), -256)
    fields = to_packed_scales(np.array([scale]), np.array([offset]))
    assert fields.tolist() == [bits & 0xFFFFE000 | 1 << 46 | (held & 0x1FF) << 37]
    (truncated,) = struct.unpack("f", struct.pack("I", bits & 0xFFFFE000))
    assert [each.tolist() for each in from_packed_scales(fields)] == [[truncated], [held]]


@pytest.mark.parametrize(("split", "shape"), [(1, (3, 4, 5)), (2, (2, 3, 10)), (4, (4, 3, 5))])
def test_a_split_batch_by_plain_loops(split, shape):
    x1, x2 = np.arange(24).reshape(3, 4, 2) % 7, np.arange(40).reshape(4, 2, 5) % 11
    factors = filled("FLOAT", x1.tolist()), filled("FLOAT", x2.tolist())
    (out,) = outputs("TransposeBatchMatMul", *factors, None, None, ROWS_FIRST, KEPT, ROWS_FIRST, 0, split, "FLOAT")
    wanted = [
        sum(x1[m, b, k] * x2[b, k, n] for k in range(2))
        for part in range(split)
        for m in range(3)
        for b in range(part * 4 // split, (part + 1) * 4 // split)
        for n in range(5)
    ]
    assert (out.values.shape, numbers(out)) == (shape, wanted)


def test_a_scale_rounds_and_saturates():
    factors = filled("FLOAT16", [[[1, 2]]]), filled("FLOAT16", [[[1, 100, -3], [1, 100, -2]]])
    scale = filled("UINT64", to_packed_scales(np.array([0.75, 1, 0.25])).tolist())
    (out,) = outputs(
        "TransposeBatchMatMul", *factors, None, scale, KEPT, KEPT, ROWS_FIRST, 0, 1, Tensor("INT8", (1, 1, 3))
    )
    assert accepts(out, [2, 127, -2])
    assert not any(accepts(out, wrong) for wrong in ([3, 127, -2], [2, 44, -2], [2, 127, -1]))


@pytest.mark.parametrize(
    "weight",
    [
        Tensor("FLOAT16", (32, 48)),
        Tensor("FLOAT16", (32, 48), format="FRACTAL_NZ"),
        lay_out("FLOAT16", (32, 48), "nz8b"),
    ],
)
def test_a_weight_that_is_not_in_the_pages_tiles_is_an_error(weight):
    call = built("MatmulWeightNz", Tensor("FLOAT16", (3, 32)), weight, Tensor("FLOAT16", (3, 48)), 0)
    assert call.expectation.status == 161002


def test_a_prepared_weight_holds_one_column_of_tiles_after_the_other():
    (out,) = outputs("TransMatmulWeight", filled("FLOAT16", np.arange(1024).reshape(32, 32).tolist()))
    assert numbers(out) == [32 * row + 16 * half + at for half in range(2) for row in range(32) for at in range(16)]


def test_words_of_four_bit_floats():
    weight = filled("FLOAT", [[0.5, 1, 1.5, 2, 3, 4, 6, -0.5]])
    (out,) = outputs("ConvertWeightToINT4Pack", weight, Tensor("FLOAT", (1, 1)), product="950")
    assert out.values.view(np.uint32).tolist() == [[0x97654321]]
    beyond = built("ConvertWeightToINT4Pack", filled("INT32", [[8, 0]]), Tensor("INT4", (1, 2)))
    assert beyond.expectation.form == "unspecified"


def test_a_convolution_weight_may_be_in_any_order_but_must_be_whole():
    weight = Tensor("FLOAT16", (16, 16, 1, 1), format="NCHW", values=tuple(range(256)))
    (out,) = outputs(
        "TransConvolutionWeight", weight, False, 1, Tensor("FLOAT16", weight.shape, format="NCHW"), product="310p"
    )
    assert accepts(out, range(255, -1, -1))
    assert not accepts(out, [*range(255), 0])
