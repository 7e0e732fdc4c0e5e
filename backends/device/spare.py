"""A child that is started ahead of need, so that a crash costs only the opening of the card."""

from concurrent.futures import ThreadPoolExecutor
from typing import Generic, Protocol, TypeVar

from aclnn_cts.backends.device.process import Process


class _Startable(Protocol):
    @property
    def process(self) -> Process: ...
    def start(self) -> None: ...
    def close(self) -> None: ...


_Worker = TypeVar("_Worker", bound=_Startable)


class Spare(Generic[_Worker]):
    def __init__(self, worker: _Worker) -> None:
        """`worker` is spawned by the caller's thread, since the kernel ends a child with the thread that made it."""
        self._worker, thread = worker, ThreadPoolExecutor(1)
        self._starting = thread.submit(worker.start)
        thread.shutdown(wait=False)

    def take(self) -> _Worker | None:
        """None if it did not start, or has died since. A fresh child then says why."""
        try:
            if self._starting.exception() is None and not self._worker.process.ended:
                return self._worker
        except BaseException:
            self.close()
            raise
        self.close()
        return None

    def close(self) -> None:
        self._worker.process.interrupt()
        self._starting.exception()
        self._worker.close()
