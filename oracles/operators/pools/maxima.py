"""The greatest element of each window, and where it lies."""

from functools import partial
from math import inf, nan, prod
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import Calls, Described, need, stated
from aclnn_cts.cases.families.family import Args, Filling
from aclnn_cts.cases.families.traits import Input, Traits
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.cases.model.parameters import Param
from aclnn_cts.cases.specs.spec import Spec
from aclnn_cts.oracles.operators.answers import AnyOf
from aclnn_cts.oracles.operators.definition import Operator, Partial, coefficient
from aclnn_cts.oracles.operators.layers.windows import Window, for_each_axis
from aclnn_cts.oracles.operators.pools.samples import ADAPTIVE, IMAGE, ONES, SLIDING, dilated, undilated
from aclnn_cts.oracles.operators.pools.spans import (
    CHANNELS_LAST,
    InEitherOrder,
    Spans,
    adaptive,
    adaptive_shape,
    first_maxima,
    located,
    need_half_padding,
    positions_in,
    sizes,
    sliding,
    window_maxima,
    window_of,
    with_extents,
)

_MASK_BLOCK = 16


class Maxima(InEitherOrder):
    def rare_recipes(self, traits: Traits, floats: bool) -> tuple[str, ...]:
        return ("specials", "ties")

    def data(self, spec: Spec, args: Args, filling: Filling) -> Array:
        """A filler of 0 shows only in a window that is all negative, and symmetric data has no large one."""
        values = filling.ordinary
        if filling.recipe != "random":
            return values
        first_half = np.arange(values.size).reshape(values.shape) < values.size // 2
        return np.where(first_half & (values > 0), -values, values)

    def output_dtype(self, param: Param, result: str) -> str:
        return "INT64" if param.name.startswith("indices") else result


class WithMask(Maxima):
    def compute_dtypes(self, spec: Spec, args: Args, promoted: str, product: str) -> tuple[str, ...]:
        return ("FLOAT16", promoted) if (product, promoted) == ("910", "FLOAT") else (promoted,)


def _greatest(x: Array, spans: Spans) -> Partial:
    """The pages are silent on NaN, and on a window with nothing greater than the padding."""
    values = window_maxima(x, spans)
    return Partial(values, ~(values > -inf) | (sizes(spans) == 0), values == 0)


def _with_places(x: Array, spans: Spans) -> tuple[Partial, AnyOf]:
    """No page says which of equal elements is taken."""
    greatest = _greatest(x, spans)

    def allows(given: Array) -> Array:
        index, inside = located(given.astype(np.int64), x.shape, spans)
        return np.asarray(inside & (x[index] == greatest.values))

    return greatest, AnyOf(first_maxima(x, spans), allows, greatest.open)


def _sliding_places(count: int, x: Array, *rest: Any) -> tuple[Partial, AnyOf]:
    # The pages for images rule -Inf out as they do NaN.
    x = np.where(x == -inf, nan, x) if count == 2 else x
    return _with_places(x, sliding(window_of(count, *rest[:4]), x.shape, *rest[4:]))


def pooled_shape(count: int, x: Tensor, *rest: Any) -> Shape:
    """From self, the four arrays of a window, and `ceilMode`."""
    window = window_of(count, *rest[:4])
    need_half_padding(window)
    positions = positions_in(x, count, window, rest[4])
    need(all(positions), "no window fits")
    stated(all(x.shape[1:]) and x.shape[-count - 1])
    return with_extents(x, positions)


