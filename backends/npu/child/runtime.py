"""pyACL: find it, check that it is the real one, and open one device."""

import ctypes
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from aclnn_cts.backends.device.child import SetupFailure
from aclnn_cts.backends.npu.wire import MESSAGE_CHARACTERS

_ALREADY_INITIALISED = 100002
_STUB_LIBRARY = 100039
_NOT_SUPPORTED = (207000, 200006)
_DETERMINISTIC = 0
_HBM = 1
_OVERFLOW_MODES = {0: "saturation", 1: "inf-nan"}
_REQUIRED = ("init", "get_soc_name", "rt.set_device", "rt.malloc")


class RuntimeFailure(Exception):
    """A call into the runtime, not an operator, returned an error."""

    def __init__(self, function: str, status: int) -> None:
        super().__init__(f"{function} returned {status}")
        self.status = status


def _find(module: Any, path: str) -> Any:
    for name in path.split("."):
        module = getattr(module, name, None)
    return module if callable(module) else None


def _import_acl() -> Any:
    try:
        import acl
    except ModuleNotFoundError as error:
        if error.name == "acl":
            raise SetupFailure("pyacl", "pyACL, the `acl` module of the CANN toolkit, cannot be imported") from None
        raise SetupFailure("impostor", f"importing `acl` failed: {error}") from None
    except (ImportError, OSError) as error:
        raise SetupFailure("loader", f"importing `acl` failed: {error}") from None
    except Exception as error:
        raise SetupFailure("impostor", f"importing `acl` failed: {type(error).__name__}: {error}") from None
    if not all(_find(acl, path) for path in _REQUIRED):
        raise SetupFailure("impostor", f"the `acl` module at {_location(acl)} is not pyACL")
    return acl


def _location(module: Any) -> str:
    return str(getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", ())), "an unknown place"))


def _c_function(name: str, *argtypes: Any) -> Any:
    """The runtime's own symbol, for a call that pyACL does not wrap. Loading could bring in another CANN's runtime."""
    for library in ("libascendcl.so", "libacl_rt.so"):
        with suppress(OSError, AttributeError):
            function = ctypes.CDLL(library, os.RTLD_LAZY | os.RTLD_NOLOAD)[name]
            function.argtypes, function.restype = argtypes, ctypes.c_int32
            return function
    return None


def _answer(query: Any, *arguments: Any) -> Any:
    """The last output of an optional query; None if this pyACL lacks it, refuses it or has another signature."""
    with suppress(TypeError, ValueError, RuntimeError):
        *_, output, status = query(*arguments)
        return None if status else output
    return None


class Runtime:
    def __init__(self) -> None:
        self.acl = _import_acl()
        self.rt = self.acl.rt
        self.location = _location(self.acl)
        self.device: int | None = None
        self.stream = 0
        self._recent_error = _find(self.acl, "get_recent_err_msg") or (lambda: None)
        self.synchronize: Callable[[int, int], int] = (
            _find(self.rt, "synchronize_stream_with_timeout")
            or _c_function("aclrtSynchronizeStreamWithTimeout", ctypes.c_void_p, ctypes.c_int32)
            or (lambda stream, milliseconds: self.rt.synchronize_stream(stream))
        )

    def error_text(self) -> str:
        """Reads and clears it."""
        try:
            text = self._recent_error()
        except UnicodeDecodeError as error:
            text = error.object
        if not text:
            return ""
        return (text.decode(errors="replace") if isinstance(text, bytes) else str(text)).strip()[:MESSAGE_CHARACTERS]

    def _require(self, part: str, function: str, status: int, *also_fine: int) -> None:
        if status == _STUB_LIBRARY:
            raise SetupFailure("driver", f"{function} returned {status}: a link-time stub library was loaded")
        if status and status not in also_fine:
            raise SetupFailure(part, f"{function} returned {status}. {self.error_text()}".strip())

    def start(self) -> int:
        """The number of visible devices."""
        self._require("driver", "acl.init", self.acl.init(), _ALREADY_INITIALISED)
        count, status = self.rt.get_device_count()
        self._require("driver", "acl.rt.get_device_count", status)
        if count < 1:
            raise SetupFailure("driver", "the runtime sees no device")
        return int(count)

    def physical_device(self, index: int) -> int | None:
        """A container renumbers its cards. None before 8.5.0."""
        # Despite its name, the second also takes the number that `set_device` takes.
        for symbol in ("aclrtGetPhyDevIdByUserDevId", "aclrtGetPhyDevIdByLogicDevId"):
            number = ctypes.c_int32(-1)
            if (query := _c_function(symbol, ctypes.c_int32, ctypes.c_void_p)) and not query(
                index, ctypes.byref(number)
            ):
                return number.value
        return None

    def open(self, device: int) -> dict[str, str]:
        """Make `device` ready for calls, and describe it."""
        self.error_text()  # left by optional queries
        self._require("device", "acl.rt.set_device", self.rt.set_device(device))
        self.device = device
        facts = {"soc": self.acl.get_soc_name() or "", "deterministic": self._make_deterministic()}
        self.stream, status = self.rt.create_stream()
        self._require("device", "acl.rt.create_stream", status)
        facts["overflow mode"] = self._overflow_mode()
        if total := _answer(_find(self.rt, "get_mem_info"), _HBM):
            facts["device memory"] = f"{total >> 20} MiB"
        return facts

    def _make_deterministic(self) -> str:
        """Releases and kinds of operator differ in which of the two options they read."""
        done = []
        for scope, wrapped, symbol in (
            ("context", "ctx_set_sys_param_opt", "aclrtCtxSetSysParamOpt"),
            ("process", "set_sys_param_opt", "aclrtSetSysParamOpt"),
        ):
            if setter := _find(self.rt, wrapped) or _c_function(symbol, ctypes.c_int, ctypes.c_int64):
                status = setter(_DETERMINISTIC, 1)
                self._require("device", symbol, status, *_NOT_SUPPORTED)
                if not status:
                    done.append(scope)
        return " and ".join(done) or "not available"

    def limit_operators(self, seconds: int) -> bool:
        """Whether the device now ends a kernel after that long. Left alone, it gives the AI CPU only 28 or 60 s."""
        setter = _find(self.rt, "set_op_execute_time_out") or _c_function("aclrtSetOpExecuteTimeOut", ctypes.c_uint32)
        return bool(setter) and not setter(seconds)

    def _overflow_mode(self) -> str:
        mode = _answer(_find(self.rt, "get_device_sat_mode"))
        if mode is None and (direct := _c_function("aclrtGetDeviceSatMode", ctypes.c_void_p)):
            value = ctypes.c_int(-1)
            mode = None if direct(ctypes.byref(value)) else value.value
        return _OVERFLOW_MODES.get(mode, "unknown")

    def package_version(self, package: str) -> str:
        """Empty before 8.5.0, and where the package is not installed."""
        if version := _answer(_find(self.acl, "get_version_str") or _find(self.acl, "sys.get_version_str"), package):
            return str(version)
        if direct := _c_function("aclsysGetVersionStr", ctypes.c_char_p, ctypes.c_char_p):
            text = ctypes.create_string_buffer(128)
            return "" if direct(package.encode(), text) else text.value.decode(errors="replace")
        return ""

    def close(self) -> None:
        """`reset_device` drops this process's reference to the device. It does not reset the card for others."""
        if self.stream:
            self.rt.destroy_stream(self.stream)
        if self.device is not None:
            self.rt.reset_device(self.device)
        self.acl.finalize()
