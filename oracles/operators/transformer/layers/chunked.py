"""The delta rule with a decay for each channel, in chunks, with all that its gradient needs."""

from itertools import pairwise
from math import sqrt
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import need, stated
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.convert import float_limits
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.pointwise.activation import softplus
from aclnn_cts.oracles.operators.quantised.parts.gates import sigmoid
from aclnn_cts.oracles.operators.quantised.parts.inexact import FLOAT_UNIT, Inexact, exactly
from aclnn_cts.oracles.operators.quantised_products.parts.forms import Call
from aclnn_cts.oracles.operators.transformer.layers.recurrent import decays, unit_rows
from aclnn_cts.oracles.operators.transformer.roles.axes import Axes
from aclnn_cts.oracles.operators.transformer.roles.data import between, scaled
from aclnn_cts.oracles.operators.transformer.roles.family import ByRole, Draft, Drafts, Fill, alike
from aclnn_cts.oracles.operators.transformer.roles.steps import (
    ACCURACY,
    end_to_end,
    exponential,
    part,
    reshaped,
    times,
    total,
)
from aclnn_cts.oracles.operators.transformer.roles.versions import Answers, changed, versions

_INPUTS = ("q", "k", "v", "g", "beta")
_BY_HEAD = {"gk": "K", "aqk": "C", "akk": "C", "w": "K", "u": "V", "qg": "K", "kg": "K", "v_new": "V"}
_LAYOUTS = {"BSND": "B S {}", "BNSD": "B {} S", "TND": "S {}", "NTD": "{} S"}


def _axes(layout: str, turned: bool) -> Axes:
    keys, values = (_LAYOUTS[layout].format(heads) for heads in ("H", "HV"))
    state, batch = "HV V K" if turned else "HV K V", "B " * (len(layout) == 4)
    axes = Axes(
        q=f"{keys} K", k=f"{keys} K", v=f"{values} V", g=f"{values} K", beta=values, a_log="HV", state=f"N {state}"
    )
    axes |= {"out": f"{batch}S HV V", "final": f"N {state}", "h": f"{batch}NC {state}"}
    axes |= {role: f"{batch}HV S {last}" for role, last in _BY_HEAD.items()}
    return axes


def _chunks(c: Call, tokens: int) -> list[tuple[int, int, slice]]:
    """The sequence, the place in it and the tokens of each."""
    spans = enumerate(pairwise(c.starts or (0, tokens)))
    starts = (
        (sequence, *each, end) for sequence, (first, end) in spans for each in enumerate(range(first, end, c.size))
    )
    return [(sequence, at, slice(start, min(start + c.size, end))) for sequence, at, start, end in starts]


def _check(c: Call) -> Answers:
    need(c.layout in _LAYOUTS and c.size in (64, 128), "no such layout or chunkSize")
    alike(c.q, c.k, c.v, c.out, c.h, *(getattr(c, role) for role in _BY_HEAD if role != "gk"))
    axes = _axes(c.layout, c.turned)
    e = Axes({role: axes[role] for role in (*_INPUTS, "a_log", "state")}).read(c)
    need(e.HV % e.H == 0 and e.HV <= 128 and max(e.K, e.V) <= 256 and e.K % 16 == e.V % 16 == 0, "the heads do not fit")
    need(c.bias is None or c.bias.shape == (e.HV * e.K,), "dtBias does not fit")
    stated(c.a_log or not c.raw)  # a null pointer
    need(not (c.raw and c.safe) or -5 <= c.bound < 0, "lowerBound is out of range")
    if c.starts is not None:
        ascending = [*c.starts] == sorted(c.starts) and (*c.starts[:1], *c.starts[-1:]) == (0, e.S)
        need(ascending and e.B in (None, 1) and len(c.starts) <= 1025, "cuSeqlens does not fit")
        stated(len(set(c.starts)) == len(c.starts))
    chunks, count = _chunks(c, e.S), len(c.starts) - 1 if c.starts else e.B or 1
    need(
        c.places is None or (c.starts and c.places == tuple(at for each in chunks for at in each[:2])),
        "chunkIndices does not fit",
    )
    need(e.N in (None, count), "there is not one state for each sequence")
    extents = changed(e, N=count, NC=len(chunks), C=c.size)
    shapes = {role: axes.shape(role, extents) for role in ("out", "final", "h", *_BY_HEAD)}
    return {
        role: shape for role, shape in shapes.items() if not c.out or role in ("out", "aqk", "akk") or getattr(c, role)
    }


