"""Write the file that a user named: whole or not at all, and through a link, a pipe or a device."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

from aclnn_cts.cases.plumbing.errors import EnvironmentProblem, InputError

# The machine is at fault, and not the name.
_BROKEN_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)


@contextmanager
def naming_failures(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        kind = EnvironmentProblem if error.errno in _BROKEN_DISK else InputError
        # `mkdir` says "File exists" of a file that stands where a folder is needed.
        why = f"{error.filename} is not a folder" if error.errno == errno.EEXIST else error.strerror
        raise kind(f"{path}: cannot be written: {why}") from None


def _standard_stream(path: Path) -> int | None:
    """/dev/stdout may lead to a plain file, which the shell has open."""
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return descriptor
    return None


@contextmanager
def _draft(target: Path) -> Iterator[BinaryIO]:
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid4().hex}.part")
    try:
        with draft.open("xb") as file:
            yield file
        if target.is_file() and not target.is_symlink():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def writing(path: Path, through_links: bool = True) -> Iterator[BinaryIO]:
    """A plain file is replaced only once it is whole, and keeps its mode. A link to it stays a link.

    `through_links` is for names that the user gave. In a folder from elsewhere a link could lead to any file.
    """
    with naming_failures(path):
        if not through_links:
            with _draft(path) as file:
                yield file
        elif descriptor := _standard_stream(path):
            with os.fdopen(os.dup(descriptor), "wb") as stream:
                yield stream
        else:
            with path.open("wb") if path.exists() and not path.is_file() else _draft(real_path(path)) as file:
                yield file


def write_file(path: Path, content: bytes, through_links: bool = True) -> None:
    with writing(path, through_links) as file:
        file.write(content)


def real_path(path: Path) -> Path:
    """`Path.resolve` raises RuntimeError for a loop of links."""
    return Path(os.path.realpath(path))
