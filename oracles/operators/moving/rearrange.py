"""Operators that reorder, repeat, cut or mask the elements of a tensor."""

from itertools import accumulate, permutations
from math import prod
from typing import Any

import numpy as np

from aclnn_cts.cases.families.axes import LENGTHS, RANK_8
from aclnn_cts.cases.families.described import Calls, Described, axis_of, need, stated, with_extent
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.cases.specs.promotion import broadcast
from aclnn_cts.oracles.operators.definition import Operator

_X, _DEEP, _FAR = (3, 5, 7), (2, 3, 4, 19), 2**62


def _rearranging(shapes: Any, calls: Calls, **options: Any) -> Described:
    return Described("rearrange", shapes, calls, **options)


def _permuted(x: Tensor, dims: Shape) -> Shape:
    axes = [axis_of(dim, len(x.shape)) for dim in dims]
    need(sorted(axes) == [*range(len(x.shape))], "dims is no order of the axes")
    return tuple(x.shape[axis] for axis in axes)


_PERMUTATIONS = Calls(
    [(_X, (2, 0, 1)), ((17, 33), (-1, 0)), (_DEEP, (0, 2, 1, 3))],
    [
        *((_DEEP, order) for order in permutations(range(4))),
        *(((3, length), (1, 0)) for length in LENGTHS),
        *(((5,), (0,)), ((3, 0, 5), (2, 0, 1)), ((1, 16, 1), (2, 1, 0)), (RANK_8, (7, 2, 5, 0, 3, 6, 1, 4))),
    ],
    [((257, 259), (1, 0)), ((2, 131, 8, 64), (0, 2, 1, 3)), ((3, 67, 33, 17), (0, 2, 3, 1)), ((70001, 2), (1, 0))],
    [((2049, 1025), (1, 0))],
    [(_X, dims) for dims in ((0, 1), (0, 1, 1), (0, 1, 3), (-4, 1, 2), (0, 1, 2, 3))],
)


def _along_distinct_axes(x: Tensor, dims: Shape) -> Shape:
    stated(len({axis_of(dim, len(x.shape)) for dim in dims}) == len(dims))
    return x.shape


_FLIPS = Calls(
    [(_X, (1,)), ((3, 67), (-1,)), (_DEEP, (0, 3))],
    [
        *((_X, dims) for dims in ((0,), (2,), (-3, -1), (2, 1), (0, 1, 2))),
        *(((3, length), (1,)) for length in LENGTHS),
        *(((1,), (0,)), ((3, 0), (0,)), (RANK_8, (0, 3, 7))),
    ],
    [((70001,), (0,)), ((257, 259), (0, 1)), ((4099, 17), (0,))],
    [((1025, 2049), (1,))],
    [(_X, (3,)), (_X, (-4,)), (_X, (1, 1))],
)


def _rolled(x: Tensor, shifts: Shape, dims: Shape) -> Shape:
    need(len(shifts) == max(len(dims), 1), "shifts and dims differ in length")
    for dim in dims:
        axis_of(dim, len(x.shape))
    return x.shape


_ROLLS = Calls(
    [(_X, (2,), (1,)), ((3, 67), (-33,), (-1,)), (_DEEP, (1, 5), (0, 3))],
    [
        *((_X, (shift,), (axis,)) for shift in (0, -1, 7, 23, -23) for axis in (0, 2)),
        *(((3, length), (17,), (1,)) for length in LENGTHS),
        *((_X, (11,), ()), (_X, (1, 2, 3), (2, 0, 1)), ((3, 0), (1,), (0,)), (RANK_8, (1, -3), (2, 7))),
        (_X, (1, 3), (2, -1)),
    ],
    [((70001,), (65537,), (0,)), ((257, 259), (3, -130), (0, 1))],
    [((1025, 2049), (1024,), (1,))],
    [(_X, (1, 2), (0,)), (_X, (1, 2), ()), (_X, (1,), (3,)), (_X, (), ())],
)


def _tiled(x: Tensor, repeats: Shape) -> Shape:
    need(len(x.shape) <= len(repeats) <= 8, "repeats has fewer entries than self has axes, or more than 8")
    need(min(repeats, default=0) >= 0, "a count is negative")
    # The page limits how many axes are repeated at once, and gives the limit in ways that do not agree.
    repeated = sum(count > 1 for count in repeats)
    stated(repeated <= 3 and repeated + len(repeats) <= 8)
    return tuple(map(prod, zip((1,) * (len(repeats) - len(x.shape)) + x.shape, repeats, strict=True)))


