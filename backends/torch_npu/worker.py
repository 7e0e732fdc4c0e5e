"""A child that has opened one card through torch_npu, and passed a known-good call on it."""

import platform
from contextlib import suppress
from pathlib import Path
from typing import Any

from aclnn_cts.backends.device.problems import DeviceProblem, Part
from aclnn_cts.backends.device.process import ChildLost, Process
from aclnn_cts.backends.device.shared_memory import anonymous_file
from aclnn_cts.backends.npu.chips import product_of
from aclnn_cts.backends.npu.installation import Installation, has_device_files
from aclnn_cts.backends.npu.readiness.known_good import gave, known_good_calls
from aclnn_cts.backends.npu.readiness.remedies import SetupProblem
from aclnn_cts.backends.npu.worker import PATIENCE
from aclnn_cts.backends.protocol import BackendOptions
from aclnn_cts.backends.torch_npu import wire
from aclnn_cts.backends.torch_npu.detours import Detours
from aclnn_cts.backends.torch_npu.wire import Answer
from aclnn_cts.cases.model.call import Call, Observation
from aclnn_cts.cases.model.environment import Origin

LOOK_ALIKE = "look-alike"
# Detours become errors where the build can do that, and warnings can be heard where it cannot.
_FORCED = {"TORCH_NPU_FALLBACK_CPU_DISABLE": "1", "TORCH_CPP_LOG_LEVEL": "WARNING", "DISABLE_L2_CACHE": "1"}
# These would hide a warning or a status.
_REMOVED = ("RANK", "TORCH_NPU_WARNING_DISABLE", "TORCH_NPU_DISABLED_WARNING", "TORCH_NPU_COMPACT_ERROR_OUTPUT")
_COMPILED_PATH_REFUSED, _COMPILED_PATH_ALLOWED = "2", "1"


class TorchNpuProcess(Process):
    server = "aclnn_cts.backends.torch_npu.child.server"


class Worker:
    def __init__(self, installation: Installation, options: BackendOptions, detours: Detours) -> None:
        """Spawn the child; `start` and `open` make it usable."""
        self._installation, self._options, self._detours = installation, options, detours
        self._file = anonymous_file()
        self._opened = self.records_launches = False
        self.kind, self.device, self.doubt, self.product = "hardware", 0, "", ""
        self.physical_devices: list[int] = []
        self.facts: dict[str, str] = {}
        self.process = self._spawn()

    def _spawn(self) -> Process:
        inherited = {name: value for name, value in self._installation.environ.items() if name not in _REMOVED}
        usual = {"ASCEND_LAUNCH_BLOCKING": "1"}
        if self._options.log_folder:
            usual["ASCEND_PROCESS_LOG_PATH"] = str(Path(self._options.log_folder).absolute() / "cann")
        self._mode = _COMPILED_PATH_REFUSED if self._detours.refuses_compiled_path else _COMPILED_PATH_ALLOWED
        return TorchNpuProcess(usual | inherited | _FORCED | {"ACL_OP_INIT_MODE": self._mode}, [self._file.fileno()])

    def _problem(self, part: Part, finding: str) -> DeviceProblem:
        return SetupProblem(part, finding, self._installation, "torch_npu")

    @property
    def _start_seconds(self) -> float:
        return max(PATIENCE["hardware"].start, self._options.timeout or 0)

    def _ask(self, part: Part, *request: Any) -> Any:
        """`part` is blamed if the child does not survive the request."""
        self.process.send(*request)
        try:
            blamed, answer = self.process.reply(lambda: (None, self._start_seconds))
        except ChildLost as lost:
            blamed, answer = part, f"{lost} at the step `{request[0]}`. {self.process.last_lines()}".strip()
        if blamed:
            raise self._problem(blamed, answer)
        return answer

    def start(self) -> None:
        count, self.facts = self._ask("torch_npu", "start")
        self.physical_devices = list(map(self._installation.logical_device, range(count)))

    def open(self, device: int) -> None:
        self.device = device
        while not (self._open_card() and self._probe()):
            self.process.stop(teardown=False)
            self.process = self._spawn()
            self.start()
        self._opened = True

    def _open_card(self) -> bool:
        """False where another process must try."""
        if (facts := self._ask("device", "open", self.device)) is None:
            if self._mode == _COMPILED_PATH_ALLOWED:
                raise self._problem("torch_npu", "JIT compilation cannot be turned off")
            self._detours.refuses_compiled_path = False
            return False
        self.facts |= facts
        self.kind = facts["runs on"] or ("hardware" if has_device_files() else "simulator")
        self.product = product_of(facts["soc"]) or self._options.product or ""
        if not self.product:
            raise self._problem("chip", f"the chip {facts['soc']!r} is of no product that the suite knows")
        return True

    def _probe(self) -> bool:
        """False where a warning was used up, so that another process must try."""
        failures: list[str] = []
        wrong = refused = False
        for call, wanted in known_good_calls(self.product):
            seen, fault, warned = Answer(recalled) if (recalled := self._detours.recall(call)) else self.call(call)
            if warned:
                return False
            if gave(seen, wanted):
                self.facts["known-good call"], self.doubt = call.case.api, "; ".join(failures)
                return True
            what = "computed wrong values" if seen.outputs else f"failed: {' '.join(seen.message.split())[:400]}"
            failures.append(f"a known-good call of {call.case.api} {what}")
            if fault:
                raise self._problem("device", failures[-1])
            wrong, refused = wrong or bool(seen.outputs), refused or seen.state != "unsupported"
        if refused:
            raise self._problem("device" if wrong else "operators", "; ".join(failures))
        self.doubt = "; ".join(failures)  # each result will say why it is not the card's
        return True

    def _seconds(self, call: Call) -> float:
        patience = PATIENCE["simulator" if self.kind == "simulator" else "hardware"]
        if not self._opened or self._options.timeout is None:
            return (
                patience.call if self._opened else self._start_seconds
            ) + patience.per_byte * call.case.storage_bytes
        return max(self._options.timeout, 0 if self.kind == LOOK_ALIKE else patience.loading)

    def call(self, call: Call) -> Answer:
        answer: Answer
        wire.put(self._file.fileno(), call)
        self.process.send("call", self._file.fileno())
        try:
            _, self.records_launches = self.process.reply(lambda: (None, self._seconds(call)))
            answer = wire.take(self._file.fileno())
        except ChildLost as lost:
            message = f"{lost}. {self.process.last_lines()}".strip()
            answer = Answer(Observation("timeout" if lost.hung else "crash", message=message), fault=True)
            answer.seen.signal = lost.signal_name
        packages = tuple(map(str, self._installation.custom_packages()))
        answer.seen.origin = Origin(platform.node(), self.physical_devices[self.device], packages)
        if answer.fault:
            self._opened, answer.seen.log = False, self._write_log(call, answer.seen)
        if answer.warned:
            self._detours.remember(call, answer.warned, answer.seen.message)
        return answer

    def _write_log(self, call: Call, seen: Observation) -> str:
        if self._options.log_folder:
            name = f"device-{self.physical_devices[self.device]}-process-{self.process.pid}.log"
            path = Path(self._options.log_folder) / name
            text = f"case: {call.case.id}\nmessage: {seen.message}\noutput of the process:\n{self.process.output()}\n"
            with suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text, encoding="utf-8", errors="replace")
                return str(path)
        return ""

    def close(self) -> None:
        self.process.stop(teardown=self._opened and self.kind == "hardware")
        self._file.close()
