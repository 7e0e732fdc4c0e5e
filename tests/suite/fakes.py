"""Backends that crash, lie and forget, most of them for aclnnBitwiseNot."""

import os
import signal
import time
from pathlib import Path

import numpy as np

from aclnn_cts import Environment, Observation
from aclnn_cts.backends.torch.backend import TorchBackend


class Honest:
    """Inverts whatever it is given, and has no statuses."""

    def __init__(self, options=None):
        self.calls, self.since_close = [], []

    def environment(self):
        return Environment("fake", "1")

    def run(self, calls):
        for call in calls:
            self.calls.append(call)
            self.since_close.append(call)
            values = call.values.get("self")
            valid = call.launch and values is not None and values.dtype.kind in "iub"
            yield Observation(outputs={"out": self.answer(call, ~values)}) if valid else Observation("raised")

    def answer(self, call, right):
        return right

    def close(self):
        self.since_close = []


class WrongOnInt16(Honest):
    def answer(self, call, right):
        return right ^ right.dtype.type(1) if right.dtype == "int16" else right


class WrongOnFirstWorker(WrongOnInt16):
    def answer(self, call, right):
        return super().answer(call, right) if os.environ["PYTEST_XDIST_WORKER"] == "gw0" else right


class Borrowing(Honest):
    """Passes on a library's own types, as torch's version is one."""

    def environment(self):
        text = type("Version", (str,), {})
        return Environment("fake", text("2.1"), facts={"cores": np.int64(8), "path": Path("lib")})


class Waiting(Honest):
    """Never gets past INT64."""

    def answer(self, call, right):
        while right.dtype == "int64":
            time.sleep(1)
        return right


class Idle(Honest):
    def run(self, calls):
        return (Observation("unsupported") for _ in calls)


class Raising(Honest):
    def answer(self, call, right):
        raise ZeroDivisionError("a bug in the backend\x1b[2J")


class DiesOnce(Honest):
    """Kills the worker that first meets INT32, marking that in the file that DIED names."""

    def answer(self, call, right):
        if right.dtype == "int32":
            try:
                os.close(os.open(os.environ["DIED"], os.O_CREAT | os.O_EXCL))
            except FileExistsError:
                return right
            os.kill(os.getpid(), signal.SIGKILL)
        return right


class Released(Honest):
    """Says that it is the CANN release that RELEASE names."""

    def environment(self):
        return Environment("fake", os.environ["RELEASE"], product="a2", has_statuses=True)


class LastOutputDoubled(TorchBackend):
    def run(self, calls):
        for seen in super().run(calls):
            for name in [*(seen.outputs or {})][-1:]:
                seen.outputs[name] = seen.outputs[name] + seen.outputs[name]
            yield seen


class NaiveSoftplus(Honest):
    """The page's formula, in FLOAT."""

    def run(self, calls):
        for call in calls:
            if not call.launch or call.values["self"].dtype != np.float32:
                yield Observation("unsupported")
                continue
            x, beta, threshold = call.values.values()
            with np.errstate(all="ignore"):
                yield Observation(
                    outputs={"out": np.where(beta * x > threshold, x, np.log(1 + np.exp(beta * x)) / beta)}
                )
