"""Adam and its relatives."""

from functools import partial
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import Calls, Described, need
from aclnn_cts.cases.families.traits import Input, Traits
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import Sum
from aclnn_cts.oracles.operators.definition import (
    Formula,
    LeftOpen,
    Operator,
    Partial,
    arithmetic,
    coefficient,
    composed,
)
from aclnn_cts.oracles.operators.training.state import WEIGHTS, as_given, blend, bounded_fills, stepwise, widened

_ANY, _SQUARES = Input(), Input(domain=(0.1, 9))
# Far larger than in training, so that each term moves the result beyond the tolerance of a 16-bit dtype.
_POWER, _RATE, _DECAY, _BETA, _EPSILON = (
    Input(domain=domain) for domain in ((0.1, 0.8), (0.3, 1), (0.2, 0.6), (0.5, 0.95), (0.2, 1))
)
_STEP = Input(domain=(1, 5))
_RATES, _BETAS, _SECOND_BETAS = coefficient(0.7, 1e-3), coefficient(0.6, 0.9), coefficient(0.8, 0.999)
_DECAYS, _EPSILONS = coefficient(0.3, 0), coefficient(0.4, 1e-8)


def _moments(m: Array, v: Array, grad: Sum, beta1: Any, beta2: Any) -> tuple[Sum, Sum]:
    if (v < 0).any():
        raise LeftOpen("a mean square is negative")
    return blend(m, grad, beta1), blend(v, stepwise(grad.values**2, grad.size**2), beta2)


def _moved(var: Array, m: Sum, v: Sum, powers: tuple[Any, Any], rate: Any, epsilon: Any, decay: Any = 0) -> Sum:
    """The weights after a step. The corrections and the root each magnify the errors of their arguments."""
    first, second = (1 - power for power in powers)
    factor = rate / first / (np.sqrt(v.values / second) + epsilon)
    size = np.abs(factor) * m.size * (1 / np.abs(first) + 1 / np.abs(second) + v.size / v.values)
    return stepwise(var * (1 - rate * decay) - factor * m.values, np.abs(var) * (1 + np.abs(rate * decay)) + size)


def _peak(v: Sum, earlier: Array) -> Sum:
    return stepwise(np.maximum(v.values, earlier), np.maximum(v.size, np.abs(earlier)))


def _adam(var: Array, m: Array, v: Array, *rest: Any) -> tuple[Sum, ...]:
    power1, power2, rate, beta1, beta2, epsilon, grad, _, nesterov = rest
    mean, square = _moments(m, v, as_given(grad), beta1, beta2)
    ahead = blend(mean.values, as_given(grad), beta1)._replace(size=2 * mean.size) if nesterov else mean
    return _moved(var, ahead, square, (power1, power2), rate, epsilon / np.sqrt(1 - power2)), mean, square


@composed
def _torch_adam(t: Any, *inputs: Any) -> Any:
    var, m, v, power1, power2, rate, beta1, beta2, epsilon, grad = widened(*inputs[:10])
    m, v = grad.lerp(m, beta1), grad.square().lerp(v, beta2)
    step = rate * (1 - power2).sqrt() / (1 - power1)
    return var.addcdiv(-step * (grad.lerp(m, beta1) if inputs[-1] else m), v.sqrt() + epsilon), m, v


def _adam_w(var: Array, m: Array, v: Array, *rest: Any, stores_peak: bool = True) -> tuple[Sum, ...]:
    power1, power2, rate, decay, beta1, beta2, epsilon, grad, earlier, amsgrad, maximize = rest
    mean, square = _moments(m, v, as_given(-grad if maximize else grad), beta1, beta2)
    peak = _peak(square, earlier) if amsgrad else square
    moved = _moved(var, mean, peak, (power1 * beta1, power2 * beta2), rate, epsilon, decay)
    return moved, mean, peak if stores_peak else square


@composed
def _torch_adam_w(t: Any, *inputs: Any) -> Any:
    var, m, v, power1, power2, rate, decay, beta1, beta2, epsilon, grad = widened(*inputs[:11])
    earlier, amsgrad, maximize = inputs[11:]
    m, v = (-grad if maximize else grad).lerp(m, beta1), grad.square().lerp(v, beta2)
    v = v.maximum(earlier) if amsgrad else v
    update = m / (1 - power1 * beta1) / ((v / (1 - power2 * beta2)).sqrt() + epsilon)
    return var - rate * (update + decay * var), m, v


def _count(step: Array) -> float:
    if not step.item() > 0:
        raise LeftOpen("step is not positive")
    return float(step.item())


def _adam_w_by_count(var: Array, m: Array, v: Array, earlier: Any, *rest: Any, ahead: int = 0) -> tuple[Any, ...]:
    grad, step, rate, beta1, beta2, decay, epsilon, amsgrad, maximize = rest
    mean, square = _moments(m, v, as_given(-grad if maximize else grad), beta1, beta2)
    peak, count = _peak(square, earlier) if amsgrad else square, _count(step) + ahead
    moved = _moved(var, mean, peak, (np.power(beta1, count), np.power(beta2, count)), rate, epsilon, decay)
    return moved, mean, square, peak if amsgrad else Partial(earlier, exact=True)


