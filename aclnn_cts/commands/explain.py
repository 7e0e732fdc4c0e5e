"""`aclnn-cts explain`: what must happen to a call and why, with no device."""

import json
import sys
from collections.abc import Container, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import click
import msgspec

from aclnn_cts.cases.data.inputs import input_values
from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.enumeration.size import DEFAULT_BUDGET, excess
from aclnn_cts.cases.families.traits import Traits
from aclnn_cts.cases.files.calls import from_call, to_call
from aclnn_cts.cases.files.load import each_call
from aclnn_cts.cases.files.named import read_id
from aclnn_cts.cases.model.case import Case, member_name, tensors_in
from aclnn_cts.cases.model.environment import Environment
from aclnn_cts.cases.model.products import PRODUCTS, parse_product
from aclnn_cts.cases.model.sampling import SAMPLED, sampling_of
from aclnn_cts.cases.plumbing.errors import InputError
from aclnn_cts.cases.plumbing.textfile import MEBIBYTE, decode, read_text
from aclnn_cts.cases.specs.releases import release_number
from aclnn_cts.cases.specs.spec import Documents, Spec
from aclnn_cts.engine.extensions import with_extensions
from aclnn_cts.oracles.judging.explanation import Answer, by_parameter, explanation, numbers
from aclnn_cts.oracles.known.deviations import KnownDeviations, deviations_for, read_known
from aclnn_cts.oracles.operators import operator_for, traits_of
from aclnn_cts.oracles.operators.unjudged import reasons
from aclnn_cts.oracles.reference.expectation import oracle_for
from aclnn_cts.reports.text import one_line

MAX_INPUT_BYTES = 1024 * MEBIBYTE
MOST_ELEMENTS = 1 << 22  # each becomes a Python number and then text
SHOWN_ELEMENTS = 16
LONGEST_LINE = 2000
_USUAL_FIRST = ("a2", *(product for product in PRODUCTS if product != "a2"))


def _has_values(case: Case, documents: Documents) -> bool:
    tensors = tensors_in({param.name: case.args[param.name] for param in documents.specs[case.api].inputs}).values()
    given = [tensor.values is not None for tensor in tensors if tensor.values is not None or tensor.size]
    return bool(given) and all(given)


def _fits_in_memory(case: Case, spec: Spec, traits: Traits) -> bool:
    sizes = (sum(tensor.size for tensor in tensors_in({name: arg}).values()) for name, arg in case.args.items())
    return (case.recipe == SAMPLED or max(sizes, default=0) <= MOST_ELEMENTS) and not excess(case, spec, traits)


def _gist(answer: Answer) -> str:
    known = [(entry["status"], entry.get("outputs")) for entry in answer["known"]]
    return repr((answer["status"], answer.get("outputs"), answer.get("compute"), known))


def _answer(case: Case, documents: Documents, known: KnownDeviations, product: str | None, seed: int | None) -> Answer:
    """With a `seed`, the case's data is generated as in a run."""
    spec, operator = documents.specs[case.api], operator_for(case.api)
    if operator is None:
        raise InputError(f"the suite has no reference for {case.api}")
    if case.recipe == SAMPLED and (reason := excess(case, spec, operator.traits)):
        raise InputError(reason)
    wanted = seed is not None or _has_values(case, documents)
    inputs = (
        input_values(spec, operator.traits, case, seed or 0)
        if wanted and _fits_in_memory(case, spec, operator.traits)
        else None
    )
    named = case.product or product
    first, *others = [named] if named else [each for each in _USUAL_FIRST if spec.products.get(each)] or ["a2"]
    answer = explanation(oracle_for(spec, operator, first), case, known, inputs)
    answer["api"], answer["product"] = case.api, first
    if others:
        gists = {each: _gist(explanation(oracle_for(spec, operator, each), case, known, inputs)) for each in others}
        if differing := [each for each, gist in gists.items() if gist != _gist(answer)]:
            answer["differs_on"] = differing
    if inputs is not None and seed is not None:
        answer["inputs"] = by_parameter({leaf: numbers(values) for leaf, values in inputs.items()})
        if case.recipe == SAMPLED:
            sampling = sampling_of(case, seed)
            answer["rows"], answer["note"] = sampling.chosen, f"only these rows are shown, since it is {sampling}"
    elif wanted and inputs is None:
        answer["note"] = f"no values are given past {MOST_ELEMENTS} elements or {DEFAULT_BUDGET // MEBIBYTE} MiB"
    return answer


def _is_case_id(source: str) -> bool:
    try:
        return source.lower().startswith("aclnn") and "/" in source and not Path(source).exists()
    except OSError:  # too long for a file's name
        return True


def _calls(source: str, documents: Documents) -> Iterator[tuple[str, Case | InputError]]:
    """Each call with the place that it came from."""
    if _is_case_id(source):
        case = read_id(source, documents)
        if case.api not in documents.specs:
            raise InputError(f"the {documents.release} documents have no spec of {case.api[:80]}: try --docs")
        yield source, from_call(to_call(case), documents.specs[case.api])
        return
    if source == "-":
        name, raw = "stdin", sys.stdin.buffer.read(MAX_INPUT_BYTES + 1)
        if len(raw) > MAX_INPUT_BYTES:
            raise InputError(f"stdin: larger than the limit of {MAX_INPUT_BYTES // MEBIBYTE} MiB")
        text = decode(raw, name)
    else:
        name, text = source, read_text(Path(source), MAX_INPUT_BYTES)
    for line, call in each_call(text, name, documents, lambda api: traits_of(api) or Traits()):
        yield f"{name}:{line}", call


