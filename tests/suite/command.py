"""Use the product as its users do: as a command in another process."""

import os
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import psutil

from aclnn_cts import Run

ROOT = Path(__file__).parents[2]
CTS = [sys.executable, "-m", "aclnn_cts"]
PYTEST = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider"]


def environ(extra=None):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("PYTEST_", "ASCEND_"))}
    merged = inherited | (extra or {})
    merged["PYTHONPATH"] = os.pathsep.join(filter(None, [merged.get("PYTHONPATH"), str(ROOT)]))
    return merged


def start(*arguments, cwd, env=None, program=CTS, **options):
    command = [*program, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(command, cwd=cwd, env=environ(env), **pipes, **options)


def finish(process, status):
    try:
        output = process.communicate(timeout=300)[0]
    finally:
        process.kill()
    assert process.returncode == status, output
    assert "Traceback" not in output, output
    assert "INTERNALERROR" not in output, output
    return output


def cts(*arguments, cwd, status=0, **options):
    return finish(start(*arguments, cwd=cwd, **options), status)


def results(folder):
    return {
        (result.id, batch.item.product, batch.item.backend): result
        for batch in Run(folder).batches()
        for result in batch.results
    }


def outcomes(folder):
    return Counter(result.outcome for result in results(folder).values())


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)


def wait_for_results(folder):
    stored = folder / "results.jsonl.gz"
    wait_for(lambda: stored.exists() and stored.stat().st_size > 0)


def all_gone(processes):
    def alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return not any(map(alive, processes))
