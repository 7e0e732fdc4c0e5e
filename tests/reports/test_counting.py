"""The arithmetic on bits behind coverage and triage, against plain sets."""

from itertools import combinations

from hypothesis import given
from hypothesis import strategies as st

from aclnn_cts.cases.model.ids import parse_id
from aclnn_cts.reports.analysis.contrast import _columns
from aclnn_cts.reports.analysis.kinds import kinds_of_call, kinds_of_id
from aclnn_cts.reports.analysis.pairs import PairCoverage

SHAPES = {"0d": "0-d", "1": "one element", "0x5": "empty", "3x5": "rank 2", "256x256": "large"}
dtypes, layouts = st.sampled_from(["FLOAT", "INT8"]), st.sampled_from(["dense", "offset"])
calls = st.tuples(
    dtypes, st.sampled_from(sorted(SHAPES)), dtypes, layouts, st.integers(0, 2), st.sampled_from(["random", "edges"])
)


def spelled(dtype, shape, other, layout, dim, data):
    case_id = f"aclnnX/self:{dtype}:{shape}/dim:{dim}/out:{other}:3:{layout}/{data}"
    first = {
        ("dtype", "self", dtype),
        ("layout", "self", "dense"),
        ("shape", "self", SHAPES[shape]),
        ("format", "self", "ND"),
    }
    return case_id, first | {
        ("value", "dim", str(dim)),
        ("dtype", "out", other),
        ("layout", "out", layout),
        ("data", "", data),
    }


def could_meet(a, b):
    return a[:2] != b[:2] and {a[0], b[0]} != {"dtype"} and not (a[0] == "layout" and b == ("shape", "self", "0-d"))


@given(st.lists(calls, min_size=1, max_size=8))
def test_the_pairs_that_were_missed_are_those_that_no_call_has(calls):
    ids, aspects = zip(*(spelled(*call) for call in calls), strict=True)
    coverage = PairCoverage()
    coverage.add("aclnnX", map(kinds_of_id, ids))
    due = [pair for pair in combinations(sorted(set().union(*aspects)), 2) if could_meet(*pair)]
    missed = [pair for pair in due if not any(own.issuperset(pair) for own in aspects)]
    pairs = coverage.of("aclnnX")
    assert (pairs.met, pairs.missed) == (len(due) - len(missed), len(missed))
    assert [(pairs.aspects[a], pairs.aspects[b]) for a, b in pairs.examples] == missed


def test_a_call_from_a_file_tests_the_claims_that_its_id_would():
    case_id = (
        "aclnnCat/tensors:list3:FLOAT:0x5__INT8:3x5:transposed/alpha:2:DOUBLE/dim:0/out:same_as:tensors/repeated+random"
    )
    due = {"dtype tensors FLOAT", "dtype tensors INT8", "rank tensors 2", "format tensors ND", "empty tensors"}
    for kinds in (kinds_of_id(case_id), kinds_of_call(parse_id(case_id))):
        assert {key for kind in kinds for key in kind.claims} == due | {
            "strided tensors",
            "dtype alpha DOUBLE",
            "repeated",
        }


@given(st.lists(st.integers(0, (1 << 19) - 1), max_size=20))
def test_features_by_case_become_cases_by_feature(masks):
    assert _columns(masks, 19) == [sum((mask >> bit & 1) << at for at, mask in enumerate(masks)) for bit in range(19)]
