"""The single results of a report, packed into blocks that the browser opens only when a view needs them."""

from collections.abc import Iterable
from itertools import chain, filterfalse
from operator import attrgetter
from typing import IO, Any

import msgspec

from aclnn_cts.cases.files.calls import to_call
from aclnn_cts.cases.model.case import Case
from aclnn_cts.oracles.judging.first_values import number_texts
from aclnn_cts.oracles.judging.result import FAILING, JUDGED, Detail, FirstValues, Result, Timing
from aclnn_cts.reports.analysis.kinds import spelled
from aclnn_cts.reports.analysis.timing import duration_text, rate_text, seconds
from aclnn_cts.reports.html.arguments import ShownArgument, shown_argument
from aclnn_cts.reports.html.blocks import Blocks
from aclnn_cts.reports.html.cells import Cells, short_ulp
from aclnn_cts.reports.run.records import SYMBOLS, Batch
from aclnn_cts.reports.run.scope import entry_point_of
from aclnn_cts.reports.run.store import Run
from aclnn_cts.reports.run.tally import Sorted, sort_batch

_MEGABYTE = 1_000_000
# Of packed blocks. Past the first, only failed and timed cases are listed; past the second, each item's first of them.
_ALL_RESULTS, _ALL_FAILURES, _FIRST_FAILURES = 10.5 * _MEGABYTE, 11.5 * _MEGABYTE, 12 * _MEGABYTE
_CELL_BYTES = 17  # set aside for the counts of each, which are written last
# Up to so many bytes of details, each item keeps so many.
_DETAIL_STEPS = ((2 * _MEGABYTE, 1000), (5 * _MEGABYTE, 10), (10 * _MEGABYTE, 1))
# So many results keep their values, shared evenly among the items. A run of very many items has room for a quarter.
_WITH_VALUES, _MANY_ITEMS = 24_000, 50_000
_CHUNK_BYTES = 300_000
_SHOWN_VALUES = 64
_detail = attrgetter("detail")


class _Rows(msgspec.Struct, array_like=True, gc=False):
    """One batch. `scripts/report/results.js` reads it."""

    cell: int
    ids: tuple[int, int]  # the chunk that holds their list, and its place there
    variants: list[int]
    picks: list[int]
    ulps: list[float | None] | None
    details: dict[int, Detail]
    first_failure: int  # how many failures triage had seen before
    timings: dict[int, tuple[object, ...]]
    values: dict[int, tuple[object, ...]]


def _shown_timing(timing: Timing) -> tuple[object, ...]:
    """On the device in seconds and in words, the rate, each phase on the host, and the workspace."""
    device, *phases = (
        duration_text(seconds(each)) if each else ""
        for each in (timing.device, timing.first_phase, timing.second_phase)
    )
    workspace = "" if timing.workspace is None else f"{timing.workspace:,} B"
    short = float(f"{seconds(timing.device):.4g}")
    return short, f"{device} ± {timing.device.spread:.0%}", rate_text(timing), *phases, workspace


def _shown_timings(results: list[Result]) -> dict[int, tuple[object, ...]]:
    return {at: _shown_timing(result.timing) for at, result in enumerate(results) if result.timing}


def _shown_values(values: FirstValues) -> tuple[object, ...]:
    """The inputs and the output, each with its name, then the reference: true where it has the output's bits."""
    output = values.output
    named = [(each.leaf, number_texts(each.dtype, each.digits)) for each in (*values.inputs, output)]
    return named[:-1], named[-1], values.reference == output.digits or number_texts(output.dtype, values.reference)


def _abridged(arg: Any) -> Any:
    if isinstance(arg, list):
        return [*map(_abridged, arg[:_SHOWN_VALUES]), *["..."] * (len(arg) > _SHOWN_VALUES)]
    return arg | {"values": _abridged(arg["values"])} if isinstance(arg, dict) and "values" in arg else arg


def _shown_call(case: Case) -> tuple[list[tuple[str, ShownArgument]], str, object]:
    """A case from a file: its arguments, its data, and the arguments as the file gave them."""
    data = f"{case.sequence}+{case.recipe}" if case.sequence else case.recipe
    given = {name: _abridged(arg) for name, arg in to_call(case)["args"].items()}
    return [(name, shown_argument(arg)) for name, arg in case.args.items()], data, given


