import csv
import io
import zipfile

import pytest
from openpyxl import Workbook

from aclnn_cts.cases.plumbing.errors import InputError
from tests.casefiles.helpers import load
from tests.casefiles.test_ttk import CLEAN, table


def saved(**sheets):
    book, file = Workbook(), io.BytesIO()
    book.remove(book.active)
    for title, content in sheets.items():
        sheet = book.create_sheet(title)
        for row in csv.reader(io.StringIO(content)) if isinstance(content, str) else content:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def test_a_sheet_gives_the_cases_of_its_csv_file(tmp_path):
    header, first, second = csv.reader(io.StringIO(CLEAN))
    first[2], first[-1], second[-1] = first[2].replace(", ", ",\n"), True, 0
    workbook = saved(Cases=[["Our cases"], [], header, first, [], second])
    assert load(tmp_path, workbook, "cases.XLSX") == load(tmp_path, CLEAN, "cases.csv")


def test_every_sheet_is_read_or_named(tmp_path):
    loaded = load(tmp_path, saved(Notes="see T1", T1=table({}), T2=table({}), Blank=""), "b.xlsx")
    assert [case.id for case in loaded.cases] == ["aclnnAbs/b/one", "aclnnAbs/b/T2/one"]
    assert [notice.rpartition(": ")[2] for notice in loaded.notices] == ["the sheets Notes"]


@pytest.mark.parametrize(("cell", "cause"), [(-1100, "a spreadsheet made a number"), ("=A1", "never evaluated")])
def test_a_spoilt_cell_is_reported_by_sheet_and_row(tmp_path, cell, cause):
    header, row = csv.reader(io.StringIO(table({"input_data_ranges": "((1, 2),)"})))
    loaded = load(tmp_path, saved(T1=[header, row, [], [*row[:-1], cell]]), "b.xlsx")
    (problem,) = loaded.problems
    assert len(loaded.cases) == 1
    assert "b.xlsx[T1]:4: " in problem
    assert cause in problem


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (saved(T1=CLEAN)[:900], "damaged"),
        (saved(T1="a,b\n1,2"), "no sheet of the workbook"),
        (b"\xd0\xcf\x11\xe0" + bytes(99), "an .xls or encrypted workbook"),
    ],
    ids=["cut", "other", "old"],
)
def test_a_workbook_that_is_not_read(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        load(tmp_path, content, "b.xlsx")


def test_a_workbook_is_measured_before_it_is_unpacked(tmp_path):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("xl/workbook.xml", "")
        archive.infolist()[0].file_size = 1 << 30
    with pytest.raises(InputError, match="larger than the limit"):
        load(tmp_path, file.getvalue(), "b.xlsx")
