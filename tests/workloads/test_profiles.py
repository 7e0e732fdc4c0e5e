import csv

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from openpyxl import Workbook

from aclnn_cts.cases.files.profiles import calls, table
from aclnn_cts.cases.files.profiles.derived import DERIVED
from aclnn_cts.cases.plumbing.errors import InputError
from tests.workloads.profiles import HEADER, LINEAR, MODEL, NORM, load, row, write


@pytest.fixture
def path(tmp_path):
    return tmp_path / "kernel_details.csv"


def in_microseconds(workload):
    shares = [(case_id.partition("/")[0], each.count, each.time) for case_id, each in workload.calls.items()]
    shares += [(each.name, each.count, each.time) for each in workload.left_out]
    return [(name, count, round(time * 1e6, 6)) for name, count, time in shares]


def test_identical_calls_become_one_case_and_every_microsecond_is_kept(path):
    loaded = load(write(path, MODEL))
    assert in_microseconds(loaded.workload) == [
        *(("aclnnMatmul", 2, 60.5), ("aclnnRmsNorm", 2, 21), ("aclnnAdd", 1, 4.25)),
        *(("hcom_allReduce_", 1, 10), ("fused_rope_kernel", 1, 4.25)),
    ]
    assert [each.reason for each in loaded.workload.left_out] == [calls.COMMUNICATION, calls.THIRD_PARTY]
    assert loaded.problems == loaded.notices == []


@pytest.mark.parametrize(
    ("name", "inputs", "outputs", "spelled"),
    [
        ("Matmul_X_MatMulV2", "5,32 48,32", "5,48", "self:BFLOAT16:5x32/mat2:BFLOAT16:32x48:transposed/"),
        ("Matmul_X_MatMulV3", "32,5 32,48", "5,48", "self:BFLOAT16:5x32:transposed/mat2:BFLOAT16:32x48/"),
        ("BatchMatMul_X_BatchMatMulV2", "2,5,8 2,7,8", "2,5,7", "mat2:BFLOAT16:2x8x7:last-swapped/"),
        ("Addmm_X_MatMulV2", "5,32 48,32 48", "5,48", "self:BFLOAT16:48/mat1:BFLOAT16:5x32/mat2:BFLOAT16:32x48:tr"),
        ("MatmulWeightNz_X_MatMulV2", "5,32 2,3,16,16:DT_BF16:FRACTAL_NZ", "5,48", "32x48:nz-swapped:FRACTAL_NZ/"),
        ("Mean_X_ReduceMean", "2,3,7:FLOAT 1:INT64", "2,1,7:FLOAT", "/dim:array:1/"),
        ("Cat_X_ConcatD", "2,3,4 2,5,4", "2,8,4", "2x3x4__BFLOAT16:2x5x4/dim:1/"),
        ("Permute_X_Transpose", "2,3,4 3:INT64", "4,2,3", "/dims:array:2_0_1/"),
        ("Repeat_X_Tile", "3,2,8 3:INT64", "3,2,16", "/repeats:array:1_1_2/"),
        ("Topk_X_TopKV2", "4,50:FLOAT :INT32", "4,6:FLOAT 4,6:INT32", "/k:6/dim:-1/"),
        ("Rsubs_X_Sub", ":FLOAT 7:FLOAT", "7:FLOAT", "/self:FLOAT:7/"),
        ("InplaceFillScalar_X_Fill", "2:INT64 :INT32", "8,9:INT32", "/selfRef:INT32:8x9/"),
        ("InplaceCopy_X_Cast", "4:INT32", "4:INT64", "/selfRef:INT64:4/src:INT32:4/"),
        ("Index_X_Index", "9,6 2:INT64 2:INT64 4:INT64 4:INT64", "4", "/indices:list2:INT64:4/"),
        ("LayerNorm_X_LayerNormV4", "2,5,8 1:INT32 8 8", "2,5,8 2,5,1:FLOAT 2,5,1:FLOAT", "/normalizedShape:array:8/"),
        ("GroupNorm_X_GroupNorm", "2,12,3,5 12 12", "2,12,3,5 2,4 2,4", "/N:2/C:12/HxW:15/group:4/"),
        (
            "Convolution_X_Conv2D",
            "1,6,16,16:FLOAT:NCHW 8,3,3,3:FLOAT:NCHW",
            "1,8,8,8:FLOAT:NCHW",
            "stride:array:2_2/padding:array:1_1/dilation:array:1_1/transposed:false/outputPadding:array:0_0/groups:2/",
        ),
    ],
)
def test_a_call_is_rebuilt_with_the_attributes_that_its_shapes_imply(path, name, inputs, outputs, spelled):
    (case,) = load(write(path, [row(f"aclnn{name}", inputs, outputs)])).cases
    assert spelled in case.id


