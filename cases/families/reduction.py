"""Operators that combine the elements along axes: into one, into a running result, or into another order."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from aclnn_cts.cases.families.axes import RANK_8, AlongAxes
from aclnn_cts.cases.families.family import Args, Family, Sample, Shapes, tensor_inputs
from aclnn_cts.cases.model.case import Shape
from aclnn_cts.cases.specs.rules import open_rule, required
from aclnn_cts.cases.specs.spec import Rule, Spec

_SEVERAL_AXES: tuple[tuple[Shape, tuple[int, ...]], ...] = (
    *(((2, 3, 5), axes) for axes in ((0, 1), (1, 2), (0, 2), (-1, 0), (2, 1, 0), ())),
    *((RANK_8, (0, 2, 5, 7)), (RANK_8, (1, 4)), ((9, 5, 33, 7), (0, 2)), ((9, 5, 33, 7), (1, 3))),
    *(((2, 0, 3), (0, 2)), ((2, 0, 3), (0, 1)), ((), ())),
)


def _kept(spec: Spec) -> str:
    return spec.named("keepdim", "keepdims")


def _idle(spec: Spec) -> str:
    """The flag by which no axes mean none, rather than all."""
    return spec.named("noopwithemptyaxes", "noopwithemptydims")


@dataclass(frozen=True)
class Reduction(AlongAxes):
    """Every output lacks the axes, or keeps them at extent 1. Without a parameter for axes, all are reduced.

    The reference gets the axes as a tuple, and may keep them or not.
    """

    name = "reduction"
    no_axes_means_all: bool = False  # the page says so of an empty array
    whole_shape: Shape = ()  # of the outputs, where there is no parameter for axes

    def takes_several(self) -> bool:
        return True

    def own_inputs(self, spec: Spec) -> Iterable[str]:
        return _kept(spec), _idle(spec)

    def misfit(self, spec: Spec) -> str:
        return Family.misfit(self, spec) if spec.input_tensors else "it has no input tensor"

    def axes(self, spec: Spec, args: Args) -> tuple[int, ...]:
        given = args.get(self.axis_param(spec))
        if given not in (None, ()):
            return super().axes(spec, args)
        return () if args.get(_idle(spec)) else tuple(range(max(len(args[tensor_inputs(spec)[0]].shape), 1)))

    def output_shapes(self, spec: Spec, args: Args) -> Sequence[Shapes]:
        if not self.axis_param(spec):
            return [() if param.rank == (0, 0) else self.whole_shape for param in spec.outputs]
        axes, kept = self.axes(spec, args), args.get(_kept(spec))
        extents = enumerate(args[tensor_inputs(spec)[0]].shape)
        return [tuple(1 if at in axes else n for at, n in extents if kept or at not in axes)] * len(spec.outputs)

    def _takes_array(self, spec: Spec) -> bool:
        name = self.axis_param(spec)
        return bool(name) and spec.by_name[name].kind == "array"

    def samples(self, spec: Spec) -> Iterator[Sample]:
        yield from super().samples(spec)
        for shape, axes in _SEVERAL_AXES if self._takes_array(spec) else ():
            args = self.sample(spec, shape, 0) | {self.axis_param(spec): axes}
            for idle in (False, True) if _idle(spec) and not axes else ():
                yield Sample(args | {_idle(spec): idle})
            yield Sample(args)
        if self._takes_array(spec) and spec.by_name[self.axis_param(spec)].optional:
            yield Sample(self.sample(spec, (2, 3, 5), 0) | {self.axis_param(spec): None})

    def probes(self, spec: Spec) -> Iterator[Sample]:
        yield from super().probes(spec)
        for axes in ((0, 2, 3), (1, 3)) if self._takes_array(spec) else ():
            yield Sample(self.sample(spec, (5, 19, 7, 33), 0) | {self.axis_param(spec): axes}, large=True)

    def breakages(self, spec: Spec) -> Iterator[Sample]:
        yield from super().breakages(spec)
        for axes in ((1, 1), (1, -1), (0, 2)) if self._takes_array(spec) else ():
            yield Sample(self.sample(spec, (3, 5), 0) | {self.axis_param(spec): axes})

    def input_rules(self, spec: Spec) -> Iterator[Rule]:
        yield from super().input_rules(spec)
        x, name = tensor_inputs(spec)[0], self.axis_param(spec)
        if self._takes_array(spec):
            yield open_rule("value", f"repeats({name}, {x}.rank)", f"{name} names an axis twice")
            if not (self.no_axes_means_all or _idle(spec)):
                yield open_rule("value", f"len({name}) == 0", f"{name} names no axis")
        if self.combines == "selection":
            axes = self.axis_text(spec) if name else "()"
            none = f"{x}.size == 0 and ({axes} == () or 0 in extents({x}.shape, {axes}))"
            yield open_rule("empty", none, "there is no element to choose from")

    def output_rules(self, spec: Spec) -> Iterator[Rule]:
        if self.axis_param(spec):
            yield from super().output_rules(spec)
            return
        for name in (param.name for param in spec.outputs):
            yield required(spec, "shape", f"{name}.size != 1", f"{name} does not hold one element")
            yield open_rule("rank", f"{name}.shape != {name}_shape", f"{name} has another rank than the result")


@dataclass(frozen=True)
class Scan(AlongAxes):
    """Outputs of the input's shape, each element of which depends on its row along one axis."""

    name = "scan"

    def own_inputs(self, spec: Spec) -> Iterable[str]:
        return ()

    def output_shapes(self, spec: Spec, args: Args) -> Sequence[Shapes]:
        self.axes(spec, args)
        return [args[tensor_inputs(spec)[0]].shape] * len(spec.outputs)


