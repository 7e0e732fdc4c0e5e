"""Everything that a report counts, gathered one batch at a time. Memory grows with cells, not with results."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from math import isfinite
from operator import attrgetter
from typing import NamedTuple
from zlib import crc32

from msgspec import Struct

from aclnn_cts.cases.model.workload import Workload
from aclnn_cts.oracles.judging.result import (
    DIGITS_LOST,
    FAILING,
    JUDGED,
    NOTHING_COMPARED,
    OUTCOMES,
    WITHOUT_OUTPUTS,
    Outcome,
    Result,
)
from aclnn_cts.oracles.reference.form import Form
from aclnn_cts.reports.run.records import SYMBOLS, Batch, Item
from aclnn_cts.reports.run.scope import Scope
from aclnn_cts.reports.run.workload import Judged
from aclnn_cts.reports.text import Words

_POSITION = {outcome: position for position, outcome in enumerate(OUTCOMES)}
_DEPARTING = (FAILING - {"not-run"}) | {"known"}
_CURVE_POINTS = 96
# Gaps that the counts of outcomes do not show.
UNCHECKED = {
    "no-memory": Words("not run for lack of device memory", "因设备内存不足未运行"),
    "hazardous": Words("left out without --hazardous", "未指定 --hazardous，未运行"),
    "skipped": Words("from case files skipped, for reasons that the report gives", "来自用例文件但被跳过，原因见报告"),
    "unmodelled": Words("in a mode that the suite does not model", "测试套件未建模该模式"),
    "huge": Words("with huge tensors, which the backend cannot take", "张量过大，后端无法运行"),
    WITHOUT_OUTPUTS: Words("accepted without outputs, so no value was compared", "已接受但没有输出，未比较数值"),
    NOTHING_COMPARED: Words("with no element that could be held to a value", "没有可比较的元素"),
}


class Variant(NamedTuple):
    """What many results of a batch have in common. Counting these is far cheaper than visiting each result."""

    outcome: Outcome
    expect: Form | None
    expected_status: int | None
    status: int | None
    why: str
    claims: tuple[str, ...]
    compute: str
    kind: str
    reading: str
    known: tuple[str, ...]
    unmet: tuple[str, ...]


_variant_fields = attrgetter(*Variant._fields)


class Sorted(NamedTuple):
    """A batch with its results sorted into variants."""

    item: Item
    results: list[Result]
    library: str
    variants: list[Variant]
    counts: list[int]  # of each variant
    picks: list[int]  # the variant of each result
    failing: list[Result]


def sort_batch(batch: Batch) -> Sorted:
    numbers: dict[tuple[object, ...], int] = {}
    variants: list[Variant] = []
    counts, picks, failing = [], [], []
    for result in batch.results:
        pick = numbers.setdefault(fields := _variant_fields(result), len(variants))
        if pick == len(variants):
            variants.append(Variant._make(fields))
            counts.append(0)
        counts[pick] += 1
        picks.append(pick)
        if result.outcome in FAILING:
            failing.append(result)
    return Sorted(batch.item, batch.results, batch.library, variants, counts, picks, failing)


class Cell(Struct, array_like=True, gc=False):
    """One entry point, product, dtype and backend."""

    counts: list[int]  # in the order of OUTCOMES
    untriaged: int = 0  # failures that no known deviation speaks of
    departures: int = 0  # a checksum of the cases that depart from the documents: backends agree where it is equal
    ulp: float | None = None


def _thinned(points: dict[float, float], most: int) -> dict[float, float]:
    """The worst point of each stretch of neighbours."""
    ordered, step = sorted(points.items()), -(-len(points) // most) or 1
    return dict(max(ordered[at : at + step], key=lambda point: point[1]) for at in range(0, len(ordered), step))


class Tally:
    def __init__(self, workload: Workload | None = None) -> None:
        self.workload = Judged(workload)
        self.cells: dict[tuple[str, str, str, str], Cell] = {}
        self.outcomes: defaultdict[str, Counter[str]] = defaultdict(Counter)  # by backend
        self.judged: defaultdict[str, set[str]] = defaultdict(set)  # entry points by backend, symbol checks aside
        self.scope = Scope()
        self.unchecked: defaultdict[str, Counter[str]] = defaultdict(Counter)  # by backend, by reason
        self.warnings: Counter[tuple[str, str]] = Counter()  # by entry point and backend
        self.libraries: defaultdict[str, set[str]] = defaultdict(set)  # by entry point
        self.deviations: defaultdict[str, Counter[str]] = defaultdict(Counter)  # matched, fixed, different
        self._reaches: set[tuple[str, str, Outcome, Form | None]] = set()  # those that `scope` has had
        self._curves: defaultdict[tuple[str, str, str], dict[float, float]] = defaultdict(dict)

    def add(self, batch: Sorted) -> None:
        item = batch.item
        api, _, dtype, backend, _ = item
        cell = self.cells.get(place := item[:4]) or self.cells.setdefault(place, Cell([0] * len(OUTCOMES)))
        self.workload.add(backend, batch.results)
        if batch.library:
            self.libraries[api].add(batch.library)
        outcomes = self.outcomes[backend]
        for variant, count in zip(batch.variants, batch.counts, strict=True):
            outcome = variant.outcome
            cell.counts[_POSITION[outcome]] += count
            outcomes[outcome] += count
            if dtype != SYMBOLS and (reach := (api, backend, outcome, variant.expect)) not in self._reaches:
                self._reaches.add(reach)
                self.scope.add(item, outcome, variant.expect)
                if outcome in JUDGED:
                    self.judged[backend].add(api)
            if outcome in FAILING or variant.kind or variant.reading or variant.known or variant.unmet:
                self._add_remarks(item, cell, variant, count)
        for result in batch.results:
            if dtype == SYMBOLS:
                self.scope.add(item, result.outcome, result.expect, result.id)
            if result.outcome in _DEPARTING:
                cell.departures = (cell.departures + crc32(result.id.encode())) % (1 << 32)
            if result.ulp is not None:
                if cell.ulp is None or result.ulp > cell.ulp:
                    cell.ulp = result.ulp
                if result.curve:
                    self._add_curve(item, result.curve)

    def _add_remarks(self, item: Item, cell: Cell, variant: Variant, count: int) -> None:
        failed = variant.outcome in FAILING
        if (reason := variant.kind if variant.kind in UNCHECKED else variant.reading) in UNCHECKED:
            self.unchecked[item.backend][reason] += count
        if variant.kind == DIGITS_LOST:
            self.warnings[item.api, item.backend] += count
        if failed and variant.outcome in JUDGED and not variant.unmet:
            cell.untriaged += count
        for name in variant.known + variant.unmet:
            self.deviations[name]["matched" if name in variant.known else "different" if failed else "fixed"] += count

    def _add_curve(self, item: Item, curve: Iterable[tuple[float, float]]) -> None:
        points = self._curves[key := (item.api, item.dtype, item.backend)]
        points.update({x: error for x, error in curve if isfinite(x) and error >= points.get(x, 0)})
        if len(points) > 2 * _CURVE_POINTS:
            self._curves[key] = _thinned(points, _CURVE_POINTS)

    def curves(self) -> dict[tuple[str, str, str], list[tuple[float, float]]]:
        """By entry point, dtype and backend: the worst error on any product, against the input."""
        return {key: list(_thinned(points, _CURVE_POINTS).items()) for key, points in self._curves.items()}
