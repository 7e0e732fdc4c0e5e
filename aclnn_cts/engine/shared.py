"""Inputs and expected outputs, built once for all the backends and products that run the same cases in turn."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from aclnn_cts.cases.model.case import Case
from aclnn_cts.cases.model.sampling import SAMPLED
from aclnn_cts.engine.loop import Task, prepare
from aclnn_cts.oracles.judging.verdict import BuiltCase
from aclnn_cts.oracles.reference.expectation import Answers, Oracle

# Of operands. Their references take a few times as much.
MOST_BYTES = 96 << 20
_MOST_AHEAD, _LARGEST_AHEAD = 16 << 20, 1 << 20


@dataclass(slots=True)
class _Kept:
    latest: BuiltCase
    answers: Answers


class SharedCases:
    def __init__(self) -> None:
        self._kept: dict[str, _Kept] = {}
        self._cell: object = None
        self._room = 0
        self._ahead: dict[object, dict[str, _Kept]] = {}  # of one cell at most

    def begin(self, cell: object, wanted_again: bool) -> None:
        """`cell` names the cases of the next item."""
        if cell != self._cell:
            self._kept, self._cell, self._room = self._ahead.pop(cell, {}), cell, MOST_BYTES
        self._room *= wanted_again

    def build_ahead(self, cell: object, tasks: Iterable[Task], seed: int) -> Iterator[None]:
        """The small cases of a later item, one at each step."""
        kept: dict[str, _Kept] = {}
        self._ahead, room = {cell: kept}, _MOST_AHEAD
        for oracle, case in tasks:
            if case.recipe != SAMPLED and (size := case.storage_bytes) < min(room, _LARGEST_AHEAD):
                answers: Answers = {}
                kept[case.id], room = _Kept(prepare(oracle, case, seed, answers), answers), room - size
                yield

    def build(self, oracle: Oracle, case: Case, seed: int) -> BuiltCase:
        kept = self._kept.get(case.id)
        if kept is None or kept.latest.case != case:
            answers: Answers = {}
            built = prepare(oracle, case, seed, answers)
            if self._room and (size := case.storage_bytes) < self._room:
                self._kept[case.id], self._room = _Kept(built, answers), self._room - size
            return built
        if kept.latest.oracle is not oracle or kept.latest.case is not case:
            inputs = kept.latest.inputs
            kept.latest = BuiltCase(oracle, case, inputs, oracle.expect(case, inputs, kept.answers))
        return kept.latest
