"""Attention between pairs: the pair (n, m) attends to each k through the pairs (n, k) and (k, m)."""

from collections.abc import Callable
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import Calls, need
from aclnn_cts.cases.families.family import Args
from aclnn_cts.cases.families.fitted import Fitted
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.cases.specs.spec import Spec
from aclnn_cts.oracles.operators.answers import Sum
from aclnn_cts.oracles.operators.definition import Dtypes, LeftOpen, Operator, arithmetic, composed, torch_gradients
from aclnn_cts.oracles.operators.transformer.attention.core.data import chance, near_one, portable_exp, spread
from aclnn_cts.oracles.operators.transformer.attention.core.formula import FLOAT_ROUNDING, rounding_of, within
from aclnn_cts.oracles.operators.transformer.attention.parts.geometry import LANES

_SCORE_ERROR = 2.0**-12  # of two products in FLOAT, relative to the greatest score
_SAVED_TOLERANCE = 2.0**-4


def _turned(array: Array) -> Array:
    return array.swapaxes(2, 3)


def _against(rows: Array, first: Array, second: Array) -> Array:
    """[n, m, d] with [n, k, d] and [k, m, d] gives [n, m, k]."""
    return np.asarray(rows @ first.swapaxes(3, 4) + _turned(_turned(rows) @ _turned(second).swapaxes(3, 4)))


def _mixed(weights: Array, first: Array, second: Array) -> Array:
    """[n, m, k] with [n, k, d] and [k, m, d] gives [n, m, d]."""
    return np.asarray(weights @ first + _turned(_turned(weights) @ _turned(second)))


def _spread_back(weights: Array, rows: Array) -> tuple[Array, Array]:
    """[n, m, k] with [n, m, d] gives [n, k, d] and [k, m, d]."""
    return weights.swapaxes(3, 4) @ rows, _turned(_turned(weights).swapaxes(3, 4) @ _turned(rows))


def _softmax(scores: Array, mask: Array | None, exp: Callable[[Array], Array] = np.exp) -> tuple[Array, Array, Array]:
    """The weights before they are divided, their peak and their total."""
    if mask is not None:
        if mask.all(-1).any():
            raise LeftOpen("a query sees no key")
        scores = np.where(mask != 0, -np.inf, scores)
    peak = scores.max(-1, keepdims=True)
    weights = exp(scores - peak)
    return weights, peak, weights.sum(-1, keepdims=True)


def _forward(*inputs: Any, dtypes: Dtypes) -> tuple[Sum, ...]:
    query, key1, value1, key2, value2, mask, scale = inputs
    weights, peak, total = _softmax(_against(query, key1, key2) * scale, mask)
    drift = _SCORE_ERROR * (1 + np.abs(peak))
    out, size = (_mixed(weights, f(value1), f(value2)) / total for f in (np.asarray, np.abs))
    found = (peak, drift), (total, total * drift)
    statistics = (within(a.repeat(LANES, -1), b.repeat(LANES, -1), dtypes.compute) for a, b in found)
    return *statistics, within(out, size * (drift + 2 * rounding_of(dtypes.compute)), dtypes.compute)


def _backward(*inputs: Any, dtypes: Dtypes) -> tuple[Sum, ...]:
    query, key1, value1, key2, value2, dy, mask, saved_peak, saved_total, saved, scale = inputs
    weights, peak, total = _softmax(_against(query, key1, key2) * scale, mask)
    weights /= total
    out = _mixed(weights, value1, value2)
    alike = np.allclose(saved_peak + np.log(saved_total), peak + np.log(total), 0, _SCORE_ERROR)
    if not (alike and np.allclose(saved, out, _SAVED_TOLERANCE, _SAVED_TOLERANCE)):
        raise LeftOpen("the saved tensors are not those of the forward pass")
    drift = _SCORE_ERROR * (1 + np.abs(peak)) + 2 * rounding_of(dtypes.compute)
    d_weights = _against(dy, value1, value2)
    d_scores = weights * (d_weights - (dy * out).sum(-1, keepdims=True)) * scale
    # A kernel takes the mean from the saved output, which has been rounded.
    mean_error = np.abs((dy * (saved - out)).sum(-1, keepdims=True))
    mean_error += np.abs(d_weights).max(-1, keepdims=True) * 16 * query.shape[-1] * FLOAT_ROUNDING
    error = drift * np.abs(d_scores) + weights * mean_error * abs(scale)
    d_query = _mixed(d_scores, key1, key2), _mixed(error, np.abs(key1), np.abs(key2))
    d_keys = zip(_spread_back(d_scores, query), _spread_back(error, np.abs(query)), strict=True)
    d_values = zip(_spread_back(weights, dy), _spread_back(drift * weights, np.abs(dy)), strict=True)
    pairs = (d_query, *(pair for both in zip(d_keys, d_values, strict=True) for pair in both))
    return tuple(within(*pair, dtypes.compute) for pair in pairs)


