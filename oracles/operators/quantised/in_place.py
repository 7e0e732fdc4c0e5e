"""Quantised state that a call updates: a cache of keys or values, and an optimiser's moments."""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import Calls, Inputs, axis_of, need, stated
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.families.traits import Input
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import Between, Sum
from aclnn_cts.oracles.operators.definition import (
    Dtypes,
    Hazard,
    LeftOpen,
    Operator,
    composed,
)
from aclnn_cts.oracles.operators.quantised.parts.family import Widened, in_turn, quantising
from aclnn_cts.oracles.operators.quantised.parts.groups import (
    factors,
)
from aclnn_cts.oracles.operators.quantised.parts.in_torch import (
    torch_rounded,
)
from aclnn_cts.oracles.operators.quantised.parts.inexact import FLOAT_UNIT, Inexact, exactly
from aclnn_cts.oracles.operators.quantised.parts.rounding import (
    MODES,
    rounded,
)

_X, _CODES = Input(), 256
_BLOCK = 256


def _scatter_shape(
    cache: Tensor,
    starts: Tensor,
    updates: Tensor,
    scales: Tensor,
    zeros: Tensor | None,
    dim: int,
    along: int,
    *_: object,
) -> Shape:
    rank, axis = len(cache.shape), axis_of(dim, len(cache.shape))
    need(0 < axis < rank - 1 and along in (-1, rank - 1), "axis is the first or the last, or quantAxis is not the last")
    need(starts.shape in (updates.shape[:1], (*updates.shape[:1], 2)), "the indices do not fit the updates")
    for each, (room, extent) in enumerate(zip(cache.shape, updates.shape, strict=True)):
        need(extent <= room if each in (0, axis) else extent == room, "the updates do not fit selfRef")
    need(all(each.size == cache.shape[-1] for each in (scales, zeros or scales)), "the scales do not fit the last axis")
    stated(updates.size)
    return cache.shape


def _scatter(
    cache: Array,
    starts: Array,
    updates: Array,
    scales: Array,
    zeros: Array | None,
    axis: int,
    *more: Any,
    dtypes: Dtypes,
) -> Between:
    """The second version's page names the formula, that of Quantize."""
    batches, starts = starts.T if starts.ndim == 2 else (np.arange(len(starts)), starts)
    length, room = updates.shape[axis], cache.shape[axis]
    if not ((batches >= 0) & (batches < len(cache)) & (starts >= 0) & (starts + length <= room)).all():
        raise Hazard("an index is out of range")
    places = batches[:, None], starts[:, None] + np.arange(length)
    if (starts + length == room).any() or np.unique(places[0] * room + places[1]).size < places[1].size:
        raise LeftOpen("updates overlap, or reach the end of the axis")
    shifted = exactly(updates, dtypes.compute) / scales.reshape(-1) + (None if zeros is None else zeros.reshape(-1))
    new = rounded(shifted, dtypes.output, MODES[more[2]] if more[2:] else "nearest")
    answer = Between(*(cache.astype(np.float64) for _ in range(3)))._replace(open=np.zeros(cache.shape, bool))
    for whole, part in zip(answer, new, strict=True):
        np.moveaxis(whole, axis, 1)[places] = np.moveaxis(part, axis, 1)
    return answer


@composed
def _torch_scatter(
    t: Any, cache: Any, starts: Any, updates: Any, scales: Any, zeros: Any, dim: int, *more: Any, dtypes: Any
) -> Any:
    shifted = updates.float() / scales.flatten() + (0 if zeros is None else zeros.flatten())
    result, new = cache.double(), torch_rounded(t, shifted, dtypes[0], *more[2:])
    for at, (start, part) in enumerate(zip(starts.tolist(), new.split(1), strict=True)):
        batch, first = start if starts.dim() == 2 else (at, start)
        result.narrow(0, batch, 1).narrow(dim, first, part.shape[dim]).copy_(part)
    return result


def _starts(filling: Filling, cache: Tensor, starts: Tensor, updates: Tensor, *others: Any) -> Array:
    """No two pairs name one batch."""
    chance, axis = filling.chance, others[2]
    places: Array = np.floor(chance * (cache.shape[axis] - updates.shape[axis]))
    if chance.ndim == 2:
        places[:, 0] = (np.argsort(chance[:, 0]) + cache.shape[0] - len(chance)) % cache.shape[0]
    return places


