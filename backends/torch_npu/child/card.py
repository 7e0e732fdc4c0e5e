"""Make one call on the card, and find out whether its result is the card's."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from itertools import chain
from typing import Any

from aclnn_cts.backends.torch.calling import Function, Unsupported, load_torch, mapped, observe, storage_of
from aclnn_cts.backends.torch_npu.child import signs
from aclnn_cts.backends.torch_npu.child.widening import WIDENED, WithoutWidening, tensors_of
from aclnn_cts.backends.torch_npu.wire import Answer
from aclnn_cts.cases.model.call import Call, Observation
from aclnn_cts.cases.model.ids import LARGE

_STDERR = 2
_NOT_LAUNCHED = (
    "torch_npu cannot stop after the first phase, and a call that torch refuses on the CPU may fault the card"
)


class _Settled(BaseException):
    """Its argument is the call's answer. It is no `Exception`, so it is not taken for a refusal of torch's."""


def _dtypes(answer: Any) -> list[Any]:
    return [tensor.dtype for tensor in tensors_of(answer)]


def _holds(dtype: Any, wanted: Any) -> bool:
    with suppress(RuntimeError):  # torch promotes no wide unsigned integer
        return bool(dtype == wanted or load_torch().promote_types(dtype, wanted) == dtype)
    return False


class _Rehearsal:
    """A route that stays on the CPU, and notes the dtypes that torch gives there."""

    def __init__(self) -> None:
        self.dtypes: list[Any] = []

    def __call__(self, function: Function, inputs: list[Any], out: Any, call: Call) -> Any:
        # A counterpart may widen to FLOAT on the CPU alone. DOUBLE is stopped here, before it costs a warning.
        with WithoutWidening(call, inputs, harmless_bits=32):
            answer = function(inputs, out, call)
        self.dtypes = _dtypes(answer)
        return answer


class _Trip:
    """The route of one call: to the card and back."""

    def __init__(self, device: str, dtypes: list[Any]) -> None:
        self._device, self._dtypes = device, dtypes
        self._views: dict[int, tuple[Any, Any, Any]] = {}  # the host's view, the card's, and the card's storage
        self.launches: list[str] = []
        self.completed = False

    def _up(self, view: Any) -> Any:
        """With its whole storage, so that the strides and the gaps are the case's."""
        if id(view) not in self._views:
            storage = storage_of(view).to(self._device)
            if storage.dtype != view.dtype:
                raise Unsupported(f"{signs.CHANGES_DTYPE}: {view.dtype} arrives on the card as {storage.dtype}")
            self._views[id(view)] = view, storage.as_strided(view.shape, view.stride(), view.storage_offset()), storage
        return self._views[id(view)][1]

    def _down(self, answer: Any) -> Any:
        own = next((view for view, on_card, _ in self._views.values() if on_card is answer), None)
        return answer.detach().cpu() if own is None else own

    @contextmanager
    def _recording(self) -> Iterator[None]:
        """torch_npu tells torch's profiler the name of all that it launches."""
        autograd = load_torch().autograd  # its context manager would take longer over the events than the call took
        autograd._enable_profiler_legacy(import_module("torch.autograd.profiler_legacy").profile().config())
        try:
            yield
        finally:
            events = chain.from_iterable(autograd._disable_profiler_legacy())
            self.launches = [event.name() for event in events if event.kind() == "push"]

    def _travel(self, function: Function, inputs: list[Any], out: Any, call: Call) -> Any:
        torch = load_torch()
        inputs, out = mapped(self._up, (inputs, out))
        with self._recording(), torch.device(self._device), WithoutWidening(call, inputs):
            answer = function(inputs, out, call)
        _synchronize(call)
        for given, wanted in zip(_dtypes(answer), self._dtypes, strict=False):
            widened_on_cpu = wanted == torch.float32 and set(_dtypes(inputs)) == {given}
            if not (_holds(given, wanted) or widened_on_cpu):
                raise Unsupported(f"{signs.CHANGES_DTYPE}: it gives {given} where torch gives {wanted}")
        for view, _, storage in self._views.values():
            storage_of(view).copy_(storage.cpu())
        self.completed = True
        return mapped(self._down, answer)

    def __call__(self, function: Function, inputs: list[Any], out: Any, call: Call) -> Any:
        try:
            return self._travel(function, inputs, out, call)
        except Exception as error:
            answer = signs.of_exception(error, call.case.api)
            if not (answer and answer.fault):
                _synchronize(call)  # or what is still queued would be blamed on the next call
            if answer:
                raise _Settled(answer) from None
            raise


def _synchronize(call: Call) -> None:
    try:
        load_torch().npu.synchronize()
    except RuntimeError as error:
        answer = signs.of_exception(error, call.case.api, "synchronize")
        raise _Settled(answer and answer._replace(fault=True)) from None


def _written_since(start: int) -> str:
    """torch_npu's warnings bypass Python's, and go straight to stderr, which is a file here."""
    sys.stderr.flush()
    return os.pread(_STDERR, os.fstat(_STDERR).st_size - start, start).decode(errors="replace")


class Card:
    def __init__(self, device: str, compiles: bool) -> None:
        self._device, self._compiles = device, compiles
        self.records_launches = False

    def call(self, call: Call) -> Answer:
        if self._compiles:
            return Answer(Observation("unsupported", message=f"{signs.COMPILED}: JIT compilation stays on"))
        rehearsal = _Rehearsal()
        on_cpu = Observation() if call.launch and call.case.recipe == LARGE else observe(call, rehearsal)
        if on_cpu.message.startswith(WIDENED):
            return Answer(on_cpu)
        if on_cpu.state == "raised" and not call.launch:
            return Answer(Observation("unsupported", message=f"{_NOT_LAUNCHED}: {on_cpu.message}"))
        trip, start = _Trip(self._device, rehearsal.dtypes), os.fstat(_STDERR).st_size
        try:
            answer = Answer(observe(call, trip))
        except _Settled as settled:
            answer = settled.args[0]
        if answer.fault:
            return answer
        if warned := signs.of_warnings(_written_since(start)):
            return warned
        launched = signs.entry_points(trip.launches)
        self.records_launches |= bool(launched)
        if detour := signs.detour_in(trip.launches, call.case.api, self.records_launches and trip.completed):
            return Answer(Observation("unsupported", message=detour))
        if answer.seen.state == "returned" and not answer.seen.status:
            launches = f"torch_npu launched {', '.join(launched)}" * bool(launched)
            answer.seen.message = "calls through torch_npu are not timed" if call.repeats else launches
        return answer
