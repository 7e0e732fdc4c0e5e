"""Losses that pick the scores of the classes which labels name."""

from typing import Any

import numpy as np

from aclnn_cts.cases.families.axes import LENGTHS, ROW_COUNTS
from aclnn_cts.cases.families.described import Calls, Described, need, stated
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import Sum, summed
from aclnn_cts.oracles.operators.definition import Dtypes, LeftOpen, Operator, Partial, arithmetic, coefficient, either
from aclnn_cts.oracles.operators.losses.reduction import (
    MEAN,
    NONE,
    OPERAND,
    REDUCTIONS,
    SUM,
    WEIGHTS,
    computed,
    need_listed,
    reduced,
)
from aclnn_cts.oracles.operators.moving.places import INDEX, any_indices, within

IGNORED = coefficient(-100, 0, 2)
# Rows and classes.
SCORES = Calls(
    [(5, 3), (3, 67), (19, 16)],
    [*((3, length) for length in (1, *LENGTHS)), *((rows, 5) for rows in (1, *ROW_COUNTS))],
    [(4099, 17), (3, 16385)],
    [(16, 151936)],
)


def labelled(labels: Array, count: int, ignored: int) -> tuple[Array, Array]:
    """The class of each label, and whether it counts. An ignored one need not be a class."""
    labels = labels.astype(np.int64).reshape(-1)
    counts = labels != ignored
    return within(np.where(counts | (0 <= ignored < count), labels, 0), count), counts


def _rows(x: Array) -> Array:
    """Of an image, each pixel is a row."""
    return np.moveaxis(x, min(x.ndim - 1, 1), -1).reshape(-1, x.shape[min(x.ndim - 1, 1)])


def _unless(answer: Sum | Array, doubt: Array) -> Sum | Partial:
    return (
        answer._replace(open=either(answer.open, np.asarray(doubt.any())))
        if isinstance(answer, Sum)
        else Partial(answer, doubt)
    )


def _likelihood(x: Array, labels: Array, weight: Array, reduction: int, ignored: int, *, dtypes: Dtypes) -> Any:
    classes, counts = labelled(labels, weight.size, ignored)
    weights, scores = weight[classes], _rows(x)[np.arange(classes.size), classes]
    # The formula multiplies an ignored class by 0, where the text has it play no part.
    doubt = ~counts & (classes == ignored) & ~np.isfinite(weights * scores)
    losses, weights = (np.where(counts, each, 0).reshape(labels.shape) for each in (-weights * scores, weights))
    loss = _unless(reduced(losses, reduction, dtypes.compute, weights.sum()), doubt.reshape(labels.shape))
    return loss, None if reduction == NONE else _unless(summed(weights.ravel(), (0,)), doubt)


def _likelihood_gradient(grad: Array, x: Array, labels: Array, weight: Array, *rest: Any) -> Partial:
    reduction, ignored, total = rest
    classes, counts = labelled(labels, weight.size, ignored)
    factors = -grad.reshape(-1) * np.where(counts, weight[classes], 0) / (total.item() if reduction == MEAN else 1)
    hot = np.where(counts, classes, 0)[:, None] == np.arange(weight.size)
    both = np.where(hot, factors[:, None], 0), np.broadcast_to(~np.isfinite(factors)[:, None], hot.shape)
    values, unsettled = (np.moveaxis(each.reshape(*labels.shape, weight.size), -1, min(x.ndim - 1, 1)) for each in both)
    return Partial(values, unsettled)


def _rows_shape(x: Tensor, labels: Tensor, weight: Tensor, reduction: int) -> Shape:
    need(len(x.shape) in (1, 2) and weight.shape == x.shape[-1:], "self is not N by C, or weight is not of C")
    need(labels.size == max(x.shape[:-1], default=1), "target does not have a label for each row")
    stated(labels.shape == x.shape[:-1] and x.size)
    return x.shape[:-1] if reduction == NONE and len(x.shape) == 2 else (1,)


def _image_shape(x: Tensor, labels: Tensor, weight: Tensor, reduction: int) -> Shape:
    need(len(x.shape) == 4 and weight.shape == x.shape[1:2], "self does not have 4 axes, or weight is not of C")
    need(labels.shape == x.shape[:1] + x.shape[2:], "target does not have a label for each pixel")
    stated(x.size)
    return labels.shape if reduction == NONE else (1,)


