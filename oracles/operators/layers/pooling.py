"""The mean or the greatest element of each window of an image, and the windows themselves."""

from math import inf, prod
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import Calls, Described, need, stated
from aclnn_cts.cases.families.matmul import OnCubes
from aclnn_cts.cases.families.traits import Input, Traits
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import Sum, is_whole, summed, with_narrow_steps
from aclnn_cts.oracles.operators.definition import (
    Dtypes,
    Operator,
    Partial,
    arithmetic,
    coefficient,
    torch_gradients,
)
from aclnn_cts.oracles.operators.layers.windows import Window, channels_first, for_each_axis

_X, _IMAGE, _ONES = Input(), (2, 3, 7, 9), (1, 1)
_MOST_PADDING = 255


def _positions(x: Tensor, window: Window, ceil: bool = False) -> Shape:
    need(len(x.shape) in (3, 4), "self does not have 3 or 4 axes")
    window.check(2)
    need(min(window.kernel) > 0, "a size of the kernel is not positive")
    channels_first(x)
    # The reference pads in memory, which the limit on a case's size does not count.
    stated(all(x.shape[-3:]) and max(*window.before, *window.after) <= _MOST_PADDING)
    stated(min(window.positions(x.shape[-2:])) > 0)
    return window.positions(x.shape[-2:], ceil)


# A shape, the kernel, the stride and the padding.
_WINDOWS = Calls(
    [(_IMAGE, (3, 2), (2, 2), (1, 0)), ((3, 5, 67), (2, 3), (1, 2), (0, 1)), ((1, 17, 8, 8), (3, 3), (2, 2), (1, 1))],
    [
        *((_IMAGE, kernel, stride, (0, 0)) for kernel in ((1, 1), (2, 2), (7, 9)) for stride in ((1, 1), (3, 4))),
        *(((1, 2, 3, width), (2, 3), (1, 2), (1, 1)) for width in (15, 16, 17, 63, 64, 65, 129, 257)),
        *(((1, channels, 4, 5), (2, 2), (2, 2), (0, 0)) for channels in (1, 16, 33, 49)),
        *(
            (_IMAGE, (4, 5), (3, 5), (2, 2)),
            ((2, 1, 1), (1, 1), (1, 1), (0, 0)),
            ((0, 3, 7, 9), (2, 2), (2, 2), (0, 0)),
        ),
    ],
    [
        ((2, 16, 57, 59), (3, 3), (2, 2), (1, 1)),
        ((1, 2, 33, 67), (33, 17), (1, 16), (0, 0)),
        ((4099, 2, 2), (2, 2), (1, 1), (0, 0)),
    ],
    [((8, 64, 112, 112), (3, 3), (2, 2), (1, 1))],
    [(_IMAGE, (0, 2), _ONES, (0, 0)), (_IMAGE, (2, 2), (0, 1), (0, 0)), (_IMAGE, (2, 2), _ONES, (-1, 0))],
)
_POOLS = _WINDOWS._replace(
    standard=[*_WINDOWS.standard, (_IMAGE, (3,), (2,), (1,)), (_IMAGE, (2, 3), (), (0, 1))],
    wrong=[*_WINDOWS.wrong, (_IMAGE, (2, 2), _ONES, (2, 0))],
)


def _mean_window(kernel: Shape, stride: Shape, padding: Shape) -> Window:
    kernel, stride, padding = map(for_each_axis, (kernel, stride or kernel, padding))
    return Window(kernel, stride, padding, padding, _ONES)


def _mean_shape(
    x: Tensor, kernel: Shape, stride: Shape, padding: Shape, ceil: bool, _: bool, divisor: int, __: int
) -> Shape:
    stated(max(map(len, (kernel, stride, padding))) < 3)
    window = _mean_window(kernel, stride, padding)
    need(
        all(2 * side <= size for side, size in zip(window.before, window.kernel, strict=False)),
        "padding is over half the kernel",
    )
    stated(divisor >= 0)
    return x.shape[:-2] + _positions(x, window, ceil)


