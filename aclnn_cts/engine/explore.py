"""`--explore`: random valid calls for a while, and the smallest form of a failure that an id can spell."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle, islice
from math import ceil
from random import Random
from time import monotonic

from aclnn_cts.cases.data.inputs import input_values
from aclnn_cts.cases.enumeration.pairwise.chance import random_cases
from aclnn_cts.cases.enumeration.pairwise.factors import factors_for
from aclnn_cts.cases.enumeration.selection import matches_op
from aclnn_cts.cases.enumeration.typings import lead_param, listed_dtypes
from aclnn_cts.cases.model.case import Case
from aclnn_cts.cases.specs.spec import Documents
from aclnn_cts.engine.loop import Loop, Task
from aclnn_cts.engine.shrink import fails_alike, shrunk_ids
from aclnn_cts.oracles.judging.result import FAILING, REFERENCE_BACKEND, Result
from aclnn_cts.oracles.operators import traits_of
from aclnn_cts.oracles.reference.expectation import Oracle
from aclnn_cts.reports.run.records import Exploration, Item, Plan

# An item is stored whole or not at all, so none runs for long.
_LEAST_SECONDS, _MOST_SECONDS = 0.5, 30.0
_AT_A_TIME = 16


def _cells(plan: Plan, documents: Documents) -> list[tuple[str, str, str]]:
    """Every entry point comes once before any comes again, so that a short run is a wide one."""
    chance, ranked = Random(plan.seed), []
    for api, spec in documents.specs.items():
        if (traits := traits_of(api)) and matches_op(api, plan.ops):
            products = [product for product in plan.products if spec.products.get(product)]
            cells = [
                (api, on, dtype) for on in products for dtype in listed_dtypes(lead_param(spec, traits), on, traits)
            ]
            ranked += [(rank, chance.random(), cell) for rank, cell in enumerate(chance.sample(cells, len(cells)))]
    return [cell for _, _, cell in sorted(ranked)]


def exploration(plan: Plan, documents: Documents, minutes: float, workers: int) -> Exploration:
    backends, cells = max(len(set(plan.backends) - {REFERENCE_BACKEND}), 1), max(len(_cells(plan, documents)), 1)
    seconds = 60 * minutes * workers / backends
    turns = ceil(seconds / min(max(seconds / cells, _LEAST_SECONDS), _MOST_SECONDS))
    # Each worker must have an item to work on.
    turns = ceil(turns / workers) * workers
    return Exploration(minutes, turns, seconds / turns)


def explored_items(plan: Plan, documents: Documents) -> list[Item]:
    assert plan.explore is not None
    index, count = plan.shard or (1, 1)
    turns = islice(enumerate(cycle(_cells(plan, documents)), 1), index - 1, plan.explore.turns * count, count)
    items = [
        Item(api, product, dtype, backend, f"{api}/{dtype}/explore-{turn}")
        for turn, (api, product, dtype) in turns
        for backend in plan.backends
        if backend != REFERENCE_BACKEND
    ]
    return sorted(items, key=lambda item: plan.products.index(item.product))


def _stretches(oracle: Oracle, item: Item, plan: Plan) -> Iterator[list[Case]]:
    assert plan.explore is not None
    deadline, seen = monotonic() + plan.explore.seconds, set[str]()
    factors = factors_for(oracle.spec, oracle.operator.traits, item.product)
    cases = random_cases(factors, item.dtype, Random(f"{plan.seed} {item.product} {item.case}"))
    while stretch := {case.id: case for case in islice(cases, _AT_A_TIME)}:
        yield [case for case_id, case in stretch.items() if case_id not in seen]
        seen.update(stretch)
        if monotonic() >= deadline:
            return


def _smallest(loop: Loop, oracle: Oracle, case: Case, seen: Result) -> Result | None:
    results: dict[str, Result] = {}

    def still_fails(candidate: Case) -> bool:
        if candidate.id not in results:
            (results[candidate.id],) = loop.results([Task(oracle, candidate)])
        return fails_alike(results[candidate.id], seen)

    inputs = partial(input_values, oracle.spec, oracle.operator.traits, seed=loop.seed)
    smaller = results.get(shrunk_ids(case, still_fails, inputs, oracle).id)
    if smaller and smaller.detail:
        smaller.detail.message += f"; shrunk from {case.id}"
    return smaller


def explore(
    loop: Loop, oracle: Oracle, item: Item, plan: Plan, judged: Callable[[list[Task]], list[Result]]
) -> list[Result]:
    """The item ends with its first failures: more of the same would say nothing new."""
    results: dict[str, Result] = {}
    for cases in _stretches(oracle, item, plan):
        results |= {result.id: result for result in judged([Task(oracle, case) for case in cases])}
        if failing := [case for case in cases if results[case.id].outcome in FAILING - {"not-run"}]:
            case = min(failing, key=lambda case: case.storage_bytes)
            # Each try of a call that hangs would cost the whole time-out.
            if results[case.id].outcome in ("fail", "crash") and (
                smaller := _smallest(loop, oracle, case, results[case.id])
            ):
                results[smaller.id] = smaller
            break
    return list(results.values())
