"""The gradients of activations: the incoming gradient `g` times the activation's slope."""

from collections.abc import Callable
from math import inf, nan, pi, sqrt
from typing import Any

import numpy as np

from aclnn_cts.cases.families.traits import Input, Traits
from aclnn_cts.cases.model.convert import float_limits
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.definition import (
    Dtypes,
    Formula,
    Leeway,
    LeftOpen,
    Operator,
    Partial,
    arithmetic,
    coefficient,
    composed,
    near,
    step,
)
from aclnn_cts.oracles.operators.pointwise.activation import (
    FAST_GELU_BETA,
    FAST_GELU_TAILS,
    SELU_ALPHA,
    SELU_SCALE,
    SWISH_BETA,
    TAILS,
    sigmoid,
    softplus,
    widened,
)
from aclnn_cts.oracles.operators.pointwise.transcendental import special

_G = Input()
_SMOOTH = arithmetic(_G, TAILS)
_KNEES = arithmetic(_G, near(-3, 3))
_SHRINKING = Traits((_G, near(-0.5, -2.0, -0.1), coefficient(0.5, 2, 0.1, 0, -1)))
_SELU_FLOOR = -SELU_SCALE * SELU_ALPHA


def _times_rounded(g: Array, slope: Array, dtypes: Dtypes) -> tuple[Array, ...]:
    """The slope may be rounded before `g` multiplies it, which shows where it vanishes or overflows."""
    return tuple(g * rounded(slope) for rounded in dtypes.roundings())


def _sloping(g: Array, slope: Array, z: Array, dtypes: Dtypes, term: Any = 0) -> Leeway:
    """For a slope that rises from 0 to 1 as the sigmoid of `z` does, and is a sum with a term of the size `term`.

    It is 0 once exp(-z) overflows. At the infinities its formula may be Inf times 0, which has these two limits.
    """
    overflows = np.exp(-z) > float_limits("DOUBLE" if dtypes.compute == "DOUBLE" else "FLOAT")[3]
    limit = np.where(overflows, 0, np.where(z == inf, 1, slope))
    # A sum that cancels to 0 makes NaN of an infinite gradient.
    cancelled = np.where(np.isinf(g), dtypes.roundings()[-1](slope - term) + term, slope)
    return Leeway((*_times_rounded(g, slope, dtypes), g * limit, g * cancelled), (step(g * term, g, z),))


def _swish_slope(z: Array) -> Array:
    return np.asarray(sigmoid(z) * (1 + z * sigmoid(-z)))


def _swish(g: Array, x: Array, beta: Any = None) -> Array:
    return np.asarray(g * _swish_slope(x if beta is None else beta * x))


def _swish_in_steps(g: Array, x: Array, beta: Any = None, *, dtypes: Dtypes) -> Leeway:
    z = x if beta is None else beta * x
    also, steps, _ = _sloping(g, _swish_slope(z), z, dtypes, sigmoid(z))
    gate = dtypes.roundings()[-1](sigmoid(z))  # the pages subtract it from 1
    return Leeway((*also, g * gate * (1 + z * (1 - gate))), steps, (step(z, x),))


def _mish_slope(x: Array) -> Array:
    soft = softplus(x)
    return np.asarray(np.tanh(soft) + x * sigmoid(x) / np.cosh(soft) ** 2)


def _mish_in_steps(g: Array, x: Array, *, dtypes: Dtypes) -> Leeway:
    return _sloping(g, _mish_slope(x), x, dtypes, np.tanh(softplus(x)))


def gelu_slope(x: Array, approximate: str) -> Array:
    if approximate == "none":
        return np.asarray(special("ndtr")(x) + x * np.exp(-x * x / 2) / sqrt(2 * pi))
    if approximate != "tanh":
        raise LeftOpen(f"approximate is {approximate}")
    # (1 + tanh(u)) / 2 is the sigmoid of z = 2u, which does not cancel.
    z, rise = (2 * sqrt(2 / pi) * x * (1 + power * 0.044715 * x * x) for power in (1, 3))
    return np.asarray(sigmoid(z) * (1 + rise * sigmoid(-z)))


def _gelu(g: Array, x: Array, approximate: str = "none") -> Array:
    return np.asarray(g * gelu_slope(x, approximate))


