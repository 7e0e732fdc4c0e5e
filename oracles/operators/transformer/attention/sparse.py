"""Attention over chosen keys: by indices, or over keys that have been compressed."""

from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

from aclnn_cts.cases.families.described import modelled, stated
from aclnn_cts.cases.model.case import Shape
from aclnn_cts.oracles.operators.transformer.attention.core.family import check_dtypes
from aclnn_cts.oracles.operators.transformer.attention.core.formula import LATENT_WIDTH
from aclnn_cts.oracles.operators.transformer.attention.core.passes import Backward, Forward
from aclnn_cts.oracles.operators.transformer.attention.parts import geometry as modes
from aclnn_cts.oracles.operators.transformer.attention.parts.call import ENDLESS, UNBOUNDED, Call
from aclnn_cts.oracles.operators.transformer.attention.parts.geometry import Geometry, check_rope
from aclnn_cts.oracles.operators.transformer.attention.parts.scenes import Scene, Scenes

_POWERS_OF_TWO = tuple(1 << power for power in range(8))


def _latent(c: Call, g: Geometry) -> None:
    check_dtypes(c, "key value")
    stated((g.key.heads, g.key.width, g.value_width) == (1, LATENT_WIDTH, LATENT_WIDTH))
    stated(c.sparse_mode in (0, modes.BOTTOM_RIGHT) and (c.product != "950" or c.span == 1))


def _sparse_flash(c: Call, g: Geometry) -> None:
    _latent(c, g)
    stated(check_rope(c, g) == 64 and c.attention_mode == 2 and c.pre_tokens == c.next_tokens == ENDLESS)
    stated(c.span in _POWERS_OF_TWO and g.query.heads in (_POWERS_OF_TWO if c.product in ("a2", "a3") else range(129)))
    stated(not g.paged or (g.key.length % 16 == g.key.length % c.span == 0 and g.key.length <= 1024))
    stated(not g.paged or (len(c.key.shape) == 4 and not c.wants_lse))
    stated(c.sink is None or (c.product not in ("a2", "a3") and not c.wants_lse))


def _sparse_flash_gradient(c: Call, g: Geometry) -> None:
    _latent(c, g)
    stated(check_rope(c, g) in (0, 64) and c.pre_tokens == c.next_tokens == UNBOUNDED and g.batch <= 256)
    stated(c.indices.shape[-1] in range(1024, 8193, 1024) and c.span in (1, 8, 16, 32, 64))
    stated(g.query.heads in (*_POWERS_OF_TWO, *(3, 6, 12, 24, 48) * (c.product not in ("a2", "a3"))))
    stated(g.packed or not c.gives("query_lengths key_lengths"))


def _latent_scene(
    layout: str, queries: Shape, keys: Shape, heads: int, count: int, span: int = 1, **rest: Any
) -> Scene:
    return Scene(layout, queries, keys, (heads, 1), LATENT_WIDTH, selects=(count, span), **{"extras": "rope", **rest})


