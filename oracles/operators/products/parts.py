"""What operators share that go on computing with a product."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import Described
from aclnn_cts.cases.families.traits import Traits
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import Sum
from aclnn_cts.oracles.operators.pointwise.activation import gelu, sigmoid
from aclnn_cts.oracles.operators.quantised.parts.inexact import FLOAT_UNIT, Inexact

# An activation is put together from an exponential, sums and a quotient, each about as large as 1.
_ACTIVATION_ERROR = 16 * FLOAT_UNIT
_GELU_SLOPE = 1.13


class Chained(Described):
    """Sums pass through further sums and curves, so no data makes them exact, and large data makes the bounds void."""

    def recipes(self, traits: Traits) -> tuple[str, ...]:
        return ("random",)

    def rare_recipes(self, traits: Traits, floats: bool) -> tuple[str, ...]:
        return ()


def moved(answer: Sum, move: Callable[[Array], Array]) -> Sum:
    """With its elements in other places."""
    fields = {name: each for name, each in answer._asdict().items() if isinstance(each, np.ndarray)}
    changed: dict[str, Any] = {name: move(np.broadcast_to(each, answer.values.shape)) for name, each in fields.items()}
    return answer._replace(**changed)


def matrix_product(a: Inexact, b: Inexact) -> Inexact:
    left, right = (np.abs(each.values) for each in (a, b))
    size = (left + a.error) @ (right + b.error)
    return Inexact(a.values @ b.values, size - left @ right + (left.shape[-1] + 1) * FLOAT_UNIT * size)


def joined(parts: Sequence[Inexact], join: Callable[[list[Array]], Array]) -> Inexact:
    errors = [np.broadcast_to(each.error, each.values.shape) for each in parts]
    return Inexact(join([each.values for each in parts]), join(errors))


def chosen(where: Array, one: Inexact, other: Inexact) -> Inexact:
    return joined((one, other), lambda pair: np.where(where, *pair))


def _rising(function: Callable[[Array], Array], x: Inexact) -> Inexact:
    values = function(x.values)
    error = np.maximum(function(x.values + x.error) - values, values - function(x.values - x.error))
    return replace(x, values=values, error=error + _ACTIVATION_ERROR)


def through_sigmoid(x: Inexact) -> Inexact:
    return _rising(sigmoid, x)


def through_tanh(x: Inexact) -> Inexact:
    return _rising(np.tanh, x)


def through_gelu(x: Inexact, name: str) -> Inexact:
    """`name` is gelu_tanh or gelu_erf."""
    return x.through(lambda z: gelu(z, name == "gelu_tanh"), _GELU_SLOPE, _ACTIVATION_ERROR * np.abs(x.values))
