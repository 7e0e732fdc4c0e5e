"""Where values fall among sorted ones, and the filter that keeps only the likeliest of each row."""

from typing import Any

import numpy as np

from aclnn_cts.cases.data import noise
from aclnn_cts.cases.families.axes import LENGTHS
from aclnn_cts.cases.families.described import Calls, need, stated
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.families.fitted import Fitted
from aclnn_cts.cases.families.traits import Input, Traits
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.convert import computable, convert, float_limits
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import AnyOf
from aclnn_cts.oracles.operators.definition import Dtypes, Hazard, LeftOpen, Operator, composed
from aclnn_cts.oracles.operators.moving.places import INDEX, within

_ROUNDINGS_OF_A_PROBABILITY = 256  # of FLOAT: the argument of its exp is rounded too


def _places(sequence: Array, x: Array, narrow: bool, right: bool, sorter: Array | None = None) -> Array:
    if sorter is not None:
        sequence = np.take_along_axis(sequence, within(sorter, sequence.shape[-1]), -1)
    if (sequence != sequence).any() or (x != x).any() or (sequence[..., 1:] < sequence[..., :-1]).any():
        raise LeftOpen("the sequence is not sorted, or an element is NaN")
    places = np.empty(x.shape, np.int64)
    for row in np.ndindex(sequence.shape[:-1]):
        places[row] = np.searchsorted(sequence[row], x[row], "right" if right else "left")
    return places


def _place_of_scalar(
    sequence: Array, x: float, narrow: bool, right: bool, sorter: Array | None, *, dtypes: Dtypes
) -> Any:
    rounded = computable(convert(np.array([x]), dtypes.compute))
    if rounded[0].item() != x:
        raise LeftOpen("the compute dtype cannot hold the scalar")
    return _places(sequence, rounded, narrow, right, sorter)


def _buckets(x: Array, boundaries: Array, narrow: bool, right: bool) -> Array:
    if (boundaries[1:] == boundaries[:-1]).any():
        raise LeftOpen("a boundary repeats")
    return _places(boundaries, x, narrow, right)


def _torch_places(t: Any, sequence: Any, x: Any, narrow: bool, right: bool, sorter: Any) -> Any:
    """torch warns of views."""
    x, sorter = (each.contiguous() if t.is_tensor(each) else each for each in (x, sorter))
    if t.is_tensor(x):
        x, sequence = (each.to(t.promote_types(x.dtype, sequence.dtype)) for each in (x, sequence))
    return t.searchsorted(sequence.contiguous(), x, out_int32=narrow, right=right, sorter=sorter)


def _torch_buckets(t: Any, x: Any, boundaries: Any, narrow: bool, right: bool) -> Any:
    common = t.promote_types(x.dtype, boundaries.dtype)
    return t.bucketize(x.to(common).contiguous(), boundaries.to(common).contiguous(), out_int32=narrow, right=right)


def _searched_shape(sequence: Tensor, x: Tensor, *others: object) -> Shape:
    stated(sequence.shape)
    need(len(sequence.shape) == 1 or x.shape[:-1] == sequence.shape[:-1], "the axes before the last differ")
    return x.shape


def _coarse(filling: Filling, *inputs: object) -> Array:
    """Most floats are multiples of a half, so that values meet their equals."""
    values = computable(filling.ordinary)
    return np.where(filling.chance < 0.75, np.rint(values * 2) / 2, values) if values.dtype.kind == "f" else values


def _sorter(filling: Filling, sequence: Tensor, x: object, narrow: bool, right: bool, sorter: Tensor | None) -> Array:
    """From the shape alone, since the sequence must fit it. Each row has its own, unless a tensor repeats its rows."""
    shape = filling.ordinary.shape
    repeats = any(0 in tensor.view_strides for tensor in (sequence, sorter) if tensor)
    keys = noise.unit(shape[-1], 1) if repeats else noise.unit(filling.ordinary.size, 1).reshape(shape)
    return np.argsort(np.broadcast_to(keys, shape), -1, kind="stable")


def _sequence(filling: Filling, *inputs: Any) -> Array:
    ascending = np.sort(_coarse(filling), kind="stable")  # or the processor decides which zero comes first
    return ascending if inputs[-1] is None else np.take_along_axis(ascending, np.argsort(_sorter(filling, *inputs)), -1)


