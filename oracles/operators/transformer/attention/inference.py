"""Attention for inference: FusedInferAttentionScore, and the prompt and incremental forms that it joins."""

from itertools import pairwise

from aclnn_cts.cases.families.described import modelled, need, stated
from aclnn_cts.cases.model.case import Tensor
from aclnn_cts.oracles.operators.transformer.attention.core.family import check_dtypes
from aclnn_cts.oracles.operators.transformer.attention.core.formula import LATENT_WIDTH
from aclnn_cts.oracles.operators.transformer.attention.core.passes import Forward
from aclnn_cts.oracles.operators.transformer.attention.parts import geometry as modes
from aclnn_cts.oracles.operators.transformer.attention.parts.call import UNBOUNDED, Call, members
from aclnn_cts.oracles.operators.transformer.attention.parts.geometry import Geometry, check_rope, mask_extents
from aclnn_cts.oracles.operators.transformer.attention.parts.layouts import TILED, extents_of
from aclnn_cts.oracles.operators.transformer.attention.parts.scenes import Scene, Scenes

_TREE = 9
_PADDED = "BSH BSND BNSD BNSD_BSND"
_LATENT_ONLY = "BSH_NBSD BSND_NBSD BNSD_NBSD TND_NTD"
_QUANTISERS = "deq_scale1 dequant_scale1 quant_scale1 deq_scale2 dequant_scale2 dequant_scale_query"
_SCALES = "antiquant_scale key_antiquant_scale value_antiquant_scale"
_PLAIN_ONLY = f"bias key_shared_prefix query_padding_size kv_padding_size {_SCALES}"


def _check_unquantised(c: Call) -> None:
    modelled(c.query.dtype in ("FLOAT16", "BFLOAT16") and not c.gives(_QUANTISERS), "a quantised query")
    modelled(not c.gives("quant_scale2 quant_offset2"), "a quantised output")
    modelled(not c.gives("antiquant_offset key_antiquant_offset value_antiquant_offset"), "offsets of quantised keys")
    modelled(c.sparse_mode != _TREE, "tree masks")
    stated(not c.gives("key_rope_antiquant_scale q_start_idx kv_start_idx") and not c.pse_type)
    need(c.product != "310p" or c.query.dtype == "FLOAT16", "this product takes only FLOAT16")


def _check_scales(c: Call, g: Geometry) -> None:
    """Of INT8 keys and values, for each channel, each token or all."""
    if not c.gives(_SCALES):
        check_dtypes(c, "key value key_shared_prefix value_shared_prefix")
        return
    modelled(all(each.dtype == "INT8" for each in (*c.key, *c.value)), "keys of fewer or other bits than INT8")
    plain = len(c.key) == 1 and g.key_layout != TILED and not c.gives("key_shared_prefix kv_padding_size")
    modelled(g.query.length == 1 and not g.packed and plain, "quantised keys beyond plain decoding")
    joint = not c.gives("key_antiquant_scale value_antiquant_scale")
    scales, mode = (c.antiquant_scale, c.antiquant_mode) if joint else (c.key_antiquant_scale, c.key_antiquant_mode)
    modelled(mode in (None, 0, 1) and (joint or mode == c.value_antiquant_mode), "scales for heads, blocks or groups")
    stated(c.version < 5 if joint else scales.shape == c.value_antiquant_scale.shape)
    stated(joint or scales.dtype == c.value_antiquant_scale.dtype)
    (_, _, heads, width), shape = g.key, scales.shape[1:]
    fitting = shape in ((), (heads, 1, width), (heads, width), (heads * width,))
    fitting = len(shape) == 2 and shape[0] == g.batch and shape[1] >= g.room if mode else fitting
    modelled(fitting and scales.shape[0] == 1 + joint, "scales of this shape")
    stated(scales.dtype == ("FLOAT" if mode else c.query.dtype) and width % 32 == 0 and c.product != "310p")
    stated(not g.paged or (g.key.length % 32 == 0 and (g.key_layout == "BSH" or g.layout == "BNSD")))


