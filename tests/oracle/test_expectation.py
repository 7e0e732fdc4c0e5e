import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.enumeration.levels import enumerate_cases
from aclnn_cts.cases.families import rulebook as rules
from aclnn_cts.cases.model.case import Alias, Tensor
from aclnn_cts.cases.model.dtypes import DTYPES
from aclnn_cts.oracles.operators import operator_for
from tests.oracle.calls import Scalar, listed, tensor, trial

F, I8 = tensor("FLOAT"), tensor("INT8")
RANK_9 = tensor("INT8", shape=(1,) * 9)
STRIDED = tensor("INT8", strides=(2,))


def test_a_valid_call_has_values_and_names_its_clause():
    expectation = trial("ClampMax", tensor("INT8", 1, 4, 7), Scalar("INT8", 4), I8).expectation
    assert (expectation.form, expectation.status, expectation.launch) == ("success", 0, True)
    assert listed(expectation.outputs) == [1, 4, 4]
    assert expectation.why.startswith("aclnnClampMax (baseline), formula")


def test_promotion_is_canns_not_numpys():
    compared = trial("GtTensor", tensor("INT64", 2049), tensor("FLOAT16", 2048.0), tensor("BOOL", shape=(1,)))
    assert listed(compared.expectation.outputs) == [False]


@pytest.mark.parametrize(
    ("call", "status", "clause"),
    [
        (("BitwiseNot", None, I8), 161001, "error row 1"),
        (("BitwiseNot", F, F), 161002, "error row 2"),
        (("ClampMax", F, Scalar("UINT16", 1), F), 161002, "parameter clipValueMax"),
        (("ClampMax", tensor("FLOAT", shape=()), Scalar("FLOAT", 1.0), tensor("FLOAT", shape=())), 161002, "inferred"),
        (("BitwiseNot", tensor("INT8", format="NCHW"), I8), 161002, "inferred"),
        (("InplaceClampMax", I8, Scalar("FLOAT", 1.0)), 161002, "inferred"),
        (("GtTensor", F, tensor("FLOAT", shape=(2,)), tensor("BOOL")), 161002, "taken from the 9.1.0 page"),
    ],
)
def test_errors(call, status, clause):
    expectation = trial(*call).expectation
    assert (expectation.form, expectation.status, expectation.launch) == ("error", status, False)
    assert clause in expectation.why


@pytest.mark.parametrize("name", ["workspaceSize", "executor"])
def test_null_trailing_pointers(name):
    assert trial("Abs", F, F, **{name: None}).expectation.status == 161001


def test_two_faults_allow_either_status():
    expectation = trial("BitwiseNot", F, None).expectation
    assert (expectation.status, expectation.also_allowed) == (161001, (161002,))


def test_empty_tensors_and_aliases_are_valid():
    empty = tensor("FLOAT", shape=(0, 3))
    assert trial("Abs", empty, empty).expectation.form == "success"
    assert listed(trial("Abs", tensor("INT8", -3), Alias("self")).expectation.outputs) == [3]


@pytest.mark.parametrize(
    ("call", "product", "clause"),
    [
        (("BitwiseNot", I8, STRIDED), "a2", "non-contiguous"),
        (("BitwiseNot", RANK_9, RANK_9), "a2", "no rank limit"),
        (("ClampMax", I8, Scalar("INT32", 300), I8), "a2", "cannot hold clipValueMax"),
        (("BitwiseNot", I8, I8), "950", "not stated"),
        (("BitwiseNot", F, F), "950", "not stated"),
        (("Abs", F, F), "310b", "not supported"),
    ],
)
def test_silence_is_unspecified_with_or_without_data(call, product, clause):
    oracle, case, _, expectation = trial(*call, product=product)
    for each in (expectation, oracle.expect(case)):
        assert (each.form, each.status, each.outputs) == ("unspecified", None, None)
        assert clause in each.why


def test_silence_does_not_excuse_a_stated_fault():
    assert trial("BitwiseNot", tensor("INT32"), STRIDED).expectation.status == 161002


def test_a_view_beyond_its_storage_is_never_launched():
    beyond = Tensor("FLOAT", (3,), strides=(2,), storage_shape=(3,))
    expectation = trial("Abs", F, beyond).expectation
    assert (expectation.form, expectation.launch) == ("unspecified", False)


def test_a_documented_timeout_is_hazardous():
    oracle, case, _, expectation = trial("Abs", F, F)
    long = tensor("FLOAT", shape=(2_000_000, 2, 2))
    assert not expectation.hazardous
    assert oracle.expect(replace(case, args={"self": long, "out": long})).hazardous


