"""Cases that are several calls in one process: repeats for determinism, and A, B, A for stale caches."""

from msgspec.structs import replace

from aclnn_cts.cases.model.case import Arg, Case, Scalar, Tensor
from aclnn_cts.cases.model.layouts import lay_out

REPEATS = 4


def _changed(arg: Arg, sequence: str) -> Arg:
    if sequence == "then-layout" and isinstance(arg, Tensor) and arg.layout != "dense":
        # The same storage size, where it can be, so that only the strides tell the two calls apart.
        return lay_out(arg.dtype, arg.shape, "flat")
    if sequence == "then-scalar" and isinstance(arg, Scalar):
        return Scalar(
            arg.dtype, not arg.value if arg.dtype == "BOOL" else arg.value + (-1 if arg.value.real > 1 else 1)
        )
    return arg


def steps(case: Case) -> list[Case]:
    """The calls of a case, in order. Steps with the same id have the same data."""
    if not case.sequence:
        return [case]
    if case.sequence == "repeated":
        return [case] * REPEATS
    args = {name: _changed(arg, case.sequence) for name, arg in case.args.items()}
    return [case, replace(case, id=f"{case.id}/b", args=args), case]
