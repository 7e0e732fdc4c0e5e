import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from msgspec.structs import replace

from aclnn_cts.oracles.judging.result import FAILING, NOTHING_COMPARED, OUTCOMES, Detail, Result
from aclnn_cts.reports.diff.change import classify
from aclnn_cts.reports.diff.compare import Diff
from tests.reports.runs import SMALL, derive, failing, real_run, results_of
from tests.reports.wrong_backend import MARKUP

VALID = Result("id", "pass", "success", 0, 0, compute="FLOAT", digest="a", ulp=0.5)
WRONG = replace(VALID, outcome="fail", kind="wrong-values", digest="b")
WARNED = replace(VALID, kind="digits-lost", digest="b", detail=Detail(wrong=2))
KNOWN = replace(WRONG, outcome="known", known=("rule",))
REFUSED = Result("id", "pass", "error", 161002, 161002, compute="FLOAT")
OPEN = Result("id", "observed", "unspecified", None, 0, compute="FLOAT", digest="a")
CRASH = replace(VALID, outcome="crash", status=None, digest="", detail=Detail(signal="SIGSEGV"))
RAISED = replace(REFUSED, outcome="observed", status=None, reading="raised")


@pytest.mark.parametrize(
    ("old", "new", "change"),
    [
        (VALID, WRONG, ("newly-failing", True)),
        (OPEN, replace(CRASH, expect="unspecified", expected_status=None), ("newly-failing", True)),
        (KNOWN, replace(WRONG, digest="c"), ("newly-failing", True)),
        (WRONG, VALID, ("fixed", False)),
        (KNOWN, VALID, ("fixed", False)),
        (WRONG, replace(WRONG, digest="c"), ("failing-differently", False)),
        (WRONG, CRASH, ("failing-differently", True)),
        (VALID, KNOWN, ("newly-known", False)),
        (WRONG, KNOWN, ("relabelled", False)),
        (OPEN, replace(OPEN, status=161002, digest=""), ("status-changed", False)),
        (RAISED, replace(RAISED, reading="accepted"), ("status-changed", False)),
        (OPEN, replace(OPEN, digest="b"), ("output-changed", False)),
        (VALID, replace(VALID, digest="b", ulp=0.6), ("output-changed", False)),
        (VALID, replace(VALID, digest="b", ulp=3.0), ("accuracy-drift", False)),
        (VALID, replace(VALID, digest="b", ulp=29.0), ("accuracy-drift", True)),
        (replace(VALID, ulp=20.0), replace(VALID, digest="b", ulp=29.0), ("accuracy-drift", False)),
        (VALID, WARNED, ("new-warning", True)),
        (WARNED, replace(WARNED, digest="c", detail=Detail(wrong=3)), ("new-warning", True)),
        (WARNED, replace(WARNED, digest="c"), ("output-changed", False)),
        (replace(VALID, digest="b"), WARNED, None),  # stored before there were warnings
        (VALID, replace(VALID, outcome="observed", reading=NOTHING_COMPARED), None),
        (KNOWN, replace(VALID, outcome="observed", reading=NOTHING_COMPARED, digest="b"), ("relabelled", False)),
        (VALID, replace(VALID, digest="b", reading="formula nan-kept"), ("reading-changed", False)),
        (VALID, None, ("no-longer-run", True)),
        (VALID, Result("id", "not-run"), ("no-longer-run", True)),
        (WRONG, replace(VALID, outcome="unsupported"), ("no-longer-run", True)),
        (VALID, replace(VALID, outcome="observed", digest=""), ("no-longer-run", True)),
        (WRONG, replace(VALID, outcome="observed", digest=""), ("no-longer-run", True)),
        (CRASH, replace(VALID, outcome="observed"), ("fixed", False)),
        (None, VALID, ("new", False)),
        (None, WRONG, ("new", True)),
        (OPEN, VALID, ("expectation-changed", False)),
        # The documents now promise what the library still refuses; then they and the library move apart.
        (
            REFUSED,
            replace(VALID, outcome="fail", kind="rejected", status=161002, digest=""),
            ("expectation-changed", False),
        ),
        (REFUSED, WRONG, ("newly-failing", True)),
        (REFUSED, VALID, ("status-changed", False)),
        (VALID, replace(VALID, why="another release's page"), None),
    ],
)
def test_categories(old, new, change):
    assert classify(old, new) == change


