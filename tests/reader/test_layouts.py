import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aclnn_cts.cases.reader import prototypes
from aclnn_cts.cases.reader.claims import read_page
from aclnn_cts.cases.specs import specfile
from tests.reader.pages import ENGLISH, SUPPORT, page, reading, spec, with_row

LAYOUTS = {layout: page(layout) for layout in ("html", "markdown", "bullets", "comments", "web")} | {"english": ENGLISH}


def facts(text):
    return msgspec.to_builtins(spec(text))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_claims(layout):
    read = spec(LAYOUTS[layout])
    assert read.products == SUPPORT
    assert [(p.name, p.kind, p.role) for p in read.params] == [
        ("left", "tensor", "in"),
        ("right", "tensor", "in"),
        ("gain", "scalar", "in"),
        ("mode", "plain", "in"),
        ("out", "tensor", "out"),
    ]
    lists = {"910 310p": "FLOAT FLOAT16", "a2 a3 950": "FLOAT FLOAT16 BFLOAT16"}
    assert [p.dtypes for p in read.params] == [lists, lists, lists, {}, lists]
    assert {(p.rank, p.formats, p.strided) for p in read.tensors} == {((0, 8), "ND", True)}
    assert [p.empty for p in read.tensors] == [True, None, None]
    assert [(rule.status, rule.when, rule.inferred) for rule in read.rules] == [
        (161001, "null(left) or null(right) or null(gain) or null(out)", False),
        (161002, "left.dtype not in left_dtypes or right.dtype not in right_dtypes", False),
        (161002, "left.dtype != out.dtype", False),
        (161002, "not broadcastable(left.shape, right.shape)", True),
    ]
    assert (read.statuses, read.deterministic, read.unread) == ((161001, 161002), True, ())


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("## aclnnBlendGetWorkspaceSize", "   ## aclnnBlendGetWorkSpaceSize"),
        ("## aclnnBlendGetWorkspaceSize", "## aclnnOtherGetWorkspaceSize"),
        ("```Cpp\n", "```Cpp\n# a comment\n"),
        ("left,\n", "left\n"),
        ("executor)\n```", "executor)\n"),
        ("</colgroup>", "</colgroup></thread>"),
        ("</table>", ""),
        ("| × |", "| x |"),
        ("| √ |", "| ✓ |"),
        ("Atlas A3 训练", "A3 训练"),
        ("Ascend 950PR/Ascend 950DT", "昇腾910_95 AI处理器"),
        ("Atlas A2 推理系列产品", "Atlas 800I A2 推理产品/A200I A2 Box 异构组件"),
        ("</term>：", "：</term>"),
        ("FLOAT32、FLOAT16、BFLOAT16", "<term>FP32, float16、<br>BF16</term>"),
        ("<td>left</td>", "<td>left（aclTensor*）</td>"),
        ("<td>out</td>", "<td>output</td>"),
        ("<td>ND</td>\n  <td>0-8</td>", "<td>0-8</td>\n  <td>ND</td>"),
    ],
)
def test_faults_of_markup_and_spelling_change_nothing(right, wrong):
    assert right in page()
    assert facts(page().replace(right, wrong)) == facts(page())


def test_a_product_without_a_row_is_not_stated():
    assert spec(support={"a2": True, "a3": False}).products == {"a2": True, "a3": False}


def test_const_does_not_give_the_direction():
    assert spec(rows=with_row("out", ctype="const aclTensor*")).by_name["out"].role == "out"


def test_a_call_in_a_sample_is_no_prototype():
    assert prototypes.find("ret = aclnnBlendGetWorkspaceSize(left, out, &workspaceSize, &executor);") == []


def test_a_header_declares_the_same_prototype():
    header = "/* aclnnNoGetWorkspaceSize(int a) */ aclnnStatus aclnnYesGetWorkspaceSize(const aclTensor *x, // in\n"
    (found,) = prototypes.find(header + "char * mode, uint64_t* workspaceSize, aclOpExecutor** executor);")
    assert (found.api, found.arguments) == ("aclnnYes", (("x", "const aclTensor*"), ("mode", "char*")))


def test_a_sentence_that_is_not_understood_is_reported_with_its_line():
    strange = "left的shape需要是回文。"
    text = page(errors=("left和out的数据类型不一致。", "月亮不圆。"), constraints=(strange,))
    result = reading(text)
    reported = {(f.kind, f.text): text.split("\n")[f.line - 1] for f in result.findings if f.kind != "prose"}
    assert reported.keys() == {("unread-error", "月亮不圆。"), ("unread", strange)}
    assert all(words in line for (_, words), line in reported.items())
    assert result.specs[0].unread == ("error row 3", "constraints")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (page().replace("161002", "161001"), "ACLNN_ERR_PARAM_INVALID is 161002, not 161001"),
        (page().replace("<td>out</td>", "<td>y</td>"), "out of the prototype is described as y"),
        (page(notes=["{a3}：不支持BFLOAT16。"]), "a2 is supported, but the notes name only a3"),
        (page(notes=["{310b}：数据类型支持FLOAT。"]), "a note gives dtypes for 310b, which the page marks unsupported"),
        (
            page(rows=with_row("right", notes="shape需要与right满足broadcast关系。")),
            "a requirement relates right to itself",
        ),
        (page(support={}), "no product is stated"),
    ],
)
def test_contradictions(text, message):
    assert [finding.text for finding in reading(text).findings if finding.kind == "contradiction"] == [message]


@settings(max_examples=200)
@given(st.sampled_from(sorted(LAYOUTS)), st.data())
def test_a_damaged_page_gives_valid_specs_or_none(layout, data):
    text = LAYOUTS[layout]
    scraps = [
        "",
        "\n",
        "|",
        "<td>",
        "</tr>",
        "<table>",
        "```",
        "：",
        "（",
        "时，",
        "或",
        "left",
        "INT8",
        "9",
        "<!--",
        "\t",
    ]
    for _ in range(data.draw(st.integers(1, 6))):
        start = data.draw(st.integers(0, len(text)))
        text = text[:start] + data.draw(st.sampled_from(scraps)) + text[start + data.draw(st.integers(0, 40)) :]
    result = reading(text)
    assert [problem for read in result.specs for problem in specfile.problems(read)] == []
    assert all(1 <= finding.line <= text.count("\n") + 1 for finding in result.findings)


def test_rows_that_are_never_opened_stay_apart():
    spoilt = page().replace("<tr>\n  <td>mode", "</tr>\n  <td>mode").replace("<tr>\n  <td>out", "</tr>\n  <td>out")
    assert spoilt != page()
    assert read_page(spoilt, "page", "test").specs[0].params == spec().params


def test_an_argument_that_is_passed_by_value_is_no_output():
    assert spec(rows=with_row("mode", role="输出")).by_name["mode"].role == "in"


def test_a_type_that_is_repeated_or_lacks_its_first_letter_is_mended():
    (found,) = prototypes.find("aclnnXGetWorkspaceSize(const aclTensor* aclTensor* x, clTensor* y, aclOpExecutor** e)")
    assert [each.ctype for each in found.arguments] == ["const aclTensor*", "aclTensor*"]
