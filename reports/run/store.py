"""A run on disk.

run.json          the manifest: format version, plan, environments
specs.json        the specs that were used
items.json        the planned items, once they are collected
calls.jsonl.gz    the cases whose ids do not spell them out, as a call file
results.jsonl.gz  a line for each finished item, each its own gzip member, so that a torn end loses only that item
"""

import gzip
import zlib
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timezone
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import BinaryIO, TypeVar

import msgspec

from aclnn_cts.cases.enumeration.selection import Selection
from aclnn_cts.cases.files.calls import from_call, to_call
from aclnn_cts.cases.model.case import Case
from aclnn_cts.cases.model.ids import parse_id
from aclnn_cts.cases.plumbing.errors import InputError
from aclnn_cts.cases.specs.spec import Documents
from aclnn_cts.oracles.judging.result import Result
from aclnn_cts.reports.run.records import FORMAT_VERSION, SYMBOLS, Batch, EntryPoint, Item, Manifest

_T = TypeVar("_T")
RESULTS = "results.jsonl.gz"
_GZIP_MAGIC = b"\x1f\x8b\x08"
_BLOCK = 1 << 14
_LONGEST_BATCH = 1 << 30  # bytes of JSON; an item of a million results has a third of that


class _Version(msgspec.Struct):
    format: int
    suite: str = "of unknown version"


class _Label(msgspec.Struct):
    """A batch without its results, which is many times quicker to decode."""

    item: Item


_ENCODER = msgspec.json.Encoder()
_BATCHES = msgspec.json.Decoder(Batch)
_LABELS = msgspec.json.Decoder(_Label)


def pack(batch: Batch) -> bytes:
    """A batch as it travels from a worker and as it is stored."""
    return gzip.compress(_ENCODER.encode(batch) + b"\n", compresslevel=1, mtime=0)


def planned_ids(selection: Selection, item: Item) -> list[str]:
    if item.dtype == SYMBOLS:
        return [f"{api}/{SYMBOLS}" for api in selection.documented(item.product)]
    return [item.case] if item.case else [case.id for case in selection.cell_cases(item.api, item.product, item.dtype)]


def new_folder(parent: Path, prefix: str = "") -> Path:
    """A name by the time in UTC that nothing has yet."""
    stamp = prefix + datetime.now(timezone.utc).strftime("%Y%m%dT%H%M%SZ")
    return next(path for n in count(1) if not (path := parent / f"{stamp}{f'-{n}' * (n > 1)}").exists())


def _inflate(file: BinaryIO, start: int) -> tuple[bytes, int] | None:
    """The text of the gzip member at `start` and where it ends; None unless it is whole and its checksum holds."""
    file.seek(start)
    inflater, pieces, size = zlib.decompressobj(wbits=31), [], 0
    try:
        while not inflater.eof and size < _LONGEST_BATCH and (block := file.read(_BLOCK)):
            pieces.append(inflater.decompress(block))
            size += len(pieces[-1])
    except zlib.error:
        return None
    return (b"".join(pieces), file.tell() - len(inflater.unused_data)) if inflater.eof else None


def _next_magic(file: BinaryIO, start: int) -> int:
    while True:
        file.seek(start)
        block = file.read(_BLOCK)
        if (found := block.find(_GZIP_MAGIC)) >= 0 or len(block) < _BLOCK:
            return start + (found if found >= 0 else len(block))
        start += _BLOCK - len(_GZIP_MAGIC)


def _members(path: Path) -> Iterator[tuple[int, int, bytes | None]]:
    """The start, end and text of each gzip member. A damaged stretch has no text, and reading goes on after it."""
    try:
        with path.open("rb") as file:
            start, size = 0, path.stat().st_size
            while start < size:
                text, end = _inflate(file, start) or (None, _next_magic(file, start + 1))
                yield start, end, text
                start = end
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None


class RunWriter:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def _replace(self, name: str, content: bytes) -> None:
        draft = self.folder / f"{name}.part"
        draft.write_bytes(content)
        draft.replace(self.folder / name)

    def start(self, manifest: Manifest, documents: Documents, calls: Iterable[Case]) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        self._replace("specs.json", _ENCODER.encode(documents))
        self._replace("calls.jsonl.gz", gzip.compress(_ENCODER.encode_lines(map(to_call, calls)), 1, mtime=0))
        self._replace(RESULTS, b"")
        self.write_manifest(manifest)

    def reopen(self) -> set[Item]:
        """Cut out whatever is torn, so that `append` can go on. Returns the items that are stored whole."""
        path, draft, stored = self.folder / RESULTS, self.folder / f"{RESULTS}.part", set()
        members = [(start, end, _labels(text)) for start, end, text in _members(path)]
        with path.open("rb") as old, draft.open("wb") as new:
            for start, end, items in members:
                if items:
                    stored.update(items)
                    old.seek(start)
                    new.write(old.read(end - start))
        draft.replace(path)
        return stored

    def write_manifest(self, manifest: Manifest) -> None:
        self._replace("run.json", msgspec.json.format(_ENCODER.encode(manifest), indent=1))

    def write_items(self, items: list[Item]) -> None:
        self._replace("items.json", _ENCODER.encode(items))

    def append(self, packed: bytes) -> None:
        with (self.folder / RESULTS).open("ab") as file:
            file.write(packed)


