"""Small items that run in this process go together: each step is far quicker when it is taken many times in a row."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from itertools import groupby
from typing import NamedTuple, TypeAlias

from aclnn_cts.cases.model.case import Case
from aclnn_cts.engine.loop import Task
from aclnn_cts.oracles.judging.first_values import CASES_PER_ITEM
from aclnn_cts.oracles.judging.result import Result
from aclnn_cts.reports.run.records import Item

_Lane: TypeAlias = tuple[str, str]  # backend and product
_MOST_CASES, _MOST_BYTES = 384, 8 << 20  # for each lane


class Work(NamedTuple):
    """What an item holds."""

    listed: list[Result]  # of the cases that are not to run
    runnable: list[Case]
    tasks: list[Task]  # the same, in running order


def cell_of(item: Item) -> tuple[str, str]:
    """Items that agree in this run much the same cases."""
    return item.api, item.dtype


def stretch_of(items: Iterable[Item], work_of: Callable[[Item], Work]) -> dict[_Lane, dict[Item, Work]]:
    """The first of them, as far as they are small. Those that share their cases are all in it, or none is."""
    stretch: defaultdict[_Lane, dict[Item, Work]] = defaultdict(dict)
    cases, sizes = Counter[_Lane](), Counter[_Lane]()
    latest: dict[Item, Work] = {}  # which join once the next show that they are complete
    for _, alike in groupby(items, cell_of):
        for item, work in latest.items():
            stretch[item.backend, item.product][item] = work
        latest = {}
        for item in alike:
            work, lane = latest.setdefault(item, work_of(item)), (item.backend, item.product)
            cases[lane] += len(work.runnable)
            if cases[lane] > _MOST_CASES:
                return stretch
            sizes[lane] += sum([case.storage_bytes for case in work.runnable])
            if sizes[lane] > _MOST_BYTES:
                return stretch
    return stretch


def with_first_values(results: list[Result]) -> list[Result]:
    """Of one item: only as many keep their values as if it had run alone."""
    for result in [result for result in results if result.values][CASES_PER_ITEM:]:
        result.values = None
    return results
