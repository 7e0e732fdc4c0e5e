"""What torch_npu's exceptions, warnings and launches say about a call."""

import re
from collections.abc import Sequence

from aclnn_cts.backends.npu.child.caller import poisons, state_of
from aclnn_cts.backends.torch_npu.wire import Answer, Reach
from aclnn_cts.cases.model.call import Observation

ON_THE_CPU = "torch_npu falls back to the CPU"
COMPILED = "torch_npu takes the older compiled path in place of aclnn"
CHANGES_DTYPE = "torch_npu changes the dtype"
_WARNINGS: tuple[tuple[str, str, Reach], ...] = (
    (r"will fall back to run on the CPU", ON_THE_CPU, "entry point"),
    (r"running on CPU|fallback to run on the CPU|CPU fallback is allowed", ON_THE_CPU, "dtype"),
    (r"do not support double|will be replaced with Float|will be cast to int32", CHANGES_DTYPE, "wide dtypes"),
)
_SWITCHED_OFF = {"CPU fallback is disabled": ON_THE_CPU, "Acl op is disabled": COMPILED}
_STATUS = re.compile(r"error code(?: is)?:? ?(\d{6})\b")
_FAILED_CALL = re.compile(r"call (aclnn\w+) failed")
_NO_SYMBOL = re.compile(r"(aclnn\w+) or \w+ not (?:in|found)")
_FROM_THE_QUEUE = "The Inner error is reported as above"
_COPIES = re.compile(r"aclnn(Inplace)?(Copy|Cast)")  # these also carry tensors to the CPU and back
# The compiled path records a kernel's own name. So do autograd's nodes, and operators written in Python.
_A_KERNEL = re.compile(r"(?!Python|.*Backward\d*$)[A-Z][A-Za-z0-9]*")


def _same(api: str, other: str) -> bool:
    return api.replace("Inplace", "") == other.replace("Inplace", "")


def of_exception(error: BaseException, api: str, phase: str = "") -> Answer | None:
    """None for an exception of torch's own."""
    text = str(error).strip()
    if reason := next((reason for words, reason in _SWITCHED_OFF.items() if words in text), None):
        return Answer(Observation("unsupported", message=f"{reason}: {text.splitlines()[0]}"))
    if absent := _NO_SYMBOL.search(text):
        return Answer(Observation("missing" if absent[1] == api else "unsupported", message=text))
    status, failed = int(found[1]) if (found := _STATUS.search(text)) else None, _FAILED_CALL.search(text)
    late = bool(phase) or _FROM_THE_QUEUE in text
    seen = Observation("raised", phase="synchronize" * late, message=text)
    fault = late or (status is not None and poisons(status))
    if "NPU out of memory" in text or type(error).__name__ == "OutOfMemoryError":
        seen.state = "no-memory"
    # The status of an entry point that torch_npu called on the way says nothing about this one.
    elif status is not None and (poisons(status) or not failed or _same(failed[1], api)):
        seen.state, seen.status = state_of(status), status  # type: ignore[assignment]
    return Answer(seen, fault) if late or failed or status or seen.state != "raised" else None


def of_warnings(output: str) -> Answer | None:
    for pattern, reason, reach in _WARNINGS:
        if found := re.search(rf"(?:^.*?Warning: |^)(.*(?:{pattern}).*)", output, re.MULTILINE):
            return Answer(Observation("unsupported", message=f"{reason}: {found[1].strip()[:400]}"), warned=reach)
    return None


def entry_points(launches: Sequence[str]) -> list[str]:
    return [name for name in dict.fromkeys(launches) if name.startswith("aclnn")]


def detour_in(launches: Sequence[str], api: str, recorded: bool) -> str:
    """`recorded` says that this torch_npu is known to record its launches."""
    nodes = {name.rpartition(": ")[2] for name in launches if name.startswith("autograd::")}
    if kernel := next((name for name in launches if _A_KERNEL.fullmatch(name) and name not in nodes), None):
        return f"{COMPILED}: it launched the kernel {kernel}"
    if recorded and all(_COPIES.fullmatch(name) and not _COPIES.fullmatch(api) for name in entry_points(launches)):
        return "torch_npu launched no aclnn operator but copies, so the result may be the CPU's"
    return ""
