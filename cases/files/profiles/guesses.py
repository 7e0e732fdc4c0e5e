"""Values for the attributes that a profile does not show, from the shapes that it does."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, combinations, islice, permutations, product
from math import prod
from typing import Any

from aclnn_cts.cases.model.case import Shape
from aclnn_cts.cases.model.parameters import Param, base_type

_AXES = re.compile(r"dim|axis|axes|perm")
_MOST_AXES = 120
_MOST_CHANGED = 3


def _axes(rank: int) -> Iterator[Shape]:
    sets = (each[::-1] for count in range(1, rank + 1) for each in combinations(range(rank - 1, -1, -1), count))
    return islice(chain(sets, islice(permutations(range(rank)), 1, None)), _MOST_AXES)


def _arrays(name: str, inputs: Sequence[Shape], output: Shape) -> Iterator[Shape]:
    first = inputs[0] if inputs else ()
    if _AXES.search(name):
        yield from _axes(len(first))
        return
    pairs = list(zip((1,) * (len(output) - len(first)) + first, output, strict=False))
    shrunk = tuple(max(round(max(pair) / max(min(pair), 1)), 1) for pair in pairs[2:])
    if re.search("kernel|ksize|stride", name):
        yield from (shrunk, (1,) * len(shrunk), (3,) * len(shrunk))
    elif "dilation" in name:
        yield (1,) * len(shrunk)
    elif "pad" in name:
        sides = tuple(side for before, after in pairs[::-1] for side in (0, after - before))
        yield from ((0,) * len(shrunk), (1,) * len(shrunk), *(sides[:end] for end in range(2, len(sides) + 1, 2)))
    else:
        yield from (*(shape for shape in inputs[1:] if "norm" in name), *([first[-1:]] * ("norm" in name)))
        yield from (output, output[2:], first, first[2:], tuple(after // max(before, 1) for before, after in pairs))


def guesses(param: Param, inputs: Sequence[Shape], outputs: Sequence[Shape], usual: Sequence[Any]) -> list[Any]:
    """The likeliest first. `usual` holds the values that the family's samples give it."""
    name, found, output, first = param.name.lower(), list(usual), outputs[0], (*inputs, ())[0]
    whole = base_type(param.ctype).startswith(("int", "uint"))
    extents = [extent for shape in (*outputs, *inputs) for extent in shape[::-1]]
    if base_type(param.ctype) == "aclIntArray*":
        found[:0] = _arrays(name, inputs, output)
    elif whole and _AXES.search(name):
        rank = max(map(len, (*inputs[:1], output)))
        found[:0] = (-1, *range(rank)) if rank else ()
    elif whole:
        named = {"n": first[:1], "c": first[1:2], "hxw": (prod(first[2:]),), "group": outputs[-1][1:2]}
        found = [*named.get(name, ()), *found, *extents, 0, 1]
    elif param.kind == "scalar":
        found = [*[1] * (name in ("alpha", "beta", "step")), *[0] * (name == "start"), *found[:1], *extents[:1], 0, 1]
    elif base_type(param.ctype) == "bool":
        found += (False, True)
    return list(dict.fromkeys(found))


def nearest_first(choices: Sequence[Sequence[Any]]) -> Iterator[tuple[Any, ...]]:
    """The first of each, then all that differ from that in one place, in two and in three."""
    firsts = [each[0] for each in choices]
    for count in range(_MOST_CHANGED + 1):
        for places in combinations(range(len(choices)), count):
            for others in product(*(choices[place][1:] for place in places)):
                changed = dict(zip(places, others, strict=True))
                yield tuple([changed.get(place, first) for place, first in enumerate(firsts)])
