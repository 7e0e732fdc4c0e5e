"""The three steps of a cross entropy whose vocabulary is split between cards."""

from collections.abc import Iterator
from math import isqrt
from typing import Any, Literal

import numpy as np

from aclnn_cts.cases.families.described import Calls, Described, need, stated
from aclnn_cts.cases.families.family import Filling, Sample
from aclnn_cts.cases.families.matmul import AROUND_TILES
from aclnn_cts.cases.families.traits import Input
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.convert import convert, float_limits
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.cases.model.parameters import Param
from aclnn_cts.cases.specs.spec import Spec
from aclnn_cts.oracles.operators.answers import Sum, is_whole, with_narrow_steps
from aclnn_cts.oracles.operators.definition import Dtypes, LeftOpen, Operator, arithmetic, coefficient, composed
from aclnn_cts.oracles.operators.layers.products import bilinear
from aclnn_cts.oracles.operators.losses.classes import SCORES
from aclnn_cts.oracles.operators.losses.reduction import OPERAND, computed, infinite
from aclnn_cts.oracles.operators.moving.places import INDEX, any_indices, within
from aclnn_cts.oracles.operators.quantised.parts.inexact import FLOAT_UNIT, Inexact, from_sum

_BitOrder = Literal["little", "big"]  # whether a byte's first row is its lowest bit or its highest: no page says
_LEAST_WORDS, _MOST_HIDDEN = 128, 65534
_VAST = 2.0**100  # beyond it, an exponential may have overflowed on the way
_SUMS, _NO_SMOOTHING = Input(domain=(1, 8)), coefficient(0, 0.25)


def _product(a: Array, b: Array, compute: str) -> Sum:
    return bilinear(np.matmul, a, b, a.shape[1], 0, compute)


def _logits(x: Array, weight: Array, compute: str) -> Inexact:
    """They may be stored in the inputs' dtype before they are used."""
    product = _product(x, weight.T, compute)
    if product.whole and (convert(convert(product.values, compute), "DOUBLE") == product.values).all():
        return Inexact(product.values, np.zeros(product.values.shape))
    return from_sum(product).perhaps_in(compute)


def _exponential(x: Inexact) -> Inexact:
    values = np.exp(x.values)
    return Inexact(values, values * np.expm1(x.error + 4 * FLOAT_UNIT))


def _statistics(
    x: Array,
    weight: Array,
    target: Array,
    start: int,
    end: int,
    *,
    order: _BitOrder = "little",
    as_built: bool = False,
    dtypes: Dtypes,
) -> tuple[Any, ...]:
    """`as_built` leaves the end out of the range, and pads the targets with 0 where the page pads the mask with 1."""
    if target.size and target.max() <= end:
        raise LeftOpen("no target lies beyond vocabEndIndex")
    padded = np.pad(target, (0, -len(target) % 8), constant_values=0 if as_built else -1)
    masked = (padded < start) | (padded > end - as_built)
    outside, logits = masked[: len(target)], _logits(x, weight, dtypes.compute)
    local, top = np.where(outside, 0, target - start), logits.greatest((1,))
    shifted = logits - top
    powers = _exponential(shifted)
    total = powers.values.sum(1)
    sums = Inexact(total, powers.error.sum(1) + len(weight) * FLOAT_UNIT * total)
    predicted = shifted.moved(lambda each: np.where(outside, 0, each[np.arange(len(x)), local]))
    unsettled = np.asarray(~np.isfinite(logits.values).all(1))
    statistics = (each.answer()._replace(open=unsettled) for each in (top.moved(np.ravel), sums, predicted))
    return *statistics, np.packbits(masked, bitorder=order), local, _product(x, weight.T, dtypes.compute)


