"""Operators that normalise over the trailing axes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, Literal, TypeAlias

from aclnn_cts.cases.families.axes import LENGTHS, RANK_8, ROW_COUNTS
from aclnn_cts.cases.families.family import Args, Family, Filling, Sample, Shapes, float_if_only_that, tensor_inputs
from aclnn_cts.cases.families.rows import along_rows
from aclnn_cts.cases.families.traits import Traits
from aclnn_cts.cases.model.case import Level, Shape
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.cases.model.parameters import Param
from aclnn_cts.cases.specs.rules import open_rule, required
from aclnn_cts.cases.specs.spec import Rule, Spec

# Shaped like the data; like its trailing axes; like the data with those axes at extent 1.
Like: TypeAlias = Literal["x", "weight", "statistic"]
# The leading axes and the normalised ones.
_SMOKE: tuple[tuple[Shape, Shape], ...] = (((3,), (19,)), ((2, 3), (4, 32)), ((5,), (67,)))
_SMALL: tuple[tuple[Shape, Shape], ...] = (
    *(((), (33,)), ((), (3, 17)), ((3,), (1,)), ((3,), (5,)), ((2,), (3, 2, 17)), (RANK_8[:7], (17,))),
    *(((0,), (19,)), ((3,), (0,))),
    *(((3,), (length,)) for length in LENGTHS),
    *(((rows,), (17,)) for rows in ROW_COUNTS),
)
_LARGE: tuple[tuple[Shape, Shape], ...] = (
    *(((3,), (length,)) for length in (1024, 4096, 4099, 16385)),
    *(((4099,), (17,)), ((131,), (257,))),
)
_NIGHTLY: tuple[tuple[Shape, Shape], ...] = (((2,), (65537,)), ((70001,), (16,)), ((257,), (5120,)), ((1,), (262147,)))
TRAILING_AXES = _SMOKE, _SMALL, _LARGE, _NIGHTLY
_PROBES: tuple[tuple[Shape, Shape], ...] = (((2, 3, 2), (67,)), ((5,), (4, 32)), ((4,), (2051,)))
_LARGE_PROBES: tuple[tuple[Shape, Shape], ...] = (((49,), (2051,)), ((64,), (512,)), ((3, 2, 5, 2, 7, 3), (2, 17)))


def _normalised_shape(spec: Spec) -> str:
    return spec.named("normalizedshape")


@dataclass(frozen=True)
class Norm(Family):
    """`normalizedShape` gives the trailing axes, or else the first weight does.

    The reference gets those axes as a tuple, and then the other inputs.
    """

    name = "norm"
    inputs: tuple[Like, ...] = ("x", "weight")  # the input tensors, in the prototype's order
    outputs: tuple[Like, ...] = ("x", "statistic")

    def misfit(self, spec: Spec) -> str:
        counts = len(tensor_inputs(spec)), len(spec.outputs)
        if counts != (len(self.inputs), len(self.outputs)):
            return "it has {} input tensors and {} outputs, which `inputs` and `outputs` must list".format(*counts)
        if not {*self.inputs, *self.outputs} <= {"x", "weight", "statistic"} or self.inputs[0] != "x":
            return 'each tensor is "x", "weight" or "statistic", and the first is "x"'
        return "" if _normalised_shape(spec) or "weight" in self.inputs else "it has no normalizedShape and no weight"

    def _likes(self, spec: Spec) -> dict[str, Like]:
        return dict(zip(tensor_inputs(spec), self.inputs, strict=True))

    def _trailing(self, spec: Spec, args: Args) -> Shape:
        if name := _normalised_shape(spec):
            return tuple(args[name])
        return tuple(args[tensor_inputs(spec)[self.inputs.index("weight")]].shape)

    def _shapes(self, leading: Shape, trailing: Shape) -> dict[Like, Shape]:
        return {"x": leading + trailing, "weight": trailing, "statistic": leading + (1,) * len(trailing)}

    def output_shapes(self, spec: Spec, args: Args) -> Sequence[Shapes] | None:
        shape, trailing = args[tensor_inputs(spec)[0]].shape, self._trailing(spec, args)
        shapes = self._shapes(shape[: -len(trailing)], trailing)
        fit = all(args[name] is None or args[name].shape == shapes[like] for name, like in self._likes(spec).items())
        return [shapes[like] for like in self.outputs] if fit and trailing else None

    def _sample(self, spec: Spec, leading: Shape, trailing: Shape) -> dict[str, Any]:
        shapes = self._shapes(leading, trailing)
        return {name: shapes[like] for name, like in self._likes(spec).items()} | {_normalised_shape(spec): trailing}

    def samples(self, spec: Spec) -> Iterator[Sample]:
        levels: dict[Level, Sequence[tuple[Shape, Shape]]] = {"smoke": _SMOKE, "standard": _SMALL}
        for level, shapes in levels.items():
            yield from (Sample(self._sample(spec, *pair), level) for pair in shapes)
        yield Sample(self._sample(spec, (40,), (19,)), recipes=("specials",))
        optional = [param.name for param in spec.params if param.optional]
        for absent in product((False, True), repeat=min(len(optional), 4)):
            nulls = {name: None for name, gone in zip(optional, absent, strict=False) if gone}
            yield Sample(self._sample(spec, *_SMOKE[1]) | nulls)
        yield from (Sample(self._sample(spec, *pair), large=True) for pair in _LARGE)
        yield from (Sample(self._sample(spec, *pair), "nightly", large=True) for pair in _NIGHTLY)

    def probes(self, spec: Spec) -> Iterator[Sample]:
        yield from (Sample(self._sample(spec, *pair)) for pair in _PROBES)
        yield from (Sample(self._sample(spec, *pair), large=True) for pair in _LARGE_PROBES)

    def row_samples(self, spec: Spec, rows: int, width: int) -> Iterator[Sample]:
        if "weight" not in self.outputs:  # such an output sums over the rows
            yield Sample(self._sample(spec, (rows,), (width,)))

    def breakages(self, spec: Spec) -> Iterator[Sample]:
        everyday, weights = self._sample(spec, *_SMOKE[0]), [n for n, x in self._likes(spec).items() if x == "weight"]
        for trailing in ((18,), (2, 3, 19), (), (1, 19)):
            yield Sample(everyday | dict.fromkeys((*weights, _normalised_shape(spec)), trailing))
        yield Sample(self._sample(spec, RANK_8, (19,)))

    def input_rules(self, spec: Spec) -> Iterator[Rule]:
        likes, x = self._likes(spec), tensor_inputs(spec)[0]
        trailing = _normalised_shape(spec) or f"{tensor_inputs(spec)[self.inputs.index('weight')]}.shape"
        unlike = f"len({trailing}) == 0 or {x}.shape[-len({trailing}):] != {trailing}"
        yield required(spec, "shape", unlike, f"{trailing} is not the end of the shape of {x}")
        for name, like in likes.items():
            due = f"{x}.shape" if like == "x" else trailing
            if like != "statistic" and due != f"{name}.shape":
                yield required(spec, "shape", f"{name}.shape != {due}", f"the shape of {name} is not {due}")
        yield open_rule("empty", f"0 in {trailing}", "there is no element to take a mean of")

    def rare_recipes(self, traits: Traits, floats: bool) -> tuple[str, ...]:
        return ("specials", "scaled")

    def row_recipes(self, dtype: str) -> tuple[str, ...]:
        return ("shifted", "small", "lone")

    def data(self, spec: Spec, args: Args, filling: Filling) -> Array:
        if self._likes(spec)[filling.name] != "x":
            return filling.ordinary
        return along_rows(filling, self._axes(spec, args))

    def output_dtype(self, param: Param, result: str) -> str:
        return float_if_only_that(param, result)

    def _axes(self, spec: Spec, args: Args) -> Shape:
        rank = len(args[tensor_inputs(spec)[0]].shape)
        return tuple(range(rank - len(self._trailing(spec, args)), rank))

    def arguments(self, spec: Spec, args: Args, inputs: Args) -> Sequence[Any]:
        return [self._axes(spec, args), *(value for name, value in inputs.items() if name != _normalised_shape(spec))]
