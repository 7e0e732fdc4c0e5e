"""How often noise holds a release, and how often a slowdown gets through."""

from contextlib import closing
from functools import cache

import numpy as np
import pytest
from msgspec.structs import replace

from aclnn_cts import Environment, Observation
from aclnn_cts.backends.npu.backend import NpuBackend
from aclnn_cts.backends.plugin import PluginBackend
from aclnn_cts.backends.protocol import BackendOptions
from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.model.ids import parse_id
from aclnn_cts.cases.plumbing.errors import EnvironmentProblem
from aclnn_cts.engine.loop import Loop, Task
from aclnn_cts.engine.timing import REPEATS, ROUNDS, add_timings, estimate
from aclnn_cts.oracles.judging.compare import Policy
from aclnn_cts.oracles.judging.result import Timing
from aclnn_cts.oracles.known.deviations import deviations_for
from aclnn_cts.oracles.operators import operator_for
from aclnn_cts.oracles.reference.expectation import oracle_for
from aclnn_cts.reports.analysis.timing import THRESHOLD, Comparison, Pair
from aclnn_cts.reports.diff.speed import Speed
from aclnn_cts.reports.run.records import Item, Manifest, Plan
from tests.timing.clocks import Controlled, Timed, Untimed, simulated_card

MANIFEST = Manifest(1, "", "", Plan(("card",), ("a2",), "9.1.0", time=True), {})


@cache
def tasks():
    specs, ids = load_documents("9.1.0").specs, []
    for api in ("aclnnAbs", "aclnnBitwiseNot"):
        ids += [f"{api}/self:INT32:{shape}/out:INT32:{shape}/random" for shape in ("3x5", "7")]
    return [Task(oracle_for(specs[case.api], operator_for(case.api), "a2"), case) for case in map(parse_id, ids)]


def runs_on(backend, count):
    """Judged once, then timed again and again as the engine does it."""
    with closing(backend):
        known = deviations_for(Environment("card"), {}, False)
        loop = Loop(backend, Policy("vendor", False, known.allowed_kinds("a2")), known, 0, False)
        judged = list(loop.results(tasks()))
        runs = [[replace(result) for result in judged] for _ in range(count)]
        for results in runs:
            add_timings(loop, list(zip(tasks(), results, strict=True)))
        return runs


def compared(olds, news):
    speed = Speed(MANIFEST, MANIFEST, THRESHOLD)
    for old, new in zip(olds, news, strict=True):
        speed.add(Item(old.id.partition("/")[0], "a2", "INT32", "card"), old, new)
    assert speed.compared == len(olds)
    return speed


def held(olds, news):
    return {(change.api, change.category) for change in compared(olds, news).changes if change.regression}


@pytest.fixture(scope="module", params=["stand-in", "plugin"])
def card(request, tmp_path_factory):
    @cache
    def runs(count, seed, slow="all:0"):
        if request.param == "plugin":
            return runs_on(PluginBackend("card", Controlled(seed=seed, slow=slow)), count)
        environ = simulated_card(tmp_path_factory.mktemp("acl"), seed=seed, slow=slow)
        return runs_on(NpuBackend(BackendOptions(), environ), count)

    return runs


def test_of_100_pairs_of_equal_runs_at_most_one_holds(card):
    runs = card(101, 1)
    assert sum(map(bool, map(held, runs, runs[1:]))) <= 1


def test_one_operator_20_percent_slower_is_held_and_named(card):
    verdicts = list(map(held, card(101, 1), card(100, 2, "aclnnAbs:20")))
    assert verdicts.count({("aclnnAbs", "slower")}) >= 95


def test_a_slow_card_is_told_from_a_slow_release(card):
    for old, slow_card, slow_release in zip(card(101, 1), card(5, 3, "card:30"), card(5, 4, "all:30"), strict=False):
        assert not held(old, slow_card)
        assert "the card of card (a2) is slower throughout" in compared(old, slow_card).notes[0].en
        assert held(old, slow_release) == {("aclnnAbs", "slower"), ("aclnnBitwiseNot", "slower")}
        assert not compared(old, slow_release).notes


