"""Conformance test suite for the aclnn operators of Huawei CANN.

These names, the command line, case ids and the run format are the public surface.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from aclnn_cts.backends.protocol import Backend, BackendOptions
    from aclnn_cts.cases.call import Call, Observation
    from aclnn_cts.cases.case import Scalar, Tensor
    from aclnn_cts.cases.environment import Environment
    from aclnn_cts.cases.traits import Input, Traits
    from aclnn_cts.launch import run_suite
    from aclnn_cts.oracles.operators.definition import Operator
    from aclnn_cts.reports.store import Run

__all__ = [
    "Backend",
    "BackendOptions",
    "Call",
    "Environment",
    "Input",
    "Observation",
    "Operator",
    "Run",
    "Scalar",
    "Tensor",
    "Traits",
    "run_suite",
]

# Imported on first use: the device's child process starts often and needs none of them.
_HOMES = {
    "backends.protocol": ("Backend", "BackendOptions"),
    "cases.call": ("Call", "Observation"),
    "cases.case": ("Scalar", "Tensor"),
    "cases.environment": ("Environment",),
    "cases.traits": ("Input", "Traits"),
    "launch": ("run_suite",),
    "oracles.operators.definition": ("Operator",),
    "reports.store": ("Run",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"aclnn_cts.{module}"), name)
    raise AttributeError(f"module 'aclnn_cts' has no attribute {name!r}")
