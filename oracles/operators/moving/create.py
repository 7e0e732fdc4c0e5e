"""Operators that make a tensor from numbers alone."""

from collections.abc import Callable
from fractions import Fraction
from functools import partial
from math import ceil, floor, inf, isfinite
from typing import Any

import numpy as np

from aclnn_cts.cases.families.axes import LENGTHS
from aclnn_cts.cases.families.described import Calls, Described, need, stated
from aclnn_cts.cases.families.traits import Input, Traits
from aclnn_cts.cases.model.case import Scalar, Shape
from aclnn_cts.cases.model.convert import from_numbers, to_numbers
from aclnn_cts.cases.model.dtypes import KIND, Array, Number
from aclnn_cts.oracles.operators.answers import Sum, is_whole, with_narrow_steps
from aclnn_cts.oracles.operators.definition import Dtypes, LeftOpen, Operator, coefficient
from aclnn_cts.oracles.operators.moving.places import filler

_CONVERTED = Traits(result="converted", exact=False)
_NEARLY_WHOLE = 2.0**-10


def _count(closed: bool, *numbers: Any) -> int:
    start, end, step = map(Fraction, numbers)
    need(step and (end - start) * step >= 0, "step is 0, or leads away from end")
    steps = (end - start) / step
    # The pages want start to differ from end, and warn that rounding may decide the count.
    stated(steps and (steps.denominator == 1 or abs(steps - round(steps)) > _NEARLY_WHOLE))
    return floor(steps) + 1 if closed else ceil(steps)


def _range_shape(closed: bool, *scalars: Scalar) -> Shape:
    return (_count(closed, *(to_numbers(from_numbers([each.value], each.dtype))[0] for each in scalars)),)


def _progression(start: Number, end: Number, step: Number, count: int, dtype: str) -> Sum | Array:
    if KIND[dtype] in ("int", "bool"):
        for number in (start, end, step if count > 1 else 0):
            filler(number, dtype)
        return np.array([int(start.real) + at * int(step.real) for at in range(count)])
    places = np.arange(count)
    size = abs(start) + abs(end) + np.zeros(count)
    # A scalar may be rounded to the output's dtype first.
    given = np.array([start, end, step])
    whole = is_whole(given.real, given.imag) and all(filler(number, dtype) == number for number in given)
    return Sum(start + places * (step + 0.0), size, places + 2, whole)


def _range(closed: bool) -> Callable[..., Sum | Array]:
    def reference(start: Number, end: Number, step: Number, *, dtypes: Dtypes) -> Sum | Array:
        return _progression(start, end, step, _count(closed, start, end, step), dtypes.compute)

    return reference


def _torch_range(closed: bool, t: Any, start: Any, end: Any, step: Any) -> Any:
    """torch's closed form is deprecated."""
    values = t.arange(start + 0, end + step * closed, step + 0, dtype=t.float64)
    return values[(values - (end + 0)) * step <= 0]


def _evenly(start: Number, end: Number, count: int, *, dtypes: Dtypes) -> Sum | Array:
    if dtypes.compute == "BOOL" or (isinstance(start + end, complex) and KIND[dtypes.compute] != "complex"):
        raise LeftOpen("the output cannot hold the steps")
    step = (end - start) / max(count - 1, 1)
    return _progression(start, end, step, count, dtypes.compute)


def _torch_evenly(t: Any, start: Any, end: Any, count: int) -> Any:
    return t.linspace(start + 0, end + 0, count, dtype=t.complex128 if isinstance(start + end, complex) else t.float64)


def _counted(start: Scalar, end: Scalar, count: int) -> Shape:
    stated(count > 0)
    return (count,)


def _powers(start: Number, end: Number, count: int, base: float, *, dtypes: Dtypes) -> Sum:
    if not (0 < base < inf and isfinite(start.real + end.real)):
        raise LeftOpen("the base is not positive, or a number is not finite")
    if count == 1 and start != end:
        raise LeftOpen("one element cannot be both ends")
    values = base ** np.linspace(start.real, end.real, count)
    # What the exponent loses to rounding grows with the logarithm of the base.
    size = values * (1 + abs(np.log(base)) * (abs(start) + abs(end)))
    return with_narrow_steps(Sum(values, size, np.arange(count) + 4), 1, size, dtypes.compute)


def _powers_shape(start: Scalar, end: Scalar, count: int, base: float) -> Shape:
    need(count >= 0, "steps is negative")
    return (count,)


_POWERS = Calls(
    [(0, 3, 7), (1, 2, 67), (4, 0, 17)],
    [*((0, 4, length) for length in LENGTHS), (2, 2, 1), (1, 3, 2), (0, 1, 0), (-2.5, 1.25, 34)],
    [(0, 1, 70001)],
    wrong=[(0, 1, -1)],
)
_RANGES = Calls(
    [(1, 20, 3), (0, 67, 1), (9, -24, -2)],
    [
        *((0, length, 1) for length in LENGTHS),
        *((0, 1, 1), (0, 5, 99), (-3, 3, 3), (0.5, 4.25, 0.25), (-1.0, 1.05, 0.1), (2**24 - 3, 2**24 + 40, 1)),
    ],
    [(0, 70001, 1), (4099, -4099, -1)],
    [(0, 1048583, 1)],
    [(0, 5, 0), (0, 5, -1), (5, 0, 1)],
)
_SPACINGS = Calls(
    [(1, 19, 7), (0, 66, 67), (9, -23, 17)],
    [*((0, length - 1, length) for length in LENGTHS), (3, 7, 1), (3, 7, 2), (2, 2, 5), (-1.0, 1.5, 34)],
    [(0, 1, 70001)],
    wrong=[(0, 1, -1)],
)
_EYES = Calls(
    [(3, 5), (17, 17), (67, 33)],
    [*((length, length) for length in LENGTHS if length < 130), (1, 1), (1, 67), (67, 1), (0, 3), (3, 0)],
    [(257, 259), (3, 16385), (4099, 3)],
    [(2049, 2049)],
    [(-1, 3), (3, -1)],
)


def _eye_shape(rows: int, columns: int) -> Shape:
    stated(min(rows, columns) >= 0)
    return rows, columns


OPERATORS = (
    *(
        Operator(
            (name,),
            _range(closed),
            partial(_torch_range, closed),
            _CONVERTED,
            family=Described("create", partial(_range_shape, closed), _RANGES, (), checks_output=False),
        )
        for name, closed in (("Arange", False), ("Range", True))
    ),
    Operator(("Linspace",), _evenly, _torch_evenly, _CONVERTED, family=Described("create", _counted, _SPACINGS, ())),
    Operator(
        ("LogSpace",),
        _powers,
        lambda t, start, end, count, base: t.logspace(start + 0, end + 0, count, base, dtype=t.float64),
        Traits((Input(), Input(), Input(), coefficient(10, 2, 0.5)), "converted", exact=False),
        family=Described("create", _powers_shape, _POWERS, ()),
    ),
    Operator(("Eye",), np.eye, "eye", Traits(result="converted"), family=Described("create", _eye_shape, _EYES, ())),
)
