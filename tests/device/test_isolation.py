"""A fault in the child costs one call, and no child outlives its parent."""

import itertools
import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aclnn_cts.backends.standin import install
from aclnn_cts.cases.model.case import Tensor
from tests.device.toolkit import Deed, act, copied, report, seen, with_patched_acl, write

ROOT = Path(__file__).parents[2]


def eventually(condition):
    for _ in range(3000):
        if condition():
            return True
        time.sleep(0.02)
    return False


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def run_between_good_calls(backend, bad):
    """Its observation, and whether the child was replaced."""
    calls = [report(), act(seed=1), bad, act(seed=2), report()]
    first, before, observation, after, last = backend.run(calls)
    assert copied(calls[1], before)
    assert copied(calls[3], after)
    return observation, seen(first).pid != seen(last).pid


@pytest.mark.parametrize(
    ("deed", "amount", "expected"),
    [
        (Deed.CRASH_FIRST, 0, ("crash", None, "first", "SIGSEGV")),
        (Deed.CRASH_SECOND, 0, ("crash", None, "second", "SIGSEGV")),
        (Deed.EXIT, 0, ("crash", None, "second", "")),
        (Deed.HANG_FIRST, 0, ("timeout", None, "first", "")),
        (Deed.HANG_SECOND, 0, ("timeout", None, "second", "")),
        (Deed.STATUS_FIRST, 361001, ("returned", 361001, "first", "")),
        (Deed.STATUS_FIRST, 507899, ("returned", 507899, "first", "")),
        (Deed.STATUS_SECOND, 507035, ("returned", 507035, "second", "")),
        (Deed.STATUS_SECOND, 561000, ("returned", 561000, "second", "")),
        (Deed.STATUS_SECOND, 507014, ("timeout", 507014, "second", "")),
        (Deed.STATUS_SECOND, 207001, ("no-memory", 207001, "second", "")),
    ],
)
def test_a_fault_costs_one_call_and_one_child(npu, toy, tmp_path, deed, amount, expected):
    backend = npu(toy, timeout=0.7 if expected[:2] == ("timeout", None) else None, log_folder=str(tmp_path / "logs"))
    bad = act(deed, amount)
    observation, restarted = run_between_good_calls(backend, bad)
    assert (observation.state, observation.status, observation.phase, observation.signal) == expected
    assert restarted
    assert observation.outputs is None
    assert observation.library.endswith("cann/lib64/libopapi_math.so")
    assert f"case: {bad.case.id}\n" in Path(observation.log).read_text()
    assert ("about to crash" in observation.message) == (observation.signal == "SIGSEGV")
    assert backend.problems == []


@pytest.mark.parametrize(("status", "state"), [(507015, "returned"), (507046, "timeout")])
def test_a_failed_synchronise_keeps_the_error_text_and_frees_nothing(npu, toy, tmp_path, status, state):
    # The probe synchronises first, so the fourth time is the third call's.
    patch = f"""
import itertools
_turns, _failed, _free, _synchronize = itertools.count(1), [], rt.free, rt.synchronize_stream_with_timeout
def _fail(stream, milliseconds):
    if next(_turns) == 4 and not os.path.exists({str(tmp_path / "failed")!r}):
        _failed.append(open({str(tmp_path / "failed")!r}, "w").write(""))
        return {status}
    return _synchronize(stream, milliseconds)
rt.synchronize_stream_with_timeout = _fail
rt.free = lambda pointer: os.abort() if _failed else _free(pointer)
get_recent_err_msg = lambda: "EZ9999: 核异常" if _failed else None
"""
    observation, restarted = run_between_good_calls(npu(with_patched_acl(toy, tmp_path, patch)), act())
    assert (observation.state, observation.status, observation.phase) == (state, status, "synchronize")
    assert (observation.message, observation.signal, restarted) == ("EZ9999: 核异常", "", True)


