"""The pytest plugin. It does nothing unless the conformance suite is among what pytest was asked to run."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from aclnn_cts.cases.plumbing.garbage import collecting_rarely
from aclnn_cts.pytest_plugin.options import OPTIONS
from aclnn_cts.pytest_plugin.progress import Progress

if TYPE_CHECKING:
    from aclnn_cts.pytest_plugin.controller import Controller

TEST_MODULE = "aclnn_cts.cases.test_conformance"
_TEST_FILE = (Path(__file__).parent.parent / "cases" / "test_conformance.py").resolve()
_ONLY_SHOWING = ("help", "version", "markers", "showfixtures", "show_fixtures_per_test", "cacheshow")
_CONTROLLER = pytest.StashKey["Controller"]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("aclnn-cts", "aclnn conformance suite")
    for flag, settings in OPTIONS.items():
        group.addoption(flag, **settings)


def _runs_suite(config: pytest.Config) -> bool:
    if any(getattr(config.option, name, None) for name in _ONLY_SHOWING):
        return False
    paths = ((config.invocation_params.dir / argument.split("::")[0]).resolve() for argument in config.args)
    return TEST_MODULE in config.args or any(_TEST_FILE.is_relative_to(path) for path in paths)


def _controller(config: pytest.Config) -> "Controller":
    from aclnn_cts.pytest_plugin.controller import Controller

    if _CONTROLLER not in config.stash:
        config.stash[_CONTROLLER] = Controller(config)
    return config.stash[_CONTROLLER]


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_xdist_auto_num_workers(config: pytest.Config) -> int | None:
    """One worker for each healthy card."""
    return _controller(config).cards() or None if _runs_suite(config) else None


def _collect_garbage_rarely(config: pytest.Config) -> None:
    held = ExitStack()
    held.enter_context(collecting_rarely())
    config.add_cleanup(held.close)


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> None:
    if not hasattr(config, "workerinput") and _runs_suite(config):
        from aclnn_cts.pytest_plugin.outputs import check_outputs

        check_outputs(config.option)


def pytest_configure(config: pytest.Config) -> None:
    workerinput = getattr(config, "workerinput", None)
    if workerinput is None and _runs_suite(config):
        _collect_garbage_rarely(config)
        config.pluginmanager.register(_controller(config))
        config.pluginmanager.register(Progress())
    elif workerinput and "aclnn_cts" in workerinput:
        from aclnn_cts.engine.briefing import Briefing
        from aclnn_cts.pytest_plugin.items import CallOnly, phases_matter
        from aclnn_cts.pytest_plugin.worker import Executor

        _collect_garbage_rarely(config)
        briefing, devices, log_folder = workerinput["aclnn_cts"]
        config.pluginmanager.register(executor := Executor(Briefing.decode(briefing), tuple(devices), log_folder))
        if workerinput.get("aclnn_cts_call_only") and not phases_matter(config):
            config.pluginmanager.register(CallOnly(executor.report_if_passed))
