import json
from datetime import datetime, timedelta, timezone

import pytest

from aclnn_cts.oracles.judging.result import Result
from aclnn_cts.reports.run.records import SYMBOLS, Batch, Item
from aclnn_cts.reports.run.store import RunWriter, pack
from tests.reports.runs import derive, failing

TODAY = datetime.now(timezone.utc).date()
WITHDRAWN = {"apis": '"GtTensor"', "change": '"no-longer-run"', "reason": '"已撤销"', "until": "2999-01-01"}


def table(**changes):
    return "[[waiver]]\n" + "".join(f"{key} = {value}\n" for key, value in (WITHDRAWN | changes).items() if value)


@pytest.fixture(scope="module")
def fewer(tiny, tmp_path_factory):
    return derive(tiny, tmp_path_factory.mktemp("fewer"), keep=lambda item: item.api != "aclnnGtTensor")


@pytest.fixture
def diff(tiny, fewer, tmp_path, cli):
    def waived(text, *options, old=tiny, new=fewer, encoding="utf-8"):
        (tmp_path / "waivers.toml").write_bytes(text.encode(encoding))
        return cli("diff", old.folder, new.folder, "--waive", tmp_path / "waivers.toml", *options)

    return waived


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"until": f'"{TODAY + timedelta(1)}"', "change": '"No longer run"'},
        {"apis": '["aclnnGt*"]', "products": '"A2, 950"', "backends": '"standin"', "ticket": "4711"},
        {"apis": "", "cases": '"aclnnGtTensor/*"', "products": '[910, "a2"]'},
    ],
)
def test_a_withdrawn_entry_point_stops_holding(diff, changes):
    status, printed = diff(table(**changes))
    assert (status, printed.partition(":")[0]) == (0, "ADOPT")
    assert ("waivers.toml:1: " in printed, "已撤销" in printed, "Stale" in printed) == (True, True, False)


@pytest.mark.parametrize(
    ("changes", "told"),
    [
        ({"until": TODAY - timedelta(1)}, "expired after"),
        ({"apis": '"Abs"'}, "matches nothing"),
        ({"change": '"newly-failing"'}, "matches nothing"),
        ({"products": "950"}, "matches nothing"),
        ({"backends": '"npu"'}, "matches nothing"),
        ({"cases": '"*nothing*"'}, "matches nothing"),
    ],
)
def test_a_stale_waiver_is_named_and_waives_nothing(diff, changes, told):
    status, printed = diff(table(**changes))
    assert (status, told in printed.partition("Stale waivers:")[2]) == (1, True)


def test_a_glob_that_matches_nothing_is_named_beside_one_that_does(diff):
    assert "but nothing matches Gone" in diff(table(apis='"GtTensor, Gone"'))[1]


def test_what_a_waiver_does_not_cover_still_holds(diff):
    status, printed = diff(table(cases='"*/self:INT8:*"'), "--json")
    held = {
        (each["regression"], bool(each["waiver"]), "/self:INT8:" in each["id"])
        for each in json.loads(printed)["changes"]
    }
    assert (status, held) == (1, {(True, False, False), (False, True, True)})


def test_a_waived_failure_does_not_hold_and_is_not_adopted(diff, tiny, tmp_path, viewer):
    red = derive(tiny, tmp_path / "red", failing(lambda item, result: item.api == "aclnnGtTensor"))
    text = table(change='"newly-failing"') + table(reason='"<img src=x>"')
    status, printed = diff(text, "--html", tmp_path / "diff.html", new=red)
    assert (status, printed.partition(":")[0]) == (0, "REVIEW")
    notes = viewer.open(tmp_path / "diff.html").texts("p.note")
    assert [note.partition(":")[0] for note in notes if "waivers.toml" in note] == ["Stale waiver", "Waived"]


def test_a_broken_run_cannot_be_waived(diff, fewer, tmp_path):
    assert diff(table(apis='"*"'), new=derive(fewer, tmp_path / "broken", finished=None))[0] == 1


def test_a_symbol_is_waived_by_its_entry_point(diff, tiny, tmp_path):
    old, symbols = derive(tiny, tmp_path / "old"), Item("all", "a2", SYMBOLS, "npu")
    RunWriter(old.folder).append(pack(Batch(symbols, [Result("aclnnGone/symbols", "observed")])))
    assert [diff(table(apis=name), old=old, new=tiny)[0] for name in ('"Gone"', '"all"')] == [0, 1]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(diff, encoding):
    assert diff(table().replace("\n", "\r\n"), encoding=encoding) == diff(table())


@pytest.mark.parametrize(
    ("text", "told"),
    [
        (table() + table(until=""), "waivers.toml:6: Object missing required field `until`"),
        (table(until='"03/04/2027"'), "write it as 2027-03-31"),
        (table(reason='" "'), "`reason` is empty"),
        (table(apis=""), "say what is waived"),
        (table(change='"gone"'), "no-longer-run"),
        (table(product='"a2"'), "Did you mean products"),
        (table(products='"a4"'), "unknown product"),
        (table().replace("[[waiver]]", "[waiver]"), "two brackets"),
        (table().replace("waiver", "deviation"), "unknown key `deviation`"),
        ("\nshopping list", "line 2"),
    ],
)
def test_a_wrong_file_is_refused_with_the_cause(diff, text, told):
    status, printed = diff(text)
    assert (status, told in printed) == (4, True), printed
