"""The early quantised products, and those that quantise x1 themselves or take sparse weights."""

from dataclasses import replace
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import modelled, need, stated
from aclnn_cts.cases.model.case import Shape
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.cases.specs.promotion import broadcast
from aclnn_cts.oracles.operators.answers import Between, Sum
from aclnn_cts.oracles.operators.definition import Formula, Operator, unsettled
from aclnn_cts.oracles.operators.quantised.parts.inexact import FLOAT_UNIT, Inexact, exactly
from aclnn_cts.oracles.operators.quantised.parts.rounding import rounded
from aclnn_cts.oracles.operators.quantised_products.parts.family import QUANTISED, Row, Tabled
from aclnn_cts.oracles.operators.quantised_products.parts.forms import Call, Choices, Form, blocks, turned
from aclnn_cts.oracles.operators.quantised_products.parts.in_torch import by_role, torch_matmul, torch_scale
from aclnn_cts.oracles.operators.quantised_products.parts.packing import DROPPED_BITS, bits_of, scale_of
from aclnn_cts.oracles.operators.quantised_products.parts.scaled import (
    finished,
    is_exact,
    product_of,
    quantised_matmul,
    scaled_product,
)

_ALIGNMENT = 16


def _with_number(v: Call, c: Call) -> Array | Between | Sum:
    """The page's way to QuantMatmulV4 packs the number, which drops its last bits."""
    scale = np.array(v.number)
    total, dropped = scaled_product(v, c) * scale, bool(bits_of(scale) % (1 << DROPPED_BITS))
    error = total.error + dropped * 2.0 ** (DROPPED_BITS + 1) * FLOAT_UNIT * np.abs(total.values)
    return finished(Inexact(total.values, error), c.out.dtype, is_exact(c.k, (v.x1, v.x2), [scale], v.bias))


def _without_padding(v: Call, columns: int) -> Call:
    return Call(**{**vars(v), "scale2": v.scale2[:columns]})


def _padded(v: Call, c: Call) -> Array | Between | Sum:
    return quantised_matmul(_without_padding(v, c.n), c)


def _torch_padded(t: Any, v: Call, dtypes: Call) -> Any:
    return torch_matmul(t, _without_padding(v, v.x2.shape[-2 if v.transpose2 else -1]), dtypes)


def _aligned(c: Call) -> Shape:
    return (blocks(c.n, _ALIGNMENT) * _ALIGNMENT,)


def _check_empty(c: Call) -> None:
    need(c.k or c.bias is None or not (c.m and c.n), "there is a bias, and k alone is 0")
    stated(c.m and c.k and c.n)


_EARLY = Form(lambda c: {"bias": [(c.n,)]}, least=(0, 0, 0), any_views=True, require=_check_empty)
_NUMBER = replace(_EARLY, tried={"number": (2.0**-8, 0.003, -(2.0**-6))}, batches="equal")
_PADDED = replace(_EARLY, shapes=lambda c: {"scale2": [_aligned(c)], "bias": [(c.n,)]}, batches="shallow")
_QUANTISING = Form(lambda c: {"scale2": [_aligned(c), (1,)], "bias": [(c.n,)]}, any_views=True)


def _quantised_first(v: Call, c: Call) -> Sum:
    """Where an element of x may round either way, so may its terms."""
    x = exactly(v.x1) if v.smooth_scale is None else (exactly(v.x1) * v.smooth_scale).perhaps_in("FLOAT16")
    scale = x.peak((1,)) / 127 if v.scale1 is None else exactly(v.scale1[:, None])
    whole = rounded((x / scale).perhaps_in("FLOAT16"), "INT8")
    doubt = np.where(whole.open, np.nan, whole.high - whole.low) @ np.abs(v.x2.T)
    total = Inexact(product_of(whole.values, v.x2.astype(np.float64), 0).values, doubt) * scale_of(v.scale2)
    scaled: Inexact = total if c.scale2.dtype == "INT64" else total * scale
    return scaled.answer()


def _torch_quantised_first(t: Any, v: Call, dtypes: Call) -> Any:
    x = v.x1.float() * (1 if v.smooth_scale is None else v.smooth_scale)
    scale = x.abs().amax(1) / 127 if v.scale1 is None else v.scale1.float()
    y = t.nn.functional.linear((x.t() / scale).t().round().clamp(-128, 127).double(), v.x2.double())
    return y * torch_scale(t, v.scale2) * (1 if dtypes.scale2 == "INT64" else scale[:, None])


def _first_shapes(c: Call) -> Choices:
    return {"scale1": [(c.m,) if c.mode == "pertoken" else (1,)], "scale2": [(c.n,)], "smooth_scale": [(c.k,)]}


