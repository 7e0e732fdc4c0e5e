"""Time a whole process and watch its memory."""

import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import NamedTuple

import psutil

from aclnn_cts import Run

_SAMPLE_SECONDS = 0.05


class Cost(NamedTuple):
    seconds: float
    peak_bytes: int  # resident, of the process itself
    output: str


class SuiteCost(NamedTuple):
    seconds: float
    peak_bytes: int
    cases: int
    passed: int


def python(*arguments: str, cwd: Path | str) -> Cost:
    with TemporaryFile("w+") as log:
        started, peak = time.perf_counter(), 0
        process = psutil.Popen([sys.executable, *arguments], cwd=cwd, stdout=log, stderr=subprocess.STDOUT)
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, process.memory_info().rss)
            time.sleep(_SAMPLE_SECONDS)
        seconds = time.perf_counter() - started
        log.seek(0)
        output = log.read()
    if process.returncode:
        raise SystemExit(f"{' '.join(arguments)} ended with {process.returncode}:\n{output[-2000:]}")
    return Cost(seconds, peak, output)


def suite(*options: str) -> SuiteCost:
    """`aclnn-cts run` on a2 and any further `--product`, from start to the written report."""
    with TemporaryDirectory() as folder:
        cost = python("-m", "aclnn_cts", "run", "-q", "--product=a2", "--out=run", *options, cwd=folder)
        outcomes = Counter(result.outcome for batch in Run(Path(folder, "run")).batches() for result in batch.results)
    return SuiteCost(cost.seconds, cost.peak_bytes, outcomes.total(), outcomes["pass"])
