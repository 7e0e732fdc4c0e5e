"""Losses for a choice between two classes."""

from collections.abc import Callable
from math import log
from typing import Any

import numpy as np

from aclnn_cts.cases.data.noise import between
from aclnn_cts.cases.families.described import Calls, Described, need, stated
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.families.traits import Input
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.convert import float_limits
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import Sum
from aclnn_cts.oracles.operators.definition import Dtypes, LeftOpen, Operator, arithmetic
from aclnn_cts.oracles.operators.losses.reduction import (
    GRADIENTS,
    NONE,
    NOT_EMPTY,
    OPERAND,
    REDUCTIONS,
    WEIGHTS,
    computed,
    gradient_for,
    gradient_shape,
    infinite,
    loss_shape,
    need_listed,
    reduced,
    scaled,
    torch_floats,
    torch_slopes,
)

_SIGNS = Input(domain=(-1, 1))
_MARGIN = 2.0**-7  # so that no probability is rounded to 1


def _probabilities(filling: Filling, *_: Any) -> Array:
    return between(_MARGIN, 1 - _MARGIN, filling.chance)


def _labels(filling: Filling, *_: Any) -> Array:
    return np.rint(filling.chance) if filling.recipe == "whole" else filling.chance


def _or_one(weight: Array | None) -> Array:
    return np.ones(()) if weight is None else weight


def _need_probabilities(*inputs: Array) -> None:
    if not all(((each >= 0) & (each <= 1)).all() for each in inputs):
        raise LeftOpen("a probability is not between 0 and 1")


def _entropy(x: Array, target: Array, weight: Array | None, reduction: int, *, dtypes: Dtypes) -> Sum | Array:
    _need_probabilities(x, target)
    weight, losses = _or_one(weight), -target * np.log(x) - (1 - target) * np.log1p(-x)
    # Rounding 1 - x moves its logarithm by as much as it would move 1.
    size, unsettled = np.abs(weight) * (losses + 1), ~np.isfinite(losses) | infinite(weight)
    return reduced(computed(weight * losses, size, dtypes.compute, unsettled), reduction, dtypes.compute)


def _entropy_gradient(
    grad: Array, x: Array, target: Array, weight: Array | None, reduction: int, *, dtypes: Dtypes
) -> Sum:
    _need_probabilities(x, target)
    weight, slopes = _or_one(weight), (x - target) / (x * (1 - x))
    # The page also gives it as a difference of two quotients.
    size = np.abs(weight) * (target / x + (1 - target) / (1 - x))
    return scaled(
        computed(weight * slopes, size, dtypes.compute, ~np.isfinite(slopes) | infinite(weight)), grad, reduction
    )


def _softplus(x: Array) -> Array:
    return np.asarray(np.logaddexp(0, x))


def _with_logits(
    formula: Callable[..., tuple[Array, Array]], compute: str, x: Array, target: Array, *weights: Array | None
) -> Sum:
    """`formula` gives a result before its weight, and the size of its terms."""
    weight, positive = map(_or_one, weights)
    values, size = formula(x, target, positive)
    return computed(weight * values, np.abs(weight) * size, compute, infinite(x, target, weight, positive))


def _logit_losses(x: Array, target: Array, positive: Array) -> tuple[Array, Array]:
    losses = positive * target * _softplus(-x) + (1 - target) * _softplus(x)
    return losses, (np.abs(positive * target) + np.abs(1 - target)) * (np.abs(x) + 1)


def _logit_slopes(x: Array, target: Array, positive: Array) -> tuple[Array, Array]:
    _need_probabilities(target)
    slopes = (1 - target) * np.exp(-_softplus(-x)) - positive * target * np.exp(-_softplus(x))
    return slopes, np.abs(positive * target) + 1


def _target_slopes(x: Array, target: Array, positive: Array) -> tuple[Array, Array]:
    return positive * _softplus(-x) - _softplus(x), (np.abs(positive) + 1) * (np.abs(x) + 1)


def _overflows(x: Array, target: Array, compute: str) -> Array:
    """The page's formula takes an exponential that the compute dtype may not hold."""
    return np.asarray(infinite(x, target) | (-target * x > log(float_limits(compute)[3] / 2)))


def _margin(x: Array, target: Array, reduction: int, *, dtypes: Dtypes) -> Sum | Array:
    losses = _softplus(-target * x)
    each = computed(losses, losses + 1, dtypes.compute, _overflows(x, target, dtypes.compute))
    return reduced(each, reduction, dtypes.compute)


