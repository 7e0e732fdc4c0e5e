"""GroupedMatmul in all of its versions."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate
from typing import Any
from zlib import crc32

import numpy as np

from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.families.kernels import swapped
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import BITS, Array
from aclnn_cts.cases.model.layouts import laid
from aclnn_cts.cases.model.workload import Kernel
from aclnn_cts.oracles.operators.answers import InRows, Sum
from aclnn_cts.oracles.operators.definition import Hazard, Partial
from aclnn_cts.oracles.operators.large import wrong_rows
from aclnn_cts.oracles.operators.quantised.parts.gates import gelu, sigmoid
from aclnn_cts.oracles.operators.quantised.parts.in_torch import torch_rounded
from aclnn_cts.oracles.operators.quantised.parts.inexact import Inexact
from aclnn_cts.oracles.operators.quantised.parts.rounding import rounded
from aclnn_cts.oracles.operators.quantised_products.parts.forms import Call, blocks
from aclnn_cts.oracles.operators.transformer.grouped import table
from aclnn_cts.oracles.operators.transformer.grouped.parts import large, shapes
from aclnn_cts.oracles.operators.transformer.grouped.parts.data import fills, is_split, make_split
from aclnn_cts.oracles.operators.transformer.grouped.parts.groups import (
    PAIRS,
    SIZES,
    TOTALS,
    Group,
    as_listed,
    group_list,
    read_groups,
    torch_groups,
)
from aclnn_cts.oracles.operators.transformer.grouped.parts.product import (
    Product,
    by_rows,
    group_product,
    in_rows,
    of_group,
    torch_by_rows,
    torch_product,
)
from aclnn_cts.oracles.operators.transformer.roles.family import Draft, Drafts, Unwidened, by_slot
from aclnn_cts.oracles.operators.transformer.roles.versions import Answers, versions

_FAST_GELU = 1.702
# Groups, M, K and N.
_EXTENTS: list[Shape] = [
    *((4, 21, 35, 19), (3, 17, 64, 48), (5, 3, 17, 33), (2, 1, 7, 5), (8, 40, 16, 16), (1, 9, 33, 17)),
    *(each for at in (127, 129, 257) for each in ((2, at + 9, 19, 5), (3, 7, at, 5), (2, 7, 19, at))),
]
_LARGE: list[Shape] = [(129, 515, 16, 16), (2, 5, 4099, 8)]
_NIGHTLY: list[Shape] = [(16, 768, 768, 512), (1024, 4099, 32, 32)]
_TURNS = 24  # calls for each dtype of x, shared among its rows of the table


def _picked(turn: int, name: str, options: Sequence[Any]) -> Any:
    return options[crc32(f"{turn * turn} {name}".encode()) // 7 % len(options) if turn else 0]


def _scenes(c: Call, mode: str) -> list[str]:
    version = table.version_of(c)
    if mode == shapes.PLAIN:
        return [*table.SCENES[version]]
    free = version in ("V1", "V2") and c.product != "950"
    return [
        each
        for each in table.SCENES[version]
        if each in ("sss", "mmm")[: 1 + (mode == shapes.WEIGHTS)] or (free and each[0] != "k")
    ]


def _layouts(c: Call, mode: str, dtypes: Call, scene: str) -> list[str]:
    version, narrow = table.version_of(c), mode in (shapes.SPLIT, shapes.NIBBLE_PAIRS)
    turns = mode in (shapes.PLAIN, shapes.WEIGHTS, shapes.CHANNELS) and dtypes.weight != "INT32" and version != "V1"
    tiles = ["nz", *["nz-swapped"] * turns]
    if version == "Nz":
        return tiles
    if scene[0] == "k" or (mode == shapes.WEIGHTS and "INT" not in dtypes.weight):
        return ["dense" if scene[0] == "k" else "last-swapped"]
    tiled = narrow or (
        c.product != "950"
        and mode != shapes.WEIGHTS
        and not {dtypes.x, dtypes.out} & {"FLOAT"}
        and dtypes.out != "INT8"
    )
    return ["dense", *["last-swapped"] * turns, *tiles * (tiled and version in ("V4", "V5"))]


def _aligned(mode: str, dtypes: Call, layout: str, k: int, n: int) -> tuple[int, int]:
    bits = 4 if dtypes.weight == "INT32" else BITS[dtypes.weight]
    step = 256 // bits if layout.startswith("nz") else 8 if bits == 4 else 1
    k_step = 256 if mode == shapes.SPLIT else max(step, 64 if mode == shapes.WEIGHTS and bits == 4 else 1)
    k, n = (k + 128, n + 128) if mode == shapes.BLOCKS else (k, n)
    return blocks(k, k_step) * k_step, blocks(n, step) * step


def _draft(c: Call, mode: str, dtypes: Call, extents: Shape, turn: int, scene: str) -> Draft:
    pick, version, (groups, m, k, n) = partial(_picked, turn), table.version_of(c), extents
    groups = min(groups, 128) if scene[-2] == "m" else groups
    layout = pick("layout", _layouts(c, mode, dtypes, scene))
    k, n = _aligned(mode, dtypes, layout, k, n)
    sizes = [(m + at) // groups or 1 for at in range(groups)]
    if groups > 2 and scene in ("sss", "sms", "ksss"):
        sizes[1] = 0
    m = sum(sizes)
    stack, copies = ((groups,), 1) if scene == "sss" else ((), 1 if scene == "ksss" else groups)
    widths = [n + at % 2 * n * (scene[-1] == "m") for at in range(copies)]
    along_k = 0
    if mode == shapes.SPLIT or (dtypes.weight in ("INT4", "INT32") and pick("grouped", (True, False))):
        along_k = k // (256 if mode == shapes.SPLIT else 32 if mode == shapes.WEIGHTS else k // 2)

    def by_expert(role: str) -> list[Tensor] | None:
        def shape(width: int) -> Shape:
            single = [(), (1,)] * (role == "scale" and mode == shapes.CHANNELS and c.product == "950" and turn % 4 == 3)
            return (
                (width,)
                if role == "bias"
                else pick("tensor", single or shapes.scale_shapes(mode, k, width, along_k)[-1:])
            )

        return getattr(dtypes, role) and [Tensor(getattr(dtypes, role), (*stack, *shape(width))) for width in widths]

    xs: list[Shape] = [(size, k) for size in sizes] if scene[0] == "m" else [(m, k)]
    weights = [(*stack, k, width) for width in widths]
    if scene[0] == "k":  # the groups divide what are elsewhere the rows
        xs, weights = [laid("last-swapped", k, m)], [(m, n)] if scene == "ksss" else [*zip(sizes, widths, strict=True)]
    elif scene == "mmm" and turn % 2 and version in ("V1", "V2") and c.product != "950":
        xs = [(2, *each) for each in xs]
    later, quantised = version in ("V4", "V5", "Nz"), mode not in (shapes.PLAIN, shapes.WEIGHTS)
    paired = mode == shapes.CHANNELS or (version != "V4" and (quantised or c.product != "950"))
    listing = (
        SIZES if mode == shapes.SPLIT else pick("listing", (SIZES, TOTALS, PAIRS)[: 2 + paired]) if later else TOTALS
    )
    listed: Any = (
        tuple(accumulate(sizes)) if version in ("V1", "V2") else (groups, 2) if listing == PAIRS else (groups,)
    )
    activated = dtypes.x == dtypes.weight == "INT8" and dtypes.scale in ("FLOAT", "BFLOAT16") and turn % 4 != 3
    x_scale = (
        (groups,)
        if mode == shapes.CHANNELS and dtypes.x != "INT8" and turn % 3 == 2
        else shapes.x_scale_shape(mode, m, k)
    )
    return {
        "x": [Tensor(dtypes.x, each if scene[0] == "k" else shapes.packed(each, dtypes.x)) for each in xs],
        "weight": [Tensor(dtypes.weight, laid(layout, *shapes.packed(each, dtypes.weight))) for each in weights],
        **{role: by_expert(role) for role in ("bias", "scale", "w_scale", "w_offset") if scene[0] != "k"},
        "x_scale": dtypes.x_scale and [Tensor(dtypes.x_scale, x_scale)],
        "groups": None if scene in ("mmm", "ksmm") or (scene == "mms" and turn % 2) else listed,
        "split": (2 if scene[-1] == "s" else 0) + (turn % 2 if scene != "mms" else 0),
        "axis": None if version == "V1" else table.BY_K if scene[0] == "k" else -(scene == "mmm"),
        "listing": listing,
        "act": pick("act", table.ACTIVATIONS) if activated else table.NONE,
        "tuning": (m // groups,) if version in ("V5", "Nz") and mode == shapes.SPLIT and turn % 2 else None,
        "group_size": 256 if version == "Nz" and mode == shapes.SPLIT else 0,
        "out": [Tensor(dtypes.out, ())],
    }


def _drafts(c: Call) -> Drafts:
    """Every row of the table comes in each of its scenes, with the rest taking turns."""
    rows = [row for row in table.ROWS if row.holds(c.product, table.version_of(c)) and row.mode in table.MODES]
    kinds = [(row, scene) for row in rows if c.dtype in shapes.choices(row)[0] for scene in _scenes(c, row.mode)]

    def drafts(extents: Sequence[Shape], turns: int, kinds: Sequence[tuple[shapes.Row, str]]) -> Iterator[Draft]:
        for turn in range(turns if kinds else 0):
            (row, scene), lap = kinds[turn % len(kinds)], turn if turn >= len(kinds) else 0
            cells = zip(table.COLUMNS.split(), shapes.choices(row), strict=True)
            dtypes = Call(**{role: c.dtype if role == "x" else _picked(lap, role, cell) for role, cell in cells})
            yield _draft(c, row.mode, dtypes, extents[turn % (len(extents) if lap else 2)], lap, scene)

    usual = [*drafts(_EXTENTS, max(_TURNS // (1 + (BITS[c.dtype] < 16 and c.dtype != "INT8")), 3 * len(kinds)), kinds)]
    wrong = [usual[0] | change for change in ({"split": 4}, {"act": 3}, {"axis": 1}, {"listing": 3})] if usual else []
    return Drafts([*usual, *wrong], [*drafts(_LARGE, 2, kinds[:1] * 2)], [*drafts(_NIGHTLY, 2, kinds[:1] * 2)])


def _group_list(filling: Filling, c: Call) -> Array:
    if len(c.x) > 1:
        return as_listed(np.array([each.shape[0] for each in c.x]), c.listing)
    # The data must not depend on the product, and the first that a page ticks is as strict as any.
    return group_list(filling, c.x[0].shape[c.axis == table.BY_K], c.listing, table.covers_all(c))


def _activated(total: Inexact, act: int) -> Inexact:
    if act in (table.NONE, table.RELU):
        return total.clipped(0, np.inf) if act else total
    return (
        gelu(total, True)
        if act == table.GELU_TANH
        else total * sigmoid(total * (1 if act == table.SILU else _FAST_GELU))
    )


def finished(found: Product, dtype: str, act: int = table.NONE) -> Any:
    total, unwritten = _activated(found.total, act), np.isnan(found.total.error)
    if found.exact and act in (table.NONE, table.RELU):
        total = Inexact(total.values, np.where(unwritten, np.nan, 0))
        if dtype not in ("INT8", "INT32"):
            return Sum(total.values, np.zeros(()), 0, whole=True, open=unwritten)
    return (
        Partial(total.values, unwritten)
        if dtype == "INT32"
        else rounded(total, dtype)
        if dtype == "INT8"
        else total.answer()
    )


def along_k(x: Array, weight: Array, c: Call) -> Product:
    """One group of the summed axis. An empty one gives zeros."""
    return group_product(Call(x=x, weight=weight), Call(x=c.x, weight=c.weight))


def stacked(parts: Sequence[Product]) -> Product:
    totals = [part.total.moved(lambda each: each[None]) for part in parts]
    values, error = (np.concatenate([getattr(each, name) for each in totals]) for name in ("values", "error"))
    return Product(Inexact(values, error), all(part.exact for part in parts))


def _products(v: Call, c: Call) -> list[Product]:
    scene, x, whole = table.scene_of(c), v.x[0], table.covers_all(c)
    if scene == "ksss":
        groups = sorted(read_groups(v.groups, v.listing, x.shape[1], whole))
        return [stacked([along_k(x[:, rows], v.weight[0][rows], c) for _, rows in groups])]
    if scene == "ksmm":
        groups = read_groups([*map(len, v.weight)], SIZES, x.shape[1])
        return [along_k(x[:, rows], v.weight[expert], c) for expert, rows in groups]
    if scene[0] == "s":
        groups = read_groups(v.groups, v.listing, len(x), whole)
        if scene == "smm":
            return [group_product(of_group(v, x[each.rows], each), c) for each in groups]
        return [by_rows(v, c, groups, c.out[0].shape[1])]
    groups = read_groups([*map(len, v.x)], SIZES, sum(map(len, v.x)))
    if v.groups is not None and read_groups(v.groups, v.listing, sum(map(len, v.x))) != groups:
        raise Hazard("the groups are not those of the list x")
    parts = [(each.rows, group_product(of_group(v, own, each), c)) for each, own in zip(groups, v.x, strict=True)]
    return [part for _, part in parts] if scene == "mmm" else [in_rows(parts, c.out[0].shape)]


def _multiplied(v: Call, c: Call) -> Answers:
    return {"out": [finished(each, c.out[0].dtype, v.act) for each in _products(v, c)]}


def _multiplied_widely(v: Call, c: Call) -> Any:
    """Floats on every element, by Freivalds' check within each group; quantised operands on chosen rows."""
    scene, x, width = table.scene_of(c), v.x[0], c.out[0].shape[-1]
    if scene not in ("sss", "sms", "ksss"):
        return NotImplemented
    groups = read_groups(v.groups, v.listing, x.shape[scene == "ksss"], table.covers_all(c))
    if scene == "ksss":
        # Each group is a product of its own, and the output has their rows one below the other.
        spans = [span for _, span in sorted(groups)]
        parts = [(at * len(x), Call(x=x[:, span], weight=v.weight[0][span])) for at, span in enumerate(spans)]
    else:
        parts = [(each.rows.start, of_group(v, x[each.rows], each)) for each in groups]

    def product(rows: Array) -> Product:
        if scene != "ksss":
            return large.some_rows(v, c, groups, width)(rows)
        bounds = [slice(*np.searchsorted(rows, (start, start + len(x)))) for start, _ in parts]
        used = ((at, start, g) for at, (start, g) in zip(bounds, parts, strict=True) if at.start < at.stop)
        own = ((at, along_k(g.x[rows[at] - start], g.weight, c)) for at, start, g in used)
        return in_rows(own, (len(rows), width))

    def suspects(output: Array) -> Array:
        own = ((start, g, output[start : start + len(g.x)]) for start, g in parts if len(g.x))
        return np.concatenate(
            [start + np.flatnonzero(wrong_rows(g.x, g.weight, rows, g.bias)) for start, g, rows in own]
        )

    def answer(rows: Array) -> Any:
        return finished(product(rows), c.out[0].dtype, v.act)

    return {"out": [InRows(c.out[0].size // width, answer, suspects if large.is_plain(c) else None)]}


def _kernels(kernel: Kernel, c: Call) -> Iterator[Draft]:
    """Of one x and one stack of weights, as models call it."""
    given, out = by_slot(kernel.inputs, f"{_FIRST} groups x_scale"), by_slot(kernel.outputs, "out").out
    draft = {role: tensor if role == "groups" else [tensor] for role, tensor in vars(given).items()}
    version, by_k = table.version_of(c), len(out.shape) == 3
    if version == "V2":
        count, rows = given.groups.shape[0], given.x.shape[0]
        draft["groups"] = tuple(rows * at // count for at in range(1, count + 1))
    listing = PAIRS if len(given.groups.shape) == 2 else TOTALS if version in ("V2", "V3") else SIZES
    draft |= {"split": 3, "axis": table.BY_K if by_k else table.BY_ROWS, "listing": listing, "out": [out]}
    draft["group_size"] = 256 * (version == "Nz" and is_split(given))
    for weight in large.either_way(given.weight):
        yield draft | {"x": [swapped(given.x) if by_k else given.x], "weight": [weight]}


def _torch_products(t: Any, v: Call, c: Call) -> list[Any]:
    if v.axis == table.BY_K:
        groups = [*enumerate(map(len, v.weight))] if v.split < 2 else torch_groups(v.groups, v.listing)
        sizes = [size for _, size in groups]
        xs = v.x[0][:, : sum(sizes)].split(sizes, 1)
        weights = v.weight if v.split < 2 else v.weight[0][: sum(sizes)].split(sizes)
        parts = {expert: x.double() @ w.double() for (expert, _), x, w in zip(groups, xs, weights, strict=True)}
        return [*parts.values()] if v.split < 2 else [t.stack([parts[expert] for expert in sorted(parts)])]
    if len(v.x) == 1 and v.groups is not None:
        found = torch_by_rows(t, v, c, torch_groups(v.groups, v.listing))
        return found[:-1] if v.split < 2 else [t.cat(found)]
    found = [torch_product(t, of_group(v, x, Group(at, slice(None))), c) for at, x in enumerate(v.x)]
    return found if v.split < 2 else [t.cat(found)]


def _torch_multiplied(t: Any, v: Call, c: Call) -> Answers:
    functions = t.nn.functional
    activations = {0: t.clone, 1: t.relu, 2: partial(functions.gelu, approximate="tanh"), 5: functions.silu}
    activation = (activations | {4: lambda y: y * t.sigmoid(1.702 * y)})[v.act]
    found = [activation(each) for each in _torch_products(t, v, c)]
    return {"out": [torch_rounded(t, each, "INT8") for each in found] if c.out[0].dtype == "INT8" else found}


_FIRST = "x weight bias scale offset w_scale w_offset"
_LATER = f"{_FIRST} x_scale groups act_input act_scale act_offset split axis listing act"
OPERATORS = versions(
    Unwidened(
        "grouped matmul",
        table.check,
        _drafts,
        {**fills(32), "groups": _group_list},
        {"listing": TOTALS, "act": table.NONE, "group_size": 0},
        made=make_split,
        kernels=_kernels,
        few=large.few,
        work=large.work,
    ),
    _multiplied,
    _torch_multiplied,
    {
        "GroupedMatmul": f"{_FIRST} groups split out",
        **dict.fromkeys(("GroupedMatmulV2", "GroupedMatmulV3"), f"{_FIRST} groups split axis out"),
        "GroupedMatmulV4": f"{_LATER} out features out_scale",
        "GroupedMatmulV5": f"{_LATER} tuning out features out_scale",
        "GroupedMatmulWeightNz": f"{_LATER} tuning group_size out features out_scale",
    },
    large=_multiplied_widely,
)
