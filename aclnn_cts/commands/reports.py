"""The commands that read stored runs."""

import json
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import click

from aclnn_cts.cases.plumbing.errors import InputError
from aclnn_cts.cases.plumbing.output import real_path
from aclnn_cts.commands import PATH
from aclnn_cts.reports.analysis.timing import THRESHOLD
from aclnn_cts.reports.diff import render
from aclnn_cts.reports.diff.compare import Diff
from aclnn_cts.reports.diff.history import USUAL_NIGHTS, History
from aclnn_cts.reports.diff.waivers import read_waivers
from aclnn_cts.reports.publish.export import json_lines
from aclnn_cts.reports.publish.files import REPORT, publish, write_report
from aclnn_cts.reports.publish.nightly import run_night
from aclnn_cts.reports.run.merge import merge
from aclnn_cts.reports.run.store import Run, replacing
from aclnn_cts.reports.text import whole_line

_WAIVE = click.option(
    "--waive", "waivers", type=PATH, multiple=True, metavar="FILE", help="Changes that do not hold, why and until when."
)


def _as_share(context: click.Context, option: click.Parameter, text: str) -> float:
    with suppress(ValueError):
        if 1 <= (percent := float(text.removesuffix("%"))) <= 1000:
            return percent / 100
    raise click.BadParameter("give a percentage from 1 to 1000, such as 15")


_SLOWDOWN = click.option(
    "--slowdown",
    "threshold",
    default=f"{THRESHOLD:.0%}",
    show_default=True,
    callback=_as_share,
    metavar="PERCENT",
    help="A timed call is slower beyond this, and beyond its noise.",
)


def _say(lines: Iterable[str]) -> None:
    click.echo("\n".join(map(whole_line, lines)))


def _refuse_damage(runs: Iterable[Run]) -> None:
    if damage := [run.damage for run in runs if run.damage]:
        raise InputError("; ".join(damage))


@click.command("report")
@click.argument("folders", metavar="RUN...", nargs=-1, required=True, type=PATH)
@click.option("--out", type=PATH, help="The HTML file.  [default: in the run; for several runs, ./report.html]")
def report_command(folders: tuple[Path, ...], out: Path | None) -> int:
    """Rebuild a run's report, or show several runs side by side. Exits 1 if a gate fails."""
    runs = [Run(folder) for folder in folders]
    if out is None and len(runs) == 1:
        path, summaries = runs[0].folder / REPORT, [publish(runs[0])]
    else:
        path = out if out and not out.is_dir() else (out or Path()) / REPORT
        summaries = write_report(runs, path)
    _say([*(line for summary in summaries for line in summary.lines()), f"Report: {path}"])
    _refuse_damage(runs)
    return int(not all(summary.passed for summary in summaries))


@click.command("export")
@click.argument("folder", metavar="RUN", type=PATH)
def export_command(folder: Path) -> None:
    """Print every result of a run as JSON Lines."""
    run = Run(folder)
    with suppress(BrokenPipeError):  # the reader, such as `head`, has all it wants
        sys.stdout.buffer.writelines(json_lines(run))
    _refuse_damage([run])


@click.command("diff")
@click.argument("old", type=PATH)
@click.argument("new", type=PATH)
@click.option("--html", "page", type=PATH, metavar="FILE", help="Also write a page.")
@click.option("--markdown", "comment", type=PATH, metavar="FILE", help="Also write a short comment for CI.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with every changed case.")
@_WAIVE
@_SLOWDOWN
def diff_command(
    old: Path,
    new: Path,
    page: Path | None,
    comment: Path | None,
    as_json: bool,
    waivers: tuple[Path, ...],
    threshold: float,
) -> int:
    """Compare two runs: adopt or hold. Exits 1 on a regression, lost coverage included."""
    named = [real_path(path) for path in (page, comment, *dict.fromkeys(waivers)) if path]
    if twice := next((path for path in named if named.count(path) > 1 and not path.is_char_device()), None):
        raise InputError(f"{twice} is named twice, and one would overwrite the other")
    diff = Diff(Run(old), Run(new), read_waivers(waivers), threshold)
    if page:
        render.write_html(diff, page)
    if comment:
        with replacing(comment) as file:
            file.write(render.markdown(diff))
    _say([json.dumps(render.as_json(diff))] if as_json else render.terminal_lines(diff))
    return int(not diff.adopt)


@click.command("history")
@click.argument("folder", metavar="DIR", type=PATH)
@click.option("--out", type=PATH, metavar="FILE", help="The page.  [default: DIR/history.html]")
@click.option("--last", type=click.IntRange(1), default=USUAL_NIGHTS, show_default=True, help="How many runs to read.")
@_SLOWDOWN
def history_command(folder: Path, out: Path | None, last: int, threshold: float) -> None:
    """Trends across the runs in DIR, the first bad night of each failure and slowdown, and flaky cases."""
    history, path = History(folder, last, threshold), out or folder / "history.html"
    history.write_html(path)
    _say([*history.lines(), f"History: {path}"])


@click.command("merge")
@click.argument("folders", metavar="RUN...", nargs=-1, required=True, type=PATH)
@click.option("--out", type=PATH, metavar="DIR", help="A new folder for the joined run.  [default: under results/]")
def merge_command(folders: tuple[Path, ...], out: Path | None) -> int:
    """Join shards and products into one run. Exits 1 if its gate fails, as it does with a shard absent."""
    run = merge([Run(folder) for folder in folders], out)
    summary = publish(run)
    _say([*summary.lines(), f"Report: {run.folder / REPORT}"])
    return int(not summary.passed)


@click.command("nightly")
@click.argument("folder", metavar="DIR", type=PATH)
@click.argument("options", metavar="[-- RUN OPTIONS]", nargs=-1)
@click.option("--publish", "site", type=PATH, metavar="FOLDER", help="The static folder.  [default: DIR/public]")
@click.option("--baseline", type=PATH, metavar="RUN", help="Move the baseline here.  [default: the last adopted night]")
@_WAIVE
@_SLOWDOWN
def nightly_command(
    folder: Path,
    options: tuple[str, ...],
    site: Path | None,
    baseline: Path | None,
    waivers: tuple[Path, ...],
    threshold: float,
) -> int:
    """Run into DIR, compare with the baseline and publish. Exits 1 on a failed gate or a hold."""
    status, lines = run_night(folder, site or folder / "public", options, baseline, waivers, threshold)
    _say(lines)
    return status
