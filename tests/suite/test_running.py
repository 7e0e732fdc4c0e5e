"""The plugin and `aclnn-cts run`."""

import json

import pytest

from aclnn_cts import Run
from tests.suite.command import PYTEST, ROOT, cts, outcomes, results

SMALL = ("--product", "a2", "--level", "smoke")
ONE_OP = (*SMALL, "--op", "aclnnBitwiseNot")
HONEST = ("--backend=tests.suite.fakes:Honest", *ONE_OP)


def test_two_workers_and_a_serial_run_give_the_same_results(tmp_path):
    options = ("--backend", "numpy,torch,standin", "--product", "910,310b,a2", "--level", "smoke")
    cts(*options, f"--out={tmp_path}/serial", program=PYTEST, cwd=ROOT)
    output = cts(*options, "-n", 2, f"--out={tmp_path}/parallel", program=PYTEST, cwd=ROOT)
    assert results(tmp_path / "serial") == results(tmp_path / "parallel")
    by_backend = {(backend, result.outcome) for (_, _, backend), result in results(tmp_path / "serial").items()}
    assert by_backend >= {("numpy", "reference"), ("torch", "pass"), ("standin", "pass"), ("standin", "unsupported")}
    assert ("numpy", "pass") not in by_backend
    assert "No hardware evidence" in output
    assert f"{tmp_path}/parallel/report.html" in output


def test_each_case_lets_k_pick_one(tmp_path):
    wanted = "aclnnGtTensor/self:INT8:3x5/other:INT8:3x5:stepped/out:BOOL:3x5/random"
    keyword = f"{wanted} and a2 and standin"
    output = cts(
        "--backend=numpy,standin", *SMALL, "--each-case", "-k", keyword, f"--out={tmp_path}", program=PYTEST, cwd=ROOT
    )
    assert "1 passed" in output
    assert list(results(tmp_path)) == [(wanted, "a2", "standin")]


def test_what_k_deselects_is_not_planned(tmp_path):
    output = cts("run", "--backend=standin", *ONE_OP, "-k", "INT16 or BOOL", "--out=run", cwd=tmp_path)
    assert "PASS: 1 of 1 planned entry point judged, narrowed by -k INT16 or BOOL (12 items left out)" in output
    assert {item.dtype for item in Run(tmp_path / "run").items} == {"INT16", "UINT16", "BOOL"}
    assert "not-run" not in outcomes(tmp_path / "run")


def test_a_whole_id_runs_even_where_no_level_has_it(tmp_path):
    wanted = "aclnnAbs/self:FLOAT:11x13:sliced/out:FLOAT:11x13/edges"
    cts("run", "--backend=standin", *SMALL, "--case", wanted, "--out=run", cwd=tmp_path)
    assert {key[0]: result.outcome for key, result in results(tmp_path / "run").items()} == {wanted: "pass"}


def test_a_wrong_backend_fails_the_gate_with_its_mismatches(tmp_path):
    output = cts("run", "--backend=tests.suite.fakes:WrongOnInt16", *ONE_OP, "--out=run", cwd=tmp_path, status=1)
    failed = [result for result in results(tmp_path / "run").values() if result.outcome == "fail"]
    assert failed
    assert all("self:INT16" in result.id and result.detail.mismatches for result in failed)
    assert "INT16" in output


def test_stopping_at_the_first_failure_leaves_the_rest_not_run(tmp_path):
    cts("run", "--backend=tests.suite.fakes:WrongOnInt16", *ONE_OP, "-x", "--out=run", cwd=tmp_path, status=1)
    assert outcomes(tmp_path / "run")["not-run"] > 0


def test_a_backend_that_judges_nothing_fails_the_gate(tmp_path):
    assert "judged no case" in cts("run", "--backend=tests.suite.fakes:Idle", *ONE_OP, cwd=tmp_path, status=1)


def test_a_backend_that_raises_is_a_broken_environment(tmp_path):
    output = cts("run", "--backend=tests.suite.fakes:Raising", *ONE_OP, "-v", "--out=run", cwd=tmp_path, status=3)
    assert "a bug in the backend" in output
    assert "\x1b" not in output
    assert outcomes(tmp_path / "run")["not-run"] > 0