def _check_extras(c: Call, g: Geometry) -> None:
    """The prefix that all sequences share, the padding on the left, the mask and the bias."""
    keys, listed = g.room, len(members(c.key)) > 1
    need((c.key_shared_prefix is None) == (c.value_shared_prefix is None), "only one side has a shared prefix")
    if c.key_shared_prefix is not None:
        stated(not (g.paged or listed or c.gives("query_padding_size kv_padding_size")))
        shared = extents_of(c.key_shared_prefix.shape, g.key_layout, g.key.heads)
        alike = shared._replace(length=0) == (1, 0, *g.key[2:])
        need(alike and c.key_shared_prefix.shape == c.value_shared_prefix.shape, "the shared prefix is unlike the keys")
        (length,) = c.actual_shared_prefix_len or (shared.length,)
        keys += length
    if c.gives("query_padding_size kv_padding_size"):
        stated(not (g.paged or listed) and c.layout in _PADDED.split())
        stated(all(each is None or each.shape == (1,) for each in (c.query_padding_size, c.kv_padding_size)))
        modelled(not c.gives("mask bias"), "a mask or a bias beside padding on the left")
    if g.mode in modes.FULL_MASKS:
        batch, heads, rows, columns = mask_extents(c.mask.shape, g)
        stated(heads == (g.query.heads if c.masks_each_head else 1) and batch in (1, g.batch))
        stated(batch == g.batch or not g.decodes or c.masks_each_head or (len(c.mask.shape) > 2 and c.version > 3))
        stated(
            len(c.mask.shape) > 2 or (c.version < 5 and c.layout in _PADDED.split() and g.value_width == g.key.width)
        )
        need(rows >= g.query.length and columns >= keys, "the mask is smaller than the scores")
    if c.bias is not None:
        stated(not c.reserves_bias and c.product != "310p" and g.query.width % 16 == 0)
        batch, heads, rows, columns = c.bias.shape
        need(batch in (1, g.batch) and heads == g.query.heads, "the bias has another batch or other heads")
        stated(rows >= g.query.length and columns >= keys)


def _check_cache(c: Call, g: Geometry, latent: bool) -> None:
    block, free = g.key.length, c.version > 3 and (g.key.width in (64, 128) or latent)
    step, most = (16, 1024) if free else (16, 128) if g.packed else (16, 512) if g.query.length == 1 else (128, 512)
    stated(block % step == 0 and block <= most and g.value_width == g.key.width and g.key.heads * g.key.width < 2**16)
    if g.key_layout == TILED:
        stated(c.version > 3 or (latent and block == 128 and g.layout != "BNSD"))
    stated(g.key_layout != "BNSD" or g.layout == "BNSD" or c.version > 3 or (latent and g.packed))


def _check_latent(c: Call, g: Geometry) -> None:
    stated(g.key.heads == 1 and c.layout in f"BSH BSND BNSD TND {_LATENT_ONLY}".split())
    stated((g.paged or c.version == 5) and (g.packed or c.query_lengths is None) and c.sink is None)
    stated(g.mode in (modes.UNMASKED, modes.BOTTOM_RIGHT, *[modes.BAND] * (c.version > 3)))
    stated(not (c.wants_lse and g.packed and c.version == 4))
    if c.version == 3:
        longest = max(b - a for a, b in pairwise((0, *c.query_lengths))) if g.packed else g.query.length
        stated(longest <= 16 and (longest > 1) == (g.mode == modes.BOTTOM_RIGHT) and g.key.length in (16, 128))
        stated(not g.packed or g.query.heads in (32, 64, 128))


def _check_widths(c: Call, g: Geometry, rope: int) -> None:
    widths, turned = (g.query.width, g.value_width), g.layout != g.out_layout or g.layout == "NTD"
    stated(g.query.heads <= 256 and g.query.width <= 512)
    stated(g.query.width % 16 == 0 or g.decodes or (c.version == 5 and not turned))
    stated(widths[0] == widths[1] or (widths == (192, 128) and not rope and (g.packed or c.version > 3)))
    stated(not rope or (rope == 64 and widths[0] in (128, LATENT_WIDTH)))
    if (rope or widths[0] != widths[1] or g.packed) and not (
        c.version == 5 and c.bias is None and widths[0] != widths[1]
    ):
        stated(len(members(c.key)) == 1 and not c.gives(_PLAIN_ONLY))
    if turned and c.layout not in ("BNSD_BSND", *_LATENT_ONLY.split()):
        stated(widths in ((64, 64), (128, 128), (192, 128)))


