"""The run that a night is held against. It moves only when a night is adopted, or a person moves it."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from aclnn_cts.cases.plumbing.errors import InputError
from aclnn_cts.cases.plumbing.output import real_path, write_file
from aclnn_cts.cases.plumbing.textfile import MEBIBYTE, read_text
from aclnn_cts.reports.analysis.summary import Summary
from aclnn_cts.reports.analysis.timing import THRESHOLD
from aclnn_cts.reports.diff.compare import Diff
from aclnn_cts.reports.diff.history import USUAL_NIGHTS, stored_runs, summary_of
from aclnn_cts.reports.diff.waivers import Waiver
from aclnn_cts.reports.run.store import Run

RECORD = "baseline.json"
_REMEDY = "name a run to compare with, by --baseline=RUN"


class _Record(msgspec.Struct, frozen=True):
    """Runs in the nights' folder go by their names, so that it can be moved."""

    baseline: str = ""
    # The latest night that was adopted by waivers or untimed. As a baseline it would outlive them, or lose the times.
    waived: str = ""


class Baseline:
    def __init__(
        self,
        nights: Path,
        waivers: Sequence[tuple[str, Waiver]],
        pinned: Path | None = None,
        threshold: float = THRESHOLD,
    ) -> None:
        """Raises `InputError` if `pinned` is no whole run. That may also be the name of one of the nights."""
        self._nights, self._waivers, self.threshold = real_path(nights), waivers, threshold
        self._record: _Record | None = None
        self._moved: _Record | None = None
        if pinned:
            run = Run(nights / pinned if not pinned.exists() and (nights / pinned).exists() else pinned)
            run.check_whole()
            self._record = _Record(self._name(run))

    def _name(self, run: Run) -> str:
        folder = real_path(run.folder)
        return folder.name if folder.parent == self._nights else str(folder)

    def _stored(self, tonight: Run) -> _Record:
        path = self._nights / RECORD
        if path.exists():
            try:
                return msgspec.json.decode(read_text(path, MEBIBYTE), type=_Record)
            except (msgspec.DecodeError, RecursionError) as error:
                raise InputError(f"{path} is damaged ({error}): {_REMEDY}") from None
        # The first release kept no record, so the nights so far are gone through as they came.
        record = _Record()
        for run in [run for run in stored_runs(self._nights)[0] if run.name != tonight.name][-USUAL_NIGHTS:]:
            try:
                record = self._after(record, summary_of(run))[0]
            except InputError:
                continue
        return record

    def _diff(self, name: str, night: Run) -> Diff:
        try:
            return Diff(Run(self._nights / name), night, self._waivers, self.threshold)
        except InputError as error:
            raise InputError(f"the baseline cannot be used; {_REMEDY}. {error}") from None

    def _after(self, record: _Record, night: Summary) -> tuple[_Record, Diff | None]:
        name = self._name(night.run)
        if not record.baseline:
            # The first run on a card is seldom green, and is a baseline all the same if nothing broke down.
            return record if night.defects else _Record(name), None
        diff = self._diff(record.baseline, night.run)
        if diff.only_drew_apart:
            return _Record(name) if night.passed else record, None
        # What a waived night gained must not be lost unseen either.
        if record.waived and diff.adopt and (since := self._diff(record.waived, night.run)).holds:
            return record, since
        if diff.holds or not night.passed:
            return record, diff
        untimed = diff.old.manifest.plan.time and not diff.new.manifest.plan.time
        return _Record(record.baseline, name) if diff.waived or untimed else _Record(name), diff

    def hold_against(self, night: Summary) -> Diff | None:
        """None while there is no baseline, and between nights that explored other calls."""
        self._record = self._record or self._stored(night.run)
        self._moved, diff = self._after(self._record, night)
        return diff

    def save(self, adopt: bool) -> str:
        """Returns the baseline of the next night, if there is one."""
        record = self._record if self._record and self._record.baseline and not adopt else self._moved
        if record is None or not record.baseline:
            return ""
        write_file(self._nights / RECORD, msgspec.json.encode(record) + b"\n")
        return record.baseline
