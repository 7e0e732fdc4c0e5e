"""Operators on lists, and those that move elements, against plain Python."""

from math import inf

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aclnn_cts.cases.model.case import Scalar, Tensor
from tests.operators.families.calls import accepts, built, filled, numbers, outputs

F = "FLOAT"
lists = st.lists(st.lists(st.integers(-9, 9).map(float), min_size=1, max_size=4), min_size=1, max_size=4)


def members(rows, dtype=F):
    return tuple(filled(dtype, row) for row in rows)


@settings(max_examples=25)
@given(lists)
def test_each_member_gets_its_own_scalar(rows):
    x, factors = members(rows), [at + 2.0 for at in range(len(rows))]
    scaled = outputs("ForeachMulScalarList", x, tuple(Scalar(F, each) for each in factors), F)
    fused = outputs("ForeachAddcmulList", x, x, x, filled(F, factors), F)
    for row, factor, one, other in zip(rows, factors, scaled, fused, strict=True):
        assert numbers(one) == [each * factor for each in row]
        assert numbers(other) == [each + factor * each * each for each in row]


@settings(max_examples=25)
@given(lists)
def test_joining_searching_and_gathering(rows):
    flat = [each for row in rows for each in row]
    assert numbers(*outputs("Cat", members(rows), 0, F)) == flat
    assert numbers(*outputs("Nonzero", filled(F, flat), "INT64")) == [at for at, each in enumerate(flat) if each]
    assert numbers(*outputs("Gather", filled(F, flat), 0, filled("INT64", [-1, 0]), F)) == [flat[-1], flat[0]]
    norms = outputs("ForeachNorm", members(rows), Scalar(F, 1), F)
    assert [numbers(each) for each in norms] == [[sum(map(abs, row))] for row in rows]


def test_an_index_out_of_range_is_hazardous():
    expectation = built("IndexSelect", filled(F, [1, 2]), 0, filled("INT64", [2]), F).expectation
    assert (expectation.form, expectation.hazardous) == ("unspecified", True)


@pytest.mark.parametrize(("value", "found"), [(2, 0), (inf, 1)])
def test_unscaling_finds_what_is_not_finite(value, found):
    *_, last, flag = outputs("ForeachNonFiniteCheckAndUnscale", members([[1], [value]]), *members([[0], [0.5]]))
    assert (numbers(last), numbers(flag)) == ([value / 2], [found])


def test_no_accuracy_is_asked_beyond_the_range_that_the_page_promises():
    (cosines,) = outputs("ForeachCos", members([[0, 70000]]), F)
    assert (accepts(cosines, [1, 0.25]), accepts(cosines, [0.25, 0.25])) == (True, False)


def a_list(dtype):
    return (Tensor(dtype, (3,)),)


@pytest.mark.parametrize(
    ("name", "product", "args", "status"),
    [
        ("ForeachCopy", "a2", (a_list(F), F), 0),
        ("ForeachCopy", "a2", (a_list("INT8"), F), 161002),
        ("ForeachLerpScalar", "a2", (a_list("FLOAT16"), a_list("FLOAT16"), Scalar(F, 0.5), "FLOAT16"), 0),
        ("ForeachAddScalar", "950", (a_list("INT32"), Tensor("INT32", (1,)), "INT32"), 0),
        ("ForeachMulScalarList", "950", (a_list("INT32"), (Scalar(F, 2.0),), "INT32"), 161002),
        ("IndexSelect", "a2", (Tensor(F, (3,)), 0, Tensor("INT32", (2,)), "DOUBLE"), 161002),
    ],
)
def test_dtypes_that_go_together_in_the_vendors_operator_definitions(name, product, args, status):
    assert built(name, *args, product=product).expectation.status == status