_TILINGS = Calls(
    [((3, 5), (2, 3)), ((67,), (3, 2)), (_DEEP, (1, 2, 1, 3))],
    [
        *((_X, counts) for counts in ((1, 1, 1), (2, 1, 1), (1, 3, 1), (2, 2, 2), (2, 1, 1, 2), (1, 0, 1))),
        *(((3, length), (1, 3)) for length in LENGTHS),
        *(((), (5,)), ((1, 1), (33, 67)), ((0, 3), (2, 2))),
    ],
    [((3,), (23333,)), ((131, 67), (3, 3))],
    [((1025, 513), (2, 2))],
    [(_X, (2, 2)), (_X, (1, -1, 1)), (_X, (1,) * 9)],
)


def _expanded(x: Tensor, size: Shape) -> Shape:
    stated(min(size, default=0) >= 0)
    need(broadcast((x.shape, size)) == size, "self does not broadcast to size")
    return size


_EXPANSIONS = Calls(
    [((3, 1), (3, 5)), ((67,), (3, 67)), ((2, 1, 4, 1), _DEEP)],
    [
        *(((3, 1), (3, length)) for length in LENGTHS),
        *(((), (3, 5)), (_X, _X), ((1, 3), (0, 3)), ((1, 1, 17), (*RANK_8[:-1], 17))),
    ],
    [((1,), (70001,)), ((1, 3), (70001, 3)), ((257, 1), (257, 259))],
    [((1, 2049), (1025, 2049))],
    [((3, 2), (3, 5)), (_X, (5, 7))],
)


def _flattened(x: Tensor, dim: int) -> Shape:
    axis = axis_of(dim, len(x.shape) or 1)
    return prod(x.shape[:axis]), prod(x.shape[axis:])


_FLATTENINGS = Calls(
    [((3, 5), 1), ((17, 33), 1), (_DEEP, 1)],
    [*((_X, axis) for axis in range(-3, 3)), ((3, 0, 5), 1), ((5,), 0), (RANK_8, 1)],
    [((131, 67, 9), 1)],
    wrong=[(_X, 3), (_X, -4)],
)


def _cuts(rank: int, starts: Shape, ends: Shape, dims: Shape, steps: Shape) -> tuple[slice, ...]:
    cuts = {dim % rank: slice(*bounds) for dim, *bounds in zip(dims, starts, ends, steps, strict=True)}
    return tuple(cuts.get(axis, slice(None)) for axis in range(rank))


def _cut_shape(x: Tensor, starts: Shape, ends: Shape, dims: Shape, steps: Shape) -> Shape:
    need(len(starts) == len(ends) == len(dims) == len(steps), "the arrays differ in length")
    need(len({axis_of(dim, len(x.shape)) for dim in dims}) == len(dims), "an axis is repeated")
    need(min(steps, default=1) > 0, "a step is not positive")
    cuts = _cuts(len(x.shape), starts, ends, dims, steps)
    return tuple(len(range(extent)[cut]) for extent, cut in zip(x.shape, cuts, strict=True))


def _cut_along_many(x: Tensor, starts: Shape, ends: Shape, dims: Shape, steps: Shape) -> Shape:
    shape = _cut_shape(x, starts, ends, dims, steps)
    stated(all(end >= -x.shape[dim] for end, dim in zip(ends, dims, strict=True)))
    return shape


def _torch_cut(t: Any, x: Any, starts: Shape, ends: Shape, dims: Shape, steps: Shape) -> Any:
    for start, end, dim, step in zip(starts, ends, dims, steps, strict=True):
        x = t.ops.aten.slice(x, dim, start, end, step)
    return x


_SLICES = Calls(
    [(_X, 1, 1, 4, 1), ((3, 67), -1, 1, 66, 3), (_DEEP, 3, -17, _FAR, 2)],
    [
        *((_X, 2, *bounds) for bounds in ((0, 7, 1), (-99, 99, 1), (5, 2, 1), (7, 9, 1), (-3, -1, 1), (2, 6, 99))),
        *((_X, 2, 1, -99, 1), (_X, 0, 1, 2, 1), (_X, -3, 0, 3, 2), ((3, 0), 0, 1, 2, 1), (RANK_8, 7, 1, 17, 5)),
        *(((3, length + 3), 1, 1, -2, 1) for length in LENGTHS),
    ],
    [((70003,), 0, 1, 70002, 1), ((257, 259), 1, 128, 259, 1), ((4099, 17), 0, 3, 4099, 2)],
    [((1025, 2049), 1, 1, 2049, 2)],
    [(_X, 3, 0, 1, 1), (_X, 0, 0, 1, 0), (_X, 0, 2, 0, -1)],
)
_ONE_AXIS = _SLICES.each(lambda x, dim, start, end, step: (x, (start,), (end,), (dim,), (step,)))
_MANY_SLICES = _ONE_AXIS._replace(
    smoke=[
        (_X, (1, -6), (4, 7), (1, -1), (1, 2)),
        *_ONE_AXIS.smoke[1:2],
        (_DEEP, (2, 1, 1), (19, 2, 4), (3, 0, 2), (3, 1, 2)),
    ],
    wrong=[*_ONE_AXIS.wrong, (_X, (0, 0), (1, 1), (2, -1), (1, 1)), (_X, (0, 0), (1,), (0,), (1,))],
)


