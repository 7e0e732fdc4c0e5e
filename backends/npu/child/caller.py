"""Make one call: upload, describe, both phases, synchronise, read back, release."""

from collections.abc import Sequence
from ctypes import addressof, c_uint64, c_void_p
from math import ceil
from typing import Any

from aclnn_cts.backends.device.channel import PHASE
from aclnn_cts.backends.npu import wire
from aclnn_cts.backends.npu.child.descriptors import Descriptors, Undescribable
from aclnn_cts.backends.npu.child.libraries import Libraries
from aclnn_cts.backends.npu.child.memory import Memory
from aclnn_cts.backends.npu.child.runtime import Runtime, RuntimeFailure
from aclnn_cts.backends.npu.wire import FIRST, PREPARE, READ_BACK, SECOND, SYNCHRONIZE, Job, Result, Span

_RUNTIME_CALL_FAILED = 361001
_LONGEST_WAIT_MS = (1 << 31) - 1


class Poisoned(Exception):
    """Nothing that this process does from now on can be trusted. The argument is the call's result."""


def poisons(status: int) -> bool:
    return status // 1000 == 507 or status == _RUNTIME_CALL_FAILED or status in wire.TIMEOUT_STATUSES


def state_of(status: int) -> str:
    if status in wire.NO_MEMORY_STATUSES:
        return "no-memory"
    return "timeout" if status in wire.TIMEOUT_STATUSES else "returned"


