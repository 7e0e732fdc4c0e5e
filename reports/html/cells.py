"""Every result of a run, counted by cell and variant. All of a report's views count from these, so they agree.

`scripts/report/data.js` reads them.
"""

from array import array
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import chain

from msgspec import Struct

from aclnn_cts.oracles.judging.result import FAILING, JUDGED
from aclnn_cts.reports.run.records import SYMBOLS
from aclnn_cts.reports.run.tally import Sorted, Tally, Variant

LATER_GROUPS = 255  # stands for any group from this one on
_GROUPED = FAILING & JUDGED
_NO_GROUP = -1
_APIS_PER_BLOCK = 16
_Place = tuple[str, str, str, str]


class _Cell(Struct, gc=False):
    """One entry point, product, dtype and backend. The keys are numbers of variants."""

    number: int
    counts: dict[int, int]
    ulps: dict[int, float]  # the worst
    timed: dict[int, int]
    failures: list[tuple[int, Sequence[int]]]  # how many triage had seen before, and the variant of each
    chunks: list[int]


class Cells:
    def __init__(self) -> None:
        self._cells: dict[_Place, _Cell] = {}
        self._variants: dict[Variant, int] = {}

    def add(self, batch: Sorted, first_failure: int) -> tuple[_Cell, list[int]]:
        """Returns the batch's cell, and the run's numbers for its variants."""
        if (cell := self._cells.get(place := batch.item[:4])) is None:
            cell = self._cells[place] = _Cell(len(self._cells), {}, {}, {}, [], [])
        numbers, counts, ulps = [], cell.counts, cell.ulps
        for variant, count in zip(batch.variants, batch.counts, strict=True):
            numbers.append(number := self._variants.setdefault(variant, len(self._variants)))
            counts[number] = counts.get(number, 0) + count
        for result, pick in zip(batch.results, batch.picks, strict=True):
            if result.ulp is not None and result.ulp > ulps.get(numbers[pick], -1):
                ulps[numbers[pick]] = result.ulp
            if result.timing:
                cell.timed[numbers[pick]] = cell.timed.get(numbers[pick], 0) + 1
        if batch.failing:
            grouped = [numbers[pick] for pick in batch.picks if batch.variants[pick].outcome in _GROUPED]
            cell.failures.append((first_failure, array("I", grouped)))
        return cell, numbers

    def packed(self, tally: Tally, membership: bytes, write: Callable[[str, object], None]) -> dict[str, object]:
        """Writes the cells, a few entry points to a block. Returns their totals, which are all the first page needs."""
        by_api: defaultdict[str, list[_Place]] = defaultdict(list)
        for place in self._cells:
            by_api[place[0]].append(place)
        variants, apis = list(self._variants), sorted(by_api)
        gists: dict[Variant, int] = {}
        gist_of = [gists.setdefault(_gist(variant), len(gists)) for variant in variants]
        totals: defaultdict[tuple[object, ...], list[int]] = defaultdict(lambda: [0, 0])
        for start in range(0, len(apis), _APIS_PER_BLOCK):
            cells, used = defaultdict[str, list[object]](list), set[int]()
            for place in chain.from_iterable(map(by_api.__getitem__, apis[start : start + _APIS_PER_BLOCK])):
                (api, product, dtype, backend), cell = place, self._cells[place]
                shares, counted = _shares(cell, membership), tally.cells.get(place)
                departures = counted.departures if counted else 0
                cells[api].append((cell.number, product, dtype, backend, departures, cell.chunks, shares))
                used.update(cell.counts)
                for number, count, _, timed, group in shares:
                    total = totals[api, SYMBOLS * (dtype == SYMBOLS), backend, gist_of[number], group]
                    total[0], total[1] = total[0] + count, total[1] + timed
            write(f"cells-{start}", {"cells": cells, "variants": {number: variants[number] for number in sorted(used)}})
        return {
            "blocks": {api: f"cells-{at - at % _APIS_PER_BLOCK}" for at, api in enumerate(apis)},
            "gists": list(gists),
            "totals": [(*key, *total) for key, total in totals.items()],
        }


def _gist(variant: Variant) -> Variant:
    """Without what belongs to one clause or dtype."""
    return variant._replace(expected_status=None, status=None, why="", claims=(), compute="", reading="")


def short_ulp(ulp: float | None) -> float | None:
    return ulp and (round(ulp * 100) / 100 if ulp < 1e4 else ulp)


def _shares(cell: _Cell, membership: bytes) -> list[tuple[int, int, float | None, int, int]]:
    """The variant, how many, the worst ULP error, how many were timed, and the failure group."""
    counts = {(number, _NO_GROUP): count for number, count in cell.counts.items()}
    for first, numbers in cell.failures:
        for number, group in zip(numbers, membership[first : first + len(numbers)], strict=True):
            counts.pop((number, _NO_GROUP), None)
            counts[number, group] = counts.get((number, group), 0) + 1
    return [
        (number, count, short_ulp(cell.ulps.get(number)), cell.timed.get(number, 0), group)
        for (number, group), count in counts.items()
    ]
