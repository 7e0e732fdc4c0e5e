"""`results.jsonl.gz`, read so that an item which was stored twice counts once, with its worst results."""

import re
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import msgspec

from aclnn_cts.oracles.judging.result import Outcome, Result
from aclnn_cts.reports.run.records import Batch, Item
from aclnn_cts.reports.run.store.members import Member, Members

RESULTS = "results.jsonl.gz"
UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
# What fails the gate, then what claims least.
_WORST_FIRST: tuple[Outcome, ...] = (
    *("crash", "timeout", "fail", "flaky", "missing", "not-run"),
    *("known", "unsupported", "observed", "reference", "pass"),
)
_NOT_BLANK = re.compile(rb"\S")


class _Label(msgspec.Struct):
    """A batch without its results, which is many times quicker to decode."""

    item: Item


_BATCHES, _LABELS = msgspec.json.Decoder(Batch), msgspec.json.Decoder(_Label)


def mildness(result: Result) -> tuple[int, bool, float, bytes]:
    """Ties are broken by content, so that the order in which results came never matters."""
    rank = _WORST_FIRST.index(result.outcome)
    return rank, result.kind != "stray-write", -(result.ulp or 0), msgspec.json.encode(result)


def worst_of(*batches: Batch) -> Batch:
    """Of copies of one item: each case once, with the worst result that it had."""
    worst: dict[str, Result] = {}
    for batch in batches:
        for result in batch.results:
            if (other := worst.setdefault(result.id, result)) is not result and other != result:
                worst[result.id] = min(other, result, key=mildness)
    library = max(batch.library for batch in batches)
    return msgspec.structs.replace(batches[0], results=list(worst.values()), library=library)


def whole_items(member: Member) -> list[Item]:
    """Empty unless all of the member is results."""
    try:
        return [batch.item for batch in _BATCHES.decode_lines(member.text or b"")]
    except UNREADABLE:
        return []


class _Place(NamedTuple):
    member: int  # its start in the file
    line: tuple[int, int]  # within its text


class StoredResults:
    """One pass finds where each item is. Then only the items that are asked for are decoded."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.places: dict[Item, list[_Place]] = {}
        self.flaw = ""  # the first that was found, a torn end aside
        self.torn_from: int | None = None
        self._latest: Member | None = None
        with closing(Members(path)) as members:
            for member in members:
                if member.text is None:
                    self.torn_from = member.start if self.torn_from is None else self.torn_from
                    continue
                if self.torn_from is not None:
                    self.flaw, self.torn_from = self.flaw or f"is corrupt at byte {self.torn_from:,}", None
                if not self._locate(member.start, member.text):
                    members.note_useless()

    def _locate(self, start: int, text: bytearray) -> bool:
        end = 0
        try:
            while line := _NOT_BLANK.search(text, end):
                first = line.start()
                end = found if (found := text.find(b"\n", first)) >= 0 else len(text)
                item = _LABELS.decode(memoryview(text)[first:end]).item
                self.places.setdefault(item, []).append(_Place(start, (first, end)))
        except UNREADABLE as error:
            self._note_foreign(start, error)
            return False
        return end > 0

    def _note_foreign(self, start: int, error: Exception) -> None:
        self.flaw = self.flaw or f"holds something other than results at byte {start:,} ({error})"

    def _copies(self, members: Members, item: Item) -> Iterator[Batch]:
        for start, (first, end) in self.places.get(item, ()):
            # A file that was compressed again is one member for all its items.
            if self._latest is None or self._latest.start != start:
                self._latest = members.at(start)
            try:
                yield _BATCHES.decode(memoryview((self._latest and self._latest.text) or b"")[first:end])
            except UNREADABLE as error:
                self._note_foreign(start, error)

    def batches(self, items: Iterable[Item]) -> Iterator[Batch]:
        with closing(Members(self.path)) as members:
            for item in items:
                worst = None
                for copy in self._copies(members, item):
                    worst = worst_of(worst, copy) if worst else copy
                if worst:
                    distinct = len({result.id for result in worst.results}) == len(worst.results)
                    yield worst if distinct else worst_of(worst)
