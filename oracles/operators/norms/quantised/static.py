"""Norms that are quantised with scales which the caller gives."""

from typing import Any

from aclnn_cts.cases.families.described import Calls, axis_of, need
from aclnn_cts.cases.families.traits import Input
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.along_axes.normalise import rms_norm
from aclnn_cts.oracles.operators.definition import Dtypes, Operator, coefficient, composed
from aclnn_cts.oracles.operators.large import token_by_token
from aclnn_cts.oracles.operators.norms.parts import EPSILON, MOSTLY, POSITIVE, X, last_axis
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
    torch_layer_normed,
    torch_rms_normed,
    torch_scaled,
    weighted_axes,
)
from aclnn_cts.oracles.operators.norms.rows import (
    leading_axes,
    rms_gradient_shapes,
    rms_gradients,
    torch_rms_gradients,
)
from aclnn_cts.oracles.operators.quantised.parts.family import quantising
from aclnn_cts.oracles.operators.quantised.parts.in_torch import torch_quantised
from aclnn_cts.oracles.operators.quantised.parts.inexact import from_sum
from aclnn_cts.oracles.operators.quantised.parts.rounding import quantised

_AXIS = coefficient(-1)


def _need_scalars(*tensors: Tensor | None) -> None:
    need(all(each is None or each.shape == (1,) for each in tensors), "a scale or an offset is not of one element")


def _rms_shape(x: Tensor, gamma: Tensor, beta: Tensor, scale: Tensor, offset: Tensor | None, *_: Any) -> Shape:
    need_row(x, gamma, beta)
    _need_scalars(scale, offset)
    return x.shape


def _rms_v3_shapes(x: Tensor, gamma: Tensor, scale: Tensor, offset: Any, beta: Any, *_: Any) -> tuple[Shape, Shape]:
    need_row(x, gamma, beta)
    need(scale.shape in ((1,), x.shape[-1:]), "scale has neither one element nor one for each of a row")
    return x.shape, (*x.shape[:-1], 1)


def _rms(x: Array, gamma: Array, scale: Array, offset: Any, beta: Any, *rest: Any, dtypes: Dtypes) -> tuple[Any, Any]:
    epsilon, divides, wants_rstd = rest
    y, rstd = rms_normed(x, gamma, beta, epsilon, dtypes.compute)
    return quantised(scaled(y, scale, offset, divides), dtypes.output), rstd if wants_rstd else None


@composed
def _torch_rms(t: Any, x: Any, gamma: Any, scale: Any, offset: Any, beta: Any, *rest: Any, dtypes: Any) -> Any:
    y, rstd = torch_rms_normed(t, x, gamma, beta, rest[0])
    return torch_quantised(t, torch_scaled(y, scale, offset, rest[1]), dtypes[-2]), rstd


def _as_v3(x: Any, gamma: Any, beta: Any, scale: Any, offset: Any, epsilon: float) -> tuple[Any, ...]:
    return x, gamma, scale, offset, beta, epsilon, True, False


def _layer_shapes(x: Tensor, *rest: Any) -> tuple[Shape, Shape]:
    return _rms_shape(x, *rest), x.shape[:-1]


def _layer(x: Array, gamma: Array, beta: Array, scale: Array, offset: Any, *rest: Any, dtypes: Dtypes) -> Any:
    """The formula does not say how its quotient becomes whole, so either neighbour is right."""
    y = layer_normed(x, gamma, beta, rest[1], dtypes.compute)
    return quantised(scaled(y, scale, offset, True), "INT8", "hybrid"), None


@composed
def _torch_layer(t: Any, x: Any, gamma: Any, beta: Any, scale: Any, offset: Any, mode: int, epsilon: float) -> Any:
    y = torch_layer_normed(t, x, gamma, beta, epsilon)
    return torch_quantised(t, torch_scaled(y, scale, offset, True), "INT8"), None


def _added_shapes(a: Tensor, b: Tensor, gamma: Tensor, scale: Tensor, *rest: Any) -> tuple[Shape, ...]:
    leading_axes(a, gamma)
    axis_of(rest[-3], len(a.shape))
    by_column = (*[1] * (len(scale.shape) - 1), gamma.shape[-1])
    need(scale.shape in (gamma.shape, by_column), "scales1 is shaped like neither gamma nor its last axis")
    return a.shape, a.shape, a.shape


def _added_v2_shapes(a: Tensor, b: Tensor, gamma: Tensor, scale: Tensor, *rest: Any) -> tuple[Shape | None, ...]:
    """With one scale for all and without beta, the norm takes the place of the sum."""
    if scale.shape == gamma.shape or scale.shape != (1,):
        need(scale.shape == gamma.shape, "scales1 has neither one element nor the shape of gamma")
        return *_added_shapes(a, b, gamma, scale, *rest), None
    need_row(a, gamma)
    axis_of(rest[-3], len(a.shape))
    return a.shape, a.shape, *((None, a.shape) if rest[3] is None else (a.shape, None))


def _added(a: Array, b: Array, gamma: Array, *rest: Any, rounds: bool = False, dtypes: Dtypes) -> tuple[Any, ...]:
    scales, offsets, betas, (epsilon, divides), x = (
        rest[:2],
        rest[2:4],
        rest[4:-3],
        rest[-2:],
        seen(a + b, rounds, dtypes),
    )
    y, _ = rms_normed(x, gamma, betas[0] if betas else None, epsilon, dtypes.compute)
    both = (
        None if scale is None else quantised(scaled(y, scale, offset, divides), dtypes.output)
        for scale, offset in zip(scales, offsets, strict=True)
    )
    return *both, a + b, *(rms_norm(weighted_axes(x, gamma), x, as_row(gamma)[0], epsilon)[0] for _ in betas)


