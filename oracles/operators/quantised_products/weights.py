"""Products of floats with weights that are quantised."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from aclnn_cts.cases.families.described import need
from aclnn_cts.cases.model.convert import convert, float_limits
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import Between, Sum
from aclnn_cts.oracles.operators.definition import LeftOpen, Operator
from aclnn_cts.oracles.operators.quantised.parts.inexact import FLOAT_UNIT, Inexact
from aclnn_cts.oracles.operators.quantised_products.parts.family import QUANTISED, Row, Tabled
from aclnn_cts.oracles.operators.quantised_products.parts.forms import Call, Choices, Form, blocks, is_swapped
from aclnn_cts.oracles.operators.quantised_products.parts.in_torch import (
    by_role,
    torch_elements,
    torch_float4s,
    torch_or_0,
    torch_scale,
)
from aclnn_cts.oracles.operators.quantised_products.parts.large import in_part
from aclnn_cts.oracles.operators.quantised_products.parts.packing import offset_of, scale_of
from aclnn_cts.oracles.operators.quantised_products.parts.scaled import finished, in_rows, product_of, spread

_A2, _MOST, _MOST_ROWS = "a2 a3", 65535, 2**31 - 1
# CANN's kernels for A2 split a row into two digits of INT8, which are cut off, or three of INT4, which are rounded.
_MOST_SPLIT_ROWS, _INT8_STEP, _INT4_STEP = 96, 1.001 / 128**2, 0.5 / (7.49 * 14.98**2)
_VIEWS = ("dense", "last-swapped")
_SCALES = ("scale2", "offset2")


def _split_error(x: Array, weights: Array, dtype: str) -> Array:
    """A few rows may be split into digits of the weights' dtype, so each element is as exact as its row's largest."""
    step = _INT8_STEP if dtype == "INT8" else _INT4_STEP
    return np.asarray(step * np.abs(x).max(-1, keepdims=True) * np.abs(weights).sum(-1))


def _weight_total(v: Call, c: Call) -> Inexact:
    if v.fast and v.groups and c.x2.dtype != "INT8" and c.product != "950":
        raise LeftOpen("innerPrecise trades an amount of accuracy for speed")
    weights = in_rows(v.x2, c.x2.dtype, False)

    def for_each(values: Any) -> Array:
        return spread(values, False, (1, v.groups), weights) if v.groups else np.reshape(values, (-1, 1))

    shifted = weights if v.offset2 is None else weights + for_each(v.offset2)
    scaled = shifted * for_each(scale_of(v.scale2))
    # Each step towards the weights may be rounded to the dtype of x, which shows only if that does not hold them.
    inexact = any((convert(convert(each, c.x1.dtype), "DOUBLE") != each).any() for each in (shifted, scaled))
    total = product_of(v.x1, scaled, c.k + 1 + inexact * float_limits(c.x1.dtype)[2] / FLOAT_UNIT) + v.bias
    if c.out.dtype == "INT8":
        total = total.perhaps_in(c.x1.dtype)
    elif c.product in _A2.split() and c.m <= _MOST_SPLIT_ROWS and c.scale2.dtype == c.x1.dtype:
        total += Inexact(np.zeros(()), _split_error(v.x1, weights * for_each(v.scale2), c.x2.dtype))
    return cast(Inexact, total * scale_of(v.y_scale) + offset_of(v.y_scale, v.y_offset, c.out.dtype))


def _weight_product(v: Call, c: Call) -> Array | Between | Sum:
    return finished(_weight_total(v, c), c.out.dtype)


def _torch_weight_product(t: Any, v: Call, dtypes: Call) -> Any:
    weights = (torch_float4s if dtypes.x2 == "FLOAT" else torch_elements)(t, v.x2)
    rows = t.arange(weights.shape[-2]) // (v.groups or weights.shape[-2] or 1)
    offset, scale = (
        each[rows] if v.groups and each.dim() else each.flatten()
        for each in (t.as_tensor(torch_or_0(v.offset2)), torch_scale(t, v.scale2))
    )
    y = t.matmul(v.x1.double(), (weights + offset) * scale) + torch_or_0(v.bias)
    return y * torch_scale(t, v.y_scale) + torch_or_0(v.y_offset)


def _shapes(c: Call, scales: Sequence[tuple[int, ...]]) -> Choices:
    biases = [(c.n,), (1, c.n), *[(*c.batch, 1, c.n)] * bool(c.batch)]
    after = dict.fromkeys(("y_scale", "y_offset"), ((c.n,), (1,), (1, c.n), (1, 1)))
    return {**dict.fromkeys(_SCALES, scales), **after, "bias": biases}


def _by_channel(c: Call) -> Choices:
    return _shapes(c, [(c.n,), (c.n, 1) if c.product == "310p" else (1, c.n)])


def _by_group(c: Call) -> Choices:
    need(c.groups > 0, "antiquantGroupSize does not suit the scales")
    return _shapes(c, [(blocks(c.k, c.groups), c.n)])


def _check_views(c: Call) -> None:
    need(all(not each.strided or is_swapped(each) for each in (c.x1, c.x2)), "x or weight is a view, but no transpose")
    need(c.product != "950" or not c.x1.strided, "x is transposed")
    need(not (c.out and c.out.strided), "y is not contiguous")


def _fit_together(c: Call) -> None:
    _check_views(c)
    for offset, scale in ((c.offset2, c.scale2), (c.y_offset, c.y_scale)):
        need(offset is None or offset.shape == scale.shape, "an offset lacks the shape of its scale")
    need(not c.groups or c.scale2.dtype == "FLOAT8_E8M0" or c.groups < c.k, "antiquantGroupSize is not below k")
    need(c.groups % 32 == 0, "antiquantGroupSize is no multiple of 32")
    if c.product in _A2.split():
        need(max(c.k, c.n, c.m * c.x1.strided) <= _MOST, "an extent is above 65,535")


def _is_transposed(c: Call) -> None:
    _fit_together(c)
    need(c.x2.strided and not c.x1.strided, "weight is not transposed, or x is")


_FAST: Choices = {"fast": (0, 0, 0, 1)}
_CHANNEL = Form(
    _by_channel,
    {**_FAST, "groups": (0,)},
    most=(_MOST_ROWS,) * 3,
    layouts=_VIEWS,
    follows=_SCALES,
    never_empty=True,
    require=_fit_together,
)
_TENSOR = replace(_CHANNEL, shapes=lambda c: _shapes(c, [(1,), (1, 1)]))
_GROUP = replace(_CHANNEL, shapes=_by_group, settings=_FAST, tried={"groups": (32, 64, 96, 128)})
_MX = replace(_GROUP, settings={**_FAST, "groups": (32,)}, tried={})
_FLOAT_GROUP = replace(_GROUP, settings={**_FAST, "groups": (32, 64, 128, 256)}, tried={}, layouts=("dense",))
_PACKED = replace(
    _CHANNEL, multiples=(1, 64, 64), most=(96, 65472, 65472), layouts=("last-swapped",), require=_is_transposed
)
_ALL = (_CHANNEL, _GROUP, _TENSOR)


def _with(forms: Sequence[Form], **changes: Any) -> tuple[Form, ...]:
    return tuple(replace(form, **changes) for form in forms)


_ON_A2 = _with(_ALL, left_layouts=("dense", *_VIEWS), most=(_MOST,) * 3)
_WORDS = _with(_ALL, layouts=("dense",))
_TILED_GROUP = replace(
    _GROUP, settings={**_FAST, "groups": (64, 128)}, tried={}, multiples=(1, 128, 64), layouts=("nz",)
)
_COLUMNS = "x1 x2 scale2 offset2 y_scale y_offset bias out"


def _rows(x: str) -> list[Row]:
    """For one dtype of x."""
    bias, wide_bias = ("F32/-", "BF16/F32/-") if x == "BF16" else ("F16/-", "F16/-")
    plain, quantising = f"{x} {x}/- - - {bias} {x}", f"{x} {x}/- UINT64 F32/- {bias} INT8"
    return [
        Row(_A2, f"{x} INT8 {plain}", (*_ON_A2, replace(_CHANNEL, layouts=("nz", "nz-swapped")))),
        Row(
            _A2,
            f"{x} INT4 {plain}",
            (*_ON_A2, replace(_CHANNEL, layouts=("nz-swapped",), least=(1, 2, 2)), _TILED_GROUP),
        ),
        Row(_A2, f"{x} INT32 {plain}", (*_WORDS, _TILED_GROUP)),
        Row(_A2, f"{x} INT8/INT4 {quantising}", _ON_A2),
        Row(_A2, f"{x} INT32 {quantising}", _WORDS),
        Row("950", f"{x} INT8/INT4 {x} {x}/- - - {wide_bias} {x}", _ALL),
        Row("950", f"{x} INT32 {x} {x}/- - - {wide_bias} {x}", _WORDS),
        Row("950", f"{x} HIFLOAT8/E4M3 {x} - - - {x}/- {x}", (_CHANNEL,), "9.0.0"),
        Row("950", f"{x} FP4 E8M0 - - - {x}/- {x}", (_MX,), "9.0.0"),
        Row("950", f"{x} F32 E8M0 - - - {x}/- {x}", (replace(_MX, layouts=("dense",)),), "9.0.0"),
        Row("950", f"{x} FP4/F32 {x} - - - {x}/- {x}", (_FLOAT_GROUP,), "9.1.0"),
    ]


def _tiled_rows(x: str) -> list[Row]:
    bias, wide_bias = ("F32/-", "BF16/F32/-") if x == "BF16" else ("F16/-", "F16/-")
    eight_bits = replace(_CHANNEL, layouts=("nz", "nz-swapped"), least=(1, 1, 2), most=(_MOST_ROWS, _MOST, _MOST))
    rows = [Row("", f"{x} INT8 {x} {x}/- - - {bias} {x}", (eight_bits,), "9.0.0")]
    # A tile has 16 columns, or two words.
    for integers, floats, tiles in (("INT4", "FP4", "nz16"), ("INT32", "F32", "nz8b")):
        channel, group, mx = _with((_CHANNEL, _GROUP, _MX), layouts=(tiles,))
        rows += [
            Row("", f"{x} {integers} {x} {x}/- - - {wide_bias} {x}", (channel, group)),
            Row("", f"{x} {floats} {x} - - - {x}/- {x}", (group,)),
            Row("", f"{x} {floats} E8M0 - - - {x}/- {x}", (mx,), "9.0.0"),
        ]
    return rows


_ROWS = [
    *_rows("F16"),
    *_rows("BF16"),
    Row(_A2, "F16 INT8 PACKED INT32/- - - F16/- F16", (_PACKED,)),
    Row("310p", "F16 INT8 F16 F16/- - - F16/- F16", _with(_ALL, batches="any", layouts=("dense",), most=(_MOST,) * 3)),
]


def _operator(name: str, settings: str, rows: Sequence[Row]) -> Operator:
    roles = f"x1 x2 scale2 offset2 y_scale y_offset bias {settings} out"
    family = Tabled(roles, _COLUMNS, rows)
    opinion = by_role(roles, _torch_weight_product)
    return Operator((name,), _weight_product, opinion, QUANTISED, family=family, large=in_part(_weight_total))


OPERATORS = (
    _operator("WeightQuantBatchMatmulV2", "groups", _ROWS),
    _operator("WeightQuantBatchMatmulV3", "groups fast", _ROWS),
    _operator("WeightQuantBatchMatmulNz", "groups", [*_tiled_rows("F16"), *_tiled_rows("BF16")]),
)
