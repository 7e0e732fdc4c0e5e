"""TransQuantParam: a scale and an offset are packed into 64 bits."""

from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import Calls, Described, need
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.families.traits import Input, Traits
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.definition import Operator, Partial, coefficient, composed
from aclnn_cts.oracles.operators.quantised_products.parts.packing import DROPPED_BITS, bits_of, packed

_HALF = 1 << DROPPED_BITS - 1


def _shape(scale: Tensor, offset: Tensor | None, mode: int = 0) -> Shape:
    need(mode in (0, 1), "roundMode is neither 0 nor 1")
    if offset is None:
        return scale.shape
    need(all(each.shape[:-1] in ((), (1,)) for each in (scale, offset)), "scale or offset has more than one row")
    spreads = len(scale.shape) == 1 and scale.size == 1
    need(offset.size in (1, scale.size) or spreads, "offset is neither one number nor as long as scale")
    return (offset.size,) if spreads else scale.shape


def _packed(scale: Array, offset: Array | None, mode: int = 0) -> Partial:
    """The page does not say where either rounding takes a tie, and forbids NaN and Inf."""
    bits, offsets = bits_of(scale), np.zeros(1) if offset is None else offset.reshape(-1)
    ties = (np.abs(offsets % 1) == 0.5) | (bool(mode) & (bits % (2 * _HALF) == _HALF))
    values = packed(bits + mode * _HALF, np.rint(np.nan_to_num(offsets)))
    return Partial(values, ties | ~np.isfinite(scale) | ~np.isfinite(offsets))


@composed
def _torch_packed(t: Any, scale: Any, offset: Any, mode: int = 0) -> Any:
    """In floats, where the scale keeps 11 digits, and as two words."""
    fraction, exponent = t.frexp(scale.double())
    kept = t.ldexp((fraction * 2048).round() if mode else (fraction * 2048).trunc(), exponent - 11).float()
    whole = t.zeros(()) if offset is None else offset.flatten().nan_to_num().round().clamp(-256, 255)
    words = t.broadcast_tensors(kept.view(t.int32), (2**14 + 32 * whole.remainder(512)).int())
    return t.stack(words, -1).view(t.int64)[..., 0]


def _scales(filling: Filling, *_: object) -> Array:
    """Of either sign, in forty binades."""
    binade, fraction = np.divmod(filling.chance * 40, 1)
    return np.asarray(np.ldexp(np.where(binade % 3 == 0, -1, 1) * (1 + fraction), binade.astype(np.int32) - 30))


_CALLS = Calls(
    [((19,), (19,)), ((1, 33), None), ((1,), (17,))],
    [
        *(((length,), (length,) if length % 2 else None) for length in (1, 7, 8, 16, 127, 128, 129, 257)),
        *(((17,), (1,)), ((1, 17), (1, 17)), ((1, 17), (17,)), ((1, 17), (1,)), ((17,), (1, 17))),
    ],
    [((16385,), (16385,)), ((1, 7168), None)],
    [((1_000_003,), (1,))],
    [((5,), (4,)), ((2, 5), (5,)), ((1, 1), (5,))],
)
_FAMILY = Described("quantise", _shape, _CALLS, (), {0: _scales, 1: lambda filling, *_: filling.chance * 640 - 320})

OPERATORS = (
    Operator(
        ("TransQuantParamV2", "TransQuantParamV3"),
        _packed,
        _torch_packed,
        Traits((Input(), Input(), coefficient(0, 1, 2)), result="converted"),
        family=_FAMILY,
    ),
)
