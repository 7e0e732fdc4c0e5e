import gzip
import json
import shutil
import tracemalloc
import zlib
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from aclnn_cts.reports.publish.files import publish
from aclnn_cts.reports.run.store import Run, RunWriter, pack
from tests.reports.runs import derive, results_of

FILES = ("run.json", "specs.json", "items.json", "calls.jsonl.gz", "results.jsonl.gz")
DAMAGE = {
    "gone": lambda path: path.unlink(),
    "empty": lambda path: path.write_bytes(b""),
    "halved": lambda path: path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]),
    "foreign": lambda path: path.write_bytes(b'{"tests": [1, 2]}'),
    "binary": lambda path: path.write_bytes(bytes(range(256))),
    "other gzip": lambda path: path.write_bytes(gzip.compress(b'{"a": 1}\n')),
}


@pytest.fixture(scope="module")
def small(clean, tmp_path_factory):
    return derive(clean, tmp_path_factory.mktemp("small"), keep=lambda item: item[:2] == ("aclnnAbs", "a2"))


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", FILES)
def test_a_damaged_file_is_never_green(small, tmp_path, cli, name, damage):
    folder = shutil.copytree(small.folder, tmp_path / "night")
    DAMAGE[damage](folder / name)
    commands = [("report", folder), ("diff", small.folder, folder), ("diff", folder, small.folder)]
    for command in [*commands, ("merge", folder, "--out", tmp_path / "merged")]:
        status, printed = cli(*command)
        if (name, damage) == ("results.jsonl.gz", "empty"):
            assert status == 1
        else:
            assert (status, name in printed, str(folder) in printed) == (4, True, True), printed


def test_what_is_no_run_is_named(tmp_path, cli):
    assert cli("report", tmp_path) == (4, f"aclnn-cts: {tmp_path}: not a run of aclnn-cts: it has no run.json\n")
    assert "no such folder" in cli("export", tmp_path / "absent")[1]


def test_a_later_format_asks_for_an_upgrade(tmp_path, cli):
    (tmp_path / "run.json").write_text('{"format": 2, "suite": "7.0", "plan": "quite another thing"}')
    status, printed = cli("report", tmp_path)
    assert status == 4
    assert "format 2 by a later aclnn-cts ('7.0')" in printed


@settings(max_examples=30)
@given(st.floats(0, 1, exclude_max=True), st.booleans())
def test_a_cut_or_a_flipped_byte_loses_no_case_and_invents_none(small, tmp_path_factory, where, cut):
    folder = shutil.copytree(small.folder, tmp_path_factory.mktemp("torn"), dirs_exist_ok=True)
    content = bytearray((folder / "results.jsonl.gz").read_bytes())
    position = int(where * len(content))
    content[position:] = b"" if cut else bytes([content[position] ^ 0x10]) + content[position + 1 :]
    (folder / "results.jsonl.gz").write_bytes(content)
    whole = {(item, result.id): result for item, result in results_of(small)}
    read = {(item, result.id): result for item, result in results_of(Run(folder))}
    assert read.keys() == whole.keys()
    lost = {key[0] for key, result in read.items() if result != whole[key]}
    assert all(result.outcome == "not-run" for key, result in read.items() if key[0] in lost)
    assert bool(lost) if cut else len(lost) <= 1


def test_a_killed_run_reports_the_rest_as_not_run_and_can_be_resumed(small, tmp_path):
    run, writer = derive(small, tmp_path, finished=None), RunWriter(tmp_path)
    batches = list(run.finished_batches())
    (tmp_path / "results.jsonl.gz").write_bytes(b"".join(map(pack, batches[:7])) + pack(batches[7])[:-3])
    summary = publish(Run(tmp_path))
    unrun = sum(len(batch.results) for batch in batches[7:])
    assert [reason.en for reason in summary.reasons] == [f"{unrun} cases did not run", "the run never finished"]

    assert writer.reopen() == {batch.item for batch in batches[:7]}
    for batch in batches[7:]:
        writer.append(pack(batch))
    writer.write_manifest(replace(run.manifest, finished=small.manifest.finished))
    assert publish(Run(tmp_path)).passed
    assert list(Run(tmp_path).batches()) == batches


