"""Draws of whole numbers: coin tosses, ranges, permutations and weighted choices."""

from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import Calls, need, stated
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.convert import float_limits
from aclnn_cts.cases.model.dtypes import INT_RANGE, KIND, REAL_PART, Array
from aclnn_cts.oracles.operators.answers import Together, confirm
from aclnn_cts.oracles.operators.definition import Dtypes, Hazard, LeftOpen, Operator
from aclnn_cts.oracles.operators.draws.evidence import (
    confirm_bernoulli,
    confirm_discrete,
    confirm_uniform,
    grain_of,
    judges_chance,
    surely_varies,
)
from aclnn_cts.oracles.operators.draws.laws import unit_roundoff
from aclnn_cts.oracles.operators.draws.streams import (
    DRAWING,
    Drawn,
    chances,
    first_shape,
    of_all_sizes,
    seeded,
    unlike_any_draw,
)

# A permutation keeps k pairs of neighbours side by side with a chance under 2^k / k!: for this k, no false alarm.
_TOO_MANY_NEIGHBOURS = 23
_MOST_IN_ORDER = 128  # of a row's draws without replacement, so many are held to their distribution
_MOST_CATEGORIES = 1 << 24


def _bernoulli(x: Array, chance: Any, *seeding: Any, dtypes: Dtypes) -> Together:
    chance = np.resize(chance, x.shape)  # the page pairs the elements in order, whatever the shapes
    if not ((chance >= 0) & (chance <= 1)).all():
        raise LeftOpen("a probability is not from 0 to 1")
    grain = grain_of(*dtypes.inputs)

    def given(out: Array) -> None:
        confirm((out == 0) | (out == 1), "a draw is neither 0 nor 1")
        confirm_bernoulli(out == 1, chance, grain)

    varies = surely_varies(np.maximum(chance, 1 - chance) + grain)
    return Together((chances(x.shape, seeding) < chance,), given, varies)


def _torch_bernoulli(t: Any, x: Any, chance: Any, *seeding: Any) -> Any:
    chance = chance.flatten()[: x.numel()].reshape(x.shape) if t.is_tensor(chance) else chance
    return seeded(t, seeding).empty(x.shape, dtype=x.dtype).bernoulli_(chance)


def _paired_shape(x: Tensor, chance: Tensor, *seeding: object) -> Shape:
    stated(chance.size >= x.size)
    return x.shape


def _probabilities(filling: Filling, *inputs: object) -> Array:
    """An eighth are 0 and an eighth are 1, so that any which meets the wrong element shows."""
    return np.clip((filling.chance - 0.125) / 0.75, 0, 1)


def _limits(dtype: str) -> tuple[float, float]:
    if KIND[dtype] in ("int", "bool"):
        return INT_RANGE.get(dtype, (0, 1))
    largest = float_limits(REAL_PART.get(dtype, dtype))[3]
    return -largest, largest


def _last_exact(dtype: str) -> int:
    """The dtype holds every whole number up to this."""
    if KIND[dtype] in ("int", "bool"):
        return int(_limits(dtype)[1])
    return int(2 / float_limits(REAL_PART.get(dtype, dtype))[2])


def _whole_numbers(x: Array, low: int, high: int, *seeding: Any, dtypes: Dtypes) -> Together:
    count, largest, dtype = high - low, max(abs(low), abs(high - 1)), dtypes.output
    rounded = KIND[dtype] != "int" and largest > _last_exact(dtype)
    error = 2 * unit_roundoff(dtype) * largest if rounded else 0
    grain = grain_of(dtype) + 2 * error / count  # the range may first be narrowed to ends that the dtype holds

    def given(out: Array) -> None:
        own = out.real.astype(np.int64 if out.dtype.kind in "iub" else np.float64)
        confirm((np.rint(out.real) if out.dtype.kind in "fc" else out) == out, "a draw is no whole number")
        inside = (own >= low - error) & (own <= high - 1 + error)
        confirm(inside, f"{np.count_nonzero(~inside)} of {out.size} draws are not from {low} to {high - 1}")
        confirm_discrete((own - float(low)) / float(count), 1 / count, grain)

    steps = (chances(x.shape, seeding) * float(count)).astype(np.uint64)
    values = np.asarray(steps + np.uint64(low % 2**64)).astype(np.int64)
    return Together((values,), given, surely_varies(np.full(x.shape, 1 / count + 2 * grain)))


