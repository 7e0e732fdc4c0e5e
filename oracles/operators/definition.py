"""What one operator family costs beyond its spec."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from aclnn_cts.cases.dtypes import Array
from aclnn_cts.cases.traits import Traits


class Partial(NamedTuple):
    """A result that the formula settles only in part."""

    values: Array
    open: Array | None = None  # elements that may hold anything
    open_sign: Array | None = None  # zeros that may have either sign


class LeftOpen(Exception):
    """The documents do not say what this call does with these values. The message says why."""


@dataclass(frozen=True, eq=False)
class Operator:
    """`reference` and `torch` take the inputs in the prototype's order; `torch` gets the torch module first."""

    names: tuple[str, ...]  # without "aclnn"; each name's in-place form is included
    reference: Callable[..., Any]
    torch: Callable[..., Any] | None = None
    traits: Traits = field(default_factory=Traits)
    variants: dict[str, Callable[..., Any]] = field(default_factory=dict)  # other formulas, named by deviations
