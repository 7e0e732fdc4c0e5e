"""What triggers and effects are made of."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from aclnn_cts.cases.model.call import Observation
from aclnn_cts.cases.model.case import Case, tensors_in
from aclnn_cts.cases.model.convert import computable
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.judging.verdict import BuiltCase
from aclnn_cts.scoring.modelled import Outputs

When: TypeAlias = Callable[[Case], bool]
Effect: TypeAlias = Callable[[BuiltCase, Outputs], Observation | None]


def when(condition: Callable[..., Any]) -> When:
    """`condition` gets the arguments in the prototype's order, and does not hold for a call that it cannot read."""

    def holds(case: Case) -> bool:
        try:
            return bool(condition(*case.resolved().values()))
        except (AttributeError, IndexError, TypeError, ValueError):
            return False

    return holds


def changing(change: Callable[..., Any], output: int = 0) -> Effect:
    """`change` gets one right output and the inputs, as numbers, and gives the wrong output."""

    def effect(built: BuiltCase, outputs: Outputs) -> None:
        for right in [*outputs.values()][output:][:1]:
            with np.errstate(all="ignore"):
                right[...] = np.asarray(change(*map(computable, (right, *built.inputs.values())))).astype(right.dtype)

    return effect


def from_neighbours(right: Array, *inputs: Array) -> Array:
    """As a wrong offset gives it."""
    return np.roll(right, 1)


MISPLACED = changing(from_neighbours)


def all_in(dtype: str) -> When:
    return lambda case: all(tensor.dtype == dtype for tensor in tensors_in(case.args).values())
