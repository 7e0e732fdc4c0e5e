"""What enumeration and input data need to know about an operator beyond its spec."""

from collections.abc import Callable, Iterable
from math import inf
from typing import Literal

from msgspec import Struct

from aclnn_cts.cases.families.family import Family
from aclnn_cts.cases.families.pointwise import Pointwise
from aclnn_cts.cases.model.dtypes import Number


class Input(Struct, frozen=True, cache_hash=True):
    """One input parameter."""

    # An operand takes part in promotion. A coefficient, such as alpha, is only converted to the compute dtype.
    # A mask is read as true or false; where all inputs are masks, the compute dtype is BOOL. An index is a position.
    part: Literal["operand", "coefficient", "mask", "index"] = "operand"
    domain: tuple[float, float] = (-inf, inf)  # where the function is defined
    points: tuple[float, ...] = ()  # branch points and poles, tried with one step either side
    values: tuple[Number, ...] = ()  # for a scalar or a plain argument: what to try, the usual value first
    # What generated integer data avoids. A divisor is never 0; a modulus is 0 only among the edge values; a shift
    # count is ordinarily below 8 bits; an exponent is ordinarily from 0 to 7 and never large enough to time out.
    integers: Literal["any", "divisor", "modulus", "shift", "exponent"] = "any"
    floating_at: tuple[Number, ...] = ()  # for a plain argument: the values that make the operator `floating`
    single: bool = False  # a tensor that holds one value, so that its usual shape has rank 0
    texts: tuple[str, ...] = ("",)  # for a `char*`: what to try, the usual text first
    arrays: tuple[tuple[bool | int | float, ...], ...] = ((),)  # likewise for an array that no sample fixes


ANY_INPUT = Input()


class Traits(Struct, frozen=True, cache_hash=True):
    inputs: tuple[Input, ...] = ()  # in the prototype's order; the rest are `ANY_INPUT`
    # The result's dtype from the compute dtype. A "converted" result may go to an output of any dtype.
    result: Literal["same", "bool", "real", "complex", "converted", "index"] = "same"
    floating: bool = False  # integers and BOOL are computed as FLOAT
    exact: bool = True  # selects, compares, rounds to an integer or moves bits
    family: Family = Pointwise()

    def input(self, position: int) -> Input:
        return self.inputs[position] if position < len(self.inputs) else ANY_INPUT

    def floats(self, arguments: Iterable[object]) -> bool:
        """Whether a call with these inputs, in the prototype's order, computes integers and BOOL as FLOAT."""
        return self.floating or any(arg in hint.floating_at for hint, arg in zip(self.inputs, arguments, strict=False))


# None for an entry point that the suite cannot run.
TraitsOf = Callable[[str], Traits | None]
