"""From quantised numbers back to floats, and there and back in one call."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import Calls, Described, axis_of, need, stated
from aclnn_cts.cases.families.family import Args, Filling
from aclnn_cts.cases.families.traits import Input
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.cases.model.storage import from_words
from aclnn_cts.cases.specs.spec import Spec
from aclnn_cts.oracles.operators.answers import Sum
from aclnn_cts.oracles.operators.definition import (
    Dtypes,
    Operator,
    Partial,
    composed,
)
from aclnn_cts.oracles.operators.quantised.parts.family import Widened, in_turn, packed_shape, quantising
from aclnn_cts.oracles.operators.quantised.parts.groups import (
    factors,
)
from aclnn_cts.oracles.operators.quantised.parts.inexact import Inexact, exactly
from aclnn_cts.oracles.operators.quantised.parts.rounding import (
    NIBBLES,
    rounded,
)
from aclnn_cts.oracles.operators.quantised.parts.scales import (
    MX_BLOCK,
    even_blocks,
    mx_scale_shape,
)

_X = Input()
_WIDTHS = (1, 2, 15, 16, 33, 127, 130, 257)


def dequantised(x: Array, weight: Array | None, activation: Array | None, bias: Array | None) -> Inexact:
    """A product's INT32 sums. A bias in integers belongs with them, and one in floats with the result."""
    early = bias is not None and bias.dtype.kind == "i"
    scaled = (exactly(x) * 1 + (bias if early else None)) * weight * activation
    return scaled + (None if early else bias)


def torch_dequantised(t: Any, x: Any, weight: Any, activation: Any, bias: Any, early: bool) -> Any:
    factor = (1 if weight is None else weight.double()) * (1 if activation is None else activation.double())
    return x * factor if bias is None else x * factor + bias.double() * (factor if early else 1)


def sums(filling: Filling, *_: object) -> Array:
    """As a product of INT8 gives them: too long for 16 bits. Floats stay as they are."""
    return (filling.chance - 0.5) * 2**17 if filling.ordinary.dtype.kind == "i" else filling.ordinary


def _biased_shape(x: Tensor, *_: object) -> Shape:
    stated(x.size)  # the page both allows and forbids it
    return x.shape


def _biased(x: Array, weight: Array, activation: Array | None, bias: Array | None, code: int) -> Sum:
    return dequantised(x, weight, None if activation is None else activation[:, None], bias).answer()


@composed
def _torch_biased(t: Any, x: Any, weight: Any, activation: Any, bias: Any, code: int, *, dtypes: Any) -> Any:
    column = None if activation is None else activation.unsqueeze(1)
    return torch_dequantised(t, x, weight, column, bias, dtypes[3] == "INT32")


_BIASED = Calls(
    [
        ((5, 24), True, True),
        ((67, 136), False, True),
        ((3, 33), True, False),
        ((1, 8), False, False),
        ((17, 1), True, True),
        ((2, 257), True, True),
    ],
    [((3, width), width % 2, width % 3) for width in _WIDTHS],
    [((131, 264), True, True), ((3, 8200), True, True), ((25000, 2), True, False)],
    [((4099, 1032), True, True)],
    [((25001, 2), True, True)],
).each(lambda x, rows, bias: (x, x[1:], x[:1] if rows else None, x[1:] if bias else None))


def _anti_shape(x: Tensor, scale: Tensor, *_: object) -> Shape:
    stated(x.shape or x.dtype == "INT8")
    shape = (*x.shape[:-1], x.shape[-1] * NIBBLES) if x.dtype == "INT32" else x.shape
    need(x.dtype != "INT4" or shape[-1] % 2 == 0, "the last axis is odd in 4 bits")
    need(scale.size in (1, *shape[-1:]), "scale does not have one value, or one for each place on the last axis")
    return shape


def _anti(x: Array, scale: Array, offset: Array | None, code: int, root: bool, *, dtypes: Dtypes) -> Sum:
    numbers = exactly(from_words(x) if dtypes.inputs[0] == "INT32" else x)
    return ((numbers + offset) * scale * (scale if root else None)).answer()