def _statistics_shapes(x: Tensor, weight: Tensor, target: Tensor, start: int, end: int) -> tuple[Shape, ...]:
    (rows, hidden), words = x.shape, weight.shape[0]
    need(weight.shape == (words, hidden) and target.shape == (rows,), "weight or target does not fit input")
    need(words and hidden <= _MOST_HIDDEN, "weight has no rows, or its rows are too long")
    need(end >= start, "vocabEndIndex is below vocabStartIndex")
    stated(end < start + words)  # the page's own example goes one further
    return (rows,), (rows,), (rows,), (-(-rows // 8),), (rows,), (rows, words)


def _targets(filling: Filling, x: Tensor, weight: Tensor, target: Tensor, start: int, end: int) -> Array:
    """On both sides of the range, and at both of its ends."""
    targets = (filling.chance * (start + end + 3)).astype(np.int64)
    targets[:3] = (end + 1, start, end)[: len(targets)]
    return targets


def _weights(filling: Filling, *inputs: Any) -> Array:
    """So small that no one logit outweighs its row. Whole ones stay, unless the row's maximum is given beside them."""
    if filling.recipe == "whole" and inputs[-1] is not None:
        return filling.ordinary
    return convert(filling.ordinary, "DOUBLE") / (8 << isqrt(filling.ordinary.shape[-1]).bit_length())


@composed
def _torch_statistics(t: Any, x: Any, weight: Any, target: Any, start: int, end: int) -> Any:
    logits, outside = t.nn.functional.linear(x.float(), weight.float()), (target < start) | (target > end)
    top, local = logits.amax(1), (target - start).masked_fill(outside, 0)
    predicted = (logits.gather(1, local.long()[:, None])[:, 0] - top).masked_fill(outside, 0)
    bits = t.nn.functional.pad(outside.long(), (0, -len(outside) % 8), value=1).reshape(-1, 8)
    return top, (logits - top[:, None]).exp().sum(1), predicted, (bits << t.arange(8)).sum(1), local, logits


def _loss(top: Array, sums: Array, predicted: Array, *rest: Any) -> tuple[Sum, Sum | None]:
    logits, logs = rest[-1], np.log(sums)
    loss = computed(logs - predicted, np.abs(logs) + np.abs(predicted) + 1, "FLOAT", ~np.isfinite(logs))
    if logits is None:
        return loss, None
    shifted, sums = logits - top[:, None], sums[:, None]
    shares = np.exp(shifted) / sums
    return loss, computed(
        shares,
        np.abs(shares),
        "FLOAT",
        infinite(top[:, None], sums) | (sums == 0),
        np.nan_to_num(np.abs(shifted), posinf=0),
    )


def _loss_shapes(top: Tensor, *rest: Any) -> tuple[Shape, Shape | None]:
    logits = rest[-1]
    need(logits is None or logits.shape[:1] == top.shape, "the logits do not have a row for each maximum")
    return top.shape, logits and logits.shape


@composed
def _torch_loss(t: Any, top: Any, sums: Any, predicted: Any, *rest: Any) -> Any:
    logits = rest[-1]
    return sums.log() - predicted, None if logits is None else (logits.float() - top[:, None]).exp() / sums[:, None]


def _gradients(
    grad: Array,
    x: Array,
    weight: Array,
    mask: Array,
    local: Array,
    *rest: Any,
    order: _BitOrder = "little",
    dtypes: Dtypes,
) -> tuple[Sum, Sum]:
    _, top, sums, softmax = rest
    inside = 1 - np.unpackbits(mask.astype(np.uint8), count=len(x), bitorder=order)
    hot = (within(local, len(weight))[:, None] == np.arange(len(weight))) * inside[:, None]
    if softmax is None:
        shares = _exponential(_logits(x, weight, dtypes.compute) - top[:, None]) / sums[:, None]
    else:
        shares = Inexact(softmax, np.zeros(()))
    # The cube unit takes its factors in the inputs' dtype.
    slopes = ((shares - hot) * grad[:, None]).perhaps_in(dtypes.compute)
    lost = ~(np.abs(slopes.values) + slopes.error + shares.values < min(float_limits(dtypes.compute)[3], _VAST))
    exact = softmax is not None and is_whole(softmax, grad) and np.abs(slopes.values).max(initial=0) <= 256

    def product(turn: Any, other: Array) -> Sum:
        total = _product(turn(slopes.values), other, dtypes.compute)
        moved = turn(slopes.error) @ np.abs(other) / (FLOAT_UNIT * total.size)
        unsettled = turn(lost).any(1, keepdims=True) | ~np.isfinite(total.size)
        total = total._replace(
            length=total.length + np.nan_to_num(moved, posinf=0), whole=total.whole and exact, open=unsettled
        )
        return with_narrow_steps(total, 1, total.size, dtypes.compute)

    return product(np.asarray, weight), product(np.transpose, x)


def _gradient_shapes(
    grad: Tensor, x: Tensor, weight: Tensor, mask: Tensor, local: Tensor, *rest: Any
) -> tuple[Shape, Shape]:
    (rows, hidden), words, (_, top, sums, softmax) = x.shape, weight.shape[0], rest
    need(grad.shape == local.shape == (rows,) and 8 * mask.size >= rows, "a vector does not have an entry for each row")
    need(weight.shape == (words, hidden) and words >= _LEAST_WORDS, "weight does not fit input, or has under 128 rows")
    need(
        softmax.shape == (rows, words) if softmax else top.shape == sums.shape == (rows,),
        "the softmax or its statistics do not fit",
    )
    return x.shape, weight.shape


@composed
def _torch_gradients(t: Any, grad: Any, x: Any, weight: Any, mask: Any, local: Any, *rest: Any) -> Any:
    (_, top, sums, softmax), leaves = rest, [each.float().detach().requires_grad_() for each in (x, weight)]
    logits, rows = t.nn.functional.linear(*leaves), t.arange(len(x))
    slopes = (logits.detach() - top[:, None]).exp() / sums[:, None] if softmax is None else softmax.contiguous().clone()
    slopes[rows, local.long()] -= 1 - (mask.long()[rows // 8] >> rows % 8) % 2
    return t.autograd.grad(logits, leaves, slopes * grad[:, None])


class _Statistics(Described):
    def samples(self, spec: Spec) -> Iterator[Sample]:
        """Without its last output the operator takes another path, which saves memory."""
        for turn, sample in enumerate(super().samples(spec)):
            yield sample._replace(args={**sample.args, spec.outputs[-1].name: None}) if turn % 2 else sample

    def output_dtype(self, param: Param, result: str) -> str:
        return {"targetMaskOut": "UINT8", "maskedTargetOut": "INT64"}.get(param.name) or super().output_dtype(
            param, result
        )


# Rows, the hidden size and this card's words.
_SHARDS = Calls(
    [(5, 16, 128), (19, 67, 131), (16, 32, 256)],
    [
        *((rows, 24, 129) for rows in (1, 7, 8, 9, 129)),
        *((4, hidden, 128) for hidden in (1, *AROUND_TILES)),
        (4, 8, 255),
        (4, 8, 257),
    ],
    [(9, 32, 4099), (259, 131, 257)],
    [(128, 1024, 19392)],
)


def _statistics_call(rows: int, hidden: int, words: int) -> tuple[Any, ...]:
    start = words * (hidden % 3 > 0)
    return (rows, hidden), (words, hidden), (rows,), start, start + words - 1


def _gradient_call(rows: int, hidden: int, words: int) -> tuple[Any, ...]:
    given = (None, None, (rows, words)) if (rows + hidden) % 2 else ((rows,), (rows,), None)
    return (rows,), (rows, hidden), (words, hidden), (-(-rows // 8),), (rows,), ..., *given


_WITH_LOGITS = SCORES.each(
    lambda rows, words: (*[(rows,)] * 3, ..., None, None, None if rows % 8 == 7 else (rows, words))
)

OPERATORS = (
    Operator(
        ("FusedLinearOnlineMaxSum",),
        _statistics,
        _torch_statistics,
        arithmetic(OPERAND, OPERAND, INDEX),
        {
            "first-row-highest": lambda *inputs, dtypes: _statistics(*inputs, order="big", dtypes=dtypes),
            "end-excluded": lambda *inputs, dtypes: _statistics(*inputs, as_built=True, dtypes=dtypes),
        },
        readings=("first-row-highest",),
        family=_Statistics(
            "loss",
            _statistics_shapes,
            _SHARDS._replace(standard=[*_SHARDS.standard, (4, 8, 1), (4, 8, 17)])
            .each(_statistics_call)
            ._replace(wrong=[((5, 16), (128, 16), (5,), *ends) for ends in ((-1, 7), (7, 6))]),
            fills={1: _weights, 2: _targets},
        ),
    ),
    Operator(
        ("FusedCrossEntropyLossWithMaxSum",),
        _loss,
        _torch_loss,
        arithmetic(Input(domain=(3, 5)), _SUMS, Input(domain=(-5, 0)), _NO_SMOOTHING),
        family=Described("loss", _loss_shapes, _WITH_LOGITS),
    ),
    Operator(
        ("FusedLinearCrossEntropyLossGrad",),
        _gradients,
        _torch_gradients,
        # As a mask, `grad` leaves it to `input` to lead the dtypes: it is always FLOAT.
        arithmetic(
            Input("mask"),
            OPERAND,
            OPERAND,
            Input("mask"),
            INDEX,
            _NO_SMOOTHING,
            Input(domain=(1, 3)),
            _SUMS,
            Input(domain=(0, 2)),
        ),
        {"first-row-highest": lambda *inputs, dtypes: _gradients(*inputs, order="big", dtypes=dtypes)},
        readings=("first-row-highest",),
        family=Described(
            "loss",
            _gradient_shapes,
            _SHARDS.each(_gradient_call)._replace(wrong=[_gradient_call(5, 16, 127)]),
            (1,),
            {
                2: _weights,
                3: lambda filling, *_: (filling.chance * 256).astype(np.uint8),
                4: lambda filling, grad, x, weight, *_: any_indices(filling, weight.shape[0]),
            },
        ),
    ),
)
