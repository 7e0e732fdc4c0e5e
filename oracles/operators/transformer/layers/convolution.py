"""Causal convolutions of width 3 along tokens. The pages let their steps be rounded to the tensors' dtype."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from math import prod
from typing import Any

import numpy as np

from aclnn_cts.cases.data import noise
from aclnn_cts.cases.families.described import need, stated
from aclnn_cts.cases.model.case import Shape
from aclnn_cts.cases.model.convert import float_limits
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import summed, with_narrow_steps
from aclnn_cts.oracles.operators.definition import Hazard, Partial, torch_gradients
from aclnn_cts.oracles.operators.quantised.parts.inexact import Inexact, exactly
from aclnn_cts.oracles.operators.quantised_products.parts.forms import Call, blocks
from aclnn_cts.oracles.operators.transformer.roles.axes import Axes
from aclnn_cts.oracles.operators.transformer.roles.data import spread_over, uneven_lengths
from aclnn_cts.oracles.operators.transformer.roles.family import ByRole, Draft, Drafts, alike
from aclnn_cts.oracles.operators.transformer.roles.steps import end_to_end, reshaped
from aclnn_cts.oracles.operators.transformer.roles.versions import Answers, changed, versions, within

_WIDTH, _HISTORY, _MOST_DECODED = 3, 2, 8
_MASKED = Axes(x="S B H", grad="S B H", weight="3 H", mask="B S")
_BY_SEQUENCE = ("accepted", "computed", "first", "last", "initial")
_FUSED = Axes({"x": "*T D", "weight": "3 D", "states": "N C D", **dict.fromkeys(_BY_SEQUENCE, "B")})


def _convolved(padded: Array, weight: Array, dtype: str) -> Inexact:
    terms = [exactly(padded[at : len(padded) - _HISTORY + at], dtype) * weight[at] for at in range(_WIDTH)]
    size = sum(np.abs(each.values) for each in terms)
    return Inexact(np.sum([each.values for each in terms], 0), _WIDTH * (terms[0].unit * size + float_limits(dtype)[0]))


def _torch_convolved(t: Any, padded: Any, weight: Any) -> Any:
    """Of (tokens, ..., channels)."""
    y = t.nn.functional.conv1d(padded.float().movedim(0, -1), weight.float().t()[:, None], groups=weight.shape[1])
    return y.movedim(-1, 0)


def _check_masked(c: Call) -> Answers:
    alike(c.x, c.grad, c.weight, c.out, c.grad_weight)
    e = _MASKED.read(c)
    need(
        384 <= e.H <= 24576 and e.H % 64 == 0 and e.B * e.S <= 512 << 10,
        "a tensor is too large, too narrow or unaligned",
    )
    need(not c.grad or e.B <= 32, "the batch is too large")
    return {"out": c.x.shape, "grad_weight": c.weight.shape}


def _masked_drafts(c: Call) -> Drafts:
    def draft(s: int, b: int, h: int = 384, mask: str = "mask") -> Draft:
        return _MASKED.shapes(f"x weight {mask}" + " grad" * c.api.endswith("Backward"), S=s, B=b, H=h)

    usual = [draft(4, 2), draft(1, 3, 448, ""), draft(17, 1), draft(2, 33), draft(3, 1, 320), draft(3, 1, 400)]
    return Drafts(usual, [draft(131, 1), draft(2, 1, 24576)], [draft(1027, 4, 768)])


def _kept(x: Array, v: Call) -> Array:
    return x if v.mask is None else x * (v.mask.T[..., None] != 0)


def _masked(v: Call, c: Call) -> Answers:
    y = _convolved(np.pad(v.x, ((_HISTORY, 0), (0, 0), (0, 0))), v.weight, c.x.dtype)
    return {"out": y.moved(lambda each: _kept(each, v)).answer()}


def _torch_masked(t: Any, v: Call, c: Call) -> Answers:
    y = _torch_convolved(t, t.cat((v.x.new_zeros(2, *v.x.shape[1:]), v.x)), v.weight)
    return {"out": y if v.mask is None else y * v.mask.t()[..., None]}


def _masked_gradients(v: Call, c: Call) -> Answers:
    grad = np.pad(_kept(v.grad, v), ((0, _HISTORY), (0, 0), (0, 0)))
    terms = np.stack([grad[_HISTORY - at :][: len(v.x)] * v.x for at in range(_WIDTH)])
    total = summed(terms, (1, 2))
    total = with_narrow_steps(total, total.length, np.abs(terms).max((1, 2), keepdims=True), c.x.dtype)
    return {"out": _convolved(grad, v.weight[::-1], c.x.dtype).answer(), "grad_weight": total}


def _torch_masked_gradients(t: Any, v: Call, c: Call) -> Answers:
    grads = torch_gradients(
        t, lambda x, weight: _torch_masked(t, changed(v, x=x, weight=weight), c)["out"], v.grad, v.x, v.weight
    )
    return dict(zip(("out", "grad_weight"), grads, strict=True))


def _has_prefixes(c: Call) -> bool:
    return all(each is not None for each in (c.lines, c.computed, c.first, c.last, c.initial))


def _batch(c: Call) -> int:
    return int(c.x.shape[0] if len(c.x.shape) == 3 else c.starts.size - 1)


def _lengths(c: Call) -> Array:
    return uneven_lengths(prod(c.x.shape[:-1]), _batch(c), c.longest if len(c.x.shape) == 2 else c.x.shape[1])


def _check_fused(c: Call) -> Answers:
    alike(c.x, c.weight, c.states, c.out)
    need(len(c.x.shape) == 3 or (len(c.x.shape) == 2 and c.starts), "x lacks its rank, or the starts of its sequences")
    batch, fixed = _batch(c), len(c.x.shape) == 3
    e = _FUSED.read(c, B=batch)
    need(64 <= e.D <= 16384 and e.D % 16 == 0 and 1 <= batch <= min(256, prod(e.T)), "dim or the batch is out of range")
    need(not c.starts or c.starts.shape == (batch + 1,), "queryStartLoc does not fit")
    need(_HISTORY <= e.C <= _MOST_DECODED + 1 and (not fixed or e.T[1] + 1 == e.C), "the states have the wrong length")
    need(c.residual in (0, 1) and c.mode in (0, 1) and (c.block == 0 or c.block >= 2), "an attribute is out of range")
    need(c.computed or not c.mode, "convMode 1 needs numComputedTokens")
    stated(not (c.unused or c.bias or c.act or c.run) and c.pad < 0)
    stated((fixed and c.longest == -1) or c.longest == _lengths(c).max())
    stated(fixed or (c.longest + 1 < e.C if c.longest <= _MOST_DECODED else not c.accepted))
    if _has_prefixes(c):
        need(
            len(c.lines.shape) == 2 and c.lines.shape[0] == batch and c.block, "cacheIndices or blockSize does not fit"
        )
        need(
            blocks(int(_lengths(c).max()), c.block) <= c.lines.shape[1] <= 1024,
            "cacheIndices has too few or too many blocks",
        )
    else:
        stated(not (c.first or c.last or c.initial) and (not c.lines or len(c.lines.shape) == 1))
        need(not c.lines or c.lines.shape == (batch,), "cacheIndices does not fit")
    stated((c.lines.size if c.lines else batch) <= e.N)
    return {"out": c.x.shape}


def _fused_drafts(c: Call) -> Drafts:
    def draft(x: Shape, batch: int, longest: int, history: int, given: str = "", blocks: int = 0, **more: Any) -> Draft:
        given += " computed first last initial" * bool(blocks)
        lines = (batch, blocks) if blocks else (batch,) if x[-1] > 64 else None
        found = _FUSED.shapes(
            f"x weight states {given}", T=x[:-1], D=x[-1], N=prod(lines or (batch,)) + 1, C=history, B=batch
        )
        usual = {
            "act": 0,
            "pad": -1,
            "run": 0,
            "longest": longest,
            "residual": 0,
            "block": 4 if blocks else 0,
            "mode": 0,
        }
        return found | usual | {"starts": (batch + 1,), "lines": lines} | more

    usual = [
        draft((14, 80), 3, 9, 2, "computed", residual=1),
        draft((4, 3, 96), 4, -1, 4, "accepted"),
        draft((17, 64), 2, 11, 2, "", 5),
    ]
    usual += [
        draft((7, 64), 3, 3, 5, "accepted computed", mode=1),
        draft((2, 1, 64), 2, 1, 2),
        draft((13, 128), 4, 10, 5, residual=1),
    ]
    usual += [
        draft((3, 4, 64), 3, 4, 5, "accepted", 3, mode=1),
        draft((14, 72), 3, 9, 2),
        draft((14, 64), 3, 9, 2, mode=1),
    ]
    large = [draft((515, 80), 5, 300, 2, "", 4, block=128), draft((2, 1, 16384), 2, 1, 2)]
    return Drafts(usual, large, [draft((4099, 512), 9, 2050, 2, "computed")])


def _make_sequences(c: Call, seed: int, keep: Callable[[str, Array], Array]) -> None:
    """The first sequence is new. Of four or more, the last is skipped."""
    lengths, prefixes = _lengths(c), _has_prefixes(c)
    chance = noise.unit(2 * len(lengths), seed).reshape(2, -1)
    room = c.lines.shape[1] * c.block - lengths if prefixes else np.full(len(lengths), 3)
    computed = np.ceil(chance[0] * room).astype(np.int64) * (np.arange(len(lengths)) > 0)
    most = np.clip(lengths - 1, 1, c.states.shape[1] - 1)
    made = {"starts": np.cumsum([0, *lengths]), "computed": computed, "accepted": 1 + np.floor(chance[1] * most)}
    if prefixes:
        made |= {"first": computed // c.block, "last": (computed + lengths - 1) // c.block}
        made["initial"] = np.maximum(computed - 1, 0) // c.block
    if c.lines:
        made["lines"] = spread_over(noise.unit(c.lines.size, seed + 1), c.states.shape[0]).reshape(c.lines.shape)
        made["lines"][len(lengths) - (len(lengths) > 3) :] = c.pad
    for role in (role for role in made if getattr(c, role)):
        keep(role, made[role])


def _history(v: Call, at: int, line: int) -> Array:
    if v.computed is not None and v.computed[at] == 0:
        return np.zeros((_HISTORY, v.x.shape[-1]))
    length = v.states.shape[1]
    return np.asarray(
        v.states[line, : length if v.accepted is None else 2 + within(v.accepted[at] - 1, length - 1, "a count")]
    )


def _fused(v: Call, c: Call) -> Answers:
    x, states, prefixes, parts = v.x.reshape(-1, v.x.shape[-1]), v.states.copy(), _has_prefixes(v), []
    starts = np.arange(0, len(x) + 1, v.x.shape[1]) if v.x.ndim == 3 else v.starts
    if starts[0] or starts[-1] != len(x) or (np.diff(starts) < 1).any():
        raise Hazard("the starts do not divide up the tokens")
    table = np.arange(len(starts) - 1) if v.lines is None else v.lines
    within(table[table != v.pad], len(states), "a cache index", distinct=True)
    for at, (start, end) in enumerate(pairwise(starts)):
        own, lines = x[start:end], table.reshape(len(table), -1)[at]
        initial, first, last = (
            within(np.array([v.initial[at], v.first[at], v.last[at]]), len(lines), "a block") if prefixes else (0, 0, 0)
        )
        if lines[0] == v.pad:
            parts.append(exactly(own).open_where(np.ones((), bool)))
            continue
        padded = np.concatenate([_history(v, at, lines[initial]), own])
        states[lines[last], -len(padded) :] = padded[-states.shape[1] :]
        padded = padded[-len(own) - _HISTORY :]
        for block in range(first, last):
            edge = len(own) - (v.computed[at] + len(own) - 1) % v.block - 1 - (last - 1 - block) * v.block
            states[lines[block], -_HISTORY:] = padded[within(edge + np.arange(_HISTORY), len(padded), "a block's end")]
        kept = np.arange(len(own))[:, None] >= (_HISTORY - v.computed[at] if v.mode else 0)
        y = _convolved(padded, v.weight, c.x.dtype).moved(partial(np.multiply, kept))
        parts.append(y.perhaps_in(c.x.dtype) + own if v.residual else y)
    return {
        "out" if c.out else "x": reshaped(end_to_end(parts), *v.x.shape).answer(),
        "states": Partial(states, exact=True),
    }


def _torch_fused(t: Any, v: Call, c: Call) -> Answers:
    sequences, states, outs = (
        v.x.unbind() if v.x.dim() == 3 else v.x.split(v.starts.diff().tolist()),
        v.states.clone(),
        [],
    )
    for at, x in enumerate(sequences):
        lines, done = (
            [at] if v.lines is None else v.lines[at].reshape(-1).tolist(),
            None if v.computed is None else int(v.computed[at]),
        )
        if lines[0] == v.pad:
            outs.append(x)
            continue
        history = v.states[
            lines[0 if v.initial is None else v.initial[at]], : None if v.accepted is None else v.accepted[at] + 1
        ]
        whole = t.cat((x.new_zeros(2, x.shape[1]) if done == 0 else history, x))
        count = min(len(whole), states.shape[1])
        states[lines[0 if v.last is None else v.last[at]], -count:] = whole[-count:]
        whole = whole[-len(x) - 2 :]
        for block in () if v.first is None else range(v.first[at], v.last[at]):
            states[lines[block], -2:] = whole[(block + 1) * v.block - done :][:2]
        y = _torch_convolved(t, whole, v.weight).clone()
        y[: max(2 - done, 0) if v.mode and done is not None else 0] = 0
        outs.append(y + x * v.residual)
    return dict.fromkeys(("out", "x"), t.cat(outs).reshape(v.x.shape)) | {"states": states}


_ROLES = f"x weight states starts lines unused bias {' '.join(_BY_SEQUENCE)} act pad run longest residual block mode"
OPERATORS = (
    *versions(
        ByRole("layer", _check_masked, _masked_drafts),
        _masked,
        _torch_masked,
        {"MaskedCausalConv1d": "x weight mask out"},
    ),
    *versions(
        ByRole("layer", _check_masked, _masked_drafts, lead="grad"),
        _masked_gradients,
        _torch_masked_gradients,
        {"MaskedCausalConv1dBackward": "grad x weight mask out grad_weight"},
    ),
    *versions(
        ByRole("layer", _check_fused, _fused_drafts, made=_make_sequences, exact_sums=False),
        _fused,
        _torch_fused,
        {"FusedCausalConv1d": f"{_ROLES} out", "InplaceFusedCausalConv1d": _ROLES},
    ),
)
