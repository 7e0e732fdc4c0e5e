"""Which calls a profile's kernels stand for, and how much device time each took."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import numpy as np

from aclnn_cts.cases.enumeration.size import is_large
from aclnn_cts.cases.families.kernels import AUXILIARY
from aclnn_cts.cases.files.calls import content_id
from aclnn_cts.cases.files.catalog import Catalog, CatalogEntry
from aclnn_cts.cases.files.profiles.rebuilding import NotRebuilt, Rebuilder
from aclnn_cts.cases.files.profiles.slots import Unreadable, as_passed, as_stored
from aclnn_cts.cases.files.profiles.table import ABSENT, Kind, Table
from aclnn_cts.cases.model.case import Case, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.cases.model.ids import LARGE
from aclnn_cts.cases.model.workload import Kernel, LeftOut, Share, Workload
from aclnn_cts.cases.plumbing.errors import InputError

MOST_REBUILT = 4000  # different kernels, the costliest first
COMMUNICATION = "communication between cards"
THIRD_PARTY = "no documented entry point: a Triton or third-party kernel"
COMPILED = "graph mode or the older compiled path, which makes no aclnn call"
_BEYOND = f"it is not among the {MOST_REBUILT:,} costliest kernels"
_COLLECTIVE = re.compile(r"^hcom|hccl|MoeDistribute|All_?Reduce|All_?Gather|Reduce_?Scatter|Allto_?All", re.I)
_VERSIONS = ("", *(f"V{number}" for number in range(9, 1, -1)))
_AUXILIARY, _OTHER, _MAIN = range(3)
_FORWARD_REACH = 3  # most auxiliary kernels run before their main one


class Call(NamedTuple):
    case: Case
    assumed: tuple[str, ...]


def _stem(name: str) -> str:
    return re.sub(r"^(aclnn)?(inplace)?|(v\d)?d?$", "", name.lower())


def _is_named_for_entry_point(kind: Kind) -> bool:
    return kind.name[:5].lower() == "aclnn"


def _owners(rows: Array, is_main: Array) -> Array:
    """For each of one entry point's rows, the nearest that holds a main kernel."""
    mains = rows[is_main]
    after = np.minimum(np.searchsorted(mains, rows), len(mains) - 1)
    before = mains[np.maximum(after - 1, 0)]
    return np.where(np.abs(mains[after] - rows) <= _FORWARD_REACH * np.abs(rows - before), mains[after], before)


