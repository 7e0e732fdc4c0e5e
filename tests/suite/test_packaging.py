"""The package as it is installed, away from the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

import aclnn_cts
from aclnn_cts import Run
from aclnn_cts.backends.standin import install
from tests.suite.command import ROOT, outcomes
from tests.suite.digest import suite_digest


def check(*command, cwd, env=None):
    clean = {name: value for name, value in os.environ.items() if not name.startswith(("PYTEST_", "PYTHONPATH"))}
    done = subprocess.run(command, cwd=cwd, env=clean | (env or {}), capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A copy of the project in which `tox -e device` has run on the stand-in, installed as if it were CANN."""
    project = tmp_path_factory.mktemp("packaging") / "project"
    litter = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "public", "results")
    shutil.copytree(ROOT, project, symlinks=True, ignore=litter)
    tox = (sys.executable, "-m", "tox", "-e", "device", "--", "--level=smoke", "--op=*ClampMax", "--out=on-device")
    check(*tox, cwd=project, env=install.environment("950", devices=2))
    return project


def test_the_installed_package(installed, tmp_path):
    manifest = Run(installed / "on-device").manifest
    assert (manifest.plan.backends, manifest.plan.products) == (("npu",), ("950",))
    assert outcomes(installed / "on-device")["pass"] > 100

    wheel = zipfile.ZipFile(next(installed.glob(".tox/.pkg/dist/*.whl")))
    assert {name.split("/")[0].split("-")[0] for name in wheel.namelist()} == {"aclnn_cts"}
    assert "pytest11" not in wheel.read(next(n for n in wheel.namelist() if n.endswith("entry_points.txt"))).decode()

    command = installed / ".tox/device/bin/aclnn-cts"
    options = ("--backend", "numpy,standin", "--docs", "9.1.0", "--product", "a2", "--op", "Exp", "--level", "smoke")
    check(
        command, "run", *options, "--out", tmp_path / "run", cwd=tmp_path, env={"ACLNN_CTS_CACHE": str(tmp_path / "c")}
    )
    assert "PASS: 1 of 1" in (tmp_path / "run/report.html").read_text()


def test_the_public_names_import():
    assert all(getattr(aclnn_cts, name).__name__ == name for name in aclnn_cts.__all__)


def test_the_data_is_what_other_hosts_make():
    """Recorded on Python 3.10 with numpy 1.24. It changes only with the cases, their data or the baseline specs."""
    assert suite_digest(("a2",), "smoke") == "7424d222be01bd0c25c7c89d885da4d39b6a5ef52e2c43a1e6c2884f257e539a"
