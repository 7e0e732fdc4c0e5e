"""Runs test code in a process of its own on the stand-in, whose switches are read once and whose faults kill."""

import functools
import importlib
import multiprocessing
import os
import resource
import sys
import traceback

from aclnn_cts.backends.standin.install import environment

# Children are forked from a server that has imported numpy and pytest but never the stand-in.
CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["numpy", "ml_dtypes", "pytest", "hypothesis.strategies", "tests.standin.child"])


def child_environment(variables=None, **switches):
    ours = ("ACLNN_STANDIN_", "ASCEND_", "DISABLE_L2_CACHE", "ACLNN_CACHE_LIMIT")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    return inherited | environment(**switches) | (variables or {})


def _serve(connection, variables, module, name, arguments):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.environ.clear()
    os.environ.update(variables)
    sys.path.insert(0, variables["PYTHONPATH"].split(os.pathsep)[0])
    try:
        function = getattr(importlib.import_module(module), name)
        connection.send((getattr(function, "body", function)(*arguments), None))
    except BaseException:
        connection.send((None, traceback.format_exc()))


def run(function, *arguments, variables=None, **switches):
    """The result of a module-level function, or the negative number of the signal that ended it."""
    receiver, sender = CONTEXT.Pipe(duplex=False)
    job = (sender, child_environment(variables, **switches), function.__module__, function.__name__, arguments)
    process = CONTEXT.Process(target=_serve, args=job)
    process.start()
    sender.close()
    try:
        assert receiver.poll(300), "the child hangs"
        result, failure = receiver.recv()
    except EOFError:
        process.join()
        return process.exitcode
    finally:
        receiver.close()
        process.kill()
        process.join()
    assert not failure, failure
    return result


def in_child(**switches):
    """Makes a test's body run in a child process."""

    def decorate(body):
        @functools.wraps(body)
        def test(**parameters):
            assert run(body, *parameters.values(), **switches) is None

        test.body = body
        return test

    return decorate
