"""The speed of two runs compared: the changed cases, and what they mean for a model."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from math import exp, expm1, hypot, log1p
from typing import NamedTuple

from aclnn_cts.oracles.judging.result import Result
from aclnn_cts.reports.analysis.timing import Comparison, Finding, Pair, duration_text, rate_text, seconds
from aclnn_cts.reports.diff.change import ChangedCase
from aclnn_cts.reports.run.records import Item, Manifest
from aclnn_cts.reports.text import Words, counted, joined, some

_NOISY_SHARE = 0.2  # beyond it the runs are not comparable, and not only those cases
_WORTH_SAYING = log1p(0.05)
_LEAST_CAUSE = 0.001  # of a model's time
_NOISE = Words("too much noise", "噪声过大")
_NO_TIMES = Words("the new run gave no times", "新运行没有给出耗时")
_Lane = tuple[str, str]  # backend and product


class Timed(NamedTuple):
    item: Item
    id: str
    pair: Pair
    finding: Finding


class ModelChange(NamedTuple):
    """Each figure is a share of all the profile's device time."""

    backend: str
    product: str
    change: float
    error: float  # standard
    covered: float  # by the calls that were compared
    causes: dict[str, float]  # by entry point, the largest first

    @property
    def words(self) -> Words:
        en, zh = some([f"{api} {share:+.1%}" for api, share in self.causes.items()], 4)
        figure, place = f"{self.change:+.1%}", f"{self.backend} ({self.product})"
        return Words(
            f"the model's device time changes by an estimated {figure} on {place}{f': {en}' * bool(en)}; "
            f"{self.covered:.0%} of it was compared",
            f"模型在 {place} 上的设备耗时估计变化 {figure}{f'：{zh}' * bool(zh)}；已比较其中的 {self.covered:.0%}",
        )


def percent(shift: float) -> str:
    return f"{expm1(shift):+,.0%}"


def chip_of(manifest: Manifest, backend: str) -> str:
    environment = manifest.environments.get(backend)
    if environment is None:
        return ""
    return environment.facts.get("soc", "") + ("" if environment.hardware else " (no hardware)")


def _changed(item: Item, case_id: str, category: str, holds: bool, old: str, new: str) -> ChangedCase:
    place = item.api, item.product, item.dtype, item.backend
    return ChangedCase(case_id, *place, category, holds, old, new, None, None, None, None)


