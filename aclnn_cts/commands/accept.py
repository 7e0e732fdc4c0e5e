"""`aclnn-cts accept`: write a run's failures, exactly as seen, into a file of known deviations."""

import codecs
import glob
import json
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

import click
import msgspec

from aclnn_cts.cases.plumbing.errors import InputError
from aclnn_cts.cases.plumbing.output import write_file
from aclnn_cts.cases.plumbing.textfile import encoding_of, read_text
from aclnn_cts.commands import PATH
from aclnn_cts.oracles.judging.result import FAILING, Result, Seen
from aclnn_cts.oracles.known.deviations import user_file
from aclnn_cts.oracles.known.format import MAX_FILE_BYTES, Deviation
from aclnn_cts.reports.analysis.summary import numbered
from aclnn_cts.reports.analysis.triage import Group, Triage
from aclnn_cts.reports.run.records import Item
from aclnn_cts.reports.run.scope import entry_point_of
from aclnn_cts.reports.run.store import Run
from aclnn_cts.reports.run.tally import sort_batch
from aclnn_cts.reports.text import counted, indented, one_line, printable

_Failure = tuple[Item, Result]


class _Behaviour(NamedTuple):
    """Cases that share all of this share an entry."""

    api: str
    product: str
    backend: str
    seen: Seen  # without its id


def _as_seen(result: Result) -> tuple[Seen, ...]:
    """Nothing for what has no one behaviour to write down: flaky, nondeterministic and not-run cases."""
    if result.outcome == "missing":
        return (Seen(result.id, "missing"),)
    return result.detail.seen if result.detail and result.outcome != "flaky" else ()


def _failures(run: Run) -> list[_Failure]:
    run.check_parts()
    failures = [
        (batch.item, result) for batch in run.batches() for result in batch.results if result.outcome in FAILING
    ]
    if run.damage:
        raise InputError(run.damage)
    return failures


def _grouped(run: Run) -> list[tuple[Group, list[_Failure]]]:
    """The groups of the run's summary and report, in their order."""
    triage, failures = Triage(run), list[_Failure]()
    for batch in map(sort_batch, run.batches()):
        triage.add(batch.item, batch.failing, len(batch.results))
        failures += [(batch.item, result) for result in batch.failing if result.outcome != "not-run"]
    groups = [(group, list[_Failure]()) for group in triage.groups()]
    for failure, number in zip(failures, triage.membership(), strict=True):
        groups[number][1].append(failure)
    return groups


def _listing(run: Run, groups: list[tuple[Group, list[_Failure]]]) -> list[str]:
    return indented(numbered([group for group, _ in groups], run.manifest.plan))


def _chosen(run: Run, names: Sequence[str]) -> list[_Failure]:
    """Each name is a group's number, or the id of a case in it."""
    groups, numbers = _grouped(run), set()
    for name in map(str.strip, names):
        found = {
            number
            for number, (_, members) in enumerate(groups)
            if name == str(number + 1) or any(result.id == name for _, result in members)
        }
        if len(found) != 1:
            how = "no failure group" if not found else f"the groups {', '.join(str(n + 1) for n in sorted(found))}"
            raise InputError(
                "\n".join([f"--group {name} names {how}; this run has {len(groups)}", *_listing(run, groups)])
            )
        numbers |= found
    return [failure for number in sorted(numbers) for failure in groups[number][1]]


def _entries(run: Run, failures: list[_Failure], reason: str, ticket: str, left: Counter[str]) -> Iterator[Deviation]:
    groups: dict[_Behaviour, tuple[str, list[str]]] = {}
    for item, result in failures:
        environment = run.manifest.environments.get(item.backend)
        backend = "?".join(re.split(r"[\s,]", glob.escape(environment.backend if environment else item.backend)))
        calls = _as_seen(result)
        if not calls:
            left[result.kind if result.kind == "nondeterministic" else result.outcome] += 1
        for seen in calls:
            key = _Behaviour(
                entry_point_of(item, result.id), item.product, backend, msgspec.structs.replace(seen, id="")
            )
            message = result.detail.message if result.detail else result.outcome
            groups.setdefault(key, (message, []))[1].append(glob.escape(seen.id))
    for (api, product, backend, seen), (message, ids) in groups.items():
        returned, cases = seen.state == "returned", sorted(set(ids))
        fields = {"apis": api, "products": product, "backends": backend, "cases": cases, "state": seen.state}
        ending = {"status": seen.status or 0, "digest": seen.digest} if returned else {"signal": seen.signal}
        fields |= {**ending, "stray": seen.stray}  # type: ignore[dict-item]
        name = f"{api}-{blake2b(repr(fields).encode(errors='replace'), digest_size=5).hexdigest()}"
        why = reason or f"Accepted as seen on {run.manifest.started[:10]}: {one_line(message)}"
        yield msgspec.convert({"id": name, "reason": printable(why), "ticket": printable(ticket), **fields}, Deviation)


