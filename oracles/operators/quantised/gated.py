"""An activation whose result is quantised by token, or with scales that the caller gives."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import Calls, Inputs, need, stated
from aclnn_cts.cases.families.family import Args, Filling
from aclnn_cts.cases.families.traits import Input
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.cases.model.workload import Kernel
from aclnn_cts.cases.specs.spec import Spec
from aclnn_cts.oracles.operators.answers import Sum
from aclnn_cts.oracles.operators.definition import (
    Dtypes,
    Operator,
    composed,
)
from aclnn_cts.oracles.operators.large import token_by_token
from aclnn_cts.oracles.operators.quantised.parts.family import Widened, in_turn, quantising
from aclnn_cts.oracles.operators.quantised.parts.gates import (
    gelu,
    halved,
    swiglu,
)
from aclnn_cts.oracles.operators.quantised.parts.groups import (
    by_token,
    factors,
    token_counts,
    token_groups,
)
from aclnn_cts.oracles.operators.quantised.parts.in_torch import (
    torch_by_token,
    torch_counts,
    torch_quantised,
    torch_swiglu,
    torch_symmetric,
)
from aclnn_cts.oracles.operators.quantised.parts.inexact import exactly
from aclnn_cts.oracles.operators.quantised.parts.rounding import (
    GRIDS,
    MODES,
    quantised,
)
from aclnn_cts.oracles.operators.quantised.parts.scales import (
    symmetric,
)
from aclnn_cts.oracles.operators.quantised.restoring import dequantised, sums, torch_dequantised

_X, _OFFSETS, _GROUPS = Input(), Input(domain=(-4, 4)), Input("index")
_LONGEST_ROW = 8192


def _gelu_shapes(
    x: Tensor, scale: Tensor | None, offset: Tensor | None, form: str, scheme: str, *_: object
) -> tuple[Shape, Shape | None]:
    need(scale is None or scale.size in (1, x.shape[-1]), "the scale does not fit the last axis")
    need(scale or not offset, "an offset comes without a scale")
    need(scheme == "static" or len(x.shape) > 1, "x has fewer than two axes")
    return x.shape, None if scheme == "static" else x.shape[:-1]


def _gelu(x: Array, scale: Array | None, offset: Array | None, *attributes: Any, dtypes: Dtypes) -> tuple[Any, Any]:
    form, scheme, mode, _ = attributes
    scaled = gelu(exactly(x), form == "tanh") * scale
    if scheme == "static":
        return quantised(scaled + offset, dtypes.output, MODES[mode]), None
    return symmetric(scaled, dtypes.output, mode=MODES[mode])[:2]


@composed
def _torch_gelu(t: Any, x: Any, scale: Any, offset: Any, *attributes: Any, dtypes: Any) -> Any:
    form, scheme, mode, _ = attributes
    scaled = t.nn.functional.gelu(x.double(), approximate=form) * (1 if scale is None else scale)
    if scheme == "static":
        return torch_quantised(t, scaled + (0 if offset is None else offset), dtypes[-2], mode), None
    return torch_symmetric(t, scaled, dtypes[-2], mode=mode)


_GELU = in_turn(
    Calls(
        [((5, 24), 24, True), ((3, 2, 131), 1, False), ((2, 3, 4, 5), 5, True)],
        [
            *(((3, width), (width, 1)[width % 2], width % 3) for width in (1, 15, 16, 33, 64, 127, 130, 257, 1032)),
            *(((67, 7), 7, True), ((2, 1, 2, 1, 3, 1, 2, 3), 3, False)),
        ],
        [((131, 264), 264, True), ((3, 20489), 20489, False), ((11, 9216), 1, True)],
        [((4099, 1032), 1032, True)],
        [((5, 24), 5, False)],
    ).each(lambda x, size, offset: (x, (size,), (size,) if offset else None)),
    [
        *(("none", "dynamic", "rint", 2), ("tanh", "static", "rint", 2), ("tanh", "dynamic", "rint", 36)),
        *(("none", "static", "rint", 36), ("none", "dynamic", "round", 34), ("tanh", "static", "hybrid", 34)),
        *(("none", "static", "rint", 2), ("tanh", "dynamic", "rint", 35), ("tanh", "dynamic", "rint", 2)),
    ],
    [("erf", "static", "rint", 2), ("none", "both", "rint", 2), ("none", "static", "round", 2)],
)
_GELU_ALONE = [((5, 24), None, None, "tanh", "dynamic", "rint", 2), ((40,), (40,), None, "none", "static", "rint", 35)]


def _swiglu_shapes(
    x: Tensor,
    smooth: Tensor | None,
    offsets: Tensor | None,
    ends: Tensor | None,
    left: bool,
    scheme: str | None,
    *_: int,
) -> tuple[Shape, Shape]:
    y, groups = halved(x.shape), ends.size if ends else 1
    need(x.shape[-1] <= _LONGEST_ROW, "the rows of x are too long")
    need(groups <= prod(y[:-1]), "there are more groups than tokens")
    need(smooth is None or smooth.shape in ((groups,), (groups, y[-1])), "the smoothing scales do not fit the groups")
    stated(smooth and groups and (offsets is not None) == (scheme == "static"))
    return y, y[:-1]


def _swiglu(
    x: Array,
    smooth: Array,
    offsets: Array | None,
    ends: Array | None,
    left: bool,
    scheme: str | None,
    counted: int = 0,
    *_: int,
    dtypes: Dtypes,
) -> tuple[Any, Sum | None]:
    """This page's scale is the one that y is multiplied by."""
    ends = np.cumsum(ends) if counted and ends is not None else ends
    gated, groups = token_groups(swiglu(exactly(x), left), ends, whole=False)
    smoothed = gated * by_token(smooth, groups)
    if scheme == "static":
        return quantised(smoothed + by_token(offsets, groups), dtypes.output), None
    scale = exactly(np.array(GRIDS[dtypes.output].largest)) / smoothed.peak((-1,))
    return quantised(smoothed * scale, dtypes.output), scale.answer()


