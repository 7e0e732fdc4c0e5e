"""Pair two runs case by case and decide: adopt or hold."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from sys import intern
from typing import NamedTuple

from aclnn_cts.cases.plumbing.errors import InputError
from aclnn_cts.cases.plumbing.output import real_path
from aclnn_cts.moved import former_names
from aclnn_cts.oracles.judging.result import FAILING, JUDGED, REFERENCE_BACKEND, Result
from aclnn_cts.reports.analysis.timing import THRESHOLD
from aclnn_cts.reports.analysis.triage import Triage
from aclnn_cts.reports.diff.change import (
    CATEGORIES,
    HOLDS,
    SPEED_HOLDS,
    Change,
    ChangedCase,
    classify,
    expectation_text,
    ran,
    rounding_explains,
    state_text,
)
from aclnn_cts.reports.diff.speed import Speed
from aclnn_cts.reports.diff.waivers import Waiver, Waiving
from aclnn_cts.reports.run.gate import absent_shards, defects, evidence
from aclnn_cts.reports.run.records import SYMBOLS, Item
from aclnn_cts.reports.run.scope import Scope, entry_point_of
from aclnn_cts.reports.run.settings import SELECTION, claims_of, differences, settings
from aclnn_cts.reports.run.store import BatchIndex, Run, mildness
from aclnn_cts.reports.text import Words, counted, joined

_WORTH_A_LOOK = (
    "newly-known",
    "status-changed",
    "accuracy-drift",
    "reading-changed",
    "output-changed",
    "failing-differently",
    "rejudged",
    "not-comparable",
)
_Key = tuple[str, str, str]  # id, product, backend


class Row(NamedTuple):
    """The cases of one entry point and backend that changed in the same way."""

    entries: list[ChangedCase]

    @property
    def products(self) -> list[str]:
        return sorted({entry.product for entry in self.entries})

    @property
    def dtypes(self) -> list[str]:
        return sorted({entry.dtype for entry in self.entries})

    @property
    def is_drift(self) -> bool:
        return self.entries[0].category == "accuracy-drift"

    @property
    def transition(self) -> tuple[str, str]:
        first = self.entries[0]
        if self.is_drift:
            return f"{first.old_ulp or 0:.3g} ULP", f"{first.new_ulp or 0:.3g} ULP"
        return first.old, first.new


def _entry(item: Item, case_id: str, change: Change, old: Result | None, new: Result | None) -> ChangedCase:
    texts = [state_text(result) for result in (old, new)]
    if change.category == "expectation-changed":
        texts = [f"{expectation_text(result)}: {text}" for result, text in zip((old, new), texts, strict=True)]
    statuses = (old.status if old else None), (new.status if new else None)
    ulps = (old.ulp if old else None), (new.ulp if new else None)
    place = entry_point_of(item, case_id), item.product, item.dtype, item.backend
    return ChangedCase(case_id, *place, *change, intern(texts[0]), intern(texts[1]), *statuses, *ulps)


def _results(index: BatchIndex, api: str) -> dict[_Key, tuple[Item, Result]]:
    results: dict[_Key, tuple[Item, Result]] = {}
    for batch in index.batches(api):
        for result in batch.results:
            # numpy only repeats the expectation, so it matters only where it did not get that far.
            if batch.item.backend != REFERENCE_BACKEND or result.outcome in FAILING:
                key = result.id, batch.item.product, batch.item.backend
                if key not in results or mildness(result) < mildness(results[key][1]):
                    results[key] = batch.item, result
    return results


class Diff:
    def __init__(
        self, old: Run, new: Run, waivers: Iterable[tuple[str, Waiver]] = (), threshold: float = THRESHOLD
    ) -> None:
        self.old, self.new, self._waiving = old, new, Waiving(waivers)
        self.differences = differences(settings(old.manifest), settings(new.manifest))
        self.entries: list[ChangedCase] = []
        self.paired = self.still_failing = self._unrun = self._failing = self._old_unrun = 0
        self._judged: defaultdict[str, set[str]] = defaultdict(set)
        self._triage, self._scope = Triage(new), Scope()
        self.speed = Speed(old.manifest, new.manifest, threshold)
        indexes = BatchIndex(old), BatchIndex(new)
        for api in sorted(indexes[0].entry_points | indexes[1].entry_points):
            self._compare(api, *(_results(index, api) for index in indexes))
        if damage := old.damage or new.damage:
            raise InputError(f"cannot compare: {damage}")
        self.entries += map(self._waiving.applied, self.speed.changes)
        self.groups, self.waivers = self._triage.groups(), self._waiving.standings()

    def _note(self, item: Item, case_id: str, change: Change, old: Result | None, new: Result | None) -> ChangedCase:
        self.entries.append(self._waiving.applied(_entry(item, case_id, change, old, new)))
        return self.entries[-1]

    def _compare(self, api: str, olds: dict[_Key, tuple[Item, Result]], news: dict[_Key, tuple[Item, Result]]) -> None:
        same_data, same_judge = self._same("seed"), self._same("suite", "precision") and not self._across_releases
        specs = (run.documents.specs.get(api) for run in (self.old, self.new))
        varies = any(spec is not None and spec.deterministic is False for spec in specs)
        regressed: defaultdict[Item, list[Result]] = defaultdict(list)
        for key, (item, new) in news.items():
            old = olds[key][1] if key in olds else None
            self.paired += ran(old) and ran(new)
            self._unrun += new.outcome == "not-run" and not ran(old)
            self._scope.add(item, new.outcome, new.expect, new.id)
            if new.outcome in JUDGED and item.dtype != SYMBOLS:
                self._judged[item.backend].add(api)
            self._failing += new.outcome in FAILING
            if old and (old.timing or new.timing):
                self.speed.add(item, old, new)
            change = classify(old, new, same_data, same_judge)
            if varies and change and old and rounding_explains(change, old, new):
                change = None
            if change and self._note(item, new.id, change, old, new).regression and new.outcome in FAILING:
                regressed[item].append(new)
            if ran(new) and new.outcome in FAILING and not (change and change.regression):
                self.still_failing += 1
        for item, size in Counter(item for item, _ in news.values()).items():
            self._triage.add(item, regressed[item], size)
        # Other documents enumerate other cases. That is no loss where the same selection still ran on the product.
        rewritten = claims_of(self.old.documents.specs.get(api)) != claims_of(self.new.documents.specs.get(api))
        excused = rewritten and not self.new.manifest.plan.case_files and self._same(*SELECTION)
        still_run = {key[1:] for key, (_, new) in news.items() if ran(new)}
        # Chance may pass an entry point over. One that had its turn and could not run is lost.
        by_chance, lost = self._explored_alike, {key[1:] for key in news} - still_run
        for key, (item, old) in olds.items():
            self._old_unrun += old.outcome == "not-run"
            if old.for_timing and not self.new.manifest.plan.time:
                continue
            if key not in news and (not by_chance or key[1:] in lost) and (change := classify(old, None)):
                change = Change("expectation-changed") if excused and key[1:] in still_run else change
                self._note(item, old.id, change, old, None)

    def _same(self, *names: str) -> bool:
        return not any(difference.name in names for difference in self.differences)

    @property
    def _across_releases(self) -> bool:
        return self.old.manifest.is_of_first_release != self.new.manifest.is_of_first_release

    @property
    def _explored_alike(self) -> bool:
        both = self.old.manifest.plan.explore and self.new.manifest.plan.explore
        return bool(both) and self._same("--op", "products", "backends", "pytest filters")

    @property
    def only_drew_apart(self) -> bool:
        """Both runs explored, and nothing holds but that chance gave them no case in common."""
        return self._explored_alike and not self.paired and len(self.holds) == 1

    @cached_property
    def counts(self) -> dict[str, int]:
        counts = Counter(entry.category for entry in self.entries)
        return {category: counts[category] for category in CATEGORIES}

    @cached_property
    def _model_shares(self) -> dict[str, float]:
        workload = self.new.manifest.workload or self.old.manifest.workload
        total = workload.time if workload else 0
        return {case_id: share.time / total for case_id, share in workload.calls.items()} if workload and total else {}

    def model_share(self, entries: Sequence[ChangedCase]) -> float:
        """Of the workload's device time, in these cases."""
        shares = self._model_shares
        return sum(shares.get(case_id, 0) for case_id in {entry.id for entry in entries}) if shares else 0

    @cached_property
    def rows(self) -> dict[str, list[Row]]:
        """By category. Regressions lead, then the most of a model's time, the worst drift and the largest rows."""
        alike: defaultdict[tuple[object, ...], list[ChangedCase]] = defaultdict(list)
        for entry in sorted(
            self.entries,
            key=lambda entry: (-self.model_share([entry]), -(entry.new_ulp or 0), len(entry.id), entry[:5]),
        ):
            manner = (
                (entry.dtype, entry.regression, entry.waiver)
                if entry.category == "accuracy-drift"
                else (entry.regression, entry.waiver, entry.old, entry.new)
            )
            alike[entry.category, entry.api, entry.backend, manner].append(entry)
        rows = [Row(entries) for entries in alike.values()]
        rows.sort(
            key=lambda row: (
                not row.entries[0].regression,
                -self.model_share(row.entries),
                0 if row.is_drift else -len(row.entries),
            )
        )
        return {name: [row for row in rows if row.entries[0].category == name] for name in CATEGORIES}

    @cached_property
    def holds(self) -> list[Words]:
        regressions = Counter(entry.category for entry in self.entries if entry.regression)
        holds = [self._hold(name, regressions[name]) for name in HOLDS if regressions[name]]
        if self._unrun:
            holds.append(_cases(self._unrun, Words("planned but not run", "已计划但未运行")))
        if not self.paired:
            en, zh = (": explore with one --seed", "：请用同一 --seed 探索") if self._explored_alike else ("", "")
            holds.append(Words(f"the runs have no case in common{en}", f"两次运行没有共同的用例{zh}"))
        if lost := [name for name in self._judged if _on_hardware(self.old, name) and not _on_hardware(self.new, name)]:
            holds.append(Words(f"{lost[0]} no longer runs on hardware", f"{lost[0]} 不再在硬件上运行"))
        return holds + [Words(f"new run: {en}", f"新运行：{zh}") for en, zh in defects(self.new, self._judged)]

    def _hold(self, category: str, count: int) -> Words:
        cases = _cases(count, HOLDS[category])
        if category not in SPEED_HOLDS:
            return cases
        holding = [entry for entry in self.entries if entry.regression and entry.category == category]
        return joined((cases, self.speed.culprits(holding)), ": ", "：")

    @property
    def adopt(self) -> bool:
        """Nothing holds the new run. That is the exit status; the heading also asks for `gate_passed`."""
        return not self.holds

    @property
    def gate_passed(self) -> bool:
        """Of the new run."""
        return not self._failing and not any(defects(self.new, self._judged))

    @property
    def heading(self) -> Words:
        if self.holds:
            return Words("HOLD", "暂缓")
        return Words("ADOPT", "采用") if self.gate_passed else Words("REVIEW", "待审")

    @cached_property
    def waived(self) -> int:
        return sum(bool(entry.waiver) for entry in self.entries)

    @property
    def reasons(self) -> list[Words]:
        """What becomes of the model's time leads, unless a worse thing holds."""
        first, *others = self.holds or self._reassurances()
        worse = self.holds and {each.category for each in self.entries if each.regression} - {*SPEED_HOLDS}
        if self.holds and (worse or not any(each.regression for each in self.entries)):
            return [first, *others, *self.speed.estimates, *self.speed.notes]
        return [*self.speed.estimates, first, *self.speed.notes, *others]

    def _reassurances(self) -> Iterator[Words]:
        paired = counted(self.paired, "paired case")
        en, zh = f"no regression in {paired}", f"{self.paired:,} 个配对用例无回归"
        if self.waived:
            en = f"{counted(self.waived, 'case')} waived; no other regression in {paired}"
            zh = f"{self.waived:,} 个用例已豁免；此外 {zh}"
        if not self.gate_passed:
            en, zh = f"{en}, but the new run fails its gate", f"{zh}，但新运行未通过门禁"
        yield Words(en, zh)
        yield from self.speed.reassurances
        for name in _WORTH_A_LOOK:
            if self.counts[name]:
                en, zh = _cases(self.counts[name], CATEGORIES[name], ": ")
                yield Words(f"worth a look, {en}", f"建议查看：{zh}")
        if self.still_failing:
            yield _cases(
                self.still_failing, Words("failing in the new run, no worse than before", "仍失败，但不比之前更差")
            )

    @cached_property
    def warnings(self) -> list[Words]:
        """Why the runs are not comparable."""
        warnings = [warning for difference in self.differences if (warning := difference.warning)]
        if self._across_releases and (self.counts["new"] or self.counts["rejudged"]):
            en = "the suite's first release made one run; it has fewer cases, and judges less strictly"
            warnings.append(Words(en, "其中一次运行来自套件的首个版本，其用例较少，判定较宽"))
        old = self.old.manifest
        if not old.finished or old.problems or self._old_unrun or any(absent_shards(old)):
            warnings.append(Words("the old run is incomplete", "旧运行不完整"))
        return warnings

    @cached_property
    def cautions(self) -> list[Words]:
        """Runs that compare well, but may not be the two that were meant."""
        if real_path(self.old.folder) == real_path(self.new.folder):
            return [Words("the run is compared with itself", "运行与其自身比较")]
        olds, news = self.old.manifest.environments, self.new.manifest.environments
        shared = [name for name in news if name in olds and name != REFERENCE_BACKEND]
        # Beside CANN, torch is only a second opinion.
        tested = [name for name in shared if news[name].has_statuses] or shared
        if not tested or any(olds[name].version != news[name].version for name in tested):
            return []
        release = ", ".join(f"{name} {news[name].version}".strip() for name in tested)
        en = f"both runs are of the same release ({release}), so this says nothing of another"
        return [Words(en, f"两次运行是同一版本（{release}），不能说明其他版本")]

    @property
    def scope(self) -> list[Words]:
        """How much the new run judged, then how deeply."""
        en, zh = self._scope.headline(self.new.manifest)
        return [Words(f"New run: {en}.", f"新运行：{zh}。"), *self._scope.sentences(self.new.manifest)]

    @property
    def depths(self) -> dict[str, int]:
        return self._scope.counts(self.new.manifest)

    @property
    def evidence(self) -> tuple[bool, Words]:
        return evidence(self.new.manifest, self._judged)


def _on_hardware(run: Run, backend: str) -> bool:
    return backend in run.manifest.environments and run.manifest.environments[backend].hardware


def _cases(count: int, words: Words, gap: str = " ") -> Words:
    return Words(f"{counted(count, 'case')}{gap}{words.en}", f"{count:,} 个用例{words.zh}")


__getattr__ = former_names(__name__)
