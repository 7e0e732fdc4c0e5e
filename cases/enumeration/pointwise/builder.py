"""Assemble the arguments of a pointwise call, valid unless asked otherwise."""

from collections.abc import Mapping
from functools import lru_cache

from aclnn_cts.cases.enumeration.typings import Typing, Typings
from aclnn_cts.cases.families.traits import Traits
from aclnn_cts.cases.model.case import Arg, Shape
from aclnn_cts.cases.model.layouts import lay_out
from aclnn_cts.cases.specs.promotion import broadcast
from aclnn_cts.cases.specs.spec import Spec

SMALL: Shape = (3, 5)


class Builder(Typings):
    def __init__(self, spec: Spec, traits: Traits, product: str) -> None:
        super().__init__(spec, traits, product)
        # Tensors that stand for one value, whatever shape the others have.
        self.single = {p.name for p in spec.input_tensors if p.rank == (0, 0) or self.hints[p.name].single}

    def everyday(self, typing: Typing) -> dict[str, Arg]:
        return self.args(typing)

    def args(
        self,
        typing: Typing,
        shape: Shape = SMALL,
        shapes: Mapping[str, Shape] | None = None,
        layouts: Mapping[str, str] | None = None,
    ) -> dict[str, Arg]:
        """Inputs have `shape` unless `shapes` names them; outputs, unless named, have what the inputs broadcast to."""
        common = broadcast([shapes.get(param.name, shape) for param in self.spec.input_tensors]) if shapes else None
        out_shape = shape if common is None else common
        args: dict[str, Arg] = {}
        for param in self.spec.params:
            name = param.name
            if param.kind != "tensor":
                args[name] = self.usual(param, typing)
                continue
            own = out_shape if param.role == "out" else shape
            own = shapes.get(name, own) if shapes else own
            if name in self.single and not (shapes and name in shapes):
                own = ()
            args[name] = lay_out(typing[name], own, layouts.get(name, "dense") if layouts and own else "dense")
        return args


@lru_cache(maxsize=8)
def builder_for(spec: Spec, traits: Traits, product: str) -> Builder:
    return Builder(spec, traits, product)
