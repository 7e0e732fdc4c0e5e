"""Time a call with device events, in memory of its own, before it is made for its outputs.

One sample is queued in one go: a few copies, an event, the control's copy, an event, the launches, an event. The copies
keep the device busy while the host queues the rest, so that the launches run back to back.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from math import ceil
from time import perf_counter
from typing import Any, NamedTuple

from aclnn_cts.backends.device.channel import PHASE, SAMPLE
from aclnn_cts.backends.npu import wire
from aclnn_cts.backends.npu.child.caller import Caller, Poisoned, poisons, state_of
from aclnn_cts.backends.npu.child.runtime import RuntimeFailure
from aclnn_cts.backends.npu.wire import FIRST, PREPARE, SECOND, Job, Result

_EVENT_FUNCTIONS = ("create_event_with_flag", "record_event", "event_elapsed_time", "destroy_event", "memcpy_async")
_TIME_LINE, _ON_DEVICE = 0x8, 3
_CONTROL_BYTES = 32 << 20
# The number of launches follows from the call's size alone, so that two runs measure the same thing.
_MOST_LAUNCHES, _BYTES_A_SAMPLE = 8, 32 << 20
_SLOW_SECONDS = 0.05  # but a call that takes so long is launched once
_MOST_COPIES, _HEADROOM = 8, 1.5


class _Refused(Exception):
    """The argument is the call's result."""


class _Sample(NamedTuple):
    """Seconds, in the order of `wire.Measured`."""

    device: float
    control: float
    first_phase: float
    second_phase: float


class _Subject:
    """The call that is being timed, and what it holds on the device."""

    def __init__(self, job: Job, bound: tuple[Any, Any, str], shared_address: int, progress: memoryview) -> None:
        self.job, self.progress = job, progress
        self.first, self.second, self.library = bound
        self.host, self.windows = shared_address + job[9], job[10]
        self.preparations, self.needs_executor, (self.repeats, in_place), self.work = job[14:]
        self.waits = bool(job[7])  # the second phase synchronises to learn an output's shape
        self.changes_inputs = in_place or bool(self.preparations)
        self.allocations: list[int] = []
        self.images: list[int] = []  # one for all launches, or one for each if the call changes its inputs
        self.executors: list[tuple[int | None, int]] = []  # not launched yet, each with its workspace's size
        self.workspace = self.workspace_size = 0


