"""An image sampled at the places in a grid, the gradients of that, and the grid of an affine map."""

from math import prod
from typing import Any, NamedTuple

import numpy as np

from aclnn_cts.cases.families.described import Calls, Described, need, stated
from aclnn_cts.cases.families.family import Filling, InFormat
from aclnn_cts.cases.families.traits import Input
from aclnn_cts.cases.model.call import Call
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import AnyOf, Sum, is_whole, with_narrow_steps
from aclnn_cts.oracles.operators.definition import Dtypes, LeftOpen, Operator, arithmetic, coefficient
from aclnn_cts.oracles.operators.vision.families import (
    CostlyInAnyFormat,
    first_format,
    spatial_axes,
    widened,
)
from aclnn_cts.oracles.operators.vision.stencils import (
    LINEAR,
    Stencil,
    Taps,
    Weighed,
    any_among,
    chosen,
    cubic,
    has_few_bits,
    one_of_two,
    weighed,
    working_roundoff,
)

_BILINEAR, _NEAREST, _BICUBIC = _ZEROS, _BORDER, _REFLECTION = range(3)
_CUBIC = cubic(-0.75)


class _Axis(NamedTuple):
    taps: Taps
    slopes: Taps | None  # for the derivative by the grid's coordinate
    kinked: Array  # where that derivative may be taken on either side of a kink


class _Modes(NamedTuple):
    interpolation: int
    padding: int
    corners: bool

    def _padded(self, places: Array, extent: int) -> tuple[Array, Array]:
        """Brought into the image, and the derivative of that."""
        sign = np.ones(places.shape)
        if self.padding == _ZEROS:
            return places, sign
        first, span = (0, extent - 1) if self.corners else (-0.5, extent)
        if self.padding == _REFLECTION and span:
            folded = (places - first) % (2 * span)
            places, sign = first + span - np.abs(folded - span), np.where(folded > span, -1.0, 1)
        return np.clip(places, 0, extent - 1), sign * ((places >= 0) & (places <= extent - 1))

    def axis(self, grid: Array, extent: int, unit: float, with_slopes: bool) -> _Axis:
        factor = (extent - self.corners) / 2
        raw, reach = (grid + 1) * factor - 0.5 * (not self.corners), (np.abs(grid) + 1) * extent
        error = np.where(has_few_bits(grid, reach), 0, 3 * unit * (reach + 2))
        if not (error < 0.5).all():
            raise LeftOpen("a coordinate of the grid is not finite, or too large to name a pixel")
        places, sign = self._padded(raw, extent)
        outside = (self.padding != _ZEROS) & ((raw <= error) | (raw >= extent - 1 - error))
        if self.interpolation == _NEAREST:
            # The pages do not say which way a half is rounded.
            taps = one_of_two(np.rint(places), np.ceil(places - error - 0.5), np.floor(places + error + 0.5))
            return _Axis(taps.within(extent), None, outside)
        if self.interpolation == _BICUBIC:
            taps = _CUBIC.taps(raw, error, unit)
            pixels = self._padded(taps.pixels, extent)[0].astype(np.int64)
            slopes = _CUBIC.slopes(raw, error, unit, np.full(raw.shape, factor)) if with_slopes else None
            # Outside the image the page scales the derivative as if the place were padded, where the pixels are.
            return _Axis(
                taps._replace(pixels=pixels).within(extent),
                slopes and slopes._replace(pixels=pixels).within(extent),
                outside,
            )
        slopes = LINEAR.slopes(places, error, unit, sign * factor).within(extent) if with_slopes else None
        gap = np.abs(raw - np.rint(raw))
        kinked = (gap <= error) & ((error > 0) | outside & ((sign != 0) | (np.abs(raw - places) <= 0.5)))
        return _Axis(LINEAR.taps(places, error, unit).within(extent), slopes, kinked)