# The cache, and how many of its batches and of its places are updated.
_CACHES = Calls(
    [((3, 7, 32), 3, 1), ((5, 19, 128), 4, 3), ((1, 2, 64), 1, 1)],
    [*(((2, 5, width), 2, 2) for width in (96, 256, 1056)), ((67, 4, 32), 49, 1), ((2, 131, 32), 2, 67)],
    [((131, 3, 128), 131, 1), ((2, 3, 12320), 2, 1), ((2, 520, 64), 1, 515)],
    [((67, 259, 256), 67, 129)],
    [((3, 7, 32), 4, 1), ((3, 7, 32), 3, 8)],
)


def _scatter_call(cache: Shape, batches: int, length: int) -> Inputs:
    scales, updates = (1, 1, cache[-1]), (batches, length, cache[-1])
    return cache, (batches,), updates, scales, scales if length != 3 else None, -2, -1, 1


_V1 = _CACHES.each(_scatter_call)
_V2 = _V1.each(lambda *call: (*call[:4], call[3], *call[5:]))
_V2_ONLY = [
    ((4, 3, 7, 32), (3, 2), (3, 3, 2, 32), (32,), (32,), 2, 3, 1),
    ((4, 7, 3, 64), (4,), (4, 2, 3, 64), (1, 64), (1, 64), 1, -1, 1),
    ((3, 2, 5, 1, 2, 1, 2, 32), (2, 2), (2, 2, 1, 1, 2, 1, 2, 32), (32,), (32,), -6, -1, 1),
    *(((3, 5, width), (3,), (3, 2, width), (width,), (width,), -2, -1, 1) for width in (1, 33, 130)),
]
_SCATTER_TRAITS = quantising(
    _X, Input("index"), _X, _X, Input(domain=(-4, 4)), _X, _X, _X, Input(texts=("rint", "round", "hybrid"))
)


