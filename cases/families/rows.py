"""Recipes that depend on the rows of a tensor: the runs of elements that an operator combines."""

from collections.abc import Callable
from math import inf, nan, prod
from typing import NamedTuple

import numpy as np

from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.model.case import Shape
from aclnn_cts.cases.model.convert import computable
from aclnn_cts.cases.model.dtypes import NUMPY, Array

# exp leaves FLOAT's range at each; the squares of the larger leave FLOAT16's, and hide a spread of 5 in FLOAT.
_OFFSETS = (1000.0, -110.0, 110.0, -1000.0)
_SMALL = 2.0**-8  # a mean square then lies near the usual epsilons
# Odd numbers that the next narrower float cannot hold. Beside those of 16 bits, a sum in 16 bits drops a 1.
_WIDE = {
    NUMPY[dtype]: number
    for dtype, number in (
        *(("FLOAT16", 2**11), ("BFLOAT16", 2**8), ("FLOAT", 2**12 + 3), ("DOUBLE", 2**24 + 3)),
        *(("INT32", 2**24 + 3), ("INT64", 2**53 + 3)),
    )
}
_WIDE_IN_A_ROW = 6


class Rows(NamedTuple):
    """The arrays broadcast to the tensor's shape."""

    length: int
    place: Array  # of each element in its row
    turn: Array  # rows take turns from 0 to 3, counted from the last

    @property
    def lone(self) -> Array:
        """One element of each row: the last, one past the middle, the first, the last."""
        return np.asarray(
            self.place == np.array([self.length - 1, self.length * 5 // 8, 0, self.length - 1])[self.turn]
        )


def rows_of(shape: Shape, axes: Shape) -> Rows:
    def numbered(along: bool) -> Array:
        extents = [extent if (axis in axes) == along else 1 for axis, extent in enumerate(shape)]
        return np.arange(prod(extents)).reshape(extents)

    place, row = numbered(True), numbered(False)
    return Rows(place.size, place, (row.size - 1 - row) % 4)


def _shifted(values: Array, rows: Rows, chance: Array) -> Array:
    """A row lies far from 0, which breaks a softmax that subtracts no maximum, and a variance in one pass."""
    return np.asarray(values + np.array(_OFFSETS)[(rows.turn + int(4 * chance.flat[0])) % 4])


def _masked(values: Array, rows: Rows, chance: Array) -> Array:
    """As attention masks it: whole tiles at one end of a row are -Inf."""
    kept = -(-rows.length // 4)
    return np.where(np.where(rows.turn % 2, rows.place >= kept, rows.place < rows.length - kept), -inf, values)


def _infinite(values: Array, rows: Rows, chance: Array) -> Array:
    """A whole row, or all of it but one element, is what a kernel starts from and pads with."""
    return np.where(rows.lone & (rows.turn > 1), values, np.where(rows.turn % 2, inf, -inf))


def _lone(values: Array, rows: Rows, chance: Array) -> Array:
    return np.where(rows.lone, np.array([nan, nan, -inf, inf])[rows.turn], values)


_OF_FLOATS: dict[str, Callable[[Array, Rows, Array], Array]] = {
    "shifted": _shifted,
    "small": lambda values, rows, chance: values * _SMALL,
    "masked": _masked,
    "infinite": _infinite,
    "lone": _lone,
}


def along_rows(filling: Filling, axes: Shape) -> Array:
    """The ordinary values, as a recipe of this module changes them where the argument may hold any number."""
    values, recipe = filling.ordinary, filling.recipe
    if not values.size or filling.hint.domain != (-inf, inf):
        return values
    if recipe == "wide" and values.dtype in _WIDE:
        length, numbers = prod(values.shape[axis] for axis in axes), computable(values)
        wide = filling.chance * max(length, 2 * _WIDE_IN_A_ROW) < _WIDE_IN_A_ROW
        return np.where(wide, np.sign(numbers) * numbers.dtype.type(_WIDE[values.dtype]), numbers)
    if recipe in _OF_FLOATS and computable(values).dtype.kind == "f":
        return _OF_FLOATS[recipe](computable(values).astype(np.float64), rows_of(values.shape, axes), filling.chance)
    return values
