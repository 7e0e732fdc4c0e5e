"""Stage two: lines and tables are sorted into products, parameters, errors and constraints."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from aclnn_cts.cases.reader import markup, prototypes
from aclnn_cts.cases.reader.markup import Block, Cell, Line, Table, cell_text

SECTION_TITLES = {
    "products": r"产品支持(情况)?|支持的?产品(型号)?|(supported |applicable )?products?( support.*| models?)?",
    "function": r"功能说明|功能描述|function( description)?|description",
    "prototypes": r"函数原型|接口原型|(function |api )?prototypes?",
    "constraints": r"约束说明|约束与限制|约束限制|constraints?( and limitations)?|restrictions?|precautions?",
    "sample": r"调用示例|调用说明|(call(ing)? |invocation )?(examples?|samples?)",
}
# The first that matches a header cell names its column.
COLUMNS = {
    "name": r"参数名|^参数$|^名称|^parameter|^name",
    "role": r"输入.?输出|^输入$|input.?.?.?output",
    "strided": r"连续|contiguous",
    "dtypes": r"数据类型|^类型|data ?type|dtype",
    "formats": r"格式|format",
    "rank": r"维度|shape|dimension",
    "text": r"",
}
_RETURNS = re.compile(r"(返回值|返回码|returns?|return values?)\W*(aclnnStatus.*)?", re.I)
_PARAMETERS = re.compile(r"(参数说明|parameters?( description)?)\W*", re.I)
_BULLET_PARAMETER = re.compile(r"(\w+)\s*[(（]([^()（）]*)[)）]\s*[:：,，]?\s*(.*)|(\w+)\s*[:：]\s*(.*)", re.A)
_STATUS = re.compile(r"(?<!\d)[1-5]6\d{4}(?!\d)")
_STATUS_NAME = re.compile(r"ACLNN_ERR\w+", re.A)
_STATUS_LABEL = re.compile(rf"(?:返回|returns?|{_STATUS.pattern}|ACLNN_[A-Z_]+|[\s()（）:：])+", re.I)
_NUMBERING = re.compile(r"^\d{1,2}\s*[.、．)]\s*")
_ERROR_PREAMBLE = re.compile(r"aclnnStatus|第[一1]段接口|入参校验|first.phase|following (errors|scenarios)", re.I)


@dataclass
class Parameter:
    """A row of the parameter table, or a bullet with all that is nested in it."""

    name: str
    line: int
    role: str = ""
    columns: dict[str, Cell] = field(default_factory=dict)
    text: list[Block] = field(default_factory=list)

    @property
    def is_trailing(self) -> bool:
        """The two that end every first phase. Some pages forget the last one's name."""
        return bool(re.fullmatch(r"workspace_?size|(op)?executor|", self.name, re.I))


class ErrorRow(NamedTuple):
    statuses: tuple[int, ...]
    status_name: str
    lines: Cell


@dataclass
class EntryPoint:
    prototype: prototypes.Prototype
    line: int = 0  # of its section; 0 when the page has none
    parameters: list[Parameter] = field(default_factory=list)
    notes: list[Block] = field(default_factory=list)
    errors: list[ErrorRow] = field(default_factory=list)


@dataclass
class Page:
    products: list[Block]
    entry_points: list[EntryPoint]
    constraints: list[Block]


def _title(block: Block) -> str | None:
    """Saved web text has no # marks, so a line that is nothing but a title is one."""
    if isinstance(block, Table) or block.bullet or block.fenced or (block.indent and not block.heading):
        return None
    text = block.text.rstrip(":： ")
    if re.fullmatch(r"aclnn\w+", text.replace(" ", ""), re.A):
        return text.replace(" ", "")
    known = next((key for key, title in SECTION_TITLES.items() if re.fullmatch(title, text, re.I)), None)
    if (
        known
        and (known != "prototypes" or block.heading < 3)
        and (block.heading or not block.text.endswith((":", "：")))
    ):
        return known
    return "other" if block.heading == 2 else None


def _split(text: str) -> list[tuple[str, int, list[Block]]]:
    sections: list[tuple[str, int, list[Block]]] = [("other", 1, [])]
    for block in markup.blocks(text):
        if title := _title(block):
            sections.append((title, block.number, []))
        else:
            sections[-1][2].append(block)
    return sections


def _column(header: Cell) -> str:
    return next(key for key, title in COLUMNS.items() if re.search(title, cell_text(header), re.I))


def _is_parameter_table(table: Table) -> bool:
    columns = [_column(cell) for cell in table.rows[0]] if table.rows else []
    return columns[:1] == ["name"] and (bool({"role", "dtypes"} & set(columns)) or columns[1:] == ["text"])


def _table_parameters(table: Table) -> list[Parameter]:
    columns = [_column(cell) for cell in table.rows[0]]
    found: list[Parameter] = []
    for spanned, written in zip(table.rows[1:], table.written[1:], strict=True):
        row = written if len(written) == len(columns) else spanned
        if not row or not row[0]:
            continue
        name = re.match(r"[\s*]*(\w*)", cell_text(row[0]), re.A)
        parameter = Parameter(name[1] if name else "", row[0][0].number)
        for column, cell in zip(columns[1:], row[1:], strict=False):
            if column == "role":
                parameter.role = cell_text(cell)
            elif column == "text":
                parameter.text += cell
            else:
                parameter.columns[column] = cell
        found.append(parameter)
    return found