def test_a_product_marked_unsupported_runs_only_on_request(tmp_path):
    options = ("run", "--backend=standin", "--op=Abs", "--product=310b,a2", "--level=smoke")
    cts(*options, "--out=plain", cwd=tmp_path)
    cts(*options, "--include-unsupported", "--out=all", cwd=tmp_path)
    for folder, outcome in (("plain", "unsupported"), ("all", "observed")):
        assert {result.outcome for key, result in results(tmp_path / folder).items() if key[1] == "310b"} == {outcome}


def test_the_seed_changes_the_data_and_not_the_ids(tmp_path):
    for seed in (0, 1):
        cts("run", "--backend=numpy,tests.suite.fakes:Honest", *ONE_OP, "--seed", seed, "--out", seed, cwd=tmp_path)
    first, second = results(tmp_path / "0"), results(tmp_path / "1")
    assert first.keys() == second.keys()
    assert any(first[key].digest != second[key].digest for key in first)


def test_a_call_file_outside_the_checkout_replaces_the_enumerated_cases(tmp_path):
    args = {"self": {"dtype": "int8", "shape": [2], "values": [-3, 4]}, "out": {"dtype": "int8", "shape": [2]}}
    (tmp_path / "my calls.jsonl").write_text(json.dumps({"api": "aclnnAbs", "product": "a2", "args": args}))
    cts("run", "--backend", "standin", "--cases", tmp_path / "my calls.jsonl", "-n", 1, "--out", "run", cwd=tmp_path)
    assert outcomes(tmp_path / "run") == {"pass": 1}


def test_runs_are_never_overwritten(tmp_path):
    for _ in range(2):
        cts("run", "--backend=tests.suite.fakes:Honest", *ONE_OP, cwd=tmp_path)
    first, _ = sorted((tmp_path / "results").iterdir())
    before = (first / "run.json").read_bytes()
    assert "never overwritten" in cts("run", "--backend=standin", *ONE_OP, "--out", first, cwd=tmp_path, status=4)
    assert (first / "run.json").read_bytes() == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--backend=trch"], "Did you mean torch"),
        (["--product=a4"], "unknown product"),
        (["--op=aclnnAbs,aclnnClampMix"], "Did you mean aclnnClampMax"),
        (["--case=aclnnAbs/nothing*"], "matches no case"),
        (["--shard=3/2"], "I/N"),
        (["--precision=loose"], "vendor"),
        (["--standin-fault=null-crash"], "needs --backend standin"),
        (["--resume=gone", "--level=smoke"], "leave out"),
        (["--cases=gone.jsonl"], "gone.jsonl"),
        (["--out="], "is empty"),
        (["--out=r\udcd4\udccb"], "not text in this locale"),
        (["--tx=bogus", "--dist=load"], "a worker is popen"),
        (["--tx=popen//popen", "--dist=load"], "duplicate key"),
        (["--tx=popen//nice=1"], "needs --dist load"),
        (["--tx=popen//nice=1", "-n1"], "give one of the two"),
        (["-p", "nonesuch"], "No module named"),
        (["--cases=\x1b[2J.jsonl"], r"\x1b[2J.jsonl"),
        (["--\x1b[2J"], r"\u001b[2J"),
        (["--devices=7"], "needs a backend with devices"),
    ],
)
def test_wrong_usage_is_named_and_writes_no_run(tmp_path, options, message):
    assert message in cts("run", "--backend=numpy", *options, cwd=tmp_path, status=4)
    assert not (tmp_path / "results").exists()


def test_npu_without_cann_says_what_is_missing_and_does_not_fall_back(tmp_path):
    output = cts("run", "--backend=numpy,npu", "-n", "auto", cwd=tmp_path, status=3)
    assert "set_env.sh" in output
    assert not (tmp_path / "results").exists()


def test_shards_merge_into_the_whole_run(tmp_path):
    options = ("run", "--backend=standin", *SMALL, "--op=*Not,*Abs")
    cts(*options, "--out=whole", cwd=tmp_path)
    for index in (1, 2):
        cts(*options, f"--shard={index}/2", f"--out=part{index}", cwd=tmp_path)
    cts("merge", "part1", "part2", "--out", "merged", cwd=tmp_path)
    assert results(tmp_path / "merged") == results(tmp_path / "whole")
    cts(*options, "--shard=2/2", "-k", "not INT", "--out=narrowed", cwd=tmp_path)
    assert "pytest filters" in cts("merge", "part1", "narrowed", cwd=tmp_path, status=4)
    assert "belongs to a stored run" in cts("report", "whole", "--out=whole/run.json", cwd=tmp_path, status=4)


