"""Each pattern, file and page that the options name is used, or named in a message."""

import argparse
import json

import pytest

from aclnn_cts.cases.enumeration.selection import matches_op
from aclnn_cts.cases.plumbing.errors import InputError
from aclnn_cts.cli import main
from aclnn_cts.engine.host import probe
from aclnn_cts.engine.planning import new_briefing, request_for
from aclnn_cts.pytest_plugin.options import OPTIONS, attach_values
from aclnn_cts.pytest_plugin.outputs import check_outputs
from aclnn_cts.reports.run.command_line import rerun_options
from tests.casefiles.helpers import jsonl, unary
from tests.reader.pages import page
from tests.suite.command import cts

ABS = "aclnnAbs/self:FLOAT:{0}/out:FLOAT:{0}/random"


def parsed(*arguments):
    parser = argparse.ArgumentParser(exit_on_error=False)
    for flag, settings in OPTIONS.items():
        parser.add_argument(flag, **settings)
    return parser.parse_args(attach_values(list(map(str, arguments))))


def planned(*arguments):
    options = parsed("--backend", "NumPy", "--product", "A2", "--level", "Smoke", *arguments)
    return new_briefing(options, probe(request_for(options)))


def refusal(*arguments):
    with pytest.raises(InputError) as error:
        planned(*arguments)
    return str(error.value)


def apis(*arguments):
    return {item.api for item in planned(*arguments).items}


def notices(*arguments):
    return "\n".join(planned(*arguments).manifest.notices)


@pytest.fixture
def command(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        return stop.value.code, "".join(capsys.readouterr())

    return run


@pytest.fixture
def calls(tmp_path):
    (tmp_path / "calls.jsonl").write_text(jsonl(unary(), unary("aclnnBitwiseNot") | {"product": "950"}))
    return tmp_path / "calls.jsonl"


@pytest.mark.parametrize(
    ("glob", "matched"),
    [
        ("A*s", "Abs"),
        ("*n*", "Neg"),
        ("?????Abs", ""),
        ("ACLNN*S", "Abs Muls"),
        ("*aclnnAbs*", "Abs"),
        ("acl*", "Abs Muls Neg"),
        ("aclnnNegGetWorkspaceSize", "Neg"),
    ],
)
def test_the_prefix_takes_no_part_in_a_glob(glob, matched):
    assert [name for name in ("Abs", "Muls", "Neg") if matches_op(f"aclnn{name}", [glob])] == matched.split()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--case", "*transposed*,*stepepd*"], "--case *stepepd* matches no case"),
        (["--case", "*stepepd*", "--shard", "1/2"], "--case *stepepd* matches no case"),
        (["--case", "aclnnAbs/*", "--case", "aclnnGtTensor/*", "--op", "Abs"], "--case aclnnGtTensor/* matches no"),
        (["--case", "aclnnAbs/*", "--op", "Abs,GtTensor"], "--op GtTensor has no case that --case selects"),
        (["--case", f"{ABS.format(3)},aclnnAbs/x"], "--case aclnnAbs/x matches no case"),
        (["--op", "Abs,Abss", "--shard", "2/2"], "--op Abss matches no entry point"),
        (["--op", "Abs,Sin"], "Try --docs=9.1.0"),
        (["--case", ABS.format("1000000x1000000")], "above the budget of 256 MiB"),
        (["--case", ABS.format("1000000X1000000").lower()], "above the budget of 256 MiB"),
        (["--case", ABS.format("9x2:stride-2g")], "above the budget of 256 MiB"),
        (["--case", ABS.format(1000), "--max-case-size", "1K"], "above the budget"),
        (["--case", ABS.format("x".join("1" * 70))], "above the limit of 32"),
        (["--case", "aclnnAbs/self:FLOAT:3/out:7/random"], "out: a tensor is"),
        (["--case", "aclnnAbs/out:FLOAT:3/self:FLOAT:3/random"], "takes self, out, in this order"),
        (["--case", "aclnnClampMax/self:INT8:3/clipValueMax:300:INT8/out:INT8:3/random"], "INT8 cannot hold 300"),
    ],
)
def test_a_pattern_that_selects_nothing_or_too_much_is_refused(arguments, message):
    assert message in refusal(*arguments)


