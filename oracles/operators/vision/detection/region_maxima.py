"""The greatest pixel in each bin of a region of interest, and the gradient of that."""

from itertools import product
from math import inf
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import Calls, Described, need, stated
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.families.traits import Input, Traits
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import Sum, is_whole
from aclnn_cts.oracles.operators.definition import (
    Dtypes,
    Hazard,
    LeftOpen,
    Operator,
    Partial,
    arithmetic,
    composed,
    torch_gradients,
)
from aclnn_cts.oracles.operators.vision.detection.regions import boxes_within, pooled_shape
from aclnn_cts.oracles.operators.vision.families import (
    WithPositions,
    as_held,
)
from aclnn_cts.oracles.operators.vision.stencils import chosen, weighed

_X = Input()


def _bins(starts: Array, ends: Array, scale: float, bins: int, extent: int) -> tuple[Array, Array, Array]:
    """Where each bin begins and ends, and whether FLOAT, with or without a fused product, may put that elsewhere."""
    at, first = np.arange(bins + 1), starts[:, None] * scale
    exact = at * ((ends[:, None] + 1) * scale - first) / bins + first
    single = [each.astype(np.float32) for each in (first, (ends[:, None] + 1) * scale, at)]
    step = (single[1] - single[0]) / np.float32(bins)
    edges = np.stack(
        [exact, single[2] * step + single[0], (at * step.astype(np.float64) + single[0]).astype(np.float32)]
    )
    low, high = (np.clip(each, 0, extent).astype(int) for each in (np.floor(edges[..., :-1]), np.ceil(edges[..., 1:])))
    return low[0], high[0] * (ends + 1 > starts)[:, None], ((low != low[0]) | (high != high[0])).any(0)


def _images_of(rois: Array, batch: int) -> Array:
    if not ((rois[:, 0] >= 0) & (rois[:, 0] < batch)).all():
        raise Hazard("a box names an image that does not exist")
    if not is_whole(rois[:, 0]) or not (np.isfinite(rois) & (rois >= 0)).all():
        raise LeftOpen("a box has a negative corner, or names no one image")
    return rois[:, 0].astype(int)


def _greatest(x: Array, rois: Array, height: int, width: int, *scales: float) -> tuple[Partial, Partial]:
    images, rois = _images_of(rois, len(x)), rois.astype(np.float64)
    top, bottom, doubtful_rows = _bins(rois[:, 2], rois[:, 4], scales[0], height, x.shape[2])
    left, right, doubtful_columns = _bins(rois[:, 1], rois[:, 3], scales[1], width, x.shape[3])
    places = np.full((len(rois), x.shape[1], height, width), -1)
    for at, row, column in product(range(len(rois)), range(height), range(width)):
        window = x[images[at], :, top[at, row] : bottom[at, row], left[at, column] : right[at, column]]
        if window.size:
            down, across = np.divmod(window.reshape(len(window), -1).argmax(1), window.shape[2])
            places[at, :, row, column] = (top[at, row] + down) * x.shape[3] + left[at, column] + across
    planes = x.reshape(*x.shape[:2], -1)
    values = np.where(places < 0, 0, planes[images[:, None, None, None], np.arange(x.shape[1])[:, None, None], places])
    # The page is silent on NaN.
    unsettled = doubtful_rows[:, None, :, None] | doubtful_columns[:, None, None, :] | np.isnan(values)
    return Partial(values, unsettled, values == 0), Partial(places, unsettled | (values == -inf))


@composed
def _torch_greatest(t: Any, x: Any, rois: Any, height: int, width: int, *scales: float) -> tuple[Any, Any]:
    def holds(first: int, scale: float, bins: int, extent: int) -> Any:
        start, end = rois[:, first, None].float() * scale, (rois[:, first + 2, None].float() + 1) * scale
        edges, pixels = (t.arange(bins + 1) * ((end - start) / bins) + start)[..., None], t.arange(extent)
        return (pixels + 1 > edges[:, :-1]) & (pixels < edges[:, 1:]) & (end > start)[..., None]

    rows, columns = holds(2, scales[0], height, x.shape[2]), holds(1, scales[1], width, x.shape[3])
    inside = (rows[:, None, :, None, :, None] & columns[:, None, None, :, None, :]).flatten(-2)
    values, places = t.where(inside, x[rois[:, 0].long()].flatten(2)[:, :, None, None], -inf).max(-1)
    return t.where(inside.any(-1), values, 0), t.where(inside.any(-1), places, -1)


