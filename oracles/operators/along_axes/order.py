"""Operators that choose or arrange elements by their order.

No page says where NaN belongs in it. The references follow the common practice, and the other orders are readings.
"""

from functools import partial
from typing import Any

import numpy as np

from aclnn_cts.cases.families.reduction import Reduction, Scan, Sort
from aclnn_cts.cases.families.traits import Input, Traits
from aclnn_cts.cases.model.case import Shape
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import Positions, count
from aclnn_cts.oracles.operators.definition import (
    Formula,
    LeftOpen,
    Operator,
    Partial,
    coefficient,
)

_EXTREME = Reduction("selection")
_FIRST_OF_MANY = Reduction("selection", whole_shape=(1,))
_INDEX = Traits(result="index")
_TRUTH = Traits(result="bool")


def _order(x: Array, axis: int, descending: bool, nan: str) -> Array:
    """Stable. NaN is the "greatest" or the "least", or comes "first" or "last" in either direction."""
    keys = np.where(x != x, np.zeros_like(x), x)
    if descending:
        keys = -keys if keys.dtype.kind == "f" else ~keys
    last = nan == "last" or nan == ("least" if descending else "greatest")
    return np.asarray(np.lexsort((keys, (x != x) == last), axis))


def _taken(x: Array, at: Array, axis: int) -> Partial:
    values = np.take_along_axis(x, at, axis)
    return Partial(values, open_sign=values == 0)


def _picked(x: Array, at: Array, axis: int) -> tuple[Partial, Positions]:
    return _taken(x, at, axis), Positions(at, x, axis)


def _in_rows(axes: Shape, x: Array) -> Array:
    """With the axes merged into the last."""
    kept = [extent for axis, extent in enumerate(x.shape) if axis not in axes]
    return np.moveaxis(x, axes, range(-len(axes), 0)).reshape(*kept, count(x, axes))


def _extreme(greatest: bool, axes: Shape, x: Array, nan: str) -> tuple[Partial, Positions]:
    rows = _in_rows(axes, x)
    return _picked(rows, _order(rows, -1, greatest, nan)[..., :1], rows.ndim - 1)


def _median(axes: Shape, x: Array, nan: str) -> tuple[Partial, Positions]:
    """The lower of two middle elements. NaN "wins", is "skipped", or has a place in the order."""
    rows = _in_rows(axes, x)
    nans, length = (rows != rows).sum(-1, keepdims=True), rows.shape[-1]
    middle = np.maximum(length - 1 - nans * (nan == "skipped"), 0) // 2
    middle = np.where((nans > 0) & (nan == "wins"), length - 1, middle)
    return _picked(rows, np.take_along_axis(_order(rows, -1, False, "last"), middle, -1), rows.ndim - 1)


def _running(greatest: bool, axis: int, x: Array, nan: str) -> tuple[Partial, Positions]:
    order = _order(x, axis, greatest, nan)
    at = np.take_along_axis(order, np.minimum.accumulate(np.argsort(order, axis), axis), axis)
    return _taken(x, at, axis), Positions(at, x, axis, running=True)


def _sort(axis: int, x: Array, stable: bool, descending: bool, nan: str) -> tuple[Partial, Array | Positions]:
    at = _order(x, axis, descending, nan)
    return _taken(x, at, axis), at if stable else Positions(at, x, axis)


def _top(axis: int, x: Array, k: int, largest: bool, in_order: bool, nan: str) -> tuple[Partial, Positions]:
    if not in_order:
        raise LeftOpen("sorted is false, which the page both describes and excludes")
    return _picked(x, _order(x, axis, largest, nan).take(np.arange(k), axis), axis)


def _kth(axis: int, x: Array, k: int, nan: str) -> tuple[Partial, Positions]:
    return _picked(x, _order(x, axis, False, nan).take([k - 1], axis), axis)


def _ordering(names: str, formula: Formula, torch: Any, nans: tuple[str, ...], **fields: Any) -> Operator:
    """`formula` takes what becomes of NaN as its last argument, and the first of `nans` is the usual reading."""
    usual, *others = (lambda *inputs, nan=nan: formula(*inputs, nan) for nan in nans)
    variants: dict[str, Formula] = {f"nan-{nan}": each for nan, each in zip(nans[1:], others, strict=True)}
    return Operator(tuple(names.split()), usual, torch, variants=variants, readings=tuple(variants), **fields)


def _greatest(axes: Shape, x: Array, nan: str) -> Partial:
    return _extreme(True, axes, x, nan)[0]


