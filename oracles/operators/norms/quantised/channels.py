"""Quantised norms whose weights go by channel."""

from typing import Any

import numpy as np

from aclnn_cts.cases.families.described import need
from aclnn_cts.cases.families.family import Filling
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import INT_RANGE, Array
from aclnn_cts.oracles.operators.answers import Between
from aclnn_cts.oracles.operators.definition import Dtypes, LeftOpen, Operator, coefficient, composed
from aclnn_cts.oracles.operators.norms.batch import IMAGES, channels_of
from aclnn_cts.oracles.operators.norms.groups import (
    GROUPS,
    after_the_batch,
    group_norm,
    group_shapes,
    swished,
    torch_group_norm,
)
from aclnn_cts.oracles.operators.norms.parts import EPSILON, MOSTLY, POSITIVE, Normalising, X, along, floats
from aclnn_cts.oracles.operators.norms.quantised.parts import SCALE, QuantisingNorm
from aclnn_cts.oracles.operators.quantised.parts.family import quantising
from aclnn_cts.oracles.operators.quantised.parts.in_torch import torch_rounded
from aclnn_cts.oracles.operators.quantised.parts.inexact import FLOAT_UNIT, Inexact, exactly, from_sum
from aclnn_cts.oracles.operators.quantised.parts.rounding import rounded

_ZERO_POINT = coefficient(3, 100, -200)


def _group_shapes(x: Tensor, gamma: Any, beta: Any, scale: Tensor, groups: int, *_: Any) -> tuple[Shape, ...]:
    need(scale.shape in ((1,), x.shape[1:2]), "quantScale has neither one element nor one for each channel")
    return group_shapes(x, gamma, beta, groups)


def _group(
    x: Array, gamma: Any, beta: Any, scale: Array, groups: int, epsilon: float, _: bool, *, dtypes: Dtypes
) -> Any:
    if beta is None:
        raise LeftOpen("beta is left out, for which the page repeats the default of gamma")
    y, mean, rstd = group_norm(x, gamma, beta, groups, epsilon)
    activated = from_sum(swished(from_sum(y).perhaps_in(dtypes.compute).answer())).perhaps_in(dtypes.compute)
    return rounded(activated / along(1, x.ndim, scale)[0], "INT8"), mean, rstd


@composed
def _torch_group(t: Any, x: Any, gamma: Any, beta: Any, scale: Any, groups: int, epsilon: float, _: bool) -> Any:
    y, mean, rstd = torch_group_norm(t, x, gamma, beta, groups, epsilon)
    return torch_rounded(t, (t.nn.functional.silu(y).movedim(1, -1) / scale).movedim(-1, 1), "INT8"), mean, rstd


def _batch_shape(x: Tensor, mean: Tensor, variance: Tensor, *rest: Any) -> Shape:
    channels_of(x, mean, variance, *rest[4:6])
    return x.shape


def _batch(x: Array, mean: Array, variance: Array, *rest: Any, dtypes: Dtypes) -> Between:
    """Multiplied out, as a kernel may fold all that does not depend on x."""
    scale, zero, new_scale, new_zero, weight, bias, epsilon = rest
    mean, variance, weight, bias = along(1, x.ndim, mean, variance, weight, bias)
    centred = exactly(x) * scale - exactly(np.asarray(zero)) * scale - mean
    root = np.sqrt(variance + epsilon)
    y = centred / Inexact(root, 4 * FLOAT_UNIT * root) * weight + bias
    return rounded(y / new_scale + new_zero, dtypes.output)


@composed
def _torch_batch(t: Any, x: Any, mean: Any, variance: Any, *rest: Any, dtypes: Any) -> Any:
    scale, zero, new_scale, new_zero, weight, bias, epsilon = rest
    y = t.nn.functional.batch_norm(*floats((x.float() - zero) * scale, mean, variance, weight, bias), eps=epsilon)
    return torch_rounded(t, y / new_scale + new_zero, dtypes[-1])


def _bytes(filling: Filling, x: Tensor, *_: Any) -> Array:
    """All that 8 bits hold, in INT32 too."""
    return np.asarray(np.floor(256 * filling.chance) + max(INT_RANGE.get(x.dtype, (0,))[0], -128))


OPERATORS = (
    Operator(
        ("GroupNormSiluQuant",),
        _group,
        _torch_group,
        quantising(X, X, X, SCALE, X, EPSILON, MOSTLY),
        family=QuantisingNorm(
            "norm",
            _group_shapes,
            GROUPS.each(lambda x, n: (x, None if n == 12 else x[1:2], x[1:2], (1,) if x[-1] % 4 == 3 else x[1:2], n)),
            over=after_the_batch,
        ),
    ),
    Operator(
        ("QuantizedBatchNorm",),
        _batch,
        _torch_batch,
        quantising(
            X, X, POSITIVE, coefficient(0.04, 0.5), _ZERO_POINT, coefficient(0.15, 2), _ZERO_POINT, X, X, EPSILON
        ),
        family=Normalising(
            "norm",
            _batch_shape,
            IMAGES.each(lambda x: (x, x[1:2], x[1:2], *[...] * 4, *[None if x[1] == 1 else x[1:2]] * 2)),
            fills={0: _bytes},
        ),
    ),
)
