import json
import shutil
from xml.etree import ElementTree

import pytest

from aclnn_cts.backends.standin import install
from aclnn_cts.reports.publish.files import publish
from aclnn_cts.reports.run.records import EntryPoint
from aclnn_cts.reports.run.store import Run
from tests.reports.runs import CHECKOUT, derive
from tests.suite.command import cts


def counts(summary):
    return {depth: count for depth, count in summary.tally.scope.counts(summary.run.manifest).items() if count}


def test_a_symbol_check_is_never_counted_as_judged(tmp_path):
    (tmp_path / "known.toml").write_text(
        '[[deviation]]\nid = "absent"\nreason = "r"\napis = "aclnnHansEncode"\nstate = "missing"'
    )
    options = ("--backend=npu", "--docs=9.1.0", "--level=smoke", "--op=Abs,HansEncode", "--known=known.toml")
    output = cts("run", *options, "--out=run", cwd=tmp_path, env=install.environment("a2", pages="9.1.0"))
    assert "PASS: 1 of 2 planned entry points judged, 1 checked only for the symbol" in output
    assert "Entry points on npu: 1 by values, 1 checked only for the symbol." in output
    assert Run(tmp_path / "run").entry_points == {"aclnnAbs": EntryPoint("values", "pointwise")}


@pytest.mark.parametrize(("depth", "judged"), [("properties", 8), ("contract", 8), ("symbol", 7)])
def test_every_form_of_the_verdict_counts_by_the_stored_depth(clean, tmp_path, cli, depth, judged):
    run = derive(clean, tmp_path / "run", entry_points=clean.entry_points | {"aclnnAbs": EntryPoint(depth, "sort")})
    summary = publish(run)
    assert counts(summary) == {"values": 7, depth: 1}
    assert summary.lines()[0].startswith(f"PASS: {judged} of 8")
    assert ElementTree.parse(run.folder / "junit.xml").find(f".//property[@name='depth.{depth}']").get("value") == "1"
    printed = cli("diff", clean.folder, run.folder, "--json", "--markdown", tmp_path / "diff.md")[1]
    assert json.loads(printed)["depths"][depth] == 1
    assert summary.depths[0].en in (tmp_path / "diff.md").read_text(encoding="utf-8")


def test_an_entry_point_counts_only_as_deep_as_this_run_got(clean, tmp_path):
    def edit(item, result):
        unjudged = item.api == "aclnnGtTensor" or (item.api == "aclnnAbs" and result.expect != "error")
        return {"outcome": "observed"} if unjudged else None

    assert counts(publish(derive(clean, tmp_path, edit))) == {"values": 6, "refusals": 1, "unjudged": 1}


def test_one_backend_does_not_stand_in_for_another(hostile, tmp_path):
    def edit(item, result):
        return {"outcome": "unsupported"} if item.backend == "standin" else None

    assert "judged, 0 of them on standin" in publish(derive(hostile, tmp_path, edit)).lines()[0]


def test_a_run_of_the_first_release_is_pointwise_and_judged_by_values(tmp_path, cli):
    old = shutil.copytree(CHECKOUT / "tests/compat/stored/run", tmp_path / "old")
    cli("merge", old, "--out", tmp_path / "merged")
    for run in (Run(old), Run(tmp_path / "merged")):
        assert run.entry_points["aclnnAbs"] == EntryPoint("values", "pointwise")
        assert counts(publish(run))["values"] == len(set().union(*publish(run).tally.judged.values())) > 0
