"""The outputs that follow from a deviation: another compute dtype, another formula, a plain cast of the scalars."""

from collections.abc import Iterator
from functools import cache, lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from aclnn_cts.cases.model.case import Arg, Case, Scalar, Tensor
from aclnn_cts.cases.model.convert import convert, from_numbers, has_no_integer, to_numbers
from aclnn_cts.cases.model.dtypes import INT_RANGE, KIND, REAL_PART, Array, Number
from aclnn_cts.cases.specs.promotion import promote
from aclnn_cts.oracles.operators.definition import LeftOpen
from aclnn_cts.oracles.reference.expectation import Oracle
from aclnn_cts.oracles.reference.expected import Expected


class DeviantValues(NamedTuple):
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


_DIGITS = {"BFLOAT16": 8, "FLOAT16": 11, "FLOAT": 24, "DOUBLE": 53}


@cache
def holds_all(source: str, target: str) -> bool:
    """Whether every number of one dtype is a number of the other."""
    if source in INT_RANGE and KIND[target] != "bool":
        largest = 1 << _DIGITS.get(REAL_PART.get(target, target), 0)
        low, high = INT_RANGE.get(target, (-largest, largest))
        return low <= INT_RANGE[source][0] and INT_RANGE[source][1] <= high
    return source == "BOOL" or (promote(source, target) == target and (source, target) != ("BFLOAT16", "COMPLEX32"))


@lru_cache(maxsize=4096)
def _scalar_in(scalar: Scalar, dtype: str) -> Number | None:
    value = from_numbers([scalar.value], scalar.dtype)
    if dtype in INT_RANGE and KIND[scalar.dtype] == "float" and has_no_integer(value, dtype).any():
        return None
    return to_numbers(convert(value, dtype))[0]


def alike(oracle: Oracle, args: dict[str, Arg], one: str, other: str) -> bool:
    """Whether computing in either dtype gives the same outputs, whatever the tensors hold."""
    if one == other:
        return True
    traits, output = oracle.operator.traits, args.get(oracle.rules.output)
    narrower, wider = (one, other) if holds_all(one, other) else (other, one)
    if not holds_all(narrower, wider) or not isinstance(output, Tensor):
        return False
    # A formula of several steps may round or overflow at each, in the compute dtype.
    one_step = oracle.operator.leeway is None and KIND[one] != "complex"
    rounds_alike = one_step and KIND[one] == KIND[other] and output.dtype == narrower
    if not (traits.exact and traits.result == "bool") and not rounds_alike:
        return False
    for position, param in enumerate(oracle.spec.inputs):
        arg = args[param.name]
        if isinstance(arg, Scalar) and _scalar_in(arg, one) != _scalar_in(arg, other):
            return False
        if isinstance(arg, Tensor) and traits.input(position).part != "mask" and not holds_all(arg.dtype, narrower):
            return False
    return True


def deviant_outputs(
    oracle: Oracle, case: Case, inputs: dict[str, Array], values: DeviantValues
) -> Iterator[dict[str, Expected]]:
    """By each reading that the deviation leaves open, the plainest first. Raises `LeftOpen`."""
    args, inputs = dict(case.args), dict(inputs)
    for name, arg in case.args.items():
        wraps = isinstance(arg, Scalar) and KIND[arg.dtype] == KIND[values.compute] == "int"
        if isinstance(arg, Scalar) and (values.host_cast or wraps):
            inputs[name] = host_cast(arg, values.compute)
            args[name] = Scalar(values.compute, to_numbers(inputs[name])[0])
    case = replace(case, args=args)
    readings = oracle.readings(case.resolved(), values.through or values.compute)
    for reading in dict.fromkeys(each._replace(variant=values.variant or each.variant, name="") for each in readings):
        yield oracle.outputs(case, inputs, reading)
