"""Roots, exponentials, logarithms, and trigonometric and special functions."""

from collections.abc import Callable
from importlib import import_module
from math import inf, log, pi
from typing import Any

import numpy as np

from aclnn_cts.cases.families.traits import Input
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.definition import Dtypes, Leeway, Operator, coefficient, floating, near, step

_UNIT = floating(Input(domain=(-1, 1), points=(-1, 1)))
_POSITIVE = Input(domain=(0, inf), points=(1,), values=(3, 2.5, 1, 0.1, 0, -1))
_ABOVE_MINUS_ONE = Input(domain=(-1, inf), points=(-1, 1e-4, -1e-4, 1e-7))
_ANGLE = floating(near(pi / 2, pi, -pi, 2 * pi, 100 * pi))
# Where exp leaves the range of FLOAT16, FLOAT and DOUBLE.
_EXPONENTIAL = floating(near(11.0, 11.125, 88.5, 89.0, 709.5, 710.0, -16.5, -87.0, -103.0, -744.0, 1e-4))
_GAMMA = floating(Input(domain=(0, inf), points=(1, 2, 1.4616321449683623, -1, -2.5)))


def special(name: str) -> Callable[..., Array]:
    """A function of `scipy.special`, which is slow to import."""
    return lambda *arguments: getattr(import_module("scipy.special"), name)(*arguments)


def _log1p(x: Array) -> Array:
    # numpy's complex log1p adds the 1 first.
    return special("log1p")(x) if x.dtype.kind == "c" else np.asarray(np.log1p(x))


def _sinc(x: Array) -> Array:
    # Whole half-turns are taken off exactly, before the product with pi rounds.
    turns = np.rint(x.real)
    sine = np.sin(pi * (x - turns)) * (1 - 2 * np.abs(np.fmod(turns, 2)))
    return np.where(np.abs(x) < 1e-9, 1, sine / pi / x)


def _sinc_in_steps(x: Array, *, dtypes: Dtypes) -> Leeway:
    return Leeway(passing=(step(pi * x, x),))


def _lgamma(x: Array) -> Array:
    # scipy gives Inf for subnormal doubles, and keeps the sign of -Inf.
    return np.where(np.abs(x) < 1e-300, -np.log(np.abs(x)), np.where(np.isinf(x), inf, special("gammaln")(x)))


def _digamma(x: Array) -> Array:
    # scipy loses digits beside the negative poles, so the reflection is made here, with an exact reduction.
    reflected = special("psi")(1 - x) - pi / np.tan(pi * (x - np.rint(x)))
    return np.where(x < 0, np.where(x == np.rint(x), np.nan, reflected), special("psi")(x))


def _poles(x: Array) -> Leeway:
    """At a pole the two sides disagree on the sign."""
    values, pole = _digamma(x), (x <= 0) & (x == np.floor(x))
    return Leeway(also=tuple(np.where(pole, value, values) for value in (inf, -inf, np.nan)))


def _logit_of(x: Array, low: Any, high: Any) -> Array:
    return special("logit")(np.where(x < low, low, np.where(x > high, high, x)))


def _logit(x: Array, eps: float) -> Array:
    return np.full(1, np.nan) if eps > 1 else _logit_of(x, eps, 1 - eps)


def _logit_otherwise(x: Array, eps: float, *, dtypes: Dtypes) -> Leeway:
    """The bounds may be rounded; and the page's notes, unlike its formula, do not clamp 0, 1 or what lies beyond."""
    bounded = [_logit_of(x, rounded(eps), rounded(1 - rounded(eps))) for rounded in dtypes.roundings() if eps <= 1]
    return Leeway(also=(*bounded, np.where((x <= 0) | (x >= 1), special("logit")(x), _logit(x, eps))))


def _xlog1py(x: Array, y: Array) -> Array:
    return np.where((x == 0) & ~np.isnan(y), 0, x * np.log1p(y))


