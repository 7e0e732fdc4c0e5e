"""Outputs that are right or wrong only together, as a mask and its values or the factors of a matrix are."""

from collections.abc import Callable, Mapping

from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.reference.expected import Expected


class JointOutputs(dict[str, Expected]):
    """One right answer for each output, and the way to the answers that go with the outputs of a backend."""

    def __init__(
        self, one: dict[str, Expected], given: Callable[[Mapping[str, Array]], dict[str, Expected]], varies: bool
    ) -> None:
        super().__init__(one)
        self.given, self.varies = given, varies


def due(expected: dict[str, Expected], seen: Mapping[str, Array]) -> dict[str, Expected]:
    """What these outputs are to be compared with. Raises `Refuted`."""
    return expected.given(seen) if isinstance(expected, JointOutputs) else expected
