"""The results of a batch, in shared memory: the parent keeps every finished one when the child dies."""

import marshal
from collections.abc import Iterator
from typing import Any

from aclnn_cts.backends.device.channel import FINISHED, HEADER_BYTES


def progress_of(shared: memoryview) -> memoryview:
    return shared[:HEADER_BYTES].cast("q")


def append(shared: memoryview, progress: memoryview, start: int, result: Any) -> int:
    """Returns where the next one starts. A result is counted only once it is whole."""
    record = marshal.dumps(result)
    end = start + 4 + len(record)
    shared[start:end] = len(record).to_bytes(4, "little") + record
    progress[FINISHED] += 1
    return end


def read(shared: memoryview, start: int) -> Iterator[Any]:
    for _ in range(progress_of(shared)[FINISHED]):
        end = start + 4 + int.from_bytes(shared[start : start + 4], "little")
        yield marshal.loads(shared[start + 4 : end])
        start = end
