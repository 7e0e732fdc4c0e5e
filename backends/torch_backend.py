"""torch's own CPU operators, on real strided views."""

from collections.abc import Iterable, Iterator
from importlib import import_module, metadata
from typing import Any

import numpy as np

from aclnn_cts.backends.protocol import BackendOptions
from aclnn_cts.cases.call import Call, Observation, new_storage, view_of
from aclnn_cts.cases.case import TRAILING, Scalar, Tensor
from aclnn_cts.cases.convert import to_numbers
from aclnn_cts.cases.environment import Environment
from aclnn_cts.cases.errors import EnvironmentProblem
from aclnn_cts.oracles.operators import operator_for

_NAMES = {"FLOAT": "float32", "DOUBLE": "float64"}


class TorchBackend:
    def __init__(self, options: BackendOptions) -> None:
        pass

    def environment(self) -> Environment:
        try:
            return Environment("torch", metadata.version("torch"))
        except metadata.PackageNotFoundError:
            raise EnvironmentProblem("torch is not installed: install it, or leave it out with --backend") from None

    def run(self, calls: Iterable[Call]) -> Iterator[Observation]:
        torch = import_module("torch")
        torch.set_num_threads(1)
        return (_observe(torch, call) for call in calls)

    def close(self) -> None:
        pass


def _observe(torch: Any, call: Call) -> Observation:
    operator = operator_for(call.case.api)
    args = call.case.resolved()
    if operator is None or operator.torch is None:
        return Observation("unsupported", message="torch has no counterpart")
    if any(name in args for name in TRAILING) or any(args[p.name] is None and not p.optional for p in call.params):
        return Observation("unsupported", message="torch has no null pointers")
    storages, views = {}, {}
    for name, arg in args.items():
        if isinstance(arg, Tensor):
            storages[name] = new_storage(arg, call.values.get(name))
            dtype = getattr(torch, _NAMES.get(arg.dtype, arg.dtype.lower()))
            flat = (
                torch.from_numpy(storages[name].view(np.uint8)).view(dtype) if arg.size else torch.empty(0, dtype=dtype)
            )
            views[name] = flat.as_strided(arg.shape, arg.view_strides, arg.offset)
    inputs = [
        to_numbers(call.values[p.name])[0] if isinstance(args[p.name], Scalar) else views.get(p.name, args[p.name])
        for p in call.params
        if p.role != "out"
    ]
    name = next(param.name for param in call.params if param.role != "in")
    try:
        answer = operator.torch(torch, *inputs)
        if answer.shape != views[name].shape or not torch.can_cast(answer.dtype, views[name].dtype):
            return Observation("raised", message="the result does not fit the output")
        views[name].copy_(answer)
    except (RuntimeError, TypeError, OverflowError) as error:
        return Observation("raised", message=str(error))
    output = args[name]
    assert isinstance(output, Tensor)
    return Observation(outputs={name: view_of(output, storages[name])} if call.launch else None)
