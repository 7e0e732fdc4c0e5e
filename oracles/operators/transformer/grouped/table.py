"""What the versions of GroupedMatmul take."""

from aclnn_cts.cases.families.described import modelled, need, stated
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.oracles.operators.quantised_products.parts.forms import Call
from aclnn_cts.oracles.operators.transformer.grouped.parts.groups import PAIRS, SIZES, read_groups
from aclnn_cts.oracles.operators.transformer.grouped.parts.shapes import (
    BLOCKS,
    CHANNELS,
    MX,
    NIBBLE_PAIRS,
    PLAIN,
    SPLIT,
    WEIGHTS,
    Row,
    by_expert,
    check_narrow,
    check_tiles,
    is_transposed,
    modes_of,
    scale_shapes,
    unpacked,
    x_scale_shape,
)
from aclnn_cts.oracles.operators.transformer.roles.family import members
from aclnn_cts.oracles.operators.transformer.roles.versions import Answers

UNGROUPED, BY_ROWS, BY_K = -1, 0, 2  # groupType
NONE, RELU, GELU_TANH, FAST_GELU, SILU = ACTIVATIONS = 0, 1, 2, 4, 5
COLUMNS = "x weight bias scale w_scale w_offset x_scale out"
_A2, _ND, _LATER, _ALL_LATER = "a2 a3", "V1 V2 V3 V4 V5", "V4 V5", "V4 V5 Nz"
_NIBBLES, _FLOATS = "INT4/INT32", "BF16/F16/F32"
_UNMODELLED = "4-bit weights with MX scales or with two sets of scales"
ROWS = (
    Row("a2 a3 310p", "F16 F16 -/F16 - - - - F16", PLAIN),
    Row(_A2, "BF16 BF16 -/F32 - - - - BF16", PLAIN),
    Row("950", "F16 F16 -/F16/F32 - - - - F16", PLAIN),
    Row("950", "BF16 BF16 -/BF16/F32 - - - - BF16", PLAIN),
    Row(_A2, "F32 F32 -/F32 - - - - F32", PLAIN, "V2 V3 V4 V5"),
    Row("950", "F32 F32 -/F32 - - - - F32", PLAIN, _ND),
    *(
        row
        for x, bias, biases in (("F16", "F16", "F16"), ("BF16", "F32", "BF16/F32"))
        for row in (
            Row(_A2, f"{x} INT8 -/{bias} - {x} {x} - {x}", WEIGHTS),
            Row(_A2, f"{x} {_NIBBLES} -/{bias} - {x} {x} - {x}", WEIGHTS, _ALL_LATER),
            Row("950", f"{x} INT8 -/{biases} - {x} {x} - {x}", WEIGHTS, "V1"),
            Row("950", f"{x} INT8 -/{biases} - {x} {x}/- - {x}", WEIGHTS, "V2 V3 V4 V5"),
            Row("950", f"{x} INT4 -/{biases} - {x} {x}/- - {x}", WEIGHTS, _LATER),
            Row("950", f"{x} FP8/HIFLOAT8 -/{biases} - {x} - - {x}", WEIGHTS, _LATER),
            Row("950", f"{x} FP4/F32 -/{biases} - E8M0 - - {x}", _UNMODELLED, "Nz"),
        )
    ),
    Row(_A2, "INT8 INT8 -/INT32 BF16 - - F32/- BF16", CHANNELS, _ALL_LATER),
    Row(_A2, "INT8 INT8 -/INT32 F32 - - F32/- F16", CHANNELS, _ALL_LATER),
    Row(_A2, "INT8 INT8 -/BF16 F32/BF16 - - F32/- BF16", "a float bias beside INT8 operands in tiles", "V4"),
    Row(_A2, "INT8 INT8 INT32/- UINT64 - - - INT8", CHANNELS, _ND),
    Row(_A2, "INT8 INT8 -/INT32 - - - - INT32", CHANNELS, _LATER),
    Row("950", "INT8 INT8 -/INT32/BF16/F32 BF16/F32 - - F32/- BF16", CHANNELS, _ALL_LATER),
    Row("950", "INT8 INT8 -/INT32/F16/F32 F32 - - F32/- F16", CHANNELS, _ALL_LATER),
    Row("950", "INT8 INT8 INT32/- PACKED - - - INT8", CHANNELS, "V3 V4 V5"),
    Row("950", "INT8 INT8 INT32/- PACKED - - - F16/BF16", CHANNELS, _ALL_LATER),
    Row("950", "INT8 INT8 -/INT32 -/PACKED - - - INT32", CHANNELS, _ALL_LATER),
    Row(_A2, f"INT8 {_NIBBLES} F32 UINT64 - - F32 BF16/F16", SPLIT, _ALL_LATER),
    Row("950", f"INT8 {_NIBBLES} F32 UINT64 - - F32 BF16/F16", SPLIT, "V5 Nz"),
    Row(_A2, f"{_NIBBLES} {_NIBBLES} - UINT64 - - F32/- F16/BF16", NIBBLE_PAIRS, _ALL_LATER),
    Row("950", "INT4 INT4 - UINT64 - - F32/- F16/BF16", NIBBLE_PAIRS, "V5 Nz"),
    *(
        Row("950", f"{operands} - {scales} {_FLOATS}", mode, _LATER)
        for operands in ("FP8 FP8", "HIFLOAT8 HIFLOAT8")
        for scales, mode in (("F32 - - F32/-", CHANNELS), ("PACKED - - -", CHANNELS), ("F32 - - F32", BLOCKS))
    ),
    Row("950", f"FP8 FP8 - E8M0 - - E8M0 {_FLOATS}", MX, _LATER),
    Row("950", f"E4M3 E4M3 - E8M0 - - E8M0 {_FLOATS}", MX, "Nz"),
    Row("950", f"FP4 FP4 -/F32 E8M0 - - E8M0 {_FLOATS}", MX, _LATER),
    Row("950", f"FP4/FLOAT4_E1M2 FP4/FLOAT4_E1M2 -/F32 E8M0 - - E8M0 {_FLOATS}", MX, "Nz"),
    Row("950", "E4M3 FP4/FLOAT4_E1M2/F32 -/F16/BF16 - E8M0 - E8M0 F16/BF16", _UNMODELLED, "Nz"),
    Row("950", f"INT8 {_NIBBLES} -/F32 F32 F16 - F32 BF16/F16", _UNMODELLED, "Nz"),
)
MODES = (PLAIN, WEIGHTS, CHANNELS, NIBBLE_PAIRS, SPLIT, MX, BLOCKS)
# Whether x, weight and out are single or many. Those with a k are grouped along it.
SCENES = {
    "V1": ("mmm", "sms", "smm", "mms"),
    "V2": ("sss", "mmm", "sms", "smm", "mms", "ksss"),
    **dict.fromkeys(("V3", "V4", "V5"), ("sss", "mmm", "sms", "mms", "ksss", "ksmm")),
    "Nz": ("sss", "mmm", "sms", "mms"),
}
_LONGEST_ROW, _MOST_GROUPS, _MOST_TENSORS, _MOST_SPLIT_K = 65535, 1024, 128, 18432


