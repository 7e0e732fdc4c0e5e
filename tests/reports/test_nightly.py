import os
import resource
import signal
from itertools import count

import psutil
import pytest

from aclnn_cts.reports.diff.history import stored_runs
from aclnn_cts.reports.publish.files import publish
from tests.reports.runs import derive, failing
from tests.suite.command import all_gone, cts, finish, start, wait_for

WHOLE, RED = {}, {"edit": failing(lambda item, result: item.api == "aclnnAbs")}
FEWER = {"keep": lambda item: item.api == "aclnnAbs"}
NO_FLOAT = {"keep": lambda item: item.dtype != "FLOAT"}
LEAST = {"keep": lambda item: item.api == "aclnnAbs" and item.dtype != "FLOAT"}
WAIVER = '[[waiver]]\napis = "GtTensor"\nchange = "no-longer-run"\nreason = "withdrawn"\nuntil = {}-01-01'


@pytest.fixture
def night(tiny, tmp_path, cli, monkeypatch):
    """A night whose run is an edited copy. Gives the exit status and the heading of the published diff."""
    days = count(10)

    def run(changes, *options):
        def stored(folder, *_):
            return int(not publish(derive(tiny, folder, started=f"2100-01-{next(days)}", **changes)).passed)

        monkeypatch.setattr("aclnn_cts.reports.publish.nightly._run_suite", stored)
        status, run.printed = cli("nightly", tmp_path / "runs", *options)
        site = tmp_path / "runs/public"
        assert f"<title>aclnn-cts {'FAIL' if status else 'PASS'}" in (site / "index.html").read_text(encoding="utf-8")
        return status, (site / "diff.md").read_text(encoding="utf-8").split()[2] if (site / "diff.md").exists() else ""

    return run


ADOPT, HOLD, REVIEW = (0, "ADOPT"), (1, "HOLD"), (1, "REVIEW")


@pytest.mark.parametrize(
    ("nights", "verdicts"),
    [
        ([WHOLE, RED, RED, WHOLE], [(0, ""), HOLD, HOLD, ADOPT]),
        ([WHOLE, FEWER, FEWER], [(0, ""), HOLD, HOLD]),
        ([FEWER, WHOLE, FEWER], [(0, ""), ADOPT, HOLD]),
        ([RED, RED, WHOLE, RED], [(1, ""), REVIEW, ADOPT, HOLD]),
        ([{"finished": None}, FEWER, FEWER], [(1, ""), (0, ""), ADOPT]),
    ],
)
def test_the_baseline_moves_only_when_a_night_is_adopted(night, nights, verdicts):
    assert [night(changes) for changes in nights] == verdicts


def test_nights_of_the_first_release_are_gone_through_as_they_came(night, tiny, tmp_path):
    for day, changes in enumerate([FEWER, WHOLE, FEWER], 1):
        derive(tiny, tmp_path / "runs" / str(day), started=f"2026-01-0{day}", **changes)
    assert night(FEWER) == HOLD
    assert "held against 2." in night.printed


def test_a_person_moves_the_baseline(night, tiny, tmp_path):
    assert [night(FEWER, "--baseline", tiny.folder), night(FEWER)] == [HOLD, HOLD]
    assert [night(FEWER, "--baseline", stored_runs(tmp_path / "runs")[0][0].name), night(FEWER)] == [ADOPT, ADOPT]


def test_a_waived_change_holds_again_when_its_waiver_expires(night, tmp_path):
    for year in (2000, 2999):
        (tmp_path / f"{year}.toml").write_text(WAIVER.format(year))
    current, expired = (("--waive", tmp_path / f"{year}.toml") for year in (2999, 2000))
    assert [night(NO_FLOAT), night(FEWER, *current), night(FEWER, *expired)] == [(0, ""), ADOPT, HOLD]
    assert "expired after 2000-01-01" in night.printed
    # Only the waived night had FLOAT.
    assert night(LEAST, *current) == HOLD


@pytest.mark.parametrize("option", ["--baseline=absent", "--waive=absent", "-- --out=elsewhere"])
def test_wrong_usage_leaves_no_earlier_pass_on_show(night, option):
    assert [night(WHOLE), night(WHOLE, *option.split())] == [(0, ""), (4, "")]


