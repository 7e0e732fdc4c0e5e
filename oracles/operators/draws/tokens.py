"""Choosing a language model's next token: top-k, top-p and min-p, then the best score. The caller draws the noise."""

from typing import Any, NamedTuple

import numpy as np

from aclnn_cts.cases.families.described import Calls, need, stated
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.families.fitted import Fitted
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import AnyOf
from aclnn_cts.oracles.operators.definition import Hazard, LeftOpen, Operator, composed
from aclnn_cts.oracles.operators.draws.laws import unit_roundoff
from aclnn_cts.oracles.operators.draws.streams import DRAWING

_LARGEST_K, _LARGEST_VOCABULARY = 1024, 1 << 20
_CLOSE = 256 * unit_roundoff("FLOAT")  # of one probability to another: the argument of each exp is rounded
_LEAST_LOGIT = -87  # the page wants its exp to be a normal FLOAT


class _Kept(NamedTuple):
    """Each row's tokens, the likeliest first. From `least` to `most` of them pass the filters."""

    order: Array
    logits: Array
    chances: Array
    least: Array
    most: Array
    ranked: Array  # top-k or top-p ran in the row, so that what follows sees it in this order

    @property
    def places(self) -> Array:
        return np.arange(self.order.shape[1])


def _count(mask: Array) -> Array:
    return np.asarray(np.maximum(mask.sum(1, keepdims=True), 1))


def _kept(x: Array, k: Array, p: Array, min_p: Array, largest_k: int, are_logits: bool) -> _Kept:
    order = np.argsort(-x, 1, kind="stable")
    logits, places = np.take_along_axis(x, order, 1), np.arange(x.shape[1])
    by_k, by_p = (k >= 1) & (k <= min(x.shape[1], largest_k)), p < 1
    inside = ~by_k | (places < k)
    chances = inside * (np.exp(logits - logits[:, :1]) if are_logits else logits)
    if are_logits:
        chances /= chances.sum(1, keepdims=True)
    through = np.cumsum(chances, 1)
    before, error = through - chances, (_CLOSE + _count(inside) * unit_roundoff("FLOAT")) * through
    # The token that crosses p stays by the pages' tables, but after top-k it goes by their formulas.
    surely = ~by_p | (np.where(by_k, through, before) + error < p)
    maybe = ~by_p | ((before - error <= p) & (p > 0))
    threshold = np.where(min_p < 1, chances[:, :1] * min_p, np.inf)
    least = _count(inside & surely & (chances >= threshold * (1 + _CLOSE)))
    most = _count(inside & maybe & (chances >= threshold * (1 - _CLOSE)))
    return _Kept(order, logits, chances, least, most, by_k | by_p)


def _best(x: Array, kept: _Kept, noise: Array) -> AnyOf:
    """The noise meets the tokens that are left by their place among these. Equal logits may change places."""
    places = kept.places
    turn = np.argsort(np.where(kept.ranked | (places >= kept.most), places + places.size, kept.order), 1, kind="stable")
    order, logits, chances = (np.take_along_axis(each, turn, 1) for each in kept[:3])
    scores = np.where(places < kept.most, chances / noise, -1)
    rival = np.take_along_axis(np.maximum.accumulate(scores, 1), np.maximum(places, kept.least - 1), 1)
    winners = (places < kept.most) & (scores >= rival * (1 - _CLOSE))
    shifting = ~kept.ranked & (kept.least < kept.most)  # one more token moves the noise of all that follow

    def allows(given: Array) -> Array:
        inside = (given >= 0) & (given < places.size)
        chosen = np.take_along_axis(x, np.where(inside, given, 0)[:, None], 1)
        return np.asarray(inside & (np.where(shifting, places < kept.most, winners) & (logits == chosen)).any(1))

    return AnyOf(np.take_along_axis(order, scores.argmax(1)[:, None], 1)[:, 0], allows)


def _filtered(x: Array, kept: _Kept, filler: float, filler_is_stated: bool) -> AnyOf:
    following = np.pad(kept.logits, ((0, 0), (0, 1)), constant_values=-np.inf)
    stays = x > np.take_along_axis(following, kept.least, 1)
    goes = x < np.take_along_axis(following, kept.most - 1, 1)

    def allows(given: Array) -> Array:
        gone = given == filler if filler_is_stated else given != x
        return np.asarray(((given == x) & ~goes) | (gone & ~stays))

    return AnyOf(np.where(np.argsort(kept.order, 1) < kept.most, x, filler), allows)


