"""`aclnn-cts selfcheck`."""

import json
import os
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import TYPE_CHECKING

import click

from aclnn_cts.backends.standin.faults import FAULTS, find_fault
from aclnn_cts.cases.model.case import LEVELS, Level

if TYPE_CHECKING:
    from aclnn_cts.engine.selfcheck import Score

_MOST_PROCESSES = 4


def _line(score: "Score") -> str:
    if not score.caught:
        return f"{score.fault:48} SURVIVED"
    strict = f" with --precision {score.precision}" if score.precision != "vendor" else ""
    return f"{score.fault:48} {score.level}{strict}\n    {score.case or score.outcome}\n    {score.how}"


def _tally(label: str, scores: list["Score"]) -> str:
    levels = Counter(score.level for score in scores)
    where = ", ".join(f"{levels[level]} first at {level}" for level in LEVELS)
    return f"{sum(score.caught for score in scores)} of {len(scores)} {label} caught: {where}"


@click.command()
@click.option("--json", "as_json", is_flag=True, help="A line for each fault.")
@click.option("--fault", "faults", multiple=True, metavar="NAME", help="Only this fault; may be repeated.")
@click.option(
    "--level", type=click.Choice(LEVELS, case_sensitive=False), default="nightly", help="The highest level to try."
)
def selfcheck(as_json: bool, faults: tuple[str, ...], level: Level) -> int:
    """Does the suite catch faults? Run it against each defect that the stand-in can have."""
    from aclnn_cts.backends.standin.install import install
    from aclnn_cts.engine.selfcheck import score

    names = [find_fault(name).name for name in faults] or list(FAULTS)
    install()
    scores = []
    processes = min(len(names), os.cpu_count() or 1, _MOST_PROCESSES)
    with ProcessPoolExecutor(processes, get_context("spawn")) as pool:
        for each in pool.map(partial(score, highest=level), names):
            scores.append(each)
            click.echo(json.dumps(each._asdict()) if as_json else _line(each))
    if not as_json:
        click.echo(_tally("fault classes", [each for each in scores if ":" not in each.fault]))
        click.echo(_tally("variants", [each for each in scores if ":" in each.fault]))
        click.echo("The stand-in is a CPU imitation of CANN: this measures the suite, not any hardware.")
    return 0 if all(each.caught for each in scores) else 1
