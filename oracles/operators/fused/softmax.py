"""Softmax over scaled and masked scores, and the Sinkhorn iteration that normalises both axes."""

from math import inf
from typing import Any

import numpy as np

from aclnn_cts.cases.families.axes import LENGTHS
from aclnn_cts.cases.families.described import Calls, Described, need, stated
from aclnn_cts.cases.families.traits import Input
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.convert import float_limits
from aclnn_cts.cases.model.dtypes import NUMPY, Array
from aclnn_cts.oracles.operators.answers import Sum, summed
from aclnn_cts.oracles.operators.definition import Hazard, LeftOpen, Operator, arithmetic, coefficient, composed
from aclnn_cts.oracles.operators.indexing.lookup import half_true
from aclnn_cts.oracles.operators.moving.places import in_domain

_ANY, _MASK, _SCALES = Input(), Input("mask"), coefficient(0.3, 1, -2)
_STEPS = 8  # roundings in one element's formula
_LONGEST_ROW, _LONGEST_BIASED_BYTES = 4096, 1 << 13
_MOST_COSTS, _MOST_ROUNDS, _USUAL_TOLERANCE, _EPSILON = (10_000, 1024), 100, 1e-4, 1e-8


def _softmax_of(*terms: Array, masked: Array | bool = False) -> Sum:
    """What a score loses to rounding, its power loses in proportion."""
    scores, size = np.where(masked, -inf, sum(terms)), np.asarray(sum(map(np.abs, terms))).max(-1, keepdims=True)
    powers = np.exp(scores - scores.max(-1, keepdims=True))
    values = powers / powers.sum(-1, keepdims=True)
    return Sum(values, values, values.shape[-1] + _STEPS * (1 + size), open=~np.isfinite(values + size))


def _masked_softmax(x: Array, mask: Array, scale: float, triangular: bool) -> Sum:
    """A mask of 1 takes an element out, as the page of the gradient says."""
    return _softmax_of(scale * x, masked=mask != 0)


def _masked_shape(x: Tensor, mask: Tensor, scale: float, triangular: bool) -> Shape:
    need(len(x.shape) == len(mask.shape) == 4, "a tensor does not have four axes")
    need(0 < x.shape[3] <= _LONGEST_ROW, "the last axis is empty or too long")
    need(mask.shape[2:] == x.shape[2:], "mask differs in the last two axes")
    need(all(own in (1, full) for own, full in zip(mask.shape, x.shape, strict=True)), "mask does not broadcast")
    need(not triangular, "fixTriuMask is true")
    return x.shape


def _masked_gradient(grad: Array, y: Array, mask: Array, scale: float, triangular: bool) -> Sum:
    total = summed(grad * y, (-1,))
    values, size = scale * y * (grad - total.values), np.abs(scale * y) * (np.abs(grad) + total.size)
    return Sum(np.where(mask, 0, values), np.where(mask, 0, size), total.length + _STEPS, open=~np.isfinite(size))


@composed
def _torch_masked_gradient(t: Any, grad: Any, y: Any, mask: Any, scale: float, triangular: bool) -> Any:
    return (t._softmax_backward_data(grad.double(), y.double(), -1, t.float64) * scale).masked_fill(mask, 0)


_SCORES = Calls(
    [((2, 3, 4, 32), (2, 1, 4, 32)), ((1, 2, 5, 67), (1, 2, 5, 67)), ((3, 2, 3, 17), (1, 1, 3, 17))],
    [
        *(((2, 2, 2, length), (1, 2, 2, length)) for length in LENGTHS),
        *(((1, 1, 49, 16), (1, 1, 49, 16)), ((7, 7, 1, 9), (7, 1, 1, 9))),
    ],
    [((1, 2, 3, _LONGEST_ROW), (1, 1, 3, _LONGEST_ROW)), ((2, 4, 131, 65), (2, 1, 131, 65))],
    [((2, 4, 513, 513), (2, 1, 513, 513))],
    [((1, 1, 2, _LONGEST_ROW + 1),) * 2, ((2, 3, 4, 32), (2, 2, 4, 32)), ((2, 3, 4, 32), (2, 3, 4, 32), 1.0, True)],
)


def _windows(x: Shape, mask: Shape | None) -> int:
    return x[1] if len(x) == 5 else mask[len(mask) == 5] if mask else 1


def _biased_shape(x: Tensor, mask: Tensor | None, bias: Tensor, scale: float, mode: int) -> Shape:
    need(len(x.shape) in (4, 5), "x has neither four nor five axes")
    heads, rows, windows = x.shape[-3], x.shape[-2:], _windows(x.shape, mask.shape if mask else None)
    need(bias.shape in [(*ones, heads, *rows) for ones in ((), (1,), (1, 1))], "relativePosBias does not fit")
    masks = (windows, *rows), (windows, 1, *rows), (1, windows, 1, *rows)
    need(mask is None or (mask.shape in masks and x.shape[-4] % windows == 0), "attenMask does not fit")
    # A row must fit into a buffer of the chip, and no value of the mode is explained.
    stated(x.size and rows[1] * NUMPY[x.dtype].itemsize <= _LONGEST_BIASED_BYTES and mode == 0)
    return x.shape


