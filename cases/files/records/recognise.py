"""Find case files, and tell their formats apart by content."""

import os
import re
from pathlib import Path

from aclnn_cts.cases.files.records.jsontext import PREAMBLE
from aclnn_cts.cases.files.records.table import Header, find_header, rows
from aclnn_cts.cases.plumbing.errors import InputError
from aclnn_cts.cases.plumbing.textfile import MEBIBYTE, read_text

MAX_FILE = 512 * MEBIBYTE
_HEAD = 1 << 18
_SUFFIXES = (".json", ".jsonl", ".csv")
_OPENS_AS_JSON = re.compile(PREAMBLE + r"[\[{]")
_CALL_LINE = re.compile(r'^[ \t]*\{.*"(api|args)"\s*:', re.M)


class NotCases(InputError):
    """The file is none of ours: an error if it was named, passed over in a folder."""


def files_in(folder: Path) -> list[Path]:
    """In a fixed order, without hidden files and folders."""

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: cannot be read: {error.strerror}")

    files = []
    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not name.startswith(".")]
        files += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(file for file in files if file.is_file())


def _has_keys(head: str, *keys: str) -> bool:
    return all(re.search(f'"{key}"\\s*:', head) for key in keys)


def _ttk_header(path: Path, text: str, header: Header) -> Header:
    if "api_name" not in header.columns:
        raise NotCases(f"{path}: a TTK kernel file, whose rows are not aclnn calls")
    names = [row["api_name"] for _, row in rows(text[:_HEAD], header) if isinstance(row, dict) and "api_name" in row]
    if names and header.columns.count("api_name") == 1 and not any(name.lower().startswith("aclnn") for name in names):
        raise NotCases(f"{path}: a TTK framework file, whose rows are not aclnn calls")
    return header


def recognise(path: Path, named: bool) -> tuple[str, Header | None]:
    """The text, with its header if it is TTK CSV; otherwise it holds JSON records."""
    try:
        text = read_text(path, MAX_FILE)
    except InputError as error:
        if named and path.suffix.lower() in (".xlsx", ".xls") and path.is_file():
            raise InputError(f"{path}: a workbook is not read: save the sheet as CSV") from None
        # An unreadable file with such a name may well hold cases, which must not vanish.
        raise error if named or path.suffix.lower() in _SUFFIXES else NotCases(str(error)) from None
    head = text[:_HEAD]
    if _OPENS_AS_JSON.match(head) and (
        _has_keys(head, "api", "args") or _has_keys(head, "inputs", "(standard|aclnn_name)")
    ):
        return text, None
    if _CALL_LINE.search(head) and (named or (path.suffix.lower() in _SUFFIXES and _has_keys(head, "api", "args"))):
        return text, None
    if header := find_header(text):
        return text, _ttk_header(path, text, header)
    what = "not a call file (JSON Lines), ATK JSON or TTK aclnn CSV" if text.strip() else "the file is empty"
    raise NotCases(f"{path}: {what}")
