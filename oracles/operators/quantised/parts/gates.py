"""The activations that are fused with a quantisation, each with the error that a kernel may make in it."""

import numpy as np

from aclnn_cts.cases.families.described import axis_of, need, with_extent
from aclnn_cts.cases.model.case import Shape
from aclnn_cts.oracles.operators.pointwise import activation
from aclnn_cts.oracles.operators.quantised.parts.inexact import FLOAT_UNIT, Inexact

_ACCURACY = 2.0**-13  # relative: the mean error that the standard `mere` allows an elementary function in FLOAT
_STEEPEST = 1.13  # of Gelu; Swish stays below it


def sigmoid(x: Inexact) -> Inexact:
    values = activation.sigmoid(x.values)
    return Inexact(values, values * (np.expm1(x.error) + _ACCURACY), x.unit)


def gelu(x: Inexact, tanh: bool) -> Inexact:
    """The page's formulas add 1 to a function that is near -1, which costs a few roundings of x itself."""
    values = activation.gelu(x.values, tanh)
    return Inexact(values, _STEEPEST * x.error + _ACCURACY * np.abs(values) + 8 * FLOAT_UNIT * np.abs(x.values), x.unit)


def halved(shape: Shape, dim: int = -1) -> Shape:
    axis = axis_of(dim, len(shape))
    need(len(shape) > 1, "x has fewer than two axes")
    need(shape[axis] % 2 == 0, "the axis that is split is odd")
    return with_extent(shape, axis, shape[axis] // 2)


def halves(x: Inexact, axis: int = -1) -> tuple[Inexact, Inexact]:
    return x.moved(lambda each: np.split(each, 2, axis)[0]), x.moved(lambda each: np.split(each, 2, axis)[1])


def swiglu(
    x: Inexact, left: bool, axis: int = -1, clamped: int = 0, limit: float = 0, alpha: float = 1, bias: float = 0
) -> Inexact:
    """The `clamped` variant takes its gates from the even places."""
    if not clamped:
        gate, linear = halves(x, axis)[:: 1 if left else -1]
        return gate * sigmoid(gate) * linear
    evens = np.arange(0, x.values.shape[axis], 2)
    gate = x.moved(lambda each: each.take(evens, axis)).clipped(-np.inf, limit)
    linear = x.moved(lambda each: each.take(evens + 1, axis)).clipped(-limit, limit)
    return gate * sigmoid(gate * alpha) * (linear + bias)


def swiglu_gradients(gate: Inexact, linear: Inexact, grad: Inexact) -> tuple[Inexact, Inexact]:
    share = sigmoid(gate)
    return grad * linear * share * (gate * (-share + 1) + 1), grad * gate * share


def joined(first: Inexact, second: Inexact) -> Inexact:
    errors = [np.broadcast_to(each.error, each.values.shape) for each in (first, second)]
    return Inexact(np.concatenate([first.values, second.values], -1), np.concatenate(errors, -1), first.unit)
