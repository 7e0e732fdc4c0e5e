"""The deviations in force for one backend, and what they predict for a call."""

from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.model.case import TRAILING, Case
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.cases.model.environment import TORCH_NPU, Environment
from aclnn_cts.cases.model.products import holds_on
from aclnn_cts.cases.plumbing.textfile import read_text
from aclnn_cts.cases.specs.releases import bundled_releases, nearest_release, release_number
from aclnn_cts.oracles.known.format import MAX_FILE_BYTES, Deviation, KnownFile, Profile
from aclnn_cts.oracles.known.prediction import Compiled, Prediction, combined, outright
from aclnn_cts.oracles.known.scope import GENERIC, CallScope
from aclnn_cts.oracles.operators import all_entry_points, operator_for
from aclnn_cts.oracles.reference.expectation import Expectation, Oracle

__all__ = [
    "Deviation",
    "DeviationInForce",
    "KnownDeviations",
    "Prediction",
    "bundled",
    "deviations_for",
    "read_known",
    "user_file",
]

Origin = Literal["cann", "torch", "user"]
_PARAMETER_SUFFIXES = ("", "_dtypes", "_formats", "_shape")
_FOLDER = Path(__file__).parent / "bundled"


class DeviationInForce(NamedTuple):
    deviation: Deviation
    origin: Origin
    file: str


def matches(name: str, globs: Iterable[str]) -> bool:
    return any(name == glob or (_is_glob(glob) and fnmatchcase(name, glob)) for glob in globs)


def _is_glob(text: str) -> bool:
    return "*" in text or "?" in text or "[" in text


def api_globs(apis: str) -> tuple[str, ...]:
    """`aclnn[Inplace]Abs` stands for both forms."""
    forms = (glob.replace("[Inplace]", form) for glob in apis.split() for form in ("", "Inplace"))
    return tuple(dict.fromkeys(forms)) or ("*",)


class _Page(NamedTuple):
    """The deviations of one entry point on one product."""

    general: list[Compiled]
    by_case: dict[str, list[Compiled]]  # those that list exact case ids, of which `accept` writes thousands


class KnownDeviations:
    def __init__(
        self,
        chosen: Iterable[tuple[Deviation, Origin, KnownFile]] = (),
        notices: tuple[str, ...] = (),
        profiles: Iterable[Profile] = (),
    ) -> None:
        """Earlier deviations go first where several give the same part of a behaviour."""
        self._chosen, self.notices, self._profiles = list(chosen), notices, list(profiles)
        self.entries = [DeviationInForce(deviation, origin, file.name) for deviation, origin, file in self._chosen]
        # Whether passing cases are checked too, to tell when a deviation is fixed.
        self.tracks_fixes = any(entry.origin != "torch" for entry in self.entries)
        self._exclusive = {id(entry.deviation) for entry in self.entries if entry.origin == "cann"}
        self._page = lru_cache(maxsize=2048)(self._new_page)

    def allowed_kinds(self, product: str) -> frozenset[str]:
        """The kinds of mismatch that the product's profile allows."""
        profiles = (profile for profile in self._profiles if holds_on(profile.products, product))
        return frozenset(kind for profile in profiles for kind in profile.allow.split())

    def _new_page(self, api: str, product: str) -> _Page:
        page = _Page([], {})
        for deviation, _, file in self._chosen:
            if holds_on(deviation.products, product) and matches(api, api_globs(deviation.apis)):
                compiled = Compiled(deviation, file, product)
                if deviation.cases and not any(map(_is_glob, deviation.cases)):
                    for case_id in deviation.cases:
                        page.by_case.setdefault(case_id, []).append(compiled)
                else:
                    page.general.append(compiled)
        return page

    def candidates(self, api: str, product: str, case_id: str) -> list[Compiled]:
        general, by_case = self._page(api, product)
        chosen = [each for each in general if not each.deviation.cases or matches(case_id, each.deviation.cases)]
        return by_case[case_id] + chosen if case_id in by_case else chosen

    def known_missing(self, api: str, product: str, result_id: str) -> tuple[str, ...]:
        """The deviations by which an entry point has no symbols, for the check that makes no call."""
        deviations = (each.deviation for each in self.candidates(api, product, result_id) if each.when is None)
        return tuple(deviation.id for deviation in deviations if deviation.state == "missing")

    def hangs(self, oracle: Oracle, case: Case) -> bool:
        """Whether CANN is known never to return. A user's own time-outs are run, so that the report can tell a fix."""
        return any(
            each.when is None or each.when.holds(CallScope(oracle, case, oracle.expect(case)))
            for each in self.candidates(case.api, oracle.product, case.id)
            if each.deviation.state == "timeout" and id(each.deviation) in self._exclusive
        )

    def predictions(
        self, oracle: Oracle, case: Case, expectation: Expectation, inputs: dict[str, Array] | None = None
    ) -> tuple[Prediction, ...]:
        """Only those that differ from the expectation. Without `inputs`, no condition on their elements holds."""
        candidates = self.candidates(case.api, oracle.product, case.id)
        if not candidates:
            return ()
        scope = CallScope(oracle, case, expectation, inputs)
        holding = [each for each in candidates if each.when is None or each.when.holds(scope)]
        partial = [each for each in holding if not each.outright]
        found = []
        for each in holding:
            if each.outright:
                found.append(outright(each, partial, scope))
                # CANN's rules describe one program, so the first that names the whole result settles it.
                if id(each.deviation) in self._exclusive:
                    break
        else:
            found.append(combined(partial, scope))
        return tuple(filter(None, found))


