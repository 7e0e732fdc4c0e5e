"""Named ways to place a view in its storage."""

from collections.abc import Callable
from functools import lru_cache
from math import prod

from aclnn_cts.cases.model.case import Shape, Tensor, dense_strides, in_filter_tiles, in_tiles, last_swapped
from aclnn_cts.cases.model.dtypes import BITS

BLOCK_BYTES = 32

# Each gives the strides, the offset, and how many elements the storage holds past the end of the view.
_Placement = tuple[Shape, int, int]


def _stretched(shape: Shape, last_extent: int, step: int = 1) -> Shape:
    return (*dense_strides((*shape[:-1], last_extent))[:-1], step)


def _leading(shape: Shape, stride: int) -> Shape:
    return (stride, *dense_strides(shape)[1:])


def _moved(shape: Shape, axis: int, place: int) -> Shape:
    """Dense in another order of the axes. Below rank 3 there is only one other."""
    order = [*range(len(shape))]
    order.insert(*((place % len(shape), order.pop(axis)) if len(shape) > 2 else (0, order.pop())))
    strides = dense_strides(tuple(shape[at] for at in order))
    return tuple(strides[order.index(at)] for at in range(len(shape)))


_LAYOUTS: dict[str, Callable[[Shape, int], _Placement]] = {
    "transposed": lambda shape, block: (dense_strides(shape[::-1])[::-1], 0, 0),
    "stepped": lambda shape, block: (_stretched(shape, 2 * shape[-1], 2), 0, 1),
    "expanded": lambda shape, block: (_leading(shape, 0), 0, 0),
    # A window of a wider matrix: rows are contiguous, with gaps between them.
    "sliced": lambda shape, block: (_stretched(shape, shape[-1] + 3), 2, 1),
    # The storage goes on after these views, which shows overruns that allocation padding would hide.
    "offset": lambda shape, block: (dense_strides(shape), 1, 2 * block),
    "block-offset": lambda shape, block: (dense_strides(shape), block, 2 * block),
    "oversized": lambda shape, block: (dense_strides(shape), 0, 2 * block),
    # Dense, but with the one-axis storage that torch_npu declares for every tensor.
    "flat": lambda shape, block: (dense_strides(shape), 0, 0),
    "channels-last": lambda shape, block: (_moved(shape, 1, -1), 0, 0),
    # Attention swaps heads with positions, and the last two axes of its keys.
    "rows-swapped": lambda shape, block: (_moved(shape, -3, -2), 0, 0),
    "last-swapped": lambda shape, block: (_moved(shape, -2, -1), 0, 0),
    "outer-stepped": lambda shape, block: (_leading(shape, 2 * dense_strides(shape)[0]), 0, 0),
    # The second of two chunks of the last axis: the gaps are as aligned as the rows.
    "halved": lambda shape, block: (_stretched(shape, 2 * shape[-1]), shape[-1], 0),
    # The gradients of a sum over the last axis, and over all.
    "expanded-last": lambda shape, block: (_stretched(shape, 1, 0), 0, 0),
    "expanded-all": lambda shape, block: ((0,) * len(shape), 0, 0),
    "overlapping": lambda shape, block: (_stretched(shape, shape[-1] - 1), 0, 0),
    # The first axis steps further than 16 or 32 bits count.
    "stride-64k": lambda shape, block: (_leading(shape, (1 << 16) + prod(shape[1:])), 0, 0),
    "stride-2g": lambda shape, block: (_leading(shape, (1 << 31) + prod(shape[1:])), 0, 0),
}
LAYOUTS = ("dense", *_LAYOUTS)
# The view, or its transpose, is a matrix in FRACTAL_NZ. Its tiles are a block wide, or 16 elements in any dtype, or
# 8 bytes. The suite puts it in that order itself, unless it is `PREPARED` on the device by the family's `preparer`.
PREPARED = "nz-prepared"
FILTER = "z3d"  # a convolution's weight in FRACTAL_Z_3D
TILED = ("nz", "nz-swapped", "nz16", "nz16-swapped", "nz8b", "nz8b-swapped", PREPARED, FILTER)
# Those that every tensor is tried in.
VIEWS = ("transposed", "stepped", "offset", "expanded", "sliced", "block-offset", "oversized", "flat")
# Those that meet fewer shapes, since they differ from the others only at a higher rank or in their gaps.
RARE_VIEWS = (
    "channels-last",
    "rows-swapped",
    "last-swapped",
    "outer-stepped",
    "halved",
    "expanded-last",
    "expanded-all",
)


class Laid(tuple[int, ...]):
    """A shape in a sample whose tensor must have one layout."""

    layout: str


def laid(layout: str, *extents: int) -> Laid:
    shape = Laid(extents)
    shape.layout = layout
    return shape


def _per_block(dtype: str) -> int:
    return 8 * BLOCK_BYTES // BITS[dtype]


def _tiled(dtype: str, shape: Shape, layout: str) -> Tensor:
    if layout == FILTER:
        tiles = in_filter_tiles(shape, _per_block(dtype))
        return Tensor(dtype, shape, dense_strides(shape), 0, tiles, "FRACTAL_Z_3D", layout)
    width = {"nz": _per_block(dtype), "nz16": 16, "nz8b": max(64 // BITS[dtype], 1)}[layout.partition("-")[0]]
    swapped = Tensor(dtype, shape, last_swapped(dense_strides(last_swapped(shape))))
    # Strides cannot tell a single row or column from its transpose.
    if layout.endswith("swapped") and swapped.strided:
        return Tensor(dtype, shape, swapped.strides, 0, in_tiles(last_swapped(shape), width), "FRACTAL_NZ", layout)
    return Tensor(dtype, shape, dense_strides(shape), 0, in_tiles(shape, width), "FRACTAL_NZ", layout)


def splits_bytes(tensor: Tensor) -> bool:
    """A view of 4-bit elements with an offset, or whose runs do not start on whole bytes. No page describes one."""
    if BITS[tensor.dtype] >= 8 or not (tensor.strided or tensor.offset):
        return False
    steps = [step for step, extent in zip(tensor.view_strides, tensor.shape, strict=True) if extent > 1]
    return bool(tensor.offset) or [step for step in steps if step % 2] != [1]


@lru_cache(maxsize=16384)
def lay_out(dtype: str, shape: Shape, layout: str = "dense", format: str = "ND") -> Tensor:
    if layout == "dense":
        return Tensor(dtype, shape, format=format)
    if layout in TILED:
        return _tiled(dtype, shape, layout)
    strides, offset, spare = _LAYOUTS[layout](shape, _per_block(dtype))
    span = Tensor(dtype, shape, strides, offset).span
    return Tensor(dtype, shape, strides, offset, (span + spare,), format, layout)