class _Sampling:
    """The image as a table with a row for each pixel of the batch, and what each point of the grid reads there."""

    def __init__(self, format: str, x: Array, grid: Array, modes: _Modes, compute: str, with_slopes: bool) -> None:
        self._channels = -1 if spatial_axes(x.ndim, format).start == 1 else 1
        self.table, self.pixels = self.as_table(x), np.moveaxis(x, self._channels, -1).shape[:-1]
        self.points, unit = grid.shape[:-1], working_roundoff(compute)
        # The grid names the last axis first.
        coordinates = grid.reshape(len(grid), prod(self.points[1:]), grid.shape[-1]).T[::-1]
        self.axes = [
            modes.axis(each.T, n, unit, with_slopes) for each, n in zip(coordinates, self.pixels[1:], strict=True)
        ]

    def as_table(self, x: Array) -> Array:
        moved = np.moveaxis(x, self._channels, -1)
        return moved.reshape(prod(moved.shape[:-1]), moved.shape[-1])

    def as_image(self, table: Array, rows: Shape) -> Array:
        return np.moveaxis(table.reshape(*rows, table.shape[-1]), -1, self._channels)

    def taps(self, derived: int | None = None) -> Taps:
        taps = chosen(np.arange(self.pixels[0])[:, None])
        for at, (axis, extent) in enumerate(zip(self.axes, self.pixels[1:], strict=True)):
            taps = taps.crossed(axis.slopes if axis.slopes and at == derived else axis.taps, extent)
        return taps

    def stencil(self, derived: int | None = None) -> Stencil:
        return self.taps(derived).stencil(len(self.table))


def _sampled(format: str, x: Array, grid: Array, *modes: Any, dtypes: Dtypes) -> Sum | AnyOf:
    sampling = _Sampling(format, x, grid, _Modes(*modes), dtypes.compute, with_slopes=False)
    if modes[0] == _NEAREST:
        table = np.pad(sampling.table, [(0, 1), (0, 0)])  # no pixel reads the last row
        candidates = np.moveaxis(sampling.taps().pixels, -1, 0)
        return any_among([sampling.as_image(table[pixels], sampling.points) for pixels in candidates])
    samples = weighed(sampling.table, {0: sampling.stencil()})
    return samples.moved(lambda each: sampling.as_image(each, sampling.points)).as_sum(
        dtypes.compute, 2 * len(sampling.axes)
    )


def _grid_gradient(sampling: _Sampling, grad: Array, compute: str) -> Sum:
    parts = []
    for at, axis in enumerate(sampling.axes):
        part = weighed(sampling.table, {0: sampling.stencil(at)}).dot(grad, (1,))
        parts.append(part._replace(open=part.open | axis.kinked.ravel()).moved(lambda x: x.reshape(sampling.points)))
    gradient = Weighed(*(np.stack(each, -1) for each in zip(*parts[::-1], strict=True)))
    return gradient.as_sum(compute, 2 * len(parts))


def _gradients(format: str, grad: Array, x: Array, grid: Array, *rest: Any, dtypes: Dtypes) -> tuple[Any, Any]:
    modes, (of_input, of_grid) = _Modes(*rest[:3]), rest[3]
    sampling, nearest = _Sampling(format, x, grid, modes, dtypes.compute, of_grid), modes.interpolation == _NEAREST
    grad, to_input, to_grid = sampling.as_table(grad), None, None
    if of_input:
        total = weighed(grad, {0: sampling.stencil().transposed}, adds_only=nearest)
        total = total.moved(lambda each: sampling.as_image(each, sampling.pixels))
        whole = nearest and is_whole(grad) and not total.error.any()
        to_input = total.as_sum(dtypes.compute, total.terms + 2 * len(sampling.axes) * (not nearest), whole)
    if of_grid:
        to_grid = np.zeros(grid.shape) if nearest else _grid_gradient(sampling, grad, dtypes.compute)
    return to_input, to_grid


