"""Distances between the rows of matrices."""

from math import inf
from typing import Any

import numpy as np

from aclnn_cts.cases.families.axes import LENGTHS
from aclnn_cts.cases.families.described import Calls, Described, need, stated
from aclnn_cts.cases.families.traits import Input
from aclnn_cts.cases.model.case import Scalar, Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.cases.specs.promotion import broadcast
from aclnn_cts.oracles.operators.answers import Sum, is_whole, summed, with_narrow_steps
from aclnn_cts.oracles.operators.definition import Dtypes, LeftOpen, Operator, Partial, arithmetic, coefficient
from aclnn_cts.oracles.operators.moving.places import in_domain

_ANY, _ORDERS = Input(), coefficient(2, 1, 3, 0.5, 0, inf, -1)
_STEPS = 8  # roundings in a power


def _norms(differences: Array, order: float, compute: str) -> Sum | Partial:
    """Over the last axis. The order 0 counts the elements that differ."""
    sizes, special = np.abs(differences), np.asarray(~np.isfinite(differences).all(-1, keepdims=True))
    if order == inf:
        return Partial(sizes.max(-1, keepdims=True, initial=0), special)
    total = summed(sizes**order if order else np.sign(sizes), (-1,))._replace(open=special)
    total = total._replace(length=total.length + _STEPS, whole=total.whole and order in (0, 1, 2))
    if order == 0:
        return total
    # A difference may be rounded to the compute dtype, which its power multiplies.
    total = total._replace(length=with_narrow_steps(total, order, total.size, compute).length)
    return total if order == 1 else total.followed_by(lambda each: each ** (1 / order))


def _between_shape(a: Tensor, b: Tensor, order: float, mode: int = 2) -> Shape:
    need(order >= 0, "p is negative or NaN")
    need(a.shape[-1] == b.shape[-1], "the rows differ in length")
    need(order != 2 or mode == 2, "compute_mode is not 2 where p is")
    batch = broadcast((a.shape[:-2], b.shape[:-2]))
    need(batch is not None, "the batches do not broadcast")
    return (*(batch or ()), a.shape[-2], b.shape[-2])


def _differences(a: Array, b: Array) -> Array:
    return np.asarray(a[..., :, None, :] - b[..., None, :, :])


def _within_shape(x: Tensor, order: Scalar | float) -> Shape:
    value = order.value if isinstance(order, Scalar) else order
    need(value.real >= 0, "p is negative or NaN")
    stated(not isinstance(value, complex))
    return (x.shape[0] * (x.shape[0] - 1) // 2,)


def _within(x: Array, order: float, *, dtypes: Dtypes) -> Sum | Partial:
    first, second = np.triu_indices(len(x), 1)
    return _norms(x[first] - x[second], order, dtypes.compute)


def _gradient_shape(grad: Tensor, a: Tensor, b: Tensor, distances: Tensor, order: float) -> Shape:
    stated(order >= 0)
    shape = _between_shape(a, b, order)
    need(grad.shape[:-1] == a.shape[:-1] and grad.shape[-1] == shape[-1], "grad does not fit x1 and x2")
    stated(grad.shape == shape)
    return a.shape


def _gradient(grad: Array, a: Array, b: Array, distances: Array, order: float, *, dtypes: Dtypes) -> Sum:
    """The formula takes the distances as they are given."""
    if not 0 < order < inf:
        raise LeftOpen("p is 0 or infinite")
    differences, distances = _differences(a, b), distances[..., None]
    terms = grad[..., None] * np.sign(differences) * (np.abs(differences) / distances) ** (order - 1)
    kinked = (differences == 0) & (order <= 1)
    special = kinked | (distances <= 0) | ~np.isfinite(terms + differences + distances)
    size = np.abs(terms).sum(-2)
    total = Sum(terms.sum(-2), size, b.shape[-2] + _STEPS * (order + 1), open=special.any(-2))
    return with_narrow_steps(total._replace(whole=order == 1 and is_whole(grad)), order + 1, size, dtypes.compute)


def _torch_gradient(t: Any, grad: Any, a: Any, b: Any, distances: Any, order: float) -> Any:
    if not grad.shape == distances.shape == (*a.shape[:-1], b.shape[-2]) or a.shape[-1] != b.shape[-1]:
        raise ValueError("torch would read beyond its inputs")
    b = b.expand(*a.shape[:-2], -1, -1)
    grad, a, b, distances = (each.double().contiguous() for each in (grad, a, b, distances))
    return t.ops.aten._cdist_backward(grad, a, b, order, distances)


_SETS = Calls(
    [((3, 5), (4, 5)), ((2, 17, 33), (2, 5, 33)), ((2, 3, 4, 7), (3, 9, 7))],
    [
        *(((3, length), (2, length)) for length in (1, *LENGTHS)),
        *(((length, 3), (other, 3)) for length, other in ((1, 1), (49, 2), (2, 65), (33, 31))),
        *(((2, 1, 3, 4), (1, 3, 5, 4)), ((0, 3), (4, 3))),
    ],
    [((3, 4099), (2, 4099)), ((131, 3), (259, 3)), ((67, 3, 16), (67, 5, 16))],
    [((257, 128), (259, 128))],
    [((3, 5), (4, 6)), ((2, 3, 5), (3, 4, 5))],
)
_ROWS = Calls(
    [((4, 5),), ((17, 33),), ((9, 3),)],
    [*(((3, length),) for length in (1, *LENGTHS)), ((2, 7),), ((1, 7),), ((49, 2),)],
    [((3, 4099),), ((259, 3),)],
    [((257, 128),)],
)


def _with_gradient(a: Shape, b: Shape) -> tuple[Shape, ...]:
    batch = broadcast((a[:-2], b[:-2])) or a[:-2]
    grad = (*batch, a[-2], b[-2])
    return grad, batch + a[-2:], (1,) * (len(a) - len(b)) + b, grad


OPERATORS = (
    Operator(
        ("Cdist",),
        lambda a, b, order, _, *, dtypes: _norms(_differences(a, b), order, dtypes.compute),
        lambda t, a, b, order, _: t.cdist(a.double(), b.double(), order, "donot_use_mm_for_euclid_dist"),
        arithmetic(_ANY, _ANY, _ORDERS, coefficient(2)),
        family=Described("distance", _between_shape, _SETS),
    ),
    Operator(
        ("CdistBackward",),
        _gradient,
        _torch_gradient,
        arithmetic(_ANY, _ANY, _ANY, Input(domain=(2, 12)), coefficient(2, 1, 3, 1.5, 0.5)),
        family=Described("distance", _gradient_shape, _SETS.each(_with_gradient), fills={3: in_domain}),
    ),
    Operator(
        ("Pdist", "PdistForward"),
        _within,
        lambda t, x, order: t.pdist(x.double().contiguous(), order),
        arithmetic(_ANY, _ORDERS),
        family=Described("distance", _within_shape, _ROWS),
    ),
)
