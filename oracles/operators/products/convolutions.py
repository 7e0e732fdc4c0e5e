"""The depthwise convolution and that over time, batch and channels, as cases of the general one."""

from functools import partial
from typing import Any

from aclnn_cts.cases.families.described import Calls, need
from aclnn_cts.cases.families.matmul import OnCubes
from aclnn_cts.cases.families.traits import Input
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import Sum
from aclnn_cts.oracles.operators.definition import Dtypes, Operator, arithmetic, coefficient, torch_gradients
from aclnn_cts.oracles.operators.layers.convolution import convolution, convolved_shape, gradients
from aclnn_cts.oracles.operators.products.parts import moved

_X, _MODES = Input(), coefficient(1, 0, 2, 3)
_MOST_STRIDE, _MOST_PADDING, _MOST_DILATION = 63, 255, 255


def _depthwise_shape(x: Tensor, weight: Tensor, kernel: Shape, bias: Tensor | None, *window: Any) -> Shape:
    stride, padding, dilation, _ = window
    need(kernel == weight.shape[2:], "kernelSize is not that of weight")
    need(len(padding) == 2 and max(padding) <= _MOST_PADDING, "padding is not two numbers up to 255")
    need(max(stride, default=0) <= _MOST_STRIDE, "a stride is above 63")
    need(max(dilation, default=0) <= _MOST_DILATION, "a dilation is above 255")
    need(bias is None or bias.shape == weight.shape[:1], "bias does not have a value for each output channel")
    need(weight.size, "weight is empty")
    return convolved_shape(x.shape, weight.shape, stride, padding, dilation, False, (), x.shape[1])


def _depthwise(x: Array, weight: Array, kernel: Shape, bias: Array | None, *window: Any, dtypes: Dtypes) -> Sum:
    return convolution(x, weight, bias, *window[:3], False, (), x.shape[1], window[3], dtypes=dtypes)


def _torch_depthwise(t: Any, x: Any, weight: Any, kernel: Shape, bias: Any, *window: Any) -> Any:
    bias = None if bias is None else bias.float()
    return t.conv2d(x.float(), weight.float(), bias, *window[:3], groups=x.shape[1])


def _depthwise_call(x: Shape, kernel: Shape, times: int = 1, *window: Shape) -> tuple[Any, ...]:
    """`window` is the stride, the padding and the dilation, or the first of them."""
    channels = x[1] * times
    return x, (channels, 1, *kernel), kernel, (channels,), *window, *((1, 1), (0, 0), (1, 1))[len(window) :]


_IMAGE = (2, 3, 7, 9)
_DEPTHWISE = Calls(
    [_depthwise_call(_IMAGE, (3, 2)), _depthwise_call((1, 17, 6, 7), (3, 3), 2, (2, 1), (1, 2))],
    [
        *(_depthwise_call((1, channels, 5, 6), (3, 3)) for channels in (1, 15, 16, 33, 129)),
        *(_depthwise_call((1, 2, 3, width), (2, 3), 1, (1, 1), (1, 1)) for width in (15, 16, 17, 127, 128, 129, 257)),
        *(_depthwise_call(_IMAGE, (1, 1), 17), _depthwise_call(_IMAGE, (6, 8)), _depthwise_call((0, 3, 7, 9), (3, 2))),
        _depthwise_call(_IMAGE, (3, 2), 1, (2, 3), (3, 0), (2, 3)),
        _depthwise_call((1, 2, 3, 130), (2, 2), 1, (1, 63)),
        # Most windows lie wholly in the padding.
        _depthwise_call((3, 7, 2, 15), (1, 3), 1, (1, 1), (243, 1)),
    ],
    [_depthwise_call((2, 67, 28, 29), (3, 3), 1, (2, 2), (1, 1)), _depthwise_call((1, 259, 9, 9), (7, 7))],
    [_depthwise_call((8, 96, 56, 56), (7, 7), 1, (1, 1), (3, 3))],
    [
        *(_depthwise_call(_IMAGE, (3, 2), 1, *each) for each in ([(0, 1)], [(64, 1)], [(1,)], [(1, 1), (256, 0)])),
        *((_IMAGE, weight, (3, 2), weight[:1], (1, 1), (0, 0), (1, 1)) for weight in ((4, 1, 3, 2), (3, 1, 2, 3))),
    ],
)


