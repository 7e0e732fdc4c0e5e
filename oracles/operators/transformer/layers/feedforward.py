"""Two products with an activation between them, for one network or for each expert."""

from functools import partial
from itertools import accumulate
from math import frexp, prod, sqrt
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import need, stated
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.convert import float_limits
from aclnn_cts.cases.model.dtypes import BITS, Array
from aclnn_cts.oracles.operators.quantised.parts.gates import gelu, halves, sigmoid
from aclnn_cts.oracles.operators.quantised.parts.in_torch import torch_rounded
from aclnn_cts.oracles.operators.quantised.parts.inexact import Inexact, exactly
from aclnn_cts.oracles.operators.quantised.parts.rounding import rounded
from aclnn_cts.oracles.operators.quantised_products.parts.forms import Call
from aclnn_cts.oracles.operators.quantised_products.parts.in_torch import torch_scale
from aclnn_cts.oracles.operators.quantised_products.parts.packing import bits_of, packed, scale_of
from aclnn_cts.oracles.operators.transformer.grouped.parts.groups import (
    SIZES,
    TOTALS,
    group_list,
    read_groups,
    torch_groups,
)
from aclnn_cts.oracles.operators.transformer.roles.data import between, over_range
from aclnn_cts.oracles.operators.transformer.roles.family import ByRole, Draft, Drafts, Fill, alike, goes
from aclnn_cts.oracles.operators.transformer.roles.steps import end_to_end, reshaped, times
from aclnn_cts.oracles.operators.transformer.roles.versions import Answers, changed, versions

_GATED = {"geglu": "gelu", "swiglu": "silu", "reglu": "relu"}
_ACTIVATIONS = ("gelu", "fastgelu", "relu", "silu")
_FAST_GELU, _MOST_EXPERTS, _LONGEST = 1.702, 256, 65535
_BY_LAYER = ("weight", "bias", "deq", "w_scale", "w_offset")


def _layer(c: Call, at: int) -> Call:
    return Call(**{role: getattr(c, f"{role}{at}") for role in _BY_LAYER})


def _check_dtypes(c: Call) -> None:
    quantised, narrow = c.x.dtype == "INT8", c.weight1.dtype != c.x.dtype
    alike(c.weight1, c.weight2)
    alike(c.deq1, c.deq2)
    alike(None if quantised else c.x, c.out, c.w_scale1, c.w_scale2, c.w_offset1, c.w_offset2)
    goes(not narrow or (not quantised and "INT" in c.weight1.dtype))
    bias = {"INT8": "INT32", "FLOAT16": "FLOAT16"}.get(c.x.dtype, "FLOAT")
    stated(c.x.dtype != "BFLOAT16" or narrow or all(each.dtype == bias for each in (c.bias1, c.bias2) if each))
    goes(all(each.dtype == bias for each in (c.bias1, c.bias2) if each))
    for wanted, given in (
        (quantised, (c.scale, c.offset, c.deq1, c.deq2)),
        (narrow, (c.w_scale1, c.w_scale2, c.w_offset1, c.w_offset2)),
    ):
        need(wanted or not any(given), "scales are given that this call has no use for")
        stated(not wanted or all(given))
    need(c.product != "310p" or (c.weight1.dtype == "FLOAT16" and c.groups is None), "the product lacks this call")
    need(
        c.precise in ((1,) if c.product == "310p" else (0,) if c.weight1.dtype == "BFLOAT16" else (0, 1)),
        "no such innerPrecise",
    )


