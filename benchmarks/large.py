"""One case of 2^24 elements, against bare numpy generating, computing and comparing as many."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, suppress
from multiprocessing import get_context
from typing import Any

import numpy as np
import psutil

from aclnn_cts.backends.protocol import BackendOptions
from aclnn_cts.backends.registry import open_backend
from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.model.ids import parse_id
from aclnn_cts.engine.loop import Loop, Task
from aclnn_cts.oracles.judging.compare import Policy
from aclnn_cts.oracles.known.deviations import deviations_for
from aclnn_cts.oracles.operators import operator_for
from aclnn_cts.oracles.reference.expectation import oracle_for

_SIZE = 1 << 24
_ROUNDS = 3
_CASES: dict[str, tuple[str, Callable[..., Any], int]] = {
    "aclnnAbs": ("self:FLOAT:{0}/out:FLOAT:{0}", np.abs, 1),
    "aclnnGtTensor": ("self:FLOAT:{0}/other:FLOAT:{0}/out:BOOL:{0}", np.greater, 2),
    "aclnnExp": ("self:FLOAT:{0}/out:FLOAT:{0}", np.exp, 1),
}


def _fastest(work: Callable[[], object]) -> float:
    times = []
    for _ in range(_ROUNDS):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def _bare(api: str) -> None:
    _, formula, operands = _CASES[api]
    inputs = [np.random.default_rng(seed).uniform(-5, 5, _SIZE).astype(np.float32) for seed in range(operands)]
    if not (np.allclose if formula is np.exp else np.array_equal)(formula(*inputs), formula(*inputs)):
        raise SystemExit("numpy disagrees with itself")


def _memory() -> int:
    """Of this process and the device's child, counting what they share once."""
    total = 0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total


def _peak_growth(work: Callable[[], object]) -> int:
    before, samples, done = _memory(), [0], threading.Event()

    def watch() -> None:
        while not done.wait(0.002):
            samples.append(_memory())

    watcher = threading.Thread(target=watch)
    watcher.start()
    work()
    done.set()
    watcher.join()
    return max(samples) - before


def _ratios(api: str, backend_name: str) -> tuple[float, float]:
    operator = operator_for(api)
    assert operator is not None
    oracle = oracle_for(load_documents("9.1.0").specs[api], operator, "a2")
    small, large = (parse_id(f"{api}/{_CASES[api][0].format(size)}/random") for size in (5, _SIZE))
    with closing(open_backend(backend_name, BackendOptions("a2", "9.1.0"))) as backend:
        loop = Loop(backend, Policy(), deviations_for(backend.environment(), {}), 0, spare_the_card=False)

        def judge(task: Task) -> None:
            if (result := list(loop.results([task]))[-1]).outcome != "pass":
                raise SystemExit(f"{result.id} did not pass")

        judge(Task(oracle, small))
        growth = _peak_growth(lambda: judge(Task(oracle, large)))
        seconds = _fastest(lambda: judge(Task(oracle, large)))
    return seconds / _fastest(lambda: _bare(api)), growth / large.storage_bytes


def measure() -> dict[str, float]:
    figures = {}
    for api in _CASES:
        for backend in ("torch", "standin"):
            # A process each, so that none reuses the memory of the one before.
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                time_ratio, memory_ratio = pool.submit(_ratios, api, backend).result()
            figures[f"{api} on {backend}: time over bare numpy"] = time_ratio
            figures[f"{api} on {backend}: memory over operands"] = memory_ratio
    return figures