STRICTER = replace(WRONG, kind="gross-error", digest=VALID.digest)
UNTELLING = replace(VALID, outcome="observed", reading=NOTHING_COMPARED, digest="b")


@pytest.mark.parametrize(
    ("old", "new", "by_one_judge", "by_two"),
    [
        (VALID, STRICTER, ("newly-failing", True), ("rejudged", False)),
        (STRICTER, VALID, ("fixed", False), ("rejudged", False)),
        (VALID, WRONG, ("newly-failing", True), ("newly-failing", True)),
        (VALID, replace(STRICTER, kind="stray-write"), ("newly-failing", True), ("newly-failing", True)),
        (VALID, replace(STRICTER, kind="nondeterministic"), ("newly-failing", True), ("newly-failing", True)),
        (VALID, UNTELLING, ("no-longer-run", True), ("output-changed", False)),
    ],
)
def test_another_judge_excuses_only_the_same_outputs(old, new, by_one_judge, by_two):
    assert (classify(old, new), classify(old, new, same_judge=False)) == (by_one_judge, by_two)


@pytest.mark.parametrize("earlier", [{"entry_points": None}, {"suite": "0"}, {"plan": {"precision": "ulp"}}])
def test_a_stricter_judge_is_no_regression_of_the_library(tiny, tmp_path, earlier):
    def stricter(item, result):
        return {"outcome": "fail", "kind": "gross-error"} if result.outcome == "pass" and result.digest else None

    new = derive(tiny, tmp_path / "new", stricter)
    diff = Diff(derive(tiny, tmp_path / "old", **earlier), new)
    assert (diff.heading.en, diff.counts["rejudged"]) == ("REVIEW", len(results_of(new, "fail")))
    assert diff.warnings
    assert Diff(tiny, new).heading.en == "HOLD"


RESULTS = st.builds(
    replace,
    st.sampled_from([VALID, WRONG, REFUSED, OPEN, CRASH, RAISED]),
    outcome=st.sampled_from(OUTCOMES),
    digest=st.sampled_from(["", "a", "b"]),
)


@given(RESULTS, st.sampled_from(sorted(FAILING)), st.booleans())
def test_nothing_differs_from_itself_and_a_pass_never_fails_unnoticed(result, outcome, same_data):
    assert classify(result, result, same_data) is None
    assert classify(replace(result, outcome="pass"), replace(result, outcome=outcome), same_data).regression


def test_two_clean_runs_give_adopt(clean, tmp_path, cli):
    again = real_run(tmp_path, "--backend", "numpy,standin", *SMALL)
    status, printed = cli("diff", clean.folder, again.folder)
    paired = len(results_of(clean, "pass", "observed"))
    assert (status, printed.splitlines()[0]) == (0, f"ADOPT: no regression in {paired:,} paired cases")
    assert printed.splitlines()[1] == "  not timed, so speed is not judged: neither run had --time"
    assert printed.splitlines()[3:4] == [
        "New run: 8 of 8 planned entry points judged. Entry points on standin: 8 by values."
    ]


def test_one_fault_gives_hold_and_its_repair_adopt(clean, faulty, cli):
    status, printed = cli("diff", clean.folder, faulty.folder, "--json")
    found = json.loads(printed)
    failed = {(result.id, item.product) for item, result in results_of(faulty, "fail")}
    assert (status, found["verdict"], len(found["warnings"])) == (1, "hold", 1)
    assert {(each["id"], each["product"]) for each in found["changes"] if each["regression"]} == failed
    assert len(found["groups"]) == 1
    assert {"name": "--standin-fault", "old": "", "new": "operand-strides-ignored"} in found["environment"]
    back = Diff(faulty, clean)
    assert (back.adopt, back.counts["fixed"]) == (True, len(failed))
    assert Diff(faulty, faulty).reasons[-1].en == f"{len(failed)} cases failing in the new run, no worse than before"