OPERATORS = (
    Operator(("Sqrt",), np.sqrt, "sqrt", floating(_POSITIVE)),
    Operator(("Rsqrt",), lambda x: 1 / np.sqrt(x), "rsqrt", floating(_POSITIVE)),
    Operator(("Exp",), np.exp, "exp", _EXPONENTIAL),
    Operator(("Expm1",), np.expm1, "expm1", _EXPONENTIAL),
    Operator(("Exp2",), np.exp2, "exp2", floating(near(15.5, 127.5, 1023.5, -24, -126, -149, -1074))),
    Operator(("Log",), np.log, "log", floating(_POSITIVE)),
    Operator(("Log2",), np.log2, "log2", floating(_POSITIVE)),
    Operator(("Log10",), np.log10, "log10", floating(_POSITIVE)),
    Operator(("Log1p",), _log1p, "log1p", floating(_ABOVE_MINUS_ONE)),
    Operator(("LogAddExp",), np.logaddexp, "logaddexp", floating(near(-log(2), 89.0, -104.0))),
    Operator(("LogAddExp2",), np.logaddexp2, "logaddexp2", floating(near(-1, 128.0, -150.0))),
    Operator(
        ("XLogYTensor", "XLogYScalarOther", "XLogYScalarSelf"),
        lambda x, y: x * np.log(y),
        "xlogy",
        floating(Input(), _POSITIVE),
        # The formula has no value for 0 times the logarithm of 0 or less; the function of this name gives 0.
        leeway=lambda x, y: Leeway(also=(np.where((x == 0) & ~np.isnan(y), 0, x * np.log(y)),)),
    ),
    Operator(
        ("Xlog1py",),
        _xlog1py,
        lambda t, x, y, out: t.special.xlog1py(x, y, out=out),
        floating(Input(), _ABOVE_MINUS_ONE),
    ),
    Operator(
        ("Logit",),
        _logit,
        "logit",
        floating(Input(domain=(0, 1), points=(0.125, 0.5, 0.875, 1)), coefficient(0.125, -1.0, 0.0, 1e-6, 2.0)),
        leeway=_logit_otherwise,
    ),
    Operator(("Sin",), np.sin, "sin", _ANGLE),
    Operator(("Cos",), np.cos, "cos", _ANGLE),
    Operator(("Tan",), np.tan, "tan", _ANGLE),
    Operator(("Sinc",), _sinc, "sinc", floating(near(1, 1e-4)), leeway=_sinc_in_steps),
    Operator(("Asin",), np.arcsin, "asin", _UNIT),
    Operator(("Acos",), np.arccos, "acos", _UNIT),
    Operator(("Atan",), np.arctan, "atan", floating(near(1))),
    Operator(("Atan2",), np.arctan2, "atan2", floating()),
    Operator(("Sinh",), np.sinh, "sinh", _EXPONENTIAL),
    Operator(("Cosh",), np.cosh, "cosh", _EXPONENTIAL),
    Operator(("Tanh",), np.tanh, "tanh", floating(near(1e-4, 9.0, 44.5, -44.5, 89.0))),
    Operator(("Asinh",), np.arcsinh, "asinh", floating(near(1e-4, -1e4, 2e19))),
    Operator(("Acosh",), np.arccosh, "acosh", floating(Input(domain=(1, inf), points=(1, 2e19)))),
    # The page's formula lacks the factor 1/2; its text names the inverse hyperbolic tangent.
    Operator(("Atanh",), np.arctanh, "atanh", _UNIT),
    Operator(("Erf",), special("erf"), "erf", floating(near(1e-4, 4.0))),
    Operator(("Erfc",), special("erfc"), "erfc", floating(near(4.0, 9.0, 26.0))),
    Operator(("Erfinv",), special("erfinv"), "erfinv", _UNIT),
    # These two pages name the usual function, but their formulas take the size of the argument first.
    Operator(("Lgamma",), _lgamma, "lgamma", _GAMMA, {"of-size": lambda x: _lgamma(np.abs(x))}, readings=("of-size",)),
    Operator(
        ("Digamma",),
        _digamma,
        "digamma",
        _GAMMA,
        {"of-size": lambda x: np.copysign(1, x) * special("psi")(np.abs(x))},
        _poles,
        readings=("of-size",),
    ),
)
