"""What torch computes where it departs from a page. The listed differences in `known/bundled/torch*.toml` name these.

torch's vector loops and its scalar loops disagree on a few inputs, so that the result depends on an element's position.
Only those elements are left open here.
"""

from collections.abc import Callable
from dataclasses import replace
from math import log
from typing import Any

import numpy as np

from aclnn_cts.cases.model.convert import convert, float_limits
from aclnn_cts.cases.model.dtypes import REAL_PART, Array
from aclnn_cts.oracles.operators.definition import Dtypes, Formula, Operator, Partial, bound, either, rounding
from aclnn_cts.oracles.operators.pointwise.transcendental import special

_SHORT = ("FLOAT16", "BFLOAT16")
_WIDER_THAN_FLOAT = ("DOUBLE", "COMPLEX128", "INT32", "UINT32", "INT64", "UINT64")


def _largest(dtypes: Dtypes) -> float:
    """Of the dtype that torch's kernel works in."""
    return float_limits("DOUBLE" if dtypes.compute == "DOUBLE" else "FLOAT")[3]


def _partial(formula: Formula, arguments: tuple[Any, ...], dtypes: Dtypes) -> Partial:
    answer = bound(formula, dtypes)(*arguments)
    return answer if isinstance(answer, Partial) else Partial(answer)


def _except(formula: Formula, where: Callable[..., Array], value: float | None = None) -> Formula:
    """The page's formula, but with `value`, or with anything, at some elements. `where` gets the dtypes first."""

    def changed(*arguments: Any, dtypes: Dtypes) -> Partial:
        answer, chosen = _partial(formula, arguments, dtypes), where(dtypes, *arguments)
        if value is None:
            return answer._replace(open=either(answer.open, chosen))
        return answer._replace(values=np.where(chosen, value, answer.values))

    return changed


def _rounding_twice(formula: Formula) -> Formula:
    def changed(*arguments: Any, dtypes: Dtypes) -> Partial:
        answer = _partial(formula, arguments, dtypes)
        if dtypes.output not in _SHORT or dtypes.compute not in _WIDER_THAN_FLOAT:
            return answer
        return answer._replace(values=convert(answer.values, "FLOAT"))

    return changed


def _threshold(x: Array, threshold: Array, value: Array, *, dtypes: Dtypes) -> Array:
    return np.where(x <= threshold, convert(convert(value, dtypes.inputs[0] or ""), dtypes.compute), x)


def _clamp(x: Array, low: Array | None, high: Array | None) -> Partial:
    raised = x if low is None else np.maximum(x, low)
    values = raised if high is None else np.minimum(raised, high)
    return Partial(values, open_sign=values == 0)


def _hardswish(x: Array, *, dtypes: Dtypes) -> Array:
    rounded = rounding("DOUBLE" if dtypes.compute == "DOUBLE" else "FLOAT")
    return np.asarray(rounded(x * np.clip(x + 3.0, 0, 6)) / 6)


def _lerp(start: Array, end: Array, weight: Array) -> Array:
    low = np.abs(weight) < 0.5
    return np.asarray(np.where(low, start, end) + np.where(low, weight, weight - 1) * (end - start))


def _is_close(formula: Formula) -> Formula:
    def changed(a: Array, b: Array, *rest: Any) -> Array:
        return np.asarray((a == b) | formula(convert(a, "FLOAT"), convert(b, "FLOAT"), *rest))

    return changed


def _floor_divide(a: Array, b: Array, mode: int = 2, *, dtypes: Dtypes) -> Partial:
    """As Python divides floats. Beside a single divisor, 16-bit floats are worked in FLOAT."""
    rounded = rounding("FLOAT" if dtypes.compute in _SHORT and b.size == 1 else dtypes.compute)
    rest = np.fmod(a, b)
    quotient = rounded(rounded(rounded(a - rest) / b) - ((rest != 0) & ((b < 0) != (rest < 0))))
    values = np.where(b == 0, a / b, np.floor(quotient) + (quotient - np.floor(quotient) > 0.5))
    overflows = np.isfinite(a) & (b != 0) & (np.abs(a / b) > _largest(dtypes))
    return Partial(values, overflows, values == 0, exact=True)