def _stacked(members: tuple[Tensor, ...], dim: int) -> Shape:
    shape = members[0].shape
    need(all(member.shape == shape for member in members), "the members differ in shape")
    axis = axis_of(dim, len(shape) + 1)
    return (*shape[:axis], len(members), *shape[axis:])


_STACKS = Calls(
    [([(3, 5)] * 2, 0), ([(3, 67)] * 3, -1), ([_DEEP] * 2, 2)],
    [
        *(([_X] * 3, axis) for axis in range(-4, 4)),
        *(([(3, 5)] * count, 1) for count in (1, 16, 17, 33, 65, 257)),
        *(([(3, length)] * 2, 1) for length in LENGTHS),
        *(([(0, 3)] * 2, 0), ([RANK_8[1:]] * 2, 7)),
    ],
    [([(35001,)] * 2, 1), ([(131, 257)] * 3, 1)],
    [([(1025, 1025)] * 2, 0)],
    [([_X] * 2, 4), ([_X] * 2, -5), ([(3, 5), (3, 4)], 0)],
)


def _parts(x: Tensor, sizes: Shape, dim: int) -> list[Shape]:
    axis = axis_of(dim, len(x.shape))
    need(sum(sizes) == x.shape[axis], "the sizes do not add up to the extent")
    stated(sizes and min(sizes) >= 0)
    return [with_extent(x.shape, axis, size) for size in sizes]