@pytest.mark.parametrize(("release", "docs"), [("9.0.0", "9.0.0"), ("9.2.0-beta.1", "9.1.0"), ("8.1.RC1", "8.5.0")])
def test_a_device_gets_its_releases_documents_or_the_nearest_with_a_notice(tmp_path, release, docs):
    options = ("--backend=tests.suite.fakes:Released", "--op=BitwiseNot", "--case=*/self:INT8:5/out:INT8:5/*")
    output = cts("run", *options, "--out=run", cwd=tmp_path, env={"RELEASE": release})
    assert Run(tmp_path / "run").manifest.plan.docs == docs
    assert (f"No specs are bundled for CANN {release}" in output) == (release != docs)


def test_options_from_the_environment_show_in_the_verdict_and_other_plugins_do_not(tmp_path):
    added = {"PYTEST_ADDOPTS": "-kINT8 --seed 3 --junit-prefix=secret"}
    output = cts("run", *HONEST, "--out=run", cwd=tmp_path, env=added)
    verdict = "narrowed by -k INT8 (13 items left out), with -k --seed=3 from PYTEST_ADDOPTS"
    assert verdict in output
    assert verdict in (tmp_path / "run/junit.xml").read_text()
    assert "secret" not in (tmp_path / "run/run.json").read_text()


def test_narrowing_by_a_node_id_shows_in_the_verdict(tmp_path):
    node = "cases/test_conformance.py::test_conforms[aclnnBitwiseNot-a2-INT8-tests.suite.fakes:Honest]"
    output = cts(node, *HONEST, f"--out={tmp_path}", program=PYTEST, cwd=ROOT)
    assert "narrowed by node ids or a pytest plugin (14 items left out)" in output


@pytest.mark.parametrize("option", ["--fixtures", "--cache-show"])
def test_an_option_that_only_shows_something_gives_no_verdict_and_no_run(tmp_path, option):
    assert "FAIL" not in cts("run", *HONEST, option, cwd=tmp_path)
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize("option", ["-pno:terminal", "--no-summary"])
def test_the_verdict_is_told_without_pytests_summary(tmp_path, option):
    output = cts("run", *HONEST, option, "--out=\x1b[2J\nrun", cwd=tmp_path)
    assert output.count("PASS: 1 of 1") == 1
    assert r"\x1b[2J\nrun/report.html" in output


def test_a_backend_may_describe_itself_in_its_librarys_own_types(tmp_path):
    cts("run", "--backend=tests.suite.fakes:Borrowing", *ONE_OP, "--out=run", cwd=tmp_path)
    [environment] = Run(tmp_path / "run").manifest.environments.values()
    assert (environment.version, environment.facts) == ("2.1", {"cores": "8", "path": "lib"})


@pytest.mark.parametrize("option", ["--cases", "--known"])
def test_shards_made_from_different_files_of_one_name_do_not_merge(tmp_path, option):
    def content(size):
        # The first shard gets no case of the entry point that differs, so only a fingerprint can tell.
        tensors = [("aclnnBitwiseNot", 1), ("aclnnBitwiseNot", 2), ("aclnnAbs", size)]
        calls = [{"api": api, "args": {"self": (x := {"dtype": "int8", "shape": [n]}), "out": x}} for api, n in tensors]
        known = f'[[deviation]]\nid = "a"\nreason = "r"\napis = "aclnnGtTensor"\nstatus = {size}'
        return "\n".join(map(json.dumps, calls)) if option == "--cases" else known

    for name, shard, text in (("a", 1, content(3)), ("b", 2, content(4)), ("c", 2, "\ufeff" + content(3) + "\r\n")):
        (tmp_path / name).mkdir()
        (tmp_path / name / "mine.jsonl").write_text(text, encoding="utf-8")
        options = ("--backend=numpy", *SMALL, "--op=Abs,BitwiseNot", f"--shard={shard}/2", f"{option}=mine.jsonl")
        cts("run", *options, "--out=run", cwd=tmp_path / name)
    assert f"{option} have the same names but differ" in cts("merge", "a/run", "b/run", cwd=tmp_path, status=4)
    cts("merge", "a/run", "c/run", cwd=tmp_path)
    if option == "--known":
        assert "have changed" in cts("run", "--resume=../a/run", cwd=tmp_path / "b", status=4)
