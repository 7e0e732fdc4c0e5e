"""Defects that are modelled in Python. The triggers of the families' follow public reports, and are model-labelled."""

from collections.abc import Callable
from math import prod
from typing import Any, TypeAlias

import numpy as np

from aclnn_cts.cases.model.call import Observation
from aclnn_cts.cases.model.case import Alias, Case, Tensor, tensors_in
from aclnn_cts.cases.model.convert import computable
from aclnn_cts.cases.model.dtypes import KIND, NUMPY, Array
from aclnn_cts.oracles.judging.verdict import BuiltCase
from aclnn_cts.scoring.modelled import Defect, Outputs
from aclnn_cts.scoring.wraps import unwritten_tail, wrapped_reads

_When: TypeAlias = Callable[[Case], bool]
_Effect: TypeAlias = Callable[[BuiltCase, Outputs], Observation | None]


def _when(condition: Callable[..., Any]) -> _When:
    """`condition` gets the arguments in the prototype's order, and does not hold for a call that it cannot read."""

    def holds(case: Case) -> bool:
        try:
            return bool(condition(*case.resolved().values()))
        except (AttributeError, IndexError, TypeError, ValueError):
            return False

    return holds


def _changing(change: Callable[..., Any], output: int = 0) -> _Effect:
    """`change` gets one right output and the inputs, as numbers, and gives the wrong output."""

    def effect(built: BuiltCase, outputs: Outputs) -> None:
        for right in [*outputs.values()][output:][:1]:
            with np.errstate(all="ignore"):
                right[...] = np.asarray(change(*map(computable, (right, *built.inputs.values())))).astype(right.dtype)

    return effect


def _from_neighbours(right: Array, *inputs: Array) -> Array:
    """As a wrong offset gives it."""
    return np.roll(right, 1)


_MISPLACED = _changing(_from_neighbours)


def _in(dtype: str) -> _When:
    return lambda case: all(tensor.dtype == dtype for tensor in tensors_in(case.args).values())


def _crash_where(condition: Callable[..., Any]) -> _Effect:
    def effect(built: BuiltCase, outputs: Outputs) -> Observation | None:
        traps = built.expectation.launch and np.any(condition(*built.inputs.values()))
        return Observation("crash", signal="SIGFPE") if traps else None

    return effect


def _tail(factor: float) -> _Effect:
    return _changing(lambda y, x, beta, threshold: np.where(beta * x < -18, factor * y, y))


def _near_zero(factor: float) -> _Effect:
    return _changing(lambda y, x, *_: np.where((x < 0) & (x > -1e-8), factor * y, y))


def _strided_column(tensor: Tensor) -> bool:
    return tensor.strided and tensor.shape[1:] == (1,)


