"""Whole runs on a machine where things go wrong."""

import os
import resource
import signal

import psutil
import pytest

from aclnn_cts import Run
from aclnn_cts.backends.standin import install
from aclnn_cts.cases.model.ids import parse_id
from aclnn_cts.oracles.judging.result import FAILING
from tests.suite.command import all_gone, cts, finish, outcomes, results, start, wait_for, wait_for_results

LONG = ("run", "--backend=standin", "--product=910,a2", "--level=smoke", "--out=run")


def failures(folder):
    return [result for result in results(folder).values() if result.outcome in FAILING]


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    cts(*LONG, cwd=folder)
    return results(folder / "run")


def test_a_segfault_costs_only_its_own_case(tmp_path):
    cts("run", "--standin-fault=null-crash", "--product=a2", "--level=smoke", "--out=run", cwd=tmp_path, status=1)
    assert failures(tmp_path / "run")
    for result in failures(tmp_path / "run"):
        assert (result.outcome, result.detail.signal, result.detail.rerun) == ("crash", "SIGSEGV", "reproducible")
        assert result.id.startswith("aclnnInplace")
        assert ":null/" in result.id


def test_a_hang_costs_only_its_own_case_and_names_the_pages_warning(tmp_path):
    options = ("--standin-fault=narrow-shape-hang", "--timeout-per-case=2", "--product=a2", "--op=Abs")
    cts("run", *options, "-k", "INT8 or INT32", "--out=run", cwd=tmp_path, status=1)
    assert failures(tmp_path / "run")
    for result in failures(tmp_path / "run"):
        assert (result.outcome, result.kind) == ("timeout", "documented-limit")
        assert parse_id(result.id).args["self"].shape[0] > 10**6


def test_auto_gives_each_healthy_card_a_worker_and_names_the_dead_one_once(tmp_path):
    cann = install.environment("a2", devices=4, dead_devices=(2,))
    output = cts("run", "-n", "auto", "--backend=npu", "--level=smoke", "--out=run", cwd=tmp_path, env=cann)
    assert "3/3 workers" in output
    (error,) = (line for line in output.splitlines() if "Environment error" in line)
    assert "device 2" in error
    assert not failures(tmp_path / "run")
    assert outcomes(tmp_path / "run")["pass"] > 500
    assert "No hardware evidence" in output


def test_auto_honours_visible_and_chosen_devices(tmp_path):
    cann = install.environment("950", devices=4, dead_devices=(2,)) | {"ASCEND_RT_VISIBLE_DEVICES": "1,2,3"}
    options = ("run", "-n", "auto", "--devices=0,2", "--backend=npu", "--level=smoke", "--op=ClampMax", "--out=run")
    assert "2/2 workers" in cts(*options, cwd=tmp_path, env=cann)
    assert Run(tmp_path / "run").manifest.plan.products == ("950",)


def test_a_product_other_than_the_devices_is_refused(tmp_path):
    output = cts("run", "--backend=npu", "--product=910", cwd=tmp_path, env=install.environment("a2"), status=4)
    assert "the device's product is a2" in output


def test_documented_entry_points_are_checked_for_their_symbols(tmp_path):
    options = ("--backend=npu", "--docs=9.1.0", "--level=smoke", "--op=Abs,HansEncode", "--out=run")
    cts("run", *options, cwd=tmp_path, env=install.environment("a2", pages="9.1.0"), status=1)
    assert [(result.id, result.outcome) for result in failures(tmp_path / "run")] == [
        ("aclnnHansEncode/symbols", "missing")
    ]


def test_a_broken_install_is_one_environment_error(tmp_path):
    output = cts("run", "--standin-fault=broken-install", cwd=tmp_path, status=3)
    assert len(output.splitlines()) < 15


@pytest.mark.parametrize(
    ("workers", "how", "status"), [(2, signal.SIGKILL, -signal.SIGKILL), (2, signal.SIGINT, 2), (0, signal.SIGTERM, 2)]
)
def test_an_ended_controller_leaves_no_child_and_a_run_that_reports_and_resumes(
    tmp_path, undisturbed, workers, how, status
):
    process = start(*LONG, "-n", workers, cwd=tmp_path, start_new_session=True)
    wait_for_results(tmp_path / "run")
    children = psutil.Process(process.pid).children(recursive=True)
    assert children
    # A terminal sends Ctrl-C to the whole group.
    (os.killpg if how == signal.SIGINT else os.kill)(process.pid, how)
    process.communicate()
    assert process.returncode == status
    wait_for(lambda: all_gone(children))
    assert results(tmp_path / "run").keys() == undisturbed.keys()
    assert outcomes(tmp_path / "run")["not-run"] > 0
    assert (tmp_path / "run/report.html").exists() == (how != signal.SIGKILL)
    cts("report", "run", cwd=tmp_path, status=1)
    cts("run", "--resume", "run", cwd=tmp_path)
    assert results(tmp_path / "run") == undisturbed


