"""Load the cases in users' files and folders, each file recognised by its content."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from aclnn_cts.cases.enumeration.size import DEFAULT_BUDGET, case_bytes, excess, is_large
from aclnn_cts.cases.families.rulebook import rulebook
from aclnn_cts.cases.families.traits import Traits, TraitsOf
from aclnn_cts.cases.files.calls import digest, from_call, to_call
from aclnn_cts.cases.files.catalog import Catalog, CatalogEntry
from aclnn_cts.cases.files.fields import Unsupported, shown
from aclnn_cts.cases.files.profiles.calls import profiled_calls
from aclnn_cts.cases.files.profiles.derived import DERIVED, derived_table
from aclnn_cts.cases.files.profiles.shares import TIME, is_left_out, left_out, take_share
from aclnn_cts.cases.files.profiles.slots import has_lost_quotes
from aclnn_cts.cases.files.profiles.table import Table, head_text, is_profile, read_table
from aclnn_cts.cases.files.records.jsontext import json_records
from aclnn_cts.cases.files.records.recognise import FORMAT_NAMES, CaseText, NotCases, case_texts
from aclnn_cts.cases.files.records.table import rows
from aclnn_cts.cases.files.vendor import ttk
from aclnn_cts.cases.files.vendor.atk import atk_args, is_atk
from aclnn_cts.cases.files.vendor.ranges import Ranges
from aclnn_cts.cases.model.case import Arg, Case
from aclnn_cts.cases.model.ids import LARGE, parse_id
from aclnn_cts.cases.model.products import PRODUCTS
from aclnn_cts.cases.model.workload import DEFAULT_PRODUCT, Workload, joined
from aclnn_cts.cases.plumbing.errors import InputError
from aclnn_cts.cases.plumbing.folders import listing, some_of
from aclnn_cts.cases.plumbing.garbage import without_collecting
from aclnn_cts.cases.specs.spec import Documents, Spec

__all__ = ["DEFAULT_BUDGET", "LoadedCases", "case_bytes", "each_call", "holds_workload", "load_cases"]


class LoadedCases(Struct):
    cases: list[Case] = []  # unique by id and product
    problems: list[str] = []  # "file:line: cause" for each bad row
    notices: list[str] = []
    workload: Workload | None = None  # from profiles, and from calls that carry their time


def _entry_of(call: Any, catalog: Catalog) -> CatalogEntry:
    if isinstance(call, InputError):
        raise call
    if not isinstance(call, dict) or "api" not in call:
        raise InputError(f'a call is an object with "api" and "args", not {shown(call)}')
    entry = catalog.find(call["api"])
    if not entry.documented and not call.get("skip"):
        raise catalog.typo(entry)
    call["api"] = entry.api
    return entry


def _sized(call: dict[str, Any], entry: CatalogEntry) -> Case:
    """One that names no recipe gets that for its size. Pointwise calls are judged piece by piece at any."""
    case = from_call(call, entry.spec)
    if call.get("recipe") or case.skip or entry.spec is None or entry.traits.family.in_pieces:
        return case
    return from_call(call | {"recipe": LARGE}, entry.spec) if is_large(case, entry.spec, entry.traits) else case


def each_call(
    text: str, name: str, documents: Documents, traits_of: TraitsOf = lambda api: Traits()
) -> Iterator[tuple[int, Case | InputError]]:
    """Every call of a call file with its line, in order. A case has a spec in `documents` and is not skipped."""
    catalog = Catalog(documents, traits_of)
    for line, call in json_records(text):
        try:
            if take_share(call) and is_left_out(call):
                continue
            entry = _entry_of(call, catalog)
            if entry.spec is None or call.get("skip"):
                raise Unsupported(str(call.get("skip") or entry.reason))
            yield line, _sized(call, entry)
        except InputError as error:
            yield line, type(error)(f"{name}:{line}: {error}")


def _id_part(label: object) -> str:
    """Only characters of ids; a digest stands for what had to go, so that Chinese labels stay apart."""
    whole = isinstance(label, float) and label.is_integer()
    text = unicodedata.normalize("NFC", f"{label:.0f}" if whole else str(label).strip())
    part = re.sub(r"[^A-Za-z0-9_.+-]+", "_", text)[:100]
    return part if text.isascii() and len(text) <= 100 else f"{part.strip('_')}-{digest(text)[:8]}".lstrip("-")


def _content(case: Case) -> str:
    return repr(to_call(replace(case, product=None, skip="")))


def _named(case: Case) -> Case:
    """An id that the file gives, made safe and kept from passing for another call's."""
    try:
        spelled = parse_id(case.id)
    except InputError:
        parts = case.id.removeprefix(f"{case.api}/").split("/")
        return replace(case, id="/".join([case.api, *(":".join(map(_id_part, part.split(":"))) for part in parts)]))
    if replace(spelled, product=case.product) != case and not case.skip and _content(spelled) != _content(case):
        raise InputError('the id spells out another call: remove "id", and the call gets its own')
    return case


