"""Every check that the documents make of a call on one product, and which of them a call breaks."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

from aclnn_cts.cases.families.family import Misfit, Shapes, Unmodelled
from aclnn_cts.cases.families.pointwise import Pointwise
from aclnn_cts.cases.families.traits import Traits
from aclnn_cts.cases.model.case import TRAILING, Arg, Scalar, Tensor, leaves
from aclnn_cts.cases.model.dtypes import KIND, REAL_PART
from aclnn_cts.cases.model.products import holds_on
from aclnn_cts.cases.specs.conditions import NO_VALUE, Expression, expression
from aclnn_cts.cases.specs.promotion import COMPLEX_OF, promote, promote_scalar
from aclnn_cts.cases.specs.rules import Check, clause, implied, listed_on, param_rules
from aclnn_cts.cases.specs.spec import NULL_STATUS, Rule, Spec

MOST_REMEMBERED = 4096
_DERIVED = {"compute", "result", "result_dtype", "promotable_inputs"}
_T = TypeVar("_T")


def _general_rules(spec: Spec, operands: tuple[str, ...]) -> Iterator[Rule]:
    """From the general pages, which hold for every operator."""
    for name in TRAILING:
        yield implied("null", f"null({name})", f"{name} is a null pointer", "rules on statuses", NULL_STATUS)
    if len(operands) > 1 or any(spec.by_name[name].is_list for name in operands):
        yield implied("promotion", "not promotable_inputs", "the inputs have no common dtype", "rules on promotion")


def rules_on(spec: Spec, traits: Traits, product: str) -> list[Rule]:
    """Each condition once, the page's own first."""
    family = traits.family.on(product)
    stated = [rule for rule in spec.rules if holds_on(rule.products, product)]
    tabled = [rule for param in spec.params for rule in param_rules(spec, param, product)]
    rules: dict[str, Rule] = {}
    for rule in (*stated, *tabled, *_general_rules(spec, family.operands(spec, traits)), *family.rules(spec, traits)):
        rules.setdefault(rule.when, rule)
    conditions = {rule.when for rule in stated}
    return sorted(rules.values(), key=lambda rule: (rule.when not in conditions, rule.inferred))


def key_of(rule: Rule) -> str:
    return f"{rule.kind}: {rule.says}"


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
        self.family = family = traits.family.on(product)
        self.operands = family.operands(spec, traits)
        self.checks = tuple(
            Check(key_of(rule), rule, expression(rule.when), clause(spec, product, rule))
            for rule in rules_on(spec, traits, product)
        )
        self.output = next((param.name for param in spec.outputs if param.holds_tensors), "")
        self._pointwise = isinstance(family, Pointwise)
        self._promotion = next((each for each in spec.promotions if holds_on(each.products, product)), None)
        self._has_modes = any(hint.floating_at for hint in traits.inputs)  # which change the compute dtype
        self.constants: dict[str, Any] = dict.fromkeys(TRAILING, True)
        for param in spec.params:
            self.constants[f"{param.name}_dtypes"] = listed_on(param, product)
            self.constants[f"{param.name}_formats"] = tuple((param.formats or "ND").split())
        # Most pointwise checks read only dtypes, only geometry or only scalars, so each is remembered.
        self._groups: dict[str, list[int]] = {"dtype": [], "geometry": [], "value": [], "mixed": []}
        plain = {param.name for param in spec.params if param.kind in ("plain", "text")}
        for index, check in enumerate(self.checks):
            self._groups[_group(check.condition, plain)].append(index)
        self._by_dtypes: dict[tuple[Any, ...], _ByDtypes] = {}
        self._geometric = {self.checks[index].rule.when: index for index in self._groups["geometry"]}
        read = {name for index in self._groups["geometry"] for name in self.checks[index].condition.names}
        constants = [pair for pair in self.constants.items() if pair[0] in read]
        self._by_geometry = _shared_memory(frozenset(self._geometric), *constants)
        self._by_values: dict[tuple[Any, ...], tuple[int, ...]] = {}

    def _promoted(self, args: dict[str, Arg], with_scalar: Callable[[str, str], str | None]) -> str | None:
        operands = [leaf for name in self.operands for _, leaf in leaves(name, args[name])]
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
                readings += self.family.compute_dtypes(self.spec, args, dtype, self.product)
        return tuple(dict.fromkeys(readings))

    def compute_dtype(self, args: dict[str, Arg]) -> str | None:
        return next(iter(self.compute_dtypes(args)), None)

    def _derived(self, args: dict[str, Arg], compute: str | None) -> dict[str, Any]:
        result = result_dtype(self.traits, compute)
        promotable = compute is not None or not any(leaves(name, args[name]) for name in self.operands)
        derived = {"compute": compute, "result": result, "result_dtype": result, "promotable_inputs": promotable}
        if self._pointwise:
            return derived
        shapes, misfit = self._shapes_or_misfit(args)
        due = {f"{name}_shape": tuple(shape) for name, shape in (shapes or {}).items() if shape is not None}
        return derived | due | {"inputs_fit": shapes is not None, "misfit": misfit}

    def _shapes_or_misfit(self, args: dict[str, Arg]) -> tuple[dict[str, Shapes] | None, str]:
        try:
            shapes = self.family.output_shapes(self.spec, args)
        except NO_VALUE as error:
            return None, str(error) if isinstance(error, Misfit) else ""
        named = zip((param.name for param in self.spec.outputs), shapes or (), strict=False)
        return None if shapes is None else dict(named), ""

    def output_shapes(self, args: dict[str, Arg]) -> dict[str, Shapes] | None:
        """None where the inputs do not fit together."""
        return self._shapes_or_misfit(args)[0]

    def unmodelled(self, args: dict[str, Arg]) -> str:
        """The mode, if this call has one that the page settles and the family does not."""
        try:
            self.family.output_shapes(self.spec, args)
        except NO_VALUE as error:
            return str(error) if isinstance(error, Unmodelled) else ""
        return ""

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
        if not self._pointwise:
            computes = self.compute_dtypes(args)
            derived = self._derived(args, computes[0] if computes else None)
            scope = {**self.constants, **derived, **args}
            broken = tuple([check for check in self.checks if check.condition.holds(scope)])
            if misfit := derived["misfit"]:
                broken = tuple(_naming(misfit, each) if "misfit" in each.condition.names else each for each in broken)
            return Findings(broken, derived["compute"], derived["result"], computes[1:])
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
        if (met := self._by_geometry.get(key := tuple(geometry))) is None:
            holding = self._holding("geometry", args, known.derived)
            met = _remember(self._by_geometry, key, tuple([self.checks[index].rule.when for index in holding]))
        more = tuple(map(self._geometric.__getitem__, met)) if met else ()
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


@lru_cache(maxsize=64)
def _shared_memory(conditions: frozenset[str], *constants: object) -> dict[tuple[Any, ...], tuple[str, ...]]:
    """Which of these conditions hold, by a call's geometry. Many entry points and products have the very same."""
    return {}


def _naming(misfit: str, check: Check) -> Check:
    return check._replace(clause=check.clause.replace(check.rule.says, misfit))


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
    if traits.result in ("bool", "index"):
        return "BOOL" if traits.result == "bool" else "INT64"
    return (REAL_PART if traits.result == "real" else COMPLEX_OF).get(compute, compute)


@lru_cache(maxsize=64)
def rulebook(spec: Spec, traits: Traits, product: str) -> Rulebook:
    return Rulebook(spec, traits, product)
