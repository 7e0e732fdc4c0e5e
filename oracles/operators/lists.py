"""Operators on lists of tensors. Most Foreach forms are lifted from their pointwise operator."""

from collections.abc import Callable
from dataclasses import replace
from math import inf
from typing import Any

import numpy as np

from aclnn_cts.cases.families.lists import Across, Foreach, WholeLists
from aclnn_cts.cases.families.traits import Input, Traits
from aclnn_cts.cases.model.convert import float_limits
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators import pointwise
from aclnn_cts.oracles.operators.along_axes.sums import vector_norm
from aclnn_cts.oracles.operators.answers import Sum, summed
from aclnn_cts.oracles.operators.definition import (
    Dtypes,
    Formula,
    LeftOpen,
    Operator,
    Partial,
    arithmetic,
    coefficient,
    near,
)

_POINTWISE = {name: operator for operator in pointwise.OPERATORS for name in operator.names}
_UNARY = (
    *("Abs", "Acos", "Asin", "Atan", "Cos", "Cosh", "Erf", "Erfc", "Exp", "Expm1", "Log", "Log10", "Log1p", "Log2"),
    *("Neg", "Reciprocal", "Sigmoid", "Sign", "Sin", "Sinh", "Sqrt", "Tan", "Tanh"),
)
_WITH_SCALARS = "Scalar ScalarV2 ScalarList"
_ROUNDINGS: dict[int, Callable[[Array], Array]] = {1: np.rint, 2: np.floor, 3: np.ceil, 5: np.trunc}
_HALF_AWAY = 4


def _numbers(coefficient: Any) -> Any:
    """torch wants numbers where some of these entry points take a tensor."""
    return coefficient.item() if hasattr(coefficient, "item") else coefficient


def _torch_foreach(name: str) -> Formula:
    return lambda t, *inputs: getattr(t, f"_foreach_{name}")(*map(_numbers, inputs))


def _names(name: str, forms: str) -> tuple[str, ...]:
    """`forms` end the names, between spaces."""
    return tuple(f"Foreach{name}{form}" for form in forms.split() or [""])


def _lifted(name: str, forms: str, source: str = "", **changes: Any) -> Operator:
    """The formula and its leeway are those of the pointwise `source`."""
    fields: dict[str, Any] = {"torch": _torch_foreach(name.lower()), "family": Foreach(), "stated": {}}
    return replace(_POINTWISE[source or name], names=_names(name, forms), **fields | changes)


def _torch_scaled(name: str) -> Formula:
    return lambda t, a, b, alpha: getattr(t, f"_foreach_{name}")(a, b, alpha=_numbers(alpha))


def _torch_for_each(name: str) -> Formula:
    return lambda t, *inputs: getattr(t, f"_foreach_{name}")(*inputs[:-1], inputs[-1].flatten().tolist())


def _rounded(x: Array, mode: Array) -> Partial:
    way = int(mode.item())
    if way not in (*_ROUNDINGS, _HALF_AWAY):
        raise LeftOpen(f"roundMode is {way}, whose description fits no one function")
    nearest = np.where(np.abs(x - np.trunc(x)) == 0.5, np.trunc(x) + np.sign(x), np.rint(x))
    values = _ROUNDINGS[way](x) if way in _ROUNDINGS else nearest
    return Partial(values, open_sign=values == 0)


def _torch_rounded(t: Any, members: Any, mode: Any) -> Any:
    if (way := _numbers(mode)) == _HALF_AWAY:
        return [t.where(x.frac().abs() >= 0.5, x.trunc() + x.sign(), x.trunc()) for x in members]
    if way not in _ROUNDINGS:
        raise NotImplementedError(f"torch has no rounding mode {way}")
    return {1: t._foreach_round, 2: t._foreach_floor, 3: t._foreach_ceil, 5: t._foreach_trunc}[way](members)


def _norms(members: list[Array], order: float) -> list[Sum | Partial]:
    return [vector_norm((0,), x.reshape(-1), order) for x in members]


def _norms_of_three_orders(members: list[Array], order: float) -> list[Sum | Partial]:
    return _norms(members, inf if order == inf else 1 if 1 <= order < 2 else 2)


