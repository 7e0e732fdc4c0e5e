"""What made a run smaller than its own options say, so that its verdict can tell."""

import os
import shlex
from argparse import Namespace

from msgspec.structs import replace

from aclnn_cts.pytest_plugin.options import OPTIONS, attach_values
from aclnn_cts.reports.run.records import Manifest

# pytest's filters, and where it keeps each.
_FILTERS = {"-k": "keyword", "-m": "markexpr", "--deselect": "deselect", "--lf": "lf", "--stepwise": "stepwise"}
_SPELLINGS = {"--last-failed": "--lf", "--sw": "--stepwise"}


def _filters(options: Namespace) -> str:
    words = []
    for flag, name in _FILTERS.items():
        given = getattr(options, name, None) or []
        words += [
            flag if value is True else f"{flag} {value}" for value in (given if isinstance(given, list) else [given])
        ]
    return " ".join(words)


def _added_options() -> tuple[str, ...]:
    """Other plugins' options stay out of the report: they may hold secrets."""
    added = []
    for word in attach_values(shlex.split(os.environ.get("PYTEST_ADDOPTS", ""))):
        flag = word.partition("=")[0] if word.startswith("--") else word[:2]
        if flag in OPTIONS:
            added.append(word)
        elif _SPELLINGS.get(flag, flag) in _FILTERS:
            added.append(flag)
    return tuple(added)


def with_filters(manifest: Manifest, options: Namespace) -> Manifest:
    return replace(manifest, plan=replace(manifest.plan, deselection=_filters(options)), added_options=_added_options())


def with_deselected(manifest: Manifest, options: Namespace, items: int) -> Manifest:
    """`items` were planned and not collected."""
    plan = replace(manifest.plan, deselection=manifest.plan.deselection or "node ids or a pytest plugin")
    # Under --each-case most of what -k drops is never planned, so the count would mislead.
    return replace(manifest, plan=plan, deselected=0 if options.each_case and options.keyword else items)
