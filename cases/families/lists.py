"""Operators on lists of tensors: member by member, across the members, or joining them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from aclnn_cts.cases.families.axes import LENGTHS, RANK_8
from aclnn_cts.cases.families.family import Args, Family, Filling, Sample, Shapes
from aclnn_cts.cases.families.rows import along_rows
from aclnn_cts.cases.families.traits import Traits
from aclnn_cts.cases.model.case import Alias, Shape
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.cases.specs.promotion import broadcast
from aclnn_cts.cases.specs.rules import open_rule, required
from aclnn_cts.cases.specs.spec import Rule, Spec

# Around the numbers of members that the vendor's kernels take at a time.
_COUNTS = (1, 16, 17, 32, 33, 49, 50, 51, 65, 256, 257, 300)
_COEFFICIENTS = (2.5, 3, -0.5, -2, 1)
_HIGH_RANK: Shape = (3, 2, 5, 2, 7, 3, 2, 17)


def _lists(spec: Spec) -> list[str]:
    return [param.name for param in spec.inputs if param.kind == "tensor-list"]


def _repeated(shapes: Sequence[Shape], count: int) -> list[Shape]:
    return [shapes[position % len(shapes)] for position in range(count)]


class _OnLists(Family):
    def misfit(self, spec: Spec) -> str:
        return super().misfit(spec) if _lists(spec) else "it takes no list of tensors"

    def operands(self, spec: Spec, traits: Traits) -> tuple[str, ...]:
        return tuple(_lists(spec))


@dataclass(frozen=True)
class Foreach(_OnLists):
    """A pointwise formula on the matching members of lists. A tensor beside them holds a coefficient."""

    name = "foreach"
    in_pieces: ClassVar[bool] = True
    coefficient_for_each: bool = False  # the tensor holds one for each member, not one for all

    def output_shapes(self, spec: Spec, args: Args) -> Sequence[Shapes]:
        shapes = [member.shape for member in args[_lists(spec)[0]]]
        return [shapes if param.is_list else args[param.name].shape for param in spec.outputs]

    def _sample(self, spec: Spec, shapes: list[Shape]) -> dict[str, Any]:
        coefficients = {param.name: (len(shapes) if self.coefficient_for_each else 1,) for param in spec.input_tensors}
        return dict.fromkeys(_lists(spec), shapes) | coefficients

    def samples(self, spec: Spec) -> Iterator[Sample]:
        def sample(shapes: Sequence[Shape], *rest: Any, **options: Any) -> Sample:
            return Sample(self._sample(spec, list(shapes)), *rest, **options)

        yield sample([(3, 5), (7, 2)], "smoke")
        yield sample([(3, 127), (127,)], "smoke", ("edges",))
        yield sample(_repeated([(3,), (33,), (2, 4)], 17), "smoke")
        yield sample([(), (1,), RANK_8, (2, 3, 5)])
        yield from (sample(shapes) for shapes in ([(3,), (0,), (5,)], [(0,), (5,)], [(5,), (2, 0)], [(0,)]))
        yield sample([(length,) for length in LENGTHS])
        yield from (sample(_repeated([(5,), (33,)], count), large=count > 51) for count in _COUNTS)
        yield sample([(3,), (73751,), (1,), (4099,)], large=True)
        yield sample([(1048583,), *[(3,)] * 30, (262147,)], "nightly", large=True)
        yield sample([(4099,)] * 50, "nightly", large=True)
        for out in (param.name for param in spec.outputs if param.role == "out" and self.in_pieces):
            yield Sample(self._sample(spec, [(3, 5), (67,)]) | {out: Alias(_lists(spec)[0])})

    def probes(self, spec: Spec) -> Iterator[Sample]:
        yield from (Sample(self._sample(spec, shapes)) for shapes in ([(2, 3, 5, 16), (3, 4, 7)], [(5, 32), (259,)]))
        yield Sample(self._sample(spec, [*[(5,)] * 33, _HIGH_RANK, (3,), (8, 2048)]), large=True)
        if self.in_pieces:
            yield Sample(self._sample(spec, [(4099,)]), recipes=("sweep",), large=True)

    def row_samples(self, spec: Spec, rows: int, width: int) -> Iterator[Sample]:
        if self.in_pieces:
            yield Sample(self._sample(spec, [(rows, width), (67,)]))

    def breakages(self, spec: Spec) -> Iterator[Sample]:
        yield Sample(self._sample(spec, [(3,), (1, *RANK_8)]))
        yield Sample(self._sample(spec, []))

    def input_rules(self, spec: Spec) -> Iterator[Rule]:
        first, *others = _lists(spec)
        for other in others:
            yield open_rule("shape", f"{first}.shapes != {other}.shapes", f"{first} and {other} differ in shape")
        for param in spec.params:
            name = param.name
            if param.kind == "tensor-list":
                mixed = f"not all_in({name}.dtypes, {name}.dtypes[:1]) or {name}.dtypes[0] != {first}.dtypes[0]"
                yield open_rule("same-dtype", mixed, f"a member of {name} has another dtype than the first of {first}")
            elif param.kind == "scalar-list":
                yield open_rule("shape", f"len({name}) != len({first})", f"{name} and {first} differ in length")
            elif param.kind == "tensor":
                due = f"len({first})" if self.coefficient_for_each else "1"
                yield open_rule("shape", f"{name}.size != {due}", f"{name} holds too many or too few values")

    def output_rules(self, spec: Spec) -> Iterator[Rule]:
        """The pages allow a larger output, and do not say what it then holds."""
        for name in (param.name for param in spec.outputs if param.is_list):
            yield open_rule("shape", f"{name}.shapes != {name}_shape", f"{name} lacks the result's shapes")

    def recipes(self, traits: Traits) -> tuple[str, ...]:
        return ("random",)

    def data(self, spec: Spec, args: Args, filling: Filling) -> Array:
        if spec.by_name[filling.name].is_list:
            return along_rows(filling, tuple(range(filling.ordinary.ndim)))
        whole = filling.ordinary.dtype.kind in "iub"
        values = [value for value in filling.hint.values or _COEFFICIENTS if not whole or value == int(value.real)]
        if whole and filling.hint.integers == "exponent":
            values = [value for value in values if value.real >= 0]
        return np.asarray(np.array(values)[(filling.chance * len(values)).astype(np.int64)])


@dataclass(frozen=True)
class WholeLists(Foreach):
    """Arguments as for `Foreach`, but the reference gets the lists whole, and gives a list for each list."""

    in_pieces: ClassVar[bool] = False
    reduces: bool = False  # each member gives one element

    def output_shapes(self, spec: Spec, args: Args) -> Sequence[Shapes]:
        if self.reduces:
            return [[(1,) for _ in args[_lists(spec)[0]]]]
        return super().output_shapes(spec, args)

    def recipes(self, traits: Traits) -> tuple[str, ...]:
        return ("random", "whole" if self.reduces else "specials")

    def row_recipes(self, dtype: str) -> tuple[str, ...]:
        return ("wide", "shifted", "small") * self.reduces

    def samples(self, spec: Spec) -> Iterator[Sample]:
        return (sample._replace(recipes=("specials",) * bool(sample.recipes)) for sample in super().samples(spec))


@dataclass(frozen=True)
class Across(_OnLists):
    """One output from the matching elements of all members of a list. The reference gets them stacked on axis 0."""

    name = "across"
    broadcasts: bool = True

    def output_shapes(self, spec: Spec, args: Args) -> Sequence[Shapes] | None:
        shapes = [member.shape for member in args[_lists(spec)[0]]]
        shape = broadcast(shapes) if self.broadcasts or len(set(shapes)) == 1 else None
        return None if shape is None or not shapes else [shape]

    def samples(self, spec: Spec) -> Iterator[Sample]:
        name = _lists(spec)[0]
        yield from (Sample({name: shapes}, "smoke") for shapes in ([(3, 5)] * 3, [(67,)] * 2, [(2, 3, 5)] * 17))
        yield Sample({name: [(24, 5)] * 4}, recipes=("specials",))
        yield from (Sample({name: [shape] * 3}) for shape in ((), (1,), (0, 5), RANK_8, *((n,) for n in LENGTHS)))
        yield from (Sample({name: [(33,)] * count}, large=count > 51) for count in _COUNTS)
        for shapes in ([(3, 5), (5,)], [(3, 1), (1, 5), ()], [(1,), (2, 1, 5), (3, 1)]) if self.broadcasts else ():
            yield Sample({name: shapes})
        yield Sample({name: [(73751,)] * 3}, large=True)
        yield Sample({name: [(1048583,)] * 2}, "nightly", large=True)

    def probes(self, spec: Spec) -> Iterator[Sample]:
        name = _lists(spec)[0]
        yield from (Sample({name: shapes}) for shapes in ([(2, 3, 5, 16)] * 3, [(3, 4, 7)] * 9))
        yield from (Sample({name: shapes}, large=True) for shapes in ([_HIGH_RANK] * 2, [(4, 1024)] * 33))

    def row_recipes(self, dtype: str) -> tuple[str, ...]:
        return ("wide",)

    def data(self, spec: Spec, args: Args, filling: Filling) -> Array:
        return along_rows(filling, ())

    def row_samples(self, spec: Spec, rows: int, width: int) -> Iterator[Sample]:
        for other in ((rows, width), (width,), (rows, 1))[: 3 if self.broadcasts else 1]:
            yield Sample({_lists(spec)[0]: [(rows, width), other]})

    def breakages(self, spec: Spec) -> Iterator[Sample]:
        for shapes in ([(3, 5), (3, 4)], [(3, 5), (5,)], [(1, *RANK_8)] * 2, []):
            yield Sample({_lists(spec)[0]: shapes})

    def input_rules(self, spec: Spec) -> Iterator[Rule]:
        name = _lists(spec)[0]
        unlike = f"len({name}) > 0 and not has_null({name}) and not inputs_fit"
        yield required(spec, "shape", unlike, f"the shapes of the members of {name} do not fit together")

    def arguments(self, spec: Spec, args: Args, inputs: Args) -> Sequence[Any]:
        members, *rest = inputs.values()
        return [np.stack(np.broadcast_arrays(*map(np.atleast_1d, members))), *rest]


class Join(_OnLists):
    """The members of a list, end to end along the axis `dim`."""

    name = "join"

    def misfit(self, spec: Spec) -> str:
        return super().misfit(spec) if "dim" in spec.by_name else "no parameter is called dim"

    def output_shapes(self, spec: Spec, args: Args) -> Sequence[Shapes] | None:
        shapes = [member.shape for member in args[_lists(spec)[0]]]
        axis = range(len(shapes[0]))[args["dim"]]
        if len({(len(shape), shape[:axis], shape[axis + 1 :]) for shape in shapes}) > 1:
            return None
        return [(*shapes[0][:axis], sum(shape[axis] for shape in shapes), *shapes[0][axis + 1 :])]

    def _sample(self, spec: Spec, shape: Shape, axis: int, extents: Sequence[int]) -> dict[str, Any]:
        at = axis % len(shape)
        return {_lists(spec)[0]: [(*shape[:at], extent, *shape[at + 1 :]) for extent in extents], "dim": axis}

    def samples(self, spec: Spec) -> Iterator[Sample]:
        for axis, extents in ((1, (5, 5)), (0, (3, 1, 2)), (-1, (33, 7, 16))):
            yield Sample(self._sample(spec, (3, 5), axis, extents), "smoke")
        yield Sample(self._sample(spec, (24, 5), 1, (5, 3)), recipes=("specials",))
        yield from (Sample(self._sample(spec, (2, 3, 5), axis, (2, 3))) for axis in range(-3, 3))
        yield from (Sample(self._sample(spec, RANK_8, axis, (1, 2))) for axis in (0, 4, 7))
        yield from (Sample(self._sample(spec, (3, 5), 1, extents)) for extents in ((0, 5), (5, 0, 2), (0, 0), LENGTHS))
        yield Sample(self._sample(spec, (0, 5), 1, (2, 3)))
        yield from (Sample(self._sample(spec, (3, 5), 1, (length,) * 3)) for length in LENGTHS)
        for count in _COUNTS:
            many = [(1, 9, 4)[position % 3] for position in range(count)]
            yield Sample(self._sample(spec, (3, 5), count % 2, many), large=count > 51)
        for shape, axis, extents in (((3, 1), 1, (16385, 1, 4099)), ((4099, 1), 1, (1, 3, 2)), ((1, 257), 0, (131, 2))):
            yield Sample(self._sample(spec, shape, axis, extents), large=True)
        yield Sample(self._sample(spec, (70001, 1), 1, (3, 2)), "nightly", large=True)

    def probes(self, spec: Spec) -> Iterator[Sample]:
        for shape, axis, extents in (((2, 3, 5, 16), 2, (5, 1)), ((3, 4, 7), 2, (16, 16)), ((5, 32), 0, (2, 3, 2))):
            yield Sample(self._sample(spec, shape, axis, extents))
        yield Sample(self._sample(spec, _HIGH_RANK, 4, (7, 2)), large=True)
        yield Sample(self._sample(spec, (67, 1), 1, (*[3] * 33, 1031, 16)), large=True)
        yield Sample(self._sample(spec, (64, 1), 1, (512, 128)), large=True)

    def row_samples(self, spec: Spec, rows: int, width: int) -> Iterator[Sample]:
        yield Sample(self._sample(spec, (rows, width), 1, (width, 10)))

    def breakages(self, spec: Spec) -> Iterator[Sample]:
        name = _lists(spec)[0]
        yield from (Sample({name: [(3, 5)] * 2, "dim": axis}) for axis in (2, -3, 1 << 32))
        for shapes in ([(3, 5), (3, 4)], [(3, 5), (3, 5, 1)], [(3, 5), (0,)], [(), ()], [(1, *RANK_8)] * 2, []):
            yield Sample({name: shapes, "dim": 0})

    def input_rules(self, spec: Spec) -> Iterator[Rule]:
        name = _lists(spec)[0]
        unlike = f"len({name}) > 0 and not has_null({name}) and not inputs_fit"
        yield required(spec, "shape", unlike, f"dim is no axis of {name}, or its members differ on another axis")
