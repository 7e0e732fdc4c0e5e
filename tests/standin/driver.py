"""A small caller of the C ABI that runs in a child process. It shares nothing with the suite's own adapter."""

import ctypes
import math
import os
from ctypes import POINTER, byref, c_bool, c_float, c_int, c_int64, c_uint64, c_void_p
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
ITEMS = {
    "IntArray": c_int64,
    "FloatArray": c_float,
    "BoolArray": c_bool,
    "TensorList": c_void_p,
    "ScalarList": c_void_p,
}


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
class Sequence:
    """`kind` is as in aclCreateIntArray. The items of a list are tensors or scalars."""

    kind: str
    items: list


def ints(*values):
    return Sequence("IntArray", values)


def tensor_list(*members):
    return Sequence("TensorList", members)


def _tensors(arguments):
    flat = (each for one in arguments for each in (one.items if isinstance(one, Sequence) else [one]))
    return [each for each in flat if isinstance(each, Tensor)]


@dataclass
class Result:
    status: int
    sync: int | None = None
    workspace: int = 0
    message: str | None = None
    storages: list = field(default_factory=list)  # of the tensor arguments, afterwards
    out: np.ndarray | None = None
    guards_intact: bool = True
    views: list = field(default_factory=list)  # of the tensor arguments, afterwards
    out_shape: tuple | None = None  # as aclGetViewShape gives it for the last argument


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
        self.images = ctypes.CDLL(str(libraries / "libopapi_cv.so"))
        dims = POINTER(c_int64)
        self.base.aclCreateTensor.argtypes = [dims, c_uint64, c_int, dims, c_int64, c_int, dims, c_uint64, c_void_p]
        self.base.aclCreateScalar.argtypes = [c_void_p, c_int]
        self.base.aclCreateTensor.restype = self.base.aclCreateScalar.restype = c_void_p
        for kind in ITEMS:
            getattr(self.base, f"aclCreate{kind}").restype = c_void_p
        for name in ("Tensor", "Scalar", "AclOpExecutor", *ITEMS):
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

    def function(self, name):
        return getattr(self.operators, name, None) or getattr(self.images, name)

    def first_phase(self, api, *handles):
        """Text and ctypes values are passed as they are."""
        size, executor = c_uint64(), c_void_p()
        passed = [c_void_p(each) if isinstance(each, int | None) else each for each in handles]
        return (
            self.function(f"{api}GetWorkspaceSize")(*passed, byref(size), byref(executor)),
            size.value,
            executor.value,
        )

    def second_phase(self, api, executor, workspace=None, size=0):
        return self.function(api)(c_void_p(workspace), c_uint64(size), c_void_p(executor), c_void_p(self.stream))

    def view_shape(self, handle):
        dims, rank = POINTER(c_int64)(), c_uint64()
        assert self.base.aclGetViewShape(c_void_p(handle), byref(dims), byref(rank)) == 0
        return tuple(dims[: rank.value])

    def call(self, api, *arguments, launch=True, keep=False, timeout=60_000):
        """Both phases. Tensors that share a storage array share device memory; `keep` leaves that memory allocated."""
        tensors = _tensors(arguments)
        blocks = {id(tensor.storage): tensor.storage for tensor in tensors}
        addresses = {key: self.upload(data) for key, data in blocks.items()}
        handles = [self.handle(argument, addresses) for argument in arguments]
        status, size, executor = self.first_phase(api, *handles)
        result = Result(status, workspace=size)
        if executor and launch:
            if size:
                blocks["workspace"] = junk(size, np.uint8)
                addresses["workspace"] = self.upload(blocks["workspace"])
            assert self.second_phase(api, executor, addresses.get("workspace"), size) == 0
            result.sync = self.rt.synchronize_stream_with_timeout(self.stream, timeout)
        elif executor:
            assert self.base.aclDestroyAclOpExecutor(executor) == 0
        result.message = self.acl.get_recent_err_msg()
        if result.sync:
            return result
        if result.sync == 0:
            after = {key: self.download(addresses[key], data.nbytes) for key, data in blocks.items()}
            result.guards_intact = all(intact for _, intact in after.values())
            result.storages = [after[id(tensor.storage)][0].view(tensor.storage.dtype) for tensor in tensors]
            result.views = [tensor.view(storage) for tensor, storage in zip(tensors, result.storages, strict=True)]
            result.out = result.views[0 if "Inplace" in api else -1].copy()
            result.out_shape = self.view_shape(handles[-1]) if isinstance(arguments[-1], Tensor) else None
        for argument, handle in zip(arguments, handles, strict=True):
            if isinstance(handle, int):
                kind = getattr(argument, "kind", "Tensor" if isinstance(argument, Tensor) else "Scalar")
                assert getattr(self.base, f"aclDestroy{kind}")(handle) == 0
        for key, address in addresses.items():
            if keep:
                self.kept.append((address, blocks[key].nbytes))
            else:
                assert self.rt.free(address - GUARD) == 0
        return result

    def handle(self, argument, addresses):
        if isinstance(argument, Tensor):
            return self.describe(argument, addresses[id(argument.storage)])
        if isinstance(argument, np.ndarray):
            return self.base.aclCreateScalar(argument.ctypes.data, CODES[argument.dtype])
        if isinstance(argument, Sequence):
            items = [self.handle(each, addresses) for each in argument.items]
            array = (ITEMS[argument.kind] * len(items))(*items)
            return getattr(self.base, f"aclCreate{argument.kind}")(array, c_uint64(len(items)))
        return argument


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
