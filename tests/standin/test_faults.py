import re
import signal
from pathlib import Path

import pytest

from aclnn_cts.backends.standin import faults
from aclnn_cts.backends.standin.faults import FAULTS, find_fault
from aclnn_cts.cases.plumbing.errors import InputError
from tests.standin.child import run
from tests.standin.driver import Device
from tests.standin.witnesses import WITNESSES, observe, observe_all

CRASHES = {"null-crash", "one-element-operand"}
BLOCKS = "narrow-shape-hang:ignores-timeout"
FORBIDDEN_CALLS = {"null-crash", "wrong-status", "check-missing"}
BEYOND_POINTWISE = ("sum-drops-term", "sort-repeats-index", "list-member-skipped", "executor-unset")
# (first phase, synchronise) of the witness, where the fault is not one of values
STATUSES = {
    "overlapping-output-fault": (0, 507035),
    "storage-shape-confused": (161002, None),
    "empty-mishandled:stall": (0, 507046),
    "narrow-shape-hang": (0, 507046),
    "narrow-shape-hang:aicore-timeout": (0, 507014),
    "wrong-status": (561103, None),
    "wrong-status:invalid-argument": (561103, None),
    "check-missing": (0, 0),
    "executor-unset": (0, None),
    "executor-unset:valid-call": (0, None),
    "sticky-device-error": (0, 507015),
    "broken-install": (561103, None),
    "broken-install:no-kernel": (561003, None),
    "broken-install:no-kernel-package": (561112, None),
}


@pytest.fixture(scope="module")
def sound():
    observed = {}
    for pages in ("baseline", "9.1.0"):
        observed |= run(observe_all, [name for name, fault in FAULTS.items() if fault.pages == pages], pages=pages)
    return observed


@pytest.mark.parametrize("name", [name for name in FAULTS if name != BLOCKS])
def test_the_witness_shows_the_fault_and_the_near_miss_does_not(name, sound):
    witness, near_miss = sound[name]
    faulty = run(observe, name, near_miss, fault=name, pages=FAULTS[name].pages)
    assert faulty != witness
    assert (faulty == -signal.SIGSEGV) if name in CRASHES else (faulty is False or not isinstance(faulty, int))
    if name in STATUSES:
        assert faulty[:2] == STATUSES[name]


def test_the_sound_library_accepts_the_witnesses_that_the_pages_allow(sound):
    for name, (witness, _) in sound.items():
        if isinstance(witness, tuple) and len(witness) == 4:
            refused = FAULTS[name].fault_class in FORBIDDEN_CALLS or name == "executor-unset"
            assert witness[:3] in ([(161001, None, True), (161002, None, True)] if refused else [(0, 0, True)]), name


def hang_under_an_alarm(near_miss):
    device = Device()
    assert WITNESSES[BLOCKS][1](device) == near_miss
    signal.setitimer(signal.ITIMER_REAL, 1)
    WITNESSES[BLOCKS][0](device)


def test_only_a_watchdog_ends_the_hang_that_ignores_timeouts(sound):
    assert run(hang_under_an_alarm, sound[BLOCKS][1], fault=BLOCKS) == -signal.SIGALRM


@pytest.mark.parametrize("name", [name for name in FAULTS if name.startswith("stale-cache")])
def test_cache_faults_need_the_cache(name, sound):
    witness, near_miss = sound[name]
    assert run(observe, name, near_miss, fault=name, variables={"DISABLE_L2_CACHE": "1"}) == witness


def test_a_device_fault_spares_the_other_devices(sound):
    name = "sticky-device-error:one-device"
    witness, near_miss = sound[name]
    assert run(observe, name, near_miss, fault=name, devices=2) == witness
    second = {"ASCEND_RT_VISIBLE_DEVICES": "1"}
    assert run(observe, name, near_miss, fault=name, devices=2, variables=second)[:2] == (0, 507015)


def after_the_sticky_error():
    device = Device()
    WITNESSES["sticky-device-error"][0](device)
    return device.rt.malloc(8, 0)[1], device.rt.set_device(0), device.acl.init()


def test_a_sticky_error_fails_every_later_call():
    assert run(after_the_sticky_error, fault="sticky-device-error") == (507899, 507899, 507899)


def test_the_catalogue_the_library_and_the_witnesses_name_the_same_faults():
    sources = (Path(faults.__file__).parent / "csrc" / "faults").glob("*.c")
    in_c = [name for source in sources for name in re.findall(r'^    \{"([^"]+)",', source.read_text(), re.M)]
    assert sorted(in_c) == sorted(FAULTS) == sorted(WITNESSES)


def test_the_classes_are_those_of_the_reference(reference):
    rows = re.findall(
        r"^\| ([a-z0-9]+(?:-[a-z0-9]+)+)(\*?) \|([^|]*)", (reference / "cann/faults.md").read_text("utf-8"), re.M
    )
    assert len(rows) == 40
    classes = {name: bool(star) for name, star, _ in rows} | dict.fromkeys(BEYOND_POINTWISE, False)
    assert classes == {fault.fault_class: fault.starred for fault in FAULTS.values()}
    for name, _, text in rows:
        assert name in FAULTS
        assert "Variant" not in text or any(other.startswith(f"{name}:") for other in FAULTS)


def test_an_unknown_fault_lists_near_names():
    with pytest.raises(InputError, match="Did you mean null-crash"):
        find_fault("nul-crash")
    assert find_fault(" Null-Crash ").name == "null-crash"