def test_a_copy_reads_the_view_that_its_kernel_gathers(path):
    rows = [row("aclnnInplaceCopy_X_Slice", "3,16 2:INT64 2:INT64", "3,4", 2)]
    rows += [row("aclnnInplaceCopy_X_Transpose", "2,3,4 3:INT64", "3,2,4", 1)]
    assert [case.args["src"].strides for case in load(write(path, rows)).cases] == [(16, 1), (4, 12, 1)]


def test_auxiliary_kernels_count_towards_their_call_and_show_its_true_shapes(path):
    x, weight, y = "1,1,8,8,16:FLOAT16:NC1HWC0", "9,1,16,16:FLOAT16:FRACTAL_Z", "1,1,8,8,16:FLOAT16:NC1HWC0"
    rows = [
        row("aclnnConvolution_X_TransData", "1,3,8,8:FLOAT16:NCHW", x, 1),
        row("aclnnConvolution_X_TransData", "5,3,3,3:FLOAT16:NCHW", weight, 2),
        row("aclnnConvolution_X_Conv2D", f"{x} {weight}", y, 4),
        row("aclnnConvolution_X_TransData", y, "1,5,8,8:FLOAT16:NCHW", 8),
    ]
    loaded = load(write(path, rows * 3))
    assert in_microseconds(loaded.workload) == [("aclnnConvolution", 3, 45)]
    assert "input:FLOAT16:1x3x8x8:NCHW/weight:FLOAT16:5x3x3x3:NCHW/bias:null" in loaded.cases[0].id


def test_what_the_row_does_not_show_is_marked(path):
    assumed = [share.assumed for share in load(write(path, [LINEAR, NORM])).workload.calls.values()]
    assert assumed == [("mat2", "cubeMathType"), ("epsilon",)]


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        (row("aclnnMatmul_X_MatMulV2", "50,32 48,31", "5,48"), "no valid call"),
        (row("aclnnAdd_X_Add", "3,4 5,6", "3,4"), "no valid call"),
        (row("aclnnAdd_X_Add", "3,-1 3,4", "3,4"), "not whole numbers"),
        (row("aclnnAdd_X_Add", "3:65535 3", "3"), "dtype"),
        (row("aclnnAdd_X_Add", kernel="N/A"), "level 1"),
        (row("aclnnMine_X_Mine", "3", "3"), "no page"),
        (row("Cast66", "3:INT32", "3:INT64", kernel="Cast"), "graph mode"),
        (row("MoeDistributeDispatchV2", "3,4", "3,4"), "communication"),
    ],
)
def test_a_row_that_is_no_call_is_named_with_its_reason(path, cells, reason):
    loaded = load(write(path, [cells]))
    (left_out,) = loaded.workload.left_out
    assert (loaded.cases, loaded.problems, left_out.count) == ([], [], 1)
    assert reason in left_out.reason


def test_a_call_beyond_the_budget_is_listed_and_not_built(path):
    (case,) = load(write(path, [row("aclnnAbs_X_Abs", "99999,99999,999", "99999,99999,999")])).cases
    assert "--max-case-size" in case.skip


def with_decimal_commas(rows):
    return [[*each[:5], str(each[5]).replace(".", ","), *each[6:]] for each in rows]


_OP_SUMMARY = {"Name": "Op Name", "Type": "OP Type", "Accelerator Core": "Task Type"}
SAVED = {
    "bom": lambda path: write(path, MODEL, encoding="utf-8-sig"),
    "utf-16": lambda path: write(path, MODEL, encoding="utf-16", delimiter="\t"),
    "gbk": lambda path: write(path, [[*each, "第一层的算子"] for each in MODEL], [*HEADER, "备注"], "gbk"),
    "german": lambda path: write(path, with_decimal_commas(MODEL), delimiter=";"),
    "quoted": lambda path: write(path, MODEL, quoting=csv.QUOTE_ALL, lineterminator="\r"),
    "titled": lambda path: write(
        path, [[], HEADER, *MODEL[:2], [""] * len(HEADER), HEADER, *MODEL[2:], []], ["Step 3"]
    ),
    "capitals": lambda path: write(path, MODEL, [name.upper() for name in HEADER]),
    "columns": lambda path: write(path, [each[::-1] for each in MODEL], HEADER[::-1]),
    "sorted": lambda path: write(path, sorted(MODEL, key=lambda each: each[5])),
    "op-summary": lambda path: write(path, MODEL, [_OP_SUMMARY.get(n, n.replace("Dur", "Task Dur")) for n in HEADER]),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_profile_saved_again_gives_the_same_calls(path, way):
    clean, saved = load(write(path, MODEL)), load(SAVED[way](path))
    assert saved.cases == clean.cases
    assert in_microseconds(saved.workload) == in_microseconds(clean.workload)


def test_a_workbook_gives_the_same_calls(path):
    book = Workbook()
    for cells in (HEADER, *MODEL):
        book.active.append(cells)
    book.save(path.with_suffix(".xlsx"))
    assert load(path.with_suffix(".xlsx")).workload == load(write(path, MODEL)).workload


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([NORM, [*NORM[:5], "soon", *NORM[6:]]], r"csv:3: the duration .*soon"),
        ([[*NORM[:5], -1, *NORM[6:]]], r"csv:2: the duration"),
        ([[*NORM[:5], "1,250", *NORM[6:]]], r"csv:2: .*decimals or thousands"),
        ([NORM, NORM[:7]], r"csv:3: 7 cells under 13 columns"),
        ([], "no rows"),
    ],
)
def test_a_damaged_profile_is_refused_with_its_line(path, rows, message):
    with pytest.raises(InputError, match=message):
        load(write(path, rows))


