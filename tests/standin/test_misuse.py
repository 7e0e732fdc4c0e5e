"""The stand-in refuses what CANN would let pass into memory corruption."""

import multiprocessing
import sys
import threading
from ctypes import c_uint64, c_void_p
from dataclasses import replace

import numpy as np
import pytest

from tests.standin.child import in_child, run
from tests.standin.driver import TO_DEVICE, TO_HOST, Device, blank, dense, resident_bytes, scalar, strided

TRANSPOSED = strided([[1, -2, 3], [-4, 5, -6]], (1, 2), "f4")


class Prepared:
    """An aclnnAbs that needs a workspace, after its first phase."""

    def __init__(self):
        self.device = device = Device()
        self.source, self.target = device.upload(TRANSPOSED.storage), device.malloc(24)
        self.handles = device.describe(TRANSPOSED, self.source), device.describe(blank([2, 3], "f4"), self.target)
        status, self.size, self.executor = device.first_phase("aclnnAbs", *self.handles)
        assert (status, self.size) == (0, 32)
        self.workspace = device.malloc(self.size)

    def launch(self, **changes):
        arguments = {"api": "aclnnAbs", "executor": self.executor, "workspace": self.workspace, "size": self.size}
        return self.device.second_phase(**arguments | changes)


def refused(device, status, expected, text):
    assert status == expected
    assert text in device.acl.get_recent_err_msg()
    assert device.acl.get_recent_err_msg() is None


@in_child()
def test_bad_allocations_and_frees():
    device = Device()
    refused(device, device.rt.malloc(0, 0)[1], 100000, "size 0")
    refused(device, device.rt.free(0), 100000, "null")
    pointer = device.malloc(64)
    refused(device, device.rt.free(pointer + 32), 107000, "never allocated")
    refused(device, device.rt.free_host(pointer), 107000, "never allocated")
    assert device.rt.free(pointer) == 0
    assert device.malloc(64) != pointer
    refused(device, device.rt.free(pointer), 107000, "freed already")
    refused(device, device.rt.memset(pointer, 64, 0, 64), 107000, "were freed")
    assert device.acl.standin.counters()["misuses"] == 6


@in_child()
def test_bad_copies():
    device = Device()
    host = np.zeros(100, np.uint8)
    pointer, address, memcpy = device.malloc(40), host.ctypes.data, device.rt.memcpy
    refused(device, memcpy(pointer, 41, address, 41, TO_DEVICE), 107000, "past the end")
    refused(device, memcpy(address, 100, pointer + 1, 40, TO_HOST), 107000, "past the end")
    refused(device, memcpy(pointer, 8, address, 9, TO_DEVICE), 100000, "9 bytes into 8")
    refused(device, memcpy(pointer, 8, address, 0, TO_DEVICE), 100000, "0 bytes")
    refused(device, memcpy(pointer, 8, address, 8, TO_HOST), 107000, "not host memory")
    refused(device, memcpy(address, 8, pointer, 8, TO_DEVICE), 107000, "not device memory")
    assert not host.any()
    assert memcpy(address, 100, pointer, 40, TO_HOST) == 0
    assert host[:40].all(), "fresh memory holds junk"
    with pytest.raises(TypeError, match="plain ints"):
        device.rt.malloc(np.int64(8), 0)


@in_child()
def test_memory_is_off_limits_until_the_stream_is_synchronised():
    call = Prepared()
    device, host = call.device, np.zeros(6, "f4")
    assert call.launch() == 0
    refused(device, device.rt.memcpy(host.ctypes.data, 24, call.target, 24, TO_HOST), 107000, "before synchronising")
    refused(device, device.rt.memset(call.source, 24, 0, 24), 107000, "before synchronising")
    refused(device, device.rt.free(call.workspace), 107000, "before synchronising")
    assert device.rt.synchronize_stream(0) == 0
    refused(device, device.rt.free(call.target), 107000, "before synchronising")
    assert device.rt.synchronize_stream(device.stream) == 0
    for pointer in (call.target, call.workspace):
        assert device.rt.memcpy(host.ctypes.data, 24, pointer, 24, TO_HOST) == 0
        assert np.abs(host).tolist() == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize(
    "row",
    [
        ({"size": 31}, 161002, "31 of the 32 bytes"),
        ({"workspace": None}, 161001, "workspace is null"),
        ({"size": 33}, 161002, "not live device memory"),
        ({"api": "aclnnBitwiseNot"}, 161002, "executor of aclnnAbs"),
    ],
)
@in_child()
def test_a_bad_launch_is_refused_and_uses_up_the_executor(row):
    changes, status, text = row
    call = Prepared()
    refused(call.device, call.launch(**changes), status, text)
    refused(call.device, call.launch(), 161002, "used up")
    assert call.device.acl.standin.counters()["launches"] == 0


