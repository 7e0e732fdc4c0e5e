"""Defects of the operators that read or write at given places. Their triggers are model-labelled."""

import numpy as np

from aclnn_cts.cases.model.call import Observation
from aclnn_cts.cases.model.convert import computable
from aclnn_cts.oracles.judging.verdict import BuiltCase
from aclnn_cts.scoring.defects.parts import changing, when
from aclnn_cts.scoring.modelled import Defect, Outputs


def _faults_without_a_place(built: BuiltCase, outputs: Outputs) -> Observation | None:
    indices = built.inputs.get("indices")
    if built.expectation.launch and indices is not None and indices.size and (computable(indices) < 0).all():
        return Observation(status=507015, phase="synchronise")
    return None


OF_INDEXING = {
    "negative-indices-fault": Defect(
        "ScatterNdUpdate faults when all indices are negative, which only --hazardous tries on a card",
        "aclnnScatterNdUpdate",
        when(lambda x, indices, updates: indices.dtype in ("INT32", "INT64")),
        _faults_without_a_place,
        "950",
    ),
    "mask-read-backwards": Defect(
        "Index gives what a mask selects in the reverse order",
        "aclnnIndex",
        when(lambda x, indices, out: indices[0].dtype == "BOOL"),
        changing(lambda y, *_: np.flip(y, 0)),
    ),
    "last-masked-slice-kept": Defect(
        "IndexPutImpl leaves out the last slice that a mask selects",
        "aclnnIndexPutImpl",
        when(lambda x, indices, *_: len(indices) == 1 and indices[0].dtype == "BOOL" and len(indices[0].shape) == 1),
        changing(lambda y, x, mask, _: np.concatenate([y[: mask.nonzero()[0][-1]], x[mask.nonzero()[0][-1] :]])),
    ),
}
