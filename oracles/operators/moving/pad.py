"""Padding with a constant or with the tensor's own elements, and the gradients of that."""

from functools import partial
from typing import Any, Literal

import numpy as np

from aclnn_cts.cases.families.axes import LENGTHS, RANK_8
from aclnn_cts.cases.families.described import Calls, Described, need, stated
from aclnn_cts.cases.families.traits import Input, Traits
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import NUMPY, Array, Number
from aclnn_cts.oracles.operators.answers import Sum
from aclnn_cts.oracles.operators.definition import Dtypes, Operator, arithmetic, coefficient, torch_gradients
from aclnn_cts.oracles.operators.moving.places import added, filler, numbered

_Mode = Literal["reflect", "edge", "wrap"]
_TORCH_MODES = {"reflect": "reflect", "edge": "replicate", "wrap": "circular"}
_LONGEST_CIRCULAR_ROW = 98176  # bytes
_WIDEST_BFLOAT16_GRADIENT = 7


def _sides(rank: int, padding: Shape) -> list[tuple[int, int]]:
    """For each axis. The padding begins with the last."""
    return [(0, 0)] * (rank - len(padding) // 2) + [*zip(padding[-2::-2], padding[::-2], strict=True)]


def _grown(shape: Shape, padding: Shape) -> Shape:
    return tuple(extent + sum(sides) for extent, sides in zip(shape, _sides(len(shape), padding), strict=True))


def _constant_shape(x: Tensor, padding: Shape, value: object) -> Shape:
    need(len(padding) % 2 == 0 and len(padding) <= 2 * len(x.shape), "pad has no pair for each of some axes")
    shape, sides = _grown(x.shape, padding), _sides(len(x.shape), padding)
    least = [*shape, *(extent + min(pair) for extent, pair in zip(x.shape, sides, strict=True))]
    need(min(least, default=0) >= 0, "pad cuts off more than there is")
    need(0 not in shape or max(padding, default=0) <= 0, "pad adds elements, but the result is empty")
    return shape


def _with_constant(x: Array, padding: Shape, value: Number, *, dtypes: Dtypes) -> Array:
    sides = _sides(x.ndim, padding)
    grown = np.full(_grown(x.shape, tuple(max(side, 0) for side in padding)), filler(value, dtypes.compute), x.dtype)
    grown[tuple(slice(max(low, 0), max(low, 0) + n) for (low, _), n in zip(sides, x.shape, strict=True))] = x
    return np.asarray(
        grown[tuple(slice(max(-low, 0), n + min(high, 0)) for (low, high), n in zip(sides, grown.shape, strict=True))]
    )


_CONSTANT = Calls(
    [((3, 5), (1, 2)), ((3, 67), (2, 0, 1, 1)), ((2, 3, 4, 19), (0, 13, 3, 0, 0, 1))],
    [
        *(((3, 5, 7), pad) for pad in ((0, 0), (-1, -2), (-1, 3, 2, -1), (0, 0, 0, 0, 2, 1), (33, 67), (-7, 0))),
        *(((3, length), (1, 1)) for length in LENGTHS),
        *(((1,), (0, 16)), ((0, 3), (0, 0, 1, 1)), (RANK_8, (1, 0) * 8)),
    ],
    [((70001,), (3, 5)), ((257, 259), (1, 1, 1, 1)), ((4099, 3), (0, 13))],
    [((1025, 2049), (7, 0, 0, 7))],
    [((3, 5), (1,)), ((3, 5), (1,) * 6), ((3, 5), (-6, 0)), ((3, 5), (-3, -3)), ((3, 5), (1, 1, -3, 0))],
)


def _own_shape(mode: _Mode, axes: int, x: Tensor, padding: Shape) -> Shape:
    need(len(padding) == 2 * axes, f"padding does not have {2 * axes} entries")
    need(len(x.shape) - axes in (1, 2), "self does not have one or two axes before those that are padded")
    need(all(x.shape[-axes - 1 :]), "self is empty on an axis other than the batch")
    sides = zip(x.shape, _sides(len(x.shape), padding), strict=True)
    need(all(max(pair) < max(extent, 1) for extent, pair in sides), "a side's padding is not below the extent")
    stated(min(padding) >= 0)
    shape = _grown(x.shape, padding)
    need(mode != "wrap" or shape[-1] * NUMPY[x.dtype].itemsize < _LONGEST_CIRCULAR_ROW, "a row is too long")
    return shape


def _gradient_shape(mode: _Mode, axes: int, grad: Tensor, x: Tensor, padding: Shape) -> Shape:
    need(grad.shape == _own_shape("edge", axes, x, padding), "gradOutput lacks the padded shape")
    limited = axes == 2 and mode != "wrap" and x.dtype == "BFLOAT16"
    need(not limited or max(padding) <= _WIDEST_BFLOAT16_GRADIENT, "in BFLOAT16 a side's padding is above 7")
    return x.shape


def _with_own(mode: _Mode, x: Array, padding: Shape) -> Array:
    return np.pad(x, _sides(x.ndim, padding), mode)


def _own_calls(axes: int) -> Calls:
    def call(leading: Shape, width: int, left: int, right: int) -> tuple[Shape, Shape]:
        return (*leading, *(3, 4)[3 - axes :], width), (left, right, 2, 1, 0, 2)[: 2 * axes]

    # One side alone is too wide, and the opposite one is 0.
    shape = call((2,), 5, 0, 0)[0]
    one_sided = [tuple(shape[-1 - at // 2] * (at == side) for at in range(2 * axes)) for side in range(2 * axes)]
    beyond = [tuple(side and side + 1 for side in padding) for padding in one_sided]
    return Calls(
        [call((2,), 5, 1, 2), call((3,), 67, 7, 0), call((2, 3), 19, 3, 4)],
        [
            *(call((2,), 5, *sides) for sides in ((0, 0), (4, 4), (0, 4))),
            *(call((2,), length, 1, 1) for length in LENGTHS),
            *(call((0, 2), 5, 1, 1), call((1, 1), 2, 1, 1), call((2,), 67, 33, 66), call((49, 2), 16, 1, 1)),
        ],
        [call((2,), 4099, 3, 5), call((67, 33), 5, 2, 2)],
        [call((4, 64), 1025, 1, 1)],
        [*((shape, padding) for padding in (*one_sided, *beyond)), (shape, (1,) * (2 * axes + 1)), call((0,), 5, 1, 1)],
    )


def _padding(name: str, mode: _Mode, axes: int) -> tuple[Operator, Operator]:
    def torch(t: Any, x: Any, padding: Shape) -> Any:
        return t.nn.functional.pad(x, padding, _TORCH_MODES[mode])

    def gradient(grad: Array, x: Array, padding: Shape, *, dtypes: Dtypes) -> Sum:
        return added(np.zeros(x.shape, grad.dtype), _with_own(mode, numbered(x), padding), grad, dtypes.compute)

    calls = _own_calls(axes)
    backward = calls.each(lambda x, padding: (x if len(padding) % 2 else _grown(x, padding), x, padding))
    return (
        Operator(
            (f"{name}Pad{axes}d",),
            partial(_with_own, mode),
            torch,
            family=Described("pad", partial(_own_shape, mode, axes), calls),
        ),
        Operator(
            (f"{name}Pad{axes}dBackward",),
            gradient,
            lambda t, grad, x, padding: torch_gradients(t, lambda x: torch(t, x, padding), grad, x)[0],
            arithmetic(),
            family=Described("pad", partial(_gradient_shape, mode, axes), backward),
        ),
    )


_KINDS: tuple[tuple[str, _Mode, Shape], ...] = (
    ("Reflection", "reflect", (1, 2, 3)),
    ("Replication", "edge", (1, 2, 3)),
    ("Circular", "wrap", (2, 3)),
)
OPERATORS = (
    Operator(
        ("ConstantPadNd",),
        _with_constant,
        "constant_pad_nd",
        Traits((Input(), Input(), coefficient(7))),
        family=Described("pad", _constant_shape, _CONSTANT),
    ),
    *(operator for name, mode, counts in _KINDS for axes in counts for operator in _padding(name, mode, axes)),
)