@in_child()
def test_an_executor_runs_once():
    call = Prepared()
    assert call.launch() == 0
    refused(call.device, call.launch(), 161002, "used up")
    refused(call.device, call.device.base.aclDestroyAclOpExecutor(call.executor), 161002, "destroyed already")


@in_child()
def test_what_a_call_uses_must_outlive_its_first_phase():
    call = Prepared()
    assert call.device.rt.free(call.target) == 0
    refused(call.device, call.launch(), 161002, "not within live memory")
    call = Prepared()
    assert call.device.base.aclDestroyTensor(call.handles[0]) == 0
    refused(call.device, call.launch(), 161002, "destroyed before the launch")
    call = Prepared()
    assert call.device.rt.destroy_stream(call.device.stream) == 0
    refused(call.device, call.launch(), 361001, "not a live stream")


@in_child()
def test_bad_handles():
    call = Prepared()
    device, (self, out) = call.device, call.handles
    for wrong in (self & 0xFFFFFFFF, call.executor, call.source, 2**64 - 1):
        refused(device, device.first_phase("aclnnAbs", wrong, out)[0], 161002, "argument 1 is not a live aclTensor")
    refused(device, device.base.aclDestroyScalar(self), 161002, "never created")
    device.base.aclCreateTensorList.restype = c_void_p
    owner = device.base.aclCreateTensorList((c_void_p * 1)(self), c_uint64(1))
    assert device.base.aclDestroyTensorList(c_void_p(owner)) == 0
    device.describe(TRANSPOSED, call.source)
    refused(device, device.base.aclDestroyTensor(self), 161002, "destroyed already")


@in_child()
def test_bad_views():
    call = Prepared()
    device, out = call.device, call.handles[1]
    for changes, shift, status, text in [
        ({}, 4, 161002, "not aligned"),
        ({"offset": 1}, 0, 561103, "outside its storage"),
        ({"offset": 2**63 - 1}, 0, 561103, "outside its storage"),
        ({"storage_shape": (10**6,)}, 0, 161002, "not within live memory"),
        ({"strides": (-1, 2)}, 0, 161002, "negative or absurd"),
        ({"strides": (2**62, 2**62)}, 0, 161002, "negative or absurd"),
        ({"shape": (2**40, 2**40)}, 0, 161002, "too many elements"),
        ({"shape": (-2, 3)}, 0, 161002, "negative axis"),
    ]:
        self = device.describe(replace(TRANSPOSED, **changes), call.source + shift)
        refused(device, device.first_phase("aclnnAbs", self, out)[0], status, text)


@in_child()
def test_another_thread_and_a_forked_child_have_no_device():
    device, statuses = Device(), []
    thread = threading.Thread(target=lambda: statuses.append(device.rt.malloc(8, 0)[1]))
    thread.start()
    thread.join()
    assert statuses == [107002]
    assert device.acl.get_recent_err_msg() is None
    child = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(device.rt.malloc(8, 0)[1] == 100001))
    child.start()
    child.join()
    assert child.exitcode == 1


@in_child()
def test_finalize_names_what_leaked():
    device = Prepared().device
    refused(device, device.acl.finalize(), 500000, "tensors=2 executors=1 streams=1 allocations=3")
    assert device.acl.finalize() == 100037


def many_calls():
    call = Prepared()
    device, rt, bound = call.device, call.device.rt, scalar(0, "f4")
    assert call.launch() == rt.synchronize_stream(device.stream) == 0
    before, resident = device.acl.standin.counters(), []
    for turn in range(100_000):
        bound[()] = turn
        handle = device.base.aclCreateScalar(bound.ctypes.data, 0)
        _, size, executor = device.first_phase("aclnnClampMax", call.handles[0], handle, call.handles[1])
        workspace = device.malloc(size)
        assert device.second_phase("aclnnClampMax", executor, workspace, size) == 0
        assert rt.synchronize_stream(device.stream) == rt.free(workspace) == device.base.aclDestroyScalar(handle) == 0
        if turn in (10_000, 99_999):
            resident.append(resident_bytes())
    return before, device.acl.standin.counters(), resident[1] - resident[0]


def test_a_hundred_thousand_calls_leave_nothing_behind():
    before, after, growth = run(many_calls)
    assert after == before | {"launches": 100_001}
    assert growth < 2**20


@in_child()
def test_a_tidy_program_finalizes_cleanly():
    device = Device()
    assert device.call("aclnnAbs", dense([-1], "i1"), blank([1], "i1")).out.tolist() == [1]
    assert device.rt.destroy_stream(device.stream) == device.rt.reset_device(0) == device.acl.finalize() == 0
    assert device.acl.standin.counters()["misuses"] == 0
