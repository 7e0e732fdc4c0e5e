"""Messages between a parent and its child. Both run the same interpreter, so they are marshalled plain values."""

import marshal
import os
from typing import Any

HEADER_BYTES = 64  # at the start of shared memory: counters by which the parent sees the child's progress
# Those counters: results in the journal, the step that the running call is at, and timings taken.
FINISHED, PHASE, SAMPLE = range(3)


def send(pipe: int, message: Any) -> None:
    body = marshal.dumps(message)
    rest = memoryview(len(body).to_bytes(4, "little") + body)
    while rest:
        rest = rest[os.write(pipe, rest) :]


def receive(pipe: int) -> Any:
    """Raises EOFError once the other side is gone."""
    return marshal.loads(_read(pipe, int.from_bytes(_read(pipe, 4), "little")))


def _read(pipe: int, count: int) -> bytes:
    data = b""
    while len(data) < count:
        part = os.read(pipe, count - len(data))
        if not part:
            raise EOFError
        data += part
    return data
