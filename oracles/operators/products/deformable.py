"""The deformable convolution: the kernel meets points that are shifted, interpolated and weighted.

The pages give the channels of `offset` only as a product, and its parts as x, y and the mask. That order is followed.
"""

from collections.abc import Iterator
from functools import partial
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from aclnn_cts.cases.families.described import Calls, modelled, need
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.families.matmul import OnCubes
from aclnn_cts.cases.families.traits import Traits
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import Sum, is_whole, summed, with_narrow_steps
from aclnn_cts.oracles.operators.definition import Dtypes, LeftOpen, Operator, arithmetic, composed, torch_gradients
from aclnn_cts.oracles.operators.layers.products import plus
from aclnn_cts.oracles.operators.layers.windows import Window

_MOST_TAPS, _MOST_TERMS = 2048, 65535
_INTERPOLATION = 12  # roundings in the weights, the products and the sum of four corners


def _window(kernel: Shape, stride: Shape, padding: Shape, dilation: Shape, *_: object) -> Window:
    return Window(kernel, stride[2:], padding[::2], padding[1::2], dilation[2:])


def _shapes(x: Tensor, weight: Tensor, offset: Tensor, bias: Tensor | None, *rest: Any) -> tuple[Shape, Shape]:
    kernel, stride, padding, dilation, groups, parts, modulated = rest
    need(modulated, "modulated is false")
    need(len(x.shape) == len(weight.shape) == 4 and x.size and weight.size, "x or weight is empty or lacks 4 axes")
    need(stride[:2] == dilation[:2] == (1, 1), "stride and dilation do not start with two ones")
    window = _window(*rest)
    _window(kernel, stride, tuple(map(abs, padding)), dilation).check(2)
    (batch, channels), extents = x.shape[:2], window.positions(x.shape[2:])
    need(groups > 0 and channels % groups == weight.shape[0] % groups == 0, "groups does not divide the channels")
    need(parts > 0 and channels % parts == 0, "deformableGroups does not divide the channels")
    need(weight.shape[1:] == (channels // groups, *kernel), "weight does not fit x and kernelSize")
    need(prod(kernel) <= _MOST_TAPS and prod(weight.shape[1:]) <= _MOST_TERMS, "the kernel is too large")
    need(min(extents) > 0, "the kernel is larger than the padded input")
    need(offset.shape == (batch, 3 * parts * prod(kernel), *extents), "offset lacks three values for each point")
    need(bias is None or bias.shape == weight.shape[:1], "bias does not have a value for each output channel")
    modelled(min(padding) >= 0, "a negative padding")
    return (batch, weight.shape[0], *extents), (batch, channels, extents[0] * kernel[0], extents[1] * kernel[1])


def _gradient_shapes(x: Tensor, grad: Tensor, met: Tensor, weight: Tensor, offset: Tensor, *rest: Any) -> Any:
    need((grad.shape, met.shape) == _shapes(x, weight, offset, None, *rest), "a tensor lacks the forward shape")
    return x.shape, weight.shape, offset.shape, weight.shape[:1]


class _Points(NamedTuple):
    """Arrays over the batch, the channels, the kernel's rows and columns, and the output's."""

    rows: Array
    columns: Array
    mask: Array
    image: Shape

    def corners(self) -> Iterator[tuple[Array, Array, Array, Array, Array]]:
        """Each one's flat place, whether it is inside, its weight, and how that changes along columns and rows."""
        top, left = np.floor(self.rows), np.floor(self.columns)
        batch, channels, height, width = self.image
        plane = np.arange(batch * channels).reshape(batch, channels, 1, 1, 1, 1)
        for down, right in product((0, 1), repeat=2):
            row, column = top + down, left + right
            inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
            by_row, by_column = 1 - np.abs(self.rows - row), 1 - np.abs(self.columns - column)
            place = np.where(inside, (plane * height + row) * width + column, 0).astype(np.int64)
            yield place, inside, by_row * by_column, by_row * (2 * right - 1), by_column * (2 * down - 1)

    @property
    def roundings(self) -> int:
        """A coordinate is rounded at its own size, and its fraction is a weight."""
        return _INTERPOLATION + 2 * sum(self.image[2:])


def _points(image: Shape, offset: Array, window: Window, parts: int) -> _Points:
    if not np.isfinite(offset).all():
        raise LeftOpen("an offset is not finite")
    split = offset.reshape(len(offset), 3, parts, *window.kernel, *offset.shape[2:])
    across, down, mask = np.repeat(split, image[1] // parts, 2).swapaxes(0, 1)
    taps = np.indices(split.shape[3:], sparse=True)
    rows, columns = (
        taps[axis] * window.dilation[axis] + taps[axis + 2] * window.stride[axis] - window.before[axis]
        for axis in (0, 1)
    )
    return _Points(rows + down, columns + across, mask, image)


def _interpolated(x: Array, points: _Points) -> tuple[Array, Array]:
    """The weighted points, and the size of their terms."""
    corners = [(np.where(inside, x.take(place), 0), share) for place, inside, share, _, _ in points.corners()]
    values, size = sum(each * share for each, share in corners), sum(np.abs(each) for each, _ in corners)
    return values * points.mask, size * np.abs(points.mask)


def _as_image(points: Array) -> Array:
    batch, channels, tall, wide, rows, columns = points.shape
    return points.transpose(0, 1, 4, 2, 5, 3).reshape(batch, channels, rows * tall, columns * wide)


def _as_points(image: Array, kernel: Shape) -> Array:
    batch, channels, height, width = image.shape
    split = image.reshape(batch, channels, height // kernel[0], kernel[0], width // kernel[1], kernel[1])
    return split.transpose(0, 1, 3, 5, 2, 4)


def _matrices(x: Array, groups: int) -> Array:
    """For each image and group, with a column for each output position."""
    return x.reshape(len(x), groups, -1, prod(x.shape[-2:]))


def _convolved(points: Array, weight: Array, groups: int) -> Array:
    total = weight.reshape(groups, len(weight) // groups, -1) @ _matrices(points, groups)
    return np.reshape(total, (len(points), len(weight), *points.shape[-2:]))


def _in_steps(values: Array, size: Array, length: Any, whole: bool, compute: str) -> Sum:
    """The points, or their gradients, are stored in the compute dtype on the way."""
    return with_narrow_steps(Sum(values, size, length, whole, open=~np.isfinite(size)), 1, size, compute)


def _deformable(x: Array, weight: Array, offset: Array, bias: Array | None, *rest: Any, dtypes: Dtypes) -> Any:
    points, whole = _points(x.shape, offset, _window(*rest), rest[5]), is_whole(x, offset, weight)
    met, size = _interpolated(x, points)
    values, bound = _convolved(met, weight, rest[4]), _convolved(size, np.abs(weight), rest[4])
    out = Sum(values, bound, weight[0].size + points.roundings, whole, open=~np.isfinite(bound))
    if not whole or size.max() > 2**8:  # or else every dtype holds the points exactly
        out = with_narrow_steps(
            out._replace(whole=False), 1, _convolved(np.abs(met), np.abs(weight), rest[4]), dtypes.compute
        )
    return (
        out if bias is None else plus(out, bias[:, None, None], dtypes.compute),
        _in_steps(_as_image(met), _as_image(size), points.roundings, whole, dtypes.compute),
    )


def _by_points(grad: Array, weight: Array, groups: int) -> Array:
    spread = weight.reshape(groups, len(weight) // groups, -1).swapaxes(1, 2) @ _matrices(grad, groups)
    return np.reshape(spread, (len(grad), -1, *weight.shape[2:], *grad.shape[2:]))


def _by_weight(grad: Array, met: Array, groups: int, shape: Shape) -> Array:
    return np.reshape((_matrices(grad, groups) @ _matrices(met, groups).swapaxes(2, 3)).sum(0), shape)


def _by_image(points: _Points, terms: Array, weighted: bool = False) -> Array:
    totals = (
        np.bincount(place[inside], (terms * share if weighted else terms)[inside], prod(points.image))
        for place, inside, share, _, _ in points.corners()
    )
    return np.reshape(sum(totals), points.image)


def _by_offset(x: Array, points: _Points, spread: Array, size: Array, parts: int) -> tuple[Array, Array, Array]:
    """The values, the size of their terms, and where a point lies on a line of the grid, which has no slope."""

    def gathered(*three: Array) -> Array:
        stacked = np.stack(three, 1).reshape(len(x), 3, parts, x.shape[1] // parts, -1)
        return np.reshape(stacked.sum(3), (len(x), -1, *spread.shape[-2:]))

    corners = [(np.where(inside, x.take(place), 0), shares) for place, inside, *shares in points.corners()]
    value, across, down = (sum(each * shares[at] for each, shares in corners) * spread for at in range(3))
    size = size * sum(np.abs(each) for each, _ in corners)
    masked = size * np.abs(points.mask)
    kinks = gathered(points.columns % 1 == 0, points.rows % 1 == 0, np.zeros(size.shape, bool)) > 0
    return gathered(across * points.mask, down * points.mask, value), gathered(masked, masked, size), kinks


def _gradients(again: bool, x: Array, grad: Array, met: Array, weight: Array, *rest: Any, dtypes: Dtypes) -> Any:
    """`again` interpolates the points for gradWeight as the formula does, instead of taking those that are passed."""
    offset, kernel, _, _, _, groups, parts, _ = rest
    points, compute = _points(x.shape, offset, _window(*rest[1:]), parts), dtypes.compute
    spread, size = _by_points(grad, weight, groups), _by_points(np.abs(grad), np.abs(weight), groups)
    length = len(weight) // groups + points.roundings
    by_x = _by_image(points, spread * points.mask, weighted=True), _by_image(points, size * np.abs(points.mask))
    *by_offset, kinks = _by_offset(x, points, spread, size, parts)
    met, met_size = _interpolated(x, points) if again else (_as_points(met, kernel), _as_points(np.abs(met), kernel))
    by_weight = _by_weight(grad, met, groups, weight.shape), _by_weight(np.abs(grad), met_size, groups, weight.shape)
    return (
        _in_steps(*by_x, length + _by_image(points, np.ones(size.shape)), False, compute),
        _in_steps(*by_weight, grad[:, 0].size + points.roundings, not again and is_whole(grad, met), compute),
        _in_steps(by_offset[0], by_offset[1], length + x.shape[1], False, compute)._replace(open=kinks),
        summed(grad, (0, 2, 3)),
    )


def _torch_points(t: Any, x: Any, offset: Any, kernel: Shape, stride: Shape, padding: Shape, *rest: Any) -> Any:
    """By grid_sample, in a frame of zeros whose extents make its coordinates exact."""
    (batch, channels, height, width), (dilation, _, parts, _) = x.shape, rest
    side = 1 << max(height, width).bit_length()
    framed = t.nn.functional.pad(x.double(), (0, side + 1 - width, 0, side + 1 - height))
    planes = offset.double().unflatten(1, (3 * parts, *kernel)).permute(0, 1, 4, 2, 5, 3).flatten(4).flatten(2, 3)
    across, down, mask = (each.flatten(0, 1) for each in planes.chunk(3, 1))
    rows, columns = (
        (at // size * step + at % size * gap - pad)
        for at, size, step, gap, pad in zip(
            map(t.arange, mask.shape[1:]), kernel, stride[2:], dilation[2:], padding[::2], strict=True
        )
    )
    grid = t.stack((across + columns, down + rows[:, None]), -1) * 2 / side - 1
    sampled = t.nn.functional.grid_sample(
        framed.reshape(batch * parts, -1, side + 1, side + 1), grid, align_corners=True
    )
    return (sampled * mask[:, None]).reshape(batch, channels, *mask.shape[1:])


@composed
def _torch_deformable(t: Any, x: Any, weight: Any, offset: Any, bias: Any, *rest: Any) -> Any:
    met = _torch_points(t, x, offset, *rest)
    return t.conv2d(met, weight.double(), None if bias is None else bias.double(), rest[0], groups=rest[4]), met


@composed
def _torch_gradients(t: Any, x: Any, grad: Any, met: Any, weight: Any, offset: Any, *rest: Any) -> Any:
    def forward(x: Any, weight: Any, offset: Any, bias: Any) -> Any:
        points = _torch_points(t, x, offset, *rest)
        return t.conv2d(points - points.detach() + met, weight.double(), bias.double(), rest[0], groups=rest[4])

    return torch_gradients(t, forward, grad, x, weight, offset, t.zeros(len(weight)))


def _offsets(between: bool, filling: Filling, *_: object) -> Array:
    """Odd eighths, which every dtype holds. Whole data keeps its offsets, unless the points must lie `between`."""
    if filling.recipe == "whole" and not between:
        return filling.ordinary
    return np.asarray(np.floor(filling.chance * 16) / 4 - 15 / 8)


class _Deformable(OnCubes):
    names_formats = True  # one product takes nothing else
    crossed = False

    def rare_recipes(self, traits: Traits, floats: bool) -> tuple[str, ...]:
        """Without special values: the pages do not say whether a corner of weight 0 counts."""
        return ("scaled",)


def _call(x: Shape, channels: int, kernel: Shape, groups: int = 1, parts: int = 1, **more: Any) -> tuple[Any, ...]:
    """`more` has `stride`, `padding`, `dilation` and `bias`."""
    stride, dilation = ((1, 1, *more.get(name, (1, 1))) for name in ("stride", "dilation"))
    window = kernel, stride, more.get("padding", (1, 1, 1, 1)), dilation
    offset = (x[0], 3 * parts * prod(kernel), *_window(*window).positions(x[2:]))
    bias = (channels,) if more.get("bias", True) else None
    return x, (channels, x[1] // groups, *kernel), offset, bias, *window, groups, parts, True


def _backward(x: Shape, weight: Shape, offset: Shape, bias: Shape, kernel: Shape, *rest: Any) -> tuple[Any, ...]:
    met = (*x[:2], offset[2] * kernel[0], offset[3] * kernel[1])
    return x, (x[0], weight[0], *offset[2:]), met, weight, offset, kernel, *rest


_IMAGE = (2, 3, 4, 5)
_CALLS = Calls(
    [_call(_IMAGE, 4, (3, 2)), _call((1, 12, 5, 6), 6, (2, 3), 3, 2, stride=(2, 1), bias=False)],
    [
        *(_call((1, channels, 3, 4), 3, (2, 2)) for channels in (1, 16, 17, 65)),
        *(_call((1, 2, 3, 4), channels, (1, 1)) for channels in (1, 17, 129)),
        *(_call((1, 2, 2, width), 2, (1, 3)) for width in (15, 16, 17, 63)),
        *(_call(_IMAGE, 4, (2, 2), padding=(0, 2, 3, 1), dilation=(2, 3)), _call(_IMAGE, 3, (3, 3), 3, 3)),
        *(_call((2, 3, 1, 1), 4, (3, 3)), _call(_IMAGE, 4, (4, 5), padding=(0, 0, 0, 0))),
    ],
    [_call((1, 16, 13, 14), 33, (3, 3), parts=4)],
    [_call((2, 64, 56, 56), 64, (3, 3))],
    [
        *(_call(_IMAGE, 4, (3, 2), *each) for each in ((2,), (1, 2))),
        (*_call(_IMAGE, 4, (3, 2))[:-1], False),
        _call((1, 1, 46, 46), 1, (46, 46)),
    ],
)

OPERATORS = (
    Operator(
        ("DeformableConv2d",),
        _deformable,
        _torch_deformable,
        arithmetic(),
        family=_Deformable("convolution", _shapes, _CALLS, fills={2: partial(_offsets, False)}),
    ),
    Operator(
        ("DeformableConv2dBackward",),
        lambda *inputs, dtypes: _gradients(False, *inputs, dtypes=dtypes),
        _torch_gradients,
        arithmetic(),
        {"points-from-input": lambda *inputs, dtypes: _gradients(True, *inputs, dtypes=dtypes)},
        readings=("points-from-input",),
        family=_Deformable("convolution", _gradient_shapes, _CALLS.each(_backward), fills={4: partial(_offsets, True)}),
    ),
)
