"""Faults in rotary embeddings, caches and experts. Two triggers follow public reports (model-labelled)."""

from typing import Any

import numpy as np

from aclnn_cts.cases.model.call import JUNK
from aclnn_cts.cases.model.case import Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.judging.verdict import BuiltCase
from aclnn_cts.scoring.defects.parts import changing, when
from aclnn_cts.scoring.modelled import Defect, Outputs

_MOST_TOKENS = 1024


def _with_swapped_halves(right: Array, x: Array, cos: Array, sin: Array) -> Array:
    first, second = np.split(x, 2, -1)
    return np.asarray(x * cos + np.concatenate([second, -first], -1) * sin)


def _has_head_of_192(positions: Tensor, query: Tensor, key: Tensor, cache: Tensor, *rest: Any) -> bool:
    _, head, by_halves, *_ = rest
    return bool(query.dtype == "BFLOAT16" and head == cache.shape[1] == 192 and by_halves)


def _paired_as_if_padded(right: Array, positions: Array, query: Array, key: Array, cache: Array) -> Array:
    """The second half is taken to start at 128, the next power of two."""
    heads, (cos, sin) = query.reshape(len(query), -1, 192), np.split(cache[positions][:, None], 2, -1)
    first, second = heads[..., :96], np.roll(heads, -128, -1)[..., :96]
    return np.concatenate([first * cos - second * sin, second * cos + first * sin], -1).reshape(right.shape)


def _overflowing(right: Array, *inputs: Array) -> Array:
    return np.where(np.arange(len(right))[:, None] < _MOST_TOKENS, right, np.inf)


def _without_last_group(built: BuiltCase, outputs: Outputs) -> None:
    sizes = built.inputs["groupListOptional"]
    for out in outputs.values():
        out[sizes[:-1].sum() : sizes.sum()] = np.full(out.itemsize, JUNK, np.uint8).view(out.dtype)


def _is_grouped_by_sizes(*args: Any) -> bool:
    x, weight, axis, listing = *args[:2], *args[13:15]
    return bool(len(x) == len(weight) == 1 and weight[0].shape[0] > 1 and (axis, listing) == (0, 1))


def _one_slot_late(right: Array, key: Array, cache: Array, slots: Array, *rest: Array) -> Array:
    wrong = cache.reshape(-1, *key.shape[1:]).copy()
    wrong[(slots + 1) % len(wrong)] = key
    return wrong.reshape(right.shape)


OF_TRANSFORMERS = {
    "rotary-halves-swapped": Defect(
        "RotaryPositionEmbedding negates the first half where the second is due",
        "aclnnRotaryPositionEmbedding",
        when(lambda x, cos, sin, mode, out: mode == 0),
        changing(_with_swapped_halves),
    ),
    "rotary-head-of-192": Defect(
        "RopeWithSinCosCache pairs the wrong elements in BFLOAT16 heads of 192, which changes their norms",
        "aclnnRopeWithSinCosCache",
        when(_has_head_of_192),
        changing(_paired_as_if_padded),
    ),
    "gating-overflows-beyond-1024-tokens": Defect(
        "MoeGatingTopKSoftmax gives infinite weights to the tokens after the first 1,024",
        "aclnnMoeGatingTopKSoftmax",
        when(lambda x, *_: len(x.shape) == 2 and x.shape[0] >= 2 * _MOST_TOKENS),
        changing(_overflowing),
        "310p",
    ),
    "last-group-dropped": Defect(
        "GroupedMatmulV5 does not write the rows of its last group",
        "aclnnGroupedMatmulV5",
        when(_is_grouped_by_sizes),
        _without_last_group,
    ),
    "cache-slot-off-by-one": Defect(
        "ScatterPaKvCache writes each key to the slot after its own",
        "aclnnScatterPaKvCache",
        when(lambda key, cache, *_: cache.shape[2:] == key.shape[1:]),
        changing(_one_slot_late),
    ),
}