def _fused(c: Call, g: Geometry) -> Geometry:
    _check_unquantised(c)
    rope = check_rope(c, g)
    latent = bool(rope) and g.query.width == LATENT_WIDTH
    if g.query.length == 1 and not (g.packed or rope) and g.value_width == g.key.width:
        stated(c.inner_precise in (0, 1) and g.layout == g.out_layout and (c.version < 5 or c.sparse_mode < 2))
        g = g._replace(decodes=True, mode=modes.UNMASKED if c.mask is None else modes.EXPLICIT)
    else:
        need(0 <= c.sparse_mode <= modes.BAND, "the sparse mode is not supported")
        need(c.mask is not None or not c.sparse_mode, "the sparse mode lacks its mask")
    stated(c.inner_precise in range(4))
    _check_widths(c, g, rope)
    _check_scales(c, g)
    _check_extras(c, g)
    if g.paged:
        _check_cache(c, g, latent)
    if latent:
        _check_latent(c, g)
    else:
        stated(c.layout not in _LATENT_ONLY.split() and (c.version > 3 or not rope or (g.packed and not g.paged)))
    if g.packed and not latent:
        stated(c.version > 2 and g.query.width <= 256 and (c.inner_precise == 0 or c.version == 5))
        stated(g.mode in (modes.UNMASKED, modes.BOTTOM_RIGHT, modes.BAND, *[modes.TOP_LEFT] * (c.version == 5)))
        stated(
            c.version > 3 or g.layout == "TND" or (c.query.dtype == "BFLOAT16" and g.value_width == 128 and not g.paged)
        )
    stated(
        g.value_width == g.key.width or g.mode in (modes.UNMASKED, modes.BOTTOM_RIGHT) or (g.packed and c.version < 5)
    )
    if c.sink is not None:
        stated(g.value_width in (64, 128) and c.inner_precise == 0 and not c.gives(_PLAIN_ONLY))
        stated(c.sink.dtype == c.query.dtype)
    return g


def _prompt(c: Call, g: Geometry) -> None:
    _check_unquantised(c)
    check_dtypes(c, "key value")
    stated(0 <= c.sparse_mode <= modes.BAND and (c.mask is not None or not c.sparse_mode))
    stated(g.query.heads <= 256 and g.query.width <= 512 and (g.query.width % 16 == 0 or g.batch <= 128))
    stated(c.inner_precise in (None, 0, 1, 2, 3))
    _check_extras(c, g)
    if g.packed:
        stated(c.query.dtype == "BFLOAT16" and g.query.heads == g.key.heads in (8, 16, 32, 64, 128) and c.bias is None)
        stated(g.query.width == 192 and g.value_width in (128, 192) and g.mode in (modes.UNMASKED, modes.BOTTOM_RIGHT))
    else:
        stated(g.value_width == g.query.width)
    if c.product == "310p":
        stated(not (g.packed or c.key_heads or c.sparse_mode) and c.pre_tokens == UNBOUNDED)
        stated(c.next_tokens in (0, UNBOUNDED))
        stated(c.mask is None or (c.mask.dtype == "BOOL" and g.query.length == g.room and g.room % 128 == 0))


def _incremental(c: Call, g: Geometry) -> Geometry:
    _check_unquantised(c)
    need(g.query.length == 1, "the query has more than one token")
    need(g.value_width == g.key.width, "the key and the value differ in their shape")
    g = g._replace(decodes=True, mode=modes.UNMASKED if c.mask is None else modes.EXPLICIT)
    stated(g.query.heads <= 256 and g.query.width <= 512 and c.inner_precise in (None, 0, 1))
    stated(c.product != "310p" or not c.key_heads)
    _check_scales(c, g)
    _check_extras(c, g)
    if g.paged:
        _check_cache(c, g, False)
    return g


