"""MX quantisation: blocks of 8- or 4-bit floats share a power of two."""

from typing import Any

from aclnn_cts.cases.families.described import Calls, Inputs, axis_of, need
from aclnn_cts.cases.families.traits import Input
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import Between
from aclnn_cts.oracles.operators.definition import (
    Dtypes,
    Operator,
    composed,
)
from aclnn_cts.oracles.operators.quantised.parts.family import Widened, in_turn, quantising
from aclnn_cts.oracles.operators.quantised.parts.groups import (
    blocks_of_groups,
    factors,
    group_of_each,
    token_ends,
    uneven_blocks,
)
from aclnn_cts.oracles.operators.quantised.parts.in_torch import (
    torch_by_group,
    torch_mx,
    torch_mx_scale,
    torch_range,
    torch_rounded,
)
from aclnn_cts.oracles.operators.quantised.parts.inexact import exactly
from aclnn_cts.oracles.operators.quantised.parts.rounding import (
    GRIDS,
    MODES,
)
from aclnn_cts.oracles.operators.quantised.parts.scales import (
    MX_BLOCK,
    even_blocks,
    in_pairs,
    mx,
    mx_elements,
    mx_in,
    mx_scale_shape,
    mx_scales,
    range_of,
)

_FIRST_LEVEL = 512
# roundMode, dstType, scaleAlg and dstTypeMax.
MX_MODES: list[Inputs] = [
    *(("rint", 36, 0, 0.0), ("rint", 40, 0, 0.0), ("rint", 35, 1, 0.0), ("floor", 41, 0, 0.0), ("rint", 36, 1, 0.0)),
    *(("round", 40, 0, 0.0), (None, 35, 0, 0.0), ("floor", 40, 0, 0.0), (None, 41, 0, 0.0), ("round", 41, 0, 0.0)),
]
WRONG_MX_MODES: list[Inputs] = [("floor", 36, 0, 0.0), ("ceil", 40, 0, 0.0), ("rint", 40, 1, 0.0), ("rint", 2, 0, 0.0)]
_RANGED = [("rint", 40, 2, 0.0), ("round", 40, 2, 7.0), ("rint", 40, 2, 6.0), ("floor", 40, 2, 9.5)]
_UNEVEN = {0: uneven_blocks}


def _single_shapes(x: Tensor, dim: int, mode: str | None, code: int, block: int, *_: object) -> tuple[Shape, Shape]:
    axis = axis_of(dim, len(x.shape))
    need(block > 0 and block % MX_BLOCK == 0, "blocksize is no multiple of 32")
    need(x.dtype != "FLOAT" or x.shape[axis] >= MX_BLOCK, "the axis of a FLOAT x is shorter than a block")
    return x.shape, mx_scale_shape(x.shape, axis, block)


def _single(
    x: Array, axis: int, mode: str | None, code: int, block: int, algorithm: int, largest: float = 0, *, dtypes: Dtypes
) -> tuple[Between, Between]:
    return mx(exactly(x), dtypes.output, axis, MODES[mode], range_of(algorithm, dtypes.output, largest), block)


@composed
def _torch_single(
    t: Any, x: Any, dim: int, mode: str, code: int, block: int, algorithm: int, largest: float = 0, *, dtypes: Any
) -> Any:
    return torch_mx(t, x, dtypes[-2], dim, mode, torch_range(algorithm, dtypes[-2], largest), block)


def _single_calls(modes: list[Inputs]) -> Calls:
    shapes = Calls(
        [((5, 96), -1), ((3, 2, 130), 2), ((2, 70, 3, 6), 1)],
        [
            *(((3, width), -1) for width in (2, 32, 62, 66, 128, 258, 1026)),
            *(((rows, 34), 0) for rows in (1, 32, 33, 65, 129)),
            *(((70,), 0), ((2, 97, 2), -2), ((2, 1, 2, 1, 33, 2, 2), 4)),
        ],
        [((131, 264), -1), ((3, 20488), -1), ((259, 130), 0)],
        [((4099, 1032), -1), ((4099, 1032), 0)],
        [((5, 96), 2)],
    )
    calls = in_turn(shapes, modes, WRONG_MX_MODES).each(
        lambda x, axis, mode, code, *rest: (x, axis, mode, code, 32, *rest)
    )
    others = [((3, 33), -1, 32), ((33, 7), 0, 32), ((3, 200), -1, 64), ((200, 6), 0, 96), ((2, 2050), -1, 1024)]
    return calls._replace(
        standard=[*calls.standard, *((x, axis, "rint", 36, block, 0, 0.0) for x, axis, block in others)],
        wrong=[*calls.wrong, *(((5, 96), -1, "rint", 36, block, 0, 0.0) for block in (48, 1056))],
    )


