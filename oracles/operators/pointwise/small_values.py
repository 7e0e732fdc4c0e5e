"""What the rules for small and exact results need of an operator: see "Beside the tolerance" in docs/accuracy.md."""

from dataclasses import replace
from math import pi, sqrt
from typing import Any

import numpy as np

from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.definition import Formula, Operator, Partial
from aclnn_cts.oracles.operators.pointwise.activation import FAST_GELU_BETA, SELU_ALPHA, SELU_SCALE
from aclnn_cts.oracles.operators.pointwise.transcendental import special

_CANCELLED = 2**-18


def _sigmoid(x: Array) -> Any:
    return 1 / (1 + np.exp(-x))


def _softplus(x: Array, beta: Any = 1) -> Any:
    return np.log(1 + np.exp(beta * x)) / beta


def _elu(x: Array, alpha: Any, scale: Any, input_scale: Any) -> Any:
    return alpha * scale * (np.exp(x * input_scale) - 1)


def _gelu_by_tanh(x: Array, *_: Any) -> Any:
    return 0.5 * x * (1 + np.tanh(sqrt(2 / pi) * (x + 0.044715 * x * x * x)))


def _normal_below(x: Array) -> Any:
    return 0.5 + 0.5 * special("erf")(x / sqrt(2))


def _swish_gradient(g: Array, x: Array, beta: Any = None) -> Any:
    z = x if beta is None else beta * x
    return g * (_sigmoid(z) * (1 + z * (1 - _sigmoid(z))))


def _logit(x: Array, eps: float) -> Any:
    z = np.minimum(np.maximum(x, eps), 1 - eps)
    return np.log(z / (1 - z))


def _after_cancelling(values: Any, term: Any) -> Partial:
    """What is left so far below a term depends on how a kernel arranges the others."""
    return Partial(values, open=np.abs(values) < _CANCELLED * np.abs(term))


def _log_of_sum(log: np.ufunc, exp: np.ufunc) -> tuple[Formula, ...]:
    def shifted(a: Array, b: Array) -> Partial:
        return _after_cancelling(np.maximum(a, b) + log(1 + exp(-np.abs(a - b))), np.maximum(a, b))

    return lambda a, b: log(exp(a) + exp(b)), shifted


def _gelu_gradient_by_tanh(g: Array, x: Array, *_: Any) -> Any:
    gate = np.tanh(sqrt(2 / pi) * (x + 0.044715 * x * x * x))
    return g * (0.5 * (1 + gate) + 0.5 * x * (1 - gate * gate) * (sqrt(2 / pi) * (1 + 3 * 0.044715 * x * x)))


def _elu_gradient(g: Array, alpha: Any, scale: Any, input_scale: Any, is_result: bool, x: Array) -> Any:
    return (
        g * input_scale * (x + alpha * scale)
        if is_result
        else g * input_scale * alpha * scale * np.exp(x * input_scale)
    )


