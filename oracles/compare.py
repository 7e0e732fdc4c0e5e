"""Hold one output against its expected values."""

from typing import NamedTuple

import numpy as np

from aclnn_cts.cases.convert import computable, float_limits
from aclnn_cts.cases.dtypes import FLOATS, KIND, Array
from aclnn_cts.oracles.reference import Expected

PRECISIONS = ("vendor",)


class Policy(NamedTuple):
    precision: str = "vendor"
    saturating: bool = False  # the device turns Inf into a finite value and NaN into 0
    allowed: frozenset[str] = frozenset()  # kinds of mismatch that the product's profile allows


class Comparison(NamedTuple):
    kind: str = ""  # empty when they agree
    wrong: Array | None = None  # where they do not
    ulp: float | None = None
    curve: tuple[tuple[float, float], ...] = ()


AGREE = Comparison()


def compare(
    expected: Expected, actual: Array, inputs: dict[str, Array], policy: Policy, plot: bool = False
) -> Comparison:
    """`plot` asks for the curve of error against the first input."""
    if expected.values.tobytes() == actual.tobytes():
        return AGREE
    if KIND[expected.dtype] == "bool":
        wrong = expected.values.view(np.uint8) != actual.view(np.uint8)
        return Comparison("wrong-values", wrong)
    want, got = computable(expected.values), computable(actual)
    wrong = (want != got) & ~((want != want) & (got != got))
    if expected.open is not None:
        wrong = wrong & ~expected.open
    if policy.saturating:
        for values in (want, *inputs.values()):
            wrong = wrong & np.isfinite(computable(values))
    if expected.dtype not in FLOATS:
        return Comparison("wrong-values", wrong) if wrong.any() else AGREE
    if wrong.any():
        flushed = (got == 0) & (np.abs(want) < float_limits(expected.dtype)[1])
        return Comparison("wrong-values" if (wrong & ~flushed).any() else "subnormal-flushed", wrong)
    wrong = (want == 0) & (got == 0) & (np.signbit(want) != np.signbit(got))
    if expected.open_sign is not None:
        wrong = wrong & ~expected.open_sign
    return Comparison("zero-sign", wrong) if wrong.any() else AGREE
