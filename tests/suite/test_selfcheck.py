import json

import pytest

from aclnn_cts.backends.standin.faults import FAULTS
from aclnn_cts.scoring import modelled
from aclnn_cts.scoring.defects import DEFECTS, HUGE
from aclnn_cts.scoring.mutants import mutant, score_mutant
from aclnn_cts.scoring.standin import score
from tests.suite.command import cts, outcomes

# Offsets past 32 bits need 2 GiB, which only the nightly level spends.
NIGHTLY_ONLY = {"index-wrap"}


@pytest.mark.parametrize("fault", [name for name in FAULTS if name not in NIGHTLY_ONLY])
def test_the_standard_level_catches(fault):
    assert score(fault, "standard").caught


@pytest.mark.parametrize("fault", sorted(NIGHTLY_ONLY))
def test_the_nightly_level_catches(fault, tmp_path):
    options = ("--product=a2", "--level=nightly", "--case=*/self:INT8:2x5:stride-2g/*", "--op=Abs,BitwiseNot")
    cts("run", f"--standin-fault={fault}", *options, cwd=tmp_path, status=1)


BY_DIFF = {"small-value-lost", "small-value-lost:near-zero", "nan-reading-changed"}


@pytest.mark.parametrize("name", [name for name in DEFECTS if name not in HUGE])
def test_the_standard_level_catches_a_modelled_defect(name):
    caught = modelled.score(name, DEFECTS[name], "standard")
    assert caught.by == ("diff" if name in BY_DIFF else "gate")


@pytest.mark.parametrize("name", HUGE)
def test_a_defect_of_huge_tensors_is_first_caught_at_the_nightly_level(name):
    caught = modelled.score(name, DEFECTS[name])
    assert (caught.level, caught.by) == ("nightly", "gate")


def test_a_defect_that_changes_nothing_is_not_caught():
    assert not modelled.score(
        "none", DEFECTS["rare-mode"]._replace(effect=lambda built, outputs: None), "standard"
    ).caught


def test_mutants_are_seeded_and_the_standard_level_catches_what_smoke_cannot():
    assert (
        [mutant(number) for number in range(3)]
        == [mutant(number) for number in range(3)]
        != [mutant(n, 1) for n in range(3)]
    )
    standard, smoke = (
        sum(score_mutant(number, level).caught for number in range(40)) for level in ("standard", "smoke")
    )
    assert standard >= 38
    assert smoke < 30


def test_a_survivor_is_reported_and_fails(tmp_path):
    faults = ("--fault=tail-not-processed", "--fault=wrong-status")
    lines = cts("selfcheck", "--json", "--level=smoke", *faults, cwd=tmp_path, status=1).splitlines()
    assert [(each["fault"], each["caught"], each["level"]) for each in map(json.loads, lines)] == [
        ("tail-not-processed", False, None),
        ("wrong-status", True, "smoke"),
    ]


def test_the_sound_stand_in_and_torch_pass_the_standard_level(tmp_path):
    cts("run", "--backend=standin", "--out=standin", cwd=tmp_path)
    assert outcomes(tmp_path / "standin")["pass"] >= 20_000
    cts("run", "--backend=torch", "--product=910,a2", "--out=torch", cwd=tmp_path)
    assert outcomes(tmp_path / "torch")["pass"] >= 10_000


def test_the_sound_stand_in_passes_the_standard_level_beyond_pointwise(tmp_path):
    operators = "ReduceSum,Sort,ForeachAddList,ForeachAddScalarList,Nonzero,LayerNorm,LayerNormBackward,GeluBackwardV2"
    text = cts(
        "run", "--backend=standin", "--docs=9.1.0", "--product=a2", f"--op={operators}", "--out=run", cwd=tmp_path
    )
    assert "8 of 8" in text
    assert outcomes(tmp_path / "run")["pass"] >= 5_000
