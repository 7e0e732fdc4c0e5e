"""Several cards, some of them dead or dying."""

import platform
import signal

import psutil
import pytest

from aclnn_cts.backends.npu.readiness.known_good import known_good_calls
from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.model.products import PRODUCTS
from aclnn_cts.cases.plumbing.errors import EnvironmentProblem, InputError
from aclnn_cts.cases.specs.releases import bundled_releases
from tests.device.toolkit import Deed, act, compile_library, documented, standin_environ, with_patched_acl, with_toy
from tests.suite.command import all_gone, start, wait_for

CALL = documented("aclnnAbs/self:FLOAT:7/out:FLOAT:7/random")


def right(observation):
    return observation.status == 0 and (observation.outputs["out"] == abs(CALL.values["self"])).all()


def health(environment):
    return [(device.index, device.physical, not device.problem) for device in environment.devices]


def test_four_cards_with_one_dead(npu):
    environment = npu(standin_environ(devices=4, dead_devices=[0])).environment()
    assert health(environment) == [(0, 0, False), (1, 1, True), (2, 2, True), (3, 3, True)]
    assert environment.devices[0].problem.startswith("physical device 0 is unusable: acl.rt.set_device returned 507033")
    assert "driver" not in environment.devices[0].problem  # the text of an earlier, harmless refusal


def test_a_card_that_opens_but_runs_no_kernel_is_dead(npu):
    environment = npu(standin_environ(devices=2, fault="sticky-device-error:one-device")).environment()
    assert health(environment) == [(0, 0, True), (1, 1, False)]
    assert "returned 507015 in the synchronize phase" in environment.devices[1].problem


def test_visible_devices_are_renumbered_and_can_be_chosen(npu):
    environ = standin_environ(devices=4, dead_devices=[3]) | {"ASCEND_RT_VISIBLE_DEVICES": "1,3"}
    assert health(npu(environ).environment()) == [(0, 1, True), (1, 3, False)]
    assert health(npu(environ, devices=(0,)).environment()) == [(0, 1, True)]
    with pytest.raises(InputError, match="no device 2: the visible ones are 0 to 1"):
        npu(environ, devices=(0, 2)).environment()


def test_a_run_moves_off_a_dead_card_with_one_note(npu):
    environ = standin_environ(devices=4, dead_devices=[3]) | {"ASCEND_RT_VISIBLE_DEVICES": "1,3"}
    backend = npu(environ, devices=(1, 0))
    for _ in range(2):
        assert [right(each) for each in backend.run([CALL] * 200)] == [True] * 200
        backend.close()
    (note,) = backend.problems
    assert note.startswith("physical device 3 is unusable: acl.rt.set_device returned 507033")


@pytest.mark.parametrize("group", ["", "g"])
def test_a_card_that_dies_mid_run_costs_no_call(npu, tmp_path, group):
    backend = npu(standin_environ(devices=2, die_after=(0, 150), launch_file=tmp_path / "launches"))
    calls = [documented(CALL.case.id, group=group and f"{index // 3}") for index in range(300)]
    assert [right(each) for each in backend.run(calls)] == [True] * 300
    (note,) = backend.problems
    assert note.startswith("physical device 0 is unusable: it returned 507010")


@pytest.mark.parametrize("launches", [21, 129])  # the probe is one; 129 ends with a batch
def test_the_last_card_dying_hands_over_what_was_finished(npu, tmp_path, launches):
    backend = npu(standin_environ(die_after=(0, launches), launch_file=tmp_path / "launches"))
    finished = []
    with pytest.raises(EnvironmentProblem, match="no healthy device is left:\n  physical device 0 is unusable"):
        finished.extend(backend.run([CALL] * 300))
    assert [right(each) for each in finished] == [True] * (launches - 1)


def test_a_call_that_takes_two_cards_stops_the_run(npu, toy):
    backend = npu(toy | {"ACLNN_STANDIN_DEVICES": "4"})
    with pytest.raises(EnvironmentProblem, match=r"Two cards in a row .* during act/STATUS_SECOND/507054"):
        list(backend.run([act(Deed.STATUS_SECOND, 507054)] * 2))
    assert [note.split(" is ")[0] for note in backend.problems] == ["physical device 0", "physical device 1"]


def test_the_call_that_takes_the_last_card_is_named(npu, toy):
    with pytest.raises(EnvironmentProblem, match=r"(?s)no healthy device.*was act/STATUS_SECOND/507054"):
        list(npu(toy).run([act(Deed.STATUS_SECOND, 507054)]))


@pytest.mark.parametrize("symbol", ["aclrtGetPhyDevIdByUserDevId", "aclrtGetPhyDevIdByLogicDevId"])
def test_a_containers_cards_go_by_the_hosts_numbers(npu, tmp_path, symbol):
    source = f"int {symbol}(int index, int *physical) {{ *physical = 6 + index; return 0; }}"
    runtime = compile_library(tmp_path / "libacl_rt.so", source, "-Wl,-soname,libacl_rt.so")
    environ = with_patched_acl(standin_environ(devices=2, dead_devices=[0]), tmp_path, f"ctypes.CDLL({str(runtime)!r})")
    environment = npu(environ).environment()
    assert health(environment) == [(0, 6, False), (1, 7, True)]
    assert environment.devices[0].problem.startswith("physical device 6 ")


