"""What each level runs. Every level holds all the cases of the one below."""

from collections.abc import Iterator
from itertools import chain
from math import prod

from aclnn_cts.cases.enumeration.crossing import sampled_cases
from aclnn_cts.cases.enumeration.huge import huge_cases
from aclnn_cts.cases.enumeration.pairwise.covering import pairwise_cases
from aclnn_cts.cases.enumeration.pairwise.factors import factors_for
from aclnn_cts.cases.enumeration.pairwise.probing import probing_cases
from aclnn_cts.cases.enumeration.pairwise.rotation import rotated_cases
from aclnn_cts.cases.enumeration.pointwise.builder import builder_for
from aclnn_cts.cases.enumeration.pointwise.levels import pointwise_cases
from aclnn_cts.cases.enumeration.typings import lead_param, listed_dtypes
from aclnn_cts.cases.families.pointwise import Pointwise
from aclnn_cts.cases.families.traits import Traits
from aclnn_cts.cases.model.case import Case, Level
from aclnn_cts.cases.specs.spec import Spec


def _one_at_a_time(spec: Spec, traits: Traits, product: str, dtype: str, level: Level) -> Iterator[Case]:
    if isinstance(traits.family, Pointwise):
        return pointwise_cases(builder_for(spec, traits, product), dtype, level)
    return sampled_cases(factors_for(spec, traits, product), dtype, level)


def _in_combination(spec: Spec, traits: Traits, product: str, dtype: str, level: Level) -> Iterator[Case]:
    # Where the page promises nothing, they would judge nothing.
    if level == "smoke" or not spec.products.get(product):
        return
    if not traits.family.in_pieces and (level == "nightly" or not traits.family.on(product).heavy):
        yield from rotated_cases(factors_for(spec, traits, product), dtype)
    if traits.family.crossed:
        yield from pairwise_cases(factors_for(spec, traits, product), dtype)
        yield from probing_cases(factors_for(spec, traits, product), dtype)
        if level == "nightly":
            yield from huge_cases(factors_for(spec, traits, product), dtype)


def enumerate_cases(spec: Spec, traits: Traits, product: str, dtype: str, level: Level) -> Iterator[Case]:
    """The cases whose lead tensor has `dtype`: at least one, and some more than once."""
    return chain(*(cases(spec, traits, product, dtype, level) for cases in (_one_at_a_time, _in_combination)))


def estimated_cases(spec: Spec, traits: Traits, product: str, dtype: str) -> int:
    """Roughly how many standard cases there are, without making them."""
    lead = lead_param(spec, traits)
    if dtype not in listed_dtypes(lead, product, traits):
        return 2
    others = (len(listed_dtypes(p, product, traits)) for p in spec.params if p.is_typed and p is not lead)
    return 130 * len(spec.tensor_holders) + min(prod(others), 600) * bool(spec.products.get(product))