def test_the_size_limit_can_be_raised_and_spares_the_suites_own_cases():
    briefing = planned("--case", ABS.format(10**8), "--max-case-size", "1G")
    assert f"--max-case-size {1 << 30}" in rerun_options(briefing.manifest.plan, "numpy")
    assert apis("--case", "aclnnAbs/self:INT8:2x5:stride-2g/out:INT8:2x5/random") == {"aclnnAbs"}


def test_every_shard_may_lack_what_another_has():
    shards = [apis("--case", f"{ABS.format(3)},*Threshold/*", "--shard", f"{index}/40") for index in (1, 40)]
    assert shards[0] != shards[1]


def test_ids_and_names_may_be_in_any_letter_case(command):
    plan = planned("--docs", "BASELINE", "--case", f"{ABS.format('3x5').upper()},*:bf16:*TRANSPOSED*").manifest.plan
    assert (plan.docs, plan.case_globs) == ("baseline", (ABS.format("3x5"), "*:BFLOAT16:*transposed*"))
    assert planned("--case", "*nd*").manifest.plan.case_globs == ("*nd*",)
    assert command("explain", ABS.format(3).lower(), "--json") == command("explain", ABS.format(3), "--json")


def test_patterns_and_products_are_held_against_the_case_files(calls):
    assert "--op Abss matches no entry point of the case files. Did you mean aclnnAbs?" in refusal(
        "--cases", calls, "--op", "Abs,Abss"
    )
    assert "--op BitwiseNot has no case that runs on a2" in refusal("--cases", calls, "--op", "Abs,BitwiseNot")
    assert "other products than a2: aclnnBitwiseNot/" in notices("--cases", calls)
    assert "No selected case runs on a2" in notices("--cases", calls, "--op", "BitwiseNot", "--product", "950")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gbk"])
def test_entry_points_from_a_file(tmp_path, encoding):
    (tmp_path / "ops").write_bytes("# 算子\r\naclnnAbs \r\n\r\ngttensor  # compare\r\nClamp*".encode(encoding))
    plan = planned("--op", f"@{tmp_path / 'ops'},Threshold").manifest.plan
    assert plan.ops == ("aclnnAbs", "gttensor", "Clamp*", "Threshold")


def test_all_unknown_names_of_a_file_are_reported_together(tmp_path, command):
    ops = tmp_path / "ops"
    ops.write_text("Abs\nAbss\nNoSuchThing\nCalculateNothing\n")
    for message in (refusal("--op", f"@{ops}"), command("specs", "list", "--op", f"@{ops}")[1]):
        assert [line.partition(f"{ops}:")[2].split()[:3] for line in message.splitlines()] == [
            [f"{line}:", "--op", name] for line, name in ((2, "Abss"), (3, "NoSuchThing"), (4, "CalculateNothing"))
        ]
    ops.write_text("# none yet\n")
    assert "names no entry point" in refusal("--op", f"@{ops}")
    assert "cannot be read" in refusal("--op", f"@{ops}s")


@pytest.mark.parametrize(
    "arguments",
    [
        ["--docs", "8.5.0", "--docs", "9.1.0"],
        ["--docs", "ops-math", "ops-nn"],
        ["--shard", "1/2", "--shard", "2/2"],
        ["--resume", "a", "--resume", "b"],
        ["--out", "a", "--out", "b"],
        ["--standin-fault", "a", "--standin-fault", "b"],
    ],
)
def test_a_second_value_does_not_replace_the_first(arguments):
    with pytest.raises(argparse.ArgumentError, match="given twice"):
        parsed(*arguments)


