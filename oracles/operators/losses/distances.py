"""Losses that measure the distance from a prediction to its target."""

from collections.abc import Callable
from typing import Any

import numpy as np

from aclnn_cts.cases.families.axes import LENGTHS
from aclnn_cts.cases.families.described import Calls, Described, need, stated
from aclnn_cts.cases.families.traits import Input
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import Sum
from aclnn_cts.oracles.operators.definition import Dtypes, Operator, arithmetic, coefficient, composed, torch_gradients
from aclnn_cts.oracles.operators.losses.reduction import (
    GRADIENTS,
    MEAN,
    NONE,
    NOT_EMPTY,
    OPERAND,
    PAIRS,
    REDUCTIONS,
    common_shape,
    computed,
    gradient_shape,
    loss_shape,
    need_listed,
    reduced,
    scaled,
    torch_floats,
    torch_slopes,
)
from aclnn_cts.oracles.operators.moving.places import INDEX, added, any_indices, numbered, within

_BETAS = coefficient(1, 2.5, 0, -1)


def _squared(x: Array, target: Array, reduction: int, *, dtypes: Dtypes) -> Sum | Array:
    return reduced((x - target) ** 2, reduction, dtypes.compute)


def _absolute(x: Array, target: Array, reduction: int, *, dtypes: Dtypes) -> Sum | Array:
    return reduced(np.abs(x - target), reduction, dtypes.compute)


def _smooth(x: Array, target: Array, reduction: int, beta: float, *, dtypes: Dtypes) -> Sum | Array:
    gap = np.abs(x - target)
    return reduced(np.where(gap < beta, gap * gap / np.float64(2 * beta), gap - beta / 2), reduction, dtypes.compute)


def _squared_gradient(grad: Array, x: Array, target: Array, reduction: int) -> Array:
    return np.asarray(grad * (x - target) * 2 / (x.size if reduction == MEAN else 1))


def _smooth_gradient(grad: Array, x: Array, target: Array, reduction: int, beta: float = 0, *, dtypes: Dtypes) -> Sum:
    """Without `beta` the loss is the absolute one, which has no slope at a tie."""
    gap = x - target
    slopes = np.where(np.abs(gap) < beta, gap / np.float64(beta), np.sign(gap))
    return scaled(
        computed(slopes, np.abs(slopes), dtypes.compute, np.isnan(gap) | ((gap == 0) & (beta == 0))), grad, reduction
    )


def _smooth_shape(x: Tensor, target: Tensor, reduction: int, beta: float) -> Shape:
    need(beta >= 0, "beta is negative")
    return loss_shape(x, target, reduction) or (1,)


def _smooth_gradient_shape(grad: Tensor, x: Tensor, target: Tensor, reduction: int, beta: float) -> Shape:
    need(beta >= 0, "beta is negative")
    return gradient_shape(grad, x, target, reduction)


def _first_axis_shape(x: Tensor, target: Tensor, reduction: int) -> Shape:
    shape = common_shape(x, target)
    need_listed(reduction)
    stated(reduction == NONE or shape[0])
    return shape[reduction != NONE :]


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
    return gradient / x.numel() if reduction == MEAN else gradient


@composed
def _torch_first_axis(t: Any, x: Any, target: Any, reduction: int) -> Any:
    losses = t.nn.functional.mse_loss(*torch_floats(t, x, target), reduction="none")
    return losses if reduction == NONE else losses.mean(0) if reduction == MEAN else losses.sum(0)


def _chamfer(first: Array, second: Array, *rest: Array, dtypes: Dtypes) -> tuple[Sum, Sum]:
    """Each point is pulled towards its nearest one in the other set, and that one towards it."""
    points, nearest, grads = np.stack([first, second]), within(np.stack(rest[:2]), first.shape[1]), np.stack(rest[2:])
    own = numbered(points)
    others = np.take_along_axis(own[::-1], nearest[..., None], 2)
    pulls = 2 * grads[..., None] * (points - points.ravel()[others])
    places, terms = np.stack([own, others]), np.stack([pulls, -pulls])
    one, other = (
        added(np.zeros(first.shape), places[mine] - start, terms[mine], dtypes.compute)
        for start, mine in ((0, places < first.size), (first.size, places >= first.size))
    )
    return one, other