_SPARSE_FLASH = Scenes(
    (
        _latent_scene("BSND", (3, 3), (20, 20), 2, 8),
        _latent_scene("TND", (1, 4, 2), (40, 70, 9), 4, 16, mode=3, cache="BSND", block=16),
        _latent_scene("TND", (9, 5), (30, 5), 2, 12, mode=3, extras="rope lse"),
        _latent_scene("BSND", (7, 4), (33, 20), 4, 40, mode=3, extras="rope lse"),
        _latent_scene("BSND", (1, 1), (300, 130), 16, 128, cache="BSND"),
        _latent_scene("BSND", (6,), (70,), 8, 3, 8, mode=3),
        _latent_scene("TND", (2, 3), (130, 200), 1, 2, 32, mode=3, cache="BSND", block=64),
        _latent_scene("TND", (2, 3), (30, 20), 4, 8, mode=3, extras="rope sink"),
        _latent_scene("BSND", (2,), (50,), 128, 17),
    ),
    (_latent_scene("TND", (2,), (2300,), 8, 2048, mode=3, cache="BSND"),),
    (_latent_scene("TND", (130, 1), (2100, 9000), 64, 2048, mode=3, cache="BSND"),),
)
_SPARSE_FLASH_GRADIENT = Scenes(
    (
        _latent_scene("BSND", (3, 3), (9, 9), 2, 1024),
        _latent_scene("TND", (9, 5), (30, 5), 2, 1024, mode=3),
        _latent_scene("BSND", (7,), (20,), 4, 1024, mode=3).given(value=None),
        _latent_scene("BSND", (5,), (17,), 1, 2048, mode=3, extras=""),
        _latent_scene("TND", (4, 2), (50, 20), 8, 1024, 8, mode=3),
    ),
    (_latent_scene("BSND", (2,), (1100,), 2, 1024, mode=3),),
    (_latent_scene("TND", (40, 3), (4200, 2100), 64, 2048, mode=3),),
)
_BY_INDICES = {"layouts": "BSND TND", "lengths_on_device": True, "statistics": "grouped", "pads_indices": True}
_SPARSE_FLASH_USUAL = _BY_INDICES | {
    "pre_tokens": ENDLESS,
    "next_tokens": ENDLESS,
    "attention_mode": 2,
    "sink_dtype": "FLOAT",
    "idle": ("peak", "total"),
}


def _key_lengths(c: Call, g: Geometry) -> list[int]:
    return [b - a for a, b in pairwise((0, *c.key_lengths))] if g.keys_packed else list(c.key_lengths)


def _selected(c: Call, g: Geometry) -> None:
    """The pages do not say how a mask meets the selected keys."""
    check_dtypes(c, "key value")
    stated(c.mask is None and c.sparse_mode in (0, 2) and (g.key.width, g.value_width) == (192, 128))
    stated(c.span in range(16, 129, 16) and c.count > 0 and min(_key_lengths(c, g)) >= c.span * c.count)
    if g.paged:
        modelled(g.query.length == 1 and not g.packed, "several tokens for one sequence")
        stated(g.group <= 16 and g.key.length in (64, 128))
    else:
        stated(g.packed and g.group <= 32 and g.query.heads <= 128 and c.count <= 128 and c.span * c.count < 8192)
        stated(all(length % c.span == 0 for length in _key_lengths(c, g)))


_SELECTED = Scenes(
    (
        Scene("TND", (3, 2), (48, 64), (2, 1), 192, 128, selects=(2, 16)),
        Scene("TND", (17,), (256,), (8, 2), 192, 128, selects=(3, 64)),
        Scene("TND", (1, 9, 4), (64, 160, 96), (2, 2), 192, 128, selects=(1, 32)),
        Scene("BSND", (1, 1), (70, 50), (4, 2), 192, 128, cache="BSND", block=64, selects=(2, 16)),
        Scene("BSH", (1, 1, 1), (300, 257, 200), (16, 1), 192, 128, cache="BSH", selects=(3, 64)),
        Scene("BSND", (1,), (500,), (2, 2), 192, 128, cache="BSH", block=64, selects=(2, 128)),
    ),
    nightly=(
        Scene("TND", (300, 70), (4096, 2048), (16, 1), 192, 128, selects=(16, 64)),
        Scene("BSND", (1,) * 20, (4099,) * 20, (16, 1), 192, 128, cache="BSND", selects=(16, 64)),
    ),
)
_SELECTED_USUAL = {"layouts": "TND", "statistics": "as query"}


