"""The import paths and names of the first release, which programs may still use."""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_PACKAGE = "aclnn_cts."
# A module, and those that now hold what it held.
_MODULES = {
    "backends.npu.batch": "backends.npu.batches.packing",
    "backends.npu.cards": "backends.npu.backend",
    "backends.npu.footprint": "backends.npu.batches.footprint",
    "backends.npu.remedies": "backends.npu.readiness.remedies",
    "backends.npu.probe": "backends.npu.readiness.known_good",
    "backends.npu.process": "backends.device.process backends.npu.worker",
    "backends.npu.shared_memory": "backends.device.shared_memory",
    "backends.npu.wire": "backends.device.channel",
    "backends.standin_backend": "backends.standin.backend",
    "backends.torch_backend": "backends.torch.backend",
    "briefing": "engine.briefing",
    "cases.borrowing": "cases.specs.borrowing",
    "cases.cache": "cases.plumbing.cache",
    "cases.call": "cases.model.call",
    "cases.case": "cases.model.case",
    "cases.conditions": "cases.specs.conditions",
    "cases.convert": "cases.model.convert",
    "cases.documents": "cases.specs.releases",
    "cases.dtypes": "cases.model.dtypes",
    "cases.edges": "cases.data.edges",
    "cases.enumeration.builder": "cases.enumeration.typings cases.enumeration.pointwise.builder",
    "cases.enumeration.by_dtype": "cases.enumeration.pointwise.by_dtype",
    "cases.enumeration.by_error": "cases.enumeration.pointwise.by_error",
    "cases.enumeration.by_shape": "cases.enumeration.pointwise.by_shape",
    "cases.enumeration.samples": "cases.files.page_examples",
    "cases.environment": "cases.model.environment",
    "cases.errors": "cases.plumbing.errors",
    "cases.files.atk": "cases.files.vendor.atk",
    "cases.files.jsontext": "cases.files.records.jsontext",
    "cases.files.outputs": "cases.files.vendor.outputs",
    "cases.files.ranges": "cases.files.vendor.ranges",
    "cases.files.recognise": "cases.files.records.recognise",
    "cases.files.table": "cases.files.records.table",
    "cases.files.ttk": "cases.files.vendor.ttk",
    "cases.ids": "cases.model.ids",
    "cases.layouts": "cases.model.layouts",
    "cases.noise": "cases.data.noise",
    "cases.products": "cases.model.products",
    "cases.promotion": "cases.specs.promotion",
    "cases.rules": "cases.families.rulebook cases.specs.rules",
    "cases.sequences": "cases.data.sequences",
    "cases.spec": "cases.specs.spec cases.model.parameters cases.model.products",
    "cases.specdiff": "cases.specs.specdiff",
    "cases.specfile": "cases.specs.specfile",
    "cases.textfile": "cases.plumbing.textfile",
    "cases.traits": "cases.families.traits",
    "cases.values": "cases.data.inputs",
    "controller": "pytest_plugin.controller",
    "executor": "pytest_plugin.worker",
    "hosts": "pytest_plugin.remote",
    "launch": "pytest_plugin.launch",
    "loop": "engine.loop",
    "options": "pytest_plugin.options",
    "oracles.accuracy": "oracles.judging.accuracy",
    "oracles.blocks": "oracles.reference.blocks",
    "oracles.compare": "oracles.judging.compare",
    "oracles.expectation": "oracles.reference.expectation",
    "oracles.explanation": "oracles.judging.explanation",
    "oracles.grading": "oracles.judging.grading",
    "oracles.known.book": "oracles.known.deviations",
    "oracles.known.values": "oracles.known.deviant",
    "oracles.method": "oracles.reference.method",
    "oracles.mismatch": "oracles.judging.mismatch",
    "oracles.operators.activation": "oracles.operators.pointwise.activation",
    "oracles.operators.arithmetic": "oracles.operators.pointwise.arithmetic",
    "oracles.operators.bitwise": "oracles.operators.pointwise.bitwise",
    "oracles.operators.comparison": "oracles.operators.pointwise.comparison",
    "oracles.operators.division": "oracles.operators.pointwise.division",
    "oracles.operators.rounding": "oracles.operators.pointwise.rounding",
    "oracles.operators.selection": "oracles.operators.pointwise.selection",
    "oracles.operators.torch_formulas": "oracles.operators.pointwise.torch_formulas",
    "oracles.operators.transcendental": "oracles.operators.pointwise.transcendental",
    "oracles.reference": "oracles.reference.outputs",
    "oracles.result": "oracles.judging.result",
    "oracles.verdict": "oracles.judging.verdict",
    "planning": "engine.planning",
    "plugin": "pytest_plugin.hooks",
    "probe": "engine.host",
    "reports.contrast": "reports.analysis.contrast",
    "reports.coverage": "reports.analysis.coverage",
    "reports.diff.settings": "reports.run.settings",
    "reports.export": "reports.publish.export",
    "reports.features": "reports.analysis.features reports.analysis.vocabulary",
    "reports.gate": "reports.run.gate reports.analysis.summary",
    "reports.history": "reports.diff.history",
    "reports.junit": "reports.publish.junit",
    "reports.merge": "reports.run.merge",
    "reports.nightly": "reports.publish.nightly",
    "reports.publish": "reports.publish.files",
    "reports.records": "reports.run.records",
    "reports.rerun": "reports.run.command_line",
    "reports.store": "reports.run.store",
    "reports.tally": "reports.run.tally",
    "reports.triage": "reports.analysis.triage",
    "reports.workload": "engine.schedule cases.enumeration.selection oracles.operators",
    "rerun": "engine.rerun",
    "runner": "engine.runner",
    "selfcheck": "scoring.standin",
    "shrink": "engine.shrink",
}
_RENAMED = {
    "backends.npu.batch": {"Batch": "PackedCalls"},
    "backends.npu.process": {"Process": "NpuProcess"},
    "cases.files.catalog": {"Entry": "CatalogEntry"},
    "cases.reader.folder": {"Reading": "ReadPages"},
    "cases.specdiff": {"Change": "SpecChange"},
    "commands.doctor": {"Finding": "Diagnosis"},
    "oracles.known.book": {"Book": "KnownDeviations", "book_for": "deviations_for", "Entry": "DeviationInForce"},
    "oracles.known.values": {"Values": "DeviantValues"},
    "oracles.verdict": {"Trial": "BuiltCase"},
    "reports.contrast": {"Condition": "Distinction"},
    "reports.coverage": {"Claim": "ClaimLabel"},
    "reports.diff.compare": {"Entry": "ChangedCase"},
    "reports.records": {"Deviation": "DeviationRecord"},
    "reports.store": {"Shelf": "BatchIndex"},
    "reports.workload": {"Workload": "Schedule"},
}


def _homes(module: str) -> list[ModuleType]:
    old = module.removeprefix(_PACKAGE)
    return [import_module(_PACKAGE + home) for home in _MODULES.get(old, old).split()]


def former_names(module: str) -> Callable[[str], Any]:
    """The `__getattr__` of a module that some of its released names have left."""
    renamed = _RENAMED.get(module.removeprefix(_PACKAGE), {})

    def find(name: str) -> Any:
        current = renamed.get(name, name)
        for home in [] if name.startswith("__") else [sys.modules[module], *_homes(module)]:
            if current in vars(home):
                return vars(home)[current]
        raise AttributeError(f"module {module!r} has no attribute {name!r}")

    return find


class MovedModules:
    """For `sys.meta_path`, after Python's own finders: makes a module that is gone from those that replaced it."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        moved = name.startswith(_PACKAGE) and name.removeprefix(_PACKAGE) in _MODULES
        return ModuleSpec(name, self) if moved else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        names = vars(module)
        for home in reversed(_homes(module.__name__)):
            names.update({name: value for name, value in vars(home).items() if not name.startswith("__")})
        names.update({old: names[new] for old, new in _RENAMED.get(module.__name__.removeprefix(_PACKAGE), {}).items()})
