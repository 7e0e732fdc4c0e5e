"""What the norms share: their family, their usual inputs, and the steps that follow a norm."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from msgspec.structs import replace

from aclnn_cts.cases.families.described import Described, need
from aclnn_cts.cases.families.family import Args, Filling
from aclnn_cts.cases.families.rows import along_rows
from aclnn_cts.cases.families.traits import Input
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.convert import computable
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.cases.specs.spec import Rule, Spec
from aclnn_cts.oracles.operators.answers import Sum
from aclnn_cts.oracles.operators.definition import coefficient, either

X = Input()
POSITIVE = Input(domain=(0.25, 2))
# Few values, since each setting meets each sample and dtype, and these operators have many attributes.
EPSILON = coefficient(1e-5, 0.25)
MASKS = Input(arrays=((True, True, True), (True, False, False), (False, True, False), (False, False, True)))
MOSTLY = coefficient(True, False)


def last_axis(rank: int) -> Shape:
    return (rank - 1,)


@dataclass(frozen=True, eq=False)
class Normalising(Described):
    """The promoted inputs also meet the recipes for rows, and an input with a domain never leaves it."""

    over: Callable[[int], Shape] | None = None  # from a rank: the axes whose statistics the operator takes
    # Outputs that have a shape to keep to only under a condition.
    written_if: Mapping[str, str] = field(default_factory=dict)

    def row_recipes(self, dtype: str) -> tuple[str, ...]:
        return ("shifted", "small", "lone") if self.over else ()

    def data(self, spec: Spec, args: Args, filling: Filling) -> Array:
        (low, high), ordinary = filling.hint.domain, computable(filling.ordinary)
        if filling.recipe == "specials" and np.isfinite(high):
            filling = filling._replace(ordinary=np.where((ordinary >= low) & (ordinary <= high), ordinary, high))
        if self.over and filling.name in (spec.inputs[position].name for position in self.promoted):
            filling = filling._replace(ordinary=along_rows(filling, self.over(ordinary.ndim)))
        return super().data(spec, args, filling)

    def output_rules(self, spec: Spec) -> Iterator[Rule]:
        for param, rule in zip(spec.outputs, super().output_rules(spec), strict=True):
            condition = self.written_if.get(param.name)
            yield replace(rule, when=f"({condition}) and {rule.when}") if condition else rule


def masked(*outputs: str) -> dict[str, str]:
    return {name: f"outputMask[{position}]" for position, name in enumerate(outputs)}


def whole_numbers(filling: Filling, *_: object) -> Array:
    return np.rint(computable(filling.ordinary))


def need_vectors(length: int, *tensors: Tensor | None) -> None:
    fit = all(each is None or each.shape == (length,) for each in tensors)
    need(fit, "a weight or a statistic is no vector with an element for each channel")


def along(axis: int, rank: int, *vectors: Any) -> list[Any]:
    """Arrays or torch's tensors with an element for each channel, so that they broadcast along that axis."""
    return [None if each is None else each.reshape(each.shape[0], *(1,) * (rank - 1 - axis)) for each in vectors]


def affine(answer: Sum, scale: Array | float | None, shift: Array | None = None) -> Sum:
    """For a sum that nothing follows. A kernel may fold these into other factors, which makes NaN of an infinity."""
    scale, offset = 1 if scale is None else scale, 0 if shift is None else shift
    size = answer.size * np.abs(scale) + np.abs(offset)
    return Sum(answer.values * scale + offset, size, answer.length + 2, open=either(answer.open, np.isinf(size)))


def reshaped(answer: Sum, shape: Shape) -> Sum:
    def moved(array: Array) -> Array:
        return np.broadcast_to(array, answer.values.shape).reshape(shape)

    unsettled = None if answer.open is None else moved(answer.open)
    reach = moved(np.asarray(answer.reach))
    return answer._replace(values=moved(answer.values), size=moved(answer.size), open=unsettled, reach=reach)


def floats(*tensors: Any) -> list[Any]:
    """For torch, whose own norms take few mixtures of dtypes and layouts."""
    return [None if each is None else each.float().contiguous() for each in tensors]
