"""Arithmetic that carries along how far a kernel's own value may be from the exact one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from aclnn_cts.cases.model.convert import float_limits
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import Sum

FLOAT_UNIT = 2.0**-24


@dataclass(frozen=True)
class Inexact:
    """Each operation adds its own rounding to the errors of its operands. Plain arrays and numbers count as exact."""

    values: Array
    error: Array
    unit: float = FLOAT_UNIT  # the relative error of one rounding

    __array_ufunc__ = None  # so that `array * inexact` comes here

    def _other(self, other: Any) -> "Inexact":
        return other if isinstance(other, Inexact) else exactly(np.asarray(other, np.float64))

    def _result(self, values: Array, error: Array, roundings: int = 1) -> "Inexact":
        return Inexact(values, error + roundings * self.unit * (np.abs(values) + error), self.unit)

    def __neg__(self) -> "Inexact":
        return Inexact(-self.values, self.error, self.unit)

    def __add__(self, other: Any) -> "Inexact":
        if other is None:
            return self
        other = self._other(other)
        return self._result(self.values + other.values, self.error + other.error)

    def __sub__(self, other: Any) -> "Inexact":
        return self + -self._other(other)

    def __mul__(self, other: Any) -> "Inexact":
        if other is None:
            return self
        other = self._other(other)
        error = self.error * (np.abs(other.values) + other.error) + np.abs(self.values) * other.error
        return self._result(self.values * other.values, error)

    def __truediv__(self, other: Any) -> "Inexact":
        """It may be a product with a reciprocal, and a kernel's division in FLOAT may be a whole step off."""
        other = self._other(other)
        values, least = self.values / other.values, np.maximum(np.abs(other.values) - other.error, 0)
        carried = (self.error + np.abs(values) * other.error) / least
        return self._result(values, carried + 2 * FLOAT_UNIT * np.abs(values), roundings=2)

    __radd__, __rmul__ = __add__, __mul__

    def moved(self, move: Callable[[Array], Array]) -> "Inexact":
        """Reshaped, sliced, padded with zeros or the like."""
        return Inexact(move(self.values), move(np.broadcast_to(self.error, self.values.shape)), self.unit)

    def through(self, function: Callable[[Array], Array], slope: Array | float, error: Array | float = 0) -> "Inexact":
        """A function that is nowhere near steeper than `slope`, and that a kernel computes to within `error`."""
        return Inexact(function(self.values), slope * self.error + error, self.unit)

    def clipped(self, low: Array | float, high: Array | float) -> "Inexact":
        return self.through(lambda values: np.clip(values, low, high), 1)

    def open_where(self, mask: Array) -> "Inexact":
        """Whatever follows from these elements may be anything."""
        return Inexact(self.values, np.where(mask, np.nan, self.error), self.unit)

    def greatest(self, axes: tuple[int, ...]) -> "Inexact":
        """The axes are kept at extent 1."""
        values = self.values.max(axes, keepdims=True, initial=-np.inf)
        return Inexact(values, (self.values + self.error).max(axes, keepdims=True, initial=-np.inf) - values, self.unit)

    def peak(self, axes: tuple[int, ...]) -> "Inexact":
        return self.through(np.abs, 1).greatest(axes)

    def perhaps_in(self, dtype: str) -> "Inexact":
        """Where a formula does not say whether this value is stored in `dtype` before it is used."""
        least, _, step, _ = float_limits(dtype)
        rounding = np.maximum(step * (np.abs(self.values) + self.error), least) / 2
        return Inexact(self.values, self.error + rounding, self.unit)

    def answer(self) -> Sum:
        """For a float output."""
        error = np.broadcast_to(self.error, self.values.shape)
        return Sum(self.values, np.nan_to_num(error / FLOAT_UNIT, posinf=0), 0, open=~np.isfinite(self.values + error))


def exactly(values: Array, steps_in: str = "FLOAT") -> Inexact:
    """An input. What is computed from it is rounded to `steps_in`."""
    return Inexact(np.asarray(values, np.float64), np.zeros(()), float_limits(steps_in)[2] / 2)


def from_sum(answer: Sum) -> Inexact:
    """With the error that the sum would be allowed as an output. Its open elements stay open in all that follows."""
    then, error = answer.then or np.asarray, (answer.length + 1) * FLOAT_UNIT * answer.size
    values = then(answer.values)
    error = np.maximum(*(np.abs(then(answer.values + sign * error) - values) for sign in (1, -1)))
    return Inexact(values, error if answer.open is None else np.where(answer.open, np.nan, error))
