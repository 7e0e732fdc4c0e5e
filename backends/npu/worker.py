"""A child that has opened one card and passed a known-good call on it."""

import os
import platform
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from aclnn_cts.backends.device.channel import FINISHED, PHASE, SAMPLE
from aclnn_cts.backends.device.problems import Part
from aclnn_cts.backends.device.process import ChildLost, Process
from aclnn_cts.backends.device.shared_memory import SharedMemory
from aclnn_cts.backends.npu import wire
from aclnn_cts.backends.npu.batches.packing import PackedCalls
from aclnn_cts.backends.npu.chips import padding_of, product_of
from aclnn_cts.backends.npu.installation import BASE_LIBRARY, STANDIN_RELEASE_PREFIX, Installation, has_device_files
from aclnn_cts.backends.npu.readiness import known_good
from aclnn_cts.backends.npu.readiness.cautions import NOT_AVAILABLE, OPERATOR_TIME_OUT
from aclnn_cts.backends.npu.readiness.remedies import SetupProblem
from aclnn_cts.backends.protocol import BackendOptions
from aclnn_cts.cases.model.call import JUNK
from aclnn_cts.cases.model.environment import Origin
from aclnn_cts.cases.specs.releases import release_number


class _Patience(NamedTuple):
    """In seconds."""

    call: float
    per_byte: float
    start: float  # for each step of a child's start
    loading: float  # the least for a call's two phases: they load its kernels, however small the call
    grace: float  # the runtime's own time-out says more than a kill does, so it gets the first chance


PATIENCE = {
    "hardware": _Patience(120, 1 / 8e6, 300, 60, 10),  # a call gets twice the longest time-out of the AI CPU
    "simulator": _Patience(1800, 1 / 1e4, 1800, 60, 10),
    "stand-in": _Patience(5, 1 / 32e6, 20, 0, 0.5),
}
_SIMULATOR_LIBRARY = re.compile(r"lib(runtime|npu_drv)_(ca|c|pv)model.*\.so")
_FIRST_TO_FREE_UNUSED_EXECUTORS = (8, 5, 0)
_OPERATOR_PHASES = (wire.FIRST, wire.SECOND, wire.SYNCHRONIZE)


