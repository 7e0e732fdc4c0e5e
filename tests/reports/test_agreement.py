"""However results were stored, every reader of a run sees the same failures."""

import json
from xml.etree import ElementTree

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from aclnn_cts.cases.plumbing.errors import InputError
from aclnn_cts.oracles.judging.result import FAILING, Detail
from aclnn_cts.reports.diff.compare import Diff
from aclnn_cts.reports.diff.history import History
from aclnn_cts.reports.publish.export import json_lines
from aclnn_cts.reports.publish.files import publish
from aclnn_cts.reports.run.merge import merge
from aclnn_cts.reports.run.store import Run, RunWriter, pack
from tests.reports.runs import derive

# One stored copy of an item: the outcome that one of its first cases gets, if any, and whether it is torn.
SPOILS = st.none() | st.tuples(st.integers(0, 1), st.sampled_from(sorted(FAILING)))
COPIES = st.tuples(SPOILS, st.sampled_from([False] * 5 + [True]))


@st.composite
def storings(draw, items):
    """Pairs of an item's number and a copy, in any order. An item may have several copies, or none."""
    first = [(number, (None, False)) for number in range(items)]
    lost = draw(st.sampled_from([None] * 3 * items + list(range(items))))
    again = draw(st.lists(st.tuples(st.integers(0, items - 1), COPIES), max_size=4))
    return draw(st.permutations([each for each in first if each[0] != lost] + again))


def store(whole, folder, storing):
    """Returns the failing cases and the items that have no whole copy, worked out without reading the run."""
    batches, failed = list(whole.batches()), set()
    derive(whole, folder, started="2100-01-01T00:00:00+00:00")
    with (folder / "results.jsonl.gz").open("wb") as file:
        for number, (spoil, torn) in storing:
            item, results = batches[number].item, list(batches[number].results)
            if spoil and item.backend != "numpy":
                results[spoil[0]] = replace(results[spoil[0]], outcome=spoil[1], detail=Detail("spoilt"))
                failed |= set() if torn else {(item, results[spoil[0]].id)}
            packed = pack(replace(batches[number], results=results))
            file.write(packed[: len(packed) // 2] if torn else packed)
    present = {batches[number].item for number, (_, torn) in storing if not torn}
    absent = [batch for batch in batches if batch.item not in present]
    return failed | {(batch.item, result.id) for batch in absent for result in batch.results}, present


def failing_cases(run):
    return {(batch.item, result.id) for batch in run.batches() for result in batch.results if result.outcome in FAILING}


@settings(max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_the_gate_diff_merge_history_and_junit_never_disagree(tiny, tmp_path_factory, data):
    storing, nights = data.draw(storings(len(tiny.items))), tmp_path_factory.mktemp("nights")
    good, folder = derive(tiny, nights / "good"), nights / "tonight"
    failed, present = store(tiny, folder, storing)
    torn = any(torn for _, (_, torn) in storing)
    passed = not failed and not torn

    summary = publish(Run(folder))
    assert (summary.passed, failing_cases(summary.run)) == (passed, failed)
    assert summary.totals.total() == sum(len(batch.results) for batch in tiny.batches())
    exported = [json.loads(line) for lines in json_lines(Run(folder)) for line in lines.splitlines()]
    exported = sorted((line["backend"], line["id"]) for line in exported if line["outcome"] in FAILING)
    assert exported == sorted((item.backend, case) for item, case in failed)

    cases = list(ElementTree.parse(folder / "junit.xml").iter("testcase"))
    red = {
        (case.get("classname"), case.get("name")) for case in cases if case.findall("failure") + case.findall("error")
    }
    names = {(f"{item.backend}.{item.api}", f"{item.product}-{item.dtype}") for item, _ in failed}
    assert (red, len(cases)) == (names | (set() if passed else {("aclnn-cts", "gate")}), len(tiny.items) + 1)

    history = History(nights)
    ran = {r.id for batch in summary.run.batches() for r in batch.results if r.outcome in FAILING - {"not-run"}}
    assert [night.passed for night in history.nights] == [True, passed]
    assert {case for course in history.courses for _, case in course.cases} == ran

    if torn:
        with pytest.raises(InputError, match="corrupt"):
            Diff(good, Run(folder))
        with pytest.raises(InputError, match="corrupt"):
            merge([Run(folder)], nights / "merged")
    else:
        diff = Diff(good, Run(folder))
        assert (diff.adopt, diff.gate_passed) == (passed, passed)
        regressed = {entry.id for entry in diff.entries if entry.regression}
        assert regressed == {case for item, case in failed if item.backend != "numpy"}
        merged = merge([Run(folder)], nights / "merged")
        assert (publish(merged).passed, failing_cases(merged)) == (passed, failed)

    # Resuming keeps every failure, and another order of the same copies changes no result.
    assert RunWriter(folder).reopen() == present
    assert failing_cases(Run(folder)) == failed
    store(tiny, nights / "reversed", storing[::-1])
    one, other = (
        {batch.item: batch.results for batch in Run(each).batches()} for each in (folder, nights / "reversed")
    )
    assert one == other
