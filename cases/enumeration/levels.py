"""What each level runs. Every level holds all the cases of the one below."""

from collections.abc import Iterator
from math import prod

from aclnn_cts.cases.enumeration.builder import Builder, builder_for, lead_param, listed_dtypes
from aclnn_cts.cases.enumeration.pointwise import by_dtype, by_error, by_shape
from aclnn_cts.cases.families.traits import Traits
from aclnn_cts.cases.model.case import Case, Level
from aclnn_cts.cases.specs.spec import Spec


def _cases(builder: Builder, dtype: str, level: Level) -> Iterator[Case]:
    typing = builder.typing(dtype)
    # Where the page promises nothing, the costly cases would judge nothing.
    promised = bool(builder.spec.products.get(builder.product))
    if typing is None:
        yield from by_dtype.excluded(builder, dtype)
        if level != "smoke" and promised and dtype in builder.listed[builder.lead.name]:
            yield from by_dtype.crossed(builder, dtype, level)
        return
    first = dtype == builder.valid_dtypes[0]
    yield builder.case(builder.args(typing))
    yield builder.case(builder.args(typing, by_dtype.edge_shape(builder)), "edges")
    yield from by_shape.layouts(builder, typing, level)
    yield from by_shape.broadcasts(builder, typing, level)
    if first or level == "nightly":
        yield from by_error.null_pointers(builder, typing)
        yield from by_error.wrong_shapes(builder, typing)
        yield from by_error.other_formats(builder, typing)
        yield from by_error.wrong_target_dtype(builder, typing)
    if level == "smoke":
        return
    yield from by_shape.ranks(builder, typing)
    yield from by_dtype.each_alone(builder, typing)
    if not promised:
        return
    yield from by_dtype.crossed(builder, dtype, level)
    yield from by_dtype.mixed_operands(builder, typing)
    yield from by_dtype.argument_values(builder, typing)
    yield from by_dtype.value_spreads(builder, typing, level)
    yield from by_shape.boundaries(builder, typing)
    yield from by_shape.aliases(builder, typing)
    yield from by_shape.sequences(builder, typing)
    yield from by_shape.large(builder, typing, level)
    yield from by_shape.extreme(builder, typing, level)
    if dtype in builder.one_per_width or level == "nightly":
        yield from by_shape.overlapping_output(builder, typing)


def enumerate_cases(spec: Spec, traits: Traits, product: str, dtype: str, level: Level) -> Iterator[Case]:
    """The cases whose lead tensor has `dtype`: at least one, and some more than once."""
    return _cases(builder_for(spec, traits, product), dtype, level)


def estimated_cases(spec: Spec, traits: Traits, product: str, dtype: str) -> int:
    """Roughly how many standard cases there are, without making them."""
    lead = lead_param(spec, traits)
    if dtype not in listed_dtypes(lead, product):
        return 2
    others = (len(listed_dtypes(p, product)) for p in spec.params if p.kind != "plain" and p is not lead)
    return 100 * len(spec.tensors) + min(prod(others), 600) * bool(spec.products.get(product))
