"""Described families whose outputs do not follow from the inputs' shapes and dtypes alone."""

from collections.abc import Iterator, Sequence
from typing import Any

from aclnn_cts.cases.families.described import Described, Inputs
from aclnn_cts.cases.families.family import Args, Family, Filling, Sample, Shapes
from aclnn_cts.cases.model.case import Level
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.cases.model.parameters import Param
from aclnn_cts.cases.specs.spec import Spec


class SizedByCaller(Described):
    """The caller works out the shape of the one output, as from the data, which is then made to fit it.

    A call may end in that shape. `shapes`, `fills` and the reference get the output after the inputs; while a call
    without that shape is put together, `shapes` gets None.
    """

    def _samples(self, spec: Spec, calls: Sequence[Inputs], level: Level, large: bool = False) -> Iterator[Sample]:
        for call, sample in zip(calls, super()._samples(spec, calls, level, large), strict=True):
            given = {param.name: shape for param, shape in zip(spec.outputs, call[len(spec.inputs) :], strict=False)}
            yield sample._replace(args={**sample.args, **given})

    def output_shapes(self, spec: Spec, args: Args) -> Sequence[Shapes]:
        return [self.shapes(*(args[param.name] for param in (*spec.inputs, *spec.outputs)))]

    def data(self, spec: Spec, args: Args, filling: Filling) -> Array:
        names = [param.name for param in (*spec.inputs, *spec.outputs)]
        fill = self.fills.get(names.index(filling.name))
        return fill(filling, *map(args.__getitem__, names)) if fill else filling.ordinary

    def arguments(self, spec: Spec, args: Args, inputs: Args) -> Sequence[Any]:
        return [*inputs.values(), args[spec.outputs[0].name]]


class WithCounts(Described):
    """An output that can only be an integer holds counts or positions, whatever the compute dtype is."""

    def output_dtype(self, param: Param, result: str) -> str:
        return Family.output_dtype(self, param, super().output_dtype(param, result))
