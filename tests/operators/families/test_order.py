"""Outputs of which many are right, against Python's own sorting."""

from itertools import accumulate, permutations, product
from statistics import median_low

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.operators.families.calls import accepts, filled, numbers, outputs

F, INDEX = "FLOAT", "INT64"
tied = st.lists(st.integers(-1, 1).map(float), min_size=1, max_size=4)
few = settings(max_examples=20)


def every_answer(row, count):
    """Repeated indices and those out of range too."""
    return product(range(-1, len(row) + 1), repeat=count)


def holds(row, indices):
    return [row[at] if 0 <= at < len(row) else None for at in indices]


@few
@given(tied, st.booleans())
def test_an_unstable_sort_may_order_ties_in_any_way_but_repeats_no_index(row, descending):
    values, indices = outputs("Sort", filled(F, row), False, 0, descending, F, INDEX)
    in_order = sorted(row, reverse=descending)
    right = {order for order in permutations(range(len(row))) if holds(row, order) == in_order}
    assert numbers(values) == in_order
    assert {answer for answer in product(range(len(row)), repeat=len(row)) if accepts(indices, answer)} == right


@few
@given(tied, st.booleans())
def test_a_stable_sort_has_one_answer(row, descending):
    _, indices = outputs("Sort", filled(F, row), True, 0, descending, F, INDEX)
    stable = tuple(sorted(range(len(row)), key=row.__getitem__, reverse=descending))
    assert [order for order in permutations(range(len(row))) if accepts(indices, order)] == [stable]


@few
@given(tied, st.booleans(), st.integers(1, 2))
def test_topk_may_take_any_of_the_ties_at_its_edge(row, largest, k):
    k = min(k, len(row))
    values, indices = outputs("Topk", filled(F, row), k, 0, largest, True, F, INDEX)
    top = sorted(row, reverse=largest)[:k]
    assert numbers(values) == top
    for answer in every_answer(row, k):
        assert accepts(indices, answer) == (holds(row, answer) == top and len(set(answer)) == k)


@few
@given(tied)
def test_an_extreme_or_a_median_may_be_found_at_any_of_its_places(row):
    x = filled(F, row)
    for (values, indices), true in (
        (outputs("MaxDim", x, 0, True, F, INDEX), max(row)),
        (outputs("MinDim", x, 0, True, F, "INT32"), min(row)),
        (outputs("MedianDim", x, 0, True, F, INDEX), median_low(row)),
        (outputs("Kthvalue", x, len(row), 0, True, F, INDEX), max(row)),
    ):
        assert numbers(values) == [true]
        assert all(accepts(indices, answer) == (holds(row, answer) == [true]) for answer in every_answer(row, 1))


@few
@given(tied.filter(lambda row: len(row) < 4))
def test_a_running_extreme_may_repeat_an_index_but_not_look_ahead(row):
    values, indices = outputs("Cummax", filled(F, row), 0, F, INDEX)
    running = list(accumulate(row, max))
    assert numbers(values) == running
    for answer in every_answer(row, len(row)):
        behind = all(index <= at for at, index in enumerate(answer))
        assert accepts(indices, answer) == (behind and holds(row, answer) == running)


def test_integers_are_ordered_with_all_their_digits():
    row = [2**63 - 2, -(2**63), 2**63 - 1, 1 - 2**63]
    values, indices = outputs("Sort", filled(INDEX, row), False, 0, True, INDEX, INDEX)
    assert numbers(values) == sorted(row, reverse=True)
    assert not accepts(indices, [0, 2, 3, 1])
