import json
import re
from urllib.parse import urlencode

import pytest
from msgspec.structs import replace

from aclnn_cts.reports.html import chunks
from aclnn_cts.reports.publish.files import publish
from aclnn_cts.reports.run.command_line import rerun_command
from aclnn_cts.reports.run.records import DeviationRecord
from tests.reports.runs import derive, failing, real_run, results_of
from tests.reports.wrong_backend import MARKUP

VIEWS = ("", "failures", "matrix", "errors", "accuracy", "deviations", "coverage", "cases", "api?api=aclnnAbs", "case")


def report(run):
    publish(run)
    return run.folder / "report.html"


def listed(viewer):
    return int(re.match(r"[\d,]+", viewer.text("section:has(.cases) h2"))[0].replace(",", ""))


def test_from_the_verdict_down_to_a_wrong_element(faulty, viewer):
    viewer.open(faulty.folder / "report.html")
    assert viewer.text("h1").startswith("✕ FAIL")
    assert "No hardware evidence" in viewer.text(".verdict")
    assert "other is strided" in viewer.text(".groups")
    assert viewer.texts(".tile.bad > :first-child") == ["GtTensor", "GtTensor_"]

    viewer.click(".tile.bad").click(".matrix a.bad").click(".shapes a.bad").click(".cases a.id")
    place = dict(pair.split("=") for pair in viewer.page.url.split("?")[1].split("&"))
    failures = results_of(faulty, "fail")
    [(item, result)] = [(i, r) for i, r in failures if (r.id, i.product) == (place["id"], place["product"])]
    first = result.detail.mismatches[0]
    row = viewer.text("section:has(.command) tbody tr")
    assert row.startswith(f"out{list(first.index)}")
    assert row.split()[-4:] == [first.expected, first.expected_bits, first.actual, first.actual_bits]
    assert result.why in viewer.text()
    assert viewer.text(".command") == rerun_command(faulty.manifest.plan, item, result.id)

    viewer.page.reload()
    assert result.detail.message in viewer.page.locator("section:has(.command)").inner_text()


def test_filters_search_and_groups(hostile, viewer):
    path, failures = hostile.folder / "report.html", len(results_of(hostile, "fail"))
    for route in ("only=failing", "only=disagree", "only=untriaged", "group=0", "q=561103", "q=WINDOW.RAN+int8"):
        assert listed(viewer.open(path, f"#cases?{route}")) == failures == 2
    viewer.open(path, "#matrix").click("text=Backends disagree")
    assert viewer.texts(".matrix thead th") == ["", "INT8"]
    viewer.open(path, "#matrix").page.locator("input").press_sequentially("bfloat a2")
    viewer.page.wait_for_function("() => document.querySelector('main').dataset.route.endsWith('a2')")
    assert viewer.texts(".matrix th") == ["", "BFLOAT16", "a2"]


def test_device_text_stays_text(hostile, viewer):
    viewer.open(hostile.folder / "report.html").click("text=smallest case")
    shown = viewer.text("pre:not(.command)")
    assert shown == MARKUP.replace("\x1b", r"\u001b").replace("\0", r"\u0000").replace("\7", r"\u0007").replace(
        "\u202e", r"\u202e"
    )


def test_every_view_in_both_languages_with_hostile_text_everywhere(hostile, tmp_path, viewer):
    environments = {name: replace(each, version=MARKUP) for name, each in hostile.manifest.environments.items()}
    deviations = (DeviationRecord(MARKUP, MARKUP, "user", ticket="javascript:window.ran=1"),)
    edit = failing(lambda item, result: item.dtype == "BOOL", why=MARKUP, unmet=(MARKUP,), kind=MARKUP)
    texts = {"problems": (MARKUP,), "notices": (MARKUP,), "environments": environments, "deviations": deviations}
    path = report(derive(hostile, tmp_path, edit, **texts))
    for view in VIEWS:
        english = viewer.open(path, f"#{view}").text()
        assert re.search("[\u4e00-\u9fff]{4}", viewer.click("text=中文").text()), view
        assert viewer.text() != english
        assert not viewer.texts("main script, main img, a[href^=javascript]")
    assert "window.ran=1</script>" in viewer.open(path).text(".verdict")


