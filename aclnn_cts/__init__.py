"""Conformance test suite for the aclnn operators of Huawei CANN.

These names, the command line, case ids and the run format are the public surface.
"""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from aclnn_cts.moved import MovedModules

if TYPE_CHECKING:
    from aclnn_cts.backends.protocol import Backend, BackendOptions
    from aclnn_cts.cases.families.described import Calls, Described, need, stated
    from aclnn_cts.cases.families.family import Family, Filling, Sample
    from aclnn_cts.cases.families.indexing import Gather, Search
    from aclnn_cts.cases.families.lists import Across, Foreach, Join, WholeLists
    from aclnn_cts.cases.families.matmul import Matmul
    from aclnn_cts.cases.families.norm import Norm
    from aclnn_cts.cases.families.pointwise import Pointwise
    from aclnn_cts.cases.families.reduction import Reduction, Scan, Softmax, Sort
    from aclnn_cts.cases.families.traits import Input, Traits
    from aclnn_cts.cases.model.call import Call, Observation
    from aclnn_cts.cases.model.case import Scalar, Tensor
    from aclnn_cts.cases.model.environment import Environment
    from aclnn_cts.cases.specs.rules import open_rule, required
    from aclnn_cts.cases.specs.spec import Spec
    from aclnn_cts.oracles.operators.answers import AnyOf, Positions, Refuted, Sum, Together, summed
    from aclnn_cts.oracles.operators.definition import (
        Hazard,
        LeftOpen,
        Operator,
        Partial,
        arithmetic,
        coefficient,
        floating,
        unsettled,
    )
    from aclnn_cts.pytest_plugin.launch import run_suite
    from aclnn_cts.reports.run.store import Run

__all__ = [
    "Across",
    "AnyOf",
    "Backend",
    "BackendOptions",
    "Call",
    "Calls",
    "Described",
    "Environment",
    "Family",
    "Filling",
    "Foreach",
    "Gather",
    "Hazard",
    "Input",
    "Join",
    "LeftOpen",
    "Matmul",
    "Norm",
    "Observation",
    "Operator",
    "Partial",
    "Pointwise",
    "Positions",
    "Reduction",
    "Refuted",
    "Run",
    "Sample",
    "Scalar",
    "Scan",
    "Search",
    "Softmax",
    "Sort",
    "Spec",
    "Sum",
    "Tensor",
    "Together",
    "Traits",
    "WholeLists",
    "arithmetic",
    "coefficient",
    "floating",
    "need",
    "open_rule",
    "required",
    "run_suite",
    "stated",
    "summed",
    "unsettled",
]

sys.meta_path.append(MovedModules())

# Imported on first use: the device's child process starts often and needs none of them.
_HOMES = {
    "backends.protocol": ("Backend", "BackendOptions"),
    "cases.families.described": ("Calls", "Described", "need", "stated"),
    "cases.families.family": ("Family", "Filling", "Sample"),
    "cases.families.indexing": ("Gather", "Search"),
    "cases.families.lists": ("Across", "Foreach", "Join", "WholeLists"),
    "cases.families.matmul": ("Matmul",),
    "cases.families.norm": ("Norm",),
    "cases.families.pointwise": ("Pointwise",),
    "cases.families.reduction": ("Reduction", "Scan", "Softmax", "Sort"),
    "cases.families.traits": ("Input", "Traits"),
    "cases.model.call": ("Call", "Observation"),
    "cases.model.case": ("Scalar", "Tensor"),
    "cases.model.environment": ("Environment",),
    "cases.specs.rules": ("open_rule", "required"),
    "cases.specs.spec": ("Spec",),
    "oracles.operators.answers": ("AnyOf", "Positions", "Refuted", "Sum", "Together", "summed"),
    "oracles.operators.definition": (
        "Hazard",
        "LeftOpen",
        "Operator",
        "Partial",
        "arithmetic",
        "coefficient",
        "floating",
        "unsettled",
    ),
    "pytest_plugin.launch": ("run_suite",),
    "reports.run.store": ("Run",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"aclnn_cts.{module}"), name)
    raise AttributeError(f"module 'aclnn_cts' has no attribute {name!r}")
