"""`aclnn-cts specs`: what the documents claim, how that changed, and where they contradict themselves."""

import json
import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import click
from msgspec.structs import replace

from aclnn_cts.cases.documents import broken_pages, bundled_name, documents_path, load_stated, named_after
from aclnn_cts.cases.enumeration.selection import matches_op
from aclnn_cts.cases.files.named import advice, op_patterns
from aclnn_cts.cases.model.products import PRODUCTS, parse_product
from aclnn_cts.cases.plumbing.errors import InputError
from aclnn_cts.cases.plumbing.folders import some_of
from aclnn_cts.cases.plumbing.output import write_file
from aclnn_cts.cases.reader import headers
from aclnn_cts.cases.reader.findings import Finding
from aclnn_cts.cases.reader.folder import ReadPages, read_pages, read_release
from aclnn_cts.cases.specs import specdiff, specfile
from aclnn_cts.cases.specs.releases import BUNDLED, LATER, release_number
from aclnn_cts.cases.specs.spec import Documents, Spec
from aclnn_cts.oracles.operators import all_entry_points, extension_documents, operator_for
from aclnn_cts.oracles.operators.plugins import plugin_operators
from aclnn_cts.reports.text import counted, one_line

_DOCS_HELP = "baseline, a bundled release, a folder of pages, a checkout, a page or a spec file."
_op_option = click.option(
    "--op", "globs", multiple=True, metavar="GLOB", help="Only these entry points; @FILE has one a line."
)
_json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON Lines.")


def _globs(given: Sequence[str], apis: Collection[str]) -> list[str]:
    """Each must match one of `apis`."""
    places = op_patterns(_words(given, "--op"))
    unmet = [
        f"{place}{': ' * bool(place)}--op {glob[:200]} matches no entry point of these documents.{advice(glob, apis)}"
        for glob, place in places.items()
        if not any(matches_op(api, [glob]) for api in apis)
    ]
    if unmet:
        raise InputError("\n".join(unmet))
    return list(places)


def _words(given: Sequence[str], flag: str) -> list[str]:
    words = [word.strip() for text in given for word in re.split("[,，]", text) if word.strip()]
    if given and not words:
        raise InputError(f"{flag}: give at least one name")
    return words


def _with_plugins(documents: Documents) -> Documents:
    """As in a run, a plugin's spec takes the place of another of that name."""
    for path in extension_documents():
        brought = load_stated(str(path))
        notices = (*documents.notices, *brought.notices)
        broken = documents.broken | brought.broken
        documents = replace(documents, specs=documents.specs | brought.specs, notices=notices, broken=broken)
    return documents


def _note(text: str) -> None:
    click.echo(one_line(text, 1000), err=True)


def _listing(spec: Spec) -> dict[str, Any]:
    supported = spec.supported
    params = [
        {
            "name": p.name,
            "ctype": p.ctype,
            "dtypes": {k: p.dtypes_on(k) for k in supported if p.dtypes_on(k) is not None},
        }
        for p in spec.params
    ]
    return {"api": spec.api, "products": spec.products, "params": params, "statuses": spec.statuses}


@click.group()
def specs() -> None:
    """List, compare and check the documents."""


@specs.command("list")
@click.option("--docs", default="baseline", show_default=True, help=_DOCS_HELP)
@_op_option
@_json_option
def list_specs(docs: str, globs: Sequence[str], as_json: bool) -> None:
    """A line for each entry point. A product that its page does not state is left out, or shown as a dash."""
    documents = _with_plugins(load_stated(docs))
    for notice in documents.notices:
        _note(notice)
    globs = _globs(globs, documents.specs)
    chosen = [spec for api, spec in documents.specs.items() if matches_op(api, globs)]
    width = max(len(spec.api) for spec in chosen) + 1
    if not as_json:
        click.echo(f"{'':{width}}{''.join(f'{product:5}' for product in PRODUCTS)}rules  parameters")
    for spec in chosen:
        marks = "".join(f"{({True: 'yes', False: 'no', None: '-'})[spec.products.get(p)]:5}" for p in PRODUCTS)
        line = f"{spec.api:{width}}{marks}{len(spec.rules):5}  {', '.join(param.name for param in spec.params)}"
        click.echo(json.dumps(_listing(spec)) if as_json else line)
    if not as_json and (others := len(documents.documented.keys() - documents.specs.keys())):
        _note(f"{documents.release} documents {counted(others, 'more entry point')}, whose specs are not bundled")


