"""Convolution, its transposed form, and their gradients."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice, product
from math import prod
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import Calls, Inputs, modelled, need, stated
from aclnn_cts.cases.families.kernels import shaped
from aclnn_cts.cases.families.matmul import OnCubes
from aclnn_cts.cases.families.traits import Input
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import CHANNELS_FIRST, Array
from aclnn_cts.cases.model.workload import Kernel
from aclnn_cts.oracles.operators.answers import Sum, summed
from aclnn_cts.oracles.operators.definition import Dtypes, Operator, arithmetic, coefficient, either, torch_gradients
from aclnn_cts.oracles.operators.layers.products import bilinear, plus
from aclnn_cts.oracles.operators.layers.windows import Window

_X, _MODES = Input(), coefficient(0, 1, 2, 3)
_MASKS = Input(arrays=((True, True, True), (True, False, False), (False, True, False), (False, True, True)))
_MOST_PADDING = 1 << 28  # elements, which the reference holds in memory


def window_of(weight: Shape, stride: Shape, padding: Shape, dilation: Shape) -> Window:
    """The padding has a value for each axis, or for each side."""
    before, after = (padding[::2], padding[1::2]) if len(padding) == 2 * len(weight[2:]) else (padding, padding)
    return Window(weight[2:], stride, before, after, dilation)


def _shape(x: Shape, weight: Shape, window: Window, transposed: bool, extra: Shape, groups: int) -> Shape:
    need(len(x) == len(weight) and 3 <= len(x) <= 5, "input and weight do not both have 3, 4 or 5 axes")
    window.check(len(x) - 2)
    need(groups > 0 and x[1] == (weight[0] if transposed else weight[1] * groups), "the channels do not fit groups")
    modelled(all((*x[1:], *weight)), "an empty axis other than the batch")
    need(weight[0] % groups == 0, "groups does not divide the first axis of weight")
    padded = prod(map(sum, zip(x[2:], window.before, window.after, strict=True)))
    modelled(prod(x[:2]) * (padded - prod(x[2:])) <= _MOST_PADDING, "a padding of more than 2^28 elements")
    if not transposed:
        need(min(window.positions(x[2:])) > 0, "the kernel is larger than the padded input")
        return (x[0], weight[0], *window.positions(x[2:]))
    need(len(extra) == len(x) - 2, "outputPadding has the wrong length")
    limits = map(max, window.stride, window.dilation)
    need(all(0 <= more < limit for more, limit in zip(extra, limits, strict=True)), "outputPadding is out of range")
    axes = zip(x[2:], window.stride, window.reach, window.before, window.after, extra, strict=True)
    extents = [(count - 1) * step + reach - low - high + more for count, step, reach, low, high, more in axes]
    stated(min(extents) > 0)
    return (x[0], weight[1] * groups, *extents)


def convolved_shape(x: Shape, weight: Shape, stride: Shape, padding: Shape, dilation: Shape, *rest: Any) -> Shape:
    return _shape(x, weight, window_of(weight, stride, padding, dilation), *rest[:3])


def _named_by_rank(*tensors: Tensor) -> None:
    stated(all(tensor.format == CHANNELS_FIRST.get(len(tensor.shape)) for tensor in tensors))


def _forward_shape(x: Tensor, weight: Tensor, bias: Tensor | None, stride: Shape, padding: Shape, *rest: Any) -> Shape:
    shape, axes = convolved_shape(x.shape, weight.shape, stride, padding, *rest), len(x.shape) - 2
    need(len(padding) == axes or axes == 2 or (axes == 1 and not rest[1]), "padding has the wrong length")
    need(bias is None or bias.shape == shape[1:2], "bias does not have a value for each output channel")
    _named_by_rank(x, weight)
    stated(bias is None or bias.format == "ND")
    return shape


def _gradient_shapes(grad: Tensor, x: Tensor, weight: Tensor, bias: Shape | None, *rest: Any) -> tuple[Shape, ...]:
    stride, padding, _, transposed, extra, _, mask, _ = rest
    need(grad.shape == convolved_shape(x.shape, weight.shape, *rest), "gradOutput lacks the shape of the convolution")
    need(len(padding) == len(stride) or len(stride) == 2, "padding has the wrong length")
    need(len(extra) == len(stride), "outputPadding has the wrong length")
    limits = stride if transposed else (1,) * len(stride)
    need(all(0 <= more < limit for more, limit in zip(extra, limits, strict=True)), "outputPadding is out of range")
    _named_by_rank(grad, x, weight)
    stated(len(mask) == 3 and bias == grad.shape[1:2])
    return x.shape, weight.shape, grad.shape[1:2]


def _operations(x: Tensor, weight: Tensor, bias: Any, *rest: Any) -> int:
    """Each output element meets one filter; when transposed, each input element does."""
    elements = x.size if rest[3] else prod(convolved_shape(x.shape, weight.shape, *rest))
    return 2 * elements * prod(weight.shape[1:])


def _gradient_operations(grad: Tensor, *forward: Any) -> int:
    return _operations(*forward) * sum(map(bool, forward[-2][:2]))


def _in_groups(x: Array, groups: int, axis: int = 1) -> Array:
    return x.reshape(*x.shape[:axis], groups, x.shape[axis] // groups, *x.shape[axis + 1 :])


def _gathered(window: Window, groups: int, positions: Shape, x: Array, weight: Array) -> Array:
    """Each position sums what the kernel meets there."""
    padded, weight = _in_groups(window.padded(x), groups), _in_groups(weight, groups, 0)
    flat = (*padded.shape[:3], prod(positions))
    total = sum(weight[tap] @ padded[met].reshape(flat) for tap, met in window.taps(positions))
    return np.reshape(total, (len(x), groups * weight.shape[1], *positions))


def _spread(window: Window, groups: int, extents: Shape, y: Array, weight: Array) -> Array:
    """The transpose of `_gathered`: each position adds to all that the kernel meets there."""
    weight, flat = _in_groups(weight, groups, 0), _in_groups(y.reshape(*y.shape[:2], prod(y.shape[2:])), groups)
    padded = window.padded(np.zeros((len(y), groups, weight.shape[2], *extents)))
    for tap, met in window.taps(y.shape[2:]):
        padded[met] += (weight[tap].swapaxes(1, 2) @ flat).reshape(padded[met].shape)
    return window.unpadded(padded, extents).reshape(len(y), groups * weight.shape[2], *extents)


def _by_weight(window: Window, groups: int, x: Array, y: Array) -> Array:
    padded, flat = _in_groups(window.padded(x), groups), _in_groups(y.reshape(*y.shape[:2], prod(y.shape[2:])), groups)
    met = window.contents(padded, y.shape[2:]).reshape(prod(window.kernel), *padded.shape[:3], flat.shape[-1])
    by_tap: Array = (flat @ met.swapaxes(-1, -2)).sum(1)
    return np.moveaxis(by_tap, 0, -1).reshape(y.shape[1], -1, *window.kernel)


def _applied(x: Array, weight: Array, window: Window, spreads: bool, extents: Shape, groups: int, *cube: Any) -> Sum:
    multiply = partial(_spread if spreads else _gathered, window, groups, extents)
    answer = bilinear(multiply, x, weight, x.shape[1] // groups * prod(window.kernel), *cube)
    # A weight that is not finite may meet the padding, or the gaps of a stride, as a product with 0.
    return answer._replace(open=~np.isfinite(answer.size) | ~np.isfinite(weight).all())


def convolution(x: Array, weight: Array, bias: Array | None, *rest: Any, dtypes: Dtypes) -> Sum:
    stride, padding, dilation, transposed, _, groups, mode = rest
    window, extents = (
        window_of(weight.shape, stride, padding, dilation),
        convolved_shape(x.shape, weight.shape, *rest)[2:],
    )
    answer = _applied(x, weight, window, transposed, extents, groups, mode, dtypes.compute)
    if bias is None:
        return answer
    total = plus(answer, bias.reshape(-1, *(1,) * len(extents)), dtypes.compute)
    return total._replace(open=either(answer.open, total.open))


def gradients(grad: Array, x: Array, weight: Array, _: Shape, *rest: Any, dtypes: Dtypes) -> tuple[Sum | None, ...]:
    stride, padding, dilation, transposed, _, groups, mask, mode = rest
    window = window_of(weight.shape, stride, padding, dilation)
    large, small = (grad, x) if transposed else (x, grad)
    by_weight = bilinear(partial(_by_weight, window, groups), large, small, small[:, 0].size, mode, dtypes.compute)
    answers = (
        _applied(grad, weight, window, not transposed, x.shape[2:], groups, mode, dtypes.compute),
        by_weight._replace(open=~np.isfinite(by_weight.size)),
        summed(grad, (0, *range(2, grad.ndim))),
    )
    return tuple(answer if wanted else None for answer, wanted in zip(answers, mask, strict=True))


def torch_convolution(t: Any, x: Any, weight: Any, bias: Any, stride: Shape, padding: Shape, *rest: Any) -> Any:
    """torch pads both sides alike, so the padding is a step of its own."""
    dilation, transposed, extra, groups = rest[:4]
    before, after = (padding[::2], padding[1::2]) if len(padding) > len(stride) else (padding, padding)
    sides = [side for pair in zip(before[::-1], after[::-1], strict=True) for side in pair]
    if min(sides) < 0:
        raise ValueError("a padding is negative")
    if x.is_cpu or any(each is not None and each.dtype != x.dtype for each in (weight, bias)):
        x, weight, bias = (each if each is None else each.float() for each in (x, weight, bias))
    x, zeros = x if transposed else t.nn.functional.pad(x, sides), [0] * len(stride)
    y = t.convolution(x, weight, bias, stride, zeros, dilation, transposed, extra if transposed else zeros, groups)
    return t.nn.functional.pad(y, [-side for side in sides]) if transposed else y


def _torch_gradients(t: Any, grad: Any, x: Any, weight: Any, bias: Shape, *rest: Any) -> Any:
    found = torch_gradients(t, lambda *each: torch_convolution(t, *each, *rest), grad, x, weight, t.zeros(bias))
    return [each if wanted else None for each, wanted in zip(found, rest[6], strict=True)]


def convolution_call(
    x: Shape, channels: int, kernel: Shape, stride: Any = 1, pad: Any = 0, gap: Any = 1, **more: Any
) -> Any:
    """`more` has `groups`, `extra` for a transposed convolution, and `bias`."""
    stride, pad, gap, extra = (
        (each,) * len(kernel) if isinstance(each, int) else each for each in (stride, pad, gap, more.get("extra", 0))
    )
    groups, transposed = more.get("groups", 1), "extra" in more
    weight = (x[1], channels // groups, *kernel) if transposed else (channels, x[1] // groups, *kernel)
    return x, weight, (channels,) if more.get("bias", True) else None, stride, pad, gap, transposed, extra, groups


def _geometries(x: Tensor, weight: Tensor, y: Tensor, transposed: bool = False) -> Iterator[tuple[Any, ...]]:
    """Strides and paddings with which `x` may give `y`, then dilation, transposed, outputPadding and groups."""
    wide, narrow = (y, x) if transposed else (x, y)
    axes, ones = list(zip(wide.shape[2:], weight.shape[2:], narrow.shape[2:], strict=True)), (1,) * len(x.shape[2:])
    options = []
    for before, kernel, after in axes:
        steps = sorted(range(1, max(kernel, 4) + 1), key=lambda step: abs(step - before / after))
        pads = dict.fromkeys(((kernel - 1) // 2, *range(kernel)))
        options.append(
            [(step, pad) for step in steps for pad in pads if (before + 2 * pad - kernel) // step + 1 == after]
        )
    for chosen in islice(product(*options), 2):
        stride, padding = zip(*chosen, strict=True)
        rests = (
            (before + 2 * pad - kernel) % step for (before, kernel, _), (step, pad) in zip(axes, chosen, strict=True)
        )
        extra = tuple(rest * transposed for rest in rests)
        yield stride, padding, ones, transposed, extra, wide.shape[1] // weight.shape[1]


def _images(slots: Iterable[Tensor | None]) -> list[Tensor]:
    return [slot for slot in shaped(slots) if len(slot.shape) > 2]


def _forward_kernels(kernel: Kernel) -> Iterator[Inputs]:
    (x, weight), (y,) = _images(kernel.inputs)[:2], _images(kernel.outputs)
    bias = next(
        (slot for slot in shaped(kernel.inputs) if slot.shape == y.shape[1:2] and "INT" not in slot.dtype), None
    )
    return ((x, weight, bias, *rest) for rest in _geometries(x, weight, y, "transpose" in kernel.type.lower()))


def _gradient_kernels(kernel: Kernel) -> Iterator[Inputs]:
    """One kernel gives the gradient of the input from the weight, another that of the weight from the input."""
    (other, grad), (own,) = _images(kernel.inputs)[:2], _images(kernel.outputs)
    own, by_weight = Tensor(other.dtype, own.shape), "filter" in kernel.type.lower()
    x, weight = (other, own) if by_weight else (own, other)
    mask = (not by_weight, by_weight, False)
    return ((grad, x, weight, grad.shape[1:2], *rest, mask) for rest in _geometries(x, weight, grad))


_IMAGE = (2, 3, 7, 9)
_CALLS = Calls(
    [
        convolution_call(_IMAGE, 4, (3, 2)),
        convolution_call((2, 6, 19), 4, (3,), 2, 1, groups=2),
        convolution_call((1, 17, 5, 6), 18, (3, 3), 2, 1, extra=1),
    ],
    [
        *(convolution_call((1, channels, 5, 6), 3, (3, 3), pad=1, bias=False) for channels in (1, 15, 16, 17, 33, 129)),
        *(convolution_call((1, 3, 5, 6), channels, (1, 1)) for channels in (1, 16, 17, 129)),
        *(convolution_call((1, 2, 3, width), 2, (2, 3), pad=1) for width in (15, 16, 17, 127, 128, 129, 257)),
        *(
            convolution_call(_IMAGE, 4, (3, 2), *each)
            for each in (((2, 3),), (5,), (1, (2, 0)), (1, (0, 2, 3, 1)), (2, 3, (2, 3)))
        ),
        *(
            convolution_call((2, 6, 7, 9), channels, (3, 3), groups=groups)
            for channels, groups in ((6, 6), (12, 6), (9, 3))
        ),
        *(
            convolution_call(_IMAGE, 4, (7, 9)),
            convolution_call((2, 3, 1, 1), 4, (1, 1)),
            convolution_call((0, 3, 7, 9), 4, (3, 2)),
        ),
        # Some windows lie wholly in the padding.
        convolution_call((3, 7, 1, 15), 7, (2, 3), pad=(9, 1), groups=7),
        *(
            convolution_call((2, 3, 19), 4, (3,), gap=4),
            convolution_call((2, 3, 19), 4, (3,), 3, 1, extra=2, bias=False),
        ),
        *(
            convolution_call((2, 3, 4, 5, 6), 4, (2, 3, 2)),
            convolution_call((1, 4, 5, 5, 7), 6, (3, 2, 3), (2, 1, 3), 1, groups=2),
        ),
        *(
            convolution_call((1, 3, 3, 4, 5), 2, (2, 2, 3), 2, extra=(1, 0, 1)),
            convolution_call((2, 4, 5, 6), 6, (3, 2), 1, 1, 2, extra=0, groups=2),
        ),
    ],
    [
        convolution_call((1, 3, 64, 67), 16, (7, 7), 2, 3, bias=False),
        convolution_call((2, 259, 7, 7), 67, (3, 3), pad=1),
        convolution_call((49, 2, 4099), 2, (4,)),
    ],
    [
        convolution_call((8, 64, 56, 56), 64, (3, 3), pad=1, bias=False),
        convolution_call((1, 3, 224, 224), 96, (16, 16), 16),
    ],
)
_WRONG = [
    *(convolution_call(_IMAGE, 4, (3, 2), *each) for each in ((0,), (1, -1), (1, 0, 0), ((1,),), (1, (0, 0, 0)))),
    *(
        convolution_call(_IMAGE, 4, (8, 2)),
        convolution_call(_IMAGE, 4, (3, 2), groups=2),
        convolution_call(_IMAGE, 4, (3, 2), 2, extra=2),
    ),
]
_BACKWARD = _CALLS.each(
    lambda x, weight, bias, *rest: ((due := convolved_shape(x, weight, *rest)), x, weight, due[1:2], *rest)
)._replace(wrong=[((2, 4, 5, 8), x, weight, (4,), *rest) for x, weight, _, *rest in _WRONG])

OPERATORS = (
    Operator(
        ("Convolution",),
        convolution,
        torch_convolution,
        arithmetic(*[_X] * 9, _MODES),
        family=OnCubes(
            "convolution",
            _forward_shape,
            _CALLS._replace(wrong=_WRONG),
            (0, 1),
            counted=_operations,
            kernels=_forward_kernels,
        ),
    ),
    Operator(
        ("ConvolutionBackward",),
        gradients,
        _torch_gradients,
        arithmetic(*[_X] * 10, _MASKS, _MODES),
        family=OnCubes(
            "convolution",
            _gradient_shapes,
            _BACKWARD,
            (0, 1, 2),
            counted=_gradient_operations,
            kernels=_gradient_kernels,
        ),
    ),
)
