"""Conformance test suite for the aclnn operators of Huawei CANN.

These names, the command line, case ids and the run format are the public surface.
"""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from aclnn_cts.moved import MovedModules

if TYPE_CHECKING:
    from aclnn_cts.backends.protocol import Backend, BackendOptions
    from aclnn_cts.cases.families.traits import Input, Traits
    from aclnn_cts.cases.model.call import Call, Observation
    from aclnn_cts.cases.model.case import Scalar, Tensor
    from aclnn_cts.cases.model.environment import Environment
    from aclnn_cts.oracles.operators.definition import Operator
    from aclnn_cts.pytest_plugin.launch import run_suite
    from aclnn_cts.reports.run.store import Run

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

sys.meta_path.append(MovedModules())

# Imported on first use: the device's child process starts often and needs none of them.
_HOMES = {
    "backends.protocol": ("Backend", "BackendOptions"),
    "cases.model.call": ("Call", "Observation"),
    "cases.model.case": ("Scalar", "Tensor"),
    "cases.model.environment": ("Environment",),
    "cases.families.traits": ("Input", "Traits"),
    "pytest_plugin.launch": ("run_suite",),
    "oracles.operators.definition": ("Operator",),
    "reports.run.store": ("Run",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"aclnn_cts.{module}"), name)
    raise AttributeError(f"module 'aclnn_cts' has no attribute {name!r}")
