"""Describe outputs for a stored result: a digest, and the first wrong elements."""

from hashlib import blake2b

import numpy as np

from aclnn_cts.cases.convert import computable, to_numbers
from aclnn_cts.cases.dtypes import Array
from aclnn_cts.cases.ids import number_text
from aclnn_cts.oracles.result import Mismatch

SHOWN = 5


def digest(outputs: dict[str, Array]) -> str:
    """Equal for equal values, whatever the payload and sign of each NaN."""
    hashed = blake2b(digest_size=6)
    for array in outputs.values():
        if array.dtype.kind not in "iub":
            array = computable(array)
            nans = np.isnan(array)
            if np.count_nonzero(nans):
                array = np.where(nans, array.dtype.type(np.nan), array)
        hashed.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return hashed.hexdigest()


def _element(array: Array, shape: tuple[int, ...], index: tuple[int, ...]) -> Array:
    return np.broadcast_to(array, shape)[(*(slice(i, i + 1) for i in index), ...)]


def _text(element: Array) -> str:
    return number_text(to_numbers(element)[0])


def _bits(element: Array) -> str:
    return "0x" + element.tobytes()[::-1].hex()


def first_mismatches(
    name: str, want: Array, got: Array, wrong: Array, inputs: dict[str, Array]
) -> tuple[Mismatch, ...]:
    shape = got.shape
    mismatches = []
    for flat in np.flatnonzero(np.broadcast_to(wrong, shape))[:SHOWN]:
        index = tuple(int(i) for i in np.unravel_index(flat, shape)) if shape else ()
        expected, actual = _element(want, shape, index), _element(got, shape, index)
        at_index = {key: _text(_element(values, shape, index)) for key, values in inputs.items()}
        mismatches.append(
            Mismatch(name, index, _text(expected), _text(actual), _bits(expected), _bits(actual), at_index)
        )
    return tuple(mismatches)
