"""A pool whose copy pads the unaligned rows of a large window. The trigger follows a public fix (model-labelled)."""

from math import prod

import numpy as np

from aclnn_cts.cases.model.case import Shape, Tensor
from aclnn_cts.cases.model.dtypes import NUMPY, Array
from aclnn_cts.scoring.defects.parts import changing, when
from aclnn_cts.scoring.modelled import Defect

_LARGE_WINDOW, _BLOCK_BYTES = 256, 32


def _pads_large_window(x: Tensor, counts: Shape, *_: Tensor) -> bool:
    unaligned = x.shape[-1] * NUMPY[x.dtype].itemsize % _BLOCK_BYTES != 0
    return unaligned and counts == (1, 1, 1) and prod(x.shape[-3:]) >= _LARGE_WINDOW


def _among_padded_rows(places: Array, x: Array) -> Array:
    width = x.shape[-1]
    return np.asarray(places + places // width * (-width % 8))


OF_POOLS = {
    "filler-joins-large-window": Defect(
        "AdaptiveMaxPool3d lets a filler of 0 take part in a large window with unaligned rows",
        "aclnnAdaptiveMaxPool3d",
        when(_pads_large_window),
        changing(lambda greatest, x: np.maximum(greatest, 0)),
        "950",
    ),
    "filler-joins-large-window:index": Defect(
        "AdaptiveMaxPool3d counts the fillers of such a window in its indices",
        "aclnnAdaptiveMaxPool3d",
        when(_pads_large_window),
        changing(_among_padded_rows, 1),
        "950",
    ),
}
