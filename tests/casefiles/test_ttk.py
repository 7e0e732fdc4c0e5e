import csv
import io
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aclnn_cts.cases.files.records.table import literal
from aclnn_cts.cases.model.case import Draw, Scalar, Tensor
from tests.casefiles.helpers import load, only_case

ROW = {
    "testcase_name": "one",
    "api_name": "aclnnAbs",
    "tensor_view_shapes": "((2, 3), (2, 3))",
    "tensor_dtypes": "('fp16',)",
}
CLAMP = {"api_name": "aclnnClampMax", "scalar_dtypes": "('int8',)"}


def table(*changes, **dialect):
    rows, text = [ROW | change for change in changes], io.StringIO()
    writer = csv.DictWriter(text, list({column: None for row in rows for column in row}), **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def args_of(folder, **cells):
    return only_case(load(folder, table(cells))).args


def test_a_row_with_defaults(tmp_path):
    case = only_case(load(tmp_path, table({}), "my file.csv"))
    assert (case.id, case.product) == ("aclnnAbs/my_file/one", None)
    assert case.args == {
        "self": Tensor("FLOAT16", (2, 3), draw=Draw("uniform", -2, 2)),
        "out": Tensor("FLOAT16", (2, 3)),
    }


def test_views_formats_and_null_pointers(tmp_path):
    views = {"tensor_view_strides": "((1, 2), (3, 1))", "tensor_storage_shapes": "((4, 2), (2, 3))"}
    args = args_of(tmp_path, **views, tensor_view_offsets="(2, 0)", tensor_formats="(None, 'NC')")
    assert args["self"] == Tensor("FLOAT16", (2, 3), (1, 2), 2, (4, 2), "ND", "custom", draw=Draw("uniform", -2, 2))
    assert args["out"] == Tensor("FLOAT16", (2, 3), format="NC")
    args = args_of(tmp_path, tensor_view_shapes="((), None)", tensor_dtypes="('int8', None)")
    assert (args["self"].shape, args["out"]) == ((), None)


@pytest.mark.parametrize(
    ("cell", "draw"),
    [
        ("((1, 3, -inf, nan, -0),)", Draw("uniform", 1.0, 3.0, (-math.inf, math.nan, -0.0))),
        ("((None, 9), None)", Draw("uniform", -2.0, 9.0)),
        ("(1, 100)", Draw("uniform", 1.0, 100.0)),
        ("((-0,),)", Draw("uniform", -0.0, -0.0)),
        ("((float('inf'), np.inf),)", Draw("uniform", math.inf, math.inf)),
        ("((-3.4e+38, 3.4e+38),)", Draw("uniform", -65504.0, 65504.0)),
        ("（（1，2），）", Draw("uniform", 1.0, 2.0)),
    ],
)
def test_ranges(tmp_path, cell, draw):
    assert repr(args_of(tmp_path, input_data_ranges=cell)["self"].draw) == repr(draw)


def test_attributes_fix_scalars_tensors_and_plain_arguments(tmp_path):
    first = "{'clipValueMax': 1, 'self': [[1, 2, 3], [4, 5, 6]]}"
    args = args_of(tmp_path, **CLAMP, attributes=first, attributes1="{'clipValueMax': 7}")
    assert (args["self"].values, args["clipValueMax"]) == ((1, 2, 3, 4, 5, 6), Scalar("INT8", 7))
    assert args_of(tmp_path, api_name="aclnnRetype", attributes="{'dtype': torch.int8}")["dtype"] == "INT8"


def test_a_scalar_is_drawn_once_by_id_and_seed(tmp_path):
    text = table(*[CLAMP | {"scalar_data_ranges": "((10, 12),)"}] * 40)
    values = [[case.args["clipValueMax"].value for case in load(tmp_path, text, seed=s).cases] for s in (0, 0, 1)]
    assert values[0] == values[1] != values[2]
    assert set(values[0]) == {10, 11, 12}


@pytest.mark.parametrize(
    ("cell", "products"),
    [
        ("('Ascend950',)", ["950"]),
        ("Ascend910B,Ascend910_93", ["a2", "a3"]),
        ("('Ascend910', 'Ascend910_95', 'Ascend7')", ["910", "950"]),
        ("('-Ascend310P', '-Ascend310B')", ["910", "a2", "a3", "950"]),
        ("()", [None]),
    ],
)
def test_soc_series(tmp_path, cell, products):
    assert [case.product for case in load(tmp_path, table({"soc_series": cell})).cases] == products


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        ({"is_enabled": "FALSE", "tensor_dtypes": "(unfinished"}, "disabled"),
        ({"api_name": "aclnnMatmul"}, "does not cover"),
        ({"api_name": "aclnnOurOwn"}, "no page for aclnnOurOwn"),
        ({"tensor_dtypes": "('hifloat4',)"}, "no data of dtype HIFLOAT4"),
        ({"soc_series": "('Ascend7',)"}, "no product"),
        ({"manual_tensor_binaries": "('x.bin',)"}, "manual_tensor_binaries"),
        ({"tensor_view_shapes": "((99999, 99999), (1,))"}, "--max-case-size"),
    ],
)
def test_rows_that_are_listed(tmp_path, cells, reason):
    assert reason in only_case(load(tmp_path, table(cells))).skip


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ({"tensor_view_shapes": "((2,), (,))"}, "tensor_view_shapes: "),
        ({"tensor_view_shapes": "((2 * 3,), (6,))"}, "never evaluated"),
        ({"tensor_view_shapes": "(" * 5000}, "never evaluated"),
        ({"tensor_view_shapes": "(2, 3)"}, "needs 2 entries (self, out), and has 1"),
        ({"tensor_dtypes": ""}, "tensor_dtypes is empty"),
        ({"tensor_dtypes": "('fp16',) * 2"}, "never evaluated"),
        ({"tensor_view_strides": "((9, 1), None)", "tensor_storage_shapes": "((2, 3),)"}, "its storage holds 6"),
        ({"input_data_ranges": "-1,100"}, "a spreadsheet"),
        ({"input_data_ranges": "(('identity',),)"}, "not a number"),
        ({"attributes": "{'slef': 1}"}, "Did you mean self?"),
        ({"attributes": "{'self': 1, 'self': 2}"}, "given twice"),
        ({"api_name": "aclnnClampMax"}, "scalar_dtypes gives it no dtype"),
        (CLAMP | {"attributes": "{'clipValueMax': 300}"}, "INT8 cannot hold 300"),
        ({"api_name": "aclnnRetype"}, "dtype: attributes gives it no value"),
        ({"is_enabled": "maybe"}, "true or false"),
    ],
)
def test_a_bad_row_is_reported_and_the_rest_load(tmp_path, cells, cause):
    loaded = load(tmp_path, table({}, cells | {"testcase_name": "bad"}, {}))
    assert [case.id for case in loaded.cases] == ["aclnnAbs/cases/one", "aclnnAbs/cases/one-2"]
    (problem,) = loaded.problems
    assert "cases.txt:3: " in problem
    assert cause in problem


