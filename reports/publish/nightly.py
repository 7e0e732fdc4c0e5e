"""Run the suite, hold it against the baseline, and publish a folder that any static server can show."""

import shutil
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, NamedTuple

from aclnn_cts.cases.plumbing.errors import EnvironmentProblem, InputError
from aclnn_cts.cases.plumbing.output import naming_failures, real_path, writing
from aclnn_cts.cases.plumbing.signals import INTERRUPTED, ending_with_parent, on_ending_signals
from aclnn_cts.reports.analysis.summary import Summary
from aclnn_cts.reports.analysis.timing import THRESHOLD
from aclnn_cts.reports.diff import render
from aclnn_cts.reports.diff.breakdowns import note_breakdown
from aclnn_cts.reports.diff.history import History
from aclnn_cts.reports.diff.waivers import read_waivers
from aclnn_cts.reports.html.page import write_page
from aclnn_cts.reports.publish.baseline import Baseline
from aclnn_cts.reports.publish.files import JUNIT, REPORT, publish
from aclnn_cts.reports.run.store import Run, claim_folder, locked, replacing
from aclnn_cts.reports.text import Words, one_line, verbatim, whole_line

_DIFF, _COMMENT, _HISTORY, _INDEX = "diff.html", "diff.md", "history.html", "index.html"
_LAST_LINES, _LINE_BYTES, _DRAIN_SECONDS = 40, 2000, 5


class _Part(NamedTuple):
    title: Words
    file: str
    lines: list[str]


class Outcome(NamedTuple):
    status: int
    lines: list[str]


def _relay(errors: IO[bytes], last: deque[str]) -> None:
    with errors:
        while line := errors.readline(_LINE_BYTES).decode(errors="replace"):
            last.append(line)
            with suppress(OSError):
                print(line, end="", file=sys.stderr, flush=True)


def _run_suite(folder: Path, options: Sequence[str], errors: deque[str]) -> int:
    """Returns its exit status, with its last lines in `errors`. A signal goes on to the run, which stores its part."""
    started: list[subprocess.Popen[bytes]] = []
    signalled = False

    def pass_on() -> None:
        nonlocal signalled
        signalled = True
        for child in started:
            child.send_signal(signal.SIGTERM)

    with on_ending_signals(pass_on):
        command = [sys.executable, "-m", "aclnn_cts", "run", f"--out={folder}", *options]
        started.append(subprocess.Popen(command, stderr=subprocess.PIPE, preexec_fn=ending_with_parent()))
        relay = threading.Thread(target=_relay, args=(started[0].stderr, errors), daemon=True)
        relay.start()
        if signalled:
            pass_on()
        status = started[0].wait()
    relay.join(_DRAIN_SECONDS)  # a process that the run left behind may keep the pipe open
    return INTERRUPTED if signalled else status