def _on(products: Sequence[str], change: specdiff.SpecChange, sides: Sequence[Documents]) -> specdiff.SpecChange | None:
    """A change without products holds wherever the entry point is supported."""
    supported = (product for side in sides for product in side.supported_products().get(change.api, ()))
    if set(products).isdisjoint(change.products or list(supported) or PRODUCTS):
        return None
    return change._replace(products=tuple(product for product in change.products if product in products))


def _limits(before: Documents, after: Documents, globs: Sequence[str]) -> Iterator[str]:
    """What the comparison could not cover."""
    for repository, apis in specdiff.uncompared(before, after).items():
        if chosen := sorted(api for api in apis if matches_op(api, globs)):
            partial = after if chosen[0] in before.supported_products() else before
            yield (
                f"{counted(len(chosen), 'entry point')} of {repository} not compared, since {partial.release} holds "
                f"less than half of that repository: {some_of(chosen)}"
            )
    shared = before.supported_products().keys() & after.supported_products().keys()
    if chosen := sorted(api for api in shared - (before.specs.keys() & after.specs.keys()) if matches_op(api, globs)):
        yield (
            f"{counted(len(chosen), 'entry point')} compared by products only, since the specs are not "
            f"bundled; name the pages of both releases for the rest: {some_of(chosen)}"
        )


@specs.command()
@click.argument("old")
@click.argument("new")
@_op_option
@click.option("--product", "named_products", multiple=True, metavar="A,B", help="Only changes on these products.")
@_json_option
def diff(old: str, new: str, globs: Sequence[str], named_products: Sequence[str], as_json: bool) -> None:
    """What NEW added to OLD or withdrew. Each is named as for --docs."""
    products = list(map(parse_product, _words(named_products, "--product")))
    # Beside a bundled release, pages get the corrections that it got, or these would show as changes.
    stated = [load_stated(docs, bundling=bool(bundled_name(old) or bundled_name(new))) for docs in (old, new)]
    # A side's own word on a plugin's operator is what is to be compared.
    brought = _with_plugins(Documents("", {})).specs
    before, after = sides = [replace(side, specs=brought | side.specs) for side in stated]
    unread = {api.lower() for side in sides for page in side.broken for api in named_after(page)}
    globs = _globs(globs, {*before.supported_products(), *after.supported_products(), *unread})
    changes = [
        narrowed
        for change in specdiff.changes(before, after)
        if matches_op(change.api, globs) and not (change.subject == "entry point" and change.api.lower() in unread)
        if (narrowed := _on(products, change, sides) if products else change)
    ]
    for previous, change in zip([None, *changes], changes, strict=False):
        if as_json:
            click.echo(json.dumps(change._asdict()))
            continue
        if previous is None or previous.api != change.api:
            click.echo(one_line(change.api))
        words = [change.subject, change.change, f"on {' '.join(change.products)}" * bool(change.products)]
        click.echo("  " + one_line(" ".join(words).strip() + f": {change.what}" * bool(change.what), 1000))
    limits = list(_limits(before, after, globs))
    if not as_json:
        tally = Counter(subject for _, subject in {(change.api, change.subject) for change in changes})
        parts = ", ".join(f"{subject} {count}" for subject, count in sorted(tally.items()))
        changed = counted(len({change.api for change in changes}), "entry point")
        summary = f"{before.release} to {after.release}: {changed} changed" + f" ({parts})" * bool(parts)
        click.echo(one_line(summary + ", as far as could be compared" * bool(limits)))
    for limit in limits:
        click.echo(one_line(limit, 1000), err=as_json)
    if broken := [f"{side.release}: {page}" for side in sides for page in broken_pages(side, globs)]:
        raise InputError("\n".join(one_line(line, 1000) for line in broken))


def _pages_in(docs: str) -> ReadPages | None:
    path = None if bundled_name(docs) else documents_path(docs)
    return read_pages(path) if path and not specfile.is_spec_file(path) else None


def _spec_findings(documents: Documents) -> list[Finding]:
    """Without the pages there are no lines to point at, and only what the specs themselves show."""
    found = []
    for api, spec in documents.specs.items():
        found += [Finding(spec.page, 0, api, "contradiction", text) for text in specfile.gaps(spec)]
        found += [Finding(spec.page, 0, api, "unread", place) for place in spec.unread]
    return found


