"""Find the documents that `--docs` names."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from aclnn_cts.cases import specfile
from aclnn_cts.cases.borrowing import with_borrowed
from aclnn_cts.cases.errors import InputError, did_you_mean
from aclnn_cts.cases.spec import Documents

BUNDLED = Path(__file__).parent / "specs"

_RELEASE = re.compile(r"(?:cann[-_ ]?)?v?(\d{1,2})\.(\d{1,2})(?:\.(?:(\d{1,3})|rc\d+|t\d+))?(?:[-._+][\w.-]*)?", re.I)


def release_number(name: str) -> tuple[int, int, int] | None:
    """8.1.RC1 is (8, 1, 0) and 9.2.0-beta.1 is (9, 2, 0); None for a name that is no CANN release."""
    match = _RELEASE.fullmatch(name.strip())
    return (int(match[1]), int(match[2]), int(match[3] or 0)) if match else None


def bundled_releases() -> tuple[str, ...]:
    """Oldest first. `baseline` is no release."""
    numbers = {path.stem: release_number(path.stem) for path in BUNDLED.glob("*.json")}
    return tuple(name for _, name in sorted((number, name) for name, number in numbers.items() if number))


def nearest_release(version: str, releases: Iterable[str]) -> str | None:
    """The release closest to `version`, the older of two equally close; None if `version` is no CANN release."""
    wanted = release_number(version)
    if wanted is None:
        return None

    def position(number: tuple[int, int, int]) -> int:
        return (number[0] * 100 + number[1]) * 1000 + number[2]

    ranked = [
        (name != version, abs(position(number) - position(wanted)), number, name)
        for name in releases
        if (number := release_number(name))
    ]
    return min(ranked)[-1] if ranked else None


@cache
def _bundled(name: str) -> Documents:
    path = BUNDLED / f"{name}.json"
    return specfile.load(path.read_bytes(), str(path))


def _donors(release: str) -> Iterator[Documents]:
    others = [name for name in bundled_releases() if name != release]
    while nearest := nearest_release(release, others):
        others.remove(nearest)
        yield _bundled(nearest)


def bundled_name(docs: str) -> str | None:
    """A bundled name wins over a folder of the same name, which `./9.1.0` still reaches."""
    name = docs.strip().lower().removeprefix("v")
    return name if name in ("baseline", *bundled_releases()) else None


def documents_path(docs: str) -> Path:
    path = Path(os.path.expanduser(docs))  # noqa: PTH111 (pathlib's raises for an unknown user)
    if docs.strip() and os.path.exists(path):  # noqa: PTH110 (pathlib's raises for a name that is too long)
        return path
    names = ("baseline", *bundled_releases())
    nearest = nearest_release(docs, names)
    hint = f" The nearest bundled release is {nearest}." if nearest else did_you_mean(docs, names)
    raise InputError(
        f"no documents called {docs[:200]!r}: name {', '.join(names)}, a folder of pages or a spec file.{hint}"
    )


def load_stated(docs: str) -> Documents:
    """Only what the documents state themselves."""
    if name := bundled_name(docs):
        return _bundled(name)
    path = documents_path(docs)
    if specfile.is_spec_file(path):
        return specfile.read(path)
    from aclnn_cts.cases.reader.folder import read_pages  # bundled releases load without the reader

    return read_pages(path).documents


@cache
def load_documents(docs: str) -> Documents:
    """`baseline`, a bundled release, a folder of pages, a checkout, one page or a spec file.

    If the documents are those of a CANN release, the nearest bundled release fills in the products that they omit.
    """
    documents = load_stated(docs)
    return with_borrowed(documents, _donors(documents.release))