def test_a_shape_that_a_spreadsheet_may_have_changed_is_noticed(path):
    cells = row("aclnnAbs_X_Abs", "12,128", "12,128")
    cells[6] = cells[9] = 12128
    assert "csv:2: a shape has lost its quotes" in load(write(path, [cells])).notices[0]


def test_a_file_past_the_limit_is_refused_unread(path):
    with write(path, MODEL * 400).open("ab") as file:
        file.truncate(table.MAX_PROFILE + 1)
    with pytest.raises(InputError, match="limit of 2048 MiB"):
        load(path)


def test_past_the_limits_on_different_rows_the_time_still_counts(path, monkeypatch):
    monkeypatch.setattr(table, "MOST_KINDS", 6)
    monkeypatch.setattr(calls, "MOST_REBUILT", 3)  # the rows that lost their shapes take one place
    workload = load(write(path, [row("aclnnAbs_X_Abs", f"{n}", f"{n}", n) for n in range(2, 12)])).workload
    assert [time for *_, time in in_microseconds(workload)] == [7, 6, 38, 14]


def test_a_gradient_takes_the_statistic_in_the_shape_that_its_forward_call_gives(path):
    (case,) = load(write(path, [row("RmsNormGrad", "2,8,32 2,8,32 2,8,1:FLOAT 32", "2,8,32 32:FLOAT")])).cases
    assert case.args["rstd"].shape == (2, 8, 1)


@pytest.mark.parametrize("label", ["Total", "合计", ""])
def test_a_row_of_totals_is_no_kernel(path, label):
    total = ["", label, "", "", "", "100", *[""] * 7]
    assert load(write(path, [*MODEL, total])).workload == load(write(path, MODEL)).workload


_SLOTS = st.lists(st.sampled_from(["-", ":FLOAT", "0", "3", "2:INT64", "3,4", "4,3", "2,3,4,4:FLOAT:NCHW"]), max_size=4)
_NAMES = ["Matmul_X_MatMulV2", "Add_X_Add", "Cat_X_ConcatD", "Index_X_Index", "InplaceCopy_X_ViewCopy"]
_NAMES += ["Convolution_X_Conv2D", "Convolution_X_TransData", "ForeachAddList_X_Y", "GroupedMatmulV5_X_GroupedMatmul"]


@settings(max_examples=40, suppress_health_check=list(HealthCheck))
@given(st.lists(st.tuples(st.sampled_from(_NAMES), _SLOTS, _SLOTS, st.integers(0, 99)), min_size=1, max_size=5))
def test_whatever_the_rows_hold_none_is_an_error_and_no_time_is_lost(path, rows):
    loaded = load(write(path, [row(f"aclnn{n}", " ".join(x), " ".join(y), time) for n, x, y, time in rows]))
    assert loaded.problems == []
    assert loaded.workload.time * 1e6 == pytest.approx(sum(each[3] for each in rows))


@pytest.mark.parametrize("name", ["kernel_details.csv", "kernel_details_older.csv"])
def test_the_profilers_own_files_keep_their_time(reference, name):
    with (reference / "profiles" / name).open() as file:
        total = sum(float(each["Duration(us)"]) for each in csv.DictReader(file))
    loaded = load(reference / "profiles" / name)
    assert loaded.workload.time * 1e6 == pytest.approx(total)
    assert not any(case.api == "aclnnMatmul" for case in loaded.cases)  # those rows have impossible shapes


@pytest.mark.parametrize("name", DERIVED)
def test_every_kernel_of_a_derived_workload_becomes_a_call(name):
    loaded = load(name)
    assert loaded.workload.derived
    assert loaded.workload.left_out == ()
    assert [case.id for case in loaded.cases if case.skip] == []