def _even_sizes(extent: int, size: int) -> Shape:
    return (size,) * (extent // size) + (extent % size,) * bool(extent % size) if extent else (0,)


def _even_parts(x: Tensor, size: int, dim: int) -> list[Shape]:
    extent = x.shape[axis_of(dim, len(x.shape))]
    need(bool(extent) == bool(size), "only one of the extent and the size is 0")
    stated(extent < max(size, 1) << 16)
    return _parts(x, _even_sizes(extent, size), dim)


def _split(x: Array, sizes: Shape, dim: int) -> list[Array]:
    return np.split(x, [*accumulate(sizes)][:-1], dim)


_EVEN_SPLITS = Calls(
    [(_X, 2, 1), ((3, 67), 32, -1), (_DEEP, 7, 3)],
    [
        *((_X, size, axis) for size in (1, 3, 99) for axis in (0, 2)),
        *(((3, 2 * count), 2, 1) for count in (32, 33, 65, 257)),
        *(((3, 2 * length), length, 1) for length in LENGTHS),
        *(((0, 3), 0, 0), ((0, 4), 2, 1), (RANK_8, 8, 7)),
    ],
    [((70001,), 32768, 0), ((131, 771), 257, 1)],
    [((1025, 2049), 1024, 1)],
    [(_X, 0, 0), ((0, 3), 1, 0), (_X, 1, 3)],
)
_SPLITS = Calls(
    [(_X, (2, 3), 1), ((3, 67), (33, 1, 33), -1), (_DEEP, (16, 3), 3)],
    [
        *((_X, (7,), 2), (_X, (1, 0, 2), 0), ((0, 4), (1, 3), 1), (RANK_8, (8, 9), 7)),
        *(((3, 3 * count), (1, 2) * count, 1) for count in (16, 17, 33, 129)),
        *(((3, length + 5), (length, 5), 1) for length in LENGTHS),
    ],
    [((70001,), (65537, 4464), 0), ((131, 768), (512, 128, 128), 1)],
    [((1025, 2049), (1, 2048), 1)],
    [(_X, (2, 2), 1), (_X, (3,), 3)],
)


def _matrices(x: Tensor, diagonal: int) -> Shape:
    stated(x.shape)
    need(len(x.shape) > 1, "the tensor is no matrix")
    return x.shape


def _triangle(x: Array, diagonal: int, upper: bool) -> Array:
    rows, columns = np.arange(x.shape[-2])[:, None], np.arange(x.shape[-1])
    return np.where(columns - rows >= diagonal if upper else columns - rows <= diagonal, x, np.zeros((), x.dtype))


_TRIANGLES = Calls(
    [((5, 7), 0), ((17, 33), 1), (_DEEP, -1)],
    [
        *((shape, diagonal) for shape in ((5, 7), (7, 5)) for diagonal in (-99, -5, -4, 2, 6, 7, 2**32)),
        *(((length, length), 0) for length in LENGTHS if length < 130),
        *(((1, 1), 0), ((1, 67), 3), ((67, 1), -3), ((0, 3), 0), (RANK_8, 1)),
    ],
    [((257, 259), 1), ((4099, 17), -2), ((3, 16385), 8192), ((49, 33, 33), 0)],
    [((2048, 2048), 1)],
    [((5,), 0)],
)


def _square(x: Tensor, diagonal: int) -> Shape:
    return (x.size + abs(diagonal),) * 2


def _diagonal(x: Tensor, diagonal: int) -> Shape:
    if len(x.shape) == 1:
        return _square(x, diagonal)
    rows, columns = x.shape
    need(-rows < diagonal < columns, "the matrix has no such diagonal")
    return (min(rows + min(diagonal, 0), columns - max(diagonal, 0)),)


_VECTORS = Calls(
    [((5,), 0), ((33,), 2), ((17,), -3)],
    [((length,), diagonal) for length in (1, 16, 63, 64, 65) for diagonal in (0, 1)],
    [((259,), -1)],
)
_DIAGONALS = _VECTORS._replace(
    smoke=[*_VECTORS.smoke[:2], ((17, 33), 1)],
    standard=[*_VECTORS.standard, *(((5, 7), diagonal) for diagonal in (-4, -1, 0, 3, 6))],
    large=[*_VECTORS.large, ((257, 259), 0)],
    wrong=[((5, 7), 7), ((5, 7), -5), (_X, 0)],
)

OPERATORS = (
    Operator(("Permute",), np.transpose, "permute", family=_rearranging(_permuted, _PERMUTATIONS)),
    Operator(("Flip",), np.flip, "flip", family=_rearranging(_along_distinct_axes, _FLIPS)),
    Operator(
        ("Roll",),
        lambda x, shifts, dims: np.roll(x, shifts, dims) if dims else np.roll(x, shifts[0]),
        "roll",
        family=_rearranging(_rolled, _ROLLS),
    ),
    Operator(("Repeat",), np.tile, lambda t, x, counts: x.repeat(counts), family=_rearranging(_tiled, _TILINGS)),
    Operator(("Expand",), np.broadcast_to, "broadcast_to", family=_rearranging(_expanded, _EXPANSIONS)),
    Operator(
        ("Flatten",),
        lambda x, axis: x.reshape(prod(x.shape[:axis]), prod(x.shape[axis:])),
        lambda t, x, axis: x.flatten(axis).unsqueeze(0).flatten(0, -2),
        family=_rearranging(_flattened, _FLATTENINGS),
    ),
    Operator(
        ("Slice",),
        lambda x, dim, start, end, step: x[_cuts(x.ndim, (start,), (end,), (dim,), (step,))],
        lambda t, *inputs: t.ops.aten.slice(*inputs),
        family=_rearranging(lambda x, dim, start, end, step: _cut_shape(x, (start,), (end,), (dim,), (step,)), _SLICES),
    ),
    Operator(
        ("SliceV2",),
        lambda x, *bounds: x[_cuts(x.ndim, *bounds)],
        _torch_cut,
        family=_rearranging(_cut_along_many, _MANY_SLICES),
    ),
    Operator(("Stack",), np.stack, "stack", family=_rearranging(_stacked, _STACKS)),
    Operator(
        ("SplitTensor",),
        lambda x, size, dim: _split(x, _even_sizes(x.shape[dim], size), dim),
        "split",
        family=_rearranging(_even_parts, _EVEN_SPLITS),
    ),
    Operator(("SplitWithSize",), _split, "split", family=_rearranging(_parts, _SPLITS)),
    Operator(("Tril",), lambda x, d: _triangle(x, d, False), "tril", family=_rearranging(_matrices, _TRIANGLES)),
    Operator(("Triu",), lambda x, d: _triangle(x, d, True), "triu", family=_rearranging(_matrices, _TRIANGLES)),
    Operator(("Diag",), np.diag, "diag", family=_rearranging(_diagonal, _DIAGONALS)),
    Operator(
        ("DiagFlat",),
        np.diagflat,
        "diagflat",
        family=_rearranging(_square, _VECTORS._replace(smoke=[*_VECTORS.smoke, ((2, 3, 2, 5), 1)])),
    ),
)
