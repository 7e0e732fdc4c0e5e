"""Runs test code in a fresh process on the stand-in, whose switches are read once and whose faults kill."""

import functools
import importlib
import os
import pickle
import resource
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def child_environment(variables=None, **switches):
    from aclnn_cts.backends.standin.install import environment

    ours = ("ACLNN_STANDIN_", "ASCEND_", "DISABLE_L2_CACHE", "ACLNN_CACHE_LIMIT")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    return inherited | environment(**switches) | {"OPENBLAS_NUM_THREADS": "1"} | (variables or {})


def run(function, *arguments, variables=None, deadline=120, **switches):
    """The result of a module-level function, or the negative number of the signal that ended it."""
    done = subprocess.run(
        [sys.executable, "-m", "tests.standin.child", function.__module__, function.__name__],
        input=pickle.dumps(arguments),
        capture_output=True,
        cwd=ROOT,
        env=child_environment(variables, **switches),
        timeout=deadline,
    )
    assert done.returncode <= 0, done.stderr.decode(errors="replace")
    return done.returncode or pickle.loads(done.stdout)


def in_child(**switches):
    """Makes a test's body run in a child process."""

    def decorate(body):
        @functools.wraps(body)
        def test(**parameters):
            assert run(body, *parameters.values(), **switches) is None

        return test

    return decorate


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    function = getattr(importlib.import_module(sys.argv[1]), sys.argv[2])
    result = getattr(function, "__wrapped__", function)(*pickle.load(sys.stdin.buffer))
    pickle.dump(result, sys.stdout.buffer)
