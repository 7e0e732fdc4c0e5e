import json
import shutil

import pytest

from aclnn_cts import Run
from aclnn_cts.oracles.known.deviations import read_known, user_file
from aclnn_cts.reports.publish.files import publish
from tests.oracle.replay import run_command

THEIRS = '# 我们的\n[[deviation]]\nid = "theirs"\nreason = "已知"\napis = "aclnnGtTensor"\nstatus = 561103'


def _call(size, **more):
    tensor = {"dtype": "FLOAT", "shape": [size]}
    return json.dumps({"api": "aclnnAbs", "args": {"self": tensor, "out": tensor}, **more})


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Runs a sound call, six that fail each in its own way, and a sequence whose two calls both fail."""
    folder = tmp_path_factory.mktemp("accept")
    (folder / "calls.jsonl").write_text("\n".join([*map(_call, range(1, 8)), _call(4, sequence="then-data")]))

    def start(name, mood, *options):
        fixed = ("--backend=tests.oracle.faulty:Faulty", "--product=a2", f"--cases={folder / 'calls.jsonl'}")
        done = run_command("run", *fixed, f"--out={folder / name}", *options, MOOD=str(mood))
        return done.returncode, folder / name

    return start


@pytest.fixture(scope="module")
def failed(run):
    status, folder = run("failed", 1)
    assert status == 1
    return folder


def results(folder):
    return [result for batch in Run(folder).batches() for result in batch.results]


def deviations(path):
    return user_file(str(path), read_known([path])[str(path)]).deviations


def test_exactly_the_accepted_failures_pass(command, run, failed, tmp_path):
    known = tmp_path / "known.toml"
    assert command("accept", failed, "--out", known, "--reason", 'a "known" one', "--ticket", "T-1")[0] == 0
    assert {(each.reason, each.ticket) for each in deviations(known)} == {('a "known" one', "T-1")}

    status, folder = run("same", 1, f"--known={known}")
    assert (status, sorted(result.outcome for result in results(folder))) == (0, ["known"] * 7 + ["pass"])

    status, folder = run("otherwise", 2, f"--known={known}")
    differently = [result for result in results(folder) if result.outcome != "pass"]
    assert (status, len(differently)) == (1, 7)
    assert all(result.unmet and not result.known for result in differently)

    status, folder = run("mended", 0, f"--known={known}")
    assert (status, sum(result.outcome == "pass" and bool(result.unmet) for result in results(folder))) == (0, 7)


@pytest.mark.parametrize(
    ("encoding", "ending"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("gbk", "\r\n"), ("utf-16", "\r\n")]
)
def test_what_a_file_holds_is_kept_and_nothing_is_added_twice(command, failed, tmp_path, encoding, ending):
    known, before = tmp_path / "known.toml", THEIRS.replace("\n", ending).encode(encoding)
    known.write_bytes(before)
    assert command("accept", failed, "--out", known, "--reason", "新的")[0] == 0
    after = known.read_bytes()
    assert after.startswith(before)
    assert [each.reason for each in deviations(known)] == ["已知"] + ["新的"] * 8

    assert "already holds" in command("accept", failed, "--out", known)[1]
    assert known.read_bytes() == after


@pytest.mark.parametrize("content", ["[[deviation]]\nid = 3", "shopping list", "deviation = []"])
def test_a_file_that_is_not_sound_is_left_alone(command, failed, tmp_path, content):
    (known := tmp_path / "known.toml").write_text(content)
    status, _, error = command("accept", failed, "--out", known)
    assert (status, known.read_text(), list(tmp_path.iterdir())) == (4, content, [known])
    assert f"{known}:" in error


def test_what_did_not_run_cannot_be_accepted(command, failed, tmp_path):
    cut = shutil.copytree(failed, tmp_path / "cut")
    (cut / "results.jsonl.gz").write_bytes(b"")
    status, out, _ = command("accept", cut, "--out", tmp_path / "known.toml")
    assert (status, (tmp_path / "known.toml").exists()) == (1, False)
    assert "8 not-run cases" in out


def test_a_folder_that_is_no_run(command, tmp_path):
    assert command("accept", tmp_path)[0] == 4


def test_a_group_is_accepted_whole_and_alone(command, run, failed, tmp_path):
    known, groups = tmp_path / "known.toml", publish(Run(failed)).groups
    assert len(groups) > 1
    listed = command("accept", failed, "--list", "--out", known)[1].splitlines()
    assert [line.split(None, 1) for line in listed[::2]] == [[f"{n}.", group.line] for n, group in enumerate(groups, 1)]
    assert {*listed[:2]} < {*publish(Run(failed)).lines()}
    assert command("accept", failed, "--list", "--group=1")[0] == 4
    assert (command("accept", failed, "--group=99", "--out", known)[0], known.exists()) == (4, False)

    assert command("accept", failed, "--group=1", "--out", known)[0] == 0
    assert "already holds" in command("accept", failed, f"--group={groups[0].smallest.id}", "--out", known)[1]
    status, folder = run("partly", 1, f"--known={known}")
    accepted = [result.id for result in results(folder) if result.outcome == "known"]
    assert (status, len(accepted), groups[0].smallest.id in accepted) == (1, groups[0].cases, True)


def test_a_damaged_run_is_not_accepted(command, failed, tmp_path):
    stored = shutil.copytree(failed, tmp_path / "torn") / "results.jsonl.gz"
    stored.write_bytes(stored.read_bytes() + b"\x1f\x8b\x08")
    assert command("accept", stored.parent, "--out", tmp_path / "known.toml")[0] == 4