def version_of(c: Call) -> str:
    return str(c.api[-2:]) if c.api != "GroupedMatmul" else "V1"


def scene_of(c: Call) -> str:
    single_x, weights = len(c.x) == 1, "s" if len(c.weight[0].shape) == 3 or (c.axis == BY_K and c.split > 1) else "m"
    if c.axis == UNGROUPED or (c.axis is None and c.split < 2 and len(c.x) == len(c.weight)):
        return "mmm"
    x = "s" if single_x and (c.groups is not None or len(c.weight) > 1 or c.axis == BY_K) else "m"
    return f"{'k' * (c.axis == BY_K)}{x}{weights}{'s' if c.split > 1 else 'm'}"


def covers_all(c: Call) -> bool:
    """Whether the groups must reach the last row."""
    loose = ("V4", "V5") if c.product != "950" else ("V2", "V3", "V4", "V5", "Nz")
    return version_of(c) not in loose or (version_of(c) not in ("V4", "V5") and scene_of(c) not in ("sss", "ksss"))


def _mode(c: Call) -> str:
    stated(c.product != "310p" or c.x[0].dtype == c.weight[0].dtype == "FLOAT16")  # it has no table
    modes = modes_of(c, COLUMNS, ROWS, version_of(c))
    mode = BLOCKS if BLOCKS in modes and len(c.scale[0].shape) == 3 else modes[0]
    modelled(mode in MODES, mode)
    modelled(c.offset is None or mode != SPLIT, "an offset where INT8 meets INT4")
    need(not (c.offset or c.act_input or c.act_scale or c.act_offset), "an input that must be null is given")
    return mode


