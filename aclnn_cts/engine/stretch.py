"""Small items that run in this process go together: each step is far quicker when it is taken many times in a row."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from aclnn_cts.cases.model.case import Case
from aclnn_cts.engine.loop import Task
from aclnn_cts.oracles.judging.first_values import CASES_PER_ITEM
from aclnn_cts.oracles.judging.result import Result
from aclnn_cts.reports.run.records import Item

_MOST_CASES, _MOST_BYTES = 384, 8 << 20  # for one product and backend


class Work(NamedTuple):
    """What an item holds."""

    listed: list[Result]  # of the cases that are not to run
    runnable: list[Case]
    tasks: list[Task]  # the same, in running order


def stretch_of(items: Iterable[Item], work_of: Callable[[Item], Work]) -> dict[tuple[str, str], dict[Item, Work]]:
    """The first of them, as far as they are small, by backend and product."""
    stretch: defaultdict[tuple[str, str], dict[Item, Work]] = defaultdict(dict)
    cases, sizes = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    for item in items:
        work, lane = work_of(item), (item.backend, item.product)
        cases[lane] += len(work.runnable)
        if cases[lane] > _MOST_CASES:
            break
        sizes[lane] += sum([case.storage_bytes for case in work.runnable])
        if sizes[lane] > _MOST_BYTES:
            break
        stretch[lane][item] = work
    return stretch


def with_first_values(results: list[Result]) -> list[Result]:
    """Of one item: only as many keep their values as if it had run alone."""
    for result in [result for result in results if result.values][CASES_PER_ITEM:]:
        result.values = None
    return results
