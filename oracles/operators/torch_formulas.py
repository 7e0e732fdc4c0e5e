"""What torch computes where it departs from a page. The listed differences in `known/torch*.toml` name these."""

from dataclasses import replace

import numpy as np

from aclnn_cts.oracles.operators.definition import Formula, Operator

# By the first name of the operator, then by variant.
_FORMULAS: dict[str, dict[str, Formula]] = {
    "Threshold": {"nan-kept": lambda x, threshold, value: np.where(x <= threshold, value, x)},
}


def with_torch_formulas(operator: Operator) -> Operator:
    return replace(operator, variants={**operator.variants, **_FORMULAS.get(operator.names[0], {})})
