"""RoiAlign: regions of interest, each resampled to a fixed size. Its pages defer to ONNX and torchvision."""

from collections.abc import Iterator
from math import ceil
from typing import Any, NamedTuple

import numpy as np

from aclnn_cts.cases.families.described import Calls, Costly, Described, modelled, need, stated
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.families.traits import Input
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import Sum
from aclnn_cts.oracles.operators.definition import (
    Hazard,
    LeftOpen,
    Operator,
    arithmetic,
    composed,
    torch_gradients,
)
from aclnn_cts.oracles.operators.vision.stencils import LINEAR, Stencil, Taps, Weighed, roundoff, weighed

_X, _MOST_SAMPLES = Input(), 1024


class _Pooling(NamedTuple):
    bins: tuple[int, int]
    scale: float
    ratio: int  # samples in a bin along each axis; 0 for one to a pixel
    aligned: bool = False
    mean: bool = True

    def _axis(self, start: float, end: float, bins: int, extent: int, unit: float) -> Stencil | None:
        """A row for each bin's mean, or for each sample. None where rounding decides how many there are, or where."""
        least, ends = 0 if self.aligned else 1, (start * self.scale, end * self.scale)
        length, error = ends[1] - ends[0], 8 * unit * (ends[1] + 1)
        doubt = 0 if all(each * 4 % 1 == 0 and each < 256 for each in ends) else 4 * unit * ends[1]
        counts = {self.ratio or ceil(max(length + sign * doubt, least) / bins) for sign in (-1, 1) if length}
        counts = counts or {self.ratio or least}
        if len(counts) > 1 or error >= 0.5:
            return None
        (count,) = counts
        within = np.arange(bins)[:, None] + (np.arange(count) + 0.5) / max(count, 1)
        places = ends[0] - 0.5 * self.aligned + within * max(length, least) / bins
        pixels, weights, play = LINEAR.taps(np.clip(places, 0, extent - 1), np.full(places.shape, error), unit)
        # A sample beyond the image is 0, and one that is just within it is the last pixel.
        beyond = (places - extent)[..., None]
        taps = Taps(pixels, weights * (beyond <= 0), play + weights * (np.abs(beyond) <= error)).within(extent)
        if self.mean:
            pixels, weights, play = (each.reshape(bins, count * each.shape[-1]) for each in taps)
            taps = Taps(pixels, weights / max(count, 1), play / max(count, 1))
        return taps.stencil(extent)

    def regions(
        self, images: Array, boxes: Array, shape: Shape, compute: str
    ) -> Iterator[tuple[int, dict[int, Stencil]]]:
        """Each box's image and its stencils, of which it has none if rounding decides its samples."""
        if not ((images >= 0) & (images < shape[0])).all():
            raise Hazard("a box names an image that does not exist")
        starts, ends = boxes[:, 1::-1], boxes[:, :1:-1]
        if not ((starts >= 0) & (starts <= ends) & (ends * self.scale <= shape[2:])).all():
            raise LeftOpen("a box is reversed or leaves the image")
        for image, *corners in zip(images.tolist(), starts.tolist(), ends.tolist(), strict=True):
            rows, columns = (
                self._axis(start, end, bins, extent, roundoff(compute))
                for start, end, bins, extent in zip(*corners, self.bins, shape[2:], strict=True)
            )
            yield int(image), {1: rows, 2: columns} if rows and columns else {}

    def forward(self, x: Array, images: Array, boxes: Array, compute: str) -> Sum:
        total = _nothing((len(boxes), x.shape[1], *self.bins))
        for at, (image, stencils) in enumerate(self.regions(images, boxes, x.shape, compute)):
            if not stencils:
                total.open[at] = True
                continue
            pooled = weighed(x[image], stencils)
            if not self.mean:
                pooled = pooled._replace(open=pooled.open | np.isnan(pooled.values)).moved(self._greatest)
            for whole, part in zip(total, pooled, strict=True):
                whole[at] = part
        return total.as_sum(compute, total.terms + 4)

    def _greatest(self, samples: Array) -> Array:
        (channels, rows, columns), (height, width) = samples.shape, self.bins
        return np.asarray(samples.reshape(channels, height, rows // height, width, columns // width).max((2, 4)))

    def backward(self, grad: Array, boxes: Array, shape: Shape, compute: str) -> Sum:
        total = _nothing(shape)
        for own, (image, stencils) in zip(grad, self.regions(boxes[:, 0], boxes[:, 1:], shape, compute), strict=True):
            if not stencils:
                total.open[image] = True
                continue
            spread = weighed(own, {axis: stencil.transposed for axis, stencil in stencils.items()})
            for whole, part in zip(total, spread, strict=True):
                whole[image] += part
        return total.as_sum(compute, 0)


def pooled_shape(x: Shape, boxes: Tensor, columns: int, bins: Shape, ratio: int = 0) -> Shape:
    need(len(x) == 4, "the image does not have 4 axes")
    need(len(boxes.shape) == 2 and boxes.shape[1] == columns, f"a box does not have {columns} numbers")
    stated(min(x[0], *x[2:], *bins) > 0 and x[1] >= 0)
    modelled(ratio <= _MOST_SAMPLES, f"over {_MOST_SAMPLES} samples along a bin")
    return (boxes.shape[0], x[1], *bins)


def _nothing(shape: Shape) -> Weighed:
    return Weighed(np.zeros(shape), np.zeros(shape), np.zeros(shape), np.zeros(shape), np.zeros(shape, bool))


def _torch_aligned(t: Any, x: Any, images: Any, boxes: Any, pooling: _Pooling) -> Any:
    bins, scale, ratio, aligned, mean = pooling
    results = [x.double().new_zeros(0, x.shape[1], *bins) + x.flatten()[:0].sum()]
    for image, box in zip(images.tolist(), (boxes.double() * scale - 0.5 * aligned).tolist(), strict=True):
        lines, counts = [], []
        for start, end, cells, extent in zip(box[1::-1], box[:1:-1], bins, x.shape[2:], strict=True):
            length = end - start if aligned else max(end - start, 1)
            counts.append(ratio or ceil(length / cells))
            edges = t.linspace(start, start + length, cells * max(counts[-1], 1) + 1, dtype=t.float64)
            lines.append((edges[1:] + edges[:-1] + 1) / extent - 1)
        grid = t.stack(t.meshgrid(*lines, indexing="ij")[::-1], -1)[None]
        inside = (grid <= 1 + 1 / grid.new_tensor([x.shape[3], x.shape[2]])).all(-1) & (0 not in counts)
        samples = t.nn.functional.grid_sample(x[int(image), None].double(), grid, "bilinear", "border", False)
        pool = t.nn.functional.avg_pool2d if mean else t.nn.functional.max_pool2d
        results.append(pool(t.where(inside, samples, 0), [max(count, 1) for count in counts]))
    return t.cat(results)


def boxes_within(filling: Filling, shape: Shape, scales: tuple[float, float]) -> Array:
    """After the image's number, if a box has one. Some lie on whole numbers, some within a pixel, one is the image."""
    chance = filling.chance
    if chance.shape[-1] < 4:
        return np.zeros(chance.shape)
    kind, corners = np.arange(len(chance))[:, None, None] % 5, np.sort(chance[:, -4:].reshape(-1, 2, 2), 1)
    limits = np.array([shape[3] / scales[1], shape[2] / scales[0]]) * (1 - 2**-10)  # FLOAT16 may round up
    tiny = corners[:, :1] + (corners - corners[:, :1]) / 16
    boxes = np.select(
        [kind == 1, kind == 2, kind == 3],
        [np.floor(corners * limits), tiny * limits, [[0], [1]] * limits],
        corners * limits,
    )
    return np.concatenate([np.floor(chance[:, :-4] * shape[0]), boxes.reshape(-1, 4)], 1)


def _first_shape(
    x: Tensor, boxes: Tensor, images: Tensor, mode: str, height: int, width: int, ratio: int, scale: float
) -> Shape:
    need(mode in ("avg", "max"), "mode is neither avg nor max")
    need(images.shape == boxes.shape[:1], "batchIndices lacks an index for each box")
    return pooled_shape(x.shape, boxes, 4, (height, width), ratio)


def _first_pooling(mode: str, height: int, width: int, ratio: int, scale: float) -> _Pooling:
    return _Pooling((height, width), scale, ratio, mean=mode == "avg")


def _second_pooling(height: int, width: int, *rest: Any) -> _Pooling:
    return _Pooling((height, width), *rest)


def _gradient_shape(grad: Tensor, boxes: Tensor, shape: Shape, *rest: Any) -> Shape:
    need(
        grad.shape == pooled_shape(shape, boxes, 5, rest[:2], rest[3]), "gradOutput lacks the shape of the pooled boxes"
    )
    return shape


@composed
def _torch_gradient(t: Any, grad: Any, boxes: Any, shape: Shape, *rest: Any) -> Any:
    pooling = _second_pooling(*rest)
    return torch_gradients(t, lambda x: _torch_aligned(t, x, boxes[:, 0], boxes[:, 1:], pooling), grad, t.zeros(shape))[
        0
    ]


# The image, the number of boxes, the bins, the scale and the samples in a bin.
_IMAGE = (2, 3, 7, 9)
_ALIGNED = Calls(
    [(_IMAGE, 4, 2, 3, 1.0, 0), ((1, 17, 8, 8), 2, 3, 3, 0.25, 2), ((3, 2, 5, 33), 3, 1, 4, 0.3, 0)],
    [
        *((_IMAGE, 2, *bins, 0.5, ratio) for *bins, ratio in ((1, 1, 0), (7, 7, 1), (2, 17, 3))),
        *(((1, channels, 4, 5), 1, 2, 2, 2.0, 0) for channels in (1, 16, 33, 129)),
        ((2, 2, 1, 1), 5, 2, 2, 1.0, 2),
        (_IMAGE, 0, 2, 3, 1.0, 0),
    ],
    [((1, 4, 38, 50), 4, 7, 7, 0.0625, 0), ((2, 1, 5, 6), 17, 2, 2, 1.0, 1)],
    [((2, 256, 50, 76), 512, 7, 7, 0.0625, 2)],
    [(_IMAGE, 4, 2, 3, 0.0, 0), (_IMAGE, 4, 2, 3, 1.0, -1)],
)
_FIRST = _ALIGNED.each(lambda x, count, *rest: (x, (count, 4), (count,), ..., *rest[:2], rest[3], rest[2]))
_SECOND = _ALIGNED.each(lambda x, count, *rest: (x, (count, 5), *rest))


OPERATORS = (
    Operator(
        ("RoiAlign",),
        lambda x, boxes, images, *rest, dtypes: _first_pooling(*rest).forward(x, images, boxes, dtypes.compute),
        composed(lambda t, x, boxes, images, *rest: _torch_aligned(t, x, images, boxes, _first_pooling(*rest))),
        arithmetic(_X, _X, Input("index"), Input(texts=("avg", "max", "min"))),
        family=Costly(
            "region",
            _first_shape,
            _FIRST,
            fills={
                1: lambda filling, x, *rest: boxes_within(filling, x.shape, (rest[-1],) * 2),
                2: lambda filling, x, *_: np.floor(filling.chance * x.shape[0]),
            },
        ),
    ),
    Operator(
        ("RoiAlignV2",),
        lambda x, boxes, *rest, dtypes: _second_pooling(*rest).forward(x, boxes[:, 0], boxes[:, 1:], dtypes.compute),
        composed(lambda t, x, boxes, *rest: _torch_aligned(t, x, boxes[:, 0], boxes[:, 1:], _second_pooling(*rest))),
        arithmetic(),
        family=Described(
            "region",
            lambda x, boxes, *rest: pooled_shape(x.shape, boxes, 5, rest[:2], rest[3]),
            _SECOND,
            fills={1: lambda filling, x, *rest: boxes_within(filling, x.shape, (rest[3],) * 2)},
        ),
    ),
    Operator(
        ("RoiAlignV2Backward",),
        lambda grad, boxes, shape, *rest, dtypes: _second_pooling(*rest).backward(grad, boxes, shape, dtypes.compute),
        _torch_gradient,
        arithmetic(),
        family=Described(
            "region",
            _gradient_shape,
            _SECOND.each(lambda x, boxes, *rest: ((boxes[0], x[1], *rest[:2]), boxes, x, *rest)),
            fills={1: lambda filling, grad, boxes, shape, *rest: boxes_within(filling, shape, (rest[2],) * 2)},
        ),
    ),
)
