import re
from contextlib import suppress
from functools import cache
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aclnn_cts.cases.data.sequences import steps
from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.families.rulebook import rulebook
from aclnn_cts.cases.files.page_examples import sample_cases
from aclnn_cts.cases.model.case import Scalar, Tensor
from aclnn_cts.cases.model.dtypes import DTYPES, NUMPY
from aclnn_cts.cases.model.ids import make_case, parse_id
from aclnn_cts.cases.model.layouts import LAYOUTS, lay_out
from aclnn_cts.cases.model.products import PRODUCTS
from aclnn_cts.cases.plumbing.errors import InputError
from aclnn_cts.engine.schedule import Schedule
from aclnn_cts.oracles.operators import traits_of
from aclnn_cts.reports.run.records import Plan
from tests.suite.command import ROOT

BASELINE = load_documents("baseline")
each_entry_point = pytest.mark.parametrize("api", BASELINE.specs)


@cache
def cases(api, level="standard", product="a2"):
    schedule = Schedule(Plan(("numpy",), (product,), "baseline", level, ops=(api,)), BASELINE, ())
    return [case for item in schedule.items() for case in schedule.cases(item)]


def tensors(case):
    return {name: arg for name, arg in case.args.items() if isinstance(arg, Tensor)}


@each_entry_point
def test_ids_are_unique_need_no_quoting_and_spell_out_the_call(api):
    found = cases(api, "nightly")
    assert len({case.id for case in found}) == len(found)
    for case in found:
        assert re.fullmatch(r"[\w:+\-./]+", case.id)
        assert repr(parse_id(case.id)) == repr(case)


@each_entry_point
def test_each_level_holds_the_one_below(api):
    smoke, standard, nightly = ({case.id for case in cases(api, level)} for level in ("smoke", "standard", "nightly"))
    assert smoke < standard < nightly


@each_entry_point
@pytest.mark.parametrize("on", ["910", "a2"])
def test_every_documented_combination_runs_and_every_excluded_dtype_too(api, on):
    params = BASELINE.specs[api].params
    seen = {tuple(getattr(case.resolved()[p.name], "dtype", None) for p in params) for case in cases(api, product=on)}
    assert seen >= set(product(*(param.dtypes_on(on) for param in params)))
    for position in range(len(params)):
        assert {dtypes[position] for dtypes in seen} >= set(DTYPES) - {"COMPLEX32"}


@each_entry_point
def test_each_error_row_is_broken_with_no_other_kind_of_fault(api):
    spec = BASELINE.specs[api]
    book = rulebook(spec, traits_of(api), "a2")
    findings = [[check for check in book.check(case.resolved()).broken if check.rule.status] for case in cases(api)]
    dtype_kinds = {"dtype", "same-dtype", "promotion", "cast"}
    for rule in (check.rule for check in book.checks if check.rule in spec.rules):
        kin = dtype_kinds if rule.kind in dtype_kinds else {rule.kind, "shape" if rule.kind != "null" else "promotion"}
        alone = [found for found in findings if all(check.rule.kind in kin for check in found)]
        # Among listed dtypes some promotions cannot fail, so those rules are broken together with a list.
        assert any(rule in [check.rule for check in found] for found in alone), rule


@each_entry_point
def test_each_pointer_is_null_in_turn(api):
    nulls = {tuple(name for name, arg in case.args.items() if arg is None) for case in cases(api, "smoke")}
    assert nulls == {(), ("workspaceSize",), ("executor",), *((name,) for name in BASELINE.specs[api].by_name)}


