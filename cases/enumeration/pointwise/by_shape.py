"""Cases that vary shapes, sizes and layouts."""

from collections.abc import Iterator
from itertools import permutations
from math import prod

from aclnn_cts.cases.enumeration.pointwise.builder import Builder
from aclnn_cts.cases.enumeration.typings import Typing
from aclnn_cts.cases.model.case import Alias, Case, Level, Shape
from aclnn_cts.cases.model.dtypes import NUMPY
from aclnn_cts.cases.model.layouts import BLOCK_BYTES, VIEWS
from aclnn_cts.cases.specs.conditions import expression

_RANKS: tuple[Shape, ...] = (
    *((), (5,), (3, 5), (2, 3, 5), (2, 3, 2, 5), (2, 3, 1, 2, 3), (2, 1, 3, 2, 2, 3), (2, 2, 1, 3, 2, 1, 2)),
    *((2, 1, 2, 3, 1, 2, 2, 3), (1,), (1, 1), (0,), (2, 0, 3)),
)
# A block, a vector repeat, one core's least share, and 255 repeats.
_BOUNDARY_BYTES = (BLOCK_BYTES, 256, 4096, 65280)
# Sizes that engage every core, give each over 255 repeats, and give each several tiles on the largest chip.
_ALL_CORES_BYTES = 72 * 4096
_MANY_REPEATS_BYTES = 48 * 65280 * 17 // 16
_MANY_TILES_BYTES = 72 * 253952 * 17 // 16
_NARROW: tuple[Shape, ...] = ((1048576, 1, 2), (1048576, 3, 5))
_BROADCASTS: tuple[tuple[Shape, Shape], ...] = (
    *(((3, 5), (5,)), ((3, 5), (3, 1)), ((3, 1), (1, 5)), ((2, 1, 5), (3, 1)), ((3, 5), ()), ((3, 5), (1,))),
    *(((3, 5), (1, 1)), ((1,), ()), ((1, 1), (1,)), ((0,), (1,)), ((2, 0, 3), (3,)), ((2, 0), ())),
    *(((2, 3, 1, 5, 1, 3, 1, 2), (2, 3, 4, 1, 2, 1, 3, 1)), ((2, 3, 1, 1, 3, 2), (2, 3, 4, 2, 1, 1))),
    *(((2, 3, 2, 1, 1, 3, 2), (1, 1, 2, 3, 2, 1, 1)), ((2, 3, 2, 2, 3, 2), (2, 3, 1, 1, 3, 2))),
)
_SEVERAL_TILES: Shape = (131, 257)
_MORE_VIEWS: tuple[tuple[Shape, str], ...] = (
    *(((4, 4), "transposed"), (_SEVERAL_TILES, "transposed"), ((67,), "stepped")),
    *((_RANKS[8], "transposed"), (_RANKS[6], "sliced"), ((2, 0, 3), "stepped")),
)


def _prime_from(number: int) -> int:
    """No split over cores comes out even on a prime."""
    while any(number % factor == 0 for factor in range(2, int(number**0.5) + 1)):
        number += 1
    return number


def _widths(builder: Builder, typing: Typing) -> list[int]:
    return sorted({NUMPY[typing[name]].itemsize for name in (builder.lead.name, builder.output)})


def ranks(builder: Builder, typing: Typing) -> Iterator[Case]:
    for shape in _RANKS:
        yield builder.case(builder.args(typing, shape))


