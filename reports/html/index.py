"""What a report knows about a run before it opens any single result."""

from collections import defaultdict
from math import isfinite

from aclnn_cts.cases.model.dtypes import ALL_DTYPES
from aclnn_cts.cases.model.products import PRODUCT_NAMES
from aclnn_cts.oracles.judging.compare import PRECISIONS
from aclnn_cts.oracles.judging.result import OUTCOMES
from aclnn_cts.reports.analysis.coverage import Coverage
from aclnn_cts.reports.analysis.summary import Summary
from aclnn_cts.reports.analysis.triage import Group
from aclnn_cts.reports.html.chunks import Chunks
from aclnn_cts.reports.run.command_line import rerun_options


def _shortened(number: float) -> float:
    """Rounding must not carry the largest DOUBLE to infinity, which JSON lacks."""
    short = float(f"{number:.4g}")
    return short if isfinite(short) else number


def group_data(group: Group) -> dict[str, object]:
    return group._asdict() | {"item": group.item._asdict()}


def run_index(summary: Summary, chunks: Chunks, coverage: Coverage, membership: list[int]) -> dict[str, object]:
    run, tally = summary.run, summary.tally
    manifest = run.manifest
    cells, errors, curves = (defaultdict[str, list[object]](list) for _ in range(3))
    for (api, *place), cell in tally.cells.items():
        cells[api].append((*place, cell.counts, cell.untriaged, cell.departures, cell.ulp))
    for (api, why, status), answers in tally.errors.items():
        errors[api].append((why, status, [(*answer, count) for answer, count in answers.items()]))
    for (api, dtype, backend), points in tally.curves().items():
        curves[api].append((dtype, backend, [(_shortened(x), _shortened(error)) for x, error in points]))
    return {
        "name": run.name,
        "manifest": manifest,
        "precision": PRECISIONS.get(manifest.plan.precision, ""),
        "passed": summary.passed,
        "reasons": summary.reasons,
        "scope": summary.scope,
        "depths": summary.depths,
        "routes": summary.routes,
        "gaps": tally.workload.gaps(),
        "evidence": summary.evidence,
        "outcomes": tally.outcomes,
        "rerun": {backend: rerun_options(manifest.plan, backend) for backend in tally.outcomes},
        "cells": cells,
        "errors": errors,
        "curves": curves,
        "warnings": [(*place, count) for place, count in tally.warnings.most_common()],
        "libraries": {api: sorted(names) for api, names in tally.libraries.items()},
        "deviations": {name: (counts, sorted(tally.deviation_apis[name])) for name, counts in tally.deviations.items()},
        "coverage": coverage.table(),
        "pairs": {api: coverage.pairs.of(api) for api in cells},
        "groups": [group_data(group) for group in summary.groups],
        "arguments": chunks.arguments(group.smallest.id for group in summary.groups),
        "membership": bytes([min(group, 255) for group in membership]),  # 255 stands for any later group
        "chunks": chunks.by_api,
        "failingChunks": sorted(chunks.with_failures),
        "omitted": (chunks.omitted_results, chunks.omitted_details),
    }


def report_index(runs: list[dict[str, object]]) -> dict[str, object]:
    return {
        "runs": runs,
        "outcomes": OUTCOMES,
        "dtypes": list(ALL_DTYPES),
        "products": list(PRODUCT_NAMES.items()),
    }
