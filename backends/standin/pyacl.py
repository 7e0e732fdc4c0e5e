"""A look-alike of pyACL over the stand-in's C runtime. It is installed as `acl`, and imports nothing of the suite.

Outputs come first and the status last. Arguments are positional plain ints: the real module promises no more.
"""

import ctypes
import os
from collections.abc import Callable
from ctypes import byref, c_char_p, c_double, c_float, c_int32, c_int64, c_size_t, c_uint32, c_void_p
from types import SimpleNamespace
from typing import Any

# pathlib is left out because every worker process pays for this module's imports.
_library = ctypes.CDLL(os.path.normpath(f"{__file__}/../../../../lib64/libascendcl.so"))

_COUNTERS = (
    *("tensors", "scalars", "int_arrays", "float_arrays", "bool_arrays", "tensor_lists", "scalar_lists", "executors"),
    *("streams", "events", "contexts", "allocations", "host_allocations", "bytes", "launches", "cache_hits", "misuses"),
)


def _declare(name: str, result: Any, *parameters: Any) -> Any:
    function = _library[name]
    function.restype = result
    function.argtypes = parameters
    return function


def _wrap(name: str, *inputs: Any, before: tuple[Any, ...] = (), after: tuple[Any, ...] = ()) -> Callable[..., Any]:
    """Wrap a C function whose output pointers come `before` or `after` its inputs."""
    function = _declare(name, c_int32, *map(ctypes.POINTER, before), *inputs, *map(ctypes.POINTER, after))
    count, output_types = len(inputs), before + after

    def refuse(arguments: tuple[int, ...]) -> TypeError:
        return TypeError(f"{name} takes {count} plain ints, not {arguments!r}")

    def call(*arguments: int) -> Any:
        for argument in arguments:
            if type(argument) is not int:
                raise refuse(arguments)
        if len(arguments) != count:
            raise refuse(arguments)
        if not output_types:
            return function(*arguments)
        if len(before) == len(output_types) == 1:  # as for every allocation
            status = function(byref(output := before[0]()), *arguments)
            return output.value or 0, status
        outputs = [output_type() for output_type in output_types]
        pointers = map(byref, outputs)
        status = function(*pointers, *arguments) if before else function(*arguments, *pointers)
        return (*[output.value or 0 for output in outputs], status)

    return call


def _wrap_text(name: str) -> Callable[[], str | None]:
    function = _declare(name, c_char_p)

    def call() -> str | None:
        text = function()
        return None if text is None else str(text, "utf-8", "replace")

    return call


_init = _declare("aclInit", c_int32, c_char_p)
_version_str = _declare("aclsysGetVersionStr", c_int32, c_char_p, c_char_p)
_counter = _declare("aclStandinCounter", c_int64, c_char_p)


def init(config_path: str = "", /) -> int:
    return int(_init(os.fsencode(config_path) or None))


def get_version_str(package: str, /) -> tuple[str, int]:
    version = ctypes.create_string_buffer(128)
    status = _version_str(package.encode(), version)
    return version.value.decode(), status


finalize = _wrap("aclFinalize")
get_version = _wrap("aclrtGetVersion", before=(c_int32, c_int32, c_int32))
get_soc_name = _wrap_text("aclrtGetSocName")
get_recent_err_msg = _wrap_text("aclGetRecentErrMsg")

rt = SimpleNamespace(
    get_device_count=_wrap("aclrtGetDeviceCount", before=(c_uint32,)),
    set_device=_wrap("aclrtSetDevice", c_int32),
    reset_device=_wrap("aclrtResetDevice", c_int32),
    get_device_sat_mode=_wrap("aclrtGetDeviceSatMode", before=(c_int32,)),
    create_context=_wrap("aclrtCreateContext", c_int32, before=(c_void_p,)),
    set_context=_wrap("aclrtSetCurrentContext", c_void_p),
    destroy_context=_wrap("aclrtDestroyContext", c_void_p),
    set_sys_param_opt=_wrap("aclrtSetSysParamOpt", c_int32, c_int64),
    ctx_set_sys_param_opt=_wrap("aclrtCtxSetSysParamOpt", c_int32, c_int64),
    set_op_execute_time_out=_wrap("aclrtSetOpExecuteTimeOut", c_uint32),
    create_stream=_wrap("aclrtCreateStream", before=(c_void_p,)),
    destroy_stream=_wrap("aclrtDestroyStream", c_void_p),
    destroy_stream_force=_wrap("aclrtDestroyStreamForce", c_void_p),
    synchronize_stream=_wrap("aclrtSynchronizeStream", c_void_p),
    synchronize_stream_with_timeout=_wrap("aclrtSynchronizeStreamWithTimeout", c_void_p, c_int32),
    create_event_with_flag=_wrap("aclrtCreateEventWithFlag", c_uint32, before=(c_void_p,)),
    destroy_event=_wrap("aclrtDestroyEvent", c_void_p),
    record_event=_wrap("aclrtRecordEvent", c_void_p, c_void_p),
    event_elapsed_time=_wrap("aclrtEventElapsedTime", c_void_p, c_void_p, before=(c_float,)),
    malloc=_wrap("aclrtMalloc", c_size_t, c_int32, before=(c_void_p,)),
    free=_wrap("aclrtFree", c_void_p),
    malloc_host=_wrap("aclrtMallocHost", c_size_t, before=(c_void_p,)),
    free_host=_wrap("aclrtFreeHost", c_void_p),
    memcpy=_wrap("aclrtMemcpy", c_void_p, c_size_t, c_void_p, c_size_t, c_int32),
    memcpy_async=_wrap("aclrtMemcpyAsync", c_void_p, c_size_t, c_void_p, c_size_t, c_int32, c_void_p),
    memset=_wrap("aclrtMemset", c_void_p, c_size_t, c_int32, c_size_t),
    get_mem_info=_wrap("aclrtGetMemInfo", c_int32, after=(c_size_t, c_size_t)),
)

util = SimpleNamespace(
    bytes_to_ptr=lambda data, /: ctypes.cast(c_char_p(data), c_void_p).value,
    ptr_to_bytes=lambda pointer, size, /: ctypes.string_at(pointer, size),
    numpy_to_ptr=lambda array, /: array.ctypes.data,
)

# Not in pyACL.
standin = SimpleNamespace(
    counters=lambda: {name: _counter(name.encode()) for name in _COUNTERS},
    device_seconds=_declare("aclStandinDeviceSeconds", c_double),
)
