"""What the quantised norms share: their family, their scales, and how far the norm may be off before it is rounded."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np

from aclnn_cts.cases.families.described import Calls, need, stated
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.families.traits import Input
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.convert import computable
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.cases.model.parameters import Param
from aclnn_cts.oracles.operators.along_axes.normalise import layer_norm, rms_norm
from aclnn_cts.oracles.operators.answers import Sum
from aclnn_cts.oracles.operators.definition import Dtypes, Formula, Operator, rounding
from aclnn_cts.oracles.operators.norms.parts import Normalising, floats
from aclnn_cts.oracles.operators.quantised.parts.family import Quantising
from aclnn_cts.oracles.operators.quantised.parts.inexact import Inexact, from_sum

# A norm divided by this fills much of INT8, and now and then saturates it.
SCALE = Input(domain=(0.0625, 0.5))
_TO_FACTOR = 32
# Shapes of x. The first suits every packing, and the least row that any product asks for.
ROWS = Calls(
    [((3, 40),), ((2, 3, 64),), ((5, 67),)],
    [*(((3, width),) for width in (1, 17, 128, 258)), ((34,),), ((49, 32),), ((0, 40),), ((2, 1, 2, 1, 1, 3, 34),)],
    [((2, 4104),), ((131, 66),)],
    [((257, 5120),), ((2, 65544),), ((70001, 32),)],
)


@dataclass(frozen=True, eq=False)
class QuantisingNorm(Normalising, Quantising):
    small_dtypes: bool = field(default=True, kw_only=True)

    def output_dtype(self, param: Param, result: str) -> str:
        return "INT8" if "INT8" in " ".join(param.dtypes.values()).split() else super().output_dtype(param, result)


def scale_fill(div_mode: int) -> Callable[..., Array]:
    """For a scale that multiplies unless the input at that position is true."""

    def fill(filling: Filling, *inputs: Any) -> Array:
        return np.asarray(computable(filling.ordinary) * (1 if inputs[div_mode] else _TO_FACTOR))

    return fill


def need_row(x: Tensor, *weights: Tensor | None) -> None:
    fit = all(each is None or each.shape in (x.shape[-1:], (1, *x.shape[-1:])) for each in weights)
    need(x.shape and fit, "a weight is not shaped like a row of x")
    stated(x.shape[-1])


def weighted_axes(x: Any, gamma: Any) -> Shape:
    """A first axis of one element does not count: such a gamma is a row."""
    return tuple(range(x.ndim - max(gamma.ndim - (gamma.shape[0] == 1), 1), x.ndim))


def as_row(*weights: Any) -> list[Any]:
    return [each[0] if each is not None and each.ndim > 1 and len(each) == 1 else each for each in weights]


def stepwise(normal: Sum, gamma: Array | None, beta: Array | None, compute: str) -> Inexact:
    """No page says whether a kernel keeps these steps in FLOAT or in the dtype of x."""
    y = from_sum(normal).perhaps_in(compute)
    y = y if gamma is None else (y * gamma).perhaps_in(compute)
    return y if beta is None else (y + beta).perhaps_in(compute)


def rms_normed(x: Array, gamma: Array, beta: Array | None, epsilon: float, compute: str) -> tuple[Inexact, Sum]:
    normal, rstd = rms_norm(weighted_axes(x, gamma), x, np.ones(()), epsilon)
    gamma, beta = as_row(gamma, beta)
    return stepwise(normal, gamma, beta, compute), rstd


def layer_normed(x: Array, gamma: Array, beta: Array, epsilon: float, compute: str) -> Inexact:
    normal = layer_norm(weighted_axes(x, gamma), x, None, None, epsilon)[0]
    gamma, beta = as_row(gamma, beta)
    return stepwise(normal, gamma, beta, compute)


def scaled(y: Inexact, scale: Array, offset: Array | None, divides: bool) -> Inexact:
    scale, offset = as_row(scale, offset)
    return cast(Inexact, (y / scale if divides else y * scale) + offset)


def seen(x: Array, rounds: bool, dtypes: Dtypes) -> Array:
    return rounding(dtypes.compute)(x) if rounds else x


def of_a_sum(operator: Operator) -> Operator:
    """No formula says whether the norm sees the sum as it is stored. The operator's formulas take `rounds` for that."""

    def rounded(formula: Formula) -> Formula:
        return lambda *inputs, dtypes: formula(*inputs, rounds=True, dtypes=dtypes)

    more = {"sum-rounded": rounded(operator.reference)}
    more |= {f"{name}-sum-rounded": rounded(operator.variants[name]) for name in operator.readings}
    return replace(operator, variants=operator.variants | more, readings=(*operator.readings, *more))


def _torch_rows(gamma: Any, beta: Any) -> list[Any]:
    return [None if each is None else each.squeeze(0) if each.dim() > 1 else each for each in floats(gamma, beta)]


def torch_rms_normed(t: Any, x: Any, gamma: Any, beta: Any, epsilon: float) -> tuple[Any, Any]:
    (gamma, beta), x = _torch_rows(gamma, beta), x.float()
    rstd = t.rsqrt(x.square().mean(tuple(range(-gamma.dim(), 0)), keepdim=True) + epsilon)
    return x * rstd * gamma + (0 if beta is None else beta), rstd


def torch_layer_normed(t: Any, x: Any, gamma: Any, beta: Any, epsilon: float) -> Any:
    gamma, beta = _torch_rows(gamma, beta)
    return t.nn.functional.layer_norm(x.float(), gamma.shape, gamma, beta, epsilon)


def torch_scaled(y: Any, scale: Any, offset: Any, divides: bool) -> Any:
    return y * (scale.float().reciprocal() if divides else scale.float()) + (0 if offset is None else offset.float())
