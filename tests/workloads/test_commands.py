import json

import pytest

from aclnn_cts import cli
from aclnn_cts.reports.diff.compare import Diff
from aclnn_cts.reports.run.store import Run
from tests.suite.command import cts
from tests.workloads.profiles import MODEL, load, row, write


def main(arguments):
    with pytest.raises(SystemExit) as stopped:
        cli.main(arguments)
    return stopped.value.code


@pytest.fixture
def profile(tmp_path):
    return write(tmp_path / "kernel_details.csv", MODEL)


def test_workload_says_what_share_is_judged_and_ranks_the_rest(profile, capsys):
    assert main(["workload", str(profile), "--json"]) == 0
    (line,) = capsys.readouterr().out.splitlines()
    answer = json.loads(line)
    assert answer["judged_time"] == pytest.approx(0.8575)
    assert [each["name"] for each in answer["not_judged"]] == ["hcom_allReduce_", "fused_rope_kernel"]
    assert main(["workload", str(profile)]) == 0
    assert "  10.0% hcom_allReduce_ (1 call): communication" in capsys.readouterr().out


def test_the_call_file_gives_the_same_workload_and_can_be_edited(profile, tmp_path):
    out, due = tmp_path / "calls.jsonl", load(profile)
    assert main(["workload", str(profile), "--out", str(out)]) == 0
    again = load(out)
    assert (again.cases, again.problems) == (due.cases, [])
    assert [(each.count, each.assumed) for each in again.workload.calls.values()] == [
        (each.count, each.assumed) for each in due.workload.calls.values()
    ]
    assert again.workload.time == pytest.approx(due.workload.time)
    out.write_text(out.read_text().replace("1e-05", "1e-06").replace('"count": 2', '"count": -2', 1))
    edited = load(out)
    assert any("epsilon:1e-06" in case_id for case_id in edited.workload.calls)
    assert edited.problems == [f'{out}:1: "count" is a whole number from 0 up, not -2']


def test_out_never_replaces_the_profile(profile):
    before = profile.read_bytes()
    assert main(["workload", str(profile), "--out", str(profile)]) == 4
    assert profile.read_bytes() == before


def test_a_kernels_name_cannot_steer_the_terminal(tmp_path, capsys):
    assert main(["workload", str(write(tmp_path / "p.csv", [row("my\x1b[2Jkernel")]))]) == 0
    assert "\x1b" not in capsys.readouterr().out


@pytest.mark.slow
def test_a_run_reports_the_judged_share_and_diff_leads_with_the_costliest_regression(profile, tmp_path):
    pytest.importorskip("torch")
    run = ("run", "--backend", "tests.workloads.backend:Drifting", f"--cases={profile}", "--no-rerun")
    output = cts(*run, "--out=old", cwd=tmp_path)
    assert "85.8% of the model's device time is judged" in output
    assert "10.0% hcom_allReduce_ (1 call): communication" in output
    cts(*run, "--out=new", cwd=tmp_path, status=1, env={"DRIFT": "1"})
    rows = Diff(Run(tmp_path / "old"), Run(tmp_path / "new")).rows["newly-failing"]
    assert [each.entries[0].api for each in rows] == ["aclnnMatmul", "aclnnRmsNorm", "aclnnAdd"]