def _refusals(args: dict[str, Arg], spec: Spec, traits: Traits, products: Sequence[str]) -> Iterator[str]:
    """The vendor's formats state no expected error, so whoever wrote the case meant it to succeed."""
    refusing: dict[str, list[str]] = {}
    for product in filter(spec.products.get, products):
        broken = rulebook(spec, traits, product).check(args).broken
        if rule := next((check.rule for check in broken if check.rule.status), None):
            refusing.setdefault(rule.says, []).append(product)
    for says, where in refusing.items():
        yield f"a refusal is expected on {', '.join(where)}, since by the documents {says}"


class _Loader:
    def __init__(self, catalog: Catalog, budget: int | None, seed: int, products: Sequence[str]) -> None:
        self.catalog, self.budget, self.seed, self.products = catalog, budget, seed, products
        self.loaded = LoadedCases()
        self._by_id: dict[str, list[Case]] = {}
        self.empty: list[str] = []  # files and sheets of ours without a record
        self._done: set[str] = set()
        self._workloads: list[Workload] = []
        self._labels: dict[str, int] = {}
        self._notes: dict[str, list[int]] = {}  # of the file in hand: the lines that each note concerns

    def cases(self) -> list[Case]:
        return [case for same_id in self._by_id.values() for case in same_id]

    def _add(self, case: Case, entry: CatalogEntry, line: int) -> None:
        if not case.skip and (reason := excess(case, entry.spec, entry.traits, self.budget)):
            case = replace(case, skip=reason)
        earlier = self._by_id.setdefault(case.id, [])
        if earlier and earlier[0].args is not case.args and _content(earlier[0]) != _content(case):
            raise InputError(f"an earlier, different call has the id {case.id[:200]}")
        if any(other.product in (None, case.product) for other in earlier):
            self._notes.setdefault("a call that was already given runs once", []).append(line)
        else:
            earlier[:] = [*earlier, case] if case.product else [case]

    def _record(self, record: Any, line: int) -> None:
        timed = take_share(record)
        if timed and is_left_out(record):
            self._workloads.append(Workload({}, (left_out(record, timed[0]),), timed[1]))
        elif (case := self._call(record, line)) and timed:
            self._workloads.append(Workload({case.id: timed[0]}, (), timed[1]))

    def _call(self, call: Any, line: int) -> Case:
        entry = _entry_of(call, self.catalog)
        if type(call.get("id")) is int:
            call["id"] = str(call["id"])
        try:
            if entry.spec is None and not call.get("skip"):
                raise Unsupported(entry.reason)
            case = _sized(call, entry)
        except Unsupported as reason:
            content = repr([call.get(key) for key in ("args", "recipe", "sequence")])
            case_id = call.get("id") or f"{entry.api}/call-{digest(content)}"
            case = from_call(call | {"id": case_id, "args": {}, "skip": str(reason)}, None)
        case = _named(case) if call.get("id") else case
        self._add(case, entry, line)
        return case

    def workload(self) -> Workload | None:
        return joined(self._workloads) if self._workloads else None

    def read_kernels(self, place: str, table: Table, derived: bool = False) -> None:
        product = DEFAULT_PRODUCT if DEFAULT_PRODUCT in self.products else self.products[0]
        cases, workload = profiled_calls(table, self.catalog, product)
        for case in cases:
            self._add(case, self.catalog.find(case.api), 0)
        self._workloads.append(replace(workload, derived=derived))
        if unquoted := next((kind for kind in table.kinds if has_lost_quotes(kind)), None):
            self.loaded.notices.append(
                f"{place}:{unquoted.line}: a shape has lost its quotes, and a spreadsheet may have made 12,128 into"
                " 12128: use the profiler's own file if you can"
            )

    def _vendor_case(
        self,
        entry: CatalogEntry,
        label: str,
        line: int,
        build: Callable[[Spec, Ranges], dict[str, Arg]],
        products: Callable[[set[str]], list[str | None]] = lambda notes: [None],
    ) -> None:
        case_id = base = f"{entry.api}/{label}"
        while case_id in self._by_id:
            self._labels[base] = self._labels.get(base, 1) + 1
            case_id = f"{base}-{self._labels[base]}"
        ranges, args, skip = Ranges(case_id, self.seed), {}, entry.reason
        chosen: list[str | None] = [None]
        try:
            chosen = products(ranges.notes)
            if entry.spec:
                args = build(entry.spec, ranges)
                run_on = [product for product in self.products if product in chosen or None in chosen]
                ranges.notes.update(_refusals(args, entry.spec, entry.traits, run_on))
        except Unsupported as reason:
            skip = str(reason)
        for product in chosen:
            self._add(Case(case_id, entry.api, args, product=product, skip=skip), entry, line)
        for note in sorted(ranges.notes):
            self._notes.setdefault(note, []).append(line)

    def _atk(self, record: dict[str, Any], stem: str, position: int, line: int) -> None:
        label, name = _id_part(record.get("id", position)), record.get("aclnn_name")
        try:
            entry = self.catalog.find(name) if name else CatalogEntry("unnamed", reason="the case has no aclnn_name")
            self._vendor_case(
                entry, f"{stem}/{label}", line, lambda spec, ranges: atk_args(record, spec, entry.traits, ranges)
            )
        except InputError as error:
            raise InputError(f"case {label}: {error}") from None

    def _ttk(self, row: ttk.Row | InputError, stem: str, position: int, line: int) -> None:
        if isinstance(row, InputError):
            raise row
        name = row.get("api_name", "").lstrip("# ")
        if not name.lower().startswith("aclnn"):
            raise InputError(f"api_name is {shown(row.get('api_name', ''))}, not an aclnn entry point")
        entry, cells = self.catalog.find(name), {}
        if name != row["api_name"]:
            entry = CatalogEntry(entry.api, reason="the row is commented out")
        elif ttk.is_enabled(row):
            cells = ttk.read_cells(row)
        else:
            entry = CatalogEntry(entry.api, reason="the row is disabled by is_enabled")
        self._vendor_case(
            entry,
            f"{stem}/{_id_part(row.get('testcase_name', f'row{position + 1}'))}",
            line,
            lambda spec, ranges: ttk.ttk_args(row, cells, spec, ranges),
            lambda notes: ttk.products_of(row, notes),
        )

    def _read_text(self, place: str, stem: str, source: CaseText) -> None:
        text, header, _ = source
        self._notes = {}
        if header:
            try:
                self.loaded.notices += [f"{place}:{header.line}: {notice}" for notice in ttk.check_header(header)]
            except InputError as error:
                self.loaded.problems.append(f"{place}:{header.line}: {error}")
                return
        records: Iterable[tuple[int, Any]] = rows(text, header) if header else json_records(text)
        position = -1
        for position, (line, record) in enumerate(records):
            try:
                if header:
                    self._ttk(record, stem, position, line)
                elif is_atk(record):
                    self._atk(record, stem, position, line)
                else:
                    self._record(record, line)
            except InputError as error:
                self.loaded.problems.append(f"{place}:{line}: {error}")
        if position < 0:
            self.empty.append(place)
        for note, lines in self._notes.items():
            count = "1 case" if len(lines) == 1 else f"{len(lines)} cases, the first on this line"
            self.loaded.notices.append(f"{place}:{lines[0]}: {note} ({count})")

    def read_file(self, path: Path, named: bool) -> None:
        """The first sheet's ids are those that its CSV file would give."""
        if (real := os.path.realpath(path)) in self._done:
            return
        if is_profile(path):
            self._done.add(real)
            self.read_kernels(str(path), read_table(path))
            return
        sources, other_sheets = case_texts(path, named)
        self._done.add(real)
        for source in sources:
            stem = _id_part(path.stem) + f"/{_id_part(source.sheet)}" * (source is not sources[0])
            self._read_text(f"{path}[{source.sheet}]" if source.sheet else str(path), stem, source)
        if other_sheets:
            self.loaded.notices.append(
                f"{path}: passed over, as no TTK aclnn table: the sheets {some_of(other_sheets)}"
            )

    def read_folder(self, folder: Path) -> None:
        files, hidden = listing(folder)
        others = []
        for file in files:
            try:
                self.read_file(file, named=False)
            except NotCases:
                others.append(file)
            except InputError as error:
                self.loaded.problems.append(str(error))
        if len(others) == len(files):
            raise InputError(f"{folder}: the folder holds no {FORMAT_NAMES}")
        # Those that most look like cases are named first.
        others.sort(key=lambda file: not file.suffix.lower().startswith((".json", ".csv", ".xls", ".gz", ".zip")))
        for paths, why in ((others, f"no {FORMAT_NAMES}"), (hidden, "hidden, or no ordinary file")):
            if names := [str(path.relative_to(folder)) for path in paths]:
                self.loaded.notices.append(f"{folder}: passed over, as {why}: {some_of(names)}")


