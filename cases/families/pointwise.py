"""Inputs that broadcast to one shape, and an output whose every element depends on the matching ones alone."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from aclnn_cts.cases.families.family import Args, Family, Sample, Shapes
from aclnn_cts.cases.model.parameters import Param
from aclnn_cts.cases.specs.promotion import MERGED_AXES_LIMIT, broadcast
from aclnn_cts.cases.specs.rules import implied
from aclnn_cts.cases.specs.spec import Rule, Spec

if TYPE_CHECKING:
    from aclnn_cts.cases.families.traits import Traits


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

    def misfit(self, spec: Spec) -> str:
        if others := [param.name for param in spec.params if param.is_list or param.kind in ("array", "other")]:
            return f"{others[0]} is no tensor, scalar, text or plain value"
        return super().misfit(spec)

    def samples(self, spec: Spec) -> Iterable[Sample]:
        """The enumeration of this family has many more: see `enumeration/pointwise`."""
        return [Sample({param.name: (3, 5) for param in spec.input_tensors}, "smoke")]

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
