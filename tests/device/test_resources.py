"""Handles and memory, on the strict stand-in."""

import gc
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.device.toolkit import documented, standin_environ, with_patched_acl

MEBIBYTE = 1 << 20
PAIR = "list2:FLOAT:3__FLOAT:2x2"


@pytest.mark.slow
def test_100000_calls_with_lists_leak_nothing_and_free_nothing_twice(npu, tmp_path):
    patch = f"""
import json
def finalize():
    with open({str(tmp_path)!r} + f"/{{os.getpid()}}.json", "w") as file:
        json.dump(standin.counters(), file)
"""
    lists = [
        f"aclnnForeachAddList/x1:{PAIR}/x2:same_as:x1/alpha:FLOAT:1/out:{PAIR}/random",
        f"aclnnForeachAddList/x1:{PAIR}/x2:list2:FLOAT:3__null/alpha:FLOAT:1/out:same_as:x1/random",
        f"aclnnForeachAddScalarList/x:{PAIR}/scalars:list2:1:FLOAT__2:FLOAT/out:same_as:x/random",
    ]
    others = [
        "aclnnNonzero/self:INT8:2x3/out:INT64:6x2/random",
        "aclnnReduceSum/self:FLOAT:3x5/dims:array:1/keepDims:false/dtype:FLOAT/out:FLOAT:3/random",
    ]
    with_lists = [documented(each, docs="9.1.0", launch=launch) for each in lists for launch in (True, True, False)]
    mixture = [
        documented("aclnnAbs/self:FLOAT:2x3:transposed/out:FLOAT:2x3:stepped/random"),
        documented("aclnnClampMax/self:INT8:7/clipValueMax:4:INT8/out:INT8:7/random"),
        documented("aclnnInplaceGtTensor/selfRef:INT32:7/other:same_as:selfRef/random"),
        documented("aclnnClampMax/self:INT8:7/clipValueMax:4:INT8/out:null/random"),
        documented("aclnnClampMax/self:INT8:7/clipValueMax:4:INT8/out:INT8:7/random", launch=False),
        documented(others[0], docs="9.1.0", resized=("out",)),
        documented(others[1], docs="9.1.0"),
        *with_lists * 4,
    ] * 3 + [documented("aclnnAbs/self:FLOAT:2x3:sliced/out:FLOAT:2x3/random", group=group) for group in "aaabb"]
    rounds = -(-100_000 // (12 * len(with_lists)))
    gc.collect()  # files that earlier tests left open would close on the way, and offset a leak
    me = psutil.Process()
    strangers = set(me.children())
    backend = npu(with_patched_acl(standin_environ(pages="9.1.0"), tmp_path, patch))
    launched, readings = 0, []
    for index, observation in enumerate(backend.run(mixture * rounds)):
        assert (observation.state, observation.stray) == ("returned", ())
        launched += observation.outputs is not None
        if index in (10_000, 120_000):
            processes = sorted({me, *me.children()} - strangers, key=lambda process: process.pid)
            readings.append([(process.pid, process.num_fds(), process.memory_info().rss) for process in processes])
    backend.close()

    assert len(readings[0]) == 3
    for early, late in zip(*readings, strict=True):
        assert early[0] == late[0]
        assert late[1] <= early[1]
        assert late[2] - early[2] < MEBIBYTE  # 12 bytes a call would show
    counters = [json.loads(path.read_text()) for path in tmp_path.glob("*.json")]
    probes = len(counters)
    assert sum(each.pop("launches") for each in counters) == launched + probes == rounds * (3 * 21 + 5) + 2
    assert [each.pop("cache_hits") > 0 for each in counters].count(True) == 1
    assert {name: count for each in counters for name, count in each.items() if count} == {}


def test_closing_gives_back_every_descriptor(npu):
    backend = npu(standin_environ())
    before = psutil.Process().num_fds()
    backend.environment()
    assert (
        len(list(backend.run([documented("aclnnAbs/self:FLOAT:7/out:FLOAT:7/random", group=g) for g in ("", "g")])))
        == 2
    )
    backend.close()
    assert psutil.Process().num_fds() <= before


PEAK = """
import sys
from pathlib import Path
import psutil
from aclnn_cts.backends.npu.backend import NpuBackend
from aclnn_cts.backends.protocol import BackendOptions
from tests.device.toolkit import documented
backend = NpuBackend(BackendOptions())
for case_id in ("aclnnAbs/self:FLOAT:7/out:FLOAT:7/random", sys.argv[1]):
    assert [(each.status, each.stray) for each in backend.run(documented(case_id) for _ in range(1))] == [(0, ())]
    for process in (psutil.Process(), *psutil.Process().children()):
        print(Path(f"/proc/{process.pid}/status").read_text())
"""


@pytest.mark.parametrize(
    ("operand", "most"),
    [("FLOAT:16777216", 3.6 * 128 * MEBIBYTE), ("FLOAT:2x33:stride-2g", 32 * MEBIBYTE)],
)
def test_large_cases_make_no_needless_copy(operand, most):
    """The peaks of both processes are added, which counts the memory that they share twice."""
    command = [sys.executable, "-c", PEAK, f"aclnnAbs/self:{operand}/out:{operand}/random"]
    environ = standin_environ() | {"NUMPY_MADVISE_HUGEPAGE": "0", "PATH": os.environ["PATH"]}
    output = subprocess.run(command, env=environ, cwd=Path(__file__).parents[2], text=True, capture_output=True)
    assert output.returncode == 0, output.stderr
    peaks = [int(size) * 1024 for size in re.findall(r"VmHWM:\s*(\d+) kB", output.stdout)]
    assert 0 < sum(peaks[2:]) - sum(peaks[:2]) < most
