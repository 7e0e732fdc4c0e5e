"""`results.jsonl.gz`, read so that an item which was stored twice counts once, with its worst results."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import TypeVar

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


_Line = TypeVar("_Line", Batch, _Label)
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


def _each_case_once(batch: Batch) -> Batch:
    return batch if len({result.id for result in batch.results}) == len(batch.results) else worst_of(batch)


class NeedsTwoPasses(Exception):
    """The file holds an item twice, or is damaged, so the batches that were given so far are not its last word."""


class StoredResults:
    """`locate` or `read_through` finds where each item is. Then only the items that are asked for are decoded."""

    def __init__(self, path: Path) -> None:
        self.path = path
        # The member's start in the file, and the line's start and end in its text.
        self.places: dict[Item, list[tuple[int, int, int]]] = {}
        self.flaw = ""  # the first that was found, a torn end aside
        self.torn_from: int | None = None
        self._latest: Member | None = None

    def locate(self) -> None:
        deque(self._lines(_LABELS), maxlen=0)

    def read_through(self) -> Iterator[Batch]:
        for batch in self._lines(_BATCHES):
            if len(self.places[batch.item]) > 1:
                raise NeedsTwoPasses
            yield _each_case_once(batch)
        if self.flaw:
            raise NeedsTwoPasses

    def _lines(self, decoder: "msgspec.json.Decoder[_Line]") -> Iterator[_Line]:
        with closing(Members(self.path)) as members:
            for start, _, text in members:
                if text is None:
                    self.torn_from = start if self.torn_from is None else self.torn_from
                    continue
                if self.torn_from is not None:
                    self.flaw, self.torn_from = self.flaw or f"is corrupt at byte {self.torn_from:,}", None
                end = 0
                while found := _NOT_BLANK.search(text, end):
                    first = found.start()
                    end = stop if (stop := text.find(b"\n", first)) >= 0 else len(text)
                    try:
                        line = decoder.decode(memoryview(text)[first:end])
                    except UNREADABLE as error:
                        self._note_foreign(start, error)
                        end = 0
                        break
                    self.places.setdefault(line.item, []).append((start, first, end))
                    yield line
                if not end:
                    members.note_useless()

    def _note_foreign(self, start: int, error: Exception) -> None:
        self.flaw = self.flaw or f"holds something other than results at byte {start:,} ({error})"

    def _copies(self, members: Members, item: Item) -> Iterator[Batch]:
        for start, first, end in self.places.get(item, ()):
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
                    yield _each_case_once(worst)