def _mean(x: Array, kernel: Shape, stride: Shape, padding: Shape, ceil: bool, *rest: Any, dtypes: Dtypes) -> Sum:
    with_padding, divisor, _ = rest
    window = _mean_window(kernel, stride, padding)
    positions = window.positions(x.shape[-2:], ceil)
    counted = np.pad(
        np.ones(x.shape[-2:]), [*zip(window.before, window.after, strict=True)], constant_values=with_padding
    )
    counts = window.contents(np.pad(counted, [(0, more) for more in window.overhang]), positions).sum(0)
    total = summed(window.contents(window.padded(x), positions), (0,))
    # On the cube unit each term is scaled first, by a factor in the input's dtype.
    total = with_narrow_steps(total._replace(whole=False), 1, total.size, dtypes.compute)
    return total.followed_by(lambda each: each / (divisor or counts))


def _greatest_window(kernel: Shape, stride: Shape, pads: Shape) -> Window:
    pads = for_each_axis(pads or (0,))
    return Window(for_each_axis(kernel), for_each_axis(stride or (1,)), pads[:2], pads[-2:], _ONES)


def _greatest_shape(x: Tensor, kernel: Shape, stride: Shape, auto: int, pads: Shape, gaps: Shape, ceil: int) -> Shape:
    need(auto == 0, "autoPad is not 0")
    need(len(pads) in (0, 1, 2, 4) and len(gaps) in (0, 1, 2, 4), "pads or dilations has the wrong length")
    need(set(gaps) <= {1}, "a dilation is not 1")
    window = _greatest_window(kernel, stride, pads)
    positions = _positions(x, window, bool(ceil))
    sides = [*zip(window.before, window.after, window.kernel, strict=True)]
    need(all(low + high <= size for low, high, size in sides), "an axis has more padding than the kernel is long")
    stated(all(max(low, high) < size for low, high, size in sides))
    return x.shape[:-2] + positions


def _greatest(x: Array, kernel: Shape, stride: Shape, _: int, pads: Shape, gaps: Shape, ceil: int) -> Partial:
    window = _greatest_window(kernel, stride, pads)
    padded = window.padded(x, -inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min)
    values = window.contents(padded, window.positions(x.shape[-2:], bool(ceil))).max(0)
    return Partial(values, ~(values > -inf), values == 0)  # the page is silent on NaN, and on what the padding holds


def _torch_greatest(t: Any, x: Any, kernel: Shape, stride: Shape, _: int, pads: Shape, gaps: Shape, ceil: int) -> Any:
    """torch pads both sides alike, so other padding is a step of its own."""
    top, left, bottom, right = (tuple(pads or (0,)) * 4)[:4]
    wide, least = (x.float(), -inf) if x.is_floating_point() else (x.long(), t.iinfo(t.long).min)
    if (top, left) != (bottom, right):
        wide, top, left = t.nn.functional.pad(wide, (left, right, top, bottom), value=least), 0, 0
    return t.nn.functional.max_pool2d(wide, kernel, stride or 1, (top, left), 1, bool(ceil)).to(x.dtype)


# Mostly without a batch: the page lists only ND, which CANN refuses at rank 4 before 950.
_GREATEST = _POOLS.each(lambda x, kernel, stride, pads: ((prod(x[:-2]) or 1, *x[-2:]), kernel, stride, 0, pads, _ONES))
_MORE_GREATEST = [((6, 7, 9), (3, 3), _ONES, 0, (0, 2, 1, 1), ()), (_IMAGE, (3, 2), (2, 2), 0, (1, 0), _ONES)]


