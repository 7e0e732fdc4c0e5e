"""Compressed keys: each is the weighted sum of a window of tokens, with one weight for each place and head."""

from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import Calls, need, stated
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import Sum, is_whole
from aclnn_cts.oracles.operators.definition import Hazard, LeftOpen, Operator, arithmetic, composed, torch_gradients
from aclnn_cts.oracles.operators.transformer.attention.core.family import Sparing


def _windows(totals: tuple[int, ...], size: int, stride: int) -> Array:
    """The tokens of each window."""
    starts = [start for a, b in pairwise((0, *totals)) for start in range(a, b - size + 1, stride)]
    return np.array(starts, np.int64)[:, None] + np.arange(size)


def _check_window(x: Tensor, weight: Tensor, size: int, stride: int) -> None:
    need(weight.shape == (size, x.shape[-2]), "the weight lacks one number for each place and head")
    need(size % 16 == stride % 16 == x.shape[-1] % 16 == 0, "a size is no multiple of 16")
    stated(0 < stride <= size <= 128 and x.shape[-1] <= 256 and x.shape[-2] <= 128)


def _shape(x: Tensor, weight: Tensor, totals: Any, layout: str, size: int, stride: int, kind: int) -> Shape:
    _check_window(x, weight, size, stride)
    stated(layout == "TND" and kind == 0 and len(x.shape) == 3)
    stated(totals[-1] == x.shape[0] and all(a <= b for a, b in pairwise((0, *totals))))
    count = len(_windows(totals, size, stride))
    stated(count)
    return count, *x.shape[1:]


def _weighted(windows: Array, weight: Array) -> Sum:
    values, size = (np.einsum("wlnd,ln->wnd", f(windows), f(weight)) for f in (np.asarray, np.abs))
    return Sum(values, size, len(weight), is_whole(windows, weight))


def _compress(x: Array, weight: Array, totals: Any, layout: str, size: int, stride: int, kind: int) -> Sum:
    return _weighted(x[_windows(totals, size, stride)], weight)


def _compress_in_torch(t: Any, x: Any, weight: Any, totals: Any, layout: str, size: int, stride: int, kind: int) -> Any:
    """A convolution along the tokens, with one group for each head."""
    sequences = [each.float().permute(2, 1, 0) for each in x.tensor_split(list(totals)[:-1]) if len(each) >= size]
    kernel = weight.float().t()[:, None]
    found = [t.nn.functional.conv1d(each, kernel, stride=stride, groups=len(kernel)) for each in sequences]
    return t.cat(found, 2).permute(2, 1, 0)


def _gradient_shapes(dy: Tensor, x: Tensor, weight: Tensor, totals: Any, *rest: Any) -> tuple[Shape, Shape]:
    size, stride, kind, layout = rest
    need(dy.shape == _shape(x, weight, totals, layout, size, stride, kind), "the gradient lacks the output's shape")
    stated(stride < size and dy.dtype == x.dtype)
    return x.shape, weight.shape


