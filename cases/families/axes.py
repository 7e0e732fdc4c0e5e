"""What the families that work along axes share: finding the axes, the shapes at which kernels break, and data."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, Literal

import numpy as np

from aclnn_cts.cases.families.family import Args, Family, Filling, Sample, tensor_inputs
from aclnn_cts.cases.families.rows import along_rows, rows_of
from aclnn_cts.cases.families.traits import Traits
from aclnn_cts.cases.model.case import Level, Scalar, Shape
from aclnn_cts.cases.model.convert import computable
from aclnn_cts.cases.model.dtypes import KIND, NUMPY, Array
from aclnn_cts.cases.model.parameters import base_type
from aclnn_cts.cases.specs.rules import open_rule, required
from aclnn_cts.cases.specs.spec import Rule, Spec

RANK_8: Shape = (2, 1, 3, 2, 1, 2, 2, 3)
# Around a 32-byte block and a 256-byte vector repeat, for elements of 8 bytes down to 1.
LENGTHS = tuple(size + step for size in (8, 16, 32, 64, 128, 256) for step in (-1, 0, 1))
# Around the numbers of cores that the chips have.
ROW_COUNTS = (31, 33, 39, 41, 47, 48, 49, 65, 73)
_VOCABULARY = 151_936
# About so many terms of a sum of narrow integers are not 0, and so many factors of a product not 1 or -1.
_NARROW_TERMS, _FACTORS = 8, 5
_SMALL_PROBES: tuple[tuple[Shape, int], ...] = (((2, 3, 2, 67), 3), ((2, 37, 5), 1), ((4, 4099), 1))
# A long axis outside a wide one; more long rows than cores; a high rank; whole tiles.
_LARGE_PROBES: tuple[tuple[Shape, int], ...] = (
    *(((2, 259, 67), 1), ((49, 1031), 1), ((3, 2, 5, 2, 7, 3, 2, 17), 4), ((64, 512), 1)),
)


def probes_along_one_axis() -> Iterator[tuple[Shape, int, bool]]:
    """A shape and an axis of it, and whether it is large."""
    for large, probes in ((False, _SMALL_PROBES), (True, _LARGE_PROBES)):
        yield from ((shape, axis, large) for shape, axis in probes)


def along_one_axis() -> Iterator[tuple[Shape, int, Level, bool]]:
    """A shape and an axis of it, with the level and whether it is large."""
    yield from ((shape, axis, "smoke", False) for shape, axis in (((3, 5), 1), ((3, 5), 0), ((2, 67, 3), -2)))
    small: list[tuple[Shape, int]] = [
        *(((2, 3, 5), axis) for axis in range(-3, 3)),
        *((RANK_8, axis) for axis in (0, 2, 4, -1)),
        *(((7,), 0), ((1,), -1), ((4, 1), 1), ((1, 4), 1), ((), 0), ((), -1)),
        *(((0, 5), 1), ((3, 0), 1), ((0, 5), 0), ((2, 0, 3), 2)),
        *(((3, length), -1) for length in LENGTHS),
        *(((length, 3), 0) for length in LENGTHS[2::3]),
        *(((2, length, 19), 1) for length in (9, 33, 257)),
        *(((rows, 9), 1) for rows in ROW_COUNTS),
    ]
    yield from ((shape, axis, "standard", False) for shape, axis in small)
    long: list[tuple[Shape, int]] = [((3, 4099), 1), ((4099, 3), 0), ((4099, 3), 1), ((3, 4099), 0), ((3, 16385), 1)]
    yield from ((shape, axis, "standard", True) for shape, axis in (*long, ((65537,), 0), ((131, 257), 1)))
    longer: list[tuple[Shape, int]] = [((3, 16384), 1), ((3, _VOCABULARY), 1), ((70001, 3), 0), ((70001, 3), 1)]
    yield from ((shape, axis, "nightly", True) for shape, axis in (*longer, ((5, 1031, 67), 1), ((1048583,), 0)))


def _with_extremes_at_the_ends(values: Array, axis: int) -> Array:
    """In a third of the rows the last two elements are the greatest and the least, and in a third the first two."""
    if values.dtype.kind == "b" or values.shape[axis] < 4:
        return values
    if values.dtype.kind in "iu":
        limits = np.iinfo(values.dtype)
        low, high = (np.array(limit, values.dtype) for limit in (limits.min, limits.max))
        values = np.asarray(np.clip(values, low + values.dtype.type(1), high - values.dtype.type(1)))
    else:
        low, high, values = np.array(-7), np.array(7), values.copy()
    moved = np.moveaxis(values, axis, -1)
    turn = np.arange(prod(moved.shape[:-1])).reshape(moved.shape[:-1]) % 3
    for row, position, extreme in ((0, -1, high), (0, -2, low), (1, 0, low), (1, 1, high)):
        moved[..., position] = np.where(turn == row, extreme.astype(values.dtype), moved[..., position])
    return values


def _factors(filling: Filling, length: int) -> Array:
    """Mostly 1 or -1, so that a long product stays in range."""
    values = computable(filling.ordinary)
    signs = np.where(values.real < 0, -1, 1)
    whole = filling.recipe == "whole" or values.dtype.kind in "iub"
    with np.errstate(invalid="ignore"):
        factors = 2 * signs if whole else signs * 1.25 + values / 8
    count = _FACTORS if values.itemsize > 1 else _FACTORS / 2
    chosen = (filling.chance * length < count) | ~np.isfinite(values)
    return np.where(chosen, factors, signs)


@dataclass(frozen=True)
class AlongAxes(Family):
    """The first tensor is worked along the axes that `dim`, `dims`, `axis` or `axes` names.

    The reference gets the axes, counted from 0, and then the inputs that the family has no use for itself.
    """

    # What the operator does with the elements along the axes, which decides the data that can show its faults.
    combines: Literal["sum", "product", "selection", "all", "any"] = "sum"
    scalar_has_axis: bool = False  # the page gives a tensor of rank 0 the axes 0 and -1

    @abstractmethod
    def own_inputs(self, spec: Spec) -> Iterable[str]:
        """The parameters that the family reads in the reference's place."""

    def axis_param(self, spec: Spec) -> str:
        return spec.named("dim", "dims", "axis", "axes")

    def dtype_param(self, spec: Spec) -> str:
        return next((param.name for param in spec.params if base_type(param.ctype) == "aclDataType"), "")

    def axes(self, spec: Spec, args: Args) -> tuple[int, ...]:
        """Raises IndexError for one that the tensor lacks."""
        given, rank = args[self.axis_param(spec)], len(args[tensor_inputs(spec)[0]].shape)
        given = given.value if isinstance(given, Scalar) else given
        return tuple(sorted({range(max(rank, 1))[axis] for axis in (given if isinstance(given, tuple) else (given,))}))

    def misfit(self, spec: Spec) -> str:
        if not spec.input_tensors:
            return "it has no input tensor"
        return super().misfit(spec) if self.axis_param(spec) else "no parameter is called dim, dims, axis or axes"

    def sample(self, spec: Spec, shape: Shape, axis: int) -> dict[str, Any]:
        name = self.axis_param(spec)
        axes = {name: (axis,) if spec.by_name[name].kind == "array" else axis} if name else {}
        return {**dict.fromkeys(tensor_inputs(spec), shape), **axes}

    def samples(self, spec: Spec) -> Iterator[Sample]:
        for shape, axis, level, large in along_one_axis():
            yield Sample(self.sample(spec, shape, axis), level, large=large)
        for shape, axis in (((24, 5), 1), ((5, 24), 0), ((64, 67), 1)):
            yield Sample(self.sample(spec, shape, axis), recipes=("specials",))

    def probes(self, spec: Spec) -> Iterator[Sample]:
        return (Sample(self.sample(spec, shape, axis), large=large) for shape, axis, large in probes_along_one_axis())

    def row_samples(self, spec: Spec, rows: int, width: int) -> Iterator[Sample]:
        if self.axis_param(spec):
            yield Sample(self.sample(spec, (rows, width), 1))

    def breakages(self, spec: Spec) -> Iterator[Sample]:
        if name := self.axis_param(spec):
            for axis in (2, -3, (1 << 31) - 1 if spec.by_name[name].kind == "scalar" else 1 << 32):
                yield Sample(self.sample(spec, (3, 5), axis))
        yield Sample(self.sample(spec, (1, *RANK_8), 1))

    def axis_text(self, spec: Spec) -> str:
        """The axes in the language of conditions."""
        name = self.axis_param(spec)
        return f"{name}.value" if spec.by_name[name].kind == "scalar" else name

    def input_rules(self, spec: Spec) -> Iterator[Rule]:
        x, *others = tensor_inputs(spec)
        if name := self.axis_param(spec):
            axes = self.axis_text(spec)
            yield required(spec, "value", f"not are_axes({axes}, {x}.rank)", f"{name} is no axis of {x}")
            if not self.scalar_has_axis:
                yield open_rule("rank", f"{x}.rank == 0 and {axes} != ()", f"{x} has no axis at rank 0")
        for other in others:
            yield required(spec, "shape", f"{x}.shape != {other}.shape", f"{x} and {other} differ in shape")
        if dtype := self.dtype_param(spec):
            says = f"nothing says whether {x} or the result is converted to a {dtype} of a lower kind"
            yield open_rule("cast", f"not castable({x}.dtype, {dtype})", says)

    def compute_dtypes(self, spec: Spec, args: Args, promoted: str, product: str) -> tuple[str, ...]:
        """In the dtype that is asked for. Where that loses digits, it may also be only the result's."""
        asked = args.get(self.dtype_param(spec), promoted)
        narrows = KIND[asked] == KIND[promoted] != "int" and NUMPY[asked].itemsize <= NUMPY[promoted].itemsize
        return tuple(dict.fromkeys((asked, promoted))) if narrows else (asked,)

    def recipes(self, traits: Traits) -> tuple[str, ...]:
        if self.combines in ("all", "any"):
            return ("random",)
        return ("random", "ties" if self.combines == "selection" else "whole")

    def rare_recipes(self, traits: Traits, floats: bool) -> tuple[str, ...]:
        own = {"selection": ("nans",), "sum": ("scaled",)}.get(self.combines, ())
        return ("specials", *own * floats)

    def row_recipes(self, dtype: str) -> tuple[str, ...]:
        if self.combines in ("all", "any"):
            return ("lone",)
        if KIND[dtype] != "float":
            return ("wide",) * (self.combines == "sum" and KIND[dtype] == "int")
        own = {"selection": ("infinite",), "sum": ("wide", "shifted", "masked")}.get(self.combines, ())
        return ("lone", *own)

    def data(self, spec: Spec, args: Args, filling: Filling) -> Array:
        values = filling.ordinary
        if not values.ndim or not (axes := self.axes(spec, args)):
            return values
        length = prod(values.shape[axis] for axis in axes)
        zero, rare = np.zeros((), values.dtype), filling.chance * length < 0.7  # about half the rows have one
        if filling.recipe == "lone" and self.combines in ("all", "any"):
            rare, values = rows_of(values.shape, axes).lone, np.ones_like(values)
        else:
            values = along_rows(filling, axes)
        match self.combines:
            case "selection" if filling.recipe == "random":
                return _with_extremes_at_the_ends(values, axes[-1])
            case "product":
                return _factors(filling._replace(ordinary=values), length)
            case "all":
                return np.where(rare, zero, np.where(values == zero, np.ones((), values.dtype), values))
            case "any":
                return np.where(rare, values, zero)
            case "sum" if values.dtype.kind in "iub" and values.itemsize <= 2:
                # No page says what becomes of a sum that its dtype cannot hold.
                return np.where(filling.chance * length < _NARROW_TERMS, values, zero)
        return values

    def arguments(self, spec: Spec, args: Args, inputs: Args) -> Sequence[Any]:
        own, tensors = {self.axis_param(spec), self.dtype_param(spec), *self.own_inputs(spec)}, tensor_inputs(spec)
        rest = [np.atleast_1d(value) if name in tensors else value for name, value in inputs.items() if name not in own]
        axes = self.axes(spec, args)
        return [axes if self.takes_several() else axes[0], *rest]

    def takes_several(self) -> bool:
        return False
