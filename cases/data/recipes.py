"""Recipes that reshape ordinary values: whole numbers, ties, special values here and there, and the like."""

from collections.abc import Callable
from math import inf, nan, sqrt

import numpy as np

from aclnn_cts.cases.families.traits import Input
from aclnn_cts.cases.model.convert import computable, convert, from_numbers
from aclnn_cts.cases.model.dtypes import INT_RANGE, KIND, SMALL_FLOATS, Array

_WHOLE = (-3, -2, -1, 1, 2, 3)
_BINADES = 5
_SPECIALS = (nan, inf, -inf, 0.0, -0.0)


def _chosen(choices: Array, chance: Array) -> Array:
    return np.asarray(choices[(chance * choices.size).astype(np.int64)])


def _whole(ordinary: Array, dtype: str, hint: Input, exact: bool, chance: Array) -> Array:
    """Small, so that every sum is exact in any order, and never 0, so that every term counts."""
    low = max(hint.domain[0], INT_RANGE.get(dtype, (-inf,))[0])
    choices = np.array([number for number in _WHOLE if low <= number <= hint.domain[1]], np.float64)
    if dtype in SMALL_FLOATS:
        choices = choices[computable(convert(choices, dtype)) == choices]
    if not choices.size or dtype == "BOOL":
        return ordinary
    values = _chosen(choices, chance)
    return convert(
        np.asarray(values + 1j * _chosen(choices, chance * 64 % 1) if KIND[dtype] == "complex" else values), dtype
    )


def _ties(ordinary: Array, dtype: str, hint: Input, exact: bool, chance: Array) -> Array:
    """Three values of one sign, beside which a padding of zeros would be the greatest or the least."""
    negative = INT_RANGE.get(dtype, (-1,))[0] < 0 and chance.flat[0] < 0.5
    return (
        ordinary
        if dtype == "BOOL"
        else convert(_chosen(np.array(_WHOLE[:3] if negative else _WHOLE[3:]), chance), dtype)
    )


def _specials(ordinary: Array, dtype: str, hint: Input, exact: bool, chance: Array) -> Array:
    """So few that some rows have none, some one and some several."""
    share = 1.5 / sqrt(max(chance.size, 4))
    if KIND[dtype] == "float":
        choices = convert(np.array(_SPECIALS), dtype)
    elif KIND[dtype] == "int" and exact and hint.domain == (-inf, inf):
        choices = from_numbers([*INT_RANGE[dtype], 0], dtype)
    else:
        return ordinary
    special = computable(_chosen(choices, np.minimum(chance / share, 0.999)))
    return convert(np.where(chance < share, special, computable(ordinary)), dtype)


def _nans(ordinary: Array, dtype: str, hint: Input, exact: bool, chance: Array) -> Array:
    """Half of the elements, or all."""
    if KIND[dtype] != "float":
        return ordinary
    return convert(np.where(chance < (0.5, 1.0)[int(2 * chance.flat[0])], nan, computable(ordinary)), dtype)


def _scaled(ordinary: Array, dtype: str, hint: Input, exact: bool, chance: Array) -> Array:
    """Each row has its own magnitude, so that one which gets another's maximum, mean or scale is far off."""
    if KIND[dtype] != "float" or ordinary.ndim < 2 or hint.domain != (-inf, inf):
        return ordinary
    powers = (chance[..., :1] * 2 * _BINADES).astype(np.int32) - _BINADES
    return convert(np.ldexp(convert(ordinary, "DOUBLE"), powers), dtype)


def _zeros(ordinary: Array, dtype: str, hint: Input, exact: bool, chance: Array) -> Array:
    """In a third of an integer divisor, and at its start."""
    if hint.integers not in ("divisor", "modulus"):
        return ordinary
    return np.where((chance < 1 / 3) | (chance == chance.flat[0]), np.zeros((), ordinary.dtype), ordinary)


def _lowest(ordinary: Array, dtype: str, hint: Input, exact: bool, chance: Array) -> Array:
    """At the start of each signed tensor: -1 in a divisor, and the lowest integer elsewhere."""
    if ordinary.dtype.kind != "i":
        return ordinary
    first = -1 if hint.integers in ("divisor", "modulus") else INT_RANGE[dtype][0]
    return np.where(chance == chance.flat[0], np.array(first, ordinary.dtype), ordinary)


SHAPED: dict[str, Callable[[Array, str, Input, bool, Array], Array]] = {
    "whole": _whole,
    "wide": _whole,  # the family adds the wide ones
    "ties": _ties,
    "specials": _specials,
    "nans": _nans,
    "scaled": _scaled,
    "zeros": _zeros,
    "lowest": _lowest,
}
