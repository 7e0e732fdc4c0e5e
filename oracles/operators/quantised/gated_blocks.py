"""SwiGlu and its gradient, with a result that is quantised in blocks."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import Calls, Inputs, axis_of, need, stated
from aclnn_cts.cases.families.family import Args, Filling
from aclnn_cts.cases.families.traits import Input
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.cases.specs.spec import Spec
from aclnn_cts.oracles.operators.answers import Between, Sum, summed
from aclnn_cts.oracles.operators.definition import (
    Dtypes,
    Operator,
    composed,
    torch_gradients,
)
from aclnn_cts.oracles.operators.quantised.microscaled import MATRICES, MX_MODES, WRONG_MX_MODES, group_scale_shape
from aclnn_cts.oracles.operators.quantised.parts.family import CODES, Widened, in_turn, quantising
from aclnn_cts.oracles.operators.quantised.parts.gates import (
    halved,
    halves,
    joined,
    sigmoid,
    swiglu,
    swiglu_gradients,
)
from aclnn_cts.oracles.operators.quantised.parts.groups import (
    blocks_of_groups,
    by_token,
    ends_of,
    factors,
    group_of_each,
    token_counts,
    token_groups,
)
from aclnn_cts.oracles.operators.quantised.parts.in_torch import (
    torch_by_group,
    torch_by_token,
    torch_limits,
    torch_mx,
    torch_mx_scale,
    torch_range,
    torch_rounded,
    torch_swiglu,
)
from aclnn_cts.oracles.operators.quantised.parts.inexact import Inexact, exactly, from_sum
from aclnn_cts.oracles.operators.quantised.parts.rounding import (
    GRIDS,
    MODES,
    quantised,
    rounded,
)
from aclnn_cts.oracles.operators.quantised.parts.scales import (
    MX_BLOCK,
    Blocks,
    even_blocks,
    in_pairs,
    mx,
    mx_elements,
    mx_in,
    mx_scale_shape,
    powers_of_two,
    range_of,
    symmetric,
)

_X, _GROUPS = Input(), Input("index")
_BLOCK, _LEAST_PEAK = 128, 1e-4
_HIDDEN_SIZES = (512, 768, 1024, 1536, 1792, 2048, 2560, 4096)
_MOST_BATCHES, _LONGEST_SEQUENCE = 31, 128 * 1024


def _single_shapes(x: Tensor, counts: Tensor | None, dim: int, *more: Any) -> tuple[Shape, Shape]:
    need({axis_of(each, len(x.shape)) for each in (dim, more[6])} == {len(x.shape) - 1}, "an axis is not the last")
    stated(x.size)
    return halved(x.shape), mx_scale_shape(halved(x.shape))


def _single(
    x: Array, counts: Array | None, dim: int, left: bool, *more: Any, dtypes: Dtypes
) -> tuple[Between, Between]:
    *variant, accumulated, axis, _, mode, algorithm, _ = more
    ends = counts if accumulated or counts is None else np.cumsum(counts)
    gated = swiglu(exactly(x), left, dim, *variant).perhaps_in(str(dtypes.inputs[0]))
    gated, _ = token_groups(gated, ends, whole=False, least=1)
    y, scales = mx(gated, dtypes.output, axis, MODES[mode], range_of(algorithm, dtypes.output))
    return y, scales._replace(open=scales.open | np.isnan(gated.error[..., :1, None]))  # their padding too


@composed
def _torch_single(t: Any, x: Any, counts: Any, dim: int, left: bool, *more: Any, dtypes: Any) -> Any:
    axis, _, mode, algorithm, _ = more[5:]
    gated = torch_swiglu(t, x, left, dim, *more[:4])
    return torch_mx(t, gated, dtypes[-2], axis, mode, torch_range(algorithm, dtypes[-2]))


def _single_call(x: Shape, mode: str | None, code: int, algorithm: int, largest: float) -> Inputs:
    groups = (2 + x[-2] % 3,) if prod(x[:-1]) > 4 and x[-1] % 8 else None
    left, variant = (True, (1, 3.0, 1.702, 1.0)) if sum(x) % 3 == 0 else (..., (0, 7.0, 1.702, 1.0))
    return (*x[:-1], 2 * x[-1]), groups, -1, left, *variant, 0, -1, code, mode, algorithm, largest


def _both_axes(x: Inexact, ends: Array | None, mode: str | None, algorithm: int, packed: bool, dtypes: Dtypes) -> Any:
    x, shape, fit_into = x.perhaps_in(str(dtypes.inputs[0])), x.values.shape, range_of(algorithm, dtypes.output)
    rows = even_blocks(shape, -2, MX_BLOCK)
    if ends is not None:
        rows = blocks_of_groups(len(shape), group_of_each(ends, shape[-2], least=1), ends, MX_BLOCK, 2, packed)
    return *mx(x, dtypes.output, -1, MODES[mode], fit_into), *mx_in(rows, x, dtypes.output, MODES[mode], fit_into)


def _torch_both_axes(t: Any, x: Any, ends: Any, mode: str, algorithm: int, output: str) -> Any:
    def along(dim: int, part: Any) -> Any:
        return torch_mx(t, part, output, dim, mode, torch_range(algorithm, output))

    by_rows = along(-2, x) if ends is None else torch_by_group(t, partial(along, -2), x, ends, 64, -3)
    return *along(-1, x), *by_rows


def _dual_shapes(y: Shape, ends: Tensor | None) -> tuple[Shape, ...]:
    return y, mx_scale_shape(y), y, group_scale_shape(y, ends)


def _dual(x: Array, ends: Array | None, left: bool, *more: Any, packed: bool = False, dtypes: Dtypes) -> Any:
    return _both_axes(swiglu(exactly(x), left), ends, more[0], more[1], packed, dtypes)


@composed
def _torch_dual(t: Any, x: Any, ends: Any, left: bool, mode: str, algorithm: int, *_: Any, dtypes: Any) -> Any:
    return _torch_both_axes(t, torch_swiglu(t, x, left), ends, mode, algorithm, dtypes[-2])


def _backward_shapes(x: Tensor, grad: Tensor, ends: Tensor | None, left: bool, *_: object) -> tuple[Shape, ...]:
    """The page gives the scales only half of the columns, against its own formula and example."""
    need(grad.shape == halved(x.shape), "yGrad is not shaped like half of x")
    need(x.shape[-1] % (2 * MX_BLOCK) == 0, "the last axis of x is no multiple of 64")
    stated(left)  # otherwise the formula puts each gradient in the other's half
    stated(ends is None or len(x.shape) == 2)
    return _dual_shapes(x.shape, ends)


def _backward(x: Array, grad: Array, ends: Array | None, *more: Any, packed: bool = False, dtypes: Dtypes) -> Any:
    return _both_axes(
        joined(*swiglu_gradients(*halves(exactly(x)), exactly(grad))), ends, more[1], more[2], packed, dtypes
    )


@composed
def _torch_backward(t: Any, x: Any, grad: Any, ends: Any, left: bool, *more: Any, dtypes: Any) -> Any:
    (by_x,) = torch_gradients(t, lambda leaf: torch_swiglu(t, leaf, left), grad, x)
    return _torch_both_axes(t, by_x, ends, more[0], more[1], dtypes[-2])


def _row_groups(x: Shape) -> Shape | None:
    return (2 + x[0] % 3,) if len(x) == 2 and x[0] > 32 and x[0] % 2 else None


def _filled_groups(filling: Filling, x: Tensor, *_: object) -> Array:
    return ends_of(filling, x.shape[-2], 1)


_DUAL = in_turn(MATRICES.each(lambda x: ((prod(x[:-1]), x[-1]),)), MX_MODES, WRONG_MX_MODES).each(
    lambda y, mode, code, algorithm, largest: ((y[0], 2 * y[1]), _row_groups(y), ..., mode, algorithm, code, largest)
)
_BACKWARD = in_turn(
    MATRICES.each(lambda x: ((*x[:-1], -(-x[-1] // 64) * MX_BLOCK),)),
    [("rint", 1, 36), (None, 1, 36)],
    [("floor", 1, 36), ("rint", 0, 36), ("rint", 1, 35)],
).each(lambda y, *mode: ((*y[:-1], 2 * y[-1]), y, _row_groups(y), True, *mode, 0.0))


def _need_specified_size(y: Shape) -> None:
    need(len(y) <= 3 and y[-1] in _HIDDEN_SIZES, "the rank or the hidden size is not listed")
    need(len(y) < 3 or (1 <= y[0] <= _MOST_BATCHES and y[1] <= _LONGEST_SEQUENCE), "the batch or sequence is too long")


def _group_shapes(
    x: Tensor, weight: Tensor | None, counts: Tensor | None, scale: Tensor | None, code: int, scheme: int, *_: object
) -> tuple[Shape, ...]:
    y, groups = halved(x.shape), counts.shape if counts else (1,)
    need(y[-1] % _BLOCK == 0, "the last axis of x is no multiple of 256")
    need(weight is None or weight.size == prod(y[:-1]), "the weights do not fit the tokens")
    need(scheme != 2 or (scale and scale.shape == groups), "there is no scale for each group")
    if scheme > 1:
        _need_specified_size(y)
    stated(scheme > 1 or code not in (40, 41))  # the formulas are for 8 bits only
    stated(counts is None or len(y) == 2)
    return y, {0: (*y[:-1], y[-1] // _BLOCK), 1: mx_scale_shape(y)}.get(scheme, groups), y


def _clamped_halves(x: Array, limit: float) -> tuple[Inexact, Inexact]:
    gate, linear = halves(exactly(x))
    return (gate.clipped(-np.inf, limit), linear.clipped(-limit, limit)) if limit > 0 else (gate, linear)


def _by_blocks(y: Inexact, scheme: int, in_powers: bool, output: str) -> tuple[Between, Between | Sum]:
    blocks = even_blocks(y.values.shape, -1, MX_BLOCK if scheme else _BLOCK)
    scale = blocks.peaks(y).clipped(_LEAST_PEAK, np.inf) * 1 / GRIDS[output].largest
    if not in_powers:
        return rounded(y / scale.moved(blocks.spread), output, "even"), scale.answer()
    powers = powers_of_two(scale)
    return mx_elements(y, powers.moved(blocks.spread), output, "even"), in_pairs(
        powers, blocks.axis
    ) if scheme else powers


def _group(
    x: Array, weight: Array | None, counts: Array | None, *others: Any, plain: bool = False, dtypes: Dtypes
) -> Any:
    given, _, scheme, _, in_powers, limit, largest, wants_origin = others
    gate, linear = _clamped_halves(x, limit)
    ends = None if counts is None else np.minimum(np.cumsum(counts), len(x))
    gated, groups = token_groups(gate * sigmoid(gate) * linear, ends, whole=False)
    y = gated * (None if weight is None else weight.reshape(*x.shape[:-1], 1))
    origin = (gated if plain else y).answer() if wants_origin else None
    if scheme < 2:
        return *_by_blocks(y, scheme, in_powers, dtypes.output), origin
    if scheme == 2:
        return quantised(y * by_token(given, groups), dtypes.output), None, origin
    if counts is None or groups is None:
        return *symmetric(y, dtypes.output, tuple(range(x.ndim)), largest)[:2], origin
    rows = Blocks(0, groups, len(counts) + 1)
    scale = rows.peaks(y.peak((-1,))) / largest
    return quantised(y / scale.moved(rows.spread), dtypes.output), scale.moved(lambda each: each[:-1]).answer(), origin


def _torch_gated(t: Any, x: Any, limit: float) -> Any:
    """At a bound no gradient passes."""
    gate, linear = x.chunk(2, -1)
    if limit > 0:
        gate, linear = (
            t.where(gate >= limit, limit, gate),
            t.where(linear.abs() >= limit, limit * linear.sign(), linear),
        )
    return t.nn.functional.silu(gate) * linear


@composed
def _torch_group(t: Any, x: Any, weight: Any, counts: Any, *others: Any, dtypes: Any) -> Any:
    (given, _, scheme, _, in_powers, limit, largest, _), output = others, dtypes[-3]
    y = _torch_gated(t, x.float(), limit) * (1 if weight is None else weight.reshape(*x.shape[:-1], 1))
    if scheme < 2:
        blocks, top = y.unflatten(-1, (-1, 32 if scheme else 128)), torch_limits(output)[1]
        peak = blocks.abs().amax(-1, keepdim=True).clamp(min=1e-4)
        scale = torch_mx_scale(t, peak, output, top) if in_powers else peak / top
        shaped = scale[..., 0].unflatten(-1, (-1, 2)) if scheme else scale
        return torch_rounded(t, blocks / scale, output).flatten(-2), shaped, y
    if scheme == 2:
        return torch_rounded(t, y * torch_by_token(t, given, counts, y), output, "round"), None, y
    parts = [y] if counts is None else y[: int(counts.sum())].split(counts.tolist())
    scale = t.stack([part.abs().max() for part in parts]) / largest
    return torch_rounded(t, y / torch_by_token(t, scale, counts, y), output, "round"), scale, y


@dataclass(frozen=True, eq=False)
class _ByScheme(Widened):
    def chosen_dtypes(self, spec: Spec, args: Args, typing: Mapping[str, str]) -> Mapping[str, str]:
        (y, scale, _), code, scheme = spec.outputs, *(args[param.name] for param in spec.inputs[4:6])
        narrow = "HIFLOAT8" if scheme > 1 else CODES.get(code, "")
        return {y.name: narrow, scale.name: "FLOAT8_E8M0" if scheme == 1 else "FLOAT"}


def _group_call(tokens: Shape, groups: int, weighted: bool, code: int, scheme: int, *more: Any) -> Inputs:
    width = (512, 768)[sum(tokens) % 2] if scheme > 1 else _BLOCK * (1 + sum(tokens) % 3)
    counts, weight = (groups,) if groups else None, (*tokens, 1) if weighted else None
    return (*tokens, 2 * width), weight, counts, counts or (1,) if scheme == 2 else None, code, scheme, *more


# The leading axes, the number of groups, and whether tokens have weights.
_TOKENS = Calls(
    [((5,), 0, True), ((9,), 4, False), ((2, 3), 0, False)],
    [((1,), 0, False), ((7,), 3, True), ((3, 5), 0, True), ((17,), 2, True), ((33,), 5, False), ((4,), 1, True)],
    [((67,), 8, True), ((131,), 0, False)],
    [((4099,), 64, True)],
)
_GROUP = in_turn(
    _TOKENS,
    [
        *(
            (36, 3, 0, False, -1.0, 15.0, True),
            (36, 0, 0, False, 3.0, 15.0, False),
            (35, 1, 32, True, -1.0, 15.0, False),
        ),
        *(
            (36, 2, 0, False, 3.0, 15.0, True),
            (35, 0, 128, True, -1.0, 15.0, False),
            (36, 1, 0, True, 3.0, 15.0, False),
        ),
        (36, 3, 0, False, 3.0, 224.0, False),
    ],
    [(36, 1, 0, False, -1.0, 15.0, False), (36, 0, 32, False, -1.0, 15.0, False), (36, 4, 0, False, -1.0, 15.0, False)],
).each(_group_call)


def _gradient_shapes(
    grad: Tensor, x: Tensor, weight: Tensor | None, origin: Tensor | None, *_: object
) -> tuple[Shape, Shape | None]:
    need(grad.shape == halved(x.shape), "gradY is not shaped like half of x")
    need(weight is None or (origin and weight.shape == (*grad.shape[:-1], 1)), "the weights lack yOrigin or do not fit")
    _need_specified_size(grad.shape)
    return x.shape, weight.shape if weight else None


def _gradients(
    grad: Array, x: Array, weight: Array | None, origin: Array, counts: Array | None, limit: float
) -> tuple[Sum, Sum | None]:
    tokens = np.arange(prod(x.shape[:-1])).reshape(*x.shape[:-1], 1)
    kept, (gate, linear) = tokens < (tokens.size if counts is None else counts.sum()), np.split(x, 2, -1)
    by_gate, by_linear = swiglu_gradients(*_clamped_halves(x, limit), exactly(grad) * weight)
    bound = limit if limit > 0 else np.inf
    by_x = joined(by_gate * (gate < bound), by_linear * (np.abs(linear) < bound)) * kept
    return by_x.answer(), None if weight is None else from_sum(summed(grad * origin * kept, (-1,))).answer()


@composed
def _torch_gradients(t: Any, grad: Any, x: Any, weight: Any, origin: Any, counts: Any, limit: float) -> Any:
    grad = grad.float().clone(memory_format=t.contiguous_format)
    if counts is not None:
        grad.flatten(0, -2)[int(counts.sum()) :] = 0
    (by_x,) = torch_gradients(t, lambda leaf: _torch_gated(t, leaf, limit), grad * (1 if weight is None else weight), x)
    return by_x, None if weight is None else t.einsum("...h,...h->...", grad, t.mul(origin, 1).float())


def _gradient_call(tokens: Shape, groups: int, weighted: bool) -> Inputs:
    y = (*tokens, _HIDDEN_SIZES[sum(tokens) % 5 % (2 if prod(tokens) > 32 else 5)])
    return y, (*tokens, 2 * y[-1]), *(((*tokens, 1), y) if weighted else (None, None)), (groups,) if groups else None


OPERATORS = (
    Operator(
        ("SwigluMxQuant",),
        _single,
        _torch_single,
        quantising(_X, _GROUPS),
        family=Widened(
            "gated",
            _single_shapes,
            in_turn(MATRICES, MX_MODES, WRONG_MX_MODES).each(_single_call),
            fills={1: token_counts},
            code=10,
        ),
    ),
    Operator(
        ("SwigluMxQuantWithDualAxis",),
        _dual,
        _torch_dual,
        quantising(_X, _GROUPS),
        {"groups-packed": lambda *inputs, dtypes: _dual(*inputs, packed=True, dtypes=dtypes)},
        readings=("groups-packed",),
        family=Widened(
            "gated",
            lambda x, ends, *_: _dual_shapes(halved(x.shape), ends),
            _DUAL,
            fills={1: _filled_groups},
            narrow=(0, 2),
            code=5,
        ),
    ),
    Operator(
        ("SwigluBackwardMxQuantWithDualAxis",),
        _backward,
        _torch_backward,
        quantising(_X, _X, _GROUPS),
        {"groups-packed": lambda *inputs, dtypes: _backward(*inputs, packed=True, dtypes=dtypes)},
        readings=("groups-packed",),
        family=Widened("gated", _backward_shapes, _BACKWARD, fills={2: _filled_groups}, narrow=(0, 2), code=6),
    ),
    Operator(
        ("SwigluGroupQuant",),
        _group,
        _torch_group,
        quantising(_X, Input(domain=(0.125, 2)), _GROUPS),
        # The page calls yOrigin SwiGlu's result, and also what is quantised, which has its weight.
        {"origin-unweighted": lambda *inputs, dtypes: _group(*inputs, plain=True, dtypes=dtypes)},
        readings=("origin-unweighted",),
        family=_ByScheme("gated", _group_shapes, _GROUP, fills={2: token_counts, 3: factors(-3, 4)}),
    ),
    Operator(
        ("SwigluGroupQuantGrad",),
        _gradients,
        _torch_gradients,
        quantising(_X, _X, Input(domain=(0.125, 2)), _X, _GROUPS, Input(values=(-1.0, 3.0))),
        family=Widened("gated", _gradient_shapes, _TOKENS.each(_gradient_call), fills={4: token_counts}, narrow=()),
    ),
)
