"""Pair two runs case by case and decide: adopt or hold."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from sys import intern
from typing import NamedTuple

from aclnn_cts.cases.plumbing.errors import InputError
from aclnn_cts.moved import former_names
from aclnn_cts.oracles.judging.result import FAILING, JUDGED, REFERENCE_BACKEND, Result
from aclnn_cts.reports.analysis.triage import Triage
from aclnn_cts.reports.diff.change import CATEGORIES, Change, classify, expectation_text, ran, state_text
from aclnn_cts.reports.run.gate import defects, evidence
from aclnn_cts.reports.run.records import SYMBOLS, Item
from aclnn_cts.reports.run.scope import Scope
from aclnn_cts.reports.run.settings import SELECTION, claims_of, differences, settings
from aclnn_cts.reports.run.store import BatchIndex, Run
from aclnn_cts.reports.text import Words, counted

_Key = tuple[str, str, str]  # id, product, backend
_HOLDS = {
    "newly-failing": Words("newly failing", "新增失败"),
    "no-longer-run": Words("no longer run", "不再运行"),
    "failing-differently": Words("failing worse than before", "失败比之前更严重"),
    "new": Words("new and failing", "为新增且失败"),
}


class ChangedCase(NamedTuple):
    """One changed case."""

    id: str
    api: str
    product: str
    dtype: str
    backend: str
    category: str
    regression: bool
    old: str
    new: str
    old_status: int | None
    new_status: int | None
    old_ulp: float | None
    new_ulp: float | None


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
    return ChangedCase(case_id, *item[:4], *change, intern(texts[0]), intern(texts[1]), *statuses, *ulps)


def _results(index: BatchIndex, api: str) -> dict[_Key, tuple[Item, Result]]:
    """numpy only repeats the expectation, so it is left out."""
    batches = (batch for batch in index.batches(api) if batch.item.backend != REFERENCE_BACKEND)
    return {
        (result.id, batch.item.product, batch.item.backend): (batch.item, result)
        for batch in batches
        for result in batch.results
    }


class Diff:
    def __init__(self, old: Run, new: Run) -> None:
        self.old, self.new = old, new
        self.differences = differences(settings(old.manifest), settings(new.manifest))
        self.entries: list[ChangedCase] = []
        self.paired = self.still_failing = self._unrun = 0
        self._judged: defaultdict[str, set[str]] = defaultdict(set)
        self._triage, self._scope = Triage(new), Scope()
        indexes = BatchIndex(old), BatchIndex(new)
        if damage := old.damage or new.damage:
            raise InputError(f"cannot compare: {damage}")
        for api in sorted(indexes[0].entry_points | indexes[1].entry_points):
            self._compare(api, *(_results(index, api) for index in indexes))
        self.groups = self._triage.groups()

    def _compare(self, api: str, olds: dict[_Key, tuple[Item, Result]], news: dict[_Key, tuple[Item, Result]]) -> None:
        same_data = self.old.manifest.plan.seed == self.new.manifest.plan.seed
        regressed: defaultdict[Item, list[Result]] = defaultdict(list)
        for key, (item, new) in news.items():
            old = olds[key][1] if key in olds else None
            self.paired += ran(old) and ran(new)
            self._unrun += new.outcome == "not-run" and not ran(old)
            self._scope.add(item, new.outcome, new.expect, new.id)
            if new.outcome in JUDGED and item.dtype != SYMBOLS:
                self._judged[item.backend].add(api)
            if change := classify(old, new, same_data):
                self.entries.append(_entry(item, new.id, change, old, new))
                if change.regression and new.outcome in FAILING:
                    regressed[item].append(new)
            if ran(new) and new.outcome in FAILING and not (change and change.regression):
                self.still_failing += 1
        for item, size in Counter(item for item, _ in news.values()).items():
            self._triage.add(item, regressed[item], size)
        # Other documents enumerate other cases. That is no loss where the same selection still ran on the product.
        rewritten = claims_of(self.old.documents.specs.get(api)) != claims_of(self.new.documents.specs.get(api))
        excused = rewritten and not self.new.manifest.plan.case_files and not self._other_selection
        still_run = {key[1:] for key, (_, new) in news.items() if ran(new)} if excused else set()
        for key, (item, old) in olds.items():
            if key not in news and (change := classify(old, None)):
                change = Change("expectation-changed") if key[1:] in still_run else change
                self.entries.append(_entry(item, old.id, change, old, None))

    @property
    def _other_selection(self) -> bool:
        return any(difference.name in SELECTION for difference in self.differences)

    @cached_property
    def counts(self) -> dict[str, int]:
        counts = Counter(entry.category for entry in self.entries)
        return {category: counts[category] for category in CATEGORIES}

    @cached_property
    def rows(self) -> dict[str, list[Row]]:
        """By category. Regressions lead, then the worst drift, then the largest rows."""
        alike: defaultdict[tuple[object, ...], list[ChangedCase]] = defaultdict(list)
        for entry in sorted(self.entries, key=lambda entry: (-(entry.new_ulp or 0), len(entry.id), entry[:5])):
            manner = entry.dtype if entry.category == "accuracy-drift" else (entry.regression, entry.old, entry.new)
            alike[entry.category, entry.api, entry.backend, manner].append(entry)
        rows = [Row(entries) for entries in alike.values()]
        rows.sort(key=lambda row: (not row.entries[0].regression, 0 if row.is_drift else -len(row.entries)))
        return {name: [row for row in rows if row.entries[0].category == name] for name in CATEGORIES}

    @cached_property
    def holds(self) -> list[Words]:
        regressions = Counter(entry.category for entry in self.entries if entry.regression)
        holds = [_cases(regressions[name], words) for name, words in _HOLDS.items() if regressions[name]]
        if self._unrun:
            holds.append(_cases(self._unrun, Words("planned but not run", "已计划但未运行")))
        if not self.paired:
            holds.append(Words("the runs have no case in common", "两次运行没有共同的用例"))
        return holds + [Words(f"new run: {en}", f"新运行：{zh}") for en, zh in defects(self.new, self._judged)]

    @property
    def adopt(self) -> bool:
        return not self.holds

    @property
    def reasons(self) -> list[Words]:
        return self.holds or list(self._reassurances())

    def _reassurances(self) -> Iterator[Words]:
        yield Words(f"no regression in {counted(self.paired, 'paired case')}", f"{self.paired:,} 个配对用例无回归")
        for name in ("newly-known", "status-changed", "accuracy-drift", "output-changed", "failing-differently"):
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
        if not self.old.manifest.finished or self.old.manifest.problems:
            warnings.append(Words("the old run is incomplete", "旧运行不完整"))
        return warnings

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


def _cases(count: int, words: Words, gap: str = " ") -> Words:
    return Words(f"{counted(count, 'case')}{gap}{words.en}", f"{count:,} 个用例{words.zh}")


__getattr__ = former_names(__name__)