_INT8_MASK = Tensor("INT8", modes.TRIANGLE)
# Every query length meets another tail of the kernel's tiles.
_SWEEP = tuple(Scene("BNSD", (length,), (length,), (1, 1), 32) for length in range(2, 131))
_PREFILL = (
    Scene("BNSD", (19, 19), (19, 19), (4, 2), 32, mask="B1QK"),
    Scene("BSND", (33, 20), (50, 37), (4, 2), mode=3, spare=3, extras="lse"),
    Scene("BSND", (33, 20), (50, 37), (4, 2), mode=3, spare=3),
    Scene("BSH", (17,), (40,), (3, 3), 32),
    Scene("BSH", (128,), (128,), (2, 2), 32, mask="QK", window=(UNBOUNDED, 0)),
    Scene("BSND", (21, 13), (21, 21), (2, 2), 32),
    Scene("BSH", (65, 65), (65, 65), (6, 2), mode=2),
    Scene("BNSD", (24,), (131,), (2, 1), 128, mode=2),
    Scene("BNSD", (40, 31), (90, 31), (2, 1), mode=4, window=(17, 2)),
    Scene("BNSD_BSND", (47,), (47,), (3, 1), mask="1QK", window=(9, 3)),
    Scene("BSH", (18, 18), (45, 30), (4, 4), 48, mode=1, mask="BQK", spare=2).given(inner_precise=2),
    Scene("BNSD", (37,), (37,), (2, 2), mode=2).given(inner_precise=1),
    Scene("BNSD", (23, 23), (32, 32), (4, 2), mask="11QK", bias="1NQK"),
    Scene("BSND", (16, 16), (64, 64), (2, 2), 80, bias="BNQK", extras="lse"),
    Scene("BNSD", (129,), (257,), (1, 1), 256, mode=3).given(mask=Tensor("UINT8", (1, 1, *modes.TRIANGLE))),
    Scene("BSND", (9, 9, 9), (30, 11, 17), (2, 1), cache="list"),
    Scene("BNSD", (20, 11), (31, 25), (2, 2), mode=3, extras="shared"),
    Scene("BSH", (20, 11), (31, 25), (2, 2), spare=6, extras="padded"),
    Scene("BSH", (19, 7), (200, 129), (4, 2), mode=3, cache="BSH"),
    Scene("BSND_BNSD", (21,), (21,), (4, 2), 128, mode=3),
    Scene("BSH_BNSD", (21, 21), (35, 35), (2, 2), 192, 128),
    Scene("BSND", (18,), (33,), (2, 2), 128, mode=3, extras="rope"),
    Scene("BSND", (35,), (35,), (2, 1), 59, mode=3),
)
_PACKED = (
    Scene("TND", (5, 1, 19), (140, 77, 20), (4, 2), mode=3, cache="BSH", block=32).given(mask=_INT8_MASK),
    Scene("TND", (1, 1, 1, 1), (129, 128, 1, 300), (8, 1), 128, cache="BSH", extras="lse"),
    Scene("TND", (17, 40, 3), (18, 41, 35), (4, 1), 128, mode=3, extras="lse"),
    Scene("TND", (30, 9), (12, 45), (2, 2)),
    Scene("TND", (50, 7), (90, 60), (4, 2), mode=4, window=(23, 0)),
    Scene("TND", (3, 21), (100, 50), (4, 2), mode=4, window=(31, 0), cache="BSH", block=16, extras="sink"),
    Scene("TND", (2, 9), (130, 50), (4, 2), 128, mode=3, cache="BNSD", block=64),
    Scene("TND", (4, 1), (70, 200), (4, 2), 128, mode=3, cache=TILED),
    Scene("TND", (13, 20), (14, 37), (8, 8), 192, 128, mode=3),
    Scene("TND", (13, 20), (14, 37), (2, 2), 128, mode=3, extras="rope lse"),
    Scene("NTD_TND", (11, 22), (30, 23), (2, 2), 128, mode=3),
    Scene("NTD", (11, 22), (30, 23), (4, 2)),
)
_LATENT = (
    Scene("BNSD_NBSD", (2, 2), (140, 20), (8, 1), 512, mode=3, cache="BNSD", extras="rope"),
    Scene("BSND", (1, 1), (129, 77), (16, 1), 512, cache=TILED, extras="rope lse"),
    Scene("TND_NTD", (2, 1), (35, 50), (32, 1), 512, mode=3, cache="BSH", block=16, extras="rope"),
)
_DECODE = (
    Scene("BSH", (1, 1, 1), (37, 50, 1), (4, 2), 32, spare=2),
    Scene("BNSD", (1, 1), (70, 33), (8, 2), cache="BNSD", block=32),
    Scene("BSND", (1, 1), (48, 48), (4, 4), mask="B11K"),
    Scene("BSND", (1, 1), (48, 48), (4, 4), mask="BN1K"),
    Scene("BSH", (1, 1, 1), (128, 129, 383), (8, 2), 128, cache="BSH", extras="lse"),
    Scene("BSH", (1, 1, 1), (128, 129, 383), (4, 4), 128, cache="BSH"),
    Scene("BSND", (1, 1), (17, 40), (6, 1), 80, mask="B1K", cache="BSH", block=16),
    Scene("BNSD", (1, 1, 1), (33, 7, 120), (4, 4), cache="list"),
    Scene("BNSD", (1, 1), (64, 64), (8, 4), mask="BK", bias="BN1K"),
    Scene("BNSD", (1,), (513,), (8, 1), 40).given(inner_precise=1),
    Scene("BSH", (1, 1), (40, 21), (4, 4), spare=8, extras="padded"),
    Scene("BSND", (1, 1), (30, 9), (8, 2), extras="shared"),
    Scene("BNSD", (1, 1), (70, 45), (8, 2), extras="int8:2N1D"),
    Scene("BSH", (1, 1), (140, 45), (8, 2), 128, cache="BSH", extras="int8:1H"),
    Scene("BSND", (1, 1), (64, 64), (4, 2), extras="int8:1BK"),
    Scene("BSH", (1, 1), (33, 33), (4, 4), extras="int8:2"),
    Scene("BNSD", (1, 1, 1), (130, 17, 64), (3, 3), 128),
)
_LONG_PREFILL = Scene("BSH", (520,), (520,), (2, 1), mode=3)
_LONG_DECODE = Scene("BNSD", (1, 1), (4099, 2048), (4, 1))
# Whole blocks of keys lie outside the window.
_NARROW_WINDOW = Scene("TND", (16,), (20000,), (2, 1), mode=4, window=(256, 0), cache="BSH", extras="lse")
_NIGHTLY_PREFILL = (
    Scene("BNSD", (2100,), (2100,), (2, 1), 128, mode=2),
    Scene("BSND", (300, 1025), (4200, 1025), (4, 2), 128, mode=4, window=(1024, 0)),
    Scene("TND", (700, 1, 1, 300), (2900, 4097, 9, 301), (8, 2), 128, mode=3, cache="BSH"),
)
_NIGHTLY_DECODE = (
    Scene("BSH", (1,) * 50, tuple(range(3, 2000, 40)), (8, 2), 128, cache="BSH"),
    Scene("BNSD", (1,), (32769,), (8, 1), 128),
)

