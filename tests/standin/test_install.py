"""Building the stand-in, and the machine that it poses as."""

import ctypes
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from aclnn_cts.backends.standin.install import PAGES, entry_points, environment, install
from aclnn_cts.cases.plumbing.errors import EnvironmentProblem, InputError
from tests.standin.child import child_environment, in_child, run
from tests.standin.driver import Device, blank, dense, resident_bytes

PROGRAM = """
#include "acl/acl.h"
#include "aclnn/acl_meta.h"
extern "C" aclnnStatus aclnnAbsGetWorkspaceSize(const aclTensor *, aclTensor *, uint64_t *, aclOpExecutor **);
extern "C" aclnnStatus aclnnAbs(void *, uint64_t, aclOpExecutor *, aclrtStream);
int main() {
    int32_t value = -42;
    void *data;
    uint64_t size;
    aclOpExecutor *executor;
    if (aclInit(nullptr) || aclrtSetDevice(0) || aclrtMalloc(&data, 4, ACL_MEM_MALLOC_HUGE_FIRST)) return 1;
    aclrtMemcpy(data, 4, &value, 4, ACL_MEMCPY_HOST_TO_DEVICE);
    aclTensor *self = aclCreateTensor(nullptr, 0, ACL_INT32, nullptr, 0, aclFormat::ACL_FORMAT_ND, nullptr, 0, data);
    if (aclnnAbsGetWorkspaceSize(self, self, &size, &executor) || aclnnAbs(nullptr, size, executor, nullptr)) return 2;
    aclrtSynchronizeStream(nullptr);
    aclrtMemcpy(&value, 4, data, 4, ACL_MEMCPY_DEVICE_TO_HOST);
    return aclDestroyTensor(self) || aclrtFree(data) || aclrtResetDevice(0) || aclFinalize() ? 3 : value;
}
"""


def absolute(device):
    return device.call("aclnnAbs", dense([-1], "i1"), blank([1], "i1"))