def _selectable(c: Call, lengths: list[int]) -> list[int]:
    """How many blocks of the selection the compressed keys of each sequence stand for."""
    return [-(-length // (c.span // c.compress_stride)) for length in lengths]


def _compressed(c: Call, g: Geometry) -> None:
    check_dtypes(c, "key value")
    size, stride, lengths = c.compress_block_size, c.compress_stride, _key_lengths(c, g)
    stated(all(each in range(16, 129, 16) for each in (size, stride, c.span)) and stride <= min(size, 64))
    stated(size <= c.span and c.span % stride == 0 and g.value_width <= g.key.width and 128 % g.group == 0)
    if g.paged:
        modelled(g.query.length == 1 and not g.packed, "several tokens for one sequence")
        stated(g.key_layout == "BSH" and g.key.length in range(16, 129, 16) and max(lengths) <= 8192)
        stated(g.key.width <= 192 and g.value_width <= 128 and c.mask is None)
        stated(0 < c.count <= ((min(lengths) - 1) * stride + size) // c.span)
    else:
        stated(g.packed and c.sparse_mode in (0, 1) and g.group < 128 and max(lengths) <= 14000)
        stated(c.actual_sel_seq_kv_len == tuple(accumulate(_selectable(c, lengths))))
        stated(0 < c.count <= min(32, *_selectable(c, lengths)))


@dataclass(frozen=True, eq=False)
class _Compressed(Forward):
    """Only the attention is judged. The formula of the selection reads before the first key, and no page says what
    it finds there, nor in which order the statistics stand.
    """

    def inputs_of(self, c: Call, scene: Scene, dtype: str) -> dict[str, Any]:
        given = super().inputs_of(c, scene, dtype)
        if c.has("actual_sel_seq_kv_len"):
            given["actual_sel_seq_kv_len"] = tuple(accumulate(_selectable(c.but(**given), list(scene.keys))))
        return given

    def shapes(self, c: Call, g: Geometry) -> dict[str, Shape]:
        return super().shapes(c, g) | {"selection": (*g.query[g.packed : 2], g.key.heads, c.count)}


_COMPRESSED = Scenes(
    (
        Scene("TND", (19, 7), (20, 33), (2, 1)),
        Scene("TND", (40,), (129,), (8, 2), 192, 128).given(count=16),
        Scene("TND", (3, 9, 1), (17, 8, 64), (2, 2), 128).given(compress_block_size=32, compress_stride=32, count=3),
        Scene("BSND", (1, 1), (70, 20), (4, 2), cache="BSH", block=32),
        Scene("BSND", (1, 1, 1), (129, 128, 300), (16, 1), 192, 128, cache="BSH").given(count=16),
        Scene("BSND", (1,), (47,), (2, 2), 128, cache="BSH", block=16),
    ),
    nightly=(
        Scene("TND", (1024, 300), (1023, 2100), (16, 1), 192, 128).given(count=16),
        Scene("BSND", (1,) * 20, (4099,) * 20, (16, 1), 192, 128, cache="BSH").given(count=16),
    ),
)
_COMPRESSED_USUAL = _SELECTED_USUAL | {"compress_block_size": 32, "compress_stride": 16, "span": 64, "count": 2}
_SELECTION = (("topkIndicesOut", "selection"), ("topKOutput", "selection"), ("compressBlockStride", "compress_stride"))

OPERATORS = (
    Forward(_SPARSE_FLASH, _sparse_flash, _SPARSE_FLASH_USUAL).operator(
        "SparseFlashAttention", "SparseFlashAttentionV2"
    ),
    Backward(_SPARSE_FLASH_GRADIENT, _sparse_flash_gradient, _BY_INDICES).operator("SparseFlashAttentionGrad"),
    Forward(_SELECTED, _selected, _SELECTED_USUAL).operator("NsaSelectedAttention"),
    Backward(_SELECTED, _selected, _SELECTED_USUAL).operator("NsaSelectedAttentionGrad"),
    Forward(_SELECTED, _selected, {"layouts": "BSH BSND TND", "indices_by_sequence": True}).operator(
        "NsaSelectedAttentionInfer"
    ),
    _Compressed(_COMPRESSED, _compressed, _COMPRESSED_USUAL | {"idle": ("peak", "total")}, _SELECTION).operator(
        "NsaCompressAttention"
    ),
    _Compressed(_COMPRESSED, _compressed, _COMPRESSED_USUAL | {"layouts": "BSND TND"}, _SELECTION).operator(
        "NsaCompressAttentionInfer"
    ),
)
