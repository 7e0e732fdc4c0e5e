"""One child process: start it, talk to it under a watchdog, and see that it ends."""

import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, ClassVar

from aclnn_cts.backends.device import channel
from aclnn_cts.backends.device.meanwhile import work_until
from aclnn_cts.backends.device.shared_memory import anonymous_file
from aclnn_cts.cases.plumbing.errors import EnvironmentProblem

# The child gets this very package without running its __init__, and no stray `acl` from the working directory.
_BOOTSTRAP = """\
import sys
sys.path[:] = filter(None, sys.path)
package = sys.modules["aclnn_cts"] = type(sys)("aclnn_cts")
package.__path__ = [sys.argv[1]]
from importlib import import_module
import_module(sys.argv[2]).serve(*map(int, sys.argv[3:]))
"""
_TICK_SECONDS = 0.1
_EXIT_SECONDS = 10
_OUTPUT_BYTES = 1 << 16

# What the child is doing, and how many seconds that may take.
Watch = Callable[[], tuple[object, float]]


class ChildLost(Exception):
    """The child died, or hung and was killed."""

    def __init__(self, how: str, signal_name: str = "", hung: bool = False) -> None:
        super().__init__(how)
        self.signal_name, self.hung = signal_name, hung


def _output_file() -> IO[bytes]:
    """On disk, as CANN's debug log can be huge; in memory when the disk is full."""
    try:
        return tempfile.TemporaryFile()
    except OSError:
        return anonymous_file()


class Process:
    server: ClassVar[str]  # the module whose `serve` answers requests in the child

    def __init__(self, environ: Mapping[str, str], descriptors: Sequence[int]) -> None:
        # CANN may log to stdout, so the protocol has its own pipes.
        self._output = _output_file()
        their_requests, requests = os.pipe()
        replies, their_replies = os.pipe()
        self._requests, self._replies = os.fdopen(requests, "wb", buffering=0), os.fdopen(replies, "rb", buffering=0)
        package, numbers = str(Path(__file__).parents[2]), (os.getpid(), their_requests, their_replies)
        try:
            self._child = subprocess.Popen(
                [sys.executable, "-c", _BOOTSTRAP, package, self.server, *map(str, numbers)],
                env=environ,
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=subprocess.STDOUT,
                pass_fds=(their_requests, their_replies, *descriptors),
                start_new_session=True,  # Ctrl-C is for the parent; in the child it would look like a crash
            )
        except OSError as error:
            raise EnvironmentProblem(f"The backend cannot start its child process: {error}") from None
        finally:
            os.close(their_requests)
            os.close(their_replies)
        self.pid = self._child.pid
        self._poll = select.poll()
        self._poll.register(replies, select.POLLIN)
        self._last_words = ""
        self.busy = False

    @property
    def ended(self) -> bool:
        return self._child.poll() is not None

    def send(self, *request: Any) -> None:
        self.busy = True
        with suppress(BrokenPipeError):  # `reply` reports the death
            channel.send(self._requests.fileno(), request)

    def reply(self, watch: Watch) -> Any:
        """Wait for as long as the child makes progress."""
        work_until(lambda: self._poll.poll(0))
        doing: object = None
        waited, clock = 0.0, None
        while not self._poll.poll(_TICK_SECONDS * 1000):
            if self._child.poll() is not None:
                raise self._death()
            now_doing, allowed = watch()
            before, clock = clock, time.monotonic() - self._seconds_without_a_core()
            # A tick counts for little more than its length, so that a suspended run does not wake to a time-out.
            waited += min(clock - before, 5 * _TICK_SECONDS) if before and now_doing == doing else -waited
            doing = now_doing
            if waited > allowed:
                self.kill()
                raise ChildLost(f"no answer within {allowed:.3g} s", hung=True)
        try:
            answer = channel.receive(self._replies.fileno())
        except EOFError:
            raise self._death() from None
        self.busy = False
        return answer

    def _seconds_without_a_core(self) -> float:
        """Time spent waiting for a busy host's CPU is not the operator's."""
        try:
            return int(Path(f"/proc/{self.pid}/schedstat").read_text().split()[1]) / 1e9
        except (OSError, ValueError, IndexError):
            return 0.0

    def _death(self) -> ChildLost:
        self.kill(grace=_EXIT_SECONDS)
        code = self._child.returncode
        if code is None or code >= 0:
            return ChildLost(f"the process exited with status {code}")
        name = next((known.name for known in signal.Signals if known == -code), f"signal {-code}")
        return ChildLost(f"the process was killed by {name}", name)

    def output(self) -> str:
        """The end of what the child has written to stdout and stderr."""
        if self._output.closed:
            return self._last_words
        descriptor = self._output.fileno()
        start = max(os.fstat(descriptor).st_size - _OUTPUT_BYTES, 0)
        return os.pread(descriptor, _OUTPUT_BYTES, start).decode(errors="replace").strip()

    def last_lines(self) -> str:
        return "\n".join(self.output().splitlines()[-5:])[-1000:]

    def interrupt(self) -> None:
        """Safe from another thread, which then sees the child die."""
        self._child.kill()

    def kill(self, grace: float = 0) -> None:
        if self._output.closed:  # its process id may be another's by now
            return
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(grace)
        # Also when the child is dead: what a library started there may live on.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)
        # A process stuck in the driver outlasts SIGKILL; the run must not.
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(_EXIT_SECONDS)
        self._last_words = self.output()
        for file in (self._requests, self._replies, self._output):
            file.close()

    def stop(self, teardown: bool) -> None:
        """End an idle child in good order, and any other at once."""
        try:
            if not self.busy and not self._requests.closed:
                self.send("stop", teardown)
                with suppress(ChildLost):
                    self.reply(lambda: (None, _EXIT_SECONDS))
        finally:
            self.kill()
