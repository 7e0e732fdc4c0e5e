"""A product of batches whose axes are permuted on the way in and out, and which may be quantised."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import Calls, Inputs, need, stated
from aclnn_cts.cases.families.family import Args, Filling
from aclnn_cts.cases.families.kernels import shaped
from aclnn_cts.cases.families.matmul import OnCubes
from aclnn_cts.cases.families.traits import Input, Traits
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.cases.model.storage import from_packed_scales, to_packed_scales
from aclnn_cts.cases.model.workload import Kernel
from aclnn_cts.cases.specs.rules import required
from aclnn_cts.cases.specs.spec import Rule, Spec
from aclnn_cts.oracles.operators.answers import Between, InRows, Sum
from aclnn_cts.oracles.operators.definition import Dtypes, LeftOpen, Operator, composed
from aclnn_cts.oracles.operators.formats.weights import check_weight
from aclnn_cts.oracles.operators.large import checked_product
from aclnn_cts.oracles.operators.layers.products import CUBE_MODES, multiplied, torch_product
from aclnn_cts.oracles.operators.quantised.parts.inexact import from_sum
from aclnn_cts.oracles.operators.quantised.parts.rounding import rounded

_KEPT, _ROWS_FIRST, _SWAPPED = (0, 1, 2), (1, 0, 2), (0, 2, 1)
# On A2 and A3, the pages before 9.1.0 want K and N to be multiples of these.
_MULTIPLES = {"8.5.0": 128, "9.0.0": 16}


def _permuted(shape: Shape, order: Shape) -> Shape:
    return tuple(shape[axis] for axis in order)


def _shape(x1: Tensor, x2: Tensor, bias: object, scale: Tensor | None, *rest: Any) -> Shape:
    left, right, result, _, split = rest
    need(left in (_KEPT, _ROWS_FIRST), "permX1 is not listed")
    need(right in (_KEPT, _SWAPPED), "permX2 is not listed")
    need(result == _ROWS_FIRST, "permY is not listed")
    need(len(x1.shape) == len(x2.shape) == 3, "a factor lacks a rank of 3")
    (batch, rows, inner), (others, summed, columns) = _permuted(x1.shape, left), _permuted(x2.shape, right)
    need(inner == summed, "the factors differ on the axis that is summed")
    need(batch == others or left == _KEPT, "the factors differ in their batches")
    stated(batch == others and x1.size and x2.size)
    need(split > 0 and batch % split == 0, "batchSplitFactor does not divide the batch")
    if scale is not None:
        need(split == 1, "the batch is split beside a scale")
        need(scale.shape == (batch * columns,), "scale lacks an element for each column of each batch")
        return rows, 1, batch * columns
    return (rows, batch, columns) if split == 1 else (split, rows, batch * columns // split)


def _tiled_shape(x1: Tensor, x2: Tensor, *rest: Any) -> Shape:
    check_weight(x2)
    need(x2.shape[-2] % 16 == x2.shape[-1] % 16 == 0, "x2 is not made of whole tiles")
    stated(not x2.strided)
    return _shape(x1, x2, *rest)


def _reference(x1: Array, x2: Array, bias: None, scale: Array | None, *rest: Any, dtypes: Dtypes) -> Sum | Between:
    left, right, _, mode, split = rest
    each = multiplied(x1.transpose(left), x2.transpose(right), mode, dtypes=dtypes)
    batch, rows, columns = each.values.shape

    def placed(values: Array) -> Array:
        parts = np.broadcast_to(values, each.values.shape).reshape(split, batch // split, rows, columns)
        joined = parts.transpose(0, 2, 1, 3).reshape(split, rows, -1)
        return joined.reshape(rows, batch, columns) if split == 1 and scale is None else joined

    answer = each._replace(values=placed(each.values), size=placed(each.size), reach=placed(np.asarray(each.reach)))
    if scale is None:
        return answer
    factors, offsets = from_packed_scales(scale)
    if offsets.any():
        raise LeftOpen("scale holds an offset")
    return rounded(from_sum(answer) * factors, "INT8")


def _large(x1: Array, x2: Array, bias: None, scale: Array | None, left: Shape, right: Shape, *rest: Any) -> Any:
    if scale is not None:
        return NotImplemented
    a, split = x1.transpose(left), rest[-1]
    product = checked_product(a, x2.transpose(right))
    # For each row of N elements in the output, its number in the product.
    order = np.arange(product.height).reshape(split, -1, a.shape[1]).swapaxes(1, 2).ravel()
    back = np.argsort(order)

    def answer(rows: Array) -> Any:
        ascending, places = np.unique(order[rows], return_inverse=True)
        own = product.answer(ascending)
        return own._replace(values=own.values[places])

    return InRows(product.height, answer, lambda output: np.sort(back[product.suspects(output[back])]))


def _kernels(kernel: Kernel) -> Iterator[Inputs]:
    x1, x2, _, scale = (each if each and each.shape else None for each in (*kernel.inputs, None, None)[:4])
    for split in (1, shaped(kernel.outputs)[0].shape[0]):
        for left in (_ROWS_FIRST, _KEPT):
            yield from ((x1, x2, None, scale, left, right, _ROWS_FIRST, ..., split) for right in (_KEPT, _SWAPPED))


def _operations(x1: Tensor, x2: Tensor, bias: object, scale: object, left: Shape, right: Shape, *_: object) -> int:
    return 2 * x1.size * x2.shape[right[-1]]


@composed
def _torch(
    t: Any, x1: Any, x2: Any, bias: Any, scale: Any, left: Shape, right: Shape, result: Shape, *rest: int
) -> Any:
    split = rest[1]
    product = torch_product("bmm")(t, x1.permute(left).float(), x2.permute(right).float()).permute(result)
    if scale is not None:
        factors = scale.contiguous().view(t.int32)[::2].contiguous().view(t.float32)
        return (product.flatten(1) * factors).round().clamp(-128, 127).nan_to_num().to(t.int8)
    return product if split == 1 else t.stack([part.flatten(1) for part in product.chunk(split, 1)])


def _scales(filling: Filling, x1: Tensor, *_: object) -> Array:
    """Such that most of the results lie within INT8, and some saturate."""
    return to_packed_scales((0.25 + filling.chance) * 2.0 ** (3 - x1.shape[-1].bit_length() // 2))


class _Transposed(OnCubes):
    def chosen_dtypes(self, spec: Spec, args: Args, typing: Mapping[str, str]) -> Mapping[str, str]:
        return {} if args["scale"] is None else {"out": "INT8"}

    def data(self, spec: Spec, args: Args, filling: Filling) -> Array:
        return _scales(filling, args["x1"]) if filling.name == "scale" else super().data(spec, args, filling)

    def on(self, product: str) -> "_Transposed":
        return _OnA2(**vars(self)) if product in ("a2", "a3") else self


class _OnA2(_Transposed):
    def input_rules(self, spec: Spec) -> Iterator[Rule]:
        yield from super().input_rules(spec)
        multiple = _MULTIPLES.get(spec.release)
        if multiple:
            uneven = f"x2.shape[1] % {multiple} != 0 or x2.shape[2] % {multiple} != 0"
            yield required(spec, "shape", uneven, f"K or N is no multiple of {multiple}", "error list and constraints")
        if multiple or self.shapes is _tiled_shape:
            yield required(spec, "value", "permX2 != (0, 1, 2)", "x2 is permuted", "constraints")
            long = "permX1 == (1, 0, 2) and x1.shape[1] * x1.shape[2] > 65535"
            yield required(spec, "shape", long, "B * K is above 65535", "constraints")


def _call(b: int, m: int, k: int, n: int, left: Shape = _ROWS_FIRST, split: int = 1, how: str = "") -> Inputs:
    right = _SWAPPED if how == "swapped" else _KEPT
    scale = (b * n,) if how == "scaled" else None
    return _permuted((b, m, k), left), _permuted((b, k, n), right), None, scale, left, right, _ROWS_FIRST, ..., split


def _with(call: Inputs, position: int, value: object) -> Inputs:
    return (*call[:position], value, *call[position + 1 :])


_USUAL = (2, 3, 128, 128)
_ALIGNED = Calls(
    [_USUAL, (4, 17, 128, 128, _KEPT, 2), (2, 5, 128, 128, _ROWS_FIRST, 1, "scaled")],
    [
        *((2, m, 32, 16, left) for m in (1, 15, 16, 17, 129, 257) for left in (_KEPT, _ROWS_FIRST)),
        *((6, 5, 16, 48, left, split) for split in (1, 2, 3, 6) for left in (_KEPT, _ROWS_FIRST)),
        *((1, 3, 256, 16), (1, 3, 16, 272), (49, 2, 16, 16), (3, 17, 48, 32, _KEPT, 1, "scaled")),
        (3, 5, 32, 48, _ROWS_FIRST, 1, "swapped"),
    ],
    [(2, 3, 2048, 128), (4, 33, 256, 128, _KEPT, 2)],
    [(16, 32, 512, 128, _ROWS_FIRST, 4), (2, 2, 32768, 128)],
    [(4, 3, 128, 128, _KEPT, split) for split in (0, 3, 8)] + [(2, 3, 128, 128, _KEPT, 2, "scaled")],
).each(_call)
_CHANGED = ((0, (3, 2, 112)), (2, (128,)), (4, (2, 1, 0)), (5, _ROWS_FIRST), (6, _KEPT), (6, (1, 0)))
_TILED = _ALIGNED._replace(wrong=[*_ALIGNED.wrong, *(_with(_call(*_USUAL), *change) for change in _CHANGED)])
_UNEVEN: list[Inputs] = [
    (2, 3, 7, 5),
    (3, 17, 67, 33, _KEPT),
    (2, 3, 1, 5),
    (2, 3, 7, 1),
    (2, 3, 129, 127),
    (2, 3, 15, 257, _KEPT, 2),
]
_PLAIN = _TILED._replace(standard=[*_TILED.standard, *(_call(*each) for each in _UNEVEN)])

_TRAITS = Traits((*[Input()] * 7, CUBE_MODES), result="converted", exact=False)
OPERATORS = tuple(
    Operator(
        (name,),
        _reference,
        _torch,
        _TRAITS,
        family=_Transposed("matmul", shapes, calls, (0, 1), counted=_operations, kernels=_kernels),
        large=_large,
    )
    for name, shapes, calls in (
        ("TransposeBatchMatMul", _shape, _PLAIN),
        ("TransposeBatchMatMulWeightNz", _tiled_shape, _TILED),
    )
)
