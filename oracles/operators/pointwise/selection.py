"""Operators that select, fill or copy."""

from typing import Any

import numpy as np

from aclnn_cts.cases.families.traits import Input, Traits
from aclnn_cts.cases.model.dtypes import KIND, Array
from aclnn_cts.oracles.operators.definition import Dtypes, Leeway, LeftOpen, Operator, Partial, coefficient, near

_MASK = Input("mask")
_LOW, _HIGH = (-2.5, -2, 1, 0, 7), (2.5, 3, 1, 0, -7)
_FILLER = coefficient(2.5, 3, -7, 0.1, 1, 0, -0.0, 2**24 + 1, 2**53 + 1, np.inf, np.nan)


def _tied_zeros(a: Array, b: Array) -> Array | None:
    return (a == 0) & (b == 0) if a.dtype.kind == "f" and np.count_nonzero(b) < b.size else None


def _minimum(a: Array, b: Array) -> Partial:
    return Partial(np.minimum(a, b), open_sign=_tied_zeros(a, b))


def _maximum(a: Array, b: Array) -> Partial:
    return Partial(np.maximum(a, b), open_sign=_tied_zeros(a, b))


def _clamp(x: Array, low: Array | None, high: Array | None) -> Partial:
    if low is None and high is None:
        raise LeftOpen("both bounds are null")
    capped = Partial(x) if high is None else _minimum(x, high)
    if low is None:
        return capped
    raised = _maximum(capped.values, low)
    ties = [tie for tie in (capped.open_sign, raised.open_sign) if tie is not None]
    return Partial(raised.values, open_sign=ties[0] | ties[-1] if ties else None)


def _hardtanh(x: Array, low: Array, high: Array) -> Array:
    return np.where(x > high, high, np.where(x < low, low, x))


def _heaviside(x: Array, at_zero: Array) -> Partial:
    return Partial(np.where(x == 0, at_zero, x > 0), open=np.isnan(x))


def _nan_to_num(x: Array, nan: float, high: float, low: float) -> Array:
    if x.dtype.kind != "f":
        return x
    x = x.astype(np.float64)
    return np.where(np.isnan(x), nan, np.where(x == np.inf, high, np.where(x == -np.inf, low, x)))


def _cast(x: Array, dtype: object, *, dtypes: Dtypes) -> Array:
    if dtype != dtypes.output:
        raise LeftOpen("dtype is not the output's dtype")
    return np.where(np.isnan(x), 0, x) if x.dtype.kind == "f" and KIND[dtypes.output] == "int" else x


def _torch_masked_fill(t: Any, x: Any, mask: Any, value: Any) -> Any:
    return x.masked_fill_(mask.bool(), value)


OPERATORS = (
    Operator(("Maximum",), _maximum, "maximum"),
    Operator(("Minimum",), _minimum, "minimum"),
    Operator(("ClampMax", "ClampMaxTensor"), _minimum, "clamp_max"),
    Operator(("ClampMin", "ClampMinTensor"), _maximum, "clamp_min"),
    Operator(("Clamp", "ClampTensor"), _clamp, "clamp", Traits((Input(), Input(values=_LOW), Input(values=_HIGH)))),
    Operator(
        ("Hardtanh",),
        _hardtanh,
        lambda t, x, low, high, out: t._C._nn.hardtanh(x, low, high, out=out),
        Traits((Input(), coefficient(*_LOW), coefficient(*_HIGH))),
        # With crossed bounds both of the page's first two branches hold.
        leeway=lambda x, low, high: Leeway(also=(np.where(x < low, low, _hardtanh(x, low, high)),)),
    ),
    Operator(
        ("Threshold",),
        lambda x, threshold, value: np.where(x > threshold, x, value),
        "threshold",
        Traits((Input(), Input(values=(2.5, 2, -2.5, -2)), Input(values=(20.1, 20, -7)))),
        {"nan-kept": lambda x, threshold, value: np.where(x <= threshold, value, x)},
        readings=("nan-kept",),
    ),
    Operator(
        ("Relu",),
        lambda x: np.where(x <= 0, np.zeros_like(x), x),
        lambda t, x, out: x.relu_() if out is x else t.relu(x),
        # The text keeps -0 and the formula does not; neither has a branch for NaN.
        leeway=lambda x: Leeway(also=(np.where(x >= 0, x, np.zeros_like(x)),)),
    ),
    Operator(
        ("Hardshrink",),
        lambda x, limit: np.where((x > limit) | (x < -limit), x, np.zeros_like(x)),
        "hardshrink",
        Traits((near(-0.5, -2.0, -0.1), coefficient(0.5, 2, 0.1, 0))),
        {"nan-kept": lambda x, limit: np.where((x >= -limit) & (x <= limit), np.zeros_like(x), x)},
        readings=("nan-kept",),
    ),
    Operator(("Heaviside",), _heaviside, "heaviside"),
    Operator(
        ("NanToNum",),
        _nan_to_num,
        "nan_to_num",
        Traits((Input(), coefficient(0.1, 0.0, np.nan), coefficient(100.0, 1e30, np.inf), coefficient(-7.5, -1e30))),
    ),
    Operator(("SWhere",), np.where, lambda t, mask, a, b, out: t.where(mask.bool(), a, b, out=out), Traits((_MASK,))),
    Operator(
        ("MaskedFillScalar", "MaskedFillTensor"),
        lambda x, mask, value: np.where(mask, value, x),
        _torch_masked_fill,
        Traits((Input(), _MASK, _FILLER)),
    ),
    Operator(("FillScalar",), lambda x, value: value, lambda t, x, value: x.fill_(value), Traits((Input(), _FILLER))),
    Operator(
        ("FillTensor",),
        lambda x, value: value,
        lambda t, x, value: x.fill_(value.reshape(())),
        Traits((Input(), Input("coefficient", single=True))),
    ),
    Operator(("Zero",), lambda x: np.zeros(1, x.dtype), lambda t, x: x.zero_()),
    Operator(("One",), lambda x: np.ones(1, x.dtype), lambda t, x: x.fill_(1)),
    Operator(("Copy",), lambda x, source: source, lambda t, x, src: x.copy_(src), Traits((Input(), coefficient()))),
    Operator(("Cast",), _cast, lambda t, x, dtype: x.to(dtype), Traits(result="converted")),
    Operator(("Real",), np.real, lambda t, x: t.real(x), Traits(result="real")),
)
