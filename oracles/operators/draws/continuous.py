"""Uniform, normal and exponential draws, and the random slope of RRelu."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import need, stated
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.model.case import Scalar, Shape, Tensor
from aclnn_cts.cases.model.convert import float_limits
from aclnn_cts.cases.model.dtypes import INT_RANGE, Array
from aclnn_cts.oracles.operators.answers import Between, Sum, Together, confirm, with_narrow_steps
from aclnn_cts.oracles.operators.definition import Dtypes, LeftOpen, Operator
from aclnn_cts.oracles.operators.draws.laws import EXPONENTIAL, NORMAL, UNIFORM, Law, unit_roundoff
from aclnn_cts.oracles.operators.draws.streams import (
    DRAWING,
    EVERYDAY,
    Drawn,
    DrawnIntoOutput,
    chances,
    first_shape,
    of_all_sizes,
    seeded,
    unlike_any_draw,
)


def _uniform(x: Array, low: float, high: float, *seeding: Any, dtypes: Dtypes) -> Together:
    return Law(UNIFORM, low, high - low, dtypes.output).drawn(x.shape, seeding)


def _uniform_shape(x: Tensor, low: float, high: float, *seeding: object) -> Shape:
    least, most = INT_RANGE.get(x.dtype) or (-float_limits(x.dtype)[3], float_limits(x.dtype)[3])
    need(not low > high, "from is above to")
    need(least <= low and high <= most, "from or to is beyond the dtype")
    stated(high - low <= most)
    return x.shape


def _in_place(t: Any, x: Any, draw: Callable[[Any], Any]) -> Any:
    """torch draws no integers from these distributions."""
    return draw(x) if x.is_floating_point() else draw(t.empty(x.shape, dtype=t.float64)).floor()


def _normal(shape: Shape, mean: Any, std: Any, *seeding: Any, dtypes: Dtypes) -> Together | Array:
    if dtypes.output != "BOOL":
        return Law(NORMAL, mean, std, dtypes.output).drawn(shape, seeding)
    if not abs(mean) - NORMAL.high * std >= 1:
        raise LeftOpen("a draw near 0 becomes a BOOL")
    return np.ones(shape, bool)


def _normal_of_tensors(mean: Any, std: Any, *seeding: Any, dtypes: Dtypes) -> Together | Array:
    return _normal(np.broadcast(mean, std).shape, mean, std, *seeding, dtypes=dtypes)


def _torch_normal_into(t: Any, mean: Any, std: float, *seeding: Any, out_shape: Shape) -> Any:
    if isinstance(mean, float):
        return seeded(t, seeding).normal(mean, std, out_shape, dtype=t.float64)
    return seeded(t, seeding).normal(mean.expand(out_shape), std)


def _torch_normal_of_tensors(t: Any, mean: Any, std: Any, *seeding: Any) -> Any:
    return seeded(t, seeding).normal(*((mean, std) if isinstance(mean, float) else t.broadcast_tensors(mean, std)))


def _deviations(filling: Filling, *inputs: object) -> Array:
    return np.asarray(0.25 + 3 * filling.chance**2)


def _shape_of_output(out: Tensor, mean: Tensor | float, std: float, *seeding: object) -> Shape:
    stated(std >= 0 and np.broadcast_shapes(getattr(mean, "shape", ()), out.shape) == out.shape)
    return out.shape


def _exponential_shape(x: Tensor, count: int, rate: float, *seeding: object) -> Shape:
    stated(count == x.size and rate > 0)
    return x.shape


def _slopes(in_place: bool) -> Callable[..., Any]:
    """The noise is the first output, but in place the second."""

    def order(first: Any, second: Any) -> tuple[Any, Any]:
        return (second, first) if in_place else (first, second)

    def reference(x: Array, lower: float, upper: float, training: bool, *seeding: Any, dtypes: Dtypes) -> Any:
        law, sloped = Law(UNIFORM, lower, upper - lower, dtypes.compute), x <= 0
        if not np.isfinite(x).all():
            raise LeftOpen("self is not finite")
        if not training:  # the page does not say which slope it is then
            spare = 4 * unit_roundoff(dtypes.compute) * max(abs(lower), abs(upper))
            slopes = ((lower + upper) / 2, upper + spare, lower - spare)
            return order(None, Between(*(np.where(sloped, x * slope, x) for slope in slopes)))

        def given(*outputs: Array) -> tuple[object, ...]:
            noise = order(*outputs)[0]
            confirm(noise[~sloped] == 1, "the noise is not 1 where self is positive")
            law.confirm(noise[sloped])
            size = np.abs(x * noise)
            return order(None, with_narrow_steps(Sum(x * noise, size, 1), 2, size, dtypes.compute))

        noise = np.where(sloped, law.sample(chances(x.shape, seeding)), 1)
        return Together(order(noise, x * noise), given, law.varies(x[sloped].shape))

    return reference


def _torch_slopes(t: Any, x: Any, lower: float, upper: float, training: bool, *seeding: Any) -> tuple[Any, Any]:
    noise = t.zeros(x.shape)
    return noise, seeded(t, seeding).ops.aten.rrelu_with_noise(x.float().contiguous(), noise, lower, upper, training)


def _slope_shapes(x: Tensor, lower: Scalar, upper: Scalar, *others: object) -> tuple[Shape, Shape]:
    stated(lower.value.real <= upper.value.real)
    return x.shape, x.shape


# The usual parameters suit every dtype, down to INT8 and UINT8.
_UNIFORMS = of_all_sizes((2.0, 102.0), [(0.0, 1.0), (-50.0, 50.0), (2.5, 4.25), (3.0, 3.0)], [(2.0, 1.0)])
_NORMALS = of_all_sizes((60.0, 5.0), [(0.0, 1.0), (0.0, 0.02), (-7.5, 3.0), (3.0, 0.0)], [(0.0, -1.0)])
_SHAPES = of_all_sizes((), [()])
_MEANS = _SHAPES.each(lambda shape: (shape, shape, 1.5))
_PAIRS = _SHAPES.each(lambda shape: (shape, shape))
_BROADCASTS = [(EVERYDAY, EVERYDAY[1:]), ((33, 1), (1, 67)), ((), EVERYDAY), (EVERYDAY, ())]
_RATES = of_all_sizes((1.0,), [(0.25,), (40.0,)], [(0.0,), (-1.0,)])
_SLOPES = Drawn(
    "random",
    _slope_shapes,
    of_all_sizes((0.125, 0.375, True), [(0.125, 0.375, False), (0.0, 1.0, True), (0.25, 0.25, True)]),
)
_FILLS = {0: unlike_any_draw}

OPERATORS = (
    Operator(
        ("InplaceUniform", "InplaceUniformTensor"),
        _uniform,
        lambda t, x, low, high, *seeding: _in_place(seeded(t, seeding), x, lambda each: each.uniform_(low, high)),
        DRAWING,
        family=Drawn("random", _uniform_shape, _UNIFORMS, fills=_FILLS),
        depth="properties",
    ),
    Operator(
        ("InplaceNormal", "InplaceNormalTensor"),
        lambda x, *others, dtypes: _normal(x.shape, *others, dtypes=dtypes),
        lambda t, x, mean, std, *seeding: _in_place(seeded(t, seeding), x, lambda each: each.normal_(mean, std)),
        DRAWING,
        family=Drawn("random", first_shape, _NORMALS, fills=_FILLS),
        depth="properties",
    ),
    *(
        Operator(
            (name,),
            _normal,
            _torch_normal_into,
            DRAWING,
            family=DrawnIntoOutput("random", _shape_of_output, calls, ()),
            depth="properties",
        )
        for name, calls in (
            ("NormalFloatFloat", _NORMALS),
            ("NormalTensorFloat", _MEANS._replace(standard=[*_MEANS.standard, (EVERYDAY, EVERYDAY[1:], 0.25)])),
        )
    ),
    *(
        Operator(
            (name,),
            _normal_of_tensors,
            _torch_normal_of_tensors,
            DRAWING,
            family=Drawn("random", shapes, calls, (1,), {1: _deviations}),
            depth="properties",
        )
        for name, shapes, calls in (
            ("NormalFloatTensor", lambda mean, std, *_: std.shape, _SHAPES.each(lambda shape: (-1.5, shape))),
            (
                "NormalTensorTensor",
                lambda mean, std, *_: np.broadcast_shapes(mean.shape, std.shape),
                _PAIRS._replace(standard=[*_PAIRS.standard, *_BROADCASTS], wrong=[((3, 5), (4,))]),
            ),
        )
    ),
    Operator(
        ("SimThreadExponential",),
        lambda x, count, rate, *seeding, dtypes: Law(EXPONENTIAL, 0, 1 / rate, dtypes.output).drawn(x.shape, seeding),
        lambda t, x, count, rate, *seeding: _in_place(seeded(t, seeding), x, lambda each: each.exponential_(rate)),
        DRAWING,
        family=Drawn(
            "random", _exponential_shape, _RATES.each(lambda shape, rate: (shape, prod(shape), rate)), fills=_FILLS
        ),
        depth="properties",
    ),
    Operator(("RReluWithNoise",), _slopes(False), _torch_slopes, DRAWING, family=_SLOPES, depth="properties"),
    Operator(
        ("InplaceRReluWithNoise",),
        _slopes(True),
        lambda t, *inputs: _torch_slopes(t, *inputs)[::-1],
        DRAWING,
        family=_SLOPES,
        depth="properties",
    ),
)
