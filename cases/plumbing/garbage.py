"""Python's collector of cycles, which walks every live object again and again while many are being made."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_collecting() -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():  # makes what was built old, which spares it one more walk
            gc.freeze()
            gc.unfreeze()
        if was_enabled:
            gc.enable()
