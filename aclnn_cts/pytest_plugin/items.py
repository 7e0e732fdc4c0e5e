"""The suite's pytest items. They use no fixture, and there are tens of thousands, so each must cost little."""

import os
import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import zip_longest
from pathlib import Path
from typing import Any, TypeGuard

import pytest

from aclnn_cts.engine.briefing import Briefing, item_name
from aclnn_cts.reports.run.records import Item

TEST_NAME = "test_conforms"
_ITEM_HOOKS = ("protocol", "logstart", "setup", "call", "teardown", "makereport", "logreport", "logfinish")
# execnet gives the last name to xdist's plugin in a worker.
_HARMLESS_PACKAGES = ("_pytest", "xdist", "aclnn_cts", "_hypothesis_pytestplugin", "__channelexec__")
_DECIDING_MARKS = frozenset({"skip", "skipif", "xfail"})
# The options with which pytest itself has a use for the setup and the teardown.
_PHASE_OPTIONS = ("xmlpath", "usepdb", "setupshow", "setuponly", "setupplan", "log_level", "log_cli_level", "log_file")


class Conformance(pytest.Item):
    def __init__(self, *, planned: Item, test: Callable[[], None], where: str, **node: Any) -> None:
        super().__init__(**node)
        self.planned, self._test = planned, test
        self.location = (where, 0, self.name)  # pytest would work out the path for each item

    @property
    def is_plain(self) -> bool:
        """No marker says that it is to be skipped, or to fail."""
        return _DECIDING_MARKS.isdisjoint([mark.name for mark in self.own_markers])

    def runtest(self) -> None:
        self._test()

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


def items_of(
    module: pytest.Collector, test: Callable[..., None], briefing: Briefing, conform: Callable[[Item], None]
) -> Iterator[Conformance]:
    """Each is marked with its family, product and backend."""
    config, entry_points = module.config, briefing.manifest.entry_points or {}
    where = os.path.relpath(module.path, config.rootpath)
    # -k also looks at the markers' names, so that `-k int` would find all that is pointwise.
    marked = config.option.markexpr or not config.option.keyword

    @cache
    def marker(word: str) -> pytest.MarkDecorator:
        name = re.sub(r"^_+", "", re.sub(r"\W", "_", word))
        config.addinivalue_line("markers", f"{name}: a family, product or backend of aclnn-cts")
        return getattr(pytest.mark, name)  # type: ignore[no-any-return]

    for item in briefing.items:
        name = f"{TEST_NAME}[{item_name(item).encode('unicode_escape').decode()}]"
        run = partial(test, partial(conform, item))
        node = Conformance.from_parent(module, name=name, planned=item, where=where, test=run)
        family = [entry_points[item.api].family] if item.api in entry_points else []
        for word in (*family, item.product, item.backend) if marked else ():
            node.add_marker(marker(word))
        yield node


def phases_matter(config: pytest.Config) -> bool:
    """Whether an option or another plugin needs each item's whole protocol, which costs more than its cases."""
    hooks = (getattr(config.hook, f"pytest_runtest_{name}") for name in _ITEM_HOOKS)
    listeners = (each.function for hook in hooks for each in hook.get_hookimpls())
    foreign = any(function.__module__.partition(".")[0] not in _HARMLESS_PACKAGES for function in listeners)
    return foreign or any(getattr(config.option, name, None) for name in _PHASE_OPTIONS)


class CallOnly:
    """Runs the items without a setup or a teardown. One that has passed in an earlier item's stretch is only told."""

    def __init__(self, report_if_passed: Callable[[Conformance], pytest.TestReport | None]) -> None:
        self._report_if_passed = report_if_passed

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        config, items = session.config, session.items
        self._applies = all(isinstance(item, Conformance) for item in items)
        if self._applies and (logging := config.pluginmanager.get_plugin("logging-plugin")):
            config.pluginmanager.unregister(logging)
        self._hooks = (items[0] if items else session).ihook  # all items are of one module
        if hasattr(config, "workerinput") or config.option.collectonly or session.testsfailed:
            return None
        for item, following in zip_longest(items, items[1:]):
            if not self._told(item):
                config.hook.pytest_runtest_protocol(item=item, nextitem=following)
            if session.shouldfail:
                raise session.Failed(session.shouldfail)
            if session.shouldstop:
                raise session.Interrupted(session.shouldstop)
        return True

    def _takes(self, item: pytest.Item) -> TypeGuard[Conformance]:
        return self._applies and isinstance(item, Conformance) and item.is_plain

    def _told(self, item: pytest.Item) -> bool:
        if self._takes(item) and (report := self._report_if_passed(item)):
            self._hooks.pytest_runtest_logreport(report=report)
            return True
        return False

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> bool | None:
        if not self._takes(item):
            return None
        if self._told(item):
            return True
        hooks, where = self._hooks, {"nodeid": item.nodeid, "location": item.location}
        hooks.pytest_runtest_logstart(**where)
        ending = (pytest.exit.Exception, KeyboardInterrupt)
        call = pytest.CallInfo.from_call(lambda: hooks.pytest_runtest_call(item=item), "call", ending)
        hooks.pytest_runtest_logreport(report=hooks.pytest_runtest_makereport(item=item, call=call))
        hooks.pytest_runtest_logfinish(**where)
        return True
