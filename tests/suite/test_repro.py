import ast
import json
import re
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aclnn_cts.backends.standin import install
from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.files.calls import from_call
from aclnn_cts.cases.model.case import tensors_in
from aclnn_cts.reports.repro.literals import one_period, string
from aclnn_cts.reports.repro.program import comment
from tests.suite.command import cts, environ, results


def compiled(folder):
    home = install.install()
    libraries = ["-lascendcl", "-lnnopbase", "-lopapi_math", "-lopapi_nn"]
    command = [
        "g++",
        "-std=c++11",
        "-Wall",
        "-Werror",
        "repro.cpp",
        "-o",
        "repro",
        f"-I{home}/include",
        f"-L{home}/lib64",
    ]
    subprocess.run([*command, *libraries, f"-Wl,-rpath-link,{home}/lib64"], cwd=folder, check=True)
    return folder / "repro"


def exit_status(program, pages, fault=None):
    env = environ(install.environment("a2", fault=fault, pages=pages))
    return subprocess.run([program], env=env, capture_output=True, check=False, timeout=120).returncode


def elements(case):
    return sum(tensor.size for tensor in tensors_in(case.args).values())


def failing_run(folder, fault, *options):
    """The case by which `selfcheck` catches the fault, as a stored run."""
    score = json.loads(cts("selfcheck", "--json", "--fault", fault, cwd=folder))
    plan = (f"--docs={score['docs']}", f"--precision={score['precision']}", "--product=a2", "--case", score["case"])
    cts("run", f"--standin-fault={fault}", *plan, *options, "--out=run", cwd=folder, status=1)
    return score


@pytest.mark.parametrize(
    "fault",
    [
        *("int-via-float32", "signed-zero-lost", "wrong-rounding-mode", "operand-strides-ignored", "tail-overwrite"),
        *("wrong-status", "null-crash", "stale-cache", "workspace-under-reported", "scalar-narrowed-early"),
    ],
)
def test_a_reproducer_fails_on_the_faulty_library_and_passes_on_the_sound_one(tmp_path, fault):
    score = failing_run(tmp_path, fault)
    cts("repro", "run", score["case"], "--out=repro", cwd=tmp_path)
    program = compiled(tmp_path / "repro")
    assert exit_status(program, score["docs"], fault) in (1, -11)
    assert exit_status(program, score["docs"]) == 0


def test_a_wrong_value_shrinks_to_one_element_and_its_call_file_still_fails(tmp_path):
    score = failing_run(tmp_path, "int-via-float32")
    cts("repro", "run", score["case"], "--out=repro", "--lang=zh", cwd=tmp_path)
    call = json.loads((tmp_path / "repro/call.jsonl").read_text())
    assert {len(arg["values"]) for arg in call["args"].values() if "values" in arg} == {1}
    cts("run", "--standin-fault=int-via-float32", "--cases=repro/call.jsonl", "--out=again", cwd=tmp_path, status=1)
    assert [result.kind for result in results(tmp_path / "again").values()] == ["wrong-values"]
    text = (tmp_path / "repro/ticket.md").read_text()
    assert "计算结果错误" in text
    assert "并非来自 NPU" in text
    assert "already holds" in cts("repro", "run", score["case"], "--out=repro", cwd=tmp_path, status=4)
    assert "holds no executed case" in cts("repro", "run", "aclnnAbs/nothing", cwd=tmp_path, status=4)