def _arrays_text(label: str, arrays: dict[str, list[Any]], lists: Container[str] = ()) -> Iterator[str]:
    for name, values in arrays.items():
        if name in lists:
            members = {member_name(name, at): each for at, each in enumerate(values[:SHOWN_ELEMENTS])}
            yield from _arrays_text(label, members)
            yield from [f"{label}... ({len(values)} members in all)"] * (len(values) > SHOWN_ELEMENTS)
            continue
        shown = ", ".join(
            "any" if each is None else json.dumps(each).replace('"', "") for each in values[:SHOWN_ELEMENTS]
        )
        rest = f", ... ({len(values)} in all)" if len(values) > SHOWN_ELEMENTS else ""
        yield f"{label}{name} = [{shown}{rest}]"


def _text(place: str, answer: Answer, documents: Documents) -> Iterator[str]:
    if "error" in answer:
        yield answer["error"]
        return
    lists = {param.name for param in documents.specs[answer["api"]].params if param.is_list}
    values_text = partial(_arrays_text, lists=lists)
    status = "" if answer["status"] is None else f", status {answer['status']}"
    yield f"{place}: {answer['api']} on {answer['product']}: {answer['expect']}{status}"
    yield f"  why: {answer['why']}"
    yield from values_text("  given ", answer.get("inputs", {}))
    yield from values_text("  ", answer.get("outputs", {}))
    yield from (f"  {name} gets the shape {shape}" for name, shape in answer.get("shapes", {}).items())
    yield from (f"  this is one of many right answers for {name}" for name in answer.get("one_of_many", ()))
    if answer.get("depth") == "contract":
        yield f"  the documents do not settle the outputs. {reasons().get(answer['api'], '')}".rstrip()
    for other in answer.get("also_allowed", ()):
        yield f"  also allowed: {other.get('reading') or 'status ' + str(other['status'])}"
        yield from values_text("    ", other.get("outputs", {}))
    for entry in answer["known"]:
        behaviour = entry.get("state") or f"status {entry['status']}"
        behaviour += f", computed in {entry['compute']}" if "compute" in entry else ""
        yield f"  known deviation {entry['id']} ({entry['evidence'] or 'no ticket'}): {behaviour}"
        yield f"    {entry['reason']}"
        yield from values_text("    ", entry.get("outputs", {}))
    yield from (f"  caveat: {says}" for says in answer.get("limits", ()))
    if "differs_on" in answer:
        yield f"  the answer differs on {', '.join(answer['differs_on'])}: choose with --product"
    if "note" in answer:
        yield f"  {answer['note']}"


@click.command("explain")
@click.argument("source", metavar="FILE|-|CASE_ID")
@click.option("--docs", default="baseline", show_default=True, help="A bundled release or a folder of pages.")
@click.option("--cann", metavar="RELEASE", help="Whose known deviations to list.  [default: the release of --docs]")
@click.option("--product", help="For calls that name none.  [default: a2, with a note where others differ]")
@click.option("--known", "known_files", multiple=True, metavar="FILE", help="Your own known deviations too.")
@click.option("--seed", default=0, show_default=True, help="Of the run that a case id comes from.")
@click.option("--json", "as_json", is_flag=True, help="One line of JSON for each call.")
def explain(
    source: str,
    docs: str,
    cann: str | None,
    product: str | None,
    known_files: tuple[str, ...],
    seed: int,
    as_json: bool,
) -> int:
    """Say what must happen to each call in a file, or to a case, and why."""
    if cann is not None and not release_number(cann):
        raise InputError(f"--cann takes a release such as 9.1.0, not {cann[:40]!r}")
    documents, product = with_extensions(load_documents(docs)), parse_product(product) if product else None
    known = deviations_for(Environment("npu", cann or documents.release, has_statuses=True), read_known(known_files))
    for notice in (*documents.notices, *known.notices):
        click.echo(f"aclnn-cts: {one_line(notice)}", err=True)
    encode, write = msgspec.json.Encoder().encode, sys.stdout.buffer.write
    case_seed, calls, bad = seed if _is_case_id(source) else None, 0, 0
    for place, call in _calls(source, documents):
        try:
            answer = (
                _answer(call, documents, known, product, case_seed) if isinstance(call, Case) else {"error": str(call)}
            )
        except InputError as error:
            answer = {"error": f"{place}: {error}"}
        calls, bad = calls + 1, bad + ("error" in answer)
        if "error" in answer:
            answer["error"] = one_line(answer["error"], LONGEST_LINE)
        if as_json:
            write(encode(answer) + b"\n")
        else:
            for line in _text(place, answer, documents):
                click.echo(line[: len(line) - len(line.lstrip(" "))] + one_line(line, LONGEST_LINE))
    sys.stdout.flush()
    if bad or not calls:
        raise InputError(f"{bad} of {calls} calls could not be read" if bad else f"{source}: it holds no call")
    return 0
