"""What each level runs. Every level holds all the cases of the one below."""

from collections.abc import Iterator
from math import prod

from aclnn_cts.cases.enumeration.assembler import Assembler
from aclnn_cts.cases.enumeration.crossing import sampled_cases
from aclnn_cts.cases.enumeration.pointwise.builder import builder_for
from aclnn_cts.cases.enumeration.pointwise.levels import pointwise_cases
from aclnn_cts.cases.enumeration.typings import lead_param, listed_dtypes
from aclnn_cts.cases.families.pointwise import Pointwise
from aclnn_cts.cases.families.traits import Traits
from aclnn_cts.cases.model.case import Case, Level
from aclnn_cts.cases.specs.spec import Spec


def enumerate_cases(spec: Spec, traits: Traits, product: str, dtype: str, level: Level) -> Iterator[Case]:
    """The cases whose lead tensor has `dtype`: at least one, and some more than once."""
    if isinstance(traits.family, Pointwise):
        return pointwise_cases(builder_for(spec, traits, product), dtype, level)
    return sampled_cases(Assembler(spec, traits, product), dtype, level)


def estimated_cases(spec: Spec, traits: Traits, product: str, dtype: str) -> int:
    """Roughly how many standard cases there are, without making them."""
    lead = lead_param(spec, traits)
    if dtype not in listed_dtypes(lead, product):
        return 2
    others = (len(listed_dtypes(p, product)) for p in spec.params if p.is_typed and p is not lead)
    return 100 * len(spec.tensor_holders) + min(prod(others), 600) * bool(spec.products.get(product))