_FUSED_SCENES = Scenes(
    (_PREFILL[0], _PACKED[0], _DECODE[1], *_PREFILL[1:], *_PACKED[1:], *_LATENT, _DECODE[0], *_DECODE[2:]),
    (_LONG_DECODE, _NARROW_WINDOW, _LONG_PREFILL),
    (*_NIGHTLY_PREFILL, *_NIGHTLY_DECODE),
    _SWEEP,
)
_PROMPT_SCENES = Scenes(
    (*_PREFILL, *_PACKED), (_LONG_PREFILL._replace(mode=0), _LONG_PREFILL), _NIGHTLY_PREFILL, _SWEEP
)
_DECODE_SCENES = Scenes(_DECODE, (_LONG_DECODE._replace(heads=(2, 2)), _LONG_DECODE), _NIGHTLY_DECODE)
# Without innerPrecise, a kernel may take the fast mode. Only the fourth version says that the bias is not scaled.
_USUAL = {
    "spreads_lengths": True,
    "cache_layout": "BNSD",
    "fast_modes": {"FLOAT16": (None, 1, 3)},
    "pse_type": 0,
    "version": 1,
}


def _fused_version(version: int, layouts: str) -> Forward:
    own = {"version": version, "layouts": layouts, "keys_in_lists": True}
    return Forward(_FUSED_SCENES, _fused, _USUAL | own | {"unmodelled": {"sparse_mode": _TREE} if version > 3 else {}})


def _prompt_version(layouts: str, **usual: bool) -> Forward:
    return Forward(_PROMPT_SCENES, _prompt, _USUAL | {"layouts": layouts, **usual})


def _incremental_version(**usual: bool) -> Forward:
    own = _USUAL | {"layouts": "BSH BSND BNSD", "keys_in_lists": True, **usual}
    return Forward(_DECODE_SCENES, _incremental, own, (("actualSeqLengths", "key_lengths"),))


_THIRD = f"{_PADDED} {_LATENT_ONLY} TND NTD_TND"
OPERATORS = (
    _fused_version(1, _PADDED).operator("FusedInferAttentionScore"),
    _fused_version(2, f"{_PADDED} TND").operator("FusedInferAttentionScoreV2"),
    _fused_version(3, _THIRD).operator("FusedInferAttentionScoreV3"),
    _fused_version(4, f"{_THIRD} NTD BSH_BNSD BSND_BNSD").operator("FusedInferAttentionScoreV4"),
    _fused_version(5, f"{_THIRD} NTD BSH_BNSD BSND_BNSD").operator("FusedInferAttentionScoreV5"),
    _prompt_version(f"{_PADDED} TND", reserves_bias=True).operator("PromptFlashAttention", "PromptFlashAttentionV2"),
    _prompt_version(f"{_PADDED} TND").operator("PromptFlashAttentionV3"),
    _incremental_version(reserves_bias=True, masks_each_head=True).operator(
        "IncreFlashAttention", "IncreFlashAttentionV2"
    ),
    _incremental_version().operator("IncreFlashAttentionV3", "IncreFlashAttentionV4"),
)
