"""The Kullback-Leibler divergence of a target from logarithms of probabilities."""

from collections.abc import Callable
from functools import partial
from math import nan
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import Described, need, stated
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.families.traits import Input
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.convert import convert
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import Sum
from aclnn_cts.oracles.operators.definition import Dtypes, Operator, arithmetic, coefficient
from aclnn_cts.oracles.operators.losses.reduction import (
    MEAN,
    NONE,
    NOT_EMPTY,
    OPERAND,
    SUM,
    common_shape,
    computed,
    gradient_for,
    infinite,
    reduced,
    scaled,
    torch_slopes,
)

_BATCH_MEAN = 3
_TARGETS, _REDUCTIONS = Input(domain=(2**-7, 2)), coefficient(MEAN, NONE, SUM, _BATCH_MEAN)


def _targets(filling: Filling, *inputs: Any) -> Array:
    return convert(filling.ordinary, "DOUBLE") * 2 - 4 if inputs[-1] else filling.ordinary


def _both_forms(target: Array, logged: bool) -> tuple[Array, Array]:
    """The target, and its logarithm."""
    return (np.exp(target), target) if logged else (target, np.log(target))


def _divergence(
    x: Array, target: Array, reduction: int, logged: bool, *, at_zero: float = nan, dtypes: Dtypes
) -> Sum | Array:
    shares, logs = _both_forms(target, logged)
    logs = logs if logged else np.where(target == 0, at_zero, logs)
    size = np.abs(shares) * (np.abs(logs) + np.abs(x))
    losses = computed(shares * (logs - x), size, dtypes.compute, infinite(x, target))
    return reduced(losses, reduction, dtypes.compute, x.shape[0] if reduction == _BATCH_MEAN else None)


def _gradient(of_target: bool) -> Callable[..., Sum]:
    def reference(grad: Array, x: Array, target: Array, reduction: int, logged: bool, *, dtypes: Dtypes) -> Sum:
        shares, logs = _both_forms(target, logged)
        factor = shares if logged else 1
        slopes, size = (
            (factor * (logs - x + 1), factor * (np.abs(logs) + np.abs(x) + 1))
            if of_target
            else (-shares, np.abs(shares))
        )
        # Where the loss is not finite, it has no slope.
        each = computed(slopes, size, dtypes.compute, ~np.isfinite(logs - x))
        return scaled(each, grad / x.shape[0] if reduction == _BATCH_MEAN else grad, reduction)

    return reference


def _shape(x: Tensor, target: Tensor, reduction: int, _: bool) -> Shape:
    shape = common_shape(x, target)
    # The formula has a result for every reduction, where the table lists four.
    stated(reduction == NONE or (NONE < reduction <= _BATCH_MEAN and all(shape)))
    stated(reduction != _BATCH_MEAN or x.shape)
    return shape if reduction == NONE else (1,)


def _gradient_shape(of_target: bool, grad: Tensor, x: Tensor, target: Tensor, reduction: int, _: bool) -> Shape:
    shape = common_shape(x, target)
    need(common_shape(grad, x, target) == shape, "gradOutput does not broadcast to self or target")
    need(NONE <= reduction <= _BATCH_MEAN, "reduction is not listed")
    # Neither page says how a gradient gets back to a smaller shape, nor whose first axis is then the batch.
    stated((target if of_target else x).shape == shape and (reduction != _BATCH_MEAN or x.shape[0] == shape[0]))
    return shape


def _torch(t: Any, x: Any, target: Any, reduction: int, logged: bool) -> Any:
    loss = t.ops.aten.kl_div(x.float(), target.float(), min(reduction, SUM), log_target=logged)
    return loss / len(x) if reduction == _BATCH_MEAN else loss


def _backward(name: str, of_target: bool) -> Operator:
    def call(x: Shape, target: Shape) -> tuple[Shape, ...] | None:
        return None if x[-1] < target[-1] else (gradient_for(x), *((target, x) if of_target else (x, target)))

    return Operator(
        (name,),
        _gradient(of_target),
        torch_slopes(_torch, of_target),
        arithmetic(OPERAND, OPERAND, _TARGETS, _REDUCTIONS),
        family=Described("loss", partial(_gradient_shape, of_target), NOT_EMPTY.each(call), (0, 1, 2), {2: _targets}),
    )


OPERATORS = (
    Operator(
        ("KlDiv",),
        _divergence,
        _torch,
        arithmetic(OPERAND, _TARGETS, _REDUCTIONS),
        {"nothing-for-zero": lambda *inputs, dtypes: _divergence(*inputs, at_zero=0, dtypes=dtypes)},
        family=Described("loss", _shape, NOT_EMPTY, (0, 1), {1: _targets}),
    ),
    _backward("KlDivBackward", of_target=False),
    _backward("KlDivTargetBackward", of_target=True),
)
