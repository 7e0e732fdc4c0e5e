"""What these operators add to a described family: formats with the channels last, and outputs that hold positions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import Costly, Described
from aclnn_cts.cases.families.family import Args, Family, Filling
from aclnn_cts.cases.model.call import Call
from aclnn_cts.cases.model.case import tensors_in
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.cases.model.parameters import Param
from aclnn_cts.cases.specs.spec import Spec

CHANNELS_LAST = {4: "NHWC", 5: "NDHWC"}


def spatial_axes(rank: int, format: str) -> range:
    return range(1, rank - 1) if format == CHANNELS_LAST.get(rank) else range(2, rank)


def as_held(values: Array, filling: Filling) -> Array:
    """An expanded view holds only the first element along an axis."""
    return np.asarray(values[tuple(map(slice, filling.ordinary.shape))])


def widened(t: Any, x: Any) -> Any:
    """For torch, which has few of these operators in 16 bits."""
    return x.to(t.promote_types(x.dtype, t.float32))


def first_format(call: Call) -> str:
    """For torch, whose tensors have none."""
    return next(iter(tensors_in(call.case.args).values())).format


@dataclass(frozen=True, eq=False)
class InAnyFormat(Described):
    """The reference gets the first input's format before the inputs."""

    def arguments(self, spec: Spec, args: Args, inputs: Args) -> Sequence[Any]:
        return [args[spec.inputs[0].name].format, *inputs.values()]


@dataclass(frozen=True, eq=False)
class WithPositions(Described):
    def output_dtype(self, param: Param, result: str) -> str:
        return Family.output_dtype(self, param, result)


class CostlyInAnyFormat(Costly, InAnyFormat):
    pass
