"""A line now and then that says how far a long run is."""

import time
from collections.abc import Callable
from datetime import timedelta

import pytest

_LEAST_GAP = 30.0  # seconds
_GAP_SHARE = 0.1  # of the time gone, so that a night's log stays short


def _clock_time(seconds: float) -> timedelta:
    return timedelta(seconds=round(seconds))


class Progress:
    """The time left supposes that the items to come cost what the finished ones did."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._done = self._failed = 0
        self._start, self._due = 0.0, _LEAST_GAP

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session = session

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when != "call":
            return
        self._done, self._failed = self._done + 1, self._failed + report.failed
        if self._done == 1:  # start-up says nothing of the pace
            self._start = self._clock()
        gone, total = self._clock() - self._start, self._session.testscollected
        if gone < self._due or self._done >= total:
            return
        self._due = gone + max(_LEAST_GAP, gone * _GAP_SHARE)
        left = gone / (self._done - 1) * (total - self._done)
        if terminal := self._session.config.pluginmanager.get_plugin("terminalreporter"):
            terminal.write(
                f"\naclnn-cts: {self._done:,} of {total:,} items, {self._failed:,} failed; "
                f"{_clock_time(gone)} gone, about {_clock_time(left)} left\n",
                flush=True,
            )
