"""The loop that joins the four layers: case, expectation and observation, result."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from zlib import crc32

from aclnn_cts.backends.protocol import Backend
from aclnn_cts.cases.call import Call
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
        for observation in self.backend.run(self._calls(tasks, waiting)):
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

    def _calls(self, tasks: Iterable[Task], waiting: deque[list[Trial] | Result]) -> Iterator[Call]:
        for oracle, case in tasks:
            # Asked without data first, so that nothing is allocated for a case that will not run.
            if self.spare_the_card and (unbuilt := oracle.expect(case)).hazardous:
                waiting.append(_spared(unjudged(case, unbuilt, "unsupported")))
                continue
            calls = steps(case)
            built = {step.id: prepare(oracle, step, self.seed) for step in {c.id: c for c in calls}.values()}
            trials = [built[step.id] for step in calls]
            if self.spare_the_card and any(trial.expectation.hazardous for trial in trials):
                waiting.append(_spared(unjudged(case, trials[0].expectation, "unsupported")))
                continue
            waiting.append(trials)
            group = case.id if case.sequence else ""
            for trial in trials:
                yield Call(
                    trial.case, oracle.product, oracle.spec.params, trial.inputs, trial.expectation.launch, group
                )
            del built, trials, trial


def _spared(result: Result) -> Result:
    result.kind, result.detail = "hazardous", Detail("may hang or fault the card, or needs over 1 GiB: see --hazardous")
    return result


def _of_sequence(trials: list[Trial], results: list[Result]) -> Result:
    """The first failing call speaks for the case; else a known one, else the first."""
    oracle, case = trials[0].oracle, trials[0].case
    ranked = sorted(
        enumerate(results, 1), key=lambda pair: (pair[1].outcome not in FAILING, pair[1].outcome != "known")
    )
    number, result = ranked[0]
    result.id = case.id
    if result.outcome in FAILING and result.detail:
        result.detail.message = f"call {number} of {len(results)}: {result.detail.message}"
        failed = (each.detail for each in results if each.outcome in FAILING and each.detail)
        result.detail.seen = tuple(dict.fromkeys(seen for detail in failed for seen in detail.seen))
    elif result.expect == "success" and oracle.spec.deterministic:
        digests = {each.digest for trial, each in zip(trials, results, strict=True) if trial.case.id == case.id}
        if len(digests) > 1:
            result.outcome, result.kind, result.known = "fail", "nondeterministic", ()
            result.detail = Detail("the page promises determinism, but the same call gave different outputs")
    return result
