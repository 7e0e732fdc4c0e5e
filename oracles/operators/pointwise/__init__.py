"""Operators whose every output element depends on the matching input elements alone."""

from aclnn_cts.oracles.operators.pointwise import (
    activation,
    arithmetic,
    bitwise,
    comparison,
    division,
    gradients,
    rounding,
    selection,
    transcendental,
)
from aclnn_cts.oracles.operators.pointwise.small_values import with_small_values
from aclnn_cts.oracles.operators.pointwise.torch_formulas import with_torch_formulas

GROUPS = (arithmetic, division, transcendental, rounding, activation, gradients, comparison, bitwise, selection)
OPERATORS = tuple(with_torch_formulas(with_small_values(operator)) for group in GROUPS for operator in group.OPERATORS)