def _sampled_shape(x: Tensor, grid: Tensor, interpolation: int, padding: int, _: bool) -> Shape:
    axes = spatial_axes(len(x.shape), x.format)
    need(0 <= interpolation <= (_BICUBIC if len(axes) == 2 else _NEAREST), "interpolationMode is not listed")
    need(0 <= padding <= _REFLECTION, "paddingMode is not listed")
    need(len(grid.shape) == len(x.shape) and grid.shape[-1] == len(axes), "grid lacks a coordinate for each axis")
    need(grid.shape[0] == x.shape[0], "input and grid differ in batch")
    stated(all(x.shape[axes.start : axes.stop]))
    shape = (*x.shape[: axes.start], *grid.shape[1:-1], *x.shape[axes.stop :])
    return InFormat(shape, x.format) if axes.start == 1 else shape


def _gradient_shapes(grad: Tensor, x: Tensor, grid: Tensor, *rest: Any) -> tuple[Shape, Shape]:
    stated(grad.format == x.format)
    need(grad.shape == _sampled_shape(x, grid, *rest[:3]), "gradOutput lacks the shape of the samples")
    stated(len(rest[3]) == 2)
    return InFormat(x.shape, x.format), grid.shape


def _in_torch(t: Any, call: Call, *images: Any) -> list[Any]:
    return [widened(t, each.movedim(-1, 1) if first_format(call) == "NDHWC" else each) for each in images]


def _torch_sampled(t: Any, x: Any, grid: Any, *modes: Any, call: Call) -> Any:
    answer = getattr(t, f"grid_sampler_{x.ndim - 2}d")(*_in_torch(t, call, x), widened(t, grid).contiguous(), *modes)
    return answer.movedim(1, -1) if first_format(call) == "NDHWC" else answer


def _torch_gradients(t: Any, grad: Any, x: Any, grid: Any, *rest: Any, call: Call) -> tuple[Any, Any]:
    backward = getattr(t.ops.aten, f"grid_sampler_{x.ndim - 2}d_backward")
    to_input, to_grid = backward(*_in_torch(t, call, grad, x), widened(t, grid).contiguous(), *rest[:3], [True, True])
    to_input = to_input.movedim(1, -1) if first_format(call) == "NDHWC" else to_input
    return to_input if rest[3][0] else None, to_grid if rest[3][1] else None


def _coordinates(filling: Filling, *_: Any) -> Array:
    """Most lie within the image, some beside it and a few far away; some lie on its corners and its middle."""
    kind, spread = filling.chance * 4096 % 1, filling.chance * 2 - 1
    choices = [np.rint(spread * 2) / 2, spread * 6, spread * 1.4]
    return np.asarray(np.select([kind < 0.08, kind < 0.14, kind < 0.35], choices, spread))


# Batch and channels, the extents of the image and of the grid, then the modes. A plane has the last two extents.
_VOLUME, _POINTS = (3, 5, 7), (2, 3, 4)
_PLACES = Calls(
    [
        ((2, 3), _VOLUME, _POINTS, ..., ..., ...),
        ((1, 17), (2, 3, 5), (1, 2, 9), _NEAREST, _BORDER, False),
        ((3, 2), (2, 3, 33), (1, 1, 17), _BILINEAR, _REFLECTION, True),
    ],
    [
        *(
            ((2, 2), (1, 1, 1), _POINTS, _BILINEAR, padding, corners)
            for padding in range(3)
            for corners in (False, True)
        ),
        *(((1, channels), (2, 4, 4), (1, 2, 3), _BILINEAR, _ZEROS, False) for channels in (1, 16, 32, 33, 129)),
        *(((1, 2), (2, 3, width), (1, 1, width), ..., ..., ...) for width in (16, 65, 257)),
        ((1, 2), (1, 2, 2), (1, 9, 31), _NEAREST, _REFLECTION, False),
        ((0, 3), _VOLUME, _POINTS, ..., ..., ...),
    ],
    [((2, 4), (2, 33, 31), (1, 5, 33), ..., ..., ...), ((1, 2049), (1, 1, 2), (1, 1, 2), ..., ..., ...)],
    [((4, 32), (4, 64, 64), (4, 64, 64), ..., ..., ...)],
    [((2, 3), _VOLUME, _POINTS, *modes, False) for modes in ((3, 0), (-1, 0), (0, 3))],
)


