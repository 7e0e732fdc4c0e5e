"""Matrix products under other names or with a step that follows: Einsum, FusedMatmul and AddLora."""

from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import Calls, need, stated
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.families.matmul import AROUND_TILES, OnCubes, product_operations
from aclnn_cts.cases.families.traits import Input
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.convert import convert
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import Sum, is_whole, with_narrow_steps
from aclnn_cts.oracles.operators.definition import Dtypes, Hazard, Operator, arithmetic, coefficient, composed
from aclnn_cts.oracles.operators.layers.products import bilinear, plus
from aclnn_cts.oracles.operators.products.parts import through_gelu
from aclnn_cts.oracles.operators.quantised.parts.inexact import from_sum

_X = Input()
_ROWS, _OUTER = "abcd,abced->abce", "a,b->ab"


def _einsum_shape(tensors: tuple[Tensor, ...], equation: str) -> Shape:
    need(equation in (_ROWS, _OUTER), "the equation is not listed")
    need(len(tensors) == 2, "the list does not hold two tensors")
    a, b = (tensor.shape for tensor in tensors)
    if equation == _OUTER:
        need(len(a) == len(b) == 1, "a tensor is no vector")
        return a + b
    need(len(b) == 5 and a == (*b[:3], b[4]), "the tensors do not have the axes of the equation")
    return b[:4]


def _einsum(tensors: list[Array], equation: str, *, dtypes: Dtypes) -> Sum:
    a, b = tensors
    if equation == _OUTER:
        return bilinear(np.outer, a, b, 1, 0, dtypes.compute)
    return bilinear(np.matmul, b, a[..., None], a.shape[-1], 0, dtypes.compute)


def _torch_einsum(t: Any, tensors: list[Any], equation: str) -> Any:
    return t.einsum(equation, [each.float() if each.is_floating_point() else each.long() for each in tensors])


def _rows(*shape: int) -> tuple[list[Shape], str]:
    return [(*shape[:3], shape[4]), shape], _ROWS


_EINSUMS = Calls(
    [_rows(2, 3, 2, 5, 7), ([(17,), (33,)], _OUTER)],
    [
        *(_rows(1, 2, 1, *each) for at in (1, *AROUND_TILES[::2]) for each in ((at, 5), (3, at))),
        *(([(rows,), (columns,)], _OUTER) for rows, columns in ((1, 1), (1, 129), (257, 3), (16, 128))),
    ],
    [_rows(1, 1, 2, 3, 4099), _rows(7, 7, 3, 17, 33)],
    [_rows(4, 16, 64, 64, 128), ([(4099,), (1025,)], _OUTER)],
    [([(3,), (4,)], "a,b->ba"), ([(3,), (4, 1)], _OUTER), ([(1, 2, 3, 4), (1, 2, 3, 4, 5)], _ROWS)],
)

_WITH_MATRIX, _GELUS, _WITH_BATCHES = ("add", "mul"), ("gelu_erf", "gelu_tanh"), ("", "relu")


def _fused_shape(a: Tensor, b: Tensor, bias: Tensor | None, other: Tensor | None, step: str, mode: int) -> Shape:
    stated(step != "16cast32")  # the error list allows it, but it has no formula
    need(step in (*_WITH_MATRIX, *_GELUS, *_WITH_BATCHES), "fusedOpType is not listed")
    need(2 <= len(a.shape) <= (6 if step in _WITH_BATCHES else 2), "x1 has a rank that fusedOpType does not take")
    need(len(a.shape) == len(b.shape) and a.shape[:-2] == b.shape[:-2], "x1 and x2 differ in their batches")
    need(a.shape[-1] == b.shape[-2], "the factors differ on the axis that is summed")
    shape = (*a.shape[:-1], b.shape[-1])
    need(step not in _WITH_MATRIX or other is None or other.shape == shape, "x3 lacks the shape of the product")
    need(bias is None or bias.shape[-1:] in (shape[-1:], (1,)), "bias does not fit the product")
    stated(bias is None or bias.shape in (shape[-1:], (1, shape[-1])))
    stated(a.size and b.size and (other is None or step in _WITH_MATRIX))
    return shape


