"""The tensors in the cells of a profile's row."""

import re
from collections.abc import Mapping
from functools import lru_cache

from aclnn_cts.cases.files.fields import read_dtype
from aclnn_cts.cases.files.profiles.table import ABSENT, Kind
from aclnn_cts.cases.model.case import TILE_ROWS, Tensor
from aclnn_cts.cases.model.dtypes import PUBLIC_FORMATS
from aclnn_cts.cases.model.layouts import lay_out
from aclnn_cts.cases.model.workload import Kernel
from aclnn_cts.cases.plumbing.errors import InputError

_SHAPE = re.compile(r"(\d{1,15}(,\d{1,15}){0,15})?", re.A)
_MOST_CONVERSIONS = 3


class Unreadable(Exception):
    """The message says what the row lacks."""


def _parts(cell: str) -> list[str]:
    return [] if cell.strip().lower() in ABSENT else re.sub(r"[\s\"'“”]", "", cell).upper().split(";")


@lru_cache(maxsize=1 << 16)
def _slot(shape: str, dtype: str, format: str) -> Tensor | None:
    if not _SHAPE.fullmatch(shape):
        raise Unreadable("its shapes are not whole numbers from 0 up")
    try:
        name = read_dtype(dtype.removeprefix("DT_"))
    except InputError:
        if shape:
            raise Unreadable("a tensor has a dtype that the suite does not know") from None
        return None
    return Tensor(name, tuple(map(int, shape.split(","))) if shape else (), format=format.removeprefix("FORMAT_"))


def _slots(shapes: str, dtypes: str, formats: str) -> tuple[Tensor | None, ...]:
    extents, names = _parts(shapes) or [""] * (shapes.strip() == ""), _parts(dtypes)
    if extents and names and len(extents) != len(names):
        raise Unreadable("it has not as many shapes as dtypes")
    labels = [*_parts(formats), *["ND"] * len(names)]
    return tuple(map(_slot, extents, names, labels))


def as_stored(kind: Kind) -> Kernel:
    """Raises `Unreadable`."""
    if not kind.tensors:
        raise Unreadable("the profile has too many different rows to keep their shapes")
    kernel = Kernel(kind.type, _slots(*kind.tensors[:3]), _slots(*kind.tensors[3:]))
    if not any((*kernel.inputs, *kernel.outputs)):
        raise Unreadable("no shapes were recorded: profile at level 1")
    return kernel


def has_lost_quotes(kind: Kind) -> bool:
    return any(len(cell) > 3 and cell.strip().isdigit() for cell in kind.tensors[::3])


def _untiled(tensor: Tensor) -> Tensor:
    """Without a conversion that shows the true extents, they are taken to fill their tiles."""
    match tensor.format, tensor.shape:
        case "FRACTAL_NZ", (*batch, columns, rows, height, width) if height == TILE_ROWS:
            options = [lay_out(tensor.dtype, (*batch, rows * height, columns * width), each) for each in ("nz", "nz16")]
            return next((each for each in options if each.storage_dims == tensor.shape), options[0])
        case "FRACTAL_NZ", (*_, _, _):
            return lay_out(tensor.dtype, tensor.shape, "nz")
        case "NC1HWC0", (batch, blocks, height, width, block):
            return Tensor(tensor.dtype, (batch, blocks * block, height, width), format="NCHW")
    return tensor


def as_passed(kernel: Kernel, before: Mapping[Tensor, Tensor], after: Mapping[Tensor, Tensor]) -> Kernel:
    """With private formats undone. The mappings lead from a converted tensor to its source, and to its result."""

    def traced(slot: Tensor | None, steps: Mapping[Tensor, Tensor]) -> Tensor | None:
        for _ in range(_MOST_CONVERSIONS):
            slot = steps.get(slot, slot) if slot and slot.format not in PUBLIC_FORMATS else slot
        return slot and _untiled(slot)

    inputs = tuple(traced(slot, before) for slot in kernel.inputs)
    return Kernel(kernel.type, inputs, tuple(traced(slot, after) for slot in kernel.outputs))