def _toml(value: object) -> str:
    """JSON's strings are TOML's too, but for the one control character that JSON leaves bare."""
    if isinstance(value, tuple | list):
        return "[\n" + "".join(f"    {_toml(each)},\n" for each in value) + "]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _table(deviation: Deviation) -> str:
    lines = [f"{key} = {_toml(value)}\n" for key, value in msgspec.to_builtins(deviation).items()]
    return "\n[[deviation]]\n" + "".join(lines)


def _append(path: Path, added: str) -> None:
    """In the file's own encoding and line ends. Its bytes stay, and it is replaced only when all is written."""
    raw = path.read_bytes() if path.is_file() else b""
    marks = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
    encoding = marks.get(raw[:2]) or encoding_of(raw, str(path))
    if not encoding.startswith(("utf", "gb")):  # a code page that lacks most letters
        added = re.sub(r"[^\0-\x7f]", lambda letter: f"\\U{ord(letter[0]):08x}", added)
    if "\r\n".encode(encoding) in raw:
        added = added.replace("\n", "\r\n")
    content = raw + added.encode(encoding, errors="replace")
    if len(content) > MAX_FILE_BYTES:
        raise InputError(
            f"{path}: it would pass the limit of {MAX_FILE_BYTES >> 20} MiB; write rules for the large groups"
        )
    write_file(path, content)


@click.command("accept")
@click.argument("run", type=PATH)
@click.option("--out", type=PATH, default="known.toml", show_default=True, help="Added to.")
@click.option("--reason", default="", help="Why these failures are tolerated.  [default: what was seen]")
@click.option("--ticket", default="", help="The link to the vendor's ticket.")
@click.option("--group", "groups", multiple=True, metavar="N|ID", help="Only this failure group, or that of this case.")
@click.option("--list", "list_only", is_flag=True, help="Number the failure groups, and write nothing.")
def accept(run: Path, out: Path, reason: str, ticket: str, groups: tuple[str, ...], list_only: bool) -> int:
    """Write a run's failures, exactly as seen, into a file for --known."""
    if list_only and groups:
        raise InputError("--list writes nothing, so --group would be lost: give one of them")
    stored = Run(run)
    failures = _failures(stored)
    if list_only:
        click.echo("\n".join(_listing(stored, _grouped(stored))) or "The run has no failure group.")
        return 0
    chosen = _chosen(stored, groups) if groups else failures
    text = read_text(out, MAX_FILE_BYTES) if out.is_file() else ""
    present = {deviation.id for deviation in user_file(str(out), text).deviations}
    left: Counter[str] = Counter()
    entries = list(_entries(stored, chosen, reason.strip(), ticket.strip(), left))
    new = [entry for entry in entries if entry.id not in present]
    if new:
        added = ("\n" if text and not text.endswith("\n") else "") + "".join(map(_table, new))
        added = added if text else added.lstrip()
        user_file(str(out), text + added)  # a file that would not load afterwards is left alone
        _append(out, added)
        calls = counted(sum(len(entry.cases) for entry in new), "failing call")
        click.echo(f"Added {calls} to {out}. Run with --known={shlex.quote(str(out))}")
        if any(entry.digest for entry in new):
            click.echo(f"Wrong outputs are recognised by their digest, so keep --seed {stored.manifest.plan.seed}.")
    else:
        click.echo(f"{out} already holds these failures." if entries else "The run has no failure to accept.")
    if others := len(failures) - len(chosen):
        click.echo(f"Left as they are: {counted(others, 'other failing case')}.")
    for outcome, count in left.items():
        click.echo(f"Not accepted, for lack of one exact behaviour: {counted(count, outcome + ' case')}.")
    return 1 if left else 0