@composed
def _torch_anti(t: Any, x: Any, scale: Any, offset: Any, code: int, root: bool) -> Any:
    if x.dtype == t.int32:
        x = t.stack([(x << shift) >> 28 for shift in range(28, -1, -4)], -1).flatten(-2)
    return (x.float() + (0 if offset is None else offset.float())) * scale.float() ** (1 + root)


def _any_bits(filling: Filling, x: Tensor, *_: object) -> Array:
    return np.asarray(np.floor((filling.chance - 0.5) * 2 ** {"INT4": 4, "INT32": 32}.get(x.dtype, 8)))


@dataclass(frozen=True, eq=False)
class _Unpacking(Widened):
    def for_dtypes(self, spec: Spec, sample: Args, typing: Mapping[str, str], product: str) -> Args:
        """The samples count elements."""
        name = spec.inputs[0].name
        words = typing[name] == "INT32" and sample[name] and sample[name][-1] % NIBBLES == 0
        return {**sample, name: packed_shape(sample[name], "INT32")} if words else sample


_ANTI = Calls(
    [((5, 24), 24, True), ((3, 2, 136), 1, False), ((2, 3, 4, 8), 8, False)],
    [
        *(((3, width), width, width % 3) for width in (*_WIDTHS, 128, 1032)),
        *((shape, 1, True) for shape in ((40,), (), (67, 7), (0, 8), (2, 1, 2, 1, 3, 1, 2, 8))),
    ],
    [((131, 264), 264, True), ((3, 20488), 20488, False)],
    [((4099, 1032), 1032, True)],
    [((5, 24), 23, False)],
).each(lambda x, size, offset: (x, (size,), (size,) if offset else None))


def _anti_mx_shape(x: Tensor, scales: Tensor, dim: int, code: int) -> Shape:
    axis = axis_of(dim, len(x.shape))
    need(scales.shape == mx_scale_shape(x.shape, axis), "mxscale does not have a pair for each two blocks of x")
    return packed_shape(x.shape, x.dtype)


def _anti_mx(x: Array, scales: Array, axis: int, code: int) -> Partial:
    rows = np.moveaxis(scales, axis % x.ndim, -2)
    by_block = np.moveaxis(rows.reshape(*rows.shape[:-2], 2 * rows.shape[-2]), -1, axis)
    return Partial(x * even_blocks(x.shape, axis, MX_BLOCK).spread(by_block), exact=True)


@composed
def _torch_anti_mx(t: Any, x: Any, scales: Any, dim: int, code: int) -> Any:
    dim %= x.dim()
    by_block = scales.double().movedim(-1, dim + 1).flatten(dim, dim + 1)
    return x * by_block.repeat_interleave(32, dim).narrow(dim, 0, x.shape[dim])


def _powers(filling: Filling, *_: object) -> Array:
    return np.asarray(np.ldexp(1.0, (filling.chance * 9).astype(np.int32) - 2))


_ANTI_MX = Calls(
    [((5, 96), -1), ((3, 2, 130), 2), ((2, 3, 2, 64), -1)],
    [*(((3, width), -1) for width in (1, 2, 32, 33, 62, 66, 258, 1026)), ((70,), 0), ((0, 64), 1), ((70, 6), 0)],
    [((131, 264), -1), ((3, 20488), -1)],
    [((4099, 1032), -1)],
).each(lambda x, axis: (x, mx_scale_shape(x, axis), axis))


def _per_tensor_shapes(x: Tensor, *_: object) -> tuple[Shape, Shape]:
    return x.shape, x.shape


def _per_channel_shapes(x: Tensor, scale: Tensor, zero: Tensor, dim: int, *_: object) -> tuple[Shape, Shape]:
    need(scale.size == zero.size == x.shape[axis_of(dim, len(x.shape))], "scale or zeroPoint does not fit the axis")
    return x.shape, x.shape


def _faked(x: Array, scale: Array, zero: Array, least: int, most: int) -> tuple[Partial, Partial]:
    steps = rounded(exactly(x) / scale, "INT32")
    ends = [each + zero for each in steps[:3]]
    kept, low, high = (np.clip(end, least, most) for end in ends)
    inside, low_inside, high_inside = ((least <= end) & (end <= most) for end in ends)
    return (
        Partial((kept - zero) * scale, steps.open | (low != high)),
        Partial(inside, steps.open | (low_inside != high_inside), exact=True),
    )


