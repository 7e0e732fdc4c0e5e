"""What the documents say must happen to a call, and why."""

from functools import lru_cache
from typing import TypeAlias

from msgspec import Struct

from aclnn_cts.cases.families.family import Family, Unmodelled
from aclnn_cts.cases.families.rulebook import rulebook
from aclnn_cts.cases.model.case import Arg, Case, Scalar, tensors_in
from aclnn_cts.cases.model.dtypes import FORMAT_RANKS, Array
from aclnn_cts.cases.model.ids import LARGE
from aclnn_cts.cases.model.products import holds_on
from aclnn_cts.cases.model.sampling import SAMPLED, tall_tensors, with_rows
from aclnn_cts.cases.plumbing.errors import EnvironmentProblem
from aclnn_cts.cases.specs.conditions import expression, fits
from aclnn_cts.cases.specs.rules import Check
from aclnn_cts.cases.specs.spec import NULL_STATUS, Limit, Spec
from aclnn_cts.oracles.operators.definition import Hazard, LeftOpen, Operator
from aclnn_cts.oracles.reference.expected import Expected
from aclnn_cts.oracles.reference.form import Form
from aclnn_cts.oracles.reference.outputs import Reading, member_outputs, permitted_readings, reference_outputs
from aclnn_cts.oracles.reference.whole import UnfitAnswer, contract_outputs, whole_outputs

HAZARDOUS_BYTES = 1 << 30
# The outputs of one case, by all that they take from a product.
Answers: TypeAlias = dict[tuple[Family, Reading, tuple[Limit, ...]], dict[str, Expected]]


class Expectation(Struct):
    form: Form
    status: int | None  # None when unspecified
    why: str
    broken: tuple[Check, ...] = ()
    compute: str | None = None
    also_allowed: tuple[int, ...] = ()  # other statuses that the documents permit
    readings: tuple[Reading, ...] = ()  # the permitted ways to compute a success, the plainest first
    outputs: dict[str, Expected] | None = None  # by the first reading, when the inputs were given
    launch: bool = False
    limits: tuple[Limit, ...] = ()  # the page's caveats that apply
    hazardous: bool = False  # launching it may hang or fault a shared card, or needs over 1 GiB
    unmodelled: bool = False  # the page is not silent, but the suite cannot tell what it says


@lru_cache(maxsize=1024)
def _valid_call(page: str, readings: tuple[Reading, ...]) -> tuple[str, tuple[Reading, ...]]:
    """The clause, and the readings, named after their dtypes where there are several."""
    computes = dict.fromkeys(reading.compute for reading in readings)
    if len(computes) > 1:
        names = (", ".join(filter(None, (f"computed in {each.compute}", each.name))) for each in readings)
        readings = tuple(each._replace(name=name) for each, name in zip(readings, names, strict=True))
    return f"{page}, formula: a valid call, computed in {' or '.join(computes)}", readings


def _names_axes_only(args: dict[str, Arg]) -> bool:
    """Such formats move no element, and torch_npu gives them to most tensors. Where one is accepted, values are due."""
    formats = {(tensor.format, len(tensor.shape)) for tensor in tensors_in(args).values() if tensor.format != "ND"}
    return len(formats) == 1 and formats <= FORMAT_RANKS.items()


