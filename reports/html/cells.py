"""Every result of a run, counted by cell and variant. All of a report's views count from these, so they agree."""

from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from aclnn_cts.oracles.judging.result import FAILING, JUDGED
from aclnn_cts.reports.run.tally import Sorted, Tally, Variant

LATER_GROUPS = 255  # stands for any group from this one on
_GROUPED = FAILING & JUDGED
_NO_GROUP = -1


class _Cell(NamedTuple):
    """One entry point, product, dtype and backend. The keys are numbers of variants."""

    number: int
    counts: dict[int, int]
    ulps: dict[int, float]  # the worst
    timed: dict[int, int]
    failures: list[tuple[int, Sequence[int]]]  # how many triage had seen before, and the variant of each
    chunks: list[int]


class Cells:
    def __init__(self) -> None:
        self._cells: dict[tuple[str, ...], _Cell] = {}
        self._variants: dict[Variant, int] = {}

    def add(self, batch: Sorted, first_failure: int) -> tuple[_Cell, list[int]]:
        """Returns the batch's cell, and the run's numbers for its variants."""
        cell = self._cells.setdefault(batch.item[:4], _Cell(len(self._cells), {}, {}, {}, [], []))
        numbers = [self._variants.setdefault(variant, len(self._variants)) for variant in batch.variants]
        ulps = cell.ulps
        for number, count in zip(numbers, batch.counts, strict=True):
            cell.counts[number] = cell.counts.get(number, 0) + count
        for result, pick in zip(batch.results, batch.picks, strict=True):
            if result.ulp is not None and result.ulp > ulps.get(numbers[pick], -1):
                ulps[numbers[pick]] = result.ulp
            if result.timing:
                cell.timed[numbers[pick]] = cell.timed.get(numbers[pick], 0) + 1
        if batch.failing:
            grouped = [numbers[pick] for pick in batch.picks if batch.variants[pick].outcome in _GROUPED]
            cell.failures.append((first_failure, array("I", grouped)))
        return cell, numbers

    def packed(self, tally: Tally, membership: bytes) -> dict[str, object]:
        """As `scripts/report/data.js` reads them. A variant's fields are places in `fields`, since most repeat."""
        fields: dict[object, int] = {}
        variants = [[fields.setdefault(field, len(fields)) for field in variant] for variant in self._variants]
        departures: dict[tuple[str, ...], int] = {place: cell.departures for place, cell in tally.cells.items()}
        cells = [
            (*place, departures.get(place, 0), cell.chunks, list(_shares(cell, membership)))
            for place, cell in self._cells.items()
        ]
        return {"fields": list(fields), "variants": variants, "cells": cells}


def short_ulp(ulp: float | None) -> float | None:
    return ulp and (round(ulp, 2) if ulp < 1e4 else ulp)


def _shares(cell: _Cell, membership: bytes) -> Iterator[tuple[object, ...]]:
    """The variant, how many, the worst ULP error, how many were timed, and the failure group."""
    groups = Counter(
        pair
        for first, numbers in cell.failures
        for pair in zip(numbers, membership[first : first + len(numbers)], strict=True)
    )
    grouped = {number for number, _ in groups}
    rest = [((number, _NO_GROUP), count) for number, count in cell.counts.items() if number not in grouped]
    for (number, group), count in (*groups.items(), *rest):
        yield number, count, short_ulp(cell.ulps.get(number)), cell.timed.get(number, 0), group
