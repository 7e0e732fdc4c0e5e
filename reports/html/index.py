"""What a report knows about a run before it opens any single result."""

from collections import defaultdict
from math import isfinite

from msgspec.structs import replace

from aclnn_cts.cases.model.dtypes import ALL_DTYPES
from aclnn_cts.cases.model.products import PRODUCT_NAMES
from aclnn_cts.cases.plumbing.output import real_path
from aclnn_cts.oracles.judging.compare import PRECISIONS
from aclnn_cts.reports.analysis.coverage import Coverage
from aclnn_cts.reports.analysis.summary import Summary
from aclnn_cts.reports.analysis.triage import Group
from aclnn_cts.reports.html.cells import LATER_GROUPS
from aclnn_cts.reports.html.chunks import Chunks
from aclnn_cts.reports.run.command_line import rerun_options
from aclnn_cts.reports.run.scope import DEPTHS
from aclnn_cts.reports.run.store import Run
from aclnn_cts.reports.run.tally import Tally
from aclnn_cts.reports.run.workload import judged_share, percent


def _shortened(number: float) -> float:
    """Rounding must not carry the largest DOUBLE to infinity, which JSON lacks."""
    short = float(f"{number:.4g}")
    return short if isfinite(short) else number


def group_data(group: Group) -> dict[str, object]:
    return group._asdict() | {"item": group.item._asdict()}


def run_commands(run: Run) -> dict[str, object]:
    """What `scripts/shared/commands.js` needs to rerun a case of this run."""
    plan = run.manifest.plan
    rerun = {backend: rerun_options(plan, backend) for backend in plan.backends}
    return {"name": run.name, "folder": str(real_path(run.folder)), "rerun": rerun}


def _curves(tally: Tally) -> dict[str, list[object]]:
    curves = defaultdict[str, list[object]](list)
    for (api, dtype, backend), points in tally.curves().items():
        curves[api].append((dtype, backend, [(_shortened(x), _shortened(error)) for x, error in points]))
    return curves


def _workload(summary: Summary) -> dict[str, object] | None:
    judged = summary.tally.workload
    if (workload := judged.workload) is None:
        return None
    shares = {backend: judged_share(workload, reasons) for backend, reasons in judged.reasons.items()}
    gaps = {
        backend: [(gap.name, gap.reason, gap.count, percent(workload.share(gap.time))) for gap in own]
        for backend, own in judged.gaps().items()
    }
    shown = {backend: (share, percent(share)) for backend, share in shares.items()}
    return {"derived": workload.derived, "shares": shown, "gaps": gaps}


def run_index(summary: Summary, chunks: Chunks, coverage: Coverage, membership: list[int]) -> dict[str, object]:
    """What the first page does not need goes into blocks of its own."""
    run, tally = summary.run, summary.tally
    manifest, groups = run.manifest, bytes([min(group, LATER_GROUPS) for group in membership])
    depths = {backend: tally.scope.depths(manifest, backend) for backend in manifest.plan.backends}
    apis = tally.scope.depths(manifest)
    chunks.write_block("claims", coverage.table())
    chunks.write_block("pairs", {api: coverage.pairs.of(api) for api in apis})
    chunks.write_block("curves", _curves(tally))
    chunks.write_block("arguments", chunks.arguments(group.smallest.id for group in summary.groups))
    cells = chunks.cells.packed(tally, groups, chunks.write_block)
    chunks.blocks.wait()
    return {
        **run_commands(run),
        **cells,
        "manifest": replace(manifest, workload=None, entry_points=None),
        "precision": PRECISIONS.get(manifest.plan.precision, ""),
        "passed": summary.passed,
        "reasons": summary.reasons,
        "scope": summary.scope,
        "families": {api: manifest.entry_point(api).family for api in apis},
        "depths": depths,
        "workload": _workload(summary),
        "evidence": summary.evidence,
        "routes": summary.routes,
        "libraries": {api: sorted(names) for api, names in tally.libraries.items()},
        "groups": [group_data(group) for group in summary.groups],
        "membership": groups,
        "omitted": (chunks.omitted_results, chunks.omitted_details),
    }


def report_index(runs: list[dict[str, object]]) -> dict[str, object]:
    return {"runs": runs, "dtypes": list(ALL_DTYPES), "products": list(PRODUCT_NAMES.items()), "depths": DEPTHS}
