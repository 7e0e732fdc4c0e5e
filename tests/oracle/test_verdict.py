import numpy as np
import pytest
from msgspec.structs import replace

from aclnn_cts.cases.model.call import Observation
from aclnn_cts.cases.model.convert import from_numbers
from aclnn_cts.cases.specs.spec import Limit
from aclnn_cts.oracles.judging.compare import Policy
from aclnn_cts.oracles.judging.mismatch import digest
from aclnn_cts.oracles.judging.verdict import judge
from tests.oracle.calls import Scalar, book, tensor, trial

NAN = float("nan")
VALID = trial("Abs", tensor("FLOAT", -1.0, -0.0, 1e-45), tensor("FLOAT"))
INVALID = trial("BitwiseNot", tensor("FLOAT"), tensor("FLOAT"))
TWO_FAULTS = trial("BitwiseNot", tensor("FLOAT"), None)
OPEN = trial("BitwiseNot", tensor("INT8"), tensor("INT8"), product="950")


def gives(*values, dtype="FLOAT", **more):
    return Observation(**{"status": 0, "outputs": {"out": from_numbers(values, dtype)}, **more})


RIGHT = gives(1, 0, 1e-45)


def judged(each, seen, known=None, **policy):
    return judge(each, seen, Policy(**policy), known or book())


@pytest.mark.parametrize(
    ("each", "seen", "outcome", "kind"),
    [
        (VALID, RIGHT, "pass", ""),
        (VALID, gives(1, 0, 1e-45, status=None), "pass", ""),
        (VALID, gives(-1, 0, 1e-45), "fail", "wrong-values"),
        (VALID, gives(1, -0.0, 1e-45), "fail", "zero-sign"),
        (VALID, gives(1, 0, 0), "fail", "subnormal-flushed"),
        (VALID, gives(1, 0), "fail", "wrong-values"),
        (VALID, gives(1, 0, 1e-45, dtype="DOUBLE"), "fail", "wrong-values"),
        (VALID, Observation(status=0, outputs={}), "fail", "wrong-values"),
        (VALID, Observation(status=0), "observed", ""),
        (VALID, Observation(status=161002), "fail", "rejected"),
        (VALID, Observation("raised"), "fail", "rejected"),
        (VALID, gives(1, 0, 1e-45, stray=("4 bytes after out",)), "fail", "stray-write"),
        (VALID, Observation("crash", signal="SIGSEGV"), "crash", ""),
        (VALID, Observation(status=507015), "crash", "device-error"),
        (VALID, Observation("timeout"), "timeout", ""),
        (VALID, Observation("missing"), "missing", ""),
        (VALID, Observation("unsupported"), "unsupported", "backend"),
        (VALID, Observation("no-memory"), "not-run", "no-memory"),
        (INVALID, Observation(status=161002), "pass", ""),
        (INVALID, Observation(status=561103), "fail", "wrong-status"),
        (INVALID, Observation(status=0), "fail", "accepted"),
        (INVALID, Observation("raised"), "observed", ""),
        (INVALID, Observation(status=161002, stray=("self was changed",)), "fail", "stray-write"),
        (TWO_FAULTS, Observation(status=161001), "pass", ""),
        (TWO_FAULTS, Observation(status=161002), "pass", ""),
        (OPEN, Observation(status=161002), "observed", ""),
        (OPEN, gives(9, 9, 9, dtype="INT8"), "observed", ""),
        (OPEN, Observation("crash"), "crash", ""),
        (OPEN, Observation("timeout"), "timeout", ""),
        (OPEN, Observation(status=0, stray=("4 bytes after out",)), "fail", "stray-write"),
        (OPEN, Observation("missing"), "unsupported", "product"),
    ],
)
def test_every_branch(each, seen, outcome, kind):
    result = judged(each, seen)
    assert (result.outcome, result.kind) == (outcome, kind)


def test_a_wrong_element_is_described():
    detail = judged(VALID, gives(-1, 0, 1e-45)).detail
    (mismatch,) = detail.mismatches
    assert (detail.wrong, mismatch.index, mismatch.expected, mismatch.actual) == (1, (0,), "1.0", "-1.0")


def test_a_timeout_that_the_page_warns_of_still_fails():
    warned = VALID._replace(expectation=replace(VALID.expectation, limits=(Limit(kind="timeout", says="slow"),)))
    result = judged(warned, Observation("timeout"))
    assert (result.outcome, result.kind) == ("timeout", "documented-limit")


def test_the_reading_that_was_seen_is_recorded():
    both = trial("Threshold", tensor("FLOAT16", 0.0), Scalar("FLOAT", 1.0), Scalar("FLOAT", 0.1), tensor("FLOAT", 0))
    assert judged(both, gives(0.1)).reading == "computed in FLOAT"
    assert judged(both, gives(float(np.float16(0.1)))).reading == "computed in FLOAT16"
    assert judged(both, gives(0.1001)).outcome == "fail"
    assert judged(TWO_FAULTS, Observation(status=161002)).reading == "status 161002"
    assert [judged(INVALID, Observation(state)).reading for state in ("raised", "returned")] == ["raised", "accepted"]


