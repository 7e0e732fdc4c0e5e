"""Reference values: convert the inputs to the compute dtype, apply the formula, round once, cast to the output."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from aclnn_cts.cases.case import Arg, Scalar, Tensor
from aclnn_cts.cases.convert import computable, convert
from aclnn_cts.cases.dtypes import INT_RANGE, Array
from aclnn_cts.cases.rules import result_dtype
from aclnn_cts.cases.spec import Param
from aclnn_cts.oracles.operators.definition import LeftOpen, Operator, Partial


class Reading(NamedTuple):
    """One way to compute a call: the documents' own, a second that they allow, or a known deviation's."""

    compute: str
    variant: str = ""  # a key of `Operator.variants`
    name: str = ""  # shown where the documents allow several
    wraps_scalars: bool = False  # a scalar that the compute dtype cannot hold wraps, where the documents are silent


class Expected(NamedTuple):
    """One output."""

    values: Array  # in the output's dtype and shape
    dtype: str
    open: Array | None = None
    open_sign: Array | None = None


def reference_outputs(
    operator: Operator, params: Sequence[Param], args: dict[str, Arg], inputs: dict[str, Array], reading: Reading
) -> dict[str, Expected]:
    """For a call whose dtypes and shapes are sound, with aliases resolved. Raises `LeftOpen`."""
    arguments: list[object] = []
    for param in params:
        arg = args[param.name]
        if param.role == "out":
            continue
        if isinstance(arg, Scalar) and reading.compute in INT_RANGE and not reading.wraps_scalars:
            low, high = INT_RANGE[reading.compute]
            if not low - 1 < arg.value.real < high + 1:
                raise LeftOpen(f"{reading.compute} cannot hold {param.name}")
        is_array = isinstance(arg, Tensor | Scalar)
        arguments.append(computable(convert(inputs[param.name], reading.compute)) if is_array else arg)
    with np.errstate(all="ignore"):
        answer = operator.variants.get(reading.variant, operator.reference)(*arguments)
    partial = answer if isinstance(answer, Partial) else Partial(answer)
    name = next(param.name for param in params if param.role != "in")
    output = args[name]
    assert isinstance(output, Tensor)
    rounded = convert(np.asarray(partial.values), result_dtype(operator.traits, reading.compute) or output.dtype)
    values = convert(rounded, output.dtype)
    if values.shape != output.shape:
        values = np.broadcast_to(values, output.shape)
    return {name: Expected(values, output.dtype, partial.open, partial.open_sign)}
