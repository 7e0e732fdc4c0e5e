"""A small caller of the C ABI that runs in a child process. It shares nothing with the suite's own adapter."""

import ctypes
import math
import os
from ctypes import POINTER, byref, c_int, c_int64, c_uint64, c_void_p
from dataclasses import dataclass, field
from pathlib import Path

import ml_dtypes
import numpy as np

BF16 = np.dtype(ml_dtypes.bfloat16)
COMPLEX32 = np.dtype([("real", "f2"), ("imag", "f2")])
CODES = {np.dtype(name): code for name, code in {"f4": 0, "f2": 1, "i1": 2, "i4": 3, "u1": 4, "i2": 6}.items()}
CODES |= {np.dtype(name): code for name, code in {"u2": 7, "u4": 8, "i8": 9, "u8": 10, "f8": 11, "?": 12}.items()}
CODES |= {np.dtype("c8"): 16, np.dtype("c16"): 17, BF16: 27, COMPLEX32: 33}
GUARD, JUNK = 512, 0xA5
TO_DEVICE, TO_HOST = 1, 2


@dataclass
class Tensor:
    """A view of a storage. Strides and offset count elements."""

    storage: np.ndarray
    shape: tuple
    strides: tuple | None = None
    offset: int = 0
    storage_shape: tuple | None = None
    format: int = 2

    def view(self, storage=None):
        storage = (self.storage if storage is None else storage)[self.offset :]
        if self.strides is None:
            return storage[: math.prod(self.shape)].reshape(self.shape)
        return np.lib.stride_tricks.as_strided(storage, self.shape, [step * storage.itemsize for step in self.strides])


def dense(values, dtype=None):
    array = np.array(values, dtype)
    return Tensor(array.reshape(-1), array.shape, storage_shape=array.shape)


def junk(count, dtype):
    return np.full(count * np.dtype(dtype).itemsize, JUNK, np.uint8).view(dtype)


def blank(shape, dtype):
    return Tensor(junk(math.prod(shape), dtype), tuple(shape), storage_shape=tuple(shape))


def strided(values, strides, dtype=None, offset=0):
    array = np.array(values, dtype)
    span = 1 + sum((dim - 1) * step for dim, step in zip(array.shape, strides, strict=True))
    tensor = Tensor(junk(offset + span, array.dtype), array.shape, tuple(strides), offset)
    tensor.view()[...] = array
    return tensor


def scalar(value, dtype):
    return np.array(value, dtype)


@dataclass
class Result:
    status: int
    sync: int | None = None
    workspace: int = 0
    message: str | None = None
    storages: list = field(default_factory=list)  # of the tensor arguments, afterwards
    out: np.ndarray | None = None
    guards_intact: bool = True


class Device:
    def __init__(self, device=0):
        import acl

        self.acl, self.rt = acl, acl.rt
        assert acl.init() in (0, 100002)
        assert self.rt.set_device(device) == 0
        self.stream, _ = self.rt.create_stream()
        libraries = Path(os.environ["ASCEND_HOME_PATH"], "lib64")
        self.base = ctypes.CDLL(str(libraries / "libnnopbase.so"))
        self.operators = ctypes.CDLL(str(libraries / "libopapi_nn.so"))
        dims = POINTER(c_int64)
        self.base.aclCreateTensor.argtypes = [dims, c_uint64, c_int, dims, c_int64, c_int, dims, c_uint64, c_void_p]
        self.base.aclCreateScalar.argtypes = [c_void_p, c_int]
        self.base.aclCreateTensor.restype = self.base.aclCreateScalar.restype = c_void_p
        for name in ("Tensor", "Scalar", "AclOpExecutor"):
            getattr(self.base, f"aclDestroy{name}").argtypes = [c_void_p]
        self.kept = []

    def malloc(self, size):
        pointer, status = self.rt.malloc(size, 0)
        assert status == 0
        return pointer

    def upload(self, data):
        """The address of a copy of `data` that has guard bytes on both sides."""
        guard = junk(GUARD, np.uint8)
        block = np.concatenate([guard, data.view(np.uint8), guard])
        pointer = self.malloc(block.size)
        assert self.rt.memcpy(pointer, block.size, block.ctypes.data, block.size, TO_DEVICE) == 0
        return pointer + GUARD

    def download(self, address, size):
        """The bytes at an address from `upload`, and whether their guards are intact."""
        block = np.empty(size + 2 * GUARD, np.uint8)
        assert self.rt.memcpy(block.ctypes.data, block.size, address - GUARD, block.size, TO_HOST) == 0
        return block[GUARD:-GUARD], bool((block[:GUARD] == JUNK).all() and (block[-GUARD:] == JUNK).all())

    def describe(self, tensor, address):
        def array(values):
            return None if values is None else (c_int64 * len(values))(*values)

        storage = (tensor.storage.size,) if tensor.storage_shape is None else tensor.storage_shape
        view = (array(tensor.shape), len(tensor.shape), CODES[tensor.storage.dtype], array(tensor.strides))
        return self.base.aclCreateTensor(*view, tensor.offset, tensor.format, array(storage), len(storage), address)

    def first_phase(self, api, *handles):
        size, executor = c_uint64(), c_void_p()
        function = getattr(self.operators, f"{api}GetWorkspaceSize")
        return function(*map(c_void_p, handles), byref(size), byref(executor)), size.value, executor.value

    def second_phase(self, api, executor, workspace=None, size=0):
        function = getattr(self.operators, api)
        return function(c_void_p(workspace), c_uint64(size), c_void_p(executor), c_void_p(self.stream))

    def call(self, api, *arguments, launch=True, keep=False, timeout=60_000):
        """Both phases. Tensors that share a storage array share device memory; `keep` leaves that memory allocated."""
        tensors = [argument for argument in arguments if isinstance(argument, Tensor)]
        blocks = {id(tensor.storage): tensor.storage for tensor in tensors}
        addresses = {key: self.upload(data) for key, data in blocks.items()}
        handles = [self._handle(argument, addresses) for argument in arguments]
        status, size, executor = self.first_phase(api, *handles)
        result = Result(status, workspace=size)
        if status == 0 and launch:
            if size:
                blocks["workspace"] = junk(size, np.uint8)
                addresses["workspace"] = self.upload(blocks["workspace"])
            assert self.second_phase(api, executor, addresses.get("workspace"), size) == 0
            result.sync = self.rt.synchronize_stream_with_timeout(self.stream, timeout)
        elif status == 0:
            assert self.base.aclDestroyAclOpExecutor(executor) == 0
        result.message = self.acl.get_recent_err_msg()
        if result.sync:
            return result
        if result.sync == 0:
            after = {key: self.download(addresses[key], data.nbytes) for key, data in blocks.items()}
            result.guards_intact = all(intact for _, intact in after.values())
            result.storages = [after[id(tensor.storage)][0].view(tensor.storage.dtype) for tensor in tensors]
            written = 0 if "Inplace" in api else -1
            result.out = tensors[written].view(result.storages[written]).copy()
        for argument, handle in zip(arguments, handles, strict=True):
            assert (self.base.aclDestroyTensor if isinstance(argument, Tensor) else self.base.aclDestroyScalar)(
                handle
            ) == 0
        for key, address in addresses.items():
            if keep:
                self.kept.append((address, blocks[key].nbytes))
            else:
                assert self.rt.free(address - GUARD) == 0
        return result

    def _handle(self, argument, addresses):
        if isinstance(argument, Tensor):
            return self.describe(argument, addresses[id(argument.storage)])
        return None if argument is None else self.base.aclCreateScalar(argument.ctypes.data, CODES[argument.dtype])


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
