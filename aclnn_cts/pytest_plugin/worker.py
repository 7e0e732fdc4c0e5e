"""The plugin's part where items run: in each xdist worker, or beside the controller without xdist."""

import sys
from collections.abc import Generator, Iterator
from typing import Any

import msgspec
import pytest

from aclnn_cts.cases.model.environment import Device
from aclnn_cts.cases.plumbing.errors import EnvironmentProblem
from aclnn_cts.engine.briefing import Briefing
from aclnn_cts.engine.runner import Runner
from aclnn_cts.oracles.judging.result import FAILING
from aclnn_cts.pytest_plugin.items import TEST_NAME, Conformance, items_of
from aclnn_cts.reports.run.records import Batch, Item
from aclnn_cts.reports.run.store import pack
from aclnn_cts.reports.text import one_line, printable

# The attribute of a test report that carries a `Delivery`, encoded.
DELIVERY = "aclnn_cts"
_SHOWN = 3
_UNSUPPORTED = "unsupported"
_GUESS_ONE_IN = 4


class Delivery(msgspec.Struct, omit_defaults=True):
    batch: bytes = b""  # packed, as it is stored
    dead_cards: list[Device] = []
    fatal: str = ""  # why the whole run must stop
    raised: str = ""  # why this item alone has no results


def _complaint(batch: Batch) -> str:
    failing = [result for result in batch.results if result.outcome in FAILING]
    lines = [f"{len(failing)} of {len(batch.results)} cases failed"]
    for result in failing[:_SHOWN]:
        lines += [result.id, f"  {result.outcome}: {result.detail.message if result.detail else ''}", f"  {result.why}"]
        for wrong in result.detail.mismatches[:1] if result.detail else ():
            lines.append(
                f"  {wrong.output}{list(wrong.index)} is {wrong.actual}, not {wrong.expected}, for {wrong.inputs}"
            )
    return "\n".join(line[: len(line) - len(line.lstrip())] + one_line(line) for line in lines) if failing else ""


def _is_unsupported(batch: Batch) -> bool:
    return all(result.outcome == _UNSUPPORTED for result in batch.results)


class Executor:
    def __init__(self, briefing: Briefing, devices: tuple[int, ...], log_folder: str | None) -> None:
        self._briefing = briefing
        self._runner = Runner(briefing, devices, log_folder)
        self._delivery: Delivery | None = None
        self._following: Item | None = None
        self._planned: list[Item] = []
        self._places: dict[Item, int] = {}
        self._place = self._in_a_row = 0

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makeitem(self, collector: pytest.Collector, name: str, obj: Any) -> list[pytest.Item] | None:
        return [*items_of(collector, obj, self._briefing, self.conform)] if name == TEST_NAME else None

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if session.config.getoption("durations", None) is None:  # or each item must take its own time
            self._planned = [node.planned for node in session.items if isinstance(node, Conformance) and node.is_plain]
            self._places = {item: place for place, item in enumerate(self._planned)}

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, nextitem: pytest.Item | None) -> Generator[None, object, object]:
        self._following = nextitem.planned if isinstance(nextitem, Conformance) else None
        return (yield)

    def _likely_after(self, item: Item) -> Iterator[Item]:
        """xdist hands out neighbours and does not say how many. The more there were, the more are worth a guess."""
        place = self._places.get(item, len(self._planned))
        self._in_a_row, self._place = (self._in_a_row + 1) * (place == self._place + 1), place
        end = min(place + 1 + self._in_a_row // _GUESS_ONE_IN, len(self._planned))
        return map(self._planned.__getitem__, range(place + 1, end))

    def report_if_passed(self, node: Conformance) -> pytest.TestReport | None:
        if not self._runner.has_passed(node.planned):
            return None
        batch = self._runner.run(node.planned, None, self._likely_after(node.planned))
        report = pytest.TestReport(node.nodeid, node.location, {}, "passed", None, "call")
        if _is_unsupported(batch):
            report.outcome, report.longrepr = "skipped", (__file__, 1, f"Skipped: {_UNSUPPORTED}")
        setattr(report, DELIVERY, msgspec.msgpack.encode(Delivery(pack(batch))))
        return report

    def conform(self, item: Item) -> None:
        try:
            batch = self._runner.run(item, self._following, self._likely_after(item))
        except EnvironmentProblem as problem:
            self._delivery = Delivery(dead_cards=self._runner.take_dead_cards(), fatal=str(problem))
            pytest.fail(str(problem), pytrace=False)
        self._delivery = Delivery(pack(batch), self._runner.take_dead_cards())
        if complaint := _complaint(batch):
            pytest.fail(complaint, pytrace=False)
        if _is_unsupported(batch):
            pytest.skip(_UNSUPPORTED)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, pytest.TestReport]:
        report: pytest.TestReport = yield
        # What a backend raised or printed may reach the terminal.
        report.sections = [(title, printable(text)) for title, text in report.sections]
        if report.failed and (text := str(report.longrepr)) != printable(text):
            report.longrepr = printable(text)
        if call.when == "call":
            delivery, self._delivery = self._delivery, None
            if not delivery and call.excinfo:
                delivery = Delivery(raised=f"{report.nodeid.partition('[')[2][:-1]} raised {call.excinfo.exconly()}")
            setattr(report, DELIVERY, msgspec.msgpack.encode(delivery or Delivery()))
        return report

    def pytest_sessionfinish(self) -> None:
        try:
            self._runner.close()
        except EnvironmentProblem as problem:  # every result is stored by now, and stands
            print(one_line(f"aclnn-cts: {problem}"), file=sys.stderr)
