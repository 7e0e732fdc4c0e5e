from types import SimpleNamespace

import pytest

from aclnn_cts.cases.reader.checks.lists import ListWriter
from aclnn_cts.cases.reader.checks.writer import Writer
from aclnn_cts.cases.reader.wordings import FAULTS, STATES
from aclnn_cts.cases.specs.conditions import expression
from tests.reader.pages import ERRORS, ROWS, page, reading, spec, with_row

BOTH = "promote(left.dtype, right.dtype)"
RESULT_SHAPE = "broadcast(left.shape, right.shape) != out.shape"


def whens(read, source):
    return [rule.when for rule in read.rules if rule.source == source]


@pytest.mark.parametrize(
    ("row", "conditions"),
    [
        ("传入的tensor是空指针。", ["null(left) or null(right) or null(out)"]),
        ("left，right或out的维度大于8时。", ["left.rank > 8 or right.rank > 8 or out.rank > 8"]),
        ("gain和out的维数超过了6维", ["out.rank > 6"]),
        ("left的维度不为2维或者3维。", ["left.rank not in (2, 3)"]),
        (
            "left的数据类型和数据格式不在支持的范围内。",
            ["left.dtype not in left_dtypes", "left.format not in left_formats"],
        ),
        ("left的shape与输出out的不一致。", ["left.shape != out.shape"]),
        ("left的shape超过8维，或者left与out的dtype不同。", ["left.rank > 8", "left.dtype != out.dtype"]),
        ("left和right无法做数据类型推导。", ["not promotable(left.dtype, right.dtype)"]),
        ("left和gain不满足数据类型推导规则。", ["not promotable_scalar(left.dtype, gain.dtype)"]),
        ("left和right推导出的数据类型无法转换为out的类型。", [f"not castable({BOTH}, out.dtype)"]),
        ("gain无法转换为left和right推导后的数据类型。", [f"not castable(gain.dtype, {BOTH})"]),
        ("out的数据类型不是left可转换的。", ["not castable(left.dtype, out.dtype)"]),
        ("计算结果不能cast成out的类型。", ["not castable(result_dtype, out.dtype)"]),
        ("out的shape不是left和right broadcast之后的shape。", [RESULT_SHAPE]),
        (
            "left和right的shape无法做broadcast，或broadcast后的shape与out不一致。",
            ["not broadcastable(left.shape, right.shape)", RESULT_SHAPE],
        ),
        ("shape与left和right做broadcast后的shape不一致。", [RESULT_SHAPE]),
        ("mode的值不在0、1、2范围内。", ["mode not in (0, 1, 2)"]),
        ("gain < 0", ["gain.value < 0"]),
        ("mode的值不在[-3, 2.5]范围内。", ["not -3 <= mode <= 2.5"]),
        ("mode超出left的维度范围。", ["left.rank > 0 and not -left.rank <= mode < left.rank"]),
        ("当mode为1或2时，left和right推导出来的数据类型为DOUBLE。", [f"mode in (1, 2) and {BOTH} == DOUBLE"]),
        ("mode为3，left的数据类型不为FLOAT。", ["mode == 3 and left.dtype != FLOAT"]),
        ("left和right同时为bool数据类型。", ["left.dtype == BOOL and right.dtype == BOOL"]),
        ("left使用了私有格式。", ["left.format not in PUBLIC_FORMATS"]),
        ("如果传入参数是必选输入或输出，且是空指针，则返回161001。", ["null(left) or null(right) or null(out)"]),
        ("left的维度小于2或大于8。", ["left.rank > 8", "left.rank < 2"]),
        ("mode不等于1或者不等于3。", ["mode not in (1, 3)"]),
        ("out的shape与实际不匹配。", ["out.shape != out_shape"]),
        ("left的最后一维与right的倒数第二维不相同。", ["left.shape[-1] != right.shape[-2]"]),
        ("out的数据类型为INT4时，left的尾轴不是偶数。", ["out.dtype == INT4 and left.shape[-1] % 2 != 0"]),
        ("left在C、H、W维度上的size不大于0。", ["0 in left.shape[1:]"]),
        ("当left.dim()=0时，mode的取值范围不在[-1, 0]内。", ["left.rank == 0 and not -1 <= mode <= 0"]),
    ],
)
def test_error_rows(row, conditions):
    read = spec(errors=[row])
    assert (whens(read, "error row 2"), read.unread) == (conditions, ())


