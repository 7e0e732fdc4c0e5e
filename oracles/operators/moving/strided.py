"""Operators on evenly spaced elements: slices with steps, windows and diagonals."""

from typing import Any

import numpy as np

from aclnn_cts.cases.families.axes import LENGTHS, RANK_8
from aclnn_cts.cases.families.described import Calls, Described, need, stated, with_extent
from aclnn_cts.cases.families.described_outputs import SizedByCaller
from aclnn_cts.cases.families.traits import Input, Traits
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array, Number
from aclnn_cts.oracles.operators.answers import Sum
from aclnn_cts.oracles.operators.definition import Dtypes, Operator, arithmetic, coefficient, composed
from aclnn_cts.oracles.operators.moving.places import added, filler, numbered

_X, _DEEP = (3, 5, 7), (2, 3, 4, 19)


def _subscript(shape: Shape, begin: Shape, end: Shape, steps: Shape, *masks: int) -> tuple[Any, ...]:
    """As numpy takes it. The page's formulas have no meaning for a negative step, nor for an end before the axis."""
    need(len(begin) == len(end) == len(steps), "begin, end and strides differ in length")
    need(all(steps), "a stride is 0")
    need(masks[2] & (masks[2] - 1) == 0, "ellipsisMask has several bits")
    flags = [[bool(mask >> at & 1) for mask in masks] for at in range(len(steps))]
    need(not any(own[4] and step < 0 for own, step in zip(flags, steps, strict=True)), "a shrunk axis runs backwards")
    stated(steps and all(0 <= mask < 1 << len(steps) for mask in masks) and all(sum(own[2:]) < 2 for own in flags))
    spare = len(shape) - sum(not any(own[2:4]) for own in flags)
    stated(spare >= 0)
    parts: list[Any] = []
    axis = 0
    for start, stop, step, (from_start, to_end, rest, new, shrunk) in zip(begin, end, steps, flags, strict=True):
        if rest or new:
            parts.append(... if rest else None)
        elif shrunk:
            stated(-shape[axis] <= start < shape[axis] and not from_start)
            parts.append(start)
        else:
            stated(step > 0 and (to_end or stop >= -shape[axis]))
            parts.append(slice(None if from_start else start, None if to_end else stop, step))
        axis += spare if rest else not new
    return tuple(parts)


def _sliced_shape(x: Tensor, *rest: Any) -> Shape:
    *bounds, out = rest
    parts, everything = _subscript(x.shape, *bounds), np.broadcast_to(0, x.shape)
    # A shrunk axis is said to be forced to 1, which may also mean that it stays.
    kept = everything[tuple(slice(1) if isinstance(part, int) else part for part in parts)].shape
    shape: Shape = everything[parts].shape
    stated(out is None or out.shape == shape or out.shape != kept)
    return shape


@composed
def _torch_sliced(t: Any, x: Any, begin: Shape, end: Shape, steps: Shape, *masks: int) -> Any:
    axis = 0
    for at, (start, stop, step) in enumerate(zip(begin, end, steps, strict=True)):
        from_start, to_end, rest, new, shrunk = (mask >> at & 1 for mask in masks)
        if rest:
            axis = x.dim() - sum(not masks[3] >> later & 1 for later in range(at + 1, len(steps)))
        elif shrunk:
            x = x.select(axis, start)
        else:
            bounds = None if from_start else start, None if to_end else stop
            x = x.unsqueeze(axis) if new else t.ops.aten.slice(x, axis, *bounds, step)
            axis += 1
    return x


