"""The cases that a plan selects. The engine runs them; a stored run names its unfinished ones by them."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from fnmatch import translate
from functools import lru_cache
from itertools import chain, islice
from typing import Protocol

from aclnn_cts.cases.enumeration.levels import enumerate_cases
from aclnn_cts.cases.enumeration.timed import timed_cases
from aclnn_cts.cases.enumeration.typings import lead_dtypes, lead_param
from aclnn_cts.cases.families.traits import Traits, TraitsOf
from aclnn_cts.cases.model.case import TRAILING, Case, Level, tensors_in
from aclnn_cts.cases.model.ids import parse_id
from aclnn_cts.cases.plumbing.errors import InputError
from aclnn_cts.cases.specs.spec import Documents, Spec


class Wanted(Protocol):
    """The part of a plan that chooses cases."""

    @property
    def level(self) -> Level: ...
    @property
    def ops(self) -> tuple[str, ...]: ...
    @property
    def case_globs(self) -> tuple[str, ...]: ...
    @property
    def case_files(self) -> tuple[str, ...]: ...
    @property
    def include_unsupported(self) -> bool: ...
    @property
    def time(self) -> bool: ...


@lru_cache(maxsize=4096)
def _op_matcher(globs: tuple[str, ...]) -> Callable[[str], object]:
    """The prefix is put before a glob that lacks it, so that its letters match nothing."""
    bare = (glob.lower().removesuffix("getworkspacesize") or glob for glob in globs)
    whole = (glob if re.match(r"\*?aclnn|acln?\*", glob) else f"aclnn{glob}" for glob in bare)
    return re.compile("|".join(map(translate, whole))).match


def matches_op(api: str, globs: Sequence[str]) -> bool:
    """In any letter case, with or without the `aclnn` prefix."""
    return not globs or bool(_op_matcher(tuple(globs))("aclnn" + api.lower().removeprefix("aclnn")))


def lead_dtype_of(case: Case, spec: Spec | None, traits: Traits | None) -> str:
    """The dtype of the item that holds a case which was not enumerated."""
    lead = case.resolved().get(lead_param(spec, traits).name) if spec and traits else None
    return next((tensor.dtype for tensor in tensors_in({"": lead}).values()), case.lead_dtype)


class Selection:
    """`calls` are the cases that are not enumerated: those from files, or the pages' samples."""

    def __init__(self, plan: Wanted, documents: Documents, calls: Iterable[Case], traits_of: TraitsOf) -> None:
        self._plan, self.documents, self._traits_of = plan, documents, traits_of
        self._wanted = re.compile("|".join(map(translate, plan.case_globs))).match if plan.case_globs else None
        self._calls: dict[tuple[str, str], list[Case]] = defaultdict(list)
        for case in calls:
            self._calls[case.api, lead_dtype_of(case, documents.specs.get(case.api), traits_of(case.api))].append(case)
        self.cell_cases = lru_cache(maxsize=2)(self._find_cases)

    def is_withheld(self, api: str, product: str) -> bool:
        """The page marks the product as not supported, and the plan leaves it at that."""
        spec = self.documents.specs.get(api)
        return spec is not None and spec.products.get(product) is False and not self._plan.include_unsupported

    def _enumerated(self, api: str, product: str, dtype: str) -> Iterable[Case]:
        spec, traits = self.documents.specs.get(api), self._traits_of(api)
        if self._plan.case_files or spec is None or traits is None or dtype not in lead_dtypes(spec, traits):
            return []
        if self.is_withheld(api, product) and not self._wanted:
            # One case keeps the cell in the matrix.
            return islice(enumerate_cases(spec, traits, product, dtype, "smoke"), 1)
        return enumerate_cases(spec, traits, product, dtype, self._plan.level)

    def _named(self, api: str, dtype: str) -> list[Case]:
        """A whole id given to --case runs even where the level lacks it, as a shrunk case does."""
        named = []
        for glob in () if self._plan.case_files else self._plan.case_globs:
            if not glob.startswith(f"{api}/"):
                continue
            with suppress(InputError):
                case, spec, traits = parse_id(glob), self.documents.specs[api], self._traits_of(api) or Traits()
                fits = [name for name in case.args if name not in TRAILING] == list(spec.by_name)
                # One without its lead tensor is filed with its valid twin, which only the enumeration knows.
                lead = tensors_in({"": case.args.get(lead_param(spec, traits).name)})
                if fits and [tensor.dtype for tensor in lead.values()][:1] == [dtype]:
                    named.append(case)
        return named

    def _for_timing(self, api: str, product: str, dtype: str) -> Iterable[Case]:
        spec, traits = self.documents.specs.get(api), self._traits_of(api)
        if self._plan.time and not self._plan.case_files and spec and traits and spec.products.get(product):
            return timed_cases(spec, traits, product, dtype)
        return ()

    def timed(self, api: str, product: str, dtype: str) -> dict[str, bool]:
        """The ids of the cases to time, each with whether it runs for that alone."""
        if not self._plan.time:
            return {}
        given = self._calls.get((api, dtype), []) if self._plan.case_files else self._named(api, dtype)
        added = {case.id for case in self._for_timing(api, product, dtype)}
        anyway = added and added & {case.id for case in self._enumerated(api, product, dtype)}
        return {each: each not in anyway for each in added} | {case.id: False for case in given}

    def _selected(self, api: str, product: str, dtype: str) -> Iterator[Case]:
        given = (case for case in self._calls.get((api, dtype), ()) if case.product in (None, product))
        cases = chain(self._enumerated(api, product, dtype), given, self._named(api, dtype))
        cases, wanted = chain(cases, self._for_timing(api, product, dtype)), self._wanted
        return cases if wanted is None else (case for case in cases if wanted(case.id))

    def _find_cases(self, api: str, product: str, dtype: str) -> list[Case]:
        return list({case.id: case for case in self._selected(api, product, dtype)}.values())

    def documented(self, product: str) -> list[str]:
        """The entry points whose symbols a device of this product must have."""
        supported = self.documents.supported_products()
        return sorted(
            api for api, products in supported.items() if product in products and matches_op(api, self._plan.ops)
        )
