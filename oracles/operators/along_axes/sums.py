"""Sums, means, products, spreads and vector norms, over axes or running along one."""

import warnings
from collections.abc import Callable
from functools import partial
from math import inf
from typing import Any

import numpy as np

from aclnn_cts.cases.families.reduction import Reduction, Scan
from aclnn_cts.cases.families.traits import Input
from aclnn_cts.cases.model.case import Shape
from aclnn_cts.cases.model.convert import float_limits
from aclnn_cts.cases.model.dtypes import KIND, REAL_PART, Array
from aclnn_cts.oracles.operators.answers import Sum, count, is_whole, magnitudes, reach_of, summed
from aclnn_cts.oracles.operators.definition import (
    Dtypes,
    Formula,
    LeftOpen,
    Operator,
    Partial,
    arithmetic,
    coefficient,
    composed,
    floating,
)

_X = Input()
_SUM, _ALL_BY_DEFAULT = Reduction(), Reduction(no_axes_means_all=True)
_CORRECTED = arithmetic(_X, _X, coefficient(1, 0, 2))
_ORDERS = coefficient(2, 1, 3, 0.5, inf, -inf, -1, 0)
_PRODUCT_ROUNDINGS = {"float": 1, "complex": 3}


def mean(axes: Shape, x: Array) -> Sum:
    return summed(x, axes).followed_by(lambda total: total / count(x, axes))


def _variance(axes: Shape, x: Array, correction: int) -> Sum:
    """Each deviation carries the rounding of the mean, which is as large as the elements are."""
    deviations = x - x.sum(axes, keepdims=True) / count(x, axes)
    squares, divisor = summed(deviations * deviations, axes), max(count(x, axes) - correction, 0)
    size = squares.size + 2 * summed(deviations * x, axes).size
    if count(x, axes) > 1:  # the square of that rounding is all that equal elements give
        size = size + float_limits("FLOAT")[2] / 2 * summed(x, axes).size ** 2
    overflows = np.isfinite(x).all(axes, keepdims=True) & ~np.isfinite(squares.values)
    answer = Sum(squares.values, size, squares.length + 4, open=overflows)
    return answer.followed_by(lambda total: np.maximum(total, 0) / np.float64(divisor))


def _deviation(axes: Shape, x: Array, correction: int) -> Sum:
    variance = _variance(axes, x, correction)
    return variance.followed_by(lambda total: np.sqrt((variance.then or np.asarray)(total)))


def _with_mean(spread: Formula, centre: Formula = mean) -> Formula:
    return lambda axes, x, correction: (spread(axes, x, correction), centre(axes, x))


def _running_mean(axes: Shape, x: Array) -> Sum:
    """As torch updates it. Whether an infinity becomes NaN then depends on its place."""
    return mean(axes, x)._replace(open=np.asarray(np.isinf(x).any(axes, keepdims=True)))


def _or_infinite(spread: Formula, completed: Callable[[Formula], Formula] = lambda alone: alone) -> dict[str, Formula]:
    """As CANN's host code answers, without reading the elements."""

    def changed(axes: Shape, x: Array, correction: int) -> Any:
        answer = spread(axes, x, correction)
        return np.full(answer.values.shape, inf) if 1 < count(x, axes) <= correction else answer

    return {"infinite-without-freedom": completed(changed)}


def _log_sum(axes: Shape, x: Array) -> Sum | Partial:
    return summed(x, axes).followed_by(np.log) if axes else Partial(x, exact=True)


def vector_norm(axes: Shape, x: Array, order: float) -> Sum | Partial:
    if order == 0 or order != order or (not count(x, axes) and (order < 0 or order == inf)):
        raise LeftOpen(f"the order is {order} and {count(x, axes)} elements are reduced")
    if abs(order) == inf:
        return Partial((np.max if order > 0 else np.min)(np.abs(x), axes, keepdims=True), exact=True)
    powers = summed(np.abs(x) ** order, axes, np.isfinite(x) & (x != 0))
    if order == 1:
        return powers
    return powers._replace(whole=powers.whole and order == 2, then=lambda total: total ** (1 / order))