def _middle(values: list[float]) -> float:
    return sorted(values)[len(values) // 2]


class TimingCaller(Caller):
    """After a call with repeats, `measured` holds the timings, or the reason why there are none."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.measured: wire.Measured | str = ""
        self._events: list[int] = []
        self._control: list[int] = []  # the source and the target of its copy
        self._control_allocations: list[int] = []

    def close(self) -> None:
        self.end_group()
        self._memory.free(self._control_allocations)
        while self._events:
            self._runtime.rt.destroy_event(self._events.pop())

    def _attempt(
        self, job: Job, bound: tuple[Any, Any, str], shared: memoryview, shared_address: int, progress: memoryview
    ) -> Result:
        if job[16][0]:
            try:
                with self._holding(_Subject(job, bound, shared_address, progress)) as subject:
                    self.measured = self._measure(subject)
            except _Refused as refusal:
                result: Result = refusal.args[0]
                return result
        return super()._attempt(job, bound, shared, shared_address, progress)

    @contextmanager
    def _holding(self, subject: _Subject) -> Iterator[_Subject]:
        """What fails in the runtime costs the timing and not the call, unless the stream has failed too."""
        poisoned = False
        try:
            try:
                yield subject
            except RuntimeFailure as error:
                self.measured = f"{error}. {self._runtime.error_text()}".strip()
                self._finish(0, subject.work, subject.progress, subject.library)
        except Poisoned:
            poisoned = True
            raise
        finally:
            if not poisoned:
                for self._executor.value, _ in subject.executors:
                    self._drop_executor()
                self._descriptors.release()
                self._memory.free(subject.allocations)

    def _measure(self, subject: _Subject) -> wire.Measured | str:
        rt = self._runtime.rt
        if absent := [name for name in _EVENT_FUNCTIONS if not hasattr(rt, name)]:
            return f"this pyACL has no acl.rt.{absent[0]}"
        while len(self._events) < 3:
            self._events.append(_checked("create_event_with_flag", *rt.create_event_with_flag(_TIME_LINE)))
        while len(self._control) < 2:
            self._control.append(self._memory.allocate(_CONTROL_BYTES, self._control_allocations))
        self.limit_operators(subject.work)
        self._runtime.error_text()
        # The first loads the kernels. With no copy queued ahead, an interval holds the host's time for a launch too.
        warm_ups = [self._sample(subject, 1, copies) for copies in (1, 0, 0, 1)]
        pace, control = min(each.device for each in warm_ups[1:3]), min(each.control for each in warm_ups[::3])
        slow = min(each.device + each.first_phase + each.second_phase for each in warm_ups) > _SLOW_SECONDS
        size = max(subject.windows[-1][1], subject.work)
        launches = 1 if slow or subject.waits else max(min(_BYTES_A_SAMPLE // size, _MOST_LAUNCHES), 1)
        copies = min(ceil(_HEADROOM * launches * pace / max(control, 1e-9)) or 1, _MOST_COPIES)
        samples = [self._sample(subject, launches, copies) for _ in range(subject.repeats)]
        *others, second_phase = zip(*samples, strict=True)
        return (*others, () if subject.waits else second_phase), subject.workspace_size

    def _plan(self, subject: _Subject, number: int) -> float:
        """The first phase of one launch, on inputs that are as the case gives them. Returns the seconds it took."""
        subject.progress[PHASE] = PREPARE
        place = number if subject.changes_inputs else 0
        if fresh := place == len(subject.images):
            subject.images.append(self._memory.allocate(subject.windows[-1][1], subject.allocations))
        if fresh or subject.changes_inputs:
            self._memory.upload(subject.images[place], subject.host, subject.windows)
        arguments = self._descriptors.describe(subject.job, subject.images[place])
        for preparation in subject.preparations:
            if refusal := self._prepare(preparation, arguments, subject.work, subject.progress):
                raise _Refused(refusal)
            arguments = self._descriptors.after_preparing(subject.job, subject.images[place], arguments)
            self._memory.free(self._allocations)
        self._size.value, self._executor.value = 0, None
        subject.progress[PHASE] = FIRST
        began = perf_counter()
        status = subject.first(*arguments, self._size_address, self._executor_address)
        taken = perf_counter() - began
        if status or (subject.needs_executor and not self._executor.value):
            state = state_of(status) if status else "no-executor"
            result = state, status, FIRST, self._runtime.error_text(), (), subject.library, None
            raise Poisoned(result) if poisons(status) else _Refused(result)
        subject.executors.append((self._executor.value, self._size.value))
        self._executor.value = None
        return taken

    def _copy(self) -> None:
        (source, target), runtime = self._control, self._runtime
        status = runtime.rt.memcpy_async(target, _CONTROL_BYTES, source, _CONTROL_BYTES, _ON_DEVICE, runtime.stream)
        _checked("memcpy_async", None, status)

    def _record(self, event: int) -> None:
        _checked("record_event", None, self._runtime.rt.record_event(event, self._runtime.stream))

    def _between(self, start: int, end: int) -> float:
        milliseconds = _checked("event_elapsed_time", *self._runtime.rt.event_elapsed_time(start, end))
        return float(milliseconds) / 1000

    def _sample(self, subject: _Subject, launches: int, copies: int) -> _Sample:
        progress, stream, (start, middle, end) = subject.progress, self._runtime.stream, self._events
        progress[SAMPLE] += 1
        firsts, seconds = [self._plan(subject, number) for number in range(launches)], []
        if (size := max(size for _, size in subject.executors)) > subject.workspace_size:
            subject.workspace, subject.workspace_size = self._workspace(size, progress) + wire.FRONT_GUARD, size
            subject.allocations.append(self._allocations.pop())
        progress[PHASE] = SECOND
        for _ in range(copies):
            self._copy()
        self._record(start)
        if copies:
            self._copy()
        self._record(middle)
        while subject.executors:
            executor, size = subject.executors.pop(0)
            began = perf_counter()
            status = subject.second(subject.workspace if size else None, size, executor, stream)
            seconds.append(perf_counter() - began)
            if status:
                self._finish(status, subject.work, progress, subject.library)
        self._record(end)
        self._finish(0, subject.work * launches, progress, subject.library)
        self._descriptors.release()
        control = self._between(start, middle)
        return _Sample(self._between(middle, end) / launches, control, _middle(firsts), _middle(seconds))


def _checked(function: str, answer: Any, status: int) -> Any:
    if status:
        raise RuntimeFailure(f"acl.rt.{function}", status)
    return answer
