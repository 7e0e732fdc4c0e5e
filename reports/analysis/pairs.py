"""Which two properties of a call were never judged together, although each was judged."""

from collections import defaultdict
from collections.abc import Iterable
from functools import reduce
from itertools import chain
from operator import or_
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aclnn_cts.reports.analysis.contrast import byte_rows
from aclnn_cts.reports.analysis.kinds import Aspect, Kind

_MOST_LISTED = 300


class Pairs(NamedTuple):
    """`html/scripts/report/views/coverage.js` reads it."""

    met: int
    missed: int
    aspects: list[Aspect]
    examples: list[tuple[int, int]]  # the first of those missed, as places in `aspects`


def _equal(texts: Iterable[str]) -> NDArray[np.bool_]:
    numbers: dict[str, int] = {}
    coded = np.array([numbers.setdefault(text, len(numbers)) for text in texts])
    return np.asarray(coded[:, None] == coded)


def _can_meet(aspects: list[Aspect]) -> NDArray[np.bool_]:
    """For any two. The pages decide which dtypes go together, and the matrix shows that."""
    kinds, of_one_param = np.array([each.kind for each in aspects]), _equal(each.param for each in aspects)
    apart = of_one_param & _equal(each.kind for each in aspects)
    apart |= np.outer(kinds == "dtype", kinds == "dtype")
    apart |= (kinds == "alias")[:, None] & (of_one_param | (kinds == "alias"))
    apart |= np.outer([each.kind == "shape" and each.value == "0-d" for each in aspects], kinds == "layout")
    can: NDArray[np.bool_] = ~(apart | apart.T)
    return can


class PairCoverage:
    """Over all products and backends."""

    def __init__(self) -> None:
        self._calls: defaultdict[str, set[tuple[Kind, ...]]] = defaultdict(set)  # by entry point

    def add(self, api: str, calls: Iterable[tuple[Kind, ...]]) -> None:
        """Valid cases that were judged."""
        self._calls[api].update(calls)

    def of(self, api: str) -> Pairs:
        calls = self._calls.get(api, ())
        kinds = dict.fromkeys(chain.from_iterable(calls), 0)  # with the aspects that each was seen beside
        aspects = sorted({aspect for kind in kinds for aspect in kind.aspects})
        if not aspects:
            return Pairs(0, 0, [], [])
        bits = {aspect: 1 << at for at, aspect in enumerate(aspects)}
        masks = {kind: sum(map(bits.__getitem__, kind.aspects)) for kind in kinds}
        for call in calls:
            mask = reduce(or_, map(masks.__getitem__, call), 0)
            for kind in call:
                kinds[kind] |= mask
        partners = dict.fromkeys(aspects, 0)
        for kind, mask in kinds.items():
            for aspect in kind.aspects:
                partners[aspect] |= mask
        rows = np.unpackbits(byte_rows(partners.values(), len(aspects)), axis=1, count=len(aspects), bitorder="little")
        due, met = np.triu(_can_meet(aspects)), rows.view(bool)
        missed = np.argwhere(due & ~met)
        examples = [(first, second) for first, second in missed[:_MOST_LISTED].tolist()]
        return Pairs(int((due & met).sum()), len(missed), aspects * bool(examples), examples)