def _log_sum_exp(axes: Shape, x: Array) -> Sum:
    top = np.max(x, axes, keepdims=True, initial=-inf)
    shift = np.where(np.isfinite(top), top, 0)
    return summed(np.exp(x - shift), axes)._replace(whole=False, then=lambda total: np.log(total) + shift)


def _multiplied(combine: Callable[[Array], Array], x: Array, tally: Callable[[Array], Array], dtypes: Dtypes) -> Sum:
    """Each factor but 1 and -1 may round in the compute dtype, and some of them alone may leave its range."""
    values, sizes = combine(x), np.where(np.isfinite(x) & (x != 0), magnitudes(x), 1)
    reach, least = combine(np.maximum(sizes, 1)), combine(np.minimum(sizes, 1))
    if KIND[dtypes.compute] in ("int", "bool"):
        return Sum(values, reach, 0, True)
    own = REAL_PART.get(dtypes.compute, dtypes.compute)
    _, normal, step, largest = float_limits(own)
    roundings = _PRODUCT_ROUNDINGS[KIND[dtypes.compute]] * step / min(step, float_limits("FLOAT")[2])
    exact = is_whole(x) and bool((reach <= 1 / step).all())
    length = roundings * tally((x != 1) & (x != -1))
    return Sum(values, np.abs(values), length, exact, open=(reach > largest) | (least < normal))


def _product(axes: Shape, x: Array, *, dtypes: Dtypes) -> Sum:
    over: dict[str, Any] = {"axis": axes, "keepdims": True}
    return _multiplied(lambda each: np.prod(each, **over), x, lambda each: np.sum(each, **over), dtypes)


def _running_product(axis: int, x: Array, *, dtypes: Dtypes) -> Sum:
    return _multiplied(partial(np.cumprod, axis=axis), x, partial(np.cumsum, axis=axis), dtypes)


def _running_sum(axis: int, x: Array, exclusive: bool = False, reverse: bool = False) -> Sum:
    def run(terms: Array) -> Array:
        totals = np.cumsum(np.flip(terms, axis) if reverse else terms, axis)
        if exclusive:
            totals = np.delete(np.insert(totals, 0, 0, axis), -1, axis)
        return np.flip(totals, axis) if reverse else totals

    return Sum(run(x), run(magnitudes(x)), run(np.ones(x.shape)), is_whole(x), reach=reach_of(x, run))


def _torch_running_sum(t: Any, x: Any, dim: int, exclusive: bool, reverse: bool) -> Any:
    x = t.atleast_1d(x.flip(dim) if reverse else x)
    if exclusive and x.shape[dim]:
        x = t.cat([t.zeros_like(x.narrow(dim, 0, 1)), x.narrow(dim, 0, x.shape[dim] - 1)], dim)
    totals = x.cumsum(dim, dtype=x.dtype)
    return totals.flip(dim) if reverse else totals


@composed
def _torch_mean(t: Any, x: Any, dims: Shape, keep: bool, dtype: Any) -> Any:
    """torch takes no mean of integers."""
    if dtype.is_floating_point or dtype.is_complex:
        return t.mean(x, dims, keep, dtype=dtype)
    return t.mean(x.to(dtype), dims, keep, dtype=t.float64).to(dtype)


def _torch_nansum(t: Any, x: Any, dims: Shape, keep: bool, dtype: Any) -> Any:
    """Unlike its sum, torch's nansum would round partial sums to 16 bits."""
    return t.nansum(x.to(dtype), dims, keep, dtype=t.float32 if dtype in (t.float16, t.bfloat16) else dtype).to(dtype)


def _torch_spread(name: str) -> Formula:
    def spread(t: Any, x: Any, dims: Shape | None, correction: int, keep: bool) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*degrees of freedom")  # such calls are made on purpose
            return getattr(t, name)(x, dims or None, correction=int(correction), keepdim=keep)

    return spread