def _tbc_shape(x: Tensor, weight: Tensor, bias: Tensor, pad: int, *_: object) -> Shape:
    """By the formulas. The pages' tables name the axes in the order of the general convolution, unlike their text."""
    need(len(x.shape) == len(weight.shape) == 3, "input and weight do not both have 3 axes")
    need(bias.shape == weight.shape[2:], "bias does not have a value for each output channel")
    need(pad <= _MOST_PADDING, "pad is above 255")
    steps, batch, channels = x.shape
    batch, channels, steps = convolved_shape((batch, channels, steps), weight.shape[::-1], (1,), (pad,), *_PLAIN)
    return steps, batch, channels


def _tbc_gradient_shapes(grad: Tensor, x: Tensor, weight: Tensor, bias: Tensor, *rest: int) -> tuple[Shape, ...]:
    need(grad.shape == _tbc_shape(x, weight, bias, *rest), "self lacks the shape of the convolution")
    return x.shape, weight.shape, bias.shape


_PLAIN = ((1,), False, (0,), 1)  # no dilation, not transposed, one group


def _time_last(x: Array) -> Array:
    return x.transpose(1, 2, 0)


def _time_first(x: Array) -> Array:
    return x.transpose(2, 0, 1)


def _tbc(x: Array, weight: Array, bias: Array, pad: int, mode: int, *, dtypes: Dtypes) -> Sum:
    return moved(convolution(_time_last(x), weight.T, bias, (1,), (pad,), *_PLAIN, mode, dtypes=dtypes), _time_first)


def _tbc_gradients(grad: Array, x: Array, weight: Array, bias: Array, pad: int, mode: int, *, dtypes: Dtypes) -> Any:
    tensors = _time_last(grad), _time_last(x), weight.T
    by_x, by_weight, by_bias = gradients(*tensors, bias.shape, (1,), (pad,), *_PLAIN, [True] * 3, mode, dtypes=dtypes)
    return by_x and moved(by_x, _time_first), by_weight and moved(by_weight, lambda each: each.T), by_bias


def _torch_tbc(t: Any, x: Any, weight: Any, bias: Any, pad: int, mode: int = 0) -> Any:
    return t.conv_tbc(*(each.float().contiguous() for each in (x, weight, bias)), pad)


def _torch_tbc_gradients(t: Any, grad: Any, x: Any, weight: Any, bias: Any, pad: int, mode: int) -> Any:
    return torch_gradients(t, partial(_torch_tbc, t, pad=pad), grad.contiguous(), x, weight, bias)


# Steps, batch, input channels, kernel, output channels and padding.
_TBC = Calls(
    [(7, 2, 3, 3, 4, 1), (19, 3, 17, 2, 18, 0)],
    [
        *((steps, 1, 2, 3, 2, 1) for steps in (1, 15, 16, 17, 127, 128, 129, 257)),
        *((5, 2, channels, 2, 3, 0) for channels in (1, 16, 33, 129)),
        *((5, 2, 3, 1, channels, 0) for channels in (1, 16, 129)),
        *((7, 2, 3, 7, 4, 0), (7, 2, 3, 2, 4, 9), (2, 1, 2, 3, 2, 255), (7, 49, 3, 3, 4, 2)),
    ],
    [(1025, 3, 5, 5, 7, 2), (33, 4, 259, 3, 67, 1)],
    [(512, 16, 256, 3, 512, 1)],
    [(7, 2, 3, 3, 4, -1), (7, 2, 3, 3, 4, 256), (2, 2, 3, 5, 4, 1)],
)
_FORWARD = _TBC.each(lambda steps, batch, x, kernel, y, pad: ((steps, batch, x), (kernel, x, y), (y,), pad))
_BACKWARD = _FORWARD.each(
    lambda x, weight, bias, pad: ((max(x[0] + 2 * pad - weight[0] + 1, 1), x[1], *bias), x, weight, bias, pad)
)

OPERATORS = (
    Operator(
        ("ConvDepthwise2d",),
        _depthwise,
        _torch_depthwise,
        arithmetic(*[_X] * 7, _MODES),
        family=OnCubes("convolution", _depthwise_shape, _DEPTHWISE, (0, 1)),
    ),
    Operator(
        ("ConvTbc",),
        _tbc,
        _torch_tbc,
        arithmetic(*[_X] * 4, _MODES),
        family=OnCubes("convolution", _tbc_shape, _FORWARD, (0, 1)),
    ),
    Operator(
        ("ConvTbcBackward",),
        _tbc_gradients,
        _torch_tbc_gradients,
        arithmetic(*[_X] * 5, _MODES),
        family=OnCubes("convolution", _tbc_gradient_shapes, _BACKWARD, (0, 1, 2)),
    ),
)
