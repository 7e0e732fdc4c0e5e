"""One standalone C++ file that makes a case's calls and exits with 1 where the documents are not met."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from aclnn_cts.cases.model.call import JUNK
from aclnn_cts.cases.model.case import TRAILING, Alias, Arg, Scalar, Tensor
from aclnn_cts.cases.model.convert import computable
from aclnn_cts.cases.model.dtypes import FORMATS, KIND, NUMPY
from aclnn_cts.cases.model.parameters import Param, base_type
from aclnn_cts.cases.plumbing.errors import InputError
from aclnn_cts.oracles.judging.compare import Policy, allowed_error
from aclnn_cts.oracles.judging.verdict import BuiltCase
from aclnn_cts.oracles.reference.expected import Expected
from aclnn_cts.reports.repro.literals import acl_dtype, c_type, initialiser, number, part_of, parts

_DECODERS = {"FLOAT16": "FromHalf", "BFLOAT16": "FromBfloat16"}
# The smallest double: a zero may then have either sign, and nothing else changes.
_EITHER_ZERO = 5e-324


def comment(text: str) -> str:
    """Safe after `//`: no line break, no backslash or trigraph that would swallow the next line."""
    return re.sub(r"[^\w .,:;+\-/()\[\]=<>'*%^]", "_", text)[:400]


def _identifier(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise InputError(f"{name[:60]!r} is no C name, so no reproducer can be written")
    return name


def _braces(numbers: Sequence[int]) -> str:
    return "{" + ", ".join(map(str, numbers)) + "}"


def _declared(param: Param) -> str:
    if param.kind == "other":
        raise InputError(f"the reproducer cannot pass {param.name}, a {param.ctype}")
    return f"{'const ' * ('const' in param.ctype.split())}{base_type(param.ctype)} {_identifier(param.name)}"


def _wanted(expected: Expected, policy: Policy) -> dict[str, str]:
    values, real = expected.values, KIND[expected.dtype] in ("float", "complex")
    allowed = np.zeros(values.shape)
    if (error := allowed_error(expected, policy)) is not None:
        allowed += np.maximum(np.nan_to_num(error, posinf=0), _EITHER_ZERO)
    if expected.open_sign is not None:
        allowed = np.where(expected.open_sign & (allowed == 0), _EITHER_ZERO, allowed)
    if expected.open is not None:
        allowed = np.where(expected.open, np.inf, allowed)
    flat = parts(values, expected.dtype)
    return {
        "values": initialiser(computable(flat).astype(np.float64) if real else flat),
        "allowed": initialiser(np.repeat(allowed.reshape(-1), flat.size // max(values.size, 1))),
        "check": f"CheckReals<{c_type(expected.dtype)}>" if real else f"CheckIntegers<{c_type(expected.dtype)}>",
        "decoder": f", {_DECODERS.get(part_of(expected.dtype), 'AsDouble')}" if real else "",
    }


def _passed(name: str, arg: Arg) -> str:
    if isinstance(arg, Tensor | Alias):
        return f"{arg.same_as if isinstance(arg, Alias) else name}Arg->tensor"
    if isinstance(arg, Scalar):
        return f"{name}Arg"
    assert not isinstance(arg, tuple)
    return "nullptr" if arg is None else acl_dtype(arg) if isinstance(arg, str) else number(arg)


def _call(built: BuiltCase, policy: Policy) -> dict[str, Any]:
    spec, args, expectation = built.oracle.spec, built.case.args, built.expectation
    owner = {name: arg.same_as if isinstance(arg, Alias) else name for name, arg in args.items()}
    written = {owner[param.name] for param in spec.outputs}
    tensors, scalars = [], []
    for name, arg in args.items():
        if isinstance(arg, Tensor | Scalar):
            data = initialiser(parts(built.inputs[name], arg.dtype)) if name in built.inputs else "{}"
            entry: dict[str, Any] = {
                "name": name,
                "type": c_type(arg.dtype),
                "dtype": acl_dtype(arg.dtype),
                "data": data,
            }
        if isinstance(arg, Scalar):
            scalars.append(entry | {"note": comment(f"{arg.dtype} {arg.value}")})
        elif isinstance(arg, Tensor):
            view = (arg.shape, arg.view_strides, arg.storage_dims)
            entry["view"] = f"{{{', '.join(map(_braces, view))}, {arg.offset}, {NUMPY[arg.dtype].itemsize}}}"
            entry["format"] = (
                "ACL_FORMAT_ND" if arg.format == "ND" else f"static_cast<aclFormat>({FORMATS[arg.format]})"
            )
            tensors.append(entry | {"written": name in written})
    trailing = ["nullptr" if name in args else f"&{name}" for name in TRAILING]
    return {
        "tensors": tensors,
        "scalars": scalars,
        "arguments": ", ".join([*(_passed(param.name, args[param.name]) for param in spec.params), *trailing]),
        "why": comment(expectation.why),
        "statuses": [] if expectation.status is None else [expectation.status, *expectation.also_allowed],
        "launch": expectation.launch,
        "outputs": {owner[name]: _wanted(output, policy) for name, output in (expectation.outputs or {}).items()},
    }


def cpp_program(trials: Sequence[BuiltCase], policy: Policy, padding: tuple[int, bool], heading: Sequence[str]) -> str:
    """`trials` are the calls to make in one process, in order. `padding` is the product's: spare bytes, and zeroed."""
    specs = {built.oracle.spec.api: built.oracle.spec for built in trials}
    distinct = {built.case.id: built for built in trials}
    template: jinja2.Template = jinja2.Template(
        Path(__file__).with_name("program.cpp.j2").read_text(),
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    return template.render(
        heading=map(comment, heading),
        prototypes={_identifier(api): ", ".join(map(_declared, spec.params)) for api, spec in specs.items()},
        calls=[_call(built, policy) | {"api": built.case.api} for built in distinct.values()],
        order=[list(distinct).index(built.case.id) + 1 for built in trials],
        spare_padding=padding[0],
        zeroed_padding=padding[1],
        junk=hex(JUNK),
    )