def _range_shape(x: Tensor, low: int, high: int, *seeding: object) -> Shape:
    least, most = _limits(x.dtype)
    need(low < high, "from is not below to")
    need(high - 1 <= most, "to - 1 is beyond the dtype")
    need(low >= least, "from is beyond the dtype")
    return x.shape


def _torch_whole_numbers(t: Any, x: Any, low: int, high: int, *seeding: Any) -> Any:
    """torch draws no complex numbers, and warns of floats that it must round."""
    exact = not x.is_complex() and (not x.is_floating_point() or max(-low, high) * t.finfo(x.dtype).eps <= 2)
    return seeded(t, seeding).empty(x.shape, dtype=x.dtype if exact else t.int64).random_(low, high)


def _permutation(count: int, *seeding: Any, dtypes: Dtypes) -> Together:
    if count - 1 > _last_exact(dtypes.output):
        raise LeftOpen("the output's dtype cannot hold every number below n")

    def given(out: Array) -> None:
        confirm(np.sort(out) == np.arange(count), "it is no permutation")
        order = out.astype(np.int64)
        kept = np.count_nonzero(np.abs(np.diff(order)) == 1)
        confirm(kept < _TOO_MANY_NEIGHBOURS, f"{kept} pairs of neighbours stayed side by side")
        # Sorted uniform numbers, put in a random order, are independent again.
        shuffled = np.sort(judges_chance(count))[order]
        confirm_uniform(shuffled, shuffled, grain_of())

    return Together((np.argsort(chances((count,), seeding)),), given, count >= _TOO_MANY_NEIGHBOURS)


def _confirm_choices(ranks: Array, shares: Array, replacement: bool, grain: float) -> None:
    """`shares` ascend in each row, and `ranks` point into them."""
    own = np.take_along_axis(shares, ranks, 1)
    below = np.take_along_axis(np.cumsum(shares, 1), ranks, 1) - own
    if replacement:
        return confirm_discrete(below, own, grain)
    confirm(own > 0, "a category was drawn that has no chance")
    confirm(np.diff(np.sort(ranks, 1)) > 0, "a category was drawn twice without replacement")
    ranks, own, below = (each[:, :_MOST_IN_ORDER] for each in (ranks, own, below))
    left = np.ones(own.shape)
    for at in range(1, own.shape[1]):
        left[:, at] = left[:, at - 1] - own[:, at - 1]
        below[:, at] -= (own[:, :at] * (ranks[:, :at] < ranks[:, at, None])).sum(1)
    return confirm_discrete(below / left, own / left, grain)


def _choices(weights: Array, count: int, replacement: bool, *seeding: Any, dtypes: Dtypes) -> Together:
    rows = np.atleast_2d(weights)
    if not (np.isfinite(rows).all() and (rows >= 0).all()):
        raise Hazard("a weight is negative or not finite")
    if (np.count_nonzero(rows, 1) < (1 if replacement else count)).any():
        raise Hazard("too few weights are above 0")
    # In the order of their weights, so that a generator which overlooks these is furthest off.
    order = np.argsort(rows, 1, kind="stable")
    shares = np.take_along_axis(rows / rows.sum(1, keepdims=True), order, 1)
    categories, lines = rows.shape[1], np.arange(len(rows))[:, None]
    grain = 2 * grain_of(dtypes.compute) + categories * unit_roundoff("FLOAT")

    def given(out: Array) -> None:
        confirm((out >= 0) & (out < categories), "a draw is no category")
        ranks = np.take_along_axis(np.argsort(order, 1), np.atleast_2d(out), 1)
        _confirm_choices(ranks, shares, replacement, grain)

    if replacement:
        found = np.searchsorted((lines + np.cumsum(shares, 1)).ravel(), lines + chances((len(rows), count), seeding))
        drawn = np.minimum(found - lines * categories, categories - 1)
    else:
        drawn = np.argsort(-np.log(chances(rows.shape, seeding)) / shares, 1)[:, :count]
    varies = surely_varies(np.repeat(shares[:, -1] + grain, count if replacement else 1))
    return Together((np.take_along_axis(order, drawn, 1),), given, varies)


