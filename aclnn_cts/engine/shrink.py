"""Make a failing case smaller and simpler for as long as it fails in the same way."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

import numpy as np
from msgspec.structs import replace

from aclnn_cts.cases.families.rulebook import Rulebook
from aclnn_cts.cases.model.call import through_storage
from aclnn_cts.cases.model.case import Arg, Case, Draw, Shape, Tensor, tensors_in, with_leaves
from aclnn_cts.cases.model.convert import from_numbers, to_numbers
from aclnn_cts.cases.model.dtypes import KIND, Array
from aclnn_cts.cases.model.ids import make_case
from aclnn_cts.cases.model.layouts import LAYOUTS, lay_out
from aclnn_cts.oracles.judging.result import FAILING, Result
from aclnn_cts.oracles.reference.expectation import Expectation, Oracle

# Up to this size a case carries its values, so that cutting it keeps the elements that fail.
_MOST_LISTED, _MOST_LISTED_IN_ALL = 20_000, 200_000
_MOST_TRIES = 400
_MARK = "/reduced"
# Axes that may have to be cut together: each a leaf, and an axis counted from the right.
_Axes: TypeAlias = tuple[tuple[str, int], ...]


def _with_args(case: Case, args: dict[str, Arg]) -> Case:
    """The old id spells out the old call, so a changed case needs its own."""
    return replace(case, id=case.id.removesuffix(_MARK) + _MARK, args={**case.args, **args})


def _with(case: Case, tensors: dict[str, Tensor]) -> Case:
    return _with_args(case, with_leaves(case.args, tensors)) if tensors else case


def _reshaped(tensor: Tensor, shape: Shape, layout: str, pick: Callable[[Array], Array]) -> Tensor:
    made = replace(lay_out(tensor.dtype, shape, layout if shape else "dense", tensor.format), draw=tensor.draw)
    if tensor.values is None:
        return made
    values = pick(from_numbers(tensor.values, tensor.dtype).reshape(tensor.shape)).reshape(shape)
    return replace(made, values=tuple(to_numbers(through_storage(made, values) if made.overlaps else values)))


def _cut(tensor: Tensor, axis: int, start: int, stop: int) -> Tensor:
    shape = list(tensor.shape)
    shape[axis] = stop - start
    return _reshaped(tensor, tuple(shape), tensor.layout, lambda values: values.take(np.arange(start, stop), axis))


def _without_axis(tensor: Tensor, axis: int) -> Tensor:
    if len(tensor.shape) < -axis:
        return tensor
    shape = list(tensor.shape)
    del shape[axis]
    return _reshaped(tensor, tuple(shape), tensor.layout, np.asarray)


def _stretches(extent: int) -> list[tuple[int, int]]:
    half = extent // 2
    starts = [(0, extent - (extent >> power)) for power in range(2, extent.bit_length())]
    ends = [(0, half), (half, extent), (0, half + 1), *starts, (1, extent)]
    return [stretch for stretch in dict.fromkeys(ends) if 0 < stretch[1] - stretch[0] < extent]


def _with_fewer_members(case: Case) -> Iterator[Case]:
    """Lists of one length are cut together, and with them a tensor that has a value for each member."""
    lists = {name: arg for name, arg in case.args.items() if isinstance(arg, tuple)}
    for length in sorted({len(members) for members in lists.values()}, reverse=True):
        beside = {name: arg for name, arg in case.args.items() if isinstance(arg, Tensor) and arg.shape == (length,)}
        for start, stop in _stretches(length):
            cut = _with_args(case, {name: each[start:stop] for name, each in lists.items() if len(each) == length})
            yield _with(
                cut, {name: _cut(each, 0, start, stop) for name, each in beside.items() if each.layout in LAYOUTS}
            )


def _tied_axes(tensors: dict[str, Tensor]) -> Iterator[tuple[int, _Axes]]:
    """With their extent: those that line up as in broadcasting, all of that extent, and each alone."""
    ties: tuple[defaultdict[tuple[int, object], list[tuple[str, int]]], ...] = tuple(defaultdict(list) for _ in "123")
    for leaf, tensor in tensors.items():
        for axis, extent in enumerate(tensor.shape, -len(tensor.shape)):
            for tie, key in zip(ties, (axis, None, (leaf, axis)), strict=True):
                tie[extent, key].append((leaf, axis))
    found = ((extent, tuple(axes)) for tie in ties for (extent, _), axes in sorted(tie.items(), key=lambda p: -p[0][0]))
    return iter(dict.fromkeys(found))


def _with_shorter_axes(case: Case, tensors: dict[str, Tensor]) -> Iterator[Case]:
    for extent, axes in _tied_axes(tensors):
        naming = {name: arg for name, arg in case.args.items() if isinstance(arg, tuple) and extent in arg}
        for start, stop in _stretches(extent):
            cut: dict[str, Tensor] = {}
            for leaf, axis in axes:
                cut[leaf] = _cut(cut.get(leaf, tensors[leaf]), axis, start, stop)
            yield (smaller := _with(case, cut))
            if naming:  # an array may spell out a shape
                renamed = {name: tuple(stop - start if n == extent else n for n in arg) for name, arg in naming.items()}
                yield _with_args(smaller, {**renamed})


def _simpler(case: Case) -> Iterator[Case]:
    tensors = tensors_in(case.args)
    if case.sequence:
        yield replace(_with(case, tensors), sequence="")
    yield from _with_fewer_members(case)
    for name, tensor in tensors.items():
        if tensor.layout != "dense":
            yield _with(case, {name: _reshaped(tensor, tensor.shape, "dense", np.asarray)})
    if any(tensor.layout not in LAYOUTS for tensor in tensors.values()):
        return
    rank = max((len(tensor.shape) for tensor in tensors.values()), default=0)
    for axis in range(-rank, 0) if rank > 1 else ():
        if {tensor.shape[axis] for tensor in tensors.values() if len(tensor.shape) >= -axis} == {1}:
            yield _with(case, {name: _without_axis(tensor, axis) for name, tensor in tensors.items()})
    yield from _with_shorter_axes(case, tensors)
    for name, arg in case.args.items():
        if type(arg) is int and arg > 2:  # a count may keep an axis long
            yield _with_args(case, {name: arg // 2})


def _with_due_outputs(rules: Rulebook, case: Case) -> Case:
    shaped = {}
    for name, due in (rules.output_shapes(case.resolved()) or {}).items():
        own = tensors_in({name: case.args[name]}) if rules.spec.by_name[name].role == "out" else {}
        for (leaf, tensor), shape in zip(own.items(), due if isinstance(due, list) else [due], strict=False):
            if tensor.layout in LAYOUTS:
                shaped[leaf] = _reshaped(tensor, shape, tensor.layout, np.asarray)
    return _with(case, shaped)


def _with_new_integers(case: Case) -> Case:
    """Positions that a cut has left out of range are generated again."""
    integers = {leaf: tensor for leaf, tensor in tensors_in(case.args).items() if KIND[tensor.dtype] == "int"}
    return _with(case, {leaf: replace(tensor, values=None) for leaf, tensor in integers.items()})


def _gist(expectation: Expectation) -> tuple[object, ...]:
    return expectation.form, expectation.status, expectation.launch


def _due_alike(oracle: Oracle, case: Case, inputs: Callable[[Case], dict[str, Array]]) -> Iterator[Case]:
    """The simpler calls of which the documents expect the same. No other may reach the card."""
    due = oracle.expect(case, inputs(case))
    for candidate in _simpler(case):
        fitted = _with_due_outputs(oracle.rules, candidate) if due.form == "success" else candidate
        for each in (fitted, _with_new_integers(fitted)):
            expectation = oracle.expect(each, inputs(each))
            if _gist(expectation) == _gist(due) and expectation.hazardous <= due.hazardous:
                yield each
                break


def fails_alike(result: Result, seen: Result) -> bool:
    alike = (result.kind, result.status, result.expect) == (seen.kind, seen.status, seen.expect)
    return alike and result.outcome in FAILING


def with_values(case: Case, inputs: Callable[[Case], dict[str, Array]]) -> Case:
    """The same call with its data written out, where it is small enough and one call."""
    tensors = tensors_in(case.args)
    sizes = [tensor.size for tensor in tensors.values()]
    if case.sequence or max(sizes, default=0) > _MOST_LISTED or sum(sizes) > _MOST_LISTED_IN_ALL:
        return case
    values = inputs(case)
    listed = {name: tuple(to_numbers(values[name])) for name in tensors if name in values}
    return _with(case, {name: replace(tensors[name], values=each, draw=None) for name, each in listed.items()})


def _constant(case: Case, inputs: dict[str, Array]) -> Case:
    """Each large input filled with its last element."""
    filled = {}
    for name, tensor in tensors_in(case.args).items():
        if name in inputs and tensor.size > _MOST_LISTED and KIND[tensor.dtype] != "complex":
            (last,) = to_numbers(inputs[name][(slice(-1, None),) * len(tensor.shape)])
            filled[name] = replace(tensor, values=None, draw=Draw("uniform", last.real, last.real))
    return _with(case, filled)


def _descended(case: Case, simpler: Callable[[Case], Iterable[Case]], still_fails: Callable[[Case], bool]) -> Case:
    tries = 0
    while tries < _MOST_TRIES:
        for candidate in simpler(case):
            tries += 1
            if still_fails(candidate):
                case = candidate
                break
        else:
            break
    return case


def shrink(
    case: Case,
    fails_alike: Callable[[Case], bool],
    inputs: Callable[[Case], dict[str, Array]],
    oracle: Oracle | None = None,
) -> Case:
    """Without the `oracle`, outputs are cut like inputs, and calls that no longer fit together are tried too."""

    def simpler(case: Case) -> Iterator[Case]:
        listed = with_values(case, inputs)
        return _due_alike(oracle, listed, inputs) if oracle else _simpler(listed)

    case = _descended(case, simpler, fails_alike)
    plainer = _constant(case, inputs(case))
    return plainer if plainer != case and fails_alike(plainer) else with_values(case, inputs)


def shrunk_ids(
    case: Case, still_fails: Callable[[Case], bool], inputs: Callable[[Case], dict[str, Array]], oracle: Oracle
) -> Case:
    """Only through calls that an id spells out. Each has new data, so a fault of certain values stays larger."""

    def spelled(case: Case) -> Case:
        return make_case(case.api, case.args, case.recipe, case.sequence)

    return _descended(case, lambda case: map(spelled, _due_alike(oracle, case, inputs)), still_fails)
