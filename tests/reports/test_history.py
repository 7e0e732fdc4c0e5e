import os

import pytest
from msgspec.structs import replace

from aclnn_cts.oracles.judging.result import WITHOUT_OUTPUTS
from aclnn_cts.reports.diff.history import History
from tests.reports.runs import derive, failing
from tests.reports.wrong_backend import MARKUP

# The nights on which each dtype fails. The library changes on the third.
BAD_NIGHTS = {"INT8": {2, 3, 4}, "INT16": {1, 3}, "INT32": {0, 1}, "INT64": {3}, "UINT8": {0, 1, 2, 3, 4}}


@pytest.fixture(scope="module")
def nights(clean, tmp_path_factory):
    folder = tmp_path_factory.mktemp("nights")
    for night in range(5):
        edit = failing(lambda item, result, night=night: night in BAD_NIGHTS.get(item.dtype, ()))
        standin = replace(clean.manifest.environments["standin"], version="old" if night < 2 else MARKUP)
        dated = {"started": f"2026-03-0{night + 1}T02:00:00+00:00", "environments": {"standin": standin}}
        derive(clean, folder / f"run-{9 - night}", edit, lambda item: item.api == "aclnnAbs", **dated)
    (folder / "torn").mkdir()
    (folder / "torn" / "run.json").write_text("{")
    (folder / "public").mkdir()
    return folder


def test_first_bad_nights_and_flaky_cases(nights):
    history = History(nights)
    found = {course.cases[0][1].split(":")[1]: course[2:5] for course in history.courses}
    assert found == {
        "INT8": ("failing", 2, 1),
        "UINT8": ("failing", 0, None),
        "INT16": ("flaky", 1, 0),
        "INT64": ("flaky", 3, 2),
        "INT32": ("fixed", 0, None),
    }
    assert ["torn" in message for message in history.unreadable] == [True]
    assert [night.name for night in History(nights, last=2).nights] == ["run-6", "run-5"]


def test_a_folder_without_runs_is_refused(tmp_path, cli):
    assert cli("history", tmp_path) == (4, f"aclnn-cts: {tmp_path}: none of its subfolders is a readable run\n")


def test_the_page(nights, cli, viewer):
    status, printed = cli("history", nights)
    assert (status, "first bad in run-7" in printed) == (0, True)
    viewer.open(nights / "history.html")
    assert "FAIL" in viewer.text("h1")
    assert viewer.text("section.failing .first-bad").startswith("run-7\nstandin version: old → </script><img")
    assert len(viewer.texts("section.flaky tbody tr")) == 2
    assert len(viewer.page.locator("polyline").first.get_attribute("points").split()) == 5
    assert "首次失败" in viewer.click("text=中文").text()


@pytest.mark.parametrize("last", [1, 2, 3])
def test_the_first_bad_night_may_lie_before_the_nights_shown(nights, last):
    found = {course.cases[0][1].split(":")[1]: course.onset for course in History(nights, last).courses}
    assert found["INT8"][:2] == ("run-7", "run-8")
    assert [change.name for change in found["INT8"].changes] == ["standin version"]
    assert found["UINT8"] == ("run-9", "", (), False)


def test_a_search_that_ends_early_says_so(nights, monkeypatch):
    monkeypatch.setattr("aclnn_cts.reports.diff.history._LOOK_BACK", 1)
    assert "first bad in run-6 or earlier" in "".join(History(nights, 1).lines())


@pytest.mark.parametrize("name", ["run.json", "items.json"])
def test_a_pass_does_not_speak_for_a_later_night_that_cannot_be_read(tiny, tmp_path, cli, viewer, name):
    for path in derive(tiny, tmp_path / "1", started="2026-03-01").folder.iterdir():
        os.utime(path, (0, 0))
    (derive(tiny, tmp_path / "2", started="2026-03-02").folder / name).write_text("{")
    assert "passed" not in cli("history", tmp_path)[1].splitlines()[0]
    assert "FAIL" in viewer.open(tmp_path / "history.html").text("h1")


def test_a_call_that_no_longer_gives_outputs_has_not_recovered(tiny, tmp_path):
    derive(tiny, tmp_path / "1", failing(lambda item, result: True), started="2026-03-01")
    unseen = failing(lambda item, result: True, outcome="observed", kind="", reading=WITHOUT_OUTPUTS)
    derive(tiny, tmp_path / "2", unseen, started="2026-03-02")
    assert [course.state for course in History(tmp_path).courses] == ["failing"]
