"""Weighted samples at scattered points: deformable attention, and the gradient of three-point interpolation."""

from collections.abc import Callable
from functools import partial
from itertools import accumulate
from math import isqrt, prod
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import Calls, Costly, Described, need, stated
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.families.traits import Input
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import Sum, is_whole
from aclnn_cts.oracles.operators.definition import (
    Dtypes,
    Formula,
    Hazard,
    LeftOpen,
    Operator,
    arithmetic,
    composed,
    torch_gradients,
)
from aclnn_cts.oracles.operators.vision.families import (
    as_held,
)
from aclnn_cts.oracles.operators.vision.stencils import LINEAR, Stencil, Taps, Weighed, has_few_bits, roundoff, weighed

_X, _INDEX = Input(), Input("index")
_NARROW_STEPS = 5  # the weights along two axes, their product, the sample, and its product with the attention


class _Points:
    """Where each sampling point reads the values, which are a table with a row for each key and head."""

    def __init__(self, value: Array, extents: Array, starts: Array, locations: Array, y_first: bool) -> None:
        batch, keys, heads, channels = value.shape
        if (extents < 1).any() or (starts < 0).any() or (starts + extents.prod(1) > keys).any():
            raise Hazard("a level lies outside value")
        if not ((locations >= 0) & (locations <= 1)).all():
            raise LeftOpen("a location is not from 0 to 1")
        self.table, self.shape = value.reshape(batch * keys * heads, channels), (*locations.shape[:-1], channels)
        # The last axis is y and x, as in `extents`.
        locations, self._extents = locations if y_first else locations[..., ::-1], extents[:, None, :]
        self._places, reach = locations * self._extents - 0.5, locations * self._extents + 1
        self._error = np.where(has_few_bits(locations, reach), 0, 3 * roundoff("FLOAT") * reach)
        self.kinked = (self._error > 0) & (np.abs(self._places - np.rint(self._places)) <= self._error)
        at_batch, _, at_head, at_level, _, _ = np.indices((*locations.shape[:-1], 1), sparse=True)
        self._first, self._heads = (at_batch * keys + starts[at_level]) * heads + at_head, heads

    def _along(self, axis: int, derived: bool) -> Taps:
        extent, unit = self._extents[..., axis], roundoff("FLOAT")
        places, error = self._places[..., axis], self._error[..., axis]
        taps = LINEAR.slopes(places, error, unit, extent) if derived else LINEAR.taps(places, error, unit)
        return taps.within(extent[..., None])

    def stencil(self, derived: int | None = None) -> Stencil:
        """A pixel beyond the border adds nothing."""
        taps = self._along(0, derived == 0).crossed(self._along(1, derived == 1), self._extents[..., 1:])
        rows = np.where(taps.pixels < 0, -1, self._first + taps.pixels * self._heads)
        return taps._replace(pixels=rows).stencil(len(self.table))

    def samples(self, derived: int | None = None) -> Weighed:
        return weighed(self.table, {0: self.stencil(derived)}).moved(lambda each: each.reshape(self.shape))


def _attended(y_first: bool) -> Formula:
    def reference(
        value: Array, extents: Array, starts: Array, locations: Array, weights: Array, *, dtypes: Dtypes
    ) -> Sum:
        total = _Points(value, extents, starts, locations, y_first).samples().dot(weights[..., None], (3, 4))
        shape = (*weights.shape[:2], prod(value.shape[2:]))
        return total.moved(lambda each: each.reshape(shape)).as_sum(dtypes.compute, _NARROW_STEPS)

    return reference


def _attention_gradients(y_first: bool) -> Formula:
    def reference(
        value: Array, extents: Array, starts: Array, locations: Array, *rest: Array, dtypes: Dtypes
    ) -> tuple[Sum, ...]:
        points, (weights, grad) = _Points(value, extents, starts, locations, y_first), rest
        grad = grad.reshape(*weights.shape[:3], 1, 1, value.shape[-1])
        shares = grad * weights[..., None]
        to_value = weighed(shares.reshape(weights.size, value.shape[-1]), {0: points.stencil().transposed})
        parts = [points.samples(axis).dot(shares, (5,)) for axis in range(2)]
        to_locations = Weighed(*(np.stack(each, -1) for each in zip(*parts, strict=True)))
        to_locations = to_locations._replace(open=to_locations.open | points.kinked)
        gradients = (
            to_value.moved(lambda each: each.reshape(value.shape)),
            to_locations.moved(lambda each: each if y_first else each[..., ::-1]),
            points.samples().dot(grad, (5,)),
        )
        return tuple(each.as_sum(dtypes.compute, _NARROW_STEPS) for each in gradients)

    return reference


