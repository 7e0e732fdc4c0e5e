from itertools import islice
from random import Random

import pytest

from aclnn_cts import Run
from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.enumeration.pairwise.chance import random_cases
from aclnn_cts.cases.enumeration.pairwise.factors import factors_for
from aclnn_cts.cases.model.case import tensors_in
from aclnn_cts.cases.model.ids import parse_id
from aclnn_cts.oracles.operators import traits_of
from tests.suite.command import cts, outcomes, results

SPECS = load_documents("9.1.0").specs
ONE_OF_EACH_FAMILY = {
    traits.family.name: api for api, spec in SPECS.items() if spec.products.get("a2") and (traits := traits_of(api))
}


def drawn(api, seed, count=60):
    factors = factors_for(SPECS[api], traits_of(api), "a2")
    return factors, list(islice(random_cases(factors, factors.valid_dtypes[0], Random(seed)), count))


@pytest.mark.parametrize("api", ONE_OF_EACH_FAMILY.values())
def test_random_calls_are_valid_seeded_varied_and_spelled_by_their_ids(api):
    factors, cases = drawn(api, 1)
    assert cases == drawn(api, 1)[1] != drawn(api, 2)[1]
    assert len({tuple(tensor.shape for tensor in tensors_in(case.args).values()) for case in cases}) > 20
    for case in cases:
        assert not factors.rules.check(case.resolved()).broken
        assert parse_id(case.id).args == case.args


def test_a_failure_is_shrunk_to_an_id_that_reruns_it(tmp_path):
    plan = ("--standin-fault=operand-strides-ignored", "--product=a2", "--op=GtTensor")
    cts("run", *plan, "--explore=0.02", "--seed=7", "--out=run", cwd=tmp_path, status=1)
    shrunk = [
        each for each in results(tmp_path / "run").values() if each.detail and "shrunk from" in each.detail.message
    ]
    assert shrunk
    assert min(max(each.size for each in tensors_in(parse_id(result.id).args).values()) for result in shrunk) <= 6
    cts("run", *plan, "--case", shrunk[0].id, "--out=again", cwd=tmp_path, status=1)
    assert outcomes(tmp_path / "again") == {"fail": 1}
    cts("repro", "run", shrunk[0].id, cwd=tmp_path)


def test_a_sound_library_passes_and_each_night_draws_other_calls(tmp_path):
    for name in ("one", "two"):
        assert "with --seed" in cts(
            "run", "--backend=numpy,standin", "--product=a2", "--explore=0.02", "-n2", f"--out={name}", cwd=tmp_path
        )
    assert Run(tmp_path / "one").manifest.plan.seed != Run(tmp_path / "two").manifest.plan.seed
    assert outcomes(tmp_path / "one")["pass"] >= 16
    assert results(tmp_path / "one").keys() != results(tmp_path / "two").keys()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--explore=0"], "a positive number of minutes"),
        (["--explore=1", "--level=smoke"], "leave out --level"),
        (["--explore=1", "--shard=1/2", "--backend=numpy"], "needs one --seed for all shards"),
        (["--explore=1", "--backend=numpy"], "needs a backend besides numpy"),
    ],
)
def test_what_cannot_be_explored_is_said(tmp_path, options, message):
    assert message in cts("run", *options, cwd=tmp_path, status=4)
