"""Workloads derived from published model dimensions: the rows that a profile of one step would have.

Nothing here was measured. A kernel's time is estimated from its arithmetic or its bytes, whichever takes longer.
"""

from array import array
from collections.abc import Callable, Iterator, Sequence
from math import prod
from typing import NamedTuple

from aclnn_cts.cases.files.profiles.table import Kind, Table
from aclnn_cts.cases.model.case import Shape, Tensor

# Round figures for a training card. They only weigh the kernels against each other.
_OPERATIONS_A_SECOND, _BYTES_A_SECOND, _LAUNCH = 3e14, 1.5e12, 2e-6
_BLOCK, _CONTEXT, _MASK = 128, 2048, 2048


class _Row(NamedTuple):
    name: str  # an entry point without `aclnn`, and after an underscore its kernel; a generated operator has only one
    inputs: Sequence[Tensor | None]
    outputs: Sequence[Tensor]
    calls: int = 1
    operations: int = 0
    moved: int | None = None  # bytes, where the kernel reads or writes only a part of its tensors


class _Decoder(NamedTuple):
    layers: int
    width: int
    heads: int
    kv_heads: int
    inner: int  # of the feed-forward network, or of one expert
    vocabulary: int
    experts: int = 0
    chosen: int = 0  # experts for each token
    head: int = 128


def _half(*shape: int) -> Tensor:
    return Tensor("BFLOAT16", shape)


def _full(*shape: int) -> Tensor:
    return Tensor("FLOAT", shape)


def _linear(rows: int, before: int, after: int, count: int) -> _Row:
    inputs = (_half(rows, before), _half(after, before))
    return _Row("Matmul_MatMulV2", inputs, [_half(rows, after)], count, 2 * rows * before * after)


