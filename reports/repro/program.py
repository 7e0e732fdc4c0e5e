"""One standalone C++ file that makes a case's calls and exits with 1 where the documents are not met."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from aclnn_cts.cases.model.call import JUNK
from aclnn_cts.cases.model.case import TRAILING
from aclnn_cts.oracles.judging.compare import Policy
from aclnn_cts.oracles.judging.verdict import BuiltCase
from aclnn_cts.reports.repro.arguments import Arguments, declared, identifier
from aclnn_cts.reports.repro.checks import checks_by_reading
from aclnn_cts.reports.repro.literals import comment

__all__ = ["comment", "cpp_program"]

# The template holds these only for a program that calls them.
_RARE_FUNCTIONS = ("CheckPositions", "CheckWritten", "TakeShape", "CreatePacked", "Unpacked", "Prepare")


def template(name: str) -> jinja2.Template:
    found: jinja2.Template = jinja2.Template(
        Path(__file__).with_name(name).read_text(),
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    return found


def _call(built: BuiltCase, policy: Policy) -> dict[str, Any]:
    args, expectation, family = built.case.args, built.expectation, built.oracle.rules.family
    arguments = Arguments(built.oracle.spec.params, args, built.inputs, family.preparer)
    if built.maker:
        arguments.add_maker(built.maker, built.maker.spare(built.case), built.oracle.spec.params)
    trailing = ["nullptr" if name in args else f"&{name}" for name in TRAILING]
    checks, *other_readings = checks_by_reading(built, arguments, policy)
    return {
        "api": built.case.api,
        "arguments": arguments,
        "passed": ", ".join([*arguments.passed, *trailing]),
        "why": comment(expectation.why),
        "statuses": [] if expectation.status is None else [expectation.status, *expectation.also_allowed],
        "launch": expectation.launch,
        "wants_executor": "executor" not in args and family.needs_executor,
        "needs_executor": family.needs_executor,
        "checks": checks,
        "other_readings": other_readings,
    }


def cpp_program(trials: Sequence[BuiltCase], policy: Policy, padding: tuple[int, bool], heading: Sequence[str]) -> str:
    """`trials` are the calls to make in one process, in order. `padding` is the product's: spare bytes, and zeroed."""
    specs = {built.oracle.spec.api: built.oracle.spec for built in trials}
    distinct = {id(built.case): built for built in trials}
    calls = [_call(built, policy) for built in distinct.values()]
    statements = [each for call in calls for each in (*call["arguments"].creation, *call["checks"])]
    prototypes = {identifier(api): ", ".join(map(declared, spec.params)) for api, spec in specs.items()}
    for preparer in filter(None, (built.oracle.rules.family.preparer for built in trials)):
        prototypes[identifier(preparer)] = "aclTensor* tensor"
    for maker, spec in ((built.maker, built.oracle.spec) for built in trials if built.maker):
        inputs = (declared(spec.by_name[name]) for name in maker.inputs)
        prototypes[identifier(maker.api)] = ", ".join((*inputs, "aclTensor* dropped", "aclTensor* made"))
    return template("program.cpp.j2").render(
        heading=map(comment, heading),
        prototypes=prototypes,
        calls=calls,
        uses={name for name in _RARE_FUNCTIONS if any(name in each for each in statements)},
        order=[list(distinct).index(id(built.case)) + 1 for built in trials],
        spare_padding=padding[0],
        zeroed_padding=padding[1],
        junk=hex(JUNK),
    )
