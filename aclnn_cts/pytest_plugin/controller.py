"""The plugin's part that fixes the plan, hands it to the workers, writes the run and gives the verdict."""

import sys
import time
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import datetime
from functools import cached_property
from math import inf
from pathlib import Path
from typing import Any

import msgspec
import pytest
from msgspec.structs import replace

from aclnn_cts.cases.model.environment import Device
from aclnn_cts.cases.plumbing.errors import EnvironmentProblem, InputError
from aclnn_cts.cases.plumbing.output import real_path
from aclnn_cts.cases.plumbing.signals import on_ending_signals
from aclnn_cts.engine.briefing import Briefing, item_name
from aclnn_cts.engine.host import Host, disagreement, probe
from aclnn_cts.engine.planning import UNFINISHED, new_briefing, now, request_for, resumed_briefing
from aclnn_cts.pytest_plugin import narrowing, remote
from aclnn_cts.pytest_plugin.items import CallOnly, phases_matter
from aclnn_cts.pytest_plugin.worker import DELIVERY, Delivery, Executor
from aclnn_cts.reports.run.store import Run, RunWriter, claim_folder, locked
from aclnn_cts.reports.text import one_line, printable, whole_line

_NOTICES_SHOWN = 4
_ECHO_SECONDS = 2
_ORDERLY = (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED)


@contextmanager
def _as_exit() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise pytest.UsageError(printable(str(error))) from None
    except EnvironmentProblem as problem:
        # pytest prints its reason twice, on one line, so the message goes before it.
        print(printable(f"aclnn-cts: {problem}"), file=sys.stderr)
        pytest.exit("the environment is broken", EnvironmentProblem.exit_status)


def _claim_folder(out: str | None, held: ExitStack) -> Path:
    """An earlier run is never overwritten, even by one that starts in the same second."""
    folder = Path(out) if out else claim_folder(Path("results"), datetime.now().strftime("%Y%m%d-%H%M%S"))
    held.enter_context(locked(folder))
    if any(folder.iterdir()):
        raise InputError(f"--out={out} already holds something, and a run is never overwritten: name a new folder")
    return real_path(folder)


def _item_of(node_id: str) -> str:
    return node_id.partition("[")[2][:-1]


def _abridged(notices: Sequence[str], errors: Sequence[str]) -> list[str]:
    """Errors always; of the rest, the first few."""
    more = [f"{len(notices) - _NOTICES_SHOWN} more notices are in the report."] * (len(notices) > _NOTICES_SHOWN)
    return [*map(one_line, [*notices[:_NOTICES_SHOWN], *more, *errors])]