@pytest.mark.parametrize(
    ("call", "state", "status"),
    [
        (act(Deed.STATUS_FIRST, 161002), "returned", 161002),
        (act(Deed.STATUS_FIRST, 561103), "returned", 561103),
        (act(Deed.STATUS_FIRST, 207018), "no-memory", 207018),
        (act(Deed.CHATTER), "returned", 0),
        (act(Deed.WANT_WORKSPACE, 1 << 21), "no-memory", 207001),
        (act(Deed.WANT_WORKSPACE, -1), "no-memory", 207001),
        (act(self=Tensor("INT8", (1 << 21,))), "no-memory", 207001),
        (act(out=Tensor("INT32", (2,), (1 << 61,))), "no-memory", None),
    ],
)
def test_refusals_noise_and_lack_of_memory_keep_the_child(npu, toy, call, state, status):
    small_card = {"ACLNN_STANDIN_MEMORY": install.environment(memory=1 << 20)["ACLNN_STANDIN_MEMORY"]}
    observation, restarted = run_between_good_calls(npu(toy | small_card), call)
    assert (observation.state, observation.status, restarted) == (state, status, False)


def test_a_synchronise_that_fails_after_a_failed_launch_is_not_hidden(npu, toy, tmp_path):
    patch = "_turns = iter((0, 507035))\nrt.synchronize_stream_with_timeout = lambda *_: next(_turns)"
    (observation,) = npu(with_patched_acl(toy, tmp_path, patch)).run([act(Deed.STATUS_SECOND, 561000)])
    assert (observation.status, observation.message) == (561000, "The synchronise then returned 507035.")


def test_a_short_deadline_leaves_a_card_time_to_load_kernels(npu, posing_as_hardware):
    call = act(Deed.DAWDLE_FIRST, 1000)
    assert copied(call, *npu(posing_as_hardware, timeout=0.1).run([call]))


def test_what_a_crashed_child_had_started_ends_with_it(npu, toy):
    (observation,) = npu(toy).run([act(Deed.FORK_AND_CRASH)])
    assert eventually(lambda: gone(int(re.search(r"started (\d+)", observation.message)[1])))


def test_a_finished_group_gives_its_memory_back(npu, toy):
    backend = npu(toy)
    big = Tensor("DOUBLE", (1 << 19,))
    child = psutil.Process(seen(*backend.run([report(group="g")])).pid)
    before = child.memory_info()
    assert [each.status for each in backend.run([*[act(self=big, out=big, group="g")] * 4, act()])] == [0] * 5
    after = child.memory_info()
    assert (after.rss - after.shared) - (before.rss - before.shared) < big.storage_bytes