def _floor_divide_narrowed(*arguments: Any, dtypes: Dtypes) -> Partial:
    answer = _floor_divide(*arguments, dtypes=dtypes)
    return answer._replace(values=convert(answer.values, dtypes.inputs[0] or ""))


def _right_shift(formula: Formula) -> Formula:
    def changed(x: Array, count: Array, *, dtypes: Dtypes) -> Partial:
        answer = _partial(formula, (x, count), dtypes)
        return answer._replace(values=np.where(count < 0, -(x < 0).astype(x.dtype), answer.values))

    return changed


def _exp_overflows(dtypes: Dtypes, x: Array) -> Array:
    edge = log(_largest(dtypes))
    return np.asarray((np.abs(x.real) > edge - 0.75) & (np.abs(x.real) < edge + 0.75))


def _subnormal(dtypes: Dtypes, x: Array) -> Array:
    return np.asarray(np.abs(x) < float_limits(REAL_PART.get(dtypes.compute, dtypes.compute))[1])


def _extreme(dtypes: Dtypes, x: Array) -> Array:
    return _subnormal(dtypes, x) | (np.abs(x) > float_limits(REAL_PART.get(dtypes.compute, dtypes.compute))[3])


def _just_fits(dtypes: Dtypes, values: Array) -> Array:
    return np.asarray((values > 0.98 * _largest(dtypes)) & (values <= _largest(dtypes)))


def _times_rounded(logarithm: Callable[[Array], Array]) -> Formula:
    def changed(x: Array, y: Array, *, dtypes: Dtypes) -> Array:
        return np.where((x == 0) & ~np.isnan(y), 0, x * rounding(dtypes.compute)(logarithm(y)))

    return changed


def _lowest(dtypes: Dtypes, a: Array, b: Array) -> Array:
    lowest = np.iinfo(a.dtype).min
    return np.asarray(((a == lowest) | (b == lowest)) & (lowest < 0))


def _hardswish_gradient(g: Array, x: Array) -> Partial:
    values = np.where(x < -3, 0, np.where(x < 3, g * (x / 3 + 0.5), g))
    return Partial(values, open=np.isnan(x) | (np.abs(x) == 3))


def _mish_gradient(formula: Formula) -> Formula:
    def changed(g: Array, x: Array, *, dtypes: Dtypes) -> Array:
        return np.where(np.exp(-x) > _largest(dtypes), g * dtypes.roundings()[-1](np.exp(x)), formula(g, x))

    return changed


def _hardtanh_gradient(g: Array, x: Array, low: Array, high: Array) -> Partial:
    flat = (x <= low) | (x >= high)
    return Partial(np.where(flat, np.zeros((), g.dtype), g), open=~flat & ~((x > low) & (x < high)))


def _shrink_gradient(g: Array, x: Array, limit: Array) -> Partial:
    return Partial(np.where(np.abs(x) > limit, g, np.zeros((), g.dtype)), open=np.isnan(x) | np.isnan(limit))


def _softplus_gradient(g: Array, x: Array, beta: Array, threshold: Array, *, dtypes: Dtypes) -> Array:
    rounded = dtypes.roundings()[-1]
    power = rounded(np.exp(beta * x))
    return np.where(beta * x > threshold, g, rounded(g * power) / (power + 1))


def _selu_gradient(formula: Formula) -> Formula:
    return lambda g, y: formula(g, np.where(y == 0, -np.finfo(np.float64).tiny, y))


def _factor_vanishes(dtypes: Dtypes, g: Array, *rest: Any) -> Array:
    _, _, input_scale, is_result, x = rest
    small, large = (g * input_scale, x) if is_result else (np.exp(x * input_scale), g)
    return np.asarray((x <= 0) & np.isinf(large) & (dtypes.roundings()[-1](small) == 0))


