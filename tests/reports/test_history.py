import pytest
from msgspec.structs import replace

from aclnn_cts.reports.diff.history import History, stored_runs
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


def test_three_nights(tmp_path, cli, viewer):
    site = tmp_path / "site"

    def night(*options):
        usual = ("--backend", "standin", "--product", "a2", "--level", "smoke", "-p", "no:cacheprovider")
        status, printed = cli("nightly", tmp_path / "runs", "--publish", site, "--", *usual, *options)
        return status, printed, sorted(path.name for path in site.iterdir())

    status, printed, files = night("--op", "Abs", "--op", "GtTensor")
    assert (status, files) == (0, ["history.html", "index.html", "junit.xml", "report.html"])

    # The gate passes, but coverage was lost.
    status, printed, files = night("--op", "Abs")
    assert (status, printed.startswith("HOLD"), "diff.md" in files) == (1, True, True)
    assert "FAIL" in viewer.open(site / "index.html").text("h1")
    assert "HOLD" in viewer.click("a[href='diff.html']").text("h1")
    assert len(stored_runs(tmp_path / "runs")[0]) == 2

    # A run that cannot start leaves nothing of the night before on show.
    status, printed, files = night("--standin-fault", "broken-install")
    assert (status, files) == (3, ["index.html"])
    assert "ended with status 3" in viewer.open(site / "index.html").text()


def test_nightly_names_the_folder_itself(tmp_path, cli):
    assert cli("nightly", tmp_path, "--", "--out=elsewhere")[0] == 4
