"""Whether timings differ by more than their noise, and how much of that is the card's doing."""

from collections.abc import Sequence
from math import hypot, log, log1p, pi, sqrt
from statistics import NormalDist, median
from typing import NamedTuple

from aclnn_cts.oracles.judging.result import Estimate, Timing

THRESHOLD = 0.10
_FALSE_ALARMS = 0.002  # the chance that noise alone makes any case of a run look slower
_MEDIAN_ERROR, _MAD_EFFICIENCY = sqrt(pi / 2), 0.37  # against a normal sample's mean and standard deviation
_OVER_THE_BEST_ROUND = 1.03
_CONTROL_ERRORS = 3
_SHORTEST = 1e-9
# The host has no control, and is seldom as quiet as a card.
_HOST_FACTOR, _HOST_SECONDS = 2, 50e-6
_WORKSPACE_FACTOR, _WORKSPACE_BYTES = 2, 1 << 20


def seconds(estimate: Estimate) -> float:
    """The median, unless stalls have lifted it well above the quietest round."""
    return max(min(estimate.median, estimate.best * _OVER_THE_BEST_ROUND), _SHORTEST)


class Shift(NamedTuple):
    """The logarithm of new over old."""

    size: float
    error: float  # its standard error
    samples: int

    @classmethod
    def between(cls, old: Estimate, new: Estimate) -> "Shift":
        errors = (_MEDIAN_ERROR * each.spread / sqrt(max(each.samples, 1)) for each in (old, new))
        return cls(log(seconds(new) / seconds(old)), hypot(*errors), max(old.samples + new.samples, 1))

    def noise(self, comparisons: int) -> float:
        """Bonferroni's bound, widened to about Student's because the error is itself an estimate."""
        normal = NormalDist().inv_cdf(1 - _FALSE_ALARMS / comparisons)
        return self.error * normal * (1 + (normal**2 + 1) / (4 * _MAD_EFFICIENCY * self.samples))


class Pair(NamedTuple):
    old: Timing
    new: Timing

    @property
    def control(self) -> Shift | None:
        return Shift.between(self.old.control, self.new.control) if self.old.control and self.new.control else None

    def slower_phases(self, comparisons: int) -> list[tuple[str, float, float]]:
        """The name, and the old and new seconds on the host."""
        olds, news = ((each.first_phase, each.second_phase) for each in self)
        return [
            (name, seconds(old), seconds(new))
            for name, old, new in zip(("first", "second"), olds, news, strict=True)
            if old and new and seconds(new) - seconds(old) > _HOST_SECONDS
            if (shift := Shift.between(old, new)).size > max(log(_HOST_FACTOR), shift.noise(comparisons))
        ]

    @property
    def workspace_grew(self) -> bool:
        old, new = self.old.workspace, self.new.workspace
        return old is not None and new is not None and new >= max(old * _WORKSPACE_FACTOR, old + _WORKSPACE_BYTES)


class Finding(NamedTuple):
    """About one case's device time."""

    category: str  # "slower", "faster", "slower-card", "not-comparable", or empty
    shift: Shift  # with the card's part taken out


class Comparison:
    """The timed cases that two runs share on one backend and product."""

    def __init__(self, pairs: Sequence[Pair], threshold: float, comparisons: int) -> None:
        self._threshold, self._comparisons = threshold, comparisons
        shifts = [Shift.between(old.device, new.device) for old, new in pairs]
        controls = [pair.control for pair in pairs]
        sizes = [control.size for control in controls if control]
        self.typical = median(shift.size for shift in shifts) if shifts else 0.0
        self.control = median(sizes) if sizes else None
        # Only as far as the control and the operators agree: a new runtime may change the control alone.
        self.card = median((0.0, self.control or 0.0, self.typical))
        self.findings = [self._finding(*each) for each in zip(shifts, controls, strict=True)]

    def _card_during(self, control: Shift | None) -> float:
        """A neighbour may have had the card for a while, or the case may have run on another."""
        if control is None or self.control is None:
            return self.card
        apart = control.size - self.control
        return self.card + apart * (abs(apart) > _CONTROL_ERRORS * control.error)

    def _finding(self, raw: Shift, control: Shift | None) -> Finding:
        # A passing change of the control may explain the call's, but never makes one where the call has none.
        card = median((self.card, self._card_during(control), raw.size))
        shift = raw._replace(size=raw.size - card)
        noise = raw.noise(self._comparisons)
        least = max(log1p(self._threshold), noise)
        if abs(shift.size) > least:
            return Finding("slower" if shift.size > 0 else "faster", shift)
        if noise > log1p(2 * self._threshold):
            return Finding("not-comparable", shift)
        return Finding("slower-card" if raw.size > least else "", shift)


def duration_text(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e-3, "ms") if seconds >= 1e-3 else (1e-6, "us")
    return f"{float(f'{seconds / scale:.3g}'):g} {unit}"


def rate_text(timing: Timing) -> str:
    """Operations where the family counts them, and bytes elsewhere."""
    amount, unit = (timing.operations, "GFLOP/s") if timing.operations else (timing.bytes, "GB/s")
    return f"{float(f'{amount / seconds(timing.device) / 1e9:.3g}'):,g} {unit}" if amount else ""
