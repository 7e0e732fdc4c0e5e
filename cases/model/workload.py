"""A workload: the calls that a model makes, with their share of its device time."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from msgspec import Struct

from aclnn_cts.cases.model.case import Tensor

DEFAULT_PRODUCT = "a2"  # a profile does not name its card


class Kernel(NamedTuple):
    """What a profile's row says of one kernel: its tensors in its own order, and no attribute, stride or value.

    None is a slot without a dtype. A tensor of rank 0 is a scalar, or an optional input that was absent. An array of
    numbers, such as axes or lengths, shows as an INT64 or INT32 tensor of rank 1. A matrix in FRACTAL_NZ has its
    logical shape.
    """

    type: str
    inputs: tuple[Tensor | None, ...]
    outputs: tuple[Tensor | None, ...]


class Share(Struct, frozen=True, omit_defaults=True):
    """What one case stands for."""

    count: int
    time: float  # seconds on the device, of all those calls with their auxiliary kernels
    assumed: tuple[str, ...] = ()  # the parameters that the profile does not show


class LeftOut(Struct, frozen=True):
    """Kernels that became no call."""

    name: str
    reason: str
    count: int
    time: float


class Workload(Struct, frozen=True, omit_defaults=True):
    calls: dict[str, Share]  # by case id
    left_out: tuple[LeftOut, ...] = ()
    derived: bool = False  # from a model's published dimensions: its times are estimates

    @property
    def time(self) -> float:
        return sum(each.time for each in self.calls.values()) + sum(each.time for each in self.left_out)

    def share(self, time: float) -> float:
        return time / total if (total := self.time) else 0.0


def joined(workloads: Sequence[Workload]) -> Workload:
    calls: dict[str, Share] = {}
    for case_id, more in chain.from_iterable(each.calls.items() for each in workloads):
        own = calls.get(case_id, Share(0, 0.0))
        calls[case_id] = Share(own.count + more.count, own.time + more.time, more.assumed)
    left_out = tuple(chain.from_iterable(each.left_out for each in workloads))
    return Workload(calls, left_out, any(each.derived for each in workloads))
