"""torch's own CPU operators."""

from collections.abc import Iterable, Iterator
from importlib import metadata

from aclnn_cts.backends.protocol import BackendOptions
from aclnn_cts.backends.torch.calling import ADVICE, load_torch
from aclnn_cts.backends.torch.shared import SharedObservations
from aclnn_cts.cases.model.call import Call, Observation
from aclnn_cts.cases.model.environment import Environment
from aclnn_cts.cases.plumbing.errors import EnvironmentProblem

_OBSERVATIONS = SharedObservations()  # each product has a backend of its own


class TorchBackend:
    def __init__(self, options: BackendOptions) -> None:
        pass

    def environment(self) -> Environment:
        try:
            return Environment("torch", metadata.version("torch"))
        except metadata.PackageNotFoundError:
            raise EnvironmentProblem(f"torch is not installed: {ADVICE}") from None

    def run(self, calls: Iterable[Call]) -> Iterator[Observation]:
        load_torch()
        yield from map(_OBSERVATIONS.observe, calls)

    def close(self) -> None:
        pass