def _forward_in_torch(t: Any, *inputs: Any) -> Any:
    *tensors, mask, scale = inputs
    (b, h, n, m, d), k = tensors[0].shape, tensors[1].shape[3]
    # einsum would broadcast wrong shapes to a vast size.
    shapes = ((b, h, n, m, d), *[(b, h, n, k, d)] * 2, *[(b, h, k, m, d)] * 2)
    mask = None if mask is None else mask.expand(b, h, n, m, k)
    query, key1, value1, key2, value2 = (x.expand(shape).float() for x, shape in zip(tensors, shapes, strict=True))
    scores = scale * (t.einsum("bhnmd,bhnkd->bhnmk", query, key1) + t.einsum("bhnmd,bhkmd->bhnmk", query, key2))
    scores = scores if mask is None else scores.masked_fill(mask != 0, -t.inf)
    weights, peak = scores.softmax(-1), scores.amax(-1, True)
    out = t.einsum("bhnmk,bhnkd->bhnmd", weights, value1) + t.einsum("bhnmk,bhkmd->bhnmd", weights, value2)
    lanes = (*peak.shape[:-1], LANES)
    return peak.expand(lanes), (scores.logsumexp(-1, True) - peak).exp().expand(lanes), out


def _backward_in_torch(t: Any, *inputs: Any) -> Any:
    *tensors, dy, mask, _, _, _, scale = inputs
    return torch_gradients(t, lambda *leaves: _forward_in_torch(t, *leaves, mask, scale)[2], dy, *tensors)


def _forward_shapes(*inputs: Any) -> tuple[Shape, Shape, Shape]:
    query, key1, _, key2, _, mask, _ = inputs
    need(len(query.shape) == len(key1.shape) == 5, "the query or the key lacks five axes")
    (b, h, n, m, d), k = query.shape, key1.shape[3]
    need(query.size and k and n % 16 == m % 128 == k % 128 == 0 and d in (32, 64, 128), "an extent is not supported")
    need((key1.shape, key2.shape) == ((b, h, n, k, d), (b, h, k, m, d)), "the keys do not fit the query")
    need(all(a.shape == b.shape for a, b in (inputs[1:3], inputs[3:5])), "the values do not fit the keys")
    need(mask is None or mask.shape == (b, 1, n, 1, k), "the mask does not fit the first key")
    return (b, h, n, m, LANES), (b, h, n, m, LANES), query.shape


def _backward_shapes(*inputs: Any) -> tuple[Shape, ...]:
    *tensors, dy, mask, peak, total, out, scale = inputs
    due = _forward_shapes(*tensors, mask, scale)
    need((peak.shape, total.shape, out.shape, dy.shape) == (*due, due[2]), "the saved tensors have other shapes")
    return tuple(each.shape for each in tensors)


class _Floyd(Fitted):
    """Scores are so far apart that a few keys take most of the weight."""

    crossed = False
    heavy = True
    makes_data = True

    def make_data(self, spec: Spec, args: Args, seed: int, keep: Callable[[str, Array], Array]) -> None:
        self.output_shapes(spec, args)
        names = [name for name in ("query", "key1", "value1", "key2", "value2", "dy") if name in args]
        made = [
            keep(name, (near_one if "key" in name else spread)(args[name], seed + at)) for at, name in enumerate(names)
        ]
        mask = args["attenMaskOptional"] and keep(
            "attenMaskOptional", chance(args["attenMaskOptional"].shape, seed) < 0.4
        )
        if "dy" not in args or args["query"].dtype not in ("FLOAT16", "BFLOAT16"):
            return
        query, key1, value1, key2, value2, _ = (np.real(each).astype(np.float64) for each in made)
        try:
            weights, peak, total = _softmax(_against(query, key1, key2) * args["scaleValue"], mask, portable_exp)
        except LeftOpen:
            return
        keep("softmaxMax", peak.repeat(LANES, -1))
        keep("softmaxSum", total.repeat(LANES, -1))
        keep("attentionIn", _mixed(weights, value1, value2) / total)


def _call(b: int, h: int, n: int, m: int, k: int, d: int, masked: bool = True) -> tuple[Any, ...]:
    first, second = (b, h, n, k, d), (b, h, k, m, d)
    mask = Tensor("BOOL", (b, 1, n, 1, k)) if masked else None
    return (b, h, n, m, d), first, first, second, second, mask, round(2 * d**-0.5, 3)


def _with_saved(*inputs: Any) -> tuple[Any, ...]:
    *tensors, mask, scale = inputs
    statistic = (*tensors[0][:-1], LANES)
    return *tensors, tensors[0], mask, statistic, statistic, tensors[0], scale


_CALLS = Calls(
    smoke=[_call(1, 1, 16, 128, 128, 32)],
    standard=[_call(1, 1, 16, 128, 256, 32, masked=False)],
    nightly=[_call(2, 2, 32, 256, 128, 64), _call(1, 3, 48, 128, 384, 128)],
    wrong=[_call(1, 1, 8, 128, 128, 32), _call(1, 1, 16, 128, 128, 16)],
)
OPERATORS = (
    Operator(
        ("FusedFloydAttention",),
        _forward,
        composed(_forward_in_torch),
        arithmetic(),
        family=_Floyd("attention", _forward_shapes, _CALLS),
    ),
    Operator(
        ("FusedFloydAttentionGrad",),
        _backward,
        composed(_backward_in_torch),
        arithmetic(),
        family=_Floyd("attention", _backward_shapes, _CALLS.each(_with_saved)),
    ),
)
