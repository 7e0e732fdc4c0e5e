"""Each group of tokens pooled into one by a softmax of their gates, perhaps with the group before; and the gradient."""

from collections.abc import Iterator
from functools import partial
from math import prod, sqrt
from typing import Any, NamedTuple

import numpy as np

from aclnn_cts.cases.families.described import need, stated
from aclnn_cts.cases.families.family import Filling, Unmodelled
from aclnn_cts.cases.model.case import Shape
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.definition import Hazard, LeftOpen, torch_gradients
from aclnn_cts.oracles.operators.quantised.parts.gates import halves
from aclnn_cts.oracles.operators.quantised.parts.inexact import Inexact, exactly
from aclnn_cts.oracles.operators.quantised_products.parts.forms import Call, blocks
from aclnn_cts.oracles.operators.transformer.roles.axes import Axes
from aclnn_cts.oracles.operators.transformer.roles.data import between, distinct, scaled
from aclnn_cts.oracles.operators.transformer.roles.family import (
    EVERYWHERE,
    Draft,
    Drafts,
    Fill,
    Unused,
    Unwidened,
    alike,
)
from aclnn_cts.oracles.operators.transformer.roles.steps import end_to_end, exponential, part, reshaped, times, total
from aclnn_cts.oracles.operators.transformer.roles.versions import Answers, changed, versions

_AXES = Axes(x="*T H", values="W H", gates="W H", ape="R W", x_scale="1", value_scale="W", gate_scale="W")
_AXES |= {"used": "B", "begun": "B"}
_BLOCKS, _RING = 1, 2


class _Run(NamedTuple):
    """The whole groups of one sequence."""

    tokens: slice
    rows: slice  # of the output


def _batch(c: Call) -> int:
    return int(c.x.shape[0] if c.starts is None else c.starts.shape[0] - 1)


