"""Quantised products that are added up, transposed or scaled at two levels."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import need
from aclnn_cts.cases.model.case import Shape
from aclnn_cts.cases.model.dtypes import ALL_DTYPES, Array
from aclnn_cts.oracles.operators.answers import Between, Sum
from aclnn_cts.oracles.operators.definition import Formula, Operator
from aclnn_cts.oracles.operators.quantised.parts.inexact import Inexact
from aclnn_cts.oracles.operators.quantised_products.matmuls import mx_scales, mx_shape
from aclnn_cts.oracles.operators.quantised_products.parts.family import QUANTISED, Row, Tabled
from aclnn_cts.oracles.operators.quantised_products.parts.forms import Call, Choices, Form, Pick, blocks, turned
from aclnn_cts.oracles.operators.quantised_products.parts.in_torch import by_role, torch_matmul, torch_or_0
from aclnn_cts.oracles.operators.quantised_products.parts.scaled import (
    finished,
    is_exact,
    product_of,
    quantised_matmul,
    scaled_product,
    scales_as_one,
    spread,
)

_BFLOAT16_UNIT = 2.0**-8
_ROWS_FIRST, _AS_IS, _K_LAST = (1, 0, 2), (0, 1, 2), (0, 2, 1)
_COARSE, _FINE = 512, 32  # the groups of the two levels


def _added(v: Call, c: Call) -> Array | Between | Sum:
    exact = is_exact(c.k, (v.x1, v.x2), (v.scale1, v.scale2), v.out)
    return finished(scaled_product(v, c) + v.out, c.out.dtype, exact)


_K_FIRST: Choices = {"transpose1": (True,), "transpose2": (False,)}
_ADDED_MX = Form(mx_scales, _K_FIRST, {"groups": (_FINE,)}, any_views=True, group=(1, 1, _FINE))
_ADDED_BY_TENSOR = Form(lambda c: {"scale1": [(1,)], "scale2": [(1,)]}, {**_K_FIRST, "groups": (0,)}, any_views=True)
_ADDED = [
    Row("", "FP8 FP8 E8M0 E8M0 F32", (_ADDED_MX,)),
    Row("", "HIFLOAT8 HIFLOAT8 F32 F32 F32", (_ADDED_BY_TENSOR,), "9.1.0"),
]


class _Summed(Form):
    def operands(self, c: Call) -> tuple[Shape, Shape, Shape]:
        return (*super().operands(c)[:2], (c.m, c.n))


def _summed(v: Call, c: Call) -> Sum:
    """The page calls the order open, so the batches may be added up in the output's dtype."""
    terms = product_of(v.x1.astype(np.float64), v.x2.swapaxes(1, 2), 0) * v.scale1[..., None] * v.scale2
    size = np.abs(terms.values).sum(0)
    return Inexact(terms.values.sum(0), terms.error.sum(0) + len(v.x1) * _BFLOAT16_UNIT * size).answer()


def _torch_summed(t: Any, v: Call, dtypes: Call) -> Any:
    return t.einsum("bmk,bkn,bm,n->mn", *(each.double() for each in (v.x1, v.x2, v.scale1, v.scale2)))


_SUMMED = _Summed(
    lambda c: {"scale1": [(*c.batch, c.m)], "scale2": [(c.n,)]},
    {**dict.fromkeys(("transpose1", "transpose2", "keeps"), (False,)), "groups": (0,), "axes": ((0,),)},
    batches="one",
    least=(1, 2, 2),
    layouts=("nz",),
    any_views=True,
)


@dataclass(frozen=True, eq=False)
class _RowsFirst(Form):
    """x1 and out have their batch between their rows and columns."""

    def measure(self, c: Call) -> None:
        need(len(c.x1.shape) == len(c.x2.shape) == 3, "an operand lacks three axes")
        need(c.code == ALL_DTYPES[c.out.dtype].code if c.out else True, "dtype is not that of out")
        c.transpose2 = c.order2 == _K_LAST
        c.m, c.batch1, c.k, c.batch2 = c.x1.shape[0], c.x1.shape[1:2], c.x1.shape[2], c.x2.shape[:1]
        c.n = c.x2.shape[1 if c.transpose2 else 2]

    def operands(self, c: Call) -> tuple[Shape, Shape, Shape]:
        return (c.m, *c.batch, c.k), turned((*c.batch, c.k, c.n), c.order2 == _K_LAST), (c.m, *c.batch, c.n)

    def make(self, c: Call, extents: Shape, pick: Pick, large: bool) -> None:
        super().make(c, extents, pick, large)
        c.code = ALL_DTYPES[c.out.dtype].code


def _batch_first(v: Call) -> Call:
    scale1 = v.scale1.swapaxes(0, 1) if v.scale1 is not None and v.scale1.ndim > 1 else v.scale1
    return Call(x1=v.x1.swapaxes(0, 1), x2=v.x2, scale1=scale1, scale2=v.scale2, transpose2=v.order2 == _K_LAST)


def _rows_first(v: Call, c: Call) -> Any:
    answer: Any = quantised_matmul(_batch_first(v), c)
    return answer._make(each.swapaxes(0, 1) if np.ndim(each) == 3 else each for each in answer)


def _torch_rows_first(t: Any, v: Call, dtypes: Call) -> Any:
    scale1 = v.scale1.movedim(1, 0) if v.scale1 is not None and v.scale1.dim() > 1 else v.scale1
    operands = Call(
        x1=v.x1.permute(v.order1), x2=v.x2, scale1=scale1, scale2=v.scale2, transpose2=v.order2[1:] == (2, 1)
    )
    return torch_matmul(t, operands, dtypes).permute(v.order)


