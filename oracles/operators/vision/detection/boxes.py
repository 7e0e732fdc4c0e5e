"""How far boxes overlap, and which of them to keep."""

from itertools import product
from math import pi
from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import Calls, Described, need, stated
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.families.traits import Input, Traits
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import AnyOf, Sum, with_narrow_steps
from aclnn_cts.oracles.operators.definition import (
    Dtypes,
    Formula,
    LeftOpen,
    Operator,
    arithmetic,
    coefficient,
    composed,
)
from aclnn_cts.oracles.operators.vision.families import (
    WithPositions,
)
from aclnn_cts.oracles.operators.vision.stencils import roundoff

_X, _MODES = Input(), Input(texts=("iou", "iof", "giou"))
_STEPS = 12  # roundings on the way from the corners to a ratio of areas


def _sides(boxes: Array) -> Array:
    return np.asarray(boxes[..., 2:] - boxes[..., :2])


def _shared_sides(a: Array, b: Array) -> Array:
    """Negative where the boxes are apart."""
    return np.asarray(np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2]))


def _from_sides(boxes: Array, centred: bool = True) -> Array:
    first = boxes[..., :2] - boxes[..., 2:] / 2 * centred
    return np.concatenate([first, first + boxes[..., 2:]], -1)


def _are_boxes(*boxes: Array) -> Array:
    return np.asarray(
        np.all(np.broadcast_arrays(*(np.isfinite(_sides(each)) & (_sides(each) > 0) for each in boxes)), (0, -1))
    )


def _ratio(a: Array, b: Array, mode: str, eps: float = 0, shared_sides: Array | None = None) -> tuple[Array, Array]:
    """And the size at which it is rounded: a side is as uncertain as the corners that it lies between."""
    sides = np.maximum(_shared_sides(a, b) + eps, 0) if shared_sides is None else shared_sides
    shared, own = sides.prod(-1), (_sides(b) + eps).prod(-1)
    whole = own if mode == "iof" else (_sides(a) + eps).prod(-1) + own - shared
    reach = np.maximum(np.abs(a).max(-1), np.abs(b).max(-1)) + eps
    return shared / whole, (shared + reach * (sides.sum(-1) + shared / whole * (_sides(a) + _sides(b)).sum(-1))) / whole


def _bounded(values: Array, size: Array, sound: Array, compute: str) -> Sum:
    return with_narrow_steps(Sum(values, size, _STEPS, open=~sound), _STEPS, np.abs(values), compute)


def _overlaps(eps_last: bool) -> Formula:
    def reference(a: Array, b: Array, mode: str, eps: float, aligned: bool, *, dtypes: Dtypes) -> Sum:
        a, b = a[:, None], b[:, None] if aligned else b[None]
        sides = np.maximum(_shared_sides(a, b), 0) + eps if eps_last else None
        return _bounded(*_ratio(a, b, mode, eps, sides), _are_boxes(a, b), dtypes.compute)

    return reference


@composed
def _torch_overlaps(t: Any, a: Any, b: Any, mode: str, eps: float, aligned: bool) -> Any:
    (ax0, ay0, ax1, ay1), (bx0, by0, bx1, by1) = (
        a.double().t()[..., None],
        b.double().t().unsqueeze(-1 if aligned else 1),
    )
    width, height = t.minimum(ax1, bx1) - t.maximum(ax0, bx0), t.minimum(ay1, by1) - t.maximum(ay0, by0)
    shared, truth = (width + eps).relu() * (height + eps).relu(), (bx1 - bx0 + eps) * (by1 - by0 + eps)
    return shared / (truth if mode == "iof" else (ax1 - ax0 + eps) * (ay1 - ay0 + eps) + truth - shared)


def _overlaps_shape(a: Tensor, b: Tensor, mode: str, _: float, aligned: bool) -> Shape:
    need(mode in ("iou", "iof"), "mode is neither iou nor iof")
    need(a.shape[1:] == b.shape[1:] == (4,), "a box does not have 4 numbers")
    need(not aligned or a.shape == b.shape, "aligned boxes differ in number")
    return a.shape[0], 1 if aligned else b.shape[0]


def _some_boxes(chance: Array, as_sides: bool = False) -> Array:
    """About half of any two overlap."""
    first, sides = chance[..., :2] * 20, 1 + chance[..., 2:] * 24
    return np.concatenate([first, sides if as_sides else first + sides], -1) if chance.shape[-1] == 4 else chance


