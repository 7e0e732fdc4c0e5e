"""Quantisation with scales that the caller gives."""

from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import Calls, Inputs, axis_of, modelled, need, stated, with_extent
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.families.traits import Input
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.convert import convert
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import AnyOf, Between
from aclnn_cts.oracles.operators.definition import (
    Dtypes,
    Operator,
    Partial,
    composed,
)
from aclnn_cts.oracles.operators.large import token_by_token
from aclnn_cts.oracles.operators.quantised.parts.family import Widened, in_turn, quantising
from aclnn_cts.oracles.operators.quantised.parts.groups import (
    factors,
    group_of_each,
    token_ends,
)
from aclnn_cts.oracles.operators.quantised.parts.in_torch import (
    torch_by_token,
    torch_counts,
    torch_quantised,
    torch_rounded,
)
from aclnn_cts.oracles.operators.quantised.parts.inexact import exactly
from aclnn_cts.oracles.operators.quantised.parts.rounding import (
    MODES,
    quantised,
    rounded,
)

_X, _OFFSETS = Input(), Input(domain=(-4, 4))
_SHAPES = Calls(
    [((5, 24),), ((3, 2, 136),), ((2, 3, 4, 8),)],
    [
        *(((3, width),) for width in (1, 2, 15, 16, 33, 127, 128, 130, 257, 1032)),
        *((shape,) for shape in ((40,), (1, 8), (67, 8), (0, 8), (2, 1, 2, 1, 3, 1, 2, 8))),
    ],
    [((131, 264),), ((3, 20488),)],
    [((4099, 1032),)],
)


def _along(scale: Array | None, axis: int, rank: int) -> Array | None:
    return None if scale is None else scale.reshape(-1, *(1,) * (rank - 1 - axis % rank))


def _torch_along(scale: Any, axis: int, x: Any) -> Any:
    return 0 if scale is None else scale.float().reshape(*(1,) * (x.dim() - 1), -1).movedim(-1, axis)


def _ascend_shape(
    x: Tensor, scale: Tensor, offset: Tensor | None, root: bool, mode: str, code: int, dim: int = -1
) -> Shape:
    rank, axis = len(x.shape), axis_of(dim, len(x.shape))
    need(axis >= rank - 2, "axis is not one of the last two")
    fitting = [shape for size in (1, x.shape[axis]) for shape in ((size,), with_extent((1,) * rank, axis, size))]
    need(scale.shape in fitting, "scale does not have one value, or one for each place on the axis")
    modelled(x.format != "FRACTAL_NZ", "x in FRACTAL_NZ")
    return x.shape


def _ascend(
    x: Array, scale: Array, offset: Array | None, root: bool, mode: str, code: int, axis: int = -1, *, dtypes: Dtypes
) -> Between | AnyOf:
    factor = _along(scale, axis, x.ndim)
    y = exactly(x, dtypes.compute) * factor * (factor if root else None) + _along(offset, axis, x.ndim)
    return quantised(y, dtypes.output, MODES[mode])


@composed
def _torch_ascend(
    t: Any, x: Any, scale: Any, offset: Any, root: bool, mode: str, code: int, axis: int = -1, *, dtypes: Any
) -> Any:
    factor = _torch_along(scale, axis, x) ** (1 + root)
    return torch_quantised(t, x.float() * factor + _torch_along(offset, axis, x), dtypes[-1], mode)


def _ascend_scales(filling: Filling, x: Tensor, scale: Tensor, offset: Tensor | None, root: bool, *_: object) -> Array:
    """Most results lie in range, and some saturate."""
    return factors(-1, 3 if root else 6)(filling)


def _on_last_axis(x: Shape) -> Inputs:
    scale = (x[-1:], (1,), (*(1,) * (len(x) - 1), x[-1]))[(sum(x) + 1) % 3]
    return x, scale, scale if sum(x) % 4 else None, ..., ..., ..., -1


_LAST = _SHAPES.each(_on_last_axis)
_ASCEND = _LAST._replace(
    standard=[
        *_LAST.standard,
        ((2, 17, 24), (17,), (17,), ..., ..., ..., -2),
        ((2, 131, 8), (1, 131, 1), None, ..., ..., ..., 1),
        ((5, 24), (24,), (24,), False, "hybrid", 34, 1),
    ],
    wrong=[
        ((5, 24), (5,), None, False, "round", 2, -1),
        ((5, 24), (24,), None, False, "rint", 2, -1),
        ((5, 24), (24,), None, False, "round", 1, -1),
        ((5, 12), (12,), None, False, "round", 3, -1),
        ((5, 3, 24), (1,), None, False, "round", 2, 0),
    ],
)


def _ascend_operator(name: str, calls: Calls, *codes: int) -> Operator:
    modes = Input(texts=("round", "floor", "ceil", "trunc"))
    operator = Operator(
        (name,),
        _ascend,
        _torch_ascend,
        quantising(_X, _X, _OFFSETS, _X, modes, Input(values=codes)),
        family=Widened("quantise", _ascend_shape, calls, fills={1: _ascend_scales}, code=5),
    )
    return token_by_token(operator, 0, when=lambda x, *rest: rest[5:] in ((), (-1,), (x.ndim - 1,)))


def _quantize_shape(x: Tensor, scales: Tensor, zeros: Tensor | None, dtype: str, dim: int) -> Shape:
    need(zeros is None or zeros.size == scales.size, "scales and zeroPoints differ in size")
    if scales.size == 1:
        stated(-len(x.shape) <= dim < len(x.shape))  # it is unused here, yet the error list refuses it
    need(scales.size in (1, x.shape[axis_of(dim, len(x.shape))]), "scales does not fit the axis")
    return x.shape


