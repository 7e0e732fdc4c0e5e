"""A growable block of memory that a child inherits. It has no name, so nothing is left behind."""

import ctypes
import mmap
import os
import tempfile
from typing import IO

import numpy as np

from aclnn_cts.backends.device.journal import progress_of

# Pages cost nothing until they are touched. Those beyond this size are given back after each batch.
_USUAL_BYTES = 24 << 20
_CLOSE_ON_EXEC = 1


def anonymous_file() -> IO[bytes]:
    """A memfd escapes both a container's small /dev/shm and a full disk, but conda's Python does not wrap the call."""
    create = getattr(ctypes.CDLL(None), "memfd_create", None)
    descriptor = create(b"aclnn-cts", _CLOSE_ON_EXEC) if create else -1
    return os.fdopen(descriptor, "r+b", buffering=0) if descriptor >= 0 else tempfile.TemporaryFile(buffering=0)


class SharedMemory:
    def __init__(self) -> None:
        self._file = anonymous_file()
        self.descriptor = self._file.fileno()
        self._resize(_USUAL_BYTES)

    def _resize(self, size: int) -> None:
        os.ftruncate(self.descriptor, size)
        self.view = memoryview(mmap.mmap(self.descriptor, size))
        self.size = size
        self.bytes = np.frombuffer(self.view, np.uint8)
        self.progress = progress_of(self.view)

    def reserve(self, size: int) -> None:
        if size > self.size:
            self._resize(size + _USUAL_BYTES)

    def shrink(self) -> None:
        if self.size > _USUAL_BYTES:
            self._resize(_USUAL_BYTES)

    def close(self) -> None:
        self._file.close()
