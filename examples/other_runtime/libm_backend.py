"""Another runtime as a backend: the C library's single-precision functions."""

import ctypes
import ctypes.util
import platform
from collections.abc import Iterable, Iterator

import numpy as np

from aclnn_cts import BackendOptions, Call, Environment, Observation, Tensor

FUNCTIONS = {"aclnnAbs": "fabsf", "aclnnExp": "expf", "aclnnSin": "sinf"}


class LibmBackend:
    def __init__(self, options: BackendOptions) -> None:
        self.library = ctypes.CDLL(ctypes.util.find_library("m"))

    def environment(self) -> Environment:
        return Environment("libm", " ".join(platform.libc_ver()))

    def run(self, calls: Iterable[Call]) -> Iterator[Observation]:
        return map(self.observe, calls)

    def close(self) -> None:
        """There is no device to release."""

    def observe(self, call: Call) -> Observation:
        offered = all(isinstance(arg, Tensor) and arg.dtype == "FLOAT" for arg in call.case.args.values())
        if call.case.api not in FUNCTIONS or not offered:
            return Observation("unsupported", message="only three functions of FLOAT tensors")
        if not call.launch:
            return Observation()
        function = self.library[FUNCTIONS[call.case.api]]
        function.argtypes, function.restype = [ctypes.c_float], ctypes.c_float
        source, target = (param.name for param in call.params)
        values = call.values[source]
        answer = np.array([function(value) for value in values.ravel().tolist()], np.float32)
        return Observation(outputs={target: answer.reshape(values.shape)})
