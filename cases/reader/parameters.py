"""The fields of each parameter, dtypes aside."""

import re
from collections.abc import Sequence
from typing import Literal

from msgspec.structs import replace

from aclnn_cts.cases.model.dtypes import FORMATS
from aclnn_cts.cases.model.parameters import Param, base_type
from aclnn_cts.cases.reader import rulemaking, sections
from aclnn_cts.cases.reader.prototypes import Argument, Prototype
from aclnn_cts.cases.reader.statements import Statement

_OUTPUT = re.compile(r"输出|出参|output", re.I)
_INPUT = re.compile(r"输入|入参|input", re.I)
_OPTIONAL = re.compile(r"可选|optional", re.I)
_FORMAT_SPELLINGS = {"NZ": "FRACTAL_NZ"}


def described(entry: sections.EntryPoint) -> dict[str, sections.Parameter]:
    """By name, and by position where the table and the prototype spell a name differently."""
    names = [argument.name for argument in entry.prototype.arguments]
    rows = [row for row in entry.parameters if not row.is_trailing]
    by_name = {row.name.lower(): row for row in reversed(rows)} | {row.name: row for row in reversed(rows)}
    found = {name: row for name in names if (row := by_name.get(name) or by_name.get(name.lower()))}
    spare_names = [name for name in names if name not in found]
    spare_rows = [row for row in rows if not any(row is taken for taken in found.values())]
    if len(spare_names) == len(spare_rows):
        found.update(zip(spare_names, spare_rows, strict=True))
    return {name: found[name] for name in names if name in found}


def _role(argument: Argument, row: sections.Parameter | None) -> Literal["in", "out", "inout"]:
    """`const` says nothing: many outputs have it. The vendor's naming rule ends an in-place argument in Ref."""
    stated = row.role if row else ""
    if "*" not in argument.ctype:  # passed by value, whatever the table says
        return "in"
    if argument.name.endswith("Ref") or (_OUTPUT.search(stated) and _INPUT.search(stated)):
        return "inout"
    return "out" if _OUTPUT.search(stated) or (not stated and argument.name.lower().endswith("out")) else "in"


def declared(prototype: Prototype, rows: dict[str, sections.Parameter]) -> list[Param]:
    """With their roles, before any sentence is read. An in-place form without an output writes its first argument."""
    params = []
    for argument in prototype.arguments:
        row = rows.get(argument.name)
        optional = argument.name.endswith("Optional") or bool(row and _OPTIONAL.search(row.role))
        params.append(Param(*argument, _role(argument, row), optional=optional and "*" in argument.ctype))
    if "Inplace" in prototype.api and params and all(param.role == "in" for param in params):
        params[0] = replace(params[0], role="inout")
    return params


def other_names(params: Sequence[Param], rows: dict[str, sections.Parameter]) -> dict[str, str]:
    """Text is often copied from a sibling's page, and keeps the sibling's names."""
    meanings: dict[str, set[str]] = {}
    for param in params:
        stem = re.sub(r"(?:Optional|Ref)$", "", param.name)
        bound = re.search(r"(?<=[a-z])(?:Min|Max)$", stem)
        for alias in (stem, f"{stem}Ref", f"{stem}Optional", *(bound.group(0, 0) if bound else ())):
            meanings.setdefault(alias, set()).add(param.name)
        if param.role != "in":
            meanings.setdefault("out", set()).add(param.name)
    if params and params[0].kind == "tensor" and params[0].name in ("input", "inputRef", "x"):
        meanings |= {alias: {params[0].name} for alias in ("self", "selfRef")}
    aliases = {alias: name for alias, (name, *others) in meanings.items() if not others}
    return aliases | {row.name: name for name, row in rows.items()}


def _rank(fact_relation: str, numbers: Sequence[float]) -> tuple[int, int]:
    if fact_relation in ("rank-above", "rank-from"):
        return 0, int(numbers[0]) - (fact_relation == "rank-from")
    return int(min(numbers)), int(max(numbers))


def with_fields(param: Param, statements: Sequence[Statement]) -> Param:
    """The fields that do not depend on the product."""
    for statement in statements:
        fact = statement.fact
        named = param.name in fact.a or (not fact.a and statement.source != "product note")
        if not named or statement.given:
            continue
        if fact.relation == "dtypes-promoted":
            param = replace(param, promoted_list=True)
        elif statement.products is not None:
            continue
        elif fact.relation == "optional" and fact.a and param.ctype.endswith("*"):
            param = replace(param, optional=True)
        elif param.kind != "tensor" and base_type(param.ctype) != "aclTensorList*":
            continue
        elif fact.relation in rulemaking.FIELD_RELATIONS:
            (low, high), (least, most) = _rank(fact.relation, fact.numbers), param.rank or (0, 64)
            param = replace(
                param, rank=(max(low, least), min(high, most)) if low <= most and least <= high else param.rank
            )
        elif fact.relation == "formats" and not param.formats:
            spelled = re.split("[、,/与或]", re.sub("(?:acl_)?格式_", "", fact.words[0]).upper())
            names = {_FORMAT_SPELLINGS.get(name, name) for name in spelled}
            param = replace(param, formats=" ".join(name for name in FORMATS if name in names) or None)
        elif fact.relation in ("strided", "strided-but", "never-strided"):
            param = replace(param, strided=fact.relation != "never-strided")
        elif fact.relation in ("empty", "never-empty"):
            param = replace(param, empty=fact.relation == "empty")
    return param


def with_references(params: Sequence[Param], statements: Sequence[Statement]) -> list[Param]:
    by_name = {param.name: param for param in params}
    for fact in (statement.fact for statement in statements):
        if fact.relation in ("rank-like", "formats-like") and by_name[fact.a[0]].kind == "tensor":
            field = fact.relation.removesuffix("-like")
            value = getattr(by_name[fact.a[0]], field) or getattr(by_name[fact.b[0]], field)
            by_name[fact.a[0]] = replace(by_name[fact.a[0]], **{field: value})
    return list(by_name.values())


def by_products(lists: dict[str, tuple[str, ...] | None]) -> dict[str, str]:
    holders: dict[str, list[str]] = {}
    for product, dtypes in lists.items():
        if dtypes is not None:
            holders.setdefault(" ".join(dtypes), []).append(product)
    return {" ".join(products): dtypes for dtypes, products in holders.items()}
