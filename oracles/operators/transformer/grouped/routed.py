"""A grouped product whose rows are weighted and added to those of their tokens."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import modelled, need, stated
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.cases.model.layouts import laid
from aclnn_cts.oracles.operators.quantised.parts.inexact import exactly
from aclnn_cts.oracles.operators.quantised_products.parts.forms import Call, blocks
from aclnn_cts.oracles.operators.transformer.grouped.parts import large, shapes
from aclnn_cts.oracles.operators.transformer.grouped.parts.data import fills, is_split, make_split
from aclnn_cts.oracles.operators.transformer.grouped.parts.groups import (
    SIZES,
    TOTALS,
    group_list,
    read_groups,
    torch_groups,
)
from aclnn_cts.oracles.operators.transformer.grouped.parts.product import by_rows, torch_by_rows
from aclnn_cts.oracles.operators.transformer.grouped.parts.shapes import CHANNELS, MX, SPLIT, Row
from aclnn_cts.oracles.operators.transformer.roles.axes import Axes
from aclnn_cts.oracles.operators.transformer.roles.data import below, between, repeating
from aclnn_cts.oracles.operators.transformer.roles.family import Draft, Drafts, Unwidened
from aclnn_cts.oracles.operators.transformer.roles.steps import end_to_end, part, times
from aclnn_cts.oracles.operators.transformer.roles.versions import Answers, changed, versions, within

_COLUMNS = "x weight scale bias x_scale out"
_ROWS = (
    Row("a2 a3", "INT8 INT4/INT32 INT64 F32 F32 F32", SPLIT, "V1 V2 V3 NzV2"),
    Row("a2 a3", "INT8 INT8 F32 - F32 F32", CHANNELS, "Nz NzV2"),
    *(
        Row("950", f"{each} {each} F32/BF16 -/BF16 F32/- F32", CHANNELS, "NzV2")
        for each in ("INT8", "E4M3", "HIFLOAT8")
    ),
    *(Row("950", f"{each} {each} E8M0 -/BF16 E8M0 F32", MX, "V3") for each in ("FP8", "FP4")),
    Row("950", "E4M3 FP4 E8M0 -/BF16 E8M0 F32", "4-bit weights with MX scales", "NzV2"),
)
_AXES = Axes(groups="E", bias="E N", logits="M", rows="M", shared="S N", out="B N")
_COLUMNS_AT_ONCE, _MOST_DRAWN = 128, 1 << 18
# On the older products: the k and the n that each version takes.
_SIZES, _USUAL_SIZES = {"Nz": ((256, 512, 1024, 1408, 2048), (2048, 7168, 7680))}, ((2048,), (7168,))


def _version(c: Call) -> str:
    return str(c.api.removeprefix("GroupedMatmulFinalizeRouting").removeprefix("Weight") or "V1")


def _scale_shape(c: Call, mode: str, count: int, k: int, n: int) -> Shape:
    return (count, blocks(k, 64), n, 2) if mode == MX else (count, n) if _version(c) == "Nz" else (count, 1, n)


def _check(c: Call) -> Answers:
    mode, version, newest = shapes.modes_of(c, _COLUMNS, _ROWS, _version(c))[0], _version(c), c.product == "950"
    modelled(mode in (SPLIT, CHANNELS, MX), mode)
    modelled(not (c.transpose2 and newest), "transposed weights")
    modelled(not c.offset or mode != SPLIT, "an offset where INT8 meets INT4")
    need(not (c.offset or c.w_scale or c.w_offset or c.transpose1 or c.transpose2), "a reserved argument is set")
    need(c.code == 0 and c.listing in (TOTALS, SIZES), "dtype or groupListType is out of range")
    (m, k), (count, own_k, n) = c.x.shape, shapes.unpacked(c.weight)
    e = _AXES.read(c, E=count, M=m, N=n)
    need(k == own_k and count <= (1024 if newest else 256), "the factors do not fit, or there are too many groups")
    need(c.scale.shape == _scale_shape(c, mode, count, k, n), "the weights' scales do not fit")
    need(not c.x_scale or c.x_scale.shape == shapes.x_scale_shape(mode, m, k), "the scales of x do not fit")
    depths, widths = _SIZES.get(version, _USUAL_SIZES)
    stated(c.x.size and c.weight.size and (newest or (k in depths and n in widths)))
    stated(
        c.groups
        and c.rows
        and (bool(c.shared) == bool(c.logits) if version == "Nz" else c.logits and (c.shared or mode == MX))
    )
    stated(c.rows.dtype == "INT64" or (newest and c.x.dtype == "INT8"))
    stated(c.weight.tiled == version.startswith("Nz") and not c.weight.strided and (c.tuning is None or not newest))
    shapes.check_narrow(mode, c.x, c.weight)
    stated(m >= e.B and (not c.shared or mode == MX or e.B // count >= e.S))
    need(0 <= c.start <= e.B - (e.S or 0), "the shared rows lie outside the output")
    return {"out": Tensor("FLOAT", (e.B, n))}


def _drafts(c: Call) -> Drafts:
    version, newest = _version(c), c.product == "950"
    rows = [row for row in _ROWS if row.holds(c.product, version) and row.mode in (SPLIT, CHANNELS, MX)]
    kinds = [(row.mode, shapes.choices(row)) for row in rows if c.dtype in shapes.choices(row)[0]]

    def draft(turn: int, count: int, m: int, k: int, n: int) -> Draft:
        mode, cells = kinds[turn % len(kinds)]
        weight, scale, bias, x_scale = (cell[(turn >> at % 2) % len(cell)] for at, cell in enumerate(cells[1:5]))
        if not newest:
            k, n = (each[turn % 2 % len(each)] for each in _SIZES.get(version, _USUAL_SIZES))
        tensors = _AXES.shapes(
            "groups logits rows shared out", E=count, M=m, N=n, B=m // 2, S=max(m // 2 // count - 1, 1)
        )
        return tensors | {
            "x": (m, k),
            "weight": Tensor(
                str(weight), laid("nz" if "Nz" in version else "dense", *shapes.packed((count, k, n), weight))
            ),
            "scale": Tensor(str(scale), _scale_shape(c, mode, count, k, n)),
            "bias": bias and Tensor(bias, (count, n)),
            "x_scale": x_scale and Tensor(x_scale, shapes.x_scale_shape(mode, m, k)),
            "rows": Tensor("INT64", (m,)),
            "out": Tensor("FLOAT", tensors["out"]),
            "code": 0,
            "share": 0.75,
            "start": 1,
            "transpose1": False,
            "transpose2": False,
            "listing": (turn + 1) % 2,
        }

    small = (3, 20, 64, 64), (4, 33, 96, 128), (2, 9, 160, 64), (1, 131, 64, 64), (8, 40, 64, 192)
    extents = small if newest else ((2, 8, 0, 0), (3, 13, 0, 0)) if version == "Nz" else ((1, 6, 0, 0), (2, 9, 0, 0))
    usual = [draft(turn, *each) for turn, each in enumerate(extents) if kinds]
    return Drafts(usual, [], [draft(0, 4, 259, 512, 512)] if kinds else [])


def _in_columns(v: Call, c: Call) -> Iterator[tuple[Call, int]]:
    """The inputs of some columns at a time, which keeps the widened weights small; and how many those are."""
    width = c.out.shape[1]
    scale, each = v.scale.reshape(len(v.scale), -1) if v.scale.ndim == 3 else v.scale, width // v.weight.shape[-1]
    for start in range(0, width, _COLUMNS_AT_ONCE):
        own = slice(start, min(start + _COLUMNS_AT_ONCE, width))
        weight, bias = v.weight[..., own.start // each : own.stop // each], None if v.bias is None else v.bias[:, own]
        yield (
            changed(v, weight=weight, bias=bias, scale=scale[:, :, own] if scale.ndim == 4 else scale[:, own]),
            own.stop - start,
        )


def _routed(v: Call, c: Call, weighted: bool = True) -> Answers:
    groups = read_groups(v.groups, v.listing, len(v.x), whole=c.product != "950")
    used, batch = groups[-1].rows.stop, c.out.shape[0]
    terms = end_to_end([by_rows(own, c, groups, width).total for own, width in _in_columns(v, c)], 1)
    terms = part(terms * (v.logits[:, None] if weighted and v.logits is not None else None), slice(used))
    rows = within(v.rows[:used], batch, "a row index")
    if v.shared is not None:
        terms, rows = (
            end_to_end([terms, exactly(v.shared) * v.share]),
            np.append(rows, v.start + np.arange(len(v.shared))),
        )
    return {"out": times(exactly(np.arange(batch)[:, None] == rows), terms).answer()}


def _torch_routed(t: Any, v: Call, c: Call) -> Answers:
    groups = torch_groups(v.groups, v.listing)
    terms = t.cat([t.cat(torch_by_rows(t, own, c, groups)) for own, _ in _in_columns(v, c)], 1)
    out = terms.new_zeros(c.out.shape).index_add(
        0, v.rows.long(), terms * (1 if v.logits is None else v.logits[:, None])
    )
    if v.shared is not None:
        out[v.start : v.start + len(v.shared)] += v.share * v.shared.double()
    return {"out": out}


def _make_weights(c: Call, seed: int, keep: Callable[[str, Array], Array]) -> None:
    if c.weight.size > _MOST_DRAWN and not is_split(c):
        keep("weight", repeating(c.weight, seed))
    make_split(c, seed, keep)


_COMBINING = "x_scale groups shared logits rows code share start transpose1 transpose2 listing"
_FIRST, _LATER = f"x weight scale bias {_COMBINING}", f"x weight scale bias offset w_scale w_offset {_COMBINING}"
OPERATORS = versions(
    Unwidened(
        "grouped matmul",
        _check,
        _drafts,
        {
            **fills(4),
            "groups": lambda filling, c: group_list(filling, c.x.shape[0], c.listing, c.product != "950"),
            "rows": below(lambda c: c.out.shape[0]),
            "logits": between(0.1, 0.9),
        },
        made=_make_weights,
        work=large.work,
        heavy_on="910 310p 310b a2 a3",
        exact_sums=False,
    ),
    _routed,
    _torch_routed,
    {
        **dict.fromkeys(("GroupedMatmulFinalizeRouting", "GroupedMatmulFinalizeRoutingWeightNz"), f"{_FIRST} out"),
        "GroupedMatmulFinalizeRoutingV2": f"{_LATER} out",
        **dict.fromkeys(
            ("GroupedMatmulFinalizeRoutingV3", "GroupedMatmulFinalizeRoutingWeightNzV2"), f"{_LATER} tuning out"
        ),
    },
    readings={"without-logits": partial(_routed, weighted=False)},  # the only formula leaves them out
)
