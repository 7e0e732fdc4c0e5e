"""Faults in attention. The last two triggers follow public reports (model-labelled)."""

from collections.abc import Callable
from typing import Any

import numpy as np

from aclnn_cts.cases.model.case import Case, leaves
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.cases.specs.conditions import NO_VALUE
from aclnn_cts.oracles.judging.verdict import BuiltCase
from aclnn_cts.oracles.operators.transformer.attention.core.formula import attention
from aclnn_cts.oracles.operators.transformer.attention.parts import geometry as modes
from aclnn_cts.oracles.operators.transformer.attention.parts.call import UNBOUNDED, Call
from aclnn_cts.oracles.operators.transformer.attention.parts.geometry import Geometry
from aclnn_cts.oracles.operators.transformer.attention.parts.layouts import tokens
from aclnn_cts.scoring.modelled import Defect, Outputs, oracle_of

_FUSED = "aclnnFusedInferAttentionScoreV4"
_LONG_CACHE = 1 << 14


def _read(case: Case, values: dict[str, Any]) -> tuple[Call, Call, Geometry]:
    oracle = oracle_of(case.api, "a2")
    c, v, g = oracle.rules.family.arguments(oracle.spec, case.resolved(), values)
    return c, v, g


def _defect(summary: str, api: str, holds: Callable[[Call, Geometry], Any], wrong: Callable[..., Array]) -> Defect:
    """`wrong` gets what the reference gets, and gives the attention."""

    def when(case: Case) -> bool:
        try:
            c, _, g = _read(case, {})
        except NO_VALUE:
            return False
        return bool(holds(c, g))

    def effect(built: BuiltCase, outputs: Outputs) -> None:
        values: dict[str, Any] = dict(built.case.args)
        for param in (each for each in built.oracle.spec.inputs if each.holds_tensors and values[each.name]):
            own = [built.inputs[leaf] for leaf, _ in leaves(param.name, values[param.name])]
            values[param.name] = own if param.is_list else own[0]
        c, v, g = _read(built.case, values)
        if (out := outputs.get(c.names["out"])) is not None:
            with np.errstate(all="ignore"):
                out[...] = wrong(c, v, g).astype(out.dtype)

    return Defect(summary, api, when, effect)


def _out(c: Call, v: Call, g: Geometry) -> Array:
    return np.asarray(attention(c.but(outputs=["out"]), v, g).values)


def _diagonal_moved(by: int) -> Callable[..., Array]:
    return lambda c, v, g: _out(c, v.but(pre_tokens=UNBOUNDED, next_tokens=by), g._replace(mode=modes.BAND))


def _with_other_last_blocks(c: Call, v: Call, g: Geometry) -> Array:
    table, lengths = v.table.copy(), np.resize(v.key_lengths, g.batch)
    last = np.flatnonzero(lengths > g.key.length), (lengths[lengths > g.key.length] - 1) // g.key.length
    table[last] = (table[last[0], last[1] - 1] + 1) % g.key.batch
    return _out(c, v.but(table=table), g)


def _with_heads_in_turn(c: Call, v: Call, g: Geometry) -> Array:
    order = np.argsort(np.arange(g.query.heads) % g.key.heads, kind="stable")
    return _out(c, v.but(query=v.query[:, order]), g)[:, np.argsort(order)]


def _with_tail_from_before(c: Call, v: Call, g: Geometry) -> Array:
    out = _out(c, v, g)
    by_token = tokens(out, g.out_layout, g.query.heads)
    by_token[:, -1] = by_token[:, -2]
    return out


def _is_causal(c: Call, g: Geometry) -> bool:
    return g.mode == modes.BOTTOM_RIGHT


def _has_narrow_window(c: Call, g: Geometry) -> bool:
    usual = c.query.dtype == "FLOAT16" and g.paged and g.packed and g.mode == modes.BAND
    return usual and max(c.key_lengths) - c.pre_tokens > _LONG_CACHE


OF_ATTENTION = {
    "causal-mask-off-by-one": _defect(
        "FusedInferAttentionScoreV4 lets each query see the key after its own", _FUSED, _is_causal, _diagonal_moved(1)
    ),
    "causal-mask-off-by-one:training": _defect(
        "FlashAttentionScore hides each query's own key", "aclnnFlashAttentionScore", _is_causal, _diagonal_moved(-1)
    ),
    "wrong-last-block": _defect(
        "FusedInferAttentionScoreV4 takes the last block of a sequence to follow the one before it in the cache",
        _FUSED,
        lambda c, g: g.paged,
        _with_other_last_blocks,
    ),
    "wrong-kv-head": _defect(
        "FusedInferAttentionScoreV4 gives the query's heads to the key's in turn, not in groups",
        _FUSED,
        lambda c, g: c.layout == "TND" and not c.gives("query_rope sink") and 1 < g.key.heads < g.query.heads,
        _with_heads_in_turn,
    ),
    "attention-tail-of-69-to-79": _defect(
        "PromptFlashAttention gets the last token wrong where there are 69 to 79",
        "aclnnPromptFlashAttention",
        lambda c, g: 69 <= g.query.length < 80,
        _with_tail_from_before,
    ),
    "nan-from-hidden-blocks": _defect(
        "FusedInferAttentionScoreV4 gives NaN, with a right logsumexp, for a narrow window over a long FLOAT16 cache",
        _FUSED,
        _has_narrow_window,
        lambda c, v, g: np.full(c.out.shape, np.nan),
    ),
}
