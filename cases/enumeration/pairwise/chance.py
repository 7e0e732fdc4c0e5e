"""Random valid calls, over the same factors as the covering and with extents that nobody chose."""

from collections.abc import Iterator
from math import prod
from random import Random
from zlib import crc32

from aclnn_cts.cases.enumeration.pairwise.factors import Choice, Factors
from aclnn_cts.cases.families.family import Sample
from aclnn_cts.cases.model.case import Case, Tensor
from aclnn_cts.cases.specs.spec import Spec

_MOST_ELEMENTS = 1 << 19
_MOST_MISSES = 200
_MOST_VALUES = 64
_SKIPPED_REPEATS = 0.8
# How often a factor leaves its usual level. An alias makes the data alike, so it is rare.
_CHANCES = {"alias": 0.125, "dtype": 0.25}


def _elements(sample: Sample, spec: Spec) -> int:
    given = (sample.args.get(param.name) for param in spec.tensor_holders)
    members = (each for arg in given for each in (arg if isinstance(arg, list) else [arg]))
    # A mask costs little, and may be due in one large shape.
    counted = (each for each in members if isinstance(each, tuple | Tensor) and getattr(each, "dtype", "") != "BOOL")
    shapes = [each.shape if isinstance(each, Tensor) else each for each in counted]
    return sum(prod(max(extent, 1) for extent in shape) for shape in shapes)


def _row(factors: Factors, dtype: str, chance: Random) -> Iterator[Choice]:
    rare = [*(choice for factor in factors.rare_views for choice in factor), *factors.row_recipes(dtype)]
    for usual, *others in factors.usable(dtype)[1:]:
        if chance.random() < 0.5:
            others += [choice for choice in rare if choice[:2] == usual[:2]]
        if others and chance.random() < _CHANCES.get(usual.factor, 0.5):
            choice = chance.choice(others)
            any_value = choice.factor == "value" and choice.value != "null"
            yield choice._replace(value=chance.randrange(_MOST_VALUES)) if any_value else choice
    if listed := [choice for choice in factors.formats[1:] if choice.value in (factors.lead.formats or "").split()]:
        yield chance.choice([factors.formats[0], *listed])


def random_cases(factors: Factors, dtype: str, chance: Random) -> Iterator[Case]:
    """Without end, unless the dtype has no valid call."""
    misses, seen = 0, set()
    while dtype in factors.valid_dtypes and misses < _MOST_MISSES:
        sample = factors.rules.family.random_sample(factors.spec, [*factors.samples_in(dtype), *factors.probes], chance)
        # Where extents are tied together, those that were left as they were would crowd out the others.
        if (drawn := crc32(repr(sample.args).encode())) in seen and chance.random() < _SKIPPED_REPEATS:
            continue
        case = _elements(sample, factors.spec) <= _MOST_ELEMENTS and factors.made(
            dtype, _row(factors, dtype, chance), sample
        )
        # Inputs that broadcast may make an output far larger than they are.
        if case and case.storage_bytes <= 64 * _MOST_ELEMENTS and not factors.rules.check(case.resolved()).broken:
            misses = 0
            seen.add(drawn)
            yield case
        else:
            misses += 1
