"""The standards by which arithmetic is judged. docs/accuracy.md says where their numbers come from."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from aclnn_cts.cases.model.convert import float_limits
from aclnn_cts.cases.model.dtypes import Array

# rtol, atol, and the cap on any one error. The vendor has no row for DOUBLE, and its tools use FLOAT's.
_MIXED = {
    "FLOAT16": (2**-9, 2**-9, 0.1),
    "BFLOAT16": (2**-6, 2**-6, 1.0),
    **dict.fromkeys(("FLOAT", "DOUBLE"), (2**-10, 2**-16, 0.01)),
}
_CAP_ULP = 32
_EXPONENT_BITS = np.uint64(0x7FF << 52)
# The threshold T, what counts as a small value, and the error allowed there.
_RELATIVE = {
    "FLOAT16": (2**-10, 2**-11, 2**-16),
    "BFLOAT16": (2**-7, 2**-8, 2**-16),
    **dict.fromkeys(("FLOAT", "DOUBLE"), (2**-13, 2**-14, 2**-30)),
}
_RELATIVE_FLOOR = 1e-7
_TORCH = {"FLOAT16": (1e-3, 1e-5), "BFLOAT16": (1.6e-2, 1e-5), "FLOAT": (1.3e-6, 1e-5), "DOUBLE": (1e-7, 1e-7)}
_ULP = {"FLOAT16": 2, "BFLOAT16": 2, "FLOAT": 16, "DOUBLE": 64}

# The vendor lets 1% of the elements miss. We let them only if they miss narrowly and do not form a run or a tail.
ALLOWANCE = 0.01
NARROW_MISS = 4
RUN = 4
# An error is gross from this share of the value on. A DOUBLE with only FLOAT's digits is far beyond its share.
GROSS = {"FLOAT16": 2**-3, "BFLOAT16": 2**-3, "FLOAT": 2**-3, "DOUBLE": 2**-30}


def spacing(sizes: Array, dtype: str) -> Array:
    """One ULP of `dtype` at each of these finite magnitudes."""
    _, normal, step, _ = float_limits(dtype)
    binades = np.maximum(sizes, normal, dtype=np.float64).view(np.uint64) & _EXPONENT_BITS
    return np.asarray(binades.view(np.float64) * step)


def _cap(sizes: Array, dtype: str) -> Array:
    return np.asarray(np.maximum(_MIXED[dtype][2], _CAP_ULP * spacing(sizes, "FLOAT" if dtype == "DOUBLE" else dtype)))


def _mixed(sizes: Array, dtype: str) -> tuple[Array, Array]:
    rtol, atol, _ = _MIXED[dtype]
    tolerance, cap = atol + rtol * sizes, _cap(sizes, dtype)
    return np.minimum(tolerance, cap), np.minimum(NARROW_MISS * tolerance, cap)


def _mare(sizes: Array, dtype: str) -> tuple[Array, None]:
    threshold, small, error = _RELATIVE[dtype]
    return np.where(sizes < small, error, 10 * threshold * (sizes + _RELATIVE_FLOOR)), None


def _mere(errors: Array, sizes: Array, dtype: str) -> Array:
    threshold, small, _ = _RELATIVE[dtype]
    return np.where(sizes < small, 0, errors / (sizes + _RELATIVE_FLOOR) / threshold)


def _listed(form: str, table: Mapping[str, tuple[float, ...]]) -> str:
    return "; ".join(f"{dtype} {form.format(*numbers)}" for dtype, numbers in table.items())


class Standard(NamedTuple):
    description: str
    # From the golden magnitudes and the dtype: the error allowed, and the error that the allowance still covers.
    tolerance: Callable[[Array, str], tuple[Array, Array | None]]
    # From errors, magnitudes and the dtype: a measure whose mean over the output must stay below 1.
    averaged: Callable[[Array, Array, str], Array] | None = None
    surely_met: Mapping[str, int] = {}  # errors up to so many ULP meet it at every magnitude
    guarded: bool = False  # no gross error passes for being small, and what no sane kernel rounds is judged exactly


_VENDOR = Standard(
    f"The vendor's mixed tolerance: |a-g| <= atol + rtol |g|, and never above the cap or {_CAP_ULP} ULP, whichever "
    f"is more. {ALLOWANCE:.0%} of the elements may miss by up to {NARROW_MISS} times, but not {RUN} in a row and "
    f"not the last. {_listed('rtol {:.3g}, atol {:.3g}, cap {:g}', _MIXED)}.",
    _mixed,
    surely_met={"FLOAT16": 2, "BFLOAT16": 2, "FLOAT": _CAP_ULP, "DOUBLE": _CAP_ULP},
)
_GUARD = (
    " Beside it, however small a result in the normal range is, it may not be off by an eighth, nor in DOUBLE by "
    "2^-30 of its size; if the page's formula does that when worked step by step, it is a warning. x + 0, x * 1 and "
    "their like are exact."
)

STANDARDS = {
    "vendor": _VENDOR._replace(description=_VENDOR.description + _GUARD, guarded=True),
    "vendor-alone": _VENDOR,
    "mere": Standard(
        f"The vendor's MERE/MARE: |a-g| / (|g| + {_RELATIVE_FLOOR:g}) has a mean below T and a maximum below 10 T; "
        f"small values have an absolute limit instead. {_listed('T {:.3g}, below {:.3g} limit {:.3g}', _RELATIVE)}.",
        _mare,
        _mere,
    ),
    "torch": Standard(
        f"torch.testing's: |a-g| <= atol + rtol |g| for every element. {_listed('rtol {:g}, atol {:g}', _TORCH)}.",
        lambda sizes, dtype: (_TORCH[dtype][1] + _TORCH[dtype][0] * sizes, None),
    ),
    "ulp": Standard(
        "Units in the last place for every element, with no absolute floor. "
        f"{_listed('{} ULP', {dtype: (limit,) for dtype, limit in _ULP.items()})}.",
        lambda sizes, dtype: (_ULP[dtype] * spacing(sizes, dtype), None),
        surely_met=_ULP,
        guarded=True,
    ),
}
