"""Pages about an invented operator, in each of the vendor's layouts."""

from aclnn_cts.cases.reader.claims import read_page

NAMES = {
    "950": "Ascend 950PR/Ascend 950DT",
    "a3": "Atlas A3 训练系列产品/Atlas A3 推理系列产品",
    "a2": "Atlas A2 训练系列产品/Atlas A2 推理系列产品",
    "310b": "Atlas 200I/500 A2 推理产品",
    "310p": "Atlas 推理系列产品",
    "910": "Atlas 训练系列产品",
}
SUPPORT = {"950": True, "a3": True, "a2": True, "310b": False, "310p": True, "910": True}
FLOATS = "FLOAT32、FLOAT16、BFLOAT16"
# Name, C type, direction, notes, dtypes, format, rank, contiguity.
ROWS = (
    ("left", "const aclTensor*", "输入", "支持空Tensor。", FLOATS, "ND", "0-8", "√"),
    ("right", "const aclTensor*", "输入", "shape需要与left满足broadcast关系。", FLOATS, "ND", "0-8", "√"),
    ("gain", "const aclScalar*", "输入", "-", FLOATS, "-", "-", "-"),
    ("mode", "int64_t", "输入", "-", "-", "-", "-", "-"),
    ("out", "aclTensor*", "输出", "-", "与left一致", "ND", "0-8", "√"),
)
NOTES = ("{310p}、{910}：不支持BFLOAT16数据类型。",)
NULL_ERROR = "传入的left、right、gain或out是空指针。"
ERRORS = ("left或right的数据类型不在支持的范围之内。", "left和out的数据类型不一致。")
HEADERS = ("参数名", "输入/输出", "描述", "使用说明", "数据类型", "数据格式", "维度(shape)", "非连续Tensor")


def _named(text, tag="<term>{}</term>"):
    for key, name in NAMES.items():
        text = text.replace(f"{{{key}}}", tag.format(name))
    return text


def prototype(api="aclnnBlend", rows=ROWS):
    own = "".join(f"{ctype} {name}, " for name, ctype, *_ in rows)
    return f"aclnnStatus {api}GetWorkspaceSize({own}uint64_t *workspaceSize, aclOpExecutor **executor)"


def _cells(rows):
    return [HEADERS, *((name, role, "一个参数。", *rest) for name, _, role, *rest in rows)]


def _html(rows):
    body = "\n".join("<tr>\n" + "\n".join(f"  <td>{cell}</td>" for cell in row) + "</tr>" for row in rows)
    return f'    <table style="width: 900px"><colgroup><col></colgroup>\n{body}\n</table>'


def _markdown(rows):
    lines = ["| " + " | ".join(row) + " |" for row in rows]
    return "\n".join([lines[0], "|" + " :-- |" * len(rows[0]), *lines[1:]])


def _bullets(rows):
    def sentences(notes, dtypes, formats, rank, strided):
        said = [notes.rstrip("。"), f"数据类型{'' if '一致' in dtypes else '支持'}{dtypes}", f"数据格式支持{formats}"]
        said += [f"shape支持{rank}维", "支持[非连续的Tensor](views.md)" if strided == "√" else "-"]
        return "，".join(part for part in said if not part.endswith(("-", "-维")))

    escaped = [(name, ctype.replace("*", "\\*"), role, rest) for name, ctype, role, *rest in rows]
    own = [f"  * {name}({ctype}，计算{role})：{sentences(*rest)}。" for name, ctype, role, rest in escaped]
    return "\n".join([*own, "  * executor(aclOpExecutor**，出参)：执行器。"])


def _error_table(errors, null_error):
    # As on many real pages, the rowspan runs past the table.
    first = f'ACLNN_ERR_PARAM_INVALID</td><td rowspan="9">161002</td><td>{errors[0]}'
    rows = [("返回码", "错误码", "描述"), ("ACLNN_ERR_PARAM_NULLPTR", "161001", null_error), (first,)]
    return _html([*rows, *((error,) for error in errors[1:])])


