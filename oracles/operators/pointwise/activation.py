"""Activations that do arithmetic. Those that only select are in `selection.py`."""

from collections.abc import Callable
from math import inf, pi, sqrt
from typing import Any

import numpy as np

from aclnn_cts.cases.families.traits import Input
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.definition import (
    Dtypes,
    Leeway,
    LeftOpen,
    Operator,
    Partial,
    arithmetic,
    coefficient,
    composed,
    floating,
    near,
    step,
)
from aclnn_cts.oracles.operators.pointwise.transcendental import special

SELU_ALPHA, SELU_SCALE = 1.6732632423543772848170429916717, 1.0507009873554804934193349852946
# Where the exponential inside overflows or vanishes, in FLOAT16 and in FLOAT.
TAILS = near(1e-4, -1e-4, 12.0, -12.0, 20.0, -20.0, 89.0, -89.0, -104.0)
_KNEES = arithmetic(near(-3, 3))
FAST_GELU_BETA = 1.702
FAST_GELU_TAILS = near(*(point / FAST_GELU_BETA for point in TAILS.points))
SWISH_BETA = coefficient(1.5, 2, 1, 0.1, -1, 0)


def sigmoid(x: Array) -> Array:
    rising = x.real >= 0
    small = np.exp(np.where(rising, -x, x))
    return np.asarray(np.where(rising, 1, small) / (1 + small))


def _sigmoid_in_steps(x: Array) -> Leeway:
    """Only for complex numbers can the formula's exponential spoil the quotient, or its sum cancel."""
    if x.dtype.kind != "c":
        return Leeway()
    power = step(np.exp(-x), x)
    return Leeway(steps=(np.nan_to_num(np.abs(sigmoid(x)) ** 2 * power),), passing=(power * power,))


def softplus(x: Array) -> Array:
    return np.asarray(np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))))


def _elu(x: Array, alpha: Any, scale: Any, input_scale: Any) -> Array:
    x = x.astype(np.float64, copy=False)
    return np.asarray(np.where(x > 0, scale * x, alpha * scale * np.expm1(x * input_scale)))


def _celu(x: Array, alpha: Array) -> Array:
    if not alpha.all():
        raise LeftOpen("alpha is 0")
    return np.asarray(np.maximum(0, x) + np.minimum(0, alpha * np.expm1(x / alpha)))


def gelu(x: Array, approximate: int = 0) -> Array:
    if approximate not in (0, 1):
        raise LeftOpen(f"approximate is {approximate}")
    # (1 + tanh(u)) / 2 is the sigmoid of 2u, which does not cancel.
    gate = sigmoid(2 * sqrt(2 / pi) * (x + 0.044715 * x * x * x)) if approximate else special("ndtr")(x)
    return np.asarray(x * gate)


def _silu(x: Array) -> Array:
    return np.asarray(x * sigmoid(x))


def _swish(x: Array, beta: Any) -> Array:
    return _silu(x) if beta is None else np.asarray(x * sigmoid(beta * x))


def _swish_or_its_limit(x: Array, beta: Any) -> Leeway:
    return Leeway(also=(np.where((x if beta is None else beta * x) == -inf, 0, _swish(x, beta)),))


def _shrink(x: Array, limit: Array, bias: Array) -> Partial:
    """None of the page's three branches takes NaN."""
    return Partial(np.where(x > limit, x - bias, np.where(x < -limit, x + bias, 0)), open=np.isnan(x))


def _softshrink(x: Array, limit: Array) -> Array:
    return np.where(x > limit, x - limit, np.where(x < -limit, x + limit, 0))


def _mish(x: Array) -> Array:
    return np.asarray(x * np.tanh(softplus(x)))


def _or_its_limit(formula: Callable[..., Array]) -> Callable[..., Leeway]:
    """At -Inf the formula is Inf times 0, and its limit is 0."""
    return lambda x, *rest: Leeway(also=(np.where(x == -inf, 0, formula(x, *rest)),))


def _softplus_scaled(x: Array, beta: Array, threshold: Array, rounded: Callable[[Any], Array] = np.asarray) -> Array:
    return np.where(rounded(beta * x) > threshold, x, softplus(beta * x) / beta)


def _softplus_in_steps(x: Array, beta: Array, threshold: Array, *, dtypes: Dtypes) -> Leeway:
    return Leeway(also=tuple(_softplus_scaled(x, beta, threshold, rounded) for rounded in dtypes.roundings()))


def _nn(name: str) -> Callable[..., Any]:
    """The functions behind torch.nn.functional, which take `out=`."""
    return lambda t, *inputs, out: getattr(t._C._nn, name)(*inputs, out=out)


def widened(t: Any, x: Any) -> Any:
    """torch's own operators work 16-bit floats in FLOAT and round once, so those composed here do too."""
    return x.float() if x.dtype in (t.float16, t.bfloat16) else x


