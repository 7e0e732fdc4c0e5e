"""Whether a run passes, and the few lines that say so."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from aclnn_cts.oracles.result import FAILING, OUTCOMES, REFERENCE_BACKEND
from aclnn_cts.reports.records import SYMBOLS, Manifest
from aclnn_cts.reports.store import Run
from aclnn_cts.reports.tally import UNCHECKED, Tally
from aclnn_cts.reports.text import Words, counted, indented, joined, some, verbatim
from aclnn_cts.reports.triage import Group

STANDIN_BACKEND = "standin"
_MOST_LINES = 5


def absent_shards(manifest: Manifest) -> Iterator[Words]:
    present: defaultdict[tuple[str, int], set[int]] = defaultdict(set)
    for part in manifest.parts:
        if part.shard:
            present[f"{','.join(sorted(part.products))} ({','.join(sorted(part.backends))})", part.shard[1]].add(
                part.shard[0]
            )
    for (scope, total), numbers in present.items():
        if absent := [f"{number}/{total}" for number in range(1, total + 1) if number not in numbers]:
            names = some(absent, 32)
            yield Words(f"absent shards of {scope}: {names.en}", f"{scope} 缺少分片：{names.zh}")


def defects(run: Run, judged: Mapping[str, set[str]]) -> Iterator[Words]:
    """What fails the gate whatever the cases did. `judged` holds the entry points that each backend judged."""
    manifest = run.manifest
    if run.damage:
        yield verbatim(run.damage)
    yield from map(verbatim, manifest.problems)
    yield from absent_shards(manifest)
    if not manifest.finished:
        yield Words("the run never finished", "运行未结束")
    yield from idle_backends(run, judged)


def idle_backends(run: Run, judged: Mapping[str, set[str]]) -> Iterator[Words]:
    manifest = run.manifest
    sharded = manifest.plan.shard is not None and run.collected
    if not run.items and not sharded:
        yield Words("nothing was planned", "没有计划任何用例")
        return
    planned = {item.backend for item in run.items if item.dtype != SYMBOLS}
    for backend in manifest.plan.backends:
        if backend != REFERENCE_BACKEND and not judged.get(backend) and (backend in planned or not sharded):
            yield Words(f"{backend} judged no case", f"{backend} 没有判定任何用例")


def evidence(manifest: Manifest, judged: Mapping[str, set[str]]) -> tuple[bool, Words]:
    """Whether the run says anything about an NPU, and a sentence on it."""
    cards = [
        f"{name}, CANN {environment.version}"
        for name, environment in manifest.environments.items()
        if environment.hardware and judged.get(name)
    ]
    if cards:
        scope = f"{'; '.join(cards)}, {', '.join(manifest.plan.products)}"
        return True, Words(f"Hardware evidence: {scope}.", f"硬件证据：{scope}。")
    en, zh = "No hardware evidence: no case was judged on an NPU.", "没有硬件证据：没有任何用例在 NPU 上判定。"
    if STANDIN_BACKEND in manifest.plan.backends:
        en, zh = f"{en} The stand-in is a CPU imitation of CANN.", f"{zh}standin 只是在 CPU 上模拟的 CANN。"
    return False, Words(en, zh)


def outcome_counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{counts[outcome]:,} {outcome}" for outcome in OUTCOMES if counts.get(outcome)) or "nothing"


def abridged(lines: Sequence[str], most: int = _MOST_LINES) -> list[str]:
    return [*lines[:most], *([f"  and {len(lines) - most:,} more"] if len(lines) > most else [])]


@dataclass
class Summary:
    run: Run
    tally: Tally
    groups: list[Group]

    @cached_property
    def totals(self) -> Counter[str]:
        return sum(self.tally.outcomes.values(), Counter())

    @cached_property
    def defects(self) -> list[Words]:
        return list(defects(self.run, self.tally.judged))

    @cached_property
    def reasons(self) -> list[Words]:
        """Why the gate fails; empty when it passes."""
        reasons = []
        if failed := sum(self.totals[outcome] for outcome in FAILING - {"not-run"}):
            reasons.append(Words(f"{counted(failed, 'case')} failed", f"{failed:,} 个用例失败"))
        if unrun := self.totals["not-run"]:
            reasons.append(Words(f"{counted(unrun, 'case')} did not run", f"{unrun:,} 个用例未运行"))
        return reasons + self.defects

    @property
    def passed(self) -> bool:
        return not self.reasons

    @cached_property
    def scope(self) -> Words:
        judged = len(set().union(*self.tally.judged.values()))
        planned = len({item.api for item in self.run.items if item.dtype != SYMBOLS})
        en, zh = (
            f"{judged} of {counted(planned, 'planned entry point')} judged",
            f"计划 {planned} 个接口，已判定 {judged} 个",
        )
        if shard := self.run.manifest.plan.shard:
            en, zh = f"{en} in shard {shard[0]}/{shard[1]}", f"{zh}（分片 {shard[0]}/{shard[1]}）"
        return Words(en, zh)

    @property
    def evidence(self) -> tuple[bool, Words]:
        """With what went unchecked, which bounds it."""
        hardware, sentence = evidence(self.run.manifest, self.tally.judged)
        gaps = (
            Words(
                f"{name}: {counted(count, 'case')} {UNCHECKED[why].en}.",
                f"{name}：{count:,} 个用例{UNCHECKED[why].zh}。",
            )
            for name, reasons in self.tally.unchecked.items()
            for why, count in reasons.items()
        )
        return hardware, joined([sentence, *gaps], " ", "")

    def _deviation_lines(self) -> Iterator[str]:
        seen = self.tally.deviations
        for standing, label in (("fixed", "fixed"), ("different", "failing differently")):
            if names := [f"{name} ({counts[standing]:,})" for name, counts in seen.items() if counts[standing]]:
                yield f"Known deviations {label}: {some(names).en}"
        # Bundled rules idle in any narrow run; only the user's own want tidying.
        if idle := [each.id for each in self.run.manifest.deviations if each.origin == "user" and each.id not in seen]:
            yield f"Known deviations matching nothing: {some(idle).en}"

    def lines(self) -> list[str]:
        reasons = [f"  {reason.en}" for reason in self.reasons]
        lines = [f"{'PASS' if self.passed else 'FAIL'}: {self.scope.en}", *abridged(reasons)]
        for backend in self.run.manifest.plan.backends:
            lines.append(f"{backend}: {outcome_counts(self.tally.outcomes.get(backend, {}))}")
        lines.append(self.evidence[1].en)
        if self.groups:
            lines += ["Failures by likely cause:", *abridged([f"  {group.line}" for group in self.groups])]
        lines += self._deviation_lines()
        return indented(lines)
