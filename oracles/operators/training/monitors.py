"""Operators that watch a training run: the scale of its loss, and the checks for silent faults."""

from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import Calls, need, stated
from aclnn_cts.cases.families.described_outputs import WithCounts
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.families.traits import Input
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.convert import float_limits
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.definition import (
    Dtypes,
    Hazard,
    LeftOpen,
    Operator,
    Partial,
    arithmetic,
    coefficient,
    composed,
    rounding,
)
from aclnn_cts.oracles.operators.training.state import WEIGHTS, bounded_fills

_ANY, _ONE = Input(), (1,)
_FEATURE, _STEP = Input(domain=(0.5, 8)), Input(domain=(1, 6))
_FAULT, _WARNING, _MODES = coefficient(1e6), coefficient(1e4), coefficient(1, 2)


def _rescaled(scale: Array, streak: Array, found: Array, *rest: Any, dtypes: Dtypes) -> tuple[Array, Array]:
    growth, backoff, interval = rest
    if found.item():
        return scale * backoff, np.zeros(1, np.int64)
    if streak.item() + 1 != interval:
        return scale, streak + 1
    return np.where(np.isfinite(rounding(dtypes.compute)(scale * growth)), scale * growth, scale), np.zeros(1, np.int64)


def _torch_rescaled(t: Any, scale: Any, streak: Any, found: Any, *rest: Any) -> Any:
    """torch's own takes FLOAT alone, in which a narrower scale would not overflow."""
    wide, streak = scale.float().clone(), streak.clone()
    t._amp_update_scale_(wide, streak, found.float(), *rest)
    return t.where(wide.to(scale.dtype).isfinite(), wide, scale), streak


def _scale(filling: Filling, scale: Tensor, *_: object) -> Array:
    """A quarter cannot grow any more."""
    return np.where(
        filling.chance < 0.25, 2.0 ** (np.frexp(float_limits(scale.dtype)[3])[1] - 1), 1024 * filling.chance
    )


def _streak(filling: Filling, *inputs: Any) -> Array:
    """Most are at the end of the interval."""
    return np.asarray(np.floor(np.minimum(3 * filling.chance, 1) * (inputs[-1] - 1)))


def _found(filling: Filling, *_: object) -> Array:
    return np.select([filling.chance < 0.15, filling.chance < 0.3], [1, -0.5])


def _scale_shapes(*inputs: Any) -> tuple[Shape, Shape]:
    stated(all(each.shape == _ONE for each in inputs[:3]))  # the page's own rule has a status of its own
    return _ONE, _ONE


def _kept(values: Array) -> Partial:
    return Partial(values, exact=True)


def _checked(value: Array, grad: Array, history: Array, step: Array, *rest: Any) -> tuple[Any, ...]:
    """The page defines neither a jump nor the codes of the result, and a fault may stop the card."""
    earliest, _, _, warning, _, mode = rest
    if not (abs(value) <= warning and step.item() < earliest):
        raise Hazard("the value may count as a fault")
    if step.item() < 1 or mode not in (1, 2):
        raise LeftOpen("there is no history yet, or the mode may only print")
    renewed = np.array([value, min(history[1], value), max(history[2], value)])
    return _kept(grad), _kept(renewed), step + 1, None


@composed
def _torch_checked(t: Any, value: Any, grad: Any, history: Any, step: Any, *rest: Any) -> Any:
    value = value.float().reshape(())
    return grad, t.stack([value, history[1].minimum(value), history[2].maximum(value)]), step + 1, None


def _check_shapes(value: Tensor, grad: Tensor, history: Tensor, step: Tensor, *_: Any) -> tuple[Shape, ...]:
    need(history.shape == (3,), "sfdaRef does not have three elements")
    stated(step.shape == _ONE and grad.size)
    return grad.shape, history.shape, _ONE, _ONE


def _averaged(value: Array, top: Array, average: Array, grad: Array, step: Array, *rest: Any) -> tuple[Any, ...]:
    """The page does not say how the average is renewed. No threshold is below that of the first step."""
    *_, warning, _, mode = rest
    if not (abs(value.item()) <= average.item() * warning and step.item() >= 0):
        raise Hazard("the value may count as a fault")
    if mode not in (1, 2):
        raise LeftOpen("the mode may only print")
    return None, _kept(grad), step + 1, None


def _average_shapes(value: Tensor, top: Tensor, average: Tensor, grad: Tensor, step: Tensor, *rest: Any) -> Any:
    extents, strides, offset, fault, warning, beta, _ = rest
    need(step.shape == _ONE, "stepRef is not one number")
    need(fault > warning and 0 < beta < 1, "a threshold or beta1 is out of range")
    stated(value.shape == top.shape == average.shape == _ONE and grad.size)
    stated(extents == grad.shape and len(strides) == len(extents) and len(offset) == 1)
    return _ONE, grad.shape, _ONE, _ONE


def _dense_view(shape: Shape) -> tuple[Shape, ...]:
    return shape, tuple(int(np.prod(shape[axis + 1 :])) for axis in range(len(shape))), (0,)


_GRADIENTS = WEIGHTS._replace(standard=WEIGHTS.standard[::4], nightly=())
_CHECK = arithmetic(
    _FEATURE, _ANY, _ANY, _STEP, coefficient(7), _FAULT, coefficient(1e5), _WARNING, coefficient(5e3), _MODES
)
_AVERAGE = arithmetic(*[_FEATURE] * 3, _ANY, _STEP, *[_ANY] * 3, _FAULT, _WARNING, coefficient(0.99), _MODES)

OPERATORS = (
    Operator(
        ("AmpUpdateScale",),
        _rescaled,
        _torch_rescaled,
        arithmetic(_ANY, _ANY, _ANY, coefficient(2, 3.5), coefficient(0.5, 0.3)),
        family=WithCounts(
            "monitor",
            _scale_shapes,
            Calls([(1,), (3,), (2000,)], [(2,), (17,), (2**16,), (2**31 - 1,)], wrong=[(0,), (2**31,)]).each(
                lambda interval: (_ONE, _ONE, _ONE, ..., ..., interval)
            ),
            fills={0: _scale, 1: _streak, 2: _found},
        ),
    ),
    Operator(
        ("SilentCheck",),
        _checked,
        _torch_checked,
        _CHECK,
        family=WithCounts(
            "monitor",
            _check_shapes,
            _GRADIENTS.each(lambda grad: ((), grad, (3,), _ONE)),
            promoted=(0, 1, 2),
            fills=bounded_fills(_CHECK) | {2: lambda to, *_: np.array([3, 2, 5]) + to.chance},
        ),
    ),
    Operator(
        ("SilentCheckV2",),
        _averaged,
        composed(lambda t, value, top, average, grad, step, *rest: (None, grad, step + 1, None)),
        _AVERAGE,
        family=WithCounts(
            "monitor",
            _average_shapes,
            _GRADIENTS.each(lambda grad: (_ONE, _ONE, _ONE, grad, _ONE, *_dense_view(grad))),
            promoted=(0, 3),
            fills=bounded_fills(_AVERAGE),
        ),
    ),
)
