"""The cross entropy of a softmax over classes."""

from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import Calls, Described, need, stated
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.families.traits import Input
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import Sum
from aclnn_cts.oracles.operators.definition import Dtypes, Operator, arithmetic, coefficient, composed
from aclnn_cts.oracles.operators.losses.classes import IGNORED, SCORES, labelled
from aclnn_cts.oracles.operators.losses.reduction import OPERAND, WEIGHTS, computed, infinite, reduced
from aclnn_cts.oracles.operators.moving.places import INDEX, any_indices

_NAMES = ("none", "mean", "sum")  # in the order of their numbers
_IGNORED_SHARE = 0.2


def _log_softmax(x: Array) -> tuple[Array, Array, Array]:
    """With the size of its terms, and the rows that an infinity leaves without one."""
    top = x.max(1, keepdims=True)
    logs = np.log(np.exp(x - top).sum(1, keepdims=True))
    return x - top - logs, np.abs(x) + np.abs(top) + logs + 1, np.isinf(top)


def _loss(
    x: Array, labels: Array, weight: Array | None, name: str, ignored: int, smoothing: float, *_: Any, dtypes: Dtypes
) -> tuple[Any, ...]:
    """Only the gradient's page spells smoothing out. The two outputs for a z-loss are not supported."""
    (logs, sizes, undefined), count = _log_softmax(x), x.shape[1]
    classes, counts = labelled(labels, count, ignored)
    weight = np.ones(count) if weight is None else weight

    def mixed(terms: Array, weights: Array) -> Array:
        own = weights[classes] * terms[np.arange(len(x)), classes]
        return np.where(counts, (1 - smoothing) * own + smoothing * (terms * weights).mean(1) if smoothing else own, 0)

    size = mixed(sizes, np.abs(weight))
    # Ignoring and smoothing multiply by 0, or add up a whole row.
    fragile = (~counts | (smoothing > 0)) & ~np.isfinite(logs * weight).all(1)
    roundings = count / np.fmin.reduce(sizes, 1, initial=np.inf) + count * (smoothing > 0)
    losses = computed(-mixed(logs, weight), size, dtypes.compute, undefined[:, 0] | fragile, roundings)
    loss = reduced(losses, _NAMES.index(name), dtypes.compute, weight[classes][counts].sum())
    return loss, Sum(logs, sizes, 4 + count / sizes, open=undefined), None, None


def _gradient(grad: Array, logs: Array, labels: Array, weight: Array | None, *rest: Any, dtypes: Dtypes) -> Sum:
    name, ignored = rest[2:4]
    classes, counts = labelled(labels, logs.shape[1], ignored)
    weights = counts * (1.0 if weight is None else weight[classes])
    factors = (grad * weights / (weights.sum() if name == "mean" else 1))[:, None]
    shares, hot = np.exp(logs), classes[:, None] == np.arange(logs.shape[1])
    unsettled = ~np.isfinite(factors) | ~np.isfinite(shares).all(1, keepdims=True)
    size, roundings = np.abs(factors) * (shares + hot), len(logs) * (name == "mean")
    return computed(factors * (shares - hot), size, dtypes.compute, unsettled, roundings)


def _loss_shape(x: Tensor, labels: Tensor, weight: Tensor | None, name: str) -> Shape:
    """The pages give a misfit a status of its own, so it has rules of its own."""
    stated(len(x.shape) == 2 and x.size and labels.shape == x.shape[:1] and name in _NAMES)
    stated(weight is None or weight.shape == x.shape[1:])
    return labels.shape if name == "none" else ()


def _loss_shapes(x: Tensor, labels: Tensor, *rest: Any) -> tuple[Shape, ...]:
    loss = _loss_shape(x, labels, *rest[:2]) or (1,)
    return loss, x.shape, loss, labels.shape


def _gradient_shape(grad: Tensor, logs: Tensor, labels: Tensor, weight: Tensor | None, *rest: Any) -> Shape:
    due = _loss_shape(logs, labels, weight, rest[2])
    stated(due or grad.shape != (1,))  # the forward call gives this shape, which the page does not list
    need(grad.shape == due, "gradLoss lacks the shape of the loss")
    return logs.shape


def _labels(filling: Filling, x: Tensor, ignored: int) -> Array:
    passed_over = filling.chance * 2**20 % 1 < _IGNORED_SHARE
    passed_over.flat[:2] = False
    return np.where(passed_over, ignored, any_indices(filling, x.shape[1]))