_ORDERS: Choices = {"order1": (_ROWS_FIRST,), "order2": (_AS_IS, _K_LAST), "order": (_ROWS_FIRST,), "split": (1,)}
_BY_TENSOR = _RowsFirst(lambda c: {"scale1": [(1,)], "scale2": [(c.n,)]}, _ORDERS, batches="one", any_views=True)
_BY_TOKEN = replace(
    _BY_TENSOR,
    shapes=lambda c: {"scale1": [(c.m,)], "scale2": [(c.n,)]},
    settings={**_ORDERS, "order2": (_AS_IS,), "groups": (0,)},
    least=(1, 512, 128),
    most=(1 << 31, 512, 128),
)
_MX = replace(
    _BY_TENSOR,
    shapes=lambda c: {
        "scale1": [(c.m, *c.batch, blocks(c.k, 64), 2)],
        "scale2": [(*c.batch, *mx_shape(c.n, c.k, c.order2 == _K_LAST))],
    },
    multiples=(1, 64, 1),
    group=(1, 1, _FINE),
)
_TRANSPOSED = [
    Row("", "FP8 FP8 F32 F32 F16/BF16", (_BY_TOKEN,)),
    Row("", "E4M3 E4M3 E8M0 E8M0 F16/BF16", (_MX,), "9.1.0"),
    Row("", "HIFLOAT8 HIFLOAT8 UINT64/- UINT64 F16/BF16/HIFLOAT8", (_BY_TENSOR,), "9.1.0"),
    Row("", "FP8 FP8 E8M0 E8M0 F16/BF16", "FLOAT8_E5M2 with MX scales, on which the page has no table"),
]
_TILED = [Row("", "E4M3 E4M3 E8M0 E8M0 F16/BF16", (replace(_MX, layouts=("nz",), least=(1, 2, 2)),))]


def _two_levels(v: Call, c: Call) -> Array | Between | Sum:
    a, b = (
        operand * spread(fine, True, (1, _FINE), operand, paired=True) * spread(coarse, k_last, (1, _COARSE), operand)
        for operand, fine, coarse, k_last in (
            (v.x1, v.fine_scale1, v.scale1, True),
            (v.x2, v.fine_scale2, v.scale2, False),
        )
    )
    exact = is_exact(c.k, (v.x1, v.x2), (v.scale1, v.scale2, v.fine_scale1, v.fine_scale2), v.bias)
    return finished(product_of(a, b, c.k + 4) + v.bias, c.out.dtype, exact)


def _torch_two_levels(t: Any, v: Call, dtypes: Call) -> Any:
    parts = [
        each.split(size, 1) for each, size in ((v.x1, _COARSE), (v.x2, _COARSE), (v.fine_scale1, 8), (v.fine_scale2, 8))
    ]
    mx, total = Call(scale1="FLOAT8_E8M0", scale2="FLOAT8_E8M0"), torch_or_0(v.bias)
    for (x1, x2, scale1, scale2), rows, columns in zip(zip(*parts, strict=True), v.scale1.t(), v.scale2, strict=True):
        inner = torch_matmul(t, Call(x1=x1, x2=x2, scale1=scale1, scale2=scale2, transpose2=True), mx)
        total = total + inner * t.outer(rows.double(), columns.double())
    return total


# The page gives the scales only ranks, groups and whether they are transposed. The pairs are those of all MX scales.
_TWO_LEVELS = Form(
    lambda c: {
        "scale1": [(c.m, blocks(c.k, _COARSE))],
        "scale2": [(blocks(c.k, _COARSE), c.n)],
        "fine_scale1": [mx_shape(c.m, c.k, True)],
        "fine_scale2": [mx_shape(c.n, c.k, True)],
        "bias": [(c.n,)],
    },
    {"transpose1": (False,), "transpose2": (True,), "coarse": (_COARSE,), "fine": (_FINE,)},
    least=(1, 2, 2),
    layouts=("nz",),
)


def _operator(name: str, reference: Formula, torch: Formula, roles: str, rows: list[Row], more: str = "") -> Operator:
    family = Tabled(roles, f"x1 x2 scale1 scale2 {more} out", rows)
    return Operator((name,), reference, by_role(roles, torch), QUANTISED, family=family)


_TRANSPOSING = "x1 x2 bias scale1 scale2 code groups order1 order2 order split out"
OPERATORS = (
    replace(
        _operator(
            "QuantBatchMatmulInplaceAdd",
            _added,
            lambda t, v, dtypes: v.out + torch_matmul(t, v, dtypes),
            "x1 x2 scale1 scale2 out transpose1 transpose2 groups",
            _ADDED,
        ),
        variants={"scales-packed": lambda v, c: _added(scales_as_one(v), c)},
    ),
    _operator(
        "QuantMatmulReduceSumWeightNz",
        _summed,
        _torch_summed,
        "x1 x2 scale1 scale2 y_scale offset1 offset2 y_offset bias transpose1 transpose2 groups axes keeps out",
        [Row("", "INT8 INT8 F32 BF16 BF16", (_SUMMED,))],
    ),
    _operator("TransposeQuantBatchMatMul", _rows_first, _torch_rows_first, _TRANSPOSING, _TRANSPOSED),
    _operator("TransposeQuantBatchMatMulWeightNz", _rows_first, _torch_rows_first, _TRANSPOSING, _TILED),
    _operator(
        "DualLevelQuantMatmulWeightNz",
        _two_levels,
        _torch_two_levels,
        "x1 x2 scale1 scale2 fine_scale1 fine_scale2 bias transpose1 transpose2 coarse fine out",
        [Row("", "FP4 FP4 F32 F32 E8M0 E8M0 F32/- F16/BF16", (_TWO_LEVELS,))],
        "fine_scale1 fine_scale2 bias",
    ),
)
