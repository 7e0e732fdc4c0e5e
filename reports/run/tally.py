"""Everything that a report counts, gathered one batch at a time. Memory grows with cells, not with results."""

from collections import Counter, defaultdict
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
    picks = [numbers.setdefault(fields, len(numbers)) for fields in map(_variant_fields, batch.results)]
    variants = list(map(Variant._make, numbers))
    any_failing = any(variant.outcome in FAILING for variant in variants)
    failing = [result for result in batch.results if result.outcome in FAILING] if any_failing else []
    counts = [0] * len(variants)
    for pick in picks:
        counts[pick] += 1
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
        self._curves: defaultdict[tuple[str, str, str], dict[float, float]] = defaultdict(dict)

    def add(self, batch: Sorted) -> None:
        api, product, dtype, backend, _ = batch.item
        cell = self.cells.setdefault((api, product, dtype, backend), Cell([0] * len(OUTCOMES)))
        self.workload.add(backend, batch.results)
        if batch.library:
            self.libraries[api].add(batch.library)
        for result in batch.results if dtype == SYMBOLS else ():
            self.scope.add(batch.item, result.outcome, result.expect, result.id)
        for variant, count in zip(batch.variants, batch.counts, strict=True):
            outcome = variant.outcome
            if dtype != SYMBOLS:
                self.scope.add(batch.item, outcome, variant.expect)
            cell.counts[_POSITION[outcome]] += count
            self.outcomes[backend][outcome] += count
            if (reason := variant.kind if variant.kind in UNCHECKED else variant.reading) in UNCHECKED:
                self.unchecked[backend][reason] += count
            if variant.kind == DIGITS_LOST:
                self.warnings[api, backend] += count
            if outcome in JUDGED and dtype != SYMBOLS:
                self.judged[backend].add(api)
            if outcome in JUDGED and outcome in FAILING and not variant.unmet:
                cell.untriaged += count
            for name in variant.known + variant.unmet:
                standing = "different" if outcome in FAILING else "fixed"
                self.deviations[name]["matched" if name in variant.known else standing] += count
        if any(variant.outcome in _DEPARTING for variant in batch.variants):
            departing = (crc32(result.id.encode()) for result in batch.results if result.outcome in _DEPARTING)
            cell.departures = (cell.departures + sum(departing)) % (1 << 32)
        if measured := [result for result in batch.results if result.ulp is not None]:
            cell.ulp = max(cell.ulp or 0, *[result.ulp or 0 for result in measured])
            self._add_curves(batch.item, measured)

    def _add_curves(self, item: Item, results: list[Result]) -> None:
        key = (item.api, item.dtype, item.backend)
        for curve in [result.curve for result in results if result.curve]:
            points = self._curves[key]
            points.update({x: error for x, error in curve if isfinite(x) and error >= points.get(x, 0)})
            if len(points) > 2 * _CURVE_POINTS:
                self._curves[key] = _thinned(points, _CURVE_POINTS)

    def curves(self) -> dict[tuple[str, str, str], list[tuple[float, float]]]:
        """By entry point, dtype and backend: the worst error on any product, against the input."""
        return {key: list(_thinned(points, _CURVE_POINTS).items()) for key, points in self._curves.items()}