def test_the_first_format_opens_whole(tmp_path, cli):
    """The fixture is a run of the first release, and is never written again."""
    folder = shutil.copytree(Path(__file__).parent / "fixtures" / "run-format-1", tmp_path / "run")
    stored = [json.loads(line) for line in gzip.decompress((folder / "results.jsonl.gz").read_bytes()).splitlines()]
    stored = [result for batch in stored for result in batch["results"]]
    status, printed = cli("export", folder)
    exported = [json.loads(line) for line in printed.splitlines()]
    assert status == 0
    assert all(old.items() <= new.items() for old, new in zip(stored, exported, strict=True))
    assert any(result.get("detail", {}).get("mismatches") for result in stored)

    run = Run(folder)
    summary = publish(run)
    assert summary.totals == Counter(result["outcome"] for result in stored)
    assert sum(group.cases for group in summary.groups) == summary.totals["fail"] > 0
    assert not summary.defects
    assert run.calls
    assert all(run.case(result.id).api == item.api for item, result in results_of(run))
    assert cli("diff", folder, folder)[0] == 0


def _repeated(unit, size):
    return unit * (size // len(unit))


def _one_huge_member():
    deflater = zlib.compressobj(9, wbits=31)
    head = deflater.compress(b" " * (1 << 20)) + deflater.flush(zlib.Z_FULL_FLUSH)
    return head + (deflater.compress(b" " * (1 << 20)) + deflater.flush(zlib.Z_FULL_FLUSH)) * 4000


EXHAUSTING = {
    "one huge member": _one_huge_member,
    "many large members": lambda: gzip.compress(b" " * (8 << 20)) * 500,
    "headers": lambda: _repeated(b"\x1f\x8b\x08", 3 << 20),
    "headers with endless names": lambda: _repeated(b"\x1f\x8b\x08\x08" + b"x" * 60, 3 << 20),
    "empty members": lambda: _repeated(gzip.compress(b""), 3 << 20),
    "deep nesting": lambda: gzip.compress(b'{"a":' + b"[" * 100_000),
}


@pytest.mark.parametrize("content", EXHAUSTING)
@pytest.mark.parametrize("name", FILES[3:])
def test_a_file_made_to_exhaust_its_reader_is_refused_by_name(small, tmp_path, cli, name, content):
    folder = shutil.copytree(small.folder, tmp_path / "night")
    (folder / name).write_bytes(EXHAUSTING[content]())
    tracemalloc.start()
    status, printed = cli("diff", small.folder, folder)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (status, name in printed, peak < 150 << 20) == (4, True, True), printed


def test_results_that_were_compressed_again_read_the_same(small, tmp_path):
    stored = shutil.copytree(small.folder, tmp_path / "night") / "results.jsonl.gz"
    stored.write_bytes(gzip.compress(gzip.decompress(stored.read_bytes()).replace(b"\n", b"\r\n\r\n")))
    assert results_of(Run(stored.parent)) == results_of(small)


def test_a_case_that_one_batch_holds_twice_counts_once_as_its_worst(small, tmp_path):
    batch = next(small.batches())
    crashed = replace(batch.results[0], outcome="crash")
    run = derive(small, tmp_path, keep=lambda item: False)
    RunWriter(tmp_path).append(pack(replace(batch, results=[crashed, *batch.results])))
    assert [each.results for each in run.batches()] == [[crashed, *batch.results[1:]]]


@pytest.mark.parametrize("worse_first", [False, True])
def test_the_report_counts_an_item_that_was_stored_twice_once_as_its_worst(small, tmp_path, worse_first):
    batch = next(batch for batch in small.batches() if batch.results[0].outcome == "pass")
    worse = pack(replace(batch, results=[replace(batch.results[0], outcome="crash"), *batch.results[1:]]))
    stored = derive(small, tmp_path).folder / "results.jsonl.gz"
    stored.write_bytes(worse + stored.read_bytes() if worse_first else stored.read_bytes() + worse)
    totals = publish(Run(tmp_path)).totals
    assert (totals["crash"], totals.total()) == (1, len(results_of(small)))
    assert (tmp_path / "junit.xml").read_text().count("<testcase ") == len(small.items) + 1
