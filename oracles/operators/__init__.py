"""The operators that the suite can run."""

from functools import cache

from aclnn_cts.oracles.operators import selection
from aclnn_cts.oracles.operators.definition import Operator


@cache
def _by_entry_point() -> dict[str, Operator]:
    return {
        f"aclnn{form}{name}": operator
        for operator in selection.OPERATORS
        for name in operator.names
        for form in ("", "Inplace")
    }


def operator_for(api: str) -> Operator | None:
    return _by_entry_point().get(api)


def all_entry_points() -> frozenset[str]:
    """Every name that has a reference. The documents decide which of them exist."""
    return frozenset(_by_entry_point())
