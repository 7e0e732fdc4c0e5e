"""The outputs that follow from a deviation: another compute dtype, another formula, a plain cast of the scalars."""

from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from aclnn_cts.cases.case import Case, Scalar
from aclnn_cts.cases.convert import convert, from_numbers, has_no_integer, to_numbers
from aclnn_cts.cases.dtypes import KIND, Array
from aclnn_cts.oracles.expectation import Oracle
from aclnn_cts.oracles.operators.definition import LeftOpen
from aclnn_cts.oracles.reference import Expected, Reading


class Values(NamedTuple):
    """How a success computes its outputs; see `Deviation`."""

    compute: str
    through: str = ""
    variant: str = ""
    host_cast: bool = False


def host_cast(scalar: Scalar, dtype: str) -> Array:
    """As CANN's host code converts a scalar. Raises `LeftOpen` where C++ leaves that undefined."""
    value = from_numbers([scalar.value], scalar.dtype).reshape(())
    if KIND[scalar.dtype] == "complex" and KIND[dtype] != "complex":
        value = from_numbers([0], "INT8").reshape(())
    elif KIND[scalar.dtype] == "float" and KIND[dtype] == "int" and has_no_integer(value, dtype):
        raise LeftOpen(f"{dtype} cannot hold {scalar.value}")
    elif dtype == "BFLOAT16":
        value = convert(value, "FLOAT")
    return convert(value, dtype)


@lru_cache(maxsize=4096)
def host_cast_matters(scalar: Scalar, dtype: str) -> bool:
    """Whether it gives another number than one correct rounding does, or wraps."""
    try:
        (cast,) = to_numbers(host_cast(scalar, dtype))
    except LeftOpen:
        return False
    if KIND[scalar.dtype] == KIND[dtype] == "int":
        return cast != scalar.value
    (rounded,) = to_numbers(convert(from_numbers([scalar.value], scalar.dtype), dtype))
    return cast != rounded and (cast == cast or rounded == rounded)


def deviant_outputs(oracle: Oracle, case: Case, inputs: dict[str, Array], values: Values) -> dict[str, Expected]:
    """Raises `LeftOpen`."""
    args, inputs = dict(case.args), dict(inputs)
    for name, arg in case.args.items():
        wraps = isinstance(arg, Scalar) and KIND[arg.dtype] == KIND[values.compute] == "int"
        if isinstance(arg, Scalar) and (values.host_cast or (wraps and name in oracle.rules.operands)):
            inputs[name] = host_cast(arg, values.compute)
            args[name] = Scalar(values.compute, to_numbers(inputs[name])[0])
    reading = Reading(values.through or values.compute, values.variant)
    return oracle.outputs(replace(case, args=args), inputs, reading)