_POINTWISE = {
    "small-value-wrong": Defect(
        "Softplus in FLOAT doubles its results below x = -18", "aclnnSoftplus", _in("FLOAT"), _tail(2)
    ),
    "small-value-wrong:near-zero": Defect(
        "Elu in FLOAT doubles its results just below 0", "aclnnElu", _in("FLOAT"), _near_zero(2)
    ),
    "small-value-lost": Defect(
        "Softplus in FLOAT gives 0 below x = -18, as its formula does", "aclnnSoftplus", _in("FLOAT"), _tail(0)
    ),
    "small-value-lost:near-zero": Defect(
        "Elu in FLOAT gives 0 just below 0, as its formula does", "aclnnElu", _in("FLOAT"), _near_zero(0)
    ),
    "identity-inexact": Defect(
        "Pow in FLOAT is 29 ULP off for an exponent of 1",
        "aclnnPowTensorScalar",
        _when(lambda x, exponent, out: x.dtype == out.dtype == "FLOAT" and exponent.value == 1),
        _changing(lambda y, *_: np.where(np.abs(y) < 1e30, y + 29 * np.spacing(y), y)),
    ),
    "double-through-float": Defect(
        "Erf in DOUBLE has only FLOAT's digits", "aclnnErf", _in("DOUBLE"), _changing(lambda y, x: y.astype(np.float32))
    ),
    "rare-mode": Defect(
        "DivMod floors in mode 1 when other is a strided INT32 tensor",
        "aclnnDivMod",
        _when(lambda a, b, mode, out: mode == 1 and b.dtype == "INT32" and b.strided),
        _changing(lambda y, a, b: np.floor(a / b)),
    ),
    "rare-mode:mixed-broadcast": Defect(
        "DivMod in mode 0 misplaces its results when inputs of two dtypes broadcast",
        "aclnnDivMod",
        _when(lambda a, b, mode, out: mode == 0 and a.dtype != b.dtype and a.shape != b.shape),
        _MISPLACED,
    ),
    "output-is-input": Defect(
        "Sub writes out before it has read other, which shows when they are one tensor",
        "aclnnSub",
        lambda case: case.args["out"] == Alias("other"),
        _changing(lambda y, a, b, alpha: a - alpha * a),
    ),
    "two-layouts": Defect(
        "Mul misplaces its results when self is stepped and other is transposed",
        "aclnnMul",
        _when(lambda a, b, out: (a.layout, b.layout) == ("stepped", "transposed")),
        _MISPLACED,
    ),
    "three-shapes": Defect(
        "Addcmul misplaces its results when its inputs have three shapes",
        "aclnnAddcmul",
        _when(lambda x, a, b, value, out: len({x.shape, a.shape, b.shape}) == 3),
        _MISPLACED,
    ),
    "strided-column": Defect(
        "Exp misplaces the results of a strided (N, 1) view",
        "aclnnExp",
        _when(lambda x, out: _strided_column(x)),
        _MISPLACED,
    ),
    "tall-broadcast": Defect(
        "Add counts the rows of a broadcast in 16 bits",
        "aclnnAdd",
        _when(lambda a, b, alpha, out: a.shape != b.shape and len(out.shape) > 1 and out.shape[0] > 65535),
        _changing(lambda y, *_: y[np.arange(len(y)) % 65536]),
    ),
    "format-changes-values": Defect(
        "Abs accepts NHWC, as CANN is known to, and then moves the channels",
        "aclnnAbs",
        _when(lambda x, out: x.format == "NHWC"),
        _changing(lambda y, x: np.moveaxis(y, -1, 1).reshape(y.shape)),
    ),
    "division-traps": Defect(
        "FloorDivide in INT32 crashes on a zero in other",
        "aclnnFloorDivide",
        _in("INT32"),
        _crash_where(lambda a, b: b == 0),
    ),
    "division-traps:overflow": Defect(
        "FmodTensor in INT64 crashes on the lowest integer over -1",
        "aclnnFmodTensor",
        _in("INT64"),
        _crash_where(lambda a, b: (a == np.iinfo(np.int64).min) & (b == -1)),
    ),
    "mask-outgrows-self": Defect(
        "InplaceMaskedFillTensor accepts a mask with more elements than selfRef",
        "aclnnInplaceMaskedFillTensor",
        _when(lambda x, mask, value: prod(np.broadcast_shapes(x.shape, mask.shape)) > x.size),
        lambda built, outputs: Observation(status=0),
    ),
    "null-aborts": Defect(
        "InplaceSinc aborts on a null selfRef, where it is known to die of another signal",
        "aclnnInplaceSinc",
        _when(lambda x, *_: x is None),
        lambda built, outputs: Observation("crash", signal="SIGABRT"),
    ),
    "nan-reading-changed": Defect(
        "Softshrink keeps NaN, where it gave 0: both are readings",
        "aclnnSoftshrink",
        _in("FLOAT"),
        _changing(lambda y, x, limit: np.where(np.isnan(x), x, y)),
        shown_as="reading-changed",
    ),
}


def _odd_rows(tensor: Tensor, axis: int) -> bool:
    return prod(tensor.shape[axis:][1:]) * NUMPY[tensor.dtype].itemsize % 32 != 0


def _is_middle(tensor: Tensor, axis: int) -> bool:
    return 0 < range(len(tensor.shape))[axis] < len(tensor.shape) - 1


def _first_vector_only(built: BuiltCase, outputs: Outputs) -> None:
    for right in outputs.values():
        right[...] = np.std(built.inputs["self"][..., :64], -1, ddof=1).reshape(right.shape)


