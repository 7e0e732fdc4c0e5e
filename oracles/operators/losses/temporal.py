"""Connectionist temporal classification: the likelihood of a sequence of labels, over all its alignments in time."""

from collections.abc import Callable, Sequence
from functools import partial
from math import inf, prod
from typing import Any, NamedTuple

import numpy as np

from aclnn_cts.cases.data import noise
from aclnn_cts.cases.families.described import Calls, Described, need, stated
from aclnn_cts.cases.families.family import Args, Filling
from aclnn_cts.cases.families.traits import Traits
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.cases.specs.spec import Spec
from aclnn_cts.oracles.operators.answers import Sum
from aclnn_cts.oracles.operators.definition import LeftOpen, Operator, arithmetic
from aclnn_cts.oracles.operators.losses.reduction import OPERAND
from aclnn_cts.oracles.operators.moving.places import INDEX, within

_LN_2, _SERIES_TERMS = 0.6931471805599453, 18
_ROUNDINGS_A_FRAME = 3


class _Arithmetic(NamedTuple):
    add: Callable[[Array, Array], Array]
    multiply: Callable[[Array, Array], Array]
    zero: float
    one: float


_ON_LOGARITHMS, _PLAIN = _Arithmetic(np.logaddexp, np.add, -inf, 0), _Arithmetic(np.add, np.multiply, 0, 1)


class _Lattice(NamedTuple):
    """A row for each sequence. Its states are its labels, with a blank before, between and after them."""

    classes: Array  # of each state
    frames: Array
    states: Array

    @classmethod
    def of(cls, targets: Array, frames: Shape, lengths: Shape, blank: int) -> "_Lattice":
        used = np.arange(max(lengths)) < np.array(lengths)[:, None]
        classes = np.full((len(lengths), 2 * max(lengths) + 1), blank)
        labels = targets if targets.ndim == 1 else targets[:, : max(lengths)][used]
        if (labels == blank).any() or (labels % 1).any():
            raise LeftOpen("a target is the blank, or no whole number")
        classes[:, 1::2][used] = labels
        return cls(classes, np.array(frames), 2 * np.array(lengths) + 1)

    def emitted(self, scores: Array) -> Array:
        """By sequence, frame and state."""
        by_sequence = scores.reshape(len(scores), len(self.classes), -1).swapaxes(0, 1)
        return np.take_along_axis(by_sequence, within(self.classes, scores.shape[-1])[:, None], 2)

    def used(self, frames: int) -> Array:
        return np.asarray(
            (np.arange(frames)[:, None] < self.frames[:, None, None])
            & (np.arange(self.classes.shape[1]) < self.states[:, None, None])
        )

    def forward(self, emitted: Array, on: _Arithmetic = _ON_LOGARITHMS) -> Array:
        """The weight of the alignments that reach each state at each frame."""
        skips = np.pad(self.classes[:, 2:] != self.classes[:, :-2], [(0, 0), (2, 0)])
        last, reached = np.full((len(emitted), emitted.shape[2] + 2), float(on.zero)), np.empty(emitted.shape)
        last[:, 2] = on.one
        for frame in range(emitted.shape[1]):
            ways = on.add(on.add(last[:, 2:], last[:, 1:-1]), np.where(skips, last[:, :-2], on.zero))
            reached[:, frame] = last[:, 2:] = on.multiply(ways, emitted[:, frame])
        return np.where(self.used(emitted.shape[1]), reached, on.zero)

    def backward(self, emitted: Array) -> Array:
        """The same from the end."""
        rows, frames, states = np.ix_(*map(np.arange, emitted.shape))
        mirror = rows, (self.frames[rows] - 1 - frames) % frames.size, (self.states[rows] - 1 - states) % states.size
        return np.asarray(self._replace(classes=self.classes[rows, mirror[2]][:, 0]).forward(emitted[mirror])[mirror])

    def total(self, reached: Array, on: _Arithmetic = _ON_LOGARITHMS) -> Array:
        return on.add(*(reached[np.arange(len(reached)), self.frames - 1, self.states - back] for back in (1, 2)))

    def sizes(self, emitted: Array) -> Array:
        """What no logarithm of a weight exceeds up to each frame: a state has at most three ways in."""
        largest = np.max(np.abs(emitted), 2, where=np.isfinite(emitted) & self.used(emitted.shape[1]), initial=0)
        return np.cumsum(largest + 1.1, 1)[..., None]


