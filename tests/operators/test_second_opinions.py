"""Every bundled entry point against torch."""

from itertools import islice

import numpy as np
import pytest

from aclnn_cts.backends.protocol import BackendOptions
from aclnn_cts.backends.torch.backend import TorchBackend
from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.enumeration.assembler import Assembler
from aclnn_cts.cases.enumeration.levels import enumerate_cases
from aclnn_cts.cases.enumeration.typings import lead_param, listed_dtypes
from aclnn_cts.cases.families.described import Described
from aclnn_cts.engine.loop import Loop, Task
from aclnn_cts.oracles.judging.compare import Policy
from aclnn_cts.oracles.judging.result import FAILING
from aclnn_cts.oracles.known.deviations import deviations_for
from aclnn_cts.oracles.operators import operator_for
from aclnn_cts.oracles.reference.expectation import oracle_for
from aclnn_cts.scoring.modelled import cases_of
from tests.operators.bundle import NEWEST, OLDER, everyday_typing, is_repeated, usual_product

pytest.importorskip("torch")
pytestmark = pytest.mark.slow
PARTS = 4


def disagreements(release, places, cases, least):
    """The failing cases, and the entry points for which too few passed to show anything."""
    backend = TorchBackend(BackendOptions("a2", release))
    loop = Loop(backend, Policy(), deviations_for(backend.environment(), {}), 0, spare_the_card=False)
    found = []
    for spec, product in places:
        oracle = oracle_for(spec, operator_for(spec.api), product)
        results = [*loop.results([Task(oracle, case) for case in cases(oracle)])]
        found += [result.id for result in results if result.outcome in FAILING]
        passes = sum(result.outcome in ("pass", "known") and bool(result.digest) for result in results)
        if oracle.operator.torch and passes < least(oracle):
            found.append(f"{spec.api}: only {passes} passed")
    return found


def is_described(oracle):
    return isinstance(oracle.operator.traits.family, Described)


def least_passes(oracle):
    """The smallest calls of some transformer operators are so costly that they have only two samples."""
    return 1 if not is_described(oracle) else 4 if oracle.spec.later else 11


def smoke_and_small_samples(oracle):
    yield from cases_of(oracle, "smoke")
    if is_described(oracle):
        calls = Assembler(oracle.spec, oracle.operator.traits, oracle.product)
        typing = everyday_typing(calls)
        yield from (calls.case(calls.args(typing, each.args)) for each in calls.samples if not each.large)


def two_in_each_dtype(oracle):
    spec, traits, product = oracle.spec, oracle.operator.traits, oracle.product
    for dtype in listed_dtypes(lead_param(spec, traits), product, traits):
        yield from islice(enumerate_cases(spec, traits, product, dtype, "smoke"), 2)


@pytest.mark.parametrize(
    ("release", "part"),
    [
        *(pytest.param(release, slice(None), id=release) for release in OLDER),
        *(pytest.param(NEWEST, slice(at, None, PARTS), id=f"{NEWEST}-{at}") for at in range(PARTS)),
    ],
)
def test_torch_agrees_on_the_smoke_cases_and_every_small_sample(release, part):
    places = [(spec, usual_product(spec)) for spec in load_documents(release).specs.values() if spec.supported]
    places = [(spec, product) for spec, product in places[part] if not is_repeated(spec, release, product)]
    assert len(places) > 50
    with np.errstate(all="ignore"):
        found = disagreements(release, places, smoke_and_small_samples, least_passes)
    assert found == []


@pytest.mark.filterwarnings("error")
def test_torch_agrees_in_every_dtype_of_950_without_a_warning():
    places = [(spec, "950") for spec in load_documents(NEWEST).specs.values() if "950" in spec.supported]
    assert disagreements(NEWEST, places, two_in_each_dtype, lambda oracle: 1) == []
