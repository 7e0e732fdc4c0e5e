"""Values to pass for scalars and plain arguments."""

from functools import lru_cache
from math import inf, isfinite, nan

from aclnn_cts.cases.families.traits import Input
from aclnn_cts.cases.model.case import Arg, Scalar
from aclnn_cts.cases.model.convert import float_limits
from aclnn_cts.cases.model.dtypes import INT_RANGE, KIND, Number
from aclnn_cts.cases.model.parameters import Param, base_type

# Not whole, and in no float dtype exact, so any early narrowing shows.
_USUAL = (2.7, 3)
_FLOATS = (0.0, -0.0, -2.5, 0.1, 1 + 2**-11, 1 + 3 * 2**-8, 2049.0, 1e5, nan, inf, -inf)
_INTEGERS = (0, -2, 300, 2049, 2**24 + 1, -(2**24) - 1, 2**53 + 1)
_SHORTCUTS = (0, 1, -1, 2, 0.5)


def _held(value: Number, dtype: str) -> Number | None:
    """`value` as the dtype's kind of number, or None where it cannot hold it."""
    kind = KIND[dtype]
    if kind == "complex":
        return complex(value)
    if isinstance(value, complex):
        return None
    if kind == "float":
        return None if isfinite(value) and abs(value) > float_limits(dtype)[3] else float(value)
    low, high = INT_RANGE.get(dtype, (0, 1))
    if not low <= value <= high or value != int(value):
        return None
    return bool(value) if kind == "bool" else int(value)


def as_scalar(value: float, dtype: str) -> Scalar:
    """In that dtype if it can hold the value, and else in a wide one."""
    held = _held(value, dtype)
    return Scalar("INT64" if isinstance(value, int) else "FLOAT", value) if held is None else Scalar(dtype, held)


@lru_cache(maxsize=1024)
def scalar_values(hint: Input, exact: bool, dtype: str) -> tuple[Number, ...]:
    """The usual value first."""
    general: tuple[Number, ...] = _USUAL if KIND[dtype] != "complex" else (2.7 - 1.5j,)
    if exact or not hint.values:
        general += _INTEGERS + INT_RANGE[dtype] if KIND[dtype] == "int" else (1, *_FLOATS)
    low, high = hint.domain
    candidates = (*hint.values, *(value for value in general if not (value.real < low or value.real > high)))
    held = {repr(value): value for value in (_held(each, dtype) for each in candidates) if value is not None}
    return tuple(held.values()) or (True if dtype == "BOOL" else 1,)


def shortcut_values(hint: Input, dtype: str) -> list[Number]:
    """Those at which a formula becomes a simpler one."""
    held = (_held(value, dtype) for value in _SHORTCUTS if hint.domain[0] <= value <= hint.domain[1])
    return [value for value in held if value is not None]


def plain_values(hint: Input, ctype: str) -> tuple[bool | int | float, ...]:
    """The usual value first."""
    base = base_type(ctype)
    if base == "bool":
        return tuple(map(bool, hint.values or (False, True)))
    if base in ("float", "double"):
        return tuple(float(value.real) for value in hint.values or (0.5,))
    return tuple(int(value.real) for value in hint.values or (0,))


def attribute_values(param: Param, hint: Input, exact: bool, dtype: str) -> tuple[Arg, ...]:
    """For any argument that holds no tensor. The usual value first."""
    if param.kind in ("scalar", "scalar-list"):
        return tuple(Scalar(dtype, value) for value in scalar_values(hint, exact, dtype))
    if param.kind in ("text", "array"):
        return hint.texts if param.kind == "text" else hint.arrays
    return (dtype,) if base_type(param.ctype) == "aclDataType" else plain_values(hint, param.ctype)
