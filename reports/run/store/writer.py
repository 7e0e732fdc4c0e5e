"""Write a run, and keep others from writing over it."""

import fcntl
import gzip
import io
import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import datetime, timezone
from itertools import count
from pathlib import Path
from typing import IO

import msgspec

from aclnn_cts.cases.files.calls import to_call
from aclnn_cts.cases.model.case import Case
from aclnn_cts.cases.plumbing.errors import InputError
from aclnn_cts.cases.plumbing.output import naming_failures, real_path, write_file, writing
from aclnn_cts.cases.specs.spec import Documents
from aclnn_cts.reports.run.records import RUN_FILES, Batch, Item, Manifest
from aclnn_cts.reports.run.store.members import Members
from aclnn_cts.reports.run.store.results import RESULTS, whole_items


def _plain(value: object) -> object:
    """A backend may report a subclass of str or int, or a numpy scalar."""
    if isinstance(value, str):
        return str(value)
    if isinstance(value, int):
        return int(value)
    if hasattr(value, "item"):
        return value.item()
    raise TypeError(f"a run cannot store {type(value).__name__}")


_GZIP = 16  # added to zlib's window bits
_ENCODER = msgspec.json.Encoder(enc_hook=_plain)


def pack(batch: Batch) -> bytes:
    """A batch as it travels from a worker and as it is stored."""
    line = _ENCODER.encode(batch) + b"\n"
    # Most batches are small, and setting up gzip's usual tables would take longer than using them.
    packer = zlib.compressobj(1, wbits=_GZIP + (12 if len(line) < 1 << 14 else 15), memLevel=4)
    return packer.compress(line) + packer.flush()


def _names(parent: Path, stamp: str) -> Iterator[Path]:
    return (parent / f"{stamp}{f'-{number}' * (number > 1)}" for number in count(1))


def utc_stamp() -> str:
    return datetime.now(timezone.utc).strftime("%Y%m%dT%H%M%SZ")


def new_folder(parent: Path, prefix: str = "") -> Path:
    """A name by the time in UTC that nothing has yet. Only `claim_folder` keeps it from another process."""
    return next(path for path in _names(parent, prefix + utc_stamp()) if not path.exists())


def claim_folder(parent: Path, stamp: str = "") -> Path:
    """Make a folder that is this process's alone, even if another starts in the same second."""
    names = _names(parent, stamp or utc_stamp())
    with naming_failures(parent):
        parent.mkdir(parents=True, exist_ok=True)
        while True:
            with suppress(FileExistsError):
                (folder := next(names)).mkdir()
                return folder


@contextmanager
def locked(folder: Path, while_taken: Callable[[], None] | None = None) -> Iterator[None]:
    """Make the folder and hold it against other writers. With `while_taken`, call that and wait for a taken one."""
    with naming_failures(folder):
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if while_taken is None:
                raise InputError(f"{folder} is being written by another aclnn-cts: wait for that to end") from None
            while_taken()
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        except OSError:
            pass  # some network file systems cannot lock a folder
        yield
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: Path) -> Iterator[IO[str]]:
    """A text file for a report. It may be anything but a part of a run."""
    for name in (path, real_path(path)):
        if name.name in RUN_FILES and (name.parent / "run.json").exists():
            raise InputError(f"{path} belongs to a stored run: name another file")
    with writing(path) as file, io.TextIOWrapper(file, encoding="utf-8", errors="replace") as text:
        yield text


class RunWriter:
    def __init__(self, folder: Path) -> None:
        self.folder, self._results = folder, folder / RESULTS

    def _write(self, name: str, content: bytes) -> None:
        write_file(self.folder / name, content, through_links=False)

    def start(self, manifest: Manifest, documents: Documents, calls: Iterable[Case]) -> None:
        self._write("specs.json", _ENCODER.encode(documents))
        lines = _ENCODER.encode_lines(map(to_call, calls))
        self._write("calls.jsonl.gz", gzip.compress(lines, 1, mtime=0))
        self._write(RESULTS, b"")
        self.write_manifest(manifest)

    def reopen(self) -> set[Item]:
        """Cut out whatever is torn, so that `append` can go on. Returns the items that are stored whole."""
        path = self.folder / RESULTS
        with closing(Members(path)) as members:
            found = [(member.start, member.end, whole_items(member)) for member in members]
        if path.is_symlink() or not all(items for _, _, items in found):
            with writing(path, through_links=False) as new, path.open("rb") as old:
                for start, end, items in found:
                    old.seek(start)
                    new.write(old.read(end - start) if items else b"")
        return {item for _, _, items in found for item in items}

    def write_manifest(self, manifest: Manifest) -> None:
        self._write("run.json", msgspec.json.format(_ENCODER.encode(manifest), indent=1))

    def write_items(self, items: list[Item]) -> None:
        self._write("items.json", _ENCODER.encode(items))

    def append(self, packed: bytes) -> None:
        """Without a file object, which costs more than a small item does."""
        with naming_failures(self._results):
            descriptor = os.open(self._results, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
            try:
                while packed:
                    packed = packed[os.write(descriptor, packed) :]
            finally:
                os.close(descriptor)
