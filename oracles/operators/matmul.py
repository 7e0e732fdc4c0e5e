"""Products of matrices."""

from typing import Any

import numpy as np

from aclnn_cts.cases.families.matmul import Matmul
from aclnn_cts.cases.families.traits import Input
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import Sum, is_whole
from aclnn_cts.oracles.operators.definition import (
    Dtypes,
    Operator,
    arithmetic,
    coefficient,
)

_TAKE_HF32 = (1, 3)  # values of cubeMathType
# HF32 keeps 10 or 11 bits of each factor's fraction. This is what a product then loses, in roundings of FLOAT.
_HF32_ROUNDINGS = 2**14 + 2**3
_HF32_WHOLE = 2**11


def _product(a: Array, b: Array, mode: int = 0, *, dtypes: Dtypes) -> Sum:
    lowered = dtypes.compute == "FLOAT" and mode in _TAKE_HF32
    whole = is_whole(a, b) and not (lowered and max(np.abs(x).max(initial=0) for x in (a, b)) > _HF32_WHOLE)
    size = np.asarray(np.abs(a) @ np.abs(b))
    reach = 0 if np.isfinite(size).all() else np.matmul(*(np.where(np.isfinite(x), np.abs(x), 0) for x in (a, b)))
    return Sum(np.asarray(a @ b), size, a.shape[-1] + lowered * _HF32_ROUNDINGS, whole, reach=reach)


def _torch_product(t: Any, a: Any, b: Any, mode: int) -> Any:
    """torch promotes no operands of a matrix product, and has no modes on a CPU."""
    dtype = t.promote_types(a.dtype, b.dtype)
    return t.matmul(a.to(dtype), b.to(dtype))


OPERATORS = (
    Operator(
        ("Matmul",),
        _product,
        _torch_product,
        arithmetic(Input(), Input(), coefficient(0, 1, 2, 3, 4, 5)),
        family=Matmul(),
    ),
)
