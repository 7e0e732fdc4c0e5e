"""The one interface that every backend implements, a plugin's included."""

from collections.abc import Iterable, Iterator
from typing import Protocol

from msgspec import Struct

from aclnn_cts.cases.model.call import Call, Observation
from aclnn_cts.cases.model.environment import Environment


class BackendOptions(Struct, frozen=True):
    product: str | None = None  # the product to pose as; None when only `environment()` will be asked
    release: str = "baseline"  # of the selected documents
    devices: tuple[int, ...] = ()  # runtime indices to use, best first; empty for all that are visible
    timeout: float | None = None  # seconds for one case; None for the backend's own default
    fault: str | None = None  # the stand-in's switch
    log_folder: str | None = None


class Backend(Protocol):
    def environment(self) -> Environment:
        """Probe and describe. Raises `EnvironmentProblem` where nothing can run."""

    def run(self, calls: Iterable[Call]) -> Iterator[Observation]:
        """One observation for each call, in order. Calls are built on demand: read ahead only a bounded amount.

        Observations may be judged after later ones are yielded, so never reuse the memory of their outputs.
        """

    def close(self) -> None:
        """Release everything. A later `run` starts afresh, in a new process if the backend has one."""


class SamplingBackend(Backend, Protocol):
    """One that also follows `Call.sampling`. No other is given a huge case."""

    takes_samples: bool
