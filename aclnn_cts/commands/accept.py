"""`aclnn-cts accept`: write a run's failures, exactly as seen, into a file of known deviations."""

import codecs
import glob
import json
import os
import re
import shlex
import shutil
from collections import Counter
from collections.abc import Iterator
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

import click
import msgspec

from aclnn_cts.cases.plumbing.errors import InputError
from aclnn_cts.cases.plumbing.textfile import read_text
from aclnn_cts.oracles.judging.result import FAILING, Result, Seen
from aclnn_cts.oracles.known.deviations import user_file
from aclnn_cts.oracles.known.format import MAX_FILE_BYTES, Deviation
from aclnn_cts.reports.run.store import Run
from aclnn_cts.reports.text import counted, one_line, printable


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


def _entries(run: Run, reason: str, ticket: str, left: Counter[str]) -> Iterator[Deviation]:
    groups: dict[_Behaviour, tuple[str, list[str]]] = {}
    for batch in run.batches():
        environment = run.manifest.environments.get(batch.item.backend)
        backend = "?".join(re.split(r"[\s,]", glob.escape(environment.backend if environment else batch.item.backend)))
        for result in batch.results:
            if result.outcome not in FAILING:
                continue
            calls = _as_seen(result)
            if not calls:
                left[result.kind if result.kind == "nondeterministic" else result.outcome] += 1
            api = batch.item.api if batch.item.api in run.documents.specs else result.id.partition("/")[0]
            for seen in calls:
                key = _Behaviour(api, batch.item.product, backend, msgspec.structs.replace(seen, id=""))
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


def _append(path: Path, text: str, added: str) -> None:
    """In the file's own encoding and line ends. Its bytes stay, and it is replaced only when all is written."""
    raw = path.read_bytes() if path.exists() else b""
    marks = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
    encoding = marks.get(raw[:2], "utf-8")
    if encoding == "utf-8" and "\ufffd" in raw.decode(errors="replace") and "\ufffd" not in text:
        encoding = "gb18030"
    if "\r\n".encode(encoding) in raw:
        added = added.replace("\n", "\r\n")
    content = raw + added.encode(encoding, errors="replace")
    if len(content) > MAX_FILE_BYTES:
        raise InputError(
            f"{path}: it would pass the limit of {MAX_FILE_BYTES >> 20} MiB; write rules for the large groups"
        )
    target = path.resolve()
    draft = target.with_name(f"{target.name}.{os.getpid()}.part")
    try:
        draft.write_bytes(content)
        if raw:
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None


@click.command("accept")
@click.argument("run", type=click.Path(path_type=Path))
@click.option("--out", type=click.Path(path_type=Path), default="known.toml", show_default=True, help="Added to.")
@click.option("--reason", default="", help="Why these failures are tolerated.  [default: what was seen]")
@click.option("--ticket", default="", help="The link to the vendor's ticket.")
def accept(run: Path, out: Path, reason: str, ticket: str) -> int:
    """Write a run's failures, exactly as seen, into a file for --known."""
    stored = Run(run)
    text = read_text(out, MAX_FILE_BYTES) if out.exists() else ""
    present = {deviation.id for deviation in user_file(str(out), text).deviations}
    left: Counter[str] = Counter()
    entries = list(_entries(stored, reason.strip(), ticket.strip(), left))
    new = [entry for entry in entries if entry.id not in present]
    if new:
        added = ("\n" if text and not text.endswith("\n") else "") + "".join(map(_table, new))
        added = added if text else added.lstrip()
        user_file(str(out), text + added)  # a file that would not load afterwards is left alone
        _append(out, text, added)
        calls = counted(sum(len(entry.cases) for entry in new), "failing call")
        click.echo(f"Added {calls} to {out}. Run with --known={shlex.quote(str(out))}")
        if any(entry.digest for entry in new):
            click.echo(f"Wrong outputs are recognised by their digest, so keep --seed {stored.manifest.plan.seed}.")
    else:
        click.echo(f"{out} already holds these failures." if entries else "The run has no failure to accept.")
    for outcome, count in left.items():
        click.echo(f"Not accepted, for lack of one exact behaviour: {counted(count, outcome + ' case')}.")
    return 1 if left else 0
