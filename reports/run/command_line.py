"""The command that runs one case of a stored run again."""

import glob
import shlex

from aclnn_cts.reports.run.records import Item, Plan

_DEFAULTS = Plan((), (), "")


def rerun_options(plan: Plan, backend: str) -> str:
    """All that follows `--product`, up to `--case`."""
    words = [f"--docs={plan.docs}", "--level", plan.level]
    if plan.seed:
        words += ["--seed", str(plan.seed)]
    if plan.fault:
        words += ["--standin-fault", plan.fault] if backend == "standin" else []
    words += [f"--cases={path}" for path in plan.case_files]
    words += [f"--known={path}" for path in plan.known_files]
    if plan.precision != _DEFAULTS.precision:
        words += ["--precision", plan.precision]
    if plan.max_case_size is not None:
        words += ["--max-case-size", str(plan.max_case_size)]
    if plan.timeout is not None:
        words += ["--timeout-per-case", f"{plan.timeout:g}"]
    flags = {"--hazardous": plan.hazardous, "--include-unsupported": plan.include_unsupported, "--time": plan.time}
    words += [flag for flag, given in (flags | {"--no-known": not plan.use_known}).items() if given]
    return shlex.join(words)


def rerun_command(plan: Plan, item: Item, case_id: str) -> str:
    """`html/scripts/shared/commands.js` puts the same command together."""
    start = shlex.join(["aclnn-cts", "run", "--backend", item.backend, "--product", item.product])
    gap = "=" if case_id.startswith("-") else " "
    return f"{start} {rerun_options(plan, item.backend)} --case{gap}{shlex.quote(glob.escape(case_id))}"