@pytest.mark.parametrize("release", bundled_releases())
def test_each_products_first_known_good_call_is_documented_for_it(release):
    specs = load_documents(release).specs
    for product in PRODUCTS:
        case = known_good_calls(product)[0][0].case
        assert specs[case.api].products[product]
        assert case.args["self"].dtype in specs[case.api].params[0].dtypes_on(product)


def test_a_310b_needs_neither_of_the_usual_known_good_calls(npu, toy_libraries, tmp_path):
    environ = with_toy(standin_environ("310b"), toy_libraries, tmp_path) | {"TOY_CRASHING": "Abs Not"}
    assert npu(environ).environment().facts["known-good call"].startswith("aclnnNeg")


def test_one_operator_that_refuses_is_no_broken_installation(npu, toy):
    environ = toy | {"TOY_REFUSING": "Abs", "TOY_REFUSAL": "561112"}
    assert npu(environ).environment().facts["known-good call"].startswith("aclnnBitwiseNot")


def test_all_cards_dead_is_one_problem_that_names_each(npu):
    with pytest.raises(EnvironmentProblem, match=r"(?s)physical device 0 is.*physical device 1 is.*npu-smi"):
        npu(standin_environ(devices=2, dead_devices=[0, 1])).environment()


def test_a_card_that_crashes_the_runtime_is_only_a_dead_card(npu, tmp_path):
    patch = "_open = rt.set_device\nrt.set_device = lambda index: _open(index) if index else os.abort()"
    environment = npu(with_patched_acl(standin_environ(devices=2), tmp_path, patch)).environment()
    assert health(environment) == [(0, 0, False), (1, 1, True)]
    assert "SIGABRT" in environment.devices[0].problem


def test_one_wrong_operator_is_no_dead_card_but_two_are(npu, toy):
    assert npu(toy | {"TOY_WRONG": "Abs"}).environment().facts["known-good call"].startswith("aclnnBitwiseNot")
    with pytest.raises(EnvironmentProblem, match="every known-good call that ran computed wrong values"):
        npu(toy | {"TOY_WRONG": "Abs Not"}).environment()


def test_a_card_without_a_working_ai_core_kernel_is_not_ready(npu, toy):
    """BitwiseNot of 32 bits would run on the AI CPU."""
    with pytest.raises(EnvironmentProblem, match="returned 561003"):
        npu(toy | {"TOY_REFUSING": "Abs AI-Core", "TOY_REFUSAL": "561003"}).environment()


def test_a_wrong_known_good_call_on_any_card_is_noted(npu, toy, tmp_path):
    patch = (
        "_open = rt.set_device\nrt.set_device = lambda index: index and os.putenv('TOY_WRONG', 'Abs') or _open(index)"
    )
    environment = npu(with_patched_acl(toy | {"ACLNN_STANDIN_DEVICES": "3"}, tmp_path, patch)).environment()
    assert [bool(device.doubt) for device in environment.devices] == [False, True, True]
    (notice,) = environment.notices
    assert "on physical device 1, 2, a known-good call of aclnnAbs computed wrong values" in notice


MEETING = """
import time
_open = rt.set_device
def set_device(index):
    open(f"{folder}/{{index}}.{{os.getpid()}}", "w").close()
    while len(os.listdir("{folder}")) < {count}:
        time.sleep(0.01)
    return _open(index)
rt.set_device = set_device
"""


def test_cards_are_probed_at_the_same_time(npu, tmp_path):
    """No card opens before all have been asked to."""
    (folder := tmp_path / "arrived").mkdir()
    environ = with_patched_acl(standin_environ(devices=3), tmp_path, MEETING.format(folder=folder, count=3))
    assert health(npu(environ).environment()) == [(0, 0, True), (1, 1, True), (2, 2, True)]


def test_ctrl_c_does_not_wait_for_cards_that_hang(tmp_path):
    (folder := tmp_path / "arrived").mkdir()
    environ = with_patched_acl(standin_environ(devices=2), tmp_path, MEETING.format(folder=folder, count=3))
    with start("run", "--backend=npu", "--timeout-per-case=900", cwd=tmp_path, env=environ) as run:
        wait_for(lambda: len(list(folder.iterdir())) == 2)
        children = psutil.Process(run.pid).children()
        run.send_signal(signal.SIGINT)
        run.communicate(timeout=60)
    assert len(children) == 2
    assert all_gone(children)


def test_each_observation_names_its_card(npu, tmp_path):
    environ = standin_environ(devices=4, die_after=(1, 4), launch_file=tmp_path / "launches")
    origins = [each.origin for each in npu(environ | {"ASCEND_RT_VISIBLE_DEVICES": "1,3"}).run([CALL] * 5)]
    assert [(each.host, each.card) for each in origins] == [(platform.node(), card) for card in (1, 1, 1, 3, 3)]
