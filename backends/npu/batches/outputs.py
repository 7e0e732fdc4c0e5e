"""Read a call's outputs from its image, and see that the rest of their storages is as it was."""

from math import prod

import numpy as np

from aclnn_cts.backends.npu.batches.arguments import Place
from aclnn_cts.backends.npu.batches.footprint import Footprint
from aclnn_cts.backends.npu.wire import FRONT_GUARD, MOST_AXES
from aclnn_cts.cases.model.call import JUNK
from aclnn_cts.cases.model.case import Shape
from aclnn_cts.cases.model.dtypes import ALL_DTYPES, Array
from aclnn_cts.cases.model.sampling import Sampling
from aclnn_cts.cases.model.storage import unpacked, written_gaps

_JUNK_RUN = bytes([JUNK]) * (1 << 16)
_JUNK_ELEMENT = {dtype.numpy: np.frombuffer(_JUNK_RUN, dtype.numpy, 1).reshape(()) for dtype in ALL_DTYPES.values()}
_MOST_BYTES = np.iinfo(np.intp).max


def view_in(shared: memoryview, start: int, tensor: Footprint) -> Array:
    return np.ndarray(tensor.shape, tensor.dtype, shared, start + tensor.offset, tensor.strides)


def _copied(view: Array, sampling: Sampling | None) -> Array:
    return view[list(sampling.chosen)] if sampling and sampling.is_tall(view.shape) else view.copy()


def read_outputs(
    shared: memoryview, places: dict[str, Place], shapes: dict[str, Shape], sampling: Sampling | None = None
) -> tuple[dict[str, Array], list[str]]:
    """The outputs, and each stray write in words. `shapes` are those that the operator gave to its resized outputs."""
    outputs = {leaf: _copied(view_in(shared, start, tensor), sampling) for leaf, (start, tensor) in places.items()}
    stray, results = [], []
    for leaf, shape in shapes.items():
        start, tensor = places[leaf]
        if _holds(tensor, shape):
            results.append(result := view_in(shared, start, tensor._replace(shape=shape, strides=None)))
            outputs[leaf] = result.copy()
        else:
            given = f"the shape {list(shape)}" if len(shape) <= MOST_AXES else f"over {MOST_AXES} axes"
            stray.append(
                f"the operator gave {leaf} {given}, which its buffer of shape {list(tensor.shape)} cannot hold"
            )
    for result in results:  # a dense result may lie in the gaps of the view that was described
        result[...] = _JUNK_ELEMENT[result.dtype]
    for leaf, (start, tensor) in places.items():
        if tensor.packed:
            changed = written_gaps(tensor.packed, outputs[leaf])
            stray += _in_words(leaf, int(changed[0]), changed.size) if changed.size else []
            outputs[leaf] = unpacked(tensor.packed, outputs[leaf])
        elif tensor.has_gaps:
            stray += _gap_writes(shared, leaf, start, tensor)
    return outputs, stray


def _holds(tensor: Footprint, shape: Shape) -> bool:
    width = tensor.dtype.itemsize
    # Even an empty array's extents must multiply to a size that numpy can count.
    if len(shape) > MOST_AXES or min(shape, default=0) < 0 or prod(filter(None, shape)) * width > _MOST_BYTES:
        return False
    return prod(shape) <= min(prod(tensor.shape), (tensor.size - tensor.offset) // width)


def _gap_writes(shared: memoryview, leaf: str, start: int, tensor: Footprint) -> list[str]:
    """With junk put back in the view, the whole storage must be junk."""
    view_in(shared, start, tensor)[...] = _JUNK_ELEMENT[tensor.dtype]
    first, count = -1, 0
    for low, high in tensor.sparse or ((0, tensor.extent),):
        end = start + min(high - FRONT_GUARD, tensor.size)
        for at in range(start + max(low - FRONT_GUARD, 0), end, len(_JUNK_RUN)):
            part = shared[at : min(at + len(_JUNK_RUN), end)]
            if not _JUNK_RUN.startswith(part):
                changed = np.flatnonzero(np.frombuffer(part, np.uint8) != JUNK)
                first, count = first if count else at - start + int(changed[0]), count + changed.size
    return _in_words(leaf, first, count) if count else []


def _in_words(leaf: str, first: int, count: int) -> list[str]:
    amount = "1 byte" if count == 1 else f"{count} bytes"
    return [f"{amount} changed in the storage of {leaf} outside its view, from byte {first}"]
