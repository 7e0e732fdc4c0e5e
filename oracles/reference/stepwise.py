"""Work a formula step by step in a narrow dtype, as a kernel that copies it from the page would."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product
from typing import Any

import numpy as np

from aclnn_cts.cases.model.convert import convert, float_limits
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.definition import Formula, Partial

# No processor promises to round these correctly, so each is also tried a little higher and lower.
_APPROXIMATED = {"exp", "exp2", "log", "log2", "power", "tanh", "sin", "cos", "erf"}
_NUDGES = (0, -0.5, 0.5, -1, 1)


@cache
def _rounding_array(dtype: str, nudge: float) -> type[Array]:
    """An array type that rounds the result of every operation to `dtype`, and so each constant that meets it."""
    step = float_limits(dtype)[2]

    def rounded(values: Any) -> Any:
        if np.iscomplexobj(values):
            pairs = np.empty(np.shape(values), np.complex128)
            pairs.real, pairs.imag = rounded(np.real(values)), rounded(np.imag(values))
            return pairs
        return convert(convert(np.asarray(values), dtype), "DOUBLE")

    def plain(operand: Any) -> Any:
        return (
            np.asarray(operand)
            if isinstance(operand, np.ndarray)
            else rounded(operand)
            if isinstance(operand, float)
            else operand
        )

    def kept(result: Any) -> Any:
        return result.view(Rounding) if isinstance(result, np.ndarray) and result.dtype.kind in "fc" else result

    class Rounding(np.ndarray):
        def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
            options.pop("out", None)
            result = getattr(ufunc, method)(*map(plain, inputs), **{key: plain(each) for key, each in options.items()})
            if not isinstance(result, np.ndarray) or result.dtype.kind not in "fc":
                return result
            if nudge and ufunc.__name__ in _APPROXIMATED:
                result = np.where(np.isfinite(result), result + result * (nudge * step), result)
            return kept(rounded(result))

        def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
            return kept(super().__array_function__(function, types, args, kwargs))

    return Rounding


def in_steps(
    formulas: Sequence[Formula], arguments: Sequence[Any], dtypes: Sequence[str]
) -> Iterator[tuple[Array, Array | None]]:
    """What each formula may give in each of these real dtypes, and where it may give anything.

    The arguments are as a reference gets them.
    """
    for formula, dtype, nudge in product(formulas, dtypes, _NUDGES):
        kind = _rounding_array(dtype, nudge)
        answer = formula(*[arg.view(kind) if isinstance(arg, np.ndarray) else arg for arg in arguments])
        values, unsettled, *_ = answer if isinstance(answer, Partial) else Partial(answer)
        yield np.asarray(values), unsettled