def _widened(reached: Array, width: int, filler: float) -> Array:
    return np.pad(reached, [(0, 0), (0, 0), (0, width - reached.shape[2])], constant_values=filler)


def _loss(
    logs: Array, targets: Array, frames: Shape, lengths: Shape, blank: int, zeroed: bool, width: int
) -> tuple[Sum, Sum]:
    lattice = _Lattice.of(targets, frames, lengths, blank)
    emitted = lattice.emitted(logs)
    reached, sizes = lattice.forward(emitted), lattice.sizes(emitted)
    losses, roundings = -lattice.total(reached), _ROUNDINGS_A_FRAME * max(frames)
    losses = np.where(zeroed & np.isinf(losses), 0, losses)
    # The page does not say what stands for a state that no alignment reaches.
    reached = _widened(reached, width, -inf)
    return (
        Sum(
            losses,
            sizes[np.arange(len(losses)), lattice.frames - 1, 0],
            roundings,
            open=np.asarray(~(emitted < inf).all((1, 2))),
        ),
        Sum(reached, np.broadcast_to(sizes, reached.shape), roundings, open=~np.isfinite(reached)),
    )


def _gradient(grad: Array, logs: Array, targets: Array, *rest: Any, through_softmax: bool = True) -> Sum:
    frames, lengths, losses, given, blank, zeroed = rest
    lattice = _Lattice.of(targets, frames, lengths, blank)
    emitted, used = lattice.emitted(logs), lattice.used(len(logs))
    due, sizes = lattice.forward(emitted), lattice.sizes(emitted)
    reached = np.where(used, given[..., : due.shape[2]], -inf)
    close = partial(np.allclose, rtol=2**-6, atol=2**-6)
    if not (np.isfinite(logs).all() and close(reached, due) and close(losses, -lattice.total(due))):
        raise LeftOpen("logAlpha and negLogLikelihood are not what the forward call gives for finite logProbs")
    impossible = np.isinf(losses)[:, None]
    visits = np.exp(
        reached + lattice.backward(emitted) - emitted + np.where(impossible, -inf, losses[:, None])[..., None]
    )
    by_class = np.zeros(logs.shape)
    np.add.at(
        by_class, (np.arange(len(logs))[:, None], np.arange(len(grad))[:, None, None], lattice.classes[:, None]), visits
    )
    shares = np.exp(logs) * through_softmax
    counts = used[..., :1].swapaxes(0, 1) & ~impossible
    values, size = (np.where(counts, each * grad[:, None], 0) for each in (shares - by_class, shares + by_class))
    # An error in a logarithm is a relative one in its weight.
    roundings = _ROUNDINGS_A_FRAME * lattice.frames[:, None] * sizes[:, -1] * by_class / (shares + by_class) + 8
    return Sum(
        values, np.abs(size), np.nan_to_num(roundings), open=(impossible & (not zeroed)) | ~np.isfinite(grad)[:, None]
    )


def _need_fit(logs: Tensor, targets: Tensor, frames: Shape, lengths: Shape, blank: int) -> int:
    """Gives the number of sequences."""
    need(len(logs.shape) in (2, 3) and 0 <= blank < logs.shape[-1], "logProbs has no axis of classes that holds blank")
    count = prod(logs.shape[1:-1])
    need(len(frames) == len(lengths) == count, "there is not one length for each sequence")
    need(max(frames, default=0) <= logs.shape[0], "a sequence is longer than logProbs")
    padded = len(targets.shape) == 2 and targets.shape[0] == count and targets.shape[1] >= max(lengths, default=0)
    need(padded or targets.shape == (sum(lengths),), "targets does not hold the sequences")
    stated(count and all(0 < length <= many for length, many in zip(lengths, frames, strict=True)))
    return count


def _aligned_width(lengths: Shape) -> int:
    return (2 * max(lengths) + 8) // 8 * 8


def _loss_shapes(width: Callable[[Shape], int], logs: Tensor, *rest: Any) -> tuple[Shape, Shape]:
    count = _need_fit(logs, *rest[:4])
    return logs.shape[1:-1], (count, logs.shape[0], width(rest[2]))


