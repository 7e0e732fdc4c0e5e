"""Parameter names: a page and its header sometimes call the same argument differently."""

from functools import lru_cache

from aclnn_cts.cases.spec import Spec

# The header's names, in order, where they are not the page's.
HEADER_NAMES: dict[str, str] = {}


@lru_cache(maxsize=1024)
def parameter_names(spec: Spec) -> dict[str, str]:
    """Each accepted name with the spec's own. Where both use a name, for different arguments, the page wins."""
    own = [param.name for param in spec.params]
    header = HEADER_NAMES.get(spec.api, "").split()
    other = dict(zip(header, own, strict=True)) if len(header) == len(own) else {}
    return other | {name: name for name in own}
