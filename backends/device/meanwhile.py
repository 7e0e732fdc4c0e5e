"""Work for the host while it waits for a child."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_STEPS: ContextVar[Iterator[None] | None] = ContextVar("steps", default=None)


@contextmanager
def meanwhile(steps: Iterator[None]) -> Iterator[None]:
    """Each step must be short, and may never be taken."""
    token = _STEPS.set(steps)
    try:
        yield
    finally:
        _STEPS.reset(token)


def work_until(answered: Callable[[], object]) -> None:
    if (steps := _STEPS.get()) is not None and not answered():
        for _ in steps:
            if answered():
                return
