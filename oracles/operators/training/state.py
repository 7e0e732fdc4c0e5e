"""What the optimisers share: the tensors that they are tried on, and the bounds of their steps."""

from collections.abc import Callable
from typing import Any

import numpy as np

from aclnn_cts.cases.families.axes import LENGTHS, RANK_8
from aclnn_cts.cases.families.described import Calls
from aclnn_cts.cases.families.traits import Traits
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import Sum
from aclnn_cts.oracles.operators.moving.places import in_domain

_STEPS = 16  # roundings in one element's formula

WEIGHTS = Calls(
    [((3, 5),), ((67,),), ((2, 3, 4, 19),)],
    [*(((length,),) for length in (1, *LENGTHS)), (RANK_8,)],
    [((70001,),), ((131, 259),)],
    [((1025, 2049),)],
)


def stepwise(values: Array, size: Array) -> Sum:
    """A few roundings of terms of this size."""
    return Sum(values, size, _STEPS, open=~np.isfinite(size))


def blend(old: Array, new: Sum, decay: Array | float) -> Sum:
    """A moving average. `1 - decay` has the rounding error of 1, so the new term counts in full."""
    return stepwise(decay * old + (1 - decay) * new.values, np.abs(old) + new.size)


def as_given(values: Array) -> Sum:
    return stepwise(values, np.abs(values))


def bounded_fills(traits: Traits) -> dict[int, Callable[..., Array]]:
    """An input with a domain, such as a rate or a mean square, stays in it under every recipe."""
    return {position: in_domain for position, hint in enumerate(traits.inputs) if np.isfinite(hint.domain).all()}


def widened(*tensors: Any) -> list[Any]:
    """Copies in DOUBLE, for torch to work on in place."""
    return [each.double().contiguous() for each in tensors]
