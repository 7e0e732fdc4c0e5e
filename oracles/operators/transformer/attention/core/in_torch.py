"""The second opinion: torch's scaled_dot_product_attention on each sequence, and autograd."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from aclnn_cts.oracles.operators.transformer.attention.core.family import ByRole
from aclnn_cts.oracles.operators.transformer.attention.parts import geometry as modes
from aclnn_cts.oracles.operators.transformer.attention.parts.call import Call, members
from aclnn_cts.oracles.operators.transformer.attention.parts.geometry import Geometry

_MOST_SCORES = 1 << 24
_DIFFERENTIATED = ("query", "key", "value", "query_rope", "key_rope", "sink")


def opinion(family: ByRole, formula: Callable[[Any, Call, Call, Geometry], dict[str, Any]]) -> Callable[..., Any]:
    """`formula` gets torch, the call of tensors, the call of torch's values and the geometry."""

    def in_torch(t: Any, *inputs: Any, call: Any) -> Any:
        own, names = family.on(call.product), [param.name for param in call.params if param.role != "out"]
        c = own.call(call.case.api, call.params, call.case.resolved())
        v = own.call(call.case.api, call.params, dict(zip(names, inputs, strict=True)))
        try:
            g = own.geometry(c)
            own.shapes(c, g)
            return c.in_order(formula(t, c, v, g))
        except (AttributeError, KeyError) as error:
            raise TypeError(f"an argument is missing or unfit: {error}") from None

    return in_torch


def by_token(x: Any, layout: str, heads: int) -> Any:
    """A view as [B, S, N, D]."""
    if layout == "NZ":
        return x.permute(0, 3, 1, 2, 4).flatten(3)
    if layout in ("BSH", "SBH"):
        x = x.unflatten(2, (heads, -1))
    order = {"BNSD": (0, 2, 1, 3), "SBH": (1, 0, 2, 3), "NTD": (0, 2, 1, 3), "NBSD": (1, 2, 0, 3)}
    return (x[None] if "T" in layout else x).permute(order.get(layout, (0, 1, 2, 3)))


def _span(lengths: Any, padding: Any, at: int, room: int, packed: bool, running: bool) -> tuple[int, slice]:
    if lengths is None:
        return at, slice(0, room)
    own = [int(each) for each in lengths]
    if packed:
        return 0, slice([0, *own][at], own[at]) if running else slice(sum(own[:at]), sum(own[: at + 1]))
    length = own[at if len(own) > 1 else 0]
    end = length if padding is None else room - max(int(padding), 0)
    return at, slice(end - length, end)


def query_span(v: Call, g: Geometry, at: int) -> tuple[int, slice]:
    lengths = None if g.decodes else v.query_lengths
    return _span(lengths, v.query_padding_size, at, g.query.length, g.packed, v.running_totals)


