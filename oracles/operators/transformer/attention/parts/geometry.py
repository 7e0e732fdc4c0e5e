"""What the shapes and attributes of a call say, and whether they fit together."""

from typing import Any, NamedTuple

from aclnn_cts.cases.families.described import modelled, need, stated
from aclnn_cts.cases.model.case import Shape
from aclnn_cts.oracles.operators.transformer.attention.parts.call import Call, members
from aclnn_cts.oracles.operators.transformer.attention.parts.layouts import TILED, Extents, extents_of, shape_in

# The values of sparseMode, after one for a call that hides no key.
UNMASKED, WINDOW, EXPLICIT, TOP_LEFT, BOTTOM_RIGHT, BAND, PREFIX, COMPRESSED_PREFIX = range(-1, 7)
FULL_MASKS = (WINDOW, EXPLICIT, PREFIX)  # in the other modes the mask is a fixed triangle, whatever the lengths
TRIANGLE = (2048, 2048)
PREFIX_TRIANGLE = (3072, 2048)
LANES = 8  # copies of each row's maximum and sum


class Geometry(NamedTuple):
    layout: str
    key_layout: str  # a paged cache is read as a batch of blocks
    out_layout: str
    query: Extents
    key: Extents  # of a list, the longest member
    value_width: int
    batch: int  # how many sequences there are
    paged: bool
    room: int  # for the keys of one sequence, or of all if they are packed
    mode: int
    decodes: bool = False  # one token, for which the page ignores the sparse mode and the query's lengths

    @property
    def packed(self) -> bool:
        return "T" in self.layout

    @property
    def keys_packed(self) -> bool:
        return "T" in self.key_layout

    @property
    def group(self) -> int:
        return self.query.heads // self.key.heads

    @property
    def out(self) -> Extents:
        return self.query._replace(width=self.value_width)


def _count(lengths: Any) -> int:
    """Lengths come in an array or in a tensor."""
    if isinstance(lengths, tuple):
        return len(lengths)
    need(len(lengths.shape) == 1, "the lengths are no vector")
    return int(lengths.size)


def _key_layout(c: Call, layout: str) -> str:
    if c.table is None:
        need(c.key_layout != "PA_BSND", "a paged cache lacks its block table")
        stated(c.key_layout in (None, layout))
        return layout
    stated(c.key_layout in (None, "PA_BSND"))
    return {3: "BSH", 5: TILED}.get(len(members(c.key)[0].shape), c.cache_layout)


def _keys(c: Call, arg: Any, layout: str, heads: int) -> Extents:
    extents = [extents_of(each.shape, layout, heads) for each in members(arg)]
    if len(extents) == 1:
        return extents[0]
    stated(c.table is None and "T" not in layout)
    alike = all(each._replace(length=0) == (1, 0, *extents[0][2:]) for each in extents)
    need(alike, "the members of a list are not single sequences with the same heads")
    return max(extents)._replace(batch=len(extents))


def geometry_of(c: Call) -> Geometry:
    need(c.layout in c.layouts.split(), "the layout is not listed")
    layout, out_layout = c.layout.partition("_")[0], c.layout.rpartition("_")[2]
    key_layout, values = _key_layout(c, layout), c.key if c.value is None else c.value
    query = extents_of(c.query.shape, layout, c.heads or 0)
    modelled(all(each.size for arg in (c.query, c.key, values) for each in members(arg)), "empty tensors")
    key = _keys(c, c.key, key_layout, c.key_heads or members(c.key)[0].shape[-1] // query.width)
    value = _keys(c, values, key_layout, key.heads)
    need(c.heads in (None, query.heads), "the query has other heads than its attribute says")
    need(c.key_heads is None or (c.key_heads or query.heads) == key.heads, "the key has other heads than is said")
    need(query.heads % key.heads == 0, "the query's heads are no multiple of the key's")
    need(key.width == query.width, "the query and the key differ in their head size")
    lengths = [[extents_of(m.shape, key_layout, key.heads).length for m in members(arg)] for arg in (c.key, values)]
    need(key[:3] == value[:3] and lengths[0] == lengths[1], "the key and the value differ in more than the head size")
    packed, paged = "T" in layout, c.table is not None
    need(c.query_lengths is not None or not packed, "packed queries lack their lengths")
    need(c.key_lengths is not None or not (packed or paged), "packed or paged keys lack their lengths")
    batch = _count(c.query_lengths) if packed else query.batch
    for given in (c.query_lengths, c.key_lengths):
        count = batch if given is None else _count(given)
        stated(count == batch > 0 or (c.spreads_lengths and not packed and (count == 1 or count > batch)))
    if paged:
        need(len(c.table.shape) == 2 and c.table.shape[0] == batch, "the block table lacks a row for each sequence")
        need(c.block_size in (None, key.length), "the cache has blocks of another size than is said")
    else:
        need(key.batch == query.batch, "the query and the key differ in their batch")
    room = c.table.shape[1] * key.length if paged else key.length
    mode = UNMASKED if c.mask is None and (c.has("mask") or not c.sparse_mode) else c.sparse_mode
    return Geometry(layout, key_layout, out_layout, query, key, value.width, batch, paged, room, mode)


def check_rope(c: Call, g: Geometry) -> int:
    """The channels that join the query's and the key's own."""
    need((c.query_rope is None) == (c.key_rope is None), "only one of the query and the key has a rotary part")
    if c.query_rope is None:
        return 0
    width = extents_of(c.query_rope.shape, g.layout, g.query.heads).width
    due = shape_in(g.layout, g.query._replace(width=width)), shape_in(g.key_layout, g.key._replace(width=width))
    need((c.query_rope.shape, c.key_rope.shape) == due, "a rotary part differs in more than its head size")
    return width


def mask_extents(shape: Shape, g: Geometry) -> Shape:
    """A full mask as [B, N, query, key]."""
    need(2 <= len(shape) <= 4, "the mask lacks two to four axes")
    if len(shape) == 2:
        return (shape[0], 1, 1, shape[1]) if g.decodes else (1, 1, *shape)
    return shape if len(shape) == 4 else (shape[0], 1, *shape[1:])


def statistic_shape(c: Call, g: Geometry) -> Shape:
    """Of a tensor with one number for each query and head."""
    if c.statistics == "grouped":
        return (*[g.batch] * (not g.packed), g.key.heads, g.query.length, g.group)
    layout = g.layout if c.statistics == "as query" else "TND" if g.packed else "BNSD"
    return shape_in(layout, g.query._replace(width=LANES if c.has("peak") else 1))
