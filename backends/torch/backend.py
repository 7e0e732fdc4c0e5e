"""torch's own CPU operators."""

from collections.abc import Iterable, Iterator
from importlib import metadata

from aclnn_cts.backends.protocol import BackendOptions
from aclnn_cts.backends.torch.calling import ADVICE, load_torch, observe
from aclnn_cts.cases.model.call import Call, Observation
from aclnn_cts.cases.model.environment import Environment
from aclnn_cts.cases.plumbing.errors import EnvironmentProblem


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
        yield from map(observe, calls)

    def close(self) -> None:
        pass
