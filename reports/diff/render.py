"""A diff for the terminal, a CI comment, a program and a browser."""

import re
from itertools import zip_longest
from pathlib import Path

import msgspec

from aclnn_cts.reports.analysis.summary import abridged, repro_line
from aclnn_cts.reports.diff.change import CATEGORIES, SPEED_CATEGORIES
from aclnn_cts.reports.diff.compare import Diff, Row
from aclnn_cts.reports.html.index import group_data, run_commands
from aclnn_cts.reports.html.page import REPORT, report_address, write_page
from aclnn_cts.reports.text import counted, indented, one_line, some

_TERMINAL_ROWS, _COMMENT_ROWS, _COMMENT_WIDTH = 8, 3, 220
_STALE, _CAUSES = "Stale waivers", "Regressions by likely cause"
_PAGE_ROWS, _PAGE_CASES = 2000, 20


def _row_line(row: Row) -> str:
    first, (old, new) = row.entries[0], row.transition
    place = f"{first.api} on {first.backend} ({', '.join(row.products)}), {some(row.dtypes, 3).en}"
    return f"{place}: {old} -> {new}: {counted(len(row.entries), 'case')}{', waived' * bool(first.waiver)}"


def _sections(diff: Diff) -> dict[str, list[str]]:
    sections = {
        "Not comparable": [warning.en for warning in diff.warnings],
        _STALE: [each.words.en for each in diff.waivers if each.stale],
        "Waived": [each.words.en for each in diff.waivers if not each.stale],
        _CAUSES: [group.line for group in diff.groups],
    }
    for name, rows in diff.rows.items():
        sections[f"{CATEGORIES[name].en.capitalize()} ({diff.counts[name]:,})"] = [_row_line(row) for row in rows]
    sections["Environment"] = [f"{name}: {old or '-'} -> {new or '-'}" for name, old, new in diff.differences]
    return {title: lines for title, lines in sections.items() if lines}


def terminal_lines(diff: Diff) -> list[str]:
    first, *others = [reason.en for reason in diff.reasons]
    lines = [f"{diff.heading.en}: {first}", *abridged([f"  {reason}" for reason in others])]
    lines += [f"{diff.old.name} -> {diff.new.name}. {diff.evidence[1].en}", " ".join(en for en, _ in diff.scope)]
    lines += [f"Warning: {caution.en}." for caution in diff.cautions]
    for title, rows in _sections(diff).items():
        shown = abridged([f"  {row}" for row in rows], len(rows) if title == _STALE else _TERMINAL_ROWS)
        cases = [
            repro_line(group, diff.new.manifest.plan) for group in diff.groups[:_TERMINAL_ROWS] if title == _CAUSES
        ]
        lines.append(f"{title}:")
        for row, case in zip_longest(shown, cases, fillvalue=()):
            lines += [str(row), *case]
    return indented(lines)


def _code(text: str) -> str:
    """Inside a code span nothing is markup, a link or a mention."""
    text = one_line(text, _COMMENT_WIDTH)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}"


def _bullets(lines: list[str], most: int) -> list[str]:
    more = [f"- and {len(lines) - most:,} more"] if len(lines) > most else []
    return [*[f"- {_code(line)}" for line in lines[:most]], *more, ""]


def markdown(diff: Diff) -> str:
    lines = [f"## aclnn-cts: {diff.heading.en}", "", *_bullets([reason.en for reason in diff.reasons], 6)]
    lines += [f"{_code(diff.old.name)} → {_code(diff.new.name)}: {_code(diff.evidence[1].en)}", ""]
    lines += _bullets([*(f"Warning: {en}." for en, _ in diff.cautions), *(en for en, _ in diff.scope)], 6)
    for title, rows in _sections(diff).items():
        lines += [f"**{title}**", "", *_bullets(rows, _COMMENT_ROWS if title.endswith(")") else 5)]
    return "\n".join(lines)


def as_json(diff: Diff) -> dict[str, object]:
    """With every changed case."""
    return {
        "verdict": "adopt" if diff.adopt else "hold",
        "heading": diff.heading.en,
        "gate_passed": diff.gate_passed,
        "reasons": [reason.en for reason in diff.reasons],
        "warnings": [warning.en for warning in diff.warnings + diff.cautions],
        "waivers": [
            {"place": each.place, "covers": each.cases, "expired": each.expired, "stale": each.stale}
            | msgspec.to_builtins(each.waiver)
            for each in diff.waivers
        ],
        "old": str(diff.old.folder),
        "new": str(diff.new.folder),
        "hardware_evidence": diff.evidence[0],
        "paired": diff.paired,
        "depths": diff.depths,
        "environment": [difference._asdict() for difference in diff.differences],
        "counts": diff.counts,
        "timing": diff.speed.as_json(),
        "groups": [
            {"title": group.title.en, "symptom": group.symptom.en, "backend": group.backend, "cases": group.cases}
            | {"smallest": group.smallest.id, "product": group.item.product}
            for group in diff.groups
        ],
        "changes": [entry._asdict() for entry in diff.entries],
    }


def _row_data(row: Row) -> dict[str, object]:
    first = row.entries[0]
    return {
        "api": first.api,
        "backend": first.backend,
        "regression": first.regression,
        "waiver": first.waiver,
        "products": row.products,
        "dtypes": row.dtypes,
        "transition": row.transition,
        "count": len(row.entries),
        "cases": [(entry.product, entry.id) for entry in row.entries[:_PAGE_CASES]],
    }


def write_html(diff: Diff, path: Path, published: bool = False) -> None:
    """A page that is `published` lies beside the new run's report, and no other run is within its reach."""
    runs = diff.old, diff.new
    reports = ["", REPORT] if published else [report_address(run.folder, path) for run in runs]
    index = {
        "published": published,
        "runs": [run_commands(run) | {"report": report} for run, report in zip(runs, reports, strict=True)],
        "good": diff.adopt and diff.gate_passed,
        "heading": diff.heading,
        "cautions": diff.cautions,
        "waivers": [(each.stale, each.words) for each in diff.waivers],
        "reasons": diff.reasons,
        "warnings": diff.warnings,
        "evidence": diff.evidence,
        "scope": diff.scope,
        "paired": diff.paired,
        "differences": diff.differences,
        "timing": diff.speed.as_json(),
        "groups": [group_data(group) for group in diff.groups],
        "categories": [
            (name, CATEGORIES[name], diff.counts[name], len(rows), [_row_data(row) for row in rows[:_PAGE_ROWS]])
            for name, rows in diff.rows.items()
            if rows or name not in SPEED_CATEGORIES
        ],
    }
    write_page(path, terminal_lines(diff), index, ("diff",))