def _row_sum_short(built: BuiltCase, outputs: Outputs) -> None:
    gradient, y = (computable(each).astype(np.float64) for each in built.inputs.values())
    for right in outputs.values():
        right[...] = ((gradient - (gradient * y)[..., :16384].sum(-1, keepdims=True)) * y).astype(right.dtype)


def _index_stuck(built: BuiltCase, outputs: Outputs) -> None:
    if outputs and np.isnan(computable(built.inputs["self"])).all():
        [*outputs.values()][1][...] = -1


_OF_FAMILIES = {
    "first-vector-only": Defect(
        "Std in FLOAT leaves out what follows the first 64 elements of a row of up to 128",
        "aclnnStd",
        _when(
            lambda x, dims, correction, keep, out: (
                x.dtype == "FLOAT" and (dims, correction) == ((-1,), 1) and 64 < x.shape[-1] <= 128
            )
        ),
        _first_vector_only,
        "950",
    ),
    "minima-merged-wrongly": Defect(
        "MinDim misplaces its indices on a middle axis with unaligned rows",
        "aclnnMinDim",
        _when(lambda x, dim, *_: _is_middle(x, dim) and _odd_rows(x, dim) and x.shape[dim] > 32),
        _changing(_from_neighbours, 1),
        "950",
    ),
    "long-row-sum": Defect(
        "SoftmaxBackward sums only 16,384 elements of a row",
        "aclnnSoftmaxBackward",
        _when(lambda g, y, dim, out: g.shape[-1] > 16384 and dim in (-1, len(g.shape) - 1)),
        _row_sum_short,
        "950",
    ),
    "indices-overwritten": Defect(
        "Topk misplaces its indices on an axis of over 1,024 that is not the last",
        "aclnnTopk",
        _when(lambda x, k, dim, *_: k > 16 and x.shape[dim] > 1024 and dim not in (-1, len(x.shape) - 1)),
        _changing(_from_neighbours, 1),
        "950",
    ),
    "running-index-stuck": Defect(
        "Cummin never sets its index where all of self is NaN",
        "aclnnCummin",
        _when(lambda x, *_: KIND[x.dtype] == "float" and x.size > 8),
        _index_stuck,
        "950",
    ),
    "members-by-extents": Defect(
        "Cat misplaces the elements of strided members of one shape with unaligned rows",
        "aclnnCat",
        _when(
            lambda xs, dim, out: (
                len(xs) > 1 and len({x.shape for x in xs}) == 1 and all(x.strided and _odd_rows(x, 0) for x in xs)
            )
        ),
        _MISPLACED,
        "950",
    ),
    "wide-product-stride": Defect(
        "Matmul in 16 bits keeps 8 bits of a column's number when M is below 64",
        "aclnnMatmul",
        _when(lambda a, b, out, mode: out.dtype.endswith("16") and out.shape[-2] < 64 and out.shape[-1] > 256),
        _changing(lambda y, *_: y[..., np.arange(y.shape[-1]) % 256]),
    ),
    "permuted-batch": Defect(
        "Matmul misplaces its results when an operand with two batch axes is permuted",
        "aclnnMatmul",
        _when(lambda a, b, out, mode: any(len(x.shape) > 3 and x.layout == "transposed" for x in (a, b))),
        _MISPLACED,
    ),
}
# Only the nightly level has tensors that reach these.
HUGE = {
    "huge-index-wrap": wrapped_reads("aclnnAbs", 31),
    "huge-index-wrap:32-bits": wrapped_reads("aclnnAbs", 32),
    "huge-index-wrap:bytes": wrapped_reads("aclnnExp", 32, in_bytes=True),
    "huge-row-wrap": wrapped_reads("aclnnReduceSum", 31),
    "huge-row-wrap:32-bits": wrapped_reads("aclnnReduceSum", 32),
    "huge-row-wrap:bytes": wrapped_reads("aclnnSoftmax", 31, in_bytes=True),
    "huge-tail-unwritten": unwritten_tail("aclnnAbs", 32),
}
DEFECTS = _POINTWISE | _OF_FAMILIES | HUGE