def test_without_a_control_the_card_is_no_excuse():
    old, new = (runs_on(PluginBackend("card", Timed(slow=slow)), 1)[0] for slow in ("all:0", "card:30"))
    assert len(held(old, new)) == 2
    assert "the card may be the cause" in compared(old, new).notes[0].en


def drawn(chance, factor=1.0, control=1.0, noise=0.05, stalled_rounds=0):
    def rounds(size):
        times = size * np.exp(noise * chance.normal(size=(ROUNDS, REPEATS)))
        times[:stalled_rounds] *= 4
        return estimate((times + (chance.random(times.shape) < 0.04) * 100).tolist())

    return Timing(rounds(factor), rounds(control))


def categories(pairs):
    return [finding.category for finding in Comparison(pairs, THRESHOLD, len(pairs)).findings]


def test_among_thousands_of_cases_noise_beyond_the_threshold_holds_none():
    chance = np.random.default_rng(0)
    pairs = [Pair(drawn(chance, noise=0.15), drawn(chance, noise=0.15)) for _ in range(2000)]
    assert sum(new.device.median > 1.1 * old.device.median for old, new in pairs) > 10
    assert "slower" not in categories(pairs)


@pytest.mark.parametrize(
    ("usual", "odd", "category"),
    [
        ({}, {"factor": 1.07, "noise": 0.001}, ""),
        ({}, {"factor": 0.7}, "faster"),
        ({}, {"stalled_rounds": 2, "noise": 0.02}, ""),
        ({}, {"stalled_rounds": 3}, "slower-card"),
        ({}, {"control": 0.6}, ""),
        ({}, {"noise": 0.5}, "not-comparable"),
        ({}, {"noise": 0.5, "factor": 5}, "slower"),
        ({"control": 1.4}, {"control": 1.4, "factor": 1.3}, "slower"),
        ({"control": 0.6}, {"control": 0.6}, ""),
        ({"control": 1.3, "factor": 1.3}, {"control": 1.3, "factor": 1.7}, "slower"),
        ({"control": 0.7, "factor": 0.7}, {"control": 0.7}, "slower"),
    ],
)
def test_one_case_among_its_peers(usual, odd, category):
    chance = np.random.default_rng(1)
    pairs = [Pair(drawn(chance, noise=0.02), drawn(chance, **how)) for how in [odd, *[usual] * 10]]
    first, *others = categories(pairs)
    assert (first, "slower" in others) == (category, False)


def test_a_stall_through_half_the_samples_is_not_taken_for_noise():
    quiet = [1 + step / 100 for step in range(-5, 6)]
    found = estimate([quiet, quiet[:5] + [3.0] * 6, [3.0] * 11])
    assert (found.median, found.spread, found.samples) == (pytest.approx(1, 0.03), pytest.approx(0.04, 0.5), 16)


def test_a_backend_without_times_is_asked_once_and_still_passes():
    backend = Untimed()
    (results,) = runs_on(PluginBackend("card", backend), 1)
    assert {(result.outcome, result.timing) for result in results} == {("pass", None)}
    assert len(backend.repeated) == len(tasks())


class Slipping(Timed):
    def __init__(self, slip):
        super().__init__()
        self.slip = slip

    def observe(self, call):
        seen = super().observe(call)
        return self.slip(call, seen) if call.case.api == "aclnnAbs" else seen


@pytest.mark.parametrize(
    ("slip", "outcome", "repeated"),
    [
        (lambda call, seen: replace(seen, outputs={"out": seen.outputs["out"] + 1}), "fail", 0),
        (lambda call, seen: Observation("crash") if call.repeats else seen, "crash", 2),
    ],
)
def test_what_is_wrong_has_no_time(slip, outcome, repeated):
    backend = Slipping(slip)
    (results,) = runs_on(PluginBackend("card", backend), 1)
    assert [(each.outcome, bool(each.timing)) for each in results] == [(outcome, False)] * 2 + [("pass", True)] * 2
    assert sum("Abs" in case_id for case_id in backend.repeated) == repeated


@pytest.mark.parametrize("times", [[float("nan")], [-1.0], "fast", 3.0])
def test_times_that_are_none_are_named(times):
    with pytest.raises(EnvironmentProblem, match="times that are no sequence of seconds"):
        runs_on(PluginBackend("card", Slipping(lambda call, seen: replace(seen, times=times))), 1)
