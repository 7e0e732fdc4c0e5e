import json

import pytest

from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.families.traits import Traits
from aclnn_cts.cases.files.calls import to_call
from aclnn_cts.cases.files.load import each_call, load_cases
from aclnn_cts.cases.model.ids import parse_id
from aclnn_cts.cases.plumbing.errors import InputError
from tests.casefiles.helpers import DOCUMENTS, jsonl, load, only_case, tensor, traits_of, unary
from tests.casefiles.test_ttk import table

FIRST, SECOND = unary(), unary(self=tensor("INT8", values=[1, -2]))


@pytest.mark.parametrize(
    "saved",
    [
        jsonl(FIRST, SECOND).replace("\n", "\r\n").encode("utf-8-sig"),
        jsonl(FIRST, SECOND).encode("utf-16"),
        jsonl("# 用例", FIRST, "", "  ", SECOND).encode("gbk"),
        jsonl("// [two calls]", json.dumps([FIRST, SECOND], indent=2)),
        jsonl(json.dumps(FIRST, indent=2), json.dumps(SECOND, indent=2)),
        jsonl(FIRST, SECOND).replace(', "args"', ',\n  "args"'),
        jsonl(FIRST | {"recipe": "Random"}, SECOND).replace('"INT8"', '"int8", "layout": "Dense"'),
        jsonl(FIRST | {"api": "ACLNNABS"}, SECOND | {"api": "aclnnAbsGetWorkspaceSize"}),
    ],
)
def test_a_call_file_reads_the_same_however_it_was_saved(tmp_path, saved):
    clean = load(tmp_path, jsonl(FIRST, SECOND))
    assert len(clean.cases) == 2
    assert load(tmp_path, saved) == clean


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"api": "aclnnAbs", "args": {', "not valid JSON at column 30"),
        ("{", "not valid JSON"),
        ('{"api": "aclnnAbs", "api": "aclnnAbs", "args": {}}', 'the key "api" is given twice'),
        (json.dumps(FIRST) * 2, "more text after the call"),
        (json.dumps(SECOND).replace("-2", "1e999"), "no dtype holds 1e999"),
        ("[" * 100_000, "nested too deeply"),
        ("7", "a call is an object"),
        (unary("aclnnAbss"), "Did you mean aclnnAbs"),
        (unary("../x"), "not the name of an entry point"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_line_is_reported_and_the_rest_load(tmp_path, line, cause):
    text = jsonl(FIRST, line, SECOND)
    loaded = load(tmp_path, text)
    (problem,) = loaded.problems
    assert problem.startswith(f"{tmp_path / 'cases.txt'}:2: ")
    assert cause in problem
    answers = list(each_call(text, str(tmp_path / "cases.txt"), DOCUMENTS))
    assert [number for number, _ in answers] == [1, 2, 3]
    assert [answers[0][1], answers[2][1]] == loaded.cases
    assert str(answers[1][1]) == problem


def test_minus_zero_keeps_its_sign(tmp_path):
    text = jsonl(unary(self=tensor(values=[7, 0]))).replace("7", "-0")
    assert repr(only_case(load(tmp_path, text)).args["self"].values) == "(-0.0, 0.0)"


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (unary("aclnnMatmul"), "does not cover aclnnMatmul"),
        (unary("aclnnUnwritten"), "does not cover aclnnUnwritten"),
        (unary(self=tensor("FLOAT6_E3M2")), "no data of dtype FLOAT6_E3M2"),
        (unary(self=tensor(shape=[2**40])), "--max-case-size"),
        (unary(self=tensor(shape=[2**40], strides=[0])), "--max-case-size"),
        (unary(self=tensor(strides=[2**40])), "--max-case-size"),
        (unary("aclnnGtTensor", self=tensor(shape=[10**6, 1]), other=tensor(shape=[10**6])), "--max-case-size"),
    ],
)
def test_what_cannot_run_is_listed_with_its_reason(tmp_path, call, reason):
    case = only_case(load(tmp_path, jsonl(call | {"product": "a3"})))
    assert reason in case.skip
    assert (case.id.partition("/")[0], case.product) == (call["api"], "a3")


def test_the_budget_counts_every_tensor(tmp_path):
    assert not only_case(load(tmp_path, jsonl(FIRST), budget_bytes=16)).skip
    assert only_case(load(tmp_path, jsonl(FIRST), budget_bytes=15)).skip


def test_the_reason_names_the_documents_that_would_help(tmp_path):
    (tmp_path / "a").write_text(jsonl(unary("aclnnSin")))
    assert "--docs=9.1.0" in only_case(load_cases([tmp_path], load_documents("baseline"), lambda api: Traits())).skip
    assert "--docs" not in only_case(load_cases([tmp_path], load_documents("baseline"), lambda api: None)).skip


def test_each_call_runs_once_on_each_product(tmp_path):
    on = [FIRST | {"product": product} for product in ("a2", "910", "a2")]
    loaded = load(tmp_path, jsonl(*on))
    assert [case.product for case in loaded.cases] == ["a2", "910"]
    assert ":3: a call that was already given" in loaded.notices[0]
    assert only_case(load(tmp_path, jsonl(*on, FIRST, *on))).product is None


