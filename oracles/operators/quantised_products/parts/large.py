"""Products of a real model's size: some rows, with the weights taken a block of columns at a time."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import InRows
from aclnn_cts.oracles.operators.definition import Formula
from aclnn_cts.oracles.operators.large import remembered, widened
from aclnn_cts.oracles.operators.quantised.parts.inexact import Inexact
from aclnn_cts.oracles.operators.quantised_products.parts.forms import NIBBLES, WORDS, Call, blocks
from aclnn_cts.oracles.operators.quantised_products.parts.scaled import finished

_WIDTH = 128  # every group of columns that shares a scale or a word divides it
_FEW_ROWS = 64  # so many cost little more than one


def _along_columns(role: str, values: Array, c: Call) -> tuple[int, int]:
    """The axis, and how many columns each place on it serves."""
    if role == "x2":
        return (0, 1) if c.transpose2 else (1, NIBBLES if c.x2.dtype in WORDS else 1)
    if role in ("scale2", "offset2") and c.form.group:
        return (0 if c.transpose2 and c.offset2 is None else 1), c.form.group[1] or 1
    return (0 if values.shape in ((c.n,), (c.n, 1)) else values.ndim - 1), 1


def _columns(v: Call, c: Call, start: int) -> dict[str, Array]:
    cut = {}
    for role in ("x2", "scale2", "offset2", "y_scale", "y_offset", "bias"):
        if (values := getattr(v, role)) is not None:
            axis, shared = _along_columns(role, values, c)
            own = slice(start // shared, blocks(start + _WIDTH, shared)) if values.shape[axis] > 1 else slice(None)
            cut[role] = widened(values[(slice(None),) * axis + (own,)])
    return cut


def _rows(v: Call, c: Call, rows: Array) -> dict[str, Array]:
    cut = {"x1": widened(v.x1[np.unravel_index(rows, v.x1.shape[:-1])])}
    if v.scale1 is not None:
        cut["scale1"] = widened(v.scale1[rows % len(v.scale1)])
    return cut


def in_part(total_of: Callable[[Call, Call], Inexact]) -> Formula:
    """`Operator.large`, from the formula of the result before it is rounded to the output's dtype."""

    def large(v: Call, c: Call) -> Any:
        rows_share = c.form.group and (c.form.group[0] > 1 or c.batch1)
        if c.batch2 or c.transpose1 or rows_share or np.ndim(v.bias) > 2:
            return NotImplemented

        def answer(rows: Array) -> object:
            left = vars(v) | _rows(v, c, rows)
            parts = [total_of(Call(**left | _columns(v, c, start)), c) for start in range(0, c.n, _WIDTH)]
            errors = [np.broadcast_to(each.error, each.values.shape) for each in parts]
            return finished(Inexact(np.hstack([each.values for each in parts]), np.hstack(errors)), c.out.dtype)

        count = prod(v.x1.shape[:-1])
        return remembered(InRows(count, answer, rows=np.arange(count) if count <= _FEW_ROWS else None))

    return large