def _shares(extent: int, count: int) -> Array:
    """A row for each output, with 1 where its window lies."""
    outputs, places = np.arange(count)[:, None], np.arange(extent)
    return np.asarray((places >= outputs * extent // count) & (places < -(-(outputs + 1) * extent // count)), float)


def _adaptive(x: Array, extents: Shape, counts: Shape, compute: str, back: bool) -> Sum:
    rows, columns = (each / each.sum(1, keepdims=True) for each in map(_shares, extents, counts))
    rows, columns = (rows.T, columns.T) if back else (rows, columns)
    finite = np.where(np.isfinite(x), x, 0)
    values, size, special = (rows @ each @ columns.T for each in (finite, np.abs(finite), ~np.isfinite(x)))
    terms = prod(int((each > 0).sum(1).max()) for each in (rows, columns))
    # Shares that are powers of two keep whole numbers exact.
    whole = is_whole(x, np.log2(rows[rows > 0]), np.log2(columns[columns > 0])) and terms < 2**12 and compute == "FLOAT"
    return with_narrow_steps(Sum(values, size, terms + 4, whole, open=special > 0), 3, size, compute)


def _adaptive_shape(x: Tensor, counts: Shape) -> Shape:
    need(len(counts) == 2 and min(counts) > 0, "outputSize is not two positive numbers")
    need(all(x.shape[1:]), "self is empty on an axis other than the first")
    channels_first(x)
    return x.shape[:-2] + counts


def _adaptive_gradient_shape(grad: Tensor, x: Tensor) -> Shape:
    need(grad.shape[:-2] == x.shape[:-2], "gradOutput and self differ in batch or channels")
    channels_first(x)
    return x.shape


_ADAPTIVE = Calls(
    [(_IMAGE, (3, 4)), ((3, 5, 67), (1, 1)), ((1, 17, 8, 8), (4, 2))],
    [
        *((_IMAGE, counts) for counts in ((1, 1), (7, 9), (1, 9), (6, 8), (9, 20))),
        *(((1, 2, 2, width), (1, 3)) for width in (15, 16, 17, 63, 64, 65, 129, 257)),
        *(((1, channels, 4, 4), (1, 1)) for channels in (1, 16, 33, 49)),
    ],
    [((2, 512, 7, 7), (1, 1)), ((1, 2, 128, 256), (1, 1)), ((2, 3, 57, 59), (7, 7))],
    [((64, 2048, 7, 7), (1, 1))],
    [(_IMAGE, (0, 2)), (_IMAGE, (2,)), ((2, 0, 7, 9), (2, 2))],
)


def _columns_shape(x: Tensor, kernel: Shape, dilation: Shape, padding: Shape, stride: Shape) -> Shape:
    positions = _positions(x, Window(kernel, stride, padding, padding, dilation))
    return (*x.shape[:-3], x.shape[-3] * prod(kernel), prod(positions))


def _columns(x: Array, kernel: Shape, dilation: Shape, padding: Shape, stride: Shape) -> Array:
    window = Window(kernel, stride, padding, padding, dilation)
    positions = window.positions(x.shape[-2:])
    met = np.moveaxis(window.contents(window.padded(x), positions), 0, -3)
    return met.reshape(*x.shape[:-3], x.shape[-3] * prod(kernel), prod(positions))


_COLUMNS = _WINDOWS.each(lambda x, kernel, stride, padding: (x, kernel, _ONES, padding, stride))

OPERATORS = (
    Operator(
        ("AvgPool2d",),
        _mean,
        lambda t, x, kernel, stride, padding, ceil, with_padding, divisor, mode: t.nn.functional.avg_pool2d(
            x.float(), kernel, stride, padding, ceil, with_padding, divisor or None
        ),
        arithmetic(*[_X] * 6, coefficient(0, 3), coefficient(0, 1, 2, 3)),
        family=OnCubes("pool", _mean_shape, _POOLS),
    ),
    Operator(
        ("MaxPool",),
        _greatest,
        _torch_greatest,
        Traits((*[_X] * 6, coefficient(0, 1))),
        family=Described(
            "pool",
            _greatest_shape,
            _GREATEST._replace(standard=[*_GREATEST.standard, *_MORE_GREATEST]),
        ),
    ),
    Operator(
        ("AdaptiveAvgPool2d",),
        lambda x, counts, *, dtypes: _adaptive(x, x.shape[-2:], counts, dtypes.compute, back=False),
        lambda t, x, counts: t.nn.functional.adaptive_avg_pool2d(x.float(), counts),
        arithmetic(),
        family=Described("pool", _adaptive_shape, _ADAPTIVE),
    ),
    Operator(
        ("AdaptiveAvgPool2dBackward",),
        lambda grad, x, *, dtypes: _adaptive(grad, x.shape[-2:], grad.shape[-2:], dtypes.compute, back=True),
        lambda t, grad, x: torch_gradients(
            t, lambda x: t.nn.functional.adaptive_avg_pool2d(x, grad.shape[-2:]), grad, x
        )[0],
        arithmetic(),
        family=Described("pool", _adaptive_gradient_shape, _ADAPTIVE.each(lambda x, counts: (x[:-2] + counts, x))),
    ),
    Operator(
        ("Im2col",),
        _columns,
        lambda t, x, *window: t.nn.functional.unfold(x, *window),
        family=Described(
            "pool",
            _columns_shape,
            _COLUMNS._replace(standard=[*_COLUMNS.standard, (_IMAGE, (3, 2), (2, 3), (3, 1), (1, 2))]),
        ),
    ),
)