def mask_shape(pooled: Shape, kernel: Shape) -> Shape:
    blocks = -(-prod(pooled[-2:]) // _MASK_BLOCK) + 1
    return (*pooled[:-2], prod(for_each_axis(kernel)), 2 * _MASK_BLOCK * blocks)


def _masked_shapes(x: Tensor, *rest: Any) -> tuple[Shape, Shape]:
    need(set(rest[3]) == {1}, "a dilation is not 1")
    need(all(x.shape[-3:]), "self has no channels, rows or columns")
    shape = pooled_shape(2, x, *rest)
    return shape, mask_shape(shape, rest[0])


def _torch_sliding(count: int, t: Any, x: Any, *rest: Any) -> Any:
    return getattr(t.ops.aten, f"max_pool{count}d_with_indices")(x.float().contiguous(), *rest)


def _sliding(name: str, count: int) -> Operator:
    family = Maxima("pool", lambda *inputs: (pooled_shape(count, *inputs),) * 2, dilated(count))
    return Operator((name,), partial(_sliding_places, count), partial(_torch_sliding, count), family=family)


def _adaptive(count: int) -> Operator:
    return Operator(
        (f"AdaptiveMaxPool{count}d",),
        lambda x, counts, channels_last: _with_places(x, adaptive(counts, x.shape, channels_last)),
        lambda t, x, counts: getattr(t.ops.aten, f"adaptive_max_pool{count}d")(x.double(), counts),
        family=Maxima("pool", lambda *inputs: (adaptive_shape(count, *inputs),) * 2, ADAPTIVE[count]),
    )


def _uneven_window(kernel: Shape, stride: Shape, pads: Shape) -> Window:
    pads = for_each_axis(pads or (0,))
    return Window(for_each_axis(kernel), for_each_axis(stride or (1,)), pads[:2], pads[-2:], ONES)


def _uneven_shape(x: Tensor, kernel: Shape, stride: Shape, auto: int, pads: Shape, gaps: Shape, ceil: int) -> Shape:
    need(auto == 0, "autoPad is not 0")
    need(len(pads) in (0, 1, 2, 4) and len(gaps) in (0, 1, 2, 4), "pads or dilations has the wrong length")
    need(set(gaps) <= {1}, "a dilation is not 1")
    stated(x.format not in CHANNELS_LAST)
    window = _uneven_window(kernel, stride, pads)
    positions = positions_in(x, 2, window, bool(ceil))
    sides = [*zip(window.before, window.after, window.kernel, strict=True)]
    need(all(low + high <= size for low, high, size in sides), "an axis has more padding than the kernel is long")
    stated(all(max(low, high) < size for low, high, size in sides) and all(positions + x.shape[-3:]))
    return x.shape[:-2] + positions


def _uneven(x: Array, kernel: Shape, stride: Shape, _: int, pads: Shape, gaps: Shape, ceil: int) -> Partial:
    return _greatest(x, sliding(_uneven_window(kernel, stride, pads), x.shape, bool(ceil)))


def _torch_uneven(t: Any, x: Any, kernel: Shape, stride: Shape, _: int, pads: Shape, gaps: Shape, ceil: int) -> Any:
    """torch pads both sides alike, so other padding is a step of its own."""
    top, left, bottom, right = (tuple(pads or (0,)) * 4)[:4]
    wide, least = (x.float(), -inf) if x.is_floating_point() else (x.long(), t.iinfo(t.long).min)
    if (top, left) != (bottom, right):
        wide, top, left = t.nn.functional.pad(wide, (left, right, top, bottom), value=least), 0, 0
    return t.nn.functional.max_pool2d(wide, kernel, stride or 1, (top, left), 1, bool(ceil)).to(x.dtype)


def _uneven_calls() -> Calls:
    """Mostly without a batch: the page lists only ND, which CANN refuses at rank 4 before 950."""
    calls = SLIDING[2].each(
        lambda x, kernel, stride, pads: ((prod(x[:-2]) or 1, *x[-2:]), kernel, stride, 0, pads, ONES)
    )
    more = [((6, 7, 9), (3, 3), ONES, 0, (0, 2, 1, 1), ()), (IMAGE, (3, 2), (2, 2), 0, (1, 0), ONES)]
    return calls._replace(standard=[*calls.standard, *more])


OPERATORS = (
    Operator(
        ("MaxPool",),
        _uneven,
        _torch_uneven,
        Traits((*[Input()] * 6, coefficient(0, 1))),
        family=Described("pool", _uneven_shape, _uneven_calls()),
    ),
    _sliding("MaxPool2dWithIndices", 2),
    _sliding("MaxPool3dWithArgmax", 3),
    Operator(
        ("MaxPool2dWithMask",),
        lambda *inputs: (_sliding_places(2, *inputs)[0], None),  # the mask is in a packing of the vendor's own
        lambda t, *inputs: (_torch_sliding(2, t, *inputs)[0], None),
        family=WithMask("pool", _masked_shapes, undilated(2)),
    ),
    _adaptive(2),
    _adaptive(3),
)
