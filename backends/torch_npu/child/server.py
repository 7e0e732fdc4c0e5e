"""What the parent may ask of the torch_npu backend's child."""

import atexit
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from importlib.machinery import SourceFileLoader

from aclnn_cts.backends.device.child import SetupFailure, answer_requests
from aclnn_cts.backends.torch.calling import load_torch
from aclnn_cts.backends.torch_npu import wire

_JIT_IS_LOCKED = "Jit compile set is disabled"


def _described(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:600]}"


class Server:
    """Each public method is a request."""

    def start(self) -> tuple[int, dict[str, str]]:
        try:
            torch, torch_npu = load_torch(), import_module("torch_npu")
            count = torch.npu.device_count()
        except Exception as error:  # a torch_npu that was built for another torch fails in many ways
            raise SetupFailure("torch_npu", f"torch_npu does not load ({_described(error)})") from None
        if not count:
            raise SetupFailure("driver", "torch_npu sees no device")
        warnings.simplefilter("always")
        versions = {"torch": torch.__version__, "torch_npu": getattr(torch_npu, "__version__", "")}
        return count, {name: str(version) for name, version in versions.items()}

    def _configure(self) -> list[str]:
        """Returns the settings that this build lacks."""
        torch = load_torch()
        settings: dict[str, Callable[[], object]] = {
            "set_compile_mode": lambda: torch.npu.set_compile_mode(jit_compile=False),
            "config.allow_internal_format": lambda: setattr(torch.npu.config, "allow_internal_format", False),
            "conv.allow_hf32": lambda: setattr(torch.npu.conv, "allow_hf32", False),
            "matmul.allow_hf32": lambda: setattr(torch.npu.matmul, "allow_hf32", False),
        }
        lacking = []
        for name, setting in settings.items():
            try:
                setting()
            except AttributeError:
                lacking.append(f"torch.npu.{name}")
        torch.autograd.set_multithreading_enabled(False)
        torch._C._set_deterministic_algorithms(True, warn_only=True)  # the public switch imports torch's compiler
        with suppress(AttributeError):  # that mode would also launch a fill for every new tensor
            torch._C._set_deterministic_fill_uninitialized_memory(False)
        return lacking

    def open(self, index: int) -> dict[str, str] | None:
        """None where JIT compilation can be turned off only in a process that allows the compiled path."""
        from aclnn_cts.backends.torch_npu.child.card import Card  # it needs torch, which `start` has found

        torch, device = load_torch(), f"npu:{index}"
        try:
            torch.npu.set_device(index)
            lacking = self._configure()
            genuine = type(torch.empty(1, device=device)) is torch.Tensor
            soc = torch.npu.get_device_name(index) if hasattr(torch.npu, "get_device_name") else ""
        except Exception as error:
            if _JIT_IS_LOCKED in str(error):
                return None
            raise SetupFailure("device", f"torch_npu cannot open it ({_described(error)})") from None
        self._card = Card(device, compiles=not getattr(torch.npu, "is_jit_compile_false", lambda: True)())
        inf_nan = getattr(getattr(torch.npu, "utils", None), "is_support_inf_nan", lambda: True)()
        return {
            "soc": soc,
            "overflow mode": "inf-nan" if inf_nan else "saturation",
            "runs on": "" if genuine else "look-alike",
            "settings that are lacking": ", ".join(lacking),
        }

    def call(self, descriptor: int) -> bool:
        """Returns whether this torch_npu has been seen to record its launches."""
        wire.put(descriptor, self._card.call(wire.take(descriptor)))
        return self._card.records_launches

    def stop(self, teardown: bool) -> None:
        if teardown:
            atexit._run_exitfuncs()  # torch_npu releases the card in one of them


def serve(parent: int, requests: int, replies: int) -> None:
    # A child starts without the package's own names, which the operators of plugins import.
    package = sys.modules["aclnn_cts"]
    SourceFileLoader(package.__name__, f"{package.__path__[0]}/__init__.py").exec_module(package)
    answer_requests(Server(), parent, requests, replies)