@composed
def _torch_added(t: Any, a: Any, b: Any, gamma: Any, *rest: Any, dtypes: Any) -> Any:
    (first, second, *offsets), betas, (epsilon, divides) = rest[:4], rest[4:-3], rest[-2:]
    norm, _ = torch_rms_normed(t, a.float() + b, gamma, None, epsilon)
    y, output = sum((beta for beta in betas if beta is not None), norm), dtypes[3 + len(rest)]
    one = torch_quantised(t, torch_scaled(y, first, offsets[0], divides), output)
    other = None if second is None else torch_quantised(t, torch_scaled(y, second, offsets[1], divides), output)
    return one, other, a + b, *[norm] * len(betas)


def _added_call(x: Shape) -> tuple[Any, ...]:
    """The second scale and the offsets take turns in being left out."""
    row, turn = x[-1:], x[-1] % 3
    return x, x, row, row, row if turn else None, None if turn == 2 else row, row if turn == 1 else None


_ADDED = ROWS.each(_added_call)
_ADDED = _ADDED._replace(
    standard=[*_ADDED.standard, (*[(3, 4, 32)] * 2, *[(4, 32)] * 5), (*[(3, 4, 32)] * 2, (4, 32), *[(1, 32)] * 4)]
)
_ADDED_V2 = _ADDED.each(lambda a, b, gamma, *rest: (a, b, gamma, *rest, gamma if len(a) == 2 else None))
_ADDED_V2 = _ADDED_V2._replace(
    standard=[
        *_ADDED_V2.standard,
        *(
            (x, x, gamma, (1,), None, (1,), None, beta, ..., ..., True)
            for x, gamma in (((5, 67), (67,)), ((2, 3, 128), (1, 128)))
            for beta in (gamma, None)
        ),
    ]
)


def _gradient_shapes(grad: Tensor, x: Tensor, rstd: Tensor, gamma: Tensor, *rest: Any) -> tuple[Shape, Shape]:
    _need_scalars(*rest[:2])
    return rms_gradient_shapes(grad, x, rstd, gamma)


def _gradients(*inputs: Any, dtypes: Dtypes) -> tuple[Any, Any]:
    (by_x, by_gamma), (scale, offset, _, divides) = rms_gradients(*inputs[:4]), inputs[4:]
    return quantised(scaled(from_sum(by_x).perhaps_in(dtypes.compute), scale, offset, divides), dtypes.output), by_gamma


@composed
def _torch_gradients(t: Any, *inputs: Any, dtypes: Any) -> Any:
    (by_x, by_gamma), (scale, offset, _, divides) = torch_rms_gradients(t, *inputs[:4]), inputs[4:]
    return torch_quantised(t, torch_scaled(by_x, scale, offset, divides), dtypes[-2]), by_gamma


def _with_sum(name: str, shapes: Any, calls: Calls, betas: int) -> Operator:
    fills = dict.fromkeys((3, 4), scale_fill(-1))
    operator = Operator(
        (name,),
        _added,
        _torch_added,
        quantising(X, X, X, SCALE, SCALE, X, X, *[X] * betas, _AXIS, EPSILON, MOSTLY),
        family=QuantisingNorm("norm", shapes, calls, (0, 1), fills, narrow=(0, 1), over=last_axis),
    )
    return token_by_token(of_a_sum(operator), 0, 1)


OPERATORS = (
    token_by_token(
        Operator(
            ("RmsNormQuant",),
            lambda *inputs, dtypes: _rms(*_as_v3(*inputs), dtypes=dtypes)[0],
            composed(lambda t, *inputs, dtypes: _torch_rms(t, *_as_v3(*inputs), dtypes=(*dtypes, None))[0]),
            quantising(X, X, X, SCALE, X, EPSILON),
            family=QuantisingNorm(
                "norm",
                _rms_shape,
                ROWS.each(lambda x: (x, *[(1, x[-1])[len(x) % 2 :]] * 2, (1,), (1,))),
                over=last_axis,
            ),
        ),
        0,
    ),
    token_by_token(
        Operator(
            ("RmsNormQuantV3",),
            _rms,
            _torch_rms,
            quantising(X, X, SCALE, X, X, EPSILON, MOSTLY, MOSTLY),
            family=QuantisingNorm(
                "norm",
                _rms_v3_shapes,
                ROWS.each(lambda x: (x, x[-1:], *[x[-1:] if x[-1] % 16 else (1,)] * 2, None if x[-1] % 2 else x[-1:])),
                fills={2: scale_fill(-2)},
                over=last_axis,
                written_if={"rstd": "outputRstd"},
            ),
        ),
        0,
    ),
    Operator(
        ("LayerNormQuant",),
        _layer,
        _torch_layer,
        quantising(X, X, X, SCALE, X, coefficient(0, 1), EPSILON),
        family=QuantisingNorm(
            "norm",
            _layer_shapes,
            ROWS.each(lambda x: (x, (1, x[-1]), (1, x[-1]), (1,), None if x[-1] % 2 else (1,))),
            over=last_axis,
        ),
    ),
    _with_sum("AddRmsNormQuant", _added_shapes, _ADDED, 0),
    _with_sum("AddRmsNormQuantV2", _added_v2_shapes, _ADDED_V2, 1),
    Operator(
        ("RmsNormGradQuant",),
        _gradients,
        _torch_gradients,
        quantising(X, X, POSITIVE, X, SCALE, X, Input(texts=("static", "dynamic")), MOSTLY),
        family=QuantisingNorm(
            "norm",
            _gradient_shapes,
            ROWS.each(lambda x: (x, x, x[:-1], x[-1:], (1,), None if x[-1] % 2 else (1,))),
            fills={4: scale_fill(-1)},
        ),
    ),
)
