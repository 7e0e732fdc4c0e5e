"""Windows taken whole: a channel as one window, or each window copied out as a column."""

from math import prod
from typing import Any

import numpy as np

from aclnn_cts.cases.families.axes import LENGTHS
from aclnn_cts.cases.families.described import Calls, Described, stated
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import Sum, summed
from aclnn_cts.oracles.operators.definition import Operator, Partial, arithmetic
from aclnn_cts.oracles.operators.layers.windows import Window
from aclnn_cts.oracles.operators.pools.maxima import Maxima
from aclnn_cts.oracles.operators.pools.samples import CHANNELS, IMAGE, ONES, VOLUME, WINDOWS
from aclnn_cts.oracles.operators.pools.spans import CHANNELS_LAST, positions_in

_CHANNELS = Calls(
    [(IMAGE,), ((3, 2, 5, 67),), (VOLUME,)],
    [
        *(((2, 3, 1, length),) for length in (1, *LENGTHS)),
        *(((2, channels, 4, 4),) for channels in CHANNELS),
        *(((2, 3, 2, 1, 3, 2, 5, 3)[:rank],) for rank in (6, 7, 8)),
        ((0, 3, 7, 9),),
    ],
    [((2, 515, 7, 7),), ((1, 2, 257, 259),)],
    [((64, 2048, 7, 7),)],
)


def _channel_shape(x: Tensor) -> Shape:
    stated(all(x.shape[2:]))
    return x.shape[:2] + (1,) * (len(x.shape) - 2)


def _channel_mean(x: Array) -> Sum:
    return summed(x, tuple(range(2, x.ndim))).followed_by(lambda total: total / prod(x.shape[2:]))


def _channel_maximum(x: Array, _: bool) -> Partial:
    values = x.max(tuple(range(2, x.ndim)), keepdims=True)
    return Partial(values, np.isnan(values), values == 0)


def _columns_shape(x: Tensor, kernel: Shape, dilation: Shape, padding: Shape, stride: Shape) -> Shape:
    positions = positions_in(x, 2, Window(kernel, stride, padding, padding, dilation))
    stated(x.format not in CHANNELS_LAST)
    return (*x.shape[:-3], x.shape[-3] * prod(kernel), prod(positions))


def _columns(x: Array, kernel: Shape, dilation: Shape, padding: Shape, stride: Shape) -> Array:
    """One more row and column of zeros stand for all the padding."""
    positions = Window(kernel, stride, padding, padding, dilation).positions(x.shape[-2:])
    rows, columns = (
        np.clip(np.arange(size)[:, None] * gap + np.arange(many) * step - side, -1, extent)
        for size, gap, many, step, side, extent in zip(
            kernel, dilation, positions, stride, padding, x.shape[-2:], strict=True
        )
    )
    met = np.pad(x, [(0, 0)] * (x.ndim - 2) + [(0, 1)] * 2)[..., rows[:, None, :, None], columns[:, None, :]]
    return met.reshape(*x.shape[:-3], x.shape[-3] * prod(kernel), prod(positions))


def _torch_columns(t: Any, x: Any, *window: Shape) -> Any:
    """torch unfolds no integers, so it is asked where each element comes from."""
    numbers = t.arange(1, x.numel() + 1, dtype=t.float64).reshape(x.shape)
    return t.cat([x.new_zeros(1), x.flatten()])[t.nn.functional.unfold(numbers, *window).long()]


_COLUMNS = WINDOWS.each(lambda x, kernel, stride, padding: (x, kernel, ONES, padding, stride))

OPERATORS = (
    Operator(
        ("GlobalAveragePool",),
        _channel_mean,
        lambda t, x: t.nn.functional.adaptive_avg_pool1d(x.flatten(2).to(t.promote_types(x.dtype, t.float32)), 1),
        arithmetic(),
        family=Described("pool", _channel_shape, _CHANNELS),
    ),
    Operator(
        ("GlobalMaxPool",),
        _channel_maximum,
        lambda t, x: x.flatten(2).amax(2),
        family=Maxima("pool", _channel_shape, _CHANNELS),
    ),
    Operator(
        ("Im2col",),
        _columns,
        _torch_columns,
        family=Described(
            "pool",
            _columns_shape,
            _COLUMNS._replace(standard=[*_COLUMNS.standard, (IMAGE, (3, 2), (2, 3), (3, 1), (1, 2))]),
        ),
    ),
)
