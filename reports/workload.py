"""The items and cases that a plan stands for. The plugin runs them; a stored run names the unfinished ones by them."""

import heapq
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase, translate
from functools import lru_cache
from itertools import chain, islice

from aclnn_cts.cases.case import Case, Tensor
from aclnn_cts.cases.enumeration.builder import lead_dtypes, lead_param
from aclnn_cts.cases.enumeration.levels import enumerate_cases, estimated_cases
from aclnn_cts.cases.errors import InputError
from aclnn_cts.cases.ids import parse_id
from aclnn_cts.cases.spec import Documents
from aclnn_cts.cases.traits import Traits
from aclnn_cts.oracles.operators import operator_for
from aclnn_cts.reports.records import SYMBOLS, Item, Plan

# Entry point, product and dtype: an item without its backend.
_Cell = tuple[str, str, str]


def matches_op(api: str, globs: Sequence[str]) -> bool:
    """In any letter case, with or without the `aclnn` prefix."""
    names = (api.lower(), api.lower().removeprefix("aclnn"))
    return not globs or any(fnmatchcase(name, glob.lower()) for glob in globs for name in names)


def traits_of(api: str) -> Traits | None:
    operator = operator_for(api)
    return operator.traits if operator else None


class Workload:
    """`calls` are the cases that are not enumerated: those from files, or the pages' samples."""

    def __init__(self, plan: Plan, documents: Documents, calls: Iterable[Case]) -> None:
        self.plan, self.documents = plan, documents
        self._wanted = re.compile("|".join(map(translate, plan.case_globs))).match if plan.case_globs else None
        self._calls: dict[tuple[str, str], list[Case]] = defaultdict(list)
        for case in calls:
            self._calls[case.api, self._lead_dtype(case)].append(case)
        self._cell_cases = lru_cache(maxsize=2)(self._find_cases)

    def _lead_dtype(self, case: Case) -> str:
        spec, traits = self.documents.specs.get(case.api), traits_of(case.api)
        lead = case.resolved().get(lead_param(spec, traits).name) if spec and traits else None
        return lead.dtype if isinstance(lead, Tensor) else case.lead_dtype

    def is_withheld(self, api: str, product: str) -> bool:
        """The page marks the product as not supported, and the plan leaves it at that."""
        spec = self.documents.specs.get(api)
        return spec is not None and spec.products.get(product) is False and not self.plan.include_unsupported

    def _enumerated(self, api: str, product: str, dtype: str) -> Iterable[Case]:
        spec, traits = self.documents.specs.get(api), traits_of(api)
        if self.plan.case_files or spec is None or traits is None or dtype not in lead_dtypes(spec, traits):
            return []
        if self.is_withheld(api, product) and not self._wanted:
            # One case keeps the cell in the matrix.
            return islice(enumerate_cases(spec, traits, product, dtype, "smoke"), 1)
        return enumerate_cases(spec, traits, product, dtype, self.plan.level)

    def _named(self, api: str, dtype: str) -> list[Case]:
        """A whole id given to --case runs even where the level lacks it, as a shrunk case does."""
        named = []
        for glob in () if self.plan.case_files else self.plan.case_globs:
            if not glob.startswith(f"{api}/"):
                continue
            with suppress(InputError):
                case = parse_id(glob)
                fits = list(case.args) == list(self.documents.specs[api].by_name)
                lead = case.args.get(lead_param(self.documents.specs[api], traits_of(api) or Traits()).name)
                if fits and isinstance(lead, Tensor) and lead.dtype == dtype:
                    named.append(case)
        return named

    def _selected(self, api: str, product: str, dtype: str) -> Iterator[Case]:
        given = (case for case in self._calls.get((api, dtype), ()) if case.product in (None, product))
        cases = chain(self._enumerated(api, product, dtype), given, self._named(api, dtype))
        wanted = self._wanted
        return cases if wanted is None else (case for case in cases if wanted(case.id))

    def _find_cases(self, api: str, product: str, dtype: str) -> list[Case]:
        return list({case.id: case for case in self._selected(api, product, dtype)}.values())

    def cases(self, item: Item) -> list[Case]:
        cases = self._cell_cases(item.api, item.product, item.dtype)
        return [case for case in cases if case.id == item.case] if item.case else cases

    def documented(self, product: str) -> list[str]:
        """The entry points whose symbols a device of this product must have."""
        supported = self.documents.supported_products()
        return sorted(
            api for api, products in supported.items() if product in products and matches_op(api, self.plan.ops)
        )

    def case_ids(self, item: Item) -> list[str]:
        if item.dtype == SYMBOLS:
            return [f"{api}/{SYMBOLS}" for api in self.documented(item.product)]
        return [item.case] if item.case else [case.id for case in self.cases(item)]

    def _may_match(self, api: str) -> bool:
        """Spares enumerating an entry point that no --case glob can select."""
        prefixes = [re.split(r"[*?\[]", glob)[0] for glob in self.plan.case_globs]
        return not prefixes or any(f"{api}/".startswith(prefix) or prefix.startswith(f"{api}/") for prefix in prefixes)

    def _weighted_cells(self) -> dict[_Cell, int]:
        cells: dict[_Cell, int] = {}
        for product in self.plan.products:
            for api, spec in {} if self.plan.case_files else self.documents.specs.items():
                if (traits := traits_of(api)) and matches_op(api, self.plan.ops) and self._may_match(api):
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

    def items(self) -> list[Item]:
        """Product by product, because posing as another product costs a process."""
        plan = self.plan
        items = [Item(*cell, backend) for cell in self._own_share(self._weighted_cells()) for backend in plan.backends]
        if "npu" in plan.backends and not plan.case_files and not plan.case_globs and (plan.shard or (1,))[0] == 1:
            items[:0] = [Item("all", product, SYMBOLS, "npu") for product in plan.products if self.documented(product)]
        return items
