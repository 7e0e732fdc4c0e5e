"""Sums over stretches of an axis, and along a diagonal."""

from math import inf, prod
from typing import Any

import numpy as np

from aclnn_cts.cases.families.axes import LENGTHS, RANK_8
from aclnn_cts.cases.families.described import Calls, Described, axis_of, need, stated, with_extent
from aclnn_cts.cases.families.described_outputs import SizedByCaller
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.families.traits import Input
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import Sum, is_whole, reach_of, summed
from aclnn_cts.oracles.operators.definition import Hazard, Operator, arithmetic, coefficient, composed
from aclnn_cts.oracles.operators.moving.places import INDEX

_ANY, _X = Input(), (3, 5, 7)
_MOST_GROUPS = 2048


def stretch_sums(terms: Array, ends: Array, axis: int = 0) -> Sum:
    """Of the stretches that follow each other along the axis, up to each of `ends`."""
    lengths = np.diff(ends, prepend=0)
    if (lengths < 0).any() or lengths.sum() != terms.shape[axis]:
        raise Hazard("the stretches do not divide the axis")
    held = np.flatnonzero(lengths)

    def add(each: Array) -> Array:
        totals = np.zeros(with_extent(each.shape, axis, len(ends)))
        np.moveaxis(totals, axis, 0)[held] = np.add.reduceat(np.moveaxis(each, axis, 0), (ends - lengths)[held])
        return totals

    counts = lengths.reshape(-1, *(1,) * (terms.ndim - axis - 1))
    return Sum(add(terms), add(np.abs(terms)), counts, is_whole(terms), reach=reach_of(terms, add))


def _ends_within(filling: Filling, total: int) -> Array:
    """Of stretches that fill the total. Some may be empty."""
    ends = np.sort(np.floor(filling.chance.ravel() * (total + 1)))
    ends[-1] = total
    return ends.reshape(filling.chance.shape)


def _torch_stretch_sums(t: Any, x: Any, lengths: Any, axis: int) -> Any:
    return t.stack([part.sum(axis) for part in x.float().split(lengths.tolist(), axis)], axis)


def _groups_shape(grad: Tensor, groups: Tensor | None, by_size: int = 0) -> Shape:
    need(len(grad.shape) == (3 if groups is None else 2), "gradY lacks the rank that groupIdx asks for")
    need(by_size in (0, 1), "groupIdxType is not listed")
    if groups is None:
        stated(grad.shape[0] <= _MOST_GROUPS)
        return grad.shape[::2]
    need(groups.size <= _MOST_GROUPS, "there are too many groups")
    stated(groups.size)
    return groups.size, grad.shape[1]


def _group_sums(grad: Array, groups: Array | None, by_size: int = 0) -> Sum:
    return summed(grad, (1,)) if groups is None else stretch_sums(grad, groups.cumsum() if by_size else groups)


@composed
def _torch_group_sums(t: Any, grad: Any, groups: Any, by_size: int = 0) -> Any:
    if groups is None:
        return grad.float().sum(1)
    return _torch_stretch_sums(t, grad, groups if by_size else groups.diff(prepend=groups.new_zeros(1)), 0)


def _groups(filling: Filling, grad: Tensor, groups: Tensor, by_size: int = 0) -> Array:
    ends = _ends_within(filling, grad.shape[0])
    return np.diff(ends, prepend=0) if by_size else ends


_GROUPS = Calls(
    [((19, 5), (3,)), ((3, 17, 67), None), ((131, 33), (7,))],
    [
        *(((9, length), (2,)) for length in (1, *LENGTHS)),
        *(((2, length, 3), None) for length in (1, 31, 33, 257)),
        *(((5, 8), (1,)), ((5, 8), (49,))),
    ],
    [((4099, 17), (3,)), ((4099, 8), (_MOST_GROUPS,)), ((3, 5, 4099), None)],
    [((4097, 2560), (8,))],
    [((19, 5), None), (_X, (3,)), ((19, 5), (_MOST_GROUPS + 1,))],
)


def _stretch_count(grad: Tensor, repeats: Tensor, axis: int, out: Tensor) -> int:
    return repeats.size if repeats.size > 1 else out.size // prod(with_extent(grad.shape, axis))


def _repeats_shape(grad: Tensor, repeats: Tensor, dim: int, out: Tensor) -> Shape:
    """Only the size of out is fixed."""
    axis = axis_of(dim, len(grad.shape))
    need(len(repeats.shape) < 2, "repeats has more than one axis")
    count = _stretch_count(grad, repeats, axis, out)
    need(out.size == prod(with_extent(grad.shape, axis, count)), "out lacks the result's size")
    need(repeats.size > 1 or (count and grad.shape[axis] % count == 0), "no number of repeats gives the size of out")
    return out.shape