def _gelu_in_steps(g: Array, x: Array, approximate: str = "none", *, dtypes: Dtypes) -> Leeway:
    """Both formulas add 1/2 to a function that nears -1/2."""
    return _sloping(g, gelu_slope(x, approximate), x, dtypes, 0.5)


def _softplus_slope(z: Array, threshold: Array) -> Array:
    return np.where(z > threshold, 1, sigmoid(z))


def _softplus_in_steps(g: Array, x: Array, beta: Array, threshold: Array, *, dtypes: Dtypes) -> Leeway:
    decided = (g * _softplus_slope(rounded(beta * x), threshold) for rounded in dtypes.roundings())
    return Leeway((*_sloping(g, _softplus_slope(beta * x, threshold), beta * x, dtypes).also, *decided))


def _elu_slope(alpha: Any, scale: Any, input_scale: Any, is_result: bool, x: Array) -> Array:
    below = x + alpha * scale if is_result else alpha * scale * np.exp(x * input_scale)
    return np.asarray(np.where(x > 0, scale, input_scale * below))


def _elu_in_steps(g: Array, *rest: Any, dtypes: Dtypes) -> Leeway:
    alpha, scale, input_scale, is_result, x = rest
    # Taken from left to right, these products come before the factor that depends on x.
    first, whole = (step(np.where(x <= 0, g * input_scale * factor, 0), g) for factor in (1, alpha * scale))
    return Leeway(_times_rounded(g, _elu_slope(*rest), dtypes), (whole,) * is_result, (first, whole))


def _selu(g: Array, y: Array, scale: float = SELU_SCALE) -> Partial:
    """Below 0, Selu gives y = SCALE * ALPHA * (exp(x) - 1): from that follows the page's ALPHA * exp(x)."""
    slope = np.where(y >= 0, 1, (y.astype(np.float64) - _SELU_FLOOR) / SELU_SCALE)
    # No x has a result below the floor. Within its rounding the slope may be 0 or not, which decides for an infinite g.
    lowest = np.where(np.isinf(g), _SELU_FLOOR * (1 - 2**-8), _SELU_FLOOR * (1 + 2**-8))
    return Partial(g.astype(np.float64) * scale * slope, open=~(y >= lowest))


def _hardswish(closed: bool) -> Formula:
    """The two versions differ in the branch that takes -3 and 3. Neither has one for NaN."""
    inside = np.less_equal if closed else np.less
    return lambda g, x: Partial(g * np.where(inside(np.abs(x), 3), x / 3 + 0.5, x > 0), open=np.isnan(x))


def _hardswish_in_steps(g: Array, x: Array) -> Leeway:
    return Leeway(steps=(step(g * (np.abs(x) <= 3) / 2, g),))


def _hardsigmoid_otherwise(g: Array, x: Array) -> Leeway:
    """The page has no formula: a knee may have the slope of either side, and a flat part may select 0."""
    return Leeway(also=(g * (np.abs(x) <= 3) / 6, np.where(np.abs(x) < 3, g / 6, 0)))


def _hardtanh(g: Array, x: Array, low: Array, high: Array) -> Partial:
    flat = (x > high) | (x < low)
    return Partial(g * (~flat).astype(g.dtype), open_sign=flat)


def _hardtanh_inside(g: Array, x: Array, low: Array, high: Array) -> Partial:
    inside = (x >= low) & (x <= high)
    return Partial(g * inside.astype(g.dtype), open_sign=~inside)


def _passed(g: Array, where: Array) -> Array:
    return np.where(where, g, np.zeros((), g.dtype))


def _logit_between(x: Array, g: Array, eps: float, low: Any, high: Any) -> Array:
    inside = g / (x * (1 - x))
    return np.where((x < 0) | (x > 1), nan, inside) if eps < 0 else np.where((x < low) | (x > high), 0, inside)


def _logit(x: Array, g: Array, eps: float) -> Array:
    return np.full(1, nan) if eps != eps else _logit_between(x, g, eps, eps, 1 - eps)


def _logit_otherwise(x: Array, g: Array, eps: float, *, dtypes: Dtypes) -> Leeway:
    """The bounds may be rounded; and each of the page's notes overrules its formula somewhere."""
    values = _logit(x, g, eps)
    bounded = [_logit_between(x, g, eps, r(eps), r(1 - r(eps))) for r in dtypes.roundings() if eps == eps]
    pole = (x == 0) | (x == 1)
    notes = ((pole | (eps == 1), inf), (pole, g * inf), (np.isinf(x) | (1 < eps < inf), nan), (~np.isfinite(g), g))
    return Leeway(also=(*bounded, *(np.where(where, value, values) for where, value in notes)))


