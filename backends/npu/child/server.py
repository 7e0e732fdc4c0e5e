"""What the parent may ask of the npu backend's child."""

import marshal
import mmap
import os
from collections.abc import Sequence

from aclnn_cts.backends.device import journal
from aclnn_cts.backends.device.channel import PHASE
from aclnn_cts.backends.device.child import answer_requests
from aclnn_cts.backends.npu import wire
from aclnn_cts.backends.npu.child.caller import Poisoned
from aclnn_cts.backends.npu.child.libraries import Libraries
from aclnn_cts.backends.npu.child.memory import Memory, address_of
from aclnn_cts.backends.npu.child.runtime import Runtime
from aclnn_cts.backends.npu.child.timer import TimingCaller


class Server:
    """Each public method is a request."""

    def __init__(self) -> None:
        self._maps: dict[int, memoryview] = {}

    def start(self) -> tuple[list[int | None], dict[str, str]]:
        self._runtime = runtime = Runtime()
        physical = [runtime.physical_device(index) for index in range(runtime.start())]
        versions = {package: runtime.package_version(package) for package in ("runtime", "driver")}
        return physical, {"pyacl": runtime.location, **versions}

    def open(self, device: int) -> dict[str, str]:
        return self._runtime.open(device)

    def load(self, base: str, built_in: Sequence[str], custom: Sequence[str]) -> dict[str, str]:
        self._libraries = Libraries(base, built_in, custom)
        return self._libraries.unloadable

    def configure(self, junk: int, spare: int, zero_padding: bool, deadline: tuple[float, float], tidy: bool) -> None:
        memory = Memory(self._runtime, junk, spare, zero_padding)
        self._caller = TimingCaller(self._runtime, self._libraries, memory, deadline, tidy)

    def admit(self, deadline: tuple[float, float]) -> bool:
        """The known-good call has passed: cases follow. Returns whether the device's own time-out can be set."""
        self._caller.deadline = deadline
        self._libraries.prefer_custom()
        return self._caller.limit_operators(0)

    def symbols(self, apis: Sequence[str]) -> dict[str, str]:
        return {api: bound[2] if (bound := self._libraries.bind(api, ())) else "" for api in apis}

    def run(self, descriptor: int, size: int, jobs_start: int, results_start: int, first: int) -> None:
        if descriptor not in self._maps or len(self._maps[descriptor]) != size:
            self._maps[descriptor] = memoryview(mmap.mmap(descriptor, size))
        shared = self._maps[descriptor]
        address, progress, call = address_of(shared), journal.progress_of(shared), self._caller.call
        cursor = results_start
        for job in marshal.loads(shared[jobs_start:results_start])[first:]:
            poisoned = False
            try:
                result = call(job, shared, address, progress)
            except Poisoned as error:
                result, poisoned = error.args[0], True
            measured, self._caller.measured = self._caller.measured, ""
            cursor = journal.append(shared, progress, cursor, (*result, measured) if measured else result)
            if poisoned:
                progress[PHASE] = wire.STOPPED
                os._exit(0)  # a task may still be running: free nothing

    def end_group(self) -> None:
        self._caller.end_group()

    def stop(self, teardown: bool) -> None:
        if teardown:
            self._caller.close()
            self._runtime.close()


def serve(parent: int, requests: int, replies: int) -> None:
    answer_requests(Server(), parent, requests, replies)
