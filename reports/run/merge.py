"""Join shards and products into one run."""

import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from aclnn_cts.cases.files.calls import to_call
from aclnn_cts.cases.model.environment import Environment
from aclnn_cts.cases.plumbing.errors import InputError
from aclnn_cts.cases.specs.spec import Documents
from aclnn_cts.oracles.judging.result import JUDGED, REFERENCE_BACKEND
from aclnn_cts.reports.run.gate import idle_backends
from aclnn_cts.reports.run.records import FORMAT_VERSION, SYMBOLS, Item, Manifest, Part
from aclnn_cts.reports.run.settings import differences, plan_settings
from aclnn_cts.reports.run.store import Run, RunWriter, claim_folder, locked, pack, utc_stamp

_T = TypeVar("_T")
_NEVER_CALLED = ("product", "skipped", "hazardous", "huge", "unmodelled")  # kinds of `unsupported`
_MAY_DIFFER = ("backends", "products", "shard")


def _union(lists: Iterable[Iterable[_T]]) -> tuple[_T, ...]:
    return tuple(dict.fromkeys(value for values in lists for value in values))


def _parts(run: Run) -> tuple[Part, ...]:
    manifest, plan = run.manifest, run.manifest.plan
    own = Part(run.name, plan.backends, plan.products, manifest.environments, plan.shard, manifest.host)
    return manifest.parts or (own,)


def _disagreements(first: Run, second: Run) -> Iterator[str]:
    for name, one, other in differences(plan_settings(first.manifest), plan_settings(second.manifest)):
        if name.endswith(" content"):
            yield f"the files of {name.removesuffix(' content')} have the same names but differ in content"
        elif name not in _MAY_DIFFER:
            yield f"{name} is {one or 'not given'} in one and {other or 'not given'} in the other"
    for backend, mine in first.manifest.environments.items():
        theirs = second.manifest.environments.get(backend, mine)
        if backend != REFERENCE_BACKEND and mine.version != theirs.version:
            yield f"{backend} is at {mine.version} in one and at {theirs.version} in the other"
        if mine.hardware != theirs.hardware:
            yield f"only one ran {backend} on hardware"


def _check_shards(runs: Sequence[Run]) -> None:
    """Empty shards have no items that could overlap."""
    sharded = [(run, part, part.shard) for run in runs for part in _parts(run) if part.shard]
    for (first, one, shard), (second, other, other_shard) in combinations(sharded, 2):
        same_work = set(one.products) & set(other.products) and set(one.backends) & set(other.backends)
        if same_work and (shard == other_shard or shard[1] != other_shard[1]):
            names = " and ".join("/".join(map(str, each)) for each in (shard, other_shard))
            raise InputError(f"{first.folder} and {second.folder} overlap: they are shards {names}")
        if same_work and first.manifest.is_of_first_release != second.manifest.is_of_first_release:
            why = "two releases of the suite divided the work, each in its own way"
            raise InputError(f"{first.folder} and {second.folder} do not belong together: {why}")


def _check(runs: Sequence[Run]) -> None:
    for first, second in combinations(runs, 2):
        if reasons := "; ".join(_disagreements(first, second)):
            raise InputError(f"{first.folder} and {second.folder} do not belong together: {reasons}")
    _check_shards(runs)
    owners: dict[Item, Run] = {}
    contents: dict[str, tuple[Run, bytes]] = {}
    for run in runs:
        for item in run.items:
            # Shards that explore may each have a turn in one cell.
            work = item if run.manifest.plan.explore else item._replace(case="")
            if (owner := owners.setdefault(work, run)) is not run:
                raise InputError(f"{owner.folder} and {run.folder} overlap: both hold {' '.join(item[:4])}")
        named = {f"the spec of {api}": msgspec.json.encode(spec) for api, spec in run.documents.specs.items()}
        named |= {f"the case {case.id}": msgspec.json.encode(to_call(case)) for case in run.calls}
        # A run keeps all the calls of its entry points. For runs of the first release, nothing else tells.
        ids: defaultdict[str, list[str]] = defaultdict(list)
        for case in run.calls:
            ids[case.api].append(case.id)
        named |= {f"the list of cases of {api}": msgspec.json.encode(sorted(own)) for api, own in ids.items()}
        for name, content in named.items():
            owner, known = contents.setdefault(name, (run, content))
            if known != content:
                raise InputError(f"{owner.folder} and {run.folder} do not belong together: {name} differs")


