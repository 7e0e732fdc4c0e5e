"""The CPU is the same whichever product it poses as, so products that take turns at a call share its observation."""

from msgspec.structs import replace

from aclnn_cts.backends.torch.calling import knows_the_product, observe
from aclnn_cts.cases.model.call import Call, Observation

_MOST_BYTES, _LARGEST_BYTES, _LEAST_BYTES = 32 << 20, 1 << 18, 1 << 12


class SharedObservations:
    def __init__(self) -> None:
        self._latest: dict[str, tuple[Call, Observation]] = {}  # by case id
        self._bytes = 0

    def observe(self, call: Call) -> Observation:
        """A call that comes again for the same product, as a rerun does, is made again."""
        earlier, seen = self._latest.get(call.case.id, (None, None))
        if not (earlier and seen and _is_twin(earlier, call)):
            seen = observe(call)
            if call.group or (size := _LEAST_BYTES + call.case.storage_bytes) > _LARGEST_BYTES:
                return seen
            if self._bytes + size > _MOST_BYTES:
                self._latest, self._bytes = {}, 0
            self._bytes += size
        self._latest[call.case.id] = call, seen
        return seen


def _is_twin(earlier: Call, call: Call) -> bool:
    if earlier.product == call.product or earlier.values is not call.values or knows_the_product(call.case.api):
        return False
    return replace(earlier, product=call.product) == call
