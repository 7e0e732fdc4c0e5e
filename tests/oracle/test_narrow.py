"""What a known deviation must not excuse."""

import pytest
from msgspec.structs import replace

from aclnn_cts import Observation
from aclnn_cts.cases.model.case import Tensor
from aclnn_cts.oracles.judging.compare import Policy
from aclnn_cts.oracles.judging.verdict import judge
from tests.oracle.calls import book, trial

F, ACCEPTED, SEGFAULT = "FLOAT", Observation(status=0), Observation("crash", signal="SIGSEGV")


def outcome(call, seen, version="9.1.0"):
    return judge(call, seen, Policy(), book(version=version)).outcome


def is_excused(call):
    return bool(book(version="9.1.0").predictions(call.oracle, call.case, call.expectation))


def masked_fill(own, mask):
    return trial("InplaceMaskedFillTensor", Tensor(F, own), Tensor("BOOL", mask), Tensor(F, ()), docs="9.1.0")


def test_a_mask_that_adds_elements_is_not_excused():
    assert outcome(masked_fill((1, 3), (2, 3)), ACCEPTED) == "fail"
    assert is_excused(masked_fill((2, 3), (1, 2, 3)))


def test_a_crash_is_known_only_with_its_signal_and_where_it_was_seen():
    call = trial("InplaceSinc", None, docs="9.1.0")
    assert outcome(call, SEGFAULT) == "known"
    assert outcome(call, Observation("crash", signal="SIGABRT")) == "crash"
    also_null = call._replace(case=replace(call.case, args={**call.case.args, "executor": None}))
    assert outcome(also_null, SEGFAULT) == "crash"


@pytest.mark.parametrize(("version", "due"), [("9.0.0", "known"), ("9.1.0", "known"), ("9.2.0", "crash")])
def test_no_later_release_inherits_what_the_vendor_has_mended(version, due):
    assert outcome(trial("InplaceSinc", None, docs="9.1.0"), SEGFAULT, version) == due


@pytest.mark.parametrize(
    ("shape", "formats", "excused"),
    [
        ((2, 3, 2, 5), "NCHW NCHW NCHW", True),
        ((2, 3, 2, 5), "ND ND NCHW", True),
        ((2, 3, 2, 5), "NCHW ND NCHW", False),
        ((2, 3, 2, 5), "NCHW NCHW ND", False),
        ((2, 3), "NCHW NCHW NCHW", False),
    ],
)
def test_a_format_is_excused_only_as_it_was_seen_to_pass(shape, formats, excused):
    call = trial("Mul", *(Tensor(F, shape, format=each) for each in formats.split()), docs="9.1.0")
    assert is_excused(call) == excused
