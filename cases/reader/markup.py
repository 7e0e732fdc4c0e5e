"""Stage one: Markdown, HTML tables and saved web text become plain lines and tables that know their line numbers.

The pages break CommonMark too often for a Markdown parser (tables indented as code, headings inside lists, fences
left open), so Markdown is taken line by line.
"""

import html
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import lxml.html


class Line(NamedTuple):
    number: int
    text: str
    indent: int = 0
    heading: int = 0  # the count of leading #
    bullet: bool = False
    fenced: bool = False


Cell: TypeAlias = tuple[Line, ...]
Row: TypeAlias = tuple[Cell, ...]


class Table(NamedTuple):
    number: int
    indent: int
    rows: tuple[Row, ...]  # a cell that spans rows or columns is repeated
    written: tuple[Row, ...]  # only the cells that each row has itself


Block: TypeAlias = Line | Table

LOST = "[object Object]"  # what a saved web page has in place of a tag or a whole block
_MAX_SPAN = 64
_TAGS = (
    "a|b|br|center|code|col|colgroup|del|details|div|em|font|i|img|li|ol|p|pre|span|strong|sub|summary|sup"
    "|idp:[a-z]+|table|tbody|td|term|th|thead|thread|tr|u|ul"
)
_TAG_BODY = rf"/?(?:{_TAGS})(?:\s[^<>]*)?/?>"
_TAG = re.compile(f"<{_TAG_BODY}", re.I)
_STRUCTURE = re.compile(r"<(/?)(ul|ol|li|br|p)\b[^<>]*>", re.I)
_FOOTNOTE = re.compile(r"<sup>([^<]{0,20})</sup>", re.I)
_LINK = re.compile(r"\[([^\[\]]*)\]\(([^()\s]*(?:\.md|\.html?|#|://)[^()]*)\)")
_ANCHOR = re.compile(r"<a\s[^<>]*?href\s*=\s*[\"']?([^\"'<>]*)[^<>]*>([^<]*)</a>", re.I)
_SCALAR_TABLE = re.compile(r"tensor[-_ ]?scalar", re.I)
_BULLET = re.compile(r"(?:>\s*)*(?:(?:[-*+]\s+)+|[•·]\s*|-(?=[<\u4e00-\u9fff]))")
_COLOUR_CODE = re.compile(r"\x1b\[[\d;]*m")  # in text copied from a terminal
_RULER = re.compile(r"[\s|:-]*")
_TABLE_START = re.compile(r"<table\b", re.I)


def _link_text(text: str, target: str) -> str:
    """The two promotion tables often share a link text, so the target has to speak."""
    if _SCALAR_TABLE.search(target) and not _SCALAR_TABLE.search(text):
        return f"TensorScalar{text}"
    return text


@lru_cache(maxsize=4096)
def plain(text: str) -> str:
    """Inline markup removed."""
    if "<" in text:
        text = _ANCHOR.sub(lambda link: _link_text(link[2], link[1]), text)
        text = _TAG.sub("", _FOOTNOTE.sub(r"^\1", text))
    if "](" in text:
        text = _LINK.sub(lambda link: _link_text(link[1], link[2]), text)
    text = re.sub(r"(?<![\w*\\])\*\*(?=[^\s*,)，）])([^*]+)\*\*|`", lambda bold: bold[1] or "", text)
    text = re.sub(r"\\([*_|<>\[\]~&-])", r"\1", text.replace(LOST, ""))
    return " ".join(html.unescape(text).replace("\u200b", "").split())


def _cell(source: str, number: int) -> Cell:
    """List items and line breaks part a cell into lines; nested lists indent them."""
    pieces = _STRUCTURE.split(source)
    lines, depth, bullet = [], 0, False
    for at in range(0, len(pieces), 3):
        if text := plain(pieces[at]):
            lines.append(Line(number, text, depth, bullet=bullet))
        number += pieces[at].count("\n")
        if at + 2 < len(pieces):
            closing, tag = pieces[at + 1], pieces[at + 2].lower()
            bullet = tag == "li" and not closing
            if tag in ("ul", "ol"):
                depth = max(0, depth + (-1 if closing else 1))
    return tuple(lines)


def _span(cell: Any, attribute: str) -> int:
    digits = re.search(r"\d{1,3}", cell.get(attribute, ""))
    return min(max(int(digits[0]), 1), _MAX_SPAN) if digits else 1