def test_lost_coverage_holds_and_warns(clean, tmp_path):
    narrow = derive(clean, tmp_path, keep=lambda item: item.product == "a2", plan={"products": ("a2",)})
    diff = Diff(clean, narrow)
    assert (diff.adopt, {(entry.category, entry.product) for entry in diff.entries}) == (
        False,
        {("no-longer-run", "310p")},
    )
    assert diff.warnings[0].en.startswith("products: 310p,a2 → a2")
    assert Diff(narrow, clean).adopt


@pytest.mark.parametrize("changes", [{"problems": ("card 3 died",)}, {"finished": None}])
def test_a_broken_new_run_is_never_adopted(clean, tmp_path, changes):
    assert not Diff(clean, derive(clean, tmp_path, **changes)).adopt


def test_runs_with_nothing_in_common_are_not_adopted(clean, tmp_path):
    empty = derive(clean, tmp_path, keep=lambda item: False)
    assert [reason.en for reason in Diff(empty, clean).reasons] == ["the runs have no case in common"]


def test_cases_that_other_documents_do_not_enumerate_are_no_loss(clean, tmp_path):
    def edit(item, result):
        return False if item.api == "aclnnAbs" and item.dtype == "INT8" else None

    specs = clean.documents.specs
    rewritten = replace(clean.documents, specs=specs | {"aclnnAbs": replace(specs["aclnnAbs"], rules=())})
    diff = Diff(clean, derive(clean, tmp_path / "other", edit, documents=rewritten))
    assert (diff.adopt, {entry.category for entry in diff.entries}) == (True, {"expectation-changed"})
    assert not Diff(clean, derive(clean, tmp_path / "same", edit)).adopt


def test_other_bits_are_no_change_where_the_page_promises_no_determinism(clean, tmp_path):
    def edit(item, result):
        return {"digest": "b"} if item.api == "aclnnAbs" and result.outcome == "pass" and result.digest else None

    specs = clean.documents.specs
    varying = replace(clean.documents, specs=specs | {"aclnnAbs": replace(specs["aclnnAbs"], deterministic=False)})
    assert Diff(clean, derive(clean, tmp_path / "steady", edit)).counts["output-changed"] > 0
    assert Diff(clean, derive(clean, tmp_path / "varying", edit, documents=varying)).entries == []


@pytest.mark.parametrize(
    ("before", "after", "listed"),
    [
        ({"ulp": 1.0}, {"ulp": 3.0}, ""),
        ({"outcome": "observed"}, {"outcome": "observed"}, ""),
        ({"outcome": "known", "kind": "inaccurate"}, {"outcome": "known", "kind": "inaccurate"}, ""),
        (
            {"kind": "digits-lost", "detail": Detail(wrong=2)},
            {"kind": "digits-lost", "detail": Detail(wrong=3)},
            "",
        ),
        ({"ulp": 1.0}, {"ulp": 170.0}, "accuracy-drift"),
        ({}, {"kind": "digits-lost"}, "new-warning"),
        ({}, {"outcome": "fail", "kind": "inaccurate"}, "newly-failing"),
        ({"outcome": "fail", "kind": "inaccurate"}, {"outcome": "fail", "kind": "stray-write"}, "failing-differently"),
    ],
)
def test_without_determinism_only_more_than_rounding_is_a_change(clean, tmp_path, before, after, listed):
    def edited(name, fields, **more):
        def edit(item, result):
            return fields if item.api == "aclnnAbs" and result.outcome == "pass" and result.digest else None

        return derive(clean, tmp_path / name, edit, lambda item: item[::2] == ("aclnnAbs", "FLOAT", ""), **more)

    specs, after = clean.documents.specs, after | {"digest": "b"}
    varying = replace(clean.documents, specs=specs | {"aclnnAbs": replace(specs["aclnnAbs"], deterministic=False)})
    assert Diff(edited("old", before), edited("new", after)).entries
    entries = Diff(edited("old2", before, documents=varying), edited("new2", after, documents=varying)).entries
    assert {entry.category for entry in entries} == {listed} - {""}
    # The older run's bits were a matter of chance, whatever a later page promises.
    entries = Diff(edited("old3", before, documents=varying), edited("new3", after)).entries
    assert {entry.category for entry in entries} == {listed} - {""}