def _quantize(x: Array, scales: Array, zeros: Array | None, dtype: str, axis: int, *, dtypes: Dtypes) -> Between:
    y = exactly(x, dtypes.compute) / _along(scales, axis, x.ndim) + _along(zeros, axis, x.ndim)
    return rounded(y, dtypes.output)


@composed
def _torch_quantize(t: Any, x: Any, scales: Any, zeros: Any, dtype: Any, axis: int, *, dtypes: Any) -> Any:
    return torch_rounded(t, x.float() / _torch_along(scales, axis, x) + _torch_along(zeros, axis, x), dtypes[-1])


def _on_any_axis(x: Shape) -> Inputs:
    axis = (-1, 0, len(x) - 1, len(x) // 2)[(sum(x) + 3) % 4]
    scales = (x[axis] if sum(x) % 5 else 1,)
    return x, scales, scales if sum(x) % 3 else None, ..., axis


def _grouped_shape(x: Tensor, scale: Tensor, ends: Tensor, offset: Tensor | None, code: int) -> Shape:
    need(scale.shape == (*ends.shape, x.shape[1]) and ends.size, "scale does not have a row of x for each group")
    need(offset is None or offset.size == 1, "the offset is not one number")
    return x.shape


def _grouped(x: Array, scale: Array, ends: Array, offset: Array | None, code: int, *, dtypes: Dtypes) -> Any:
    return quantised(exactly(x) * scale[group_of_each(ends, len(x))] + offset, dtypes.output)


@composed
def _torch_grouped(t: Any, x: Any, scale: Any, ends: Any, offset: Any, code: int, *, dtypes: Any) -> Any:
    scaled = x.float() * torch_by_token(t, scale, torch_counts(t, ends), x)
    return torch_quantised(t, scaled + _torch_along(offset, -1, x), dtypes[-1])


_GROUPED = Calls(
    [((9, 24), 3, (1,)), ((67, 136), 5, None), ((4, 8), 1, ())],
    [
        *(((7, width), 2, (1,)) for width in (1, 2, 15, 16, 33, 130, 257)),
        *(((1, 8), 4, None), ((0, 8), 2, None), ((300, 16), 129, (1,))),
    ],
    [((131, 264), 8, (1,)), ((5, 12296), 3, None)],
    [((4099, 1032), 64, (1,))],
).each(lambda x, groups, offset: (x, (groups, x[1]), (groups,), offset))


def _with_peak_shapes(x: Tensor, scale: Tensor, *_: object) -> tuple[Shape, Shape]:
    need(scale.shape == (1,), "scale is not one number")
    return x.shape, (1,)


def _with_peak(x: Array, scale: Array, mode: str, code: int, *, dtypes: Dtypes) -> tuple[Any, Partial]:
    peak = np.abs(x).max(initial=-1)
    y = quantised(exactly(x) * scale, dtypes.output, MODES[mode])
    return y, Partial(peak, ~(peak >= 0), exact=True)


@composed
def _torch_with_peak(t: Any, x: Any, scale: Any, mode: str, code: int, *, dtypes: Any) -> Any:
    peak = t.linalg.vector_norm(x.float(), float("inf")) if x.numel() else t.zeros(1)
    return torch_quantised(t, x.float() * scale, dtypes[-2], mode), peak


def _one_peak(filling: Filling, *_: object) -> Array:
    """One element stands out, and is negative: at the very end, or anywhere."""
    x, chance = convert(filling.ordinary, "DOUBLE").copy(), filling.chance
    if x.size:
        x.flat[-1 if chance.flat[0] < 0.5 else chance.argmax()] = -6 - chance.flat[0]
    return x


OPERATORS = (
    _ascend_operator("AscendQuant", _ASCEND._replace(standard=_LAST.standard, wrong=_ASCEND.wrong[:-1]), 2, 3, 29),
    _ascend_operator("AscendQuantV3", _ASCEND, 2, 3, 29, 34, 35, 36),
    token_by_token(
        Operator(
            ("Quantize",),
            _quantize,
            _torch_quantize,
            quantising(_X, _X, _OFFSETS),
            family=Widened(
                "quantise",
                _quantize_shape,
                _SHAPES.each(_on_any_axis)._replace(wrong=[((5, 24), (24,), None, ..., axis) for axis in (0, 2)]),
                fills={1: factors(-6, 1)},
                narrow=(),
            ),
        ),
        0,
        when=lambda x, *rest: rest[-1] in (-1, x.ndim - 1),
    ),
    Operator(
        ("GroupQuant",),
        _grouped,
        _torch_grouped,
        quantising(_X, _X, Input("index"), _OFFSETS, Input(values=(2, 3, 29))),
        family=Widened(
            "quantise",
            _grouped_shape,
            _GROUPED._replace(wrong=[((9, 24), (0, 24), (0,), None), ((9, 12), (3, 12), (3,), None, 3)]),
            fills={1: factors(-1, 6), 2: token_ends},
            code=4,
        ),
    ),
    Operator(
        ("QuantMax",),
        _with_peak,
        _torch_with_peak,
        quantising(),
        family=Widened(
            "quantise",
            _with_peak_shapes,
            in_turn(
                _SHAPES.each(lambda x: (x, (1,))),
                [("rint", 36), ("rint", 35), ("round", 34), ("hybrid", 34)],
                [("round", 36), ("rint", 34), ("rint", 2)],
            ),
            fills={0: _one_peak, 1: factors(0, 6)},
            code=3,
        ),
    ),
)
