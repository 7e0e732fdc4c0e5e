"""What losses share: the error of each element's loss, and the mean or sum of them."""

from collections.abc import Callable
from functools import reduce
from math import prod
from typing import Any

import numpy as np

from aclnn_cts.cases.families.axes import LENGTHS, RANK_8
from aclnn_cts.cases.families.described import Calls, need, stated
from aclnn_cts.cases.families.traits import Input
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.cases.specs.promotion import broadcast
from aclnn_cts.oracles.operators.answers import Sum, summed, with_narrow_steps
from aclnn_cts.oracles.operators.definition import coefficient, either, torch_gradients

NONE, MEAN, SUM = range(3)
OPERAND, WEIGHTS, REDUCTIONS = Input(), Input(domain=(0.25, 3)), coefficient(MEAN, NONE, SUM, 3)
_STEPS, _NARROW_STEPS = 8, 3

# A prediction and its target.
PAIRS = Calls(
    [((3, 5), (3, 5)), ((3, 67), (67,)), ((2, 3, 4, 19),) * 2],
    [*(((length,),) * 2 for length in (1, *LENGTHS)), ((3, 1), (1, 5)), ((3, 5), (1,)), ((0, 3),) * 2, (RANK_8,) * 2],
    [((70001,),) * 2, ((257, 259), (257, 1))],
    [((1025, 2049),) * 2],
    [((3, 5), (3, 4))],
)


def gradient_for(x: Shape) -> Shape:
    """One for each element, or one for all."""
    return x if len(x) % 2 == 0 else (1,)


NOT_EMPTY = PAIRS.each(lambda x, target: (x, target) if all(x) else None)
GRADIENTS = PAIRS.each(lambda x, target: (gradient_for(x), x, target))


def common_shape(*tensors: Tensor) -> Shape:
    shape = broadcast(tuple(tensor.shape for tensor in tensors))
    need(shape is not None, "the inputs do not broadcast")
    return shape or ()


def need_listed(reduction: int) -> None:
    need(reduction in (NONE, MEAN, SUM), "reduction is not listed")


def loss_shape(x: Tensor, target: Tensor, reduction: int) -> Shape:
    shape = common_shape(x, target)
    need_listed(reduction)
    return () if reduction else shape


def gradient_shape(grad: Tensor, x: Tensor, target: Tensor, reduction: int) -> Shape:
    shape = common_shape(grad, x, target)
    need_listed(reduction)
    stated(reduction != MEAN or prod(shape) == prod(common_shape(x, target)))  # else the mean has two counts
    return shape


def infinite(*inputs: Array) -> Array:
    """There, equal arrangements of a formula give different results."""
    return np.asarray(reduce(np.logical_or, map(np.isinf, inputs)))


def computed(values: Array, size: Array, compute: str, open_: Array, roundings: Array | float = 0) -> Sum:
    """Each takes a few steps, and some more `roundings`, on numbers of at most `size`."""
    values, size, open_ = np.broadcast_arrays(values, size, open_)
    return with_narrow_steps(Sum(values, size, _STEPS + roundings, open=open_), _NARROW_STEPS, size, compute)


def scaled(slopes: Sum, grad: Array, reduction: int) -> Sum:
    """The gradient of a loss, from that of each element's."""
    values, size = np.broadcast_arrays(slopes.values * grad, slopes.size * np.abs(grad))
    count = values.size if reduction == MEAN else 1
    return slopes._replace(values=values / count, size=size / count, open=either(slopes.open, np.isinf(grad)))


def reduced(
    losses: Array | Sum, reduction: int, compute: str, divisor: float | None = None, axes: Shape | None = None
) -> Sum | Array:
    """Each element's loss may be rounded before the sum."""
    if reduction == NONE:
        return losses
    values = losses.values if isinstance(losses, Sum) else losses
    axes = tuple(range(values.ndim)) if axes is None else axes
    total = summed(values, axes)
    count = np.float64(total.length if divisor is None else divisor)
    if isinstance(losses, Sum):
        size, unsettled = losses.size.sum(axes, keepdims=True), losses.open is not None and losses.open.any()
        # A divisor is a sum as long as this one.
        length = total.length * (1 if divisor is None else 2) + np.max(losses.length, initial=0)
        total = with_narrow_steps(Sum(total.values, size, length, open=np.array(unsettled)), 1, size, compute)
    else:
        total = total._replace(length=total.length + 4)
        if not total.whole or np.abs(values).max(initial=0) > 256:
            total = with_narrow_steps(total, _NARROW_STEPS, total.size, compute)._replace(whole=False)
    return total if reduction == SUM else total.followed_by(lambda each: each / count)


def torch_floats(t: Any, *inputs: Any) -> list[Any]:
    """The tensors among them as FLOAT, in one shape."""
    shape = t.broadcast_shapes(*(each.shape for each in inputs if t.is_tensor(each)))
    return [each.float().expand(shape).contiguous() if t.is_tensor(each) else each for each in inputs]


def torch_slopes(loss: Callable[..., Any], position: int = 0) -> Callable[..., Any]:
    """By autograd, for an elementwise `loss` of torch and the inputs, with respect to one of these."""

    def gradient(t: Any, *inputs: Any) -> Any:
        grad, *rest = torch_floats(t, *inputs)

        def total(leaf: Any) -> Any:
            return loss(t, *rest[:position], leaf, *rest[position + 1 :]).sum()

        return grad * torch_gradients(t, total, t.ones(()), rest[position])[0]

    return gradient
