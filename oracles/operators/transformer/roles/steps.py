"""Steps of fused operators, each with the error that a kernel may make in it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.quantised.parts.inexact import FLOAT_UNIT, Inexact

ACCURACY = 2.0**-13  # relative, of an elementary function in FLOAT


def errors(x: Inexact) -> Array:
    return np.broadcast_to(x.error, x.values.shape)


def part(x: Inexact, *where: Any) -> Inexact:
    return x.moved(lambda each: each[where])


def reshaped(x: Inexact, *shape: int) -> Inexact:
    return x.moved(lambda each: each.reshape(shape))


def end_to_end(parts: Sequence[Inexact], axis: int = 0) -> Inexact:
    return Inexact(np.concatenate([each.values for each in parts], axis), np.concatenate([*map(errors, parts)], axis))


def total(x: Inexact, axis: int = -1) -> Inexact:
    """The axis is kept at extent 1."""
    error = errors(x) + x.values.shape[axis] * x.unit * np.abs(x.values)
    return Inexact(x.values.sum(axis, keepdims=True), error.sum(axis, keepdims=True))


def mean(x: Inexact) -> Inexact:
    return total(x) / float(x.values.shape[-1])


def times(a: Inexact, b: Inexact | Array) -> Inexact:
    """A matrix product that is accumulated in FLOAT."""
    right = b.values if isinstance(b, Inexact) else np.asarray(b, np.float64)
    sizes = np.abs(a.values) + a.error
    error = (a.error + (a.values.shape[-1] + 1) * FLOAT_UNIT * sizes) @ np.abs(right)
    return Inexact(a.values @ right, error + sizes @ errors(b) if isinstance(b, Inexact) else error)


def exponential(x: Inexact) -> Inexact:
    values = np.exp(x.values)
    return Inexact(values, values * (np.expm1(x.error) + ACCURACY))


def inverse_rms(x: Inexact, eps: float) -> Inexact:
    square = mean(x * x) + eps
    least = np.maximum(square.values - square.error, 0)
    return Inexact(square.values**-0.5, (1 + ACCURACY) * least**-0.5 - square.values**-0.5)


def rms_normed(x: Inexact, gamma: Array, eps: float, dtype: str) -> Inexact:
    """Both of its products may be rounded to `dtype`."""
    return ((x * inverse_rms(x, eps)).perhaps_in(dtype) * gamma).perhaps_in(dtype)


def torch_rms_normed(t: Any, x: Any, gamma: Any, eps: float) -> Any:
    return t.nn.functional.rms_norm(x.float(), x.shape[-1:], None, eps) * gamma
