"""The calls whose result through torch_npu would not be the card's."""

from collections.abc import Hashable
from typing import get_args

from aclnn_cts.backends.torch.calling import JUNK_BYTES
from aclnn_cts.backends.torch_npu.wire import Reach
from aclnn_cts.cases.model.call import Call, Observation
from aclnn_cts.cases.model.case import leaves, tensors_in
from aclnn_cts.cases.model.dtypes import SMALL_DTYPES
from aclnn_cts.oracles.operators import operator_for

_WIDE = ("DOUBLE", "COMPLEX128", "INT64")


def beyond_torch(call: Call) -> str:
    """What the torch backend imitates on the CPU would be another call on a card."""
    operator = operator_for(call.case.api)
    if not (operator and operator.torch):
        return "torch has no counterpart"
    if getattr(operator.torch, "composed", False):
        return "torch has no one operator for it, and a formula of several would test those"
    for tensor in tensors_in(call.case.resolved()).values():
        if tensor.dtype in SMALL_DTYPES:
            return f"the torch call takes {tensor.dtype} in a wider dtype"
        if tensor.tiled:
            return f"the torch call takes no tensor in {tensor.format}"
        if tensor.span >= JUNK_BYTES and tensor.span > 16 * tensor.size:
            return "the gaps of this view are too large to upload"
    return ""


def _key(call: Call, reach: Reach) -> Hashable:
    args = call.case.resolved()
    dtypes = [(param.role, leaf.dtype) for param in call.params for _, leaf in leaves("", args[param.name])]
    alike = {"entry point": (), "dtype": dtypes[:1], "wide dtypes": [each for each in dtypes if each[1] in _WIDE]}
    return call.case.api, reach, frozenset(alike[reach])


class Detours:
    """What a backend has learnt from its children. Each warns only once, and a new one costs seconds."""

    def __init__(self) -> None:
        self._reasons: dict[Hashable, str] = {}
        self.refuses_compiled_path = True

    def remember(self, call: Call, reach: Reach, reason: str) -> None:
        self._reasons[_key(call, reach)] = reason

    def recall(self, call: Call) -> Observation | None:
        """For a call that is not to be made."""
        remembered = (self._reasons.get(_key(call, reach)) for reach in get_args(Reach) if self._reasons)
        reason = beyond_torch(call) or next(filter(None, remembered), "")
        return Observation("unsupported", message=reason) if reason else None
