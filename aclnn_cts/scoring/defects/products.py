"""Defects of products with 4-bit weights. The first trigger follows a public report, and is model-labelled."""

from collections.abc import Callable

import numpy as np

from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.judging.verdict import BuiltCase
from aclnn_cts.scoring.defects.parts import Effect, when
from aclnn_cts.scoring.modelled import Defect, Outputs


def _misreading(name: str, change: Callable[[Array], Array]) -> Effect:
    """The right outputs of a call in which one input is changed."""

    def effect(built: BuiltCase, outputs: Outputs) -> None:
        oracle, case, inputs, expectation = built
        if outputs and expectation.readings:
            wrong = oracle.outputs(case, inputs | {name: change(inputs[name])}, expectation.readings[0])
            outputs.update({leaf: each.values for leaf, each in wrong.items()})

    return effect


_WEIGHTS = "aclnnWeightQuantBatchMatmulV2"
OF_PRODUCTS = {
    "permuted-4-bit-weight": Defect(
        "WeightQuantBatchMatmulV2 reads a transposed view of INT4 as if it were contiguous",
        _WEIGHTS,
        when(lambda x, weight, *_: weight.dtype == "INT4" and weight.strided),
        _misreading("weight", lambda weight: weight.T.reshape(weight.shape)),
    ),
    "4-bit-batches-permuted": Defect(
        "QuantMatmulV4 swaps the first and last of three batch axes of a 4-bit x1",
        "aclnnQuantMatmulV4",
        when(lambda x1, *_: x1.dtype in ("INT4", "INT32") and len(x1.shape) == 5),
        _misreading("x1", lambda x1: x1.swapaxes(0, 2).reshape(x1.shape)),
    ),
    "short-group-takes-earlier-scale": Defect(
        "WeightQuantBatchMatmulV2 scales a last group that is not full as the one before it",
        _WEIGHTS,
        when(lambda x, *rest: rest[-2] > 0 and x.shape[-1] % rest[-2]),
        _misreading("antiquantScale", lambda scale: np.concatenate((scale[:-1], scale[-2:-1]))),
    ),
}