def _labels(text: bytes | None) -> list[Item]:
    try:
        return [batch.item for batch in _BATCHES.decode_lines(text or b"")]
    except (msgspec.DecodeError, UnicodeDecodeError):
        return []


class Run:
    """A stored run. Raises `InputError` for a folder that is none, or that a later release wrote."""

    def __init__(self, folder: Path | str) -> None:
        self.folder = Path(folder)
        # What reading the results has found wrong so far. A torn end is no damage in a run that was killed.
        self.damage = ""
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
        return self.folder.resolve().name

    def _read(self, name: str) -> bytes:
        try:
            return (self.folder / name).read_bytes()
        except OSError as error:
            raise InputError(f"{self.folder}: the run is incomplete: {name}: {error.strerror}") from None

    def _decode(self, name: str, form: type[_T]) -> _T:
        try:
            return msgspec.json.decode(self._read(name).removeprefix(b"\xef\xbb\xbf"), type=form)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise InputError(f"{self.folder}: {name} is damaged, or is not from aclnn-cts: {error}") from None

    @cached_property
    def documents(self) -> Documents:
        return self._decode("specs.json", Documents)

    @cached_property
    def collected(self) -> bool:
        """False for a run that stopped before it knew its items."""
        if (self.folder / "items.json").exists():
            return True
        if next(_members(self.folder / RESULTS), None):
            raise InputError(f"{self.folder}: the run is incomplete: it has results but no items.json")
        return False

    @cached_property
    def items(self) -> list[Item]:
        return self._decode("items.json", list[Item]) if self.collected else []

    @cached_property
    def calls(self) -> list[Case]:
        packed, specs = self._read("calls.jsonl.gz"), self.documents.specs
        try:
            if not packed:
                raise EOFError("it is empty")
            calls = msgspec.json.Decoder().decode_lines(gzip.decompress(packed))
            return [from_call(call, specs.get(call["api"])) for call in calls]
        except (OSError, EOFError, zlib.error, msgspec.DecodeError, InputError, LookupError, TypeError) as error:
            raise InputError(f"{self.folder}: calls.jsonl.gz is damaged: {error}") from None

    @cached_property
    def calls_by_id(self) -> dict[str, Case]:
        return {case.id: case for case in self.calls}

    def case(self, case_id: str) -> Case:
        return self.calls_by_id.get(case_id) or parse_id(case_id)

    def _located(self, wanted: Callable[[Item], bool] | None) -> Iterator[tuple[int, Batch]]:
        torn = None
        for start, _, text in _members(self.folder / RESULTS):
            if text is None:
                torn = start if torn is None else torn
                continue
            if torn is not None:
                self._damaged(f"is corrupt at byte {torn:,}")
                torn = None
            try:
                if wanted is None or any(wanted(label.item) for label in _LABELS.decode_lines(text)):
                    batches = _BATCHES.decode_lines(text)
                    yield from ((start, batch) for batch in batches if wanted is None or wanted(batch.item))
            except (msgspec.DecodeError, UnicodeDecodeError) as error:
                self._damaged(f"holds something other than results at byte {start:,} ({error})")
        if torn is not None and self.manifest.finished:
            self._damaged(f"is truncated or corrupt from byte {torn:,} on")

    def _damaged(self, how: str) -> None:
        self.damage = self.damage or f"{self.folder / RESULTS} {how}; what it lost counts as not run"

    def finished_batches(self, wanted: Callable[[Item], bool] | None = None) -> Iterator[Batch]:
        return (batch for _, batch in self._located(wanted))

    def check_parts(self) -> None:
        """Raises `InputError` unless all but the results can be read."""
        _ = self.items, self.calls

    def check_whole(self) -> None:
        self.check_parts()
        for _ in self._located(None):
            pass
        if self.damage:
            raise InputError(self.damage)

    def batches(self) -> Iterator[Batch]:
        """Every planned item; the cases of one that did not finish are `not-run`."""
        pending = dict.fromkeys(self.items)
        for batch in self.finished_batches():
            pending.pop(batch.item, None)
            yield batch
        yield from self._unfinished(pending)

    def _unfinished(self, items: Iterable[Item]) -> Iterator[Batch]:
        for item in items:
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
        self._starts: dict[str, dict[int, None]] = {}
        self._pending: dict[str, dict[Item, None]] = {}
        for item in run.items:
            self._pending.setdefault(item.api, {})[item] = None
        for start, batch in run._located(None):
            self._starts.setdefault(batch.item.api, {})[start] = None
            self._pending.setdefault(batch.item.api, {}).pop(batch.item, None)

    @property
    def entry_points(self) -> set[str]:
        return set(self._pending)

    def batches(self, api: str) -> Iterator[Batch]:
        with (self._run.folder / RESULTS).open("rb") as file:
            for start in self._starts.get(api, ()):
                text, _ = _inflate(file, start) or (b"", 0)
                yield from (batch for batch in _BATCHES.decode_lines(text) if batch.item.api == api)
        yield from self._run._unfinished(self._pending.get(api, ()))
