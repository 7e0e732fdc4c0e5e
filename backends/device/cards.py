"""The cards that a backend may use: which one it is on, its two children there, and the move when it dies."""

import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from typing import Generic, Protocol, TypeVar

from aclnn_cts.backends.device.problems import DeviceProblem
from aclnn_cts.backends.device.process import Process
from aclnn_cts.backends.device.shared_memory import SharedMemory
from aclnn_cts.backends.device.spare import Spare
from aclnn_cts.backends.protocol import BackendOptions
from aclnn_cts.cases.model.environment import Device
from aclnn_cts.cases.plumbing.errors import EnvironmentProblem, InputError

_RECOVERY_SECONDS = 10
_FAULTS_BEFORE_A_SPARE = 2


class CardWorker(Protocol):
    """A child on one card. `start` and `open` raise `DeviceProblem`."""

    kind: str  # "hardware" for a real card
    device: int
    doubt: str  # what went wrong in `open`, though the card can be used
    physical_devices: list[int]  # of each visible card, after `start`

    @property
    def process(self) -> Process: ...
    def start(self) -> None: ...
    def open(self, device: int) -> None: ...
    def close(self) -> None: ...


Worker = TypeVar("Worker", bound=CardWorker)


class CardPool(ABC, Generic[Worker]):
    def __init__(self, options: BackendOptions) -> None:
        self._options = options
        self._order = list(dict.fromkeys(options.devices)) or [0]
        self._physical: dict[int, int] = {}
        self._dead: dict[int, DeviceProblem] = {}
        self._workers: dict[bool, Worker] = {}  # by whether the executor cache is on
        self._spares: dict[bool, Spare[Worker]] = {}  # likewise
        self._faults = 0
        self._shared: tuple[SharedMemory, ...] = ()
        self.dead_cards: list[Device] = []  # those that failed while they were wanted for a run

    @abstractmethod
    def _new_worker(self, cached: bool) -> Worker: ...

    @abstractmethod
    def _card_problem(self, finding: str) -> DeviceProblem: ...

    @property
    def problems(self) -> list[str]:
        return [card.problem for card in self.dead_cards]

    @property
    def shared(self) -> Sequence[SharedMemory]:
        """Two blocks, so that one batch is packed while another runs."""
        self._shared = self._shared or (SharedMemory(), SharedMemory())
        return self._shared

    def _started(self, cached: bool) -> Worker:
        if cached in self._spares and (spare := self._spares.pop(cached).take()):
            return spare
        worker = self._new_worker(cached)
        try:
            worker.start()
            # The first child's answer is kept, so that a card has one name even after it has died.
            self._physical = self._physical or dict(enumerate(worker.physical_devices))
            if not self._options.devices:
                self._order = list(self._physical)
            elif absent := [index for index in self._order if index not in self._physical]:
                raise InputError(f"there is no device {absent[0]}: the visible ones are 0 to {len(self._physical) - 1}")
        except BaseException:
            worker.close()
            raise
        return worker

    def _note_unusable(self, device: int, error: BaseException) -> None:
        """A problem that no other card could escape is raised."""
        if not isinstance(error, DeviceProblem) or error.part not in ("device", "operators"):
            raise error
        self._dead[device] = error

    def _try(self, device: int, cached: bool) -> Worker | None:
        """None for a card that cannot be used."""
        worker = self._started(cached)
        try:
            worker.open(device)
        except BaseException as error:
            worker.close()
            self._note_unusable(device, error)
            return None
        if self._faults >= _FAULTS_BEFORE_A_SPARE:
            with suppress(EnvironmentProblem):
                self._spares[cached] = Spare(self._new_worker(cached))
        return worker

    def _none_left(self) -> DeviceProblem:
        """A known-good call that every card refuses shows a broken installation, not dead cards."""
        if all(problem.part == "operators" for problem in self._dead.values()):
            self.dead_cards.clear()
            return next(iter(self._dead.values()))
        findings = "".join(f"\n  {self._describe(device)}" for device in self._dead)
        return self._card_problem(f"no healthy device is left:{findings}")

    def _describe(self, device: int) -> str:
        return f"physical device {self._physical[device]} is unusable: {self._dead[device].finding}"

    def worker(self, cached: bool) -> Worker:
        """A child on the first healthy card."""
        while cached not in self._workers:
            device = next((device for device in self._order if device not in self._dead), None)
            if device is None:
                raise self._none_left()
            if worker := self._try(device, cached):
                self._workers[cached] = worker
            else:
                self._leave(device)
        return self._workers[cached]

    def running(self, cached: bool) -> Worker | None:
        return self._workers.get(cached)

    def discard(self, cached: bool) -> None:
        if worker := self._workers.pop(cached, None):
            worker.close()

    def discard_busy(self) -> None:
        """A child in the middle of a batch is killed; an idle one is kept."""
        for cached, worker in list(self._workers.items()):
            if worker.process.busy:
                self.discard(cached)

    def replace(self, cached: bool) -> None:
        """After a fault. A real card may need a moment to clear the task of a killed process."""
        lost = self._workers[cached]
        self._faults += 1
        self.discard(cached)
        if lost.kind == "hardware":
            if worker := self._try(lost.device, cached):
                self._workers[cached] = worker
            else:
                del self._dead[lost.device]
                time.sleep(_RECOVERY_SECONDS)

    def condemn(self, device: int, finding: str) -> None:
        self._dead[device] = self._card_problem(finding)
        self._leave(device)

    def _leave(self, device: int) -> None:
        self.dead_cards.append(Device(device, self._physical[device], self._describe(device)))
        for cached in list(self._workers):
            self.discard(cached)

    def survey(self) -> tuple[Worker, tuple[Device, ...]]:
        """Probe all cards at once, each in a process of its own. The worker, closed now, is the first healthy one's."""
        first = self._started(cached=False)  # it says how many there are
        wanted = [device for device in self._order if device not in self._dead]
        workers = [first]

        def probe(worker: Worker, device: int) -> None:
            with closing(worker):
                if worker is not first:
                    worker.start()
                worker.open(device)

        threads = ThreadPoolExecutor(len(self._order))
        try:
            workers.extend(self._new_worker(False) for _ in wanted[1:])
            probes = [threads.submit(probe, worker, device) for worker, device in zip(workers, wanted, strict=False)]
            for device, each in zip(wanted, probes, strict=True):
                if error := each.exception():
                    self._note_unusable(device, error)
        finally:
            for worker in workers:
                worker.process.interrupt()  # after Ctrl-C, nobody waits for a card that hangs
            threads.shutdown()
            for worker in workers:
                worker.close()
        healthy = {device: worker for worker, device in zip(workers, wanted, strict=False) if device not in self._dead}
        if not healthy:
            raise self._none_left()
        return next(iter(healthy.values())), tuple(
            Device(index, self._physical[index], doubt=healthy[index].doubt)
            if index in healthy
            else Device(index, self._physical[index], self._describe(index))
            for index in self._order
        )

    def close(self) -> None:
        """Dead cards stay dead."""
        for cached in list(self._workers):
            self.discard(cached)
        while self._spares:
            self._spares.popitem()[1].close()
        self._faults = 0
        for memory in self._shared:
            memory.close()
        self._shared = ()
