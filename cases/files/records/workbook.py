"""The sheets of an Excel workbook as CSV text, a line for each row. As in TTK, every cell is taken as text."""

import csv
import io
import warnings
import zipfile
from itertools import islice
from pathlib import Path
from typing import Any

from aclnn_cts.cases.plumbing.errors import InputError
from aclnn_cts.cases.plumbing.textfile import MEBIBYTE

MAX_UNPACKED = 256 * MEBIBYTE
MAX_CELLS = 1 << 24
_ZIP, _OLD_OFFICE = b"PK\3\4", b"\xd0\xcf\x11\xe0"


def is_office_file(raw: bytes) -> bool:
    return raw.startswith((_ZIP, _OLD_OFFICE))


def _sheet_text(values: Any, formulas: Any) -> str:
    """A formula whose value was not saved stays as it is written, and so makes a bad row, not an empty cell."""
    values.reset_dimensions()  # some programs state a wrong size, which would cut rows off
    formulas.reset_dimensions()
    text, cells = io.StringIO(), 0
    writer = csv.writer(text, lineterminator="\n")
    for saved, written in zip(values.values, formulas.values, strict=True):
        if (cells := cells + len(saved) + 1) > MAX_CELLS:
            raise InputError(f"a sheet has more than the limit of {MAX_CELLS} cells")
        row = (formula if value is None else value for value, formula in zip(saved, written, strict=True))
        writer.writerow(["" if cell is None else " ".join(str(cell).splitlines()) for cell in row])
    return text.getvalue()


def sheets(raw: bytes, name: str) -> dict[str, str]:
    """By title, in the workbook's order."""
    from openpyxl import load_workbook  # slow to import

    if raw.startswith(_OLD_OFFICE):
        raise InputError(f"{name}: an .xls or encrypted workbook is not read: save it as .xlsx, or the sheet as CSV")
    try:
        if sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(raw)).infolist()) > MAX_UNPACKED:
            raise InputError(f"unpacked, it is larger than the limit of {MAX_UNPACKED // MEBIBYTE} MiB")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of styles and extensions, which say nothing about the cells
            values, formulas = (load_workbook(io.BytesIO(raw), True, data_only=saved) for saved in (True, False))
            return {sheet.title: _sheet_text(sheet, formulas[sheet.title]) for sheet in values.worksheets}
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except Exception as error:  # openpyxl has no error of its own for a damaged file
        raise InputError(f"{name}: not an .xlsx workbook, or damaged ({error!s:.100}): save the sheet as CSV") from None


def first_lines(path: Path, count: int) -> list[list[str]]:
    """Of each sheet, enough to tell what it holds. Empty for a damaged file, which `sheets` then explains."""
    from openpyxl import load_workbook

    try:
        with warnings.catch_warnings(), path.open("rb") as file:
            warnings.simplefilter("ignore")
            if sum(member.file_size for member in zipfile.ZipFile(file).infolist()) > MAX_UNPACKED:
                return []
            book = load_workbook(file, True, data_only=True)
            return [[",".join(map(str, row)) for row in islice(sheet.values, count)] for sheet in book.worksheets]
    except Exception:  # as above
        return []