class Controller:
    def __init__(self, config: pytest.Config) -> None:
        self.config, self.options = config, config.option
        self.briefing: Briefing | None = None
        self.writer: RunWriter | None = None
        self._hosts: dict[str, Host] = {}  # by address
        self._seats: Counter[str] = Counter()  # workers so far on each host
        self._stoppages: dict[str, None] = {}
        self._notices: list[str] = []
        self._dead_cards: dict[tuple[str, int], str] = {}  # by host and physical number: the notice
        self._torn = False  # a write failed, after which nothing more could be read back
        self._retried: dict[str, str] = {}  # by node id: the notice
        self._delivered: set[str] = set()  # node ids
        self._mishaps: dict[str, str] = {}  # by node id: how pytest saw it fail, where no result says so
        self._interrupted_at = -inf
        self._held = ExitStack()
        config.add_cleanup(self._held.close)
        self._items_settled = bool(self.options.resume)
        self._summary: list[str] = []

    @cached_property
    def _local(self) -> Host | InputError | EnvironmentProblem:
        """xdist asks for the number of workers before pytest can report an error, so one is kept for later."""
        try:
            return probe(request_for(self.options))
        except (InputError, EnvironmentProblem) as error:
            return error

    def cards(self) -> int:
        return len(self._local.healthy_devices) if isinstance(self._local, Host) else 0

    def _admit(self, address: str, host: Host) -> None:
        """The first host fixes the plan; the others must be like it."""
        if self.briefing is None:
            self._begin(host)
        elif reason := disagreement(self.briefing.manifest.environments, self.briefing.manifest.suite, host):
            raise EnvironmentProblem(f"host {address} ({host.facts['name']}) is refused: {reason}")
        elif address not in self._hosts:
            self._notices += [
                f"On {address}: {each}" for each in host.notices if each not in self.briefing.manifest.notices
            ]
        self._hosts[address] = host
        for device in host.device.devices if host.device else ():
            if device.problem:
                self._note_dead_card(address, device)

    def _note_dead_card(self, address: str, card: Device) -> None:
        """It fails no gate by itself: the other cards judge its cases, and what they cannot is `not-run`."""
        notice = f"Environment error{f' on {address}' if address else ''}: {card.problem}"
        # Two workers may find the same card dead in different ways.
        self._dead_cards.setdefault((address, card.physical), notice)

    def _begin(self, host: Host) -> None:
        if self.options.resume:
            run = Run(self.options.resume)
            if not self.options.collectonly:
                self._held.enter_context(locked(run.folder))
            # Read again, since another process may have written it until now.
            self.briefing = resumed_briefing(Run(run.folder), host)
            if not self.options.collectonly:
                self.writer = RunWriter(real_path(run.folder))
            finished = self.writer.reopen() if self.writer else {batch.item for batch in run.finished_batches()}
            self.briefing.items = [item for item in self.briefing.items if item not in finished]
            return
        self.briefing = new_briefing(self.options, host)
        self.briefing.manifest = narrowing.with_filters(self.briefing.manifest, self.options)
        if not self.options.collectonly:
            writer = RunWriter(_claim_folder(self.options.out, self._held))
            writer.start(self.briefing.manifest, self.briefing.documents, self.briefing.calls)
            writer.write_items(self.briefing.items)
            self.writer = writer

    def _interrupt(self) -> None:
        """One Ctrl-C may come twice, from the terminal and from `nightly`. The second must not cut the report short."""
        if time.monotonic() > self._interrupted_at + _ECHO_SECONDS:
            self._interrupted_at = time.monotonic()
            raise KeyboardInterrupt

    def _seat(self, address: str) -> tuple[tuple[int, ...], str | None]:
        """A worker's cards, its own first, and where its logs go."""
        host = self._hosts[address]
        cards, turn = host.healthy_devices, self._seats[host.facts["name"]]
        self._seats[host.facts["name"]] += 1
        first = turn % len(cards) if cards else 0
        return cards[first:] + cards[:first], str(self.writer.folder / "logs") if self.writer and not address else None

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self.session = session
        terminal = self.config.pluginmanager.get_plugin("terminalreporter")
        if terminal and self.options.tbstyle == "auto" and not self.options.each_case and self.options.verbose <= 0:
            # The summary groups failures by cause; thousands of separate ones would bury it.
            self.options.tbstyle, terminal.reportchars = "no", terminal.reportchars.replace("f", "")
        self._held.enter_context(on_ending_signals(self._interrupt))
        with _as_exit():
            remote.check_workers(self.config)
            if not remote.only_remote_workers(self.config):
                if not isinstance(self._local, Host):
                    raise self._local
                self._admit("", self._local)
        if dsession := self.config.pluginmanager.get_plugin("dsession"):
            remote.survive_lost_hosts(dsession, self._notices)
        elif self.briefing:
            self.config.pluginmanager.register(executor := Executor(self.briefing, *self._seat("")))
            if not phases_matter(self.config):
                self.config.pluginmanager.register(CallOnly(executor.report_if_passed))

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self) -> None:
        remote.name_silent_hosts(self.config.pluginmanager.get_plugin("dsession"), _as_exit)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_newgateway(self, gateway: Any) -> None:
        if address := remote.address(gateway):
            with _as_exit():
                self._admit(address, remote.probe_remote(gateway, request_for(self.options)))

    @cached_property
    def _encoded(self) -> bytes:
        assert self.briefing is not None
        return self.briefing.encode()

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["aclnn_cts"] = (self._encoded, *self._seat(remote.address(node.gateway)))
        node.workerinput["aclnn_cts_call_only"] = not phases_matter(self.config)

    def pytest_report_header(self) -> list[str]:
        if self.briefing is None:
            return []
        plan = self.briefing.manifest.plan
        where = f"{', '.join(plan.products)}; {', '.join(plan.backends)}"
        return [whole_line(f"aclnn-cts: {plan.docs} at level {plan.level}; {where}")]

    def _settle_items(self, node_ids: Sequence[str]) -> None:
        """What -k and the like deselect was never planned, and the verdict says so."""
        if self.briefing and self.writer and not self._items_settled:
            self._items_settled = True
            names = set(map(_item_of, node_ids))
            kept = [item for item in self.briefing.items if item_name(item) in names]
            if left_out := len(self.briefing.items) - len(kept):
                self.briefing.manifest = narrowing.with_deselected(self.briefing.manifest, self.options, left_out)
                with self._writing():
                    self.writer.write_manifest(self.briefing.manifest)
                    self.writer.write_items(kept)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if not session.testsfailed:
            self._settle_items([item.nodeid for item in session.items])

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        self._settle_items(ids)

    @pytest.hookimpl(optionalhook=True)
    def pytest_handlecrashitem(self, crashitem: str, report: pytest.TestReport, sched: Any) -> None:
        """The item of a worker that died gets one more try."""
        if crashitem not in self._retried:
            try:
                sched.mark_test_pending(crashitem)
            except NotImplementedError:  # only --dist load and worksteal take an item back
                return
            self._retried[crashitem] = f"A worker died while it ran {_item_of(crashitem)}, which was run again."
            report.outcome, report.longrepr = "skipped", (crashitem, 0, "its worker died; it runs again")

    def _stop(self, reason: str) -> None:
        self._stoppages[UNFINISHED + reason] = None
        self.session.shouldstop = reason
        if dsession := self.config.pluginmanager.get_plugin("dsession"):
            dsession.shouldstop = reason

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except (InputError, EnvironmentProblem, OSError) as error:
            self._torn = True
            self._stop(str(error))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        # Taken off the report, which the terminal keeps until the end.
        encoded = vars(report).pop(DELIVERY, None)
        delivery = msgspec.msgpack.decode(encoded, type=Delivery) if encoded else Delivery()
        for card in delivery.dead_cards:
            self._note_dead_card(remote.address(report.node.gateway) if hasattr(report, "node") else "", card)
        if delivery.raised:
            self._stoppages[UNFINISHED + delivery.raised] = None
        if delivery.batch:
            self._delivered.add(report.nodeid)
        elif report.failed and not delivery.raised and not delivery.fatal and "::test_conforms[" in report.nodeid:
            last_words = str(report.longrepr).strip().rpartition("\n")[2]
            self._mishaps[report.nodeid] = one_line(f"{_item_of(report.nodeid)} broke down: {last_words}")
        if delivery.fatal:
            self._stop(delivery.fatal)
        elif delivery.batch and self.writer and not self._torn:
            with self._writing():
                self.writer.append(delivery.batch)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self.briefing is None or self.writer is None:
            return
        from aclnn_cts.reports.publish.files import publish

        manifest, interrupted = self.briefing.manifest, session.exitstatus == pytest.ExitCode.INTERRUPTED
        # The results that another worker gave for an item do not undo its breakdown. An item with none is `not-run`.
        mishaps = [why for node_id, why in self._mishaps.items() if node_id in self._delivered]
        if session.exitstatus not in _ORDERLY and not interrupted:
            self._stoppages[f"{UNFINISHED}pytest ended with status {int(session.exitstatus)}"] = None
        problems = tuple(dict.fromkeys((*manifest.problems, *mishaps, *self._stoppages)))
        notices, finished = tuple(dict.fromkeys((*manifest.notices, *self._notices))), None if interrupted else now()
        errors = [*self._dead_cards.values(), *self._retried.values(), *self._mishaps.values()]
        passed, errors = False, [error for error in errors if error not in notices and error not in mishaps]
        with self._writing():
            self.writer.write_manifest(
                replace(
                    manifest,
                    problems=problems,
                    stoppages=tuple(self._stoppages),
                    notices=(*notices, *errors),
                    finished=finished,
                )
            )
            summary = publish(Run(self.writer.folder))
            passed, report = summary.passed, self.writer.folder / "report.html"
            self._summary = [*_abridged(notices, errors), *summary.lines(), f"Report: {report}"]
        if not self._summary:
            self._summary = [*map(one_line, self._stoppages), f"Finish it with --resume={self.writer.folder}"]
        if self._stoppages and session.exitstatus != pytest.ExitCode.USAGE_ERROR:
            session.exitstatus = EnvironmentProblem.exit_status
        elif session.exitstatus in _ORDERLY:
            session.exitstatus = (
                pytest.ExitCode.OK if passed and not session.testsfailed else pytest.ExitCode.TESTS_FAILED
            )

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> Generator[None, None, None]:
        yield
        if self._summary:
            terminalreporter.section("aclnn-cts")
            for line in self._summary:
                terminalreporter.write_line(whole_line(line))
            self._summary = []

    def pytest_unconfigure(self) -> None:
        """The verdict is told under --no-summary and -p no:terminal too."""
        for line in self._summary:
            print(whole_line(line))
