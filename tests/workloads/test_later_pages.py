"""The transformer pages are later than any bundled release, so a library may rightly lack their symbols."""

import pytest

from tests.suite.command import cts, results

PLAN = ("--docs=9.1.0", "--product=a2", "--level=smoke", "--no-rerun")


def test_an_absent_later_symbol_is_unsupported_with_a_notice_and_an_earlier_one_is_missing(tmp_path):
    options = ("--backend=tests.workloads.backend:Lacking", "--op=Abs,ScatterPaKvCache,Neg", "--out=run")
    output = cts("run", *PLAN, *options, cwd=tmp_path, status=1, env={"LACKS": "aclnnAbs aclnnScatterPaKvCache"})
    assert "The pages of aclnnScatterPaKvCache are later than CANN 9.1.0" in output
    seen = {(each.id.partition("/")[0], each.outcome, each.kind) for each in results(tmp_path / "run").values()}
    assert {each for each in seen if each[0] != "aclnnNeg" and each[2] != "unmodelled"} == {
        ("aclnnAbs", "missing", ""),
        ("aclnnScatterPaKvCache", "unsupported", "later"),
    }


@pytest.mark.slow
def test_a_release_that_loses_a_later_symbol_is_held(tmp_path):
    run = ("run", *PLAN, "--backend=tests.workloads.backend:Lacking", "--op=ScatterPaKvCache,Neg")
    cts(*run, "--out=old", cwd=tmp_path)
    cts(*run, "--out=new", cwd=tmp_path, env={"LACKS": "aclnnScatterPaKvCache"})
    assert "HOLD" in cts("diff", "old", "new", cwd=tmp_path, status=1)
    assert "ADOPT" in cts("diff", "new", "old", cwd=tmp_path)
