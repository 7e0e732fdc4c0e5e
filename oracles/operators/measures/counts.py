"""Histograms."""

from math import isfinite
from typing import Any

import numpy as np

from aclnn_cts.cases.families.axes import LENGTHS, RANK_8
from aclnn_cts.cases.families.described import Calls, Described, need, stated
from aclnn_cts.cases.families.described_outputs import SizedByCaller
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.families.traits import Input, Traits
from aclnn_cts.cases.model.case import Scalar, Shape, Tensor
from aclnn_cts.cases.model.convert import convert, float_limits
from aclnn_cts.cases.model.dtypes import INT_RANGE, KIND, Array, Number
from aclnn_cts.oracles.operators.answers import AnyOf, Sum, is_whole
from aclnn_cts.oracles.operators.definition import Dtypes, Hazard, LeftOpen, Operator
from aclnn_cts.oracles.operators.moving.places import INDEX, added, any_indices, filler, within

_EDGE_ROUNDINGS = 4


def _bins_shape(x: Tensor, weights: Tensor | None, least: int, out: Tensor) -> Shape:
    need(len(x.shape) == len(out.shape) == 1, "self or out is no vector")
    stated(least >= 0)
    return (max(out.size, least, 1) if x.size else least,)


def _bincount(x: Array, weights: Array | None, least: int, out: Tensor, *, dtypes: Dtypes) -> Sum:
    if max(int(x.max()) + 1 if x.size else 0, least) != out.size:
        raise Hazard("out does not end with the greatest number or at minlength")
    terms = np.ones(x.shape) if weights is None else weights.astype(np.float64)
    if KIND[out.dtype] == "int" and not (np.isfinite(terms).all() and is_whole(terms)):
        raise LeftOpen("fractions are added into integers")
    total = added(np.zeros(out.shape), within(x, out.size), terms, dtypes.compute)
    if out.dtype != "DOUBLE" or dtypes.inputs[1] == "DOUBLE":
        return total
    # Narrower weights may be added as FLOAT.
    return total._replace(length=total.length * float_limits("FLOAT")[2] / float_limits("DOUBLE")[2])


def _numbers(filling: Filling, x: Tensor, weights: object, least: int, out: Tensor) -> Array:
    """Where minlength decides, the last bins stay empty."""
    return any_indices(filling, out.size if out.size > least else max(least - 2, 1))


def _weights(filling: Filling, x: Tensor, weights: Tensor, least: int, out: Tensor) -> Array:
    fractions = KIND[out.dtype] == "int" and KIND[weights.dtype] == "float"
    return np.floor(filling.chance * 5) + 1 if fractions else filling.ordinary


# How many numbers, whether they have weights, minlength, and the length of the result.
_BINS = Calls(
    [(19, True, 0, 7), (67, False, 3, 33), (33, True, 17, 17)],
    [*((length, True, 0, 9) for length in (1, *LENGTHS)), (0, False, 5, 5), (33, False, 0, 1), (259, False, 0, 127)],
    [(70001, False, 0, 3), (4099, True, 70001, 70001)],
    [(1048583, True, 257, 257)],
).each(lambda count, weighted, least, bins: ((count,), (count,) if weighted else None, least, (bins,)))


def _histogram_shape(x: Tensor, bins: int, low: Scalar, high: Scalar) -> Shape:
    need(bins > 0, "bins is not positive")
    return (bins,)


def _histogram(x: Array, bins: int, start: Number, end: Number, *, dtypes: Dtypes) -> AnyOf:
    """An element that lies on the edge between two bins, or within its rounding, may count for either."""
    if any(filler(bound, dtypes.compute) != bound for bound in (start, end)):
        raise LeftOpen("the dtype of self rounds min or max")
    x = np.sort(x.astype(np.float64), None)
    low, high = x[[0, -1]] if start == end and x.size else (start.real, end.real)
    if np.isnan(x).any() or not isfinite(high - low) or low == high:
        raise LeftOpen("an element is NaN, or the range is empty or not finite")
    x, edges = x[(low <= x) & (x <= high)], low + (high - low) * np.arange(1, bins) / bins
    step = float_limits("FLOAT16" if dtypes.compute == "FLOAT16" else "FLOAT")[2]
    margin = _EDGE_ROUNDINGS * step / 2 * max(abs(low), abs(high))
    below, fewest, most = (np.append(np.searchsorted(x, edges + side * margin), x.size) for side in (0, -1, 1))
    room = INT_RANGE[dtypes.output][1] if dtypes.output in INT_RANGE else 2 / float_limits(dtypes.output)[2]
    if (most - np.append(0, fewest[:-1]) > room).any():
        raise LeftOpen("out cannot hold a count")

    def allows(given: Array) -> Array:
        counts = convert(given, "DOUBLE")
        running = counts.cumsum()
        return np.full(bins, is_whole(counts) and ((fewest <= running) & (running <= most) & (counts >= 0)).all())

    return AnyOf(np.diff(below, prepend=0), allows)


def _torch_histogram(t: Any, x: Any, bins: int, low: Any, high: Any) -> Any:
    return t.histc(x.double(), bins, low, high).long()


_HISTOGRAMS = Calls(
    [((67,), 7, 0, 4), ((3, 33), 5, 0, 0), ((2, 3, 4, 5), 13, -3, 4)],
    [
        *(((length,), 11, -4, 5) for length in LENGTHS),
        *(((131,), bins, 0, 4) for bins in (1, 31, 33, 257)),
        *(((), 3, 0, 5), ((0,), 3, 0, 5), (RANK_8, 7, 2, 2)),
    ],
    [((1031,), 4099, 0, 4), ((16385,), 67, 0, 3)],
    [((1025, 1031), 1031, -4, 4)],
    [((67,), 0, 0, 4), ((67,), 7, 4, 0)],
)

OPERATORS = (
    Operator(
        ("Bincount",),
        _bincount,
        lambda t, x, weights, least: t.bincount(x, None if weights is None else weights.double(), least),
        Traits((INDEX, Input()), "converted", exact=False),
        family=SizedByCaller("count", _bins_shape, _BINS, (), {0: _numbers, 1: _weights}),
    ),
    Operator(
        ("Histc",),
        _histogram,
        _torch_histogram,
        Traits((Input(domain=(-10, 10)),), "converted"),
        family=Described("count", _histogram_shape, _HISTOGRAMS),
    ),
)