def _torch_loss(t: Any, x: Any, labels: Any, weight: Any, name: str, ignored: int, smoothing: float, *_: Any) -> Any:
    options = {"reduction": name, "ignore_index": ignored, "label_smoothing": smoothing}
    return (
        t.nn.functional.cross_entropy(x.float(), labels.long(), weight, **options),
        x.float().log_softmax(1),
        None,
        None,
    )


@composed
def _torch_gradient(t: Any, grad: Any, logs: Any, labels: Any, weight: Any, *rest: Any) -> Any:
    leaf = logs.float().contiguous().detach().requires_grad_()
    loss = t.nn.functional.nll_loss(leaf, labels, weight, reduction=rest[2], ignore_index=rest[3])
    (picked,) = t.autograd.grad(loss, leaf, grad.float())
    return t.ops.aten._log_softmax_backward_data(picked, leaf.detach(), 1, t.float32)


def _soft_labels(x: Array, labels: Array, *, dtypes: Dtypes) -> tuple[Sum, Sum]:
    logs, sizes, _ = _log_softmax(x)
    unsettled, count, shares = np.asarray(infinite(x, labels).any(1)), x.shape[1], np.exp(logs)
    loss = computed(-(labels * logs).sum(1), (np.abs(labels) * sizes).sum(1), dtypes.compute, unsettled, 2 * count)
    return loss, computed(
        shares - labels,
        shares * sizes + np.abs(labels),
        dtypes.compute,
        unsettled[:, None],
        count * shares / (shares * sizes + np.abs(labels)),
    )


def _soft_shapes(x: Tensor, _: Tensor) -> tuple[Shape, Shape]:
    stated(x.shape[1])
    return x.shape[:1], x.shape


@composed
def _torch_soft_labels(t: Any, x: Any, labels: Any) -> Any:
    x, labels = x.float(), labels.float()
    return t.nn.functional.cross_entropy(x, labels, reduction="none"), x.softmax(1) - labels


def _turns(call: Any) -> Calls:
    """`call` also gets the weight, which every other sample leaves out, and each reduction in turn."""
    return Calls(
        *(
            [call(x, None if turn % 2 else x[1:], _NAMES[(turn + 1) % 3]) for turn, x in enumerate(level)]
            for level in SCORES
        )
    )


def _gradient_call(x: Shape, weight: Shape | None, name: str) -> tuple[Any, ...]:
    grad = x[:1] if name == "none" else ()
    unused = (grad, x[:1]) if x[1] % 16 == 0 else (None, None)
    return grad, x, x[:1], weight, *unused, name


_WRONG = [((5, 3), (4,), (3,)), ((5, 3), (5,), (2,)), ((5, 0), (5,), None), ((5, 3, 2), (5,), (3,))]
_Z_SCALES = coefficient(0, 0.5)

OPERATORS = (
    Operator(
        ("CrossEntropyLoss",),
        _loss,
        _torch_loss,
        arithmetic(
            OPERAND,
            INDEX,
            WEIGHTS,
            Input(texts=("mean", "none", "sum", "batchmean")),
            IGNORED,
            coefficient(0, 0.25, 1.5),
            _Z_SCALES,
            coefficient(False),
        ),
        family=Described(
            "loss",
            _loss_shapes,
            _turns(lambda x, weight, _: (x, x[:1], weight))._replace(wrong=_WRONG),
            fills={1: lambda filling, x, *rest: _labels(filling, x, rest[3])},
        ),
    ),
    Operator(
        ("CrossEntropyLossGrad",),
        _gradient,
        _torch_gradient,
        arithmetic(
            OPERAND,
            Input(domain=(-8, 0)),
            INDEX,
            WEIGHTS,
            OPERAND,
            OPERAND,
            OPERAND,
            IGNORED,
            coefficient(0),
            _Z_SCALES,
        ),
        family=Described(
            "loss",
            _gradient_shape,
            _turns(_gradient_call)._replace(wrong=[((), *each, None, None, "mean") for each in _WRONG]),
            fills={2: lambda filling, _, logs, *rest: _labels(filling, logs, rest[5])},
        ),
    ),
    Operator(
        ("SoftmaxCrossEntropyWithLogits",),
        _soft_labels,
        _torch_soft_labels,
        arithmetic(OPERAND, Input(domain=(0, 1))),
        family=Described(
            "loss", _soft_shapes, SCORES._replace(standard=[*SCORES.standard, (0, 5)]).each(lambda *x: (x, x))
        ),
    ),
)