def _check_scene(c: Call, mode: str, scene: str) -> None:
    version, newest = version_of(c), c.product == "950"
    need(scene in SCENES[version] and (scene != "mmm" or c.split < 2), "this version lacks such lists")
    most = _MOST_GROUPS if newest and mode == PLAIN and version != "V1" else _MOST_TENSORS
    need(len(c.x) == (len(c.weight) if scene[0] == "m" else 1) and len(c.weight) <= most, "a list has the wrong length")
    need(scene[-2] == "m" or len(c.weight) == 1, "there are several stacks of weights")
    if mode == PLAIN:
        stated(c.x[0].dtype != "FLOAT" or version != "V3" or newest or scene.endswith("sss"))
    elif scene[0] == "k":
        need(newest and mode != WEIGHTS, "quantised operands are not grouped along k")
        modelled(False, "quantised operands that are grouped along k")
    elif mode == WEIGHTS:
        need(scene in ("sss", "mmm") or not newest, "narrow weights do not come in such lists")
    elif scene != "sss":
        modelled(mode not in (SPLIT, MX) or scene != "sms", "a list of narrow weights with scales along k")
        stated(version in ("V1", "V2") or (version == "V3" and scene[0] == "s" and not newest))


def _group_count(c: Call, mode: str, scene: str) -> int:
    version = version_of(c)
    count = c.weight[0].shape[0] if scene == "sss" else len(c.weight)
    if c.groups is None:
        need(scene in ("mmm", "mms", "ksmm"), "the group list is missing")
        return int(count)
    need(scene != "mmm" or version == "V1", "a group list is given without grouping")
    stated(scene != "ksmm" and all(len(each.shape) == 2 for each in c.x))
    shape = (len(c.groups),) if isinstance(c.groups, tuple) else c.groups.shape
    count = shape[0] if scene == "ksss" else count
    need(c.listing in range(3) and shape == ((count, 2) if c.listing == PAIRS else (count,)), "the groups do not fit")
    need(count <= _MOST_GROUPS, "there are too many groups")
    stated(count > (version in ("V1", "V2", "Nz")) and (mode != SPLIT or c.listing == SIZES))
    quantised = mode not in (PLAIN, WEIGHTS)
    paired = quantised if c.product == "950" else version != "V4" or mode == CHANNELS
    stated(c.listing != PAIRS or paired)
    return int(count)


def _check_views(c: Call, mode: str, scene: str) -> None:
    version, weight = version_of(c), c.weight[0]
    need(version != "Nz" or weight.format in ("ND", "FRACTAL_NZ"), "the weights have another format")
    stated(
        len({(each.format, is_transposed(each)) for each in c.weight}) == 1 and len({len(x.shape) for x in c.x}) == 1
    )
    if version == "Nz" or weight.format == "FRACTAL_NZ":
        narrow = mode in (SPLIT, NIBBLE_PAIRS)
        tiled_on_a2 = c.x[0].dtype != "FLOAT" and mode != WEIGHTS and not (c.scale and c.scale[0].dtype == "UINT64")
        need(version == "Nz" or narrow or (tiled_on_a2 and c.product != "950"), "these weights do not come in tiles")
        stated(scene[0] != "k")
        for each in c.weight:
            check_tiles(each)
    if scene[0] == "k":
        stated(is_transposed(c.x[0]) and not any(each.strided for each in c.weight))
    stated(scene[0] == "k" or not any(map(is_transposed, c.x)))
    stated(not is_transposed(weight) or (mode not in (SPLIT, NIBBLE_PAIRS) and version != "V1"))
    stated(is_transposed(weight) or mode != WEIGHTS or "INT" in weight.dtype)
    for x, each in zip(c.x * len(c.weight), c.weight, strict=False):
        check_narrow(mode, x, each)
    rows = (each.shape[-1 - is_transposed(each)] for each in (*c.x, *c.weight))
    need(c.product == "950" or max(rows) <= _LONGEST_ROW, "the last axis of an operand is too long")


