"""A grouped product of MX operands, then Gelu, then an MX quantisation."""

from typing import Any

from aclnn_cts.cases.families.described import modelled, need, stated
from aclnn_cts.cases.model.case import Tensor
from aclnn_cts.cases.model.layouts import laid
from aclnn_cts.oracles.operators.quantised.parts.gates import gelu
from aclnn_cts.oracles.operators.quantised.parts.in_torch import torch_mx
from aclnn_cts.oracles.operators.quantised.parts.scales import mx, mx_scale_shape
from aclnn_cts.oracles.operators.quantised_products.parts.forms import Call, blocks
from aclnn_cts.oracles.operators.transformer.grouped.parts import large, shapes
from aclnn_cts.oracles.operators.transformer.grouped.parts.data import fills
from aclnn_cts.oracles.operators.transformer.grouped.parts.groups import (
    SIZES,
    TOTALS,
    group_list,
    read_groups,
    torch_groups,
)
from aclnn_cts.oracles.operators.transformer.grouped.parts.product import by_rows, torch_by_rows
from aclnn_cts.oracles.operators.transformer.roles.family import Draft, Drafts, Unwidened, members
from aclnn_cts.oracles.operators.transformer.roles.versions import Answers, versions


def _check(c: Call) -> Answers:
    need(
        len(c.weight) == len(c.scale) == 1 and not any(each.size for each in members(c.bias)),
        "a list has the wrong length",
    )
    need(c.act == "gelu_tanh" and c.quantising in (None, "", "mx") and c.rounding in (None, "", "rint"), "no such mode")
    need(c.listing in (TOTALS, SIZES) and c.algorithm in (0, 1) and c.largest == 0, "an attribute is out of range")
    modelled(c.algorithm == 0, "scaleAlg 1")
    modelled(not c.weight[0].strided, "transposed weights")
    (m, k), (count, own_k, n) = c.x.shape, c.weight[0].shape
    need(
        k == own_k and n % 64 == 0 and c.groups.shape == (count,) and count <= 1024,
        "the factors or the groups do not fit",
    )
    need(c.scale[0].shape == (count, blocks(k, 64), n, 2), "the weights' scales do not fit")
    need(c.x_scale.shape == shapes.x_scale_shape(shapes.MX, m, k), "the scales of x do not fit")
    stated(c.x.size and c.weight[0].size and c.weight[0].tiled and c.bias is None)
    return {"out": Tensor((c.out or c.x).dtype, (m, n)), "out_scale": mx_scale_shape((m, n))}


def _drafts(c: Call) -> Drafts:
    def draft(count: int, m: int, k: int, n: int, out: str = "FLOAT8_E4M3FN", **more: Any) -> Draft:
        return {
            "x": (m, k),
            "groups": (count,),
            "x_scale": shapes.x_scale_shape(shapes.MX, m, k),
            "out": Tensor(out, (m, n)),
            "weight": [Tensor("FLOAT8_E4M3FN", laid("nz", count, k, n))],
            "scale": [(count, blocks(k, 64), n, 2)],
            "act": "gelu_tanh",
            "listing": m % 2,
            "quantising": "mx",
            "rounding": "rint",
            "algorithm": 0,
            "largest": 0.0,
            **more,
        }

    usual = [
        draft(3, 9, 64, 64),
        draft(2, 4, 96, 128, "FLOAT8_E5M2", quantising=None, rounding=None),
        draft(1, 129, 32, 64),
    ]
    usual += [
        draft(8, 20, 272, 64),
        draft(2, 4, 64, 96),
        draft(2, 4, 64, 64, act="relu"),
        draft(2, 4, 64, 64, algorithm=1),
    ]
    return Drafts(usual, [draft(2, 3, 64, 2048)], [draft(16, 515, 1024, 512)])


def _activated(v: Call, c: Call) -> Answers:
    y = gelu(by_rows(v, c, read_groups(v.groups, v.listing, len(v.x)), c.out.shape[1]).total, True)
    # As with SwiGLU, the scale may be taken from the result as BFLOAT16 holds it.
    return dict(zip(("out", "out_scale"), mx(y.perhaps_in("BFLOAT16"), c.out.dtype), strict=True))


def _torch_activated(t: Any, v: Call, c: Call) -> Answers:
    y = t.nn.functional.gelu(t.cat(torch_by_rows(t, v, c, torch_groups(v.groups, v.listing))), approximate="tanh")
    return dict(zip(("out", "out_scale"), torch_mx(t, y, c.out.dtype), strict=True))


OPERATORS = versions(
    Unwidened(
        "grouped matmul",
        _check,
        _drafts,
        {**fills(2), "groups": lambda filling, c: group_list(filling, c.x.shape[0], c.listing)},
        work=large.work,
        exact_sums=False,
    ),
    _activated,
    _torch_activated,
    {
        "GroupedMatmulActivationQuantWeightNz": (
            "x groups weight scale bias x_scale act listing tuning quantising rounding algorithm largest out out_scale"
        )
    },
)
