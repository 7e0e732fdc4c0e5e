"""The few calls of an entry point that `--time` times: from one that its launch bounds to one that its size does."""

import re
from collections.abc import Iterator
from functools import lru_cache
from math import log, prod
from typing import Any

from aclnn_cts.cases.enumeration.pairwise.factors import Factors, factors_for
from aclnn_cts.cases.enumeration.size import is_large
from aclnn_cts.cases.families.family import Sample
from aclnn_cts.cases.families.traits import Traits
from aclnn_cts.cases.model.case import Case, Tensor
from aclnn_cts.cases.model.ids import LARGE
from aclnn_cts.cases.specs.spec import Spec

_DTYPES = ("FLOAT16", "BFLOAT16", "FLOAT")  # the first of these that is valid, or else any
_BYTES = (1 << 19, 1 << 24)  # of all the tensors, in the two larger calls
_WIDTH = 1024
_A_SHAPE = re.compile("shape|^(input)?sizes?$", re.IGNORECASE)  # the name of an array that grows with the tensors
# Some references loop in Python, and are quick only near the sizes of their family's samples.
_MOST_GROWTH = 256
_TRIED_SAMPLES, _NEAR_ENOUGH = 4, log(2)


def _is_list(arg: Any) -> bool:
    return isinstance(arg, list) or (isinstance(arg, tuple) and any(isinstance(each, Tensor) for each in arg))


def _shapes(arg: Any) -> list[tuple[int, ...]]:
    if _is_list(arg):
        return [shape for member in arg for shape in _shapes(member)]
    return [arg.shape] if isinstance(arg, Tensor) else [arg] if isinstance(arg, tuple) else []


def _grown(arg: Any, extents: set[int], factor: int) -> Any:
    if _is_list(arg):
        return type(arg)(_grown(member, extents, factor) for member in arg)
    if isinstance(arg, Tensor):
        return Tensor(arg.dtype, _grown(arg.shape, extents, factor))
    if not isinstance(arg, tuple):
        return arg
    shape = tuple([extent * factor if extent in extents else extent for extent in arg])
    # A subclass of tuple carries a layout or a format.
    named = tuple.__new__(type(arg), shape)
    getattr(named, "__dict__", {}).update(getattr(arg, "__dict__", {}))
    return named


class _Sizes:
    def __init__(self, factors: Factors, dtype: str) -> None:
        self._factors, self._dtype, self._family = factors, dtype, factors.traits.family
        self._holders = [param.name for param in factors.spec.tensor_holders]
        self._shaped = {*self._holders, *(p.name for p in factors.spec.params if _A_SHAPE.search(p.name))}
        samples = [each for each in factors.samples_in(dtype) if each.level != "nightly" and not each.sequence]
        self.everyday = next(filter(None, map(self._made, samples)), None)
        largest = sorted(samples, key=self._elements, reverse=True)[:_TRIED_SAMPLES]
        self._seeds = [(each, case) for each in (*samples[:1], *largest) if (case := self._made(each))]

    def _elements(self, sample: Sample) -> int:
        return sum(prod(shape) for name in self._holders for shape in _shapes(sample.args.get(name)))

    def _made(self, sample: Sample) -> Case | None:
        return self._factors.made(self._dtype, [], sample)

    def _scaled(self, sample: Sample, extents: set[int], factor: int) -> Case | None:
        """Extents that were equal stay so. The rules say whether the call still fits together."""
        grown = {name: _grown(arg, extents, factor) for name, arg in sample.args.items() if name in self._shaped}
        return self._made(sample._replace(args={**sample.args, **grown}))

    def _towards(self, size: int, sample: Sample, small: Case, axes: slice) -> Case | None:
        names = self._holders if axes.stop != 1 else [self._factors.lead.name]
        extents = {extent for name in names for shape in _shapes(sample.args.get(name)) for extent in shape[axes]}
        twice = self._scaled(sample, extents - {1} or extents, 2)
        if twice is None or not 0 < 1.2 * small.storage_bytes <= twice.storage_bytes:
            return None
        power = max(round(log(twice.storage_bytes / small.storage_bytes, 2)), 1)
        factor = round((size / small.storage_bytes) ** (1 / power))
        return self._scaled(sample, extents - {1} or extents, factor // 16 * 16 or factor) if factor > 1 else None

    def _candidates(self, size: int) -> Iterator[Case | None]:
        def in_rows(rows: int) -> Case | None:
            return next(map(self._made, self._family.row_samples(self._factors.spec, rows, _WIDTH)), None)

        if few := in_rows(16):
            yield in_rows(max(round(size / few.storage_bytes), 1) * 16)
        for axes in (self._family.growing_axes(), slice(1)):
            yield from (self._towards(size, sample, case, axes) for sample, case in self._seeds)
        yield from (case for _, case in self._seeds)

    def larger(self) -> Iterator[Case | None]:
        if self._family.grows:
            return map(self.nearest, _BYTES)
        samples = [each for each in self._factors.samples_in(self._dtype) if each.level == "nightly" and each.large]
        return map(self._made, (*samples[:1], *samples[-1:]))

    def nearest(self, size: int) -> Case | None:
        size, found = min(size, _MOST_GROWTH * max((case.storage_bytes for _, case in self._seeds), default=1)), []
        for case in filter(None, self._candidates(max(size, 1))):
            if (distance := abs(log((case.storage_bytes + 1) / (size + 1)))) < _NEAR_ENOUGH:
                return case
            if case.storage_bytes < size:
                found.append((distance, case))
        return min(found, key=lambda pair: pair[0])[1] if found else None


@lru_cache(maxsize=4)
def timed_cases(spec: Spec, traits: Traits, product: str, dtype: str) -> tuple[Case, ...]:
    """Empty but for one lead dtype. They are the same at every level."""
    factors = factors_for(spec, traits, product)
    if dtype != (next(filter(factors.typing, _DTYPES), None) or next(iter(factors.valid_dtypes), None)):
        return ()
    sizes = _Sizes(factors, dtype)
    found = filter(None, (sizes.everyday, *sizes.larger()))
    cases = (factors.case(case.args, LARGE) if is_large(case, spec, traits) else case for case in found)
    return tuple({case.id: case for case in cases}.values())
