"""The operators that the suite can run: its own, and those of installed plugins."""

from functools import cache
from importlib import import_module
from pathlib import Path
from pkgutil import walk_packages

from aclnn_cts.cases.families.traits import Traits
from aclnn_cts.cases.plumbing.errors import EnvironmentProblem
from aclnn_cts.oracles.operators import pointwise
from aclnn_cts.oracles.operators.definition import Operator
from aclnn_cts.oracles.operators.plugins import plugin_operators

_NAMES = [each.name for each in walk_packages(__path__, f"{__name__}.") if not each.name.startswith(pointwise.__name__)]
_OTHERS = [module for module in map(import_module, _NAMES) if hasattr(module, "OPERATORS")]
FAMILIES = (*pointwise.GROUPS, *_OTHERS)  # the modules, by their subject


def _entry_points(operator: Operator) -> list[str]:
    return [f"aclnn{form}{name}" for name in operator.names for form in ("", "Inplace")]


@cache
def _by_entry_point() -> dict[str, Operator]:
    own = [each for module in (pointwise, *_OTHERS) for each in module.OPERATORS]
    known = {api: operator for operator in own for api in _entry_points(operator)}
    # An in-place form that is declared by name has a prototype of its own.
    known |= {f"aclnn{name}": operator for operator in own for name in operator.names}
    for plugin, operator in plugin_operators():
        for api in _entry_points(operator):
            if known.setdefault(api, operator) is not operator:
                raise EnvironmentProblem(f"{plugin} declares {api}, which is declared already: mend or uninstall it")
    return known


def operator_for(api: str) -> Operator | None:
    return _by_entry_point().get(api)


def traits_of(api: str) -> Traits | None:
    operator = operator_for(api)
    return operator.traits if operator else None


def all_entry_points() -> frozenset[str]:
    """Every name that has a reference. The documents decide which of them exist."""
    return frozenset(_by_entry_point())


def extension_documents() -> list[Path]:
    """The pages and spec files that plugins bring with their operators."""
    return list(dict.fromkeys(Path(operator.documents) for _, operator in plugin_operators() if operator.documents))