class _Reading:
    def __init__(self, table: Table, catalog: Catalog, product: str) -> None:
        self.kinds, self.catalog, self.product = table.kinds, catalog, product
        self.rows, self.times = np.frombuffer(table.rows, np.uintc).astype(np.int64), np.frombuffer(table.times)
        self._entries = cache(self._find_entries)
        self._rebuilder = cache(lambda entry: Rebuilder(entry.spec, entry.traits, product))
        self._before: dict[str, dict[Tensor, Tensor]] = defaultdict(dict)
        self._after: dict[str, dict[Tensor, Tensor]] = defaultdict(dict)
        for kind in (kind for kind in self.kinds if kind.type.lower() == "transdata"):
            with suppress(Unreadable, ValueError):
                _, (source, *_), (result, *_) = as_stored(kind)
                if source and result:
                    self._before[self.label(kind)].setdefault(result, source)
                    self._after[self.label(kind)].setdefault(source, result)

    def label(self, kind: Kind) -> str:
        """The entry point, or for other kernels their type."""
        if _is_named_for_entry_point(kind):
            return kind.name.partition("_")[0]
        return kind.name if kind.type.lower() in ABSENT else kind.type

    def _find_entries(self, label: str, exact: bool) -> list[CatalogEntry]:
        """A generated operator's row has only its type, which may be that of several versions."""
        found = []
        for version in _VERSIONS[: 1 if exact else None]:
            with suppress(InputError):
                found.append(self.catalog.find(re.sub(r"V\d$", "", label) + version if version else label))
        return [entry for entry in found if entry.documented]

    def entries(self, kind: Kind) -> list[CatalogEntry]:
        return self._entries(self.label(kind), _is_named_for_entry_point(kind))

    def obstacle(self, kind: Kind) -> str:
        """Why no kernel of this name can become a call; empty if one may."""
        if _COLLECTIVE.search(self.label(kind)) or kind.core.upper() in ("HCCL", "COMMUNICATION"):
            return COMMUNICATION
        if not _is_named_for_entry_point(kind) and "#" in kind.name and kind.type.lower() not in ABSENT:
            return COMPILED
        if not (entries := self.entries(kind)):
            return "no page documents this entry point" if _is_named_for_entry_point(kind) else THIRD_PARTY
        if not (specs := [entry.spec for entry in entries if entry.spec]):
            return entries[0].reason
        if not any(self.product in spec.supported for spec in specs):
            return f"its page does not give it to {self.product}: name the profile's card with --product"
        return ""

    def rank(self, kind: Kind) -> int:
        pattern = next((entry.traits.family.main_kernels for entry in self.entries(kind)), "")
        if _stem(kind.type) == _stem(self.label(kind)) or (pattern and re.search(pattern, kind.type, re.I)):
            return _MAIN
        return _AUXILIARY if pattern or AUXILIARY.fullmatch(kind.type) else _OTHER

    def _call_of(self, kernel: Kernel, entry: CatalogEntry, guessed: bool) -> Call:
        assert entry.spec is not None
        args, assumed = self._rebuilder(entry).rebuilt(kernel)
        recipe = LARGE if is_large(Case("", entry.api, args), entry.spec, entry.traits) else "random"
        case = Case(content_id(entry.api, args, recipe, ""), entry.api, args, recipe)
        return Call(case, ("api",) * guessed + assumed)

    def call(self, kind: Kind) -> Call | str:
        """Or why there is none."""
        try:
            kernel = as_passed(as_stored(kind), self._before[self.label(kind)], self._after[self.label(kind)])
        except Unreadable as lack:
            return str(lack)
        objection = ""
        entries = [entry for entry in self.entries(kind) if entry.spec and self.product in entry.spec.supported]
        for entry in entries:
            try:
                return self._call_of(kernel, entry, len(entries) > 1)
            except NotRebuilt as error:
                objection = objection or str(error)
        return "no valid call was found with these shapes" + f" ({objection})" * bool(objection)

    def _rows_by_label(self) -> Iterator[Array]:
        labels = np.unique([self.label(kind).lower() for kind in self.kinds], return_inverse=True)[1][self.rows]
        order = np.argsort(labels, kind="stable")
        return iter(np.split(order, np.flatnonzero(np.diff(labels[order])) + 1))

    def outcomes(self) -> Iterator[tuple[Kind, Call | str, int, float]]:
        """Each kind of main kernel, with how often it ran, and its time with that of its auxiliary kernels."""
        found: list[Call | str] = [self.obstacle(kind) for kind in self.kinds]
        ranks = np.array([_MAIN if found[at] else self.rank(kind) for at, kind in enumerate(self.kinds)])
        groups = list(self._rows_by_label())
        for rows in groups:
            if not ranks[kinds := self.rows[rows]].any():
                ranks[kinds] = _MAIN  # as of a copy, which is nothing but a cast or a slice
        costliest = np.argsort(-np.bincount(self.rows, self.times), kind="stable").tolist()
        for turn, at in enumerate([at for at in costliest if ranks[at] and not found[at]]):
            found[at] = self.call(self.kinds[at]) if turn < MOST_REBUILT else _BEYOND
            ranks[at] = _MAIN if isinstance(found[at], Call) or found[at] == _BEYOND else ranks[at]
        owners = np.empty(len(self.rows), np.int64)
        for rows in groups:
            own = ranks[self.rows[rows]]
            owners[rows] = _owners(rows, own == own.max())
        counts = np.bincount(self.rows[owners == np.arange(len(owners))], minlength=len(self.kinds))
        times = np.bincount(self.rows[owners], self.times, len(self.kinds))
        return ((self.kinds[at], found[at], int(counts[at]), float(times[at])) for at in np.flatnonzero(counts))


def profiled_calls(table: Table, catalog: Catalog, product: str) -> tuple[list[Case], Workload]:
    """The costliest first. A call of two main kernels, each of which gives the same case, counts once."""
    reading = _Reading(table, catalog, product)
    calls: dict[str, Call] = {}
    counts: dict[str | tuple[str, str], Counter[str]] = defaultdict(Counter)
    times: dict[str | tuple[str, str], float] = defaultdict(float)
    for kind, found, count, time in reading.outcomes():
        key = found.case.id if isinstance(found, Call) else (reading.label(kind), found)
        counts[key][kind.type if isinstance(found, Call) else ""] += count
        times[key] += time
        if isinstance(found, Call):
            calls[found.case.id] = found
    order = sorted(times, key=lambda key: (-round(times[key], 9), str(key)))
    ids = [key for key in order if isinstance(key, str)]
    shares = {key: Share(max(counts[key].values()), times[key], calls[key].assumed) for key in ids}
    left_out = tuple(LeftOut(*key, counts[key].total(), times[key]) for key in order if isinstance(key, tuple))
    return [calls[key].case for key in shares], Workload(shares, left_out)
