"""The rows of `kernel_details.csv` and `op_summary*.csv`, read as a stream."""

import csv
import io
import re
from array import array
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from math import inf
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from aclnn_cts.cases.files.fields import shown
from aclnn_cts.cases.files.records import workbook
from aclnn_cts.cases.plumbing.errors import InputError
from aclnn_cts.cases.plumbing.textfile import MEBIBYTE, encoding_of, read_bytes

MAX_PROFILE = 2048 * MEBIBYTE
MAX_ROWS = 20_000_000
MOST_KINDS = 200_000  # of different rows; the shapes of further ones are not kept
_HEAD, _HEADER_WITHIN = 1 << 18, 20
_TENSORS = [side + part for side in ("input", "output") for part in ("shapes", "datatypes", "formats")]
_RENAMED = {"opname": "name", "optype": "type", "tasktype": "acceleratorcore", "taskduration": "duration"}
_SECONDS = {"ns": 1e-9, "us": 1e-6, "μs": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1.0}
_COUNTERS = re.compile(r"\d+")
_TOTAL = re.compile(r"((grand |sub)?total|sum|[合总小]计)?:?", re.I)  # the name in a row that a spreadsheet adds
ABSENT = ("", "n/a", "#n/a", "nan")


class Header(NamedTuple):
    line: int
    separator: str
    columns: list[str]
    unit: float  # of the durations, in seconds


class Kind(NamedTuple):
    """What rows share that differ only in when they ran and how long."""

    name: str
    type: str
    core: str
    tensors: tuple[str, ...]  # the cells of the inputs and the outputs: shapes, dtypes, formats
    line: int  # of the first


class Table(NamedTuple):
    kinds: list[Kind]
    rows: "array[int]"  # the kind of each
    times: "array[float]"  # in seconds


def _column(cell: str) -> str:
    name = re.sub(r"[(（].*|[^a-z]", "", cell.lower())
    return _RENAMED.get(name, name)


def find_header(lines: Iterable[str]) -> Header | None:
    """A title or Excel's `sep=` line may stand above it."""
    for number, line in enumerate(islice(lines, _HEADER_WITHIN), 1):
        for separator in ",;\t|" if "duration" in line.lower() else ():
            cells = next(csv.reader([line.strip("\r\n")[: 1 << 16]], delimiter=separator, skipinitialspace=True))
            columns = [_column(cell) for cell in cells]
            if {"name", "duration"} <= set(columns) and {"type", "acceleratorcore"} & set(columns):
                unit = re.search(r"[(（]\s*(\w+)", cells[columns.index("duration")].lower())
                return Header(number, separator, columns, _SECONDS.get(unit[1], 1e-6) if unit else 1e-6)
    return None


def _duration(cell: str, separator: str) -> float:
    """As a spreadsheet may write it: with a decimal comma, or with a mark between the thousands."""
    text = re.sub(r"\s", "", cell)
    if text.lower() in ABSENT:
        return 0.0
    if re.fullmatch(r"\d{1,3}(,\d{3})+\.\d*", text):
        return float(text.replace(",", ""))
    if separator == "," and re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise InputError(f"the comma in the duration {shown(cell)} may mark decimals or thousands: save it with points")
    with suppress(ValueError):
        if 0 <= (number := float(text.replace(".", "").replace(",", ".") if "," in text else text)) < inf:
            return number
    raise InputError(f"the duration {shown(cell)} is no time")


def _shared_name(name: str, kernel_type: str) -> str:
    """Communication and compiled kernels are numbered, which would make each a kind of its own."""
    if name[:5].lower() == "aclnn" or name.lower() == kernel_type.lower():
        return name
    return _COUNTERS.sub("#", name)


def _table(place: str, lines: Iterator[str], header: Header) -> Table:
    width, reader = len(header.columns), csv.reader(lines, delimiter=header.separator, skipinitialspace=True)
    # A column that the profile lacks is read from an empty cell that is put after the row's own.
    wanted = ("name", "type", "acceleratorcore", *_TENSORS)
    places = [header.columns.index(name) if name in header.columns else -1 for name in wanted]
    described, timed = itemgetter(*places), header.columns.index("duration")
    needed = max(*places, timed)
    table = Table([], array("I"), array("d"))
    numbers: dict[tuple[str, ...], int] = {}
    for cells in reader:
        line = header.line + reader.line_num
        try:
            if len(cells) != width and not any(map(str.strip, cells)):
                continue
            if len(cells) <= needed or (len(cells) > width and any(cells[width:])):
                raise InputError(f"{len(cells)} cells under {width} columns: the row is cut off, or lost its quotes")
            try:
                if not 0 <= (time := float(cells[timed])) < inf:
                    raise ValueError
            except ValueError:
                if not any(map(str.strip, cells)) or _column(cells[timed]) == "duration":
                    continue
                time = _duration(cells[timed], header.separator)
        except InputError as error:
            raise InputError(f"{place}:{line}: {error}") from None
        cells.append("")
        number = numbers.get(key := described(cells))
        if number is None:
            name, kernel_type, core = map(str.strip, key[:3])
            if not kernel_type and not core and _TOTAL.fullmatch(name):
                continue
            key = (_shared_name(name, kernel_type), kernel_type, core, *key[3:][: 6 * (len(numbers) < MOST_KINDS)])
            key = key if len(numbers) < 2 * MOST_KINDS else ("(others)", "", "")
            number = numbers.setdefault(key, len(numbers))
            if number == len(table.kinds):
                table.kinds.append(Kind(key[0], key[1], key[2], key[3:], line))
        table.rows.append(number)
        table.times.append(time * header.unit)
        if line > MAX_ROWS:
            raise InputError(f"{place}: more than the limit of {MAX_ROWS:,} rows: profile fewer steps")
    return table


def _read(place: str, text: io.TextIOBase) -> Table | None:
    header = find_header(text)
    try:
        return _table(place, text, header) if header else None
    except csv.Error as error:
        raise InputError(f"{place}: not a CSV table, or a quote is not closed: {error}") from None


def _encoding(head: bytes, name: str) -> str:
    """That of the first whole lines."""
    end = head.rfind(b"\n") if len(head) == _HEAD else len(head)
    return encoding_of(head[: end & ~1 if head.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) else end], name)


def _head(path: Path) -> bytes:
    """Empty for what cannot be read, or only once, as a pipe."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(_HEAD)
    return b""


def head_text(path: Path) -> str:
    """The first lines. Empty where they are no text."""
    with suppress(InputError):
        return (head := _head(path)).decode(_encoding(head, str(path)), "replace")
    return ""


def is_profile(path: Path) -> bool:
    if workbook.is_office_file(_head(path)):
        with suppress(InputError):
            return any(find_header(rows) for rows in workbook.first_lines(path, _HEADER_WITHIN))
    return find_header(head_text(path).splitlines()) is not None


def read_table(path: Path) -> Table:
    """Of a file for which `is_profile` holds."""
    if path.stat().st_size > MAX_PROFILE:
        raise InputError(f"{path}: larger than the limit of {MAX_PROFILE // MEBIBYTE} MiB: profile fewer steps")
    if workbook.is_office_file(head := _head(path)):
        sheets = workbook.sheets(read_bytes(path, MAX_PROFILE), str(path))
        table = next(filter(None, (_read(f"{path}[{name}]", io.StringIO(text)) for name, text in sheets.items())), None)
    else:
        with path.open(encoding=_encoding(head, str(path)), errors="replace") as text:
            table = _read(str(path), text)
    if table is None or not table.rows:
        raise InputError(f"{path}: the profile has no rows")
    return table
