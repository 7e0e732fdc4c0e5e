"""The text about an entry point becomes facts, each with its products, its condition and its place."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from aclnn_cts.cases.reader import sentences, wordings
from aclnn_cts.cases.reader.markup import LOST, Block, Cell, Line, Table, cell_text
from aclnn_cts.cases.reader.vocabulary import ASPECT, DTYPE, PARAM, PRODUCT, Lexicon, dtypes_in, products_in
from aclnn_cts.cases.reader.wordings import Fact

_PRODUCT_LABEL = re.compile(
    rf"[>(-]?(?:对于|针对|在)?({PRODUCT}+)[器、]?(?:型号|平台|上|中|下)?(?:[:,]|$|(?=[不仅支]|{PARAM}))"
)
_SUBJECT_LABEL = re.compile(rf"({PARAM}+)(?:\([^()]*[入出][^()]*\))?(?::|$|在(?={PARAM}[^,]*时))")
_CONDITIONAL = re.compile(r"当|如果|若|针对|时|场景|情况|模式|量化")
_CLAIMS_SOMETHING = re.compile(
    rf"{ASPECT}|{DTYPE}|支持|范围|大于|小于|等于|一致|满足|精度|超时|空|不可|仅|整除|倍数|长度"
)
_DESCRIBES = re.compile(r"(?:对应|即)?(?:计算)?公式中|表示|device侧|host侧")
_RELATED_DTYPES = re.compile(rf"({PARAM})(?:类型与)?{PARAM}类型具有一定对应关系:")


class Scope(NamedTuple):
    products: frozenset[str] | None = None  # None for all
    subject: str = ""  # the parameters meant where a sentence names none
    given: tuple[Fact, ...] = ()


class Statement(NamedTuple):
    fact: Fact
    source: str
    line: int
    products: frozenset[str] | None = None
    given: tuple[Fact, ...] = ()
    table: str = ""  # the promotion table that the sentence names
    in_column: bool = False

    def holds_on(self, product: str) -> bool:
        return self.products is None or product in self.products


class Combinations(NamedTuple):
    """A table of the dtypes that go together. A cell without dtypes stands for a null pointer."""

    names: tuple[str, ...]
    rows: tuple[tuple[tuple[str, ...], ...], ...]
    products: frozenset[str] | None
    source: str
    conditional: bool
    complete: bool  # every column was read


class Unread(NamedTuple):
    source: str
    line: int
    text: str
    claims: bool


def named_table(text: str) -> str:
    return "scalar" if "tensorscalar" in text else "tensor" if "互推导关系" in text else ""


class Collector:
    """Gathers what the text about one entry point states."""

    def __init__(self, lexicon: Lexicon) -> None:
        self.lexicon = lexicon
        self.statements: list[Statement] = []
        self.combinations: list[Combinations] = []
        self.unread: list[Unread] = []
        self.products_named: set[str] = set()
        self.texts: dict[int, str] = {}  # by line number, for reports

    def _label(self, text: str, scope: Scope, line: Line, source: str) -> tuple[str, Scope]:
        """What stands before a colon narrows the rest of the line, and all that is nested under it."""
        if products := _PRODUCT_LABEL.match(text):
            self.products_named |= products_in(products[1])
            text, scope = text[products.end() :], scope._replace(products=products_in(products[1]))
        if names := _SUBJECT_LABEL.match(text):
            text, scope = text[names.end() :], scope._replace(subject=names[1])
        if (related := _RELATED_DTYPES.fullmatch(text)) and not scope.subject:
            return "", scope._replace(subject=related[1])
        head, colon, rest = text.partition(":")
        if (
            colon
            and head.count("(") == head.count(")")
            and "。" not in head
            and _CONDITIONAL.search(head)
            and not re.search("device侧|host侧|说明$", head)
        ):
            if given := sentences.states(head.replace(",", "且"), scope.subject, self.lexicon):
                return rest, scope._replace(given=scope.given + given)
            self.unread.append(Unread(source, line.number, line.text, True))
            return rest, scope._replace(given=(*scope.given, sentences.UNKNOWN))
        return text, scope

    def line(self, line: Line, scope: Scope, source: str) -> tuple[Scope, bool]:
        """The scope for what is nested under the line, and whether the line is only a label."""
        text, scope = self._label(self.lexicon.encode(line.text), scope, line, source)
        self.texts[line.number] = line.text
        inner = scope
        for sentence in sentences.split(text, "[。;]"):
            if _PRODUCT_LABEL.match(sentence):
                sentence, inner = self._label(sentence, scope, line, source)
            self._sentence(sentence, line, inner, source)
            if not scope.subject and (named := re.match(f"{PARAM}+(?={ASPECT})", sentence)):
                inner = inner._replace(subject=named[0])
        return scope, not text or text.endswith(":")

    def _sentence(self, sentence: str, line: Line, scope: Scope, source: str) -> None:
        if limits := wordings.limits(sentence, self.lexicon):
            clauses: Iterable[sentences.Clause | str] = [sentences.Clause(limit) for limit in limits]
        else:
            clauses = sentences.requirement_clauses(sentence.removesuffix(":"), scope.subject, self.lexicon)
        missed = []
        for clause in clauses:
            if isinstance(clause, str):
                missed.append(clause)
            elif clause.fact.relation != "nothing":
                fact, given = clause.fact, scope.given + clause.given
                if not fact.a and fact.relation in wordings.PROPERTY_NAMES:
                    fact = fact._replace(a=self.lexicon.names_in(scope.subject))
                self.statements.append(
                    Statement(fact, source, line.number, scope.products, given, named_table(sentence))
                )
        if missed:
            claims = any(_CLAIMS_SOMETHING.search(part) and not _DESCRIBES.match(part) for part in missed)
            self.unread.append(Unread(source, line.number, line.text, claims))

    def _table(self, table: Table, scope: Scope, source: str) -> None:
        if len(table.rows) < 2:
            return
        headers = [re.fullmatch(rf"({PARAM}+)(?:类型)?", self.lexicon.encode(cell_text(c))) for c in table.rows[0]]
        columns: dict[str, list[tuple[str, ...]]] = {}
        for at, header in enumerate(headers):
            cells = [self.lexicon.encode(cell_text(row[at])) if at < len(row) else "?" for row in table.rows[1:]]
            listed = all(re.fullmatch(rf"(?:{DTYPE}|[/、,或]|null|空指针|none)+|-", cell) for cell in cells)
            if header and listed and any(map(dtypes_in, cells)):
                columns |= {name: list(map(dtypes_in, cells)) for name in self.lexicon.names_in(header[1])}
        complete = len(columns) == len(headers)
        if columns:
            rows = tuple(zip(*columns.values(), strict=True))
            self.combinations.append(
                Combinations(tuple(columns), rows, scope.products, source, bool(scope.given), complete)
            )
        if scope.given or not complete:
            self.unread.append(Unread(source, table.number, " | ".join(map(cell_text, table.rows[0])), True))

    def blocks(self, blocks: Iterable[Block], source: str, subject: str = "") -> None:
        """A label reaches what is indented under it; one that is no list item reaches the next label of its kind."""
        labels: list[tuple[Line, Scope, bool]] = []
        for block in blocks:
            if isinstance(block, Line) and block.text == LOST:
                self.unread.append(Unread("lost text", block.number, "text was lost in saving the page", True))
                continue
            while labels and not self._reaches(labels[-1], block):
                labels.pop()
            scope = labels[-1][1] if labels else Scope(subject=subject)
            if isinstance(block, Table):
                self._table(block, scope, source)
            else:
                labels.append((block, *self.line(block, scope, source)))

    def _reaches(self, label: tuple[Line, Scope, bool], block: Block) -> bool:
        line, _, bare = label
        if block.indent > line.indent:
            return True
        if not bare or block.indent < line.indent:
            return False
        if isinstance(block, Table):
            return True
        if block.heading or "确定性" in block.text or _PRODUCT_LABEL.match(self.lexicon.encode(block.text)):
            return False
        return not line.bullet or not block.bullet

    def column(self, column: str, cell: Cell, name: str) -> None:
        """A cell says less than a sentence, since its column supplies the subject."""
        source, token = f"parameter {name}", self.lexicon.token(name)
        first = len(self.statements)
        for line in cell:
            self.texts[line.number] = line.text
            text = self.lexicon.encode(line.text).rstrip("。")
            facts = wordings.cell_facts(column, text, name, self.lexicon)
            if facts is None:
                self.line(line, Scope(subject=token), source)
            self.statements += [Statement(fact, source, line.number) for fact in facts or ()]
        self.statements[first:] = [statement._replace(in_column=True) for statement in self.statements[first:]]
