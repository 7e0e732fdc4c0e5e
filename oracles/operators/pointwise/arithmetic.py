"""Sums, products and powers."""

from typing import Any

import numpy as np

from aclnn_cts.cases.families.traits import Input, Traits
from aclnn_cts.cases.model.convert import float_limits
from aclnn_cts.cases.model.dtypes import INT_RANGE, Array
from aclnn_cts.oracles.operators.definition import (
    Dtypes,
    Leeway,
    Operator,
    Partial,
    arithmetic,
    coefficient,
    composed,
    squares_fail,
    step,
)

_X = Input()
_ALPHA = coefficient(2, 1, -3, 0.5, 0.1, 0)
_SCALED = arithmetic(_X, _X, _ALPHA)
_EXPONENT = Input(values=(3, 2, 1, 0, 0.5, -0.5, -1, -2, 2.5, 7), integers="exponent")
_BASE = Input(values=(2, 3, 1, 0, -2, 0.5, 2.5, 10))


def _times(alpha: Array, x: Array) -> Array:
    return x if alpha.item() == 1 else alpha * x


def _scaling(alpha: Array, x: Array) -> Leeway:
    return Leeway() if abs(alpha.item()) == 1 else Leeway(steps=(step(alpha * x, alpha, x),))


def _add_relu_otherwise(a: Array, b: Array, alpha: Array) -> Leeway:
    """The page's relu has no branch for NaN, so it may keep it or give 0."""
    return _scaling(alpha, b)._replace(also=(np.fmax(a + _times(alpha, b), 0),))


def _masked_scale_steps(x: Array, mask: Array, scale: float, *, dtypes: Dtypes) -> Leeway:
    return _product_steps(np.zeros(1), x, mask, np.full(1, scale), dtypes=dtypes)._replace(steps=())


def _product_steps(x: Array, a: Array, b: Array, value: Array, *, dtypes: Dtypes) -> Leeway:
    """The three factors may be taken in any order."""
    pairs = [step(p * q, p, q) for p, q in ((a, b), (value, a), (value, b))]
    orders = ((a, b, value), (value, a, b), (value, b, a)) if x.dtype.kind == "f" else ()
    also = tuple(x + rounded(p * q) * r for p, q, r in orders for rounded in dtypes.roundings())
    return Leeway(also, (step(value * a * b, value, a, b),), tuple(pairs))


def _quotient_steps(x: Array, a: Array, b: Array, value: Array, *, dtypes: Dtypes) -> Leeway:
    divisor = np.where(b == 0, np.nan, b)
    passing = (step(a / divisor, a, divisor), step(value * a, value, a))
    also = tuple(x + rounded(value * a) / b for rounded in dtypes.roundings() if x.dtype.kind == "f")
    return Leeway(also, (step(value * (a / divisor), value, a, divisor),), passing)


def _lerp_steps(start: Array, end: Array, weight: Array, *, dtypes: Dtypes) -> Leeway:
    scaled = step(weight * (end - start), start, end, weight)
    # Rounding the difference may also keep the product from overflowing.
    spared = (start + weight * rounded(end - start) for rounded in dtypes.roundings() if start.dtype.kind == "f")
    return Leeway(tuple(spared), (scaled, scaled), (step(end - start, start, end),))


def _power(base: Array, exponent: Array, *, dtypes: Dtypes) -> Array | Partial:
    if base.dtype.kind == "c":
        undefined = (base == 0) & ((exponent.real <= 0) | (exponent.imag != 0))
        return Partial(np.power(base, exponent), open=undefined | squares_fail(dtypes, base))
    if base.dtype.kind == "f" or exponent.dtype.kind == "f":
        # numpy takes a square root for a lone exponent of 0.5, which differs from pow at -Inf.
        return np.where(np.isinf(base) & (exponent == 0.5), np.inf, np.power(base, exponent))
    # A negative power of an integer is a fraction, except for 1 and -1.
    negative = exponent < 0
    values = np.power(base, np.where(negative, exponent & 1, exponent))
    return Partial(values, open=negative & (base != 1) & (base != -1))


def _power_otherwise(base: Array, exponent: Array) -> Leeway:
    if base.dtype.kind == "c":
        # A complex power is exp(exponent * log(base)), which magnifies the rounding of that product.
        product = step(exponent * np.log(base), np.log(base))
        magnified = np.abs(np.power(base, exponent)) * product
        return Leeway(steps=(magnified, magnified), passing=(product,))
    # At -0 and -Inf a square root differs from pow, and the formula does not choose.
    roots = np.where(exponent > 0, np.sqrt(base), 1 / np.sqrt(base))
    return (
        Leeway(also=(np.where(np.abs(exponent) == 0.5, roots, np.power(base, exponent)),))
        if base.dtype.kind == "f"
        else Leeway()
    )


