"""Dropout and its masks, which hold a bit for each element: 1 keeps it."""

from collections.abc import Callable
from math import prod
from typing import Any, Literal

import numpy as np

from aclnn_cts.cases.families.described import Calls, Described, need, stated
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.families.traits import Input
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import Sum, Together, with_narrow_steps
from aclnn_cts.oracles.operators.definition import Dtypes, Operator, Partial, arithmetic, composed
from aclnn_cts.oracles.operators.draws.evidence import confirm_bernoulli, grain_of, surely_varies
from aclnn_cts.oracles.operators.draws.streams import DRAWING, EVERYDAY, Drawn, chances, of_all_sizes, seeded

_BitOrder = Literal["little", "big"]
_ALIGNMENT = 128  # bits
# No page says at which end of a byte its first element lies.
_OTHER_ORDER = "high-bit-first"


def _mask_shape(count: int) -> Shape:
    return (-(-count // _ALIGNMENT) * _ALIGNMENT // 8,)


def _packed(kept: Array, order: _BitOrder) -> Array:
    return np.packbits(np.pad(kept.ravel(), (0, -kept.size % _ALIGNMENT)), bitorder=order)


def _unpacked(mask: Array, shape: Shape, order: _BitOrder) -> Array:
    return np.asarray(np.unpackbits(mask.astype(np.uint8).ravel(), bitorder=order)[: prod(shape)].reshape(shape) == 1)


def _scaled(x: Array, kept: Array, scale: float, compute: str) -> Sum | Partial:
    """A kernel may round the share that is kept, its reciprocal and the product, and take the share from a FLOAT p."""
    if scale == 1:
        return Partial(x, exact=True)
    values = np.where(kept & (scale != 0), x * scale, 0)
    return with_narrow_steps(Sum(values, np.abs(values), 2 + scale), 3, np.abs(values), compute)


def _scale_for(p: float) -> float:
    return 1 / (1 - p) if p < 1 else 0


def _with_scale(x: Array, mask: Array, scale: float, *, dtypes: Dtypes, order: _BitOrder = "little") -> Sum | Partial:
    return _scaled(x, _unpacked(mask, x.shape, order), scale, dtypes.compute)


def _with_chance(x: Array, mask: Array, p: float, *, dtypes: Dtypes, order: _BitOrder = "little") -> Sum | Partial:
    return _with_scale(x, mask, _scale_for(p), dtypes=dtypes, order=order)


def _varies(shape: Shape, p: float, grain: float) -> bool:
    return surely_varies(np.full(shape, max(p, 1 - p) + grain))


def _dropout(x: Array, p: float, train: bool, *seeding: Any, dtypes: Dtypes, order: _BitOrder = "little") -> Any:
    scale, grain = _scale_for(p) if train else 1, grain_of(dtypes.compute)
    if scale in (0, 1):
        return _scaled(x, np.zeros(x.shape, bool), scale, dtypes.compute), None

    def given(out: Array, mask: Array) -> tuple[object, ...]:
        bits = _unpacked(mask, x.shape, order)
        confirm_bernoulli(bits, 1 - p, grain)
        return _scaled(x, bits, scale, dtypes.compute), None

    kept = chances(x.shape, seeding) >= p
    return Together((np.where(kept, x * scale, 0), _packed(kept, order)), given, _varies(x.shape, p, grain))


def _dropout_v3(x: Array, unused: None, p: float, *seeding: Any, dtypes: Dtypes, order: _BitOrder = "little") -> Any:
    return _dropout(x, p, True, *seeding, dtypes=dtypes, order=order)


def _mask(shape: Shape, p: float, *others: Any, dtypes: Dtypes, order: _BitOrder = "little") -> Together:
    """`others` are the seed and the offset, and then perhaps the dtype of p."""
    seeding = [each for each in others if not isinstance(each, str)]
    grain = grain_of(*others[len(seeding) :])

    def given(mask: Array) -> None:
        confirm_bernoulli(_unpacked(mask, shape, order), 1 - p, grain)

    return Together((_packed(chances(shape, seeding) >= p, order),), given, _varies(shape, p, grain))


def _torch_packed(t: Any, kept: Any) -> Any:
    bits = t.nn.functional.pad(kept.flatten().long(), (0, -kept.numel() % _ALIGNMENT))
    return (bits.reshape(-1, 8) << t.arange(8)).sum(1)


def _torch_dropout(t: Any, x: Any, p: float, train: bool, *seeding: Any) -> tuple[Any, Any]:
    out, kept = seeded(t, seeding).native_dropout(x.float().contiguous(), p, train)
    return out, _torch_packed(t, kept)


@composed
def _torch_mask(t: Any, shape: Shape, p: float, *others: Any) -> Any:
    seeding = [each for each in others if not isinstance(each, t.dtype)]
    return _torch_packed(t, seeded(t, seeding).native_dropout(t.ones(shape), p, True)[1])


@composed
def _torch_with_scale(t: Any, x: Any, mask: Any, scale: float) -> Any:
    places = t.arange(x.numel()).reshape(x.shape)
    dropped = (mask.flatten()[places // 8].long() >> places % 8) % 2 == 0
    return x if scale == 1 else (x.float() * scale).masked_fill(dropped | (scale == 0), 0).to(x.dtype)


def _masked_shape(x: Tensor, mask: Tensor, factor: float) -> Shape:
    need((mask.size,) == _mask_shape(x.size), "mask lacks a bit for each element, aligned to 128")
    stated(factor == factor)
    return x.shape


def _shape_of_mask(shape: Shape, *others: object) -> Shape:
    stated(0 < len(shape) <= 8 and min(shape) >= 0)
    return _mask_shape(prod(shape))


def _both_shapes(x: Tensor, *others: object) -> tuple[Shape, Shape]:
    return x.shape, _mask_shape(x.size)


def _any_bytes(filling: Filling, *inputs: object) -> Array:
    return np.asarray(np.floor(filling.chance * 256))


def _in_either_order(
    name: str, reference: Callable[..., Any], torch: Callable[..., Any], family: Described
) -> Operator:
    def high_bit_first(*inputs: Any, dtypes: Dtypes) -> Any:
        return reference(*inputs, dtypes=dtypes, order="big")

    drawn = isinstance(family, Drawn)
    return Operator(
        (name,),
        reference,
        torch,
        DRAWING if drawn else arithmetic(Input(), Input("index")),
        variants={_OTHER_ORDER: high_bit_first},
        readings=(_OTHER_ORDER,),
        family=family,
        depth="properties" if drawn else "values",
    )


def _applying(calls: Calls) -> Described:
    with_masks = calls.each(lambda shape, factor: (shape, _mask_shape(prod(shape)), factor))
    return Described("dropout", _masked_shape, with_masks, fills={1: _any_bytes})


_CHANCES = of_all_sizes((0.3,), [(0.875,), (0.1,), (0.5,), (0.0,), (1.0,)], [(-0.25,), (1.5,)])
_SCALES = of_all_sizes((1.25,), [(1 / 0.9,), (2.0,), (8.0,), (1.0,), (0.0,)], [(0.5,), (-2.0,)])
_TRAINING = _CHANCES.each(lambda shape, p: (shape, p, True))
_MASKS = _CHANCES.each(lambda shape, p: (shape, p) if shape else None)
_MASKS = _MASKS._replace(smoke=[*_MASKS.smoke, ((129,), 0.0), ((129,), 1.0), ((16, 128), 0.5)])


def _typed(seeding: int) -> Calls:
    """The dtype of p follows the seed and the offset, which are so many arguments."""
    skipped = (...,) * seeding
    calls = _MASKS.each(lambda shape, p: (shape, p, *skipped, "FLOAT"))
    narrow = [(shape, 0.3, *skipped, dtype) for shape in (EVERYDAY, (129,)) for dtype in ("FLOAT16", "BFLOAT16")]
    return calls._replace(standard=[*calls.standard, *narrow])


OPERATORS = (
    _in_either_order(
        "Dropout",
        _dropout,
        _torch_dropout,
        Drawn("random", _both_shapes, _TRAINING._replace(standard=[*_TRAINING.standard, ((3, 67), 0.3, False)])),
    ),
    _in_either_order(
        "DropoutV3",
        _dropout_v3,
        lambda t, x, unused, p, *seeding: _torch_dropout(t, x, p, True, *seeding),
        Drawn("random", _both_shapes, _CHANCES.each(lambda shape, p: (shape, None, p))),
    ),
    _in_either_order("DropoutBackward", _with_scale, _torch_with_scale, _applying(_SCALES)),
    _in_either_order(
        "DropoutDoMask",
        _with_chance,
        composed(lambda t, x, mask, p: _torch_with_scale(t, x, mask, 0 if p == 1 else 1 / (1 - p))),
        _applying(_CHANCES),
    ),
    _in_either_order("DropoutGenMask", _mask, _torch_mask, Drawn("random", _shape_of_mask, _MASKS, ())),
    _in_either_order("DropoutGenMaskV2", _mask, _torch_mask, Drawn("random", _shape_of_mask, _typed(2), ())),
    _in_either_order("DropoutGenMaskV2Tensor", _mask, _torch_mask, Drawn("random", _shape_of_mask, _typed(3), ())),
)
