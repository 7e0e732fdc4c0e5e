"""Backends whose times are simulated."""

import os

import numpy as np

from aclnn_cts import Environment, Observation
from tests.device.toolkit import standin_environ, with_patched_acl

FORMULAS = {"aclnnAbs": np.abs, "aclnnBitwiseNot": np.invert, "aclnnNeg": np.negative}
# Each reading of the host's clock is a microsecond after the last.
_HOST_CLOCK = """
import itertools, sys
sys.modules["aclnn_cts.backends.npu.child.timer"].perf_counter = itertools.count(0, 1e-6).__next__
"""


def simulated_card(folder, code="", **switches):
    """The environment of a stand-in on which not even the host's times are real."""
    environ = standin_environ(pages="9.1.0") | {
        f"ACLNN_STANDIN_{name.upper()}": str(value) for name, value in switches.items()
    }
    return with_patched_acl(environ, folder, _HOST_CLOCK + code)


class Untimed:
    def __init__(self, options=None):
        self.repeated = []

    def environment(self):
        return Environment("plugin", "1")

    def run(self, calls):
        return map(self.observe, calls)

    def observe(self, call):
        self.repeated += [call.case.id] * (call.repeats > 0)
        if call.case.api not in FORMULAS or not call.launch or "self" not in call.values:
            return Observation("unsupported")
        return Observation(outputs={"out": FORMULAS[call.case.api](call.values["self"])})

    def close(self):
        pass


class Timed(Untimed):
    """With 5% noise, and a stall in one sample of 25. It has no control."""

    def __init__(self, options=None, seed=0, slow=""):
        super().__init__()
        self.chance = np.random.default_rng(seed)
        self.slow, _, self.percent = (slow or os.environ.get("SLOW", "all:0")).partition(":")

    def times(self, usual, count, name):
        factor = 1 + int(self.percent) / 100 * (self.slow in (name, "card", "all" if name else ""))
        stalls = (self.chance.random(count) < 0.04) * self.chance.random(count) * 5e-3
        return usual * factor * np.exp(0.05 * self.chance.normal(size=count)) + stalls

    def observe(self, call):
        seen = super().observe(call)
        seen.times = self.times(2e-6 + 1e-12 * call.case.storage_bytes, call.repeats, call.case.api)
        return seen


class Controlled(Timed):
    def observe(self, call):
        seen = super().observe(call)
        seen.control_times = self.times(7e-5, call.repeats, "")
        return seen
