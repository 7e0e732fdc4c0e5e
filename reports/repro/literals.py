"""Text, numbers and arrays as C++ source."""

import re
from collections.abc import Sequence
from math import isinf, isnan
from textwrap import fill

import numpy as np

from aclnn_cts.cases.model.dtypes import NUMPY, REAL_PART, SMALL_DTYPES, SMALL_FLOATS, Array
from aclnn_cts.cases.plumbing.errors import InputError

MOST_LITERALS = 1 << 20
_C_TYPES = {"FLOAT": "float", "DOUBLE": "double", "FLOAT16": "uint16_t", "BFLOAT16": "uint16_t", "BOOL": "uint8_t"}
_C_TYPES |= {"INT4": "int8_t", **dict.fromkeys(SMALL_FLOATS, "uint8_t")}
_PERIOD_GUESSES = 64


def comment(text: str) -> str:
    """Safe after `//`: no line break, no backslash or trigraph that would swallow the next line."""
    return re.sub(r"[^\w .,:;+\-/()\[\]=<>'*%^]", "_", text)[:400]


def string(text: str) -> str:
    escaped = re.sub(rb"[^\w .,+-]", lambda byte: b"\\%03o" % byte[0][0], text.encode(errors="replace"))
    return f'"{escaped.decode()}"'


def braces(numbers: Sequence[int]) -> str:
    return "{" + ", ".join(map(str, numbers)) + "}"


def part_of(dtype: str) -> str:
    """A complex number is stored as two of these."""
    return REAL_PART.get(dtype, dtype)


def c_type(dtype: str) -> str:
    return _C_TYPES.get(part_of(dtype), f"{dtype.lower()}_t")


def acl_dtype(dtype: str) -> str:
    return "ACL_BF16" if dtype == "BFLOAT16" else f"ACL_{dtype}"


def number(value: bool | int | float, suffix: str = "") -> str:
    if isinstance(value, int):
        return "INT64_MIN" if value == -(1 << 63) else f"{int(value)}{'ULL' * (value >= 1 << 63)}"
    if isnan(value) or isinf(value):
        return "NAN" if isnan(value) else "-INFINITY" if value < 0 else "INFINITY"
    return repr(value) + suffix


def parts(values: Array, dtype: str) -> Array:
    """Flat, in logical order, complex numbers as their two parts."""
    return np.ascontiguousarray(values).reshape(-1).view(NUMPY[part_of(dtype)])


def one_period(flat: Array) -> Array:
    """The shortest start of `flat` that repeats to make all of it. Large inputs are made that way."""
    bits = flat.view(f"u{flat.itemsize}")
    candidates = np.flatnonzero(bits[1 : bits.size // 2 + 1] == bits[:1]) + 1 if bits.size > 64 else np.arange(0)
    for ahead in range(1, _PERIOD_GUESSES):
        candidates = candidates[bits[np.minimum(candidates + ahead, bits.size - 1)] == bits[ahead : ahead + 1]]
        if not candidates.size:
            break
    for period in candidates[:_PERIOD_GUESSES]:
        if np.array_equal(bits[period:], bits[:-period]):
            return flat[:period]
    if flat.size > MOST_LITERALS:
        raise InputError(f"{flat.size} values without a pattern are past the reproducer's limit of {MOST_LITERALS}")
    return flat


def initialiser(flat: Array) -> str:
    """A braced list that the program repeats as often as it needs. Narrow floats are written as their bits."""
    flat = one_period(flat.view(np.uint8) if any(flat.dtype == NUMPY[each] for each in SMALL_DTYPES) else flat)
    if flat.dtype in (NUMPY["FLOAT16"], NUMPY["BFLOAT16"]):
        words = [f"0x{bits:04x}" for bits in flat.view(np.uint16).tolist()]
    elif flat.dtype == np.float32:
        words = [number(float(str(value)), "f") for value in flat]
    else:
        words = [number(value) for value in flat.tolist()]
    line = ", ".join(words)
    if len(line) <= 70:
        return f"{{{line}}}"
    rows = (
        fill(", ".join(words[i : i + 512]), 112, initial_indent=" " * 6, subsequent_indent=" " * 6)
        for i in range(0, len(words), 512)
    )
    return "{\n" + ",\n".join(rows) + "}"
