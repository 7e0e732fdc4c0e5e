"""The loop that joins the four layers: case, expectation and observation, result."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from zlib import crc32

from aclnn_cts.backends.protocol import Backend
from aclnn_cts.cases.call import Call, Observation
from aclnn_cts.cases.case import Case
from aclnn_cts.cases.errors import EnvironmentProblem
from aclnn_cts.cases.sequences import steps
from aclnn_cts.cases.values import input_values
from aclnn_cts.oracles.compare import Policy
from aclnn_cts.oracles.expectation import Oracle
from aclnn_cts.oracles.known.book import Book
from aclnn_cts.oracles.mismatch import digest
from aclnn_cts.oracles.result import FAILING, Detail, Result
from aclnn_cts.oracles.verdict import Trial, judge, unjudged

_GRAVITY = {"not-run": 1, "unsupported": 2, "known": 3, "pass": 4, "observed": 5}  # after every failure
_STRETCH_BYTES = 1 << 20
_LEAST_BYTES = 1 << 13


class Task(NamedTuple):
    oracle: Oracle
    case: Case


def shuffled(cases: Iterable[Case], seed: int) -> list[Case]:
    """An order that the seed alone fixes, so that state leaks between unlike calls show, and show again."""
    return sorted(cases, key=lambda case: crc32(case.id.encode(), seed) * 0x9E3779B1 % (1 << 32))


def prepare(oracle: Oracle, case: Case, seed: int) -> Trial:
    inputs = input_values(oracle.spec, oracle.operator.traits, case, seed)
    return Trial(oracle, case, inputs, oracle.expect(case, inputs))


def reference_result(oracle: Oracle, case: Case, seed: int) -> Result:
    expectation = prepare(oracle, case, seed).expectation
    result = unjudged(case, expectation, "reference")
    if expectation.outputs:
        result.digest = digest({name: output.values for name, output in expectation.outputs.items()})
    return result


class Loop:
    """One backend, posing as or being one product."""

    def __init__(self, backend: Backend, policy: Policy, book: Book, seed: int, spare_the_card: bool) -> None:
        self.backend, self.policy, self.book, self.seed = backend, policy, book, seed
        self.spare_the_card = spare_the_card
        self.library = ""

    def results(self, tasks: Iterable[Task]) -> Iterator[Result]:
        """One for each task, in order."""
        # What was sent and awaits its observations, and between them what needed no call.
        waiting: deque[list[Trial] | Result] = deque()
        judged: list[Result] = []
        for observation in _in_stretches(self.backend.run(self._calls(tasks, waiting))):
            while waiting and isinstance(waiting[0], Result):
                yield waiting[0]
                waiting.popleft()
            if not waiting:
                raise EnvironmentProblem("the backend gave more observations than it was given calls")
            trials = waiting[0]
            assert isinstance(trials, list)
            self.library = observation.library or self.library
            judged.append(judge(trials[len(judged)], observation, self.policy, self.book))
            if len(judged) == len(trials):
                waiting.popleft()
                yield _of_sequence(trials, judged) if len(trials) > 1 else judged[0]
                judged = []
            del trials, observation  # large operands go before the next case is built
        for rest in waiting:
            if not isinstance(rest, Result):
                raise EnvironmentProblem("the backend gave fewer observations than it was given calls")
            yield rest

    def _built(self, oracle: Oracle, case: Case) -> list[Trial] | Result:
        """The case's calls, or its result where none is to be made."""
        # Asked without data first, so that nothing is allocated for a case that will not run.
        if self.spare_the_card and (unbuilt := oracle.expect(case)).hazardous:
            return _spared(unjudged(case, unbuilt, "unsupported"))
        trials = [prepare(oracle, case, self.seed)]
        for step in steps(case)[1:]:
            trials.append(trials[0] if step is case else prepare(oracle, step, self.seed))
        if self.spare_the_card and any(trial.expectation.hazardous for trial in trials):
            return _spared(unjudged(case, trials[0].expectation, "unsupported"))
        return trials

    def _calls(self, tasks: Iterable[Task], waiting: deque[list[Trial] | Result]) -> Iterator[Call]:
        for stretch in _stretches(tasks):
            built = [self._built(*task) for task in stretch]
            waiting.extend(built)
            calls = [_call(trial, each[0].case) for each in built if isinstance(each, list) for trial in each]
            del built
            yield from calls
            del calls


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


def _call(trial: Trial, whole: Case) -> Call:
    oracle, group = trial.oracle, whole.id if whole.sequence else ""
    return Call(trial.case, oracle.product, oracle.spec.params, trial.inputs, trial.expectation.launch, group)


def _spared(result: Result) -> Result:
    result.kind, result.detail = "hazardous", Detail("may hang or fault the card, or needs over 1 GiB: see --hazardous")
    return result


def _of_sequence(trials: list[Trial], results: list[Result]) -> Result:
    """The first call with the gravest outcome speaks for the case."""
    oracle, case = trials[0].oracle, trials[0].case
    number, result = min(enumerate(results, 1), key=lambda pair: _GRAVITY.get(pair[1].outcome, 0))
    result.id = case.id
    if result.outcome in FAILING and result.detail:
        result.detail.message = f"call {number} of {len(results)}: {result.detail.message}"
        failed = (each.detail for each in results if each.outcome in FAILING and each.detail)
        result.detail.seen = tuple(dict.fromkeys(seen for detail in failed for seen in detail.seen))
    elif result.outcome in ("pass", "known") and result.expect == "success" and oracle.spec.deterministic:
        digests = {each.digest for trial, each in zip(trials, results, strict=True) if trial.case.id == case.id}
        if len(digests) > 1:
            result.outcome, result.kind, result.known = "fail", "nondeterministic", ()
            result.detail = Detail("the page promises determinism, but the same call gave different outputs")
    return result