def boundaries(builder: Builder, typing: Typing) -> Iterator[Case]:
    """One element below, at and above each hardware boundary, in input bytes and in output bytes."""
    for width in _widths(builder, typing):
        for size in _BOUNDARY_BYTES:
            for step in (-1, 0, 1):
                yield builder.case(builder.args(typing, (size // width + step,)))
        for count in (1, BLOCK_BYTES // width - 1, BLOCK_BYTES // width + 1, 256 // width + 1):
            yield builder.case(builder.args(typing, (count,), layouts={builder.output: "oversized"}))


def large(builder: Builder, typing: Typing, level: Level) -> Iterator[Case]:
    dtype, nightly = typing[builder.lead.name], level == "nightly"
    widths, width = _widths(builder, typing), NUMPY[dtype].itemsize
    chosen = dtype in builder.one_per_width
    yield builder.case(builder.args(typing, (_prime_from(_ALL_CORES_BYTES // widths[0]),)))
    if chosen or nightly:
        yield builder.case(builder.args(typing, (_prime_from(_ALL_CORES_BYTES // width),)), sequence="repeated")
        for each in widths if nightly else [width]:
            yield builder.case(builder.args(typing, (_prime_from(_MANY_REPEATS_BYTES // each),)))
        for param in builder.spec.tensors:
            yield builder.case(builder.args(typing, (2, 5), layouts={param.name: "stride-64k"}))
            for row in (65536 // width + step for step in ((-1, 0, 1) if nightly else (1,))):
                yield builder.case(builder.args(typing, (2, row), layouts={param.name: "sliced"}))
    if chosen and nightly:
        yield builder.case(builder.args(typing, (_prime_from(_MANY_TILES_BYTES // width),)))


def extreme(builder: Builder, typing: Typing, level: Level) -> Iterator[Case]:
    """Very many short rows, and offsets past 32 bits: in the narrowest dtype, unless the page warns of the shape."""
    dtype, lead = typing[builder.lead.name], builder.lead.name
    if dtype not in builder.one_per_width:
        return
    narrowest = NUMPY[dtype].itemsize == min(NUMPY[each].itemsize for each in builder.one_per_width)
    warnings = [expression(limit.when) for limit in builder.spec.limits if limit.kind == "timeout"]
    for shape in _NARROW if level == "nightly" else _NARROW[:1]:
        for layouts in ({}, {lead: "transposed"}) if level == "nightly" else ({},):
            args = builder.args(typing, shape, layouts=layouts)
            warned = any(warning.holds(builder.rules.scope(args, None)) for warning in warnings)
            if (warned and prod(shape) * NUMPY[dtype].itemsize <= 1 << 26) or (narrowest and level == "nightly"):
                yield builder.case(args)
    if level == "nightly" and NUMPY[dtype].itemsize == 1:
        yield builder.case(builder.args(typing, (2, 5), layouts={lead: "stride-2g"}))


def broadcasts(builder: Builder, typing: Typing, level: Level) -> Iterator[Case]:
    """On either side and both. Where the page allows none, these are its error cases."""
    for first, second in permutations((param.name for param in builder.spec.input_tensors), 2):
        for a, b in _BROADCASTS[:1] if level == "smoke" else _BROADCASTS:
            yield builder.case(builder.args(typing, a, {first: a, second: b}))
        for one in ((), (1,), (1, 1)) if level != "smoke" else ():
            yield builder.case(builder.args(typing, _SEVERAL_TILES, {second: one}, {first: "transposed"}))


def layouts(builder: Builder, typing: Typing, level: Level) -> Iterator[Case]:
    """Each operand's layout varied alone, then all together."""
    for param in builder.spec.tensors:
        for layout in VIEWS[:2] if level == "smoke" else VIEWS:
            if layout != "expanded" or param.role == "in":
                for shape in ((3, 5),) if level == "smoke" else ((3, 5), (2, 3, 7)):
                    yield builder.case(builder.args(typing, shape, layouts={param.name: layout}))
        for other_shape, layout in _MORE_VIEWS if level != "smoke" else ():
            yield builder.case(builder.args(typing, other_shape, layouts={param.name: layout}))
    if level != "smoke":
        names = [param.name for param in builder.spec.tensors]
        yield builder.case(builder.args(typing, layouts=dict.fromkeys(names, "transposed")))
        yield builder.case(builder.args(typing, layouts=dict(zip(names, ("stepped", "sliced") * 4, strict=False))))


def overlapping_output(builder: Builder, typing: Typing) -> Iterator[Case]:
    """The order of writes is undefined, so only survival and the guards are judged."""
    for shape in ((3, 5), _RANKS[6]):
        yield builder.case(builder.args(typing, shape, layouts={builder.output: "overlapping"}))


def aliases(builder: Builder, typing: Typing) -> Iterator[Case]:
    """Another input is the very tensor that the lead is."""
    lead = builder.lead.name
    for param in builder.spec.input_tensors:
        if param.name != lead and typing[param.name] == typing[lead] and param.name not in builder.single:
            for layout in ("dense", "transposed"):
                yield builder.case({**builder.args(typing, (4, 4), layouts={lead: layout}), param.name: Alias(lead)})


def sequences(builder: Builder, typing: Typing) -> Iterator[Case]:
    lead = builder.lead.name
    yield builder.case(builder.args(typing), sequence="then-data")
    for layout in ("transposed", "stepped"):
        yield builder.case(builder.args(typing, layouts={lead: layout}), sequence="then-layout")
    if any(param.kind == "scalar" for param in builder.spec.inputs):
        yield builder.case(builder.args(typing, (67,)), sequence="then-scalar")
