"""Operators that put channels, chunks, axes or bits into other groups."""

from collections.abc import Callable
from functools import partial
from itertools import accumulate, pairwise
from math import prod
from operator import mul
from typing import Any, Literal

import numpy as np

from aclnn_cts.cases.families.axes import LENGTHS, RANK_8
from aclnn_cts.cases.families.described import Calls, Described, need, stated
from aclnn_cts.cases.families.traits import Input, Traits
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.convert import computable
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import AnyOf
from aclnn_cts.oracles.operators.definition import LeftOpen, Operator, Partial, composed
from aclnn_cts.oracles.operators.moving.places import in_domain

_X, _DEEP = (3, 5, 7), (2, 3, 4, 19)


def _shuffled_shape(x: Tensor, groups: int) -> Shape:
    need(groups > 0 and x.shape[1] % groups == 0, "groups does not divide the channels")
    return x.shape


def _shuffled(x: Array, groups: int) -> AnyOf:
    """The page calls the new order random, so any is right that moves the channels, alike in every batch."""
    values = x[:, np.arange(x.shape[1]).reshape(groups, x.shape[1] // groups).T.ravel()]

    def channels(each: Array) -> list[bytes]:
        each = computable(each).astype(x.dtype)
        return [channel.tobytes() for channel in np.where(each != each, 0, each).swapaxes(0, 1)]

    def allows(given: Array) -> Array:
        before, after = channels(x), channels(given)
        return np.full(x.shape, after != before and sorted(after) == sorted(before))

    return AnyOf(values, allows)


def _torch_shuffled(t: Any, x: Any, groups: int) -> Any:
    return t.channel_shuffle(x.contiguous(), groups)


_CHANNELS = Calls(
    [((2, 6, 3, 5), 2), ((3, 12, 17), 4), ((1, 34, 2, 3, 4), 17)],
    [
        *(((2, 6, length), 3) for length in (1, *LENGTHS)),
        *(((2, 6, 5), 1), ((2, 6, 5), 6), ((0, 6, 5), 2), ((2, 4, *RANK_8[3:]), 2)),
    ],
    [((2, 116, 14, 14), 2), ((3, 4098, 3), 3)],
    wrong=[((2, 6, 5), 4), ((2, 6, 5), 0)],
)


def _chunked_shape(members: tuple[Tensor, ...], dim: int, chunks: int) -> Shape:
    stated(chunks > 0 and members and all(member.size for member in members))
    return chunks, sum(-(-member.shape[0] // chunks) * prod(member.shape[1:]) for member in members)


def _chunked(members: list[Array], dim: int, chunks: int) -> Partial:
    """The page does not say what fills a chunk that is short."""

    def joined(parts: list[Array], filler: bool) -> Array:
        ends = [(0, -len(part) % chunks * (part.size // len(part))) for part in parts]
        padded = (np.pad(part.ravel(), end, constant_values=filler) for part, end in zip(parts, ends, strict=True))
        return np.concatenate([each.reshape(chunks, -1) for each in padded], 1)

    return Partial(joined(members, False), joined([np.zeros(member.shape, bool) for member in members], True))


_CHUNKS = Calls(
    [([(4, 3), (6,)], 0, 2), ([(17, 5), (3, 2, 7), (67,)], 0, 4), ([(8, 33)], 0, 8)],
    [
        *(([(3, length), (2 * length,)], 0, 2) for length in LENGTHS),
        *(([_X, _DEEP], 0, 1), ([(2, 5), (1,)], 0, 7), ([RANK_8, _X], 0, 2), ([(4, 3), (5,)] * 17, 0, 2)),
    ],
    [([(70001,), (131, 67)], 0, 8), ([(4099, 3)], 0, 1031)],
    wrong=[([(4, 3), (6, 3)], 1, 2)],
)


def _regroups(before: Shape, after: Shape) -> bool:
    """The page's example lets a reshape split and merge axes, but not trade factors between them."""
    cuts = sorted({*accumulate(before, mul), *accumulate(after, mul)})
    return 0 in cuts or all(later % earlier == 0 for earlier, later in pairwise(cuts))


def _confused_shape(x: Tensor, order: Shape, shape: Shape, transpose_first: bool) -> Shape:
    turned = x.shape if transpose_first else shape
    need(sorted(order) == list(range(len(turned))), "perm is no permutation of the axes")
    need(prod(shape) == x.size and min(shape, default=0) >= 0, "shape does not have the size of x")
    turned = tuple(turned[axis] for axis in order)
    stated(shape and _regroups(turned if transpose_first else x.shape, shape))
    return shape if transpose_first else turned


_CONFUSIONS = Calls(
    [((3, 20), (1, 0, 2), (3, 4, 5), False), ((2, 3, 5, 17), (0, 2, 1, 3), (10, 51), True)],
    [
        *(((2, 3, length), (2, 0, 1), (length, 6), True) for length in LENGTHS),
        *(((6, length), (1, 2, 0), (2, 3, length), False) for length in (1, 15, 17, 64, 257)),
        *((_X, (0, 1, 2), (105,), True), ((prod(RANK_8),), (7, 0, 6, 1, 5, 2, 4, 3), RANK_8, False)),
    ],
    [((134, 512), (0, 2, 1, 3), (2, 67, 8, 64), False), ((257, 259), (1, 0), (259 * 257,), True)],
    wrong=[((3, 20), (1, 1, 2), (3, 4, 5), False), ((3, 20), (1, 0), (3, 21), True)],
)


def _packed_shape(x: Tensor, rows: int) -> Shape:
    total = -(-x.size // 8)
    stated(rows and total)
    need(rows > 0 and total % rows == 0, "size does not divide the packed length")
    return rows, total // rows


def _packed(x: Array, rows: int, order: Literal["little", "big"] = "little", negative: bool = False) -> AnyOf:
    """The bits of a zero, and those that fill the last byte, may be either."""
    if np.isnan(x).any():
        raise LeftOpen("an element is NaN")
    values, known = (np.packbits(bits, bitorder=order).reshape(rows, -1) for bits in ((x < 0) == negative, x != 0))
    return AnyOf(values, lambda given: (given ^ values) & known == 0)


@composed
def _torch_packed(t: Any, x: Any, rows: int) -> Any:
    bits = t.nn.functional.pad(x.ge(0).long(), (0, -x.numel() % 8)).reshape(-1, 8)
    return (bits << t.arange(8)).sum(1).reshape(rows, -1)


def _unpacked_shape(x: Tensor, rows: int, dtype: str) -> Shape:
    need(rows > 0 and 8 * x.size % rows == 0, "size does not divide the unpacked length")
    return rows, 8 * x.size // rows


def _unpacked(
    x: Array, rows: int, dtype: str, order: Literal["little", "big"] = "little", negative: bool = False
) -> Array:
    return np.where(np.unpackbits(x, bitorder=order) == negative, -1.0, 1.0).reshape(rows, 8 * x.size // rows)


@composed
def _torch_unpacked(t: Any, x: Any, rows: int, dtype: Any) -> Any:
    return ((x.long().unsqueeze(-1) >> t.arange(8) & 1) * 2 - 1).reshape(rows, 8 * x.numel() // max(rows, 1))


def _on_signs(name: str, reference: Callable[..., Any], torch: Any, traits: Traits, family: Described) -> Operator:
    """The pages give neither the order of the bits nor which of them means a negative number."""
    others: dict[str, Callable[..., Any]] = {
        "high-bit-first": partial(reference, order="big"),
        "negative-is-1": partial(reference, negative=True),
        "high-bit-first-negative-is-1": partial(reference, order="big", negative=True),
    }
    return Operator(
        (name,), reference, torch, traits, others, readings=tuple(others), family=family, depth="properties"
    )


_SIGNS = Calls(
    [((30,), 2), ((67,), 3), ((256,), 1)],
    [*(((length,), 1) for length in (1, *LENGTHS)), ((1031,), 43)],
    [((70001,), 3), ((32768,), 8)],
    wrong=[((30,), 3), ((30,), -1)],
)
_BYTES = Calls(
    [((3,), 2), ((67,), 8), ((32,), 1), ((9,), 3), ((1,), 8), ((129,), 2), ((5,), 20)],
    [((length,), 4) for length in LENGTHS],
    [((8751,), 1), ((4096,), 8)],
    wrong=[((3,), 5), ((3,), 0)],
)

OPERATORS = (
    Operator(
        ("ChannelShuffle",),
        _shuffled,
        _torch_shuffled,
        family=Described("rearrange", _shuffled_shape, _CHANNELS),
        depth="properties",
    ),
    Operator(
        ("ChunkCat",),
        _chunked,
        lambda t, members, dim, chunks: t._chunk_cat([member.contiguous() for member in members], dim, chunks),
        family=Described("join", _chunked_shape, _CHUNKS),
    ),
    Operator(
        ("ConfusionTranspose",),
        lambda x, order, shape, first: (
            x.transpose(order).reshape(shape) if first else x.reshape(shape).transpose(order)
        ),
        composed(
            lambda t, x, order, shape, first: (
                x.permute(order).reshape(shape) if first else x.reshape(shape).permute(order)
            )
        ),
        family=Described("rearrange", _confused_shape, _CONFUSIONS),
    ),
    _on_signs(
        "SignBitsPack",
        _packed,
        _torch_packed,
        Traits((Input(domain=(-5, 5)),), "converted"),
        Described("rearrange", _packed_shape, _SIGNS, (), {0: in_domain}),
    ),
    _on_signs(
        "SignBitsUnpack",
        _unpacked,
        _torch_unpacked,
        Traits(result="converted"),
        Described("rearrange", _unpacked_shape, _BYTES, (), {0: lambda to, *_: np.floor(to.chance * 256)}),
    ),
)