def _adam_shapes(weights: Tensor, *others: Any) -> tuple[Shape, ...]:
    maps, peaks, step = others[3:5], others[5:7], others[7]
    need(all(each.shape == (_CODES,) for each in maps), "a map does not have 256 values")
    need(
        all(each.size == weights.size // _BLOCK for each in peaks) or weights.size % _BLOCK,
        "there is no peak for each block",
    )
    need(step.shape == (1,), "step is not one number")
    stated(weights.size and weights.size % _BLOCK == 0 and all(len(each.shape) == 1 for each in peaks))
    return *[weights.shape] * 3, *(each.shape for each in peaks)


def _coded(moment: Inexact, table: Array) -> tuple[Between, Sum]:
    """The page finds a code by bisection, without saying which of the two that it ends between."""
    peak = moment.peak((-1,))
    share = moment / peak
    unsettled = ~np.isfinite(share.values + share.error)
    low = np.searchsorted(table, share.values - share.error, "right") - 1
    high = np.searchsorted(table, share.values + share.error)
    nearest = np.searchsorted((table[1:] + table[:-1]) / 2, share.values)
    return Between(nearest, np.clip(low, 0, _CODES - 1), np.clip(high, 0, _CODES - 1), unsettled), peak.answer()


def _unbiased(beta: float, step: int) -> Inexact:
    """1 - beta ** step, with beta rounded to FLOAT and the power taken through a logarithm."""
    power = np.array(beta**step)
    return -Inexact(power, power * (step + 16) * FLOAT_UNIT) + 1


def _adam(weights: Array, grad: Array, *others: Any, late: bool = False) -> tuple[Any, ...]:
    """`late` counts one step more and decays the weights after their update."""
    first, second, first_map, second_map, first_peaks, second_peaks, step, *numbers, _, _ = others
    if step[0] < 1 or any((np.diff(table) <= 0).any() for table in (first_map, second_map)):
        raise LeftOpen("step is not positive, or a map does not ascend")
    rate, beta1, beta2, decay, epsilon, scale = (exactly(np.array(number)) * 1 for number in numbers)
    old, gradient = exactly(weights.reshape(-1, _BLOCK)), exactly(grad.reshape(-1, _BLOCK)) * scale
    mean = beta1 * first_map[first].reshape(-1, _BLOCK) * first_peaks[:, None] + (-beta1 + 1) * gradient
    square = beta2 * second_map[second].reshape(-1, _BLOCK) * second_peaks[:, None] + (-beta2 + 1) * gradient * gradient
    bias1, bias2 = (_unbiased(beta, int(step[0]) + late) for beta in numbers[1:3])
    spread = square / bias2
    root = spread.through(np.sqrt, 1 / np.sqrt(spread.values)) * 1
    moved = old - rate * (mean / bias1) / (root + epsilon)
    new = (moved - rate * decay * (moved if late else old)).moved(lambda each: each.reshape(weights.shape))
    coded = _coded(mean, first_map), _coded(square, second_map)
    codes = (each.moved(lambda array: array.reshape(weights.shape)) for each, _ in coded)
    return new.answer(), *codes, *(peak for _, peak in coded)


@composed
def _torch_adam(t: Any, weights: Any, grad: Any, *others: Any) -> Any:
    codes, maps, peaks, step, (rate, beta1, beta2, decay, epsilon, scale) = (
        *(others[at : at + 2] for at in (0, 2, 4)),
        others[6],
        others[7:13],
    )
    mean, square = (maps[at][codes[at].long()].flatten() * peaks[at].repeat_interleave(256) for at in (0, 1))
    gradient = grad.double().flatten() * scale
    moments = gradient.lerp(mean.double(), beta1), gradient.square().lerp(square.double(), beta2)
    divisor = (moments[1] / (1 - beta2 ** step.item())).sqrt() + epsilon
    new = (weights.double().flatten() * (1 - rate * decay)).addcdiv(
        moments[0], divisor, value=-rate / (1 - beta1 ** step.item())
    )
    blocks = [each.reshape(-1, 256) for each in moments]
    tops = [each.abs().amax(1, keepdim=True) for each in blocks]
    found = (t.bucketize(blocks[at] / tops[at], maps[at].double().contiguous()).clamp(max=255) for at in (0, 1))
    return *(each.reshape(weights.shape) for each in (new, *found)), *tops


def _any_code(filling: Filling, *_: object) -> Array:
    return np.asarray(np.floor(filling.chance * _CODES))


def _map(least: int) -> Callable[..., Array]:
    """Up to 1, and densest near 0, as an optimiser's are."""
    even = least + (1 - least) * np.arange(_CODES) / (_CODES - 1)
    return lambda filling, *_: (even * np.abs(even)).reshape(filling.chance.shape)


_ADAM = in_turn(
    Calls(
        [((2, 256),), ((3, 8, 32),), ((256,),)],
        [((17, 256),), ((67, 256),), ((512, 3),), ((2, 1, 2, 1, 4, 2, 4, 8),)],
        [((259, 256),)],
        [((4099, 1024),)],
    ).each(lambda x: (*[x] * 4, *[(_CODES,)] * 2, *[(prod(x) // _BLOCK,)] * 2, (1,))),
    [(0.5, 0.75, 0.875, 0.25, 0.125, 0.5, None, _BLOCK), (1e-3, 0.9, 0.999, 0.999, 1e-8, 0.999, None, _BLOCK)],
    [(1.5, 0.9, 0.999, 0.999, 1e-8, 0.999, None, _BLOCK), (1e-3, 0.9, 0.999, 0.999, 1e-8, 0.999, None, 128)],
)

OPERATORS = (
    *(
        Operator(
            (name,),
            _scatter,
            _torch_scatter,
            _SCATTER_TRAITS,
            family=Widened("scatter", _scatter_shape, calls, fills={1: _starts, 3: factors(-6, 0)}, narrow=()),
        )
        for name, calls in (
            ("InplaceQuantScatter", _V1),
            ("InplaceQuantScatterV2", _V2._replace(standard=[*_V2.standard, *_V2_ONLY])),
        )
    ),
    Operator(
        ("ApplyAdamWQuant",),
        _adam,
        _torch_adam,
        quantising(*[_X] * 6, *[Input(domain=(0.5, 4))] * 2, Input(domain=(1, 10))),
        {"one-step-late": partial(_adam, late=True)},
        depth="properties",
        family=Widened(
            "optimiser", _adam_shapes, _ADAM, fills={2: _any_code, 3: _any_code, 4: _map(-1), 5: _map(0)}, narrow=()
        ),
    ),
)
