"""Score the suite: run its ordinary cases against each of the stand-in's faults until one fails."""

import re
from collections.abc import Iterator
from functools import cache

from aclnn_cts.backends.protocol import BackendOptions
from aclnn_cts.backends.standin.backend import StandinBackend
from aclnn_cts.backends.standin.faults import FAULTS
from aclnn_cts.backends.standin.install import entry_points
from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.model.case import LEVELS, Level
from aclnn_cts.cases.plumbing.errors import EnvironmentProblem
from aclnn_cts.engine.loop import Loop, Task, shuffled
from aclnn_cts.engine.schedule import Schedule
from aclnn_cts.oracles.judging.compare import Policy
from aclnn_cts.oracles.judging.result import Result
from aclnn_cts.oracles.known.deviations import deviations_for
from aclnn_cts.oracles.operators import operator_for
from aclnn_cts.oracles.reference.expectation import oracle_for
from aclnn_cts.reports.run.records import Plan
from aclnn_cts.scoring.score import Score, by_diff, by_gate

__all__ = ["Score", "score"]

PRODUCT = "a2"
STRICT_PRECISION = "ulp"  # under which the gate alone catches what by default takes `diff`


@cache
def _tasks(docs: str, level: Level, apis: tuple[str, ...]) -> list[Task]:
    """Every case of the level: small ones first, and mixed, so that a search ends early."""
    documents = load_documents(docs)
    schedule = Schedule(Plan(("standin",), (PRODUCT,), docs, level, ops=apis), documents, ())
    cases = shuffled((case for item in schedule.items() for case in schedule.cases(item)), 0)
    cases.sort(key=lambda case: max(case.storage_bytes.bit_length(), 16))
    oracles = {api: oracle_for(documents.specs[api], each, PRODUCT) for api in apis if (each := operator_for(api))}
    return [Task(oracles[case.api], case) for case in cases]


def _new_tasks(docs: str, level: Level, apis: tuple[str, ...]) -> list[Task]:
    below = {task.case.id for lower in LEVELS[: LEVELS.index(level)][-1:] for task in _tasks(docs, lower, apis)}
    return [task for task in _tasks(docs, level, apis) if task.case.id not in below]


def _suspects(name: str) -> tuple[str, ...]:
    """The entry points that a fault's summary names, or else all. The others' cases would only take time."""
    fault = FAULTS[name]
    apis = tuple(api for api in entry_points(fault.pages) if operator_for(api))
    named = {word.removeprefix("aclnn").removeprefix("Inplace") for word in re.findall(r"\w+", fault.summary)}
    own = tuple(api for api in apis if api.removeprefix("aclnn").removeprefix("Inplace") in named)
    # A fault that needs one call after another may need two entry points.
    return own if own and fault.fault_class != "state-leak" else apis


def _results(docs: str, fault: str | None, tasks: list[Task]) -> Iterator[Result]:
    backend = StandinBackend(BackendOptions(PRODUCT, docs, fault=fault))
    try:
        environment = backend.environment()
        policy = Policy(saturating=PRODUCT in environment.saturating)
        yield from Loop(backend, policy, deviations_for(environment, {}), 0, spare_the_card=False).results(tasks)
    finally:
        backend.close()


def _at_level(name: str, level: Level) -> Score | None:
    docs, seen = FAULTS[name].pages, []
    tasks = _new_tasks(docs, level, _suspects(name))
    try:
        for result in _results(docs, name, tasks):
            if caught := by_gate(name, level, docs, result):
                break
            seen.append(result)
        else:
            caught = None
    except EnvironmentProblem as problem:
        list(_results(docs, None, tasks[:1]))  # it counts only if the sound library starts
        return Score(name, True, level, None, "environment error", str(problem).splitlines()[0], docs, "vendor", "gate")
    if caught and any(by_gate(name, level, docs, result) for result in _results(docs, None, [tasks[len(seen)]])):
        raise EnvironmentProblem(f"{caught.case} fails on the sound stand-in too, so it shows nothing")
    if caught or level == "smoke":
        return caught
    pairs = zip(_results(docs, None, tasks), seen, strict=True)
    return next(filter(None, (by_diff(name, level, docs, *pair) for pair in pairs)), None)


def score(name: str, highest: Level = "nightly") -> Score:
    """The lowest level that catches the fault at the default settings, by the gate or else by `diff`."""
    scores = (_at_level(name, level) for level in LEVELS[: LEVELS.index(highest) + 1])
    return next(filter(None, scores), Score(name, False, docs=FAULTS[name].pages))
