"""How much of what a run planned was judged, and how deeply."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from aclnn_cts.oracles.judging.result import JUDGED, REFERENCE_BACKEND, Outcome
from aclnn_cts.oracles.reference.form import Form
from aclnn_cts.reports.run.records import SYMBOLS, Item, Manifest
from aclnn_cts.reports.text import Words, counted, joined, one_line

# How far a run got with an entry point, the deepest first. The four depths of the operators, and two that fall short.
DEPTHS = {
    "values": Words("by values", "按数值判定"),
    "properties": Words("by properties", "按性质判定"),
    "contract": Words("by contract", "按契约判定"),
    "refusals": Words("by invalid calls alone", "仅按非法调用判定"),
    "symbol": Words("checked only for the symbol", "仅检查符号"),
    "unjudged": Words("not judged", "未判定"),
}
_RANKS = {depth: rank for rank, depth in enumerate(DEPTHS)}
_NOT_JUDGED = ("symbol", "unjudged")


def entry_point_of(item: Item, case_id: str) -> str:
    """The item of symbol checks holds many."""
    return case_id.partition("/")[0] if item.dtype == SYMBOLS else item.api


class Scope:
    """Give it every planned result of a run, or one of each kind in an item."""

    def __init__(self) -> None:
        # By backend and entry point. "values" stands for a judged valid call, until `depths` has the manifest.
        self._reached: defaultdict[str, dict[str, str]] = defaultdict(dict)

    def add(self, item: Item, outcome: Outcome, expect: Form | None, case_id: str = "") -> None:
        if item.dtype == SYMBOLS:
            depth = "unjudged" if outcome == "not-run" else "symbol"
        else:
            depth = "unjudged" if outcome not in JUDGED else "refusals" if expect == "error" else "values"
        reached, api = self._reached[item.backend], entry_point_of(item, case_id)
        if _RANKS[depth] <= _RANKS[reached.get(api, depth)]:
            reached[api] = depth

    def depths(self, manifest: Manifest, backend: str | None = None) -> dict[str, str]:
        """A key of `DEPTHS` for each planned entry point: on one backend, or the deepest on any."""
        depths: dict[str, str] = {}
        for name in self._reached if backend is None else [backend]:
            for api, reached in self._reached.get(name, {}).items():
                depth = max(reached, manifest.entry_point(api).depth, key=_RANKS.__getitem__)
                depths[api] = min(depth, depths.get(api, depth), key=_RANKS.__getitem__)
        return depths

    def counts(self, manifest: Manifest, backend: str | None = None) -> dict[str, int]:
        """Entry points, for every key of `DEPTHS`."""
        counts = Counter(self.depths(manifest, backend).values())
        return {depth: counts[depth] for depth in DEPTHS}

    def _by_backend(self, manifest: Manifest) -> dict[str, dict[str, int]]:
        return {name: self.counts(manifest, name) for name in manifest.plan.backends if name != REFERENCE_BACKEND}

    def headline(self, manifest: Manifest) -> Words:
        counts = self.counts(manifest)
        judged, planned = _judged(counts), sum(counts.values())
        en, zh = (
            f"{judged} of {counted(planned, 'planned entry point')} judged",
            f"计划 {planned} 个接口，已判定 {judged} 个",
        )
        if shard := manifest.plan.shard:
            en, zh = f"{en} in shard {shard[0]}/{shard[1]}", f"{zh}（分片 {shard[0]}/{shard[1]}）"
        parts = [Words(en, zh)]
        for name, own in self._by_backend(manifest).items():
            if (fewer := _judged(own)) < judged:
                parts.append(Words(f"{fewer} of them on {name}", f"其中 {fewer} 个在 {name} 上判定"))
        return joined([*parts, *_counted({"symbol": counts["symbol"]}), *_narrowing(manifest)])

    def sentences(self, manifest: Manifest) -> list[Words]:
        """One for the backends that got equally far."""
        alike: defaultdict[Words, list[str]] = defaultdict(list)
        for name, counts in self._by_backend(manifest).items():
            if any(counts.values()):
                alike[joined(_counted(counts))].append(name)
        return [
            Words(f"Entry points on {', '.join(names)}: {en}.", f"{'、'.join(names)} 上的接口：{zh}。")
            for (en, zh), names in alike.items()
        ]


def _narrowing(manifest: Manifest) -> Iterator[Words]:
    """What makes "planned" less than the entry points' whole level, or was never typed on the command line."""
    plan, left_out = manifest.plan, manifest.deselected
    if filters := one_line(" ".join(filter(None, ["--case" * bool(plan.case_globs), plan.deselection])), 120):
        en, zh = (f" ({counted(left_out, 'item')} left out)", f"（略去 {left_out:,} 项）") if left_out else ("", "")
        yield Words(f"narrowed by {filters}{en}", f"范围经 {filters} 缩小{zh}")
    if plan.explore:
        yield Words("on random calls", "使用随机调用")
    if unreached := plan.explore and plan.explore.unreached:
        yield Words(f"{counted(unreached, 'other entry point')} not explored", f"另有 {unreached:,} 个接口未探索")
    if added := one_line(" ".join(manifest.added_options), 120):
        yield Words(f"with {added} from PYTEST_ADDOPTS", f"{added} 来自 PYTEST_ADDOPTS")


def _judged(counts: dict[str, int]) -> int:
    return sum(count for depth, count in counts.items() if depth not in _NOT_JUDGED)


def _counted(counts: dict[str, int]) -> Iterator[Words]:
    return (Words(f"{n} {DEPTHS[depth].en}", f"{n} 个{DEPTHS[depth].zh}") for depth, n in counts.items() if n)