@each_entry_point
def test_every_dtype_meets_every_rank_boundary_and_layout(api):
    spec = BASELINE.specs[api]
    lead = spec.params[0]
    for dtype in lead.dtypes_on("a2"):
        own = [tensors(case) for case in cases(api) if getattr(case.args[lead.name], "dtype", "") == dtype]
        assert {len(each[lead.name].shape) for each in own} >= set(range(9))
        edges = {size // NUMPY[dtype].itemsize + step for size in (32, 256, 65280) for step in (-1, 0, 1)}
        assert {each[lead.name].size for each in own} >= {0, 1, *edges}
        views = [[(name, t.layout) for name, t in each.items() if t.layout != "dense"] for each in own]
        alone = {view[0] for view in views if len(view) == 1}
        for param in spec.tensors:
            wanted = ["transposed", "stepped", "offset", *["expanded"] * (param.role == "in")]
            assert alone >= {(param.name, layout) for layout in wanted}


def test_an_id_that_users_stored_keeps_its_meaning():
    stored = "aclnnGtTensor/self:FLOAT:3x5/other:FLOAT:3x5:stepped/out:BOOL:3x5/random"
    assert stored in {case.id for case in cases("aclnnGtTensor")}
    other = parse_id(stored).args["other"]
    assert (other.strides, other.offset, other.storage_shape) == ((10, 2), 0, (30,))


def test_the_pages_samples_are_cases():
    samples = {case.api: case for case in sample_cases(BASELINE.specs)}
    assert samples["aclnnClampMax"].args["clipValueMax"] == Scalar("INT8", 4)
    assert samples["aclnnBitwiseNot"].args["self"].values == (1, 1, 2, 3, 4, 5, 6, 7)


@pytest.mark.parametrize("api", ["aclnnClampMax", "aclnnInplaceThreshold"])
def test_a_sequence_changes_one_thing_and_returns(api):
    for case in (case for case in cases(api) if case.sequence.startswith("then-")):
        first, second, third = steps(case)
        assert first is third
        assert second.id != first.id
        changed = {type(case.args[name]) for name in case.args if second.args[name] != case.args[name]}
        assert changed == {"then-data": set(), "then-layout": {Tensor}, "then-scalar": {Scalar}}[case.sequence]


shapes = st.lists(st.integers(1, 4), min_size=1, max_size=5).map(tuple)


@given(st.sampled_from(list(DTYPES)), shapes, st.sampled_from(LAYOUTS))
def test_a_layout_stays_in_its_storage_and_overlaps_only_when_it_says_so(dtype, shape, layout):
    tensor = lay_out(dtype, shape, layout)
    indices = product(*map(range, shape))
    places = [tensor.offset + sum(map(int.__mul__, index, tensor.view_strides)) for index in indices]
    assert max(places) + 1 == tensor.span <= tensor.storage_size
    assert tensor.overlaps or len(set(places)) == len(places)
    assert not tensor.overlaps or layout.startswith(("expanded", "overlapping"))
    assert tensor.strided == (places != list(range(tensor.offset, tensor.offset + len(places))))


@given(st.one_of(st.floats(), st.integers(), st.booleans(), st.complex_numbers(allow_nan=False).map(lambda z: z + 0)))
def test_any_scalar_survives_its_id(value):
    case = make_case("aclnnX", {"a": Scalar("DOUBLE", value), "b": None, "c": "INT8"})
    assert repr(parse_id(case.id)) == repr(case)


@pytest.mark.parametrize(
    "text",
    [
        *("", "aclnnAbs", "aclnnAbs/random", "aclnnAbs/self:FLOAT:3", "aclnnAbs/self:FLOAT:3/twice+random"),
        *(
            f"aclnnAbs/{argument}/random"
            for argument in (
                *("self", "self:", "self:FLOAT:", "self:FLOAT:3x", "self:FLOAT:-3", "self:FLOT:3", "self:3:FLOT"),
                *("self:FLOAT:3:steped", "self:FLOAT:0d:stepped", "self:1j", "x:array:1_a", "x:text:-zz", "x:text:-ff"),
                *("x:list1:FLOAT:3__FLOAT:4", "x:list9999:FLOAT:3", "x:list:FLOAT:3", "x:1/x:2"),
                *("self:FLOAT:3:stepped:offset", "self:FLOAT:3:NCL:NC", "self:3:INT8:NCL", "out:same_as:self:x"),
            )
        ),
    ],
)
def test_text_that_is_no_id_gets_a_message(text):
    with pytest.raises(InputError, match="not the id"):
        parse_id(text)


ID_WORDS = ("FLOAT", "3", "0d", "2x3", "-1", "nan", "1j", "null", "stepped", "NCL", "array", "list2", "text", "", "_")


@given(st.lists(st.lists(st.sampled_from(ID_WORDS), min_size=1, max_size=4).map(":".join), min_size=1, max_size=2))
def test_text_like_an_id_gets_a_message_or_a_case_that_spells_itself_alike(arguments):
    with suppress(InputError):
        case = parse_id("/".join(["aclnnX", *(f"p{at}:{text}" for at, text in enumerate(arguments)), "random"]))
        assert len(case.args) == len(arguments)
        spelled = make_case(case.api, case.args).id
        assert make_case(case.api, parse_id(spelled).args).id == spelled


@pytest.mark.parametrize("count", [2, 3, 7])
def test_shards_part_the_items_evenly(count):
    def share(shard):
        schedule = Schedule(Plan(("torch",), PRODUCTS[:1] + PRODUCTS[3:4], "baseline", shard=shard), BASELINE, ())
        return schedule.items()

    shards = [share((index + 1, count)) for index in range(count)]
    assert sorted(item for shard in shards for item in shard) == sorted(share(None))
    sizes = {}
    for api, on in product(BASELINE.specs, ("910", "a2")):
        for case in cases(api, product=on):
            sizes[api, on, case.lead_dtype] = sizes.get((api, on, case.lead_dtype), 0) + 1
    loads = [sum(sizes[item[:3]] for item in shard) for shard in shards]
    assert max(loads) < 1.15 * min(loads)


def test_enumeration_the_adapter_judging_and_reports_name_no_operator():
    named = re.compile("|".join(rf"\b{api}\b" for api in load_documents("9.1.0").specs))
    folders = ("cases/enumeration", "cases/families", "reports", "oracles/judging", "oracles/reference")
    sources = [path for folder in (*folders, "aclnn_cts/engine") for path in ROOT.glob(f"{folder}/**/*.py")]
    # The known-good call that tells a healthy card from a dead one has to be some operator.
    sources += [path for path in ROOT.glob("backends/npu/**/*.py") if path.name != "known_good.py"]
    code = {path: re.sub(r'(?s)""".*?"""|#[^\n]*', "", path.read_text()) for path in sources}
    assert [name for name, text in code.items() if named.search(text)] == []
