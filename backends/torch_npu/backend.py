"""The torch_npu backend: each call goes to a child process, and whatever goes wrong there costs that call."""

import os
from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from aclnn_cts.backends.device.cards import CardPool
from aclnn_cts.backends.device.recovery import Recovery
from aclnn_cts.backends.npu.chips import saturates
from aclnn_cts.backends.npu.installation import Installation
from aclnn_cts.backends.npu.readiness.cautions import CUSTOM_PACKAGES, Caution, cautions
from aclnn_cts.backends.npu.readiness.remedies import SetupProblem
from aclnn_cts.backends.npu.wire import DEAD_CARD_STATUSES
from aclnn_cts.backends.protocol import BackendOptions
from aclnn_cts.backends.torch_npu.detours import Detours
from aclnn_cts.backends.torch_npu.pairing import mismatches
from aclnn_cts.backends.torch_npu.worker import Worker
from aclnn_cts.cases.model.call import Call, Observation
from aclnn_cts.cases.model.environment import TORCH_NPU, Environment


class Cards(CardPool[Worker]):
    def __init__(self, installation: Installation, options: BackendOptions) -> None:
        super().__init__(options)
        self._installation, self.detours = installation, Detours()

    def _new_worker(self, cached: bool) -> Worker:
        return Worker(self._installation, self._options, self.detours)

    def _card_problem(self, finding: str) -> SetupProblem:
        return SetupProblem("device", finding, self._installation, TORCH_NPU)


def blind_spots(environment: Environment) -> Iterator[Caution]:
    facts = environment.facts
    if "launches" not in facts:
        text = "torch_npu showed no launch to torch's profiler, so a detour without a warning or an error goes unseen"
        yield Caution(TORCH_NPU, text, "Hold its results against those of the npu backend.")
    if lacking := facts.get("settings that are lacking"):
        yield Caution(TORCH_NPU, f"torch_npu has no {lacking}", "Its own defaults apply.")


class TorchNpuBackend:
    def __init__(self, options: BackendOptions, environ: Mapping[str, str] | None = None) -> None:
        """`environ` takes the place of this process's environment variables."""
        self._installation = Installation(dict(os.environ if environ is None else environ))
        self._cards = Cards(self._installation, options)
        self.dead_cards = self._cards.dead_cards

    def environment(self) -> Environment:
        installation, (worker, devices) = self._installation, self._cards.survey()
        facts = worker.facts | {
            "runs on": worker.kind,
            "launches": "recorded" * worker.records_launches,
            "operator package": installation.operator_package(),
            "driver": installation.driver_version(),
            CUSTOM_PACKAGES: ", ".join(map(str, installation.custom_packages())),
        }
        found = Environment(
            TORCH_NPU,
            installation.release() or "unknown",
            worker.product,
            has_statuses=True,
            hardware=worker.kind == "hardware",
            saturating=(worker.product,) if saturates(worker.product, facts["overflow mode"]) else (),
            devices=devices,
            facts={name: value for name, value in facts.items() if value},
        )
        pairing = mismatches(facts["torch"], facts[TORCH_NPU], found.version)
        return replace(found, notices=tuple(each.notice for each in (*pairing, *blind_spots(found), *cautions(found))))

    def run(self, calls: Iterable[Call]) -> Iterator[Observation]:
        self._cards.discard_busy()
        for call in calls:
            yield self._cards.detours.recall(call) or self._observe(call)

    def _observe(self, call: Call) -> Observation:
        recovery = Recovery(self._cards, cached=False)
        while True:
            if (worker := self._cards.worker(cached=False)).process.ended:
                recovery.after_idle_death(worker.process.output())
                continue
            seen, fault, warned = worker.call(call)
            if warned:
                self._cards.discard(cached=False)  # the next call that takes this detour would do so in silence
            dead = f"it returned {seen.status}" * (seen.status in DEAD_CARD_STATUSES)
            if not fault or recovery.after_fault(worker, 0, call.case.api, call.case.id, dead):
                return seen

    def close(self) -> None:
        self._cards.close()