def _drafts(c: Call) -> Drafts:
    def draft(layout: str, b: int, s: int, heads: Shape, widths: Shape, given: str = "", **more: Any) -> Draft:
        usual = {
            "scale": 1 / sqrt(widths[0]),
            "size": 64,
            "safe": False,
            "bound": -1.0,
            "raw": "a_log" in given,
            "turned": False,
        }
        count, settings = len(more["starts"]) - 1 if "starts" in more else b, usual | more
        extents = {"B": b, "S": s, "H": heads[0], "HV": heads[1], "K": widths[0], "V": widths[1], "N": count}
        found = _axes(layout, bool(settings["turned"])).shapes(f"{' '.join(_INPUTS)} {given}", **extents)
        gates = {role: Tensor("FLOAT" if s % 2 else "BFLOAT16", found[role]) for role in ("g", "beta")}
        return found | gates | settings | {"layout": layout}

    usual = [draft("BSND", 2, 5, (1, 2), (16, 32), "state"), draft("TND", 1, 71, (1, 1), (16, 16), starts=(0, 66, 71))]
    usual += [draft("BNSD", 1, 6, (2, 4), (32, 16), "state a_log", turned=True, bias=(128,))]
    usual += [draft("NTD", 1, 9, (2, 2), (16, 16), "a_log", safe=True, size=128, starts=(0, 4, 9), places=(0, 0, 1, 0))]
    usual += [draft("BSND", 1, 5, (1, 1), (24, 16)), draft("BSND", 1, 5, (1, 1), (16, 16), size=32)]
    return Drafts(
        usual, [draft("BSND", 1, 131, (1, 2), (64, 32), "state")], [draft("BNSD", 2, 259, (2, 2), (128, 128), size=128)]
    )


def _by_head(x: Any, layout: str) -> Any:
    """(B, heads, S, ...), in numpy or in torch."""
    x = x if len(layout) == 4 else x[None]
    return x.swapaxes(1, 2) if layout in ("BSND", "TND") else x


def _gates(v: Call, g: Array) -> Inexact:
    if not v.raw:
        return exactly(g)
    x, rate = (
        exactly(g) + (None if v.bias is None else v.bias.reshape(len(v.a_log), 1, -1)),
        exponential(exactly(v.a_log[:, None, None])),
    )
    return (
        sigmoid(x * rate) * v.bound
        if v.safe
        else -rate * x.through(softplus, 1, ACCURACY * softplus(x.values) + 2 * FLOAT_UNIT)
    )


def _turned(x: Inexact) -> Inexact:
    return x.moved(lambda each: each.swapaxes(-1, -2))


def _chunk(own: Call, state: Inexact, scale: float, dtype: str) -> dict[str, Inexact]:
    """The page's formulas. Each factor of a matrix product may be rounded to `dtype`."""

    def product(a: Inexact, b: Inexact) -> Inexact:
        return times(a.perhaps_in(dtype), b.perhaps_in(dtype))

    count = own.q.shape[1]
    lower, identity = np.tri(count), np.eye(count)
    logs = _turned(times(_turned(own.g), lower.T))
    rising, last = exponential(logs), part(logs, slice(None), slice(-1, None))
    qg, seen, kg = rising * own.q, rising * own.k, exponential(last - logs) * own.k
    gaps = (
        exponential((part(logs, ..., None, slice(None)) - part(logs, slice(None), None)) * lower[..., None])
        * own.k[:, None]
    )
    gaps = Inexact(gaps.values, gaps.error + 2 * float_limits(dtype)[2] * np.abs(gaps.values))
    aqk, strict = (part(total(gaps * each[:, :, None]), ..., 0) for each in (own.q, own.k))
    aqk, strict = aqk * (lower * scale), (strict * (own.beta * (lower - identity))).perhaps_in(dtype)
    inverse = np.linalg.inv(identity + strict.values) * lower
    drift = strict.error + float_limits(dtype)[2] * np.abs(strict.values)
    akk = Inexact(inverse, 2 * np.abs(inverse) @ drift @ np.abs(inverse))
    w, u = product(akk, seen * own.beta), product(akk, exactly(own.v) * own.beta)
    new = u.perhaps_in(dtype) - product(w, state)
    found = {"gk": logs / np.log(2), "aqk": aqk, "akk": akk, "w": w, "u": u, "qg": qg, "kg": kg, "v_new": new}
    out = product(qg, state).perhaps_in(dtype) * scale + product(aqk, new).perhaps_in(dtype)
    return found | {"out": out, "final": _turned(exponential(last)) * state + product(_turned(kg), new)}