def _aten(name: str) -> Callable[..., Any]:
    def call(t: Any, *inputs: Any, out: Any) -> Any:
        operator = getattr(t.ops.aten, name)
        return operator(*inputs) if out is None else operator.grad_input(*inputs, grad_input=out)

    return call


@composed
def _torch_swish(t: Any, g: Any, x: Any, beta: Any = FAST_GELU_BETA) -> Any:
    """The slope of x * sigmoid(beta * x) is that of Silu at beta * x."""
    return t.ops.aten.silu_backward(widened(t, g), widened(t, x) * (1 if beta is None else beta))


def _torch_gelu(t: Any, g: Any, x: Any, approximate: str = "none") -> Any:
    """Without oneDNN, whose kernel neither broadcasts nor promotes."""
    enabled, t.backends.mkldnn.enabled = t.backends.mkldnn.enabled, False
    try:
        return t.ops.aten.gelu_backward(g, x, approximate=approximate)
    finally:
        t.backends.mkldnn.enabled = enabled


def _torch_mish(t: Any, g: Any, x: Any) -> Any:
    """torch's operator gives the dtype of x whatever that of g is, so they are promoted first."""
    dtype = t.promote_types(g.dtype, x.dtype)
    return t.ops.aten.mish_backward(g.to(dtype), x.to(dtype))


def _torch_log_sigmoid(t: Any, g: Any, x: Any) -> Any:
    return t.ops.aten.log_sigmoid_backward(g, x, t.ops.aten.log_sigmoid_forward(x)[1])


def _torch_hardswish(t: Any, g: Any, x: Any) -> Any:
    return t.ops.aten.hardswish_backward(g, x)


