"""A grouped product, then SwiGLU, then a quantisation."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import modelled, need, stated
from aclnn_cts.cases.families.kernels import shaped
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import BITS, Array
from aclnn_cts.cases.model.layouts import laid
from aclnn_cts.cases.model.workload import Kernel
from aclnn_cts.oracles.operators.answers import InRows
from aclnn_cts.oracles.operators.quantised.parts.family import CODES
from aclnn_cts.oracles.operators.quantised.parts.gates import swiglu
from aclnn_cts.oracles.operators.quantised.parts.in_torch import torch_mx, torch_swiglu, torch_symmetric
from aclnn_cts.oracles.operators.quantised.parts.inexact import Inexact
from aclnn_cts.oracles.operators.quantised.parts.scales import mx, mx_scale_shape, symmetric
from aclnn_cts.oracles.operators.quantised_products.parts.forms import Call, blocks
from aclnn_cts.oracles.operators.transformer.grouped.parts import large, shapes
from aclnn_cts.oracles.operators.transformer.grouped.parts.data import fills, make_split
from aclnn_cts.oracles.operators.transformer.grouped.parts.groups import (
    SIZES,
    TOTALS,
    Group,
    group_list,
    read_groups,
    torch_groups,
)
from aclnn_cts.oracles.operators.transformer.grouped.parts.product import by_rows, torch_by_rows
from aclnn_cts.oracles.operators.transformer.grouped.parts.shapes import CHANNELS, MX, NIBBLE_PAIRS, SPLIT, Row
from aclnn_cts.oracles.operators.transformer.roles.family import Draft, Drafts, Unwidened, by_slot, members
from aclnn_cts.oracles.operators.transformer.roles.versions import Answers, versions

_COLUMNS, _A2, _NIBBLES = "x weight scale bias x_scale smooth out", "a2 a3", "INT4/INT32"
_ROWS = (
    Row(_A2, "INT8 INT8 F32/F16/BF16 - F32 - INT8", CHANNELS),
    Row(_A2, f"INT8 {_NIBBLES} UINT64 F32 F32 - INT8", SPLIT, "V1 V2 NzV2"),
    Row(_A2, f"INT8 {_NIBBLES} F32/F16/BF16 F32 F32 - INT8", "INT4 weights with scales that are not packed", "NZ"),
    Row(_A2, f"{_NIBBLES} {_NIBBLES} UINT64 - F32 -/F32 INT8", NIBBLE_PAIRS, "V2 NzV2"),
    Row("950", "INT8 INT8 F32/BF16/F16 - F32 - INT8", CHANNELS, "V2"),
    Row("950", "FP8 FP8 F32/BF16 - F32 - FP8", CHANNELS, "V2"),
    Row("950", "HIFLOAT8 HIFLOAT8 F32/BF16 - F32 - HIFLOAT8", CHANNELS, "V2"),
    Row("950", "FP8 FP8 E8M0 - E8M0 - FP8", MX, "V2"),
    Row("950", "FP4 FP4 E8M0 - E8M0 - FP4/FP8", MX, "V2"),
    Row("950", "E4M3 E4M3 E8M0 - E8M0 - E4M3", MX, "NzV2"),
    Row("950", "FP4/FLOAT4_E1M2 FP4/FLOAT4_E1M2 E8M0 - E8M0 - FP4/E4M3/FLOAT4_E1M2", MX, "NzV2"),
    Row("950", "E4M3 FP4 E8M0 - E8M0 - E4M3", "4-bit weights in the tiles of an 8-bit x", "NzV2"),
)
_MODES = (CHANNELS, SPLIT, NIBBLE_PAIRS, MX)
_WIDEST, _LONGEST, _LONGEST_NARROW, _MOST_GROUPS = 10240, 65535, 19999, 1024


def _version(c: Call) -> str:
    return "NzV2" if c.api.endswith("NzV2") else "V2" if c.api.endswith("V2") else "NZ" if "NZ" in c.api else "V1"


def _must_be_tiled(c: Call, mode: str) -> bool:
    return _version(c) in ("NZ", "NzV2") or (mode == CHANNELS and c.product != "950")


def _check_modes(c: Call, mode: str, grouped: bool) -> None:
    need(
        c.listing in (TOTALS, SIZES) and not (c.offset or c.reserved),
        "no such group list, or a reserved input is given",
    )
    stated(c.tuning is None or (mode == NIBBLE_PAIRS and members(c.weight)[0].tiled and c.tuning))
    if c.product == "950":
        need(c.dequantising == c.quantising == 2 * (mode == MX), "the modes do not suit the dtypes")
        need(c.steps in ((0,) if mode == MX else (0, 1, 27)), "dequantDtype does not suit the dtypes")
    elif _version(c).endswith("V2"):
        need(c.dequantising == grouped, "dequantMode does not suit the scales")
        stated(c.steps == c.quantising == 0)  # the page says only that these two are not supported


def _check(c: Call) -> Answers:
    mode, weights = shapes.modes_of(c, _COLUMNS, _ROWS, _version(c))[0], members(c.weight)
    modelled(mode in _MODES, mode)
    for weight in weights:
        tiled = weight.format == "FRACTAL_NZ"
        stated(tiled or _version(c) not in ("NZ", "NzV2"))  # they are read as tiles, whatever they are called
        need(tiled == _must_be_tiled(c, mode) or (tiled and c.product != "950"), "the weights lack their format")
        if tiled:
            shapes.check_tiles(weight)
        modelled(not shapes.is_transposed(weight) or mode != NIBBLE_PAIRS, "transposed INT4 weights")
        stated(not shapes.is_transposed(weight) or c.product == "950")
        shapes.check_narrow(mode, c.x, weight)
    (m, k), (*stack, own_k, n) = shapes.unpacked(c.x), shapes.unpacked(weights[0])
    need(len(stack) + (len(weights) > 1) <= 1 and len({each.shape for each in weights}) == 1, "the weights do not fit")
    need(stack or _version(c) == "NzV2" or (_version(c) == "V2" and c.product != "950"), "the weights are no stack")
    modelled(stack or mode != SPLIT, "a list of INT4 weights")
    count = stack[0] if stack else len(weights)
    need(k == own_k and c.groups.shape == (count,) and n % 2 == 0, "the factors or the groups do not fit together")
    scales = shapes.by_expert(c.scale, weights)
    allowed = shapes.scale_shapes(mode, k, n, scales[0][0] if len(scales[0]) == 2 else 0)
    need(len(set(scales)) == 1 and scales[0] in allowed, "the weights' scales do not fit")
    need(set(shapes.by_expert(c.bias, weights)) <= {(n,)}, "the assisting matrix does not fit")
    need(c.x_scale.shape == shapes.x_scale_shape(mode, m, k), "the scales of x do not fit")
    need(c.smooth is None or c.smooth.shape in ((count,), (count, n // 2)), "the smoothing scales do not fit")
    if c.product == "950":
        step = 2 if not weights[0].tiled else 64
        need(
            count <= _MOST_GROUPS and n % (step * 8 // BITS[c.x.dtype]) == 0,
            "there are too many groups, or n is unaligned",
        )
    else:
        need(n <= _WIDEST and k <= (_LONGEST if mode == CHANNELS else _LONGEST_NARROW), "n or k is too long")
    _check_modes(c, mode, len(scales[0]) == 2)
    stated(m and n and k)
    out, by_block = (m, n // 2), mode == MX
    scale = Tensor("FLOAT8_E8M0", mx_scale_shape(out)) if by_block else Tensor("FLOAT", (m,))
    return {"out": Tensor(c.out.dtype if c.out else c.x.dtype, out), "out_scale": scale}


def _draft(c: Call, mode: str, dtypes: Call, extents: Shape, turn: int) -> Draft:
    (count, m, k, n), version = extents, _version(c)
    tiled = _must_be_tiled(c, mode) or (c.product != "950" and turn % 2)
    bits = 4 if dtypes.weight == "INT32" else BITS[dtypes.weight]
    step = 256 // bits * (1 + (mode == MX)) if tiled else 16 if bits == 4 else 2
    k, n = blocks(k, step) * step, blocks(n, step) * step
    listed = turn % 5 == 4 and mode != SPLIT and (version == "NzV2" or (version == "V2" and c.product != "950"))
    stack, copies = ((), count) if listed else ((count,), 1)
    scale = shapes.scale_shapes(mode, k, n, 2 * (turn % 3 == 1))[-1]
    layout = "nz" if tiled else "last-swapped" if mode == CHANNELS and turn % 3 == 2 else "dense"
    draft = {
        "x": Tensor(dtypes.x, shapes.packed((m, k), dtypes.x)),
        "weight": [Tensor(dtypes.weight, laid(layout, *stack, *shapes.packed((k, n), dtypes.weight)))] * copies,
        "scale": [Tensor(dtypes.scale, (*stack, *scale))] * copies,
        "bias": dtypes.bias and [Tensor(dtypes.bias, (*stack, n))] * copies,
        "x_scale": Tensor(dtypes.x_scale, shapes.x_scale_shape(mode, m, k)),
        "smooth": dtypes.smooth and Tensor(dtypes.smooth, (count, n // 2)[: 1 + turn // 2 % 2]),
        "groups": (count,),
        "out": Tensor(dtypes.out, ()),
    }
    if not version.endswith("V2"):
        return draft
    modes = {"dequantising": len(scale) - 1, "quantising": 2 * (mode == MX), "listing": turn // 2 % 2}
    return draft | modes | {"steps": (0, 1, 27)[turn % 3] * (c.product == "950" and mode != MX)}


_EXTENTS: list[Shape] = [
    (4, 21, 35, 38),
    (3, 9, 64, 130),
    (2, 1, 17, 64),
    (8, 40, 16, 16),
    (1, 129, 32, 32),
    (2, 5, 257, 32),
]


def _drafts(c: Call) -> Drafts:
    rows = [row for row in _ROWS if row.mode in _MODES and row.holds(c.product, _version(c))]
    choices = ((row.mode, [[c.dtype], *shapes.choices(row)[1:]]) for row in rows if c.dtype in shapes.choices(row)[0])
    kinds = [
        (mode, Call(**dict(zip(_COLUMNS.split(), each, strict=True))))
        for mode, cells in choices
        for each in product(*cells)
    ]

    def drafts(extents: list[Shape], turns: int) -> list[Draft]:
        return [_draft(c, *kinds[at % len(kinds)], extents[at % len(extents)], at) for at in range(turns * bool(kinds))]

    return Drafts(
        drafts(_EXTENTS, max(13, len(kinds))), drafts([(2, 3, 32, 4096)], 1), drafts([(16, 515, 2048, 512)], 1)
    )


def _kernels(kernel: Kernel, c: Call) -> Iterator[Draft]:
    """The versions order their tensors differently, so each is known by its shape."""
    (x, *others), out = shaped(kernel.inputs), by_slot(kernel.outputs, "out").out
    weight = max(others, key=lambda each: each.size)
    (count, *_), width = weight.shape, 2 * out.shape[1]
    scale, *bias = (each for each in others if each is not weight and each.shape[1:][-1:] == (width,))
    draft = {"x": x, "weight": [weight], "scale": [scale], "bias": bias or None, "groups": (count,), "out": out}
    modes = {"dequantising": len(scale.shape) - 2, "quantising": 0} if c.api.endswith("V2") else {}
    yield {**draft, **modes, "x_scale": Tensor("FLOAT", x.shape[:1])}


def _gated(v: Call, c: Call) -> Answers:
    groups = read_groups(v.groups, v.listing, len(v.x))
    return _after_product(v, c, groups, by_rows(v, c, groups, 2 * c.out.shape[1]).total, slice(None))


def _gated_widely(v: Call, c: Call) -> Answers:
    groups = read_groups(v.groups, v.listing, len(v.x))
    of_rows = large.some_rows(v, c, groups, 2 * c.out.shape[1])

    def answer(role: str, rows: Array) -> Any:
        return _after_product(v, c, groups, of_rows(rows).total, rows)[role]

    return {role: InRows(len(v.x), partial(answer, role)) for role in ("out", "out_scale")}


def _after_product(v: Call, c: Call, groups: list[Group], total: Inexact, wanted: slice | Array) -> Answers:
    y = swiglu(total.perhaps_in(CODES[v.steps]), left=True)
    if v.smooth is not None:
        sizes = [rows.stop - rows.start for _, rows in groups]
        smooth = np.repeat(v.smooth.reshape(len(groups), -1), sizes, 0)
        y = y * np.pad(smooth, ((0, len(v.x) - len(smooth)), (0, 0)))[wanted]
    if c.x_scale.dtype == "FLOAT8_E8M0":
        # The scale may be taken from the product as BFLOAT16 holds it, like that of the other MX operators' inputs.
        return dict(zip(("out", "out_scale"), mx(y.perhaps_in("BFLOAT16"), c.out.dtype, mode="nearest"), strict=True))
    found = symmetric(y, c.out.dtype)
    return {"out": found.y, "out_scale": found.scale}


def _torch_gated(t: Any, v: Call, c: Call) -> Answers:
    groups = torch_groups(v.groups, v.listing)
    parts = [torch_swiglu(t, each, True) for each in torch_by_rows(t, v, c, groups)]
    if v.smooth is not None:
        parts = [*(part * smooth for part, smooth in zip(parts, v.smooth, strict=False)), parts[-1]]
    quantise = torch_mx if c.x_scale.dtype == "FLOAT8_E8M0" else torch_symmetric
    return dict(zip(("out", "out_scale"), quantise(t, t.cat(parts), c.out.dtype), strict=True))


_FIRST = "x weight bias offset scale x_scale groups out out_scale out_offset"
_SECOND = (
    "x weight scale bias reserved x_scale smooth groups dequantising steps quantising listing tuning out out_scale"
)
OPERATORS = versions(
    Unwidened(
        "grouped matmul",
        _check,
        _drafts,
        {**fills(2), "groups": lambda filling, c: group_list(filling, c.x.shape[0], c.listing)},
        {"listing": TOTALS, "steps": 0},
        made=make_split,
        kernels=_kernels,
        few=large.few,
        work=large.work,
    ),
    _gated,
    _torch_gated,
    {
        **dict.fromkeys(("GroupedMatmulSwigluQuant", "GroupedMatmulSwigluQuantWeightNZ"), _FIRST),
        **dict.fromkeys(("GroupedMatmulSwigluQuantV2", "GroupedMatmulSwigluQuantWeightNzV2"), _SECOND),
    },
    large=_gated_widely,
)