def _fused(a: Array, b: Array, bias: Array | None, other: Array, step: str, mode: int, *, dtypes: Dtypes) -> Sum:
    total = bilinear(np.matmul, a, b, a.shape[-1], mode, dtypes.compute)
    total = total if bias is None else plus(total, bias, dtypes.compute)
    if step == "add":
        return plus(total, other, dtypes.compute)
    if step == "mul":
        size, whole = total.size * np.abs(other), total.whole and is_whole(other)
        scaled = Sum(total.values * other, size, total.length + 1, whole, open=~np.isfinite(size))
        return with_narrow_steps(scaled, 1, np.abs(scaled.values), dtypes.compute)
    if step in _GELUS:
        return through_gelu(from_sum(total).perhaps_in(dtypes.compute), step).answer()
    return total._replace(values=np.maximum(total.values, 0), open=~np.isfinite(total.size)) if step else total


@composed
def _torch_fused(t: Any, a: Any, b: Any, bias: Any, other: Any, step: str, mode: int) -> Any:
    y = t.matmul(a.float(), b.float()) + (0 if bias is None else bias.float())
    if step in _GELUS:
        return t.nn.functional.gelu(y, approximate="tanh" if step == "gelu_tanh" else "none")
    return getattr(t, step)(y, *[other] * (step in _WITH_MATRIX)) if step else y