def _complete(centred: bool, plain: bool) -> Formula:
    def reference(a: Array, b: Array, as_sides: bool, _: bool, mode: str, *, dtypes: Dtypes) -> tuple[Sum | None, Sum]:
        a, b = (_from_sides(each.T, centred) if as_sides else each.T for each in (a, b))
        sound, reach = _are_boxes(a, b), np.maximum(np.abs(a).max(-1), np.abs(b).max(-1))
        turn = np.arctan2(*_sides(b).T) - np.arctan2(*_sides(a).T)
        turn_size = pi + reach / _sides(a).max(-1) + reach / _sides(b).max(-1)
        overlap, size = _ratio(a, b, "iou")
        if not plain:
            diagonal = np.square(np.maximum(a[:, 2:], b[:, 2:]) - np.minimum(a[:, :2], b[:, :2])).sum(-1)
            distance = np.square(a[:, :2] + a[:, 2:] - b[:, :2] - b[:, 2:]).sum(-1) / 4
            aspect = 4 / pi**2 * turn**2
            penalty = distance / diagonal + aspect**2 / (1 - overlap + aspect)
            overlap, size = overlap - penalty, 2 * size + 2 * reach / np.sqrt(diagonal) + 3 * np.abs(turn) * turn_size
        # The terms lie within 1 and cancel. The page has no formula for iof.
        total = Sum(overlap, size, _STEPS, open=~sound | ~np.isfinite(overlap))
        return (
            with_narrow_steps(total, _STEPS, np.ones(size.shape), dtypes.compute) if mode == "iou" else None,
            with_narrow_steps(Sum(turn, turn_size, _STEPS, open=~sound), 2, np.full(turn.shape, pi), dtypes.compute),
        )

    return reference


@composed
def _torch_complete(t: Any, a: Any, b: Any, as_sides: bool, _: bool, mode: str) -> tuple[Any, Any]:
    both = t.stack([a, b]).double()
    centres, sides = both.split(2, 1) if as_sides else ((both[:, 2:] + both[:, :2]) / 2, both[:, 2:] - both[:, :2])
    low, high = centres - sides / 2, centres + sides / 2
    shared = (high.amin(0) - low.amax(0)).relu().prod(0)
    overlap, turn = shared / (sides.prod(1).sum(0) - shared), (sides[:, 0] / sides[:, 1]).atan().diff(dim=0)
    aspect = (turn * 2 / pi) ** 2
    distance = centres.diff(dim=0)[0].square().sum(0) / (high.amax(0) - low.amin(0)).square().sum(0)
    return overlap - distance - aspect * aspect / (1 - overlap + aspect), turn


def _complete_shapes(a: Tensor, b: Tensor, _: bool, crossed: bool, mode: str) -> tuple[Shape, Shape]:
    need(mode in ("iou", "iof"), "mode is neither iou nor iof")
    need(not crossed, "isCross is true")
    need(len(a.shape) == 2 and a.shape == b.shape and a.shape[0] == 4, "the boxes are not two tables of 4 rows")
    need(a.shape[1] % 1024 == 0, "the number of boxes is no multiple of 1024")
    return ((1, a.shape[1]),) * 2


def _kept_shape(boxes: Tensor, scores: Tensor, most: Shape, overlap: Shape, least: Shape, _: int) -> Shape:
    need(len(scores.shape) == 3 and boxes.shape == (*scores.shape[::2], 4), "boxes and scores do not fit together")
    stated(len(most) == len(overlap) == len(least) == 1)
    need(most[0] <= 700 and 0 <= overlap[0] <= 1 and 0 <= least[0] <= 1, "the limit or a threshold is out of range")
    stated(most[0] > 0 and scores.size)
    return scores.shape[0] * scores.shape[1] * most[0], 3


def _survivors(boxes: Array, scores: Array, most: int, overlap: float, least: float, unit: float) -> list[int]:
    order, kept = np.argsort(-scores), list[int]()
    if not np.isfinite(scores).all() or np.unique(scores).size < scores.size:
        raise LeftOpen("scores tie, or are not finite")
    if ((np.abs(scores - least) <= unit * least) & (scores != least)).any():
        raise LeftOpen("a score is within rounding of the threshold")
    order = order[scores[order] > least]
    while order.size and len(kept) < most:
        kept.append(int(order[0]))
        ratios, _ = _ratio(boxes[order[1:]], boxes[kept[-1]], "iou")
        if (np.abs(ratios - overlap) < _STEPS * unit * overlap).any():
            raise LeftOpen("an overlap is within rounding of the threshold")
        order = order[1:][ratios <= overlap]
    return kept


def _kept(boxes: Array, scores: Array, most: Shape, *rest: Any, dtypes: Dtypes) -> AnyOf:
    """The page fixes the order within a class. It does not say where the unused rows lie."""
    (overlap,), (least,), centred = rest
    boxes = _from_sides(boxes.astype(np.float64)) if centred else boxes.astype(np.float64)
    if not _are_boxes(boxes).all():
        raise LeftOpen("a box is empty or reversed")
    rows = np.full((*scores.shape[:2], most[0], 3), -1)
    for image, label in np.ndindex(scores.shape[:2]):
        own = scores[image, label].astype(np.float64)
        for at, box in enumerate(_survivors(boxes[image], own, most[0], overlap, least, roundoff(dtypes.compute))):
            rows[image, label, at] = image, label, box
    rows = rows.reshape(-1, 3)

    def allows(given: Array) -> Array:
        used = given[(given != -1).all(1)]
        return np.full(given.shape, np.array_equal(used[np.lexsort(used.T[1::-1])], rows[rows[:, 0] >= 0]))

    return AnyOf(rows, allows)


