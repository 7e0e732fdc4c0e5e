"""Ways to run an operator. Each is given its name in aclnn's spelling, and a function that computes it."""

import ctypes
import os
import time
from functools import cache

import torch
from torch._C._profiler import _RecordFunctionFast as recorded

from torch_npu import npu


@cache
def _warn_once(text):
    """From C++, and so past Python's warnings."""
    if os.environ.get("RANK", "0") == "0" and os.environ.get("TORCH_NPU_WARNING_DISABLE") != "1":
        os.write(2, f"[W101 00:00:00.000 Kernel.cpp:1] Warning: {text} (function operator())\n".encode())


def _failure(name, status):
    return f"operator():Kernel.cpp:1 NPU function error: call aclnn{name} failed, error code is {status}\n"


def sound(name, compute):
    if npu.state.jit or npu.config.allow_internal_format:
        return compiled(name, compute)
    if os.environ.get("LOOKALIKE_UNRECORDED"):
        return compute()
    with recorded(f"aclnn{name}"):
        return compute()


def fallback(name, compute):
    """As builds do that have no switch against it. Some other kernel runs too."""
    _warn_once(f"CAUTION: The operator 'aten::{name}' is not supported and will fall back to run on the CPU.")
    return sound("Mul", compute)


def fallback_switched(name, compute):
    if os.environ.get("TORCH_NPU_FALLBACK_CPU_DISABLE") == "1":
        raise RuntimeError(f"'{name}' would run on CPU, but CPU fallback is disabled by a variable.")
    return fallback(name, compute)


def fallback_silent(name, compute):
    return sound("InplaceCopy", compute)


def compiled(name, compute):
    with recorded(name):
        return compute()


def compiled_switched(name, compute):
    if npu.COMPILED_PATH_REFUSED:
        raise RuntimeError("Acl op is disabled! See ACL_OP_INIT_MODE.")
    return compute()


def narrow(name, compute):
    return sound(name, compute).float()


def downgrade(name, compute):
    """The result keeps its dtype, and all operators share the one warning."""
    result = sound(name, compute)
    if result.dtype == torch.float64:
        _warn_once("Device do not support double dtype now, dtype cast replace with float.")
        result.copy_(result.float())
    return result


def wrong(name, compute):
    return sound(name, compute).add_(1)


def refuse(name, compute):
    raise RuntimeError(_failure(name, 161002) + "EZ1001: Tensor self not implemented for DT_FLOAT.")


def refuse_without_status(name, compute):
    raise RuntimeError(f"call aclnn{name} failed, detail:EZ1001: Tensor self not implemented for DT_FLOAT.")


def missing(name, compute):
    raise RuntimeError(f"aclnn{name} or aclnn{name}GetWorkspaceSize not in libopapi.so, or libopapi.so not found.")


def out_of_memory(name, compute):
    raise torch.OutOfMemoryError("NPU out of memory. Tried to allocate 2.00 GiB")


def late(name, compute):
    result = sound(name, compute)
    npu.state.queued = f"The Inner error is reported as above. The operator is aclnn{name}.\n{_failure(name, 561000)}"
    return result


def device_error(name, compute):
    npu.state.queued = _failure(name, 507035)
    npu.synchronize()


def crash(name, compute):
    ctypes.string_at(0)


def hang(name, compute):
    time.sleep(3600)
