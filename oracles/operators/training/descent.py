"""Gradient descent on lists of tensors."""

from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import Described, need, stated
from aclnn_cts.cases.families.traits import Input
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import Sum
from aclnn_cts.oracles.operators.definition import LeftOpen, Operator, arithmetic, coefficient
from aclnn_cts.oracles.operators.training.state import WEIGHTS, as_given, bounded_fills, stepwise, widened

_ANY = Input()
Members = tuple[Tensor, ...]


def _shapes(weights: Members, grads: Members, speeds: Members | None, scale: Tensor | None, *_: Any) -> Any:
    shapes: list[Shape] = [member.shape for member in weights]
    # The page lets the momenta and the scale be empty, without saying what that means.
    stated(shapes and speeds != () and all(each.size for each in (*(speeds or ()), *([scale] if scale else []))))
    need(all([each.shape for each in own] == shapes for own in (grads, speeds or grads)), "the lists differ in shape")
    need(scale is None or scale.shape == (1,), "gradScale is not one number")
    return shapes, shapes, shapes


def _step(weight: Array, grad: Array, speed: Array | None, *options: Any) -> tuple[Sum, Sum, Sum]:
    decay, momentum, rate, dampening, nesterov, maximize, first = options
    pull = stepwise((-grad if maximize else grad) + decay * weight, np.abs(grad) + np.abs(decay * weight))
    renewed = pull
    if speed is not None and not first:
        size = momentum * np.abs(speed) + (1 + dampening) * pull.size
        renewed = stepwise(momentum * speed + (1 - dampening) * pull.values, size)
    elif speed is None and nesterov:
        raise LeftOpen("nesterov has no momenta")
    final = pull.values + momentum * renewed.values if nesterov else renewed.values
    size = np.abs(weight) + rate * (pull.size + (1 + momentum) * renewed.size)
    return stepwise(weight - rate * final, size), as_given(grad), renewed


def _descend(weights: list[Array], grads: list[Array], speeds: Any, scale: Array | None, *options: Any) -> Any:
    divisor = 1 if scale is None else scale.item()
    if not divisor:
        raise LeftOpen("gradScale is 0")
    members = zip(weights, grads, speeds or [None] * len(weights), strict=True)
    steps = [_step(weight, grad / divisor, speed, *options) for weight, grad, speed in members]
    return tuple(map(list, zip(*steps, strict=True)))


def _torch_descend(t: Any, weights: Any, grads: Any, speeds: Any, scale: Any, *options: Any) -> Any:
    decay, momentum, rate, dampening, nesterov, maximize, first = options
    weights, grads = widened(*weights), [grad if scale is None else grad / scale.item() for grad in widened(*grads)]
    renewed = widened(*speeds) if speeds and not first else [None] * len(weights)
    t.optim._functional.sgd(
        *(weights, grads, renewed),
        foreach=False,
        weight_decay=decay,
        momentum=momentum if speeds else 0,
        lr=rate,
        dampening=dampening,
        nesterov=nesterov,
        maximize=maximize,
    )
    return weights, grads, renewed


_LISTS = WEIGHTS.each(lambda x: (*[[x, (7, 3)]] * 3, (1,)))
_LISTS = _LISTS._replace(
    standard=[
        *_LISTS.standard,
        (*[[(67,)]] * 3, None),
        (*[[(3,), (17,)] * 25] * 3, (1,)),
        ([(67,), (5,)], [(67,), (5,)], None, (1,), ..., 0.0, ..., ..., False),
    ]
)
_TRAITS = arithmetic(
    *(_ANY, _ANY, _ANY, Input(domain=(1.5, 4))),
    *(coefficient(0.3, 0), coefficient(0.8), coefficient(0.7, 1e-3), coefficient(0.25, 0)),
)

OPERATORS = (
    Operator(
        ("FusedSgd",),
        _descend,
        _torch_descend,
        _TRAITS,
        family=Described("optimiser", _shapes, _LISTS, fills=bounded_fills(_TRAITS)),
    ),
)