@composed
def _torch_kept(t: Any, boxes: Any, scores: Any, most: Shape, overlap: Shape, least: Shape, centred: int) -> Any:
    first, second = boxes.double().split(2, -1)
    low, high = (first - second / 2, first + second / 2) if centred else (first, second)
    shared = (t.minimum(high[:, None], high[:, :, None]) - t.maximum(low[:, None], low[:, :, None])).relu().prod(-1)
    areas = (high - low).prod(-1)
    clashes = (shared > (areas[:, None] + areas[:, :, None]) * overlap[0] / (1 + overlap[0])).tolist()
    rows = []
    for image, label in product(*map(range, scores.shape[:2])):
        kept: list[int] = []
        for score, box in zip(
            *(each.tolist() for each in scores[image, label].float().sort(descending=True)), strict=True
        ):
            kept += [box] * (score > least[0] and not any(clashes[image][box][other] for other in kept))
        rows += [[image, label, box] for box in kept[: most[0]]]
    return t.tensor(rows + [[-1] * 3] * (scores.shape[0] * scores.shape[1] * most[0] - len(rows)))


def _crowded_boxes(filling: Filling, *inputs: Any) -> Array:
    """Few sizes at whole places, so that no overlap is near a threshold of the samples."""
    if filling.chance.shape[-1] != 4:
        return filling.chance
    first, sides = np.floor(filling.chance[..., :2] * 10), 6 + 2 * np.floor(filling.chance[..., 2:] * 2)
    return np.concatenate([first + sides / 2, sides] if inputs[-1] else [first, first + sides], -1)


def _distinct_scores(filling: Filling, *_: Any) -> Array:
    return np.asarray((filling.chance.argsort(-1, kind="stable") + 1) / 2 ** filling.chance.shape[-1].bit_length())


_PAIRS = Calls(
    [(5, 7, False), (33, 33, True), (3, 67, False)],
    [(1, 1, False), (1, 1, True), *((count, 17, False) for count in (16, 129)), (257, 257, True)],
    [(129, 257, False), (4099, 4099, True)],
    [(4096, 1000, False)],
    [(5, 7, True)],
).each(lambda a, b, aligned: ((a, 4), (b, 4), ..., ..., aligned))
_COLUMNS = Calls([(1024, False)], [(2048, False)], [(5120, False)], [(1 << 20, False)], [(1000, False), (1024, True)])
# Images, classes and boxes; then the most to keep of a class, and the thresholds of overlap and score.
_CROWDS = Calls(
    [(2, 3, 9, 4, 0.484375, 0.25), (1, 1, 33, 20, 0.265625, 0.0), (1, 2, 17, 3, 0.0, 0.5)],
    [(1, 1, 1, 1, 0.484375, 0.0), (1, 2, 16, 16, 1.0, 0.125), (3, 1, 129, 65, 0.484375, 0.0625)],
    [(1, 2, 257, 700, 0.484375, 0.0)],
    [(2, 4, 1000, 100, 0.484375, 0.25)],
    [(2, 3, 9, 701, 0.5, 0.0), (2, 3, 9, 4, 1.5, 0.0), (2, 3, 9, 4, 0.5, 1.5)],
).each(lambda images, classes, count, *rest: ((images, count, 4), (images, classes, count), *((x,) for x in rest)))
# The page does not say which point x and y name beside the sides, and its table calls the result a plain overlap.
_COMPLETE_READINGS = {
    "from-corner": _complete(False, False),
    "plain-overlap": _complete(True, True),
    "plain-overlap-from-corner": _complete(False, True),
}

OPERATORS = (
    Operator(
        ("Iou",),
        _overlaps(False),
        _torch_overlaps,
        arithmetic(_X, _X, _MODES, coefficient(0, 1, 0.01, -1)),
        # The page adds eps to each side, and does not say whether a shared one is first kept from being negative.
        variants={"eps-last": _overlaps(True)},
        readings=("eps-last",),
        family=Described(
            "boxes",
            _overlaps_shape,
            _PAIRS,
            fills=dict.fromkeys((0, 1), lambda filling, *_: _some_boxes(filling.chance)),
        ),
    ),
    Operator(
        ("CIoU",),
        _complete(True, False),
        _torch_complete,
        arithmetic(*[_X] * 4, _MODES),
        variants=_COMPLETE_READINGS,
        readings=tuple(_COMPLETE_READINGS),
        family=Described(
            "boxes",
            _complete_shapes,
            _COLUMNS.each(lambda count, crossed: ((4, count), (4, count), ..., crossed)),
            fills=dict.fromkeys((0, 1), lambda filling, *inputs: _some_boxes(filling.chance.T, inputs[2]).T),
        ),
    ),
    Operator(
        ("NonMaxSuppression",),
        _kept,
        _torch_kept,
        Traits((*[_X] * 5, coefficient(0, 1, 2))),
        depth="properties",
        family=WithPositions(
            "boxes", _kept_shape, _CROWDS, fills={0: _crowded_boxes, 1: _distinct_scores}, checks_output=False
        ),
    ),
)