def _dual_shapes(x: Tensor, *_: object) -> tuple[Shape, ...]:
    need(len(x.shape) > 1, "x has fewer than two axes")
    return x.shape, mx_scale_shape(x.shape, -1), x.shape, mx_scale_shape(x.shape, -2)


def _dual(x: Array, mode: str | None, code: int, *algorithm: Any, dtypes: Dtypes) -> tuple[Between, ...]:
    return tuple(
        each for axis in (-1, -2) for each in _single(x, axis, mode, code, MX_BLOCK, *algorithm, dtypes=dtypes)
    )


@composed
def _torch_dual(t: Any, x: Any, mode: str, code: int, *algorithm: Any, dtypes: Any) -> Any:
    return [each for dim in (-1, -2) for each in _torch_single(t, x, dim, mode, code, 32, *algorithm, dtypes=dtypes)]


def _square_shapes(x: Tensor, *_: object) -> tuple[Shape, ...]:
    y, along_rows, _, along_columns = _dual_shapes(x)
    return y, along_rows, along_columns


def _square(
    x: Array, mode: str | None, code: int, algorithm: int, largest: float, *, dtypes: Dtypes
) -> tuple[Between, ...]:
    rows, columns = (even_blocks(x.shape, axis, MX_BLOCK) for axis in (-2, -1))
    scales = mx_scales(
        rows.peaks(columns.peaks(exactly(x))), dtypes.output, range_of(algorithm, dtypes.output, largest)
    )
    by_row, by_column = scales.moved(rows.spread), scales.moved(columns.spread)
    y = mx_elements(exactly(x), by_row.moved(columns.spread), dtypes.output, MODES[mode])
    return y, in_pairs(by_row, columns.axis), in_pairs(by_column, rows.axis)


@composed
def _torch_square(t: Any, x: Any, mode: str, code: int, algorithm: int, largest: float, *, dtypes: Any) -> Any:
    """Each element stands for its block's peak, so that both axes give the block's scale."""
    output, fit_into = dtypes[-3], torch_range(algorithm, dtypes[-3], largest)
    pooled = t.nn.functional.max_pool2d(x.float().abs().unsqueeze(0), 32, ceil_mode=True)[0]
    peaks = pooled.repeat_interleave(32, -2).repeat_interleave(32, -1)[..., : x.shape[-2], : x.shape[-1]]
    y = torch_rounded(t, x / torch_mx_scale(t, peaks, output, fit_into), output, mode)
    return y, *(torch_mx(t, peaks, output, dim, mode, fit_into)[1] for dim in (-1, -2))


MATRICES = Calls(
    [((35, 68),), ((2, 65, 36),), ((3, 132),)],
    [(shape,) for shape in ((1, 4), (32, 32), (33, 64), (64, 60), (97, 8), (129, 36), (5, 260), (3, 31, 100))],
    [((131, 264),), ((3, 8200),), ((2051, 12),)],
    [((4099, 1032),)],
)
_DUAL = MATRICES._replace(standard=[*MATRICES.standard, ((2, 1, 2, 1, 2, 33, 34),), ((33, 34),)])
_SQUARE_MODES = [mode for mode in MX_MODES + _RANGED[:3] if mode[2] != 1]


