"""Joining the attention of parts of the keys into that of all of them."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import Calls, need, stated
from aclnn_cts.cases.families.family import Args, Filling
from aclnn_cts.cases.families.fitted import Fitted
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.cases.specs.rules import required
from aclnn_cts.cases.specs.spec import Rule, Spec
from aclnn_cts.oracles.operators.answers import Sum
from aclnn_cts.oracles.operators.definition import Hazard, LeftOpen, Operator, Partial, arithmetic, composed
from aclnn_cts.oracles.operators.transformer.attention.parts.geometry import LANES

_ROUNDINGS = 64  # of an exponential whose argument has been rounded, and of what is made from it


class _Merge(Fitted):
    crossed = False

    def chosen_dtypes(self, spec: Spec, args: Args, typing: Mapping[str, str]) -> Mapping[str, str]:
        return {"out": args["localOut"][0].dtype} if args["localOut"] else {}

    def input_rules(self, spec: Spec) -> Iterator[Rule]:
        yield from super().input_rules(spec)
        yield required(spec, "dtype", "out.dtype != localOut.dtypes[0]", "out lacks the dtype of localOut")
        says = "lseOut is given or left out against updateType"
        yield required(spec, "value", "null(lseOut) == (updateType == 1)", says, "error list")


def _merged_shapes(lse: Any, parts: Any, wants_lse: int, most: int = 128) -> tuple[Shape, Shape | None]:
    need(len(lse) == len(parts) and 1 <= len(parts) <= most, "the lists lack one member for each part, or are too long")
    shape = parts[0].shape
    need(len(shape) == 2 and shape[1] in range(8, 513, 8), "the head size is no multiple of 8 up to 512")
    need(all(a.shape == shape[:1] and b.shape == shape for a, b in zip(lse, parts, strict=True)), "the parts differ")
    stated(all(each.dtype == parts[0].dtype for each in parts))
    return shape, shape[:1] if wants_lse else None


def _merge(lse: list[Array], parts: list[Array], wants_lse: int) -> tuple[Sum, Sum]:
    whole = np.logaddexp.reduce(lse)
    terms = np.exp(lse - whole)[..., None] * parts
    return Sum(terms.sum(0), np.abs(terms).sum(0), len(lse) + _ROUNDINGS), Sum(whole, 1 + np.abs(whole), _ROUNDINGS)


def _merge_in_torch(t: Any, lse: Any, parts: Any, wants_lse: int) -> Any:
    stacked = t.stack(lse)
    return t.einsum("pr,prd->rd", stacked.softmax(0), t.stack(parts).float()), stacked.logsumexp(0)


def _parts(count: int, rows: int, width: int, dtype: str, wants_lse: int = 1) -> tuple[Any, ...]:
    shape = (rows, width)
    return [(rows,)] * count, [shape if dtype == "FLOAT" else Tensor(dtype, shape)] * count, wants_lse


_DTYPES = ("FLOAT", "FLOAT16", "BFLOAT16")
_MERGES = Calls(
    smoke=[_parts(2, 5, 8, "FLOAT"), _parts(3, 17, 64, "BFLOAT16", 0), _parts(4, 33, 128, "FLOAT16")],
    standard=[
        _parts(count, rows, width, dtype, (rows + turn) % 2)
        for count, rows, width in ((1, 7, 16), (16, 9, 24), (8, 1, 512), (2, 257, 72), (17, 3, 8), (2, 0, 8))
        for turn, dtype in enumerate(_DTYPES)
    ],
    large=[_parts(2, 2051, 64, "BFLOAT16"), _parts(128, 19, 32, "FLOAT")],
    nightly=[_parts(8, 8193, 128, dtype) for dtype in _DTYPES],
    wrong=[
        _parts(2, 5, 12, "FLOAT"),
        _parts(2, 5, 520, "FLOAT"),
        _parts(129, 1, 8, "FLOAT"),
        _parts(2, 5, 8, "FLOAT", 2),
    ],
)


def _ring_shapes(*inputs: Any, on_950: bool = False) -> tuple[Shape, Shape, Shape]:
    out, peak, total, other_out, other_peak, other_total, bounds, layout, *order = inputs
    stated(layout in ("SBH", "TND") and order in ([], [""], ["SBH"], ["TND"]) and out.size and peak.size)
    stated(out.dtype == other_out.dtype)
    need(out.shape == other_out.shape and len(out.shape) == 3, "the two outputs lack one shape of three axes")
    need(peak.shape == total.shape == other_peak.shape == other_total.shape, "the statistics differ in their shape")
    if layout == "SBH":
        (length, batch, hidden), heads = out.shape, peak.shape[1]
        need(peak.shape == (batch, heads, length, LANES) and hidden % heads == 0, "the statistics do not fit")
    else:
        need(peak.shape == (*out.shape[:2], LANES), "the statistics do not fit")
        stated(len(bounds.shape) == 1 and bounds.size > 1)
        stated(on_950 or (out.shape[1] <= 256 and out.shape[2] in range(64, 769, 64)))
    return out.shape, peak.shape, peak.shape


def _beside_output(weights: Array, out: Array, bounds: Array, layout: str, order: str) -> Array:
    if layout == "SBH":
        return weights.transpose(2, 0, 1).repeat(out.shape[2] // weights.shape[1], 2)
    if bounds[0] or bounds[-1] != len(out) or (np.diff(bounds) < 0).any():
        raise Hazard("the bounds of the sequences do not rise from 0 to the number of tokens")
    if order != "TND":  # each sequence has its heads one after the other
        weights = np.concatenate([weights[a:b].reshape(out.shape[1], b - a).T for a, b in pairwise(bounds)])
    return weights[..., None]


def _ring(*inputs: Any) -> tuple[Sum, Partial, Sum]:
    out, peak, total, other_out, other_peak, other_total, bounds, layout, *order = inputs
    if any((each != each[..., :1]).any() or (each <= 0).any() for each in (peak, total, other_peak, other_total)):
        raise LeftOpen("a statistic is not positive, or differs between its lanes")
    highest = np.maximum(peak, other_peak)
    shares = total * np.exp(peak - highest), other_total * np.exp(other_peak - highest)
    whole = shares[0] + shares[1]
    a, b = (
        part * _beside_output((share / whole)[..., 0], out, bounds, layout, "".join(order))
        for part, share in zip((out, other_out), shares, strict=True)
    )
    return Sum(a + b, np.abs(a) + np.abs(b), _ROUNDINGS), Partial(highest, exact=True), Sum(whole, whole, _ROUNDINGS)


def _ring_in_torch(t: Any, *inputs: Any) -> Any:
    out, peak, total, other_out, other_peak, other_total, bounds, layout, *order = inputs
    lse, highest = t.stack((peak + total.log(), other_peak + other_total.log())), t.maximum(peak, other_peak)
    share = lse.softmax(0)[1, ..., 0]
    if layout == "SBH":
        share = share.permute(2, 0, 1)
    elif order != ["TND"]:
        if bounds is None:
            raise TypeError("packed sequences lack their bounds")
        own = share.split(bounds.diff().tolist())
        share = t.cat([each.reshape(each.shape[::-1]).T for each in own])
    first, second = (each.float().reshape(*share.shape, -1) for each in (out, other_out))
    return first.lerp(second, share[..., None]).reshape(out.shape), highest, (lse.logsumexp(0) - highest).exp()


def _statistic(filling: Filling, *inputs: Any) -> Array:
    return np.broadcast_to(0.25 + 6 * filling.chance[..., :1], filling.chance.shape)


def _bounds(filling: Filling, out: Tensor, *others: Any) -> Array:
    ends = np.cumsum(1 + filling.chance[1:])
    return np.concatenate(([0], np.rint(ends / ends[-1] * out.shape[0]).astype(np.int64)))


def _padded(length: int, batch: int, heads: int, width: int) -> tuple[Any, ...]:
    statistic = (batch, heads, length, LANES)
    return *((length, batch, heads * width), statistic, statistic) * 2, None, "SBH", ""


def _packed(length: int, batch: int, heads: int, width: int, order: str = "") -> tuple[Any, ...]:
    statistic = (length, heads, LANES)
    return *((length, heads, width), statistic, statistic) * 2, Tensor("INT64", (batch + 1,)), "TND", order


class _Ring(Fitted):
    crossed = False
    costly = True


_RINGS = Calls(
    smoke=[_padded(5, 2, 3, 16), _packed(9, 2, 2, 64, "TND"), _packed(11, 3, 2, 64)],
    standard=[_padded(129, 1, 2, 24), _padded(1, 3, 1, 7), _packed(33, 1, 3, 128), _packed(7, 2, 5, 192, "SBH")],
    large=[_padded(1025, 2, 2, 64), _packed(513, 4, 4, 64)],
    nightly=[_padded(4096, 1, 8, 128), _packed(4099, 7, 8, 128)],
    wrong=[_padded(5, 2, 3, 16)[:3] + _padded(6, 2, 3, 16)[3:]],
)

OPERATORS = (
    Operator(
        ("AttentionUpdate",),
        _merge,
        composed(_merge_in_torch),
        arithmetic(),
        family=_Merge(
            "attention",
            _merged_shapes,
            _MERGES,
            (1,),
            shapes_on={"950": partial(_merged_shapes, most=16)},
        ),
    ),
    Operator(
        ("RingAttentionUpdate", "RingAttentionUpdateV2"),
        _ring,
        composed(_ring_in_torch),
        arithmetic(),
        family=_Ring(
            "attention",
            _ring_shapes,
            _RINGS,
            fills=dict.fromkeys((1, 2, 4, 5), _statistic) | {6: _bounds},
            shapes_on={"950": partial(_ring_shapes, on_950=True)},
        ),
    ),
)
