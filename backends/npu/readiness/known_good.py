"""Known-good calls: a card that gets none of them right cannot be used."""

import numpy as np

from aclnn_cts.backends.device.problems import Part
from aclnn_cts.cases.model.call import Call, Observation
from aclnn_cts.cases.model.case import Case, Tensor
from aclnn_cts.cases.model.dtypes import NUMPY
from aclnn_cts.cases.model.parameters import Param

# Entry point, dtype, input and output. The next is tried when one is missing, refuses or computes wrong values, so that
# one faulty operator is the suite's finding and not a dead card. Each must run on the AI Core, which before the 950
# BitwiseNot does for 16 bits alone.
_KNOWN_GOOD = (
    ("aclnnAbs", "FLOAT", (-1, 2, -3, 4, -5, 6, -7, 8), (1, 2, 3, 4, 5, 6, 7, 8)),
    ("aclnnBitwiseNot", "INT16", (0, 1, 2, 3, -1, -2, -3, -4), (-1, -2, -3, -4, 0, 1, 2, 3)),
)
# The pages of both of those mark the 310b as unsupported.
_FIRST_CHOICE = {"310b": (("aclnnNeg", "FLOAT", (-1, 2, -3, 4, -5, 6, -7, 8), (1, -2, 3, -4, 5, -6, 7, -8)),)}
_SHAPE = (2, 1, 4)
_PARAMS = (Param("self", "const aclTensor*", "in"), Param("out", "aclTensor*", "out"))


def known_good_calls(product: str) -> list[tuple[Call, tuple[int, ...]]]:
    """Each call with the values that it must give."""
    calls: list[tuple[Call, tuple[int, ...]]] = []
    for api, dtype, given, wanted in (*_FIRST_CHOICE.get(product, ()), *_KNOWN_GOOD):
        case = Case("probe", api, {param.name: Tensor(dtype, _SHAPE) for param in _PARAMS})
        calls.append((Call(case, product, _PARAMS, {"self": np.array(given, NUMPY[dtype]).reshape(_SHAPE)}), wanted))
    return calls


def gave(observation: Observation, wanted: tuple[int, ...]) -> bool:
    return observation.outputs is not None and tuple(observation.outputs["out"].ravel().tolist()) == wanted


def blame(call: Call, observation: Observation) -> tuple[Part, str]:
    """The part that is at fault when a known-good call does not run, and the finding."""
    status = observation.status
    what = f"returned {status} in the {observation.phase} phase" if status else f"ended as {observation.state}"
    # These are the operator libraries' own statuses, and the first phase runs on the host alone.
    on_host = observation.state in ("crash", "no-executor") and observation.phase == "first"
    refused = status // 1000 in (161, 561) if status else on_host
    finding = f"a known-good call of {call.case.api} {what}. {' '.join(observation.message.split())[:400]}"
    return "operators" if refused or observation.state == "missing" else "device", finding.strip()
