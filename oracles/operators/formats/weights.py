"""Products whose right factor is stored in FRACTAL_NZ."""

from collections.abc import Callable
from itertools import cycle

from aclnn_cts.cases.families.described import Calls, need, stated
from aclnn_cts.cases.families.matmul import AROUND_TILES, OnCubes, product_operations, product_shape
from aclnn_cts.cases.families.traits import Input
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import BITS
from aclnn_cts.cases.model.layouts import BLOCK_BYTES, PREPARED, laid
from aclnn_cts.oracles.operators.definition import Operator, arithmetic
from aclnn_cts.oracles.operators.layers.products import (
    CUBE_MODES,
    SCALED,
    add_product,
    large_product,
    large_sum,
    multiplied,
    taking,
    torch_product,
    torch_sum,
)


def has_usual_tiles(tensor: Tensor) -> bool:
    """They are a block wide."""
    return tensor.tiled and tensor.storage_dims[-1] * BITS[tensor.dtype] == 8 * BLOCK_BYTES


def check_weight(weight: Tensor) -> None:
    """The pages of the products say 16 columns to a tile, but the only call that makes tiles of FLOAT gives them 8."""
    need(weight.tiled, "the weight's storage is not its shape in tiles")
    need(1 not in weight.shape[-2:], "the weight has a single row or column")
    stated(has_usual_tiles(weight) or BITS[weight.dtype] == 16)
    need(has_usual_tiles(weight), "the weight's tiles are not 16 wide")


def _shape(a: Tensor, weight: Tensor, *_: object) -> Shape:
    check_weight(weight)
    return product_shape(a.shape, weight.shape)


def _sum_shape(x: Tensor, a: Tensor, weight: Tensor, *_: object) -> Shape:
    return taking(x, _shape(a, weight))


# M, K, N and how the weight comes to be in tiles.
_EXTENTS = Calls(
    [(16, 32, 48, "nz"), (17, 67, 33, "nz-swapped"), (5, 37, 21, PREPARED), (3, 7, 5, "nz")],
    [
        *((at, 19, 5, "nz") for at in (1, 16, 127, 257)),
        *((3, at, 19, layout) for at, layout in zip((2, *AROUND_TILES), cycle(("nz", "nz-swapped")))),
        *((3, 19, at, layout) for at, layout in zip((2, *AROUND_TILES), cycle(("nz-swapped", "nz")))),
        *((m, k, n, PREPARED) for m, k, n in ((16, 32, 48), (3, 129, 15), (3, 15, 257))),
    ],
    [(3, 2049, 5, "nz"), (1, 512, 513, "nz-swapped"), (2, 16385, 3, "nz"), (129, 257, 131, "nz")],
    [(1, 65537, 2, "nz"), (513, 513, 513, "nz-swapped"), (12, 2048, 1280, PREPARED)],
    [(3, 1, 5, "nz"), (3, 7, 1, "nz"), (16, 32, 48, "dense")],
)


def _batched(left: Shape, right: Shape) -> Calls:
    calls = _EXTENTS.each(lambda m, k, n, layout: ((*left, m, k), laid(layout, *right, k, n)))
    return calls._replace(wrong=[*calls.wrong, ((*left, 3, 7), (*right, 6, 5))])


_MATRICES, _STACKED = _batched((), ()), _batched((2,), (2,))
_BATCHES = _STACKED._replace(
    standard=[*_STACKED.standard, *(((a, 3, 19), (b, 19, 21)) for a, b in ((1, 1), (1, 4), (4, 1), (49, 49)))],
    wrong=[*_STACKED.wrong, ((2, 3, 7), (3, 7, 5))],
)
_WITH_ROW = _MATRICES.each(lambda a, b: (b[-1:], a, b))
_ADDED = _WITH_ROW._replace(
    standard=[*_WITH_ROW.standard, *((x, (17, 67), (67, 33)) for x in ((1, 33), (17, 33)))],
    wrong=[*_WITH_ROW.wrong, ((2,), (3, 7), (7, 5))],
)


def _family(shapes: Callable[..., Shape], calls: Calls, operands: int = 2) -> OnCubes:
    return OnCubes(
        "matmul",
        shapes,
        calls,
        tuple(range(operands)),
        preparer="aclnnTransMatmulWeight",
        counted=lambda *inputs: product_operations(*inputs[operands - 2 : operands]),
    )


_TWO = arithmetic(Input(), Input(), CUBE_MODES)
OPERATORS = (
    *(
        Operator((name,), multiplied, torch_product("matmul"), _TWO, family=_family(_shape, calls), large=large_product)
        for name, calls in (("MatmulWeightNz", _MATRICES), ("BatchMatMulWeightNz", _BATCHES))
    ),
    Operator(
        ("AddmmWeightNz",),
        add_product,
        torch_sum("addmm"),
        SCALED,
        family=_family(_sum_shape, _ADDED, 3),
        large=large_sum,
    ),
)
