"""Ways in which a page contradicts itself."""

import re
from collections.abc import Iterator

from aclnn_cts.cases.reader.markup import Cell, cell_text
from aclnn_cts.cases.reader.sections import EntryPoint, Parameter
from aclnn_cts.cases.reader.statements import Collector
from aclnn_cts.cases.specs import specfile
from aclnn_cts.cases.specs.spec import Spec

STATUS_NAMES = {
    "ACLNN_ERR_PARAM_NULLPTR": 161001,
    "ACLNN_ERR_PARAM_INVALID": 161002,
    "ACLNN_ERR_RUNTIME_ERROR": 361001,
    "ACLNN_ERR_INNER_INFERSHAPE_ERROR": 561001,
    "ACLNN_ERR_INNER_TILING_ERROR": 561002,
    "ACLNN_ERR_INNER_CREATE_EXECUTOR": 561101,
    "ACLNN_ERR_INNER_NULLPTR": 561103,
}
# What can only belong in one column, wherever it stands.
_UNMISTAKABLE = {
    "dtypes": re.compile(r"(?:(?:B?FLOAT|U?INT|COMPLEX)\d*|DOUBLE|BOOL|[、,， ])+"),
    "formats": re.compile("ND"),
    "rank": re.compile(r"\d-\d"),
    "strided": re.compile("[√✓]"),
}


def realigned(columns: dict[str, Cell]) -> dict[str, Cell]:
    """A row with a cell too many or too few has the rest under the wrong headers."""
    homes = {
        column: next((home for home, look in _UNMISTAKABLE.items() if look.fullmatch(cell_text(cell))), column)
        for column, cell in columns.items()
    }
    in_place = {column: cell for column, cell in columns.items() if homes[column] == column}
    return in_place | {homes[column]: cell for column, cell in columns.items() if homes[column] != column}


def _about_parameters(entry: EntryPoint, rows: dict[str, Parameter]) -> Iterator[tuple[int, str]]:
    if not entry.parameters:
        yield entry.prototype.line, "no section describes the parameters"
        return
    for name, _ in entry.prototype.arguments:
        if name not in rows:
            yield entry.line, f"{name} is in the prototype but is not described"
        elif rows[name].name != name:
            yield rows[name].line, f"{name} of the prototype is described as {rows[name].name}"
        elif realigned(rows[name].columns) != rows[name].columns:
            yield rows[name].line, f"the cells of {name} stand under the wrong headers"
    for row in entry.parameters:
        if not row.is_trailing and not any(row is r for r in rows.values()):
            yield row.line, f"{row.name} is described but is not in the prototype"


def _about_products(spec: Spec, entry: EntryPoint, collector: Collector) -> Iterator[tuple[int, str]]:
    yield from ((entry.line or 1, gap) for gap in specfile.gaps(spec))
    if spec.products.get("a2") and collector.products_named & {"a2", "a3"} == {"a3"}:
        yield entry.line, "a2 is supported, but the notes name only a3"
    for statement in collector.statements:
        crossed = [product for product in sorted(statement.products or ()) if spec.products.get(product) is False]
        if crossed and statement.fact.relation in ("dtypes-set", "dtypes-add"):
            yield statement.line, f"a note gives dtypes for {' and '.join(crossed)}, which the page marks unsupported"


def contradictions(
    spec: Spec, entry: EntryPoint, rows: dict[str, Parameter], collector: Collector
) -> Iterator[tuple[int, str]]:
    """Line numbers and messages."""
    yield from _about_parameters(entry, rows)
    yield from _about_products(spec, entry, collector)
    for row in {(row.statuses, row.status_name): row for row in reversed(entry.errors)}.values():
        if STATUS_NAMES.get(row.status_name, row.statuses[0]) not in row.statuses:
            yield row.lines[0].number, f"{row.status_name} is {STATUS_NAMES[row.status_name]}, not {row.statuses[0]}"
    for statement in collector.statements:
        fact = statement.fact
        if fact.relation in ("differ", "unbroadcastable", "unpromotable") and len({*fact.a, *fact.b}) == 1:
            yield statement.line, f"a requirement relates {fact.a[0]} to itself"
