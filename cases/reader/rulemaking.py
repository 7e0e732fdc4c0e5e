"""The rules, promotions and limits of one entry point, worked out on each product and then merged."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from aclnn_cts.cases.model.parameters import Param
from aclnn_cts.cases.model.products import holds_on
from aclnn_cts.cases.plumbing.errors import InputError
from aclnn_cts.cases.reader.checks.base import Condition, Context, Uncheckable
from aclnn_cts.cases.reader.checks.writer import Writer
from aclnn_cts.cases.reader.sentences import Clause
from aclnn_cts.cases.reader.statements import Combinations, Statement
from aclnn_cts.cases.reader.wordings import LIMITS, PROPERTY_NAMES, Fact
from aclnn_cts.cases.specs.conditions import expression
from aclnn_cts.cases.specs.spec import INVALID_STATUS, Claim, Limit, Promotion, Rule

SomeClaim = TypeVar("SomeClaim", bound=Claim)
_LIMIT_NAMES = frozenset(relation for relation, _ in LIMITS)
# Unless they hold only under a condition or on some products, these become fields of the parameter, not rules.
FIELD_RELATIONS = ("rank-above", "rank-from", "rank-outside", "rank-not")
_CELL_ONLY = ("dtypes-like", "formats-like", "rank-like", "footnoted")
_UNDER_A_CONDITION = {
    "dtypes-set": "dtype-not",
    "dtypes-remove": "dtype-is",
    "never-empty": "is-empty",
    "never-strided": "is-strided",
}
_MANY_ROWS = 1_000_000  # the pages say "very many" and give no figure; one page has this for the whole size


class ErrorCondition(NamedTuple):
    source: str
    status: int | None
    clauses: Sequence[Clause]
    products: frozenset[str] | None = None
    table: str = ""


class PageFacts(NamedTuple):
    """What the rules need to know about the page as a whole."""

    shapes_unread: bool  # some sentence on shapes was not understood
    sibling_promotions: Sequence[Promotion]  # for an in-place form, those of the form with an output


class Claims(NamedTuple):
    rules: list[Rule]
    promotions: list[Promotion]
    limits: list[Limit]
    unchecked: list[ErrorCondition | Statement]


def merged(by_product: dict[str, list[SomeClaim]]) -> tuple[SomeClaim, ...]:
    """A claim that every product has names none."""
    holders: dict[SomeClaim, list[str]] = {}
    for product, claims in by_product.items():
        for claim in dict.fromkeys(claims):
            holders.setdefault(claim, []).append(product)
    return tuple(
        claim if len(products) == len(by_product) else replace(claim, products=" ".join(products))
        for claim, products in holders.items()
    )


def _is_about_shape(fact: Fact) -> bool:
    relations = ("smaller", "unbroadcastable", "unbroadcastable-to", "not-broadcast-shape", "not-single")
    return fact.relation in relations or (fact.relation == "differ" and "shape" in fact.words)


def _compile(when: str) -> None:
    """A condition can be too long, or name a parameter such as `from` that the language cannot spell."""
    try:
        expression(when)
    except InputError:
        raise Uncheckable from None


def _joined(conditions: Iterable[Condition], order: Iterable[str]) -> list[Condition]:
    """The null pointers of one row are one rule, however the row parts them."""
    conditions = [condition for condition in conditions if condition.tests]
    simple = [c for c in conditions if c.says.endswith(" is a null pointer") and " and " not in c.says]
    if len(simple) < 2:
        return conditions
    names = [name for name in order if any(f"null({name})" in condition.tests for condition in simple)]
    tests, says = tuple(f"null({name})" for name in names), " or ".join(names) + " is a null pointer"
    return [Condition("null", tests, says), *(condition for condition in conditions if condition not in simple)]


class _ProductReader:
    def __init__(
        self, params: Sequence[Param], errors: Sequence[ErrorCondition], text: Sequence[Statement], page: PageFacts
    ) -> None:
        self.page = page
        self.params = {param.name: param for param in params}
        self.errors, self.text = errors, text
        self.claims = Claims([], [], [], [])
        self.stated: set[str] = set()
        self.writer = Writer(Context(self.params))
        self.writer = Writer(self._context())

    def _inputs(self, fact: Fact) -> bool:
        return all(self.params[name].role != "out" for name in fact.a)

    def _context(self) -> Context:
        groups = [s for s in self.text if s.fact.relation == "unpromotable" and self._inputs(s.fact)]
        rows = [c.fact for row in self.errors for c in row.clauses if c.fact.relation == "unpromotable"]
        facts = [fact for fact in rows if self._inputs(fact)][:1] or [statement.fact for statement in groups]
        data = [name for name, param in self.params.items() if param.kind in ("tensor", "scalar")]
        operands = tuple(name for name in data if any(name in fact.a for fact in facts))
        has_scalar = any(self.params[name].kind == "scalar" for name in operands)
        # A product's own note outranks the parameter table, and a promotion outranks a mention in passing.
        naming = sorted(
            (s for s in self.text if s.table and (s.fact.relation == "unpromotable" or "promoted" in s.fact.relation)),
            key=lambda s: (s.products is None, s.fact.relation != "unpromotable", s.table != "scalar"),
        )
        named = [(statement.table, statement.source) for statement in naming]
        named += [(promotion.table, "the form with an output") for promotion in self.page.sibling_promotions]
        table, source = named[0] if named else ("scalar", "")
        operands = operands if len(operands) > 1 else ()
        if source and operands:
            by_scalars = table == "scalar" and has_scalar
            self.claims.promotions.append(
                Promotion(params=operands, table="scalar" if by_scalars else "tensor", source=source)
            )
        return Context(self.params, table, operands, self._floating())

    def _floating(self) -> str:
        for statement in self.text:
            if statement.fact.relation == "floating":
                given = [fact for fact in statement.given if fact.relation != "promoted-kind-is"]
                with suppress(Uncheckable):
                    return self.writer.conjunction(given)[0] or "True"
        return ""

    def _conditions(self, clause: Clause) -> list[Condition]:
        return [self.writer.narrowed(condition, clause.given) for condition in self.writer.conditions(clause.fact)]

    def _spelled_out(self, clause: Clause) -> list[Clause]:
        """A row that only points at the parameter text stands for what that text requires."""
        fact = clause.fact
        if fact.relation == "value-unlisted":
            about = [s for s in self.text if s.fact.relation.startswith("value-") and fact.a in (s.fact.a, s.fact.b)]
        elif fact.relation == "shape-unlisted":
            about = [s for s in self.text if _is_about_shape(s.fact) and {*s.fact.a, *s.fact.b} <= {*fact.a}]
            shapes = [
                Clause(s.fact._replace(words=("shape",) * bool(s.fact.words)), clause.given + s.given) for s in about
            ]
            # The clause itself cannot be written, and so stays to mark the row as not wholly read.
            return shapes + [clause] * (not shapes or self.page.shapes_unread)
        elif fact.relation == "null" and clause.given:  # under a condition, even an optional parameter is needed
            return [clause._replace(fact=fact._replace(relation="absent"))]
        elif fact.relation == "mismatch":
            relations = (
                ("unpromotable", "uncastable", "unconvertible") if fact.words == ("dtype",) else ("unbroadcastable",)
            )
            about = [s for s in self.text if s.fact.relation in relations and {*s.fact.a, *s.fact.b} == {*fact.a}][:1]
            if not about:
                return [clause._replace(fact=fact._replace(relation="differ"))]
        else:
            return [clause]
        return [Clause(statement.fact, clause.given + statement.given) for statement in about] or [clause]

    def _add(self, condition: Condition, source: str, status: int | None, inferred: bool = False) -> None:
        when = " or ".join(condition.tests)
        _compile(when)
        self.stated.update(condition.tests, condition.implied)
        rule = Rule(
            kind=condition.kind, when=when, says=condition.says, status=status, source=source, inferred=inferred
        )
        self.claims.rules.append(rule)

    def _error(self, row: ErrorCondition) -> None:
        conditions = []
        for clause in [spelled for written in row.clauses for spelled in self._spelled_out(written)]:
            aspects: list[tuple[str, ...]] = [(word,) for word in clause.fact.words] or [()]
            for words in aspects:
                try:
                    conditions += self._conditions(clause._replace(fact=clause.fact._replace(words=words)))
                except Uncheckable:
                    self.claims.unchecked.append(row)
        for condition in _joined(dict.fromkeys(conditions), self.params):
            try:
                self._add(condition, row.source, row.status)
            except Uncheckable:
                self.claims.unchecked.append(row)

    def _requirement(self, statement: Statement) -> None:
        fact, given = statement.fact, statement.given
        if fact.relation == "unpromotable" and not fact.a:
            fact = fact._replace(a=self.writer.context.operands)
        if fact.relation in ("strided-but", "not-strided-in"):
            fact, given = Fact("never-strided", fact.a), (*given, Fact("dtype-is", fact.a, dtypes=fact.dtypes))
        narrow = bool(given) or (statement.products is not None and fact.relation.startswith(("never-", "rank-")))
        if narrow and fact.relation in _UNDER_A_CONDITION:
            fact = fact._replace(relation=_UNDER_A_CONDITION[fact.relation])
        elif (fact.relation in (*PROPERTY_NAMES, *FIELD_RELATIONS, *_CELL_ONLY) and not narrow) or fact.relation in (
            "floating",
            "dtypes-promoted",
        ):
            return
        for condition in self._conditions(Clause(fact, given)):
            if set(condition.tests) <= self.stated:
                continue
            if len(fact.a) > 1 and fact.relation == "uncastable":
                for name in fact.a:
                    self._requirement(statement._replace(fact=fact._replace(a=(name,))))
            else:
                # No page gives a status for a view that it does not support, or for a list that is too long.
                status = None if condition.kind in ("view", "length") else INVALID_STATUS
                self._add(condition, statement.source, status, inferred=status is not None)

    def _limit(self, statement: Statement) -> Limit:
        fact = statement.fact
        first = next((name for name, p in self.params.items() if p.kind == "tensor" and p.role != "out"), "")
        if not first and (fact.dtypes or fact.relation.startswith("timeout")):
            raise Uncheckable
        given = (*statement.given, *[Fact("dtype-is", fact.a or (first,), dtypes=fact.dtypes)] * bool(fact.dtypes))
        tests = [self.writer.conjunction(given)[0]] if given else []
        low, high = fact.numbers if fact.relation == "accurate-within" else (None, None)
        figure = int(fact.numbers[0]) if fact.numbers else 0
        match fact.relation:
            case "timeout-thin":
                tests.append(f"size({first}.shape[-2:]) < {figure} and size({first}.shape[:-2]) > {_MANY_ROWS}")
                says = f"may time out when the last two axes hold under {figure} elements and the others very many"
            case "timeout-large":
                tests.append(f"{first}.size > {figure}")
                says = f"may time out above {figure} elements"
            case "inexact-above":
                tests.append(f"abs({fact.b[0]}.value) > {figure}")
                says = f"may lose precision when {fact.b[0]} is beyond {figure}"
            case "accurate-within":
                says = f"accurate only for inputs from {low:.10g} to {high:.10g}"
            case "accurate-from-zero":
                low, says = 0.0, "accurate only for inputs that are not negative"
            case _:
                says = "may lose precision, by an amount that is not stated"
        when = " and ".join(tests) or "True"
        _compile(when)
        if fact.relation.startswith("timeout"):
            return Limit(kind="timeout", when=when, says=says, source=statement.source)
        return Limit(kind="accuracy", when=when, says=says, low=low, high=high, source=statement.source)

    def _combinations(self, tables: Sequence[Combinations]) -> Iterator[Condition]:
        """Only where the tables are the whole truth: unconditional, of the same columns and without null pointers."""
        names = tables[0].names
        whole = all(t.complete and not t.conditional and t.names == names and all(map(all, t.rows)) for t in tables)
        if not whole or len(names) < 2:
            return
        rows = [
            self.writer.conjunction([Fact("dtype-is", (n,), dtypes=cell) for n, cell in zip(names, row, strict=True)])[
                0
            ]
            for table in tables
            for row in table.rows
        ]
        yield Condition(
            "dtype", (f"not ({' or '.join(dict.fromkeys(rows))})",), "this combination of dtypes is not listed"
        )

    def read(self, tables: Sequence[Combinations]) -> Claims:
        for row in self.errors:
            self._error(row)
        for statement in self.text:
            try:
                if statement.fact.relation.endswith("deterministic"):
                    continue
                if statement.fact.relation in _LIMIT_NAMES:
                    self.claims.limits.append(self._limit(statement))
                else:
                    self._requirement(statement)
            except Uncheckable:
                self.claims.unchecked.append(statement)
        with suppress(Uncheckable):
            for condition in self._combinations(tables) if tables else ():
                self._add(condition, tables[0].source, INVALID_STATUS, inferred=True)
        return self.claims


def on_product(
    params: Sequence[Param],
    errors: Sequence[ErrorCondition],
    statements: Sequence[Statement],
    tables: Sequence[Combinations],
    page: PageFacts,
    product: str,
) -> Claims:
    rows = [row for row in errors if row.products is None or product in row.products]
    page = page._replace(sibling_promotions=[p for p in page.sibling_promotions if holds_on(p.products, product)])
    text = [statement for statement in statements if statement.holds_on(product)]
    return _ProductReader(params, rows, text, page).read(
        [t for t in tables if t.products is None or product in t.products]
    )
