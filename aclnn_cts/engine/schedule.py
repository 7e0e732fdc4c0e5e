"""The items that a plan stands for, and the share of them that falls to a shard."""

import heapq
import re
from collections.abc import Iterable

from aclnn_cts.cases.enumeration.levels import estimated_cases
from aclnn_cts.cases.enumeration.selection import Selection, matches_op
from aclnn_cts.cases.enumeration.typings import lead_dtypes
from aclnn_cts.cases.model.case import Case
from aclnn_cts.cases.specs.spec import Documents
from aclnn_cts.oracles.operators import traits_of
from aclnn_cts.reports.run.records import SYMBOLS, Item, Plan
from aclnn_cts.reports.run.store import planned_ids

# Entry point, product and dtype: an item without its backend.
_Cell = tuple[str, str, str]
POSE_FREELY = ("numpy", "torch")  # for any other backend, another product costs a process


class Schedule(Selection):
    def __init__(self, plan: Plan, documents: Documents, calls: Iterable[Case]) -> None:
        super().__init__(plan, documents, calls, traits_of)
        self.plan = plan
        self.products_take_turns = set(plan.backends) <= set(POSE_FREELY)

    def cases(self, item: Item) -> list[Case]:
        cases = self.cell_cases(item.api, item.product, item.dtype)
        return [case for case in cases if case.id == item.case] if item.case else cases

    def case_ids(self, item: Item) -> list[str]:
        return planned_ids(self, item)

    def _may_match(self, api: str) -> bool:
        """Spares enumerating an entry point that no --case glob can select."""
        prefixes = [re.split(r"[*?\[]", glob)[0] for glob in self.plan.case_globs]
        return not prefixes or any(f"{api}/".startswith(prefix) or prefix.startswith(f"{api}/") for prefix in prefixes)

    def _weighted_cells(self) -> dict[_Cell, int]:
        cells: dict[_Cell, int] = {}
        for product in self.plan.products:
            for api, spec in {} if self.plan.case_files else self.documents.specs.items():
                if matches_op(api, self.plan.ops) and self._may_match(api) and (traits := traits_of(api)):
                    for dtype in lead_dtypes(spec, traits):
                        withheld = self.is_withheld(api, product)
                        cells[api, product, dtype] = 1 if withheld else estimated_cases(spec, traits, product, dtype)
            for (api, dtype), cases in self._calls.items():
                count = sum(case.product in (None, product) for case in cases)
                if count and matches_op(api, self.plan.ops) and self._may_match(api):
                    cells[api, product, dtype] = cells.get((api, product, dtype), 0) + count
        return {cell: weight for cell, weight in cells.items() if not self._wanted or any(self._selected(*cell))}

    def _own_share(self, cells: dict[_Cell, int]) -> list[_Cell]:
        """Heaviest first, each cell goes to the shard that has least so far."""
        index, count = self.plan.shard or (1, 1)
        loads = [(0, shard) for shard in range(1, count + 1)]
        own = set()
        for cell in sorted(cells, key=lambda cell: (-cells[cell], cell)):
            load, shard = loads[0]
            heapq.heapreplace(loads, (load + cells[cell], shard))
            if shard == index:
                own.add(cell)
        return [cell for cell in cells if cell in own]

    def in_running_order(self, items: list[Item]) -> list[Item]:
        """Where they can, products take turns at each dtype, and so share its data and references."""
        if not self.products_take_turns:
            return items
        places = {api: place for place, api in enumerate(dict.fromkeys(item.api for item in items))}
        turns = {key: turn for turn, key in enumerate(dict.fromkeys((item.api, item.dtype) for item in items))}
        return sorted(items, key=lambda item: (places[item.api], turns[item.api, item.dtype]))

    def items(self) -> list[Item]:
        """Product by product, because posing as another product may cost a process."""
        plan = self.plan
        items = [Item(*cell, backend) for cell in self._own_share(self._weighted_cells()) for backend in plan.backends]
        if "npu" in plan.backends and not plan.case_files and not plan.case_globs and (plan.shard or (1,))[0] == 1:
            items[:0] = [Item("all", product, SYMBOLS, "npu") for product in plan.products if self.documented(product)]
        return items