def _saturated_power(base: Array, exponent: Array, *, dtypes: Dtypes) -> Array | Partial:
    plain = _power(base, exponent, dtypes=dtypes)
    if isinstance(plain, Partial) and dtypes.compute not in INT_RANGE:
        return plain
    if not isinstance(plain, Partial):
        largest = float_limits(dtypes.compute)[3] if dtypes.compute not in (*INT_RANGE, "BOOL") else np.inf
        overflows = np.isfinite(base) & np.isfinite(exponent) & (base != 0)
        return np.where(overflows, np.clip(plain, -largest, largest), plain)
    low, high = (np.full(1, end, base.dtype) for end in INT_RANGE[dtypes.compute])
    true = np.power(base.astype(np.float64), exponent)
    wrapped = np.abs(true - plain.values) > np.abs(plain.values.astype(np.float64)) * 1e-9 + 0.5
    return Partial(np.where(wrapped, np.where(true > 0, high, low), plain.values), plain.open)


def _complex(real: Array, imaginary: Array) -> Array:
    pairs = np.empty(np.broadcast_shapes(real.shape, imaginary.shape), np.complex128)
    pairs.real, pairs.imag = real, imaginary
    return pairs


def _torch_add(t: Any, a: Any, b: Any, alpha: Any, out: Any) -> Any:
    return t.add(a, b, alpha=alpha, out=out)


OPERATORS = (
    Operator(
        ("Add", "Adds", "AddV3"),
        lambda a, b, alpha: a + _times(alpha, b),
        _torch_add,
        _SCALED,
        leeway=lambda a, b, alpha: _scaling(alpha, b),
    ),
    Operator(
        ("AddRelu",),
        lambda a, b, alpha: np.maximum(a + _times(alpha, b), 0),
        composed(lambda t, a, b, alpha: t.add(a, b, alpha=alpha).relu()),
        _SCALED,
        leeway=_add_relu_otherwise,
    ),
    Operator(
        ("Sub", "Subs"),
        lambda a, b, alpha: a - _times(alpha, b),
        lambda t, a, b, alpha, out: t.sub(a, b, alpha=alpha, out=out),
        _SCALED,
        leeway=lambda a, b, alpha: _scaling(alpha, b),
    ),
    Operator(
        ("Rsub", "Rsubs"),
        lambda a, b, alpha: b - _times(alpha, a),
        lambda t, a, b, alpha: t.rsub(a, b, alpha=alpha),
        _SCALED,
        leeway=lambda a, b, alpha: _scaling(alpha, a),
    ),
    Operator(("Mul", "Muls"), np.multiply, "mul", arithmetic()),
    Operator(
        ("MaskedScale",),
        lambda x, mask, scale: x * mask * scale,  # the mask is a factor, not a truth value
        composed(lambda t, x, mask, scale: x.float() * mask * scale),
        arithmetic(_X, _X, coefficient(1.25, 1, 0.1, -3, 0)),
        leeway=_masked_scale_steps,
    ),
    Operator(("Square",), lambda x: x * x, "square", arithmetic()),
    Operator(
        ("Addcmul",),
        lambda x, a, b, value: x + value * a * b,
        lambda t, x, a, b, value, out: t.addcmul(x, a, b, value=value, out=out),
        arithmetic(_X, _X, _X, _ALPHA),
        leeway=_product_steps,
    ),
    Operator(
        ("Addcdiv",),
        lambda x, a, b, value: x + value * (a / b),
        lambda t, x, a, b, value, out: t.addcdiv(x, a, b, value=value, out=out),
        arithmetic(_X, _X, Input(integers="divisor"), _ALPHA),
        leeway=_quotient_steps,
    ),
    Operator(
        ("Lerp",),
        lambda start, end, weight: start + weight * (end - start),
        "lerp",
        arithmetic(_X, _X, Input(points=(0.5,))),
        leeway=_lerp_steps,
    ),
    Operator(
        ("Lerps",),
        lambda start, end, weight: start + weight * (end - start),
        "lerp",
        arithmetic(_X, _X, coefficient(0.25, 2, 0.75, 0.1, 0, 1, -1)),
        leeway=_lerp_steps,
    ),
    Operator(
        ("PowTensorScalar", "PowTensorTensor", "PowScalarTensor"),
        _power,
        "pow",
        arithmetic(_BASE, _EXPONENT),
        {"saturated": _saturated_power},
        _power_otherwise,
        stated={"910 310p": "saturated"},
    ),
    Operator(("Complex",), _complex, "complex", Traits(result="complex")),
    Operator(
        ("Polar",),
        lambda size, angle: _complex(size * np.cos(angle), size * np.sin(angle)),
        "polar",
        Traits((_X, Input(points=(np.pi / 2, np.pi))), "complex", exact=False),
    ),
    Operator(
        ("AngleV2",),
        np.angle,
        "angle",
        Traits(result="real", floating=True, exact=False),
        leeway=lambda x: Leeway(also=(np.where(x == 0, 0, np.angle(x)),)),  # zero has no angle, whatever its signs
    ),
)
