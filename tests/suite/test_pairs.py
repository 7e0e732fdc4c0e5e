from itertools import combinations, product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.enumeration import levels
from aclnn_cts.cases.enumeration.pairwise.array import Covering
from aclnn_cts.cases.enumeration.typings import lead_dtypes
from aclnn_cts.cases.model.case import Alias, tensors_in
from aclnn_cts.cases.model.layouts import VIEWS
from aclnn_cts.oracles.operators import traits_of
from tests.oracle.calls import tensor, trial

SPECS = load_documents("9.1.0").specs


@given(st.lists(st.integers(1, 5), min_size=2, max_size=5), st.randoms(), st.integers(0, 99))
def test_every_pair_that_can_be_is_covered_and_no_row_is_invalid(sizes, chance, salt):
    factors = [[(index, level) for level in range(size)] for index, size in enumerate(sizes)]
    pairs = [pair for one, other in combinations(factors, 2) for pair in product(one, other)]
    forbidden = [set(pair) for pair in pairs if pair[0][1] and pair[1][1] and chance.random() < 0.2]

    def make(row):
        return None if any(pair <= set(row) for pair in forbidden) else set(row)

    rows = list(Covering(factors, ()).cover(pairs, make, salt))
    assert [pair for pair in pairs if (set(pair) in forbidden) == any(set(pair) <= row for row in rows)] == []
    assert len(rows) <= 3 * sorted(sizes)[-1] * sorted(sizes)[-2]


def valid_cases(name):
    spec = SPECS[f"aclnn{name}"]
    traits = traits_of(spec.api)
    rules = levels.factors_for(spec, traits, "a2").rules
    cases = (
        case
        for dtype in lead_dtypes(spec, traits)
        for case in levels.enumerate_cases(spec, traits, "a2", dtype, "standard")
    )
    return [case for case in cases if not rules.check(case.resolved()).broken]


def test_any_two_layouts_meet_and_each_meets_each_dtype_and_an_output_that_is_an_input():
    cases = valid_cases("Mul")
    calls = [[*case.resolved().values()] for case in cases]
    assert {(a.layout, b.layout) for a, b, _ in calls} >= set(product(VIEWS, VIEWS))
    for position in (0, 1):
        dtypes = SPECS["aclnnMul"].params[position].dtypes_on("a2")
        assert {(call[position].dtype, call[1 - position].layout) for call in calls} >= set(product(dtypes, VIEWS))
    written_over = {case.args["self"].layout for case in cases if case.args["out"] == Alias("self")}
    assert written_over >= set(VIEWS) - {"expanded"}


def test_each_mode_gets_its_share():
    modes = [case.args["mode"] for case in valid_cases("DivMod")]
    assert min(modes.count(0), modes.count(1)) > 900


@pytest.mark.parametrize("name", ["Softmax", "Gather", "Cat", "RmsNorm", "Matmul"])
def test_other_families_meet_every_view_at_their_large_samples(name):
    firsts = [next(iter(tensors_in(case.args).values())) for case in valid_cases(name)]
    assert {each.layout for each in firsts if each.size > 8000} >= set(VIEWS)


def test_a_format_that_the_page_refuses_is_launched_if_it_only_names_the_axes():
    def launched(format_, shape):
        return trial("Abs", *[tensor("FLOAT", shape=shape, format=format_)] * 2).expectation.launch

    assert (launched("NHWC", (1, 2, 3, 4)), launched("NHWC", (2, 3)), launched("FRACTAL_NZ", (1, 2, 3, 4))) == (
        True,
        False,
        False,
    )


def test_every_entry_point_has_a_valid_call_to_combine():
    lacking = [
        api
        for api, spec in SPECS.items()
        if not any(levels.factors_for(spec, traits_of(api), on).valid_dtypes for on in spec.supported[-1:])
    ]
    assert lacking == []
