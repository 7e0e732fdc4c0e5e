"""Consecutive tokens that go to one expert, and the data that quantising operators need."""

from collections.abc import Callable
from math import prod

import numpy as np

from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.model.case import Tensor
from aclnn_cts.cases.model.convert import convert
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.definition import Hazard
from aclnn_cts.oracles.operators.quantised.parts.inexact import Inexact
from aclnn_cts.oracles.operators.quantised.parts.scales import MX_BLOCK, Blocks


def group_of_each(ends: Array, count: int, whole: bool = True, least: int = 0) -> Array:
    """From where each group ends. Unless they must cover the `whole`, what follows is in a group past the last."""
    last = ends[-1] if ends.size else 0
    if (np.diff(ends, prepend=0) < least).any() or last > count or (whole and last < count):
        raise Hazard("the groups do not divide up the rows")
    return np.asarray(np.searchsorted(ends, np.arange(count), "right"))


def by_token(table: Array | None, groups: Array | None) -> Array | None:
    """The row of `table` for each token's group, to broadcast with the tokens."""
    if table is None or groups is None:
        return table if table is None else table.reshape(-1)
    return table.reshape(len(table), -1).take(groups, 0, mode="clip")


def token_groups(x: Inexact, ends: Array | None, whole: bool = True, least: int = 0) -> tuple[Inexact, Array | None]:
    """x with the tokens past the last group open, and each token's group."""
    if ends is None:
        return x, None
    leading = x.values.shape[:-1]
    groups = group_of_each(ends, prod(leading), whole, least).reshape(leading)
    return x.open_where(groups[..., None] == len(ends)), groups


def blocks_of_groups(rank: int, groups: Array, ends: Array, size: int, together: int, packed: bool) -> Blocks:
    """Each group of rows starts a block, and the scales of `together` blocks lie side by side.

    The pages give room for rows // span + groups of these, which lets group g start at its first row // span + g. But
    they do not say that it does, and so the groups may also be `packed`.
    """
    span, starts = size * together, np.concatenate([[0], ends[:-1]])
    needed = -(-(ends - starts) // span)
    firsts = np.cumsum(needed) - needed if packed else starts // span + np.arange(len(ends))
    places = firsts[groups] * together + (np.arange(len(groups)) - starts[groups]) // size
    return Blocks(rank - 2, places, (len(groups) // span + len(ends)) * together)


def ends_of(filling: Filling, count: int, least: int = 0) -> Array:
    """Groups of at least `least` that cover `count` rows. Unless that is 1, the second of three or more is empty."""
    groups = filling.chance.size
    ends = np.sort((filling.chance.ravel() * (count - least * groups + 1)).astype(np.int64))
    if groups > 2:
        ends[1] = ends[0]
    ends += least * np.arange(1, groups + 1)
    ends[-1:] = count
    return ends.reshape(filling.chance.shape)


def token_ends(filling: Filling, x: Tensor, *_: object) -> Array:
    return ends_of(filling, prod(x.shape[:-1]))


def token_counts(filling: Filling, x: Tensor, *_: object) -> Array:
    """None is 0. With an even number of groups, the last token is in none."""
    spare = filling.chance.size % 2 == 0 and prod(x.shape[:-1]) > filling.chance.size
    return np.diff(ends_of(filling, prod(x.shape[:-1]) - spare, 1), prepend=0)


def factors(least: int, most: int) -> Callable[..., Array]:
    """From 2 ** least to 2 ** most, evenly by binade. One that stands alone is from the middle, not all saturating."""

    def fill(filling: Filling, *_: object) -> Array:
        spread = filling.chance * (most - least)
        powers = spread.astype(np.int32) if spread.size > 1 else (most - least - 1) // 2
        return np.asarray(np.ldexp(1 + spread % 1, least + powers))

    return fill


def uneven_rows(filling: Filling, *_: object) -> Array:
    """Each row has its own magnitude, so that one which gets another's scale is far off."""
    chance = filling.chance[..., :1]
    return np.asarray(
        np.ldexp(convert(filling.ordinary, "DOUBLE") * (1 + chance), (chance * 4096 % 8).astype(np.int32) - 4)
    )


def uneven_blocks(filling: Filling, *_: object) -> Array:
    """Along every axis, neighbouring elements differ in magnitude and so do neighbouring blocks."""
    powers = np.zeros((), np.int32)
    for axis, extent in enumerate(filling.chance.shape):
        line = np.moveaxis(filling.chance, axis, -1).reshape(-1)[:extent]
        own = (2 * line + 4 * line[np.arange(extent) // MX_BLOCK]).astype(np.int32) - 3
        powers = powers[..., None] + own
    return np.asarray(np.ldexp(convert(filling.ordinary, "DOUBLE"), np.clip(powers, -8, 8)))
