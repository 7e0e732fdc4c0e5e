"""Classes and functions as their source declares them, comments included and bodies left out."""

import ast
import inspect

import aclnn_cts
from aclnn_cts.cases.model.parameters import Param
from aclnn_cts.cases.reader.corrections import Correction
from aclnn_cts.cases.specs import spec
from aclnn_cts.oracles.judging.result import Detail, Mismatch, Result
from aclnn_cts.oracles.known.format import Deviation, Profile
from tests.manual.reference.markdown import page

# Users implement these, so their methods are shown.
_INTERFACES = ("Backend", "Family", "Run")


def _first_line(node):
    return min(each.lineno for each in (node, *node.decorator_list))


def _signature(function, lines):
    first = function.body[0]
    if ast.get_docstring(function):
        return lines[_first_line(function) - 1 : first.end_lineno]
    head = [line for line in lines[_first_line(function) - 1 : first.lineno - 1] if not line.strip().startswith("#")]
    return [*head[:-1], f"{head[-1]} ..."]


def _declaration(thing):
    source = inspect.getsource(thing)
    (node,), lines = ast.parse(source).body, source.splitlines()
    if isinstance(node, ast.FunctionDef):
        return "\n".join(_signature(node, lines))
    methods = [each for each in node.body if isinstance(each, ast.FunctionDef)]
    fields = "\n".join(lines[: _first_line(methods[0]) - 1] if methods else lines).rstrip()
    shown = [each for each in methods if node.name in _INTERFACES and not each.name.startswith("_")]
    return "\n\n".join([fields, *("\n".join(_signature(each, lines)) for each in shown)])


def _sections(things):
    return [f"## {thing.__name__}\n\n```python\n{_declaration(thing)}\n```" for thing in things]


def public_names():
    things = [getattr(aclnn_cts, name) for name in aclnn_cts.__all__]
    return page("Python", "Import these from `aclnn_cts`.", *_sections(things))


def records():
    of_specs = (spec.Documents, spec.Spec, Param, spec.Claim, spec.Rule, spec.Promotion, spec.Limit, Correction)
    return page(
        "Records",
        "The keys of deviation files and corrections (TOML), and of spec files and results (JSON), with their "
        "defaults. A spec file holds `Documents`.",
        *_sections((Deviation, Profile, *of_specs, Result, Detail, Mismatch)),
    )
