import csv
import gzip
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aclnn_cts.cases.model.dtypes import DTYPES, WIDE_UNSIGNED, parse_dtype
from aclnn_cts.cases.specs.promotion import broadcast, castable, merged_axes, promote, promote_scalar

shapes = st.lists(st.integers(0, 3), max_size=5).map(tuple)


def page_table(path):
    """{(row, column): cell}, with None for a cross."""
    lines = (line for line in path.read_text("utf-8").splitlines() if line.startswith("|"))
    header, _, *rows = ([cell.strip(" *") for cell in line.strip("|").split("|")] for line in lines)
    return {
        (parse_dtype(row[0]), parse_dtype(column)): None if cell in "x×" else parse_dtype(cell)
        for row in rows
        for column, cell in zip(header[1:], row[1:], strict=True)
    }


@pytest.fixture(scope="module")
def recorded(reference):
    with gzip.open(reference / "recorded" / "9.1.0-promotion.csv.gz", "rt") as file:
        return {(row["a"], row["b"]): row for row in csv.DictReader(file)}


def test_two_tensors_follow_the_page_in_every_cell(reference):
    table = page_table(reference / "pages" / "rules" / "promotion-tensor-tensor.md")
    assert table == {(a, b): promote(a, b) for a, b in product(DTYPES, repeat=2)}


def test_tensor_and_scalar_follow_the_page_in_every_cell(reference):
    table = page_table(reference / "pages" / "rules" / "promotion-tensor-scalar.md")
    assert table == {(scalar, tensor): promote_scalar(tensor, scalar) for scalar, tensor in product(DTYPES, repeat=2)}


def test_the_vendors_code_departs_from_its_table_in_eight_cells(recorded):
    real = {pair: row["promote"] if row["promote"] in DTYPES else None for pair, row in recorded.items()}
    assert len(real) == 256
    assert {pair for pair, dtype in real.items() if dtype != promote(*pair)} == {
        ("BFLOAT16", "COMPLEX32"),
        ("COMPLEX32", "BFLOAT16"),
        *product(WIDE_UNSIGNED, ("COMPLEX64", "COMPLEX128")),
    }


def test_casts_agree_with_the_vendors_code_in_every_cell(recorded):
    assert {pair: row["can_cast_a_to_b"] == "1" for pair, row in recorded.items()} == {
        pair: castable(*pair) for pair in product(DTYPES, repeat=2)
    }


@given(st.lists(shapes, min_size=1, max_size=3))
def test_broadcasting_agrees_with_numpy(some):
    try:
        expected = np.broadcast_shapes(*some)
    except ValueError:
        expected = None
    assert broadcast(some) == expected


def test_merged_axes_of_the_pages_two_examples():
    assert merged_axes([(5, 1, 5, 1, 5, 1), (5,) * 6]) == 6
    assert merged_axes([(5, 1, 5, 5, 1, 1), (5,) * 6]) == 4