def _near_the_bend(filling: Filling, a: Tensor, b: Tensor, bias: Tensor, other: Tensor, step: str, mode: int) -> Array:
    """Far from 0, Gelu is Relu."""
    return np.ldexp(convert(filling.ordinary, "DOUBLE"), -(step in _GELUS) * (2 + a.shape[-1].bit_length() // 2))


def _fused_call(step: str, m: int, k: int, n: int, bias: int = 1, batch: Shape = ()) -> tuple[Any, ...]:
    """`bias` is its rank, or 0."""
    biases = (1, n)[-bias:] if bias and step not in _GELUS else None
    return (*batch, m, k), (*batch, k, n), biases, (m, n) if step in _WITH_MATRIX else None, step


_STEPS = ("add", "relu", "mul", "", "gelu_erf", "add", "mul", "gelu_tanh", "relu", "")
_EXTENTS = [
    *(each for at in AROUND_TILES for each in ((at, 19, 5), (3, at, 5), (3, 19, at))),
    *((1, 7, 5), (3, 7, 1), (3, 1, 5)),
]
_FUSED = Calls(
    [_fused_call("add", 3, 7, 5), *(_fused_call(step, 17, 35, 18) for step in ("mul", "relu", *_GELUS, ""))],
    [
        *(_fused_call(_STEPS[at % len(_STEPS)], *each, at // 2 % 3) for at, each in enumerate(_EXTENTS)),
        *(_fused_call("relu", 3, 7, 5, 1, (49,)), _fused_call("", 3, 7, 5, 0, (2, 1, 3, 2))),
    ],
    [_fused_call("relu", 2, 16385, 3), _fused_call("add", 129, 257, 131)],
    [_fused_call("gelu_erf", 512, 1024, 1280), _fused_call("mul", 70001, 2, 3)],
    [
        *(_fused_call("sub", 3, 7, 5), _fused_call("add", 3, 7, 5, 1, (2,))),
        *(((3, 7), (7, 5), (5,), None, "gelu_erf"), ((2, 3, 7), (1, 7, 5), None, None, "")),
    ],
)

_ALIGNMENT, _MOST_WIDTH, _MOST_RANK, _MOST_ADAPTERS = 16, 131072, 128, 32


def _lora_shape(y: Tensor, x: Tensor, up: Tensor, indices: Tensor, down: Tensor | None, *rest: Any) -> Shape:
    layer, _, start, count = rest
    need((len(y.shape), len(x.shape), len(up.shape)) == (2, 2, 4), "y, x or weightB has the wrong rank")
    (batch, width), (adapters, layers, columns, rank) = y.shape, up.shape
    need(x.shape[:1] == indices.shape == (batch,), "x and indices do not have an entry for each row of y")
    need(down is None or down.shape == (adapters, layers, rank, x.shape[1]), "weightA does not fit weightB and x")
    need(down is not None or x.shape[1] == rank, "x does not fit weightB")
    need(not any(each % _ALIGNMENT for each in (width, columns, rank, x.shape[1])), "a width is no multiple of 16")
    need(columns <= width <= _MOST_WIDTH and rank <= _MOST_RANK, "a width is too large")
    need(down is None or max(adapters, layers) <= _MOST_ADAPTERS, "there are more than 32 adapters or layers")
    need(layer < layers and start < width and count <= width, "layerIdx, yOffset or ySliceSize is too large")
    stated(layer >= 0 and count == columns and 0 <= start <= width - count)
    return y.shape


def _lora(y: Array, x: Array, up: Array, indices: Array, down: Array | None, *rest: Any) -> Sum:
    layer, scale, start, count = rest
    if ((indices < 0) | (indices >= len(up))).any():
        raise Hazard("an index names no adapter")
    total, size, peak = np.zeros((3, *y.shape))
    for adapter in np.unique(indices):
        at, right = (indices == adapter, slice(start, start + count)), up[adapter, layer].T * scale
        low, low_size = (
            of(x[at[0]]) if down is None else of(x[at[0]]) @ of(down[adapter, layer]).T for of in (np.asarray, np.abs)
        )
        total[at], size[at], peak[at] = low @ right, low_size @ np.abs(right), np.abs(low) @ np.abs(right)
    whole = is_whole(y, x, up, np.array(scale), *[down] if down is not None else [])
    answer = Sum(y + total, np.abs(y) + size, x.shape[1] + up.shape[3] + 2, whole, open=~np.isfinite(size))
    # Both products and the scale may be rounded to FLOAT16.
    return with_narrow_steps(answer, 4, peak, "FLOAT16")


@composed
def _torch_lora(t: Any, y: Any, x: Any, up: Any, indices: Any, down: Any, *rest: Any) -> Any:
    layer, scale, start, count = rest
    z, out = x.float()[..., None], y.float().clone()
    for weights in (up,) if down is None else (down, up):
        z = t.bmm(weights[:, layer].index_select(0, indices).float(), z)
    out.narrow(1, start, count).add_(z[..., 0], alpha=scale)
    return out


def _lora_call(batch: int, inner: int, rank: int, columns: int, adapters: int = 3, start: int = 0) -> tuple[Any, ...]:
    """With an `inner` width of 0 there is no weightA. A slice that does not start at 0 has a margin behind it too."""
    down = (adapters, 2, rank, inner) if inner else None
    y, up = (batch, columns + 2 * start), (adapters, 2, columns, rank)
    return y, (batch, inner or rank), up, (batch,), down, batch % 2, ..., start, columns


_LORAS = Calls(
    [_lora_call(5, 32, 16, 48), _lora_call(18, 0, 16, 32, 2, 16)],
    [
        *(_lora_call(batch, 16, 16, 16) for batch in (1, 16, 49, 129)),
        *(_lora_call(3, 16, rank, 32, 1) for rank in (48, 128)),
        *(_lora_call(4, 272, 16, 16, 2, 32), _lora_call(3, 16, 16, 272), _lora_call(40, 16, 16, 16, 32)),
    ],
    [_lora_call(3, 2064, 16, 16, 2), _lora_call(67, 0, 32, 528)],
    [_lora_call(128, 4096, 64, 4096, 4)],
    [_lora_call(5, 24, 16, 48), _lora_call(5, 32, 8, 48), _lora_call(5, 32, 144, 16), _lora_call(5, 16, 16, 16, 33)],
)

OPERATORS = (
    Operator(("Einsum",), _einsum, _torch_einsum, arithmetic(), family=OnCubes("matmul", _einsum_shape, _EINSUMS)),
    Operator(
        ("FusedMatmul",),
        _fused,
        _torch_fused,
        arithmetic(*[_X] * 5, coefficient(0, 3, 1, 2, 4, 5)),
        family=OnCubes(
            "matmul",
            _fused_shape,
            _FUSED,
            (0, 1),
            {1: _near_the_bend},
            counted=lambda a, b, *_: product_operations(a, b),
        ),
    ),
    Operator(
        ("AddLora",),
        _lora,
        _torch_lora,
        arithmetic(*[_X] * 3, Input("index"), _X, _X, coefficient(1.0, 0.5, -2.0)),
        family=OnCubes(
            "matmul", _lora_shape, _LORAS, fills={3: lambda filling, y, x, up, *_: filling.chance * up.shape[0]}
        ),
    ),
)
