"""A backend whose Abs fails in every way, each on its own size of tensor. $MOOD changes how."""

import os

import numpy as np

from aclnn_cts import Environment, Observation


class Faulty:
    def __init__(self, options):
        self.mood = int(os.environ["MOOD"])  # 0 is sound

    def environment(self):
        return Environment("faulty", "1", has_statuses=True)

    def run(self, calls):
        return map(self._observe, calls)

    def _observe(self, call):
        mood, right = self.mood, {"out": np.abs(call.values["self"])}
        failures = {
            2: Observation(status=161001 + mood),
            3: Observation("crash", signal=("SIGSEGV", "SIGBUS")[mood - 1]),
            4: Observation(status=0, outputs={"out": right["out"] + np.float32(mood)}),
            5: Observation(status=0, outputs=right, stray=(f'{mood} bytes after "out"\\\x7f\n越界',)),
            6: Observation(("missing", "timeout")[mood - 1]),
            7: Observation(status=507010 + mood),
        }
        sound = Observation(status=0, outputs=right)
        return failures.get(right["out"].size, sound) if mood else sound

    def close(self):
        pass
