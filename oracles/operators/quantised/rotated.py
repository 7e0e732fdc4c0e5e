"""A tensor is multiplied by small matrices that even out its magnitudes, and then quantised."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import Calls, axis_of, need
from aclnn_cts.cases.families.family import Args, Filling, Shapes
from aclnn_cts.cases.families.traits import Input
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.convert import convert
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.cases.specs.spec import Spec
from aclnn_cts.oracles.operators.definition import (
    Dtypes,
    Operator,
    composed,
)
from aclnn_cts.oracles.operators.quantised.parts.family import Widened, packed_shape, quantising
from aclnn_cts.oracles.operators.quantised.parts.groups import (
    factors,
    uneven_rows,
)
from aclnn_cts.oracles.operators.quantised.parts.in_torch import (
    torch_mx,
    torch_range,
    torch_symmetric,
)
from aclnn_cts.oracles.operators.quantised.parts.inexact import FLOAT_UNIT, Inexact, exactly
from aclnn_cts.oracles.operators.quantised.parts.rounding import (
    GRIDS,
    MODES,
)
from aclnn_cts.oracles.operators.quantised.parts.scales import (
    MX_BLOCK,
    even_blocks,
    mx,
    mx_scale_shape,
    range_of,
    symmetric,
)

_X, _MATRIX = Input(), Input(domain=(-1, 1))
_MOST_TOKENS, _LARGEST_SIDE = 262144, 256
_WORDS = ("INT4", "INT8", "INT32")


@dataclass(frozen=True, eq=False)
class _ByOutput(Widened):
    """Integers get a FLOAT scale for each token, and floats MX scales. `shapes` is first told whether it is MX."""

    def chosen_dtypes(self, spec: Spec, args: Args, typing: Mapping[str, str]) -> Mapping[str, str]:
        y, scale = (param.name for param in spec.outputs)
        only_in_4_bits = args.get("scaleAlg") == 2 or args.get("dstTypeMax") or args.get("roundMode", "rint") != "rint"
        narrow = "FLOAT4_E2M1" if only_in_4_bits and typing[y].startswith("FLOAT8") else typing[y]
        return {y: narrow, scale: "FLOAT" if narrow in _WORDS else "FLOAT8_E8M0"}

    def output_shapes(self, spec: Spec, args: Args) -> Sequence[Shapes]:
        y, scale = (args[param.name] for param in spec.outputs)
        need(scale.dtype == ("FLOAT" if y.dtype in _WORDS else "FLOAT8_E8M0"), "the scale's dtype does not suit y's")
        shapes = self.shapes(y.dtype not in _WORDS, *(args[param.name] for param in spec.inputs))
        packed_shape(args[spec.inputs[0].name].shape, y.dtype)
        return packed_shape(shapes[0], y.dtype), shapes[1]


def _product(left: Inexact, right: Inexact, dtypes: Dtypes) -> Inexact:
    """One of the two is an input. The matrix unit may hand its sums on in that input's dtype."""
    sizes = [np.abs(each.values) for each in (left, right)]
    errors = [np.broadcast_to(each.error, each.values.shape) for each in (left, right)]
    summing = (left.values.shape[-1] + 1) * FLOAT_UNIT
    error = (errors[0] + summing * sizes[0]) @ sizes[1] + sizes[0] @ errors[1]
    return Inexact(left.values @ right.values, error).perhaps_in(str(dtypes.inputs[0]))


def _flat_shapes(in_blocks: bool, x: Tensor, left: Tensor, right: Tensor, *_: float) -> tuple[Shape, Shape]:
    tokens, rows, columns = x.shape
    need(
        0 < tokens <= _MOST_TOKENS and x.size and max(rows, columns) <= _LARGEST_SIDE, "an extent of x is out of range"
    )
    need(left.shape == (rows, rows), "kroneckerP1 does not fit x")
    need(right.shape == (columns, columns) or (in_blocks and right.shape == (0, 0)), "kroneckerP2 does not fit x")
    flat = (tokens, rows * columns)
    return (flat, mx_scale_shape(flat)) if in_blocks else (x.shape, (tokens,))