def test_lists_add_up_and_an_overridden_setting_is_named():
    options = parsed(
        "--devices", "0", "--devices", "2,3", "--cases", "a", "b", "--cases=c", "d", "--docs=x", "--docs=x"
    )
    assert (options.devices, options.cases, options.docs) == ([0, 2, 3], list("abcd"), "x")
    assert "--seed is given twice: 2 takes the place of 1" in notices("--op", "Abs", "--seed", "1", "--seed", "2")
    with pytest.raises(InputError, match="leave out --seed"):
        request_for(parsed("--resume", "run", "--seed", "0"))


@pytest.mark.parametrize(
    "arguments",
    [
        ["explain", ABS.format(3), "--docs", "8.5.0", "--docs=9.1.0"],
        ["specs", "list", "--docs", "8.5.0", "--docs", "9.1.0"],
        ["repro", "run", "id", "--product", "a2", "--product", "950"],
    ],
)
def test_no_command_takes_one_value_twice(command, arguments):
    status, output = command(*arguments)
    assert (status, "is given 2 times" in output) == (4, True)


def test_deviations_that_cannot_apply_are_named(tmp_path):
    known = tmp_path / "known.toml"
    known.write_text('[[deviation]]\nid = "x"\nreason = "r"\napis = "aclnnAbs aclnnAbss"\nstatus = 1\n')
    assert "deviation x: aclnnAbss matches no entry point" in notices("--op", "Abs", "--known", known)
    assert "--no-known sets" in notices("--op", "Abs", "--known", known, "--no-known")


def test_a_page_that_was_not_read_fails_the_runs_that_ask_for_it(tmp_path):
    rows = [(name, "aclTensor*", role, "-", "FLOAT", "ND", "-", "√") for name, role in (("x", "输入"), ("y", "输出"))]
    (tmp_path / "aclnnAbs.md").write_text(
        page(api="aclnnAbs", rows=rows, notes=[], errors=["x的维度大于8。"]), encoding="utf-8"
    )
    (tmp_path / "aclnnNeg.md").touch()
    assert planned("--docs", tmp_path).manifest.problems == ("aclnnNeg.md: not read: the page is empty",)
    assert planned("--docs", tmp_path, "--op", "Abs").manifest.problems == ()
    assert "the page is empty" in refusal("--docs", tmp_path, "--op", "Abs,Neg")


def test_a_run_and_its_reproducer_from_options_as_people_type_them(tmp_path, command):
    (tmp_path / "ops").write_text("abs\n")
    case = ABS.format(3)
    cts("run", "--backend", "STANDIN", "--product", "A2", "--op", "@ops", "--case", case, "--out=run", cwd=tmp_path)
    typed = ("--product", "A2", "--backend", "StandIn", "--lang", "ZH", "--out", tmp_path / "ticket")
    assert command("repro", tmp_path / "run", case.lower(), *typed)[0] == 0
    assert json.loads((tmp_path / "ticket/call.jsonl").read_text())["product"] == "a2"
    manifest = json.loads((tmp_path / "run/run.json").read_text())
    manifest["plan"]["max_case_size"] = 8
    (tmp_path / "run/run.json").write_text(json.dumps(manifest))
    status, output = command("repro", tmp_path / "run", case)
    assert (status, "above the budget" in output) == (4, True)


@pytest.mark.parametrize(
    ("flag", "name"), [("--log-file", "log_file"), ("--junitxml", "xmlpath"), ("--basetemp", "basetemp")]
)
def test_a_file_that_pytest_could_not_write_is_refused_before_the_run(tmp_path, flag, name):
    (tmp_path / "file").touch()
    check_outputs(argparse.Namespace(**{name: str(tmp_path / "new")}))
    with pytest.raises(pytest.UsageError, match=f"{flag} .*cannot be written"):
        check_outputs(argparse.Namespace(**{name: str(tmp_path / "file/new")}))