def _torch_adam_w_by_count(t: Any, var: Any, m: Any, v: Any, earlier: Any, grad: Any, step: Any, *rest: Any) -> Any:
    """torch counts the step itself."""
    state = widened(var, grad, m, v, v if earlier is None else earlier, step.reshape(()) - 1)
    options = dict(zip(("lr", "beta1", "beta2", "weight_decay", "eps", "amsgrad", "maximize"), rest, strict=True))
    t.optim._functional.adamw(*([each] for each in state), foreach=False, **options)
    return state[0], *state[2:5]


def _averaged_adam(grad: Array, var: Array, m: Array, v: Array, average: Array, *rest: Any) -> tuple[Sum, ...]:
    step, rate, keep, beta1, beta2, epsilon, mode, corrected, decay = rest
    if mode not in (0, 1):
        raise LeftOpen("mode has no meaning")
    pull = np.zeros(()) if mode else decay * var
    mean, square = _moments(m, v, stepwise(grad + pull, np.abs(grad) + np.abs(pull)), beta1, beta2)
    powers = (np.power(beta1, _count(step)), np.power(beta2, _count(step))) if corrected else (0, 0)
    moved = _moved(var, mean, square, powers, rate, epsilon, decay * mode)
    return moved, mean, square, blend(average, moved, keep)


@composed
def _torch_averaged_adam(t: Any, *inputs: Any) -> Any:
    """After endless steps, nothing is left of the corrections."""
    grad, var, m, v, average, step = widened(*inputs[:6])
    rate, keep, beta1, beta2, epsilon, mode, corrected, decay = inputs[6:]
    state: tuple[list[Any], ...]
    state = [var], [grad], [m], [v], [], [step.reshape(()) - 1 if corrected else t.tensor(1e30)]
    options = {"lr": rate, "beta1": beta1, "beta2": beta2, "weight_decay": decay, "eps": epsilon}
    optimiser = t.optim._functional.adamw if mode else t.optim._functional.adam
    optimiser(*state, foreach=False, amsgrad=False, maximize=False, **options)
    return var, m, v, var.lerp(average, keep)


def _state_shapes(outputs: int, numbers: slice, *inputs: Any) -> tuple[Shape, ...]:
    need(all(isinstance(each, Tensor) and each.size == 1 for each in inputs[numbers]), "a number is not one element")
    return (inputs[0].shape,) * outputs


def _optimiser(
    name: str, formulas: tuple[Formula, Formula], traits: Traits, outputs: int, calls: Calls, **more: Any
) -> Operator:
    """The tensors that hold one number stand together in the prototype."""
    first = calls.smoke[0].index((1,))
    shapes = partial(_state_shapes, outputs, slice(first, first + calls.smoke[0].count((1,))))
    fills = bounded_fills(traits)
    fills |= {at: lambda to, *_: np.floor(1 + 5 * to.chance) for at, hint in enumerate(traits.inputs) if hint is _STEP}
    return Operator((name,), *formulas, traits, family=Described("optimiser", shapes, calls, fills=fills), **more)


_COUNTED = WEIGHTS.each(lambda x: (*[x] * 5, (1,)))
_GIVEN_POWERS = WEIGHTS.each(lambda x: (x, x, x, *[(1,)] * 7, x, x))

OPERATORS = (
    _optimiser(
        "ApplyAdam",
        (_adam, _torch_adam),
        arithmetic(_ANY, _ANY, _SQUARES, _POWER, _POWER, _RATE, _BETA, _BETA, _EPSILON),
        3,
        WEIGHTS.each(lambda x: (x, x, x, *[(1,)] * 6, x)),
        # The table calls m and v inputs, while the formula renews them.
        variants={"moments-kept": lambda *inputs: (_adam(*inputs)[0], *(Partial(x, exact=True) for x in inputs[1:3]))},
        readings=("moments-kept",),
    ),
    _optimiser(
        "ApplyAdamW",
        (_adam_w, _torch_adam_w),
        arithmetic(_ANY, _ANY, _SQUARES, _POWER, _POWER, _RATE, _DECAY, _BETA, _BETA, _EPSILON, _ANY, _SQUARES),
        3,
        _GIVEN_POWERS._replace(standard=[*_GIVEN_POWERS.standard, (*_GIVEN_POWERS.smoke[0][:-1], None, False)]),
        variants={"peak-not-stored": partial(_adam_w, stores_peak=False)},
    ),
    _optimiser(
        "ApplyAdamWV2",
        (_adam_w_by_count, _torch_adam_w_by_count),
        arithmetic(_ANY, _ANY, _SQUARES, _SQUARES, _ANY, _STEP, _RATES, _BETAS, _SECOND_BETAS, _DECAYS, _EPSILONS),
        4,
        _COUNTED._replace(standard=[*_COUNTED.standard, (*[(67,)] * 3, None, (67,), (1,), *[...] * 5, False)]),
        variants={"one-step-ahead": partial(_adam_w_by_count, ahead=1)},
    ),
    _optimiser(
        "ApplyFusedEmaAdam",
        (_averaged_adam, _torch_averaged_adam),
        arithmetic(
            *(_ANY, _ANY, _ANY, _SQUARES, _ANY, _STEP, _RATES, coefficient(0.4), _BETAS, _SECOND_BETAS, _EPSILONS),
            *(coefficient(0, 1), coefficient(True, False), coefficient(0.3)),
        ),
        4,
        _COUNTED,
    ),
)
