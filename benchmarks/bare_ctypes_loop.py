"""The least that Python can do to make aclnn calls. It reads them from stdin and prints the seconds that they took."""

import ctypes
import marshal
import sys
import time
from ctypes import byref, c_int, c_int64, c_size_t, c_uint64, c_void_p
from typing import Any

_TO_DEVICE, _TO_HOST = 1, 2


def _declare(library: ctypes.CDLL, name: str, *argtypes: Any, restype: Any = c_int) -> Any:
    function = library[name]
    function.argtypes, function.restype = argtypes, restype
    return function


def _prepare(operand: tuple[Any, ...]) -> tuple[Any, ...]:
    role, data, view = operand
    if role == "scalar":
        return role, data, view, None
    shape, dtype, strides, offset, form, storage = view
    dims, steps, storage_dims = ((c_int64 * len(numbers))(*numbers) for numbers in (shape, strides, storage))
    description = (dims, len(shape), dtype, steps, offset, form, storage_dims, len(storage))
    return role, data, description, ctypes.create_string_buffer(len(data))


def main() -> None:
    calls, repeats = marshal.load(sys.stdin.buffer)
    runtime, base, operators = map(ctypes.CDLL, ("libascendcl.so", "libnnopbase.so", "libopapi_nn.so"))
    malloc = _declare(runtime, "aclrtMalloc", c_void_p, c_size_t, c_int)
    free = _declare(runtime, "aclrtFree", c_void_p)
    memcpy = _declare(runtime, "aclrtMemcpy", c_void_p, c_size_t, c_void_p, c_size_t, c_int)
    synchronize = _declare(runtime, "aclrtSynchronizeStream", c_void_p)
    view = (c_void_p, c_uint64, c_int, c_void_p, c_int64, c_int, c_void_p, c_uint64)
    create_tensor = _declare(base, "aclCreateTensor", *view, c_void_p, restype=c_void_p)
    create_scalar = _declare(base, "aclCreateScalar", c_void_p, c_int, restype=c_void_p)
    destroy_tensor, destroy_scalar = (_declare(base, f"aclDestroy{kind}", c_void_p) for kind in ("Tensor", "Scalar"))
    prepared = [
        (
            _declare(operators, f"{api}GetWorkspaceSize", *[c_void_p] * (len(operands) + 2)),
            _declare(operators, api, c_void_p, c_uint64, c_void_p, c_void_p),
            [_prepare(operand) for operand in operands],
        )
        for api, operands in calls
    ]
    stream, pointer, executor, size = c_void_p(), c_void_p(), c_void_p(), c_uint64()
    status = runtime.aclInit(None) | runtime.aclrtSetDevice(0) | runtime.aclrtCreateStream(byref(stream))

    start = time.perf_counter()
    for first, second, operands in prepared * repeats:
        handles, addresses = [], []
        for role, data, description, _ in operands:
            if role == "scalar":
                handles.append(create_scalar(data, description))
            else:
                malloc(byref(pointer), len(data), 0)
                if role != "out":
                    memcpy(pointer, len(data), data, len(data), _TO_DEVICE)
                handles.append(create_tensor(*description, pointer))
            addresses.append(pointer.value)
        status |= first(*handles, byref(size), byref(executor))
        if size.value:
            malloc(byref(pointer), size, 0)
        status |= second(pointer if size.value else None, size, executor, stream) | synchronize(stream)
        if size.value:
            free(pointer)
        for (role, data, _, result), handle, address in zip(operands, handles, addresses, strict=True):
            if role == "scalar":
                destroy_scalar(handle)
                continue
            if role != "in":
                memcpy(result, len(data), address, len(data), _TO_HOST)
            destroy_tensor(handle)
            free(address)
    seconds = time.perf_counter() - start
    if status:
        sys.exit("a call of the bare loop failed")
    print(seconds)


if __name__ == "__main__":
    main()