OPERATORS = (
    Operator(
        ("SigmoidBackward",),
        lambda g, y: g * y * (1 - y),
        _aten("sigmoid_backward"),
        arithmetic(_G, Input(domain=(0, 1), points=(1,))),
        leeway=lambda g, y: Leeway(passing=tuple(step(p * q, p, q) for p, q in ((g, y), (g, 1 - y), (y, 1 - y)))),
    ),
    Operator(
        ("TanhBackward",),
        lambda g, y: g * ((1 - y) * (1 + y)),
        _aten("tanh_backward"),
        arithmetic(_G, Input(domain=(-1, 1), points=(-1, 1))),
        leeway=lambda g, y: Leeway(steps=(step(g * y * y, g, y),), passing=(step(y * y, y),)),
    ),
    Operator(
        ("LogSigmoidBackward",),
        lambda g, x, buffer: g * sigmoid(-x),
        # The page does not use the buffer. torch does, and so gets its own.
        lambda t, g, x, buffer: _torch_log_sigmoid(t, *t.broadcast_tensors(g, x)),
        _SMOOTH,
        leeway=lambda g, x, buffer, *, dtypes: _sloping(g, sigmoid(-x), -x, dtypes),
    ),
    Operator(("SiluBackward",), _swish, _aten("silu_backward"), _SMOOTH, leeway=_swish_in_steps),
    Operator(("SwishBackward",), _swish, _torch_swish, arithmetic(_G, TAILS, SWISH_BETA), leeway=_swish_in_steps),
    Operator(
        ("FastGeluBackward",),
        lambda g, x: _swish(g, x, FAST_GELU_BETA),
        _torch_swish,
        arithmetic(_G, FAST_GELU_TAILS),
        leeway=lambda g, x, *, dtypes: _swish_in_steps(g, x, FAST_GELU_BETA, dtypes=dtypes),
    ),
    Operator(
        ("MishBackward",),
        lambda g, x: g * _mish_slope(x),  # the page has no formula
        _torch_mish,
        _SMOOTH,
        leeway=_mish_in_steps,
    ),
    Operator(
        ("GeluBackward",),
        _gelu,
        _torch_gelu,
        _SMOOTH,
        {"tanh": lambda g, x: _gelu(g, x, "tanh")},
        _gelu_in_steps,
        readings=("tanh",),  # the page also gives this approximation of the forward function
    ),
    Operator(
        ("GeluBackwardV2",),
        _gelu,
        _torch_gelu,
        arithmetic(_G, TAILS, Input("coefficient", texts=("none", "tanh", "bad"))),
        leeway=_gelu_in_steps,
    ),
    Operator(
        ("SoftplusBackward",),
        lambda g, x, beta, threshold: g * _softplus_slope(beta * x, threshold),
        _aten("softplus_backward"),
        arithmetic(_G, TAILS, coefficient(2, 1, 0.5, -1), coefficient(4, 20, 1, 2.5)),
        leeway=_softplus_in_steps,
    ),
    Operator(
        ("EluBackward",),
        lambda g, *rest: Partial(g * _elu_slope(*rest), open=np.isnan(rest[-1])),
        _aten("elu_backward"),
        arithmetic(
            _G, coefficient(1.5, 2, 1, 0.1, -1), coefficient(2, 1, 0.1), coefficient(0.5, 3, 1), coefficient(), TAILS
        ),
        leeway=_elu_in_steps,
    ),
    Operator(
        ("SeluBackward",),
        _selu,
        lambda t, g, y: t.ops.aten.elu_backward(g, SELU_ALPHA, SELU_SCALE, 1, True, y),
        arithmetic(_G, Input(domain=(_SELU_FLOOR, inf), points=(_SELU_FLOOR,))),
        {"unscaled": lambda g, y: _selu(g, y, 1)},
        lambda g, y: Leeway(steps=(step(g * (y < 0) * _SELU_FLOOR, g),)),
        readings=("unscaled",),  # the page's text names Selu's gradient, and its formula lacks Selu's scale
    ),
    Operator(
        ("LeakyReluBackward",),
        lambda g, x, slope, is_result: Partial(np.where(x > 0, g, g * slope), open=np.isnan(x)),
        _aten("leaky_relu_backward"),
        arithmetic(_G, Input(), coefficient(0.01, 2, 1, 0.5, -3, 0)),
    ),
    Operator(
        ("HardsigmoidBackward",),
        lambda g, x: Partial(g * (np.abs(x) < 3) / 6, open=np.isnan(x)),
        _aten("hardsigmoid_backward"),
        _KNEES,
        leeway=_hardsigmoid_otherwise,
    ),
    Operator(("HardswishBackward",), _hardswish(closed=True), _torch_hardswish, _KNEES, leeway=_hardswish_in_steps),
    Operator(("HardswishBackwardV2",), _hardswish(closed=False), _torch_hardswish, _KNEES, leeway=_hardswish_in_steps),
    Operator(
        ("HardtanhBackward",),
        _hardtanh,
        _aten("hardtanh_backward"),
        Traits((_G, Input(), coefficient(-2.5, -2, 1, 0, 7), coefficient(2.5, 3, 1, 0, -7))),
        {"nan-stops": _hardtanh_inside},
        readings=("nan-stops",),
    ),
    Operator(
        ("ThresholdBackward",),
        lambda g, x, threshold: _passed(g, x > threshold),
        _aten("threshold_backward"),
        # 0 makes it Relu's gradient, and is all that 950 takes.
        Traits((_G, Input(), coefficient(0, 2.5, 2, -2.5, -2))),
        {"nan-passes": lambda g, x, threshold: _passed(g, ~(x <= threshold))},
        readings=("nan-passes",),
    ),
    Operator(
        ("HardshrinkBackward",),
        lambda g, x, limit: _passed(g, np.abs(x) > np.maximum(limit, 0)),
        _aten("hardshrink_backward"),
        _SHRINKING,
        {"nan-passes": lambda g, x, limit: _passed(g, ~(np.abs(x) <= np.maximum(limit, 0)))},
        readings=("nan-passes",),
    ),
    Operator(
        ("SoftshrinkBackward",),
        lambda g, x, limit: _passed(g, np.abs(x) > limit),
        _aten("softshrink_backward"),
        _SHRINKING,
        {"nan-passes": lambda g, x, limit: _passed(g, ~(np.abs(x) <= limit))},
        readings=("nan-passes",),
    ),
    Operator(
        ("LogitGrad",),
        _logit,
        lambda t, x, g, eps: t.ops.aten.logit_backward(g, x, eps),
        arithmetic(
            Input(domain=(0, 1), points=(0.125, 0.5, 0.875, 1)), _G, coefficient(0.125, -1, 0, 1e-6, 1, 2, inf, nan)
        ),
        leeway=_logit_otherwise,
    ),
)
