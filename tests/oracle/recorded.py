"""The statuses recorded from the vendor's own first phases, as cases."""

import csv
import gzip
import sys
from functools import cache
from typing import NamedTuple

from msgspec.structs import replace

from aclnn_cts.cases.model.case import TRAILING, Case, Scalar, Tensor
from aclnn_cts.cases.model.convert import from_numbers, to_numbers
from aclnn_cts.cases.model.dtypes import KIND

RELEASES = ("8.5.0", "9.0.0", "9.1.0")
PRODUCT_OF = {
    "Ascend910": "910",
    "Ascend310P": "310p",
    "Ascend310B": "310b",
    "Ascend910B": "a2",
    "Ascend910_93": "a3",
    "Ascend950": "950",
}
VIEWS = {
    "transposed": {"strides": (1, 2), "storage_shape": (3, 2)},
    "step2": {"strides": (6, 2), "storage_shape": (2, 6)},
    "offset": {"strides": (3, 1), "offset": 3, "storage_shape": (4, 3)},
    "stride0": {"strides": (0, 1), "storage_shape": (3,)},
    "beyond_storage": {"strides": (6, 2), "storage_shape": (2, 3)},
}


class Row(NamedTuple):
    """A recorded call, whatever the product and release."""

    api: str
    scenario: str
    dtypes: str
    shapes: str
    attrs: str


class Answer(NamedTuple):
    status: int | str  # or "crash"
    compute: str


@cache
def _answer(status, compute):
    return Answer(status if status == "crash" else int(status), compute)


def read_rows(path, keep=None, known_rows=None):
    """{(api, product): {row: answer}} of the trusted rows. `keep` chooses among the lines, before they are parsed."""
    table, rows = {}, {} if known_rows is None else known_rows
    with gzip.open(path, "rt", newline="") as file:
        next(file)
        for api, soc, scenario, dtypes, shapes, status, compute, _, _, *more in csv.reader(filter(keep, file)):
            if not more or more[1] == "1":
                key = (api, scenario, dtypes, shapes, more[0] if more else "")
                row = rows.get(key) or rows.setdefault(key, Row(*map(sys.intern, key)))
                table.setdefault((api, PRODUCT_OF[soc]), {})[row] = _answer(status, compute)
    return table


@cache
def core_rows(reference):
    """{release: rows} of the eight entry points that were recorded in every release."""
    rows = {}
    return {release: read_rows(reference / "recorded" / f"{release}.csv.gz", None, rows) for release in RELEASES}


def _pairs(text):
    return dict(pair.split("=") for pair in text.split(";") if pair)


@cache
def _tensor(dtype, shape):
    return Tensor(dtype, () if shape == "scalar" else tuple(map(int, shape.split("x"))))


@cache
def _scalar(dtype, text):
    number = float(text) if KIND[dtype] in ("float", "complex") else int(float(text))
    return Scalar(dtype, to_numbers(from_numbers([number], dtype))[0])


def _plain(text, ctype):
    if "aclDataType" in ctype:
        return text
    return bool(int(text)) if "bool" in ctype else float(text) if "float" in ctype or "double" in ctype else int(text)


def to_case(row, spec, names=None):
    """`names` are the header's names for the parameters, where the page has others."""
    dtypes, shapes, attrs = _pairs(row.dtypes), _pairs(row.shapes), _pairs(row.attrs)
    kind, _, detail = row.scenario.partition(":")
    formats = _pairs(detail) if kind == "format" else {}
    view, _, viewed = detail.partition(":") if kind == "view" else ("", "", "")
    args = {}
    for param, name in zip(spec.params, names or spec.by_name, strict=True):
        if param.kind == "plain":
            arg = _plain(attrs[name], param.ctype)
        elif name not in dtypes:
            arg = None
        elif name not in shapes:
            arg = _scalar(dtypes[name], attrs.get(name, "1"))
        else:
            arg = _tensor(dtypes[name], shapes[name])
            if name == viewed:
                arg = replace(arg, layout="custom", **VIEWS[view])
            if name in formats:
                arg = replace(arg, format=formats[name])
        args[param.name] = arg
    if kind == "null" and detail in TRAILING:
        args[detail] = None
    return Case("/".join(row).rstrip("/"), row.api, args)


def header_names(spec, row):
    """The recorded names of the spec's parameters, from a row with no null pointer. Both follow the prototype."""
    if row is None:
        return list(spec.by_name)
    typed = _pairs(row.dtypes)
    pointers, plain = iter(typed), (name for name in _pairs(row.attrs) if name not in typed)
    return [next(plain if param.kind == "plain" else pointers) for param in spec.params]
