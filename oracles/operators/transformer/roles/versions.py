"""One reference and one second opinion for all versions of an operator."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from types import ModuleType
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

from aclnn_cts.cases.families.traits import Input, Traits
from aclnn_cts.cases.model.case import Tensor
from aclnn_cts.cases.model.convert import convert
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.operators.answers import InRows, Together
from aclnn_cts.oracles.operators.definition import Depth, Formula, Hazard, Operator, composed, unsettled
from aclnn_cts.oracles.operators.large import widened
from aclnn_cts.oracles.operators.quantised_products.parts.forms import Call
from aclnn_cts.oracles.operators.transformer.roles.family import ByRole

Answers: TypeAlias = Mapping[str, Any]  # by role
_ROWS_AT_ONCE = 128


class Chosen(NamedTuple):
    """Outputs that follow from a choice, such as the order of ties, which the page leaves to the kernel."""

    usual: Any
    answers: Callable[[Any], Answers]
    read: Callable[[Call], Any]  # from a backend's outputs. Raises `Refuted` if they show no permitted choice


Reference: TypeAlias = Callable[[Call, Call], Answers | Chosen]
Opinion: TypeAlias = Callable[[Any, Call, Call], Answers]


def within(indices: Array, count: int, what: str, least: int = 0, distinct: bool = False) -> Array:
    if indices.size and (indices.min() < least or indices.max() >= count):
        raise Hazard(f"{what} is out of range")
    if distinct and np.unique(indices).size < indices.size:
        raise Hazard(f"{what} repeats")
    return indices.astype(np.int64)


def _shown(answer: Any, output: Tensor) -> Any:
    if not isinstance(answer, InRows):
        return getattr(answer, "values", answer)
    pieces = np.split(np.arange(answer.height), range(_ROWS_AT_ONCE, answer.height, _ROWS_AT_ONCE))
    own = (convert(_shown(answer.answer(rows), output), output.dtype) for rows in pieces)
    return np.concatenate([*own]).reshape(output.shape)


def in_rows(reference: Reference, c: Call, role: str, count: int, cut: Callable[[Array], Call]) -> InRows:
    """For a large call. `cut` gives the inputs from which some rows of the output `role` follow."""

    def answer(rows: Array) -> Any:
        own = {name: widened(arg) if isinstance(arg, np.ndarray) else arg for name, arg in vars(cut(rows)).items()}
        return cast("Answers", reference(Call(**own), c))[role]

    return InRows(count, answer)


def changed(call: Call, **roles: Any) -> Call:
    return Call(**vars(call) | roles)


def _in_order(reference: Reference) -> Formula:
    def formula(v: Call, c: Call) -> Any:
        found = reference(v, c)
        if found is NotImplemented:
            return found
        if not isinstance(found, Chosen):
            return tuple(map(found.get, c.outputs))

        def given(*seen: Array | None) -> tuple[Any, ...]:
            return tuple(map(found.answers(found.read(Call(**dict(zip(c.outputs, seen, strict=True))))).get, c.outputs))

        usual = found.answers(found.usual)
        return Together(tuple(_shown(usual.get(role), getattr(c, role)) for role in c.outputs), given)

    return formula


def _in_torch(family: ByRole, opinion: Opinion) -> Formula:
    @composed
    def formula(t: Any, *inputs: Any, call: Any) -> Any:
        params, args = dict(zip(family.roles, call.params, strict=True)), call.case.resolved()
        read = [role for role, param in params.items() if param.role != "out"]
        values = Call(**{**family.implied, **dict(zip(read, inputs, strict=True))})
        tensors = Call(**{**family.implied, **{role: args[param.name] for role, param in params.items()}})
        tensors.product = call.product
        try:
            found = opinion(t, values, tensors)
        except (AttributeError, KeyError) as error:
            if isinstance(getattr(error, "obj", None), ModuleType):
                raise
            raise TypeError(f"an argument is missing, or names no mode: {error}") from None
        answers = [found.get(role) for role, param in params.items() if param.role != "in"]
        return answers if len(answers) > 1 else answers[0]

    return formula


def _traits(family: ByRole, exact: bool = False) -> Traits:
    return Traits((Input("index"),) * family.roles.index(family.lead), "converted", exact=exact)


def contracts(family: ByRole, prototypes: Mapping[str, str]) -> list[Operator]:
    """Like `versions`, where the page does not settle the outputs."""
    families = {name: replace(family, roles=tuple(roles.split())) for name, roles in prototypes.items()}
    return [Operator((name,), unsettled, None, _traits(own), family=own) for name, own in families.items()]


def versions(
    family: ByRole,
    reference: Reference,
    opinion: Opinion,
    prototypes: Mapping[str, str],
    exact: bool = False,
    readings: Mapping[str, Reference] | None = None,
    large: Reference | None = None,
    depth: Depth = "values",
) -> list[Operator]:
    """`prototypes` gives each entry point's roles in order. `readings` are other formulas that the page allows."""
    variants = {name: _in_order(other) for name, other in (readings or {}).items()}
    operators = []
    for name, roles in prototypes.items():
        own = replace(family, roles=tuple(roles.split()))
        traits = _traits(own, exact)
        formulas = _in_order(reference), _in_torch(own, opinion)
        operators.append(
            Operator(
                (name,),
                *formulas,
                traits,
                variants,
                readings=tuple(variants),
                family=own,
                depth=depth,
                large=large and _in_order(large),
            )
        )
    return operators