def _greatest_shapes(x: Tensor, rois: Tensor, height: int, width: int, *_: float) -> tuple[Shape, Shape]:
    shape = pooled_shape(x.shape, rois, 5, (height, width))
    need(x.shape[0] % 16 == 0 and x.shape[0] <= 1024, "the batch is no multiple of 16 up to 1024")
    need(shape[0] == x.shape[0], "x and rois differ in their first extent")
    return shape, shape


def _returned_shape(grad: Tensor, x: Tensor, rois: Tensor, places: Tensor, height: int, width: int, _: float) -> Shape:
    shape = pooled_shape(x.shape, rois, 5, (height, width))
    need(grad.shape == places.shape == shape, "gradOutput or argmax lacks the shape of the pooled boxes")
    need(shape[0] <= 1024, "there are over 1024 boxes")
    stated(grad.size)
    return x.shape


def _returned(grad: Array, x: Array, rois: Array, places: Array, *_: Any, dtypes: Dtypes) -> Sum:
    """The formula does not read what gradInputRef held."""
    images, plane = _images_of(rois, len(x)), x.shape[2] * x.shape[3]
    if ((places < -1) | (places >= plane)).any():
        raise Hazard("a position is out of range")
    if not ((rois[:, 1] < rois[:, 2]) & (rois[:, 3] < rois[:, 4])).all():
        raise LeftOpen("a box is empty or reversed")
    first = (images[:, None] * x.shape[1] + np.arange(x.shape[1]))[..., None, None] * plane
    stencil = chosen(np.where(places < 0, -1, first + places)).stencil(x.size).transposed
    total = weighed(grad.ravel(), {0: stencil}, adds_only=True).moved(lambda each: each.reshape(x.shape))
    return total.as_sum(dtypes.compute, total.terms, is_whole(grad))


@composed
def _torch_returned(t: Any, grad: Any, x: Any, rois: Any, places: Any, *_: Any) -> Any:
    def pooled(x: Any) -> Any:
        planes = t.nn.functional.pad(x.flatten(2), (1, 0))[rois[:, 0].long()]
        return planes.gather(2, places.flatten(2).long() + 1).view(grad.shape)

    return torch_gradients(t, pooled, grad, x)[0]


def _spans(filling: Filling, grad: Tensor, x: Tensor, *_: Any) -> Array:
    """This page has both ends of x before those of y."""
    return as_held(np.floor(filling.chance * [x.shape[0], 2, 2, 2, 2]) + np.array([0, 0, 2, 0, 2]), filling)


# The image, the bins and the scales.
_GREATEST = Calls(
    [((16, 2, 7, 9), 2, 2, 1.0, 1.0), ((16, 17, 4, 5), 1, 3, 0.5, 0.25)],
    [((16, 1, 2, 2), 3, 4, 1.0, 1.0), ((32, 1, 3, 33), 1, 2, 0.3, 0.7), ((16, 33, 3, 3), 1, 1, 2.0, 2.0)],
    [((16, 2, 19, 25), 4, 4, 0.0625, 0.0625)],
    [((64, 16, 38, 50), 7, 7, 0.0625, 0.0625)],
    [((16, 2, 7, 9), 0, 2, 1.0, 1.0)],
)

OPERATORS = (
    Operator(
        ("RoiPoolingWithArgMax",),
        _greatest,
        _torch_greatest,
        Traits(),
        family=WithPositions(
            "region",
            _greatest_shapes,
            _GREATEST.each(lambda x, *rest: (x, (x[0], 5), *rest)),
            fills={1: lambda filling, x, *rest: boxes_within(filling, x.shape, rest[-2:])},
        ),
    ),
    Operator(
        ("RoiPoolingGradWithArgMax",),
        _returned,
        _torch_returned,
        arithmetic(_X, _X, _X, Input("index")),
        family=Described(
            "region",
            _returned_shape,
            _GREATEST.each(
                lambda x, *rest: ((x[0], x[1], *rest[:2]), (3, *x[1:]), (x[0], 5), (x[0], x[1], *rest[:2]), *rest[:3])
            ),
            fills={
                2: _spans,
                3: lambda filling, grad, x, *_: np.floor(filling.chance * (x.shape[2] * x.shape[3] + 1)) - 1,
            },
        ),
    ),
)
