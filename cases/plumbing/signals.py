"""The signals that ask a process to end."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

INTERRUPTED = 2  # the exit status


@contextmanager
def on_ending_signals(handle: Callable[[], None]) -> Iterator[None]:
    """Ctrl-C, a CI system's SIGTERM and a closed terminal. One that is ignored, as under nohup, stays so."""
    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    restore.callback(signal.signal, number, signal.signal(number, lambda *_: handle()))
        yield
