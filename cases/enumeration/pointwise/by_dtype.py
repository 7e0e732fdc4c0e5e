"""Cases that vary dtypes and values."""

from collections.abc import Iterator
from itertools import combinations, product
from math import prod

from aclnn_cts.cases.enumeration.pointwise.builder import Builder
from aclnn_cts.cases.enumeration.typings import COMMON_DTYPES, Typing
from aclnn_cts.cases.model.case import Case, Level, Shape
from aclnn_cts.cases.model.dtypes import KIND, NUMPY

# Room for the whole list of edge values.
_EDGES = 127
# Up to this many documented combinations all are run; beyond it, every choice for any two parameters and the lead.
_FULL_CROSS: dict[Level, int] = {"smoke": 0, "standard": 5000, "nightly": 300_000}
# torch_npu passes every Python number as one of the first two.
_SCALAR_DTYPES = ("DOUBLE", "INT64", "FLOAT")


def edge_shape(builder: Builder) -> Shape:
    """With several tensors, each edge value meets its equal and both neighbours."""
    return (3, _EDGES) if len(builder.spec.input_tensors) > 1 else (_EDGES,)


def excluded(builder: Builder, dtype: str) -> Iterator[Case]:
    """A lead dtype for which no call is valid: with the others alike, and with them as in a valid twin."""
    yield builder.case(builder.args(builder.plain_typing(dtype)))
    for twin in builder.valid_dtypes[:1]:
        yield builder.case(builder.args({**(builder.typing(twin) or {}), builder.lead.name: dtype}))


def each_alone(builder: Builder, typing: Typing) -> Iterator[Case]:
    """Every dtype, listed or not, for one parameter at a time."""
    shape = edge_shape(builder)
    for param in builder.typed:
        for dtype in COMMON_DTYPES if param is not builder.lead else ():
            yield builder.case(builder.args({**typing, param.name: dtype}, shape), "edges")


def crossed(builder: Builder, dtype: str, level: Level) -> Iterator[Case]:
    base = builder.typing(dtype) or builder.plain_typing(dtype)
    names = [param.name for param in builder.typed if param is not builder.lead]
    whole = prod(map(len, builder.listed.values())) <= _FULL_CROSS[level]
    shape = edge_shape(builder)
    for group in [tuple(names)] if whole else combinations(names, 2):
        for choice in product(*(builder.listed[name] for name in group)):
            typing = base | dict(zip(group, choice, strict=True))
            yield builder.case(builder.args(typing, shape), "edges")


def mixed_operands(builder: Builder, typing: Typing) -> Iterator[Case]:
    """Tensors of different dtypes where promotion or the workspace takes another path: rank 0, one element, strided."""
    lead = builder.lead.name
    for param in builder.spec.input_tensors:
        if param.name == lead or builder.hints[param.name].part != "operand":
            continue
        for dtype in builder.listed[param.name]:
            mixed = builder.with_natural_outputs({**typing, param.name: dtype})
            if dtype == typing[param.name] or not builder.is_valid(builder.args(mixed)):
                continue
            for shapes in ({param.name: ()}, {param.name: (1,)}, {lead: ()}):
                args = builder.args(mixed, (_EDGES,), shapes)
                if builder.is_valid(args):
                    yield builder.case(args, "edges")
            yield builder.case(builder.args(mixed, (7, 19), layouts={param.name: "transposed"}))


def argument_values(builder: Builder, typing: Typing) -> Iterator[Case]:
    """Each scalar and plain argument through its values."""
    shape = edge_shape(builder)
    for param in builder.spec.inputs:
        if param.kind in ("plain", "text"):
            args = builder.args(typing, shape)
            for value in builder.choices(param, typing[builder.output]):
                for recipe in ("edges", "random"):
                    yield builder.case({**args, param.name: value}, recipe)
        elif param.kind == "scalar":
            for dtype in dict.fromkeys((typing[param.name], *_SCALAR_DTYPES)):
                retyped = {**typing, param.name: dtype}
                options = (builder.args(each, shape) for each in (retyped, builder.with_natural_outputs(retyped)))
                valid = next(filter(builder.is_valid, options), None)
                for value in builder.choices(param, dtype) if valid else ():
                    yield builder.case({**(valid or {}), param.name: value}, "edges")


def value_spreads(builder: Builder, typing: Typing, level: Level) -> Iterator[Case]:
    dtype = typing[builder.lead.name]
    several = len(builder.spec.input_tensors) > 1
    # So short that NaN, the zeros and the infinities lie in a tail.
    yield builder.case(builder.args(typing, (7,)), "edges")
    if several:
        yield builder.case(builder.args(typing, (_EDGES, _EDGES)), "edges")
    if KIND[dtype] in ("float", "complex"):
        yield builder.case(builder.args(typing, (4099,)), "sweep")
        if level == "nightly":
            yield builder.case(builder.args(typing, (262147,)), "sweep")
    width = NUMPY[dtype].itemsize
    if dtype != "BOOL" and (width == 1 or (width == 2 and level == "nightly")):
        shape = (256, 256) if several and width == 1 else (3, 65536) if several else (1 << 8 * width,)
        yield builder.case(builder.args(typing, shape), "patterns")
