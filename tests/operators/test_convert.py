import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aclnn_cts.cases.model.convert import convert, from_numbers, has_no_integer, to_numbers
from aclnn_cts.cases.model.dtypes import NUMPY
from tests.operators import exact


@pytest.mark.parametrize("source", exact.REAL)
@settings(max_examples=40)
@given(data=st.data())
def test_every_conversion_matches_exact_arithmetic(source, data):
    numbers = data.draw(st.lists(exact.numbers(source), min_size=4, max_size=8))
    array = from_numbers(numbers, source)
    assert all(map(exact.same, to_numbers(array), numbers))
    for target in exact.REAL:
        wanted = [exact.cast(number, target) for number in numbers]
        if source in exact.FLOATS and target in exact.INTS:
            assert has_no_integer(array, target).tolist() == [each is None for each in wanted]
        got = to_numbers(convert(array, target))
        assert all(exact.same(a, 0 if b is None else b) for a, b in zip(got, wanted, strict=True)), (
            target,
            got,
            wanted,
        )


@pytest.mark.parametrize(
    ("source", "number", "target", "wanted"),
    [
        ("DOUBLE", 1 + 2**-8 + 2**-40, "BFLOAT16", 1 + 2**-7),
        ("DOUBLE", 1 + 2**-11 + 2**-40, "FLOAT16", 1 + 2**-10),
        ("INT32", 2**30 + 2**22 + 1, "BFLOAT16", 2**30 + 2**23),
        ("INT64", 2**62 + 2**54 + 1, "BFLOAT16", 2**62 + 2**55),
        ("INT64", -(2**62) - 2**54 - 1, "BFLOAT16", -(2**62) - 2**55),
        ("INT64", 2**62 + 2**38 + 1, "FLOAT", 2**62 + 2**39),
        ("UINT64", 2**63 + 2**39 + 1, "FLOAT", 2**63 + 2**40),
    ],
)
def test_a_number_just_past_a_tie_is_not_rounded_twice(source, number, target, wanted):
    assert to_numbers(convert(from_numbers([number], source), target)) == [wanted]


def test_complex_numbers_convert_part_by_part():
    numbers = from_numbers([complex(1 + 2**-11 + 2**-40, -70000), 2j], "COMPLEX128")
    assert to_numbers(convert(numbers, "COMPLEX32")) == [complex(1 + 2**-10, -np.inf), 2j]
    assert to_numbers(convert(numbers, "INT8")) == [1, 0]
    assert to_numbers(convert(numbers, "BOOL")) == [True, True]


@pytest.mark.parametrize("target", NUMPY)
def test_rank_0_and_empty_arrays_keep_their_shape(target):
    for shape in ((), (2, 0)):
        converted = convert(np.full(shape, 3.0), target)
        assert (converted.shape, converted.dtype) == (shape, NUMPY[target])
