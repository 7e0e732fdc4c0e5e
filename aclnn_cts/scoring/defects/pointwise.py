"""Defects of pointwise operators that show only where two things meet, or within the tolerance."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from aclnn_cts.cases.model.call import Observation
from aclnn_cts.cases.model.case import Alias, Tensor
from aclnn_cts.oracles.judging.verdict import BuiltCase
from aclnn_cts.scoring.defects.parts import MISPLACED, Effect, all_in, changing, when
from aclnn_cts.scoring.modelled import Defect, Outputs


def _crash_where(condition: Callable[..., Any]) -> Effect:
    def effect(built: BuiltCase, outputs: Outputs) -> Observation | None:
        traps = built.expectation.launch and np.any(condition(*built.inputs.values()))
        return Observation("crash", signal="SIGFPE") if traps else None

    return effect


def _tail(factor: float) -> Effect:
    return changing(lambda y, x, beta, threshold: np.where(beta * x < -18, factor * y, y))


def _near_zero(factor: float) -> Effect:
    return changing(lambda y, x, *_: np.where((x < 0) & (x > -1e-8), factor * y, y))


def _strided_column(tensor: Tensor) -> bool:
    return tensor.strided and tensor.shape[1:] == (1,)


POINTWISE = {
    "small-value-wrong": Defect(
        "Softplus in FLOAT doubles its results below x = -18", "aclnnSoftplus", all_in("FLOAT"), _tail(2)
    ),
    "small-value-wrong:near-zero": Defect(
        "Elu in FLOAT doubles its results just below 0", "aclnnElu", all_in("FLOAT"), _near_zero(2)
    ),
    "small-value-lost": Defect(
        "Softplus in FLOAT gives 0 below x = -18, as its formula does", "aclnnSoftplus", all_in("FLOAT"), _tail(0)
    ),
    "small-value-lost:near-zero": Defect(
        "Elu in FLOAT gives 0 just below 0, as its formula does", "aclnnElu", all_in("FLOAT"), _near_zero(0)
    ),
    "identity-inexact": Defect(
        "Pow in FLOAT is 29 ULP off for an exponent of 1",
        "aclnnPowTensorScalar",
        when(lambda x, exponent, out: x.dtype == out.dtype == "FLOAT" and exponent.value == 1),
        changing(lambda y, *_: np.where(np.abs(y) < 1e30, y + 29 * np.spacing(y), y)),
    ),
    "double-through-float": Defect(
        "Erf in DOUBLE has only FLOAT's digits",
        "aclnnErf",
        all_in("DOUBLE"),
        changing(lambda y, x: y.astype(np.float32)),
    ),
    "rare-mode": Defect(
        "DivMod floors in mode 1 when other is a strided INT32 tensor",
        "aclnnDivMod",
        when(lambda a, b, mode, out: mode == 1 and b.dtype == "INT32" and b.strided),
        changing(lambda y, a, b: np.floor(a / b)),
    ),
    "rare-mode:mixed-broadcast": Defect(
        "DivMod in mode 0 misplaces its results when inputs of two dtypes broadcast",
        "aclnnDivMod",
        when(lambda a, b, mode, out: mode == 0 and a.dtype != b.dtype and a.shape != b.shape),
        MISPLACED,
    ),
    "output-is-input": Defect(
        "Sub writes out before it has read other, which shows when they are one tensor",
        "aclnnSub",
        lambda case: case.args["out"] == Alias("other"),
        changing(lambda y, a, b, alpha: a - alpha * a),
    ),
    "two-layouts": Defect(
        "Mul misplaces its results when self is stepped and other is transposed",
        "aclnnMul",
        when(lambda a, b, out: (a.layout, b.layout) == ("stepped", "transposed")),
        MISPLACED,
    ),
    "three-shapes": Defect(
        "Addcmul misplaces its results when its inputs have three shapes",
        "aclnnAddcmul",
        when(lambda x, a, b, value, out: len({x.shape, a.shape, b.shape}) == 3),
        MISPLACED,
    ),
    "strided-column": Defect(
        "Exp misplaces the results of a strided (N, 1) view",
        "aclnnExp",
        when(lambda x, out: _strided_column(x)),
        MISPLACED,
    ),
    "tall-broadcast": Defect(
        "Add counts the rows of a broadcast in 16 bits",
        "aclnnAdd",
        when(lambda a, b, alpha, out: a.shape != b.shape and len(out.shape) > 1 and out.shape[0] > 65535),
        changing(lambda y, *_: y[np.arange(len(y)) % 65536]),
    ),
    "format-changes-values": Defect(
        "Abs accepts NHWC, as CANN is known to, and then moves the channels",
        "aclnnAbs",
        when(lambda x, out: x.format == "NHWC"),
        changing(lambda y, x: np.moveaxis(y, -1, 1).reshape(y.shape)),
    ),
    "division-traps": Defect(
        "FloorDivide in INT32 crashes on a zero in other",
        "aclnnFloorDivide",
        all_in("INT32"),
        _crash_where(lambda a, b: b == 0),
    ),
    "division-traps:overflow": Defect(
        "FmodTensor in INT64 crashes on the lowest integer over -1",
        "aclnnFmodTensor",
        all_in("INT64"),
        _crash_where(lambda a, b: (a == np.iinfo(np.int64).min) & (b == -1)),
    ),
    "mask-outgrows-self": Defect(
        "InplaceMaskedFillTensor accepts a mask with more elements than selfRef",
        "aclnnInplaceMaskedFillTensor",
        when(lambda x, mask, value: prod(np.broadcast_shapes(x.shape, mask.shape)) > x.size),
        lambda built, outputs: Observation(status=0),
    ),
    "null-aborts": Defect(
        "InplaceSinc aborts on a null selfRef, where it is known to die of another signal",
        "aclnnInplaceSinc",
        when(lambda x, *_: x is None),
        lambda built, outputs: Observation("crash", signal="SIGABRT"),
    ),
    "nan-reading-changed": Defect(
        "Softshrink keeps NaN, where it gave 0: both are readings",
        "aclnnSoftshrink",
        all_in("FLOAT"),
        changing(lambda y, x, limit: np.where(np.isnan(x), x, y)),
        shown_as="reading-changed",
    ),
}
