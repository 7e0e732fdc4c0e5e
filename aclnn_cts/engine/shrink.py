"""Make a failing case smaller and simpler for as long as it fails in the same way."""

from collections.abc import Callable, Iterator

import numpy as np
from msgspec.structs import replace

from aclnn_cts.cases.model.call import through_storage
from aclnn_cts.cases.model.case import Case, Draw, Shape, Tensor
from aclnn_cts.cases.model.convert import from_numbers, to_numbers
from aclnn_cts.cases.model.dtypes import KIND, Array
from aclnn_cts.cases.model.layouts import LAYOUTS, lay_out

# Up to this size a case carries its values, so that cutting it keeps the elements that fail.
_MOST_LISTED = 20_000
_MOST_TRIES = 200
_MARK = "/reduced"


def _tensors(case: Case) -> dict[str, Tensor]:
    return {name: arg for name, arg in case.args.items() if isinstance(arg, Tensor)}


def _with(case: Case, tensors: dict[str, Tensor]) -> Case:
    """The old id spells out the old call, so a changed case needs its own."""
    return replace(case, id=case.id.removesuffix(_MARK) + _MARK, args={**case.args, **tensors}) if tensors else case


def _reshaped(tensor: Tensor, shape: Shape, layout: str, pick: Callable[[Array], Array]) -> Tensor:
    made = replace(lay_out(tensor.dtype, shape, layout if shape else "dense", tensor.format), draw=tensor.draw)
    if tensor.values is None:
        return made
    values = pick(from_numbers(tensor.values, tensor.dtype).reshape(tensor.shape)).reshape(shape)
    return replace(made, values=tuple(to_numbers(through_storage(made, values) if made.overlaps else values)))


def _cut(tensor: Tensor, axis: int, extent: int, start: int, stop: int) -> Tensor:
    """`axis` counts from the right, as broadcasting does."""
    if len(tensor.shape) < -axis or tensor.shape[axis] != extent:
        return tensor
    shape = list(tensor.shape)
    shape[axis] = stop - start
    return _reshaped(tensor, tuple(shape), tensor.layout, lambda values: values.take(np.arange(start, stop), axis))


def _without_axis(tensor: Tensor, axis: int) -> Tensor:
    if len(tensor.shape) < -axis:
        return tensor
    shape = list(tensor.shape)
    del shape[axis]
    return _reshaped(tensor, tuple(shape), tensor.layout, np.asarray)


def _simpler(case: Case) -> Iterator[Case]:
    tensors = _tensors(case)
    if case.sequence:
        yield replace(_with(case, tensors), sequence="")
    for name, tensor in tensors.items():
        if tensor.layout != "dense":
            yield _with(case, {name: _reshaped(tensor, tensor.shape, "dense", np.asarray)})
    if any(tensor.layout not in LAYOUTS for tensor in tensors.values()):
        return
    rank = max((len(tensor.shape) for tensor in tensors.values()), default=0)
    for axis in range(-rank, 0):
        extents = {tensor.shape[axis] for tensor in tensors.values() if len(tensor.shape) >= -axis}
        extent = max(extents)
        if extents == {1} and rank > 1:
            yield _with(case, {name: _without_axis(tensor, axis) for name, tensor in tensors.items()})
        half = extent // 2
        cuts = [(0, half), (half, extent), *([(0, extent - 1), (1, extent)] if extent <= 40 else [(0, half + 1)])]
        for start, stop in dict.fromkeys(cuts) if extent > 1 else ():
            yield _with(case, {name: _cut(tensor, axis, extent, start, stop) for name, tensor in tensors.items()})


def with_values(case: Case, inputs: Callable[[Case], dict[str, Array]]) -> Case:
    """The same call with its data written out, where it is small enough and one call."""
    tensors = _tensors(case)
    if case.sequence or any(tensor.size > _MOST_LISTED for tensor in tensors.values()):
        return case
    values = inputs(case)
    listed = {name: tuple(to_numbers(values[name])) for name in tensors if name in values}
    return _with(case, {name: replace(tensors[name], values=each, draw=None) for name, each in listed.items()})


def _constant(case: Case, inputs: dict[str, Array]) -> Case:
    """Each large input filled with its last element."""
    filled = {}
    for name, tensor in _tensors(case).items():
        if name in inputs and tensor.size > _MOST_LISTED and KIND[tensor.dtype] != "complex":
            (last,) = to_numbers(inputs[name][(slice(-1, None),) * len(tensor.shape)])
            filled[name] = replace(tensor, values=None, draw=Draw("uniform", last.real, last.real))
    return _with(case, filled)


def shrink(case: Case, fails_alike: Callable[[Case], bool], inputs: Callable[[Case], dict[str, Array]]) -> Case:
    tries = 0
    while tries < _MOST_TRIES:
        case = with_values(case, inputs)
        for candidate in _simpler(case):
            tries += 1
            if fails_alike(candidate):
                case = candidate
                break
        else:
            break
    plainer = _constant(case, inputs(case))
    return plainer if plainer != case and fails_alike(plainer) else with_values(case, inputs)
