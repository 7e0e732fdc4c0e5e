"""The calls that may have launched a profiled kernel of a quantised product."""

from collections.abc import Iterator, Sequence
from typing import Any

from aclnn_cts.cases.families.kernels import swapped
from aclnn_cts.cases.model.case import Tensor
from aclnn_cts.cases.model.workload import Kernel
from aclnn_cts.oracles.operators.quantised_products.parts.forms import NIBBLES, Form

_LATEST = "x1 x2 bias scale1 scale2 y_scale offset1 offset2 y_offset"
# By the type of kernel, the roles of its slots.
SLOTS = {
    "quantbatchmatmulv3": "x1 x2 scale2 offset2 bias scale1",
    "quantbatchmatmulv4": _LATEST,
    "fusedquantmatmul": _LATEST,
    "weightquantbatchmatmulv2": "x1 x2 scale2 offset2 y_scale y_offset bias",
}
_FLAGS = ((False, False), (False, True), (True, False), (True, True))


def _group_sizes(slots: dict[str, Any], forms: Sequence[Form]) -> list[int]:
    """Those that the forms fix, and for weights that which the number of scales suggests."""
    sizes = [0, *(form.group_code for form in forms)]
    if (scale := slots.get("scale2")) and len(scale.shape) == 2 and not any(sizes):
        sizes += [-(-slots["x1"].shape[-1] // (32 * scale.shape[0])) * 32]
    return [*dict.fromkeys(sizes)]


def _in_words(slots: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """As they are, and with 4-bit weights in the INT32 that some forms take alone."""
    yield slots
    if (x2 := slots["x2"]).dtype == "INT4" and not x2.tiled:
        yield slots | {"x2": Tensor("INT32", (*x2.shape[:-1], x2.shape[-1] // NIBBLES))}


def ways_to(kernel: Kernel, forms: Sequence[Form], has_flags: bool) -> Iterator[dict[str, Any]]:
    """By role. A kernel shows each operand as it is stored, so a flag or else a view says what is transposed."""
    slots = zip(SLOTS[kernel.type.lower()].split(), kernel.inputs, strict=False)
    for stored in _in_words({role: slot for role, slot in slots if slot and slot.shape}):
        following = ("x2", *(role for form in forms for role in form.follows if role in stored))
        turned = stored | {role: swapped(stored[role]) for role in following}
        for way, (left, right) in (
            *((stored, flags) for flags in _FLAGS[: None if has_flags else 1]),
            (turned, _FLAGS[0]),
        ):
            for groups in _group_sizes(way, forms):
                yield way | {"transpose1": left, "transpose2": right, "groups": groups}
