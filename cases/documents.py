"""Find the documents that `--docs` names."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path, PurePosixPath

from msgspec.structs import replace

from aclnn_cts.cases.enumeration.selection import matches_op
from aclnn_cts.cases.plumbing.errors import InputError, did_you_mean
from aclnn_cts.cases.specs import specfile
from aclnn_cts.cases.specs.borrowing import with_borrowed
from aclnn_cts.cases.specs.releases import BUNDLED, LATER, bundled_releases, nearest_release, release_number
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


def _with_later(documents: Documents) -> Documents:
    later = _bundled(LATER)
    return replace(
        documents,
        specs=documents.specs | {api: spec for api, spec in later.specs.items() if api not in documents.documented},
        documented=later.documented | documents.documented,
        later=tuple(api for api in later.documented if api not in documents.documented),
    )


def _marked_as_later(documents: Documents) -> Documents:
    """Pages of no known release cannot promise a symbol that only the later pages document."""
    later = tuple(api for api in _bundled(LATER).documented if api in documents.specs)
    marked = {api: replace(documents.specs[api], later=True) for api in later}
    return replace(documents, specs=documents.specs | marked, later=later)


@cache
def load_documents(docs: str) -> Documents:
    """`baseline`, a bundled release, a folder of pages, a checkout, one page or a spec file.

    If the documents are those of a CANN release, the nearest bundled release fills in the products that they omit.
    A bundled release is joined by the pages of ops-transformer.
    """
    stated = load_stated(docs)
    documents = with_borrowed(stated, _donors(stated.release))
    if bundled_name(docs):
        return _with_later(documents) if release_number(stated.release) else documents
    return documents if release_number(stated.release) else _marked_as_later(documents)


__getattr__ = former_names(__name__)
