"""`aclnn-cts selfcheck`."""

import json
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import TypeVar

import click

from aclnn_cts.backends.standin.faults import FAULTS
from aclnn_cts.backends.standin.install import install
from aclnn_cts.cases.model.case import LEVELS, Level
from aclnn_cts.cases.plumbing.errors import InputError, did_you_mean
from aclnn_cts.scoring import modelled, standin
from aclnn_cts.scoring.defects import DEFECTS
from aclnn_cts.scoring.mutants import score_mutant
from aclnn_cts.scoring.score import Score

_MOST_PROCESSES = 4
_MUTANTS, _LEAST_SHARE = 500, 0.95
_T = TypeVar("_T")


def _found(name: str) -> str:
    if (known := name.strip().lower()) not in FAULTS and known not in DEFECTS:
        raise InputError(f"there is no fault {name[:100]!r}.{did_you_mean(name, [*FAULTS, *DEFECTS])}")
    return known


def _score(name: str, highest: Level) -> Score:
    return modelled.score(name, DEFECTS[name], highest) if name in DEFECTS else standin.score(name, highest)


def _in_parallel(score: Callable[[_T], Score], faults: Sequence[_T]) -> Iterator[Score]:
    with ProcessPoolExecutor(min(len(faults), os.cpu_count() or 1, _MOST_PROCESSES), get_context("spawn")) as pool:
        yield from pool.map(score, faults)


def _line(score: Score) -> str:
    if not score.caught:
        return f"{score.fault:48} SURVIVED"
    return f"{score.fault:48} {score.level}, by {score.by}\n    {score.case or score.outcome}\n    {score.how}"


def _tally(label: str, scores: list[Score]) -> str:
    levels = Counter(score.level for score in scores)
    where = ", ".join(f"{levels[level]} first at {level}" for level in LEVELS)
    by_diff = sum(score.by == "diff" for score in scores)
    return f"{sum(score.caught for score in scores)} of {len(scores)} {label} caught: {where}; {by_diff} only by diff"


def _mutants(count: int, level: Level, seed: int, as_json: bool) -> int:
    caught = 0
    for each in _in_parallel(partial(score_mutant, level=level, seed=seed), range(count)):
        caught += each.caught
        if as_json or not each.caught:
            click.echo(json.dumps(each._asdict()) if as_json else f"SURVIVED {each.fault}")
    if not as_json:
        click.echo(f"{caught} of {count} mutants caught at the {level} level ({caught / count:.1%}), with seed {seed}")
    return 0 if caught >= _LEAST_SHARE * count else 1


@click.command()
@click.option("--json", "as_json", is_flag=True, help="A line for each fault.")
@click.option("--fault", "faults", multiple=True, metavar="NAME", help="Only this fault; may be repeated.")
@click.option(
    "--level",
    type=click.Choice(LEVELS, case_sensitive=False),
    help="The highest level to try.  [default: nightly; standard for mutants]",
)
@click.option(
    "--mutants",
    type=click.IntRange(1, 100_000),
    is_flag=False,
    flag_value=_MUTANTS,
    metavar="[N]",
    help=f"Score automatic mutants instead, {_MUTANTS} unless N is given; fail below {_LEAST_SHARE:.0%}.",
)
@click.option("--seed", type=click.IntRange(0), help="Draw other mutants.  [default: 0]")
def selfcheck(
    as_json: bool, faults: tuple[str, ...], level: Level | None, mutants: int | None, seed: int | None
) -> int:
    """Does the suite catch faults? Run it, at its default settings, against each defect that it can imitate."""
    if (faults and mutants) or (seed is not None and not mutants):
        raise InputError("--seed goes with --mutants, and --fault does not")
    if mutants:
        return _mutants(mutants, level or "standard", seed or 0, as_json)
    names = [*dict.fromkeys(map(_found, faults))] or [*FAULTS, *DEFECTS]
    if FAULTS.keys() & names:
        install()
    scores = []
    for each in _in_parallel(partial(_score, highest=level or "nightly"), names):
        scores.append(each)
        click.echo(json.dumps(each._asdict()) if as_json else _line(each))
    if not as_json:
        click.echo(_tally("fault classes", [each for each in scores if ":" not in each.fault]))
        click.echo(_tally("variants", [each for each in scores if ":" in each.fault]))
        click.echo("These faults are imitated on a CPU: this measures the suite, not any hardware.")
    return 0 if all(each.caught for each in scores) else 1
