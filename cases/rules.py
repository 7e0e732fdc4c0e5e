"""Every check that the documents make of a call on one product, and which of them a call breaks."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from aclnn_cts.cases.case import TRAILING, Arg, Scalar, Tensor
from aclnn_cts.cases.conditions import Expression, expression
from aclnn_cts.cases.dtypes import DTYPES, KIND, REAL_PART
from aclnn_cts.cases.promotion import COMPLEX_OF, MERGED_AXES_LIMIT, promote, promote_scalar
from aclnn_cts.cases.spec import INVALID_STATUS, NULL_STATUS, Param, Rule, RuleKind, Spec, holds_on
from aclnn_cts.cases.traits import Traits

USUAL_MAX_RANK = 8


class Check(NamedTuple):
    key: str  # names the claim within its entry point, in stored runs too
    rule: Rule
    condition: Expression
    clause: str  # the page, the release, the place and the claim


def _implied(kind: RuleKind, when: str, says: str, source: str, status: int | None = INVALID_STATUS) -> Rule:
    return Rule(kind=kind, when=when, says=says, source=source, status=status, inferred=status is not None)


def _param_rules(param: Param, product: str) -> Iterator[Rule]:
    name, source = param.name, f"parameter {param.name}"
    if param.kind == "plain":
        return
    if not param.optional:
        yield _implied("null", f"null({name})", f"{name} is a null pointer", source, NULL_STATUS)
    if param.dtypes_on(product) is not None:
        subject, says = (
            ("compute", "the promoted dtype") if param.promoted_list else (f"{name}.dtype", f"the dtype of {name}")
        )
        yield _implied("dtype", f"{subject} not in {name}_dtypes", f"{says} is not listed", source)
    if param.kind != "tensor":
        return
    if param.rank is None:
        yield _implied("rank", f"{name}.rank > {USUAL_MAX_RANK}", f"no rank limit is stated for {name}", source, None)
    else:
        low, high = param.rank
        yield _implied("rank", f"not {low} <= {name}.rank <= {high}", f"{name} lacks a rank of {low} to {high}", source)
    if param.formats is None:
        yield _implied("format", f"{name}.format != ND", f"no format is stated for {name}", source, None)
    else:
        yield _implied("format", f"{name}.format not in {name}_formats", f"the format of {name} is not listed", source)
    if not param.strided:
        yield _implied("view", f"{name}.strided", f"{name} is not said to take a non-contiguous view", source, None)
    if param.empty is False:
        yield _implied("empty", f"{name}.size == 0", f"{name} may not be empty", source)
    yield _implied("view", f"{name}.beyond_storage", f"{name} reaches beyond its storage", "rules on views", None)
    if param.role != "in":
        yield _implied("view", f"{name}.overlaps", f"elements of the output {name} overlap", "rules on views", None)


def _general_rules(spec: Spec, traits: Traits) -> Iterator[Rule]:
    """From the general pages, which hold for every elementwise operator."""
    for name in TRAILING:
        yield _implied("null", f"null({name})", f"{name} is a null pointer", "rules on statuses", NULL_STATUS)
    yield _implied("promotion", "null(compute)", "the inputs have no common dtype", "rules on promotion")
    shapes = ", ".join(f"{param.name}.shape" for param in spec.input_tensors)
    if len(spec.input_tensors) > 1:
        source = "rules on broadcasting"
        yield _implied("broadcast", f"not broadcastable({shapes})", "the inputs do not broadcast", source)
        narrow = " or ".join(f"{param.name}.dtype in LIMITED_BROADCAST" for param in spec.input_tensors)
        when = f"merged_axes({shapes}) >= {MERGED_AXES_LIMIT} and ({narrow} or compute in LIMITED_BROADCAST)"
        yield _implied("broadcast", when, "this dtype fails, with no stated status, at six merged axes", source, None)
    for param in spec.outputs[:1]:
        name = param.name
        yield _implied("shape", f"broadcast({shapes}) != {name}.shape", f"{name} lacks the result's shape", "formula")
        if traits.result != "converted":
            says = f"the result cannot be cast to {name}"
            yield _implied("cast", f"not castable(result, {name}.dtype)", says, "rules on casting")


def _clause(spec: Spec, product: str, rule: Rule) -> str:
    origin = f"{spec.page} ({spec.borrowed.get(product, spec.release)}), {rule.source}"
    notes = [f"taken from the {rule.taken_from}"] * bool(rule.taken_from) + ["status inferred"] * rule.inferred
    return f"{origin}: {rule.says}" + (f" ({'; '.join(notes)})" if notes else "")


class Findings(NamedTuple):
    broken: tuple[Check, ...]  # the page's own rules first
    compute: str | None
    result: str | None


class Rulebook:
    """The checks of one entry point on one product."""

    def __init__(self, spec: Spec, traits: Traits, product: str) -> None:
        self.spec, self.traits, self.product = spec, traits, product
        stated = [rule for rule in spec.rules if holds_on(rule.products, product)]
        implied = [rule for param in spec.params for rule in _param_rules(param, product)]
        rules = {rule.when: rule for rule in reversed([*stated, *implied, *_general_rules(spec, traits)])}
        ordered = sorted(reversed(rules.values()), key=lambda rule: (rule not in stated, rule.inferred))
        self.checks = tuple(
            Check(f"{rule.kind}: {rule.says}", rule, expression(rule.when), _clause(spec, product, rule))
            for rule in ordered
        )
        self.constants: dict[str, Any] = dict.fromkeys(TRAILING, True)
        for param in spec.params:
            self.constants[f"{param.name}_dtypes"] = param.dtypes_on(product) or tuple(DTYPES)
            self.constants[f"{param.name}_formats"] = tuple((param.formats or "ND").split())
        # Most checks read only dtypes or only geometry, and cases repeat both, so each half is remembered.
        self._groups: dict[str, list[int]] = {"dtype": [], "geometry": [], "mixed": []}
        plain = {param.name for param in spec.params if param.kind == "plain"}
        for index, check in enumerate(self.checks):
            self._groups[_group(check.condition, plain)].append(index)
        self._by_dtypes: dict[tuple[Any, ...], tuple[tuple[int, ...], str | None, str | None]] = {}
        self._by_geometry: dict[tuple[Any, ...], tuple[int, ...]] = {}

    def compute_dtype(self, args: dict[str, Arg]) -> str | None:
        """By the table that the page names, else by the general ones. None where there is no common dtype."""
        stated = next((p for p in self.spec.promotions if holds_on(p.products, self.product)), None)
        operands = [
            args[param.name]
            for position, param in enumerate(self.spec.inputs)
            if self.traits.input(position).part == "operand"
        ]
        tensors = [arg.dtype for arg in operands if isinstance(arg, Tensor)]
        scalars = [arg.dtype for arg in operands if isinstance(arg, Scalar)]
        if not tensors:
            return scalars[0] if scalars else None
        with_scalar = promote if stated and stated.table == "tensor" else promote_scalar
        dtype: str | None = tensors[0]
        for table, others in ((promote, tensors[1:]), (with_scalar, scalars)):
            for other in others:
                dtype = table(dtype, other) if dtype else None
        return "FLOAT" if dtype and self.traits.floating and KIND[dtype] in ("int", "bool") else dtype

    def scope(self, args: dict[str, Arg], compute: str | None) -> dict[str, Any]:
        """The names that conditions may use."""
        return {**self.constants, **args, "compute": compute, "result": result_dtype(self.traits, compute)}

    def _holding(self, group: str, scope: dict[str, Any]) -> tuple[int, ...]:
        return tuple(index for index in self._groups[group] if self.checks[index].condition.holds(scope))

    def check(self, args: dict[str, Arg]) -> Findings:
        """`args` has its aliases resolved."""
        dtypes = (*args, *[arg.dtype if isinstance(arg, Tensor | Scalar) else arg is None for arg in args.values()])
        geometry = tuple([_geometry(arg) for arg in args.values() if isinstance(arg, Tensor) or arg is None])
        if dtypes not in self._by_dtypes:
            compute = self.compute_dtype(args)
            holding = self._holding("dtype", self.scope(args, compute))
            self._by_dtypes[dtypes] = holding, compute, result_dtype(self.traits, compute)
        indices, compute, result = self._by_dtypes[dtypes]
        scope = {**self.constants, **args, "compute": compute, "result": result}
        if geometry not in self._by_geometry:
            self._by_geometry[geometry] = self._holding("geometry", scope)
        indices += self._by_geometry[geometry] + self._holding("mixed", scope)
        return Findings(tuple([self.checks[index] for index in sorted(indices)]), compute, result)


def _geometry(tensor: Any) -> Any:
    return tensor and (tensor.shape, tensor.strides, tensor.offset, tensor.storage_shape, tensor.format)


def _group(condition: Expression, plain: set[str]) -> str:
    if condition.names & plain:
        return "mixed"
    if condition.facets <= {"dtype"}:
        return "dtype"
    return (
        "geometry" if condition.facets <= {"shape", "view"} and not condition.names & {"compute", "result"} else "mixed"
    )


def result_dtype(traits: Traits, compute: str | None) -> str | None:
    """The dtype of the operator's result before it is cast to the output."""
    if compute is None or traits.result in ("same", "converted"):
        return compute
    if traits.result == "bool":
        return "BOOL"
    return (REAL_PART if traits.result == "real" else COMPLEX_OF).get(compute, compute)


@lru_cache(maxsize=16)
def rulebook(spec: Spec, traits: Traits, product: str) -> Rulebook:
    return Rulebook(spec, traits, product)
