"""Broken random generators. Each gives plausible numbers in every single element."""

from typing import Any

import numpy as np
from msgspec.structs import replace

from aclnn_cts.cases.model.case import Case
from aclnn_cts.cases.model.dtypes import Array
from aclnn_cts.oracles.judging.verdict import BuiltCase
from aclnn_cts.scoring.defects.parts import Effect, changing
from aclnn_cts.scoring.modelled import Defect, Outputs


def _any_call(case: Case) -> bool:
    return True


def _as_if(**changed: Any) -> Effect:
    """The right outputs of a call in which each of these functions has changed its argument."""

    def effect(built: BuiltCase, outputs: Outputs) -> None:
        oracle, case, inputs, expectation = built
        if not outputs or not expectation.readings:
            return
        plain = {name: change(case.args[name]) for name, change in changed.items() if name not in inputs}
        values = {name: change(inputs[name]) for name, change in changed.items() if name in inputs}
        wrong = oracle.outputs(replace(case, args=case.args | plain), inputs | values, expectation.readings[0])
        outputs.update({leaf: each.values for leaf, each in wrong.items()})

    return effect


def _from_the_first(count: int) -> Effect:
    def repeated(right: Array, *inputs: Array) -> Array:
        return np.resize(right.ravel()[:count], right.shape)

    return changing(repeated)


BROKEN_GENERATORS = {
    name: Defect(summary, api, _any_call, effect)
    for name, summary, api, effect in (
        ("seed-ignored", "Uniform ignores its seed", "aclnnInplaceUniform", _as_if(seed=lambda seed: 0)),
        ("offset-ignored", "DropoutGenMask ignores its offset", "aclnnDropoutGenMask", _as_if(offset=lambda offset: 0)),
        (
            "offset-not-added",
            "Normal reads offsetTensor, but does not add offset to it",
            "aclnnInplaceNormalTensor",
            _as_if(offset=lambda offset: 0),
        ),
        (
            "biased-mask",
            "DropoutGenMask drops a tenth fewer elements than prob says",
            "aclnnDropoutGenMask",
            _as_if(prob=lambda p: p * 0.9 if p < 1 else p),
        ),
        ("narrow-normal", "Normal's deviation is 10% short", "aclnnInplaceNormal", _as_if(std=lambda std: std * 0.9)),
        ("cores-share-stream", "Uniform repeats after 1,024 draws", "aclnnInplaceUniform", _from_the_first(1024)),
        (
            "weights-flattened",
            "Multinomial weighs each category by the root of its weight",
            "aclnnMultinomial",
            _as_if(self=lambda weights: np.sqrt(weights.astype(np.float64)).astype(weights.dtype)),
        ),
        (
            "mask-of-other-draws",
            "Dropout's mask is a byte behind its values",
            "aclnnDropout",
            changing(lambda mask, *inputs: np.roll(mask, 1), 1),
        ),
    )
}
