"""One dtype's share of the covering: every level with that dtype, and some of the pairs between the other factors."""

from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import combinations, product
from zlib import crc32

from aclnn_cts.cases.enumeration.pairwise.array import Covering
from aclnn_cts.cases.enumeration.pairwise.factors import Choice, Factors
from aclnn_cts.cases.model.case import Case
from aclnn_cts.cases.model.dtypes import KIND
from aclnn_cts.cases.model.parameters import base_type


@lru_cache(maxsize=6)
def _shares(factors: Factors) -> dict[str, list[tuple[Choice, Choice]]]:
    """Each pair is dealt to one of the dtypes that have both its levels. Neighbours go to different ones."""
    takers: dict[Choice, list[str]] = {}
    for dtype in factors.valid_dtypes:
        for choice in (choice for factor in factors.usable(dtype) for choice in factor):
            takers.setdefault(choice, []).append(dtype)
    levels: dict[tuple[str, str], list[Choice]] = {}
    for choice in takers:
        levels.setdefault(choice[:2], []).append(choice)
    shares: dict[str, list[tuple[Choice, Choice]]] = {dtype: [] for dtype in factors.valid_dtypes}
    for turn, (one, other) in enumerate(combinations(levels.values(), 2)):
        for (i, a), (j, b) in product(enumerate(one), enumerate(other)):
            both = takers[a] if takers[a] == takers[b] else [dtype for dtype in takers[a] if dtype in takers[b]]
            if both:
                shares[both[(i + j + turn) % len(both)]].append((a, b))
    return shares


def _modes(factors: Factors, dtype: str) -> list[Choice]:
    """Values of a pointwise operator's flags, counts and texts. Each may select another kernel."""
    params = factors.attributes if factors.traits.family.in_pieces else ()
    names = {param.name for param in params if not param.is_typed and base_type(param.ctype) not in ("float", "double")}
    return [choice for factor in factors.usable(dtype) for choice in factor if choice.name in names and choice.value]


def _in_mode(factors: Factors, dtype: str, mode: Choice | None, row: list[Choice]) -> Case | None:
    return factors.made(dtype, [*row, mode] if mode else row)


def _in_formats(factors: Factors, dtype: str, salt: int) -> Iterator[Case]:
    """Most pages refuse them, so such calls stand for no other pair. Each format has the sample of its rank."""
    usable, make = factors.usable(dtype)[1:], partial(factors.made, dtype)
    formats = [choice for choice in factors.formats[1:] if make([choice])]
    others = enumerate(choice for factor in usable for choice in factor[1:])
    turn, count = factors.valid_dtypes.index(dtype), len(factors.valid_dtypes)
    pairs = [(a, b) for (i, a), (j, b) in product(enumerate(formats), others) if (i + j) % count == turn]
    return Covering([factors.formats, *usable], factors.apart).cover(
        [*pairs, *zip(formats, formats, strict=True)], make, salt
    )


def _trapping(factors: Factors, dtype: str) -> Iterator[Case | None]:
    """No page says what an integer over zero is, or the lowest over -1. But a crash there is a defect."""
    if KIND[dtype] == "int" and any(hint.integers in ("divisor", "modulus") for hint in factors.hints.values()):
        for recipe, mode in product(("zeros", "lowest"), [[], *([mode] for mode in _modes(factors, dtype))]):
            yield factors.made(dtype, [Choice("recipe", "", recipe), *mode])


def pairwise_cases(factors: Factors, dtype: str) -> Iterator[Case]:
    if dtype not in factors.valid_dtypes:
        return
    usable, salt = factors.usable(dtype), crc32(dtype.encode())
    large = [choice for choice in usable[0] if choice.value and factors.samples[choice.value].large]
    pairs = [*_shares(factors)[dtype], *((choice, choice) for factor in usable for choice in factor)]
    yield from Covering(usable, factors.apart, large).cover(pairs, partial(factors.made, dtype), salt)
    # Few of those have one dtype throughout, as most calls of a model do. Each mode gets as many again.
    mixed = any(len(factor) > 1 and factor[0].factor == "dtype" for factor in usable)
    for mode in (*[None] * (mixed and factors.traits.family.in_pieces), *_modes(factors, dtype)):
        rest = [factor for factor in usable if (mode not in factor if mode else factor[0].factor != "dtype")]
        yield from Covering(rest, factors.apart, large).cover(pairs, partial(_in_mode, factors, dtype, mode), salt + 1)
    yield from _in_formats(factors, dtype, salt)
    yield from filter(None, _trapping(factors, dtype))