def _biased_softmax(x: Array, mask: Array | None, bias: Array, scale: float, mode: int) -> Sum:
    if mask is None:
        return _softmax_of(scale * x, bias.reshape(x.shape[-3:]))
    masks = mask.reshape(-1, 1, *x.shape[-2:])
    masks = masks if x.ndim == 5 else np.tile(masks, (len(x) // len(masks), 1, 1, 1))
    return _softmax_of(scale * x, masks, bias.reshape(x.shape[-3:]))


@composed
def _torch_biased_softmax(t: Any, x: Any, mask: Any, bias: Any, scale: float, mode: int) -> Any:
    scores = x.double() * scale + bias
    if mask is not None:
        mask = mask.reshape(-1, 1, *x.shape[-2:])
        scores = scores.reshape(-1, len(mask), *x.shape[-3:]) + mask
    return scores.softmax(-1).reshape(x.shape)


_WINDOWS = Calls(
    [((4, 3, 5, 16), (2, 5, 16), (3, 5, 16)), ((2, 3, 2, 3, 48), (1, 3, 1, 3, 48), (1, 1, 2, 3, 48))],
    [
        *(((2, 2, 2, length), (2, 1, 2, length), (1, 2, 2, length)) for length in LENGTHS),
        *(((3, 2, 5, 32), None, (2, 5, 32)), ((2, 3, 49, 49), (2, 49, 49), (3, 49, 49))),
    ],
    [((1, 2, 3, 2048), (1, 3, 2048), (2, 3, 2048)), ((67, 3, 9, 16), (67, 9, 16), (3, 9, 16))],
    [((128, 4, 64, 64), (64, 64, 64), (4, 64, 64))],
    [((4, 3, 5, 16), (3, 5, 16), (3, 5, 16)), ((4, 3, 5, 16), (2, 5, 16), (2, 5, 16))],
)


def _plan_shape(cost: Tensor, tolerance: object) -> Shape:
    need(len(cost.shape) == 2, "cost is no matrix")
    need(all(own <= most for own, most in zip(cost.shape, _MOST_COSTS, strict=True)), "cost is too large")
    stated(cost.size)
    return cost.shape


def _plan(cost: Array, tolerance: float | None) -> Sum:
    """Where rounding decides in which round the iteration stops, the result may be that of any such round."""
    if not ((cost >= 0) & (cost <= 1)).all():
        raise LeftOpen("a cost is not from 0 to 1")
    tolerance, length = _USUAL_TOLERANCE if tolerance is None else tolerance, 2 * (sum(cost.shape) + _STEPS)
    rounding = float_limits("FLOAT")[2] / 2
    kernel, columns, plans = np.exp(cost), np.ones(cost.shape[1]), {}
    for _ in range(_MOST_ROUNDS):
        rows = 1 / (len(cost) * ((kernel * columns).sum(1, keepdims=True) + _EPSILON))
        previous, columns = columns, 1 / (len(columns) * ((kernel * rows).sum(0) + _EPSILON))
        error, doubt = np.abs(previous - columns).mean(), length * rounding * columns.mean()
        if error <= tolerance + doubt:
            plans[error] = rows * kernel * columns
        if error <= max(tolerance - doubt, rounding) and tolerance > _STEPS * rounding:
            values = next((plan for own, plan in plans.items() if own <= tolerance))
            spread = np.max([np.abs(plan - values) for plan in plans.values()], 0)
            return Sum(values, values, length + spread / values / rounding)
    raise Hazard("tol is so small that the iteration need not end")


@composed
def _torch_plan(t: Any, cost: Any, tolerance: float | None) -> Any:
    kernel, columns = cost.double().exp(), t.ones(cost.shape[1], dtype=t.float64)
    for _ in range(_MOST_ROUNDS):
        rows = (kernel @ columns + _EPSILON).reciprocal() / len(kernel)
        previous, columns = columns, (rows @ kernel + _EPSILON).reciprocal() / len(columns)
        if t.nn.functional.l1_loss(previous, columns) <= (_USUAL_TOLERANCE if tolerance is None else tolerance):
            break
    return rows.outer(columns) * kernel


_COSTS = Calls(
    [((5, 3),), ((17, 8),), ((3, 67),), ((33, 2),)],
    [*(((4, length),) for length in (1, *LENGTHS)), ((1, 7),), ((49, 4),)],
    [((4099, 2),), ((3, 1024),)],
    [((10_000, 64),)],
    [((3, 1025),), ((10_001, 1),)],
)

OPERATORS = (
    Operator(
        ("ScaledMaskedSoftmax",),
        _masked_softmax,
        composed(lambda t, x, mask, scale, _: (x.double() * scale).masked_fill(mask, -inf).softmax(-1)),
        arithmetic(_ANY, _MASK, _SCALES, coefficient(False)),
        {"mask-multiplies": lambda x, mask, scale, _: _softmax_of(scale * x * mask)},
        readings=("mask-multiplies",),
        family=Described("softmax", _masked_shape, _SCORES, fills={1: half_true}),
    ),
    Operator(
        ("ScaledMaskedSoftmaxBackward",),
        _masked_gradient,
        _torch_masked_gradient,
        arithmetic(_ANY, Input(domain=(0, 1)), _MASK, _SCALES, coefficient(False)),
        family=Described(
            "softmax",
            lambda grad, *rest: _masked_shape(*rest),
            _SCORES.each(lambda x, *rest: (x, x, *rest)),
            fills={2: half_true},
        ),
    ),
    Operator(
        ("MaskedSoftmaxWithRelPosBias",),
        _biased_softmax,
        _torch_biased_softmax,
        arithmetic(_ANY, _ANY, _ANY, _SCALES),
        family=Described("softmax", _biased_shape, _WINDOWS),
    ),
    Operator(
        ("Sinkhorn",),
        _plan,
        _torch_plan,
        arithmetic(Input(domain=(0, 1)), coefficient(_USUAL_TOLERANCE, 0.5, 0.01)),
        family=Described("softmax", _plan_shape, _COSTS, fills={0: in_domain}),
    ),
)
