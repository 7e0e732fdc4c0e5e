"""`torch.npu`, and the state of the one process."""

import os
from types import SimpleNamespace

SOC = os.environ.get("LOOKALIKE_SOC", "Ascend910B3")
_BEFORE_A2 = SOC.startswith("Ascend310")
COMPILED_PATH_REFUSED = os.environ.get("ACL_OP_INIT_MODE") == "2"

state = SimpleNamespace(device=0, jit=_BEFORE_A2, queued="")
config = SimpleNamespace(allow_internal_format=_BEFORE_A2)
conv, matmul = SimpleNamespace(allow_hf32=True), SimpleNamespace(allow_hf32=False)
utils = SimpleNamespace(is_support_inf_nan=lambda: not _BEFORE_A2)


def device_count():
    return int(os.environ.get("LOOKALIKE_DEVICES", "1"))


def set_device(index):
    state.device = index


def current_device():
    return state.device


def get_device_name(index=None):
    return SOC


def set_compile_mode(jit_compile=False):
    if COMPILED_PATH_REFUSED and jit_compile != state.jit:
        raise RuntimeError("Jit compile set is disabled! Set ACL_OP_INIT_MODE to 0 or 1.")
    state.jit = jit_compile


def is_jit_compile_false():
    return not state.jit


def synchronize():
    """A queue that has failed stays so."""
    if state.queued:
        raise RuntimeError(state.queued)


def is_available():
    return True


is_initialized = is_available


def _is_in_bad_fork():
    return False


def manual_seed_all(seed):
    """It draws from the CPU's generator."""