def _choices_shape(weights: Tensor, count: int, replacement: bool, *seeding: object) -> Shape:
    need(replacement or count <= weights.shape[-1], "there are more draws than categories, without replacement")
    need(weights.shape[-1] <= _MOST_CATEGORIES, "there are over 2^24 categories")
    stated(weights.size and count > 0)
    return (*weights.shape[:-1], count)


def _weights(filling: Filling, weights: Tensor, count: int, replacement: bool, *seeding: object) -> Array:
    """Far apart, and a quarter are 0 where the draws leave room for that."""
    places = np.arange(filling.chance.shape[-1])
    spare = places >= (1 if replacement else count)
    return np.where(spare & (filling.chance * 64 % 1 < 0.25), 0, 2.0**-6 + filling.chance * filling.chance)


_TOSSES = of_all_sizes((0.3,), [(0.875,), (0.0,), (1.0,), (0.5,), (0.02,)], [(-0.25,), (1.5,)])
_SHAPES = of_all_sizes((), [()])
_PAIRS = _SHAPES.each(lambda shape: (shape, shape))
_RANGES = of_all_sizes(
    (0, 2), [(3, 13), (0, 100), (-5, 5), (7, 8), (0, 128), (0, 32000), (2**40, 2**40 + 2**20)], [(5, 5), (5, 2)]
)
_PERMUTATIONS = Calls(
    [(127,), (2047,), (5,)], [(0,), (1,), (2,), (33,), (128,), (256,), (257,)], [(32749,)], [(1048583,)], [(-1,)]
)
_CHOICES = Calls(
    [((33, 19), 67, True), ((1031, 7), 3, False), ((19,), 5, True)],
    [
        *(((1,), 1, True), ((1,), 1, False), ((5,), 4099, True), ((1031, 17), 1, True), ((1031, 17), 1, False)),
        *(((67, 33), 33, False), ((257,), 129, False), ((9, 129), 257, True), ((2, 4099), 1, False)),
    ],
    [((2, 32003), 1031, True), ((2, 32003), 1, False)],
    [((8, 151936), 64, False), ((19,), 1048583, True)],
    [((3, 5), 6, False), ((3, 5), 0, True), ((2, 3, 5), 1, True)],
)
_FILLS = {0: unlike_any_draw}

OPERATORS = tuple(
    Operator(names, reference, torch, DRAWING, family=family, depth="properties")
    for names, reference, torch, family in (
        (("Bernoulli",), _bernoulli, _torch_bernoulli, Drawn("random", first_shape, _TOSSES, fills=_FILLS)),
        (
            ("BernoulliTensor",),
            _bernoulli,
            _torch_bernoulli,
            Drawn("random", _paired_shape, _PAIRS, fills=_FILLS | {1: _probabilities}),
        ),
        (
            ("InplaceRandom", "InplaceRandomTensor"),
            _whole_numbers,
            _torch_whole_numbers,
            Drawn("random", _range_shape, _RANGES, fills=_FILLS),
        ),
        (
            ("InplaceRandomWithoutFromTo", "InplaceRandomWithoutFromToTensor"),
            lambda x, *seeding, dtypes: _whole_numbers(x, 0, _last_exact(dtypes.output) + 1, *seeding, dtypes=dtypes),
            lambda t, x, *seeding: seeded(t, seeding).empty(x.shape, dtype=x.dtype).random_(),
            Drawn("random", first_shape, _SHAPES, fills=_FILLS),
        ),
        (
            ("Randperm",),
            _permutation,
            lambda t, count, *seeding: seeded(t, seeding).randperm(count),
            Drawn("random", lambda count, *_: (max(count, 0),), _PERMUTATIONS, ()),
        ),
        (
            ("Multinomial", "MultinomialTensor"),
            _choices,
            lambda t, weights, count, again, *seeding: seeded(t, seeding).multinomial(weights.double(), count, again),
            Drawn("random", _choices_shape, _CHOICES, fills={0: _weights}, reseeded=2),
        ),
    )
)
