"""Run failures again to tell the reproducible from the order-dependent and the flaky."""

from collections.abc import Sequence

from aclnn_cts.engine.loop import Loop, Task
from aclnn_cts.oracles.judging.result import Result

_RERUN = frozenset({"fail", "crash", "timeout"})
# A fresh process costs seconds on a real card. Once this many failures of an item have come back alone, its others
# share one process; if any did not, no more than `_MOST_ALONE` are examined.
_ENOUGH_ALONE = 2
_MOST_ALONE = 12
PREDECESSORS = 2


def _fails_afresh(loop: Loop, tasks: Sequence[Task]) -> bool:
    loop.backend.close()
    return list(loop.results(tasks))[-1].outcome in _RERUN


def _label(result: Result, loop: Loop, before: Sequence[Task], task: Task) -> None:
    assert result.detail is not None
    if _fails_afresh(loop, [task]):
        result.detail.rerun = "reproducible"
    elif before and _fails_afresh(loop, [*before, task]):
        result.detail.rerun = "order-dependent"
        result.detail.message += f"; it fails again after {before[-1].case.id}, and passes alone"
    else:
        result.detail.rerun, result.outcome = "flaky", "flaky"


def label_failures(loop: Loop, earlier: Sequence[Task], tasks: Sequence[Task], results: Sequence[Result]) -> None:
    """`earlier` ran just before `tasks`, in the same process."""
    history = [*earlier, *tasks]

    def examine(index: int) -> bool:
        end = len(earlier) + index
        _label(results[index], loop, history[max(end - PREDECESSORS, 0) : end], tasks[index])
        return (detail := results[index].detail) is not None and detail.rerun == "reproducible"

    failures = [index for index, result in enumerate(results) if result.outcome in _RERUN]
    first, rest = failures[:_ENOUGH_ALONE], failures[_ENOUGH_ALONE:]
    if all([examine(index) for index in first]) and rest:  # noqa: C419  (each must be examined)
        loop.backend.close()
        again = dict(zip(rest, loop.results([tasks[index] for index in rest]), strict=True))
        for index in rest:
            if again[index].outcome in _RERUN and (detail := results[index].detail):
                detail.rerun = "reproducible"
        rest = [index for index in rest if again[index].outcome not in _RERUN]
    for index in rest[:_MOST_ALONE]:
        examine(index)