def test_a_lost_reference_allows_both_tables_and_a_stated_one_only_itself():
    call = ("Threshold", tensor("FLOAT16"), Scalar("FLOAT", 0.1), Scalar("FLOAT", 0.1), F)
    readings = [each for each in trial(*call).expectation.readings if not each.variant]
    assert [(each.compute, each.name) for each in readings] == [
        ("FLOAT", "computed in FLOAT"),
        ("FLOAT16", "computed in FLOAT16"),
    ]
    assert {each.compute for each in trial(*call, docs="9.1.0").expectation.readings} == {"FLOAT"}


def test_a_mode_that_changes_the_compute_dtype_is_not_forgotten():
    computes = [trial("DivMod", I8, I8, mode, F, docs="9.1.0").expectation.compute for mode in (2, 0, 2)]
    assert computes == ["INT8", "FLOAT", "INT8"]


def test_an_absent_optional_tensor_leaves_the_shape_check_on():
    assert trial("ClampTensor", F, None, F, F, docs="9.1.0").expectation.status == 0
    assert trial("ClampTensor", F, None, F, tensor("FLOAT", shape=(4,)), docs="9.1.0").expectation.status == 161002


def test_a_parameter_called_result_is_not_the_results_dtype():
    assert trial("Sign", F, F, docs="9.1.0").expectation.status == 0
    assert trial("Sign", F, None, docs="9.1.0").expectation.status == 161001


def test_a_product_without_a_list_is_held_to_what_the_other_lists_share():
    spec = load_documents("baseline").specs["aclnnAbs"]
    lists = {"a2": "FLOAT BFLOAT16 INT8", "a3": "FLOAT BFLOAT16"}
    spec = replace(spec, params=tuple(replace(param, dtypes=lists) for param in spec.params))
    forms = {
        dtype: trial("Abs", tensor(dtype), tensor(dtype), product="910", spec=spec).expectation.form
        for dtype in ("FLOAT", "BFLOAT16", "INT8", "DOUBLE")
    }
    assert forms == {"FLOAT": "success", "BFLOAT16": "unspecified", "INT8": "unspecified", "DOUBLE": "error"}


dtypes = st.sampled_from(["FLOAT", "INT8", "BOOL", "UINT16"])
tensors = st.none() | st.builds(Tensor, dtypes, st.sampled_from([(), (3,), (0,)]), st.none())
scalars = st.none() | st.builds(Scalar, dtypes, st.sampled_from([0, 1, 200]))


@given(st.lists(st.tuples(tensors, scalars, tensors), max_size=12))
def test_remembered_findings_equal_fresh_ones(calls):
    spec = load_documents("baseline").specs["aclnnClampMax"]
    book = rules.rulebook(spec, operator_for(spec.api).traits, "a2")
    for call in calls:
        args = dict(zip(spec.by_name, call, strict=True))
        scope = book.scope(args, book.compute_dtype(args))
        assert book.check(args).broken == tuple(check for check in book.checks if check.condition.holds(scope))


def test_entry_points_and_products_share_findings_on_geometry_only_where_their_rules_agree():
    specs, memories = load_documents("9.1.0").specs, []
    for name, product in itertools.product(
        ("Sin", "Cos", "Abs", "Ceil", "Relu", "Add", "Sub", "Maximum"), ("a2", "950")
    ):
        spec = specs[f"aclnn{name}"]
        book = rules.Rulebook(spec, traits := operator_for(spec.api).traits, product)
        memories.append(book._by_geometry)
        for case in enumerate_cases(spec, traits, product, "FLOAT", "smoke"):
            scope = book.scope(case.args, book.compute_dtype(case.args))
            assert book.check(case.args).broken == tuple(check for check in book.checks if check.condition.holds(scope))
    assert 1 < len({id(memory) for memory in memories}) < len(memories) / 2


def test_memory_is_bounded(monkeypatch):
    monkeypatch.setattr(rules, "MOST_REMEMBERED", 8)
    rules._shared_memory.cache_clear()
    spec = load_documents("baseline").specs["aclnnClampMax"]
    book = rules.Rulebook(spec, operator_for(spec.api).traits, "a2")
    for n, dtype in enumerate(DTYPES):
        book.check({"self": Tensor(dtype, (n,)), "clipValueMax": Scalar("INT8", n), "out": F})
    assert max(map(len, (book._by_dtypes, book._by_geometry, book._by_values))) <= 8
