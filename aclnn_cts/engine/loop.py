"""The loop that joins the four layers: case, expectation and observation, result."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeAlias
from zlib import crc32

from aclnn_cts.backends.protocol import Backend
from aclnn_cts.cases.data.inputs import input_values
from aclnn_cts.cases.data.sequences import RESEEDED, steps
from aclnn_cts.cases.model.call import Call, Observation
from aclnn_cts.cases.model.case import Case
from aclnn_cts.cases.model.sampling import SAMPLED
from aclnn_cts.cases.plumbing.errors import EnvironmentProblem
from aclnn_cts.engine.sampled import beyond_the_backend, on_samples, sampled_call
from aclnn_cts.oracles.judging.compare import Policy
from aclnn_cts.oracles.judging.first_values import CASES_PER_ITEM, first_values
from aclnn_cts.oracles.judging.mismatch import digest_for
from aclnn_cts.oracles.judging.result import FAILING, Detail, Result
from aclnn_cts.oracles.judging.verdict import BuiltCase, judge, unjudged
from aclnn_cts.oracles.known.deviations import KnownDeviations
from aclnn_cts.oracles.reference.expectation import Answers, Oracle
from aclnn_cts.oracles.reference.joint import JointOutputs

_GRAVITY = {"not-run": 1, "unsupported": 2, "known": 3, "pass": 4, "observed": 5}  # after every failure
_STRETCH_BYTES = 1 << 20
_LEAST_BYTES = 1 << 13


class Task(NamedTuple):
    oracle: Oracle
    case: Case


Prepare: TypeAlias = Callable[[Oracle, Case, int], BuiltCase]


def shuffled(cases: Iterable[Case], seed: int) -> list[Case]:
    """An order that the seed alone fixes, so that state leaks between unlike calls show, and show again."""
    return sorted(cases, key=lambda case: crc32(case.id.encode(), seed) * 0x9E3779B1 % (1 << 32))


def prepare(oracle: Oracle, case: Case, seed: int, answers: Answers | None = None) -> BuiltCase:
    inputs = input_values(oracle.spec, oracle.operator.traits, case, seed)
    return BuiltCase(oracle, case, inputs, oracle.expect(case, inputs, answers))


def prepare_steps(oracle: Oracle, case: Case, seed: int, build: Prepare = prepare) -> list[BuiltCase]:
    first = build(oracle, case, seed)
    return [first if step is case else prepare(oracle, step, seed) for step in steps(case)]


def reference_result(oracle: Oracle, case: Case, seed: int, build: Prepare = prepare) -> Result:
    expectation = build(oracle, case, seed).expectation
    result = unjudged(case, expectation, "reference")
    if expectation.outputs and not any(output.part for output in expectation.outputs.values()):
        result.digest = digest_for(case, {name: output.values for name, output in expectation.outputs.items()})
    return on_samples(result, case, seed) if case.recipe == SAMPLED else result


class Loop:
    """One backend, posing as or being one product."""

    def __init__(
        self,
        backend: Backend,
        policy: Policy,
        known: KnownDeviations,
        seed: int,
        spare_the_card: bool,
        huge: bool = False,
        build: Prepare = prepare,
    ) -> None:
        """Without `huge`, sampled cases over 1 GiB are left out even where there is no card to spare."""
        self.backend, self.policy, self.known, self.seed = backend, policy, known, seed
        self.spare_the_card, self.huge = spare_the_card, huge
        self.library, self._build = "", build

    def results(self, tasks: Iterable[Task], with_values: int = CASES_PER_ITEM) -> Iterator[Result]:
        """One for each task, in order. The first `with_values` that pass or are observed keep some values."""
        # What was sent and awaits its observations, and between them what needed no call.
        waiting: deque[list[BuiltCase] | Result] = deque()
        judged: list[Result] = []
        for observation in _in_stretches(self.backend.run(self._calls(tasks, waiting))):
            while waiting and isinstance(waiting[0], Result):
                yield waiting[0]
                waiting.popleft()
            if not waiting:
                raise EnvironmentProblem("the backend gave more observations than it was given calls")
            calls = waiting[0]
            assert isinstance(calls, list)
            self.library = observation.library or self.library
            judged.append(judge(calls[len(judged)], observation, self.policy, self.known))
            judged[-1].origin = observation.origin
            if calls[0].case.recipe == SAMPLED:
                on_samples(judged[-1], calls[0].case, self.seed)
            elif with_values:
                _keep_values(judged[-1], calls[len(judged) - 1], observation)
            if len(judged) == len(calls):
                waiting.popleft()
                result = of_sequence(calls, judged)
                with_values -= result.values is not None
                yield result
                judged = []
            del calls, observation  # large operands go before the next case is built
        for rest in waiting:
            if not isinstance(rest, Result):
                raise EnvironmentProblem("the backend gave fewer observations than it was given calls")
            yield rest

    def _built(self, oracle: Oracle, case: Case) -> list[BuiltCase] | Result:
        """The case's calls, or its result where none is to be made."""
        sampled = case.recipe == SAMPLED
        if sampled and not getattr(self.backend, "takes_samples", False):
            return beyond_the_backend(unjudged(case, oracle.expect(case), "unsupported"))
        # Asked without data first, so that nothing is allocated for a case that will not run.
        if (self.spare_the_card or (sampled and not self.huge)) and (unbuilt := oracle.expect(case)).hazardous:
            return _spared(unjudged(case, unbuilt, "unsupported"))
        if self.spare_the_card and self.known.hangs(oracle, case):
            return _spared(unjudged(case, oracle.expect(case), "unsupported"))
        calls = prepare_steps(oracle, case, self.seed, self._build)
        if calls[0].expectation.unmodelled:
            why = calls[0].expectation.why
            return Result(case.id, "unsupported", why=why, kind="unmodelled", detail=Detail(why.partition(": ")[2]))
        if self.spare_the_card and any(built.expectation.hazardous for built in calls):
            return _spared(unjudged(case, calls[0].expectation, "unsupported"))
        return calls

    def _calls(self, tasks: Iterable[Task], waiting: deque[list[BuiltCase] | Result]) -> Iterator[Call]:
        for stretch in _stretches(tasks):
            prepared = [self._built(*task) for task in stretch]
            waiting.extend(prepared)
            calls = [
                call_of(built, each[0].case, self.seed) for each in prepared if isinstance(each, list) for built in each
            ]
            del prepared
            yield from calls
            del calls