def own_keys(v: Call, g: Geometry, arg: Any, at: int) -> Any:
    """Those of one sequence, as [N, S, D] in FLOAT."""
    stored = members(arg)
    x = by_token(stored[at % len(stored)], g.key_layout, g.key.heads)
    if g.paged:
        length = int(v.key_lengths[at % len(v.key_lengths)])
        x = x[v.table[at, : -(-length // x.shape[1])].long()].flatten(0, 1)[:length]
    else:
        slot, span = _span(v.key_lengths, v.kv_padding_size, at, x.shape[1], g.keys_packed, v.running_totals)
        x = x[slot if len(stored) == 1 else 0, span]
    return x.transpose(0, 1).float()


def _side(t: Any, v: Call, g: Geometry, role: str, at: int) -> Any:
    x = own_keys(v, g, v.key if getattr(v, role) is None else getattr(v, role), at)
    scales, mode = getattr(v, f"{role}_antiquant_scale"), getattr(v, f"{role}_antiquant_mode")
    if scales is None and v.antiquant_scale is not None:
        scales, mode = v.antiquant_scale[("key", "value").index(role)], v.antiquant_mode
    if scales is not None and mode == 1:
        x = x * scales.reshape(g.batch, -1, 1)[at, : x.shape[1]]
    elif scales is not None:
        x = x * scales.float().reshape(len(x) if scales.numel() > 1 else 1, 1, -1)
    if (prefix := getattr(v, f"{role}_shared_prefix")) is not None:
        shared = by_token(prefix, g.key_layout, len(x))[0, : (v.actual_shared_prefix_len or [None])[0]]
        x = t.cat((shared.transpose(0, 1).float(), x), 1)
    return t.cat((x, own_keys(v, g, v.key_rope, at)), -1) if role == "key" and v.key_rope is not None else x


def visible(t: Any, v: Call, g: Geometry, at: int, rows: slice, queries: int, keys: int) -> Any:
    """As [N or 1, rows, keys]. True takes part, as torch has it."""
    seen, corner = t.ones(1, rows.stop - rows.start, keys, dtype=t.bool), rows.start + keys - queries
    if g.mode in modes.FULL_MASKS:
        mask = v.mask[:, None, None] if g.decodes and v.mask.ndim == 2 else v.mask
        mask = mask[None, None] if mask.ndim == 2 else mask[:, None] if mask.ndim == 3 else mask
        seen = mask.expand(g.batch, -1, -1, -1)[at, :, rows, :keys] == 0
    elif g.mode == modes.TOP_LEFT:
        seen = seen.tril(rows.start)
    elif g.mode == modes.BAND:
        seen = seen.tril(corner + v.next_tokens).triu(corner - v.pre_tokens)
    elif g.mode != modes.UNMASKED:
        seen = seen.tril(corner)
        seen[..., : v.prefix[at] if g.mode == modes.COMPRESSED_PREFIX else 0] = True
    if v.block_sparse_mask is not None:
        height, width = (v.block_shape or (128, 128))[:2]
        blocks = v.block_sparse_mask[at].bool().repeat_interleave(height, 1)[:, rows]
        seen = seen & blocks.repeat_interleave(width, 2)[..., :keys]
    if v.indices is not None:
        slot, span = query_span(v, g, at)
        indices = v.indices.reshape(*g.query[:2], g.key.heads, -1)[slot, span][rows].transpose(0, 1).long()
        chosen = t.zeros(*indices.shape[:2], keys + 1, dtype=t.bool).scatter(2, indices + 1, True)[..., 1:]
        seen = seen & chosen[..., t.arange(keys) // v.span].repeat_interleave(g.group, 0)
    return seen


class Part(NamedTuple):
    """Some rows of one sequence, with the heads first."""

    place: tuple[int, slice]
    query: Any
    key: Any
    value: Any
    added: Any  # to the scaled products

    def out(self, t: Any, scale: float) -> Any:
        # torch's fused kernel wants a batch axis.
        given = (each[None] for each in (self.query, self.key, self.value, self.added))
        return t.nn.functional.scaled_dot_product_attention(*given, scale=scale)[0].transpose(0, 1)

    def scores(self, scale: float) -> Any:
        return self.query @ self.key.transpose(1, 2) * scale + self.added


def parts(t: Any, v: Call, g: Geometry) -> Iterator[Part]:
    for at in range(g.batch):
        slot, span = query_span(v, g, at)
        given = (by_token(x, g.layout, g.query.heads)[slot, span] for x in (v.query, v.query_rope) if x is not None)
        query = t.cat(list(given), -1).transpose(0, 1).float()
        key, value = (_side(t, v, g, role, at).repeat_interleave(g.group, 0) for role in ("key", "value"))
        (heads, queries, _), keys = query.shape, key.shape[1]
        if v.sink is not None:  # one more key, which scores the sink and whose value is 0
            key, value = (t.nn.functional.pad(each, (0, 0, 0, 1)) for each in (key, value))
        step = max(_MOST_SCORES // (heads * max(keys, 1)), 1)
        for start in range(0, queries * bool(keys), step):
            rows = slice(start, min(start + step, queries))
            added = t.zeros(())
            if v.bias is not None:
                bias = v.bias.expand(g.batch, -1, max(queries, v.bias.shape[2]), -1)[at, :, rows, :keys]
                added = bias.float() * (v.scale if v.pse_type == 1 else 1)
            added = t.where(visible(t, v, g, at, rows, queries, keys), added, -t.inf)
            if v.sink is not None:
                sinks = v.sink.float()[:, None, None].expand(-1, added.shape[1], 1)
                added = t.cat((added.expand(heads, -1, -1), sinks), -1)
            yield Part((slot, slice(span.start + start, span.start + rows.stop)), query[:, rows], key, value, added)


def as_statistic(t: Any, v: Call, g: Geometry, x: Any, shape: tuple[int, ...]) -> Any:
    """From [B, S, N]."""
    if v.statistics == "grouped":
        x = x.unflatten(2, (g.key.heads, -1)).transpose(1, 2)
    elif g.packed and v.statistics == "by sequence" and v.statistics_layout != "same_as_input":
        spans = [query_span(v, g, at)[1] for at in range(g.batch)]
        x = t.cat([x[0, span].T.flatten() for span in spans] + [x[0, spans[-1].stop :].flatten()])
    elif not g.packed and (v.statistics, g.layout) != ("as query", "BSND"):
        x = x.transpose(1, 2)
    return x.reshape(-1, 1).expand(-1, t.Size(shape).numel() // x.numel()).reshape(shape)


def attention(t: Any, c: Call, v: Call, g: Geometry) -> dict[str, Any]:
    out = t.zeros(c.out.shape)
    wanted = c.judged_outputs()[1:]
    found = {role: t.zeros(g.query[:3]) for role in wanted}
    for part in parts(t, v, g):
        by_token(out, g.out_layout, g.query.heads)[part.place] = part.out(t, v.scale)
        if wanted:
            scores = part.scores(v.scale)
            lse, peak = scores.logsumexp(-1), scores.amax(-1)
            for role in wanted:
                found[role][part.place] = {"lse": lse, "peak": peak, "total": (lse - peak).exp()}[role].T
    return {"out": out} | {role: as_statistic(t, v, g, x, getattr(c, role).shape) for role, x in found.items()}


def attention_gradients(t: Any, c: Call, v: Call, g: Geometry) -> dict[str, Any]:
    leaves = {
        role: x.float().detach().requires_grad_() for role in _DIFFERENTIATED if (x := getattr(v, role)) is not None
    }
    dy = by_token(v.dy, g.layout, g.query.heads).float()
    for part in parts(t, v.but(**leaves), g):
        (part.out(t, v.scale) * dy[part.place]).sum().backward(retain_graph=True)
    return {f"d_{role}": leaf.grad for role, leaf in leaves.items()}