def _flat(x: Array, left: Array, right: Array, ratio: float, largest: float = 0, *, dtypes: Dtypes) -> tuple[Any, Any]:
    y = _product(exactly(left), _product(exactly(x), exactly(right), dtypes) if right.size else exactly(x), dtypes)
    if dtypes.output in _WORDS:
        return symmetric(y, dtypes.output, (1, 2), GRIDS["INT4"].largest / ratio)[:2]
    return mx(y.moved(lambda each: each.reshape(len(x), -1)), dtypes.output, mode="nearest", fit_into=largest)


@composed
def _torch_flat(t: Any, x: Any, left: Any, right: Any, ratio: float, largest: float = 0, *, dtypes: Any) -> Any:
    right = right if right.numel() else t.eye(x.shape[-1])
    y = t.einsum("am,kmn,nb->kab", left.float(), x.float(), right.float())
    if dtypes[-1] == "FLOAT":
        return torch_symmetric(t, y, dtypes[-2], (1, 2), 7 / ratio)
    return torch_mx(t, y.flatten(1), dtypes[-2], fit_into=largest)


@dataclass(frozen=True, eq=False)
class _Flat(_ByOutput):
    def chosen_dtypes(self, spec: Spec, args: Args, typing: Mapping[str, str]) -> Mapping[str, str]:
        """Some calls make sense only in blocks."""
        in_blocks = args.get("dstTypeMax") or (args["kroneckerP2"] and not args["kroneckerP2"].size)
        return super().chosen_dtypes(spec, args, {**typing, "out": "FLOAT4_E2M1"} if in_blocks else typing)


def _uneven_tokens(filling: Filling, *_: object) -> Array:
    return np.asarray(
        convert(filling.ordinary, "DOUBLE") * factors(-5, 1)(filling._replace(chance=filling.chance[:, :1, :1]))
    )


_FLAT = Calls(
    [((3, 5, 8),), ((2, 17, 24),), ((5, 16, 16),)],
    [(shape,) for shape in ((1, 1, 8), (2, 3, 2), (2, 33, 10), (2, 15, 64), (1, 129, 8), (1, 3, 136), (67, 4, 8))],
    [((3, 64, 112),), ((1, 256, 256),), ((1031, 4, 8),)],
    [((259, 128, 128),)],
    [((1, 257, 8),), ((2, 4, 7),)],
).each(lambda x: (x, (x[1], x[1]), (x[2], x[2]), ..., 0.0))
_ONE_SIDED = ((3, 5, 8), (5, 5), (0, 0), 1.0, 0.0)
_RANGED = [((2, 17, 24), (17, 17), (24, 24), 1.0, largest) for largest in (6.0, 7.0, 9.5)]


