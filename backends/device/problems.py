"""Why a device backend cannot run."""

from typing import Literal, TypeAlias

from aclnn_cts.cases.plumbing.errors import EnvironmentProblem

Part: TypeAlias = Literal[
    "pyacl", "impostor", "loader", "libraries", "driver", "operators", "device", "chip", "torch_npu"
]


class DeviceProblem(EnvironmentProblem):
    """One part of the machine does not work."""

    part: Part
    finding: str