def _joined_facts(tables: Sequence[dict[str, str]]) -> dict[str, str]:
    return {name: "; ".join(sorted({table[name] for table in tables if name in table})) for name in _union(tables)}


def _environment(alike: Sequence[Environment]) -> Environment:
    return replace(
        alike[0],
        product=alike[0].product if len({each.product for each in alike}) == 1 else None,
        saturating=_union(each.saturating for each in alike),
        devices=_union(each.devices for each in alike),
        facts=_joined_facts([each.facts for each in alike]),
    )


def _manifest(runs: Sequence[Run]) -> Manifest:
    manifests = [run.manifest for run in runs]
    backends, products = _union(m.plan.backends for m in manifests), _union(m.plan.products for m in manifests)
    environments = {
        backend: _environment([each.environments[backend] for each in manifests if backend in each.environments])
        for backend in _union(each.environments for each in manifests)
    }
    entry_points = {api: entry_point for run in runs for api, entry_point in run.entry_points.items()}
    return Manifest(
        FORMAT_VERSION,
        manifests[0].suite,
        min(each.started for each in manifests),
        replace(manifests[0].plan, backends=backends, products=products, shard=None),
        environments,
        _joined_facts([each.host for each in manifests]),
        _union(each.deviations for each in manifests),
        _union(each.notices for each in manifests),
        parts=tuple(part for run in runs for part in _parts(run)),
        entry_points=None if all(each.is_of_first_release for each in manifests) else entry_points,
        contents={name: content for each in manifests for name, content in each.contents.items()},
        deselected=sum(each.deselected for each in manifests),
        added_options=_union(each.added_options for each in manifests),
        workload=manifests[0].workload,
    )


def _copy(run: Run, writer: RunWriter) -> list[str]:
    """Returns what fails the part's own gate and would not show in the whole."""
    judged: defaultdict[str, set[str]] = defaultdict(set)
    called = set()
    for batch in run.finished_batches():
        writer.append(pack(batch))
        if batch.item.dtype != SYMBOLS and any(result.kind not in _NEVER_CALLED for result in batch.results):
            called.add(batch.item.backend)
        if batch.item.dtype != SYMBOLS and any(result.outcome in JUDGED for result in batch.results):
            judged[batch.item.backend].add(batch.item.api)
    if (run.folder / "logs").is_dir():
        logs = claim_folder(writer.folder / "logs", run.name)  # shards from many machines may share one name
        shutil.copytree(run.folder / "logs", logs, symlinks=True, dirs_exist_ok=True)
    # A small shard may have drawn only cases that no machine would call.
    excused = set(run.manifest.plan.backends) - called if run.manifest.plan.shard else set()
    idle = [] if run.manifest.parts else [words.en for words in idle_backends(run, judged, excused)]
    unfinished = [] if run.manifest.finished else ["it never finished"]
    return [f"{run.name}: {problem}" for problem in (*run.manifest.problems, *unfinished, *idle)]


def _refuse_taken(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} already holds something, and a run is never overwritten: name a new folder")


def merge(runs: Sequence[Run], folder: Path | None = None) -> Run:
    """Without a folder, into a new one under results/."""
    if folder:
        _refuse_taken(folder)
    _check(runs)
    for run in runs:
        run.check_whole()
    folder = folder or claim_folder(Path("results"), f"merged-{utc_stamp()}")
    with locked(folder):
        _refuse_taken(folder)
        _join(runs, folder)
    return Run(folder)


def _join(runs: Sequence[Run], folder: Path) -> None:
    documents = Documents(
        runs[0].documents.release,
        {api: spec for run in runs for api, spec in run.documents.specs.items()},
        {api: products for run in runs for api, products in run.documents.documented.items()},
        _union(run.documents.notices for run in runs),
        later=runs[0].documents.later,
    )
    manifest, writer = _manifest(runs), RunWriter(folder)
    writer.start(manifest, documents, {case.id: case for run in runs for case in run.calls}.values())
    writer.write_items([item for run in runs for item in run.items])
    problems = tuple(problem for run in runs for problem in _copy(run, writer))
    finished = max(run.manifest.finished or run.manifest.started for run in runs)
    writer.write_manifest(replace(manifest, problems=problems, finished=finished))
