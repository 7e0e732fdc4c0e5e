"""A run through torch_npu beside npu, its report, `repro` and `doctor`."""

import subprocess
import sys

import pytest
from msgspec.structs import replace

from aclnn_cts.backends.torch_npu.pairing import mismatches
from aclnn_cts.cases.model.environment import Environment
from aclnn_cts.oracles.known.deviations import deviations_for
from aclnn_cts.reports.analysis.routes import routes
from aclnn_cts.reports.run.store import Run
from aclnn_cts.reports.run.tally import Tally, sort_batch
from tests.device.toolkit import standin_environ, write
from tests.reports.runs import CHECKOUT, derive, failing, results_of
from tests.torch_npu_backend.machine import install_metadata, with_lookalike

PLUGIN = """
import sys, torch
from aclnn_cts import Operator
print("torch_npu" in sys.modules, file=open(__file__ + ".log", "a"))
CUBE = Operator(("Cube",), lambda x: x**3)
"""


def python(environ, *arguments):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=CHECKOUT, env=environ, capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    """The smoke level of the baseline, where `bitwise_not` is wrong and the rest is sound. torch would load it."""
    site = tmp_path_factory.mktemp("site")
    install_metadata(site, "torch_npu", "2.0.0", "[torch.backends]\ntorch_npu = torch_npu:_autoload\n")
    install_metadata(site, "cube", "1", "[aclnn_cts.operators]\ncube = cube:CUBE\n")
    write(site / "cube.py", PLUGIN)
    environ = standin_environ()
    environ.pop("TORCH_DEVICE_BACKEND_AUTOLOAD", None)
    environ = with_lookalike("bitwise_not:wrong", environ | {"PYTHONPATH": f"{site}:{environ['PYTHONPATH']}"})
    options = "--backend=npu,torch_npu", "--docs=baseline", "--level=smoke", "--no-rerun", f"--out={site / 'run'}"
    done = python(environ, "-m", "aclnn_cts", "run", *options)
    assert done.returncode == 1, done.stdout + done.stderr
    return Run(site / "run"), done, site


@pytest.mark.slow
def test_the_sound_operators_pass_and_the_wrong_one_is_torch_npus_alone(both):
    run, done, _ = both
    failed = [(item.api, item.backend) for item, _ in results_of(run, "fail", "crash", "not-run")]
    assert set(failed) == {("aclnnBitwiseNot", "torch_npu")}
    assert len({item.api for item, _ in results_of(run, "pass") if item.backend == "torch_npu"}) >= 4
    assert f"Failing through torch_npu alone, while npu passes: {len(failed)} cases of aclnnBitwiseNot." in done.stdout
    assert "No hardware evidence" in done.stdout


@pytest.mark.slow
def test_only_the_children_load_torch_npu(both):
    assert sorted((both[2] / "cube.py.log").read_text().split()) == ["False", "True", "True"]


@pytest.mark.slow
def test_each_route_of_a_failure(both, tmp_path):
    spoil = failing(lambda item, _: item.backend == "npu" and item.dtype == "INT8")

    def edit(item, result):
        return (item.backend, item.dtype) != ("npu", "INT16") and spoil(item, result)

    run = derive(both[0], tmp_path, edit, keep=lambda item: item.api in ("aclnnAbs", "aclnnBitwiseNot"))
    tally = Tally()
    for batch in run.batches():
        tally.add(sort_batch(batch))
    dtypes = {result.id: item.dtype for item, result in results_of(run)}
    found = {each.name: (each.apis, set(map(dtypes.get, each.ids["a2"]))) for each in routes(run, tally)}
    assert found["both"] == (["aclnnBitwiseNot"], {"INT8"})
    assert found["direct"] == (["aclnnAbs"], {"INT8"})
    assert found["unpaired"] == (["aclnnBitwiseNot"], {"INT16"})
    assert found["torch_npu"][1].isdisjoint({"INT8", "INT16"})


@pytest.mark.slow
def test_the_script_fails_while_the_fault_is_there(both, tmp_path, cli):
    case_id = min((result.id for _, result in results_of(both[0], "fail") if ":INT32:3x5" in result.id), key=len)
    assert cli("repro", both[0].folder, case_id, "--no-shrink", "--out", tmp_path)[0] == 0
    script = (tmp_path / "repro.py").read_text()
    assert (len(script.splitlines()) < 50, "aclnn_cts" in script) == (True, False)
    assert "`repro.py`" in (tmp_path / "ticket.md").read_text()
    twice = "import runpy, sys, torch_npu.tensor as card; runpy.run_path(sys.argv[1]); "
    twice += "card._CHOSEN['bitwise_not'] = 'wrong'; runpy.run_path(sys.argv[1])"
    done = python(with_lookalike(), "-c", twice, tmp_path / "repro.py")
    assert (done.stdout, done.returncode, done.stderr[:9]) == ("No fault was seen.\n", 1, "out[0] is")


@pytest.mark.slow
def test_doctor_warns_of_a_bad_pair_and_of_launches_that_go_unseen(monkeypatch, cli):
    monkeypatch.setattr("os.environ", with_lookalike(version="2.1.0.post17", unrecorded=1))
    status, printed = cli("doctor", "--backend=torch_npu")
    assert (status, "is built for torch 2.1.0, but torch is" in printed) == (0, True)
    assert "physical device 0 (look-alike): a known-good call passes" in printed
    assert "showed no launch" in printed


@pytest.mark.slow
def test_doctor_names_the_pair_where_torch_npu_does_not_load(monkeypatch, tmp_path, cli):
    install_metadata(tmp_path, "torch_npu", "2.1.0")
    write(tmp_path / "torch_npu.py", "raise ImportError('undefined symbol: _ZN3c10')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    status, printed = cli("doctor", "--backend=torch_npu")
    assert (status, "undefined symbol" in printed, "is built for torch 2.1.0" in printed) == (3, True, True)


@pytest.mark.parametrize(
    ("torch", "torch_npu", "cann", "words"),
    [
        ("2.7.1+cpu", "2.7.1.post2", "8.5.0", ""),
        ("2.1.0", "2.1.0.post8+git1", "8.0.rc3.1", ""),
        ("2.7.1", "2.7.1.post2", "unknown", ""),
        ("2.8.0", "2.7.1.post2", "8.5.0", "built for torch 2.7.1"),
        ("2.7.1", "2.7.1.post2", "9.1.0", "came with CANN 8.5.0"),
        ("2.1.0", "2.1.0.post8", "8.0.0", "came with CANN 8.0.RC3"),
        ("3.0.0", "3.0.0", "9.1.0", "does not know"),
    ],
)
def test_pairs(torch, torch_npu, cann, words):
    assert [words in each.text for each in mismatches(torch, torch_npu, cann)] == [True] * bool(words)


def test_the_deviations_of_torch_and_of_cann_are_both_in_force():
    environment = Environment("torch_npu", "9.1.0", has_statuses=True, facts={"torch": "2.1.0"})
    old, new = (deviations_for(each, {}) for each in (environment, replace(environment, facts={"torch": "2.12.0"})))
    assert ({entry.origin for entry in new.entries}, new.tracks_fixes) == ({"torch", "cann"}, False)
    assert len(old.entries) > len(new.entries)