class _Night:
    def __init__(self, site: Path) -> None:
        self.site, self.name, self.status = site, "", 0
        self.reasons: list[Words] = []  # why it is bad
        self.notes: list[Words] = []
        self.parts: list[_Part] = []
        self.cause = ""  # what a run that broke down wrote last

    def withdraw_the_last(self) -> None:
        """From here on the site never shows an earlier night's green. Removing works on a full disk, so it is first."""
        for name in (_INDEX, REPORT, JUNIT, _DIFF, _COMMENT, _HISTORY):
            if (path := self.site / name).is_file():
                with naming_failures(path):
                    real_path(path).unlink()
        self.write_index([Words("the night has not finished", "本夜运行尚未结束")])

    def write_index(self, reasons: list[Words]) -> list[str]:
        lines = [f"{'FAIL' if reasons else 'PASS'}: night {self.name}".rstrip()]
        lines += [f"  {one_line(words.en)}" for words in (*reasons[:8], *self.notes)]
        index = {"good": not reasons, "name": self.name, "reasons": reasons, "notes": self.notes, "parts": self.parts}
        write_page(self.site / _INDEX, [*lines, self.cause], index | {"cause": self.cause}, ("nightly",))
        return lines

    def attempt(self, step: Callable[[], None]) -> None:
        """What goes wrong fails the night, and the other steps still publish what they can."""
        try:
            step()
        except (InputError, EnvironmentProblem, OSError) as error:
            self.reasons.append(verbatim(str(error)))
            if self.status in (0, 1):
                self.status = (
                    InputError.exit_status if isinstance(error, InputError) else EnvironmentProblem.exit_status
                )

    def run(self, nights: Path, options: Sequence[str], baseline: Baseline) -> None:
        if taken := next((option for option in options if option.partition("=")[0] in ("--out", "--resume")), None):
            raise InputError(f"{taken}: nightly names the run's folder itself")
        folder, errors = claim_folder(nights), deque[str](maxlen=_LAST_LINES)
        self.name, status = folder.name, _run_suite(folder, options, errors)
        self.status = EnvironmentProblem.exit_status if status < 0 else status
        ended = Words(f"the run ended with status {status}", f"运行以状态 {status} 结束")
        if status not in (0, 1):
            self.reasons.append(Words("the run was interrupted", "运行被中断") if status == INTERRUPTED else ended)
            self.cause = "".join(errors).strip()
        if not (folder / "run.json").exists():
            self.reasons = self.reasons or [ended]
            self.cause = "".join(errors).strip()
            return
        summary = publish(Run(folder))
        self.reasons += summary.reasons
        if status and not self.reasons:
            self.reasons.append(ended)
        self.notes += [summary.scope, summary.evidence[1]]
        self.attempt(lambda: self._publish_report(summary))
        self.attempt(lambda: self._publish_diff(summary, baseline))
        self.attempt(lambda: self._publish_history(nights, baseline.threshold))
        # A night that is bad in any way is not adopted.
        if name := baseline.save(adopt=not self.reasons):
            self.notes.append(Words(f"The next night is held against {name}.", f"下一夜将与 {name} 对比。"))

    def _publish_report(self, summary: Summary) -> None:
        for name in (REPORT, JUNIT):
            with (summary.run.folder / name).open("rb") as stored, writing(self.site / name) as file:
                shutil.copyfileobj(stored, file)
        self.parts += [_Part(Words("Report", "报告"), REPORT, summary.lines()), _Part(verbatim("JUnit XML"), JUNIT, [])]

    def _publish_diff(self, summary: Summary, baseline: Baseline) -> None:
        if diff := baseline.hold_against(summary):
            self.reasons += [Words(f"hold: {en}", f"暂缓：{zh}") for en, zh in diff.holds]
            render.write_html(diff, self.site / _DIFF, published=True)
            with replacing(self.site / _COMMENT) as file:
                file.write(render.markdown(diff))
            self.parts.insert(1, _Part(Words("Since the baseline", "与基线对比"), _DIFF, render.terminal_lines(diff)))

    def _publish_history(self, nights: Path, threshold: float) -> None:
        history = History(nights, threshold=threshold)
        history.write_html(self.site / _HISTORY, {self.name: REPORT} if (self.site / REPORT).exists() else {})
        self.parts.append(_Part(Words("History", "历史"), _HISTORY, history.lines()))

    def keep_breakdown(self, nights: Path, threshold: float) -> None:
        """A night that left no run to show still has its place in the history."""
        if not self.parts:
            with suppress(InputError, EnvironmentProblem, OSError):  # the page has the first cause already
                self.name = self.name or claim_folder(nights).name
                note_breakdown(nights / self.name, self.cause or "\n".join(words.en for words in self.reasons))
                self._publish_history(nights, threshold)

    def outcome(self) -> Outcome:
        compared = next((part.lines for part in self.parts if part.file == _DIFF), ["Nothing was compared."])
        lines = [*compared, *self.write_index(self.reasons), whole_line(f"Published: {self.site / _INDEX}")]
        return Outcome(self.status or int(bool(self.reasons)), lines)


def _say_waiting() -> None:
    print("aclnn-cts: waiting for another night to end", file=sys.stderr)


def run_night(
    runs: Path,
    site: Path,
    options: Sequence[str],
    baseline: Path | None = None,
    waivers: Sequence[Path] = (),
    threshold: float = THRESHOLD,
) -> Outcome:
    for folder in (site, runs):
        if (folder / "run.json").exists():
            raise InputError(f"{folder} holds a run, which is never overwritten: name another folder")
    night = _Night(site)
    with ExitStack() as locks:

        def run() -> None:
            if real_path(runs) != real_path(site):
                locks.enter_context(locked(runs, _say_waiting))
            night.run(runs, options, Baseline(runs, read_waivers(waivers), baseline, threshold))

        locks.enter_context(locked(site, _say_waiting))
        night.withdraw_the_last()
        night.attempt(run)
        night.keep_breakdown(runs, threshold)
        return night.outcome()
