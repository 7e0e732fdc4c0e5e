"""The signals that ask a process to end."""

import ctypes
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

INTERRUPTED = 2  # the exit status
_PR_SET_PDEATHSIG = 1


def ending_with_parent() -> Callable[[], object] | None:
    """A `preexec_fn`: Linux sends the child SIGTERM when its parent dies, by SIGKILL too."""
    on_linux = sys.platform == "linux"
    return partial(ctypes.CDLL(None).prctl, _PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGTERM)) if on_linux else None


@contextmanager
def on_ending_signals(handle: Callable[[], None]) -> Iterator[None]:
    """Ctrl-C, a CI system's SIGTERM and a closed terminal. One that is ignored, as under nohup, stays so."""
    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    restore.callback(signal.signal, number, signal.signal(number, lambda *_: handle()))
        yield
