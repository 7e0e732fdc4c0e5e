"""The manual's examples, installed as packages of their own."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from aclnn_cts import Run
from aclnn_cts.backends.standin import install
from tests.suite.command import ROOT, cts, outcomes, results


@pytest.fixture(scope="module")
def plugins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugins")
    examples = shutil.copytree(ROOT / "examples", folder / "examples")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", folder / "site"]
    subprocess.run([*pip, *filter(Path.is_dir, examples.iterdir())], check=True)
    return str(folder / "site")


def compile_cube(folder, power):
    home, standin = install.install(), ROOT / "backends/standin"
    library = folder / "op_api/lib/libcust_opapi.so"
    library.parent.mkdir(parents=True)
    compiler = [
        "cc",
        "-shared",
        "-fPIC",
        f"-DPOWER={power}",
        f"-I{standin}/csrc",
        f"-I{standin}/include",
        "-o",
        library,
    ]
    subprocess.run([*compiler, Path(__file__).with_name("cube.c"), f"-L{home}/lib64", "-lascendcl", "-lm"], check=True)
    return library


@pytest.mark.parametrize(("power", "status"), [(3, 0), (2, 1)])
def test_a_custom_operator_is_found_in_its_library_and_judged(tmp_path, plugins, power, status):
    library = compile_cube(tmp_path, power)
    env = install.environment("a2") | {"ASCEND_CUSTOM_OPP_PATH": str(tmp_path)}
    env["PYTHONPATH"] += f":{plugins}"
    cts("run", "--backend=npu", "--op=Cube", "--out=run", cwd=tmp_path, env=env, status=status)
    assert outcomes(tmp_path / "run")["fail" if status else "pass"] > 40
    assert str(library) in {batch.library for batch in Run(tmp_path / "run").batches()}


def test_another_runtime_is_a_backend(tmp_path, plugins):
    options = ("--backend=libm", "--docs=9.1.0", "--product=a2", "--op=Abs,Exp,Sin", "--level=smoke", "--out=run")
    cts("run", *options, cwd=tmp_path, env={"PYTHONPATH": plugins})
    passed = {batch.item.api for batch in Run(tmp_path / "run").batches() for r in batch.results if r.outcome == "pass"}
    assert passed == {"aclnnAbs", "aclnnExp", "aclnnSin"}


def test_a_fused_norm_with_two_outputs_takes_under_30_lines(tmp_path, plugins):
    assert len((ROOT / "examples/fused_norm/fused_norm_conformance/__init__.py").read_text().splitlines()) < 30
    options, env = ("--product=a2", "--op=GatedRmsNorm"), {"PYTHONPATH": plugins}
    assert "1 by values" in cts("run", "--backend=torch", *options, "--out=run", cwd=tmp_path, env=env)
    assert outcomes(tmp_path / "run")["pass"] > 200
    wrong = "--backend=tests.suite.fakes:LastOutputDoubled"
    cts("run", wrong, *options, "--level=smoke", "--out=wrong", cwd=tmp_path, env=env, status=1)
    wrong_outputs = {
        each.detail.mismatches[0].output for each in results(tmp_path / "wrong").values() if each.kind == "inaccurate"
    }
    assert wrong_outputs == {"rstd"}
