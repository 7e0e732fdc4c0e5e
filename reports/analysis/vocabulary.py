"""Results as integers, with a bit for each feature."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache, reduce
from itertools import starmap
from operator import or_
from typing import NamedTuple, TypeAlias

from aclnn_cts.cases.model.case import Alias, Arg, Case, Tensor, leaves
from aclnn_cts.cases.model.ids import parse_id
from aclnn_cts.cases.plumbing.errors import InputError
from aclnn_cts.oracles.judging.result import Result
from aclnn_cts.reports.analysis.features import BROADCAST, CAST, IN_PLACE, MIXED, Feature, call_facts, parts_of
from aclnn_cts.reports.analysis.kinds import spelled
from aclnn_cts.reports.run.records import SYMBOLS, Item
from aclnn_cts.reports.run.store import Run

_Roles: TypeAlias = tuple[tuple[str, str], ...]


class _Summed(NamedTuple):
    """What one argument adds to its case."""

    mask: int
    size: int
    shape: tuple[int, ...] | None  # of an input tensor
    dtype: str | None  # of an input tensor or scalar
    out_dtype: str | None


def parse_segment(segment: str) -> tuple[str, Arg] | None:
    """One argument of an enumerated id; None for any other text."""
    name, _, text = segment.partition(":")
    return next(((name, arg) for arg in spelled(text)), None)


class Vocabulary:
    """One for passing cases is given the features `of_failures`, and adds only those whose absence may explain them."""

    def __init__(self, run: Run, of_failures: Sequence[Feature] = ()) -> None:
        self._specs, self._calls = run.documents.specs, run.calls_by_id
        self.features = list(of_failures)
        self._places = {feature: place for place, feature in enumerate(of_failures)}
        self._params = {"", *(each.name for each in of_failures if each.scope == "param")} if of_failures else None
        self._item = lru_cache(maxsize=64)(self._item_mask)
        self._rest = lru_cache(maxsize=4096)(self._rest_mask)
        self._part = lru_cache(maxsize=65536, typed=True)(lambda facts, *about: self.mask(*facts(*about)))
        self._segment = lru_cache(maxsize=65536)(self._segment_summed)
        self._broadcast, self._mixed, self._cast = (self.mask(each) for each in (BROADCAST, MIXED, CAST))

    def mask(self, *features: Feature) -> int:
        mask = 0
        for feature in features:
            if (place := self._places.get(feature)) is None:
                if self._params and not (feature.absent and feature.param in self._params):
                    continue
                place = self._places[feature] = len(self.features)
                self.features.append(feature)
            mask |= 1 << place
        return mask

    def _item_mask(self, item: Item) -> tuple[int, _Roles]:
        """Also the names of the outputs and their roles, as a key that many entry points share."""
        spec = self._specs.get(item.api)
        scopes = {"api": item.api, "page": spec.page if spec else item.api, "dtype": item.dtype}
        features = [Feature(name, scope) for scope, name in (scopes | {"product": item.product}).items()]
        outputs = spec.outputs if spec else ()
        features += [IN_PLACE] * any(param.role == "inout" for param in outputs)
        return self.mask(*features), tuple((param.name, param.role) for param in outputs)

    def _rest_mask(self, data: str, expect: str | None, compute: str, claims: tuple[str, ...], symptom: str) -> int:
        return self.mask(
            Feature(str(expect), "expect"), Feature(symptom, "symptom"), *call_facts(data, compute, claims)
        )

    def _arg_summed(self, name: str, arg: Arg, roles: _Roles) -> _Summed:
        role = next((role for output, role in roles if output == name), "in")
        mask = reduce(or_, starmap(self._part, parts_of(name, arg, role)))
        own = [leaf for _, leaf in leaves(name, arg)]
        tensors, dtype = [leaf for leaf in own if isinstance(leaf, Tensor)], own[0].dtype if own else None
        if not tensors:
            return _Summed(mask, 0, None, dtype, None)
        # An axis counts for a little, so that the plainest of equal sizes is the smallest.
        size = sum(16 * max(each.size, each.span) + len(each.shape) + (each.layout != "dense") for each in tensors)
        return _Summed(mask, size, *((None, None, dtype) if role == "out" else (tensors[0].shape, dtype, None)))

    def _segment_summed(self, segment: str, roles: _Roles) -> _Summed:
        parsed = parse_segment(segment)
        return self._arg_summed(*parsed, roles) if parsed else _Summed(0, 0, None, None, None)

    def _call_parts(self, case: Case, roles: _Roles) -> tuple[list[_Summed], str]:
        """An alias also has all the features of its tensor."""
        args = [*case.resolved().items(), *[pair for pair in case.args.items() if isinstance(pair[1], Alias)]]
        return [self._arg_summed(name, arg, roles) for name, arg in args], f"{case.sequence}+{case.recipe}"

    def describe(self, item: Item, result: Result, symptom: str = "") -> tuple[int, int]:
        """The mask, and a measure of the case's size."""
        mask, roles = self._item(item._replace(api=result.id.split("/")[0]) if item.dtype == SYMBOLS else item)
        case = self._calls.get(result.id)
        if case is None and ":same_as:" in result.id:
            with suppress(InputError):
                case = parse_id(result.id)
        if case:
            parts, data = self._call_parts(case, roles)
        else:
            *segments, data = result.id.split("/")
            parts = [self._segment(segment, roles) for segment in segments[1:]]
        mask |= self._rest(data, result.expect, result.compute, result.claims, symptom)
        size, first_shape, first_dtype = 0, None, None
        for bits, elements, shape, dtype, out_dtype in parts:
            mask |= bits
            size += elements
            first_dtype = first_dtype or dtype
            first_shape = shape if first_shape is None else first_shape
            if shape is not None and shape != first_shape:
                mask |= self._broadcast
            if dtype and dtype != first_dtype:
                mask |= self._mixed
            if out_dtype and out_dtype != first_dtype:
                mask |= self._cast
        return mask, size