def _chamfer_shapes(first: Tensor, second: Tensor, *rest: Tensor) -> tuple[Shape, Shape]:
    need(first.shape[2:] == second.shape[2:] == (2,), "a point does not have two coordinates")
    need(first.shape[0] == second.shape[0], "xyz1 and xyz2 differ in batch")
    stated(first.shape == second.shape)  # the page lets xyz2 have another length, but not its indices and gradients
    need(all(each.shape == first.shape[:2] for each in rest), "an index or a gradient is not one for each point")
    return first.shape, second.shape


@composed
def _torch_chamfer(t: Any, first: Any, second: Any, *rest: Any) -> Any:
    def distances(*sets: Any) -> Any:
        nearest = (
            other.gather(1, at.long()[..., None].expand(-1, -1, 2)) for other, at in zip(sets[::-1], rest, strict=False)
        )
        return t.stack([(own - other).square().sum(-1) for own, other in zip(sets, nearest, strict=True)])

    return torch_gradients(t, distances, t.stack([each.float() for each in rest[2:]]), first, second)


_POINTS = Calls(
    [(2, 5), (3, 67), (1, 16)],
    [*((2, length) for length in (1, *LENGTHS)), (49, 3)],
    [(2, 4099), (131, 67)],
    [(16, 16385)],
).each(lambda *sets: ((*sets, 2),) * 2 + (sets,) * 4)


def _loss(name: str, reference: Any, torch: Any, shapes: Any = loss_shape, *more: Input) -> Operator:
    family = Described("loss", shapes, PAIRS, (0, 1))
    return Operator((name,), reference, torch, arithmetic(OPERAND, OPERAND, REDUCTIONS, *more), family=family)


def _gradient(name: str, loss: str, shapes: Any, *more: Input) -> Operator:
    return Operator(
        (name,),
        _smooth_gradient,
        torch_slopes(_torch_loss(loss)),
        arithmetic(OPERAND, OPERAND, OPERAND, REDUCTIONS, *more),
        family=Described("loss", shapes, GRADIENTS, (0, 1, 2)),
    )


OPERATORS = (
    _loss("MseLoss", _squared, _torch_loss("mse_loss")),
    _loss("L1Loss", _absolute, _torch_loss("l1_loss")),
    _loss("SmoothL1Loss", _smooth, _torch_loss("smooth_l1_loss"), _smooth_shape, _BETAS),
    Operator(
        ("MseLossOut",),
        lambda x, target, reduction, *, dtypes: reduced((x - target) ** 2, reduction, dtypes.compute, axes=(0,)),
        _torch_first_axis,
        arithmetic(OPERAND, OPERAND, REDUCTIONS),
        family=Described("loss", _first_axis_shape, NOT_EMPTY, (0, 1), checks_output=False),
    ),
    Operator(
        ("MseLossBackward",),
        _squared_gradient,
        _torch_squared_gradient,
        arithmetic(OPERAND, OPERAND, OPERAND, REDUCTIONS),
        family=Described("loss", lambda *inputs: common_shape(*inputs[:3]), GRADIENTS),
    ),
    _gradient("L1LossBackward", "l1_loss", gradient_shape),
    _gradient("SmoothL1LossBackward", "smooth_l1_loss", _smooth_gradient_shape, _BETAS),
    Operator(
        ("ChamferDistanceBackward",),
        _chamfer,
        _torch_chamfer,
        arithmetic(OPERAND, OPERAND, INDEX, INDEX),
        family=Described(
            "loss",
            _chamfer_shapes,
            _POINTS._replace(wrong=[((2, 5, 3),) * 2 + ((2, 5),) * 4]),
            (0, 1, 4, 5),
            dict.fromkeys((2, 3), lambda filling, points, *_: any_indices(filling, points.shape[1])),
        ),
    ),
)
