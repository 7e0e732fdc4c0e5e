"""The orders of the axes: batch B, position S, head N and channel D. H joins N and D, and T joins B and S."""

from typing import NamedTuple

import numpy as np

from aclnn_cts.cases.families.described import need
from aclnn_cts.cases.model.case import Shape
from aclnn_cts.cases.model.dtypes import Array

TILED = "NZ"  # a paged cache of [blocks, N, D / 16, block size, 16]
TILE = 16


class Extents(NamedTuple):
    batch: int  # 1 where the sequences are packed; in a paged cache, the blocks
    length: int
    heads: int
    width: int


def shape_in(layout: str, extents: Extents) -> Shape:
    batch, length, heads, width = extents
    if layout == TILED:
        return batch, heads, width // TILE, length, TILE
    by_axis = {"B": batch, "S": length, "T": length, "N": heads, "D": width, "H": heads * width}
    return tuple(by_axis[axis] for axis in layout)


def extents_of(shape: Shape, layout: str, heads: int) -> Extents:
    """`heads` is needed only to split H."""
    if layout == TILED:
        need(len(shape) == 5 and shape[4] == TILE, "a cache in tiles lacks five axes that end in 16")
        return Extents(shape[0], shape[3], shape[1], shape[2] * TILE)
    need(len(shape) == len(layout), f"a tensor lacks the rank of {layout}")
    own = dict(zip(layout.replace("T", "S"), shape, strict=True))
    if "H" in own:
        need(heads > 0 and own["H"] % heads == 0, "the hidden size is no multiple of the heads")
        own |= {"N": heads, "D": own["H"] // heads}
    return Extents(own.get("B", 1), own["S"], own["N"], own["D"])


def tokens(array: Array, layout: str, heads: int) -> Array:
    """A view as [B, S, N, D]. In tiles, D stays two axes."""
    if layout == TILED:
        return array.transpose(0, 3, 1, 2, 4)
    axes = layout.replace("H", "ND").replace("T", "S")
    if "H" in layout:
        array = array.reshape(*array.shape[:-1], heads, -1)
    if "B" not in axes:
        array, axes = array[None], f"B{axes}"
    return array.transpose([axes.index(axis) for axis in "BSND"])


def laid(by_token: Array, layout: str) -> Array:
    """The inverse of `tokens`."""
    array = np.empty(shape_in(layout, Extents(*by_token.shape)), by_token.dtype)
    tokens(array, layout, by_token.shape[2])[...] = by_token
    return array
