"""The rows of a TTK CSV file, and the Python literals in their cells. Nothing is evaluated."""

import ast
import csv
import re
import unicodedata
import warnings
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from aclnn_cts.cases.files.fields import NON_FINITE, shown
from aclnn_cts.cases.plumbing.errors import InputError

MAX_CELL = 1 << 16
_HEADER_WITHIN = 20  # lines
_ROW_WITHIN = 100  # lines
_LONGEST_SEARCHED = 2000
_CASE = re.compile(r"""(?:^|[,;\t|])[ "#]*aclnn\w+[ "]*[,;\t|](?:.*[,;\t|])?[ "]*[(\[（]""", re.I | re.A)
_CELL_OF_A_CASE = re.compile(r"aclnn\w+$|[(\[（].*[,，]", re.I)
_WORDS = {"none": None, "true": True, "false": False}
_QUOTES = str.maketrans("‘’“”−", "''\"\"-")


class Header(NamedTuple):
    line: int
    separator: str
    columns: list[str]


def _column(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.strip().strip("\ufeff").lower())


def holds_a_case(line: str) -> bool:
    """An entry point fills a cell of its own, and a tuple opens a later one: no title or remark looks so."""
    return bool(_CASE.search(line[:_LONGEST_SEARCHED]))


def find_header(text: str) -> Header | None:
    """The row that names `api_name`, `op_name` or the shapes. A title or Excel's `sep=` line may stand above it."""
    for number, line in enumerate(text[: 1 << 18].lstrip("\n").split("\n")[:_HEADER_WITHIN], 1):
        for separator in ",;\t|":
            columns = [
                _column(cell)
                for cell in next(csv.reader([line[:MAX_CELL]], delimiter=separator, skipinitialspace=True))
            ]
            if len(columns) > 1 and {"api_name", "op_name", "tensor_view_shapes"} & set(columns):
                return Header(number + len(text) - len(text.lstrip("\n")), separator, columns)
    return None


def _is_comment(cells: list[str]) -> bool:
    """A row may be named #1."""
    return cells[0].startswith("#") and not any(_CELL_OF_A_CASE.match(cell) for cell in cells[1:])


def rows(text: str, header: Header) -> Iterator[tuple[int, dict[str, str] | InputError]]:
    """Filled cells by column. A stray quote spoils its own row only."""
    lines, index, width = text.split("\n"), header.line, len(header.columns)
    for number, line in enumerate(lines[: header.line - 1], 1):
        if holds_a_case(line):
            yield number, InputError("a case stands above the header")
    while index < len(lines):
        first, index = index, index + 1
        broken_over_lines = lines[first].count('"') % 2 == 1
        source = (f"{line}\n" for line in lines[first : first + (_ROW_WITHIN if broken_over_lines else 1)])
        reader = csv.reader(source, delimiter=header.separator, skipinitialspace=True, strict=broken_over_lines)
        try:
            cells = [cell.strip() for cell in next(reader, [])]
        except csv.Error as error:
            yield index, InputError("a quote is not closed" if broken_over_lines else f"not a CSV row: {error}")
            continue
        index = first + reader.line_num
        if not any(cells) or _is_comment(cells) or [_column(cell) for cell in cells] == header.columns:
            continue
        if any(cells[width:]):
            yield first + 1, InputError(f"{len(cells)} cells under {width} columns: quote a cell that holds a comma")
        else:
            yield first + 1, {column: cell for column, cell in zip(header.columns, cells, strict=False) if cell}


def _value(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant(value=None | bool() | int() | float() | complex() | str() as value):
            return value
        case ast.Tuple(elts=items) | ast.List(elts=items):
            return tuple(map(_value, items))
        case ast.Dict(keys=keys, values=values):
            members = {_value(key): _value(value) for key, value in zip(keys, values, strict=True)}
            if len(members) < len(keys):
                raise InputError("a key is given twice")
            return members
        case ast.Name(id=word) | ast.Attribute(value=ast.Name(id="np" | "numpy" | "math" | "torch"), attr=word):
            return _WORDS.get(word.lower(), NON_FINITE.get(word.lower(), word))
        case ast.Call(func=ast.Name(id="float"), args=[ast.Constant(value=str(word))], keywords=[]):
            return float(word)
        case ast.UnaryOp(op=ast.UAdd(), operand=operand):
            return +_value(operand)
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            number = _value(operand)
            return -0.0 if type(number) is int and number == 0 else -number
        case ast.BinOp(left=real, op=ast.Add() | ast.Sub() as sign, right=ast.Constant(value=complex() as imaginary)):
            return complex(_value(real), imaginary.imag if isinstance(sign, ast.Add) else -imaginary.imag)
    raise ValueError


@lru_cache(maxsize=4096)
def literal(cell: str) -> Any:
    """Sequences become tuples, and a bare word its own text."""
    if len(cell) > MAX_CELL:
        raise InputError(f"the cell is longer than the limit of {MAX_CELL} characters")
    # Spreadsheets take brackets for an accountant's minus: (1,100) is saved as -1,100, itself a valid range.
    if re.fullmatch(r"-[\d,. ]+", cell):
        raise InputError(f"{shown(cell)} looks like a tuple that a spreadsheet made a number: restore its brackets")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return _value(ast.parse(unicodedata.normalize("NFKC", cell).translate(_QUOTES), mode="eval").body)
    except (SyntaxError, ValueError, TypeError, OverflowError, RecursionError, MemoryError):
        raise InputError(f"{shown(cell)} is not a literal, and cells are never evaluated") from None
