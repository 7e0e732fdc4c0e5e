"""From a timed run to `diff`, `history` and their pages."""

import json
from urllib.parse import urlencode

import pytest
from msgspec.structs import replace

from aclnn_cts.cases.model.workload import LeftOut, Share, Workload
from aclnn_cts.oracles.judging.result import Estimate
from aclnn_cts.reports.diff.history import History, summary_of
from aclnn_cts.reports.publish.baseline import Baseline
from tests.reports.runs import CHECKOUT, derive, real_run, results_of
from tests.reports.wrong_backend import MARKUP

BACKEND = "tests.timing.clocks:Controlled"
OPTIONS = ("--backend", BACKEND, "--docs=9.1.0", "--product=a2", "--level=smoke", "--op=Abs,Neg")


@pytest.fixture(scope="module")
def timed(tmp_path_factory):
    return real_run(
        tmp_path_factory.mktemp("timed"), *OPTIONS, "--case=*/self:FLOAT16:*/out:FLOAT16:*/random", "--time"
    )


def scaled(estimate, factor):
    return replace(estimate, median=estimate.median * factor, best=estimate.best * factor)


def retimed(run, folder, api="aclnnAbs", device=1.0, card=1.0, spread=None, manifest=None, **fields):
    """`device`, `spread` and `fields` apply to `api`."""

    def edit(item, result):
        if not (timing := result.timing):
            return None
        timing = replace(timing, device=scaled(timing.device, card), control=scaled(timing.control, card))
        if item.api == api:
            own = replace(scaled(timing.device, device), spread=spread or timing.device.spread)
            timing = replace(timing, device=own, **fields)
        return {"timing": timing}

    return derive(run, folder, edit, **manifest or {})


def on(run, **fields):
    return {"environments": {BACKEND: replace(run.manifest.environments[BACKEND], **fields)}}


def test_three_sizes_of_each_entry_point_are_timed(timed):
    sizes = sorted((item.api, result.timing.bytes) for item, result in results_of(timed) if result.timing)
    assert sizes == [(api, size) for api in ("aclnnAbs", "aclnnNeg") for size in (60, 1 << 19, 1 << 24)]


def test_a_slower_operator_holds_until_it_is_waived_or_allowed(timed, tmp_path, cli):
    new = retimed(timed, tmp_path / "new", device=1.2).folder
    status, printed = cli("diff", timed.folder, new)
    assert (status, printed.splitlines()[0]) == (1, "HOLD: 3 cases slower: aclnnAbs +20%")
    (tmp_path / "w.toml").write_text('[[waiver]]\napis="Abs"\nchange="slower"\nreason="reported"\nuntil=9999-01-01')
    for allowance in (f"--waive={tmp_path / 'w.toml'}", "--slowdown=25%"):
        status, printed = cli("diff", timed.folder, new, allowance)
        assert (status, printed[:5], "speed compared in 6 timed cases" in printed) == (0, "ADOPT", True)
    assert json.loads(cli("diff", new, timed.folder, "--json")[1])["counts"]["faster"] == 3
    for wrong in ("nan", "0", "-5", "soon"):
        status, printed = cli("diff", timed.folder, new, f"--slowdown={wrong}")
        assert (status > 1, "give a percentage" in printed) == (True, True)


def test_a_workload_leads_with_the_models_time(timed, tmp_path, cli):
    """Abs is 30% of the model and takes 1.5 times as long; a fifth of the profile became no call."""
    ids = {item.api: result.id for item, result in results_of(timed) if result.timing}
    calls = {ids["aclnnAbs"]: Share(7, 3.0), ids["aclnnNeg"]: Share(1, 5.0)}
    workload = {"workload": Workload(calls, (LeftOut("AllReduce", "communication", 1, 2.0),))}
    for card in (1, 1.3):
        new = retimed(timed, tmp_path / str(card), device=1.5, card=card, manifest=workload)
        status, printed = cli("diff", timed.folder, new.folder)
        headline = f"the model's device time changes by an estimated +15.0% on {BACKEND} (a2): aclnnAbs +15.0%"
        assert (status, printed.splitlines()[0]) == (1, f"HOLD: {headline}; 80% of it was compared")


def test_the_host_and_the_workspace_hold_too(timed, tmp_path, cli):
    def costing(name, seconds, workspace):
        return retimed(timed, tmp_path / name, first_phase=Estimate(seconds, 0.1, seconds, 33), workspace=workspace)

    old, alike, new = costing("old", 8e-6, 0), costing("alike", 3e-5, 4096), costing("new", 1.0, 16 << 20)
    assert cli("diff", old.folder, alike.folder)[0] == 0
    status, printed = cli("diff", old.folder, new.folder)
    assert status == 1
    assert "first phase 8 us -> 1 s: 3 cases" in printed
    assert "0 bytes -> 16,777,216 bytes: 3 cases" in printed


def test_a_slow_card_is_adopted_and_said_to_be_slow(timed, tmp_path, cli):
    status, printed = cli("diff", timed.folder, retimed(timed, tmp_path / "new", card=1.3).folder)
    assert (status, "is slower throughout: the control kernel's time changed by +30%" in printed) == (0, True)


