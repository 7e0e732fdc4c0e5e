"""Quotients and remainders."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from aclnn_cts.cases.families.traits import Input, Traits
from aclnn_cts.cases.model.convert import float_limits
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.definition import (
    Dtypes,
    Leeway,
    LeftOpen,
    Operator,
    Partial,
    arithmetic,
    floating,
    rounding,
    squares_fail,
    step,
)

_DIVISORS = (3, -2, 1, 2.5, -0.5, 0.1, 7, -1, 2**24 + 1, 0)
_DIVISOR = Input(values=_DIVISORS, integers="divisor")
_MODE = Input("coefficient", values=(2, 1, 0, 3, -1), floating_at=(0,))
_ROOM_FOR_ROUNDING = 16
_TO_WHOLE = {1: np.trunc, 2: np.floor}


def _overflows(a: Array, b: Array) -> bool:
    """The lowest 32- or 64-bit integer over -1, on which processors trap."""
    return a.dtype.kind == "i" and a.itemsize >= 4 and bool(((a == np.iinfo(a.dtype).min) & (b == -1)).any())


def _divisor(a: Array, b: Array) -> Array:
    if a.dtype.kind == "c":
        raise LeftOpen("a complex quotient is rounded")
    if a.dtype.kind != "f" and not b.all():
        raise LeftOpen("an integer is divided by zero")
    if _overflows(a, b):
        raise LeftOpen("an integer quotient overflows")
    return b


def _whole_quotient(a: Array, b: Array, whole: Callable[[Array], Array]) -> Array | Partial:
    b = _divisor(a, b)
    if a.dtype.kind != "f":
        return np.asarray(a // b if whole is np.floor else (a - np.fmod(a, b)) // b)
    quotient = a / b
    values = whole(quotient)
    # A quotient that rounded to a whole number may truly lie just short of it.
    rest = np.fmod(a, b, out=np.zeros_like(quotient), where=(values == quotient) & np.isfinite(b))
    toward_zero = np.rint((a - rest) / b)
    below = (whole is np.floor) & (rest != 0) & ((rest < 0) != (b < 0))
    values = np.where((rest != 0) & (np.abs(quotient) < 2.0**50), toward_zero - below, values)
    return Partial(values, open_sign=values == 0, exact=True)


def _rounded_quotients(a: Array, b: Array, whole: Callable[[Array], Array], dtypes: Dtypes) -> tuple[Array, ...]:
    """The page's formula divides first, and a kernel rounds that quotient."""
    return tuple(whole(rounded(a / b)) for rounded in dtypes.roundings()) if a.dtype.kind == "f" else ()


def _quotient(a: Array, b: Array, *, dtypes: Dtypes) -> Array | Partial:
    return Partial(a / b, open=squares_fail(dtypes, a, b)) if b.dtype.kind == "c" else a / b


def _reciprocal(x: Array, *, dtypes: Dtypes) -> Array | Partial:
    return _quotient(np.ones(1), x, dtypes=dtypes)


def _divide(a: Array, b: Array, mode: int, *, dtypes: Dtypes) -> Array | Partial:
    if mode == 0:
        return _quotient(a, b, dtypes=dtypes)
    if mode not in _TO_WHOLE:
        raise LeftOpen(f"mode is {mode}")
    return _whole_quotient(a, b, _TO_WHOLE[mode])


def _divide_in_steps(a: Array, b: Array, mode: int = 2, *, dtypes: Dtypes) -> Leeway:
    return Leeway(also=_rounded_quotients(a, b, _TO_WHOLE[mode], dtypes)) if mode else Leeway()


def _remainder(a: Array, b: Array) -> Array:
    if a.dtype.kind == "f":
        return np.asarray(np.remainder(a, b))
    return np.where(b == 0, a, np.remainder(a, _divisor(a, np.where(b == 0, np.ones_like(b), b))))


def _whole_quotients(a: Array, b: Array, whole: Callable[[Array], Array], dtype: str) -> Iterator[Array]:
    """Once the quotient has no fraction, a division that is one place off changes nothing but its last place."""
    quotient, last_place = rounding(dtype)(a / b), float_limits(dtype)[2]
    yield whole(quotient)
    for sign in (1, -1):
        beside = rounding(dtype)(quotient * (1 + sign * 0.75 * last_place))
        yield whole(np.where(np.abs(quotient) * last_place >= 1, beside, quotient))


def _rest_in_steps(whole: Callable[[Array], Array]) -> Callable[..., Leeway]:
    """The rounding of the product is a tolerance only while it is small beside the divisor.

    Beyond that it would allow any number, so the results that the formula can give are listed.
    """

    def leeway(a: Array, b: Array, *, dtypes: Dtypes) -> Leeway:
        if a.dtype.kind != "f":
            return Leeway()
        rests = [
            a - rounded(quotient * b)
            for dtype in dtypes.working()
            for quotient in _whole_quotients(a, b, whole, dtype)
            for rounded in (rounding(dtype), np.asarray)
        ]
        if whole is np.floor:  # a kernel may add the divisor to a rest of the other sign
            rests += [np.where(rest * b < 0, rest + b, rest) for rest in rests]
        product = step(whole(a / b) * b, a, b, a / b)
        small = product * float_limits(dtypes.working()[0])[2] * _ROOM_FOR_ROUNDING < np.abs(b)
        passing = product, step(a / b, a, np.where(b == 0, np.nan, b))
        return Leeway(tuple(rests), (np.where(small, product, 0),), passing)

    return leeway


def _torch_quotient(name: str) -> Callable[..., Any]:
    def call(t: Any, a: Any, b: Any, *mode: int, out: Any) -> Any:
        if mode and mode[0] not in (0, 1, 2):
            raise ValueError(f"torch has no rounding mode {mode[0]}")
        dtype = t.result_type(a, b)
        if dtype in (t.int32, t.int64):
            lowest, minus_one = t.as_tensor(a).long() == t.iinfo(dtype).min, t.as_tensor(b).long() == -1
            if (lowest & minus_one).any():
                raise NotImplementedError("an integer quotient that overflows may kill torch's process")
        options = {"rounding_mode": (None, "trunc", "floor")[mode[0]]} if mode else {}
        return getattr(t, name)(a, b, **options, **({"out": out} if out is not None and t.is_tensor(a) else {}))

    return call


OPERATORS = (
    Operator(("Div", "Divs"), _quotient, "div", floating(Input(), Input(values=_DIVISORS))),
    Operator(("Reciprocal",), _reciprocal, "reciprocal", floating()),
    Operator(
        ("DivMod", "DivMods"),
        _divide,
        _torch_quotient("div"),
        arithmetic(Input(), _DIVISOR, _MODE),
        leeway=_divide_in_steps,
    ),
    Operator(
        ("FloorDivide", "FloorDivides"),
        lambda a, b: _whole_quotient(a, b, np.floor),
        _torch_quotient("floor_divide"),
        Traits((Input(), _DIVISOR), exact=False),
        leeway=_divide_in_steps,
    ),
    Operator(
        ("FmodScalar", "FmodTensor"),
        lambda a, b: np.fmod(a, _divisor(a, b)),
        _torch_quotient("fmod"),
        arithmetic(Input(), _DIVISOR),
        leeway=_rest_in_steps(np.trunc),
    ),
    Operator(
        ("RemainderTensorScalar", "RemainderTensorTensor", "RemainderScalarTensor"),
        _remainder,
        _torch_quotient("remainder"),
        arithmetic(Input(values=(7, -7, 1, 5.5, 100, 0)), Input(values=_DIVISORS, integers="modulus")),
        leeway=_rest_in_steps(np.floor),
    ),
)
