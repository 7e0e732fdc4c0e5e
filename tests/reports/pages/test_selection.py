"""Every view shows what the address selects, and each count leads to as many cases."""

import re
from collections import Counter
from urllib.parse import parse_qsl

import pytest

from aclnn_cts.oracles.judging.result import JUDGED, Detail
from aclnn_cts.reports.run.records import DeviationRecord
from tests.reports.runs import derive, report, results_of

WRONG = {"outcome": "fail", "kind": "wrong-values", "detail": Detail("wrong")}


def spoil(item, result):
    """Beside INT8, which the other backend refuses: shared, excused and triaged departures, and a wrong status."""
    if result.outcome != "pass":
        return None
    if result.expect == "error":
        chosen = item.backend == "standin" and item.product == "a2" and "/self:null" in result.id
        return {"outcome": "fail", "kind": "wrong-status", "status": 161002} if chosen else None
    if item.dtype == "INT32" and item.backend == "standin" and item.product == "a2":
        return WRONG | {"outcome": "known", "known": ("excuse",)}
    return {"INT64": WRONG, "FLOAT16": WRONG | {"unmet": ("shifted",)}}.get(item.dtype)


@pytest.fixture(scope="module")
def mixed(hostile, tmp_path_factory):
    deviations = tuple(DeviationRecord(name, "why", "user") for name in ("excuse", "shifted", "idle"))
    run = derive(hostile, tmp_path_factory.mktemp("mixed"), spoil, deviations=deviations)
    return report(run), results_of(run)


def disagree(item, result, results):
    outcomes = {r.outcome for i, r in results if (r.id, i.product) == (result.id, item.product)}
    return bool(outcomes & {"fail", "known"} and outcomes & {"pass", "observed"})


SELECTIONS = {
    "": lambda item, result, _: True,
    "only=failing": lambda item, result, _: result.outcome == "fail",
    "only=untriaged": lambda item, result, _: result.outcome == "fail" and not result.unmet,
    "only=disagree": disagree,
    "q=standin+a2": lambda item, result, _: (item.backend, item.product) == ("standin", "a2"),
    "q=transposed&only=failing": lambda item, result, _: "transposed" in result.id and result.outcome == "fail",
}


def figure(text):
    return int(re.match(r"[\s×]*([\d,]+)", text)[1].replace(",", ""))


@pytest.mark.parametrize("address", SELECTIONS)
def test_each_view_counts_what_is_selected(mixed, viewer, address):
    path, results = mixed
    chosen = [(item, result) for item, result in results if SELECTIONS[address](item, result, results)]
    assert viewer.open(path, f"#cases?{address}").listed() == len(chosen) > 0

    groups = viewer.open(path, f"#failures?{address}").links(".groups td.number a")
    assert sum(figure(text) for _, text in groups) == sum(result.outcome == "fail" for _, result in chosen)

    deviations = viewer.open(path, f"#deviations?{address}").links(".deviations a.mark")
    assert sum(figure(text) for _, text in deviations) == sum(len(each.known + each.unmet) for _, each in chosen)
    assert ("matches nothing" in viewer.text()) == (not address)

    answers = viewer.open(path, f"#errors?{address}").links(".errors a")
    answers = [(to, text) for (to, _), text in zip(answers, viewer.texts(".errors .count"), strict=True)]
    assert sum(figure(text) for _, text in answers) == sum(result.expect == "error" for _, result in chosen)

    cells = {tuple(dict(parse_qsl(to))[key] for key in ("product", "dtype")) for to, _ in matrix(viewer, path, address)}
    assert cells == {(item.product, item.dtype) for item, _ in chosen}

    for to, text in groups[:2] + deviations[:1] + answers[:2]:
        assert viewer.open(path, to).listed() == figure(text), to
    assert viewer.click(".cases a.id").text(".command").startswith("aclnn-cts run")


def matrix(viewer, path, address):
    return [(to.partition("?")[2], text) for to, text in viewer.open(path, f"#matrix?{address}").links(".matrix a")]


@pytest.mark.parametrize("address", ["", "only=failing", "q=standin+a2"])
def test_coverage_counts_a_case_once_on_however_many_backends(mixed, viewer, address):
    path, results = mixed
    judged = {
        (item.dtype, result.id)
        for item, result in results
        if item.product == "a2" and result.expect == "success" and result.outcome in JUDGED
        if SELECTIONS[address](item, result, results)
    }
    links = viewer.open(path, f"#coverage?{address}").click("text=aclnnAbs").links(".claims td:last-child a")
    counts = {dict(parse_qsl(to))["claim"]: int(text) for to, text in links}
    by_dtype = {claim.split()[2]: count for claim, count in counts.items() if claim.startswith("dtype self")}
    assert by_dtype == Counter(dtype for dtype, _ in judged)
    for to, text in {dict(parse_qsl(each[0]))["claim"].split()[0]: each for each in links}.values():
        assert len(viewer.open(path, to).links(".cases a.id")) == int(text), to


def test_what_a_search_finds(mixed, viewer):
    path, results = mixed
    searches = {
        "null": lambda item, result: "null" in result.id + result.why,
        "known": lambda item, result: result.outcome == "known",
        "失败": lambda item, result: result.outcome == "fail",
        "refused": lambda item, result: (result.outcome, result.expect) == ("pass", "error"),
        "STANDIN+int8+int16": lambda item, result: item.backend == "standin" and item.dtype in ("INT8", "INT16"),
        "561103": lambda item, result: result.status == 561103,
        "WINDOW.RAN": lambda item, result: result.status == 561103,
        "pointwise+abs": lambda item, result: True,
        '"int16"': lambda item, result: "int16" in (result.id + result.why).lower(),
        results[0][1].id: lambda item, result: result.id == results[0][1].id,
    }
    for query, holds in searches.items():
        assert viewer.open(path, f"#cases?q={query}").listed() == sum(holds(*pair) for pair in results) > 0, query


def test_a_tile_is_found_by_the_name_that_it_shows(clean, viewer):
    names = viewer.open(clean.folder / "report.html").texts(".tile > :first-child")
    assert names == sorted(clean.entry_points)
    assert viewer.search(names[-2]).texts(".tile > :first-child") == [names[-2]]
    assert viewer.click(".chip a:text('×')").texts(".tile > :first-child") == names