class Oracle:
    """One entry point on one product."""

    def __init__(self, spec: Spec, operator: Operator, product: str) -> None:
        self.spec, self.operator, self.product = spec, operator, product
        self.rules = rulebook(spec, operator.traits, product)
        self._limits = [(limit, expression(limit.when)) for limit in spec.limits if holds_on(limit.products, product)]
        self._page = f"{spec.page} ({spec.borrowed.get(product, spec.release)})"

    def expect(self, case: Case, inputs: dict[str, Array] | None = None, answers: Answers | None = None) -> Expectation:
        """Without `inputs`, values are not computed. `answers` keeps them for the oracles of other products."""
        args = case.resolved()
        broken, compute, _, other_computes = self.rules.check(args)
        errors = [check for check in broken if check.rule.status is not None]
        supported = self.spec.products.get(self.product)
        if errors and supported:
            # The pages give no order to their checks, so a call with two faults may get either status.
            first = next((check for check in errors if check.rule.status == NULL_STATUS), errors[0])
            others = {check.rule.status or 0 for check in errors if check.rule.status != first.rule.status}
            expectation = Expectation("error", first.rule.status, first.clause, broken, compute, tuple(sorted(others)))
            if all(check.rule.kind == "format" for check in broken) and _names_axes_only(args):
                self._plan_launch(expectation, case, args)
            return expectation
        if not supported:
            why = f"{self._page}: {self.product} is {'not stated' if supported is None else 'marked as not supported'}"
            expectation = Expectation("unspecified", None, why, broken, compute)
        elif broken and not self.rules.family.in_pieces and (unmodelled := self.rules.unmodelled(args)):
            expectation = Expectation(
                "unspecified", None, self._not_judged(unmodelled), broken, compute, unmodelled=True
            )
        elif broken:
            expectation = Expectation("unspecified", None, broken[0].clause, broken, compute)
        else:
            assert compute is not None
            readings = self.readings(args, compute)
            for other in other_computes:
                # A reading that cannot hold a scalar gives no values, and so permits none.
                if all(fits(arg.value, other) for arg in args.values() if isinstance(arg, Scalar)):
                    readings += self.readings(args, other)
            why, readings = _valid_call(self._page, readings)
            expectation = Expectation("success", 0, why, (), compute, readings=readings)
        if not errors:
            self._plan_launch(expectation, case, args)
        if inputs is not None and expectation.form == "success":
            try:
                answers = {} if answers is None else answers
                if (key := (self.rules.family, expectation.readings[0], expectation.limits)) not in answers:
                    answers[key] = self.outputs(case, inputs, expectation.readings[0])
                expectation.outputs = answers[key]
                if case.recipe == LARGE:
                    parts = {name: each.part for name, each in expectation.outputs.items() if each.part}
                    expectation.why += "".join(f"; {name} is judged {part.method}" for name, part in parts.items())
            except LeftOpen as silence:
                expectation.form, expectation.status, expectation.readings = "unspecified", None, ()
                expectation.why = f"{self._page}, formula: nothing is stated where {silence}"
                expectation.hazardous |= isinstance(silence, Hazard)
            except Unmodelled as mode:
                expectation.form, expectation.status, expectation.readings = "unspecified", None, ()
                expectation.why, expectation.unmodelled = self._not_judged(str(mode)), True
        return expectation

    def _not_judged(self, mode: str) -> str:
        return f"{self._page}: not judged, as the suite does not model {mode}"

    def readings(self, args: dict[str, Arg], compute: str) -> tuple[Reading, ...]:
        return permitted_readings(self.operator, self.spec.params, args, self.product, compute)

    def outputs(self, case: Case, inputs: dict[str, Array], reading: Reading) -> dict[str, Expected]:
        """For a sampled case, the rows that `inputs` hold. Raises `LeftOpen`."""
        args = whole = case.resolved()
        if case.recipe == SAMPLED:
            args = with_rows(whole, next(len(inputs[leaf]) for leaf in tall_tensors(whole) if leaf in inputs))
        if self.operator.depth == "contract":
            return contract_outputs(self.rules, args)
        if not self.rules.family.in_pieces:
            try:
                return whole_outputs(self.operator, self.rules, args, inputs, reading, case.recipe == LARGE)
            except UnfitAnswer as flaw:
                raise EnvironmentProblem(f"the reference is unfit for {case.id}: {flaw}") from None
        limits = self._limits_on(whole, self.rules.check(whole).compute) if self._limits else ()
        compute = member_outputs if self.spec.by_name[self.rules.output].is_list else reference_outputs
        return compute(self.operator, self.spec.params, args, inputs, reading, limits)

    def _limits_on(self, args: dict[str, Arg], compute: str | None) -> tuple[Limit, ...]:
        scope = self.rules.scope(args, compute)
        return tuple([limit for limit, condition in self._limits if condition.holds(scope)])

    def _plan_launch(self, expectation: Expectation, case: Case, args: dict[str, Arg]) -> None:
        expectation.launch = True
        # A call of a real model's size is one that the card is there to run.
        heavy = case.recipe != LARGE and case.storage_bytes > HAZARDOUS_BYTES
        expectation.hazardous = heavy or self.rules.family.may_fault(self.spec, args)
        if self._limits:
            expectation.limits = self._limits_on(args, expectation.compute)
            expectation.hazardous |= any(limit.kind == "timeout" for limit in expectation.limits)
        if expectation.broken:
            holders = self.spec.tensor_holders
            tensors = [(param, each) for param in holders for each in tensors_in({"": args[param.name]}).values()]
            expectation.hazardous |= any(param.role != "in" and tensor.overlaps for param, tensor in tensors)
            # These would read or write foreign memory, or are documented to fail on the device.
            expectation.launch = not any(tensor.beyond_storage for _, tensor in tensors) and not any(
                check.rule.kind in ("broadcast", "shape", "null") for check in expectation.broken
            )


@lru_cache(maxsize=64)
def oracle_for(spec: Spec, operator: Operator, product: str) -> Oracle:
    return Oracle(spec, operator, product)
