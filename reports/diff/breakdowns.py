"""Nights that broke down before they stored a run. Each leaves a folder with its cause."""

from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path

import msgspec

from aclnn_cts.cases.plumbing.errors import InputError
from aclnn_cts.cases.plumbing.output import write_file
from aclnn_cts.cases.plumbing.textfile import MEBIBYTE, read_text
from aclnn_cts.reports.text import Words, one_line

_FILE = "breakdown.json"


class Breakdown(msgspec.Struct, frozen=True):
    name: str
    started: str  # ISO 8601, UTC
    cause: str

    @property
    def words(self) -> Words:
        cause = one_line(self.cause, 300)
        return Words(f"the night {self.name} broke down: {cause}", f"{self.name} 未能运行：{cause}")


def note_breakdown(folder: Path, cause: str) -> None:
    now = datetime.now(timezone.utc).isoformat()
    cause = cause.encode(errors="backslashreplace").decode()
    write_file(folder / _FILE, msgspec.json.encode(Breakdown(folder.name, now, cause)) + b"\n")


def _read(path: Path) -> Breakdown:
    """A night broke down all the same if its note is torn, as on a full disk."""
    with suppress(InputError, msgspec.DecodeError, RecursionError):
        return msgspec.json.decode(read_text(path, MEBIBYTE), type=Breakdown)
    written = datetime.fromtimestamp(path.lstat().st_mtime, timezone.utc).isoformat()
    return Breakdown(path.parent.name, written, f"{_FILE} cannot be read")


def breakdowns(nights: Path) -> list[Breakdown]:
    """Oldest first."""
    return sorted(map(_read, nights.glob(f"*/{_FILE}")), key=lambda each: each.started)