def test_a_profile_allows_its_kind_and_no_other():
    known = book('[[profile]]\nproducts = "A2"\nallow = "zero-sign"\nreason = "no signed zero"')
    assert known.allowed_kinds("950") == frozenset()
    seen = (gives(1, -0.0, 1e-45), gives(1, 0, 0), gives(2, -0.0, 1e-45))
    results = [judged(VALID, each, known, allowed=known.allowed_kinds("a2")) for each in seen]
    assert [(result.outcome, result.kind) for result in results] == [
        ("pass", "zero-sign"),
        ("fail", "subnormal-flushed"),
        ("fail", "wrong-values"),
    ]


def summary(result):
    return result.outcome, result.known, result.unmet


def test_a_known_status_is_known_fixed_or_failing_differently():
    cann, name = book(version="9.1.0"), ("bitwise-not-null-is-internal",)
    null = trial("BitwiseNot", None, tensor("INT8"))
    assert summary(judged(null, Observation(status=561103), cann)) == ("known", name, ())
    assert summary(judged(null, Observation(status=161001), cann)) == ("pass", (), name)
    assert summary(judged(null, Observation(status=161002), cann)) == ("fail", (), name)
    assert summary(judged(null, Observation("crash"), cann)) == ("crash", (), name)
    assert summary(judged(null, Observation(status=561103, stray=("x",)), cann)) == ("fail", (), name)


def test_known_values_are_exact_too():
    cann, name = book(version="9.1.0"), ("clamp-max-computes-in-out",)
    narrowed = trial("ClampMax", tensor("INT32", 300, 7), Scalar("INT8", 100), tensor("INT8", shape=(2,)))
    assert summary(judged(narrowed, gives(44, 7, dtype="INT8"), cann)) == ("known", name, ())
    assert summary(judged(narrowed, gives(100, 7, dtype="INT8"), cann)) == ("pass", (), name)
    assert summary(judged(narrowed, gives(44, 8, dtype="INT8"), cann)) == ("fail", (), name)


def test_data_that_cannot_show_a_deviation_does_not_call_it_fixed():
    small = trial("ClampMax", tensor("INT32", 3), Scalar("INT8", 100), tensor("INT8", shape=(1,)))
    assert summary(judged(small, gives(3, dtype="INT8"), book(version="9.1.0"))) == ("pass", (), ())


def test_a_deviation_that_gives_the_dtype_leaves_the_readings_open():
    call = ("Threshold", tensor("FLOAT16", NAN, 0.0), Scalar("FLOAT", 1.0), Scalar("FLOAT", 0.1), tensor("FLOAT", 0, 0))
    both, cann = trial(*call, docs="9.1.0"), book(version="9.1.0")
    result = judged(both, gives(NAN, float(np.float16(0.1))), cann)
    assert summary(result) == ("known", ("threshold-never-promotes",), ())
    assert judged(both, gives(NAN, 0.2), cann).outcome == "fail"


def test_a_wrongly_accepted_call_must_still_give_the_predicted_values():
    cann = book(version="9.1.0")
    refused = trial("ClampMax", tensor("INT32", 1, 5), Scalar("FLOAT", 2.7), tensor("INT32", shape=(2,)))
    assert judged(refused, Observation(status=0), cann).outcome == "known"
    assert judged(refused, gives(1, 2, dtype="INT32"), cann).outcome == "known"
    assert judged(refused, gives(1, 3, dtype="INT32"), cann).outcome == "fail"


WRONG = gives(5, 5, 5)
ENDINGS = {
    "status = 561103": Observation(status=561103),
    "status = 507015": Observation(status=507015),
    'state = "crash"\nsignal = "SIGSEGV"': Observation("crash", signal="SIGSEGV"),
    'state = "crash"\nsignal = "SIGBUS"': Observation("crash", signal="SIGBUS"),
    'state = "timeout"': Observation("timeout"),
    'state = "missing"': Observation("missing"),
    'stray = "after out"': replace(RIGHT, stray=("after out",)),
    'stray = "before out"': replace(RIGHT, stray=("before out",)),
    f'digest = "{digest(WRONG.outputs)}"': WRONG,
    f'digest = "{digest(WRONG.outputs)}"\nstray = "after out"': replace(WRONG, stray=("after out",)),
}


@pytest.mark.parametrize("behaviour", ENDINGS)
def test_a_users_entry_excuses_its_own_behaviour_and_no_other(behaviour):
    known = book(f'[[deviation]]\nid = "mine"\nreason = "seen"\n{behaviour}')
    assert [text for text, seen in ENDINGS.items() if judged(VALID, seen, known).outcome == "known"] == [behaviour]
    assert judged(VALID, gives(6, 6, 6), known).outcome == "fail"
    assert summary(judged(VALID, RIGHT, known)) == ("pass", (), ("mine",))


def test_a_crash_of_an_unspecified_call_can_be_known_and_then_fixed():
    known = book('[[deviation]]\nid = "mine"\nreason = "seen"\nstate = "crash"')
    assert judged(OPEN, Observation("crash"), known).outcome == "known"
    assert summary(judged(OPEN, Observation(status=0), known)) == ("observed", (), ("mine",))