_BOUNDS = Calls(
    [
        ((5, 7), (1, 2), (4, 7), (2, 1)),
        ((3, 67), (0, -40), (9, -3), (1, 1)),
        (_DEEP, (1, 0, 1, 3), _DEEP, (1, 2, 2, 1)),
    ],
    [
        *(((3, length + 2), (0, 1), (3, -1), (2, 1)) for length in LENGTHS),
        *((_X, (-9, -2, 0), (2, 99, 7), (1, 7, 1)), ((67,), (66,), (67,), (1,))),
        (RANK_8, (0,) * 8, RANK_8, (2,) * 7 + (1,)),
    ],
    [((70001,), (3,), (-5,), (1,)), ((4099, 17), (1, 1), (4099, 4), (3, 1))],
    [((1025, 2049), (1, 1), (1025, 2048), (2, 1))],
    [(_X, (0, 0, 0), _X, (1, 0, 1))],
)
_SLICES = _BOUNDS.each(lambda *call: (*call, 0, 0, 0, 0, 0))
_ONES = (1, 1, 1)
_SLICES = _SLICES._replace(
    smoke=[*_SLICES.smoke, (_DEEP, (1, 0, 2), (2, 0, 5), (1, 1, 3), 0, 4, 2, 0, 1)],
    standard=[
        *_SLICES.standard,
        *(((3, 259), (0, 1), (3, 259), (1, step), 0, 0, 0, 0, 0) for step in (2, 3, 17)),
        *((_X, _ONES, (2, 3, 5), _ONES, *masks) for masks in np.diag((5, 6, 2, 2, 6)).tolist()),
        *((_X, (1,), (3,), (1,), 0, 0, 0, 0, 0), (_X, (2, 3, 0), (1, 4, 7), _ONES, 0, 0, 0, 0, 0)),
    ],
    wrong=[
        *_SLICES.wrong,
        (_X, (0, 0), _X, _ONES, 0, 0, 0, 0, 0),
        (_X, _ONES, _X, _ONES, 0, 0, 3, 0, 0),
        (_X, _ONES, _X, (-1, 1, 1), 0, 0, 0, 0, 1),
    ],
)


def _assigned_part(rank: int, begin: Shape, end: Shape, steps: Shape, axes: Shape | None) -> tuple[slice, ...]:
    axes = tuple(range(rank)) if axes is None else axes
    stated(len(begin) == len(end) == len(steps) == len(set(axes)) and all(0 <= axis < rank for axis in axes))
    parts = dict(zip(axes, map(slice, begin, end, steps), strict=True))
    need(min(steps) > 0, "a stride is not positive")
    need(rank - 1 not in parts or parts[rank - 1].step == 1, "the last axis has a stride")
    return tuple(parts.get(axis, slice(None)) for axis in range(rank))


def _assigned_shape(x: Tensor, values: Tensor, *bounds: Any) -> Shape:
    part = np.broadcast_to(0, x.shape)[_assigned_part(len(x.shape), *bounds)]
    need(values.shape == part.shape, "inputValue lacks the shape of the slice")
    return x.shape


def _assigned(x: Array, values: Array, *bounds: Any) -> Array:
    result = x.copy()
    result[_assigned_part(x.ndim, *bounds)] = values
    return result


@composed
def _torch_assigned(t: Any, x: Any, values: Any, begin: Shape, end: Shape, steps: Shape, axes: Shape | None) -> Any:
    result = part = x.clone()
    for bounds in zip(axes or range(x.dim()), begin, end, steps, strict=True):
        part = t.ops.aten.slice(part, *bounds)
    part.copy_(values)
    return result


def _assignment(x: Shape, begin: Shape, end: Shape, steps: Shape) -> tuple[Any, ...]:
    parts = (
        range(extent)[start : stop : step or 1] for extent, start, stop, step in zip(x, begin, end, steps, strict=True)
    )
    return x, tuple(map(len, parts)), begin, end, steps, tuple(range(len(x)))


_ASSIGNMENTS = _BOUNDS.each(_assignment)
_ASSIGNMENTS = _ASSIGNMENTS._replace(
    standard=[*_ASSIGNMENTS.standard, (_X, (3, 2, 7), (1,), (5,), (2,), (1,)), (_X, (2, 4, 6), _ONES, _X, _ONES, None)],
    wrong=[*_ASSIGNMENTS.wrong, ((5, 7), (5, 4), (0, 0), (5, 7), (1, 2), (0, 1))],
)


