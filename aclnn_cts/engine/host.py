"""Ask the backends of one host what they are. For a remote worker this runs on its host."""

import platform
from contextlib import closing
from importlib import metadata
from importlib.util import find_spec

import msgspec
import numpy as np

from aclnn_cts.backends.protocol import BackendOptions
from aclnn_cts.backends.registry import open_backend
from aclnn_cts.cases.model.environment import Environment
from aclnn_cts.cases.plumbing.errors import EnvironmentProblem, InputError
from aclnn_cts.oracles.judging.result import REFERENCE_BACKEND


class Request(msgspec.Struct, frozen=True):
    backends: tuple[str, ...]  # empty for whatever is installed
    options: BackendOptions


class Host(msgspec.Struct, frozen=True):
    suite: str
    facts: dict[str, str]
    environments: dict[str, Environment]
    notices: tuple[str, ...] = ()

    @property
    def device(self) -> Environment | None:
        """The backend that is tied to one product."""
        return next((environment for environment in self.environments.values() if environment.product), None)

    @property
    def healthy_devices(self) -> tuple[int, ...]:
        return tuple(device.index for device in self.device.devices if not device.problem) if self.device else ()


def suite_version() -> str:
    try:
        return metadata.version("aclnn-cts")
    except metadata.PackageNotFoundError:
        return "checkout"


def _installed_backends() -> tuple[str, ...]:
    from aclnn_cts.backends.npu.backend import cann_installed

    return (REFERENCE_BACKEND, *["torch"] * bool(find_spec("torch")), *["npu"] * cann_installed())


def _environment(name: str, options: BackendOptions) -> Environment:
    if name == REFERENCE_BACKEND:
        return Environment(REFERENCE_BACKEND, np.__version__)
    try:
        with closing(open_backend(name, options)) as backend:
            return backend.environment()
    except (EnvironmentProblem, InputError):
        raise
    except (Exception, SystemExit) as error:  # a plugin may fail in any way
        raise EnvironmentProblem(f"backend {name} does not start: {error!r}") from None


def probe(request: Request) -> Host:
    backends = request.backends or _installed_backends()
    notices = [] if request.backends or "torch" in backends else ["torch is not installed, so it was left out."]
    facts = {"name": platform.node(), "python": platform.python_version(), "numpy": np.__version__}
    environments = {name: _environment(name, request.options) for name in backends}
    notices += dict.fromkeys(notice for environment in environments.values() for notice in environment.notices)
    return Host(suite_version(), facts | {"machine": platform.machine()}, environments, tuple(notices))


def answer(request: bytes) -> tuple[bytes, str]:
    """`probe` for a remote controller: the host, or why it cannot run."""
    try:
        return msgspec.msgpack.encode(probe(msgspec.msgpack.decode(request, type=Request))), ""
    except (EnvironmentProblem, InputError) as problem:
        return b"", str(problem)


def disagreement(expected: dict[str, Environment], suite: str, host: Host) -> str:
    """Why results from `host` would not belong to a run in the `expected` environments; empty when they would."""
    if host.suite != suite:
        return f"it has aclnn-cts {host.suite}, the run has {suite}"
    for name, wanted in expected.items():
        found = host.environments[name]
        if found.product != wanted.product:
            return f"its product is {found.product}, the run's is {wanted.product}"
        if found.hardware != wanted.hardware:
            return f"only one of it and the run has {name} on hardware"
        if wanted.has_statuses and found.version != wanted.version:
            return f"it has CANN {found.version}, the run has {wanted.version}"
    return ""
