"""The npu backend: batches of calls go to a child process, and whatever goes wrong there costs one call."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import count, cycle
from pathlib import Path

from msgspec.structs import replace

from aclnn_cts.backends.device.cards import CardPool
from aclnn_cts.backends.device.recovery import Recovery
from aclnn_cts.backends.npu.batches.packing import PackedCalls
from aclnn_cts.backends.npu.chips import saturates
from aclnn_cts.backends.npu.installation import Installation, cann_installed
from aclnn_cts.backends.npu.readiness.cautions import CUSTOM_PACKAGES, DUMP_VARIABLES, FOREIGN_FILES, cautions
from aclnn_cts.backends.npu.readiness.remedies import SetupProblem
from aclnn_cts.backends.npu.wire import DEAD_CARD_STATUSES, Result
from aclnn_cts.backends.npu.worker import Worker
from aclnn_cts.backends.protocol import BackendOptions
from aclnn_cts.cases.model.call import Call, Observation
from aclnn_cts.cases.model.environment import Environment
from aclnn_cts.cases.plumbing.errors import EnvironmentProblem

__all__ = ["NpuBackend", "cann_installed"]
_FILES_SHOWN = 3


class Cards(CardPool[Worker]):
    def __init__(self, installation: Installation, options: BackendOptions) -> None:
        super().__init__(options)
        self._installation = installation

    def _new_worker(self, cached: bool) -> Worker:
        return Worker(self._installation, self._options, cached, self.shared)

    def _card_problem(self, finding: str) -> SetupProblem:
        return SetupProblem("device", finding, self._installation)


class NpuBackend:
    takes_samples = True

    def __init__(self, options: BackendOptions, environ: Mapping[str, str] | None = None) -> None:
        """`environ` takes the place of this process's environment variables."""
        self._installation = Installation(dict(os.environ if environ is None else environ))
        self._cards = Cards(self._installation, options)
        self._environment: Environment | None = None
        self._current_run: object = None
        self._holds_much = False
        self._group_numbers = count(1)
        self.dead_cards = self._cards.dead_cards

    @property
    def problems(self) -> list[str]:
        return self._cards.problems

    def environment(self) -> Environment:
        if self._environment is None:
            installation = self._installation
            worker, devices = self._cards.survey()
            facts = {
                **worker.facts,
                "runs on": worker.kind,
                "home": str(installation.home or ""),
                "operator package": installation.operator_package(),
                "driver": installation.driver_version() or worker.facts["driver"],
                CUSTOM_PACKAGES: ", ".join(map(str, installation.custom_packages())),
                FOREIGN_FILES: _listed(installation.foreign_files([*worker.loaded_files, Path(worker.facts["pyacl"])])),
                DUMP_VARIABLES: " or ".join(installation.dump_variables()),
            }
            found = Environment(
                "npu",
                worker.release or "unknown",
                worker.product,
                has_statuses=True,
                hardware=worker.kind == "hardware",
                saturating=(worker.product,) if saturates(worker.product, facts["overflow mode"]) else (),
                devices=devices,
                facts={name: value for name, value in facts.items() if value},
            )
            self._environment = replace(found, notices=tuple(each.notice for each in cautions(found)))
        return self._environment

    def symbols(self, apis: Iterable[str]) -> dict[str, str]:
        """For each entry point the library that has both of its phases, or an empty string."""
        self._abandon_run()
        return self._cards.worker(cached=False).symbols(list(apis))

    def run(self, calls: Iterable[Call]) -> Iterator[Observation]:
        self._abandon_run()
        self._current_run = this_run = object()
        try:
            for observations in self._pipeline(self._batches(calls)):
                observations.reverse()
                while observations:  # popped, so that an output lives no longer than the caller keeps it
                    yield observations.pop()
                if self._current_run is not this_run:
                    raise RuntimeError("this run was ended by close() or by another run")
        finally:
            if self._current_run is this_run:
                self._abandon_run()

    def close(self) -> None:
        self._current_run = None
        self._cards.close()

    def _abandon_run(self) -> None:
        self._current_run = None
        self._cards.discard_busy()

    def _batches(self, calls: Iterable[Call]) -> Iterator[PackedCalls]:
        """A batch is packed in the memory of the one before the last, which must have been read by then."""
        blocks = cycle(self._cards.shared)
        batch, product, group, number = None, "", "", 0
        for call in calls:
            if call.group != group:
                group, number = call.group, next(self._group_numbers) if call.group else 0
            cached = bool(group) or call.repeats > 0  # a model runs with the cache on
            if batch and batch.cached != cached:
                yield batch
                batch = None
            product = product or self._cards.worker(cached).product
            batch = batch or PackedCalls(next(blocks), product, cached)
            batch.add(call, number)
            del call
            if batch.full:
                yield batch
                batch = None
        if batch:
            yield batch

    def _pipeline(self, batches: Iterator[PackedCalls]) -> Iterator[list[Observation]]:
        """While the child runs a batch, the caller judges the one before and the next one is packed.

        One batch runs at a time, so that a fault has one possible cause. Nothing is packed beside a large one.
        """
        batch = next(batches, None)
        while batch:
            try:
                self._submit(batch)
                following = None if batch.large else next(batches, None)
                self._finish(batch)
                if following or not batch.large:
                    self._change_over(batch, following)
            except EnvironmentProblem:
                yield batch.observations()
                raise
            yield batch.observations()
            if batch.large:
                following = next(batches, None)
                self._change_over(batch, following)
            batch = following

    def _change_over(self, finished: PackedCalls, following: PackedCalls | None) -> None:
        # A small group's buffers can wait for the next group, which saves a round trip.
        self._holds_much = self._holds_much or (finished.cached and finished.full)
        if self._holds_much and not (following and following.cached) and (worker := self._cards.running(True)):
            self._holds_much = False
            try:
                worker.ask("device", "end_group")
            except SetupProblem:
                self._cards.discard(True)
        if following:
            with suppress(EnvironmentProblem):  # raised again once the finished batch has been handed over
                self._submit(following)

    def _submit(self, batch: PackedCalls) -> None:
        if not batch.finished and not (worker := self._cards.worker(batch.cached)).process.busy:
            worker.submit(batch)

    def _finish(self, batch: PackedCalls) -> None:
        recovery = Recovery(self._cards, batch.cached)
        while not batch.finished:
            self._submit(batch)
            worker, earlier = self._cards.worker(batch.cached), len(batch.results)
            if worker.wait(batch):
                return
            if len(batch.results) == earlier:
                recovery.after_idle_death(worker.process.output())
                continue
            # The call is not blamed until the card has shown that it is healthy.
            index, result = len(batch.results) - 1, batch.results.pop()
            incident, api = batch.incidents.pop(index), batch.jobs[index][0]
            if successor := recovery.after_fault(worker, index, api, batch.case_ids[index], _card_finding(result)):
                # A child that crashed could not say which library it was in.
                batch.results.append((*result[:5], result[5] or successor.symbols([api])[api], result[6]))
                batch.incidents[index] = incident


def _listed(releases: dict[Path, str]) -> str:
    names = [f"{path} ({release})" for path, release in releases.items()]
    return ", ".join(names[:_FILES_SHOWN]) + f" and {len(names) - _FILES_SHOWN} more" * (len(names) > _FILES_SHOWN)


def _card_finding(result: Result) -> str:
    _, status, _, message = result[:4]
    return f"it returned {status}. {' '.join(message.split())[:400]}".strip() if status in DEAD_CARD_STATUSES else ""
