"""A run on disk.

run.json          the manifest: format version, plan, environments
specs.json        the specs that were used
items.json        the planned items, once they are collected
calls.jsonl.gz    the cases whose ids do not spell them out, as a call file
results.jsonl.gz  a line for each finished item, each its own gzip member, so that a torn end loses only that item
"""

import gzip
import zlib
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

import msgspec

from aclnn_cts.cases import specfile
from aclnn_cts.cases.case import Case
from aclnn_cts.cases.errors import InputError
from aclnn_cts.cases.files.calls import from_call, to_call
from aclnn_cts.cases.ids import parse_id
from aclnn_cts.cases.spec import Documents
from aclnn_cts.oracles.result import Result
from aclnn_cts.reports.records import FORMAT_VERSION, Batch, Item, Manifest
from aclnn_cts.reports.workload import Workload

_ENCODER = msgspec.json.Encoder()
_BATCHES = msgspec.json.Decoder(Batch)


def pack(batch: Batch) -> bytes:
    """A batch as it travels from a worker and as it is stored."""
    return gzip.compress(_ENCODER.encode(batch) + b"\n", compresslevel=1, mtime=0)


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
        self._replace("results.jsonl.gz", b"")
        self.write_manifest(manifest)

    def write_manifest(self, manifest: Manifest) -> None:
        self._replace("run.json", msgspec.json.format(_ENCODER.encode(manifest), indent=1))

    def write_items(self, items: list[Item]) -> None:
        self._replace("items.json", _ENCODER.encode(items))

    def append(self, packed: bytes) -> None:
        with (self.folder / "results.jsonl.gz").open("ab") as file:
            file.write(packed)


class Run:
    """A stored run."""

    def __init__(self, folder: Path | str) -> None:
        self.folder = Path(folder)
        try:
            self.manifest = msgspec.json.decode((self.folder / "run.json").read_bytes(), type=Manifest)
        except (OSError, msgspec.DecodeError) as error:
            raise InputError(f"{folder}: not a run of aclnn-cts: {error}") from None
        if self.manifest.format > FORMAT_VERSION:
            raise InputError(f"{folder}: written by a later aclnn-cts, {self.manifest.suite}")

    @cached_property
    def documents(self) -> Documents:
        return specfile.load((self.folder / "specs.json").read_bytes(), str(self.folder / "specs.json"))

    @cached_property
    def items(self) -> list[Item]:
        path = self.folder / "items.json"
        return msgspec.json.decode(path.read_bytes(), type=list[Item]) if path.exists() else []

    @cached_property
    def calls(self) -> list[Case]:
        lines = gzip.decompress((self.folder / "calls.jsonl.gz").read_bytes())
        calls = msgspec.json.Decoder().decode_lines(lines)
        return [from_call(call, self.documents.specs.get(call["api"])) for call in calls]

    @cached_property
    def _calls_by_id(self) -> dict[str, Case]:
        return {case.id: case for case in self.calls}

    def case(self, case_id: str) -> Case:
        return self._calls_by_id.get(case_id) or parse_id(case_id)

    def finished_batches(self) -> Iterator[Batch]:
        with gzip.open(self.folder / "results.jsonl.gz") as file:
            try:
                yield from map(_BATCHES.decode, file)
            except (EOFError, zlib.error, gzip.BadGzipFile, msgspec.DecodeError):
                return

    def batches(self) -> Iterator[Batch]:
        """Every planned item; the cases of one that did not finish are `not-run`."""
        pending = dict.fromkeys(self.items)
        for batch in self.finished_batches():
            pending.pop(batch.item, None)
            yield batch
        if pending:
            workload = Workload(self.manifest.plan, self.documents, self.calls)
            for item in pending:
                yield Batch(item, [Result(case_id, "not-run") for case_id in workload.case_ids(item)])
