"""Operators that say whether tensors are equal."""

from collections.abc import Callable
from typing import Any

import numpy as np

from aclnn_cts.cases.data.noise import unit
from aclnn_cts.cases.families.axes import LENGTHS, RANK_8
from aclnn_cts.cases.families.described import Calls, Described
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.families.traits import Traits
from aclnn_cts.cases.model.case import Scalar, Tensor
from aclnn_cts.cases.model.convert import convert
from aclnn_cts.cases.model.dtypes import Array, Number
from aclnn_cts.oracles.operators.definition import Dtypes, LeftOpen, Operator, coefficient, composed

_DIFFERENT = 503


def _common(filling: Filling, *tensors: Tensor) -> Array:
    """Numbers that both tensors get, and that each of their dtypes holds."""
    values = np.floor(unit(filling.chance.size, 0) * 100).reshape(filling.chance.shape) + 1
    return np.asarray(values % 2 if any(tensor.dtype == "BOOL" for tensor in tensors) else values)


def _at_most_one_bit_off(filling: Filling, x: Tensor, other: Tensor) -> Array:
    """Half are equal. The others differ in one element, most often the last, and there most often in the last bit."""
    values = np.array(convert(_common(filling, x, other), other.dtype))
    if values.size:
        differs, place, bit = (filling.chance.flat[0] * 256**digit % 1 for digit in range(3))
        bits = values.reshape(-1).view(f"u{values.itemsize}")
        shift = 0 if other.dtype == "BOOL" else int(max(2 * bit - 1, 0) * 8 * values.itemsize)
        bits[min(int(2 * place * bits.size), bits.size - 1)] ^= bits.dtype.type(int(differs < 0.5) << shift)
    return values


def _status(x: Array, other: Array) -> Array:
    """The page does not say whether it compares numbers or bits."""
    by_number, by_bits = np.array_equal(x, other), x.tobytes() == other.tobytes()
    if by_number != by_bits:
        raise LeftOpen("the tensors are equal as numbers or as bits, but not as both")
    return np.array(0 if by_number else _DIFFERENT)


def _matches(element: Number, x: Array, unique: bool, invert: bool, *, dtypes: Dtypes) -> Array:
    return np.asarray((convert(x, dtypes.compute) == convert(np.array(element), dtypes.compute)) != invert)


@composed
def _torch_matches(t: Any, element: Any, x: Any, unique: bool, invert: bool) -> Any:
    """torch's own isin gives one answer for the whole tensor."""
    return x.ne(element) if invert else x.eq(element)


def _some_equal(filling: Filling, element: Scalar, x: Tensor, *_: bool) -> Array:
    return np.where(filling.chance < 0.4, convert(np.array(element.value), x.dtype), filling.ordinary)


_TENSORS = Calls(
    [((3, 5),), ((67,),), ((2, 3, 4, 19),), ((257,),)],
    [*(((length,),) for length in (1, *LENGTHS)), ((),), ((0, 3),), (RANK_8,)],
    [((70001,),), ((257, 259),)],
    [((1025, 2049),)],
)
_PAIRS = _TENSORS.each(lambda x: (x, x))
_NEARLY_EQUAL: dict[int, Callable[..., Array]] = {0: _common, 1: _at_most_one_bit_off}

OPERATORS = (
    Operator(
        ("Equal",),
        lambda x, other: np.array(np.array_equal(x, other)),
        lambda t, x, other: t.tensor(t.equal(*(each.to(t.promote_types(x.dtype, other.dtype)) for each in (x, other)))),
        Traits(result="bool"),
        family=Described(
            "reduction",
            lambda x, other: (1,),
            _PAIRS._replace(standard=[*_PAIRS.standard, ((3, 5), (5, 3)), ((15,), (1, 15)), ((0, 3), (0, 2))]),
            (0, 1),
            _NEARLY_EQUAL,
        ),
    ),
    Operator(
        ("PrecisionCompare",),
        _status,
        composed(lambda t, x, other: t.tensor(0 if t.equal(x, other) else _DIFFERENT)),
        family=Described("reduction", lambda x, other: (), _PAIRS, (), _NEARLY_EQUAL),
    ),
    Operator(
        ("IsInScalarTensor",),
        _matches,
        _torch_matches,
        Traits((coefficient(3, 1),), "bool"),
        family=Described(
            "search",
            lambda element, x, *_: x.shape,
            Calls([((),), *_TENSORS.smoke[:2]], [((0, 3),), (RANK_8,)]).each(lambda x: (..., x)),
            (1, 0),
            {1: _some_equal},
        ),
    ),
)
