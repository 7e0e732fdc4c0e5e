"""INT4 and the floats of 8 and 4 bits: their encodings, their data and their place in a storage."""

from math import inf, isnan

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aclnn_cts.cases.data.edges import edge_values
from aclnn_cts.cases.model import small, storage
from aclnn_cts.cases.model.call import is_unwritten
from aclnn_cts.cases.model.case import Tensor
from aclnn_cts.cases.model.convert import computable, convert, float_limits, from_numbers, to_numbers
from aclnn_cts.cases.model.dtypes import BITS, NUMPY, SMALL_DTYPES, SMALL_FLOATS
from aclnn_cts.cases.model.ids import make_case, parse_id
from aclnn_cts.cases.model.layouts import TILED, lay_out, splits_bytes

IN_ML_DTYPES = ("FLOAT8_E5M2", "FLOAT8_E4M3FN", "FLOAT4_E2M1")


def every_code(dtype):
    return np.arange(1 << BITS[dtype]).astype(np.uint8).view(NUMPY[dtype])


def codes(values):
    return values.view(np.uint8).tolist()


@pytest.mark.parametrize("dtype", SMALL_DTYPES)
def test_every_code_survives_widening(dtype):
    wide = computable(every_code(dtype))
    assert codes(convert(wide, dtype)[wide == wide]) == codes(every_code(dtype)[wide == wide])
    assert np.isnan(computable(convert(wide, dtype))[wide != wide]).all()
    assert edge_values(dtype, (1.0,)).shape == edge_values("FLOAT", (1.0,)).shape


@pytest.mark.parametrize("dtype", IN_ML_DTYPES)
def test_rounding_and_limits_agree_with_ml_dtypes(dtype):
    halves = np.arange(1 << 16).astype(np.uint16).view(np.float16).astype(np.float32)
    halves = halves[~np.isnan(halves)]
    held = halves[~small.has_no_code(halves, dtype)]
    assert codes(convert(held, dtype)) == codes(held.astype(NUMPY[dtype]))
    info = ml_dtypes.finfo(NUMPY[dtype])
    assert float_limits(dtype) == tuple(map(float, (info.smallest_subnormal, info.smallest_normal, info.eps, info.max)))


def test_hifloat8_has_the_vendors_codes():
    known = {0x00: 0, 0x01: 2**-22, 0x07: 2**-16, 0x08: 1, 0x09: 1.125, 0x10: 2, 0x18: 0.5, 0x40: 16, 0x6E: 2**15}
    values = to_numbers(every_code("HIFLOAT8"))
    assert {code: values[code] for code in known} == known
    assert (values[0x6F], values[0xEF], values[0x88]) == (inf, -inf, -1)
    assert isnan(values[0x80])
    assert codes(from_numbers([1.0625, -1.0625, -0.0, -1e-30], "HIFLOAT8")) == [0x09, 0x89, 0, 0]


def test_the_other_encodings():
    assert to_numbers(every_code("FLOAT4_E1M2"))[:10] == [0, 0.25, 0.5, 0.75, 1, 1.25, 1.5, 1.75, -0.0, -0.25]
    assert codes(from_numbers([2.0**-127, 1, 2.0**127], "FLOAT8_E8M0")) == [0, 127, 254]
    assert codes(from_numbers([-8, -1, 7], "INT4")) == [8, 15, 7]


@given(st.sampled_from(sorted(SMALL_FLOATS - {"FLOAT8_E8M0"})), st.floats(-1.75, 1.75))
def test_each_mode_picks_its_neighbour(dtype, value):
    grid = [number for number in to_numbers(every_code(dtype)) if number == number]
    below, above = max(each for each in grid if each <= value), min(each for each in grid if each >= value)
    inward, outward = sorted((below, above), key=abs)
    nearest = outward if abs(value) >= abs(below + above) / 2 else inward
    modes = {"floor": below, "ceil": above, "trunc": inward, "round": nearest}
    assert {mode: small.rounded(np.array(value), dtype, mode) for mode in modes} == modes


def test_the_earlier_element_is_the_low_nibble():
    values = np.array([[1, 2, 3, 4, 5, 6, 7, -1]])
    assert storage.packed(Tensor("INT4", (1, 8)), convert(values, "INT4")).tobytes() == b"\x21\x43\x65\xf7"
    assert storage.to_words(values).view(np.uint32).tolist() == [[0xF7654321]]
    assert storage.from_words(storage.to_words(values)).tolist() == values.tolist()


@pytest.mark.parametrize("layout", ["dense", "transposed", "sliced", "offset", *TILED])
@pytest.mark.parametrize("dtype", ["INT4", "FLOAT4_E1M2"])
def test_a_storage_gives_its_values_back(dtype, layout):
    tensor, values = lay_out(dtype, (3, 19, 67), layout), np.resize(every_code(dtype)[:13], (3, 19, 67))
    raw = storage.packed(tensor, values)
    assert raw.size == -(-tensor.storage_size // 2)
    assert codes(storage.unpacked(tensor, raw)) == codes(values)
    assert not storage.written_gaps(tensor, raw).size


def test_a_nibble_beside_the_view_is_watched():
    tensor = lay_out("INT4", (5,), "offset")
    raw = np.full(tensor.storage_bytes, 0x5A, np.uint8)
    raw[0] = 0x1A
    assert not storage.written_gaps(tensor, raw).size
    raw[0] = 0x11
    assert storage.written_gaps(tensor, raw).tolist() == [0]
    assert splits_bytes(tensor)
    assert not splits_bytes(lay_out("INT4", (4, 6), "transposed"))


def test_an_untouched_output_is_told():
    tensor = Tensor("INT4", (64,))
    assert is_unwritten(storage.unpacked(tensor, np.full(32, 0x5A, np.uint8)))
    assert not is_unwritten(storage.unpacked(tensor, np.zeros(32, np.uint8)))


@pytest.mark.parametrize(("dtype", "width"), [("FLOAT16", 16), ("INT8", 32)])
def test_tiles_are_the_padded_matrix_cut_up(dtype, width):
    values = convert(np.arange(2 * 19 * 37).reshape(2, 19, 37) % 100 + 1, dtype)
    padded = np.pad(values, ((0, 0), (0, 13), (0, -37 % width)))
    tiles = padded.reshape(2, 2, 16, -1, width).transpose(0, 3, 1, 2, 4)
    for layout, matrix in (("nz", values), ("nz-swapped", values.swapaxes(1, 2))):
        tensor = lay_out(dtype, matrix.shape, layout)
        assert tensor.storage_dims == tiles.shape
        assert storage.packed(tensor, matrix).tobytes() == tiles.tobytes()
        assert parse_id(make_case("aclnnAny", {"x": tensor}).id).args == {"x": tensor}
