"""Whole runs on the npu backend: what they record, and how many processes their failures cost."""

import json
import platform
from collections import Counter

import pytest

from aclnn_cts import Run
from aclnn_cts.engine.rerun import MOST_FOR_AN_ENTRY_POINT, MOST_PROCESSES, RerunBudget
from tests.device.toolkit import standin_environ, with_patched_acl, write
from tests.suite.command import cts, results

FLOAT_ABS = ("--op=Abs", "--level=smoke", "-k", "FLOAT16", "--out=run")


def test_results_name_their_host_card_and_custom_packages_and_the_run_warns(tmp_path):
    package = write(tmp_path / "kernels/op_impl/ai_core/tbe/config/ascend910b/ops.json", "{}").parents[5]
    variables = {"ASCEND_RT_VISIBLE_DEVICES": "2", "ASCEND_CUSTOM_OPP_PATH": str(package), "NPU_COLLECT_PATH": "dumps"}
    text = cts("run", "--backend=npu", *FLOAT_ABS, cwd=tmp_path, env=standin_environ(devices=3) | variables)
    assert "NPU_COLLECT_PATH turns the executor cache off" in text
    assert Run(tmp_path / "run").manifest.environments["npu"].facts["custom packages"] == str(package)
    lines = [json.loads(line) for line in cts("export", "run", cwd=tmp_path).splitlines()]
    origins = [line["origin"] for line in lines if line["outcome"] == "pass"]
    assert origins
    assert origins == [{"host": platform.node(), "card": 2, "custom_packages": [str(package)]}] * len(origins)


@pytest.mark.parametrize("fault", ["tail-overwrite", "stale-cache:scalar"])
def test_failures_cost_a_bounded_number_of_processes_or_none(tmp_path, fault):
    patch = f"open({str(tmp_path / 'starts')!r}, 'a').write('.')"
    environ, starts, labels = with_patched_acl(standin_environ(fault=fault), tmp_path, patch), [], []
    for name, flags in (("without", ["--no-rerun"]), ("with", [])):
        operator, more = ("Abs", "") if fault == "tail-overwrite" else ("ClampMax", ",*then-scalar*")
        options = ("--backend=npu", f"--op={operator}", f"--case=*offset*,*oversized*{more}", f"--out={name}")
        cts("run", *options, *flags, cwd=tmp_path, env=environ, status=1)
        starts.append(len((tmp_path / "starts").read_text()) - sum(starts))
        failed = [each for each in results(tmp_path / name).values() if each.outcome == "fail"]
        labels.append(Counter(each.detail.rerun for each in failed))
    assert starts[0] <= 3  # the probe, and one with and one without the executor cache
    assert starts[0] < starts[1] <= starts[0] + 2 * MOST_FOR_AN_ENTRY_POINT
    assert (set(labels[0]), labels[0].total()) == ({""}, labels[1].total())
    assert "reproducible" in labels[1].keys() <= {"reproducible", "over-budget"}


def test_no_entry_point_takes_the_whole_rerun_budget():
    budget = RerunBudget()
    budget.spend("aclnnAbs", MOST_FOR_AN_ENTRY_POINT)
    assert (budget.left("aclnnAbs"), budget.left("aclnnNeg")) == (0, MOST_FOR_AN_ENTRY_POINT)
    budget.spend("aclnnExp", MOST_PROCESSES - MOST_FOR_AN_ENTRY_POINT - 1)
    assert budget.left("aclnnNeg") == 1


def test_the_stand_ins_fault_variable_is_followed_and_its_others_are_named(tmp_path):
    variables = {"ACLNN_STANDIN_FAULT": "signed-zero-lost", "ACLNN_STANDIN_PRODUCT": "950"}
    text = cts("run", "--backend=standin", "--product=a2", *FLOAT_ABS, cwd=tmp_path, env=variables, status=1)
    assert Run(tmp_path / "run").manifest.plan.fault == "signed-zero-lost"
    assert "ACLNN_STANDIN_PRODUCT=950 is ignored" in text
    assert "ACLNN_STANDIN_FAULT" not in text
    typo = {"ACLNN_STANDIN_FAULT": "nul-crash"}
    assert "Did you mean null-crash" in cts("run", "--backend=standin", cwd=tmp_path, env=typo, status=4)