def _intermediate(x: Array, kept: _Kept, p: Array, filler: float) -> tuple[AnyOf, AnyOf]:
    """The page lists no such case without top-k or top-p, and gives both 0 and the filler for the rest of a row."""
    places, unlisted = kept.places, ~kept.ranked
    close = _CLOSE + np.count_nonzero(kept.chances, 1)[:, None] * unit_roundoff("FLOAT")

    def allows_order(given: Array) -> Array:
        found = np.take_along_axis(x, np.clip(given, 0, places.size - 1), 1)
        return np.asarray((given >= 0) & (given < places.size) & (found == kept.logits))

    def allows_chances(given: Array) -> Array:
        right = np.abs(given - kept.chances) <= close * kept.chances + np.finfo(np.float32).tiny
        right |= (p <= 0) & (given == 1)  # the one token that is left
        return np.asarray((right & (places < kept.most)) | (np.isin(given, (0, filler)) & (places >= kept.least)))

    return (
        AnyOf(kept.order, allows_order, unlisted | (places >= kept.least)),
        AnyOf(np.where(places < kept.most, kept.chances, 0), allows_chances, unlisted),
    )


def _noise(x: Array, q: Array | None, eps: float) -> Array:
    noise = np.ones(1) if q is None else q + eps
    if not (np.isfinite(x) & (x > _LEAST_LOGIT) & np.isfinite(noise) & (noise > 0)).all():
        raise LeftOpen("a logit is out of range, or the noise is not above 0")
    return noise


def _sample(x: Array, k: Array, p: Array, q: Array | None, eps: float, wanted: bool, guess: int) -> Any:
    if not ((k > 0) & (p > 0)).all():
        raise Hazard("topK or topP is not above 0")
    noise, kept = _noise(x, q, eps), _kept(x, k[:, None], p[:, None], np.zeros((1, 1)), _LARGEST_K, True)
    return _best(x, kept, noise), _filtered(x, kept, -np.inf, False) if wanted else None


def _sample_v2(x: Array, k: Array, p: Array, q: Array | None, min_p: Array | None, eps: float, *modes: Any) -> Any:
    wanted, _, largest_k, are_logits, intermediate = modes
    if ((k > largest_k) & (k <= largest_k + -largest_k % 8)).any():
        raise LeftOpen("topK lies between ksMax and the next multiple of 8")
    if np.isnan(p).any() or not (are_logits or ((x >= 0) & (x <= 1)).all()):
        raise LeftOpen("a probability is out of range")
    noise, filler = _noise(x, q, eps), -np.inf if are_logits else 0
    kept = _kept(x, k[:, None], p[:, None], np.reshape(0 if min_p is None else min_p, (-1, 1)), largest_k, are_logits)
    filtered = _filtered(x, kept, filler, True) if wanted else None
    if intermediate:
        return None, filtered, *_intermediate(x, kept, p[:, None], filler)
    return _best(x, kept, noise), filtered, None, None


@composed
def _torch_sample_v2(t: Any, x: Any, k: Any, p: Any, q: Any, min_p: Any, eps: float, *modes: Any) -> Any:
    """A row at a time, each filter shortening the list of tokens."""
    _, _, largest_k, are_logits, _ = modes
    best, filtered = t.zeros(len(x), dtype=t.int64), t.full(x.shape, -np.inf if are_logits else 0.0)
    orders, shares = t.zeros(x.shape, dtype=t.int64), t.zeros(x.shape)
    for at, row in enumerate(x.float()):
        by_k, tokens = 1 <= k[at] <= min(len(row), largest_k), t.arange(len(row))
        if by_k or p[at] < 1:
            tokens = row.topk(int(k[at]) if by_k else len(row)).indices
        chances = row[tokens].softmax(0) if are_logits else row[tokens]
        if p[at] < 1:
            count = int(t.searchsorted(chances.cumsum(0), p[at].float())) + 1 if p[at] > 0 else 1
            tokens, chances = tokens[:count], chances[:count]
        if min_p is not None:
            left = chances >= chances.max() * min_p[at].float() if min_p[at] < 1 else chances.argmax()[None]
            tokens, chances = tokens[left], chances[left]
        best[at] = tokens[(chances if q is None else chances / (q[at, : len(tokens)] + eps)).argmax()]
        filtered[at, tokens], orders[at, : len(tokens)], shares[at, : len(tokens)] = row[tokens], tokens, chances
    return best, filtered, orders, shares