def _two_level_shapes(x: Tensor, smooth: Tensor | None, *_: object) -> tuple[Shape, ...]:
    need(smooth is None or smooth.shape == x.shape[-1:], "the smoothing scales do not fit x")
    return x.shape, (*x.shape[:-1], -(-x.shape[-1] // _FIRST_LEVEL)), mx_scale_shape(x.shape)


def _two_levels(x: Array, smooth: Array | None, mode: str | None, *_: int, dtypes: Dtypes) -> tuple[Any, ...]:
    own, blocks = str(dtypes.inputs[0]), even_blocks(x.shape, -1, _FIRST_LEVEL)
    smoothed = exactly(x) if smooth is None else (exactly(x) * smooth).perhaps_in(own)
    scale = blocks.peaks(smoothed) / GRIDS[dtypes.output].largest
    y, powers = mx((smoothed / scale.moved(blocks.spread)).perhaps_in(own), dtypes.output, mode=MODES[mode])
    return y, scale.answer(), powers


@composed
def _torch_two_levels(t: Any, x: Any, smooth: Any, mode: str, first: int, second: int) -> Any:
    parts = (x if smooth is None else x * smooth).float().split(first, -1)
    scales = [part.abs().amax(-1, keepdim=True) / 6 for part in parts]
    between = t.cat([part / scale for part, scale in zip(parts, scales, strict=True)], -1).to(x.dtype)
    y, powers = torch_mx(t, between, "FLOAT4_E2M1", -1, mode, block=second)
    return y, t.cat(scales, -1), powers


_TWO_LEVELS = in_turn(
    Calls(
        [((3, 600),), ((2, 2, 1026),), ((5, 66),)],
        [*(((3, width),) for width in (2, 32, 510, 512, 514, 1568)), ((520,),), ((2, 1, 2, 1, 2, 1, 34),)],
        [((67, 520),), ((3, 20488),)],
        [((4099, 1032),)],
        [((3, 33),)],
    ).each(lambda x: (x, x[-1:] if sum(x) % 3 == 0 else None)),
    [(mode, _FIRST_LEVEL, MX_BLOCK) for mode in ("rint", "round", "floor", None)],
    [("ceil", _FIRST_LEVEL, MX_BLOCK), ("rint", 256, MX_BLOCK), ("rint", _FIRST_LEVEL, 64)],
)


def group_scale_shape(shape: Shape, ends: Tensor | None) -> Shape:
    """For blocks along the last axis but one."""
    if ends is None:
        return mx_scale_shape(shape, -2)
    return (*shape[:-2], shape[-2] // (2 * MX_BLOCK) + ends.size, shape[-1], 2)


def _grouped(x: Array, ends: Array, *attributes: Any, packed: bool = False, dtypes: Dtypes) -> tuple[Between, Between]:
    blocks = blocks_of_groups(2, group_of_each(ends, len(x)), ends, MX_BLOCK, 2, packed)
    algorithm = attributes[3] if attributes[3:] else 0
    return mx_in(blocks, exactly(x), dtypes.output, "even", range_of(algorithm, dtypes.output))


@composed
def _torch_grouped(t: Any, x: Any, ends: Any, mode: str, code: int, block: int, *algorithm: Any, dtypes: Any) -> Any:
    def quantise(part: Any) -> Any:
        return _torch_single(t, part, 0, mode, code, block, *algorithm or (0,), dtypes=dtypes)

    return torch_by_group(t, quantise, x, ends, 2 * block, 0)


_GROUPED = in_turn(
    Calls(
        [((150, 6), (3,)), ((67, 33), (1,)), ((260, 3), (5,))],
        [
            *(((rows, 5), (2,)) for rows in (1, 32, 64, 65, 129)),
            *(((70, columns), (3,)) for columns in (1, 64, 130)),
            *(((300, 4), (33,)), ((0, 8), (2,))),
        ],
        [((259, 130), (4,)), ((5, 8200), (2,))],
        [((4099, 1032), (64,))],
    ),
    [("rint", code, MX_BLOCK, algorithm, 0.0) for algorithm in (0, 1) for code in (36, 35)],
    [("floor", 36, MX_BLOCK, 0, 0.0), ("rint", 40, MX_BLOCK, 0, 0.0), ("rint", 36, 64, 0, 0.0)],
)
_VERSIONS = (("", MX_MODES), ("V2", MX_MODES[:2] + _RANGED + MX_MODES[2:]))

OPERATORS = (
    *(
        Operator(
            (f"DynamicMxQuant{version}",),
            _single,
            _torch_single,
            quantising(),
            family=Widened("quantise", _single_shapes, _single_calls(modes), fills=_UNEVEN, code=3),
        )
        for version, modes in _VERSIONS
    ),
    *(
        Operator(
            (f"DynamicMxQuantWithDualAxis{version}",),
            _dual,
            _torch_dual,
            quantising(),
            family=Widened(
                "quantise", _dual_shapes, in_turn(_DUAL, modes, WRONG_MX_MODES), fills=_UNEVEN, narrow=(0, 2), code=2
            ),
        )
        for version, modes in _VERSIONS
    ),
    Operator(
        ("DynamicBlockMxQuant",),
        _square,
        _torch_square,
        quantising(),
        family=Widened(
            "quantise", _square_shapes, in_turn(MATRICES, _SQUARE_MODES, WRONG_MX_MODES), fills=_UNEVEN, code=2
        ),
    ),
    Operator(
        ("DynamicDualLevelMxQuant",),
        _two_levels,
        _torch_two_levels,
        quantising(),
        family=Widened("quantise", _two_level_shapes, _TWO_LEVELS, fills={0: uneven_blocks, 1: factors(-1, 1)}),
    ),
    Operator(
        ("GroupedDynamicMxQuant", "GroupedDynamicMxQuantV2"),
        _grouped,
        _torch_grouped,
        quantising(Input(), Input("index")),
        {"groups-packed": lambda *inputs, dtypes: _grouped(*inputs, packed=True, dtypes=dtypes)},
        readings=("groups-packed",),
        family=Widened(
            "quantise",
            lambda x, ends, *_: (x.shape, group_scale_shape(x.shape, ends)),
            _GROUPED,
            fills={0: uneven_blocks, 1: token_ends},
            code=3,
        ),
    ),
)