def _sampler(axes: int) -> list[Operator]:
    calls = _PLACES.each(lambda batch, x, grid, *modes: ((*batch, *x[-axes:]), (batch[0], *grid[-axes:], axes), *modes))
    gradients = calls.each(lambda x, grid, *modes: ((*x[:2], *grid[1:-1]), x, grid, *modes, (True, True)))
    more = [(*gradients.smoke[2][:-1], mask) for mask in ((True, False), (False, True))]
    if axes == 3:
        x, grid, modes = InFormat((2, *_VOLUME, 4), "NDHWC"), (2, *_POINTS, 3), (_BILINEAR, _BORDER, False)
        calls = calls._replace(standard=[*calls.standard, (x, grid, *modes)])
        more.append((InFormat((2, *_POINTS, 4), "NDHWC"), x, grid, *modes, (True, True)))
    hints = (Input(), Input(), coefficient(*range(3 if axes == 2 else 2)), coefficient(*range(3)))
    gradients = gradients._replace(standard=[*gradients.standard, *more])
    return [
        Operator(
            (f"GridSampler{axes}D",),
            _sampled,
            _torch_sampled,
            arithmetic(*hints),
            family=CostlyInAnyFormat("resample", _sampled_shape, calls, fills={1: _coordinates}),
        ),
        Operator(
            (f"GridSampler{axes}DBackward",),
            _gradients,
            _torch_gradients,
            arithmetic(Input(), *hints),
            family=CostlyInAnyFormat("resample", _gradient_shapes, gradients, fills={2: _coordinates}),
        ),
    ]


def _affine_shape(theta: Tensor, size: Shape, _: bool) -> Shape:
    axes = len(size) - 2
    need(axes in (2, 3), "size does not have 4 or 5 extents")
    need(theta.shape == (size[0], axes, axes + 1), "theta does not fit size")
    need(all(0 < extent <= 100_000 for extent in (size[0], *size[-2:])), "N, H or W is not from 1 to 100,000")
    stated(size[2] > 0)
    return (size[0], *size[2:], axes)


def _affine(theta: Array, size: Shape, corners: bool, *, dtypes: Dtypes) -> Sum:
    """Coordinates run from -1 to 1 as in a sampler's grid. Each is off by roundings of 1, however small it is."""
    if corners and 1 in size[2:]:
        raise LeftOpen("corners are aligned on an axis of one pixel")
    lines = [(2 * np.arange(extent) + 1 - extent) / (extent - corners) for extent in size[2:]]
    points = np.stack([*np.meshgrid(*lines, indexing="ij")[::-1], np.ones(size[2:])], -1)
    values = np.einsum("...j,nij->n...i", points, theta)
    reach = np.broadcast_to(np.expand_dims(np.abs(theta).sum(-1), tuple(range(1, len(lines) + 1))), values.shape)
    return with_narrow_steps(Sum(values, reach, 8, open=~np.isfinite(reach)), 3, reach, dtypes.compute)


_AFFINE = Calls(
    [(2, 3, 5, 7), (3, 1, 2, 4, 9), (1, 1, 2, 67)],
    [*((1, 1, 2, width) for width in (15, 16, 17, 129, 257)), (33, 2, 2, 2), (2, 1, 1, 1), (2, 1, 17, 2, 3)],
    [(2, 3, 65, 67), (1, 1, 2, 4099), (2, 1, 9, 16, 17)],
    [(16, 3, 224, 224)],
    [(2, 3, 5), (2, 3, 0, 7)],
).each(lambda *size: ((size[0], len(size) - 2, len(size) - 1), size))

OPERATORS = (
    *_sampler(2),
    *_sampler(3),
    Operator(
        ("AffineGrid",),
        _affine,
        lambda t, theta, size, corners: t.affine_grid_generator(theta.float(), size, corners),
        arithmetic(),
        family=Described("resample", _affine_shape, _AFFINE),
    ),
)