@pytest.mark.parametrize(
    ("row", "conditions"),
    [
        ("sizes的长度不等于0、1或3。", ["len(sizes) not in (0, 1, 3)"]),
        ("sizes中存在小于等于0的数值。", ["min(sizes) <= 0"]),
        ("sizes的某个元素值小于1。", ["min(sizes) < 1"]),
        ("left的shape与sizes不一致。", ["left.shape != sizes"]),
        ("left的维度小于sizes的维度。", ["left.rank < len(sizes)"]),
        ("当sizes[1]为true，extraOptional为空指针。", ["sizes[1] and null(extraOptional)"]),
        ("left的长度不等于3。", []),
    ],
)
def test_error_rows_on_arrays(row, conditions):
    kinds = {"sizes": "const aclIntArray*", "extraOptional": "const aclTensor*"}
    rows = (*ROWS, *((name, ctype, "输入", *"-----") for name, ctype in kinds.items()))
    assert whens(spec(rows=rows, errors=[row]), "error row 2") == conditions


@pytest.mark.parametrize(
    "row",
    [
        "left的shape不满足约束。",
        "当月亮很圆时，left和out的shape不一致。",
        "left和out的shape不一致。仅在月圆时如此。",
        "left和out的shape不一致且月亮很圆。",
        "stranger的维度大于8。",
        "left的值小于0。",
        "当left、right为空tensor时，mode不为0。",
    ],
)
def test_a_row_that_is_not_wholly_understood_gives_no_rule(row):
    read = spec(errors=[row])
    assert (whens(read, "error row 2"), read.unread) == ([], ("error row 2",))


@pytest.mark.parametrize(
    ("note", "conditions"),
    [
        ("shape和数据类型需要与right一致。", ["right.shape != out.shape", "right.dtype != out.dtype"]),
        ("shape需要与left，right一致。", ["left.shape != right.shape or left.shape != out.shape"]),
        ("dtype与left和right进行数据类型推导后的结果一致。", [f"{BOTH} != out.dtype"]),
        ("输出的shape与输入的shape一致。", []),  # there are two inputs
        ("数据类型需要与left一致。", []),  # an error row has it
        ("数据类型需要是BOOL可转换的数据类型（参见[互转换关系](casts.md)）。", ["not castable(BOOL, out.dtype)"]),
        ("当left为复数时，out必须是复数。", ["kind(left.dtype) == 3 and kind(out.dtype) != 3"]),
        ("mode为0时，数据类型支持FLOAT。", ["mode == 0 and out.dtype != FLOAT"]),
        ("当mode为0，且left的数据类型为整型时，结果任意。", []),
        ("当月亮很圆时，shape需要与right一致。", []),
        ("维度不大于4。", []),  # a field of the parameter
    ],
)
def test_requirements_become_inferred_rules(note, conditions):
    read = spec(rows=with_row("out", notes=note))
    assert whens(read, "parameter out") == conditions
    assert all(rule.inferred for rule in read.rules if rule.source == "parameter out")


def test_the_promotion_table_follows_each_products_link():
    notes = ["{950}：left与gain满足[互推导关系](TensorScalar互推导关系.md)。", "{910}：left与gain满足互推导关系。"]
    read = spec(notes=notes, errors=["left和gain无法做数据类型推导。"])
    assert {(p.products, p.table) for p in read.promotions} == {("950", "scalar"), ("910", "tensor")}
    assert {rule.products: rule.when for rule in read.rules if rule.kind == "promotion"} == {
        "910": "not promotable(left.dtype, gain.dtype)",
        "310p a2 a3 950": "not promotable_scalar(left.dtype, gain.dtype)",
    }


def test_null_rules_spare_optional_parameters():
    assert whens(spec(rows=with_row("gain", role="可选输入")), "error row 1") == [
        "null(left) or null(right) or null(out)"
    ]
    either = spec(null_error="传入的left为空指针，或者right、gain全为空指针。")
    assert whens(either, "error row 1") == ["null(left)", "null(right) and null(gain)"]
    assert [param.name for param in either.params if param.optional] == ["right", "gain"]


def test_a_row_that_points_at_the_parameter_text():
    read = spec(rows=with_row("gain", notes="gain需要大于等于0。"), errors=["gain的取值不在支持范围内。"])
    assert (whens(read, "error row 2"), whens(read, "parameter gain")) == (["gain.value < 0"], [])


def test_the_options_of_a_text():
    text = ("mode", "char*", "输入", '可配置为"soft"或者"hard"，其中"soft"较慢。', "-", "-", "-", "-")
    read = spec(rows=[*ROWS[:3], text, ROWS[4]], errors=["mode的数值不在支持的范围之内。"])
    (when,) = whens(read, "error row 2")
    broken = [mode for mode in ("soft", "hard", "other", "", None) if expression(when).holds({"mode": mode})]
    assert broken == ["other", ""]


def test_a_parameter_may_be_called_lambda():
    read = spec(rows=with_row("gain", name="lambda"), null_error="left是空指针。", errors=["lambda小于0。"])
    (when,) = whens(read, "error row 2")
    assert [expression(when).holds({"lambda": SimpleNamespace(value=value)}) for value in (-1, 0)] == [True, False]
    assert expression("mode == 'lambda'").holds({"mode": "lambda"})