def test_a_cell_is_never_evaluated(tmp_path):
    loaded = load(tmp_path, table({"attributes": f"open({str(tmp_path / 'ran')!r}, 'w')"}))
    assert "never evaluated" in loaded.problems[0]
    assert not (tmp_path / "ran").exists()


def test_a_stray_quote_spoils_one_row_and_lines_count_through_a_long_remark(tmp_path):
    header, remarked, good = table(
        {"remark": "two\nlines"},
        {},
    ).split("\r\n")[:3]
    loaded = load(tmp_path, "\n".join([header, remarked, good.replace(')",', "),", 1), good]))
    assert len(loaded.cases) == 2
    assert [problem.partition("cases.txt")[2] for problem in loaded.problems] == [":4: a quote is not closed"]


ROWS = ({"testcase_name": "绝对值", "is_enabled": "True"}, {"testcase_name": "相反数", "is_enabled": "False"})
CLEAN = table(*ROWS)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("True", "TRUE").replace("False", "FALSE").encode("utf-8-sig"),
        CLEAN.encode("gbk"),
        "sep=;\n" + table(*ROWS, delimiter=";"),
        table(*ROWS, delimiter="\t").encode("utf-16"),
        table(*ROWS, quoting=csv.QUOTE_ALL),
        "\nOur cases,,\n" + CLEAN.replace("\r\n", ",,\r\n,,,,\r\n").replace("api_name", "API Name "),
    ],
)
def test_a_file_that_went_through_excel_reads_the_same(tmp_path, saved):
    clean = load(tmp_path, CLEAN)
    assert [bool(case.skip) for case in clean.cases] == [False, True]
    assert load(tmp_path, saved) == clean


def test_header_mistakes(tmp_path):
    assert "Did you mean input_data_ranges?" in load(tmp_path, table({"input_data_range": "((1, 2),)"})).notices[0]
    assert (
        ":1: the column api_name is there twice" in load(tmp_path, CLEAN.replace("is_enabled", "api_name")).problems[0]
    )
    assert ":1: the header lacks tensor_dtypes" in load(tmp_path, CLEAN.replace("tensor_dtypes", "x")).problems[0]


leaves = st.none() | st.booleans() | st.integers() | st.floats() | st.text("abc' ,")


@given(
    st.recursive(leaves, lambda inner: st.lists(inner).map(tuple) | st.dictionaries(st.text("xy"), inner), max_leaves=8)
)
def test_a_literal_reads_as_python_wrote_it(value):
    assert repr(literal(repr((value,)))) == repr((value,))


def test_a_row_may_be_named_like_a_comment(tmp_path):
    text = table({"testcase_name": "#1"}, {"api_name": "#aclnnAbs"}) + "# a remark, with a comma (or two, even)\n"
    loaded = load(tmp_path, text)
    assert loaded.problems == []
    assert [(case.id[15:], case.skip) for case in loaded.cases] == [("_1", ""), ("one", "the row is commented out")]


def test_rows_and_cells_outside_the_table_are_named(tmp_path):
    header, row = table({}).splitlines()
    assert ":1: a case stands above the header" in load(tmp_path, f"{row}\n{header}\n{row}").problems[0]
    assert 'the column "strides" is not read' in load(tmp_path, table({"strides": "((1, 2),)"})).notices[0]
    assert "a column without a name" in load(tmp_path, f'{header},\n{row},"((1, 2),)"').notices[0]
    assert "the output out are not read" in load(tmp_path, table({"attributes": "{'out': 1}"})).notices[0]


def test_attributes_for_the_vendors_reference_get_a_notice(tmp_path):
    loaded = load(tmp_path, table({"attributes": "{'transposeWeight': True}"}))
    assert only_case(loaded).args == args_of(tmp_path)
    assert "transposeWeight is not read" in "".join(loaded.notices)


@pytest.mark.parametrize(
    ("dtype", "cell", "draw"),
    [
        ("float8_e8m0", "((-1, 4),)", Draw("uniform", 2.0**-127, 4.0)),
        ("float8_e4m3fn", "((-inf, inf),)", Draw("uniform", -448.0, 448.0)),
        ("int4", "((-128, 127),)", Draw("uniform", -8, 7)),
    ],
)
def test_ranges_of_small_dtypes(tmp_path, dtype, cell, draw):
    assert args_of(tmp_path, tensor_dtypes=f"('{dtype}',)", input_data_ranges=cell)["self"].draw == draw