_GELU = (_gelu_by_tanh, lambda x, *_: x * _normal_below(x))
_GELU_GRADIENT = (
    lambda g, x, *_: g * (_normal_below(x) + x / sqrt(2 * pi) * np.exp(-x * x / 2)),
    _gelu_gradient_by_tanh,
)
# By an operator's first name: the page's formula, or its branch, where the reference avoids the loss of digits in it.
_AS_WRITTEN: dict[str, tuple[Formula, ...]] = {
    "Expm1": (lambda x: np.exp(x) - 1,),
    "Log1p": (lambda x: np.log(x + 1),),
    "Xlog1py": (lambda x, y: x * np.log(1 + y),),
    "LogAddExp": _log_of_sum(np.log, np.exp),
    "LogAddExp2": _log_of_sum(np.log2, np.exp2),
    "Logit": (_logit,),
    "Sinc": (lambda x: np.sin(pi * x) / (pi * x),),
    "Sinh": (lambda x: (np.exp(x) - np.exp(-x)) / 2,),
    "Tanh": (lambda x: (np.exp(x) - np.exp(-x)) / (np.exp(x) + np.exp(-x)),),
    "Asinh": (lambda x: np.log(x + np.sqrt(x * x + 1)),),
    "Atanh": (lambda x: np.log((1 + x) / (1 - x)) / 2,),
    "Erfc": (lambda x: 1 - special("erf")(x),),
    # The logarithm of a number near 1, and the slope of that.
    "Lgamma": (lambda x: _after_cancelling(np.log(np.abs(special("gamma")(x))), 1),),
    "Digamma": (lambda x: _after_cancelling(special("psi")(x), 1),),
    "Sigmoid": (_sigmoid,),
    "LogSigmoid": (lambda x: np.log(_sigmoid(x)),),
    "Silu": (lambda x: x / (1 + np.exp(-x)),),
    "Swish": (lambda x, beta: x * _sigmoid(x if beta is None else beta * x),),
    "FastGelu": (lambda x: x / (1 + np.exp(-FAST_GELU_BETA * x)),),
    "Mish": (lambda x: x * np.tanh(_softplus(x)),),
    "Gelu": _GELU,
    "GeluV2": _GELU,
    "Elu": (_elu,),
    "Selu": (lambda x: _elu(x, SELU_ALPHA, SELU_SCALE, 1),),
    "Celu": (lambda x, alpha: alpha * (np.exp(x / alpha) - 1),),
    "Softplus": (lambda x, beta, threshold: _softplus(x, beta),),
    "Hardsigmoid": (lambda x: x / 6 + 0.5, lambda x: x * (1 / 6) + 0.5),
    "EluBackward": (_elu_gradient,),
    "TanhBackward": (lambda g, y: g * (1 - y * y),),
    "LogSigmoidBackward": (lambda g, x, buffer: g * _sigmoid(-x),),
    "SiluBackward": (_swish_gradient,),
    "SwishBackward": (_swish_gradient,),
    "FastGeluBackward": (lambda g, x: _swish_gradient(g, x, FAST_GELU_BETA),),
    "SoftplusBackward": (lambda g, x, beta, threshold: g * _sigmoid(beta * x),),
    "GeluBackward": _GELU_GRADIENT,
    "GeluBackwardV2": _GELU_GRADIENT,
}


def _is_unit(x: Array) -> Any:
    return (x == 1) | (x == -1)


def _adds_nothing(x: Array, other: Array, alpha: Array) -> Any:
    return (other == 0) | (alpha == 0) | ((x == 0) & (alpha == 1))


# Likewise: where the operator merely hands on an operand, or gives 0 or 1.
_EXACT_WHERE: dict[str, Formula] = {
    "Add": _adds_nothing,
    "Sub": _adds_nothing,
    "AddRelu": _adds_nothing,
    "Rsub": lambda a, b, alpha: _adds_nothing(b, a, alpha),
    "Mul": lambda a, b: (a == 0) | (b == 0) | _is_unit(a) | _is_unit(b),
    "Div": lambda a, b: (a == 0) | _is_unit(b),
    "DivMod": lambda a, b, mode: (a == 0) | _is_unit(b),
    "Addcmul": lambda x, a, b, value: (a == 0) | (b == 0) | (value == 0),
    "Addcdiv": lambda x, a, b, value: (a == 0) | (value == 0),
    "Lerp": lambda start, end, weight: weight == 0,
    "Lerps": lambda start, end, weight: weight == 0,
    "PowTensorScalar": lambda base, exponent: (exponent == 0) | (exponent == 1) | (base == 1),
    "LeakyRelu": lambda x, slope: (x >= 0) | (slope == 1),
    "LeakyReluBackward": lambda g, x, slope, is_result: (x > 0) | (slope == 1),
}


def with_small_values(operator: Operator) -> Operator:
    name = operator.names[0]
    return replace(operator, as_written=_AS_WRITTEN.get(name, ()), exact_where=_EXACT_WHERE.get(name))