def _likelihood_operators(
    name: str, shapes: Any, calls: Calls, wrong: list[tuple[Shape, ...]]
) -> tuple[Operator, Operator]:
    aten = "nll_loss2d" if name.endswith("2d") else "nll_loss"

    def gradient_shape(grad: Tensor, x: Tensor, labels: Tensor, weight: Tensor, *rest: Any) -> Shape:
        due = shapes(x, labels, weight, rest[0])
        need((grad.shape or (1,)) == due, "gradOutput lacks the shape of the loss")
        need(rest[2].size == 1, "totalWeight is not one number")
        return x.shape

    def torch_gradient(t: Any, grad: Any, x: Any, labels: Any, weight: Any, *rest: Any) -> Any:
        reduction, ignored, total = rest
        grad, total = grad.float().reshape(labels.shape if reduction == NONE else ()), total.float().reshape(())
        inputs = x.float().contiguous(), labels.long(), weight.float(), reduction, ignored, total
        return getattr(t.ops.aten, f"{aten}_backward")(grad, *inputs)

    def gradient_call(turn: int, x: Shape, labels: Shape, weight: Shape) -> tuple[Any, ...]:
        reduction = (MEAN, NONE, SUM)[turn % 3]
        return (labels if reduction == NONE else ()) or (1,), x, labels, weight, reduction, ..., (1,)

    return (
        Operator(
            (name,),
            _likelihood,
            lambda t, x, labels, weight, *rest: getattr(t.ops.aten, f"{aten}_forward")(
                x.float(), labels.long(), weight.float(), *rest
            ),
            arithmetic(OPERAND, INDEX, WEIGHTS, REDUCTIONS, IGNORED),
            family=Described(
                "loss",
                lambda *inputs: (shapes(*inputs[:4]), (1,)),
                calls._replace(wrong=wrong),
                fills={1: lambda filling, x, _, weight, *rest: any_indices(filling, weight.size)},
            ),
        ),
        Operator(
            (f"{name}Backward",),
            _likelihood_gradient,
            torch_gradient,
            arithmetic(OPERAND, OPERAND, INDEX, WEIGHTS, OPERAND, IGNORED, WEIGHTS),
            family=Described(
                "loss",
                gradient_shape,
                Calls(*([gradient_call(turn, *call) for turn, call in enumerate(level)] for level in calls)),
                fills={2: lambda filling, grad, x, _, weight, *rest: any_indices(filling, weight.size)},
            ),
        ),
    )


def _margins(x: Array, labels: Array, reduction: int, *, dtypes: Dtypes) -> tuple[Sum | Array, Partial]:
    """A margin is 1 - (x[j] - x[i]). The page's formula has lost the brackets."""
    rows, labels = np.atleast_2d(x, within(labels.astype(np.int64) + 1, x.shape[-1] + 1) - 1)
    named, true = np.minimum.accumulate(labels, 1) >= 0, np.zeros(rows.shape, bool)
    true[np.nonzero(named)[0], labels[named]] = True
    if true.sum() < named.sum():
        raise LeftOpen("a row names a class twice")
    losses, size, terms = np.zeros((3, len(rows)))
    for at, (row, chosen) in enumerate(zip(rows, true, strict=True)):
        own, others = row[chosen, None], row[~chosen]
        losses[at], size[at] = np.maximum(1 - own + others, 0).sum(), (1 + np.abs(own) + np.abs(others)).sum()
        terms[at] = own.size * others.size
    each = computed(losses / x.shape[-1], size / x.shape[-1], dtypes.compute, ~np.isfinite(rows).all(1), terms)
    return reduced(each, reduction, dtypes.compute), Partial(true.reshape(x.shape) * 1.0, exact=True)


def _margins_shapes(x: Tensor, labels: Tensor, reduction: int) -> tuple[Shape, Shape]:
    need(labels.shape == x.shape, "self and target differ in shape")
    need_listed(reduction)
    stated(x.size)
    return x.shape[:-1] if reduction == NONE else (), x.shape


def _label_lists(filling: Filling, *_: Any) -> Array:
    """Distinct classes, ended anywhere or nowhere by one -1. What follows that must be passed over."""
    labels = np.argsort(filling.chance, -1, kind="stable")
    ends = (filling.chance[..., :1] * 2**20 % 1 * (labels.shape[-1] + 1)).astype(np.int64)
    return np.where(np.arange(labels.shape[-1]) == ends, -1, labels)


_ROWS = SCORES._replace(standard=[*SCORES.standard, (7,)])
_IMAGES = Calls(
    [(2, 3, 4, 5), (1, 67, 1, 3), (3, 5, 2, 19)],
    [
        *((2, 3, 1, length) for length in (1, *LENGTHS)),
        *((2, classes, 3, 2) for classes in (1, 16, 17, 257)),
        (49, 3, 1, 1),
    ],
    [(2, 19, 45, 47), (1, 4099, 3, 3)],
    [(4, 21, 257, 257)],
)

OPERATORS = (
    *_likelihood_operators(
        "NLLLoss", _rows_shape, _ROWS.each(lambda *x: (x, x[:-1], x[-1:])), [((5, 3), (4,), (3,)), ((5, 3), (5,), (2,))]
    ),
    *_likelihood_operators(
        "NLLLoss2d",
        _image_shape,
        _IMAGES.each(lambda *x: (x, x[:1] + x[2:], x[1:2])),
        [((2, 3, 4, 5), (2, 3, 4), (3,)), ((2, 3, 4, 5), (2, 4, 5), (5,))],
    ),
    Operator(
        ("MultilabelMarginLoss",),
        _margins,
        lambda t, x, labels, reduction: t.ops.aten.multilabel_margin_loss_forward(x.float(), labels.long(), reduction),
        arithmetic(OPERAND, INDEX, REDUCTIONS),
        family=Described(
            "loss",
            _margins_shapes,
            _ROWS._replace(large=[(515, 17), (3, 515)], nightly=[(64, 1025)]).each(lambda *x: (x, x)),
            fills={1: _label_lists},
        ),
    ),
)
