"""Each claim of the documents, and how many judged cases test it."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from aclnn_cts.cases.families.rulebook import key_of, rulebook, rules_on
from aclnn_cts.cases.families.traits import Traits
from aclnn_cts.cases.model.parameters import Param
from aclnn_cts.cases.model.products import holds_on
from aclnn_cts.cases.plumbing.errors import InputError
from aclnn_cts.cases.specs.conditions import expression
from aclnn_cts.cases.specs.spec import Spec
from aclnn_cts.oracles.judging.result import JUDGED
from aclnn_cts.oracles.operators import operator_for
from aclnn_cts.reports.analysis.kinds import REPEATED, Kind, kinds_of_call, kinds_of_id
from aclnn_cts.reports.analysis.pairs import PairCoverage
from aclnn_cts.reports.run.records import SYMBOLS
from aclnn_cts.reports.run.store import Run
from aclnn_cts.reports.run.tally import Sorted
from aclnn_cts.reports.text import Words, verbatim

_PROMOTION = "promotion"
_LIMIT_EXAMPLES = 100


class ClaimLabel(NamedTuple):
    """`key` also selects the cases that test it: see `html/scripts/report/claims.js`."""

    key: str
    topic: str
    words: Words
    source: str


class Covered(NamedTuple):
    claim: ClaimLabel
    cases: list[int | None]  # on each product of the run; None where it is not claimed
    examples: list[str]  # ids, for a claim whose cases its key cannot select


def _param_claims(param: Param, product: str) -> Iterator[ClaimLabel]:
    name, source = param.name, f"parameter {param.name}"
    if param.is_typed:
        for dtype in param.dtypes_on(product) or ():
            yield ClaimLabel(
                f"dtype {name} {dtype}", "dtype", Words(f"{name} takes {dtype}", f"{name} 支持 {dtype}"), source
            )
    if not param.holds_tensors:
        return
    for rank in sorted(set(param.rank or ())):
        words = Words(f"{name} may have rank {rank}", f"{name} 可为 {rank} 维")
        yield ClaimLabel(f"rank {name} {rank}", "rank", words, source)
    for format_ in (param.formats or "").split():
        words = Words(f"{name} takes format {format_}", f"{name} 支持 {format_} 格式")
        yield ClaimLabel(f"format {name} {format_}", "format", words, source)
    if param.strided:
        yield ClaimLabel(f"strided {name}", "contiguity", Words(f"{name} may be strided", f"{name} 可为非连续"), source)
    if param.empty:
        yield ClaimLabel(f"empty {name}", "rank", Words(f"{name} may be empty", f"{name} 可为空张量"), source)


def _claims(spec: Spec, product: str) -> Iterator[ClaimLabel]:
    for rule in rules_on(spec, _traits(spec), product):
        if rule.status is not None:
            yield ClaimLabel(f"rule {key_of(rule)}", "error", verbatim(f"{rule.says} → {rule.status}"), rule.source)
    for place in spec.unread:
        yield ClaimLabel(
            f"unread {place}", "error", Words("a condition that the suite cannot read", "无法解析的条件"), place
        )
    for param in spec.params:
        yield from _param_claims(param, product)
    for promotion in spec.promotions:
        if holds_on(promotion.products, product):
            names = ", ".join(promotion.params)
            yield ClaimLabel(
                _PROMOTION, "dtype", Words(f"{names} are promoted", f"{names} 做类型推导"), promotion.source
            )
    if spec.deterministic:
        yield ClaimLabel(
            REPEATED, "determinism", Words("repeating a call repeats its result", "重复调用结果一致"), "constraints"
        )
    for limit in spec.limits:
        if holds_on(limit.products, product):
            yield ClaimLabel(f"limit {limit.says}", "limit", verbatim(limit.says), limit.source)


def _traits(spec: Spec) -> Traits:
    operator = operator_for(spec.api)
    return operator.traits if operator else Traits()


class Coverage:
    """A claim counts as tested by a case that was judged, whether it passed or not, and on however many backends."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._calls = run.calls_by_id
        self.pairs = PairCoverage()
        self._counts: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        self._kinds: defaultdict[tuple[str, str], Counter[Kind]] = defaultdict(Counter)
        self._examples: defaultdict[tuple[str, str], dict[str, None]] = defaultdict(dict)
        self._judged: dict[tuple[str, ...], array[int]] = {}  # the hashes of ids, by entry point, product and dtype
        self._cell: tuple[str, ...] = ()  # the latest of those, whose hashes are in a set
        self._hashes: set[int] = set()

    def _first_judged(self, batch: Sorted) -> dict[int, list[str]]:
        """By variant, the ids that this batch is the first to judge on its product."""
        if (cell := batch.item[:3]) != self._cell:
            self._judged[self._cell] = array("q", self._hashes)
            self._cell, self._hashes = cell, set(self._judged.get(cell, ()))
        fresh: dict[int, list[str]] = {}
        for result, pick in zip(batch.results, batch.picks, strict=True):
            if result.outcome in JUDGED and (hashed := hash(result.id)) not in self._hashes:
                fresh.setdefault(pick, []).append(result.id)
                self._hashes.add(hashed)
        return fresh

    def add(self, batch: Sorted) -> None:
        item = batch.item
        if item.dtype == SYMBOLS or not (fresh := self._first_judged(batch)):
            return
        counts, ids = self._counts[item.api, item.product], []
        for number, own in fresh.items():
            variant = batch.variants[number]
            if variant.expect == "success":
                ids += own
                counts[_PROMOTION] += len(own) * (variant.compute != item.dtype)
            elif variant.expect == "error":
                for claim in variant.claims:
                    counts[f"rule {claim}"] += len(own)
        if not ids:
            return
        from_files = self._calls
        calls = [kinds_of_call(from_files[each]) if each in from_files else kinds_of_id(each) for each in ids]
        self.pairs.add(item.api, calls)
        self._kinds[item.api, item.product].update(chain.from_iterable(calls))
        self._add_limits(batch, ids, counts)

    def _add_limits(self, batch: Sorted, ids: list[str], counts: Counter[str]) -> None:
        spec = self._run.documents.specs.get(batch.item.api)
        limits = [limit for limit in spec.limits if holds_on(limit.products, batch.item.product)] if spec else []
        if spec is None or not limits or not ids:
            return
        book = rulebook(spec, _traits(spec), batch.item.product)
        computed = {result.id: result.compute or None for result in batch.results}
        for case_id in ids:
            with suppress(InputError):
                scope = book.scope(self._run.case(case_id).resolved(), computed[case_id])
                for key in {f"limit {limit.says}" for limit in limits if expression(limit.when).holds(scope)}:
                    counts[key] += 1
                    if len(examples := self._examples[spec.api, key]) < _LIMIT_EXAMPLES:
                        examples[case_id] = None

    def _cases_by_key(self, api: str, product: str) -> dict[str, int]:
        counts = dict(self._counts[api, product])
        for kind, count in self._kinds[api, product].items():
            for key in kind.claims:
                counts[key] = counts.get(key, 0) + count
        return counts

    def table(self) -> dict[str, list[Covered]]:
        """For every planned entry point, on the products that its page supports."""
        planned = {item.api for item in self._run.items if item.dtype != SYMBOLS}
        products, table = self._run.manifest.plan.products, {}
        for api in sorted(planned & self._run.documents.specs.keys()):
            spec = self._run.documents.specs[api]
            rows: dict[str, Covered] = {}
            for column, product in enumerate(products):
                if not spec.products.get(product):
                    continue
                counts = self._cases_by_key(api, product)
                for claim in _claims(spec, product):
                    if (row := rows.get(claim.key)) is None:
                        examples = list(self._examples.get((api, claim.key), ()))
                        row = rows[claim.key] = Covered(claim, [None] * len(products), examples)
                    row.cases[column] = counts.get(claim.key, 0)
            table[api] = list(rows.values())
        return table
