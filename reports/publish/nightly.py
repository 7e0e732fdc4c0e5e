"""Run the suite, compare with the night before, and publish a folder that any static server can show."""

import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from aclnn_cts.cases.plumbing.errors import EnvironmentProblem, InputError
from aclnn_cts.reports.diff import render
from aclnn_cts.reports.diff.compare import Diff
from aclnn_cts.reports.diff.history import History, stored_runs
from aclnn_cts.reports.html.page import write_page
from aclnn_cts.reports.publish.files import JUNIT, REPORT, publish
from aclnn_cts.reports.run.store import Run, new_folder, replacing
from aclnn_cts.reports.text import Words, one_line, verbatim

_DIFF, _COMMENT, _HISTORY, _INDEX = "diff.html", "diff.md", "history.html", "index.html"


class _Part(NamedTuple):
    title: Words
    file: str
    lines: list[str]


class Outcome(NamedTuple):
    status: int
    lines: list[str]


def _diff_with_previous(run: Run) -> Diff | None:
    """A night that broke down is passed over: it would hide what regressed meanwhile."""
    for earlier in reversed(stored_runs(run.folder.parent)[0]):
        if earlier.name != run.name and earlier.manifest.finished and not earlier.manifest.problems:
            try:
                return Diff(earlier, run)
            except InputError:
                continue
    return None


def _publish_run(run: Run, site: Path) -> tuple[list[Words], list[_Part]]:
    """Why the night is bad, and what was published."""
    summary = publish(run)
    for name in (REPORT, JUNIT):
        shutil.copyfile(run.folder / name, site / name)
    reasons, parts = list(summary.reasons), [_Part(Words("Report", "报告"), REPORT, summary.lines())]
    if diff := _diff_with_previous(run):
        render.write_html(diff, site / _DIFF)
        with replacing(site / _COMMENT) as file:
            file.write(render.markdown(diff))
        reasons += [Words(f"hold: {en}", f"暂缓：{zh}") for en, zh in diff.holds]
        parts.append(_Part(Words("Since the night before", "与前一夜对比"), _DIFF, render.terminal_lines(diff)))
    history = History(run.folder.parent)
    history.write_html(site / _HISTORY)
    parts += [_Part(Words("History", "历史"), _HISTORY, history.lines()), _Part(verbatim("JUnit XML"), JUNIT, [])]
    return reasons, parts


def _write_index(site: Path, name: str, reasons: list[Words], parts: list[_Part]) -> list[str]:
    lines = [f"{'FAIL' if reasons else 'PASS'}: night {name}", *[f"  {one_line(reason.en)}" for reason in reasons[:8]]]
    index = {"good": not reasons, "name": name, "reasons": reasons, "parts": parts}
    write_page(site / _INDEX, lines, index, ("nightly",))
    return lines


def run_night(runs: Path, site: Path, options: Sequence[str]) -> Outcome:
    if taken := next((option for option in options if option.partition("=")[0] in ("--out", "--resume")), None):
        raise InputError(f"{taken}: nightly names the run's folder itself")
    if (site / "run.json").exists():
        raise InputError(f"{site} holds a run, which is never overwritten: publish to another folder")
    folder = new_folder(runs)
    # From here on the folder never shows an earlier night's green, even if this process is killed.
    _write_index(site, folder.name, [Words("the night has not finished", "本夜运行尚未结束")], [])
    for name in (REPORT, JUNIT, _DIFF, _COMMENT, _HISTORY):
        (site / name).unlink(missing_ok=True)
    command = [sys.executable, "-m", "aclnn_cts", "run", f"--out={folder}", *options]
    status = subprocess.run(command, check=False).returncode
    try:
        reasons, parts = _publish_run(Run(folder), site)
    except InputError as error:
        reasons, parts = [verbatim(str(error))], []
    if status not in (0, 1) or (status and not reasons):
        reasons.insert(0, Words(f"the run ended with status {status}", f"运行以状态 {status} 结束"))
    compared = next((part.lines for part in parts if part.file == _DIFF), ["Nothing was compared."])
    lines = [*compared, *_write_index(site, folder.name, reasons, parts), f"Published: {site / _INDEX}"]
    return Outcome(EnvironmentProblem.exit_status if status < 0 else status or int(bool(reasons)), lines)