@composed
def _torch_swish(t: Any, x: Any, beta: Any = FAST_GELU_BETA) -> Any:
    return t.nn.functional.silu(x) if beta is None else x * t.sigmoid(beta * widened(t, x))


@composed
def _torch_shrink(t: Any, x: Any, limit: Any, bias: Any) -> Any:
    return t.where(x.abs() > limit, widened(t, x) - x.sign().float() * bias, 0)


OPERATORS = (
    Operator(("Sigmoid",), sigmoid, "sigmoid", floating(TAILS), leeway=_sigmoid_in_steps),
    Operator(("LogSigmoid", "LogSigmoidForward"), lambda x: -softplus(-x), _nn("log_sigmoid"), arithmetic(TAILS)),
    Operator(("Silu",), _silu, _nn("silu"), arithmetic(TAILS), leeway=_or_its_limit(_silu)),
    Operator(("Swish",), _swish, _torch_swish, arithmetic(TAILS, SWISH_BETA), leeway=_swish_or_its_limit),
    Operator(
        ("FastGelu",),
        lambda x: _swish(x, FAST_GELU_BETA),
        _torch_swish,
        arithmetic(FAST_GELU_TAILS),
        leeway=lambda x: _swish_or_its_limit(x, FAST_GELU_BETA),
    ),
    Operator(("Mish",), _mish, _nn("mish"), arithmetic(TAILS), leeway=_or_its_limit(_mish)),
    Operator(
        ("Gelu",),
        lambda x: gelu(x, 1),
        lambda t, x, out: t._C._nn.gelu(x, approximate="tanh", out=out),
        arithmetic(TAILS),
        {"erf": gelu},
        _or_its_limit(lambda x: gelu(x, 1)),
        readings=("erf",),  # the page equates the two
    ),
    Operator(
        ("GeluV2",),
        gelu,
        # Without `out=`, which torch 2.13 does not fill when it is strided.
        lambda t, x, mode: t._C._nn.gelu(x, approximate={0: "none", 1: "tanh"}.get(mode, str(mode))),
        arithmetic(TAILS, coefficient(0, 1, 2)),
        leeway=_or_its_limit(gelu),
    ),
    Operator(
        ("Elu",),
        _elu,
        _nn("elu"),
        arithmetic(TAILS, coefficient(1.5, 2, 1, 0.1, -1), coefficient(2, 1, 0.1), coefficient(0.5, 3, 1)),
    ),
    Operator(
        ("Selu",),
        lambda x: _elu(x, SELU_ALPHA, SELU_SCALE, 1),
        lambda t, x, out: t.selu_(x) if out is x else t.selu(x),
        arithmetic(TAILS),
    ),
    Operator(
        ("Celu",),
        _celu,
        lambda t, x, alpha, out: t.celu_(x, alpha) if out is x else t.celu(x, alpha),
        arithmetic(TAILS, coefficient(1.5, 2, 1, 0.1, -2, 0)),
    ),
    Operator(
        ("LeakyRelu",),
        lambda x, slope: np.maximum(0, x) + slope * np.minimum(0, x),
        _nn("leaky_relu"),
        arithmetic(Input(), coefficient(0.01, 2, 1, 0.5, -3, 0)),
        # The formula multiplies a slope that is not finite by 0.
        leeway=lambda x, slope: Leeway(also=(np.where(x > 0, x, slope * x),)),
    ),
    Operator(
        ("Softplus",),
        _softplus_scaled,
        _nn("softplus"),
        arithmetic(TAILS, coefficient(2, 1, 0.5, -1), coefficient(4, 20, 1, 2.5)),
        leeway=_softplus_in_steps,
    ),
    Operator(
        ("Softshrink",),
        _softshrink,
        _nn("softshrink"),
        arithmetic(near(-0.5, -2.0, -0.1), coefficient(0.5, 2, 1, 0.1, 0, -1)),
        {"nan-kept": lambda x, limit: np.where(np.isnan(x), x, _softshrink(x, limit))},
        readings=("nan-kept",),
    ),
    Operator(
        ("Shrink",),
        _shrink,
        _torch_shrink,
        arithmetic(near(-0.5, -2.0, -0.1), coefficient(0.5, 2, 0.1, 0, -1), coefficient(1.5, 0.5, 0.1, 0, -2)),
    ),
    Operator(
        ("SquaredRelu",),
        lambda x: np.square(np.maximum(0, x)),
        composed(lambda t, x: t.relu(x).square()),
        arithmetic(near(256.0, 2.0**64)),  # where the square leaves FLOAT16 and FLOAT
    ),
    Operator(("Hardsigmoid",), lambda x: np.clip((x + 3.0) / 6, 0, 1), _nn("hardsigmoid"), _KNEES),
    Operator(
        ("Hardswish",), lambda x: np.where(x >= 3, x, np.where(x <= -3, 0, x * (x + 3.0) / 6)), _nn("hardswish"), _KNEES
    ),
)