def _margin_gradient(grad: Array, x: Array, target: Array, reduction: int, *, dtypes: Dtypes) -> Sum:
    slopes = -target * np.exp(-_softplus(target * x))
    size = np.abs(slopes) * (1 + np.maximum(target * x, 0))
    return scaled(computed(slopes, size, dtypes.compute, _overflows(x, target, dtypes.compute)), grad, reduction)


def _margin_shape(x: Tensor, target: Tensor, reduction: int) -> Shape:
    shape = loss_shape(x, target, reduction)
    stated(reduction == NONE or (x.size and target.size))
    return shape


def _forward_shape(x: Tensor, target: Tensor, *rest: Any) -> Shape:
    need(target.shape == x.shape, "self and target differ in shape")
    return _margin_shape(x, target, rest[-1]) or (1,)


def _backward_shape(grad: Tensor, x: Tensor, *rest: Any) -> Shape:
    need_listed(rest[-1])
    return x.shape


def _weighted(*kinds: Callable[[Shape], Shape]) -> Calls:
    """Equal shapes and a weight of each kind, of which the first is left out in every other call, and so on."""

    def call(turn: int, x: Shape, target: Shape) -> tuple[Shape | None, ...]:
        return x, target, *(None if turn >> at & 1 else kind(x) for at, kind in enumerate(kinds))

    *right, wrong = NOT_EMPTY
    levels = [[call(turn, x, x) for turn, (x, _) in enumerate(level)] for level in right]
    return Calls(*levels)._replace(wrong=[call(0, *each) for each in wrong])


def _with_gradient(calls: Calls) -> Calls:
    return calls.each(lambda x, *rest: (gradient_for(x), x, *rest))


def _in_torch(name: str) -> Callable[..., Any]:
    return lambda t, *inputs: getattr(t.ops.aten, name)(*torch_floats(t, *inputs))


_TWO_WEIGHTS = _weighted(lambda x: x if len(x) != 4 else (*x[:2], 1, 1), lambda x: x[-1:])


def _logits_backward(name: str, formula: Callable[..., tuple[Array, Array]], position: int) -> Operator:
    return Operator(
        (name,),
        lambda grad, *rest, dtypes: scaled(_with_logits(formula, dtypes.compute, *rest[:4]), grad, rest[4]),
        torch_slopes(_in_torch("binary_cross_entropy_with_logits"), position),
        arithmetic(OPERAND, OPERAND, OPERAND, WEIGHTS, WEIGHTS, REDUCTIONS),
        family=Described("loss", _backward_shape, _with_gradient(_TWO_WEIGHTS), (0, 1, 2, 3, 4), {2: _labels}),
    )


OPERATORS = (
    Operator(
        ("BinaryCrossEntropy",),
        _entropy,
        _in_torch("binary_cross_entropy"),
        arithmetic(OPERAND, OPERAND, WEIGHTS, REDUCTIONS),
        family=Described("loss", _forward_shape, _weighted(tuple), fills={0: _probabilities, 1: _labels}),
    ),
    Operator(
        ("BinaryCrossEntropyBackward",),
        _entropy_gradient,
        torch_slopes(_in_torch("binary_cross_entropy")),
        arithmetic(OPERAND, OPERAND, OPERAND, WEIGHTS, REDUCTIONS),
        family=Described(
            "loss",
            _backward_shape,
            _with_gradient(_weighted(lambda x: x[-2:])),
            (0, 1, 2, 3),
            {1: _probabilities, 2: _labels},
        ),
    ),
    Operator(
        ("BinaryCrossEntropyWithLogits",),
        lambda *inputs, dtypes: reduced(
            _with_logits(_logit_losses, dtypes.compute, *inputs[:4]), inputs[4], dtypes.compute
        ),
        _in_torch("binary_cross_entropy_with_logits"),
        arithmetic(OPERAND, OPERAND, WEIGHTS, WEIGHTS, REDUCTIONS),
        family=Described("loss", _forward_shape, _TWO_WEIGHTS, fills={1: _labels}),
    ),
    _logits_backward("BinaryCrossEntropyWithLogitsBackward", _logit_slopes, 0),
    _logits_backward("BinaryCrossEntropyWithLogitsTargetBackward", _target_slopes, 1),
    Operator(
        ("SoftMarginLoss",),
        _margin,
        _in_torch("soft_margin_loss"),
        arithmetic(OPERAND, _SIGNS, REDUCTIONS),
        family=Described("loss", _margin_shape, NOT_EMPTY, (0, 1), checks_output=False),
    ),
    Operator(
        ("SoftMarginLossBackward",),
        _margin_gradient,
        torch_slopes(_in_torch("soft_margin_loss")),
        arithmetic(OPERAND, OPERAND, _SIGNS, REDUCTIONS),
        family=Described("loss", gradient_shape, GRADIENTS, (0, 1, 2)),
    ),
)
