"""Lookups, searches, counts, optimisers and factorisations: examples worked by hand, and wrong answers."""

import numpy as np
import pytest

from aclnn_cts.cases.model.call import Observation
from aclnn_cts.cases.model.case import Scalar, Tensor
from aclnn_cts.cases.model.convert import convert
from aclnn_cts.oracles.judging.compare import Policy
from aclnn_cts.oracles.judging.verdict import judge
from tests.operators.families.calls import accepts, built, filled, numbers, outputs
from tests.oracle.agreement import cann_book

ROWS = filled("FLOAT", [[1, 2], [3, 4], [5, 6]])
MASK = filled("BOOL", [True, False, True])


def outcome(call, *given):
    """Of these outputs, with CANN's known deviations in force."""
    due = call.expectation.outputs.items()
    arrays = {leaf: convert(np.array(values), each.dtype) for (leaf, each), values in zip(due, given, strict=True)}
    return judge(call, Observation(status=0, outputs=arrays), Policy(), cann_book("9.1.0")).outcome


def test_a_mask_selects_rows_in_their_order():
    (out,) = outputs("Index", ROWS, (MASK,), Tensor("FLOAT", (2, 2)))
    assert numbers(out) == [1, 2, 5, 6]
    assert not accepts(out, [5, 6, 1, 2])


def test_a_mask_beside_positions_counts_as_the_places_where_it_holds():
    (out,) = outputs("Index", ROWS, (MASK, filled("INT64", [1, 0])), Tensor("FLOAT", (2,)))
    assert numbers(out) == [2, 5]


@pytest.mark.parametrize(("accumulate", "due"), [(False, [10, 20, 3, 4, 30, 40]), (True, [11, 22, 3, 4, 35, 46])])
def test_values_go_where_a_mask_holds(accumulate, due):
    (out,) = outputs("IndexPutImpl", ROWS, (MASK,), filled("FLOAT", [[10, 20], [30, 40]]), accumulate, False)
    assert numbers(out) == due


def test_any_of_the_values_for_one_place_may_stay_but_no_other():
    x, index, values = filled("FLOAT", [1, 2]), filled("INT64", [0, 0]), filled("FLOAT", [7, 8])
    (out,) = outputs("IndexPutImpl", x, (index,), values, False, False)
    assert [accepts(out, [first, 2]) for first in (7, 8, 1, 15)] == [True, True, False, False]


def test_terms_for_one_place_may_be_added_in_any_order_but_none_may_be_lost():
    terms = np.array([0.1, 1000.3, -999.9, 0.7], np.float32)
    index, source = filled("INT64", [0] * 4), filled("FLOAT", terms.tolist())
    (out,) = outputs("ScatterAdd", filled("FLOAT", [0]), 0, index, source, "FLOAT")
    totals = {float(np.roll(terms, turn).cumsum()[-1]) for turn in range(4)}
    assert len(totals) > 1
    assert all(accepts(out, [total]) for total in totals)
    assert not accepts(out, [float(terms[1:].sum())])


def test_a_negative_coordinate_is_launched_only_as_a_hazard():
    call = built("ScatterNdUpdate", ROWS, filled("INT64", [[-1]]), filled("FLOAT", [[7, 8]]))
    assert (call.expectation.form, call.expectation.hazardous) == ("unspecified", True)


def test_shifts_along_one_axis_add_up():
    (out,) = outputs("Roll", filled("INT32", [0, 1, 2, 3, 4]), (1, 2), (0, -1), "INT32")
    assert numbers(out) == [2, 3, 4, 0, 1]


def test_runs_of_rows_may_go_to_a_flat_output():
    x, counts = filled("INT32", [[1, 2], [1, 2], [3, 4]]), Tensor("INT64", (3,))
    values, inverse, _ = outputs("UniqueConsecutive", x, True, True, 0, Tensor("INT32", (6,)), counts, counts)
    assert (values.values.tolist(), numbers(inverse)) == ([[1, 2], [3, 4]], [0, 0, 1])


def test_an_element_on_the_edge_of_two_bins_counts_for_one_of_them():
    (out,) = outputs("Histc", filled("FLOAT", [0.5, 2, 4, 9]), 2, Scalar("FLOAT", 0.0), Scalar("FLOAT", 4.0), "INT32")
    assert [accepts(out, counts) for counts in ([1, 2], [2, 1], [2, 2], [0, 3])] == [True, True, False, False]


def test_factors_may_change_sign_together_but_not_alone():
    call = built("Qr", filled("FLOAT", [[3], [4]]), True, "FLOAT", "FLOAT")
    assert outcome(call, [[0.6], [0.8]], [[5.0]]) == outcome(call, [[-0.6], [-0.8]], [[-5.0]]) == "pass"
    assert outcome(call, [[0.6], [0.8]], [[-5.0]]) == outcome(call, [[3.0], [4.0]], [[1.0]]) == "fail"


def test_adam_may_count_one_more_step_as_a_known_deviation_but_not_two():
    weight, zero, grad, step = (filled("FLOAT", [value]) for value in (1, 0, 2, 1))
    call = built("ApplyAdamWV2", weight, zero, zero, zero, grad, step, 0.5, 0.5, 0.75, 0.0, 0.0, False, False)

    def after(count):  # both moments become 1
        return [1 - 0.5 / (1 - 0.5**count) * (1 - 0.75**count) ** 0.5], [1.0], [1.0], [0.0]

    assert [outcome(call, *after(count)) for count in (1, 2, 3)] == ["pass", "known", "fail"]


@pytest.mark.parametrize(("strides", "axes"), [((12, 4, 1), 0), ((24, 4, 1), 1), ((24, 8, 1), 2), ((24, 8, 2), 3)])
def test_strided_axes_end_where_the_view_is_contiguous(strides, axes):
    assert Tensor("FLOAT", (2, 3, 4), strides=strides).strided_axes == axes
