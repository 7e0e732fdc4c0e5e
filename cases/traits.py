"""What enumeration and input data need to know about an operator beyond its spec."""

from math import inf
from typing import Literal

from msgspec import Struct

from aclnn_cts.cases.dtypes import Number


class Input(Struct, frozen=True, cache_hash=True):
    """One input parameter."""

    # An operand takes part in promotion. A coefficient, such as alpha, is only converted to the compute dtype.
    # A mask is read as true or false.
    part: Literal["operand", "coefficient", "mask"] = "operand"
    domain: tuple[float, float] = (-inf, inf)  # where the function is defined
    points: tuple[float, ...] = ()  # branch points and poles, tried with one step either side
    values: tuple[Number, ...] = ()  # for a scalar or a plain argument: what to try, the usual value first


ANY_INPUT = Input()


class Traits(Struct, frozen=True, cache_hash=True):
    inputs: tuple[Input, ...] = ()  # in the prototype's order; the rest are `ANY_INPUT`
    # The result's dtype from the compute dtype. A "converted" result may go to an output of any dtype.
    result: Literal["same", "bool", "real", "complex", "converted"] = "same"
    floating: bool = False  # integers and BOOL are computed as FLOAT
    exact: bool = True  # selects, compares, rounds to an integer or moves bits

    def input(self, position: int) -> Input:
        return self.inputs[position] if position < len(self.inputs) else ANY_INPUT