def _logit_gradient_spoiled(dtypes: Dtypes, x: Array, g: Array, eps: float) -> Array:
    _, _, step, largest = float_limits(dtypes.compute)
    at_the_limit = np.abs(np.abs(g / (x * (1 - x))) / largest - 1) < 2 * step
    return np.asarray(at_the_limit | ((np.isnan(x) | np.isnan(eps)) & (not eps < 0)))


def _gradient_formulas(name: str, page: Formula) -> dict[str, Formula]:
    match name:
        case "SigmoidBackward":
            return {"conjugated": lambda g, y: page(g, np.conj(y))}
        case "GeluBackwardV2":
            overflowing = _except(page, lambda dtypes, g, x, mode: x * x > _largest(dtypes), np.nan)
            return {"squares-spoil": _except(overflowing, lambda dtypes, g, x, mode: (x > -5.5) & (x < -2))}
        case "EluBackward":
            return {"factor-vanishes": _except(page, _factor_vanishes, np.nan)}
        case "MishBackward":
            return {"sigmoid-vanishes": _mish_gradient(page)}
        case "SoftplusBackward":
            return {"product-first": _softplus_gradient}
        case "SeluBackward":
            return {"zero-is-below": _selu_gradient(page)}
        case "HardswishBackward" | "HardswishBackwardV2":
            return {"selected": _hardswish_gradient}
        case "HardtanhBackward":
            return {"selected-strictly-inside": _hardtanh_gradient}
        case "HardshrinkBackward" | "SoftshrinkBackward":
            return {"limit-as-given": _shrink_gradient}
        case "LogitGrad":
            return {"nan-by-loop": _except(page, _logit_gradient_spoiled)}
    return {}


def _formulas(name: str, page: Formula) -> dict[str, Formula]:
    match name:
        case "Threshold":
            return {"nan-kept-in-own-dtype": _threshold}
        case "Clamp" | "Hardtanh":
            return {"upper-bound-last": _clamp}
        case "Hardswish":
            return {"one-product": _hardswish}
        case "GeluV2":
            cancelled = _except(page, lambda dtypes, x, mode: (x > -5.55) & (x < -4.85) & (dtypes.compute == "FLOAT"))
            return {"huge-spoiled": _except(cancelled, lambda dtypes, x, mode: x > _largest(dtypes) / 2)}
        case "Sinh" | "Cosh":
            return {"early-overflow": _except(page, _exp_overflows)}
        case "Lerp" | "Lerps":
            return {"from-nearer-end": _lerp}
        case "FloorDivide" | "DivMod":
            return {"through-remainder": _floor_divide, "through-remainder-to-own-dtype": _floor_divide_narrowed}
        case "Rsqrt":
            return {
                "complex-subnormals-spoiled": _except(page, _subnormal),
                "complex-extremes-spoiled": _except(page, _extreme),
            }
        case "Erf":
            return {"small-spoiled": _except(page, lambda dtypes, x: np.abs(x) < 2**-16)}
        case "Lgamma":
            return {"early-overflow": _except(page, lambda dtypes, x: _just_fits(dtypes, page(x)))}
        case "XLogYTensor":
            return {"logarithm-rounded": _times_rounded(np.log)}
        case "Xlog1py":
            return {"logarithm-rounded": _times_rounded(np.log1p)}
        case "Digamma":
            return {"rounded-reflection": special("psi")}
        case "IsClose":
            return {"integers-as-float": _is_close(page)}
        case "RightShift":
            return {"negative-count-empties": _right_shift(page)}
        case "Gcd":
            return {"lowest-spoiled": _except(page, _lowest)}
        case "Cast":
            return {"nan-left-to-host": _except(page, lambda dtypes, x, dtype: np.isnan(x))}
    return _gradient_formulas(name, page)


def with_torch_formulas(operator: Operator) -> Operator:
    page = operator.reference
    formulas = {"rounded-twice": _rounding_twice(page), **_formulas(operator.names[0], page)}
    return replace(operator, variants={**operator.variants, **formulas})
