"""Names by which one deviation can speak of many operators, beside each call's own parameter names."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from aclnn_cts.cases.families.pointwise import Pointwise
from aclnn_cts.cases.families.rulebook import result_dtype
from aclnn_cts.cases.model.case import Arg, Case, Scalar, Tensor, leaves, member_name, tensors_in
from aclnn_cts.cases.model.convert import computable, to_numbers
from aclnn_cts.cases.model.dtypes import Array, Number
from aclnn_cts.cases.model.parameters import Param
from aclnn_cts.cases.specs.promotion import broadcast, promote
from aclnn_cts.cases.specs.rules import USUAL_MAX_RANK
from aclnn_cts.oracles.reference.expectation import Expectation, Oracle


class CallScope(dict[str, Any]):
    """Works a name out when a condition first asks for it."""

    __slots__ = ("args", "case", "data", "expectation", "oracle")

    def __init__(
        self, oracle: Oracle, case: Case, expectation: Expectation, data: dict[str, Array] | None = None
    ) -> None:
        self.oracle, self.case, self.expectation, self.data = oracle, case, expectation, data or {}
        self.args = case.resolved()
        super().__init__(self.args)

    def __missing__(self, name: str) -> Any:
        rules = self.oracle.rules
        if name in GENERIC:
            self[name] = GENERIC[name](self)
        else:
            self[name] = (rules.constants if name in rules.constants else rules.scope(self.args, self["compute"]))[name]
        return self[name]

    def inputs(self) -> list[Tensor | Scalar]:
        return [leaf for param in self.oracle.spec.inputs for _, leaf in leaves("", self.args[param.name])]

    def tensors(self) -> list[Tensor]:
        return list(tensors_in(self.args).values())


def _input(position: int) -> Callable[[CallScope], Arg]:
    return lambda call: call.args[call.oracle.spec.inputs[position].name]


def _elements(position: int) -> Callable[[CallScope], tuple[Number, ...]]:
    """Each number once. Undecided for a call that was given no values."""

    def elements(call: CallScope) -> tuple[Number, ...]:
        name = call.oracle.spec.inputs[position].name
        arrays = (np.unique(computable(call.data[leaf])) for leaf, _ in leaves(name, call.args[name]))
        return tuple(dict.fromkeys(number for array in arrays for number in to_numbers(array)))

    return elements


def _operands(call: CallScope) -> tuple[str, ...]:
    return tuple(leaf.dtype for name in call.oracle.rules.operands for _, leaf in leaves(name, call.args[name]))


def _shapes_fit(call: CallScope) -> bool:
    rules = call.oracle.rules
    if not isinstance(rules.family, Pointwise):
        geometric = ("null", "rank", "shape", "broadcast", "empty", "value")
        return not any(check.rule.kind in geometric for check in call.expectation.broken)
    shape = broadcast(tuple(arg.shape for arg in call.inputs() if isinstance(arg, Tensor)))
    return isinstance(call["out"], Tensor) and call["out"].shape == shape


def _well_formed(call: CallScope) -> bool:
    plain = all(t.format == "ND" and len(t.shape) <= USUAL_MAX_RANK and not t.beyond_storage for t in call.tensors())
    return plain and not call["nulls"] and _shapes_fit(call)


def _nulls(call: CallScope) -> tuple[str, ...]:
    params = call.oracle.spec.by_name
    whole = [name for name, arg in call.args.items() if arg is None and not (name in params and params[name].optional)]
    lists = {name: arg for name, arg in call.args.items() if isinstance(arg, tuple)}
    return (
        *whole,
        *(member_name(name, at) for name, arg in lists.items() for at, each in enumerate(arg) if each is None),
    )


def _written(call: CallScope) -> tuple[Tensor, ...]:
    return tuple(tensors_in({param.name: call.args[param.name] for param in call.oracle.spec.outputs}).values())


def _unlisted(call: CallScope, chosen: Callable[[Param], bool]) -> tuple[str, ...]:
    params = (param for param in call.oracle.spec.params if param.is_typed and chosen(param))
    found = ((param, leaf.dtype) for param in params for _, leaf in leaves("", call.args[param.name]))
    return tuple(dtype for param, dtype in found if dtype not in call[f"{param.name}_dtypes"])


GENERIC: dict[str, Callable[[CallScope], Any]] = {
    **{f"in{position}": _input(position) for position in range(6)},
    **{f"elements{position}": _elements(position) for position in range(6)},
    "out": lambda call: call.args[call.oracle.rules.output],
    "written": _written,
    "due": lambda call: tuple((call.oracle.rules.output_shapes(call.args) or {})[call.oracle.rules.output]),
    "api": lambda call: call.case.api,
    "recipe": lambda call: call.case.recipe,
    "inplace": lambda call: call.oracle.spec.by_name[call.oracle.rules.output].role == "inout",
    # Dtypes, in the prototype's order; null pointers are left out.
    "operands": _operands,
    "tensors": lambda call: tuple(arg.dtype for arg in call.inputs() if isinstance(arg, Tensor)),
    "scalars": lambda call: tuple(arg.dtype for arg in call.inputs() if isinstance(arg, Scalar)),
    "dtypes": lambda call: tuple(leaf.dtype for arg in call.args.values() for _, leaf in leaves("", arg)),
    "unlisted": lambda call: _unlisted(call, lambda param: True),
    "unlisted_inputs": lambda call: _unlisted(call, lambda param: param.holds_tensors and param.role != "out"),
    "unlisted_scalars": lambda call: _unlisted(call, lambda param: not param.holds_tensors),
    "promoted": lambda call: reduce(lambda a, b: a and promote(a, b), call["operands"]),
    # Of every tensor, outputs included.
    "ranks": lambda call: tuple(len(tensor.shape) for tensor in call.tensors()),
    "formats": lambda call: tuple(tensor.format for tensor in call.tensors()),
    "empty": lambda call: any(isinstance(arg, Tensor) and 0 in arg.shape for arg in call.inputs()),
    "nulls": _nulls,
    "inputs_fit": lambda call: call.oracle.rules.output_shapes(call.args) is not None,
    "shapes_fit": _shapes_fit,
    "well_formed": _well_formed,
    # What the selected documents make of the call.
    "expect": lambda call: call.expectation.form,
    "broken": lambda call: tuple(check.rule.kind for check in call.expectation.broken),
    "compute": lambda call: call.expectation.compute,
    "result": lambda call: result_dtype(call.oracle.operator.traits, call.expectation.compute),
}
