"""Defects of norms and quantisation. The triggers follow the vendor's fixes, and are model-labelled."""

import numpy as np

from aclnn_cts.cases.model.case import Tensor
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.judging.verdict import BuiltCase
from aclnn_cts.scoring.defects.parts import changing, when
from aclnn_cts.scoring.modelled import Defect, Outputs


def _short_reduction(x: Tensor, *rest: object) -> bool:
    training = rest[4]
    return bool(training) and (x.dtype, x.format) == ("FLOAT", "ND") and x.shape[2] > 1 and x.size <= 32 * x.shape[1]


def _statistics_lost(built: BuiltCase, outputs: Outputs) -> None:
    """Only the saved statistics are spoilt, which is the harder half to notice."""
    if outputs and built.inputs["input"].size:
        outputs["saveMean"][...] = 0
        outputs["saveInvstd"][...] = 1 / np.sqrt(np.asarray(built.case.args["eps"]))


def _first_scale_for_next_row(y: Array, x: Array, smooth: Array | float = 1) -> Array:
    peaks = np.abs(x.astype(np.float32) * smooth).max(-1, keepdims=True)
    return np.asarray(np.clip(np.rint(y * peaks / peaks[np.arange(len(x)) // 2 * 2]), -128, 127))


OF_NORMS = {
    "short-batch-statistics": Defect(
        "BatchNorm in FLOAT and ND saves a mean and a variance of 0 where a channel has up to 32 elements",
        "aclnnBatchNorm",
        when(_short_reduction),
        _statistics_lost,
        "950",
    ),
    "row-scale-without-offset": Defect(
        "DynamicQuant divides every second row by the scale of the one before, where rows have over 8,192 elements",
        "aclnnDynamicQuant",
        when(lambda x, *_: len(x.shape) == 2 and x.shape[0] > 8 and x.shape[1] > 8192),
        changing(_first_scale_for_next_row),
        "310p",
    ),
}
