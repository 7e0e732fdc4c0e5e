"""Stage three: the sections of a page become one spec for each entry point."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from msgspec.structs import replace

from aclnn_cts.cases.dtypes import FORMATS
from aclnn_cts.cases.products import PRODUCTS
from aclnn_cts.cases.reader import corrections, dtypelists, rulemaking, sections, sentences, slips
from aclnn_cts.cases.reader.findings import Finding, FindingKind
from aclnn_cts.cases.reader.markup import Block, Table, cell_text
from aclnn_cts.cases.reader.prototypes import Argument
from aclnn_cts.cases.reader.rulemaking import ErrorCondition
from aclnn_cts.cases.reader.statements import Collector, Statement, Unread
from aclnn_cts.cases.reader.vocabulary import MAX_PARAMS, PRODUCT, Lexicon, products_in
from aclnn_cts.cases.spec import Param, Spec, base_type

MARKS = {r"[√✓✔]|支持|是|yes": True, r"[×x✗✘]|不支持|否|no|不在支持范围": False, "": True}
_OUTPUT = re.compile(r"输出|出参|output", re.I)
_INPUT = re.compile(r"输入|入参|input", re.I)
_OPTIONAL = re.compile(r"可选|optional", re.I)
_FORMAT_SPELLINGS = {"NZ": "FRACTAL_NZ"}
_OTHER_INTERFACE = re.compile(r"aclnn\w+", re.A)


class PageReading(NamedTuple):
    specs: list[Spec]
    findings: list[Finding]
    error_rows: dict[str, int]  # by entry point


def _products(blocks: Sequence[Block]) -> tuple[dict[str, bool], list[tuple[int, str]]]:
    """From a table with marks, a list with verdicts or a bare list; and the lines that are none of these."""
    rows = [
        (row[0][0].number, " ".join(map(cell_text, row)), at == 0)
        for block in blocks
        for at, row in (enumerate(block.rows) if isinstance(block, Table) else [(1, ((block,),))])
        if row and row[0]
    ]
    found, missed = {}, []
    for number, text, is_header in rows:
        match = re.fullmatch(rf"({PRODUCT}+):?(.*?)[。\ufe0f]?", Lexicon().encode(text))
        mark = next((value for mark, value in MARKS.items() if match and re.fullmatch(mark, match[2])), None)
        if match and mark is not None:
            found.update(dict.fromkeys(products_in(match[1]), mark))
        elif not is_header:
            missed.append((number, text))
    return {product: found[product] for product in PRODUCTS if product in found}, missed


def _described(entry: sections.EntryPoint) -> dict[str, sections.Parameter]:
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
    if argument.name.endswith("Ref") or (_OUTPUT.search(stated) and _INPUT.search(stated)):
        return "inout"
    return "out" if _OUTPUT.search(stated) or (not stated and argument.name.lower().endswith("out")) else "in"


def _aliases(params: Sequence[Param], rows: dict[str, sections.Parameter]) -> dict[str, str]:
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


def _with_fields(param: Param, statements: Sequence[Statement]) -> Param:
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
            spelled = re.split("[、/与或]", re.sub("(?:acl_)?格式_", "", fact.words[0]).upper())
            names = {_FORMAT_SPELLINGS.get(name, name) for name in spelled}
            param = replace(param, formats=" ".join(name for name in FORMATS if name in names) or None)
        elif fact.relation in ("strided", "strided-but", "never-strided"):
            param = replace(param, strided=fact.relation != "never-strided")
        elif fact.relation in ("empty", "never-empty"):
            param = replace(param, empty=fact.relation == "empty")
    return param


def _with_references(params: Sequence[Param], statements: Sequence[Statement]) -> list[Param]:
    by_name = {param.name: param for param in params}
    for fact in (statement.fact for statement in statements):
        if fact.relation in ("rank-like", "formats-like") and by_name[fact.a[0]].kind == "tensor":
            field = fact.relation.removesuffix("-like")
            value = getattr(by_name[fact.a[0]], field) or getattr(by_name[fact.b[0]], field)
            by_name[fact.a[0]] = replace(by_name[fact.a[0]], **{field: value})
    return list(by_name.values())


def _grouped(lists: dict[str, tuple[str, ...] | None]) -> dict[str, str]:
    holders: dict[str, list[str]] = {}
    for product, dtypes in lists.items():
        if dtypes is not None:
            holders.setdefault(" ".join(dtypes), []).append(product)
    return {" ".join(products): dtypes for dtypes, products in holders.items()}


class _EntryReader:
    def __init__(self, file: str, entry: sections.EntryPoint, page: sections.Page, products: dict[str, bool]) -> None:
        self.file, self.entry, self.page, self.products = file, entry, page, products
        self.api = entry.prototype.api
        self.correction = corrections.for_api(self.api)
        self.rows = _described(entry)
        self.params = [self._bare_param(argument) for argument in entry.prototype.arguments]
        if "Inplace" in self.api and self.params and all(param.role == "in" for param in self.params):
            self.params[0] = replace(self.params[0], role="inout")
        aliases = _aliases(self.params, self.rows) | self.correction.names
        self.lexicon = Lexicon([param.name for param in self.params], aliases)
        self.collector = Collector(self.lexicon)
        self.findings: list[Finding] = []
        self.unread: dict[str, None] = {}

    def _bare_param(self, argument: Argument) -> Param:
        row = self.rows.get(argument.name)
        optional = argument.name.endswith("Optional") or bool(row and _OPTIONAL.search(row.role))
        return Param(argument.name, argument.ctype, _role(argument, row), optional=optional and "*" in argument.ctype)

    def report(self, kind: FindingKind, line: int, text: str, source: str = "") -> None:
        self.findings.append(Finding(self.file, line, self.api, kind, text))
        if source and kind != "prose":
            self.unread[source] = None

    def _constraints(self) -> Iterator[Block]:
        """The constraints serve every entry point of the page, so a line that names only others is left out."""
        others = {entry.prototype.api for entry in self.page.entry_points} - {self.api}
        skipped_indent = None
        for block in self.page.constraints:
            if skipped_indent is not None and block.indent > skipped_indent:
                continue
            named = set() if isinstance(block, Table) else set(_OTHER_INTERFACE.findall(block.text))
            skipped_indent = block.indent if named and named <= others else None
            if skipped_indent is None:
                yield block

    def _collect(self) -> None:
        for name, row in self.rows.items():
            for column, cell in slips.realigned(row.columns).items():
                self.collector.column(column, cell, name)
            self.collector.blocks(row.text, f"parameter {name}", self.lexicon.token(name))
        self.collector.blocks(self.entry.notes, "product note")
        self.collector.blocks(self._constraints(), "constraints")

    def _errors(self) -> dict[str, tuple[sections.ErrorRow, ErrorCondition]]:
        found = {}
        for position, row in enumerate(self.entry.errors, 1):
            source = f"error row {position}"
            text = self.lexicon.encode(" ".join(line.text for line in row.lines))
            label = re.match(rf"({PRODUCT}+)[:,]", text)
            clauses = sentences.error_clauses(text[label.end() :] if label else text, self.lexicon)
            status = row.statuses[0] if len(row.statuses) == 1 else None
            found[source] = row, ErrorCondition(source, status, clauses or (), products_in(label[1]) if label else None)
            if clauses is None:
                self.report("unread-error", row.lines[0].number, cell_text(row.lines), source)
        return found

    def _read_as(self, product: str) -> str:
        other, named = self.correction.notes_of.get(product, product), self.collector.products_named
        return other if other in named and product not in named else product

    def _deterministic(self) -> bool | None:
        said = {s.fact.relation for s in self.collector.statements} & {"deterministic", "not-deterministic"}
        return said == {"deterministic"} if said else None

    def _source_text(self, statement: Statement) -> str:
        return self.collector.texts.get(statement.line, statement.source)

    def read(self, page_name: str, release: str) -> Spec:
        self._collect()
        errors = self._errors()
        statements, tables = self.collector.statements, self.collector.combinations
        conditions = [condition for _, condition in errors.values()]
        # "Both are null" as an error means that either may be.
        either = {n for row in conditions for c in row.clauses if c.fact.relation == "null-all" for n in c.fact.a}
        params = [replace(p, optional=True) if p.name in either else p for p in self.params]
        params = _with_references([_with_fields(param, statements) for param in params], statements)
        supported = {p: self._read_as(p) for p in PRODUCTS if self.products.get(p)} or {"": ""}
        lists = {p: dtypelists.on_product(params, statements, tables, read_as) for p, read_as in supported.items()}
        for product, other in self.correction.notes_of.items():
            if product in lists:
                lists[product] = lists.get(other, {}) | lists[product]
        params = [replace(param, dtypes=_grouped({p: lists[p].get(param.name) for p in lists})) for param in params]
        claims = {p: rulemaking.on_product(params, conditions, statements, tables, as_) for p, as_ in supported.items()}
        for missed in (missed for found in claims.values() for missed in found.unchecked):
            if isinstance(missed, Statement):
                self.collector.unread.append(Unread(missed.source, missed.line, self._source_text(missed), True))
            else:
                lines = errors[missed.source][0].lines
                self.report("unread-error", lines[0].number, cell_text(lines), missed.source)
        for unread in self.collector.unread:
            self.report("unread" if unread.claims else "prose", unread.line, unread.text, unread.source)
        rules = rulemaking.merged({product: found.rules for product, found in claims.items()})
        order = {source: position for position, source in enumerate(errors)}
        kept = [rule for rule in rules if rule.when not in self.correction.drop]
        spec = Spec(
            self.api,
            page_name,
            release,
            self.products,
            tuple(params),
            tuple(sorted(kept, key=lambda rule: order.get(rule.source, len(order)))),
            rulemaking.merged({product: found.promotions for product, found in claims.items()}),
            rulemaking.merged({product: found.limits for product, found in claims.items()}),
            self._deterministic(),
            tuple(sorted({status for row in self.entry.errors for status in row.statuses})),
            tuple(sorted(self.unread, key=lambda source: order.get(source, len(order)))),
        )
        for line, text in slips.contradictions(spec, self.entry, self.rows, self.collector):
            self.report("contradiction", line, text)
        return spec


def read_page(text: str, file: str, release: str) -> PageReading:
    page = sections.read(text)
    products, missed = _products(page.products)
    reading = PageReading([], [Finding(file, line, "", "unread", words) for line, words in missed], {})
    for entry in page.entry_points:
        api, line = entry.prototype.api, entry.prototype.line
        if len(entry.prototype.arguments) > MAX_PARAMS:
            reading.findings.append(Finding(file, line, api, "broken", f"more than {MAX_PARAMS} parameters"))
            continue
        reader = _EntryReader(file, entry, page, products)
        reading.specs.append(reader.read(page.entry_points[0].prototype.api, release))
        reading.findings.extend(dict.fromkeys(reader.findings))
        reading.error_rows[api] = len(entry.errors)
    return reading