class Chunks:
    """Blocks are named `<prefix>-<number>`, and the run may take `share` of the page's room."""

    def __init__(self, run: Run, spool: IO[str], prefix: int, share: float) -> None:
        self._calls, self._prefix, self._share = run.calls_by_id, prefix, share
        self.blocks = Blocks(spool)
        self.cells = Cells()
        self._segments: set[str] = set()
        self.omitted_results = self.omitted_details = 0
        self._number, self._set_aside = 0, _CELL_BYTES * len({item[:4] for item in run.items})
        self._detail_bytes = {True: 0, False: 0}  # failures have their own allowance
        self._items_left = len(run.items)
        self._values_left = _WITH_VALUES * share / (4 if self._items_left > _MANY_ITEMS else 1)
        self._values_due = 0.0
        # Backends and products mostly run the same ids, which are most of the bytes.
        self._id_lists: dict[tuple[int, int], tuple[int, int]] = {}
        self._start_chunk()

    def _start_chunk(self) -> None:
        self._ids: list[str] = []
        self._rows: list[_Rows] = []
        self._shown_calls: dict[str, object] = {}
        self._size = 0

    def write_block(self, name: object, content: object) -> None:
        self.blocks.write(f"{self._prefix}-{name}", content)

    def flush(self) -> None:
        if self._rows:
            self.write_block(self._number, {"ids": self._ids, "rows": self._rows, "calls": self._shown_calls})
            self._number += 1
            self._start_chunk()

    def _kept(self, batch: Sorted) -> tuple[list[Result], list[int]]:
        used = (self._set_aside + self.blocks.written) / self._share
        if used < _ALL_RESULTS:
            return batch.results, batch.picks
        most = len(batch.results) if used < _ALL_FAILURES else 1 if used < _FIRST_FAILURES else 0
        kept = [at for at, result in enumerate(batch.results) if result.outcome in FAILING][:most]
        kept += [at for at, each in enumerate(batch.results) if each.timing and each.outcome not in FAILING][:most]
        return [batch.results[at] for at in kept], [batch.picks[at] for at in kept]

    def _id_list(self, results: list[Result]) -> tuple[int, int]:
        ids = [result.id for result in results]
        # An id from a user's file may hold anything but this.
        text = "\0".join(ids)
        key = hash(text), len(text)
        if key not in self._id_lists:
            self._id_lists[key] = self._number, len(self._ids)
            self._ids.append(text)
            self._size += len(text)
            self._segments.update("/".join(filterfalse(self._calls.__contains__, ids)).split("/"))
            for case in filter(None, map(self._calls.get, ids)):
                self._shown_calls[case.id] = _shown_call(case)
        return self._id_lists[key]

    def arguments(self, more_ids: Iterable[str]) -> dict[str, ShownArgument]:
        """What each part of these ids, and of the listed ones, stands for after its name."""
        segments = chain(self._segments, *(case_id.split("/") for case_id in more_ids))
        texts = sorted({segment.partition(":")[2] for segment in segments})
        return {text: shown_argument(arg) for text in texts for arg in spelled(text)}

    def _details(self, results: list[Result]) -> dict[int, Detail]:
        kept, counts = {}, {True: 0, False: 0}
        for position, detail in [(at, result.detail) for at, result in enumerate(results) if result.detail]:
            failing = results[position].outcome in FAILING
            used = self._detail_bytes[failing] / self._share
            if counts[failing] < next((most for limit, most in _DETAIL_STEPS if used < limit), 0):
                kept[position], size = detail, len(msgspec.json.encode(detail))
                counts[failing] += 1
                self._detail_bytes[failing] += size
                self._size += size
            else:
                self.omitted_details += 1
        return kept

    def _values(self, results: list[Result]) -> dict[int, tuple[object, ...]]:
        """What an item does not use of its share goes to the next."""
        allotted = self._values_left / max(self._items_left, 1)
        self._values_left, self._items_left = self._values_left - allotted, self._items_left - 1
        self._values_due += allotted
        if self._values_due < 1:
            return {}
        kept = [(at, result.values) for at, result in enumerate(results) if result.values][: int(self._values_due)]
        self._values_due -= len(kept)
        self._size += 150 * len(kept)
        return {at: _shown_values(values) for at, values in kept}

    def add(self, batch: Sorted, first_failure: int) -> None:
        if batch.item.dtype != SYMBOLS:
            self._add(batch, first_failure)
            return
        for result in batch.results:  # each belongs to another entry point
            item = batch.item._replace(api=entry_point_of(batch.item, result.id))
            self._add(sort_batch(Batch(item, [result])), first_failure)
            first_failure += result.outcome in FAILING & JUDGED

    def _add(self, batch: Sorted, first_failure: int) -> None:
        cell, variants = self.cells.add(batch, first_failure)
        results, picks = self._kept(batch)
        self.omitted_results += len(batch.results) - len(results)
        if not results:
            return
        ulps = [short_ulp(result.ulp) for result in results] if cell.ulps else None
        timings = _shown_timings(results) if cell.timed else {}
        details = self._details(results) if any(map(_detail, results)) else {}
        ids, values = self._id_list(results), self._values(results)
        self._rows.append(_Rows(cell.number, ids, variants, picks, ulps, details, first_failure, timings, values))
        if self._number not in cell.chunks[-1:]:
            cell.chunks.append(self._number)
        self._size += 8 * len(results) + 100
        if self._size > _CHUNK_BYTES:
            self.flush()
