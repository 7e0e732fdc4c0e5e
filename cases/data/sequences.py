"""Cases that are several calls in one process: repeats, and A, B, A for stale caches and for seeds."""

from msgspec.structs import replace

from aclnn_cts.cases.model.case import Arg, Case, Scalar, Tensor
from aclnn_cts.cases.model.layouts import lay_out

REPEATS = 4
# In these B is another random stream on A's data. The word begins the name of each argument that is moved.
RESEEDED = {"then-seed": "seed", "then-offset": "offset"}
STREAM_STEP = 4  # the least that keeps an offset valid everywhere


def _changed(arg: Arg, sequence: str) -> Arg:
    if sequence == "then-layout" and isinstance(arg, Tensor) and arg.layout != "dense":
        # The same storage size, where it can be, so that only the strides tell the two calls apart.
        return lay_out(arg.dtype, arg.shape, "flat")
    if sequence == "then-scalar" and isinstance(arg, Scalar):
        return Scalar(
            arg.dtype, not arg.value if arg.dtype == "BOOL" else arg.value + (-1 if arg.value.real > 1 else 1)
        )
    return arg


def _moved(arg: Arg, step: int) -> Arg:
    """A tensor without given values counts from 0, so its family must generate neither 0 nor `STREAM_STEP`."""
    if isinstance(arg, Tensor):
        return replace(arg, values=tuple(value + step for value in arg.values or (0,) * arg.size))
    return arg + step if isinstance(arg, int) else arg


def _in_another_stream(case: Case) -> list[Case]:
    """Each argument takes the step in turn. Such arguments are added up, so all these calls mean one stream."""
    names = [name for name in case.args if name.lower().startswith(RESEEDED[case.sequence])]
    moves = ({name: _moved(case.args[name], STREAM_STEP * (name == turn)) for name in names} for turn in names)
    return [replace(case, args=case.args | moved) for moved in moves]


def steps(case: Case) -> list[Case]:
    """The calls of a case, in order. Steps with the same id have the same data."""
    if not case.sequence:
        return [case]
    if case.sequence == "repeated":
        return [case] * REPEATS
    if case.sequence in RESEEDED:
        return [case, *_in_another_stream(case), case]
    args = {name: _changed(arg, case.sequence) for name, arg in case.args.items()}
    return [case, replace(case, id=f"{case.id}/b", args=args), case]
