import json
import shlex
import subprocess
import sys
import tracemalloc
from collections import Counter
from xml.etree import ElementTree

import pytest

from aclnn_cts.reports.publish.files import publish
from aclnn_cts.reports.run.command_line import rerun_command
from aclnn_cts.reports.run.records import Batch, DeviationRecord, Item
from aclnn_cts.reports.run.store import Run, RunWriter, pack
from tests.reports.runs import derive, failing, real_run, results_of
from tests.reports.wrong_backend import MARKUP


def junit(run):
    return ElementTree.parse(run.folder / "junit.xml").getroot().find("testsuite")


def test_a_clean_run_passes_and_says_what_it_is_worth(clean):
    summary = publish(clean)
    passes = len(results_of(clean, "pass"))
    assert summary.passed
    assert summary.lines()[0] == "PASS: 8 of 8 planned entry points judged"
    assert summary.lines()[2].startswith(f"standin: {passes:,} pass")
    assert summary.lines()[3].startswith("No hardware evidence")
    suite = junit(clean)
    assert (suite.get("failures"), suite.get("errors"), suite.get("tests")) == ("0", "0", str(len(clean.items) + 1))


def _unjudged(item, result):
    return {"outcome": "observed"} if item.backend == "standin" else None


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        *[
            ({"edit": failing(lambda item, result: item.dtype == "INT8", outcome=outcome)}, "cases failed")
            for outcome in ("fail", "crash", "timeout", "flaky", "missing")
        ],
        ({"problems": ("card 3 died",)}, "card 3 died"),
        ({"finished": None}, "never finished"),
        ({"edit": _unjudged}, "standin judged no case"),
        ({"edit": _unjudged, "plan": {"shard": (1, 2)}}, "standin judged no case"),
        ({"keep": lambda item: item.backend == "numpy"}, "standin judged no case"),
        ({"keep": lambda item: False}, "nothing was planned"),
    ],
)
def test_what_fails_the_gate(clean, tmp_path, changes, reason):
    run = derive(clean, tmp_path, **{"keep": lambda item: item.api == "aclnnAbs"} | changes)
    summary = publish(run)
    assert not summary.passed
    assert summary.lines()[0].startswith("FAIL")
    assert reason in summary.lines()[1]
    assert reason in junit(run).find("testcase[@name='gate']/failure").get("message")


def test_an_empty_shard_is_no_failure(clean, tmp_path):
    assert publish(derive(clean, tmp_path, keep=lambda item: False, plan={"shard": (9, 9)})).passed


def test_the_summary_tells_of_deviations_that_no_longer_hold(clean, tmp_path):
    edits = {"INT8": {"unmet": ("mended",)}, "INT16": {"outcome": "fail", "unmet": ("shifted",)}}
    edits["INT32"] = {"outcome": "known", "known": ("standing",)}
    deviations = tuple(DeviationRecord(name, "why", "user") for name in ("mended", "shifted", "standing", "idle"))
    run = derive(clean, tmp_path, lambda item, result: edits.get(item.dtype), deviations=deviations)
    told = [line.split(" (")[0] for line in publish(run).lines() if line.startswith("Known deviations")]
    assert [line.removeprefix("Known deviations ") for line in told] == [
        "fixed: mended",
        "failing differently: shifted",
        "matching nothing: idle",
    ]


def test_hostile_text_stays_text_in_junit_and_the_terminal(hostile, tmp_path):
    run = derive(hostile, tmp_path, problems=(MARKUP,))
    printed = "".join(publish(run).lines())
    assert printed.isprintable()
    assert r"\x1b[31m\x00\x07\u202e 错误" in printed
    suite = junit(run)
    failures = suite.findall("testcase/failure")
    assert len(failures) == int(suite.get("failures")) == 3
    assert all("<script>window.ran=1</script>]]>&amp;" in failure.text for failure in failures)
    assert not suite.findall(".//script")


def test_the_rerun_command_reruns_that_case_alone(faulty, tmp_path):
    [group] = publish(faulty).groups
    program, command, *options = shlex.split(rerun_command(faulty.manifest.plan, group.item, group.smallest.id))
    assert (program, command) == ("aclnn-cts", "run")
    [(item, result)] = results_of(real_run(tmp_path, *options, status=1))
    assert (item, result.id, result.digest) == (group.item, group.smallest.id, group.smallest.digest)


def test_export_has_every_result(faulty, cli):
    status, printed = cli("export", faulty.folder)
    lines = [json.loads(line) for line in printed.splitlines()]
    keys = ("id", "api", "product", "backend", "outcome", "expected_status", "status")
    expected = [
        (r.id, i.api, i.product, i.backend, r.outcome, r.expected_status, r.status) for i, r in results_of(faulty)
    ]
    assert status == 0
    assert Counter(tuple(line[key] for key in keys) for line in lines) == Counter(expected)


def test_export_survives_a_closed_pipe(clean):
    command = [sys.executable, "-m", "aclnn_cts", "export", str(clean.folder)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert json.loads(process.stdout.readline())["api"]
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_memory_barely_grows_with_passing_results(clean, tmp_path):
    results = list({result.id: result for item, result in results_of(clean, "pass")}.values())[:500]

    def peak(batches):
        folder = derive(clean, tmp_path / str(batches), keep=lambda item: False).folder
        for number in range(batches):
            RunWriter(folder).append(pack(Batch(Item("aclnnAbs", "a2", "INT8", "standin", str(number)), results)))
        tracemalloc.start()
        assert publish(Run(folder)).totals["pass"] == 500 * batches
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(160) < 1.5 * peak(80)