@composed
def _torch_attended(t: Any, value: Any, extents: Any, starts: Any, locations: Any, weights: Any) -> Any:
    batch, _, heads, channels = value.shape
    total = 0
    for level, ((height, width), start) in enumerate(zip(extents.tolist(), starts.tolist(), strict=True)):
        image = value[:, start : start + height * width].double().permute(0, 2, 3, 1)
        grid = locations[:, :, :, level].double().transpose(1, 2).flatten(0, 1) * 2 - 1
        samples = t.nn.functional.grid_sample(image.reshape(-1, channels, height, width), grid, align_corners=False)
        total += (samples * weights[:, :, :, level].transpose(1, 2).flatten(0, 1)[:, None]).sum(-1)
    return total.reshape(batch, heads * channels, -1).transpose(1, 2)  # type: ignore[attr-defined]


@composed
def _torch_attention_gradients(t: Any, value: Any, extents: Any, starts: Any, *rest: Any) -> Any:
    locations, weights, grad = rest
    return torch_gradients(
        t, lambda x, *others: _torch_attended(t, x, extents, starts, *others), grad, value, locations, weights
    )


def _attended_shape(value: Tensor, extents: Tensor, starts: Tensor, locations: Tensor, weights: Tensor) -> Shape:
    need((len(value.shape), len(weights.shape)) == (4, 5), "value or attnWeight has the wrong rank")
    (batch, keys, heads, channels), (_, queries, _, levels, points) = value.shape, weights.shape
    need(weights.shape == (batch, queries, heads, levels, points), "value and attnWeight differ in batch or heads")
    need(locations.shape == (*weights.shape, 2), "location lacks two coordinates for each weight")
    need((extents.shape, starts.shape) == ((levels, 2), (levels,)), "spatialShape or levelStartIndex misses the levels")
    need(channels % 8 == 0 and channels <= 256, "the channels are no multiple of 8 up to 256")
    need(max(levels, heads, points) <= 16, "there are over 16 levels, heads or points")
    need(queries < 500_000, "there are 500,000 queries or more")
    stated(value.size and weights.size and keys >= levels)
    return batch, queries, heads * channels


def _attention_gradient_shapes(*inputs: Tensor) -> tuple[Shape, ...]:
    need(inputs[5].shape == _attended_shape(*inputs[:5]), "gradOutput lacks the shape of the output")
    return inputs[0].shape, inputs[3].shape, inputs[4].shape


