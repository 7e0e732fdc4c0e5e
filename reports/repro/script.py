"""One Python script that makes a case's calls through torch_npu, and fails where the documents are not met."""

from collections.abc import Mapping, Sequence

import numpy as np

from aclnn_cts.cases.model.convert import computable
from aclnn_cts.cases.model.dtypes import KIND, NUMPY, Array
from aclnn_cts.oracles.judging.compare import Policy
from aclnn_cts.oracles.judging.verdict import BuiltCase
from aclnn_cts.oracles.reference.expected import Expected
from aclnn_cts.reports.repro.checks import allowed_errors, outputs_by_reading
from aclnn_cts.reports.repro.literals import comment, parts
from aclnn_cts.reports.repro.program import template

_TORCH_NAMES = {"COMPLEX32": "complex32"}


def _listed(values: Array) -> str:
    each = list(map(repr, values.reshape(-1).tolist()))
    return f"[{each[0]}] * {len(each)}" if len(each) > 1 == len(set(each)) else f"[{', '.join(each)}]"


def _check(leaf: str, variable: str, expected: Expected, policy: Policy) -> str:
    flat = computable(parts(expected.values, expected.dtype))
    want = flat.astype(np.float64) if KIND[expected.dtype] in ("float", "complex") else flat
    allowed = np.repeat(allowed_errors(expected, policy).reshape(-1), flat.size // max(expected.values.size, 1))
    dtype = _TORCH_NAMES.get(expected.dtype) or NUMPY[expected.dtype].name
    return f"wrong({leaf!r}, {variable}, torch.{dtype}, {_listed(want)}, {_listed(allowed)})"


def _readings(built: BuiltCase, results: Mapping[str, str], policy: Policy) -> list[tuple[str, ...]]:
    checks = (
        tuple(
            _check(leaf, results[leaf], expected.in_full(), policy)
            for leaf, expected in outputs.items()
            if results.get(leaf, "None") != "None" and not expected.others
        )
        for outputs in outputs_by_reading(built)
    )
    return list(filter(None, dict.fromkeys(checks)))


def python_script(
    calls: Sequence[tuple[BuiltCase, Sequence[str], Mapping[str, str]]], policy: Policy, heading: Sequence[str]
) -> str:
    """Each call comes with the lines that make it, and by leaf the variable that then holds an output."""
    return template("script.py.j2").render(
        heading=map(comment, heading),
        calls=[
            {"why": comment(built.expectation.why), "lines": lines, "readings": _readings(built, results, policy)}
            for built, lines, results in calls
        ],
    )
