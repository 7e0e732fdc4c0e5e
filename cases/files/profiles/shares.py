"""A workload in a call file: the keys that a call gains, and the records of kernels that became none."""

from collections.abc import Iterable, Iterator
from typing import Any

from aclnn_cts.cases.files.calls import to_call
from aclnn_cts.cases.files.fields import check_keys, shown
from aclnn_cts.cases.model.case import Case
from aclnn_cts.cases.model.workload import LeftOut, Share, Workload
from aclnn_cts.cases.plumbing.errors import InputError

TIME = "time_us"
_KEYS = ("count", TIME, "assumed", "derived")


def _timed(count: int, time: float) -> dict[str, Any]:
    return {"count": count, TIME: round(time * 1e6, 3)}


def workload_records(cases: Iterable[Case], workload: Workload) -> Iterator[dict[str, Any]]:
    """Calls have no id, so that each gets its own when it is edited."""
    derived = {"derived": True} if workload.derived else {}
    for case in cases:
        share = workload.calls.get(case.id, Share(1, 0.0))
        call = {key: value for key, value in to_call(case).items() if key != "id" or not case.args}
        if case.args:
            call.pop("skip", None)
        yield call | _timed(share.count, share.time) | {"assumed": share.assumed} | derived
    for each in workload.left_out:
        yield {"kernel": each.name, "reason": each.reason} | _timed(each.count, each.time) | derived


def take_share(record: Any) -> tuple[Share, bool] | None:
    """Removes its keys from the record. The flag says that the time is derived."""
    if not isinstance(record, dict) or not any(key in record for key in _KEYS):
        return None
    count, time, assumed, derived = (record.pop(*each) for each in zip(_KEYS, (1, 0, [], False), strict=True))
    if type(count) is not int or not 0 <= count < 2**63:
        raise InputError(f'"count" is a whole number from 0 up, not {shown(count)}')
    if type(time) not in (int, float) or not 0 <= time < 1e18:
        raise InputError(f'"{TIME}" is a number from 0 up, not {shown(time)}')
    if not isinstance(assumed, list) or not all(isinstance(name, str) for name in assumed):
        raise InputError(f'"assumed" is a list of names, not {shown(assumed)}')
    return Share(count, time / 1e6, tuple(assumed)), derived is True


def is_left_out(record: Any) -> bool:
    return isinstance(record, dict) and "kernel" in record and "api" not in record


def left_out(record: dict[str, Any], share: Share) -> LeftOut:
    check_keys(record, ("kernel", "reason"))
    return LeftOut(str(record["kernel"]), str(record.get("reason", "")), share.count, share.time)