@pytest.mark.parametrize(
    "lose", [lambda run: (run / "run.json").unlink(), lambda run: (run.parent / "baseline.json").write_text("{")]
)
def test_a_lost_baseline_fails_every_night_until_a_person_names_one(night, tiny, tmp_path, lose):
    night(WHOLE)
    lose(stored_runs(tmp_path / "runs")[0][0].folder)
    assert [night(FEWER), night(FEWER)] == [(4, ""), (4, "")]
    assert "--baseline=RUN" in night.printed
    assert [night(WHOLE, "--baseline", tiny.folder), night(WHOLE)] == [ADOPT, ADOPT]


def real_night(backend):
    return (
        "nightly",
        "runs",
        "--",
        f"--backend=tests.suite.fakes:{backend}",
        "--product=a2",
        "--op=BitwiseNot",
        "--level=smoke",
    )


def test_the_pages_of_real_nights(tmp_path, viewer):
    site = tmp_path / "runs/public"
    cts(*real_night("Honest"), cwd=tmp_path)
    assert sorted(path.name for path in site.iterdir()) == ["history.html", "index.html", "junit.xml", "report.html"]

    # The gate passes, but coverage was lost.
    cts(*real_night("Honest"), "-k", "INT8", cwd=tmp_path, status=1)
    assert "FAIL" in viewer.open(site / "index.html").text("h1")
    assert "narrowed by -k INT8" in viewer.text(".verdict")
    assert "HOLD" in viewer.click("a[href='diff.html']").text("h1")

    # The language goes along from page to page, and no link leaves the site.
    assert "未通过" in viewer.click("text=中文").click("a[href^='index.html']").text("h1")
    assert "趋势" in viewer.click("a[href^='history.html']").text()
    assert viewer.page.eval_on_selector_all("main a[href*=html]", "all => all.map(a => a.pathname)") == [
        str(site / "report.html")
    ]
    assert "判定深度" in viewer.click("a[href^='report.html']").text()

    # A run that cannot start leaves nothing of the night before on show.
    cts("nightly", "runs", "--", "--standin-fault=broken-install", cwd=tmp_path, status=3)
    assert sorted(path.name for path in site.iterdir()) == ["history.html", "index.html"]
    assert "ended with status 3" in viewer.open(site / "index.html").text()
    assert "known-good call of aclnnAbs returned 561103" in viewer.text(".cause")
    assert "FAIL" in viewer.click("a[href='history.html']").text("h1")
    assert "returned 561103" in viewer.text(".breakdown")
    assert not viewer.texts("a[href*='report.html']")


@pytest.mark.parametrize("room", [0, 40_000])
def test_a_full_disk_leaves_no_pass_on_show(night, tmp_path, room):
    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    night(WHOLE)
    env = {"PYTHONDONTWRITEBYTECODE": "1"}
    assert "cannot be written" in cts(*real_night("Honest"), cwd=tmp_path, env=env, preexec_fn=little_room, status=3)
    assert not any("aclnn-cts PASS" in path.read_text("utf-8") for path in (tmp_path / "runs/public").iterdir())


@pytest.mark.parametrize(("send", "number"), [(os.kill, signal.SIGTERM), (os.killpg, signal.SIGINT)])
def test_a_signal_reaches_the_run_and_the_night_is_published_as_interrupted(tmp_path, send, number):
    process = start(*real_night("Waiting"), cwd=tmp_path, start_new_session=True)
    try:
        wait_for(lambda: any(path.stat().st_size for path in tmp_path.glob("runs/*/results.jsonl.gz")))
        children = psutil.Process(process.pid).children(recursive=True)
    finally:
        send(process.pid, number)
        output = finish(process, 2)
    assert all_gone(children)
    assert "the run was interrupted" in output
    assert "did not run" in (tmp_path / "runs/public/junit.xml").read_text()


def test_a_night_that_is_killed_takes_its_run_with_it(tmp_path):
    process = start(*real_night("Waiting"), cwd=tmp_path)
    try:
        wait_for(lambda: any(path.stat().st_size for path in tmp_path.glob("runs/*/results.jsonl.gz")))
        children = psutil.Process(process.pid).children(recursive=True)
    finally:
        process.kill()
    try:
        finish(process, -signal.SIGKILL)
        wait_for(lambda: all_gone(children))
    finally:
        for child in children:
            if not all_gone([child]):
                child.kill()


def test_two_nights_at_once_take_turns(tmp_path):
    processes = [start(*real_night("Honest"), cwd=tmp_path) for _ in range(2)]
    assert sorted("ADOPT" in finish(process, 0) for process in processes) == [False, True]
    assert len(stored_runs(tmp_path / "runs")[0]) == 2