def _attention(model: _Decoder, tokens: int, sequences: int) -> Iterator[_Row]:
    blocks, count = sequences * _CONTEXT // _BLOCK, model.layers
    query, key = (_half(tokens, heads, model.head) for heads in (model.heads, model.kv_heads))
    turned = [_half(1, *each.shape) for each in (query, key)]
    yield _Row("ApplyRotaryPosEmb", (*turned, *[_half(1, tokens, 1, model.head)] * 2), turned, count)
    cache, slots = _half(blocks, _BLOCK, model.kv_heads, model.head), Tensor("INT32", (tokens,))
    written = 4 * key.storage_bytes
    yield _Row("ScatterPaKvCache_ScatterPaKvCache", (key, cache, slots, key, cache), (cache, cache), count, 0, written)
    paged, lengths = _half(blocks, _BLOCK, model.kv_heads * model.head), Tensor("INT64", (sequences,))
    keys, table = (key, None) if sequences == 1 else (paged, Tensor("INT32", (sequences, _CONTEXT // _BLOCK)))
    inputs = (query, keys, keys, None, Tensor("INT8", (_MASK, _MASK)), lengths, lengths, *[None] * 7, table)
    yield _Row(
        "FusedInferAttentionScore", inputs, (query, _full()), count, 4 * query.size * _CONTEXT // (2 - bool(table))
    )


def _experts(model: _Decoder, tokens: int) -> Iterator[_Row]:
    rows, count, x = tokens * model.chosen, model.layers, _half(tokens, model.width)
    weights, chosen = _half(tokens, model.chosen), Tensor("INT32", (tokens, model.chosen))
    order, groups = Tensor("INT32", (rows,)), Tensor("INT64", (model.experts,))
    yield _linear(tokens, model.width, model.experts, count)
    yield _Row("MoeGatingTopK", [_half(tokens, model.experts)], (weights, chosen, _full(tokens, model.experts)), count)
    yield _Row("MoeInitRoutingV3", (x, chosen), (_half(rows, model.width), order, groups), count)
    for before, after in ((model.width, 2 * model.inner), (model.inner, model.width)):
        inputs = (_half(rows, before), _half(model.experts, before, after), *[None] * 5, groups)
        yield _Row("GroupedMatmulV5_GroupedMatmul", inputs, [_half(rows, after)], count, 2 * rows * before * after)
    yield _Row("SwiGlu", [_half(rows, 2 * model.inner)], [_half(rows, model.inner)], count)
    yield _Row("MoeTokenUnpermute", (_half(rows, model.width), order, weights), [x], count)


def _decoder_step(model: _Decoder, tokens: int, sequences: int) -> Iterator[_Row]:
    x, gain, spread, count = _half(tokens, model.width), _half(model.width), _full(tokens, 1), model.layers
    table, ids = _half(model.vocabulary, model.width), Tensor("INT64", (tokens,))
    yield _Row("Embedding_GatherV2", (table, ids), [x], moved=2 * x.storage_bytes)
    yield _Row("RmsNorm", (x, gain), (x, spread))
    yield _Row("AddRmsNorm", (x, x, gain), (x, spread, x), 2 * count)
    yield _linear(tokens, model.width, (model.heads + 2 * model.kv_heads) * model.head, count)
    yield from _attention(model, tokens, sequences)
    yield _linear(tokens, model.heads * model.head, model.width, count)
    if model.experts:
        yield from _experts(model, tokens)
    else:
        yield _linear(tokens, model.width, 2 * model.inner, count)
        yield _Row("SwiGlu", [_half(tokens, 2 * model.inner)], [_half(tokens, model.inner)], count)
        yield _linear(tokens, model.inner, model.width, count)
    logits = (sequences, model.vocabulary)
    yield _linear(sequences, model.width, model.vocabulary, 1)
    yield _Row("InplaceCopy_Cast", [_half(*logits)], [_full(*logits)])
    yield _Row("ArgMax_ArgMaxV2", [_full(*logits)], [Tensor("INT64", (sequences,))])


def _image(*shape: int) -> Tensor:
    return Tensor("FLOAT", shape, format="NCHW")


def _trained(weight: Tensor) -> Iterator[_Row]:
    """SGD with momentum."""
    yield _Row("InplaceMuls_Mul", (weight, _full()), [weight])
    yield _Row("InplaceAdd_Add", (weight, weight), [weight], 2)


def _layer(shape: Shape, channels: int, kernel: int, stride: int, relu: bool = True) -> Iterator[_Row]:
    """A convolution with its norm, forward and backward."""
    x, y = _image(*shape), _image(shape[0], channels, shape[2] // stride, shape[3] // stride)
    weight, each = _image(channels, shape[1], kernel, kernel), _full(channels)
    operations, sizes = 2 * y.size * prod(weight.shape[1:]), Tensor("INT32", (4,))
    yield _Row("Convolution_Conv2D", (x, weight), [y], 1, operations)
    yield _Row("ConvolutionBackward_Conv2DBackpropFilter", (x, sizes, y), [weight], 1, operations)
    if shape[1] > 3:
        yield _Row("ConvolutionBackward_Conv2DBackpropInput", (sizes, weight, y), [x], 1, operations)
    yield _Row("BatchNorm_BatchNormV3", (y, *[each] * 4), (y, *[each] * 4))
    yield _Row("BatchNormBackward_BatchNormGradV3", (y, y, *[each] * 5), (y, each, each))
    yield from _trained(weight)
    if relu:
        yield from _rectified(y)


def _rectified(y: Tensor) -> Iterator[_Row]:
    yield _Row("InplaceRelu_Relu", [y], [y])
    yield _Row("ThresholdBackward_ReluGrad", (y, y), [y])


def _resnet50_step(batch: int) -> Iterator[_Row]:
    yield from _layer((batch, 3, 224, 224), 64, 7, 2)
    before, shape = _image(batch, 64, 112, 112), (batch, 64, 56, 56)
    yield _Row("MaxPool2dWithMask_MaxPoolWithArgmaxV1", [before], [_image(*shape)])
    yield _Row("MaxPool2dWithMaskBackward_MaxPoolGradWithArgmaxV1", (before, _image(*shape)), [before])
    for stage, blocks in enumerate((3, 4, 6, 3)):
        for block in range(blocks):
            inner, stride = 64 << stage, 1 + (stage > 0 and block == 0)
            side = shape[2] // stride
            yield from _layer(shape, inner, 1, 1)
            yield from _layer((batch, inner, *shape[2:]), inner, 3, stride)
            yield from _layer((batch, inner, side, side), 4 * inner, 1, 1, relu=False)
            if block == 0:
                yield from _layer(shape, 4 * inner, 1, stride, relu=False)
            y = _image(*(shape := (batch, 4 * inner, side, side)))
            yield _Row("InplaceAdd_Add", (y, y), [y], 2)
            yield from _rectified(y)
    x, weight, scores, labels = _full(batch, 2048), _full(1000, 2048), _full(batch, 1000), Tensor("INT64", (batch,))
    yield _Row("Mean_ReduceMean", [_image(*shape)], [_image(batch, 2048, 1, 1)])
    yield _Row("Addmm_MatMulV2", (x, weight, _full(1000)), [scores])
    yield _Row("LogSoftmax_LogSoftmaxV2", [scores], [scores])
    yield _Row("NLLLoss_NLLLoss", (scores, labels, _full(1000)), (_full(), _full()))
    yield _Row("NLLLossBackward_NLLLossGrad", (_full(), scores, labels, _full(1000), _full()), [scores])
    yield _Row("LogSoftmaxBackward_LogSoftmaxGrad", (scores, scores), [scores])
    yield _Row("Mm_MatMulV2", (scores, weight), [x])
    yield _Row("Mm_MatMulV2", (scores, x), [weight])
    yield from _trained(weight)


_LLAMA3_8B = _Decoder(32, 4096, 32, 8, 14336, 128256)
_QWEN3_30B_A3B = _Decoder(48, 2048, 32, 4, 768, 151936, experts=128, chosen=8)
DERIVED: dict[str, tuple[str, Callable[[], Iterator[_Row]]]] = {
    "dense-prefill": ("Llama 3 8B, one prompt of 2,048 tokens", lambda: _decoder_step(_LLAMA3_8B, _CONTEXT, 1)),
    "dense-decode": ("Llama 3 8B, one token for each of 16 sequences", lambda: _decoder_step(_LLAMA3_8B, 16, 16)),
    "moe-decode": ("Qwen3-30B-A3B, one token for each of 16 sequences", lambda: _decoder_step(_QWEN3_30B_A3B, 16, 16)),
    "resnet-train": ("ResNet-50, one SGD step on 16 images", lambda: _resnet50_step(16)),
}


def _cells(slots: Sequence[Tensor | None]) -> tuple[str, ...]:
    described = [(",".join(map(str, each.shape)), each.dtype, each.format) if each else ("", "", "") for each in slots]
    return tuple(f'"{";".join(parts)}"' for parts in zip(*described, strict=True))


def derived_table(name: str) -> Table:
    table = Table([], array("I"), array("d"))
    numbers: dict[Kind, int] = {}
    for row in DERIVED[name][1]():
        own = f"aclnn{row.name}" if "_" in row.name else row.name
        kind = Kind(own, row.name.rpartition("_")[2], "", (*_cells(row.inputs), *_cells(row.outputs)), 0)
        held = sum(each.storage_bytes for each in (*row.inputs, *row.outputs) if each)
        time = _LAUNCH + max(row.operations / _OPERATIONS_A_SECOND, (row.moved or held) / _BYTES_A_SECOND)
        table.rows.extend([numbers.setdefault(kind, len(numbers))] * row.calls)
        table.times.extend([time] * row.calls)
    table.kinds.extend(numbers)
    return table
