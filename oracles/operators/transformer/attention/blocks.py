"""Attention in which each block of queries sees some blocks of keys."""

from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import modelled, need, stated
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.oracles.operators.definition import Hazard, Operator, arithmetic
from aclnn_cts.oracles.operators.transformer.attention.core import in_torch
from aclnn_cts.oracles.operators.transformer.attention.core.data import block_mask, fill_forward
from aclnn_cts.oracles.operators.transformer.attention.core.family import ByRole, Fill, check_dtypes
from aclnn_cts.oracles.operators.transformer.attention.core.formula import attention
from aclnn_cts.oracles.operators.transformer.attention.core.passes import Backward, Forward
from aclnn_cts.oracles.operators.transformer.attention.core.scores import DEFAULT_BLOCKS, NO_INDEX
from aclnn_cts.oracles.operators.transformer.attention.parts import geometry as modes
from aclnn_cts.oracles.operators.transformer.attention.parts.call import UNBOUNDED, Call
from aclnn_cts.oracles.operators.transformer.attention.parts.geometry import Geometry
from aclnn_cts.oracles.operators.transformer.attention.parts.scenes import Scene, Scenes


def _block_grid(c: Call, g: Geometry) -> Shape:
    """The shape of the mask of blocks."""
    longest = (max(c.query_lengths), max(c.key_lengths)) if g.packed else (g.query.length, g.room)
    sizes = (c.block_shape or DEFAULT_BLOCKS)[:2]
    need(len(sizes) == 2 and min(sizes) > 0, "blockShape lacks two positive sizes")
    return g.batch, g.query.heads, *(-(-length // size) for length, size in zip(longest, sizes, strict=True))


def _block_sparse(c: Call, g: Geometry) -> None:
    check_dtypes(c, "key value")
    modelled(c.query.dtype in ("FLOAT16", "BFLOAT16") and not c.quant_mode, "quantised inputs")
    stated(not c.gives("q_dequant_scale k_dequant_scale v_dequant_scale p_quant_scale") and not c.dst_type_max)
    stated(c.block_sparse_mask and not (c.gives("mask table") or c.mask_type or c.block_size))
    need(c.block_sparse_mask.shape == _block_grid(c, g), "the mask lacks one entry for each block")
    stated(c.pre_tokens == c.next_tokens == UNBOUNDED and g.value_width == g.key.width and c.key_heads)
    stated((c.query_lengths is None) == (c.key_lengths is None))
    if c.has("dy"):
        stated(g.key.width == 128 and (g.packed or c.query_lengths is None))
        return
    older = c.product in ("a2", "a3")
    # The third version's table allows multiples of 16, and its constraints do not.
    stated(not c.has("quant_mode") or (c.block_shape or DEFAULT_BLOCKS)[1] % 128 == 0)
    stated(g.key.width in (64, 128) and (c.block_shape or DEFAULT_BLOCKS)[1] % (128 if older else 16) == 0)
    stated(c.inner_precise != 4 if older else c.inner_precise == 4 or not c.product)
    stated(c.wants_lse in (0, 1) and (c.inner_precise != 1 or c.query.dtype == "FLOAT16"))


class _WithBlockMask(ByRole):
    def inputs_of(self, c: Call, scene: Scene, dtype: str) -> dict[str, Any]:
        given = super().inputs_of(c, scene, dtype)
        call = c.but(**given)
        grid = _block_grid(call, modes.geometry_of(call))
        return given | {"block_sparse_mask": Tensor("BOOL" if c.has("dy") else "INT8", grid)}


class _BlockSparse(_WithBlockMask, Forward): ...


class _BlockSparseGradient(_WithBlockMask, Backward): ...


def _query_blocks(c: Call) -> list[int]:
    return [-(-length // c.block_shape[0]) for length in c.query_lengths]


def _listed_blocks(c: Call, g: Geometry) -> None:
    """The page also names BNSD, but gives its tensors three axes."""
    check_dtypes(c, "key value")
    stated(c.block_shape and not (c.gives("mask table") or c.mask_type or c.block_size or c.lse) and c.key_heads)
    columns, rows = _block_grid(c, g)[3], (sum(_query_blocks(c)), g.query.heads)
    need((c.select_idx.shape[:-1], c.select_num_idx.shape) == (rows, rows), "the lists lack a row for each block")
    stated(c.select_idx.shape[-1] == columns and g.value_width == g.key.width and g.group < 128 and 128 % g.group == 0)
    stated(c.inner_precise == 0 or (c.inner_precise == 1 and c.query.dtype == "FLOAT16"))


class _Listed(Forward):
    """The blocks are listed, not masked."""

    def inputs_of(self, c: Call, scene: Scene, dtype: str) -> dict[str, Any]:
        given = super().inputs_of(c, scene, dtype)
        call = c.but(**given)
        g = modes.geometry_of(call)
        rows = sum(_query_blocks(call)), g.query.heads
        lists = {"select_idx": (*rows, _block_grid(call, g)[3]), "select_num_idx": rows}
        return given | {role: Tensor("INT64", shape) for role, shape in lists.items()}

    def make_values(self, c: Call, v: Call, g: Geometry, fill: Fill) -> None:
        sequences = fill_forward(c, v, g, fill)
        mask = block_mask(v, sequences, Tensor("BOOL", _block_grid(c, g)), v.seed_of_data)
        own = zip(mask, _query_blocks(c), c.key_lengths, strict=True)
        starts = np.arange(mask.shape[3]) * c.block_shape[1]
        shown = np.concatenate([(each[:, :rows] & (starts < keys)).swapaxes(0, 1) for each, rows, keys in own])
        order = np.argsort(~shown, kind="stable")
        fill("select_idx", lambda tensor, seed: np.where(np.take_along_axis(shown, order, -1), order, NO_INDEX))
        fill("select_num_idx", lambda tensor, seed: shown.sum(-1))

    def operator(self, *names: str) -> Operator:
        return Operator(names, _over_lists, in_torch.opinion(self, _over_lists_in_torch), arithmetic(), family=self)


def _over_lists(c: Call, v: Call, g: Geometry) -> Any:
    counts, lists = _query_blocks(c), v.select_idx
    blocks = np.repeat([-(-length // c.block_shape[1]) for length in c.key_lengths], counts)[:, None, None]
    used = np.arange(lists.shape[2]) < v.select_num_idx[..., None]
    in_range = np.where(used, (lists >= 0) & (lists < blocks), lists == NO_INDEX).all()
    if not in_range or (used.sum(-1) != v.select_num_idx).any() or (used[..., 1:] & (np.diff(lists) <= 0)).any():
        raise Hazard("a list does not hold as many rising blocks of its sequence as is said, and then -1")
    shown, mask = np.zeros((*lists.shape[:2], lists.shape[2] + 1), bool), np.zeros(_block_grid(c, g), bool)
    np.put_along_axis(shown, lists, True, -1)
    for own, rows in zip(mask, np.split(shown[..., :-1], np.cumsum(counts)[:-1]), strict=True):
        own[:, : len(rows)] = rows.swapaxes(0, 1)
    return attention(c, v.but(block_sparse_mask=mask), g)


def _over_lists_in_torch(t: Any, c: Call, v: Call, g: Geometry) -> dict[str, Any]:
    shown = (v.select_idx[..., None] == t.arange(v.select_idx.shape[2])).any(2)
    mask = [each.transpose(0, 1) for each in shown.split(_query_blocks(c))]
    return in_torch.attention(t, c, v.but(block_sparse_mask=mask), g)


_BLOCKS = (
    Scene("BNSD", (9,), (140,), (2, 1), 128).given(block_shape=(4, 128)),
    Scene("TND", (20, 7), (130, 260), (2, 2), 128).given(block_shape=(16, 128)),
    Scene("BSND", (17, 9), (257, 129), (4, 2)).given(block_shape=(8, 128), wants_lse=1),
    Scene("BSND", (130,), (260,), (2, 1), 128),
    Scene("TND", (5, 33), (300, 129), (2, 1)).given(block_shape=(11, 128), wants_lse=1),
    Scene("BNSD", (33, 33), (513, 513), (2, 2)).given(block_shape=(32, 256), wants_lse=1),
    Scene("BNSD", (40,), (70,), (2, 2), 128).given(block_shape=(16, 16)),
)
_BLOCK_SCENES = Scenes(
    (*_BLOCKS, _BLOCKS[0].given(inner_precise=1), *(scene.given(inner_precise=4) for scene in _BLOCKS)),
    nightly=tuple(Scene("BNSD", (1100,), (2100,), (4, 2), 128).given(inner_precise=mode or None) for mode in (0, 4)),
)
_BLOCK_USUAL = {
    "layouts": "TND BNSD BSND",
    "running_totals": False,
    "statistics": "as query",
    "wants_lse": 0,
    "fast_modes": {"FLOAT16": (1, 4), "BFLOAT16": (4,)},
}
OPERATORS = (
    _BlockSparse(_BLOCK_SCENES, _block_sparse, _BLOCK_USUAL).operator(
        "BlockSparseAttention", "BlockSparseAttentionV2", "BlockSparseAttentionV3"
    ),
    _Listed(_BLOCK_SCENES, _listed_blocks, _BLOCK_USUAL | {"layouts": "TND"}).operator("RainFusionAttention"),
    _BlockSparseGradient(_BLOCK_SCENES, _block_sparse, _BLOCK_USUAL).operator("BlockSparseAttentionGrad"),
)
