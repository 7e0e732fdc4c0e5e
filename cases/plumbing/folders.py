"""Find the files below a folder that a user names."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from aclnn_cts.cases.plumbing.errors import InputError

MAX_FILES = 300_000  # a checkout has about a tenth of this
_MOST_NAMED = 5


class Listing(NamedTuple):
    files: list[Path]  # sorted; a broken link is among them, so that reading it says what is wrong
    passed_over: list[Path]  # hidden files and folders, folders of the names to skip, pipes and devices


def listing(folder: Path, skip: Collection[str] = ()) -> Listing:
    """Links are followed. Each folder is entered once, and none that holds `folder` itself."""

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: cannot be read: {error.strerror}")

    found, seen = Listing([], []), 0
    entered = {folder.resolve(), *folder.resolve().parents}
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        seen += len(folders) + len(names)
        if seen > MAX_FILES:
            raise InputError(f"{folder}: holds more than {MAX_FILES} files: name a folder nearer to those you mean")
        for path in sorted((Path(parent, name) for name in folders), key=lambda path: (path.is_symlink(), path)):
            if path.name.startswith(".") or path.name in skip:
                found.passed_over.append(path)
            elif path.resolve() not in entered:
                entered.add(path.resolve())
                continue
            folders.remove(path.name)
        for path in (Path(parent, name) for name in names):
            # os.path's tests answer False, and do not raise, for a link into a folder that is closed to us.
            special = not os.path.isfile(path) and os.path.exists(path)  # noqa: PTH110, PTH113
            (found.passed_over if special or path.name.startswith(".") else found.files).append(path)
    return Listing(sorted(found.files), sorted(found.passed_over))


def some_of(names: Sequence[str]) -> str:
    """The first few, for a message."""
    rest = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + f" and {rest} more" * (rest > 0)
