"""The suite's pytest items. They use no fixture, and there are tens of thousands, so each must cost little."""

import os
import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import pytest

from aclnn_cts.engine.briefing import Briefing, item_name
from aclnn_cts.reports.run.records import Item

TEST_NAME = "test_conforms"
_PHASE_HOOKS = ("pytest_runtest_setup", "pytest_runtest_teardown", "pytest_runtest_logreport")
_OWN_PACKAGES = ("_pytest", "xdist", "aclnn_cts")
# The options with which pytest itself has a use for the setup and the teardown.
_PHASE_OPTIONS = ("xmlpath", "usepdb", "setupshow", "setuponly", "setupplan", "log_level", "log_cli_level", "log_file")


class Conformance(pytest.Item):
    def __init__(self, *, planned: Item, test: Callable[[], None], where: str, **node: Any) -> None:
        super().__init__(**node)
        self.planned, self._test = planned, test
        self.location = (where, 0, self.name)  # pytest would work out the path for each item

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
    """Whether an option or another plugin needs each item's setup and teardown, which cost more than its cases."""
    listeners = (each.function for hook in _PHASE_HOOKS for each in getattr(config.hook, hook).get_hookimpls())
    foreign = any(function.__module__.partition(".")[0] not in _OWN_PACKAGES for function in listeners)
    return foreign or any(getattr(config.option, name, None) for name in _PHASE_OPTIONS)


class CallOnly:
    """Runs the items without a setup or a teardown."""

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> None:
        self._applies = all(isinstance(item, Conformance) for item in session.items)
        if self._applies and (logging := session.config.pluginmanager.get_plugin("logging-plugin")):
            session.config.pluginmanager.unregister(logging)
        self._hooks = (session.items[0] if session.items else session).ihook  # all items are of one module

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> bool | None:
        if not self._applies or any(m.name.startswith("skip") for m in item.own_markers):
            return None
        hooks, where = self._hooks, {"nodeid": item.nodeid, "location": item.location}
        hooks.pytest_runtest_logstart(**where)
        ending = (pytest.exit.Exception, KeyboardInterrupt)
        call = pytest.CallInfo.from_call(lambda: hooks.pytest_runtest_call(item=item), "call", ending)
        hooks.pytest_runtest_logreport(report=hooks.pytest_runtest_makereport(item=item, call=call))
        hooks.pytest_runtest_logfinish(**where)
        return True
