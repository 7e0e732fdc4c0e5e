"""The outputs that follow from a deviation: another compute dtype, another formula, a plain cast of the scalars."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from aclnn_cts.cases.model.case import Arg, Case, Scalar, Tensor, leaves, tensors_in, with_leaves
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
    rounds_twice: bool = False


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


def holds_all(source: str, target: str) -> bool:
    """Whether every number of one dtype is a number of the other."""
    if source in INT_RANGE and KIND[target] != "bool":
        largest = 1 << _DIGITS.get(REAL_PART.get(target, target), 0)
        low, high = INT_RANGE.get(target, (-largest, largest))
        return low <= INT_RANGE[source][0] and INT_RANGE[source][1] <= high
    return source == "BOOL" or (promote(source, target) == target and (source, target) != ("BFLOAT16", "COMPLEX32"))


def _scalar_in(scalar: Scalar, dtype: str) -> Number | None:
    value = from_numbers([scalar.value], scalar.dtype)
    if dtype in INT_RANGE and KIND[scalar.dtype] == "float" and has_no_integer(value, dtype).any():
        return None
    return to_numbers(convert(value, dtype))[0]


def converted_scalars(oracle: Oracle, args: dict[str, Arg]) -> dict[str, Scalar]:
    """By leaf. Beside a formula that is not pointwise, a scalar is an axis or an order, and is read as it is."""
    named = (pair for name, arg in args.items() for pair in leaves(name, arg))
    return {name: leaf for name, leaf in named if isinstance(leaf, Scalar) and oracle.rules.family.in_pieces}


def alike(oracle: Oracle, args: dict[str, Arg], one: str, other: str) -> bool:
    """Whether computing in either dtype gives the same outputs, whatever the tensors hold."""
    if one == other:
        return True
    traits, outputs = oracle.operator.traits, tensors_in({"": args.get(oracle.rules.output)}).values()
    narrower, wider = (one, other) if holds_all(one, other) else (other, one)
    if not holds_all(narrower, wider) or not outputs or not (traits.exact or traits.family.in_pieces):
        return False
    # A formula of several steps may round or overflow at each, in the compute dtype.
    one_step = oracle.operator.leeway is None and KIND[one] != "complex"
    rounds_alike = one_step and KIND[one] == KIND[other] and all(output.dtype == narrower for output in outputs)
    if not (traits.exact and traits.result == "bool") and not rounds_alike:
        return False
    for position, param in enumerate(oracle.spec.inputs):
        converted = (
            traits.input(position).part != "mask" if traits.family.in_pieces else param.name in oracle.rules.operands
        )
        for _, leaf in leaves(param.name, args[param.name]):
            if isinstance(leaf, Tensor) and converted and not holds_all(leaf.dtype, narrower):
                return False
    return all(_scalar_in(each, one) == _scalar_in(each, other) for each in converted_scalars(oracle, args).values())


def deviant_outputs(
    oracle: Oracle, case: Case, inputs: dict[str, Array], values: DeviantValues
) -> Iterator[dict[str, Expected]]:
    """By each reading that the deviation leaves open, the plainest first. Raises `LeftOpen`."""
    cast = {
        name: host_cast(scalar, values.compute)
        for name, scalar in converted_scalars(oracle, case.args).items()
        if values.host_cast or KIND[scalar.dtype] == KIND[values.compute] == "int"  # an integer wraps
    }
    scalars = {name: Scalar(values.compute, to_numbers(value)[0]) for name, value in cast.items()}
    case, inputs = replace(case, args=with_leaves(case.args, scalars)), inputs | cast
    readings = oracle.readings(case.resolved(), values.through or values.compute)
    for reading in dict.fromkeys(each._replace(variant=values.variant or each.variant, name="") for each in readings):
        yield oracle.outputs(case, inputs, reading._replace(rounds_twice=values.rounds_twice))