def test_error_codes_expected_and_returned(clean, tmp_path, viewer):
    def edit(item, result):
        chosen = item.backend == "standin" and item.product == "a2" and result.id.startswith("aclnnAbs/self:null")
        return {"outcome": "fail", "kind": "wrong-status", "status": 561103} if chosen else None

    viewer.open(report(derive(clean, tmp_path, edit)), "#errors?only=failing")
    [row] = viewer.texts(".errors tbody tr")
    assert "null pointer" in row
    assert sorted(re.findall(r"(?:[✓✕] )?\d{6}", row)) == ["161001", "✓ 161001", "✓ 161001", "✕ 561103"]
    assert listed(viewer.click(".errors a.bad")) == 1


def test_each_claim_leads_to_as_many_cases_as_it_counts(clean, viewer):
    path = clean.folder / "report.html"
    viewer.open(path, "#coverage").click("text=aclnnGtTensor")
    links = viewer.page.locator(".claims td:last-child a").evaluate_all("all => all.map(a => [a.hash, a.innerText])")
    assert {route.split("claim=")[1].split("+")[0] for route, _ in links} >= {"rule", "dtype", "strided", "format"}
    for route, count in links[::3]:
        assert listed(viewer.open(path, route)) == int(count), route


def test_a_claim_that_nothing_tested_is_shown(clean, tmp_path, viewer):
    viewer.open(report(derive(clean, tmp_path, keep=lambda item: item.dtype != "INT16")), "#coverage?api=aclnnAbs")
    untested = viewer.texts(".claims tr:has(.untested)")
    assert [any(claim in row for row in untested) for claim in ("self takes INT16", "may time out")] == [True, True]
    assert not any("self takes INT32" in row for row in untested)


def test_deviations_by_standing(clean, tmp_path, viewer):
    edits = {"INT8": {"unmet": ("mended",)}, "INT16": {"outcome": "fail", "unmet": ("shifted",)}}
    edits["INT32"] = {"outcome": "known", "known": ("standing",)}
    deviations = tuple(DeviationRecord(name, "why", "user") for name in ("standing", "idle", "mended", "shifted"))
    keep = lambda item: item.backend == "standin"  # noqa: E731
    run = derive(clean, tmp_path, lambda item, result: edits.get(item.dtype), keep, deviations=deviations)
    rows = viewer.open(report(run), "#deviations").texts("tbody tr")
    assert [" ".join(re.findall("[a-z]+", row.split("user")[0])) for row in rows] == [
        "fails differently shifted",
        "fixed mended",
        "matches nothing idle",
        "excused standing",
    ]
    assert listed(viewer.click("tbody a.known")) == len(results_of(run, "known"))
    assert "Nothing matches" in viewer.open(report(run), "#cases?only=untriaged").text()


def test_error_is_plotted_against_input(tmp_path, viewer):
    options = ("--backend", "standin", "--product", "a2", "--docs=9.1.0", "--case", "aclnnExp/self:FLOAT:*/sweep")
    run = real_run(tmp_path, *options)
    worst = max(error for _, result in results_of(run) for _, error in result.curve)
    viewer.open(tmp_path / "report.html", "#accuracy")
    assert re.search(r"vendor: .*\d", viewer.text("section"))
    errors = [float(title.split(": ")[1]) for title in viewer.page.locator("svg title").all_text_contents()]
    assert len(errors) > 10
    assert max(errors) == pytest.approx(worst, rel=0.01)


def test_a_case_from_a_file_keeps_its_values_and_its_odd_name(tmp_path, viewer):
    name = "it's <b>[1]*</b> & $(more) 用例"
    args = {"self": {"dtype": "INT8", "shape": [2], "values": [-7, 9]}, "out": {"dtype": "INT8", "shape": [2]}}
    (tmp_path / "my calls.jsonl").write_text(json.dumps({"id": name, "api": "aclnnAbs", "args": args}))
    run = real_run(
        tmp_path / "run", "--backend", "standin", "--product", "a2", f"--cases={tmp_path / 'my calls.jsonl'}"
    )
    [(item, result)] = results_of(run)
    viewer.open(run.folder / "report.html", "#case?" + urlencode({"api": "aclnnAbs", "id": result.id}))
    assert '"values":[-7,9]' in viewer.text()
    assert viewer.text(".command") == rerun_command(run.manifest.plan, item, result.id)


def test_an_abridged_report_says_so_and_keeps_its_counts_and_smallest_cases(faulty, tmp_path, viewer, monkeypatch):
    for name in ("_ALL_RESULTS", "_ALL_FAILURES", "_FIRST_FAILURES"):
        monkeypatch.setattr(chunks, name, 0)
    viewer.open(report(derive(faulty, tmp_path)))
    assert f"{len(results_of(faulty)):,} results are counted but not listed" in viewer.text(".abridged")
    assert f"{len(results_of(faulty, 'fail'))} cases failed" in viewer.text(".verdict")
    assert "wrong elements" in viewer.click("text=smallest case").text()