def _boundaries(filling: Filling, *inputs: object) -> Array:
    """Evenly spaced, and exact in every dtype up to a length of 256."""
    count, kind = filling.ordinary.size, filling.ordinary.dtype.kind
    steps = np.arange(count) - (kind != "u") * (count // 2)
    return steps if kind in "iu" else steps / 2.0 ** max(count.bit_length() - 4, 0)


def _likeliest(x: Array, p: Array | None, k: Array | None, *, dtypes: Dtypes) -> AnyOf:
    if not np.isfinite(x).all() or (p is not None and not ((p >= 0) & (p <= 1)).all()):
        raise LeftOpen("a logit is not finite, or p is not from 0 to 1")
    if k is not None and ((k < 1) | (k > x.shape[1])).any():
        raise Hazard("k is out of range")
    order = np.argsort(x, 1, kind="stable")
    ascending = np.take_along_axis(x, order, 1).astype(np.float64)
    stays = np.ones(x.shape, bool)
    if k is not None:
        stays = ascending >= np.take_along_axis(ascending, x.shape[1] - k[:, None].astype(np.int64), 1)
    doubtful = np.zeros(x.shape, bool)
    if p is not None:
        weights = stays * np.exp(ascending - ascending[:, -1:])
        through, rest = np.cumsum(weights, 1) / weights.sum(1, keepdims=True), 1 - p[:, None].astype(np.float64)
        roundings = 2 * stays.sum(1, keepdims=True) + _ROUNDINGS_OF_A_PROBABILITY  # the sum, and the running sum
        error = (roundings * float_limits("FLOAT")[2] * through + float_limits(dtypes.compute)[2] * rest) / 2
        doubtful[:, :-1] = (stays & (np.abs(through - rest) <= error + float_limits("FLOAT")[1]))[:, :-1]
        stays[:, :-1] &= (through > rest)[:, :-1]
    stays, doubtful = (np.take_along_axis(each, np.argsort(order, 1), 1) for each in (stays, doubtful))
    return AnyOf(
        np.where(stays, x, -np.inf),
        lambda given: doubtful & ((computable(given) == x) | (computable(given) == -np.inf)),
    )


@composed
def _torch_likeliest(t: Any, x: Any, p: Any, k: Any) -> Any:
    if k is not None:
        x = x.masked_fill(x < x.sort(descending=True).values.gather(1, k.long()[:, None] - 1), -np.inf)
    if p is None:
        return x
    ascending, order = x.sort(stable=True)
    dropped = ascending.float().softmax(1).cumsum(1) <= 1 - p.float()[:, None]
    dropped[:, -1] = False
    return x.masked_fill(dropped.scatter(1, order, dropped), -np.inf)


def _filtered_shape(x: Tensor, p: Tensor | None, k: Tensor | None) -> Shape:
    need(all(each is None or each.shape == x.shape[:1] for each in (p, k)), "p or k lacks one element for each row")
    stated(len(x.shape) == 2 and x.size)
    return x.shape


def _shares(filling: Filling, *inputs: object) -> Array:
    return np.clip(filling.chance * 1.25 - 0.0625, 0, 1)


def _ranks(filling: Filling, x: Tensor, *others: object) -> Array:
    """Mostly few, and some as many as the row has."""
    return np.asarray(np.minimum(1 + np.floor(filling.chance * filling.chance * 1.25 * x.shape[1]), x.shape[1]))


def _searches(*pairs: tuple[Shape, Shape]) -> list[tuple[Any, ...]]:
    """Every other one has a sorter."""
    return [(sequence, x, ..., ..., None if at % 2 else sequence) for at, (sequence, x) in enumerate(pairs)]


def _scalars(*pairs: tuple[int, float]) -> list[tuple[Any, ...]]:
    return [((length,), x, ..., ..., None if at % 2 else (length,)) for at, (length, x) in enumerate(pairs)]


def _filters(*shapes: Shape) -> list[tuple[Any, ...]]:
    return [(shape, shape[:1], shape[:1]) for shape in shapes]


_SEARCHES = Calls(
    _searches(((3, 17), (3, 11)), ((33,), (5, 13)), ((19,), (67,)), ((2, 3, 9), (2, 3, 5))),
    _searches(
        *(((2, length), (2, 19)) for length in LENGTHS[::2]),
        *(
            ((1,), (5,)),
            ((7,), ()),
            ((7,), (0,)),
            ((49, 5), (49, 1)),
            ((2, 1, 3, 1, 2, 1, 2, 5), (2, 1, 3, 1, 2, 1, 2, 3)),
        ),
    ),
    _searches(((32771,), (257,)), ((129,), (32771,))),
    _searches(((1048583,), (4099,))),
    _searches(((3, 5), (4, 5)), ((3, 5), (5,))),
)
_SCALARS = Calls(
    _scalars((17, 2), (67, 1), (33, 100)),
    _scalars((1, 0), (5, -100), (129, 2.5), (256, 0), (257, -3), (31, 0.25), (4099, 3), (4099, 4)),
    _scalars((32771, 2)),
)
_BUCKETS = Calls(
    [((5, 13), (9,)), ((257,), (33,)), ((2, 3, 5), (1,))],
    [*(((length,), (length // 2,)) for length in LENGTHS[::2]), ((), (5,)), ((0, 3), (5,)), ((67,), (256,))],
    [((32771,), (129,))],
    [((1048583,), (255,)), ((4099,), (2047,))],
)
_FILTERS = Calls(
    [*_filters((5, 67), (3, 257)), ((5, 67), (5,), None), ((5, 67), None, (5,))],
    _filters((1, 1), (49, 16), (9, 129), (3, 1025), (2, 4099)),
    _filters((2, 16411)),
    _filters((5, 32003), (8, 151936)),
    [((3, 5), None, None)],
)
_POSITIONS = Traits((*[Input()] * 4, INDEX), result="index")
_FILLS = {0: _sequence, 1: _coarse, 4: _sorter}

OPERATORS = (
    Operator(
        ("SearchSorted",),
        _places,
        _torch_places,
        _POSITIONS,
        family=Fitted("search", _searched_shape, _SEARCHES, (0, 1), _FILLS, heeded=("ties",)),
    ),
    Operator(
        ("SearchSorteds",),
        _place_of_scalar,
        _torch_places,
        _POSITIONS,
        family=Fitted("search", lambda *_: (1,), _SCALARS, (0, 1), _FILLS, checks_output=False, heeded=("ties",)),
    ),
    Operator(
        ("Bucketize",),
        _buckets,
        _torch_buckets,
        Traits(result="index"),
        family=Fitted("search", lambda x, *_: x.shape, _BUCKETS, (0, 1), {0: _coarse, 1: _boundaries}),
    ),
    Operator(
        ("ApplyTopKTopP",),
        _likeliest,
        _torch_likeliest,
        Traits((Input(), Input(), INDEX)),
        family=Fitted("sample", _filtered_shape, _FILTERS, fills={1: _shares, 2: _ranks}, heeded=("ties", "scaled")),
    ),
)
