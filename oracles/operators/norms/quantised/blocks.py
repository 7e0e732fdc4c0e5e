"""RMS norms that are quantised in MX blocks."""

from typing import Any

from aclnn_cts.cases.families.traits import Input
from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.definition import Dtypes, Operator, coefficient, composed
from aclnn_cts.oracles.operators.norms.parts import EPSILON, MOSTLY, X, last_axis
from aclnn_cts.oracles.operators.norms.quantised.parts import (
    ROWS,
    QuantisingNorm,
    need_row,
    of_a_sum,
    rms_normed,
    seen,
    torch_rms_normed,
)
from aclnn_cts.oracles.operators.quantised.parts.family import CODES, quantising
from aclnn_cts.oracles.operators.quantised.parts.in_torch import torch_limits, torch_mx
from aclnn_cts.oracles.operators.quantised.parts.rounding import MODES
from aclnn_cts.oracles.operators.quantised.parts.scales import mx, mx_scale_shape, range_of

_ATTRIBUTES = EPSILON, coefficient(0, 1), Input(texts=("rint", "round", "floor")), coefficient(36, 35, 40, 41), MOSTLY
_CALLS = ROWS.each(lambda x: (x, x[-1:], None if x[-1] % 3 == 2 else x[-1:]))
_WRITTEN_IF = {"rstdOut": "outputRstd"}


def _shapes(x: Tensor, gamma: Tensor, beta: Tensor | None, *_: Any) -> tuple[Shape, ...]:
    need_row(x, gamma, beta)
    return x.shape, mx_scale_shape(x.shape), (*x.shape[:-1], 1)


def _quantised(x: Array, gamma: Array, beta: Array | None, *rest: Any, dtypes: Dtypes) -> tuple[Any, ...]:
    epsilon, algorithm, mode, _, wants_rstd = rest
    y, rstd = rms_normed(x, gamma, beta, epsilon, dtypes.compute)
    return *mx(y, dtypes.output, -1, MODES[mode], range_of(algorithm, dtypes.output)), rstd if wants_rstd else None


@composed
def _torch_quantised(t: Any, x: Any, gamma: Any, beta: Any, *rest: Any) -> Any:
    epsilon, algorithm, mode, code, _ = rest
    y, rstd = torch_rms_normed(t, x, gamma, beta, epsilon)
    return *torch_mx(t, y, CODES[code], -1, mode or "rint", torch_limits(CODES[code])[1] if algorithm else 0), rstd


def _with_sum(outputs: tuple[Any, ...], total: Any) -> tuple[Any, ...]:
    return outputs[0], total, *outputs[1:]


def _added(a: Array, b: Array, *rest: Any, rounds: bool = False, dtypes: Dtypes) -> tuple[Any, ...]:
    return _with_sum(_quantised(seen(a + b, rounds, dtypes), *rest, dtypes=dtypes), a + b)


OPERATORS = (
    Operator(
        ("RmsNormDynamicMxQuant",),
        _quantised,
        _torch_quantised,
        quantising(X, X, X, *_ATTRIBUTES),
        family=QuantisingNorm("norm", _shapes, _CALLS, code=6, over=last_axis, written_if=_WRITTEN_IF),
    ),
    of_a_sum(
        Operator(
            ("AddRmsNormDynamicMxQuant",),
            _added,
            composed(lambda t, a, b, *rest: _with_sum(_torch_quantised(t, a.float() + b, *rest), a + b)),
            quantising(X, X, X, X, *_ATTRIBUTES),
            family=QuantisingNorm(
                "norm",
                lambda a, b, *rest: _with_sum(_shapes(a, *rest), a.shape),
                _CALLS.each(lambda x, *rest: (x, x, *rest)),
                (0, 1),
                code=7,
                over=last_axis,
                written_if=_WRITTEN_IF,
            ),
        )
    ),
)
