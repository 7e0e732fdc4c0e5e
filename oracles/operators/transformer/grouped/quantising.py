"""A grouped product that first quantises its own x."""

from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import need, stated
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.model.case import Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.cases.model.layouts import laid
from aclnn_cts.oracles.operators.quantised.parts.groups import uneven_rows
from aclnn_cts.oracles.operators.quantised.parts.in_torch import torch_rounded
from aclnn_cts.oracles.operators.quantised.parts.inexact import Inexact, exactly
from aclnn_cts.oracles.operators.quantised.parts.rounding import rounded
from aclnn_cts.oracles.operators.quantised_products.parts.forms import Call
from aclnn_cts.oracles.operators.quantised_products.parts.in_torch import torch_scale
from aclnn_cts.oracles.operators.quantised_products.parts.packing import DROPPED_BITS, bits_of, scale_of
from aclnn_cts.oracles.operators.transformer.grouped.parts.data import fills
from aclnn_cts.oracles.operators.transformer.grouped.parts.groups import TOTALS, group_list, read_groups, torch_groups
from aclnn_cts.oracles.operators.transformer.grouped.parts.product import Product, in_rows
from aclnn_cts.oracles.operators.transformer.grouped.parts.shapes import check_tiles
from aclnn_cts.oracles.operators.transformer.roles.data import between
from aclnn_cts.oracles.operators.transformer.roles.family import Draft, Drafts, Unwidened, goes
from aclnn_cts.oracles.operators.transformer.roles.versions import Answers, versions


def _check(c: Call) -> Answers:
    folded = c.scale.dtype == "INT64"  # it holds the scale of x too
    goes(folded == (c.x_scale is not None and c.x_scale.dtype == "FLOAT16"))
    need(c.transposed and c.bias is c.x_offset is None, "the weights are not transposed, or a reserved input is given")
    need(c.mode in ("pertoken", "pertensor")[folded : 1 + bool(c.x_scale)], "xQuantMode does not suit the scales")
    stated(c.weight.format == "FRACTAL_NZ" or not c.api.endswith("NZ"))
    if c.weight.format == "FRACTAL_NZ":
        check_tiles(c.weight)
        stated(not c.weight.strided)
    (m, k), (count, n, own_k) = c.x.shape, c.weight.shape
    need(
        k == own_k and k % 16 == n % 16 == 0 and c.x.size and c.weight.size, "the factors do not fit, or are unaligned"
    )
    need(c.scale.shape == (count, n) and c.groups.shape == (count,), "the scales or groups do not fit the weights")
    stated(all(each.size for each in (c.x_scale, c.smooth) if each))
    need(c.x_scale is None or c.x_scale.shape == (m if c.mode == "pertoken" else 1,), "the scales of x do not fit")
    need(c.smooth is None or c.smooth.shape == (k,), "the smoothing scales do not fit")
    return {"out": (m, n)}


def _drafts(c: Call) -> Drafts:
    def draft(count: int, m: int, k: int, n: int, scales: str = "", smooth: bool = False, **more: Any) -> Draft:
        layout, folded = "nz" if c.api.endswith("NZ") or (m % 2 == 0 == k % 32) else "dense", scales == "folded"
        x_scale = Tensor("FLOAT16" if folded else "FLOAT", (m if scales == "pertoken" else 1,))
        return {
            "x": (m, k),
            "weight": Tensor("INT8", laid(layout, count, n, k)),
            "scale": Tensor("INT64" if folded else "FLOAT", (count, n)),
            "groups": (count,),
            "x_scale": x_scale if scales else None,
            "smooth": (k,) if smooth else None,
            "mode": "pertensor" if folded else scales or "pertoken",
            "transposed": True,
            **more,
        }

    usual = [draft(4, 21, 64, 48, smooth=True), draft(3, 10, 32, 32, "pertoken"), draft(2, 7, 96, 16, "folded")]
    usual += [draft(2, 6, 32, 16, "pertensor", True), draft(1, 129, 48, 16), draft(8, 3, 256, 16), draft(2, 1, 32, 272)]
    usual += [draft(2, 5, 32, 17), draft(2, 5, 32, 16, mode="pertensor"), draft(2, 5, 32, 16, transposed=False)]
    return Drafts(usual, [draft(64, 515, 32, 16), draft(2, 4, 4096, 16)], [draft(8, 1026, 1024, 512)])


def _weight_scales(filling: Filling, c: Call) -> Array:
    scales = (1 + 3 * filling.chance) / (1024 if c.scale.dtype == "FLOAT" else 16384)
    return scales if c.scale.dtype == "FLOAT" else bits_of(scales) >> DROPPED_BITS << DROPPED_BITS


def _multiplied(v: Call, c: Call) -> Answers:
    x = exactly(v.x) if v.smooth is None else (exactly(v.x) * v.smooth).perhaps_in("FLOAT16")
    x_scale = x.peak((1,)) / 127 if v.x_scale is None else exactly(v.x_scale.reshape(-1, 1))
    steps = rounded(x / x_scale, "INT8")
    doubt = np.where(steps.open, np.nan, np.maximum(steps.high - steps.values, steps.values - steps.low))

    def product(expert: int, rows: slice) -> Product:
        weights = v.weight[expert].T.astype(np.float64)
        return Product(
            Inexact(steps.values[rows] @ weights, doubt[rows] @ np.abs(weights)) * scale_of(v.scale[expert]), False
        )

    groups = read_groups(v.groups, TOTALS, len(v.x), whole=True)
    total = in_rows(((rows, product(expert, rows)) for expert, rows in groups), c.out.shape).total
    return {"out": (total if c.scale.dtype == "INT64" else total * x_scale).answer()}


def _torch_multiplied(t: Any, v: Call, c: Call) -> Answers:
    x = v.x.float() if v.smooth is None else v.x.float() * v.smooth
    x_scale = x.abs().amax(1, keepdim=True) / 127 if v.x_scale is None else v.x_scale.reshape(-1, 1)
    parts = torch_rounded(t, x / x_scale, "INT8").split([size for _, size in torch_groups(v.groups, TOTALS)])
    operands = zip(parts, v.weight.double(), torch_scale(t, v.scale), strict=True)
    out = t.cat([rows @ weights.t() * scale for rows, weights, scale in operands])
    return {"out": out if v.scale.dtype == t.int64 else out * x_scale}


_ROLES = "x weight scale groups bias x_scale x_offset smooth mode transposed out"
OPERATORS = versions(
    Unwidened(
        "grouped matmul",
        _check,
        _drafts,
        {
            "x": lambda filling, c: filling.ordinary if c.x_scale else uneven_rows(filling),
            "weight": fills(0)["weight"],
            "scale": _weight_scales,
            "groups": lambda filling, c: group_list(filling, c.x.shape[0], TOTALS, whole=True),
            "x_scale": lambda filling, c: (1 + filling.chance) / 32,
            "smooth": between(0.5, 1.25),
        },
    ),
    _multiplied,
    _torch_multiplied,
    dict.fromkeys(("QuantGroupedMatmulDequant", "QuantGroupedMatmulDequantWeightNZ"), _ROLES),
)