@cache
def shared_names() -> KnownFile:
    """The abbreviations that every file may use."""
    return KnownFile("names.toml", (_FOLDER / "names.toml").read_text(encoding="utf-8"))


@cache
def bundled(origin: Origin) -> tuple[KnownFile, ...]:
    paths = sorted(_FOLDER.rglob(f"{origin}*.toml"), key=lambda path: path.name)
    return tuple(KnownFile(path.name, path.read_text("utf-8"), shared_names().abbreviations) for path in paths)


def read_known(paths: Iterable[str | Path]) -> dict[str, str]:
    """Users' files as `deviations_for` takes them, each checked."""
    texts = {str(path): read_text(Path(path), MAX_FILE_BYTES) for path in paths}
    for name, text in texts.items():
        user_file(name, text)
    return texts


@cache
def vocabulary() -> tuple[frozenset[str], frozenset[str]]:
    """The names that conditions may use, and the operators' variants."""
    specs = (spec for docs in ("baseline", *bundled_releases()) for spec in load_documents(docs).specs.values())
    params = {name + suffix for spec in specs for name in spec.by_name for suffix in _PARAMETER_SUFFIXES}
    operators = filter(None, map(operator_for, all_entry_points()))
    return frozenset({*GENERIC, *TRAILING, *params}), frozenset(name for each in operators for name in each.variants)


@lru_cache(maxsize=16)
def user_file(name: str, text: str) -> KnownFile:
    file = KnownFile(name, text, shared_names().abbreviations)
    file.check(*vocabulary())
    return file


def _in_release(deviation: Deviation, version: str) -> bool:
    return not deviation.releases or release_number(version) in map(release_number, deviation.releases.split())


def _in_series(deviation: Deviation, version: str) -> bool:
    """torch's list names 2.1 for 2.1.0, 2.1.2+cpu and the like."""
    return not deviation.releases or ".".join(version.split(".")[:2]) in deviation.releases.split()


def _inheritance_notices(version: str, files_by_release: dict[str, list[KnownFile]]) -> Iterator[str]:
    for release, files in files_by_release.items():
        if release != version.strip().removeprefix("v"):
            apis = {api for file in files for each in file.deviations for api in api_globs(each.apis)}
            part = f" for {len(apis)} entry points" if len(files_by_release) > 1 else ""
            yield f"There is no evidence on CANN {version}{part}: it inherits the known deviations of {release}."


def deviations_for(environment: Environment, user_files: Mapping[str, str], enabled: bool = True) -> KnownDeviations:
    """`user_files` maps names to texts, because remote workers share no disk.

    Not `enabled` is `--no-known`: no deviation and no profile counts, and neither does torch's list.
    """
    files = [user_file(name, text) for name, text in user_files.items()]
    if not enabled:
        return KnownDeviations()

    def for_backend(each: Deviation | Profile) -> bool:
        if each.backends:
            return matches(environment.backend, each.backends.split())
        return environment.backend not in ("numpy", "torch")  # it is about the library under test

    version = environment.version
    chosen: list[tuple[Deviation, Origin, KnownFile]] = [
        (each, "user", file)
        for file in files
        for each in file.deviations
        if for_backend(each) and _in_release(each, version)
    ]
    if environment.backend in ("torch", TORCH_NPU):
        series = environment.facts.get("torch", version)
        chosen += [
            (each, "torch", file) for file in bundled("torch") for each in file.deviations if _in_series(each, series)
        ]
    files_by_release: dict[str, list[KnownFile]] = {}
    for file in bundled("cann") if environment.has_statuses and release_number(version) else ():
        release = nearest_release(version, file.examined) or version
        later = (release_number(version) or ()) > (release_number(release) or ())
        inherited = (each for each in file.deviations if _in_release(each, release) and not (later and each.mended))
        chosen += [(each, "cann", file) for each in inherited]
        files_by_release.setdefault(release, []).append(file)
    notices = tuple(_inheritance_notices(version, files_by_release))
    known = KnownDeviations(chosen, notices, (each for file in files for each in file.profiles if for_backend(each)))
    # torch_npu may pass other arguments, or call another entry point, so its pass shows no deviation to be mended.
    known.tracks_fixes &= environment.backend != TORCH_NPU
    return known
