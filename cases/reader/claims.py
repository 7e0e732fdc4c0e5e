"""Stage three: the sections of a page become one spec for each entry point."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from aclnn_cts.cases.model.parameters import Param
from aclnn_cts.cases.model.products import PRODUCTS
from aclnn_cts.cases.reader import corrections, dtypelists, parameters, rulemaking, sections, sentences, slips
from aclnn_cts.cases.reader.findings import Finding, FindingKind
from aclnn_cts.cases.reader.markup import Block, Table, cell_text
from aclnn_cts.cases.reader.rulemaking import ErrorCondition
from aclnn_cts.cases.reader.statements import Collector, Statement
from aclnn_cts.cases.reader.vocabulary import MAX_PARAMS, PRODUCT, Lexicon, products_in
from aclnn_cts.cases.specs.conditions import expression
from aclnn_cts.cases.specs.spec import INVALID_STATUS, Rule, Spec

MAX_ENTRY_POINTS = 32  # on one page; a real one has a few
MARKS = {r"[√✓✔]|支持|是|yes": True, r"[×x✗✘]|不支持|否|no|不在支持范围": False, "": True}
_ABOUT_SHAPES = re.compile("shape|size|dimension|维|轴|形状|长度", re.I)
_ANY_OTHER_FAULT = re.compile("参数不满足参数说明中的要求")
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


def _without_any_dtype(params: Sequence[Param]) -> list[Rule]:
    """A vendor's page that has lost its lists promises nothing but the usual FLOAT."""
    tensors = [param for param in params if param.kind == "tensor"]
    if not tensors or any(param.dtypes for param in params if param.is_typed):
        return []
    when = " or ".join(f"{param.name}.dtype != FLOAT" for param in tensors)
    return [Rule(kind="dtype", when=when, says="the page lists no dtypes", source="parameter table", status=None)]