def _check(c: Call) -> Answers:
    _check_dtypes(c)
    stack = () if c.groups is None else (len(c.groups),) if isinstance(c.groups, tuple) else c.groups.shape
    need(len(stack) <= 1 and sum(stack) <= _MOST_EXPERTS, "there are too many experts")
    stated(all(stack) and c.x.size and c.weight1.size)
    need(2 <= len(c.x.shape) <= (2 if c.product == "310p" else 8), "x has too few or too many axes")
    width, hidden, gated = c.x.shape[-1], c.weight1.shape[-1], c.act in _GATED
    need(c.act in _ACTIVATIONS or gated, "no activation has this name")
    need(
        not gated or (c.weight1.dtype == "FLOAT16" and c.precise and not stack and c.product != "310p"), "no gate here"
    )
    need(max(width, hidden >> gated) <= _LONGEST and not (gated and hidden % 2), "a layer is too wide, or odd")
    for at, (k, n) in enumerate(((width, hidden), (hidden >> gated, width)), 1):
        own = _layer(c, at)
        need(own.weight.shape == (*stack, k, n) and (own.weight.dtype != "INT4" or n % 2 == 0), "a weight does not fit")
        need(all(each.shape == (*stack, n) for each in (own.bias, own.deq) if each), "a bias or scale does not fit")
        if own.w_scale:
            along_k = own.w_scale.shape[len(stack) : -1][:1]
            need(own.w_scale.shape == own.w_offset.shape == (*stack, *along_k, n), "a weight's scales do not fit")
            need(k % prod(along_k) == 0, "the groups do not divide a weight")
    if isinstance(c.groups, tuple):
        need((c.groups[-1] if c.running else sum(c.groups)) == c.x.size // width, "the experts do not take all tokens")
    if c.x.dtype != "INT8":
        return {"out": c.x.shape}
    need(
        c.offset.shape == (stack or (1,)) and c.scale.shape in (c.offset.shape, (*stack, hidden)), "scale does not fit"
    )
    goes(c.scale.shape == c.offset.shape or c.deq1.dtype != "FLOAT")
    return {"out": Tensor("BFLOAT16" if c.deq1.dtype == "BFLOAT16" else "FLOAT16", c.x.shape)}


def _drafts(c: Call) -> Drafts:
    def draft(
        x: Shape, hidden: int, act: str, experts: int = 0, weights: str = "", deq: str = "UINT64", **more: Any
    ) -> Draft:
        stack, width, quantised, rows = (experts,)[: bool(experts)], x[-1], c.dtype == "INT8", prod(x[:-1])
        found: Draft = {"x": x, "act": act, "precise": int(c.dtype != "BFLOAT16" and (rows % 2 or c.product == "310p"))}
        bias, along_k = {"INT8": "INT32", "FLOAT16": "FLOAT16"}.get(c.dtype, "FLOAT"), more.pop("along_k", ())
        for at, (k, n) in enumerate(((width, hidden << (act in _GATED)), (hidden, width)), 1):
            found[f"weight{at}"] = Tensor(c.dtype if quantised else weights or c.dtype, (*stack, k, n))
            found[f"bias{at}"] = Tensor(bias, (*stack, n)) if hidden % 3 else None
            found[f"deq{at}"] = Tensor(deq, (*stack, n)) if quantised else None
            if weights and not quantised:
                found[f"w_scale{at}"] = found[f"w_offset{at}"] = (*stack, *along_k, n)
        if quantised:
            found |= {"scale": (*stack, hidden) if weights else stack or (1,), "offset": stack or (1,)}
        if experts:
            sizes = [
                0 if at == 1 else each
                for at, each in enumerate(np.diff(np.arange(experts + 1) * rows // experts).tolist())
            ]
            sizes[-1] += rows - sum(sizes)
            found["groups"] = (
                stack if c.api.endswith("V3") else tuple(accumulate(sizes) if more.get("running") else sizes)
            )
        return found | more

    usual = [
        draft((5, 32), 64, "gelu"),
        draft((13, 17), 35, "relu", 4, deq="BFLOAT16"),
        draft((7, 32), 16, "silu", 0, "INT8"),
    ]
    usual += [draft((3, 16), 48, act, deq="FLOAT") for act in (*_ACTIVATIONS, *_GATED, "tanh")]
    usual += [
        draft((2, 3, 64), 32, "fastgelu", 3, "INT4", "INT64", along_k=(2,)),
        draft((9, 16), 17, "relu", 3, running=True),
    ]
    usual += [draft((1, 257), 5, "relu"), draft((129, 3), 16, "silu"), draft((4, 16), 257, "relu", 2, "INT8")]
    return Drafts(usual, [draft((515, 16), 32, "gelu", 64)], [draft((1026, 256), 1024, "silu", 8)])


def _weights(at: int, filling: Filling, c: Call) -> Array:
    weight = _layer(c, at).weight
    if "INT" in weight.dtype:
        return np.asarray(np.floor((filling.chance - 0.5) * 2.0 ** BITS[weight.dtype]))
    return np.asarray((2 * filling.chance - 1) / sqrt(weight.shape[-2]))


def _factors(at: int, filling: Filling, c: Call) -> Array:
    """Of few digits, so that packing them loses none. They bring a product to about 2."""
    own = _layer(c, at)
    typical = sqrt(own.weight.shape[-2]) * 2 ** BITS[own.weight.dtype] * (6 if own.deq else 0.5)
    factors = np.ldexp(np.floor(8 + 8 * filling.chance), -4 - frexp(typical)[1])
    return packed(bits_of(factors)) if own.deq and "INT" in own.deq.dtype else factors


def _bias(filling: Filling, c: Call) -> Array:
    return np.rint(8000 * filling.chance - 4000) if c.x.dtype == "INT8" else filling.ordinary


def _of_expert(v: Call, expert: int) -> Call:
    stacked = [*(f"{role}{at}" for role in _BY_LAYER for at in (1, 2)), "scale", "offset"] * (v.groups is not None)
    return changed(v, **{role: getattr(v, role)[expert] for role in stacked if getattr(v, role) is not None})


def _linear(x: Inexact, own: Call, dtype: str) -> Inexact:
    weight = own.weight
    if own.w_scale is not None:
        groups = reshaped(
            exactly(weight, dtype), -1, len(weight) * weight.shape[1] // own.w_scale.size, weight.shape[1]
        )
        offset, scale = (each.reshape(-1, 1, weight.shape[1]) for each in (own.w_offset, own.w_scale))
        weight = reshaped((groups + offset) * scale, *weight.shape)
    product: Inexact = (times(x, weight) + own.bias) * scale_of(own.deq)
    return product


def _activated(x: Inexact, act: str, dtype: str) -> Inexact:
    if act == "relu":
        return x.clipped(0, np.inf)
    if act == "gelu":  # the page does not say whether it is that with tanh
        plain = gelu(x, False)
        y = Inexact(plain.values, plain.error + np.abs(gelu(x, True).values - plain.values))
    else:
        y = x * sigmoid(x * (1 if act == "silu" else _FAST_GELU))
    return Inexact(y.values, y.error + 2 * float_limits(dtype)[2] * np.abs(x.values))  # its steps may be in `dtype`


def _network(x: Array, v: Call, dtype: str, gate: int) -> Inexact:
    hidden = _linear(exactly(x), _layer(v, 1), dtype).perhaps_in(dtype)
    if v.act in _GATED:
        both = halves(hidden)
        hidden = _activated(both[gate], _GATED[v.act], "FLOAT16") * both[1 - gate]
    else:
        hidden = _activated(hidden, v.act, "FLOAT" if dtype == "BFLOAT16" else dtype)
    hidden = hidden.perhaps_in(dtype)
    if v.scale is not None:
        steps = rounded(((hidden * v.scale).perhaps_in("FLOAT16") + v.offset), "INT8")
        hidden = Inexact(steps.values, np.maximum(steps.high - steps.values, steps.values - steps.low))
    return _linear(hidden, _layer(v, 2), dtype)


def _fed(v: Call, c: Call, gate: int = 0) -> Answers:
    x = v.x.reshape(-1, v.x.shape[-1])
    groups = read_groups([len(x)] if v.groups is None else v.groups, TOTALS if v.running else SIZES, len(x), whole=True)
    parts = [_network(x[rows], _of_expert(v, expert), c.out.dtype, gate) for expert, rows in groups if len(x[rows])]
    return {"out": reshaped(end_to_end(parts), *v.x.shape).answer()}


def _torch_fed(t: Any, v: Call, c: Call) -> Answers:
    def linear(x: Any, own: Call) -> Any:
        weight = own.weight.double()
        if own.w_scale is not None:
            offset, scale = (t.atleast_2d(each).double() for each in (own.w_offset, own.w_scale))
            repeats = len(weight) // len(scale)
            weight = (weight + offset.repeat_interleave(repeats, 0)) * scale.repeat_interleave(repeats, 0)
        return (x @ weight + (0 if own.bias is None else own.bias)) * torch_scale(t, own.deq)

    def network(x: Any, own: Call) -> Any:
        hidden, act = linear(x, _layer(own, 1)), _GATED.get(v.act, v.act)
        hidden, linear_half = hidden.chunk(2, -1) if v.act in _GATED else (hidden, 1)
        hidden = (
            hidden * t.sigmoid(1.702 * hidden) if act == "fastgelu" else getattr(t.nn.functional, act)(hidden)
        ) * linear_half
        return linear(
            hidden if v.scale is None else torch_rounded(t, hidden * own.scale + own.offset, "INT8"), _layer(own, 2)
        )

    if v.act not in (*_ACTIVATIONS, *_GATED):
        raise TypeError("no activation has this name")
    x = v.x.flatten(0, -2).double()
    sizes = (
        [len(x)] if v.groups is None else [size for _, size in torch_groups(v.groups, TOTALS if v.running else SIZES)]
    )
    return {
        "out": t.cat([network(rows, _of_expert(v, at)) for at, rows in enumerate(x.split(sizes))]).reshape(v.x.shape)
    }


_FILLS: dict[str, Fill] = {
    "x": lambda filling, c: over_range(filling, c) if c.x.dtype == "INT8" else filling.ordinary,
    "groups": lambda filling, c: group_list(filling, prod(c.x.shape[:-1]), TOTALS if c.running else SIZES, whole=True),
    "scale": between(16, 40),
    **{
        f"{role}{at}": partial(fill, at)
        for role, fill in (("weight", _weights), ("deq", _factors), ("w_scale", _factors))
        for at in (1, 2)
    },
    **dict.fromkeys(("bias1", "bias2"), _bias),
}
_ROLES = "x weight1 weight2 groups bias1 bias2 scale offset deq1 deq2 w_scale1 w_scale2 w_offset1 w_offset2 act precise"
OPERATORS = versions(
    ByRole("layer", _check, _drafts, _FILLS, {"running": False}, exact_sums=False),
    _fed,
    _torch_fed,
    {"FFN": f"{_ROLES} out", **dict.fromkeys(("FFNV2", "FFNV3"), f"{_ROLES} running out")},
    readings={"second-half-gates": partial(_fed, gate=1)},  # the pages do not define the gated activations
)