def _header_findings(documents: Documents, named: Path | None) -> list[Finding]:
    home = named or os.environ.get("ASCEND_HOME_PATH")
    declared = headers.declared(Path(home)) if home else {}
    if named and not declared:
        raise InputError(f"{named}: holds no aclnn*.h that declares an entry point")
    if home:
        compared = len(declared.keys() & documents.specs.keys())
        _note(f"the headers in {home} declare {compared} of the {len(documents.specs)} entry points")
    return list(headers.disagreements(documents, declared))


def _coverage(reading: ReadPages, globs: Sequence[str]) -> str:
    chosen = [spec for api, spec in reading.documents.specs.items() if matches_op(api, globs)]
    rows = sum(reading.error_rows[spec.api] for spec in chosen)
    read = rows - sum(place.startswith("error row") for spec in chosen for place in spec.unread)
    share = f" ({read / rows:.1%})" if rows else ""
    return f"{counted(len(chosen), 'entry point')}; {read:,} of {rows:,} error conditions became rules{share}"


@specs.command()
@click.option("--docs", default="baseline", show_default=True, help=_DOCS_HELP)
@click.option(
    "--headers",
    "home",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A CANN installation or a folder of headers.  [default: $ASCEND_HOME_PATH]",
)
@click.option("--unread", is_flag=True, help="Also list every sentence that did not become a claim.")
@_op_option
@_json_option
def lint(docs: str, home: Path | None, unread: bool, globs: Sequence[str], as_json: bool) -> None:
    """Pages that cannot be read, or that contradict themselves or the installed headers. Exits with 1 if any does."""
    reading, documents = _pages_in(docs), _with_plugins(load_stated(docs))
    readings = [each for each in (reading, *(_pages_in(str(path)) for path in extension_documents())) if each]
    with_pages = {api for each in readings for api in each.documents.specs}
    globs = _globs(globs, [*documents.specs, *(api for page in documents.broken for api in named_after(page))])
    found = [finding for each in readings for finding in each.findings]
    found += [finding for finding in _spec_findings(documents) if finding.api not in with_pages]
    found += _header_findings(documents, home)
    # A finding on a whole page belongs to the entry points that the page is named after.
    found = [
        finding
        for finding in found
        if any(matches_op(api, globs) for api in ([finding.api] if finding.api else named_after(finding.file) or [""]))
    ]
    faults = [finding for finding in found if finding.kind in ("broken", "contradiction")]
    for finding in found if unread else faults:
        fields = {name: getattr(finding, name) for name in finding.__struct_fields__}
        click.echo(json.dumps(fields, ensure_ascii=False) if as_json else one_line(str(finding), 1000))
    tally = ", ".join(f"{count:,} {kind}" for kind, count in sorted(Counter(f.kind for f in found).items()))
    _note(
        _coverage(reading, globs) if reading else "these are specs: name a folder of pages for every check, with lines"
    )
    _note(f"findings: {tally or 'none'}")
    if faults:
        raise click.exceptions.Exit(1)


@specs.command()
@click.argument("pages", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--into",
    type=click.Path(file_okay=False, path_type=Path),
    default=BUNDLED,
    help="Where to write.  [default: the bundled specs]",
)
@click.option("--check", is_flag=True, help="Write nothing, and exit with 1 if a file would change.")
def generate(pages: Path, into: Path, check: bool) -> None:
    """Write the bundled specs. PAGES has a folder for each release, named like 9.1.0, and cv and transformer."""
    releases = [folder for folder in sorted(pages.iterdir()) if folder.is_dir() and release_number(folder.name)]
    if not releases:
        raise InputError(f"{pages}: holds no folder that is named after a CANN release")
    foreign = [operator for _, operator in plugin_operators()]
    runnable, stale = {api for api in all_entry_points() if operator_for(api) not in foreign}, False
    for folder in (*releases, *filter(Path.is_dir, [pages / LATER])):
        documents = read_release(folder)
        if folder.name == LATER:
            release = f"after {releases[-1].name}"
            marked = {api: replace(spec, release=release, later=True) for api, spec in documents.specs.items()}
            documents = replace(documents, release=release, specs=marked)
        kept = {api: spec for api, spec in documents.specs.items() if api in runnable}
        text = specfile.dump(replace(documents, specs=kept)).encode()
        file = into / f"{folder.name}.json"
        changed = not file.exists() or file.read_bytes() != text
        if changed and not check:
            write_file(file, text)
        stale |= changed
        state = "unchanged" if not changed else "out of date" if check else "written"
        click.echo(f"{file.name}: {len(kept)} specs of {len(documents.specs)} entry points, {state}")
    if stale and check:
        raise click.exceptions.Exit(1)