def _per_tensor(x: Array, scale: Array, zero: Array, enabled: float, least: int, most: int) -> tuple[Partial, Partial]:
    if enabled < 1:
        return Partial(x, exact=True), Partial(np.ones(x.shape, bool), exact=True)
    return _faked(x, scale, zero, least, most)


def _per_channel(x: Array, scale: Array, zero: Array, axis: int, least: int, most: int) -> tuple[Partial, Partial]:
    along = (-1, *(1,) * (x.ndim - 1 - axis % x.ndim))
    return _faked(x, scale.reshape(along), zero.reshape(along), least, most)


def _torch_per_tensor(t: Any, x: Any, scale: Any, zero: Any, enabled: float, least: int, most: int) -> Any:
    fake, switch = t._fake_quantize_per_tensor_affine_cachemask_tensor_qparams, t.tensor([enabled >= 1]).long()
    return fake(x.float(), scale.float(), zero, switch, least, most)


def _torch_per_channel(t: Any, x: Any, scale: Any, zero: Any, axis: int, least: int, most: int) -> Any:
    fake = t.ops.aten.fake_quantize_per_channel_affine_cachemask
    return fake(x.float(), scale.float(), zero, range(x.dim())[axis], least, most)


_FAKED = Calls(
    [((5, 24), -1), ((3, 2, 131), 0), ((2, 3, 4, 5), 1)],
    [
        *(((3, width), width % 2) for width in _WIDTHS),
        *(((40,), 0), ((67, 7), -2), ((0, 8), 1), ((2, 1, 2, 1, 3, 1, 2, 3), 4)),
    ],
    [((131, 264), 0), ((3, 20489), 0)],
    [((4099, 1032), 1)],
)
_RANGES, _CROSSED = [(-8, 7), (0, 255), (-128, 127), (0, 5)], [(7, -8)]
_FAKING = quantising(_X, _X, Input(domain=(0, 5)))

OPERATORS = (
    Operator(
        ("DequantBias",),
        _biased,
        _torch_biased,
        quantising(*[_X] * 4, Input(values=(1, 27))),
        family=Widened(
            "dequantise",
            _biased_shape,
            _BIASED,
            fills={0: sums, 1: factors(-14, -9), 2: factors(-2, 2), 3: sums},
            code=4,
        ),
    ),
    Operator(
        ("AscendAntiQuant",),
        _anti,
        _torch_anti,
        quantising(_X, _X, _X, Input(values=(1, 27))),
        family=_Unpacking("dequantise", _anti_shape, _ANTI, fills={0: _any_bits, 1: factors(-3, 2)}, code=3),
    ),
    Operator(
        ("AntiMxQuant",),
        _anti_mx,
        _torch_anti_mx,
        quantising(_X, _X, _X, Input(values=(27, 1, 0))),
        family=Widened(
            "dequantise",
            _anti_mx_shape,
            _ANTI_MX._replace(wrong=[((5, 96), (5, 3, 2), -1), ((5, 96), (5, 2, 2), 2), ((5, 96), (5, 2, 2), -1, 2)]),
            fills={1: _powers},
            code=3,
        ),
    ),
    Operator(
        ("FakeQuantPerTensorAffineCachemask",),
        _per_tensor,
        _torch_per_tensor,
        _FAKING,
        family=Described(
            "quantise",
            _per_tensor_shapes,
            in_turn(
                _FAKED.each(lambda x, axis: (x, (1,), (1,))),
                [*((1.0, *each) for each in _RANGES), (0.5, -8, 7), (2.0, -8, 7)],
                [(1.0, *each) for each in _CROSSED],
            ),
            (0, 1),
            {1: factors(-5, 1)},
        ),
    ),
    Operator(
        ("FakeQuantPerChannelAffineCachemask",),
        _per_channel,
        _torch_per_channel,
        _FAKING,
        family=Described(
            "quantise",
            _per_channel_shapes,
            in_turn(
                _FAKED.each(lambda x, axis: (x, (x[axis],), (x[axis],), axis))._replace(
                    wrong=[((5, 24), (24,), (24,), axis) for axis in (0, 2)]
                ),
                _RANGES,
                _CROSSED,
            ),
            (0, 1),
            {1: factors(-6, 1)},
        ),
    ),
)