def _keep_values(result: Result, built: BuiltCase, seen: Observation) -> None:
    if result.outcome in ("pass", "observed") and seen.outputs:
        readings = built.expectation.readings
        as_expected = result.outcome == "pass" and bool(readings) and result.reading == readings[0].name
        result.values = first_values(built.inputs, seen.outputs, (as_expected and built.expectation.outputs) or {})


def _stretches(tasks: Iterable[Task]) -> Iterator[list[Task]]:
    """Building many small cases in a row is markedly faster than taking turns with the backend."""
    stretch, size = [], 0
    for task in tasks:
        stretch.append(task)
        size += _LEAST_BYTES + task.case.storage_bytes
        if size >= _STRETCH_BYTES:
            yield stretch
            stretch, size = [], 0
    yield stretch


def _in_stretches(observations: Iterable[Observation]) -> Iterator[Observation]:
    """Likewise for judging."""
    stretch: deque[Observation] = deque()
    size = 0
    for observation in observations:
        stretch.append(observation)
        size += _LEAST_BYTES + sum([array.nbytes for array in (observation.outputs or {}).values()])
        del observation
        while size >= _STRETCH_BYTES and stretch:
            yield stretch.popleft()
        size *= bool(stretch)
    yield from stretch


def call_of(built: BuiltCase, whole: Case, seed: int) -> Call:
    oracle, group = built.oracle, whole.id if whole.sequence else ""
    family = oracle.rules.family
    call = Call(
        built.case,
        oracle.product,
        oracle.spec.params,
        built.inputs,
        built.expectation.launch,
        group,
        family.resized(oracle.spec),
        preparer=family.preparer,
        needs_executor=family.needs_executor,
        maker=built.maker,
    )
    return sampled_call(call, oracle, seed) if whole.recipe == SAMPLED else call


def _spared(result: Result) -> Result:
    result.kind, result.detail = "hazardous", Detail("may hang or fault the card, or needs over 1 GiB: see --hazardous")
    return result


def _between_calls(calls: list[BuiltCase], results: list[Result]) -> tuple[str, str] | None:
    """The kind and the words of a fault that only the calls together show."""
    first, promised = calls[0], calls[0].oracle.spec.deterministic
    own = {result.digest for built, result in zip(calls, results, strict=True) if built is first}
    word = RESEEDED.get(first.case.sequence)
    if promised and len(own) > 1:
        return "nondeterministic", "the page promises determinism, but the same call gave different outputs"
    others = {result.digest for built, result in zip(calls, results, strict=True) if built is not first}
    if word and promised and len(others) > 1:
        return "wrong-values", f"calls whose parts of the {word} have the same sum gave different outputs"
    outputs = first.expectation.outputs
    if word and own & others and isinstance(outputs, JointOutputs) and outputs.varies:
        return "wrong-values", f"another {word} gave the same outputs"
    return None


def of_sequence(calls: list[BuiltCase], results: list[Result]) -> Result:
    """The first call with the gravest outcome speaks for the case."""
    if len(calls) == 1:
        return results[0]
    number, result = min(enumerate(results, 1), key=lambda pair: _GRAVITY.get(pair[1].outcome, 0))
    result.id = calls[0].case.id
    if result.outcome in FAILING and result.detail:
        result.detail.message = f"call {number} of {len(results)}: {result.detail.message}"
        failed = (each.detail for each in results if each.outcome in FAILING and each.detail)
        result.detail.seen = tuple(dict.fromkeys(seen for detail in failed for seen in detail.seen))
    elif (
        result.outcome in ("pass", "known") and result.expect == "success" and (fault := _between_calls(calls, results))
    ):
        result.outcome, result.kind, result.known, result.detail = "fail", fault[0], (), Detail(fault[1])
    return result
