"""Read a stored run."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from aclnn_cts.cases.enumeration.selection import Selection
from aclnn_cts.cases.files.calls import from_call
from aclnn_cts.cases.model.case import Case
from aclnn_cts.cases.model.ids import parse_id
from aclnn_cts.cases.plumbing.errors import InputError
from aclnn_cts.cases.plumbing.output import real_path
from aclnn_cts.cases.specs.spec import Documents
from aclnn_cts.oracles.judging.result import Result
from aclnn_cts.reports.run.records import FORMAT_VERSION, SYMBOLS, Batch, EntryPoint, Item, Manifest
from aclnn_cts.reports.run.store.members import Members
from aclnn_cts.reports.run.store.results import RESULTS, UNREADABLE, StoredResults

_T = TypeVar("_T")


class _Version(msgspec.Struct):
    format: int
    suite: str = "of unknown version"


def planned_ids(selection: Selection, item: Item) -> list[str]:
    if item.dtype == SYMBOLS:
        return [f"{api}/{SYMBOLS}" for api in selection.documented(item.product)]
    return [item.case] if item.case else [case.id for case in selection.cell_cases(item.api, item.product, item.dtype)]


class Run:
    """A stored run. Raises `InputError` for a folder that is none, or that a later release wrote."""

    def __init__(self, folder: Path | str) -> None:
        self.folder = Path(folder)
        self._stored: tuple[object, StoredResults] | None = None
        if not (self.folder / "run.json").is_file():
            lack = "it has no run.json" if self.folder.is_dir() else "there is no such folder"
            raise InputError(f"{folder}: not a run of aclnn-cts: {lack}")
        version = self._decode("run.json", _Version)
        if version.format > FORMAT_VERSION:
            raise InputError(
                f"{folder}: written in run format {version.format} by a later aclnn-cts ({version.suite[:40]!r}); "
                f"this one reads up to format {FORMAT_VERSION}, so upgrade it"
            )
        self.manifest = self._decode("run.json", Manifest)

    @cached_property
    def entry_points(self) -> dict[str, EntryPoint]:
        """The depth and family of each entry point that has cases, in a run of any release."""
        return {item.api: self.manifest.entry_point(item.api) for item in self.items if item.dtype != SYMBOLS}

    @property
    def name(self) -> str:
        return real_path(self.folder).name

    def _read(self, name: str) -> bytes:
        try:
            return (self.folder / name).read_bytes()
        except OSError as error:
            raise InputError(f"{self.folder}: the run is incomplete: {name}: {error.strerror}") from None

    def _decode(self, name: str, form: type[_T]) -> _T:
        try:
            return msgspec.json.decode(self._read(name).removeprefix(b"\xef\xbb\xbf"), type=form)
        except UNREADABLE as error:
            raise InputError(f"{self.folder}: {name} is damaged, or is not from aclnn-cts: {error}") from None

    @cached_property
    def documents(self) -> Documents:
        return self._decode("specs.json", Documents)

    @cached_property
    def collected(self) -> bool:
        """False for a run that stopped before it knew its items."""
        if (self.folder / "items.json").exists():
            return True
        if self._results.places or self._results.flaw:
            raise InputError(f"{self.folder}: the run is incomplete: it has results but no items.json")
        return False

    @cached_property
    def items(self) -> list[Item]:
        return self._decode("items.json", list[Item]) if self.collected else []

    @cached_property
    def calls(self) -> list[Case]:
        specs, decoder = self.documents.specs, msgspec.json.Decoder(dict[str, Any])
        with closing(Members(self.folder / "calls.jsonl.gz")) as members:
            texts = [member.text for member in members]
        if not texts or None in texts:
            raise InputError(f"{self.folder}: calls.jsonl.gz is damaged: it is not a whole gzip file")
        try:
            calls = decoder.decode_lines(b"".join(filter(None, texts)))
            return [from_call(call, specs.get(call["api"])) for call in calls]
        except (*UNREADABLE, InputError, LookupError, TypeError) as error:
            raise InputError(f"{self.folder}: calls.jsonl.gz is damaged: {error}") from None

    @cached_property
    def calls_by_id(self) -> dict[str, Case]:
        return {case.id: case for case in self.calls}

    def case(self, case_id: str) -> Case:
        return self.calls_by_id.get(case_id) or parse_id(case_id)

    def _state(self) -> object:
        path = self.folder / RESULTS
        return path.exists() and (path.stat().st_size, path.stat().st_mtime_ns)

    @property
    def _results(self) -> StoredResults:
        """Found anew when the file has changed, as it does while the run goes on."""
        state = self._state()
        if self._stored is None or self._stored[0] != state:
            results = StoredResults(self.folder / RESULTS)
            results.locate()
            self._stored = state, results
        return self._stored[1]

    @property
    def damage(self) -> str:
        """What reading the results has found wrong so far. A torn end is no damage in a run that was killed."""
        if self._stored is None:
            return ""
        flaw, torn = self._stored[1].flaw, self._stored[1].torn_from
        if not flaw and torn is not None and self.manifest.finished:
            flaw = f"is truncated or corrupt from byte {torn:,} on"
        return flaw and f"{self.folder / RESULTS} {flaw}; what it lost counts as not run"

    def finished_batches(self, wanted: Callable[[Item], bool] | None = None) -> Iterator[Batch]:
        """Each item once. Of a case that was stored more often, the worst result."""
        results = self._results
        return results.batches(filter(wanted, results.places))

    def check_parts(self) -> None:
        """Raises `InputError` unless all but the results can be read."""
        _ = self.items, self.calls

    def check_whole(self) -> None:
        self.check_parts()
        for _ in self.finished_batches():
            pass
        if self.damage:
            raise InputError(self.damage)

    def batches(self) -> Iterator[Batch]:
        """Every planned item; the cases of one that did not finish are `not-run`."""
        return self._with_unfinished(self.items, self.finished_batches())

    def batches_in_one_pass(self) -> Iterator[Batch]:
        """As `batches`, but it may raise `reports.run.store.NeedsTwoPasses`: then start again with `batches`."""
        state, results = self._state(), StoredResults(self.folder / RESULTS)
        yield from self._with_unfinished(self.items, results.read_through())
        self._stored = state, results

    def _with_unfinished(self, planned: Iterable[Item], finished: Iterable[Batch]) -> Iterator[Batch]:
        pending = dict.fromkeys(planned)
        for batch in finished:
            pending.pop(batch.item, None)
            yield batch
        for item in pending:
            # An item must not vanish because this release would not enumerate it.
            ids = self._case_ids(item) or [item.case or f"{item.api}/{item.dtype}"]
            yield Batch(item, [Result(case_id, "not-run") for case_id in ids])

    @cached_property
    def _selection(self) -> Selection:
        # This brings in every operator, which a whole run's report has no use for.
        from aclnn_cts.oracles.operators import traits_of

        return Selection(self.manifest.plan, self.documents, self.calls, traits_of)

    def _case_ids(self, item: Item) -> list[str]:
        try:
            return planned_ids(self._selection, item)
        except LookupError:
            return []


class BatchIndex:
    """A run's batches in any order, one entry point at a time, so that runs of any size can be paired."""

    def __init__(self, run: Run) -> None:
        self._run = run
        run.check_parts()
        self._results = run._results
        self._items: dict[str, list[Item]] = {}
        for item in dict.fromkeys([*self._results.places, *run.items]):
            self._items.setdefault(item.api, []).append(item)

    @property
    def entry_points(self) -> set[str]:
        return set(self._items)

    def batches(self, api: str) -> Iterator[Batch]:
        items = self._items.get(api, [])
        return self._run._with_unfinished(items, self._results.batches(items))
