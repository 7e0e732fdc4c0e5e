"""Operators that join tensors, pick along one axis, or say where elements are."""

from typing import Any

import numpy as np

from aclnn_cts.cases.families.indexing import Gather, Search
from aclnn_cts.cases.families.lists import Join
from aclnn_cts.cases.families.traits import Traits
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.definition import Operator
from aclnn_cts.oracles.operators.moving.places import within


def _gather(axis: int, x: Array, index: Array) -> Array:
    reach = tuple(slice(None) if at == axis else slice(extent) for at, extent in enumerate(index.shape))
    return np.take_along_axis(x[reach], within(index, x.shape[axis], True), axis)


def _select(axis: int, x: Array, index: Array) -> Array:
    return x.take(within(index, x.shape[axis], False), axis)


def _torch_gather(t: Any, x: Any, dim: int, index: Any) -> Any:
    """torch counts no index from the end."""
    return t.gather(x, dim, t.where(index < 0, index + t.atleast_1d(x).shape[dim], index).long())


OPERATORS = (
    Operator(("Cat",), np.concatenate, "cat", family=Join()),
    Operator(("Gather",), _gather, _torch_gather, family=Gather(negative=True)),
    Operator(("IndexSelect",), _select, "index_select", family=Gather(slices=True)),
    Operator(("Nonzero",), np.argwhere, "nonzero", Traits(result="index"), family=Search()),
    Operator(
        ("NonzeroV2",),
        lambda x: np.argwhere(x).T,
        lambda t, x: t.nonzero(x).T,
        Traits(result="index"),
        family=Search(columns=True),
    ),
)
