"""`stored/` holds a run that commit 6a0ce69 wrote, its call and deviation files, and what `export` then printed."""

import json
import shutil
from pathlib import Path

import pytest

from tests.suite.command import cts

OPTIONS = ("--backend=numpy,torch,standin", "--product=a2", "--docs=9.1.0", "--cases=calls.jsonl", "--known=known.toml")


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).parent / "stored", tmp_path / "stored")


def test_it_opens_whole(stored):
    then = [json.loads(line) for line in (stored / "export.jsonl").read_text().splitlines()]
    now = [json.loads(line) for line in cts("export", "run", cwd=stored).splitlines()]
    assert len(then) == 24
    assert [{key: new[key] for key in old} for old, new in zip(then, now, strict=True)] == then


def test_it_reports(stored):
    output = cts("report", "run", cwd=stored, status=1)
    assert "standin: 2 fail, 3 pass, 1 known, 2 unsupported" in output
    assert "aclnnAbs, FLOAT16: 2 cases (sign of zero lost on standin)" in output
    assert (stored / "run" / "report.html").stat().st_size > 10_000


@pytest.mark.parametrize(("fault", "status", "fixed"), [(["--standin-fault=signed-zero-lost"], 1, 0), ([], 0, 3)])
def test_it_diffs_against_a_new_run_of_its_own_files(stored, fault, status, fixed):
    cts("run", *OPTIONS, *fault, "--out=new", cwd=stored, status=status)
    diff = json.loads(cts("diff", "run", "new", "--json", cwd=stored))
    changed = {name: count for name, count in diff["counts"].items() if count and name != "new"}
    assert (diff["paired"], changed) == (12, {"fixed": fixed} if fixed else {})


def test_it_gives_a_shrunk_reproducer(stored):
    cts("repro", "run", "aclnnAbs/zeros", "--out=ticket", cwd=stored)
    assert json.loads((stored / "ticket" / "call.jsonl").read_text())["args"]["self"]["shape"] == [1]
    assert "aclnnAbsGetWorkspaceSize" in (stored / "ticket" / "repro.cpp").read_text()
