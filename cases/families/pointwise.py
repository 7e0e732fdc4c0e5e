"""Inputs that broadcast to one shape, and an output whose every element depends on the matching ones alone."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, cycle, product
from math import prod
from random import Random
from typing import TYPE_CHECKING

from aclnn_cts.cases.families.extents import random_extent
from aclnn_cts.cases.families.family import Args, Family, Sample, Shapes, tensor_inputs
from aclnn_cts.cases.families.kernels import lined_up, views_copied
from aclnn_cts.cases.model.case import Shape
from aclnn_cts.cases.model.parameters import Param
from aclnn_cts.cases.model.workload import Kernel
from aclnn_cts.cases.specs.promotion import MERGED_AXES_LIMIT, broadcast
from aclnn_cts.cases.specs.rules import implied
from aclnn_cts.cases.specs.spec import Rule, Spec

if TYPE_CHECKING:
    from aclnn_cts.cases.families.traits import Traits

_SMALL = 8192
_RANKS = (0, 1, 1, 2, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8)
_TALL = 65539  # more rows than 16 bits count
_ALIKE: tuple[Shape, ...] = (
    *(
        (3, 5),
        (),
        (1,),
        (0, 5),
        (7,),
        (67,),
        (256,),
        (4, 32),
        (67, 1),
        (1, 67),
        (3, 127),
        (4099,),
        (2, 3, 7),
        (3, 1, 33),
    ),
    *((2, 3, 2, 5), (2, 3, 2, 2, 3), (2, 1, 2, 3, 1, 2, 2, 3), (131, 257), (_TALL, 1)),
)
# The shape of all inputs but one, and that one's.
_BROADCASTS: tuple[tuple[Shape, Shape], ...] = (
    *(((3, 5), (5,)), ((7, 33), (7, 1)), ((2, 3, 7), (3, 1)), ((67,), ()), ((4, 32), (1, 1))),
    *(((2, 3, 2, 2, 3, 2), (2, 1, 1, 2, 1, 2)), ((131, 257), (131, 1)), ((_TALL, 2), (2,))),
)
# No input has the output's shape, or only one of three has.
_UNLIKE: tuple[tuple[Shape, ...], ...] = (((2, 1, 1), (3, 1), (5,)), ((2, 1, 33), (3, 1), (2, 3, 33)))
# Probes: the shape of all inputs but the last, and that one's.
_PROBES: tuple[tuple[Shape, Shape], ...] = (
    *(((2, 3, 5, 16), (2, 3, 5, 16)), ((3, 4, 7), (3, 4, 7)), ((5, 32), (5, 1))),
    *(((8, 4096), (8, 4096)), ((3, 2, 5, 2, 7, 3, 2, 17), (3, 1, 5, 2, 1, 3, 2, 17))),
)
_LONG_ROWS: Shape = (3, 8209)


def _shape_of(param: Param) -> str:
    return f"(() if null({param.name}) else {param.name}.shape)" if param.optional else f"{param.name}.shape"


def _taking_part(spec: Spec, traits: "Traits", *parts: str) -> tuple[str, ...]:
    return tuple(
        param.name for at, param in enumerate(spec.inputs) if param.is_typed and traits.input(at).part in parts
    )


class Pointwise(Family):
    """The formula gives the first output. Any further one is a buffer whose content no page states."""

    name = "pointwise"
    in_pieces = True

    def from_kernel(self, spec: Spec, kernel: Kernel) -> Iterable[Args]:
        names = tensor_inputs(spec)
        copies = (dict(zip(names, pair, strict=True)) for pair in views_copied(kernel) if len(names) == 2)
        return chain(copies, lined_up(spec, kernel))

    def misfit(self, spec: Spec) -> str:
        if others := [param.name for param in spec.params if param.is_list or param.kind in ("array", "other")]:
            return f"{others[0]} is no tensor, scalar, text or plain value"
        return super().misfit(spec)

    def samples(self, spec: Spec) -> Iterator[Sample]:
        """Those that meet everything else in pairs. `enumeration/pointwise` has many more, one at a time."""
        names = [param.name for param in spec.input_tensors]
        shapes = [dict.fromkeys(names, shape) for shape in _ALIKE]
        for name, (whole, own) in product(names if len(names) > 1 else (), _BROADCASTS):
            shapes.append(dict.fromkeys(names, whole) | {name: own})
        for unlike in _UNLIKE if len(names) > 1 else ():
            shapes += [dict(zip(names, (unlike * len(names))[turn:], strict=False)) for turn in range(len(names))]
        for at, each in enumerate(shapes):
            yield Sample(each, "standard" if at else "smoke", large=max(map(prod, each.values()), default=0) > _SMALL)

    def probes(self, spec: Spec) -> Iterator[Sample]:
        names = [param.name for param in spec.input_tensors]
        for whole, last in _PROBES:
            yield Sample(dict.fromkeys(names, whole) | dict.fromkeys(names[1:][-1:], last), large=prod(whole) > _SMALL)
        if len(names) > 1:  # a value for each row; beside it, one for all
            yield Sample(dict(zip(names, cycle((_LONG_ROWS, (3, 1), (1,))))), large=True)
            yield Sample(dict(zip(names, cycle(((3, 1), _LONG_ROWS, ())))), large=True)

    def row_samples(self, spec: Spec, rows: int, width: int) -> Iterator[Sample]:
        names = [param.name for param in spec.input_tensors]
        for others in ((rows, width), (width,), (rows, 1))[: 3 if names[1:] else 1]:
            yield Sample(dict.fromkeys(names, others) | dict.fromkeys(names[:1], (rows, width)))

    def random_sample(self, spec: Spec, samples: Sequence[Sample], chance: Random) -> Sample:
        whole = [random_extent(chance) for _ in range(chance.choice(_RANKS))]

        def own() -> Shape:
            if len(spec.input_tensors) == 1 or chance.random() < 0.6:
                return tuple(whole)
            return tuple(chance.choice((1, extent)) for extent in whole[chance.randint(0, len(whole)) :])

        return Sample({param.name: own() for param in spec.input_tensors})

    def recipes(self, traits: "Traits") -> tuple[str, ...]:
        return ("random", "edges")

    def rare_recipes(self, traits: "Traits", floats: bool) -> tuple[str, ...]:
        return ("sweep",) * floats

    def output_shapes(self, spec: Spec, args: Args) -> Sequence[Shapes] | None:
        shape = broadcast([args[param.name].shape for param in spec.input_tensors if args[param.name]])
        return None if shape is None else [shape] * len(spec.outputs)

    def operands(self, spec: Spec, traits: "Traits") -> tuple[str, ...]:
        return _taking_part(spec, traits, "operand")

    def output_dtype(self, param: Param, result: str) -> str:
        return result

    def rules(self, spec: Spec, traits: "Traits") -> Iterator[Rule]:
        shapes = ", ".join(map(_shape_of, spec.input_tensors))
        if len(spec.input_tensors) > 1:
            source = "rules on broadcasting"
            yield implied("broadcast", f"not broadcastable({shapes})", "the inputs do not broadcast", source)
            narrow = " or ".join(f"{param.name}.dtype in LIMITED_BROADCAST" for param in spec.input_tensors)
            when = f"merged_axes({shapes}) >= {MERGED_AXES_LIMIT} and ({narrow} or compute in LIMITED_BROADCAST)"
            yield implied(
                "broadcast", when, "this dtype fails, with no stated status, at six merged axes", source, None
            )
        for name in [param.name for param in spec.outputs if param.kind == "tensor"][:1]:
            if spec.input_tensors:
                says = f"{name} lacks the result's shape"
                yield implied("shape", f"broadcast({shapes}) != {name}.shape", says, "formula")
            if traits.result != "converted":
                says = f"the result cannot be cast to {name}"
                yield implied("cast", f"not castable(result_dtype, {name}.dtype)", says, "rules on casting")
        for name in _taking_part(spec, traits, "operand", "coefficient"):
            if spec.by_name[name].kind == "scalar":
                says = f"nothing is stated where the integer compute dtype cannot hold {name}"
                yield implied("value", f"not fits({name}.value, compute)", says, "rules on promotion", None)