def _least(axes: Shape, x: Array, nan: str) -> Partial:
    return _extreme(False, axes, x, nan)[0]


def _both(*inputs: Any) -> tuple[Partial, Partial]:
    return _least(*inputs), _greatest(*inputs)


def _torch_median(name: str) -> Formula:
    """torch reads foreign memory along an expanded axis."""
    return lambda t, x, *rest: getattr(t, name)(x.contiguous(), *rest)


_CHOSEN, _SORTED, _MIDDLE = ("first", "last"), ("greatest", "least", "last"), ("wins", "last", "skipped")
_INDICES_ONLY: dict[str, Any] = {"traits": _INDEX, "depth": "properties"}
_RUNNING = Scan("selection", scalar_has_axis=True)

OPERATORS = (
    _ordering("Amax", _greatest, "amax", _CHOSEN, family=_EXTREME),
    _ordering("Amin", _least, "amin", _CHOSEN, family=_EXTREME),
    _ordering("Max", _greatest, "max", _CHOSEN, family=_FIRST_OF_MANY),
    _ordering("Min", _least, "min", _CHOSEN, family=_FIRST_OF_MANY),
    _ordering(
        "MaxV2",
        _greatest,
        lambda t, x, dims, keep, idle: x if idle and not dims else t.amax(x, dims, keep),
        _CHOSEN,
        family=_EXTREME,
    ),
    _ordering("Aminmax", _both, lambda t, *inputs: (t.amin(*inputs), t.amax(*inputs)), _CHOSEN, family=_EXTREME),
    _ordering("AminmaxAll", _both, "aminmax", _CHOSEN, family=_EXTREME),
    _ordering(
        "AminmaxDim", _both, lambda t, x, dim, keep: t.aminmax(x, dim=dim, keepdim=keep), _CHOSEN, family=_EXTREME
    ),
    _ordering("MaxDim", partial(_extreme, True), "max", _CHOSEN, family=_EXTREME),
    _ordering("MinDim", partial(_extreme, False), "min", _CHOSEN, family=_EXTREME),
    _ordering(
        "ArgMax", lambda *inputs: _extreme(True, *inputs)[1], "argmax", _CHOSEN, family=_EXTREME, **_INDICES_ONLY
    ),
    _ordering(
        "ArgMin", lambda *inputs: _extreme(False, *inputs)[1], "argmin", _CHOSEN, family=_EXTREME, **_INDICES_ONLY
    ),
    _ordering("Median", lambda *inputs: _median(*inputs)[0], "median", _MIDDLE, family=_EXTREME),
    _ordering("MedianDim", _median, _torch_median("median"), _MIDDLE, family=_EXTREME),
    _ordering("NanMedian", lambda *inputs: _median(*inputs)[0], "nanmedian", ("skipped",), family=_FIRST_OF_MANY),
    _ordering("NanMedianDim", _median, _torch_median("nanmedian"), ("skipped",), family=_EXTREME),
    _ordering("Cummax", partial(_running, True), "cummax", _CHOSEN, family=_RUNNING),
    # The page promises INT32 only within 24 bits.
    _ordering(
        "Cummin",
        partial(_running, False),
        "cummin",
        _CHOSEN,
        family=_RUNNING,
        traits=Traits((Input(domain=(1 - 2**24, 2**24 - 1)),)),
    ),
    _ordering(
        "Sort",
        _sort,
        lambda t, x, stable, dim, descending: t.sort(x, stable=stable, dim=dim, descending=descending),
        _SORTED,
        family=Sort(),
    ),
    _ordering(
        "Argsort",
        lambda axis, x, descending, nan: _sort(axis, x, False, descending, nan)[1],
        "argsort",
        _SORTED,
        family=Sort(),
        **_INDICES_ONLY,
    ),
    _ordering("Topk", _top, "topk", _SORTED, family=Sort(), traits=Traits((*[Input()] * 4, coefficient(True, False)))),
    _ordering("Kthvalue", _kth, "kthvalue", _SORTED[:2], family=Sort()),
    Operator(
        ("All",),
        lambda axes, x: x.all(axes),
        lambda t, x, dims, keep: t.all(x.bool(), dims or None, keep),
        _TRUTH,
        family=Reduction("all", no_axes_means_all=True),
    ),
    Operator(
        ("Any",),
        lambda axes, x: x.any(axes),
        lambda t, x, *rest: t.any(x.bool(), *rest),
        _TRUTH,
        family=Reduction("any"),
    ),
)
