"""One number or vector for each block of tokens, by which blocks are then selected."""

from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import Calls, modelled, need, stated
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.families.traits import Traits
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import Sum
from aclnn_cts.oracles.operators.definition import Operator, arithmetic, composed, unsettled
from aclnn_cts.oracles.operators.transformer.attention.core.family import Sparing
from aclnn_cts.oracles.operators.transformer.attention.core.scores import DEFAULT_BLOCKS, fixed_mask
from aclnn_cts.oracles.operators.transformer.attention.parts.geometry import BOTTOM_RIGHT, TRIANGLE
from aclnn_cts.oracles.operators.transformer.selection.compression import distinct
from aclnn_cts.oracles.operators.transformer.selection.relevance import WIDTH

_STEM, _STRIDE = 128, 16
_PAGE, _SCORES_ALIGNED = 128, 16


def _scales(filling: Filling, *inputs: Any) -> Array:
    return 0.5 + filling.chance


def _stem_query_shape(q: Tensor, lengths: Shape, bounds: Shape, scales: Tensor, size: int, stride: int) -> Shape:
    need(len(q.shape) == 3 and q.shape[2] == WIDTH and len(scales.shape) == 2, "q or its scales have other axes")
    need((size, stride) == (_STEM, _STRIDE), "the size or the stride of a block is not supported")
    stated(lengths and q.size and scales.shape == q.shape[:2])
    rooms = [b - a for a, b in pairwise(bounds)]
    rising = len(rooms) == len(lengths) <= 1024 and min(rooms) >= 0
    need(rising and (bounds[0], bounds[-1]) == (0, q.shape[0]), "the bounds do not rise from 0 to the tokens")
    stated(list(lengths) == rooms)
    return len(lengths), q.shape[1], -(-max(lengths) // size), stride * WIDTH


def _stem_query(q: Array, lengths: Shape, bounds: Shape, scales: Array, size: int, stride: int) -> Sum:
    """The page does not say what fills up a sequence's last block, nor what follows it unless there is no token."""
    blocks = -(-max(lengths) // size)
    terms = np.zeros((len(lengths), blocks * size, *q.shape[1:]))
    for own, (start, end) in zip(terms, pairwise(bounds), strict=True):
        own[: end - start] = q[start:end] * scales[start:end, :, None]
        own[end - start :] = np.nan if end > start else 0
    groups = terms.reshape(len(lengths), blocks, size // stride, stride, -1, WIDTH).transpose(0, 4, 1, 2, 3, 5)
    values, sizes = (each.sum(3).reshape(*groups.shape[:3], -1) for each in (groups, np.abs(groups)))
    return Sum(np.nan_to_num(values), np.nan_to_num(sizes), size // stride + 1, open=np.isnan(values))


def _stem_query_in_torch(t: Any, q: Any, lengths: Shape, bounds: Shape, scales: Any, size: int, stride: int) -> Any:
    if (size, stride) != (_STEM, _STRIDE) or scales is None or scales.shape != q.shape[:2]:
        raise ValueError("the blocks or the scales do not fit")
    out = t.zeros(len(lengths), q.shape[1], -(-max(lengths) // size), stride, q.shape[2])
    for own, tokens in zip(out, (q.float() * scales[..., None]).tensor_split(list(bounds[1:-1])), strict=True):
        at = t.arange(len(tokens))
        own.permute(1, 2, 0, 3).index_put_((at // size, at % stride), tokens, accumulate=True)
    return out.flatten(3)


def _stem_call(lengths: Shape, heads: int) -> tuple[Any, ...]:
    return (sum(lengths), heads, WIDTH), lengths, (0, *accumulate(lengths)), (sum(lengths), heads), _STEM, _STRIDE


def _stem_key_shapes(*inputs: Any) -> tuple[Shape, Shape]:
    key, value, table, lengths, key_scales, value_scales, share, layout, size, stride = inputs
    fitting = 0 < stride <= min(64, size) and stride % 16 == size % 32 == size % stride == 0 and size <= 256
    need(fitting and layout in ("BNBD", "BBND"), "the layout, or the size or the stride of a block, is not supported")
    (blocks, heads, page, width), (batch, room) = key.shape, table.shape
    need(value_scales.shape == (heads,), "the value lacks one scale for each head")
    stated(layout == "BNBD" and page in (64, 128) and width == WIDTH and 0 < heads <= 8 and 0 <= share <= 1)
    stated((value.dtype, value.shape, key_scales.shape) == (key.dtype, key.shape, (blocks, heads, page, 1)))
    stated(len(lengths) == batch <= 16 and room <= 2048 and blocks and all(0 < n <= room * page for n in lengths))
    summary = (batch, heads, -(-max(lengths) // size))
    return (*summary, stride * width), summary


def _stem_key_call(lengths: Shape, heads: int, page: int, size: int = _STEM, stride: int = _STRIDE) -> tuple[Any, ...]:
    table = (len(lengths), -(-max(lengths) // page))
    cache = (table[0] * table[1], heads, page, WIDTH)
    return cache, cache, Tensor("INT32", table), lengths, (*cache[:3], 1), (heads,), 0.5, "BNBD", size, stride


def _mask_shape(*inputs: Any) -> Shape:
    query, key, sizes, reserved, *lengths, layout, key_layout, key_heads, _, share = inputs
    need(query.dtype == key.dtype, "the query and the key differ in their dtype")
    modelled(layout != "TND" and lengths == [None] * 4, "sequences or blocks of different lengths")
    (batch, heads, queries, width), keys, (height, breadth) = query.shape, key.shape[2], sizes or DEFAULT_BLOCKS
    stated(layout == key_layout == "BNSD" and reserved is None and 0 < share < 1 and query.size and key.size)
    stated(key.shape == (batch, heads, keys, width) and (heads, width) == (key_heads, WIDTH))
    stated(min(height, breadth) > 0 and height % 64 == breadth % 64 == 0)
    rows, columns = -(-queries // height), -(-keys // breadth)
    stated(rows - columns > 1)
    return batch, heads, rows, columns


def _mask_call(batch: int, heads: int, queries: int, keys: int, sizes: Shape) -> tuple[Any, ...]:
    query, key = ((batch, heads, length, WIDTH) for length in (queries, keys))
    return query, key, sizes, *[None] * 5, "BNSD", "BNSD", heads, 0.0884, 0.5


def _score_shape(*inputs: Any) -> Shape:
    query, key, table, scales, mask, bounds, lengths, starts, layout, mode, first, local = inputs
    modelled(layout != "TND" and key.dtype != "INT8", "packed or quantised keys")
    (tokens, heads, width), (batch, room) = query.shape, table.shape
    stated(key.dtype == query.dtype and scales is None and query.size and key.size and 0 < batch <= tokens)
    stated(key.shape[1:] == {"BBND": (_PAGE, 1, width), "BNBD": (1, _PAGE, width)}[layout] and width == WIDTH)
    stated((mode, mask and mask.shape) in ((0, None), (BOTTOM_RIGHT, TRIANGLE)) and tokens <= room * _PAGE)
    stated((bounds.shape, lengths.shape, starts.shape) == ((batch + 1,), (batch,), (batch,)))
    need(0 <= first <= room and 0 <= local <= room, "more blocks are always selected than a sequence has")
    return heads, tokens, -(-room // _SCORES_ALIGNED) * _SCORES_ALIGNED


def _score_call(tokens: int, heads: int, batch: int, room: int, layout: str, mode: int) -> tuple[Any, ...]:
    key = (batch * room, *((_PAGE, 1) if layout == "BBND" else (1, _PAGE)), WIDTH)
    mask = Tensor("INT8", TRIANGLE) if mode else None
    return (tokens, heads, WIDTH), key, (batch, room), None, mask, (batch + 1,), (batch,), (batch,), layout, mode, 0, 1


def _even_bounds(filling: Filling, tokens: Tensor) -> Array:
    count = filling.chance.size
    return np.arange(count) * tokens.shape[0] // max(count - 1, 1)


_SCORE_FILLS = {
    2: lambda filling, query, key, *rest: distinct(filling, key.shape[0]),
    4: lambda filling, *inputs: np.resize(fixed_mask(TRIANGLE), filling.chance.shape),
    5: lambda filling, query, *rest: _even_bounds(filling, query),
    6: lambda filling, query, key, table, *rest: np.full(filling.chance.shape, table.shape[1] * _PAGE),
    7: lambda filling, query, key, table, *rest: np.full(filling.chance.shape, table.shape[1] - 1),
}
_STEM_QUERIES = Calls(
    [_stem_call((128,), 1), _stem_call((128, 0, 131), 2)],
    [_stem_call((256, 384), 3)],
    nightly=[_stem_call((4096, 1152, 128), 8)],
    wrong=[(*_stem_call((128,), 1)[:4], 64, _STRIDE)],
)
_STEM_KEYS = Calls(
    [_stem_key_call((128,), 1, 64)],
    [_stem_key_call((256, 131), 2, 128), _stem_key_call((200,), 1, 64, 64, 32)],
    nightly=[_stem_key_call((4099, 1024), 8, 128)],
    wrong=[_stem_key_call((128,), 1, 64, 48)],
)
_MASKS = Calls(
    [_mask_call(1, 1, 256, 128, (64, 64))],
    [_mask_call(2, 2, 520, 130, (128, 128))],
    nightly=[_mask_call(1, 8, 8192, 4096, (128, 256))],
)
_SCORES = Calls(
    [_score_call(3, 2, 1, 2, "BBND", 0)],
    [_score_call(9, 4, 2, 3, "BNBD", BOTTOM_RIGHT), _score_call(2, 8, 2, 17, "BBND", BOTTOM_RIGHT)],
    nightly=[_score_call(1100, 8, 3, 40, "BBND", BOTTOM_RIGHT)],
)
_STEM_KEY_FILLS = {2: lambda filling, key, *rest: distinct(filling, key.shape[0]), 4: _scales, 5: _scales}

OPERATORS = (
    Operator(
        ("StemOamPrepVarlenQ",),
        _stem_query,
        composed(_stem_query_in_torch),
        arithmetic(),
        family=Sparing("indexer", _stem_query_shape, _STEM_QUERIES, (3,), {3: _scales}, small_dtypes=True),
    ),
    *(
        Operator((name,), unsettled, None, Traits(result="converted", exact=False), family=family)
        for name, family in (
            (
                "StemOamPrepPagedKv",
                Sparing("indexer", _stem_key_shapes, _STEM_KEYS, (4,), _STEM_KEY_FILLS, small_dtypes=True),
            ),
            ("BSASelectBlockMask", Sparing("indexer", _mask_shape, _MASKS)),
            ("MsaIndexScore", Sparing("indexer", _score_shape, _SCORES, fills=_SCORE_FILLS)),
        )
    ),
)
