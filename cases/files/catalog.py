"""Which entry point a file names, and why the suite cannot run it."""

import re
from functools import cached_property
from typing import NamedTuple

from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.families.traits import Traits, TraitsOf
from aclnn_cts.cases.files.fields import shown
from aclnn_cts.cases.files.named import advice
from aclnn_cts.cases.plumbing.errors import InputError
from aclnn_cts.cases.specs.releases import bundled_releases
from aclnn_cts.cases.specs.spec import Documents, Spec
from aclnn_cts.moved import former_names

_NAME = re.compile(r"\s*(?:aclnn)?(\w{1,120}?)(?:GetWorkspaceSize)?\s*", re.I | re.A)


class CatalogEntry(NamedTuple):
    api: str
    spec: Spec | None = None  # None where the suite cannot run it
    traits: Traits = Traits()
    reason: str = ""
    documented: bool = True  # False: a typo, or a team's own operator


def _by_lower_case(documents: Documents) -> dict[str, str]:
    return {api.lower(): api for api in (*documents.documented, *documents.specs)}


class Catalog:
    def __init__(self, documents: Documents, traits_of: TraitsOf) -> None:
        self._documents, self._traits_of = documents, traits_of
        self._names = _by_lower_case(documents)
        self._entries: dict[str, CatalogEntry] = {}
        self._advice: dict[str, str] = {}

    @cached_property
    def _newest(self) -> Documents:
        releases = bundled_releases()
        return load_documents(releases[-1]) if releases else self._documents

    def find(self, name: object) -> CatalogEntry:
        """In any letter case, with or without `aclnn` before it."""
        if not isinstance(name, str):
            raise InputError(f'an entry point is a name such as "aclnnAbs", not {shown(name)}')
        if name not in self._entries:
            self._entries[name] = self._look_up(name)
        return self._entries[name]

    def typo(self, entry: CatalogEntry) -> InputError:
        """For an entry point that no documents know."""
        if entry.api not in self._advice:
            self._advice[entry.api] = advice(entry.api, self._newest.specs | self._documents.specs)
        return InputError(f"{entry.reason}.{self._advice[entry.api]}")

    def _look_up(self, name: str) -> CatalogEntry:
        match = _NAME.fullmatch(name)
        if not match:
            raise InputError(f"{shown(name)} is not the name of an entry point")
        written, release = f"aclnn{match[1]}", self._documents.release
        api = self._names.get(written.lower()) or _by_lower_case(self._newest).get(written.lower())
        if api is None:
            return CatalogEntry(written, reason=f"the {release} documents have no page for {written}", documented=False)
        spec, traits = self._documents.specs.get(api), self._traits_of(api)
        if traits is not None and spec is not None:
            return CatalogEntry(api, spec, traits)
        if traits is not None and api in self._newest.specs:
            return CatalogEntry(
                api, reason=f"the {release} documents have no spec of {api}: try --docs={self._newest.release}"
            )
        return CatalogEntry(api, reason=f"the suite does not cover {api}")


__getattr__ = former_names(__name__)
