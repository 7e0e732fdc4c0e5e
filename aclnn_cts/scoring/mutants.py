"""Faults that nobody chose: one wrong element, behind two conditions that a random valid call happens to meet."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache, partial
from random import Random
from typing import NamedTuple
from zlib import crc32

import numpy as np

from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.enumeration.pairwise.chance import random_cases
from aclnn_cts.cases.enumeration.pairwise.factors import factors_for
from aclnn_cts.cases.model.case import Case, Level
from aclnn_cts.cases.model.convert import computable, convert
from aclnn_cts.cases.model.dtypes import ALL_DTYPES
from aclnn_cts.engine.loop import prepare
from aclnn_cts.oracles.judging.verdict import BuiltCase
from aclnn_cts.oracles.operators import operator_for
from aclnn_cts.reports.analysis.features import facts_of
from aclnn_cts.scoring.modelled import DOCS, Defect, Outputs, cases_of, oracle_of, results
from aclnn_cts.scoring.score import Score, by_gate

PRODUCT = "a2"
_PLACES = ("first", "last", "some")
_MOST_DRAWS = 100


class Mutant(NamedTuple):
    api: str
    dtype: str  # of the call that it was drawn from, whose cases are tried first
    conditions: tuple[str, str]
    place: str  # of the wrong element
    output: int  # counts round the outputs

    @property
    def name(self) -> str:
        return f"{self.api}: the {self.place} element is wrong when {' and '.join(self.conditions)}".replace(
            "the some", "some"
        )


@cache
def _by_family() -> dict[str, list[str]]:
    """Random operators are left out, since one other element among their draws is no fault."""
    apis = defaultdict(list)
    for api, spec in sorted(load_documents(DOCS).specs.items()):
        operator, random = operator_for(api), spec.named("seed", "seedtensor")
        if operator and spec.products.get(PRODUCT) and operator.depth != "contract" and not random:
            apis[operator.traits.family.name].append(api)
    return dict(sorted(apis.items()))


def _drawn(chance: Random) -> Iterator[Mutant]:
    oracle = oracle_of(chance.choice(chance.choice(list(_by_family().values()))), PRODUCT)
    spec, factors = oracle.spec, factors_for(oracle.spec, oracle.operator.traits, PRODUCT)
    dtype = chance.choice(factors.valid_dtypes)
    # What holds for the everyday call would be met at once, so of that only the dtypes count.
    everyday = facts_of(spec, factors.case(factors.everyday(factors.typing(dtype) or {})))
    trivial = {fact for fact in everyday if not (fact.startswith("`") and fact.rpartition(" ")[2] in ALL_DTYPES)}
    for case in random_cases(factors, dtype, chance):
        facts = sorted(facts_of(spec, case) - trivial)
        outputs = prepare(oracle, case, 0).expectation.outputs or {}
        if len(facts) > 1 and any(output.values.size for output in outputs.values()):
            first, second = sorted(chance.sample(facts, 2))
            yield Mutant(spec.api, dtype, (first, second), chance.choice(_PLACES), chance.randrange(1 << 16))
        return


def mutant(number: int, seed: int = 0) -> Mutant:
    """The family is drawn first, so that each has an equal share."""
    chance = Random(f"mutant {seed} {number}")
    return next(each for _ in range(_MOST_DRAWS) for each in _drawn(chance))


def _plant(mutant: Mutant, built: BuiltCase, outputs: Outputs) -> None:
    if not (filled := [values for values in outputs.values() if values.size]):
        return
    values = filled[mutant.output % len(filled)]
    at = {"first": 0, "last": values.size - 1}.get(mutant.place, crc32(built.case.id.encode()) % values.size)
    right = computable(values.flat[at : at + 1])
    dtype = next(name for name, each in ALL_DTYPES.items() if each.numpy == values.dtype)
    if right.dtype.kind in "iub":
        values.flat[at] = convert(right ^ np.ones(1, right.dtype), dtype)[0]
    else:
        values.flat[at] = convert(np.where(np.abs(right) < 1, right + 1, np.nan_to_num(right) / 2), dtype)[0]


def score_mutant(number: int, level: Level = "standard", seed: int = 0) -> Score:
    drawn = mutant(number, seed)
    oracle = oracle_of(drawn.api, PRODUCT)

    def meets(case: Case) -> bool:
        return facts_of(oracle.spec, case).issuperset(drawn.conditions)

    defect = Defect(drawn.name, drawn.api, meets, partial(_plant, drawn))
    for result, sound in results(defect, cases_of(oracle, level, drawn.dtype), oracle):
        if (caught := by_gate(drawn.name, level, DOCS, result)) and not by_gate(drawn.name, level, DOCS, sound()):
            return caught
    return Score(drawn.name, False, docs=DOCS)
