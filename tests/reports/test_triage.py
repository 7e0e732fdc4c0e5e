import re
from zlib import crc32

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aclnn_cts.cases.model.case import Tensor
from aclnn_cts.oracles.judging.result import Result
from aclnn_cts.reports.analysis.triage import Triage
from aclnn_cts.reports.diff.compare import Diff
from aclnn_cts.reports.run.records import SYMBOLS, Item
from tests.reports.runs import SMALL, derive, failing, real_run, results_of


def groups_of(run):
    triage = Triage(run)
    for batch in run.batches():
        triage.add(batch.item, [each for each in batch.results if each.outcome == "fail"], len(batch.results))
    return triage.groups(), triage.membership()


def strided(name, case_id):
    return re.search(rf"/{name}:[^/]*:(transposed|stepped|expanded|sliced)", case_id)


def test_a_real_fault_is_put_into_words_with_its_smallest_case(faulty):
    [group], _ = groups_of(faulty)
    failures = results_of(faulty, "fail")

    def elements(result):
        return sum(arg.size for arg in faulty.case(result.id).args.values() if isinstance(arg, Tensor))

    assert group.line == (
        f"aclnnGtTensor, aclnnInplaceGtTensor, only when `other` is strided: {len(failures)} cases "
        "(wrong values on standin)"
    )
    assert (group.item, group.smallest) in failures
    assert elements(group.smallest) == min(elements(result) for _, result in failures)


@pytest.mark.parametrize(
    ("chosen", "title"),
    [
        (lambda item, result: item[:2] == ("aclnnAbs", "310p"), "aclnnAbs, on 310p"),
        (
            lambda item, result: item.dtype in ("FLOAT", "DOUBLE") and result.id.endswith("edges"),
            "aclnnAbs, aclnnClampMax and 5 more, DOUBLE/FLOAT, only when the data is edges",
        ),
    ],
)
def test_the_title_names_what_sets_failures_apart(clean, tmp_path, chosen, title):
    groups, _ = groups_of(derive(clean, tmp_path, failing(chosen)))
    assert [(group.title.en, group.passing) for group in groups] == [(title, 0)]


def test_a_dtype_and_a_layout_together(tmp_path):
    run = real_run(tmp_path / "run", "--backend", "standin", "--product", "a2", "--case", "aclnnGtTensor/self:INT[36]*")
    edit = failing(lambda item, result: item.dtype == "INT64" and run.case(result.id).resolved()["other"].strided)
    [group], _ = groups_of(derive(run, tmp_path / "spoilt", edit))
    assert group.title.en == "aclnnGtTensor, INT64, only when `other` is strided"


def test_separate_faults_get_separate_groups(clean, tmp_path):
    faults = {
        "aclnnAbs": lambda item, result: item.dtype == "FLOAT16",
        "aclnnGtTensor": lambda item, result: strided("other", result.id),
        "aclnnThreshold": lambda item, result: result.id.endswith("edges"),
    }
    run = derive(clean, tmp_path, failing(lambda item, result: item.api in faults and faults[item.api](item, result)))
    groups, membership = groups_of(run)
    assert sorted(group.apis for group in groups) == [[api] for api in faults]
    assert [groups[number].apis for number in membership] == [[item.api] for item, _ in results_of(run, "fail")]


@settings(max_examples=15)
@given(
    st.sampled_from(["", "FLOAT", "INT", "16:", ":transposed", "/out:", "edges", "Inplace"]),
    st.sampled_from(["", "8:", ":stepped", "/other", "3x5"]),
    st.sampled_from([5, 50, 100]),
)
def test_one_cause_gives_few_groups_however_far_it_reaches(clean, tmp_path_factory, first, second, percent):
    """As with a fault that needs certain values, only some of the cases that it could spoil do fail."""

    def chosen(item, result):
        return first in result.id and second in result.id and crc32(result.id.encode()) % 100 < percent

    run = derive(clean, tmp_path_factory.mktemp("wide"), failing(chosen), lambda item: item.backend == "standin")
    groups, _ = groups_of(run)
    assert len(groups) <= 5
    assert sum(group.cases for group in groups) == len(results_of(run, "fail"))


@pytest.mark.parametrize("fault", ["inf-saturated", "strided-output-as-dense", "wrong-status"])
def test_one_standin_fault_gives_hold_and_few_groups(clean, tmp_path, fault):
    diff = Diff(clean, real_run(tmp_path, "--backend", "standin", *SMALL, "--standin-fault", fault, status=1))
    assert not diff.adopt
    assert 1 <= len(diff.groups) <= 5


def test_missing_symbols_are_one_group(clean):
    triage, missing = Triage(clean), [Result(f"aclnn{name}/{SYMBOLS}", "missing") for name in ("Cat", "Sort")]
    triage.add(Item("all", "a2", SYMBOLS, "npu"), missing, 700)
    assert [group.line for group in triage.groups()] == [
        "aclnnCat, aclnnSort, symbols: 2 cases (symbol missing on npu)"
    ]