def _derived_name(path: Path) -> str:
    """A file of the same name wins."""
    return name if (name := str(path).lower()) in DERIVED and not path.exists() else ""


def holds_workload(given: Path | str) -> bool:
    """Without loading it: a derived workload, a profile, a call file that was made of one, or a folder with either."""
    path = Path(os.path.expanduser(given))  # noqa: PTH111 (as below)
    files = listing(path).files if os.path.isdir(path) else [path]  # noqa: PTH112 (as below)
    return bool(_derived_name(path)) or any(f'"{TIME}"' in head_text(file) or is_profile(file) for file in files)


@without_collecting()
def load_cases(
    paths: Iterable[Path | str],
    documents: Documents,
    traits_of: TraitsOf,
    budget_bytes: int | None = None,
    seed: int = 0,
    products: Sequence[str] = PRODUCTS,
) -> LoadedCases:
    """A bad row becomes a problem. A path that holds no cases at all raises InputError."""
    loader = _Loader(Catalog(documents, traits_of), budget_bytes, seed, products)
    for path in (Path(os.path.expanduser(path)) for path in paths):  # noqa: PTH111 (pathlib's raises for an unknown user)
        if name := _derived_name(path):
            loader.read_kernels(name, derived_table(name), derived=True)
        elif os.path.isdir(path):  # noqa: PTH112 (pathlib's raises for a name that is too long)
            loader.read_folder(path)
        else:
            loader.read_file(path, named=True)
    cases, workload = loader.cases(), loader.workload()
    if not cases and not workload and not loader.loaded.problems:
        raise InputError(f"the case files hold no case: {some_of(loader.empty)}")
    problems = [*loader.loaded.problems, *(f"{place}: it holds no case" for place in loader.empty)]
    return replace(loader.loaded, cases=cases, problems=problems, workload=workload)