@dataclass(frozen=True)
class Softmax(Scan):
    """As a scan, but every element depends on its whole row."""

    name = "softmax"


@dataclass(frozen=True)
class Sort(AlongAxes):
    """The elements along one axis in order: all of them, the first `k`, or only the `k`-th where there is `keepdim`."""

    name = "sort"
    combines: Literal["sum", "product", "selection", "all", "any"] = "selection"

    def own_inputs(self, spec: Spec) -> Iterable[str]:
        return (_kept(spec),)

    def output_shapes(self, spec: Spec, args: Args) -> Sequence[Shapes] | None:
        (axis,), shape = self.axes(spec, args), args[tensor_inputs(spec)[0]].shape
        if spec.named("k") and shape:
            if not 0 <= args["k"] <= shape[axis]:
                return None
            taken = (1,) * args[_kept(spec)] if _kept(spec) else (args["k"],)
            shape = (*shape[:axis], *taken, *shape[axis + 1 :])
        return [shape] * len(spec.outputs)

    def sample(self, spec: Spec, shape: Shape, axis: int) -> dict[str, Any]:
        length = shape[axis] if -len(shape) <= axis < len(shape) else 1
        return super().sample(spec, shape, axis) | {"k": min(length // 2 + 1, length, 50)}

    def samples(self, spec: Spec) -> Iterator[Sample]:
        yield from super().samples(spec)
        for shape, axis in (((3, 5), 1), ((2, 67, 3), 1), ((2, 4099), 1), ((1031, 5), 0)) if spec.named("k") else ():
            length = shape[axis]
            for k in sorted({0, 1, 2, min(16, length), min(17, length), length - 1, length}):
                yield Sample(self.sample(spec, shape, axis) | {"k": k}, large=length > 1000)

    def breakages(self, spec: Spec) -> Iterator[Sample]:
        yield from super().breakages(spec)
        for k in (-1, 6) if spec.named("k") else ():
            yield Sample(self.sample(spec, (3, 5), 1) | {"k": k})

    def input_rules(self, spec: Spec) -> Iterator[Rule]:
        yield from super().input_rules(spec)
        if spec.named("k"):
            length = f"extents({tensor_inputs(spec)[0]}.shape, {self.axis_text(spec)})[0]"
            yield required(spec, "value", f"not 0 <= k <= {length}", "k is negative or above the length of the axis")
            if _kept(spec):
                yield open_rule("value", "k == 0", "there is no element before the first")
