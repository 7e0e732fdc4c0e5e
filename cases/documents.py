"""Find the documents that `--docs` names."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path, PurePosixPath

from aclnn_cts.cases.enumeration.selection import matches_op
from aclnn_cts.cases.plumbing.errors import InputError, did_you_mean
from aclnn_cts.cases.specs import specfile
from aclnn_cts.cases.specs.borrowing import with_borrowed
from aclnn_cts.cases.specs.releases import BUNDLED, bundled_releases, nearest_release
from aclnn_cts.cases.specs.spec import Documents
from aclnn_cts.moved import former_names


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


def named_after(page: str) -> list[str]:
    """The entry points that a page's file is named after."""
    return re.findall(r"aclnn[A-Za-z0-9]+", PurePosixPath(page).name, re.I)


def broken_pages(documents: Documents, globs: Sequence[str]) -> list[str]:
    """A message for each page that was not read, unless its name shows that the globs do not ask for it."""
    return [
        f"{page}: not read: {cause}"
        for page, cause in documents.broken.items()
        if not named_after(page) or any(matches_op(api, globs) for api in named_after(page))
    ]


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


def load_stated(docs: str, bundling: bool = False) -> Documents:
    """Only what the documents state themselves. `bundling` corrects pages as those of the bundled releases were."""
    if name := bundled_name(docs):
        return _bundled(name)
    path = documents_path(docs)
    if specfile.is_spec_file(path):
        return specfile.read(path)
    from aclnn_cts.cases.reader.folder import read_pages  # bundled releases load without the reader

    return read_pages(path, bundling).documents


@cache
def load_documents(docs: str) -> Documents:
    """`baseline`, a bundled release, a folder of pages, a checkout, one page or a spec file.

    If the documents are those of a CANN release, the nearest bundled release fills in the products that they omit.
    """
    documents = load_stated(docs)
    return with_borrowed(documents, _donors(documents.release))


__getattr__ = former_names(__name__)
