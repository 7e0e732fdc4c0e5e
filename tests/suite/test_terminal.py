"""What a run tells its user while it goes and when it has failed."""

import json
import re
import shlex
from types import SimpleNamespace

import pytest

from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.files.named import op_patterns
from aclnn_cts.cli import main
from aclnn_cts.oracles.operators import operator_for
from aclnn_cts.pytest_plugin.progress import Progress
from aclnn_cts.reports.text import Uncut, indented
from tests.suite.command import ROOT, cts

RUN = (
    "run",
    "--backend=numpy,standin",
    "--product=a2,950",
    "--level=smoke",
    "--op=GtTensor",
    "-k=FLOAT16",
    "--no-rerun",
)


@pytest.fixture(scope="module")
def failed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("failed")
    cts(*RUN, "--out=old", cwd=folder)
    return folder, cts(*RUN, "--standin-fault=nan-wrong-branch", "--out=new", cwd=folder, status=1)


@pytest.fixture
def command(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        return stop.value.code, "".join(capsys.readouterr())

    return run


def words_under_first_group(printed):
    return shlex.split(re.search(r"likely cause.*\n  .*\n {5}(\S.*)", printed)[1])


def test_the_line_under_a_group_is_what_repro_takes(failed, command, tmp_path):
    folder, printed = failed
    words = words_under_first_group(printed)
    assert words[1:4] == ["--backend", "standin", "--product"]
    assert command("repro", folder / "new", *words, "--no-shrink", "--out", tmp_path)[0] == 0
    assert words[0] in (tmp_path / "ticket.md").read_text()
    assert words_under_first_group(command("diff", folder / "old", folder / "new")[1]) == words


def test_a_long_id_is_not_cut():
    line = "     " + "x" * 1000
    assert indented([Uncut(line + "\x1b")]) == [line + r"\x1b"]


def test_a_glob_takes_a_failure_and_names_it(failed, command, tmp_path):
    status, printed = command("repro", failed[0] / "new", "aclnngttensor/*", "--no-shrink", "--out", tmp_path)
    assert status == 0
    assert re.search(r"Taking (\S+) \(fail on standin", printed)[1] in (tmp_path / "ticket.md").read_text()
    assert json.loads((tmp_path / "call.jsonl").read_text())["api"] == "aclnnGtTensor"
    assert command("repro", failed[0] / "new", "aclnnAbs/*")[0] == 4


def progress_lines(seconds_an_item, items):
    lines, now = [], [0.0]
    terminal = SimpleNamespace(write=lambda text, flush: lines.append(text.strip()))
    config = SimpleNamespace(pluginmanager=SimpleNamespace(get_plugin=lambda name: terminal))
    progress = Progress(lambda: now[0])
    progress.pytest_sessionstart(SimpleNamespace(config=config, testscollected=items))
    for number in range(items):
        now[0] += seconds_an_item
        for when in ("setup", "call", "teardown"):
            progress.pytest_runtest_logreport(SimpleNamespace(when=when, failed=number == 3))
    return lines


def test_only_a_long_run_tells_the_time_left_and_never_in_many_lines():
    assert not progress_lines(0.1, 200)
    assert progress_lines(2, 100)[0] == "aclnn-cts: 16 of 100 items, 1 failed; 0:00:30 gone, about 0:02:48 left"
    assert len(progress_lines(3, 10_000)) < 60


def test_make_run_shows_the_baseline_and_every_family():
    (tour,) = re.findall(r"--op=(@\S+)", (ROOT / "Makefile").read_text())
    shown = {f"aclnn{name}" for name in op_patterns([f"@{ROOT / tour[1:]}"])}
    specs = load_documents("9.1.0").specs
    assert load_documents("baseline").specs.keys() <= shown <= specs.keys()
    assert {operator_for(api).traits.family.name for api in shown} == {
        operator_for(api).traits.family.name for api in specs
    }
