"""Inputs and expected outputs, built once for all the backends that run the same cases in turn."""

from aclnn_cts.cases.model.case import Case
from aclnn_cts.engine.loop import prepare
from aclnn_cts.oracles.judging.verdict import BuiltCase
from aclnn_cts.oracles.reference.expectation import Oracle

# Of operands. Their references take a few times as much.
MOST_BYTES = 96 << 20


class SharedCases:
    def __init__(self) -> None:
        self._built: dict[str, BuiltCase] = {}
        self._cell: object = None
        self._room = 0

    def begin(self, cell: object, wanted_again: bool) -> None:
        """`cell` names the cases of the next item."""
        if cell != self._cell:
            self._built, self._cell, self._room = {}, cell, MOST_BYTES
        self._room *= wanted_again

    def build(self, oracle: Oracle, case: Case, seed: int) -> BuiltCase:
        built = self._built.get(case.id)
        if built is None or built.case is not case or built.oracle is not oracle:
            built = prepare(oracle, case, seed)
            if (size := case.storage_bytes) < self._room:
                self._built[case.id], self._room = built, self._room - size
        return built