def page(
    layout="html",
    api="aclnnBlend",
    rows=ROWS,
    notes=NOTES,
    errors=ERRORS,
    null_error=NULL_ERROR,
    constraints=(),
    support=SUPPORT,
):
    """`notes` and `constraints` are list items, indented as given; {a2} stands for that product's name."""
    marks = [("产品", "是否支持"), *((f"{{{key}}}", "√" if yes else "×") for key, yes in support.items())]
    products, parameters, error_list = _markdown(marks), _html(_cells(rows)), _error_table(errors, null_error)
    declaration = "```Cpp\n" + prototype(api, rows).replace(", ", ",\n  ") + "\n```"
    if layout == "markdown":
        parameters = _markdown(_cells(rows))
    elif layout == "bullets":
        numbered = "\n      ".join(f"{at}. {error}" for at, error in enumerate(errors, 1))
        parameters, declaration = _bullets(rows), f"- `{prototype(api, rows)}`"
        error_list = (
            f"```\n161001(ACLNN_ERR_PARAM_NULLPTR): 1. {null_error}\n(161002)ACLNN_ERR_PARAM_INVALID：{numbered}\n```"
        )
    elif layout == "comments":
        item = '<!-- npu="{0}" id1 -->\n- {{{0}}}：{1}\n<!-- end id1 -->'
        products = "\n".join(item.format(key, "支持" if yes else "不支持") for key, yes in support.items())
    elif layout == "web":
        listed = [("返回值", "错误码", "描述"), ("ACLNN_ERR_PARAM_NULLPTR", "161001", null_error)]
        listed += [("ACLNN_ERR_PARAM_INVALID", "161002", errors[0]), *(("", "", error) for error in errors[1:])]
        products, parameters, error_list = ("\n".join(map("\t".join, table)) for table in (marks, _cells(rows), listed))
        declaration = prototype(api, rows)

    def items(lines):
        return "\n".join(line if "|" in line else f"  {line[: -len(line.lstrip())]}- {line.lstrip()}" for line in lines)

    text = (
        f"# {api}\n\n## 产品支持情况\n\n{products}\n\n## 函数原型\n\n{declaration}\n\n## {api}GetWorkspaceSize\n\n"
        f"- **参数说明：**\n\n{parameters}\n\n{items(notes)}\n\n- **返回值：**\n\n{error_list}\n\n"
        f"## {api}\n\n- **参数说明：**\n\n  - stream(aclrtStream，入参)：流。\n\n"
        f"## 约束说明\n\n{items([*constraints, f'{api}默认确定性实现。'])}\n"
    )
    if layout == "web":
        text = text.replace("## ", "").replace("# ", "").replace("- **", "• ").replace("：**", "：")
        return _named(text, "[object Object]{}[object Object]")
    return _named(text)


ENGLISH = f"""# aclnnBlend

## Supported Products

| Product | Supported |
|:--|:-:|
| <term>Ascend 950PR/Ascend 950DT</term> | √ |
| <term>Atlas A3 training series products/Atlas A3 inference series products</term> | √ |
| <term>Atlas A2 training series products/Atlas A2 inference series products</term> | √ |
| <term>Atlas 200I/500 A2 inference products</term> | × |
| <term>Atlas inference series products</term> | √ |
| <term>Atlas training series products</term> | √ |

## Prototype

`{prototype()}`

## aclnnBlendGetWorkspaceSize

- **Parameters:**

| Name | Input/Output | Usage Notes | Data Type | Data Format | Dimension (Shape) | Non-contiguous Tensor |
|--|--|--|--|--|--|--|
| left | Input | Empty tensors are supported. | FLOAT32, FLOAT16, BFLOAT16 | ND | 0–8 | √ |
| right | Input | It must meet the broadcast relationship with left. | FLOAT, FLOAT16, or BFLOAT16 | ND | 0–8 | √ |
| gain | Input | - | FLOAT32, FLOAT16, BFLOAT16 | - | - | - |
| mode | Input | - | - | - | - | - |
| out | Output | - | Same as that of left. | ND | 0–8 | √ |

  - For the Atlas inference series products and Atlas training series products, the data type cannot be BFLOAT16.

- **Returns:**

| Return Code | Error Code | Description |
|--|--|--|
| ACLNN_ERR_PARAM_NULLPTR | 161001 | The passed left, right, gain, or out is a null pointer. |
| ACLNN_ERR_PARAM_INVALID | 161002 | The data type of left or right is not supported. |
| | | The data types of left and out are inconsistent. |

## Constraints

- **aclnnBlend** defaults to a deterministic implementation.
"""


def reading(text=None, **parts):
    return read_page(text or page(**parts), "aclnnBlend.md", "test")


def spec(text=None, **parts):
    (only,) = reading(text, **parts).specs
    return only


def with_row(name, /, **cells):
    """ROWS with some cells of one row replaced."""
    columns = ("name", "ctype", "role", "notes", "dtypes", "formats", "rank", "strided")
    return tuple(
        tuple(cells.get(column, cell) for column, cell in zip(columns, row, strict=True)) if row[0] == name else row
        for row in ROWS
    )
