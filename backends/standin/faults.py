"""The defects that can be switched on in the stand-in."""

from dataclasses import dataclass

from aclnn_cts.cases.errors import InputError, did_you_mean

MISSING_SYMBOL = "broken-install:missing-symbol"


@dataclass(frozen=True)
class Fault:
    name: str
    fault_class: str
    summary: str
    pages: str
    starred: bool


FAULTS: dict[str, Fault] = {}


def find_fault(name: str) -> Fault:
    fault = FAULTS.get(name.strip().lower())
    if fault is None:
        raise InputError(f"the stand-in has no fault {name[:100]!r}.{did_you_mean(name, FAULTS)}")
    return fault
