"""Which two properties of a call were never judged together, although each was judged."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache, reduce
from operator import or_
from typing import NamedTuple

from aclnn_cts.cases.model.case import Alias, Arg, Case, Scalar, Tensor, tensors_in
from aclnn_cts.cases.model.ids import arg_text
from aclnn_cts.reports.analysis.contrast import bits_of
from aclnn_cts.reports.analysis.features import parse_segment

_LARGE = 1 << 15
_MOST_LISTED = 300


class Aspect(NamedTuple):
    kind: str  # dtype, layout, format, shape, value, alias or data
    param: str
    value: str


class Pairs(NamedTuple):
    """`html/scripts/report/views/coverage.js` reads it."""

    met: int
    missed: int
    aspects: list[Aspect]
    examples: list[tuple[int, int]]  # the first of those missed, as places in `aspects`


def _shape_class(tensor: Tensor) -> str:
    if tensor.size < 2:
        return "empty" if not tensor.size else "one element" if tensor.shape else "0-d"
    return "large" if tensor.size >= _LARGE else f"rank {len(tensor.shape)}" if len(tensor.shape) < 4 else "rank 4+"


def _aspects(name: str, arg: Arg, first: bool) -> Iterator[Aspect]:
    """The first tensor's shape and format stand for the call's."""
    for tensor in [*tensors_in({name: arg}).values()][:1]:
        yield from (Aspect("dtype", name, tensor.dtype), Aspect("layout", name, tensor.layout))
        if first:
            yield from (Aspect("shape", name, _shape_class(tensor)), Aspect("format", name, tensor.format))
    if isinstance(arg, Scalar):
        yield Aspect("dtype", name, arg.dtype)
    elif isinstance(arg, Alias):
        yield Aspect("alias", name, arg.same_as)
    elif isinstance(arg, bool | str) or (isinstance(arg, int) and abs(arg) < 8):  # flags and modes, not sizes
        yield Aspect("value", name, arg if isinstance(arg, str) else arg_text(arg))


@lru_cache(maxsize=65536)
def _segment_aspects(segment: str, first: bool) -> tuple[Aspect, ...]:
    if parsed := parse_segment(segment):
        return tuple(_aspects(*parsed, first))
    return (Aspect("data", "", segment.rpartition("+")[2]),)


@lru_cache(maxsize=65536)
def _can_meet(a: Aspect, b: Aspect) -> bool:
    """The pages decide which dtypes go together, and the matrix shows that."""
    kinds = {a.kind: a, b.kind: b}
    if a[:2] == b[:2] or kinds.keys() in ({"dtype"}, {"alias"}):
        return False
    if "alias" in kinds and a.param == b.param:
        return False
    if "shape" in kinds and "layout" in kinds:
        return kinds["shape"].value != "0-d"
    return True


class PairCoverage:
    """Over all products and backends."""

    def __init__(self) -> None:
        self._bits: defaultdict[str, dict[Aspect, int]] = defaultdict(dict)  # by entry point, to keep masks short
        self._masks: defaultdict[str, set[int]] = defaultdict(set)  # by entry point: one for each kind of case
        self._seen: set[int] = set()
        self._segment = lru_cache(maxsize=65536)(self._segment_mask)

    def _mask(self, api: str, aspects: Iterable[Aspect]) -> int:
        bits = self._bits[api]
        return sum({bits.setdefault(aspect, 1 << len(bits)) for aspect in aspects})

    def _segment_mask(self, api: str, segment: str, first: bool) -> int:
        return self._mask(api, _segment_aspects(segment, first))

    def add(self, api: str, ids: list[str], calls: Iterable[Case]) -> None:
        """Valid cases that were judged: the ids of enumerated ones, and those from files."""
        masks, segment = self._masks[api], self._segment
        for case in calls:
            args = enumerate(case.args.items())
            masks.add(self._mask(api, (each for at, (name, arg) in args for each in _aspects(name, arg, not at))))
        # Backends and products mostly run the same ids.
        if (key := hash(tuple(ids))) not in self._seen:
            self._seen.add(key)
            for _, first, *rest in (case_id.split("/") for case_id in ids):
                masks.add(reduce(or_, [segment(api, each, False) for each in rest], segment(api, first, True)))

    def of(self, api: str) -> Pairs:
        partners: defaultdict[int, int] = defaultdict(int)
        for mask in self._masks.get(api, ()):
            for bit in bits_of(mask):
                partners[bit] |= mask
        every = list(self._bits.get(api, ()))
        own = sorted(partners, key=every.__getitem__)
        met, missed = 0, []
        for i, a in enumerate(own):
            for j, b in enumerate(own[:i]):
                if partners[a] >> b & 1:
                    met += _can_meet(every[a], every[b])
                elif _can_meet(every[a], every[b]):
                    missed.append((j, i))
        return Pairs(met, len(missed), [every[bit] for bit in own] * bool(missed), sorted(missed)[:_MOST_LISTED])
