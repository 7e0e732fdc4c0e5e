import json
import re
import shlex
import shutil
from pathlib import Path
from urllib.parse import urlencode

import pytest
from msgspec.structs import replace

from aclnn_cts.cases.model.workload import LeftOut, Share, Workload
from aclnn_cts.oracles.judging.result import Result
from aclnn_cts.reports.html import chunks
from aclnn_cts.reports.run.command_line import rerun_command
from aclnn_cts.reports.run.records import SYMBOLS, Batch, DeviationRecord, EntryPoint, Item
from aclnn_cts.reports.run.store import Run, RunWriter, pack
from tests.reports.runs import derive, failing, real_run, report, results_of
from tests.reports.wrong_backend import MARKUP

VIEWS = ("", "failures", "matrix", "errors", "accuracy", "deviations", "coverage", "cases", "api?api=aclnnAbs", "case")


def test_from_the_verdict_down_to_a_wrong_element(faulty, viewer, cli, tmp_path):
    viewer.open(faulty.folder / "report.html")
    assert viewer.text("h1").startswith("✕ FAIL")
    assert "No hardware evidence" in viewer.text(".verdict")
    assert "other is strided" in viewer.text(".groups")
    assert viewer.texts(".tile.bad > :first-child") == ["aclnnGtTensor", "aclnnInplaceGtTensor"]

    viewer.click(".tile.bad").click(".matrix a.bad").click(".shapes a.bad").click(".cases a.id")
    place = dict(pair.split("=") for pair in viewer.page.url.split("?")[1].split("&"))
    failures = results_of(faulty, "fail")
    [(item, result)] = [(i, r) for i, r in failures if (r.id, i.product) == (place["id"], place["product"])]
    first = result.detail.mismatches[0]
    row = viewer.text(".mismatches tbody tr")
    assert row.startswith(f"out{list(first.index)}")
    assert row.split()[-4:] == [first.expected, first.expected_bits, first.actual, first.actual_bits]
    assert result.why in viewer.text()
    assert viewer.text(".command") == rerun_command(faulty.manifest.plan, item, result.id)
    command = shlex.split(viewer.text(".repro"))
    assert cli("repro", "--no-shrink", "--out", tmp_path, *command[2:])[0] == 0
    assert "aclnnGtTensorGetWorkspaceSize" in (tmp_path / "repro.cpp").read_text()

    viewer.page.reload()
    assert result.detail.message in viewer.drawn().text("section:has(.command)")


def test_device_text_stays_text(hostile, viewer):
    viewer.open(hostile.folder / "report.html").click("text=smallest case")
    shown = viewer.text("pre")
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

    path = report(derive(clean, tmp_path, edit))
    viewer.open(path, "#errors?only=failing")
    [row] = viewer.texts(".errors tbody tr")
    assert "null pointer" in row
    assert sorted(re.findall(r"(?:[✓✕] )?\d{6}", row)) == ["161001", "✕ 561103"]
    assert viewer.click(".errors a.bad").listed() == 1
    [row] = viewer.open(path, "#errors?api=aclnnAbs&product=a2").texts(".errors tr:has(.bad)")
    assert sorted(re.findall(r"[✓✕] \d{6}", row)) == ["✓ 161001", "✕ 561103"]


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
    assert viewer.click("tbody a.known").listed() == len(results_of(run, "known"))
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
    assert viewer.back().click("a.tile.good").click(".matrix a").text(".command").endswith("--op aclnnAbs")


def test_runs_side_by_side(clean, faulty, tmp_path, cli, viewer):
    assert cli("report", clean.folder, faulty.folder, "--out", tmp_path / "both.html")[0] == 1
    viewer.open(tmp_path / "both.html")
    assert [text[:6] for text in viewer.texts(".verdict h1")] == ["✓ PASS", "✕ FAIL"]
    assert viewer.open(tmp_path / "both.html", "#cases?only=disagree").listed() == 2 * len(results_of(faulty, "fail"))
    assert viewer.text(".cases td") == "R✓R✕"


