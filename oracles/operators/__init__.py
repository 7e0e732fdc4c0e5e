"""The operators that the suite can run: its own, and those of installed plugins."""

from functools import cache
from importlib import import_module
from pathlib import Path
from pkgutil import walk_packages
from types import ModuleType

from aclnn_cts.cases.families.traits import Traits
from aclnn_cts.cases.plumbing.errors import EnvironmentProblem
from aclnn_cts.oracles.operators import pointwise
from aclnn_cts.oracles.operators.definition import Operator
from aclnn_cts.oracles.operators.plugins import plugin_operators


def _entry_points(operator: Operator) -> list[str]:
    return [f"aclnn{form}{name}" for name in operator.names for form in ("", "Inplace")]


_POINTWISE = {api: operator for operator in pointwise.OPERATORS for api in _entry_points(operator)}


@cache
def _other_modules() -> tuple[ModuleType, ...]:
    """Importing them takes longer than a small run of pointwise operators."""
    names = (each.name for each in walk_packages(__path__, f"{__name__}."))
    modules = (import_module(name) for name in names if not name.startswith(pointwise.__name__))
    return tuple(module for module in modules if hasattr(module, "OPERATORS"))


@cache
def _by_entry_point() -> dict[str, Operator]:
    own = [each for module in _other_modules() for each in module.OPERATORS]
    known = {api: operator for operator in own for api in _entry_points(operator)}
    # An in-place form that is declared by name has a prototype of its own.
    known |= {f"aclnn{name}": operator for operator in own for name in operator.names} | _POINTWISE
    for plugin, operator in plugin_operators():
        for api in _entry_points(operator):
            if known.setdefault(api, operator) is not operator:
                raise EnvironmentProblem(f"{plugin} declares {api}, which is declared already: mend or uninstall it")
    return known


def operator_for(api: str) -> Operator | None:
    # A plugin that declares what is declared already is refused at once.
    return (None if plugin_operators() else _POINTWISE.get(api)) or _by_entry_point().get(api)


def traits_of(api: str) -> Traits | None:
    operator = operator_for(api)
    return operator.traits if operator else None


def all_entry_points() -> frozenset[str]:
    """Every name that has a reference. The documents decide which of them exist."""
    return frozenset(_by_entry_point())


def extension_documents() -> list[Path]:
    """The pages and spec files that plugins bring with their operators."""
    return list(dict.fromkeys(Path(operator.documents) for _, operator in plugin_operators() if operator.documents))


def __getattr__(name: str) -> tuple[ModuleType, ...]:
    if name == "FAMILIES":  # the modules, by their subject
        return (*pointwise.GROUPS, *_other_modules())
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
