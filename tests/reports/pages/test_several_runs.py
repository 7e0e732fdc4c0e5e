"""The diff and the history lead on to a case, its report and its rerun command."""

import pytest
from msgspec.structs import replace

from aclnn_cts.reports.diff.breakdowns import note_breakdown
from aclnn_cts.reports.diff.history import History
from aclnn_cts.reports.run.command_line import rerun_command
from tests.reports.runs import derive, failing, report, results_of
from tests.reports.wrong_backend import MARKUP


def test_the_diff_page(hostile, tmp_path, cli, viewer):
    mended = {"outcome": "pass", "kind": "", "status": 0, "detail": None}
    old = derive(hostile, tmp_path / "<b>old #1", lambda item, result: mended if result.outcome == "fail" else None)
    report(old)
    assert cli("diff", old.folder, hostile.folder, "--html", tmp_path / "diff.html")[0] == 1
    viewer.open(tmp_path / "diff.html")
    assert viewer.text("h1").startswith("✕ HOLD <b>old #1 → ")
    assert "2 cases newly failing" in viewer.text(".verdict")
    assert viewer.click(".groups a").text("pre").startswith('</script><img src="')
    assert "fail (rejected) 561103" in viewer.back().click("a[href='#newly-failing']").text()

    viewer.click(".changes summary").click(".changes a")
    commands = [rerun_command(hostile.manifest.plan, item, result.id) for item, result in results_of(hostile, "fail")]
    assert viewer.text(".command") in commands
    viewer.click("text=中文")
    assert "✕ 失败" not in viewer.click("a:has-text('old #1')").text()
    assert "✕ 失败" in viewer.back().click(f"a:has-text('{hostile.name}')").text()

    assert not viewer.open(tmp_path / "diff.html").search("float16").texts(".changes, .groups")
    viewer.page.set_viewport_size({"width": 400, "height": 800})
    assert not viewer.open(tmp_path / "diff.html").overflow()


def test_a_case_that_is_no_longer_run_is_rerun_as_it_was(tiny, tmp_path, cli, viewer):
    fewer = derive(tiny, tmp_path / "new", keep=lambda item: item.api == "aclnnAbs", plan={"seed": 7})
    cli("diff", tiny.folder, fewer.folder, "--html", tmp_path / "diff.html")
    command = viewer.open(tmp_path / "diff.html").click(".changes summary").click(".changes a").text(".command")
    assert ("aclnnGtTensor" in command, "--seed" in command) == (True, False)


@pytest.fixture(scope="module")
def week(tiny, tmp_path_factory):
    """A bad release is tried, withdrawn and tried again. Abs fails with it; GtTensor always, until accepted."""
    folder = tmp_path_factory.mktemp("week")
    for day, version in enumerate(["good", "bad", "good", "bad", "bad"], 1):
        spoil = failing(lambda item, _, version=version: item.api == "aclnnGtTensor" or version == "bad")
        accept = {"outcome": "known", "known": ("accepted",)} if day == 5 else {}

        def edit(item, result, spoil=spoil, accept=accept):
            return (fields := spoil(item, result)) and fields | (accept if item.api == "aclnnGtTensor" else {})

        environments = {"standin": replace(tiny.manifest.environments["standin"], version=version)}
        report(derive(tiny, folder / f"day-{day}", edit, started=f"2026-03-0{day}", environments=environments))
    return folder


def test_history_tells_a_regression_from_a_flaky_case_and_an_accepted_one_from_a_fixed(week, tmp_path, viewer):
    History(week).write_html(tmp_path / "history.html")
    viewer.open(tmp_path / "history.html")
    assert (viewer.text("section.failing b"), viewer.text("section.accepted b")) == ("aclnnAbs", "aclnnGtTensor")
    assert not viewer.texts("section.flaky, section.fixed")
    assert viewer.text(".first-bad") == "day-4\nstandin version: good → bad"

    assert viewer.click("section.failing a.id").text(".command").startswith("aclnn-cts run --backend standin")
    assert "✕ fail" in viewer.click(".course a:text('day-2')").text()
    assert "✕ fail" not in viewer.back().click(".course a:text('day-3')").text()
    assert not viewer.open(tmp_path / "history.html").search("GtTensor").texts("section.failing table")
    viewer.page.set_viewport_size({"width": 400, "height": 800})
    assert not viewer.open(tmp_path / "history.html").overflow()


def test_a_broken_night_keeps_its_place_and_its_cause(tiny, tmp_path, viewer):
    note_breakdown(tmp_path / "broken", MARKUP)
    assert "broke down" in History(tmp_path).lines()[0]
    derive(tiny, tmp_path / "later", started="2999-01-01")
    History(tmp_path).write_html(tmp_path / "history.html")
    assert "PASS" in viewer.open(tmp_path / "history.html").text("h1")
    assert viewer.texts(".nights tbody td:first-child") == ["✓ later", "? broken"]
    assert "window.ran=1</script>" in viewer.text(".breakdown")