def _folded_shape(grad: Tensor, shape: Shape, dim: int, size: int, step: int) -> Shape:
    """The page's own rules refuse the rest, with a status of their own."""
    stated(dim >= 0 and min(size, step) > 0 and size <= shape[dim] and len(grad.shape) == len(shape) + 1)
    stated(grad.shape == (*with_extent(shape, dim, (shape[dim] - size) // step + 1), size))
    return shape


def _folded(grad: Array, shape: Shape, dim: int, size: int, step: int, *, dtypes: Dtypes) -> Sum:
    zeros = np.zeros(shape)
    windows = np.lib.stride_tricks.sliding_window_view(numbered(zeros), size, dim)
    return added(zeros, windows.take(range(0, windows.shape[dim], step), dim), grad, dtypes.compute)


def _torch_folded(t: Any, grad: Any, shape: Shape, dim: int, size: int, step: int) -> Any:
    x = t.zeros(shape, requires_grad=True)
    return t.autograd.grad(x.unfold(dim, size, step), x, grad.float())[0]


_WINDOWS = Calls(
    [((3, 9), 1, 3, 2), ((2, 17, 5), 1, 4, 1), ((2, 3, 67), 2, 5, 7)],
    [
        *(((2, length), 1, 5, 3) for length in LENGTHS),
        *(((9, length), 0, 3, 2) for length in (1, 15, 17, 33, 129)),
        *(((7,), 0, 7, 1), ((3, 67), 1, 1, 1), ((3, 64), 1, 16, 16), ((149, 3), 0, 72, 72), (RANK_8[1:], 6, 2, 1)),
    ],
    [((16385,), 0, 3, 2), ((2, 4099), 1, 1031, 517), ((131, 33, 8), 1, 4, 3)],
    wrong=[((3, 9), 1, 10, 1), ((3, 5, 9), 0, 2, 1), ((149, 3), 0, 89, 1)],
).each(lambda x, dim, size, step: ((*with_extent(x, dim, (x[dim] - size) // step + 1), size), x, dim, size, step))


def _diagonal_shape(x: Tensor, *_: object) -> Shape:
    need(len(x.shape) == 2 or len(set(x.shape)) == 1, "there are more than two axes, and they differ")
    stated(len(x.shape) == 2)  # the table stops there, and the error list goes on
    return x.shape


def _fill_diagonal(x: Array, value: Number, wrap: bool, *, dtypes: Dtypes) -> Array:
    rows, columns = np.arange(len(x))[:, None], np.arange(x.shape[1])
    return np.where((rows % (x.shape[1] + 1) if wrap else rows) == columns, filler(value, dtypes.compute), x)


_MATRICES = Calls(
    [((3, 5),), ((17, 17),), ((19, 4), ..., True)],
    [*(((length, length),) for length in LENGTHS[:12]), ((1, 1),), ((67, 1),), ((5, 4),), ((67, 16),), ((0, 3),)],
    [((257, 259),), ((4099, 3),), ((3, 16385),)],
    wrong=[((3,),), (_X,)],
)

OPERATORS = (
    Operator(
        ("StridedSlice",),
        lambda x, *rest: np.asarray(x[_subscript(x.shape, *rest[:-1])]),
        _torch_sliced,
        family=SizedByCaller("rearrange", _sliced_shape, _SLICES),
    ),
    Operator(
        ("StridedSliceAssignV2",),
        _assigned,
        _torch_assigned,
        family=Described("scatter", _assigned_shape, _ASSIGNMENTS),
    ),
    Operator(
        ("UnfoldGrad",), _folded, _torch_folded, arithmetic(), family=Described("rearrange", _folded_shape, _WINDOWS)
    ),
    Operator(
        ("InplaceFillDiagonal",),
        _fill_diagonal,
        lambda t, x, value, wrap: x.clone(memory_format=t.contiguous_format).fill_diagonal_(value, wrap),
        Traits((Input(), coefficient(7))),
        family=Described("scatter", _diagonal_shape, _MATRICES),
    ),
)