def _unscaled(members: list[Array], found: Array, factor: Array) -> tuple[list[Array], Partial]:
    finite = all(np.isfinite(x).all() for x in members)
    return [x * factor.item() for x in members], Partial(found if finite else np.ones_like(found), exact=True)


def _torch_unscaled(t: Any, members: Any, found: Any, factor: Any) -> Any:
    t._amp_foreach_non_finite_check_and_unscale_(members, found, factor)
    return members, found


def _extreme(combine: Callable[..., Array]) -> Formula:
    return lambda stacked: Partial(values := combine(stacked, axis=0), open_sign=values == 0)


def _across(names: tuple[str, ...], reference: Formula, name: str, traits: Traits, broadcasts: bool = True) -> Operator:
    def torch(t: Any, members: Any) -> Any:
        return getattr(t, name)(t.stack(t.broadcast_tensors(*members)), 0).to(members[0].dtype)

    return Operator(names, reference, torch, traits, family=Across(broadcasts))


def _added(stacked: Array, *, dtypes: Dtypes) -> Sum:
    """The pages add one member after another, and so may round each partial sum to the compute dtype."""
    total = summed(stacked, (0,))
    if dtypes.compute not in ("FLOAT16", "BFLOAT16"):
        return total
    step = float_limits(dtypes.compute)[2]
    whole = total.whole and bool((total.size <= 2 / step).all())
    return total._replace(length=total.length * step / float_limits("FLOAT")[2], whole=whole)


OPERATORS = (
    *(_lifted(name, "") for name in _UNARY),
    *(_lifted(name, "List ListV2", torch=_torch_scaled(name.lower())) for name in ("Add", "Sub")),
    Operator(_names("Add", _WITH_SCALARS), np.add, _torch_foreach("add"), arithmetic(), family=Foreach()),
    Operator(_names("Sub", _WITH_SCALARS), np.subtract, _torch_foreach("sub"), arithmetic(), family=Foreach()),
    *(_lifted(name, f"List {_WITH_SCALARS}") for name in ("Mul", "Div", "Maximum", "Minimum")),
    _lifted("Pow", f"List {_WITH_SCALARS} ScalarAndTensor", "PowTensorScalar"),
    *(_lifted(name, "Scalar ScalarV2") for name in ("Addcmul", "Addcdiv")),
    *(
        _lifted(name, "List ScalarList", torch=_torch_for_each(name.lower()), family=Foreach(coefficient_for_each=True))
        for name in ("Addcmul", "Addcdiv")
    ),
    _lifted("Lerp", "List"),
    _lifted("Lerp", "Scalar", "Lerps"),
    _lifted("Zero", "Inplace", torch=lambda t, members: t._foreach_zero_(members) or members),
    Operator(("ForeachCopy",), np.asarray, lambda t, members: [x.clone() for x in members], family=Foreach()),
    Operator(
        ("ForeachRoundOffNumber", "ForeachRoundOffNumberV2"),
        _rounded,
        _torch_rounded,
        Traits((near(0.5, -0.5, 1.5, 2.5, -2.5), coefficient(1, 2, 3, 4, 5))),
        family=Foreach(),
    ),
    Operator(
        ("ForeachNorm",),
        _norms,
        _torch_foreach("norm"),
        arithmetic(Input(), coefficient(2, 1, inf)),
        {"three-orders": _norms_of_three_orders, "any-order": _norms},
        stated={"950": "three-orders"},
        family=WholeLists(reduces=True),
    ),
    Operator(
        ("ForeachNonFiniteCheckAndUnscale",),
        _unscaled,
        _torch_unscaled,
        arithmetic(Input(), coefficient(0, 0, 0, 1), coefficient(0.5, 3, 0.001)),
        family=WholeLists(),
    ),
    _across(("AddN",), _added, "sum", arithmetic(), broadcasts=False),
    _across(("Sum",), _added, "sum", arithmetic()),
    _across(("MaxN",), _extreme(np.max), "amax", Traits()),
    _across(("MinN",), _extreme(np.min), "amin", Traits()),
)
