"""The rotation of queries and keys in one call."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import need, stated, with_extent
from aclnn_cts.cases.model.case import Shape
from aclnn_cts.cases.model.dtypes import BITS, Array
from aclnn_cts.cases.model.workload import Kernel
from aclnn_cts.oracles.operators.quantised.parts.inexact import exactly
from aclnn_cts.oracles.operators.quantised_products.parts.forms import Call
from aclnn_cts.oracles.operators.transformer.roles.data import below
from aclnn_cts.oracles.operators.transformer.roles.family import ByRole, Draft, Drafts, alike, by_slot
from aclnn_cts.oracles.operators.transformer.roles.versions import Answers, changed, in_rows, versions, within
from aclnn_cts.oracles.operators.transformer.rotary.turns import (
    HALF,
    INTERLEAVE,
    QUARTER,
    in_heads,
    rotated,
    set_into,
    torch_rotated,
)

_MODES = {"half": HALF, "interleave": INTERLEAVE, "quarter": QUARTER}
_BSND, _SBND, _BNSD, _TND = 1, 2, 3, 4
_HEAD_AXES = {_BSND: 2, _SBND: 2, _BNSD: 1, _TND: 1}
_LEAST_BUFFER = 192 << 10  # bytes; the page's limit is the chip's own
_SECTIONS = ((16, 24, 24), (24, 20, 20), (8, 12, 12), (16, 16, 16, 16))
_LATER_SECTIONS = ((11, 11, 10),)


def _buffer(c: Call) -> int:
    heads, width, size = c.x.shape[-2] + c.key.shape[-2], c.x.shape[-1], BITS[c.x.dtype] // 8
    return int(width * (20 * heads + 16 if c.x.dtype == "BFLOAT16" else size * (5 * heads + 4)))


def _check(c: Call) -> Answers:
    alike(c.x, c.key, c.cos, c.sin)
    newest = c.product == "950"
    need(c.layout in (_HEAD_AXES if newest else (_BSND, _TND)), "the product lacks this layout")
    stated(c.api.endswith("V2") or c.layout in (_BSND, _TND))
    need(c.mode in (_MODES if newest else ("half",)), "the product lacks this mode")
    need({len(each.shape) for each in (c.x, c.key, c.cos)} == {3 if c.layout == _TND else 4}, "a rank does not fit")
    axis, width = _HEAD_AXES[c.layout], c.x.shape[-1]
    one_head = with_extent(c.x.shape, axis, 1)
    need(with_extent(c.key.shape, axis, 1) == one_head, "query and key differ in more than their heads")
    shared = with_extent(one_head, int(c.layout == _SBND), 1) if newest and c.layout != _TND else one_head
    need(c.cos.shape == c.sin.shape and c.cos.shape[:-1] in (one_head[:-1], shared[:-1]), "cos and sin do not fit")
    if newest:
        need(width <= 1024 and width % (4 if c.mode == "quarter" else 2) == 0, "the last axis is too long or odd")
    else:
        need(width in (64, 128) and c.x.size and c.key.size, "the last axis is not 64 or 128, or a tensor is empty")
        stated(_buffer(c) <= _LEAST_BUFFER)
    need(c.cos.shape[-1] <= width, "cos is wider than a head")
    stated(c.cos.shape[-1] == width)  # a narrower one is allowed, but no formula says what it rotates
    return {}


def _draft(x: Shape, key_heads: int, layout: int = _BSND, mode: str = "half", cos: Shape = ()) -> Draft:
    axis = _HEAD_AXES.get(layout, 2)
    cos = cos or with_extent(x, axis, 1)
    return {"x": x, "key": with_extent(x, axis, key_heads), "cos": cos, "sin": cos, "layout": layout, "mode": mode}


def _drafts(c: Call) -> Drafts:
    usual = [
        _draft((2, 3, 4, 128), 2),
        _draft((5, 3, 64), 1, _TND),
        _draft((1, 1, 32, 128), 8),
        *(_draft((2, 5, 3, 64), 3, layout, mode) for layout in (_BSND, _SBND, _BNSD) for mode in _MODES),
        *(_draft((3, 2, width), 1, _TND) for width in (2, 18, 96, 128, 192, 1024, 1026)),
        _draft((2, 5, 3, 64), 1, cos=(1, 5, 1, 64)),
        _draft((2, 5, 3, 64), 1, cos=(2, 5, 3, 64)),
        _draft((2, 5, 3, 64), 1, 5),
        _draft((2, 5, 3, 64), 1, mode="third"),
    ]
    return Drafts(usual, [_draft((1, 67, 4, 128), 1), _draft((257, 2, 64), 1, _TND)], [_draft((2, 513, 32, 128), 8)])


def _rotate_both(v: Call, c: Call) -> Answers:
    mode = _MODES[v.mode]
    return {role: rotated(exactly(getattr(v, role)), v.cos, v.sin, mode, c.x.dtype).answer() for role in ("x", "key")}


def _torch_rotate_both(t: Any, v: Call, c: Call) -> Answers:
    return {role: torch_rotated(t, getattr(v, role), v.cos, v.sin, _MODES[v.mode]) for role in ("x", "key")}


def _check_cached(c: Call) -> Answers:
    alike(c.x, c.key, c.cache, c.x_out, c.key_out)
    (tokens, query), (key_tokens, key), (_, width) = c.x.shape, c.key.shape, c.cache.shape
    need(c.x.size and c.key.size and c.cache.size and c.head > 0, "a tensor is empty")
    need(tokens == key_tokens and query % c.head == key % c.head == 0, "query and key do not fit together")
    multiple = 512 // BITS[c.x.dtype]
    stated(width <= c.head and c.head % multiple == width % multiple == 0)  # the error list gives these two statuses
    if c.sections is None:
        need(c.positions.shape == (tokens,), "positions does not have one for each token")
        stated(c.interleaved in (0, 1))
    else:
        stated(c.sections)
        need(c.sections in _SECTIONS + _LATER_SECTIONS * c.api.endswith("V2"), "these sections are not listed")
        need(2 * sum(c.sections) == width and c.positions.shape == (len(c.sections), tokens), "the sections do not fit")
        need(c.interleaved in range(1 + (len(c.sections) == 3)), "cacheMode does not suit the sections")
    return {"x_out": c.x.shape, "key_out": c.key.shape}


def _cached(tokens: int, heads: Shape, head: int, width: int, neox: bool, sections: Shape = (), mode: int = 0) -> Draft:
    return {
        "positions": (len(sections), tokens) if sections else (tokens,),
        "x": (tokens, heads[0] * head),
        "key": (tokens, heads[1] * head),
        "cache": (37, width),
        "sections": sections or None,
        "head": head,
        "neox": neox,
        "interleaved": mode,
    }


def _cached_drafts(c: Call) -> Drafts:
    usual = [
        _cached(5, (4, 2), 64, 64, True),
        _cached(3, (2, 1), 96, 32, False),
        _cached(4, (2, 2), 128, 128, True, _SECTIONS[0]),
        *(_cached(3, (3, 1), head, head, neox) for head in (16, 32, 192, 256) for neox in (True, False)),
        *(
            _cached(5, (2, 1), 128, 2 * sum(sections), bool((at + mode) % 2), sections, mode)
            for at, sections in enumerate((*_SECTIONS, *_LATER_SECTIONS, (32, 16, 16)))
            for mode in (0, 1)
        ),
        _cached(1, (32, 8), 128, 64, True),
    ]
    return Drafts(usual, [_cached(131, (3, 1), 64, 64, True)], [_cached(2051, (16, 2), 128, 128, True, _SECTIONS[1])])


def _looked_up(v: Call) -> Array:
    """Cosines, then sines: (2, tokens, pairs)."""
    rows = v.cache[within(v.positions, len(v.cache), "a position")]
    tables = np.stack(np.split(rows, 2, -1))
    if v.sections is None:
        return tables
    pairs = np.arange(tables.shape[-1])
    section = np.searchsorted(np.cumsum(v.sections), pairs, "right")
    if v.interleaved:
        section = np.where(pairs < 3 * v.sections[1], pairs % 3, 0)
    return np.take_along_axis(tables, section.reshape(1, 1, 1, -1), 1)[:, 0]


def _rotate_cached(v: Call, c: Call) -> Answers:
    pairs = _looked_up(v)[:, :, None]
    cos, sin = np.tile(pairs, 2) if v.neox else np.repeat(pairs, 2, -1)

    def one(x: Array) -> Any:
        heads, where = x.reshape(len(x), -1, v.head), (..., slice(cos.shape[-1]))
        part = rotated(exactly(heads[where]), cos, sin, HALF if v.neox else INTERLEAVE, c.x.dtype)
        return set_into(heads, part, where).moved(lambda each: each.reshape(x.shape)).answer()

    return {"x_out": one(v.x), "key_out": one(v.key)}


def _rotate_many_cached(v: Call, c: Call) -> Answers:
    positions = within(v.positions, len(v.cache), "a position")

    def cut(rows: Array) -> Call:
        used, at = np.unique(positions[..., rows], return_inverse=True)
        at = at.reshape(*positions.shape[:-1], len(rows))
        return changed(v, x=v.x[rows], key=v.key[rows], cache=v.cache[used], positions=at)

    return {role: in_rows(_rotate_cached, c, role, len(v.x), cut) for role in ("x_out", "key_out")}


def _cached_kernels(kernel: Kernel, c: Call) -> Iterator[Draft]:
    given = by_slot(kernel.inputs, "positions x key cache")
    width, rows = given.cache.shape[1], given.positions.shape[:-1]
    listed = [each for each in _SECTIONS + _LATER_SECTIONS if (len(each),) == rows and 2 * sum(each) == width]
    for head in (width, 128, 256):
        yield {**vars(given), "sections": next(iter(listed), None), "head": head, "neox": True}


def _torch_merged(t: Any, table: Any, v: Call) -> Any:
    if not v.interleaved:
        return t.cat([part[at] for at, part in enumerate(table.split(v.sections, -1))], -1)
    merged = table[0].clone()
    for at in (1, 2):
        merged[..., at : v.sections[1] * 3 : 3] = table[at, ..., at : v.sections[1] * 3 : 3]
    return merged


def _torch_rotate_cached(t: Any, v: Call, c: Call) -> Answers:
    tables = v.cache[v.positions.long()].float().chunk(2, -1)
    cos, sin = ((_torch_merged(t, each, v) if v.sections else each).unsqueeze(1) for each in tables)

    def one(x: Any) -> Any:
        part, rest = x.float().unflatten(1, (-1, v.head)).tensor_split([v.cache.shape[1]], -1)
        x1, x2 = part.chunk(2, -1) if v.neox else (part[..., ::2], part[..., 1::2])
        halves = x1 * cos - x2 * sin, x2 * cos + x1 * sin
        return t.cat((t.cat(halves, -1) if v.neox else t.stack(halves, -1).flatten(-2), rest), -1).flatten(1)

    return {"x_out": one(v.x), "key_out": one(v.key)}


OPERATORS = (
    *versions(
        ByRole("rotary", _check, _drafts, implied={"mode": "half"}),
        _rotate_both,
        _torch_rotate_both,
        {"ApplyRotaryPosEmb": "x key cos sin layout", "ApplyRotaryPosEmbV2": "x key cos sin layout mode"},
        large=in_heads(_rotate_both, ("x", "x"), ("key", "key")),
    ),
    *versions(
        ByRole(
            "rotary",
            _check_cached,
            _cached_drafts,
            {"positions": below(lambda c: c.cache.shape[0])},
            {"interleaved": 0},
            kernels=_cached_kernels,
        ),
        _rotate_cached,
        _torch_rotate_cached,
        {
            "RopeWithSinCosCache": "positions x key cache sections head neox x_out key_out",
            "RopeWithSinCosCacheV2": "positions x key cache sections head neox interleaved x_out key_out",
        },
        large=_rotate_many_cached,
    ),
)
