"""Losses between a prediction and its target, and their gradients."""

from collections.abc import Callable
from typing import Any

import numpy as np

from aclnn_cts.cases.families.axes import LENGTHS, RANK_8, ROW_COUNTS
from aclnn_cts.cases.families.described import Calls, Described, need, stated
from aclnn_cts.cases.families.traits import Input
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.cases.specs.promotion import broadcast
from aclnn_cts.oracles.operators.answers import Sum, summed, with_narrow_steps
from aclnn_cts.oracles.operators.definition import (
    Dtypes,
    LeftOpen,
    Operator,
    Partial,
    arithmetic,
    coefficient,
    torch_gradients,
)
from aclnn_cts.oracles.operators.moving.places import INDEX, any_indices, within

_X = Input()
_NONE, _MEAN, _SUM = range(3)
_REDUCTIONS = coefficient(_MEAN, _NONE, _SUM, 3)
_WEIGHTS, _IGNORED = Input(domain=(0.25, 3)), coefficient(-100, 0, 2)


def _reduced(losses: Array, reduction: int, compute: str, divisor: float | None = None) -> Sum | Array:
    """Each element's loss may be rounded before the sum."""
    if reduction == _NONE:
        return losses
    total = summed(losses, tuple(range(losses.ndim)))
    total = total._replace(length=total.length + 4)
    narrow = with_narrow_steps(total, 3, total.size, compute)
    total = total if total.whole and np.abs(losses).max(initial=0) <= 256 else narrow._replace(whole=False)
    count = np.float64(losses.size if divisor is None else divisor)
    return total.followed_by(lambda each: each / count) if reduction == _MEAN else total


def _squared(x: Array, target: Array, reduction: int, *, dtypes: Dtypes) -> Sum | Array:
    return _reduced((x - target) ** 2, reduction, dtypes.compute)


def _absolute(x: Array, target: Array, reduction: int, *, dtypes: Dtypes) -> Sum | Array:
    return _reduced(np.abs(x - target), reduction, dtypes.compute)


def _smooth(x: Array, target: Array, reduction: int, beta: float, *, dtypes: Dtypes) -> Sum | Array:
    gap = np.abs(x - target)
    return _reduced(np.where(gap < beta, gap * gap / np.float64(2 * beta), gap - beta / 2), reduction, dtypes.compute)


def _squared_gradient(grad: Array, x: Array, target: Array, reduction: int) -> Array:
    return np.asarray(grad * (x - target) * 2 / (x.size if reduction == _MEAN else 1))


def _common_shape(*tensors: Tensor) -> Shape:
    shape = broadcast(tuple(tensor.shape for tensor in tensors))
    need(shape is not None, "the inputs do not broadcast")
    return shape or ()


def _loss_shape(x: Tensor, target: Tensor, reduction: int) -> Shape:
    shape = _common_shape(x, target)
    need(reduction in (_NONE, _MEAN, _SUM), "reduction is not listed")
    return () if reduction else shape


def _smooth_shape(x: Tensor, target: Tensor, reduction: int, beta: float) -> Shape:
    need(beta >= 0, "beta is negative")
    return _loss_shape(x, target, reduction) or (1,)


def _torch_loss(name: str) -> Callable[..., Any]:
    def torch(t: Any, x: Any, target: Any, reduction: int, *beta: float) -> Any:
        dtype = t.promote_types(x.dtype, target.dtype)
        pair = t.broadcast_tensors(*(each.to(dtype).to(t.promote_types(dtype, t.float32)) for each in (x, target)))
        losses = getattr(t.ops.aten, name)(*pair, reduction, *beta)
        return losses if dtype.is_floating_point else losses.long()

    return torch


def _torch_squared_gradient(t: Any, grad: Any, x: Any, target: Any, reduction: int) -> Any:
    grad, wide, target = (each.float() for each in t.broadcast_tensors(grad, x, target))
    gradient = torch_gradients(t, lambda each: t.nn.functional.mse_loss(each, target, reduction="none"), grad, wide)[0]
    return gradient / x.numel() if reduction == _MEAN else gradient


_PAIRS = Calls(
    [((3, 5), (3, 5)), ((3, 67), (67,)), ((2, 3, 4, 19),) * 2],
    [*(((length,),) * 2 for length in (1, *LENGTHS)), ((3, 1), (1, 5)), ((3, 5), (1,)), ((0, 3),) * 2, (RANK_8,) * 2],
    [((70001,),) * 2, ((257, 259), (257, 1))],
    [((1025, 2049),) * 2],
    [((3, 5), (3, 4))],
)


def _classes_shape(x: Tensor, labels: Tensor, weight: Tensor, reduction: int) -> Shape:
    need(len(x.shape) in (1, 2) and weight.shape == x.shape[-1:], "self is not N by C, or weight is not of C")
    need(labels.size == max(x.shape[:-1], default=1), "target does not have a label for each row")
    stated(labels.shape == x.shape[:-1] and x.size)
    return x.shape[:-1] if reduction == _NONE and len(x.shape) == 2 else (1,)