def _in_chunks(v: Call, c: Call) -> Answers:
    q, k, values, g, beta = (_by_head(getattr(v, role), v.layout) for role in _INPUTS)
    (batch, heads, tokens, width), gates = values.shape, _gates(v, g)
    q, k = (np.repeat(each, heads // q.shape[1], 1) for each in (q, k))
    found: dict[str, list[Inexact]] = {role: [] for role in (*_BY_HEAD, "out", "h")}
    finals = {}
    for b, (sequence, at, rows) in ((b, each) for b in range(batch) for each in _chunks(v, tokens)):
        if not at:
            first = np.zeros((heads, q.shape[-1], width)) if v.state is None else v.state[b + sequence]
            finals[b + sequence] = exactly(first.swapaxes(1, 2) if v.turned and v.state is not None else first)
        own = Call(q=q[b, :, rows], k=k[b, :, rows], v=values[b, :, rows], beta=beta[b, :, rows, None])
        made = _chunk(changed(own, g=part(gates, b, slice(None), rows)), finals[b + sequence], v.scale, c.q.dtype)
        rest = np.zeros((*made["aqk"].values.shape[:2], v.size - (rows.stop - rows.start)))
        made |= {role: end_to_end([made[role], Inexact(rest, rest + np.nan)], -1) for role in ("aqk", "akk")}
        made["h"], finals[b + sequence] = finals[b + sequence], made.pop("final")
        for role, each in made.items():
            found[role].append(each)

    def joined(role: str, parts: list[Inexact]) -> Inexact:
        if role in ("h", "final"):
            return end_to_end([_turned(each) if v.turned else each for each in parts])
        whole = reshaped(end_to_end(parts, 1), heads, batch, tokens, -1)
        return whole.moved(lambda each: np.moveaxis(each, 0, 2 if role == "out" else 1))

    wanted = ((role, parts) for role, parts in (*found.items(), ("final", [*finals.values()])) if getattr(c, role))
    return {role: reshaped(joined(role, parts), *getattr(c, role).shape).answer() for role, parts in wanted}


def _torch_in_chunks(t: Any, v: Call, c: Call) -> Answers:
    """The output, the states and the new values come from the rule itself, token by token."""
    q, k, values, g, beta = (_by_head(getattr(v, role).double(), v.layout) for role in _INPUTS)
    (batch, heads, tokens, width), beta = values.shape, beta[..., None]
    q, k = (each.repeat_interleave(heads // q.shape[1], 1) for each in (q, k))
    if v.raw:
        x, rate = g + (0 if v.bias is None else v.bias.reshape(heads, 1, -1)), v.a_log.exp()[:, None, None]
        g = v.bound * t.sigmoid(rate * x) if v.safe else -rate * t.nn.functional.softplus(x)
    firsts = q.new_zeros(len(v.starts or (0, 0)) - 2 + batch, heads, q.shape[-1], width)
    firsts = firsts if v.state is None else (v.state.mT if v.turned else v.state).double()
    found: dict[str, list[Any]] = {role: [] for role in (*_BY_HEAD, "out", "h", "final")}
    for state, (first, end) in zip(firsts.split(batch), pairwise(v.starts or (0, tokens)), strict=True):
        for rows in t.arange(first, end).split(v.size):
            found["h"].append(state[:, None])
            for at in rows.split(1):
                state = state * g[:, :, at].exp().mT
                found["v_new"].append(beta[:, :, at] * (values[:, :, at] - k[:, :, at] @ state))
                state = state + k[:, :, at].mT @ found["v_new"][-1]
                found["out"].append(v.scale * q[:, :, at] @ state)
            logs, own, share = g[:, :, rows].cumsum(2), k[:, :, rows], beta[:, :, rows]
            qg, seen, past, identity = q[:, :, rows] * logs.exp(), own * logs.exp(), own / logs.exp(), t.eye(len(rows))
            akk = t.linalg.solve_triangular(
                (share * seen @ past.mT).tril(-1) + identity, identity.double(), upper=False
            )
            squares = {"aqk": v.scale * (qg @ past.mT).tril(), "akk": akk}
            made = {role: t.nn.functional.pad(each, (0, v.size - len(rows))) for role, each in squares.items()}
            made |= {
                "w": akk @ (share * seen),
                "u": akk @ (share * values[:, :, rows]),
                "qg": qg,
                "gk": logs.exp().log2(),
            }
            for role, each in (made | {"kg": past * logs[:, :, -1:].exp()}).items():
                found[role].append(each)
        found["final"].append(state)
    whole = {role: t.cat(parts, {"h": 1, "final": 0}.get(role, 2)) for role, parts in found.items()}
    whole |= {"out": whole["out"].transpose(1, 2), **{role: whole[role].mT for role in ("h", "final") if v.turned}}
    return {role: each.reshape(getattr(c, role).shape) for role, each in whole.items() if getattr(c, role)}


_FILLS: dict[str, Fill] = {
    "q": unit_rows,
    "k": unit_rows,
    "a_log": between(-1, 0),
    "bias": between(-1, 0),
    "beta": between(0.1, 0.95),
    "g": lambda filling, c: -4 * filling.chance if c.raw else decays(filling, c),
    "state": scaled(lambda c: 4 / sqrt(c.q.shape[-1])),
}
_SETTINGS = "starts places layout scale size safe bound raw turned"
OPERATORS = versions(
    ByRole("layer", _check, _drafts, _FILLS, lead="q", exact_sums=False),
    _in_chunks,
    _torch_in_chunks,
    {"ChunkKdaFwd": f"q k v g beta a_log bias state {_SETTINGS} out final {' '.join(_BY_HEAD)} h"},
)