def _check_scales(c: Call, mode: str, count: int) -> None:
    weights, newest = [*c.weight], c.product == "950"
    for role in ("bias", "scale", "w_scale", "w_offset"):
        for shape, weight in zip(by_expert(getattr(c, role), weights), weights, strict=False):
            k, n = unpacked(weight)[-2:]
            groups = (
                k // 256 if mode == SPLIT else shape[0] if len(shape) == 2 and weight.dtype in ("INT4", "INT32") else 0
            )
            allowed = [(n,)] if role == "bias" else scale_shapes(mode, k, n, groups)[mode == SPLIT :]
            by_tensor = role == "scale" and mode == CHANNELS and newest and shape in ((), (1,))
            need(shape in allowed or by_tensor, "a scale, offset or bias does not fit")
            need(mode != SPLIT or (k % 256 == 0 and k <= _MOST_SPLIT_K), "k does not suit INT8 with INT4")
            need(mode not in (SPLIT, NIBBLE_PAIRS) or n % 8 == 0, "n is no multiple of 8")
            if len(shape) == 2 and mode in (WEIGHTS, NIBBLE_PAIRS):
                need(k // groups % 2 == 0 or (mode == WEIGHTS and not weight.strided), "the groups along k are odd")
                need(mode != WEIGHTS or not newest or k // groups in (32, 64, 128, 256), "no such groups along k")
            stated(not by_tensor or shape == (n,) or not (c.act or (c.out and c.out[0].dtype == "INT8")))
    stated(not c.w_offset or [each.shape for each in c.w_offset] == [each.shape for each in c.w_scale])
    stated(
        len(
            {
                weight.shape[-2] // each[0]
                for each, weight in zip(by_expert(c.w_scale, weights), weights, strict=False)
                if len(each) == 2
            }
        )
        <= 1
    )
    if c.x_scale:
        by_tensor = (
            newest and mode == CHANNELS and c.x[0].dtype != "INT8" and c.x_scale[0].shape in ((count,), (count, 1))
        )
        by_token = c.x_scale[0].shape == x_scale_shape(mode, *unpacked(c.x[0]))
        need(len(c.x_scale) == 1 and (by_token or by_tensor), "the scales of x do not fit")


def _check_settings(c: Call, mode: str) -> None:
    need(c.act in ACTIVATIONS, "no activation has this number")
    scaled = mode == CHANNELS and c.x[0].dtype == "INT8" and c.scale and "INT" not in c.scale[0].dtype
    stated(c.act == NONE or scaled)
    stated(not (c.scale and c.out and c.out[0].dtype == "INT32"))  # allowed, but in no formula
    stated(c.group_size == (256 if mode == SPLIT and version_of(c) == "Nz" else 0))
    if c.tuning is not None:
        stated(0 < len(c.tuning) <= 3 and len(c.x) == 1)
        need(0 <= c.tuning[0] <= c.x[0].shape[0], "the expected number of tokens is out of range")
        modelled(c.tuning[1:2] in ((), (0,)), "weights in the order that the second tuning number asks for")
        stated(mode == SPLIT or (c.product != "950" and mode in (CHANNELS, NIBBLE_PAIRS)))


def _output_shapes(c: Call, mode: str, scene: str, count: int) -> list[Shape]:
    xs, weights = [*map(unpacked, c.x)], [*map(unpacked, c.weight)]
    deep = scene == "mmm" and (mode == WEIGHTS if c.product == "950" else version_of(c) in ("V1", "V2", "Nz"))
    need(all(2 <= len(each) <= 6 for each in xs), "x has too few or too many axes")
    stated(deep or len(xs[0]) == 2)
    need(all(len(each) == 2 + (scene == "sss") for each in weights), "a weight has too few or too many axes")
    stated(all(each.size for each in (*c.x, *c.weight)))
    if scene == "ksmm":
        need(
            sum(each[0] for each in weights) <= xs[0][1] and not c.bias, "the weights are longer than x, or have a bias"
        )
        return [(xs[0][0], each[1]) for each in weights]
    pairs = [*zip(xs * len(weights), weights, strict=False)]
    need(all(x[-1] == weight[-2] for x, weight in pairs), "the factors differ on the axis that is summed")
    if scene == "ksss":
        need(not c.bias, "a bias is given with groups along k")
        return [(count, xs[0][0], weights[0][1])]
    if scene == "smm":
        groups = read_groups(c.groups, c.listing, xs[0][0], whole=True) if c.groups[-1] == xs[0][0] else []
        stated(groups)
        return [(rows.stop - rows.start, weights[expert][1]) for expert, rows in groups]
    if scene == "mmm":
        return [(*x[:-1], weight[1]) for x, weight in pairs]
    need(len({each[-1] for each in weights}) == 1, "the weights differ in n")
    return [(sum(each[0] for each in xs), weights[0][-1])]


def check(c: Call) -> Answers:
    need(c.split in range(4) and c.axis in (None, UNGROUPED, BY_ROWS, BY_K), "splitItem or groupType is out of range")
    mode, scene = _mode(c), scene_of(c)
    _check_scene(c, mode, scene)
    stated(scene != "mms" or c.split == 2 or c.product != "950")
    _check_views(c, mode, scene)
    count = _group_count(c, mode, scene)
    shapes = _output_shapes(c, mode, scene, count)
    _check_scales(c, mode, count)
    _check_settings(c, mode)
    return {"out": [Tensor(members(c.out or c.x)[0].dtype, shape) for shape in shapes]}