def _weights(labels: Array, weight: Array, ignored: int) -> tuple[Array, Array]:
    """The class of each row, and its weight."""
    counts = labels.reshape(-1).astype(np.int64) != ignored
    classes = within(np.where(counts, labels.reshape(-1), 0), weight.size)
    return classes, np.where(counts, weight[classes], 0)


def _likelihood(x: Array, labels: Array, weight: Array, reduction: int, ignored: int, *, dtypes: Dtypes) -> Any:
    classes, weights = _weights(labels, weight, ignored)
    losses = -weights * x.reshape(classes.size, -1)[np.arange(classes.size), classes]
    if not np.isfinite(losses).all():
        raise LeftOpen("a loss is not finite, though it may be that of an ignored row")
    if reduction == _NONE:
        return losses, None
    total = _reduced(losses, reduction, dtypes.compute, weights.sum())
    return total, summed(weights, (0,))


def _likelihood_gradient(grad: Array, x: Array, labels: Array, weight: Array, *rest: Any) -> Partial:
    reduction, ignored, total = rest
    classes, weights = _weights(labels, weight, ignored)
    factors = -grad.reshape(-1) * weights / (total.item() if reduction == _MEAN else 1)
    hot = classes[:, None] == np.arange(weight.size)
    return Partial(np.where(hot, factors[:, None], 0), np.broadcast_to(~np.isfinite(factors)[:, None], hot.shape))


def _likelihood_gradient_shape(grad: Tensor, x: Tensor, labels: Tensor, weight: Tensor, *rest: Any) -> Shape:
    due = _classes_shape(x, labels, weight, rest[0])
    need(len(grad.shape) < 2 and grad.size == due[0], "gradOutput lacks the shape of the loss")
    need(rest[2].size == 1, "totalWeight is not one number")
    return x.shape


def _torch_likelihood_gradient(t: Any, grad: Any, x: Any, labels: Any, weight: Any, *rest: Any) -> Any:
    reduction, ignored, total = rest
    grad = grad.float() if reduction == _NONE and x.dim() == 2 else grad.float().reshape(())
    total = total.float().reshape(())
    return t.ops.aten.nll_loss_backward(grad, x.float(), labels.long(), weight.float(), reduction, ignored, total)


_CLASSES = Calls(
    [(5, 3), (3, 67), (19, 16)],
    [*((3, length) for length in (1, *LENGTHS)), *((rows, 5) for rows in (1, *ROW_COUNTS)), (7,)],
    [(4099, 17), (3, 16385)],
    [(16, 151936)],
).each(lambda *x: (x, x[:-1], x[-1:]))
_CLASS_GRADIENTS = Calls(
    *(
        [
            ((x[:-1] if turn % 3 == 1 else ()) or (1,), x, labels, weight, (_MEAN, _NONE, _SUM)[turn % 3], ..., (1,))
            for turn, (x, labels, weight) in enumerate(calls)
        ]
        for calls in _CLASSES
    )
)


def _loss(name: str, reference: Any, torch: str, shapes: Any = _loss_shape, *more: Input) -> Operator:
    family = Described("loss", shapes, _PAIRS, (0, 1))
    return Operator((name,), reference, _torch_loss(torch), arithmetic(_X, _X, _REDUCTIONS, *more), family=family)


OPERATORS = (
    _loss("MseLoss", _squared, "mse_loss"),
    _loss("L1Loss", _absolute, "l1_loss"),
    _loss("SmoothL1Loss", _smooth, "smooth_l1_loss", _smooth_shape, coefficient(1, 2.5, 0, -1)),
    Operator(
        ("MseLossBackward",),
        _squared_gradient,
        _torch_squared_gradient,
        arithmetic(_X, _X, _X, _REDUCTIONS),
        family=Described(
            "loss",
            lambda *inputs: _common_shape(*inputs[:3]),
            _PAIRS.each(lambda x, target: (x if len(x) % 2 == 0 else (1,), x, target)),
        ),
    ),
    Operator(
        ("NLLLoss",),
        _likelihood,
        lambda t, x, labels, weight, *rest: t.ops.aten.nll_loss_forward(
            x.float(), labels.long(), weight.float(), *rest
        ),
        arithmetic(_X, INDEX, _WEIGHTS, _REDUCTIONS, _IGNORED),
        family=Described(
            "loss",
            lambda *inputs: (_classes_shape(*inputs[:4]), (1,)),
            _CLASSES._replace(wrong=[((5, 3), (4,), (3,)), ((5, 3), (5,), (2,))]),
            fills={1: lambda to, x, *_: any_indices(to, x.shape[-1])},
        ),
    ),
    Operator(
        ("NLLLossBackward",),
        _likelihood_gradient,
        _torch_likelihood_gradient,
        arithmetic(_X, _X, INDEX, _WEIGHTS, _X, _IGNORED, _WEIGHTS),
        family=Described(
            "loss",
            _likelihood_gradient_shape,
            _CLASS_GRADIENTS,
            fills={2: lambda to, _, x, *rest: any_indices(to, x.shape[-1])},
        ),
    ),
)
