"""What torch computes where it departs from a page. The listed differences in `known/torch*.toml` name these."""

from dataclasses import replace

import numpy as np

from aclnn_cts.cases.convert import convert
from aclnn_cts.cases.dtypes import Array
from aclnn_cts.oracles.operators.definition import Dtypes, Formula, Operator


def _threshold(x: Array, threshold: Array, value: Array, *, dtypes: Dtypes) -> Array:
    return np.where(x <= threshold, convert(convert(value, dtypes.inputs[0] or ""), dtypes.compute), x)


# By the first name of the operator, then by variant.
_FORMULAS: dict[str, dict[str, Formula]] = {
    "Threshold": {"nan-kept-in-own-dtype": _threshold},
}


def with_torch_formulas(operator: Operator) -> Operator:
    return replace(operator, variants={**operator.variants, **_FORMULAS.get(operator.names[0], {})})
