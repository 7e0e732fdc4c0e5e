"""What each level runs of a pointwise operator."""

from collections.abc import Iterator

from aclnn_cts.cases.enumeration.pointwise import by_dtype, by_error, by_shape
from aclnn_cts.cases.enumeration.pointwise.builder import Builder
from aclnn_cts.cases.model.case import Case, Level


def pointwise_cases(builder: Builder, dtype: str, level: Level) -> Iterator[Case]:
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
