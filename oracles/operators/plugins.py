"""Operators that other packages add through an entry point."""

import os
from collections.abc import Sequence
from functools import cache
from importlib import metadata
from pathlib import Path

from aclnn_cts.cases.families.traits import Traits
from aclnn_cts.cases.plumbing.errors import EnvironmentProblem
from aclnn_cts.oracles.operators.definition import Operator

GROUP = "aclnn_cts.operators"


def _flaw(operator: object) -> str:
    if not isinstance(operator, Operator):
        return f"gives a {type(operator).__name__} where an Operator or a sequence of them is due"
    names: object = operator.names
    if not isinstance(names, tuple | list) or not names or not all(isinstance(name, str) for name in names):
        return f'has the names {names!r} where a tuple such as ("Cube",) is due'
    if any(name.startswith("aclnn") for name in names):
        return f'has the names {names!r}: leave out the "aclnn"'
    if not callable(operator.reference) or not isinstance(operator.traits, Traits):
        return f"gives {names[0]} no callable reference, or traits that are no Traits"
    if unknown := {*operator.readings, *operator.stated.values()} - set(operator.variants):
        return f"names a variant that {names[0]} lacks: {', '.join(sorted(unknown))}"
    if operator.documents and not Path(operator.documents).exists():
        return f"names the documents {operator.documents}, which do not exist"
    return ""


@cache
def plugin_operators() -> tuple[tuple[str, Operator], ...]:
    """Each with a description of its plugin, for messages."""
    found = []
    for entry in sorted(metadata.entry_points(group=GROUP), key=lambda entry: entry.name):
        plugin = f"the operator plugin {entry.name!r} ({entry.value})"
        os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"  # or a plugin's `import torch` would load torch_npu
        try:
            loaded = entry.load()
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise EnvironmentProblem(f"{plugin} does not load ({cause}): mend or uninstall it") from None
        for operator in loaded if isinstance(loaded, Sequence) else (loaded,):
            if flaw := _flaw(operator):
                raise EnvironmentProblem(f"{plugin} {flaw}: mend or uninstall it")
            found.append((plugin, operator))
    return tuple(found)
