"""`aclnn-cts repro`."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import closing
from fnmatch import translate
from pathlib import Path
from zlib import crc32

import click
from msgspec.structs import replace

from aclnn_cts.backends.npu.chips import padding_of
from aclnn_cts.backends.protocol import BackendOptions
from aclnn_cts.backends.torch.transcript import transcript
from aclnn_cts.backends.torch_npu.detours import beyond_torch
from aclnn_cts.cases.data.inputs import input_values
from aclnn_cts.cases.data.sequences import steps
from aclnn_cts.cases.files.calls import to_call
from aclnn_cts.cases.files.named import check_spelled, respelled
from aclnn_cts.cases.model.case import Case
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.cases.model.environment import TORCH_NPU
from aclnn_cts.cases.model.products import parse_product
from aclnn_cts.cases.model.sampling import SAMPLED
from aclnn_cts.cases.plumbing.errors import EnvironmentProblem, InputError
from aclnn_cts.cases.plumbing.output import write_file
from aclnn_cts.commands import PATH
from aclnn_cts.engine.briefing import Briefing
from aclnn_cts.engine.host import Request, disagreement, probe
from aclnn_cts.engine.loop import Task, call_of, prepare
from aclnn_cts.engine.runner import Runner
from aclnn_cts.engine.shrink import fails_alike, shrink, with_values
from aclnn_cts.oracles.judging.compare import Policy
from aclnn_cts.oracles.judging.result import FAILING, REFERENCE_BACKEND, Result
from aclnn_cts.oracles.judging.verdict import BuiltCase
from aclnn_cts.oracles.operators import traits_of
from aclnn_cts.reports.repro.program import cpp_program
from aclnn_cts.reports.repro.script import python_script
from aclnn_cts.reports.repro.ticket import LANGUAGES, ticket
from aclnn_cts.reports.run.records import SYMBOLS, Item
from aclnn_cts.reports.run.store import Run
from aclnn_cts.reports.text import one_line

_FILES = ("repro.cpp", "call.jsonl", "ticket.md")
_SCRIPT = "repro.py"


def _executed(
    run: Run, matches: Callable[[str], object], product: str | None, backend: str | None
) -> Iterator[tuple[Item, Result]]:
    def wanted(item: Item) -> bool:
        chosen = product in (None, item.product) and backend in (None, item.backend)
        return chosen and item.dtype != SYMBOLS and item.backend != REFERENCE_BACKEND

    for batch in run.finished_batches(wanted):
        yield from ((batch.item, result) for result in batch.results if result.expect and matches(result.id))


def _find(run: Run, case_id: str, product: str | None, backend: str | None) -> tuple[Item, Result]:
    """A failure before anything else, and a device's result before torch's. Of a glob's cases, the shortest id."""

    def preference(found: tuple[Item, Result]) -> tuple[bool, bool, bool, int]:
        item, result = found
        has_statuses = run.manifest.environments[item.backend].has_statuses
        return result.outcome in FAILING, result.outcome == "known", has_statuses, -len(result.id)

    ids = {case_id} if case_id in run.calls_by_id else {case_id, respelled(case_id, run.documents)}
    is_glob = case_id not in run.calls_by_id and re.search(r"[*?\[]", case_id)
    matches = re.compile("|".join(map(translate if is_glob else re.escape, ids))).fullmatch
    found = max(_executed(run, matches, product, backend), key=preference, default=None)
    if not found and case_id.endswith(f"/{SYMBOLS}"):
        raise InputError(f"{case_id[:300]} only looks up a symbol, so there is no call to reproduce")
    if not found:
        raise InputError(f"{run.folder} holds no executed case {case_id[:300]!r}: `aclnn-cts export` lists the ids")
    if is_glob:
        click.echo(f"Taking {found[1].id} ({found[1].outcome} on {found[0].backend}, {found[0].product}).")
    return found


def _why_not_here(run: Run, item: Item) -> str:
    """Empty where the backend that gave the result is at hand."""
    plan, environment = run.manifest.plan, run.manifest.environments[item.backend]
    if ":" in item.backend:
        return "a backend named by its module is not imported on a stored run's word"
    try:
        host = probe(Request((item.backend,), BackendOptions(item.product, run.documents.release, fault=plan.fault)))
    except (EnvironmentProblem, InputError) as problem:
        return str(problem).splitlines()[0]
    return disagreement({item.backend: environment}, host.suite, host)