class _EntryReader:
    def __init__(
        self, file: str, text: str, entry: sections.EntryPoint, page: sections.Page, products: dict[str, bool]
    ) -> None:
        self.file, self.entry, self.page, self.products = file, entry, page, products
        self.api = entry.prototype.api
        self.correction = corrections.for_api(self.api, text)
        self.rows = parameters.described(entry)
        self.params = [self._corrected(param) for param in parameters.declared(entry.prototype, self.rows)]
        aliases = parameters.other_names(self.params, self.rows) | self.correction.names
        self.lexicon = Lexicon([param.name for param in self.params], aliases)
        self.collector = Collector(self.lexicon)
        self.findings: list[Finding] = []
        self.unread: dict[str, None] = {}

    def _corrected(self, param: Param) -> Param:
        role = "out" if param.name in self.correction.outputs else param.role
        role = "in" if param.name in self.correction.inputs else role
        role = "inout" if param.name in self.correction.updated else role
        ctype = self.correction.ctypes.get(param.name, param.ctype)
        return replace(param, ctype=ctype, role=role, optional=param.optional or param.name in self.correction.optional)

    def _restated(self) -> list[Rule]:
        names = {param.name + suffix for param in self.params for suffix in ("", "_dtypes")}
        return [rule for rule in self.correction.rules if expression(rule.when).names <= {*names, "compute"}]

    def _other_faults(self) -> int:
        """The status of an error row that only points at the parameter text."""
        rows = (row for row in self.entry.errors if _ANY_OTHER_FAULT.search(cell_text(row.lines)))
        return next((row.statuses[0] for row in rows if len(row.statuses) == 1), INVALID_STATUS)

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

    def _errors(self) -> dict[str, ErrorCondition]:
        found = {}
        for position, row in enumerate(self.entry.errors, 1):
            source = f"error row {position}"
            text = self.lexicon.encode(" ".join(line.text for line in row.lines))
            label = re.match(rf"({PRODUCT}+)[:,]", text)
            clauses = sentences.error_clauses(text[label.end() :] if label else text, self.lexicon)
            status = row.statuses[0] if len(row.statuses) == 1 else None
            found[source] = ErrorCondition(source, status, clauses or (), products_in(label[1]) if label else None)
        return found

    def _lists(self, params: Sequence[Param], product: str) -> dict[str, tuple[str, ...]]:
        return dtypelists.on_product(params, self.collector.statements, self.collector.combinations, product)

    def _read_as(self, product: str, bundling: bool) -> str:
        """A user's pages are taken at their word, unless that leaves a parameter without any dtype."""
        other, named = self.correction.notes_of.get(product, product), self.collector.products_named
        if other not in named or product in named:
            return product
        lacks_a_list = self._lists(self.params, other).keys() - self._lists(self.params, product).keys()
        return other if bundling or lacks_a_list else product

    def _complete_params(self, errors: Sequence[ErrorCondition], products: dict[str, str]) -> list[Param]:
        statements = self.collector.statements
        # "Both are null" as an error means that either may be.
        either = {name for row in errors for c in row.clauses if c.fact.relation == "null-all" for name in c.fact.a}
        params = [replace(param, optional=True) if param.name in either else param for param in self.params]
        params = parameters.with_references([parameters.with_fields(param, statements) for param in params], statements)
        params = [replace(param, rank=self.correction.ranks.get(param.name, param.rank)) for param in params]
        params = [replace(p, formats=self.correction.formats.get(p.name, p.formats)) for p in params]
        params = [replace(param, strided=True) if param.name in self.correction.strided else param for param in params]
        lists = {product: self._lists(params, read_as) for product, read_as in products.items()}
        for product, other in self.correction.notes_of.items():
            if product in lists:
                lists[product] = lists.get(other, {}) | lists[product]
        for product, own in lists.items():
            for name, listed in self.correction.dtypes_on(product).items():
                own[name] = listed
                if not listed:
                    del own[name]
        source = {param.name: self.correction.dtypes_of.get(param.name, param.name) for param in params}
        by_product = ({key: lists[key].get(source[param.name]) for key in lists} for param in params)
        return [replace(p, dtypes=parameters.by_products(own)) for p, own in zip(params, by_product, strict=True)]

    def _report_unread(
        self, claims: Iterable[rulemaking.Claims], errors: dict[str, ErrorCondition], rules: Sequence[Rule]
    ) -> None:
        unchecked = [missed for found in claims for missed in found.unchecked]
        read = {rule.source for rule in rules} - {row.source for row in unchecked if isinstance(row, ErrorCondition)}
        for source, row in zip(errors, self.entry.errors, strict=True):
            if source not in read:
                self.report("unread-error", row.lines[0].number, cell_text(row.lines), source)
        for unread in self.collector.unread:
            self.report("unread" if unread.claims else "prose", unread.line, unread.text, unread.source)
        for statement in unchecked:
            if isinstance(statement, Statement):
                self.report("unread", statement.line, self.collector.texts[statement.line], statement.source)

    def _deterministic(self) -> bool | None:
        said = {s.fact.relation for s in self.collector.statements} & {"deterministic", "not-deterministic"}
        return said == {"deterministic"} if said else None

    def read(self, page_name: str, release: str, bundling: bool, sibling: Spec | None) -> Spec:
        self._collect()
        errors = self._errors()
        rows, statements, tables = list(errors.values()), self.collector.statements, self.collector.combinations
        products = {p: self._read_as(p, bundling) for p in PRODUCTS if self.products.get(p)} or {"": ""}
        params = self._complete_params(rows, products)
        shapes_unread = any(unread.claims and _ABOUT_SHAPES.search(unread.text) for unread in self.collector.unread)
        page = rulemaking.PageFacts(shapes_unread, sibling.promotions if sibling else ())
        claims = {p: rulemaking.on_product(params, rows, statements, tables, page, as_) for p, as_ in products.items()}
        rules = rulemaking.merged({product: found.rules for product, found in claims.items()})
        order = {source: position for position, source in enumerate(errors)}
        kept = [rule for rule in rules if rule.when not in self.correction.drop] + self._restated()
        kept += _without_any_dtype(params) * bundling
        other_faults = self.correction.other_faults or self._other_faults()
        kept = [replace(rule, status=other_faults) if rule.inferred and rule.kind == "shape" else rule for rule in kept]
        kept = [replace(r, status=None, inferred=False) if r.when in self.correction.open else r for r in kept]
        self._report_unread(claims.values(), errors, kept)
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
            tuple(self.unread),
            other_faults=other_faults,
        )
        for line, text in slips.contradictions(spec, self.entry, self.rows, self.collector):
            self.report("contradiction", line, text)
        return spec


def read_page(text: str, file: str, release: str, bundling: bool = False) -> PageReading:
    """`bundling` asks for every correction, also those that overrule what a page plainly says."""
    page = sections.read(text)
    if len(page.entry_points) > MAX_ENTRY_POINTS:
        too_many = f"declares more than the limit of {MAX_ENTRY_POINTS} entry points"
        return PageReading([], [Finding(file, 1, "", "broken", too_many)], {})
    products, missed = _products(page.products)
    reading = PageReading([], [Finding(file, line, "", "unread", words) for line, words in missed], {})
    for entry in page.entry_points:
        api, line = entry.prototype.api, entry.prototype.line
        if len(entry.prototype.arguments) > MAX_PARAMS:
            reading.findings.append(Finding(file, line, api, "broken", f"more than {MAX_PARAMS} parameters"))
            continue
        sibling = next((spec for spec in reading.specs if spec.api == api.replace("Inplace", "")), None)
        reader = _EntryReader(file, text, entry, page, products)
        reading.specs.append(reader.read(page.entry_points[0].prototype.api, release, bundling, sibling))
        reading.findings.extend(dict.fromkeys(reader.findings))
        reading.error_rows[api] = len(entry.errors)
    return reading
