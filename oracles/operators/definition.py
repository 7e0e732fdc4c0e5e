"""What one operator costs beyond its spec."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial, reduce
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from msgspec.structs import replace as replace_fields

from aclnn_cts.cases.families.family import Family
from aclnn_cts.cases.families.traits import Input, Traits
from aclnn_cts.cases.model.convert import convert, float_limits
from aclnn_cts.cases.model.dtypes import KIND, REAL_PART, Array, Number

Formula: TypeAlias = Callable[..., Any]
# How an entry point is judged, the deepest first: see docs/accuracy.md.
Depth: TypeAlias = Literal["values", "properties", "contract", "symbol"]


class Partial(NamedTuple):
    """A result that the formula settles only in part."""

    values: Array
    open: Array | None = None  # elements that may hold anything
    open_sign: Array | None = None  # zeros that may have either sign
    exact: bool = False  # judge this result of an arithmetic operator bit for bit


class Leeway(NamedTuple):
    """What else the page's formula permits, element by element."""

    also: tuple[Array, ...] = ()  # other results
    steps: tuple[Array, ...] = ()  # from `step`: terms of the final sum, which may be rounded or overflow first
    passing: tuple[Array, ...] = ()  # from `step`: other intermediate values, which may overflow


class Dtypes(NamedTuple):
    """A formula gets this if it has a keyword-only parameter called `dtypes`."""

    compute: str
    inputs: tuple[str | None, ...]  # as passed; None for a plain argument or a null pointer
    output: str
    outputs: tuple[str | None, ...] = ()  # of all, unless the operator is pointwise; None for a null pointer
    formats: tuple[str | None, ...] = ()  # of the inputs, unless the operator is pointwise

    def working(self) -> tuple[str, ...]:
        """What a kernel may round its steps to: the compute dtype, or the FLOAT that it widens 16 bits to."""
        own = self.compute if KIND[self.compute] == "float" else "DOUBLE"
        return (own, "FLOAT") if own.endswith("16") else (own,)

    def roundings(self) -> tuple[Callable[[Any], Array], ...]:
        return tuple(map(rounding, self.working()))


class LeftOpen(Exception):
    """The documents do not say what this call does with these values. The message says why."""


class Hazard(LeftOpen):
    """Moreover, launching it may fault a card, as an index out of range does."""


@dataclass(frozen=True, eq=False)
class Operator:
    """Formulas take the inputs in the prototype's order: arrays, plain Python values, None for a null pointer.

    Arrays hold values of the compute dtype. For arithmetic they are widened to float64 or complex128. A family that is
    not pointwise may hand them over otherwise, and its formulas give a tuple where there are several outputs.
    """

    names: tuple[str, ...]  # without "aclnn"; each name's in-place form is included
    reference: Formula
    # The name of a torch function that takes `out=`, or a function of the torch module and the inputs. That function
    # also gets the output view, or None, if its last parameter is called `out`.
    torch: str | Formula | None = None
    traits: Traits = field(default_factory=Traits)
    variants: dict[str, Formula] = field(default_factory=dict)  # other formulas, named by deviations and below
    leeway: Callable[..., Leeway] | None = None
    readings: tuple[str, ...] = ()  # variants that the page allows as well as `reference`
    # {"910 310p": the variant that the page states for them}. A reading there is "stated+reading", if that exists.
    stated: dict[str, str] = field(default_factory=dict)
    exact_on_complex: bool = True  # False: exact on real numbers, but arithmetic on complex ones
    documents: Path | str | None = None  # for an operator from a plugin: its page or spec file
    family: Family | None = None  # short for giving it to `traits`; without either it is pointwise
    depth: Depth = "values"
    as_written: tuple[Formula, ...] = ()  # the page's own formulas, where `reference` is arranged to lose fewer digits
    exact_where: Formula | None = None  # from the inputs: the elements that no sane kernel rounds, such as x * 1
    # For the recipe `large`, in place of `reference`. Its arrays keep the dtypes of their tensors, so it widens only
    # what it reads. It may answer `InRows`, or `NotImplemented` to leave the call to `reference`.
    large: Formula | None = None

    def __post_init__(self) -> None:
        if self.family is not None and isinstance(self.traits, Traits):
            object.__setattr__(self, "traits", replace_fields(self.traits, family=self.family))
        if self.reference is unsettled:
            object.__setattr__(self, "depth", "contract")


def unsettled(*inputs: object) -> None:
    """The reference of an operator whose page does not settle the outputs, which gives it the depth `contract`."""


def either(a: Array | None, b: Array | None) -> Array | None:
    return b if a is None else a if b is None else a | b


def bound(formula: Formula, dtypes: Dtypes) -> Formula:
    code = getattr(formula, "__code__", None)
    keywords = code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount] if code else ()
    return partial(formula, dtypes=dtypes) if "dtypes" in keywords else formula


def rounding(dtype: str) -> Callable[[Any], Array]:
    """Rounds to a float dtype and widens again."""
    return lambda values: convert(convert(np.asarray(values), dtype), "DOUBLE")


def step(value: Array, *operands: Array) -> Array:
    """The size of an intermediate value: Inf where it overflowed, 0 where an operand was not finite to begin with."""
    size = np.where(np.isnan(value), np.inf, np.abs(value))
    for operand in operands:
        size = np.where(np.isfinite(operand), size, 0)
    return size


def squares_fail(dtypes: Dtypes, *operands: Array) -> Array:
    """Where a complex number's parts cannot be squared in the compute dtype, as its modulus or a quotient needs."""
    _, normal, _, largest = float_limits(REAL_PART[dtypes.compute])
    sizes = (np.abs(operand) for operand in operands)
    failing = ((size > largest**0.5) | ((size > 0) & (size < normal**0.5)) for size in sizes)
    return np.asarray(reduce(np.logical_or, failing))


def coefficient(*values: Number) -> Input:
    return Input("coefficient", values=values)


def arithmetic(*inputs: Input) -> Traits:
    """Judged within a tolerance, unless it is computed in integers."""
    return Traits(inputs, exact=False)


def floating(*inputs: Input) -> Traits:
    """Arithmetic that computes integers and BOOL as FLOAT."""
    return Traits(inputs, floating=True, exact=False)


def composed(formula: Formula) -> Formula:
    """Marks a second opinion that is put together from torch's operators, because torch has none for the whole."""
    vars(formula)["composed"] = True
    return formula


def near(*points: float) -> Input:
    return Input(points=points)


def torch_gradients(t: Any, forward: Callable[..., Any], grad: Any, *inputs: Any) -> Any:
    """By autograd, with 16-bit floats widened."""
    leaves = [each.to(t.promote_types(each.dtype, t.float32)).detach().requires_grad_() for each in inputs]
    result = forward(*leaves)
    return t.autograd.grad(result, leaves, grad.to(result.dtype), allow_unused=True)
