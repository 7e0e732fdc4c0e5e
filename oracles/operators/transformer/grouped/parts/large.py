"""Grouped products of a real model's size."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from aclnn_cts.cases.families.kernels import swapped
from aclnn_cts.cases.families.matmul import signs_for
from aclnn_cts.cases.model.case import Tensor
from aclnn_cts.cases.model.dtypes import INT_RANGE, Array
from aclnn_cts.oracles.operators.large import widened
from aclnn_cts.oracles.operators.quantised_products.parts.forms import Call
from aclnn_cts.oracles.operators.transformer.grouped.parts.groups import Group
from aclnn_cts.oracles.operators.transformer.grouped.parts.product import Product, group_product, in_rows, of_group
from aclnn_cts.oracles.operators.transformer.grouped.parts.shapes import unpacked
from aclnn_cts.oracles.operators.transformer.roles.family import members

_WORDS = tuple(at * 2654435761 % 2**32 - 2**31 for at in range(1, 252))  # of eight INT4 each
_NARROW_FLOATS = (-1.5, -1, -0.5, 0.5, 1, 1.5)


def is_plain(c: Call) -> bool:
    return not (c.scale or c.w_scale) and members(c.x)[0].dtype not in INT_RANGE


def few(role: str, c: Call) -> Sequence[float]:
    if is_plain(c):
        return signs_for(unpacked(members(c.x)[0])[-1] if role == "weight" else 1) * (role in ("x", "weight", "bias"))
    if role != "weight":
        return ()
    dtype = members(c.weight)[0].dtype
    return _WORDS if dtype == "INT32" else range(*INT_RANGE[dtype]) if dtype in INT_RANGE else _NARROW_FLOATS


def work(c: Call) -> int:
    return 2 * sum(each.size for each in members(c.x)) * unpacked(members(c.weight)[0])[-1]


def either_way(weight: Tensor) -> Iterator[Tensor]:
    """A kernel shows a matrix as it is stored."""
    yield from (weight, swapped(weight))


def some_rows(v: Call, c: Call, groups: Sequence[Group], width: int) -> Callable[[Array], Product]:
    """Like `by_rows`, for ascending row numbers. It reads only the weights of their experts."""
    x = members(v.x)[0]

    def parts(rows: Array) -> Iterator[tuple[slice, Product]]:
        for expert, span in groups:
            at = slice(*np.searchsorted(rows, (span.start, span.stop)))
            if at.start < at.stop:
                own = vars(of_group(v, x[rows[at]], Group(expert, rows[at])))
                yield at, group_product(Call(**{role: widened(each) for role, each in own.items()}), c)

    return lambda rows: in_rows(parts(rows), (len(rows), width))