@pytest.mark.parametrize(
    ("fault", "cases", "most_elements"),
    [
        ("sum-drops-term", "aclnnReduceSum/self:FLOAT:3x4099/*/whole", 1026),
        ("sort-repeats-index", "aclnnSort/self:INT8:3x17/*/ties", 12),
        ("sort-repeats-index:wrong-values", "aclnnSort/self:FLOAT:3x129/*/random", 99),
        ("list-member-skipped", "aclnnForeachAddList/x1:list65:FLOAT:*", 148),
        ("executor-unset:valid-call", "aclnnNonzero/self:FLOAT:2x0x3/*", 0),
    ],
)
def test_a_wrong_sum_sort_or_list_shrinks_to_a_reproducer_that_fails(tmp_path, fault, cases, most_elements):
    plan = (f"--standin-fault={fault}", "--docs=9.1.0", "--product=a2", f"--case={cases}")
    cts("run", *plan, "--out=run", cwd=tmp_path, status=1)
    failing = next(each.id for each in results(tmp_path / "run").values() if each.outcome == "fail")
    cts("repro", "run", failing, "--out=repro", cwd=tmp_path)
    call = json.loads((tmp_path / "repro/call.jsonl").read_text())
    shrunk = from_call(call, load_documents("9.1.0").specs[call["api"]])
    assert elements(shrunk) <= most_elements
    program = compiled(tmp_path / "repro")
    assert (exit_status(program, "9.1.0", fault), exit_status(program, "9.1.0")) == (1, 0)


def test_every_new_kind_of_argument_and_output_compiles_and_passes_on_the_sound_library(tmp_path):
    names = ("ForeachAddScalarList", "Nonzero", "LayerNorm", "LayerNormBackward", "GeluBackwardV2", "Sort")
    cts(
        "run",
        "--backend=standin",
        "--docs=9.1.0",
        "--product=a2",
        "--level=smoke",
        f"--op={','.join(names)}",
        "--out=run",
        cwd=tmp_path,
    )
    valid = [
        each.id for each in results(tmp_path / "run").values() if (each.outcome, each.expect) == ("pass", "success")
    ]
    for name in names:
        cts(
            "repro",
            "run",
            next(each for each in valid if each.startswith(f"aclnn{name}/")),
            "--out",
            name,
            cwd=tmp_path,
        )
        assert exit_status(compiled(tmp_path / name), "9.1.0") == 0


@given(st.text(st.characters(min_codepoint=1, codec="utf-8")))
def test_text_stays_one_string_literal(text):
    assert re.fullmatch(r'"([\w .,+-]|\\[0-7]{3})*"', string(text))
    assert ast.literal_eval(f"b{string(text)}").decode() == text


def test_plain_arguments_optional_ones_and_complex_data_compile(tmp_path):
    ids = [
        "aclnnIsClose/self:FLOAT16:3/other:FLOAT16:3/rtol:0.001/atol:1e-08/equalNan:true/out:BOOL:3/edges",
        "aclnnCast/self:COMPLEX64:2x3:transposed/dtype:COMPLEX128/out:COMPLEX128:2x3/edges",
        "aclnnClamp/self:INT64:127/clipValueMin:null/clipValueMax:-2:INT64/out:INT64:127/edges",
        "aclnnLogSigmoidForward/self:BFLOAT16:3/out:BFLOAT16:3/buffer:BFLOAT16:3/random",
    ]
    cts(
        "run",
        "--backend=torch",
        "--docs=9.1.0",
        "--product=a2",
        *(f"--case={each}" for each in ids),
        "--out=run",
        cwd=tmp_path,
    )
    for number, case_id in enumerate(ids):
        cts("repro", "run", case_id, "--out", number, cwd=tmp_path)
        command = ["g++", "-fsyntax-only", "-Wall", "-Werror", f"-I{install.install()}/include", "repro.cpp"]
        assert subprocess.run(command, cwd=tmp_path / str(number), check=False).returncode == 0


@given(st.text())
def test_text_cannot_leave_a_comment(text):
    assert not set(comment(text)) & set("\n\r\\?\x00")


@given(st.lists(st.integers(0, 3), min_size=1, max_size=40), st.integers(0, 400))
def test_one_period_repeats_to_the_whole(pattern, size):
    whole = np.resize(np.array(pattern, np.int16), size)
    assert np.array_equal(np.resize(one_period(whole), size), whole)