def test_the_verdict_shows_where_scripts_are_blocked(faulty, browser):
    page = browser.new_page(java_script_enabled=False, offline=True)
    page.goto((faulty.folder / "report.html").as_uri())
    assert page.inner_text("main").startswith("FAIL: 8 of 8")
    page.close()


def test_the_pages_work_under_their_own_content_policy(faulty, browser):
    page = browser.new_page(offline=True)
    page.goto((faulty.folder / "report.html").as_uri() + "#cases?only=failing")
    assert page.locator(".cases .bad").first.inner_text() == "✕"
    page.close()


def test_lists_and_arrays_show_with_their_claims_and_the_depths(tmp_path, viewer):
    options = ("--backend=torch", "--docs=9.1.0", "--product=a2", "--level=smoke", "--op=Cat,ReduceSum,ArgMax")
    path = real_run(tmp_path, *options).folder / "report.html"
    assert [text for _, text in viewer.open(path).links(".depths a")] == ["2 by values", "1 by properties"]
    assert viewer.click("text=by properties").texts(".tile > :first-child") == ["aclnnArgMax"]
    viewer.open(path, "#cases?api=aclnnArgMax&outcome=pass").click(".cases a.id")
    assert viewer.texts(".first th") == ["self", "out, actual"]  # many answers are right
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
    assert viewer.text(".mismatches tbody tr").split()[-2] == "0.0"


def test_coverage_names_the_pairs_that_were_never_run(clean, viewer):
    viewer.open(clean.folder / "report.html", "#coverage").click("text=aclnnGtTensor")
    while viewer.texts("section:has(.pairs) button"):
        viewer.click("section:has(.pairs) button")
    never = dict(row.split("\t") for row in viewer.texts(".pairs tbody tr"))
    # The smoke level varies one layout at a time, in every dtype.
    assert "self is transposed" in never["other is stepped"]
    assert "self is transposed" not in never.get("self is INT8", "")


def test_a_dtype_that_is_rightly_refused_has_no_tick(clean, viewer):
    viewer.open(clean.folder / "report.html", "#matrix?api=aclnnBitwiseNot&product=a2&q=standin")
    signs = dict(zip(viewer.texts(".matrix thead th")[1:], viewer.texts(".matrix td"), strict=True))
    assert (signs["INT8"], signs["FLOAT"]) == ("✓", "⊘")
    assert "refused, as documented" in viewer.text(".legend")
    assert "refused, as documented" in viewer.click(".matrix a.refused").click(".cases a.id").text()


def test_a_passing_case_shows_its_values(clean, viewer):
    viewer.open(clean.folder / "report.html", "#cases?api=aclnnBitwiseNot&q=a2+int8+standin+3x5").click(".cases a.id")
    given, expected, actual = ([int(each) for each in row.split("\t")[1:]] for row in viewer.texts(".first tr"))
    assert (len(given), expected, actual) == (4, [~each for each in given], [~each for each in given])