class _Untiled(Form):
    """In FRACTAL_NZ this page wants a view with the four axes of the tiles, not that of the matrix."""

    def check(self, c: Call) -> Shape:
        modelled(c.x2.format != "FRACTAL_NZ", "weights in FRACTAL_NZ for this product")
        return super().check(c)


def _first(*modes: str) -> tuple[Form, ...]:
    settings: Choices = {"mode": modes, "transpose2": (True,)}
    return (_Untiled(_first_shapes, settings, multiples=(1, _ALIGNMENT, _ALIGNMENT), any_views=True),)


_FIRST = [
    Row("", "F16 INT8 F32 F32 F16/- F16", _first("pertoken", "pertensor")),
    Row("", "F16 INT8 - F32 F16/- F16", _first("pertoken")),
    Row("", "F16 INT8 F16 INT64 F16/- F16", _first("pertensor")),
]


class _Sparse(Form):
    """x2 keeps two of every four weights along k."""

    def measure(self, c: Call) -> None:
        need(len(c.x1.shape) == len(c.x2.shape) == 2, "an operand is no matrix")
        c.batch1, c.batch2, (c.m, c.k), c.n = (), (), c.x1.shape, c.x2.shape[0]

    def operands(self, c: Call) -> tuple[Shape, Shape, Shape]:
        return (c.m, c.k), (c.n, blocks(c.k, 8) * 4), (c.m, c.n)


_SPARSE = _Sparse(
    lambda c: {
        "private": [(blocks(c.k, 64), blocks(c.n, 16), 16, 8)],
        "scale1": [(c.m,)],
        "scale2": [(c.n,)],
        "bias": [(c.n,)],
    },
    most=(1 << 31, 65535, 1 << 31),
    layouts=("nz",),
)


def _early_weight_shapes(c: Call) -> Choices:
    weights, listed = turned((c.k, c.n), c.transpose2), [(c.n,), (1,), (1, c.n), (1, 1), (c.n, 1)]
    by_channel = [shape for shape in listed if broadcast((shape, weights)) == weights]
    return {
        "private": [(32, 32)],
        **dict.fromkeys(("offset2", "scale2", "offset", "scale"), by_channel),
        "bias": [(c.n,)],
    }


_EARLY_WEIGHTS = Form(
    _early_weight_shapes,
    tried={"factor": (1.0,), "shift": (0.0,)},
    least=(0, 0, 0),
    require=lambda c: stated(c.m and c.k and c.n),
)


def _operator(name: str, reference: Formula, torch: Formula | None, roles: str, columns: str, *rows: Row) -> Operator:
    return Operator((name,), reference, torch and by_role(roles, torch), QUANTISED, family=Tabled(roles, columns, rows))


OPERATORS = (
    _operator(
        "QuantMatmul",
        _with_number,
        lambda t, v, dtypes: torch_matmul(t, v, dtypes) * v.number,
        "x1 x2 bias number out",
        "x1 x2 bias out",
        Row("", "INT8 INT8 INT32/- F16", (_NUMBER,)),
    ),
    _operator(
        "QuantMatmulV2",
        _padded,
        _torch_padded,
        "x1 x2 bias scale2 transpose1 transpose2 out",
        "x1 x2 scale2 bias out",
        Row("", "INT8 INT8 UINT64 INT32/- F16", (_PADDED,)),
    ),
    _operator(
        "BatchMatmulQuant",
        _padded,
        _torch_padded,
        "x1 x2 scale2 bias transpose1 transpose2 out",
        "x1 x2 scale2 bias out",
        Row("", "F16 F16 UINT64 F16/- INT8", (_QUANTISING,)),
    ),
    _operator(
        "QuantMatmulDequant",
        _quantised_first,
        _torch_quantised_first,
        "x1 x2 scale2 bias scale1 offset1 smooth_scale mode transpose2 out",
        "x1 x2 scale1 scale2 smooth_scale out",
        *_FIRST,
    ),
    _operator(
        "WeightQuantBatchMatmul",
        unsettled,
        None,
        "x1 x2 private offset2 scale2 offset scale bias transpose1 transpose2 factor shift out",
        "x1 x2 private offset2 scale2 offset scale bias out",
        Row("", "F16 INT8 INT8 INT32 UINT64 F16/- F16/- F32/- F16", (_EARLY_WEIGHTS,)),
        Row("", "F16 INT8 INT8/- INT32/- UINT64/- F16/- F16/- F32/- F16/INT8", "an INT8 output, or null pointers"),
    ),
    _operator(
        "Sparse4to2QuantMatmulWeightNz",
        unsettled,
        None,
        "x1 x2 private scale1 scale2 bias out",
        "x1 x2 private scale1 scale2 bias out",
        Row("", "INT8 INT8 UINT8 F32 F32 BF16/- BF16", (_SPARSE,)),
    ),
)