def _levels(keys: int, count: int) -> list[tuple[int, int]]:
    """Each but the last has about half of the keys that are left, and is wider than high."""
    levels = []
    for later in range(count - 1, 0, -1):
        share = max(min(keys * 5 // 8, keys - later), 1)
        height = max(isqrt(share * 2 // 3), 1)
        levels.append((height, share // height))
        keys -= prod(levels[-1])
    height = max(each for each in range(1, isqrt(keys) + 1) if keys % each == 0)
    return [*levels, (height, keys // height)]


def _level_table(starts: bool, filling: Filling, value: Tensor, extents: Tensor, *_: Tensor) -> Array:
    levels = _levels(value.shape[1], extents.shape[0])
    return as_held(np.array([0, *accumulate(map(prod, levels[:-1]))] if starts else levels), filling)


def _locations(filling: Filling, *_: Any) -> Array:
    """Some lie on the borders or in the middle."""
    return np.where(filling.chance * 4096 % 1 < 0.1, np.rint(filling.chance * 2) / 2, filling.chance)


_ATTENTION_FILLS: dict[int, Callable[..., Array]] = {
    1: partial(_level_table, False),
    2: partial(_level_table, True),
    3: _locations,
}
# Batch, keys, heads, channels, queries, levels and points. The first suits the narrower limits of 310P.
_ATTENTION = Calls(
    [(1, 30, 2, 32, 32, 1, 4), (2, 21, 1, 8, 33, 2, 1)],
    [
        *((1, 39, 1, channels, 32, 1, 2) for channels in (16, 24)),
        *((1, 61, 3, 8, 32, 3, 3), (1, 12, 16, 8, 32, 1, 1), (1, 12, 1, 8, 32, 1, 16), (1, 300, 1, 8, 32, 16, 1)),
        *((1, 39, 2, 32, 32, 2, 4), (1, 1, 1, 8, 129, 1, 1), (1, 6, 1, 256, 32, 1, 1)),
    ],
    [(1, 600, 1, 16, 65, 2, 2)],
    [(2, 5440, 8, 32, 300, 4, 4)],
    [(1, 30, 2, 12, 32, 1, 4), (1, 30, 2, 264, 32, 1, 4), (1, 30, 17, 32, 32, 1, 4), (1, 30, 2, 32, 32, 1, 17)],
).each(
    lambda batch, keys, heads, channels, queries, levels, points: (
        (batch, keys, heads, channels),
        (levels, 2),
        (levels,),
        (batch, queries, heads, levels, points, 2),
        (batch, queries, heads, levels, points),
    )
)


def _spread_shape(grad: Tensor, neighbours: Tensor, weights: Tensor, count: int) -> Shape:
    """The page gives three axes and the format NCHW. Its example has a fourth axis, of extent 1."""
    need(len(grad.shape) in (3, 4), "grad_x does not have 3 axes")
    stated(grad.shape[3:] in ((), (1,)) and count > 0)
    need(neighbours.shape == weights.shape == (grad.shape[0], grad.shape[2], 3), "idx or weight does not fit grad_x")
    return (*grad.shape[:2], count, *grad.shape[3:])


def _spread(grad: Array, neighbours: Array, weights: Array, count: int, *, dtypes: Dtypes) -> Sum:
    batch, channels, points = grad.shape[:3]
    if ((neighbours < 0) | (neighbours >= count)).any():
        raise Hazard("an index is out of range")
    if not np.isfinite(weights).all():
        raise LeftOpen("a weight is not finite")
    # A point may name one neighbour twice, and those weights may cancel.
    taps = Taps(
        neighbours + count * np.arange(batch)[:, None, None], weights, 3 * roundoff(dtypes.compute) * np.abs(weights)
    )
    table = grad.reshape(batch, channels, points).swapaxes(1, 2).reshape(batch * points, channels)
    total = weighed(table, {0: taps.stencil(batch * count).transposed})
    total = total.moved(lambda each: each.reshape(batch, count, channels).swapaxes(1, 2))
    return total.as_sum(dtypes.compute, total.terms + 1, is_whole(grad, weights))


@composed
def _torch_spread(t: Any, grad: Any, neighbours: Any, weights: Any, count: int) -> Any:
    terms = (grad.flatten(2).double()[..., None] * weights[:, None]).flatten(2)
    return terms.new_zeros(*grad.shape[:2], count).scatter_add(
        2, neighbours.long().flatten(1)[:, None].expand_as(terms), terms
    )


_SPREADS = Calls(
    [(2, 3, 7, 5), (1, 17, 33, 9), (3, 2, 5, 67)],
    [
        *((1, channels, 5, 4) for channels in (1, 16, 33, 129)),
        *((1, 2, points, 16) for points in (1, 16, 257)),
        (2, 2, 9, 1),
    ],
    [(2, 16, 1025, 257)],
    [(8, 128, 4096, 1024)],
).each(lambda batch, channels, points, count: ((batch, channels, points, 1), *[(batch, points, 3)] * 2, count))

OPERATORS = (
    # The formula names x first, and the table y.
    Operator(
        ("MultiScaleDeformableAttnFunction",),
        _attended(False),
        _torch_attended,
        arithmetic(_X, _INDEX, _INDEX),
        variants={"y-first": _attended(True)},
        readings=("y-first",),
        family=Costly("resample", _attended_shape, _ATTENTION, fills=_ATTENTION_FILLS),
    ),
    Operator(
        ("MultiScaleDeformableAttentionGrad",),
        _attention_gradients(False),
        _torch_attention_gradients,
        arithmetic(_X, _INDEX, _INDEX),
        variants={"y-first": _attention_gradients(True)},
        readings=("y-first",),
        family=Costly(
            "resample",
            _attention_gradient_shapes,
            _ATTENTION._replace(smoke=_ATTENTION.smoke[::-1]).each(
                lambda x, *rest: (x, *rest, (*rest[-1][:2], prod(x[2:])))
            ),
            fills=_ATTENTION_FILLS,
        ),
    ),
    Operator(
        ("ThreeInterpolateBackward",),
        _spread,
        _torch_spread,
        arithmetic(_X, _INDEX),
        family=Described(
            "resample",
            _spread_shape,
            _SPREADS,
            fills={
                1: lambda filling, *inputs: np.floor(filling.chance * inputs[-1]),
                2: lambda filling, *_: filling.ordinary if filling.recipe == "whole" else filling.chance,
            },
        ),
    ),
)