def test_values_are_shared_among_the_items_of_a_large_run(clean, tmp_path, viewer, monkeypatch):
    monkeypatch.setattr(chunks, "_WITH_VALUES", len(clean.items) // 2)
    path = report(derive(clean, tmp_path))
    for api in ("aclnnAbs", "aclnnThreshold"):
        viewer.open(path, f"#cases?api={api}&product=a2&dtype=INT32&outcome=pass")
        (first, _), *_, (last, _) = viewer.links(".cases tr:has(.good) a.id")
        assert viewer.open(path, first).texts(".first")
        assert "Rerun this one" in viewer.open(path, last).text()


def test_accuracy_explains_itself_and_lists_the_backend_that_was_asked_for(hostile, tmp_path, viewer):
    def edit(item, result):
        chosen = item.dtype == "FLOAT" and (result.outcome, result.expect) == ("pass", "success")
        if item.dtype == "FLOAT16" and (result.outcome, result.expect) == ("pass", "success"):
            return {"ulp": 99.0, "outcome": "fail"} if "stepped" in result.id else {"ulp": 1e9}
        return {"ulp": 0.5 if item.backend == "standin" else 1e30} if chosen else None

    viewer.open(report(derive(hostile, tmp_path, edit)), "#accuracy")
    assert viewer.texts(".ulps td:last-child") == ["✕ 99", "✕ 99"]
    assert "No plot: the smoke level" in viewer.text()
    assert "within the tolerance" in viewer.text(".excuse")
    assert set(viewer.click(".ulps a:has-text('0.5')").texts(".remark")) == {"standin: 0.5 ULP", ""}
    assert "1e+30 ULP, passes: within the tolerance" in viewer.back().click(".ulps a:has-text('1e+30')").text(".remark")
    assert "within the tolerance" in "".join(viewer.click(".cases a.id").texts(".excuse"))


def test_a_thousand_entry_points_fit_the_first_page(tiny, tmp_path, viewer):
    apis = {f"aclnnMade{number}": EntryPoint("values", f"family {number % 40}") for number in range(1000)}
    writer, items = RunWriter(tmp_path), [Item(api, "a2", "FLOAT", "standin") for api in apis]
    writer.start(replace(tiny.manifest, entry_points=apis), tiny.documents, ())
    symbols = Item("all", "a2", SYMBOLS, "standin")
    writer.write_items([symbols, *items])
    writer.append(pack(Batch(symbols, [Result("aclnnBare/symbols", "pass"), Result("aclnnMade79/symbols", "missing")])))
    for item in items:
        writer.append(pack(Batch(item, [Result(f"{item.api}/self:FLOAT:2/random", "pass", "success")])))
    viewer.open(report(Run(tmp_path)))
    assert viewer.page.evaluate("document.body.scrollHeight") < 1800
    assert viewer.text(".families summary").splitlines() == ["family 39", "25", "∅ 1✓ 24", "aclnnMade79"]
    assert [text for _, text in viewer.links(".depths a")] == ["1,000 by values", "1 checked only for the symbol"]
    assert not viewer.texts(".tile")
    tiles = viewer.click(".families summary").texts(".tile > :first-child")
    assert (len(tiles), tiles[0]) == (25, "aclnnMade79")
    assert viewer.click("summary:has-text('no operator')").texts(".tile")[-1].split() == ["aclnnBare", "S"]
    assert viewer.click("text=smallest case").text(".command").endswith("--op aclnnMade79")


def test_the_share_of_the_workload_and_the_lack_of_timing_stand_on_the_first_page(tiny, tmp_path, viewer):
    (_, result), *_ = results_of(tiny, "pass")
    workload = Workload({result.id: Share(1, 3.0)}, (LeftOut("hcom_allReduce", "no aclnn operator", 2, 1.0),))
    viewer.open(report(derive(tiny, tmp_path, workload=workload)))
    assert viewer.text(".workload").startswith("75.0% of the model's device time is judged on standin")
    assert viewer.text(".gaps tbody tr").split()[:2] == ["25.0%", "hcom_allReduce"]
    assert viewer.text(".timed").startswith("Not timed")


def test_a_run_of_the_first_release_opens(tmp_path, viewer):
    run = Run(shutil.copytree(Path(__file__).parents[2] / "compat/stored/run", tmp_path / "run"))
    path = report(run)
    for view in VIEWS:
        assert viewer.open(path, f"#{view}").text()
    assert "pointwise" in viewer.open(path).text(".families")
    assert "wrong elements" in viewer.click("text=smallest case").text()


def test_a_failure_says_whether_it_also_comes_through_torch_npu(tiny, tmp_path, viewer):
    run = derive(
        tiny, tmp_path, keep=lambda item: item.backend == "standin", plan={"backends": ("standin", "torch_npu")}
    )
    writer, (batch, *_) = RunWriter(tmp_path), run.batches()
    item, passed = batch.item._replace(backend="torch_npu"), next(r for r in batch.results if r.outcome == "pass")
    writer.reopen()
    writer.write_items([*run.items, item])
    writer.append(pack(Batch(item, [replace(passed, outcome="fail", kind="wrong-values")])))
    assert "through torch_npu alone" in viewer.open(report(Run(tmp_path))).text(".route")
    assert "through torch_npu alone" in viewer.click("text=smallest case").text()