def _read_parameters(entry: EntryPoint, blocks: list[Block]) -> None:
    names = {argument.name.lower() for argument in entry.prototype.arguments} | {"workspacesize", "executor"}
    open_bullet: Line | None = None
    for block in blocks:
        if isinstance(block, Table) and _is_parameter_table(block):
            entry.parameters += _table_parameters(block)
            continue
        if isinstance(block, Line) and _PARAMETERS.fullmatch(block.text):
            continue
        nested = open_bullet is not None and block.indent > open_bullet.indent
        match = _BULLET_PARAMETER.fullmatch(block.text) if isinstance(block, Line) else None
        typed = match and match[1] and re.search(r"输入|输出|[入出]参|input|output|acl[A-Z]", match[2], re.I)
        tabled = bool(entry.parameters) and open_bullet is None
        if match and not tabled and (typed or (not nested and (match[1] or match[4]).lower() in names)):
            assert isinstance(block, Line)
            open_bullet = block
            text = block._replace(text=match[3] or match[5] or "")
            entry.parameters.append(Parameter(match[1] or match[4], block.number, match[2] or "", text=[text]))
        elif open_bullet and entry.parameters[-1].name != "executor":
            entry.parameters[-1].text.append(block)
        else:
            entry.notes.append(block)


def _table_errors(table: Table) -> list[ErrorRow]:
    """`rowspan` is too often wrong: a row without a status has that of the row above."""
    rows: list[ErrorRow] = []
    statuses: tuple[int, ...] = ()
    name = ""
    for row in table.written:
        labels = [cell for cell in row if _STATUS_LABEL.fullmatch(re.sub("[、/,，或]", " ", cell_text(cell)))]
        label = " ".join(map(cell_text, labels))
        statuses = tuple(map(int, _STATUS.findall(label))) or statuses
        name = next(iter(_STATUS_NAME.findall(label)), "" if _STATUS.search(label) else name)
        conditions = [cell for cell in row if cell and cell not in labels]
        if statuses and conditions:
            rows += [ErrorRow(statuses, name, lines) for lines in _items(conditions[-1])]
    return rows


def _items(cell: Cell) -> list[Cell]:
    """A cell that is a numbered or bulleted list holds several conditions."""
    is_list = all((line.bullet or _NUMBERING.match(line.text)) and line.indent == cell[0].indent for line in cell)
    lines = tuple(line._replace(text=_NUMBERING.sub("", line.text)) for line in cell)
    return [(line,) for line in lines] if is_list else [lines]


def _read_errors(entry: EntryPoint, blocks: list[Block]) -> None:
    current: ErrorRow | None = None
    for block in blocks:
        if isinstance(block, Table):
            rows = _table_errors(block)
            entry.errors += rows
            entry.notes += [] if rows else [block]
            current = None
            continue
        text = block.text
        label = _STATUS_LABEL.match(text)
        if label and _STATUS.search(label[0]):
            name = _STATUS_NAME.search(label[0])
            current = ErrorRow(tuple(map(int, _STATUS.findall(label[0]))), name[0] if name else "", ())
            text = text[label.end() :]
        elif _ERROR_PREAMBLE.search(text):
            continue
        elif current is None or not (block.fenced or _NUMBERING.match(text)):
            entry.notes.append(block)
            continue
        line = block._replace(text=_NUMBERING.sub("", text))
        continues = not label and not _NUMBERING.match(text) and entry.errors
        if (
            continues
            and entry.errors[-1].statuses == current.statuses
            and not entry.errors[-1].lines[-1].text.endswith("。")
        ):
            entry.errors[-1] = current._replace(lines=(*entry.errors[-1].lines, line))
        elif line.text:
            entry.errors.append(current._replace(lines=(line,)))


def _fill(entry: EntryPoint, line: int, blocks: list[Block]) -> None:
    def starts_errors(block: Block) -> bool:
        if isinstance(block, Table):
            return not _is_parameter_table(block) and bool(_table_errors(block))
        return bool(_RETURNS.fullmatch(block.text))

    entry.line = line
    middle = next((at for at, block in enumerate(blocks) if starts_errors(block)), len(blocks))
    _read_parameters(entry, blocks[:middle])
    _read_errors(entry, [b for b in blocks[middle:] if isinstance(b, Table) or not _RETURNS.fullmatch(b.text)])


def _prototypes(sections: list[tuple[str, int, list[Block]]]) -> list[prototypes.Prototype]:
    lines = [b for title, _, blocks in sections if title != "sample" for b in blocks if isinstance(b, Line)]
    found: dict[str, prototypes.Prototype] = {}
    for prototype in prototypes.find("\n".join(line.text for line in lines)):
        found.setdefault(prototype.api, prototype._replace(line=lines[prototype.line].number))
    return list(found.values())


def _describes(prototype: prototypes.Prototype, blocks: list[Block]) -> bool:
    """Whether a section under a wrong or an unusual heading is about this first phase."""
    probe = EntryPoint(prototype)
    _fill(probe, 0, blocks)
    described = {parameter.name.lower() for parameter in probe.parameters}
    return 2 * sum(argument.name.lower() in described for argument in prototype.arguments) > len(prototype.arguments)


def read(text: str) -> Page:
    sections = _split(text)
    entries = {prototype.api.lower(): EntryPoint(prototype) for prototype in _prototypes(sections)}
    unclaimed = []
    for title, line, blocks in sections:
        api = title.lower().removesuffix("getworkspacesize")
        if api != title.lower() and api in entries and not entries[api].line:
            _fill(entries[api], line, blocks)
        elif title.startswith("aclnn") or title in ("other", "prototypes"):
            unclaimed.append((line, blocks))
    for entry in entries.values():
        if not entry.parameters and (home := next((s for s in unclaimed if _describes(entry.prototype, s[1])), None)):
            unclaimed.remove(home)
            _fill(entry, *home)

    def under(wanted: str) -> list[Block]:
        return [block for title, _, blocks in sections if title == wanted for block in blocks]

    return Page(under("products"), list(entries.values()), under("constraints"))