def test_the_input_or_the_scalar_goes_without_a_name_where_there_is_only_one():
    rows = [ROWS[0], ROWS[2], with_row("out", notes="输出的shape、数据格式与输入的shape、数据格式一致。")[4]]
    read = spec(rows=rows, notes=["{950}：仅取值为1.5时，支持本产品。"], null_error="left是空指针。", errors=ERRORS[1:])
    assert whens(read, "parameter out") == ["left.shape != out.shape", "left.format != out.format"]
    assert [(r.products, r.when) for r in read.rules if r.source == "product note"] == [("950", "gain.value != 1.5")]


def test_dtypes_that_a_cast_supports_join_the_list():
    read = spec(rows=with_row("left", notes="其他数据类型（INT8、BOOL）通过自动cast能力支持。"))
    assert read.params[0].dtypes_on("a2") == ("FLOAT", "FLOAT16", "BFLOAT16", "INT8", "BOOL")


def test_limits():
    accuracy = "{910}：FLOAT16数据类型的输入数据范围为[-2^10, 10^3]时满足精度要求，否则无法保证。"
    limits = spec(constraints=[accuracy, "如果输入shape超过5000可能会导致算子执行超时。"]).limits
    assert [(limit.kind, limit.products, limit.when, limit.low, limit.high) for limit in limits] == [
        ("accuracy", "910", "left.dtype == FLOAT16", -1024, 1000),
        ("timeout", "", "left.size > 5000", None, None),
    ]


@pytest.mark.parametrize(
    ("words", "promised"),
    [
        ("默认为非确定性实现，可通过确定性计算配置为确定性实现。", False),
        ("默认为确定性实现，暂不支持非确定性实现。", True),
    ],
)
def test_determinism_is_read_in_its_longer_wording(words, promised):
    assert spec(constraints=[f"aclnnBlend{words}"]).deterministic is promised


def test_one_product_that_is_not_deterministic_is_enough():
    assert spec(constraints=["{910}：aclnnBlend默认非确定性实现。"]).deterministic is False


def test_every_relation_can_be_written():
    relations = {relation.replace("-", "_") for relation, _ in (*FAULTS, *STATES)}
    unwritten = {name for name in relations if not hasattr(Writer, name) and not hasattr(ListWriter, name)}
    assert unwritten == {"mismatch", "shape_unlisted", "value_unlisted"}  # these point at the parameter text


def tensors(*described):
    return [SimpleNamespace(dtype=dtype, shape=(1,) * rank, size=size) for dtype, rank, size in described]


@pytest.mark.parametrize(
    ("out", "rows"),
    [
        (tensors(("FLOAT", 1, 4), ("FLOAT", 8, 9)), []),
        (tensors(("FLOAT", 1, 4), ("INT8", 1, 4)), [2, 4]),
        (tensors(("FLOAT16", 1, 4), ("FLOAT16", 1, 4)), [3]),
        (tensors(("FLOAT", 1, 4), ("FLOAT", 9, 4)), [5]),
        (tensors(("FLOAT", 1, 4), ("FLOAT", 1, 3)), [6]),
    ],
)
def test_rules_on_lists_of_tensors_hold_for_the_calls_they_mean(out, rows):
    notes = {"x": "-", "out": "shape size大于等于入参x的shape size。"}
    lists = [(name, "aclTensorList*", "输入", note, "FLOAT、FLOAT16", "ND", "0-8", "√") for name, note in notes.items()]
    errors = [
        "数据类型不在支持的范围之内",
        "数据类型不一致",
        "Tensor的数据类型不一致",
        "Tensor维度超过8维",
        "shape不满足约束",
    ]
    errors = [f"x和out{'中' * ('Tensor' in error)}的{error}。" for error in errors]
    read = spec(rows=lists, notes=[], null_error="x是空指针。", errors=errors)
    listed = ("FLOAT", "FLOAT16")
    scope = {"x": tensors(("FLOAT", 1, 4), ("FLOAT", 1, 4)), "out": out, "x_dtypes": listed, "out_dtypes": listed}
    assert read.unread == ()
    assert [rule.source for rule in read.rules if expression(rule.when).holds(scope)] == [
        f"error row {n}" for n in rows
    ]


def test_a_row_that_points_at_shapes_stays_unread_while_any_sentence_on_them_is():
    row = "left和right的shape不满足约束。"
    assert spec(errors=[row]).unread == ()
    partly = spec(errors=[row], constraints=["left的shape需要是回文。"])
    assert whens(partly, "error row 2") == ["not broadcastable(left.shape, right.shape)"]
    assert "error row 2" in partly.unread


def test_an_in_place_form_that_names_no_table_has_its_siblings():
    errors = ["left和gain无法做数据类型推导。"]
    both = page(notes=["left与gain满足互推导关系。"], errors=errors) + page(api="aclnnInplaceBlend", errors=errors)
    assert [[promotion.table for promotion in read.promotions] for read in reading(both).specs] == [["tensor"]] * 2