def _gradient_shape(grad: Tensor, logs: Tensor, targets: Tensor, *rest: Any) -> Shape:
    frames, lengths, losses, reached, blank, _ = rest
    need(
        len(logs.shape) == 3 and grad.shape == losses.shape == logs.shape[1:2],
        "there is not one loss for each sequence",
    )
    need(len(reached.shape) == 3 and reached.shape[:2] == logs.shape[1::-1], "logAlpha is not by sequence and frame")
    need(reached.shape[2] > 2 * max(lengths, default=0), "logAlpha has too few states")
    _need_fit(logs, targets, frames, lengths, blank)
    return logs.shape


def _logarithm(x: Array) -> Array:
    """From basic operations alone, so that it is the same on every host."""
    fraction, exponent = np.frexp(x)
    ratio, series = (fraction - 1) / (fraction + 1), np.zeros(x.shape)
    for term in range(_SERIES_TERMS, -1, -1):
        series = series * ratio * ratio + 2 / (2 * term + 1)
    return np.where(x > 0, series * ratio + exponent * _LN_2, -inf)


def _probabilities(chance: Array) -> Array:
    weights = np.floor(chance * 16) + 1
    return np.asarray(weights / weights.sum(-1, keepdims=True))


def _labels(chance: Array, count: int, blank: int) -> Array:
    labels = (chance * (count - 1)).astype(np.int64)
    return np.asarray(labels + (labels >= blank))


def _forward_labels(filling: Filling, logs: Tensor, targets: Tensor, *rest: Any) -> Array:
    return _labels(filling.chance, min(logs.shape[-1], {"BOOL": 2, "FLOAT16": 2048}.get(targets.dtype, 2**24)), rest[2])


def _from_forward(part: int, filling: Filling, _: Tensor, logs: Tensor, targets: Tensor, *rest: Any) -> Array:
    """These four follow from the shapes alone, so that they belong together though they are filled apart."""
    _gradient_shape(_, logs, targets, *rest)
    frames, lengths, _, reached, blank, _ = rest
    shares = _probabilities(noise.unit(logs.size, logs.size).reshape(logs.shape))
    labels = _labels(noise.unit(targets.size, logs.size + 1).reshape(targets.shape), logs.shape[-1], blank)
    if part < 2:
        values = labels if part else _logarithm(shares)
    else:
        lattice = _Lattice.of(labels, frames, lengths, blank)
        weights = lattice.forward(lattice.emitted(shares), _PLAIN)
        values = (
            -_logarithm(lattice.total(weights, _PLAIN))
            if part == 2
            else _widened(_logarithm(weights), reached.shape[2], -inf)
        )
    return values[tuple(map(slice, filling.ordinary.shape))]


class _Temporal(Described):
    def recipes(self, traits: Traits) -> tuple[str, ...]:
        return ("random",)

    def rare_recipes(self, traits: Traits, floats: bool) -> tuple[str, ...]:
        return ()


class _WithWidth(_Temporal):
    """The reference also gets the width of logAlpha, which depends on the product."""

    def arguments(self, spec: Spec, args: Args, inputs: Args) -> Sequence[Any]:
        return [*inputs.values(), args[spec.outputs[1].name].shape[-1]]


def _wide(t: Any, x: Any) -> Any:
    return x.to(t.promote_types(x.dtype, t.float32)).contiguous()


def _torch_labels(targets: Any, logs: Any) -> Any:
    labels = targets.long().contiguous()
    if ((labels < 0) | (labels >= logs.shape[-1])).any():
        raise IndexError("a target is no class")  # torch would read foreign memory
    return labels


def _torch_loss(
    t: Any, logs: Any, targets: Any, frames: Shape, lengths: Shape, blank: int, zeroed: bool, *, out_shape: Shape
) -> Any:
    inputs = _wide(t, logs).reshape(len(logs), len(frames), -1), _torch_labels(targets, logs), frames, lengths, blank
    reached = t.ops.aten._ctc_loss(*inputs)[1]
    for own, used, length in zip(reached, frames, lengths, strict=True):
        own[used:], own[:, 2 * length + 1 :] = 0, 0  # torch leaves stale memory there, which differs from run to run
    losses = t.nn.functional.ctc_loss(*inputs, "none", zeroed)
    return losses, t.nn.functional.pad(reached, (0, out_shape[2] - reached.shape[2]))


