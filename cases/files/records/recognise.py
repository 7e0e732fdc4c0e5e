"""Find case files, and tell their formats apart by content."""

import json
import re
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from aclnn_cts.cases.files.records import workbook
from aclnn_cts.cases.files.records.jsontext import PREAMBLE, json_records
from aclnn_cts.cases.files.records.table import Header, find_header, holds_a_case, rows
from aclnn_cts.cases.plumbing.errors import InputError
from aclnn_cts.cases.plumbing.folders import listing
from aclnn_cts.cases.plumbing.textfile import MEBIBYTE, decode, read_bytes

MAX_FILE = 512 * MEBIBYTE
FORMAT_NAMES = "call file, profile, ATK JSON or TTK aclnn table"
_HEAD = 1 << 18
_JSON_LINES = (".jsonl", ".ndjson")
_SUFFIXES = (*_JSON_LINES, ".json", ".csv", ".tsv", ".xlsx", ".xlsm", ".xls")
_OPENS_AS_JSON = re.compile(PREAMBLE + r"[\[{]")
_CALL_LINE = re.compile(r'^[ \t]*\{.*"(api|args)"\s*:', re.M)


class NotCases(InputError):
    """The file is none of ours: an error if it was named, passed over in a folder."""


class CaseText(NamedTuple):
    """A file of cases, or one sheet of a workbook."""

    text: str
    header: Header | None  # of a TTK table; without one the text holds JSON records
    sheet: str = ""


def files_in(folder: Path) -> list[Path]:
    """In a fixed order, without hidden files and folders."""
    return listing(folder).files


def _has_keys(head: str, *keys: str) -> bool:
    return all(re.search(f'"{key}"\\s*:', head, re.I) for key in keys)


def _ttk_header(name: str, text: str) -> Header | None:
    header = find_header(text)
    if header is None:
        return None
    if "api_name" not in header.columns and "tensor_view_shapes" not in header.columns:
        raise NotCases(f"{name}: a TTK kernel file, whose rows are not aclnn calls")
    names = (row["api_name"] for _, row in rows(text, header) if isinstance(row, dict) and "api_name" in row)
    first = next(names, "aclnn")
    if header.columns.count("api_name") == 1 and not any("aclnn" in each.lower() for each in chain([first], names)):
        raise NotCases(f"{name}: a TTK framework file, whose rows are not aclnn calls")
    return header


def _lost_its_header(name: str, text: str) -> None:
    if any(map(holds_a_case, text[:_HEAD].split("\n"))):
        raise InputError(f"{name}: it has rows of a TTK table, but no header with api_name in its first lines")


def _is_broken_json(path: Path, text: str) -> bool:
    """Sound JSON of another kind is someone else's file. What is empty or does not parse may have been cases."""
    if path.suffix.lower() in _JSON_LINES:
        return any(isinstance(record, InputError) for _, record in json_records(text))
    if path.suffix.lower() != ".json" or not re.search('aclnn|"api"', path.name + text, re.I):
        return False
    try:
        return bool(json.loads(text) == [])
    except (ValueError, RecursionError):
        return True


def _in_text(path: Path, text: str, named: bool) -> CaseText:
    head, ours = text[:_HEAD], named or path.suffix.lower() in _SUFFIXES
    if not text.strip():
        raise (InputError if ours else NotCases)(f"{path}: the file is empty")
    if _OPENS_AS_JSON.match(head) and (
        _has_keys(head, "api", "args") or _has_keys(head, "inputs", "standard") or _has_keys(head, "aclnn_name")
    ):
        return CaseText(text, None)
    surely = named or path.suffix.lower() in _JSON_LINES or (ours and _has_keys(head, "api", "args"))
    if surely and _CALL_LINE.search(head):
        return CaseText(text, None)
    if header := _ttk_header(str(path), text):
        return CaseText(text, header)
    if _is_broken_json(path, text):
        return CaseText(text, None)
    if ours:
        _lost_its_header(str(path), text)
    raise NotCases(f"{path}: not a {FORMAT_NAMES}")


def _in_workbook(path: Path, sheets: dict[str, str]) -> tuple[list[CaseText], list[str]]:
    found, others = [], []
    for title, text in sheets.items():
        try:
            header = _ttk_header(f"{path}[{title}]", text)
        except NotCases:
            header = None
        else:
            if header is None:
                _lost_its_header(f"{path}[{title}]", text)
        if header:
            found.append(CaseText(text, header, title))
        elif text.strip(',"\n '):
            others.append(title)
    if not found:
        raise NotCases(f"{path}: no sheet of the workbook is a TTK aclnn table")
    return found, others


def case_texts(path: Path, named: bool) -> tuple[list[CaseText], list[str]]:
    """What a file holds, and the titles of a workbook's sheets that hold something else."""
    try:
        raw = read_bytes(path, MAX_FILE)
        content = workbook.sheets(raw, str(path)) if workbook.is_office_file(raw) else decode(raw, str(path))
    except InputError as error:
        # An unreadable file with such a name may well hold cases, which must not vanish. Excel's lock files do not.
        ours = (path.suffix.lower() in _SUFFIXES and not path.name.startswith("~$")) or not path.exists()
        raise error if named or ours else NotCases(str(error)) from None
    return _in_workbook(path, content) if isinstance(content, dict) else ([_in_text(path, content, named)], [])


def recognise(path: Path, named: bool) -> tuple[str, Header | None]:
    """The text, with its header if it is a TTK table. Of a workbook, the first sheet that is one."""
    return case_texts(path, named)[0][0][:2]
