"""Softmax, the norms, and their gradients."""

from itertools import product
from math import inf
from typing import Any

import numpy as np

from aclnn_cts.cases.families.norm import Like, Norm
from aclnn_cts.cases.families.reduction import Softmax
from aclnn_cts.cases.families.traits import Input
from aclnn_cts.cases.model.case import Shape
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.along_axes.sums import mean
from aclnn_cts.oracles.operators.answers import Sum, count, is_whole, summed
from aclnn_cts.oracles.operators.definition import (
    Dtypes,
    Formula,
    LeftOpen,
    Operator,
    arithmetic,
    coefficient,
    rounding,
)
from aclnn_cts.oracles.operators.large import token_by_token

_X = Input()
EPSILON = coefficient(1e-5, 0.25, 1e-6)
_MASKS = Input(arrays=tuple(product((True, False), repeat=3))[:-1])
# The few roundings that a formula has beside those of its sum.
STEPS = 8


def _shifted(axis: int, x: Array) -> Array:
    return np.asarray(x - np.max(x, axis, keepdims=True, initial=-inf))


def _softmax(axis: int, x: Array) -> Sum:
    powers = np.exp(_shifted(axis, x))
    values = powers / powers.sum(axis, keepdims=True)
    return Sum(values, values, x.shape[axis] + STEPS)


def _log_softmax(axis: int, x: Array) -> Sum:
    shifted = _shifted(axis, x)
    return Sum(shifted - np.log(np.exp(shifted).sum(axis, keepdims=True)), np.ones(x.shape), x.shape[axis] + STEPS)


def _less_a_sum(axis: int, own: Array, terms: Array, factor: Array, whole: bool = False) -> Sum:
    """`own - sum(terms) * factor`. Whether the factor is taken out decides what an infinite term gives."""
    total = summed(terms, (axis,))
    size = np.abs(own) + total.size * np.abs(factor)
    return Sum(own - total.values * factor, size, total.length + STEPS, whole, open=~np.isfinite(size))


def _has_inf(axes: Shape, x: Array) -> Array:
    """Some pages promise Inf for Inf, which their formula does not give."""
    return np.asarray(np.isinf(x).any(axes, keepdims=True))


def _reciprocal_root(axes: Shape, deviations: Array, epsilon: float, whole: bool) -> tuple[Array, Sum]:
    squares, length = summed(deviations * deviations, axes), count(deviations, axes)
    answer = squares._replace(whole=whole and squares.whole, then=lambda total: 1 / np.sqrt(total / length + epsilon))
    infinite = _has_inf(axes, deviations)
    return 1 / np.sqrt(squares.values / length + epsilon), answer._replace(open=infinite)


def rms_norm(axes: Shape, x: Array, gamma: Array, epsilon: float) -> tuple[Sum, Sum]:
    factor, rstd = _reciprocal_root(axes, x, epsilon, True)
    values = x * factor * gamma
    return Sum(values, np.abs(values), rstd.length + STEPS, open=rstd.open), rstd


def added_rms_norm(names: tuple[str, ...], order: tuple[int, ...], outputs: tuple[Like, ...]) -> Operator:
    """A sum and its RMS norm. `order` arranges the norm, its statistic and the sum as the outputs are."""

    def reference(*inputs: Any, rounds: bool = False, statistic: bool = True, dtypes: Dtypes) -> tuple[Any, ...]:
        axes, a, b, gamma, epsilon = inputs
        norm, rstd = rms_norm(axes, rounding(dtypes.compute)(a + b) if rounds else a + b, gamma, epsilon)
        return tuple((norm, rstd if statistic else None, a + b)[position] for position in order)

    def torch(t: Any, a: Any, b: Any, gamma: Any, epsilon: float) -> Any:
        answers = *torch_rms_norm(t, a + b, gamma, epsilon), a + b
        return [answers[position] for position in order]

    variants: dict[str, Formula] = {
        # The formula does not say whether the norm sees the sum as it is stored.
        "sum-rounded": lambda *inputs, dtypes: reference(*inputs, rounds=True, dtypes=dtypes),
        "no-statistic": lambda *inputs, dtypes: reference(*inputs, rounds=True, statistic=False, dtypes=dtypes),
    }
    traits, family = arithmetic(_X, _X, _X, EPSILON), Norm(("x", "x", "weight"), outputs)
    operator = Operator(
        names,
        reference,
        torch,
        traits,
        variants,
        readings=("sum-rounded",),
        stated={"310p": "no-statistic"},
        family=family,
    )
    return token_by_token(operator, 1, 2)


def layer_norm(
    axes: Shape, x: Array, weight: Array | None, bias: Array | None, epsilon: float, mode: int = 0
) -> tuple[Sum, Sum, Sum]:
    if mode:
        raise LeftOpen("implMode gives up an amount of precision that is not stated")
    total, scale = summed(x, axes), 1 if weight is None else weight
    deviations = x - total.values / count(x, axes)
    factor, rstd = _reciprocal_root(axes, deviations, epsilon, False)
    size = (np.abs(deviations) + total.size / count(x, axes)) * factor * np.abs(scale)
    values, infinite = deviations * factor * scale + (0 if bias is None else bias), _has_inf(axes, x)
    answers = Sum(values, size, total.length + STEPS), mean(axes, x), rstd
    return answers[0]._replace(open=infinite), answers[1]._replace(open=infinite), answers[2]._replace(open=infinite)