def _html_table(source: str, number: int, indent: int) -> Table:
    # Only the grid goes to the HTML parser: it would move the text of a cell whose lists are badly nested.
    grid = re.sub(r"<(?!/?(?:table|tr|td|th)(?:\s[^<>]*)?>)", "&lt;", source.replace("&", "&amp;"), flags=re.I)
    grid = re.sub(r"(?<=</tr>)(?=\s*<td)", "<tr>", grid)  # pages forget to open a row
    rows: list[Row] = []
    written: list[Row] = []
    hanging: dict[int, tuple[Cell, int]] = {}  # column: the cell from above, and the last row it reaches
    by_row: dict[Any, list[Any]] = {}
    for element in lxml.html.document_fromstring(grid).iter("td", "th"):
        parent = element.getparent()
        by_row.setdefault(parent if parent.tag == "tr" else (parent, element.getprevious() is None), []).append(element)
    for at, elements in enumerate(by_row.values()):
        row: list[Cell] = []
        own = [_cell(element.text or "", number + (element.sourceline or 1) - 1) for element in elements]
        for element, cell in [*zip(elements, own, strict=True), (None, ())]:
            while len(row) in hanging and hanging[len(row)][1] >= at:
                row.append(hanging[len(row)][0])
            for _ in range(0 if element is None else _span(element, "colspan")):
                hanging[len(row)] = (cell, at + _span(element, "rowspan") - 1)
                row.append(cell)
        rows.append(tuple(row))
        written.append(tuple(own))
    return Table(number, indent, tuple(rows), tuple(written))


def _row_cells(line: str) -> list[str] | None:
    """The cells of a Markdown row or of a table flattened to tabs."""
    if line.lstrip().startswith("|"):
        return re.split(r"(?<!\\)\|", line.strip().removeprefix("|").removesuffix("|"))
    if re.search(r"\S *\t+ *\S", line) and not _BULLET.match(line.lstrip()):
        return line.lstrip(" ").split("\t")
    return None


def _text_table(lines: list[str], start: int, indent: int) -> tuple[Table, int]:
    rows, at = [], start
    tabbed = not lines[start].lstrip().startswith("|")
    while at < len(lines):
        cells = lines[at].lstrip(" ").split("\t") if tabbed and "\t" in lines[at] else _row_cells(lines[at])
        if cells is None:
            break
        if not _RULER.fullmatch(lines[at]):
            rows.append(tuple(_cell(cell, at + 1) for cell in cells))
        at += 1
    return Table(start + 1, indent, tuple(rows), tuple(rows)), at


def _table_end(lines: list[str], start: int) -> int:
    """A table that is never closed ends at the next heading, or at a list that follows a row."""
    last_tag = ""
    for at in range(start, len(lines)):
        if "</table" in lines[at].lower():
            return at + 1
        resumes = lines[at].startswith("## ") or (_BULLET.match(lines[at].lstrip()) and last_tag.endswith("</tr>"))
        last_tag = lines[at].rstrip() or last_tag
        if at > start and (resumes or _TABLE_START.search(lines[at])):
            return at
    return len(lines)


def _without_comments(text: str) -> str:
    """Conditional comments only mark the text of a product, which names that product itself."""
    first, *rest = text.split("<!--")
    kept = [first]
    for piece in rest:
        comment, closed, after = piece.partition("-->")
        kept.append("\n" * comment.count("\n") + after if closed else piece)
    return "".join(kept)


def blocks(text: str) -> Iterator[Block]:
    lines = _without_comments(_COLOUR_CODE.sub("", text)).split("\n")
    at, fenced = 0, False
    while at < len(lines):
        raw = lines[at]
        content = raw.strip()
        indent = len(raw.expandtabs(4)) - len(raw.expandtabs(4).lstrip())
        bullet = _BULLET.match(content)
        content = content[bullet.end() :] if bullet else content
        heading = re.match(r"(#{1,6})\s*(?=\S)", content)
        # A comment in a fence looks like a heading, but a fence left open must not swallow the next section.
        fenced = fenced and not raw.startswith("## ")
        if content.startswith("```") and content.count("```") == 1:
            fenced = not fenced
        elif fenced:
            if content:
                yield Line(at + 1, " ".join(content.split()), indent, fenced=True)
        elif opening := _TABLE_START.search(raw):
            if before := plain(raw[: opening.start()].strip(" -*")):
                yield Line(at + 1, before, indent, bullet=bool(bullet))
            end = _table_end(lines, at)
            yield _html_table("\n".join([raw[opening.start() :], *lines[at + 1 : end]]), at + 1, indent)
            at = end
            continue
        elif _row_cells(raw) and (content.startswith("|") or "\t" in "".join(lines[at + 1 : at + 2])):
            table, at = _text_table(lines, at, indent)
            yield table
            continue
        elif heading:
            yield Line(at + 1, plain(content[heading.end() :]), indent, heading=len(heading[1]))
        elif content == LOST:
            yield Line(at + 1, LOST, indent)
        else:
            for position, line in enumerate(_cell(content, at + 1)):
                first = position == 0
                yield line._replace(indent=indent + line.indent, bullet=line.bullet or (first and bool(bullet)))
        at += 1


def cell_text(cell: Cell) -> str:
    return " ".join(line.text for line in cell)
