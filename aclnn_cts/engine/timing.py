"""Time the cases that have passed. They run again for that, so nothing that is wrong is ever repeated."""

from collections.abc import Iterator, Sequence
from math import log
from statistics import median

from msgspec.structs import replace

from aclnn_cts.cases.data.inputs import input_values
from aclnn_cts.cases.model.call import Call, Observation
from aclnn_cts.cases.model.case import tensors_in
from aclnn_cts.cases.model.dtypes import BITS
from aclnn_cts.cases.model.sampling import SAMPLED
from aclnn_cts.cases.plumbing.errors import EnvironmentProblem
from aclnn_cts.engine.loop import Loop, Task, call_of, prepare
from aclnn_cts.oracles.judging.result import FAILING, Detail, Estimate, Result, Timing
from aclnn_cts.oracles.judging.verdict import BuiltCase, judge

# The cases take turns, so that a stall which outlasts a call spoils one of its rounds and not all.
ROUNDS, REPEATS = 3, 11
_HELD_BYTES = 256 << 20  # of inputs, which are kept from round to round
_LEAST_SECONDS, _MOST_SECONDS = 1e-9, 1e9
_MAD_TO_DEVIATION = 1.4826
_STALLED = 2  # times the fastest round. Such a sample is left out: half of them would pass for noise.


def estimate(rounds: Sequence[Sequence[float]]) -> Estimate | None:
    rounds = [[min(max(each, _LEAST_SECONDS), _MOST_SECONDS) for each in times] for times in rounds if times]
    if not rounds:
        return None
    best = min(map(median, rounds))
    samples = [each for times in rounds for each in times if each <= _STALLED * best]
    middle = median(samples)
    spread = _MAD_TO_DEVIATION * median(abs(log(each / middle)) for each in samples)
    return Estimate(float(f"{middle:.5g}"), round(spread, 4), float(f"{best:.5g}"), len(samples))


def _moved_bytes(task: Task) -> int:
    args = task.case.resolved()
    return sum(
        min(tensor.size * BITS[tensor.dtype] // 8, tensor.storage_bytes) * (1 + (param.role == "inout"))
        for param in task.oracle.spec.params
        for tensor in tensors_in({param.name: args.get(param.name)}).values()
    )


def timing_of(task: Task, rounds: Sequence[Observation]) -> Timing | None:
    if not (device := estimate([seen.times for seen in rounds])):
        return None
    return Timing(
        device,
        estimate([seen.control_times for seen in rounds]),
        estimate([seen.first_phase_times for seen in rounds]),
        estimate([seen.second_phase_times for seen in rounds]),
        max((seen.workspace for seen in rounds if seen.workspace is not None), default=None),
        _moved_bytes(task),
        task.oracle.rules.family.operations(task.oracle.spec, task.case.resolved()),
    )


class _Timed:
    """One case, from round to round."""

    def __init__(self, loop: Loop, task: Task, result: Result) -> None:
        self.loop, self.task, self.result = loop, task, result
        oracle, case = task
        inputs = input_values(oracle.spec, oracle.operator.traits, case, loop.seed)
        built = BuiltCase(oracle, case, inputs, oracle.expect(case))
        self.call: Call | None = replace(call_of(built, case, loop.seed), repeats=REPEATS)
        self._rounds: list[Observation] = []

    def take(self, seen: Observation) -> None:
        if seen.state != "returned" or seen.status or seen.stray:
            self._spoil(seen)
        elif seen.times:
            self._rounds.append(replace(seen, outputs=None))
            self.result.timing = timing_of(self.task, self._rounds)
            self.result.origin = seen.origin or self.result.origin
        else:
            self.call = None
            if seen.message and not self._rounds:
                self.result.detail = self.result.detail or Detail("not timed", seen.message)

    def _spoil(self, seen: Observation) -> None:
        """The call passed once and has now gone wrong. The worse result wins."""
        result, loop = self.result, self.loop
        self.call = result.timing = None
        again = judge(prepare(*self.task, loop.seed), seen, loop.policy, loop.known)
        if again.outcome in FAILING - {"not-run"} or again.outcome == "known":
            for name in Result.__struct_fields__:
                setattr(result, name, getattr(again, name))
            result.origin = seen.origin
            if result.detail:
                result.detail.message = f"it passed, but when it was repeated for timing: {result.detail.message}"
        else:
            result.detail = result.detail or Detail("not timed", seen.message)


def _held_together(pairs: Sequence[tuple[Task, Result]]) -> Iterator[list[tuple[Task, Result]]]:
    held, size = [], 0
    for task, result in pairs:
        held.append((task, result))
        if (size := size + task.case.storage_bytes) >= _HELD_BYTES:
            yield held
            held, size = [], 0
    yield held


def add_timings(loop: Loop, pairs: Sequence[tuple[Task, Result]]) -> None:
    """Gives `Result.timing` to each single, valid call that has passed, if the backend can time it."""
    sound = [
        (task, result)
        for task, result in pairs
        if (result.outcome, result.expect) == ("pass", "success") and not task.case.sequence
        if task.case.recipe != SAMPLED
    ]
    for held in _held_together(sound):
        cases = [_Timed(loop, task, result) for task, result in held]
        for _ in range(ROUNDS):
            cases = [each for each in cases if each.call]
            observations = loop.backend.run([each.call for each in cases if each.call]) if cases else iter(())
            waiting = cases[::-1]
            for seen in observations:
                if not waiting:
                    raise EnvironmentProblem("the backend gave more observations than it was given calls")
                waiting.pop().take(seen)
            if waiting:
                raise EnvironmentProblem("the backend gave fewer observations than it was given calls")