@composed
def _torch_sample(t: Any, x: Any, k: Any, p: Any, q: Any, eps: float, wanted: bool, guess: int) -> Any:
    return _torch_sample_v2(t, x, k, p, q, None, eps, wanted, guess, _LARGEST_K, True, False)[:2]


def _shapes(x: Tensor, k: Tensor, p: Tensor, q: Tensor | None, eps: float, wanted: bool, guess: int) -> Any:
    rows, tokens = x.shape
    need(k.shape == p.shape == (rows,), "topK or topP lacks one element for each row")
    need(rows and 0 < tokens <= _LARGEST_VOCABULARY and guess > 0, "the batch, the vocabulary or topKGuess is unfit")
    return (rows,), x.shape


def _shapes_v2(x: Tensor, k: Tensor, p: Tensor, q: Tensor | None, min_p: Tensor | None, eps: float, *modes: Any) -> Any:
    wanted, guess, largest_k, _, intermediate = modes
    stated(guess > 0 and not (intermediate and q))
    need(min_p is None or min_p.shape == x.shape[:1], "minPs lacks one element for each row")
    need(1 <= largest_k <= _LARGEST_K, "ksMax is not from 1 to 1024")
    return *_shapes(x, k, p, q, eps, wanted, guess), x.shape, x.shape


def _peaked(filling: Filling, *inputs: Any) -> Array:
    """Few tokens are likely, as in a model. Only V2 has a tenth input, which may ask for probabilities."""
    steep = np.square(np.square(filling.chance))
    are_logits = all(inputs[9:10])
    return np.asarray(12 * steep - 6 if are_logits else steep * min(5 / max(steep.shape[-1], 1), 1))


def _one_of(*choices: float) -> Any:
    return lambda filling, *inputs: np.array(choices)[(filling.chance * len(choices)).astype(np.int64)]


def _call(shape: Shape, noisy: bool = True, wanted: bool = True, guess: int = 32) -> tuple[Any, ...]:
    return shape, shape[:1], shape[:1], shape if noisy else None, 1e-8, wanted, guess


def _call_v2(x: Shape, k: Shape, p: Shape, q: Shape | None, *others: Any) -> tuple[Any, ...]:
    return x, k, p, q, k, *others, _LARGEST_K, True, False


_CALLS = Calls(
    [_call((5, 67)), _call((3, 257), noisy=False), _call((7, 17), wanted=False)],
    [_call((1, 1)), _call((49, 16)), _call((3, 1025), guess=1), _call((2, 2051), guess=1024)],
    [_call((2, 8209))],
    [_call((5, 32003)), _call((8, 151936))],
    [_call((3, 5), guess=0)],
)
_V2 = _CALLS.each(_call_v2)
_V2_MODES = [
    ((5, 131), (5,), (5,), None, (5,), 1e-8, False, 32, _LARGEST_K, True, True),
    ((5, 131), (5,), (5,), (5, 131), None, 1e-8, True, 32, 48, False, False),
    ((5, 131), (5,), (5,), None, None, 1e-8, True, 32, _LARGEST_K, False, True),
]
_KS, _PS = (1, 2, 7, 16, 17, 50, 1024, 1025, 1 << 21, 1 << 21), (0.125, 0.5, 0.75, 0.9, 0.95, 1, 1)
_FILLS = {0: _peaked, 1: _one_of(*_KS), 2: _one_of(*_PS), 3: lambda filling, *_: 2.0**-6 + 2 * filling.chance**2}
_V2_FILLS = _FILLS | {1: _one_of(*_KS, 0), 2: _one_of(*_PS, 0), 4: _one_of(0, 0, 0, 0.03125, 0.3, 1)}

OPERATORS = (
    Operator(
        ("TopKTopPSample",),
        _sample,
        _torch_sample,
        DRAWING,
        family=Fitted("sample", _shapes, _CALLS, fills=_FILLS),
        depth="properties",
    ),
    Operator(
        ("TopKTopPSampleV2",),
        _sample_v2,
        _torch_sample_v2,
        DRAWING,
        family=Fitted("sample", _shapes_v2, _V2._replace(smoke=[*_V2.smoke, *_V2_MODES]), fills=_V2_FILLS),
        depth="properties",
    ),
)
