"""Faults in values, modelled over a backend that answers with the reference's own values.

That measures whether the cases reach a fault and whether judging sees it. It says nothing of the references.
"""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import NamedTuple, TypeAlias

from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.enumeration.levels import enumerate_cases
from aclnn_cts.cases.enumeration.typings import lead_param, listed_dtypes
from aclnn_cts.cases.model.call import Observation
from aclnn_cts.cases.model.case import LEVELS, Case, Level
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.cases.model.environment import Environment
from aclnn_cts.engine.loop import of_sequence, prepare_steps
from aclnn_cts.oracles.judging.compare import Policy
from aclnn_cts.oracles.judging.result import Result
from aclnn_cts.oracles.judging.verdict import BuiltCase, judge
from aclnn_cts.oracles.known.deviant import deviant_outputs
from aclnn_cts.oracles.known.deviations import KnownDeviations, deviations_for
from aclnn_cts.oracles.operators import operator_for
from aclnn_cts.oracles.operators.definition import LeftOpen
from aclnn_cts.oracles.reference.expectation import Oracle, oracle_for
from aclnn_cts.scoring.score import Score, by_diff, by_gate

DOCS, SEED = "9.1.0", 0
Outputs: TypeAlias = dict[str, Array]


class Defect(NamedTuple):
    summary: str
    api: str
    when: Callable[[Case], bool]  # from the call alone, so that no data is made for the others
    # Changes the inputs' right outputs in place, or gives another observation.
    effect: Callable[[BuiltCase, Outputs], Observation | None]
    product: str = "a2"
    shown_as: str = ""  # for a change between two right behaviours: the category in which `diff` must list it


@cache
def _known() -> KnownDeviations:
    """CANN's, so that a fault which they would excuse survives."""
    return deviations_for(Environment("npu", DOCS, has_statuses=True), {})


def oracle_of(api: str, product: str) -> Oracle:
    operator = operator_for(api)
    assert operator is not None
    return oracle_for(load_documents(DOCS).specs[api], operator, product)


def cases_of(oracle: Oracle, level: Level, first_dtype: str = "") -> Iterator[Case]:
    spec, traits = oracle.spec, oracle.operator.traits
    for dtype in sorted(listed_dtypes(lead_param(spec, traits), oracle.product, traits), key=first_dtype.__ne__):
        yield from enumerate_cases(spec, traits, oracle.product, dtype, level)


def _sound(built: BuiltCase) -> Observation:
    """By the documents, but for a call that is launched because CANN is known to accept it."""
    oracle, case, inputs, expectation = built
    outputs = expectation.outputs
    if expectation.form == "error":
        predictions = _known().predictions(oracle, case, expectation) if expectation.launch else ()
        values = next((each.values for each in predictions if each.values), None)
        try:
            outputs = next(deviant_outputs(oracle, case, inputs, values)) if values else None
        except LeftOpen:
            outputs = None
    if not outputs:
        return Observation(status=expectation.status or 0)
    return Observation(status=0, outputs={leaf: each.in_full().values.copy() for leaf, each in outputs.items()})


def _result(calls: list[BuiltCase], defect: Defect | None = None) -> Result:
    judged = []
    for built in calls:
        seen = _sound(built)
        faulty = defect and defect.when(built.case) and defect.effect(built, seen.outputs or {})
        judged.append(judge(built, faulty or seen, Policy(), _known()))
    return of_sequence(calls, judged)


def results(defect: Defect, cases: Iterator[Case], oracle: Oracle) -> Iterator[tuple[Result, Callable[[], Result]]]:
    """With the fault, for each case that meets it; and a way to get the result without it."""
    for case in filter(defect.when, cases):
        calls = prepare_steps(oracle, case, SEED)
        yield _result(calls, defect), partial(_result, calls)


def score(name: str, defect: Defect, highest: Level = "nightly") -> Score:
    """The lowest level that catches it, by the gate if that can."""
    oracle = oracle_of(defect.api, defect.product)
    for level in LEVELS[: LEVELS.index(highest) + 1]:
        shown = None
        for result, sound in results(defect, cases_of(oracle, level), oracle):
            if (caught := by_gate(name, level, DOCS, result)) and not by_gate(name, level, DOCS, sound()):
                return caught
            shown = shown or by_diff(name, level, DOCS, sound(), result, defect.shown_as)
        if shown:
            return shown
    return Score(name, False, docs=DOCS)