def _gradients(dy: Array, x: Array, weight: Array, totals: Any, size: int, stride: int, *rest: Any) -> tuple[Sum, Sum]:
    windows, d_x, d_weight = _windows(totals, size, stride), np.zeros((2, *x.shape)), np.zeros((2, *weight.shape))
    for place, tokens in enumerate(windows.T):
        back, products = dy * weight[place, :, None], dy * x[tokens]
        d_x[:, tokens] += back, np.abs(back)
        d_weight[:, place] = products.sum((0, 2)), np.abs(products).sum((0, 2))
    whole = is_whole(dy, x, weight)
    return Sum(d_x[0], d_x[1], size // stride + 1, whole), Sum(d_weight[0], d_weight[1], dy[:, 0].size, whole)


def _gradients_in_torch(t: Any, dy: Any, x: Any, weight: Any, totals: Any, size: int, stride: int, *rest: Any) -> Any:
    return torch_gradients(t, lambda a, b: _compress_in_torch(t, a, b, totals, "TND", size, stride, 0), dy, x, weight)


def _cache_shape(*inputs: Any) -> Shape:
    x, weight, slots, lengths, table, layout, size, stride, kind, block, cache = inputs
    _check_window(x, weight, size, stride)
    need(kind == 1 and block in (64, 128), "the kind of the lengths or the size of a block is not supported")
    heads = x.shape[-2]
    stated(size <= 64 and heads <= 64 and (heads <= 50 or heads % 2 == 0) and slots.shape == (len(lengths),))
    if table is None:
        stated(layout == "TND" and len(x.shape) == 3)
    else:
        stated(len(x.shape) == 4 and x.shape[1] == block and len(table.shape) == 2 and table.shape[0] == len(lengths))
    tokens = x.size // (heads * x.shape[-1])
    stated(cache.shape[1:] == x.shape[-2:] and cache.shape[0] * stride > tokens - size)
    return tuple(cache.shape)


def _into_cache(*inputs: Any) -> Sum:
    x, weight, slots, lengths, table, _, size, stride, _, block, cache = inputs
    due = np.array([at for at, length in enumerate(lengths) if length >= size and (length - size) % stride == 0], int)
    tokens, room = np.array(lengths)[due, None] - size + np.arange(size), x.reshape(-1, *x.shape[-2:])
    if min(lengths) < 0 or (sum(lengths) > len(x) if table is None else max(lengths) > table.shape[1] * block):
        raise Hazard("a length reaches beyond the tokens")
    if table is None:
        tokens += np.array([0, *accumulate(lengths)])[due, None]
    else:
        tokens = table[due[:, None], tokens // block] * block + tokens % block
    if any(((each < 0) | (each >= most)).any() for each, most in ((tokens, len(room)), (slots[due], len(cache)))):
        raise Hazard("a block or a slot lies outside its tensor")
    if len(set(slots.tolist())) < slots.size:
        raise LeftOpen("a slot repeats")
    new, values, terms = _weighted(room[tokens], weight), cache.copy(), np.zeros(cache.shape)
    values[slots[due]], terms[slots[due]] = new.values, new.size
    return Sum(values, terms, size, new.whole and is_whole(cache))


def _into_cache_in_torch(t: Any, *inputs: Any) -> Any:
    x, weight, slots, lengths, table, _, size, stride, _, _, cache = inputs
    cache = cache.float()
    for at, length in enumerate(lengths):
        own = (x[sum(lengths[:at]) :] if table is None else x[table[at].long()].flatten(0, 1))[:length]
        if length in range(size, length + 1, stride):
            cache[slots[at].long()] = _compress_in_torch(t, own, weight, (length,), "TND", size, stride, 0)[-1]
    return cache


def distinct(filling: Filling, most: int) -> Array:
    """As far as there are enough."""
    order = np.argsort(filling.chance, axis=None, kind="stable").reshape(filling.chance.shape)
    return np.asarray((order + int(filling.chance.flat[0] * most)) % most)


def _call(lengths: Shape, heads: int, width: int, size: int, stride: int) -> tuple[Any, ...]:
    return (sum(lengths), heads, width), (size, heads), tuple(accumulate(lengths)), "TND", size, stride, 0


def _with_gradient(x: Shape, weight: Shape, totals: Shape, layout: str, size: int, stride: int, kind: int) -> Any:
    dy = (len(_windows(totals, size, stride)), *x[1:])
    return (dy, x, weight, totals, size, stride, kind, layout) if stride < size else None


def _cached(lengths: Shape, heads: int, width: int, size: int, stride: int, block: int = 0) -> tuple[Any, ...]:
    blocks = block and -(-max(lengths) // block)
    x = (len(lengths) * blocks, block, heads, width) if block else (sum(lengths), heads, width)
    table = Tensor("INT32", (len(lengths), blocks)) if block else None
    cache = ((len(lengths) * blocks * block or sum(lengths)) // stride + len(lengths), heads, width)
    return x, (size, heads), (len(lengths),), lengths, table, "TND", size, stride, 1, block or 64, cache


_CALLS = Calls(
    smoke=[_call((48, 70), 2, 16, 32, 16), _call((33,), 1, 32, 16, 16)],
    standard=[
        _call((32, 47, 48), 3, 48, 32, 16),
        _call((200, 129), 1, 192, 64, 32),
        _call((300,), 5, 16, 128, 48),
        _call((70, 9, 64), 2, 128, 48, 16),
        _call((64,), 1, 256, 64, 64),
    ],
    large=[_call((1030, 520), 2, 32, 32, 16)],
    nightly=[_call((4096, 8193), 4, 192, 32, 16), _call((130,), 128, 64, 32, 16)],
    wrong=[_call((48,), 2, 24, 32, 16), _call((48,), 2, 16, 24, 16)],
)
_CACHED = Calls(
    smoke=[_cached((48, 37, 32), 2, 16, 32, 16), _cached((80, 9, 64), 2, 16, 32, 16, 64)],
    standard=[
        _cached((16, 15, 17), 1, 32, 16, 16),
        _cached((144, 128, 130, 256), 3, 48, 48, 16, 128),
        _cached((96, 64, 65), 1, 192, 64, 32, 64),
    ],
    nightly=[_cached(tuple(range(32, 1000, 24)), 4, 192, 32, 16, 128)],
    wrong=[_cached((48,), 2, 24, 32, 16), _cached((48,), 2, 16, 32, 16, 32)],
)
_FILLS = {
    2: lambda filling, *inputs: distinct(filling, inputs[-1].shape[0]),
    4: lambda filling, x, *others: distinct(filling, x.shape[0]),
}

OPERATORS = (
    Operator(
        ("NsaCompress",),
        _compress,
        composed(_compress_in_torch),
        arithmetic(),
        family=Sparing("indexer", _shape, _CALLS),
    ),
    Operator(
        ("NsaCompressGrad",),
        _gradients,
        composed(_gradients_in_torch),
        arithmetic(),
        family=Sparing("indexer", _gradient_shapes, _CALLS.each(_with_gradient)),
    ),
    Operator(
        ("NsaCompressWithCache",),
        _into_cache,
        composed(_into_cache_in_torch),
        arithmetic(),
        family=Sparing("indexer", _cache_shape, _CACHED, fills=_FILLS),
    ),
)