def test_a_full_disk_leaves_a_run_that_opens_and_resumes(tmp_path):
    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000))

    options = ("run", "--backend=tests.suite.fakes:Honest", "--product=a2", "--op=BitwiseNot", "--out=run")
    output = finish(start(*options, cwd=tmp_path, env={"PYTHONDONTWRITEBYTECODE": "1"}, preexec_fn=little_room), 3)
    assert "cannot be written" in output
    assert outcomes(tmp_path / "run").keys() >= {"pass", "not-run"}
    cts("run", "--resume=run", cwd=tmp_path)
    assert not failures(tmp_path / "run")


def test_lack_of_device_memory_blames_no_operator_and_passes_no_gate(tmp_path):
    cann = install.environment("a2", pages="9.1.0", memory=4096)
    options = ("run", "--backend=npu", "--docs=9.1.0", "--op=Abs", "--case=*self:FLOAT:*", "--out=run")
    output = cts(*options, cwd=tmp_path, env=cann, status=1)
    assert {(result.outcome, result.kind) for result in failures(tmp_path / "run")} == {("not-run", "no-memory")}
    assert "lack of device memory" in output
    assert "without --hazardous" in output


def _fake(name):
    return (
        "run",
        f"--backend=tests.suite.fakes:{name}",
        "--product=a2",
        "--op=BitwiseNot",
        "--level=smoke",
        "--out=run",
    )


def test_a_failure_on_one_of_two_workers_that_ran_everything_stands(tmp_path):
    cts(*_fake("WrongOnFirstWorker"), "--dist=each", "--tx=2*popen", cwd=tmp_path, status=1)
    stored = [result for batch in Run(tmp_path / "run").batches() for result in batch.results]
    assert len(stored) == len(results(tmp_path / "run"))
    assert failures(tmp_path / "run")
    cts("run", "--resume=run", cwd=tmp_path, status=1)


@pytest.mark.parametrize(("mode", "status", "told"), [("load", 0, "was run again"), ("each", 1, "broke down")])
def test_a_worker_that_dies_is_named_in_the_stored_run(tmp_path, mode, status, told):
    died = {"DIED": str(tmp_path / "died")}
    assert told in cts(*_fake("DiesOnce"), f"--dist={mode}", "--tx=2*popen", cwd=tmp_path, env=died, status=status)
    assert told in (tmp_path / "run/run.json").read_text()
    cts("report", "run", cwd=tmp_path, status=status)


def test_a_run_that_is_being_written_is_not_resumed_and_a_closed_terminal_ends_it_in_order(tmp_path):
    process = start(*_fake("Waiting"), cwd=tmp_path)
    try:
        wait_for_results(tmp_path / "run")
        assert "being written by another" in cts("run", "--resume=run", cwd=tmp_path, status=4)
    finally:
        process.send_signal(signal.SIGHUP)
        output = finish(process, 2)
    assert "the run never finished" in output


def test_a_run_from_a_card_is_not_finished_on_an_imitation(tmp_path):
    cts(*_fake("Honest"), cwd=tmp_path)
    manifest = tmp_path / "run/run.json"
    manifest.write_text(manifest.read_text().replace('"backend": "fake"', '"backend": "fake", "hardware": true'))
    assert "on hardware" in cts("run", "--resume=run", cwd=tmp_path, status=4)


def test_a_call_whose_lists_do_not_fit_still_reaches_the_adapter(tmp_path):
    """Its family makes a list of groups that is shorter than the tensor."""
    options = ("--docs=9.1.0", "--product=a2", "--level=smoke", "--op=GroupedMatmulV4", "-k=FLOAT-standin")
    cts("run", "--backend=standin", *options, "--out=run", cwd=tmp_path, status=1)
    assert outcomes(tmp_path / "run").keys() == {"unsupported"}
