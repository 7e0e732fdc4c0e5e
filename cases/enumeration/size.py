"""The size limit on cases that users name or bring."""

from math import prod

from msgspec.structs import replace

from aclnn_cts.cases.enumeration.huge import unsampleable
from aclnn_cts.cases.families.family import Shapes
from aclnn_cts.cases.families.traits import Traits
from aclnn_cts.cases.model.case import Case, Tensor, tensors_in
from aclnn_cts.cases.model.dtypes import NUMPY
from aclnn_cts.cases.model.ids import LARGE
from aclnn_cts.cases.model.sampling import PERIOD, SAMPLED, with_rows
from aclnn_cts.cases.plumbing.textfile import MEBIBYTE
from aclnn_cts.cases.specs.conditions import NO_VALUE
from aclnn_cts.cases.specs.promotion import broadcast
from aclnn_cts.cases.specs.spec import Spec

# Judging takes about five times a case's tensors, so this leaves room for several workers on a small host.
DEFAULT_BUDGET = 256 * MEBIBYTE
LARGE_BUDGET = 2048 * MEBIBYTE  # under the recipe `large`: the vocabulary or one layer's cache of a real model
_LARGE_OPERATIONS, _LARGE_ELEMENTS = 1 << 30, 1 << 23


def _elements(shapes: Shapes) -> int:
    return sum(map(prod, shapes)) if isinstance(shapes, list) else prod(shapes or ())


def _unheld_elements(case: Case, spec: Spec | None, traits: Traits | None) -> int:
    """torch builds the whole result even where the output is too small for it."""
    try:
        if spec is None or traits is None:
            due: list[Shapes] = [broadcast([arg.shape for arg in case.args.values() if type(arg) is Tensor]) or ()]
        else:
            due = list(traits.family.output_shapes(spec, case.resolved()) or ())
    except NO_VALUE:
        return 0
    held = max([sum([tensor.size for tensor in tensors_in({name: arg}).values()]) for name, arg in case.args.items()])
    return sum([count for count in map(_elements, filter(None, due)) if count > held])


def case_bytes(case: Case, spec: Spec | None = None, traits: Traits | None = None) -> int:
    """Its tensors, each as large as its storage or its elements, and any result that no argument could hold.

    Without `spec` and `traits` the call is taken to be pointwise.
    """
    total = width = 0
    for tensor in tensors_in(case.args).values():
        width = NUMPY[tensor.dtype].itemsize
        total += tensor.size * width if tensor.layout == "dense" else max(tensor.size * width, tensor.storage_bytes)
    return total + (width and width * _unheld_elements(case, spec, traits))


def is_large(case: Case, spec: Spec, traits: Traits) -> bool:
    """The usual data and reference would take seconds, or much memory."""
    if sum([tensor.size for tensor in tensors_in(case.args).values()]) > _LARGE_ELEMENTS:
        return True
    try:
        return traits.family.operations(spec, case.resolved()) > _LARGE_OPERATIONS
    except NO_VALUE:
        return False


def excess(case: Case, spec: Spec | None, traits: Traits | None, budget: int | None = None) -> str:
    """Why the case is too large to build; empty when it is not. Nothing is allocated."""
    if case.recipe == SAMPLED and spec and traits:
        if reason := unsampleable(case, spec, traits):
            return reason
        case = replace(case, args=with_rows(case.args, PERIOD))  # all that the host holds
    if budget is None:
        budget = LARGE_BUDGET if case.recipe == LARGE else DEFAULT_BUDGET
    size = case_bytes(case, spec, traits)
    if size <= budget:
        return ""
    need = -(-size // MEBIBYTE)
    return f"its tensors are above the budget of {budget / MEBIBYTE:g} MiB: --max-case-size={need}M would run it"
