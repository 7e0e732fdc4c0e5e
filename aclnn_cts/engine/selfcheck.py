"""Score the suite: run its ordinary cases against each of the stand-in's faults until one fails."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from aclnn_cts.backends.protocol import BackendOptions
from aclnn_cts.backends.standin.backend import StandinBackend
from aclnn_cts.backends.standin.faults import FAULTS
from aclnn_cts.backends.standin.install import BEYOND_POINTWISE, entry_points
from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.model.case import LEVELS, Level
from aclnn_cts.cases.plumbing.errors import EnvironmentProblem
from aclnn_cts.engine.loop import Loop, Task, shuffled
from aclnn_cts.engine.schedule import Schedule
from aclnn_cts.oracles.judging.compare import Policy
from aclnn_cts.oracles.judging.result import FAILING, Result
from aclnn_cts.oracles.known.deviations import deviations_for
from aclnn_cts.oracles.operators import operator_for
from aclnn_cts.oracles.reference.expectation import oracle_for
from aclnn_cts.reports.run.records import Plan

PRODUCT = "a2"
# The default standard is the vendor's, which lets small errors through by design; this one is tried after it.
STRICT_PRECISION = "ulp"


class Score(NamedTuple):
    fault: str
    caught: bool
    level: Level | None = None
    case: str | None = None
    outcome: str | None = None
    how: str | None = None
    docs: str | None = None
    precision: str | None = None


@cache
def _tasks(docs: str, pointwise: bool, level: Level) -> list[Task]:
    """The level's cases of one half of the stand-in: small ones first, and mixed, so that a search ends early."""
    documents = load_documents(docs)
    apis = tuple(api for api in entry_points(docs) if (api in BEYOND_POINTWISE) != pointwise)
    schedule = Schedule(Plan(("standin",), (PRODUCT,), docs, level, ops=apis), documents, ())
    cases = shuffled((case for item in schedule.items() for case in schedule.cases(item)), 0)
    cases.sort(key=lambda case: max(case.storage_bytes.bit_length(), 16))
    oracles = {
        api: oracle_for(documents.specs[api], operator, PRODUCT) for api in apis if (operator := operator_for(api))
    }
    return [Task(oracles[case.api], case) for case in cases]


def _new_tasks(docs: str, pointwise: bool, level: Level) -> list[Task]:
    below = {task.case.id for lower in LEVELS[: LEVELS.index(level)][-1:] for task in _tasks(docs, pointwise, lower)}
    return [task for task in _tasks(docs, pointwise, level) if task.case.id not in below]


def _results(docs: str, fault: str | None, precision: str, tasks: list[Task]) -> Iterator[Result]:
    backend = StandinBackend(BackendOptions(PRODUCT, docs, fault=fault))
    try:
        environment = backend.environment()
        policy = Policy(precision, PRODUCT in environment.saturating)
        yield from Loop(backend, policy, deviations_for(environment, {}), 0, spare_the_card=False).results(tasks)
    finally:
        backend.close()


def _first_failure(docs: str, fault: str | None, precision: str, tasks: list[Task]) -> tuple[Task, Result] | None:
    pairs = zip(tasks, _results(docs, fault, precision, tasks), strict=True)
    return next(((task, result) for task, result in pairs if result.outcome in FAILING), None)


def score(name: str, highest: Level = "nightly") -> Score:
    """The lowest level that catches the fault."""
    docs, pointwise = FAULTS[name].pages, FAULTS[name].pointwise
    for level in LEVELS[: LEVELS.index(highest) + 1]:
        for precision in ("vendor", STRICT_PRECISION) if FAULTS[name].starred else ("vendor",):
            try:
                found = _first_failure(docs, name, precision, _new_tasks(docs, pointwise, level))
            except EnvironmentProblem as problem:
                # Counts only if the sound library starts.
                _first_failure(docs, None, precision, _tasks(docs, pointwise, "smoke")[:1])
                return Score(
                    name, True, level, None, "environment error", str(problem).splitlines()[0], docs, precision
                )
            if found is None:
                continue
            task, result = found
            if _first_failure(docs, None, precision, [task]):
                raise EnvironmentProblem(f"{task.case.id} fails on the sound stand-in too, so it shows nothing")
            how = result.detail.message if result.detail else result.kind
            return Score(name, True, level, result.id, result.outcome, how, docs, precision)
    return Score(name, False, docs=docs)