def test_a_large_drift_holds_before_the_gate_trips_unless_the_data_differs(clean, tmp_path, cli):
    def edit(item, result):
        return {"ulp": 170.0, "digest": "b"} if item[::2] == ("aclnnAbs", "FLOAT", "") and result.digest else None

    status, printed = cli("diff", clean.folder, derive(clean, tmp_path / "drifted", edit).folder)
    assert status == 1
    assert "aclnnAbs on standin (310p, a2), FLOAT: 0 ULP -> 170 ULP" in printed
    reseeded = Diff(clean, derive(clean, tmp_path / "reseeded", edit, plan={"seed": 7}))
    assert (reseeded.entries, len(reseeded.warnings)) == ([], 1)


def test_markdown_is_short_and_keeps_hostile_text_as_code(clean, faulty, tmp_path, cli):
    new = derive(faulty, tmp_path / "new", problems=(MARKUP,) * 500)
    status, printed = cli("diff", clean.folder, new.folder, "--markdown", tmp_path / "comment.md")
    text = (tmp_path / "comment.md").read_text(encoding="utf-8")
    assert status == 1
    assert printed.replace("\n", "").isprintable()
    assert text.startswith("## aclnn-cts: HOLD")
    assert len(text) < 4000
    tokens = [child for token in MarkdownIt().parse(text) for child in token.children or ()]
    assert {token.type for token in tokens if "script" in token.content or "@all" in token.content} == {"code_inline"}


def test_nothing_is_headed_adopt_while_the_gate_fails(tiny, tmp_path, cli, viewer):
    old, new = (derive(tiny, tmp_path / name, failing(lambda item, result: True)).folder for name in ("old", "new"))
    status, printed = cli("diff", old, new, "--html", tmp_path / "diff.html", "--markdown", tmp_path / "diff.md")
    assert (status, printed.partition(":")[0]) == (0, "REVIEW")
    assert "but the new run fails its gate" in printed.splitlines()[0]
    assert (tmp_path / "diff.md").read_text(encoding="utf-8").startswith("## aclnn-cts: REVIEW")
    assert "REVIEW" in viewer.open(tmp_path / "diff.html").text(".verdict.bad h1")
    assert json.loads(cli("diff", old, new, "--json")[1])["gate_passed"] is False


def _with_standin(run, folder, **fields):
    environments = run.manifest.environments
    return derive(run, folder, environments=environments | {"standin": replace(environments["standin"], **fields)})


def test_two_runs_of_one_release_get_a_warning(tiny, tmp_path, cli):
    assert "Warning: both runs are of the same release" in cli("diff", tiny.folder, derive(tiny, tmp_path).folder)[1]
    assert "Warning: the run is compared with itself" in cli("diff", tiny.folder, tiny.folder)[1]
    assert "Warning" not in cli("diff", tiny.folder, _with_standin(tiny, tmp_path / "next", version="next").folder)[1]


def test_an_imitation_does_not_take_the_place_of_a_card(tiny, tmp_path):
    card = _with_standin(tiny, tmp_path, hardware=True)
    assert [reason.en for reason in Diff(card, tiny).holds] == ["standin no longer runs on hardware"]
    assert Diff(tiny, card).adopt


def test_case_files_of_one_name_and_other_content_are_not_comparable(tiny, tmp_path):
    old, new = (derive(tiny, tmp_path / name, contents={"--cases": name}) for name in "ab")
    assert "files of the same name hold different cases" in Diff(old, new).warnings[0].en
    assert not Diff(derive(tiny, tmp_path / "first release", contents={}), new).differences
