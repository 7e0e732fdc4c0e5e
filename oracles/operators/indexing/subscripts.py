"""`x[indices]` with a list of index tensors and masks, read and written."""

from collections.abc import Iterator, Sequence
from math import prod
from typing import Any

import numpy as np

from aclnn_cts.cases.families.axes import LENGTHS, RANK_8
from aclnn_cts.cases.families.described import Calls, Described, need, stated
from aclnn_cts.cases.families.described_outputs import SizedByCaller
from aclnn_cts.cases.families.family import Args, Filling
from aclnn_cts.cases.families.kernels import shaped
from aclnn_cts.cases.families.traits import Input, Traits
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.cases.model.workload import Kernel
from aclnn_cts.cases.specs.promotion import broadcast
from aclnn_cts.cases.specs.spec import Spec
from aclnn_cts.oracles.operators.definition import Dtypes, Hazard, Operator, arithmetic
from aclnn_cts.oracles.operators.moving.places import INDEX, added, any_indices, numbered, replaced, within

_X, _DEEP = (3, 5, 7), (2, 3, 4, 19)
Indices = tuple[Tensor, ...]


def _axes(index: Tensor) -> int:
    return len(index.shape) if index.dtype == "BOOL" else 1


def _true_count(x: Tensor, indices: Indices, selected: Tensor | None) -> int:
    """Of each mask. The tensor that holds the selected elements tells it, unless it is broadcast along that axis."""
    axis = sum(map(_axes, indices)) - len(x.shape) - 1
    extent = selected.shape[axis] if selected and len(selected.shape) >= -axis else 0
    return extent or min(index.size for index in indices if index.dtype == "BOOL") // 2 + 1


def _indexed_shape(x: Tensor, indices: Indices, selected: Tensor | None) -> Shape:
    need(len(indices) <= len(x.shape), "there are more indices than axes")
    stated(indices and all(index.dtype in ("INT32", "INT64", "BOOL") and index.size for index in indices))
    axis = 0
    shapes: list[Shape] = []
    for index in indices:
        if index.dtype == "BOOL":
            need(index.shape == x.shape[axis : axis + len(index.shape)], "a mask lacks the shape of its axes")
            shapes.append((min(_true_count(x, indices, selected), index.size),))
        else:
            shapes.append(index.shape)
        axis += _axes(index)
    need(axis <= len(x.shape), "the indices cover more axes than there are")
    shape = broadcast(tuple(shapes))
    need(shape is not None, "the indices do not broadcast")
    stated(all(x.shape[:axis]))
    return (*(shape or ()), *x.shape[axis:])


def _fitting(filling: Filling, x: Tensor, indices: Indices, selected: Tensor, *_: object) -> Array:
    if indices[filling.member].dtype != "BOOL":
        return any_indices(filling, x.shape[sum(map(_axes, indices[: filling.member]))])
    order = np.argsort(filling.chance, None, kind="stable").reshape(filling.chance.shape)
    return np.asarray(order < _true_count(x, indices, selected))


def _coordinates(indices: list[Array]) -> Iterator[Array]:
    for index in indices:
        yield from index.nonzero() if index.dtype == bool else [index]


def _indexed(x: Array, indices: list[Array]) -> Array:
    places = tuple(within(index, extent) for index, extent in zip(_coordinates(indices), x.shape, strict=False))
    if broadcast(tuple(each.shape for each in places)) is None:
        raise Hazard("the masks select different numbers of elements")
    return np.asarray(x[places])


def _index(x: Array, indices: list[Array], out: Tensor) -> Array:
    selected = _indexed(x, indices)
    if selected.shape != out.shape:
        raise Hazard("out does not have room for exactly what the masks select")
    return selected


def _index_put_shape(x: Tensor, indices: Indices, values: Tensor, *_: bool) -> Shape:
    shape = _indexed_shape(x, indices, values)
    stated(broadcast((shape, values.shape)) == shape)
    return x.shape


class _Putting(Described):
    def arguments(self, spec: Spec, args: Args, inputs: Args) -> Sequence[Any]:
        """Masks are BOOL again, which an operator that adds would get as integers."""
        x, indices, *rest = inputs.values()
        given = zip(indices, args[spec.inputs[1].name], strict=True)
        return [x, [index.astype(bool) if own.dtype == "BOOL" else index for index, own in given], *rest]


