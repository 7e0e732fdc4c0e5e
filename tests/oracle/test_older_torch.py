"""What is known of an older torch excuses that torch alone. `tox -e torch21,torch27` runs the real ones."""

import pytest

from aclnn_cts import Environment
from aclnn_cts.oracles.known.deviations import deviations_for
from tests.suite.command import cts, results

SHIFT, FILL = "torch-shift-count-beyond-int64", "torch-fill-tensor-overflows"


@pytest.mark.parametrize(
    ("version", "wanted"),
    [("2.1.2", {FILL}), ("2.1.0.post104", {FILL}), ("2.7.1+cpu", {SHIFT}), ("2.10.0", {SHIFT}), ("2.13.0", set())],
)
def test_an_entry_holds_for_its_releases(version, wanted):
    entries = deviations_for(Environment("torch", version), {}).entries
    assert {entry.deviation.id for entry in entries} & {SHIFT, FILL} == wanted


def test_a_function_that_this_torch_lacks_is_unsupported(tmp_path):
    (tmp_path / "older.py").write_text("import torch\ndel torch.nn.functional.rms_norm\n")
    options = ("--backend=torch", "--docs=9.1.0", "--product=a2", "--level=smoke", "--op=Abs,RmsNorm", "--out=run")
    cts("run", "-p", "older", *options, cwd=tmp_path, env={"PYTHONPATH": str(tmp_path)})
    norms = [each for (case_id, *_), each in results(tmp_path / "run").items() if "RmsNorm" in case_id]
    assert {each.outcome for each in norms if each.expect == "success"} == {"unsupported"}
