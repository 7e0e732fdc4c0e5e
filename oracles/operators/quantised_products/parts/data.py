"""Data for quantised products: operands over their whole range, and scales that bring the result to a telling size."""

from math import frexp, sqrt

import numpy as np

from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.model.convert import convert
from aclnn_cts.cases.model.dtypes import INT_RANGE, Array
from aclnn_cts.cases.model.ids import LARGE
from aclnn_cts.cases.model.storage import from_words, to_words
from aclnn_cts.oracles.operators.quantised_products.parts.forms import Call
from aclnn_cts.oracles.operators.quantised_products.parts.packing import bits_of, packed

SMALL_WHOLE = np.array([-3, -2, -1, 1, 2, 3])
_WHOLE_FLOAT4 = np.array([-3, -4, -6, 2, 4, 5])  # the same numbers in FLOAT4_E2M1, read as INT4
# The root mean square of an operand's elements.
_SPREADS, _FLOAT_SPREAD, _WHOLE_SPREAD = {"INT8": 74, "INT4": 4.6, "INT32": 4.6}, 3, 2.2


def _cancelling(weights: Array, c: Call) -> Array:
    """Neighbours along k cancel, so that the yOffset which the page prescribes is 0."""
    along = np.clip(weights, -7, 7) if c.transpose2 else np.clip(weights, -7, 7).T
    along[..., 1::2] = -along[..., ::2]
    return along if c.transpose2 else along.T


def _float_words(filling: Filling) -> Array:
    """Every pattern of bits but those of NaN and Inf, which lose the last bit of their exponent."""
    words = (filling.chance * 2**32).astype(np.uint32)
    if filling.recipe == "whole":
        words = to_words(_WHOLE_FLOAT4[from_words(words) % len(_WHOLE_FLOAT4)]).view(np.uint32)
    return np.asarray(np.where(np.isfinite(words.view(np.float32)), words, words ^ np.uint32(1 << 23)).view(np.float32))


def _operand(role: str, filling: Filling, c: Call) -> Array:
    dtype, whole = getattr(c, role).dtype, filling.recipe == "whole"
    if dtype == "FLOAT":
        return _float_words(filling)
    if dtype == "INT32":
        nibbles = from_words((filling.chance * 2**32).astype(np.uint32))
        nibbles = SMALL_WHOLE[nibbles % len(SMALL_WHOLE)] if whole else nibbles
        return to_words(_cancelling(nibbles, c) if c.x1.dtype == "INT8" else nibbles)
    if dtype not in INT_RANGE or whole:
        return filling.ordinary
    low, high = INT_RANGE[dtype]
    return np.asarray(np.floor(filling.chance * (high - low + 1)) + low)


def _typical_sum(filling: Filling, c: Call) -> float:
    first, second = (_SPREADS.get(each.dtype, _FLOAT_SPREAD) for each in (c.x1, c.x2))
    if c.stride is not None:  # a convolution
        length = c.x2.size // c.x2.shape[0]
    else:
        length = c.x1.shape[-2 if c.transpose1 else -1] * (8 if c.x1.dtype == "INT32" else 1)
    return sqrt(length) * (_WHOLE_SPREAD**2 if filling.recipe == "whole" else first * second)


def _offsets(shape: tuple[int, ...]) -> Array:
    """They follow from their places, so that a packed scale can hold the same."""
    return np.asarray(np.arange(np.prod(shape, dtype=int)).reshape(shape) * 7 % 23 - 11)


def _scale(role: str, filling: Filling, c: Call, typical: float) -> Array:
    dtype = getattr(c, role).dtype
    # Weights that are scaled for a product in 8 bits stay exact, and leave the size of the result to yScale.
    in_8_bits = c.y_scale is not None and c.x1.dtype.startswith("FLOAT8")
    sets_size = dtype != "FLOAT8_E8M0" and role == ("y_scale" if in_8_bits else "scale2")
    power, fraction = np.divmod(filling.chance * 3, 1)
    power += min(frexp(typical / _typical_sum(filling, c))[1] - 3, -1) if sets_size else -1
    dyadic = filling.recipe == "whole" or dtype == "FLOAT8_E8M0" or (in_8_bits and not sets_size)
    scale = np.ldexp(1.0 if dyadic else 1 + fraction, power.astype(np.int32))
    if dtype not in ("UINT64", "INT64"):
        return np.asarray(scale)
    offset = c.y_offset if role == "y_scale" else c.offset2 if c.y_scale is None else None
    with_offset = c.out.dtype == "INT8" and offset is not None
    return packed(bits_of(scale), _offsets(scale.shape) if with_offset else None)


def values_for(role: str, filling: Filling, c: Call, typical: float) -> Array:
    dtype = getattr(c, role).dtype
    if filling.recipe == LARGE:  # the tolerance of a long sum of rounded terms would hide much
        filling = filling._replace(recipe="whole", ordinary=np.rint(convert(filling.ordinary, "FLOAT")))
    if role in ("x1", "x2"):
        return _operand(role, filling, c)
    if role == "scale1" and c.mode is not None:  # by which x1 is divided, to fill the range of INT8 and a little more
        return np.asarray((1 + filling.chance) / 32)
    if "scale" in role:
        return _scale(role, filling, c, typical)
    if role in ("offset2", "y_offset") and dtype == "FLOAT":
        return _offsets(filling.chance.shape) * int(c.out.dtype == "INT8")
    if role == "bias" and dtype == "INT32":
        return np.asarray(np.rint((2 * filling.chance - 1) * _typical_sum(filling, c)))
    return np.zeros(filling.chance.shape) if role == "private" else filling.ordinary
