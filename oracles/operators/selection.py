"""Operators that select, compare or move bits."""

import numpy as np

from aclnn_cts.cases.dtypes import Array
from aclnn_cts.cases.traits import Input, Traits
from aclnn_cts.oracles.operators.definition import Operator, Partial


def _minimum(a: Array, b: Array) -> Partial:
    return Partial(np.minimum(a, b), open_sign=(a == 0) & (b == 0) if a.dtype.kind == "f" else None)


OPERATORS = (
    Operator(("Abs",), np.abs, lambda t, x: t.abs(x), Traits(result="real")),
    Operator(("BitwiseNot",), np.invert, lambda t, x: t.bitwise_not(x)),
    Operator(("ClampMax",), _minimum, lambda t, x, bound: t.clamp_max(x, bound)),
    Operator(("GtTensor",), np.greater, lambda t, a, b: t.gt(a, b), Traits(result="bool")),
    Operator(
        ("Threshold",),
        lambda x, threshold, value: np.where(x > threshold, x, value),
        lambda t, x, threshold, value: t.threshold(x, threshold, value),
        Traits((Input(), Input(values=(2.5, 2, -2.5, -2)), Input(values=(20.1, 20, -7)))),
        {"nan-kept": lambda x, threshold, value: np.where(x <= threshold, value, x)},
    ),
)