def _shrunk(
    runner: Runner, item: Item, case: Case, seen: Result, inputs: Callable[[Case], dict[str, Array]]
) -> tuple[Case, Result]:
    loop, oracle = runner.loop(item.backend, item.product), runner.oracle(item.api, item.product)

    def run_alone(candidate: Case) -> Result:
        if candidate.sequence:
            loop.backend.close()  # the executor cache remembers the earlier tries
        (result,) = loop.results([Task(oracle, candidate)])
        return result

    def still_fails(candidate: Case) -> bool:
        return fails_alike(run_alone(candidate), seen)

    if not still_fails(case):
        click.echo("Not shrunk: run alone, the case does not fail as it did.")
        return case, seen
    smaller = shrink(case, still_fails, inputs, oracle)
    loop.backend.close()
    return (smaller, run_alone(smaller)) if still_fails(smaller) else (case, seen)


def _script(trials: list[BuiltCase], policy: Policy, heading: list[str]) -> dict[str, str]:
    calls = []
    try:
        for built in {id(built.case): built for built in trials}.values():
            if reason := beyond_torch(call := call_of(built, built.case, 0)):
                raise InputError(reason)
            calls.append((built, *transcript(call)))
    except (InputError, EnvironmentProblem) as problem:
        click.echo(f"No Python script is written: {one_line(str(problem))}.")
        return {}
    return {_SCRIPT: python_script(calls, policy, heading)}


def _write(folder: Path, texts: dict[str, str], through_links: bool) -> None:
    for name, text in texts.items():
        write_file(folder / name, text.encode(), through_links=through_links)
        click.echo(folder / name)


@click.command()
@click.argument("run_folder", metavar="RUN", type=PATH)
@click.argument("case_id", metavar="ID|GLOB")
@click.option("--product", help="Where the case ran on several.")
@click.option("--backend", help="Where the case ran on several.")
@click.option("--out", type=PATH, help="The folder to write (default: one inside the run).")
@click.option("--lang", type=click.Choice(LANGUAGES, case_sensitive=False), default="en", help="The ticket's language.")
@click.option("--no-shrink", is_flag=True, help="Keep the case as it ran, and touch no device.")
def repro(
    run_folder: Path,
    case_id: str,
    product: str | None,
    backend: str | None,
    out: Path | None,
    lang: str,
    no_shrink: bool,
) -> None:
    """Shrink a case and write a C++ program, a call file and ticket text for it. A glob takes a failing case.

    A run with torch_npu also gets a Python script.
    """
    run = Run(run_folder)
    backend = next((name for name in run.manifest.plan.backends if name.lower() == str(backend).lower()), backend)
    item, result = _find(run, case_id, product and parse_product(product), backend)
    manifest, case, case_id = run.manifest, run.case(result.id), result.id
    if case_id not in run.calls_by_id and (traits := traits_of(case.api)):
        check_spelled(case, run.documents.specs[case.api], traits, [item.product], manifest.plan.max_case_size)
    folder = out or run.folder / "repro" / f"{item.api}-{item.product}-{crc32(case_id.encode()):08x}"
    if out and (taken := [name for name in (*_FILES, _SCRIPT) if (out / name).exists()]):
        raise InputError(f"{out} already holds {', '.join(taken)}: name another folder")
    if case.recipe == SAMPLED:
        click.echo("Not shrunk, and no C++ is written: the case is judged on samples, and its size is what it tests.")
        texts = {
            "call.jsonl": json.dumps(to_call(replace(case, product=item.product))) + "\n",
            "ticket.md": ticket(manifest, item, case_id, case, result, lang),
        }
        return _write(folder, texts, through_links=out is not None)
    # Judged by the documents alone, so that a known deviation can be reported too.
    briefing = Briefing(replace(manifest, plan=replace(manifest.plan, use_known=False)), run.documents)
    with closing(Runner(briefing)) as runner:
        oracle, seed = runner.oracle(item.api, item.product), manifest.plan.seed

        def inputs(of: Case) -> dict[str, Array]:
            return input_values(oracle.spec, oracle.operator.traits, of, seed)

        if result.outcome not in FAILING and result.outcome != "known":
            click.echo(f"Not shrunk: the outcome was {result.outcome}.")
        elif reason := "--no-shrink" if no_shrink else _why_not_here(run, item):
            click.echo(f"Not shrunk: {reason}.")
        else:
            case, result = _shrunk(runner, item, case, result, inputs)
        case = replace(with_values(case, inputs), product=item.product)
    trials = [prepare(oracle, step, seed) for step in steps(case)]
    heading = [
        f"Reproducer for {item.product}, from the case",
        case_id,
        *([result.detail.message] if result.detail else []),
    ]
    policy = Policy(manifest.plan.precision)
    script = _script(trials, policy, heading) if TORCH_NPU in manifest.plan.backends else {}
    contents = (
        cpp_program(trials, policy, padding_of(item.product), heading),
        json.dumps(to_call(case)) + "\n",
        ticket(manifest, item, case_id, case, result, lang, script=bool(script) and item.backend == TORCH_NPU),
    )
    return _write(folder, dict(zip(_FILES, contents, strict=True)) | script, through_links=out is not None)