def test_what_cannot_be_compared_is_not_adopted(timed, tmp_path, cli):
    others = {
        "different chips": derive(timed, tmp_path / "chip", **on(timed, facts={"soc": "Ascend910B4"})),
        "too much noise": retimed(timed, tmp_path / "noisy", spread=0.4),
        "the new run gave no times": derive(timed, tmp_path / "mute", lambda item, result: {"timing": None}),
    }
    for why, run in others.items():
        status, printed = cli("diff", timed.folder, run.folder)
        assert (status, f"cases not comparable in speed: {why}" in printed.splitlines()[0]) == (1, True)


def without_time(timed, folder):
    def edit(item, result):
        return not result.for_timing and {"timing": None}

    return derive(timed, folder, edit, plan={"time": False})


def test_an_untimed_night_does_not_replace_a_timed_baseline(timed, tmp_path):
    baseline = Baseline(tmp_path, [], timed.folder)
    assert baseline.hold_against(summary_of(without_time(timed, tmp_path / "untimed"))).adopt
    baseline.save(adopt=True)
    assert Baseline(tmp_path, []).hold_against(summary_of(retimed(timed, tmp_path / "slow", device=1.2))).holds


def test_a_run_without_time_loses_no_case_and_says_so(timed, tmp_path, cli):
    untimed = without_time(timed, tmp_path / "untimed").folder
    for old, new, which in ((timed.folder, untimed, "new"), (untimed, timed.folder, "old")):
        status, printed = cli("diff", old, new)
        assert (status, printed.splitlines()[1]) == (
            0,
            f"  not timed, so speed is not judged: the {which} run had no --time",
        )


def test_the_first_releases_run_diffs_against_a_timed_one(tmp_path, cli):
    stored = CHECKOUT / "tests/compat/stored"
    files = f"--cases={stored / 'calls.jsonl'}", f"--known={stored / 'known.toml'}"
    new = real_run(tmp_path / "new", "--backend=standin", "--product=a2", "--docs=9.1.0", *files, "--time")
    passed = [result for _, result in results_of(new, "pass") if result.expect == "success"]
    assert {bool(result.timing) for result in passed if "+" not in result.id} == {True}
    diff = json.loads(cli("diff", stored / "run", new.folder, "--json")[1])
    assert (diff["paired"], diff["counts"]["newly-failing"], diff["timing"]["cases"]) == (6, 0, [])


@pytest.fixture(scope="module")
def nights(timed, tmp_path_factory):
    """Abs creeps past the threshold on the fifth night. On the second the card is slow, on the third Abs for once."""
    folder = tmp_path_factory.mktemp("nights")
    for night, (device, card) in enumerate([(1, 1), (1, 1.4), (1.5, 1), (1.07, 1), (1.14, 1), (1.21, 1)], 1):
        dated = {"started": f"2026-03-0{night}T02:00:00+00:00"} | on(timed, version="1" if night < 5 else MARKUP)
        retimed(timed, folder / f"night-{night}", device=device, card=card, manifest=dated)
    return folder


@pytest.mark.parametrize("last", [30, 1])
def test_the_first_slow_night(nights, last):
    history = History(nights, last)
    (slowdown,) = history.slowdowns
    assert (slowdown.last_good, [change.new for change in slowdown.changes]) == ("night-4", [MARKUP])
    assert history.lines()[-1] == f"  aclnnAbs on {BACKEND}: 3 cases slower (+21%), first slow in night-5"


def test_the_pages(timed, nights, tmp_path, cli, viewer):
    cli("diff", nights / "night-1", nights / "night-3", "--html", tmp_path / "diff.html")
    viewer.open(tmp_path / "diff.html")
    assert "3 cases slower: aclnnAbs +50%" in viewer.text(".verdict")
    rows = viewer.texts(".speed tbody tr")
    assert [("aclnnAbs" in row, "+50.0%" in row, "GB/s" in row) for row in rows[2:4]] == [
        (True,) * 3,
        (False, False, True),
    ]
    # Equal times lie on the diagonal, and slower ones above it.
    place = "points => points.map(point => +point.getAttribute('x') + +point.getAttribute('y'))"
    alike, slower = (viewer.page.eval_on_selector_all(f"[data-speed={kind}]", place) for kind in ("alike", "slower"))
    assert alike == pytest.approx([alike[0]] * 3, abs=0.2)
    assert [each < alike[0] - 10 for each in slower] == [True] * 3
    assert " --time --case " in viewer.click(".speed a.id").text(".command")
    assert "变慢" in viewer.open(tmp_path / "diff.html", "#?lang=zh").text(".speed figcaption")

    History(nights).write_html(tmp_path / "history.html")
    assert viewer.open(tmp_path / "history.html").text(".first-slow b") == "night-5"
    assert " --time --case " in viewer.click("a.id").text(".command")

    case_id = max((result.timing.bytes, result.id) for _, result in results_of(timed) if result.timing)[1]
    facts = viewer.open(timed.folder / "report.html", f"#case?{urlencode({'id': case_id})}").text()
    assert ("Device time" in facts, "GB/s" in facts) == (True, True)
    rows = viewer.open(timed.folder / "report.html").click(".timed a").texts(".cases tbody tr")
    assert len(rows) == sum(bool(result.timing) for _, result in results_of(timed))
    assert all("GB/s" in row for row in rows)
