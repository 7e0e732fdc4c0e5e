"""A backend from another package, held to the protocol so that its slips are named and never judged."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from math import inf
from numbers import Real
from typing import Any, get_args

import msgspec
import numpy as np
from msgspec.structs import replace

from aclnn_cts.backends.protocol import Backend
from aclnn_cts.cases.model.call import Call, Observation, State
from aclnn_cts.cases.model.case import Alias, parameter_of
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.cases.model.environment import Environment, Origin, plain_text
from aclnn_cts.cases.model.products import parse_product
from aclnn_cts.cases.plumbing.errors import EnvironmentProblem, InputError

_STATES = get_args(State)
_TEXTS = ("phase", "message", "signal", "log", "library")
_TIMES = ("times", "control_times", "first_phase_times", "second_phase_times")


def _lent(values: Array) -> Array:
    """Code in C writes past numpy's flag, and the originals are shared with the judge and with later cases."""
    copy = np.array(values)
    copy.flags.writeable = False
    return copy


def _changed_inputs(call: Call, lent: dict[str, Array]) -> list[str]:
    written = {param.name for param in call.params if param.role != "in"}
    written |= {arg.same_as for name, arg in call.case.args.items() if name in written and isinstance(arg, Alias)}
    written |= {name for name, arg in call.case.args.items() if isinstance(arg, Alias) and arg.same_as in written}
    return [
        f"the input {leaf} was changed"
        for leaf, values in call.values.items()
        if parameter_of(leaf) not in written and values.tobytes() != lent[leaf].tobytes()
    ]


def _are_seconds(times: Any) -> bool:
    listed = isinstance(times, Sequence) or (isinstance(times, np.ndarray) and times.ndim == 1)
    return times is None or (listed and all(isinstance(each, Real) and 0 <= float(each) < inf for each in times))


def _flaw(seen: Any) -> str:
    if not isinstance(seen, Observation):
        return f"a {type(seen).__name__} in place of an Observation"
    if seen.state not in _STATES:
        return f"the state {seen.state!r}, which is none of {', '.join(_STATES)}"
    if not isinstance(seen.status, int | np.integer | None):
        return f"the status {seen.status!r}, which is no integer"
    if not isinstance(seen.origin, Origin | None):
        return "an origin that is no Origin"
    if not isinstance(seen.outputs, dict | None):
        return "outputs that are no dict"
    for leaf, output in (seen.outputs or {}).items():
        if not isinstance(output, np.ndarray | np.generic) or output.dtype.kind in "OSU":
            return f"an output {leaf} that is no numpy array of numbers"
    for name in _TIMES:
        if not _are_seconds(getattr(seen, name)):
            return f"{name} that are no sequence of seconds, each finite and not negative"
    if not isinstance(seen.workspace, int | np.integer | None) or not 0 <= (seen.workspace or 0) < 1 << 63:
        return f"the workspace {seen.workspace!r}, which is no number of bytes"
    return ""


def _tidied(seen: Observation, changed: list[str]) -> Observation:
    stray = [seen.stray] if seen.stray and isinstance(seen.stray, str) else seen.stray or ()
    return replace(
        seen,
        status=None if seen.status is None else int(seen.status),
        outputs=seen.outputs and {leaf: np.asarray(output) for leaf, output in seen.outputs.items()},
        stray=(*map(plain_text, stray), *changed),
        **{name: plain_text(getattr(seen, name) or "") for name in _TEXTS},
        **{name: () if (times := getattr(seen, name)) is None else tuple(map(float, times)) for name in _TIMES},
        workspace=None if seen.workspace is None else int(seen.workspace),
    )


class PluginBackend:
    def __init__(self, name: str, backend: Backend) -> None:
        self._name, self._backend = name, backend

    def __getattr__(self, name: str) -> Any:
        """The protocol's optional parts, such as `takes_samples`."""
        return getattr(self._backend, name)

    def environment(self) -> Environment:
        try:
            environment = msgspec.convert(msgspec.to_builtins(self._backend.environment()), Environment)
        except msgspec.ValidationError as error:
            raise EnvironmentProblem(f"backend {self._name} gave no sound Environment: {error}") from None
        try:
            product = environment.product and parse_product(environment.product)
            return replace(environment, product=product, saturating=tuple(map(parse_product, environment.saturating)))
        except InputError as error:
            raise EnvironmentProblem(f"backend {self._name} names an {error}") from None

    def run(self, calls: Iterable[Call]) -> Iterator[Observation]:
        waiting: deque[tuple[Call, dict[str, Array]]] = deque()

        def lend(call: Call) -> Call:
            lent = {leaf: _lent(values) for leaf, values in call.values.items()}
            waiting.append((call, lent))
            return replace(call, values=dict(lent))

        for seen in self._backend.run(map(lend, calls)):
            if not waiting:
                raise EnvironmentProblem(f"backend {self._name} gave more observations than it was given calls")
            call, lent = waiting.popleft()
            if flaw := _flaw(seen):
                raise EnvironmentProblem(f"backend {self._name} gave {flaw}, for {call.case.id}")
            yield _tidied(seen, _changed_inputs(call, lent))

    def close(self) -> None:
        try:
            self._backend.close()
        except Exception as error:  # a plugin may fail in any way
            raise EnvironmentProblem(f"backend {self._name} cannot be closed: {error!r}") from None