def test_racing_processes_build_once_without_warnings(tmp_path):
    compiler = tmp_path / "counting-cc"
    real = os.environ.get("CC", "cc")
    compiler.write_text(f'#!/bin/sh\necho "$*" >> "$0.log"\nexec {real} "$@" -O0 -Wall -Wextra -Wpedantic -Werror\n')
    compiler.chmod(0o755)
    variables = os.environ | {"ACLNN_CTS_CACHE": str(tmp_path / "a cache, 缓存"), "CC": str(compiler)}
    command = [sys.executable, "-c", "from aclnn_cts.backends.standin.install import install; print(install())"]
    racers = [subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    (home,) = {racer.communicate()[0].strip() for racer in racers}
    assert Path(f"{compiler}.log").read_text().count("lanes.c") == 1
    script = (
        'source "$0/set_env.sh" && "$1" -c "import acl; print(acl.get_soc_name(), *acl.get_version_str(\'runtime\'))"'
    )
    shown = subprocess.run(["bash", "-c", script, home, sys.executable], capture_output=True, text=True)
    assert shown.stdout == "Ascend910B2 standin-1.0 0\n"


@pytest.mark.parametrize(
    ("compiler", "text"),
    [("no-such-compiler", "needs a C compiler"), ("false", "could not build"), ("cc '", "is not a command")],
)
def test_without_a_working_compiler(compiler, text, tmp_path, monkeypatch):
    monkeypatch.setenv("ACLNN_CTS_CACHE", str(tmp_path))
    monkeypatch.setenv("CC", compiler)
    with pytest.raises(EnvironmentProblem, match=text):
        install()
    assert not [path for path in tmp_path.iterdir() if path.is_dir()]


def test_a_cache_that_cannot_be_written(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("ACLNN_CTS_CACHE", str(tmp_path / "file"))
    with pytest.raises(EnvironmentProblem, match="Set ACLNN_CTS_CACHE"):
        install()


@pytest.mark.parametrize(
    ("switches", "text"),
    [
        ({"product": "a4"}, "unknown product"),
        ({"pages": "7.0"}, "does not follow"),
        ({"fault": "stale-cash"}, "stale-cache"),
        ({"devices": 65}, "0 to 64"),
        ({"dead_devices": [1]}, "no device 1"),
        ({"die_after": (0, 5)}, "launch_file"),
        ({"memory": -1}, "bytes"),
    ],
)
def test_bad_switches(switches, text):
    with pytest.raises(InputError, match=text):
        environment(**switches)


def initialise():
    import acl

    return acl.init(), acl.get_recent_err_msg()


@pytest.mark.parametrize("switch", ["PRODUCT", "PAGES", "DEVICES", "DEAD_DEVICES", "MEMORY", "DIE_AFTER"])
def test_a_malformed_variable_fails_init(switch):
    status, text = run(initialise, variables={f"ACLNN_STANDIN_{switch}": "-1"})
    assert status == 100000
    assert f"ACLNN_STANDIN_{switch}=-1" in text


@in_child(variables={"ACLNN_STANDIN_FAULT": "typo"})
def test_an_unknown_fault_never_yields_the_sound_library():
    assert "typo names no fault" in absolute(Device()).message


@pytest.mark.skipif(not shutil.which("c++"), reason="no C++ compiler")
def test_a_cpp_program_builds_against_it(tmp_path):
    home, program = install(), tmp_path / "program"
    libraries = [f"-L{home}/lib64", "-lascendcl", "-lnnopbase", "-lopapi_math"]
    command = ["c++", "-Wall", "-Werror", f"-I{home}/include", "-x", "c++", "-", *libraries, "-o", program]
    subprocess.run(command, input=PROGRAM, text=True, check=True)
    assert subprocess.run([program], env=child_environment()).returncode == 42


SHAPE_PROGRAM = """
#include "aclnn/acl_meta.h"
int main() {
    const int64_t dims[] = {2, 21};
    const bool mask[] = {true};
    float scale = 2;
    aclTensor *tensors[] = {aclCreateTensor(dims, 2, ACL_FLOAT, nullptr, 0, ACL_FORMAT_ND, dims, 2, nullptr), nullptr};
    aclScalar *scalars[] = {aclCreateScalar(&scale, ACL_FLOAT)};
    int64_t *shape = nullptr;
    uint64_t rank = 0;
    if (aclGetViewShape(tensors[0], &shape, &rank) || rank != 2) return 1;
    int size = shape[0] * shape[1];
    delete[] shape;
    size += aclDestroyTensorList(aclCreateTensorList(tensors, 2)) + aclDestroyIntArray(aclCreateIntArray(dims, 2));
    size += aclDestroyScalarList(aclCreateScalarList(scalars, 1)) + aclDestroyBoolArray(aclCreateBoolArray(mask, 1));
    return size + aclDestroyFloatArray(aclCreateFloatArray(&scale, 1));
}
"""


@pytest.mark.skipif(not shutil.which("c++"), reason="no C++ compiler")
def test_a_cpp_program_frees_a_view_shape_as_it_would_with_cann(tmp_path):
    """The sanitizer ends a program that gives `delete[]` what `malloc` made."""
    home, program = install(), tmp_path / "program"
    flags = ["-Wall", "-Werror", "-fsanitize=address", f"-I{home}/include", f"-L{home}/lib64"]
    command = ["c++", *flags, "-x", "c++", "-", "-lascendcl", "-lnnopbase", "-o", program]
    subprocess.run(command, input=SHAPE_PROGRAM, text=True, check=True)
    assert subprocess.run([program], env=child_environment({"ASAN_OPTIONS": "detect_leaks=0"})).returncode == 42


def offered(names):
    device = Device()
    nulls = [ctypes.c_void_p()] * 13
    return {name for name in names if getattr(device.operators, f"{name}GetWorkspaceSize")(*nulls) == 161001}


@pytest.mark.parametrize("pages", PAGES)
def test_the_listed_entry_points_are_the_ones_that_answer(pages):
    assert len(entry_points(pages)) == (30 if pages == "9.1.0" else 8)
    assert run(offered, entry_points("9.1.0"), pages=pages) == entry_points(pages)


def identity():
    device = Device()
    assert device.malloc(33) % 64 == 0
    return device.acl.get_soc_name(), device.rt.get_device_sat_mode()[0], device.acl.standin.counters()["bytes"]


@pytest.mark.parametrize(
    ("product", "expected"),
    [
        ("910", ("Ascend910B", 0, 96)),
        ("310p", ("Ascend310P3", 0, 96)),
        ("310b", ("Ascend310B4", 0, 96)),
        ("a2", ("Ascend910B2", 1, 96)),
        ("a3", ("Ascend910_9391", 1, 96)),
        ("950", ("Ascend950PR_9599", 1, 64)),
    ],
)
def test_name_overflow_mode_and_padding(product, expected):
    assert run(identity, product=product) == expected


def start_each_device():
    import acl

    assert acl.init() == 0
    return [acl.rt.set_device(device) for device in range(acl.rt.get_device_count()[0] + 1)]


@pytest.mark.parametrize(
    ("visible", "expected"),
    [(None, [0, 0, 507033, 0]), ("2,3", [507033, 0]), ("1,9", [0]), ("3,1", []), ("", []), ("one", [])],
)
def test_visible_devices_are_renumbered(visible, expected):
    variables = {} if visible is None else {"ASCEND_RT_VISIBLE_DEVICES": visible}
    assert run(start_each_device, devices=4, dead_devices=[2], variables=variables) == [*expected, 107001]


def synchronise_statuses(count):
    device = Device(1)
    return [absolute(device).sync for _ in range(count)]


def test_a_device_dies_for_every_process(tmp_path):
    switches = {"devices": 2, "die_after": (1, 3), "launch_file": tmp_path / "launches"}
    assert run(synchronise_statuses, 2, **switches) == [0, 0]
    assert run(synchronise_statuses, 2, **switches) == [0, 507010]
    assert run(start_each_device, **switches) == [0, 507033, 107001]


@in_child(memory=4096)
def test_memory_runs_out_and_comes_back():
    device = Device()
    pointer = device.malloc(4000)
    assert device.rt.get_mem_info(1) == (64, 4096, 0)
    assert device.rt.malloc(33, 0) == device.rt.malloc(2**64 - 1, 0) == (0, 207001)
    assert device.rt.free(pointer) == 0
    assert device.rt.malloc(33, 0)[1] == 0


@in_child()
def test_untouched_memory_costs_nothing():
    device, before = Device(), resident_bytes()
    assert device.rt.memset(device.malloc(2**32) + 2**32 - 8, 8, 1, 8) == 0
    assert resident_bytes() - before < 2**24


def cache_hits():
    device = Device()
    assert [absolute(device).out.tolist() for _ in range(3)] == [[1]] * 3
    return device.acl.standin.counters()["cache_hits"]


@pytest.mark.parametrize(
    ("variables", "hits"),
    [({}, 2), ({"DISABLE_L2_CACHE": "1"}, 0), ({"ACLNN_CACHE_LIMIT": "0"}, 0), ({"NPU_COLLECT_PATH": "dumps"}, 0)],
)
def test_the_cache_obeys_its_switches(variables, hits):
    assert run(cache_hits, variables=variables) == hits
