"""Operators that read a tensor at given positions, or find positions in one."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from aclnn_cts.cases.families.axes import RANK_8, AlongAxes, along_one_axis, probes_along_one_axis
from aclnn_cts.cases.families.family import Args, Family, Filling, Sample, Shapes, tensor_inputs
from aclnn_cts.cases.families.rows import rows_of
from aclnn_cts.cases.families.traits import Traits
from aclnn_cts.cases.model.case import Shape
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.cases.specs.rules import open_rule, required
from aclnn_cts.cases.specs.spec import Rule, Spec


@dataclass(frozen=True)
class Gather(AlongAxes):
    """The second tensor holds positions along one axis of the first: one for each output element, or for each slice."""

    name = "gather"
    slices: bool = False
    negative: bool = False  # the page lets a position count from the end

    def own_inputs(self, spec: Spec) -> Iterable[str]:
        return ()

    def misfit(self, spec: Spec) -> str:
        return super().misfit(spec) if len(spec.input_tensors) == 2 else "it must read one tensor at a second"

    def output_shapes(self, spec: Spec, args: Args) -> Sequence[Shapes]:
        (axis,), (x, index) = self.axes(spec, args), (args[name] for name in tensor_inputs(spec))
        if not self.slices:
            return [index.shape]
        return [(*x.shape[:axis], index.size, *x.shape[axis + 1 :]) if x.shape else ()]

    def _with_count(self, spec: Spec, shape: Shape, axis: int, count: int) -> dict[str, Any]:
        at = axis % max(len(shape), 1)
        index = (count,) if self.slices else tuple(count if n == at else extent for n, extent in enumerate(shape))
        return super().sample(spec, shape, axis) | {tensor_inputs(spec)[1]: index}

    def sample(self, spec: Spec, shape: Shape, axis: int) -> dict[str, Any]:
        length = shape[axis % len(shape)] if shape else 1
        return self._with_count(spec, shape, axis, length + 2 if length and shape else length)

    def samples(self, spec: Spec) -> Iterator[Sample]:
        yield from super().samples(spec)
        for count in (0, 1, 67):
            yield from (Sample(self._with_count(spec, (3, 5, 7), axis, count)) for axis in range(3))
        yield Sample(self.sample(spec, (3, 5, 7), 1) | {tensor_inputs(spec)[1]: () if self.slices else (2, 4, 3)})
        yield Sample(self._with_count(spec, (5, 3), 0, 4099), large=True)

    def row_samples(self, spec: Spec, rows: int, width: int) -> Iterator[Sample]:
        yield Sample(self._with_count(spec, (rows, width), 1, width if self.slices else 67))  # positions are wide

    def input_rules(self, spec: Spec) -> Iterator[Rule]:
        (x, index), axis = tensor_inputs(spec), self.axis_text(spec)
        yield required(spec, "value", f"not are_axes({axis}, {x}.rank)", f"{axis} is no axis of {x}")
        yield open_rule("rank", f"{x}.rank == 0", f"{x} has no axis at rank 0")
        nothing = f"{index}.size > 0 and 0 in extents({x}.shape, {axis})"
        yield open_rule("shape", nothing, f"{index} points into an empty axis")
        if self.slices:
            yield required(spec, "rank", f"{index}.rank > 1", f"{index} has more than one axis")
        else:
            larger = (
                f"{x}.rank != {index}.rank or any_below(without({x}.shape, {axis}), without({index}.shape, {axis}))"
            )
            yield required(spec, "shape", larger, f"{index} reaches beyond {x} on another axis")

    def recipes(self, traits: Traits) -> tuple[str, ...]:
        return ("random",)

    def row_recipes(self, dtype: str) -> tuple[str, ...]:
        return ()

    def data(self, spec: Spec, args: Args, filling: Filling) -> Array:
        x, index = tensor_inputs(spec)
        if filling.name != index:
            return filling.ordinary
        length = (args[x].shape or (1,))[self.axes(spec, args)[0]]
        low = -length * self.negative
        positions = np.atleast_1d(np.floor(low + filling.chance * (length - low))).astype(np.int64)
        # Both ends of the axis are always read.
        positions.flat[:1], positions.flat[1:2] = max(length - 1, 0), low
        return positions.reshape(filling.chance.shape)


@dataclass(frozen=True)
class Search(Family):
    """The coordinates of some elements: a row for each, or a column. How many there are depends on the data."""

    name = "search"
    columns: bool = False

    def output_shapes(self, spec: Spec, args: Args) -> Sequence[Shapes]:
        shape = args[tensor_inputs(spec)[0]].shape
        return [(len(shape), prod(shape)) if self.columns else (prod(shape), len(shape))]

    def resized(self, spec: Spec) -> tuple[str, ...]:
        return (spec.outputs[0].name,)

    def samples(self, spec: Spec) -> Iterator[Sample]:
        x = tensor_inputs(spec)[0]
        yield from (Sample({x: shape}, level, large=large) for shape, _, level, large in along_one_axis())
        yield Sample({x: (24, 5)}, recipes=("specials",))

    def probes(self, spec: Spec) -> Iterator[Sample]:
        return (Sample({tensor_inputs(spec)[0]: shape}, large=large) for shape, _, large in probes_along_one_axis())

    def breakages(self, spec: Spec) -> Iterable[Sample]:
        return [Sample({tensor_inputs(spec)[0]: (1, *RANK_8)})]

    def input_rules(self, spec: Spec) -> Iterator[Rule]:
        x = tensor_inputs(spec)[0]
        yield open_rule("shape", f"{x}.rank == 0", f"an element of {x} has no coordinates at rank 0")

    def output_rules(self, spec: Spec) -> Iterator[Rule]:
        out = spec.outputs[0].name
        yield open_rule("shape", f"{out}.shape != {out}_shape", f"{out} is not described at its largest")

    def recipes(self, traits: Traits) -> tuple[str, ...]:
        return ("random", "ties")

    def row_recipes(self, dtype: str) -> tuple[str, ...]:
        return ("lone",)

    def data(self, spec: Spec, args: Args, filling: Filling) -> Array:
        """Half are zeros. With `ties` there are none, or nothing else, or nearly so. With `lone` all but one are."""
        values, chance = filling.ordinary, filling.chance
        if filling.recipe == "lone":
            return rows_of(values.shape, tuple(range(values.ndim))).lone
        share = (0.0, 1.0, 0.99)[int(3 * chance.flat[0])] if filling.recipe == "ties" and chance.size else 0.5
        return np.where(chance < share, np.zeros((), values.dtype), values)
