"""Operators that compare or test."""

from collections.abc import Callable
from typing import Any

import numpy as np

from aclnn_cts.cases.families.traits import Input, Traits
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.definition import Dtypes, Leeway, Operator, coefficient

_TEST = Traits(result="bool")
_FLAG = coefficient(False, True)


def _within(a: Array, b: Array, rtol: float, atol: float, nans: bool, rounded: Callable[[Any], Array]) -> Array:
    if a.dtype.kind in "iub":
        # The distance between two integers always fits in 64 unsigned bits.
        gap = (np.maximum(a, b).astype(np.uint64) - np.minimum(a, b).astype(np.uint64)).astype(np.float64)
        b = b.astype(np.float64)
        return np.asarray(gap <= rounded(atol + rounded(rtol * np.abs(b))))
    a, b = (x.astype(np.result_type(x, np.float64)) for x in (a, b))
    close = rounded(np.abs(a - b)) <= rounded(rounded(atol) + rounded(rounded(rtol) * np.abs(b)))
    return np.where(np.isfinite(a) & np.isfinite(b), close, (a == b) | (np.isnan(a) & np.isnan(b) & bool(nans)))


def _is_close(a: Array, b: Array, rtol: float, atol: float, nans: bool) -> Array:
    return _within(a, b, rtol, atol, nans, np.asarray)


def _is_close_in_steps(a: Array, b: Array, rtol: float, atol: float, nans: bool, *, dtypes: Dtypes) -> Leeway:
    return Leeway(also=tuple(_within(a, b, rtol, atol, nans, rounded) for rounded in dtypes.roundings()))


OPERATORS = (
    Operator(("EqScalar", "EqTensor"), np.equal, "eq", _TEST),
    Operator(("NeScalar", "NeTensor"), np.not_equal, "ne", _TEST),
    Operator(("GtScalar", "GtTensor"), np.greater, "gt", _TEST),
    Operator(("GeScalar", "GeTensor"), np.greater_equal, "ge", _TEST),
    Operator(("LtScalar", "LtTensor"), np.less, "lt", _TEST),
    Operator(("LeScalar", "LeTensor"), np.less_equal, "le", _TEST),
    Operator(
        ("IsClose",),
        _is_close,
        lambda t, a, b, rtol, atol, nans: t.isclose(a, b, rtol, atol, bool(nans)),
        Traits((Input(), Input(), coefficient(0.25, 1e-5, 0.0), coefficient(1.0, 1e-8, 0.0), _FLAG), "bool"),
        leeway=_is_close_in_steps,
    ),
    Operator(
        ("IsInTensorScalar",),
        lambda x, wanted, unique, invert: (x == wanted) != bool(invert),
        lambda t, x, wanted, unique, invert: t.isin(x, wanted, assume_unique=bool(unique), invert=bool(invert)),
        Traits((Input(), Input(), _FLAG, _FLAG), "bool"),
    ),
    Operator(("IsFinite",), np.isfinite, lambda t, x: t.isfinite(x), _TEST),
    Operator(("IsInf",), np.isinf, lambda t, x: t.isinf(x), _TEST),
    Operator(("IsPosInf",), lambda x: x == np.inf, "isposinf", _TEST),
    Operator(("IsNegInf",), lambda x: x == -np.inf, "isneginf", _TEST),
    Operator(
        ("Signbit",),
        lambda x: np.signbit(x) if x.dtype.kind == "f" else x < 0,
        "signbit",
        _TEST,
        # The text reads the sign bit and the formula compares with 0: they differ on a negative NaN.
        leeway=lambda x: Leeway(also=(np.signbit(x) & ~np.isnan(x),)),
    ),
)
