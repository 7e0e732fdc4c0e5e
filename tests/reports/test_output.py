"""What the commands write, to the files that they are given and to the terminal."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.reports.runs import derive, failing
from tests.reports.wrong_backend import MARKUP
from tests.suite.command import CTS, environ

WRITERS = {
    "report": ("report", "nights/red", "--out"),
    "page": ("diff", "nights/red", "nights/red", "--html"),
    "comment": ("diff", "nights/red", "nights/red", "--markdown"),
    "history": ("history", "nights", "--out"),
    "accept": ("accept", "nights/red", "--out"),
}


@pytest.fixture(autouse=True)
def red(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return derive(tiny, tmp_path / "nights/red", failing(lambda item, result: item.dtype == "INT8", outcome="missing"))


@pytest.mark.parametrize("writer", WRITERS)
def test_an_output_goes_through_a_link_or_a_pipe(tmp_path, cli, writer):
    plain, target, link, pipe = (tmp_path / name for name in ("plain", "target", "link", "pipe"))
    target.touch(0o600)
    link.symlink_to("target")
    os.mkfifo(pipe)
    (tmp_path / "plain.part").write_text("mine")
    cli(*WRITERS[writer], plain)
    cli(*WRITERS[writer], link)
    assert (link.is_symlink(), target.read_bytes(), target.stat().st_mode & 0o777) == (True, plain.read_bytes(), 0o600)
    assert (tmp_path / "plain.part").read_text() == "mine"

    reader, kept_open = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), os.open(pipe, os.O_WRONLY)
    os.set_blocking(reader, True)
    with os.fdopen(reader, "rb") as file, ThreadPoolExecutor() as pool:
        received = pool.submit(file.read)
        try:
            cli(*WRITERS[writer], pipe)
        finally:
            os.close(kept_open)
        assert (pipe.is_fifo(), received.result()) == (True, plain.read_bytes())


@pytest.mark.parametrize("path", ["", "nights/red/run.json/below", "nights/red/run.json", "link", "x" * 300 + "/y"])
@pytest.mark.parametrize("writer", WRITERS)
def test_an_output_that_cannot_be_is_a_message_and_the_run_stays(red, tmp_path, cli, writer, path):
    (tmp_path / "link").symlink_to("nights/red/run.json")
    before = (red.folder / "run.json").read_bytes()
    assert cli(*WRITERS[writer], path)[0] in ((3, 4) if len(path) > 300 else (4,))
    assert (red.folder / "run.json").read_bytes() == before


@pytest.mark.parametrize("path", [".", "..", "nights"])
@pytest.mark.parametrize("writer", ["page", "comment", "history", "accept"])
def test_a_folder_is_no_output_file(cli, writer, path):
    assert cli(*WRITERS[writer], path) == (4, f"aclnn-cts: {path}: cannot be written: Is a directory\n")


def test_one_output_does_not_overwrite_another(cli):
    assert "named twice" in cli(*WRITERS["page"], "out", "--markdown", "./out")[1]


def test_a_link_inside_a_run_from_elsewhere_is_not_followed(red, tmp_path, cli):
    (tmp_path / "precious").write_text("mine")
    (red.folder / "report.html").symlink_to(tmp_path / "precious")
    assert cli("report", red.folder)[0] == 1
    assert (tmp_path / "precious").read_text() == "mine"


def test_standard_output_may_be_the_output_while_it_leads_to_a_file(tmp_path):
    (tmp_path / "stdout").symlink_to("log")
    with (tmp_path / "log").open("wb") as log:
        subprocess.run([*CTS, *WRITERS["comment"], "stdout"], stdout=log, env=environ(), check=True)
    comment, _, terminal = (tmp_path / "log").read_text(encoding="utf-8").partition("\nREVIEW: ")
    assert (comment.startswith("## aclnn-cts: REVIEW"), "no regression" in terminal) == (True, True)


def test_a_closed_pipe_leaves_the_verdict(red):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [*CTS, "report", red.folder], stdout=writer, stderr=subprocess.PIPE, env=environ(), check=False
    )
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")


def test_no_control_character_reaches_the_terminal(red, tmp_path, cli):
    name = "\x1b]0;title\x07\x9b\u202e\r"
    run = derive(red, tmp_path / name / name, lambda item, result: {"why": MARKUP + "\x9b"}).folder
    commands = [
        ("report", run),
        ("diff", run, run),
        ("history", run.parent),
        ("export", run),
        ("report", name + "absent"),
    ]
    commands += [
        ("merge", run, "--out", name + "merged"),
        ("accept", run, "--out", name + ".toml"),
        ("report", "--" + name),
    ]
    commands += [("explain", name), ("specs", "lint", name), ("repro", name, name), (name,)]
    for command in commands:
        assert cli(*command)[1].replace("\n", "").isprintable(), command
    assert json.loads(cli("export", run)[1].splitlines()[0])["why"] == MARKUP + "\x9b"
    assert json.loads(cli("diff", run, run, "--json")[1])["new"] == str(run)