def _repeats(filling: Filling, grad: Tensor, repeats: Tensor, dim: int, out: Tensor) -> Array:
    if repeats.size > 1:
        return np.diff(_ends_within(filling, grad.shape[dim]), prepend=0)
    return np.full(filling.chance.shape, grad.size // out.size)


def _repeats_gradient(grad: Array, repeats: Array, dim: int, out: Tensor) -> Sum:
    axis = dim % grad.ndim
    count = _stretch_count(Tensor("FLOAT", grad.shape), Tensor("INT64", repeats.shape), axis, out)
    total = stretch_sums(grad, np.broadcast_to(repeats, count).cumsum(), axis)
    values, size, length, reach = (
        np.broadcast_to(each, total.values.shape).reshape(out.shape) for each in (*total[:3], total.reach)
    )
    return Sum(values, size, length, total.whole, reach=reach)


def _torch_repeats_gradient(t: Any, grad: Any, repeats: Any, dim: int) -> Any:
    shape = list(grad.shape)
    shape[dim] = repeats.numel() if repeats.numel() > 1 else shape[dim] // int(repeats)
    x = t.zeros(shape, requires_grad=True)
    return t.autograd.grad(x.repeat_interleave(repeats.long(), dim), x, grad.float())[0]


# The gradient, the shape of repeats, the axis, and its extent in the result.
_REPEATS = Calls(
    [((19, 3), (4,), 0, 4), ((3, 66), (1,), -1, 22), ((2, 37, 17), (9,), 1, 9)],
    [
        *(((9, length), (4,), 0, 4) for length in LENGTHS),
        *(((2, 2 * length), (length,), 1, length) for length in (31, 33, 257)),
        *(((6, 5), (), 0, 2), ((7,), (1,), 0, 7), (RANK_8, (2,), 7, 2)),
    ],
    [((70001,), (3,), 0, 3), ((8198, 3), (4099,), 0, 4099), ((6, 4099), (1,), 0, 2)],
    wrong=[((19, 3), (4,), 2, 4), ((19, 3), (4,), 0, 5), ((19, 3), (2, 2), 0, 4)],
).each(lambda grad, repeats, dim, count: (grad, repeats, dim, with_extent(grad, dim % len(grad), count)))


def _segment_exponentials(x: Array) -> Sum:
    terms = np.tril(np.broadcast_to(x[..., None], (*x.shape, x.shape[-1])), -1)
    totals = np.where(np.tri(x.shape[-1], dtype=bool), terms.cumsum(-2), -inf)
    size = np.abs(terms).cumsum(-2)
    return Sum(totals, size, x.shape[-1], then=np.exp, open=~np.isfinite(size))


@composed
def _torch_segment_exponentials(t: Any, x: Any) -> Any:
    running = x.double().nan_to_num(0, 0, 0).cumsum(-1)
    return (running.unsqueeze(-1) - running.unsqueeze(-2)).exp().tril()


def _segments_gradient(grad: Array, y: Array) -> Sum:
    def add(terms: Array) -> Array:
        return np.asarray(np.tril(np.flip(np.flip(np.tril(terms, -1), -2).cumsum(-2), -2), -1).sum(-1))

    size = add(np.abs(grad * y))
    return Sum(add(grad * y), size, 2 * y.shape[-1], is_whole(grad, y), open=~np.isfinite(size))


@composed
def _torch_segments_gradient(t: Any, grad: Any, y: Any) -> Any:
    """An input takes part in the block below and to the left of its place on the diagonal."""
    terms = grad.double() * y
    blocks = [terms[..., at:, :at].sum((-2, -1)) for at in range(terms.shape[-1])]
    return t.stack(blocks, -1) if blocks else terms.sum(-1)


def _segments_gradient_shape(grad: Tensor, y: Tensor) -> Shape:
    need(grad.shape[-1] == grad.shape[-2], "the last two axes differ")
    return grad.shape[:-1]


_SEGMENTS = Calls(
    [((2, 3, 5),), ((1, 2, 3, 17),), ((2, 1, 33),)],
    [*(((1, 2, length),) for length in (1, *LENGTHS[:12])), ((49, 1, 4),), ((0, 2, 3),)],
    [((1, 1, 257),), ((3, 43, 2, 16),)],
    [((2, 8, 4, 256),)],
)
_MATRICES = Calls(
    [((3, 5),), ((67, 33),), ((17, 17),)],
    [*(((length, length),) for length in LENGTHS[:9]), ((1, 1),), ((1, 67),), ((0, 3),)],
    [((257, 259),), ((3, 16385),)],
    [((2049, 2049),)],
)

OPERATORS = (
    Operator(
        ("GroupedBiasAddGrad", "GroupedBiasAddGradV2"),
        _group_sums,
        _torch_group_sums,
        arithmetic(_ANY, INDEX, coefficient(0, 1, 2)),
        family=Described("reduction", _groups_shape, _GROUPS, fills={1: _groups}),
    ),
    Operator(
        ("RepeatInterleaveGrad",),
        _repeats_gradient,
        _torch_repeats_gradient,
        arithmetic(_ANY, INDEX),
        family=SizedByCaller("reduction", _repeats_shape, _REPEATS, fills={1: _repeats}),
    ),
    Operator(
        ("ExpSegsum",),
        _segment_exponentials,
        _torch_segment_exponentials,
        arithmetic(Input(domain=(-1, 0.75))),
        family=Described("scan", lambda x: (*x.shape, x.shape[-1]), _SEGMENTS),
    ),
    Operator(
        ("ExpSegsumBackward",),
        _segments_gradient,
        _torch_segments_gradient,
        arithmetic(),
        family=Described("scan", _segments_gradient_shape, _SEGMENTS.each(lambda x: ((*x, x[-1]),) * 2)),
    ),
    Operator(
        ("Trace",),
        lambda x: summed(x.diagonal(), (0,)),
        lambda t, x: t.trace(x.to(t.promote_types(x.dtype, t.float32 if x.is_floating_point() else t.int64))),
        arithmetic(),
        family=Described("reduction", lambda x: (), _MATRICES, ()),
    ),
)
