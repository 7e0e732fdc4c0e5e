"""Failures grouped by likely cause.

Failures with one symptom on one backend start as one group. A group is split only where two explanations fit far
better than one, so a fault that spans entry points, dtypes and products stays together.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import reduce
from heapq import nsmallest
from operator import and_, or_
from typing import NamedTuple
from zlib import crc32

from msgspec import Struct

from aclnn_cts.oracles.judging.result import Result
from aclnn_cts.reports.analysis.contrast import Contrast, Split
from aclnn_cts.reports.analysis.vocabulary import Vocabulary
from aclnn_cts.reports.run.records import Item
from aclnn_cts.reports.run.store import Run
from aclnn_cts.reports.text import Words, counted, joined

FEW_GROUPS = 5  # beyond these, only failures that have nothing in common are parted
_MOST_GROUPS = 24
_PASSING_SAMPLE, _FAILING_SAMPLE = 24_000, 3_000
_LEAST_GAIN, _LEAST_SHARE, _SHARP = 12.0, 0.5, 0.8
_VALUE_KINDS = (
    "wrong-values",
    "inaccurate",
    "gross-error",
    "zero-sign",
    "subnormal-flushed",
    "nondeterministic",
    "flaky",
)
_SYMPTOMS = {
    "wrong-values": Words("wrong values", "数值错误"),
    "inaccurate": Words("inaccurate", "精度不足"),
    "gross-error": Words("small, but of the wrong size", "数值虽小但量级错误"),
    "zero-sign": Words("sign of zero lost", "零的符号丢失"),
    "subnormal-flushed": Words("subnormals flushed", "非规格化数被清零"),
    "nondeterministic": Words("not deterministic", "结果不确定"),
    "flaky": Words("flaky", "偶发失败"),
    "wrong-status": Words("wrong status", "返回码错误"),
    "rejected": Words("valid call refused", "合法调用被拒绝"),
    "accepted": Words("invalid call accepted", "非法调用被接受"),
    "stray-write": Words("stray write", "越界写入"),
    "no-executor": Words("success without an executor", "返回成功但未设置执行器"),
    "device-error": Words("device error", "设备错误"),
    "documented-limit": Words("timeout at a documented limit", "在文档注明的限制处超时"),
    "crash": Words("crash", "崩溃"),
    "timeout": Words("timeout", "超时"),
    "missing": Words("symbol missing", "符号缺失"),
}


class Group(NamedTuple):
    backend: str
    title: Words
    symptom: Words
    cases: int
    passing: int | None  # cases that fit the title and pass; None where only a sample was read
    apis: list[str]
    item: Item  # of the smallest case
    smallest: Result

    @property
    def line(self) -> str:
        return f"{self.title.en}: {counted(self.cases, 'case')} ({self.symptom.en} on {self.backend})"


class _Symptom(NamedTuple):
    backend: str
    symptom: str
    status: int | None


class _Look(Struct, gc=False, eq=False):
    """The failures that have exactly the same features, and the smallest of them."""

    mask: int
    item: Item
    size: int
    id: str
    cases: int = 0
    group: int = 0


class _Cluster(NamedTuple):
    symptom_kind: _Symptom
    looks: list[_Look]
    splits: list[Split]


def _symptom_of(backend: str, symptom: str, status: int | None) -> _Symptom:
    if symptom in _VALUE_KINDS:
        return _Symptom(backend, "values", None)
    if symptom in ("wrong-status", "rejected"):
        return _Symptom(backend, "status", status)
    return _Symptom(backend, "timeout" if symptom == "documented-limit" else symptom, None)


def _sample(looks: list[_Look]) -> list[int]:
    """Failures, thinned evenly, but so that no entry point drops out."""
    by_api: defaultdict[str, list[_Look]] = defaultdict(list)
    for look in looks:
        by_api[look.item.api].append(look)
    quota, sample = max(_FAILING_SAMPLE // len(by_api), 8), []
    for _, own in sorted(by_api.items()):
        drawn = nsmallest(quota, own, key=lambda look: (crc32(look.id.encode()), look.item))
        masks = [look.mask for look in drawn for _ in range(min(look.cases, quota))]
        sample += masks[:: -(-len(masks) // quota)]
    return sample


def _pays(split: Split, groups: int) -> bool:
    if split.gain < _LEAST_GAIN or groups >= _MOST_GROUPS:
        return False
    if split.unrelated and max(part.sharpness for part in split.parts) >= _SHARP > split.whole.sharpness:
        return True
    return split.share >= _LEAST_SHARE and groups < FEW_GROUPS


class Triage:
    """Give it the failures of a run, then ask for `groups`, which reads the failing entry points again."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._vocabulary = Vocabulary(run)
        self._looks: defaultdict[_Symptom, dict[int, _Look]] = defaultdict(dict)
        self._failures: list[_Look] = []
        self._others: Counter[tuple[str, str]] = Counter()  # results that may serve as contrast

    def __len__(self) -> int:
        return len(self._failures)

    def add(self, item: Item, failures: Sequence[Result], of: int) -> None:
        """Some of an item's `of` results. Those that did not run have no cause to look for."""
        self._others[item.backend, item.api] += of - len(failures)
        for result in failures:
            if result.outcome != "not-run":
                symptom = result.kind if result.kind and result.outcome != "flaky" else result.outcome
                mask, size = self._vocabulary.describe(item, result, symptom)
                looks = self._looks[_symptom_of(item.backend, symptom, result.status)]
                look = looks.setdefault(mask, _Look(mask, item, size, result.id))
                look.cases += 1
                if (size, result.id) < (look.size, look.id):
                    look.item, look.size, look.id = item, size, result.id
                self._failures.append(look)

    def membership(self) -> list[int]:
        """After `groups`: the group of each failure, in the order given."""
        return [look.group for look in self._failures]

    def _contrast(self, backend: str) -> tuple[Contrast, bool]:
        """Also whether it holds every passing case."""
        symptom_kinds = [looks for symptom_kind, looks in self._looks.items() if symptom_kind.backend == backend]
        apis = {look.item.api for looks in symptom_kinds for look in looks.values()}
        quota = _PASSING_SAMPLE / len(apis)
        vocabulary, passing = Vocabulary(self._run, self._vocabulary.features), []
        wanted = {(backend, api) for api in apis if self._others[backend, api]}
        for batch in self._run.finished_batches(lambda item: (item.backend, item.api) in wanted) if wanted else ():
            # By a hash of the id, so that the order of the batches does not matter.
            limit = (1 << 32) * quota / self._others[backend, batch.item.api]
            passing += [
                vocabulary.describe(batch.item, result)[0]
                for result in batch.results
                if result.outcome in ("pass", "observed") and crc32(result.id.encode()) < limit
            ]
        whole = all(self._others[backend, api] <= quota for api in apis)
        return Contrast(vocabulary.features, passing), whole

    def _clusters(self, backend: str, contrast: Contrast) -> list[_Cluster]:
        def cluster(symptom_kind: _Symptom, looks: list[_Look]) -> _Cluster:
            return _Cluster(symptom_kind, looks, contrast.splits(_sample(looks)))

        symptom_kinds = [symptom_kind for symptom_kind in self._looks if symptom_kind.backend == backend]
        clusters = [cluster(symptom_kind, list(self._looks[symptom_kind].values())) for symptom_kind in symptom_kinds]
        while ripe := [(split, each) for each in clusters for split in each.splits if _pays(split, len(clusters))]:
            split, chosen = max(ripe, key=lambda pair: pair[0].gain)
            clusters.remove(chosen)
            for side in (0, 1):
                clusters.append(
                    cluster(chosen.symptom_kind, [x for x in chosen.looks if x.mask >> split.feature & 1 == side])
                )
        return clusters

    def _group(self, cluster: _Cluster, contrast: Contrast, whole: bool) -> Group:
        masks, cases = [look.mask for look in cluster.looks], sum(look.cases for look in cluster.looks)
        explanation = contrast.explain(reduce(and_, masks), reduce(or_, masks), cases)
        symptom = joined(_SYMPTOMS.get(name, Words(name, name)) for name in explanation.names["symptom"])
        if (status := cluster.symptom_kind.status) is not None:
            symptom = Words(f"{symptom.en}: {status}", f"{symptom.zh}：{status}")
        least = min(cluster.looks, key=lambda look: (look.size, look.id, look.item))
        passing = explanation.passing.bit_count() if whole else None
        apis, smallest = explanation.names["api"], Result(least.id, "fail")
        return Group(
            cluster.symptom_kind.backend, explanation.words, symptom, cases, passing, apis, least.item, smallest
        )

    def groups(self) -> list[Group]:
        """The largest first."""
        found = []
        for backend in sorted({symptom_kind.backend for symptom_kind in self._looks}):
            contrast, whole = self._contrast(backend)
            found += [(self._group(each, contrast, whole), each.looks) for each in self._clusters(backend, contrast)]
        found.sort(key=lambda pair: (-pair[0].cases, pair[0].line))
        for number, (_, looks) in enumerate(found):
            for look in looks:
                look.group = number
        return self._with_details([group for group, _ in found])

    def _with_details(self, groups: list[Group]) -> list[Group]:
        if not groups:
            return []
        wanted = {(group.item, group.smallest.id): group.smallest for group in groups}
        for batch in self._run.finished_batches({group.item for group in groups}.__contains__):
            wanted.update({key: result for result in batch.results if (key := (batch.item, result.id)) in wanted})
        return [group._replace(smallest=wanted[group.item, group.smallest.id]) for group in groups]
