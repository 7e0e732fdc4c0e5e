"""Describe outputs for a stored result: a digest, and the first wrong elements."""

from hashlib import blake2b
from zlib import crc32

import numpy as np

from aclnn_cts.cases.model.case import Case
from aclnn_cts.cases.model.convert import computable, to_numbers
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.cases.model.ids import LARGE, number_text
from aclnn_cts.oracles.judging.result import Mismatch

SHOWN = 5
_MOST_COPIED = 4096


def _raw(array: Array) -> bytes | memoryview:
    """In logical order. A copy is quickest, unless it is large."""
    return (
        array.tobytes() if array.size <= _MOST_COPIED else np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
    )


def digest(outputs: dict[str, Array]) -> str:
    """Equal for equal values, whatever the payload and sign of each NaN."""
    hashed = blake2b(digest_size=6)
    for array in outputs.values():
        if array.dtype.kind not in "iub":
            array = computable(array)
            nans = np.isnan(array)
            if np.count_nonzero(nans):
                array = np.where(nans, array.dtype.type(np.nan), array)
        hashed.update(_raw(array))
    return hashed.hexdigest()


def digest_for(case: Case, outputs: dict[str, Array]) -> str:
    """For a large call, a checksum of the bytes, which costs a fraction of `digest`."""
    if case.recipe != LARGE:
        return digest(outputs)
    total = 0
    for array in outputs.values():
        total = crc32(_raw(array), total)
    return f"{total:012x}"


def _elements(array: Array, shape: tuple[int, ...], positions: Array) -> Array:
    if array.size == 1:
        return array.reshape(1).repeat(positions.size)
    return np.asarray((array if array.shape == shape else np.broadcast_to(array, shape)).flat[positions])


def _texts(elements: Array) -> list[str]:
    return list(map(number_text, to_numbers(elements)))


def _bits(elements: Array) -> list[str]:
    raw, width = elements.tobytes(), elements.itemsize
    return ["0x" + raw[start : start + width][::-1].hex() for start in range(0, len(raw), width)]


def first_mismatches(
    name: str, want: Array, got: Array, wrong: Array, inputs: dict[str, Array]
) -> tuple[Mismatch, ...]:
    """`wrong` has the output's shape."""
    shape, positions = got.shape, wrong.reshape(-1).nonzero()[0][:SHOWN]
    indices = zip(*(axis.tolist() for axis in np.unravel_index(positions, shape)), strict=True) if shape else [()]
    expected, actual = _elements(want, shape, positions), _elements(got, shape, positions)
    at = {key: _texts(_elements(values, shape, positions)) for key, values in inputs.items()}
    rows = zip(indices, _texts(expected), _texts(actual), _bits(expected), _bits(actual), strict=True)
    return tuple(Mismatch(name, *row, {key: at[key][n] for key in at}) for n, row in enumerate(rows))