@settings(max_examples=12)
@given(st.integers(1, 300), st.data())
def test_only_the_guilty_are_blamed_wherever_they_stand(shared_toy, count, data):
    places = st.integers(0, count - 1) | st.sampled_from([0, min(127, count - 1), min(128, count - 1), count - 1])
    guilty = data.draw(st.dictionaries(places, st.sampled_from([Deed.CRASH_SECOND, Deed.STATUS_SECOND]), max_size=3))
    grouped = range(*sorted((data.draw(places), data.draw(places))))
    calls = [
        act(guilty.get(index, Deed.COPY), 507035, seed=index, group=str(index // 3) if index in grouped else "")
        for index in range(count)
    ]
    pairs = enumerate(zip(calls, shared_toy.run(calls), strict=True))
    assert {index for index, pair in pairs if not copied(*pair)} == set(guilty)


def test_canns_own_log_is_named_when_no_folder_can_be_written(npu, toy, tmp_path):
    unwritable = write(tmp_path / "a file", "") / "logs"
    backend = npu(toy | {"ASCEND_PROCESS_LOG_PATH": str(tmp_path)}, log_folder=str(unwritable))
    (pid,) = (seen(each).pid for each in backend.run([report()]))
    log = write(tmp_path / f"debug/plog/plog-{pid}_20260101.log", "fault kernel_name")
    assert [each.log for each in backend.run([act(Deed.CRASH_FIRST)])] == [str(log)]


def test_calls_are_read_only_a_bounded_way_ahead(shared_toy):
    taken = itertools.count()
    observations = shared_toy.run(act() for _ in taken)
    next(observations)
    assert next(taken) <= 256
    observations.close()


@pytest.mark.parametrize("ending", ["dropped", "closed", "superseded"])
def test_an_abandoned_run_kills_its_hanging_child(npu, toy, ending):
    backend = npu(toy)
    observations = backend.run([report(), *[act()] * 127, act(Deed.HANG_SECOND)])
    pid = seen(next(observations)).pid
    if ending == "dropped":
        del observations
    elif ending == "closed":
        backend.close()
    assert gone(pid) == (ending != "superseded")
    assert [seen(each).launches for each in backend.run([report()])] == [1]
    assert gone(pid)
    if ending != "dropped":
        with pytest.raises(RuntimeError, match="ended by close"):
            list(observations)


def test_runs_share_a_child_until_close(npu, toy):
    backend = npu(toy)
    first, second, grouped = (seen(*backend.run([report(group=group)])).pid for group in ("", "", "g"))
    backend.close()
    assert first == second != seen(*backend.run([report()])).pid
    assert gone(first)
    assert gone(grouped)


def test_a_child_that_dies_while_idle_costs_no_call(npu, toy):
    backend, pids = npu(toy), []
    # The kernel ends a child with the thread that started it.
    thread = threading.Thread(target=lambda: pids.append(seen(*backend.run([report()])).pid))
    thread.start()
    thread.join()
    assert eventually(lambda: gone(pids[0]))
    assert copied(act(), *backend.run([act()]))


PARENT = """
import json, sys
from aclnn_cts.backends.npu.backend import NpuBackend
from aclnn_cts.backends.protocol import BackendOptions
from tests.device.toolkit import Deed, act
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
backend = NpuBackend(BackendOptions(timeout=600), json.loads(sys.argv[1]))
print(list(backend.run([act(group="g"), act(Deed.HANG_SECOND)])))
"""


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_no_child_outlives_its_parent_even_when_it_hangs_in_c(toy, tmp_path, blow):
    mark = tmp_path / "hanging"
    command = [sys.executable, "-c", PARENT, json.dumps(toy | {"TOY_HANG_MARK": str(mark)})]
    quiet = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=ROOT, start_new_session=True, **quiet) as parent:
        try:
            assert eventually(mark.exists)
            children = psutil.Process(parent.pid).children()
            os.killpg(parent.pid, blow)  # to the whole group, as a terminal does
            assert parent.communicate(timeout=60)[0] == b""
        finally:
            parent.kill()
    assert len(children) == 2
    assert eventually(lambda: all(gone(child.pid) for child in children))


def test_the_parent_never_imports_acl_and_the_child_never_numpy(npu, toy):
    backend = npu(toy)
    mapped = Path(f"/proc/{seen(*backend.run([report()])).pid}/maps").read_text()
    assert "libascendcl.so" in mapped
    assert "numpy" not in mapped
    assert "acl" not in sys.modules


def test_after_repeated_crashes_the_next_child_is_started_ahead(npu, toy):
    def children():
        return {child.pid for child in psutil.Process().children() if not gone(child.pid)}

    others, backend, crash = children(), npu(toy), act(Deed.CRASH_FIRST)
    *_, running = backend.run([crash, crash, report()])
    (spare,) = children() - others - {seen(running).pid}
    *_, running = backend.run([crash, report()])
    assert seen(running).pid == spare
    (spare,) = children() - others - {spare}
    os.kill(spare, signal.SIGKILL)
    assert eventually(lambda: gone(spare))
    assert run_between_good_calls(backend, crash)[0].state == "crash"
    backend.close()
    assert children() == others
