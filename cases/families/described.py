"""A family that is given as data: a function for the output shapes, and a table of calls."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from random import Random
from typing import Any, NamedTuple, TypeAlias

from aclnn_cts.cases.families.family import (
    Args,
    Family,
    Filling,
    Misfit,
    Sample,
    Shapes,
    Unmodelled,
    float_if_only_that,
)
from aclnn_cts.cases.families.traits import Traits
from aclnn_cts.cases.model.case import Level
from aclnn_cts.cases.model.dtypes import FORMAT_RANKS, Array
from aclnn_cts.cases.model.parameters import Param
from aclnn_cts.cases.model.workload import Kernel
from aclnn_cts.cases.specs.rules import open_rule, required
from aclnn_cts.cases.specs.spec import Rule, Spec

# The inputs in the prototype's order: a shape for a tensor, a list of shapes for a list, else the value. One that is
# `...`, or is left off the end, is tried through the values of its `Input`.
Inputs: TypeAlias = tuple[Any, ...]


class Calls(NamedTuple):
    smoke: Sequence[Inputs]  # the first is the everyday one
    standard: Sequence[Inputs] = ()
    large: Sequence[Inputs] = ()
    nightly: Sequence[Inputs] = ()
    wrong: Sequence[Inputs] = ()

    def each(self, change: Callable[..., Inputs | None]) -> "Calls":
        """The calls of a related operator. Those for which `change` gives None are left out."""
        return Calls(*([changed for call in calls if (changed := change(*call)) is not None] for calls in self))


def need(holds: object, otherwise: str) -> None:
    """The page or its formula requires this of a call."""
    if not holds:
        raise Misfit(otherwise)


def stated(holds: object) -> None:
    """The page says nothing of a call for which this fails."""
    if not holds:
        raise ValueError


def modelled(holds: object, otherwise: str) -> None:
    """The page allows a call for which this fails, but the suite cannot judge it."""
    if not holds:
        raise Unmodelled(otherwise)


def axis_of(dim: int, rank: int) -> int:
    stated(rank)
    need(-rank <= dim < rank, "an axis is out of range")
    return dim % rank


def with_extent(shape: Sequence[int], axis: int, *extents: int) -> tuple[int, ...]:
    """With these in the place of one axis."""
    return (*shape[:axis], *extents, *shape[axis + 1 :])


@dataclass(frozen=True, eq=False)
class Described(Family):
    """`shapes` and the functions in `fills` get the inputs in the prototype's order, as the call has them."""

    name: str = field()
    shapes: Callable[..., Any]  # gives the output's shape, or for several outputs a tuple of shapes
    calls: Calls
    promoted: tuple[int, ...] = (0,)  # the positions of the operands; with none, the output has the compute dtype
    fills: Mapping[int, Callable[..., Array]] = field(default_factory=dict)  # by position; each gets the filling first
    checks_output: bool = True  # False: the page does not say what becomes of an output of another shape
    data_decides_shape: bool = False
    small_dtypes: bool = field(default=False, kw_only=True)
    preparer: str = field(default="", kw_only=True)
    # By product, what takes the place of `shapes`.
    shapes_on: Mapping[str, Callable[..., Any]] = field(default_factory=dict, kw_only=True)
    row_calls: Callable[[int, int], Sequence[Inputs]] | None = field(default=None, kw_only=True)  # for `row_samples`
    counted: Callable[..., int] | None = field(default=None, kw_only=True)  # for `operations`
    # For `from_kernel`: the inputs of each call that may have launched the kernel. An attribute of `...` is guessed.
    kernels: Callable[[Kernel], Iterable[Inputs]] | None = field(default=None, kw_only=True)

    def on(self, product: str) -> Family:
        return replace(self, shapes=self.shapes_on[product]) if product in self.shapes_on else self

    def _samples(self, spec: Spec, calls: Sequence[Inputs], level: Level, large: bool = False) -> Iterator[Sample]:
        for call in calls:
            given = {param.name: value for param, value in zip(spec.inputs, call, strict=False) if value is not ...}
            yield Sample(given, level, large=large)

    def samples(self, spec: Spec) -> Iterator[Sample]:
        yield from self._samples(spec, self.calls.smoke, "smoke")
        yield from self._samples(spec, self.calls.standard, "standard")
        yield from self._samples(spec, self.calls.large, "standard", large=True)
        yield from self._samples(spec, self.calls.nightly, "nightly", large=True)

    def probes(self, spec: Spec) -> Iterator[Sample]:
        yield from self._samples(spec, self.calls.smoke[:0:-1], "standard")
        yield from self._samples(spec, self.calls.large[:2], "standard", large=True)

    def row_samples(self, spec: Spec, rows: int, width: int) -> Iterator[Sample]:
        return self._samples(spec, self.row_calls(rows, width) if self.row_calls else (), "nightly", large=True)

    def operations(self, spec: Spec, args: Args) -> int:
        return self.counted(*(args[param.name] for param in spec.inputs)) if self.counted else 0

    def from_kernel(self, spec: Spec, kernel: Kernel) -> Iterable[Args]:
        if self.kernels is None:
            return super().from_kernel(spec, kernel)
        return (sample.args for sample in self._samples(spec, list(self.kernels(kernel)), "nightly"))

    def changed_share(self, chance: Random) -> float:
        """Extents often follow from each other here, so a call in which few change is likelier to fit."""
        return chance.choice((0.15, 0.4, 0.75))

    def breakages(self, spec: Spec) -> Iterator[Sample]:
        return self._samples(spec, self.calls.wrong, "smoke")

    def output_shapes(self, spec: Spec, args: Args) -> Sequence[Shapes]:
        shapes: Any = self.shapes(*(args[param.name] for param in spec.inputs))
        return list(shapes) if len(spec.outputs) > 1 else [shapes]

    def input_rules(self, spec: Spec) -> Iterator[Rule]:
        yield required(spec, "shape", "misfit != ''", "the arguments do not fit together", "parameters and error list")
        for param in spec.tensors:
            for name in filter(FORMAT_RANKS.get, (param.formats or "").split()):
                when = f"{param.name}.format == {name} and {param.name}.rank != {FORMAT_RANKS[name]}"
                yield open_rule("format", when, f"{param.name} lacks the rank of {name}")

    def output_rules(self, spec: Spec) -> Iterator[Rule]:
        for rule in super().output_rules(spec):
            yield rule if self.checks_output else open_rule("shape", rule.when, rule.says)

    def operands(self, spec: Spec, traits: Traits) -> tuple[str, ...]:
        return tuple(spec.inputs[position].name for position in self.promoted)

    def compute_dtypes(self, spec: Spec, args: Args, promoted: str, product: str) -> tuple[str, ...]:
        output = args[spec.outputs[0].name]
        return (promoted if self.promoted or output is None else output.dtype,)

    def output_dtype(self, param: Param, result: str) -> str:
        return float_if_only_that(param, result)

    def resized(self, spec: Spec) -> tuple[str, ...]:
        return (spec.outputs[0].name,) * self.data_decides_shape

    def rare_recipes(self, traits: Traits, floats: bool) -> tuple[str, ...]:
        return ("specials", *["scaled"] * (floats and not traits.exact))

    def data(self, spec: Spec, args: Args, filling: Filling) -> Array:
        names = [param.name for param in spec.inputs]
        fill = self.fills.get(names.index(filling.name))
        return fill(filling, *map(args.__getitem__, names)) if fill else filling.ordinary


class Costly(Described):
    """Its reference is too slow, or its dtypes too many, for the pairing of all that can vary."""

    crossed = False