def _index_put(x: Array, indices: list[Array], values: Array, accumulate: bool, _: bool, *, dtypes: Dtypes) -> Any:
    places, values = _indexed(numbered(x), indices), values.astype(x.dtype)
    if broadcast((places.shape, values.shape)) != places.shape:
        raise Hazard("values does not fit what the masks select")
    return added(x, places, values, dtypes.compute) if accumulate else replaced(x, places, values)


def _torch_indices(t: Any, indices: list[Any]) -> list[Any]:
    if any(index.dtype == t.uint8 for index in indices):
        raise TypeError("masks of UINT8 are deprecated")
    return indices


def _index_kernels(kernel: Kernel, values: int = 0) -> Iterator[tuple[Any, ...]]:
    """Two slots say which axes are indexed. Without their values, the axis that fits is moved to the front."""
    x, *others = shaped(kernel.inputs[: 1 + values])
    indices = [*filter(None, kernel.inputs[3 + values :])]
    for axis in range(len(x.shape)):
        moved = Tensor(x.dtype, (x.shape[axis], *x.shape[:axis], *x.shape[axis + 1 :]))
        yield (moved, indices, *(others or ((),) * values))


_POSITIONS = Calls(
    [((5, 3), [(4,)]), ((17, 67), [(33,), (33,)]), (_DEEP, [(2, 1), (1, 3)])],
    [
        *((_X, [index] * count) for index in ((1,), (67,), (2, 3)) for count in (1, 2, 3)),
        *(((5, length), [(3,)]) for length in LENGTHS),
        *((_X, [(4, 1, 1), (2, 1), (3,)]), (RANK_8, [(3,)] * 8)),
    ],
    [((70001, 2), [(67,)]), ((131, 67), [(4099,)] * 2), ((67, 8, 128), [(33,)])],
    [((151936, 16), [(4096,)])],
    [((5,), [(2,), (2,)]), (_X, [(2,), (3,)])],
)
# The tensor, the shapes of its masks, and the shape of what they select.
_MASKS = Calls(
    [((17, 5), [(17,)], (6, 5))],
    [
        *((_X, [(3, 5)], (9, 7)), (_X, [_X], (prod(_X),)), (_X, [(3,), (5,)], (2, 7)), (_X, [(3,)], (1, 5, 7))),
        *(((length, 3), [(length,)], (length // 2, 3)) for length in (31, 33, 257)),
    ],
    [((257, 259), [(257, 259)], (4099,))],
    wrong=[(_X, [(4,)], (2, 5, 7)), (_X, [(3,), (7,)], (2, 7))],
).each(lambda x, masks, selected: (x, [Tensor("BOOL", mask) for mask in masks], selected))


def _and_masks(calls: Calls, *standard: tuple[Any, ...]) -> Calls:
    calls = calls._replace(standard=[*calls.standard, *standard])
    return Calls(*([*own, *masked] for own, masked in zip(calls, _MASKS, strict=True)))


_PUTS = _and_masks(
    _POSITIONS.each(lambda x, indices: (x, indices, (broadcast(indices) or ()) + x[len(indices) :])),
    (_X, [(4,)], (7,)),
    (_X, [(4,)], (1,)),
)

OPERATORS = (
    Operator(
        ("Index",),
        _index,
        lambda t, x, indices: t.ops.aten.index(x, _torch_indices(t, indices)),
        Traits((Input(), INDEX)),
        family=SizedByCaller(
            "gather",
            _indexed_shape,
            _and_masks(_POSITIONS),
            fills={1: _fitting},
            checks_output=False,
            kernels=_index_kernels,
        ),
    ),
    Operator(
        ("IndexPutImpl",),
        _index_put,
        lambda t, x, indices, values, accumulate, unsafe: x.index_put(_torch_indices(t, indices), values, accumulate),
        arithmetic(Input(), INDEX),
        family=_Putting(
            "scatter", _index_put_shape, _PUTS, fills={1: _fitting}, kernels=lambda kernel: _index_kernels(kernel, 1)
        ),
    ),
)