def norm_gradients(
    axes: Shape, shared: Shape, grad: Array, x: Array, centre: Array, rstd: Array, weight: Array | None
) -> tuple[Sum, ...]:
    """By x, the weight and the bias, of a norm over `axes` whose weight and bias are the same along `shared`."""
    normal, scaled = (x - centre) * rstd, grad if weight is None else grad * weight
    plain, crossed, length = summed(scaled, axes), summed(scaled * normal, axes), count(x, axes)
    values = rstd * (scaled - (plain.values + normal * crossed.values) / length)
    # A kernel may multiply out x - mean, so that the two cancel only in the end.
    reach = (np.abs(x) + np.abs(centre)) * np.abs(rstd)
    size = np.abs(rstd) * (np.abs(scaled) + (plain.size + reach * summed(scaled * reach, axes).size) / length)
    by_weight = summed(grad * normal, shared)._replace(size=summed(grad * reach, shared).size)
    answers = (
        Sum(values, size, length + STEPS),
        by_weight._replace(length=by_weight.length + STEPS),
        summed(grad, shared),
    )
    return tuple(answer._replace(open=~np.isfinite(answer.size)) for answer in answers)


def as_masked(answers: tuple[Sum, ...], mask: tuple[bool, ...]) -> tuple[Sum | None, ...]:
    return tuple(answer if wanted else None for answer, wanted in zip(answers, mask, strict=True))


def _layer_norm_gradients(axes: Shape, *inputs: Any) -> tuple[Sum | None, ...]:
    *tensors, _, mask = inputs
    return as_masked(norm_gradients(axes, tuple(range(axes[0])), *tensors), mask)


def torch_rms_norm(t: Any, x: Any, gamma: Any, epsilon: float) -> Any:
    """torch's operator does not give the statistic."""
    wide, axes = x.float(), tuple(range(-gamma.dim(), 0))
    rstd = t.rsqrt(wide.square().mean(axes, keepdim=True) + epsilon)
    return t.nn.functional.rms_norm(wide, gamma.shape, gamma.float(), epsilon).to(x.dtype), rstd


def torch_masked_gradients(t: Any, grad: Any, x: Any, shape: Shape, *rest: Any) -> Any:
    """In FLOAT, with parameters in the place of those that are left out: torch takes few mixtures of dtypes."""
    *tensors, mask = rest
    centre, rstd, weight, bias = (t.ones(shape) if each is None else each.float().contiguous() for each in tensors)
    # torch would read beyond these tensors.
    if grad.shape != x.shape or not centre.numel() == rstd.numel() == x.shape[: x.dim() - len(shape)].numel():
        raise ValueError("the gradient or a statistic does not fit the input")
    return t.ops.aten.native_layer_norm_backward(grad.float(), x.float(), shape, centre, rstd, weight, bias, mask)


OPERATORS = (
    Operator(("Softmax",), _softmax, "softmax", arithmetic(), family=Softmax()),
    Operator(("LogSoftmax",), _log_softmax, "log_softmax", arithmetic(), family=Softmax()),
    Operator(
        ("SoftmaxBackward",),
        lambda axis, grad, y: _less_a_sum(axis, grad * y, grad * y, y, is_whole(grad, y)),
        lambda t, grad, y, dim: t._softmax_backward_data(grad, y.contiguous(), dim, y.dtype),  # 2.1 ignores strides
        arithmetic(_X, Input(domain=(0, 1))),
        family=Softmax(),
    ),
    Operator(
        ("LogSoftmaxBackward",),
        lambda axis, grad, y: _less_a_sum(axis, grad, grad, np.exp(y)),
        lambda t, grad, y, dim: t._log_softmax_backward_data(grad, y, dim, y.dtype),
        arithmetic(_X, Input(domain=(-inf, 0))),
        family=Softmax(),
    ),
    token_by_token(Operator(("RmsNorm",), rms_norm, torch_rms_norm, arithmetic(_X, _X, EPSILON), family=Norm()), 1),
    added_rms_norm(("AddRmsNorm",), (0, 1, 2), ("x", "statistic", "x")),
    added_rms_norm(("InplaceAddRmsNorm",), (0, 2, 1), ("x", "x", "statistic")),
    Operator(
        ("LayerNorm", "LayerNormWithImplMode", "FastLayerNorm"),
        layer_norm,
        lambda t, x, shape, weight, bias, epsilon, mode=0: t.native_layer_norm(x, shape, weight, bias, epsilon),
        arithmetic(_X, _X, _X, _X, EPSILON, coefficient(0, 1, 2, 3)),
        family=Norm(("x", "weight", "weight"), ("x", "statistic", "statistic")),
    ),
    Operator(
        ("LayerNormBackward",),
        _layer_norm_gradients,
        torch_masked_gradients,
        arithmetic(_X, _X, _X, _X, Input(domain=(0.25, 2)), _X, _X, _MASKS),
        family=Norm(("x", "x", "statistic", "statistic", "weight", "weight"), ("x", "weight", "weight")),
    ),
)