def test_runs_side_by_side(clean, faulty, tmp_path, cli, viewer):
    assert cli("report", clean.folder, faulty.folder, "--out", tmp_path / "both.html")[0] == 1
    viewer.open(tmp_path / "both.html")
    assert [text[:6] for text in viewer.texts(".verdict h1")] == ["✓ PASS", "✕ FAIL"]
    assert listed(viewer.open(tmp_path / "both.html", "#cases?only=disagree")) == len(results_of(faulty, "fail"))
    assert viewer.text(".cases td") == "R✓R✕"


def test_the_verdict_shows_where_scripts_are_blocked(faulty, browser):
    page = browser.new_page(java_script_enabled=False, offline=True)
    page.goto((faulty.folder / "report.html").as_uri())
    assert page.inner_text("main").startswith("FAIL: 8 of 8")
    page.close()


def test_the_pages_work_under_their_own_content_policy(faulty, browser):
    page = browser.new_page(offline=True)
    page.goto((faulty.folder / "report.html").as_uri() + "#cases?only=failing")
    assert page.locator(".cases a.bad").first.inner_text() == "✕"
    page.close()


def test_the_diff_page(hostile, tmp_path, cli, viewer):
    mended = {"outcome": "pass", "kind": "", "status": 0, "detail": None}
    old = derive(hostile, tmp_path / "<b>old", lambda item, result: mended if result.outcome == "fail" else None)
    assert cli("diff", old.folder, hostile.folder, "--html", tmp_path / "diff.html")[0] == 1
    viewer.open(tmp_path / "diff.html")
    assert viewer.text("h1").startswith("✕ HOLD<b>old → ")
    assert "2 cases newly failing" in viewer.text(".verdict")
    viewer.click(".groups summary")
    assert viewer.text(".groups pre").startswith('</script><img src="')
    assert "fail (rejected) 561103" in viewer.click("a[href='#newly-failing']").text()
    assert "暂缓" in viewer.click("text=中文").text("h1")


def test_lists_and_arrays_show_with_their_claims_and_the_depths(tmp_path, viewer):
    options = ("--backend=torch", "--docs=9.1.0", "--product=a2", "--level=smoke", "--op=Cat,ReduceSum,ArgMax")
    path = real_run(tmp_path, *options).folder / "report.html"
    assert "2 by values, 1 by properties" in viewer.open(path).text(".depths")
    viewer.open(path, "#case?id=aclnnCat/tensors:list2:FLOAT:3x5/dim:1/out:FLOAT:3x10/random")
    assert viewer.text("tbody tr").split() == ["tensors", "FLOAT", "[3x5,", "3x5]", "dense", "ND"]
    viewer.open(path, "#cases?api=aclnnCat&claim=strided+tensors")
    assert {re.search("transposed|stepped", each)[0] for each in viewer.texts(".cases a.id")} == {
        "transposed",
        "stepped",
    }
    viewer.open(path, "#cases?api=aclnnReduceSum&q=array:-2").click(".cases a.id")
    assert "dims\t\t[-2]" in viewer.text("tbody")


def test_a_warning_passes_the_gate_and_leads_to_its_elements(tmp_path, viewer):
    options = (
        "--backend=tests.suite.fakes:NaiveSoftplus",
        "--docs=9.1.0",
        "--product=a2",
        "--level=smoke",
        "--op=Softplus",
    )
    viewer.open(real_run(tmp_path, *options).folder / "report.html")
    assert viewer.text("h1").startswith("✓ PASS")
    viewer.click(".warnings td.number a").click(".cases a.id")
    assert "have lost their digits" in viewer.text()
    assert viewer.text("section:has(.command) tbody tr").split()[-2] == "0.0"


def test_coverage_names_the_pairs_that_were_never_run(clean, viewer):
    viewer.open(clean.folder / "report.html", "#coverage").click("tr:has-text('aclnnGtTensor') a.mark")
    while viewer.texts("section:has(.pairs) button"):
        viewer.page.locator("section:has(.pairs) button").click()
    never = dict(row.split("\t") for row in viewer.texts(".pairs tbody tr"))
    # The smoke level varies one layout at a time, in every dtype.
    assert "self is transposed" in never["other is stepped"]
    assert "self is transposed" not in never.get("self is INT8", "")
