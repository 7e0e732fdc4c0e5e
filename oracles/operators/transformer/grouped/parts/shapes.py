"""Which dtypes go together, and what shapes the scales of each way to quantise have."""

from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple

from aclnn_cts.cases.families.described import modelled, need, stated
from aclnn_cts.cases.model.case import Shape, Tensor, dense_strides, last_swapped
from aclnn_cts.cases.model.dtypes import BITS
from aclnn_cts.cases.model.products import holds_on
from aclnn_cts.oracles.operators.quantised_products.parts import family
from aclnn_cts.oracles.operators.quantised_products.parts.forms import NIBBLES, Call, blocks
from aclnn_cts.oracles.operators.transformer.roles.family import goes, members

# Both are floats; 16-bit x with narrow weights; both narrow, with scales for rows and columns; INT4 with INT4; INT8,
# split into halves, with INT4; and scales along k for each 32 or 128 elements.
PLAIN, WEIGHTS, CHANNELS, NIBBLE_PAIRS = "plain", "weights", "channels", "nibbles"
SPLIT, MX, BLOCKS = "split", "mx", "blocks"
BLOCK = 128


class Row(NamedTuple):
    products: str
    cells: str  # for each column its dtypes, between slashes; "-" is a null pointer
    mode: str
    versions: str = ""  # empty for all

    def holds(self, product: str, version: str) -> bool:
        return holds_on(self.products, product) and (not self.versions or version in self.versions.split())


@cache
def choices(row: Row) -> list[list[str | None]]:
    return family.Row("", row.cells, ()).choices()


def modes_of(c: Call, columns: str, rows: Iterable[Row], version: str = "") -> list[str]:
    """Those of the rows that list this call's dtypes. The last column is an output, which may not be there yet."""
    given = [{each.dtype for each in members(getattr(c, role))} or {None} for role in columns.split()]
    given[-1].discard(None)
    goes(all(len(each) <= 1 for each in given))
    own = (row for row in rows if row.holds(c.product, version))
    modes = [
        row.mode for row in own if all(each.issubset(cell) for each, cell in zip(given, choices(row), strict=True))
    ]
    goes(modes)
    return modes


def unpacked(tensor: Tensor) -> Shape:
    """An INT32 holds eight INT4."""
    return (*tensor.shape[:-1], tensor.shape[-1] * (NIBBLES if tensor.dtype == "INT32" else 1))


def packed(shape: Shape, dtype: str | None) -> Shape:
    return (*shape[:-1], shape[-1] // (NIBBLES if dtype == "INT32" else 1))


def is_transposed(tensor: Tensor) -> bool:
    return tensor.strided and tensor.strides == last_swapped(dense_strides(last_swapped(tensor.shape)))


def check_tiles(weight: Tensor) -> None:
    modelled(weight.tiled or len(weight.shape) < 4, "weights whose view has the shape of their tiles")
    width = 256 // (4 if weight.dtype == "INT32" else BITS[weight.dtype])
    k, n = unpacked(weight)[-2:]
    inner, outer = (k, n) if weight.strided else (n, k)
    stated(weight.tiled and weight.storage_dims[-1] * BITS[weight.dtype] == 256 and inner % width == outer % 16 == 0)


def by_expert(arg: Any, weights: list[Tensor]) -> list[Shape]:
    """The shape that each weight's scale or bias has for one expert."""
    own = members(arg)
    need(len(own) in (0, len(weights)), "a list is not as long as that of the weights")
    if len(weights[0].shape) == 2:
        return [each.shape for each in own]
    need(all(each.shape[:1] == weights[0].shape[:1] for each in own), "a scale or bias lacks a row for each group")
    return [each.shape[1:] for each in own]


def scale_shapes(mode: str, k: int, n: int, groups: int) -> list[Shape]:
    """For one expert, the usual one first. `groups` counts the scales along k where the caller chooses that."""
    along_k = [(groups, n)] if groups and k % groups == 0 else []
    only: dict[str, Shape] = {MX: (blocks(k, 64), n, 2), BLOCKS: (blocks(k, BLOCK), blocks(n, BLOCK)), CHANNELS: (n,)}
    return [only[mode]] if mode in only else [(n,), *along_k]


def x_scale_shape(mode: str, m: int, k: int) -> Shape:
    return (m, blocks(k, 64), 2) if mode == MX else (m, blocks(k, BLOCK)) if mode == BLOCKS else (m,)


def check_narrow(mode: str, x: Tensor, weight: Tensor) -> None:
    modelled(mode not in (MX, BLOCKS) or not weight.strided, "transposed weights with scales along k")
    modelled(weight.dtype != "INT32" or not weight.strided, "transposed weights in words of INT32")
    for tensor in (x, weight):
        need(BITS[tensor.dtype] > 4 or tensor.shape[-1 - is_transposed(tensor)] % 2 == 0, "4-bit rows are odd")
    need(not x.dtype.startswith("FLOAT4") or x.shape[-1] != 2, "k is 2 in 4-bit floats")
