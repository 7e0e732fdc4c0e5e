"""Bitwise and logical operators."""

from collections.abc import Callable
from typing import Any

import numpy as np

from aclnn_cts.cases.families.traits import Input, Traits
from aclnn_cts.cases.model.dtypes import NUMPY, Array
from aclnn_cts.oracles.operators.definition import Dtypes, LeftOpen, Operator, Partial

_MASKS = Traits((Input("mask"), Input("mask")), "bool")
_BITS = Traits((Input(), Input(values=(0x55, 1, 0, -1, -86, 255, 2**24 + 1, 2**53 + 1))))
_SHIFT = Traits((Input(), Input(points=(8, 16, 32, 64), values=(3, 1, 0, 7, 15, 31, 63), integers="shift")))


def _whole(x: Array) -> Array:
    if x.dtype.kind not in "iub":
        raise LeftOpen("an operand is no integer")
    return x


def _on_integers(function: Callable[..., Array]) -> Callable[..., Array]:
    return lambda *operands: function(*map(_whole, operands))


def _shift(function: Callable[..., Array], x: Array, count: Array, dtypes: Dtypes) -> Partial:
    width = 8 * min(x.itemsize, NUMPY[dtypes.inputs[0] or dtypes.compute].itemsize)
    beyond = (_whole(count) < 0) | (count >= width)
    return Partial(function(_whole(x), np.where(beyond, np.zeros_like(count), count)), open=beyond)


def _left_shift(x: Array, count: Array, *, dtypes: Dtypes) -> Partial:
    return _shift(np.left_shift, x, count, dtypes)


def _right_shift(x: Array, count: Array, *, dtypes: Dtypes) -> Partial:
    return _shift(np.right_shift, x, np.maximum(count, np.zeros_like(count)), dtypes)


def _gcd(a: Array, b: Array) -> Partial:
    sizes = [np.where(_whole(x) < 0, -x.astype(np.uint64), x.astype(np.uint64)) for x in (a, b)]
    divisor = np.gcd(*sizes).astype(a.dtype)
    # The type's minimum has a divisor that the type cannot hold.
    return Partial(divisor, open=divisor < 0)


def _torch_logical(name: str) -> Callable[..., Any]:
    """torch would first narrow an operand of rank 0 to the other's dtype, in which it may become 0."""

    def call(t: Any, a: Any, b: Any, out: Any) -> Any:
        if a.dtype != b.dtype:
            a, b = (x if x.dim() else x.bool() for x in (a, b))
        return getattr(t, f"logical_{name}")(a, b, out=out)

    return call


OPERATORS = (
    Operator(("BitwiseNot",), _on_integers(np.invert), "bitwise_not"),
    Operator(
        ("BitwiseAndScalar", "BitwiseAndTensor", "BitwiseAndTensorOut"),
        _on_integers(np.bitwise_and),
        "bitwise_and",
        _BITS,
    ),
    Operator(("BitwiseOrScalar", "BitwiseOrTensor"), _on_integers(np.bitwise_or), "bitwise_or", _BITS),
    Operator(("BitwiseXorScalar", "BitwiseXorTensor"), _on_integers(np.bitwise_xor), "bitwise_xor", _BITS),
    Operator(("LeftShift", "LeftShifts"), _left_shift, "bitwise_left_shift", _SHIFT),
    Operator(("RightShift",), _right_shift, "bitwise_right_shift", _SHIFT),
    Operator(("Gcd",), _gcd, "gcd"),
    Operator(("LogicalNot",), np.logical_not, "logical_not", Traits((Input("mask"),), "bool")),
    Operator(("LogicalAnd",), np.logical_and, _torch_logical("and"), _MASKS),
    Operator(("LogicalOr",), np.logical_or, _torch_logical("or"), _MASKS),
    Operator(("LogicalXor",), np.logical_xor, _torch_logical("xor"), _MASKS),
)