def _rotated_shapes(in_blocks: bool, x: Tensor, rotation: Tensor, alpha: Tensor | None, dim: int, *_: object) -> Any:
    side = rotation.shape[-1]
    need(side and x.shape[-1] % side == 0, "the rotation's side does not divide the rows of x")
    need(
        rotation.shape in ((side, side), (x.shape[-1] // side, side, side)),
        "the rotation is not square or does not fit",
    )
    need(alpha is None or alpha.shape == (1,), "alpha is not one number")
    need(axis_of(dim, len(x.shape)) == len(x.shape) - 1, "axis is not the last")
    return x.shape, mx_scale_shape(x.shape) if in_blocks else x.shape[:-1]


def _rotated(x: Array, rotation: Array, alpha: Array | None, *attributes: Any, dtypes: Dtypes) -> tuple[Any, Any]:
    (_, mode, algorithm, largest, _), side = attributes, rotation.shape[-1]
    pieces = exactly(x.reshape(-1, x.shape[-1] // side, side).swapaxes(0, 1))
    y = _product(pieces, exactly(rotation), dtypes).moved(lambda each: each.swapaxes(0, 1).reshape(x.shape))
    if alpha is not None and 0 < alpha[0] < 1:
        blocks = even_blocks(x.shape, -1, MX_BLOCK)
        limit = (blocks.peaks(y) * alpha).perhaps_in(str(dtypes.inputs[0])).moved(blocks.spread)
        near = np.abs(y.values) + y.error >= limit.values - limit.error
        y = Inexact(np.clip(y.values, -limit.values, limit.values), np.maximum(y.error, near * limit.error))
    if dtypes.output in _WORDS:
        return symmetric(y, dtypes.output, mode=MODES[mode])[:2]
    return mx(y, dtypes.output, -1, MODES[mode], range_of(algorithm, dtypes.output, largest))


@composed
def _torch_rotated(t: Any, x: Any, rotation: Any, alpha: Any, *attributes: Any, dtypes: Any) -> Any:
    (_, mode, algorithm, largest, _), output = attributes, dtypes[-2]
    pieces = x.float().unflatten(-1, (-1, rotation.shape[-1]))
    y = t.einsum("...pk,pkj->...pj", pieces, rotation.float().expand(pieces.shape[-2], -1, -1)).flatten(-2)
    if alpha is not None and 0 < alpha.item() < 1:
        blocks = y.unflatten(-1, (-1, 32))
        limit = alpha.item() * blocks.abs().amax(-1, keepdim=True)
        y = blocks.clamp(-limit, limit).flatten(-2)
    if dtypes[-1] == "FLOAT":
        return torch_symmetric(t, y, output, mode=mode)
    return torch_mx(t, y, output, -1, mode, torch_range(algorithm, output, largest))


_ROTATED = Calls(
    [((5, 128), (32, 32)), ((3, 192), (64, 64)), ((17, 256), (128, 128))],
    [
        *(((rows, 160), (32, 32)) for rows in (1, 16, 67)),
        *(((3, 144), (16, 16)), ((2, 512), (256, 256)), ((3, 136), (17, 17))),
        *(((2, 3, 96), (3, 32, 32)), ((64,), (64, 64)), ((2, 1, 2, 1, 2, 1, 32), (32, 32))),
    ],
    [((131, 256), (64, 64)), ((3, 16000), (128, 128))],
    [((4099, 1024), (128, 128)), ((67, 4096), (1024, 1024))],
    [((5, 144), (32, 32)), ((5, 128), (32, 64))],
).each(lambda x, rotation: (x, rotation, None, -1, "rint", 0, 0.0, False))
_ROTATED_IN_BLOCKS = [
    ((5, 128), (32, 32), alpha, 1, *mode, False)
    for alpha in (None, (1,))
    for mode in (("rint", 1, 0.0), ("round", 2, 7.0), ("floor", 2, 9.5), ("rint", 2, 6.0))
]

OPERATORS = (
    *(
        Operator(
            (name,),
            _flat,
            _torch_flat,
            quantising(_X, _MATRIX, _MATRIX, Input(values=(1.0, 0.6))),
            family=_Flat(
                "quantise",
                _flat_shapes,
                _FLAT._replace(standard=[*_FLAT.standard, _ONE_SIDED, *more]),
                fills={0: _uneven_tokens},
            ),
        )
        for name, more in (("FlatQuant", ()), ("FlatQuantV2", _RANGED))
    ),
    Operator(
        ("RotateQuant",),
        _rotated,
        _torch_rotated,
        quantising(_X, _MATRIX, Input(domain=(0.25, 1.25))),
        family=_ByOutput(
            "quantise",
            _rotated_shapes,
            _ROTATED._replace(standard=[*_ROTATED.standard, *_ROTATED_IN_BLOCKS]),
            fills={0: uneven_rows},
        ),
    ),
)
