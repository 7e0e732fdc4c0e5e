import pytest
from hypothesis import given
from hypothesis import strategies as st

from aclnn_cts.cases.model.dtypes import DTYPES
from aclnn_cts.cases.reader.claims import read_page
from tests.reader.pages import ROWS, page, spec, with_row

BASE = "FLOAT FLOAT16 BFLOAT16"


def listed(read, name, product):
    return " ".join(read.by_name[name].dtypes_on(product))


@pytest.mark.parametrize(
    ("notes", "left", "right"),
    [
        (["{910}：不支持BFLOAT16、BOOL。"], "FLOAT FLOAT16", "FLOAT FLOAT16"),
        (["{910}：数据类型支持FLOAT、DOUBLE。"], "FLOAT DOUBLE", "FLOAT DOUBLE"),
        (["{910}：FLOAT16"], "FLOAT16", "FLOAT16"),
        (["{910}：left数据类型额外支持UINT8。"], f"{BASE} UINT8", BASE),
        (["{910}：left数据类型支持INT8。"], f"{BASE} INT8", BASE),
        (["{910}：", "  left不支持FLOAT。", "  right的数据类型仅支持FLOAT。"], "FLOAT16 BFLOAT16", "FLOAT"),
        (["{910}：right的shape需要是回文，数据类型为FLOAT。"], BASE, "FLOAT"),
        (["{950}：BFLOAT16仅支持该产品。"], "FLOAT FLOAT16", "FLOAT FLOAT16"),
        (["{910}：当mode为1时，不支持FLOAT。"], BASE, BASE),
        (["{910}：月圆的场景下：", "  不支持FLOAT。"], BASE, BASE),
        (["{910}：left在mode为0时，支持FLOAT；mode为1时，支持INT8。"], "FLOAT INT8", BASE),
        (["{910}：支持所有数据类型，包括FLOAT。"], BASE, BASE),
        (["{910}：", "  | left | right |", "  |--|--|", "  | FLOAT | FLOAT/FLOAT16 |"], "FLOAT", "FLOAT FLOAT16"),
        (["{910}：针对月圆的场景：", "    | left | right |", "    | FLOAT | FLOAT |"], BASE, BASE),
    ],
)
def test_a_note_alters_the_list_of_its_product(notes, left, right):
    read = spec(notes=notes)
    assert (listed(read, "left", "910"), listed(read, "right", "910")) == (left, right)
    assert listed(read, "out", "910") == left
    assert listed(read, "left", "950") == BASE


def test_a_note_that_names_no_parameter_spares_an_index():
    read = spec(rows=with_row("right", dtypes="INT32、INT64"), notes=["{910}：数据类型支持FLOAT。"])
    assert (listed(read, "left", "910"), listed(read, "right", "910")) == ("FLOAT", "INT32 INT64")


@pytest.mark.parametrize(
    ("cell", "notes"),
    [
        ("FLOAT、INT32（仅{a2}支持）", []),
        ("FLOAT、INT32<sup>1</sup>", ["{910}：上表数据类型列中的角标“1”代表该系列不支持的数据类型。"]),
    ],
)
def test_a_mark_on_one_dtype(cell, notes):
    read = spec(rows=with_row("left", dtypes=cell), notes=notes)
    assert (listed(read, "left", "a2"), listed(read, "left", "910")) == ("FLOAT INT32", "FLOAT")


def test_a_word_that_is_no_dtype_is_reported_and_the_rest_kept():
    read = spec(rows=with_row("left", dtypes="FLOAT、COMPLEX、INT8"))
    assert (listed(read, "left", "a2"), read.unread) == ("FLOAT INT8", ("parameter left",))


def test_a_list_of_the_promoted_dtype():
    read = spec(rows=with_row("left", dtypes="-", notes="互推导后的数据类型为INT32、FLOAT。"))
    assert (read.by_name["left"].promoted_list, listed(read, "left", "a2")) == (True, "FLOAT INT32")


def test_notes_that_name_only_a3_hold_for_a2_in_bundled_specs_or_where_it_has_no_list():
    adding = page(notes=["{a3}：left额外支持INT8。"])
    assert listed(spec(adding), "left", "a2") == BASE
    assert listed(read_page(adding, "page", "test", bundling=True).specs[0], "left", "a2") == f"{BASE} INT8"
    only_list = spec(rows=with_row("left", dtypes="-"), notes=["{a3}：left数据类型支持INT8。"])
    assert listed(only_list, "left", "a2") == "INT8"


some_dtypes = st.lists(st.sampled_from(list(DTYPES)), min_size=1, max_size=8, unique=True)


@given(
    some_dtypes,
    some_dtypes,
    some_dtypes,
    st.sampled_from(["、", ", ", "，", "/"]),
    st.sampled_from(["html", "bullets"]),
)
def test_notes_are_set_arithmetic(base, removed, added, separator, layout):
    rows = (with_row("left", dtypes=separator.join(base))[0], *ROWS[1:])
    notes = [f"{{910}}：left不支持{separator.join(removed)}。", f"{{950}}：left额外支持{separator.join(added)}。"]
    left = spec(layout=layout, rows=rows, notes=notes).by_name["left"]
    wanted = {"a2": set(base), "910": set(base) - set(removed), "950": {*base, *added}}
    for product, dtypes in wanted.items():
        assert left.dtypes_on(product) == tuple(dtype for dtype in DTYPES if dtype in dtypes)
