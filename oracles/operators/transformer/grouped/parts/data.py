"""Operands over their whole range, and scales that bring a product to a telling size."""

from collections.abc import Callable
from functools import partial
from math import frexp, sqrt

import numpy as np

from aclnn_cts.cases.data import noise
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.model.case import Tensor
from aclnn_cts.cases.model.dtypes import INT_RANGE, Array
from aclnn_cts.cases.model.storage import from_words, to_words
from aclnn_cts.oracles.operators.quantised_products.parts.forms import Call
from aclnn_cts.oracles.operators.quantised_products.parts.packing import bits_of, packed, scale_of
from aclnn_cts.oracles.operators.transformer.grouped.parts.shapes import unpacked
from aclnn_cts.oracles.operators.transformer.roles.family import Fill, members

_SMALL_WHOLE = np.array([-3, -2, -1, 1, 2, 3])
# The root mean square of an operand's elements.
_SPREADS, _FLOAT_SPREAD, _WHOLE_SPREAD = {"INT8": 74, "INT4": 4.6, "INT32": 4.6}, 3, 2.2


def _first(c: Call, role: str) -> Tensor:
    first: Tensor = members(getattr(c, role))[0]
    return first


def _operand(role: str, filling: Filling, c: Call) -> Array:
    dtype, whole = _first(c, role).dtype, filling.recipe == "whole"
    if dtype == "INT32":
        nibbles = from_words((filling.chance * 2**32).astype(np.uint32))
        return to_words(_SMALL_WHOLE[nibbles % len(_SMALL_WHOLE)] if whole else nibbles)
    if dtype not in INT_RANGE or whole:
        return filling.ordinary
    low, high = INT_RANGE[dtype]
    return np.asarray(np.floor(filling.chance * (high - low + 1)) + low)


def _typical_sum(c: Call, whole: bool) -> float:
    first, second = (_SPREADS.get(_first(c, role).dtype, _FLOAT_SPREAD) for role in ("x", "weight"))
    return sqrt(unpacked(_first(c, "x"))[-1]) * (_WHOLE_SPREAD**2 if whole else first * second)


def _factors(chance: Array, dtype: str, dyadic: bool, size: float = 1) -> Array:
    """From three binades around `size`."""
    power, fraction = np.divmod(chance * 3, 1)
    scale = np.ldexp(
        1.0 if dyadic or dtype == "FLOAT8_E8M0" else 1 + fraction, power.astype(np.int32) + frexp(size)[1] - 2
    )
    return packed(bits_of(scale)) if dtype in ("UINT64", "INT64") else np.asarray(scale)


def _scale(role: str, typical: float, filling: Filling, c: Call) -> Array:
    whole = filling.recipe == "whole"
    size = (2 if c.act else typical) / _typical_sum(c, whole) if typical else 1
    return _factors(filling.chance, _first(c, role).dtype, whole, min(size, 1))


def _bias(filling: Filling, c: Call) -> Array:
    if _first(c, "bias").dtype != "INT32":
        return filling.ordinary
    return np.asarray(np.rint((2 * filling.chance - 1) * _typical_sum(c, filling.recipe == "whole")))


def fills(typical: float) -> dict[str, Fill]:
    """For results of about this size, or of 2 before an activation."""
    sizes = {"scale": typical, "w_scale": typical, "x_scale": 0, "smooth": 0}
    scales: dict[str, Fill] = {role: partial(_scale, role, size) for role, size in sizes.items()}
    return {"x": partial(_operand, "x"), "weight": partial(_operand, "weight"), "bias": _bias, **scales}


def is_split(c: Call) -> bool:
    return _first(c, "x").dtype == "INT8" and _first(c, "weight").dtype in ("INT4", "INT32")


def make_split(c: Call, seed: int, keep: Callable[[str, Array], Array]) -> None:
    """Where INT8 meets INT4, the bias must be 8 times the sum of the scaled weights."""
    if not is_split(c) or len(members(c.weight)) > 1:
        return
    weight, scale = _first(c, "weight"), _first(c, "scale")
    experts, k, n = unpacked(weight)
    nibbles = np.resize((noise.random_bits(65521, seed) >> np.uint64(60)).astype(np.int8) - 8, (experts, k, n))
    held = keep("weight", to_words(nibbles) if weight.dtype == "INT32" else nibbles)
    nibbles = from_words(held) if weight.dtype == "INT32" else held.astype(np.int8)
    chance = noise.unit(scale.size, seed + 1)
    scales = np.asarray(scale_of(keep("scale", _factors(chance, scale.dtype, False, 4 / _typical_sum(c, False)))))
    scales = scales.astype(np.float64).reshape(experts, -1, n)
    keep("bias", 8 * (nibbles.reshape(experts, scales.shape[1], -1, n).sum(2) * scales).sum(1))
