"""The small values of a case file: numbers, names and plain C arguments, checked as they are read."""

import json
import math
from collections.abc import Collection, Iterator, Sized
from contextlib import contextmanager
from typing import Any

import numpy as np

from aclnn_cts.cases.model.case import MOST_MEMBERS, Plain
from aclnn_cts.cases.model.convert import float_limits
from aclnn_cts.cases.model.dtypes import (
    ALL_DTYPES,
    FLOATS,
    FORMATS,
    INT_RANGE,
    KIND,
    REAL_PART,
    SMALL_FLOATS,
    Number,
    canonical_dtype,
    parse_dtype,
)
from aclnn_cts.cases.model.parameters import base_type
from aclnn_cts.cases.model.small import has_no_code
from aclnn_cts.cases.plumbing.errors import InputError, did_you_mean

C_DTYPES = {
    "bool": "BOOL",
    "float": "FLOAT",
    "double": "DOUBLE",
    "int": "INT32",
    "int8_t": "INT8",
    "int32_t": "INT32",
    "int64_t": "INT64",
    "uint32_t": "UINT32",
    "uint64_t": "UINT64",
}
NON_FINITE = {sign + word: float(sign + word) for sign in ("", "+", "-") for word in ("nan", "inf", "infinity")}
MAX_TEXT = 1024
_BY_CODE = {dtype.code: name for name, dtype in ALL_DTYPES.items()}


class Unsupported(InputError):
    """The case is well formed, but the suite cannot make it. It is listed with this reason."""


@contextmanager
def naming(place: str) -> Iterator[None]:
    """Say where an error arose. The reason for a skip stands alone."""
    try:
        yield
    except Unsupported:
        raise
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def _overflow_point(dtype: str) -> float:
    _, _, step, largest = float_limits(dtype)
    return largest + math.ldexp(step, math.frexp(largest)[1] - 2)


# The least magnitude that rounds to infinity.
OVERFLOW = {dtype: _overflow_point(REAL_PART.get(dtype, dtype)) for dtype in (*FLOATS, *SMALL_FLOATS, *REAL_PART)}


def shown(value: object) -> str:
    """A value from a file, short enough for a message."""
    try:
        text = json.dumps(value, ensure_ascii=False, default=repr).encode(errors="replace").decode()
    except (ValueError, TypeError, RecursionError):
        return "that value"
    return text if len(text) <= 60 else f"{text[:57]}..."


def check_keys(given: dict[str, Any], known: Collection[str], what: str = "key") -> None:
    for key in given:
        if key not in known:
            advice = did_you_mean(str(key), known) or f" Choose from {', '.join(known)}."
            raise InputError(f"unknown {what} {shown(key)}.{advice}")


def check_length(members: Sized) -> None:
    if len(members) > MOST_MEMBERS:
        raise InputError(f"it has {len(members)} members, above the limit of {MOST_MEMBERS}")


def json_number(number: Number) -> Any:
    """Strict JSON has no NaN, infinity or complex number."""
    if isinstance(number, complex):
        return [json_number(number.real), json_number(number.imag)]
    return repr(float(number)) if isinstance(number, float) and not math.isfinite(number) else number


def read_real(given: object) -> int | float:
    if isinstance(given, int | float):
        return given
    if isinstance(given, str) and given.strip().lower() in NON_FINITE:
        return NON_FINITE[given.strip().lower()]
    raise InputError(f'{shown(given)} is not a number; only "nan", "inf" and "-inf" are written as strings')


def _read_float(given: object, dtype: str) -> float:
    number = read_real(given)
    if OVERFLOW[dtype] <= abs(number) != math.inf or (isinstance(number, int) and number.bit_length() > 1023):
        raise InputError(f"{dtype} cannot hold {shown(given)}")
    if dtype in SMALL_FLOATS and has_no_code(np.array(float(number)), dtype):
        raise InputError(f"{dtype} cannot hold {shown(given)}")
    return float(number)


def read_number(given: object, dtype: str) -> Number:
    """As the Python type of the dtype's kind. A float may round, but not to infinity."""
    kind = KIND[dtype]
    if kind == "complex":
        parts = given if isinstance(given, list) else (given, 0)
        if len(parts) != 2:
            raise InputError(f"a complex number is [re, im], not {shown(given)}")
        return complex(_read_float(parts[0], dtype), _read_float(parts[1], dtype))
    if kind == "float":
        return _read_float(given, dtype)
    number = read_real(given)
    least, most = INT_RANGE.get(dtype, (0, 1))
    if not least <= number <= most or number != int(number):
        raise InputError(f"{dtype} cannot hold {shown(given)}")
    return bool(number) if kind == "bool" else int(number)


def _named_dtype(text: str) -> str:
    try:
        return parse_dtype(text)
    except InputError as error:
        raise (Unsupported if canonical_dtype(text) else InputError)(str(error)) from None


def read_dtype(given: object) -> str:
    if not isinstance(given, str):
        raise InputError(f'a dtype is a name such as "FLOAT", not {shown(given)}')
    return _named_dtype(given)


def read_format(given: object) -> str:
    name = str(given).strip().upper().removeprefix("ACL_").removeprefix("FORMAT_")
    name = "FRACTAL_NZ" if name == "NZ" else name
    if name not in FORMATS:
        raise InputError(f"unknown format {shown(given)}.{did_you_mean(name, FORMATS)}")
    return name


def read_plain(given: object, ctype: str) -> Plain:
    """An aclDataType is its name or its code."""
    base = base_type(ctype)
    if base == "aclDataType":
        return read_dtype(_BY_CODE.get(given, given) if type(given) is int else given)
    try:
        number = read_number(given, C_DTYPES[base])
    except InputError:
        raise InputError(f"{shown(given)} does not fit the C type {base}") from None
    assert not isinstance(number, complex)
    return number


def read_text_argument(given: object) -> str:
    """For a `char*`."""
    if not isinstance(given, str):
        raise InputError(f"a char* is a JSON string or null, not {shown(given)}")
    if len(given) > MAX_TEXT:
        raise InputError(f"the text is longer than the limit of {MAX_TEXT} characters")
    if any(letter == "\0" or "\ud800" <= letter <= "\udfff" for letter in given):
        raise InputError("C cannot take a text with a NUL or half a surrogate pair in it")
    return given