@composed
def _torch_swiglu(t: Any, *inputs: Any, dtypes: Any) -> Any:
    x, smooth, offsets, ends, left, scheme, counted = (*inputs, 0)[:7]
    counts = ends if counted or ends is None else torch_counts(t, ends)
    smoothed = torch_swiglu(t, x, bool(left)) * torch_by_token(t, smooth, counts, x)
    if scheme == "static":
        return torch_quantised(t, smoothed + torch_by_token(t, offsets, counts, x), dtypes[-2]), None
    y, divisor = torch_symmetric(t, smoothed, dtypes[-2])
    return y, divisor.reciprocal()


def _swiglu_groups(filling: Filling, x: Tensor, *others: Any) -> Array:
    counts = token_counts(filling, x)
    return counts if others[5:6] == (1,) else np.cumsum(counts)


def _swiglu_call(x: Shape, groups: int, scheme: str) -> Inputs:
    scales = (groups or 1,) if scheme == "per-tensor" else (groups or 1, x[-1] // 2)
    offsets, named = (None, scheme) if scheme in ("dynamic", None) else (scales, "static")
    return x, scales, offsets, (groups,) if groups else None, ..., named


_SWIGLU = in_turn(
    Calls(
        [((9, 64), 3), ((3, 5, 272), 2), ((4, 36), 1)],
        [
            *(((5, 2 * width), 1 + width % 3) for width in (1, 2, 15, 16, 33, 64, 130, 258, 1032)),
            *(((131, 32), 17), ((1, 16), 1), ((2, 1, 2, 1, 3, 1, 2, 8), 3)),
        ],
        [((131, 264), 8), ((7, 8192), 3)],
        [((4099, 2064), 64)],
        [((3, 8196), 1), ((2, 64), 3), ((9, 63), 3)],
    ),
    [("dynamic",), ("per-channel",), ("dynamic",), ("per-tensor",), (None,)],
)
_SWIGLU_V2 = _SWIGLU._replace(
    standard=[*_SWIGLU.standard, *(((5, 72), 0, scheme) for scheme in ("dynamic", "per-channel", "per-tensor"))]
).each(lambda x, groups, scheme: _swiglu_call(x, groups, scheme or "dynamic"))


def _dequant_shapes(x: Tensor, *others: Any) -> tuple[Shape, Shape]:
    weight, activation, bias, scale, offset, counts, _, scheme, *more = others
    y, groups = halved(x.shape, more[2] if more else -1), counts.shape[:1] if counts else ()
    need(
        all(not each or each.shape == (*groups, x.shape[-1]) for each in (weight, bias)),
        "a scale or bias does not fit x",
    )
    need(not activation or activation.size == prod(x.shape[:-1]), "the activation's scale does not fit the tokens")
    if scheme == "dynamic":
        need(
            not scale or scale.shape[-1] in (1, y[-1], x.shape[-1]) or scale.shape == groups,
            "quantScale does not fit y",
        )
        stated(not offset and (not scale or scale.shape == (*groups, y[-1])))
    else:
        need(scale is None or scale.shape in ((1,), groups, (*groups, y[-1])), "quantScale does not fit y")
        stated(scale and offset and offset.shape == scale.shape and scale.shape[:1] == (groups or (1,)))
    stated(not activation or activation.shape in (x.shape[:-1], (*x.shape[:-1], 1)))
    stated(
        (not counts or len(counts.shape) == 1)
        and (weight if x.dtype == "INT32" else not (weight or activation or bias))
    )
    return y, y[:-1]


def _dequant(x: Array, *others: Any, multiplies: bool = False, dtypes: Dtypes) -> tuple[Any, Sum | None]:
    """The pages leave Dequant and Quant unwritten. They are those of DequantBias, DynamicQuant and Quantize."""
    weight, activation, bias, scale, offset, counts, left, scheme, *more = others
    _, mode, *variant = more or (0, None)
    tokens, groups = token_groups(exactly(x), None if counts is None else np.cumsum(counts), whole=False)
    by_row = None if activation is None else activation.reshape(*x.shape[:-1], 1)
    restored = dequantised(x, by_token(weight, groups), by_row, by_token(bias, groups))
    gated, factor = swiglu(restored.open_where(np.isnan(tokens.error)), left, *variant), by_token(scale, groups)
    if scheme == "dynamic":
        return symmetric(gated * factor, dtypes.output, mode=MODES[mode])[:2]
    scaled = gated * factor if multiplies else gated / factor
    return quantised(scaled + by_token(offset, groups), dtypes.output, MODES[mode]), None


def _is_by_token(x: Array, *others: Any) -> bool:
    """Without groups, and with the halves on the last axis."""
    return others[5] is None and others[10:11] in ((), (-1,), (x.ndim - 1,))


@composed
def _torch_dequant(t: Any, x: Any, *others: Any, dtypes: Any) -> Any:
    weight, activation, bias, scale, offset, counts, left, scheme, *more = others
    mode = more[1] if more else None
    weight, bias, scale, offset = (
        None if each is None else torch_by_token(t, each, counts, x) for each in (weight, bias, scale, offset)
    )
    by_row = None if activation is None else activation.reshape(*x.shape[:-1], 1)
    gated = torch_swiglu(t, torch_dequantised(t, x, weight, by_row, bias, dtypes[3] == "INT32"), left, *more[2:])
    if scheme == "dynamic":
        return torch_symmetric(t, gated * (1 if scale is None else scale), dtypes[-2], mode=mode)
    return torch_quantised(t, gated / scale + offset, dtypes[-2], mode), None


@dataclass(frozen=True, eq=False)
class _Dequantising(Widened):
    def for_dtypes(self, spec: Spec, sample: Args, typing: Mapping[str, str], product: str) -> Args:
        """Only INT32 is dequantised. The first version's page gives the activation's scale another axis on A2."""
        x, weight, activation, bias = (param.name for param in spec.inputs[:4])
        if typing[x] != "INT32":
            return {**sample, **dict.fromkeys((weight, activation, bias))}
        column = sample[activation] and "dstType" not in spec.by_name and product != "950"
        return {**sample, activation: (*sample[activation], 1)} if column else sample

    def from_kernel(self, spec: Spec, kernel: Kernel) -> Iterator[Args]:
        name = spec.inputs[2].name
        for way in super().from_kernel(spec, kernel):
            yield way
            if (scale := way.get(name)) and len(scale.shape) < len(way[spec.inputs[0].name].shape):
                yield {**way, name: Tensor(scale.dtype, (*scale.shape, 1))}


def _dequant_call(x: Shape, groups: int, scheme: str, *more: Any) -> Inputs:
    """Some of the optional tensors are left out, as the extents say."""
    counts = (groups,) if groups else ()
    row, scale = (*counts, x[-1]), (*counts, x[-1] // 2) if scheme == "dynamic" else counts or (1,)
    activation, bias, smooth = (sum(x) % period != 0 for period in (5, 3, 4))
    quantisation = (scale if smooth else None, None) if scheme == "dynamic" else (scale, scale)
    return (
        x,
        row,
        x[:-1] if activation else None,
        row if bias else None,
        *quantisation,
        counts or None,
        ...,
        scheme,
        *more,
    )


# With groups, the kernel of A2 and A3 takes only rows of a multiple of 64.
_DEQUANT_V1 = Calls(
    [((7, 64), 0, "dynamic"), ((3, 5, 138), 0, "static"), ((9, 128), 3, "dynamic")],
    [
        *(((3, 2 * width), 0, "dynamic") for width in (1, 15, 16, 33, 64, 130, 257, 1032)),
        *(((3, 2 * width), 0, "static") for width in (1, 16, 257)),
        *(((131, 64), 17, "dynamic"), ((2, 1, 2, 1, 3, 1, 2, 8), 0, "dynamic")),
    ],
    [((131, 264), 0, "dynamic"), ((7, 3072), 0, "dynamic")],
    [((4099, 2048), 0, "dynamic")],
    [((7, 63), 0, "dynamic"), ((7, 64), 0, "both")],
).each(_dequant_call)
_PLAIN, _CLAMPED = (-1, 0, 7.0, 1.702, 1.0), (-1, 1, 3.0, 1.702, 1.0)
_DEQUANT_V2 = Calls(
    [
        *(((7, 64), 2, "dynamic", 2, "rint", *_PLAIN), ((9, 128), 1, "static", 2, None, *_PLAIN)),
        *(((9, 192), 3, "dynamic", 2, "rint", *_CLAMPED), ((13, 128), 4, "dynamic", 2, "rint", *_PLAIN)),
    ],
    [
        *(((5, width), 1 + width % 3, "dynamic", 2, "rint", *_PLAIN) for width in (64, 128, 256, 320, 2112)),
        *(((5, 34), 0, scheme, 2, "rint", *_PLAIN) for scheme in ("dynamic", "static")),
        *(((3, 4, 66), 0, "dynamic", 2, "rint", *_PLAIN), ((131, 64), 17, "dynamic", 2, "rint", *_PLAIN)),
        ((7, 64), 1, "static", 2, "rint", -1, 1, 7.0, 0.5, -2.0),
        *(((7, 64), 2, "dynamic", *mode, *_PLAIN) for mode in ((34, "round"), (35, "rint"), (36, None), (41, "rint"))),
        *(((7, 64), 2, "dynamic", 40, mode, *_PLAIN) for mode in ("round", "floor", "ceil", "trunc")),
        ((2, 6, 34), 0, "static", 36, "rint", 1, *_PLAIN[1:]),
    ],
    [((131, 320), 8, "dynamic", 2, "rint", *_PLAIN), ((7, 7168), 3, "dynamic", 2, "rint", *_PLAIN)],
    [((4099, 2048), 64, "dynamic", 2, "rint", *_PLAIN)],
    [((7, 64), 2, "dynamic", *mode, *_PLAIN) for mode in ((2, "floor"), (34, "rint"), (29, "rint"))],
).each(_dequant_call)
_DEQUANT_FILLS: dict[int, Callable[..., Array]] = {
    0: sums,
    1: factors(-16, -13),
    2: factors(-1, 1),
    3: lambda filling, *_: sums(filling) / 4,
    4: factors(-4, 0),
    6: token_counts,
}

OPERATORS = (
    Operator(
        ("GeluQuant",),
        _gelu,
        _torch_gelu,
        quantising(_X, _X, _OFFSETS),
        family=Widened(
            "gated",
            _gelu_shapes,
            _GELU._replace(standard=[*_GELU.standard, *_GELU_ALONE]),
            fills={1: factors(1, 6)},
            code=6,
        ),
    ),
    *(
        Operator(
            (name,),
            _swiglu,
            _torch_swiglu,
            quantising(_X, _X, _OFFSETS, _GROUPS, _X, _X, Input(values=(0, 1)), Input(values=(2, 29))),
            family=Widened("gated", _swiglu_shapes, calls, fills={1: factors(0, 4), 3: _swiglu_groups}, code=7),
        )
        for name, calls in (("SwiGluQuant", _SWIGLU.each(_swiglu_call)), ("SwiGluQuantV2", _SWIGLU_V2))
    ),
    *(
        token_by_token(
            Operator(
                (name,),
                _dequant,
                _torch_dequant,
                quantising(*[_X] * 5, _OFFSETS, _GROUPS),
                # Nothing says whether a given scale divides, as in Quantize, or multiplies, as in AscendQuant.
                {"scale-multiplies": lambda *inputs, dtypes: _dequant(*inputs, multiplies=True, dtypes=dtypes)},
                readings=("scale-multiplies",),
                family=_Dequantising("gated", _dequant_shapes, calls, fills=_DEQUANT_FILLS, code=9),
            ),
            0,
            2,
            when=_is_by_token,
        )
        for name, calls in (("DequantSwigluQuant", _DEQUANT_V1), ("DequantSwigluQuantV2", _DEQUANT_V2))
    ),
)