class NpuProcess(Process):
    server = "aclnn_cts.backends.npu.child.server"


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
        self.device = 0
        self.physical_devices: list[int] = []  # of each visible one
        self.product = ""
        self.facts: dict[str, str] = {}
        self.doubt = ""
        self.loaded_files: set[Path] = set()
        self.environ = self._child_environ(cached)
        self.process = NpuProcess(self.environ, [each.descriptor for each in (*shared, self._probe_memory)])

    def _child_environ(self, cached: bool) -> dict[str, str]:
        environ = dict(self._installation.environ)
        # A cache hit skips an operator's own checks. Any value of this variable, 0 too, turns the cache off.
        environ.pop("DISABLE_L2_CACHE", None)
        if not cached:
            environ["DISABLE_L2_CACHE"] = "1"
        else:
            no_room = ["ACLNN_CACHE_LIMIT"] * (environ.get("ACLNN_CACHE_LIMIT") == "0")
            for name in (*no_room, *self._installation.dump_variables()):
                del environ[name]
        if self._options.log_folder:
            environ.setdefault("ASCEND_PROCESS_LOG_PATH", str(Path(self._options.log_folder).absolute() / "cann"))
        return environ

    def _problem(self, part: Part, finding: str) -> SetupProblem:
        return SetupProblem(part, finding, self._installation)

    @property
    def _start_seconds(self) -> float:
        return max(PATIENCE[self.kind].start, self._options.timeout or 0)

    def ask(self, part: Part, *request: Any) -> Any:
        """`part` is blamed if the child does not survive the request."""
        self.process.send(*request)
        try:
            blamed, answer = self.process.reply(lambda: (None, self._start_seconds))
        except ChildLost as lost:
            finding = f"{lost} at the step `{request[0]}`. {self.process.last_lines()}"
            raise self._problem(part, finding.strip()) from None
        if blamed:
            raise self._problem(blamed, answer)
        return answer

    def start(self) -> None:
        """Everything that does not depend on the card."""
        reported, self.facts = self.ask("driver", "start")
        logical = self._installation.logical_device
        self.physical_devices = [logical(index) if number is None else number for index, number in enumerate(reported)]
        self.release = self.release or self.facts["runtime"]
        if self.facts["runtime"].startswith(STANDIN_RELEASE_PREFIX):
            self.kind = "stand-in"
        self._notice_loaded_files()

    def _notice_loaded_files(self) -> None:
        """Asked again as the child loads more."""
        with suppress(OSError):
            mapped = os.fsdecode(Path(f"/proc/{self.process.pid}/maps").read_bytes())
            self.loaded_files = set(map(Path, set(re.findall(r" (/.*)", mapped))))
        simulated = any(_SIMULATOR_LIBRARY.match(file.name) for file in self.loaded_files)
        if self.kind == "hardware" and (simulated or not has_device_files()):
            self.kind = "simulator"

    def _frees_unused_executors(self) -> bool:
        if number := release_number(self.release):
            return number >= _FIRST_TO_FREE_UNUSED_EXECUTORS
        return bool(self.facts["runtime"])  # the call that names the release is of the same age

    def open(self, device: int) -> None:
        installation, options = self._installation, self._options
        built_in, custom = installation.built_in_libraries(), installation.custom_libraries()
        if installation.base_library is None:
            raise self._problem("libraries", f"{BASE_LIBRARY} is neither under ASCEND_HOME_PATH nor on LD_LIBRARY_PATH")
        if not built_in:
            raise self._problem("operators", f"{installation.base_library.parent} holds no libopapi library")
        self.device = device
        packages = tuple(map(str, installation.custom_packages()))
        self._origin = Origin(platform.node(), self.physical_devices[device], packages)
        self.facts |= self.ask("device", "open", device)
        self._notice_loaded_files()
        self.product = product_of(self.facts["soc"]) or options.product or ""
        if not self.product:
            raise self._problem("chip", f"the chip {self.facts['soc']!r} is of no product that the suite knows")
        paths = [[str(path) for path in libraries] for libraries in (built_in, custom)]
        unloadable = self.ask("loader", "load", str(installation.base_library), *paths)
        self.facts["libraries"] = ", ".join([*paths[1], *(path.name for path in built_in)])
        self.facts["libraries that did not load"] = "; ".join(unloadable.values())
        self._deadline = (self._start_seconds, 0.0)
        self.ask("device", "configure", JUNK, *padding_of(self.product), self._deadline, self._frees_unused_executors())
        self._probe()
        self._notice_loaded_files()
        patience = PATIENCE[self.kind]
        self._deadline = (patience.call, patience.per_byte) if options.timeout is None else (options.timeout, 0.0)
        self.facts[OPERATOR_TIME_OUT] = "set" if self.ask("device", "admit", self._deadline) else NOT_AVAILABLE
        self._opened = True

    def _probe(self) -> None:
        failures: list[str] = []
        refusals, computed = [], False
        for call, wanted in known_good.known_good_calls(self.product):
            batch = PackedCalls(self._probe_memory, self.product, cached=False)
            batch.add(call, 0)
            self.submit(batch)
            alive = self.wait(batch)
            if not batch.finished:
                raise self._problem(
                    "device", f"the process ended before a known-good call. {self.process.last_lines()}"
                )
            (observation,) = batch.observations()
            if observation.outputs is None:
                part, finding = known_good.blame(call, observation)
                if not alive or part == "device":
                    raise self._problem(part, finding)
                refusals.append((observation.state == "missing", finding))
            else:
                finding = f"a known-good call of {call.case.api} computed wrong values"
            computed = computed or observation.outputs is not None
            if known_good.gave(observation, wanted):
                self.facts["known-good call"] = f"{call.case.api} from {observation.library}"
                self.facts["stray writes of the known-good call"] = "; ".join(observation.stray)
                self.doubt = "; ".join(failures)
                return
            failures.append(finding.rstrip("."))
        if computed:
            raise self._problem("device", "every known-good call that ran computed wrong values")
        raise self._problem("operators", min(refusals, key=lambda refusal: refusal[0])[1])  # a status says the most

    def symbols(self, apis: Sequence[str]) -> dict[str, str]:
        return dict(self.ask("loader", "symbols", apis))

    def submit(self, batch: PackedCalls) -> None:
        batch.origins[len(batch.results)] = self._origin
        self.process.send(*batch.request())

    def wait(self, batch: PackedCalls) -> bool:
        """Whether the child lives on. If it does not, the call that it was on has its result all the same."""
        progress, earlier, patience = batch.shared.progress, len(batch.results), PATIENCE[self.kind]

        def watch() -> tuple[object, float]:
            phase, work = progress[PHASE], batch.running_work()
            seconds, per_byte = self._deadline if phase in _OPERATOR_PHASES else (patience.start, patience.per_byte)
            allowed = seconds + per_byte * work
            allowed = allowed + patience.grace if phase == wire.SYNCHRONIZE else max(allowed, patience.loading)
            return (progress[FINISHED], progress[SAMPLE], phase), allowed

        try:
            self.process.reply(watch)
        except ChildLost as lost:
            batch.collect()
            phase = progress[PHASE]
            if phase not in (wire.WAITING, wire.STOPPED) and not batch.finished:
                state, message = "timeout" if lost.hung else "crash", f"{lost}. {self.process.last_lines()}".strip()
                batch.results.append((state, None, phase, message, (), "", None))
            if len(batch.results) > earlier:
                index = len(batch.results) - 1
                batch.incidents[index] = (
                    lost.signal_name,
                    self._write_log(batch.case_ids[index], batch.results[index]),
                )
            return False
        batch.collect()
        return True

    def _write_log(self, case_id: str, result: wire.Result) -> str:
        """Without a folder to write to, the path of CANN's own log, if it left one."""
        environ, pid = self.environ, self.process.pid
        work_path = environ.get("ASCEND_WORK_PATH") or f"{environ.get('HOME', '')}/ascend"
        root = Path(environ.get("ASCEND_PROCESS_LOG_PATH") or f"{work_path}/log")
        cann_logs = sorted(str(path) for path in root.glob(f"*/plog/plog-{pid}_*.log"))
        if self._options.log_folder:
            physical = self.physical_devices[self.device]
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