class Speed:
    """Call `add` for every pair of results before asking anything."""

    def __init__(self, old: Manifest, new: Manifest, threshold: float) -> None:
        self._old, self._new, self.threshold = old, new, threshold
        self._pairs: defaultdict[_Lane, list[tuple[Item, str, Pair]]] = defaultdict(list)
        self._apart: list[ChangedCase] = []
        self._why_apart: dict[Words, None] = {}

    def add(self, item: Item, old: Result, new: Result) -> None:
        if not old.timing or not self._new.plan.time or new.outcome != "pass":
            return
        chips = [chip_of(each, item.backend).strip() for each in (self._old, self._new)]
        if new.timing and chips[0] == chips[1]:
            self._pairs[item.backend, item.product].append((item, new.id, Pair(old.timing, new.timing)))
            return
        fact = " → ".join(chip or "-" for chip in chips)
        why = Words(f"different chips, {fact}", f"芯片不同，{fact}") if new.timing else _NO_TIMES
        self._why_apart[why] = None
        self._apart.append(_changed(item, new.id, "not-comparable", True, "timed", why.en))

    @property
    def compared(self) -> int:
        return sum(map(len, self._pairs.values()))

    @cached_property
    def _comparisons(self) -> dict[_Lane, Comparison]:
        return {
            lane: Comparison([pair for *_, pair in cases], self.threshold, self.compared)
            for lane, cases in self._pairs.items()
        }

    @cached_property
    def _timed(self) -> dict[_Lane, list[Timed]]:
        return {
            lane: [Timed(*case, finding) for case, finding in zip(cases, self._comparisons[lane].findings, strict=True)]
            for lane, cases in self._pairs.items()
        }

    @cached_property
    def _worst_first(self) -> list[Timed]:
        cases = [case for cases in self._timed.values() for case in cases]
        return sorted(cases, key=lambda case: (-case.finding.shift.size, case.item, case.id))

    @cached_property
    def _shares(self) -> dict[str, float]:
        """Of the model's device time, by case id. Empty without a workload."""
        workload = self._new.workload or self._old.workload
        if workload is None or not (total := workload.time):
            return {}
        return {case_id: share.time / total for case_id, share in workload.calls.items()}

    @cached_property
    def _noisy(self) -> set[_Lane]:
        def weight(cases: Sequence[Timed]) -> float:
            return sum(self._shares.get(case.id, 0) for case in cases) if self._shares else len(cases)

        return {
            lane
            for lane, cases in self._timed.items()
            if weight([each for each in cases if each.finding.category == "not-comparable"])
            > _NOISY_SHARE * weight(cases)
        }

    def _changes_of(self, case: Timed) -> Iterator[ChangedCase]:
        item, case_id, (old, new), (category, shift) = case
        if category == "not-comparable":
            yield _changed(item, case_id, category, (item.backend, item.product) in self._noisy, "timed", _NOISE.en)
        elif category:
            before, after = (duration_text(seconds(each.device)) for each in (old, new))
            yield _changed(item, case_id, category, category == "slower", before, f"{after} ({percent(shift.size)})")
        for phase, *times in case.pair.slower_phases(self.compared)[:1]:
            before, after = map(duration_text, times)
            yield _changed(item, case_id, "slower-on-host", True, f"{phase} phase {before}", after)
        if case.pair.workspace_grew:
            yield _changed(
                item, case_id, "larger-workspace", True, *(f"{each.workspace:,} bytes" for each in (old, new))
            )

    @cached_property
    def changes(self) -> list[ChangedCase]:
        return [*(change for case in self._worst_first for change in self._changes_of(case)), *self._apart]

    def culprits(self, holding: Sequence[ChangedCase]) -> Words:
        """Of changes in one category, the worst first."""
        if holding[0].category == "not-comparable":
            return joined([*self._why_apart, *[_NOISE] * bool(self._noisy)], "; ", "；")
        shifts = {
            (case.id, case.item.backend, case.item.product): case.finding.shift.size for case in self._worst_first
        }
        worst = {case.api: shifts[case.id, case.backend, case.product] for case in reversed(holding)}
        sized = holding[0].category == "slower"
        apis = dict.fromkeys(case.api for case in holding)
        return some(f"{api} {percent(worst[api])}" if sized else api for api in apis)

    @cached_property
    def models(self) -> list[ModelChange]:
        """A call's profiled time is taken to change as its measured time did."""
        models = []
        for lane, cases in self._timed.items():
            known = [case for case in cases if case.id in self._shares and case.finding.category != "not-comparable"]
            parts: defaultdict[str, float] = defaultdict(float)
            errors: defaultdict[str, float] = defaultdict(float)
            for item, case_id, _, (_, shift) in known:
                parts[item.api] += self._shares[case_id] * expm1(shift.size)
                errors[item.api] = hypot(errors[item.api], self._shares[case_id] * exp(shift.size) * shift.error)
            clear = [api for api, part in parts.items() if abs(part) > max(_LEAST_CAUSE, 3 * errors[api])]
            causes = {api: parts[api] for api in sorted(clear, key=lambda api: -abs(parts[api]))}
            if covered := sum(self._shares[case.id] for case in known):
                models.append(ModelChange(*lane, sum(parts.values()), hypot(*errors.values()), covered, causes))
        return models

    @property
    def estimates(self) -> list[Words]:
        return [model.words for model in self.models]

    @cached_property
    def notes(self) -> list[Words]:
        """About the card."""
        notes = []
        for (backend, product), comparison in self._comparisons.items():
            place, card = f"{backend} ({product})", comparison.card
            if abs(card) > _WORTH_SAYING:
                en, zh = ("slower", "变慢") if card > 0 else ("faster", "变快")
                notes.append(
                    Words(
                        f"the card of {place} is {en} throughout: the control kernel's time changed by {percent(card)} "
                        "too, which is not counted as the release's doing",
                        f"{place} 的卡整体{zh}：对照核的耗时同样变化 {percent(card)}，这部分不计入版本的变化",
                    )
                )
            elif comparison.control is None and comparison.typical > log1p(self.threshold):
                en, zh = "no control was timed, so the card may be the cause", "没有对照核，原因也可能是卡"
                notes.append(Words(f"most calls on {place} are slower; {en}", f"{place} 上的多数调用都变慢；{zh}"))
            if abs(rest := (comparison.control or 0) - card) > log1p(self.threshold):
                notes.append(
                    Words(
                        f"the control kernel's time on {place} changed by {percent(rest)} more than most calls' did: "
                        "the card's memory or the runtime's copying may have changed",
                        f"{place} 上对照核的耗时比多数调用多变化 {percent(rest)}：卡的内存或运行时的复制可能有变",
                    )
                )
        return notes

    @property
    def reassurances(self) -> list[Words]:
        """What stands beside ADOPT."""
        if self.compared:
            cases, threshold = counted(self.compared, "timed case"), f"{self.threshold * 100:g}%"
            en, zh = f"speed compared in {cases}", f"已比较 {self.compared:,} 个计时用例的速度"
            return [Words(f"{en}, at a threshold of {threshold}", f"{zh}，阈值 {threshold}")]
        en, zh = {
            (False, False): ("neither run had --time", "两次运行都未使用 --time"),
            (False, True): ("the old run had no --time", "旧运行未使用 --time"),
            (True, False): ("the new run had no --time", "新运行未使用 --time"),
            (True, True): ("no case has times that can be compared", "没有可比较耗时的用例"),
        }[self._old.plan.time, self._new.plan.time]
        return [Words(f"not timed, so speed is not judged: {en}", f"未计时，未判定速度：{zh}")]

    def _rows(self) -> Iterator[dict[str, object]]:
        for item, case_id, pair, (category, shift) in self._worst_first:
            yield {
                "id": case_id,
                "api": item.api,
                "product": item.product,
                "backend": item.backend,
                "category": category,
                "change": round(expm1(shift.size), 4),
                "seconds": [float(f"{seconds(each.device):.4g}") for each in pair],
                "rates": [rate_text(each) for each in pair],
                "share": self._shares.get(case_id),
            }

    def as_json(self) -> dict[str, object]:
        return {
            "threshold": self.threshold,
            "cards": [
                {"backend": backend, "product": product, "change": round(expm1(comparison.card), 4)}
                for (backend, product), comparison in self._comparisons.items()
            ],
            "models": [model._asdict() for model in self.models],
            "cases": list(self._rows()),
        }
