"""Runs of --explore where they meet: in merge, diff, history and nightly."""

import pytest
from msgspec.structs import replace

from aclnn_cts.engine.host import probe
from aclnn_cts.engine.planning import new_briefing, request_for
from aclnn_cts.oracles.judging.result import Detail, Result
from aclnn_cts.reports.diff.compare import Diff
from aclnn_cts.reports.diff.history import History, summary_of
from aclnn_cts.reports.publish.baseline import Baseline
from aclnn_cts.reports.publish.files import publish
from aclnn_cts.reports.run.merge import merge
from aclnn_cts.reports.run.records import Batch
from aclnn_cts.reports.run.store import Run, RunWriter, pack
from tests.suite.test_options import parsed


@pytest.fixture
def explored(tmp_path):
    """Plans as the suite does, and stores one case for each turn. Each seed has a case of its own."""

    def store(name, *arguments, seed=1, outcome=lambda turn: "pass", ops="BitwiseNot", minutes=0.1):
        backend = "--backend=tests.suite.fakes:Honest"
        options = parsed(backend, "--product=a2", "--op", ops, "--explore", minutes, "--seed", seed, *arguments)
        briefing, writer = new_briefing(options, probe(request_for(options))), RunWriter(tmp_path / name)
        writer.start(replace(briefing.manifest, started=name, finished=name), briefing.documents, [])
        writer.write_items(briefing.items)
        for turn, item in enumerate(briefing.items):
            case = f"{item.api}/self:{item.dtype}:{seed}/out:{item.dtype}:{seed}/random"
            if outcome(turn):
                writer.append(pack(Batch(item, [Result(case, outcome(turn), "success", detail=Detail("seen"))])))
        return Run(tmp_path / name)

    return store


def test_shards_that_share_a_cell_merge(explored, tmp_path):
    shards = [explored(str(index), f"--shard={index}/4") for index in (1, 2, 3, 4)]
    assert {item[:4] for item in shards[0].items} & {item[:4] for item in shards[2].items}
    whole = merge(shards, tmp_path / "whole")
    assert (summary_of(whole).passed, len(whole.items)) == (True, sum(len(shard.items) for shard in shards))


def test_entry_points_that_time_does_not_reach_are_named(explored):
    run = explored("short", ops="Abs,BitwiseNot,GtTensor", minutes=0.001)
    left = sorted({"aclnnAbs", "aclnnBitwiseNot", "aclnnGtTensor"} - {item.api for item in run.items})
    assert any(notice.startswith("Not explored") and ", ".join(left) in notice for notice in run.manifest.notices)
    assert summary_of(run).scope.en.endswith("on random calls, 2 other entry points not explored")


def test_chance_excuses_an_absent_case_and_nothing_else_does(explored):
    both = "Abs,BitwiseNot"
    old = explored("old", ops=both)
    assert Diff(old, explored("shorter", ops=both, minutes=0.001)).adopt
    assert Diff(old, explored("narrower")).counts["no-longer-run"]
    assert Diff(old, explored("refusing", ops=both, seed=2, outcome=lambda turn: "unsupported")).counts["no-longer-run"]
    assert [each.en for each in Diff(old, explored("apart", ops=both, seed=2)).holds] == [
        "the runs have no case in common: explore with one --seed"
    ]


def test_nights_that_drew_other_calls_are_left_to_their_gates(explored, tmp_path):
    first = explored("1")
    assert Baseline(tmp_path, [], first.folder).hold_against(summary_of(explored("2", seed=2))) is None
    red = explored("3", seed=3, outcome=lambda turn: "fail")
    assert Baseline(tmp_path, [], first.folder).hold_against(summary_of(red)).holds


def test_a_later_turn_does_not_hide_a_failure_from_history(explored, tmp_path):
    run = explored("1", minutes=10, outcome=lambda turn: "pass" if turn else "fail")
    assert [item[:4] for item in run.items].count(run.items[0][:4]) > 1
    assert [course.state for course in History(tmp_path).courses] == ["failing"]


def test_a_turn_that_never_ran_has_no_command_to_rerun_it(explored):
    run = explored("1", outcome=lambda turn: None)
    assert not publish(run).passed
    assert "--case " not in (run.folder / "junit.xml").read_text()
