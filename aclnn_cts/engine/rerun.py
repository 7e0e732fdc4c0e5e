"""Run failures again to tell the reproducible from the order-dependent and the flaky."""

from collections import Counter
from collections.abc import Sequence

from aclnn_cts.engine.loop import Loop, Task
from aclnn_cts.oracles.judging.result import Detail, Result

_RERUN = frozenset({"fail", "crash", "timeout"})
# A fresh process costs seconds on a real card. Once this many failures of an entry point have come back alone, those
# of an item share one process.
_ENOUGH_ALONE = 2
MOST_PROCESSES = 24
MOST_FOR_AN_ENTRY_POINT = 8
PREDECESSORS = 2


class RerunBudget:
    """The fresh processes that one worker may still start for one backend. No entry point can take them all."""

    def __init__(self) -> None:
        self._spent: Counter[str] = Counter()
        self.alone: Counter[str] = Counter()  # failures that came back alone, since the last that did not

    def left(self, api: str) -> int:
        return min(MOST_PROCESSES - self._spent.total(), MOST_FOR_AN_ENTRY_POINT - self._spent[api])

    def spend(self, api: str, processes: int = 1) -> None:
        self._spent[api] += processes


def _detail(result: Result) -> Detail:
    assert result.detail is not None
    return result.detail


def _ends_its_process(result: Result) -> bool:
    return result.outcome != "fail" or bool(_detail(result).log)


def _fail_afresh(loop: Loop, tasks: Sequence[Task]) -> list[bool]:
    """Where the bits may vary, wrong outputs can meet an accepted digest on one try and miss it on the next."""
    loop.backend.close()
    return [
        result.outcome in _RERUN or (result.outcome == "known" and task.oracle.spec.deterministic is False)
        for result, task in zip(loop.results(tasks), tasks, strict=True)
    ]


def _examine(loop: Loop, before: Sequence[Task], task: Task, result: Result, budget: RerunBudget) -> None:
    api, detail = task.case.api, _detail(result)
    budget.spend(api, 1 + _ends_its_process(result))
    if _fail_afresh(loop, [task])[-1]:
        detail.rerun = "reproducible"
        budget.alone[api] += 1
        return
    budget.alone[api] = 0
    budget.spend(api, bool(before))
    if before and _fail_afresh(loop, [*before, task])[-1]:
        detail.rerun = "order-dependent"
        detail.message += f"; it fails again after {before[-1].case.id}, and passes alone"
    else:
        detail.rerun, result.outcome = "flaky", "flaky"


def _rerun_together(loop: Loop, failures: Sequence[tuple[Task, Result]], budget: RerunBudget) -> None:
    """Of those that cost a process each, only as many as the budget allows."""
    api, chosen = failures[0][0].case.api, []
    budget.spend(api)
    for task, result in failures:
        if not _ends_its_process(result) or budget.left(api) > 0:
            budget.spend(api, _ends_its_process(result))
            chosen.append((task, result))
    if chosen:
        for (_, result), again in zip(chosen, _fail_afresh(loop, [task for task, _ in chosen]), strict=True):
            if again:
                _detail(result).rerun = "reproducible"


def label_failures(
    loop: Loop,
    earlier: Sequence[Task],
    tasks: Sequence[Task],
    results: Sequence[Result],
    budget: RerunBudget | None = None,
) -> None:
    """`tasks` are of one entry point, and `earlier` ran just before them, in the same process."""
    history, budget, shared = [*earlier, *tasks], budget or RerunBudget(), False
    failures = [index for index, result in enumerate(results) if result.outcome in _RERUN]
    for position, index in enumerate(failures):
        api, detail, end = tasks[index].case.api, _detail(results[index]), len(earlier) + index
        if not shared and budget.alone[api] >= _ENOUGH_ALONE and budget.left(api) > 0:
            shared = True
            _rerun_together(loop, [(tasks[each], results[each]) for each in failures[position:]], budget)
        if not detail.rerun and budget.left(api) > 0:
            _examine(loop, history[max(end - PREDECESSORS, 0) : end], tasks[index], results[index], budget)
        detail.rerun = detail.rerun or "over-budget"
