"""Defects of the other families. Most triggers follow public reports, and are model-labelled."""

from math import prod
from typing import Any

import numpy as np

from aclnn_cts.cases.model.call import Observation
from aclnn_cts.cases.model.case import Tensor
from aclnn_cts.cases.model.convert import computable
from aclnn_cts.cases.model.dtypes import KIND, NUMPY
from aclnn_cts.oracles.judging.verdict import BuiltCase
from aclnn_cts.scoring.defects.parts import MISPLACED, changing, from_neighbours, when
from aclnn_cts.scoring.modelled import Defect, Outputs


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


OF_FAMILIES = {
    "first-vector-only": Defect(
        "Std in FLOAT leaves out what follows the first 64 elements of a row of up to 128",
        "aclnnStd",
        when(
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
        when(lambda x, dim, *_: _is_middle(x, dim) and _odd_rows(x, dim) and x.shape[dim] > 32),
        changing(from_neighbours, 1),
        "950",
    ),
    "long-row-sum": Defect(
        "SoftmaxBackward sums only 16,384 elements of a row",
        "aclnnSoftmaxBackward",
        when(lambda g, y, dim, out: g.shape[-1] > 16384 and dim in (-1, len(g.shape) - 1)),
        _row_sum_short,
        "950",
    ),
    "indices-overwritten": Defect(
        "Topk misplaces its indices on an axis of over 1,024 that is not the last",
        "aclnnTopk",
        when(lambda x, k, dim, *_: k > 16 and x.shape[dim] > 1024 and dim not in (-1, len(x.shape) - 1)),
        changing(from_neighbours, 1),
        "950",
    ),
    "running-index-stuck": Defect(
        "Cummin never sets its index where all of self is NaN",
        "aclnnCummin",
        when(lambda x, *_: KIND[x.dtype] == "float" and x.size > 8),
        _index_stuck,
        "950",
    ),
    "members-by-extents": Defect(
        "Cat misplaces the elements of strided members of one shape with unaligned rows",
        "aclnnCat",
        when(
            lambda xs, dim, out: (
                len(xs) > 1 and len({x.shape for x in xs}) == 1 and all(x.strided and _odd_rows(x, 0) for x in xs)
            )
        ),
        MISPLACED,
        "950",
    ),
    "wide-product-stride": Defect(
        "Matmul in 16 bits keeps 8 bits of a column's number when M is below 64",
        "aclnnMatmul",
        when(lambda a, b, out, mode: out.dtype.endswith("16") and out.shape[-2] < 64 and out.shape[-1] > 256),
        changing(lambda y, *_: y[..., np.arange(y.shape[-1]) % 256]),
    ),
    "permuted-batch": Defect(
        "Matmul misplaces its results when an operand with two batch axes is permuted",
        "aclnnMatmul",
        when(lambda a, b, out, mode: any(len(x.shape) > 3 and x.layout == "transposed" for x in (a, b))),
        MISPLACED,
    ),
}


def _windows_in_padding(x: Tensor, weight: Tensor, bias: Any, stride: Any, padding: Any, gaps: Any, *rest: Any) -> bool:
    return bool(rest[2] == x.shape[1] > 1 and padding[0] >= weight.shape[2] * gaps[0])


def _one_side_too_wide(x: Tensor, padding: tuple[int, ...], out: Tensor) -> bool:
    return any(padding[side] > x.shape[-1 - side // 2] and not padding[side ^ 1] for side in range(4))


def _scatter_keeps_the_last(built: BuiltCase, outputs: Outputs) -> None:
    x, index, source = (computable(built.inputs[name]) for name in ("self", "index", "src"))
    for right in outputs.values():
        right[...] = x
        np.put_along_axis(right, index, np.take_along_axis(x, index, 0) + source, 0)


OF_LAYERS = {
    "one-sided-padding-accepted": Defect(
        "CircularPad2d accepts padding beyond the extent when the opposite side has none",
        "aclnnCircularPad2d",
        when(_one_side_too_wide),
        lambda built, outputs: Observation(status=0),
    ),
    "window-in-padding": Defect(
        "A depthwise Convolution faults when a window lies wholly in the padding",
        "aclnnConvolution",
        when(_windows_in_padding),
        lambda built, outputs: Observation(status=507015, phase="synchronise"),
        "950",
    ),
    "filler-joins-maximum": Defect(
        "MaxPool lets a filler of 0 take part where a row is unaligned",
        "aclnnMaxPool",
        when(lambda x, *_: _odd_rows(x, -2)),
        changing(lambda y, x: np.concatenate([y[..., :-1], np.maximum(y[..., -1:], 0)], -1)),
    ),
    "repeated-index-lost": Defect(
        "ScatterAdd along the first axis adds only the last term of a repeated index",
        "aclnnScatterAdd",
        when(
            lambda x, dim, index, source, out: (
                dim == 0 and index.shape == source.shape == (index.shape[0], *x.shape[1:])
            )
        ),
        _scatter_keeps_the_last,
    ),
}
