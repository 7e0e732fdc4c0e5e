"""The `sh` blocks of each job, as the manual has them, with the stand-in for CANN.

pytest's own variable narrows each run to a few items, so that the commands stay as they are.
"""

import json
import shlex
import shutil
import subprocess
import sys

from aclnn_cts.backends.standin import install
from tests.manual.reference.markdown import ROOT
from tests.manual.test_text import blocks
from tests.suite.command import CTS, cts, environ, outcomes
from tests.suite.test_extending import compile_cube
from tests.workloads import profiles

JOBS = ROOT / "docs" / "jobs"
FAULT = "nan-wrong-branch"
FEW = "-k 'aclnnGtTensor and -FLOAT16' --level=smoke --no-rerun"


def commands(job):
    lines = "".join(blocks((JOBS / f"{job}.md").read_text("utf-8"), "sh")).replace("\\\n", "").splitlines()
    return [line.replace("/usr/local/Ascend/cann", shlex.quote(str(install.install()))) for line in lines]


def follow(job, folder, env, statuses):
    """In one shell. `statuses` has the exit status of each command. Gives all that they printed."""
    script = [
        f'aclnn-cts() {{ {shlex.join(CTS)} "$@"; }}',
        f'pip() {{ {shlex.quote(sys.executable)} -m pip "$@" --quiet --target site; }}',
        *(f"{line}\necho $? >> statuses" for line in commands(job)),
    ]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    printed = subprocess.run(
        ["bash", "-c", "\n".join(script)], cwd=folder, env=environ(env), timeout=600, **pipes
    ).stdout
    assert [*map(int, (folder / "statuses").read_text().split())] == statuses, printed
    assert "Traceback" not in printed, printed
    return printed


def test_every_job_is_followed():
    assert {f"test_{path.stem.replace('-', '_')}" for path in JOBS.iterdir()} <= globals().keys()


def test_first_run(tmp_path):
    printed = follow("first-run", tmp_path, {"PYTEST_ADDOPTS": "-k 'aclnnAbs and -FLOAT16'"}, [0, 0, 0, 0])
    assert "Ready." in printed
    assert printed.count("PASS: 1 of ") == 2


def test_release(tmp_path):
    (new := tmp_path / "cann-new").mkdir()
    home = install.install()
    (new / "set_env.sh").write_text(f"source {shlex.quote(str(home))}/set_env.sh\nexport ACLNN_STANDIN_FAULT={FAULT}\n")
    env = {"OLD": str(home), "NEW": str(new), "PYTEST_ADDOPTS": FEW}
    assert "HOLD: " in follow("release", tmp_path, env, [0, 1, 1, 0, 0, 0])
    assert "aclnnGtTensor" in (tmp_path / "comment.md").read_text("utf-8")
    assert {"index.html", "report.html", "history.html", "junit.xml"} <= {
        p.name for p in (tmp_path / "public").iterdir()
    }


def test_model(tmp_path):
    add = profiles.row("aclnnAdd_AddAiCore_Add", "5,48 5,48", "5,48", 30)
    profiles.write(tmp_path / "kernel_details.csv", [add, profiles.row("fused_rope_kernel", time=10)])
    (tmp_path / "operators.txt").write_text("# of my model\naclnnAdd\n")
    env = install.environment("a2", pages="9.1.0") | {"PYTEST_ADDOPTS": "--docs=9.1.0 --level=smoke -k=-BFLOAT16"}
    cts("run", "--backend=npu", "--cases=kernel_details.csv", "--time", "--out=old", cwd=tmp_path, env=env)
    printed = follow("model", tmp_path, env, [0, 0, 0, 0, 0])
    assert "75.0% of the model's device time is judged on npu" in printed
    assert "ADOPT" in printed
    assert json.loads((tmp_path / "calls.jsonl").read_text().splitlines()[0])["time_us"] == 30


def test_ticket(tmp_path):
    env = install.environment("a2", fault=FAULT) | {"PYTEST_ADDOPTS": FEW}
    cts("run", "--backend=npu", "--out=new", cwd=tmp_path, env=env, status=1)
    follow("ticket", tmp_path, env, [0, 0, 0, 1, 0, 0])
    (again,) = (tmp_path / "results").iterdir()
    assert outcomes(again)["known"] == outcomes(tmp_path / "new")["fail"]


def test_operator(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    compile_cube(tmp_path, 3)
    env = install.environment("a2") | {"ASCEND_CUSTOM_OPP_PATH": str(tmp_path), "PYTEST_ADDOPTS": "--level=smoke"}
    env |= {"PYTHONPATH": f"{env['PYTHONPATH']}:{tmp_path / 'site'}"}
    assert "1 by values" in follow("operator", tmp_path, env, [0, 0, 0])
