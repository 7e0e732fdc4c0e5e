"""What share of a model's device time was judged, and what was not."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from aclnn_cts.cases.model.workload import LeftOut, Workload
from aclnn_cts.oracles.judging.result import JUDGED, REFERENCE_BACKEND, Result
from aclnn_cts.reports.text import Words, counted, one_line

_NOT_SELECTED = "the run did not select it"
_MOST_LINES = 10


def percent(share: float) -> str:
    """Only all is 100%, and only nothing is 0%."""
    return f"{min(max(share, 0.001), 0.999) if 0 < share < 1 - 1e-12 else share:.1%}"


def judged_share(workload: Workload, reasons: Mapping[str, str]) -> float:
    """`reasons` holds, by case id, why a call was not judged; nothing for one that was."""
    time = sum(share.time for case_id, share in workload.calls.items() if not reasons.get(case_id, _NOT_SELECTED))
    return min(workload.share(time), 1.0)


def gaps(workload: Workload, reasons: Mapping[str, str]) -> list[LeftOut]:
    """Everything that was not judged, by name and reason, the costliest first."""
    alike: defaultdict[tuple[str, str], list[tuple[int, float]]] = defaultdict(list)
    for each in workload.left_out:
        alike[each.name, each.reason].append((each.count, each.time))
    for case_id, share in workload.calls.items():
        if reason := reasons.get(case_id, _NOT_SELECTED):
            alike[case_id.partition("/")[0], reason].append((share.count, share.time))
    found = (LeftOut(*key, sum(n for n, _ in parts), sum(time for _, time in parts)) for key, parts in alike.items())
    return sorted(found, key=lambda each: (-each.time, each.name, each.reason))


def gap_lines(workload: Workload, found: list[LeftOut], most: int | None = _MOST_LINES) -> list[str]:
    lines = [
        f"  {percent(workload.share(each.time))} {one_line(each.name, 80)} ({counted(each.count, 'call')}): "
        + one_line(each.reason, 240)
        for each in found[:most]
    ]
    rest = found[len(lines) :]
    more = f"  {percent(workload.share(sum(each.time for each in rest)))} in {len(rest):,} more"
    return [*lines, *[more] * bool(rest)]


def left_out_lines(workload: Workload) -> list[str]:
    return gap_lines(workload, gaps(workload, dict.fromkeys(workload.calls, "")))


def sentence(workload: Workload, share: float, backend: str = "") -> Words:
    on, at = (f" on {backend}", f"在 {backend} 上") if backend else ("", "")
    en, zh = (
        f"{percent(share)} of the model's device time is judged{on}.",
        f"模型设备耗时的 {percent(share)} 已{at}判定。",
    )
    if workload.derived:
        en += " The workload is derived from the model's dimensions, not measured."
        zh += "该负载由模型结构推导，并非实测。"
    return Words(en, zh)


class Judged:
    """Which of a workload's calls each backend judged. On several products, any that did not decides."""

    def __init__(self, workload: Workload | None) -> None:
        self.workload = workload
        self.reasons: defaultdict[str, dict[str, str]] = defaultdict(dict)

    def add(self, backend: str, results: Iterable[Result]) -> None:
        if self.workload is None or backend == REFERENCE_BACKEND:
            return
        own = self.reasons[backend]
        for result in results:
            if result.id in self.workload.calls and not own.get(result.id):
                why = (result.detail and result.detail.message) or result.reading or result.why
                own[result.id] = "" if result.outcome in JUDGED else f"{result.outcome}: {why}".removesuffix(": ")

    def sentences(self) -> list[Words]:
        if (workload := self.workload) is None:
            return []
        return [sentence(workload, judged_share(workload, own), backend) for backend, own in self.reasons.items()]

    def gaps(self) -> dict[str, list[LeftOut]]:
        return {backend: gaps(self.workload, own) for backend, own in self.reasons.items() if self.workload}
