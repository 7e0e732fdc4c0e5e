"""Operators that round, or that take a number's sign or size."""

from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np

from aclnn_cts.cases.families.traits import Traits
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.definition import (
    Dtypes,
    Leeway,
    LeftOpen,
    Operator,
    Partial,
    arithmetic,
    coefficient,
    near,
    rounding,
    squares_fail,
)

# Ties, and where FLOAT16, BFLOAT16, FLOAT and DOUBLE run out of fractions.
_HALVES = near(0.5, -0.5, 1.5, 2.5, -2.5, 127.5, 1023.5, 2**23 - 0.5, 2**52 - 0.5)
_MOST_DECIMALS = 300


def _to_whole(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    return lambda x: x if x.dtype.kind in "iub" else function(x)


def _round(x: Array) -> Partial:
    # The page gives "0" from -0.5 to -0, where IEEE 754 gives -0.
    return Partial(np.rint(x), open_sign=np.signbit(x)) if x.dtype.kind == "f" else Partial(x)


def _half_away(x: Array) -> Array:
    return np.where(np.abs(x - np.trunc(x)) == 0.5, np.trunc(x) + np.sign(x), np.rint(x))


def _scaled(x: Array, decimals: int, whole: Callable[[Array], Array], rounded: Callable[[Any], Array]) -> Array:
    scale = rounded(10.0 ** abs(decimals))
    return whole(rounded(x * scale)) / scale if decimals >= 0 else whole(rounded(x / scale)) * scale


def _round_decimals(x: Array, decimals: int) -> Partial:
    if abs(decimals) > _MOST_DECIMALS:
        raise LeftOpen(f"decimals is beyond {_MOST_DECIMALS}")
    if x.dtype.kind != "f" and decimals >= 0:
        return Partial(x)
    values = _scaled(x, decimals, np.rint, np.asarray)
    if x.dtype.kind != "f":
        return Partial(values, open=np.abs(values) >= 2.0**53)
    return Partial(np.where(np.isinf(values), x, values), open_sign=np.signbit(x), exact=decimals == 0)


def _round_decimals_in_steps(x: Array, decimals: int, *, dtypes: Dtypes) -> Leeway:
    """The page does not say which way a tie goes, and scaling may make one."""
    ways = product((np.rint, _half_away), (rounding("DOUBLE"), *dtypes.roundings()))
    return Leeway(also=tuple(_scaled(x, decimals, *way) for way in ways))


def _frac(x: Array) -> Partial:
    return Partial(x - np.trunc(x), open_sign=x == 0) if x.dtype.kind == "f" else Partial(np.zeros_like(x))


def _abs(x: Array) -> Array | Partial:
    if x.dtype.kind != "c":
        return np.asarray(np.abs(x))
    return Partial(np.abs(x), open=np.isnan(x) & np.isinf(x))


def _neg(x: Array) -> Array | Partial:
    if x.dtype.kind == "c":
        # The page multiplies by -1, which may be a complex product.
        return Partial(-x, open_sign=(x.real == 0) | (x.imag == 0))
    return x if x.dtype.kind == "b" else -x


def _sign(x: Array, *, dtypes: Dtypes) -> Partial:
    if x.dtype.kind == "c":
        return Partial(np.where(x == 0, 0, x / np.abs(x)), open=squares_fail(dtypes, x))
    return Partial((x > 0).astype(np.int8) - (x < 0), open=np.isnan(x))


OPERATORS = (
    Operator(("Abs",), _abs, "abs", Traits(result="real"), exact_on_complex=False),
    Operator(("Neg",), _neg, "neg"),
    Operator(("Sign",), _sign, "sgn", exact_on_complex=False),
    Operator(("Ceil",), _to_whole(np.ceil), "ceil", Traits((_HALVES,))),
    Operator(("Floor",), _to_whole(np.floor), "floor", Traits((_HALVES,))),
    Operator(("Trunc",), _to_whole(np.trunc), "trunc", Traits((_HALVES,))),
    Operator(("Round",), _round, "round", Traits((_HALVES,))),
    Operator(("Frac",), _frac, "frac", Traits((_HALVES,))),
    Operator(
        ("RoundDecimals",),
        _round_decimals,
        lambda t, x, decimals, out: t.round(x, decimals=decimals, out=out) if decimals else t.round(x, out=out),
        arithmetic(near(0.5, 2.5, 0.25, 0.125, 15), coefficient(1, 0, 2, -1, 4)),
        leeway=_round_decimals_in_steps,
    ),
)
