"""Turn calls into jobs and images of device memory, and what the child leaves there into observations."""

import marshal
from collections.abc import Iterator
from typing import cast

from aclnn_cts.backends.device import journal
from aclnn_cts.backends.device.channel import FINISHED, HEADER_BYTES, PHASE
from aclnn_cts.backends.device.shared_memory import SharedMemory
from aclnn_cts.backends.npu import wire
from aclnn_cts.backends.npu.batches.arguments import Arguments, Place
from aclnn_cts.backends.npu.batches.footprint import Unpassable
from aclnn_cts.backends.npu.batches.outputs import read_outputs, view_in
from aclnn_cts.backends.npu.batches.sampled import draw_rows, fills, with_sampled_windows
from aclnn_cts.backends.npu.chips import padding_of
from aclnn_cts.backends.npu.wire import FRONT_GUARD, Job, Result
from aclnn_cts.cases.model import storage
from aclnn_cts.cases.model.call import JUNK, Call, Observation, State
from aclnn_cts.cases.model.environment import Origin
from aclnn_cts.cases.model.sampling import Sampling

_MOST_CALLS = 128
_RESULT_FIELDS = 7
_FULL_BYTES = 2 << 20
_LARGE_BYTES = 8 << 20


def _add_timings(seen: Observation, measured: wire.Measured | str) -> None:
    if isinstance(measured, str):
        seen.message = measured
    else:
        (seen.times, seen.control_times, seen.first_phase_times, seen.second_phase_times), seen.workspace = measured


class PackedCalls:
    """Consecutive calls for one child. It keeps no call's values: those are in the shared memory."""

    def __init__(self, shared: SharedMemory, product: str, cached: bool) -> None:
        shared.shrink()
        self.shared, self.cached = shared, cached
        self.jobs: list[Job] = []
        self.case_ids: list[str] = []
        self.results: list[Result] = []
        self.incidents: dict[int, tuple[str, str]] = {}  # by job: the signal and the log
        self.origins: dict[int, Origin] = {}  # by the first job that each child was given
        self._measured: dict[int, wire.Measured | str] = {}  # by job; a text says why it was not timed
        self._product, self._padding = product, padding_of(product)
        # For each call its observation, if that is known already, or else its outputs and how they are to be read.
        self._entries: list[Observation | tuple[dict[str, Place], dict[str, wire.Slot], Sampling | None]] = []
        self._end = self._journal = HEADER_BYTES
        self._work = self._journal_room = 0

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
        image, args, sampling = self._end, call.case.args, call.sampling
        packed = Arguments(call, image)
        size = packed.size or FRONT_GUARD  # the runtime allocates and copies nothing of size 0
        places = with_sampled_windows(packed.places, sampling) if sampling else packed.places
        windows = list(self._windows(places)) if packed.sparse or sampling else [(0, size)]
        self.shared.reserve(image + size)
        self._draw(windows, places, call)
        nulls = "workspaceSize" in args, "executor" in args
        repeats = max(call.repeats, 0) if call.launch and not (sampling or any(nulls)) else 0
        in_place = bool(repeats) and any(each[4] and each[0] in call.values for each in packed.buffers)
        self.jobs.append(
            (
                call.case.api,
                packed.signature,
                packed.plain,
                packed.buffers,
                packed.scalars,
                packed.aliases,
                packed.compounds,
                [*packed.resized.values()],
                nulls,
                image,
                windows,
                call.launch,
                group,
                list(fills(places, call.values, sampling, image)) if sampling else [],
                packed.preparations,
                call.needs_executor,
                (repeats, in_place),
                packed.work,
            )
        )
        self.case_ids.append(call.case.id)
        self._entries.append((packed.outputs, packed.resized, sampling))
        self._end += size
        self._work += packed.work
        self._journal_room += wire.RESULT_BYTES + len(packed.resized) * wire.SHAPE_BYTES + repeats * wire.SAMPLE_BYTES

    def _windows(self, places: dict[str, Place]) -> Iterator[wire.Span]:
        for start, tensor in places.values():
            origin = start - FRONT_GUARD - self._end
            yield from ((origin + low, origin + high) for low, high in tensor.sparse or ((0, tensor.extent),))

    def _draw(self, windows: list[wire.Span], places: dict[str, Place], call: Call) -> None:
        """Junk everywhere but in the inputs' elements."""
        raw, image, (spare, zeroed) = self.shared.bytes, self._end, self._padding
        for low, high in windows:
            raw[image + low : image + high].fill(JUNK)
        for name, (start, tensor) in places.items():
            if name in call.values:
                view = view_in(self.shared.view, start, tensor)
                if tensor.packed:
                    view[...] = storage.packed(tensor.packed, call.values[name])
                elif call.sampling and call.sampling.is_tall(tensor.shape):
                    draw_rows(view, call.values[name], call.sampling)
                else:
                    view[...] = call.values[name]
            if zeroed:
                raw[start + tensor.size : start + wire.padded(tensor.size, spare)].fill(0)

    def request(self) -> tuple[str, int, int, int, int, int]:
        """Ask a child to run the jobs that have no result yet."""
        shared, jobs = self.shared, marshal.dumps(self.jobs)
        self._journal = self._end + len(jobs)
        shared.reserve(self._journal + self._journal_room)
        shared.view[self._end : self._journal] = jobs
        shared.progress[FINISHED], shared.progress[PHASE] = 0, wire.WAITING
        return "run", shared.descriptor, shared.size, self._end, self._journal, len(self.results)

    def running_work(self) -> int:
        """The bytes of the job that the child is on."""
        return self.jobs[min(len(self.results) + self.shared.progress[FINISHED], len(self.jobs) - 1)][-1]

    def collect(self) -> None:
        """Read the journal, once the child has finished or died."""
        for record in journal.read(self.shared.view, self._journal):
            if len(record) > _RESULT_FIELDS:
                self._measured[len(self.results)] = record[-1]
            self.results.append(record[:_RESULT_FIELDS])

    def observations(self) -> list[Observation]:
        """One for each call, up to the first that has no result."""
        observations, origin = [], None
        results = enumerate(self.results)
        for entry in self._entries:
            if isinstance(entry, Observation):
                observations.append(entry)
                continue
            if (numbered := next(results, None)) is None:
                break
            index, (state, status, phase, message, stray, library, shapes) = numbered
            outputs = None
            if shapes is not None:
                places, resized, sampling = entry
                given = dict(zip(resized, shapes, strict=True)) if resized else {}
                outputs, in_storages = read_outputs(self.shared.view, places, given, sampling)
                if in_storages:
                    stray += wire.abridged(in_storages)
            signal, log = self.incidents.get(index, ("", ""))
            origin, where = self.origins.get(index, origin), wire.PHASE_NAMES[phase]
            observations.append(
                Observation(cast(State, state), status, outputs, stray, where, message, signal, log, library, origin)
            )
            if index in self._measured and shapes is not None:
                _add_timings(observations[-1], self._measured[index])
        self.shared.shrink()
        return observations
