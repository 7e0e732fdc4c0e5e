"""Attention for training: FlashAttentionScore on padded or packed sequences, and its gradients."""

from itertools import pairwise
from typing import Any

from aclnn_cts.cases.families.described import modelled, need, stated
from aclnn_cts.cases.model.case import Tensor
from aclnn_cts.oracles.operators.transformer.attention.core.family import check_dtypes
from aclnn_cts.oracles.operators.transformer.attention.core.passes import Backward, Forward
from aclnn_cts.oracles.operators.transformer.attention.parts import geometry as modes
from aclnn_cts.oracles.operators.transformer.attention.parts.call import UNBOUNDED, Call
from aclnn_cts.oracles.operators.transformer.attention.parts.geometry import Geometry, check_rope, mask_extents
from aclnn_cts.oracles.operators.transformer.attention.parts.scenes import Scene, Scenes

_COMPRESSED_ROWS = 1024  # of a bias that holds only its last rows


def _lengths(c: Call, g: Geometry) -> list[tuple[int, int]]:
    """Of the queries and the keys of each sequence."""
    if not g.packed:
        stated(not c.gives("query_lengths key_lengths"))
        return [(g.query.length, g.room)] * g.batch
    modelled(c.query_lengths[-1] and c.key_lengths[-1], "sequences at the end that take no part")
    queries, keys = ([b - a for a, b in pairwise((0, *totals))] for totals in (c.query_lengths, c.key_lengths))
    return list(zip(queries, keys, strict=True))


def _check_mask(c: Call, g: Geometry) -> None:
    lengths = _lengths(c, g)
    modelled(not (g.packed and c.sparse_mode in (7, 8)), "sequences that are split between cards")
    need(0 <= c.sparse_mode <= modes.COMPRESSED_PREFIX, "the sparse mode is not supported")
    if g.mode in modes.FULL_MASKS:
        rows, columns = map(max, zip(*lengths, strict=True))
        shapes = [
            (1, 1, rows, columns),
            *[(g.batch, heads, rows, columns) for heads in (1, g.query.heads)] * (not g.packed),
        ]
        stated(len(c.mask.shape) != 3 and mask_extents(c.mask.shape, g) in shapes)
    elif c.mask is not None:
        stated(len(c.mask.shape) == 2)
    if g.mode >= modes.PREFIX:
        stated(
            g.mode == modes.COMPRESSED_PREFIX
            or (not g.packed and len(c.mask.shape) == 4 and c.mask.shape[0] == g.batch)
        )
        stated(c.query_rope is None and (g.mode == modes.COMPRESSED_PREFIX or c.api != "FlashAttentionScoreGradV4"))
        stated(
            all(
                keys - queries <= own <= keys and own >= 0
                for own, (queries, keys) in zip(c.prefix, lengths, strict=True)
            )
        )
    stated(not g.packed or g.mode != modes.BOTTOM_RIGHT or all(queries <= keys for queries, keys in lengths))


def _check_bias(c: Call, g: Geometry) -> None:
    modelled(c.pse_type not in (2, 3), "a bias that the kernel makes itself")
    stated(c.pse_type == 1 or (c.pse_type == 0 and c.bias is not None))
    if c.bias is not None:
        modelled(not g.packed, "a bias for packed sequences")
        batch, heads, rows, columns = c.bias.shape
        modelled(rows != _COMPRESSED_ROWS or g.query.length <= rows, "a compressed bias")
        fitting = (batch, rows) in ((g.batch, g.query.length), (g.batch, 1), (1, g.query.length))
        need(fitting and (heads, columns) == (g.query.heads, g.room), "the bias lacks the shape of the scores")
        stated(c.query_rope is None and (g.query.length <= _COMPRESSED_ROWS or g.query.length == g.room))


def _limits(c: Call, g: Geometry) -> None:
    modelled(c.keep_prob >= 1 and c.drop_mask is None, "dropout")
    modelled(not c.gives("d_scale_q d_scale_k d_scale_v d_scale_dy d_scale_o"), "quantised inputs")
    stated(c.keep_prob == 1 and c.inner_precise in (0, 1, 2) and c.statistics_layout in (None, "", "same_as_input"))
    stated(c.padding_mask is None and not any(c.q_start_idx or ()) and not any(c.kv_start_idx or ()))
    check_dtypes(c, "key value")
    need(g.value_width <= g.query.width <= 768 and g.query.heads <= 256, "the head size or the heads are out of range")
    stated(g.value_width == g.query.width or c.api != "FlashAttentionUnpaddingScoreGradV4")
    _check_mask(c, g)
    _check_bias(c, g)
    rope, latest = check_rope(c, g), c.has("seed")
    stated(not rope or ((g.query.width, rope) == (128, 64) if latest else rope % 8 == g.query.width % 8 == 0))
    stated(rope <= g.value_width and (not c.needs_rope or (rope and c.mask is not None)))
    stated(c.sink is None or c.query.dtype != "FLOAT")
    stated(not c.statistics_layout or g.packed)
    stated(c.product != "950" or latest or not (c.sink or c.statistics_layout))


