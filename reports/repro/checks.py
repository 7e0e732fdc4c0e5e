"""The C++ statements that hold a call's outputs against what the documents allow."""

from contextlib import suppress
from math import prod

import numpy as np

from aclnn_cts.cases.model.convert import computable
from aclnn_cts.cases.model.dtypes import BITS, KIND, NUMPY, SMALL_FLOATS, Array
from aclnn_cts.oracles.judging.compare import Policy, allowed_error
from aclnn_cts.oracles.judging.verdict import BuiltCase
from aclnn_cts.oracles.operators.answers import Positions
from aclnn_cts.oracles.operators.definition import LeftOpen
from aclnn_cts.oracles.reference.expected import Expected
from aclnn_cts.reports.repro.arguments import Arguments
from aclnn_cts.reports.repro.literals import braces, c_type, initialiser, part_of, parts

_DECODERS = {"FLOAT16": "FromHalf", "BFLOAT16": "FromBfloat16"}
# The smallest double: a zero may then have either sign, and nothing else changes.
_EITHER_ZERO = 5e-324


def _decoder(dtype: str) -> str:
    if dtype not in SMALL_FLOATS:
        return _DECODERS.get(part_of(dtype), "AsDouble")
    table = computable(np.arange(1 << BITS[dtype]).astype(np.uint8).view(NUMPY[dtype])).astype(np.float64)
    return f"[](uint8_t code) {{ static const double table[] = {initialiser(table)}; return table[code]; }}"


def allowed_errors(expected: Expected, policy: Policy) -> Array:
    """Of each element: 0 for bit for bit, and infinite where it may hold anything."""
    allowed = np.zeros(expected.values.shape)
    if (error := allowed_error(expected, policy)) is not None:
        allowed += np.maximum(np.nan_to_num(error, posinf=0), _EITHER_ZERO)
    if expected.open_sign is not None:
        allowed = np.where(expected.open_sign & (allowed == 0), _EITHER_ZERO, allowed)
    if expected.open is not None:
        allowed = np.where(expected.open, np.inf, allowed)
    return allowed


def _values(buffer: str, expected: Expected, policy: Policy) -> str:
    values, real = expected.values, KIND[expected.dtype] in ("float", "complex")
    flat, allowed = parts(values, expected.dtype), allowed_errors(expected, policy)
    want = initialiser(computable(flat).astype(np.float64) if real else computable(flat))
    errors = initialiser(np.repeat(allowed.reshape(-1), flat.size // max(values.size, 1)))
    if not real:
        return f"CheckIntegers<{c_type(expected.dtype)}>({buffer}, {want}, {errors});"
    return f"CheckReals<{c_type(expected.dtype)}>({buffer}, {want}, {errors}, {_decoder(expected.dtype)});"


def _positions(buffer: str, dtype: str, answer: Positions) -> str:
    keys, axis = answer.keys, answer.axis
    ranks = np.unique(keys, return_inverse=True)[1].reshape(-1)
    extents = f"{answer.values.shape[axis]}, {keys.shape[axis]}, {prod(keys.shape[axis:][1:])}"
    lists = f"{initialiser(answer.values.reshape(-1))}, {initialiser(ranks)}"
    return f"CheckPositions<{c_type(dtype)}>({buffer}, {lists}, {extents}, {str(answer.running).lower()});"


def _check(buffer: str, expected: Expected, policy: Policy, resized: bool) -> str:
    if isinstance(expected.others, Positions):
        check = _positions(buffer, expected.dtype, expected.others)
    elif expected.others:
        check = f"CheckWritten({buffer});  // many answers are right, and only the suite tells them from the wrong ones"
    else:
        check = _values(buffer, expected, policy)
    return f"if (TakeShape({buffer}, {braces(expected.values.shape)})) {check}" if resized else check


def outputs_by_reading(built: BuiltCase) -> list[dict[str, Expected]]:
    readings = [built.expectation.outputs or {}]
    for reading in built.expectation.readings[1:]:
        with suppress(LeftOpen):
            readings.append(built.oracle.outputs(built.case, built.inputs, reading))
    return readings


def checks_by_reading(built: BuiltCase, arguments: Arguments, policy: Policy) -> list[list[str]]:
    """For each reading that differs in its outputs, the plainest first."""
    readings, resized = outputs_by_reading(built), built.oracle.rules.family.resized(built.oracle.spec)
    checks = (
        tuple(_check(arguments.values(leaf), output, policy, leaf in resized) for leaf, output in outputs.items())
        for outputs in readings
    )
    return [list(each) for each in dict.fromkeys(checks)]
