"""Parameter names: a page and a header sometimes call the same argument differently."""

from aclnn_cts.cases.specs.spec import Spec

# Listed one by one, because a looser match would let a typo through.
_SAME_ARGUMENT = {"aclnnIsClose": ("equalNan", "equal_nan"), "aclnnMaskedScale": ("out", "y")}


def parameter_names(spec: Spec) -> dict[str, str]:
    """Each accepted name with the spec's own."""
    same = _SAME_ARGUMENT.get(spec.api, ())
    return {written: own for own in spec.by_name for written in (same if own in same else (own,))}