_PADDED = (
    Scene("BNSD", (19, 19), (19, 19), (4, 2), 32, mask="QK"),
    Scene("SBH", (33, 33), (50, 50), (2, 2), mode=3),
    Scene("BSND", (17, 17), (24, 24), (2, 1), 32, mask="B1QK", bias="BNQK"),
    Scene("BSH", (40,), (23,), (3, 3), 40),
    Scene("SBH", (48, 48), (48, 48), (4, 1), 32, mask="11QK", window=(UNBOUNDED, 0)),
    Scene("BSH", (47,), (47,), (2, 2), mask="QK", window=(9, 3)),
    Scene("BNSD", (18, 18), (45, 45), (2, 2), 80, mode=1, mask="BNQK").given(inner_precise=2),
    Scene("BSND", (129,), (129,), (2, 1), 128, mode=2),
    Scene("BNSD", (24,), (131,), (1, 1), mode=2),
    Scene("BSH", (40,), (90,), (2, 1), mode=4, window=(17, 2)),
    Scene("BNSD", (20, 20), (32, 32), (2, 2), 32, mode=5, mask="B1QK").given(prefix=(15, 27)),
    Scene("BSND", (20, 20), (32, 32), (2, 1), 32, mode=6).given(prefix=(29, 14)),
    Scene("BNSD", (16, 16), (33, 33), (2, 2), 32, bias="BN1K"),
    Scene("BSH", (21, 21), (16, 16), (2, 1), 32, bias="1NQK").given(pse_type=0),
    Scene("BSND", (23,), (23,), (2, 2), 192, 128).given(mask=Tensor("UINT8", (23, 23))),
    Scene("BNSD", (35,), (35,), (4, 2), mask="QK", window=(16, 0), extras="sink"),
    Scene("BSND", (18,), (33,), (2, 2), 128, mode=3, extras="rope"),
    Scene("BNSD", (1, 1), (70, 70), (4, 1), 59),
)
_PACKED = (
    Scene("TND", (5, 19, 12), (9, 19, 30), (4, 2), 32),
    Scene("TND", (13, 20), (14, 37), (2, 2), 128, mode=1, mask="QK", extras="rope"),
    Scene("TND", (17, 40, 3), (17, 41, 35), (2, 1), mode=3),
    Scene("TND", (30, 9), (12, 45), (3, 3), 32, mode=1, mask="QK").given(statistics_layout="same_as_input"),
    Scene("TND", (30, 9), (12, 45), (2, 2), 40, mask="QK", window=(UNBOUNDED, 0)),
    Scene("TND", (129, 2), (129, 2), (2, 1), 128, mode=2),
    Scene("TND", (50, 7), (90, 60), (2, 2), mode=4, window=(23, 0)),
    Scene("TND", (20, 11), (32, 11), (2, 2), 32, mode=6).given(prefix=(29, 4)),
    Scene("TND", (2, 0, 21), (2, 0, 21), (2, 2), 32),
    Scene("TND", (13, 20), (13, 20), (2, 2), 192, 128, mode=3),
    Scene("TND", (33, 20), (33, 47), (4, 2), 128, mode=3, extras="rope"),
    Scene("TND", (33, 20), (33, 20), (2, 2), 128, mode=2, extras="rope"),
    Scene("TND", (35, 8), (35, 8), (4, 2), mode=4, window=(16, 0), extras="sink"),
)
_SCENES = Scenes(
    (*_PADDED, *_PACKED),
    (
        Scene("BSH", (260,), (520,), (1, 1), mode=3),
        Scene("TND", (260, 3), (520, 1030), (1, 1), mode=3),
        Scene("TND", (130, 3), (260, 1030), (1, 1), 128, mode=3, extras="rope"),
    ),
    (
        Scene("SBH", (2100,), (2100,), (2, 1), 128, mode=2),
        Scene("BNSD", (1025, 1025), (1025, 1025), (2, 2), 128, mask="QK", window=(UNBOUNDED, 0)),
        Scene("BSND", (3,) * 50, (65,) * 50, (8, 8)),
        Scene("TND", (2100, 1, 300), (2100, 4097, 301), (2, 1), 128, mode=3),
        Scene("TND", (1100, 300), (1100, 300), (2, 2), 128, mode=2, extras="rope"),
        Scene("TND", tuple(range(1, 131)), tuple(range(1, 131)), (2, 1), 32, mode=2),
    ),
)


def _usual(layouts: str, **others: bool) -> dict[str, Any]:
    """Packed statistics have each sequence's heads one after the other, unless they are asked for as the input is.

    Two pages of the gradients give softmaxInLayout the opposite meaning. A third, and the forward pass, agree on this.
    """
    usual = {"layouts": layouts, "statistics": "by sequence", "sink_dtype": "FLOAT", "pse_type": 1}
    return usual | others | {"unmodelled": {"keep_prob": 0.9, "pse_type": 2, "sparse_mode": 7}}


def _versions(name: str, *versions: int) -> list[str]:
    return [name if version == 1 else f"{name}V{version}" for version in versions]


_LAYOUTS = "BSH SBH BSND BNSD"
OPERATORS = tuple(
    operator
    for family, padded, packed in (
        (Forward, "FlashAttentionScore", "FlashAttentionVarLenScore"),
        (Backward, "FlashAttentionScoreGrad", "FlashAttentionUnpaddingScoreGrad"),
    )
    for operator in (
        family(_SCENES, _limits, _usual(_LAYOUTS)).operator(*_versions(padded, 1, 2, 3)),
        family(_SCENES, _limits, _usual(f"{_LAYOUTS} TND")).operator(*_versions(padded, 4)),
        family(_SCENES, _limits, _usual("TND")).operator(*_versions(packed, 1, 2, 4, 5)),
        family(_SCENES, _limits, _usual("TND", needs_rope=True)).operator(*_versions(packed, 3)),
    )
)