def _torch_gradient(t: Any, grad: Any, logs: Any, targets: Any, frames: Shape, lengths: Shape, *rest: Any) -> Any:
    forward = [_wide(t, each) for each in rest[:2]]
    t.ops.aten._ctc_loss(
        _wide(t, logs), _torch_labels(targets, logs), frames, lengths, rest[2]
    )  # the gradient checks nothing itself
    if not (
        grad.shape == rest[0].shape == logs.shape[1:2]
        and rest[1].shape[:-1] == logs.shape[1::-1]
        and rest[1].shape[-1] > 2 * max(lengths)
    ):
        raise ValueError("the results of the forward call do not fit")
    return t.ops.aten._ctc_loss_backward(
        _wide(t, grad), _wide(t, logs), _torch_labels(targets, logs), frames, lengths, *forward, *rest[2:]
    )


# logProbs, targets, the two lists of lengths, and the blank.
_SEQUENCES = Calls(
    [
        ((7, 3, 5), (3, 4), (7, 5, 6), (3, 1, 2), 0),
        ((9, 2, 67), (7,), (9, 8), (3, 4), 66),
        ((17, 2, 4), (2, 8), (17, 16), (8, 7), 1),
    ],
    [
        *(((5, 2, classes), (2, 2), (5, 4), (2, 1), 0) for classes in (15, 16, 17, 129, 257)),
        *(((2 * length + 1, 1, 6), (1, length), (2 * length + 1,), (length,), 0) for length in (3, 4, 15, 16, 32)),
        *(((4, count, 3), (count, 2), (4,) * count, (2,) * count, 2) for count in (1, 33, 49)),
        ((1, 1, 2), (1,), (1,), (1,), 0),
        # With one label, which repeats, the second sequence has too few frames for any alignment.
        ((5, 2, 2), (2, 3), (5, 4), (3, 3), 0),
    ],
    [((65, 2, 29), (2, 20), (65, 47), (20, 17), 0), ((6, 2, 4099), (2, 3), (6, 5), (3, 2), 0)],
    [((129, 16, 37), (16, 40), (129, 100) * 8, (40, 33) * 8, 0)],
    [
        ((7, 2, 5), (2, 3), (7, 8), (3, 2), 0),
        ((7, 2, 5), (2, 3), (7, 7), (3, 4), 0),
        ((7, 2, 5), (2, 3), (7,), (3, 2), 0),
        ((7, 2, 5), (2, 3), (7, 7), (3, 2), 5),
    ],
)


def _gradient_call(logs: Shape, targets: Shape, frames: Shape, lengths: Shape, blank: int) -> tuple[Any, ...]:
    return logs[1:2], logs, targets, frames, lengths, logs[1:2], (logs[1], logs[0], _aligned_width(lengths)), blank


OPERATORS = (
    Operator(
        ("CtcLoss",),
        _loss,
        _torch_loss,
        arithmetic(OPERAND, INDEX),
        family=_WithWidth(
            "loss",
            partial(_loss_shapes, _aligned_width),
            _SEQUENCES._replace(standard=[*_SEQUENCES.standard, ((7, 5), (3,), (6,), (3,), 0)]),
            fills={0: lambda filling, *_: _logarithm(_probabilities(filling.chance)), 1: _forward_labels},
            shapes_on={"950": partial(_loss_shapes, lambda lengths: 2 * max(lengths) + 1)},
        ),
    ),
    Operator(
        ("CtcLossBackward",),
        _gradient,
        _torch_gradient,
        arithmetic(OPERAND, OPERAND, INDEX),
        # The page calls logProbs the output of a softmax, and does not say on which side of it the gradient is taken.
        {"of-the-logarithms": lambda *inputs: _gradient(*inputs, through_softmax=False)},
        readings=("of-the-logarithms",),
        family=_Temporal(
            "loss",
            _gradient_shape,
            _SEQUENCES.each(_gradient_call),
            fills={position: partial(_from_forward, part) for part, position in enumerate((1, 2, 5, 6))},
        ),
    ),
)
