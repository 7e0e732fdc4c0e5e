"""What no numpy view describes: 4-bit elements, packed scales, and matrices and filters in tiles."""

from math import prod

import numpy as np

from aclnn_cts.cases.model.call import JUNK, view_of
from aclnn_cts.cases.model.case import TILE_ROWS, Tensor
from aclnn_cts.cases.model.convert import computable, convert
from aclnn_cts.cases.model.dtypes import BITS, NUMPY, Array

_SCALE_BITS = np.uint32(0xFFFFE000)


def _paired(nibbles: Array) -> Array:
    """Along the last axis. The earlier element is the low nibble."""
    return np.asarray(nibbles[..., 0::2] & np.uint8(15) | nibbles[..., 1::2] << np.uint8(4))


def _parted(raw: Array) -> Array:
    return np.stack((raw & np.uint8(15), raw >> np.uint8(4)), -1).reshape(*raw.shape[:-1], 2 * raw.shape[-1])


def to_words(values: Array) -> Array:
    """Whole numbers from -8 to 7 as INT32, eight of the last axis to each."""
    return np.ascontiguousarray(_paired(convert(values, "INT4").view(np.uint8))).view(np.int32)


def from_words(words: Array) -> Array:
    """The eight INT4 in each INT32, as int8."""
    return computable(_parted(np.ascontiguousarray(words.astype(np.int32)).view(np.uint8)).view(NUMPY["INT4"]))


def to_packed_scales(scale: Array, offset: Array | None = None) -> Array:
    """As UINT64, the bit fields that quantised products take: a FLOAT's upper 19 bits, a flag, and a 9-bit offset."""
    fields = (convert(scale, "FLOAT").view(np.uint32) & _SCALE_BITS).astype(np.int64) | 1 << 46
    whole = 0 if offset is None else np.clip(np.rint(offset), -256, 255).astype(np.int64)
    return np.asarray(fields | (whole & 0x1FF) << 37).astype(np.uint64)


def from_packed_scales(fields: Array) -> tuple[Array, Array]:
    """The scales and the offsets, as float64."""
    scale = np.asarray(fields.astype(np.uint32) & _SCALE_BITS).view(np.float32)
    offset = (fields.astype(np.int64) >> 37 & 0x1FF ^ 256) - 256
    return scale.astype(np.float64), np.asarray(offset, np.float64)


def is_packed(tensor: Tensor) -> bool:
    return BITS[tensor.dtype] < 8 or tensor.tiled


def unprepared(tensor: Tensor) -> Tensor:
    """A matrix before a preparing call puts it into tiles: in ND, at the start of a storage with room for them."""
    return Tensor(tensor.dtype, tensor.shape, storage_shape=(tensor.storage_size,))


def _elements(tensor: Tensor, raw: Array) -> Array:
    return (_parted(raw) if BITS[tensor.dtype] < 8 else raw).view(NUMPY[tensor.dtype])


def _bytes(tensor: Tensor, elements: Array) -> Array:
    return _paired(elements.view(np.uint8)) if BITS[tensor.dtype] < 8 else elements.view(np.uint8)


def _in_filter_tiles(tensor: Tensor) -> Array:
    """The columns of tiles go by depth, then by block of input channels, then by height and width."""
    (outputs, inputs), depth, plane = tensor.shape[:2], prod(tensor.shape[2:3]), prod(tensor.shape[3:])
    _, row_tiles, _, width = tensor.storage_dims
    row, channel, layer, tap = np.ogrid[:outputs, :inputs, :depth, :plane]
    column = (layer * -(-inputs // width) + channel // width) * plane + tap
    return np.asarray((column * row_tiles * TILE_ROWS + row) * width + channel % width).reshape(tensor.shape)


def _in_tiles(tensor: Tensor) -> Array:
    """Where each element lies in the storage. The strides say which matrix is the stored one, and no more."""
    if tensor.format == "FRACTAL_Z_3D":
        return _in_filter_tiles(tensor)
    *_, row_tiles, _, width = tensor.storage_dims
    rows, columns = tensor.shape[-2:][:: -1 if tensor.strided else 1]
    row, column = np.ogrid[:rows, :columns]
    places = (column // width * row_tiles * TILE_ROWS + row) * width + column % width
    starts = np.arange(tensor.size // max(rows * columns, 1)) * (-(-columns // width) * row_tiles * TILE_ROWS * width)
    return np.asarray(starts[:, None, None] + (places.T if tensor.strided else places)).reshape(tensor.shape)


def packed(tensor: Tensor, values: Array) -> Array:
    """The bytes of the whole storage. Tiles are padded with zeros, and the gaps of any other view hold junk."""
    elements = _elements(tensor, np.full(tensor.storage_bytes, 0 if tensor.tiled else JUNK, np.uint8))
    if tensor.tiled:
        elements[_in_tiles(tensor)] = values
    else:
        view_of(tensor, elements)[...] = values
    return _bytes(tensor, elements)


def unpacked(tensor: Tensor, raw: Array) -> Array:
    """The logical values, from the bytes of the whole storage."""
    elements = _elements(tensor, raw)
    return np.array(elements[_in_tiles(tensor)] if tensor.tiled else view_of(tensor, elements))


def written_gaps(tensor: Tensor, raw: Array) -> Array:
    """The bytes of an output's storage that changed outside its view. A kernel may fill up its tiles and last byte."""
    if tensor.tiled:
        return np.arange(0)
    changed = raw ^ packed(tensor, unpacked(tensor, raw))
    if tensor.size and tensor.span % 2 and tensor.span >= tensor.storage_size:
        changed[-1] &= 15
    return np.flatnonzero(changed)
