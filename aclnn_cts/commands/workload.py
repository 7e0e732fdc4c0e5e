"""`aclnn-cts workload`: what of a model the suite can judge."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from aclnn_cts.cases.documents import load_documents
from aclnn_cts.cases.files.load import load_cases
from aclnn_cts.cases.files.profiles.derived import DERIVED
from aclnn_cts.cases.files.profiles.shares import workload_records
from aclnn_cts.cases.model.case import Case
from aclnn_cts.cases.model.products import parse_product
from aclnn_cts.cases.model.workload import DEFAULT_PRODUCT, Share, Workload
from aclnn_cts.cases.plumbing.errors import InputError
from aclnn_cts.cases.plumbing.output import real_path, write_file
from aclnn_cts.cases.specs.releases import bundled_releases
from aclnn_cts.cases.specs.spec import Documents
from aclnn_cts.commands import PATH
from aclnn_cts.engine.extensions import with_extensions
from aclnn_cts.oracles.operators import operator_for, traits_of
from aclnn_cts.oracles.reference.expectation import oracle_for
from aclnn_cts.reports.run.workload import gap_lines, gaps, judged_share, percent, sentence
from aclnn_cts.reports.text import counted, one_line, some

_NAMES = "\b\nDerived from published dimensions, not measured:\n" + "\n".join(
    f"  {name:14} {model}" for name, (model, _) in DERIVED.items()
)


def _why_unjudged(case: Case, documents: Documents, product: str) -> str:
    operator, spec = operator_for(case.api), documents.specs.get(case.api)
    if case.skip or operator is None or spec is None:
        return case.skip
    expectation = oracle_for(spec, operator, product).expect(case)
    return "" if expectation.form == "success" else expectation.why


def _depth(api: str) -> str:
    return operator.depth if (operator := operator_for(api)) else "symbol"


def _entry_points(workload: Workload, reasons: dict[str, str]) -> list[dict[str, Any]]:
    """Those that are judged, the costliest first."""
    by_api: defaultdict[str, list[Share]] = defaultdict(list)
    for case_id, share in workload.calls.items():
        if not reasons[case_id]:
            by_api[case_id.partition("/")[0]].append(share)
    rows: list[dict[str, Any]] = [
        {
            "api": api,
            "depth": _depth(api),
            "cases": len(shares),
            "count": sum(share.count for share in shares),
            "share": workload.share(sum(share.time for share in shares)),
            "assumed": list(dict.fromkeys(name for share in shares for name in share.assumed)),
        }
        for api, shares in by_api.items()
    ]
    return sorted(rows, key=lambda row: -row["share"])


def _lines(workload: Workload, reasons: dict[str, str], scope: str) -> Iterator[str]:
    yield sentence(workload, judged_share(workload, reasons)).en.replace("is judged", f"can be judged {scope}")
    if judged := _entry_points(workload, reasons):
        yield "Judged, by device time:"
    for row in judged:
        calls = f"{counted(row['count'], 'call')} as {counted(row['cases'], 'case')}, by {row['depth']}"
        assumed = f"; assumed: {one_line(some(row['assumed'], 5).en)}" * bool(row["assumed"])
        yield f"  {percent(row['share'])} {row['api']} ({calls}){assumed}"
    if found := gaps(workload, reasons):
        yield from ("Not judged, by device time:", *gap_lines(workload, found, 200))


def _summary(workload: Workload, reasons: dict[str, str]) -> dict[str, Any]:
    return {
        "judged_time": judged_share(workload, reasons),
        "time_us": round(workload.time * 1e6, 3),
        "derived": workload.derived,
        "cases": len(workload.calls),
        "judged": _entry_points(workload, reasons),
        "not_judged": [
            {"name": each.name, "reason": each.reason, "count": each.count, "share": workload.share(each.time)}
            for each in gaps(workload, reasons)
        ],
    }


@click.command("workload", epilog=_NAMES)
@click.argument("sources", metavar="PROFILE|NAME...", nargs=-1, required=True)
@click.option("--docs", help="A bundled release or a folder of pages.  [default: the newest release]")
@click.option("--product", default=DEFAULT_PRODUCT, show_default=True, help="The card that the model runs on.")
@click.option("--json", "as_json", is_flag=True, help="One line of JSON.")
@click.option("--out", type=PATH, metavar="CALLS", help="Also write the calls, as a call file that you can edit.")
def workload(sources: tuple[str, ...], docs: str | None, product: str, as_json: bool, out: Path | None) -> int:
    """Say what share of a model's device time the suite can judge, from its kernel_details.csv or op_summary.csv."""
    documents, product = with_extensions(load_documents(docs or bundled_releases()[-1])), parse_product(product)
    if out and real_path(out) in [real_path(Path(source)) for source in sources]:
        raise InputError(f"--out would overwrite {out}, which is being read")
    loaded = load_cases(sources, documents, traits_of, products=(product,))
    if (model := loaded.workload) is None:
        raise InputError(f"{', '.join(sources)}: no profile: name a kernel_details.csv or one of {', '.join(DERIVED)}")
    for note in (*loaded.notices, *loaded.problems):
        click.echo(f"aclnn-cts: {one_line(note)}", err=True)
    reasons = {case.id: _why_unjudged(case, documents, product) for case in loaded.cases}
    if out:
        records = (json.dumps(record, ensure_ascii=False) + "\n" for record in workload_records(loaded.cases, model))
        write_file(out, "".join(records).encode())
    if as_json:
        click.echo(json.dumps(_summary(model, reasons) | {"docs": documents.release, "product": product}))
    else:
        click.echo("\n".join(_lines(model, reasons, f"on {product} against {documents.release}")))
    return 4 if loaded.problems else 0
