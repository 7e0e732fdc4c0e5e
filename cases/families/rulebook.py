"""Every check that the documents make of a call on one product, and which of them a call breaks."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

from aclnn_cts.cases.families.traits import Traits
from aclnn_cts.cases.model.case import TRAILING, Arg, Scalar, Tensor
from aclnn_cts.cases.model.dtypes import DTYPES, KIND, REAL_PART
from aclnn_cts.cases.model.parameters import Param
from aclnn_cts.cases.model.products import holds_on
from aclnn_cts.cases.specs.conditions import Expression, expression
from aclnn_cts.cases.specs.promotion import COMPLEX_OF, MERGED_AXES_LIMIT, promote, promote_scalar
from aclnn_cts.cases.specs.spec import INVALID_STATUS, NULL_STATUS, Rule, RuleKind, Spec

USUAL_MAX_RANK = 8
MOST_REMEMBERED = 4096
_DERIVED = {"compute", "result", "result_dtype", "promotable_inputs"}
_T = TypeVar("_T")


class Check(NamedTuple):
    key: str  # names the claim within its entry point, in stored runs too
    rule: Rule
    condition: Expression
    clause: str  # the page, the release, the place and the claim


def _implied(kind: RuleKind, when: str, says: str, source: str, status: int | None = INVALID_STATUS) -> Rule:
    return Rule(kind=kind, when=when, says=says, source=source, status=status, inferred=status is not None)


def _listed(param: Param, product: str) -> tuple[str, ...]:
    """Where the page has no list for this product, whatever it lists for any."""
    anywhere = tuple(dict.fromkeys(" ".join(param.dtypes.values()).split()))
    return param.dtypes_on(product) or anywhere or tuple(DTYPES)


def _param_rules(param: Param, product: str) -> Iterator[Rule]:
    name, source = param.name, f"parameter {param.name}"
    if param.kind == "plain":
        return
    if not param.optional:
        yield _implied("null", f"null({name})", f"{name} is a null pointer", source, NULL_STATUS)
    if param.dtypes and param.is_typed:
        subject, says = (
            ("compute", "the promoted dtype") if param.promoted_list else (f"{name}.dtype", f"the dtype of {name}")
        )
        yield _implied("dtype", f"{subject} not in {name}_dtypes", f"{says} is not listed", source)
        if param.dtypes_on(product) is None:
            # BFLOAT16 is what most often sets one product's list apart from another's.
            lists = [set(names.split()) for names in param.dtypes.values()]
            doubtful = ", ".join(sorted(set.union(*lists) - (set.intersection(*lists) - {"BFLOAT16"})))
            if doubtful:
                says = f"{says} is listed only for other products"
                yield _implied("dtype", f"{subject} in ({doubtful},)", says, source, None)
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


def _shape_of(param: Param) -> str:
    return f"(() if null({param.name}) else {param.name}.shape)" if param.optional else f"{param.name}.shape"


def _general_rules(spec: Spec, traits: Traits) -> Iterator[Rule]:
    """From the general pages, which hold for every elementwise operator."""
    for name in TRAILING:
        yield _implied("null", f"null({name})", f"{name} is a null pointer", "rules on statuses", NULL_STATUS)
    if len(_taking_part(spec, traits, "operand")) > 1:
        yield _implied("promotion", "not promotable_inputs", "the inputs have no common dtype", "rules on promotion")
    shapes = ", ".join(map(_shape_of, spec.input_tensors))
    if len(spec.input_tensors) > 1:
        source = "rules on broadcasting"
        yield _implied("broadcast", f"not broadcastable({shapes})", "the inputs do not broadcast", source)
        narrow = " or ".join(f"{param.name}.dtype in LIMITED_BROADCAST" for param in spec.input_tensors)
        when = f"merged_axes({shapes}) >= {MERGED_AXES_LIMIT} and ({narrow} or compute in LIMITED_BROADCAST)"
        yield _implied("broadcast", when, "this dtype fails, with no stated status, at six merged axes", source, None)
    for name in _first_output(spec):
        if spec.input_tensors:
            says = f"{name} lacks the result's shape"
            yield _implied("shape", f"broadcast({shapes}) != {name}.shape", says, "formula")
        if traits.result != "converted":
            says = f"the result cannot be cast to {name}"
            yield _implied("cast", f"not castable(result_dtype, {name}.dtype)", says, "rules on casting")
    for name in _taking_part(spec, traits, "operand", "coefficient"):
        if spec.by_name[name].kind == "scalar":
            says = f"nothing is stated where the integer compute dtype cannot hold {name}"
            yield _implied("value", f"not fits({name}.value, compute)", says, "rules on promotion", None)


def _first_output(spec: Spec) -> list[str]:
    return [param.name for param in spec.outputs if param.kind == "tensor"][:1]


def _taking_part(spec: Spec, traits: Traits, *parts: str) -> tuple[str, ...]:
    inputs = enumerate(spec.inputs)
    return tuple(param.name for at, param in inputs if param.is_typed and traits.input(at).part in parts)


def _clause(spec: Spec, product: str, rule: Rule) -> str:
    origin = f"{spec.page} ({spec.borrowed.get(product, spec.release)}), {rule.source}"
    notes = [f"taken from the {rule.taken_from}"] * bool(rule.taken_from) + ["status inferred"] * rule.inferred
    return f"{origin}: {rule.says}" + (f" ({'; '.join(notes)})" if notes else "")


class Findings(NamedTuple):
    broken: tuple[Check, ...]  # the page's own rules first
    compute: str | None
    result: str | None
    other_computes: tuple[str, ...] = ()  # where the documents allow a second reading


class _ByDtypes(NamedTuple):
    indices: tuple[int, ...]
    derived: dict[str, Any]  # the names that follow from the dtypes
    findings: Findings  # if nothing else is broken


class Rulebook:
    """The checks of one entry point on one product."""

    def __init__(self, spec: Spec, traits: Traits, product: str) -> None:
        self.spec, self.traits, self.product = spec, traits, product
        stated = [rule for rule in spec.rules if holds_on(rule.products, product)]
        implied = [rule for param in spec.params for rule in _param_rules(param, product)]
        rules: dict[str, Rule] = {}
        for rule in (*stated, *implied, *_general_rules(spec, traits)):
            rules.setdefault(rule.when, rule)
        ordered = sorted(rules.values(), key=lambda rule: (rule not in stated, rule.inferred))
        self.checks = tuple(
            Check(f"{rule.kind}: {rule.says}", rule, expression(rule.when), _clause(spec, product, rule))
            for rule in ordered
        )
        self.output = "".join(_first_output(spec))
        self.operands = _taking_part(spec, traits, "operand")
        self._promotion = next((each for each in spec.promotions if holds_on(each.products, product)), None)
        self._has_modes = any(hint.floating_at for hint in traits.inputs)  # which change the compute dtype
        self.constants: dict[str, Any] = dict.fromkeys(TRAILING, True)
        for param in spec.params:
            self.constants[f"{param.name}_dtypes"] = _listed(param, product)
            self.constants[f"{param.name}_formats"] = tuple((param.formats or "ND").split())
        # Most checks read only dtypes, only geometry or only scalars, and cases repeat each, so each is remembered.
        self._groups: dict[str, list[int]] = {"dtype": [], "geometry": [], "value": [], "mixed": []}
        plain = {param.name for param in spec.params if param.kind in ("plain", "text")}
        for index, check in enumerate(self.checks):
            self._groups[_group(check.condition, plain)].append(index)
        self._by_dtypes: dict[tuple[Any, ...], _ByDtypes] = {}
        self._by_geometry: dict[tuple[Any, ...], tuple[int, ...]] = {}
        self._by_values: dict[tuple[Any, ...], tuple[int, ...]] = {}

    def _promoted(self, args: dict[str, Arg], with_scalar: Callable[[str, str], str | None]) -> str | None:
        operands = [args[name] for name in self.operands]
        tensors = [arg.dtype for arg in operands if isinstance(arg, Tensor)]
        scalars = [arg.dtype for arg in operands if isinstance(arg, Scalar)]
        if not tensors:
            return scalars[0] if scalars else None if self.operands else "BOOL"
        dtype: str | None = tensors[0]
        for table, others in ((promote, tensors[1:]), (with_scalar, scalars)):
            for other in others:
                dtype = table(dtype, other) if dtype else None
        return dtype

    def compute_dtypes(self, args: dict[str, Arg]) -> tuple[str, ...]:
        """Every permitted reading, the plainest first; none where there is no common dtype.

        The table that the page names decides, else the general ones. Where the page's own reference is lost, both do.
        """
        stated = self._promotion
        tables = [promote_scalar]
        if stated and stated.table == "tensor":
            tables = [promote, promote_scalar] if stated.taken_from else [promote]
        promoted = [self._promoted(args, table) for table in tables]
        floating = self.traits.floats(args[param.name] for param in self.spec.inputs)
        readings = []
        for dtype in filter(None, promoted if promoted[0] else ()):
            if floating and KIND[dtype] in ("int", "bool"):
                # No page names the float dtype for integers, so a DOUBLE output may have all its digits.
                output = args.get(self.output)
                readings += ["FLOAT", *["DOUBLE"] * (isinstance(output, Tensor) and output.dtype == "DOUBLE")]
            else:
                readings.append(dtype)
        return tuple(dict.fromkeys(readings))

    def compute_dtype(self, args: dict[str, Arg]) -> str | None:
        return next(iter(self.compute_dtypes(args)), None)

    def _derived(self, args: dict[str, Arg], compute: str | None) -> dict[str, Any]:
        result = result_dtype(self.traits, compute)
        promotable = compute is not None or all(args[name] is None for name in self.operands)
        return {"compute": compute, "result": result, "result_dtype": result, "promotable_inputs": promotable}

    def scope(self, args: dict[str, Arg], compute: str | None) -> dict[str, Any]:
        """The names that conditions may use. A parameter that is called `result` keeps its name."""
        return {**self.constants, **self._derived(args, compute), **args}

    def _holding(self, group: str, args: dict[str, Arg], derived: dict[str, Any]) -> tuple[int, ...]:
        scope = {**self.constants, **derived, **args}
        return tuple([index for index in self._groups[group] if self.checks[index].condition.holds(scope)])

    def _check_dtypes(self, args: dict[str, Arg]) -> _ByDtypes:
        computes = self.compute_dtypes(args)
        derived = self._derived(args, computes[0] if computes else None)
        indices = self._holding("dtype", args, derived)
        broken = tuple([self.checks[index] for index in indices])
        return _ByDtypes(indices, derived, Findings(broken, derived["compute"], derived["result"], computes[1:]))

    def check(self, args: dict[str, Arg]) -> Findings:
        """`args` has its aliases resolved."""
        dtypes: list[Any] = [*args]
        geometry: list[Any] = [*args]
        values: list[Any] = []
        for arg in args.values():
            if type(arg) is Tensor:
                dtypes.append(arg.dtype)
                geometry.append((arg.shape, arg.strides, arg.offset, arg.storage_shape, arg.format, arg.layout))
            else:
                dtypes.append(arg.dtype if type(arg) is Scalar else arg if self._has_modes else arg is None)
                geometry.append(arg is None)
                values.append(arg)
        known = self._by_dtypes.get(by_dtypes := tuple(dtypes))
        if known is None:
            known = _remember(self._by_dtypes, by_dtypes, self._check_dtypes(args))
        more = self._by_geometry.get(key := tuple(geometry))
        if more is None:
            more = _remember(self._by_geometry, key, self._holding("geometry", args, known.derived))
        if self._groups["value"]:
            by_value = self._by_values.get(key := (by_dtypes, *values))
            if by_value is None:
                by_value = _remember(self._by_values, key, self._holding("value", args, known.derived))
            more += by_value
        if self._groups["mixed"]:
            more += self._holding("mixed", args, known.derived)
        if not more:
            return known.findings
        return Findings(tuple([self.checks[index] for index in sorted(known.indices + more)]), *known.findings[1:])


def _remember(memory: dict[tuple[Any, ...], _T], key: tuple[Any, ...], value: _T) -> _T:
    if len(memory) >= MOST_REMEMBERED:
        memory.clear()
    memory[key] = value
    return value


def _group(condition: Expression, plain: set[str]) -> str:
    if condition.facets <= {"dtype", "value", "null"}:
        return "value" if "value" in condition.facets or condition.names & plain else "dtype"
    geometric = condition.facets <= {"shape", "view", "null"} and not condition.names & (plain | _DERIVED)
    return "geometry" if geometric else "mixed"


def result_dtype(traits: Traits, compute: str | None) -> str | None:
    """The dtype of the operator's result before it is cast to the output."""
    if compute is None or traits.result in ("same", "converted"):
        return compute
    if traits.result == "bool":
        return "BOOL"
    return (REAL_PART if traits.result == "real" else COMPLEX_OF).get(compute, compute)


@lru_cache(maxsize=64)
def rulebook(spec: Spec, traits: Traits, product: str) -> Rulebook:
    return Rulebook(spec, traits, product)
