"""Quantisation with a FLOAT scale that follows from each token, channel, tensor or block."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from aclnn_cts.cases.families.described import Calls, Inputs, need
from aclnn_cts.cases.families.family import Sample
from aclnn_cts.cases.families.traits import Input
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.cases.specs.spec import Spec
from aclnn_cts.oracles.operators.answers import Sum
from aclnn_cts.oracles.operators.definition import (
    Dtypes,
    Operator,
    composed,
)
from aclnn_cts.oracles.operators.large import token_by_token
from aclnn_cts.oracles.operators.quantised.parts.family import Widened, in_turn, quantising
from aclnn_cts.oracles.operators.quantised.parts.groups import (
    blocks_of_groups,
    by_token,
    ends_of,
    factors,
    group_of_each,
    token_ends,
    token_groups,
    uneven_blocks,
    uneven_rows,
)
from aclnn_cts.oracles.operators.quantised.parts.in_torch import (
    torch_asymmetric,
    torch_by_group,
    torch_by_token,
    torch_counts,
    torch_limits,
    torch_quantised,
    torch_symmetric,
)
from aclnn_cts.oracles.operators.quantised.parts.inexact import exactly
from aclnn_cts.oracles.operators.quantised.parts.rounding import (
    GRIDS,
    MODES,
    quantised,
)
from aclnn_cts.oracles.operators.quantised.parts.scales import (
    Blocks,
    asymmetric,
    even_blocks,
    symmetric,
)

_X = Input()
_MOST_EXPERTS = 1024


def _axes(mode: str, rank: int) -> tuple[int, ...]:
    return {"pertoken": (-1,), "perchannel": (-2,)}.get(mode, tuple(range(rank)))


def _dynamic_shapes(
    x: Tensor,
    smooth: Tensor | None,
    ends: Tensor | None = None,
    code: int = 0,
    symmetrical: bool = False,
    mode: str = "pertoken",
    largest: float = 0,
) -> tuple[Shape, Shape, Shape | None]:
    need(len(x.shape) > 1, "x has fewer than two axes")
    need(mode in ("pertoken", "pertensor", "perchannel"), "quantMode is not listed")
    channels = x.shape[-2 if mode == "perchannel" else -1]
    if ends is None:
        need(smooth is None or smooth.shape == (channels,), "the smoothing scales do not fit x")
    else:
        need(mode == "pertoken", "groups come with another mode than pertoken")
        need(smooth and smooth.shape == (ends.size, channels), "the smoothing scales do not have a row for each group")
        need(ends.size <= _MOST_EXPERTS, "there are too many groups")
    scale = {"pertoken": x.shape[:-1], "perchannel": (*x.shape[:-2], x.shape[-1])}.get(mode, (1,))
    return x.shape, scale, None if symmetrical else scale


def _dynamic(
    x: Array,
    smooth: Array | None,
    ends: Array | None = None,
    code: int = 0,
    symmetrical: bool = True,
    mode: str = "pertoken",
    largest: float = 0,
    *,
    dtypes: Dtypes,
) -> tuple[Any, ...]:
    """Only asymmetric quantisation has an offset, and in V2 nothing else asks for it."""
    tokens, groups = token_groups(exactly(x, dtypes.compute), ends)
    smoothed = tokens * (smooth[:, None] if smooth is not None and mode == "perchannel" else by_token(smooth, groups))
    scheme = asymmetric if any(dtypes.outputs[2:]) else symmetric
    answers = scheme(smoothed, dtypes.output, _axes(mode, x.ndim), largest * (dtypes.output == "HIFLOAT8"))
    return answers[: len(dtypes.outputs)]


@composed
def _torch_dynamic(t: Any, *inputs: Any, dtypes: Any) -> Any:
    defaults: tuple[Any, ...] = (None, 0, True, "pertoken", 0)
    x, smooth, ends, _, _, mode, largest = inputs + defaults[len(inputs) - 2 :]
    output, _, *offset = dtypes[len(inputs) :]
    rows = x.float().mT if mode == "perchannel" else x.float()
    if smooth is not None:
        rows = rows * torch_by_token(t, smooth, None if ends is None else torch_counts(t, ends), rows)
    x, dims = (rows.mT, -2) if mode == "perchannel" else (rows, -1 if mode == "pertoken" else ())
    limit = largest if output == "HIFLOAT8" else 0
    if any(offset):
        return torch_asymmetric(t, x, output, dims, limit)
    return *torch_symmetric(t, x, output, dims, limit), *offset


@dataclass(frozen=True, eq=False)
class _WithOrWithoutOffset(Widened):
    def _samples(self, spec: Spec, calls: Sequence[Inputs], *more: Any, **named: Any) -> Iterator[Sample]:
        for turn, sample in enumerate(super()._samples(spec, calls, *more, **named)):
            yield sample._replace(args={**sample.args, spec.outputs[-1].name: None})
            if turn and not sample.large:
                yield sample


# x, whether it is smoothed, and the number of groups. 310P and 910 take only rows of a multiple of 32.
_TOKENS = Calls(
    [((5, 64), True, 0), ((3, 7, 160), True, 3), ((2, 3, 2, 32), False, 0), ((17, 96), False, 0), ((9, 288), True, 2)],
    [
        *(((3, width), width % 3, 0) for width in (2, 15, 16, 33, 128, 130, 257, 1056)),
        *(((1, 32), True, 1), ((131, 32), True, 17), ((67, 96), True, 4), ((2, 1, 2, 1, 3, 1, 2, 32), False, 0)),
    ],
    [((11, 9216), False, 0), ((131, 288), True, 5), ((3, 24608), True, 0)],
    [((117, 9216), False, 0), ((4099, 1056), True, 64)],
    [((64,), False, 0)],
)
_NO_TOKENS = ((0, 32), None, None)


def _by_token(x: Shape, smoothed: bool, groups: int) -> Inputs:
    return (x, (groups, x[-1]), (groups,)) if groups else (x, x[-1:] if smoothed else None, None)


def _in_any_mode(*limits: float) -> Calls:
    calls = _TOKENS.each(_by_token).each(lambda *tensors: (*tensors, ..., ..., "pertoken", limits[0]))
    others = [
        (x, smooth and (x[-2 if mode == "perchannel" else -1],), None, ..., ..., mode, 0.0)
        for mode in ("pertensor", "perchannel")
        for x, smooth in (((5, 64), True), ((3, 67, 136), None), ((2, 2, 3, 33), True), ((1031, 8), None))
    ]
    limited = [((5, 64), None, None, code, ..., "pertoken", limit) for limit in limits[1:] for code in (34, 36)]
    wrong = [((5, 64), (2, 64), (2,), 2, True, mode, 0.0) for mode in ("pertensor", "token")]
    return calls._replace(
        smoke=[*calls.smoke[:2], others[0], others[5]],
        standard=[*calls.standard, *calls.smoke[2:], *others, *limited],
        wrong=[*calls.wrong, *wrong],
    )


_V2_CALLS = _TOKENS.each(_by_token)
_V2_CALLS = _V2_CALLS._replace(standard=[*_V2_CALLS.standard, _NO_TOKENS])
_TOKEN_TRAITS = quantising(_X, _X, Input("index"), Input(values=(2, 3, 29, 34, 35, 36)))
_TOKEN_FILLS: dict[int, Callable[..., Array]] = {0: uneven_rows, 1: factors(-1, 1), 2: token_ends}


def _block_shapes(
    x: Tensor, least: float, mode: str, code: int, rows: int, columns: int, *_: float
) -> tuple[Shape, Shape]:
    return x.shape, (*x.shape[:-2], -(-x.shape[-2] // rows), -(-x.shape[-1] // columns))


def _in_tiles(
    x: Array, rows: Blocks, width: int, least: float, mode: str | None, largest: float, output: str
) -> tuple[Any, Sum]:
    columns = even_blocks(x.shape, -1, width)
    scale = rows.peaks(columns.peaks(exactly(x))) / (largest or GRIDS[output].largest)
    if least:
        scale = scale.clipped(0, 1 / least) * 1  # the bound is itself rounded
    spread = scale.moved(lambda each: rows.spread(columns.spread(each)))
    return quantised(exactly(x) / spread, output, MODES[mode]), scale.answer()


def _block(
    x: Array, least: float, mode: str | None, code: int, rows: int, width: int, largest: float = 0, *, dtypes: Dtypes
) -> tuple[Any, Sum]:
    return _in_tiles(x, even_blocks(x.shape, -2, rows), width, least, mode, largest, dtypes.output)


@composed
def _torch_block(
    t: Any, x: Any, least: float, mode: str, code: int, rows: int, width: int, largest: float = 0, *, dtypes: Any
) -> Any:
    padded = t.nn.functional.pad(x.float().abs(), (0, -x.shape[-1] % width, 0, -x.shape[-2] % rows))
    scale = padded.unflatten(-1, (-1, width)).unflatten(-3, (padded.shape[-2] // rows, rows)).amax((-3, -1))
    scale = (scale / (largest or torch_limits(dtypes[-2])[1])).clamp(max=1 / least if least else float("inf"))
    spread = scale.repeat_interleave(rows, -2)[..., : x.shape[-2], :].repeat_interleave(width, -1)[..., : x.shape[-1]]
    return torch_quantised(t, x / spread, dtypes[-2], mode), scale


def _grouped_shapes(x: Tensor, ends: Tensor, *attributes: Any) -> tuple[Shape, Shape]:
    _, _, _, rows, columns, _ = attributes
    return x.shape, (*x.shape[:-2], x.shape[-2] // rows + ends.size, -(-x.shape[-1] // columns))


def _grouped(x: Array, ends: Array, *attributes: Any, packed: bool = False, dtypes: Dtypes) -> tuple[Any, Sum]:
    least, mode, _, rows, width, _ = attributes
    blocks = blocks_of_groups(x.ndim, group_of_each(ends, x.shape[-2]), ends, rows, 1, packed)
    return _in_tiles(x, blocks, width, least, mode, 0, dtypes.output)


@composed
def _torch_grouped(t: Any, x: Any, ends: Any, *attributes: Any, dtypes: Any) -> Any:
    return torch_by_group(
        t, lambda part: _torch_block(t, part, *attributes[:5], dtypes=dtypes), x, ends, attributes[3], -2
    )


# x, and the rows and columns of a block. A2 and A3 take only 1 by 128.
_TILES = Calls(
    [((5, 300), 1, 128), ((2, 3, 129), 1, 128), ((130, 70), 128, 64)],
    [
        *(((3, width), 1, 128) for width in (1, 127, 128, 256, 1025)),
        *(((67, 130), 1, 128), ((3, 200), 1, 192), ((2, 129, 66), 128, 64), ((257, 9), 256, 256), ((515, 5), 512, 128)),
    ],
    [((131, 264), 1, 128), ((3, 20488), 1, 128), ((257, 260), 128, 128)],
    [((4099, 1032), 1, 128), ((1025, 4099), 256, 192)],
    [((5, 300), 2, 128), ((5, 300), 1, 100)],
)
_BLOCKS = _TILES.each(lambda x, rows, columns: (x, ..., ..., ..., rows, columns, 0.0))
_LIMITED = [((5, 300), 0.0, "round", 34, 1, 128, largest) for largest in (15.0, 56.0, 224.0, 32768.0)]
_BLOCK_TRAITS = quantising(_X, Input(values=(0.0, 16.0)), Input(texts=("rint", "round")), Input(values=(2, 36, 35, 34)))
_GROUPED = in_turn(
    _TILES.each(lambda x, rows, columns: (x, (1 + sum(x) % 4,), rows, columns)),
    [(0.0, "rint", 36), (0.0, None, 35), (0.0, "round", 34), (16.0, "rint", 36), (0.0, "hybrid", 34)],
    [(-1.0, "rint", 36), (0.0, "round", 36), (0.0, "rint", 2)],
).each(lambda x, ends, rows, columns, *mode: (x, ends, *mode, rows, columns, 0))


def _is_by_token(x: Array, smooth: Array | None, ends: Array | None = None, *modes: Any) -> bool:
    return ends is None and modes[2:3] in ((), ("pertoken",))


def _dynamic_operator(name: str, family: Widened) -> Operator:
    operator = Operator((name,), _dynamic, _torch_dynamic, _TOKEN_TRAITS, family=family)
    return token_by_token(operator, 0, when=_is_by_token)


OPERATORS = (
    _dynamic_operator(
        "DynamicQuant",
        Widened(
            "quantise",
            lambda x, smooth: _dynamic_shapes(x, smooth)[:2],
            _V2_CALLS.each(lambda x, smooth, ends: (x, smooth and x[-1:])),
            fills=_TOKEN_FILLS,
        ),
    ),
    _dynamic_operator(
        "DynamicQuantV2", _WithOrWithoutOffset("quantise", _dynamic_shapes, _V2_CALLS, fills=_TOKEN_FILLS, code=3)
    ),
    *(
        _dynamic_operator(name, Widened("quantise", _dynamic_shapes, _in_any_mode(*limits), fills=_TOKEN_FILLS, code=3))
        for name, limits in (("DynamicQuantV3", (0.0,)), ("DynamicQuantV4", (0.0, 15.0, 224.0)))
    ),
    *(
        Operator(
            (name,),
            _block,
            _torch_block,
            _BLOCK_TRAITS,
            family=Widened(
                "quantise",
                _block_shapes,
                _BLOCKS._replace(standard=[*_BLOCKS.standard, *more]),
                fills={0: uneven_blocks},
                code=3,
            ),
        )
        for name, more in (("DynamicBlockQuant", ()), ("DynamicBlockQuantV2", _LIMITED))
    ),
    Operator(
        ("GroupedDynamicBlockQuant",),
        _grouped,
        _torch_grouped,
        quantising(_X, Input("index")),
        {"groups-packed": lambda *inputs, dtypes: _grouped(*inputs, packed=True, dtypes=dtypes)},
        readings=("groups-packed",),
        family=Widened(
            "quantise",
            _grouped_shapes,
            _GROUPED,
            fills={0: uneven_blocks, 1: lambda filling, x, *_: ends_of(filling, x.shape[-2])},
            code=4,
        ),
    ),
)
