"""A child that has opened one card and passed a known-good call on it."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from aclnn_cts.backends.npu import probe, wire
from aclnn_cts.backends.npu.batch import Batch
from aclnn_cts.backends.npu.chips import padding_of, product_of
from aclnn_cts.backends.npu.installation import BASE_LIBRARY, STANDIN_RELEASE_PREFIX, Installation
from aclnn_cts.backends.npu.process import ChildLost, Process
from aclnn_cts.backends.npu.remedies import SetupProblem
from aclnn_cts.backends.npu.shared_memory import SharedMemory
from aclnn_cts.backends.protocol import BackendOptions
from aclnn_cts.cases.call import JUNK
from aclnn_cts.cases.documents import release_number

# Seconds for a call, and for each of its bytes. A card gets twice the longest time-out of its AI CPU.
_DEADLINES = {"hardware": (120.0, 1 / 8e6), "simulator": (1800.0, 1 / 1e4), "stand-in": (5.0, 1 / 32e6)}
# The runtime's own time-out says more than a kill does, so it gets the first chance.
_WATCHDOG_GRACE = 0.5
_FIRST_TO_FREE_UNUSED_EXECUTORS = (8, 5, 0)
_OPERATOR_PHASES = (wire.FIRST, wire.SECOND, wire.SYNCHRONIZE)


class Worker:
    def __init__(
        self, installation: Installation, options: BackendOptions, cached: bool, shared: Sequence[SharedMemory]
    ) -> None:
        """Spawn the child; `start` and `open` make it usable."""
        self._installation, self._options = installation, options
        self._probe_memory = SharedMemory()
        self._opened = False
        self.release = installation.release()
        self.kind = "stand-in" if self.release.startswith(STANDIN_RELEASE_PREFIX) else "hardware"
        self.device = self.device_count = 0
        self.product = ""
        self.facts: dict[str, str] = {}
        self.environ = self._child_environ(cached)
        self.process = Process(self.environ, [each.descriptor for each in (*shared, self._probe_memory)])

    def _child_environ(self, cached: bool) -> dict[str, str]:
        environ = dict(self._installation.environ)
        # A cache hit skips an operator's own checks. Any value of this variable, 0 too, turns the cache off.
        environ.pop("DISABLE_L2_CACHE", None)
        if not cached:
            environ["DISABLE_L2_CACHE"] = "1"
        elif environ.get("ACLNN_CACHE_LIMIT") == "0":
            del environ["ACLNN_CACHE_LIMIT"]
        if self._options.log_folder:
            environ.setdefault("ASCEND_PROCESS_LOG_PATH", str(Path(self._options.log_folder).absolute() / "cann"))
        return environ

    def _problem(self, part: str, finding: str) -> SetupProblem:
        return SetupProblem(part, finding, self._installation)

    def ask(self, part: str, *request: Any) -> Any:
        """`part` is blamed if the child does not survive the request."""
        self.process.send(*request)
        try:
            blamed, answer = self.process.reply(lambda: (None, max(_DEADLINES[self.kind][0], 20)))
        except ChildLost as lost:
            raise self._problem(part, f"{lost} at the step `{request[0]}`. {self._last_lines()}".strip()) from None
        if blamed:
            raise self._problem(blamed, answer)
        return answer

    def start(self) -> None:
        """Everything that does not depend on the card."""
        self.device_count, self.facts = self.ask("driver", "start")
        self.release = self.release or self.facts["runtime"]
        if self.facts["runtime"].startswith(STANDIN_RELEASE_PREFIX):
            self.kind = "stand-in"

    def _simulated(self) -> bool:
        with suppress(OSError):
            return b"_camodel.so" in Path(f"/proc/{self.process.pid}/maps").read_bytes()
        return False

    def open(self, device: int) -> None:
        installation, options = self._installation, self._options
        built_in, custom = installation.built_in_libraries(), installation.custom_libraries()
        if installation.base_library is None:
            raise self._problem("libraries", f"{BASE_LIBRARY} is neither under ASCEND_HOME_PATH nor on LD_LIBRARY_PATH")
        if not built_in:
            raise self._problem("operators", f"{installation.base_library.parent} holds no libopapi library")
        self.device = device
        self.facts |= self.ask("device", "open", device)
        if self.kind == "hardware" and self._simulated():
            self.kind = "simulator"
        self.product = product_of(self.facts["soc"]) or options.product or ""
        if not self.product:
            raise self._problem("chip", f"the chip {self.facts['soc']!r} is of no product that the suite knows")
        paths = [[str(path) for path in libraries] for libraries in (built_in, custom)]
        unloadable = self.ask("loader", "load", str(installation.base_library), *paths)
        self.facts["libraries"] = ", ".join([*paths[1], *(path.name for path in built_in)])
        self.facts["libraries that did not load"] = "; ".join(unloadable.values())
        tidy = (release_number(self.release) or _FIRST_TO_FREE_UNUSED_EXECUTORS) >= _FIRST_TO_FREE_UNUSED_EXECUTORS
        # The first call of a process also loads kernels, which a short --timeout-per-case does not cover.
        self._deadline = _DEADLINES[self.kind]
        self.ask("device", "configure", JUNK, *padding_of(self.product), self._deadline, tidy)
        self._probe()
        if options.timeout is not None:
            self._deadline = (options.timeout, 0.0)
        self.ask("device", "admit", self._deadline)
        self._opened = True

    def _probe(self) -> None:
        for call, wanted in probe.known_good_calls(self.product):
            batch = Batch(self._probe_memory, self.product, cached=False)
            batch.add(call, 0)
            self.submit(batch)
            self.wait(batch)
            if not batch.finished:
                raise self._problem("device", f"the process ended before a known-good call. {self._last_lines()}")
            (observation,) = batch.observations()
            if observation.outputs is None:
                raise self._problem(*probe.blame(call, observation))
            if probe.gave(observation, wanted):
                self.facts["known-good call"] = f"{call.case.api} from {observation.library}"
                return
        raise self._problem("device", "every known-good call computed wrong values")

    def symbols(self, apis: Sequence[str]) -> dict[str, str]:
        return dict(self.ask("loader", "symbols", apis))

    def submit(self, batch: Batch) -> None:
        self.process.send(*batch.request())

    def wait(self, batch: Batch) -> bool:
        """Whether the child lives on. If it does not, the call that it was on has its result all the same."""
        progress, earlier = batch.shared.progress, len(batch.results)

        def watch() -> tuple[object, float]:
            phase, work = progress[wire.PHASE], batch.running_work()
            seconds, per_byte = self._deadline if phase in _OPERATOR_PHASES else _DEADLINES[self.kind]
            grace = _WATCHDOG_GRACE if phase == wire.SYNCHRONIZE else 0
            return (progress[wire.FINISHED], phase), seconds + per_byte * work + grace

        try:
            self.process.reply(watch)
        except ChildLost as lost:
            batch.collect()
            phase = progress[wire.PHASE]
            if phase not in (wire.WAITING, wire.STOPPED) and not batch.finished:
                state, message = "timeout" if lost.hung else "crash", f"{lost}. {self._last_lines()}".strip()
                batch.results.append((state, None, phase, message, (), "", False))
            if len(batch.results) > earlier:
                index = len(batch.results) - 1
                batch.incidents[index] = (
                    lost.signal_name,
                    self._write_log(batch.case_ids[index], batch.results[index]),
                )
            return False
        batch.collect()
        return True

    def _last_lines(self) -> str:
        return "\n".join(self.process.output().splitlines()[-5:])[-1000:]

    def _write_log(self, case_id: str, result: wire.Result) -> str:
        """Without a folder to write to, the path of CANN's own log, if it left one."""
        environ, pid = self.environ, self.process.pid
        work_path = environ.get("ASCEND_WORK_PATH") or f"{environ.get('HOME', '')}/ascend"
        root = Path(environ.get("ASCEND_PROCESS_LOG_PATH") or f"{work_path}/log")
        cann_logs = sorted(str(path) for path in root.glob(f"*/plog/plog-{pid}_*.log"))
        if self._options.log_folder:
            physical = self._installation.physical_device(self.device)
            path = Path(self._options.log_folder) / f"device-{physical}-process-{pid}.log"
            state, status, phase, message = result[:4]
            lines = [f"case: {case_id}", f"device: {physical}", f"state: {state}", f"status: {status}"]
            lines += [f"phase: {wire.PHASE_NAMES[phase]}", f"message: {message}"]
            lines += [*(f"CANN's log: {log}" for log in cann_logs), "output of the process:", self.process.output(), ""]
            with suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text("\n".join(lines), encoding="utf-8", errors="replace")
                return str(path)
        return cann_logs[0] if cann_logs else ""

    def close(self) -> None:
        self.process.stop(teardown=self._opened and self.kind != "simulator")
        self._probe_memory.close()
