"""Norms that are quantised with a scale for each row, which they work out themselves."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

from aclnn_cts.cases.families.described import Calls, modelled, need
from aclnn_cts.cases.families.family import Args, Shapes
from aclnn_cts.cases.families.traits import Input
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.cases.specs.spec import Spec
from aclnn_cts.oracles.operators.along_axes.normalise import layer_norm
from aclnn_cts.oracles.operators.answers import Sum
from aclnn_cts.oracles.operators.definition import Dtypes, Formula, Operator, composed
from aclnn_cts.oracles.operators.large import token_by_token
from aclnn_cts.oracles.operators.norms.adaptive import SEQUENCES, adaptive_shapes, by_batch, torch_adaptive_norm
from aclnn_cts.oracles.operators.norms.parts import EPSILON, MOSTLY, X, last_axis
from aclnn_cts.oracles.operators.norms.quantised.parts import (
    ROWS,
    SCALE,
    QuantisingNorm,
    as_row,
    layer_normed,
    need_row,
    of_a_sum,
    rms_normed,
    scale_fill,
    scaled,
    seen,
    stepwise,
    torch_layer_normed,
    torch_rms_normed,
    torch_scaled,
    weighted_axes,
)
from aclnn_cts.oracles.operators.norms.rows import leading_axes
from aclnn_cts.oracles.operators.quantised.parts.family import quantising
from aclnn_cts.oracles.operators.quantised.parts.in_torch import torch_quantised, torch_symmetric
from aclnn_cts.oracles.operators.quantised.parts.inexact import exactly
from aclnn_cts.oracles.operators.quantised.parts.rounding import quantised
from aclnn_cts.oracles.operators.quantised.parts.scales import symmetric


def _written(smooth: Sequence[Any], mask: Sequence[bool] | None) -> Sequence[bool]:
    return (True, smooth[1] is not None) if mask is None else mask


def _rms_inputs(rest: Sequence[Any]) -> Sequence[Any]:
    """beta, epsilon and outputMask, of which the first version has only epsilon."""
    return rest if len(rest) > 1 else (None, *rest, None)


def _rms_shapes(a: Tensor, b: Tensor, gamma: Tensor, *rest: Any) -> tuple[Shape, ...]:
    need_row(a, gamma)
    second = _written(rest[:2], _rms_inputs(rest[2:])[2])[1]
    return a.shape, a.shape if second else (1,), a.shape, a.shape[:-1], a.shape[:-1]


@dataclass(frozen=True, eq=False)
class _Flattening(QuantisingNorm):
    """The quantised outputs and their scales may have one axis for all rows, and the examples keep the last axis."""

    def output_shapes(self, spec: Spec, args: Args) -> Sequence[Shapes]:
        shapes, (*leading, width) = list(super().output_shapes(spec, args)), args[spec.inputs[0].name].shape
        rows, scales = [(prod(leading), width)], [(prod(leading),), (*leading, 1)]
        also_allowed: list[Sequence[Shape]] = [rows, rows, [], scales, scales]
        for position, others in enumerate(also_allowed):
            output = args[spec.outputs[position].name]
            if output is not None and output.shape in others and shapes[position] != (1,) * (position == 1):
                same_axes = output.shape == (*leading, 1) or prod(leading) == max(leading, default=1)
                modelled(same_axes, "outputs with one axis for the rows of several")
                shapes[position] = output.shape
        return shapes


def _rms(floats_reach: float) -> Formula:
    def formula(a: Array, b: Array, gamma: Array, *rest: Any, rounds: bool = False, dtypes: Dtypes) -> tuple[Any, ...]:
        beta, epsilon, mask = _rms_inputs(rest[2:])
        y, _ = rms_normed(seen(a + b, rounds, dtypes), gamma, beta, epsilon, dtypes.compute)
        (first, first_scale), (second, second_scale) = (
            symmetric(y * smooth, output, largest=floats_reach * ("FLOAT" in output))[:2] if wanted else (None, None)
            for smooth, wanted, output in zip(rest, _written(rest[:2], mask), map(str, dtypes.outputs), strict=False)
        )
        return first, second, a + b, first_scale, second_scale

    return formula


def _torch_dynamic(t: Any, y: Any, smooth: Any, output: str) -> tuple[Any, Any]:
    return torch_symmetric(t, y if smooth is None else y * smooth, output)


@composed
def _torch_rms(t: Any, a: Any, b: Any, gamma: Any, *rest: Any, dtypes: Any) -> Any:
    beta, epsilon, mask = rest[2:] if len(rest) > 3 else (None, rest[2], None)
    y, _ = torch_rms_normed(t, a.float() + b, gamma, beta, epsilon)
    first, second = _torch_dynamic(t, y, rest[0], dtypes[-5]), (None, None)
    if mask[1] if mask else rest[1] is not None:
        second = _torch_dynamic(t, y, rest[1], dtypes[-4])
    return first[0], second[0], a + b, first[1], second[1]


def _smoothing(x: Shape) -> tuple[Shape | None, ...]:
    return [(None, None), (x[-1:], x[-1:]), (x[-1:], None)][x[-1] % 3]


_MATRICES = ROWS.each(lambda x: (x,) if len(x) > 1 else None)
_RMS = _MATRICES.each(lambda x: (x, x, x[-1:], *_smoothing(x)))
_RMS_V2 = _RMS.each(lambda *call: (*call, None if len(call[0]) == 3 else call[2], ..., None))
_RMS_V2 = _RMS_V2._replace(
    standard=[
        *_RMS_V2.standard,
        *(
            ((5, 66), (5, 66), (66,), *smooth, (66,), ..., mask)
            for *smooth, mask in (
                (None, None, (True, True)),
                (None, (66,), (False, True)),
                ((66,), None, (True, False)),
            )
        ),
    ]
)


def _layer_shapes(a: Tensor, b: Tensor, gamma: Tensor, beta: Tensor, bias: Any, *rest: Any) -> tuple[Shape, ...]:
    leading_axes(a, gamma)
    need(bias is None or bias.shape in (gamma.shape, a.shape), "the bias is shaped like neither gamma nor x1")
    need(rest[4] in ("static", "dynamic"), "quantMode is not listed")
    return a.shape, a.shape, a.shape, a.shape[:-1], a.shape[:-1]


def _layer_v2_shapes(a: Tensor, b: Tensor, gamma: Tensor, beta: Tensor, bias: Any, *rest: Any) -> tuple[Shape, ...]:
    """gamma may also be a matrix of one row, and one scale may serve all."""
    need(rest[0] is None or rest[0].shape in (gamma.shape, (1,)), "a scale has neither one element nor gamma's shape")
    row = Tensor(gamma.dtype, gamma.shape[1:]) if gamma.shape == (1, *a.shape[-1:]) else gamma
    shapes = _layer_shapes(a, b, row, beta, row if bias and bias.shape == gamma.shape else bias, *rest)
    return a.shape, *shapes


def _layer(a: Array, b: Array, gamma: Array, beta: Array, *rest: Any, rounds: bool = False, dtypes: Dtypes) -> Any:
    bias, scales, offsets, (mode, epsilon, wants_sum, divides) = rest[0], rest[1:3], rest[3:5], rest[5:]
    total = exactly(a) + b + (bias if bias is None or bias.shape == a.shape else as_row(bias)[0])
    x = seen(total.values, rounds, dtypes)
    y = layer_normed(x, gamma, beta, epsilon, dtypes.compute)

    def path(scale: Any, offset: Any) -> tuple[Any, Sum | None]:
        if mode == "static":
            return quantised(scaled(y, scale, offset, divides), "INT8"), None
        return symmetric(y * as_row(scale)[0], "INT8")[:2]

    first, second = path(scales[0], offsets[0]), (None, None) if scales[1] is None else path(scales[1], offsets[1])
    weight, shift = as_row(gamma, beta)
    norms = [layer_norm(weighted_axes(x, gamma), x, weight, shift, epsilon)[0] for _ in dtypes.outputs[5:]]
    return first[0], second[0], total.answer() if wants_sum else None, *norms, first[1], second[1]


def _torch_layer(has_norm: bool) -> Formula:
    @composed
    def formula(t: Any, a: Any, b: Any, gamma: Any, beta: Any, bias: Any, *rest: Any) -> Any:
        (mode, epsilon, _, divides), x = rest[4:], a.float() + b + (0 if bias is None else bias)
        y = torch_layer_normed(t, x, gamma, beta, epsilon)
        first, second = (
            _torch_dynamic(t, y, scale, "INT8")
            if mode == "dynamic"
            else (None if scale is None else torch_quantised(t, torch_scaled(y, scale, offset, divides), "INT8"), None)
            for scale, offset in (rest[0:3:2], rest[1:4:2])
        )
        return first[0], second[0], x, *[y] * has_norm, first[1], second[1]

    return formula


def _layer_call(x: Shape) -> tuple[Any, ...]:
    """The modes, the bias and the optional scales and offsets take turns."""
    row, dynamic = x[-1:], len(x) > 1 and x[-1] in (17, 64, 66, 128, 258, 5120)
    scales = _smoothing(x) if dynamic else (row, row if x[-1] % 3 == 1 else None)
    offsets = (None, None) if dynamic or x[-1] % 2 else scales
    return x, x, row, row, (row, None, x)[(sum(x) + 2) % 3], *scales, *offsets, "dynamic" if dynamic else "static"


def _per_tensor_call(x: Shape) -> tuple[Any, ...]:
    offset = None if x[-1] % 2 else (1,)
    return x, x, (1, x[-1]), (1, x[-1]), x if x[-1] % 3 else None, (1,), None, offset, None, "static"


_LAYER = ROWS.each(_layer_call)
_PER_TENSOR = _MATRICES.each(_per_tensor_call)
_LAYER_V2 = _PER_TENSOR._replace(standard=[*_PER_TENSOR.standard, *_LAYER.smoke, *_LAYER.standard[2:5]])


def _with_layer_norm(name: str, shapes: Any, calls: Calls, has_norm: bool) -> Operator:
    """Before 950, the second version takes neither flag."""
    flag, dynamic = X if has_norm else MOSTLY, "quantMode == 'dynamic'"
    written_if = {"outScales1Out": dynamic, "outScales2Out": f"{dynamic} and not null(scales2Optional)"}
    fills = dict.fromkeys((5, 6), scale_fill(-1))
    return of_a_sum(
        Operator(
            (name,),
            _layer,
            _torch_layer(has_norm),
            quantising(*[X] * 5, SCALE, SCALE, X, X, X, EPSILON, flag, flag),
            family=QuantisingNorm("norm", shapes, calls, (0, 1), fills, over=last_axis, written_if=written_if),
        )
    )


def _with_rms_norm(name: str, calls: Calls, betas: int) -> Operator:
    operator = Operator(
        (name,),
        _rms(0),
        _torch_rms,
        quantising(*[X] * (5 + betas), EPSILON),
        # The formulas have the largest INT8, and do not say whether a float of 8 bits has its own in that place.
        {"floats-to-127": _rms(127)},
        readings=("floats-to-127",),
        family=_Flattening("norm", _rms_shapes, calls, (0, 1), over=last_axis),
    )
    return token_by_token(of_a_sum(operator), 0, 1)


def _adaptive_shapes(x: Tensor, *rest: Any) -> tuple[Shape | None, ...]:
    adaptive_shapes(x, *rest[:5])
    return x.shape, x.shape[:-1], None


def _adaptive(x: Array, *rest: Any, dtypes: Dtypes) -> tuple[Any, ...]:
    (scale, shift), (weight, bias, smooth, epsilon, _) = by_batch(x, *rest[:2]), rest[2:]
    normed = stepwise(layer_norm(last_axis(x.ndim), x, None, None, epsilon)[0], weight, bias, dtypes.compute)
    y = (normed * (exactly(scale) + 1) + shift).perhaps_in(dtypes.compute)
    return *symmetric(y * smooth, dtypes.output)[:2], None


@composed
def _torch_adaptive(t: Any, *inputs: Any, dtypes: Any) -> Any:
    return *_torch_dynamic(t, torch_adaptive_norm(t, *inputs[:5], inputs[6])[0], inputs[5], dtypes[-3]), None


OPERATORS = (
    _with_rms_norm("AddRmsNormDynamicQuant", _RMS, 0),
    _with_rms_norm("AddRmsNormDynamicQuantV2", _RMS_V2, 1),
    _with_layer_norm("AddLayerNormQuant", _layer_shapes, _LAYER, False),
    _with_layer_norm("AddLayerNormQuantV2", _layer_v2_shapes, _LAYER_V2, True),
    Operator(
        ("AdaLayerNormQuant",),
        _adaptive,
        _torch_adaptive,
        quantising(*[X] * 6, EPSILON, Input(texts=("dynamic", "static"))),
        family=QuantisingNorm(
            "norm",
            _adaptive_shapes,
            SEQUENCES.each(lambda x, *rest: (x, *rest, x[-1:] if x[-1] % 2 else None)),
            over=last_axis,
        ),
    ),
)
