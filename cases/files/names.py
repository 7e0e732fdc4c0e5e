"""Parameter names: a page and a header sometimes call the same argument differently."""

from aclnn_cts.cases.specs.spec import Spec

# Listed one by one, because a looser match would let a typo through.
_SAME_ARGUMENTS = {
    "aclnnAddRmsNormDynamicQuantV2": [("outputMask", "outputMaskOptional")],
    "aclnnAvgPool3d": [("stride", "strides")],
    "aclnnConfusionTranspose": [("transpose_first", "transposeFirst")],
    "aclnnConvTbc": [("output", "out")],
    "aclnnCtcLoss": [("targetlengths", "targetLengths")],
    "aclnnGroupNormSiluQuant": [("gamma", "gammaOptional"), ("beta", "betaOptional")],
    "aclnnIsClose": [("equalNan", "equal_nan")],
    "aclnnLayerNormQuant": [("gammma", "gamma")],
    "aclnnLstmBackward": [("g", "j")],
    "aclnnMaskedScale": [("out", "y")],
    "aclnnQuantBatchMatmulInplaceAdd": [("x1ScaleOptional", "x1Scale")],
    "aclnnRmsNormQuantV3": [("offset", "offsetOptional"), ("beta", "betaOptional")],
    "aclnnScaledMaskedSoftmax": [("fixedTriuMask", "fixTriuMask")],
    "aclnnSmoothL1LossBackward": [("gradOut", "gradOutput")],
}


def parameter_names(spec: Spec) -> dict[str, str]:
    """Each accepted name with the spec's own."""
    same = {name: names for names in _SAME_ARGUMENTS.get(spec.api, ()) for name in names}
    return {written: own for own in spec.by_name for written in same.get(own, (own,))}