OPERATORS = (
    Operator(
        ("ReduceSum",),
        lambda axes, x: summed(x, axes),
        lambda t, x, dims, keep, dtype: t.sum(x, dims, keep, dtype=dtype),
        arithmetic(),
        family=_SUM,
    ),
    Operator(
        ("ReduceNansum",),
        lambda axes, x: summed(np.where(x != x, np.zeros_like(x), x), axes),
        _torch_nansum,
        arithmetic(),
        family=_ALL_BY_DEFAULT,
    ),
    Operator(
        ("ReduceLogSum",),
        _log_sum,
        lambda t, x, dims, keep, idle: x if idle and not dims else t.sum(x, dims, keep, dtype=t.float32).log(),
        arithmetic(Input(domain=(0, inf))),
        {"nothing-gives-zero": lambda axes, x: _log_sum(axes, x) if x.size else x.sum(axes)},
        family=_SUM,
    ),
    Operator(("Mean",), mean, _torch_mean, arithmetic(), family=_SUM),
    Operator(
        ("MeanV2",),
        mean,
        composed(lambda t, x, dims, keep, idle: x if idle and not dims else _torch_mean(t, x, dims, keep, x.dtype)),
        arithmetic(),
        family=_SUM,
    ),
    Operator(("LogSumExp",), _log_sum_exp, "logsumexp", floating(), family=_SUM),
    Operator(
        ("Norm",), vector_norm, lambda t, *inputs: t.linalg.vector_norm(*inputs), arithmetic(_X, _ORDERS), family=_SUM
    ),
    Operator(
        ("LinalgVectorNorm",),
        vector_norm,
        lambda t, x, order, dims, keep, dtype: t.linalg.vector_norm(x, order, dims, keep, dtype=dtype),
        arithmetic(_X, _ORDERS),
        family=_SUM,
    ),
    Operator(("Var",), _variance, _torch_spread("var"), arithmetic(), family=_ALL_BY_DEFAULT),
    Operator(
        ("VarCorrection",), _variance, _torch_spread("var"), _CORRECTED, _or_infinite(_variance), family=_ALL_BY_DEFAULT
    ),
    Operator(("Std",), _deviation, _torch_spread("std"), _CORRECTED, _or_infinite(_deviation), family=_ALL_BY_DEFAULT),
    Operator(
        ("VarMean",),
        _with_mean(_variance),
        _torch_spread("var_mean"),
        _CORRECTED,
        _or_infinite(_variance, _with_mean) | {"running-mean": _with_mean(_variance, _running_mean)},
        family=_ALL_BY_DEFAULT,
    ),
    Operator(
        ("StdMeanCorrection",),
        _with_mean(_deviation),
        _torch_spread("std_mean"),
        _CORRECTED,
        _or_infinite(_deviation, _with_mean) | {"running-mean": _with_mean(_deviation, _running_mean)},
        family=_ALL_BY_DEFAULT,
    ),
    Operator(
        ("Prod",),
        _product,
        lambda t, x, dtype: t.prod(x, dtype=dtype),
        arithmetic(),
        family=Reduction("product", whole_shape=(1,)),
    ),
    Operator(
        ("ProdDim",),
        _product,
        lambda t, x, dim, keep, dtype: t.prod(x, dim, keep, dtype=dtype),
        arithmetic(),
        family=Reduction("product"),
    ),
    Operator(
        ("Cumsum",),
        _running_sum,
        lambda t, x, dim, dtype: t.cumsum(x, dim, dtype=dtype),
        arithmetic(),
        family=Scan(scalar_has_axis=True),
    ),
    Operator(("CumsumV2",), _running_sum, _torch_running_sum, arithmetic(), family=Scan(scalar_has_axis=True)),
    Operator(
        ("Cumprod",),
        _running_product,
        lambda t, x, dim, dtype=None: t.cumprod(x, dim, dtype=dtype or x.dtype),
        arithmetic(),
        family=Scan("product"),
    ),
)
