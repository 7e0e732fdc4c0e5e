"""Turn calls into jobs and images of device memory, and what the child leaves there into observations."""

import marshal
from collections.abc import Iterator
from typing import Any, NamedTuple, cast

import numpy as np

from aclnn_cts.backends.device import journal
from aclnn_cts.backends.device.channel import FINISHED, HEADER_BYTES, PHASE
from aclnn_cts.backends.device.shared_memory import SharedMemory
from aclnn_cts.backends.npu import wire
from aclnn_cts.backends.npu.chips import padding_of
from aclnn_cts.backends.npu.footprint import Footprint, Unpassable, footprint, plain_value
from aclnn_cts.backends.npu.wire import FRONT_GUARD, Job, Result
from aclnn_cts.cases.model.call import JUNK, Call, Observation, State
from aclnn_cts.cases.model.case import Alias, Scalar, Tensor
from aclnn_cts.cases.model.dtypes import DTYPES, Array
from aclnn_cts.cases.model.parameters import Param, base_type

_MOST_CALLS = 128
_FULL_BYTES = 2 << 20
_LARGE_BYTES = 8 << 20
_JUNK_RUN = bytes([JUNK]) * (1 << 16)
_JUNK_ELEMENT = {dtype.numpy: np.frombuffer(_JUNK_RUN, dtype.numpy, 1).reshape(()) for dtype in DTYPES.values()}


class _Prototype(NamedTuple):
    params: tuple[Param, ...]
    signature: tuple[str, ...]
    rows: tuple[tuple[int, str, str, bool], ...]  # position, name, kind, whether it is written
    positions: dict[str, int]


_prototypes: dict[str, _Prototype] = {}


def _prototype(call: Call) -> _Prototype:
    known, params = _prototypes.get(call.case.api), call.params
    if known is None or (known.params is not params and known.params != params):
        known = _prototypes[call.case.api] = _Prototype(
            params,
            tuple(base_type(param.ctype) if param.kind == "plain" else "pointer" for param in params),
            tuple((position, param.name, param.kind, param.role != "in") for position, param in enumerate(params)),
            {param.name: position for position, param in enumerate(params)},
        )
    return known


