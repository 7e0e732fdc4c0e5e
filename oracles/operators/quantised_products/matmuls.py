"""QuantMatmul from V3 on, with weights in FRACTAL_NZ, and with a Gelu that follows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from aclnn_cts.cases.families.described import need
from aclnn_cts.cases.model.case import Shape
from aclnn_cts.oracles.operators.definition import Operator
from aclnn_cts.oracles.operators.products.parts import through_gelu
from aclnn_cts.oracles.operators.quantised.parts.inexact import Inexact
from aclnn_cts.oracles.operators.quantised_products.parts.family import QUANTISED, Row, Tabled
from aclnn_cts.oracles.operators.quantised_products.parts.forms import Call, Choices, Form, blocks, turned
from aclnn_cts.oracles.operators.quantised_products.parts.in_torch import by_role, torch_matmul
from aclnn_cts.oracles.operators.quantised_products.parts.large import in_part
from aclnn_cts.oracles.operators.quantised_products.parts.scaled import quantised_matmul, scaled_product, scales_as_one

_A2 = "a2 a3"
_VIEWS = ("dense", "dense", "last-swapped")
_UNGROUPED: Choices = {"groups": (0,), "activation": ("gelu_erf", "gelu_tanh")}
_LEFT_AS_IS: Choices = {"transpose1": (False,)}
_K_LAST: Choices = {"transpose1": (False,), "transpose2": (True,)}
_MOST_SPLIT_K = 29575  # where INT8 meets INT4


def _biases(c: Call) -> list[Shape]:
    batched = len(c.batch) == 1 and c.x1.dtype not in ("INT4", "INT32")
    as_row = not c.batch and c.product == "950" and c.api == "aclnnQuantMatmulV5"
    return [(c.n,), *[(*c.batch, 1, c.n)] * batched, *[(1, c.n)] * as_row]


def _by_channel(c: Call) -> Choices:
    return {"scale1": [(c.m,)], **dict.fromkeys(("scale2", "offset2"), ((c.n,), (c.n,), (1,))), "bias": _biases(c)}


def _by_tensor(c: Call) -> Choices:
    return {"scale1": [(1,)], "scale2": [(1,), *[(c.n,)] * (c.bias is None)], "bias": _biases(c)}


def mx_shape(rows: int, k: int, k_last: object) -> Shape:
    return (*turned((blocks(k, 64), rows), k_last), 2)


def mx_scales(c: Call) -> Choices:
    return {
        "scale1": [mx_shape(c.m, c.k, not c.transpose1)],
        "scale2": [mx_shape(c.n, c.k, c.transpose2)],
        "bias": _biases(c),
    }


def _by_blocks(rows: int, c: Call) -> Choices:
    left, right = (*c.batch1, blocks(c.m, rows), blocks(c.k, 128)), (*c.batch2, blocks(c.k, 128), blocks(c.n, 128))
    return {"scale1": [turned(left, c.transpose1)], "scale2": [turned(right, c.transpose2)], "bias": [(c.n,)]}


def _by_groups(c: Call) -> Choices:
    return {"scale1": [(c.m, 1)], "scale2": [(c.k // 256, c.n)], "offset2": [(c.k // 256, c.n)], "y_offset": [(c.n,)]}


def _is_tiled(c: Call) -> None:
    need(c.x2.format == "FRACTAL_NZ", "x2 is not in FRACTAL_NZ")


def _in_tiles(form: Form) -> Form:
    """The pages rule out a matrix with a single row or column."""
    return replace(form, layouts=("nz",), least=(1, max(form.least[1], 2), max(form.least[2], 2)))


_CHANNEL = Form(_by_channel, _UNGROUPED, batches="any", left_layouts=_VIEWS, layouts=_VIEWS)
_TENSOR = replace(_CHANNEL, shapes=_by_tensor)
_TILED = _in_tiles(_CHANNEL)
_TILED_K_LAST = replace(_TILED, settings={**_UNGROUPED, "transpose2": (True,)})
_TOKENS_310P = replace(
    _TILED,
    shapes=lambda c: {**_by_channel(c), "scale2": [(c.n,)]},
    settings={**_UNGROUPED, **_K_LAST},
    require=_is_tiled,
)
_NIBBLES = Form(_by_channel, {**_UNGROUPED, **_LEFT_AS_IS}, batches="left")
_FLAT_NIBBLES = replace(_NIBBLES, batches="none")
_SPLIT = Form(
    lambda c: {"scale1": [(c.m,)], "scale2": [(c.n,)], "y_offset": [(c.n,)]},
    {**_UNGROUPED, **_LEFT_AS_IS},
    multiples=(1, 2, 1),
    most=(1 << 31, _MOST_SPLIT_K, 1 << 31),
)
_SPLIT_GROUPS = replace(
    _SPLIT,
    shapes=_by_groups,
    settings={**_LEFT_AS_IS, "transpose2": (False,)},
    multiples=(1, 256, 1),
    group=(0, 0, 256),
)
_OFFSET_GROUPS = Form(_by_groups, _K_LAST, multiples=(1, 1024, 256), group=(0, 0, 256))
_ROW_BLOCKS = Form(lambda c: _by_blocks(1, c), batches="any", group=(1, 128, 128))
_SQUARE_BLOCKS = Form(lambda c: _by_blocks(128, c), batches="any", group=(128, 128, 128))
_ALIGNED_BLOCKS = replace(_ROW_BLOCKS, settings=_K_LAST, batches="none", multiples=(1, 512, 256))
_MX = Form(mx_scales, batches="any", group=(1, 1, 32))
_MX4 = replace(_MX, least=(1, 3, 1))
_MX_WEIGHTS = Form(lambda c: {**mx_scales(c), "bias": [(1, c.n)]}, _K_LAST, multiples=(1, 8, 1), group=(1, 1, 32))
_SCALED_WEIGHTS = Form(
    lambda c: {"scale2": [(c.n, c.k // 32)], "y_scale": [(1, c.n)]}, _K_LAST, multiples=(1, 32, 1), group=(0, 0, 32)
)

_COLUMNS = "x1 x2 scale1 scale2 offset2 y_scale y_offset bias out"


def _integer_rows(products: str, operands: str, forms: tuple[Form, ...], since: str = "") -> list[Row]:
    """With a scale for each token."""
    cells = "F32 F32 - - - INT32/F16/F32/- F16", "F32 F32/BF16 - - - INT32/BF16/F32/- BF16"
    return [Row(products, f"{operands} {each}", forms, since) for each in cells]


def _int8_rows(on_a2: tuple[Form, ...], on_950: tuple[Form, ...], on_310p: tuple[Form, ...]) -> list[Row]:
    rows = [Row("310p", "INT8 INT8 F32 F32 - - - INT32/- F16", (_TOKENS_310P,))]
    for products, forms in ((_A2, on_a2), ("950", on_950), ("310p", on_310p)):
        rows += [
            Row(products, f"INT8 INT8 - PACKED - - - INT32/- F16{'/BF16' * (products == '950')}", forms),
            Row(products, "INT8 INT8 - PACKED F32/- - - INT32/- INT8", forms),
        ] * bool(forms)
    for products, forms in ((_A2, on_a2), ("950", on_950)):
        rows += [
            *_integer_rows(products, "INT8 INT8", forms),
            Row(products, "INT8 INT8 - F32/BF16 - - - INT32/BF16/F32/- BF16", forms),
            Row(products, "INT8 INT8 - F32/BF16 - - - INT32/- INT32", forms),
        ]
    return rows


def _int4_rows(form: Form) -> list[Row]:
    return [
        Row(_A2, "INT4/INT32 INT4/INT32 - PACKED - - - INT32/- F16", (form,)),
        *_integer_rows(_A2, "INT4/INT32 INT4/INT32", (form,)),
        Row("950", "INT4 INT4 - PACKED - - - INT32/- F16", (_NIBBLES,), "9.1.0"),
        *_integer_rows("950", "INT4 INT4", (form,), "9.1.0"),
    ]


_ANY_FLOAT = "F16/BF16/F32"
_V3 = [*_int8_rows((_CHANNEL, _TILED_K_LAST), (_CHANNEL,), (_CHANNEL, _TILED_K_LAST)), *_int4_rows(_NIBBLES)]
_V4 = [*_int8_rows((_CHANNEL, _TILED), (_CHANNEL,), (_CHANNEL, _TILED_K_LAST)), *_int4_rows(_NIBBLES)]
_V5 = [
    *_int8_rows((_CHANNEL, _TILED), (_CHANNEL,), ()),
    *_int4_rows(_FLAT_NIBBLES),
    Row(_A2, "INT8 INT32 F32 PACKED - - F32 - F16/BF16", (_SPLIT, _SPLIT_GROUPS)),
    Row(_A2, "INT8 INT8 F32 F32 - - - F32 BF16", (_ALIGNED_BLOCKS,), "9.0.0"),
    Row(_A2, "INT4 INT4 F32 F32 F16 - - - BF16", (_OFFSET_GROUPS,), "9.0.0"),
    Row(_A2, "INT4 INT4 F32 F32 F16 - - - BF16", "an offset for each group, as 8.5.0 shapes it"),
    Row("950", "INT4 INT4 F32 F32 F16 - - - BF16/F16", (_OFFSET_GROUPS,), "9.1.0"),
    Row("950", "INT8 INT8 F32 F32 - - - F32 BF16", (_ROW_BLOCKS,), "9.0.0"),
    *(
        row
        for operands in ("FP8 FP8", "HIFLOAT8 HIFLOAT8")
        for row in (
            Row("950", f"{operands} F32 F32 - - - F32/- {_ANY_FLOAT}", (_CHANNEL, _TENSOR)),
            Row("950", f"{operands} - PACKED - - - F32/- {_ANY_FLOAT}", (_CHANNEL,)),
            Row("950", f"{operands} F32 F32 - - - - {_ANY_FLOAT}", (_ROW_BLOCKS, _SQUARE_BLOCKS)),
        )
    ),
    Row("950", f"FP8 FP8 E8M0 E8M0 - - - F32/- {_ANY_FLOAT}", (_MX,), "9.0.0"),
    Row("950", f"FP4 FP4 E8M0 E8M0 - - - F32/- {_ANY_FLOAT}", (_MX4,), "9.1.0"),
    *(
        row
        for out, since in (("BF16", "9.0.0"), ("F16", "9.1.0"))
        for row in (
            Row("950", f"E4M3 FP4 E8M0 E8M0 - - - {out}/- {out}", (_MX_WEIGHTS,), since),
            Row("950", f"E4M3 FP4 - {out} - PACKED - - {out}", (_SCALED_WEIGHTS,), since),
        )
    ),
]
_TILED_MX = replace(_in_tiles(_MX), settings=_LEFT_AS_IS)
_TILED_NIBBLES = _in_tiles(_NIBBLES)
_WEIGHT_NZ = [
    *_int8_rows((_TILED,), (replace(_TILED, layouts=("nz", "nz-swapped")),), (_TILED_K_LAST,)),
    Row(_A2, "INT4 INT4 F32/- BF16/F32 - - - BF16/- BF16", (_TILED_NIBBLES,), "9.0.0"),
    Row(_A2, "INT4 INT4 F32/- F32/UINT64 - - - INT32/- F16", (_TILED_NIBBLES,), "9.0.0"),
    Row(_A2, "INT8 INT32 F32 UINT64 - - F32 - F16/BF16", (_in_tiles(_SPLIT),), "9.0.0"),
    Row("950", f"HIFLOAT8 HIFLOAT8 - PACKED - - - F32/- {_ANY_FLOAT}", (_TILED,), "9.1.0"),
    Row("950", f"E4M3 E4M3 - PACKED - - - F32/- {_ANY_FLOAT}", (_TILED,), "9.1.0"),
    Row("950", f"E4M3 E4M3 E8M0 E8M0 - - - F32/- {_ANY_FLOAT}", (_TILED_MX,), "9.0.0"),
    Row("950", f"FP4 FP4 E8M0 E8M0 - - - F32/- {_ANY_FLOAT}", (replace(_TILED_MX, least=(1, 3, 3)),), "9.1.0"),
    Row(_A2, "INT4 INT4 F32/- F32/BF16/UINT64 F32 - - INT32/BF16/- F16/BF16", "an offset beside INT4 operands"),
    Row(
        "950",
        "E4M3 FP4/F32 E8M0/- E8M0/BF16/F16 - PACKED/- - BF16/F16/- BF16/F16",
        "4-bit weights in the tiles of an 8-bit x1",
    ),
]


def _with_gelu(v: Call, c: Call) -> Inexact:
    return through_gelu(scaled_product(v, c).perhaps_in(c.out.dtype), v.activation)


def _torch_with_gelu(t: Any, v: Call, dtypes: Call) -> Any:
    approximate = "tanh" if v.activation == "gelu_tanh" else "none"
    return t.nn.functional.gelu(torch_matmul(t, v, dtypes), approximate=approximate)


def _matmul(name: str, roles: str, rows: Sequence[Row]) -> Operator:
    family = Tabled(roles, _COLUMNS, rows)
    variants = {"scales-packed": lambda v, c: quantised_matmul(scales_as_one(v), c)}
    opinion, large = by_role(roles, torch_matmul), in_part(scaled_product)
    return Operator((name,), quantised_matmul, opinion, QUANTISED, variants, family=family, large=large)


def _fused(name: str, eight_bits: Form, four_bits: Form) -> Operator:
    roles = f"{_TENSORS} x3 activation groups out"
    rows = [*_integer_rows("", "INT8 INT8", (eight_bits,)), *_integer_rows("", "INT4/INT32 INT4/INT32", (four_bits,))]
    family = Tabled(roles, _COLUMNS, rows, typical=2)
    opinion, large = by_role(roles, _torch_with_gelu), in_part(_with_gelu)
    return Operator((name,), lambda v, c: _with_gelu(v, c).answer(), opinion, QUANTISED, family=family, large=large)


_TENSORS = "x1 x2 scale1 scale2 y_scale offset1 offset2 y_offset bias"
OPERATORS = (
    _matmul("QuantMatmulV3", "x1 x2 scale2 offset2 bias transpose1 transpose2 out", _V3),
    _matmul("QuantMatmulV4", "x1 x2 scale2 offset2 scale1 bias transpose1 transpose2 out", _V4),
    _matmul("QuantMatmulV5", f"{_TENSORS} transpose1 transpose2 groups out", _V5),
    _matmul("QuantMatmulWeightNz", f"{_TENSORS} transpose1 transpose2 groups out", _WEIGHT_NZ),
    _fused("FusedQuantMatmul", _CHANNEL, _NIBBLES),
    _fused("FusedQuantMatmulWeightNz", _TILED, _TILED_NIBBLES),
)