def test_given_ids_are_made_safe_and_name_one_call(tmp_path):
    loaded = load(tmp_path, jsonl(FIRST | {"id": "bug <7>"}, SECOND | {"id": "bug <7>"}, SECOND | {"id": 8}))
    assert [case.id for case in loaded.cases] == ["aclnnAbs/bug_7_", "aclnnAbs/8"]
    assert ":2: an earlier, different call has the id" in loaded.problems[0]


def test_an_enumerated_id_is_kept_only_for_its_own_call(tmp_path):
    case = parse_id("aclnnClampMax/self:FLOAT:2x3:transposed/clipValueMax:nan:FLOAT/out:FLOAT:2x3/edges")
    assert only_case(load(tmp_path, jsonl(to_call(case)))).id == case.id
    assert "spells out another call" in load(tmp_path, jsonl(to_call(case) | {"recipe": "sweep"})).problems[0]


def test_a_folder_is_read_by_content(tmp_path):
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep" / "named.csv").write_text(jsonl(SECOND))
    (tmp_path / "calls").write_text(jsonl(FIRST))
    (tmp_path / "README.md").write_text(f"An example:\n{jsonl(unary(out=None))}")
    (tmp_path / "data.bin").write_bytes(bytes(9))
    (tmp_path / "executor.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (tmp_path / "spoilt.json").write_bytes(bytes(9))
    loaded = load_cases([tmp_path, tmp_path / "calls"], DOCUMENTS, traits_of)
    assert [case.lead_dtype for case in loaded.cases] == ["FLOAT", "INT8"]
    assert [notice.rpartition(": ")[2] for notice in loaded.notices] == ["README.md, data.bin, executor.py"]
    assert [problem.partition(": ")[0] for problem in loaded.problems] == [str(tmp_path / "spoilt.json")]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a", "", "the file is empty"),
        ("a", '{"name": "x"}', "not a call file"),
        ("a", "testcase_name,op_name\nx,abs\n", "TTK kernel file"),
        ("a", "testcase_name,api_name\nx,torch.abs\n", "TTK framework file"),
        ("a", "api_name,tensor_view_shapes,tensor_dtypes\n", "hold no case"),
        ("a.xlsx", b"PK\3\4\0", "save the sheet as CSV"),
    ],
)
def test_a_named_file_without_cases_is_an_error(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=cause):
        load(tmp_path, content, name)


def test_a_missing_path_and_an_empty_folder_are_errors(tmp_path):
    with pytest.raises(InputError, match="holds no call file"):
        load_cases([tmp_path], DOCUMENTS, traits_of)
    with pytest.raises(InputError, match="cannot be read"):
        load_cases([tmp_path / "absent"], DOCUMENTS, traits_of)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.jsonl", '{"ap', "a.jsonl:1: not valid JSON"),
        ("a.jsonl", '{"api": "aclnnAbs"}', 'a.jsonl:1: a call needs "api" and "args"'),
        ("a.JSONL", "api: aclnnAbs", "a.JSONL:1: not valid JSON"),
        ("a.jsonl", "", "the file is empty"),
        ("atk_aclnnAbs.json", '[{"id": 0, "na', "not read past this point"),
        ("atk_aclnnAbs.json", "[]", "holds no case"),
        ("a.csv", table({}).replace("api_name", "apiname"), "the header lacks api_name"),
        ("a.csv", table({}).partition("\n")[2], "no header"),
        ("a.csv", table({}).partition("\n")[0], "holds no case"),
        ("a.xlsx", "PK\3\4", "damaged"),
    ],
)
def test_a_broken_file_in_a_folder_is_a_problem(tmp_path, name, content, cause):
    (tmp_path / "good.jsonl").write_text(jsonl(FIRST))
    (tmp_path / name).write_text(content)
    loaded = load_cases([tmp_path], DOCUMENTS, traits_of)
    assert len(loaded.cases) == 1
    assert cause in loaded.problems[0]


def test_links_are_followed_once_and_what_is_left_out_is_named(tmp_path):
    for folder in ("cases/.old", "elsewhere"):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "calls.jsonl").write_text(jsonl(SECOND if "old" in folder else FIRST))
    links = {"linked": "../elsewhere", "again": "../elsewhere", "loop": ".", "up": "..", "gone": "nowhere"}
    for name, target in links.items():
        (tmp_path / "cases" / name).symlink_to(target)
    (tmp_path / "cases" / "settings.json").write_text('{"aclnn": 1}')
    loaded = load_cases([tmp_path / "cases"], DOCUMENTS, traits_of)
    assert [case.lead_dtype for case in loaded.cases] == ["FLOAT"]
    assert [notice.rpartition(": ")[2] for notice in loaded.notices] == ["settings.json", ".old"]
    assert [problem.split(": ")[:2] for problem in loaded.problems] == [
        [str(tmp_path / "cases/gone"), "cannot be read"]
    ]