class PackedCalls:
    """Consecutive calls for one child. It keeps no call's values: those are in the shared memory."""

    def __init__(self, shared: SharedMemory, product: str, cached: bool) -> None:
        shared.shrink()
        self.shared, self.cached = shared, cached
        self.jobs: list[Job] = []
        self.case_ids: list[str] = []
        self.results: list[Result] = []
        self.incidents: dict[int, tuple[str, str]] = {}  # by job: the signal and the log
        self._product, self._padding = product, padding_of(product)
        # For each call its observation, if that is known already, or else the name and place of each output.
        self._entries: list[Observation | list[tuple[str, int, Footprint]]] = []
        self._end = self._journal = HEADER_BYTES
        self._work = 0

    @property
    def full(self) -> bool:
        return len(self._entries) >= _MOST_CALLS or self._work >= _FULL_BYTES

    @property
    def large(self) -> bool:
        return self._work >= _LARGE_BYTES

    @property
    def finished(self) -> bool:
        return len(self.results) == len(self.jobs)

    def add(self, call: Call, group: int) -> None:
        try:
            if call.product != self._product:
                raise Unpassable(f"the device is product {self._product}, not {call.product}")
            self._pack(call, group)
        except Unpassable as error:
            self._entries.append(Observation("unsupported", message=str(error)))
        except (MemoryError, OSError, OverflowError) as error:
            self._entries.append(Observation("no-memory", message=f"the host cannot hold the case's buffers: {error}"))

    def _pack(self, call: Call, group: int) -> None:
        _, signature, rows, positions = _prototype(call)
        args, values, image = call.case.args, call.values, self._end
        plain: list[Any] = [None] * len(rows)
        buffers: list[wire.Buffer] = []
        places: dict[str, tuple[int, Footprint]] = {}
        scalars, aliases, outputs = [], [], []
        size = work = 0
        sparse = False
        for position, name, kind, written in rows:
            arg = args[name]
            if kind == "tensor" and isinstance(arg, Tensor):
                tensor = footprint(arg)
                buffers.append((name, position, size + FRONT_GUARD, tensor.size, written, tensor.description))
                places[name] = (image + size + FRONT_GUARD, tensor)
                size += tensor.extent
                work += tensor.work
                sparse = sparse or bool(tensor.sparse)
                if written:
                    outputs.append((name, *places[name]))
            elif kind == "scalar" and isinstance(arg, Scalar) and name in values:
                scalars.append((position, values[name].tobytes(), DTYPES[arg.dtype].code))
            elif kind == "plain":
                plain[position] = plain_value(name, signature[position], arg)
            elif isinstance(arg, Alias):
                aliases.append((position, positions[arg.same_as]))
            elif arg is not None:
                raise Unpassable(f"the adapter cannot pass {name} as a {call.params[position].ctype}")
        for position, source in aliases:
            if rows[position][3] and rows[source][1] in places:
                outputs.append((rows[position][1], *places[rows[source][1]]))
                buffers = [(*each[:4], True, each[5]) if each[1] == source else each for each in buffers]

        size = size or FRONT_GUARD  # the runtime allocates and copies nothing of size 0
        windows = list(self._windows(places)) if sparse else [(0, size)]
        self.shared.reserve(image + size)
        self._draw(windows, places, values)
        nulls = ("workspaceSize" in args, "executor" in args)
        self.jobs.append(
            (
                call.case.api,
                signature,
                plain,
                buffers,
                scalars,
                aliases,
                nulls,
                image,
                windows,
                call.launch,
                group,
                work,
            )
        )
        self.case_ids.append(call.case.id)
        self._entries.append(outputs)
        self._end += size
        self._work += work

    def _windows(self, places: dict[str, tuple[int, Footprint]]) -> Iterator[wire.Span]:
        for start, tensor in places.values():
            origin = start - FRONT_GUARD - self._end
            yield from ((origin + low, origin + high) for low, high in tensor.sparse or ((0, tensor.extent),))

    def _draw(
        self, windows: list[wire.Span], places: dict[str, tuple[int, Footprint]], values: dict[str, Array]
    ) -> None:
        """Junk everywhere but in the inputs' elements."""
        raw, image, (spare, zeroed) = self.shared.bytes, self._end, self._padding
        for low, high in windows:
            raw[image + low : image + high].fill(JUNK)
        for name, (start, tensor) in places.items():
            if name in values:
                self._view(start, tensor)[...] = values[name]
            if zeroed:
                raw[start + tensor.size : start + wire.padded(tensor.size, spare)].fill(0)

    def _view(self, start: int, tensor: Footprint) -> Array:
        return np.ndarray(tensor.shape, tensor.dtype, self.shared.view, start + tensor.offset, tensor.strides)

    def request(self) -> tuple[str, int, int, int, int, int]:
        """Ask a child to run the jobs that have no result yet."""
        shared, jobs = self.shared, marshal.dumps(self.jobs)
        self._journal = self._end + len(jobs)
        shared.reserve(self._journal + len(self.jobs) * wire.RESULT_BYTES)
        shared.view[self._end : self._journal] = jobs
        shared.progress[FINISHED], shared.progress[PHASE] = 0, wire.WAITING
        return "run", shared.descriptor, shared.size, self._end, self._journal, len(self.results)

    def running_work(self) -> int:
        """The bytes of the job that the child is on."""
        return self.jobs[min(len(self.results) + self.shared.progress[FINISHED], len(self.jobs) - 1)][-1]

    def collect(self) -> None:
        """Read the journal, once the child has finished or died."""
        self.results += journal.read(self.shared.view, self._journal)

    def observations(self) -> list[Observation]:
        """One for each call, up to the first that has no result."""
        observations = []
        results = enumerate(self.results)
        for entry in self._entries:
            if isinstance(entry, Observation):
                observations.append(entry)
                continue
            if (numbered := next(results, None)) is None:
                break
            index, (state, status, phase, message, stray, library, has_outputs) = numbered
            outputs = None
            if has_outputs:
                outputs = {name: self._view(start, tensor).copy() for name, start, tensor in entry}
                for name, start, tensor in entry:
                    if tensor.has_gaps:
                        stray += self._gap_writes(name, start, tensor)
            signal, log = self.incidents.get(index, ("", ""))
            observations.append(
                Observation(
                    cast(State, state), status, outputs, stray, wire.PHASE_NAMES[phase], message, signal, log, library
                )
            )
        self.shared.shrink()
        return observations

    def _gap_writes(self, name: str, start: int, tensor: Footprint) -> tuple[str, ...]:
        """With junk put back in the view, the whole storage must be junk."""
        self._view(start, tensor)[...] = _JUNK_ELEMENT[tensor.dtype]
        first, count = -1, 0
        for low, high in tensor.sparse or ((0, tensor.extent),):
            end = start + min(high - FRONT_GUARD, tensor.size)
            for at in range(start + max(low - FRONT_GUARD, 0), end, len(_JUNK_RUN)):
                part = self.shared.view[at : min(at + len(_JUNK_RUN), end)]
                if not _JUNK_RUN.startswith(part):
                    changed = np.flatnonzero(np.frombuffer(part, np.uint8) != JUNK)
                    first, count = first if count else at - start + int(changed[0]), count + changed.size
        if not count:
            return ()
        amount = "1 byte" if count == 1 else f"{count} bytes"
        return (f"{amount} changed in the storage of {name} outside its view, from byte {first}",)