def _lengths(c: Call) -> Array:
    """Only the last of packed sequences ends within a group."""
    tokens, batch = prod(c.x.shape[:-1]), _batch(c)
    if c.starts is None:
        return np.full(batch, c.x.shape[1])
    lengths = np.diff(np.square(np.arange(batch + 1)) * (tokens // c.ratio) // batch**2) * c.ratio
    return np.asarray(lengths + tokens % c.ratio * (np.arange(batch) == batch - 1))


def _runs(v: Call, rows: int) -> Iterator[_Run]:
    if v.begun is not None and v.begun.any():
        raise Unmodelled("sequences that go on from the cached state")
    tokens, row = prod(v.x.shape[:-1]), 0
    starts = np.arange(0, tokens + 1, v.x.shape[1]) if v.starts is None else v.starts
    used = np.diff(starts) if v.used is None else v.used
    if starts[0] or starts[-1] != tokens or (used < 0).any() or (used > np.diff(starts)).any():
        raise Hazard("the lengths do not divide up the tokens")
    for at, (start, count) in enumerate(zip(starts, used // v.ratio, strict=False)):
        row = at * rows // len(used) if v.starts is None else row
        if count:
            yield _Run(slice(start, start + count * v.ratio), slice(row, row + count))
        row += count


def _extents(c: Call) -> Call:
    alike(c.x, c.values, c.gates)
    need(len(c.x.shape) == 2 + (c.starts is None), "cuSeqlens does not suit x")
    need(c.starts is None or len(c.starts.shape) == 1, "cuSeqlens is no row")
    need(2 <= c.ratio <= 128 and c.overlap in (1, 2), "cmpRatio or coff is out of range")
    e = _AXES.read(c, B=_batch(c), R=c.ratio)
    need(e.W in (128 * c.overlap, 512 * c.overlap) and 1024 <= e.H <= 10240 and e.H % 512 == 0, "D or H is not taken")
    stated(e.B > 0)
    rows = (e.B, blocks(e.T[1], c.ratio)) if c.starts is None else (min(e.T[0], e.T[0] // c.ratio + e.B),)
    return changed(e, out=(*rows, e.W // c.overlap), each=(*rows, c.overlap * c.ratio, e.W // c.overlap))


def _check(c: Call) -> Answers:
    e, quantised = _extents(c), c.x.dtype == "HIFLOAT8"
    alike(None if quantised else c.x, c.out)
    need(not quantised or (c.quantising == 1 and c.x_scale and c.value_scale and c.gate_scale), "a scale is missing")
    need(
        c.caching in (_BLOCKS, _RING) and len(c.state.shape) == 3 and c.state.shape[2] == 2 * e.W,
        "the state does not fit",
    )
    (count, size, _), longest = c.state.shape, int(_lengths(c).max())
    need(0 < size <= 1024 and (c.caching == _BLOCKS or size >= c.overlap * c.ratio + longest - 1), "no such block size")
    need(
        c.product != "a3" or (c.caching == _BLOCKS and not c.shown and c.ratio.bit_count() == 1),
        "the product lacks this",
    )
    stated(c.table and c.table.shape[: 1 if c.caching == _BLOCKS else 2] == (e.B,) and count > c.table.size)
    stated(c.caching == _RING or (len(c.table.shape) == 2 and c.table.shape[1] >= blocks(longest, size)))
    stated(c.stride == c.state.view_strides[0] and c.state.view_strides[1:] == (2 * e.W, 1))
    return {"out": e.out, **dict.fromkeys(("shares", "terms"), e.each if c.shown else Unused(e.each))}


def _drafts(c: Call) -> Drafts:
    def draft(x: Shape, batch: int, ratio: int, overlap: int, head: int = 128, given: str = "", **more: Any) -> Draft:
        width, caching = overlap * head, more.pop("caching", _BLOCKS)
        extents = {"T": x[:-1], "H": x[-1], "W": width, "R": ratio, "B": batch}
        common = {"starts": (batch + 1,) if len(x) == 2 else None, "ratio": ratio, "overlap": overlap}
        if c.api.endswith("Grad"):
            rows = (batch, blocks(x[1], ratio)) if len(x) == 3 else (min(x[0], x[0] // ratio + batch),)
            saved = dict.fromkeys(("shares", "terms"), (*rows, overlap * ratio, head))
            return _AXES.shapes(f"x values gates {given}", **extents) | common | saved | {"grad": (*rows, head)}
        quantised, size = c.dtype == "HIFLOAT8", 4 if caching == _BLOCKS else overlap * ratio + x[-2]
        table = (batch, blocks(x[-2], size))[: 1 + (caching == _BLOCKS)]
        found = _AXES.shapes(f"x values gates ape {given}" + " x_scale value_scale gate_scale" * quantised, **extents)
        cache = {
            "state": (prod(table) + 1, size, 2 * width),
            "table": table,
            "caching": caching,
            "stride": 2 * size * width,
        }
        return (
            found
            | common
            | cache
            | ({"quantising": 1} if quantised else {"shown": c.product == "950" and batch > 1})
            | more
        )

    usual = [
        draft((2, 12, 1024), 2, 4, 2),
        draft((21, 1024), 2, 4, 2, given="begun"),
        draft((2, 7, 1024), 2, 2, 1, given="used"),
    ]
    usual += [draft((1, 9, 1536), 1, 3, 1, caching=_RING), draft((16, 1024), 3, 2, 1)]
    return Drafts(
        usual,
        [draft((1, 128, 1024), 1, 128, 1)],
        [draft((2, 259, 4096), 2, 128, 1, 512), draft((515, 4096), 3, 4, 2, 512)],
    )


def _in_groups(rows: Inexact, v: Call, filler: float) -> Inexact:
    """(groups, tokens, D). With overlap: the first halves of the group before, then the second halves of its own."""
    groups = reshaped(rows, -1, v.ratio, rows.values.shape[-1])
    if v.overlap == 1:
        return groups
    early, own = halves(groups)
    return end_to_end([end_to_end([exactly(np.full(own.values[:1].shape, filler)), part(early, slice(-1))]), own], 1)


def _pooled(v: Call, c: Call) -> Answers:
    x, shape = exactly(v.x.reshape(-1, v.x.shape[-1])), (prod(c.out.shape[:-1]), v.overlap * v.ratio, c.out.shape[-1])
    values, gates = (
        times(x, weight.T) * v.x_scale * scale for weight, scale in ((v.values, v.value_scale), (v.gates, v.gate_scale))
    )
    out, shares = (Inexact(np.zeros(each), np.full(each, np.nan)) for each in ((shape[0], 1, shape[2]), shape))
    for tokens, rows in _runs(v, shape[0]):
        scores = _in_groups(part(gates, tokens) + np.tile(v.ape, (rows.stop - rows.start, 1)), v, -1e4)
        powers = exponential(scores - scores.values.max(1, keepdims=True))
        # The page does not say what stands in for the group before the first.
        own = (powers / total(powers, 1)).open_where((np.arange(len(powers.values)) < v.overlap - 1)[:, None, None])
        for whole, found in ((shares, own), (out, total(own * _in_groups(part(values, tokens), v, 0), 1))):
            whole.values[rows], whole.error[rows] = found.values, found.error
    return {
        "out": reshaped(out, *c.out.shape).answer(),
        "shares": reshaped(shares, *c.shares.shape).answer() if v.shown else None,
    }


def _torch_sequences(t: Any, v: Call) -> Iterator[tuple[int, Any]]:
    """Each one's first row of the output, and the numbers of its tokens by group."""
    numbers, row = t.arange(v.x.shape[:-1].numel()), 0
    for at, own in enumerate(numbers.split(v.x.shape[1] if v.starts is None else v.starts.diff().tolist())):
        count = (len(own) if v.used is None else int(v.used[at])) // v.ratio
        yield row, own[: count * v.ratio].reshape(count, v.ratio)
        row += -(-len(own) // v.ratio) if v.starts is None else count


def _torch_group(t: Any, rows: Any, groups: Any, at: int, overlap: int, filler: float) -> Any:
    if overlap == 1:
        return rows[groups[at]]
    early, own = rows[groups[at - 1]].chunk(2, 1)[0], rows[groups[at]].chunk(2, 1)[1]
    return t.cat((early if at else t.full_like(early, filler), own))


def _torch_pooled(t: Any, v: Call, c: Call) -> Answers:
    x = v.x.flatten(0, -2).float() * (1 if v.x_scale is None else v.x_scale)
    values, gates = (
        x @ w.float().t() * (1 if s is None else s) for w, s in ((v.values, v.value_scale), (v.gates, v.gate_scale))
    )
    shares = t.zeros(prod(c.out.shape[:-1]), v.overlap * v.ratio, c.out.shape[-1])
    terms, ape = t.zeros_like(shares), t.cat(v.ape.chunk(v.overlap, 1))
    for row, groups in _torch_sequences(t, v):
        for at in range(len(groups)):
            shares[row + at] = (_torch_group(t, gates, groups, at, v.overlap, -t.inf) + ape).softmax(0)
            terms[row + at] = shares[row + at] * _torch_group(t, values, groups, at, v.overlap, 0)
    saved = {role: each.reshape(c.shares.shape) for role, each in (("shares", shares), ("terms", terms)) if c.shares}
    return {"out": terms.sum(1).reshape(c.out.shape), "state": v.state, **saved}


def _check_gradients(c: Call) -> Answers:
    e = _extents(c)
    alike(c.x, c.grad, c.grad_x, c.grad_values, c.grad_gates)
    need(
        c.grad.shape == e.out and c.shares.shape == c.terms.shape == e.each, "a gradient or a saved tensor does not fit"
    )
    return {"grad_x": c.x.shape, "grad_values": c.values.shape, "grad_gates": c.gates.shape, "grad_ape": (c.ratio, e.W)}


def _shares(filling: Filling, c: Call) -> Array:
    """No tokens stand before the first group of a sequence, so nothing goes to them."""
    shares = (filling.chance / c.ratio).reshape(-1, *filling.chance.shape[-2:])
    counts = -(-_lengths(c) // c.ratio) if c.starts is None else _lengths(c) // c.ratio
    shares[np.minimum(np.cumsum(counts) - counts, len(shares) - 1), : c.ratio * (c.overlap - 1)] = 0
    return np.asarray(shares.reshape(filling.chance.shape))


def _gradients(v: Call, c: Call) -> Answers:
    shares, terms = (each.reshape(-1, *v.shares.shape[-2:]) for each in (v.shares, v.terms))
    x, grad = v.x.reshape(-1, v.x.shape[-1]), exactly(v.grad.reshape(len(shares), 1, -1))
    by_group = grad * shares, (grad * terms - total(grad * terms * shares, 1)) * shares
    new = [Inexact(np.zeros((len(x), len(v.values))), np.zeros((len(x), len(v.values)))) for _ in by_group]
    grad_ape = exactly(np.zeros((1, v.ratio, len(v.values))))
    for tokens, rows in _runs(v, len(shares)):
        if shares[rows.start, : v.ratio * (v.overlap - 1)].any():
            raise LeftOpen("a share goes to tokens before the first")
        for whole, each in zip(new, by_group, strict=True):
            own = part(each, rows, slice(-v.ratio, None))
            if v.overlap == 2:  # the first group's zeros go to the last, which none follows
                own = end_to_end([part(each, rows, slice(v.ratio)).moved(lambda early: np.roll(early, -1, 0)), own], -1)
            whole.values[tokens], whole.error[tokens] = (
                at.reshape(-1, len(v.values)) for at in (own.values, own.error)
            )
        grad_ape += total(own, 0)
    values, gates = (each.perhaps_in(c.x.dtype) for each in new)
    grad_x = times(values, v.values).perhaps_in(c.x.dtype) + times(gates, v.gates).perhaps_in(c.x.dtype)
    weights = {
        role: times(each.moved(np.transpose), x).answer()
        for role, each in (("grad_values", values), ("grad_gates", gates))
    }
    return {"grad_x": reshaped(grad_x, *v.x.shape).answer(), "grad_ape": grad_ape.answer(), **weights}


def _torch_gradients(t: Any, v: Call, c: Call) -> Answers:
    grad, shares, terms = v.grad.flatten(0, -2).float()[:, None], v.shares.flatten(0, -3), v.terms.flatten(0, -3)
    of_values, of_scores = grad * shares, t.ops.aten._softmax_backward_data(grad * terms, shares, 1, t.float32)

    def forward(x: Any, values: Any, gates: Any, ape: Any) -> Any:
        """Linear in the groups' values and scores, with the gradients that these have."""
        values, gates, ape, found = x @ values.t(), x @ gates.t(), t.cat(ape.chunk(v.overlap, 1)), 0 * ape.sum()
        for row, groups in _torch_sequences(t, v):
            for at in range(len(groups)):
                own, scores = (_torch_group(t, each, groups, at, v.overlap, 0) for each in (values, gates))
                found = found + (own * of_values[row + at] + (scores + ape) * of_scores[row + at]).sum()
        return found

    grad_x, *others = torch_gradients(
        t, forward, t.ones(()), v.x.flatten(0, -2), v.values, v.gates, t.zeros(c.grad_ape.shape)
    )
    return {
        "grad_x": grad_x.reshape(v.x.shape),
        **dict(zip(("grad_values", "grad_gates", "grad_ape"), others, strict=True)),
    }


_FILLS: dict[str, Fill] = {
    **dict.fromkeys(("values", "gates"), scaled(lambda c: 1 / sqrt(c.x.shape[-1]))),
    **dict.fromkeys(("x_scale", "value_scale", "gate_scale"), between(0.5, 1.5)),
    "table": lambda filling, c: 1 + distinct(lambda c: c.state.shape[0] - 1)(filling, c),
    "starts": lambda filling, c: np.cumsum([0, *_lengths(c)]),
    "used": lambda filling, c: _lengths(c) - np.arange(_batch(c)) % 2 * (_lengths(c) // 2),
    "begun": lambda filling, c: np.zeros(filling.chance.shape),
    "shares": _shares,
}
_LENGTHS = "starts used begun"
_GROUPS = f"{_LENGTHS} ratio overlap"
_FAMILY = partial(Unwidened, "layer", drafts=_drafts, fills=_FILLS, heavy_on=EVERYWHERE, exact_sums=False)
OPERATORS = (
    *versions(
        _FAMILY(_check),
        _pooled,
        _torch_pooled,
        {
            "Compressor": f"x values gates state ape table {_GROUPS} caching stride shown out shares terms",
            "QuantCompressor": (
                f"x values gates state ape x_scale value_scale gate_scale table {_LENGTHS} "
                "quantising ratio overlap caching stride out"
            ),
        },
    ),
    *versions(
        _FAMILY(_check_gradients),
        _gradients,
        _torch_gradients,
        {"CompressorGrad": f"x values gates grad shares terms {_GROUPS} grad_x grad_values grad_gates grad_ape"},
    ),
)
