"""The three ways in which a list divides rows into groups."""

from typing import Any, NamedTuple

import numpy as np

from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.definition import Hazard
from aclnn_cts.oracles.operators.transformer.roles.versions import within

TOTALS, SIZES, PAIRS = range(3)


class Group(NamedTuple):
    expert: int
    rows: Any  # a slice, or their numbers


def read_groups(listed: Any, listing: int, rows: int, whole: bool = False) -> list[Group]:
    """Unless they must cover the `whole`, the last rows may be in none."""
    listed = np.asarray(listed, np.int64)
    sizes = np.diff(listed, prepend=0) if listing == TOTALS else listed if listing == SIZES else listed[:, 1]
    if (sizes < 0).any() or (sizes > rows).any() or sizes.sum() > rows or (whole and sizes.sum() < rows):
        raise Hazard("the groups do not divide up the rows")
    experts = np.arange(len(sizes))
    if listing == PAIRS:
        experts = within(listed[:, 0], len(sizes), "a group", distinct=True)
        if (np.diff((sizes > 0).astype(np.int8)) > 0).any():
            raise Hazard("an empty group comes before one with rows")
    ends = np.cumsum(sizes).tolist()
    return [Group(expert, slice(*span)) for expert, *span in zip(experts.tolist(), [0, *ends], ends, strict=False)]


def as_listed(sizes: Array, listing: int) -> Array:
    if listing != PAIRS:
        return np.cumsum(sizes) if listing == TOTALS else sizes
    order = np.argsort(sizes == 0, kind="stable")
    return np.stack([order, sizes[order]], 1)


def uneven_sizes(chance: Array, rows: int) -> Array:
    """The second of three or more is empty, and the last never is."""
    ends = np.sort((chance * rows).astype(np.int64))
    ends[1 : 2 * (len(ends) > 2)] = ends[0]
    ends[-1] = rows
    return np.diff(ends, prepend=0)


def group_list(filling: Filling, rows: int, listing: int, whole: bool = False) -> Array:
    """Where that is allowed, an odd number of groups leaves the last row to none."""
    chance = filling.chance.reshape(len(filling.chance), -1)[:, 0]
    return as_listed(uneven_sizes(chance, rows - (not whole and len(chance) % 2 == 1 < rows)), listing)


def torch_groups(listed: Any, listing: int) -> list[tuple[int, int]]:
    """Each expert with the number of its rows."""
    listed = list(listed) if isinstance(listed, tuple) else listed.tolist()
    if listing == PAIRS:
        return [(expert, size) for expert, size in listed]
    starts = [0, *listed] if listing == TOTALS else [0] * len(listed)
    return [(expert, end - start) for expert, (start, end) in enumerate(zip(starts, listed, strict=False))]