class Caller:
    def __init__(
        self, runtime: Runtime, libraries: Libraries, memory: Memory, deadline: tuple[float, float], tidy: bool
    ) -> None:
        """`deadline` is seconds a call and seconds a byte. Without `tidy` an unlaunched executor is leaked."""
        self._runtime, self._libraries, self._memory, self.deadline = runtime, libraries, memory, deadline
        self._destroy_executor = libraries.destroy_executor if tidy else None
        self._descriptors = Descriptors(libraries)
        self._size, self._executor = c_uint64(), c_void_p()
        self._size_address, self._executor_address = addressof(self._size), addressof(self._executor)
        self._limit, self._limited = 0, False
        self._group = self._calls_in_group = 0
        self._allocations: list[int] = []
        self._kept: list[int] = []
        self._watched: list[tuple[str, int, Sequence[Span], int]] = []  # words, address, windows, digest

    def end_group(self) -> None:
        self._group = self._calls_in_group = 0
        self._watched.clear()
        self._memory.free(self._kept)

    def call(self, job: Job, shared: memoryview, shared_address: int, progress: memoryview) -> Result:
        progress[PHASE] = PREPARE
        libraries, group = self._libraries, job[12]
        bound = libraries.bind(job[0], job[1])
        if bound is None:
            return "missing", None, 0, libraries.absence(job[0])[: wire.MESSAGE_CHARACTERS], (), "", None
        try:
            if group != self._group:
                self.end_group()
                self._group = group
            try:
                result = self._attempt(job, bound, shared, shared_address, progress)
            except Undescribable as error:
                result = "unsupported", None, PREPARE, str(error), (), bound[2], None
            except RuntimeFailure as error:
                if error.status not in wire.NO_MEMORY_STATUSES:
                    raise
                result = self._failure("no-memory", error, progress, bound[2])
            self._descriptors.release()
            if group:
                self._kept += self._allocations
                self._allocations.clear()
            self._memory.free(self._allocations)
        except RuntimeFailure as error:
            raise Poisoned(self._failure("crash", error, progress, bound[2])) from None
        return result

    def limit_operators(self, work: int) -> bool:
        """The device's own time-out is the call's deadline in whole minutes, so that it is seldom set anew."""
        seconds, per_byte = self.deadline
        limit = ceil(min(seconds + per_byte * work, _LONGEST_WAIT_MS / 1000) / 60) * 60
        if limit != self._limit:
            self._limit, self._limited = limit, self._runtime.limit_operators(limit)
        return self._limited

    def _failure(self, state: str, error: RuntimeFailure, progress: memoryview, library: str) -> Result:
        message = f"{error}. {self._runtime.error_text()}".strip()
        return state, error.status, progress[PHASE], message, (), library, None

    def _attempt(
        self, job: Job, bound: tuple[Any, Any, str], shared: memoryview, shared_address: int, progress: memoryview
    ) -> Result:
        _, _, _, buffers, _, _, _, resized, nulls, image_start, windows, launch, group, fills = job[:14]
        preparations, needs_executor, _, work = job[14:]
        no_size, no_executor = nulls
        first, second, library = bound
        memory, runtime = self._memory, self._runtime
        image_size = windows[-1][1]
        self.limit_operators(work)
        runtime.error_text()
        device = memory.allocate(image_size, self._allocations)
        for fill in fills:
            memory.repeat(device, shared_address + image_start, fill)
        memory.upload(device, shared_address + image_start, windows)
        arguments = self._descriptors.describe(job, device)
        image, stray = shared[image_start : image_start + image_size], []
        for preparation in preparations:
            if refusal := self._prepare(preparation, arguments, work, progress):
                return refusal
            api, _, _, written = preparation
            # From now on the image holds the prepared tensor, which the call itself may not change.
            only_that = [(*each[:4], each[1] in written, each[5]) for each in buffers]
            stray += [f"{api}: {each}" for each in memory.read_back(device, image, windows, only_that, True)]
            arguments = self._descriptors.after_preparing(job, device, arguments)
        self._size.value, self._executor.value = 0, None

        progress[PHASE] = FIRST
        status = first(
            *arguments, None if no_size else self._size_address, None if no_executor else self._executor_address
        )
        accepted = not (status or no_size or no_executor)
        # Then it has logged an error, perhaps, and forgotten the status.
        no_plan = accepted and needs_executor and not self._executor.value
        message = runtime.error_text() if status or no_plan else ""
        if status and poisons(status):
            raise Poisoned((state_of(status), status, FIRST, message, (), library, None))
        launched = launch and accepted and not no_plan
        workspace, size = 0, self._size.value
        if launched:
            workspace = self._workspace(size, progress) if size else 0
            self._launch(second, workspace, size, work, progress, library)
        elif not status:
            self._drop_executor()

        progress[PHASE] = READ_BACK
        stray += memory.read_back(device, image, windows, buffers, launched)
        if workspace:
            stray += memory.check_workspace(workspace, size)
        if group:
            stray += self._watch(device, windows, workspace, size)
        if launched:
            shapes = self._descriptors.shapes(arguments, resized) if resized else ()
            return "returned", 0, 0, "", wire.abridged(stray), library, shapes
        state = "no-executor" if no_plan else state_of(status)
        return state, status, FIRST if status or no_plan else 0, message, wire.abridged(stray), library, None

    def _prepare(
        self, preparation: wire.Preparation, arguments: list[Any], work: int, progress: memoryview
    ) -> Result | None:
        """Both phases. A result where that fails."""
        api, signature, positions, _ = preparation
        bound = self._libraries.bind(api, signature)
        if bound is None:
            raise Undescribable(self._libraries.absence(api)[: wire.MESSAGE_CHARACTERS])
        first, second, library = bound
        self._size.value, self._executor.value = 0, None
        status = first(*(arguments[position] for position in positions), self._size_address, self._executor_address)
        if status or not self._executor.value:
            message = f"{api}, which prepares an input, failed. {self._runtime.error_text()}".strip()
            result = state_of(status) if status else "no-executor", status, PREPARE, message, (), library, None
            if poisons(status):
                raise Poisoned(result)
            return result
        size = self._size.value
        self._launch(second, self._workspace(size, progress) if size else 0, size, work, progress, library)
        return None

    def _drop_executor(self) -> None:
        if self._destroy_executor and self._executor.value:
            self._destroy_executor(self._executor.value)

    def _workspace(self, size: int, progress: memoryview) -> int:
        """The start of its front guard."""
        progress[PHASE] = PREPARE
        try:
            if size >> 62:  # with its guards it would wrap round in a size_t
                raise RuntimeFailure(f"a request for a workspace of {size} bytes", min(wire.NO_MEMORY_STATUSES))
            region = self._memory.allocate(wire.guarded(size), self._allocations)
        except RuntimeFailure:
            self._drop_executor()
            raise
        self._memory.soil_workspace(region, size)
        return region

    def _launch(self, second: Any, workspace: int, size: int, work: int, progress: memoryview, library: str) -> None:
        """The second phase frees the executor, whatever it returns."""
        progress[PHASE] = SECOND
        address = workspace + wire.FRONT_GUARD if size else None
        self._finish(second(address, size, self._executor.value, self._runtime.stream), work, progress, library)

    def _finish(self, status: int, work: int, progress: memoryview, library: str) -> None:
        """Wait for the stream. `status` is the second phase's."""
        runtime, (seconds, per_byte) = self._runtime, self.deadline
        progress[PHASE] = SYNCHRONIZE
        outcome = runtime.synchronize(
            runtime.stream, int(min((seconds + per_byte * work) * 1000, _LONGEST_WAIT_MS)) or 1
        )
        if failure := status or outcome:
            phase, message = SECOND if status else SYNCHRONIZE, runtime.error_text()
            if status and outcome:
                message = f"The synchronise then returned {outcome}. {message}".strip()
            raise Poisoned((state_of(failure), failure, phase, message, (), library, None))

    def _watch(self, device: int, windows: Sequence[Span], workspace: int, size: int) -> list[str]:
        """Check the memory of the group's earlier calls, and add this call's to it."""
        memory, stray = self._memory, []
        for index, (words, address, spans, digest) in enumerate(self._watched):
            if (now := memory.digest(address, spans)) != digest:
                self._watched[index] = (words, address, spans, now)
                stray.append(f"{words} of this sequence changed after that call had finished")
        self._calls_in_group += 1
        regions = [(f"a tensor of call {self._calls_in_group}", device, windows)]
        if workspace:
            # Otherwise a later call that reused it could write the very bytes that it holds.
            memory.soil_workspace(workspace, size)
            regions.append((f"the workspace of call {self._calls_in_group}", workspace, [(0, wire.guarded(size))]))
        self._watched += [(words, address, spans, memory.digest(address, spans)) for words, address, spans in regions]
        return stray[:8]
